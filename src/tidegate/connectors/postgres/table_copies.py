"""Copies a table or a view into the session's temporary schema, with as much of its definition as can be there."""

import hashlib
import json
import re
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING

from tidegate.connectors import errors
from tidegate.connectors.connector import STATE_TABLE
from tidegate.connectors.definitions import INDEX_PREFIX
from tidegate.connectors.dialect import StoredColumn
from tidegate.connectors.postgres import catalog
from tidegate.connectors.postgres.column_types import oid_of
from tidegate.connectors.postgres.edit_trigger import TRIGGER
from tidegate.connectors.sql_database import Name
from tidegate.connectors.stand_ins import Caveat
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown
from tidegate.plan.sql import fresh_name, quoted, string

if TYPE_CHECKING:
    from tidegate.connectors.postgres.connector import Postgres

_LONGEST_NAME_BYTES = 63
_CONSTRAINTS = """
SELECT conname::text, contype = 'c', pg_get_constraintdef(oid) FROM pg_constraint
WHERE conrelid = {table} AND contype IN ('c', 'p', 'u', 'x')
"""
_UNIQUE_INDEXES = """
SELECT relname::text, substring(pg_get_indexdef(indexrelid) FROM ' USING btree .*')
FROM pg_index JOIN pg_class ON oid = indexrelid WHERE indrelid = {table} AND indisunique AND indisvalid
  AND NOT EXISTS (SELECT FROM pg_constraint WHERE conindid = indexrelid AND conrelid = indrelid AND contype <> 'f')
"""
_READERS = """
SELECT nspname::text, relname::text, string_agg(quote_ident(attname), ', ' ORDER BY attnum)
FROM pg_depend JOIN pg_rewrite AS w ON classid = 'pg_rewrite'::regclass AND objid = w.oid
JOIN pg_class AS c ON c.oid = ev_class JOIN pg_namespace AS n ON n.oid = relnamespace
JOIN pg_attribute ON attrelid = refobjid AND attnum = refobjsubid
WHERE refclassid = 'pg_class'::regclass AND refobjid = {table} AND ev_class <> refobjid AND relpersistence <> 't'
  AND NOT starts_with(relname, '_tidegate_')
GROUP BY 1, 2
"""
_PARENTS = """
SELECT conname::text, nspname::text, relname::text, {columns}, {referred}
FROM pg_constraint JOIN pg_class AS c ON c.oid = confrelid JOIN pg_namespace AS n ON n.oid = relnamespace
WHERE conrelid = {table} AND contype = 'f' AND conparentid = 0 AND convalidated
  AND has_table_privilege(c.oid, 'SELECT') AND NOT row_security_active(c.oid)
"""
_BEHAVIOUR = """
SELECT relkind = 'p',
  EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND NOT tgisinternal AND tgenabled <> 'D' AND tgname <> {ours})
FROM pg_class AS c WHERE oid = {table}
"""
_MAY_CREATE = """
SELECT coalesce(
  (SELECT has_schema_privilege(oid, 'CREATE') FROM pg_namespace WHERE nspname = {schema}),
  has_database_privilege(current_database(), 'CREATE')
)
"""
# What holds a name, but takes no rows. The server renames an array's type to make room.
_NAME_HOLDER = """
WITH home AS (SELECT oid FROM pg_namespace WHERE nspname = {schema})
SELECT CASE relkind WHEN 'm' THEN 'a materialized view' WHEN 'S' THEN 'a sequence' WHEN 'c' THEN 'a type'
  ELSE 'an index' END
FROM pg_class WHERE relnamespace IN (TABLE home) AND relname = {table} AND relkind IN ('m', 'S', 'c', 'i', 'I')
UNION ALL SELECT 'a type' FROM pg_type
WHERE typnamespace IN (TABLE home) AND typname = {table} AND typrelid = 0 AND typcategory <> 'A'
"""
_FUNCTIONS = """
SELECT proname::text, pg_get_functiondef(oid) FROM pg_proc
WHERE lower(proname) IN ({names}) AND prokind = 'f' AND pronamespace <> 'pg_catalog'::regnamespace
"""


def label_of(name: Name) -> str:
    """The name of a copy, such as `mart.orders`. It reads well in messages, and hides no table from a user's SQL."""
    label = ".".join(name)
    if len(label.encode()) <= _LONGEST_NAME_BYTES and label.count(".") == 1:
        return label
    digest = hashlib.sha256(repr(name).encode()).hexdigest()[:12]
    return f"{name[-1].encode()[:48].decode(errors='ignore')}.{digest}"


def facts_of(server: "Postgres", name: Name) -> catalog.Facts:
    return catalog.facts_from(server.rows(catalog.facts_query(server, name))[0])


def copy_table(server: "Postgres", real: Name, copy: Name, columns: Sequence[StoredColumn]) -> None:
    """The real table is only read, and only while its rows are copied."""
    source, table = server.dialect.qualified(real), server.dialect.qualified(copy)
    listed = ", ".join(quoted(column.name) for column in columns if not column.is_generated)
    rows = f"INSERT INTO {table} ({listed}) OVERRIDING SYSTEM VALUE SELECT {listed} FROM {source}"
    with server.driver.transaction():
        parts = "INCLUDING DEFAULTS INCLUDING GENERATED INCLUDING IDENTITY"
        server.execute(f"CREATE TEMP TABLE {table} (LIKE {source} {parts})")
        _copy_sequences(server, real, copy)
        server.execute(_with_state(server, real, copy, rows))
        constraints = server.rows(_CONSTRAINTS.format(table=oid_of(server, real)))
        indexes = server.rows(_UNIQUE_INDEXES.format(table=oid_of(server, real)))
    for name, is_check, definition in constraints:
        if is_check:
            # The old rows need not be looked at again.
            clause = f"{quoted(name)} {definition.removesuffix(' NOT VALID')} NOT VALID"
        else:
            clause = f"{quoted(label_of((real[0], name)))} {definition}"
        server.execute(f"ALTER TABLE {table} ADD CONSTRAINT {clause}")
    for name, definition in indexes:
        label = name if name.startswith(INDEX_PREFIX) else label_of((real[0], name))
        server.execute(f"CREATE UNIQUE INDEX {quoted(label)} ON {table}{definition}")
    with server.driver.transaction():
        server.analyze(table)


def _with_state(server: "Postgres", real: Name, copy: Name, insert: str) -> str:
    """Has a statement copy the target's state too, so that both are as they were at one moment."""
    if server.describe((real[0], STATE_TABLE)) is None:
        return insert
    source, table = (server.dialect.qualified((name[0], STATE_TABLE)) for name in (real, copy))
    state = f"SELECT {string(copy[1])}, part, content FROM {source} WHERE target = {string(real[1])}"
    return f"WITH state AS (INSERT INTO {table} {state}) {insert}"


def _copy_sequences(server: "Postgres", real: Name, copy: Name) -> None:
    """Gives each numbered column a temporary sequence, which stands where the real one does."""
    table = server.dialect.qualified(copy)
    for default in catalog.defaults_of(server, real):
        if not (default.sequence_schema and default.sequence):
            continue
        # An identity column has been given one already.
        sequence = f"pg_get_serial_sequence({string(table)}, {string(default.column)})"
        if default.expression:
            name = f"pg_temp.{fresh_name()}"
            limits = f"INCREMENT {default.step} MINVALUE {default.least} MAXVALUE {default.greatest}"
            server.execute(f"CREATE SEQUENCE {name} {limits}")
            sequence = string(name)
            server.execute(f"ALTER TABLE {table} ALTER {quoted(default.column)} SET DEFAULT nextval({sequence})")
        if default.may_see:
            original = string(server.dialect.qualified((default.sequence_schema, default.sequence)))
            server.rows(f"SELECT setval({sequence}, pg_sequence_last_value({original}))")


def copy_view(server: "Postgres", real: Name, copy: Name) -> str | None:
    """Makes a view of the rows that the real one now gives, and names their table. None if it cannot be read."""
    source, rows = server.dialect.qualified(real), fresh_name()
    with server.driver.transaction():
        server.execute(f"CREATE TEMP TABLE {rows} (LIKE {source})")
        server.execute(f"CREATE VIEW {server.dialect.qualified(copy)} AS SELECT * FROM {rows}")
    try:
        server.execute(f"INSERT INTO {rows} SELECT * FROM {source}")
    except Mistake as mistake:
        if mistake.rule != "database-error":
            raise
        return None
    return rows


def stub_readers(server: "Postgres", real: Name, copy: Name, own_views: Collection[Name]) -> None:
    """Makes a view of the copy for each view of the real table, which keeps the same columns from changing."""
    for schema, view, columns in server.rows(_READERS.format(table=oid_of(server, real))):
        if (schema, view) not in own_views:
            stub = label_of((f"{schema}.{view} on {real[0]}", real[1]))
            if server.describe((copy[0], label := label_of((schema, view)))) is None:
                stub = label
            server.execute(f"CREATE TEMP VIEW {quoted(stub)} AS SELECT {columns} FROM {server.dialect.qualified(copy)}")


def refuse_orphans(server: "Postgres", real: Name, copies: Mapping[Name, Name]) -> None:
    """Raises a Mistake if a row of a table's copy breaks one of the real table's foreign keys."""
    qualified, copy = server.dialect.qualified, copies[real]
    columns, referred = catalog.key_names("conrelid", "conkey"), catalog.key_names("confrelid", "confkey")
    keys = server.rows(_PARENTS.format(table=oid_of(server, real), columns=columns, referred=referred))
    held = {column.name for column in server.describe(copy) or ()} if keys else set()
    for constraint, schema, table, own_names, referred_names in keys:
        pairs = list(zip(json.loads(own_names), json.loads(referred_names), strict=True))
        if not held.issuperset(name for name, _ in pairs):
            continue
        values = ", ".join(f"t.{quoted(name)}" for name, _ in pairs)
        matches = " AND ".join(f"p.{quoted(other)} = t.{quoted(name)}" for name, other in pairs)
        parent = qualified(copies.get((schema, table), (schema, table)))
        is_orphan = f"ROW({values}) IS NOT NULL AND NOT EXISTS (SELECT FROM {parent} AS p WHERE {matches})"
        for (key,) in server.rows(f"SELECT ROW({values})::text FROM {qualified(copy)} AS t WHERE {is_orphan} LIMIT 1"):
            cause = f"a row violates the foreign key {quoted(constraint)}, as {key} is not present in {quoted(table)}"
            raise errors.refused(server.name, cause)


def refuse_taken_name(server: "Postgres", real: Name) -> None:
    """Raises a Mistake if a target's name belongs to something that cannot be loaded."""
    for (holder,) in server.rows(_NAME_HOLDER.format(schema=string(real[0]), table=string(real[1]))):
        message = f"{shown('.'.join(real))} is {holder}, and no table"
        raise Mistake("unsafe-target", message, "drop that, or give the target another name", argument="object")


def reads_in_functions(server: "Postgres", query: str, targets: Collection[Name]) -> list[Caveat]:
    """Names each function that a query calls, and whose own text names a target. That is the real table there."""
    if not (called := set(re.findall(r'(\w+)"?\s*\(', query.lower()))):
        return []
    return [
        Caveat(f"the function {shown(function)} may have read {shown(table)} as it is now, though it is in the run")
        for function, text in server.rows(_FUNCTIONS.format(names=", ".join(map(string, called))))
        for _, table in targets
        if re.search(rf"(?i)\b{re.escape(table)}\b", text)
    ]


def shortcomings_of_new(server: "Postgres", real: Name) -> list[Caveat]:
    """What may keep the run from making a table, and not its copy."""
    [(may_create,)] = server.rows(_MAY_CREATE.format(schema=string(real[0])))
    if may_create:
        return []
    return [Caveat(f"this user may not make it in the schema {shown(real[0])}, as the run must", may_mend_rows=False)]


def shortcomings(server: "Postgres", real: Name, facts: catalog.Facts) -> list[Caveat]:
    """What a real table does to a load, and its copy does not."""
    [(is_partitioned, has_triggers)] = server.rows(_BEHAVIOUR.format(table=oid_of(server, real), ours=string(TRIGGER)))
    table = facts.table
    found = {
        "its triggers were not run": has_triggers or table.has_insert_trigger or table.has_delete_trigger,
        "its rules were not applied": table.has_rules,
        "its row-level security was not applied to new rows": table.has_row_security,
        "it was taken for one plain table, without its partitions or children": is_partitioned or table.has_children,
        "it is a view, and was taken for a table": table.is_view,
    }
    shortfalls = [Caveat(text) for text, holds in found.items() if holds]
    if table.lacking_rights:
        text = f"this user lacks {', '.join(table.lacking_rights)} on it, which the run may need"
        shortfalls.append(Caveat(text, may_mend_rows=False))
    return shortfalls
