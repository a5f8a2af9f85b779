"""Stops a load whose rows a table's triggers would drop, keep, add or change, which SQLite does without an error."""

from collections.abc import Callable

from tidegate.connectors.connector import Change
from tidegate.connectors.sql_destination import SqlDestination
from tidegate.connectors.trigger_checks import GivenRows, rows_diverted, values_changed, watched_columns
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import counted, listed, shown
from tidegate.plan.sql import fresh_name, quoted, string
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
    # No trigger can change a row before it is stored, so without a key it is enough to count the later edits.
    given = GivenRows(target, change, target.table()) if change.mode.needs_key or change.trigger_deletes else None
    edits = _EditCount(target, change)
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
    if change.trigger_deletes:
        lost = 0
    for number, verb in ((begun - ended, "skip"), (lost, "remove"), (inserted - count, "add")):
        if number > 0:
            message = f"a trigger would {verb} {counted(number, 'row')} of {shown(target.name[0])}"
            hint = f"drop the trigger that does so, or load into another table; this one has: {listed(triggers)}"
            if verb == "remove":
                hint += "; if it is meant to delete rows of earlier loads, set trigger_deletes to true"
            raise Mistake("rows-diverted", message, hint, argument="object", summary=message)
    if given and given.is_keyed:
        given.confirm()
    edits.confirm()
    if given and not (given.is_keyed or given.are_held()):
        raise rows_diverted(target, "remove loaded rows")
    return count


class _EditCount:
    """Counts the updates that change a loaded value, in any row. It is made before the write."""

    def __init__(self, target: SqlDestination, change: Change) -> None:
        self.target = target
        self.mode = change.mode
        self.names = [column.name for column in watched_columns(change)]
        self.tally = fresh_name()
        tests = [f"old.{name} IS NOT new.{name} COLLATE BINARY" for name in map(quoted, self.names)]
        flags = _joined([f"({test})" for test in tests])
        target.connector.execute(f"CREATE TEMP TABLE {self.tally} (flags TEXT)")
        target.connector.execute(
            f"CREATE TEMP TRIGGER {self.tally}_edits AFTER UPDATE ON main.{target.table()}"
            f" BEGIN INSERT INTO {self.tally} VALUES ({flags}); END"
        )

    def confirm(self) -> None:
        """Raises a Mistake if there were more than the load's own."""
        target = self.target
        found = target.rows(f"SELECT flags, count(*) FROM {self.tally} WHERE flags LIKE '%1%' GROUP BY 1")
        target.connector.execute(f"DROP TRIGGER {self.tally}_edits")
        target.connector.execute(f"DROP TABLE {self.tally}")
        own = 0 if isinstance(self.mode.when_changed, End) else target.changed
        if sum(count for _, count in found) <= own:
            return
        changed = [name for index, name in enumerate(self.names) if any(flags[index] == "1" for flags, _ in found)]
        raise values_changed(target, () if own else changed)


def _joined(digits: list[str]) -> str:
    """SQL for the digits as one text. It joins halves, as SQLite limits how deep an expression nests."""
    if len(digits) < 2:
        return "".join(digits) or "''"
    half = len(digits) // 2
    return f"({_joined(digits[:half])} || {_joined(digits[half:])})"


def _row_count(target: SqlDestination) -> int:
    return int(target.rows(f"SELECT count(*) FROM {target.table()}")[0][0])
