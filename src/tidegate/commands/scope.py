"""What a command is given, and what it can give back."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, NamedTuple, Protocol

from tidegate.document.diagnostic import Diagnostic, Mistake, Severity
from tidegate.formats.options import ReadOptions
from tidegate.plan.database import Database
from tidegate.plan.relation import Relation
from tidegate.plan.write_mode import WriteMode

if TYPE_CHECKING:
    from tidegate.connectors.connector import Connector
    from tidegate.formats.source import FileSource


class Table(NamedTuple):
    """An input, for commands that need more than its rows."""

    rows: Relation
    # Its step's name and its file's stem, where it has them.
    names: tuple[str, ...]
    path: str | None
    source: "FileSource | None"
    # Whether an earlier step wrote the file, so that its columns have that step's types.
    is_own_output: bool = False


class Report(NamedTuple):
    """A result that is not rows. It is written even if it comes with a failure."""

    content: str | bytes
    failure: Mistake | None = None
    # The format and the rows of the files that the command has put into a folder, for a later step that reads them.
    parts: tuple[str, Relation] | None = None


class TableLoad(NamedTuple):
    """A request to load rows into a database table."""

    url: str
    table: str
    rows: Relation
    mode: WriteMode
    key: tuple[str, ...]
    may_create: bool
    allows_empty: bool = False
    # Whether it has no rows because a file behind it has none at all. The run finds that out.
    is_empty_delivery: bool = False
    # As in a Change.
    trigger_sets: tuple[str, ...] = ()
    trigger_deletes: bool = False

    @property
    def title(self) -> str:
        from tidegate.connectors.urls import parse_url

        return f"table {self.table} in {parse_url(self.url).name}"


class Unchecked(Exception):
    """Raised by a step that cannot be taken further: before the run, or after a reported error."""


class Scope(Protocol):
    """What a command may ask of the run or the validation that calls it."""

    database: Database
    # False while validating: then a command reads no rows in bulk and writes nothing.
    is_running: bool
    # What has been reported. A mistake in another file, such as a rule file, is added here with its own place.
    diagnostics: list[Diagnostic]

    @property
    def step_name(self) -> str: ...

    @property
    def output_path(self) -> str | None: ...

    def is_given(self, argument: str) -> bool:
        """Whether the user wrote this argument, and did not leave it to its default."""

    def report(self, mistake: Mistake, severity: Severity = "error") -> None:
        """Record a mistake and go on, so that one pass finds them all. After an error nothing runs."""

    def read(self, path: str, options: ReadOptions | None = None) -> Table:
        """Open a data file, with the step's own reader arguments unless others are given."""

    def keep(self, relation: Relation) -> Relation:
        """Compute the rows now. Only rows that were kept may be queried by a command, or more than once."""

    def files_in(self, folder: str) -> list[str]:
        """The relative paths of the files that an output folder already holds. Only for a run."""

    def stage(self, path: str, replaces: Callable[[str], object] | None = None) -> str:
        """A temporary path whose content appears at `path` once the step has succeeded.

        With `replaces` it is a folder, and takes the place of the files for whose relative paths that is true.
        While validating, this only announces the output.
        """

    def note_set_aside(self, path: str, rows: int) -> None:
        """Counts the bad rows that a staged file has, for the run's summary."""

    def connect(self, url: str) -> "AbstractContextManager[Connector]":
        """A database to read from. Raises Unchecked while validating."""

    def load(self, load: TableLoad) -> None:
        """Have rows committed to a table when an output of this step would appear."""

    def scratch_path(self) -> str:
        """A path for a file that lasts until the run ends."""

    def require_file(self, path: str, argument: str) -> str:
        """A local path to a file's bytes. Raises Unchecked if the file may still appear, or else a Mistake."""
