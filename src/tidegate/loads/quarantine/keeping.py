"""Has one load keep the rows that it sets aside, in the tables beside its target and in the target's transaction."""

from collections import Counter
from datetime import UTC, datetime

from tidegate.connectors.connector import Change
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown
from tidegate.loads.batch import Batch
from tidegate.loads.deletes.comparison import KeyComparison
from tidegate.loads.deletes.held import HeldKeys, key_among
from tidegate.loads.deletes.keys import KeySets
from tidegate.loads.preparing import Preparation
from tidegate.loads.quarantine.side_rows import (
    CHECK,
    held_fingerprints,
    identity_of,
    not_yet_held,
    refuse_own_columns,
    rows_of_rejects,
    stamped,
)
from tidegate.loads.resuming import Prepared
from tidegate.plan.relation import Relation
from tidegate.plan.results import SetAside
from tidegate.plan.set_aside import DEFAULT_MAX_PERCENT, QUARANTINE, REJECTS, excess, excess_hint
from tidegate.plan.sql import Sql


class Keeper:
    """Hands the destination a prepared load's bad rows, unless they are too many."""

    def __init__(
        self, load: Preparation, prepared: Prepared, is_rewound: bool = False, repaired_rows: int | None = None
    ) -> None:
        """`is_rewound` says that a source was read from its start.

        For a repair, whose batch has only the differences, `repaired_rows` counts the whole input.
        """
        self.load = load
        self.scope = load.scope
        self.target = load.target
        self.prepared = prepared
        self.is_rewound = is_rewound
        self.repaired_rows = repaired_rows
        self.time = prepared.change.time or datetime.now(UTC).replace(tzinfo=None)

    def kept(self) -> Prepared:
        """Gives the load with a change that deletes no key for being bad."""
        prepared, found = self.prepared, self.load.set_aside
        self.scope.at(self.target)
        if prepared.batch.screened:
            new, again = self._new_bad_rows(prepared.batch)
            self.load.quarantined = self._by_check(prepared.batch.screened.bad)
            self._refuse_excess(prepared.batch, new, again)
            found.append(self._add(QUARANTINE, new, again))
        if rejects := self.scope.rejects_behind(self.target):
            rows = stamped(rows_of_rejects(self.scope, rejects), ("_file", "_text"), self.time)
            new = self._lacking(rows, REJECTS, counts_copies=True)
            found.append(self._add(REJECTS, new, len(rejects) - self._count(new)))
        return prepared._replace(change=self._sparing_keys(prepared.batch, prepared.change))

    def _new_bad_rows(self, batch: Batch) -> tuple[Relation, int]:
        """The bad rows that the quarantine lacks, and the number of the others."""
        assert batch.screened
        refuse_own_columns(batch.rows)
        rows = stamped(batch.screened.bad, identity_of(self.scope, self.target, batch), self.time)
        if self._reads_only_new_rows:
            return self.scope.keep(rows), 0
        new = self._lacking(rows, QUARANTINE, counts_copies=not self.load.has_keys)
        return new, self._count(rows) - self._count(new)

    @property
    def _reads_only_new_rows(self) -> bool:
        """Whether the cursors vouch that no row was read before. One that looks like an old one is then another."""
        load, start = self.load, self.load.start
        goes_on = start.has_rows and not (start.rebuilds or start.backfill or start.state.unknown_rows)
        if not (goes_on and load.counts_rows and load.increments) or self.is_rewound:
            return False
        for increment in load.increments.values():
            files = increment.files
            if increment.has_lost_columns or increment.changed_rows or not increment.skips_seen:
                return False
            if files and (files.doubtful or files.replaceable or files.corrected):
                return False
        return True

    def _lacking(self, rows: Relation, suffix: str, counts_copies: bool) -> Relation:
        held = held_fingerprints(self.scope, self.target, suffix)
        return self.scope.keep(not_yet_held(self.scope, rows, held, counts_copies))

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

    def _refuse_excess(self, batch: Batch, new: Relation, again: int) -> None:
        """Rows that were set aside before count only in a batch that is the whole input.

        Otherwise a window that has nothing but an old bad row would stop every run.
        """
        assert batch.screened
        change, bad = self.prepared.change, batch.screened.bad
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
        if not (batch.screened or load.has_unreadable_rows):
            return change
        keys = KeySets(load.executor, key_among(change.rows.columns, change.key))
        extra = KeyComparison(load, HeldKeys(load)).with_rows(batch.all_rows).extra
        missing = keys.minus(keys.of(extra), keys.of(batch.all_rows))
        self.scope.at(self.target)
        found = [change.deleted.query] if change.deleted else []
        if load.has_unreadable_rows:
            load.warn_of_kept_keys(keys.kept(missing))
        else:
            found.append(missing)
        gone = keys.of(keys.kept(keys.minus(keys.union(*found)))) if found else ""
        deleted = load.executor.batch(gone, keys.columns) if gone and keys.has_any(gone) else None
        return change._replace(is_snapshot=False, deleted=deleted)
