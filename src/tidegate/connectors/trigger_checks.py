"""Stops a load whose rows a trigger changes or removes, which no database reports.

The rows are staged once more before the write, and compared with the table after it. Only a table with triggers pays.
"""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from tidegate.connectors import statements
from tidegate.connectors.checksums import row_hash
from tidegate.connectors.connector import Change
from tidegate.connectors.deleting import RowMatch, any_of
from tidegate.connectors.dialect import StoredColumn
from tidegate.document.diagnostic import Mistake
from tidegate.document.hints import upstream, worded
from tidegate.document.wording import counted, listed, shown
from tidegate.plan import names
from tidegate.plan.write_mode import Delete, End

if TYPE_CHECKING:
    from tidegate.connectors.sql_destination import SqlDestination

# The types whose least and greatest values a server reads back as it prints them.
_BOUNDED = re.compile(r"(?i)((?:big|small|medium|tiny)?int(?:eger)?|date|datetime|timestamp)\b[^[]*")
# The number of some rows, and the sum of their hashes.
Sums = tuple[int, int]


def watched_columns(change: Change) -> list[StoredColumn]:
    """The loaded columns that must be stored as they are given."""
    meant = set(map(names.folded, change.trigger_sets)) - set(map(names.folded, change.key))
    return [c for c in change.rows.columns if not (c.is_generated or names.folded(c.name) in meant)]


def values_changed(target: "SqlDestination", columns: Sequence[str], rows: str = "rows") -> Mistake:
    """`columns` are those that a trigger changes, as far as that is known."""
    what = f"{listed(map(shown, columns))} in" if columns else "loaded values in"
    message = f"a trigger would change {what} {rows} of {shown(target.name[-1])}"
    spelt = ", ".join(columns) or "COLUMN"
    hint = worded(
        f"if that is meant, give the target 'trigger_sets: [{spelt}]'; otherwise drop the trigger",
        f"if that is meant, set trigger_sets to {spelt}; otherwise drop the trigger",
    )
    return Mistake("values-changed", message, hint, argument="object", summary=message)


def rows_diverted(target: "SqlDestination", deed: str, may_be_meant: bool = False) -> Mistake:
    """`deed` is what a trigger does to the table. It `may_be_meant` if that is to delete rows of earlier loads."""
    message = f"a trigger or a rule would {deed} of {shown(target.name[-1])}"
    hint = "drop the trigger, or load into the table that is to hold the rows"
    if may_be_meant:
        hint = "if that is meant, set trigger_deletes to true; otherwise drop the trigger"
    return Mistake("rows-diverted", message, hint, argument="object", summary=message)


class GivenRows:
    """A change's rows, which the table must hold once they are written. It is made before the write."""

    def __init__(self, target: "SqlDestination", change: Change, table: str) -> None:
        """`table` is where the rows must show."""
        self.target = target
        self.dialect = target.dialect
        self.change = change
        self.table = table
        self.columns = watched_columns(change)
        self.is_keyed = change.mode.needs_key
        self.stage = target.stage_copy(change.rows, change.key if self.is_keyed else ())
        self._has_old_rows = not (change.clears or change.created)
        self._removals: list[RowMatch] = []
        if self._has_old_rows and (change.deleted or change.is_snapshot):
            self._removals = target.staged_removal(change).matches
        self._groups = target.staged_groups(change) if self._has_old_rows else []
        if self.is_keyed:
            self._unstage_unwritten()
            self._history = self._expected_history()
            [(self.count,)] = target.rows(f"SELECT COUNT(*) FROM {self.stage}")
        else:
            self.count, total = self._sums(f"{self.stage} AS {self.dialect.aliases[0]}")
            self.in_range = self._range_test()
            held, held_total = self.alike(table, self.stays()) if self._has_old_rows else (0, 0)
            self._expected = (self.count + held, total + held_total)

    def hashed(self, alias: str, columns: Sequence[StoredColumn] | None = None) -> str:
        """SQL for the hash of a row's watched columns, or of these."""
        dialect, chosen = self.dialect, self.columns if columns is None else columns
        values = {self.target.hashable(f"{alias}.{dialect.quoted(c.name)}", c): c for c in chosen}
        return row_hash(dialect, values) if values else "0"

    def _sums(self, rows: str) -> Sums:
        """`rows` follows FROM, and gives a table the dialect's alias."""
        [(count, total)] = self.target.rows(f"SELECT COUNT(*), SUM({self.hashed(self.dialect.aliases[0])}) FROM {rows}")
        return int(count), int(total or 0)

    def stays(self) -> str:
        """A test for the old rows that the change does not delete."""
        dialect, change = self.dialect, self.change
        t, _ = dialect.aliases
        if change.clears:
            return "FALSE"
        matches = [*self._groups, *(self._removals if isinstance(change.mode.when_deleted, Delete) else ())]
        tests = [f"NOT {any_of(dialect, [match], t)}" for match in matches]
        if change.replaces:
            tests.append(f"({statements.replaced(dialect, change, t)}) IS NOT TRUE")
        return " AND ".join(tests) or "TRUE"

    def is_given(self) -> str:
        """A test for a table's rows that have the key of a staged row or, with no key, its values."""
        t, s = self.dialect.aliases
        same = statements.matching(self.dialect, self.change) if self.is_keyed else None
        return f"EXISTS (SELECT 1 FROM {self.stage} AS {s} WHERE {same or f'{self.hashed(t)} = {self.hashed(s)}'})"

    def _range_test(self) -> str:
        """A test for the rows within the stage's least and greatest values. It spares hashing, and suits an index."""
        bounded = [column for column in self.columns if _BOUNDED.fullmatch(column.native)]
        # SQLite's columns may hold values of any type.
        if not bounded or self.dialect.name == "sqlite":
            return "TRUE"
        quoted = [self.dialect.quoted(column.name) for column in bounded]
        outputs = ", ".join(f"COUNT({name}), CONCAT(MIN({name})), CONCAT(MAX({name}))" for name in quoted)
        [found] = self.target.rows(f"SELECT {outputs} FROM {self.stage}")
        tests = []
        for index, name in enumerate(quoted):
            count, *bounds = found[3 * index : 3 * index + 3]
            if count and count == self.count:
                low, high = (text if text.lstrip("-").isdigit() else self.dialect.string(text) for text in bounds)
                tests.append(f"{self.dialect.aliases[0]}.{name} BETWEEN {low} AND {high}")
        return " AND ".join(tests) or "TRUE"

    def alike(self, table: str, condition: str = "TRUE") -> Sums:
        """Sums the rows of a table that equal a staged one and meet a condition."""
        if not self.count:
            return 0, 0
        t, s = self.dialect.aliases
        given = f"(SELECT DISTINCT {self.hashed(s)} AS _tg_hash FROM {self.stage} AS {s}) AS _tg_g"
        both = f"{table} AS {t} JOIN {given} ON _tg_hash = {self.hashed(t)}"
        return self._sums(f"{both} WHERE {self.in_range} AND {condition}")

    def _unstage_unwritten(self) -> None:
        """Leaves out the rows that give way to the table's, which need not show."""
        dialect, change = self.dialect, self.change
        if not self._has_old_rows or (change.mode.when_changed is not None and not change.keeps_later):
            return
        gives_way = statements.matching_current(dialect, change)
        if change.mode.when_changed is not None:
            differs = statements.changed(dialect, change._replace(keeps_later=None))
            gives_way += f" AND {differs} AND ({statements.changed(dialect, change)}) IS NOT TRUE"
        t, s = dialect.aliases
        usual = f"DELETE FROM {self.stage} AS {s} WHERE EXISTS (SELECT 1 FROM {self.table} AS {t} WHERE {gives_way})"
        self.target.connector.execute(dialect.unstage(self.table, self.stage, gives_way) or usual)

    def _expected_history(self) -> dict[str, Sums]:
        """The sums that rows must have which are ended or marked, since that is an update and fires triggers too."""
        dialect, change, mode = self.dialect, self.change, self.change.mode
        if not self._has_old_rows or self._groups or isinstance(mode.when_deleted, Delete):
            return {}
        t, s = dialect.aliases
        own, expected = f"{self.table} AS {t}", {}
        for match in self._removals:
            rows = f"{own} WHERE {match.test(dialect, t)} AND NOT {self.is_given()}"
            expected[rows] = self._sums(rows)
        if isinstance(mode.when_changed, End):
            both = f"{own} JOIN {self.stage} AS {s} ON {statements.matching(dialect, change)}"
            parts = [self._sums(both)]
            if mode.when_new is not None:
                # Each staged row is inserted, unless it is the current version.
                is_same = f"({statements.changed(dialect, change)}) IS NOT TRUE"
                count, total = self._sums(f"{both} WHERE {statements.is_current(dialect, mode, t)} AND {is_same}")
                parts += [self._sums(f"{self.stage} AS {t}"), (-count, -total)]
            expected[both] = (sum(count for count, _ in parts), sum(total for _, total in parts))
        return expected

    def are_held(self) -> bool:
        """After a write with no key: whether the table has gained just these rows."""
        count, total = self.alike(self.table)
        if (count, total) == self._expected:
            return True
        # A trigger that may delete old rows may also take the twins of the new ones.
        return self.change.trigger_deletes and self.count <= count < self._expected[0] and self.shows_each_row()

    def shows_each_row(self) -> bool:
        """Whether the table has each of the rows at least once."""
        return not self._lacks_values(self.columns)

    def confirm(self) -> None:
        """After the write: raises a Mistake unless the table holds the rows as they were given."""
        if self.is_keyed:
            self._confirm_keys()
        elif not self.are_held():
            raise self.refusal()

    def refusal(self) -> Mistake:
        """For rows with no key that are not held, though the table has got as many."""
        return values_changed(self.target, [column.name for column in self.columns if self._lacks_values([column])])

    def _lacks_values(self, columns: Sequence[StoredColumn]) -> bool:
        t, s = self.dialect.aliases
        given = f"SELECT {self.hashed(s, columns)} AS _tg_hash FROM {self.stage} AS {s}"
        held = f"SELECT {self.hashed(t, columns)} FROM {self.table} AS {t}"
        tagged = f"SELECT 1 AS side, g.* FROM ({given}) AS g UNION ALL SELECT 2, h.* FROM ({held}) AS h"
        return bool(self.target.rows(f"SELECT 1 FROM ({tagged}) AS u GROUP BY _tg_hash HAVING MAX(side) = 1 LIMIT 1"))

    def _confirm_keys(self) -> None:
        dialect, change = self.dialect, self.change._replace(keeps_later=None)
        t, s = dialect.aliases
        both = f"{self.stage} AS {s} JOIN {self.table} AS {t} ON {statements.matching_current(dialect, change)}"
        # A current version that differs from its source's row would be ended again by each run.
        keeps_versions = isinstance(change.mode.when_changed, End)
        columns = watched_columns(change._replace(trigger_sets=())) if keeps_versions else self.columns
        compared = [column for column in columns if column.name not in change.key]
        tests = (statements.changed(dialect, change, [column]) for column in compared)
        outputs = ", ".join(f"COUNT(CASE WHEN {test} THEN 1 END)" for test in tests)
        counts = self.target.rows(f"SELECT {outputs} FROM {both}")[0] if compared else ()
        if changed := [column.name for column, count in zip(compared, counts, strict=True) if count]:
            mistake = values_changed(self.target, changed)
            if keeps_versions:
                remedy = "a history must hold what it is given: compute the trigger's values"
                mistake.hint = upstream(remedy, ", leave those columns out, or drop the trigger")
            raise mistake
        key = ", ".join(f"{s}.{dialect.quoted(name)}" for name in change.key)
        [(held,)] = self.target.rows(f"SELECT COUNT(*) FROM (SELECT DISTINCT {key} FROM {both}) AS k")
        if held < self.count and change.mode.when_new is not None:
            raise rows_diverted(self.target, f"remove {counted(self.count - held, 'loaded row')}")
        if not change.trigger_deletes and any(self._sums(rows) != sums for rows, sums in self._history.items()):
            raise values_changed(self.target, (), "the ended or marked rows")
