"""Notices several rows of words between a table's first row and its numbers: a tall header, or details of the file."""

import itertools
from collections.abc import Sequence

from tidegate.formats.csv_header import (
    header_below_details,
    is_number,
    is_word,
    is_year,
    names_in,
    number_columns,
    starts_as_number,
)
from tidegate.formats.csv_records import CsvRecord
from tidegate.formats.files import bad_data

_MAX_TOP_ROWS = 20
_FEWEST_ROWS_OF_DATA = 5


def refuse_deep_header(file: str, rows: Sequence[CsvRecord]) -> None:
    if last := _last_heading(rows):
        hint = _hint(rows[: last + 1], rows[last + 1].line, _numbered(rows))
        cause = f"this line starts the numbers, below {last + 1} rows that could be a header or details of the file"
        raise bad_data(file, rows[last + 1].line, cause, hint, "ambiguous-layout")


def has_deep_header(rows: Sequence[CsvRecord]) -> bool:
    return _last_heading(rows) > 0


def _numbered(rows: Sequence[CsvRecord]) -> list[int]:
    """The columns in which the lower rows have numbers."""
    return number_columns(rows[min(_MAX_TOP_ROWS, max(len(rows) - _FEWEST_ROWS_OF_DATA, 0)) :])


def _last_heading(rows: Sequence[CsvRecord]) -> int:
    """The index of the last row of words above the numbers, if two or more stand under the first row. Otherwise 0."""
    if len(rows) < 3 or _starts_like_data(rows[1]) or len(numbered := _numbered(rows)) < 2:
        return 0
    grid = [names_in(row) + [""] * (numbered[-1] + 1) for row in rows[:_MAX_TOP_ROWS]]
    cells = [[names[column] for column in numbered] for names in grid]
    last = max((index for index, row in enumerate(cells) if any(map(is_word, row))), default=0)
    is_deep = last > 1 and _are_headings(cells[1 : last + 1], numbered[0] == 0)
    return last if is_deep and header_below_details(rows) != last else 0


def _starts_like_data(row: CsvRecord) -> bool:
    return bool(row.cells and starts_as_number(row.cells[0] or ""))


def _are_headings(rows: Sequence[Sequence[str]], has_first_column: bool) -> bool:
    """Whether these cells, from columns of numbers, are not just rows with words such as `absent` in them."""
    for row in rows:
        is_labelled = has_first_column and is_word(row[0])
        if not is_labelled and any(is_number(cell) and not is_year(cell) for cell in row):
            return False
    varied_columns = sum(len(set(filter(is_word, column))) > 1 for column in zip(*rows, strict=True))
    return varied_columns > 1 and any(len(set(filter(is_word, row))) > 1 for row in rows)


def _hint(top: Sequence[CsvRecord], data_line: int, numbered: Sequence[int]) -> str:
    """The settings for each reading, the likeliest first."""
    first, last = top[0], top[-1]
    headings = list(itertools.dropwhile(lambda row: len(row.filled) < 2, top)) or [last]
    lowest = f"skip_rows: {last.line - 1} if the last of them is the header"
    joined = f"skip_rows: {headings[0].line - 1} with header_rows: {len(headings)} to join them"
    headless = f"skip_rows: {data_line - 1} with header: false if the table has no header"
    names = names_in(last) + [""] * (numbered[-1] + 1)
    if len(last.filled) < 2:
        choices = [headless, joined]
    elif all(names[column] for column in (0, *numbered)):
        choices = [lowest, joined]
    else:
        choices = [joined, lowest]
    under_first = data_line - first.line - first.line_count
    choices.append(f"skip_units: {under_first} if the first is the header")
    return f"use {', or '.join(choices)}; skip_units: 0 keeps them as data"
