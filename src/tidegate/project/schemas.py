"""`schemas.yml`: what `pipeline discover` has found of the sources' tables."""

import contextlib
import json
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tidegate.connectors.dialect import Dialect, StoredColumn
from tidegate.connectors.listing import Outlines, QualifiedName, TableListing, TableOutline, spelt
from tidegate.connectors.registry import FILES, backend_of
from tidegate.document.checker import Checker, Entry, key_place
from tidegate.document.diagnostic import Mistake
from tidegate.document.loader import load_document
from tidegate.document.wording import listed, shown
from tidegate.plan.loads import Loads, Source
from tidegate.plan.replication import TablePattern
from tidegate.spec.column_types import engine_type

FILE_NAME = "schemas.yml"
DISCOVER = "run `tidegate pipeline discover`"

_FORMAT = "1"
_HEADING = "# Written by `tidegate pipeline discover`. Commit it, and run that again when the sources change."
_PLAIN_TEXT = re.compile(r"(?!(?i:null)$)[A-Za-z_][A-Za-z0-9_.]*( [A-Za-z]+)*")
_PLAIN_TYPE = re.compile(r"[A-Z][A-Z0-9_ ]*(\([0-9,]+\))?(\[[0-9]*\])*")
_QUOTED = re.compile(r""""[^"]*"|'[^']*'""")
_NESTED_TYPE = re.compile(r"(STRUCT|TUPLE|MAP|ENUM|UNION)\([\w ,()\[\]]*\)(\[[0-9]*\])*")
_ENGINES_OWN = re.compile(
    r"(U(TINYINT|SMALLINT|INTEGER|BIGINT|HUGEINT)|HUGEINT|BIGNUM|BIT|STRUCT|TUPLE|FLOAT|DECIMAL|GEOMETRY|VARIANT"
    r"|TIME WITH TIME ZONE|TIME_NS|TIMESTAMP(TZ)?_[MN]?S)(\[[0-9]*\])*|.*\[[0-9]+\].*"
)


class KnownTables(NamedTuple):
    """What is known of one connection's tables, from its database or from the file."""

    listing: TableListing
    # Of the tables that are read.
    outlines: Outlines

    def named(self, parts: tuple[str, ...]) -> QualifiedName:
        """The table that a source's `object` stands for. One that is not listed keeps its name."""
        if parts in self.outlines or len(parts) > 2:
            return parts
        if (usual := (self.listing.default_schema, *parts)) in self.outlines:
            return usual
        pattern, listing = TablePattern.of(parts), self.listing
        found = [] if pattern.is_wildcard else pattern.among([*listing.tables, *listing.views], listing.default_schema)
        return found[0] if len(found) == 1 else parts


Schemas = Mapping[str, KnownTables]


def as_text(schemas: Schemas) -> str:
    """Writes the file, with a line for each column, so that a diff shows what has changed."""
    lines = [_HEADING, f"format: {_FORMAT}", "connections:"]
    for connection, (listing, outlines) in sorted(schemas.items()):
        lines.append(f"  {_scalar(connection)}:")
        if listing.default_schema:
            lines.append(f"    default_schema: {_scalar(listing.default_schema)}")
        lines.append("    tables:")
        for name, outline in sorted(outlines.items()):
            if isinstance(outline, TableOutline):
                lines += _table_lines(name, outline, is_view=name in listing.views)
        if unread := [name for name in listing.tables if name not in outlines]:
            lines += ["    not_read:", *(f"      - {_scalar(spelt(name))}" for name in unread)]
    return "\n".join(lines) + "\n"


def _table_lines(name: QualifiedName, outline: TableOutline, is_view: bool) -> Iterator[str]:
    yield f"      {_scalar(spelt(name))}:"
    if is_view:
        yield "        view: true"
    if outline.key:
        yield f"        primary_key: [{', '.join(map(_scalar, outline.key))}]"
    if outline.defies_capture:
        yield "        cdc: false"
    yield "        columns:"
    for column in outline.columns:
        kind = column.type if _PLAIN_TYPE.fullmatch(column.type) else _scalar(column.type)
        yield f"          {_scalar(column.name)}: {kind}"


def _scalar(text: str) -> str:
    if _PLAIN_TEXT.fullmatch(text):
        return text
    quoted = json.dumps(text, ensure_ascii=False)
    return "".join(sign if sign.isprintable() else f"\\U{ord(sign):08x}" for sign in quoted)


def read_schemas(root: Entry, checker: Checker) -> Schemas:
    """Reads the file, and reports what is wrong with it."""
    if checker.text(checker.mapping(root).get("format")) != _FORMAT:
        hint = f"{DISCOVER}, or upgrade Tidegate if a later release wrote it"
        checker.error(root.place, "bad-schemas", f"{FILE_NAME} does not have 'format: {_FORMAT}'", hint)
        return {}
    connections = checker.mapping(checker.record(root, ("format",), ("connections",)).get("connections"))
    return {name: _known_tables(entry, checker) for name, entry in connections.items()}


def _known_tables(entry: Entry, checker: Checker) -> KnownTables:
    given = checker.record(entry, (), ("default_schema", "tables", "not_read"))
    outlines: Outlines = {}
    tables, views = list[QualifiedName](), list[QualifiedName]()
    for written, item in checker.mapping(given.get("tables")).items():
        if not (name := _table_name(written, item._replace(place=key_place(given["tables"], written)), checker)):
            continue
        facts = checker.record(item, (), ("view", "primary_key", "cdc", "columns"))
        columns = (_column(*pair, checker) for pair in checker.mapping(facts.get("columns")).items())
        key = tuple(filter(None, map(checker.text, checker.sequence(facts.get("primary_key")))))
        outlines[name] = TableOutline(tuple(columns), key, checker.text(facts.get("cdc")) == "false")
        if len(name) == 2:
            (views if checker.text(facts.get("view")) == "true" else tables).append(name)
    for item in checker.sequence(given.get("not_read")):
        if name := _table_name(checker.text(item) or "", item, checker):
            tables.append(name)
    default_schema = checker.text(given.get("default_schema")) or ""
    return KnownTables(TableListing(default_schema, tuple(sorted(tables)), tuple(views)), outlines)


class _AnyName(Dialect):
    """Splits the names of every database's tables."""

    name_forms = ("table", "schema.table", "project.dataset.table")


def _table_name(written: str, entry: Entry, checker: Checker) -> QualifiedName | None:
    try:
        return _AnyName().name_parts(written)
    except Mistake as mistake:
        checker.report(entry.place, mistake)
        return None


def _column(name: str, entry: Entry, checker: Checker) -> StoredColumn:
    """A type goes into SQL, so it must be nothing else."""
    written = checker.text(entry) or ""
    if (_PLAIN_TYPE.fullmatch(written) and _ENGINES_OWN.fullmatch(written)) or _is_nested_type(written):
        return StoredColumn(name, written)
    try:
        return StoredColumn(name, engine_type(written))
    except Mistake as mistake:
        checker.report(entry.place, mistake)
        return StoredColumn(name, engine_type("text"))


def _is_nested_type(written: str) -> bool:
    if not _NESTED_TYPE.fullmatch(bare := _QUOTED.sub("", written)):
        return False
    depth = 0
    for sign in bare[bare.index("(") + 1 : bare.rindex(")")]:
        depth += (sign == "(") - (sign == ")")
        if depth < 0:
            return False
    return depth == 0


def changes_to(path: str, schemas: Schemas) -> tuple[str, ...]:
    """Says what writing these to the file would change. A file that is missing or damaged gives nothing."""
    file = load_document(path)
    before = read_schemas(Entry(file.root, file.place), Checker()) if file.root else {}
    return tuple(
        f"{name}: {line}"
        for name, known in before.items()
        for line in changes(known.outlines, schemas[name].outlines if name in schemas else {})
    )


def changes(before: Outlines, now: Outlines) -> Iterator[str]:
    """Says how the tables that are read differ from what they were."""
    for name in sorted(before.keys() | now.keys()):
        old, new = before.get(name), now.get(name)
        if old is None:
            yield f"{spelt(name)} is new"
        elif new is None:
            yield f"{spelt(name)} is no longer read"
        elif isinstance(old, TableOutline) and isinstance(new, TableOutline) and (found := _differences(old, new)):
            yield f"{spelt(name)} has {'; '.join(found)}"


def _differences(old: TableOutline, new: TableOutline) -> list[str]:
    was, now = ({column.name: column.type for column in outline.columns} for outline in (old, new))
    columns = {
        "gained": [name for name in now if name not in was],
        "lost": [name for name in was if name not in now],
        "another type in": [name for name in now if was.get(name, now[name]) != now[name]],
    }
    found = [f"{words} {listed(map(shown, names))}" for words, names in columns.items() if names]
    if old.key != new.key:
        found.append(f"the primary key {listed(map(shown, new.key))}" if new.key else "no primary key any more")
    if old.defies_capture != new.defies_capture:
        found.append("become unfit for cdc" if new.defies_capture else "become fit for cdc")
    return found


def with_columns(loads: Loads, schemas: Schemas) -> Loads:
    """Gives each source that the file knows its columns."""
    nodes = dict(loads.nodes)
    for source in table_sources(loads):
        if known := schemas.get(source.connection):
            outline = known.outlines.get(known.named(_AnyName().name_parts(source.object)))
            if isinstance(outline, TableOutline):
                nodes[source.id] = source._replace(discovered={column.name: column.type for column in outline.columns})
    return loads._replace(nodes=nodes)


def table_sources(loads: Loads) -> Iterator[Source]:
    """The sources that name a database's table, in a way that it accepts."""
    for node in loads.nodes.values():
        if isinstance(node, Source) and not node.query and (connection := loads.connections.get(node.connection)):
            with contextlib.suppress(Mistake):
                if connection.type != FILES and (backend := backend_of(connection.type)).is_database():
                    backend.dialect().name_parts(node.object)
                    yield node
