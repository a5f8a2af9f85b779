"""Changes a file's rows in the engine, and at the commit writes the whole file anew."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tidegate.connectors import errors
from tidegate.connectors.connector import Change, Destination, Rows, SideMark, Workspace
from tidegate.connectors.dialect import StoredColumn
from tidegate.connectors.files import journal, side_files
from tidegate.connectors.files.journal import JournalEntry
from tidegate.connectors.files.locations import Location
from tidegate.connectors.files.target_file import TargetFile
from tidegate.connectors.files.working_table import WorkingTable
from tidegate.connectors.storage.outputs import Staged, as_mistake
from tidegate.document.diagnostic import Mistake
from tidegate.document.hints import upstream
from tidegate.document.wording import shown
from tidegate.formats.xlsx_archive import sheet_count
from tidegate.plan.database import QueryFailed
from tidegate.plan.relation import Relation
from tidegate.plan.set_aside import QUARANTINE, REJECTS
from tidegate.plan.sql import fresh_name

# A file needs no stamp of its own: its journal gives no state once its digest is another.
FILE_STAMP = "file"


@contextlib.contextmanager
def explained(connection: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise as_mistake(error) from None
    except QueryFailed as error:
        raise errors.engine_refused(connection, error) from None


class FileDestination(Destination):
    """A file as a target. It is locked while a working table takes the change, and replaced at the commit."""

    found_stamp = FILE_STAMP

    def __init__(self, connection: str, path: str, name: str, place: Location, workspace: Workspace) -> None:
        self.connection = connection
        self.database = workspace.database
        with explained(connection), contextlib.ExitStack() as held:
            held.enter_context(place.lock(journal.journal_of(path), name))
            held.callback(place.outputs.close)
            self.file = TargetFile(path, name, place, workspace)
            self.work = held.enter_context(contextlib.closing(WorkingTable(connection, workspace, self.file.codec)))
            self._held = held.pop_all()
        self._view = fresh_name()
        self._is_filled = False
        self._is_changed = False
        # By their suffixes: the side files that have new rows.
        self._sides: dict[str, FileDestination] = {}

    def watch_sides(self, open_side: "Callable[[str], FileDestination]") -> None:
        """Learns how to open a side file by its suffix, and finishes those that a killed run has left waiting."""
        self._open_side = open_side
        with explained(self.connection):
            for suffix in (QUARANTINE, REJECTS):
                if waiting := self.file.place.fetch(side_files.waiting_path(self.file.path, suffix)):
                    with contextlib.closing(open_side(suffix)) as side:
                        side_files.recover(self.file, suffix, waiting, side.file)

    def add_beside(self, name: str, suffix: str, rows: Relation) -> None:
        from tidegate.connectors.side_tables import side_change

        side = self._side(suffix)
        side.write(side_change(self.database, self.work.dialect, side.columns(), rows))

    def mark_beside(self, name: str, suffix: str, mark: SideMark) -> None:
        side = self._side(suffix)
        side._fill()
        with explained(self.connection):
            side.work.mark(side.work.table(), mark)

    def _side(self, suffix: str) -> "FileDestination":
        if suffix not in self._sides:
            self._sides[suffix] = self._held.enter_context(contextlib.closing(self._open_side(suffix)))
        return self._sides[suffix]

    def columns(self) -> list[StoredColumn] | None:
        if self.file.entry:
            found = self.file.entry.columns
        else:
            with explained(self.connection):
                found = {column.name: column.type for column in self.file.rows.columns} if self.file.rows else {}
        columns = (self.work.dialect.new_column(name, type_name) for name, type_name in found.items())
        return list(map(self.file.codec.described, columns)) or None

    def has_rows(self) -> bool:
        if self._is_changed:
            return bool(self.rows(f"SELECT 1 FROM {self.table()} LIMIT 1"))
        return self._row_count() > 0

    def _row_count(self) -> int:
        """The number of rows that the file had when it was opened."""
        if self.file.entry:
            return self.file.entry.rows
        if not self.columns():
            return 0
        [(count,)] = self.rows(f"SELECT count(*) FROM {self.table()}")
        return int(count)

    def state(self) -> str | None:
        return self.file.entry.state if self.file.entry else None

    def stamp(self, columns: Sequence[StoredColumn]) -> str | None:
        return FILE_STAMP

    def refuse_lost_state(self) -> None:
        if self.file.is_edited:
            message = f"{self.file.name} was changed since its last load, so going on could double or lose rows"
            hint = "restore it, add only the rows that it lacks with --old-rows keep, or rebuild it with --full-refresh"
            raise Mistake("bad-state", message, hint, argument="object")

    def stage(self, rows: Rows) -> str:
        return self.work.stage(rows)

    def write(self, change: Change) -> int:
        with explained(self.connection):
            reshapes = change.created or change.added or change.retyped or change.dropped
            removes = change.clears or change.replaces or change.is_snapshot
            if self.file.entry and not (reshapes or removes or self._gives_rows(change)):
                return 0
            if change.clears:
                self.removed = self._row_count()
            if change.created or change.clears:
                retyped = {column.name: column for column in change.retyped}
                self.work.fill([retyped.get(c.name, c) for c in change.created or self.columns() or ()], None)
                self._is_filled = True
                change = change._replace(retyped=())
            else:
                self._fill()
                if not self.file.entry:
                    self.work.refuse_local_spellings(self.file.name)
            count = self.work.write(change)
            self.removed += self.work.removed
            self.changed = self.work.changed
            is_rewritten = reshapes or change.clears or change.replaces or not self.file.entry
            self._is_changed = bool(count or self.removed or is_rewritten)
            self._show()
            return count

    def _gives_rows(self, change: Change) -> bool:
        """Whether it has any row to write, key to delete or group to replace."""
        parts = (change.rows, change.deleted, change.replaced_groups)
        return any(rows and self.rows(f"FROM ({rows.query}) LIMIT 1") for rows in parts)

    def _fill(self) -> None:
        if not self._is_filled:
            with explained(self.connection):
                self.work.fill(self.columns() or (), self.file.rows)
            self._is_filled = True
            self._show()

    def _show(self) -> None:
        self.rows(f"CREATE OR REPLACE TEMP VIEW {self._view} AS {self.work.content()}")

    def table(self) -> str:
        self._fill()
        return self._view

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        return self.work.rows(query)

    def fetch(self, query: str, columns: Sequence[StoredColumn]) -> Relation:
        return self.work.fetch(query, columns)

    def commit(self, state: str | None) -> None:
        file, state = self.file, self.state() if state is None else state
        with explained(self.connection):
            staged = None
            if file.entry and not self._is_changed:
                entry = file.entry._replace(state=state)
            else:
                entry, staged = self._next_version(state)
            waiting = []
            for suffix, side in self._sides.items():
                own, rows = side._next_version(None)
                waiting.append((suffix, side.file, side_files.hold(file, entry, suffix, side.file, own, rows), rows))
            if staged or entry != file.entry:
                file.commit(entry, staged)
            for suffix, side_file, own, rows in waiting:
                side_file.commit(own, rows)
                file.place.remove(side_files.waiting_path(file.path, suffix))

    def _next_version(self, state: str | None) -> tuple[JournalEntry, Staged]:
        """Writes the rows to a staged file."""
        file = self.file
        if file.data and file.codec.format == "xlsx" and sheet_count(file.data.path) > 1:
            message = f"writing {file.name} would drop its other sheets"
            raise Mistake("bad-object", message, "write to another file", argument="object")
        staged, rows = file.place.outputs.stage(file.path), self.work.in_order()
        count = self._write_file(rows, staged.temporary)
        columns = {column.name: column.type for column in rows.columns}
        entry = JournalEntry(journal.digest(staged.temporary), count, columns, state)
        self._refuse_inexact(rows, staged.temporary, entry)
        return entry, staged

    def _write_file(self, rows: Relation, path: str) -> int:
        while True:
            try:
                return self.file.codec.write(rows, path)
            except QueryFailed as failure:
                if not (failure.lacks_memory and self.database.economize()):
                    raise

    def _refuse_inexact(self, rows: Relation, path: str, entry: JournalEntry) -> None:
        """Read back the columns that a format may have changed, such as an interval in Parquet."""
        codec = self.file.codec
        doubted = [codec.described(column) for column in self.work.visible if not codec.is_sure_of(column.type)]
        if not doubted:
            return
        sums = (self._sums(side, doubted) for side in (rows._replace(order=()), self.file.read_back(path, entry)))
        # In one query, since each engine has its own hash.
        [both] = self.rows(f"FROM {', '.join(sums)}")
        for column, meant, found in zip(doubted, both, both[len(doubted) :], strict=False):
            if meant != found:
                message = (
                    f"{self.file.name} cannot hold the values of column {shown(column.name)} ({column.type}) exactly"
                )
                hint = upstream("cast it", ", for example to VARCHAR, or choose another format")
                raise Mistake("unsupported-type", message, hint, argument="object", word=column.name)

    def _sums(self, rows: Relation, columns: list[StoredColumn]) -> str:
        values = {column.name: column.value for column in rows.columns}
        names = [fresh_name() for _ in columns]
        sums = (f"sum(hash({self.work.dialect.comparable(*pair)}))" for pair in zip(names, columns, strict=True))
        query = self.database.query(rows, [values[column.name] for column in columns])
        return f"(SELECT {', '.join(sums)} FROM ({query}) AS t({', '.join(names)}))"

    def close(self) -> None:
        with contextlib.suppress(Mistake):
            self.rows(f"DROP VIEW IF EXISTS {self._view}")
        self._held.close()
