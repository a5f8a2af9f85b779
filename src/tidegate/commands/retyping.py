"""Types text that a command has made, by the rules for a CSV column."""

from tidegate.commands.columns import replacing
from tidegate.commands.scope import Scope
from tidegate.formats.cells import as_text
from tidegate.formats.key_spelling import decimal_mark
from tidegate.formats.numbers import DecimalMark
from tidegate.formats.typer import Typer, learn_from_all_rows
from tidegate.plan import types
from tidegate.plan.relation import Column, Relation
from tidegate.plan.sql import Guess, Sql, literal

# These types come from every cell, so no scan has anything to check.
_CERTAIN = Guess(None, "")


def constant(name: str, text: str) -> Column:
    typer = Typer(name, None)
    typer.learn([text])
    return typer.column(literal(text), _CERTAIN)


def left_open(column: Column) -> Column:
    """A column with no values and no type. It keeps its slots for lineage, and its guesses for the scan to confirm."""
    return Column(column.name, types.EMPTY, column.value._replace(text="NULL"))


def typed_anew(scope: Scope, rows: Relation, name: str, mark: DecimalMark = DecimalMark.LIKELY_POINT) -> Relation:
    """The rows, with this column typed from all its cells' text."""
    if not scope.is_running:
        return replacing(rows, [left_open(rows.columns[rows.names.index(name)])])
    rows = scope.keep(rows)
    column = rows.columns[rows.names.index(name)]
    text = as_text(column)
    typer = Typer(name, None, mark=mark)
    learn_from_all_rows(scope.database, f"FROM ({scope.database.query(rows, [text])}) t(cell)", {"cell": typer})
    return replacing(rows, [typer.column(text, _CERTAIN)._replace(originals=column.originals)])


def with_new_text(scope: Scope, rows: Relation, column: Column, text: Sql) -> Relation:
    """The rows, with new text for a column of plain values. Text stays text, and any other type is found anew."""
    text = text.relying_on(column.value.guesses)
    if column.type == types.EMPTY:
        return replacing(rows, [left_open(column._replace(value=text))])
    # What is left of the cells may look like numbers, which must not be ordered as text.
    new = Column(column.name, types.TEXT, text, is_guessed_text=True, originals=column.originals)
    rows = replacing(rows, [new]).computed()
    if column.type == types.TEXT:
        return rows
    # The cells that are left may no longer show which mark the column has.
    return typed_anew(
        scope, rows, column.name, DecimalMark.COMMA if decimal_mark(column) == "," else DecimalMark.LIKELY_POINT
    )
