"""What takes the place of a connection's targets in a preview: private copies, which the real load then writes."""

import os
import shutil
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import closing, suppress
from typing import ClassVar, NamedTuple

from tidegate.connectors.connector import LOCK_WAIT_SECONDS, Connector, Workspace
from tidegate.connectors.dialect import Dialect, StoredColumn
from tidegate.connectors.storage.outputs import refuse_unwritable
from tidegate.document.diagnostic import Mistake
from tidegate.plan.preview import CANNOT_PREVIEW
from tidegate.plan.relation import Relation
from tidegate.plan.write_mode import WriteMode

# A file's time moves in steps, so a write that follows another sooner than this may not show in it.
_CLOCK_STEP_SECONDS = 0.02


class TableImage(NamedTuple):
    """A target's columns and rows at one moment."""

    columns: Sequence[StoredColumn]
    # None if they cannot be read, as those of a broken view.
    rows: Relation | None


class Caveat(NamedTuple):
    """Something that the run does and a preview does not."""

    text: str
    # Whether it may give other rows, so that what fails in the preview may pass in the run.
    may_mend_rows: bool = True


class NoStandIns(Exception):
    """Why a database cannot hold stand-ins itself. It reads on from "because"."""


class FileCopies:
    """The private copies of one preview. All the connections that lead to a file share its copy."""

    def __init__(self, scratch_path: Callable[[], str]) -> None:
        self._scratch_path = scratch_path
        # By the real path of the original.
        self.paths: dict[str, str] = {}

    def reserve(self, path: str) -> str:
        """Gives a copy its path. It has the original's name, which may say its format or be used by its views."""
        os.mkdir(folder := self._scratch_path())
        self.paths[path] = os.path.join(os.path.realpath(folder), os.path.basename(path))
        return self.paths[path]

    def unmasked(self, text: str) -> str:
        """A message with the originals' folders in place of the copies'."""
        for path, copy in self.paths.items():
            text = text.replace(f"{os.path.dirname(copy)}/", f"{os.path.dirname(path)}/")
        return text


def copy_together(copies: Mapping[str, str]) -> None:
    """Copies those of some files that exist, as they were at one moment. It locks none, and so may have to retry."""
    deadline = time.monotonic() + LOCK_WAIT_SECONDS
    while time.monotonic() < deadline:
        seen = {path: _version(path) for path in copies}
        if any(version and 0 <= time.time() - version[0] / 1e9 < _CLOCK_STEP_SECONDS for version in seen.values()):
            time.sleep(_CLOCK_STEP_SECONDS)
        for path, copy in copies.items():
            with suppress(FileNotFoundError):
                os.remove(copy)
            with suppress(FileNotFoundError):
                shutil.copyfile(path, copy)
        if seen == {path: _version(path) for path in copies}:
            return
    message = f"{next(iter(copies))} kept changing while it was copied"
    raise Mistake(CANNOT_PREVIEW, message, "try again when nothing is writing to it", argument="object")


def missing_rights(path: str) -> list[Caveat]:
    """Says if this user could not write a file on this machine, or make its folder."""
    try:
        refuse_unwritable(path)
    except Mistake as mistake:
        return [Caveat(f"this user {mistake.message}", may_mend_rows=False)]
    return []


def _version(path: str) -> tuple[int, int, int] | None:
    with suppress(FileNotFoundError):
        found = os.stat(path)
        return found.st_mtime_ns, found.st_size, found.st_ino
    return None


class StandIns(ABC):
    """The stand-ins of one connection's targets. Whatever is written through its connectors ends with the preview."""

    def __init__(
        self, kind: type[Connector], name: str, settings: Mapping[str, str], workspace: Workspace, copies: FileCopies
    ) -> None:
        """`workspace` is where the targets are compared. Raises NoStandIns if the database cannot hold any."""
        self.kind = kind
        self.name = name
        self.settings = settings
        self.workspace = workspace
        self.copies = copies
        self.dialect: Dialect = kind.dialect
        self._before: dict[str, TableImage | None] = {}

    @abstractmethod
    def add(self, name: str, mode: WriteMode) -> list[Caveat]:
        """Copies a target with its state, if it exists. Says what of the target the copy lacks, if that may matter."""

    @abstractmethod
    def connector(self, workspace: Workspace) -> Connector:
        """Gives a connector in which each stand-in has its target's name. The caller closes it."""

    @abstractmethod
    def shows_changes(self, name: str) -> bool:
        """Whether reading an object gives what has been written to the stand-ins."""

    def add_dependents(self, own_views: Collection[str]) -> None:  # noqa: B027
        """Has the real database's views hold on to the stand-ins' columns, but for those that the spec defines."""

    def hidden_reads(self, query: str) -> list[Caveat]:
        """Says where SQL that only the database can run may reach past the stand-ins, to the real targets."""
        return []

    def confirm(self) -> None:  # noqa: B027
        """Raises a Mistake if the stand-ins were lost on the way."""

    def remember(self, name: str) -> None:
        """Notes a target's rows, once all stand-ins have been added and before any is loaded."""
        self._before[name] = self.image(name)

    def images(self, name: str) -> tuple[TableImage | None, TableImage | None]:
        """A target before its load and now. None is no table. Both may leave out the rows that were not touched."""
        return self._before.pop(name), self.image(name)

    def image(self, name: str) -> TableImage | None:
        with closing(self.connector(self.workspace)) as connector:
            return image_of(connector, name)

    def close(self) -> None:  # noqa: B027
        """Frees the stand-ins. It raises nothing."""


def image_of(connector: Connector, name: str) -> TableImage | None:
    """Copies a table into the engine. Gives None if it does not exist."""
    columns: list[StoredColumn] = []
    try:
        columns = connector.columns(name)
        return TableImage(columns, connector.read(name, columns))
    except Mistake as mistake:
        if mistake.rule == "missing-table":
            return None
        if mistake.rule != "database-error":
            raise
        return TableImage(columns, None)


class DatabaseFileCopy(StandIns):
    """A copy of a whole database file, which has its constraints, triggers and views too."""

    # What follows the file's name in those of its logs.
    log_suffixes: ClassVar[tuple[str, ...]] = (".wal", "-wal", "-journal")

    @property
    def _path(self) -> str:
        return os.path.realpath(self.settings["path"])

    def add(self, name: str, mode: WriteMode) -> list[Caveat]:
        if self._path not in self.copies.paths:
            copy = self.copies.reserve(self._path)
            copy_together({self._path + suffix: copy + suffix for suffix in ("", *self.log_suffixes)})
        return missing_rights(self._path)

    def connector(self, workspace: Workspace) -> Connector:
        path = self.copies.paths.get(self._path, self.settings["path"])
        return self.kind(self.name, {**self.settings, "path": path}, workspace)

    def shows_changes(self, name: str) -> bool:
        return self._path in self.copies.paths

    def image(self, name: str) -> TableImage | None:
        return super().image(name) if os.path.exists(self.copies.paths[self._path]) else None
