"""Remembers the types that a source's values have given its columns, so that new rows are typed as the old were."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from tidegate.connectors.dialect import StoredColumn
from tidegate.loads.state import Cursor
from tidegate.plan import types
from tidegate.plan.relation import Relation


def known_types(cursor: Cursor, stored: Iterable[StoredColumn], null_values: Sequence[str]) -> dict[str, str]:
    """The remembered type of each column whose declared type and `null_values` are still the same."""
    known = {}
    for column in stored:
        found = (cursor.types or {}).get(column.name)
        if found and found[1:] == [column.type, *null_values]:
            known[column.name] = found[0]
    return known


def with_types_of(rows: Relation, cursor: Cursor, stored: Iterable[StoredColumn], null_values: Sequence[str]) -> Cursor:
    """The cursor, with the types of these rows. `stored` describes their columns as they are declared."""
    read = {column.name: column.type for column in rows.columns if column.type != types.EMPTY}
    found = {column.name: [read[column.name], column.type, *null_values] for column in stored if column.name in read}
    return replace(cursor, types=found)
