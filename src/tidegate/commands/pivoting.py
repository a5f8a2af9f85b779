"""Commands that turn a column's values into columns, and back."""

import functools
import itertools
from collections.abc import Callable, Iterable
from typing import Annotated, Any, Literal

from tidegate.commands.columns import find, find_all
from tidegate.commands.combining.keys import with_distinct_keys
from tidegate.commands.combining.union import are_csv, common_type, unite
from tidegate.commands.declaration import Arg, Fields, OneTable, Rows, command
from tidegate.commands.scope import Scope, Unchecked
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import counted, listed, shown
from tidegate.formats.cells import as_text
from tidegate.formats.strays import orderable
from tidegate.plan import types
from tidegate.plan.relation import Column, Relation, Spelling
from tidegate.plan.sql import Slot, Sql, cast, fresh_name, joined, literal, sql
from tidegate.plan.stages import Select
from tidegate.sql.headings import Heading, headings_in, refuse_taken

Aggregate = Literal["sum", "count", "avg", "min", "max", "first", "last"]
# Up to here each column has an aggregate of its own, which looks at every row. More go through lists.
_FEW_COLUMNS = 24


@command("pivot", example="orders.csv --on city --value amount --by customer --aggregate sum")
def pivot(
    scope: Scope,
    rows: Rows,
    on: Annotated[str, Arg("The column whose values become columns.")],
    value: Annotated[
        str | None, Arg("The column that fills the cells. With count it may be left out, to count rows.")
    ] = None,
    by: Annotated[Fields, Arg("The columns that identify a row of the result. Default: all others.")] = (),
    aggregate: Annotated[
        Aggregate | None,
        Arg("What to make of several values for one cell. Default: stop.", synonyms=(("mean", "avg"),)),
    ] = None,
) -> Relation:
    """Turn the values of one column into columns.

    The new columns stand in the order of their values, and there may be 2,000. Rows stand where their key first
    stood. Null values are passed over, and a cell with no value is null, or 0 for `count`. An empty cell in `on`
    stops the step, and so do two values that differ only in letter case.
    """
    if not value and aggregate != "count":
        raise Mistake("missing-argument", "pivot needs 'value'", "name its column, or count rows with aggregate: count")
    rows = _keys_heading_and_cell(scope, rows, on, value, by, aggregate)
    for argument, key in (("on", rows.names[-2:-1]), ("by", rows.names[:-2])):
        if key:
            [rows] = with_distinct_keys(scope, [rows], key, argument)
    if not scope.is_running:
        # Its columns are known only from the rows.
        raise Unchecked
    rows = scope.keep(rows)
    *keys, heading, _ = rows.columns
    hint = f"fill {heading.name} first, or drop those rows with a filter"
    headings = headings_in(scope.database, rows, heading, "on", hint)
    refuse_taken([item.name for item in headings], [key.name for key in keys], "on", "rename that column first")
    if not aggregate:
        _refuse_shared_cells(scope, rows, headings)
    spread = _side_by_side if len(headings) <= _FEW_COLUMNS else _through_lists
    return spread(rows, headings, aggregate)


def _keys_heading_and_cell(
    scope: Scope, rows: Relation, on: str, value: str | None, by: Fields, aggregate: Aggregate | None
) -> Relation:
    """The rows with the columns of `by`, then that of `on`, and last that of `value`."""
    heading = find(scope, rows, on, "on")
    cell = find(scope, rows, value, "value") if value else Column("", types.INTEGER, Sql("1"))
    keys = find_all(scope, rows, by, "by")
    if not by:
        if inner := next((item.name for item in (heading, cell) if item.name and item.name not in rows.names), None):
            # The object as a key would give each row one of its own, and without it its other fields would be lost.
            message = f"{shown(inner)} is inside an object, so the columns that identify a row must be named"
            raise Mistake("missing-argument", message, "set by, or flatten the rows first", argument="on")
        keys = [key for key in keys if key.name not in (heading.name, cell.name)]
    if heading.name in [key.name for key in keys]:
        message = f"{shown(heading.name)} is in both on and by"
        raise Mistake("bad-value", message, "take it out of by", argument="by", word=heading.name)
    if types.is_nested(heading.type):
        message = f"column {shown(heading.name)} holds {types.kind_of(heading.type)}s, which cannot name columns"
        raise Mistake("type-mismatch", message, "flatten or explode it first", argument="on")
    if heading.type in (types.JSON, types.EMPTY):
        heading = Column(heading.name, types.TEXT, cast(as_text(heading), types.TEXT).relying_on(heading.value.guesses))
    if aggregate in ("sum", "avg", "min", "max"):
        _require_measure(cell, aggregate)
    if aggregate in ("sum", "avg", "count"):
        cell = cell._replace(text=None)
    if aggregate in ("min", "max"):
        rows = orderable(rows, [cell], "value")
    # The same column may also be a key, or the heading.
    return rows.with_columns([*keys, heading, cell._replace(name=f"{cell.name} (the value)")])


def _require_measure(cell: Column, aggregate: Aggregate) -> None:
    kind = types.kind_of(cell.type)
    if types.is_number(cell.type) or kind == "empty":
        return
    if aggregate in ("min", "max") and kind not in ("mixed", "object", "list"):
        return
    if cell.doubt:
        message = f"column {shown(cell.name)} has no {aggregate}, because {cell.doubt.cause}"
        raise Mistake("mixed-column", message, cell.doubt.remedy, argument="value")
    message = f"column {shown(cell.name)} holds {kind} values, which have no {aggregate}"
    raise Mistake("type-mismatch", message, "name a column of numbers, or use count, first or last", argument="value")


def _may_share_cells(scope: Scope, filled: Relation, keys: list[Column], headings: list[Heading]) -> bool:
    """Most inputs have no repeats, and numbers show that at less cost than whole keys."""
    *others, heading = keys
    if len(headings) > _FEW_COLUMNS or not (headings and others) or scope.database.is_translated:
        hashes = scope.database.query(filled, [sql("hash({})", joined(key.value for key in keys))])
        return bool(scope.database.rows(f"SELECT 1 FROM ({hashes}) t(h) GROUP BY h HAVING count(*) > 1 LIMIT 1"))
    # With a bit for each new column, one group for each row of the result is enough.
    cases = (sql("WHEN {} THEN {}", _is_under(heading, item), Sql(str(1 << n))) for n, item in enumerate(headings))
    outputs = [sql("hash({})", joined(key.value for key in others)), sql("CASE {} END", joined(cases, " "))]
    groups = f"FROM ({scope.database.query(filled, outputs)}) t(h, b) GROUP BY h"
    return bool(scope.database.rows(f"SELECT 1 {groups} HAVING count(*) > bit_count(bit_or(b)) LIMIT 1"))


def _is_under(heading: Column, item: Heading) -> Sql:
    return sql("{} = {}", heading.value, cast(literal(item.value), heading.type))


def _refuse_shared_cells(scope: Scope, rows: Relation, headings: list[Heading]) -> None:
    *keys, cell = rows.without_refusals().columns
    filled = rows.where(sql("{} IS NOT NULL", cell.value))
    if not _may_share_cells(scope, filled, keys, headings):
        return
    groups = _KeyedRows(filled, tuple(keys), rows.ranked()[1])
    texts, size = [as_text(key) for key in groups.keys], groups.slotted(Sql("count(*)"))
    repeated = groups.relation([]).where(sql("{} > 1", size))
    for count, *cells in scope.database.rows(f"{scope.database.query(repeated, [size, *texts])} LIMIT 1"):
        where = ", ".join(f"{key.name} is {shown(text or '')}" for key, text in zip(keys, cells, strict=True))
        message = f"there are {count:,} values for the one cell where {where}"
        hint = "set aggregate, such as sum or last, or add the column that tells them apart to by"
        raise Mistake("duplicate-key", message, hint, argument="value")


class _KeyedRows:
    """Builds a stage with one row for each key, spelt and placed as the key first was."""

    def __init__(self, rows: Relation, keys: tuple[Column, ...], rank: Sql | None = None) -> None:
        """Without a `rank`, the rows must be stored."""
        self.rows = rows
        self.rank = rank or rows.ranked()[1]
        self._defines: dict[Slot, Sql] = {}
        self._grouped = joined(key.value for key in keys)
        self.keys = [key._replace(value=self.slotted(key.value), text=self._first_text(key)) for key in keys]
        self.head = self.slotted(sql("min({})", self.rank))

    def _first_text(self, key: Column) -> Sql | None:
        if not key.text:
            return None
        if key.text.text == key.value.text:
            return self.slotted(key.text)
        if key.spelling is Spelling.BARE and key.type == types.INTEGER:
            # Such a number has one spelling, unless it is zero, so none need be kept for each group.
            template = "CASE WHEN bool_and({} = '-0') THEN '-0' ELSE CAST({} AS VARCHAR) END"
            return self.slotted(sql(template, key.text, key.value))
        return self.slotted(sql("arg_min({}, {})", key.text, self.rank))

    def slotted(self, expression: Sql) -> Sql:
        slot = Slot()
        self._defines[slot] = Sql(expression.text, expression.slots)
        return slot.sql.relying_on(expression.guesses)

    def mapped(self, column: Column, reduce: Callable[[Sql], Sql]) -> Column:
        return _mapped(column, lambda cell: self.slotted(reduce(cell)))

    def cell(self, column: Column, aggregate: Aggregate | None, condition: Sql | None = None) -> Column:
        """The aggregate of a column's values in those rows of a group that meet a condition."""
        cell = column.value.without_refusals()
        among = sql("FILTER (WHERE {})", condition) if condition else Sql("")
        if aggregate == "count":
            return Column(column.name, types.INTEGER, self.slotted(sql("count({}) {}", cell, among)))
        if column.type == types.EMPTY:
            return Column(column.name, types.EMPTY, self.slotted(Sql("NULL")))
        if aggregate in ("sum", "avg"):
            type_name = _total_type(column.type) if aggregate == "sum" else types.FLOAT
            total = sql("{}({}) {}", Sql(aggregate), column.value, among)
            return Column(column.name, type_name, self.slotted(cast(total, type_name)))
        among = sql("FILTER (WHERE {} AND {} IS NOT NULL)", condition or Sql("true"), cell)
        if not aggregate:
            return self.mapped(column, lambda cell: sql("any_value({}) {}", cell, among))
        function = Sql("arg_max" if aggregate in ("max", "last") else "arg_min")
        measure = column.value if aggregate in ("min", "max") else self.rank
        return self.mapped(column, lambda cell: sql("{}({}, {}) {}", function, cell, measure, among))

    def relation(self, cells: list[Column]) -> Relation:
        if self._grouped.text:
            clauses = sql("FROM {} GROUP BY {}", self.rows.stage.table, self._grouped)
        else:
            clauses = sql("FROM {} GROUP BY () HAVING count(*) > 0", self.rows.stage.table)
        stage = Select((self.rows.stage,), clauses, self._defines)
        return Relation(stage, (*self.keys, *cells), (self.head,), is_whole=False)


def _total_type(type_name: str) -> str:
    if types.kind_of(type_name) == "float":
        return types.FLOAT
    is_wide = type_name.startswith("DECIMAL") or type_name in ("UBIGINT", "HUGEINT", "UHUGEINT")
    return types.decimal(types.MOST_DIGITS, types.scale_of(type_name)) if is_wide else types.INTEGER


def _mapped(column: Column, change: Callable[[Sql], Sql]) -> Column:
    return column._replace(value=change(column.value), text=change(column.text) if column.text else None)


def _side_by_side(rows: Relation, headings: list[Heading], aggregate: Aggregate | None) -> Relation:
    *keys, heading, cell = rows.columns
    groups = _KeyedRows(rows, tuple(keys))
    cells = [groups.cell(cell._replace(name=item.name), aggregate, _is_under(heading, item)) for item in headings]
    return groups.relation(cells)


def _through_lists(rows: Relation, headings: list[Heading], aggregate: Aggregate | None) -> Relation:
    """Computes each cell once, gathers those of a key in a list, and then picks each column from that."""
    *keys, heading, cell = rows.columns
    by_cell = _KeyedRows(rows, (*keys, heading))
    cells = by_cell.relation([by_cell.cell(cell, aggregate)])
    *keys, heading, cell = cells.columns
    groups = _KeyedRows(cells, tuple(keys), by_cell.head)
    # A list that is sorted costs several times as much as one of pairs.
    pairs = groups.mapped(cell, lambda value: sql("list(struct_pack(h := {}, c := {}))", heading.value, value))
    rows = groups.relation([_mapped(pairs, functools.partial(_parts_of, field)) for field in "hc"]).computed()
    *keys, places, lists = rows.columns

    wanted, each = (
        cast(sql("[{}]", joined(literal(item.value) for item in headings)), f"{heading.type}[]"),
        Sql(fresh_name()),
    )

    def in_order(cells: Sql, among: Sql) -> Sql:
        template = "list_transform({0}, lambda {1}: {2}[list_position({3}, {1})])"
        return sql(template, wanted, each, cells, among)

    # One search for all columns is planned much faster than one for each.
    text = lists.text and places.text and in_order(lists.text, places.text)
    rows = rows.with_columns([*keys, lists._replace(value=in_order(lists.value, places.value), text=text)]).computed()
    *keys, lists = rows.columns

    def picked(place: int, item: Heading) -> Column:
        template = "coalesce({}[{}], 0)" if aggregate == "count" else "{}[{}]"
        return _mapped(lists, lambda cells: sql(template, cells, Sql(str(place))))._replace(name=item.name)

    return rows.with_columns([*keys, *itertools.starmap(picked, enumerate(headings, 1))]).computed()


def _parts_of(field: str, pairs: Sql) -> Sql:
    return sql("list_transform({}, lambda pair: struct_extract(pair, {}))", pairs, literal(field))


@command("unpivot", example="orders.csv --keep order_id,customer --name field --value cell")
def unpivot(
    scope: Scope,
    table: OneTable,
    keep: Annotated[Fields, Arg("The columns that stay, and are repeated in each new row.")] = (),
    name: Annotated[str, Arg("The new column for the other columns' names.")] = "name",
    value: Annotated[str, Arg("The new column for their cells.")] = "value",
    keep_nulls: Annotated[bool, Arg("Give a null cell a row too.")] = False,
) -> Relation:
    """Turn columns into rows: one for each cell outside `keep`.

    Rows keep their order, and the cells of a row that of its columns. The names are text. Cells of different types
    share the new column as they do in `cat`. A note names such columns, and counts the rows that had only nulls.
    """
    rows = table.rows
    staying = [column.name for column in find_all(scope, rows, keep, "keep", nested=False)] if keep else []
    if not (moving := [column for column in rows.columns if column.name not in staying]):
        if not rows.columns:
            return rows
        raise Mistake("no-columns", f"keep leaves no column of {rows.origin} to unpivot", "keep fewer", argument="keep")
    refuse_taken([name], staying, "name", "set name to another")
    refuse_taken([value], [*staying, name], "value", "set value to another")
    # Cells with two readings still have them in the new column.
    refusals = joined(column.value for column in moving).refusals
    if scope.is_running:
        _note_mixed_types(scope, moving, value)
    if scope.is_running and not keep_nulls:
        rows = _noting_empty_rows(scope, rows, moving)
    moving = [column._replace(name=value) for column in rows.without_refusals().columns if column.name not in staying]
    moving = _with_room_for_places(moving)
    union = unite(scope, moving, are_csv([table]))
    if union.heading.type in (types.TEXT, types.JSON):
        union = unite(scope, list(map(_with_plain_nulls, moving)), are_csv([table]))
    titles = [literal(title) for title in rows.names if title not in staying]
    defines: dict[Slot, Sql] = {}

    def one_for_each(parts: Iterable[Sql]) -> Sql:
        slot = Slot()
        defines[slot] = sql("unnest([{}])", joined(parts))
        return slot.sql

    title, cells = Column(name, types.TEXT, one_for_each(titles), is_guessed_text=True), union.column(one_for_each)
    is_filled = one_for_each(map(_is_filled, moving))
    order = (*rows.order, one_for_each(Sql(str(place)) for place in range(len(moving)))) if rows.order else ()
    # With a condition on one of the lists, the rows multiply even if no later step uses the cells.
    rows = rows.defining(defines).where(sql("{} IS NOT NULL", is_filled) if keep_nulls else is_filled)
    kept = [column for column in rows.columns if column.name in staying]
    cells = cells._replace(value=cells.value.relying_on(refusals))
    return rows.with_columns([*kept, title, cells])._replace(order=order)


def _with_room_for_places(columns: list[Column]) -> list[Column]:
    """Two types of 38 digits have none in common, though their values do. The cast of one that does not fit fails."""
    filled = [column.type for column in columns if column.type != types.EMPTY]
    if {*map(types.kind_of, filled)} - {"integer", "decimal"} or not filled or common_type(filled):
        return columns
    wide = types.decimal(types.MOST_DIGITS, max(map(types.scale_of, filled)))
    return [c if c.type == types.EMPTY else c._replace(type=wide, value=cast(c.value, wide)) for c in columns]


def _with_plain_nulls(column: Column) -> Column:
    """A null that is spelt "" would become a value where it meets a column of text."""
    text = column.text and sql("CASE WHEN {} IS NOT NULL THEN {} END", column.value, column.text)
    return column._replace(text=text)


def _note_mixed_types(scope: Scope, moving: list[Column], value: str) -> None:
    by_kind: dict[str, list[str]] = {}
    for column in moving:
        if column.type != types.EMPTY:
            kind = types.kind_of(column.type).replace("integer", "number").replace("decimal", "number")
            by_kind.setdefault(kind, []).append(column.name)
    if len(by_kind) > 1:
        kinds = "; ".join(f"{kind} in {listed(titles)}" for kind, titles in by_kind.items())
        message = f"column {shown(value)} gets cells of several types: {kinds}"
        scope.report(Mistake("mixed-column", message, "add those that should stay to keep", argument="keep"), "note")


def _is_filled(column: Column) -> Sql:
    """Goes by a CSV cell's text where it can, since cells that are only copied need no type."""
    if column.text and column.spelling is not Spelling.TOKEN and column.type != types.TEXT:
        return sql("coalesce({} <> '', false)", column.text)
    return sql("{} IS NOT NULL", column.value.without_refusals())


def _noting_empty_rows(scope: Scope, rows: Relation, moving: list[Column]) -> Relation:
    """The rows in a table. Once that is filled, a note counts those that will give no new row."""
    slot, origin = Slot(), rows.origin

    def note(run: Callable[[str], list[tuple[Any, ...]]], table: str) -> None:
        [(count,)] = run(f"SELECT count(*) FROM {table} WHERE NOT {slot.name}")
        if count:
            message = f"unpivot left out {counted(count, 'row')} of {origin} with only nulls"
            scope.report(Mistake("skipped-rows", message, "keep_nulls: true keeps them"), "note")

    return rows.defining({slot: joined(map(_is_filled, moving), " OR ")}).stored(note, frozenset([slot]))
