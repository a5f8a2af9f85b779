"""Keeps a DAG's task from appending a full source twice in one DAG run, as after a kill just past its commit.

No watermark tells such a second try from the next run, so the target's state names the DAG runs that have committed.
"""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace

from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import listed, shown
from tidegate.loads.planner import LoadTask, RunPlan
from tidegate.loads.state import State
from tidegate.plan.results import CheckResult

# A task of an earlier DAG run may be cleared, and then runs again.
_REMEMBERED_RUNS = 100


class AlreadyAppended(Exception):
    """An earlier try of the same DAG run has committed the rows."""

    def __init__(self, failed_checks: list[str]) -> None:
        super().__init__("an earlier try of this DAG run has already appended the rows")
        self.failed_checks = failed_checks

    def failure(self) -> Mistake | None:
        """That try's failure, which Airflow may not have heard of. A `freshness` check lets the rows in."""
        if not self.failed_checks:
            return None
        message = f"{listed(map(shown, self.failed_checks))} failed in an earlier try of this DAG run"
        return Mistake("check-failed", message, "the rows were loaded", summary=message)


def is_remembered(plan: RunPlan) -> bool:
    """Whether the run is part of a DAG run that it can name."""
    return plan.options.origin == "airflow" and bool(plan.options.run_id)


def refuse_second_append(plan: RunPlan, task: LoadTask, state: State) -> None:
    """Raises AlreadyAppended if the state names this DAG run."""
    if state.dag_runs and (digest := _digest(plan, task)) in state.dag_runs:
        raise AlreadyAppended(state.dag_runs[digest])


def with_dag_run(plan: RunPlan, task: LoadTask, state: State, checks: Sequence[CheckResult]) -> State:
    if not (digest := _digest(plan, task)):
        return state
    failed = [check.id for check in checks if check.has_failed and check.severity == "error"]
    runs = [*(state.dag_runs or {}).items(), (digest, failed)]
    return replace(state, dag_runs=dict(runs[-_REMEMBERED_RUNS:]))


def _digest(plan: RunPlan, task: LoadTask) -> str:
    """Stands for this task in this DAG run. It is empty outside a DAG, and for a load that is safe to repeat."""
    if not (is_remembered(plan) and task.doubles_if_repeated):
        return ""
    return hashlib.sha256(json.dumps([plan.pipeline, task.target.id, plan.options.run_id]).encode()).hexdigest()[:16]
