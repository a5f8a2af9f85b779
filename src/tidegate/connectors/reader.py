"""What a source offers. It takes no SQL, dialect or destination, so a folder or an API can be one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from datetime import date, datetime
from decimal import Decimal
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from tidegate.connectors.dialect import StoredColumn
from tidegate.connectors.links import TableLinks
from tidegate.formats.options import ReadOptions
from tidegate.plan import types
from tidegate.plan.database import Database
from tidegate.plan.relation import Column, Relation
from tidegate.plan.sql import Sql, sql, string
from tidegate.plan.write_mode import WriteMode

if TYPE_CHECKING:
    from tidegate.connectors.connector import Snapshot
    from tidegate.connectors.writers import OpenWriters


class Window(NamedTuple):
    """The rows whose `column` is at least `start` and below `end`. A datetime is in UTC, and has no tzinfo."""

    column: StoredColumn
    start: Decimal | date | datetime | None
    end: Decimal | date | datetime | None = None
    includes_nulls: bool = False
    # For a target that is read back: a test in its own database's SQL, which takes the place of the bounds.
    condition: str = ""
    # For a reader that `types_by_values`: the columns whose given types hold for the rows outside the window.
    typed: frozenset[str] = frozenset()


class ReadRequest(NamedTuple):
    """What a load wants of one object. A reader may give more rows and columns than that, but never fewer."""

    object: str
    # Those of `Reader.source_columns` that are needed. Empty if that gave none: then all are.
    columns: tuple[StoredColumn, ...] = ()
    # For a source with a watermark: the rows that may be new. None is all rows.
    window: Window | None = None
    # The texts that stand for a missing value. Only a reader that gives a Relation must see to them.
    null_values: tuple[str, ...] = ()


class DataFiles(NamedTuple):
    """Rows in a file, a folder or a glob, on disk or in S3. The engine reads them by their format."""

    path: str


class Extract(NamedTuple):
    """The rows of one reading, and where the next one starts."""

    # An iterable is read once, as a stream. It gives records (dicts), or else Arrow tables or record batches.
    rows: Iterable[Any] | DataFiles | Relation
    # A function is called once the rows have been read. With None, the cursor stays where it was.
    cursor: str | Callable[[], str | None] | None = None
    # The keys that the source has lost since the cursor, in the columns of its own key. None is among the rows.
    # A reader that gives these, even with no rows in them, reports every delete, so that no keys are compared.
    deleted: Relation | None = None
    # Whether the rows are all that the source has, though a cursor was given, as after TRUNCATE.
    is_whole: bool = False


class Workspace(Protocol):
    """What a run lends a reader or a connector."""

    database: Database

    def scratch_path(self) -> str: ...

    def read_file(self, path: str, options: ReadOptions) -> Relation:
        """A local or S3 path through the usual readers: fully typed, stored, and never cached."""


class Reader(ABC):
    """One connection that gives rows. Each worker of a run has its own, and uses it from one thread at a time."""

    def __init__(self, name: str, settings: Mapping[str, str], workspace: Workspace) -> None:
        """`settings` are final: a path is absolute, and `password_secret` has become `password`."""
        self.name = name
        self.settings = settings
        self.workspace = workspace
        self.database = workspace.database

    @abstractmethod
    def extract(self, request: ReadRequest, cursor: str | None) -> Extract:
        """Reads the rows that come after the cursor, or all of them if there is none.

        The cursor is one that this reader gave, and that was committed with the target's rows. The load may yet fail,
        or read again, so this must change nothing at the source.
        """

    def committed(self, name: str, cursor: str) -> None:  # noqa: B027
        """Is told that every target which reads an object holds its rows up to the cursor. It may be told twice."""

    def source_columns(self, name: str) -> list[StoredColumn]:
        """Describes an object without reading it, or gives no columns if only its rows can tell."""
        return []

    def data_files(self, name: str) -> DataFiles | None:
        """Says which files hold an object's rows, if validation can find its columns there."""
        return None

    def types_by_values(self) -> bool:
        """Whether any column's type depends on its values. An incremental load then remembers the types."""
        return False

    def may_read_as_text(self, column: StoredColumn) -> bool:
        """Whether a stray value makes it give the column as text. Then it can also be asked for as text."""
        return False

    @classmethod  # noqa: B027
    def check_object(cls, name: str, write_mode: WriteMode | None) -> None:
        """Raises a Mistake for a source (no mode) or a target that cannot be served safely. It opens nothing."""

    @classmethod
    def opening(cls, name: str, settings: Mapping[str, str]) -> AbstractContextManager[object]:
        """Stands around a run that will make this reader, which may begin to connect without waiting."""
        return nullcontext()

    def prepare_run(self, sources: Sequence[str], targets: Sequence[str]) -> None:  # noqa: B027
        """Is told, before anything else, all the objects that a run will read and write here. They need not exist."""

    def table_links(self, names: Sequence[str]) -> Mapping[str, TableLinks]:
        """Tells how these sources and targets are linked to other tables, in one query. They need not exist."""
        return {}

    def another(self, workspace: Workspace) -> "Reader":
        """Opens the same connection for another worker of the run. It is called from any thread, also after `close`."""
        return type(self)(self.name, self.settings, workspace)

    def snapshot(self) -> "Snapshot | None":
        """Gives a snapshot that has not begun yet, where the database can read several tables at one moment."""
        return None

    def watching_writers(self, name: str) -> AbstractContextManager[object]:
        """Stands around the reading of an object for which `open_writers` will be asked."""
        return nullcontext()

    def open_writers(self, name: str) -> "OpenWriters | None":
        """Gives the transactions that were open during that reading, where the database can tell."""
        return None

    def is_pooled(self) -> bool:
        """Whether a pooler stands before the server, which makes a client wait where a server would refuse it."""
        return False

    def close(self) -> None:  # noqa: B027
        """Frees what it holds. It raises nothing."""


def with_null_texts(rows: Relation, null_values: Sequence[str]) -> Relation:
    """Makes null the cells of text that are one of these, but for the spaces around them."""
    if not null_values:
        return rows
    words = Sql(", ".join(map(string, null_values)))

    def with_nulls(column: Column) -> Column:
        if column.type != types.TEXT:
            return column
        value = sql("CASE WHEN trim({0}, ' ') IN ({1}) THEN NULL ELSE {0} END", column.value, words)
        return column._replace(value=value)

    return rows.with_columns(map(with_nulls, rows.columns))
