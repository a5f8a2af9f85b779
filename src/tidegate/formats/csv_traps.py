"""Notices quotes that are plain text, as in `"Blue moon` and `Single 12"`, and would swallow the rows between them."""

import contextlib
import io
import os
import re
import threading
from collections.abc import Iterator

from tidegate.formats.csv_records import CsvRecord, Splitter, lines_of

# Small enough to stay in the processor's cache.
_SEARCH_BYTES = 1 << 16
_LARGE_BYTES = 1 << 24
# Files with these separators are often written with no quoting at all.
_OFTEN_UNQUOTED = "\t|"

_LINE_END = re.compile(r"\r\n?|\n")
_NUMBER_OR_DATE = re.compile(r"-?\d[-\d.,:/]*").fullmatch
_WORDS = re.compile(r'\w[^"]*').fullmatch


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
