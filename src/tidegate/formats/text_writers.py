"""Writes CSV, TSV, JSON and JSON Lines."""

import itertools
import json
import re

from tidegate.document.diagnostic import Mistake
from tidegate.formats.cells import as_json
from tidegate.formats.csv_numbers import csv_cells
from tidegate.formats.options import WriteOptions
from tidegate.plan import types
from tidegate.plan.database import Database
from tidegate.plan.relation import Relation
from tidegate.plan.sql import Sql, fresh_name, joined, literal, sql
from tidegate.plan.transfers import TextOutput


def require_columns(relation: Relation) -> None:
    if not relation.columns:
        message = f"{relation.origin} has no columns, and this format needs one"
        raise Mistake("no-columns", message, "write JSON or JSON Lines instead", argument="output")


def write_csv(database: Database, relation: Relation, path: str, options: WriteOptions) -> int:
    require_columns(relation)
    delimiter, line_end = options.delimiter or ",", _LINE_ENDS[options.line_ending]
    cells = csv_cells(relation, delimiter)
    if len(cells) > 1 and options.quote != "none":
        # Readers skip a row of bare separators. Outside a text column, "" is null too, and keeps the row.
        typed = (index for index, column in enumerate(relation.columns) if column.type not in (types.TEXT, types.EMPTY))
        index = next(typed, 0)
        cells[index] = sql("coalesce({}, CASE WHEN coalesce({}) IS NULL THEN '' END)", cells[index], joined(cells))
    # The engine's own header would rename columns that differ only in letter case.
    header = delimiter.join(_header_cell(name, delimiter, options) for name in relation.names) + line_end
    forced, cells = _styled(relation, cells, delimiter, options)
    escape = "" if options.quote == "none" else "\\" if options.escape == "backslash" else '"'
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
    return forced, [sql("{} AS {}", cell, Sql(name)) for cell, name in zip(cells, names, strict=True)]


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
    needs_quotes = delimiter in name or not name or re.search(r'[",;\t|\r\n]', name)
    if options.quote == "none" or (options.quote == "minimal" and not needs_quotes):
        return name
    return (
        '"' + (re.sub(r'["\\]', r"\\\g<0>", name) if options.escape == "backslash" else name.replace('"', '""')) + '"'
    )
