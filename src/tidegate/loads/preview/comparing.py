"""Compares a target before its load with its stand-in afterwards: the columns, and then the rows."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Literal

from tidegate.connectors.dialect import Dialect, StoredColumn
from tidegate.connectors.fitting import wider
from tidegate.connectors.stand_ins import TableImage
from tidegate.loads.batch import Batch
from tidegate.loads.scope import with_null_columns, without_rows
from tidegate.loads.verify.columns import ComparedColumn, ComparedColumns, compared_columns
from tidegate.loads.verify.differences import Differences, Excuses
from tidegate.loads.verify.examples import texts_of
from tidegate.loads.verify.matching import Matching
from tidegate.plan import types
from tidegate.plan.database import Database
from tidegate.plan.loads import Target
from tidegate.plan.preview import Cells, ColumnChange, Previewed, RowChange
from tidegate.plan.relation import Relation
from tidegate.plan.sql import sql

# Of each kind of change.
_EXAMPLES = 3
_KINDS: Mapping[str, Literal["added", "removed"]] = {"missing": "added", "extra": "removed"}


def compared(
    database: Database, dialect: Dialect, target: Target, before: TableImage | None, after: TableImage
) -> Previewed:
    """What a load has done to a target. `before` is None if there was none."""
    found = Previewed(target.id, "loaded", is_new=before is None)
    before = before or TableImage((), without_rows(list(after.columns)))
    found = found._replace(columns=tuple(_column_changes(dialect, before.columns, after.columns)))
    if not (before.rows and after.rows):
        caveat = f"its rows cannot be read {'after' if before.rows else 'before'} the run"
        return found._replace(added=None, changed=None, removed=None, caveats=(caveat,))
    new = _current(after.rows, target)
    old = _current(before.rows, target)
    kept = set(old.names)
    old = with_null_columns(old, new.names)
    old = old.with_columns(old.columns[old.names.index(name)] for name in new.names)
    described = {column.name: column for column in after.columns}
    stored = [
        described[now.name]._replace(type=_common_type(database, was.type, now.type), max_length=None)
        for was, now in zip(old.columns, new.columns, strict=True)
    ]
    columns = compared_columns(new, old, stored, (), (), (), dialect)
    key = columns.named(target.primary_key)
    if not kept.issuperset(column.name for column in key):
        key = []
    # With no key, a row is known by the columns that it had, so only a new column can change it.
    identity = key or ([column for column in columns.all if column.name in kept] if set(new.names) - kept else [])
    differences = Differences(database, Batch(new, {}, None, None), old, columns, Matching(identity=identity))
    if differences.is_empty():
        return found
    differences.mark(Excuses())
    differences.judge(False, False, False)
    tally = differences.tally()
    return found._replace(
        added=tally.get("missing", 0),
        changed=tally.get("different", 0),
        removed=tally.get("extra", 0),
        examples=tuple(_examples(differences, columns, key, kept)),
    )


def _column_changes(
    dialect: Dialect, before: Sequence[StoredColumn], after: Sequence[StoredColumn]
) -> Iterator[ColumnChange]:
    old, new = ({column.name: column.native or column.type for column in side} for side in (before, after))
    for name in {**new, **old}:
        if name not in old or name not in new or dialect.canonical_type(old[name]) != dialect.canonical_type(new[name]):
            yield ColumnChange(name, old.get(name), new.get(name))


def _current(rows: Relation, target: Target) -> Relation:
    """The rows that are neither history nor marked as deleted, without the columns that say so."""
    for column in rows.columns:
        if column.name in target.mode.absence_columns:
            rows = rows.where(sql("{} IS NULL", column.value))
    return rows.with_columns(column for column in rows.columns if column.name not in target.mode.own_columns)


def _common_type(database: Database, old: str, new: str) -> str:
    """A type that holds both sides' values, so that a column which is only retyped changes no row."""
    if types.EMPTY in (old, new) or old == new:
        return old if new == types.EMPTY else new
    if {types.kind_of(old), types.kind_of(new)} <= {"integer", "decimal"}:
        return types.ANY_DECIMAL
    return wider(database, old, new) or wider(database, new, old) or types.TEXT


def _examples(
    found: Differences, columns: ComparedColumns, key: Sequence[ComparedColumn], kept: Collection[str]
) -> Iterator[RowChange]:
    """The first rows of each kind, in the order of their keys. `kept` are the columns that old rows have."""
    first = f"ORDER BY {', '.join(f'e.{column.cell}' for column in key or columns.all)} LIMIT {_EXAMPLES}"
    new, old = texts_of("e", columns.all), texts_of("a", columns.all)
    key_names = [column.name for column in key]

    def split(texts: Sequence[str | None]) -> tuple[Cells, Cells]:
        cells = {column.name: _spelt(column, text) for column, text in zip(columns.all, texts, strict=True)}
        return {name: cells.pop(name) for name in key_names}, cells

    for verdict, kind in _KINDS.items():
        for (texts,) in found.database.rows(
            f"SELECT {new} FROM {found.table} AS e WHERE verdict = '{verdict}' {first}"
        ):
            own, cells = split(texts)
            if kind == "added":
                yield RowChange(kind, own, {}, cells)
            else:
                yield RowChange(kind, own, {name: text for name, text in cells.items() if name in kept}, {})
    if not found.matching.identity:
        return
    for old_texts, new_texts in found.database.rows(f"SELECT {old}, {new} FROM {found.pairs()} {first}"):
        (own, before), (_, after) = split(old_texts), split(new_texts)
        shown = [name for name in after if before[name] != after[name] or not key]
        yield RowChange("changed", own, {name: before[name] for name in shown}, {name: after[name] for name in shown})


def _spelt(column: ComparedColumn, text: str | None) -> str | None:
    """A decimal is compared with as many places as either side has."""
    if text and "." in text and types.kind_of(column.type) == "decimal" and not types.is_nested(column.type):
        return text.rstrip("0").removesuffix(".")
    return text
