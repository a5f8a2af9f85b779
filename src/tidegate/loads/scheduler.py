"""Runs a spec's tasks, several at once where none waits for another. A failure stops only what reads that target."""

import contextlib
import graphlib
import heapq
import queue
import time

from tidegate.document.diagnostic import Diagnostic, error_summary
from tidegate.engine.inputs import Inputs
from tidegate.engine.session import Session
from tidegate.engine.threads import STOP_SECONDS
from tidegate.loads import replicas
from tidegate.loads.connections import used_for
from tidegate.loads.ordering import with_children_first, with_database_links
from tidegate.loads.planner import LoadTask, RunPlan
from tidegate.loads.shared import SharedResults
from tidegate.loads.validation import SpecValidator
from tidegate.loads.worker import Outcome, Worker
from tidegate.plan.results import Loaded, Progress

# How long an interrupted run waits for its workers to roll back. A database does that by itself for one that is left.


class Scheduler:
    """Hands each task to a free worker once the tasks that it waits for have ended."""

    def __init__(self, session: Session, inputs: Inputs, plan: RunPlan) -> None:
        self.session = session
        self.inputs = inputs
        self.plan = plan
        self.workers = [Worker(session, inputs, plan.loads)]
        self.connections = self.workers[0].scope.connections
        self.connections.expect(plan)
        self._jobs = 1
        self._outcomes: dict[str, Outcome] = {}
        # By the id of each target that validation has set aside: why. The other targets go on without it.
        self._unloadable: dict[str, list[Diagnostic]] = {}
        # By the target's id: each task that is running, and its worker.
        self._running: dict[str, Worker] = {}
        # The tasks that have had another running beside them.
        self._accompanied: set[str] = set()
        self._ended: queue.SimpleQueue[Outcome | BaseException] = queue.SimpleQueue()

    def validate(self) -> list[Diagnostic]:
        """Checks the spec against the real columns, so that no target is loaded from one with a mistake further on."""
        loads, targets = self.plan.loads, self.plan.targets
        if unset := self.connections.unset_variables(used_for(loads, targets)):
            return unset
        order = with_database_links(self.plan.order, loads, targets, self.connections)
        self.plan = self.plan.with_order(order)
        self.connections.expect(self.plan)
        validator = SpecValidator(self.session, self.inputs, loads, True, self.connections)
        validator.plan = self.plan
        found = validator.check(targets, order.awaited_sources)
        self._unloadable, others = replicas.set_aside(self.plan, self.connections, validator.errors, found)
        return others

    def progress(self) -> Progress | None:
        """Is called from another thread."""
        running = tuple(self._running)
        return Progress(running, len(self._outcomes), len(self.plan.tasks), None) if running else None

    def run(self) -> dict[str, Outcome]:
        """Loads every target, and gives each one's outcome by its id."""
        self._jobs = self._affordable_jobs()
        unreplicated = list(replicas.unreplicated_tables(self.plan, self.connections))
        try:
            self._run_tasks(SharedResults(self.plan))
        except BaseException:
            self._stop()
            raise
        for name, found in unreplicated:
            self._outcomes[name] = self._outcomes[name]._replace(diagnostics=(*self._outcomes[name].diagnostics, found))
        return self._outcomes

    def _affordable_jobs(self) -> int:
        if self.plan.jobs < 2 or not self.session.allows_workers:
            return 1
        if self.plan.options.jobs is None and self.connections.may_exhaust_a_pool():
            return 1
        return self.session.instance.resources.affordable_jobs(self.plan.jobs)

    def _run_tasks(self, shared: SharedResults) -> None:
        tasks = self.plan.tasks
        positions = {task.target.id: position for position, task in enumerate(tasks)}
        graph = self._unfinished()
        # The positions of the tasks that may start. With one job they run in the spec's order.
        ready: list[int] = []
        while graph.is_active():
            for name in set(graph.get_ready()) - self._running.keys():
                heapq.heappush(ready, positions[name])
            if ready and tasks[ready[0]].target.id in self._unloadable:
                outcome = self._refused(tasks[heapq.heappop(ready)].target.id)
            elif ready and self._lacks_rows(tasks[ready[0]]):
                outcome = Outcome(Loaded(tasks[heapq.heappop(ready)].target.id, "skipped"))
            elif ready and len(self._running) < self._jobs:
                self._start(tasks[heapq.heappop(ready)], shared)
                continue
            else:
                outcome = self._next_outcome()
            name = outcome.loaded.target
            if outcome.was_crowded and name in self._accompanied and self.connections.read_again(name):
                # It has changed nothing, and may well succeed alone.
                self._accompanied.remove(name)
                self._jobs = 1
                heapq.heappush(ready, positions[name])
                continue
            if self._lets_children_go_first(outcome):
                tasks, graph, ready = self.plan.tasks, self._unfinished(), []
                continue
            self.connections.done_reading(name)
            shared.release(name)
            self._record(outcome)
            graph.done(name)

    def _unfinished(self) -> "graphlib.TopologicalSorter[str]":
        graph: graphlib.TopologicalSorter[str] = graphlib.TopologicalSorter()
        for task in self.plan.tasks:
            if task.target.id not in self._outcomes:
                graph.add(task.target.id, *(wait.target for wait in task.after if wait.target not in self._outcomes))
        graph.prepare()
        return graph

    def _lets_children_go_first(self, outcome: Outcome) -> bool:
        """Plans another try for a parent that could not remove rows, after the children that refer to them."""
        if not any(item.rule == "row-is-referred-to" for item in outcome.diagnostics):
            return False
        order = with_children_first(self.plan.order, outcome.loaded.target)
        if not (order and self.connections.read_again(outcome.loaded.target)):
            return False
        self.plan = self.plan.with_order(order)
        return True

    def _refused(self, name: str) -> Outcome:
        errors = self._unloadable[name]
        message = "\n".join(item.message for item in errors)
        return Outcome(Loaded(name, "failed", message=message, summary=error_summary(errors)), tuple(errors))

    def _lacks_rows(self, task: LoadTask) -> bool:
        return any(wait.needs_rows and self._outcomes[wait.target].loaded.status != "loaded" for wait in task.after)

    def _start(self, task: LoadTask, shared: SharedResults) -> None:
        name = task.target.id
        if self._running:
            self._accompanied |= {name, *self._running}
        worker = next((worker for worker in self.workers if worker not in self._running.values()), None)
        if not worker:
            self.workers.append(worker := self.workers[0].another())
        self._running[name] = worker
        if self._jobs > 1:
            worker.start(self.plan, task, shared, self._ended.put)
            return
        for other in self.workers[1:]:
            # Their connections may be what a crowded task lacked.
            other.scope.connections.close()
        self._ended.put(worker.load(self.plan, task, shared))

    def _next_outcome(self) -> Outcome:
        outcome = self._ended.get()
        if isinstance(outcome, BaseException):
            raise outcome
        del self._running[outcome.loaded.target]
        return outcome

    def _record(self, outcome: Outcome) -> None:
        self._outcomes[outcome.loaded.target] = outcome
        if self.plan.options.on_loaded:
            self.plan.options.on_loaded(outcome.loaded)

    def _stop(self) -> None:
        """Interrupts the running tasks, and reports those that commit all the same."""
        deadline = time.monotonic() + STOP_SECONDS
        for worker in self.workers:
            worker.interrupt(deadline)
        self.workers = [worker for worker in self.workers if worker.has_stopped(deadline)]
        while not self._ended.empty():
            outcome = self._ended.get()
            if isinstance(outcome, Outcome) and outcome.loaded.status == "loaded":
                self._record(outcome)

    def close(self) -> None:
        with contextlib.ExitStack() as stack:
            for worker in self.workers:
                stack.callback(worker.close)
            self.connections.end_snapshots()
