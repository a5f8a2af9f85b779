"""A run and its check results, as the catalog takes them."""

import shlex
import uuid
from typing import Any

from tidegate.catalog.client.record import RunRecord, now
from tidegate.catalog.client.remote import Catalog
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown
from tidegate.plan.results import CheckResult, Loaded


class RunReports:
    """Reports a run to the catalog when it begins and when it ends."""

    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self._own_id = str(uuid.uuid4())
        self._has_begun = False

    def advance(self, record: RunRecord) -> None:
        if not self._has_begun:
            self._has_begun = True
            self._post("/runs/", self._run(record) | {"status": "running"}, record)

    def finish(self, record: RunRecord) -> None:
        outcomes = [record.outcome(target.id) for target in record.targets]
        ending = {
            "status": "success" if record.result.ok else "failed",
            "finished_at": now(),
            "message": record.message or record.set_aside,
            "targets": list(map(_target, outcomes)) if record.plan.loads else _outputs(record),
        }
        self._post("/runs/", self._run(record) | ending, record)
        if checks := [*(check for item in outcomes for check in item.checks), *record.step_checks()]:
            self._post("/checks/results", [self._check(check, record) for check in checks], record)

    def _ids(self, record: RunRecord) -> dict[str, Any]:
        return {"pipeline_id": record.plan.name, "run_id": record.options.run_id or self._own_id}

    def _run(self, record: RunRecord) -> dict[str, Any]:
        return self._ids(record) | {"started_at": record.started_at, "origin": record.options.origin}

    def _check(self, check: CheckResult, record: RunRecord) -> dict[str, Any]:
        return self._ids(record) | {
            "check_id": check.id,
            "status": "failed" if check.has_failed else "passed",
            "target": check.target,
            "type": check.type,
            "severity": check.severity,
            "violations": check.violations if record.plan.loads else None,
            "message": check.message,
            "checked_at": record.ended_at.get(check.target) or now(),
        }

    def _post(self, path: str, content: object, record: RunRecord) -> None:
        try:
            answer = self.catalog.ask(path, content)
            if answer.status == 404:
                hint = f"run: tidegate pipeline register {shlex.quote(record.plan.file or 'FILE')}"
                raise Mistake("not-registered", f"the catalog has no pipeline {shown(record.plan.name)}", hint)
            if not answer.ok:
                reason = self.catalog.secrets.hide_in_message(answer.detail)
                raise Mistake("catalog-refused", f"the catalog refused it: {reason}")
            if isinstance(content, dict) and not (isinstance(answer.body, dict) and "run_id" in answer.body):
                raise self.catalog.nonsense()
        except Mistake as mistake:
            raise Mistake(mistake.rule, f"this run was not reported: {mistake.message}", mistake.hint) from None


def _target(loaded: Loaded) -> dict[str, Any]:
    """A stale target has its rows but counts as failed, or a later task of its run would turn the run to success."""
    fields = {key: getattr(loaded, key) for key in ("target", "rows", "seconds", "message")}
    return fields | {"status": "failed" if loaded.message else loaded.status}


def _outputs(record: RunRecord) -> list[dict[str, Any]]:
    return [{"target": step, "status": "loaded", "rows": rows} for step, rows in record.rows_by_step().items()]
