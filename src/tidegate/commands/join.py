from typing import Annotated, Literal

from tidegate.commands.columns import find
from tidegate.commands.combining.keys import with_distinct_keys
from tidegate.commands.combining.sides import (
    FirstInputs,
    JoinKey,
    SecondInput,
    Side,
    find_keys,
    joined_stage,
    keys_match,
    two_inputs,
    with_free_names,
)
from tidegate.commands.combining.union import are_csv, unite
from tidegate.commands.declaration import Arg, Fields, Rows, command
from tidegate.commands.scope import Scope, Unchecked
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import counted
from tidegate.plan import names
from tidegate.plan.relation import Column, Relation
from tidegate.plan.sql import sql

On = Annotated[
    Fields, Arg("The key columns, which both inputs have.", aliases=("keys", "key_fields"), unless="left_on")
]
LeftOn = Annotated[Fields, Arg("In place of on: the first input's key columns.", needs=("right_on",))]
RightOn = Annotated[Fields, Arg("The second input's key columns, in the same order.", needs=("left_on",))]


@command("join", example="orders.csv customers.jsonl --on customer --type left")
def join(
    scope: Scope,
    tables: FirstInputs,
    on: On = (),
    left_on: LeftOn = (),
    right_on: RightOn = (),
    file2: SecondInput = None,
    kind: Annotated[
        Literal["inner", "left", "right", "full"],
        Arg("Whose rows to keep when they match nothing.", "type", synonyms=(("outer", "full"),)),
    ] = "inner",
) -> Relation:
    """Join two inputs on their keys.

    Rows keep the left input's order, and right rows with no match come last. A right column whose name is taken
    becomes `name_2`. Keys match by value: the text `1` matches the number 1, `007` does not match 7, and null
    matches nothing. 250.1 beside 250.10 needs `types`, as in `dedup`. A step with only `file2` takes the latest rows
    as its left input. Of two keys with different names, both stay.
    """
    inputs = two_inputs(tables, file2)
    left, right, keys = _sides_and_keys(scope, [table.rows for table in inputs], on, left_on, right_on)
    # A key inside an object is no column of its own, so each side keeps that object.
    whole = [key for key in keys if key.left in left.rows.columns and key.right in right.rows.columns]
    shared = {key.left.name: key for key in whole if names.folded(key.left.name) == names.folded(key.right.name)}

    def from_either_side(key: JoinKey) -> Column:
        union = unite(scope, key, are_csv(inputs))
        return union.column(lambda cells: sql("CASE WHEN {} IS NOT NULL THEN {} ELSE {} END", left.position, *cells))

    columns = [
        from_either_side(shared[column.name]) if column.name in shared and kind in ("right", "full") else column
        for column in left.rows.columns
    ]
    added = [column for column in right.rows.columns if all(column != key.right for key in shared.values())]
    return Relation(
        joined_stage(left, right, kind, keys_match(keys)),
        with_free_names(columns, added),
        order=(sql("{} NULLS LAST", left.position), right.position),
        is_whole=False,
    )


@command("exclude", example="orders.csv customers.jsonl --on customer", keeps_columns=True)
def exclude(
    scope: Scope,
    rows: Rows,
    exclude_file: Annotated[Relation, Arg("The data file with the keys to drop.", positional=True)],
    on: On = (),
    left_on: LeftOn = (),
    right_on: RightOn = (),
) -> Relation:
    """Drop the rows whose key is in another input.

    Keys match as in `join`, so a row with a null key is kept.
    """
    kept, unwanted, keys = _sides_and_keys(scope, [rows, exclude_file], on, left_on, right_on)
    return kept.rows._replace(stage=joined_stage(kept, unwanted, "ANTI", keys_match(keys)), is_whole=False)


def _sides_and_keys(
    scope: Scope, inputs: list[Relation], on: Fields, left_on: Fields, right_on: Fields
) -> tuple[Side, Side, list[JoinKey]]:
    if on and (left_on or right_on):
        raise Mistake("bad-value", "on is given beside left_on and right_on", "keep one or the other", argument="on")
    if on:
        left, right = map(Side.of, with_distinct_keys(scope, inputs, on, "on"))
        return left, right, find_keys(scope, left, right, on, "on")
    if not (left_on and right_on):
        # One of them alone has been reported.
        raise Unchecked
    if len(left_on) != len(right_on):
        message = f"left_on has {counted(len(left_on), 'column')}, and right_on has {len(right_on)}"
        raise Mistake("bad-value", message, "give each key a column on both sides", argument="right_on")
    left, right = map(Side.of, with_distinct_keys(scope, inputs, left_on, "left_on", right_on))
    keys = [
        JoinKey(find(scope, left.rows, mine, "left_on"), find(scope, right.rows, theirs, "right_on"))
        for mine, theirs in zip(left_on, right_on, strict=True)
    ]
    return left, right, keys
