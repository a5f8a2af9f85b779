"""SQLite's spelling, and the declared types that say what a column holds."""

import re
from collections.abc import Sequence
from datetime import date, datetime
from decimal import Decimal

from tidegate.connectors.dialect import Dialect, StoredColumn
from tidegate.document.diagnostic import Mistake
from tidegate.document.hints import upstream
from tidegate.document.wording import shown
from tidegate.plan import types

# A declared type with BLOB in its name converts nothing, and one with TEXT keeps `1.10` as text.
_NATIVE = {types.TEXT: "TEXT", types.FLOAT: "REAL", types.INSTANT: "TIMESTAMPTZ", types.JSON: "JSON_TEXT"}
_DECLARED = {
    "BOOL(EAN)?": types.BOOLEAN,
    "DATE": types.DATE,
    "TIMESTAMPTZ|TIMESTAMP WITH TIME ZONE": types.INSTANT,
    "DATETIME|TIMESTAMP( WITHOUT TIME ZONE)?": types.TIMESTAMP,
    "TIME": "TIME",
    "JSON(_TEXT)?": types.JSON,
    "UUID": "UUID",
    "DECIMAL(_BLOB)?|NUMERIC|NUMBER": types.ANY_DECIMAL,
}
_BY_AFFINITY = {"INTEGER": types.INTEGER, "TEXT": types.TEXT, "BLOB": types.BYTES, "REAL": types.FLOAT}
_AFFINITIES = {"INT": "INTEGER", "CHAR|CLOB|TEXT": "TEXT", "BLOB|^$": "BLOB", "REAL|FLOA|DOUB": "REAL"}


class SqliteDialect(Dialect):
    """Spells names, values and statements for SQLite, which keeps times as text."""

    name = "sqlite"
    name_forms = ("table",)

    def string(self, text: str) -> str:
        return " || char(0) || ".join(map(super().string, text.split("\0")))

    def literal(self, value: Decimal | date | datetime, column: StoredColumn) -> str:
        if isinstance(value, Decimal):
            return super().literal(value, column)
        if column.type == types.DATE and str(value).endswith(" 00:00:00"):
            return f"'{value:%F}'"
        return f"'{value}{zone_suffix(column)}'"

    def new_column(self, name: str, type_name: str, is_key: bool = False) -> StoredColumn:
        if "\0" in name:
            message = f"SQLite cannot call a column {shown(name)}"
            raise Mistake("bad-name", message, upstream("rename it"), word=name)
        stored = types.plainest(type_name)
        return StoredColumn(name, stored, _NATIVE.get(stored, stored.replace("DECIMAL", "DECIMAL_BLOB")))

    def for_unknown_table(self) -> Dialect:
        return AbortingDialect()

    def comparable(self, value: str, column: StoredColumn) -> str:
        return f"{value} COLLATE BINARY" if column.type in (types.TEXT, types.JSON) else value

    def differ(self, first: str, second: str) -> str:
        return f"{first} IS NOT {second}"

    def delete_matching(self, table: str, stage: str, columns: Sequence[str], condition: str) -> str:
        """For EXISTS alone, SQLite would scan the table."""
        listed = ", ".join(map(self.quoted, columns))
        exact = super().delete_matching(table, stage, columns, condition)
        return f"{exact} AND ({listed}) IN (SELECT {listed} FROM {stage})"

    def unstage(self, table: str, stage: str, condition: str) -> str:
        matched = f"SELECT s._rowid_ FROM {stage} AS s JOIN {table} AS t ON {condition}"
        return f"DELETE FROM {stage} WHERE _rowid_ IN ({matched})"


class AbortingDialect(SqliteDialect):
    """For a table whose own ON CONFLICT clause must be overridden."""

    on_conflict = " OR ABORT"


def zone_suffix(column: StoredColumn) -> str:
    """What follows the seconds of a stored timestamp."""
    return "+00:00" if types.is_instant(column.type) else ""


def affinity(native: str) -> str:
    """What SQLite converts a column's values to, by its own rules."""
    return next((name for pattern, name in _AFFINITIES.items() if re.search(pattern, native.upper())), "NUMERIC")


def declared_type(native: str) -> str | None:
    """None where the declaration says nothing that we know. SQLite enforces no length, so none is reported."""
    word, _, size = native.upper().partition("(")
    found = next((kind for pattern, kind in _DECLARED.items() if re.fullmatch(pattern, word.strip())), None)
    if found == types.ANY_DECIMAL and (digits := re.fullmatch(r"(\d+)(?:,(\d+))?\)", size.replace(" ", ""))):
        precision, scale = int(digits[1]), int(digits[2] or 0)
        return types.decimal(precision, scale) if max(scale, 1) <= precision <= types.MOST_DIGITS else found
    return found or (_BY_AFFINITY.get(affinity(native)) if native else None)
