"""The engine's two entry points."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import IO

from tidegate.document.diagnostic import Diagnostic, has_errors
from tidegate.engines.checking import Check
from tidegate.engines.inputs import Inputs
from tidegate.engines.outputs import Outputs
from tidegate.engines.running import Run
from tidegate.engines.session import Session
from tidegate.plan.graph import Plan
from tidegate.plan.results import Progress, Written

PROGRESS_SECONDS = 0.1


def check(plans: Sequence[Plan]) -> list[list[Diagnostic]]:
    with contextlib.closing(Session()) as session:
        inputs = Inputs(session, None)
        return [Check(session, inputs, before_run=False).check(plan) for plan in plans]


def run(
    plan: Plan,
    is_valid: bool,
    memory_limit: str | None,
    threads: int | None,
    stdin: IO[bytes] | None,
    stdout: IO[bytes],
    on_progress: Callable[[Progress], None] | None,
) -> tuple[list[Diagnostic], list[Written]]:
    """Check the plan, and run it if neither that nor the caller found an error."""
    with contextlib.closing(Session(memory_limit, threads)) as session:
        session.allow_spilling()
        inputs = Inputs(session, stdin)
        diagnostics = Check(session, inputs, before_run=True).check(plan)
        if has_errors(diagnostics) or not is_valid:
            return diagnostics, []
        with contextlib.closing(Outputs(session.scratch_path, stdout)) as outputs:
            runner = Run(session, inputs, outputs)
            with _reporting(plan, runner, on_progress) if on_progress else contextlib.nullcontext():
                return diagnostics + runner.run(plan), runner.written


@contextlib.contextmanager
def _reporting(plan: Plan, runner: Run, on_progress: Callable[[Progress], None]) -> Iterator[None]:
    positions = {step.name: position for position, step in enumerate(plan.steps)}
    is_over = threading.Event()

    def report() -> None:
        while not is_over.wait(PROGRESS_SECONDS):
            if names := tuple(step.name for step in runner.batch):
                on_progress(Progress(names, positions[names[0]], len(positions), runner.session.progress()))

    runner.session.track_progress()
    reporter = threading.Thread(target=report, daemon=True)
    reporter.start()
    try:
        yield
    finally:
        is_over.set()
        reporter.join()
