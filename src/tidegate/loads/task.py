"""One target's load, in its phases: extract, transform, prepare, write, check and commit."""

import contextlib
import pkgutil
from dataclasses import replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING, cast

from tidegate.commands.columns import note_doubtful_text
from tidegate.connectors.errors import is_unanswered
from tidegate.connectors.warehouse import Warehouse
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown
from tidegate.loads.batch import Batches
from tidegate.loads.changes.edits import Edits
from tidegate.loads.checks.deferred import run_deferred_checks
from tidegate.loads.checks.runner import CheckRunner
from tidegate.loads.commenting import Commenting
from tidegate.loads.dag_runs import AlreadyAppended, is_remembered, refuse_second_append, with_dag_run
from tidegate.loads.executors.local import Executor, NotPushed
from tidegate.loads.guarding import guarded
from tidegate.loads.planner import LoadTask, RunPlan
from tidegate.loads.preparing import Preparation, Start
from tidegate.loads.resuming import Prepared, next_state, starting_point
from tidegate.loads.row_counts import rows_written
from tidegate.loads.state import LastLoad, State
from tidegate.plan.placement import unrunnable
from tidegate.plan.results import SetAside
from tidegate.plan.write_mode import End

if TYPE_CHECKING:
    from tidegate.loads.finishing import Finishing
    from tidegate.loads.refresh.recomputing import GroupRecomputation
    from tidegate.loads.refresh.recording import Recorder


class _StartOver(Exception):
    """The attempt has written on an assumption that was wrong, and is rolled back for another."""


class Load:
    """Runs one task: loads a target in one transaction, with its checks and its state."""

    def __init__(self, scope: Batches, plan: RunPlan, task: LoadTask) -> None:
        self.scope = scope
        self.session = scope.session
        self.task = task
        self.plan = plan
        self.target = task.target
        self.dialect = scope.connections.dialect(task.target)
        self.checks = CheckRunner(scope, task.target, [check for check in task.checks if not check.runs_after])
        self.executor = Executor(self.session)
        self.why_local = ""
        self.refresh: GroupRecomputation | None = None
        self.notes: tuple[str, ...] = ()
        self.set_aside: tuple[SetAside, ...] = ()
        # Of the rows that are written, those that the target lacked.
        self.added = 0
        # From then on, a failure may leave the new rows in the target.
        self.has_begun_commit = False
        self._may_pass_through = plan.may_pass_through(task)
        # What to assume of a target with no rows, if its state does not say whether a trigger routes them.
        self._was_emptied = True

    @property
    def ran_in(self) -> str | None:
        """The connection inside which the rows were computed. None is the local engine."""
        return self.target.connection if self.executor.reads_in_place else None

    def run(self) -> int:
        """Gives the number of new or changed rows. Raises a Mistake, or Unchecked after reporting one."""
        try:
            count = self._load()
        except AlreadyAppended as earlier:
            self.scope.connections.done_reading(self.target.id)
            count, self.notes = 0, (str(earlier),)
            if failure := earlier.failure():
                self.scope.report(failure)
        self.checks.results += run_deferred_checks(self.scope, self.plan, self.task)
        return count

    def _load(self) -> int:
        while True:
            self.scope.at(self.target)
            destination = self.scope.connections.connector(self.target).destination(self.target.object)
            with contextlib.closing(destination) as self.destination, contextlib.suppress(_StartOver):
                count, prepared = self._phases()
                break
        self.scope.acknowledge(self.target, prepared.record.sources)
        return count

    def _phases(self) -> tuple[int, Prepared]:
        """Goes through the phases. Up to the commit, closing the destination undoes them all."""
        # Spark keeps no log for a refresh.
        feeds_refresh = bool(self.scope.loads.refreshes_of(self.target)) and not self.session.is_translated
        self.destination.keeps_stamp = feeds_refresh or self.target.mode.follows_groups
        finishing = self._finishing()
        start = starting_point(self.plan, self.task, self.destination, self.dialect, self._was_emptied)
        refuse_second_append(self.plan, self.task, start.state)
        edits = Edits(self.plan, self.task, start.record)
        edits.refuse_mixed_logic()
        start = edits.told(start)
        prepared = self._prepare_in_best_place(start)
        prepared = prepared._replace(record=edits.recorded(prepared.record))
        if not start.is_guessed:
            self.scope.connections.done_reading(self.target.id)
        recorder = self._recorder(start, prepared) if feeds_refresh else None
        count = self._guarded_write(start, prepared)
        ended = self.destination.removed if isinstance(self.target.mode.when_deleted, End) else 0
        self.added = count - self.destination.changed - ended
        routes_rows = self._routes_rows(start, prepared)
        if routes_rows and self.task.backfill:
            message = f"a backfill would double rows, as {shown(self.target.object)} does not show its own"
            hint = "if a trigger sends them to another table, make that table the target"
            raise Mistake("unsafe-target", message, hint, argument="object")
        if routes_rows and start.is_guessed:
            self._was_emptied = False
            raise _StartOver
        if finishing:
            finishing.after_write(prepared.change)
            self.notes += tuple(finishing.definitions.notes)
        self._check(prepared)
        state = next_state(self.plan.pipeline, start, prepared, routes_rows)
        state = with_dag_run(self.plan, self.task, state, self.checks.results)
        if not routes_rows:
            written = rows_written(self.destination, self.dialect, self.target, start, prepared.change, self.added)
            state = replace(state, rows_written=written)
        if self.destination.keeps_stamp:
            from tidegate.loads.refresh.recording import left_stamp

            stamp = left_stamp(self.target, self.destination, prepared.change, count)
            state = self._with_refresh(recorder.logged_in(state, count, stamp) if recorder else state, stamp)
        self._commit(state)
        if any(cursor.token for record in start.stored.pipelines.values() for cursor in record.sources.values()):
            from tidegate.loads.cursors.left_slots import note_left_slots

            note_left_slots(self.scope, self.plan.pipeline, start.stored, prepared.record)
        return count, prepared

    def _with_refresh(self, state: State, stamp: str | None) -> State:
        """Adds what a refresh was computed from, and the stamp that it leaves on its table."""
        return self.refresh.remembered_in(state, stamp) if self.refresh else state

    def _recorder(self, start: Start, prepared: Prepared) -> "Recorder":
        """Finds the groups that the change will touch, for the refreshes that read the target."""
        from tidegate.loads.refresh.recording import Recorder

        self.scope.at(self.target)
        return Recorder(self.scope, self.target, self.destination, start, prepared.change)

    def _guarded_write(self, start: Start, prepared: Prepared) -> int:
        """Writes the change, and stops if it has removed too many keys."""
        if not (start.has_rows and (prepared.change.deleted or prepared.change.is_snapshot)):
            return self._write(prepared)
        from tidegate.loads.deletes.guard import DeleteGuard

        self.scope.at(self.target)
        guard = DeleteGuard(self.scope, self.plan, self.target, self.destination, start, prepared)
        count = self._write(prepared)
        guard.refuse(self.destination.removed)
        return count

    def _finishing(self) -> "Finishing | None":
        """What applies the target's indexes, grants and statements, and has the spec's views make way for it."""
        if not (self.target.has_finishing or self.scope.loads.views_beside(self.target)):
            return None
        from tidegate.loads.finishing import Finishing, definitions_of

        return Finishing(self.target, definitions_of(self.scope, self.target, self.destination))

    def _write(self, prepared: Prepared) -> int:
        change = prepared.change
        self.scope.at(self.target)
        typed_now = {column.name for column in (*change.created, *change.added, *change.retyped)}
        note_doubtful_text(self.scope, (c for c in prepared.batch.rows.columns if c.name in typed_now), "object")
        written = self.executor.written
        return written.rows if written else self.destination.write(change)

    def _check(self, prepared: Prepared) -> None:
        watermark = prepared.batch.watermark
        self.checks.run(self.destination, watermark.name if watermark else None)

    def _commit(self, state: State) -> None:
        self.scope.at(self.target)
        now, destination = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"), self.destination
        last_load = LastLoad(loaded_at=now, added=self.added, changed=destination.changed, removed=destination.removed)
        commenting = Commenting(self.scope, self.target, self.plan.pipeline, state)
        self.has_begun_commit = True
        destination.commit(replace(state, last_load=last_load, comments=commenting.recorded()).text())
        commenting.apply(destination)

    def in_doubt(self, mistake: Mistake) -> Mistake:
        """The mistake to report. No retry may follow a lost commit where a second load would double the rows."""
        would_double = self.task.doubles_if_repeated and not is_remembered(self.plan)
        if not (self.has_begun_commit and would_double and is_unanswered(mistake)):
            return mistake
        message = f"the connection was lost during the commit, so {shown(self.target.id)} may have the new rows"
        hint = "run it again only if pipeline status does not show this load, as it would append them twice"
        return Mistake("commit-in-doubt", message, hint, argument="object", summary=message)

    def _routes_rows(self, start: Start, prepared: Prepared) -> bool:
        """Whether the target has no rows to show for those that it was given, as when a trigger sends them on."""
        if prepared.change.created or (start.has_rows and not prepared.change.clears):
            return False
        if self.destination.has_rows():
            return False
        return bool(start.state.routes_rows) or self.executor.has_rows(prepared.batch.rows)

    def _prepare_in_best_place(self, start: Start) -> Prepared:
        """Extracts, transforms and prepares the rows in a database, or else in the local engine."""
        if self._may_pass_through:
            from tidegate.loads.executors.passthrough import PassthroughExecutor

            self.executor = executor = PassthroughExecutor(self.scope, self.task, self.destination, start)
            with executor.giving_way():
                return self._prepare(start, is_bound=False)
            self._may_pass_through = False
            if executor.has_begun_writing:
                raise _StartOver
        placement = self.task.placement
        reason = placement.obstacle
        is_bound = any(code.refusal for code in placement.codes.values())
        if not reason:
            from tidegate.loads.executors.warehouse import WarehouseExecutor

            assert isinstance(self.destination, Warehouse)
            try:
                self.executor = WarehouseExecutor(self.session, self.destination, self.dialect)
                return self._prepare(start, is_bound)
            except NotPushed as refusal:
                reason = str(refusal)
        for name, code in placement.codes.items():
            if code.refusal:
                self.scope.at(self.scope.loads.nodes[name])
                raise unrunnable(code, reason)
        self.executor = Executor(self.session)
        self.why_local = reason if placement.is_expected else ""
        return self._prepare(start, is_bound)

    def _preparation(self, start: Start, is_bound: bool) -> Preparation:
        if not self.target.mode.follows_groups:
            return Preparation(self.scope, self.executor, self.destination, self.target, start, is_bound)
        from tidegate.loads.refresh.recomputing import GroupRecomputation

        self.refresh = GroupRecomputation(self.scope, self.executor, self.destination, self.target, start, is_bound)
        return self.refresh

    def _prepare(self, start: Start, is_bound: bool) -> Prepared:
        prepared = guarded(load := self._preparation(start, is_bound))
        self.set_aside, self.checks.quarantined = tuple(load.set_aside), load.quarantined
        self.checks.prepare(self.destination, self.executor, prepared)
        self.notes = prepared.notes
        return prepared


def load_of(scope: Batches, plan: RunPlan, task: LoadTask) -> Load:
    if not task.target.mode.is_view:
        return Load(scope, plan, task)
    return cast(Load, pkgutil.resolve_name("tidegate.loads.views.task:ViewLoad")(scope, plan, task))
