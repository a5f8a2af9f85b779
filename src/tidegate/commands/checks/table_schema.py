"""Turns a Frictionless Table Schema into checks."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from tidegate.commands.checks import check, conditions
from tidegate.commands.checks.check import Check
from tidegate.document.wording import listed
from tidegate.formats.cells import as_text
from tidegate.plan import types
from tidegate.plan.relation import Column, Relation
from tidegate.plan.sql import Sql, joined, literal, sql

Field = Mapping[str, Any]

TEXT_FORMATS = {
    "email": r"[^@\s]+@[^@\s.]+(\.[^@\s.]+)+",
    "uri": r"[A-Za-z][A-Za-z0-9+.-]*:\S+",
    "uuid": r"(?i)[0-9a-f]{8}-?([0-9a-f]{4}-?){3}[0-9a-f]{12}",
    "binary": r"([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?",
}
_DAY, _CLOCK = r"\d{4}-\d\d-\d\d", r"\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d(:?\d\d)?)?"
_MOMENTS = {
    "date": (_DAY, "DATE"),
    "datetime": (f"{_DAY}[T ]{_CLOCK}", "TIMESTAMPTZ"),
    "time": (_CLOCK, "TIME"),
}
# The casts pass over the spaces around a number, and take every text that these match.
_NUMERALS = {
    "integer": r" *[+-]?0*\d{1,38} *",
    "year": r" *\d{1,4} *",
    "number": r" *([+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|(?i:nan|[+-]?inf)) *",
}
_WHOLE_NUMBER = "coalesce(TRY_CAST({0} AS BIGINT), TRY_CAST({0} AS HUGEINT))"
_DEGREES = r"-?\d+(\.\d+)?"
_SHAPES = {
    "yearmonth": r"\d{4}-(0[1-9]|1[0-2])",
    "duration": r"-?P(\d+(\.\d+)?[YMWD])*(T(\d+(\.\d+)?[HMS])+)?",
    "geopoint": rf"\[? *{_DEGREES} *, *{_DEGREES} *\]?|\{{.*\}}",
}
_CONTAINERS = {"object": "OBJECT", "geojson": "OBJECT", "array": "ARRAY"}
_BOUNDS = {
    "minimum": (">=", "at least"),
    "maximum": ("<=", "at most"),
    "exclusiveMinimum": (">", "more than"),
    "exclusiveMaximum": ("<", "less than"),
}


class Typed(NamedTuple):
    """Kept rows under a schema. A column's value is null where its cell is missing or of the wrong type."""

    rows: Relation
    schema: Mapping[str, Any]
    columns: dict[str, Column]
    # For each field, SQL that is true for a cell of the wrong type.
    misfits: dict[str, Sql]


def apply_schema(rows: Relation, schema: Mapping[str, Any]) -> Typed:
    columns, misfits = {}, {}
    by_name = {column.name: column for column in rows.columns}
    for field in schema["fields"]:
        column = by_name.get(field["name"].strip()) or Column(field["name"], types.TEXT, Sql("NULL::VARCHAR"))
        missing = [item["value"] if isinstance(item, dict) else item for item in _missing_values(field, schema)]
        text = cell = as_text(column)
        is_filled = sql("{} IS NOT NULL", cell)
        if missing:
            is_filled = sql("{} AND {} NOT IN ({})", is_filled, cell, _texts(missing))
            text = sql("CASE WHEN {} THEN {} END", is_filled, cell)
        columns[field["name"]] = Column(field["name"], types.TEXT, parser(field)(text), text)
        misfits[field["name"]] = sql("{} AND {}", _is_not_of_type(field, cell), is_filled)
    return Typed(rows, schema, columns, misfits)


def _is_not_of_type(field: Field, cell: Sql) -> Sql:
    if pattern := _NUMERALS.get(field.get("type", "any")):
        return sql("NOT regexp_full_match({}, {})", _bare_number(cell, field), literal(pattern))
    value = parser(field)(cell)
    return Sql("false") if value == cell else sql("{} IS NULL", value)


def checks_of(typed: Typed) -> list[Check]:
    checks = [item for field in typed.schema["fields"] for item in _field_checks(typed, field)]
    primary_key = key_columns(typed, typed.schema.get("primaryKey") or ())
    checks += [check.required(column) for column in primary_key]
    keys = [primary_key, *(key_columns(typed, names) for names in typed.schema.get("uniqueKeys", ()))]
    return checks + [check.unique(typed.rows, key) for key in keys if key]


def key_columns(typed: Typed, names: str | Sequence[str]) -> list[Column]:
    return [typed.columns[name] for name in ([names] if isinstance(names, str) else names)]


def _missing_values(field: Field, schema: Mapping[str, Any]) -> Any:
    return field.get("missingValues", schema.get("missingValues", [""]))


def _texts(values: Sequence[str]) -> Sql:
    return joined(map(literal, values)) if values else Sql("NULL::VARCHAR")


def _field_checks(typed: Typed, field: Field) -> Iterator[Check]:
    column = typed.columns[field["name"]]
    text = as_text(column)
    kind = field.get("type", "any")
    wanted = f"of type {kind}" + (f" ({field['format']})" if field.get("format", "default") != "default" else "")
    yield Check(wanted, (column,), typed.misfits[field["name"]])
    constraints = field.get("constraints", {})

    def constant(value: Any) -> Sql:
        # Bounds are JSON numbers or ISO texts, whatever the spelling of the cells.
        spelled = literal(value if isinstance(value, str) else json.dumps(value))
        return sql("coalesce({}, {})", parser({"type": kind})(spelled), parser(field)(spelled))

    if constraints.get("required"):
        yield Check("present", (column,), sql(conditions.is_missing(["{}"]), text))
    if constraints.get("unique"):
        yield check.unique(typed.rows, [column])
    for name, (operator, words) in _BOUNDS.items():
        if name in constraints:
            yield check.bounded(
                column, column.value, operator, constant(constraints[name]), f"{words} {constraints[name]}"
            )
    measures = {"array": "json_array_length({})", "object": "length(json_keys({}))"}
    length = sql(measures.get(kind, "length({})"), column.value if kind in measures else text)
    for name, (operator, words) in (("minLength", _BOUNDS["minimum"]), ("maxLength", _BOUNDS["maximum"])):
        if name in constraints:
            bound = int(constraints[name])
            yield check.bounded(column, length, operator, Sql(str(bound)), f"{words} {bound} long")
    if "pattern" in constraints:
        yield check.matches(column, constraints["pattern"])
    if allowed := constraints.get("enum") or field.get("categories"):
        values = [item["value"] if isinstance(item, dict) and "value" in item else item for item in allowed]
        yield check.one_of(column, map(constant, values), f"one of {listed(map(str, values))}")


def parser(field: Field) -> Callable[[Sql], Sql]:
    """SQL from a cell's text to its value, which is null if the text is not of the field's type."""
    kind, spelling = field.get("type", "any"), field.get("format", "default").removeprefix("fmt:")

    def if_like(pattern: str, text: Sql, value: Sql) -> Sql:
        return sql("CASE WHEN regexp_full_match({}, {}) THEN {} END", text, literal(pattern), value)

    def parse(text: Sql) -> Sql:
        if kind in _NUMERALS:
            digits = _bare_number(text, field)
            cast = "TRY_CAST({0} AS DOUBLE)" if kind == "number" else _WHOLE_NUMBER
            return if_like(_NUMERALS[kind], digits, sql(cast, digits))
        if kind == "boolean":
            true = _texts(field.get("trueValues", ["true", "True", "TRUE", "1"]))
            false = _texts(field.get("falseValues", ["false", "False", "FALSE", "0"]))
            return sql("CASE WHEN {0} IN ({1}) THEN true WHEN {0} IN ({2}) THEN false END", text, true, false)
        if kind in _MOMENTS:
            pattern, type_name = _MOMENTS[kind]
            if spelling not in ("default", "any"):
                return sql("CAST(try_strptime(trim({}), {}) AS {})", text, literal(spelling), Sql(type_name))
            value = sql("TRY_CAST({} AS {})", text, Sql(type_name))
            if kind == "datetime":
                # Time zones are slow, so only a cell that may have one goes that way.
                is_plain = sql("{} LIKE '____-__-_____:__:__'", text)
                value = sql("CASE WHEN {} THEN TRY_CAST({} AS TIMESTAMP) ELSE {}::TIMESTAMP END", is_plain, text, value)
            return value if spelling == "any" else if_like(pattern, text, value)
        if kind in _CONTAINERS:
            return sql(
                "CASE WHEN json_type(TRY_CAST({0} AS JSON)) = {1} THEN json({0}) END",
                text,
                literal(_CONTAINERS[kind]),
            )
        shape = TEXT_FORMATS.get(spelling) if kind == "string" else _SHAPES.get(kind)
        return if_like(shape, text, text) if shape else text

    return parse


def _bare_number(text: Sql, field: Field) -> Sql:
    mark = field.get("decimalChar", ".")
    if field.get("bareNumber") is False:
        text = sql("regexp_replace({}, {}, '', 'g')", text, literal(rf"^[^-\d{re.escape(mark)}]+|\D+$"))
    if field.get("groupChar"):
        text = sql("replace({}, {}, '')", text, literal(field["groupChar"]))
    if mark != ".":
        # A point that is neither the mark nor the grouper makes the cell no number.
        text = sql("replace(replace({}, '.', '?'), {}, '.')", text, literal(mark))
    return text
