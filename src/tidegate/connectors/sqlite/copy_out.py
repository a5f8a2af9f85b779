"""Rows into the engine. Any column may hold any value, so its type is the first that holds all that were read."""

import itertools
import json
import math
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from datetime import date
from decimal import Decimal
from typing import Any

from tidegate.connectors import text_rows
from tidegate.connectors.connector import Window, Workspace
from tidegate.connectors.sqlite.copy_in import STARTS_WITH_DAY
from tidegate.connectors.text_rows import Typing, cast_to
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown
from tidegate.plan import types
from tidegate.plan.relation import Relation
from tidegate.plan.sql import fresh_name, quoted

_DAY = r"\d{4}-\d\d-\d\d"
_TIME = r"([01]\d|2[0-3]):\d\d(:\d\d(\.\d{1,6}0*)?)?"
_ZONE = r" ?(Z|[-+]\d\d(:?\d\d)?)"
_NUMBER = r"-?(0|[1-9]\d*)(\.\d+)?(e[-+]?\d+)?"
_UUID = r"[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}"


def superset(window: Window) -> str:
    """A condition that keeps every row of the window, and every value that it cannot judge."""
    value = quoted(window.column.name)
    start, end = window.start, window.end
    if isinstance(start or end, date):
        # An offset moves a time by less than a day, so only the days are compared.
        is_odd = f"{value} NOT {STARTS_WITH_DAY}"
        bounds = [(sign, _day(bound, days)) for sign, bound, days in ((">=", start, -1), ("<", end, 2))]
    else:
        is_odd = f"typeof({value}) IN ('text', 'blob')"
        bounds = [(">=", _whole(start, 0)), ("<=", _whole(end, 1))]
    inside = " AND ".join(f"{value} {sign} {bound}" for sign, bound in bounds if bound) or f"{value} IS NOT NULL"
    if window.includes_nulls:
        is_odd += f" OR {value} IS NULL"
    return f"{inside} OR {is_odd}"


def _day(bound: object, days: int) -> str | None:
    if isinstance(bound, date) and 1 <= bound.toordinal() + days <= date.max.toordinal():
        return f"'{date.fromordinal(bound.toordinal() + days)}'"
    return None


def _whole(bound: object, step: int) -> str | None:
    """SQLite compares integers with floats exactly, but may round a literal that has a fraction."""
    return str(math.floor(bound) + step) if isinstance(bound, Decimal) and abs(bound) < 2**63 - 1 else None


def fetched(
    workspace: Workspace,
    cursor: sqlite3.Cursor,
    declared: Sequence[str | None],
    null_values: Sequence[str] = (),
    samples: Sequence[tuple[Any, ...]] = (),
) -> Relation:
    """Copies a cursor's rows. The types also hold the `samples`, which are not among the rows."""
    names = [name for name, *_ in cursor.description]
    if not samples:
        return _typed(workspace, names, cursor.fetchmany, declared, null_values)
    marked = itertools.chain(((*row, 0) for row in samples), ((*row, 1) for row in cursor))
    rows = _typed(
        workspace,
        [*names, fresh_name()],
        lambda count: list(itertools.islice(marked, count)),
        [*declared, types.BOOLEAN],
        null_values,
    )
    *columns, is_wanted = rows.columns
    return rows.where(is_wanted.value).with_columns(columns)


def _typed(
    workspace: Workspace,
    names: Sequence[str],
    fetch: Callable[[int], Sequence[Any]],
    declared: Sequence[str | None],
    null_values: Sequence[str],
) -> Relation:
    classes: list[set[type]] = [set() for _ in names]

    def encode(batch: Sequence[Any]) -> bytes:
        if null_values:
            batch = [
                [None if isinstance(cell, str) and cell.strip(" ") in null_values else cell for cell in row]
                for row in batch
            ]
        for seen, values in zip(classes, zip(*batch, strict=True), strict=True):
            seen.update(map(type, values))
        return json.dumps(batch, default=bytes.hex, check_circular=False, separators=(",", ":"))[1:-1].encode()

    def typings(index: int, cell: str) -> Iterator[Typing]:
        seen, wanted = classes[index] - {type(None)}, declared[index]
        if bytes in seen and len(seen) > 1:
            message = f"column {shown(names[index])} holds bytes in some rows, and text or numbers in others"
            hint = "read a view that casts it to BLOB or to TEXT"
            raise Mistake("unsupported-value", message, hint, argument="object", word=names[index])
        if wanted and wanted.startswith(types.ANY_DECIMAL) and bytes not in seen:
            yield from _decimals(cell, wanted, text_rows.scale_needed(workspace.database, table, cell))
        elif wanted and bytes not in seen:
            yield from _as_declared(cell, wanted) if seen else [cast_to(wanted, cell)]
        if wanted == types.FLOAT and int in seen:
            seen.add(float)
        if seen == {int, float}:
            is_exact = f"coalesce(TRY_CAST({cell} AS HUGEINT) = TRY_CAST(TRY_CAST({cell} AS DOUBLE) AS HUGEINT), true)"
            is_exact = f"NOT regexp_full_match({cell}, '-?\\d+') OR {is_exact}"
            yield Typing(types.FLOAT, f"if({is_exact}, TRY_CAST({cell} AS DOUBLE), NULL)")
        yield cast_to(types.TEXT if len(seen) > 1 else type_of_classes(seen), cell)

    with text_rows.text_table(workspace, len(names), fetch, encode) as table:
        return text_rows.typed(workspace.database, [table], names, typings)


def type_of_classes(seen: set[type]) -> str:
    if seen == {int, float}:
        return types.FLOAT
    plain = {int: types.INTEGER, float: types.FLOAT, str: types.TEXT, bytes: types.BYTES}
    return plain[next(iter(seen))] if len(seen) == 1 else types.TEXT if seen else types.EMPTY


def _decimals(cell: str, declared: str, needed: int) -> Iterator[Typing]:
    scale = 0 if declared == types.ANY_DECIMAL else types.scale_of(declared)
    if declared != types.ANY_DECIMAL and needed <= scale:
        yield cast_to(declared, cell, _NUMBER)
    if needed <= types.MOST_DIGITS:
        yield cast_to(types.decimal(types.MOST_DIGITS, max(scale, needed)), cell, _NUMBER)


def _as_declared(cell: str, declared: str) -> Iterator[Typing]:
    if declared == types.DATE:
        yield cast_to(types.DATE, cell, _DAY)
    if declared in (types.DATE, types.TIMESTAMP):
        yield cast_to(types.TIMESTAMP, cell, f"{_DAY}([T ]{_TIME})?")
    if declared in (types.DATE, types.TIMESTAMP, types.INSTANT):
        # The engine wants seconds before an offset. A time with no offset is in UTC, as it is for SQLite.
        full = rf"regexp_replace({cell}, '^(.{{16}})(:[\d.]+)? ?([-+Z].*)$', '\1\2\3')"
        full = rf"regexp_replace({full}, '^(.{{16}})([-+Z])', '\1:00\2')"
        is_iso = f"regexp_full_match({cell}, '{_DAY}([T ]{_TIME}({_ZONE})?)?')"
        yield Typing(types.INSTANT, f"if({is_iso}, TRY_CAST({full} AS TIMESTAMPTZ), NULL)")
    elif declared == types.BOOLEAN:
        yield text_rows.as_boolean(cell)
    elif declared in (types.TEXT, types.JSON, "UUID", "TIME"):
        yield cast_to(declared, cell, {"UUID": _UUID, "TIME": f"{_TIME}|24:00:00"}.get(declared, ""))
