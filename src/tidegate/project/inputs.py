"""Infers what each transform and check reads, and has its SQL name those inputs by their ids."""

import ast
import contextlib
import os
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from tidegate.connectors.addresses import address_of
from tidegate.connectors.errors import is_transient
from tidegate.connectors.registry import FILES, find_backend
from tidegate.document.checker import Entry
from tidegate.document.diagnostic import Mistake
from tidegate.document.nodes import Document, Place, Scalar
from tidegate.document.wording import listed, shown
from tidegate.plan.loads import Connection
from tidegate.project.discovery import opened
from tidegate.project.draft import Draft
from tidegate.project.files import path_beside
from tidegate.project.headers import span_at
from tidegate.project.macros import Macros
from tidegate.project.records import Record, file_of
from tidegate.project.renaming import with_ids
from tidegate.project.reuse import LinkedSql, OutdatedModel
from tidegate.spec.code import find_code
from tidegate.sql.table_names import QueryNames, TableName, folded_names, names_in, quoted_name

# A source with one of these does not give its table's rows as they are.
_CHANGING_KEYS = ("where", "query", "null_values", "watermark_column")
_NAME_ONE = "name that target by its id, or declare the table under 'sources:' and name that"
# The keys that name other nodes by their ids.
_NAMING_KEYS = ("input", "inputs", "target", "to")

# Adds the target that a name may stand for, where a replication's tables are not known.
Presume = Callable[[Sequence[str]], Record | None]


def add_inputs(draft: Draft, macros: Macros, presume: Presume) -> None:
    tables = _TableIds(draft, presume)
    targets = {draft.id_of(target): target for target in draft.section("targets")}
    fed = {draft.expanded(target.text("input")): target for target in reversed(targets.values())}
    for transform in draft.section("transforms"):
        outputs = [targets[name] for name in map(draft.expanded, transform.texts("outputs")) if name in targets]
        _link(draft, tables, macros, transform, fed.get(draft.id_of(transform)) or next(iter(outputs), None))
    for check in draft.section("checks"):
        _link(draft, tables, macros, check, targets.get(draft.expanded(check.text("target"))))
    for record in [*draft.section("transforms"), *draft.section("targets"), *draft.section("checks")]:
        written = [name for key in _NAMING_KEYS if key in record.entries for name in record.texts(key)]
        for name in map(draft.expanded, written):
            if name.lower() not in tables.ids:
                tables.presume(name.split("."))


def _link(draft: Draft, tables: "_TableIds", macros: Macros, record: Record, target: Record | None) -> None:
    """`target` is the one that the record feeds or tests, on whose connection any other table is."""
    if record.is_frozen:
        _link_again(draft, tables, record, target)
        return
    file = _code_of(draft, record)
    if not (file and isinstance(file.root, Scalar)):
        return
    kind = draft.expanded(record.text("type")).strip().lower()
    if kind == "python" and not record.has("inputs") and (parameters := _parameters(file.root.text)):
        record.put("inputs", parameters, record.place_of("code_ref"))
    if kind != "sql":
        return
    ref, dialect = draft.expanded(record.text("code_ref")), _dialect(draft, record)
    if target and not target.has("connection_ref"):
        # The compiler reports that, and its tables cannot be told without one.
        draft.code[ref] = Document(None, file.place, [])
        return
    try:
        text, calls, own_tables = macros.expand(file.root.text, dialect)
    except Mistake as mistake:
        draft.code[ref] = Document(None, file.place, [file.place.report(mistake)])
        return
    file_text = file.root
    if calls:
        file = file._replace(place=replace(file.place, macro_calls=calls))
    names, ids, problems = _uncaptured(names_in(text, dialect), own_tables, tables), {}, []
    if names.template_marks:
        hint = "write a model's name in place of ref(), schema.table for source(), and macros in macros.sql"
        template = Mistake("bad-sql", "this is a template, and a project takes plain SQL", hint)
        draft.code[ref] = Document(
            None, file.place, [_place_of(names.template_marks[0], text, file.place).report(template)]
        )
        return
    inputs = record.items("inputs")
    listed_ids = {draft.expanded(name).lower() for name in (*record.texts("inputs"), *record.texts("target"))}
    places = {name: _place_of(name, text, file.place) for name in names.tables}
    for name, place in places.items():
        try:
            ids[name] = found = tables.id_for(name, target, dialect, place)
        except Mistake as mistake:
            problems.append(place.report(mistake))
            continue
        if draft.expanded(found).lower() not in listed_ids:
            listed_ids.add(draft.expanded(found).lower())
            inputs.append(Entry(Scalar(found), place))
    if inputs:
        record.put_items("inputs", inputs)
    try:
        text = text if problems else with_ids(text, names, ids, dialect)
    except Mistake as mistake:
        problems.append(file.place.report(mistake))
    code = Document(None if problems else Scalar(text, file_text.span), file.place, problems)
    if draft.code[ref].root not in (file_text, code.root):
        # Another record has the same file, and its tables are on another connection.
        ref = f"{ref} of {draft.id_of(record)}"
        record.put("code_ref", ref.replace("$", "$$"), record.place_of("code_ref"))
    draft.code[ref] = code
    if not problems:
        draft.links[record] = LinkedSql(ref, code, dialect, [(name, places[name], ids[name]) for name in ids])


def _uncaptured(names: QueryNames, own_tables: Collection[int], tables: "_TableIds") -> QueryNames:
    """An id in a macro stays that id, though its caller has a WITH query of the same name."""
    captured = [name for name in names.uses if name.start in own_tables and name.names[0].lower() in tables.ids]
    return names._replace(tables=[*names.tables, *captured], uses=[name for name in names.uses if name not in captured])


def _link_again(draft: Draft, tables: "_TableIds", record: Record, target: Record | None) -> None:
    """Takes a kept record's SQL as it is, and adds the sources that it needs."""
    if not (link := draft.links.get(record)):
        return
    try:
        if any(tables.id_for(name, target, link.dialect, place) != known for name, place, known in link.tables):
            raise OutdatedModel
    except Mistake:
        raise OutdatedModel from None
    draft.code[link.ref] = link.code


def _code_of(draft: Draft, record: Record) -> Document | None:
    """The code that a record refers to, as it is written. Its `code_ref` then starts from the project's folder."""
    ref = draft.expanded(written := record.text("code_ref"))
    if not written:
        return None
    place = record.place_of("code_ref")
    if ref in draft.written_code:
        draft.code.setdefault(ref, draft.written_code[ref])
        return draft.written_code[ref]
    holder = file_of(place)
    if not draft.files.exists(path := path_beside(holder, ref)):
        try:
            path = find_code(ref, os.path.dirname(holder))
        except Mistake as mistake:
            # The compiler reports a variable that has no value.
            if "$" not in ref:
                draft.code[ref] = Document(None, place, [place.report(mistake)])
            return None
    if (own := draft.ref_of(path)) != ref:
        record.put("code_ref", own.replace("$", "$$"), place)
    file = draft.files.text(path)
    draft.code.setdefault(own, file)
    return file


def _dialect(draft: Draft, record: Record) -> str:
    with contextlib.suppress(Mistake):
        if record.has("dialect") and (backend := find_backend(draft.expanded(record.text("dialect")).strip().lower())):
            return backend.name
    return "duckdb"


def _parameters(python: str) -> list[str]:
    """The names that a Python transform's function takes, without those that have a default."""
    with contextlib.suppress(SyntaxError, ValueError, RecursionError, MemoryError):
        for node in reversed(ast.parse(python).body):
            if isinstance(node, ast.FunctionDef) and node.name == "transform":
                given = node.args
                keywords = [name for name, value in zip(given.kwonlyargs, given.kw_defaults, strict=True) if not value]
                return [name.arg for name in (*given.args[: len(given.args) - len(given.defaults)], *keywords)]
    return []


def _place_of(name: TableName, text: str, code: Place) -> Place:
    place, written = span_at(code, text, name.start, name.end), text[name.start : name.end]
    assert place.span
    line = place.span.line
    if line <= len(code.lines) and code.lines[line - 1].startswith(written, place.span.column - 1):
        return place
    # A macro has moved it, or the SQL stands in YAML.
    return code.narrowed_to(written, line)


class _TableIdentity(NamedTuple):
    """Two names stand for one table if they agree in all of this."""

    home: object
    name: str
    # Those that may make it another table where a generated folder runs.
    open_variables: frozenset[str]


class _TableIds:
    """Tells the id that a name in SQL stands for, and adds a source for each table that no target writes."""

    def __init__(self, draft: Draft, presume: Presume) -> None:
        self.draft = draft
        self._presume = presume
        nodes = [record for name in ("sources", "transforms", "targets") for record in draft.section(name)]
        self.ids = {draft.id_of(record).lower(): draft.id_of(record) for record in reversed(nodes)}
        self._declared = set(self.ids)
        self._found: dict[tuple[str, str], bool] = {}
        self._homes: dict[str, tuple[object, dict[str, str]]] = {}
        self.written: dict[_TableIdentity, str] = {}
        self.read: dict[_TableIdentity, str] = {}
        # The targets by their objects alone, each with its database.
        self.by_object: dict[str, list[tuple[str, object]]] = {}
        for target in draft.section("targets"):
            self._add_target(target)
        for source in draft.section("sources"):
            is_whole = source.text("load_mode") == "full" and not any(map(source.has, _CHANGING_KEYS))
            if is_whole and (address := self._address_of(source)):
                self.read.setdefault(address, draft.id_of(source))

    def _add_target(self, target: Record) -> None:
        draft = self.draft
        if address := self._address_of(target):
            self.written.setdefault(address, draft.id_of(target))
            name = re.sub('["`]', "", draft.expanded(target.text("object")).lower())
            self.by_object.setdefault(name, []).append((draft.id_of(target), address.home))

    def presume(self, names: Sequence[str]) -> None:
        """Takes a name that nothing else explains for a copy, if a wildcard whose tables are not known may make it."""
        if target := self._presume([self.draft.expanded(name) for name in names]):
            self.ids[self.draft.id_of(target).lower()] = self.draft.id_of(target)
            self._add_target(target)

    def id_for(self, name: TableName, target: Record | None, dialect: str, place: Place) -> str:
        """The compiler reports a bare name that is no id."""
        if len(name.parts) == 1:
            [word] = name.names
            if word.lower() not in self.ids:
                self.presume([word])
            return self.ids.get(word.lower(), word)
        ref = target.text("connection_ref") if target else self._only_connection()
        connection = self.draft.connection(ref)
        if connection and len(name.parts) == 3 and name.names[0].lower() == self._database_name(connection):
            name = name._replace(parts=name.parts[1:])
        dotted, table = ".".join(name.names), _as_object(name, dialect)
        if self.draft.expanded(dotted).lower() not in self.by_object and dotted.lower() not in self._declared:
            self.presume(name.names)
        if connection and connection.type == "sqlite" and name.names[0].lower() == "main":
            # Its objects have no schema, and a bare name in SQL would be an id.
            table = table.partition(".")[2]
        address = self._address(connection, table) if connection and connection.type != FILES else None
        if address in self.written:
            return self.written[address]
        elsewhere = self.by_object.get(self.draft.expanded(dotted).lower(), [])
        if writers := [writer for writer, home in elsewhere if not (address and home == address.home)]:
            if len(writers) > 1:
                message = f"{shown(dotted)} is written on several connections, by {listed(writers)}"
                raise Mistake("ambiguous-table", message, "name the one that you mean by its id")
            if connection and address and (address in self.read or self._has_table(connection, table)):
                message = (
                    f"{shown(dotted)} is in {shown(connection.id)}, and the target {shown(writers[0])} writes another"
                )
                raise Mistake("ambiguous-table", message, _NAME_ONE)
            if address and self.draft.is_for_generating:
                # The copy would name the target by its id, and so no run of it could ask.
                message = f"a generated DAG could not tell the target {shown(writers[0])} from a table of its name here"
                raise Mistake("ambiguous-table", message, _NAME_ONE)
            return writers[0]
        if address in self.read:
            return self.read[address]
        if dotted.lower() in self._declared:
            return self.ids[dotted.lower()]
        if not ref or (connection and not address):
            message = f"no target writes {shown(dotted)}, and this SQL has no database of its own to look in"
            raise Mistake("undeclared-table", message, "declare it under 'sources:', and name it by its id")
        found = self._add_source(ref, table, dotted, dialect, place)
        if address:
            self.read[address] = found
        return found

    def _database_name(self, connection: Connection) -> str | None:
        """DuckDB calls a database after its file."""
        if connection.type != "duckdb":
            return None
        return os.path.basename(self.draft.expanded(connection.config.get("path"))).partition(".")[0].lower()

    def _has_table(self, connection: Connection, table: str) -> bool:
        """False where the database may not be asked. Raises a Mistake if it may answer only later."""
        draft, key = self.draft, (connection.id, table)
        if draft.connects and key not in self._found:
            try:
                with opened(connection, draft.folder, draft.variables) as connector:
                    self._found[key] = bool(connector.columns(draft.expanded(table)))
            except Mistake as mistake:
                if is_transient(Place().report(mistake)):
                    raise
                # Its file is yet to be made, or else the load meets the same mistake.
                self._found[key] = False
        return self._found.get(key, False)

    def _add_source(self, ref: str, table: str, dotted: str, dialect: str, place: Place) -> str:
        # BigQuery would split an id at its dots.
        joint = "__" if dialect == "bigquery" else "."
        parts = (re.sub(r"[^A-Za-z0-9_]+", "_", part) for part in re.sub(r"[${}]", "", dotted).split("."))
        name = stem = joint.join(part or "_" for part in parts)[:190]
        count = 1
        while name.lower() in self.ids:
            count += 1
            name = f"{stem}_{count}"
        self.ids[name.lower()] = name
        source = Record(place)
        for key, value in (("id", name), ("connection_ref", ref), ("object", table), ("load_mode", "full")):
            source.put(key, value)
        self.draft.section("sources").append(source)
        return name

    def _only_connection(self) -> str | None:
        refs = {target.text("connection_ref") for target in self.draft.section("targets")}
        return refs.pop() if len(refs) == 1 else None

    def _address_of(self, record: Record) -> _TableIdentity | None:
        connection, name = self.draft.connection(record.text("connection_ref")), record.text("object")
        return self._address(connection, name) if connection and name and connection.type != FILES else None

    def _address(self, connection: Connection, table: str) -> _TableIdentity:
        if connection.id not in self._homes:
            settings = {name: self.draft.expanded(value) for name, value in connection.config.items()}
            home = address_of(connection, settings, "", os.path.abspath(self.draft.folder)).home
            # A database file's path is resolved once, and not for each of its tables.
            settings.pop("path", None)
            self._homes[connection.id] = (home, settings)
        home, settings = self._homes[connection.id]
        open_variables, table = self.draft.open_variables(table), self.draft.expanded(table)
        name = address_of(connection, settings, table, "").name
        if connection.type == "postgres":
            # It may have both "Orders" and orders, which an address takes for one table.
            name = table.replace('"', "")[-len(name) :]
        return _TableIdentity(home, name, open_variables)


def _as_object(name: TableName, dialect: str) -> str:
    """A table's name as `object` takes it, which is letter for letter."""
    parts = folded_names(name, dialect)
    return ".".join(quoted_name(part, "duckdb") if set(part) & set('."`') else part for part in parts)
