"""Keeps an older version of a key from replacing a later one, in a mode that changes stored rows.

Where the target stores the watermark, that column decides. Where it does not, the state knows the keys' recent
versions, and the whole source is asked about the rest. A key is named by its fingerprint, and a row with no
watermark is "unmarked".
"""

import os
from collections.abc import Callable, Iterable
from datetime import datetime
from decimal import Decimal

from tidegate.connectors import statements
from tidegate.connectors.connector import Change, Rows
from tidegate.connectors.dialect import StoredColumn
from tidegate.connectors.local_tables import copied
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import counted, shown
from tidegate.loads.batch import Batch
from tidegate.loads.cursors.entries import entries_of, table_of
from tidegate.loads.cursors.increments import Increment
from tidegate.loads.cursors.local_times import present
from tidegate.loads.cursors.positions import Position, Range, parse_position, position_of, spelt
from tidegate.loads.executors.local import NotPushed
from tidegate.loads.guards.overlap import FINGERPRINT, Overlap
from tidegate.loads.preparing import NO_VERSIONS, Preparation
from tidegate.loads.scope import column_named
from tidegate.loads.state import Cursor
from tidegate.plan import types
from tidegate.plan.paths import is_glob
from tidegate.plan.relation import Column, Relation
from tidegate.plan.results import OldRows
from tidegate.plan.sql import Sql, cast, sql


class VersionGuard:
    """Keeps older versions out of one load, by whichever means can tell them from later ones."""

    def __init__(self, load: Preparation) -> None:
        self.load = load
        self.start = load.start

    def without_older(self, batch: Batch, change: Change) -> tuple[Batch, Change]:
        """Leaves out the versions that are older than the target's."""
        start = self.start
        starts_afresh = start.rebuilds or not start.has_rows or start.state.unknown_rows == "replaced"
        if starts_afresh or start.old_rows == "replace":
            return batch, change
        if all(source.load_mode == "new_files" and not source.watermark_column for source in self.load.sources):
            # The file that came last has the latest version.
            return batch, change
        if batch.watermark and batch.watermark.is_exact:
            return self._by_stored_watermark(batch, change, batch.watermark.name)
        if not start.backfill and (self.load.counts_rows or not start.state.pipelines):
            # Such rows are new by definition, and so are those of a first load.
            return batch, change
        if not (self.may_read_older or self._rereads_nulls):
            return batch, change
        older = (
            self._older_by_carried_watermark(batch, change)
            if batch.version
            else self._older_by_read_order(batch, change)
        )
        return self._without(older, batch, change)

    def without_passed_over(self, batch: Batch, change: Change) -> Batch:
        """The batch without the keys that its change leaves as they are, since it `keeps_later` rows."""
        versions = self._versions(batch, change)
        older = versions.older_by_stored_watermark()
        return batch._replace(rows=versions.without(older)) if older else batch

    def _versions(self, batch: Batch, change: Change) -> "Versions":
        return Versions(self.load.overlap(change), batch, self._present(batch.version), self._takes_unmarked)

    def _present(self, watermark: Column | None) -> datetime:
        """The latest time that any source's clock shows. A version beyond it is mistyped."""
        type_name = watermark.type if watermark else types.TIMESTAMP
        return max(present(), *(present(source.timezone, type_name) for source in self.load.sources))

    def _without(self, keys: list[str], batch: Batch, change: Change) -> tuple[Batch, Change]:
        if not keys:
            return batch, change
        return self.load.with_rows(batch, self._versions(batch, change).without(keys))

    def _by_stored_watermark(self, batch: Batch, change: Change, name: str) -> tuple[Batch, Change]:
        """Lets the target's watermark column, which has this name, decide between a stored row and the batch's."""
        load = self.load
        versions = self._versions(batch, change)
        stored = versions.overlap.column(name)
        assert stored
        if self._rereads_nulls and versions.would_null_watermark(column_named(batch.rows, name, "object"), stored):
            # Only the whole source can tell which version of those keys is the latest.
            batch = load.read(load.whole_increments())
            change = load.change(batch)
            versions = self._versions(batch, change)
        if not self.may_read_older:
            return batch, change
        if stored.type != types.TEXT:
            change = change._replace(keeps_later=stored.name, present=self._present(batch.version))
            return batch, change._replace(takes_unmarked=self._takes_unmarked)
        return self._without(versions.older_by_text(column_named(batch.rows, name, "object"), stored), batch, change)

    def _older_by_carried_watermark(self, batch: Batch, change: Change) -> list[str]:
        """The older keys of a batch that carries the watermark unseen."""
        load = self.load
        versions = self._versions(batch, change)
        older = versions.older_by_state(load.record.versions)
        if older:
            versions = self._versions(batch._replace(rows=versions.without(older)), change)
        known_from = self._versions_known_from() if self.may_read_older else min(_floors(self.start.cursors))
        return older + versions.older_by_source(
            known_from, lambda: load.compute(load.whole_increments()), self._reads_files, self.start.old_rows
        )

    def _older_by_read_order(self, batch: Batch, change: Change) -> list[str]:
        """The keys that may be older, in a batch whose rows have no version: those read from before the last load's."""
        load = self.load
        if not self._versions(batch, change).changes_rows():
            return []
        suspects = batch if self.start.backfill else load.compute(self._earlier_increments())
        versions = self._versions(suspects, change)
        if not versions.changes_rows():
            return []
        if load.could_carry(batch):
            raise NotPushed(NO_VERSIONS)
        return versions.all_changed_keys(self.start.old_rows) if self.may_read_older else []

    def _earlier_increments(self) -> dict[str, Increment]:
        """Increments that stop short of the greatest watermark so far."""
        increments = self.load.new_increments()
        for increment in increments.values():
            floor = increment.range.start
            alike = [position for position in self.high_watermarks() if floor is None or type(position) is type(floor)]
            if len(set(map(type, alike))) == 1:
                increment.range = increment.range._replace(end=max(alike))
        return increments

    @property
    def may_read_older(self) -> bool:
        """Whether the batch may hold an old version of a key without its latest."""
        return self.start.backfill is not None or self._may_hold_unread_versions

    @property
    def _takes_unmarked(self) -> bool:
        """Whether a row with no watermark is its key's present version: one file or table has no other row for it."""
        [source, *others] = self.load.sources
        if others or self.start.backfill:
            return False
        scope = self.load.scope
        if not scope.backend(source).holds_deliveries:
            return True
        files = scope.connections.connector(source).data_files(source.object)
        path = files.path if files else ""
        return not (is_glob(path) or path.endswith("/") or os.path.isdir(path))

    @property
    def _rereads_nulls(self) -> bool:
        """Whether rows with no watermark are read again, while those below the floor are not."""
        if self.start.backfill or self.load.counts_rows or not _floors(self.start.cursors):
            return False
        return any(increment.has_nulls for increment in self.load.increments.values())

    @property
    def _reads_files(self) -> bool:
        return any(self.load.scope.backend(source).holds_deliveries for source in self.load.sources)

    @property
    def _may_hold_unread_versions(self) -> bool:
        """Whether the target may hold a later version than a run reads: from another source, or a lost file."""
        if all(source.is_captured for source in self.load.sources):
            # Each row is read as it is now.
            return False
        return self._reads_files or len(self.load.sources) > 1

    def high_watermarks(self) -> list[Position]:
        """Each source's greatest watermark so far, or the present if that lies in the future."""
        now, found = self._present(None), []
        for cursor in self.start.cursors.values():
            if cursor.watermark and cursor.unheld:
                try:
                    position = parse_position(cursor.watermark)
                except ValueError:
                    # It is infinite.
                    position = now if isinstance(parse_position(cursor.unheld), datetime) else Decimal("1e25")
                found.append(min(position, now) if isinstance(position, datetime) else position)
        return found

    def _versions_known_from(self) -> Position | None:
        """The position from which on the state knows every version that was loaded."""
        if self.load.record.versions_from:
            return parse_position(self.load.record.versions_from)
        return max(self.high_watermarks(), default=None)

    def recent(self, batch: Batch, change: Change) -> tuple[str, str] | None:
        """What the state must remember of a target with no watermark column, and from which position on."""
        is_stored = batch.watermark and batch.watermark.is_exact
        floors = _floors({name: increment.next_cursor for name, increment in self.load.increments.items()})
        if is_stored or not (batch.version and self._may_hold_unread_versions and floors):
            return None
        # Tables can be asked for what the state does not know, but a file may have gone.
        start = min(floors) if self._reads_files else max(floors)
        if (known_from := self._versions_known_from()) is not None:
            start = max(start, known_from)
        versions = self._versions(batch, change)
        return versions.remembered(self.load.record.versions, start, self.start.old_rows == "replace"), str(start)


class Versions:
    """Finds the keys of one batch for which the target holds a later version."""

    def __init__(self, overlap: Overlap, batch: Batch, now: datetime, takes_unmarked: bool = False) -> None:
        """With `takes_unmarked`, a row that has no watermark loses only to another row of the source."""
        self.now = now
        self.takes_unmarked = takes_unmarked
        self.overlap = overlap
        self.executor = overlap.executor
        self.session = overlap.executor.session
        self.batch = batch
        t, s = overlap.dialect.aliases
        self._held, self._fingerprint = t, f"{s}.{overlap.dialect.quoted(FINGERPRINT)}"

    def would_null_watermark(self, watermark: Column, stored: StoredColumn) -> bool:
        """Whether a row with no watermark meets one that has one, and that may not have been read again."""
        if stored not in self.overlap.shared_columns():
            return False
        unmarked = self.batch.rows.where(sql("{} IS NULL", watermark.value))
        is_marked = f"{self._held}.{self.overlap.dialect.quoted(stored.name)} IS NOT NULL"
        return bool(self.overlap.joined(unmarked, "1", f"AND {is_marked} LIMIT 1"))

    def older_by_text(self, watermark: Column, stored: StoredColumn) -> list[str]:
        """The keys whose row in the target is the later, by a watermark that is stored as text.

        The engine compares them, since as text 12:00+05:00 would come after 08:00Z.
        """
        if self.executor.is_remote:
            raise NotPushed(f"the target holds the watermark {shown(stored.name)} as text")
        if stored not in self.overlap.shared_columns():
            return []
        rows, held = self.batch.rows, f"{self._held}.{self.overlap.dialect.quoted(stored.name)}"
        clauses = f"AND {self.overlap.differs()} AND {held} IS NOT NULL"
        found = self.overlap.joined(
            rows, f"DISTINCT {self._fingerprint}, {held}", clauses, self.overlap.key_fingerprint(rows)
        )
        if not found or watermark.type == types.EMPTY:
            return [] if self.takes_unmarked else [key for key, _ in found]
        table = table_of(self.session, ("print", "held"), found)
        position = position_of(Column("held", watermark.type, Sql(f"TRY_CAST(held AS {watermark.type})")))
        later = f"SELECT print, {position.text} AS version FROM {table} WHERE {self._is_past(position).text}"
        return self._older_than(f"({later})", self.takes_unmarked)

    def older_by_stored_watermark(self) -> list[str]:
        """The keys whose rows the write will pass over, since the change `keeps_later` ones."""
        overlap = self.overlap
        change = overlap.change._replace(rows=Rows("", tuple(overlap.shared_columns())))
        if change.keeps_later not in [column.name for column in change.rows.columns]:
            return []
        gets_through = f"NOT {overlap.differs()} OR ({statements.changed(overlap.dialect, change)})"
        none_does = f"HAVING MAX(CASE WHEN {gets_through} THEN 1 ELSE 0 END) = 0"
        return self._keys(self.batch.rows, f"GROUP BY {self._fingerprint} {none_does}")

    def older_by_state(self, recent: str) -> list[str]:
        """The keys of which an earlier run has loaded a later version. `recent` is what `remembered` gave then."""
        if not recent:
            return []
        return self._older_than(self._recent(recent), self.takes_unmarked)

    def older_by_source(
        self,
        known_from: Position | None,
        whole: Callable[[], Batch],
        may_have_lost_rows: bool,
        old_rows: OldRows | None,
    ) -> list[str]:
        """The keys for which the target may hold a later version that the state does not know.

        The state knows all from `known_from` on. `whole` reads every source in full. With `may_have_lost_rows`, a later
        version may be in a file that has gone.
        """
        overlap, rows, version = self.overlap, self.batch.rows, self.batch.version
        assert version
        if known_from is not None:
            rows = rows.where(sql("NOT {}", Range(known_from).holds(position_of(version), self.executor.dialect)))
        changing = self._keys(rows, f"AND {overlap.differs()}")
        if not changing:
            return []
        source = whole()
        older = set(self._older_than(self._latest(source, only_past=True))) & set(changing)
        if may_have_lost_rows:
            # A row with no watermark is read every time, so for it the source is all there is to go by.
            marked = self.session.rows(f"SELECT print FROM {self._latest(self.batch)} WHERE version IS NOT NULL")
            doubted = (set(changing) - older) & {key for (key,) in marked}
            is_unknown = f"GROUP BY {self._fingerprint} HAVING MIN(CASE WHEN {overlap.differs()} THEN 1 ELSE 0 END) = 1"
            unknown = self._keys(self._among(source.rows, doubted), is_unknown)
            if unknown and old_rows != "keep":
                raise _unknown_order(len(unknown))
            older.update(unknown)
        return list(older)

    def changes_rows(self) -> bool:
        return bool(self.overlap.joined(self.batch.rows, "1", f"AND {self.overlap.differs()} LIMIT 1"))

    def all_changed_keys(self, old_rows: OldRows | None) -> list[str]:
        """The keys whose rows would change, as any may be older. It stops the load unless those are to be kept."""
        changing = self._keys(self.batch.rows, f"AND {self.overlap.differs()}")
        if changing and old_rows != "keep":
            raise _unknown_order(len(changing))
        return changing

    def without(self, keys: Iterable[str]) -> Relation:
        """The batch's rows, but for those of these keys."""
        return self._among(self.batch.rows, keys, "NOT IN")

    def remembered(self, recent: str, start: Position, replaces: bool) -> str:
        """The latest version of each key that has one from `start` on, as the state stores them.

        If the batch `replaces` later versions, those are forgotten.
        """
        both = f"SELECT * FROM {self._latest(self.batch, only_past=True)}"
        if recent:
            both += f" UNION ALL SELECT * FROM {self._recent(recent)}"
        if recent and replaces:
            both += f" WHERE print NOT IN (SELECT print FROM {self._latest(self.batch)})"
        is_recent = Range(start).holds(Sql("version"), self.executor.dialect).text
        latest = f"SELECT concat(print, ',', max(version)) AS entry FROM ({both}) WHERE {is_recent} GROUP BY print"
        return ";".join(entry for (entry,) in self.session.rows(f"{latest} ORDER BY entry"))

    def _keys(self, rows: Relation, clauses: str) -> list[str]:
        found = self.overlap.joined(rows, f"DISTINCT {self._fingerprint}", clauses, self.overlap.key_fingerprint(rows))
        return [key for (key,) in found]

    def _among(self, rows: Relation, keys: Iterable[str], test: str = "IN") -> Relation:
        table = table_of(self.session, ("print",), ((key,) for key in keys))
        if self.executor.is_remote:
            column = self.overlap.dialect.new_column("print", types.TEXT)
            table = self.overlap.destination.stage(Rows(f"FROM {table}", (column,)))
        return rows.where(
            sql("{} {} (SELECT print FROM {})", self.overlap.key_fingerprint(rows), Sql(test), Sql(table))
        )

    def _latest(self, batch: Batch, only_past: bool = False) -> str:
        """A table of each key's print and its latest version."""
        assert batch.version
        rows, position = batch.rows._replace(order=()), position_of(batch.version)
        if only_past:
            rows = rows.where(self._is_past(position))
        outputs = [
            sql("{} AS print", self.overlap.key_fingerprint(rows)),
            sql("{} AS version", cast(position, self._version_type)),
        ]
        read = self.executor.query(rows, outputs)
        return copied(self.session, f"SELECT print, max(version) AS version FROM ({read}) GROUP BY print")

    def _recent(self, recent: str) -> str:
        table = table_of(self.session, ("print", "version"), entries_of(recent))
        return f"(SELECT print, TRY_CAST(version AS {self._version_type}) AS version FROM {table})"

    def _older_than(self, others: str, spares_unmarked: bool = False) -> list[str]:
        """The batch's keys that have a later version in a table like that of `_latest`."""
        both = f"{self._latest(self.batch)} AS mine JOIN {others} AS other USING (print)"
        is_later = "other.version > mine.version"
        if not spares_unmarked:
            is_later += " OR (mine.version IS NULL AND other.version IS NOT NULL)"
        return [key for (key,) in self.session.rows(f"SELECT print FROM {both} WHERE {is_later}")]

    @property
    def _version_type(self) -> str:
        """The type in which versions are compared."""
        assert self.batch.version
        if not types.is_number(self.batch.version.type):
            return types.TIMESTAMP
        return types.FLOAT if types.kind_of(self.batch.version.type) == "float" else types.decimal(38, 12)

    def _is_past(self, position: Sql) -> Sql:
        """A test that a version is not in the future. A mistyped year must not shut out its correction."""
        if self._version_type != types.TIMESTAMP:
            return Sql("true")
        return sql("{} <= {}", position, spelt(self.now, self.executor.dialect))


def _unknown_order(count: int) -> Mistake:
    rows = counted(count, "row")
    message = f"this would change {rows} that may be later versions, as the target has no watermark column to tell"
    hint = "leave those rows as they are with --old-rows keep, or change them with --old-rows replace"
    hint += "; a transform that keeps the watermark column as it is needs neither"
    return Mistake("unknown-version-order", message, hint, argument="write_mode", summary=message)


def _floors(cursors: dict[str, Cursor]) -> list[Position]:
    return [parse_position(cursor.unheld) for cursor in cursors.values() if cursor.unheld]
