"""Binds a plan in the engine, or hands it to one of the two runners: that of step files or that of specs."""

import atexit
import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, get_args

from tidegate.document.diagnostic import Diagnostic, Mistake, has_errors
from tidegate.document.wording import listed, shown
from tidegate.engine.inputs import Inputs, LocalInputs
from tidegate.engine.instance import Instance
from tidegate.engine.session import Session
from tidegate.formats.extras import require_extra
from tidegate.formats.quote_search import LARGE_BYTES
from tidegate.plan.binding import Binding, columns_of
from tidegate.plan.graph import ForEach, Header, Plan
from tidegate.plan.results import Engine, Progress, RunOptions, RunResult

if TYPE_CHECKING:
    from tidegate.loads.planner import RunPlan
    from tidegate.loads.retrying import Attempt
    from tidegate.loads.validation import SpecValidator
    from tidegate.steps.runner import StepRunner

PROGRESS_SECONDS = 0.1


def _session(options: RunOptions, will_run: bool) -> Session:
    if options.engine not in get_args(Engine):
        raise Mistake("bad-value", f"no engine {shown(options.engine)}", f"use one of {listed(get_args(Engine))}")
    if options.engine == "duckdb":
        if options.spark_url:
            raise Mistake("bad-value", "a Spark URL is given, but the engine is duckdb", "add --engine spark")
        return Session(options.memory_limit, options.threads)
    from tidegate.engine.spark.session import SparkBacked

    if will_run:
        require_extra("pyspark", "spark", "engine")
    return SparkBacked(options.memory_limit, options.threads, options.spark_url, will_run)


def check(
    plans: Sequence[Plan], connects: bool = False, engine: Engine = "duckdb", remembers: bool = False
) -> list[list[Diagnostic]]:
    return [list(binding.diagnostics) for binding in bind(plans, connects, False, engine, remembers)]


def bind(
    plans: Sequence[Plan],
    connects: bool = False,
    traces: bool = True,
    engine: Engine = "duckdb",
    remembers: bool = False,
) -> list[Binding]:
    """With `connects`, a spec's sources are asked for their columns. `traces` adds watermarks and derivations.

    `remembers` is for an editor: without `traces`, what has not changed since an earlier call is not bound again.
    """
    remembers = remembers and not connects and engine == "duckdb"
    session = (
        Session(instance=_lasting_instance()) if remembers else _session(RunOptions(engine=engine), will_run=False)
    )
    with contextlib.closing(session):
        inputs = Inputs(session, None, will_run=False)
        if not traces:
            return [_with_tests(plan, *_bind(session, inputs, plan, connects, remembers), remembers) for plan in plans]
        return [_trace(session, inputs, plan, connects) for plan in plans]


def bind_offline(plan: Plan, traces: bool = False) -> Binding:
    """Binds for the language server: it remembers, leaves S3 and pipes alone, and keeps no temporary file."""
    instance = _lasting_instance()
    try:
        with contextlib.closing(Session(instance=instance)) as session:
            inputs = LocalInputs(session, None, will_run=False)
            if traces:
                return _trace(session, inputs, plan, connects=False)
            return _with_tests(plan, *_bind(session, inputs, plan, connects=False, remembers=True), remembers=True)
    finally:
        instance.remove_scratch()


def _with_tests(plan: Plan, binding: Binding, checker: "SpecValidator | None", remembers: bool) -> Binding:
    """Adds the mistakes of the unit tests, which never run on Spark."""
    binding = binding._replace(diagnostics=(*binding.diagnostics, *plan.test_diagnostics))
    if not (plan.tests and checker) or checker.session.is_translated:
        return binding
    from tidegate.loads.unit_tests.runner import mistakes_in_tests

    return binding._replace(diagnostics=(*binding.diagnostics, *mistakes_in_tests(checker, plan.tests, remembers)))


@functools.cache
def _lasting_instance() -> Instance:
    """Starting DuckDB would be a fifth of an editor's wait. Without a connection, a session leaves nothing in it."""
    instance = Instance(None, threads=1)
    atexit.register(instance.close)
    return instance


def _bind(
    session: Session, inputs: Inputs, plan: Plan, connects: bool, remembers: bool = False
) -> "tuple[Binding, SpecValidator | None]":
    if plan.for_each:
        return _bind_items(session, inputs, plan.for_each, remembers), None
    if not plan.loads:
        from tidegate.steps.validation import StepValidator

        steps = StepValidator(session, inputs, before_run=False)
        diagnostics = tuple(steps.check(plan))
        return Binding(diagnostics, {name: columns_of(rows) for name, rows in steps.results.items()}), None
    from tidegate.loads.revalidation import RememberingValidator
    from tidegate.loads.validation import SpecValidator

    validator = RememberingValidator if remembers else SpecValidator
    checker = validator(session, inputs, plan.loads, connects)
    with contextlib.closing(checker.connections):
        diagnostics = tuple(checker.check())
    return Binding(diagnostics, {name: columns_of(checker.relations.get(name)) for name in plan.loads.nodes}), checker


def _bind_items(session: Session, inputs: Inputs, for_each: ForEach, only_first: bool) -> Binding:
    """Checks each item's steps, or for an editor the first one's. The columns are those of the first."""
    from tidegate.steps.items import named_by_item, planned_items

    items, shared = planned_items(for_each, inputs, "warning", 2 if only_first else None)
    found, first = [], Binding(())
    for position, item in enumerate(items[:1] if only_first else items):
        binding = _bind(session, inputs, item.plan, connects=False)[0]
        found.append((item.item, item.plan.secrets.hide_in([*item.diagnostics, *binding.diagnostics])))
        first = first if position else binding
        inputs.forget_all()
    return first._replace(diagnostics=(*shared, *named_by_item(found)))


def items_of(plan: Plan) -> list[Plan]:
    """The plan of each item that a `for_each` has now."""
    from tidegate.steps.items import planned_items

    assert plan.for_each
    with contextlib.closing(Session()) as session:
        return [item.plan for item in planned_items(plan.for_each, Inputs(session, None, False), "warning")[0]]


def _trace(session: Session, inputs: Inputs, plan: Plan, connects: bool) -> Binding:
    from tidegate.artifacts.lineage.of_specs import SpecTracer
    from tidegate.artifacts.lineage.of_steps import StepTracer
    from tidegate.loads.tracing import carriers_in

    if plan.for_each:
        # The steps read the items' files as one, so only the items themselves can tell what is wrong.
        traced = StepTracer(session, inputs, plan.secrets).bind(plan)
        return traced._replace(diagnostics=_bind_items(session, inputs, plan.for_each, only_first=True).diagnostics)
    if not plan.loads:
        return StepTracer(session, inputs, plan.secrets).bind(plan)
    binding, checker = _bind(session, inputs, plan, connects)
    assert checker
    carriers = carriers_in(checker, plan.loads.nodes.values(), checker.relations)
    watermarks = {target.id: carriers.get(target.input) for target in plan.loads.targets}
    binding = binding._replace(watermarks=watermarks)
    return binding._replace(derivations=SpecTracer(checker, binding, plan.secrets).derivations())


def run(plan: Plan, is_valid: bool, options: RunOptions) -> RunResult:
    """Checks the plan, and runs it if neither that nor the caller found an error."""
    with contextlib.closing(_session(options, will_run=True)) as session:
        session.allow_spilling()
        # The other core is better spent on searching a large CSV file, which begins once it has been sampled.
        if not plan.loads and not _starts_with_a_large_file(plan):
            session.instance.preconnect()
        inputs = _inputs(session, options)
        if plan.for_each:
            return _run_items(session, inputs, plan.for_each, is_valid, options)
        runner = _run_spec if plan.loads else _run_steps
        return runner(session, inputs, plan, is_valid, options)


def _starts_with_a_large_file(plan: Plan) -> bool:
    paths = (item.path for step in plan.steps[:1] for item in step.inputs if item.path)
    return any(os.path.isfile(path) and os.path.getsize(path) >= LARGE_BYTES for path in paths)


def _inputs(session: Session, options: RunOptions) -> Inputs:
    if not options.frames:
        return Inputs(session, options.stdin, will_run=not options.resume)
    from tidegate.engine.frame_inputs import FrameInputs

    return FrameInputs(session, options.stdin, not options.resume, options.frames)


def _run_items(session: Session, inputs: Inputs, for_each: ForEach, is_valid: bool, options: RunOptions) -> RunResult:
    from tidegate.steps.item_runner import ItemRunner
    from tidegate.steps.items import planned_items

    items, shared = planned_items(for_each, inputs, "error")
    if has_errors(shared) or not is_valid:
        return RunResult(tuple(shared))
    runner = ItemRunner(session, inputs, items, options, _run_steps)
    with _reporting(runner.progress, options.on_progress):
        return runner.run()


def _run_steps(session: Session, inputs: Inputs, plan: Plan, is_valid: bool, options: RunOptions) -> RunResult:
    from tidegate.connectors.storage.outputs import Outputs
    from tidegate.steps.appends import forget_appends
    from tidegate.steps.runner import StepRunner
    from tidegate.steps.validation import StepValidator

    diagnostics = StepValidator(session, inputs, before_run=True).check(plan)
    if has_errors(diagnostics) or not is_valid:
        return RunResult(tuple(diagnostics))
    with contextlib.closing(Outputs(session.scratch_path, options.stdout, inputs.s3)) as outputs:
        if plan.item is None and not options.resume:
            forget_appends(plan)
        runner = StepRunner(session, inputs, outputs, plan, options.printed_rows)
        if options.on_progress:
            session.track_progress()
        with _reporting(_progress_of(plan, runner), options.on_progress):
            diagnostics += runner.run(options.resume)
        # Nothing is left to resume, so the next run is a new load. An item's receipts tell that it is not new.
        if plan.item is None and not has_errors(diagnostics):
            forget_appends(plan)
        return RunResult(
            tuple(diagnostics),
            tuple(runner.written),
            skipped=tuple(runner.skipped),
            kept_rows=runner.kept_rows,
            set_aside=tuple(runner.set_aside),
        )


def _run_spec(session: Session, inputs: Inputs, plan: Plan, is_valid: bool, options: RunOptions) -> RunResult:
    from tidegate.loads.connections import preconnected
    from tidegate.loads.planner import plan_run

    if not is_valid:
        found = _bind(session, inputs, plan, connects=False)[0].diagnostics
        return RunResult(tuple(item for item in found if item.severity == "error"))
    run_plan = plan_run(plan, options)
    with preconnected(run_plan):
        from tidegate.loads.retrying import run_with_retries

        def start_afresh() -> None:
            inputs.forget_all()
            session.clear()

        attempt = functools.partial(_attempt, session, inputs)
        return run_with_retries(run_plan, plan.header or Header(), attempt, start_afresh)


def _attempt(session: Session, inputs: Inputs, plan: "RunPlan") -> "Attempt":
    from tidegate.loads.retrying import Attempt
    from tidegate.loads.scheduler import Scheduler

    with contextlib.closing(Scheduler(session, inputs, plan)) as scheduler:
        diagnostics = tuple(scheduler.validate())
        if has_errors(diagnostics):
            return Attempt(plan, diagnostics, {})
        with _reporting(scheduler.progress, plan.options.on_progress):
            outcomes = scheduler.run()
    return Attempt(scheduler.plan, diagnostics, outcomes)


def _progress_of(plan: Plan, runner: "StepRunner") -> Callable[[], Progress | None]:
    positions = {step.name: position for position, step in enumerate(plan.steps)}

    def progress() -> Progress | None:
        names = tuple(step.name for step in runner.batch)
        return Progress(names, positions[names[0]], len(positions), runner.session.progress()) if names else None

    return progress


@contextlib.contextmanager
def _reporting(
    progress: Callable[[], Progress | None], on_progress: Callable[[Progress], None] | None
) -> Iterator[None]:
    if not on_progress:
        yield
        return
    is_over = threading.Event()

    def report() -> None:
        while not is_over.wait(PROGRESS_SECONDS):
            if current := progress():
                on_progress(current)

    reporter = threading.Thread(target=report, daemon=True)
    reporter.start()
    try:
        yield
    finally:
        is_over.set()
        reporter.join()
