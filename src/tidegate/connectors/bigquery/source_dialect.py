"""What BigQuery's operations mean in DuckDB."""

from tidegate.sql.translate.source_forms import NONZERO, NULL_WINS, as_text, average_unless, unless_exact, writer_from

_WHITE_SPACE = r"[\s\pZ\x0b\x85]+"
_FORMS = {
    **NULL_WINS,
    "divide": unless_exact("DECIMAL.*", f"({{0}} / {NONZERO})"),
    "avg": average_unless("DECIMAL.*"),
    "to_integer": "CAST(ROUND({0}) AS BIGINT)",
    "to_text": as_text("|BOOLEAN"),
    "to_numeric": "CAST({0} AS DECIMAL(38, 9))",
    "retyped": "CAST_TO_TYPE({0}, {1})",
    "trim": f"REGEXP_REPLACE({{0}}, '^{_WHITE_SPACE}|{_WHITE_SPACE}$', '', 'g')",
    "ltrim": f"REGEXP_REPLACE({{0}}, '^{_WHITE_SPACE}', '')",
    "rtrim": f"REGEXP_REPLACE({{0}}, '{_WHITE_SPACE}$', '')",
    # Its weeks start on Sunday, its casts take no precision, and its days of the week count from 1.
    **dict.fromkeys(("start_of_week", "to_decimal", "dow_of")),
}


TO_DUCKDB = writer_from("bigquery", _FORMS)
