"""Commands that turn cells into rows, and rows into columns."""

from typing import Annotated

from tidegate.commands.columns import find, replacing
from tidegate.commands.combining.union import are_csv, unite
from tidegate.commands.declaration import Arg, Rows, command
from tidegate.commands.nested import has_one_spelling, item_tokens, item_type
from tidegate.commands.retyping import with_new_text
from tidegate.commands.scope import Scope, Table
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown
from tidegate.formats.cells import as_json, as_text
from tidegate.formats.source import MAX_COLUMNS
from tidegate.plan import types
from tidegate.plan.relation import Column, Relation, Spelling
from tidegate.plan.sql import Slot, Sql, cast, fresh_name, joined, literal, sql
from tidegate.plan.stages import Select


@command("explode", example="customers.jsonl --field tags")
def explode(
    scope: Scope,
    rows: Rows,
    field: Annotated[str, Arg("The column to take apart.")],
    separator: Annotated[str, Arg("What stands between the parts of a text.")] = ",",
) -> Relation:
    """Give each item of a list, or each part of a text, a row of its own.

    Parts lose the spaces around them, and those of a text column are text. No row is lost: null or an empty list
    gives one row with null.
    """
    column = find(scope, rows, field, "field", nested=False)
    kind = types.kind_of(column.type)
    if kind == "list":
        if scope.is_given("separator"):
            message = f"separator has no effect, since column {shown(column.name)} holds lists"
            raise Mistake("unused-argument", message, "leave it out", argument="separator")
        return _by_item(rows, column)
    if kind == "object":
        message = f"column {shown(column.name)} holds objects, not lists or text"
        raise Mistake("type-mismatch", message, "flatten it first", argument="field")
    if kind == "mixed":
        return _by_value(rows, column, separator)
    rows, [part] = _unnested(rows, [_parts(as_text(column).relying_on(column.value.guesses), separator)])
    return with_new_text(scope, rows, column, part)


def _by_item(rows: Relation, column: Column) -> Relation:
    type_name = item_type(column.type)
    items = cast(column.value, f"{type_name}[]")
    if has_one_spelling(type_name) or not (column.text and column.spelling is Spelling.TOKEN):
        rows, [item] = _unnested(rows, [items])
        return replacing(rows, [Column(column.name, type_name, item)])
    rows, [item, token] = _unnested(rows, [items, item_tokens(column.text)])
    return replacing(rows, [Column(column.name, type_name, item, token, Spelling.TOKEN)])


def _by_value(rows: Relation, column: Column, separator: str) -> Relation:
    """Explode a column of mixed JSON. Each value is taken apart in its own way, or not at all."""
    whole = as_json(column).relying_on(column.value.guesses)
    tokens = sql(
        "CASE left({0}, 1) WHEN '[' THEN {1} WHEN '\"' THEN list_transform({2}, lambda part: {3}) ELSE [{0}] END",
        whole,
        item_tokens(whole),
        _parts(as_text(column), separator),
        as_json(Column("", types.TEXT, Sql("part"))),
    )
    rows, [token] = _unnested(rows, [tokens])
    return replacing(rows, [column._replace(value=cast(token, types.JSON), text=token, spelling=Spelling.TOKEN)])


def _parts(text: Sql, separator: str) -> Sql:
    return sql("list_transform(string_split({}, {}), lambda piece: trim(piece))", text, literal(separator))


def _unnested(rows: Relation, lists: list[Sql]) -> tuple[Relation, list[Sql]]:
    """A row for each place in these lists of one length, or one if they are empty, and the items in that place."""
    list_slots = {Slot(): items for items in lists}
    rows = rows.defining(list_slots)
    places = sql("range(greatest(len({}), 1))", next(iter(list_slots)).sql)
    # In the clauses, the rows multiply even if no later step uses the items.
    aliases = {Slot(): Sql(fresh_name()) for _ in (*lists, places)}
    sources = [*(slot.sql for slot in list_slots), places]
    unnests = joined(sql("unnest({}) AS {}", *pair) for pair in zip(sources, aliases.values(), strict=True))
    stage = Select((rows.stage,), sql("FROM (SELECT *, {} FROM {})", unnests, rows.stage.table), aliases)
    *items, place = (slot.sql for slot in aliases)
    guesses = joined(lists).guesses
    order = (*rows.order, place) if rows.order else ()
    return rows._replace(stage=stage, order=order), [item.relying_on(guesses) for item in items]


@command("transpose", example="orders.csv")
def transpose(
    scope: Scope, table: Annotated[Table, Arg("The data file.", "input", ("input_file", "fromfile"), positional=True)]
) -> Relation:
    """Swap rows and columns.

    The result has the columns `field`, `row_0`, `row_1` and so on, for at most 9,999 rows. Cells of different
    types share a column as they do in `cat`.
    """
    rows, position = scope.keep(table.rows.without_refusals()).numbered()
    [(count,)] = scope.database.rows(scope.database.query(rows._replace(order=()), [Sql("count(*)")]))
    if count >= MAX_COLUMNS:
        message = f"{count:,} rows would give more than {MAX_COLUMNS:,} columns"
        raise Mistake("too-large", message, "take fewer rows first, with head or sample", argument="input")
    if not rows.columns:
        raise Mistake("no-columns", f"{rows.origin} has no columns to turn into rows", "check it", argument="input")
    aliases: dict[Slot, Sql] = {}
    unnests: list[Sql] = []

    def row_for_each(items: list[Sql]) -> Sql:
        slot, alias = Slot(), Sql(fresh_name())
        aliases[slot] = alias
        unnests.append(sql("unnest([{}]) AS {}", joined(items), alias))
        return slot.sql

    field = Column("field", types.TEXT, row_for_each([literal(name) for name in rows.names]))
    union = unite(scope, rows.columns, are_csv([table]))
    lists = union.column(lambda cells: row_for_each([sql("list({} ORDER BY {})", cell, position) for cell in cells]))
    clauses = sql("FROM (SELECT {} FROM {} GROUP BY ())", joined(unnests), rows.stage.table)
    if refusals := joined(column.value for column in table.rows.columns).refusals:
        # Cells with two readings still have them in their new columns.
        lists = lists._replace(value=lists.value.relying_on(refusals), text=lists.text or lists.value)
    return Relation(Select((rows.stage,), clauses, aliases), (field, *(_nth(lists, n) for n in range(count))))


def _nth(lists: Column, index: int) -> Column:
    def item(items: Sql) -> Sql:
        return sql("{}[{}]", items, Sql(str(index + 1)))

    return lists._replace(name=f"row_{index}", value=item(lists.value), text=item(lists.text) if lists.text else None)
