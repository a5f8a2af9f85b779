"""Writes rows as a folder of files: by the values of some columns, or so many rows at a time."""

import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

from tidegate.commands.columns import find_all
from tidegate.commands.combining.keys import with_distinct_keys
from tidegate.commands.scope import Scope
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import counted, shortened
from tidegate.formats.cells import as_text
from tidegate.formats.options import WriteOptions
from tidegate.formats.registry import DIVISIBLE, FORMATS, extension
from tidegate.plan import types
from tidegate.plan.graph import Output
from tidegate.plan.paths import partition_name, partition_values
from tidegate.plan.relation import Column, Relation
from tidegate.plan.sql import Sql, joined, literal, sql
from tidegate.plan.transfers import ManyFiles

MAX_PARTS = 10_000
MAX_NAME_BYTES = 250
# Up to this many parts, a scan for each costs less than sorting the rows by part.
_FEW_PARTS = 32
_PARTITION_FILE = re.compile(r"(?:[^/=]+=[^/]*/)+data(?:\.\w+)+")


class Part(NamedTuple):
    name: str
    size: int
    has_row: Sql
    key: str


class Parts(NamedTuple):
    """Kept rows, and the parts that they fall into."""

    rows: Relation
    parts: list[Part]
    # The key of each row's part.
    key: Sql


def by_size(scope: Scope, rows: Relation, size: int, name: Callable[[int], str]) -> Parts:
    rows = scope.keep(rows)
    [(count,)] = scope.database.rows(scope.database.query(rows, [Sql("count(*)")]))
    starts = range(0, max(count, 1), size)
    _refuse_too_many(len(starts), "chunksize")
    sizes = {start: min(size, count - start) for start in starts}
    parts = [Part(name(n + 1), sizes[start], _stretch(rows, start, size), str(n)) for n, start in enumerate(starts)]
    return Parts(rows, parts, sql("CAST({} // {} AS VARCHAR)", rows.numbered()[1], Sql(str(size))))


def _stretch(rows: Relation, start: int, size: int) -> Sql:
    return sql("{0} >= {1} AND {0} < {2}", rows.numbered()[1], Sql(str(start)), Sql(str(start + size)))


def by_values(
    scope: Scope, rows: Relation, fields: Sequence[str], argument: str, name: Callable[[list[str]], str]
) -> Parts:
    """Divide the rows into a part for each key. `name` gets a `field=value` for each field."""
    [rows] = with_distinct_keys(scope, [scope.keep(rows)], fields, argument)
    keys = find_all(scope, rows, fields, argument)
    labels = list(map(_label, keys))
    counts = f"SELECT count(*), * FROM ({scope.database.query(rows, labels)}) GROUP BY ALL"
    by_label = ", ".join(str(index + 2) for index in range(len(labels)))
    found = scope.database.rows(f"{counts} ORDER BY {by_label} LIMIT {MAX_PARTS + 1}")
    _refuse_too_many(len(found), argument)
    is_sorted = len(found) > _FEW_PARTS and not scope.database.writes_many_files
    if is_sorted:
        rows = scope.keep(rows._replace(order=(*labels, rows.numbered()[1])))
    parts = []
    start = 0
    for size, *values in found:
        tests = (
            sql("{} IS NULL", label) if v is None else sql("{} = {}", label, literal(v))
            for label, v in zip(labels, values, strict=True)
        )
        has_row = _stretch(rows, start, size) if is_sorted else joined(tests, " AND ")
        file_name = name([partition_name(k.name, v) for k, v in zip(keys, values, strict=True)])
        parts.append(
            Part(file_name, size, has_row, "".join("-" if v is None else f"{len(v.encode())}:{v}" for v in values))
        )
        start += size
        if any(len(piece.encode()) > MAX_NAME_BYTES for piece in parts[-1].name.split("/")):
            message = f"a value is too long for a file's name: {shortened(parts[-1].name, 80)}"
            raise Mistake("bad-output", message, "use a column with shorter values", argument=argument)
    marked = (sql("coalesce(CAST(strlen({0}) AS VARCHAR) || ':' || {0}, '-')", label) for label in labels)
    return Parts(rows, parts, joined(marked, " || "))


def _label(column: Column) -> Sql:
    """A key's text for the name of its part.

    It goes by value, so that declared numbers 1.5 and 1.50 share a part, and a local date is named in ISO form.
    """
    return as_text(column if column.type in (types.TEXT, types.JSON) else column._replace(text=None))


def _refuse_too_many(count: int, argument: str) -> None:
    if count > MAX_PARTS:
        raise Mistake(
            "too-large", f"there would be more than {MAX_PARTS:,} files", "make larger parts", argument=argument
        )


def write_parts(scope: Scope, parts: Parts, folder: str, format_name: str, options: WriteOptions) -> None:
    """Write each part as a file in a staged folder."""
    write = FORMATS[format_name].write_function()
    if scope.database.writes_many_files and format_name in DIVISIBLE and len(parts.parts) > 1:
        files = ManyFiles(folder)
        files.names = {part.key: part.name for part in parts.parts}
        # No file gets every row.
        rows = parts.rows._replace(order=(parts.key, parts.rows.ranked()[1]), is_whole=False)
        write(scope.database, rows, files, options)
        return
    for part in parts.parts:
        path = os.path.join(folder, part.name)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        write(scope.database, parts.rows.where(part.has_row), path, options)


def write_partitions(
    scope: Scope,
    rows: Relation,
    arguments: Mapping[str, Any],
    output: Output,
    options: WriteOptions,
    argument: str = "partition_by",
) -> int:
    """Write Hive's layout. Gives the number of rows."""
    assert output.format
    fields = arguments[argument]
    keys = find_all(scope, rows, fields, argument)
    file_name = "data" + extension(output.format, options.compression)
    if not scope.is_running:
        scope.stage(output.path, no_file)
        return 0
    if FORMATS[output.format].has_types:
        # Only a key's text is looked at, and keeping the others' would take a third longer.
        rows = rows.with_columns(
            c if c in keys or c.type == types.JSON else c._replace(text=None) for c in rows.columns
        )
    parts = by_values(scope, rows, fields, argument, lambda pairs: "/".join([*pairs, file_name]))
    folder = _stage_partitions(scope, output.path, parts, [key.name for key in keys], arguments.get("keep_partitions"))
    others = [column for column in parts.rows.columns if column.name not in {key.name for key in keys}]
    if output.format == "parquet" and others:
        # Parquet's readers take these columns from the folders, and some refuse to find them twice.
        parts = parts._replace(rows=parts.rows.with_columns(others))
    write_parts(scope, parts, folder, output.format, options)
    return sum(part.size for part in parts.parts)


def _stage_partitions(scope: Scope, path: str, parts: Parts, keys: list[str], keeps_others: bool | None) -> str:
    if keeps_others is False:
        return scope.stage(path, _PARTITION_FILE.fullmatch)
    written = {os.path.dirname(part.name) for part in parts.parts}
    others = {os.path.dirname(name) for name in scope.files_in(path) if _PARTITION_FILE.fullmatch(name)} - written
    if keeps_others is None:
        refuse_removing(path, others)
    for other in sorted(others):
        if list(partition_values(f"{other}/")) != keys:
            message = (
                f"{os.path.join(path, other)} is a partition by other columns, and would be read with the new ones"
            )
            hint = "write to another folder, or remove the old partitions with keep_partitions: false"
            raise Mistake("bad-output", message, hint, argument="keep_partitions")
    # A partition's old file may have another format, and so another name.
    return scope.stage(path, lambda name: _PARTITION_FILE.fullmatch(name) and os.path.dirname(name) in written)


def refuse_removing(folder: str, others: Collection[str]) -> None:
    """Stop if the folder has these partitions, which get no rows: they may be history, or out of date."""
    if others:
        message = f"{folder} has {counted(len(others), 'partition')} that this step has no rows for"
        hint = "set keep_partitions to true to keep what is there, or to false to remove it"
        raise Mistake("other-partitions", f"{message}, such as {min(others)}", hint, argument="keep_partitions")


def no_file(name: str) -> bool:
    """For a staged folder that removes nothing."""
    return False
