"""What formats and commands may ask of an engine."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol, TypeVar

from tidegate.plan.relation import Relation
from tidegate.plan.sql import Sql
from tidegate.plan.transfers import FileTable, ParquetOutput, TextOutput

Result = TypeVar("Result")


class QueryFailed(Exception):
    """An engine's error. `details` has its kind (`exception_type`) and the names that it is about."""

    def __init__(self, message: str, details: Mapping[str, str]) -> None:
        super().__init__(message)
        self.message = message
        self.details = details

    @property
    def lacks_spill_space(self) -> bool:
        # The engine stops short of a full disk, and calls that a lack of memory.
        return self.details.get("exception_type") == "Out of Memory" and "max_temp_directory_size" in self.message

    @property
    def lacks_memory(self) -> bool:
        return self.details.get("exception_type") == "Out of Memory" and not self.lacks_spill_space


class Database(Protocol):
    """An engine's session, as the layers below the engine see it."""

    # While this is so, every table is empty.
    is_rehearsing: bool
    # Whether `write` takes ManyFiles for a path, and writes them in parallel.
    writes_many_files: bool
    # Whether its queries are translated for another engine, to which DuckDB's shortcuts are detours.
    is_translated: bool

    @property
    def instance(self) -> object:
        """What all the sessions of one run have in common."""

    def rows(self, query: str, cancel: Callable[[], None] | None = None) -> list[tuple[Any, ...]]: ...

    def call(self, work: Callable[[], Result], cancel: Callable[[], None] | None = None) -> Result:
        """Do work that could sleep through Ctrl-C. `cancel` stops whatever it waits for outside the engine."""

    def analysis(self, function: str, text: str) -> str:
        """What a function such as json_serialize_sql makes of a query's text."""

    def describe(self, query: str) -> list[tuple[str, str]]:
        """The names and types of a query's columns, without running it."""

    def query(self, relation: Relation, outputs: Sequence[Sql]) -> str:
        """A SELECT of these expressions over the relation's rows, in their order."""

    def economize(self) -> bool:
        """Make the next attempt need less memory. False if nothing is left to try."""

    def spare_bytes(self) -> int:
        """How much each thread may gather in a buffer that cannot spill."""

    def thread_count(self) -> int:
        """How many cores the run may keep busy."""

    def watch(self, is_unchanged: Callable[[], bool]) -> str:
        """An SQL comment. A query that holds it fails if this test is false once its rows are read."""

    def table(self, files: FileTable) -> str:
        """What to put after FROM for these files' rows."""

    def write(self, query: str, path: str, output: TextOutput | ParquetOutput) -> int:
        """Write a query's rows to a file, and give their number."""

    def fetched(self, query: str) -> str:
        """The same rows as a query that this process runs itself, for a statement that sends them elsewhere."""

    def require_portable(self, query: str, argument: str) -> None:
        """Raise a Mistake if this engine could give another answer to a user's query than DuckDB does."""

    def register_arrow(self, table: Any) -> str:
        """A name under which queries can read an Arrow table."""

    def arrow_stream(self, capsule: object) -> AbstractContextManager[str]:
        """A name under which one query can read an Arrow C stream."""

    def stream_arrow(self, query: str, consume: Callable[[Any, Iterator[Any]], int]) -> int:
        """Hand a query's Arrow schema and record batches to a function, and give its result."""
