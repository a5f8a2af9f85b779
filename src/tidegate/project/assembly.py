"""Assembles a project's files into one spec, in which each value keeps its own file, line and column."""

import functools
import os
from collections.abc import Iterator, Mapping

from tidegate.document.nodes import Document, Scalar
from tidegate.project.checks import add_checks
from tidegate.project.draft import Draft
from tidegate.project.files import ProjectFiles
from tidegate.project.includes import read_sections
from tidegate.project.inputs import add_inputs
from tidegate.project.macros import Macros, read_macros
from tidegate.project.misplaced import report_misplaced_files
from tidegate.project.models import MACROS_FILE, add_models
from tidegate.project.records import file_of
from tidegate.project.replicate.expansion import Replicator
from tidegate.project.reuse import AssembledModel, KeptModels, OutdatedModel
from tidegate.project.unit_tests import add_tests
from tidegate.spec.outline import FindConnection
from tidegate.spec.schema import expanded_schema

_KEPT_FOR_EDITORS = KeptModels()


def assemble(
    file: str,
    overrides: Mapping[str, str],
    environment: Mapping[str, str | None],
    find_connection: FindConnection | None = None,
    connects: bool = False,
    unsaved: Mapping[str, str] | None = None,
    is_for_generating: bool = False,
    only_checks: bool = False,
) -> Document:
    """The spec of the project whose `tidegate.yml` this is. It has no root if a YAML file cannot be read.

    `unsaved` gives texts by their paths, to read in place of those files. An editor gives it, if only as an empty one,
    and then the models that have not changed since its last call are not assembled again.
    """
    files = ProjectFiles(unsaved or {})
    document = files.yaml(file)
    if not document.root or "steps" in getattr(document.root, "entries", ()):
        return document
    only_checks = only_checks or unsaved is not None
    new_draft = functools.partial(
        Draft, document.place, files, overrides, environment, find_connection, connects, is_for_generating, only_checks
    )
    # What a catalog says can change with no file changing.
    kept = _KEPT_FOR_EDITORS if unsaved is not None and not find_connection else None
    try:
        spec = _assembled(new_draft(), document, kept)
    except OutdatedModel:
        _KEPT_FOR_EDITORS.forget()
        spec = _assembled(new_draft(), document, kept)
    return spec._replace(files=tuple(files.paths))


def _assembled(draft: Draft, document: Document, kept: KeptModels | None) -> Document:
    if not read_sections(draft, document):
        return Document(None, document.place, draft.checker.diagnostics)
    macros_file = draft.files.text(os.path.join(draft.folder, MACROS_FILE))
    shared = (os.getcwd(), dict(draft.files.yaml_texts), macros_file.root, draft.settings)
    add_models(draft, kept.given(shared) if kept else {})
    replicator = Replicator(draft)
    replicator.add_copies()
    add_checks(draft)
    of_tests = add_tests(draft)
    _add_defaults(draft)
    add_inputs(draft, _macros(draft, macros_file), replicator.presume)
    replicator.report_presumed()
    report_misplaced_files(draft)
    _add_types(draft)
    if kept:
        kept.keep(shared, _reusable_models(draft), draft.checker.diagnostics)
    for name in expanded_schema()["properties"]:
        if records := draft.sections.get(name):
            draft.root.put_items(name, (record.entry() for record in records))
    if replicator.is_complete and not draft.root.has("targets"):
        hint = "add 'models: {path: models}' and an SQL file in that folder, or 'replicate:' or 'targets:'"
        draft.checker.error(document.place, "missing-key", "the project has nothing to load", hint)
        return Document(None, document.place, draft.checker.diagnostics)
    spec = Document(draft.root.entry().node, document.place, draft.checker.diagnostics, draft.code, replicator.finish)
    return spec._replace(test_diagnostics=of_tests, path_variables=tuple(sorted(draft.path_variables)))


def _reusable_models(draft: Draft) -> Iterator[AssembledModel]:
    """Those whose SQL has all been linked, and is in no other file."""
    for model in draft.models.values():
        with_sql = [record for record in (model.transform, *model.checks) if record.has("code_ref")]
        if all(record in draft.links and draft.links[record].ref in draft.written_code for record in with_sql):
            model.links = {record: draft.links[record] for record in with_sql}
            yield model


def _macros(draft: Draft, file: Document) -> Macros:
    if not draft.files.exists(path := file_of(file.place)):
        return Macros({})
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
