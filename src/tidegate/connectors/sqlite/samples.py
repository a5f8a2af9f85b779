"""Picks the cells that decide a column's type, so that a part of a table is typed as the whole of it would be."""

import itertools
from collections.abc import Collection, Sequence
from typing import Any

from tidegate.connectors.dialect import Ask, StoredColumn
from tidegate.plan import types
from tidegate.plan.sql import quoted, string

# A result may have 2,000 columns, and each column of the table takes up to five.
_COLUMNS_AT_ONCE = 300


def deciding_rows(
    ask: Ask, table: str, columns: Sequence[StoredColumn], null_values: Sequence[str], typed: Collection[str]
) -> list[tuple[Any, ...]]:
    """Rows made of real cells: each column's least, its greatest, and one of each sort that needs a wider type.

    The columns that are `typed` already get none.
    """
    cells: list[list[Any]] = []
    for start in range(0, len(columns), _COLUMNS_AT_ONCE):
        some = columns[start : start + _COLUMNS_AT_ONCE]
        picks = [[] if column.name in typed else _picks(column, null_values) for column in some]
        listed = ", ".join(itertools.chain(*picks))
        row = ask(f"SELECT {listed} FROM {table} AS t")[0] if listed else ()
        found = iter(row)
        cells += [list(itertools.islice(found, len(each))) for each in picks]
    return list(itertools.zip_longest(*cells))


def _picks(column: StoredColumn, null_values: Sequence[str]) -> list[str]:
    """Numbers sort before text, so the least and the greatest show a mix of the two, and any very long integer."""
    if column.type == types.TEXT and column.native:
        return []
    value = f"t.{quoted(column.name)}"
    if null_values:
        is_null = f"typeof({value}) = 'text' AND trim({value}) IN ({', '.join(map(string, null_values))})"
        value = f"iif({is_null}, NULL, {value})"
    oddities = [f"max({value}) FILTER (WHERE {test})" for test in _oddities(value, column.type)]
    return [f"min({value})", f"max({value})", *oddities]


def _oddities(value: str, type_name: str) -> list[str]:
    """Tests for the cells that may not be of the type, and may lie between two that are."""
    # These run on every row, so a length, which is cheap, is asked first.
    has_offset = f"length({value}) NOT IN (10, 19) AND substr({value}, 11) GLOB '*[-+Z]*'"
    has_nanoseconds = f"length({value}) > 26 AND substr({value}, 20, 8) GLOB '.{'[0-9]' * 7}'"
    if type_name == types.DATE:
        is_no_day = f"substr({value}, 9) > '28' AND date({value}, '+0 days') IS NOT {value}"
        return [f"length({value}) > 10", has_offset, is_no_day]
    if type_name == types.TIMESTAMP:
        return [has_offset, has_nanoseconds]
    if type_name == types.INSTANT:
        return [has_nanoseconds]
    if type_name.startswith(types.ANY_DECIMAL):
        scale = 0 if type_name == types.ANY_DECIMAL else types.scale_of(type_name)
        return [f"{value} <> round({value} * 1e{scale}) / 1e{scale}"]
    tests = {
        types.JSON: f"NOT json_valid({value})",
        "UUID": f"length({value}) <> 36",
        "TIME": f"time({value}) IS NULL",
    }
    return [tests.get(type_name, f"typeof({value}) = 'real'")]
