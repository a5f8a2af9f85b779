"""What a cursor remembers of a source's files, and how the state stores that."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tidegate.connectors.storage.stamps import FileStamp
from tidegate.document.diagnostic import Mistake
from tidegate.loads.state import REFRESH, Cursor


class LoadedFile(NamedTuple):
    """One file, as it was when it was loaded."""

    size: int
    version: str
    # Of its bytes, once they are unpacked. Their number follows a slash if it is not the `size`.
    digest: str
    columns: tuple[str, ...] = ()
    # For a load that counts rows: their number, and with `new_files` a digest of them in their order.
    rows: int = 0
    rows_digest: int = 0
    # How many of the target's rows have its name in the `filename_column`, and came from its present content.
    written: int = 0
    # For a watermark load that counts rows: its lowest and its highest place. See `places.py`.
    low: float | None = None
    high: float | None = None

    def has_stamp(self, stamp: FileStamp) -> bool:
        return self.size == stamp.size and self.version == stamp.version


@dataclass
class Ledger:
    """The files of one source that one target has loaded, and what later files must agree with."""

    load_mode: str
    # By their paths from the source's folder, in the order in which they were loaded.
    files: dict[str, LoadedFile] = field(default_factory=dict)
    # The source's columns with their types, and the entries for `types` that read those in a local spelling.
    columns: dict[str, str] = field(default_factory=dict)
    spellings: dict[str, str] = field(default_factory=dict)
    # The columns of a row's fingerprint, in the order of their arrival and with their first types.
    covered: dict[str, str] = field(default_factory=dict)
    # How many columns there were before some were added.
    widths: list[int] = field(default_factory=list)
    # `fingerprint,count,place,file;...` for the latest rows. No row from `known_from` on is missing there.
    known: str = ""
    known_from: float | None = None
    # Whether the target may hold rows that no file has any more, because one has gone or was rewritten.
    has_lost_rows: bool = False
    # The highest place that such a row can have.
    lost_until: float | None = None

    def stored(self) -> dict[str, Any]:
        """A text for each file, since a state with many small lists is slow to copy."""
        layouts: dict[tuple[str, ...], int] = {}
        files = {}
        for name, file in self.files.items():
            cells = [file.size, file.version, file.digest, layouts.setdefault(file.columns, len(layouts))]
            if file.rows or file.written:
                cells += [file.rows, file.rows_digest, file.written]
            if file.low is not None:
                cells += [file.low, file.high]
            files[name] = " ".join(map(str, cells))
        return {**vars(self), "files": files, "layouts": [list(names) for names in layouts]}


def ledger_of(cursor: Cursor, load_mode: str) -> Ledger:
    """Reads a cursor's ledger. It is empty for a first load, and for a state from before format 3."""
    if cursor.ledger is None:
        return Ledger(load_mode)
    try:
        stored = dict(cursor.ledger)
        layouts = [tuple(names) for names in stored.pop("layouts")]
        files = {}
        for name, text in stored.pop("files").items():
            size, version, digest, layout, *more = text.split(" ")
            rest: list[Any] = [*map(int, more[:3]), *map(float, more[3:])]
            files[name] = LoadedFile(int(size), version, digest, layouts[int(layout)], *rest)
        return Ledger(files=files, **stored)
    except (ValueError, LookupError, TypeError, AttributeError):
        raise Mistake("bad-state", "this target's ledger of files is damaged", REFRESH, argument="object") from None
