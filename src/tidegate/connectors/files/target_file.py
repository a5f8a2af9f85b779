"""A target's file as it was when it was opened, with its journal."""

import contextlib
import functools
import os

from tidegate.connectors import errors
from tidegate.connectors.connector import Workspace
from tidegate.connectors.files import journal
from tidegate.connectors.files.codecs import codec_for
from tidegate.connectors.files.journal import JournalEntry
from tidegate.connectors.files.locations import Location
from tidegate.connectors.local_tables import relation_of
from tidegate.connectors.storage.outputs import Staged
from tidegate.document.diagnostic import Mistake
from tidegate.formats.cells import as_text
from tidegate.formats.options import ReadOptions
from tidegate.plan import types
from tidegate.plan.relation import Column, Relation, Spelling
from tidegate.plan.sql import Sql, cast


class TargetFile:
    """Reads a target's file with the types that its journal records, and replaces both."""

    def __init__(self, path: str, name: str, place: Location, workspace: Workspace) -> None:
        self.path = path
        self.name = name
        self.place = place
        self.workspace = workspace
        self.codec = codec_for(workspace, name)
        self.journal = journal.journal_of(path)
        # The journal comes first: if another run commits between the two, ours is refused at the journal.
        found = place.fetch(self.journal)
        self.entries = journal.load(found.path, self.journal) if found else []
        self.journal_version = found.version if found else None
        self.data = place.fetch(path)
        self.digest = digest = journal.digest(self.data.path) if self.data else None
        # None if there is no file, or another program has written it.
        self.entry = next((entry for entry in self.entries if entry.sha256 == digest), None)

    @property
    def is_edited(self) -> bool:
        """Whether another program has changed it since a load."""
        return bool(self.data and self.entries and not self.entry) and self.entries[-1].adopts != self.digest

    @functools.cached_property
    def rows(self) -> Relation | None:
        """The file's rows. None if there is no file, or nothing in it."""
        if not self.data or not (self.entry or os.path.getsize(self.data.path)):
            return None
        if self.entry:
            return self.read_back(self.data.path, self.entry)
        options = ReadOptions(records=".") if self.codec.format == "jsonl" else ReadOptions()
        rows = self.workspace.read_file(self.path, options)
        return rows.with_columns(map(self._as_last_written, rows.columns)) if rows.columns else None

    def read_back(self, path: str, entry: JournalEntry) -> Relation:
        codec = self.codec
        nothing = f"SELECT {', '.join('NULL::VARCHAR' for _ in entry.columns)} WHERE false"
        cells = relation_of(self.workspace.database, codec.cells(path, entry) if entry.rows else nothing)
        columns = []
        for (name, type_name), cell in zip(entry.columns.items(), (c.value for c in cells.columns), strict=True):
            column = Column(name, type_name, cell._replace(text=codec.value(cell.text, type_name)))
            is_spelt = codec.spelling and codec.keeps_text(type_name)
            columns.append(column._replace(text=cell, spelling=codec.spelling or Spelling.CSV) if is_spelt else column)
        return cells.with_columns(columns)._replace(origin=self.name)

    def _as_last_written(self, column: Column) -> Column:
        """Gives an edited file's column the type of its last load, if that was text or the column is empty."""
        written = self.entries[-1].columns.get(column.name) if self.entries else None
        if column.type == types.EMPTY and written:
            return Column(column.name, written, cast(Sql("NULL"), written))
        return Column(column.name, types.TEXT, as_text(column)) if written == types.TEXT else column

    def commit(self, entry: JournalEntry, staged: Staged | None) -> None:
        """Adds the entry to the journal, and then replaces the file with the staged one, if there is one.

        Other entries stay until the file is replaced: on S3, one may be that of a run that is just ahead.
        """
        if not (self.entry or self.is_edited):
            entry = entry._replace(adopts=self.digest)
        self._write_journal([*(other for other in self.entries if other.sha256 != entry.sha256), entry])
        if not staged or (self.entry and self.entry.sha256 == entry.sha256):
            return
        if not self.place.replace(staged, self.data and self.data.version):
            raise errors.busy(self.name)
        # The rows are in, so nothing can fail the load now.
        with contextlib.suppress(Mistake, OSError):
            if len(self.entries) > 1:
                self._write_journal([entry])

    def _write_journal(self, entries: list[JournalEntry]) -> None:
        staged = self.place.outputs.stage(self.journal)
        journal.save(entries, staged.temporary)
        if not (version := self.place.replace(staged, self.journal_version)):
            raise errors.busy(self.name)
        self.entries, self.journal_version = entries, version
