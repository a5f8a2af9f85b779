"""Validates pipeline files, and makes each one's artifacts."""

import contextlib
import os
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from tidegate import running
from tidegate.artifacts.dag import IGNORE_EVERYTHING, dag_of
from tidegate.artifacts.generation.copies import FolderContent
from tidegate.artifacts.generation.metadata import as_json, pipeline_json
from tidegate.artifacts.generation.passwords import Redaction, child
from tidegate.artifacts.generation.sql import Scripts
from tidegate.artifacts.lineage.building import lineage_of
from tidegate.connectors.registry import FILES
from tidegate.connectors.storage.outputs import as_mistake
from tidegate.document import nodes
from tidegate.document.diagnostic import Diagnostic, Mistake, Severity, has_errors, in_file_order
from tidegate.document.nodes import Document, Place
from tidegate.document.wording import shown
from tidegate.loads.checks.decimal_places import OfflineRewriter
from tidegate.loads.ordering import Order
from tidegate.plan.binding import Binding
from tidegate.plan.graph import Plan
from tidegate.plan.header import SAFE_NAME
from tidegate.plan.loads import Transform
from tidegate.plan.paths import of_another_machine
from tidegate.plan.results import Generated
from tidegate.spec.settings import without_passwords
from tidegate.spec.unit_tests import without_tests

_Environment = Mapping[str, str | None]


class CompileSteps(NamedTuple):
    """The two steps from a path to a plan. Each takes the overrides of variables, and the environment."""

    # Gives the pipeline's file and its document.
    read: Callable[[str, Mapping[str, str], _Environment], tuple[str, Document]]
    compile: Callable[[str, Document, Mapping[str, str], _Environment, Severity], tuple[Plan, list[Diagnostic]]]


class _Pipeline(NamedTuple):
    """One file, compiled with no secret and no value from the environment."""

    file: str
    document: Document
    overrides: Mapping[str, str]
    plan: Plan
    diagnostics: list[Diagnostic]

    @property
    def name_place(self) -> Place:
        place, header = self.document.place, child(self.document.root, "pipeline")
        return place.key("pipeline", header).key("name", name) if header and (name := child(header, "name")) else place


class Built(NamedTuple):
    """What came of one file."""

    diagnostics: tuple[Diagnostic, ...]
    name_place: Place
    # None if there are errors.
    artifacts: Generated | None


def build(
    files: Sequence[str], overrides: Mapping[str, str], compiler: CompileSteps, connects: bool = False
) -> list[Built]:
    """Makes each file's artifacts in memory. With `connects`, a spec's databases are asked for its targets' order."""
    pipelines = [compiled_for_sharing(file, overrides, compiler) for file in files]
    bindings = running.bind([pipeline.plan for pipeline in pipelines])
    _check_with_environment(pipelines, compiler)
    orders = [_database_order(pipeline, overrides, compiler) if connects else None for pipeline in pipelines]
    with contextlib.closing(OfflineRewriter()) as rewriter:
        return [_built(*each, rewriter) for each in zip(pipelines, bindings, orders, strict=True)]


def _built(pipeline: _Pipeline, binding: Binding, order: Order | None, rewriter: OfflineRewriter) -> Built:
    found, artifacts = [*pipeline.diagnostics, *binding.diagnostics], None
    try:
        if not has_errors(found):
            _check_header(pipeline)
            artifacts = Generated(pipeline.plan.name, _artifacts(pipeline, binding, order, rewriter))
    except Mistake as mistake:
        found.append((pipeline.name_place if mistake.rule == "bad-name" else pipeline.document.place).report(mistake))
    except OSError as error:
        found.append(pipeline.document.place.report(as_mistake(error)))
    return Built(in_file_order(pipeline.plan.secrets.hide_in(found)), pipeline.name_place, artifacts)


def compiled_for_sharing(path: str, overrides: Mapping[str, str], compiler: CompileSteps) -> _Pipeline:
    """Compiles a file with no environment, so that none of its values can reach an artifact."""
    file, document = compiler.read(path, overrides, {})
    warnings = []
    if isinstance(document.root, nodes.Mapping):
        # The files of their rows stay behind.
        document = document if child(document.root, "steps") else without_tests(document)
        redaction = Redaction(without_passwords(document), overrides)
        document, overrides, warnings = redaction.document, redaction.overrides, redaction.warnings
    # A step file's plan would hold this machine's home folder for a ~.
    with of_another_machine() if child(document.root, "steps") else contextlib.nullcontext():
        plan, found = compiler.compile(file, document, overrides, {}, "note")
    kept = [item for item in found if (item.rule, item.severity) != ("unset-variable", "note")]
    return _Pipeline(file, document, overrides, plan, kept + warnings)


def _check_header(pipeline: _Pipeline) -> None:
    if not isinstance(child(pipeline.document.root, "pipeline"), nodes.Mapping):
        hint = "add 'pipeline:' with a name, an owner and a schedule"
        raise Mistake("missing-key", "only a file with a 'pipeline:' header can be generated or registered", hint)
    if not SAFE_NAME.fullmatch(pipeline.plan.name):
        hint = "use up to 200 ASCII letters, digits, _, - and single dots, and nothing from the environment"
        raise Mistake("bad-name", f"{shown(pipeline.plan.name)} cannot name a folder", hint)


def _check_with_environment(pipelines: list[_Pipeline], compiler: CompileSteps) -> None:
    """What could not be checked without the environment's values must not be wrong with them."""
    unsure = [item for item in pipelines if not has_errors(item.diagnostics) and _has_unknowns(item.plan)]
    compiled = [compiler.compile(item.file, item.document, item.overrides, os.environ, "note") for item in unsure]
    bound = running.check([plan for plan, _ in compiled]) if unsure else []
    for pipeline, (plan, first), second in zip(unsure, compiled, bound, strict=True):
        pipeline.diagnostics.extend(plan.secrets.hide_in(item for item in first + second if item.severity == "error"))


def _database_order(pipeline: _Pipeline, overrides: Mapping[str, str], compiler: CompileSteps) -> Order | None:
    """Connects with the real settings, of which nothing but the order comes back. Errors go to the pipeline's."""
    if not pipeline.plan.loads or has_errors(pipeline.diagnostics):
        return None
    from tidegate.loads.linking import order_in_databases

    plan, found = compiler.compile(*compiler.read(pipeline.file, overrides, os.environ), overrides, os.environ, "note")
    errors = [item for item in found if item.severity == "error"]
    if plan.loads and not errors:
        connections = plan.loads.connections
        # A folder's path may be set only on the workers.
        needed = [name for name, connection in connections.items() if connection.type != FILES]
        try:
            return order_in_databases(plan.loads, connections, needed)
        except (Mistake, OSError) as error:
            errors.append(pipeline.document.place.report(as_mistake(error) if isinstance(error, OSError) else error))
    pipeline.diagnostics.extend(plan.secrets.hide_in(errors))
    return None


def _has_unknowns(plan: Plan) -> bool:
    if not (loads := plan.loads):
        return any(step.unresolved for step in plan.steps)
    return any(
        node.site.unresolved or (isinstance(node, Transform) and not node.code) for node in loads.nodes.values()
    ) or any(check.site.unresolved or (check.type == "sql" and not check.code) for check in loads.checks)


def _artifacts(
    pipeline: _Pipeline, binding: Binding, order: Order | None, rewriter: OfflineRewriter
) -> dict[str, bytes]:
    plan, files = pipeline.plan, FolderContent(pipeline.document.code or {})
    assert pipeline.document.root
    lineage = lineage_of(plan, binding)
    files.put("metadata/lineage.json", as_json(lineage))
    files.put("metadata/pipeline.json", pipeline_json(plan, pipeline.document.root, pipeline.overrides, lineage, files))
    if any(path.endswith((".py", ".zip")) for path in files.content):
        # Airflow would import the code in search of DAGs.
        files.put("code/.airflowignore", IGNORE_EVERYTHING.encode())
    files.put(f"dags/{plan.name}.py", dag_of(plan, order).encode())
    if plan.loads:
        Scripts(plan.loads, binding, rewriter).add_to(files)
    return dict(sorted(files.content.items()))
