"""PostgreSQL as a source and a target."""

import contextlib
import hashlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from tidegate.connectors import errors, state_rows, statements
from tidegate.connectors.connector import LOCK_WAIT_SECONDS, STATE_TABLE, Change, Rows, Window, Workspace
from tidegate.connectors.dialect import StoredColumn
from tidegate.connectors.links import TableLinks
from tidegate.connectors.listing import Outlines, QualifiedName, SchemaTest, TableListing
from tidegate.connectors.postgres import (
    catalog,
    column_types,
    connecting,
    copying,
    edit_trigger,
    links,
    listing,
    results,
    snapshots,
    survey,
    writers,
)
from tidegate.connectors.postgres.dialect import PostgresDialect
from tidegate.connectors.postgres.driver import LOAD_SETTINGS, Driver, beginning, is_lock_timeout
from tidegate.connectors.postgres.warehouse import ANALYZED_FROM_ROWS, PostgresWarehouse
from tidegate.connectors.selection import Selection, has_users_sql, is_query, tables_read
from tidegate.connectors.sql_database import Name, SqlDatabase
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown
from tidegate.plan import names
from tidegate.plan.relation import Relation
from tidegate.plan.sql import fresh_name, quoted

if TYPE_CHECKING:
    from tidegate.connectors.postgres.views import Views


class Postgres(SqlDatabase):
    """One connection to a PostgreSQL database. Those of one run share a survey of its tables."""

    dialect = PostgresDialect()

    def __init__(
        self, name: str, settings: Mapping[str, str], workspace: Workspace, known: survey.TableSurvey | None = None
    ) -> None:
        """Given what another connection has learned, it logs in only when it is first used."""
        super().__init__(name, settings, workspace)
        self.driver = Driver(name, settings)
        self.survey = known or survey.TableSurvey()
        self.driver.role = self.survey.role
        self.driver.is_read_only = self.survey.is_read_only
        self.driver.is_for_sandbox = self.survey.guards_reads
        # Whether the open transaction has read sources, which it then keeps others from altering.
        self.holds_sources = False
        # Whether that transaction sees the database as it was at its beginning.
        self.is_in_own_snapshot = False
        self._target: PostgresWarehouse | None = None
        # The table that rows were last copied into, with their number.
        self._last_copy = ("", 0)
        # The table whose primary key has been dropped for another.
        self._unkeyed: Name | None = None
        # The table that had none to drop.
        self._keyless: Name | None = None
        if not known:
            self.driver.connect()

    def another(self, workspace: Workspace) -> "Postgres":
        return Postgres(self.name, self.settings, workspace, self.survey)

    def forbid_writes(self) -> None:
        self.driver.is_read_only = self.survey.is_read_only = True

    def guard_reads(self) -> None:
        self.driver.is_for_sandbox = self.survey.guards_reads = True

    def is_guarded(self, name: str) -> bool:
        """A view may call any function, and so may a table's policy."""
        if has_users_sql(name) or not self.survey.guards_reads:
            return has_users_sql(name)
        found = self._find(self.dialect.name_parts(name))
        return found.has_row_security or not found.is_stored

    def prepare_run(self, sources: Sequence[str], targets: Sequence[str]) -> None:
        tables = set()
        for name in (*sources, *targets):
            # Validation reports a bad name, in its place.
            with contextlib.suppress(Mistake):
                tables.add(self.dialect.name_parts(name))
        if tables:
            survey.prepare(self, list(tables))

    @classmethod
    def opening(cls, name: str, settings: Mapping[str, str]) -> contextlib.AbstractContextManager[object]:
        return connecting.ahead(name, connecting.uri(settings))

    def execute(self, statement: str) -> int:
        return self.driver.execute(statement)

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        return self.driver.rows(query)

    def _find(self, parts: Name) -> survey.FoundTable:
        """A table of the run is looked up again only while it is missing."""
        known = self.survey.tables.get(parts)
        if known and known.exists:
            return known
        [found] = survey.find(self, [parts])
        if known:
            self.survey.tables[parts] = found
        return found

    def resolve(self, parts: Name) -> Name:
        return self._find(parts).name

    def oid_of(self, name: str) -> int | None:
        """A table's number when the run first found it."""
        return self._find(self.dialect.name_parts(name)).oid

    def columns(self, name: str) -> list[StoredColumn]:
        if is_query(name):
            return super().columns(name)
        try:
            found = self.survey.first_columns.pop(self.dialect.name_parts(name))
        except KeyError:
            return super().columns(name)
        if found is None:
            raise errors.missing_table(self.name, name)
        return found

    def read(self, name: str, columns: Sequence[StoredColumn], window: Window | None = None) -> Relation:
        if isinstance(name, Selection):
            return self._read_selection(name, columns, window)
        found, driver = self._readable(name), self.driver
        table = self.dialect.qualified(found.name)
        # A second connection sees what this one does, unless this one has a transaction that cannot be joined.
        is_bulk = found.is_large and (not driver.is_in_transaction or bool(driver.snapshot_id))
        if window is not None and window.start is not None:
            is_bulk = False
        self.holds_sources = True
        with writers.joinable(driver) if is_bulk else contextlib.nullcontext():
            with self.guarding(name):
                source = table + self.where(window)
                rows = copying.copy_out(self, source, columns, is_bulk, is_read_only=self.is_guarded(name))
            snapshots.confirm_read(self, name, table, columns)
        return rows

    def _read_selection(self, name: Selection, columns: Sequence[StoredColumn], window: Window | None) -> Relation:
        source, driver = self.from_item(name), self.driver
        is_large = any(self._readable(table).is_large for table in tables_read(name))
        is_increment = window is not None and window.start is not None
        is_bulk = is_large and not is_increment and (not driver.is_in_transaction or bool(driver.snapshot_id))
        self.holds_sources = True
        with writers.joinable(driver) if is_bulk else contextlib.nullcontext():
            with self.guarding(name):
                rows = copying.copy_out(self, source + self.where(window), columns, is_bulk, is_read_only=True)
            if name.query:
                snapshots.confirm_tables(self, source)
            else:
                snapshots.confirm_read(self, name, self.whole_table(name.table), columns)
        return rows

    def guarding(self, name: str) -> contextlib.AbstractContextManager[object]:
        """Stands around the reading of an object, and keeps one that `is_guarded` from writing."""
        return self.driver.read_only() if self.is_guarded(name) else contextlib.nullcontext()

    def watching_writers(self, name: str) -> contextlib.AbstractContextManager[object]:
        return snapshots.watching_writers(self, name, self._target)

    def open_writers(self, name: str) -> writers.PostgresWriters | None:
        noted = writers.noted_listing(self.driver)
        tables = [self._find(self.dialect.name_parts(table)) for table in tables_read(name)]
        return noted and writers.PostgresWriters(self, tables, noted, is_query(name))

    def snapshot(self) -> snapshots.PostgresSnapshot:
        return snapshots.PostgresSnapshot(self)

    def views(self, own: Collection[Name], notes: list[str]) -> "Views":
        from tidegate.connectors.postgres.views import Views

        return Views(self, own, notes)

    def table_links(self, names: Sequence[str]) -> Mapping[str, TableLinks]:
        return links.table_links(self.rows, self.dialect, names)

    def stamp(self, name: str, columns: Sequence[StoredColumn]) -> str | None:
        table, stamp = self.resolve(self.dialect.name_parts(name)), None
        if self._has_state_beside(table):
            stamp = edit_trigger.edits_from(self.rows(edit_trigger.edits_query(table))).stamp
        return stamp or super().stamp(name, columns)

    def _has_state_beside(self, name: Name) -> bool:
        return name[0] in self.survey.schemas_with_state or super()._has_state_beside(name)

    def list_tables(self, is_wanted: SchemaTest) -> TableListing:
        return listing.list_tables(self, is_wanted)

    def searched_schemas(self) -> Sequence[str]:
        [(path, user)] = self.rows("SELECT current_setting('search_path'), current_user::text")
        return [name.strip(' "').replace("$user", user) for name in path.split(",")]

    def outlines(self, names: Sequence[QualifiedName]) -> Outlines:
        return listing.outlines(self, names)

    def is_pooled(self) -> bool:
        if self.survey.is_pooled is None:
            survey.find(self, [(STATE_TABLE,)])
        return bool(self.survey.is_pooled)

    def whole_table(self, name: str) -> str:
        return self.dialect.qualified(self._readable(name).name)

    def subquery_of(self, name: str) -> str:
        for table in tables_read(name):
            self._readable(table)
        return super().subquery_of(name)

    def _readable(self, name: str) -> survey.FoundTable:
        """Row-level security with no policy for the user hides every row, which would pass for an empty table."""
        found = self._find(self.dialect.name_parts(name))
        if found.has_row_security and not catalog.has_reading_policy(self, found.name):
            table, role = self.dialect.qualified(found.name), self.driver.role
            message = f"row-level security hides all rows of {shown(name)} from the user {role}"
            hint = f"have its owner run: CREATE POLICY tidegate_reads ON {table} FOR SELECT TO {role} USING (true)"
            raise Mistake("missing-right", message, hint, argument="object", summary=message)
        return found

    def may_read_as_text(self, column: StoredColumn) -> bool:
        return bool(column.base) or column.native.startswith(("money", "numeric")) or column.native.endswith("[]")

    def describe(self, name: Name) -> list[StoredColumn] | None:
        return column_types.describe(self, name)

    def copy_out(self, table: str, columns: Sequence[StoredColumn], window: Window | None) -> Relation:
        return copying.copy_out(self, table + self.where(window), columns, is_bulk=False)

    def query_columns(self, subquery: str) -> list[StoredColumn]:
        with self.driver.subtransaction(is_undone=True):
            [(self.driver.role, may_make_view)] = self.rows(
                "SELECT quote_ident(current_user), has_database_privilege(current_database(), 'TEMPORARY')"
                " AND current_setting('transaction_read_only') = 'off'"
            )
            return results.columns_of(self, f"{subquery} AS q", may_make_view)

    def query(self, text: str) -> Relation:
        subquery = f"({text.strip().rstrip(';')}\n)"
        columns = self.query_columns(subquery)
        # The first transaction's locks could keep a second connection waiting behind a change of the table.
        with self.driver.transaction(ending="ROLLBACK"):
            self.driver.defer("SET TRANSACTION READ ONLY")
            return copying.copy_out(self, f"{subquery} AS q", columns, is_bulk=True, is_read_only=True)

    def copy_in(self, table: str, rows: Rows) -> int:
        count = copying.copy_in(self, table, rows)
        self._last_copy = (table, count)
        return count

    def make_stage(self, columns: tuple[StoredColumn, ...], like: Name | None) -> str:
        assert self._target
        if not self._target.facts.may_use_temporary:
            return self._target.ordinary_stage(columns)
        self.driver.defer(statements.create(self.dialect, stage := fresh_name(), columns, "TEMPORARY TABLE"))
        return stage

    @contextlib.contextmanager
    def lock(self, name: Name) -> Iterator[None]:
        """Begins the transaction that the lock belongs to. The next message takes the lock."""
        self.holds_sources = False
        self.driver.begin(*beginning(), LOAD_SETTINGS, *_locking(name), recovers=True)
        try:
            yield
        finally:
            self.driver.roll_back()

    def next_transaction(self, locked: Name, isolation: str = "READ COMMITTED", recovers: bool = True) -> None:
        """Queues a commit and a new beginning with the same lock. Within one message, no pooler changes servers."""
        number = _lock_number(locked)
        self.holds_sources = False
        self.driver.begin(
            f"SELECT pg_advisory_lock({number})",
            "COMMIT",
            *beginning(isolation),
            f"SELECT pg_advisory_xact_lock({number}), pg_advisory_unlock({number})",
            LOAD_SETTINGS,
            recovers=recovers,
        )

    def lock_schema(self, name: Name) -> None:
        """Keeps other loads from making a table's schema or state table, for the rest of the transaction."""
        try:
            self.driver.send(*_locking(name[:1]))
        except Mistake as mistake:
            if is_lock_timeout(mistake):
                raise errors.busy(name[0]) from None
            raise

    def make_home(self, name: Name) -> None:
        """The destination has made it before its write, in a transaction of its own."""

    def make_state_table(self, name: Name) -> None:
        table = self.dialect.qualified(name)
        making = statements.create(self.dialect, table, state_rows.columns(self.dialect))
        self.driver.send(making, f"ALTER TABLE {table} ADD PRIMARY KEY (target, part)")

    def retype(self, table: str, column: StoredColumn) -> None:
        column_types.retype(self, table, column)

    def make_table(self, table: str, change: Change) -> None:
        options = self.dialect.keyed_table_options if change.key else ""
        if change.mode.has_unique_key:
            # Otherwise adding the primary key would read the whole table once more, to look for nulls.
            alteration = ", ".join(f"ALTER {quoted(column)} SET NOT NULL" for column in change.key)
        else:
            # With no primary key, a publication of the table would refuse every UPDATE and DELETE.
            alteration = "REPLICA IDENTITY FULL"
        making = statements.create(self.dialect, table, change.created) + options
        self.driver.defer(making, f"ALTER TABLE {table} {alteration}")

    def add_key(self, name: Name, change: Change) -> None:
        table, key = self.dialect.qualified(name), ", ".join(map(quoted, change.key))
        is_unique = change.mode.has_unique_key
        if change.old_key:
            if self._unkeyed != name and not (change.clears and self._keyless == name):
                # The table has a key of its owner's, or has none and may repeat the new one.
                return
            self._unkeyed = None
            self.driver.defer(f"ALTER TABLE {table} REPLICA IDENTITY DEFAULT")
        self.execute(
            f"ALTER TABLE {table} ADD PRIMARY KEY ({key})" if is_unique else f"CREATE INDEX ON {table} ({key})"
        )

    def drop_key(self, name: Name, columns: frozenset[str]) -> None:
        table = self.dialect.qualified(name)
        found = self.rows(
            "SELECT conname::text, attname::text FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid"
            f" AND attnum = ANY (conkey) WHERE conrelid = to_regclass({self.dialect.string(table)}) AND contype = 'p'"
        )
        if {names.folded(column) for _, column in found} == columns:
            nullable = "".join(f", ALTER {quoted(column)} DROP NOT NULL" for _, column in found)
            # A publication of a table with no key would refuse the load's UPDATE and DELETE.
            self.execute(f"ALTER TABLE {table} REPLICA IDENTITY FULL, DROP CONSTRAINT {quoted(found[0][0])}{nullable}")
            self._unkeyed = name
        self._keyless = None if found else name

    def after_staging(self, stage: str, key: tuple[str, ...]) -> None:
        table, count = self._last_copy
        if key and (table != stage or count >= ANALYZED_FROM_ROWS):
            self.analyze(f"{stage} ({', '.join(map(quoted, key))})")

    def analyze(self, table: str) -> None:
        self.driver.defer("SET LOCAL default_statistics_target = 10", f"ANALYZE {table}")

    @contextlib.contextmanager
    def joining(self, name: Name, key: tuple[str, ...]) -> Iterator[None]:
        """The planner would rather hash the whole table than use its index, which takes twice as long.

        It also thinks too little of passing a row, and so walks the whole index where lookups take a fifth less.
        """
        assert self._target
        is_indexed = bool(set(key) & set(self._target.facts.table.indexed))
        self.driver.defer(f"SET LOCAL enable_hashjoin = {not is_indexed}", "SET LOCAL cpu_tuple_cost = 0.1")
        yield
        self.driver.defer("SET LOCAL enable_hashjoin = DEFAULT", "SET LOCAL cpu_tuple_cost = DEFAULT")

    def destination(self, name: str) -> PostgresWarehouse:
        parts = self.dialect.name_parts(name)
        self.survey.first_columns.pop(parts, None)
        known = self.survey.tables.get(parts)
        # Another load may have made its schema since, in other letter case.
        found = known if known and known.has_schema else self._find(parts)
        self._target = PostgresWarehouse(self, found)
        return self._target

    def close(self) -> None:
        self.driver.close()


def _locking(name: Name) -> list[str]:
    """Gives the statements that take a lock for the rest of the transaction."""
    timeout = f"SET LOCAL lock_timeout = {round(LOCK_WAIT_SECONDS * 1000)}"
    return [timeout, f"SELECT pg_advisory_xact_lock({_lock_number(name)})", "SET LOCAL lock_timeout = DEFAULT"]


def _lock_number(name: Name) -> int:
    return int.from_bytes(hashlib.sha256(repr(("tidegate", *name)).encode()).digest()[:7])
