"""Writes CSV, TSV, JSON and JSON Lines."""

import json
import re

from tidegate.document.diagnostic import Mistake
from tidegate.formats.cells import as_json, as_text
from tidegate.formats.options import WriteOptions
from tidegate.plan import types
from tidegate.plan.database import Database
from tidegate.plan.relation import Relation
from tidegate.plan.sql import Sql, joined, literal, sql, string


def copy(database: Database, query: str, path: str, settings: str) -> int:
    [(count,)] = database.rows(f"COPY ({query}) TO {string(path)} ({settings}, USE_TMP_FILE false)")
    return int(count)


def require_columns(relation: Relation) -> None:
    if not relation.columns:
        message = f"{relation.origin} has no columns, and this format needs one"
        raise Mistake("no-columns", message, "write JSON or JSON Lines instead", argument="output")


def write_csv(database: Database, relation: Relation, path: str, options: WriteOptions) -> int:
    require_columns(relation)
    delimiter = options.delimiter or ","
    cells = [as_text(column) for column in relation.columns]
    if len(cells) > 1:
        # Readers skip a row of bare separators. Outside a text column, "" is null too, and keeps the row.
        index = next(
            (i for i, column in enumerate(relation.columns) if column.type not in (types.TEXT, types.EMPTY)),
            0,
        )
        cells[index] = sql("coalesce({}, CASE WHEN coalesce({}) IS NULL THEN '' END)", cells[index], joined(cells))
    # The engine's own header would rename columns that differ only in letter case.
    header = delimiter.join(_header_cell(name, delimiter) for name in relation.names) + "\n"
    settings = f"{_plain(options)}, DELIMITER {string(delimiter)}, PREFIX {string(header)}"
    count = copy(database, database.query(relation, cells), path, f"{settings}, SUFFIX E'\\n'")
    if not count:
        copy(database, f"SELECT {string(header[:-1])}", path, f"{_plain(options)}, {_VERBATIM}")
    return count


def write_tsv(database: Database, relation: Relation, path: str, options: WriteOptions) -> int:
    return write_csv(database, relation, path, options._replace(delimiter=options.delimiter or "\t"))


def write_jsonl(database: Database, relation: Relation, path: str, options: WriteOptions) -> int:
    return copy(database, database.query(relation, [as_record(relation)]), path, f"{_plain(options)}, {_VERBATIM}")


def write_json(database: Database, relation: Relation, path: str, options: WriteOptions) -> int:
    settings = f"{_plain(options)}, {_VERBATIM}, PREFIX E'[\\n', NEW_LINE E',\\n', SUFFIX E'\\n]\\n'"
    return copy(database, database.query(relation, [as_record(relation)]), path, settings)


def as_record(relation: Relation) -> Sql:
    """Each row as a JSON object. Joining texts, unlike the engine's own writer, changes no number."""
    if relation.record:
        return relation.record
    parts = [literal("{")]
    for index, column in enumerate(relation.columns):
        key = "," * bool(index) + json.dumps(column.name, ensure_ascii=False) + ":"
        parts += [literal(key), sql("coalesce({}, 'null')", as_json(column))]
    return sql("concat({})", joined([*parts, literal("}")]))


_VERBATIM = "QUOTE '', ESCAPE '', DELIMITER E'\\x01'"


def _plain(options: WriteOptions) -> str:
    return f"FORMAT csv, HEADER false, COMPRESSION {string(options.compression or 'none')}"


def _header_cell(name: str, delimiter: str) -> str:
    needs_quotes = delimiter in name or not name or re.search(r'[",;\t|\r\n]', name)
    return '"' + name.replace('"', '""') + '"' if needs_quotes else name
