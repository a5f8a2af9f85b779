"""Finds the foreign keys that refer to a MySQL table, and stands in for those that the user cannot see.

The catalog shows only the keys of tables on which the user has a right. The server follows the others all the same.
"""

import itertools
import re
from typing import TYPE_CHECKING

from tidegate.connectors.cascades import CHANGING_ACTIONS
from tidegate.connectors.mysql.cascades import GRANTEE
from tidegate.connectors.mysql.columns import where_table
from tidegate.connectors.references import ForeignKey, from_catalog
from tidegate.connectors.sql_database import Name
from tidegate.document.diagnostic import Mistake

if TYPE_CHECKING:
    from tidegate.connectors.mysql.connector import MySql

_SHOWS_EVERY_KEY = re.compile(r"GRANT [A-Z_, ]*\b(ALL PRIVILEGES|SELECT|REFERENCES)\b[A-Z_, ]* ON \*\.\* ")
_HIDDEN_HINT = "run GRANT REFERENCES ON *.* TO this user, which shows every foreign key and no rows"
# The first MariaDB on which `_tables_opened` is known to count the tables that a cascade would reach.
_COUNTS_SINCE = (10, 11)


def references_to(server: "MySql", name: Name) -> list[ForeignKey]:
    schema, table = map(server.dialect.string, name)
    found = server.rows(
        "SELECT constraint_name, column_name, referenced_column_name, table_schema, table_name"
        " FROM information_schema.key_column_usage"
        f" WHERE CAST(referenced_table_schema AS BINARY) = {schema} AND CAST(referenced_table_name AS BINARY) = {table}"
        " ORDER BY table_schema, table_name, constraint_name, ordinal_position"
    )
    keys = [_with_access(server, key) for key in from_catalog(found)]
    # A foreign key refers to the start of an index.
    if _sees_every_key(server) or not (indexes := _indexes(server, name)):
        return keys
    if hidden := _hidden_keys(server, name, indexes):
        return keys + hidden
    if keys or _sees_whole_database(server, schema):
        return keys
    # A hidden key that only restricts would refuse a DELETE of every row, so just the difference is written.
    return [ForeignKey(None, (), columns) for columns, is_unique in indexes[:1] if is_unique]


def _with_access(server: "MySql", key: ForeignKey) -> ForeignKey:
    assert key.table
    table = server.dialect.qualified(key.table)
    if _is_allowed(server, f"SELECT {', '.join(map(server.dialect.quoted, key.columns))} FROM {table} LIMIT 0"):
        return key
    return key._replace(access_hint=f"grant this user SELECT on {table}")


def _is_allowed(server: "MySql", query: str) -> bool:
    try:
        server.rows(query)
    except Mistake as mistake:
        if "command denied" not in mistake.message:
            raise
        return False
    return True


def _sees_every_key(server: "MySql") -> bool:
    """Unlike the catalog, SHOW GRANTS covers roles. MySQL lists a database that is taken out of a right as a REVOKE."""
    grants = [grant for (grant,) in server.rows("SHOW GRANTS")]
    return any(map(_SHOWS_EVERY_KEY.match, grants)) and not any(grant.startswith("REVOKE") for grant in grants)


def _sees_whole_database(server: "MySql", schema: str) -> bool:
    return bool(
        server.rows(
            f"SELECT 1 FROM information_schema.schema_privileges WHERE grantee = {GRANTEE}"
            f" AND privilege_type = 'SELECT' AND {schema} LIKE table_schema"
        )
    )


def _indexes(server: "MySql", name: Name) -> list[tuple[tuple[str, ...], bool]]:
    """Each index's columns that a foreign key can refer to, and whether they are unique. The primary key comes first.

    A key can refer to no prefix of a column and to no expression, nor to what follows one.
    """
    parts: dict[tuple[str, bool], list[str | None]] = {}
    for index, is_unique, column in server.rows(
        "SELECT index_name, non_unique = 0, IF(sub_part IS NULL, column_name, NULL)"
        f" FROM information_schema.statistics {where_table(name)} AND index_type NOT IN ('FULLTEXT', 'SPATIAL')"
        " ORDER BY index_name <> 'PRIMARY', non_unique, index_name, seq_in_index"
    ):
        parts.setdefault((index, bool(is_unique)), []).append(column)
    found = []
    for (_, is_unique), own in parts.items():
        if columns := tuple(map(str, itertools.takewhile(bool, own))):
            found.append((columns, is_unique and len(columns) == len(own)))
    return found


def _hidden_keys(server: "MySql", name: Name, indexes: list[tuple[tuple[str, ...], bool]]) -> list[ForeignKey]:
    """A key to each index, if a table that the user cannot see may follow this one's deletes or updates."""
    if server.link.mariadb_version >= _COUNTS_SINCE:
        table, column = server.dialect.qualified(name), server.dialect.quoted(indexes[0][0][0])
        on_delete = _reaches_hidden_table(server, name, "delete_rule", f"DELETE FROM {table}")
        on_update = _reaches_hidden_table(server, name, "update_rule", f"UPDATE {table} SET {column} = {column}")
    else:
        # Nothing shows this user whether a key is there, and InnoDB lets one refer to an index that is not unique.
        on_delete = on_update = True
    if not (on_delete or on_update):
        return []
    return [
        ForeignKey(None, (), columns, _HIDDEN_HINT, on_delete, on_update, is_unique) for columns, is_unique in indexes
    ]


def _reaches_hidden_table(server: "MySql", name: Name, rule: str, statement: str) -> bool:
    """Whether the statement could change more tables than the catalog accounts for."""
    # This also opens whatever the server needs only once, such as the tables' statistics.
    if not _is_allowed(server, f"EXPLAIN {statement}"):
        return False
    schema, table = map(server.dialect.string, name)
    [(seen,)] = server.rows(
        "SELECT COUNT(DISTINCT constraint_schema, table_name) FROM information_schema.referential_constraints"
        f" WHERE CAST(unique_constraint_schema AS BINARY) = {schema}"
        f" AND CAST(referenced_table_name AS BINARY) = {table} AND {rule} IN {CHANGING_ACTIONS}"
    )
    before = _tables_opened(server)
    server.rows(f"EXPLAIN {statement}")
    return bool(_tables_opened(server) - before != 1 + seen)


def _tables_opened(server: "MySql") -> int:
    """How many the session has opened. Even to explain a statement, MariaDB opens each table that it could change."""
    counters = "'Table_open_cache_hits', 'Table_open_cache_misses'"
    return sum(int(count) for _, count in server.rows(f"SHOW SESSION STATUS WHERE variable_name IN ({counters})"))
