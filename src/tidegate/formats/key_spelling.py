"""Tells where a key that was taken for a number may be a code, of which 250.1 and 250.10 are two."""

from tidegate.formats.cell_reading import Reading
from tidegate.plan import types
from tidegate.plan.relation import Cells, Column, Relation


def may_be_code(column: Column) -> bool:
    """Whether only its cells made it a number, and one number can stand for several of them."""
    if column.originals:
        return types.is_number(column.type) or column.type == types.TEXT
    return column.is_guessed_number and bool(column.text) and types.kind_of(column.type) != "integer"


def cells_behind(rows: Relation, column: Column) -> list[Cells]:
    """Where the spellings of a column that may be a code are: in itself, or in the columns that SQL copied."""
    return column.originals() if column.originals else [Cells(rows, column)]


def decimal_mark(column: Column) -> str:
    locale = dict(column.reading.locale) if isinstance(column.reading, Reading) else {}
    return locale.get("decimalChar", ".")


def only_marks(column: Column) -> Reading | None:
    """The reading for new cells in a column's local spelling. It has the marks, and converts nothing."""
    if types.is_number(column.type) and isinstance(column.reading, Reading) and column.reading.locale:
        return Reading(types.TEXT, locale=column.reading.locale)
    return None


def types_to_declare(column: Column) -> tuple[str, str]:
    """The entries that say that the column holds codes, and that it holds numbers."""
    number = "decimal-comma" if decimal_mark(column) == "," else "decimal"
    return f"{{{column.name}: text}}", f"{{{column.name}: {'float' if column.type == types.FLOAT else number}}}"
