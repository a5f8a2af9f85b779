"""Commands that keep every row and value, and change the format or the nesting."""

from collections import Counter
from typing import Annotated

from tidegate.commands.columns import field_of
from tidegate.commands.declaration import Arg, Rows, command
from tidegate.commands.nested import fields_of_items, without_needless_text
from tidegate.commands.scope import Scope
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown
from tidegate.plan import types
from tidegate.plan.relation import Column, Relation, Spelling
from tidegate.plan.sql import joined
from tidegate.sql.expressions import Add, Filter, Where, matching, with_added


@command("convert", example="orders.csv orders.parquet", positional_output=True)
def convert(
    scope: Scope,
    rows: Rows,
    where: Where = None,
    add: Add = (),
    flatten_data: Annotated[bool, Arg("Turn nested objects into dotted columns, as flatten does.")] = False,
) -> Relation:
    """Write the rows in another format.

    Columns from `add` are computed first, so `where` can use them. Flattening comes last.
    """
    rows, _ = with_added(scope, rows, add)
    rows = matching(scope, rows, None, where)
    return flattened(rows) if flatten_data else rows


@command("flatten", example="customers.jsonl")
def flatten(scope: Scope, rows: Rows, filter_text: Filter = None) -> Relation:
    """Turn nested objects into dotted columns, such as `address.zip`.

    Lists stay whole, and so does a column that holds objects among other values.
    """
    return flattened(matching(scope, rows, filter_text, None))


def flattened(
    rows: Relation, keeps_objects: bool = False, max_depth: int | None = None, opens_lists: bool = False
) -> Relation:
    """With `keeps_objects`, the fields are added at the end, and do not take their objects' places."""

    def fields(column: Column) -> list[Column]:
        own = [field_of(column, key, type_name) for key, type_name in types.fields_of(column.type).items()]
        return own or (fields_of_items(column) if opens_lists else [])

    # Whether a JSON key holds objects, and with which fields, is a guess that even a copy of its text relies on.
    guesses = joined(column.value for column in rows.columns).guesses
    rows = rows._replace(
        columns=tuple(map(_checked, rows.columns)), record=rows.record.relying_on(guesses) if rows.record else None
    )
    # One level at a time, because the SQL for a field repeats that of its object.
    depth, unfolded = 0, 0
    while depth != max_depth and any(map(fields, rows.columns[unfolded:])):
        if keeps_objects:
            columns = [*rows.columns, *(field for column in rows.columns[unfolded:] for field in fields(column))]
            unfolded = len(rows.columns)
        else:
            columns = [field for column in rows.columns for field in fields(column) or [column]]
        rows, depth = rows.with_columns(columns).computed(), depth + 1
    for name, count in Counter(rows.names).items():
        if count > 1:
            raise Mistake("name-clash", f"two columns would be named {shown(name)}", "rename one of them first")
    return rows


def _checked(column: Column) -> Column:
    if column.text and column.spelling is Spelling.TOKEN:
        return without_needless_text(column._replace(text=column.text.relying_on(column.value.guesses)))
    return column
