"""Arithmetic and rounding."""

from sqlglot import exp

from tidegate.sql.translate import quotients
from tidegate.sql.translate.forms import GROUPS, SMALL
from tidegate.sql.translate.operands import constant, rule, value_of, values_of
from tidegate.sql.translate.places import fixed
from tidegate.sql.translate.scopes import SelectScope, described
from tidegate.sql.translate.spelling import UNKNOWN, Refused, SqlWriter, Value, whole
from tidegate.sql.translate.times import is_interval, shifted_by

_WHOLE = ("integer", SMALL)
_OPERATIONS: dict[type[exp.Expr], str] = {
    exp.Add: "add",
    exp.Sub: "subtract",
    exp.Mul: "multiply",
    exp.IntDiv: "quotient",
    exp.Mod: "modulo",
    exp.Neg: "negate",
    exp.Abs: "abs",
    exp.Floor: "floor",
    exp.Ceil: "ceil",
}


@rule(*_OPERATIONS, reads="this expression typed safe")
def _operation(node: exp.Expr, scope: SelectScope) -> Value:
    spelling = scope.spelling
    if isinstance(node, exp.Add | exp.Sub) and is_interval(node.expression):
        return shifted_by(scope, node.this, node.expression, isinstance(node, exp.Sub))
    if isinstance(node, exp.Add) and is_interval(node.this):
        return shifted_by(scope, node.expression, node.this, False)
    if isinstance(node, exp.IntDiv) and spelling.reads_postgres:
        raise Refused("div()")
    values = values_of(node, scope)
    if isinstance(node, exp.Sub) and any(value.kind in GROUPS["time"] for value in values) and spelling.has_postgres:
        values = spelling.alike(*values)
    kinds = {value.kind for value in values}
    if isinstance(node, exp.Mul) and "interval" in kinds and kinds & {"decimal", "float"}:
        raise Refused("an interval times anything but a whole number")
    result = spelling.call(_OPERATIONS[type(node)], *values)
    if isinstance(node, exp.Mod) and spelling.has_types:
        return result._replace(kind=spelling.widest([value.kind for value in values]))
    if isinstance(node, exp.Floor | exp.Ceil) and result.kind in _WHOLE and spelling.source not in ("mysql", "sqlite"):
        # The floor() and ceil() of a whole number are floats.
        return spelling.call("to_float", result)
    return result


@rule(exp.Div, exp.SafeDivide, reads="this expression typed safe")
def _divide(node: exp.Expr, scope: SelectScope) -> Value:
    spelling = scope.spelling
    dividend, divisor = spelling.with_exact_literals(*values_of(node, scope))
    if isinstance(node, exp.SafeDivide):
        divisor = spelling.call("nullif", divisor, whole(0))
    if quotients.is_exact_division(spelling, dividend, divisor):
        return quotients.quotient(spelling, node, dividend, divisor)
    if spelling.reads_postgres and spelling.has_types and {dividend.kind, divisor.kind} <= set(_WHOLE):
        return spelling.call("quotient", dividend, divisor)._replace(
            kind=spelling.widest([dividend.kind, divisor.kind])
        )
    return spelling.call("divide", dividend, divisor)


@rule(exp.Round, reads="this decimals negative_decimals_are_zero")
def _round(node: exp.Round, scope: SelectScope) -> Value:
    spelling, value = scope.spelling, value_of(node.this, scope)
    digits = _digits(node)
    if value.kind in _WHOLE and spelling.reads_postgres:
        if not node.args.get("decimals"):
            return spelling.call("to_float", value)
        value = Value(f"CAST({value.sql} AS DECIMAL(38, 0))", "decimal")
    if value.kind == "decimal" and spelling.has_types:
        # The cast adds the places that a value lacks, which show in its text.
        return Value(f"CAST(ROUND({value.sql}, {digits}) AS DECIMAL(38, {digits}))", "decimal", places=fixed(digits))
    return value if value.kind in _WHOLE else spelling.call("round", value, whole(digits))


def _digits(node: exp.Expr) -> int:
    return constant(node.args.get("decimals") or exp.Literal.number(0), "a number of digits", 0, 9)


@rule(exp.Trunc, reads="this decimals", needs_postgres=True)
def _trunc(node: exp.Trunc, scope: SelectScope) -> Value:
    value = value_of(node.this, scope)
    if value.kind not in ("decimal", UNKNOWN):
        raise Refused("trunc() of anything but a decimal")
    cut = scope.spelling.call("trunc", value, whole(digits := _digits(node))).sql
    shows_places = scope.spelling.has_types and value.kind == "decimal"
    return Value(f"CAST({cut} AS DECIMAL(38, {digits}))" if shows_places else cut, value.kind, places=fixed(digits))


@rule(exp.Sign, needs_postgres=True)
def _sign(node: exp.Sign, scope: SelectScope) -> Value:
    spelling, value = scope.spelling, value_of(node.this, scope)
    if not spelling.is_reader:
        return spelling.call("sign", value)._replace(kind="integer")
    if value.kind == "decimal":
        return Value(f"CAST(SIGN({value.sql}) AS DECIMAL(18, 0))", "decimal", places=fixed(0))
    return spelling.call("sign", spelling.call("to_float", value) if value.kind in _WHOLE else value)


@rule(exp.Pow, exp.Sqrt, exp.Ln, exp.Exp, reads="this expression", needs_postgres=True)
def _of_floats(node: exp.Expr, scope: SelectScope) -> Value:
    spelling, values = scope.spelling, values_of(node, scope)
    kinds = {value.kind for value in values}
    if spelling.is_reader and "decimal" in kinds and kinds.isdisjoint(("float", UNKNOWN)):
        raise Refused(f"{described(node)} of a decimal that is not cast to float")
    result = spelling.call("power" if isinstance(node, exp.Pow) else node.key, *values)
    return result._replace(kind=UNKNOWN) if UNKNOWN in kinds else result


def as_float(spelling: SqlWriter, value: Value) -> Value:
    is_long = spelling.reads_postgres and value.kind == "decimal"
    return spelling.call("to_nearest_float" if is_long else "to_float", value)
