"""A DuckDB file, attached to the run's own engine, so that rows never leave it."""

import contextlib
import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from tidegate.connectors import errors, statements
from tidegate.connectors.connector import Change, Rows, Window, Workspace
from tidegate.connectors.dialect import Dialect, StoredColumn
from tidegate.connectors.duckdb import links
from tidegate.connectors.duckdb.attachment import Attachment
from tidegate.connectors.links import TableLinks
from tidegate.connectors.listing import Outlines, QualifiedName, SchemaTest, TableListing, listing_of
from tidegate.connectors.local_tables import copied, relation_of
from tidegate.connectors.references import ForeignKey
from tidegate.connectors.selection import has_users_sql
from tidegate.connectors.sql_database import Name, SqlDatabase
from tidegate.connectors.sql_destination import SqlDestination
from tidegate.plan import types
from tidegate.plan.database import QueryFailed
from tidegate.plan.relation import Relation
from tidegate.plan.sql import fresh_name, quoted, string

_REFERENCE = "table_name, constraint_column_names, referenced_column_names"
_SEQUENCE_DEFAULT = re.compile(r"nextval\('(.+)'\)")


class _ExactDialect(Dialect):
    def comparable(self, value: str, column: StoredColumn) -> str:
        """A user's collation may take 'a' for 'A'."""
        return f'{value} COLLATE "binary"' if column.type == types.TEXT else super().comparable(value, column)


class DuckDb(SqlDatabase):
    """Runs its statements on the worker's own connection to the engine."""

    dialect = Dialect()

    def __init__(self, name: str, settings: Mapping[str, str], workspace: Workspace) -> None:
        super().__init__(name, settings, workspace)
        self.path = os.path.realpath(settings["path"])
        self.file = Attachment.at(self.path, self.database)

    def _attached(self, to_write: bool = False) -> contextlib.AbstractContextManager[str]:
        return self.file.using(self, to_write)

    def kept_open(self) -> contextlib.AbstractContextManager[object]:
        return self._attached() if os.path.exists(self.path) else contextlib.nullcontext()

    @contextlib.contextmanager
    def lock(self, name: Name) -> Iterator[None]:
        with self._attached(to_write=True), self.file.table_lock(name):
            yield

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        try:
            return self.database.rows(query)
        except QueryFailed as error:
            raise errors.engine_refused(self.name, error) from None

    def execute(self, statement: str) -> int:
        return sum(count for (count,) in self.rows(statement))

    def resolve(self, parts: Name) -> Name:
        """DuckDB matches names regardless of letter case. A new table gets the name as written.

        The file must be attached.
        """
        return (self.file.catalog, *("main", *parts)[-2:])

    def table_links(self, names: Sequence[str]) -> Mapping[str, TableLinks]:
        return links.table_links(self.rows, self.dialect, names, self.path, self._attached)

    def list_tables(self, is_wanted: SchemaTest) -> TableListing:
        with self._attached() as catalog:
            is_here = f"database_name = {string(catalog)} AND NOT internal"
            found = self.rows(
                f"SELECT schema_name, table_name, false FROM duckdb_tables() WHERE {is_here}"
                f" UNION ALL SELECT schema_name, view_name, true FROM duckdb_views() WHERE {is_here}"
            )
        return listing_of("main", found, is_wanted)

    def primary_key(self, name: str) -> tuple[str, ...]:
        with self._attached():
            is_key = f"{is_named(self.resolve(self.dialect.name_parts(name)))} AND constraint_type = 'PRIMARY KEY'"
            found = self.rows(f"SELECT unnest(constraint_column_names) FROM duckdb_constraints() WHERE {is_key}")
        return tuple(column for (column,) in found)

    def outlines(self, names: Sequence[QualifiedName]) -> Outlines:
        """The file is opened once for all of them."""
        with self._attached():
            return super().outlines(names)

    def destination(self, name: str) -> SqlDestination:
        parts = self.dialect.name_parts(name)
        with self._attached(to_write=True):
            destination = DuckDbDestination(self, self.resolve(parts))
        # However a spec spells the table, it must find the same state.
        destination.state_key = destination.state_key.lower()
        destination.dialect = _ExactDialect()
        return destination

    def stamp(self, name: str, columns: Sequence[StoredColumn]) -> str | None:
        with self._attached():
            return super().stamp(name, columns)

    def row_count(self, name: str) -> int:
        with self._attached():
            return super().row_count(name)

    def stored_state(self, name: str) -> str | None:
        with self._attached():
            *home, table = self.resolve(self.dialect.name_parts(name))
            return self._state_of((*home, table.lower()))

    def loaded_beside(self, name: str, pipeline: str) -> set[str]:
        with self._attached():
            return super().loaded_beside(name, pipeline)

    def describe(self, name: Name) -> list[StoredColumn] | None:
        listed = "column_name, data_type, is_generated"
        found = self.rows(f"SELECT {listed} FROM duckdb_columns() WHERE {is_named(name)} ORDER BY column_index")
        return [
            StoredColumn(column, kind, kind, is_generated=is_generated) for column, kind, is_generated in found
        ] or None

    def columns(self, name: str) -> list[StoredColumn]:
        with self._attached():
            return super().columns(name)

    def read(self, name: str, columns: Sequence[StoredColumn], window: Window | None = None) -> Relation:
        with self._attached():
            if not has_users_sql(name):
                return super().read(name, columns, window)
            with self.in_file(), self._read_only():
                return self.copy_out(f"{self.subquery_of(name)} AS _tg_chosen", columns, window)

    def source_columns(self, name: str) -> list[StoredColumn]:
        with self._attached():
            return super().source_columns(name)

    def query_columns(self, subquery: str) -> list[StoredColumn]:
        with self.in_file(), self._read_only():
            return [StoredColumn(name, kind, kind) for name, kind, *_ in self.rows(f"DESCRIBE FROM {subquery}")]

    def table_named(self, name: str) -> str:
        """A user's SQL finds its tables and macros only while the file is in use, so its rows are copied."""
        if not has_users_sql(name):
            return super().table_named(name)
        with self.in_file():
            self.execute(f"CREATE TEMP TABLE {(copy := f'{fresh_name()}_copy')} AS FROM {self.subquery_of(name)}")
        return copy

    def whole_table(self, name: str) -> str:
        self.file.refuse_misled_view(self, self.resolve(self.dialect.name_parts(name)))
        return super().whole_table(name)

    @contextlib.contextmanager
    def in_file(self) -> Iterator[None]:
        """Within this, names without a database are those of the file."""
        with self._attached() as catalog:
            self.execute(f"USE {quoted(catalog)}")
            try:
                yield
            finally:
                self.execute("USE memory")

    @contextlib.contextmanager
    def _read_only(self) -> Iterator[None]:
        """Only temporary tables can be written within this, though a target may have opened the file for writing."""
        self.execute("BEGIN TRANSACTION READ ONLY")
        try:
            yield
        except BaseException:
            self.execute("ROLLBACK")
            raise
        self.execute("COMMIT")

    def copy_out(self, table: str, columns: Sequence[StoredColumn], window: Window | None) -> Relation:
        listed = ", ".join(quoted(column.name) for column in columns)
        return self._copy(f"SELECT {listed} FROM {table}{self.where(window)}")

    def query(self, text: str) -> Relation:
        with self.in_file():
            return self._copy(f"FROM query({string(text)})")

    def _copy(self, query: str) -> Relation:
        try:
            return relation_of(self.database, f"FROM {copied(self.database, query)}")
        except QueryFailed as error:
            raise errors.engine_refused(self.name, error) from None

    def copy_in(self, table: str, rows: Rows) -> int:
        return self.insert(table, rows._replace(query=self.database.fetched(rows.query)))

    def insert(self, table: str, rows: Rows) -> int:
        return self.execute(f"INSERT INTO {table} ({', '.join(quoted(c.name) for c in rows.columns)}) {rows.query}")

    def make_home(self, name: Name) -> None:
        self.execute(f"CREATE SCHEMA IF NOT EXISTS {self.dialect.qualified(name[:-1])}")

    def retype(self, table: str, column: StoredColumn) -> None:
        self.execute(f"ALTER TABLE {table} ALTER {quoted(column.name)} TYPE {column.native}")

    def close(self) -> None:
        """The file is attached only while it is in use."""


def is_named(name: Name, column: str = "table_name") -> str:
    """A test for the catalog's rows that have this name in `column`."""
    catalog, schema, last = map(string, name)
    return f"database_name = {catalog} AND lower(schema_name) = lower({schema}) AND lower({column}) = lower({last})"


class DuckDbDestination(SqlDestination):
    """A table, which is written in its turn among the run's targets in the same file."""

    connector: DuckDb
    # The foreign keys that refer to the table, once `write` has begun.
    _referring: Sequence[tuple[Any, ...]] = ()

    def write(self, change: Change) -> int:
        # Of two transactions that make the same schema or state table, DuckDB would fail one.
        self._held.enter_context(self.connector.file.write_lock())
        # Listing constraints inside the transaction would keep every attached file open until it ends.
        self._referring = [] if change.created else self._constraints(_REFERENCE, "referenced_table")
        count = super().write(change)
        if not change.created:
            self._move_sequences({column.name for column in change.rows.columns if types.is_number(column.type)})
        return count

    def is_view(self) -> bool:
        return bool(self.rows(f"SELECT 1 FROM duckdb_views() WHERE {is_named(self.name, 'view_name')}"))

    def begin_without_rows(self) -> None:
        self._held.enter_context(self.connector.file.write_lock())
        super().begin_without_rows()

    def _move_sequences(self, written: Collection[str]) -> None:
        """A sequence that is behind the loaded values would give the next INSERT one of them. None is moved back."""
        defaults = self.rows(f"SELECT column_name, column_default FROM duckdb_columns() WHERE {is_named(self.name)}")
        for column, default in defaults:
            if column not in written or not (call := _SEQUENCE_DEFAULT.fullmatch(default or "")):
                continue
            sequence = (*self.name[:2], call[1].rpartition(".")[2].strip('"'))
            for following, step, least, greatest in self.rows(
                "SELECT coalesce(last_value + increment_by, start_value), increment_by, min_value, max_value"
                f" FROM duckdb_sequences() WHERE {is_named(sequence, 'sequence_name')}"
            ):
                furthest, low, high = ("max", following, greatest) if step > 0 else ("min", least, following)
                self.rows(
                    f"SELECT setval({string(self.dialect.qualified(sequence))}, {furthest}({quoted(column)})::BIGINT)"
                    f" FROM {self.table()} WHERE {quoted(column)} BETWEEN {low} AND {high} HAVING count(*) > 0"
                )

    def _retype_discarding_rows(self, columns: Sequence[StoredColumn]) -> None:
        """DuckDB would convert even the rows that were deleted."""
        for column in columns:
            name = quoted(column.name)
            value = f"TRY_CAST({name} AS {column.native})"
            self.connector.execute(f"ALTER TABLE {self.table()} ALTER {name} TYPE {column.native} USING {value}")

    def merge(self, stage: str, change: Change, fixed: Collection[str] = ()) -> int:
        """DuckDB updates an indexed or nested column by deleting its row, which it refuses if that is referred to.

        So the rows in which those columns are unchanged go first, without them.
        """
        if not change.mode.updates_rows or not self._referring:
            return super().merge(stage, change, fixed)
        keys = self._constraints(
            "constraint_column_names", "table_name", "ends_with(constraint_type, 'KEY') OR constraint_type = 'UNIQUE'"
        )
        indexed = {name.lower() for (names,) in keys for name in names}
        columns = [c for c in change.rows.columns if c.name.lower() in indexed or types.is_nested(c.type)]
        t, s = self.dialect.aliases
        differs = statements.changed(self.dialect, change._replace(keeps_later=None), columns)
        is_same = f"{statements.matching(self.dialect, change)} AND NOT {differs}"
        in_place = f"(SELECT {s}.* FROM {stage} AS {s} JOIN {self.table()} AS {t} ON {is_same})"
        count = super().merge(in_place, change, [*fixed, *(column.name for column in columns)])
        return count + super().merge(stage, change, fixed)

    def _constraints(self, outputs: str, role: str, condition: str = "true") -> list[tuple[Any, ...]]:
        """The constraints that name the table in their column `role`. A foreign key stays within its schema."""
        return self.rows(
            f"SELECT {outputs} FROM duckdb_constraints() WHERE {is_named(self.name, role)} AND ({condition})"
        )

    def references(self) -> list[ForeignKey]:
        """A foreign key spells names as they were written."""
        if not self._referring:
            return []
        own = {column.name.lower(): column.name for column in self.columns() or ()}
        return [
            ForeignKey(
                self.name if other.lower() == self.name[-1].lower() else (*self.name[:-1], other),
                tuple(columns),
                tuple(own[name.lower()] for name in referred),
            )
            for other, columns, referred in self._referring
        ]
