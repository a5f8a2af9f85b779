"""Turns a JSON Schema for records into checks, as SQL over each value's JSON text."""

import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from tidegate.commands.checks.check import Check
from tidegate.commands.checks.table_schema import TEXT_FORMATS, parser
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shortened, shown
from tidegate.formats.cells import as_json, as_text
from tidegate.formats.json_tokens import pointer
from tidegate.plan import types
from tidegate.plan.relation import Column, Relation, Spelling
from tidegate.plan.sql import Sql, fresh_name, joined, literal, sql

Schema = Mapping[str, Any] | bool

MAX_DEPTH = 30
MAX_PARTS = 20_000
_ANNOTATIONS = (
    *("$schema", "$id", "$comment", "$defs", "definitions", "title", "description", "default", "examples"),
    *("deprecated", "readOnly", "writeOnly", "contentEncoding", "contentMediaType", "then", "else"),
)
# A JSON value's first character tells its kind.
_STARTS = {"string": '"', "object": "{", "array": "[", "boolean": "tf", "null": "n", "number": "-0123456789"}
_BOUNDS = {"minimum": ">=", "maximum": "<=", "exclusiveMinimum": ">", "exclusiveMaximum": "<"}
_SIZES = {
    "Length": ("string", "length(json_extract_string({}, '$'))"),
    "Items": ("array", "json_array_length({})"),
    "Properties": ("object", "length(json_keys({}))"),
}
_FORMATS = {"date": {"type": "date"}, "date-time": {"type": "datetime"}, "time": {"type": "time"}}
_JSON_LITERAL = r"-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?|true|false"
_TRUE = Sql("true")


def checks_of(rows: Relation, schema: Mapping[str, Any], is_csv: bool) -> tuple[Relation, list[Check]]:
    """The rows with each value's JSON text stored beside it, and the checks.

    A table cannot tell a missing key from a null, so at the top level a null counts as missing.
    """
    compiler = _Compiler(schema)
    record = compiler.resolved(schema.get("items", {}) if schema.get("type") == "array" else schema)
    assert not isinstance(record, bool)
    for keyword in record.keys() - {"type", "properties", "required", "additionalProperties", *_ANNOTATIONS}:
        raise _unsupported(f"{keyword} on the whole record")
    properties = record.get("properties", {})
    present = {column.name: column for column in rows.columns if not column.name.startswith("_tg")}
    names = dict.fromkeys([*properties, *record.get("required", ()), *present])
    schemas = {
        name: compiler.resolved(properties.get(name, record.get("additionalProperties", True))) for name in names
    }
    columns = [present.get(name) or Column(name, types.TEXT, Sql("NULL::VARCHAR")) for name in names]
    holders = [_holder(column, schemas[column.name], is_csv) for column in columns]
    kept = len(rows.columns)
    rows = rows._replace(columns=(*rows.columns, *holders)).computed().stored()
    checks = []
    for holder, wanted in zip(rows.columns[kept:], schemas.values(), strict=True):
        name, token, cell = holder.name, holder.value, holder.text or holder.value
        column = Column(name, types.JSON, token, token, Spelling.TOKEN)
        if holder.text:
            compiler.strings[token] = holder.text
        if name in record.get("required", ()):
            is_missing = sql("{} IS NULL AND NOT {}", cell, compiler.holds(wanted, literal("null"), 0))
            checks.append(Check("present", (column,), is_missing if _names_null(wanted) else sql("{} IS NULL", cell)))
        for rule, holds in compiler.tests(wanted, token, 0):
            checks.append(Check(rule, (column,), sql("{} IS NOT NULL AND NOT {}", cell, holds)))
    return rows._replace(columns=rows.columns[:kept]), checks


def _names_null(schema: Schema) -> bool:
    return '"null"' in json.dumps(schema)


def _holder(column: Column, schema: Schema, is_csv: bool) -> Column:
    """A column whose value is each cell's JSON text. If those are all strings, its text is what they hold.

    CSV does not say whether 12 is a number or a text, so it is whichever the schema asks for.
    """

    def strings(text: Sql) -> Column:
        return Column(column.name, types.TEXT, as_json(Column("", types.TEXT, text)), text)

    wanted = schema.get("type", ()) if is_csv and not isinstance(schema, bool) else ()
    text = sql("nullif({}, '')", as_text(column).relying_on(column.value.guesses))
    is_moment = types.kind_of(column.type) in ("date", "timestamp")
    if "string" in ([wanted] if isinstance(wanted, str) else wanted) and not is_moment:
        return strings(text)
    if column.type != types.TEXT or column.spelling is not Spelling.CSV:
        return Column(column.name, types.TEXT, as_json(column))
    if not wanted:
        return strings(column.value)
    template = "CASE WHEN regexp_full_match({0}, {1}) THEN {0} ELSE {2} END"
    return Column(column.name, types.TEXT, sql(template, text, literal(_JSON_LITERAL), strings(text).value))


def _unsupported(what: str) -> Mistake:
    hint = "say it another way, or with a rule file"
    return Mistake("bad-schema", f"the schema uses {what}, which cannot be checked", hint, argument="schema")


def _is(kind: str, token: Sql) -> Sql:
    if kind == "integer":
        return sql("({} AND TRY_CAST({} AS DOUBLE) % 1 = 0)", _is("number", token), token)
    return sql("(ascii({}) IN ({}))", token, Sql(", ".join(str(ord(char)) for char in _STARTS[kind])))


def _if(kind: str, token: Sql, holds: Sql) -> Sql:
    """Apply `holds` only to values of this kind. Most keywords say nothing of values of another kind."""
    return sql("CASE WHEN {} THEN {} ELSE true END", _is(kind, token), holds)


def _all(parts: list[Sql]) -> Sql:
    return sql("({})", joined(parts or [_TRUE], " AND "))


def _equals(token: Sql, value: Any) -> Sql:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return sql("({} AND {})", _is("number", token), _compares(token, "=", value))
    spelt = literal(json.dumps(value, ensure_ascii=False))
    same = sql("json_normalize({}) = json_normalize({})", token, spelt)
    if isinstance(value, dict | list):
        return sql("({})", same)
    return sql("CASE WHEN contains({0}, '\\') THEN {1} ELSE {0} = {2} END", token, same, spelt)


def _compares(token: Sql, operator: str, bound: float) -> Sql:
    """Compare a number with a bound: as floats, but exactly where those are equal, as two long ids can be."""
    rough, exact = (f"TRY_CAST({{0}} AS {kind}) {operator} TRY_CAST({{1}} AS {kind})" for kind in ("DOUBLE", "HUGEINT"))
    is_close = "strlen({0}) > 15 AND NOT contains({0}, '.') AND TRY_CAST({0} AS DOUBLE) = TRY_CAST({1} AS DOUBLE)"
    return sql(f"coalesce(CASE WHEN {is_close} THEN {exact} END, {rough}, false)", token, literal(repr(bound + 0)))


def _of_text(keyword: str, value: Any, text: Sql) -> Sql | None:
    """What a keyword asks of a string's text, if it is one that does."""
    if keyword == "pattern":
        return sql("regexp_matches({}, {})", text, literal(value))
    if keyword == "format":
        field = _FORMATS.get(value, {"type": "string", "format": value if value in TEXT_FORMATS else "default"})
        return sql("({} IS NOT NULL)", parser(field)(text))
    return None


class _Compiler:
    """Translates the keywords of one schema, following its references."""

    def __init__(self, root: Mapping[str, Any]) -> None:
        self.root = root
        self.parts = 0
        # The text of the tokens that are known to be strings, which saves quoting it only to take the quotes off.
        self.strings: dict[Sql, Sql] = {}

    def resolved(self, schema: Any) -> Schema:
        for _ in range(MAX_DEPTH):
            if isinstance(schema, bool) or "$ref" not in schema:
                return schema if isinstance(schema, bool) else dict(schema)
            if not schema["$ref"].startswith("#"):
                raise _unsupported(f"the outside reference {shown(schema['$ref'])}")
            target: Any = self.root
            for key in schema["$ref"].split("/")[1:]:
                target = target[key.replace("~1", "/").replace("~0", "~")]
            beside = {key: value for key, value in schema.items() if key not in ("$ref", *_ANNOTATIONS)}
            schema = {"allOf": [target, beside]} if beside else target
        raise _unsupported("a reference to itself")

    def holds(self, schema: Any, token: Sql, depth: int) -> Sql:
        return _all([holds for _, holds in self.tests(self.resolved(schema), token, depth + 1)])

    def tests(self, schema: Schema, token: Sql, depth: int) -> Iterator[tuple[str, Sql]]:
        """For each keyword: what must hold in words, and SQL that is true where it does. `token` is not null."""
        self.parts += 1
        if depth > MAX_DEPTH or self.parts > MAX_PARTS:
            raise _unsupported("a reference to itself, or too many parts")
        if isinstance(schema, bool):
            yield from [] if schema else [("absent", Sql("false"))]
            return
        for keyword, value in schema.items():
            if keyword not in _ANNOTATIONS and not keyword.startswith("x-"):
                is_plain = not isinstance(value, dict) and keyword not in ("anyOf", "oneOf", "allOf")
                rule = f"of type {value}" if keyword == "type" and isinstance(value, str) else f"valid under {keyword}"
                rule += (
                    f" {shortened(json.dumps(value, ensure_ascii=False), 80)}"
                    if is_plain and rule.startswith("valid")
                    else ""
                )
                holds = self._of_string(keyword, value, token) or self._of_scalar(keyword, value, token)
                yield rule, holds or self._of_parts(keyword, schema, token, depth)

    def _of_string(self, keyword: str, value: Any, token: Sql) -> Sql | None:
        if not (text := self.strings.get(token)):
            return None
        if keyword == "type" and "string" in ([value] if isinstance(value, str) else value):
            return _TRUE
        if keyword == "enum" and value and all(isinstance(item, str) for item in value):
            return sql("({} IN ({}))", text, joined(map(literal, value)))
        return _of_text(keyword, value, text)

    def _of_scalar(self, keyword: str, value: Any, token: Sql) -> Sql | None:
        text = sql("CASE WHEN contains({0}, '\\') THEN json_extract_string({0}, '$') ELSE ({0})[2:-2] END", token)
        if keyword == "type":
            return sql(
                "({})", joined([_is(kind, token) for kind in ([value] if isinstance(value, str) else value)], " OR ")
            )
        if keyword in ("enum", "const"):
            return sql(
                "({})", joined([_equals(token, item) for item in (value if keyword == "enum" else [value])], " OR ")
            )
        if keyword in _BOUNDS:
            return _if("number", token, _compares(token, _BOUNDS[keyword], value))
        if keyword == "multipleOf":
            return _if(
                "number",
                token,
                sql(
                    "coalesce(TRY_CAST({} AS DECIMAL(38,18)) % {} = 0, false)",
                    token,
                    Sql(f"{value + 0}::DECIMAL(38,18)"),
                ),
            )
        if keyword[:3] in ("min", "max") and keyword[3:] in _SIZES:
            kind, size = _SIZES[keyword[3:]]
            return _if(kind, token, sql(f"{size} {'>=' if keyword[:3] == 'min' else '<='} {int(value)}", token))
        holds = _of_text(keyword, value, text)
        return holds and _if("string", token, holds)

    def _of_parts(self, keyword: str, schema: Mapping[str, Any], token: Sql, depth: int) -> Sql:
        value = schema[keyword]

        def holds(part: Any) -> Sql:
            return self.holds(part, token, depth)

        def each(items: Sql, test: Callable[[Sql], Sql]) -> Sql:
            name = Sql(fresh_name())
            return sql("NOT list_contains(list_transform({}, lambda {}: {}), false)", items, name, test(name))

        def each_value(items: Sql, part: Any) -> Sql:
            return each(
                sql("CAST({} AS VARCHAR[])", items),
                lambda item: sql("({} IS NULL OR {})", item, self.holds(part, item, depth)),
            )

        keys, items = sql("json_keys({})", token), sql("json_extract({}, '$[*]')", token)
        if keyword in ("allOf", "anyOf", "oneOf"):
            passed = joined([sql("CAST({} AS INT)", holds(part)) for part in value], " + ")
            return sql("({} {})", passed, Sql({"allOf": f"= {len(value)}", "anyOf": "> 0", "oneOf": "= 1"}[keyword]))
        if keyword == "not":
            return sql("(NOT {})", holds(value))
        if keyword == "if":
            return sql(
                "CASE WHEN {} THEN {} ELSE {} END", *(holds(schema.get(key, True)) for key in ("if", "then", "else"))
            )
        if keyword == "required":
            return _if("object", token, _all([sql("list_contains({}, {})", keys, literal(name)) for name in value]))
        if keyword == "properties":
            members = {name: sql("json_extract({}, [{}])", token, literal(pointer(name))) for name in value}
            return _if("object", token, _all([each_value(members[name], part) for name, part in value.items()]))
        if keyword == "additionalProperties" and "patternProperties" not in schema:
            named = sql("[{}]::VARCHAR[]", joined(map(literal, schema.get("properties", ()))))
            others = sql(
                "list_filter(json_extract({}, '$.*'), lambda v, i: NOT list_contains({}, {}[i]))", token, named, keys
            )
            return _if("object", token, each_value(others, value))
        if keyword == "items" and not isinstance(value, list):
            return _if("array", token, each_value(items, value))
        if keyword == "uniqueItems":
            normal = sql("list_transform({}, lambda v: json_normalize(v))", items)
            return _if("array", token, sql("list_unique({0}) = length({0})", normal)) if value else _TRUE
        raise _unsupported(shown(keyword))
