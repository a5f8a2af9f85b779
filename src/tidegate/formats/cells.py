"""A column's cells as CSV text and as JSON text. Cells that no step changed keep their spelling."""

from tidegate.formats.json_tokens import unquoted
from tidegate.plan import types
from tidegate.plan.relation import Column, Spelling
from tidegate.plan.sql import Sql, cast, sql


def as_text(column: Column) -> Sql:
    if column.text:
        return unquoted(column.text) if column.spelling is Spelling.TOKEN else column.text
    if column.type == types.JSON or types.is_nested(column.type):
        text = as_json(column)
        return unquoted(sql("nullif({}, 'null')", text)) if column.type == types.JSON else text
    if column.type == types.TEXT:
        return column.value
    text = cast(column.value, types.TEXT)
    return sql("replace({}, '+00', '+00:00')", text) if types.is_instant(column.type) else text


def as_json(column: Column) -> Sql:
    """SQL null stands for JSON's null."""
    kind = types.kind_of(column.type)
    if column.text and column.spelling is Spelling.TOKEN:
        return column.text
    if column.text and column.spelling is not Spelling.CSV:
        text = column.text.relying_on(column.value.guesses)
        return text if column.spelling is Spelling.BARE else _to_json(text)
    if kind == "timestamp":
        return _to_json(sql("replace({}, ' ', 'T')", as_text(column._replace(text=None))))
    if kind == "float":
        # JSON has no NaN or infinity, so they go as strings.
        text = cast(column.value, types.TEXT)
        return sql("CASE WHEN isfinite({}) THEN {} ELSE {} END", column.value, text, _to_json(text))
    if kind in ("integer", "boolean"):
        return cast(column.value, types.TEXT)
    if kind == "mixed":
        return sql(r"regexp_replace({}, '[\r\n]\s*', '', 'g')", column.value)
    return _to_json(column.value)


def _to_json(value: Sql) -> Sql:
    return sql("CAST(to_json({}) AS VARCHAR)", value)
