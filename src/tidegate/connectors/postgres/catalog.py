"""What PostgreSQL's catalog says of a target: its rights, triggers, keys and defaults."""

import json
from typing import TYPE_CHECKING, Any, NamedTuple

from tidegate.connectors.connector import STATE_TABLE
from tidegate.connectors.postgres.column_types import Attribute, attributes_of, oid_of, parsed
from tidegate.connectors.postgres.edit_trigger import TRIGGER
from tidegate.connectors.postgres.refusals import grant
from tidegate.connectors.references import ForeignKey
from tidegate.connectors.sql_database import Name

if TYPE_CHECKING:
    from tidegate.connectors.postgres.connector import Postgres

# Those that loads use, each with its test.
RIGHTS = {
    "SELECT": "has_any_column_privilege",
    "INSERT": "has_any_column_privilege",
    "UPDATE": "has_any_column_privilege",
    "DELETE": "has_table_privilege",
}
# The bits of pg_trigger.tgtype, for triggers that fire for each row.
_BEFORE_INSERT, _BEFORE_DELETE = 0b0111, 0b1011


class TableFacts(NamedTuple):
    """What bears on writing to a table. The defaults are those of one that a load makes."""

    lacking_rights: tuple[str, ...] = ()
    # The first column of each index that covers every row.
    indexed: tuple[str, ...] = ()
    is_view: bool = False
    # Whether tables inherit from it, other than as partitions.
    has_children: bool = False
    may_be_referred_to: bool = False
    has_rules: bool = False
    # A BEFORE INSERT trigger, also on a partition. It may change a row, drop it or send it elsewhere.
    has_insert_trigger: bool = False
    # A BEFORE DELETE trigger, which may keep a row.
    has_delete_trigger: bool = False
    has_row_security: bool = False
    has_edit_trigger: bool = False
    # Whether it has a user's trigger or rule, or may get one from its partitions or from the tables under it.
    may_have_triggers: bool = False
    has_defaults: bool = False

    @property
    def may_divert_rows(self) -> bool:
        """Whether a row that is written may not end up in the table."""
        return self.has_insert_trigger or self.has_rules or self.has_row_security


class Facts(NamedTuple):
    """What a load finds once it holds its target's lock."""

    database: str
    encoding: str
    may_use_temporary: bool
    has_schema: bool
    # The target's columns. A missing table has none.
    attributes: list[Attribute]
    table: TableFacts
    # None if there is no state table.
    lacking_state_rights: tuple[str, ...] | None


def facts_query(server: "Postgres", name: Name) -> str:
    """Gives the one query that every load asks, whose row `facts_from` reads."""
    lacking = ", ".join(f"CASE WHEN NOT {test}(c.oid, '{right}') THEN '{right}' END" for right, test in RIGHTS.items())
    rights = f"concat_ws(' ', {lacking})"
    table = (
        f"json_build_array({attributes_of('c.oid')}, {rights},"
        " ARRAY(SELECT indkey[0] FROM pg_index WHERE indrelid = c.oid AND indpred IS NULL),"
        " relkind = 'v', relkind = 'r' AND relhassubclass,"
        f" {_has_named_trigger('<>')} OR relhassubclass, relhasrules AND relkind <> 'v',"
        f" {_has_trigger(_BEFORE_INSERT)}, {_has_trigger(_BEFORE_DELETE)}, row_security_active(c.oid),"
        f" {_has_named_trigger('=')}, relhassubclass OR relhasrules OR {_has_named_trigger('<>', 'NOT tgisinternal')})"
    )
    return (
        "SELECT current_database(), current_setting('server_encoding'),"
        " has_database_privilege(current_database(), 'TEMPORARY'),"
        f" to_regnamespace({server.dialect.string(server.dialect.quoted(name[0]))}) IS NOT NULL,"
        f" (SELECT {table} FROM pg_class AS c WHERE oid = {oid_of(server, name)}),"
        f" (SELECT {rights} FROM (SELECT {oid_of(server, (name[0], STATE_TABLE))} AS oid) AS c WHERE oid IS NOT NULL)"
    )


def _has_named_trigger(operator: str, condition: str = "true") -> str:
    """SQL that tests whether the table c has the trigger that notes edits (`=`), or any other (`<>`)."""
    triggers = f"pg_trigger WHERE tgrelid = c.oid AND {condition}"
    return f"relhastriggers AND true IN (SELECT tgname {operator} '{TRIGGER}' FROM {triggers})"


def _has_trigger(kind: int) -> str:
    """SQL that tests whether the table c, or one of its partitions, has such a trigger."""
    tables = "c.oid || ARRAY(SELECT relid::oid FROM pg_partition_tree(c.oid))"
    return (
        f"(relhastriggers OR relkind = 'p') AND true IN (SELECT tgtype & {kind} = {kind} AND tgenabled <> 'D'"
        f" FROM pg_trigger WHERE tgrelid = ANY ({tables}))"
    )


def facts_from(row: tuple[Any, ...]) -> Facts:
    database, encoding, may_use_temporary, has_schema, found, state_rights = row
    own, attributes = TableFacts(), []
    if found:
        columns, own_rights, numbers, *flags = json.loads(found)
        attributes = parsed(columns or [])
        indexed = tuple(each.name for each in attributes if each.number in numbers)
        own = TableFacts(tuple(own_rights.split()), indexed, *flags)
        own = own._replace(has_defaults=any(each.has_default for each in attributes))
    lacking_state_rights = None if state_rights is None else tuple(state_rights.split())
    return Facts(database, encoding, may_use_temporary, has_schema, attributes, own, lacking_state_rights)


def references_to(server: "Postgres", name: Name) -> list[ForeignKey]:
    """The foreign keys to a table, its partitions, or the tables under a view. Those to a primary key come first."""
    under = (
        "SELECT inhparent, inhrelid FROM pg_inherits UNION ALL SELECT ev_class, refobjid FROM pg_rewrite AS w"
        " JOIN pg_depend ON classid = 'pg_rewrite'::regclass AND objid = w.oid AND refclassid = 'pg_class'::regclass"
        " WHERE ev_type = '1'"
    )
    found = server.rows(
        f"WITH RECURSIVE part (id) AS (SELECT {oid_of(server, name)}::oid"
        f" UNION SELECT child FROM part JOIN ({under}) AS u (parent, child) ON parent = id),"
        " key AS (SELECT k.* FROM pg_constraint AS k JOIN part ON confrelid = id WHERE contype = 'f')"
        f" SELECT nspname::text, relname::text, {key_names('conrelid', 'conkey')}, {key_names('confrelid', 'confkey')},"
        " confdeltype IN ('a', 'r') AND confupdtype IN ('a', 'r'), row_security_active(c.oid),"
        " has_table_privilege(c.oid, 'SELECT') AND has_schema_privilege(n.oid, 'USAGE')"
        " FROM key JOIN pg_class AS c ON c.oid = conrelid JOIN pg_namespace AS n ON n.oid = relnamespace"
        # Each partition has a copy of its table's key.
        " WHERE conparentid NOT IN (SELECT oid FROM key)"
        " ORDER BY (SELECT indisprimary FROM pg_index WHERE indexrelid = conindid) DESC, key.oid"
    )
    references = []
    for schema, table, columns, referred, only_refuses, has_row_security, may_read in found:
        reference = ForeignKey((schema, table), tuple(json.loads(columns)), tuple(json.loads(referred)))
        if reference.table != name and (has_row_security or not may_read):
            hint = "row-level security hides some of them: load as a user to whom it does not apply"
            if not may_read:
                needed = grant("SELECT", server.dialect.qualified((schema, table)), server.driver.role)
                hint = f"have its owner run: {needed}"
            reference = reference._replace(table=None) if only_refuses else reference._replace(access_hint=hint)
        references.append(reference)
    return references


def has_reading_policy(server: "Postgres", name: Name) -> bool:
    """Whether any policy lets this user see rows. Role 0 is PUBLIC."""
    return bool(
        server.rows(
            f"SELECT 1 FROM pg_policy, unnest(polroles) AS role WHERE polrelid = {oid_of(server, name)}"
            " AND polpermissive AND polcmd IN ('r', '*')"
            " AND CASE role WHEN 0 THEN true ELSE pg_has_role(role, 'USAGE') END"
        )
    )


class ColumnDefault(NamedTuple):
    """How the server fills a column that a row leaves out."""

    column: str
    # In the server's SQL.
    expression: str | None
    # The sequence that numbers the column, with its step and its bounds.
    sequence_schema: str | None
    sequence: str | None
    step: int | None
    least: int | None
    greatest: int | None
    # Whether this user may ask for the sequence's last value, and whether they may also set it.
    may_see: bool | None
    may_move: bool | None


def defaults_of(server: "Postgres", name: Name) -> list[ColumnDefault]:
    """Gives those of generated columns, identity columns and those with a default."""
    identity = "SELECT objid FROM pg_depend WHERE refobjid = attrelid AND refobjsubid = attnum AND deptype = 'i'"
    serial = (
        "SELECT refobjid FROM pg_depend WHERE classid = 'pg_attrdef'::regclass AND objid = d.oid"
        r" AND pg_get_expr(adbin, adrelid) ~ '^nextval\([^()]*\)$'"
    )
    found = server.rows(
        "SELECT attname::text, pg_get_expr(adbin, adrelid), nspname::text, relname::text, seqincrement, seqmin, seqmax,"
        " has_sequence_privilege(seqrelid, 'USAGE, SELECT') AND has_column_privilege(attrelid, attnum, 'SELECT'),"
        " has_sequence_privilege(seqrelid, 'SELECT') AND has_sequence_privilege(seqrelid, 'UPDATE')"
        " FROM pg_attribute LEFT JOIN pg_attrdef AS d ON adrelid = attrelid AND adnum = attnum"
        f" LEFT JOIN pg_sequence ON seqrelid IN ({identity} UNION ALL {serial})"
        " LEFT JOIN pg_class AS c ON c.oid = seqrelid LEFT JOIN pg_namespace AS n ON n.oid = relnamespace"
        f" WHERE attrelid = {oid_of(server, name)} AND NOT attisdropped AND (atthasdef OR attidentity <> '')"
    )
    return [ColumnDefault(*row) for row in found]


def key_names(table: str, numbers: str) -> str:
    """SQL for the names of a key's columns, in order, as JSON."""
    return (
        f"(SELECT json_agg(attname ORDER BY array_position({numbers}, attnum))::text FROM pg_attribute"
        f" WHERE attrelid = {table} AND attnum = ANY ({numbers}))"
    )
