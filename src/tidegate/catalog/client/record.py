"""What the catalog and OpenLineage are told of one run.

A message may quote cells, so none that a run makes is sent. They get summaries, which hold counts and positions.
"""

import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta

from tidegate.commands.registry import find_command
from tidegate.document.diagnostic import Diagnostic, error_summary
from tidegate.plan.graph import Plan
from tidegate.plan.results import CheckResult, Loaded, RunOptions, RunResult

_LONGEST_MESSAGE = 2000


def now() -> str:
    return datetime.now(UTC).isoformat()


class RunRecord:
    """One run as it goes. Every text that is reported comes from `message`, `outcome` or `step_checks`."""

    def __init__(self, plan: Plan, options: RunOptions, compiled: Iterable[Diagnostic]) -> None:
        """`compiled` is what was found in the pipeline's own files, before any data was opened."""
        self.plan = plan
        self._about_the_file = {item.message for item in plan.secrets.hide_in(compiled)}
        self._sends_samples = bool(plan.header and plan.header.report_samples)
        self.options = options
        self.started_at = now()
        wanted = set(options.targets)
        self.targets = [t for t in plan.loads.targets if not wanted or t.id in wanted] if plan.loads else []
        # The targets that have had their turn, and when each began and ended.
        self.loads: dict[str, Loaded] = {}
        self.began_at: dict[str, str] = {}
        self.ended_at: dict[str, str] = {}
        self.result = RunResult(())
        self.is_interrupted = False

    def add(self, loaded: Loaded) -> None:
        end = datetime.now(UTC)
        self.loads[loaded.target] = loaded
        self.began_at[loaded.target] = (end - timedelta(seconds=loaded.seconds)).isoformat()
        self.ended_at[loaded.target] = end.isoformat()

    @property
    def errors(self) -> list[Diagnostic]:
        return [item for item in self.result.diagnostics if item.severity == "error"]

    @property
    def message(self) -> str:
        errors = (
            item._replace(summary=item.message) if item.message in self._about_the_file else item
            for item in self.errors
        )
        return self._safe(error_summary(errors))

    @property
    def set_aside(self) -> str:
        """How many rows were set aside, and where."""
        return self._safe("\n".join(f"{item.by}: {item}" for item in self.result.set_aside))

    def _safe(self, text: str) -> str:
        """Without secrets, and short and plain enough for any database."""
        return re.sub("[\0\ud800-\udfff]", "\ufffd", self.plan.secrets.hide_in_message(text)[:_LONGEST_MESSAGE])

    def _check_text(self, failure: CheckResult | Diagnostic) -> str:
        return self._safe(failure.message if self._sends_samples else failure.summary)

    def outcome(self, target: str) -> Loaded:
        """A target that the run did not get to has failed for the run's reason."""
        if not (loaded := self.loads.get(target)):
            return Loaded(target, "failed", message=self.message)
        checks = tuple(check._replace(message=self._check_text(check)) for check in loaded.checks)
        return loaded._replace(message=self._safe(loaded.summary), checks=checks)

    def rows_by_step(self) -> dict[str, int]:
        rows: dict[str, int] = {}
        for item in self.result.outputs:
            if item.rows is not None:
                rows[item.step] = rows.get(item.step, 0) + item.rows
        return rows

    def step_checks(self) -> Iterator[CheckResult]:
        """A step that checks rows counts as one check, with one violation if it failed."""
        failures = {item.path.partition(".")[0]: item for item in self.errors if item.rule == "check-failed"}
        for step in self.plan.steps:
            if failure := failures.get(step.place.path):
                yield CheckResult(step.name, step.command, step.name, "error", 1, self._check_text(failure))
            elif self.result.ok and step.name not in self.result.skipped and _is_check(step.command):
                yield CheckResult(step.name, step.command, step.name, "error", 0, "")


def _is_check(name: str) -> bool:
    return bool((command := find_command(name)) and command.is_check)
