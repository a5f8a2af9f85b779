"""Deals with what a ledger cannot settle by itself: files that were rewritten, and rows that it is too old to know."""

import re
import sys
from collections import Counter
from collections.abc import Container, Mapping
from dataclasses import replace

from tidegate.connectors.connector import Change, Rows
from tidegate.connectors.dialect import StoredColumn
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import counted, listed, shown
from tidegate.formats.cells import as_text
from tidegate.formats.registry import is_zip
from tidegate.loads.batch import Batch
from tidegate.loads.cursors.entries import table_of
from tidegate.loads.cursors.increments import Increment
from tidegate.loads.guards.reconciling import TargetMatch
from tidegate.loads.guards.shared_rows import SharedRowsGuard
from tidegate.loads.ledger.picking import FilePicking
from tidegate.loads.preparing import Preparation
from tidegate.loads.scope import column_named
from tidegate.loads.state import REFRESH
from tidegate.loads.tracing import origins_in
from tidegate.plan import names, types
from tidegate.plan.binding import Traced
from tidegate.plan.loads import Source
from tidegate.plan.sql import Sql, sql


def _listed_file(cell: str, files: Container[str]) -> str:
    """The file that a cell of the `filename_column` is from: for `a.zip/b.csv` that is `a.zip`."""
    archives = (cell[: found.end()] for found in re.finditer(r"(?i)\.zip(?=/)", cell))
    return next((name for name in archives if name in files), cell)


class FileGuard:
    """Keeps the files of one load from doubling rows, or leaving old ones behind."""

    def __init__(self, load: Preparation) -> None:
        self.load = load
        self.target = load.target
        self.old_rows = load.start.old_rows

    @property
    def _pickings(self) -> list[tuple[Source, FilePicking]]:
        return [(item.source, item.files) for item in self.load.increments.values() if item.files]

    def settled(self, batch: Batch, change: Change) -> tuple[Batch, Change]:
        """Gives the batch without the rows that the target has, and a change that replaces rewritten files."""
        load, groups = self.load, None
        columns: dict[str, tuple[str, StoredColumn]] = {}
        for source, picking in self._pickings:
            if picking.name_ranks and batch.version and load.has_keys:
                self._refuse_unclear_order(batch, change, picking.name_ranks)
            if self.target.mode.doubles_rows and (name := self._file_column(batch, source)):
                columns[source.id] = name, change.rows.columns[batch.rows.names.index(name)]
        for source, picking in self._pickings:
            if not self.target.mode.doubles_rows or self.old_rows == "keep":
                continue
            column = columns[source.id][1] if source.id in columns and not groups else None
            replaced = self._replaceable(picking, column, change) if column and picking.replaceable else {}
            if stuck := [name for name in picking.corrected if name not in replaced]:
                raise self._rewritten(source, stuck, has_names=column is not None)
            if column and replaced:
                groups = self._file_names([name for own in replaced.values() for name in own], column)
                picking.replaces = frozenset(replaced)
                if source.load_mode != "new_files":
                    batch = load.read(self._again(source))
                    change = load.change(batch)
        for source, picking in self._pickings:
            guard = SharedRowsGuard(load, source, picking)
            guard.refuse_used_names(batch)
            guard.refuse_conflicts(batch, change)
        for source, picking in self._pickings:
            if picking.doubtful:
                batch, change = self._without_loaded(batch, change, source, picking)
        for source, picking in self._pickings:
            SharedRowsGuard(load, source, picking).refuse_corrections(batch, change)
        for source_id, (name, _) in columns.items():
            self._count_written(batch, load.increments[source_id], name)
        return batch, change._replace(replaced_groups=groups) if groups else change

    def _again(self, source: Source, **asked: object) -> dict[str, Increment]:
        """Increments that read the same files once more, and pick one source's rows in another way."""
        increments = self.load.new_increments()
        for other, picking in self._pickings:
            increments[other.id].files = replace(picking, **(asked if other is source else {}))  # type: ignore[arg-type]
        return increments

    def _file_column(self, batch: Batch, source: Source) -> str | None:
        """The batch's column that tells which of its rows came from which of the source's files."""
        if not source.filename_column:
            return None
        traced = origins_in(self.load.scope, self.target, batch.relations, batch.rows.names)
        if not traced and len(self.load.sources) == 1:
            # Python cannot be traced, so what it calls the column is taken at its word.
            return names.match(source.filename_column, batch.rows.names)
        origin = {(source.id, source.filename_column)}
        return next((name for name, item in traced.items() if item.is_copy and item.origins == origin), None)

    def _file_names(self, files: list[str], column: StoredColumn) -> Rows:
        table = table_of(self.load.executor.session, ("name",), ((name,) for name in files))
        return Rows(f"SELECT name AS {self.load.executor.dialect.quoted(column.name)} FROM {table}", (column,))

    def count_added(self, added: Batch) -> None:
        """Enters rows in the ledger that have joined a batch after it was `settled`."""
        for source, _ in self._pickings:
            if self.target.mode.doubles_rows and (name := self._file_column(added, source)):
                self._count_written(added, self.load.increments[source.id], name, is_addition=True)

    def _count_written(self, batch: Batch, increment: Increment, name: str, is_addition: bool = False) -> None:
        """Enters in the ledger how many rows the target gets with each file's name."""
        picking, executor = increment.files, self.load.executor
        if not picking or increment.backfill:
            return
        cells = executor.query(batch.rows._replace(order=()), [as_text(column_named(batch.rows, name, "object"))])
        files = picking.ledger.files
        counts: Counter[str] = Counter()
        for cell, count in executor.rows(f"SELECT file, count(*) FROM ({cells}) AS t(file) GROUP BY file"):
            counts[_listed_file(cell or "", files)] += count
        for file in (counts.keys() | picking.replaces) & files.keys():
            earlier = 0 if file in picking.replaces and not is_addition else files[file].written
            files[file] = files[file]._replace(written=earlier + counts.get(file, 0))
        increment.next_cursor = replace(increment.next_cursor, ledger=picking.ledger.stored())

    def _replaceable(self, picking: FilePicking, column: StoredColumn, change: Change) -> dict[str, list[str]]:
        """The rewritten files whose name finds all of their rows in the target, and no others.

        Others may come from an earlier file of that name, from the start of a rolling export or from another pipeline.
        Each comes with the names that its rows have, which for an archive may be those of its members.
        """
        load = self.load
        if load.start.state.routes_rows or column not in load.overlap(change).shared_columns():
            return {}
        name, table = load.dialect.quoted(column.name), f"{load.destination.table()} AS {load.dialect.aliases[0]}"
        files = load.destination.stage(self._file_names(picking.replaceable, column))
        # Rows from before the column was added have no name.
        named = f"{name} IN (SELECT {name} FROM {files} AS {load.dialect.aliases[1]}) OR {name} IS NULL"
        where = "" if any(map(is_zip, picking.replaceable)) else f"WHERE {named}"
        held = dict(load.destination.rows(f"SELECT {name}, COUNT(*) FROM {table} {where} GROUP BY {name}"))
        if None in held:
            return {}
        found = {file: [file] for file in picking.replaceable}
        for cell in held.keys() - found.keys():
            if (archive := _listed_file(cell, found)) in found:
                found[archive].append(cell)
        return {
            file: own
            for file, own in found.items()
            if sum(int(held.get(cell, 0)) for cell in own) <= picking.ledger.files[file].written
        }

    def _rewritten(self, source: Source, files: list[str], has_names: bool) -> Mistake:
        message = f"rows of {listed(files)} changed after they were appended to {shown(self.target.id)}"
        hint = f"restore the file, add its rows beside the old ones with --old-rows keep, or {REFRESH}"
        if has_names:
            message += ", where the file's name does not tell them from other rows"
        else:
            hint += "; a target that is built with the source's 'filename_column' has such a file's rows replaced"
        self.load.scope.at(source)
        return Mistake("file-changed", message, hint, argument="object", summary=message)

    def _refuse_unclear_order(self, batch: Batch, change: Change, name_ranks: list[int]) -> None:
        """Stops if a key's latest row is another by the files' times than by their names."""
        assert batch.version
        executor, rows = self.load.executor, batch.rows._replace(order=())
        varying = self.load.delivery_columns(batch)
        columns = {column.name: column for column in rows.columns if column.name not in varying}
        outputs = [
            self.load.overlap(change).key_fingerprint(rows),
            executor.fingerprint(columns, {name: column.type for name, column in columns.items()}),
            batch.version.value,
            sql("{}[{} + 1]", Sql(str(name_ranks)), batch.version.value),
        ]
        read = f"({executor.query(rows, outputs)}) AS t(key, print, by_time, by_name)"
        differ = f"SELECT 1 FROM {read} GROUP BY key HAVING arg_max(print, by_time) <> arg_max(print, by_name)"
        [(count,)] = executor.rows(f"SELECT count(*) FROM ({differ})")
        if count:
            message = f"several files have other rows for {counted(count, 'key')}"
            message += ", and their names and their times disagree on which file is the latest"
            hint = "give the source a 'watermark_column' that orders the rows, or touch the files in their names' order"
            raise Mistake("repeated-key", message, hint, argument="primary_key", summary=message)

    def _without_loaded(
        self, batch: Batch, change: Change, source: Source, picking: FilePicking
    ) -> tuple[Batch, Change]:
        """Leaves out those of a source's doubtful rows that the target has."""
        load = self.load
        if (
            not self.target.mode.doubles_rows
            or load.start.state.routes_rows
            or (load.is_per_batch and not batch.watermark)
        ):
            return self._without_comparing(batch, change, source, picking)
        overlap, stored, window = load.overlap(change), None, None
        if batch.watermark and batch.watermark.is_exact:
            stored = overlap.column(batch.watermark.name)
        if stored not in overlap.shared_columns():
            stored = None
        if stored and stored.type != types.TEXT and picking.doubtful:
            window = picking.doubtful.window(stored)
        traced = origins_in(load.scope, self.target, batch.relations, batch.rows.names)
        identity, tells_rows_apart = self._identity(batch, change, traced, source, picking)
        doubtful = load.compute(self._again(source, only_doubtful=True)).rows
        comparison = TargetMatch(overlap, doubtful, identity, window)
        held, total = comparison.held(), load.executor.count(doubtful, sys.maxsize)
        has_old_logic = picking.lacks_ledger or self._keeps_old_logic(source)
        if held.rows and (held.rows < total or picking.has_uncompared_rows) and not has_old_logic:
            SharedRowsGuard(load, source, picking).refuse_old_conflicts(batch, change)
        # In these cases the target may have the very same rows, with other values.
        may_differ = has_old_logic or not traced or picking.rereads_files
        may_look_alike = held.rows > 0 and not tells_rows_apart
        among = None
        if picking.neighbours and (may_look_alike or (held.rows < total and may_differ and not has_old_logic)):
            # The target's row may be another file's, and differ in a column that the transform leaves out.
            among = load.compute(self._again(source, only_doubtful=True, with_neighbours=True)).rows
        if may_look_alike and among:
            held = comparison.held(among)
        if may_look_alike and held.rows and picking.strangers and not picking.lacks_ledger and self.old_rows != "keep":
            strangers = frozenset(picking.strangers)
            others = frozenset(picking.ledger.files) - strangers
            strange = load.compute(self._again(source, only_doubtful=True, other_files=others)).rows
            if count := TargetMatch(overlap, strange, identity, window).held(among or doubtful).rows:
                if self.old_rows != "replace":
                    raise self._look_alike(source, picking.strangers, count)
                doubtful = load.compute(self._again(source, only_doubtful=True, other_files=strangers)).rows
                comparison = TargetMatch(overlap, doubtful, identity, window)
                held, total = comparison.held(), load.executor.count(doubtful, sys.maxsize)
        if not picking.rereads_files:
            SharedRowsGuard(load, source, picking).refuse_used_names(batch, held.rows)
        alike = held.rows
        if held.rows < total and may_differ and stored:
            alike = TargetMatch(overlap, doubtful, [stored.name], window).held(None if has_old_logic else among).rows
        elif held.rows < total and has_old_logic:
            whole = TargetMatch(overlap, load.compute(load.whole_increments()).rows, identity, None)
            alike = min(total, held.rows + whole.target_rows - whole.held().rows)
        if alike > held.rows and has_old_logic and alike == total and (stored or not held.rows):
            return self._without_doubtful(source)
        if alike > held.rows and self.old_rows != "keep":
            raise self._changed_below_floor(source, alike - held.rows)
        return load.with_rows(batch, comparison.without(batch.rows, held)) if held.rows else (batch, change)

    def _keeps_old_logic(self, source: Source) -> bool:
        plan = self.load.scope.plan
        return source.object in self.load.record.old_logic_until or bool(plan and plan.options.forward_only)

    def _identity(
        self, batch: Batch, change: Change, traced: Mapping[str, Traced], source: Source, picking: FilePicking
    ) -> tuple[list[str], bool]:
        """The stored columns that are the same whenever a row is loaded, and whether they are all of the source's.

        Those of a lookup, the clock and the file's name are not, nor those that only some files have.
        """
        sources = {each.id: each for each in self.load.sources}
        identity, copied = [], set()
        for name, column in zip(batch.rows.names, change.rows.columns, strict=True):
            if (item := traced.get(name)) is None:
                if name != source.filename_column and name not in picking.partial_columns:
                    identity.append(column.name)
            elif not item.is_volatile and all(
                node in sources and own != sources[node].filename_column and own not in picking.partial_columns
                for node, own in item.origins
            ):
                identity.append(column.name)
                copied |= {own for node, own in item.origins if item.is_copy and node == source.id}
        return identity, copied >= picking.ledger.columns.keys()

    def _without_doubtful(self, source: Source) -> tuple[Batch, Change]:
        batch = self.load.read(self._again(source, skips_doubtful=True))
        return batch, self.load.change(batch)

    def _without_comparing(
        self, batch: Batch, change: Change, source: Source, picking: FilePicking
    ) -> tuple[Batch, Change]:
        """For a target that does not show which rows it was given, such as sums of each batch."""
        if self.old_rows == "replace":
            return batch, change
        if picking.lacks_ledger or self.old_rows == "keep":
            return self._without_doubtful(source)
        message = f"{shown(source.id)} has rows from long before its floor"
        message += f", and {shown(self.target.id)} does not show whether they were loaded"
        hint = f"leave them out with --old-rows keep, load them with --old-rows replace, or {REFRESH}"
        hint += "; 'load_mode: new_files', or 'lookback_minutes' that reach back so far, need neither"
        self.load.scope.at(source)
        raise Mistake("file-changed", message, hint, argument="object", summary=message)

    def _look_alike(self, source: Source, files: list[str], count: int) -> Mistake:
        message = f"{shown(self.target.id)} has {counted(count, 'row')} like old rows of {listed(files)}"
        message += ", and lacks the columns that would tell whether they are the same"
        hint = "leave them out with --old-rows keep, or load them as rows of their own with --old-rows replace"
        hint += "; 'lookback_minutes' that reach back so far, or 'load_mode: new_files', need neither"
        self.load.scope.at(source)
        return Mistake("file-changed", message, hint, argument="object", summary=message)

    def _changed_below_floor(self, source: Source, count: int) -> Mistake:
        message = f"{counted(count, 'old row')} of {shown(source.id)} may have changed"
        message += f", as {shown(self.target.id)} has others in their place"
        hint = f"add them beside those with --old-rows keep, or {REFRESH}"
        self.load.scope.at(source)
        return Mistake("file-changed", message, hint, argument="object", summary=message)
