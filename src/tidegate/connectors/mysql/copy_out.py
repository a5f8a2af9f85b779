"""Rows of a table or a query into the engine."""

import contextlib
import itertools
import json
import re
from collections.abc import Generator, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from tidegate.connectors import text_rows
from tidegate.connectors.connector import Workspace
from tidegate.connectors.dialect import StoredColumn
from tidegate.connectors.errors import not_a_query
from tidegate.connectors.mysql import packed_rows
from tidegate.connectors.mysql.columns import STRING
from tidegate.connectors.mysql.dialect import MySqlDialect
from tidegate.connectors.mysql.refusals import INVALID_TEXT_HINT, PACKET_HINT, refusal
from tidegate.connectors.text_rows import Typing, cast_to
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown
from tidegate.plan import types
from tidegate.plan.database import QueryFailed
from tidegate.plan.relation import Relation
from tidegate.plan.sql import string

if TYPE_CHECKING:
    from tidegate.connectors.mysql.link import MySqlLink

_BINARY_CHARSET = 63
# The server only warns when it cuts a GROUP_CONCAT or a recursion short, makes a long text null, or puts ? for a byte.
_RESULT_CHANGED = (1260, 1931, 1301, 1300, 1977, 3854)
_ZERO_TIME = r" 00:00:00(\.0*)?$"
_QUOTED = rf"""{STRING}|"(?:[^"\\]|\\.)*"|`[^`]*`|(?:--\s|#)[^\n]*|/\*(?!M?!).*?\*/"""


def table_rows(
    link: "MySqlLink", workspace: Workspace, source: str, columns: Sequence[StoredColumn], null_values: Sequence[str]
) -> Relation:
    """Copies columns of `source`, which is a table and its WHERE clause."""
    # The filler keeps any line of a file from being blank.
    blocks = packed_blocks(link, packed_rows.select(columns, source, filler=b"."))
    with _requiring_utf8(link), contextlib.ExitStack() as files, contextlib.closing(blocks):
        return _typed(workspace, packed_rows.as_tables(workspace, len(columns), blocks, files), columns, null_values)


def packed_blocks(link: "MySqlLink", query: str) -> Generator[bytes, None, None]:
    """Runs a query of `packed_rows.select`, and gives its rows many at a time."""
    with _selecting(link, query) as cursor:
        yield from link.blocks(cursor)


@contextlib.contextmanager
def _selecting(link: "MySqlLink", query: str) -> Iterator[Any]:
    """Gives a cursor to read to its end. It fails if the server has cut or changed the result."""
    with link.running(query) as cursor:
        yield cursor
    if warning := link.warning(cursor, _RESULT_CHANGED):
        raise refusal(link.name, *warning)


@contextlib.contextmanager
def _requiring_utf8(link: "MySqlLink") -> Iterator[None]:
    try:
        yield
    except (UnicodeDecodeError, QueryFailed) as error:
        # Only invalid text can give a packed row more cells than its table has.
        if not re.search("(?i)utf-8|Expected Number of Columns|bytes that are not text", str(error)):
            raise
        message = f"{shown(link.name)} sent text that is not valid UTF-8"
        raise Mistake("unsupported-value", message, INVALID_TEXT_HINT, argument="object") from None


def query_rows(link: "MySqlLink", workspace: Workspace, text: str, null_values: Sequence[str]) -> Relation:
    text_rows.require_select(text)
    # INTO OUTFILE writes even in a read-only session.
    code = re.sub(f"(?s){_QUOTED}", lambda quoted: " " * len(quoted[0]), text)
    if re.search(r"(?i)(?<![a-z_$.])INTO\b|;\s*[^;\s]", code):
        raise not_a_query()
    with _requiring_utf8(link), contextlib.ExitStack() as stack:
        with _selecting(link, text) as cursor:
            # The public description lacks the sign and the character set.
            columns = [StoredColumn(field.name, _type_of(field)) for field in cursor._result.fields]
            table = stack.enter_context(text_rows.text_table(workspace, len(columns), cursor.fetchmany, _as_json))
        _refuse_replaced_bytes(link, workspace, text[: len(code.partition(";")[0])], table, columns)
        return _typed(workspace, [table], columns, null_values)


def _refuse_replaced_bytes(
    link: "MySqlLink", workspace: Workspace, query: str, table: str, columns: Sequence[StoredColumn]
) -> None:
    """Fails if a `?` in `table`, which has the query's result, stands for a byte that its character set lacks.

    The server warns of that only where a query asks for the conversion, so such columns are read once more.
    """
    cells = [f"c{index}" for index in range(len(columns))]
    texts = [cell for cell, column in zip(cells, columns, strict=True) if column.type == types.TEXT]
    if not texts:
        return
    tests = ", ".join(f"bool_or(contains({cell}, '?'))" for cell in texts)
    if not (marked := list(itertools.compress(texts, workspace.database.rows(f"SELECT {tests} FROM {table}")[0]))):
        return
    named = f"WITH _tg_q ({', '.join(cells)}) AS ({query}\n) SELECT"
    [charsets] = link.rows(f"{named} {', '.join(f'CHARSET(MAX({cell}))' for cell in marked)} FROM _tg_q WHERE FALSE")
    converted = [
        f"MAX(LENGTH(CONVERT({cell} USING utf8mb4)))"
        for cell, charset in zip(marked, charsets, strict=True)
        # In latin1 every byte is a character.
        if not charset.startswith(("utf8", "latin1"))
    ]
    if converted:
        with _selecting(link, f"{named} {', '.join(converted)} FROM _tg_q") as cursor:
            cursor.fetchall()


def result_columns(link: "MySqlLink", subquery: str) -> list[StoredColumn]:
    """Describes a subquery's columns for `table_rows`, which reads a FLOAT and a BIT exactly."""
    from pymysql.constants import FIELD_TYPE

    with _selecting(link, f"SELECT * FROM {subquery} AS _tg_t LIMIT 0") as cursor:
        fields = cursor._result.fields
        cursor.fetchall()
    columns = []
    for field in fields:
        if field.type_code == FIELD_TYPE.FLOAT:
            columns.append(StoredColumn(field.name, "FLOAT", "float"))
        elif field.type_code == FIELD_TYPE.BIT:
            kind = types.BOOLEAN if field.length == 1 else "UBIGINT"
            columns.append(StoredColumn(field.name, kind, f"bit({field.length})"))
        elif (kind := _type_of(field)) == types.TEXT:
            # A result does not tell its collation, and most of them ignore letter case.
            columns.append(StoredColumn(field.name, kind, "text", collation="unknown", has_loose_equality=True))
        else:
            columns.append(StoredColumn(field.name, kind))
    return columns


def _as_json(batch: Sequence[Any]) -> bytes:
    return json.dumps(batch, default=bytes.hex)[1:-1].encode()


def _type_of(field: Any) -> str:
    from pymysql.constants import FIELD_TYPE, FLAG

    match field.type_code:
        case FIELD_TYPE.LONGLONG if field.flags & FLAG.UNSIGNED:
            return "UBIGINT"
        case FIELD_TYPE.TINY | FIELD_TYPE.SHORT | FIELD_TYPE.INT24 | FIELD_TYPE.LONG | FIELD_TYPE.LONGLONG:
            return types.INTEGER
        case FIELD_TYPE.FLOAT:
            message = f"column {shown(field.name)} is a FLOAT, of which the server sends only six digits"
            hint = f"select CAST({MySqlDialect().quoted(field.name)} AS DOUBLE) instead"
            raise Mistake("unsupported-type", message, hint, argument="query", word=field.name)
        case FIELD_TYPE.NEWDECIMAL:
            digits = field.length - bool(field.scale) - (not field.flags & FLAG.UNSIGNED)
            return types.decimal(types.MOST_DIGITS, field.scale) if digits <= types.MOST_DIGITS else types.ANY_DECIMAL
    plain = {
        FIELD_TYPE.YEAR: types.INTEGER,
        FIELD_TYPE.DOUBLE: types.FLOAT,
        FIELD_TYPE.DATE: types.DATE,
        FIELD_TYPE.DATETIME: types.TIMESTAMP,
        FIELD_TYPE.TIMESTAMP: types.INSTANT,
        FIELD_TYPE.TIME: "TIME",
        FIELD_TYPE.JSON: types.JSON,
        FIELD_TYPE.NULL: types.EMPTY,
    }
    return plain.get(field.type_code, types.BYTES if field.charsetnr == _BINARY_CHARSET else types.TEXT)


def _typed(
    workspace: Workspace, parts: Iterable[str], columns: Sequence[StoredColumn], null_values: Sequence[str]
) -> Relation:
    """Each column gets its declared type whatever this batch holds, so that all batches agree."""
    if any(column.type == types.ANY_DECIMAL for column in columns):
        # Its scale follows from all of the rows.
        parts = list(parts)

    def typings(index: int, cell: str) -> Iterator[Typing]:
        type_name = columns[index].type
        if type_name == types.ANY_DECIMAL:
            scale = max(text_rows.scale_needed(workspace.database, part, cell) for part in parts)
            yield cast_to(types.decimal(types.MOST_DIGITS, scale), cell)._replace(hint=_text_hint)
        elif type_name == types.BYTES:
            yield Typing(type_name, f"try(unhex({cell}))", hint=lambda name, stray: PACKET_HINT)
        elif may_hold_strays(columns[index]):
            yield _typing(type_name, cell)._replace(is_null=_is_listed(cell, null_values), hint=_null_or_text_hint)
        else:
            yield cast_to(type_name, cell)

    return text_rows.typed(workspace.database, parts, [column.name for column in columns], typings)


def may_hold_strays(column: StoredColumn) -> bool:
    """Whether the server takes values that the engine's type does not, such as a zero date or a TIME of 100 hours."""
    return types.kind_of(column.type) in ("date", "timestamp", "boolean") or column.type in ("TIME", "UUID")


def _typing(type_name: str, cell: str) -> Typing:
    match type_name:
        case types.BOOLEAN:
            return text_rows.as_boolean(cell)
        case types.INSTANT:
            return Typing(type_name, f"TRY_CAST({cell} || '+00' AS TIMESTAMPTZ)")
        case "TIME":
            return cast_to(type_name, cell, r"([01]\d|2[0-3]):.*|24:00:00[.0]*")
    return cast_to(type_name, cell)


def _is_listed(cell: str, null_values: Sequence[str]) -> str:
    """0000-00-00 also stands for that date with a time of zero, whatever the column's digits after the second."""
    if not null_values:
        return "false"
    words = ", ".join(string(re.sub(_ZERO_TIME, "", word)) for word in null_values)
    return f"regexp_replace({cell}, '{_ZERO_TIME}', '') IN ({words})"


def _null_or_text_hint(name: str, stray: str) -> str:
    word = re.sub(_ZERO_TIME, "", stray)
    return f"read such cells as null with null_values: [{shown(word)}], or {_text_hint(name, stray)}"


def _text_hint(name: str, stray: str) -> str:
    return (
        f"read the column as text: in a spec, declare {shown(name)} as text under the source's columns;"
        f" in a query, select CAST({MySqlDialect().quoted(name)} AS CHAR)"
    )
