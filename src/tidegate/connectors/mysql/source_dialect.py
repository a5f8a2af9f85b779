"""What MySQL's operations mean in DuckDB."""

from tidegate.sql.translate.forms import PERIODS
from tidegate.sql.translate.source_forms import (
    DECIMALS,
    EXACT_TYPES,
    KEEPS_SHARP_S,
    NULL_WINS,
    NUMBERS_ONLY,
    ROUNDS_FLOATS_TO_EVEN,
    as_text,
    average_unless,
    only_for,
    unless_exact,
    writer_from,
)

_FORMS = {
    **NULL_WINS,
    **NUMBERS_ONLY,
    "divide": unless_exact(EXACT_TYPES, "({0} / NULLIF({1}, 0))"),
    "avg": average_unless(EXACT_TYPES),
    "quotient": "CAST(({0} - {0} % NULLIF({1}, 0)) // NULLIF({1}, 0) AS BIGINT)",
    "modulo": "({0} % NULLIF({1}, 0))",
    "to_integer": "CAST((+ {0}) AS BIGINT)",
    "to_text": as_text(DECIMALS),
    "round": ROUNDS_FLOATS_TO_EVEN,
    "retyped": "CAST_TO_TYPE({0}, {1})",
    "bytes": "STRLEN({0})",
    "upper": KEEPS_SHARP_S,
    # MySQL and MariaDB differ from each other, and follow the column's collation.
    "search": None,
    **dict.fromkeys(["dow_of", *(f"start_of_{unit}" for unit in PERIODS)]),
    # They drop a time's fraction in different ways.
    "to_timestamp": only_for("DATE", "CAST({0} AS TIMESTAMP)", "a cast to DATETIME"),
}

TO_DUCKDB = writer_from("mysql", _FORMS)
