"""Finds how PostgreSQL's tables are linked, by foreign keys, partitions, views and triggers, in one query."""

import json
from collections.abc import Sequence
from typing import Any

from tidegate.connectors.dialect import Ask, Dialect
from tidegate.connectors.links import HAS_TRIGGERS, TableLinks
from tidegate.connectors.postgres.edit_trigger import TRIGGER

# A server is known by the moment at which it started: a copy of it has the same system identifier.
# Functions that come with the server are not in pg_depend. A materialized view has rows of its own.
# Its estimated cost is huge, so it relies on the driver's turning JIT off.
_QUERY = """
WITH RECURSIVE part (top, id) AS (
  SELECT oid, oid FROM pg_class WHERE lower(relname) = ANY ({tables}) AND relkind IN ('r', 'p', 'v', 'm', 'f')
  UNION
  SELECT top, unnest(
    ARRAY(SELECT inhrelid FROM pg_inherits WHERE inhparent = id) ||
    ARRAY(SELECT refobjid FROM pg_rewrite AS w JOIN pg_depend ON classid = 'pg_rewrite'::regclass AND objid = w.oid
      WHERE ev_class = id AND ev_type = '1' AND refclassid = 'pg_class'::regclass))
  FROM part WHERE (SELECT relkind = 'v' OR relhassubclass FROM pg_class WHERE oid = id)
)
SELECT extract(epoch FROM pg_postmaster_start_time())::text || '/' || current_database(),
  array_to_json(current_schemas(false))::text,
  (SELECT json_agg(json_build_object(
    'top', top, 'is_top', top = id, 'name', ARRAY[nspname, relname], 'is_foreign', relkind = 'f',
    'has_triggers', relhastriggers
      AND EXISTS (SELECT FROM pg_trigger WHERE tgrelid = id AND NOT tgisinternal AND tgenabled <> 'D'
        AND tgname <> '{own_trigger}'),
    'has_rules', relhasrules AND EXISTS (SELECT FROM pg_rewrite WHERE ev_class = id AND ev_type <> '1'),
    'calls', relkind = 'v' AND EXISTS (
      SELECT FROM pg_rewrite AS w JOIN pg_depend ON classid = 'pg_rewrite'::regclass AND objid = w.oid
      WHERE ev_class = id AND refclassid = 'pg_proc'::regclass),
    'has_policy', row_security_active(id) AND EXISTS (
      SELECT FROM pg_policy AS p JOIN pg_depend ON classid = 'pg_policy'::regclass AND objid = p.oid
      WHERE polrelid = id AND refobjid <> id),
    'parents', ARRAY(
      SELECT (SELECT json_build_array((SELECT nspname FROM pg_namespace WHERE oid = p.relnamespace), p.relname)
        FROM pg_class AS p WHERE p.oid = confrelid)
      FROM pg_constraint WHERE conrelid = id AND contype = 'f')
  ))::text FROM part JOIN pg_class AS c ON c.oid = id JOIN pg_namespace AS n ON n.oid = relnamespace)
"""


def table_links(ask: Ask, dialect: Dialect, names: Sequence[str]) -> dict[str, TableLinks]:
    """Names are compared in lower case, as a name that does not exist as written finds a table in any case."""
    written = {name: dialect.name_parts(name) for name in names}
    tables = ", ".join(f"lower({dialect.string(parts[-1])})" for parts in written.values())
    [(database, search_path, found)] = ask(_QUERY.format(tables=f"ARRAY[{tables}]::text[]", own_trigger=TRIGGER))
    relations = json.loads(found or "[]")
    tops = {item["top"]: _folded(item["name"]) for item in relations if item["is_top"]}
    under: dict[tuple[str, ...], list[dict[str, Any]]] = {}
    for item in relations:
        under.setdefault(tops[item["top"]], []).append(item)
    schemas = json.loads(search_path) or ["public"]
    links = {}
    for name, parts in written.items():
        candidates = [_folded(parts)] if len(parts) == 2 else [_folded((schema, *parts)) for schema in schemas]
        if existing := next((candidate for candidate in candidates if candidate in under), None):
            links[name] = _links(database, existing, under[existing])
        else:
            # Another target may yet make it in any schema of the search path.
            links[name] = TableLinks(database, candidates[0], frozenset(candidates[1:]))
    return links


def _links(database: str, name: tuple[str, ...], relations: list[dict[str, Any]]) -> TableLinks:
    def first_of(**reasons: str) -> str:
        return next((reason for fact, reason in reasons.items() if any(item[fact] for item in relations)), "")

    return TableLinks(
        database,
        name,
        parts=frozenset(_folded(item["name"]) for item in relations) - {name},
        parents=frozenset(_folded(parent) for item in relations for parent in item["parents"]),
        hidden_reads=first_of(
            is_foreign="is a foreign table, or shows one",
            calls="is a view that calls a function",
            has_policy="has a row-level policy that reads more",
        ),
        hidden_writes=first_of(has_triggers=HAS_TRIGGERS, has_rules="has rules"),
        reads_elsewhere=any(item["is_foreign"] for item in relations),
    )


def _folded(name: Sequence[str]) -> tuple[str, ...]:
    return tuple(part.lower() for part in name)
