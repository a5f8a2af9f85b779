"""What the translation of every kind of expression needs."""

import contextlib
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from sqlglot import exp

from tidegate.sql.translate.scopes import SelectScope, described, only
from tidegate.sql.translate.spelling import NULL, UNKNOWN, Refused, Value

Rule = Callable[[Any, SelectScope], Value]
# The allow-list of sqlglot's nodes: each one's rule, and the parts of it that the rule reads.
RULES: dict[type[exp.Expr], tuple[Rule, tuple[str, ...]]] = {}
# The nodes that are translated only from or to PostgreSQL.
_POSTGRES_NODES: set[type[exp.Expr]] = set()


def rule(*nodes: type[exp.Expr], reads: str = "this", needs_postgres: bool = False) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        if needs_postgres:
            _POSTGRES_NODES.update(nodes)
        RULES.update(dict.fromkeys(nodes, (function, tuple(reads.split()))))
        return function

    return register


def value_of(node: exp.Expr, scope: SelectScope) -> Value:
    try:
        if type(node) not in RULES or (type(node) in _POSTGRES_NODES and not scope.spelling.has_postgres):
            raise Refused(described(node))
        translate, parts = RULES[type(node)]
        only(node, *parts)
        if scope.totals is not None and isinstance(node, exp.AggFunc | exp.Filter):
            return translate(node, replace(scope, totals=None))
        if scope.totals is not None and _is_one_for_its_group(node, scope.totals):
            value = translate(node, replace(scope, totals=None))
            return Value(f"MIN({value.sql})", value.kind)
        value = translate(node, scope)
        return value._replace(spelt=None) if value.spelt and may_be_group_key(node) else value
    except Refused as refusal:
        if scope.spelling.is_sketch:
            return _sketched(node, scope)
        refusal.within(node)
        raise


def may_be_group_key(node: exp.Expr) -> bool:
    """DuckDB knows a key only by its very SQL, so no other spelling of it can be used."""
    if not ((select := node.parent_select) and (group := select.args.get("group"))) or node.find(exp.AggFunc):
        return False
    return any(key.unalias().unnest() == node for key in [*group.expressions, *select.expressions])


def _sketched(node: exp.Expr, scope: SelectScope) -> Value:
    """Checks the columns in a value that has no translation. In other dialects a bare word may be a keyword."""
    for column in node.find_all(exp.Column):
        is_row = column.is_star or column.name.lower() in scope.tables
        if scope.spelling.reads_postgres and column.parent_select is node.parent_select and not is_row:
            with contextlib.suppress(Refused):
                scope.column(column.name, column.table)
    return Value("NULL", UNKNOWN)


def _is_one_for_its_group(node: exp.Expr, totals: frozenset[str]) -> bool:
    """Whether a part of HAVING is made of grouped columns alone, so that its least value is its only one."""
    columns = {column.name.lower() for column in node.find_all(exp.Column)}
    return bool(columns) and not columns & totals and not node.find(exp.AggFunc, exp.Query)


def values_of(node: exp.Expr, scope: SelectScope, *parts: str) -> list[Value]:
    found = [node.args.get(part) for part in parts or ("this", "expression", "expressions")]
    nodes = [item for part in found if part for item in (part if isinstance(part, list) else [part])]
    return [value_of(item, scope) for item in nodes]


def condition(node: exp.Expr, scope: SelectScope) -> Value:
    value = value_of(node, scope)
    if value.kind not in ("boolean", UNKNOWN, NULL) and not scope.spelling.has_types:
        raise Refused(f"{value.kind} as a condition")
    return value


def constant(node: exp.Expr, role: str, least: int, most: int = 2**31 - 1) -> int:
    """Databases part ways on negative positions and lengths, so those must be seen to be in range."""
    if not (isinstance(node, exp.Literal) and node.name.isdecimal() and least <= int(node.name) <= most):
        raise Refused(f"{role} that is not a whole number from {least} to {most}")
    return int(node.name)


def is_constant(node: exp.Expr | None) -> bool:
    """Whether it is a whole number that is written out, or is left out."""
    return node is None or (isinstance(node, exp.Literal) and node.name.isdecimal())


def written(node: exp.Expr | None, role: str) -> str:
    if not (node and (node.is_string or isinstance(node, exp.RawString))):
        raise Refused(f"{role} that is not a string literal")
    return node.name


def sort_key(item: exp.Expr, value: Value, scope: SelectScope, sql: str = "") -> str:
    only(item, "this", "desc", "nulls_first")
    if value.kind in ("other", "uuid", "json", "json step", "interval") and not scope.spelling.is_reader:
        raise Refused(f"ordering by a column of the kind {value.kind!r}")
    is_descending, is_first = bool(item.args.get("desc")), bool(item.args.get("nulls_first"))
    key = sql or value.sql
    if is_descending:
        key += " DESC"
    if "NULLS LAST" not in scope.spelling.lacks:
        return f"{key} NULLS {'FIRST' if is_first else 'LAST'}"
    if is_first != is_descending:
        return key
    return f"({value.sql} IS NULL) DESC, {key}" if is_first else f"({value.sql} IS NULL), {key}"
