"""One target in BigQuery. Rows wait in a stage, and the commit moves them and the state in one transaction."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from tidegate.connectors import deleting, state_rows, statements
from tidegate.connectors.bigquery.commits import Commits
from tidegate.connectors.bigquery.copy_out import copy_out
from tidegate.connectors.bigquery.dialect import GOOGLE_SQL
from tidegate.connectors.bigquery.preview import TableAfterChange, is_replaced
from tidegate.connectors.bigquery.reshaping import Reshaping
from tidegate.connectors.bigquery.schema import column_of
from tidegate.connectors.bigquery.service import Name
from tidegate.connectors.bigquery.staging import Stages
from tidegate.connectors.checksums import checksum, checksums
from tidegate.connectors.connector import Change, Rows, Window
from tidegate.connectors.dialect import StoredColumn
from tidegate.connectors.warehouse import Warehouse
from tidegate.document.diagnostic import Mistake
from tidegate.plan.relation import Relation
from tidegate.plan.write_mode import End

if TYPE_CHECKING:
    from tidegate.connectors.bigquery.connector import BigQuery


class BigQueryDestination(Warehouse):
    """Stages a change, shows checks a preview of its result, and applies it at the commit."""

    def __init__(self, connector: "BigQuery", name: Name) -> None:
        self.connector = connector
        self.service = service = connector.service
        self.database = connector.database
        self.name = name
        # First, so that whatever another run commits after this one has looked is noticed.
        self._commits = Commits(service, name)
        self._stages = Stages(service, connector.workspace, name[:2])
        self._table = self._preview = GOOGLE_SQL.qualified(name)
        self._columns = self._describe()
        self._reshaping: Reshaping | None = None
        self._moves: list[str] = []
        self._keeps_old_rows = False

    def _describe(self) -> list[StoredColumn] | None:
        if not (table := self.service.table(self.name)):
            return None
        if table.table_type != "TABLE":
            message, hint = f"{'.'.join(self.name)} is not a plain table", "load into a table"
        elif table.require_partition_filter:
            message = f"{'.'.join(self.name)} demands a filter on its partitions, but a load may touch any of them"
            hint = "set its option require_partition_filter to false"
        else:
            return self.service.columns(self.name, table)
        raise Mistake("bad-object", message, hint, argument="object")

    def columns(self) -> list[StoredColumn] | None:
        return self._columns

    def has_rows(self) -> bool:
        return bool(self.rows(f"SELECT 1 FROM {self.table()} LIMIT 1"))

    def state(self) -> str | None:
        return self._commits.state

    def stage(self, rows: Rows) -> str:
        return f"({rows.query})" if rows.is_remote else self._stages.add(rows)[0]

    def selection(self, name: str, columns: Sequence[StoredColumn], window: Window | None) -> str:
        return self.connector.selection(name, columns, window)

    def keep(self, query: str) -> str:
        return self._stages.keep(query)

    def kept_columns(self, table: str) -> list[StoredColumn]:
        return [column_of(field) for field in self.service.select(f"SELECT * FROM {table} LIMIT 0").schema]

    def fetch(self, query: str, columns: Sequence[StoredColumn]) -> Relation:
        return copy_out(self.service, self.connector.workspace, self.service.select(query), columns)

    def stamp(self, columns: Sequence[StoredColumn]) -> str | None:
        return checksum(self.rows, GOOGLE_SQL, self.table(), columns)

    def left_stamp(self, columns: Sequence[StoredColumn], is_changed: bool) -> str | None:
        """The preview also shows what others have written since the `found_stamp`, which must not pass for this load's.

        That stamp then stays, and so fits the table no longer.
        """
        if not (is_changed and self.found_stamp and self._columns and self._keeps_old_rows):
            return super().left_stamp(columns, is_changed)
        found, left = checksums(self.rows, GOOGLE_SQL, [(self._table, self._columns), (self._preview, columns)])
        return left if found == self.found_stamp else self.found_stamp

    def write(self, change: Change) -> int:
        if self.keeps_stamp and self._columns:
            self.found_stamp = self.stamp(self._columns)
        self._reshaping = shape = Reshaping(self.service, self._table, self._columns or [], change)
        stage, count = self._counted(change.rows)
        if change.mode.when_new is None:
            count = 0
        self._keeps_old_rows = not (change.created or change.clears)
        deleted = change.deleted and self.stage(change.deleted)
        groups = self._staged_groups(change) if self._keeps_old_rows else []
        preview = TableAfterChange(self._table, stage, change, shape.columns, shape.kept, deleted, groups)
        self._preview = preview.table()
        removed_keys = 0
        if preview.compares or deleted:
            [(count, self.changed, removed_keys)] = self.rows(preview.counts())
        if isinstance(change.mode.when_deleted, End):
            count += removed_keys
        self.removed = removed_keys
        if (change.clears or change.replaces or groups) and not change.created:
            self.removed += self._count_replaced(change, groups)
        self._moves = statements.removals(GOOGLE_SQL, f"{self._table} AS _tidegate", change)
        self._moves += [group.delete(GOOGLE_SQL, self._table) for group in groups]
        if count or removed_keys:
            self._moves += [move.text for move in deleting.from_stages(GOOGLE_SQL, self._table, stage, change, deleted)]
        return int(count)

    def _staged_groups(self, change: Change) -> list[deleting.RowMatch]:
        if not (groups := change.replaced_groups):
            return []
        ask = self.rows if groups.is_remote else self.database.rows
        return deleting.group_matches(GOOGLE_SQL, groups, ask, self.stage)

    def _count_replaced(self, change: Change, groups: Sequence[deleting.RowMatch]) -> int:
        """Counts the old rows that go first. BigQuery does not bill for counting a whole table."""
        where = ""
        if not change.clears:
            where = f" WHERE {is_replaced(change, groups, '_tidegate')}"
        [(count,)] = self.rows(f"SELECT COUNT(*) FROM {self._table} AS _tidegate{where}")
        return int(count)

    def _counted(self, rows: Rows) -> tuple[str, int]:
        if not rows.is_remote:
            return self._stages.add(rows)
        [(count,)] = self.rows(f"SELECT COUNT(*) FROM {self.stage(rows)}")
        return self.stage(rows), count

    def table(self) -> str:
        return self._preview

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        return self.service.rows(query)

    def commit(self, state: str | None) -> None:
        assert self._reshaping
        self._commits.commit(self._reshaping.before, [*self._moves, *self._saving(state)], self._reshaping.after)
        self._preview = self._table

    def _saving(self, state: str | None) -> list[str]:
        if state is None:
            return []
        target, table = self.name[-1], self._commits.state_table
        if len(state) <= state_rows.PART_LENGTH // 10:
            rows = f"VALUES ({GOOGLE_SQL.string(target)}, 0, {GOOGLE_SQL.string(state)})"
        else:
            # A query's text is limited to 1 MB.
            rows = f"SELECT * FROM {self.stage(state_rows.split(self.database, GOOGLE_SQL, target, state))}"
        names = ", ".join(column.name for column in state_rows.columns(GOOGLE_SQL))
        return [
            state_rows.delete(GOOGLE_SQL, table, target),
            f"INSERT INTO {GOOGLE_SQL.qualified(table)} ({names}) {rows}",
        ]

    def close(self) -> None:
        self._stages.close()
