"""The target as it would be after a change, as a query. Checks read it, as no transaction is open before the commit."""

from collections.abc import Mapping, Sequence

from tidegate.connectors import statements
from tidegate.connectors.bigquery.dialect import GOOGLE_SQL
from tidegate.connectors.connector import Change
from tidegate.connectors.deleting import KeyRemoval, RowMatch, any_of
from tidegate.connectors.dialect import StoredColumn
from tidegate.plan.write_mode import Delete, End, Mark, Update

_quoted = GOOGLE_SQL.quoted
_OLD, _NEW = GOOGLE_SQL.aliases


def is_replaced(change: Change, groups: Sequence[RowMatch], table: str) -> str:
    """A test for the old rows in the change's window or groups. `table` qualifies their columns."""
    tests = [statements.inside(GOOGLE_SQL, change.replaces)] if change.replaces else []
    if groups:
        tests.append(any_of(GOOGLE_SQL, groups, table))
    return " OR ".join(tests)


class TableAfterChange:
    """Does the actions of a write mode in a SELECT, as `statements` does them in DML."""

    def __init__(
        self,
        table: str,
        stage: str,
        change: Change,
        columns: Sequence[StoredColumn],
        kept: Mapping[str, str],
        deleted: str | None,
        groups: Sequence[RowMatch],
    ) -> None:
        """`columns` are as they will be. `kept` has an expression for each one that keeps its values.

        `deleted` is the stage of the deleted keys, and `groups` pick the rows that are replaced.
        """
        self.stage = stage
        self.change = change
        self.mode = change.mode
        self.columns = columns
        self.staged = {column.name: f"{_NEW}.{_quoted(column.name)}" for column in change.rows.columns}
        self.removal = KeyRemoval(GOOGLE_SQL, change, stage, deleted)
        self.old = ""
        if not (change.created or change.clears):
            self.old = f"({self._select(kept)} FROM {table} AS {_OLD})"
        if self.old and (change.replaces or groups):
            goes = is_replaced(change, groups, "_tidegate")
            self.old = f"(SELECT * FROM {self.old} AS _tidegate WHERE ({goes}) IS NOT TRUE)"
        # Whether the staged rows have to be matched with the table's.
        self.compares = bool(self.old) and self.mode.needs_key

    def table(self) -> str:
        """SQL to put after FROM."""
        merged, removal = self._merged(), self.removal
        if not (removal.matches or isinstance(removal.action, Mark)):
            return merged
        if isinstance(removal.action, Delete):
            return f"(SELECT * FROM {merged} AS {_OLD} WHERE NOT ({self._goes()}))"
        values = self._old_values()
        column = removal.action.column
        if isinstance(removal.action, Mark) and removal.given:
            comes_back = f"{removal.comes_back(_OLD)} AND {removal.given.test(GOOGLE_SQL, _OLD)}"
            values[column] = f"IF({comes_back}, NULL, {values[column]})"
        values[column] = f"IF({self._goes()}, {statements.load_time(GOOGLE_SQL, self.change)}, {values[column]})"
        return f"({self._select(values)} FROM {merged} AS {_OLD})"

    def _goes(self) -> str:
        """A test for the merged rows that are deleted, ended or marked."""
        return f"{self.removal.is_present(_OLD)} AND {any_of(GOOGLE_SQL, self.removal.matches, _OLD)}"

    def _merged(self) -> str:
        """The table with the staged rows in it, before any key has gone."""
        inserted = self._select(self.staged | statements.stamps(GOOGLE_SQL, self.change, self.mode.when_new))
        if self.compares:
            return f"({self._old_rows()} UNION ALL {inserted} {self._staged_rows()} WHERE {self._is_inserted()})"
        new = f"{inserted} FROM {self.stage} AS {_NEW}"
        if self.mode.when_new is None:
            new += " WHERE FALSE"
        return f"(SELECT * FROM {self.old} UNION ALL {new})" if self.old else f"({new})"

    def counts(self) -> str:
        """A query for three counts: the rows that are written, those of them that are changed, and the keys that go."""
        written, changed = f"SELECT COUNT(*) FROM {self.stage} AS {_NEW}", "SELECT 0"
        if self.compares:
            written = f"SELECT COUNT(*) {self._staged_rows()} WHERE {self._is_written()}"
            had_key = f"NOT ({self._is_absent(_OLD)})"
            changed = f"SELECT COUNT(*) {self._staged_rows()} WHERE ({self._is_written()}) AND {had_key}"
        gone = "SELECT 0"
        if self.removal.matches:
            gone = f"SELECT COUNT(*) FROM {self._merged()} AS {_OLD} WHERE {self._goes()}"
        return f"SELECT ({written}) AS written, ({changed}) AS changed, ({gone}) AS gone"

    def _is_written(self) -> str:
        tests = ["FALSE" if self.mode.when_new is None else self._is_absent(_OLD)]
        if self.mode.when_changed is not None:
            tests.append(self._is_changed(_OLD))
        if isinstance(self.removal.action, Mark):
            tests.append(f"({self.removal.comes_back(_OLD)})")
        return " OR ".join(tests)

    def _is_inserted(self) -> str:
        if self.mode.when_new is None:
            return "FALSE"
        if isinstance(self.mode.when_changed, End):
            return f"{self._is_absent(_OLD)} OR {self._is_changed(_OLD)}"
        return self._is_absent(_OLD)

    def _old_values(self) -> dict[str, str]:
        return {column.name: f"{_OLD}.{_quoted(column.name)}" for column in self.columns}

    def _old_rows(self) -> str:
        """The rows that the table has, after they are ended or updated."""
        values = self._old_values()
        if isinstance(self.mode.when_changed, End):
            column = self.mode.when_changed.column
            time = statements.load_time(GOOGLE_SQL, self.change)
            values[column] = f"IF({self._is_current()} AND {self._is_changed(_NEW)}, {time}, {values[column]})"
            if mark := self.mode.mark_column:
                # The version that ends is one whose key has come back.
                comes_back = f"{self.removal.comes_back(_OLD)} AND {self._is_changed(_NEW)}"
                values[mark] = f"IF({comes_back}, NULL, {values[mark]})"
        kept = f"{self._select(values)} {self._joined_old()}"
        if not isinstance(self.mode.when_changed, Update):
            return kept
        is_updated = f"{self._is_current()} AND {self._is_changed(_NEW)}"
        updated = self._select(
            values | self.staged | statements.stamps(GOOGLE_SQL, self.change, self.mode.when_changed)
        )
        return f"{kept} WHERE ({is_updated}) IS NOT TRUE UNION ALL {updated} {self._joined_old()} WHERE {is_updated}"

    def _joined_old(self) -> str:
        """Each of the table's rows, with the staged one of its key."""
        matches = statements.matching(GOOGLE_SQL, self.change)
        return f"FROM {self.old} AS {_OLD} LEFT JOIN {self.stage} AS {_NEW} ON {matches}"

    def _staged_rows(self) -> str:
        """Each staged row, with the table's current one of its key."""
        matches = statements.matching_current(GOOGLE_SQL, self.change)
        return f"FROM {self.stage} AS {_NEW} LEFT JOIN {self.old} AS {_OLD} ON {matches}"

    def _select(self, values: Mapping[str, str]) -> str:
        listed = (f"{values.get(c.name) or GOOGLE_SQL.cast('NULL', c)} AS {_quoted(c.name)}" for c in self.columns)
        return f"SELECT {', '.join(listed)}"

    def _is_absent(self, side: str) -> str:
        return f"({side}.{_quoted(self.change.key[0])} IS NULL)"

    def _is_changed(self, joined: str) -> str:
        """A test for two rows of one key that differ. `joined` is the side that may be absent."""
        return f"(NOT {self._is_absent(joined)} AND ({statements.changed(GOOGLE_SQL, self.change)}))"

    def _is_current(self) -> str:
        return statements.is_current(GOOGLE_SQL, self.mode, _OLD)
