"""Verifies a spec's targets one after another, each after those that it reads."""

import contextlib
import graphlib
from collections.abc import Iterator
from typing import get_args

from tidegate.commands.scope import Unchecked
from tidegate.connectors.storage.outputs import as_mistake
from tidegate.document.diagnostic import Diagnostic, Mistake, has_errors
from tidegate.document.wording import shown
from tidegate.engine.failures import failure_mistake
from tidegate.engine.inputs import Inputs
from tidegate.engine.session import Session
from tidegate.loads.checks.deferred import run_deferred_checks
from tidegate.loads.connections import used_for
from tidegate.loads.planner import LoadTask, RunPlan, plan_run
from tidegate.loads.replicas import set_aside
from tidegate.loads.state import parse_state
from tidegate.loads.task import load_of
from tidegate.loads.validation import SpecValidator
from tidegate.loads.verify.comparison import TargetComparison
from tidegate.loads.verify.recomputing import VerifyScope
from tidegate.loads.verify.repair import Repair
from tidegate.plan.database import QueryFailed
from tidegate.plan.graph import Plan
from tidegate.plan.loads import Source
from tidegate.plan.relation import Relation
from tidegate.plan.results import OldRows, RunOptions
from tidegate.plan.verification import Verification, Verified

# How often a target is compared, if each time a run commits to it meanwhile.
_ATTEMPTS = 3


def verify(plan: Plan, options: RunOptions, repairs: bool) -> Verification:
    """Compares each target of a valid plan with its sources. Raises a Mistake for options that do not fit."""
    if not plan.loads:
        raise Mistake("bad-value", "verify is for specs, and a step file has no targets", "compare files with diff")
    _check_options(options, repairs)
    # A run takes --allow-deletes only where a target removes keys. A repair may also remove rows that have none.
    # Nor does a run take --old-rows where every source is read in full, while a repair needs it for stray rows.
    old_rows = None if options.old_rows in get_args(OldRows) else options.old_rows
    run_plan = plan_run(plan, options._replace(allow_deletes=False, old_rows=old_rows))._replace(options=options)
    with contextlib.closing(Session(options.memory_limit, options.threads)) as session:
        session.allow_spilling()
        scope = VerifyScope(session, Inputs(session, None, will_run=True), run_plan.loads)
        with contextlib.closing(scope.connections):
            return Verifier(scope, run_plan, repairs).run()


def _check_options(options: RunOptions, repairs: bool) -> None:
    unused = {
        "--engine spark": options.engine != "duckdb" or options.spark_url,
        "--full-refresh": options.full_refresh,
        "--from": options.start,
        "--to": options.end,
        "--jobs": options.jobs,
        "--resume": options.resume,
        "--forward-only": options.forward_only,
    }
    for flag, is_given in unused.items():
        if is_given:
            raise Mistake("bad-value", f"verify does not take {flag}", "leave it out")
    for flag, is_given in {"--allow-deletes": options.allow_deletes, "--old-rows": options.old_rows}.items():
        if is_given and not repairs:
            raise Mistake("bad-value", f"{flag} has no effect without --repair", "leave it out, or add --repair")


class _Validator(SpecValidator):
    """Leaves the files of a source with a ledger to the comparison, which knows those that are not to be opened."""

    def _real_rows(self, source: Source) -> Relation | None:
        if self.keeps_ledger(source):
            raise Unchecked
        return super()._real_rows(source)


class Verifier:
    """Goes through the targets. A failure in one does not keep the others from being compared."""

    def __init__(self, scope: VerifyScope, plan: RunPlan, repairs: bool) -> None:
        self.scope = scope
        self.plan = plan
        self.repairs = repairs
        # By the id of each target that validation has set aside: why.
        self._refused: dict[str, list[Diagnostic]] = {}

    def run(self) -> Verification:
        diagnostics = self._validate()
        if has_errors(diagnostics):
            return Verification(tuple(diagnostics))
        results = {}
        for task in self._in_order():
            results[task.target.id] = self._verified(task).qualified()
            diagnostics += self.scope.diagnostics
        if any(result.repaired for result in results.values()):
            diagnostics += [item for item in self._deferred_checks() if item not in diagnostics]
        return Verification(tuple(diagnostics), tuple(results[target.id] for target in self.plan.targets))

    def _deferred_checks(self) -> list[Diagnostic]:
        """Runs the checks that wait for a target downstream, which may have been repaired as well."""
        scope = self.scope
        scope.diagnostics = []
        for task in self.plan.tasks:
            scope.task = task
            run_deferred_checks(scope, self.plan, task)
        return scope.diagnostics

    def _validate(self) -> list[Diagnostic]:
        scope, loads, targets = self.scope, self.plan.loads, self.plan.targets
        if unset := scope.connections.unset_variables(used_for(loads, targets)):
            return unset
        validator = _Validator(scope.session, scope.inputs, loads, True, scope.connections)
        found = validator.check(targets)
        self._refused, others = set_aside(self.plan, scope.connections, validator.errors, found)
        return others

    def _in_order(self) -> Iterator[LoadTask]:
        tasks = {task.target.id: task for task in self.plan.tasks}
        waits = {name: [wait.target for wait in task.after] for name, task in tasks.items()}
        return (tasks[name] for name in graphlib.TopologicalSorter(waits).static_order())

    def _verified(self, task: LoadTask) -> Verified:
        """Leaves its mistakes in the scope's diagnostics."""
        scope, target = self.scope, task.target
        scope.plan, scope.task, scope.diagnostics = self.plan, task, []
        scope.at(target)
        result = Verified(target.id, "failed")
        if target.id in self._refused:
            scope.diagnostics += self._refused[target.id]
            return result
        try:
            result = self._compared(task)
            return self._repaired(task, result) if self.repairs and result.status == "differs" else result
        except Mistake as mistake:
            scope.report(mistake)
        except QueryFailed as failure:
            scope.report(failure_mistake(failure, f"verifying {shown(target.id)}", "the target is unchanged"))
        except OSError as error:
            scope.report(as_mistake(error))
        except Unchecked:
            pass
        finally:
            self._forget_rows()
        # One of them may have been lost.
        scope.connections.close()
        return result

    def _forget_rows(self) -> None:
        self.scope.session.clear()
        self.scope.inputs.forget_all()

    def _compared(self, task: LoadTask) -> Verified:
        """Takes no lock. It starts over if the state shows that a run has committed in the meantime."""
        target, connector = task.target, self.scope.connections.connector(task.target)
        for _ in range(_ATTEMPTS):
            stored = self.scope.connections.stored_columns(target)
            state = connector.stored_state(target.object) if stored else None
            result = TargetComparison(self.scope, self.plan, task, parse_state(state), self.repairs).run(stored)
            if result.status != "differs" or not stored or connector.stored_state(target.object) == state:
                return result
            self._forget_rows()
        message = f"runs kept changing {shown(target.id)} while it was compared"
        raise Mistake("target-busy", message, "verify it between two runs", argument="object")

    def _repaired(self, task: LoadTask, found: Verified) -> Verified:
        """A target with no rows starts afresh in its next load, so that load is its repair."""
        self._forget_rows()
        with contextlib.closing(self.scope.connections.destination(task.target)) as destination:
            has_rows = destination.columns() is not None and destination.has_rows()
        if has_rows and not task.target.mode.is_view:
            return Repair(self.scope, self.plan, task).repair()
        load_of(self.scope, self.plan, task).run()
        return found._replace(status="repaired", repaired=found.differences, notes=())
