"""SQLite. Inside a query, a time is text with six digits after the second, so that it sorts and compares."""

import re

from tidegate.connectors.sqlite.dialect import SqliteDialect
from tidegate.sql.translate.forms import ROUNDED_FLOAT
from tidegate.sql.translate.spelling import SqlWriter

_ZONE = "LTRIM(SUBSTR({0}, 20), '.0123456789')"
_FRACTION = f"CASE WHEN SUBSTR({{0}}, 20, 1) = '.' THEN REPLACE(SUBSTR({{0}}, 21), {_ZONE}, '') ELSE '' END"
_TIME = f"(DATETIME(SUBSTR({{0}}, 1, 19) || {_ZONE}) || '.' || SUBSTR({_FRACTION} || '000000', 1, 6))"
_SECONDS = "SUBSTR({0}, 1, 19)"
# A division by zero would be NULL and pass any check, so it overflows instead.
_NONZERO = "CASE WHEN {1} = 0 AND {0} IS NOT NULL THEN ABS(-9223372036854775807 - ({1} = 0)) ELSE {1} END"
_MONTH = f"{_SECONDS}, 'start of month'"
# Its own months run over: 31 January and a month would be in March.
_SAME_DAY = f"DATE({_SECONDS}, {{1}} || ' months')"
_LAST_DAY = f"DATE({_MONTH}, ({{1}} + 1) || ' months', '-1 day')"
_STARTS = {"year": (4, "-01-01 00:00"), "month": (7, "-01 00:00"), "day": (10, " 00:00"), "hour": (13, ":00")}
_STARTS["minute"] = (16, "")
_FIELDS = {"year": "%Y", "month": "%m", "day": "%d", "dow": "%w", "hour": "%H", "minute": "%M"}


def _glob(pattern: str) -> str:
    """LIKE ignores the case of ASCII letters here, and GLOB does not."""
    spelt = {"%": "*", "_": "?", "*": "[*]", "?": "[?]", "[": "[[]"}
    return re.sub("(?s)!?.", lambda found: spelt.get(found[0], found[0][-1]), pattern)


WRITER = SqlWriter(
    "duckdb",
    SqliteDialect(),
    {
        "differs": "({0} IS NOT {1})",
        "greatest": "COALESCE(MAX({0}, {1}), {0}, {1})",
        "least": "COALESCE(MIN({0}, {1}), {0}, {1})",
        # Its decimals are floats, in which 0.1 + 0.2 is not 0.3.
        **dict.fromkeys(f"{name} exact exact" for name in ("add", "subtract", "multiply")),
        **dict.fromkeys(("sum decimal", "round decimal integer", "to_decimal")),
        "add date integer": "DATE({0}, {1} || ' days')",
        "subtract date integer": "DATE({0}, (- {1}) || ' days')",
        "subtract date date": "CAST(JULIANDAY({0}) - JULIANDAY({1}) AS INTEGER)",
        "divide": f"(CAST({{0}} AS REAL) / {_NONZERO})",
        "quotient": f"({{0}} / {_NONZERO})",
        "modulo": f"({{0}} % {_NONZERO})",
        "round float integer": ROUNDED_FLOAT,
        "to_integer": "CAST(ROUND({0}) AS INTEGER)",
        "to_float": "CAST({0} AS REAL)",
        "to_text": "CAST({0} AS TEXT)",
        "to_date": "SUBSTR({0}, 1, 10)",
        "to_timestamp": "({0} || ' 00:00:00.000000')",
        # It knows the case of ASCII letters only.
        **dict.fromkeys(("upper", "lower")),
        "right": "SUBSTR({0}, - {1}, {1})",
        "position": "INSTR({0}, {1})",
        "like": "({0} GLOB {1})",
        "search": "CASE WHEN {0} IS NOT NULL THEN {0} REGEXP {1} END",
        "now": "(STRFTIME('%Y-%m-%d %H:%M:%f', 'now') || '000')",
        "plus_month": f"(MIN({_SAME_DAY}, {_LAST_DAY}) || SUBSTR({{0}}, 11))",
        **{
            f"plus_{unit}": f"(DATETIME({_SECONDS}, {{1}} || ' {unit}s') || SUBSTR({{0}}, 20))"
            for unit in ("day", "second")
        },
        **{f"start_of_{unit}": f"(SUBSTR({{0}}, 1, {n}) || '{rest}:00.000000')" for unit, (n, rest) in _STARTS.items()},
        "start_of_quarter": f"(DATETIME({_MONTH}, (-((SUBSTR({{0}}, 6, 2) - 1) % 3)) || ' months') || '.000000')",
        "start_of_week": f"(DATETIME({_SECONDS}, 'start of day', '-6 days', 'weekday 1') || '.000000')",
        **{f"{unit}_of": f"CAST(STRFTIME('{form}', {_SECONDS}) AS INTEGER)" for unit, form in _FIELDS.items()},
        "quarter_of": "((SUBSTR({0}, 6, 2) + 2) / 3)",
    },
    columns={"text": "({0} COLLATE BINARY)", "decimal": "CAST({0} AS NUMERIC)", "timestamp": _TIME, "instant": _TIME},
    results={"timestamp": "REPLACE({0}, '.000000', '')", "instant": "(REPLACE({0}, '.000000', '') || '+00:00')"},
    literals={"date": "'{0}'", "timestamp": "'{0}'"},
    # A decimal that no float holds is stored as text, which keeps its every digit.
    keys={"decimal": "{0}"},
    shown={"other": "CAST({0} AS TEXT)"},
    like_pattern=_glob,
    regex_end=r"\Z",
    lacks=("HAVING ALONE",),
    local_time="",
)
