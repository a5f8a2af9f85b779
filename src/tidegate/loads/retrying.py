"""Runs a spec's targets again after a failure that may pass by itself, as often as its `retries` say."""

import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

from tidegate.connectors.errors import is_transient
from tidegate.document.diagnostic import Diagnostic, has_errors
from tidegate.loads.planner import RunPlan, may_vary
from tidegate.loads.worker import Outcome
from tidegate.plan.graph import Header, Plan
from tidegate.plan.results import RunResult, Written

DEFAULT_DELAY_SECONDS = 30


class Attempt(NamedTuple):
    """One try at a run's targets."""

    # With the order that the databases gave.
    plan: RunPlan
    # What was found before any target's turn. After an error there, none has an outcome.
    diagnostics: tuple[Diagnostic, ...]
    outcomes: Mapping[str, Outcome]


def run_with_retries(
    plan: RunPlan, header: Header, attempt: Callable[[RunPlan], Attempt], start_afresh: Callable[[], None]
) -> RunResult:
    """Each try has new connections and a new snapshot, and leaves out the targets that are loaded."""
    # Airflow retries its own tasks.
    retries = 0 if plan.options.origin == "airflow" else header.retries or 0
    last = attempt(plan)
    outcomes, earlier = dict(last.outcomes), list[Diagnostic]()
    for number in range(1, retries + 1):
        if not (again := _worth_retrying(last, outcomes)):
            break
        failures = [*last.diagnostics, *(item for name in again for item in _diagnostics(last, name))]
        for item in failures:
            if item.severity == "error":
                earlier.append(_as_retried(item, number, retries))
            elif item in last.diagnostics:
                earlier.append(item)
        start_afresh()
        _wait(header)
        last = attempt(last.plan.only(again))
        outcomes |= last.outcomes
    return _result(plan, (*earlier, *last.diagnostics), outcomes)


def compiled_again(
    plan: Plan, diagnostics: list[Diagnostic], compile_: Callable[[], tuple[Plan, list[Diagnostic]]]
) -> tuple[Plan, list[Diagnostic]]:
    """Tries again to compile a project whose database did not answer when it was asked for its tables."""
    header, earlier = plan.header or Header(), list[Diagnostic]()
    retries = header.retries or 0
    for number in range(1, retries + 1):
        if not _may_pass(tuple(diagnostics)):
            break
        earlier += [_as_retried(item, number, retries) for item in diagnostics if item.severity == "error"]
        _wait(header)
        plan, diagnostics = compile_()
    return plan, [*earlier, *diagnostics]


def _as_retried(error: Diagnostic, number: int, retries: int) -> Diagnostic:
    message = f"try {number} of {retries + 1} failed: {error.message}"
    return error._replace(severity="warning", rule="retried", message=message, hint="")


def _wait(header: Header) -> None:
    time.sleep(DEFAULT_DELAY_SECONDS if header.retry_delay_seconds is None else header.retry_delay_seconds)


def _diagnostics(attempt: Attempt, target: str) -> tuple[Diagnostic, ...]:
    return attempt.outcomes[target].diagnostics if target in attempt.outcomes else ()


def _may_pass(diagnostics: tuple[Diagnostic, ...]) -> bool:
    return has_errors(diagnostics) and all(is_transient(item) for item in diagnostics if item.severity == "error")


def _worth_retrying(last: Attempt, outcomes: Mapping[str, Outcome]) -> set[str]:
    """The targets whose failure may pass, and those that were skipped for no other reason."""
    plan = last.plan
    if not last.outcomes:
        return {target.id for target in plan.targets} if _may_pass(last.diagnostics) else set()
    loaded = {name for name, outcome in outcomes.items() if outcome.loaded.status == "loaded"}
    again = set()
    for task in plan.tasks:
        outcome = outcomes[task.target.id]
        # A second try would give it other values of uuid() than a target that is loaded has.
        is_too_late = any(may_vary(node) and plan.readers[node.id] & loaded for node in task.nodes)
        is_open = outcome.loaded.status == "skipped" or _may_pass(outcome.diagnostics)
        if is_open and task.target.id not in loaded and not is_too_late:
            again.add(task.target.id)
    needs = {task.target.id: {wait.target for wait in task.after if wait.needs_rows} for task in plan.tasks}
    while hopeless := {name for name in again if not needs[name] <= again | loaded}:
        again -= hopeless
    return again if any(outcomes[name].loaded.status == "failed" for name in again) else set()


def _result(plan: RunPlan, diagnostics: tuple[Diagnostic, ...], outcomes: Mapping[str, Outcome]) -> RunResult:
    """Lists the targets in the spec's order, whichever ended first."""
    ended = [(target, outcomes[target.id]) for target in plan.targets if target.id in outcomes]
    where = f" in {plan.options.sandbox}" if plan.options.sandbox else ""
    written = (
        Written(target.id, target.object + where, None if target.mode.is_view else outcome.loaded.rows)
        for target, outcome in ended
        if outcome.loaded.status == "loaded"
    )
    diagnostics += tuple(item for _, outcome in ended for item in outcome.diagnostics)
    loads = tuple(outcome.loaded for _, outcome in ended)
    set_aside = tuple(item for loaded in loads for item in loaded.set_aside)
    return RunResult(diagnostics, tuple(written), loads=loads, set_aside=set_aside)
