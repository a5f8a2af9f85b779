"""Finds the date or timestamp spelling that every cell of a column has, if there is one."""

from collections.abc import Collection, Iterator

from tidegate.document.wording import shown
from tidegate.formats.cell_reading import Reading, by_cast, compiled, undecided
from tidegate.plan import types
from tidegate.plan.relation import Doubt, Spelling
from tidegate.plan.sql import string

# Loose enough to take whatever a person would call a date; its groups pick the spellings to try.
DATE_LIKE = (
    r"(?P<first>\d{4}|\d\d?|[A-Za-z]{3,9})(?P<gap>[-/. ])(?P<second>\d\d?|[A-Za-z]{3,9})(?:[-/.]|,? )"
    r"(?P<third>\d{4}|\d\d?)(?P<time>[ T]\d\d?:\d\d[-+:.\dZ APMapmUTC]*)?"
)

_MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
_YEAR = r"(?:[1-9]\d{3}|0[1-9]\d\d|00[1-9]\d|000[1-9])"
_FOURTH = "(?:0[48]|[2468][048]|[13579][26])"
_LEAP_YEAR = rf"(?:\d\d{_FOURTH}|{_FOURTH}00)"
_OFFSET = r"(?:Z|[+-](?:0\d|1[0-5])(?::?[0-5]\d)?| UTC)"
_HOURS_24, _HOURS_12 = r" (?:[01]?\d|2[0-3]):[0-5]\d", r" (?:0?[1-9]|1[0-2]):[0-5]\d"
_SECONDS, _HALF = r":[0-5]\d", " (?i:[AP]M)"
_CLOCKS = {
    " %H:%M:%S": _HOURS_24 + _SECONDS,
    " %H:%M": _HOURS_24,
    " %H:%M:%S.%f": _HOURS_24 + _SECONDS + r"\.\d{1,6}",
    " %I:%M:%S %p": _HOURS_12 + _SECONDS + _HALF,
    " %I:%M %p": _HOURS_12 + _HALF,
}


def read_dates(cells: Collection[str], column: str, declared: str | None = None) -> Reading | None:
    first = next(iter(cells))
    parts = compiled(DATE_LIKE).fullmatch(first)
    if not parts:
        return None
    has_time = declared == "timestamp" if declared else bool(parts["time"])
    time_is_optional = declared == "timestamp"
    if len(parts["first"]) == 4 and parts["gap"] == "-":
        for reading in iso_readings(has_time, time_is_optional):
            if reading.fits(cells):
                return reading
    fitting = [
        (spelling, reading)
        for spelling in _local_spellings(parts["first"], parts["gap"], parts["second"])
        for reading in _local(spelling, has_time, time_is_optional)
        if reading.fits(cells)
    ]
    # May is both a short and a long name, with one meaning.
    if len({spelling.replace("%B", "%b") for spelling, _ in fitting}) > 1:
        kind = "timestamp" if has_time else "date"
        day_first = dict(fitting[0][1].locale)["format"]
        cause = f"{shown(first)} can be day first or month first"
        remedy = f"say which with a format, such as types: {{{column}: '{kind} {day_first}'}}"
        return undecided((reading for _, reading in fitting), Doubt(cause, remedy))
    return fitting[0][1] if fitting else None


def by_format(kind: str, spelling: str) -> Reading:
    """A format that the user gave. It has no pattern: a cell fits when it converts."""
    type_name = types.DATE if kind == "date" else types.INSTANT if "%z" in spelling.lower() else types.TIMESTAMP
    after = f", {string(spelling)}) AS {type_name})"
    return Reading(type_name, (), "CAST(try_strptime(", after, locale=(("format", spelling),))


def iso_readings(has_time: bool, time_is_optional: bool) -> Iterator[Reading]:
    day = _calendar("%Y-%m-%d", padded=True)
    if not has_time:
        yield by_cast(types.DATE, day, Spelling.STRING)
        return
    clock = r"[ T](?:[01]\d|2[0-3]):[0-5]\d(?::[0-5]\d(?:\.\d{1,6})?)?"
    yield by_cast(types.TIMESTAMP, f"{day}(?:{clock}){'?' if time_is_optional else ''}", Spelling.STRING)
    yield by_cast(types.INSTANT, day + clock + _OFFSET, Spelling.STRING)
    # Nanoseconds reach from 1678 to 2261 only.
    in_reach = r"(?:1[7-9]|2[01])\d\d-.*"
    for type_name, offset in (("TIMESTAMP_NS", ""), ("TIMESTAMPTZ_NS", _OFFSET)):
        reading = by_cast(type_name, day + clock.replace("{1,6}", "{1,9}") + offset, Spelling.STRING)
        yield reading._replace(patterns=(*reading.patterns, in_reach))


def _local_spellings(first: str, gap: str, second: str) -> list[str]:
    if first.isalpha():
        return [f"{name} %d{comma} %Y" for name in ("%b", "%B") for comma in (",", "")]
    if second.isalpha():
        return [f"%d{gap}{name}{gap}%Y" for name in ("%b", "%B")]
    if gap == " ":
        return []
    if len(first) == 4:
        return [f"%Y{gap}%m{gap}%d"]
    # No country writes the month first between points.
    return [f"%d{gap}%m{gap}%Y"] + ([] if gap == "." else [f"%m{gap}%d{gap}%Y"])


def _local(spelling: str, has_time: bool, time_is_optional: bool) -> Iterator[Reading]:
    """One reading for each way to write the time, and last one for a mixture, which no single format describes."""
    day = _calendar(spelling, padded=False)
    type_name = types.TIMESTAMP if has_time else types.DATE
    clocks = (_CLOCKS if has_time else {}) | ({"": ""} if time_is_optional or not has_time else {})
    choices = [[ending] for ending in clocks]
    if has_time:
        choices.append(list(clocks))
    for endings in choices:
        formats = [spelling + ending for ending in endings]
        after = f", [{', '.join(map(string, formats))}]) AS {type_name})"
        pattern = f"{day}(?:{'|'.join(clocks[ending] for ending in endings)})"
        locale: tuple[tuple[str, str], ...] = (("format", formats[0]),)
        if len(formats) > 1:
            locale += (("mixed", ""),)
        yield Reading(type_name, (pattern,), "CAST(strptime(", after, locale=locale)


def _calendar(spelling: str, padded: bool) -> str:
    """A pattern for the days that exist, spelt as a strftime format."""
    zero = "0" if padded else "0?"

    def days(day: str, months: Collection[int], year: str) -> str:
        parts = {
            ".": r"\.",
            "%d": f"(?:{day})",
            "%Y": year,
            "%m": "(?:{})".format("|".join(f"{zero}{month}" if month < 10 else str(month) for month in months)),
            "%b": "(?i:{})".format("|".join(_MONTHS[month - 1][:3] for month in months)),
            "%B": "(?i:{})".format("|".join(_MONTHS[month - 1] for month in months)),
        }
        return compiled(r"\.|%.").sub(lambda found: parts[found[0]], spelling)

    return "(?:{}|{}|{}|{})".format(
        days(rf"{zero}[1-9]|1\d|2[0-8]", range(1, 13), _YEAR),
        days("29|30", (1, *range(3, 13)), _YEAR),
        days("31", (1, 3, 5, 7, 8, 10, 12), _YEAR),
        days("29", (2,), _LEAP_YEAR),
    )
