"""Notices two things in a CSV file that parse without an error, and give wrong rows.

A totals row below the data would be counted twice in every sum. Quotes that are plain text, as in `"Blue moon` and
`Single 12"`, swallow the rows between them.
"""

import contextlib
import io
import os
import re
import threading
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal

from tidegate.document.wording import shown
from tidegate.formats.csv_records import CsvRecord, Splitter, lines_of
from tidegate.formats.files import bad_data
from tidegate.formats.numbers import LOCAL_STYLES, PLAIN, NumberStyle

Cells = Sequence[str | None]

_TAIL_BYTES = 1 << 14
# Small enough to stay in the processor's cache.
_SEARCH_BYTES = 1 << 16
_LARGE_BYTES = 1 << 24
_LABEL = re.compile(r"(?i) *(?:grand |sub)?(?:totals?|totale|totaal|sum|summe|gesamt|итого):? *").fullmatch
_NUMBER = re.compile(r" *-?\d{1,25}(?:\.\d+)? *").fullmatch
_STARTS_WITH_DIGIT = re.compile(r" *-?\d").match
# Files with these separators are often written with no quoting at all.
_OFTEN_UNQUOTED = "\t|"

_LINE_END = re.compile(r"\r\n?|\n")
_NUMBER_OR_DATE = re.compile(r"-?\d[-\d.,:/]*").fullmatch
_WORDS = re.compile(r'\w[^"]*').fullmatch


def last_cells(path: str, splitter: Splitter) -> Cells:
    """The cells on the last line that has any, in a file of plain UTF-8."""
    with open(path, "rb") as stream:
        stream.seek(max(0, os.fstat(stream.fileno()).st_size - _TAIL_BYTES))
        lines = stream.read().decode("utf-8", "replace").replace("\r", "\n").split("\n")
    filled = (
        record for line in reversed(lines[1:]) for record in splitter.records(iter([line])) if not record.is_blank
    )
    return next((record.cells for record in filled), [])


def refuse_totals_row(file: str, last: Cells, rows: Sequence[Cells], every_row: Iterable[Cells]) -> None:
    """Stop if the last row looks like totals.

    `rows` are the first rows, without the last. `every_row` is read only if they leave it open.

    A label alone proves nothing: Total may be a category.
    """
    index, label = next(((index, cell) for index, cell in enumerate(last) if cell), (0, ""))
    columns = list(zip(*rows, strict=False))
    if not _LABEL(label) or index >= len(columns) or label in columns[index]:
        return
    pairs = list(zip(last, columns, strict=False))
    is_among_numbers = all(cell and _STARTS_WITH_DIGIT(cell) for cell in columns[index])
    has_odd_gap = any(not cell and all(column) for cell, column in pairs)
    if is_among_numbers or has_odd_gap or _adds_up(last, every_row):
        cause = f"the last row, {shown(label)}, looks like a totals row"
        raise bad_data(file, None, cause, "use skip_footer: 1 to leave it out, or 0 to keep it", "ambiguous-layout")


def _adds_up(last: Cells, every_row: Iterable[Cells]) -> bool:
    """Whether a number in the last row is the sum of two or more above it, in any one way to spell numbers."""
    ways = ((index, style) for index in range(len(last)) for style in (PLAIN, *LOCAL_STYLES))
    totals = {(index, style): total for index, style in ways if (total := _number(last[index], style))}
    sums, counts = dict.fromkeys(totals, Decimal(0)), dict.fromkeys(totals, 0)
    for row in every_row:
        if not sums:
            return False
        for index, style in list(sums):
            if index >= len(row) or not row[index]:
                continue
            if (number := _number(row[index], style)) is None:
                del sums[index, style]
            else:
                sums[index, style] += number
                counts[index, style] += 1
    # The last row is among those that were added.
    return any(sums[way] == totals[way] * 2 and counts[way] > 2 for way in sums)


def _number(cell: str | None, style: NumberStyle) -> Decimal | None:
    plain = style.plain(cell or "")
    return Decimal(plain) if _NUMBER(plain) else None


def swallowed_lines(record: CsvRecord, delimiter: str) -> int:
    """How many lines a record has, if each of them would be a whole row without quoting. Otherwise 0."""
    lines = [line.split(delimiter) for line in _LINE_END.split(record.text) if line]
    if len(lines) < 2 or any(len(cells) != len(record.cells) for cells in lines):
        return 0
    if delimiter in _OFTEN_UNQUOTED:
        return len(lines)
    # Prose has commas too. They are followed by a space, and leave no column of numbers.
    columns = list(zip(*lines, strict=True))
    has_numbers = any(all(map(_NUMBER_OR_DATE, column)) for column in columns)
    has_words = any(all(map(_WORDS, column)) for column in columns)
    return len(lines) if has_numbers or (has_words and f"{delimiter} " not in record.text) else 0


def may_swallow_lines(path: str, splitter: Splitter, width: int, has_trailing_separators: bool) -> bool:
    """Search a whole file of plain UTF-8 for such a record.

    Its first line has a whole row's separators, and a quote that opens a cell and is not closed. Each test is only
    run where a cheaper one has left that possible.
    """
    quote, delimiter = splitter.dialect.quote.encode(), splitter.dialect.delimiter.encode()
    if os.path.getsize(path) > _LARGE_BYTES and _lacks(path, quote):
        return False
    others = bytes(set(range(256)) - {*quote, *delimiter, *b"\r\n"})
    gaps = (width - 1, width if has_trailing_separators else width - 1)
    spelt = {b"quote": re.escape(quote), b"gap": re.escape(delimiter), b"gaps": b"%d,%d" % gaps}
    opened = rb"%(quote)s(?<![^%(gap)s\r\n ]%(quote)s)(?:[^%(quote)s\r\n]++|%(quote)s%(quote)s)*+[\r\n]++" % spelt
    above_row = rb"(?=\Z|[^%(gap)s\r\n]*+(?:%(gap)s[^%(gap)s\r\n]*+){%(gaps)s}(?![^\r\n]))" % spelt
    for offset, block in _blocks_with(path, quote):
        shapes = set(block.translate(None, others).splitlines())
        if not any(shape.count(delimiter) in gaps and quote in shape.replace(quote * 2, b"") for shape in shapes):
            continue
        for found in re.finditer(opened + above_row, block):
            start = block.rfind(b"\n", 0, found.start()) + 1
            start = block.rfind(b"\r", start, found.start()) + 1 or start
            is_row = block.count(delimiter, start, found.end()) in gaps
            if is_row and swallowed_lines(_record_at(path, offset + start, splitter), splitter.dialect.delimiter):
                return True
    return False


def _lacks(path: str, wanted: bytes) -> bool:
    """Whether a file surely does not have a byte. The time goes into reading, so its halves are searched at once."""
    size, step, clean = os.path.getsize(path), 4 * _SEARCH_BYTES, []

    def search(start: int, end: int) -> None:
        # The search that follows reports a file that cannot be read.
        with contextlib.suppress(OSError), open(path, "rb", buffering=0) as stream:
            if not any(wanted in os.pread(stream.fileno(), step, offset) for offset in range(start, end, step)):
                clean.append(start)

    helper = threading.Thread(target=search, args=(size // 2, size), daemon=True)
    helper.start()
    search(0, size // 2)
    helper.join()
    return len(clean) == 2


def _blocks_with(path: str, wanted: bytes) -> Iterator[tuple[int, bytes]]:
    """The stretches of whole lines that have this byte, each with its offset in the file."""
    offset, size = 0, _SEARCH_BYTES
    with open(path, "rb", buffering=0) as stream:
        while block := os.pread(stream.fileno(), size, offset):
            end = len(block) if len(block) < size else (block.rfind(b"\n") + 1 or block.rfind(b"\r") + 1)
            if not end:
                size *= 2
            elif wanted in block:
                yield offset, block[:end]
            offset += end


def _record_at(path: str, offset: int, splitter: Splitter) -> CsvRecord:
    with open(path, "rb") as file:
        file.seek(offset)
        stream = io.TextIOWrapper(file, encoding="utf-8", errors="replace", newline="")
        return next(splitter.records(lines_of(stream)))
