"""Runs a load inside PostgreSQL: its snapshot of the sources, and its temporary tables."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from tidegate.connectors.connector import Window
from tidegate.connectors.dialect import StoredColumn
from tidegate.connectors.postgres import column_types, snapshots
from tidegate.connectors.postgres.destination import PostgresDestination
from tidegate.connectors.postgres.driver import sqlstate_of
from tidegate.connectors.postgres.survey import FoundTable
from tidegate.connectors.selection import Selection, has_users_sql, is_query
from tidegate.connectors.warehouse import Warehouse
from tidegate.document.diagnostic import Mistake
from tidegate.plan.sql import fresh_name, quoted

if TYPE_CHECKING:
    from tidegate.connectors.postgres.connector import Postgres

TEMPORARY = "pg_temp"
# Below this, the planner's guess from a table's size costs less than its statistics.
ANALYZED_FROM_ROWS = 10_000
_CANCELLED = "57014"


class PostgresWarehouse(PostgresDestination, Warehouse):
    """A target whose database also computes the load's rows."""

    def __init__(self, connector: "Postgres", found: FoundTable) -> None:
        super().__init__(connector, found)
        self._unanalyzed: list[str] = []
        # The tables that were selected since the last `keep`: each one's name, its name in SQL, and its columns.
        self._selected: list[tuple[str, str, Sequence[StoredColumn]]] = []

    def answers(self, queries: Sequence[str]) -> Iterator[list[tuple[Any, ...]]]:
        if len(queries) < 2:
            return super().answers(queries)
        driver = self.connector.driver
        # Whatever is queued must not be undone with them.
        driver.defer("SAVEPOINT answers")
        try:
            return (answer.rows for answer in driver.send(*queries, "RELEASE answers")[:-1])
        except Mistake as mistake:
            if mistake.rule != "database-error" or sqlstate_of(mistake) == _CANCELLED or driver.has_recovered:
                raise
            try:
                driver.send("ROLLBACK TO answers")
            except Mistake:
                raise mistake from None
        return super().answers(queries)

    def obstacle(self) -> str | None:
        if self.facts.encoding != "UTF8":
            return f"the database's encoding is {self.facts.encoding}, in which text sorts and measures otherwise"
        return None if self.facts.may_use_temporary else "the user may not make temporary tables"

    @contextlib.contextmanager
    def snapshot(self) -> Iterator[None]:
        self.connector.next_transaction(self.name, "REPEATABLE READ")
        # It writes only temporary tables, which no crash leaves anyway.
        self.connector.driver.defer("SET LOCAL synchronous_commit = off")
        self.connector.is_in_own_snapshot, self.connector.driver.noted = True, {}
        try:
            yield
        finally:
            self.connector.is_in_own_snapshot = False
            # After a failure, the load may go on in the local engine.
            self.connector.next_transaction(self.name)

    def selection(self, name: str, columns: Sequence[StoredColumn], window: Window | None) -> str:
        names = ", ".join(quoted(column.name) for column in columns)
        table = self.connector.from_item(name)
        self._selected.append((name, table, columns))
        return f"SELECT {names} FROM {table}{self.connector.where(window)}"

    def keep(self, query: str) -> str:
        connector = self.connector
        # Only the SQL that follows a small table can join it badly.
        while self._unanalyzed:
            connector.analyze(self._unanalyzed.pop())
        self._stages.append(table := f"{TEMPORARY}.{fresh_name()}")
        connector.holds_sources = True
        rows = f"SELECT * FROM ({query}\n) AS q"
        if guard := self._guard():
            # A read-only transaction can fill a temporary table, but not make one.
            connector.driver.defer(f"CREATE TEMP TABLE {table} AS {rows} WITH NO DATA")
            with guard:
                count = self._read_sources(f"INSERT INTO {table} {rows}")
        else:
            count = self._read_sources(f"CREATE TEMP TABLE {table} AS {rows}")
        if count < ANALYZED_FROM_ROWS:
            self._unanalyzed.append(table)
        else:
            connector.analyze(table)
        return table

    def _guard(self) -> contextlib.AbstractContextManager[object] | None:
        """What keeps the selected tables' SQL from writing, if any of it is a user's. A sandbox guards all SQL."""
        is_guarded = self.connector.survey.guards_reads or any(has_users_sql(name) for name, _, _ in self._selected)
        return self.connector.driver.read_only() if is_guarded else None

    def _read_sources(self, statement: str) -> int:
        """Runs a statement and counts its rows. Raises a Mistake if a source was rewritten or retyped meanwhile."""
        selected = [
            (name, self.connector.whole_table(name) if isinstance(name, Selection) else table, columns)
            for name, table, columns in self._selected
            if not is_query(name)
        ]
        self._selected = []
        asking = (column_types.types_query(table) for _, table, _ in selected)
        done, rewritten, *found = self.connector.driver.send(statement, snapshots.REWRITTEN_TABLES, *asking)
        snapshots.refuse_rewritten(rewritten.rows)
        for (name, _, columns), answer in zip(selected, found, strict=True):
            column_types.refuse_retyped(name, columns, answer.rows)
        return done.touched

    def kept_columns(self, table: str) -> list[StoredColumn]:
        return self.connector.describe(self.dialect.name_parts(table)) or []
