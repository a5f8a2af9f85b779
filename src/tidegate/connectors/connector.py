"""What a database offers beyond a reader. Drivers are imported late, and their errors are raised as Mistakes."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from datetime import datetime
from typing import Any, ClassVar, NamedTuple, Protocol

from tidegate.connectors.dialect import Dialect, StoredColumn
from tidegate.connectors.listing import Outlines, QualifiedName, SchemaTest, TableListing, TableOutline, spelt
from tidegate.connectors.reader import Extract, Reader, ReadRequest, with_null_texts
from tidegate.connectors.reader import Window as Window
from tidegate.connectors.reader import Workspace as Workspace
from tidegate.connectors.selection import has_users_sql
from tidegate.document.diagnostic import Mistake
from tidegate.plan.relation import Relation
from tidegate.plan.write_mode import WriteMode

STATE_TABLE = "_tidegate_state"
# How long a run waits for another that is loading the same target, before it is refused.
LOCK_WAIT_SECONDS = 60
CONNECT_SECONDS = 15


class Rows(NamedTuple):
    """A query that the engine can run more than once. Its columns have these names and types, in this order."""

    query: str
    columns: tuple[StoredColumn, ...]
    # Whether it is instead for the destination's own database to run, which then is a Warehouse.
    is_remote: bool = False


class Change(NamedTuple):
    """One load. Its rows fit the columns as they will be, and no key is null or repeated among them."""

    mode: WriteMode
    # Where a column exists, this is its description. The rows lack the mode's own columns.
    rows: Rows
    key: tuple[str, ...] = ()
    # The whole table's columns, if it has to be made.
    created: tuple[StoredColumn, ...] = ()
    added: tuple[StoredColumn, ...] = ()
    # Columns under their new types. Either each old value fits, or the column holds only nulls.
    retyped: tuple[StoredColumn, ...] = ()
    dropped: tuple[str, ...] = ()
    # Columns that the rows no longer give. They become null in a row that changes, and do not make it differ.
    nulled: tuple[str, ...] = ()
    # The folded names of the unique key that a load gave the table, if the change has another.
    old_key: frozenset[str] = frozenset()
    # Whether the old rows go first.
    clears: bool = False
    # For a backfill into a mode with no key: the old rows that go first.
    replaces: Window | None = None
    # For a mode with a key: a row stays as it is if it has a later value in this column.
    keeps_later: str | None = None
    # The present on that column's clock, where it is not UTC's.
    present: datetime | None = None
    # Whether a row that has no value in that column goes in all the same.
    takes_unmarked: bool = False
    # Whether the mode's `when_missing` applies to the keys that the rows lack.
    is_snapshot: bool = False
    # What the mode's own columns get, in UTC.
    time: datetime | None = None
    # Whether the commit will be given a state.
    keeps_state: bool = False
    # The batch before it was cast, from which a text file takes its cells' spelling.
    original: Relation | None = None
    # For a mode with a key: the keys that its `when_deleted` applies to, each once, in the key's stored columns.
    # One may be among `rows` only if the mode marks it. A remote query here or below must not read the target.
    deleted: Rows | None = None
    # The old rows that go first: those equal to one of these in its columns, where a null equals a null.
    replaced_groups: Rows | None = None
    # What the table's triggers are meant to do: the loaded columns that they set, and whether they delete old rows.
    trigger_sets: tuple[str, ...] = ()
    trigger_deletes: bool = False


class SideMark(NamedTuple):
    """A time to put in a column of some rows of a side table."""

    key: str
    # The engine's query for those rows' `key` column, which is text.
    query: str
    column: str
    time: datetime


class Destination(ABC):
    """One target, held against other runs until it is closed. Nothing but additive DDL shows before `commit`."""

    # After `write`: how many old rows it deleted or marked, or how many keys it ended without a new version.
    removed = 0
    # And of the rows that it wrote, how many gave other values to a key that the target had.
    changed = 0
    # Set before `write` if a refresh relies on the rows. The write then notes the `stamp` that it finds.
    keeps_stamp = False
    found_stamp: str | None = None

    @abstractmethod
    def columns(self) -> list[StoredColumn] | None:
        """None if it does not exist."""

    def checked_columns(self, change: Change) -> list[StoredColumn]:
        """The columns from before the change, with the types that checks take them to have."""
        return self.columns() or []

    @abstractmethod
    def has_rows(self) -> bool: ...

    @abstractmethod
    def state(self) -> str | None:
        """The ASCII text that the last commit was given. It may be many megabytes long."""

    def is_view(self) -> bool:
        """Where a load's `destination` opens views at all."""
        return False

    def refuse_lost_state(self) -> None:  # noqa: B027
        """Raise a Mistake if there was a state, and it no longer tells which rows the target has."""

    @abstractmethod
    def stage(self, rows: Rows) -> str:
        """Copy rows to where `rows()` can read them until this is closed, and give their name in SQL."""

    @abstractmethod
    def write(self, change: Change) -> int:
        """Called once. Gives the number of rows that are new or changed."""

    def add_beside(self, name: str, suffix: str, rows: Relation) -> None:
        """Before `write`: has kept rows added, with the same commit, to the side table of the target of this name."""
        raise NotImplementedError

    def mark_beside(self, name: str, suffix: str, mark: SideMark) -> None:
        """Before `add_beside`: has rows of that side table marked, with the same commit."""
        raise NotImplementedError

    @abstractmethod
    def table(self) -> str:
        """SQL to put after FROM: the target as it is, or after `write` as it would be."""

    @abstractmethod
    def rows(self, query: str) -> list[tuple[Any, ...]]:
        """Run a small query in the connector's dialect."""

    @abstractmethod
    def fetch(self, query: str, columns: Sequence[StoredColumn]) -> Relation:
        """Copy a query's result, which has these columns, into the engine. It may be too long for `rows`."""

    def stamp(self, columns: Sequence[StoredColumn]) -> str | None:
        """A text that is another once anybody has changed the rows, which have these columns. None cannot tell."""
        return None

    def left_stamp(self, columns: Sequence[StoredColumn], is_changed: bool) -> str | None:
        """After `write`: the stamp that the commit will leave."""
        return self.stamp(columns) if is_changed or not self.found_stamp else self.found_stamp

    def ensure_index(self, columns: Sequence[StoredColumn]) -> None:  # noqa: B027
        """After `write`: let a refresh look rows up by these columns, where an index serves that."""

    @abstractmethod
    def commit(self, state: str | None) -> None:
        """Publish the rows and the state as one. With None, no state is touched."""

    @abstractmethod
    def close(self) -> None:
        """Undo whatever was not committed. It raises nothing."""


class Snapshot(Protocol):
    """A database as it was at one moment. Several threads may read it at once."""

    def lend(self, workspace: Workspace) -> "AbstractContextManager[Connector]":
        """Lends a connector that reads the tables as they were when the first one was lent."""

    def close(self) -> None:
        """Lets the database go on. It raises nothing."""


class Connector(Reader):
    """A connection with tables, SQL and targets. It may be read from while a destination is open, before `write`."""

    dialect: ClassVar[Dialect]
    # Whether a target's rows are merged and checked in the engine, as a file's are.
    writes_in_engine: ClassVar[bool] = False

    def another(self, workspace: Workspace) -> "Connector":
        return type(self)(self.name, self.settings, workspace)

    @classmethod
    def check_object(cls, name: str, write_mode: WriteMode | None) -> None:
        cls.dialect.name_parts(name)

    def source_columns(self, name: str) -> list[StoredColumn]:
        return self.columns(name)

    def extract(self, request: ReadRequest, cursor: str | None) -> Extract:
        return Extract(with_null_texts(self.read(request.object, request.columns, request.window), request.null_values))

    @abstractmethod
    def columns(self, name: str) -> list[StoredColumn]:
        """Raises a Mistake if there is no such object."""

    @abstractmethod
    def read(self, name: str, columns: Sequence[StoredColumn], window: Window | None = None) -> Relation:
        """Copy these columns into the engine. It may give rows outside the window, but leaves out none inside."""

    @abstractmethod
    def query(self, text: str) -> Relation:
        """Copy the result of a user's SELECT into the engine. The query cannot change the database."""

    @abstractmethod
    def destination(self, name: str) -> Destination: ...

    def stamp(self, name: str, columns: Sequence[StoredColumn]) -> str | None:
        """What `Destination.stamp` gives for a target that exists. It takes no lock."""
        return None

    @abstractmethod
    def row_count(self, name: str) -> int:
        """The number of rows in a target that exists. It takes no lock."""

    def waiting_beside(self, name: str, suffix: str) -> Relation | None:
        """All the rows of a target's side table, if a killed run has committed them and has yet to publish them."""
        return None

    def list_tables(self, is_wanted: SchemaTest) -> TableListing | None:
        """Names the tables and views of the wanted schemas. None if this kind of connection cannot."""
        return None

    def kept_open(self) -> AbstractContextManager[object]:
        """Stands around many small reads, for each of which a database's file would be opened anew."""
        return nullcontext()

    def searched_schemas(self) -> Sequence[str]:
        """The schemas in which a name without one is looked for, whether they exist or not."""
        listing = self.list_tables(lambda schema, default: False)
        return [listing.default_schema] if listing else []

    def primary_key(self, name: str) -> tuple[str, ...]:
        """The columns by which the database keeps a table's rows apart, if it does."""
        return ()

    @classmethod
    def object_for(cls, name: QualifiedName) -> str:
        """The `object` that stands for a listed table."""
        return spelt(name[-1:] if cls.dialect.name_forms == ("table",) else name)

    def outlines(self, names: Sequence[QualifiedName]) -> Outlines:
        """Describes tables. One that cannot be described does not keep the others from it."""
        found: Outlines = {}
        for name in names:
            try:
                written = self.object_for(name)
                found[name] = TableOutline(tuple(self.columns(written)), self.primary_key(written))
            except Mistake as mistake:
                if mistake.argument == "connection_ref":
                    raise
                if mistake.rule != "missing-table":
                    found[name] = mistake
        return found

    def forbid_writes(self) -> None:
        """Has the database refuse any change that a read sets off, here and in each `another`. A preview asks that."""

    def guard_reads(self) -> None:
        """Like `forbid_writes`, but targets can still be loaded. A sandbox asks that."""

    def is_guarded(self, name: str) -> bool:
        """Whether an object must be read by itself, so that the read can be kept from writing."""
        return has_users_sql(name)

    def stored_state(self, name: str) -> str | None:
        """The state of a target that exists. It writes nothing, and where it is overridden takes no lock."""
        with closing(self.destination(name)) as destination:
            return destination.state()
