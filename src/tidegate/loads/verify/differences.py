"""Finds the rows in which a target differs from its recomputed input, and gives each a verdict.

Both sides are multisets in the local engine, which spills what does not fit in memory. A row is "lacking" if the
input has it more often than the target, and "surplus" if the target has it more often. One of each with the same
identity make a pair, which is one row that is different.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tidegate.connectors.dialect import StoredColumn
from tidegate.connectors.inspection import BatchInspector
from tidegate.connectors.local_tables import copied
from tidegate.loads.batch import Batch
from tidegate.loads.verify.columns import MISFITS, ComparedColumn, ComparedColumns
from tidegate.loads.verify.matching import Matching
from tidegate.plan.database import Database
from tidegate.plan.relation import Relation
from tidegate.plan.sql import Sql, sql

LACKING, SURPLUS = "side > 0", "side < 0"
# Computed floats are the same if they differ by no more than this part of their size.
_TOLERANCE = 1e-10


class RowSet(NamedTuple):
    """Some rows of the input. They stand for all that are equal in the columns `by`, or with none for themselves."""

    rows: Relation
    by: Sequence[ComparedColumn] = ()
    # Rows among them that do not belong to the set.
    without: Relation | None = None


class Excuses(NamedTuple):
    """The rows whose difference may have a good reason."""

    # Those that changed after the last run.
    later: Sequence[RowSet] = ()
    # Those within the lookback, which may have committed after it.
    reread: Sequence[RowSet] = ()
    # Those that were loaded before the logic changed, and were kept with --forward-only.
    old_logic: Sequence[RowSet] = ()
    # Those that have none, even in a target that keeps dropped rows: `delete_when` holds for them.
    deleted: Sequence[RowSet] = ()


class Differences:
    """The difference between the expected rows and the target's current ones."""

    def __init__(
        self, database: Database, batch: Batch, actual: Relation, columns: ComparedColumns, matching: Matching
    ) -> None:
        self.database = database
        self.batch = batch
        self.columns = columns
        self.matching = matching
        self.cells = [*cells_of(columns.strict), MISFITS]
        self.actual = database.query(actual._replace(order=()), columns.outputs(actual))
        self.expected = self._expected_query()
        cells = [*cells_of(columns.all), MISFITS]
        both = f"SELECT *, 1 AS n FROM ({self.expected}) UNION ALL SELECT *, -1 FROM ({self.actual})"
        self._delta = self._netted(f"{both} LIMIT 0" if self._is_same_in_order(cells) else both, cells)
        self._cancel_close_rows(columns.all)
        # How many rows differ in their lookups alone.
        self.stale_lookups = 0
        if columns.strict != columns.all:
            before = self._lacking_count()
            self._delta = self._netted(f"FROM {self._delta}", self.cells)
            self._cancel_close_rows(columns.strict)
            self.stale_lookups = before - self._lacking_count()
        # The table of the rows that differ, one by one, once `mark` has made it.
        self.table = ""

    def _expected_query(self) -> str:
        """A query for the cells of the batch's rows. Of a key's versions, it has the latest."""
        rows, key = self.batch.rows._replace(order=()), self.matching.key
        outputs = self.columns.outputs(rows)
        query = self.database.query(rows, outputs)
        if not key:
            return query
        _, may_repeat = BatchInspector(self.database).null_keys(query, [StoredColumn(c.cell, c.type) for c in key])
        if not may_repeat:
            return query
        version = self.batch.version.value if self.batch.version else Sql("0")
        versions = self.database.query(rows, [*outputs, sql("{} AS version", version)])
        rank = f"rank() OVER (PARTITION BY {', '.join(cells_of(key))} ORDER BY version DESC NULLS LAST)"
        latest = f"SELECT DISTINCT * EXCLUDE (version) FROM ({versions}) QUALIFY {rank} = 1"
        table = copied(self.database, latest)
        return f"FROM {self._without_ties(table) if self.matching.has_ties else table}"

    def _without_ties(self, table: str) -> str:
        """Leaves one row of each key: the one that the target has, if it has any of them."""
        key, cells = ", ".join(cells_of(self.matching.key)), cells_of(self.columns.all)
        if not self.database.rows(f"SELECT 1 FROM {table} GROUP BY {key} HAVING count(*) > 1 LIMIT 1"):
            return table
        is_held = (
            f"EXISTS (FROM ({self.actual}) AS a WHERE {same(compared, 'a', 'e')}) DESC"
            for compared in (self.cells, cells)
        )
        rank = f"row_number() OVER (PARTITION BY {key} ORDER BY {', '.join([*is_held, *cells])})"
        return copied(self.database, f"FROM {table} AS e QUALIFY {rank} = 1")

    def _is_same_in_order(self, cells: list[str]) -> bool:
        """Whether both sides have the same rows in the same order, as they often do. That is far cheaper to find."""
        # Where one side has ended, it has no MISFITS, which is otherwise never null.
        both = f"({self.expected}) AS e POSITIONAL JOIN ({self.actual}) AS a"
        return not self.database.rows(f"SELECT 1 FROM {both} WHERE NOT ({same(cells, 'e', 'a')}) LIMIT 1")

    def _netted(self, counted: str, cells: list[str]) -> str:
        """Makes a table of the kinds of row whose counts `n` do not cancel out."""
        listed = ", ".join(cells)
        sums = f"SELECT {listed}, CAST(sum(n) AS BIGINT) AS n FROM ({counted}) AS t GROUP BY {listed}"
        return copied(self.database, f"{sums} HAVING sum(t.n) <> 0")

    def _cancel_close_rows(self, columns: Sequence[ComparedColumn]) -> None:
        """Takes out each lacking row and surplus row that differ only in last digits, or in an open order."""
        inexact = cells_of(column for column in columns if column.is_inexact)
        unordered = cells_of(column for column in columns if column.is_unordered)
        if not (inexact or unordered) or self.is_empty():
            return
        cells = [*cells_of(columns), MISFITS]
        exact = [cell for cell in cells if cell not in (*inexact, *unordered)]
        items = "".join(f", {_sorted_items(cell)} AS {cell}_items" for cell in unordered)
        exact += [f"{cell}_items" for cell in unordered]
        rows = f"SELECT * REPLACE (sign(n) AS n), unnest(range(abs(n))) AS copy{items} FROM {self._delta}"
        place = f"row_number() OVER (PARTITION BY {', '.join(exact)}, n ORDER BY {', '.join([*inexact, *unordered])})"
        placed = copied(self.database, f"SELECT *, {place} AS place FROM ({rows})")
        matches = " AND ".join([same([*exact, "place"], "e", "a"), "e.n <> a.n", *map(_is_close, inexact)])
        self._delta = self._netted(f"SELECT e.* FROM {placed} AS e ANTI JOIN {placed} AS a ON {matches}", cells)

    def _lacking_count(self) -> int:
        return self._number(f"SELECT coalesce(sum(n), 0) FROM {self._delta} WHERE n > 0")

    def _number(self, query: str) -> int:
        [(number,)] = self.database.rows(query)
        return int(number)

    def expected_count(self) -> int:
        return self._number(f"SELECT count(*) FROM ({self.expected})")

    def actual_count(self) -> int:
        return self._number(f"SELECT count(*) FROM ({self.actual})")

    def is_empty(self) -> bool:
        return not self.database.rows(f"FROM {self._delta} LIMIT 1")

    def count(self, condition: str) -> int:
        return self._number(f"SELECT count(*) FROM {self.table} WHERE {condition}")

    def mark(self, excuses: Excuses) -> None:
        """Makes `table`, in which each row knows its excuses and whether it has a partner on the other side."""
        rows = f"SELECT * EXCLUDE (n), sign(n) AS side, unnest(range(abs(n))) AS copy FROM {self._delta}"
        joins, flags = [], []
        for name, sets in excuses._asdict().items():
            tests = ["false"]
            for number, chosen in enumerate(sets):
                alias, cells = f"{name}{number}", cells_of(chosen.by) or self.cells
                joins.append(self._joined(self._cells_query(chosen), alias, cells))
                tests.append(f"{alias}.n IS NOT NULL" if chosen.by else f"(side > 0 AND copy < coalesce({alias}.n, 0))")
            flags.append(f"{' OR '.join(tests)} AS is_{name}")
        joins.append(self._joined(self.expected, "given", cells_of(self.matching.key) or self.cells))
        flagged = (
            f"SELECT d.*, {', '.join(flags)}, given.n IS NOT NULL AS is_given FROM ({rows}) AS d {' '.join(joins)}"
        )
        self.table = copied(self.database, self._paired(copied(self.database, flagged)))

    def _cells_query(self, chosen: RowSet) -> str:
        sides = (rows._replace(order=()) for rows in (chosen.rows, chosen.without) if rows)
        queries = (self.database.query(rows, self.columns.outputs(rows, chosen.by or None)) for rows in sides)
        return " EXCEPT ALL ".join(f"({query})" for query in queries)

    def _joined(self, query: str, alias: str, cells: list[str]) -> str:
        """A join that tells how many of a query's rows are equal in these cells. It counts only those that differ."""
        found = f"FROM ({query}) AS s SEMI JOIN {self._delta} AS d ON {same(cells, 's', 'd')}"
        counts = copied(self.database, f"SELECT {', '.join(cells)}, count(*) AS n {found} GROUP BY ALL")
        return f"LEFT JOIN {counts} AS {alias} ON {same(cells, alias, 'd')}"

    def _paired(self, flagged: str) -> str:
        """Adds `pair`, which numbers the pairs of one identity, and what a pair's watermarks say."""
        matching = self.matching
        if not matching.identity:
            return f"SELECT *, NULL::BIGINT AS pair, false AS has_moved, false AS is_newer FROM {flagged}"
        # With no key, a surplus row that the input also gives is a repeat, and no earlier form of another row.
        may_pair = "true" if matching.key else f"({LACKING} OR NOT is_given)"
        group = f"PARTITION BY {', '.join(cells_of(matching.identity))}, is_later, {may_pair}"
        rank = f"row_number() OVER ({group}, side ORDER BY is_reread)"
        pairs = " , ".join(f"count(*) FILTER ({side}) OVER ({group})" for side in (LACKING, SURPLUS))
        has_moved = is_newer = "false"
        if matching.watermark:
            cell = matching.watermark.cell
            held = f"max({cell}) FILTER ({SURPLUS}) OVER ({group})"
            has_moved, is_newer = f"{held} IS DISTINCT FROM {cell}", f"coalesce({held} > {cell}, false)"
        pair = f"CASE WHEN {rank} <= least({pairs}) THEN {rank} END"
        return f"SELECT *, {pair} AS pair, {has_moved} AS has_moved, {is_newer} AS is_newer FROM {flagged}"

    def judge(self, may_have_arrived: bool, may_have_changed: bool, may_have_dropped: bool) -> None:
        """Gives each row of `table` a `verdict`. A pair's is that of its lacking row.

        The arguments say what may have happened since the last run, though no watermark shows it: rows within the
        lookback were added, or were changed, or the input has dropped some rows.
        """
        matching, is_keyed = self.matching, bool(self.matching.key)
        verdict = f"""CASE
            WHEN {SURPLUS} AND pair IS NOT NULL THEN 'partner'
            WHEN is_later THEN 'pending'
            WHEN pair IS NOT NULL THEN CASE
                WHEN {matching.keeps_newer} AND (is_newer OR {matching.watermark is None}) THEN 'newer'
                WHEN is_reread AND {is_keyed} AND (has_moved OR {may_have_changed}) THEN 'pending'
                WHEN is_old_logic THEN 'old_logic'
                ELSE 'different' END
            WHEN {LACKING} THEN CASE
                WHEN is_reread AND {may_have_arrived} THEN 'pending'
                WHEN is_old_logic THEN 'old_logic'
                WHEN {matching.keeps_deletes} THEN 'newer'
                ELSE 'missing' END
            WHEN is_deleted AND {matching.keeps_newer} THEN 'newer'
            WHEN is_deleted OR (is_given AND NOT {matching.keeps_repeats}) THEN 'extra'
            WHEN {matching.keeps_dropped} THEN 'dropped'
            WHEN {may_have_dropped} THEN 'pending'
            ELSE 'extra' END"""
        judged = f"SELECT *, {verdict} AS verdict FROM {self.table}"
        if matching.identity:
            # Only the target's row of a pair that is different stays a partner, which a repair may remove.
            pair = f"PARTITION BY {', '.join(cells_of(matching.identity))}, is_later, pair"
            is_excused = f"verdict = 'partner' AND NOT bool_or(verdict = 'different') OVER ({pair})"
            judged = (
                f"SELECT * REPLACE (CASE WHEN {is_excused} THEN 'excused' ELSE verdict END AS verdict) FROM ({judged})"
            )
        self.table = copied(self.database, judged)

    def tally(self) -> dict[str, int]:
        """The number of rows with each verdict."""
        if not self.table:
            return {}
        return dict(self.database.rows(f"SELECT verdict, count(*) FROM {self.table} GROUP BY verdict"))

    def pairs(self) -> str:
        """What follows FROM for each pair that is different: the input's row `e`, and the target's `a`."""
        matches = f"{same([*cells_of(self.matching.identity), 'pair', 'is_later'], 'e', 'a')} AND a.verdict = 'partner'"
        return f"{self.table} AS e JOIN {self.table} AS a ON {matches} AND e.verdict = 'different'"


def _sorted_items(cell: str) -> str:
    """A cell's words, numbers and other characters, sorted. Those are the same whatever separator lies between."""
    return rf"list_sort(regexp_extract_all(CAST({cell} AS VARCHAR), '(?s)[\pL\pN]+|.'))"


def _is_close(cell: str) -> str:
    """A test that a float of the rows `e` and `a` is the same but for its last digits."""
    first, second = (f"CAST({row}.{cell} AS DOUBLE)" for row in "ea")
    is_near = f"abs({first} - {second}) <= {_TOLERANCE} * least(abs({first}), abs({second}))"
    return f"({same([cell], 'e', 'a')} OR (isfinite({first}) AND isfinite({second}) AND {is_near}))"


def cells_of(columns: Iterable[ComparedColumn]) -> list[str]:
    return [column.cell for column in columns]


def same(cells: Iterable[str], first: str, second: str) -> str:
    """A test that two rows are equal in these cells, where a null equals a null."""
    return " AND ".join(f"{first}.{cell} IS NOT DISTINCT FROM {second}.{cell}" for cell in cells)
