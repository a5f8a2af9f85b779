"""Rows that come from no table: `generate_series` and `VALUES`."""

import re

from sqlglot import exp

from tidegate.sql.translate.forms import GROUPS, SMALL
from tidegate.sql.translate.operands import rule, value_of, values_of
from tidegate.sql.translate.places import chosen
from tidegate.sql.translate.scopes import SelectScope, TranslatedRows, only
from tidegate.sql.translate.spelling import Refused, Value, whole
from tidegate.sql.translate.times import interval_value, is_interval


@rule(exp.ExplodingGenerateSeries, reads="start end step", needs_postgres=True)
def _series(node: exp.Expr, scope: SelectScope) -> Value:
    spelling, step = scope.spelling, node.args.get("step")
    ends = spelling.alike(*values_of(node, scope, "start", "end"))
    kind = spelling.widest([end.kind for end in ends])
    if step and is_interval(step):
        # PostgreSQL makes instants of dates, and DuckDB timestamps.
        kind = "instant" if spelling.is_reader and kind == "date" else kind
        ends = [spelling.as_kind(end, "timestamp") for end in ends]
        series = spelling.call("series", *ends, interval_value(step, scope))
        if spelling.is_reader and kind == "instant":
            return Value(f"CAST({series.sql} AS TIMESTAMPTZ)", kind)
        return series._replace(kind="timestamp" if kind == "date" else kind)
    if kind in GROUPS["day"] or (step and not re.fullmatch(r"-?[1-9]\d{0,8}", step.sql())):
        raise Refused("generate_series() with a step that is not a literal whole number or interval")
    if kind in ("decimal", "float"):
        raise Refused("generate_series() of fractions")
    series = spelling.call("series", *ends, whole(int(step.sql()) if step else 1))
    return Value(f"CAST({series.sql} AS INTEGER)", kind) if kind == SMALL else series._replace(kind=kind)


def series_rows(table: exp.Expr, scope: SelectScope) -> TranslatedRows:
    only(table, "this", "alias")
    only(table.this, "start", "end", "step")
    # In PostgreSQL a function's one column takes the name of its table.
    default = (scope.spelling.is_reader and table.alias) or "generate_series"
    name = next(iter(table.alias_column_names), default)
    value = _series(table.this, scope)
    return TranslatedRows(f"(SELECT {value.sql} AS {scope.spelling.dialect.quoted(name)})", [(name, value.kind)])


def listed_rows(node: exp.Expr, scope: SelectScope) -> TranslatedRows:
    only(node, "expressions", "alias")
    names, spelling = node.alias_column_names, scope.spelling
    if any(len(row.expressions) != len(names) for row in node.expressions):
        raise Refused("VALUES without a name for each column").within(node)
    cells = [[value_of(cell, scope) for cell in row.expressions] for row in node.expressions]
    columns = [spelling.alike(*column) for column in zip(*cells, strict=True)]
    rows = ", ".join(f"({', '.join(cell.sql for cell in row)})" for row in zip(*columns, strict=True))
    sql = f"(SELECT * FROM (VALUES {rows}) AS _tg_v({', '.join(map(spelling.dialect.quoted, names))}))"
    kinds = [spelling.widest([cell.kind for cell in column]) for column in columns]
    return TranslatedRows(sql, list(zip(names, kinds, strict=True)), list(map(chosen, columns)))
