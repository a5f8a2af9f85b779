"""Functions of dates and times. An interval is a struct of months, days and microseconds, and is never a column."""

from tidegate.engine.spark.translate.calls import FUNCTIONS, FunctionCall, filled
from tidegate.engine.spark.translate.values import SparkValue, is_infinite, stopping, string, typed
from tidegate.plan import sql as duckdb
from tidegate.sql.translate.forms import BEFORE_1970
from tidegate.sql.translate.spelling import Refused

_SECOND = 1_000_000
DAY = 86_400 * _SECOND
_MICROS = "unix_micros(CAST({0} AS TIMESTAMP_LTZ))"
_LENGTHS = {"microsecond": 1, "millisecond": 1000, "second": _SECOND, "minute": 60 * _SECOND, "hour": 3600 * _SECOND}
_MONTHS = {"month": 1, "quarter": 3, "year": 12}
_INSTANT_EPOCH = f"double(floor({_MICROS} * 0.001)) / 1000 + double(pmod({_MICROS}, 1000)) / {_SECOND}"
_FIELDS = {
    **{name: f"{name}({{0}})" for name in ("year", "quarter", "month", "day", "hour", "minute", "second")},
    "dayofmonth": "day({0})",
    "dayofweek|weekday": "dayofweek({0}) - 1",
    "isodow": "weekday({0}) + 1",
    "dayofyear": "dayofyear({0})",
    "week|weekofyear": "weekofyear({0})",
    "isoyear": "extract(YEAROFWEEK FROM {0})",
    "millisecond": f"pmod({_MICROS}, {60 * _SECOND}) div 1000",
    "microsecond": f"pmod({_MICROS}, {60 * _SECOND})",
    "epoch": f"double({_MICROS}) / {_SECOND}",
}


def _interval(months: str = "0", days: str = "0", micros: str = "0") -> str:
    return f"named_struct('months', bigint({months}), 'days', bigint({days}), 'micros', bigint({micros}))"


def _each(template: str) -> str:
    return _interval(*(template.replace("PART", part) for part in ("months", "days", "micros")))


def _moved(time: str, sign: str, by: str) -> str:
    seconds = f"CAST({sign}{by}.micros * 0.000001 AS DECIMAL(18,6))"
    return f"({time} + make_interval(0, int({sign}{by}.months), 0, int({sign}{by}.days), 0, 0, {seconds}))"


_APART = f"({_MICROS} - {_MICROS.replace('{0}', '{1}')})"

FUNCTIONS.allow(
    {
        "epoch instant": _INSTANT_EPOCH,
        **{f"{names} day": sql for names, sql in _FIELDS.items()},
        "epoch_ms day": f"round({_MICROS} * 0.001, 0)",
        "yearweek day": f"{_FIELDS['isoyear']} * 100 + weekofyear({{0}}) * if({_FIELDS['isoyear']} > 0, 1, -1)",
        "normalized_interval interval": "{0}",
        "year interval": "{0}.months div 12",
        "month interval": "{0}.months % 12",
        "day interval": "{0}.days",
        "hour interval": f"{{0}}.micros div {_LENGTHS['hour']}",
        "minute interval": f"{{0}}.micros div {_LENGTHS['minute']} % 60",
        "second interval": f"{{0}}.micros div {_SECOND} % 60",
        "epoch_us day": _MICROS,
        "epoch_ms integer": "timestamp_millis({0})",
        "make_timestamp integer": "timestamp_micros({0})",
        "to_timestamp float": f"timestamp_micros(bigint(rint({{0}} * {_SECOND})))",
        "dayname day": "date_format({0}, 'EEEE')",
        "monthname day": "date_format({0}, 'MMMM')",
        "last_day day": "last_day({0})",
        "make_date integer integer integer": "make_date(int({0}), int({1}), int({2}))",
        "+ date integer": "date_add({0}, {1})",
        "+ integer date": "date_add({1}, {0})",
        "- date integer": "date_sub({0}, {1})",
        "- date date": "datediff({0}, {1})",
        **{f"{sign} day interval": _moved("CAST({0} AS TIMESTAMP_NTZ)", sign, "{1}") for sign in "+-"},
        "+ interval day": _moved("CAST({1} AS TIMESTAMP_NTZ)", "+", "{0}"),
        "- time time": _interval("0", f"{_APART} div {DAY}", f"{_APART} % {DAY}"),
        **{f"{sign} interval interval": _each(f"{{0}}.PART {sign} {{1}}.PART") for sign in "+-"},
        "- interval": _each("- {0}.PART"),
        "* interval integer": _each("{0}.PART * {1}"),
        "* integer interval": _each("{1}.PART * {0}"),
        **{f"to_{unit}s integer": _interval(months=f"{{0}} * {count}") for unit, count in _MONTHS.items()},
        "to_days integer": _interval(days="{0}"),
        "to_weeks integer": _interval(days="{0} * 7"),
        **{
            f"to_{unit}s integer": _interval(micros=f"{{0}} * {_LENGTHS[unit]}L")
            for unit in ("hour", "minute", "microsecond")
        },
        **{
            f"to_{unit}s float": _interval(micros=f"rint({{0}} * {_LENGTHS[unit]})")
            for unit in ("second", "millisecond")
        },
        "epoch interval": (
            f"double(({{0}}.months div 12 * 1461 + ({{0}}.months % 12 * 30 + {{0}}.days) * 4) * 21600)"
            f" + double({{0}}.micros) / {_SECOND}"
        ),
    }
)


def length_of(interval: SparkValue) -> str:
    """What an interval is compared by."""
    return filled(f"(({{0}}.months * 30 + {{0}}.days) * {DAY} + {{0}}.micros)", interval.sql)


@FUNCTIONS.rule("isfinite|isinf timestamp|date|instant")
def _is_finite(call: FunctionCall) -> str:
    [time] = call.arguments
    return f"({'NOT ' if call.name == 'isfinite' else ''}{filled(is_infinite(time.type), time.sql)})"


@FUNCTIONS.rule("timezone text time")
def _in_zone(call: FunctionCall) -> str:
    zone, time = call.arguments[0].written("a time zone"), call.arguments[1]
    if zone == "UTC":
        return time.sql
    # Where clocks go back a local time occurs twice, and the engines choose differently.
    is_known = "/" in zone and call.evaluate(f"{duckdb.string(zone)} IN (SELECT name FROM pg_timezone_names())")
    if time.kind != "instant" or not is_known:
        raise Refused(f"AT TIME ZONE '{zone}' on {time.type.id}")
    moved = f"convert_timezone('UTC', {string(zone)}, CAST({{0}} AS TIMESTAMP_NTZ))"
    return filled(f"if({_MICROS} < 0, {stopping(string(BEFORE_1970))}, {moved})", time.sql)


@FUNCTIONS.rule("now|get_current_timestamp|transaction_timestamp", "current_date|today", "current_localtimestamp")
def _now(call: FunctionCall) -> str:
    return f"CAST(timestamp_micros({call.evaluate('epoch_us(now())')}) AS {call.result.sql})"


def _unit(call: FunctionCall, known: "set[str]") -> str:
    written = call.arguments[0].written(f"a unit of {call.name}()")
    if (unit := written.lower().removesuffix("s")) not in known:
        raise Refused(f"'{written}' in {call.name}()")
    return str(unit)


@FUNCTIONS.rule("date_trunc|datetrunc text day")
def _truncated(call: FunctionCall) -> str:
    unit = _unit(call, {*_LENGTHS, *_MONTHS, "day", "week"})
    return f"CAST(date_trunc('{unit}', CAST({call.arguments[1].sql} AS TIMESTAMP_LTZ)) AS {call.result.sql})"


@FUNCTIONS.rule("date_diff|datediff text day day")
def _boundaries(call: FunctionCall) -> str:
    unit = _unit(call, {*_LENGTHS, *_MONTHS, "day", "week"})
    start, end = (argument.sql for argument in call.arguments[1:])
    if unit in ("day", "week"):
        return f"(datediff({end}, {start}) div {7 if unit == 'week' else 1})"
    count, size = ("(year({0}) * 12 + month({0}) - 1)", _MONTHS[unit]) if unit in _MONTHS else (_MICROS, _LENGTHS[unit])
    passed = f"(({count} - pmod({count}, {size})) div {size})"
    return f"({filled(passed, end)} - {filled(passed, start)})"


def _step(call: FunctionCall, step: SparkValue) -> tuple[int, int]:
    """The step of a series, in months or in microseconds."""
    parts = step.written(f"a step of {call.name}()")
    months, micros = parts["months"], parts["days"] * DAY + parts["micros"]
    if min(parts.values()) < 0 or bool(months) == bool(micros):
        raise Refused(f"a step of {call.name}() that is not above zero, or that mixes months and days")
    return months, micros


@FUNCTIONS.rule("range|generate_series time time interval")
def _series(call: FunctionCall) -> str:
    start, end, step = call.arguments
    months, micros = _step(call, step)
    first, last = _MICROS, _MICROS.replace("{0}", "{1}")
    if call.name == "range":
        last += " - 1"
    times = f"transform(sequence({first}, {last}, {micros}L), micros -> timestamp_micros(micros))"
    if months:
        # DuckDB adds each step to the last result, so a short month moves every later day.
        stop = stopping(string("Spark cannot step by months from a day after the 28th: use --engine duckdb"))
        ends = f"timestamp_micros({first}), timestamp_micros({last})"
        times = f"if(day({{0}}) > 28, {stop}, sequence({ends}, make_ym_interval(0, {months})))"
    template = f"CASE WHEN {first} <= {last} THEN {times} WHEN {first} > {last} THEN array() END"
    return typed(filled(template, start.sql, end.sql), call.result)


@FUNCTIONS.rule("time_bucket interval day")
def _bucket(call: FunctionCall) -> str:
    months, micros = _step(call, call.arguments[0])
    # DuckDB counts from the start of 2000, or else from its first Monday.
    start = f"timestamp_micros({_MICROS} - pmod({_MICROS} - {10_959 * DAY}L, {micros}L))"
    if months:
        start = f"add_months(trunc({{0}}, 'month'), - pmod((year({{0}}) - 2000) * 12 + month({{0}}) - 1, {months}))"
    return typed(filled(start, call.arguments[1].sql), call.result)
