"""How each type crosses between the server and the engine.

A bulk read gets Arrow's plain types in binary, and all others as text. Any other read, and every write, is text.
"""

from tidegate.connectors.dialect import StoredColumn, Unheld
from tidegate.connectors.postgres.dialect import PostgresDialect, bare, base_of
from tidegate.document.wording import shown
from tidegate.plan import types
from tidegate.plan.database import Database
from tidegate.plan.relation import Places
from tidegate.plan.sql import quoted, string

_BINARY = (
    *("boolean", "smallint", "integer", "bigint", "real", "double precision", "bytea", "text", "character varying"),
    *("date", "timestamp without time zone", "timestamp with time zone"),
)
_TIMES = (types.DATE, types.TIMESTAMP, types.INSTANT)
# The driver overflows on infinity, so these days stand in for it.
_LAST_DAY, _FIRST_DAY = "250000-01-01", "4700-01-01 BC"
_DIALECT = PostgresDialect()


def selected(column: StoredColumn) -> str:
    """What the server is asked for."""
    name, base = _DIALECT.plain(quoted(column.name), column), bare(base_of(column))
    if column.type in _TIMES:
        stand_ins = f"WHEN 'infinity' THEN '{_LAST_DAY}' WHEN '-infinity' THEN '{_FIRST_DAY}'"
        return f"CASE {name} {stand_ins} ELSE CAST({name} AS {base}) END"
    if column.type == "INTERVAL":
        return f"replace(CAST({name} AS text), '+', '')"
    if column.type.endswith("[]"):
        # As JSON, because the driver would flatten an array of arrays. One that no list can hold comes as its text.
        is_list = f"array_ndims({name}) IS NULL OR (array_ndims({name}) = 1 AND array_lower({name}, 1) = 1)"
        as_json = f"CAST(array_to_json(CAST({name} AS text[])) AS text)"
        return f"CASE WHEN {is_list} THEN {as_json} ELSE ' ' || CAST({name} AS text) END"
    return f"CAST({name} AS {base if _is_binary(column) else 'text'})"


def _is_binary(column: StoredColumn) -> bool:
    return bare(base_of(column)) in _BINARY and not _DIALECT.is_taken_as_text(column)


def from_csv(cell: str, column: StoredColumn) -> str:
    """The engine's expression that makes of the server's text what a bulk read would have given."""
    if column.type in _TIMES:
        # The engine's last year is a little before the server's.
        time = (
            f"TRY_CAST(CASE WHEN ends_with({cell}, 'C') THEN {_before_christ(cell)} ELSE {cell} END AS {column.type})"
        )
        return f"coalesce({time}, CASE WHEN {cell} IS NOT NULL THEN CAST('6000-01-01 (BC)' AS {column.type}) END)"
    if not _is_binary(column):
        return cell
    return f"unhex({cell}[3:])" if column.type == types.BYTES else f"CAST({cell} AS {column.type})"


def _before_christ(text: str) -> str:
    return rf"regexp_replace({text}, '^(\S+)(.*) BC$', '\1 (BC)\2')"


def received(database: Database, table: str, cell: str, column: StoredColumn) -> tuple[str, Unheld | None]:
    """The engine's expression for a column of what the server sent, which is in `table`.

    Where the engine's type cannot hold every value, it is for the server's own text, and comes with the reason.
    """
    if _DIALECT.is_taken_as_text(column):
        return cell, Unheld("an earlier load read it as text", "rebuild the target with --full-refresh")
    if column.type in _TIMES:
        return _time(cell, column), None
    if _is_binary(column) or column.type == types.TEXT:
        return cell, None
    element = column.type.removesuffix("[]")
    value, texts, spelt = cell, f"(SELECT {cell} AS text FROM {table})", cell
    if is_list := element != column.type:
        value = f"CAST(CAST({cell} AS JSON) AS VARCHAR[])"
        texts = f"(SELECT unnest({value}) AS text FROM {table})"
        spelt = f"CASE WHEN starts_with({cell}, ' ') THEN {cell}[2:] ELSE {_array_text(value, types.TEXT)} END"
        if database.rows(f"SELECT 1 FROM {table} WHERE starts_with({cell}, ' ') LIMIT 1"):
            return spelt, _unheld("an array that has several dimensions or does not start at 1", "to_json")
    if element == types.ANY_DECIMAL:
        digits = "max(length(ltrim(split_part(text, '.', 1), '-0'))), max(length(rtrim(split_part(text, '.', 2), '0')))"
        [(whole, scale, odd)] = database.rows(f"SELECT {digits}, min(text) FILTER (text[-1] > '9') FROM {texts}")
        whole, scale = whole or 0, scale or 0
        if odd or whole + scale > types.MOST_DIGITS:
            what = odd or f"numbers that together need more than {types.MOST_DIGITS} digits"
            return spelt, _unheld(what, "nullif" if odd else "round")
        element = types.decimal(18 if whole + scale <= 18 else types.MOST_DIGITS, scale)
    elif element.startswith("DECIMAL") and database.rows(f"FROM {texts} WHERE text = 'NaN' LIMIT 1"):
        return spelt, _unheld("NaN", "nullif")
    if element == types.BYTES:
        return f"list_transform({value}, lambda hex: unhex(hex[3:]))", None
    if is_list and element in _TIMES:
        value = f"list_transform({value}, lambda item: {_before_christ('item')})"
    return f"CAST({value} AS {element}[])" if is_list else f"CAST({value} AS {element})", None


def own_places(database: Database, table: str, cell: str, column: StoredColumn) -> Places | None:
    """For a `numeric` with no size: the most places that its values have, with the zeros that end them."""
    if column.type != types.ANY_DECIMAL:
        return None
    [(most,)] = database.rows(f"SELECT max(length(split_part({cell}, '.', 2))) FROM {table}")
    return Places(most or 0)


def _time(cell: str, column: StoredColumn) -> str:
    first, last = (f"CAST('{day}' AS {column.type})" for day in (_FIRST_DAY.replace("BC", "(BC)"), _LAST_DAY))
    time = f"CAST({cell} AS {column.type})"
    cases = f"WHEN {time} = {last} THEN 'infinity' WHEN {time} = {first} THEN '-infinity'"
    # The driver wraps the server's last years around, to long before its first.
    refusal = string(f"column {shown(column.name)} holds a time after the year 294246: cast it to text in a view")
    cases += f" WHEN {time} < CAST('5000-01-01 (BC)' AS {column.type}) THEN error({refusal})"
    return f"CASE {cases} ELSE {time} END"


def _unheld(what: str, function: str) -> Unheld:
    remedy = f"read it through a view, with {function} or a cast to text"
    return Unheld(f"it holds {what}, which the engine cannot hold exactly", remedy)


def for_copy(cell: str, column: StoredColumn, given_type: str) -> str | None:
    """The engine's expression whose text the server can read straight into the column, if there is one."""
    native = bare(base_of(column))
    if _DIALECT.is_taken_as_text(column) or native not in (*_BINARY, "numeric", "uuid", "json", "jsonb"):
        return None
    if column.type == types.ANY_DECIMAL and types.scale_of(given_type):
        # The column would keep the zeros with which the engine's type pads a number.
        return f"CASE WHEN {cell} = 0 THEN '0' ELSE rtrim(CAST({cell} AS VARCHAR), '0') END"
    if column.type in _TIMES:
        is_early = f"{cell} < CAST('0001-01-01' AS {column.type})"
        return f"CASE WHEN {is_early} THEN {_text(cell, column.type)} ELSE CAST({cell} AS VARCHAR) END"
    return _text(cell, column.type) if column.type == types.BYTES else cell


def is_plain(column: StoredColumn) -> bool:
    """Whether its values are spelt with no backslash, tab or line break."""
    return column.type in (*_TIMES, types.BOOLEAN, types.ANY_DECIMAL, "UUID") or types.is_number(column.type)


def in_text(cell: str, column: StoredColumn) -> str:
    if not column.type.endswith("[]"):
        return _text(cell, column.type)
    return _array_text(cell, column.type.removesuffix("[]"))


def _array_text(cell: str, element: str) -> str:
    escaped = rf"""replace(replace({_text("item", element)}, '\', '\\'), '"', '\"')"""
    items = f"""list_transform({cell}, lambda item: coalesce('"' || {escaped} || '"', 'NULL'))"""
    return f"'{{' || array_to_string({items}, ',') || '}}'"


def _text(cell: str, type_name: str) -> str:
    if type_name == types.BYTES:
        return rf"'\x' || hex({cell})"
    text = f"CAST({cell} AS VARCHAR)"
    return rf"regexp_replace({text}, ' \(BC\)(.*)', '\1 BC')" if type_name in _TIMES else text
