"""Measures columns. The engine sees every row; Python gets a few values for each column."""

import decimal
import math
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any, NamedTuple

from tidegate.commands.columns import field_of
from tidegate.commands.profiling.scales import DAY, EXACT, BinEdge, edges_between
from tidegate.commands.reporting import parsed
from tidegate.commands.scope import Scope
from tidegate.formats.cells import as_json
from tidegate.formats.json_record import Number
from tidegate.formats.strays import INSPECTED_CELLS, doubt_about, is_value_like
from tidegate.plan import types
from tidegate.plan.relation import Column, Doubt, Relation
from tidegate.plan.sql import Sql, cast, literal, sql

TOP_VALUES = 5
_MOST_BINS = 24
_MEAN_DIGITS = decimal.Context(prec=12)
# A float's share of its column's largest value is summed in this many steps.
_FLOAT_STEPS = 1 << 61


class Tally(NamedTuple):
    nulls: int
    # NaN and infinities, which have no place in a range, a mean or a histogram.
    non_finite: int


class Frequencies(NamedTuple):
    distinct: int
    # The most frequent values with their counts. Of equally frequent values, the smaller comes first.
    top: list[tuple[Any, int]]
    doubt: Doubt | None


class Histogram(NamedTuple):
    # Each bin holds its lower edge and not its upper one.
    edges: list[BinEdge]
    counts: list[int]
    # Whether each bin is one whole number or one day.
    is_discrete: bool


class ColumnProfile(NamedTuple):
    """All that was measured of one column."""

    column: Column
    tally: Tally
    frequencies: Frequencies
    low: Any = None
    high: Any = None
    total: Number | None = None
    mean: Number | None = None
    histogram: Histogram | None = None


class Profile(NamedTuple):
    rows: Relation
    row_count: int
    # Each object is followed by its fields.
    columns: list[ColumnProfile]


def is_measurable(column: Column) -> bool:
    """Whether its values have a place on an axis."""
    return types.is_number(column.type) or types.kind_of(column.type) in ("date", "timestamp")


def survey(scope: Scope, rows: Relation) -> tuple[int, list[Tally]]:
    """Count the rows and each column's gaps in one query, which also proves every type."""
    tests = [test for column in rows.columns for test in (sql("{} IS NULL", column.value), _is_endless(column))]
    names = [f"t{number}" for number in range(len(tests) + 1)]
    query = scope.database.query(rows._replace(order=()), [Sql("true"), *tests])
    counts = ", ".join(f"coalesce(count_if({name}), 0)" for name in names)
    [(total, *found)] = scope.database.rows(f"SELECT {counts} FROM ({query}) t({', '.join(names)})")
    return total, list(map(Tally, found[::2], found[1::2]))


def kept_values(scope: Scope, rows: Relation) -> Relation:
    """Keep the typed values only, so that 1.5 and 1.50 are one value."""

    def bare(column: Column) -> Column:
        value = column.value
        if column.type == types.JSON:
            value = sql("nullif({}, 'null')", as_json(column)).relying_on(value.guesses)
        return column._replace(value=cast(value, types.TEXT) if column.type == types.EMPTY else value, text=None)

    return scope.keep(rows.with_columns(map(bare, rows.columns))._replace(record=None))


def profile(scope: Scope, rows: Relation, with_histograms: bool = False) -> Profile:
    rows = kept_values(scope, rows.without_refusals())
    columns = tuple(part for column in rows.columns for part in _with_fields(column))
    row_count, tallies = survey(scope, rows._replace(columns=columns))
    profiles = []
    for column, tally in zip(columns, tallies, strict=True):
        values = Values(scope, rows, column)
        found = ColumnProfile(column, tally, values.frequencies(TOP_VALUES))
        if not found.frequencies.doubt and types.kind_of(column.type) not in ("object", "list", "mixed", "boolean"):
            low, high = values.bounds()
            found = found._replace(low=low, high=high)
        if found.low is not None and types.is_number(column.type):
            total, mean = values.total_and_mean(row_count - sum(tally), found.low, found.high)
            found = found._replace(total=total, mean=mean)
        if with_histograms and is_measurable(column):
            found = found._replace(histogram=values.histogram(found.low, found.high, _MOST_BINS))
        profiles.append(found)
    return Profile(rows, row_count, profiles)


class Values:
    """One column of kept rows, without its nulls."""

    def __init__(self, scope: Scope, rows: Relation, column: Column) -> None:
        self.database = scope.database
        self.column = column
        query = scope.database.query(rows, [sql("{} AS v", column.value)])
        self._present = f"FROM ({query}) WHERE v IS NOT NULL"
        self._finite = f"{self._present} AND NOT {_is_endless(column._replace(value=Sql('v'))).text}"

    def frequencies(self, limit: int) -> Frequencies:
        column = self.column
        # The reader judged text by its first rows. A spread of all its values may still look like numbers.
        is_unjudged = column.type == types.TEXT and column.is_guessed_text and not column.doubt
        spread = f"(SELECT list(v) FROM (FROM counts ORDER BY hash(v), v LIMIT {INSPECTED_CELLS}))"
        order = "ORDER BY n DESC, v"
        top = f"SELECT list(({self._token('v')}, n) {order}) FROM (FROM counts {order} LIMIT {limit})"
        [(distinct, tokens, cells)] = self.database.rows(
            f"WITH counts AS MATERIALIZED (SELECT v, count(*) AS n {self._present} GROUP BY v) "
            f"SELECT count(*), ({top}), {spread if is_unjudged else 'NULL'} FROM counts"
        )
        if cells and distinct > INSPECTED_CELLS and any(map(is_value_like, cells)):
            # Each engine has its own hash. Where the choice of cells can matter, a slower one makes it the same.
            spread = f"FROM (SELECT DISTINCT v {self._present}) ORDER BY md5(v) LIMIT {INSPECTED_CELLS}"
            cells = [cell for (cell,) in self.database.rows(spread)]
        doubt = column.doubt or doubt_about(sorted(cells or ()), column.name)
        return Frequencies(distinct, [(self._value(token), count) for token, count in tokens or ()], doubt)

    def bounds(self) -> tuple[Any, Any]:
        [(low, high)] = self.database.rows(f"SELECT {self._token('min(v)')}, {self._token('max(v)')} {self._finite}")
        return self._value(low), self._value(high)

    def total_and_mean(self, count: int, low: str, high: str) -> tuple[Number | None, Number]:
        """The sum and the mean of the values. There is a total only where it is exact."""
        peak = max(Decimal(low).copy_abs(), Decimal(high).copy_abs())
        digits = peak.adjusted() + 1 + len(str(count)) + types.scale_of(self.column.type)
        if types.kind_of(self.column.type) != "float" and digits <= 38:
            [(total,)] = self.database.rows(f"SELECT sum(v) {self._finite}")
            return self._value(f"{Decimal(total):f}"), _mean(Decimal(total), count)
        # Floats would add up differently from run to run, as threads finish. Whole steps do not.
        unit = math.ldexp(1, math.frexp(peak)[1] - 1)
        steps = f"CAST(CAST(v AS DOUBLE) / CAST('{unit!r}' AS DOUBLE) * {_FLOAT_STEPS} AS BIGINT)"
        [(total,)] = self.database.rows(f"SELECT sum({steps}) {self._finite}")
        return None, _mean(EXACT.multiply(Decimal(unit), total), count * _FLOAT_STEPS)

    def histogram(self, low: str | None, high: str | None, most_bins: int) -> Histogram | None:
        edges = edges_between(self.column.type, low, high, most_bins)
        if not edges:
            return None

        def bin_among(first: int, last: int) -> str:
            """A binary search in the column's own type. A division in floats would misplace values on an edge."""
            if first == last:
                return str(first)
            middle = (first + last + 1) // 2
            edge = cast(literal(edges[middle].value), self.column.type).text
            return f"CASE WHEN v < {edge} THEN {bin_among(first, middle - 1)} ELSE {bin_among(middle, last)} END"

        counts = dict(
            self.database.rows(f"SELECT {bin_among(0, len(edges) - 2)} AS b, count(*) {self._finite} GROUP BY b")
        )
        smallest_step = {"integer": 1, "date": DAY}.get(types.kind_of(self.column.type))
        is_discrete = edges[1].position - edges[0].position == smallest_step
        return Histogram(edges, [counts.get(number, 0) for number in range(len(edges) - 1)], is_discrete)

    def _token(self, value: str) -> str:
        # A float's zero has two signs, and a group would keep the one that it met first.
        unsigned = f"({value} + 0)" if types.kind_of(self.column.type) == "float" else value
        return as_json(self.column._replace(value=Sql(unsigned))).text

    def _value(self, token: str | None) -> Any:
        if token and types.kind_of(self.column.type) == "decimal":
            # The engine pads each value to the column's longest fraction. Two places stay, for money.
            token = re.sub(r"(\.\d\d\d*?)0+$", r"\1", token)
        return parsed(token)


def _is_endless(column: Column) -> Sql:
    can_be = types.kind_of(column.type) in ("float", "date", "timestamp")
    value = sql("CAST({} AS TIMESTAMPTZ)", column.value) if column.type == "TIMESTAMPTZ_NS" else column.value
    return sql("(NOT isfinite({}))", value) if can_be else Sql("false")


def _with_fields(column: Column) -> Iterator[Column]:
    yield column
    for key, type_name in types.fields_of(column.type).items():
        yield from _with_fields(field_of(column, key, type_name))


def _mean(total: Decimal, count: int) -> Number:
    mean = _MEAN_DIGITS.divide(total, count).normalize()
    return Number(f"{mean:f}" if abs(mean.adjusted()) < 16 else f"{mean:e}")
