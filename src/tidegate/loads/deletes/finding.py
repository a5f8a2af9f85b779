"""Works out which keys one load deletes, and brings back those that its target should have and lacks."""

from tidegate.connectors.connector import Change
from tidegate.connectors.selection import has_users_sql
from tidegate.loads.batch import Batch
from tidegate.loads.changes.logic import digest_of_delete_when
from tidegate.loads.cursors.positions import Range, position_of
from tidegate.loads.deletes.comparison import KeyComparison, KeyDifference
from tidegate.loads.deletes.dropped import DroppedKeys
from tidegate.loads.deletes.flow import KeyFlow
from tidegate.loads.deletes.held import HeldKeys, as_texts, key_among
from tidegate.loads.deletes.keys import KeySets
from tidegate.loads.deletes.soft import SoftDeletes
from tidegate.loads.executors.local import NotPushed
from tidegate.loads.guards.empty_sources import refuse_empty_source
from tidegate.loads.guards.version_guard import VersionGuard
from tidegate.loads.planner import may_vary
from tidegate.loads.preparing import Preparation
from tidegate.plan import types
from tidegate.plan.loads import Transform
from tidegate.plan.relation import Relation
from tidegate.plan.sql import sql
from tidegate.sql.analysis.functions import is_volatile


class Deletes:
    """The deletes of one load into a target with a key. It is made before the batch is read.

    The keys of tables are compared first. A key that arrives after that is then in the batch or left for the next run,
    and is never taken for one that went missing. A key of the batch is never deleted for having been absent before.
    """

    def __init__(self, load: Preparation) -> None:
        self.load = load
        self.target = target = load.target
        start, executor = load.start, load.executor
        self.held = HeldKeys(load)
        self.has_old_rows = start.has_rows and not start.rebuilds
        # A backfill is about its range alone, and a whole batch shows by itself which keys are missing.
        is_partial = self.has_old_rows and bool(load.sources) and not start.backfill
        self.follows_source = target.removes_keys and target.mode.when_missing is not None
        self.compares = is_partial and self.follows_source and bool(self.held.columns)
        self.soft = SoftDeletes(load.scope, target) if target.delete_when else None
        is_chosen = any(has_users_sql(source.object) for source in load.sources)
        if executor.is_remote and not executor.reads_in_place and (self.soft or (self.compares and is_chosen)):
            raise NotPushed("its deletes are found in the local engine")
        self._is_postponed = False
        self._difference: KeyDifference | None = None
        # The keys that go, unless the batch gives them.
        self._extra: Relation | None = None
        if self.compares and not any(source.keeps_cursor for source in load.sources):
            self._difference = KeyComparison(load, self.held).by_keys_alone()

    @property
    def _rule(self) -> str:
        """It goes into the state, so it has only a digest of the condition, in which there may be a secret."""
        rule = self.target.deletes or "remove"
        return f"{rule} {digest_of_delete_when(self.load.scope.loads, self.target)}" if self.soft else rule

    @property
    def _is_in_step(self) -> bool:
        """Whether the last load left no key that should have gone by the present rule."""
        return self.load.record.deletes == self._rule

    @property
    def followed(self) -> str | None:
        """What the state is to say of the rule by which the target has followed all deletes so far."""
        if self.load.start.backfill:
            return self.load.record.deletes
        return self._rule if self.follows_source and not self._is_postponed else None

    def completed(self, batch: Batch) -> Batch:
        """The batch, with the rows that the target lacks though they are not new."""
        load, whole = self.load, None
        if not self.target.removes_keys:
            if self.has_old_rows and not load.start.backfill:
                self._refuse_dropped_keys(batch)
            return batch
        if self.compares and not self._difference:
            whole = self._compare_after(batch)
        lacking = None
        if self._difference:
            self._extra, lacking = self._difference
        if not (self.has_old_rows and self.held.columns) or load.is_per_batch:
            return batch
        keys = KeySets(load.executor, self.held.columns)
        given = keys.of(batch.all_rows)
        if lacking and not keys.has_any(keys.minus(keys.of(lacking), given)):
            lacking = None
        if not (lacking or self._may_undo_deletes(batch)):
            return batch
        # The cursors stay those of the batch, since this later reading is used only in part.
        whole = whole or self._whole()
        keys = self._keys_of(load.change(batch))
        wanted = keys.kept(keys.minus(keys.union(*(keys.of(rows) for rows in (batch.all_rows, lacking) if rows))))
        load.scope.at(self.target)
        return whole._replace(rows=whole.rows.where(keys.is_among(whole.rows, keys.of(wanted))))

    def _refuse_dropped_keys(self, batch: Batch) -> None:
        """Stops at a key that a row no longer gives, or at any missing one if keys do not lead back to rows."""
        load = self.load
        dropped = DroppedKeys(load, self.held, batch)
        dropped.refuse()
        if not dropped.may_hide_keys:
            return
        comparison = KeyComparison(load, self.held)
        if not load.executor.is_remote and all(increment.is_whole for increment in load.increments.values()):
            difference = comparison.with_rows(batch.all_rows)
        else:
            difference = comparison.by_keys_alone() or comparison.with_rows(self._whole().all_rows)
        dropped.refuse_among(difference.extra)

    def _compare_after(self, batch: Batch) -> Batch | None:
        """Finds the keys that go, where that had to wait for the batch. Gives the whole input, if it was read."""
        load, comparison = self.load, KeyComparison(self.load, self.held)
        increments = load.increments.values()
        if all(increment.is_whole for increment in increments):
            self._extra = comparison.with_rows(batch.all_rows).extra
            return None
        if all(increment.deleted for increment in increments) and self._follow_reports(batch, comparison):
            return None
        if all(increment.files for increment in increments) and self._spares_files(batch):
            return None
        whole = self._whole()
        for source in load.sources:
            if not load.executor.has_rows(whole.relations[source.id]):
                refuse_empty_source(load.scope, load.destination, source, None)
        self._difference = comparison.with_rows(whole.all_rows)
        return whole

    def _follow_reports(self, batch: Batch, comparison: KeyComparison) -> bool:
        """Goes by the keys that the readers report as deleted. False if only the whole input can tell."""
        load = self.load
        first, *others = increments = load.increments.values()
        is_enough = self._is_in_step and not any(increment.is_whole for increment in increments)
        changes = [rows for each in increments for rows in (each.deleted, batch.relations[each.source.id]) if rows]
        dropped = DroppedKeys(load, self.held, batch)
        tells_all = is_enough and not (dropped.flow.key and self._may_go_unread(dropped.flow))
        if tells_all and not any(map(load.executor.has_rows, changes)):
            return True
        if tells_all and first.deleted and not others:
            self._extra = dropped.by_report(first.source.id, first.deleted)
        if not self._extra and (found := comparison.by_keys_alone()):
            self._extra = found.extra
            # Otherwise a key that is lacking is newer than the batch, and comes with the next one.
            self._difference = None if tells_all else found
        return bool(self._extra)

    def _spares_files(self, batch: Batch) -> bool:
        """Whether the files that were loaded need not be read now: no key can have gone, or an upload is under way."""
        from tidegate.loads.deletes.files import FileChanges

        load = self.load
        changes = [FileChanges(increment) for increment in load.increments.values()]
        if any(each.is_being_rewritten or (each.may_be_replaced and self._is_in_step) for each in changes):
            self._is_postponed = True
            return True
        if not self._is_in_step or any(each.may_have_lost_rows for each in changes):
            return False
        flow = DroppedKeys(load, self.held, batch).flow
        if self._may_go_unread(flow):
            return False
        # A new row may put an old one behind a filter.
        new_rows = (batch.relations[source.id] for source in load.sources)
        return not (flow.may_drop_rows and any(map(load.executor.has_rows, new_rows)))

    def _may_go_unread(self, flow: KeyFlow) -> bool:
        """Whether the clock or a lookup may take a key away, though its own row has not changed."""
        load = self.load
        nodes = load.scope.loads.feeding(self.target)
        is_steady = all(node in load.sources or (isinstance(node, Transform) and not may_vary(node)) for node in nodes)
        return is_volatile(self.target.delete_when or "") or (flow.may_drop_rows and not is_steady)

    def _whole(self) -> Batch:
        return self.load.compute(self.load.loaded_increments())

    def _may_undo_deletes(self, batch: Batch) -> bool:
        """Whether the batch may have an old version of a key, without the later one that deletes it."""
        load = self.load
        if not (self.soft and batch.version and load.sources):
            return False
        if load.start.backfill:
            return load.start.old_rows != "replace" and load.executor.has_rows(batch.rows)
        if not any(load.scope.backend(source).holds_deliveries for source in load.sources):
            return False
        highest = VersionGuard(load).high_watermarks()
        if len(highest) != 1 or len(load.sources) != 1:
            return any(source.watermark_column for source in load.sources) and load.executor.has_rows(batch.rows)
        is_new = Range(highest[0]).holds(position_of(batch.version), load.executor.dialect)
        return load.executor.has_rows(batch.rows.where(sql("({}) IS NOT TRUE", is_new)))

    def applied(self, batch: Batch, change: Change) -> tuple[Batch, Change]:
        """Gives the change its deleted keys. The rows that `delete_when` holds for leave it, unless they are marked."""
        if not (self.soft or self._extra):
            return batch, change
        self.load.scope.at(self.target)
        keys, found = self._keys_of(change), []
        if self._extra:
            found.append(keys.minus(keys.of(self._extra), keys.of(batch.all_rows)))
        if found and self.load.scope.rejects_behind(self.target) and keys.has_any(found[0]):
            from tidegate.loads.quarantine.rejected_keys import RejectedKeys

            missing = keys.of(keys.kept(found.pop()))
            found.append(RejectedKeys(self.load, batch, keys).dropped_among(missing))
            # A reject's key must be looked for again.
            self._is_postponed |= keys.has_any(keys.minus(missing, found[0]))
        if self.soft and change.keeps_later and not self.compares:
            # An old delete does not undo a later version, any more than an old update does.
            batch = VersionGuard(self.load).without_passed_over(batch, change)
        if self.soft and (deleted := self.soft.deleted_keys(keys, batch)):
            found.append(keys.of(deleted))
            if not change.mode.mark_column:
                is_live = sql("NOT {}", keys.is_among(batch.rows, keys.of(deleted)))
                batch, live = self.load.with_rows(batch, batch.rows.where(is_live))
                change = live._replace(keeps_later=change.keeps_later, takes_unmarked=change.takes_unmarked)
        if not found:
            return batch, change
        # Leaving rows out may have spared a column from being widened.
        gone, keys = keys.kept(keys.union(*found)), self._keys_of(change)
        if keys.has_any(query := keys.of(gone)):
            change = change._replace(deleted=keys.executor.batch(query, keys.columns))
        return batch, change

    def _keys_of(self, change: Change) -> KeySets:
        """A number that goes may be one that the engine can hold only as text, though the batch has none such."""
        columns = key_among(change.rows.columns, change.key)
        numbers = [column.name for column in columns if types.kind_of(column.type) == "decimal"]
        gone = self._extra.columns if self._extra else ()
        texts = [column.name for column in gone if column.type == types.TEXT and column.name in numbers]
        return KeySets(self.load.executor, as_texts(self.load.dialect, columns, texts))
