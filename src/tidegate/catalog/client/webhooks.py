"""Tells the webhooks under a spec's `notify` how a run ended. A message holds no cell value."""

import contextlib
import hashlib
import html
import json
import os
from collections.abc import Callable, Collection
from http.client import HTTPException
from pathlib import Path

from tidegate.catalog.client import deadline
from tidegate.catalog.client.remote import exchange
from tidegate.document.diagnostic import Diagnostic, error_summary
from tidegate.document.wording import counted, listed, shortened, shown
from tidegate.plan.graph import Plan, Webhook
from tidegate.plan.paths import state_folder
from tidegate.plan.results import RunResult, stopped_by

_WAIT_SECONDS = 10
# Discord takes 2,000 characters.
_LONGEST_ERRORS = 1200


def notifying(run: Callable[[], RunResult], plan: Plan, selected: Collection[str]) -> RunResult:
    """Runs and then notifies, also if the run is interrupted or crashes."""
    try:
        result = run()
    except BaseException as error:
        notify(plan, stopped_by(error), selected)
        raise
    return result._replace(diagnostics=(*result.diagnostics, *notify(plan, result, selected)))


def notify(plan: Plan, result: RunResult, selected: Collection[str] = ()) -> list[Diagnostic]:
    """Posts to each webhook that waits for this outcome, and gives a warning for each that cannot be told.

    `selected` are the targets that the run was for, if not all.
    """
    if not (plan.header and plan.header.notify and plan.loads):
        return []
    chosen = selected or [target.id for target in plan.loads.targets]
    ended = [item.target for item in result.loads] or chosen
    sound = {item.target for item in result.loads if item.status == "loaded" and not item.message}
    failed = [] if result.ok else [name for name in ended if name not in sound]
    problems = []
    try:
        recovered = _Failures(plan.name, plan.header.environment).update(failed, sound if result.ok else ())
    except OSError as error:
        recovered = []
        problems.append(f"a recovery cannot be told, as {state_folder()} cannot be written: {error.strerror}")
    events = {"failure"} if not result.ok else {"success", "recovery"} if recovered else {"success"}
    text = plan.secrets.hide_in_message(_text(f"{plan.name} ({plan.header.environment})", result, failed, recovered))
    for webhook in plan.header.notify:
        if problem := _post(webhook, text if events & set(webhook.on) else None):
            problems.append(problem)
    hint = "the run itself is not affected"
    return [Diagnostic("warning", "notify-failed", problem, hint, path="pipeline.notify") for problem in problems]


class _Failures:
    """The targets whose last load from this machine failed. Each has a file, so that runs need no lock."""

    def __init__(self, pipeline: str, environment: str) -> None:
        self.pipeline = pipeline
        self.environment = environment

    def _file(self, target: str) -> Path:
        digest = hashlib.sha256(json.dumps([self.pipeline, self.environment, target]).encode()).hexdigest()
        return Path(state_folder(), "failures", digest[:32])

    def update(self, failed: Collection[str], loaded: Collection[str]) -> list[str]:
        """Gives those of the loaded targets that had failed."""
        for name in failed:
            self._file(name).parent.mkdir(parents=True, exist_ok=True)
            self._file(name).touch()
        recovered = []
        for name in sorted(loaded):
            with contextlib.suppress(FileNotFoundError):
                self._file(name).unlink()
                recovered.append(name)
        return recovered


def _text(subject: str, result: RunResult, failed: Collection[str], recovered: Collection[str]) -> str:
    if not result.ok:
        errors = shortened(error_summary(result.diagnostics), _LONGEST_ERRORS)
        return f"{subject} failed{': ' if failed else ''}{listed(failed)}\n{errors}"
    if recovered:
        return f"{subject} has recovered: {listed(recovered)}"
    return f"{subject} loaded {counted(len(result.outputs), 'target')} in {result.seconds:.0f} s"


def _post(webhook: Webhook, text: str | None) -> str | None:
    """Gives what went wrong, without the URL. With no text, it only checks the URL, so a bad one shows early."""
    # A name in small letters may be the secret itself, written there by mistake.
    name = shown(webhook.url_secret) if webhook.url_secret.isupper() else "that url_secret names"
    url = os.environ.get(webhook.url_secret, "").strip()
    if not url.lower().startswith(("http://", "https://")):
        return f"the environment variable {name} does not hold a webhook's URL"
    if text is None:
        return None
    # Slack takes <...> for a link or a mention.
    body = json.dumps({"text": html.escape(text, quote=False)}).encode()
    try:
        status, _ = deadline.within(_WAIT_SECONDS, lambda: exchange(url, body, {}, _WAIT_SECONDS))
    except (OSError, HTTPException, ValueError) as error:
        cause = getattr(error, "reason", error)
        return f"the webhook in the variable {name} cannot be reached ({type(cause).__name__})"
    return None if status < 300 else f"the webhook in the variable {name} answered {status}"
