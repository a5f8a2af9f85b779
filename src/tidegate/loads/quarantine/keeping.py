"""Has one load keep the rows that it sets aside, in the tables beside its target and in the target's transaction."""

from collections import Counter
from datetime import UTC, datetime

from tidegate.connectors.connector import Change, SideMark
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import counted, shown
from tidegate.loads.batch import Batch
from tidegate.loads.deletes.comparison import KeyComparison
from tidegate.loads.deletes.held import HeldKeys, key_among
from tidegate.loads.deletes.keys import KeySets
from tidegate.loads.preparing import Preparation
from tidegate.loads.quarantine.rejected_keys import RejectedKeys
from tidegate.loads.quarantine.rejects_file import add_rejects
from tidegate.loads.quarantine.releasing import RowRelease
from tidegate.loads.quarantine.resolving import Resolution
from tidegate.loads.quarantine.side_rows import (
    CHECK,
    RESOLVED,
    ROW_ID,
    counted_fingerprints,
    held_fingerprints,
    not_yet_held,
    refuse_own_columns,
    rows_of_rejects,
    stamped,
    stamped_rejects,
    with_status,
)
from tidegate.loads.resuming import Prepared
from tidegate.plan.relation import Relation
from tidegate.plan.results import SetAside
from tidegate.plan.set_aside import DEFAULT_MAX_PERCENT, QUARANTINE, REJECTS, excess, excess_hint
from tidegate.plan.sql import Sql


class Keeper:
    """Has a load take in the held rows that are good now, and hands the destination its bad rows."""

    def __init__(self, load: Preparation, repaired_rows: int | None = None) -> None:
        """For a repair, whose batch has only the differences, `repaired_rows` counts the whole input."""
        self.load = load
        self.scope = load.scope
        self.target = load.target
        self.repaired_rows = repaired_rows
        self.time = datetime.now(UTC).replace(tzinfo=None)
        self.resolution = Resolution(load) if self.scope.loads.quarantining(self.target) else None
        self.release = RowRelease(self.resolution) if self.resolution else None

    def with_released(self, batch: Batch, change: Change | None = None) -> Batch:
        """The batch with the quarantined rows that have become good, but for those that its `change` replaces."""
        if not (self.release and self.resolution and self.resolution.held):
            return batch
        self.scope.at(self.target)
        self.resolution.resolve_superseded(batch)
        if change and (replaced := self.resolution.replaced_by(batch, change)):
            self.resolution.resolve_missing(batch, replaced)
        return self.release.applied(batch)

    def kept(self, prepared: Prepared) -> Prepared:
        """Gives the load with a change that deletes no key for being bad. Raises a Mistake at too many bad rows."""
        batch, change, notes = prepared.batch, prepared.change, prepared.notes
        self.time = change.time or self.time
        self.scope.at(self.target)
        if self.resolution:
            self._quarantine(self.resolution, batch, change)
        if self.release and self.release.count:
            notes += (f"took {counted(self.release.count, 'row')} that had been quarantined",)
        change = self._sparing_keys(batch, change)
        self._keep_rejects()
        return prepared._replace(change=change, notes=notes)

    def _keep_rejects(self) -> None:
        scope, in_table = self.scope, []
        behind = scope.rejects_behind(self.target)
        for source in scope.loads.skipping_sources(self.target):
            rejects = [reject for name, reject in behind if name == source.id]
            if not source.rejects:
                in_table += [(source.id, reject) for reject in rejects]
            elif rejects:
                # A trial leaves the real file alone.
                is_trial = scope.is_preview or bool(scope.plan and scope.plan.options.has_sandbox)
                scope.at(source)
                added = len(rejects) if is_trial else add_rejects(source.rejects, rejects)
                self.load.set_aside.append(SetAside(self.target.id, source.rejects, added, len(rejects) - added))
        scope.at(self.target)
        if in_table:
            rows = stamped_rejects(rows_of_rejects(scope, in_table), self.time)
            held = held_fingerprints(scope, self.target, REJECTS)
            new = scope.keep(not_yet_held(scope, rows, held, counts_copies=True))
            self.load.set_aside.append(self._add(REJECTS, new, len(in_table) - self._count(new)))

    def _quarantine(self, resolution: Resolution, batch: Batch, change: Change) -> None:
        """Marks the held rows that the load has resolved, and adds its own bad rows."""
        held = replaced = None
        if resolution.held:
            resolution.resolve_loaded(batch)
            if self.repaired_rows is None and (replaced := resolution.replaced_by(batch, change)):
                resolution.resolve_missing(batch, replaced)
            # A bad row of a rewritten file is not the one that another file has too.
            is_apart = bool(change.replaced_groups) and all(s.load_mode == "new_files" for s in self.load.sources)
            held = replaced if replaced and is_apart else resolution.unresolved()
            if self.scope.session.rows(f"FROM {resolution.ids} LIMIT 1"):
                mark = SideMark(ROW_ID, f"SELECT DISTINCT id AS {ROW_ID} FROM {resolution.ids}", RESOLVED, self.time)
                self.load.destination.mark_beside(self.target.object, QUARANTINE, mark)
        if not batch.screened:
            return
        refuse_own_columns(batch.rows)
        outranked = resolution.outranked(batch)
        new = rows = stamped(batch.screened.bad, resolution.identity(batch), self.time)
        if not self.load.reads_only_new_rows:
            new = not_yet_held(self.scope, rows, self._known(held, outranked), counts_copies=not self.load.has_keys)
        new = self.scope.keep(with_status(new, outranked))
        again = self._count(rows) - self._count(new)
        self.load.quarantined = self._by_check(batch.screened.bad)
        self._refuse_excess(batch, change, new, again)
        self.load.set_aside.append(self._add(QUARANTINE, new, again))

    def _known(self, held: Relation | None, outranked: str) -> str:
        """Counts the fingerprints that need not be added. A resolved row that is bad again must be held again."""
        known = counted_fingerprints(self.scope, held)
        if self.scope.session.rows(f"FROM {outranked} LIMIT 1"):
            every = held_fingerprints(self.scope, self.target, QUARANTINE)
            self.scope.session.rows(f"INSERT INTO {known} FROM {every} WHERE print IN (FROM {outranked})")
        return known

    def _add(self, suffix: str, rows: Relation, again: int) -> SetAside:
        if count := self._count(rows):
            self.load.destination.add_beside(self.target.object, suffix, rows)
        return SetAside(self.target.id, self.scope.loads.side_object(self.target, suffix), count, again)

    def _count(self, rows: Relation) -> int:
        session = self.scope.session
        return int(session.rows(session.query(rows._replace(order=()), [Sql("count(*)")]))[0][0])

    def _by_check(self, bad: Relation) -> Counter[str]:
        session, counts = self.scope.session, Counter[str]()
        labels = session.query(bad._replace(order=()), [bad.columns[bad.names.index(CHECK)].value])
        for ids, count in session.rows(f"SELECT ids, count(*) FROM ({labels}) AS t(ids) GROUP BY ids ORDER BY ids"):
            counts.update(dict.fromkeys(ids.split(", "), count))
        return counts

    def _refuse_excess(self, batch: Batch, change: Change, new: Relation, again: int) -> None:
        """Rows that were set aside before count only in a batch that is the whole input.

        Otherwise a window that has nothing but an old bad row would stop every run.
        """
        assert batch.screened
        bad = batch.screened.bad
        total = self.repaired_rows or self._count(batch.screened.rows)
        is_part = bool(self.load.sources or change.replaced_groups) and not (change.created or change.clears)
        if is_part and not self.repaired_rows:
            bad, total = new, total - again
        checks, counts = self.scope.loads.quarantining(self.target), self._by_check(bad)
        limits = {check.id: float(check.max_percent or DEFAULT_MAX_PERCENT) for check in checks}
        broken = [check for check in checks if counts[check.id]]
        tests = [(check, counts[check.id], check.max_percent, shown(check.id)) for check in broken]
        if len(broken) > 1:
            loosest = max(broken, key=lambda check: limits[check.id])
            tests.append((loosest, self._count(bad), loosest.max_percent, "its checks together"))
        for check, count, limit, subject in tests:
            if cause := excess(count, total, limit):
                self.scope.at(check)
                message = f"the batch of {shown(self.target.id)} was not loaded: by {subject}, {cause}"
                hint = excess_hint(count, total, "mend the source; the next run reads these rows again")
                raise Mistake("too-many-bad-rows", message, hint, argument="max_percent", summary=message)

    def _sparing_keys(self, batch: Batch, change: Change) -> Change:
        """Turns a snapshot, which removes every key that its rows lack, into a list of the keys that are to go."""
        load = self.load
        if not (change.is_snapshot and load.start.has_rows) or change.clears:
            return change
        has_rejects = bool(self.scope.rejects_behind(self.target))
        if not (batch.screened or has_rejects):
            return change
        keys = KeySets(load.executor, key_among(change.rows.columns, change.key))
        extra = KeyComparison(load, HeldKeys(load)).with_rows(batch.all_rows).extra
        missing = keys.minus(keys.of(extra), keys.of(batch.all_rows))
        self.scope.at(self.target)
        found = [change.deleted.query] if change.deleted else []
        found.append(RejectedKeys(load, batch, keys).dropped_among(missing) if has_rejects else missing)
        gone = keys.of(keys.kept(keys.minus(keys.union(*found))))
        deleted = load.executor.batch(gone, keys.columns) if keys.has_any(gone) else None
        return change._replace(is_snapshot=False, deleted=deleted)
