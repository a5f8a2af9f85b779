"""Translates a SELECT's list, and the clauses that may name its items by alias or position."""

from sqlglot import exp

from tidegate.document.diagnostic import Mistake
from tidegate.sql.translate.expressions import value_of
from tidegate.sql.translate.operands import constant, sort_key
from tidegate.sql.translate.parsing import unknown_table
from tidegate.sql.translate.scopes import SelectScope, only
from tidegate.sql.translate.spelling import UNKNOWN, Refused, SqlWriter, Value

# Each item's name and value.
Outputs = list[tuple[str, Value]]
# The name of an item that stands for columns that are not known.
STAR = "*"


def has_star(outputs: Outputs) -> bool:
    return any(name == STAR for name, _ in outputs)


def all_columns(scope: SelectScope, table: str) -> Outputs:
    """Make one table's columns the visible ones, and select them."""
    scope.visible = scope.columns_of(table)
    return scope.visible or [(STAR, Value(STAR, UNKNOWN))]


def outputs_of(node: exp.Select, scope: SelectScope) -> Outputs:
    outputs: Outputs = []
    for item in node.expressions:
        if isinstance(item, exp.Star) or (isinstance(item, exp.Column) and item.is_star):
            outputs += _star(item, scope)
            continue
        value = value_of(item.unalias(), scope)._replace(text=None)
        if value.kind in ("json step", "interval") and not scope.spelling.is_reader:
            raise Refused("an interval as a column" if value.kind == "interval" else "-> without ->>").within(item)
        name = item.alias
        if name:
            scope.aliases[name.lower()] = value
        elif isinstance(item, exp.Column):
            stored = (pair for table in scope.tables for pair in scope.columns_of(table))
            name = next((known for known, same in stored if same == value), item.name)
        elif scope.spelling.reads_postgres and isinstance(item, exp.Cast | exp.AggFunc):
            name = item.name if isinstance(item, exp.Cast) else item.key
        outputs.append((name or f"_{len(outputs) + 1}", value))
    return outputs if scope.spelling.is_reader and not scope.spelling.has_types else _named_apart(outputs)


def _star(item: exp.Expr, scope: SelectScope) -> Outputs:
    star, table = (item, "") if isinstance(item, exp.Star) else (item.this, item.text("table").lower())
    only(star, "except_")
    if any(column.text("table") for column in star.args.get("except_") or ()):
        raise Refused("a table's name in EXCLUDE").within(item)
    left_out = [column.name.lower() for column in star.args.get("except_") or ()]
    if table and table not in scope.tables:
        raise unknown_table(table, scope.tables)
    if scope.tables[table] is not None if table else scope.is_known:
        return [
            pair for pair in (scope.columns_of(table) if table else scope.visible) if pair[0].lower() not in left_out
        ]
    sql = f"{scope.spelling.dialect.quoted(table)}.*" if table else STAR
    if left_out and scope.spelling.is_reader:
        sql += f" EXCLUDE ({', '.join(map(scope.spelling.dialect.quoted, left_out))})"
    return [(STAR, Value(sql, UNKNOWN))]


def select_list(spelling: SqlWriter, outputs: Outputs, is_result: bool = False) -> str:
    results = spelling.results if is_result else {}
    return ", ".join(
        results.get(value.kind, "{0}").format(value.sql)
        + ("" if name == STAR or value.sql == spelling.dialect.quoted(name) else f" AS {spelling.dialect.quoted(name)}")
        for name, value in outputs
    )


def distinct_clause(node: exp.Expr, scope: SelectScope, outputs: Outputs) -> str:
    if not (scope.spelling.has_postgres and (on := node.args.get("on"))):
        only(node)
        return "DISTINCT "
    values = [_output_or_key(key, scope, outputs) for key in on.expressions]
    if not scope.spelling.is_reader:
        assert node.parent
        order = node.parent.args.get("order")
        first = [_output_or_key(key.this, scope, outputs) for key in order.expressions[: len(values)]] if order else []
        if set(first) != set(values) or node.parent.args.get("qualify"):
            raise Refused("DISTINCT ON with an ORDER BY that does not start with its keys").within(on)
    keys = (_position(value, outputs) for value in values)
    return f"DISTINCT ON ({', '.join(keys)}) "


def aggregates(item: exp.Expr) -> bool:
    """Whether an item of a SELECT's list has an aggregate of that SELECT's own."""
    return any(found.parent_select is item.parent_select for found in item.find_all(exp.AggFunc))


def group_keys(node: exp.Select, group: exp.Expr, scope: SelectScope, outputs: Outputs) -> list[Value]:
    only(group, "expressions", "all")
    if not group.args.get("all"):
        return [_group_key(key, scope, outputs) for key in group.expressions]
    keys: list[Value] = []
    # An item that needs no table is a constant, or is made of the totals whose aliases are noted here.
    tableless = SelectScope(scope.spelling, scope.subquery, scope.ctes)
    columns = {name.lower() for name, _ in scope.visible}
    for item in node.expressions:
        if isinstance(item, exp.Star) or (isinstance(item, exp.Column) and item.is_star):
            if has_star(starred := _star(item, scope)):
                raise Refused("* with GROUP BY ALL").within(item)
            keys += [value for _, value in starred]
        elif not (aggregates(item) or _has_window(item) or _is_known_in(item.unalias(), tableless)):
            keys.append(value_of(item.unalias(), scope))
        elif (alias := item.alias.lower()) and alias not in columns:
            tableless.aliases[alias] = scope.aliases[alias]
    return keys


def _group_key(node: exp.Expr, scope: SelectScope, outputs: Outputs) -> Value:
    if not (isinstance(node, exp.Rollup | exp.Cube) and scope.spelling.reads_postgres):
        return _key(node, scope, outputs)
    keys = ", ".join(_key(key, scope, outputs).sql for key in node.expressions)
    return Value(f"{node.key.upper()} ({keys})", UNKNOWN)


def _has_window(item: exp.Expr) -> bool:
    return any(found.parent_select is item.parent_select for found in item.find_all(exp.Window))


def _is_known_in(node: exp.Expr, scope: SelectScope) -> bool:
    try:
        value_of(node, scope)
    except (Mistake, Refused):
        return False
    return True


def group_clause(spelling: SqlWriter, values: list[Value], outputs: Outputs) -> str:
    # BigQuery matches an expression with its output only by position, and a respelt output is another expression.
    respelt = [value.sql for value in values if value.kind in spelling.results]
    parts = dict.fromkeys([*(_position(value, outputs) for value in values), *respelt])
    return f"\nGROUP BY {', '.join(parts)}" if parts else ""


def order_clause(node: exp.Expr, scope: SelectScope, outputs: Outputs) -> str:
    if not (order := node.args.get("order")):
        return ""
    keys = []
    for item in order.expressions:
        value = _output_or_key(item.this, scope, outputs)
        keys.append(sort_key(item, value, scope, _position(value, outputs)))
    return "\nORDER BY " + ", ".join(keys)


def _bare(node: exp.Expr) -> exp.Expr:
    """An alias or a position is one in brackets too."""
    return _bare(node.this) if isinstance(node, exp.Paren) else node


def _output_or_key(node: exp.Expr, scope: SelectScope, outputs: Outputs) -> Value:
    node = _bare(node)
    is_name = isinstance(node, exp.Column) and not node.table
    named = [value for name, value in outputs if is_name and name.lower() == node.name.lower()]
    return named[0] if named else _key(node, scope, outputs)


def _key(node: exp.Expr, scope: SelectScope, outputs: Outputs) -> Value:
    node = _bare(node)
    if not isinstance(node, exp.Literal):
        return value_of(node, scope)
    position = constant(node, "a position", 1)
    if has_star(outputs):
        return Value(str(position), UNKNOWN)
    if position > len(outputs):
        raise Refused(f"position {position} among {len(outputs)} columns")
    return outputs[position - 1][1]


def _position(value: Value, outputs: Outputs) -> str:
    texts = [output.sql for _, output in outputs]
    if value.sql not in texts or has_star(outputs):
        return value.sql
    return str(texts.index(value.sql) + 1)


def _named_apart(outputs: Outputs) -> Outputs:
    """As DuckDB names a subquery's repeated columns. MySQL and BigQuery refuse two of one name there."""
    taken: set[str] = set()
    renamed = []
    for name, value in outputs:
        own, number = name, 0
        while own.lower() in taken and name != STAR:
            number += 1
            own = f"{name}_{number}"
        taken.add(own.lower())
        renamed.append((own, value))
    return renamed
