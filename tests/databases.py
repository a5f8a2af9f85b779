"""The same awkward rows in every database, reached by its own driver."""

import contextlib
import os
import re
import sqlite3
from datetime import UTC, date, datetime
from decimal import Decimal

import duckdb
import servers

from tidegate.connectors.dialect import StoredColumn

OTHERS = ("postgres", "mysql", "sqlite", "bigquery")
# A column's type in DuckDB, then in the others. Where it can, text has a collation that is not exact.
TYPES = {
    "id": ("BIGINT", "bigint", "BIGINT", "INTEGER", "INT64"),
    "i": ("BIGINT", "bigint", "BIGINT", "INTEGER", "INT64"),
    "d": ("DECIMAL(12,3)", "numeric(12,3)", "DECIMAL(12,3)", "NUMERIC", "NUMERIC"),
    "f": ("DOUBLE", "float8", "DOUBLE", "REAL", "FLOAT64"),
    "s": (
        "VARCHAR",
        'text COLLATE "und-x-icu"',
        "VARCHAR(40) COLLATE utf8mb4_general_ci",
        "TEXT COLLATE NOCASE",
        "STRING",
    ),
    "b": ("BOOLEAN", "boolean", "TINYINT(1)", "BOOLEAN", "BOOL"),
    "dt": ("DATE", "date", "DATE", "TEXT", "DATE"),
    "ts": ("TIMESTAMP", "timestamp", "DATETIME(6)", "TEXT", "DATETIME"),
    "tz": ("TIMESTAMP WITH TIME ZONE", "timestamptz", "DATETIME(6)", "TEXT", "TIMESTAMP"),
}
COLUMNS = [StoredColumn(name, kinds[0]) for name, kinds in TYPES.items()]
_VALUES = [
    (7, "2.5", 2.5, "a", True, "2024-01-31 23:59:59.999999"),
    (-7, "-2.5", -2.5, "A", False, "2024-02-29 00:00:00"),
    (0, "0.1", 0.1, "a ", True, "2023-12-31 12:30:00.500000"),
    (2, "0", 0.0, "", False, "2024-03-31 01:02:03"),
    (None, None, None, None, None, None),
    (7, "3.125", 3.125, "Éß ü😀", True, "2024-01-01 00:00:00"),
    (3000000000, "-0.005", 1234.5, "\xa0 50%_\\!*[\t", False, "1969-07-20 20:17:40"),
    (1, "2.5", 0.5, "a\n", None, "2021-01-03 06:00:00"),
    (-1, "99.995", -0.4, "it's ٣ b12", True, "2024-02-29 00:00:00"),
    (None, "1", 2.5, "a", False, None),
]
ROWS = [(n, *row[:5], row[5] and row[5][:10], row[5], row[5]) for n, row in enumerate(_VALUES, 1)]


def plain(value):
    """One form for what drivers give in several."""
    if isinstance(value, int | float | Decimal):
        return float(f"{float(value):.10g}") + 0
    if isinstance(value, str) and re.fullmatch(r"\d{4}-\d\d-\d\d \d\d:[\d:.+]+", value):
        value = datetime.fromisoformat(value)
    if isinstance(value, datetime):
        return (value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value).isoformat()
    return value.isoformat() if isinstance(value, date) else value


class Database:
    """Holds the rows as `awkward`. Sessions keep the server's zone, which is not UTC, unless told otherwise."""

    def __init__(self, name, request, is_native=False):
        self.name, self.table = name, "awkward"
        self.close = lambda: None
        self._run = _CONNECT[name](self, request, is_native)
        position = ("duckdb", *OTHERS).index(name)
        self.types = {column: kinds[position] for column, kinds in TYPES.items()}
        if is_native:
            self.types["s"] = _EXACT_TEXT.get(name, self.types["s"])
        self._run(f"CREATE TABLE {self.table} ({', '.join(map(' '.join, self.types.items()))})")
        rows = (", ".join(map(self._literal, TYPES, row)) for row in ROWS)
        self._run(f"INSERT INTO {self.table} VALUES ({'), ('.join(rows)})")
        self.tables = {"t": (self.table, COLUMNS)}

    def rows(self, query):
        return [tuple(map(plain, row)) for row in self._run(query)]

    def _literal(self, column, value):
        if not isinstance(value, str):
            return "NULL" if value is None else str(value)
        if self.name in ("mysql", "bigquery"):
            value = value.replace("\\", "\\\\").replace("'", "\\'").replace("\n", "\\n")
        else:
            value = value.replace("'", "''")
        value += "+00:00" * (column == "tz" and self.name != "mysql")
        return f"{self.types[column]} '{value}'" if self.name == "bigquery" and column != "s" else f"'{value}'"


_EXACT_TEXT = {"postgres": "text", "mysql": "VARCHAR(40) COLLATE utf8mb4_nopad_bin", "sqlite": "TEXT"}


def _by_cursor(database, connection):
    def run(query):
        with contextlib.closing(connection.cursor()) as cursor:
            cursor.execute(query)
            return cursor.fetchall() if cursor.description else []

    database.close = connection.close
    return run


def _duckdb(database, request, is_native):
    connection = duckdb.connect()
    connection.execute("SET TimeZone = 'UTC'")
    database.table, database.close = "main.awkward", connection.close

    def run(query):
        result = connection.sql(query)
        return [] if result is None else list(zip(*(c.to_pylist() for c in result.to_arrow_table()), strict=True))

    return run


def _postgres(database, request, is_native):
    import psycopg

    port = request.getfixturevalue("postgres_port")
    settings = {"host": "127.0.0.1", "port": port, "user": "tide", "password": servers.PASSWORD, "dbname": "postgres"}
    options = "-c search_path=pg_temp" + " -c timezone=UTC" * is_native
    return _by_cursor(database, psycopg.connect(**settings, autocommit=True, options=options))


def _mysql(database, request, is_native):
    import pymysql

    port = request.getfixturevalue("mariadb_port")
    connection = pymysql.connect(host="127.0.0.1", port=port, user="tide", password=servers.PASSWORD, autocommit=True)
    run, home = _by_cursor(database, connection), _fresh_name()
    run(f"CREATE DATABASE {home} CHARACTER SET utf8mb4")
    run(f"USE {home}")
    if is_native:
        run("SET time_zone = '+00:00', collation_connection = utf8mb4_nopad_bin")
    return run


def _sqlite(database, request, is_native):
    connection = sqlite3.connect(":memory:")
    connection.create_function("regexp", 2, lambda pattern, text: bool(re.search(pattern, text)))
    return _by_cursor(database, connection)


def _bigquery(database, request, is_native):
    from google.auth.credentials import AnonymousCredentials
    from google.cloud import bigquery

    options = {"api_endpoint": request.getfixturevalue("bigquery_endpoint")}
    client = bigquery.Client(servers.BIGQUERY_PROJECT, AnonymousCredentials(), client_options=options)
    database.table, database.close = f"{client.create_dataset(_fresh_name()).dataset_id}.awkward", client.close
    return lambda query: [row.values() for row in client.query(query, retry=None, job_retry=None).result()]


def _fresh_name():
    return f"awkward_{os.urandom(4).hex()}"


_CONNECT = {"duckdb": _duckdb, "postgres": _postgres, "mysql": _mysql, "sqlite": _sqlite, "bigquery": _bigquery}
