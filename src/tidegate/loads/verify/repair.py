"""Writes a target's differences as a load does: in one transaction, through its checks, and with its state."""

import contextlib
import sys
from dataclasses import replace

from tidegate.connectors.connector import Change
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import counted, shown
from tidegate.loads.changes.logic import digest_with_values
from tidegate.loads.deletes.guard import DeleteGuard
from tidegate.loads.planner import LoadTask, RunPlan
from tidegate.loads.preparing import Preparation, Start
from tidegate.loads.refresh.pending import InputVersions, Refreshed
from tidegate.loads.resuming import Prepared
from tidegate.loads.row_counts import current_rows
from tidegate.loads.state import PipelineState, State
from tidegate.loads.task import Load
from tidegate.loads.verify.comparison import TargetComparison
from tidegate.loads.verify.mending import Mender, Mending
from tidegate.loads.verify.recomputing import VerifyScope
from tidegate.plan.modes.append import Append
from tidegate.plan.verification import Verified


class _NothingToWrite(Exception):
    """The comparison under the lock has found nothing that a repair may mend."""


class Repair(Load):
    """A load whose batch is the target's differences. It compares under the target's lock, and moves no cursor."""

    scope: VerifyScope

    def __init__(self, scope: VerifyScope, plan: RunPlan, task: LoadTask) -> None:
        super().__init__(scope, plan, task)
        self.result = Verified(task.target.id, "failed")
        # As in a Mending.
        self._size: int | None = None
        self._removes = 0
        self._strays = 0
        # What a refresh's rows are computed from.
        self._refreshed: Refreshed | None = None

    def repair(self) -> Verified:
        """Raises as a load does, and then nothing has been written."""
        self.scope.at(self.target)
        destination = self.scope.connections.connector(self.target).destination(self.target.object)
        with contextlib.closing(destination) as self.destination, contextlib.suppress(_NothingToWrite):
            self._phases()
        return self.result

    def _prepare_in_best_place(self, start: Start) -> Prepared:
        if self.target.mode.doubles_rows and self.task.incremental_sources and not start.record:
            message = f"{shown(self.target.id)} has no record of its loads, so a later run would add these rows again"
            hint = "add the rows that it lacks with: tidegate pipeline run --old-rows keep"
            raise Mistake("source-changed", message, hint, argument="object", summary=message)
        comparison = TargetComparison(self.scope, self.plan, self.task, start.state, repairs=True)
        if self.target.mode.follows_groups:
            versions = InputVersions(self.scope, self.target).versions
            self._refreshed = Refreshed(digest_with_values(self.scope.loads, self.target), versions)
        self.result = found = comparison.run(self.destination.columns(), self.destination)
        if found.status != "differs":
            raise _NothingToWrite
        if comparison.has_other_columns:
            message = f"the columns of the input of {shown(self.target.id)} have changed since its last load"
            hint = "run the pipeline, which sees to those, and then repair what still differs"
            raise Mistake("source-changed", message, hint, argument="object", summary=message)
        mending = Mender(comparison, start.old_rows).mending()
        self.result = found._replace(
            status="repaired" if mending.mended == found.differences else "differs",
            repaired=mending.mended,
            notes=mending.notes,
        )
        if not mending.mended:
            raise _NothingToWrite
        load = Preparation(self.scope, self.executor, self.destination, self.target, start, is_bound=False)
        mending = self._screened(load, mending)
        change = self._change(load, comparison, mending)
        self.checks.prepare_for_repair(self.destination, self.executor, change)
        record = start.record or PipelineState(self.target.write_mode, [c.name for c in change.rows.columns], {})
        if mending.loads_reread_rows:
            record = replace(record, sources=comparison.last_run.with_reread_rows_seen())
        self._size, self._removes, self._strays = mending.size, mending.removes, mending.strays
        prepared = Prepared(mending.batch, change, record, leaves_unknown_rows=True)
        if self.scope.loads.sets_rows_aside(self.target):
            from tidegate.loads.quarantine.keeping import Keeper

            prepared = Keeper(load, repaired_rows=(found.rows or 0) + self._quarantined(comparison)).kept(prepared)
            self.result = self.result._replace(notes=(*self.result.notes, *map(str, load.set_aside)))
        return prepared

    def _quarantined(self, comparison: TargetComparison) -> int:
        return comparison.full.quarantined.count if comparison.full.quarantined else 0

    def _screened(self, load: Preparation, mending: Mending) -> Mending:
        """A row that is missing may belong in the quarantine."""
        batch, size = load.screened(mending.batch), mending.size
        if batch.screened and size is not None:
            size -= self.executor.count(batch.screened.bad, sys.maxsize)
        return mending._replace(batch=batch, size=size)

    def _change(self, load: Preparation, comparison: TargetComparison, mending: Mending) -> Change:
        if not comparison.full.executor.is_remote:
            # For its refusal to empty a target whose source has lost all its rows.
            load.sizes(comparison.full.whole)
        self.scope.at(self.target)
        if self.target.mode.replaces_rows and not mending.clears:
            adding = self.target._replace(write_mode=Append().name)
            load = Preparation(self.scope, self.executor, self.destination, adding, load.start, is_bound=False)
        change = load.change(mending.batch)
        return change._replace(is_snapshot=False, deleted=mending.deleted, replaced_groups=mending.replaced_groups)

    def _guarded_write(self, start: Start, prepared: Prepared) -> int:
        """A load guards only deleted keys. A repair's groups may take as many rows away."""
        if self._removes:
            DeleteGuard(self.scope, self.plan, self.target, self.destination, start, prepared).refuse(self._removes)
        return super()._guarded_write(start, prepared)

    def _check(self, prepared: Prepared) -> None:
        """With no key, a wrong row that the database did not match would stay beside the right one."""
        if self._size is not None:
            table = f"{self.destination.table()} AS {self.dialect.aliases[0]}"
            [(size,)] = self.destination.rows(f"SELECT COUNT(*) FROM {table}")
            if size != self._size:
                message = f"the repair would leave {counted(size, 'row')} in the target, and not {self._size:,}"
                hint = "nothing was written: try it again, or rebuild the target with --full-refresh"
                raise Mistake("repair-failed", message, hint, argument="object", summary=message)
        super()._check(prepared)

    def _with_refresh(self, state: State, stamp: str | None) -> State:
        """A refresh that now equals its query need not recompute everything in its next run."""
        if self._refreshed and self.result.status == "repaired":
            return replace(state, refreshed=self._refreshed._replace(stamp=stamp).stored())
        return state

    def _commit(self, state: State) -> None:
        """Counts the rows anew, since the comparison has accounted for every row but the stray ones."""
        if state.rows_written is not None:
            state = replace(
                state, rows_written=current_rows(self.destination, self.dialect, self.target) - self._strays
            )
        super()._commit(state)
