"""What a task has to itself while it runs: a thread, a connection to the engine, connectors and diagnostics."""

import queue
import re
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from tidegate.commands.scope import Unchecked
from tidegate.connectors.storage.outputs import as_mistake
from tidegate.document.diagnostic import Diagnostic, Mistake, error_summary
from tidegate.document.wording import shown
from tidegate.engine.failures import failure_mistake
from tidegate.engine.inputs import Inputs
from tidegate.engine.session import Session
from tidegate.engine.threads import raise_interrupt_in
from tidegate.loads.batch import Batches
from tidegate.loads.planner import LoadTask, RunPlan
from tidegate.loads.scope import NothingToLoad
from tidegate.loads.shared import SharedResults
from tidegate.loads.task import load_of
from tidegate.plan.database import QueryFailed
from tidegate.plan.loads import Loads
from tidegate.plan.results import Loaded

# The errors that a run's other tasks may have caused, by taking memory, connections or locks.
_CROWDED = re.compile(
    "(?i)ran out of memory|deadlock|too many (clients|connections)|connection slots|max_user_connections"
    "|no more connections allowed|query_wait_timeout|an open transaction is using the table"
)


class Outcome(NamedTuple):
    """How one task ended."""

    loaded: Loaded
    diagnostics: tuple[Diagnostic, ...] = ()

    @property
    def was_crowded(self) -> bool:
        return self.loaded.status == "failed" and bool(_CROWDED.search(self.loaded.message))


class Worker:
    """Loads one target after another. It keeps its connections between them, and nothing else."""

    def __init__(self, session: Session, inputs: Inputs, loads: Loads) -> None:
        self.session = session
        self.inputs = inputs
        self.scope = Batches(session, inputs, loads)
        self._owns_session = False
        self._thread: threading.Thread | None = None
        # None ends the thread.
        self._work: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()

    def another(self) -> "Worker":
        """Makes one more worker for the same run."""
        session = self.session.another()
        other = Worker(session, Inputs(session, self.inputs.stdin, will_run=True), self.scope.loads)
        other.scope.connections = self.scope.connections.for_worker(other.scope)
        other._owns_session = True
        return other

    def load(self, plan: RunPlan, task: LoadTask, shared: SharedResults) -> Outcome:
        """Runs a task in the calling thread. Its mistakes are in the outcome."""
        started, scope, target = time.perf_counter(), self.scope, task.target
        scope.plan, scope.task, scope.shared, scope.diagnostics = plan, task, shared, []
        scope.at(target)
        if task is not plan.tasks[0] or task.after:
            # A source may be a file that another task has written since it was opened.
            self.inputs.forget_all()
        load = load_of(scope, plan, task)
        count, has_nothing = None, False
        try:
            shared.drop_released(self.session)
            count = load.run()
        except Mistake as mistake:
            scope.report(load.in_doubt(mistake))
        except QueryFailed as failure:
            scope.report(failure_mistake(failure, f"loading {shown(target.id)}", "the target is unchanged"))
        except OSError as error:
            scope.report(as_mistake(error))
        except NothingToLoad as reason:
            scope.report(Mistake("no-files", f"{reason}, so {shown(target.id)} is not made", argument="object"), "note")
            has_nothing = True
        except Unchecked:
            pass
        loaded = Loaded(
            target.id,
            "skipped" if has_nothing else "failed" if count is None else "loaded",
            rows=count or 0,
            seconds=time.perf_counter() - started,
            checks=tuple(load.checks.results),
            message="\n".join(item.message for item in scope.diagnostics if item.severity == "error"),
            ran_in=load.ran_in,
            why_local=load.why_local,
            recomputed=load.refresh.outcome if load.refresh and count is not None else "",
            notes=() if count is None else load.notes,
            removed=0 if count is None else load.destination.removed,
            added=0 if count is None else load.added,
            changed=0 if count is None else load.destination.changed,
            set_aside=() if count is None else load.set_aside,
            summary=error_summary(scope.diagnostics),
        )
        if count is None:
            # One of them may have been lost.
            scope.connections.close()
        if len(plan.tasks) > 1:
            # An idle worker must not hold rows that the others' memory or disk could use.
            self.session.clear()
        return Outcome(loaded, tuple(scope.diagnostics))

    def start(
        self, plan: RunPlan, task: LoadTask, shared: SharedResults, on_end: Callable[[Outcome | BaseException], None]
    ) -> None:
        """Runs a task in the worker's own thread, which then calls `on_end`."""

        def work() -> None:
            try:
                on_end(self.load(plan, task, shared))
            except BaseException as error:
                on_end(error)

        if not self._thread:
            # Not an executor's thread, which an interrupted process would wait for.
            self._thread = threading.Thread(target=self._serve, daemon=True)
            self._thread.start()
        self._work.put(work)

    def _serve(self) -> None:
        try:
            while work := self._work.get():
                work()
        except KeyboardInterrupt:
            # It came between two tasks.
            return

    def interrupt(self, deadline: float) -> None:
        """Stops the thread's task, which rolls back as it would in the main thread."""
        if not (self._thread and self._thread.is_alive()):
            return
        self._work.put(None)
        raise_interrupt_in(self._thread)
        self.session.interrupt(deadline)

    def has_stopped(self, deadline: float) -> bool:
        """Waits for an interrupted thread. One that is still busy must be left as it is."""
        if not self._thread:
            return True
        self._thread.join(max(0, deadline - time.monotonic()))
        return not self._thread.is_alive()

    def close(self) -> None:
        self._work.put(None)
        self.scope.connections.close()
        if self._owns_session:
            self.session.close()
