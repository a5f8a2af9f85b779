"""Reading JSON by keys and positions."""

import re

from sqlglot import exp

from tidegate.sql.translate.operands import rule, value_of, written
from tidegate.sql.translate.scopes import SelectScope, described
from tidegate.sql.translate.spelling import Refused, SqlWriter, Value, whole

# What needs no escape in a path. A list of keys has quotes and spaces of its own.
_KEY = re.compile(r'[^"\\]+')
_LISTED_KEYS = re.compile(r"\{[\w.-]+(, ?[\w.-]+)*\}")


@rule(exp.JSONExtract, exp.JSONExtractScalar, reads="this expression only_json_types", needs_postgres=True)
def _extracted(node: exp.Expr, scope: SelectScope) -> Value:
    path = node.expression
    steps: list[str | int] = []
    if isinstance(path, exp.Neg) and path.is_int:
        steps.append(int(path.to_py()))
    elif isinstance(path, exp.JSONPath):
        steps += [part.this for part in path.expressions if type(part) in (exp.JSONPathKey, exp.JSONPathSubscript)]
        if len(steps) != len(path.expressions) - 1 or not all(isinstance(step, str | int) for step in steps):
            steps = []
    if not steps:
        raise Refused(f"{described(node)} with a path that is not literal keys and positions")
    if scope.spelling.reads_postgres and "written" in node.meta:
        _refuse_numbers(steps)
    return _followed(scope.spelling, value_of(node.this, scope), steps, isinstance(node, exp.JSONExtractScalar))


@rule(exp.JSONBExtract, exp.JSONBExtractScalar, reads="this expression", needs_postgres=True)
def _extracted_by_list(node: exp.Expr, scope: SelectScope) -> Value:
    if not _LISTED_KEYS.fullmatch(path := written(node.expression, "a path")):
        raise Refused(f"the path {path}")
    steps: list[str | int] = [key.strip() for key in path[1:-1].split(",")]
    _refuse_numbers(steps)
    return _followed(scope.spelling, value_of(node.this, scope), steps, isinstance(node, exp.JSONBExtractScalar))


def _refuse_numbers(steps: list[str | int]) -> None:
    """In a list of steps, a number is a key or a position, as the value has it."""
    if any(re.fullmatch(r"(?i)\s*[-+]?\d+|null", str(step)) for step in steps):
        raise Refused("a number in a JSON path, other than after ->")


def _followed(spelling: SqlWriter, value: Value, steps: list[str | int], is_text: bool) -> Value:
    if not (is_text or spelling.is_reader):
        # DuckDB respells the numbers in it, so it may only be a step on the way.
        return _stepped(spelling, value, steps)._replace(kind="json step")
    if not is_text:
        return _stepped(spelling, value, steps)
    return spelling.call("json_text", _stepped(spelling, value, steps))


def _stepped(spelling: SqlWriter, value: Value, steps: list[str | int]) -> Value:
    if value.kind == "json step":
        value = value._replace(kind="json")
    for step in steps:
        if isinstance(step, int):
            value = spelling.call("json_item", value, whole(step))
        elif _KEY.fullmatch(step):
            value = spelling.call("json_member", value, spelling.string(step))
        else:
            raise Refused(f"the JSON key {step!r}")
    return value
