"""Reads one load's batch, and works out the change that writes it."""

import functools
from collections import Counter
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from tidegate.connectors.connector import Change, Destination
from tidegate.connectors.dialect import StoredColumn
from tidegate.connectors.keys import one_row_per_key, refuse_dropped_zeros
from tidegate.connectors.loading import key_columns, prepare_change
from tidegate.connectors.local_tables import copied
from tidegate.connectors.registry import FILES
from tidegate.document.diagnostic import Mistake
from tidegate.formats.key_spelling import may_be_code
from tidegate.loads.batch import Batch, Batches
from tidegate.loads.changes.lost_columns import lost_columns, may_lose_columns
from tidegate.loads.cursors.increments import Increment
from tidegate.loads.cursors.positions import Range
from tidegate.loads.executors.local import Executor, NotPushed
from tidegate.loads.guards.carrying import as_version, version_of, without_version
from tidegate.loads.guards.empty_sources import grown_size, refuse_empty_source, size_of
from tidegate.loads.guards.old_spellings import refuse_old_spellings
from tidegate.loads.guards.overlap import Overlap
from tidegate.loads.scope import column_named
from tidegate.loads.state import Cursor, PipelineState, State
from tidegate.loads.tracing import delivery_columns, origins_in
from tidegate.plan import names, types
from tidegate.plan.loads import Source, Target, Transform
from tidegate.plan.relation import Relation
from tidegate.plan.results import OldRows, SetAside
from tidegate.plan.sql import Sql, cast, joined, sql

if TYPE_CHECKING:
    from tidegate.loads.quarantine.screening import Screen

# Why a load leaves its database, in which the watermark cannot be carried unseen.
NO_VERSIONS = "the target has no watermark column to tell a key's versions apart"


class Start(NamedTuple):
    """Where a load starts from, and what the run asks of it."""

    state: State
    # This pipeline's part of the state.
    record: PipelineState | None
    cursors: dict[str, Cursor]
    rebuilds: bool
    backfill: Range | None
    old_rows: OldRows | None
    has_rows: bool = False
    # Whether it starts afresh on the guess that somebody has emptied the target.
    is_guessed: bool = False
    # Whether the logic is not that of the last load, and whether the old rows may stay as they are all the same.
    is_edited: bool = False
    is_forward_only: bool = False
    # As in a Change.
    old_key: frozenset[str] = frozenset()
    # The state as it was found, with the cursors that a fresh start forgets.
    stored: State = State()


class Preparation:
    """Reads one load's batch through one executor, and works out its change. The guards read it again through this.

    It writes nothing, so a load can give it up and start anew with another executor.
    """

    def __init__(
        self, scope: Batches, executor: Executor, destination: Destination, target: Target, start: Start, is_bound: bool
    ) -> None:
        """`is_bound` says that the load has SQL which can run nowhere but in its database."""
        self.scope = scope
        self.executor = executor
        self.destination = destination
        self.target = target
        self.start = start
        self.is_bound = is_bound
        self.dialect = scope.connections.dialect(target)
        self.sources = scope.loads.incremental_sources(target)
        self.counts_rows = scope.loads.counts_rows(target)
        self.has_keys = target.mode.needs_key
        self.record = start.record or PipelineState(target.write_mode, [], {})
        # Those of the last batch that was read for the load itself.
        self.increments: dict[str, Increment] = {}
        # Whether a source was read from its start, in spite of its cursor.
        self.is_rewound = False
        # What it has set aside, and how many rows each check has kept out.
        self.set_aside: list[SetAside] = []
        self.quarantined: Counter[str] = Counter()

    def new_increments(self, forgets_missing: bool = False) -> dict[str, Increment]:
        """Says what to read of each incremental source: its rows past the cursor, or a backfill's range.

        With `forgets_missing`, the next cursor drops the fingerprints of rows that the source no longer has.
        """
        start, cursors, increments = self.start, self.start.cursors, {}
        if start.backfill is not None and start.old_rows == "replace":
            forgets_missing = True
        for source in self.sources:
            increment = Increment(
                self.executor, source, cursors[source.id], self.counts_rows, start.backfill, forgets_missing
            )
            # A file that has gone and a new one of the same day look like rows that have changed.
            is_table = not self.scope.backend(source).holds_deliveries
            increment.looks_for_changes = is_table and not (start.backfill or forgets_missing)
            increment.is_held_for_late_rows = is_table and not start.backfill
            if len(self.sources) == 1 and not (self.is_per_batch or start.backfill):
                increment.may_lose_columns = start.is_forward_only or may_lose_columns(source, self.target)
            increments[source.id] = increment
        return increments

    @property
    def is_per_batch(self) -> bool:
        return self.scope.loads.is_per_batch(self.target)

    def read(self, increments: dict[str, Increment]) -> Batch:
        """Reads the batch that is to be loaded."""
        self.increments = increments
        return self.compute(increments)

    def compute(self, increments: dict[str, Increment]) -> Batch:
        """Reads a batch, and leaves the cursors as they are."""
        return self.screened(self._computed_batch(increments))

    def screened(self, batch: Batch) -> Batch:
        """The batch without the rows that belong in the quarantine."""
        return self._screen.applied(batch) if self._screen else batch

    @functools.cached_property
    def _screen(self) -> "Screen | None":
        if not self.scope.loads.quarantining(self.target):
            return None
        from tidegate.loads.quarantine.screening import Screen

        stored = self.destination.columns() or []
        untyped = [column.name for column in stored] if self.start.rebuilds else self.start.state.untyped
        return Screen(self.scope, self.target, stored, untyped)

    def _computed_batch(self, increments: dict[str, Increment]) -> Batch:
        # Only the local engine can take the watermark through SQL that does not select it.
        carries_watermark = self.has_keys and not (self.counts_rows or self.executor.is_remote)
        batch = self.scope.batch(self.target.input, increments, self.executor, carries_watermark)
        self.scope.at(self.target)
        if batch.watermark and names.match(batch.watermark.name, self.target.trigger_sets):
            # The target's values are the trigger's, so it is taken to lack the watermark column.
            batch = batch._replace(watermark=None, version=batch.version if carries_watermark else None)
        if batch.watermark and (self.counts_rows or self.is_bound):
            # Nothing can be carried through such code, so what it calls the watermark is taken at its word.
            version = as_version(column_named(batch.rows, batch.watermark.name, "object"))
            return batch._replace(watermark=batch.watermark._replace(is_exact=True), version=version)
        if batch.version and batch.version.type == types.EMPTY:
            # A day with no watermarks is still compared with what earlier days have left.
            earlier = next((cursor.type for cursor in self.start.cursors.values() if cursor.type), types.TIMESTAMP)
            compared_as = earlier if types.is_number(earlier) else types.TIMESTAMP
            version = batch.version._replace(type=compared_as, value=cast(batch.version.value, compared_as))
            return batch._replace(version=version)
        return batch

    def whole_increments(self) -> dict[str, Increment]:
        """Increments that read each source in full."""
        cursors = {name: replace(cursor, token=None) for name, cursor in self.start.cursors.items()}
        increments = {s.id: Increment(self.executor, s, cursors[s.id], False) for s in self.sources}
        for increment in increments.values():
            increment.range = Range(includes_nulls=True)
            increment.reads_every_file = True
        return increments

    def loaded_increments(self) -> dict[str, Increment]:
        """The same, but of files they take those that the batch has seen, as the ledger will say."""
        increments = self.whole_increments()
        for name, increment in increments.items():
            if picking := self.increments[name].files:
                increment.files = type(picking)(listing=picking.listing)
        return increments

    @property
    def reads_only_new_rows(self) -> bool:
        """Whether the cursors vouch that no row was read before. One that looks like an old one is then another."""
        start = self.start
        goes_on = start.has_rows and not (start.rebuilds or start.backfill or start.state.unknown_rows)
        if not (goes_on and self.counts_rows and self.increments) or self.is_rewound:
            return False
        for increment in self.increments.values():
            files = increment.files
            if increment.has_lost_columns or increment.changed_rows or not increment.skips_seen:
                return False
            if files and (files.doubtful or files.replaceable or files.corrected):
                return False
        return True

    def sizes(self, batch: Batch) -> dict[str, int]:
        """Says how many of each source's rows the target will stand for. Stops if an empty source would empty it."""
        sizes = {}
        for source in self.scope.loads.feeding(self.target):
            if not isinstance(source, Source):
                continue
            before = self.record.sizes.get(source.id) if self.start.has_rows else 0
            rows = self.scope.before_filter(source, batch.relations[source.id], self.executor)
            is_replaced = self.target.mode.follows_deletes and not source.is_incremental
            if is_replaced or self.start.rebuilds:
                sizes[source.id] = size_of(self.executor, rows)
                if not sizes[source.id]:
                    refuse_empty_source(self.scope, self.destination, source, before)
            elif (size := grown_size(self.executor, source, rows, before)) is not None:
                sizes[source.id] = size
        return sizes

    def change(self, batch: Batch) -> Change:
        """The change that writes all of a batch."""
        target, start = self.target, self.start
        if self.executor.is_remote and batch.watermark and self.has_keys:
            # This raises NotPushed if the database cannot put the watermark's values in order.
            self.executor.position(column_named(batch.rows, batch.watermark.name, "object"))
        refuse_old_spellings(self, batch)
        if self.has_keys:
            self._refuse_respelt_keys(batch)
        lost = lost_columns(self, batch)
        try:
            change = prepare_change(
                self.executor,
                self.dialect,
                self.destination,
                batch.rows,
                target.mode,
                target.primary_key,
                latest=batch.version and batch.version.value,
                loaded=[name for name in self.record.columns if name not in (*lost.kept, *lost.dropped)],
                untyped=start.state.untyped,
                own=start.state.made or (),
                declared=self._declared(batch),
                rebuilds=start.rebuilds,
                is_whole=start.rebuilds or not self.sources,
                means_types=start.is_edited or not self._guesses_types(),
            )
        except Mistake as mistake:
            if mistake.rule == "repeated-key" and self.could_carry(batch):
                raise NotPushed(NO_VERSIONS) from None
            if mistake.rule == "repeated-key" and (once := self._without_repeats_of_files(batch)):
                return self.change(once)
            raise
        if self._has_idle_key:
            self._refuse_bad_key(batch, change)
        change = change._replace(trigger_sets=target.trigger_sets, trigger_deletes=target.trigger_deletes)
        dropped = (*change.dropped, *lost.dropped)
        return change._replace(keeps_state=True, dropped=dropped, nulled=lost.kept, old_key=start.old_key)

    def delivery_columns(self, batch: Batch) -> set[str]:
        """The columns in which two deliveries of one row differ: those of a file's name, the clock or chance."""
        return delivery_columns(self.scope, self.target, batch.relations, batch.rows.names)

    def _without_repeats_of_files(self, batch: Batch) -> Batch | None:
        """Leaves a row that several files have with the last file's name. Gives None if the batch has no such row."""
        if not any(source.filename_column for source in self.sources) or self.executor.is_remote:
            return None
        session, varying = self.executor.session, self.delivery_columns(batch) - set(self.key(batch))
        rows = session.keep(batch.rows.with_columns([*batch.rows.columns, *filter(None, [batch.version])]))
        _, position = rows.numbered()
        alike = joined(column.value for column in rows.columns if column.name not in varying)
        order = joined([*(sql("{} DESC", c.value) for c in rows.columns if c.name in varying), position])
        rank = sql("row_number() OVER (PARTITION BY {} ORDER BY {})", alike, order)
        ranked = f"({session.query(rows._replace(order=()), [position, rank])}) AS t(number, nth)"
        repeats = copied(session, f"SELECT number FROM {ranked} WHERE nth > 1")
        if not session.rows(f"SELECT 1 FROM {repeats} LIMIT 1"):
            return None
        rows = rows.where(sql("{} NOT IN (SELECT number FROM {})", position, Sql(repeats)))
        return batch._replace(rows=without_version(rows), version=version_of(rows))

    @property
    def _has_idle_key(self) -> bool:
        """Whether the target has a key that its mode does not use, but that must still tell the batch's rows apart.

        An incremental append may bring several versions of a key.
        """
        appends_versions = self.target.mode.doubles_rows and bool(self.sources)
        return bool(self.target.primary_key) and not (self.has_keys or appends_versions)

    def _refuse_bad_key(self, batch: Batch, change: Change) -> None:
        """Raises a Mistake for a null in the key, and for rows of one key that differ."""
        key = tuple(change.rows.columns[batch.rows.names.index(name)].name for name in self.key(batch))
        one_row_per_key(self.executor, batch.rows, change.rows.columns, key, None)

    def _refuse_respelt_keys(self, batch: Batch) -> None:
        """Stops at a key such as 250.10, which would be merged with 250.1.

        It looks in the sources, since SQL does not pass on how a number was spelt.
        """
        sources = [node for node in self.scope.loads.feeding(self.target) if isinstance(node, Source)]
        codes = {(s.id, c.name): c for s in sources for c in batch.relations[s.id].columns if may_be_code(c)}
        if not codes or self.target.input in (source.id for source in sources):
            return
        for name, traced in origins_in(self.scope, self.target, batch.relations, self.key(batch)).items():
            if traced.is_copy or column_named(batch.rows, name, "primary_key").type == types.TEXT:
                for origin in sorted(traced.origins & codes.keys()):
                    refuse_dropped_zeros(self.executor, batch.relations[origin[0]], codes[origin])

    def key(self, batch: Batch) -> tuple[str, ...]:
        """The primary key's columns, as the batch spells them."""
        return key_columns(batch.rows, self.target.primary_key)

    def could_carry(self, batch: Batch) -> bool:
        """Whether moving the load out of its database would give the rows the versions that they lack there."""
        is_movable = self.executor.is_remote and not (self.is_bound or self.counts_rows)
        return is_movable and bool(self.sources) and not batch.version

    def _guesses_types(self) -> bool:
        """Whether the batch's types may follow from the values of a file or of Python."""
        loads = self.scope.loads
        for node in loads.feeding(self.target):
            if isinstance(node, Transform) and node.type == "python":
                return True
            if isinstance(node, Source) and loads.connections[node.connection].type == FILES:
                return True
        return False

    def _declared(self, batch: Batch) -> dict[str, StoredColumn]:
        """Describes the columns that come unchanged from tables in the target's kind of database."""
        loads, described = self.scope.loads, self.scope.described
        kind = loads.connections[self.target.connection].type
        tables = {
            node.id: {column.name: column for column in described[node.id]}
            for node in loads.feeding(self.target)
            if not isinstance(node, Transform)
            and node.id in described
            and loads.connections[node.connection].type == kind
        }
        if not tables:
            return {}
        found = {}
        for name, traced in origins_in(self.scope, self.target, batch.relations, batch.rows.names).items():
            if traced.is_copy and all(key in tables for key, _ in traced.origins):
                columns = [tables[key][column] for key, column in traced.origins]
                if len({column.native for column in columns}) == 1:
                    found[name] = columns[0]
        return found

    def overlap(self, change: Change) -> Overlap:
        """What compares the change's rows with the target's."""
        return Overlap(self.executor, self.dialect, self.destination, change)

    def with_rows(self, batch: Batch, rows: Relation) -> tuple[Batch, Change]:
        """The batch with only these of its rows, and its change."""
        batch = batch._replace(rows=rows)
        return batch, self.change(batch)
