"""An SQLite file, as a source and as a target."""

import contextlib
import os
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tidegate.connectors import errors, text_rows
from tidegate.connectors.connector import Change, Destination, Rows, Window, Workspace
from tidegate.connectors.dialect import StoredColumn
from tidegate.connectors.links import TableLinks
from tidegate.connectors.listing import SchemaTest, TableListing, listing_of
from tidegate.connectors.null_values import LooselyTyped
from tidegate.connectors.references import ForeignKey, from_catalog
from tidegate.connectors.sql_database import Name
from tidegate.connectors.sql_destination import SqlDestination
from tidegate.connectors.sqlite import copy_in, copy_out, links, retyping, samples, triggers
from tidegate.connectors.sqlite.dialect import AbortingDialect, SqliteDialect, declared_type
from tidegate.connectors.sqlite.link import SqliteLink
from tidegate.connectors.sqlite.locking import LockedFile
from tidegate.document.diagnostic import Mistake
from tidegate.document.hints import upstream
from tidegate.document.wording import shown
from tidegate.plan import names, types
from tidegate.plan.relation import Relation
from tidegate.plan.sql import fresh_name, quoted

_CLASSES = {"integer": int, "real": float, "text": str, "blob": bytes}
# Of the tables in which full-text search and R*Trees keep their data.
_SHADOW_SUFFIXES = [
    "config",
    "content",
    "data",
    "docsize",
    "idx",
    "node",
    "parent",
    "rowid",
    "segdir",
    "segments",
    "stat",
]


class Sqlite(LooselyTyped):
    """Reads through a connection of its own, and writes through the one that holds the file's lock."""

    dialect = SqliteDialect()

    def __init__(self, name: str, settings: Mapping[str, str], workspace: Workspace) -> None:
        super().__init__(name, settings, workspace)
        self.path = settings["path"]
        self.file = LockedFile.at(self.path, self.database)
        self._reader: SqliteLink | None = None
        # While it is this connector's turn to write, all of its statements go here.
        self._writer: SqliteLink | None = None

    def _link(self) -> SqliteLink:
        if self._writer:
            return self._writer
        self._reader = self._reader or SqliteLink(self.name, self.path, creates=False)
        return self._reader

    @contextlib.contextmanager
    def _running(self, statement: str) -> Iterator[sqlite3.Cursor]:
        with self.file.reading(self.database), self._link().running(statement) as cursor:
            yield cursor

    def execute(self, statement: str) -> int:
        with self._running(statement) as cursor:
            return max(cursor.rowcount, 0)

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        with self._running(query) as cursor:
            return cursor.fetchall()

    def _find(self, name: str) -> list[tuple[Any, ...]]:
        wanted = f"name = {self.dialect.string(name)} COLLATE NOCASE AND type IN ('table', 'view')"
        return self.rows(f"SELECT name, type FROM sqlite_master WHERE {wanted}") if os.path.exists(self.path) else []

    def resolve(self, parts: Name) -> Name:
        return next(((name,) for name, _ in self._find(parts[0])), parts)

    def describe(self, name: Name) -> list[StoredColumn] | None:
        found = self.rows(
            f"SELECT name, type, hidden FROM pragma_table_xinfo({self.dialect.string(name[0])}) WHERE hidden <> 1"
        )
        # In a strict table ANY converts nothing, which a stage can only copy by declaring no type.
        natives = {column: "" if native.upper() == "ANY" else native for column, native, _ in found}
        generated = {column for column, _, is_hidden in found if is_hidden}
        kinds = {column: declared_type(native) for column, native in natives.items()}
        if unknown := [column for column, kind in kinds.items() if not kind]:
            listed = ", ".join(f"group_concat(DISTINCT typeof({quoted(column)}))" for column in unknown)
            for column, words in zip(unknown, *self.rows(f"SELECT {listed} FROM {quoted(name[0])}"), strict=True):
                kinds[column] = copy_out.type_of_classes({_CLASSES[word] for word in _CLASSES if word in (words or "")})
        columns = [
            StoredColumn(column, str(kinds[column]), native, is_generated=column in generated)
            for column, native in natives.items()
        ]
        return [self._with_collation(name, column) for column in columns] or None

    def _with_collation(self, name: Name, column: StoredColumn) -> StoredColumn:
        """No pragma tells a column's collation, but a union takes it from its first part, even one with no rows."""
        if column.type != types.TEXT:
            return column
        sample = f"SELECT t.{quoted(column.name)} AS x FROM {quoted(name[0])} AS t WHERE 0 UNION ALL SELECT 'a'"
        try:
            [(ignores_case, ignores_spaces)] = self.rows(f"SELECT x = 'A', x = 'a ' FROM ({sample} LIMIT 1)")
        except Mistake as mistake:
            # The program that made the table may have had a collation of its own.
            _, is_unknown, collation = mistake.message.partition("no such collation sequence: ")
            if not is_unknown:
                raise
            return column._replace(collation=collation, has_loose_equality=True)
        if ignores_case or ignores_spaces:
            return column._replace(collation="NOCASE" if ignores_case else "RTRIM", has_loose_equality=True)
        return column

    def where(self, window: Window | None) -> str:
        return f" WHERE {window.condition or copy_out.superset(window)}" if window else ""

    def query_columns(self, subquery: str) -> list[StoredColumn]:
        self.execute(f"CREATE TEMP VIEW {(view := fresh_name())} AS SELECT * FROM {subquery}")
        try:
            return self.describe((view,)) or []
        finally:
            self.execute(f"DROP VIEW {view}")

    def from_item(self, name: str) -> str:
        """`copy_out` gives it an alias."""
        return self.table_named(name)

    def copy_out(
        self, table: str, columns: Sequence[StoredColumn], window: Window | None, null_values: Sequence[str] = ()
    ) -> Relation:
        # Alone, a quoted name that is no column would be taken for text.
        listed = ", ".join(f"t.{quoted(column.name)} AS {quoted(column.name)}" for column in columns)
        deciding = samples.deciding_rows(self.rows, table, columns, null_values, window.typed) if window else []
        with self._running(f"SELECT {listed} FROM {table} AS t{self.where(window)}") as cursor:
            return copy_out.fetched(self.workspace, cursor, [column.type for column in columns], null_values, deciding)

    def types_by_values(self) -> bool:
        return True

    def may_read_as_text(self, column: StoredColumn) -> bool:
        return True

    def query(self, text: str, null_values: Sequence[str] = ()) -> Relation:
        """The driver does not tell a result's declared types, but a view of the query does."""
        text_rows.require_select(text)
        self.execute(f"CREATE TEMP VIEW {(view := fresh_name())} AS {text}")
        try:
            natives = self.rows(f"SELECT type FROM pragma_table_xinfo('{view}')")
            with self._running(text) as cursor:
                return copy_out.fetched(
                    self.workspace, cursor, [declared_type(native) for (native,) in natives], null_values
                )
        finally:
            self.execute(f"DROP VIEW {view}")

    def copy_in(self, table: str, rows: Rows) -> int:
        on_conflict = self._dialect_for(self.dialect.name_parts(table)).on_conflict
        return copy_in.insert(self._link(), self.workspace, f"INSERT{on_conflict} INTO {table}", rows)

    def table_links(self, names: Sequence[str]) -> Mapping[str, TableLinks]:
        return links.table_links(self.rows, self.dialect, names, self.path)

    def list_tables(self, is_wanted: SchemaTest) -> TableListing:
        """A virtual table counts as a view, and the tables that hold its index are left out."""
        found = self.rows(
            "SELECT 'main', name, NOT coalesce(rootpage, 0), type FROM sqlite_master"
            " WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'"
        )
        virtual = [name for _, name, has_no_page, kind in found if has_no_page and kind == "table"]
        shadows = {f"{name}_{suffix}" for name in virtual for suffix in _SHADOW_SUFFIXES}
        return listing_of("main", (row[:3] for row in found if row[1] not in shadows), is_wanted)

    def primary_key(self, name: str) -> tuple[str, ...]:
        table = self.dialect.string(self.dialect.name_parts(name)[0])
        found = self.rows(f"SELECT name FROM pragma_table_xinfo({table}) WHERE pk ORDER BY pk")
        return tuple(column for (column,) in found)

    def destination(self, name: str, may_be_view: bool = False) -> Destination:
        written = self.dialect.name_parts(name)
        with self._holding():
            parts = self.resolve(written)
            if not may_be_view and (*parts, "view") in self._find(parts[0]):
                raise Mistake(
                    "unsafe-target", f"{shown(name)} is a view", "drop the view, or name a table", argument="object"
                )
            return _SqliteDestination(self, parts, self._dialect_for(parts))

    def _dialect_for(self, name: Name) -> SqliteDialect:
        """A table's ON CONFLICT would drop rows in silence. Others are not overridden, as their triggers would be."""
        wanted = f"type = 'table' AND name = {self.dialect.string(name[0])}"
        found = self.rows(f"SELECT sql FROM sqlite_master WHERE {wanted}")
        return AbortingDialect() if found and retyping.has_conflict_clause(found[0][0]) else self.dialect

    @contextlib.contextmanager
    def _holding(self) -> Iterator[None]:
        with self.file.holding(self.name, self.path):
            # A first load that failed has removed its file.
            if self._reader and not self._reader.is_at_its_path():
                self.close()
            yield

    @contextlib.contextmanager
    def lock(self, name: Name) -> Iterator[None]:
        with self._holding(), self.file.table_lock(name):
            yield

    @contextlib.contextmanager
    def in_transaction(self) -> Iterator[None]:
        """Waits for this task's turn at the file's one transaction."""
        with self.file.borrowing(self.name, self.path) as self._writer:
            try:
                yield
            finally:
                self._writer = None

    def begin(self) -> None:
        """The transaction is the one that holds the lock."""

    def make_home(self, name: Name) -> None:
        """A file has no schemas."""

    def retype(self, table: str, column: StoredColumn) -> None:
        retyping.rebuild(self, self.dialect.name_parts(table)[0], column)

    def add_key(self, name: Name, change: Change) -> None:
        # A table that was renamed has kept its index's name, so this one gets a name that is new.
        index = quoted(f"{name[0]}_key_{os.urandom(4).hex()}")
        kind = "UNIQUE INDEX" if change.mode.has_unique_key else "INDEX"
        self.execute(f"CREATE {kind} {index} ON {quoted(name[0])} ({', '.join(map(quoted, change.key))})")

    def drop_key(self, name: Name, columns: frozenset[str]) -> None:
        listed = f"pragma_index_list({self.dialect.string(name[0])})"
        for (index,) in self.rows(f"SELECT name FROM {listed} WHERE \"unique\" AND name GLOB '*_key_????????'"):
            indexed = self.rows(f"SELECT name FROM pragma_index_info({self.dialect.string(index)})")
            if {names.folded(column or "") for (column,) in indexed} == columns:
                self.execute(f"DROP INDEX {quoted(index)}")

    def after_staging(self, stage: str, key: tuple[str, ...]) -> None:
        if key:
            self.execute(f"CREATE INDEX {fresh_name()} ON {stage} ({', '.join(map(quoted, key))})")
            self.execute(f"ANALYZE temp.{stage}")

    def close(self) -> None:
        if self._reader:
            self._reader.connection.close()
            self._reader = None


class _SqliteDestination(SqlDestination):
    """A table, which is written in its turn among the run's targets in the same file."""

    connector: Sqlite

    def __init__(self, connector: Sqlite, name: Name, dialect: SqliteDialect) -> None:
        super().__init__(connector, name)
        self.dialect = dialect
        self._has_transaction = False
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self.close)
            self._version_at_start = self._version()
            on_failure.pop_all()

    def _version(self) -> object:
        """What another run's load would change."""
        table = self.dialect.string(self.name[0])
        return self.rows(f"SELECT sql FROM sqlite_master WHERE name = {table} COLLATE NOCASE"), self.state()

    def _join_transaction(self) -> None:
        if self._has_transaction:
            return
        self._held.enter_context(self.connector.in_transaction())
        self._has_transaction = True
        # The lock lapses for an instant whenever another task of this run commits.
        if self._version() != self._version_at_start:
            raise errors.busy(self.name[0])

    def stage(self, rows: Rows, key: tuple[str, ...] = ()) -> str:
        """Only the connection that has made a stage sees it."""
        self._join_transaction()
        return super().stage(rows, key)

    def _commit_transaction(self) -> None:
        super()._commit_transaction()
        self.connector.file.lock_again()

    def write(self, change: Change) -> int:
        self._join_transaction()
        self._held.enter_context(self.connector.file.writing(self.connector.database))
        if not change.created and not change.clears:
            ordered = {change.keeps_later, change.replaces.column.name if change.replaces else None}
            matched = change.key if change.mode.needs_key else ()
            if change.replaced_groups:
                matched += tuple(column.name for column in change.replaced_groups.columns)
            for column in self.columns() or ():
                if column.name in (*matched, *ordered):
                    self._require_our_form(column, column.name in ordered)
        if not change.created:
            self._refuse_made_up_ids(change)
        return super().write(change)

    def _write_rows(self, change: Change) -> int:
        return triggers.checked_write(self, change, super()._write_rows)

    def begin_without_rows(self) -> None:
        self._join_transaction()
        self._held.enter_context(self.connector.file.writing(self.connector.database))
        super().begin_without_rows()

    def _refuse_made_up_ids(self, change: Change) -> None:
        """For a null in an INTEGER PRIMARY KEY, SQLite stores the next number."""
        key = self.rows(
            f"SELECT name, upper(type) FROM pragma_table_info({self.dialect.string(self.name[0])}) WHERE pk"
        )
        for index, column in enumerate(change.rows.columns, 1):
            nulls = f"FROM ({change.rows.query}) WHERE #{index} IS NULL LIMIT 1"
            if key == [(column.name, "INTEGER")] and self.connector.database.rows(nulls):
                message = f"column {shown(column.name)} has a null, in whose place SQLite would make up a number"
                hint = upstream("fill it, or leave the column out", " to have every row numbered")
                raise Mistake("unsupported-value", message, hint, argument="object", word=column.name)

    def references(self) -> list[ForeignKey]:
        """A foreign key that names no columns refers to the primary key."""
        table = self.dialect.string(self.name[0])
        return from_catalog(
            self.rows(
                'SELECT f.id, f."from", c.name, m.name FROM sqlite_master AS m'
                f' JOIN pragma_foreign_key_list(m.name) AS f ON f."table" = {table} COLLATE NOCASE'
                f' JOIN pragma_table_xinfo({table}) AS c ON iif(f."to" IS NULL, c.pk = f.seq + 1,'
                """ c.name = f."to" COLLATE NOCASE) WHERE m.type = 'table' ORDER BY m.name, f.id, f.seq"""
            )
        )

    def _require_our_form(self, column: StoredColumn, is_ordered: bool) -> None:
        """SQLite compares a time as text, so `10:00Z` would be another key than `10:00:00+00:00`."""
        value = quoted(column.name)
        test = copy_in.is_out_of_form(value, column, is_ordered)
        if not test:
            return
        for (stray,) in self.rows(f"SELECT {value} FROM {self.table()} WHERE {test} LIMIT 1"):
            message = (
                f"column {shown(column.name)} holds {shown(str(stray))}, which SQLite cannot compare with new rows"
            )
            hint = f"store it as {copy_in.comparable_form(column)}, or run with --full-refresh"
            raise Mistake("unsupported-value", message, hint, argument="object", word=column.name)
