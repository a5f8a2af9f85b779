"""Watermarks that are times on a local clock, which runs ahead of UTC or behind it, and repeats an hour in autumn."""

import contextlib
import re
from datetime import UTC, datetime, timedelta, tzinfo

from tidegate.document.diagnostic import Mistake
from tidegate.loads.cursors.positions import Position, Range
from tidegate.plan import types
from tidegate.plan.header import zone_named

# Matches ISO text whose time ends in an offset.
WITH_OFFSET = r":\d\d(\.\d*)? *([zZ]|UTC|[-+]\d\d(:?\d\d)?) *$"
_MINUTE = timedelta(minutes=1)


def now() -> datetime:
    return datetime.now(UTC)


def present(zone: str = "UTC", type_name: str = types.TIMESTAMP) -> datetime:
    """The position of this moment for a watermark of one type. Only one with no offset goes by the zone's clock."""
    return _on_clock(now(), UTC if types.is_instant(type_name) else zone_named(zone))


def zone_of(zone: str, type_name: str, value: str | None) -> str:
    """The zone of a watermark's positions, given its source's zone, its type and one of its values."""
    return "UTC" if types.is_instant(type_name) or re.search(WITH_OFFSET, value or "") else zone


def backfill_in(zone: str, backfill: Range) -> Range:
    """The range on a zone's clock. A bound with no offset is on that clock already. Raises a Mistake."""
    if zone == backfill.zone or not any(backfill.has_offsets):
        return backfill
    clock = zone_named(zone)

    def moved(flag: str, bound: Position | None, has_offset: bool) -> Position | None:
        if not (has_offset and isinstance(bound, datetime)):
            return bound
        with contextlib.suppress(OverflowError):
            bound = _on_clock(bound.replace(tzinfo=zone_named(backfill.zone)), clock)
            if _comes_twice(bound, clock):
                message = f"{flag} is {bound} in {zone}, which the watermark's clock shows twice"
                raise Mistake("bad-backfill", message, "give it as the column has it, with no offset")
        return bound

    start, end = map(moved, ("--from", "--to"), (backfill.start, backfill.end), backfill.has_offsets)
    if isinstance(start, datetime) and isinstance(end, datetime) and start >= end:
        raise Mistake("bad-backfill", f"in {zone}, --from does not come before --to", "give both an offset, or neither")
    return backfill._replace(start=start, end=end, zone=zone)


def seconds_ahead(zone: str, minutes_ago: int) -> int:
    """How far a zone's clock was ahead of UTC some time ago."""
    with contextlib.suppress(OverflowError):
        moment = now() - timedelta(minutes=minutes_ago)
        return round((_on_clock(moment, zone_named(zone)) - _on_clock(moment, UTC)).total_seconds())
    return 0


def earliest_since(position: datetime, lookback: timedelta, zone: str) -> datetime:
    """The lowest time that a zone's clock shows from `lookback` before it first showed `position`.

    In an hour that comes twice, that is the hour's start: 01:05 may yet follow 01:55.
    """
    clock, floor = zone_named(zone), datetime.min
    with contextlib.suppress(OverflowError):
        moment = min(position.replace(tzinfo=clock, fold=fold).astimezone(UTC) for fold in (0, 1))
        start = (moment - lookback).astimezone(clock)
        floor = start.replace(tzinfo=None, fold=0)
        if not start.fold and _comes_twice(floor, clock):
            floor = floor.replace(second=0, microsecond=0)
            while _comes_twice(floor - _MINUTE, clock):
                floor -= _MINUTE
    return floor


def _comes_twice(shown: datetime, clock: tzinfo) -> bool:
    first, second = (shown.replace(tzinfo=clock, fold=fold).astimezone(UTC) for fold in (0, 1))
    return first < second


def _on_clock(moment: datetime, clock: tzinfo) -> datetime:
    return moment.astimezone(clock).replace(tzinfo=None, fold=0)
