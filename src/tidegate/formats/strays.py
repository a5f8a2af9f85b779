"""Tells real text from numbers or dates that a few stray cells have kept from being typed."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown
from tidegate.formats.amounts import amount_type_for, units_in
from tidegate.formats.cell_reading import Reading, compiled, first_unreadable
from tidegate.formats.currencies import CURRENCY_SIGN
from tidegate.formats.dates import DATE_LIKE, read_dates
from tidegate.formats.numbers import read_numbers
from tidegate.plan import types
from tidegate.plan.relation import Column, Doubt, Relation
from tidegate.plan.shuffle import scrambled
from tidegate.plan.sql import Slot, Sql, string

_DIGITS = "[.,]?\\d(?:[\\d.,' \xa0\u202f]*\\d)?(?:[eE][+-]?\\d+)?"
_UNIT = f"[ \xa0\u202f]?(?:%|{CURRENCY_SIGN})| [A-Za-z]{{1,3}}"
_SIGN = "[-+(\u2212]?"
_BEFORE_DIGITS = f"{_SIGN}(?: ?(?:{CURRENCY_SIGN})[ \xa0]*{_SIGN}|(?:USD|EUR|GBP|CHF)[ \xa0]{_SIGN})? ?"
_VALUE_LIKE = rf" *(?:{_BEFORE_DIGITS}{_DIGITS}\)?(?:{_UNIT})?\)?|{DATE_LIKE}) *"
_PLACEHOLDER = (
    r" *(?i:n\.?/?a\.?|nan|nat|null|none|nil|unknown|missing|tbd|[-+]?inf(?:inity)?|#[\w/]+[!?]?|\\N|[-.?–—]+) *"
)
# Three numbers between points, such as 1.10.2 or 10.0.0.1, are a version or an address, but 25.08.23 is a day.
_DOTTED = r"(?!(?:0[1-9]|[12]\d|3[01])\.(?:0[1-9]|1[0-2])\.\d\d$)\d+(?:\.\d+)+\.\d\d?"
INSPECTED_CELLS = 2000


def is_value_like(cell: str) -> bool:
    return bool(compiled(_VALUE_LIKE).fullmatch(cell)) and not compiled(_DOTTED).fullmatch(cell)


def is_placeholder(cell: str) -> bool:
    return bool(compiled(_PLACEHOLDER).fullmatch(cell))


def doubt_about(cells: Collection[str], column: str) -> Doubt | None:
    """Why a text column may be numbers or dates after all, judged by its distinct cells.

    Placeholders, such as N/A, do not count as text.
    """
    values = list(filter(is_value_like, filter(compiled(_VALUE_LIKE).fullmatch, cells)))
    if not values:
        return None
    known = set(values)
    others = [cell for cell in cells if cell not in known and cell.strip()]
    if sum(not is_placeholder(cell) for cell in others) > len(values):
        return None
    keep_as_text = f"or keep it as text with types: {{{column}: text}}"
    if len(units := units_in(values)) > 1:
        remedy = f"take the cells apart in SQL, {keep_as_text}"
        return Doubt(f"its amounts are in both {units[0]} and {units[1]}", remedy)
    if wanted := amount_type_for(values):
        remedy = f"read it with types: {{{column}: {wanted}}}"
        if placeholders := [shown(cell) for cell in others if not amount_type_for([cell])][:3]:
            remedy += f" and null_values: [{', '.join(placeholders)}]"
        example = next(cell for cell in values if amount_type_for([cell]))
        return Doubt(f"cells such as {shown(example)} are no plain numbers", f"{remedy}, {keep_as_text}")
    if others:
        remedy = f"read such cells as null with null_values: [{shown(others[0])}], {keep_as_text}"
        return Doubt(f"the cell {shown(others[0])} is not a {_kind(values[0])}", remedy)
    # Codes of one width, such as postal codes, stand in the same order as text and as numbers.
    if len({len(cell) for cell in values}) == 1 and all(cell.isdigit() for cell in values):
        return None
    kind = _kind(values[0])
    wanted = "decimal" if kind == "number" else f"'date {_likely_format(values[0])}'"
    remedy = f"say how to read it, such as types: {{{column}: {wanted}}}, {keep_as_text}"
    if odd := _first_odd(values, column):
        cause = f"the cell {shown(odd)} is not a plain {kind}, or not spelt like the other cells"
        return Doubt(cause, f"read it as null with null_values: [{shown(odd)}], or {remedy}")
    return Doubt(f"its {kind}s, such as {shown(values[0])}, are stored as text", remedy)


def _kind(value: str) -> str:
    return "date" if compiled(DATE_LIKE).fullmatch(value.strip()) else "number"


def _likely_format(date: str) -> str:
    """A format with this date's separator and kind of month, as an example."""
    parts = compiled(DATE_LIKE).fullmatch(date.strip())
    assert parts
    return parts["gap"].join(["%d", "%b" if parts["second"].isalpha() else "%m", "%y"])


def _first_odd(values: list[str], column: str) -> str | None:
    def read(some: Sequence[str]) -> Reading | None:
        cells = [value.strip(" ") for value in some]
        return read_numbers(cells, column) or read_dates(cells, column)

    return first_unreadable(values, read)


def doubtful_order(column: Column, doubt: Doubt, argument: str) -> Mistake:
    message = f"column {shown(column.name)} would be ordered as text, because {doubt.cause}"
    return Mistake("mixed-column", message, doubt.remedy, argument=argument, word=column.name)


def orderable(relation: Relation, columns: Collection[Column], argument: str) -> Relation:
    """Refuses to order doubtful text: now if the sample shows it, or else once the rows are stored."""
    for column in columns:
        if column.doubt:
            raise doubtful_order(column, column.doubt, argument)
    guessed = {Slot(): column for column in columns if column.is_guessed_text and column.type == types.TEXT}
    if not guessed:
        return relation

    rank = scrambled(Sql("n"), seed=0).text

    def inspect(rows: Callable[[str], list[tuple[Any, ...]]], table: str) -> None:
        for slot, column in guessed.items():
            cells = f"FROM (SELECT {slot.name} AS cell, rowid AS n FROM {table}) WHERE cell IS NOT NULL"
            is_like = f"regexp_full_match(cell, {string(_VALUE_LIKE)})"
            if not rows(f"SELECT 1 {cells} AND {is_like} LIMIT 1"):
                continue
            # An even spread shows what most cells are, and the extremes show the rare ones.
            spread = [cell for (cell,) in rows(f"SELECT cell {cells} ORDER BY {rank}, n LIMIT {INSPECTED_CELLS}")]
            by_length = "min((strlen(cell), cell))[2], max((strlen(cell), cell))[2]"
            [extremes] = rows(f"SELECT {by_length}, min(cell) FILTER (NOT {is_like} AND trim(cell) <> '') {cells}")
            if doubt := doubt_about(dict.fromkeys(filter(None, [*spread, *extremes])), column.name):
                raise doubtful_order(column, doubt, argument)

    copies = relation.defining({slot: column.value for slot, column in guessed.items()})
    return copies.stored(inspect, frozenset(guessed))
