"""What the readers of all formats share."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

from tidegate.document.diagnostic import Mistake
from tidegate.formats.clean_names import cleaned_names, collision_notes, refuse_split_collisions, with_clean_names
from tidegate.formats.files import DataFile, bad_data
from tidegate.formats.options import ReadOptions
from tidegate.formats.typer import Misfit, Typer
from tidegate.plan import names
from tidegate.plan.database import Database, QueryFailed
from tidegate.plan.relation import Relation
from tidegate.plan.sql import Slot, Sql

SAMPLE_ROWS = 1000
SAMPLE_CHARACTERS = 1 << 20
# Of many files, this many give the sample.
SAMPLE_FILES = 3
MAX_COLUMNS = 10_000
MAX_RECORD_CHARACTERS = 32_000_000

# The column in which a reader's own queries pass on each row's file.
FILE_NUMBER = "_tg_file"

SKIP_HINT = "mend the row, or set such rows aside with on_error: skip"

Settings = TypeVar("Settings")


class Reject(NamedTuple):
    """A row that was set aside, with its place and its fault."""

    file: str
    line: int
    error: str
    text: str


class RowPlace(NamedTuple):
    """Where a row stands: its first line, its row in a sheet, or its number in a file that has neither."""

    file: str
    line: int
    # As it is written, in a format that has such a text.
    text: str | None = None


class FileSource(ABC):
    """Files of one format, read as one table.

    Types are guessed from a sample, and the scan checks each guess that a result relies on. When a scan or
    a step fails, `infer_types` reads everything and corrects the guesses, and the work is done again.
    """

    # Whether a later row can bring a column that the sample lacks.
    finds_columns_late = False
    # Whether `row_places` gives each row's text.
    has_row_texts = False

    def __init__(
        self, name: str, format_name: str, files: Sequence[DataFile], options: ReadOptions, database: Database
    ) -> None:
        self.name = name
        self.format = format_name
        self.files = files
        self.options = options
        self.database = database
        self.has_inferred_types = False
        self.notes: list[str] = []
        self.name_notes: list[str] = []
        self.rejects: list[Reject] = []
        # What rejects.py has found of the rows that do not fit `types`.
        self.misfit_rows: dict[int, tuple[str, str]] | None = None
        # With the option `numbers_files`: the position in `files` of each row's file, as a number or its digits.
        self.file_number = Slot()
        try:
            self._sample()
        except Misfit as misfit:
            raise self._misfit_mistake(misfit) from None

    @abstractmethod
    def relation(self) -> Relation:
        """The rows, under the names that the files give their columns."""

    def with_final_names(self, rows: Relation) -> Relation:
        """Its rows, under the names that the user sees."""
        if not self.options.clean_names:
            return rows
        if len(self.files) > 1:
            refuse_split_collisions(self.name, rows.names, self.columns_by_file() or ())
        self.name_notes = collision_notes(self.name, rows.names)
        return with_clean_names(rows)

    @abstractmethod
    def scan(self, slots: Collection[Slot], guessed: Collection[str]) -> str: ...

    @abstractmethod
    def _sample(self) -> None:
        """Make the first guesses."""

    @abstractmethod
    def _learn(self) -> bool:
        """Read every row with the engine, and say whether a guess changed."""

    def _repair(self) -> bool:
        """Read what the engine could not: name the fault, or make a copy that it can read."""
        return False

    def _locate(self, misfit: Misfit) -> tuple[str, int | None]:
        return self.name, None

    def row_places(self) -> Iterator[RowPlace]:
        """The place of each row of `relation`, in their order."""
        for file in self.files:
            options = self.options._replace(shares_types=True, numbers_files=False)
            alone = self if len(self.files) == 1 else type(self)(file.name, self.format, [file], options, self.database)
            yield from (RowPlace(file.name, number + 1) for number in range(alone.row_count()))

    def row_count(self) -> int:
        return int(self.database.rows(self.database.query(self.relation(), [Sql("count(*)")]))[0][0])

    def columns_by_file(self) -> Sequence[Sequence[str]] | None:
        """Each file's columns, in a format whose files state them."""
        return None

    def scans_by_file(self, inputs: Sequence[tuple[str, Settings]]) -> Iterator[tuple[list[str], Settings, str]]:
        """Groups neighbouring paths with equal settings into scans, each with SQL for its rows' `file_number`."""
        # Only DuckDB can tell the files of one scan apart.
        is_apart = self.options.numbers_files and self.database.is_translated
        first = 0
        for (settings, _), alike in itertools.groupby(enumerate(inputs), lambda i: (i[1][1], is_apart and i[0])):
            paths = [path for _, (path, _) in alike]
            is_numbered = self.options.numbers_files and len(paths) > 1
            yield paths, settings, f"{first} + file_index::INT" if is_numbered else str(first)
            first += len(paths)

    def trust(self, written: Relation) -> None:  # noqa: B027
        """Drop the checks that cannot fail, given that this run wrote the file from these rows."""

    def leave_out_blank_rows(self) -> bool:
        """After a failed scan, whether there were any. That is far quicker to find out than `infer_types`."""
        return False

    def infer_types(self) -> bool:
        """Whether reading everything changed anything."""
        # A rehearsal sees no rows, so it must teach nothing.
        if self.has_inferred_types or self.database.is_rehearsing:
            return False
        self.has_inferred_types = True
        try:
            try:
                return self._learn()
            except QueryFailed:
                if not self._repair():
                    raise
                self._learn()
                return True
        except Misfit as misfit:
            raise self._misfit_mistake(misfit) from None
        except QueryFailed as error:
            raise self.unreadable(error) from None

    def guarded(self, clauses: str, columns: Iterable[str], misfits: Iterable[str | None]) -> str:
        """Clauses that give these columns for every row, but stop the query at a row that breaks a guess.

        The engine moves no filter below a column that may call `error`, so the tests see even the rows that
        a later step drops.
        """
        stop = "error('the input changed while it was read')"
        tests = " ".join(f"WHEN {test} THEN {stop}" for test in misfits if test)
        if not tests:
            return clauses
        tested = f"FROM (SELECT *, CASE {tests} ELSE true END AS fits {clauses}) WHERE fits"
        if self.database.is_translated:
            return tested
        passed = "".join(f", CASE WHEN fits THEN {name} ELSE {stop} END AS {name}" for name in columns)
        return f"FROM (SELECT fits{passed} {tested})"

    def guesses_to_check(self, typers: Mapping[str, Typer], guessed: Collection[str]) -> Collection[str]:
        """The columns whose guesses a scan must check, given those whose values it needs."""
        if any(typers[name].needs_mark for name in guessed):
            return typers.keys()
        return guessed

    def unreadable(self, error: QueryFailed) -> Mistake:
        cause = error.message.partition("\n")[0]
        return bad_data(self.name, None, f"cannot read it: {cause}", "check that the file is whole, and its format_in")

    def declared_types(self, columns: Collection[str]) -> dict[str, str]:
        declared = {} if self.options.infer else dict.fromkeys(columns, "text")
        return declared | self.given_types(columns)

    def given_types(self, columns: Collection[str]) -> dict[str, str]:
        """The entries of `types` by their columns. With `clean_names`, an entry may have either of a column's names."""
        originals = {name: name for name in columns}
        if self.options.clean_names and self.options.types:
            originals |= {clean: name for name, clean in cleaned_names(columns).items()}
        given = {}
        for wanted, type_name in self.options.types.items():
            name = wanted if wanted in originals else names.match(wanted, columns, "types") or names.folded(wanted)
            if name in originals:
                given[originals[name]] = type_name
        return given

    def refuse_unknown_types(self, columns: Collection[str]) -> None:
        if self.options.shares_types:
            return
        seen = list(cleaned_names(columns).values()) if self.options.clean_names else columns
        for wanted in self.options.types:
            if names.match(wanted, columns, "types") is None:
                names.require(wanted, seen, self.name, "types")

    def refuse_too_wide(self, width: int) -> None:
        if width > MAX_COLUMNS:
            hint = "keep the values in rows, or under one key"
            raise bad_data(self.name, None, f"it has more than {MAX_COLUMNS:,} columns", hint, "too-large")

    def _misfit_mistake(self, misfit: Misfit) -> Mistake:
        return bad_data(*self._locate(misfit), misfit.cause, misfit.hint)
