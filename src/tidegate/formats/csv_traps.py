"""Notices quotes that are plain text, as in `"Blue moon` and `Single 12"`, and would swallow the rows between them."""

import io
import os
import re

from tidegate.formats.csv_records import CsvDialect, CsvRecord, Splitter, lines_of
from tidegate.formats.csv_trimming import blocks, open_quote

# Files with these separators are often written with no quoting at all.
_OFTEN_UNQUOTED = "\t|"

_LINE_END = re.compile(r"\r\n?|\n")
_NUMBER_OR_DATE = re.compile(r"-?\d[-\d.,:/]*").fullmatch
_WORDS = re.compile(r'\w[^"]*').fullmatch


def swallowed_lines(record: CsvRecord, dialect: CsvDialect) -> int:
    """How many lines a record has, if they would look like rows of the table without quoting. Otherwise 0."""
    delimiter, width = dialect.delimiter, len(record.cells)
    lines = [line for line in _LINE_END.split(record.text) if line]
    if len(lines) < 2:
        return 0
    is_exact = all(line.count(delimiter) == width - 1 for line in lines)
    if is_exact and delimiter in _OFTEN_UNQUOTED:
        return len(lines)
    if width == 1 and not is_exact:
        return 0
    if dialect.is_spaced:
        lines = [line.replace(f"{delimiter} ", delimiter) for line in lines]
    split = [_as_row(line, delimiter, width) for line in lines]
    rows = [cells for cells in split if cells]
    if not (split[0] and split[1] and split[-1]) or len(rows) * 4 < len(lines) * 3:
        return 0
    columns = list(zip(*rows, strict=True))
    filled = [list(filter(None, column)) for column in columns]
    if any(len(cells) > 1 and all(map(_NUMBER_OR_DATE, cells)) for cells in filled):
        return len(lines)
    # Prose has commas too. They are followed by a space, so they part no cells unless the file's separators are.
    if is_exact and f"{delimiter} " not in record.text:
        is_tabular = True
    elif dialect.is_spaced:
        is_tabular = is_exact and len(lines) > 2
    else:
        is_tabular = len(rows) > 2 and not any(cell.startswith(" ") for cells in rows for cell in cells[1:])
    return len(lines) if is_tabular and any(all(map(_WORDS, column)) for column in columns) else 0


def _as_row(line: str, delimiter: str, width: int) -> list[str] | None:
    """A line's cells, if it has a whole row's separators. Those before a space may be prose."""
    cells = line.split(delimiter)
    if len(cells) > width:
        cells = re.split(f"{re.escape(delimiter)}(?! )", line)
    return cells if len(cells) == width else None


def may_swallow_lines(path: str, splitter: Splitter, width: int, has_trailing_separators: bool) -> bool:
    """Search a whole file of plain UTF-8 for such a record.

    Its first line has a whole row's separators, and a quote that opens a cell and is not closed. Each test is only
    run where a cheaper one has left that possible.
    """
    quote, delimiter = splitter.dialect.quote.encode(), splitter.dialect.delimiter.encode()
    others = bytes(set(range(256)) - {*quote, *delimiter, *b"\r\n"})
    gaps = (width - 1, width if has_trailing_separators else width - 1)
    spelt = {b"gap": re.escape(delimiter), b"gaps": b"%d,%d" % gaps}
    opened = open_quote(splitter.dialect)
    spelt |= {b"cell": rb"[^%(gap)s\r\n]*+" % spelt, b"prose": rb"(?:[^%(gap)s\r\n]++|%(gap)s )*+" % spelt}
    row = rb"(?:%(cell)s(?:%(gap)s%(cell)s){%(gaps)s}|%(prose)s(?:%(gap)s%(prose)s){%(gaps)s})(?![^\r\n])" % spelt
    is_row = re.compile(row).match
    for offset, block in blocks(path, 0, os.path.getsize(path)):
        if quote not in block:
            continue
        shapes = set(block.translate(None, others).splitlines())
        if not any(shape.count(delimiter) >= width - 1 and quote in shape.replace(quote * 2, b"") for shape in shapes):
            continue
        for found in re.finditer(rb"%s(?=\Z|%s)" % (opened, row), block):
            start = block.rfind(b"\n", 0, found.start()) + 1
            start = block.rfind(b"\r", start, found.start()) + 1 or start
            if is_row(block, start) and swallowed_lines(_record_at(path, offset + start, splitter), splitter.dialect):
                return True
    return False


def _record_at(path: str, offset: int, splitter: Splitter) -> CsvRecord:
    with open(path, "rb") as file:
        file.seek(offset)
        stream = io.TextIOWrapper(file, encoding="utf-8", errors="replace", newline="")
        return next(splitter.records(lines_of(stream)))
