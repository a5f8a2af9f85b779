"""BigQuery."""

import re

from tidegate.connectors.bigquery.dialect import GoogleSql
from tidegate.sql.translate.forms import GROUPS, ODD_CASE, ODD_LETTERS, PERIODS, ROUNDED_FLOAT, STEPS
from tidegate.sql.translate.patterns import escaped
from tidegate.sql.translate.spelling import SqlWriter

_WITH_SURE_CASE = f"IF(REGEXP_CONTAINS({{0}}, '{ODD_LETTERS}'), ERROR('{ODD_CASE}'), {{0}})"


def _as_regex(pattern: str) -> str:
    """Its LIKE has no ESCAPE clause."""
    spelt = {"%": ".*", "_": "."}
    body = re.sub("(?s)!?.", lambda found: spelt.get(found[0]) or escaped(found[0][-1]), pattern)
    return f"(?s)^{body}$"


WRITER = SqlWriter(
    "duckdb",
    GoogleSql(),
    {
        "greatest": "COALESCE(GREATEST({0}, {1}), {0}, {1})",
        "least": "COALESCE(LEAST({0}, {1}), {0}, {1})",
        "add date integer": "DATE_ADD({0}, INTERVAL {1} DAY)",
        "subtract date integer": "DATE_SUB({0}, INTERVAL {1} DAY)",
        "subtract date date": "DATE_DIFF({0}, {1}, DAY)",
        "divide": "(CAST({0} AS FLOAT64) / {1})",
        "quotient": "DIV({0}, {1})",
        "modulo": "MOD({0}, {1})",
        "round float integer": ROUNDED_FLOAT,
        "to_integer": "CAST({0} AS INT64)",
        "to_float": "CAST({0} AS FLOAT64)",
        # A cast takes no precision here.
        "to_decimal": "ROUND(CAST({0} AS BIGNUMERIC), {2})",
        "to_text": "CAST({0} AS STRING)",
        "to_timestamp": "CAST({0} AS DATETIME)",
        "upper": f"UPPER(REPLACE({_WITH_SURE_CASE}, 'ß', 'ẞ'))",
        "lower": f"LOWER(REPLACE({_WITH_SURE_CASE}, 'Σ', 'σ'))",
        "like": "REGEXP_CONTAINS({0}, {1})",
        "search": "REGEXP_CONTAINS({0}, {1})",
        "now": "DATETIME(CURRENT_TIMESTAMP(), 'UTC')",
        **{f"plus_{unit}": f"DATETIME_ADD({{0}}, INTERVAL {{1}} {unit.upper()})" for unit in STEPS},
        **{f"start_of_{unit}": f"DATETIME_TRUNC({{0}}, {unit.upper()})" for unit in PERIODS},
        "start_of_week": (
            "DATETIME_SUB(DATETIME_TRUNC({0}, DAY), INTERVAL MOD(EXTRACT(DAYOFWEEK FROM {0}) + 5, 7) DAY)"
        ),
        "dow_of": "(EXTRACT(DAYOFWEEK FROM {0}) - 1)",
        "avg": "AVG(CAST({0} AS FLOAT64)){over}",
    },
    columns={"instant": "DATETIME({0}, 'UTC')"},
    results={"instant": "TIMESTAMP({0}, 'UTC')"},
    # A plain 0.1 is a float here.
    literals={"timestamp": "DATETIME '{0}'", "decimal": "NUMERIC '{0}'", "long decimal": "BIGNUMERIC '{0}'"},
    # It partitions by neither floats nor JSON. Adding zero makes -0 and 0 one key.
    keys={"float": "CAST({0} + 0 AS STRING)", "other": "TO_JSON_STRING({0})"},
    shown={"other": "TO_JSON_STRING({0})", **dict.fromkeys(GROUPS["equal"], "CAST({0} AS STRING)")},
    like_pattern=_as_regex,
    set_quantifier=" DISTINCT",
    lacks=("HAVING ALONE", "HAVING EXPRESSION"),
    local_time="DATETIME(TIMESTAMP({0}, 'UTC'), {1})",
)
