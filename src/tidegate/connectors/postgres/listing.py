"""Lists PostgreSQL's tables, and describes any number of them in one query."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING

from tidegate.connectors.listing import Outlines, QualifiedName, SchemaTest, TableListing, TableOutline, listing_of
from tidegate.connectors.postgres import column_types
from tidegate.plan.sql import string

if TYPE_CHECKING:
    from tidegate.connectors.postgres.connector import Postgres

# A table is listed whatever the user's rights are, so that one which cannot be read fails, and is not passed over.
# One with no columns has nothing to copy.
_TABLES = """
SELECT nspname::text, relname::text, relkind NOT IN ('r', 'p') OR relispartition OR relnatts = 0
FROM pg_class JOIN pg_namespace AS n ON n.oid = relnamespace
WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND nspname !~ '^pg_' AND nspname <> 'information_schema'
"""

# A key does not cover the tables that inherit from its own.
# The last column tests what cdc/tables.py refuses, for the table and for each of its partitions.
_OUTLINES = """
SELECT number, {attributes}, (
    SELECT array_to_json((indkey::int2[])[0:indnkeyatts - 1])::text FROM pg_index
    WHERE indrelid = c.oid AND indisprimary AND NOT has_heirs
  ), row_security_active(c.oid) OR has_heirs OR true IN (
    SELECT relkind NOT IN ('r', 'p') OR relpersistence <> 'p' OR NOT (relkind = 'r' AND relreplident = 'f' OR true IN (
      SELECT CASE WHEN relkind = 'p' OR relreplident = 'd' THEN indisprimary AND indimmediate ELSE indisreplident END
      FROM pg_index WHERE indrelid = p.oid AND indisvalid
    ))
    FROM pg_class AS p WHERE p.oid = ANY (c.oid || ARRAY(SELECT relid::oid FROM pg_partition_tree(c.oid)))
  )
FROM (VALUES {written}) AS written (number, in_schema, called)
JOIN pg_class AS c ON relname = called::name AND relkind IN ('r', 'p', 'v', 'm', 'f')
JOIN pg_namespace AS n ON n.oid = relnamespace AND nspname = in_schema
CROSS JOIN LATERAL (SELECT relkind = 'r' AND c.oid IN (SELECT inhparent FROM pg_inherits) AS has_heirs) AS kin
"""


def list_tables(server: "Postgres", is_wanted: SchemaTest) -> TableListing:
    current, found = server.driver.send("SELECT coalesce(current_schema()::text, 'public')", _TABLES)
    return listing_of(current.rows[0][0], found.rows, is_wanted)


def outlines(server: "Postgres", names: Sequence[QualifiedName]) -> Outlines:
    if not names:
        return {}
    whole = (name if len(name) == 2 else server.resolve(name) for name in names)
    written = ", ".join(
        f"({number}, {string(schema)}, {string(table)})" for number, (schema, table) in enumerate(whole)
    )
    found = server.rows(_OUTLINES.format(written=written, attributes=column_types.attributes_of("c.oid")))
    attributes = {number: column_types.parsed(json.loads(columns or "[]")) for number, columns, *_ in found}
    column_types.learn_types(server, [attribute for own in attributes.values() for attribute in own])
    described: Outlines = {}
    for number, _, key_numbers, defies_capture in found:
        by_number = {attribute.number: attribute.name for attribute in attributes[number]}
        key = tuple(by_number[each] for each in json.loads(key_numbers or "[]"))
        columns = column_types.columns_from(server, attributes[number]) or ()
        described[names[number]] = TableOutline(tuple(columns), key, defies_capture)
    return described
