"""The rows that a quarantine still holds, as rows that can be checked again and join a batch."""

from collections.abc import Mapping, Sequence

from tidegate.connectors.dialect import StoredColumn
from tidegate.connectors.fitting import wider
from tidegate.connectors.local_tables import copied, relation_of
from tidegate.formats.cells import as_text
from tidegate.loads.batch import Batches
from tidegate.loads.quarantine.side_rows import FINGERPRINT, RESOLVED, ROW_ID, side_rows
from tidegate.loads.scope import column_named, with_null_columns
from tidegate.plan import names, types
from tidegate.plan.database import Database
from tidegate.plan.loads import Loads, Target
from tidegate.plan.relation import Column, Relation, Spelling
from tidegate.plan.set_aside import QUARANTINE
from tidegate.plan.sql import Sql, cast, joined, sql


def held_rows(scope: Batches, target: Target) -> Relation | None:
    """The rows of a target's quarantine that are not resolved, if there are any."""
    rows = side_rows(scope, target, QUARANTINE)
    if not (rows and {ROW_ID, RESOLVED, FINGERPRINT} <= set(rows.names)):
        return None
    rows = scope.keep(rows.where(sql("{} IS NULL", cell(rows, RESOLVED))))
    return rows if scope.session.rows(f"{query(scope, rows, Sql('1'))} LIMIT 1") else None


def may_become_good(loads: Loads, target: Target) -> bool:
    """Whether a quarantining check goes by more than the row: another table, a variable or the clock."""
    return any(check.inputs or check.code or check.with_variables for check in loads.quarantining(target))


def cell(rows: Relation, name: str) -> Sql:
    return column_named(rows, name, "object").value


def query(scope: Batches, rows: Relation, *outputs: Sql) -> str:
    return scope.session.query(rows._replace(order=()), list(outputs))


def among(value: Sql, table: str) -> Sql:
    """A test that a table of one column has the value."""
    return sql("coalesce({} IN (FROM {}), false)", value, Sql(table))


def as_loaded(held: Relation, stored: Sequence[StoredColumn], given: Mapping[str, str]) -> Relation:
    """Gives the columns that are text only in the quarantine their types back: the target's, or else the `given` ones.

    A row with a value that its type cannot hold is left out.
    """
    known = {column.name: column.type for column in stored if column.name not in given} | dict(given)
    columns, tests = [], [Sql("true")]
    for column in held.columns:
        kind = known.get(names.match(column.name, known) or "", types.TEXT)
        if column.type != types.TEXT or kind in (types.TEXT, types.EMPTY):
            columns.append(column)
            continue
        value = sql("TRY_CAST({} AS {})", column.value, Sql(kind))
        # A cast would round a number, and drop the time of a day.
        finer = types.FLOAT if types.is_number(kind) else types.TIMESTAMP if kind == types.DATE else kind
        is_exact = sql("TRY_CAST({} AS {}) = {}", column.value, Sql(finer), cast(value, finer))
        tests.append(sql("({} IS NULL OR {})", column.value, is_exact))
        columns.append(Column(column.name, kind, value))
    return held.where(joined(tests, " AND ")).with_columns(columns)


def united(database: Database, rows: Relation, more: Relation) -> Relation:
    """The rows followed by more, in the columns of the first, whose types are widened where they must be."""
    more = with_null_columns(more, rows.names)
    pairs = [(column, column_named(more, column.name, "object")) for column in rows.columns]
    kinds = [_common_type(database, own.type, other.type) for own, other in pairs]
    # A target's column of text takes a number as it was written.
    spelt = [pair for pair, kind in zip(pairs, kinds, strict=True) if _keeps_text(pair[0], kind)]
    sides = []
    for nth, side in enumerate((rows, more)):
        values = [_as_type(pair[nth], kind) for pair, kind in zip(pairs, kinds, strict=True)]
        sides.append(f"({database.query(side, [*values, *(as_text(pair[nth]) for pair in spelt)])})")
    both = relation_of(database, f"FROM {copied(database, ' UNION ALL '.join(sides))}")
    texts, columns = (column.value for column in both.columns[len(pairs) :]), []
    for own, new, kind in zip(rows.columns, both.columns, kinds, strict=False):
        column = own._replace(value=new.value) if kind == own.type else Column(own.name, kind, new.value)
        columns.append(column._replace(text=next(texts) if _keeps_text(own, kind) else None, spelling=Spelling.CSV))
    return both.with_columns(columns)._replace(origin=rows.origin)


def _keeps_text(column: Column, kind: str) -> bool:
    return bool(column.text) and kind not in (types.TEXT, types.JSON) and not types.is_nested(kind)


def _common_type(database: Database, own: str, other: str) -> str:
    if own == other or other == types.EMPTY:
        return own
    if own == types.EMPTY or (other == types.TEXT and not types.is_nested(own)):
        return other
    return wider(database, own, other) or own


def _as_type(column: Column, kind: str) -> Sql:
    if column.type == kind:
        return column.value
    return as_text(column) if kind == types.TEXT else cast(column.value, kind)
