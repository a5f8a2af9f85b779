"""One DuckDB connection, with the tables that a run has stored in it."""

import contextlib
import functools
import json
import sys
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from tidegate.engine.analyses import Analyses
from tidegate.engine.copying import copy
from tidegate.engine.instance import Instance
from tidegate.engine.queries import Fill, Program, Query
from tidegate.engine.resources import Resources
from tidegate.engine.sliced_sort import SlicedSort
from tidegate.plan.database import QueryFailed
from tidegate.plan.relation import Relation
from tidegate.plan.sql import Slot, Sql, fresh_name, quoted
from tidegate.plan.stages import Stored
from tidegate.plan.transfers import FileTable, ParquetOutput, TextOutput

if TYPE_CHECKING:
    import duckdb

Result = TypeVar("Result")

_ARROW_BATCH_ROWS = 122_880
_SHARED = "_shared"


@dataclass(eq=False)
class _Call:
    """Work that a session is doing, with what stops whatever that waits for outside the engine."""

    cancel: Callable[[], None] | None


class Session:
    """One connection to the engine. One thread uses it at a time, and its temporary tables are its own."""

    program = Program
    is_rehearsing = False
    writes_many_files = False
    is_translated = False
    # Whether `another` gives sessions that can work at once.
    allows_workers = True

    def __init__(
        self, memory_limit: str | None = None, threads: int | None = None, instance: Instance | None = None
    ) -> None:
        """With no `instance`, it has one of its own with these limits."""
        self.instance = instance or Instance(memory_limit, threads)
        self._owns_instance = instance is None
        self._connection: duckdb.DuckDBPyConnection | None = None
        # A connector may have the engine store rows in one thread while it waits for a server in another.
        self._calls: set[_Call] = set()
        self._sliced_sort: SlicedSort | None = None
        self._filled: dict[Stored, frozenset[Slot]] = {}
        self._kept: set[Stored] = set()
        self._described: dict[str, list[tuple[str, str]]] = {}
        self.analyses = Analyses(self._at_once)
        self._may_have_tables = False

    def another(self, kind: "type[Session] | None" = None) -> "Session":
        """Makes a session for another thread, within the same memory limit."""
        other = (kind or Session)(instance=self.instance)
        # What a text means is the same on every connection.
        other._described, other.analyses.answers = self._described, self.analyses.answers
        return other

    @property
    def connection(self) -> "duckdb.DuckDBPyConnection":
        self._may_have_tables = True
        return self._connected()

    def _connected(self) -> "duckdb.DuckDBPyConnection":
        if not self._connection:
            self._connection = self.instance.connect()
        return self._connection

    @functools.cached_property
    def resources(self) -> Resources:
        self._connected()
        return self.instance.resources

    def scratch_path(self) -> str:
        return self.instance.scratch_path()

    def allow_spilling(self) -> None:
        self.instance.allow_spilling()

    def economize(self) -> bool:
        """Makes the next attempt need less memory. False if nothing is left to try."""
        if self._sliced_sort:
            return False
        if not self.resources.use_fewer_threads(self.rows):
            self._sliced_sort = SlicedSort(self.rows, self.spare_bytes())
        return True

    def _fitted(self, query: Query) -> str:
        """SQL for the query's rows. Where the engine's sort has to be avoided, they are put in order now."""
        if not (self._sliced_sort and query.order):
            return query.text
        table = self._sliced_sort.sorted_table(query._replace(columns="*", order="").text, query.order)
        return query._replace(source=f"{table} AS {query.source}", order="").text

    def spare_bytes(self) -> int:
        return self.resources.spare_bytes

    def thread_count(self) -> int:
        return self.resources.threads

    def watch(self, is_unchanged: Callable[[], bool]) -> str:
        return self.instance.watches.add(is_unchanged)

    def track_progress(self) -> None:
        self.rows("SET enable_progress_bar = true; SET enable_progress_bar_print = false; SET progress_bar_time = 0")

    def progress(self) -> float | None:
        """How much of the running query is done. Safe to call from another thread."""
        percent = self.connection.query_progress()
        return percent / 100 if percent >= 0 else None

    def rows(self, query: str, cancel: Callable[[], None] | None = None) -> list[tuple[Any, ...]]:
        connection = self.connection
        rows = self.call(lambda: connection.execute(query).fetchall(), cancel)
        self.instance.watches.check(query)
        return rows

    def call(self, work: Callable[[], Result], cancel: Callable[[], None] | None = None) -> Result:
        """Does work that can sleep through Ctrl-C, in such a way that it can still be stopped."""
        call = _Call(cancel)
        try:
            self._calls.add(call)
            return self._in_thread(work) if threading.current_thread() is threading.main_thread() else work()
        except Exception as error:
            raise _translated(error) from None
        finally:
            self._calls.discard(call)

    def _in_thread(self, work: Callable[[], Result]) -> Result:
        """Keeps the main thread free for signals, which reach no other."""
        outcome: list[Result | BaseException] = []
        is_done = threading.Event()

        def attempt() -> None:
            try:
                outcome.append(work())
            except BaseException as error:
                outcome.append(error)
            is_done.set()

        worker = threading.Thread(target=attempt, daemon=True)
        try:
            worker.start()
            is_done.wait()
        except BaseException:
            while worker.is_alive() and not is_done.wait(0.01):
                self._cancel(self._calls.copy())
            raise
        if isinstance(result := outcome[0], BaseException):
            raise result
        return result

    def interrupt(self, deadline: float) -> None:
        """Stops, from another thread, the calls that are under way. Later ones, which clean up, are left alone."""
        calls = self._calls.copy()
        while (calls := calls & self._calls) and time.monotonic() < deadline:
            self._cancel(calls)
            time.sleep(0.01)

    def _cancel(self, calls: Collection[_Call]) -> None:
        if self._connection:
            self._connection.interrupt()
        for call in calls:
            if call.cancel:
                call.cancel()

    def describe(self, query: str) -> list[tuple[str, str]]:
        # A file may change during a run; the types of an expression cannot.
        if query not in self._described or "read_" in query:
            rows = (self.rows if "read_" in query else self._at_once)(f"DESCRIBE {query}")
            self._described[query] = [(name, type_name) for name, type_name, *_ in rows]
        return self._described[query]

    def analysis(self, function: str, text: str) -> str:
        return self.analyses.answer(function, text)

    def _at_once(self, query: str) -> list[tuple[Any, ...]]:
        """For a query that reads no rows, where the thread of `call` would take as long as the query."""
        try:
            return self._connected().execute(query).fetchall()
        except Exception as error:
            # This is what DuckDB makes of a Ctrl-C that it notices.
            is_interrupt = isinstance(error, RuntimeError) and str(error) == "Query interrupted"
            raise (KeyboardInterrupt() if is_interrupt else _translated(error)) from None

    def query(self, relation: Relation, outputs: Sequence[Sql]) -> str:
        program = self.program(relation.stage, list(outputs), relation.order, self._filled)
        last_reader = {stage: fill for fill in program.fills for stage in fill.query.reads}
        for fill in program.fills:
            self.fill(fill)
            self._filled[fill.stage] = fill.slots
            if fill.stage.inspection:
                fill.stage.inspection(self.rows, fill.stage.storage)
            spent = {stage for stage in fill.query.reads if last_reader[stage] is fill}
            self._drop(spent - self._kept - set(program.result.reads))
        return self._fitted(program.result)

    def fill(self, fill: Fill) -> None:
        self.rows(f"CREATE OR REPLACE TEMP TABLE {fill.stage.storage} AS {self._fitted(fill.query)}")

    def table(self, files: FileTable) -> str:
        return files.sql

    def write(self, query: str, path: str, output: TextOutput | ParquetOutput) -> int:
        return copy(self.rows, query, path, output, self.resources.threads)

    def fetched(self, query: str) -> str:
        return query

    def require_portable(self, query: str, argument: str) -> None:
        """DuckDB's answer is the measure."""

    def rehearse(self, work: Callable[[], object]) -> None:
        """Do work on no rows, to find what the engine would refuse. DuckDB refuses nothing that binds."""

    def keep(self, relation: Relation) -> Relation:
        if relation.stage in self._kept and not relation.order:
            return relation
        # A stage of its own, because one that is already stored may hold only some of the slots.
        stored = relation.defining({}).stored()
        assert isinstance(stored.stage, Stored)
        self._kept.add(stored.stage)
        self.query(stored, stored.expressions())
        return stored

    def release(self, still_needed: Collection[Relation]) -> None:
        """Free every table but those of these kept relations."""
        self._kept &= {relation.stage for relation in still_needed}
        self._drop(self._filled.keys() - self._kept)
        if self._sliced_sort:
            self._sliced_sort.drop_all()

    def _drop(self, stages: Collection[Stored]) -> None:
        for stage in stages:
            self.rows(f"DROP TABLE {stage.storage}")
            del self._filled[stage]

    def clear(self) -> None:
        """Frees this session's tables, also those that connectors have made. Shared ones stay."""
        self._kept, self._filled = set(), {}
        if not self._may_have_tables:
            return
        for (name,) in self.rows("SELECT table_name FROM duckdb_tables() WHERE temporary"):
            if not name.endswith(_SHARED):
                self.rows(f"DROP TABLE IF EXISTS temp.{quoted(name)}")
        self._may_have_tables = False

    def share(self, query: str) -> str:
        """Stores a query's rows in a table that every session of the run can read, until it is dropped by name."""
        name = fresh_name() + _SHARED
        self.rows(f"CREATE {'TABLE' if self.allows_workers else 'TEMP TABLE'} {name} AS {query}")
        return name

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        if self._owns_instance:
            self.instance.close()

    def register_arrow(self, table: Any) -> str:
        name = fresh_name()
        self.call(lambda: self.connection.register(name, table))
        return name

    @contextlib.contextmanager
    def arrow_stream(self, capsule: object) -> Iterator[str]:
        name = self.register_arrow(capsule)
        try:
            yield name
        finally:
            self.connection.unregister(name)

    def stream_arrow(self, query: str, consume: Callable[[Any, Iterator[Any]], int]) -> int:
        import duckdb

        def batches(reader: Any) -> Iterator[Any]:
            try:
                yield from reader
            except OSError as error:
                # Arrow's stream interface keeps only the text of the engine's error.
                raise duckdb.Error(str(error)) from None
            self.instance.watches.check(query)

        def work() -> int:
            reader = self.connection.sql(query).to_arrow_reader(_ARROW_BATCH_ROWS)
            return consume(reader.schema, batches(reader))

        return self.call(work)


def _translated(error: BaseException) -> BaseException:
    if isinstance(error, UnicodeDecodeError):
        # DuckDB quotes the bytes that it could not read in its message.
        return QueryFailed("the input holds bytes that are not text", {})
    if "duckdb" not in sys.modules:
        return error
    import duckdb

    if not isinstance(error, duckdb.Error):
        return error
    text = str(error)
    details = {"exception_type": text.partition(" Error: ")[0], "exception_message": text}
    if '"exception_type"' in text:
        with contextlib.suppress(ValueError):
            details, _ = json.JSONDecoder(strict=False).raw_decode(text, text.index("{"))
    return QueryFailed(details["exception_message"], details)
