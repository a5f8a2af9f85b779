"""Counts the rows that loads have left in a target, by which `verify` tells that it has lost some."""

from tidegate.connectors.connector import Change, Destination
from tidegate.connectors.dialect import Dialect
from tidegate.connectors.statements import is_current
from tidegate.loads.preparing import Start
from tidegate.plan.loads import Target


def rows_written(
    destination: Destination, dialect: Dialect, target: Target, start: Start, change: Change, added: int
) -> int | None:
    """The next `State.rows_written`. Only a load that has removed rows counts the table's."""
    before = start.state.rows_written
    if target.mode.replaces_rows or target.removes_keys or target.after_sql or target.trigger_deletes:
        return None
    if not start.has_rows:
        return added
    if change.clears:
        return current_rows(destination, dialect, target)
    if before is None:
        return None
    # Some of the removed rows may have been added by hand.
    return min(before + added, current_rows(destination, dialect, target)) if destination.removed else before + added


def current_rows(destination: Destination, dialect: Dialect, target: Target) -> int:
    alias = dialect.aliases[0]
    rows = f"{destination.table()} AS {alias} WHERE {is_current(dialect, target.mode, alias)}"
    return int(destination.rows(f"SELECT COUNT(*) FROM {rows}")[0][0])
