"""Splits CSV text into records as the engine does, but with exact line numbers and a cause for each fault.

The standard `csv` module cannot tell `""` from an empty cell, and disagrees with the engine on a space
beside a quote.
"""

import functools
import re
from collections.abc import Callable, Iterator
from typing import IO, NamedTuple

from tidegate.formats.source import MAX_RECORD_CHARACTERS

# Decoded text never holds half of a character, so as a quote this one quotes nothing.
_NO_QUOTE = "\ud800"
_UNCLOSED = "a quote is opened and never closed"
_CLOSED_EARLY = "a quote is not closed where its cell ends"
UNQUOTED_HINT = 'use quotechar: "" if quotes are plain text in this file'


class CsvDialect(NamedTuple):
    """How cells are separated and quoted."""

    delimiter: str
    # Empty if quotes are plain text.
    quote: str = '"'
    # Whether a space follows each delimiter, as people type it.
    is_spaced: bool = False
    # What a comment line starts with. Empty if there are none.
    comment: str = ""

    def line(self, cells: list[str | None]) -> str:
        quote = self.quote
        spelled = ("" if cell is None else quote + cell.replace(quote, quote * 2) + quote for cell in cells)
        return self.delimiter.join(spelled)


class CsvRecord(NamedTuple):
    """One record: its first line's number, its text, and its cells or its fault."""

    line: int
    text: str
    cells: list[str | None]
    fault: str = ""
    is_comment: bool = False

    @property
    def line_count(self) -> int:
        return 1 + len(re.findall(r"\r\n?|\n", self.text.rstrip("\r\n")))

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell and not cell.isspace()]

    @property
    def is_blank(self) -> bool:
        """Whether it is empty, only spaces, only separators, or a comment."""
        return not self.fault and (not self.text.strip() or self.cells.count(None) == len(self.cells))


def fits(record: CsvRecord, width: int) -> bool:
    """Whether a record is a row of this width. Empty cells past the last column are only trailing separators."""
    return not record.fault and len(record.cells) >= width and not any(record.cells[width:])


def lines_of(stream: IO[str]) -> Iterator[str]:
    return iter(functools.partial(stream.readline, MAX_RECORD_CHARACTERS + 1), "")


class Splitter:
    """Splits the lines of one dialect into records."""

    def __init__(self, dialect: CsvDialect) -> None:
        self.dialect = dialect
        delimiter, quote = re.escape(dialect.delimiter), re.escape(dialect.quote or _NO_QUOTE)
        inside = f"[^{quote}]*+(?:{quote}{quote}[^{quote}]*+)*+"
        space = "" if dialect.delimiter == " " else " "
        before, after = (" ?", " *") if space else ("", "")
        self._cell = re.compile(
            f"(?:{before}{quote}({inside})({quote})?{after}|([^{delimiter}\r\n]*+))({delimiter}|[\r\n]*\\Z)?"
        )
        self._closes = re.compile(inside + quote).match
        self._plain_cell = f"(?:{quote}{inside}{quote}|(?!{before}{quote})[^{delimiter}\r\n]*+)"

    def clean_line_test(self, width: int) -> Callable[[str], bool]:
        """A quick test for a line that is one whole row of this width, needing no repair."""
        delimiter, quote = self.dialect.delimiter, self.dialect.quote or _NO_QUOTE
        cell = self._plain_cell
        is_whole = re.compile(f"{cell}(?:{re.escape(delimiter)}{cell}){{{width - 1}}}\r?\n").fullmatch
        blank = delimiter + " \t\r\n"

        def is_clean(line: str) -> bool:
            if quote in line:
                return is_whole(line) is not None
            return line.count(delimiter) == width - 1 and bool(line.lstrip(blank))

        return (lambda line: False) if self.dialect.is_spaced else is_clean

    def records(
        self, lines: Iterator[str], first_line: int = 1, take_clean: Callable[[str], bool] | None = None
    ) -> Iterator[CsvRecord]:
        """Every record, except the lines that `take_clean` says it has dealt with."""
        number = first_line - 1
        put_back: list[str] = []
        comment = self.dialect.comment
        while line := (put_back.pop() if put_back else next(lines, "")):
            number += 1
            if len(line) > MAX_RECORD_CHARACTERS:
                yield CsvRecord(number, line[:200], [], TOO_LONG)
                return
            if comment and line.startswith(comment):
                yield CsvRecord(number, line, [], is_comment=True)
                continue
            if take_clean and take_clean(line):
                continue
            read = [line]
            cells, fault = self._split(read, lambda: put_back.pop() if put_back else next(lines, ""))
            if fault:
                # Only the first line is lost: a stray quote must not swallow the good rows below it.
                put_back.extend(reversed(read[1:]))
                read = [line]
            yield CsvRecord(number, "".join(read), cells, fault)
            number += len(read) - 1

    def ends_inside_quotes(self, line: str, starts_inside: bool) -> bool | None:
        """Whether a quoted cell is still open at the end of a line. None if the line is malformed."""
        if not starts_inside and self.dialect.comment and line.startswith(self.dialect.comment):
            return False
        _, fault = self._split([self.dialect.quote + line if starts_inside else line], lambda: "")
        return None if fault == _CLOSED_EARLY else bool(fault)

    def _split(self, read: list[str], next_line: Callable[[], str]) -> tuple[list[str | None], str]:
        text = read[0]
        delimiter, quote, is_spaced, _ = self.dialect
        if (quote or _NO_QUOTE) not in text and not is_spaced:
            return [cell or None for cell in text.rstrip("\r\n").split(delimiter)], ""
        cells: list[str | None] = []
        position = 0
        while found := self._cell.match(text, position):
            inside, closing, bare, end = found.groups()
            if inside is not None and not closing:
                rest = self._up_to_closing_quote(next_line)
                read += rest
                if not (rest and self._closes(rest[-1])):
                    return cells, _UNCLOSED
                text, position = text[position:] + "".join(rest), 0
                continue
            if end is None:
                break
            if inside is None:
                cells.append((bare.removeprefix(" ") if is_spaced else bare) or None)
            else:
                cells.append(inside.replace(quote * 2, quote))
            if end != delimiter:
                return cells, ""
            position = found.end()
        return cells, _CLOSED_EARLY

    def _up_to_closing_quote(self, next_line: Callable[[], str]) -> list[str]:
        lines, length = [], 0
        while length <= MAX_RECORD_CHARACTERS and (line := next_line()):
            lines.append(line)
            length += len(line)
            if self._closes(line):
                break
        return lines


TOO_LONG = f"a row is longer than {MAX_RECORD_CHARACTERS:,} characters"
