"""The mistakes that every connector reports alike."""

import os
import re

from tidegate.connectors.storage.private_folder import PREFIX
from tidegate.document.diagnostic import Diagnostic, Mistake
from tidegate.document.hints import upstream
from tidegate.document.wording import shortened, shown
from tidegate.plan.database import QueryFailed

# In the words of the system, SQLite and MySQL.
_FULL_DISK = re.compile(r"No space left on device|File too large|Disk quota exceeded|disk is full|table '.*' is full")
_FILE = re.compile(r'file \\?"([^"\\]+)')
# By the words of PostgreSQL, SQLite and DuckDB. The first that matches is taken.
_REMEDIES = {
    "(?i)violates not-null|NOT NULL constraint failed|does not allow null values": (
        upstream("give that column a value in every row, for example with coalesce", ", or let it be null")
    ),
    "(?i)duplicate key|UNIQUE constraint (failed|violat)|could not create unique index|exclusion constraint": (
        "the table takes each such key once: to update the rows that it has, merge on that key; or remove the repeats"
    ),
    "(?i)still referenced|update or delete on table": "change or delete the rows that refer to it first",
    "(?i)violates foreign key": upstream("load the table that it refers to first, or leave those rows out"),
    "(?i)violates check constraint|CHECK constraint failed": (
        upstream("mend those rows or leave them out", ", or change the constraint")
    ),
    "(?i)generated column": upstream("the database computes that column: leave it out"),
    "unknown datatype for": "a STRICT table takes few types: add or change that column yourself",
    "no partition of relation": "make a partition for those rows, or a default partition",
    "violates partition constraint": upstream("load into the partitioned table, or leave those rows out"),
    "row-level security policy": upstream("give this user a policy that allows those rows, or leave them out"),
    "used by a view or rule|other objects depend on it|entries that depend on it": (
        "drop what depends on it, run the load, and make that again"
    ),
    "read-only transaction|during recovery|readonly database|read-only mode": (
        "this connection can only read: load through one that may write"
    ),
    "conflict with recovery": "run it again, or raise max_standby_streaming_delay on the standby",
    "statement timeout": "raise statement_timeout for this user",
    "deadlock detected|lock timeout|could not serialize": "another session was in the way: run it again",
}

# In the words of PostgreSQL, PgBouncer, MySQL, SQLite, DuckDB, BigQuery and S3.
_TRANSIENT = re.compile(
    "(?i)deadlock|lock (wait )?timeout|could not serialize|conflict with recovery|terminating connection"
    "|too many (clients|connections|requests)|connection slots|max_user_connections|query_wait_timeout"
    "|database is locked|rate ?limit|concurrent update|SlowDown|Throttl|ServiceUnavailable|InternalError"
    "|could not connect to the endpoint|(read|connect) timeout|connection was closed"
)
# After these, what was asked for may have been done.
_UNANSWERED = re.compile(
    "(?i)terminating connection|ServiceUnavailable|InternalError|could not connect|(read|connect) timeout|was closed"
)
# Trying these again could lock the account.
_REFUSED_LOGIN = re.compile(
    "(?i)authentication failed|no password|access denied|pg_hba|does not exist|unknown database"
)


def is_transient(error: Diagnostic) -> bool:
    """Whether a failure may pass by itself: a lost connection, a deadlock, a lock that is held, or throttling."""
    if error.rule in ("connection-failed", "connection-lost", "target-busy"):
        return not _REFUSED_LOGIN.search(error.message)
    return error.rule in ("database-error", "s3-error") and bool(_TRANSIENT.search(error.message))


def is_unanswered(error: Mistake) -> bool:
    """Whether a failure leaves open if the server did what it was asked to."""
    if error.rule in ("connection-failed", "connection-lost"):
        return True
    return error.rule in ("database-error", "s3-error") and bool(_UNANSWERED.search(error.message))


def cannot_connect(connection: str, cause: str) -> Mistake:
    message = f"cannot connect to {shown(connection)}: {_one_line(cause)}"
    hint = "check its address, its user and its password, and that the server is up"
    return Mistake("connection-failed", message, hint, argument="connection_ref", summary=message)


def connection_lost(connection: str, cause: str) -> Mistake:
    message = f"the connection to {shown(connection)} was lost: {_one_line(cause)}"
    return Mistake("connection-lost", message, "run it again: no row is lost or doubled", argument="connection_ref")


def refused(connection: str, cause: str, hint: str = "") -> Mistake:
    """A database's own error. Without a `hint`, it gets the one for its cause, if that is known."""
    if mistake := _full_disk(shown(connection), cause):
        return mistake
    message = f"{shown(connection)} answered: {_one_line(cause)}"
    hint = hint or next((remedy for pattern, remedy in _REMEDIES.items() if re.search(pattern, cause)), "")
    return Mistake("database-error", message, hint, argument="object")


def engine_refused(connection: str, failure: QueryFailed) -> Mistake:
    """For a connection whose statements run in the engine."""
    return out_of_room(shown(connection), failure) or refused(connection, failure.message.partition("\nLINE")[0])


def out_of_room(subject: str, failure: QueryFailed) -> Mistake | None:
    if failure.lacks_memory:
        return Mistake("run-failed", f"{subject} ran out of memory", "raise --memory-limit")
    if failure.lacks_spill_space:
        hint = "free some space, point TMPDIR at a larger disk, or raise --memory-limit"
        return Mistake("run-failed", f"{subject} failed: no space is left for the rows that spill to disk", hint)
    return _full_disk(subject, failure.message)


def _full_disk(subject: str, cause: str) -> Mistake | None:
    if not (reason := _FULL_DISK.search(cause)):
        return None
    file = _FILE.search(cause)
    # The name of a temporary file would tell the user nothing.
    where = f" in {os.path.dirname(file[1].partition(PREFIX)[0]) or '.'}" if file else ""
    hint = "free some space there; if that is the folder for temporary files, TMPDIR names another"
    return Mistake("io-error", f"{subject} could not write{where}: {reason[0]}", hint)


def missing_table(connection: str, name: str) -> Mistake:
    message = f"there is no table {shown(name)} in {shown(connection)}"
    hint = "check its name and schema, and the user's rights"
    return Mistake("missing-table", message, hint, argument="object", summary=message)


def not_a_query() -> Mistake:
    return Mistake("not-a-query", "the query must be one SELECT", "a query cannot change anything", argument="query")


def column_left_behind(cause: Mistake) -> Mistake:
    """Where DDL has to follow the commit. Unlike other failures, it has changed the target, and no rerun mends it."""
    message = f"the rows were loaded, but an old column could not be dropped: {cause.message}"
    hint = "no load fills it any more: drop it with ALTER TABLE ... DROP COLUMN"
    return Mistake(cause.rule, message, hint, argument="object")


def busy(name: str) -> Mistake:
    message = f"another run is writing to {name}"
    return Mistake("target-busy", message, "run it again when that one has ended", argument="object", summary=message)


def _one_line(text: str) -> str:
    return shortened(" ".join(text.split()), 600)
