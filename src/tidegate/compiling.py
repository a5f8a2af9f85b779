"""From a step file, a spec or a project to its plan."""

import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from tidegate.document.diagnostic import Diagnostic, Mistake, Severity, has_errors, in_file_order
from tidegate.document.nodes import Document, Place
from tidegate.document.render import as_text
from tidegate.document.secrets import Secrets
from tidegate.plan.graph import Plan
from tidegate.plan.header import name_from
from tidegate.project.finding import is_project_file, pipeline_file
from tidegate.spec.recognition import is_spec

if TYPE_CHECKING:
    from tidegate.catalog.client.remote import Catalog

File = str | os.PathLike[str]
Variables = Mapping[str, object] | None
# Texts by their paths, to read in place of those files, as an editor has them.
Unsaved = Mapping[str, str] | None


class PipelineError(Exception):
    """An invalid pipeline, from a function whose result has no room for diagnostics."""

    def __init__(self, diagnostics: tuple[Diagnostic, ...]) -> None:
        super().__init__(as_text(diagnostics).rstrip())
        self.diagnostics = diagnostics


def catalog_at(url: str | None) -> "Catalog | None":
    """An empty `url` sets the environment's aside."""
    if not (url := os.environ.get("TIDEGATE_CATALOG_URL") if url is None else url):
        return None
    from tidegate.catalog.client.remote import Catalog

    return Catalog(url)


def compile_file(
    file: File | None,
    variables: Variables,
    environment: Mapping[str, str | None],
    missing: Severity,
    remote: "Catalog | None",
    connects: bool = False,
    unsaved: Unsaved = None,
    only_checks: bool = False,
) -> tuple[Plan, list[Diagnostic]]:
    """`file` may be a project's folder, or None for the project around the working directory.

    With `connects`, a project may ask its databases what it needs to know. So it may where a variable
    with no value is an error, as in a run. For a caller that `only_checks`, it may presume the tables that have not
    been discovered.
    """
    overrides = overrides_of(variables)
    connects = connects or missing == "error"
    path, document = read_pipeline(file, overrides, environment, remote, connects, unsaved, only_checks=only_checks)
    return compile_document(path, document, overrides, environment, missing, remote, unsaved)


def read_pipeline(
    file: File | None,
    overrides: Mapping[str, str],
    environment: Mapping[str, str | None],
    remote: "Catalog | None",
    connects: bool = False,
    unsaved: Unsaved = None,
    is_for_generating: bool = False,
    only_checks: bool = False,
) -> tuple[str, Document]:
    """A pipeline's file, and its document. That of a project is the spec that its files make."""
    from tidegate.document.loader import load_document

    try:
        path = pipeline_file(file)
    except Mistake as mistake:
        return os.fspath(file or ""), Document(None, Place(), [Place().report(mistake)])
    if is_project_file(path):
        from tidegate.project.assembly import assemble

        find = remote.connection if remote else None
        return path, assemble(path, overrides, environment, find, connects, unsaved, is_for_generating, only_checks)
    if unsaved:
        from tidegate.project.files import ProjectFiles

        return path, ProjectFiles(unsaved).yaml(path)
    return path, load_document(path)


def compile_document(
    path: str,
    document: Document,
    overrides: Mapping[str, str],
    environment: Mapping[str, str | None],
    missing: Severity,
    remote: "Catalog | None",
    unsaved: Unsaved = None,
) -> tuple[Plan, list[Diagnostic]]:
    try:
        if document.root and is_spec(document.root):
            from tidegate.project.files import ProjectFiles
            from tidegate.spec.compiler import compile_spec

            find, read = remote.connection if remote else None, ProjectFiles(unsaved or {}).text
            compiled = compile_spec(path, document, overrides, environment, missing, find, read_code=read)
            return document.finish(*compiled) if document.finish else compiled
        if document.root:
            from tidegate.steps.compiler import compile_steps

            return compile_steps(path, document, overrides, environment, missing, lambda file: _code(file, unsaved))
    except Mistake as mistake:
        document = document._replace(diagnostics=[*document.diagnostics, document.place.report(mistake)])
    return Plan(name_from(path), "", (), Secrets()), list(document.diagnostics)


def _code(path: str, unsaved: Unsaved) -> Document:
    from tidegate.project.files import ProjectFiles

    return ProjectFiles(unsaved or {}).text(path)


def presentable(plan: Plan, diagnostics: Iterable[Diagnostic]) -> tuple[Diagnostic, ...]:
    return in_file_order(plan.secrets.hide_in(diagnostics))


def valid(plan: Plan, diagnostics: list[Diagnostic]) -> Plan:
    if has_errors(diagnostics):
        raise PipelineError(presentable(plan, diagnostics))
    return plan


def overrides_of(variables: Variables) -> dict[str, str]:
    return {name: str(value) for name, value in (variables or {}).items()}
