"""Runs a step file once for each item of its `for_each`, several at once."""

import contextlib
import queue
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Generator, Iterator
from typing import IO, NamedTuple

from tidegate.commands.registry import find_command
from tidegate.connectors.storage.outputs import as_mistake
from tidegate.connectors.storage.private_folder import PrivateFolder
from tidegate.document.diagnostic import Diagnostic, Mistake, has_errors
from tidegate.document.nodes import Place
from tidegate.engine.inputs import Inputs
from tidegate.engine.session import Session
from tidegate.engine.threads import STOP_SECONDS, raise_interrupt_in
from tidegate.plan.graph import Plan
from tidegate.plan.results import ItemResult, Progress, RunOptions, RunResult
from tidegate.steps.appends import forget_appends
from tidegate.steps.items import ItemPlan, named_by_item

DEFAULT_JOBS = 4
# What an item prints waits in memory up to this size, and beyond it in a file.
_PRINTED_IN_MEMORY = 1 << 16

RunSteps = Callable[[Session, Inputs, Plan, bool, RunOptions], RunResult]


class _ItemSession(Session):
    """A connection to the run's engine whose temporary files go when its item ends, and not with the run."""

    _scratch: PrivateFolder | None = None

    def scratch_path(self) -> str:
        self._scratch = self._scratch or PrivateFolder.for_scratch()
        return self._scratch.new_path()

    def close(self) -> None:
        super().close()
        if self._scratch:
            self._scratch.close()


class _Ended(NamedTuple):
    """How one item went, and what it has printed."""

    result: RunResult
    printed: IO[bytes]


class ItemRunner:
    """Gives each item a session of the run's one engine, and puts their results together in the items' order."""

    def __init__(
        self, session: Session, inputs: Inputs, items: list[ItemPlan], options: RunOptions, run_steps: RunSteps
    ) -> None:
        self.session = session
        self.inputs = inputs
        self.items = items
        self.options = options
        self.run_steps = run_steps
        self._results: list[RunResult] = []
        self._running: dict[str, Session] = {}

    def progress(self) -> Progress | None:
        """Is called from another thread."""
        running = tuple(self._running)
        return Progress(running, len(self._results), len(self.items), None) if running else None

    def run(self) -> RunResult:
        if not self.options.resume:
            for item in self.items:
                forget_appends(item.plan)
        jobs = self._jobs()
        if jobs > 1:
            with contextlib.closing(self._at_once(jobs)) as outcomes:
                for ended in outcomes:
                    self._record(ended)
        else:
            for item in self.items:
                self._record(self._run_item(item, self.options.resume))
        for position, item in enumerate(self.items):
            if jobs > 1 and any(map(_lacked_memory, self._results[position].diagnostics)):
                # It may well succeed alone. The steps that it has finished are not done twice.
                self._record(self._run_item(item, resume=True), position)
        return self._summed_up()

    def _jobs(self) -> int:
        """Loads into a table keep the items' order, and users' code need not be safe for threads."""
        commands = [find_command(step.command) for step in self.items[0].plan.steps] if self.items else []
        takes_turns = any(c and (c.database_use or c.name == "apply" or not c.is_built_in) for c in commands)
        if takes_turns or not self.session.allows_workers:
            return 1
        wanted = self.options.jobs or min(DEFAULT_JOBS, self.session.resources.threads)
        return min(len(self.items), self.session.instance.resources.affordable_jobs(wanted))

    def _at_once(self, jobs: int) -> Generator[_Ended, None, None]:
        waiting: queue.SimpleQueue[int] = queue.SimpleQueue()
        ended: queue.SimpleQueue[tuple[int, _Ended | BaseException]] = queue.SimpleQueue()
        is_stopped = threading.Event()
        for position in range(len(self.items)):
            waiting.put(position)

        def work() -> None:
            with contextlib.suppress(queue.Empty, KeyboardInterrupt):
                while not is_stopped.is_set():
                    position = waiting.get_nowait()
                    try:
                        ended.put((position, self._run_item(self.items[position], self.options.resume)))
                    except BaseException as error:
                        ended.put((position, error))

        # Not an executor's threads, which an interrupted process would wait for.
        threads = [threading.Thread(target=work, daemon=True) for _ in range(jobs)]
        early: dict[int, _Ended] = {}
        try:
            for thread in threads:
                thread.start()
            for position in range(len(self.items)):
                while position not in early:
                    done, outcome = ended.get()
                    if isinstance(outcome, BaseException):
                        raise outcome
                    early[done] = outcome
                yield early.pop(position)
        except BaseException:
            is_stopped.set()
            self._stop(threads)
            raise

    def _stop(self, threads: list[threading.Thread]) -> None:
        deadline = time.monotonic() + STOP_SECONDS
        for thread in threads:
            raise_interrupt_in(thread)
        for session in list(self._running.values()):
            session.interrupt(deadline)
        for thread in filter(threading.Thread.is_alive, threads):
            thread.join(max(0, deadline - time.monotonic()))

    def _run_item(self, item: ItemPlan, resume: bool) -> _Ended:
        printed = tempfile.SpooledTemporaryFile(_PRINTED_IN_MEMORY)  # noqa: SIM115
        started = time.perf_counter()
        result = RunResult(())
        try:
            if not has_errors(item.diagnostics):
                with self._session_for(item.item) as session:
                    inputs = self.inputs.another(session, will_run=not resume)
                    options = self.options._replace(
                        stdout=printed, on_progress=None, resume=resume, printed_rows="print"
                    )
                    result = self.run_steps(session, inputs, item.plan, True, options)
        except Mistake as mistake:
            result = RunResult((Place().report(mistake),))
        except OSError as error:
            result = RunResult((Place().report(as_mistake(error)),))
        diagnostics = tuple(item.plan.secrets.hide_in([*item.diagnostics, *result.diagnostics]))
        return _Ended(result._replace(diagnostics=diagnostics, seconds=time.perf_counter() - started), printed)

    @contextlib.contextmanager
    def _session_for(self, item: str) -> Iterator[Session]:
        has_its_own = self.session.allows_workers
        session = self._running[item] = self.session.another(_ItemSession) if has_its_own else self.session
        try:
            yield session
        finally:
            del self._running[item]
            if has_its_own:
                session.close()
            else:
                session.release([])

    def _record(self, ended: _Ended, again_at: int | None = None) -> None:
        with ended.printed as printed:
            if self.options.stdout and printed.tell():
                printed.seek(0)
                shutil.copyfileobj(printed, self.options.stdout)
                self.options.stdout.flush()
        if again_at is None:
            self._results.append(ended.result)
        else:
            outputs = dict.fromkeys((*self._results[again_at].outputs, *ended.result.outputs))
            self._results[again_at] = ended.result._replace(outputs=tuple(outputs), skipped=())

    def _summed_up(self) -> RunResult:
        pairs = list(zip(self.items, self._results, strict=True))
        names = [step.name for step in self.items[0].plan.steps] if self.items else []
        return RunResult(
            tuple(named_by_item((item.item, result.diagnostics) for item, result in pairs)),
            tuple(output for result in self._results for output in result.outputs),
            skipped=tuple(name for name in names if all(name in result.skipped for result in self._results)),
            set_aside=tuple(each for result in self._results for each in result.set_aside),
            items=tuple(_item_result(item, result) for item, result in pairs),
        )


def _lacked_memory(diagnostic: Diagnostic) -> bool:
    return diagnostic.rule == "run-failed" and diagnostic.message.endswith("ran out of memory")


def _item_result(item: ItemPlan, result: RunResult) -> ItemResult:
    if not result.ok:
        message = "\n".join(found.message for found in result.diagnostics if found.severity == "error")
        return ItemResult(item.item, "failed", result.outputs, result.seconds, message)
    is_unchanged = len(result.skipped) == len(item.plan.steps)
    return ItemResult(item.item, "skipped" if is_unchanged else "done", result.outputs, result.seconds)
