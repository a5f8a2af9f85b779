from decimal import Decimal
from typing import Annotated, Literal

from tidegate.commands.columns import find_all, replacing
from tidegate.commands.combining.union import common_type
from tidegate.commands.declaration import Arg, Fields, Rows, command
from tidegate.commands.retyping import constant, left_open
from tidegate.commands.scope import Scope
from tidegate.document.wording import shown
from tidegate.formats.cell_reading import Reading
from tidegate.formats.cells import as_json, as_text
from tidegate.formats.key_spelling import only_marks
from tidegate.plan import types
from tidegate.plan.relation import Column, Doubt, Relation, Spelling
from tidegate.plan.sql import Sql, cast, joined, literal, sql


@command("fill", example="orders.csv --fields status --value unknown", keeps_columns=True)
def fill(
    scope: Scope,
    rows: Rows,
    fields: Annotated[Fields, Arg("The columns to fill. Default: all.", short="f")] = (),
    value: Annotated[str, Arg("What to fill with; after forward or backward, for the blanks that are left.")] = "",
    strategy: Annotated[
        Literal["constant", "forward", "backward"],
        Arg("Fill with the value, the cell above, or the cell below."),
    ] = "constant",
) -> Relation:
    """Fill null and empty cells.

    A column that gets a value of another type becomes text, except that a number widens a column of numbers.
    A column with no blanks stays as it is.
    """
    names = {column.name for column in find_all(scope, rows, fields, "fields", nested=False)}
    if strategy != "constant":
        rows, frame = _framed(scope, rows, strategy)
        rows = replacing(rows, [_carried(c, frame) for c in rows.columns if c.name in names]).computed()
    if value:
        return _with_constant(scope, rows, names, value).computed()
    if strategy == "constant":
        # Only text can hold an empty value.
        texts = [column for column in rows.columns if column.name in names and column.type == types.TEXT]
        return replacing(rows, [_filled(c, Column("", types.TEXT, literal("")), types.TEXT) for c in texts]).computed()
    return rows


def _is_blank(column: Column) -> Sql:
    if column.type in (types.TEXT, types.JSON):
        return sql("coalesce({}, '') = ''", as_text(column).relying_on(column.value.guesses))
    return sql("{} IS NULL", column.value)


def _framed(scope: Scope, rows: Relation, strategy: str) -> tuple[Relation, Sql]:
    """The rows, and the window that ends at each row and holds those that it may be filled from."""
    if strategy == "forward" and not scope.database.is_translated:
        # DuckDB runs a window with no order of its own over the rows as they come, and so sorts nothing.
        return rows.stored(), Sql("ROWS UNBOUNDED PRECEDING")
    rows, position = rows.ranked()
    return rows, sql(
        "ORDER BY {} {} ROWS UNBOUNDED PRECEDING", position, Sql("ASC" if strategy == "forward" else "DESC")
    )


def _carried(column: Column, frame: Sql) -> Column:
    if column.type == types.EMPTY:
        return column._replace(text=column.text.relying_on(column.value.guesses) if column.text else None)

    def carried(cell: Sql) -> Sql:
        filled = sql("CASE WHEN NOT ({}) THEN {} END", _is_blank(column), cell)
        neighbour = sql("last_value({} IGNORE NULLS) OVER ({})", filled, frame)
        return sql("coalesce({}, {})", neighbour, cell)

    return column._replace(value=carried(column.value), text=carried(column.text) if column.text else None)


def _with_constant(scope: Scope, rows: Relation, names: set[str], value: str) -> Relation:
    # The filler is a column of one cell, named after it.
    filler = constant(value, value)
    targets = {column.name: _type_holding(scope, column, filler) for column in rows.columns if column.name in names}
    retyped = [column for column in rows.columns if column.name in names and targets[column.name] != column.type]
    if retyped and not scope.is_running:
        rows = replacing(rows, map(left_open, retyped))
        names = names - {column.name for column in retyped}
    elif retyped:
        rows = scope.keep(rows)
        retyped = [column for column in rows.columns if column.name in names and targets[column.name] != column.type]
        tests = [sql("bool_or({})", _is_blank(column)) for column in retyped]
        [has_blanks] = scope.database.rows(scope.database.query(rows, [joined(tests)]))
        names = names - {column.name for column, found in zip(retyped, has_blanks, strict=True) if not found}
    return replacing(rows, [_filled(c, filler, targets[c.name]) for c in rows.columns if c.name in names])


def _type_holding(scope: Scope, column: Column, filler: Column) -> str:
    """The type of the column once it holds the filler."""
    if column.type in (types.TEXT, types.JSON, filler.type):
        return column.type
    if column.type == types.EMPTY:
        return filler.type
    if types.is_nested(column.type):
        return types.JSON
    kinds = (types.kind_of(column.type), types.kind_of(filler.type))
    are_numbers = types.is_number(column.type) and types.is_number(filler.type)
    if not (are_numbers or kinds in (("timestamp", "timestamp"), ("timestamp", "date"))):
        return types.TEXT
    if types.is_instant(filler.type) and not types.is_instant(column.type):
        return types.TEXT
    if _holds(scope, column.type, filler):
        return column.type
    if "float" in kinds:
        # A float cannot hold every exact number.
        return types.FLOAT if kinds[0] == "float" and _holds(scope, types.FLOAT, filler) else types.TEXT
    if are_numbers:
        # The cast of a cell that leaves no room for the filler's places fails aloud.
        places = max(types.scale_of(column.type), types.scale_of(filler.type))
        return common_type([column.type, filler.type]) or types.decimal(types.MOST_DIGITS, places)
    if "TIMESTAMP_NS" in (column.type, filler.type):
        return common_type([column.type, filler.type]) or types.TEXT
    [(_, wider)] = scope.database.describe(f"SELECT coalesce(NULL::{column.type}, NULL::{filler.type})")
    return wider


def _holds(scope: Scope, type_name: str, filler: Column) -> bool:
    if types.is_number(type_name):
        # The engine would compare them as floats, and so miss what a float loses.
        texts = sql("SELECT CAST(TRY_CAST({0} AS {1}) AS VARCHAR), CAST({0} AS VARCHAR)", filler.value, Sql(type_name))
        [(held, given)] = scope.database.rows(texts.text)
        return held is not None and Decimal(held) == Decimal(given)
    if "TIMESTAMP_NS" in (type_name, filler.type) and any(map(types.is_instant, (type_name, filler.type))):
        return False
    [(fits,)] = scope.database.rows(sql("SELECT TRY_CAST({0} AS {1}) = {0}", filler.value, Sql(type_name)).text)
    return bool(fits)


def _filled(column: Column, filler: Column, type_name: str) -> Column:
    def either(instead: Sql, cell: Sql) -> Sql:
        return sql("CASE WHEN {} THEN {} ELSE {} END", _is_blank(column), instead, cell)

    if type_name == types.JSON:
        token = either(as_json(filler), as_json(column))
        return Column(column.name, type_name, cast(token, type_name), token, Spelling.TOKEN, doubt=column.doubt)
    if type_name == types.TEXT:
        text = either(as_text(filler), as_text(column))
        doubt = column.doubt
        if types.is_number(column.type) or types.kind_of(column.type) in ("date", "timestamp"):
            cause = f"fill put {shown(filler.name)} among its {types.kind_of(column.type)} values"
            doubt = Doubt(cause, "order the rows before the fill, or fill with a value of the column's type")
        filled = Column(column.name, type_name, text, doubt=doubt, is_guessed_text=column.is_guessed_text)
        return filled._replace(originals=column.originals)
    value = either(cast(filler.value, type_name), cast(column.value, type_name))
    if not column.text:
        return Column(column.name, type_name, value, originals=column.originals)
    spelling = filler.spelling if column.type == types.EMPTY else column.spelling
    spelled = _spelt_like(column, filler, type_name, spelling)
    return Column(
        column.name,
        type_name,
        value,
        either(spelled, column.text),
        spelling,
        only_marks(column),
        is_guessed_number=column.is_guessed_number,
    )


def _spelt_like(column: Column, filler: Column, type_name: str, spelling: Spelling) -> Sql:
    """The filler as the column's other cells are written, so that the output reads back with one type."""
    locale = dict(column.reading.locale) if isinstance(column.reading, Reading) else {}
    is_time = types.kind_of(type_name) in ("date", "timestamp")
    typed = Column("", type_name, cast(filler.value, type_name)) if is_time else filler._replace(text=None)
    if locale.get("format"):
        return sql("strftime({}, {})", typed.value, literal(locale["format"]))
    if "decimalChar" in locale:
        return sql("replace({}, '.', {})", as_text(typed), literal(locale["decimalChar"]))
    is_alike = filler.spelling is not Spelling.CSV and (filler.type == type_name or not is_time)
    return (as_json if spelling is Spelling.TOKEN else as_text)(filler if is_alike else typed)
