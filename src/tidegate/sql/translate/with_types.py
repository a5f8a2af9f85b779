"""Reads a query in another dialect again, once the types of its tables' columns are known."""

import functools
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace

from sqlglot import exp

from tidegate.connectors.dialect import StoredColumn
from tidegate.document.diagnostic import Mistake
from tidegate.plan import types
from tidegate.plan.relation import Column, Places
from tidegate.sql.translate.entry import Tables
from tidegate.sql.translate.forms import SMALL
from tidegate.sql.translate.parsing import parsed
from tidegate.sql.translate.queries import translation
from tidegate.sql.translate.scopes import TranslatedRows
from tidegate.sql.translate.spelling import LONG_FRACTION
from tidegate.sql.translate.writers import duckdb_writer

TypedTables = Mapping[str, Iterable[StoredColumn | Column]]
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


def typed_to_duckdb(text: str, dialect: str, tables: TypedTables) -> str:
    """A SELECT in another dialect, for DuckDB. Only this divides exact numbers as the dialect does."""
    return typed_translation(text, dialect, tables).sql


def typed_translation(text: str, dialect: str, tables: TypedTables) -> TranslatedRows:
    shapes, places = [], []
    for name, given in tables.items():
        columns = list(given)
        shapes.append((name.lower(), tuple(StoredColumn(c.name, c.type) for c in columns)))
        places += [((name.lower(), c.name), c.places) for c in columns if isinstance(c, Column) and c.places]
    return _translation(text, dialect, tuple(shapes), tuple(places))


@functools.lru_cache(maxsize=256)
def _translation(
    text: str,
    dialect: str,
    shapes: tuple[tuple[str, tuple[StoredColumn, ...]], ...],
    places: tuple[tuple[tuple[str, str], Places], ...],
) -> TranslatedRows:
    spelling = duckdb_writer(dialect)
    # PostgreSQL's types decide much, and SQLite has no decimals.
    if dialect == "postgres" or (dialect != "sqlite" and any(map(_needs_types, parsed(text, dialect).walk()))):
        spelling = replace(spelling, has_types=True, stored_places=dict(places))
        return translation(text, spelling, {name: (name, columns) for name, columns in shapes})
    return translation(text, spelling, None)


def _needs_types(node: exp.Expr) -> bool:
    """In MySQL and BigQuery, types decide only a division, and what a fraction in quotes means."""
    if node.is_string:
        return bool(re.fullmatch(r" *[-+]?\d*\.\d+ *", node.name) or LONG_FRACTION.search(node.name))
    return isinstance(node, exp.Div | exp.SafeDivide | exp.Avg)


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
