"""Finds the tables that names stand for, all of a run's in one query, and keeps what its connections have learned."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from tidegate.connectors.connector import STATE_TABLE
from tidegate.connectors.dialect import StoredColumn
from tidegate.connectors.postgres import column_types
from tidegate.connectors.sql_database import Name
from tidegate.plan.sql import string

if TYPE_CHECKING:
    from tidegate.connectors.postgres.connector import Postgres

# From this many rows on, a faster reader is worth the logins of a second connection.
BULK_ROWS = 50_000

# A name that exists as written wins, and then one that differs in letter case alone. No table is locked.
_QUERY = """
WITH written (number, in_schema, called) AS (VALUES {written}),
alike AS MATERIALIZED (
  SELECT oid, relname, lower(relname) AS folded, relnamespace, relkind, reltuples, relhastriggers
  FROM pg_class WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND lower(relname) IN (SELECT lower(called) FROM written)
)
SELECT number, schema, name, row_security_active(id), relkind IN ('r', 'm'),
  greatest(reltuples, pg_stat_get_live_tuples(id)), has_schema_privilege(home, 'USAGE'),
  (SELECT has_table_privilege(oid, 'SELECT') FROM pg_class WHERE relname = {state} AND relnamespace = home),
  relhastriggers, {attributes}, id
FROM (
  SELECT DISTINCT ON (number) number, n.oid AS home, nspname AS schema, c.oid AS id, relname AS name, relkind,
    reltuples, relhastriggers
  FROM written
  JOIN pg_namespace AS n ON coalesce(lower(nspname) = lower(in_schema), nspname = ANY (current_schemas(false)))
  LEFT JOIN alike AS c ON relnamespace = n.oid AND folded = lower(called)
  ORDER BY number, relname = called DESC NULLS LAST, nspname = in_schema DESC,
    array_position(current_schemas(false), nspname)
) AS found
"""


class FoundTable(NamedTuple):
    """The table that a name stood for when it was looked up, or the one that it would make."""

    name: Name
    exists: bool = False
    has_schema: bool = False
    has_row_security: bool = False
    # Whether it has rows of its own, unlike a view or a partitioned table.
    is_stored: bool = False
    # Whether it has many rows, or may have, as a view may.
    is_large: bool = True
    # Whether the user may look into its schema.
    is_reachable: bool = True
    attributes: Sequence[column_types.Attribute] = ()
    oid: int | None = None
    has_triggers: bool = False


@dataclass
class TableSurvey:
    """What the connections of one run know together. Threads share it, so each change is one step on one container."""

    # The user's name in SQL.
    role: str = ""
    is_pooled: bool | None = None
    is_read_only: bool = False
    guards_reads: bool = False
    # By the parts of the names that the run uses.
    tables: dict[Name, FoundTable] = field(default_factory=dict)
    # The columns that those had at the start, or None for a missing table. Each is given out once, for validation.
    first_columns: dict[Name, list[StoredColumn] | None] = field(default_factory=dict)
    # The schemas that have a state table which the user may read.
    schemas_with_state: set[str] = field(default_factory=set)
    types: dict[column_types.TypeKey, StoredColumn] = field(default_factory=dict)

    def note_made(self, name: Name) -> None:
        """Notes that a load has made this table, so that those who read it need not look it up."""
        for parts, table in list(self.tables.items()):
            if table.name == name:
                self.tables[parts] = FoundTable(name, exists=True, has_schema=True, is_stored=True)


def find(server: "Postgres", names: Sequence[Name]) -> list[FoundTable]:
    """Looks tables up, and notes in the connector's survey what it learns of the server on the way."""
    written = ", ".join(
        f"({number}, {string(parts[0]) if len(parts) == 2 else 'NULL'}, {string(parts[-1])})"
        for number, parts in enumerate(names)
    )
    query = _QUERY.format(written=written, state=string(STATE_TABLE), attributes=column_types.attributes_of("id"))
    session, answer = server.driver.send("SELECT quote_ident(current_user), pg_backend_pid()", query)
    [(role, process_id)], survey = session.rows, server.survey
    survey.role = server.driver.role = role
    survey.is_pooled = process_id != server.driver.connect().process_id
    found = [FoundTable(parts if len(parts) == 2 else ("public", *parts)) for parts in names]
    for number, schema, name, *facts, columns, oid in answer.rows:
        has_row_security, is_stored, size, is_reachable, may_read_state, has_triggers = facts
        found[number] = FoundTable(
            (schema, name or names[number][-1]),
            exists=name is not None,
            has_schema=True,
            has_row_security=bool(has_row_security),
            is_stored=bool(is_stored),
            is_large=not is_stored or size >= BULK_ROWS,
            is_reachable=is_reachable,
            attributes=column_types.parsed(json.loads(columns or "[]")),
            oid=oid,
            has_triggers=bool(has_triggers),
        )
        if may_read_state and is_reachable:
            survey.schemas_with_state.add(schema)
    return found


def prepare(server: "Postgres", names: Sequence[Name]) -> None:
    """Finds and describes the tables that a run will use."""
    survey, found = server.survey, find(server, names)
    column_types.learn_types(server, [attribute for table in found for attribute in table.attributes])
    for parts, table in zip(names, found, strict=True):
        survey.tables[parts] = table
        # The catalog's names fold only the letters of ASCII, so another name may exist without being found.
        if table.is_reachable and (table.exists or "".join(parts).isascii()):
            survey.first_columns[parts] = column_types.columns_from(server, table.attributes)
