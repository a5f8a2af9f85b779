"""One CSV file: its first rows, and a way for the engine to read the rest."""

import itertools
import os
import re
from collections import deque
from collections.abc import Iterator, Sequence
from typing import IO

from tidegate.document.wording import counted, shown
from tidegate.formats.csv_layout import JUDGED_ROWS, MAX_TITLE_ROWS, SEPARATORS, find_layout, fits
from tidegate.formats.csv_records import TOO_LONG, UNQUOTED_HINT, CsvRecord, Splitter, lines_of
from tidegate.formats.csv_traps import (
    Cells,
    last_cells,
    may_swallow_lines,
    refuse_totals_row,
    swallowed_lines,
)
from tidegate.formats.files import DataFile, bad_data
from tidegate.formats.options import ReadOptions
from tidegate.formats.source import SAMPLE_CHARACTERS, SKIP_HINT, Reject
from tidegate.plan.sql import string
from tidegate.plan.transfers import CsvLines

# Text with no quotes is searched at gigabytes a second, as long as the system has it in memory.
_QUICKLY_SEARCHED_BYTES = 1 << 28
# The engine reads fastest with this buffer, which must hold several of the longest lines.
_BUFFER_BYTES = 16_000_000
_USUAL_LONGEST_LINE = 2_000_000


class CsvFile:
    """Finds one file's layout from its first rows, and repairs a copy if the engine cannot read the file itself."""

    def __init__(self, file: DataFile, options: ReadOptions, usual_delimiter: str, sample_rows: int) -> None:
        self.file = file
        self.options = options
        self.rejects: list[Reject] = []
        self.blank_rows = 0
        self._repaired_path: str | None = None
        self._longest_line = 0
        self._has_line_breaks_in_cells = False
        self._last_line = self._last_line_above_footer()
        with file.open_text(options.encoding) as stream:
            lines = self._lines(stream, 0)
            head = _first_lines(
                lines, (options.skip_rows or 0) + (options.skip_units or 0) + MAX_TITLE_ROWS + JUDGED_ROWS
            )
            if head and "\0" in head[0]:
                raise file.wrong_encoding(options.encoding, 1)
            self.layout = find_layout(file.name, head, options, usual_delimiter)
            self.splitter = Splitter(self.layout.dialect)
            above = self.layout.lines_above
            unread = self.splitter.records(itertools.chain(head[above:], lines), above + 1)
            records = _first_records(unread, sample_rows)
            is_whole = next(unread, None) is None
        header = self.layout.header
        self.width = max([1, *(index + 1 for index, name in enumerate(header) if name), *map(self._extent, records)])
        self.sample = [self._padded(record) for record in records if self._is_row(record)]
        self.rejects, self.blank_rows = [], 0
        self._has_trailing_separators = any(len(record.cells) > self.width for record in records)
        self._has_quotes_in_sample = any('"' in record.text for record in records)
        # Whether rows below the sample have yet to be searched for what the engine would not notice.
        self._has_unseen_rows = not is_whole
        self.may_hide_stray_quotes = not is_whole and options.quotechar is None
        if is_whole and self.sample:
            self._refuse_totals_row(self.sample[-1], self.sample[:-1])
        elif file.is_at_hand and file.is_plain(options.encoding):
            self._inspect_end(file.path)
        endings = {text[len(text.rstrip("\r\n")) :] for text in (*head[:above], *(r.text for r in records))} - {""}
        # The engine counts the lines to skip in its own way, so it gets only those with nothing odd in them.
        unparsed = "".join(head[: options.skip_rows or 0] + head[above - (options.skip_units or 0) : above])
        quote = options.quote
        is_odd_above = bool(quote) and (quote in unparsed or any(line.count(quote) % 2 for line in head[:above]))
        has_odd_rows = len(self.sample) < len(records) or len(endings) > 1 or bool(options.skip_footer)
        self.needs_repair = has_odd_rows or is_odd_above or self.layout.dialect.is_spaced

    def _inspect_end(self, path: str) -> None:
        self._refuse_totals_row(last_cells(path, self.splitter), self.sample)

    def _refuse_totals_row(self, last: Cells, first_rows: Sequence[Cells]) -> None:
        if self.options.skip_footer is None and self.width > 1:
            every_row = (record.cells for record in self._records() if not record.is_blank)
            refuse_totals_row(self.file.name, last, first_rows, every_row)

    def _inspect_unseen_rows(self) -> None:
        """Look for a totals row, now that the text has to be unpacked anyway."""
        if not self.file.is_plain(self.options.encoding):
            self._inspect_end(self.file.plain_path(self.options.encoding))
        self._has_unseen_rows = False

    def _prefers_search(self, is_partial: bool) -> bool:
        """Whether a search for stray quotes costs less than a scan that watches for them."""
        if self._has_line_breaks_in_cells:
            return True
        size = os.path.getsize(self.file.plain_path(self.options.encoding))
        return size <= _QUICKLY_SEARCHED_BYTES and not (self._has_quotes_in_sample or is_partial)

    def _search_for_stray_quotes(self) -> None:
        """A repair reads every row, and so names the lines that this search has found."""
        if not (self.needs_repair or self._repaired_path):
            path = self.file.plain_path(self.options.encoding)
            self.needs_repair = may_swallow_lines(path, self.splitter, self.width, self._has_trailing_separators)
        self.may_hide_stray_quotes = False

    def _records(self) -> Iterator[CsvRecord]:
        with self.file.open_text(self.options.encoding) as stream:
            yield from self.splitter.records(self._lines(stream, self.layout.lines_above), self.layout.lines_above + 1)

    def _last_line_above_footer(self) -> int | None:
        if not self.options.skip_footer:
            return None
        with self.file.open_text(self.options.encoding) as stream:
            filled = (index for index, line in enumerate(lines_of(stream)) if line.strip(SEPARATORS + " \r\n"))
            return min(deque(filled, self.options.skip_footer), default=0)

    def _lines(self, stream: IO[str], start: int) -> Iterator[str]:
        return itertools.islice(lines_of(stream), start, self._last_line)

    @property
    def names(self) -> list[str]:
        taken = set(self.layout.header)

        def unnamed(position: int) -> str:
            return next(name for n in itertools.count() if (name := f"column_{position}" + "_" * n) not in taken)

        return [
            name or unnamed(index + 1)
            for index, name in enumerate((self.layout.header + [""] * self.width)[: self.width])
        ]

    @property
    def notes(self) -> list[str]:
        notes = []
        if titles := self.layout.titles:
            text = next((" ".join(record.filled) for record in titles if record.filled), "")
            skipped = f"skipped {counted(len(titles), 'row')} above the header"
            notes.append(f"{skipped}: {shown(text)}" if text else f"{skipped}, blank")
        if self.blank_rows:
            notes.append(f"skipped {counted(self.blank_rows, 'blank row')}")
        return [f"{self.file.name}: {note}" for note in notes]

    def engine_input(self, stops_at_line_breaks: bool = False, is_partial: bool = False) -> tuple[str, str]:
        """The path for the engine to read, and its settings.

        A scan that stops at a line break inside a cell saves the search for stray quotes. One that `is_partial` reads
        only the first rows, and so costs less than any search.
        """
        if self._has_unseen_rows:
            self._inspect_unseen_rows()
        if self.may_hide_stray_quotes and (self._prefers_search(is_partial) or not stops_at_line_breaks):
            self._search_for_stray_quotes()
        if self.needs_repair:
            self.repair()
        dialect, is_repaired = self.layout.dialect, self._repaired_path is not None
        longest = max(_USUAL_LONGEST_LINE, self._longest_line * 4)
        # No new_line here: given that and strict_mode, DuckDB 2.0 reads no rows from a CRLF file.
        settings = (
            f"delim={string(dialect.delimiter)}, quote={string(dialect.quote)}, escape={string(dialect.quote)}, "
            f"skip={1 if is_repaired else self.layout.lines_above}, "
            f"max_line_size={longest}, buffer_size={max(_BUFFER_BYTES, longest * 2)}"
        )
        if self.options.ragged and self.options.padding is None:
            settings += ", null_padding=true"
        path = self._repaired_path or self.file.plain_path(self.options.encoding)
        return path, f"{settings}, parallel={self._splits_cleanly(path)}"

    @property
    def lines(self) -> CsvLines | None:
        """How any engine can read the file line by line, if it needed no repair."""
        dialect = self.layout.dialect
        is_plain = not (self._repaired_path or self.options.ragged)
        return CsvLines(self.layout.lines_above, dialect.delimiter, dialect.quote) if is_plain else None

    def _splits_cleanly(self, path: str) -> bool:
        """Whether threads may share the file.

        Each thread guesses where a row starts in its stretch. DuckDB 2.0 notices a stretch that was skipped for
        starting with a bad row, unless it is the last: then its rows are lost in silence.
        """
        if self._has_line_breaks_in_cells or self._longest_line * 4 > _USUAL_LONGEST_LINE:
            return False
        size = os.path.getsize(path)
        if size <= _USUAL_LONGEST_LINE:
            return True
        is_clean = self.splitter.clean_line_test(self.width)
        with open(path, "rb") as stream:
            ends_in_return = stream.readline(_USUAL_LONGEST_LINE).endswith(b"\r\n")
            # Stretches start at multiples of the longest line, and none is longer than the buffer.
            for start in range(_USUAL_LONGEST_LINE, size, _USUAL_LONGEST_LINE)[-_BUFFER_BYTES // _USUAL_LONGEST_LINE :]:
                stream.seek(start - 1)
                _, *lines = (stream.readline(_USUAL_LONGEST_LINE) for _ in range(4))
                for line in filter(None, lines):
                    if line.endswith(b"\r\n") != ends_in_return or not is_clean(line.decode(errors="replace")):
                        return False
        return True

    def repair(self) -> bool:
        """Copy the rows without blank rows, rejects or mixed line ends, or name the first bad row."""
        if self._repaired_path:
            return False
        path = self.file.scratch_path()
        while not self._copy_rows(path):
            pass
        self._repaired_path, self.needs_repair = path, False
        return True

    def line_of(self, column: str, cell: str) -> int | None:
        if column not in self.names:
            return None
        index, wanted = self.names.index(column), cell.strip(" ")
        rows = (record for record in self._records() if fits(record, self.width))
        return next((row.line for row in rows if (row.cells[index] or "").strip(" ") == wanted), None)

    def _copy_rows(self, path: str) -> bool:
        """Write the repaired copy. False if a row showed that a column with no name has values after all."""
        self.rejects, self.blank_rows = [], 0
        is_clean = self.splitter.clean_line_test(self.width)
        with (
            self.file.open_text(self.options.encoding) as stream,
            open(path, "w", encoding="utf-8", newline="") as copy,
        ):
            # The engine takes the first line end that it meets for all, even one inside quotes.
            copy.write("rows\n")

            def keep(text: str) -> None:
                if len(text) > self._longest_line:
                    self._longest_line = len(text)
                copy.write(text + "\n")

            def take_clean(line: str) -> bool:
                if clean := is_clean(line):
                    keep(line.rstrip("\r\n"))
                return clean

            lines = self._lines(stream, self.layout.lines_above)
            for record in self.splitter.records(lines, self.layout.lines_above + 1, take_clean):
                if self._extent(record) > self.width:
                    self.width = self._extent(record)
                    return False
                if self._is_row(record):
                    keep(self.layout.dialect.line(self._padded(record)))
                    self._has_line_breaks_in_cells |= bool(re.search("[\r\n]", record.text.rstrip("\r\n")))
        return True

    def _extent(self, record: CsvRecord) -> int:
        """How many columns a row puts to use, where that can be more than the header names."""
        if self.options.ragged == "pad" and not record.fault:
            return max((index + 1 for index, cell in enumerate(record.cells) if cell), default=0)
        if self.layout.header[-1] or record.fault or any(record.cells[len(self.layout.header) :]):
            return 0
        return max((index + 1 for index, cell in enumerate(record.cells) if cell), default=0)

    def _padded(self, record: CsvRecord) -> list[str | None]:
        return record.cells[: self.width] + [self.options.padding] * (self.width - len(record.cells))

    def _is_row(self, record: CsvRecord) -> bool:
        if record.is_blank and self.width > 1:
            self.blank_rows += 1
            return False
        if fits(record, self.width) or (self.options.ragged and not record.fault):
            self._refuse_stray_quotes(record)
            return True
        cause = record.fault or f"expected {counted(self.width, 'cell')}, found {len(record.cells)}"
        if cause == TOO_LONG:
            raise bad_data(self.file.name, record.line, cause, "check the format and the line ends", "too-large")
        if self.options.on_error == "fail":
            hint = SKIP_HINT
            if self.options.quote and self.options.quote in record.text:
                hint = f"{UNQUOTED_HINT}; otherwise {SKIP_HINT}"
            raise bad_data(self.file.name, record.line, f"{cause}: {shown(record.text.strip())}", hint)
        self.rejects.append(Reject(self.file.name, record.line, cause, record.text.rstrip("\r\n")))
        return False

    def _refuse_stray_quotes(self, record: CsvRecord) -> None:
        if self.options.quotechar is not None or '"' not in record.text:
            return
        if count := swallowed_lines(record, self.layout.dialect.delimiter):
            cause = (
                f"the {count} lines from here could be one row with a quoted cell, or {count} rows with stray quotes"
            )
            hint = f"{UNQUOTED_HINT}, or quotechar: '\"' if they enclose cells"
            raise bad_data(self.file.name, record.line, cause, hint, "ambiguous-layout")


def _first_lines(lines: Iterator[str], count: int) -> list[str]:
    head, size = [], 0
    for line in itertools.islice(lines, count):
        head.append(line)
        size += len(line)
        if size > SAMPLE_CHARACTERS * 16:
            break
    return head


def _first_records(records: Iterator[CsvRecord], count: int) -> list[CsvRecord]:
    head, size = [], 0
    for record in itertools.islice(records, count):
        head.append(record)
        size += len(record.text)
        if size > SAMPLE_CHARACTERS:
            break
    return head
