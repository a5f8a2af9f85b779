"""Fits rows to a table beside a target, which only grows, and so must take whatever the input has become."""

from collections.abc import Sequence

from tidegate.connectors.connector import Change
from tidegate.connectors.dialect import Dialect, StoredColumn
from tidegate.connectors.fitting import fit, wider
from tidegate.connectors.inspection import BatchInspector
from tidegate.connectors.loading import change_for
from tidegate.plan import names, types
from tidegate.plan.database import Database
from tidegate.plan.modes.append import Append
from tidegate.plan.relation import Column, Relation
from tidegate.plan.sql import Sql


def side_change(database: Database, dialect: Dialect, held: Sequence[StoredColumn] | None, rows: Relation) -> Change:
    """The change that appends kept rows. A column that cannot hold them is widened, or else becomes text."""
    existing = {column.name: column for column in held or ()}
    stored, retyped = [], []
    for column in rows.columns:
        if (name := names.match(column.name, existing)) is None:
            stored.append(dialect.new_column(column.name, column.type))
        elif _fits(database, rows, column, existing[name]):
            stored.append(existing[name])
        else:
            widened = dialect.new_column(name, wider(database, existing[name].type, column.type) or types.TEXT)
            if not _fits(database, rows, column, widened):
                widened = dialect.new_column(name, types.TEXT)
            stored.append(widened)
            retyped.append(widened)
    inspector = BatchInspector(database)
    batch = inspector.batch(inspector.query(rows, inspector.fitted(rows.columns, stored)), tuple(stored))
    return change_for(dialect, Append(), batch, (), held)._replace(retyped=tuple(retyped), original=rows)


def _fits(database: Database, rows: Relation, column: Column, held: StoredColumn) -> bool:
    misfits = fit(column, held).misfits
    return not (misfits and database.rows(f"{database.query(rows.where(misfits), [Sql('1')])} LIMIT 1"))
