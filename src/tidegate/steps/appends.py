"""Remembers what a step file or each of its items has appended to a table, so that `--resume` appends nothing twice."""

import contextlib
import hashlib
import json
import os
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from tidegate.commands.declaration import Kind
from tidegate.commands.files_read import files_behind
from tidegate.commands.registry import find_command
from tidegate.commands.scope import Scope, TableLoad
from tidegate.connectors.storage.outputs import write_text
from tidegate.connectors.urls import parse_url
from tidegate.document.diagnostic import Mistake
from tidegate.engine.inputs import Inputs
from tidegate.plan.database import Database
from tidegate.plan.graph import Plan, Step
from tidegate.plan.paths import identity
from tidegate.plan.relation import Relation
from tidegate.plan.sql import joined, sql
from tidegate.steps.resume import state_path

if TYPE_CHECKING:
    from tidegate.steps.runner import StepRunner

# These change no row that is loaded. The URL may have a new password.
_NOT_ABOUT_ROWS = ("db", "create_table", "changed_item")


class _Receipt(NamedTuple):
    """One append. It has neither digest while its transaction is being committed."""

    # Of the steps and their files.
    origin: str | None = None
    rows: str | None = None


class Appends:
    """The receipts of a plan's appending steps. Unlike a checkpoint, a receipt outlives an edit and an upgrade."""

    def __init__(self, plan: Plan, inputs: Inputs) -> None:
        self._paths = dict(_receipt_paths(plan))
        # Empty unless the run resumes.
        self._stored: dict[str, _Receipt | None] = {}
        # Taken before any file is read, so that a change during the run shows at the next.
        self._origins = {name: _origin(plan, name, inputs) for name in self._paths}

    def resume(self) -> set[str]:
        """Reads the receipts, and gives the steps that have appended from these very files and steps."""
        self._stored = {name: _stored_receipt(path) for name, path in self._paths.items()}
        origins = self._origins
        return {name for name, old in self._stored.items() if old and old.origin and old.origin == origins[name]}

    def commit(self, step: Step, load: TableLoad, scope: "StepRunner") -> int | None:
        """Commits a load and gives its number of rows, or None if they have been appended before."""
        from tidegate.steps.databases import commit

        if not (path := self._paths.get(step.name)):
            return commit(load, scope)
        new = _Receipt(self._origins[step.name], _digest_of_rows(scope.database, load.rows))
        old, choice = self._stored.get(step.name), step.arguments.get("changed_item", "stop")
        count = None
        if not old or (old.rows != new.rows and choice == "append"):
            count = commit(load, scope, lambda: self._record(path, _Receipt(), scope))
        elif old.rows != new.rows and choice == "skip":
            scope.report(_changed(old, load, "they were not appended, as changed_item is skip"), "warning")
            return None
        elif old.rows != new.rows:
            hint = (
                "delete its earlier rows from the table if need be, and set changed_item: append; "
                "changed_item: skip leaves the table as it is, and mode: upsert replaces rows by key"
            )
            raise _changed(old, load, hint)
        self._record(path, new, scope)
        return count

    def _record(self, path: str, receipt: _Receipt, scope: Scope) -> None:
        """Only a run that resumes needs a place for receipts."""
        try:
            _save(path, receipt)
        except Mistake as error:
            message = f"cannot record this append, which --resume relies on: {error.message}"
            mistake = Mistake("cannot-resume", message, "set XDG_STATE_HOME to a folder that can be written")
            if self._stored:
                raise mistake from None
            if receipt.rows:
                scope.report(mistake, "warning")


def forget_appends(plan: Plan) -> None:
    """Has the next run append anew, even if it resumes."""
    for _, path in _receipt_paths(plan):
        with contextlib.suppress(OSError):
            os.remove(path)


def _changed(old: _Receipt, load: TableLoad, hint: str) -> Mistake:
    message = f"an earlier run has appended to {load.title} in this step, and the rows are different now"
    if not old.rows:
        message = f"an earlier run ended while this step committed to {load.title}, so its rows may be there"
    return Mistake("cannot-resume", message, hint, argument="changed_item")


def _receipt_paths(plan: Plan) -> Iterator[tuple[str, str]]:
    """A receipt is found by its table, since a step may be renamed."""
    if not plan.file:
        return
    seen: Counter[str] = Counter()
    replaced = set()
    for step in plan.steps:
        if step.command != "db load" or not step.arguments.keys() >= {"db", "table"}:
            continue
        address = parse_url(step.arguments["db"])
        table = f"{address.settings.get('path', address.name)}\0{step.arguments['table'].lower()}"
        mode = step.arguments.get("mode", "append")
        if mode == "replace":
            # That step always runs, and takes the appended rows out.
            replaced.add(table)
        elif mode == "append" and table not in replaced:
            seen[table] += 1
            yield step.name, state_path(plan.file, f"{plan.item or ''}\0{table}\0{seen[table]}")


def _origin(plan: Plan, name: str, inputs: Inputs) -> str | None:
    """A digest of the steps up to this one, and of their files. None if rows come from elsewhere too."""
    paths, steps = {path for _, path in files_behind(plan.steps, name)}, []
    for step in plan.steps:
        command = find_command(step.command)
        if not (command and command.is_built_in) or command.database_use == "reads":
            return None
        arguments = {key: value for key, value in step.arguments.items() if key not in _NOT_ABOUT_ROWS}
        steps.append((step.command, arguments, [(*item[:3], dict(item.settings)) for item in step.inputs]))
        named = [(command.parameters[key], value) for key, value in arguments.items()]
        paths |= {value for parameter, value in named if parameter.kind is Kind.PATH and parameter.arg.is_read}
        if step.name == name:
            break
    versions = {identity(file): inputs.version(file) for path in paths for file in inputs.matching(path)}
    return None if None in versions.values() else _digest([steps, sorted(versions.items())])


def _digest_of_rows(database: Database, rows: Relation) -> str:
    hashes = database.query(rows._replace(order=()), [sql("hash({})", joined(c.value for c in rows.columns))])
    [totals] = database.rows(f"SELECT count(*), sum(h) FROM ({hashes}) t(h)")
    return _digest([rows.names, *map(str, totals)])


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()


def _save(path: str, receipt: _Receipt) -> None:
    write_text(path, json.dumps(receipt._asdict()))


def _stored_receipt(path: str) -> _Receipt | None:
    try:
        with open(path, "rb") as file:
            return _Receipt(**json.load(file))
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (ValueError, TypeError):
        return _Receipt()
