"""Casts, and the text that a value becomes."""

from sqlglot import exp

from tidegate.sql.translate import quotients
from tidegate.sql.translate.arithmetic import as_float
from tidegate.sql.translate.forms import GROUPS, SMALL
from tidegate.sql.translate.operands import rule, value_of
from tidegate.sql.translate.places import fixed, places_of, with_count
from tidegate.sql.translate.roundings import is_rounded_later
from tidegate.sql.translate.scopes import SelectScope
from tidegate.sql.translate.spelling import NULL, UNKNOWN, Refused, SqlWriter, Value, whole
from tidegate.sql.translate.times import interval_value

_KINDS = {
    **dict.fromkeys(("INT", "BIGINT"), "integer"),
    **dict.fromkeys(("TEXT", "VARCHAR"), "text"),
    **dict.fromkeys(("TIMESTAMP", "TIMESTAMPNTZ", "DATETIME"), "timestamp"),
    "TIMESTAMPTZ": "instant",
    "DOUBLE": "float",
    "DECIMAL": "decimal",
    "DATE": "date",
}
_POSTGRES_KINDS = {**_KINDS, "SMALLINT": "integer", "BOOLEAN": "boolean", "UUID": "uuid", "JSON": "json"}
_POSTGRES_KINDS["JSONB"] = "json"
# The places of a number that is written out, such as 1.50 or 1.25e1.
_WRITTEN_PLACES = (
    r"GREATEST(LENGTH(REGEXP_EXTRACT({0}, '\.(\d*)', 1))"
    r" - COALESCE(TRY_CAST(REGEXP_EXTRACT({0}, '[eE]\+?(\d+)', 1) AS INTEGER), 0), 0)"
)
_ENGINE_TYPES = {"integer": "BIGINT", "float": "DOUBLE"}


@rule(exp.Cast, reads="this to")
def _cast(node: exp.Cast, scope: SelectScope) -> Value:
    spelling = scope.spelling
    if isinstance(node.to.this, exp.Interval) or node.to.is_type("interval"):
        return interval_value(node, scope)
    value = value_of(node.this, scope)
    name, sizes = node.to.this.name, [int(size.name) for size in node.to.expressions if size.name.isdecimal()]
    kind = (_POSTGRES_KINDS if spelling.reads_postgres else _KINDS).get(name)
    if (name, spelling.source) == ("CHAR", "mysql"):
        kind = "text"
    is_cut = spelling.reads_postgres and name == "VARCHAR" and bool(sizes)
    if not kind or (node.to.expressions and kind != "decimal" and not is_cut):
        raise Refused(f"a cast to {node.to.sql(spelling.source)}")
    if kind == "decimal":
        return _to_decimal(node, spelling, value, sizes)
    if kind == "text":
        text = as_text(spelling, node.this, value)
        return spelling.call("substring", text, whole(1), whole(sizes[0])) if is_cut else text
    if spelling.source == "sqlite" and kind in GROUPS["day"]:
        raise Refused(f"a cast to {name}")
    result = _converted(spelling, value, kind)
    if spelling.reads_postgres and spelling.has_types and kind == "integer":
        return Value(f"CAST({result.sql} AS {name})", kind if name == "BIGINT" else SMALL)
    return result


def _converted(spelling: SqlWriter, value: Value, kind: str) -> Value:
    if value.text is not None and kind in GROUPS["day"]:
        value = spelling.as_kind(value, kind)
    if spelling.reads_postgres and value.kind == "text" and kind in GROUPS["time"]:
        return spelling.call(f"to_{kind}", value)
    if spelling.is_reader and (kind == "instant" or (kind, value.kind) == ("timestamp", "instant")):
        # A reader's instants are DuckDB's own.
        return Value(f"CAST({value.sql} AS {'TIMESTAMPTZ' if kind == 'instant' else 'TIMESTAMP'})", kind)
    if kind == "float" and value.kind == "decimal":
        return as_float(spelling, value)
    if value.kind == NULL and spelling.is_reader:
        return Value(f"CAST(NULL AS {_ENGINE_TYPES.get(kind, kind.upper())})", kind)
    if value.kind in (kind, NULL) or {value.kind, kind} == GROUPS["time"]:
        return Value(value.sql, kind)
    return spelling.call("to_timestamp" if kind == "instant" else f"to_{kind}", value)._replace(kind=kind)


def as_text(spelling: SqlWriter, node: exp.Expr, value: Value) -> Value:
    """`value`, which is the translation of `node`, as its dialect spells it."""
    if value.kind == NULL and spelling.is_reader:
        return Value("CAST(NULL AS VARCHAR)", "text")
    if value.kind in ("text", NULL):
        return Value(value.sql, "text")
    if spelling.has_types and value.kind in ("integer", SMALL, "date"):
        return Value(f"CAST({value.sql} AS VARCHAR)", "text")
    if value.kind == "decimal" and not spelling.is_reader and not isinstance(node.unnest(), exp.Cast):
        raise Refused("the text of a decimal whose places are not fixed by a cast")
    if spelling.reads_postgres and spelling.has_types and (places := places_of(value)) and not places.is_fixed:
        # There each value keeps its own places: coalesce(price, 0) is 1.50 or 0.
        hint = "round it first, as in round(x, 2); or, for the places of its type here, set `dialect: duckdb`"
        raise Refused("the text of a decimal whose places are not fixed by round() or a cast", hint)
    return spelling.call("to_text", value)


def _to_decimal(node: exp.Cast, spelling: SqlWriter, value: Value, sizes: list[int]) -> Value:
    if not sizes and spelling.reads_postgres and value.kind == "float":
        if is_rounded_later(node):
            return spelling.call("to_decimal", value, whole(38), whole(quotients.PLACES_BEFORE_ROUNDING))
        number = spelling.call("to_all_places", value, whole(quotients.PLACES))
        # A float's digits end in no zero.
        return number._replace(spelt=f"RTRIM(CAST({number.sql} AS VARCHAR), '0')")
    if not sizes and spelling.reads_postgres and value.kind == "decimal":
        return value
    if not sizes and spelling.reads_postgres and value.kind in quotients.EXACT:
        return Value(f"CAST({value.sql} AS DECIMAL(38, 0))", "decimal", places=fixed(0))
    if not sizes and spelling.source in ("postgres", "bigquery"):
        number = spelling.call("to_numeric", value._replace(kind=UNKNOWN))
        if spelling.reads_postgres and value.kind == "text":
            return with_count(number, _WRITTEN_PLACES.format(value.sql))
        return number._replace(places=fixed(0))
    if not spelling.is_reader and value.kind == "float" and sizes and sizes[0] > 18:
        raise Refused("a cast of a float to a decimal of more than 18 digits")
    if not (sizes and sizes[0] <= 38) or len(sizes) != len(node.to.expressions):
        raise Refused("a cast to a decimal without a precision of at most 38")
    scale = sizes[1] if sizes[1:] else 0
    return spelling.call("to_decimal", value, whole(sizes[0]), whole(scale))._replace(places=fixed(scale))
