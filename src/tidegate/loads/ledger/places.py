"""A row's place is its watermark as a float: the number, or the microseconds since 1970. A ledger stores those."""

import itertools
import math
from collections.abc import Iterable
from datetime import datetime, timedelta
from decimal import Decimal

from tidegate.loads.cursors.positions import Position, Range, position_of
from tidegate.plan import types
from tidegate.plan.relation import Column
from tidegate.plan.sql import Sql, sql

_EPOCH = datetime(1970, 1, 1)


def place_of(position: Position) -> float:
    if isinstance(position, datetime):
        return float((position - _EPOCH) // timedelta(microseconds=1))
    return float(position)


def place_in(watermark: Column) -> Sql:
    """Each row's place. It is null where the watermark is null or infinite."""
    if watermark.type == types.EMPTY:
        return Sql("CAST(NULL AS DOUBLE)")
    position = position_of(watermark)
    value = sql("{}" if types.is_number(watermark.type) else "epoch_us({})", position)
    return sql("CASE WHEN isfinite({}) THEN CAST({} AS DOUBLE) END", position, value)


def place_literal(place: float) -> str:
    return f"CAST('{place!r}' AS DOUBLE)"


def place_text(place: float | None) -> str:
    """Spells a place as the ledger stores it."""
    return "" if place is None else repr(place).removesuffix(".0")


def any_meet(spans: Iterable[tuple[float, float]]) -> bool:
    """Whether two of these spans, each a lowest and a highest place, have a place in common."""
    return any(later[0] <= earlier[1] for earlier, later in itertools.pairwise(sorted(spans)))


def range_around(low: float, high: float, is_number: bool) -> Range:
    """A range of watermarks that has these places, whatever a float has rounded."""
    if is_number:
        return Range(Decimal(math.floor(low - abs(low) * 1e-9)), Decimal(math.ceil(high + abs(high) * 1e-9) + 1))
    try:
        return Range(_EPOCH + timedelta(seconds=low // 1e6 - 1), _EPOCH + timedelta(seconds=high // 1e6 + 2))
    except OverflowError:
        return Range()
