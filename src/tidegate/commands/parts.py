"""Writes rows as a folder of files: by the values of some columns, or so many rows at a time."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from tidegate.commands.columns import find_all
from tidegate.commands.scope import Scope
from tidegate.document.diagnostic import Mistake
from tidegate.formats.cells import as_text
from tidegate.formats.options import WriteOptions
from tidegate.formats.registry import FORMATS, extension
from tidegate.plan import types
from tidegate.plan.graph import Output
from tidegate.plan.paths import name_safe, partition_name
from tidegate.plan.relation import Column, Relation
from tidegate.plan.sql import Sql, sql

MAX_PARTS = 10_000
MAX_NAME_BYTES = 250


class Part(NamedTuple):
    name: str
    start: int
    size: int


class Parts(NamedTuple):
    """Kept rows in which each part's stand together."""

    rows: Relation
    parts: list[Part]


def by_size(scope: Scope, rows: Relation, size: int, name: Callable[[int], str]) -> Parts:
    rows = scope.keep(rows)
    [(count,)] = scope.database.rows(scope.database.query(rows, [Sql("count(*)")]))
    starts = range(0, max(count, 1), size)
    _refuse_too_many(len(starts), "chunksize")
    return Parts(rows, [Part(name(number), start, min(size, count - start)) for number, start in enumerate(starts, 1)])


def by_values(
    scope: Scope, rows: Relation, fields: Sequence[str], argument: str, name: Callable[[list[str]], str]
) -> Parts:
    """`name` gets a `field=value` for each field."""

    def keys(relation: Relation) -> list[Column]:
        return find_all(scope, relation, fields, argument)

    ordered = rows.with_order_key()
    rows = scope.keep(ordered._replace(order=(*map(_label, keys(ordered)), *ordered.order)))
    _, position = rows.numbered()
    labels = scope.database.query(rows, [position, *map(_label, keys(rows))])
    groups = (
        f"SELECT min(n), count(*), * EXCLUDE (n) FROM ({labels}) t(n) GROUP BY ALL ORDER BY 1 LIMIT {MAX_PARTS + 1}"
    )
    found = scope.database.rows(groups)
    _refuse_too_many(len(found), argument)
    names = [key.name for key in keys(rows)]
    parts = []
    for start, size, *values in found:
        parts.append(Part(name(list(map(partition_name, names, values))), start, size))
        if any(len(piece.encode()) > MAX_NAME_BYTES for piece in parts[-1].name.split("/")):
            message = f"a value is too long for a file's name: {parts[-1].name[:80]}..."
            raise Mistake("bad-output", message, "use a column with shorter values", argument=argument)
    return Parts(rows, parts)


def _label(column: Column) -> Sql:
    """By value, so that 1.5 and 1.50 share a part, and a local date is named in ISO form."""
    return as_text(column if column.type in (types.TEXT, types.JSON) else column._replace(text=None))


def _refuse_too_many(count: int, argument: str) -> None:
    if count > MAX_PARTS:
        raise Mistake(
            "too-large", f"there would be more than {MAX_PARTS:,} files", "make larger parts", argument=argument
        )


def write_parts(scope: Scope, parts: Parts, folder: str, format_name: str, options: WriteOptions) -> None:
    """`folder` is a staged one."""
    write = FORMATS[format_name].write_function()
    _, position = parts.rows.numbered()
    for name, start, size in parts.parts:
        path = os.path.join(folder, name)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        rows = parts.rows.where(sql("{0} >= {1} AND {0} < {2}", position, Sql(str(start)), Sql(str(start + size))))
        write(scope.database, rows, path, options)


def write_partitions(
    scope: Scope,
    rows: Relation,
    arguments: Mapping[str, Any],
    output: Output,
    options: WriteOptions,
    argument: str = "partition_by",
) -> int:
    """Write Hive's layout, in place of the partitions that the folder has. Gives the number of rows."""
    assert output.format
    fields = arguments[argument]
    keys = find_all(scope, rows, fields, argument)
    file_name = "data" + extension(output.format, options.compression)
    levels = "".join(f"{re.escape(name_safe(key.name))}=[^/]*/" for key in keys)
    folder = scope.stage(output.path, "" if arguments.get("keep_partitions") else levels + re.escape(file_name))
    if not scope.is_running:
        return 0
    parts = by_values(scope, rows, fields, argument, lambda pairs: "/".join([*pairs, file_name]))
    others = [column for column in parts.rows.columns if column.name not in {key.name for key in keys}]
    if output.format == "parquet" and others:
        # Parquet's readers take these columns from the folders, and some refuse to find them twice.
        parts = parts._replace(rows=parts.rows.with_columns(others))
    write_parts(scope, parts, folder, output.format, options)
    return sum(part.size for part in parts.parts)
