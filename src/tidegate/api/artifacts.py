"""Makes pages, lineage and generated folders, and registers pipelines in the catalog."""

import functools
import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from tidegate.artifacts.lineage.result import Lineage, examined
from tidegate.compiling import (
    File,
    PipelineError,
    Variables,
    catalog_at,
    compile_document,
    compile_file,
    overrides_of,
    read_pipeline,
    valid,
)
from tidegate.document.diagnostic import Diagnostic, Mistake
from tidegate.document.nodes import Place
from tidegate.plan.results import Generation, Registration
from tidegate.project.finding import project_above

if TYPE_CHECKING:
    from tidegate.artifacts.generation.building import CompileSteps
    from tidegate.catalog.client.remote import Catalog

_NO_CATALOG = Diagnostic("error", "no-catalog", "no catalog is given", "use --catalog, or set TIDEGATE_CATALOG_URL")


def doc(
    file: File | None = None, variables: Variables = None, output: File | None = None, catalog: str | None = None
) -> str:
    """The pipeline's page, also written to `output`. Raises PipelineError if the file is invalid.

    It is HTML if `output` ends in .html, or else Markdown.
    The page is for sharing, so values from the environment stay as references.
    """
    from tidegate.artifacts.html import as_html
    from tidegate.artifacts.markdown import as_markdown
    from tidegate.commands.report_files import refuse_misnamed, refuse_replacing
    from tidegate.connectors.storage.outputs import write_text

    plan = valid(*compile_file(file, variables, dict.fromkeys(os.environ), "note", catalog_at(catalog)))
    is_html = os.fspath(output or "").lower().endswith((".html", ".htm"))
    page = as_html(plan) if is_html else as_markdown(plan)
    if output is not None:
        try:
            refuse_misnamed(os.fspath(output), "html" if is_html else "markdown", "--output")
            refuse_replacing(os.fspath(output), [plan.file or ""], "--output")
            write_text(os.fspath(output), page)
        except Mistake as mistake:
            raise PipelineError((Place().report(mistake),)) from None
    return page


def lineage(
    file: File | None = None,
    variables: Variables = None,
    column: str | None = None,
    diff: File | None = None,
    catalog: str | None = None,
) -> Lineage:
    """Where a pipeline's columns come from. Raises PipelineError if the file, `column` or `diff` is invalid.

    `column` is `id.column`, and `diff` is an earlier lineage.json. Values from the environment stay as references.
    """
    from tidegate import running
    from tidegate.artifacts.generation.building import compiled_for_sharing
    from tidegate.artifacts.lineage.building import lineage_of

    *_, plan, diagnostics = compiled_for_sharing(
        _paths(file)[0], overrides_of(variables), _compiler(catalog_at(catalog))
    )
    [binding] = running.bind([plan])
    # A change that breaks a later node is what a diff is there to explain.
    content = lineage_of(valid(plan, [*diagnostics, *(binding.diagnostics if diff is None else ())]), binding)
    try:
        return examined(content, column, None if diff is None else os.fspath(diff))
    except Mistake as mistake:
        raise PipelineError((Place().report(mistake),)) from None


def generate(
    files: File | Iterable[File] | None = None,
    variables: Variables = None,
    output: File | None = "generated",
    may_fork: bool = False,
    catalog: str | None = None,
    connect: bool = False,
) -> Generation:
    """Validate pipelines, then write a folder for each under `output`. If one is invalid, nothing is written.

    With no `output`, the artifacts are only in the result. `may_fork` is as for `validate_all`. With `connect`, a
    spec's databases are asked for their foreign keys, views and triggers, and the DAG gets the edges that these need.
    """
    return _generate(_paths(files), variables, output, may_fork, catalog_at(catalog), connect)


def register(
    files: File | Iterable[File] | None = None, variables: Variables = None, catalog: str | None = None
) -> Registration:
    """Validate pipelines, then send each one's pipeline.json to the catalog. If one is invalid, none is sent."""
    from tidegate.catalog.client.registering import register_pipelines

    if not (remote := catalog_at(catalog)):
        return Registration((_NO_CATALOG,))
    paths = _paths(files)
    read = functools.partial(read_pipeline, overrides=overrides_of(variables), environment={}, remote=remote)
    return register_pipelines(remote, [read(path) for path in paths], _generate(paths, variables, None, False, remote))


def register_connection(id: str, type: str, config: Mapping[str, str], catalog: str | None = None) -> bool:
    """Whether it is new to the catalog, which replaces any other of this id. Raises PipelineError if it is refused."""
    from tidegate.catalog.client import registering

    if not (remote := catalog_at(catalog)):
        raise PipelineError((_NO_CATALOG,))
    try:
        return registering.register_connection(remote, id, type, config)
    except Mistake as mistake:
        raise PipelineError((Place().report(mistake),)) from None


def _paths(files: File | Iterable[File] | None) -> list[str]:
    if files is None:
        # Where there is no project, reading this folder says so.
        return [os.path.relpath(project_above(os.curdir) or os.curdir)]
    return list({os.fspath(file): None for file in ([files] if isinstance(files, str | os.PathLike) else files)})


def _compiler(remote: "Catalog | None", is_for_generating: bool = False) -> "CompileSteps":
    from tidegate.artifacts.generation.building import CompileSteps

    read = functools.partial(read_pipeline, remote=remote, is_for_generating=is_for_generating)
    return CompileSteps(read, functools.partial(compile_document, remote=remote))


def _generate(
    paths: list[str],
    variables: Variables,
    output: File | None,
    may_fork: bool,
    remote: "Catalog | None",
    connect: bool = False,
) -> Generation:
    from tidegate.artifacts.generation import publishing

    folder = None if output is None else os.fspath(output)
    # Each process would ask the catalog anew.
    may_fork = may_fork and not remote
    compiler = _compiler(remote, is_for_generating=True)
    return publishing.generate(paths, overrides_of(variables), folder, compiler, may_fork, connect)
