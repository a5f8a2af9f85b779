"""A target's state as rows of `_tidegate_state`. It is cut into parts, because servers limit a value's size."""

from collections.abc import Iterable, Iterator
from typing import Any

from tidegate.connectors.connector import Rows
from tidegate.connectors.dialect import Dialect, StoredColumn
from tidegate.plan import types
from tidegate.plan.database import Database
from tidegate.plan.sql import fresh_name, string

PART_LENGTH = 500_000
_TYPES = {"target": types.TEXT, "part": types.INTEGER, "content": types.TEXT}


def columns(dialect: Dialect) -> tuple[StoredColumn, ...]:
    return tuple(dialect.new_column(name, type_name, is_key=name != "content") for name, type_name in _TYPES.items())


def select(dialect: Dialect, table: tuple[str, ...], target: str) -> str:
    return f"SELECT content {_rows_of(dialect, table, target)} ORDER BY part"


def mentioning(dialect: Dialect, table: tuple[str, ...], word: str) -> str:
    """A query for the targets whose state may have a word. One in several parts may have it across two."""
    has_word = f"part > 0 OR content LIKE {dialect.string(f'%{word}%')}"
    return f"SELECT DISTINCT target FROM {dialect.qualified(table)} WHERE {has_word}"


def delete(dialect: Dialect, table: tuple[str, ...], target: str) -> str:
    return f"DELETE {_rows_of(dialect, table, target)}"


def _rows_of(dialect: Dialect, table: tuple[str, ...], target: str) -> str:
    return f"FROM {dialect.qualified(table)} WHERE target = {dialect.string(target)}"


def joined(rows: Iterable[tuple[Any, ...]]) -> str | None:
    return "".join(content for (content,) in rows) or None


def inserts(dialect: Dialect, table: tuple[str, ...], target: str, state: str) -> list[str]:
    """Gives a statement for each part, for a database that takes long literals."""
    start = f"INSERT INTO {dialect.qualified(table)} ({', '.join(_TYPES)}) VALUES"
    return [f"{start} ({dialect.string(target)}, {part}, {dialect.string(text)})" for part, text in _parts(state)]


def split(database: Database, dialect: Dialect, target: str, state: str) -> Rows:
    """Gives the parts as rows in the engine."""
    table = fresh_name()
    database.rows(f"CREATE TEMP TABLE {table} ({', '.join(f'{name} {kind}' for name, kind in _TYPES.items())})")
    for part, text in _parts(state):
        database.rows(f"INSERT INTO {table} VALUES ({string(target)}, {part}, {string(text)})")
    return Rows(f"FROM {table}", columns(dialect))


def _parts(state: str) -> Iterator[tuple[int, str]]:
    return enumerate(state[start : start + PART_LENGTH] for start in range(0, len(state), PART_LENGTH))
