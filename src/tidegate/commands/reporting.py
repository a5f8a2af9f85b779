"""What the report commands share: the choice of format, and values that stay exact on their way to JSON."""

import json
from collections.abc import Callable, Collection
from typing import Annotated, Any

from tidegate.commands.declaration import Arg
from tidegate.commands.report_files import format_named
from tidegate.commands.scope import Scope
from tidegate.document.grid import Grid
from tidegate.document.markup import UNPRINTABLE, clipped
from tidegate.formats.json_record import Number
from tidegate.plan import types
from tidegate.plan.relation import Column, Relation
from tidegate.plan.sql import Sql, joined, sql

JsonFlag = Annotated[bool, Arg("Write JSON, for programs.", "json")]

_CELL_WIDTH = 40


def format_argument(default: str) -> Arg:
    text = f"The report's format. Default: by the output's extension, or else {default}."
    return Arg(text, "format", ("format_out",), "O")


def chosen_format(scope: Scope, given: str | None, default: str, others: Collection[str]) -> str:
    named = format_named(scope.output_path)
    return given or (named if named in others else default)


def type_word(column: Column) -> str:
    kind = types.kind_of(column.type)
    return column.type.partition("(")[0].lower() if kind == "other" else kind


def parsed(token: str | None) -> Any:
    """A value from its JSON text. Numbers stay as they are spelt."""
    return None if token is None else json.loads(token, parse_float=Number, parse_int=Number, parse_constant=str)


def json_report(value: object) -> str:
    return _json(value, "\n") + "\n"


def _json(value: object, margin: str) -> str:
    """Write a parsed value as JSON.

    `margin` starts a line at this depth. Without one, everything stands on one line.
    """
    inner = margin + "  " if margin else margin
    if isinstance(value, dict):
        brackets, items = "{}", [f"{_json(key, '')}: {_json(item, inner)}" for key, item in value.items()]
    elif isinstance(value, list):
        brackets, items = "[]", [_json(item, inner) for item in value]
    elif isinstance(value, Number):
        return str(value)
    else:
        return UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", json.dumps(value, ensure_ascii=False))
    return brackets[0] + inner + f",{inner or ' '}".join(items) + margin + brackets[1] if items else brackets


def spelled(value: object) -> str:
    """A parsed value for people to read."""
    if value is None:
        return ""
    return str(value) if isinstance(value, str) and value.strip() else _json(value, "")


def brief(value: object) -> str:
    return clipped(spelled(value), _CELL_WIDTH)


def cells_query(scope: Scope, rows: Relation, spell: Callable[[Column], Sql]) -> str:
    """A query for each row as one list of texts. It checks every column's type on the rows that it reads."""
    cells = joined(spell(column).relying_on(column.value.guesses) for column in rows.columns)
    return scope.database.query(rows, [sql("CAST([{}] AS VARCHAR[])", cells)])


def first_rows(scope: Scope, query: str, limit: int) -> list[list[str | None]]:
    return [cells for (cells,) in scope.database.rows(f"{query} LIMIT {min(limit, 1 << 60)}")]


def as_records(rows: Relation, tokens: list[list[str | None]]) -> list[dict[str, Any]]:
    return [dict(zip(rows.names, map(parsed, cells), strict=True)) for cells in tokens]


def grid_of(rows: Relation, cells: list[list[str]]) -> Grid:
    return Grid(rows.names, cells, {n for n, column in enumerate(rows.columns) if types.is_number(column.type)})
