"""PostgreSQL."""

from tidegate.connectors.postgres.dialect import PostgresDialect
from tidegate.sql.translate.forms import (
    BEFORE_1970,
    FIELDS,
    MORE_FIELDS,
    ODD_CASE,
    ODD_LETTERS,
    ROUNDED_FLOAT,
    SPACES,
    SPREADS,
    STEPS,
)
from tidegate.sql.translate.spelling import SqlWriter

_FLOAT = "CAST({0} AS DOUBLE PRECISION)"
_TEXT = '(CAST({0} AS TEXT) COLLATE "C")'
_SCALED = "({0} * CAST(1e{2} AS DOUBLE PRECISION))"
# DuckDB scales a float and rounds a half away from zero, where PostgreSQL would go by its first 15 digits.
_FLOAT_AS_DECIMAL = (
    f"CAST(CAST(CASE WHEN ABS({_SCALED} - ROUND({_SCALED})) = 0.5 THEN {_SCALED} + SIGN({{0}}) / 2"
    f" ELSE ROUND({_SCALED}) END AS BIGINT) * 1e-{{2}} AS DECIMAL({{1}}, {{2}}))"
)
# DuckDB reads a JSON number with a point as a float. Its spelling of the rest is its own, so there the query stops.
_JSON_SCALAR = "({0} #>> CAST(ARRAY[] AS TEXT[]))"
_JSON_TEXT = (
    f"((CASE WHEN JSONB_TYPEOF({{0}}) IN ('string', 'boolean', 'null') OR {_JSON_SCALAR} ~ '^-?[0-9]{{{{1,18}}}}$'"
    f" THEN {_JSON_SCALAR} WHEN LENGTH({_JSON_SCALAR}) <= 16 AND {_JSON_SCALAR} ~ '^-?(?!0[.]0000)[0-9]+[.][0-9]+$'"
    f" THEN REGEXP_REPLACE({_JSON_SCALAR}, '([0-9])0+$', '\\1') ELSE CAST(CAST('DuckDB spells this JSON in its own way'"
    ' || LEFT(CAST({0} AS TEXT), 0) AS INTEGER) AS TEXT) END) COLLATE "C")'
)


def _stop(reason: str, kind: str) -> str:
    """The value is in it so that the planner does not work it out beforehand."""
    return f"CAST(CAST(CAST('{reason}' || LEFT(CAST({{0}} AS TEXT), 0) AS INTEGER) AS TEXT) AS {kind})"


def _in_case(name: str, value: str) -> str:
    """The C collation knows the case of ASCII letters only. The query stops if the database's own is not Unicode's."""
    no_case = _stop("this database has no case for letters outside ASCII, or one of its own", "TEXT")
    return (
        f'((CASE WHEN OCTET_LENGTH({{0}}) = LENGTH({{0}}) THEN {name}({{0}} COLLATE "C")'
        f" WHEN {{0}} ~ '{ODD_LETTERS}' THEN {_stop(ODD_CASE, 'TEXT')}"
        f" WHEN UPPER('éiά') || LOWER('Ì') = 'ÉIΆì' THEN {name}({value}"
        f' COLLATE "default") COLLATE "C" ELSE {no_case} END) COLLATE "C")'
    )


_ONLY_HERE = {
    "sign number": "CAST(SIGN({0}) AS INTEGER)",
    "trunc decimal integer": "TRUNC({0}, {1})",
    "power number number": f"POWER({_FLOAT}, CAST({{1}} AS DOUBLE PRECISION))",
    **{f"{name} number": f"{name.upper()}({_FLOAT})" for name in ("sqrt", "ln", "exp")},
    **dict.fromkeys(("to_text boolean", "to_text uuid", "to_text decimal"), _TEXT),
    "to_decimal float integer integer": _FLOAT_AS_DECIMAL,
    "md5 text": "MD5({0})",
    "split_part text text integer": "SPLIT_PART({0}, {1}, {2})",
    "translate text text text": "TRANSLATE({0}, {1}, {2})",
    **{f"{name} text integer text": f"{name.upper()}({{0}}, {{1}}, {{2}})" for name in ("lpad", "rpad")},
    "repeat text integer": "REPEAT({0}, CAST({1} AS INTEGER))",
    "trim_of text text": "BTRIM({0}, {1})",
    **{f"{name}_of text text": f"{name.upper()}({{0}}, {{1}})" for name in ("ltrim", "rtrim")},
    **{f"{name}_by text integer": f"{name.upper()}({{0}}, CAST({{1}} AS INTEGER))" for name in ("left", "right")},
    "replace_matches text text text text": "REGEXP_REPLACE({0}, {1}, {2}, {3})",
    "json_member json text": "({0} -> {1})",
    "json_item json integer": "CASE WHEN JSONB_TYPEOF({0}) = 'array' THEN {0} -> {1} END",
    "json_text json": _JSON_TEXT,
    **{f"{unit}_of time": f"CAST(EXTRACT({unit.upper()} FROM {{0}}) AS BIGINT)" for unit in MORE_FIELDS},
    **{f"epoch_of {kind}": _FLOAT.format("EXTRACT(EPOCH FROM {0})") for kind in ("time", "interval")},
    "second_of time": "CAST(FLOOR(EXTRACT(SECOND FROM {0})) AS BIGINT)",
    "subtract day day": "({0} - {1})",
    "start_of_second time": "DATE_TRUNC('second', {0})",
    "format_time day text": f"CASE WHEN ISFINITE({{0}}) THEN TO_CHAR({{0}}, {{1}}) ELSE {_TEXT} END",
    "make_date integer integer integer": "MAKE_DATE(CAST({0} AS INTEGER), CAST({1} AS INTEGER), CAST({2} AS INTEGER))",
    "since_1970 time": (
        f"CASE WHEN {{0}} < TIMESTAMP '1970-01-01' AND ISFINITE({{0}})"
        f" THEN {_stop(BEFORE_1970, 'TIMESTAMP')} ELSE {{0}} END"
    ),
    "in_zone instant text": "TIMEZONE({1}, TIMEZONE('UTC', {0}))",
    "in_zone timestamp text": "TIMEZONE('UTC', TIMEZONE({1}, {0}))",
    "series integer integer integer": "GENERATE_SERIES(CAST({0} AS BIGINT), {1}, {2})",
    "series time time interval": "GENERATE_SERIES({0}, {1}, {2})",
    **{f"{name} number": f"{name.upper()}({_FLOAT}){{over}}" for name in SPREADS},
    "percentile_cont number number": f"PERCENTILE_CONT({{1}}) WITHIN GROUP (ORDER BY {_FLOAT})",
    "ntile integer": "NTILE({0}){over}",
    **{name: f"{name.upper()}(){{over}}" for name in ("percent_rank", "cume_dist")},
    **{f"{name} equal integer equal": f"{name.upper()}({{0}}, {{1}}, {{2}}){{over}}" for name in ("lag", "lead")},
}

WRITER = SqlWriter(
    "duckdb",
    PostgresDialect(),
    {
        **_ONLY_HERE,
        "divide": f"({_FLOAT} / {{1}})",
        "quotient": "({0} / {1})",
        "round float integer": ROUNDED_FLOAT,
        "to_integer boolean": "CAST({0} AS INTEGER)",
        "to_float": _FLOAT,
        "to_text integer": _TEXT,
        "to_text date": """(TO_CHAR({0}, 'YYYY-MM-DD') COLLATE "C")""",
        "upper": _in_case("UPPER", "REPLACE({0}, 'ß', 'ẞ')"),
        "lower": _in_case("LOWER", "REPLACE({0}, 'Σ', 'σ')"),
        "trim": f"BTRIM({{0}}, '{SPACES}')",
        "search": "({0} ~ {1})",
        **{f"plus_{unit}": f"({{0}} + {{1}} * INTERVAL '1 {unit}')" for unit in STEPS},
        **{f"{unit}_of": f"CAST(EXTRACT({unit.upper()} FROM {{0}}) AS BIGINT)" for unit in FIELDS},
        "sum integer": "CAST(SUM({0}){over} AS BIGINT)",
        "avg": "CAST(AVG({0}){over} AS DOUBLE PRECISION)",
    },
    columns={"text": _TEXT, "instant": "TIMEZONE('UTC', {0})"},
    results={"instant": "TIMEZONE('UTC', {0})"},
    literals={"float": _FLOAT, "text": '({0} COLLATE "C")'},
    keys={"other": "CAST({0} AS TEXT)"},
    shown={"other": "CAST({0} AS TEXT)"},
    shown_row="CAST(ROW_TO_JSON(found.*) AS TEXT) AS found",
    regex_end=r"\Z",
)
