"""Assembles a project's files into one spec, in which each value keeps its own file, line and column."""

import os
from collections.abc import Mapping

from tidegate.document.nodes import Document, Scalar
from tidegate.project.checks import add_checks
from tidegate.project.draft import Draft
from tidegate.project.files import ProjectFiles
from tidegate.project.includes import read_sections
from tidegate.project.inputs import add_inputs
from tidegate.project.macros import Macros, read_macros
from tidegate.project.models import MACROS_FILE, add_models
from tidegate.project.replicate.expansion import Replicator
from tidegate.spec.outline import FindConnection
from tidegate.spec.schema import expanded_schema


def assemble(
    file: str,
    overrides: Mapping[str, str],
    environment: Mapping[str, str | None],
    find_connection: FindConnection | None = None,
    connects: bool = False,
    unsaved: Mapping[str, str] | None = None,
) -> Document:
    """The spec of the project whose `tidegate.yml` this is. It has no root if a YAML file cannot be read.

    `unsaved` gives texts by their paths, to read in place of those files.
    """
    files = ProjectFiles(unsaved or {})
    document = files.yaml(file)
    if not document.root or "steps" in getattr(document.root, "entries", ()):
        return document
    draft = Draft(document.place, files, overrides, environment, find_connection, connects)
    if not read_sections(draft, document):
        return Document(None, document.place, draft.checker.diagnostics)
    add_models(draft)
    replicator = Replicator(draft)
    replicator.add_copies()
    add_checks(draft)
    _add_defaults(draft)
    add_inputs(draft, _macros(draft))
    _add_types(draft)
    for name in expanded_schema()["properties"]:
        if records := draft.sections.get(name):
            draft.root.put_items(name, (record.entry() for record in records))
    if replicator.is_complete and not draft.root.has("targets"):
        hint = "add 'models: {path: models}' and an SQL file in that folder, or 'replicate:' or 'targets:'"
        draft.checker.error(document.place, "missing-key", "the project has nothing to load", hint)
        return Document(None, document.place, draft.checker.diagnostics)
    return Document(draft.root.entry().node, document.place, draft.checker.diagnostics, draft.code, replicator.finish)


def _macros(draft: Draft) -> Macros:
    path = os.path.join(draft.folder, MACROS_FILE)
    if not draft.files.exists(path):
        return Macros({})
    file = draft.files.text(path)
    macros, found = read_macros(path, file.root.text if isinstance(file.root, Scalar) else "")
    draft.checker.diagnostics += [*found, *(item for item in file.diagnostics if item.rule != "empty-file")]
    return macros


def _add_defaults(draft: Draft) -> None:
    for source in draft.section("sources"):
        if not source.has("load_mode"):
            source.put("load_mode", "full")
    for transform in draft.section("transforms"):
        if not transform.has("type"):
            is_python = draft.expanded(transform.text("code_ref")).lower().endswith(".py")
            transform.put("type", "python" if is_python else "sql")


def _add_types(draft: Draft) -> None:
    for record in [*draft.section("sources"), *draft.section("targets")]:
        if not record.has("type"):
            ref = record.text("connection_ref")
            is_known = draft.connection(ref) or "$" in (draft.written_type(ref) or "")
            # The compiler reports a connection that is not known. Any type spares the user a second message.
            record.put("type", draft.written_type(ref) if is_known else "duckdb", record.place_of("connection_ref"))
