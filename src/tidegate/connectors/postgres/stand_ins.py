"""Stand-ins in PostgreSQL: temporary tables of one session, into which a load runs as it does into the real ones."""

import contextlib
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from tidegate.connectors.connector import STATE_TABLE, Connector, Workspace
from tidegate.connectors.dialect import StoredColumn
from tidegate.connectors.postgres import catalog, snapshots, table_copies
from tidegate.connectors.postgres.answers import Answer, CopiedRows
from tidegate.connectors.postgres.connector import Postgres
from tidegate.connectors.postgres.driver import Driver
from tidegate.connectors.postgres.survey import FoundTable
from tidegate.connectors.postgres.views import Views
from tidegate.connectors.postgres.warehouse import PostgresWarehouse
from tidegate.connectors.references import ForeignKey
from tidegate.connectors.selection import has_users_sql
from tidegate.connectors.sql_database import Name
from tidegate.connectors.stand_ins import Caveat, FileCopies, NoStandIns, StandIns, TableImage
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown
from tidegate.plan.preview import CANNOT_PREVIEW
from tidegate.plan.sql import fresh_name, quoted
from tidegate.plan.write_mode import WriteMode

_WRITES_ROWS = re.compile(r"\s*(INSERT|UPDATE|DELETE|MERGE|WITH)\b")
_SESSION = "SELECT pg_my_temp_schema()::regnamespace::text, pg_backend_pid()"
# The column of a kept table that has each row's place in the stand-in.
_PLACE = "_tidegate_place"


class _GuardedDriver(Driver):
    """Writes rows in read-only subtransactions, so that no default or function can change more than a stand-in."""

    @property
    def is_for_preview(self) -> bool:
        return True

    @contextlib.contextmanager
    def read_only(self) -> Iterator[None]:
        with self.transaction():
            self.defer("SAVEPOINT guarded", "SET TRANSACTION READ ONLY")
            yield
            self.defer("RELEASE guarded")

    def send(self, *statements: str) -> list[Answer]:
        with self.read_only() if any(map(_WRITES_ROWS.match, statements)) else contextlib.nullcontext():
            return super().send(*statements)

    def copy_in(self, statement: str, blocks: Iterable[bytes], then: Sequence[str] = ()) -> list[Answer]:
        with self.read_only():
            return super().copy_in(statement, blocks, then)

    @contextlib.contextmanager
    def copy_out(
        self, query: str, copy_format: str, then: Sequence[str] = (), meanwhile: Callable[[], object] | None = None
    ) -> Iterator[CopiedRows]:
        # What goes around a COPY begins a read-only transaction by itself.
        is_guarded = any(self.around_copy) and not self.is_in_transaction
        guard = contextlib.nullcontext() if is_guarded else self.read_only()
        with guard, super().copy_out(query, copy_format, then, meanwhile) as rows:
            yield rows


class _StandInViews(Views):
    """Defines views that end with the session."""

    def define(self, name: Name, query: str) -> None:
        """Then keeps the view's rows. While it read a real table, no load could change that table's columns."""
        super().define(name, query)
        view, rows = self.server.dialect.qualified(name), fresh_name()
        self.server.execute(f"CREATE TEMP TABLE {rows} AS SELECT * FROM {view} WITH NO DATA")
        try:
            self.server.execute(f"INSERT INTO {rows} SELECT * FROM {view}")
        except Mistake as mistake:
            if mistake.rule == "database-error":
                mistake.rule, mistake.hint = CANNOT_PREVIEW, "the run would define the view, but it could not be read"
            raise
        self.server.execute(f"CREATE OR REPLACE VIEW {view} AS SELECT * FROM {rows}")

    def _drop_retired(self) -> None:
        """It would find the real database's too."""


class _StandInSession(Postgres):
    """The connection that has the stand-ins. To it, the name of a target means its stand-in."""

    driver: _GuardedDriver

    def __init__(self, real: Postgres) -> None:
        super().__init__(real.name, real.settings, real.workspace, real.survey)
        self.driver = _GuardedDriver(real.name, real.settings)
        self.driver.role = real.driver.role
        self.real = real
        # By the name of each real target.
        self.stand_ins: dict[Name, Name] = {}
        self._found: dict[Name, FoundTable] = {}

    def real_table(self, parts: Name) -> FoundTable:
        if parts not in self._found:
            self._found[parts] = super()._find(parts)
        return self._found[parts]

    def _find(self, parts: Name) -> FoundTable:
        if parts in self.stand_ins.values():
            # A bulk read takes a second connection, which would not see the table.
            return super()._find(parts)._replace(is_large=False)
        found = self.real_table(parts)
        if found.name in self.stand_ins:
            return self._find(self.stand_ins[found.name])
        # That connection would not keep a view's functions from writing, either.
        return found if found.is_stored else found._replace(is_large=False)

    def prepare_run(self, sources: Sequence[str], targets: Sequence[str]) -> None:
        """A survey would give the real tables."""

    def views(self, own: Collection[Name], notes: list[str]) -> Views:
        return _StandInViews(self, own, notes)

    def stamp(self, name: str, columns: Sequence[StoredColumn]) -> str | None:
        """A copy has no stamp that a state knows, so a refresh recomputes everything."""
        return None

    def snapshot(self) -> snapshots.PostgresSnapshot:
        return self.real.snapshot()

    def destination(self, name: str) -> PostgresWarehouse:
        parts = self.dialect.name_parts(name)
        real = self.real_table(parts)
        assert real.name in self.stand_ins
        self._target = _StandInTable(self, self._find(parts), real)
        return self._target

    def close(self) -> None:
        """The stand-ins must outlast a load that fails."""
        self.driver.roll_back()


class _StandInTable(PostgresWarehouse):
    """A stand-in as a destination. No foreign key can join it to a real table, so it looks those up itself."""

    connector: _StandInSession

    def __init__(self, connector: _StandInSession, found: FoundTable, real: FoundTable) -> None:
        super().__init__(connector, found)
        self.real = real

    def is_view(self) -> bool:
        if self.real.is_stored or not self.real.exists:
            return super().is_view()
        return table_copies.facts_of(self.connector, self.real.name).table.is_view

    def stamp(self, columns: Sequence[StoredColumn]) -> str | None:
        return None

    def left_stamp(self, columns: Sequence[StoredColumn], is_changed: bool) -> str | None:
        """It gets no trigger to note its edits."""
        return None

    def _guard(self) -> contextlib.AbstractContextManager[object] | None:
        """A transform's own SQL may call any function."""
        return self.connector.driver.read_only()

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        with self.connector.driver.read_only():
            return super().rows(query)

    def answers(self, queries: Sequence[str]) -> Iterator[list[tuple[Any, ...]]]:
        return map(self.rows, queries)

    def references(self) -> list[ForeignKey]:
        stand_ins = self.connector.stand_ins
        found = catalog.references_to(self.connector, self.real.name) if self.real.exists else []
        return [key._replace(table=stand_ins.get(key.table, key.table)) if key.table else key for key in found]

    def _commit_transaction(self) -> None:
        if self.real.exists:
            table_copies.refuse_orphans(self.connector, self.real.name, self.connector.stand_ins)
        if not self.is_view():
            table_copies.refuse_taken_name(self.connector, self.real.name)
        super()._commit_transaction()


class _Kept(NamedTuple):
    """A target as it was before its load."""

    columns: list[StoredColumn]
    # The temporary table with its rows. None for a view that cannot be read.
    table: str | None
    # The transaction that filled a table's stand-in. A row that still has this id has not been touched.
    filled_by: str | None = None


class PostgresStandIns(StandIns):
    """Copies each target into a temporary table, with its types, defaults, constraints and state."""

    def __init__(
        self, kind: type[Connector], name: str, settings: Mapping[str, str], workspace: Workspace, copies: FileCopies
    ) -> None:
        super().__init__(kind, name, settings, workspace, copies)
        with contextlib.closing(Postgres(name, settings, workspace)) as real:
            _refuse_unfit(real)
        self._session = session = _StandInSession(real)
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self.close)
            # It cannot be set once the session has used a temporary table.
            session.driver.send("SET temp_buffers = '64MB'")
            with session.driver.transaction():
                session.make_state_table(("pg_temp", STATE_TABLE))
            [(self._schema, self._process)] = session.rows(_SESSION)
            on_failure.pop_all()
        self._kept: dict[Name, _Kept] = {}

    def add(self, name: str, mode: WriteMode) -> list[Caveat]:
        session = self._session
        real = session.real_table(self.dialect.name_parts(name))
        if real.name in session.stand_ins:
            return []
        session.stand_ins[real.name] = copy = (self._schema, table_copies.label_of(real.name))
        if not real.exists:
            return table_copies.shortcomings_of_new(session, real.name)
        facts = table_copies.facts_of(session, real.name)
        columns = session.describe(real.name) or []
        if mode.is_view and facts.table.is_view:
            self._kept[copy] = _Kept(columns, table_copies.copy_view(session, real.name, copy))
            return []
        table_copies.copy_table(session, real.name, copy, columns)
        table, kept = self.dialect.qualified(copy), fresh_name()
        session.execute(f"CREATE TEMP TABLE {kept} AS SELECT ctid AS {_PLACE}, * FROM {table}")
        [(filled_by,)] = session.rows(f"SELECT (SELECT xmin::text FROM {table} LIMIT 1)")
        self._kept[copy] = _Kept(columns, kept, filled_by)
        return table_copies.shortcomings(session, real.name, facts)

    def add_dependents(self, own_views: Collection[str]) -> None:
        session = self._session
        own = {session.real_table(self.dialect.name_parts(name)).name for name in own_views}
        for real, copy in session.stand_ins.items():
            if copy in self._kept:
                table_copies.stub_readers(session, real, copy, own)

    def connector(self, workspace: Workspace) -> Postgres:
        self._session.workspace, self._session.database = workspace, workspace.database
        return self._session

    def shows_changes(self, name: str) -> bool:
        session = self._session
        return not has_users_sql(name) and session.real_table(self.dialect.name_parts(name)).name in session.stand_ins

    def hidden_reads(self, query: str) -> list[Caveat]:
        return table_copies.reads_in_functions(self._session, query, self._session.stand_ins)

    def remember(self, name: str) -> None:
        """The server has kept the rows."""

    def images(self, name: str) -> tuple[TableImage | None, TableImage | None]:
        """Of a table, only the rows that may differ leave the server."""
        server = self.connector(self.workspace)
        self.confirm()
        copy = server.resolve(self.dialect.name_parts(name))
        table, columns, kept = self.dialect.qualified(copy), server.describe(copy) or [], self._kept.get(copy)
        if not (kept and kept.table):
            return kept and TableImage(kept.columns, None), TableImage(columns, server.copy_out(table, columns, None))
        old, new = f"{kept.table} AS t", f"{table} AS t"
        if kept.filled_by and not table_copies.facts_of(server, copy).table.is_view:
            writer = f"(SELECT s.xmin FROM {table} AS s WHERE s.ctid = t.{_PLACE})"
            old += f" WHERE ({writer} = '{kept.filled_by}') IS NOT TRUE"
            new += f" WHERE NOT t.xmin = '{kept.filled_by}'"
            if columns == kept.columns:
                places = _unmatched_places(server, old, new, columns)
                old = f"{kept.table} WHERE ctid = ANY (ARRAY(SELECT place FROM {places} WHERE side < 0))"
                new = f"{table} WHERE ctid = ANY (ARRAY(SELECT place FROM {places} WHERE side > 0))"
        before = TableImage(kept.columns, server.copy_out(old, kept.columns, None))
        return before, TableImage(columns, server.copy_out(new, columns, None))

    def confirm(self) -> None:
        if self._session.rows(_SESSION) != [(self._schema, self._process)]:
            message = f"the connection to {shown(self.name)} was lost, and the stand-ins with it"
            raise Mistake(CANNOT_PREVIEW, message, "try again")

    def close(self) -> None:
        self._session.driver.close()
        self._session.real.close()


def _unmatched_places(server: Postgres, old: str, new: str, columns: Sequence[StoredColumn]) -> str:
    """Makes a table of the places of the rows that one side has more often. A load may write rows just as they were."""
    cells = ", ".join(f"t.{quoted(column.name)}" for column in columns)
    hashed = f"""SELECT t.ctid AS place, hashtextextended(ROW({cells})::text COLLATE "C", 0) AS hash"""
    both = f"{hashed}, -1 AS side FROM {old} UNION ALL {hashed}, 1 FROM {new}"
    netted = f"SELECT place, side, sum(side) OVER (PARTITION BY hash) AS net FROM ({both}) AS b"
    server.execute(f"CREATE TEMP TABLE {(table := fresh_name())} AS SELECT * FROM ({netted}) AS n WHERE net <> 0")
    return table


def _refuse_unfit(server: Postgres) -> None:
    if server.is_pooled():
        raise NoStandIns("a pooler would not keep temporary tables")
    [(may_copy,)] = server.rows(
        "SELECT has_database_privilege(current_database(), 'TEMPORARY')"
        " AND current_setting('transaction_read_only') = 'off'"
    )
    if not may_copy:
        raise NoStandIns("this user may not make temporary tables there")
