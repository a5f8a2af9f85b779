"""One session on the server, whose errors are Mistakes."""

import contextlib
import io
import re
import socket
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import pymysql
from pymysql.cursors import SSCursor

from tidegate.connectors import errors
from tidegate.connectors.connector import CONNECT_SECONDS, LOCK_WAIT_SECONDS
from tidegate.connectors.mysql import address
from tidegate.connectors.mysql.packed_rows import ROW_END
from tidegate.connectors.mysql.refusals import LOCKED_HINT, PACKET_HINT, refusal
from tidegate.document.diagnostic import Mistake
from tidegate.plan.database import Database, Result

_SESSION = (
    "SET time_zone = '+00:00', sql_safe_updates = 0, sql_notes = 1, sql_quote_show_create = 1,"
    " sql_select_limit = 18446744073709551615, net_write_timeout = 3600, wait_timeout = 86400,"
    f" lock_wait_timeout = {LOCK_WAIT_SECONDS}, innodb_lock_wait_timeout = {LOCK_WAIT_SECONDS},"
    " group_concat_max_len = 1073741824, default_storage_engine = InnoDB, default_tmp_storage_engine = InnoDB,"
    " sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION,NO_AUTO_VALUE_ON_ZERO'"
)
# The server shut down, killed the session or dropped it as idle; or the client found it gone.
_LOST = (1053, 1927, 4031, 2006, 2013)
# How long an ALTER TABLE may hold up other sessions at a time, and how long it then leaves them alone.
_ALTER_WAIT_SECONDS = 1
_BLOCK_BYTES = 2**18
# A packet that holds a packed row: its length and number, the cell's length, and the cell. Any other ends the search.
_ROW = re.compile(rb"....(?:[\x00-\xfa]|\xfc..|\xfd...)([^%b]*+%b)|.+" % (ROW_END, ROW_END), re.DOTALL)
# A reader that woke for each 16 kB would take turns with a server on the same machine, and not run beside it.
_PAUSE_SECONDS = 0.001


class _PyMySqlConnection(pymysql.Connection):  # type: ignore[misc]
    def _create_ssl_ctx(self, given: Any) -> Any:
        """Where TLS is only preferred, PyMySQL would load the system's authorities, and then verify nothing."""
        return given or address.tls_context("preferred", {})


class MySqlLink:
    """A connection with the session settings that every statement here counts on."""

    def __init__(self, name: str, settings: Mapping[str, str], database: Database, is_reader: bool = False) -> None:
        """A reader cannot write, and gives each cell as the text or the bytes that the server sent."""
        self.name = name
        self.settings = settings
        self._database = database
        self._is_killed = False
        try:
            self._connection: Any = _PyMySqlConnection(
                **address.arguments(settings),
                charset="utf8mb4",
                autocommit=True,
                init_command=_SESSION,
                connect_timeout=CONNECT_SECONDS,
                read_timeout=CONNECT_SECONDS,
                conv=pymysql.converters.encoders if is_reader else None,
            )
        except (pymysql.Error, OSError, RuntimeError, UnicodeError) as error:
            raise errors.cannot_connect(name, str(error.args[-1])) from None
        # The limit was for the greeting, and PyMySQL has no public way to lift it.
        self._connection._read_timeout = None
        self._connection._rfile = io.BufferedReader(self._connection._rfile.detach(), _BLOCK_BYTES)
        self.is_mariadb = "MariaDB" in self._connection.get_server_info()
        version = re.search(r"(\d+)\.(\d+)\.\d+-MariaDB", self._connection.get_server_info())
        # It is lower than any other for MySQL.
        self.mariadb_version = (int(version[1]), int(version[2])) if version else (0, 0)
        # Gap locks would let the loads of two targets deadlock on the state table.
        self.execute(f"SET SESSION TRANSACTION {'READ ONLY' if is_reader else 'ISOLATION LEVEL READ COMMITTED'}")

    @contextlib.contextmanager
    def running(self, statement: str | bytes) -> Iterator[Any]:
        """A cursor that fetches rows only as they are asked for."""
        if not self._connection.open:
            raise errors.connection_lost(self.name, "it is closed")
        cursor = self._connection.cursor(SSCursor)
        try:
            cursor.execute(statement)
            yield cursor
        except pymysql.Error as error:
            raise self._mistake(error) from None
        except BaseException:
            self.close()
            self._kill()
            raise

    def blocks(self, cursor: Any) -> Iterator[bytes]:
        """Gives a cursor's packed rows, many at a time.

        PyMySQL would spend longer on a row than the server does, so the whole rows in its buffer are taken from there.
        It reads every other packet itself: a row that is still arriving, an error, and the end of the result.
        """
        connection = self._connection
        while row := cursor.fetchone():
            if row[0] is None:
                message = "a row is longer than the server can send"
                raise Mistake("unsupported-value", message, PACKET_HINT, argument="object")
            try:
                arrived = connection._rfile.peek()
            except OSError as error:
                raise errors.connection_lost(self.name, str(error)) from None
            rows = _ROW.findall(arrived)
            if rows and not rows[-1]:
                rows.pop()
            block = b"".join(rows)
            connection._rfile.read(len(block) + _header_bytes(rows))
            # PyMySQL checks the next packet's number, and so would notice if these were miscounted.
            connection._next_seq_id = (connection._next_seq_id + len(rows)) % 256
            yield row[0] + block
            if rows and len(arrived) < _BLOCK_BYTES // 2:
                time.sleep(_PAUSE_SECONDS)

    def _mistake(self, error: pymysql.Error) -> Mistake:
        if error.args[0] in _LOST or not self._connection.open:
            self.close()
            return errors.connection_lost(self.name, str(error.args[-1]))
        return refusal(self.name, error.args[0], str(error.args[-1]))

    def alter(self, statement: str) -> int:
        """Run an ALTER TABLE in short tries. While it waits for one open transaction, all readers wait behind it."""
        deadline = time.monotonic() + LOCK_WAIT_SECONDS
        self.execute(f"SET lock_wait_timeout = {_ALTER_WAIT_SECONDS}")
        try:
            while True:
                try:
                    return self.execute(statement)
                except Mistake as mistake:
                    if mistake.hint != LOCKED_HINT or time.monotonic() > deadline:
                        raise
                time.sleep(_ALTER_WAIT_SECONDS)
        finally:
            if self._connection.open:
                self.execute(f"SET lock_wait_timeout = {LOCK_WAIT_SECONDS}")

    def warning(self, cursor: Any, codes: Collection[int]) -> tuple[int, str] | None:
        """The number and text of a warning with one of these numbers, once the cursor's statement has ended."""
        found = self.rows("SHOW WARNINGS") if cursor.warning_count else ()
        return next(((int(code), text) for _, code, text in found if int(code) in codes), None)

    def execute(self, statement: str) -> int:
        return self._answer(statement, lambda cursor: int(cursor.rowcount))

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        return self._answer(query, lambda cursor: list(cursor.fetchall()))

    def _answer(self, statement: str, read: Callable[[Any], Result]) -> Result:
        def work() -> Result:
            with self.running(statement) as cursor:
                return read(cursor)

        return self.call(work)

    def call(self, work: Callable[[], Result]) -> Result:
        """Does work that waits for the server, so that Ctrl-C ends it in any thread."""
        return self._database.call(work, self._kill)

    def _kill(self) -> None:
        """The server would go on with the statement, and keep its locks, until it had something to send."""
        if self._is_killed:
            return
        self._is_killed = True
        with (
            contextlib.suppress(Exception),
            _PyMySqlConnection(**address.arguments(self.settings), connect_timeout=2, read_timeout=2) as other,
        ):
            other.query(f"KILL {self._connection.thread_id()}")
        # This wakes a thread that is waiting for a server which does not answer.
        if own := self._connection._sock:
            with contextlib.suppress(OSError):
                socket.socket.shutdown(own, socket.SHUT_RDWR)

    def close(self) -> None:
        # Or else PyMySQL would try to read the rest of the rows when it collects the result.
        if self._connection._result:
            self._connection._result.unbuffered_active = False
        with contextlib.suppress(pymysql.Error):
            self._connection.close()


def _header_bytes(rows: list[bytes]) -> int:
    """Counts the bytes before these cells. A length takes one up to 250, three up to 65,535, and else four."""
    total = 5 * len(rows)
    if max(map(len, rows), default=0) > 250:
        total += sum(2 if len(row) < 2**16 else 3 for row in rows if len(row) > 250)
    return total
