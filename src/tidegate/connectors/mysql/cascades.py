"""The guard that keeps a generated DELETE from reaching other tables in MySQL."""

from tidegate.connectors.cascades import CHANGING_ACTIONS
from tidegate.connectors.dialect import Dialect

# The session's user, as the catalog spells it.
GRANTEE = "CONCAT('''', REPLACE(CURRENT_USER(), '@', '''@'''), '''')"


def guard(dialect: Dialect, parts: tuple[str, ...]) -> str:
    table = dialect.string(parts[-1])
    schema = dialect.string(parts[0]) if len(parts) == 2 else "DATABASE()"
    others = (
        f"SELECT 1 FROM information_schema.referential_constraints WHERE unique_constraint_schema = {schema}"
        f" AND referenced_table_name = {table} AND delete_rule IN {CHANGING_ACTIONS}"
        f" AND (constraint_schema, table_name) <> ({schema}, {table})"
    )
    # That list lacks the keys of tables on which the user has no right. Any table with an index may be referred to.
    hidden = (
        f"SELECT 1 FROM information_schema.statistics WHERE table_schema = {schema} AND table_name = {table}"
        " AND NOT EXISTS (SELECT 1 FROM information_schema.user_privileges"
        f" WHERE grantee = {GRANTEE} AND privilege_type = 'REFERENCES')"
    )
    # A subquery that stands for a value may give only one row.
    return f"(SELECT 1 UNION ALL {others} UNION ALL {hidden}) = 1"
