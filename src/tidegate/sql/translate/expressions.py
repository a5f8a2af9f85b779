"""Names, literals, conditions and choices. Importing this fills the allow-list."""

import contextlib
import functools
from dataclasses import replace
from decimal import Decimal

from sqlglot import exp

from tidegate.sql.translate import (
    aggregates,
    arithmetic,
    casts,
    generated_rows,
    json_paths,
    strings,
    time_formats,
    times,
)
from tidegate.sql.translate.forms import SIGNS
from tidegate.sql.translate.operands import condition, rule, value_of, values_of
from tidegate.sql.translate.places import chosen, fixed
from tidegate.sql.translate.scopes import SelectScope, only
from tidegate.sql.translate.spelling import NULL, UNKNOWN, Refused, Value, widest

__all__ = [
    "aggregates",
    "arithmetic",
    "casts",
    "generated_rows",
    "json_paths",
    "strings",
    "time_formats",
    "times",
    "value_of",
]


@rule(exp.Column, reads="this table")
def _column(node: exp.Column, scope: SelectScope) -> Value:
    alias = None if node.table else scope.aliases.get(node.name.lower())
    if (
        alias
        and scope.keys is not None
        and isinstance(node.find_ancestor(exp.AggFunc, exp.Filter, exp.Having), exp.Having)
    ):
        # Here an alias hides a column of its name, unless the rows are grouped by that column.
        is_column = any(name.lower() == node.name.lower() for name, _ in scope.visible)
        if is_column and not _is_in_key(node, scope.keys, scope):
            return alias
    return scope.column(node.name, node.table)


def _is_in_key(node: exp.Expr, keys: list[Value], scope: SelectScope) -> bool:
    """Whether the name, or an expression around it, is one that the rows are grouped by."""
    ungrouped = replace(scope, keys=None, totals=None)
    while not isinstance(node, exp.Having):
        with contextlib.suppress(Refused):
            if value_of(node, ungrouped) in keys:
                return True
        assert node.parent
        node = node.parent
    return False


@rule(exp.Literal, exp.RawString, reads="this is_string")
def _literal(node: exp.Expr, scope: SelectScope) -> Value:
    if not node.is_number:
        return scope.spelling.string(node.name)
    if scope.spelling.reads_postgres and "e" in node.name.lower() and abs(Decimal(node.name).adjusted()) < 30:
        # There 1e6 is a decimal.
        digits = format(Decimal(node.name), "f")
        sql = digits if "." in digits else f"CAST({digits} AS DECIMAL({len(digits)}, 0))"
        return Value(sql, "decimal", places=fixed(len(digits.partition(".")[2])))
    is_float = scope.spelling.source == "sqlite" and "." in node.name and "e" not in node.name.lower()
    return scope.spelling.number(f"{node.name}e0" if is_float else node.name)


@rule(exp.Null, exp.Boolean)
def _word(node: exp.Expr, scope: SelectScope) -> Value:
    return Value(node.sql(), NULL if isinstance(node, exp.Null) else "boolean")


@rule(exp.Paren)
def _parenthesised(node: exp.Paren, scope: SelectScope) -> Value:
    return value_of(node.this, scope)


@rule(exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE, exp.NullSafeEQ, exp.NullSafeNEQ, reads="this expression")
def _comparison(node: exp.Expr, scope: SelectScope) -> Value:
    call = scope.spelling.call
    if scope.spelling.reads_postgres and (choices := _listed_choices(node)):
        result = _among(node.this, choices, scope)
        return result if isinstance(node, exp.EQ) else call("not", result)
    if any(isinstance(side, exp.Cast) and side.to.is_type("jsonb") for side in (node.this, node.expression)):
        # DuckDB would compare the texts, with their spaces and their order of keys.
        raise Refused("a comparison with a cast to jsonb")
    result = call(node.key if node.key in SIGNS else "differs", *scope.spelling.alike(*values_of(node, scope)))
    return call("not", result) if isinstance(node, exp.NullSafeEQ) else result


def _listed_choices(node: exp.Expr) -> list[exp.Expr]:
    """The items of `= ANY(ARRAY[...])` or `<> ALL(ARRAY[...])`, which are IN and NOT IN."""
    side, array = node.expression, None
    if isinstance(node, exp.EQ) and isinstance(side, exp.Any):
        array = side.this.unnest()
    elif isinstance(node, exp.NEQ) and isinstance(side, exp.Anonymous) and side.name.lower() == "all":
        array = next(iter(side.expressions), None)
    return list(array.expressions) if isinstance(array, exp.Array) and not array.find(exp.Query) else []


@rule(exp.And, exp.Or, reads="this expression")
def _connected(node: exp.Expr, scope: SelectScope) -> Value:
    parts = [value_of(part, scope) for part in node.flatten()]
    if scope.spelling.source == "mysql" and node.key == "or" and any(part.kind != "boolean" for part in parts):
        raise Refused("OR (or ||, which means OR) on anything but conditions")
    return functools.reduce(functools.partial(scope.spelling.call, node.key), parts)


@rule(exp.Not)
def _not(node: exp.Not, scope: SelectScope) -> Value:
    return scope.spelling.call("not", value_of(node.this, scope))


@rule(exp.Is, reads="this expression negate")
def _is(node: exp.Is, scope: SelectScope) -> Value:
    result = scope.spelling.call(f"is_{node.expression.sql().lower()}", value_of(node.this, scope))
    return scope.spelling.call("not", result) if node.args.get("negate") else result


@rule(exp.Between, reads="this low high")
def _between(node: exp.Between, scope: SelectScope) -> Value:
    call = scope.spelling.call
    value, low, high = scope.spelling.alike(*values_of(node, scope, "this", "low", "high"))
    return call("and", call("gte", value, low), call("lte", value, high))


@rule(exp.In, reads="this expressions query")
def _in(node: exp.In, scope: SelectScope) -> Value:
    if not (query := node.args.get("query")):
        return _among(node.this, node.expressions, scope)
    if "LIMIT IN" in scope.spelling.lacks and query.this.args.get("limit"):
        raise Refused("LIMIT in a subquery after IN")
    rows = value_of(query, scope)
    value, same = scope.spelling.alike(value_of(node.this, scope), rows)
    if same != rows:
        raise Refused("a timestamp IN a subquery of dates")
    scope.spelling.form("eq", [value.kind] * 2)
    return Value(f"({value.sql} IN {rows.sql})", "boolean")


def _among(node: exp.Expr, choices: list[exp.Expr], scope: SelectScope) -> Value:
    value, *others = scope.spelling.alike(*(value_of(item, scope) for item in (node, *choices)))
    scope.spelling.form("eq", [value.kind] * 2)
    return Value(f"({value.sql} IN ({', '.join(other.sql for other in others)}))", "boolean")


@rule(exp.Subquery)
def _scalar(node: exp.Subquery, scope: SelectScope) -> Value:
    rows = scope.subquery(node, scope)
    return Value(f"({rows.sql})", rows.columns[0][1] if rows.columns else UNKNOWN, places=next(iter(rows.places), None))


@rule(exp.Exists)
def _exists(node: exp.Exists, scope: SelectScope) -> Value:
    return Value(f"(EXISTS ({scope.subquery(node.this, scope).sql}))", "boolean")


@rule(exp.Case, exp.If, reads="this ifs default true false")
def _case(node: exp.Expr, scope: SelectScope) -> Value:
    spelling, tests = scope.spelling, []
    branches = node.args.get("ifs") or [node]
    for branch in branches:
        only(branch, "this", "true", "false")
        if isinstance(node, exp.Case) and node.this:
            tests.append(spelling.call("eq", *spelling.alike(value_of(node.this, scope), value_of(branch.this, scope))))
        else:
            tests.append(condition(branch.this, scope))
    otherwise = node.args.get("default") or node.args.get("false") or exp.Null()
    results = spelling.alike(*(value_of(item, scope) for item in [*(b.args["true"] for b in branches), otherwise]))
    whens = " ".join(f"WHEN {test.sql} THEN {result.sql}" for test, result in zip(tests, results, strict=False))
    kind = spelling.widest([result.kind for result in results])
    return Value(f"CASE {whens} ELSE {results[-1].sql} END", kind, places=chosen(results))


@rule(exp.Coalesce, reads="this expressions is_nvl is_null")
def _coalesce(node: exp.Coalesce, scope: SelectScope) -> Value:
    values = scope.spelling.alike(*values_of(node, scope))
    sql = f"COALESCE({', '.join(value.sql for value in values)})" if len(values) > 1 else values[0].sql
    return Value(sql, scope.spelling.widest([value.kind for value in values]), places=chosen(values))


@rule(exp.Nullif, reads="this expression")
def _null_if(node: exp.Nullif, scope: SelectScope) -> Value:
    spelling, (value, other) = scope.spelling, values_of(node, scope)
    compared = spelling.alike(value, other)
    if spelling.is_reader or value.text is not None or widest([each.kind for each in compared]) == value.kind:
        return spelling.call("nullif", *compared)
    # In DuckDB the result keeps the first operand's type, where others widen it.
    return Value(f"CASE WHEN {spelling.call('eq', *compared).sql} THEN NULL ELSE {value.sql} END", value.kind)


@rule(exp.Greatest, exp.Least, reads="this expressions ignore_nulls")
def _one_of(node: exp.Expr, scope: SelectScope) -> Value:
    values = scope.spelling.alike(*values_of(node, scope))
    return functools.reduce(functools.partial(scope.spelling.call, node.key), values)
