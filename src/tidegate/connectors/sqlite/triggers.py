"""Stops a load whose rows a table's triggers would drop, keep or add, which SQLite does without an error."""

from collections.abc import Callable

from tidegate.connectors.connector import Change
from tidegate.connectors.sql_destination import SqlDestination
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import counted, listed, shown
from tidegate.plan.sql import fresh_name, string
from tidegate.plan.write_mode import End, Mark

_EVENTS = [(time, action) for time in ("BEFORE", "AFTER") for action in ("INSERT", "UPDATE", "DELETE")]


def checked_write(target: SqlDestination, change: Change, write: Callable[[Change], int]) -> int:
    """Writes the change's rows, and gives the number that are new or changed. It runs in the load's transaction.

    Temporary triggers, which fire before the table's own, count the writes that begin and those that end.
    """
    is_its = f"type = 'trigger' AND tbl_name = {string(target.name[0])} COLLATE NOCASE"
    triggers = [name for (name,) in target.rows(f"SELECT name FROM sqlite_master WHERE {is_its}")]
    if not triggers:
        return write(change)
    execute, tally = target.connector.execute, fresh_name()
    execute(f"CREATE TEMP TABLE {tally} AS SELECT {', '.join(f'0 AS {time}_{action}' for time, action in _EVENTS)}")
    for time, action in _EVENTS:
        event = f"{time}_{action}"
        execute(
            f"CREATE TEMP TRIGGER {tally}_{event} {time} {action} ON main.{target.table()}"
            f" BEGIN UPDATE {tally} SET {event} = {event} + 1; END"
        )
    rows_before, removed_before = _row_count(target), target.removed
    count = write(change)
    [(begun, ended, inserted)] = target.rows(
        "SELECT before_insert + before_update + before_delete, after_insert + after_update + after_delete,"
        f" after_insert FROM {tally}"
    )
    for time, action in _EVENTS:
        execute(f"DROP TRIGGER {tally}_{time}_{action}")
    execute(f"DROP TABLE {tally}")
    deleted = target.removed - removed_before
    if isinstance(change.mode.when_deleted, End | Mark) and not change.clears:
        deleted = 0
    lost = rows_before + inserted - deleted - _row_count(target)
    for number, verb in ((begun - ended, "skip"), (lost, "remove"), (inserted - count, "add")):
        if number > 0:
            message = f"a trigger would {verb} {counted(number, 'row')} of {shown(target.name[0])}"
            hint = f"drop the trigger that does so, or load into another table; this one has: {listed(triggers)}"
            raise Mistake("rows-diverted", message, hint, argument="object", summary=message)
    return count


def _row_count(target: SqlDestination) -> int:
    return int(target.rows(f"SELECT count(*) FROM {target.table()}")[0][0])
