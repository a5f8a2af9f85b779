"""The ways in. Each imports sqlglot only when it is called."""

import functools
from collections.abc import Mapping, Sequence

from tidegate.connectors.dialect import StoredColumn

# By a table's lower-cased name: the SQL to put after FROM, and its columns if they are known.
Tables = Mapping[str, tuple[str, Sequence[StoredColumn] | None]]


@functools.lru_cache(maxsize=2048)
def to_duckdb(text: str, dialect: str) -> str:
    """A SELECT in another dialect, for DuckDB. An editor asks for the same texts after each keystroke."""
    if dialect == "duckdb":
        return text
    from tidegate.sql.translate.queries import translated
    from tidegate.sql.translate.writers import duckdb_writer

    return translated(text, duckdb_writer(dialect), None)


def from_duckdb(text: str, dialect: str, tables: Tables) -> str:
    """A SELECT in DuckDB's dialect, for another database."""
    if dialect == "duckdb":
        return with_tables(text, dialect, tables)
    from tidegate.sql.translate.queries import translated
    from tidegate.sql.translate.writers import writer

    return translated(text, writer(dialect), tables)


def with_tables(text: str, dialect: str, tables: Tables) -> str:
    """A SELECT as it was written, but for the names of its tables."""
    from tidegate.sql.translate.parsing import bound

    return bound(text, dialect, {name: table for name, (table, _) in tables.items()})
