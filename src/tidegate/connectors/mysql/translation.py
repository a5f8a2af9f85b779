"""MySQL 8 and MariaDB."""

from tidegate.connectors.mysql.dialect import MySqlDialect
from tidegate.sql.translate.forms import ODD_CASE, ODD_LETTERS, ROUNDED_FLOAT, SPACES, STEPS
from tidegate.sql.translate.spelling import SqlWriter

# The two name their exact collation differently, and each runs only its own comment.
_EXACT = "(CONVERT({0} USING utf8mb4) /*M! COLLATE utf8mb4_nopad_bin */ /*!80017 COLLATE utf8mb4_0900_bin */)"
# A division by zero would be NULL and pass any check, so it overflows instead.
_NONZERO = "CASE WHEN {1} = 0 AND {0} IS NOT NULL THEN 9223372036854775807 + ({1} = 0) ELSE {1} END"
# The message of an overflow shows its expression, and so the reason.
_WITH_SURE_CASE = (
    f"LEFT({{0}}, IF({{0}} REGEXP '{ODD_LETTERS}', LENGTH(CONCAT('{ODD_CASE}', {{0}})) + 9223372036854775807, 1 << 30))"
)
_LEADING, _TRAILING = f"^[{SPACES}]+", rf"[{SPACES}]+\\z"
_STARTS = {"year": "%Y-01-01", "month": "%Y-%m-01", "day": "%Y-%m-%d", "hour": "%Y-%m-%d %H:00:00"}
_STARTS["minute"] = "%Y-%m-%d %H:%i:00"

WRITER = SqlWriter(
    "duckdb",
    MySqlDialect(),
    {
        "differs": "(NOT ({0} <=> {1}))",
        "greatest": "COALESCE(GREATEST({0}, {1}), {0}, {1})",
        "least": "COALESCE(LEAST({0}, {1}), {0}, {1})",
        "add date integer": "({0} + INTERVAL {1} DAY)",
        "subtract date integer": "({0} - INTERVAL {1} DAY)",
        "subtract date date": "DATEDIFF({0}, {1})",
        "divide": f"(CAST({{0}} AS DOUBLE) / {_NONZERO})",
        "quotient": f"({{0}} DIV {_NONZERO})",
        "modulo": f"MOD({{0}}, {_NONZERO})",
        "round float integer": ROUNDED_FLOAT,
        "to_integer": "CAST(ROUND({0}) AS SIGNED)",
        "to_text": _EXACT,
        "to_timestamp": "CAST({0} AS DATETIME(6))",
        "join": "CONCAT({0}, {1})",
        "length": "CHAR_LENGTH({0})",
        "upper": f"UPPER(REPLACE({_WITH_SURE_CASE}, 'ß', 'ẞ'))",
        "lower": f"LOWER({_WITH_SURE_CASE})",
        "trim": f"REGEXP_REPLACE({{0}}, '{_LEADING}|{_TRAILING}', '')",
        "ltrim": f"REGEXP_REPLACE({{0}}, '{_LEADING}', '')",
        "rtrim": f"REGEXP_REPLACE({{0}}, '{_TRAILING}', '')",
        "position": "INSTR({0}, {1})",
        "search": "({0} REGEXP {1})",
        "now": "UTC_TIMESTAMP(6)",
        **{f"plus_{unit}": f"({{0}} + INTERVAL {{1}} {unit.upper()})" for unit in STEPS},
        **{f"start_of_{unit}": f"CAST(DATE_FORMAT({{0}}, '{form}') AS DATETIME)" for unit, form in _STARTS.items()},
        "start_of_quarter": "CAST(MAKEDATE(YEAR({0}), 1) + INTERVAL (QUARTER({0}) - 1) QUARTER AS DATETIME)",
        "start_of_week": "CAST(DATE({0}) - INTERVAL WEEKDAY({0}) DAY AS DATETIME)",
        "dow_of": "(DAYOFWEEK({0}) - 1)",
        "avg": "AVG(CAST({0} AS DOUBLE)){over}",
    },
    columns={"text": _EXACT, "uuid": _EXACT, "boolean": "({0} <> 0)"},
    literals={"text": _EXACT},
    # Long text is sorted by its start alone, and cannot be indexed for a join.
    keys={"text": "UNHEX(SHA2(CONVERT({0} USING utf8mb4), 256))", "other": "UNHEX(SHA2({0}, 256))"},
    shown={"other": "CAST({0} AS CHAR)"},
    lacks=("NULLS LAST", "FULL JOIN", "LIMIT IN", "HAVING EXPRESSION"),
    local_time="CONVERT_TZ({0}, '+00:00', {1})",
)
