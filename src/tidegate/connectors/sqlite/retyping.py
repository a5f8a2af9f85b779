"""SQLite cannot change a column's type, so the table is rebuilt from its own definition, as its manual says."""

import itertools
import re

from tidegate.connectors.dialect import StoredColumn
from tidegate.connectors.sql_database import SqlDatabase
from tidegate.connectors.sqlite.dialect import zone_suffix
from tidegate.plan import types
from tidegate.plan.sql import fresh_name, quoted, string

_TOKEN = re.compile(r"""(?s)--[^\n]*|/\*.*?\*/|("(?:[^"]|"")*"|'(?:[^']|'')*'|`(?:[^`]|``)*`|\[[^]]*]|[\w$]+|\S)""")
_AFTER_TYPE = re.compile("(?i)CONSTRAINT|PRIMARY|NOT|NULL|UNIQUE|CHECK|DEFAULT|COLLATE|REFERENCES|GENERATED|AS")


def rebuild(database: SqlDatabase, name: str, column: StoredColumn) -> None:
    """Runs inside the load's transaction."""
    table, old = quoted(name), fresh_name()
    mine = f"FROM sqlite_master WHERE tbl_name = {string(name)} COLLATE NOCASE AND sql IS NOT NULL"
    (definition,), *dependents = database.rows(f"SELECT sql {mine} ORDER BY type <> 'table', rowid")
    listed = database.rows(f"SELECT name, hidden FROM pragma_table_xinfo({string(name)})")
    position = [each for each, _ in listed].index(column.name)
    before = (database.describe((name,)) or [])[position]
    names = [each for each, is_generated in listed if not is_generated]
    values = [_converted(quoted(each), before, column) if each == column.name else quoted(each) for each in names]
    # The legacy rename leaves views and foreign keys pointing at the name.
    database.execute("PRAGMA legacy_alter_table = ON")
    database.execute(f"ALTER TABLE {table} RENAME TO {old}")
    database.execute("PRAGMA legacy_alter_table = OFF")
    database.execute(_with_type(definition, position, column.native))
    if database.describe(("sqlite_sequence",)):
        database.execute(f"UPDATE sqlite_sequence SET name = {string(name)} WHERE name = '{old}'")
    # Values that differed may now be equal, and the table's own ON CONFLICT would drop one.
    into = f"INSERT OR ABORT INTO {table} ({', '.join(map(quoted, names))})"
    database.execute(f"{into} SELECT {', '.join(values)} FROM {old}")
    database.execute(f"DROP TABLE {old}")
    for (statement,) in dependents:
        database.execute(statement)


def has_conflict_clause(definition: str) -> bool:
    """Whether a CREATE TABLE has an ON CONFLICT, however it is spaced or commented."""
    words = [token.upper() for token in _TOKEN.findall(definition) if token]
    return ("ON", "CONFLICT") in itertools.pairwise(words)


def _converted(value: str, before: StoredColumn, after: StoredColumn) -> str:
    if types.kind_of(after.type) == "timestamp":
        zone = zone_suffix(after)
        return (
            f"CASE WHEN typeof({value}) <> 'text' THEN {value}"
            f" WHEN length({value}) = 10 THEN {value} || ' 00:00:00{zone}'"
            f" WHEN substr({value}, 11) GLOB '*[-+Z]*' THEN {value} ELSE {value} || '{zone}' END"
        )
    if before.type == types.BOOLEAN and after.type in (types.TEXT, types.JSON):
        return f"CASE {value} WHEN 1 THEN 'true' WHEN 0 THEN 'false' ELSE {value} END"
    if after.type in (types.TEXT, types.JSON):
        # SQLite's own text of a float has only 15 digits.
        text = f"CASE typeof({value}) WHEN 'real' THEN tidegate_repr({value}) ELSE {value} END"
        is_quoted = after.type == types.JSON and not types.is_number(before.type)
        return f"iif({value} IS NULL, NULL, json_quote({value}))" if is_quoted else text
    return value


def _with_type(definition: str, position: int, native: str) -> str:
    """Replace the words between a column's name and its constraints."""
    depth = 0
    columns: list[list[tuple[re.Match[str], int]]] = [[]]
    for token in (found for found in _TOKEN.finditer(definition) if found[1]):
        depth -= token[1] == ")"
        if token[1] == "," and depth == 1:
            columns.append([])
        elif depth:
            columns[-1].append((token, depth))
        depth += token[1] == "("
    (name, _), *rest = columns[position]
    end = name.end()
    for token, depth in rest:
        if depth == 1 and _AFTER_TYPE.fullmatch(token[1]):
            break
        end = token.end()
    return f"{definition[: name.end()]} {native}{definition[end:]}"
