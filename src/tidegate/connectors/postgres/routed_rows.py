"""Stops an append whose rows a trigger or a rule drops. It may send them to any table that has their columns."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from tidegate.connectors.connector import Change
from tidegate.connectors.postgres.write_checks import rows_given
from tidegate.document.diagnostic import Mistake
from tidegate.document.hints import upstream
from tidegate.document.wording import counted
from tidegate.plan.sql import quoted, string

if TYPE_CHECKING:
    from tidegate.connectors.postgres.destination import PostgresDestination

_HOLDERS = """
WITH RECURSIVE family (id) AS (
  SELECT {table}::regclass::oid UNION SELECT inhrelid FROM pg_inherits JOIN family ON inhparent = id
)
SELECT c.oid::regclass::text, pg_stat_get_xact_tuples_inserted(c.oid), c.oid IN (TABLE family),
  c.oid IN (SELECT relation FROM pg_locks WHERE pid = pg_backend_pid() AND mode = 'RowExclusiveLock')
    AND has_table_privilege(c.oid, 'SELECT') AND has_schema_privilege(relnamespace, 'USAGE')
FROM pg_class AS c WHERE relkind = 'r' AND relpersistence <> 't' AND relname NOT LIKE '\\_tidegate\\_stage\\_%'
  AND c.oid IN (SELECT attrelid FROM pg_attribute WHERE attname IN ({names}) GROUP BY 1 HAVING count(*) = {count})
"""


class _Holder(NamedTuple):
    """A table that has all the columns of the loaded rows."""

    name: str
    # The session's running count, which stands still if `track_counts` is off.
    inserted: int
    # Whether it is the target, or inherits from it.
    is_part: bool
    # Whether this transaction may have written to it, and may read it.
    is_searchable: bool


def checked_append(target: "PostgresDestination", change: Change, write: Callable[[Change], int]) -> int:
    """Writes the change, and gives the number of rows that are new or changed."""
    table = target.facts.table
    only_adds = not (change.mode.needs_key or change.clears or change.replaces)
    if not (only_adds and (table.has_insert_trigger or table.has_rules)):
        return write(change)
    names = [column.name for column in change.rows.columns]
    before = {holder.name: holder.inserted for holder in _holders(target, names)}
    count = write(change)
    given = rows_given(target, change)
    # Under a rule, the count may be that of another statement.
    if count == given and not table.has_rules:
        return count
    holders = [each._replace(inserted=each.inserted - before.get(each.name, 0)) for each in _holders(target, names)]
    in_parts = sum(holder.inserted for holder in holders if holder.is_part)
    if given == in_parts or given in (holder.inserted for holder in holders):
        return count
    if (lost := given - _rows_found(target, holders, names)) > 0:
        message = f"{counted(lost, 'row')} would be stored in no table that has the columns and that this user can read"
        message += ", because of a trigger or a rule"
        hint = upstream("leave those rows out", ", drop the trigger or rule, or load the table that is to hold them")
        raise Mistake("rows-diverted", message, hint, argument="object", summary=message)
    return count


def _holders(target: "PostgresDestination", names: Sequence[str]) -> list[_Holder]:
    query = _HOLDERS.format(table=string(target.table()), names=", ".join(map(string, names)), count=len(names))
    return [_Holder(*row) for row in target.rows(query)]


def _rows_found(target: "PostgresDestination", holders: Sequence[_Holder], names: Sequence[str]) -> int:
    """Counts the rows that these tables have got since the transaction began. A log's copy of a row does not count."""
    row = f"ROW({', '.join(map(quoted, names))})::text"
    counts = " UNION ALL ".join(
        f"SELECT {row} AS content, {holder.is_part} AS is_part, count(*) AS n FROM ONLY {holder.name}"
        " WHERE age(xmin) <= 0 GROUP BY 1"
        for holder in holders
        if holder.is_searchable
    )
    if not counts:
        return 0
    once = f"SELECT coalesce(sum(n) FILTER (WHERE is_part), min(n)) AS n FROM ({counts}) AS c GROUP BY content"
    return int(target.rows(f"SELECT coalesce(sum(n), 0)::bigint FROM ({once}) AS o")[0][0])
