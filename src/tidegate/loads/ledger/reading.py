"""Reads the files of a source that its ledger does not have as they are now, and works out the next ledger."""

import hashlib
import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import IO, TYPE_CHECKING

from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import listed, shown
from tidegate.engine.inputs import missing_file
from tidegate.formats.file_settings import options_of
from tidegate.formats.files import COPY_BUFFER, DataFile
from tidegate.formats.options import ReadOptions
from tidegate.formats.source import FILE_NUMBER
from tidegate.loads.cursors.increments import Increment
from tidegate.loads.cursors.positions import parse_position, position_of
from tidegate.loads.guards.carrying import VERSION
from tidegate.loads.ledger.columns import OpenedFiles, lacking_columns, lasting_columns, open_files
from tidegate.loads.ledger.listing import FileListing, list_files
from tidegate.loads.ledger.numbered_rows import NumberedRows, cover
from tidegate.loads.ledger.picking import FilePicking
from tidegate.loads.ledger.record import LoadedFile, ledger_of
from tidegate.loads.scope import NothingToLoad, column_named, named
from tidegate.loads.state import REFRESH
from tidegate.plan import types
from tidegate.plan.loads import Source
from tidegate.plan.paths import has_wildcard
from tidegate.plan.relation import Column, Relation
from tidegate.plan.sql import Sql, sql

if TYPE_CHECKING:
    from tidegate.loads.extract import Extraction

# How often files that change while they are read are tried.
_ATTEMPTS = 3
_DIGEST_DIGITS = 32
# Gives the names of the columns that are to be read.
Wanted = Callable[[Relation], list[str]]


class _ChangedWhileRead(Exception):
    """Has the names of the files."""


class FileReading:
    """One load's reading of one source that keeps a ledger."""

    def __init__(self, scope: "Extraction", source: Source, increment: Increment, is_shared: bool) -> None:
        self.scope = scope
        self.session = scope.session
        self.source = source
        self.increment = increment
        self.is_shared = is_shared
        self.picking = increment.files = increment.files or FilePicking()
        # A load that counts rows knows them by all their columns and by their files.
        readers = [task.target for task in scope.tasks_reading(source)] if is_shared else []
        self.counts_rows = increment.counts_rows or any(map(scope.loads.counts_rows, readers))
        self.orders_files = source.load_mode == "new_files" and not source.watermark_column

    def rows(self, served: Wanted, wanted: Wanted) -> Relation:
        """Gives the rows that the target may lack, and sets the increment's `next_cursor`.

        `wanted` picks the columns that this load needs, and `served` those of all that share its reading.
        """
        picking, attempts = self.picking, _ATTEMPTS
        picking.selection, picking.replaceable, picking.corrected, picking.doubtful = (), [], [], None
        picking.conflicts, picking.repeat, picking.late, picking.spans_meet = [], None, None, False
        while True:
            picking.grown, picking.torn = set(), set()
            self.ledger = ledger_of(self.increment.cursor, self.source.load_mode)
            self._refuse_other_mode()
            listing = picking.listing or list_files(self.scope, self.source)
            try:
                names, digests = self._files_to_read(listing)
                opened = self._read(listing, names, served)
                break
            except _ChangedWhileRead as changed:
                attempts -= 1
                if picking.listing or not attempts:
                    raise _still_changing(changed.args) from None
        self.listing = picking.listing = listing
        before = self._record(names, digests, opened)
        rows = self._new_rows(opened, names, before)
        needed = {*wanted(_without_numbers(rows)), VERSION}
        if self.source.watermark_column:
            needed.add(column_named(rows, self.source.watermark_column, "watermark_column").name)
        return rows.with_columns(column for column in rows.columns if column.name in needed)

    def _refuse_other_mode(self) -> None:
        """Each mode knows rows in its own way."""
        cursor, mode = self.increment.cursor, self.source.load_mode
        earlier = "incremental" if cursor.ledger is None and cursor.floor else self.ledger.load_mode
        # A ledger knows every file by its path, but only `incremental` keeps the rows' fingerprints.
        may_go_on = mode == "new_files" and cursor.ledger is not None
        is_told = self.scope.plan is not None and self.scope.plan.options.old_rows == "keep"
        if earlier != mode and self.increment.counts_rows and not (may_go_on and is_told):
            message = f"the target was loaded with 'load_mode: {earlier}', and going on could double rows"
            hint = f"go on with the files that are new with --old-rows keep, or {REFRESH}" if may_go_on else REFRESH
            raise Mistake("source-changed", message, hint, argument="load_mode")
        if earlier != mode:
            self.ledger.known = ""
        self.ledger.load_mode = mode

    def _files_to_read(self, listing: FileListing) -> tuple[list[str], dict[str, str]]:
        """The files with content that was not loaded, and the digest of each file whose stamp is new."""
        increment, loaded = self.increment, self.ledger.files
        unlike = listing.unlike(self.ledger)
        again: Sequence[str] = self.picking.neighbours if self.picking.with_neighbours else ()
        if increment.reads_every_file or increment.backfill:
            again = [name for name in listing.files if name in loaded]
        chosen = sorted({*unlike, *again})
        files = {listing.files[name].path: listing.files[name].stamp for name in chosen}
        self.scope.inputs.expect(files)
        digests = {name: self._digest(listing, name) for name in chosen}
        touched = {name for name in unlike if name in loaded and loaded[name].digest == digests[name]} - set(again)
        self._refuse_changes(listing, sorted(touched))
        return [name for name in chosen if name not in touched], digests

    def _digest(self, listing: FileListing, name: str) -> str:
        listed_file, loaded = listing.files[name], self.ledger.files.get(name)
        if loaded and loaded.has_stamp(listed_file.stamp):
            return loaded.digest
        try:
            options = ReadOptions(**self.source.reading)
            files = self.scope.inputs.files_at(listed_file.path, options)
            has_footer = any(options_of(file, options).skip_footer for file in files)
            # Unpacked, since gzip and zip write the time into their headers.
            with open(_content_of(files, options), "rb") as stream:
                if loaded and not (has_footer or self.increment.backfill):
                    self._note_growth(stream, name, loaded)
                    stream.seek(0)
                digest = hashlib.file_digest(stream, "sha256").hexdigest()[:_DIGEST_DIGITS]
                return digest if stream.tell() == listed_file.stamp.size else f"{digest}/{stream.tell()}"
        except (OSError, Mistake):
            self._refuse_changes(listing, [name])
            raise

    def _note_growth(self, stream: IO[bytes], name: str, loaded: LoadedFile) -> None:
        """Notes a file that starts with the bytes that were loaded, and whether those ended with a whole line."""
        expected, _, unpacked = loaded.digest.partition("/")
        digest, left, chunk = hashlib.sha256(), int(unpacked or loaded.size), b""
        while left and (chunk := stream.read(min(left, COPY_BUFFER))):
            digest.update(chunk)
            left -= len(chunk)
        if digest.hexdigest()[:_DIGEST_DIGITS] != expected:
            return
        # UTF-16 may have a zero after a line's end.
        if chunk.endswith((b"\n", b"\r", b"\n\0")) or stream.read(1) in b"\r\n":
            self.picking.grown.add(name)
        else:
            self.picking.torn.add(name)

    def _refuse_changes(self, listing: FileListing, names: Sequence[str]) -> None:
        """The digest and the rows are those of one version only if the stamp is still the same after both."""
        files = listing.files
        if changed := [name for name in names if self.scope.inputs.stamp(files[name].path) != files[name].stamp]:
            raise _ChangedWhileRead(*changed)

    def _read(self, listing: FileListing, names: list[str], served: Wanted) -> OpenedFiles:
        """Copies the files' rows into the engine, once for all the targets that need the same files."""
        scope, source, ledger = self.scope, self.source, self.ledger
        numbers_files = self.counts_rows or (self.orders_files and len(names) > 1)
        stamps = tuple((name, listing.files[name].stamp) for name in names)
        earlier = (*ledger.columns.items(), *ledger.spellings.items(), *lasting_columns(ledger, listing, set(names)))
        key = (source.id, stamps, earlier, numbers_files)
        found = scope.shared.opened_files if self.is_shared else {}

        def open_them() -> OpenedFiles:
            if opened := open_files(scope, source, listing, names, ledger, numbers_files):
                return opened
            raise self._no_columns(listing)

        def keep(opened: OpenedFiles) -> Relation:
            rows = opened.rows
            needed = set(served(rows))
            if source.watermark_column:
                needed.add(column_named(rows, source.watermark_column, "watermark_column").name)
            columns = [column for column in rows.columns if column.name in needed]
            if self.counts_rows:
                # Cells with two readings are no fault in a column that only a fingerprint uses.
                columns = [
                    plain if column.name not in needed else column
                    for column, plain in zip(rows.columns, rows.without_refusals().columns, strict=True)
                ]
            if numbers_files:
                columns.append(Column(FILE_NUMBER, types.INTEGER, opened.file_number))
            kept = scope.keep(rows.with_columns(columns))
            self._refuse_changes(listing, names)
            found[key] = opened
            return kept

        scope.read_on_guesses.add(source.id)
        if self.is_shared:
            rows = scope.shared.rows(scope, source, key, lambda: scope.settled_files(open_them, keep))
        else:
            rows = keep(open_them())
        opened: OpenedFiles = found[key]
        return opened._replace(rows=named(rows, source))

    def _no_columns(self, listing: FileListing) -> Exception:
        """What ends a load that has never had a file."""
        plan, task = self.scope.plan, self.scope.task
        if plan and plan.options.full_refresh:
            return missing_file(listing.path, "input", relative_to="the spec")
        if task and len(task.incremental_sources) > 1:
            message = f"{shown(self.source.id)} has had no file yet, so its columns are not known"
            return Mistake("no-columns", message, "declare them under 'columns:'", argument="object", summary=message)
        return NothingToLoad(f"{shown(self.source.id)} has no file to load yet")

    def _record(self, names: list[str], digests: dict[str, str], opened: OpenedFiles) -> dict[str, LoadedFile]:
        """Enters the files in the ledger, and takes out those that have gone. Gives its files as they were."""
        ledger, listing, before = self.ledger, self.listing, self.ledger.files
        ledger.files = {name: file for name, file in before.items() if name in listing.files}
        columns = dict(zip(names, opened.columns_by_file, strict=True))
        rewritten = {name for name in names if name in before and before[name].digest != digests[name]}
        is_unknown = self.increment.cursor.ledger is None and self.increment.cursor.watermark is not None
        lost = [before[name] for name in (before.keys() - ledger.files.keys()) | (rewritten - self.picking.grown)]
        if is_unknown or lost:
            ledger.has_lost_rows = True
        highs = [high for high in (ledger.lost_until, *(file.high for file in lost)) if high is not None]
        ledger.lost_until = max(highs, default=None)
        for name, digest in sorted(digests.items(), key=lambda item: listing.files[item[0]].stamp.modified):
            stamp = listing.files[name].stamp
            if name in rewritten:
                del ledger.files[name]
            if name in columns:
                written = before[name].written if name in before else 0
                ledger.files[name] = LoadedFile(stamp.size, stamp.version, digest, columns[name], written=written)
            else:
                ledger.files[name] = before[name]._replace(size=stamp.size, version=stamp.version)
        ledger.columns, ledger.spellings = opened.columns, opened.spellings
        self.picking.ledger = ledger
        if not (self.increment.reads_every_file or self.picking.only_doubtful):
            for mistake in lacking_columns(opened, names):
                self._report(mistake, is_warning=True)
        waiting = [
            name
            for name, file in listing.files.items()
            if file.is_young and not (name in before and before[name].has_stamp(file.stamp))
        ]
        if waiting:
            message = f"left for a later run, as younger than 'min_age_seconds': {listed(waiting)}"
            self._report(Mistake("young-files", message, argument="min_age_seconds"))
        return before

    def _report(self, mistake: Mistake, is_warning: bool = False) -> None:
        """Reports once, though a load may read its files again."""
        diagnostic = self.scope.site().report(mistake, "warning" if is_warning else "note")
        if diagnostic not in self.scope.diagnostics:
            self.scope.diagnostics.append(diagnostic)

    def _new_rows(self, opened: OpenedFiles, names: list[str], before: dict[str, LoadedFile]) -> Relation:
        increment, ledger, rows = self.increment, self.ledger, opened.rows
        watermark, seen = None, increment.cursor.seen
        if self.source.watermark_column:
            watermark = column_named(rows, self.source.watermark_column, "watermark_column")
            self._advance(rows, watermark)
        if increment.counts_rows and names:
            rows, seen = self._uncounted(rows, watermark, names, before)
        if watermark and (increment.backfill or increment.range.end is not None):
            rows = rows.where(increment.range.holds(position_of(watermark), increment.executor.dialect))
        if self.orders_files and len(names) > 1 and self.scope.task and len(self.scope.task.incremental_sources) == 1:
            rows = self._with_file_order(rows, names)
        if increment.backfill:
            # It has loaded only some of their rows.
            ledger.files = before
        covered = None
        if increment.counts_rows:
            covered = increment.cursor.covered if seen else {}
        else:
            seen = ""
        increment.next_cursor = replace(increment.next_cursor, covered=covered, seen=seen, ledger=ledger.stored())
        return rows

    def _advance(self, rows: Relation, watermark: Column) -> None:
        """Moves the floor. The greatest watermark stays, if these files have none as high."""
        increment, earlier = self.increment, self.increment.cursor.watermark
        mover = Increment(increment.executor, self.source, increment.cursor, False, increment.backfill)
        mover.new_rows(rows, watermark, [])
        increment.next_cursor, increment.has_nulls = mover.next_cursor, mover.has_nulls
        try:
            is_lower = earlier and parse_position(increment.next_cursor.watermark or "") < parse_position(earlier)  # type: ignore[operator]
        except ValueError:
            # One of them is infinite, or in a local spelling.
            return
        if is_lower:
            increment.next_cursor = replace(increment.next_cursor, watermark=earlier)

    def _uncounted(
        self, rows: Relation, watermark: Column | None, names: list[str], before: dict[str, LoadedFile]
    ) -> tuple[Relation, str]:
        """Leaves out the rows that were loaded. Also gives what is left of the cursor's own count."""
        kept = self.session.keep(rows)
        read = NumberedRows(kept, kept.numbered()[1], column_named(kept, FILE_NUMBER, "object").value, names)
        cover(self.ledger)
        if self.source.load_mode == "new_files":
            from tidegate.loads.ledger.added_rows import added_rows

            return added_rows(self.session, self.source, read, before, self.ledger, self.picking), ""
        from tidegate.loads.ledger.known_rows import KnownRows

        assert watermark
        watermark = column_named(kept, watermark.name, "watermark_column")
        return KnownRows(self.increment, read, watermark, before, self.ledger, self.picking).new_rows()

    def _with_file_order(self, rows: Relation, names: list[str]) -> Relation:
        """Gives the rows a version by which a later file wins, as it would have in a later run."""
        loads = {name: rank for rank, name in enumerate(self.picking.loaded_in_order)}
        times = [(loads.get(name, len(loads)), self.listing.files[name].stamp.modified) for name in names]
        by_time = sorted(range(len(names)), key=times.__getitem__)
        self.picking.name_ranks = None if by_time == sorted(by_time) else by_time
        ranks = sorted(range(len(names)), key=by_time.__getitem__)
        version = sql("{}[{} + 1]", Sql(str(ranks)), column_named(rows, FILE_NUMBER, "object").value)
        return rows.with_columns([*rows.columns, Column(VERSION, types.INTEGER, version)])


def _content_of(files: Sequence[DataFile], options: ReadOptions) -> str:
    """A path to a file's unpacked bytes, or to those of the members that a glob chose, each after its name."""
    first = files[0]
    if first.name == first.listed_name or not has_wildcard(options_of(first, options).member or ""):
        return first.plain_path()
    with open(path := first.scratch_path(), "wb") as whole:
        for file in files:
            whole.write(f"\n{file.name.removeprefix(file.listed_name)!a}\n".encode())
            with file.open_bytes() as stream:
                shutil.copyfileobj(stream, whole, COPY_BUFFER)
    return path


def _without_numbers(rows: Relation) -> Relation:
    return rows.with_columns(column for column in rows.columns if column.name not in (FILE_NUMBER, VERSION))


def _still_changing(names: Sequence[str]) -> Mistake:
    message = f"{listed(names)} changed while the load was reading"
    hint = "run it again; 'min_age_seconds' leaves files that are still being written for a later run"
    return Mistake("file-changing", message, hint, argument="object", summary=message)
