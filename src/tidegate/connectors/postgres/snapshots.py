"""Reads several tables of one PostgreSQL database as they were at one moment, on several connections at once."""

import contextlib
import re
import threading
import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from tidegate.connectors.connector import Workspace
from tidegate.connectors.dialect import StoredColumn
from tidegate.connectors.postgres import writers
from tidegate.connectors.postgres.column_types import refuse_retyped, types_query
from tidegate.connectors.postgres.driver import beginning
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown

if TYPE_CHECKING:
    from tidegate.connectors.postgres.connector import Postgres
    from tidegate.connectors.postgres.warehouse import PostgresWarehouse

_NO_MORE_CONNECTIONS = re.compile("too many (clients|connections)|connection slots")
_UNKNOWN_SNAPSHOT = re.compile(r'invalid snapshot identifier|snapshot "[^"]*" does not exist|could not import the requ')
# Waits are short, so that a waiting thread can be interrupted.
_POLL_SECONDS = 0.1

# TRUNCATE, some forms of ALTER TABLE, a table that takes another's name, and a partition that comes or goes all show
# through an older snapshot. The catalog is read in the snapshot, and the functions give the present. The locks lead to
# a view's tables and to partitions.
REWRITTEN_TABLES = """
SELECT relation::regclass::text FROM pg_lock_status()
WHERE pid = pg_backend_pid() AND relation >= 16384 AND CASE
  WHEN EXISTS (
    SELECT FROM pg_inherits
    WHERE inhparent = relation AND pg_partition_root(inhrelid) IS DISTINCT FROM pg_partition_root(inhparent)
  ) THEN true
  WHEN (
    SELECT relfilenode = coalesce(pg_relation_filenode(oid), 0)
      AND relispartition = coalesce(pg_partition_root(oid) <> oid, false)
      AND (relpersistence = 't' OR (pg_identify_object_as_address(tableoid, oid, 0)).object_names
        = ARRAY[(SELECT nspname FROM pg_namespace AS n WHERE n.oid = relnamespace), relname]::text[])
    FROM pg_class WHERE oid = relation
  ) THEN false
  ELSE pg_relation_filenode(relation) IS NOT NULL AND pg_get_indexdef(relation) IS NULL END
ORDER BY 1
"""


def refuse_rewritten(found: Sequence[tuple[Any, ...]]) -> None:
    """Raises a Mistake if REWRITTEN_TABLES, in the transaction that read a source, has found any."""
    if found:
        message = f"{shown(found[0][0])} was emptied, rewritten or replaced after the run began to read its database"
        hint = "run it again: its rows would not agree with those of the other tables"
        raise Mistake("snapshot-lost", message, hint, argument="object", summary=message)


def confirm_read(server: "Postgres", name: str, table: str, columns: Sequence[StoredColumn]) -> None:
    """Raises a Mistake if a table that has been read is not the one that was described, or that of the snapshot."""
    is_in_snapshot = server.driver.snapshot_id or server.is_in_own_snapshot
    rewritten = [f"SELECT FROM {table} LIMIT 0", REWRITTEN_TABLES] if is_in_snapshot else []
    answers = server.driver.send(*rewritten, types_query(table))
    if rewritten:
        refuse_rewritten(answers[1].rows)
    refuse_retyped(name, columns, answers[-1].rows)


def confirm_tables(server: "Postgres", source: str) -> None:
    """Like `confirm_read`, for the tables that a subquery reads."""
    if server.driver.snapshot_id or server.is_in_own_snapshot:
        refuse_rewritten(server.driver.send(f"SELECT FROM {source} LIMIT 0", REWRITTEN_TABLES)[1].rows)


@contextlib.contextmanager
def watching_writers(server: "Postgres", name: str, target: "PostgresWarehouse | None") -> Iterator[None]:
    """Has a table read in a snapshot whose open writers are listed. That takes no round trip of its own."""
    driver = server.driver
    if driver.snapshot_id or (server.is_in_own_snapshot and driver.noted):
        # They were listed when the snapshot began.
        yield
    elif server.is_in_own_snapshot:
        writers.ask_for_listing(driver)
        yield
    elif driver.is_in_transaction:
        assert target
        driver.defer(*writers.waiting_for(server, name))
        # A commit would leave ordinary stages behind if the run were killed.
        with contextlib.nullcontext() if target.has_ordinary_stages else target.snapshot():
            writers.ask_for_listing(driver)
            yield
    else:
        driver.noted = dict.fromkeys((*writers.LISTING, REWRITTEN_TABLES))
        driver.around_copy = (writers.watched_beginning(server, name), [REWRITTEN_TABLES])
        try:
            # A guarded object is read in a transaction that is begun for it.
            with writers.joinable(driver) if server.is_guarded(name) else contextlib.nullcontext():
                yield
        finally:
            driver.around_copy = ((), ())
        refuse_rewritten(driver.noted[REWRITTEN_TABLES] or [])


class PostgresSnapshot:
    """A pool of connections that all read one exported snapshot.

    The exporter keeps a transaction open, which locks no table. Each read joins it in a transaction of its own, so a
    failed read spoils no other, and the server refuses every read once the exporter is lost. Where no further
    connection can be had, or a pooler might wait for one for ever, reads take turns on the exporter itself.
    """

    def __init__(self, first: "Postgres") -> None:
        self._first = first
        self._turn = threading.Condition()
        self._exporter: Postgres | None = None
        self._idle: list[Postgres] = []
        self._may_grow = True
        self._is_closed = False

    @contextlib.contextmanager
    def lend(self, workspace: Workspace) -> Iterator["Postgres"]:
        """Lends a connector for one read, and waits for one if the server allows no more."""
        reader = self._take(workspace)
        reader.workspace, reader.database = workspace, workspace.database
        try:
            yield reader
        except Mistake as mistake:
            if _UNKNOWN_SNAPSHOT.search(mistake.message):
                raise self._lost() from None
            raise
        finally:
            self._give_back(reader)

    def _take(self, workspace: Workspace) -> "Postgres":
        with self._turn:
            if self._is_closed:
                raise self._lost()
            exporter = self._exporter = self._exporter or self._export(workspace)
            while not (self._idle or self._may_grow):
                self._turn.wait(_POLL_SECONDS)
            if self._idle:
                return self._idle.pop()
        if reader := self._open(workspace):
            reader.driver.snapshot_id, reader.driver.noted = exporter.driver.snapshot_id, exporter.driver.noted
            return reader
        with self._turn:
            self._stop_growing(exporter)
        return self._take(workspace)

    def _stop_growing(self, exporter: "Postgres") -> None:
        if self._may_grow:
            self._may_grow = False
            self._idle.insert(0, exporter)
            self._turn.notify()

    def _open(self, workspace: Workspace) -> "Postgres | None":
        """Gives None if the server allows no more connections."""
        try:
            return self._connected(workspace)
        except Mistake as mistake:
            if not _NO_MORE_CONNECTIONS.search(mistake.message):
                raise
        return None

    def _connected(self, workspace: Workspace) -> "Postgres":
        connector = self._first.another(workspace)
        assert isinstance(connector, type(self._first))
        connector.driver.connect()
        return connector

    def _export(self, workspace: Workspace) -> "Postgres":
        exporter, first = self._open(workspace), self._first
        if not exporter and first.workspace is workspace and not first.driver.is_in_transaction:
            # It is this thread's own, and connects again when it is next needed. The server takes a moment to notice.
            first.close()
            time.sleep(_POLL_SECONDS)
        exporter = exporter or self._connected(workspace)
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(exporter.close)
            is_pooled, driver = exporter.is_pooled(), exporter.driver
            driver.begin(*beginning("REPEATABLE READ READ ONLY"))
            writers.ask_for_listing(driver)
            [(driver.snapshot_id,)] = driver.rows("SELECT pg_export_snapshot()")
            driver.begin("SAVEPOINT exported", recovers=True)
            on_failure.pop_all()
        if is_pooled:
            self._stop_growing(exporter)
        return exporter

    def _give_back(self, reader: "Postgres") -> None:
        try:
            if reader is self._exporter:
                # Frees the tables. If the connection is lost, the next read says so.
                with contextlib.suppress(Mistake):
                    reader.driver.send("ROLLBACK TO exported")
                    reader.driver.begin(recovers=True)
        finally:
            with self._turn:
                if self._is_closed:
                    reader.close()
                self._idle.append(reader)
                self._turn.notify()

    def _lost(self) -> Mistake:
        message = f"the snapshot that the run was reading from {shown(self._first.name)} has ended"
        hint = (
            "run it again: this table would not agree with those read before it; if it recurs, see that the address"
            " leads to one server, which lets a transaction stay open while the run reads"
        )
        return Mistake("snapshot-lost", message, hint, argument="connection_ref", summary=message)

    def close(self) -> None:
        """Ends the snapshot. A connector that is still lent is closed when it comes back."""
        with self._turn:
            self._is_closed = True
            idle, self._idle = self._idle, []
        if self._exporter and self._may_grow:
            idle.append(self._exporter)
        for connector in idle:
            # A pooler would drop a server connection that is left in a transaction.
            connector.driver.roll_back()
            connector.close()
