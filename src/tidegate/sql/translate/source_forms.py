"""What other dialects' operations mean in DuckDB. Each system's own forms are in its source_dialect.py.

A query is first read without its columns' types, so each spelling holds for every type, or else stops the query.
"""

import re
from collections.abc import Mapping, Sequence

from tidegate.connectors.dialect import Dialect
from tidegate.plan.sql import string
from tidegate.sql.translate.forms import TRIMS
from tidegate.sql.translate.spelling import SqlWriter


def stop(message: str) -> str:
    return f"ERROR({string(message)})"


def without_volatile_stops(sql: str) -> str:
    """DuckDB refuses ERROR() in a window's keys. A cast that fails stops the query too, and shows the same message."""

    def respelt(found: re.Match[str]) -> str:
        return f"CASE WHEN CAST(CONCAT({found[1]}) AS BOOLEAN) THEN NULL END" if found[1] else found[0]

    text = "'(?:[^']|'')*'"
    return re.sub(rf"""{text}|"[^"]*"|ERROR\(({text})\)""", respelt, sql)


def let(stages: Sequence[Mapping[str, str]], result: str) -> str:
    """SQL that names values, so that each is written and computed once.

    A stage's values, and the result, use those of earlier stages as $name. Users' SQL goes only in the first stage.
    """
    names: dict[str, str] = {}

    def filled(sql: str) -> str:
        return re.sub(r"\$(\w+)", lambda found: names[found[1]], sql) if names else sql

    starts = []
    for number, stage in enumerate(stages):
        values = ", ".join(f"_{name} := {filled(sql)}" for name, sql in stage.items())
        starts.append(f"LIST_TRANSFORM([STRUCT_PACK({values})], LAMBDA _tg_{number}: ")
        names |= {name: f"_tg_{number}['_{name}']" for name in stage}
    return "".join(starts) + filled(result) + ")[1]" * len(stages)


def unless_exact(types: str, sql: str) -> str:
    """A division of these types is exact only once they are known, which they are in a run."""
    is_exact = f"REGEXP_FULL_MATCH(TYPEOF({{0}} * {{1}}), '{types}') AND {{0}} * {{1}} IS NOT NULL"
    return f"CASE WHEN {is_exact} THEN {_NEEDS_TYPES} ELSE {sql} END"


def average_unless(types: str) -> str:
    is_exact = f"REGEXP_FULL_MATCH(TYPEOF(MIN({{0}}){{over}}), '{types}')"
    return f"CASE WHEN {is_exact} THEN {_NEEDS_TYPES} ELSE AVG({{0}}){{over}} END"


def only_for(types: str, sql: str, what: str) -> str:
    refusal = stop(f"{what} has no translation for a value of this type: write this in DuckDB's dialect")
    return f"CASE WHEN REGEXP_FULL_MATCH(TYPEOF({{0}}), '{types}|.NULL.') THEN {sql} ELSE {refusal} END"


def as_text(types: str) -> str:
    return only_for(f"VARCHAR|UUID|DATE|.*INT(EGER)?{types}", "CAST({0} AS VARCHAR)", "a cast to text")


_NEEDS_TYPES = stop("an exact quotient needs the types of its operands: cast them, or declare the sources' columns")
EXACT_TYPES = r"DECIMAL.*|.*INT(EGER)?"
DECIMALS = r"|DECIMAL.*\)"
NONZERO = "CASE WHEN {1} = 0 AND {0} IS NOT NULL THEN ERROR('division by zero') ELSE {1} END"
_ALL = {
    **{name: f"{name.upper()}({{0}}, ' ')" for name in TRIMS},
    "now": "CURRENT_TIMESTAMP",
}
NULL_WINS = {
    name: f"CASE WHEN {{0}} IS NOT NULL AND {{1}} IS NOT NULL THEN {name.upper()}({{0}}, {{1}}) END"
    for name in ("greatest", "least")
}
# The sign refuses a date, which these two would take for a number.
NUMBERS_ONLY = {
    f"{name} {kinds}": f"((+ {{0}}) {sign} (+ {{1}}))"
    for name, sign in (("add", "+"), ("subtract", "-"))
    for kinds in ("integer integer", "exact exact", "number number")
} | dict.fromkeys(("add date integer", "subtract date integer"))
KEEPS_SHARP_S = "REPLACE(UPPER({0}), 'ẞ', 'ß')"
ROUNDS_FLOATS_TO_EVEN = (
    "CASE WHEN TYPEOF({0}) IN ('FLOAT', 'DOUBLE')"
    " THEN CAST_TO_TYPE(ROUND_EVEN({0}, {1}), ROUND({0}, {1})) ELSE ROUND({0}, {1}) END"
)


def writer_from(dialect: str, forms: Mapping[str, str | None]) -> SqlWriter:
    """Makes the writer of DuckDB's SQL for a query in this dialect. A form that is None is refused."""
    return SqlWriter(dialect, Dialect(), {**_ALL, **forms}, literals={"float": "CAST({0} AS DOUBLE)"})
