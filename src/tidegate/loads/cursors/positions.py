"""A watermark as a position on one line: a number, or a time in UTC."""

import re
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import NamedTuple

from tidegate.connectors.connector import Window
from tidegate.connectors.dialect import Dialect, StoredColumn
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown
from tidegate.formats.cells import as_text
from tidegate.plan import types
from tidegate.plan.relation import Column
from tidegate.plan.sql import Sql, cast, joined, sql

Position = Decimal | datetime


class Range(NamedTuple):
    """The positions that a load reads."""

    start: Position | None = None
    # Exclusive.
    end: Position | None = None
    includes_nulls: bool = False
    # For a backfill: whether each bound was given with an offset, and the zone whose clock now shows those.
    has_offsets: tuple[bool, bool] = (False, False)
    zone: str = "UTC"

    def holds(self, position: Sql, dialect: Dialect) -> Sql:
        bounds = [sql("{} {} {}", position, Sql(sign), spelt(bound, dialect)) for sign, bound in self._bounds()]
        return (
            sql("coalesce({}, {})", joined(bounds, " AND "), Sql(str(self.includes_nulls))) if bounds else Sql("true")
        )

    def _bounds(self) -> list[tuple[str, Position]]:
        return [(sign, bound) for sign, bound in ((">=", self.start), ("<", self.end)) if bound is not None]

    def window(self, column: StoredColumn) -> Window | None:
        """The same rows, in terms of the column's own values."""
        if not self._bounds():
            return None
        is_date = column.type == types.DATE
        start, end = (_next_day(b) if is_date and isinstance(b, datetime) else b for b in (self.start, self.end))
        return Window(column, start, end, self.includes_nulls)

    def is_on_line_of(self, type_name: str) -> bool:
        is_number = types.is_number(type_name)
        return type_name == types.EMPTY or all(isinstance(bound, Decimal) == is_number for _, bound in self._bounds())


def _next_day(moment: datetime) -> date:
    return moment.date() + timedelta(days=moment.time() != time())


def spelt(position: Position, dialect: Dialect) -> Sql:
    return Sql(dialect.literal(position, StoredColumn("", types.TIMESTAMP)))


def parse_position(text: str) -> Position:
    """Reads a number or an ISO time. Raises ValueError."""
    if re.fullmatch(r"\s*[-+]?\d+(\.\d+)?([eE][-+]?\d{1,3})?\s*", text):
        return Decimal(text)
    moment = datetime.fromisoformat(text.strip())
    try:
        return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    except OverflowError as error:
        raise ValueError(error) from None


def has_offset(text: str | None) -> bool:
    """Whether a position that `parse_position` reads is a time with an offset."""
    return bool(text and isinstance(parse_position(text), datetime) and datetime.fromisoformat(text.strip()).tzinfo)


def position_of(column: Column) -> Sql:
    """Gives a watermark's position. Text is taken for ISO times, and `odd_text` finds any that is not."""
    kind = types.kind_of(column.type)
    if column.doubt:
        message = f"the watermark {shown(column.name)} is text, because {column.doubt.cause}"
        raise Mistake("bad-watermark", message, column.doubt.remedy, argument="watermark_column")
    if kind in ("integer", "decimal", "empty"):
        return column.value if kind != "empty" else Sql("NULL").relying_on(column.value.guesses)
    if kind == "float":
        return cast(column.value, types.FLOAT)
    if column.type.endswith("_NS"):
        return sql("make_timestamp(epoch_ns({}) // 1000)", column.value)
    if column.type == types.INSTANT:
        # The engine's own cast looks the zone up for every row.
        return sql("coalesce(make_timestamp(epoch_us({0})), CAST({0} AS TIMESTAMP))", column.value)
    if kind in ("date", "timestamp"):
        return cast(column.value, types.TIMESTAMP)
    if kind == "text":
        return sql("CAST(TRY_CAST({} AS TIMESTAMPTZ) AS TIMESTAMP)", column.value)
    raise not_a_watermark(column.name, f"has the type {column.type}")


def odd_text(column: Column) -> Sql:
    """One of the column's values that has no position, or null."""
    is_odd = sql(r"({} IS NULL OR NOT regexp_matches({}, '^\d{{4}}-'))", position_of(column), column.value)
    return sql("min(CASE WHEN {} THEN {} END)", is_odd, as_text(column)) if column.type == types.TEXT else Sql("NULL")


def not_a_watermark(name: str, why: str) -> Mistake:
    hint = "choose a column of timestamps, dates or numbers that grow"
    return Mistake("bad-watermark", f"the watermark {shown(name)} {why}", hint, argument="watermark_column")
