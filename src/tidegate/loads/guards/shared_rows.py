"""Stops an append whose files disagree: their equal rows may be two sales, or their other rows a correction."""

from dataclasses import replace

from tidegate.connectors.connector import Change
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import counted, listed, shown
from tidegate.loads.batch import Batch
from tidegate.loads.cursors.increments import Increment
from tidegate.loads.guards.reconciling import TargetMatch
from tidegate.loads.ledger.picking import FilePicking, SharedRows
from tidegate.loads.ledger.record import Ledger
from tidegate.loads.preparing import Preparation
from tidegate.loads.state import Cursor
from tidegate.loads.tracing import uses_file_names
from tidegate.plan import types
from tidegate.plan.loads import Source


class SharedRowsGuard:
    """Looks at one source's files in one load. `--old-rows keep` lets them pass, unless their names are used."""

    def __init__(self, load: Preparation, source: Source, picking: FilePicking) -> None:
        self.load = load
        self.source = source
        self.picking = picking
        self.is_waived = load.start.old_rows == "keep"

    def refuse_used_names(self, batch: Batch, old_repeats: int = 0) -> None:
        """Stops if a transform goes by the file's name, of which a shared row has only the first.

        `old_repeats` counts the shared rows that the ledger has forgotten, and the target has.
        """
        load, source, repeat = self.load, self.source, self.picking.repeat
        if not ((repeat or old_repeats) and uses_file_names(load.scope, load.target, batch.relations, source)):
            return
        file = shown(repeat.file) if repeat else "a new file"
        other = shown(repeat.other) if repeat and repeat.other else "an earlier file"
        message = f"{file} and {other} have {counted(repeat.rows if repeat else old_repeats, 'row')} in common"
        message += f", and a transform uses {shown(source.filename_column or '')}, which would name only the first file"
        hint = "write 'load_mode: new_files' if each file's rows count by themselves, or narrow the glob in 'object'"
        hint += " to the files that are wanted; then pass --full-refresh if the target has been loaded"
        load.scope.at(source)
        raise Mistake("repeated-rows", message, hint, argument="filename_column", summary=message)

    def refuse_conflicts(self, batch: Batch, change: Change) -> None:
        """Stops at the conflicts that the reading has found, unless a key says that equal rows are one."""
        if self.picking.conflicts and not (self.is_waived or self._key(batch, change)):
            raise self._conflict(self.picking.conflicts)

    def refuse_old_conflicts(self, batch: Batch, change: Change) -> None:
        """Stops at conflicts among rows that the ledger has forgotten. It reads their files as a first load would."""
        load, picking = self.load, self.picking
        if self.is_waived or not (picking.listing and picking.neighbours) or self._key(batch, change):
            return
        cursor = load.start.cursors[self.source.id]
        loaded = (cursor.ledger or {}).get("files", {})
        new = picking.ledger.files.keys() - loaded.keys()
        if not new:
            return
        files = {name: file for name, file in picking.listing.files.items() if name in {*new, *picking.neighbours}}
        blank = Ledger(self.source.load_mode, columns=picking.ledger.columns, spellings=picking.ledger.spellings)
        start = Cursor(cursor.connection, cursor.object, cursor.column, ledger=blank.stored())
        increment = Increment(load.executor, self.source, start, counts_rows=True)
        increment.files = first = FilePicking(picking.listing._replace(files=files), only_doubtful=True)
        increments = load.new_increments()
        for name, other in load.increments.items():
            increments[name].files = other.files and replace(other.files)
        load.compute(increments | {self.source.id: increment})
        if conflicts := [item for item in first.conflicts if new & {item.file, item.other}]:
            raise self._conflict(conflicts)

    def refuse_corrections(self, batch: Batch, change: Change) -> None:
        """Stops at a row that has the key and the watermark of another file's row. The batch has no loaded rows."""
        load, picking = self.load, self.picking
        if self.is_waived or not (picking.late or picking.spans_meet) or not (key := self._key(batch, change)):
            return
        overlap = load.overlap(change)
        columns = [column for column in change.rows.columns if column.name in key]
        is_corrected = False
        if picking.spans_meet:
            # One file may have a row twice.
            names = [name for name in batch.rows.names if name not in self._varying(batch)]
            values = [c for name, c in zip(batch.rows.names, change.rows.columns, strict=True) if name in names]
            cells = ", ".join(load.executor.dialect.quoted(column.name) for column in values)
            _, is_corrected = load.executor.null_keys(f"SELECT DISTINCT {cells} FROM ({change.rows.query})", columns)
        is_comparable = load.start.has_rows and not change.clears and set(columns) <= set(overlap.shared_columns())
        # Rows that are added to a file, or replace its old ones, are no other file's.
        if picking.late and is_comparable and not (is_corrected or picking.replaces):
            watermark = overlap.column(batch.watermark.name) if batch.watermark else None
            window = picking.late.window(watermark) if watermark and watermark.type != types.TEXT else None
            is_corrected = TargetMatch(overlap, batch.rows, key, window).held().rows > 0
        if is_corrected:
            message = f"a file of {shown(self.source.id)} has other values for a row of another file"
            message += f", with the same {listed(key)}"
            hint = "write 'write_mode: merge' to take corrections, or append the row beside the old one with"
            load.scope.at(self.source)
            raise Mistake("file-changed", message, f"{hint} --old-rows keep", argument="object", summary=message)

    def _varying(self, batch: Batch) -> set[str]:
        return self.load.delivery_columns(batch) | {self.source.filename_column or ""}

    def _key(self, batch: Batch, change: Change) -> list[str]:
        """The stored columns of the key and the watermark, if by those a row is the same in every file."""
        load, watermark = self.load, batch.watermark
        if not (load.target.primary_key and load.target.mode.doubles_rows and watermark) or load.is_per_batch:
            return []
        wanted = {*load.key(batch), watermark.name}
        if wanted & self._varying(batch):
            return []
        return [c.name for name, c in zip(batch.rows.names, change.rows.columns, strict=True) if name in wanted]

    def _conflict(self, conflicts: list[SharedRows]) -> Mistake:
        first = conflicts[0]
        other = shown(first.other) if first.other else "a file that has gone"
        message = f"{shown(first.file)} and {other} have {counted(first.rows, 'row')} in common"
        message += ", but differ in others of that time"
        if len(conflicts) > 1:
            message += f", as {counted(len(conflicts) - 1, 'more pair')} of files do"
        hint = "if exports overlap, give the target a 'primary_key' and the watermark column, or add the rows that"
        hint += " differ with --old-rows keep; if one corrects the other, write 'write_mode: merge'"
        hint += "; if each file has its own rows, write 'load_mode: new_files'"
        self.load.scope.at(self.source)
        return Mistake("repeated-rows", message, hint, argument="object", summary=message)
