"""The types and the JSON text of lists and objects."""

from tidegate.formats import json_tokens
from tidegate.plan import types
from tidegate.plan.relation import Column, Spelling
from tidegate.plan.sql import Sql, fresh_name, literal, quoted, sql


def item_type(list_type: str) -> str:
    return list_type.rpartition("[")[0]


def struct_type(fields: dict[str, str]) -> str:
    return f"STRUCT({', '.join(f'{quoted(key)} {type_name}' for key, type_name in fields.items())})"


def has_one_spelling(type_name: str) -> bool:
    """Whether a value says all that its JSON text does. A fraction does not, nor an object that may lack a key."""
    kind = types.kind_of(type_name)
    return has_one_spelling(item_type(type_name)) if kind == "list" else kind in ("text", "boolean", "integer")


def without_needless_text(column: Column) -> Column:
    """Drop a column's JSON text where its value says as much. The text costs a second parse of its record."""
    return column._replace(text=None) if column.spelling is Spelling.TOKEN and has_one_spelling(column.type) else column


def item_tokens(array: Sql) -> Sql:
    """The JSON text of each item in an array's JSON text."""
    items = f"{json_tokens.EXTRACT_FROM_VALID}({json_tokens.with_numbers_wrapped(array.text)}, '$[*]')"
    return array._replace(text=f"list_transform({items}, lambda t: {json_tokens.with_numbers_unwrapped('t')})")


def fields_of_items(column: Column) -> list[Column]:
    """For a list of objects, a list of each field's values. Lists of objects among those are joined into one."""
    return [_field_of_items(column, key, type_name) for key, type_name in _item_fields(column.type).items()]


def _item_fields(type_name: str) -> dict[str, str]:
    return types.fields_of(item_type(type_name)) if types.kind_of(type_name) == "list" else {}


def _field_of_items(column: Column, key: str, type_name: str) -> Column:
    item, is_joined = Sql(fresh_name()), bool(_item_fields(type_name))

    def each(items: Sql, part: Sql) -> Sql:
        parts = sql("list_transform({}, lambda {}: {})", items, item, part)
        return sql("flatten({})", parts) if is_joined else parts

    values = each(column.value, sql("struct_extract({}, {})", item, literal(key)))
    field = Column(f"{column.name}.{key}", type_name if is_joined else f"{type_name}[]", values)
    if not (column.text and column.spelling is Spelling.TOKEN) or has_one_spelling(field.type):
        return field
    member = json_tokens.member(item, key)
    tokens = each(item_tokens(column.text), item_tokens(member) if is_joined else member)
    listed = sql("array_to_string(list_transform({0}, lambda {1}: coalesce({1}, 'null')), ',')", tokens, item)
    text = sql("CASE WHEN {} IS NOT NULL THEN '[' || coalesce({}, '') || ']' END", column.value, listed)
    return field._replace(text=text, spelling=Spelling.TOKEN)
