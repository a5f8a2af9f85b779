"""Spells numbers for a CSV file so that a later reader cannot take them for others.

`2.500` and `2,500` mean what their file makes of them, and a new file has another separator, other rows and other
columns. So such a cell loses its thousands mark, or gets a fourth decimal place. Other cells keep their text.
"""

from tidegate.formats.cell_reading import Reading
from tidegate.formats.cells import as_text
from tidegate.formats.key_spelling import decimal_mark
from tidegate.plan import types
from tidegate.plan.relation import Column, Relation
from tidegate.plan.sql import Sql, literal, sql


def csv_cells(relation: Relation, delimiter: str) -> list[Sql]:
    """The text to write for each column."""
    # Among commas, a point is never read as a thousands mark.
    suggests_comma = delimiter != "," and any(_is_local(c) and decimal_mark(c) == "," for c in relation.columns)
    cells = []
    for column in relation.columns:
        if _is_at_risk(column, relation.is_whole, suggests_comma):
            cells.append(_with_one_reading(column, suggests_comma))
        elif delimiter == ",":
            cells.append(_among_commas(column))
        else:
            cells.append(as_text(column))
    return cells


def _among_commas(column: Column) -> Sql:
    """The cell's text. A `2.500` with two readings stops the write, since the new file would give it one."""
    cell = as_text(column)
    if column.value.refusals or column.borrows_mark:
        return cell.relying_on(column.value.guesses)
    if column.awaits_mark and column.text:
        # Failing makes the reader type every row. This test costs far less than checking the guessed type.
        return sql("CASE WHEN contains({0}, '.') THEN error('a whole number has a point') ELSE {0} END", cell)
    return cell


def _is_local(column: Column) -> bool:
    has_locale = isinstance(column.reading, Reading) and bool(column.reading.locale)
    return has_locale and bool(column.text) and types.is_number(column.type)


def _is_at_risk(column: Column, has_all_rows: bool, suggests_comma: bool) -> bool:
    if not _is_local(column):
        return suggests_comma and types.kind_of(column.type) in ("decimal", "float")
    return not (column.shows_mark and has_all_rows)


def _with_one_reading(column: Column, suggests_comma: bool) -> Sql:
    mark = decimal_mark(column) if _is_local(column) else "."
    grouper = "," if mark == "." else "."
    cell = as_text(column).relying_on(column.value.guesses)
    grouped, fraction = (literal(f" *-?[1-9][0-9]{{0,2}}[{sign}][0-9]{{3}} *") for sign in (grouper, mark))
    cases = sql("WHEN regexp_full_match({0}, {1}) THEN replace({0}, {2}, '')", cell, grouped, literal(grouper))
    if mark == "," or suggests_comma:
        cases = sql("{0} WHEN regexp_full_match({1}, {2}) THEN trim({1}, ' ') || '0'", cases, cell, fraction)
    return sql("CASE {} ELSE {} END", cases, cell)
