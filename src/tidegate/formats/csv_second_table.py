"""Notices a header among the rows, as in a file that holds two tables or was joined from several exports."""

import itertools
from collections.abc import Callable, Iterable, Sequence

from tidegate.formats.csv_footer import filled_lines
from tidegate.formats.csv_header import is_number, is_word, names_in, number_columns
from tidegate.formats.csv_layout import JUDGED_ROWS, CsvLayout
from tidegate.formats.csv_records import CsvRecord, fits
from tidegate.formats.files import bad_data
from tidegate.formats.options import ReadOptions

_MAX_TITLE_ROWS = 3


def may_have_second_header(layout: CsvLayout, options: ReadOptions) -> bool:
    """Whether the settings leave it open what a header among the rows is."""
    # With these its cells do not fit their types, so it goes to the rejects.
    is_rejected = options.on_error == "skip" and bool(options.types)
    return options.header_rows is None and len(layout.headings) > 1 and not is_rejected


def refuse_second_header(
    file: str,
    layout: CsvLayout,
    options: ReadOptions,
    judged: Iterable[CsvRecord],
    read: Callable[[], Iterable[CsvRecord]],
) -> None:
    """Stop at a header among the `judged` rows. `read` gives all rows, and is called only for the hint."""
    if not may_have_second_header(layout, options):
        return
    if not (found := _second_header(judged, list(layout.headings))):
        return
    start, header = found
    rest = (row for row in read() if row.line >= start.line and not row.is_blank)
    below = (options.skip_footer or 0) + sum(1 if options.is_sheet else filled_lines(row) for row in rest)
    hint = f"use skip_footer: {below} for the table above it, or skip_rows: {header.line - 1} for the one below"
    if repeats_header(header, layout.headings) and start is header and not options.is_sheet:
        hint += "; to read both as one, give the header's line as comment, and its cells as names"
    hint += "; header_rows: 1 keeps it as data"
    raise bad_data(file, header.line, "this line looks like the header of another table", hint, "ambiguous-layout")


def _second_header(records: Iterable[CsvRecord], headings: list[str]) -> tuple[CsvRecord, CsvRecord] | None:
    """The first row of another table, which may be a title, and its header."""
    first: list[CsvRecord] = []
    # The rows since the last blank one that have one cell each. None once a wider row has followed.
    titles: list[CsvRecord] | None = None
    for row, below in itertools.pairwise(itertools.chain(records, [CsvRecord(0, "", [])])):
        if row.is_blank:
            titles = titles if titles or row.is_comment else []
            continue
        if titles is not None and len(titles) < _MAX_TITLE_ROWS and len(row.filled) == 1:
            titles.append(row)
            continue
        is_set_apart = titles is not None and fits(row, len(headings))
        if repeats_header(row, headings) or (is_set_apart and _heads_numbers(row, below, first)):
            return (titles[0] if titles else row), row
        titles = None
        if len(first) < JUDGED_ROWS:
            first.append(row)
    return None


def repeats_header(row: CsvRecord, headings: Sequence[str]) -> bool:
    if min(len(row.cells), len(headings)) < 2 or (row.cells[1] or "").strip() != headings[1]:
        return False
    first, *others = names_in(row)
    # Quotes after a byte order mark are read as text. A header of only years could be a row of values.
    return others == list(headings[1:]) and first in (headings[0], f'"{headings[0]}"') and any(map(is_word, headings))


def _heads_numbers(row: CsvRecord, below: CsvRecord, first: Sequence[CsvRecord]) -> bool:
    """Whether a row has names in the columns where the first rows have numbers, and numbers follow."""
    if any(map(is_number, row.filled)) or not any(map(is_number, below.filled)):
        return False
    names = names_in(row)
    words = [names[column] for column in number_columns(first) if column < len(names) and is_word(names[column])]
    # One word, such as `absent`, may be a value.
    return len(set(words)) > 1
