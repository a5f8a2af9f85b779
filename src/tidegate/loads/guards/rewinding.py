"""Reads a source from its start again where its cursor cannot tell which rows are new.

That is so when the source has rows but none as high as the floor, and when its connection leads somewhere else.
"""

import contextlib
import hashlib
from dataclasses import replace

from tidegate.connectors.connector import Change
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown
from tidegate.loads.batch import Batch
from tidegate.loads.connections import settings_of
from tidegate.loads.guards.reconciling import Reconciler
from tidegate.loads.preparing import Preparation
from tidegate.loads.scope import column_named
from tidegate.loads.state import REFRESH, Cursor, fresh_cursors
from tidegate.plan.loads import Source
from tidegate.plan.sql import sql

_DIGITS = 12


class Rewind:
    """Decides whether one load must read its tables whole, and then keeps it from doubling rows."""

    def __init__(self, load: Preparation) -> None:
        self.load = load
        self.scope = load.scope
        self.cursors = load.start.cursors
        self.tables = [source for source in load.sources if self._is_table(source)]
        self.addresses = {source.id: self._address(source) for source in self.tables}
        # Why each source that is read from its start is, by its id.
        self.reasons: dict[str, str] = {}
        # The cursors that stay as they were, though their sources were read again.
        self._kept: dict[str, Cursor] = {}

    def _is_table(self, source: Source) -> bool:
        backend = self.scope.backend(source)
        return not (source.keeps_cursor or backend.holds_deliveries) and backend.is_database()

    def _address(self, source: Source) -> str | None:
        """A digest of where the source's connection leads. A project's own folder may move."""
        loads = self.scope.loads
        connection = loads.connections[source.connection]
        if "path" in connection.config:
            address = loads.variables.expand(connection.config["path"]).text
        else:
            address = ""
            with contextlib.suppress(Mistake, ValueError):
                # Any name will do, as the cursor has the source's own.
                address = str(tuple(self.scope.backend(source).dataset_name(settings_of(connection, loads), "a.b")))
        return hashlib.sha256(address.encode()).hexdigest()[:_DIGITS] if address else None

    def read(self) -> Batch:
        """Reads the load's batch: from the cursors on, or else from the start."""
        load = self.load
        if load.start.backfill:
            return load.read(load.new_increments())
        for source in self.tables:
            before, now = self.cursors[source.id].address, self.addresses[source.id]
            if before and now and before != now:
                self.reasons[source.id] = f"the connection {shown(source.connection)} now leads to another database"
        if not self.reasons:
            batch = load.read(load.new_increments())
            self.reasons = {source.id: reason for source in self.tables if (reason := self._doubt(source))}
            if not self.reasons:
                return batch
        if load.is_per_batch:
            raise self._stop("a per_batch transform must not see a row twice", f"restore the source, or {REFRESH}")
        # Rows are compared with the target's, which has those of every source.
        rewound = [source for source in self.tables if load.counts_rows or source.id in self.reasons]
        load.start, load.is_rewound = load.start._replace(cursors=self.cursors | fresh_cursors(rewound)), True
        return load.read(load.new_increments())

    def _doubt(self, source: Source) -> str:
        increment = self.load.increments[source.id]
        if increment.has_repeated_number:
            return "a second row has come with a number that was loaded"
        if increment.is_below_floor and self._has_watermarks(source):
            self._kept[source.id] = increment.next_cursor
            return "it has rows, but none as high as the last load's watermark"
        return ""

    def _has_watermarks(self, source: Source) -> bool:
        """An empty source, such as a queue, is no reason to doubt the cursor."""
        load, increment = self.load, self.load.whole_increments()[source.id]
        self.scope.at(source)
        rows = self.scope.extract(source, [], increment, load.executor)
        watermark = column_named(rows, increment.cursor.column, "watermark_column")
        self.scope.at(load.target)
        return load.executor.has_rows(rows.where(sql("{} IS NOT NULL", watermark.value)))

    def without_doubles(self, batch: Batch, change: Change) -> tuple[Batch, Change]:
        """Narrows a batch that was read from the start to the rows that a target with no key lacks."""
        load, reconciler = self.load, Reconciler(self.load)
        if load.start.old_rows == "replace":
            self._kept = {}
            return reconciler.reconciled(batch, change, None, "replace")
        batch, change = reconciler.lacking(batch, change)
        if load.executor.has_rows(batch.rows):
            self._kept = {}
            if load.start.old_rows is None and reconciler.may_have_other_versions(batch, change):
                hint = f"add them beside the target's rows with --old-rows keep, or {REFRESH}"
                raise self._stop("some of its rows differ from the target's, and may be the same ones", hint)
        return batch, change

    def next_cursors(self) -> dict[str, Cursor]:
        """An append that lacked nothing stays where it was, since the last rows may come back, as to a replica."""
        cursors = {name: increment.next_cursor for name, increment in self.load.increments.items()}
        if self.load.start.backfill:
            return cursors
        if self.load.counts_rows:
            cursors |= self._kept
        return cursors | {name: replace(cursors[name], address=address) for name, address in self.addresses.items()}

    def notes(self) -> tuple[str, ...]:
        """What the run's summary says of the cursors."""
        notes = [f"read {shown(name)} from its start, because {reason}" for name, reason in self.reasons.items()]
        for name, increment in self.load.increments.items():
            if increment.holders:
                holding = f"an open transaction ({increment.holders}) holds the floor of {shown(name)}"
                notes.append(f"{holding}, so its rows arrive once it commits")
        return tuple(notes)

    def _stop(self, obstacle: str, hint: str) -> Mistake:
        name, reason = next(iter(self.reasons.items()))
        message = f"{shown(name)} must be read from its start, because {reason}; but {obstacle}"
        return Mistake("source-changed", message, hint, argument="object", summary=message)
