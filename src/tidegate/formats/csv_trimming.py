"""Copies the table out of a large CSV file in blocks, without splitting its rows."""

import os
import re
import shutil
from collections.abc import Iterator
from typing import IO, NamedTuple

from tidegate.formats.converted_file import SEPARATOR
from tidegate.formats.csv_footer import above_footer
from tidegate.formats.csv_records import CsvDialect, Splitter, lines_of

# Small enough to stay in the processor's cache.
BLOCK_BYTES = 1 << 18
_TAIL_BYTES = 1 << 15
_COMMENT_START = re.compile(f"[\r\n]#[ {SEPARATOR}]".encode())
# With more unwanted lines in a block, one search for an open quote costs less than a look above each of them.
_FEW_LINES = 20


class TableEnd(NamedTuple):
    """The last lines of a file, cut where the footer starts."""

    lines: list[str]
    footer: list[str]
    # The offsets of the first of `lines`, and of the footer.
    start: int
    end: int


class Trimmed(NamedTuple):
    """How many lines of each kind a copy lacks."""

    blank_rows: int
    comments: int


def offset_of_line(path: str, lines_above: int) -> int:
    with open(path, encoding="latin-1", newline="") as stream:
        return sum(len(line) for _, line in zip(range(lines_above), lines_of(stream), strict=False))


def table_end(path: str, first: int, footer_lines: int, comment: str) -> TableEnd:
    """Read the end of a file of plain UTF-8, whose rows start at the offset `first`."""
    size, length = os.path.getsize(path), _TAIL_BYTES
    while True:
        start = max(first, size - length)
        with open(path, "rb") as stream:
            stream.seek(start)
            raw = stream.read(size - start).splitlines(keepends=True)
        if start > first and raw:
            start += len(raw.pop(0))
        footer: list[str] = []
        lines = list(above_footer((line.decode(errors="replace") for line in raw), footer_lines, comment, footer))
        if len(lines) > 2 or size - length <= first:
            return TableEnd(lines, footer, start, start + sum(map(len, raw[: len(lines)])))
        length *= 8


def blocks(path: str, start: int, end: int) -> Iterator[tuple[int, bytes]]:
    """Stretches of whole lines, each with its offset in the file."""
    size = BLOCK_BYTES
    with open(path, "rb", buffering=0) as stream:
        while start < end and (block := os.pread(stream.fileno(), min(size, end - start), start)):
            is_last = len(block) < size
            if length := len(block) if is_last else (block.rfind(b"\n") + 1 or block.rfind(b"\r", 0, -1) + 1):
                yield start, block[:length]
            else:
                size *= 2
            start += length


def open_quote(dialect: CsvDialect) -> bytes:
    """A pattern for each quote that may open a cell and is not closed on its line, up to the end of that line."""
    spelt = {b"quote": re.escape(dialect.quote.encode()), b"gap": re.escape(dialect.delimiter.encode())}
    return rb"%(quote)s(?<![^%(gap)s\r\n ]%(quote)s)(?:[^%(quote)s\r\n]++|%(quote)s%(quote)s)*+[\r\n]++" % spelt


class QuoteState:
    """Tells whether a line starts inside a quoted cell, from as few of the lines above it as can settle that.

    Most lines that have a quote end in the same state however they start, or are malformed in one of the two.
    """

    def __init__(self, splitter: Splitter) -> None:
        self._splitter = splitter
        self._quote = splitter.dialect.quote.encode()
        self.is_inside = False

    def stays_outside(self, block: bytes) -> bool:
        """Whether it is plain that each line of a block starts outside quotes, and the next block too."""
        if self.is_inside:
            return False
        if not self._quote or self._quote not in block:
            return True
        return not re.search(open_quote(self._splitter.dialect), block)

    def advance(self, block: bytes, start: int, end: int) -> None:
        """Go past these whole lines."""
        # The state at `end` for each state at the line that has been reached, going up.
        outcomes = {False: False, True: True}
        while self._quote and (quote := block.rfind(self._quote, start, end)) >= 0:
            line_start = block.rfind(b"\n", start, quote) + 1 or start
            line_end = block.find(b"\n", quote, end) + 1 or end
            line = block[line_start:line_end].decode(errors="replace")
            ends = {state: self._splitter.ends_inside_quotes(line, state) for state in (False, True)}
            outcomes = {state: outcomes[after] for state, after in ends.items() if after in outcomes}
            if len(set(outcomes.values())) < 2:
                # With none the file is malformed, which the engine notices in the copy too.
                self.is_inside = any(outcomes.values())
                return
            end = line_start
        self.is_inside = outcomes[self.is_inside]


def is_quoted_at(path: str, first: int, offset: int, splitter: Splitter) -> bool:
    """Whether the line at an offset starts inside a quoted cell."""
    state = QuoteState(splitter)
    for _, block in blocks(path, first, offset):
        state.advance(block, 0, len(block))
    return state.is_inside


def _unwanted(splitter: Splitter, comment: bytes, blanks: bool) -> re.Pattern[bytes]:
    """Matches a comment or a blank row, with the line feed above it."""
    delimiter = re.escape(splitter.dialect.delimiter.encode())
    kinds = [rb"(?P<comment>%s[^\r\n]*+)" % re.escape(comment)] if comment else []
    kinds += [rb"%s*+" % delimiter, rb"[ \t]*+"] if blanks else []
    firsts = re.escape(comment[:1]) + (delimiter + rb" \t\r\n" if blanks else b"")
    return re.compile(rb"\n(?=[%s])(?:%s)\r?(?=\n)" % (firsts, b"|".join(kinds)))


def has_blank_rows(path: str, rows: range, splitter: Splitter) -> bool:
    blank = _unwanted(splitter, b"", True)
    return any(blank.search(b"\n" + block) for _, block in blocks(path, rows.start, rows.stop))


def has_comments(path: str, first: int) -> bool:
    stretches = blocks(path, first, os.path.getsize(path))
    return any(b"#" in block and _COMMENT_START.search(b"\n" + block) for _, block in stretches)


def copy_whole_table(path: str, copy_path: str, rows: range, line_end: str) -> None:
    """Copy the lines between two offsets below one line of filler, which lets the system do the copying."""
    shutil.copyfile(path, copy_path)
    with open(copy_path, "r+b") as copy:
        copy.write(line_end.encode().rjust(rows.start, b"x"))
        copy.truncate(rows.stop)


def copy_table(path: str, copy: IO[bytes], rows: range, splitter: Splitter, blanks: bool) -> Trimmed:
    """Copy the lines between two offsets, without comments and, if `blanks` is set, without blank rows."""
    comment = splitter.dialect.comment.encode()
    if not (comment or blanks):
        copy.writelines(block for _, block in blocks(path, rows.start, rows.stop))
        return Trimmed(0, 0)
    unwanted = _unwanted(splitter, comment, blanks)
    only_comments, only_blanks = _unwanted(splitter, comment or b"#", False), _unwanted(splitter, b"", True)
    state, blank_rows, comments, before = QuoteState(splitter), 0, 0, 0
    for _, lines in blocks(path, rows.start, rows.stop):
        if not blanks and comment[:1] not in lines:
            state.advance(lines, 0, len(lines))
            copy.write(lines)
            continue
        block = b"\n" + lines if lines.endswith(b"\n") else b"\n" + lines + b"\n"
        # The last block tells whether this one is likely to have many.
        is_dense, before = blank_rows + comments - before > _FEW_LINES, blank_rows + comments
        if is_dense and lines.endswith(b"\n") and state.stays_outside(block):
            kept, found_comments = only_comments.subn(b"", block) if comment else (block, 0)
            kept, found_blanks = only_blanks.subn(b"", kept) if blanks else (kept, 0)
            comments, blank_rows = comments + found_comments, blank_rows + found_blanks
            copy.write(memoryview(kept)[1:])
            continue
        view, copied, seen = memoryview(block), 1, 1
        for found in unwanted.finditer(block):
            state.advance(block, seen, found.start() + 1)
            seen = found.start() + 1
            if not state.is_inside:
                copy.write(view[copied:seen])
                copied = seen = found.end() + 1
                comments += bool(found.lastgroup)
                blank_rows += not found.lastgroup
        state.advance(block, seen, len(block))
        copy.write(view[copied : len(lines) + 1])
    return Trimmed(blank_rows, comments)
