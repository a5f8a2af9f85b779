"""Appends rows to a target that may have some of them already: in a backfill, or where the state cannot tell."""

from collections.abc import Collection
from typing import NamedTuple

from tidegate.connectors import statements
from tidegate.connectors.connector import Change, Window
from tidegate.connectors.dialect import StoredColumn
from tidegate.connectors.local_tables import copied
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import counted, shown
from tidegate.loads.batch import Batch
from tidegate.loads.cursors.entries import table_of
from tidegate.loads.cursors.positions import Range
from tidegate.loads.executors.local import SEEN_COLUMNS, Executor
from tidegate.loads.guards.overlap import FINGERPRINT, Overlap
from tidegate.loads.preparing import Preparation
from tidegate.loads.state import REFRESH
from tidegate.loads.tracing import origins_in
from tidegate.plan import types
from tidegate.plan.loads import Source
from tidegate.plan.relation import Relation
from tidegate.plan.results import OldRows
from tidegate.plan.sql import Sql, sql


class Difference(NamedTuple):
    """How a batch differs from the target's rows in the same range."""

    # The batch's rows that the target lacks.
    lacking: Relation
    # The number of the batch's rows that the target has, and of the target's rows that the batch lacks.
    held: int
    gone: int


class Reconciler:
    """Keeps a load that counts its rows, such as `append`, from doubling any."""

    def __init__(self, load: Preparation) -> None:
        self.load = load
        self.start = load.start

    def without_doubles(self, batch: Batch, change: Change) -> tuple[Batch, Change]:
        """Leaves out the rows that the target has, where the state cannot tell which those are."""
        start = self.start
        if start.backfill:
            span, *others = {increment.range for increment in self.load.increments.values()}
            if any((other.start, other.end) != (span.start, span.end) for other in others):
                message = "the sources have different clocks, so the range is another for each"
                raise _bad_backfill(message, "give --from and --to as the columns have them, with no offset")
            return self.reconciled(batch, change, self._window(batch, change, span), start.old_rows)
        if not start.state.unknown_rows:
            return batch, change
        if start.state.unknown_rows == "found" and start.old_rows != "keep":
            self._refuse_overlap(batch, change)
            return batch, change
        return self.reconciled(batch, change, None, "keep")

    def _refuse_overlap(self, batch: Batch, change: Change) -> None:
        """Stops if a target with no record of its loads has any of the batch's rows.

        It may be a copy, have been renamed, or have been filled by another tool.
        """
        overlap = self.load.overlap(change)
        # A row may have other values by now, such as from a lookup, but its watermark is the same.
        stored = overlap.column(_watermark_name(batch))
        identity = [stored.name] if stored and stored in overlap.shared_columns() else self._values(batch, change)
        if _difference(overlap, batch.rows, identity, None).held:
            message = f"{shown(self.load.target.id)} may have some of these rows already"
            message += ", and has no record of the load that brought them"
            hint = f"add only those that it lacks with --old-rows keep, or {REFRESH}"
            raise Mistake("source-changed", message, hint, argument="object", summary=message)

    def without_recent(self, batch: Batch, change: Change) -> tuple[Batch, Change]:
        """Leaves out the target's rows from the floor on, which the cursor knew by a column that is now lost."""
        [increment] = self.load.increments.values()
        window = self._window(batch, change, increment.range)
        # After an edit, a row that was loaded may now have other values.
        return self.reconciled(batch, change, window, self.start.old_rows or (None if self.start.is_edited else "keep"))

    def lacking(self, batch: Batch, change: Change) -> tuple[Batch, Change]:
        """Narrows a batch to the rows that the target does not have with the same values."""
        found = _difference(self.load.overlap(change), batch.rows, self._values(batch, change), None)
        return self.load.with_rows(batch, found.lacking) if found.held else (batch, change)

    def may_have_other_versions(self, batch: Batch, change: Change) -> bool:
        """Whether the target has a row with the key and watermark of one of the batch's, or cannot tell."""
        overlap = self.load.overlap(change)
        stored = overlap.column(_watermark_name(batch))
        if not stored or stored not in overlap.shared_columns():
            return True
        return bool(_difference(overlap, batch.rows, self._key(batch, change) or [stored.name], None).held)

    def _window(self, batch: Batch, change: Change, span: Range) -> Window | None:
        return _window_for(self.load.overlap(change), batch.rows, _watermark_name(batch), span, self.load.target.id)

    def reconciled(
        self, batch: Batch, change: Change, window: Window | None, old_rows: OldRows | None
    ) -> tuple[Batch, Change]:
        """Narrows the batch to the rows that the target lacks, or has it replace the target's.

        The batch must hold all of the source's rows in the window, or with no window all that it has.
        """
        if old_rows == "replace":
            records = self.start.state.pipelines
            if others := [name for name, record in records.items() if record is not self.start.record]:
                message = f"this would delete rows that the pipeline {shown(others[0])} has loaded"
                raise _bad_backfill(message, "use --old-rows keep, or give each pipeline a table of its own")
            return batch, change._replace(replaces=window, clears=window is None)
        identity = self._key(batch, change) or self._values(batch, change)
        found = _difference(self.load.overlap(change), batch.rows, identity, window)
        if found.gone and old_rows is None:
            message = f"{shown(self.load.target.id)} has {counted(found.gone, 'row')} in this range"
            message += " that the source no longer gives, or gives with other values"
            hint = "keep them beside the source's rows with --old-rows keep, or remove them with --old-rows replace"
            raise Mistake("bad-backfill", message, hint, argument="write_mode", summary=message)
        return self.load.with_rows(batch, found.lacking) if found.held else (batch, change)

    def _key(self, batch: Batch, change: Change) -> list[str]:
        """The stored columns of the key and the watermark, if together they tell the batch's rows apart."""
        if not (self.load.target.primary_key and batch.watermark):
            return []
        overlap, wanted = self.load.overlap(change), {*self.load.key(batch), batch.watermark.name}
        key = [column for name, column in zip(batch.rows.names, change.rows.columns, strict=True) if name in wanted]
        if not set(key) <= set(overlap.shared_columns()):
            return []
        _, has_repeats = self.load.executor.null_keys(change.rows.query, key)
        return [] if has_repeats else [column.name for column in key]

    def _values(self, batch: Batch, change: Change) -> list[str]:
        """The stored columns that are the same whenever a row is computed."""
        traced = origins_in(self.load.scope, self.load.target, batch.relations, batch.rows.names)
        pairs = zip(batch.rows.names, change.rows.columns, strict=True)
        return [column.name for name, column in pairs if not (name in traced and traced[name].is_volatile)]

    def with_changed_rows(self, batch: Batch, change: Change) -> tuple[Batch, Change]:
        """Deals with counted rows that have changed though their watermark has not, and would be loaded twice.

        They replace the old rows with `--old-rows replace`, are left out if the key finds them in the target, and are
        loaded as new rows with `--old-rows keep`. Otherwise the load stops.
        """
        load, old_rows = self.load, self.start.old_rows
        source, count = next((item.source, item.changed_rows) for item in load.increments.values() if item.changed_rows)
        stored = load.overlap(change).column(_watermark_name(batch))
        key_would_help = has_window = False
        if stored is not None and load.target.mode.doubles_rows and not load.is_per_batch:
            key_would_help = not load.target.primary_key
            has_window = stored.type != types.TEXT and len(load.sources) == 1
            replaces = has_window and old_rows == "replace"
            if replaces or load.target.primary_key:
                batch, change = self._read_with_seen_rows()
                if replaces or self._key(batch, change):
                    window = self._window(batch, change, load.increments[source.id].range) if has_window else None
                    return self.reconciled(batch, change, window, "replace" if replaces else "keep")
        if old_rows != "keep":
            raise _changed_in_place(source, count, key_would_help, has_window)
        batch = load.read(load.new_increments(forgets_missing=True))
        return batch, load.change(batch)

    def _read_with_seen_rows(self) -> tuple[Batch, Change]:
        """Reads the batch again, with the rows from the floor on that earlier runs have loaded."""
        increments = self.load.new_increments(forgets_missing=True)
        for increment in increments.values():
            increment.skips_seen = False
        batch = self.load.read(increments)
        return batch, self.load.change(batch)


def _watermark_name(batch: Batch) -> str | None:
    return batch.watermark.name if batch.watermark else None


def _window_for(overlap: Overlap, rows: Relation, watermark: str | None, span: Range, target: str) -> Window | None:
    """The range in terms of the target's watermark column, which must hold all of the batch's rows."""
    executor, stored = overlap.executor, overlap.column(watermark)
    if not stored or stored.type == types.TEXT or stored not in overlap.shared_columns():
        message = f"reading a range again would double rows, as {shown(target)} has no typed watermark column"
        raise _bad_backfill(message, f"keep the watermark column in the transform, and {REFRESH}")
    [column] = overlap.fitted(rows, [stored.name])
    outside = rows.where(sql("NOT ({})", span.holds(executor.position(column), executor.dialect)))
    if executor.has_rows(outside):
        message = f"reading a range again would double rows, as the transform puts {shown(stored.name)} outside it"
        raise _bad_backfill(message, f"keep the watermark column as it is, or {REFRESH}")
    return span.window(stored)


def _difference(overlap: Overlap, rows: Relation, identity: Collection[str], window: Window | None) -> Difference:
    comparison = TargetMatch(overlap, rows, identity, window)
    held = comparison.held()
    return Difference(comparison.without(rows, held), held.rows, comparison.target_rows - held.rows)


class Held(NamedTuple):
    """Those of some rows that the target has."""

    rows: int = 0
    # A table of how many there are of each fingerprint.
    counts: str = ""


class TargetMatch:
    """Compares rows of a batch with the target's rows in a window, by the columns of `identity`. Repeats count."""

    def __init__(self, overlap: Overlap, rows: Relation, identity: Collection[str], window: Window | None) -> None:
        self.overlap = overlap
        self.executor = overlap.executor
        self.rows = rows
        dialect, destination = overlap.dialect, overlap.destination
        self._old = f"{destination.table()} AS {dialect.aliases[0]}"
        if window:
            self._old += f" WHERE {statements.inside(dialect, window)}"
        self.target_rows = int(destination.rows(f"SELECT COUNT(*) FROM {self._old}")[0][0])
        self._columns = [column for column in overlap.shared_columns() if column.name in identity]
        given = {stored.name: column for column, stored in zip(rows.columns, overlap.change.rows.columns, strict=True)}
        self._covered = {given[column.name].name: given[column.name].type for column in self._columns}

    def _fingerprint(self, rows: Relation) -> Sql:
        return self.executor.fingerprint({column.name: column for column in rows.columns}, self._covered)

    def held(self, among: Relation | None = None) -> Held:
        """Finds the rows that the target has. `among` are the rows with others, which claim the target's first."""
        if not (self.target_rows and self._columns):
            return Held()
        overlap, executor, compared = self.overlap, self.executor, among or self.rows
        stage = overlap.staged(compared, self._columns, self._fingerprint(compared))
        found = overlap.destination.rows(_lacking_query(overlap, self._columns, self._old, stage))
        if any(first != last for first, last, _ in found):
            message = "the batch has rows that differ, but that the target would store alike"
            raise _bad_backfill(message, "put them in place of the target's rows with --old-rows replace")
        lacking = table_of(executor.session, ("print", "n"), ((first, str(int(count))) for first, _, count in found))
        counts = _held_counts(executor, self.rows, self._fingerprint(self.rows), lacking)
        [(held,)] = executor.session.rows(f"SELECT coalesce(sum(n), 0) FROM {counts} WHERE n > 0")
        return Held(int(held), counts)

    def without(self, rows: Relation, held: Held) -> Relation:
        """Leaves the held rows out of a batch that has them."""
        return self.executor.unseen(rows, self._covered, held.counts) if held.rows else rows


def _held_counts(executor: Executor, rows: Relation, fingerprint: Sql, lacking: str) -> str:
    """A table of how many rows of each fingerprint the target has: the batch's number, less those that it lacks."""
    prints = executor.query(rows._replace(order=()), [sql("{} AS print", fingerprint)])
    counts = f"SELECT print, count(*) AS n, min(print) AS place FROM ({prints}) AS _tg_t GROUP BY print"
    signed = f"SELECT print, n FROM ({executor.fetched(counts, SEEN_COLUMNS)})"
    signed += f" UNION ALL SELECT print, -CAST(n AS BIGINT) FROM {lacking}"
    sums = f"SELECT print, CAST(sum(n) AS BIGINT) AS n, '' AS place FROM ({signed}) GROUP BY print"
    return copied(executor.session, sums)


def _lacking_query(overlap: Overlap, columns: list[StoredColumn], old: str, stage: str) -> str:
    """For each kind of row that the stage has more often than the target: its prints, and how many more there are."""
    dialect = overlap.dialect
    t, s = dialect.aliases

    def cells(side: str) -> str:
        values = (dialect.comparable(f"{side}.{dialect.quoted(column.name)}", column) for column in columns)
        return ", ".join(f"{value} AS c{index}" for index, value in enumerate(values))

    both = f"SELECT {cells(s)}, {s}.{dialect.quoted(FINGERPRINT)} AS p, 1 AS n FROM {stage} AS {s}"
    both += f" UNION ALL SELECT {cells(t)}, NULL, -1 FROM {old}"
    groups = ", ".join(f"c{index}" for index in range(len(columns)))
    return f"SELECT MIN(p), MAX(p), SUM(n) FROM ({both}) AS _tg_t GROUP BY {groups} HAVING SUM(n) > 0"


def _bad_backfill(message: str, hint: str) -> Mistake:
    return Mistake("bad-backfill", message, hint, argument="write_mode")


def _changed_in_place(source: Source, count: int, key_would_help: bool, has_window: bool) -> Mistake:
    message = f"{counted(count, 'row')} of {shown(source.id)} changed after the last load without moving the watermark"
    message += ", and would be loaded twice"
    hint = "load them as new rows with --old-rows keep, or "
    hint += "put them in place of the old ones with --old-rows replace" if has_window else REFRESH
    if key_would_help:
        hint = f"give the target a 'primary_key', by which a row is known whatever changes; or, for this run, {hint}"
    return Mistake("row-changed", message, hint, argument="write_mode", summary=message)
