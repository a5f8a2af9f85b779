"""Stamps a table with the number of its rows and the sum of their hashes, which any change of a row alters."""

from collections.abc import Callable, Sequence

from tidegate.connectors.dialect import Ask, Dialect, StoredColumn
from tidegate.plan import types

# SQLite passes a function at most 127.
_MOST_ARGUMENTS = 100


def checksum(ask: Ask, dialect: Dialect, table: str, columns: Sequence[StoredColumn]) -> str | None:
    """Reads the whole table, inside its database. None for a database whose hash is not known."""
    return checksums(ask, dialect, [(table, columns)])[0] if dialect.name in _ROW_HASHES else None


def checksums(ask: Ask, dialect: Dialect, tables: Sequence[tuple[str, Sequence[StoredColumn]]]) -> list[str]:
    """Reads several tables, each with its columns, in one query and so at one moment."""
    queries = []
    for index, (table, columns) in enumerate(tables):
        in_order = sorted(columns, key=lambda column: column.name)
        hashed = row_hash(dialect, {f"_tg_t.{dialect.quoted(column.name)}": column for column in in_order})
        queries.append(f"SELECT {index}, COUNT(*), SUM({hashed}) FROM {table} AS _tg_t")
    return [f"{count}/{total or 0}" for _, count, total in sorted(ask(" UNION ALL ".join(queries)))]


def row_hash(dialect: Dialect, values: dict[str, StoredColumn]) -> str:
    """SQL for a whole number that stands for these values, each given as SQL with its column."""
    return _ROW_HASHES[dialect.name](values)


def _duckdb(values: dict[str, StoredColumn]) -> str:
    exact = (Dialect().comparable(value, column) for value, column in values.items())
    return f"hash(hash({', '.join(exact)}))"


def _postgres(values: dict[str, StoredColumn]) -> str:
    return f"""hashtextextended(CAST(ROW({", ".join(values)}) AS text) COLLATE "C", 0)"""


def _mysql(values: dict[str, StoredColumn]) -> str:
    # A FLOAT prints only six digits.
    exact = (f"{value} + 0e0" if types.kind_of(column.type) == "float" else value for value, column in values.items())
    cells = ", ".join(f"COALESCE(MD5(CAST({value} AS BINARY)), '-')" for value in exact)
    return f"CAST(CONV(SUBSTR(MD5(CONCAT({cells})), 1, 15), 16, 10) AS SIGNED)"


def _sqlite(values: dict[str, StoredColumn]) -> str:
    # As bytes, a text need not be valid UTF-8.
    cells = [f"CASE typeof({value}) WHEN 'text' THEN CAST({value} AS BLOB) ELSE {value} END" for value in values]
    while len(cells) > _MOST_ARGUMENTS:
        cells = [*cells[_MOST_ARGUMENTS:], f"tidegate_hash({', '.join(cells[:_MOST_ARGUMENTS])})"]
    return f"tidegate_hash({', '.join(cells)})"


def _bigquery(values: dict[str, StoredColumn]) -> str:
    cells = ", ',', ".join(f"COALESCE(TO_JSON_STRING({value}), 'null')" for value in values)
    return f"CAST(CAST(CONCAT('0x', SUBSTR(TO_HEX(MD5(CONCAT({cells}))), 1, 15)) AS INT64) AS BIGNUMERIC)"


_ROW_HASHES: dict[str, Callable[[dict[str, StoredColumn]], str]] = {
    "duckdb": _duckdb,
    "postgres": _postgres,
    "mysql": _mysql,
    "sqlite": _sqlite,
    "bigquery": _bigquery,
}
