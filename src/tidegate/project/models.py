"""Makes a transform and a target of each model's file."""

import os
from collections.abc import Mapping
from pathlib import Path

from tidegate.connectors.registry import FILES, backend_of
from tidegate.document.checker import Entry
from tidegate.document.diagnostic import Mistake, Span
from tidegate.document.nodes import Document, Place
from tidegate.document.wording import shown, suggestion
from tidegate.plan.header import SAFE_NAME, unsafe_name
from tidegate.plan.modes.overwrite import Overwrite
from tidegate.project.checks import checks_in, joined_columns
from tidegate.project.draft import Draft
from tidegate.project.files import SQL_ENDINGS, YAML_ENDINGS, path_beside
from tidegate.project.headers import split_model
from tidegate.project.records import Record, file_of
from tidegate.project.reuse import AssembledModel
from tidegate.spec.schema import expanded_schema

MACROS_FILE = "macros.sql"
# A model's target has its name as its id. Its transform has that name with this after it.
TRANSFORM_SUFFIX = ".sql"
TRANSFORM_KEYS = ("dialect", "per_batch", "inputs")
# The file says these.
IMPLIED_KEYS = ("id", "input", "version")

_DEFAULT_FOLDER = "models"


def header_keys() -> list[str]:
    target = expanded_schema()["properties"]["targets"]["items"]["properties"]
    return [*(key for key in target if key not in IMPLIED_KEYS), *TRANSFORM_KEYS, "schema", "checks"]


def add_models(draft: Draft, kept: Mapping[str, AssembledModel]) -> None:
    """Of several entries that cover a file, the one with the nearer path counts more. The header counts most.

    `kept` has models of an earlier assembly by their files, to take as they are if their texts have not changed.
    """
    known = header_keys()
    defaults: dict[str, list[tuple[int, Record]]] = {}
    entries_by_path: dict[str, Record] = {}
    for entry in draft.section("models"):
        _drop_unknown_keys(draft, entry, [*known, "path"])
        written = draft.checker.text(entry.entries.get("path")) or _DEFAULT_FOLDER
        try:
            written = draft.expanded_path(written, draft.variables)
            path = path_beside(entry.file, written)
            if (first := entries_by_path.setdefault(os.path.abspath(path), entry)) is not entry:
                message = f"these models are also listed in {first.file}, and each is built only once"
                raise Mistake("repeated-key", message, "join the two entries")
            depth = len(Path(os.path.abspath(path)).parts)
            for file in _files(draft, path, written):
                defaults.setdefault(file, []).append((depth, entry))
        except Mistake as mistake:
            draft.checker.report(entry.place_of("path"), mistake)
    first_files: dict[str, str] = {}
    for file, entries in defaults.items():
        name = os.path.splitext(os.path.basename(file))[0]
        if (twin_file := first_files.setdefault(name.lower(), file)) != file:
            twin = Mistake("duplicate-id", f"{twin_file} is a model of this name too", "rename one of them")
            draft.checker.report(Place("", Span(file, 1, 1, 1, 2)), twin)
            continue
        text, model = draft.files.text(file), kept.get(file)
        if model and model.text.root == text.root:
            draft.links |= model.links
            draft.written_code |= {link.ref: link.code for link in model.links.values()}
        else:
            model = _model(draft, name, text, [entry for _, entry in sorted(entries, key=lambda pair: pair[0])], known)
        if model:
            draft.models[model.target] = model
            draft.section("transforms").append(model.transform)
            draft.section("targets").append(model.target)


def _files(draft: Draft, path: str, written: str) -> list[str]:
    if draft.files.exists(path):
        return [path]
    try:
        files = draft.files.files_in(path, SQL_ENDINGS + YAML_ENDINGS)
    except OSError as error:
        raise Mistake("unreadable", f"cannot read {error.filename}: {error.strerror}", "check its rights") from None
    if not (files or os.path.isdir(path)):
        hint = "paths are relative to the file that holds them"
        raise Mistake("missing-code", f"there is no folder {shown(written)}", hint)
    macros = os.path.normpath(os.path.join(draft.folder, MACROS_FILE))
    draft.yaml_among_models += (file for file in files if file.lower().endswith(YAML_ENDINGS))
    return [file for file in files if file != macros and file.lower().endswith(SQL_ENDINGS)]


def _drop_unknown_keys(draft: Draft, record: Record, known: list[str]) -> None:
    for key in [key for key in record.entries if key not in known]:
        if not key.startswith("x-"):
            hint = suggestion(key, known, "keys")
            if key in ("id", "name"):
                hint = "a model's id is its file's name; 'object:' names its table"
            elif key == "materialized":
                hint = "write 'write_mode:' with overwrite, view, merge, append, scd2 or refresh"
            draft.checker.error(record.key_place(key), "unknown-key", f"unknown key {shown(key)}", hint)
        record.pop(key)


def _model(draft: Draft, name: str, text: Document, defaults: list[Record], known: list[str]) -> AssembledModel | None:
    file, (header, sql) = file_of(text.place), split_model(text)
    place = Place("", Span(file, 1, 1, 1, 2), sql.place.lines)
    draft.checker.diagnostics += header.diagnostics
    if not SAFE_NAME.fullmatch(name):
        draft.checker.report(place, unsafe_name(name))
        return None
    own = Record.read(Entry(header.root, header.place), draft.checker) if header.root else Record(place)
    _drop_unknown_keys(draft, own, known)

    target = Record(place)
    target.put("id", name)
    checks = []
    for layer in [*defaults, own]:
        tags = [*target.items("tags"), *layer.items("tags")]
        # A key with no value takes a default away.
        unset = [key for key in layer.entries if target.has(key) and not layer.has(key)]
        columns = joined_columns(target, layer)
        target.update(layer, known)
        if columns:
            target.entries["columns"] = columns
        for key in unset:
            target.pop(key)
        if tags and "tags" not in unset:
            target.put_items("tags", tags)
        checks += checks_in(target.pop("checks"))
    _fill_in(draft, target, name, defaults[-1].place)

    transform = Record(place)
    ref = draft.ref_of(file).replace("$", "$$")
    for key, value in (("id", name + TRANSFORM_SUFFIX), ("type", "sql"), ("code_ref", ref)):
        transform.put(key, value)
    transform.update(target, TRANSFORM_KEYS)
    for key in TRANSFORM_KEYS:
        target.pop(key)
    if not transform.has("dialect") and (dialect := _own_dialect(draft, target)):
        transform.put("dialect", dialect)
    target.put("input", name + TRANSFORM_SUFFIX)
    if checks:
        target.put_items("checks", checks)
    draft.written_code[draft.expanded(ref)] = sql
    return AssembledModel(file, text, transform, target)


def _fill_in(draft: Draft, target: Record, name: str, entry_place: Place) -> None:
    """Adds what a target must have, and neither the defaults nor the header give."""
    if not target.has("write_mode"):
        target.put("write_mode", Overwrite().name)
    if not target.has("connection_ref"):
        connections = draft.section("connections")
        if len(connections) == 1:
            target.put("connection_ref", connections[0].text("id"))
        else:
            # At the entry, so that a thousand models give one message.
            target.place = entry_place
    schema = draft.checker.text(target.pop("schema"))
    if target.has("object"):
        return
    connection = draft.connection(target.text("connection_ref"))
    if connection and connection.type == FILES:
        target.put("object", f"{schema}/{name}.parquet" if schema else f"{name}.parquet")
    else:
        table = f'"{name}"' if "." in name else name
        target.put("object", f"{schema}.{table}" if schema else table)


def _own_dialect(draft: Draft, target: Record) -> str | None:
    """A model is SQL that its database's console runs. None for DuckDB's, which is every transform's default."""
    connection = draft.connection(target.text("connection_ref"))
    if not connection or connection.type == FILES:
        return None
    written = draft.written_type(connection.id) or ""
    return written if backend_of(connection.type).source_dialect or "$" in written else None
