"""Checks a write to a table whose triggers may set its values. MySQL lets none of them write to its own table."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from tidegate.connectors.connector import Change
from tidegate.connectors.mysql.cascades import GRANTEE
from tidegate.connectors.mysql.columns import where_table
from tidegate.connectors.trigger_checks import GivenRows, watched_columns
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown

if TYPE_CHECKING:
    from tidegate.connectors.mysql.destination import MySqlDestination

# The first MariaDB that is known to show a table's triggers to whoever may write to it. MySQL asks for TRIGGER.
_SHOWN_SINCE = (10, 11)


def checked_write(target: "MySqlDestination", change: Change, write: Callable[[Change], int]) -> int:
    """Writes the change's rows, and gives the number that are new or changed. It runs in the load's transaction."""
    if change.created or not _may_set_values(target, change):
        return write(change)
    try:
        given = GivenRows(target, change, target.table())
    except Mistake as mistake:
        if "denied" in mistake.message:
            mistake.message += f"; {shown(target.name[-1])} may have triggers, so the loaded rows are compared with it"
            mistake.hint = "grant this user CREATE TEMPORARY TABLES, or TRIGGER if the table has none"
        raise
    count = write(change)
    given.confirm()
    return count


def _may_set_values(target: "MySqlDestination", change: Change) -> bool:
    """Whether the table has triggers, or hides them from this user, or stamps the rows that a load ends or marks."""
    schema, table = map(target.dialect.string, target.name)
    found = target.rows(
        f"SELECT NULL FROM information_schema.triggers WHERE event_object_schema = {schema}"
        f" AND event_object_table = {table} UNION ALL SELECT column_name FROM information_schema.columns"
        f" {where_table(target.name)} AND extra LIKE '%on update%'"
    )
    keeps_old_rows = change.mode.end_column or change.mode.mark_column
    if (None,) in found or (keeps_old_rows and any((column.name,) in found for column in watched_columns(change))):
        return True
    if target.connector.link.mariadb_version >= _SHOWN_SINCE:
        return False
    has_right = f"WHERE grantee = {GRANTEE} AND privilege_type = 'TRIGGER'"
    return not target.rows(
        f"SELECT 1 FROM information_schema.user_privileges {has_right}"
        f" UNION ALL SELECT 1 FROM information_schema.schema_privileges {has_right} AND {schema} LIKE table_schema"
        f" UNION ALL SELECT 1 FROM information_schema.table_privileges {has_right}"
        f" AND table_schema = {schema} AND table_name = {table}"
    )
