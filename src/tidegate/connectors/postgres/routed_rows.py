"""Stops an append whose rows a trigger or a rule drops. It may send them to any table that has their columns."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from tidegate.connectors.trigger_checks import GivenRows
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


class RoutedRows:
    """Looks for an append's rows in all the tables that could hold them. It is made before the write."""

    def __init__(self, target: "PostgresDestination", given: GivenRows) -> None:
        self.target = target
        self.given = given
        self._before = {holder.name: holder.inserted for holder in self._holders()}

    def _holders(self) -> list[_Holder]:
        names = [column.name for column in self.given.change.rows.columns]
        table, listed = string(self.target.table()), ", ".join(map(string, names))
        return [_Holder(*row) for row in self.target.rows(_HOLDERS.format(table=table, names=listed, count=len(names)))]

    def confirm(self) -> None:
        """Raises a Mistake unless each row is in one of them. A table that the user cannot read must have got all."""
        holders, count = self._holders(), self.given.count
        hidden = (holder for holder in holders if not (holder.is_searchable or holder.is_part))
        if any(holder.inserted - self._before.get(holder.name, 0) == count for holder in hidden):
            return
        if (lost := count - self._rows_found(holders)) > 0:
            message = f"{counted(lost, 'row')} would be stored in no table that has the columns and that this user"
            message += " can read, or with other values, because of a trigger or a rule"
            others = ", drop the trigger or rule, or load the table that is to hold them"
            hint = upstream("leave those rows out", others)
            raise Mistake("rows-diverted", message, hint, argument="object", summary=message)

    def _rows_found(self, holders: Sequence[_Holder]) -> int:
        """Counts the given rows that these tables have got in this transaction. A log's copy does not count."""
        given = self.given
        t, s = given.dialect.aliases
        values = ", ".join(f"CAST({quoted(c.name)} AS {c.native}) AS {quoted(c.name)}" for c in given.columns)
        counts = " UNION ALL ".join(
            f"SELECT {given.hashed(t)} AS content, {holder.is_part} AS is_part, count(*) AS n"
            f" FROM (SELECT {values} FROM ONLY {holder.name} WHERE age(xmin) <= 0) AS {t} WHERE {given.in_range}"
            " GROUP BY 1"
            for holder in holders
            if holder.is_searchable
        )
        if not counts:
            return 0
        once = "coalesce(sum(n) FILTER (WHERE is_part), min(n))"
        found = f"SELECT content, {once} AS held FROM ({counts}) AS c GROUP BY 1"
        wanted = f"SELECT {given.hashed(s)} AS content, count(*) AS n FROM {given.stage} AS {s} GROUP BY 1"
        both = f"({found}) AS f JOIN ({wanted}) AS w USING (content)"
        return int(self.target.rows(f"SELECT coalesce(sum(least(n, held)), 0)::bigint FROM {both}")[0][0])
