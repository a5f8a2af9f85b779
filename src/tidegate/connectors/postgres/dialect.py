"""PostgreSQL's types and spelling."""

import re
from collections.abc import Callable

from tidegate.connectors.dialect import Ask, Dialect, StoredColumn, unsupported
from tidegate.document.diagnostic import Mistake
from tidegate.document.hints import upstream
from tidegate.document.wording import shown
from tidegate.plan import types

# The server would cut a longer name short without a word.
_LONGEST_NAME = 63

# By the names that format_type gives. Any other type is read and written as its text.
_ENGINE_TYPES = {
    "boolean": types.BOOLEAN,
    "smallint": "SMALLINT",
    "integer": "INTEGER",
    "bigint": types.INTEGER,
    "real": "FLOAT",
    "double precision": types.FLOAT,
    "numeric": types.ANY_DECIMAL,
    "text": types.TEXT,
    "bytea": types.BYTES,
    "date": types.DATE,
    "time without time zone": "TIME",
    "timestamp without time zone": types.TIMESTAMP,
    "timestamp with time zone": types.INSTANT,
    "interval": "INTERVAL",
    "uuid": "UUID",
    "json": types.JSON,
    "jsonb": types.JSON,
}
_NATIVE_TYPES = {engine: native for native, engine in _ENGINE_TYPES.items()} | {
    **dict.fromkeys(("TINYINT", "UTINYINT"), "smallint"),
    **dict.fromkeys(("USMALLINT", "UINTEGER"), "bigint"),
    **dict.fromkeys(("UBIGINT", "HUGEINT", "UHUGEINT", "BIGNUM"), "numeric"),
    **dict.fromkeys(("TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP_NS"), "timestamp without time zone"),
    "TIMESTAMPTZ_NS": "timestamp with time zone",
    "TIME_NS": "time without time zone",
    "TIME WITH TIME ZONE": "time with time zone",
    types.EMPTY: "text",
}
_SIZE = re.compile(r"\((\d+)(?:,(-?\d+))?\)")
_INTERVAL_FIELDS = re.compile(r"(?<=^interval)( (year|month|day|hour|minute|second|to))+")
# These cannot be indexed, or compared for equality, so a key holds them in another type.
_UNORDERED = re.compile(r"(json|jsonpath|xml|point|line|lseg|box|path|polygon|circle)(\[\])?")
_SYSTEM_COLUMNS = ("tableoid", "xmin", "cmin", "xmax", "cmax", "ctid")

# Follows the type `atttypid`, `atttypmod` through domains and arrays to what it is made of. The base is null where
# there is no domain, and for an array of arrays, which only a domain allows and which is read as text.
TYPE_CHAIN = """
WITH RECURSIVE link(depth, type, modifier, arrays, is_required) AS (
  SELECT 0, atttypid, atttypmod, 0, false
  UNION ALL
  SELECT depth + 1, CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END,
    CASE typtype WHEN 'd' THEN typtypmod ELSE modifier END, arrays + (typtype <> 'd')::int, is_required OR typnotnull
  FROM link JOIN pg_type ON oid = type WHERE typtype = 'd' OR (typelem <> 0 AND typstorage <> 'p')
)
SELECT CASE WHEN depth > arrays AND arrays < 2 THEN format_type(type, modifier) || repeat('[]', arrays) END AS base,
  (SELECT typtype = 'e' FROM pg_type WHERE oid = type) AS is_enum, is_required
FROM link ORDER BY depth DESC LIMIT 1
"""


def bare(native: str) -> str:
    """A type's name without its size."""
    return _INTERVAL_FIELDS.sub("", _SIZE.sub("", native))


def base_of(column: StoredColumn) -> str:
    """A domain is read and written as the type that it restricts."""
    return column.base or column.native


def described(name: str, native: str, base: str | None = None, money_places: int = 2) -> StoredColumn:
    if base:
        return described(name, base, None, money_places)._replace(native=native, base=base)
    if native.endswith("[]"):
        element = described(name, native.removesuffix("[]"), None, money_places).type
        return StoredColumn(name, f"{types.TEXT if element == 'INTERVAL' else element}[]", native)
    if native == "money":
        return StoredColumn(name, types.decimal(19, money_places), native)
    size = _SIZE.search(native)
    column = StoredColumn(name, _ENGINE_TYPES.get(bare(native), types.TEXT), native)
    if size and column.type == types.ANY_DECIMAL and 0 <= int(size[2]) <= int(size[1]) <= 38:
        return column._replace(type=types.decimal(int(size[1]), int(size[2])))
    if size and native.startswith("character"):
        return column._replace(max_length=int(size[1]))
    return column._replace(second_digits=int(size[1])) if size and column.type.startswith("TIME") else column


class PostgresDialect(Dialect):
    """Spells names and values for PostgreSQL, and chooses the types of new columns."""

    name = "postgres"
    has_merge = True
    # An identity column takes the given values, as it does in COPY.
    overriding = " OVERRIDING SYSTEM VALUE"
    # With room on its page, an updated row needs no new index entries. That makes a merge a third faster.
    keyed_table_options = " WITH (fillfactor = 85)"

    def new_column(self, name: str, type_name: str, is_key: bool = False) -> StoredColumn:
        _check_column_name(name)
        element = type_name.removesuffix("[]")
        native = "numeric" if element.startswith("DECIMAL") and not types.is_nested(element) else None
        native = native or _NATIVE_TYPES.get(element) or ("text" if element.startswith("ENUM") else None)
        if types.is_nested(element):
            return described(name, "jsonb")
        if not native:
            raise unsupported(name, type_name, "PostgreSQL")
        return described(name, native + type_name.removeprefix(element))

    def declared_column(
        self, source: StoredColumn, is_key: bool, may_be_null: Callable[[], bool], ask: Ask
    ) -> StoredColumn | None:
        """A domain that this database lacks becomes its base type, and an enum or an extension's type becomes text."""
        _check_column_name(source.name)
        if is_key and _UNORDERED.fullmatch(base_of(source)):
            return None
        if bare(source.native).removesuffix("[]") in (*_ENGINE_TYPES, "character varying", "character"):
            return described(source.name, source.native)
        for native in filter(None, (source.native, source.base)):
            # The name may be another type's here, or be in a schema that this user cannot use.
            found = ask(
                "SELECT base, is_enum, is_required FROM ("
                " SELECT t.oid AS atttypid, -1 AS atttypmod FROM pg_type AS t"
                f" WHERE format_type(t.oid, NULL) = {self.string(bare(native))}"
                " AND has_schema_privilege(typnamespace, 'USAGE') AND has_type_privilege(t.oid, 'USAGE')"
                f") AS given, LATERAL ({TYPE_CHAIN}) AS chain"
            )
            for base, is_enum, is_required in found:
                is_alike = (base or native) == base_of(source) and is_enum == source.is_enum
                if is_alike and not (is_required and may_be_null()):
                    kept = described(source.name, native, base)._replace(is_enum=is_enum)
                    # Money has as many places as its source says.
                    return kept._replace(type=source.type) if source.type.startswith("DECIMAL") else kept
        return None

    def is_same_type(self, first: StoredColumn, second: StoredColumn) -> bool:
        return first.native == second.native

    def is_restricted(self, column: StoredColumn) -> bool:
        is_own_type = column.type.startswith(types.TEXT) and column.native not in ("text", "text[]")
        return is_own_type or column.native != bare(column.native) or super().is_restricted(column)

    def taking_text(self, column: StoredColumn) -> StoredColumn | None:
        return None if column.type == types.JSON else column._replace(type=types.TEXT)

    def parsing_text(self, column: StoredColumn) -> StoredColumn | None:
        return self.taking_text(column) if base_of(column) == "money" else None

    def is_taken_as_text(self, column: StoredColumn) -> bool:
        return column.type == types.TEXT and described(column.name, base_of(column)).type != types.TEXT

    def plain(self, value: str, column: StoredColumn) -> str:
        base = base_of(column)
        if base in ("money", "money[]") and column.type != types.TEXT:
            return f"CAST({value} AS {base.replace('money', 'numeric')})"
        # A cast to text would add /32 to a host's address.
        if base == "inet":
            return f"abbrev({value})"
        # With no size it is not padded, so its trailing spaces are its own. A cast to text would drop them.
        if base == "bpchar":
            return f"textin(bpcharout({value}))"
        if base in ("inet[]", "bpchar[]") and column.type != types.TEXT:
            return f"CAST(CAST({value} AS text) AS text[])"
        return value

    def comparable(self, value: str, column: StoredColumn) -> str:
        """Some types have no equality (json, point), and others call different values equal (citext, interval)."""
        base = bare(base_of(column))
        if base == "bpchar":
            value = self.plain(value, column)
        if column.has_loose_equality:
            return f'CAST({value} AS text) COLLATE "C"'
        is_exact = base in (*_ENGINE_TYPES, "character varying", "") and base not in ("json", "interval")
        return value if is_exact else f"CAST({value} AS text)"

    def name_parts(self, name: str) -> tuple[str, ...]:
        parts = super().name_parts(name)
        for part in parts:
            _refuse_too_long(part)
        return parts


def _check_column_name(name: str) -> None:
    _refuse_too_long(name)
    if name in _SYSTEM_COLUMNS:
        message = f"PostgreSQL cannot call a column {shown(name)}, because every table has a system column of that name"
        raise Mistake("bad-name", message, upstream("rename it"), argument="object", word=name)


def without_scale(value: str, column: StoredColumn) -> str:
    """A column's value, which for a number has no trailing zeros to print."""
    return f"trim_scale({value})" if bare(base_of(column)) == "numeric" else value


def _refuse_too_long(name: str) -> None:
    if not 0 < len(name.encode()) <= _LONGEST_NAME:
        message = f"PostgreSQL cannot hold the name {shown(name)}"
        raise Mistake("bad-name", message, f"use a name of 1 to {_LONGEST_NAME} bytes", argument="object")
