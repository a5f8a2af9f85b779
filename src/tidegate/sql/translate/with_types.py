"""Reads a query in another dialect again, once the types of its tables' columns are known."""

import functools
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace

from sqlglot import exp

from tidegate.connectors.dialect import StoredColumn
from tidegate.document.diagnostic import Mistake
from tidegate.plan import types
from tidegate.plan.relation import Column
from tidegate.sql.translate.entry import Tables
from tidegate.sql.translate.forms import SMALL
from tidegate.sql.translate.parsing import parsed
from tidegate.sql.translate.places import StoredPlaces
from tidegate.sql.translate.queries import translated, translation
from tidegate.sql.translate.writers import duckdb_writer

# For each kind, a type that binds as all of that kind do.
_TYPES = {
    SMALL: "INTEGER",
    "integer": types.INTEGER,
    "decimal": types.ANY_DECIMAL,
    "float": types.FLOAT,
    "text": types.TEXT,
    "boolean": types.BOOLEAN,
    "date": types.DATE,
    "timestamp": types.TIMESTAMP,
    "instant": types.INSTANT,
}


def typed_to_duckdb(text: str, dialect: str, tables: Mapping[str, Iterable[StoredColumn | Column]]) -> str:
    """A SELECT in another dialect, for DuckDB. Only this divides exact numbers as the dialect does."""
    shapes = [(name.lower(), tuple(StoredColumn(c.name, c.type) for c in columns)) for name, columns in tables.items()]
    return _translated(text, dialect, tuple(shapes))


@functools.lru_cache(maxsize=256)
def _translated(text: str, dialect: str, shapes: tuple[tuple[str, tuple[StoredColumn, ...]], ...]) -> str:
    spelling = duckdb_writer(dialect)
    # PostgreSQL's types decide much, and SQLite has no decimals.
    if dialect == "postgres" or (dialect != "sqlite" and any(map(_needs_types, parsed(text, dialect).walk()))):
        spelling = replace(spelling, has_types=True, stored_places=_places(c for _, each in shapes for c in each))
        return translated(text, spelling, {name: (name, columns) for name, columns in shapes})
    return translated(text, spelling, None)


def _needs_types(node: exp.Expr) -> bool:
    """In MySQL and BigQuery, types decide only a division, and what a fraction in quotes means."""
    is_quoted_fraction = node.is_string and re.fullmatch(r" *[-+]?\d*\.\d+ *", node.name)
    return bool(is_quoted_fraction) or isinstance(node, exp.Div | exp.SafeDivide | exp.Avg)


def _places(columns: Iterable[StoredColumn]) -> StoredPlaces:
    found: dict[str, frozenset[int]] = {}
    for column in columns:
        if types.kind_of(column.type) in ("integer", "decimal") and column.type != types.ANY_DECIMAL:
            name = column.name.lower()
            found[name] = found.get(name, frozenset()) | {types.scale_of(column.type)}
    return found


def sketched_columns(text: str, dialect: str, tables: Tables) -> list[StoredColumn] | None:
    """The columns of a query that has no translation, as far as its text tells. None if it does not tell every name.

    A type that it does not tell is EMPTY. Raises a Mistake for a column that its tables lack.
    """
    try:
        columns = translation(text, replace(duckdb_writer(dialect), has_types=True, is_sketch=True), tables).columns
    except Mistake as mistake:
        if mistake.rule != "untranslatable":
            mistake.argument = "query"
            raise
        items = parsed(text, dialect).selects
        is_named = all(isinstance(item, exp.Alias | exp.Column) and not item.is_star for item in items)
        columns = [(item.alias_or_name, "") for item in items] if is_named else None
    if not columns or any(re.fullmatch(r"_\d+", name) for name, _ in columns):
        return None
    return [StoredColumn(name, _TYPES.get(kind, types.EMPTY)) for name, kind in columns]
