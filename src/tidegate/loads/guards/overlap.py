"""Compares a batch with the rows that its target has already. The target's own database does the comparing."""

from collections.abc import Collection, Sequence
from typing import Any

from tidegate.connectors import statements
from tidegate.connectors.connector import Change, Destination, Rows
from tidegate.connectors.dialect import Dialect, StoredColumn
from tidegate.loads.executors.local import Executor
from tidegate.plan import names, types
from tidegate.plan.relation import Column, Relation
from tidegate.plan.sql import Sql, sql

# The staged column that holds a row's fingerprint, by which an answer names it.
FINGERPRINT = "_tg_print"


class Overlap:
    """Stages a batch's rows beside the target, and queries the two together.

    `change` is what would load the batch. Any `rows` here have its columns, before they are fitted to the target.
    """

    def __init__(self, executor: Executor, dialect: Dialect, destination: Destination, change: Change) -> None:
        self.executor = executor
        self.dialect = dialect
        self.destination = destination
        self.change = change

    def column(self, name: str | None) -> StoredColumn | None:
        """How the target stores a column of the batch."""
        columns = {column.name: column for column in self.change.rows.columns}
        return columns.get(names.match(name, columns) or "") if name else None

    def shared_columns(self) -> list[StoredColumn]:
        """The batch's columns in which the target's rows can have values to compare with."""
        unlike = {column.name for column in self.change.added}
        if self.change.trigger_sets and not self.change.mode.needs_key:
            # A row that was loaded may hold anything there.
            unlike |= {column.name for name in self.change.trigger_sets if (column := self.column(name))}
        if self.change.retyped:
            retyped = {column.name for column in self.change.retyped}
            # A number or a time that widens still compares.
            unlike |= {
                column.name
                for column in self.destination.columns() or ()
                if column.name in retyped and not (types.is_number(column.type) or _is_time(column.type))
            }
        return [column for column in self.change.rows.columns if column.name not in unlike]

    def fitted(self, rows: Relation, chosen: Collection[str]) -> list[Column]:
        """Some of the rows' columns, with the names, types and values that they are stored with."""
        return [
            Column(stored.name, stored.type, self.executor.fit(column, stored).value)
            for column, stored in zip(rows.columns, self.change.rows.columns, strict=True)
            if stored.name in chosen
        ]

    def key_fingerprint(self, rows: Relation) -> Sql:
        """The fingerprint of each row's key."""
        key = self.fitted(rows, self.change.key)
        return self.executor.fingerprint({c.name: c for c in key}, {c.name: c.type for c in key})

    def staged(self, rows: Relation, columns: Sequence[StoredColumn], fingerprint: Sql | None = None) -> str:
        """Copies these columns of the rows to the target's database, and gives their name there."""
        values = self.fitted(rows, {column.name for column in columns})
        outputs = [sql("{} AS {}", column.value, Sql(self.executor.dialect.quoted(column.name))) for column in values]
        if fingerprint:
            outputs.append(sql("{} AS {}", fingerprint, Sql(FINGERPRINT)))
            columns = [*columns, self.dialect.new_column(FINGERPRINT, types.TEXT)]
        return self.destination.stage(self.executor.batch(self.executor.query(rows, outputs), tuple(columns)))

    def differs(self) -> str:
        """A condition that holds where a staged row would change the target's row."""
        shared = Rows("", tuple(self.shared_columns()))
        return statements.changed(self.dialect, self.change._replace(rows=shared, keeps_later=None))

    def joined(
        self, rows: Relation, outputs: str, clauses: str, fingerprint: Sql | None = None
    ) -> list[tuple[Any, ...]]:
        """Queries the rows, each joined with the target's current row of its key. `clauses` follow a condition."""
        if not self.executor.has_rows(rows):
            return []
        t, s = self.dialect.aliases
        stage = self.staged(rows, self.shared_columns(), fingerprint)
        both = (
            f"{self.destination.table()} AS {t} JOIN {stage} AS {s} ON {statements.matching(self.dialect, self.change)}"
        )
        is_current = statements.is_current(self.dialect, self.change.mode, t)
        return self.destination.rows(f"SELECT {outputs} FROM {both} WHERE {is_current} {clauses}")


def _is_time(type_name: str) -> bool:
    return types.kind_of(type_name) in ("date", "timestamp")
