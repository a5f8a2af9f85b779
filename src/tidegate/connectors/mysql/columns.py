"""What a table's columns hold, and how their definitions change."""

import re
from typing import TYPE_CHECKING, NamedTuple

from tidegate.connectors.dialect import StoredColumn
from tidegate.connectors.mysql.dialect import KEY_LENGTH, MARKS, MySqlDialect
from tidegate.connectors.sql_database import Name
from tidegate.plan import types

if TYPE_CHECKING:
    from tidegate.connectors.mysql.link import MySqlLink

STRING = r"'(?:[^'\\]|''|\\.)*'"
# The invisible primary key of a table that has no other, on a server that wants one.
ROW_KEY = "_tidegate_row"
_DIALECT = MySqlDialect()
_INTEGERS = {"tinyint": "TINYINT", "smallint": "SMALLINT", "mediumint": "INTEGER", "int": "INTEGER", "bigint": "BIGINT"}
_PLAIN = {
    "float": "FLOAT",
    "double": types.FLOAT,
    "date": types.DATE,
    "datetime": types.TIMESTAMP,
    "timestamp": types.INSTANT,
    "time": "TIME",
    "year": "SMALLINT",
    "bit": "UBIGINT",
    "json": types.JSON,
    "uuid": "UUID",
}
_BYTES = re.compile("binary|blob|geom|point|linestring|polygon|vector")
_INDEX_BYTES = 3072
# More than any type but text and bytes takes in an index.
_SMALL_BYTES = 32


class _Listed(NamedTuple):
    name: str
    kind: str
    spelt: str
    collation: str | None
    comment: str
    length: int | None
    precision: int
    scale: int
    second_digits: int | None


def where_table(name: Name, schema_column: str = "table_schema") -> str:
    return f"WHERE {schema_column} = {_DIALECT.string(name[0])} AND table_name = {_DIALECT.string(name[1])}"


def describe(link: "MySqlLink", name: Name) -> list[StoredColumn] | None:
    found = link.rows(
        "SELECT column_name, CAST(data_type AS CHAR), CAST(column_type AS CHAR), collation_name,"
        " CAST(column_comment AS CHAR), character_maximum_length, numeric_precision, numeric_scale, datetime_precision"
        f" FROM information_schema.columns {where_table(name)} AND column_name <> '{ROW_KEY}'"
        " ORDER BY ordinal_position"
    )
    # MariaDB's JSON is text with a check.
    query = f"SELECT check_clause FROM information_schema.check_constraints {where_table(name, 'constraint_schema')}"
    checks = link.rows(query) if link.is_mariadb and found else []
    return [_stored(_Listed(*row), (json_check(row[0]),) in checks) for row in found] or None


def json_check(name: str) -> str:
    return f"json_valid({_DIALECT.quoted(name)})"


def _stored(column: _Listed, is_json: bool) -> StoredColumn:
    native = column.spelt + (f" COLLATE {column.collation}" if column.collation else "")
    length = column.length if column.kind in ("char", "varchar") else None
    type_name = types.JSON if is_json else _type_of(column)
    stored = StoredColumn(column.name, type_name, native, second_digits=column.second_digits)
    if type_name != types.TEXT:
        return stored
    stored = stored._replace(max_length=length, is_enum=column.kind in ("enum", "set"))
    if column.collation and not column.collation.endswith(("_nopad_bin", "_0900_bin")):
        return stored._replace(collation=column.collation, has_loose_equality=True)
    return stored


def _type_of(column: _Listed) -> str:
    for kind, marked in (("datetime", types.INSTANT), ("char", "UUID"), ("tinyint", types.BOOLEAN)):
        if column.kind == kind and MARKS[marked] in column.comment:
            return marked
    if column.spelt == "bit(1)":
        return types.BOOLEAN
    # A tinyint(1) is among these: its 1 is a width for display, and it holds -128 to 127.
    if column.kind in _INTEGERS:
        signed = _INTEGERS[column.kind]
        return f"U{signed}" if "unsigned" in column.spelt else signed
    if column.kind == "decimal":
        is_held = column.precision <= types.MOST_DIGITS
        return types.decimal(column.precision, column.scale) if is_held else types.ANY_DECIMAL
    return types.BYTES if _BYTES.search(column.kind) else _PLAIN.get(column.kind, types.TEXT)


def redefined(link: "MySqlLink", table: str, column: StoredColumn) -> str:
    """MODIFY forgets whatever it is not told again, so the rest of the definition is copied from the server's."""
    [(_, definition)] = link.rows(f"SHOW CREATE TABLE {table}")
    name = _DIALECT.quoted(column.name)
    old_type = rf"\w+(?:\((?:{STRING}|[^')])*\))?(?: unsigned| zerofill| CHARACTER SET \w+| COLLATE \w+)*"
    found = re.search(rf"(?m)^  {re.escape(name)} {old_type}(.*?),?$", definition)
    assert found
    rest = found[1].replace(f" CHECK ({json_check(column.name)})", "")
    old = next((part for part in re.finditer(rf" COMMENT ({STRING})|{STRING}", rest) if part[1]), None)
    comment = old[1][1:-1] if old else ""
    for mark in MARKS.values():
        comment = comment.replace(mark, "").strip()
    clause = f" COMMENT '{f'{comment} {MARKS.get(column.type, str())}'.strip()}'"
    native = column.native.partition(" COMMENT ")[0]
    return f"{name} {native}{rest[: old.start()] + clause + rest[old.end() :] if old else clause + rest}"


def index_on(key: list[StoredColumn]) -> str:
    """An index's columns, in brackets. A key that is too long for one is indexed by the start of each text."""
    share = _share(key)
    parts = [
        _DIALECT.quoted(column.name) + (f"({min(share, KEY_LENGTH)})" if _length(column) > share else "")
        for column in key
    ]
    return f"({', '.join(parts)})"


def fits_index(key: list[StoredColumn]) -> bool:
    """Whether an index holds the whole key, which a unique one must."""
    return max(map(_length, key)) <= _share(key)


def _share(key: list[StoredColumn]) -> int:
    """How many characters of each text an index has room for."""
    texts = [column for column in key if _length(column)]
    return (_INDEX_BYTES - _SMALL_BYTES * len(key)) // 4 // max(1, len(texts))


def _length(column: StoredColumn) -> int:
    if sized := re.match(r"(?i)(?:var)?(?:char|binary)\((\d+)\)", column.native):
        return int(sized[1])
    return _INDEX_BYTES if re.match(r"(?i)\w*(?:text|blob)", column.native) else 0
