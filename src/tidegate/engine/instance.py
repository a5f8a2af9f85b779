"""The DuckDB database that a run's sessions share, with its memory limit and the folder that rows spill to."""

import contextlib
import threading
from typing import TYPE_CHECKING, Any

from tidegate.connectors.storage.private_folder import PrivateFolder
from tidegate.engine.resources import Resources
from tidegate.engine.watches import Watches
from tidegate.plan.sql import string

if TYPE_CHECKING:
    import duckdb

_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "errors_as_json": True,
    "temp_directory": "",
}


class Instance:
    """Starts DuckDB when a session first asks for it, since a load between two servers may never need it."""

    def __init__(self, memory_limit: str | None, threads: int | None) -> None:
        self.resources = Resources(memory_limit, threads)
        self.watches = Watches()
        self._lock = threading.RLock()
        self._database: duckdb.DuckDBPyConnection | None = None
        self._scratch: PrivateFolder | None = None
        self._spill_path = ""
        self._starter: threading.Thread | None = None

    def connect(self) -> "duckdb.DuckDBPyConnection":
        """Opens a connection, whose temporary tables no other one sees."""
        with self._lock:
            if not self._database:
                import duckdb

                database = duckdb.connect(config=_SETTINGS)
                self.resources.apply(lambda query: database.execute(query).fetchall())
                database.execute(f"SET GLOBAL TimeZone = 'UTC'; SET temp_directory = {string(self._spill_path)}")
                self._database = database
            return self._database.cursor().execute("SET enable_progress_bar = false")

    def preconnect(self) -> None:
        """Has DuckDB start on another core, while the caller samples its inputs. The import cannot be shared so."""
        import duckdb

        def start() -> None:
            # The caller's own attempt reports the error.
            with contextlib.suppress(duckdb.Error):
                self.connect().close()

        self._starter = threading.Thread(target=start, daemon=True)
        self._starter.start()

    def scratch_path(self) -> str:
        """Gives a new path in the run's private folder."""
        with self._lock:
            if not self._scratch:
                self._scratch = PrivateFolder.for_scratch()
            return self._scratch.new_path()

    def allow_spilling(self) -> None:
        with self._lock:
            self._spill_path = self.scratch_path()
            if self._database:
                self._database.execute(f"SET temp_directory = {string(self._spill_path)}")

    def close(self) -> None:
        if self._starter:
            self._starter.join()
        if self._database:
            self._database.close()
        self.remove_scratch()

    def remove_scratch(self) -> None:
        """Removes the private folder. The next path that is asked for is in a new one."""
        if self._scratch:
            self._scratch.close()
            self._scratch = None
