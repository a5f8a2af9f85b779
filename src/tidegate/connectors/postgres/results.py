"""Finds the columns of a query's result. It computes none of its rows."""

import json
from typing import TYPE_CHECKING

from tidegate.connectors.dialect import StoredColumn
from tidegate.connectors.postgres.column_types import Attribute, TypeKey, columns_from
from tidegate.connectors.postgres.warehouse import TEMPORARY
from tidegate.plan import types
from tidegate.plan.sql import fresh_name, quoted, string

if TYPE_CHECKING:
    from tidegate.connectors.postgres.connector import Postgres

_NUMERIC_OID, _BPCHAR_OID = 1700, 1042
_READ_ONLY = "SET TRANSACTION READ ONLY"


def columns_of(server: "Postgres", result: str, may_make_view: bool) -> list[StoredColumn]:
    """`result` is a subquery under the alias q. None of its rows is computed, and the transaction is left read-only."""
    if may_make_view:
        server.driver.defer(f"CREATE TEMP VIEW {(view := fresh_name())} AS SELECT * FROM {result}", _READ_ONLY)
        return server.describe((TEMPORARY, view)) or []
    server.driver.defer(_READ_ONLY, f"SELECT * FROM {result} LIMIT 0")
    return _from_null_row(server, result)


def _from_null_row(server: "Postgres", result: str) -> list[StoredColumn]:
    """For a standby, or a user who may only read. A decimal's precision cannot be seen this way, but its scale can."""
    row = f"(SELECT q.* FROM (SELECT) AS one LEFT JOIN (SELECT * FROM {result} LIMIT 0) AS q ON true) AS r"
    names = [name for (name,) in server.rows(f"SELECT json_object_keys(to_json(r.*)) FROM {row}")]
    if not names:
        return []
    listed = ", ".join(f"pg_typeof({quoted(name)})::oid::bigint AS c{index}" for index, name in enumerate(names))
    [found] = server.rows(f"SELECT {listed} FROM {row}")
    oids = dict(zip(names, found, strict=True))
    # A zero that is put into a column shows the column's decimal places.
    zeros: dict[str, object] = {name: 0 for name, oid in oids.items() if oid == _NUMERIC_OID}
    # An empty text is padded to a character column's length.
    zeros |= {name: "" for name, oid in oids.items() if oid == _BPCHAR_OID}
    [(filled,)] = server.rows(
        f"SELECT to_json(json_populate_record(r.*, {string(json.dumps(zeros))}))::text FROM {row}"
    )
    cells = json.loads(filled, parse_float=str)
    attributes = [Attribute(name, TypeKey(oid, _modifier(cells[name]))) for name, oid in oids.items()]
    return columns_from(server, attributes) or []


def _modifier(zero: object) -> int:
    """The server's code for numeric(38, s), where the zero has s places; for character(n); or for no size."""
    if isinstance(zero, str) and zero.isspace():
        return len(zero) + 4
    scale = len(str(zero).partition(".")[2])
    return (types.MOST_DIGITS << 16 | scale) + 4 if 0 < scale <= types.MOST_DIGITS else -1
