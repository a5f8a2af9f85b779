"""One connection to a file, whose errors are Mistakes."""

import contextlib
import hashlib
import os
import re
import sqlite3
import time
from collections.abc import Iterator
from urllib.parse import quote

from tidegate.connectors import errors
from tidegate.connectors.connector import LOCK_WAIT_SECONDS
from tidegate.document.diagnostic import Mistake
from tidegate.document.hints import RELATIVE_PATHS

_STEPS_BETWEEN_SIGNALS = 100_000


class SqliteLink:
    """A connection that waits for other programs' locks, and stops at Ctrl-C."""

    def __init__(self, name: str, path: str, creates: bool) -> None:
        self.name = name
        self.path = path
        self._bad_pattern = ""
        self.is_new = not os.path.exists(path)
        if self.is_new and not creates:
            hint = RELATIVE_PATHS
            raise Mistake("connection-failed", f"{path} does not exist", hint, argument="connection_ref")
        try:
            if creates:
                os.makedirs(os.path.dirname(path), exist_ok=True)
            # Even a reader asks to write, so that it can roll back what a killed writer has left.
            address = f"file://{quote(os.fsencode(os.path.abspath(path)))}?mode={'rwc' if creates else 'rw'}"
            self.connection = sqlite3.connect(address, 0, isolation_level=None, check_same_thread=False, uri=True)
            self._file = os.stat(path)
        except (sqlite3.Error, OSError) as error:
            raise self._cannot_open(error) from None
        # Python handles a signal only while it runs Python code.
        self.connection.set_progress_handler(lambda: None, _STEPS_BETWEEN_SIGNALS)
        for title, count, function in (
            ("regexp", 2, self._regexp),
            ("tidegate_unhex", 1, lambda digits: None if digits is None else bytes.fromhex(digits)),
            ("tidegate_repr", 1, repr),
            ("tidegate_hash", -1, _hash),
        ):
            self.connection.create_function(title, count, function, deterministic=True)

    def is_at_its_path(self) -> bool:
        return os.path.exists(self.path) and os.path.samestat(self._file, os.stat(self.path))

    def remove_if_unused(self) -> None:
        """Remove a file whose first load has failed, unless another run is at work in it. Close this afterwards."""
        with contextlib.suppress(sqlite3.Error, OSError):
            # A journal on disk could by then be that of the next file of this name.
            self.connection.execute("PRAGMA journal_mode = MEMORY")
            self.connection.execute("BEGIN IMMEDIATE")
            if not os.path.getsize(self.path):
                os.remove(os.path.realpath(self.path))

    def _regexp(self, pattern: object, text: object) -> bool | None:
        try:
            return None if pattern is None or text is None else bool(re.search(str(pattern), str(text)))
        except re.error as error:
            self._bad_pattern = f"the pattern is not a regular expression: {error}"
            raise

    def _cannot_open(self, error: Exception) -> Mistake:
        hint = "check that it is an SQLite file, and the rights to it and to its folder"
        return Mistake("connection-failed", f"cannot open {self.path}: {error}", hint, argument="connection_ref")

    @contextlib.contextmanager
    def translating(self) -> Iterator[None]:
        self._bad_pattern = ""
        try:
            yield
        except sqlite3.Error as error:
            # The driver swallows what a callback raises, and Ctrl-C is raised in whichever one is running.
            if str(error) in ("interrupted", "user-defined function raised exception") and not self._bad_pattern:
                raise KeyboardInterrupt from None
            if _code(error) == sqlite3.SQLITE_BUSY:
                message = f"another run or program is using {self.path}"
                raise Mistake(
                    "target-busy", message, "run it again when that one has ended", argument="object"
                ) from None
            if _code(error) in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CANTOPEN):
                raise self._cannot_open(error) from None
            if _code(error) == sqlite3.SQLITE_IOERR:
                raise Mistake("io-error", f"{self.path}: {error}", "check the disk and its free space") from None
            raise errors.refused(self.name, self._bad_pattern or str(error)) from None

    @contextlib.contextmanager
    def running(self, statement: str) -> Iterator[sqlite3.Cursor]:
        with self.translating(), contextlib.closing(self._started(statement)) as cursor:
            yield cursor

    def execute(self, statement: str) -> None:
        with self.running(statement):
            pass

    def _started(self, statement: str) -> sqlite3.Cursor:
        """It waits here, because SQLite's own wait sleeps through Ctrl-C."""
        deadline = time.monotonic() + LOCK_WAIT_SECONDS
        while True:
            try:
                return self.connection.execute(statement)
            except sqlite3.OperationalError as error:
                if _code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.02)


def _hash(*values: object) -> int:
    """It has 32 bits, since SQLite's sums must stay within 63."""
    return int.from_bytes(hashlib.blake2s(repr(values).encode(), digest_size=4).digest())


def _code(error: sqlite3.Error) -> int:
    """The driver's own errors have no code, and an extended code ends in its primary one."""
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF
