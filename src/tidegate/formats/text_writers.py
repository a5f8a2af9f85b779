"""Writes CSV, TSV, JSON and JSON Lines."""

import itertools
import json
import re

from tidegate.document.diagnostic import Mistake
from tidegate.formats.cells import as_json
from tidegate.formats.csv_header import unique_names
from tidegate.formats.csv_null_rows import header_cell, header_with_one_bare, marked_header
from tidegate.formats.csv_numbers import csv_cells
from tidegate.formats.options import WriteOptions
from tidegate.plan import types
from tidegate.plan.database import Database, QueryFailed
from tidegate.plan.relation import Column, Relation
from tidegate.plan.sql import Sql, fresh_name, joined, literal, sql
from tidegate.plan.transfers import TextOutput

_NULL_ROW = "a row of text has only nulls"


def require_columns(relation: Relation) -> None:
    if not relation.columns:
        message = f"{relation.origin} has no columns, and this format needs one"
        raise Mistake("no-columns", message, "write JSON or JSON Lines instead", argument="output")


def write_csv(database: Database, relation: Relation, path: str, options: WriteOptions) -> int:
    require_columns(relation)
    delimiter = options.delimiter or ","
    cells = csv_cells(relation, delimiter)
    # The engine's own header would rename columns that differ only in letter case.
    names = [_header_cell(name, delimiter, options) for name in _headings(relation)]
    if len(cells) == 1 or options.quote == "none":
        return _write_rows(database, relation, path, options, names, cells)
    # Readers skip a row of bare separators. Outside a text column, "" is null too, and keeps the row.
    typed = [index for index, column in enumerate(relation.columns) if column.type not in (types.TEXT, types.EMPTY)]
    index, kept = (typed[0], literal("")) if typed else (0, sql("error({})", literal(_NULL_ROW)))
    cell = sql("coalesce({}, CASE WHEN coalesce({}) IS NULL THEN {} END)", cells[index], joined(cells), kept)
    try:
        return _write_rows(database, relation, path, options, names, [*cells[:index], cell, *cells[index + 1 :]])
    except QueryFailed as error:
        if _NULL_ROW not in error.message:
            raise
    marked = marked_header(names)
    if not marked and options.escape != "backslash":
        marked = header_with_one_bare(_headings(relation), delimiter)
    if not marked:
        message = "a row has no value in any column, which CSV cannot hold under a header whose names are quoted"
        raise Mistake("bad-value", message, "filter such rows out, or write Parquet or JSON", argument="output")
    return _write_rows(database, relation, path, options, marked, cells)


def _headings(relation: Relation) -> list[str]:
    """The columns' names, repeated as in the file that they come from if a reader would number them as they are."""
    headings = [column.repeats if _is_numbered(column) else column.name for column in relation.columns]
    return headings if unique_names(headings) == relation.names else relation.names


def _is_numbered(column: Column) -> bool:
    return bool(column.repeats) and column.name.rpartition("_")[0] == column.repeats


def _write_rows(
    database: Database, relation: Relation, path: str, options: WriteOptions, names: list[str], cells: list[Sql]
) -> int:
    delimiter, line_end = options.delimiter or ",", _LINE_ENDS[options.line_ending]
    header = delimiter.join(names) + line_end
    forced, cells = _styled(relation, cells, delimiter, options)
    escape = "" if options.quote == "none" or options.escape == "backslash" else '"'
    output = TextOutput(options.compression, delimiter, escape, forced, header, line_end, line_end)
    return database.write(database.query(relation, cells), path, output)


def _styled(
    relation: Relation, cells: list[Sql], delimiter: str, options: WriteOptions
) -> tuple[tuple[str, ...], list[Sql]]:
    """The columns that a style always quotes, and cells that stop the write if that style cannot hold them."""
    if forbidden := _forbidden(delimiter, options):
        complaint = literal("the style cannot hold this cell, so choose another quote or escape: ")
        unless = "CASE WHEN regexp_matches({0}, {1}) THEN error({2} || {0}) ELSE {0} END"
        cells = [sql(unless, cell, literal(forbidden), complaint) for cell in cells]
    if options.quote == "nonnumeric":
        cells = [cell.relying_on(column.value.guesses) for cell, column in zip(cells, relation.columns, strict=True)]
    names = [fresh_name() for _ in cells]
    is_quoted = [options.quote == "always" or not types.is_number(column.type) for column in relation.columns]
    forced = tuple(itertools.compress(names, is_quoted)) if options.quote in ("always", "nonnumeric") else ()
    if options.escape == "backslash" and options.quote != "none":
        cells = [_with_backslashes(cell, delimiter, name in forced) for cell, name in zip(cells, names, strict=True)]
        forced = ()
    return forced, [sql("{} AS {}", cell, Sql(name)) for cell, name in zip(cells, names, strict=True)]


def _with_backslashes(cell: Sql, delimiter: str, is_forced: bool) -> Sql:
    """The cell as it is written. The engine would leave `a\\` bare, where its backslash escapes the separator."""
    quoted = sql(r"""('"' || replace(replace({}, '\', '\\'), '"', '\"') || '"')""", cell)
    needs_quotes = literal(rf'^$|["\\#\r\n\x{ord(delimiter):02x}]')
    return (
        quoted
        if is_forced
        else sql("CASE WHEN regexp_matches({0}, {1}) THEN {2} ELSE {0} END", cell, needs_quotes, quoted)
    )


def _forbidden(delimiter: str, options: WriteOptions) -> str:
    if options.quote == "none":
        return rf'^"|[\x{ord(delimiter):02x}\r\n]'
    return '"' if options.escape == "none" else ""


def write_tsv(database: Database, relation: Relation, path: str, options: WriteOptions) -> int:
    return write_csv(database, relation, path, options._replace(delimiter=options.delimiter or "\t"))


def write_jsonl(database: Database, relation: Relation, path: str, options: WriteOptions) -> int:
    return database.write(database.query(relation, [as_record(relation)]), path, TextOutput(options.compression))


def write_json(database: Database, relation: Relation, path: str, options: WriteOptions) -> int:
    output = TextOutput(options.compression, start="[\n", between_rows=",\n", after_rows="\n]\n", without_rows="\n]\n")
    return database.write(database.query(relation, [as_record(relation)]), path, output)


def as_record(relation: Relation) -> Sql:
    """Each row as a JSON object. Joining texts, unlike the engine's own writer, changes no number."""
    if relation.record:
        return relation.record
    parts = [literal("{")]
    for index, column in enumerate(relation.columns):
        key = ("," if index else "") + json.dumps(column.name, ensure_ascii=False) + ":"
        parts += [literal(key), sql("coalesce({}, 'null')", as_json(column))]
    return sql("concat({})", joined([*parts, literal("}")]))


_LINE_ENDS = {"unix": "\n", "windows": "\r\n", "mac": "\r"}


def _header_cell(name: str, delimiter: str, options: WriteOptions) -> str:
    if (forbidden := _forbidden(delimiter, options)) and re.search(forbidden, name):
        raise Mistake("bad-value", f"the style cannot hold the name {name!r}", "choose another quote or escape")
    is_plain = header_cell(name, delimiter) == name and not (options.escape == "backslash" and "\\" in name)
    if options.quote == "none" or (options.quote == "minimal" and is_plain):
        return name
    return (
        '"' + (re.sub(r'["\\]', r"\\\g<0>", name) if options.escape == "backslash" else name.replace('"', '""')) + '"'
    )
