"""Compares a PostgreSQL table with its copy by checksums, so that only the rows which may differ cross the network.

Each server puts its rows into buckets by their key, and sums a 64-bit hash of each row's text. Buckets that agree
hold the same rows, which cancel out. The others are read and compared value by value.
"""

import contextlib
import queue
import threading
from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

from tidegate.connectors import statements
from tidegate.connectors.dialect import StoredColumn
from tidegate.connectors.postgres.connector import Postgres
from tidegate.connectors.postgres.dialect import bare, base_of, without_scale
from tidegate.connectors.selection import narrowed
from tidegate.document.diagnostic import Mistake
from tidegate.loads.cursors.positions import Range, parse_position
from tidegate.loads.state import Cursor
from tidegate.loads.verify.recomputing import VerifyScope
from tidegate.plan import names, types
from tidegate.plan.loads import Source, Target, Transform
from tidegate.plan.sql import quoted, string

_BUCKETS = 8192


class Narrowing(NamedTuple):
    """What is left to compare of two tables, and what is known of the rest."""

    # The objects to read in place of the input and the target.
    source: str
    target: str
    # The number of rows that are the same on both sides, and of those among them that the last run has read.
    same: int
    same_read: int
    # For each column that marks a row as not current: the number of such rows that are not read.
    marked: dict[str, int]


class _BucketSums(NamedTuple):
    """What one server says of the current rows in one bucket."""

    rows: int
    checksum: Decimal | None
    # How many of its rows meet each of the further conditions.
    counts: tuple[int, ...]


def narrowing(
    scope: VerifyScope, target: Target, stored: Sequence[StoredColumn], markers: Sequence[str], cursor: Cursor | None
) -> Narrowing | None:
    """Gives None unless the target is a plain copy of a table, with the same types, and most of it agrees.

    Both are in PostgreSQL. `markers` are the target's columns that are null in current rows.
    """
    node = scope.loads.nodes[target.input]
    assert not isinstance(node, Transform)
    origin, copy = scope.connections.reader(node), scope.connections.connector(target)
    assert isinstance(origin, Postgres)
    assert isinstance(copy, Postgres)
    given = scope.connections.source_columns(node) if isinstance(node, Source) else origin.columns(node.object)
    held = _counterparts(given, stored)
    if not held or (target.mode.has_unique_key and not _has_unique_index(copy, target.object)):
        return None
    key = _bucket_key(node, target, [column.name for column in given])
    own_bucket, copy_bucket = (_bucket_of([side[index] for index in key]) for side in (given, held))
    is_current = " AND ".join(f"{quoted(name)} IS NULL" for name in markers) or "true"
    own, copied = _at_once(
        (origin, _query(origin, node.object, own_bucket, given, "true", [_was_read(origin, given, cursor)])),
        (copy, _query(copy, target.object, copy_bucket, held, is_current, _marked(markers))),
    )
    nothing = _BucketSums(0, None, ())
    numbers = own.keys() | copied.keys()
    same = {number for number in numbers if own.get(number, nothing)[:2] == copied.get(number, nothing)[:2]}
    if len(numbers - same) > _BUCKETS // 2:
        return None
    differing = ", ".join(map(str, sorted(numbers - same)))
    return Narrowing(
        narrowed(node.object, f"{own_bucket} IN ({differing})" if differing else "false"),
        narrowed(target.object, f"{copy_bucket} IN ({differing})" if differing else "false"),
        sum(own[number].rows for number in same & own.keys()),
        sum(own[number].counts[0] for number in same & own.keys()),
        {name: sum(copied[n].counts[index] for n in same & copied.keys()) for index, name in enumerate(markers)},
    )


def _counterparts(given: Sequence[StoredColumn], stored: Sequence[StoredColumn]) -> list[StoredColumn]:
    """The target's column for each of the source's. There are none unless each would print its values alike."""
    by_name = {column.name: column for column in stored}
    found = [by_name.get(names.match(column.name, by_name) or "") for column in given]
    held = [c for c, own in zip(found, given, strict=True) if c and bare(base_of(c)) == bare(base_of(own))]
    return held if len(held) == len(given) else []


def _has_unique_index(server: Postgres, name: str) -> bool:
    """Without one, a source's versions of a key could cancel out rows that the target should not have."""
    table = string(server.table_named(name))
    return bool(server.rows(f"SELECT 1 FROM pg_index WHERE indrelid = CAST({table} AS regclass) AND indisunique"))


def _bucket_key(node: Source | Target, target: Target, columns: list[str]) -> list[int]:
    """The positions of the columns that keep a row and its counterpart in one bucket, though their values differ."""
    watermark = [node.watermark_column] if isinstance(node, Source) and node.watermark_column else []
    wanted = target.primary_key or watermark or columns[:1]
    return [columns.index(names.require(name, columns, node.object, "primary_key")) for name in wanted]


def _value(column: StoredColumn) -> str:
    """The engine keeps no trailing zeros of a number whose type has no limits."""
    return without_scale(quoted(column.name), column)


def _bucket_of(key: Sequence[StoredColumn]) -> str:
    return f'(hashtext(concat({", ".join(map(_value, key))}) COLLATE "C") & {_BUCKETS - 1})'


def _was_read(server: Postgres, given: Sequence[StoredColumn], cursor: Cursor | None) -> str:
    """A test for the rows in the range that the last run has read."""
    by_name = {column.name: column for column in given}
    column = by_name.get(names.match(cursor.column, by_name) or "") if cursor else None
    if not (cursor and column) or column.type == types.TEXT:
        return "false"
    span = Range(parse_position(cursor.read_from) if cursor.read_from else None, includes_nulls=True)
    window = span.window(column) if span.is_on_line_of(column.type) else None
    return statements.inside(server.dialect, window) if window else "true"


def _marked(markers: Sequence[str]) -> list[str]:
    """For each marker, a test for the rows that it is the first to mark."""
    tests = [f"{quoted(name)} IS NOT NULL" for name in markers]
    return [" AND NOT ".join([test, *tests[:index]]) for index, test in enumerate(tests)]


def _query(
    server: Postgres, name: str, bucket: str, columns: Sequence[StoredColumn], is_current: str, tests: Sequence[str]
) -> str:
    row = f'CAST(ROW({", ".join(map(_value, columns))}) AS text) COLLATE "C"'
    outputs = [f"{total} FILTER (WHERE {is_current})" for total in ("count(*)", f"sum(hashtextextended({row}, 0))")]
    outputs += [f"count(*) FILTER (WHERE {test})" for test in tests]
    return f"SELECT {bucket}, {', '.join(outputs)} FROM {server.from_item(name)} GROUP BY 1"


def _buckets(server: Postgres, query: str) -> dict[int, _BucketSums]:
    with server.driver.transaction(ending="ROLLBACK"):
        # Compiling the query takes longer than it saves.
        server.driver.defer("SET TRANSACTION READ ONLY", "SET LOCAL jit = off")
        found = server.rows(query)
    return {number: _BucketSums(rows, checksum, tuple(counts)) for number, rows, checksum, *counts in found}


def _at_once(
    first: tuple[Postgres, str], second: tuple[Postgres, str]
) -> tuple[dict[int, _BucketSums], dict[int, _BucketSums]]:
    """Runs two queries, each on its server. Behind a pooler a further connection could wait for ever."""
    server, query = second
    if server.is_pooled():
        return _buckets(*first), _buckets(*second)
    answers: queue.SimpleQueue[dict[int, _BucketSums] | None] = queue.SimpleQueue()

    def ask() -> None:
        found = None
        try:
            # If it fails, as for want of a connection, the first connection tries and reports it.
            with contextlib.suppress(Mistake), contextlib.closing(server.another(server.workspace)) as other:
                found = _buckets(other, query)
        finally:
            answers.put(found)

    # Not an executor's thread, which an interrupted process would wait for.
    threading.Thread(target=ask, daemon=True).start()
    own = _buckets(*first)
    copied = answers.get()
    return own, _buckets(*second) if copied is None else copied
