"""Runs pipelines and single commands."""

import functools
import importlib.util
import io
import os
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING

from tidegate.api.checking import load
from tidegate.api.frames import StepRows, with_frames_named
from tidegate.api.selecting import settled
from tidegate.compiling import (
    File,
    PipelineError,
    Variables,
    catalog_at,
    compile_file,
    presentable,
    valid,
)
from tidegate.document.diagnostic import Diagnostic, Mistake, has_errors
from tidegate.document.nodes import Place
from tidegate.document.secrets import Secrets
from tidegate.formats.extras import require_extra
from tidegate.plan.graph import Plan
from tidegate.plan.results import RunOptions, RunResult, Written

if TYPE_CHECKING:
    from tidegate.catalog.client.remote import Catalog

_DEFAULTS = RunOptions()


def run(
    file: File | None = None, variables: Variables = None, options: RunOptions = _DEFAULTS, catalog: str | None = None
) -> RunResult:
    """Validate a pipeline, then run it. A failure is in the result, not an exception."""
    started = time.perf_counter()
    remote = catalog_at(catalog)
    try:
        variables, options = _with_frames(variables or {}, options)
    except Mistake as mistake:
        return _refused(mistake)
    plan, diagnostics = _compiled_to_run(file, variables, remote)
    if not (chosen := settled(plan, diagnostics, options)):
        found = presentable(plan, diagnostics)
        return RunResult(found, seconds=time.perf_counter() - started, rows_of=StepRows(plan, found, None))
    options = chosen
    if broken := next((item for item in plan.test_diagnostics if item.severity == "error"), None):
        hint = "this unit test stops no load; pipeline validate shows all such mistakes"
        diagnostics.append(broken._replace(severity="warning", hint=hint))
    run_plan = functools.partial(_reported_run, plan, diagnostics, options, remote, started)
    # A DAG's task notifies by itself, as only it knows whether Airflow will try again.
    if plan.header and plan.header.notify and not options.has_sandbox and options.origin != "airflow":
        from tidegate.catalog.client.webhooks import notifying

        return notifying(run_plan, plan, options.targets)
    return run_plan()


def _compiled_to_run(
    file: File | None, variables: Variables, remote: "Catalog | None"
) -> tuple[Plan, list[Diagnostic]]:
    """A project that replicates connects already here, so its `retries` hold here too."""
    compile_ = functools.partial(compile_file, file, variables, os.environ, "error", remote)
    plan, diagnostics = compile_()
    if not (has_errors(diagnostics) and plan.loads and plan.header and plan.header.retries):
        return plan, diagnostics
    from tidegate.loads.retrying import compiled_again

    return compiled_again(plan, diagnostics, compile_)


def _reported_run(
    plan: Plan, diagnostics: list[Diagnostic], options: RunOptions, remote: "Catalog | None", started: float
) -> RunResult:
    lineage_url = os.environ.get("OPENLINEAGE_URL", "")
    if (remote or lineage_url) and not options.has_sandbox:
        from tidegate.catalog.client.reporting import reported

        return reported(functools.partial(_run, plan, started=started), plan, diagnostics, options, remote, lineage_url)
    return _run(plan, diagnostics, options, started)


def run_command(command: str, /, options: RunOptions = _DEFAULTS, **arguments: object) -> RunResult:
    """Run one data command, with the arguments that it takes as a step."""
    from tidegate.steps.compiler import compile_command

    started = time.perf_counter()
    try:
        arguments, options = _with_frames(arguments, options)
    except Mistake as mistake:
        return _refused(mistake)
    return _run(*compile_command(command, arguments), options, started)


def _with_frames(values: Mapping[str, object], options: RunOptions) -> tuple[dict[str, object], RunOptions]:
    """Moves the data frames among some arguments or variables into the options, and says which rows to keep."""
    values, frames = with_frames_named(values)
    if frames or options.printed_rows == "keep":
        require_extra("pyarrow", "arrow", "input")
    if options.printed_rows == "print" and not options.stdout and importlib.util.find_spec("pyarrow"):
        options = options._replace(printed_rows="keep" if frames and "format_out" not in values else "both")
    return values, options._replace(frames=frames)


def _refused(mistake: Mistake) -> RunResult:
    diagnostics = (Place().report(mistake),)
    return RunResult(diagnostics, rows_of=StepRows(Plan("", "", (), Secrets()), diagnostics, None))


def dry_run(
    file: File | None = None, variables: Variables = None, options: RunOptions = _DEFAULTS, catalog: str | None = None
) -> str:
    """Each step or load as it would run. Raises PipelineError if the file is invalid."""
    from tidegate.artifacts import resolved
    from tidegate.plan.placement import places_of_steps

    plan = load(file, variables, catalog)
    try:
        if not plan.loads:
            _refuse_load_options(plan, options)
            if options.resume:
                raise Mistake("bad-value", "a dry run cannot tell which steps --resume would skip", "leave one out")
            if plan.for_each:
                from tidegate.running import items_of

                return resolved.dry_run_of_items(plan, items_of(plan), places_of_steps(plan, options.engine))
            return resolved.dry_run(plan, places=places_of_steps(plan, options.engine))
        from tidegate.loads.planner import plan_run

        diagnostics: list[Diagnostic] = []
        chosen = settled(plan, diagnostics, options)
        valid(plan, diagnostics)
        if not chosen:
            return "No target's logic has changed, so there is nothing to do.\n"
        return resolved.dry_run_of_spec(plan, plan_run(plan, chosen))
    except Mistake as mistake:
        raise PipelineError((Place().report(mistake),)) from None


def _refuse_load_options(plan: Plan, options: RunOptions) -> None:
    """Raises a Mistake for an option that only a spec takes."""
    given = {
        "--target": options.targets or None,
        "--jobs": None if plan.for_each else options.jobs,
        "--full-refresh": options.full_refresh or None,
        "--from": options.start,
        "--to": options.end,
        "--old-rows": options.old_rows,
        "--forward-only": options.forward_only or None,
        "--allow-deletes": options.allow_deletes or None,
        "--sandbox": options.sandbox,
        "--sandbox-schema": options.sandbox_schema,
    }
    for flag, value in given.items():
        if value is not None:
            raise Mistake("bad-value", f"{flag} is for specs, and a step file has no targets", "leave it out")


def _in_engine(plan: Plan, is_valid: bool, options: RunOptions) -> RunResult:
    if not plan.loads:
        _refuse_load_options(plan, options)
    elif options.frames:
        raise Mistake("bad-value", "a spec takes no data frame", "write it to a Parquet file, and name that")
    from tidegate import running

    return running.run(plan, is_valid, options)


def _run(plan: Plan, diagnostics: list[Diagnostic], options: RunOptions, started: float) -> RunResult:
    captured = io.BytesIO()
    try:
        if options.adapt and not has_errors(diagnostics):
            plan = options.adapt(plan)
        result = _in_engine(plan, not has_errors(diagnostics), options._replace(stdout=options.stdout or captured))
    except Mistake as mistake:
        result = RunResult((Place().report(mistake),))
    hide = plan.secrets.hide_in_message

    def hidden(outputs: tuple[Written, ...]) -> tuple[Written, ...]:
        return tuple(item._replace(path=plan.secrets.hide(item.path)) for item in outputs)

    found = presentable(plan, [*diagnostics, *result.diagnostics])
    return result._replace(
        diagnostics=found,
        rows_of=StepRows(plan, found, result.kept_rows),
        outputs=hidden(result.outputs),
        items=tuple(
            item._replace(item=hide(item.item), outputs=hidden(item.outputs), message=hide(item.message))
            for item in result.items
        ),
        set_aside=tuple(item._replace(place=plan.secrets.hide(item.place)) for item in result.set_aside),
        loads=tuple(
            item._replace(
                message=hide(item.message),
                why_local=hide(item.why_local),
                recomputed=hide(item.recomputed),
                summary=hide(item.summary),
                set_aside=tuple(each._replace(place=plan.secrets.hide(each.place)) for each in item.set_aside),
                checks=tuple(c._replace(message=hide(c.message), summary=hide(c.summary)) for c in item.checks),
            )
            for item in result.loads
        ),
        seconds=time.perf_counter() - started,
        stdout=captured.getvalue(),
    )
