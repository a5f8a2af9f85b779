"""Runs statements and COPY in transactions, with as few round trips as it can, and explains the server's errors."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from tidegate.connectors import errors
from tidegate.connectors.postgres import connecting, refusals
from tidegate.connectors.postgres.answers import Answer, CopiedRows, Disconnected, ServerError
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown
from tidegate.plan.preview import CANNOT_PREVIEW
from tidegate.plan.sql import string

if TYPE_CHECKING:
    from tidegate.connectors.postgres.wire import Wire

Result = TypeVar("Result")

# Each lasts for one transaction, so nothing is left on a connection that a pooler lends to the next client.
_SETTINGS = {
    # The spelling of values depends on these.
    "TimeZone": "UTC",
    "DateStyle": "ISO, YMD",
    "IntervalStyle": "postgres",
    "bytea_output": "hex",
    "standard_conforming_strings": "on",
    "array_nulls": "on",
    "extra_float_digits": "3",
    "client_min_messages": "error",
    # Compiling a load's statements costs more than it saves.
    "jit": "off",
    # A load holds its target while it reads a source elsewhere.
    "idle_in_transaction_session_timeout": "0",
}
_SETTING = "SELECT " + ", ".join(f"set_config('{name}', '{value}', true)" for name, value in _SETTINGS.items())
# The server should notice a killed run even while it waits for a lock, and a stage should stay in memory. A server on
# Windows refuses the first, and a pooled connection that has had temporary tables the second.
LOAD_SETTINGS = (
    "DO $$ BEGIN"
    " BEGIN SET LOCAL client_connection_check_interval = '1s'; EXCEPTION WHEN invalid_parameter_value THEN END;"
    " BEGIN SET LOCAL temp_buffers = '64MB'; EXCEPTION WHEN invalid_parameter_value THEN END;"
    " END $$"
)
_READ_ONLY_TRANSACTION = "25006"
_SAVEPOINT = "SAVEPOINT tidegate"
_RECOVERY = f"ROLLBACK TO {_SAVEPOINT}"


def beginning(isolation: str = "READ COMMITTED", snapshot_id: str | None = None) -> list[str]:
    """Gives the statements that begin a transaction. One that joins an exported snapshot can only read."""
    if snapshot_id:
        joining = f"SET TRANSACTION SNAPSHOT {string(snapshot_id)}"
        return ["BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", joining, _SETTING]
    return [f"BEGIN ISOLATION LEVEL {isolation}", _SETTING]


def locking_tables(query: str) -> str:
    """Gives a statement that locks the tables of a query with no LIMIT, and reads no row. It goes before a COPY.

    Unlike SELECT, COPY takes its snapshot before it waits for a lock. It would find a table empty that was truncated
    and refilled meanwhile.
    """
    return f"{query} LIMIT 0"


def sqlstate_of(mistake: Mistake) -> str | None:
    return mistake.__cause__.sqlstate if isinstance(mistake.__cause__, ServerError) else None


def is_lock_timeout(mistake: Mistake) -> bool:
    return sqlstate_of(mistake) == "55P03"


class Driver:
    """One connection, opened when it is first needed. Every text that it is given is a single statement.

    A statement runs in a transaction: its own, unless one has been begun. Those whose answer nobody needs wait in a
    queue, and go with the next message.
    """

    def __init__(self, name: str, settings: Mapping[str, str]) -> None:
        self.name = name
        self.uri = connecting.uri(settings)
        # The user's name in SQL, for hints. The connector fills it in with its first query.
        self.role = ""
        # An exported snapshot, which each transaction that is not begun by `begin` joins.
        self.snapshot_id: str | None = None
        self.is_in_transaction = False
        # Whether those transactions can only read, as in a preview.
        self.is_read_only = False
        self.is_for_sandbox = False
        # What goes before and after a COPY TO that is in a transaction of its own.
        self.around_copy: tuple[Sequence[str], Sequence[str]] = ((), ())
        # The rows of these queries are kept here, whichever message they go with.
        self.noted: dict[str, list[tuple[Any, ...]] | None] = {}
        self._wire: Wire | None = None
        self._queue: list[str] = []
        # Whether the server has heard of the open transaction.
        self._has_begun = False
        self._recovers = False

    def connect(self) -> "Wire":
        """Logs in, unless it is connected, or has lost a transaction that is not over."""
        if not self._wire or not (self._wire.is_open or self._has_begun):
            from tidegate.connectors.postgres.wire import Wire

            self._wire = Wire(connecting.opened(self.name, self.uri))
        return self._wire

    @property
    def server_version(self) -> int:
        """As in 150004."""
        return self.connect().server_version

    @property
    def is_for_preview(self) -> bool:
        return self.is_read_only

    @property
    def has_recovered(self) -> bool:
        """Whether the last error has left the transaction usable, as it was at its beginning."""
        return self._queue == [_RECOVERY]

    def beginning(self) -> list[str]:
        """The statements that begin one of its own transactions."""
        return beginning("READ COMMITTED READ ONLY" if self.is_read_only else "READ COMMITTED", self.snapshot_id)

    def defer(self, *statements: str) -> None:
        """Queues statements of the open transaction. Their errors are raised by whatever sends them."""
        if self.is_in_transaction:
            self._queue += statements
        else:
            self.send(*statements)

    def begin(self, *statements: str, recovers: bool = False) -> None:
        """Queues statements that leave a transaction open. If it `recovers`, a later error undoes only what follows."""
        self.is_in_transaction, self._recovers = True, recovers
        self._queue += statements
        if recovers:
            self._queue.append(_SAVEPOINT)

    def stop_recovering(self) -> None:
        """From here on an error fails the whole transaction."""
        self._recovers = False

    def end(self, *statements: str) -> None:
        """Sends statements that end the transaction, if one is open and has anything in it."""
        if self.is_in_transaction:
            self._recovers = False
            if self._has_begun or self._queue[-1:] != [_SETTING]:
                self.send(*statements)
            self._forget_transaction()

    def roll_back(self, *cleanup: str) -> None:
        """Undoes the transaction. It raises nothing, as a connection that is lost has rolled back by itself."""
        self._queue, self._recovers = [], False
        try:
            if self._wire and self._wire.is_in_transaction:
                with contextlib.suppress(Disconnected, ServerError):
                    self._wire.send(["ROLLBACK", *cleanup])
        finally:
            self._forget_transaction()

    def _forget_transaction(self) -> None:
        self._queue = []
        self.is_in_transaction = self._has_begun = False

    @contextlib.contextmanager
    def transaction(self, ending: str = "COMMIT") -> Iterator[None]:
        """Joins the open transaction, or else makes one."""
        if self.is_in_transaction:
            yield
            return
        try:
            self.begin(*self.beginning())
            yield
            self.end(ending)
        finally:
            self.roll_back()

    @contextlib.contextmanager
    def read_only(self) -> Iterator[None]:
        """Within this, only temporary tables can be written."""
        with self.subtransaction():
            self.defer("SET TRANSACTION READ ONLY")
            yield

    @contextlib.contextmanager
    def subtransaction(self, is_undone: bool = False) -> Iterator[None]:
        """What follows it may write again, though it was made read-only."""
        if not self.is_in_transaction:
            with self.transaction(ending="ROLLBACK"):
                yield
            return
        self.defer("SAVEPOINT users_sql")
        yield
        if is_undone:
            self.defer("ROLLBACK TO users_sql")
        self.defer("RELEASE users_sql")

    def send(self, *statements: str) -> list[Answer]:
        """Runs the queue and these statements in one round trip, and gives an answer for each of these."""
        with self._message(statements) as (message, first):
            return self._noting(message, self._started(lambda wire: wire.send(message)))[first:][: len(statements)]

    def _noting(self, message: Sequence[str], answers: list[Answer]) -> list[Answer]:
        for query in self.noted.keys() & message:
            self.noted[query] = answers[message.index(query)].rows
        return answers

    def execute(self, statement: str) -> int:
        return self.send(statement)[0].touched

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        return self.send(query)[0].rows

    @contextlib.contextmanager
    def copy_out(
        self, query: str, copy_format: str, then: Sequence[str] = (), meanwhile: Callable[[], object] | None = None
    ) -> Iterator[CopiedRows]:
        """Starts a COPY of a query's rows, with queries to follow it. Leaving before its end drops the connection.

        `meanwhile` is called while the server works towards the first row.
        """
        before, after = ((), ()) if self.is_in_transaction else self.around_copy
        # A snapshot is older than any lock that could be taken here.
        locking = [] if self.snapshot_id else [locking_tables(query)]
        copying = [*before, *locking, f"COPY ({query}) TO STDOUT (FORMAT {copy_format})"]
        answers: list[Answer] = []
        is_over = False

        def blocks() -> Iterator[bytes]:
            nonlocal is_over
            # An error is raised here, so that whoever passes the rows on does not take them for complete.
            with self._explained(message):
                try:
                    yield from wire.blocks()
                    answers.extend(self._noting(message, wire.end_copy())[index + len(copying) :][: len(then)])
                except ServerError:
                    is_over = True
                    raise
            is_over = True

        with self._copy([*copying, *then, *after], meanwhile) as (wire, message, index):
            try:
                yield CopiedRows(blocks(), answers)
            finally:
                if not is_over:
                    wire.abandon()

    def copy_in(self, statement: str, blocks: Iterable[bytes], then: Sequence[str] = ()) -> list[Answer]:
        """Runs a COPY FROM STDIN, then queries, and answers each. If `blocks` raises an error, no row is kept."""
        with self._copy([statement, *then]) as (wire, message, index):
            try:
                for block in blocks:
                    wire.put(block)
            except Disconnected:
                raise
            except Exception:
                with contextlib.suppress(Mistake), self._explained(message):
                    wire.end_rows(is_complete=False)
                    wire.end_copy()
                raise
            except BaseException:
                wire.abandon()
                raise
            wire.end_rows(is_complete=True)
            return wire.end_copy()[index : index + 1 + len(then)]

    @contextlib.contextmanager
    def _copy(
        self, statements: Sequence[str], meanwhile: Callable[[], object] | None = None
    ) -> Iterator[tuple["Wire", list[str], int]]:
        def start(wire: "Wire") -> "Wire":
            wire.start_copy(message)
            wire.await_copy(meanwhile)
            return wire

        with contextlib.ExitStack() as stack:
            if not self.connect().has_standard_strings:
                # The settings must be in force before the message is parsed.
                stack.enter_context(self.transaction())
                self.send()
            message, index = stack.enter_context(self._message(statements))
            yield self._started(start), message, index

    @contextlib.contextmanager
    def _message(self, statements: Sequence[str]) -> Iterator[tuple[list[str], int]]:
        """Gives all that is to be sent with these statements, and the place of the first among it."""
        stands_alone = not self.is_in_transaction
        before = self.beginning() if stands_alone else self._queue
        message, self._queue = [*before, *statements], []
        if stands_alone:
            message.append("COMMIT")
        try:
            with self._explained(message):
                yield message, len(before)
        finally:
            if stands_alone:
                self.roll_back()

    def _started(self, start: Callable[["Wire"], Result]) -> Result:
        was_idle, wire = not self._has_begun, self.connect()
        self._has_begun = True
        try:
            return start(wire)
        except Disconnected as loss:
            if loss.index or not was_idle:
                raise
        # Servers and poolers close idle connections, and an idle one holds nothing of ours.
        self._wire = None
        return start(self.connect())

    @contextlib.contextmanager
    def _explained(self, message: Sequence[str]) -> Iterator[None]:
        try:
            yield
        except Disconnected as loss:
            raise errors.connection_lost(self.name, loss.cause) from None
        except ServerError as error:
            if self._recovers and _SAVEPOINT not in message[error.index :]:
                self._queue = [_RECOVERY]
            raise self.refusal(error, message[min(error.index, len(message) - 1)]) from error

    def refusal(self, error: ServerError, statement: str) -> Mistake:
        """Explains the server's error, with the remedy for it if one is known."""
        # An error in the middle of an Arrow stream has lost its code.
        is_write = error.sqlstate == _READ_ONLY_TRANSACTION or "in a read-only transaction" in error.cause
        # Where the error names no function, it is the connection itself that can only read.
        if is_write and self.is_for_sandbox and ("CONTEXT" in error.cause or "()" in error.cause):
            message = f"a function would change {shown(self.name)}, which a sandbox must not: {error.cause}"
            return Mistake("bad-sandbox", message, "leave this target out with --target", argument="object")
        if is_write and self.is_for_preview and not self.is_for_sandbox:
            message = (
                f"a function or a default would change {shown(self.name)}, which a preview must not: {error.cause}"
            )
            return Mistake(CANNOT_PREVIEW, message, "preview the other targets with --target", argument="object")
        return errors.refused(self.name, error.cause, refusals.hint_for(error.cause, statement, self.role))

    def stop(self) -> None:
        """Interrupts, from another thread, the one that waits for the server."""
        if self._wire:
            self._wire.stop()

    def close(self) -> None:
        if self._wire:
            self._wire.close()
