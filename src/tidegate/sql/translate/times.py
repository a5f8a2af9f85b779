"""Dates and times."""

import re
from decimal import Decimal

from sqlglot import exp

from tidegate.sql.translate.forms import GROUPS, SMALL, STEPS
from tidegate.sql.translate.operands import rule, value_of, values_of, written
from tidegate.sql.translate.places import fixed
from tidegate.sql.translate.scopes import SelectScope, described
from tidegate.sql.translate.spelling import NULL, UNKNOWN, Refused, Value, whole

_STEPS = {
    "year": ("month", 12),
    "quarter": ("month", 3),
    "month": ("month", 1),
    "week": ("day", 7),
    "day": ("day", 1),
    "hour": ("second", 3600),
    "minute": ("second", 60),
    "second": ("second", 1),
}
_STEPS |= {"mon": _STEPS["month"], "min": _STEPS["minute"], "sec": _STEPS["second"]}
_AMOUNT = r"\s*(-?\d{1,9}(?:\.\d{1,6})?)\s*([a-z]+)\s*"
# Abbreviations and offsets mean other zones in PostgreSQL than in DuckDB.
_ZONE = re.compile(r"(?i)UTC|(?!posix|right|systemv)[a-z]+(/[a-z_-]+)+")


def _unit(node: exp.Expr, part: str = "unit") -> str:
    return node.text(part).lower().removesuffix("s")


def _time(node: exp.Expr, scope: SelectScope) -> Value:
    return scope.spelling.as_kind(value_of(node, scope), "timestamp")


def is_interval(node: exp.Expr) -> bool:
    """Whether it is a written interval, or a multiple of one."""
    node = node.unnest()
    if isinstance(node, exp.Mul):
        return is_interval(node.left) or is_interval(node.right)
    return isinstance(node, exp.Interval) or (isinstance(node, exp.Cast) and node.to.is_type("interval"))


def _amounts(text: str) -> dict[str, int]:
    """The months, days and seconds of an interval such as '1 year 2 days', in the order in which they are added."""
    found = dict.fromkeys(STEPS, 0)
    refusal = Refused("an interval that is not whole numbers of units from years to seconds")
    if not re.fullmatch(f"(?:{_AMOUNT})+", text.lower()):
        raise refusal
    for count, unit in re.findall(_AMOUNT, text.lower()):
        step, size = _STEPS.get(unit.removesuffix("s"), ("", 0))
        if not step or (Decimal(count) * size if step == "second" else Decimal(count)) % 1:
            raise refusal
        found[step] += int(Decimal(count) * size)
    return {step: count for step, count in found.items() if count} or {"day": 0}


def _written_amounts(node: exp.Expr) -> dict[str, int]:
    amount = node.this.unnest()
    return _amounts(f"{amount.name if amount.is_string else amount.sql()} {node.text('unit')}")


@rule(exp.Interval, reads="this unit fraction_in_string", needs_postgres=True)
def interval_value(node: exp.Expr, scope: SelectScope) -> Value:
    node = node.unnest()
    if not scope.spelling.has_postgres or isinstance(node, exp.Mul) or not is_interval(node):
        raise Refused("this interval")
    text = " ".join(f"{count} {step}" for step, count in _written_amounts(node).items())
    return Value(f"INTERVAL '{text}'", "interval")


def shifted_by(scope: SelectScope, start: exp.Expr, interval: exp.Expr, is_back: bool) -> Value:
    """A time plus or minus something that `is_interval`."""
    spelling, interval, factor = scope.spelling, interval.unnest(), None
    if isinstance(interval, exp.Mul) and spelling.has_postgres:
        interval, factor = sorted((interval.left.unnest(), interval.right.unnest()), key=is_interval, reverse=True)
    if isinstance(interval, exp.Mul):
        raise Refused("this multiple of an interval")
    if not factor and spelling.has_postgres and isinstance(interval, exp.Interval) and interval.find(exp.Column):
        factor, amounts = interval.this, _amounts(f"1 {interval.text('unit')}")
    else:
        amounts = _written_amounts(interval)
    if not spelling.has_postgres:
        if len(amounts) > 1:
            raise Refused("an interval of several units")
        [(step, count)] = amounts.items()
        return _shifted(scope, start, step, whole(-count if is_back else count))
    times = value_of(factor, scope) if factor else None
    if times and times.kind not in ("integer", SMALL, UNKNOWN, NULL):
        raise Refused("an interval times anything but a whole number")
    value = _time(start, scope)
    for step, count in amounts.items():
        by = whole(-count if is_back else count)
        if times:
            by = Value(f"(CAST({by.sql} AS BIGINT) * {times.sql})", "integer")
        value = spelling.call(f"plus_{step}", value, by)
    return value


def _shifted(scope: SelectScope, start: exp.Expr, step: str, by: Value) -> Value:
    if scope.spelling.source in ("mysql", "bigquery"):
        # There a date stays a date.
        value = value_of(start, scope)
        value = value if value.text is None else _time(start, scope)
        moved = scope.spelling.call(f"plus_{step}", value._replace(kind=UNKNOWN), by)
        return moved if step == "second" else scope.spelling.call("retyped", moved, value)
    return scope.spelling.call(f"plus_{step}", _time(start, scope), by)


@rule(
    *(exp.DateAdd, exp.DatetimeAdd, exp.TimestampAdd, exp.DateSub, exp.DatetimeSub, exp.TimestampSub),
    reads="this expression unit",
)
def _added(node: exp.Expr, scope: SelectScope) -> Value:
    step = node.expression if isinstance(node.expression, exp.Interval) else None
    amount, unit = (step.this, step.text("unit")) if step else (node.expression, node.text("unit"))
    [(name, count)] = _amounts(f"{amount.name if amount.is_string else amount.sql()} {unit}").items()
    return _shifted(scope, node.this, name, whole(-count if node.key.endswith("sub") else count))


@rule(exp.CurrentTimestamp, exp.CurrentDate, exp.Anonymous, reads="this expressions")
def _now(node: exp.Expr, scope: SelectScope) -> Value:
    name, spelling = node.name.lower(), scope.spelling
    if name == "age" and spelling.reads_postgres:
        ends = node.expressions if len(node.expressions) > 1 else [exp.CurrentDate(), *node.expressions]
        return spelling.call("age", *(_time(end, scope) for end in ends))
    if name == "date_part" and not spelling.is_reader and len(node.expressions) == 2:
        return _part(written(node.expressions[0], "a part").lower().removesuffix("s"), node.expressions[1], scope)
    is_plain = (
        (node.name.lower() == "now" and not node.expressions) if isinstance(node, exp.Anonymous) else not node.this
    )
    if not is_plain:
        raise Refused(described(node))
    now = scope.spelling.call("now")
    return scope.spelling.call("to_date", now) if isinstance(node, exp.CurrentDate) else now


@rule(exp.Date, exp.TsOrDsToDate)
def _date(node: exp.Expr, scope: SelectScope) -> Value:
    return scope.spelling.call("to_date", _time(node.this, scope))


@rule(exp.TimestampTrunc, exp.DateTrunc, exp.DatetimeTrunc, reads="this unit input_type_preserved")
def _truncated(node: exp.Expr, scope: SelectScope) -> Value:
    spelling = scope.spelling
    start = spelling.call(f"start_of_{_unit(node) or 'week'}", _time(node.this, scope))
    if spelling.reads_postgres and spelling.has_types and value_of(node.this, scope).kind == "date":
        return Value(f"CAST({start.sql} AS TIMESTAMPTZ)", "instant")
    return spelling.call("retyped", start, value_of(node.this, scope)) if spelling.source == "bigquery" else start


@rule(exp.Extract, reads="this expression date_part uses_session_timezone zero_based_dow")
def _extract(node: exp.Extract, scope: SelectScope) -> Value:
    spelling, part = scope.spelling, _part(_unit(node, "this"), node.expression, scope)
    if not (spelling.reads_postgres and spelling.has_types):
        return part._replace(kind=UNKNOWN) if spelling.reads_postgres else part
    # There date_part() gives a float and extract() a decimal, so that neither is divided as a whole number.
    if node.args.get("date_part"):
        return spelling.call("to_nearest_float" if part.kind == "decimal" else "to_float", part)
    has_fraction = part.kind == "decimal" and value_of(node.expression, scope).kind != "date"
    if has_fraction:
        return part._replace(places=fixed(6))
    return Value(f"CAST({part.sql} AS DECIMAL(18, 0))", "decimal", places=fixed(0))


def _part(unit: str, node: exp.Expr, scope: SelectScope) -> Value:
    spelling, value = scope.spelling, _time(node, scope)
    if value.kind == "interval" and unit not in ("epoch", "year", "month", "day", "hour", "minute"):
        raise Refused(f"the {unit} of an interval")
    part = spelling.call(f"{unit}_of", value)
    if spelling.is_reader:
        return part
    return part._replace(kind="float" if unit == "epoch" else "integer")


@rule(exp.TimeToUnix, exp.Week, exp.DayOfWeekIso, exp.DayOfYear, needs_postgres=True)
def _named_part(node: exp.Expr, scope: SelectScope) -> Value:
    units = {exp.TimeToUnix: "epoch", exp.Week: "week", exp.DayOfWeekIso: "isodow", exp.DayOfYear: "doy"}
    return _part(next(unit for kind, unit in units.items() if isinstance(node, kind)), node.this, scope)


@rule(exp.AtTimeZone, reads="this zone", needs_postgres=True)
def _in_zone(node: exp.AtTimeZone, scope: SelectScope) -> Value:
    spelling, value = scope.spelling, value_of(node.this, scope)
    if not _ZONE.fullmatch(zone := written(node.args["zone"], "a time zone")):
        raise Refused("a time zone that is not UTC or a name such as Europe/Oslo")
    if value.kind not in (*GROUPS["time"], UNKNOWN):
        raise Refused(f"AT TIME ZONE on {value.kind}")
    if spelling.is_reader and value.kind == "instant":
        value = Value(f"CAST({value.sql} AS TIMESTAMPTZ)", value.kind)
    if zone.upper() not in ("UTC", "ETC/UTC"):
        value = spelling.call("since_1970", value)
    moved = spelling.call("in_zone", value, spelling.string(zone))
    return moved._replace(kind=UNKNOWN) if value.kind == UNKNOWN else moved


@rule(exp.UnixToTime, needs_postgres=True)
def _from_epoch(node: exp.UnixToTime, scope: SelectScope) -> Value:
    return scope.spelling.call("from_epoch", value_of(node.this, scope))


@rule(exp.DateFromParts, reads="year month day", needs_postgres=True)
def _from_parts(node: exp.DateFromParts, scope: SelectScope) -> Value:
    return scope.spelling.call("make_date", *values_of(node, scope, "year", "month", "day"))


@rule(exp.Year, exp.Quarter, exp.Month, exp.Day, exp.Hour, exp.Minute, exp.DayOfWeek, reads="this zero_based")
def _field(node: exp.Expr, scope: SelectScope) -> Value:
    name = "dow" if isinstance(node, exp.DayOfWeek) and scope.spelling.source in ("duckdb", "postgres") else node.key
    return scope.spelling.call(f"{name}_of", _time(node.this, scope))


@rule(exp.DateDiff, reads="this expression unit date_part_boundary")
def _days_between(node: exp.DateDiff, scope: SelectScope) -> Value:
    spelling = scope.spelling
    if not spelling.is_reader and spelling.has_postgres and _unit(node) in ("year", "month"):
        end, start = (_count_of(_unit(node), part, scope) for part in (node.this, node.expression))
        return spelling.call("subtract", end, start)
    if _unit(node) not in ("day", ""):
        raise Refused(f"a difference in {_unit(node)}s")
    ends = (scope.spelling.call("to_date", _time(end, scope)) for end in (node.this, node.expression))
    return scope.spelling.call("subtract", *ends)


def _count_of(unit: str, node: exp.Expr, scope: SelectScope) -> Value:
    """The years or the months from the year 0 to a time."""
    call, years = scope.spelling.call, _part("year", node, scope)
    return years if unit == "year" else call("add", call("multiply", years, whole(12)), _part("month", node, scope))
