"""Takes the rows that break a check with `on_fail: quarantine` out of a batch, in the local engine."""

from collections.abc import Collection, Iterable, Sequence

from tidegate.connectors.dialect import Dialect, StoredColumn
from tidegate.connectors.local_tables import copied
from tidegate.formats.cells import as_text
from tidegate.loads.batch import Batch, Batches, Screened, with_own_version, with_rows
from tidegate.loads.checks.queries import Table, check_queries, with_current_versions
from tidegate.loads.executors.local import Executor
from tidegate.loads.guards.carrying import version_of, without_version
from tidegate.loads.quarantine.side_rows import CHECK
from tidegate.loads.scope import column_named, with_null_columns
from tidegate.plan import names, types
from tidegate.plan.loads import Target, TargetCheck
from tidegate.plan.relation import Column, Relation
from tidegate.plan.sql import Sql, quoted, sql, string

_NUMBER = "_tg_number"


class Screen:
    """One target's quarantining checks, as a filter of its batches."""

    def __init__(
        self, scope: Batches, target: Target, stored: Sequence[StoredColumn] | None, untyped: Collection[str] = ()
    ) -> None:
        """`stored` are the target's columns, if it exists. The `untyped` ones will take the batch's types."""
        self.scope = scope
        self.session = scope.session
        self.target = target
        self.checks = scope.loads.quarantining(target)
        self._stored = {column.name: column for column in stored or () if column.name not in target.mode.own_columns}
        self._texts = [c.name for c in self._stored.values() if c.type == types.TEXT and c.name not in untyped]
        # The rows that `relationship` checks look into, by their node's id.
        self._referred: dict[str, Relation] = {}

    def applied(self, batch: Batch) -> Batch:
        """The batch without its offending rows, which are then in its `screened`."""
        rows = with_own_version(batch)
        # Numbering the rows takes a copy of them, which a clean batch can do without.
        if not self.session.rows(f"FROM ({self._offences(rows, Sql('0'))}) LIMIT 1"):
            return batch
        rows, number = self.session.keep(rows).numbered()
        found = (
            "SELECT n, list(DISTINCT nth ORDER BY nth) AS checks"
            f" FROM ({self._offences(rows, number)}){self._unless_deleted(rows, number)} GROUP BY n"
        )
        table = copied(self.session, found)
        if not self.session.rows(f"FROM {table} LIMIT 1"):
            return batch
        ids = ", ".join(string(check.id) for check in self.checks)
        broken = f"array_to_string(list_transform(checks, lambda nth: [{ids}][nth + 1]), ', ')"
        labels = sql("(SELECT {} FROM {} WHERE n = {})", Sql(broken), Sql(table), number)
        is_bad = sql("{} IN (SELECT n FROM {})", number, Sql(table))
        bad = self.session.keep(rows.where(is_bad).with_columns([*rows.columns, Column(CHECK, types.TEXT, labels)]))
        good = self.session.keep(rows.where(sql("NOT {}", is_bad)))
        screened = Screened(without_version(rows), without_version(bad), version_of(rows))
        return with_rows(batch, good)._replace(screened=screened)

    def _offences(self, rows: Relation, number: Sql) -> str:
        """A query for the number `n` of each offending row, with the position `nth` of each check that it breaks."""
        rows = self._as_checked(without_version(rows))
        rows = rows.with_columns([*rows.columns, Column(_NUMBER, types.INTEGER, number)])._replace(order=())
        parts = (
            f"SELECT n, {nth} AS nth FROM ({self._offenders(check, rows)}) AS t(n)"
            for nth, check in enumerate(self.checks)
        )
        query = " UNION ALL ".join(parts)
        self.scope.at(self.target)
        return query

    def _as_checked(self, rows: Relation) -> Relation:
        """The rows as the table will have them: null in a column that they lack, and text where that is text."""

        def as_stored(column: Column) -> Column:
            if column.text and column.type not in (types.TEXT, types.EMPTY) and names.match(column.name, self._texts):
                return Column(column.name, types.TEXT, as_text(column))
            return column

        return with_null_columns(rows.with_columns(map(as_stored, rows.columns)), self._stored)

    def _offenders(self, check: TargetCheck, rows: Relation) -> str:
        scope = self.scope
        others = {name.lower(): self._table(self._rows_of(name)) for name in check.inputs if name != self.target.id}
        scope.at(check)
        if check.code:
            found = scope.sql_rows(check.code, {self.target.id: rows})
            return self.session.query(found._replace(order=()), [column_named(found, _NUMBER, "code_ref").value])
        if check.type != "not_null" and column_named(rows, check.columns[0], "column").type == types.EMPTY:
            # Only nulls, which break no other check, and which have no type to compare in.
            return "SELECT 0 WHERE false"
        own = {self.target.id.lower(): self._table(rows)}
        # The batch has neither history nor marks.
        tables = with_current_versions(check, scope.loads, Dialect(), others | own) | own
        return f"SELECT t.{_NUMBER} FROM {check_queries(check, Dialect(), tables, self.target, None).offenders}"

    def _rows_of(self, name: str) -> Relation:
        if name not in self._referred:
            self._referred[name] = self.scope.compute(name, {}, Executor(self.session))[name]
        return self._referred[name]

    def _table(self, rows: Relation) -> Table:
        rows = rows.without_refusals()._replace(order=())
        return f"({self.session.query(rows, named_values(rows.columns))})", [
            StoredColumn(column.name, column.type) for column in rows.columns
        ]

    def _unless_deleted(self, rows: Relation, number: Sql) -> str:
        """A clause that spares the rows for which `delete_when` holds. They often have nothing but their key."""
        if not self.target.delete_when:
            return ""
        from tidegate.loads.deletes.soft import SoftDeletes

        numbered = rows.with_columns([*rows.columns, Column(_NUMBER, types.INTEGER, number)])
        flagged, is_deleted = SoftDeletes(self.scope, self.target).flagged(Executor(self.session), numbered, [_NUMBER])
        numbers = self.session.query(flagged.where(is_deleted), [column_named(flagged, _NUMBER, "object").value])
        return f" WHERE n NOT IN ({numbers})"


def named_values(columns: Iterable[Column]) -> list[Sql]:
    return [sql("{} AS {}", column.value, Sql(quoted(column.name))) for column in columns]
