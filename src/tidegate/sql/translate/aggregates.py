"""Aggregates and window functions."""

import re
from typing import Any

from sqlglot import exp

from tidegate.sql.translate import quotients
from tidegate.sql.translate.arithmetic import as_float
from tidegate.sql.translate.forms import RANKS, SMALL
from tidegate.sql.translate.operands import condition, constant, rule, sort_key, value_of, written
from tidegate.sql.translate.places import fixed, with_places
from tidegate.sql.translate.scopes import SelectScope, described, only
from tidegate.sql.translate.source_forms import without_volatile_stops
from tidegate.sql.translate.spelling import NULL, UNKNOWN, Refused, SqlWriter, Value, whole

_AGGREGATES = (exp.Count, exp.Sum, exp.Avg, exp.Min, exp.Max, exp.CountIf, exp.LogicalOr, exp.LogicalAnd)
_SPREADS: dict[type[exp.Expr], str] = {
    exp.Stddev: "stddev_samp",
    exp.StddevSamp: "stddev_samp",
    exp.StddevPop: "stddev_pop",
    exp.Variance: "var_samp",
    exp.VariancePop: "var_pop",
}
_LISTS = (exp.GroupConcat, exp.ArrayAgg)
_PERCENTILES = (exp.WithinGroup, exp.Median, exp.PercentileCont)
_OF_WINDOWS = (exp.RowNumber, exp.Rank, exp.DenseRank, exp.Lag, exp.Lead, exp.FirstValue, exp.LastValue)
_SHARES = (exp.Ntile, exp.PercentRank, exp.CumeDist)


@rule(*_SPREADS, needs_postgres=True)
@rule(*_LISTS, reads="this separator null_separator_is_empty null_on_empty", needs_postgres=True)
@rule(*_PERCENTILES, reads="this expression", needs_postgres=True)
@rule(*_AGGREGATES, exp.Filter, reads="this expression big_int")
def _grouped(node: exp.Expr, scope: SelectScope) -> Value:
    return _aggregate(node, scope, "")


def _aggregate(node: exp.Expr, scope: SelectScope, over: str) -> Value:
    call, keep = scope.spelling.call, None
    if isinstance(node, exp.Filter):
        node, keep = node.this, condition(node.expression.this, scope)
    if scope.spelling.has_postgres and isinstance(node, _LISTS):
        return _listed(node, scope, keep, over)
    if scope.spelling.has_postgres and isinstance(node, _PERCENTILES) and not over:
        return _percentile(node, scope, keep)
    if not (isinstance(node, _AGGREGATES) or (scope.spelling.has_postgres and type(node) in _SPREADS)):
        raise Refused(described(node))
    only(node, "this", "big_int")
    name, operand = node.key, node.this
    if isinstance(operand, exp.Distinct):
        if len(operand.expressions) != 1 or over:
            raise Refused(f"this DISTINCT in {described(node)}")
        name, [operand] = f"{name}_distinct", operand.expressions
    is_of_rows = operand is None or isinstance(operand, exp.Star)
    if is_of_rows and name == "count" and not keep:
        return call("count_rows", over=over)
    value = whole(1) if is_of_rows else value_of(operand, scope)
    value = _kept(value, keep)
    if type(node) in _SPREADS and name == node.key:
        return _spread(node, scope.spelling, value, over)
    if name == "avg" and _has_exact_average(scope.spelling, value):
        count = Value(f"NULLIF(COUNT({value.sql}){over}, 0)", "integer")
        return quotients.quotient(scope.spelling, node, _total(scope.spelling, value, over), count)
    if name == "avg" and value.kind == "interval" and scope.spelling.reads_postgres:
        return call("avg_of", value, over=over)
    if name == "sum":
        return _total(scope.spelling, value, over)
    if name in ("countif", "logicalor", "logicaland"):
        ones = Value(f"CASE WHEN {value.sql} THEN 1 WHEN {call('not', value).sql} THEN 0 END", "integer")
        if name != "countif":
            return call("eq", call("max" if name == "logicalor" else "min", ones, over=over), whole(1))
        total = call("sum", ones, over=over)
        return total._replace(sql=f"COALESCE({total.sql}, 0)") if scope.spelling.is_reader else total
    result = call(name, value, over=over)
    return result._replace(kind=UNKNOWN) if name == "avg" and value.kind in (UNKNOWN, "interval") else result


def _has_exact_average(spelling: SqlWriter, value: Value) -> bool:
    is_whole_in_postgres = spelling.reads_postgres and spelling.has_types and value.kind in quotients.EXACT
    return is_whole_in_postgres or quotients.is_exact_division(spelling, value, value)


def _kept(value: Value, keep: Value | None) -> Value:
    if not keep:
        return value
    spelt = value.spelt and f"CASE WHEN {keep.sql} THEN {value.spelt} END"
    return Value(f"CASE WHEN {keep.sql} THEN {value.sql} END", value.kind, places=value.places, spelt=spelt)


def _total(spelling: SqlWriter, value: Value, over: str) -> Value:
    """A sum, of the type that PostgreSQL gives it. That decides whether a later division drops the remainder."""
    total = spelling.call("sum", value, over=over)
    if not (spelling.reads_postgres and spelling.has_types and value.kind in (SMALL, "integer")):
        return total
    if value.kind == SMALL:
        return Value(f"CAST({total.sql} AS BIGINT)", "integer")
    return Value(f"CAST({total.sql} AS DECIMAL(38, 0))", "decimal", places=fixed(0))


def _spread(node: exp.Expr, spelling: SqlWriter, value: Value, over: str) -> Value:
    """A variance or a standard deviation. PostgreSQL works out that of exact numbers from exact sums."""
    name = _SPREADS[type(node)]
    if not spelling.is_reader or value.kind == "float":
        return spelling.call(name, value, over=over)
    if value.kind not in quotients.EXACT:
        # Until the type is known, this stops where an average would.
        average, spread = (spelling.call(each, value, over=over).sql for each in ("avg", name))
        return Value(f"CASE WHEN {average} IS NOT NULL THEN {spread} END", UNKNOWN)
    wide, count = f"({value.sql} * CAST(1 AS DECIMAL(38, 0)))", f"COUNT({value.sql}){over}"
    squares = f"({count} * SUM({wide} * {wide}){over} - SUM({wide}){over} * SUM({wide}){over})"
    pairs = f"NULLIF(CAST({count} AS HUGEINT) * ({count} - {int(name.endswith('samp'))}), 0)"
    is_root = name.startswith("stddev")
    dividend = with_places(Value(squares, "decimal"), "multiply", [value._replace(spelt=None)] * 2)
    return quotients.quotient(spelling, node, dividend, Value(pairs, "integer"), is_root)


def _listed(node: exp.Expr, scope: SelectScope, keep: Value | None, over: str) -> Value:
    """string_agg() or array_agg()."""
    operand, order, distinct = node.this, "", ""
    only(node, "this", "separator", "null_separator_is_empty", "null_on_empty")
    if isinstance(operand, exp.Order):
        keys = (sort_key(key, value_of(key.this, scope), scope) for key in operand.expressions)
        operand, order = operand.this, f" ORDER BY {', '.join(keys)}"
    if isinstance(operand, exp.Distinct) and len(operand.expressions) == 1:
        [operand], distinct = operand.expressions, "DISTINCT "
    value = value_of(operand, scope)
    if distinct and not order and scope.spelling.is_reader:
        # PostgreSQL finds the repeats by sorting, and queries have come to rely on that.
        order = f" ORDER BY {value.sql} NULLS LAST"
    ending = (f" FILTER (WHERE {keep.sql})" if keep else "") + over
    if isinstance(node, exp.ArrayAgg):
        if not scope.spelling.is_reader or value.kind == "other":
            raise Refused(described(node))
        return Value(f"ARRAY_AGG({distinct}{value.sql}{order}){ending}", "other")
    if value.kind not in ("text", UNKNOWN, NULL):
        raise Refused(f"string_agg() of {value.kind}")
    separator = scope.spelling.string(written(node.args.get("separator") or exp.Literal.string(","), "a separator"))
    if distinct and scope.spelling.is_reader:
        # DuckDB cannot tell that a value which may stop the query is the same as the one that it sorts by.
        direction = "DESC" if re.search(r" DESC NULLS \w+$", order) else "ASC"
        texts = f"LIST_SORT(LIST_DISTINCT(LIST({value.sql}){ending}), '{direction}')"
        return Value(f"LIST_AGGREGATE({texts}, 'string_agg', {separator.sql})", "text")
    return Value(f"STRING_AGG({distinct}{value.sql}, {separator.sql}{order}){ending}", "text")


def _percentile(node: exp.Expr, scope: SelectScope, keep: Value | None) -> Value:
    spelling, function, operand, share = scope.spelling, node, node.this, node.expression or exp.Literal.number(0.5)
    if isinstance(node, exp.WithinGroup):
        function, share, key = node.this, node.this.this, node.expression.expressions[0]
        if not isinstance(function, exp.PercentileCont | exp.PercentileDisc) or key.args.get("desc"):
            raise Refused(f"{described(function)} with this WITHIN GROUP")
        operand = key.this
    if not (isinstance(share, exp.Literal) and share.is_number and 0 <= float(share.name) <= 1):
        raise Refused("a percentile that is not a number from 0 to 1")
    value, fraction = _kept(value_of(operand, scope), keep), Value(share.name, "decimal")
    if isinstance(function, exp.PercentileDisc):
        return spelling.call("percentile_disc", value, fraction)
    if value.kind == "decimal" and not spelling.is_reader:
        raise Refused("a percentile of decimals")
    return spelling.call("percentile_cont", as_float(spelling, value), fraction)


@rule(exp.Window, reads="this partition_by order spec over alias")
def _window(node: exp.Window, scope: SelectScope) -> Value:
    function = node.this
    over = f" OVER ({_shape(_whole_window(node, scope), scope)})"
    if isinstance(function, _SHARES) and scope.spelling.has_postgres:
        groups = [whole(constant(function.this, "a number of groups", 1))] if function.this else []
        return scope.spelling.call(function.sql_name().lower(), *groups, over=over)
    if not isinstance(function, _OF_WINDOWS):
        return _aggregate(function, scope, over)
    only(function, "this", "offset", *(["default"] if scope.spelling.has_postgres else []))
    name = function.sql_name().lower()
    operands = [] if name in RANKS else [value_of(function.this, scope)]
    if isinstance(function, exp.Lag | exp.Lead):
        operands.append(whole(constant(function.args.get("offset") or exp.Literal.number(1), "an offset", 1)))
    if default := function.args.get("default"):
        value, other = scope.spelling.alike(operands[0], value_of(default, scope))
        if UNKNOWN not in (value.kind, other.kind) and scope.spelling.widest([value.kind, other.kind]) != value.kind:
            raise Refused(f"{name}() with a default of a wider type than its value")
        operands = [value, operands[1], other]
    return scope.spelling.call(name, *operands, over=over)


def _whole_window(node: exp.Expr, scope: SelectScope) -> dict[str, Any]:
    """A window's parts, with those of the named windows that it builds on."""
    parts, unused = dict(node.args), dict(scope.windows)
    while node.alias:
        if node.alias.lower() not in unused:
            raise Refused(f"the unknown window {node.alias}")
        node = unused.pop(node.alias.lower())
        parts = node.args | {key: part for key, part in parts.items() if part}
    return parts


def _shape(window: dict[str, Any], scope: SelectScope) -> str:
    parts = []
    if keys := [value_of(key, scope) for key in window.get("partition_by") or ()]:
        parts.append("PARTITION BY " + ", ".join(scope.spelling.call("partition", key).sql for key in keys))
    if order := window.get("order"):
        parts.append("ORDER BY " + ", ".join(sort_key(k, value_of(k.this, scope), scope) for k in order.expressions))
    if frame := window.get("spec"):
        only(frame, "kind", "start", "start_side", "end", "end_side")
        unit = str(frame.args["kind"]).upper()
        is_plain_range = unit == "RANGE" and scope.spelling.has_postgres and not frame.find(exp.Literal, exp.Column)
        if unit != "ROWS" and not is_plain_range:
            raise Refused("a window frame other than ROWS")
        parts.append(f"{unit} BETWEEN {_edge(frame, 'start')} AND {_edge(frame, 'end')}")
    return without_volatile_stops(" ".join(parts)) if scope.spelling.is_reader else " ".join(parts)


def _edge(frame: exp.Expr, part: str) -> str:
    edge = frame.args.get(part) or "CURRENT ROW"
    distance = edge if isinstance(edge, str) else constant(edge, "a frame's edge", 0)
    return f"{distance} {frame.args.get(f'{part}_side') or ''}".strip().upper()
