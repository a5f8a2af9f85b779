"""What a load and the guard of its files tell each other about one source."""

from dataclasses import dataclass, field
from typing import NamedTuple

from tidegate.loads.cursors.positions import Range
from tidegate.loads.ledger.listing import FileListing
from tidegate.loads.ledger.record import Ledger


class SharedRows(NamedTuple):
    """How many rows a file has in common with an earlier one, which has no name once it has gone."""

    file: str
    other: str | None
    rows: int


@dataclass
class FilePicking:
    """How one reading picks the rows of a source's files, and what it has found."""

    # A second reading takes the first one's listing, so that both see the same files.
    listing: FileListing | None = None
    # The files whose rows replace those that the target has of them.
    replaces: frozenset[str] = frozenset()
    # Whether to give just the doubtful rows, and whether to add those of the `neighbours`.
    only_doubtful: bool = False
    with_neighbours: bool = False
    skips_doubtful: bool = False
    # With `only_doubtful`: the files whose rows are not wanted.
    other_files: frozenset[str] = frozenset()
    # For a reading of files that were loaded: the order of their loads, which counts in place of their times.
    loaded_in_order: list[str] = field(default_factory=list)

    # The ledger as the load will leave it.
    ledger: Ledger = field(default_factory=lambda: Ledger(""))
    # Is equal for readings that give the same rows of the same files.
    selection: tuple[object, ...] = ()
    # The changed files that still start with the lines that were loaded.
    grown: set[str] = field(default_factory=set)
    # The changed files whose last line was only half written when it was loaded.
    torn: set[str] = field(default_factory=set)
    # The files in which rows that were loaded have changed or gone, and those of them that stop a load
    # which cannot replace their rows.
    replaceable: list[str] = field(default_factory=list)
    corrected: list[str] = field(default_factory=list)
    # The pairs of files that share rows, and do not look like exports of one table.
    conflicts: list[SharedRows] = field(default_factory=list)
    # A file that has rows which another file brought first, if there is one.
    repeat: SharedRows | None = None
    # The span of the new rows that are no later than a loaded one, and whether two of the files' spans meet.
    late: Range | None = None
    spans_meet: bool = False
    # Whether some late rows are not doubtful, and the reading shares no known row by which to find a conflict.
    has_uncompared_rows: bool = False
    # The span of the doubtful rows: those that are too old for the ledger to know whether they were loaded.
    doubtful: Range | None = None
    # The unchanged files with rows in that span.
    neighbours: list[str] = field(default_factory=list)
    # The files whose doubtful rows may only look like those of a file that has gone.
    strangers: list[str] = field(default_factory=list)
    # Whether the doubtful rows come from files that may have been loaded before.
    rereads_files: bool = False
    # Whether the state is one that earlier loads left without a ledger.
    lacks_ledger: bool = False
    # The columns that some loaded rows lack, or some of those that were read.
    partial_columns: set[str] = field(default_factory=set)
    # If the files' order by time is not that by name: the rank by name of each rank by time.
    name_ranks: list[int] | None = None
