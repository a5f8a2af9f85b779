"""Copies rows between PostgreSQL and the engine."""

import contextlib
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from tidegate.connectors.connector import Rows
from tidegate.connectors.dialect import StoredColumn, does_not_fit
from tidegate.connectors.local_tables import relation_of
from tidegate.connectors.postgres import arrow_reads, exactness, text_streams, values
from tidegate.document.diagnostic import Mistake
from tidegate.document.hints import upstream
from tidegate.document.wording import shown
from tidegate.plan import types
from tidegate.plan.relation import Relation
from tidegate.plan.sql import quoted
from tidegate.plan.transfers import FileTable

if TYPE_CHECKING:
    from tidegate.connectors.postgres.connector import Postgres

_BAD_BYTES = "invalid byte sequence for encoding"
_BAD_VALUE = re.compile("invalid input|out of range|malformed|overflow|invalid .* value")
_MEND = upstream("mend the value, cast it", ", or change the column's type")


def copy_out(
    server: "Postgres",
    source: str,
    columns: Sequence[StoredColumn],
    is_bulk: bool,
    is_read_only: bool = False,
    more_sources: Iterable[str] = (),
) -> Relation:
    """Copies these columns of what follows FROM. A bulk read may take a second connection, which is faster.

    A read that is not bulk may have `more_sources`, whose rows are added.
    """
    cells = [f"c{index}" for index in range(len(columns))]
    asked = [f"{values.selected(column)} AS {cell}" for cell, column in zip(cells, columns, strict=True)]
    try:
        copy = None
        # Behind a pooler, a second connection could wait for ever for the one that the first holds.
        if is_bulk and not server.is_pooled():
            query = f"SELECT {', '.join(asked)} FROM {source}"
            copy = arrow_reads.fetch(server.driver, server.database, query, is_read_only)
        if not copy:
            typed = [values.from_csv(cell, column) for cell, column in zip(cells, columns, strict=True)]
            copy = text_streams.fetch(server.driver, server.workspace, asked, source, typed)
            for more in more_sources:
                part = text_streams.fetch(server.driver, server.workspace, asked, more, typed)
                server.database.rows(f"INSERT INTO {copy} FROM {part}")
                server.database.rows(f"DROP TABLE {part}")
    except Mistake as mistake:
        if _BAD_BYTES in mistake.message:
            mistake.hint = (
                "the database holds text that is not UTF-8: mend it there, or read it through a view that names its"
                " encoding, as in convert_from(convert(convert_to(name, 'SQL_ASCII'), 'LATIN1', 'UTF8'), 'UTF8')"
            )
        raise
    received = [values.received(server.database, copy, *pair) for pair in zip(cells, columns, strict=True)]
    listed = ", ".join(f"{value} AS {cell}" for (value, _), cell in zip(received, cells, strict=True))
    # This process decodes the server's values, whichever engine goes on with them.
    decoded = server.database.table(FileTable(f"(SELECT {listed} FROM {copy})"))
    rows = relation_of(server.database, f"FROM {decoded}", [column.name for column in columns])
    places = (values.own_places(server.database, copy, *pair) for pair in zip(cells, columns, strict=True))
    found = zip(rows.columns, received, places, strict=True)
    return rows.with_columns(column._replace(doubt=doubt, places=own) for column, (_, doubt), own in found)


def copy_in(server: "Postgres", table: str, rows: Rows) -> int:
    try:
        return _copy_in(server, table, rows)
    except Mistake as mistake:
        if _BAD_BYTES in mistake.message or "unsupported Unicode escape" in mistake.message:
            _refuse_nul(server, rows)
        raise


def _copy_in(server: "Postgres", table: str, rows: Rows) -> int:
    cells = {quoted(column.name): column for column in rows.columns}
    changes = {cell: test for cell, column in cells.items() if (test := exactness.is_changed(cell, column))}
    given = server.database.fetched(rows.query)
    given_types = dict(zip(cells, (type_name for _, type_name in server.database.describe(given)), strict=True))
    direct = {cell: values.for_copy(cell, c, given_types[cell]) for cell, c in cells.items() if cell not in changes}
    sent = ", ".join(f"{direct.get(cell) or values.in_text(cell, c)} AS {cell}" for cell, c in cells.items())
    written = (
        cell if direct.get(cell) and values.is_plain(c) else text_streams.escaped(cell) for cell, c in cells.items()
    )
    query = f"SELECT {', '.join(written)} FROM (SELECT {sent} FROM ({given}))"
    if all(map(direct.get, cells)):
        return text_streams.append(server.driver, server.database, table, list(cells), query)
    staged = (c if direct.get(cell) else StoredColumn(c.name, types.TEXT, "text") for cell, c in cells.items())
    stage = server.make_stage(tuple(staged), None)
    text_streams.append(server.driver, server.database, stage, list(cells), query)
    for cell, test in changes.items():
        _refuse_changed(server, stage, cells[cell], test)
    typed = ", ".join(cell if direct.get(cell) else exactness.from_text(cell, c) for cell, c in cells.items())
    into = f"{table} ({', '.join(cells)}){server.dialect.overriding}"
    with _naming_bad_values():
        count = server.execute(f"INSERT INTO {into} SELECT {typed} FROM {stage}")
    server.driver.defer(f"DROP TABLE {stage}")
    return count


def _refuse_changed(server: "Postgres", stage: str, column: StoredColumn, test: str) -> None:
    cell = quoted(column.name)
    stored = f"CAST({exactness.from_text(cell, column)} AS text)"
    with _naming_bad_values(column):
        found = server.rows(f"SELECT {cell}, {stored} FROM {stage} WHERE {test} LIMIT 1")
    for given, kept in found:
        mistake = does_not_fit(column, given, _MEND)
        mistake.message += f", which would hold {shown(kept)}"
        raise mistake


@contextlib.contextmanager
def _naming_bad_values(column: StoredColumn | None = None) -> Iterator[None]:
    """The server's words tell which value or type it could not read, but no remedy."""
    try:
        yield
    except Mistake as mistake:
        if mistake.rule != "database-error" or not (column or _BAD_VALUE.search(mistake.message)):
            raise
        place = f"the column {shown(column.name)}, of type {column.native}" if column else "its column"
        message = f"a value does not fit {place}: {mistake.message}"
        raise Mistake("value-does-not-fit", message, _MEND, argument="object") from None


def _refuse_nul(server: "Postgres", rows: Rows) -> None:
    """Runs only once the server has refused the rows, to find the column that it does not name."""
    for column in rows.columns:
        if not column.type.startswith((types.TEXT, types.JSON)):
            continue
        # In JSON, a NUL is an escape that follows an even number of backslashes.
        test = rf"regexp_matches(CAST(to_json({quoted(column.name)}) AS VARCHAR), '(^|[^\\])(\\\\)*\\u0000')"
        if server.database.rows(f"SELECT 1 FROM ({rows.query}) WHERE {test} LIMIT 1"):
            message = f"column {shown(column.name)} holds a NUL character, which PostgreSQL cannot store in text"
            hint = upstream("remove it", f", as in replace({quoted(column.name)}, chr(0), '') for text")
            raise Mistake("value-does-not-fit", message, hint, argument="object", word=column.name)
