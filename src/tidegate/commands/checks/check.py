"""The kinds of check, and how they are counted."""

import itertools
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tidegate.commands.checks import conditions
from tidegate.commands.scope import Scope
from tidegate.document.diagnostic import Severity
from tidegate.document.wording import counted, shown
from tidegate.formats.cells import as_text
from tidegate.plan import types
from tidegate.plan.relation import Column, Relation
from tidegate.plan.sql import Slot, Sql, joined, literal, sql
from tidegate.plan.stages import Scan, Select, Stage

EXAMPLES = 5
# How a bound or a listed value is written.
NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,2})?", re.ASCII)
MOMENT = re.compile(r"\d{4}-\d\d-\d\d([T ][\d:.+Z-]+)?", re.ASCII)


class Check(NamedTuple):
    """One rule about rows, as SQL that is true for a row that offends."""

    # What must hold, such as "unique" or "at most 5".
    rule: str
    columns: tuple[Column, ...]
    offends: Sql
    severity: Severity = "error"
    name: str = ""
    # Other rows that the condition looks into.
    looks_into: Stage | None = None
    # For a rule that compares rows: an aggregate that is true if any row offends. It needs no positions.
    any_offends: Sql | None = None

    @property
    def field(self) -> str:
        return ", ".join(column.name for column in self.columns)


class Example(NamedTuple):
    # Counts the rows of data from 1.
    row: int
    value: str | None


class CheckOutcome(NamedTuple):
    """How many rows offend against a check, with the first few as examples."""

    check: Check
    violations: int
    examples: list[Example]

    def __str__(self) -> str:
        rows = ", ".join(
            f"row {row}" + ("" if value is None else f" ({shown(value)})") for row, value in self.examples[:EXAMPLES]
        )
        more = ", ..." if self.violations > EXAMPLES else ""
        subject = f"{self.check.field} must be" if self.check.columns else "must be"
        return f"{subject} {self.check.rule}: {counted(self.violations, 'violation')}, in {rows}{more}"


def required(column: Column) -> Check:
    """A check that the column has a value. In a file, an empty cell is as missing as a null."""
    value = filled_text(column) if column.type in (types.TEXT, types.JSON) else column.value
    return Check("present", (column,), sql(conditions.is_missing(["{}"]), value))


def filled_text(column: Column) -> Sql:
    return sql("nullif({}, '')", as_text(column).relying_on(column.value.guesses))


def unique(rows: Relation, columns: Sequence[Column]) -> Check:
    """A check that no key repeats. Every row but the first of a key offends."""
    _, position = rows.numbered()
    key = joined(column.value for column in columns)
    repeats = sql("{0} NOT IN (SELECT min({0}) FROM {1} GROUP BY {2})", position, rows.stage.table, key)
    complete = sql("CASE WHEN {} THEN {} END", _is_complete(columns), sql("row({})", key) if columns[1:] else key)
    any_offends = sql("count({0}) > count(DISTINCT {0})", complete)
    return Check("unique", tuple(columns), sql("{} AND {}", _is_complete(columns), repeats), any_offends=any_offends)


def bounded(column: Column, measure: Sql, operator: str, bound: Sql, rule: str) -> Check:
    return Check(rule, (column,), sql(conditions.is_beyond("{}", operator, "{}"), measure, bound))


def one_of(column: Column, values: Iterable[Sql], rule: str) -> Check:
    allowed = list(values)
    places = [f"{{{number}}}" for number, _ in enumerate(allowed, 1)]
    return Check(rule, (column,), sql(conditions.is_unlisted("{0}", places), column.value, *allowed))


def matches(column: Column, pattern: str, rule: str = "") -> Check:
    offends = sql("NOT regexp_full_match(nullif({}, ''), {})", as_text(column), literal(pattern))
    return Check(rule or f"like {shown(pattern)}", (column,), offends)


def references(columns: Sequence[Column], other: Relation, keys: Sequence[Column], rule: str) -> Check:
    """A check that each key is among the `keys` of `other`.

    `other` must be stored. Its keys get slots of their own, so it may be the rows being checked.
    """
    slots = {Slot(): key.value for key in keys}
    lookup = other.defining(slots).stage
    same = joined((sql("{} = {}", slot.sql, c.value) for slot, c in zip(slots, columns, strict=True)), " AND ")
    offends = sql("{} AND NOT EXISTS (SELECT 1 FROM {} WHERE {})", _is_complete(columns), _only(lookup, slots), same)
    return Check(rule, tuple(columns), offends, looks_into=lookup)


def _only(stage: Stage, slots: Iterable[Slot]) -> Sql:
    return sql("(SELECT {} FROM {})", joined(slot.sql for slot in slots), stage.table)


def _is_complete(columns: Sequence[Column]) -> Sql:
    return sql(conditions.is_key(["{}"] * len(columns)), *(column.value for column in columns))


def is_read_from_files(stored: Stage) -> bool:
    """Whether its rows can be had twice, with no table that would have to be filled twice."""
    [stage] = stored.parents
    while isinstance(stage, Select) and len(stage.parents) == 1:
        [stage] = stage.parents
    return isinstance(stage, Scan)


def count_violations(
    scope: Scope, rows: Relation, checks: Sequence[Check], examples: int = EXAMPLES
) -> tuple[int, list[CheckOutcome]]:
    """The number of rows and each check's outcome, for stored rows."""
    if any(check.looks_into for check in checks) or not is_read_from_files(rows.stage):
        return tally(scope, rows, checks, examples)
    # Only examples need positions, so the rows are checked as they stream by, and stored for violated checks alone.
    [unstored] = rows.stage.parents
    totals = [Sql("count(*)"), *(check.any_offends or sql("bool_or({})", check.offends) for check in checks)]
    [(row_count, *found)] = scope.database.rows(scope.database.query(rows._replace(stage=unstored), totals))
    violated = list(itertools.compress(checks, found))
    tallied = iter(tally(scope, rows, violated, examples)[1] if violated else ())
    pairs = zip(checks, found, strict=True)
    return row_count, [next(tallied) if is_violated else CheckOutcome(check, 0, []) for check, is_violated in pairs]


def tally(scope: Scope, rows: Relation, checks: Sequence[Check], examples: int) -> tuple[int, list[CheckOutcome]]:
    """Like `count_violations`, but always from the stored rows."""
    _, position = rows.numbered()
    flags = {Slot(): check.offends for check in checks}
    parents = (rows.stage, *(check.looks_into for check in checks if check.looks_into))
    flagged = rows._replace(stage=Select(parents, sql("FROM {}", rows.stage.table), flags))
    tallies = [Sql("count(*)")]
    for flag, check in zip(flags, checks, strict=True):
        cells = [as_text(column) for column in check.columns] or [Sql("NULL")]
        value = cells[0] if len(cells) == 1 else sql("concat_ws(', ', {})", joined(cells))
        # Inside the CASE, so that a cell is spelt only where it offends.
        example = sql("CASE WHEN {} THEN row({} + 1, CAST({} AS VARCHAR)) END", flag.sql, position, value)
        tallies.append(sql("count(*) FILTER ({})", flag.sql))
        tallies.append(sql("min({}, {}) FILTER ({})", example, Sql(str(examples)), flag.sql))
    [(row_count, *found)] = scope.database.rows(scope.database.query(flagged, tallies))
    return row_count, [
        CheckOutcome(check, violations, [Example(*example) for example in firsts or ()])
        for check, violations, firsts in zip(checks, found[::2], found[1::2], strict=True)
    ]
