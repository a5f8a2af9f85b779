"""Round numbers and calendar dates that cut a range into equal parts, for bins and axes."""

import datetime as dt
import decimal
import itertools
import math
from collections.abc import Iterator
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

from tidegate.formats.json_record import Number
from tidegate.plan import types

# More digits than any column's values have.
EXACT = decimal.Context(prec=100)
DAY = 86_400
_SECONDS = (1, 2, 5, 15, 30, 60, 120, 300, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200, DAY, 2 * DAY, 7 * DAY)
_EPOCH = dt.datetime(1970, 1, 1)
_A_MONDAY = dt.datetime(1970, 1, 5)


class BinEdge(NamedTuple):
    # As JSON and the engine spell it.
    value: str
    label: str
    # Its place on an axis: the number, or the seconds since 1970.
    position: float
    # How many parts lie between it and zero, so that every second or fifth edge is a rounder one.
    ordinal: int


def edges_between(type_name: str, low: str | None, high: str | None, most_parts: int) -> list[BinEdge]:
    """Round edges for bins or ticks.

    The first edge is at most `low`, and the last is above `high`. None can be had for years past 9999.
    """
    if low is None or high is None:
        return []
    if types.is_number(type_name):
        finest = None if types.kind_of(type_name) == "float" else -types.scale_of(type_name)
        return number_edges(Decimal(low), Decimal(high), most_parts, finest)
    try:
        first, last = (dt.datetime.fromisoformat(text).replace(tzinfo=None) for text in (low, high))
        return _time_edges(first, last, most_parts, DAY if type_name == types.DATE else 1)
    except (ValueError, OverflowError):
        return []


def number_edges(low: Decimal, high: Decimal, most_parts: int, finest_power: int | None) -> list[BinEdge]:
    span = EXACT.subtract(high, low) or (low.copy_abs() if finest_power is None else Decimal(0))
    power = span.adjusted() - 3 if span else 0
    widths = _round_numbers(power if finest_power is None else max(power, finest_power))
    for width in widths:
        first, last = (math.floor(Fraction(end) / Fraction(width)) for end in (low, high))
        if last - first < most_parts:
            break
    numbers = {ordinal: EXACT.multiply(width, ordinal).normalize(EXACT) for ordinal in range(first, last + 2)}
    return [_number_edge(number, ordinal) for ordinal, number in numbers.items()]


def _round_numbers(first_power: int) -> Iterator[Decimal]:
    return (Decimal(digit).scaleb(power) for power in itertools.count(first_power) for digit in (1, 2, 5))


def _number_edge(number: Decimal, ordinal: int) -> BinEdge:
    value = label = f"{number:f}" if -9 < number.adjusted() < 39 else f"{number:e}"
    if 4 <= number.adjusted() < 15:
        power = number.adjusted() // 3 * 3
        short = f"{number.scaleb(-power, EXACT):f}{' kMBT'[power // 3]}"
        label = short if len(short) <= 5 else f"{number:,f}"
    elif number.adjusted() >= 15:
        label = min(value, f"{number:e}", key=len)
    return BinEdge(Number(value), label, max(-1.7e308, min(float(number), 1.7e308)), ordinal)


def _time_edges(low: dt.datetime, high: dt.datetime, most_parts: int, finest_seconds: int) -> list[BinEdge]:
    for seconds in (seconds for seconds in _SECONDS if seconds >= finest_seconds):
        width = dt.timedelta(seconds=seconds)
        first, last = ((end - _A_MONDAY) // width for end in (low, high))
        if last - first < most_parts:
            # Labels are cut from an ISO timestamp, and leave out the date where it is always the same.
            start = 11 if seconds < DAY and low.date() == high.date() else 0
            part = slice(start, 19 if seconds < 60 else 16 if seconds < DAY else 10)
            return [_time_edge(_A_MONDAY + n * width, part, n, finest_seconds) for n in range(first, last + 2)]
    for months in itertools.chain((1, 2, 3, 6), (12 * int(years) for years in _round_numbers(0))):
        first, last = ((end.year * 12 + end.month - 1) // months for end in (low, high))
        if last - first < most_parts:
            break
    starts = {n: dt.datetime(n * months // 12, n * months % 12 + 1, 1) for n in range(first, last + 2)}
    return [_time_edge(start, slice(7 if months < 12 else 4), n, finest_seconds) for n, start in starts.items()]


def _time_edge(moment: dt.datetime, label: slice, ordinal: int, finest_seconds: int) -> BinEdge:
    value = (moment.date() if finest_seconds == DAY else moment).isoformat()
    return BinEdge(value, moment.isoformat(" ")[label], (moment - _EPOCH).total_seconds(), ordinal)
