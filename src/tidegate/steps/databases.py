"""The databases that steps name by URL."""

import contextlib
from collections.abc import Callable, Iterator

from tidegate.commands.scope import TableLoad
from tidegate.connectors import errors
from tidegate.connectors.connector import Connector, Workspace
from tidegate.connectors.inspection import BatchInspector
from tidegate.connectors.urls import parse_url
from tidegate.document.diagnostic import Mistake
from tidegate.document.hints import Hint
from tidegate.document.wording import shown
from tidegate.loads.step_state import change_and_state
from tidegate.plan.database import QueryFailed
from tidegate.plan.graph import Step

# Connectors speak of a spec's keys.
_ARGUMENTS = {"connection_ref": "db", "object": "table", "primary_key": "upsert_key"}


@contextlib.contextmanager
def _in_the_words_of_steps() -> Iterator[None]:
    try:
        yield
    except Mistake as mistake:
        mistake.argument = _ARGUMENTS.get(mistake.argument, mistake.argument)
        if isinstance(mistake.hint, Hint):
            mistake.hint = mistake.hint.for_steps
        raise


def check_database(step: Step) -> None:
    """What can be known with no connection."""
    if "db" in step.arguments:
        address = parse_url(step.arguments["db"])
        address.type.require_driver("db")
        if not address.type.is_database():
            message = f"{address.kind} is only a source for specs, and takes no SQL"
            raise Mistake("bad-value", message, "read it in a spec", argument="db")
        for argument in ("trigger_sets", "trigger_deletes"):
            if step.arguments.get(argument) and not address.type.has_triggers:
                message = f"'{argument}' has no effect in {address.kind}, where no trigger changes its own table"
                raise Mistake("bad-value", message, "remove it", argument=argument)
        if "table" in step.arguments:
            with _in_the_words_of_steps():
                address.type.connector_class().check_object(step.arguments["table"], None)


@contextlib.contextmanager
def connected(url: str, workspace: Workspace) -> Iterator[Connector]:
    address = parse_url(url)
    with (
        _in_the_words_of_steps(),
        contextlib.closing(address.type.connector_class()(address.name, address.settings, workspace)) as connector,
    ):
        yield connector


def commit(load: TableLoad, workspace: Workspace, before_commit: Callable[[], None] | None = None) -> int:
    """Gives the number of rows that are new or changed."""
    with connected(load.url, workspace) as connector, contextlib.closing(connector.destination(load.table)) as target:
        if not load.may_create and target.columns() is None:
            message = f"there is no table {shown(load.table)} in {shown(connector.name)}"
            raise Mistake("missing-table", message, "check its name, or make it with create_table", argument="table")
        if load.is_empty_delivery and target.columns() and target.has_rows():
            message = f"the input has no rows, so this would empty the table {shown(load.table)}"
            hint = "check the delivery; if it can be empty, set allow_empty"
            raise Mistake("empty-source", message, hint, argument="mode", summary=message)
        executor = BatchInspector(workspace.database)
        try:
            change, state = change_and_state(executor, connector.dialect, target, load.rows, load.mode, load.key)
            count = target.write(change._replace(trigger_sets=load.trigger_sets, trigger_deletes=load.trigger_deletes))
        except QueryFailed as error:
            raise errors.refused(connector.name, error.message.partition("\n")[0]) from None
        if before_commit:
            before_commit()
        target.commit(state)
        return count
