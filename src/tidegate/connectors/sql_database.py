"""Reading, and the statements that loading needs, for the databases that have transactions."""

import contextlib
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

from tidegate.connectors import state_rows, statements
from tidegate.connectors.checksums import checksum
from tidegate.connectors.connector import STATE_TABLE, Change, Connector, Destination, Rows, Window
from tidegate.connectors.dialect import StoredColumn
from tidegate.connectors.errors import missing_table
from tidegate.connectors.selection import Selection, blaming, has_users_sql, is_query
from tidegate.connectors.sql_destination import SqlDestination
from tidegate.plan import types
from tidegate.plan.relation import Relation
from tidegate.plan.sql import fresh_name

Name = tuple[str, ...]


class SqlDatabase(Connector):
    """A connector that reads and loads by SQL statements. Each database gives the few steps that differ."""

    has_transactional_ddl = True

    @abstractmethod
    def execute(self, statement: str) -> int:
        """Gives the number of rows that it touched."""

    @abstractmethod
    def rows(self, query: str) -> list[tuple[Any, ...]]: ...

    @abstractmethod
    def resolve(self, parts: Name) -> Name:
        """The one full name of a table, in the letter case that the database has for it if it exists."""

    @abstractmethod
    def describe(self, name: Name) -> list[StoredColumn] | None: ...

    def query_columns(self, subquery: str) -> list[StoredColumn]:
        """Describes the result of a user's SELECT, which stands in brackets. It cannot change the database."""
        raise NotImplementedError

    @abstractmethod
    def copy_out(self, table: str, columns: Sequence[StoredColumn], window: Window | None) -> Relation: ...

    @abstractmethod
    def copy_in(self, table: str, rows: Rows) -> int: ...

    @abstractmethod
    def lock(self, name: Name) -> contextlib.AbstractContextManager[object]:
        """Keep other runs off a table, whether it exists or not. A killed run must lose the lock."""

    @abstractmethod
    def make_home(self, name: Name) -> None:
        """Make the schema for a table, if it is missing."""

    @abstractmethod
    def retype(self, table: str, column: StoredColumn) -> None: ...

    def make_table(self, table: str, change: Change) -> None:
        options = self.dialect.keyed_table_options if change.key else ""
        self.execute(statements.create(self.dialect, table, change.created) + options)

    def add_key(self, name: Name, change: Change) -> None:
        """Index a new table's key after its rows are in, which is faster. Only where DDL can be rolled back."""

    def drop_key(self, name: Name, columns: frozenset[str]) -> None:
        """Drops the unique key that a load gave a table, if it has one on the columns with these folded names."""

    def make_stage(self, columns: tuple[StoredColumn, ...], like: Name | None) -> str:
        """An empty table that only this connection sees. `like` is the table that it will be merged into."""
        self.execute(statements.create(self.dialect, name := fresh_name(), columns, "TEMPORARY TABLE"))
        return name

    def after_staging(self, stage: str, key: tuple[str, ...]) -> None:
        """Give the planner what it needs to join a stage quickly."""

    def joining(self, name: Name, key: tuple[str, ...]) -> contextlib.AbstractContextManager[object]:
        """The settings under which a stage is joined with this table."""
        return contextlib.nullcontext()

    def make_state_table(self, name: Name) -> None:
        self.execute(statements.create(self.dialect, self.dialect.qualified(name), state_rows.columns(self.dialect)))

    def begin(self) -> None:
        self.execute("BEGIN")

    def source_columns(self, name: str) -> list[StoredColumn]:
        """Also has the database judge a source's `where`, before any load."""
        columns = self.columns(name)
        if has_users_sql(name) and not is_query(name):
            with blaming("where"):
                self.query_columns(self.subquery_of(name))
        return columns

    def columns(self, name: str) -> list[StoredColumn]:
        if is_query(name):
            with blaming("query"):
                return self.query_columns(self.subquery_of(name))
        found = self.describe(self.resolve(self.dialect.name_parts(name)))
        if found is None:
            raise missing_table(self.name, name)
        return found

    def read(self, name: str, columns: Sequence[StoredColumn], window: Window | None = None) -> Relation:
        return self.copy_out(self.from_item(name), columns, window)

    def table_named(self, name: str) -> str:
        """The SQL for an object. For a Selection it is a subquery, which needs an alias."""
        return self.subquery_of(name) if isinstance(name, Selection) else self.whole_table(name)

    def whole_table(self, name: str) -> str:
        return self.dialect.qualified(self.resolve(self.dialect.name_parts(name)))

    def subquery_of(self, name: str) -> str:
        assert isinstance(name, Selection)
        return name.subquery("" if name.query else self.whole_table(name.table))

    def from_item(self, name: str) -> str:
        """What to put between FROM and WHERE to read an object."""
        return f"{self.table_named(name)} AS _tg_chosen" if isinstance(name, Selection) else self.table_named(name)

    def where(self, window: Window | None) -> str:
        """Text is filtered by the engine alone: as text, 12:00+05:00 would come after 08:00Z."""
        is_pushed = window and window.column.type != types.TEXT
        return f" WHERE {statements.inside(self.dialect, window)}" if window and is_pushed else ""

    def stamp(self, name: str, columns: Sequence[StoredColumn]) -> str | None:
        return checksum(self.rows, self.dialect, self.whole_table(name), columns)

    def row_count(self, name: str) -> int:
        return int(self.rows(f"SELECT COUNT(*) FROM {self.whole_table(name)}")[0][0])

    def stored_state(self, name: str) -> str | None:
        return self._state_of(self.resolve(self.dialect.name_parts(name)))

    def loaded_beside(self, name: str, pipeline: str) -> set[str]:
        """The tables in a table's schema that a pipeline may have loaded, in lower case."""
        if not self._has_state_beside(table := self.resolve(self.dialect.name_parts(name))):
            return set()
        found = self.rows(state_rows.mentioning(self.dialect, (*table[:-1], STATE_TABLE), pipeline))
        return {target.lower() for (target,) in found}

    def _has_state_beside(self, name: Name) -> bool:
        return self.describe((*name[:-1], STATE_TABLE)) is not None

    def _state_of(self, name: Name) -> str | None:
        if not self._has_state_beside(name):
            return None
        table = (*name[:-1], STATE_TABLE)
        return state_rows.joined(self.rows(state_rows.select(self.dialect, table, name[-1])))

    def destination(self, name: str) -> Destination:
        return SqlDestination(self, self.resolve(self.dialect.name_parts(name)))
