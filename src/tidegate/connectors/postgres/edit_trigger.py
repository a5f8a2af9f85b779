"""A trigger that notes each transaction which writes to a table, so that the table has a stamp without being read.

A note is a row of the state table with the transaction's own number, so no writer waits for another. A load takes away
its own note and those that it has seen. What fires no trigger, such as ALTER TABLE, shows in the catalog.
"""

import hashlib
from typing import Any, NamedTuple

from tidegate.connectors.connector import STATE_TABLE
from tidegate.connectors.sql_database import Name
from tidegate.plan.sql import quoted, string

TRIGGER = "_tidegate_edits"
# What the state table calls the notes of a table. Its oid follows.
_NOTES = "_tidegate_edits of "
# A statement's trigger misses the writes through a parent, to a child, and by a subscription. Rows may also go by a
# crash or a policy.
_IS_PLAIN = (
    "relkind = 'r' AND relpersistence = 'p' AND NOT relrowsecurity"
    " AND NOT EXISTS (SELECT FROM pg_inherits WHERE c.oid IN (inhrelid, inhparent))"
    " AND NOT EXISTS (SELECT FROM pg_subscription_rel WHERE srrelid = c.oid)"
)
# It runs with its owner's rights, so a writer needs none to the state table. If that is out of reach, it does nothing.
_FUNCTION = f"""
DECLARE
  state regclass;
BEGIN
  IF has_schema_privilege(TG_TABLE_SCHEMA, 'USAGE') THEN
    state := to_regclass(format('%I.{STATE_TABLE}', TG_TABLE_SCHEMA));
  END IF;
  IF has_table_privilege(state, 'INSERT') THEN
    EXECUTE format('INSERT INTO %s VALUES ($1, txid_current(), $2) ON CONFLICT DO NOTHING', state)
      USING '{_NOTES}' || TG_RELID, '';
  END IF;
  RETURN NULL;
END"""


class NotedWrites(NamedTuple):
    """What is known of the writes to a table."""

    # A digest of the table's file, columns and trigger. None unless the trigger sees every write.
    definition: str | None = None
    # The transactions that have written since the last load, as a list in SQL.
    writers: str | None = None

    @property
    def stamp(self) -> str | None:
        if self.definition and self.writers:
            return f"{self.definition}/{_digest(self.writers)}"
        return self.definition


def edits_query(name: Name) -> str:
    """Gives the query whose rows `edits_from` reads. The state table must exist."""
    state = _in_schema(name, STATE_TABLE)
    columns = (
        "SELECT string_agg(concat_ws(' ', attnum, attname, atttypid), ',' ORDER BY attnum) FROM pg_attribute"
        " WHERE attrelid = c.oid AND attnum > 0"
    )
    # Renaming an enum's label changes values, and writes no row.
    labels = (
        "SELECT string_agg(enumlabel, ',' ORDER BY attnum, e.oid) FROM pg_attribute"
        " JOIN pg_type AS y ON y.oid = atttypid JOIN pg_enum AS e ON enumtypid IN (y.oid, typbasetype, typelem)"
        " WHERE attrelid = c.oid"
    )
    definition = (
        f"SELECT md5(concat_ws(' ', c.oid, relfilenode, t.xmin, p.xmin, ({columns}), ({labels})))"
        f" FROM pg_trigger AS t JOIN pg_proc AS p ON p.oid = tgfoid WHERE tgrelid = c.oid AND tgname = '{TRIGGER}'"
        f" AND tgenabled = 'A' AND has_table_privilege(proowner, {string(state)}, 'INSERT')"
        f" AND has_schema_privilege(proowner, relnamespace, 'USAGE') AND {_IS_PLAIN}"
    )
    writers = f"SELECT string_agg(part::text, ',' ORDER BY part) FROM {state} WHERE target = '{_NOTES}' || c.oid"
    return f"SELECT ({definition}), ({writers}) FROM pg_class AS c WHERE c.oid = {_oid(name)}"


def edits_from(rows: list[tuple[Any, ...]]) -> NotedWrites:
    return NotedWrites(*rows[0]) if rows else NotedWrites()


def forgetting(name: Name, edits: NotedWrites) -> str:
    """A statement that takes away these notes and that of its own transaction."""
    writers = ", ".join(filter(None, ["txid_current()", edits.writers]))
    return f"DELETE {_notes(name)} AND part IN ({writers})"


def adding(name: Name) -> str:
    """A statement that gives a table the trigger, where that would see every write and the user may add it."""
    table, function = _in_schema(name, name[-1]), _function(name)
    has_trigger = f"EXISTS (SELECT FROM pg_trigger WHERE tgrelid = {_oid(name)} AND tgname = '{TRIGGER}')"
    return _if_possible(
        f"IF EXISTS (SELECT FROM pg_class AS c WHERE c.oid = {_oid(name)} AND pg_has_role(relowner, 'USAGE')"
        f" AND {_IS_PLAIN}) THEN"
        f" CREATE OR REPLACE FUNCTION {function} RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER"
        f" SET search_path = pg_catalog, pg_temp AS {string(_FUNCTION)};"
        f" IF NOT {has_trigger} THEN CREATE TRIGGER {TRIGGER} AFTER INSERT OR UPDATE OR DELETE OR TRUNCATE ON {table}"
        f" FOR EACH STATEMENT EXECUTE FUNCTION {function}; END IF;"
        f" REVOKE ALL ON FUNCTION {function} FROM PUBLIC;"
        f" ALTER TABLE {table} ENABLE ALWAYS TRIGGER {TRIGGER}; END IF;"
    )


def removing(name: Name) -> str:
    """A statement that drops the trigger with its function and its notes, if the user may."""
    table = _in_schema(name, name[-1])
    return _if_possible(
        f"DROP TRIGGER {TRIGGER} ON {table}; DROP FUNCTION IF EXISTS {_function(name)}; DELETE {_notes(name)};"
    )


def locking_out_writers(name: Name) -> str:
    """A statement that has other writers wait for the commit, so that a checksum changes by this load alone."""
    locking = f"LOCK TABLE {_in_schema(name, name[-1])} IN SHARE ROW EXCLUSIVE MODE"
    body = f"BEGIN {locking}; EXCEPTION WHEN insufficient_privilege OR wrong_object_type THEN END"
    return f"DO {string(body)}"


def _if_possible(statements: str) -> str:
    """The trigger only saves time, so no load fails for it, or waits long."""
    refusals = "insufficient_privilege OR lock_not_available OR object_in_use OR undefined_object"
    refusals += " OR dependent_objects_still_exist OR feature_not_supported OR raise_exception"
    body = (
        "DECLARE usual text := current_setting('lock_timeout'); BEGIN SET LOCAL lock_timeout = 1200;"
        f" {statements} PERFORM set_config('lock_timeout', usual, true); EXCEPTION WHEN {refusals} THEN END"
    )
    return f"DO {string(body)}"


def _function(name: Name) -> str:
    """Each table has its own, since tables of one schema may have different owners."""
    return _in_schema(name, f"{TRIGGER}_{_digest(name[-1])}") + "()"


def _notes(name: Name) -> str:
    return f"FROM {_in_schema(name, STATE_TABLE)} WHERE target = '{_NOTES}' || {_oid(name)}"


def _oid(name: Name) -> str:
    return f"to_regclass({string(_in_schema(name, name[-1]))})::oid"


def _in_schema(name: Name, member: str) -> str:
    return f"{quoted(name[0])}.{quoted(member)}"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
