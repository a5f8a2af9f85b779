"""Reads many rows into the engine through ADBC, whose C code turns COPY into Arrow. It needs a second connection."""

import contextlib
import re
from typing import Any

from tidegate.connectors import errors
from tidegate.connectors.local_tables import copied
from tidegate.connectors.postgres.answers import ServerError
from tidegate.connectors.postgres.driver import Driver, locking_tables
from tidegate.plan.database import Database, QueryFailed

_LOST = re.compile(
    "server closed the connection|terminating connection|no connection to the server|connection not open"
    "|could not (send|receive) data|SSL SYSCALL|connection has been closed|lost synchronization"
)
# The engine stores one batch while the next arrives.
_BATCH_BYTES = 2 << 20


def fetch(driver: Driver, database: Database, query: str, is_read_only: bool) -> str | None:
    """Gives the name of an engine's table with the query's rows, or None if the server takes no more connections.

    The query sees what is committed, or the driver's snapshot.
    """
    import adbc_driver_manager as adbc
    import adbc_driver_postgresql

    with contextlib.ExitStack() as stack:
        try:
            server = stack.enter_context(database.call(lambda: adbc_driver_postgresql.connect(driver.uri)))
            connection = stack.enter_context(database.call(lambda: adbc.AdbcConnection(server)))
        except adbc.Error:
            return None
        settings = driver.beginning()
        if is_read_only:
            settings.append("SET TRANSACTION READ ONLY")
        try:
            with adbc.AdbcStatement(connection) as statement:
                statement.set_sql_query("; ".join([*settings, locking_tables(query)]))
                database.call(statement.execute_update, connection.cancel)
                return _copied(database, connection, statement, query)
        except (adbc.Error, QueryFailed, OSError, ValueError) as error:
            # An error in the middle of a stream comes by way of whoever reads it.
            if not isinstance(error, adbc.Error) and "libpq" not in str(error):
                raise
            cause = _cause(str(error))
            if _LOST.search(cause):
                raise errors.connection_lost(driver.name, cause) from None
            refused = ServerError(cause, getattr(error, "sqlstate", None))
            raise driver.refusal(refused, query) from refused


def _copied(database: Database, connection: Any, statement: Any, query: str) -> str:
    """The engine reads the stream itself, as importing pyarrow for that takes up to 0.3 s."""
    statement.set_options(**{"adbc.postgresql.batch_size_hint_bytes": str(_BATCH_BYTES)})
    statement.set_sql_query(query)
    stream, _ = database.call(statement.execute_query, connection.cancel)
    with database.arrow_stream(stream.__arrow_c_stream__()) as name:
        return copied(database, f"FROM {name}", connection.cancel)


def _cause(text: str) -> str:
    """The server's own words, without the driver's around them."""
    text = re.split(r"\nQuery was|Query was:|\. SQLSTATE:|\nLINE \d|\. Vendor code", text)[0]
    return re.split(r"ERROR: +|FATAL: +|\[libpq\] ", text)[-1].rstrip(". \n")
