"""One CSV file: its first rows, and a way for the engine to read the rest."""

import copy
import itertools
import os
import re
from collections import deque
from collections.abc import Callable, Iterator
from typing import IO

from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import counted, shown
from tidegate.formats.csv_buffers import USUAL_LONGEST_LINE, buffer_bytes, splits_cleanly
from tidegate.formats.csv_comments import COMMENT_HINT, refuse_comment_among_rows
from tidegate.formats.csv_footer import Footer, above_footer
from tidegate.formats.csv_layout import JUDGED_ROWS, find_layout
from tidegate.formats.csv_places import row_lines
from tidegate.formats.csv_records import TOO_LONG, UNQUOTED_HINT, CsvRecord, Splitter, fits, lines_of
from tidegate.formats.csv_sample import first_lines, first_records, is_hard_to_skip, line_ends
from tidegate.formats.csv_second_table import refuse_second_header
from tidegate.formats.csv_subtotals import refuse_subtotals
from tidegate.formats.csv_traps import may_swallow_lines, swallowed_lines
from tidegate.formats.csv_trimming import (
    copy_table,
    copy_whole_table,
    has_blank_rows,
    has_comments,
    is_quoted_at,
    offset_of_line,
    table_end,
)
from tidegate.formats.files import DataFile, bad_data
from tidegate.formats.options import ReadOptions
from tidegate.formats.quote_search import LARGE_BYTES, QuoteSearch
from tidegate.formats.source import SKIP_HINT, Reject, RowPlace
from tidegate.plan.sql import string
from tidegate.plan.transfers import CsvLines

# Text with no quotes is searched at gigabytes a second, as long as the system has it in memory.
_QUICKLY_SEARCHED_BYTES = 1 << 28


class CsvFile:
    """Finds one file's layout from its first rows, and repairs a copy if the engine cannot read the file itself."""

    def __init__(self, file: DataFile, options: ReadOptions, usual_delimiter: str, sample_rows: int) -> None:
        self.file = file
        self.options = options
        self.rejects: list[Reject] = []
        self.blank_rows = self.comments = 0
        self._repaired_path: str | None = None
        # A copy of the table's own lines, which is far quicker to make than a repair.
        self._trimmed_path: str | None = None
        self._longest_line = 0
        self._has_line_breaks_in_cells = False
        self._footer_lines: list[str] = []
        with file.open_text(options.encoding) as stream:
            lines = self._lines(stream, 0)
            head = first_lines(lines, options)
            if head and "\0" in head[0]:
                raise file.wrong_encoding(options.encoding, 1)
            self.layout = find_layout(file.name, head, options, usual_delimiter)
            self.splitter = Splitter(self.layout.dialect)
            above = self.layout.lines_above
            unread = self.splitter.records(itertools.chain(head[above:], lines), above + 1)
            records = first_records(unread, sample_rows)
            is_whole = next(unread, None) is None
        header = self.layout.header
        self.width = max([1, *(index + 1 for index, name in enumerate(header) if name), *map(self._extent, records)])
        self._first_records = records
        self.may_have_comments = options.comment is None and options.skip_rows is None and not options.is_sheet
        refuse_second_header(file.name, self.layout, options, records, self.records)
        refuse_subtotals(file.name, records, iter(records), options)
        self.has_late_rows = not is_whole
        if is_whole:
            self._inspect_footer(records, self._footer_lines)
        self.sample = [self._padded(record) for record in records if self._is_row(record)]
        self._has_blank_rows = self.blank_rows > 0
        is_malformed = bool(self.rejects)
        self.rejects, self.blank_rows, self.comments = [], 0, 0
        self._has_trailing_separators = any(len(record.cells) > self.width for record in records)
        self._has_quotes_in_sample = any('"' in record.text for record in records if not record.is_comment)
        # Whether the end of the file has yet to be looked at.
        self._has_unseen_rows = not is_whole
        self._may_hide_comments = not is_whole and self.may_have_comments and self.layout.comments > 0
        self.may_hide_stray_quotes = not is_whole and options.quotechar is None
        endings = line_ends(record.text for record in records)
        self._line_end = min(endings, default="\n")
        self._needs_trimming = self._has_blank_rows or bool(options.skip_footer or options.comment)
        self._needs_trimming |= is_hard_to_skip(head[:above], endings, options)
        self.needs_repair = is_malformed or len(endings) > 1 or self.layout.dialect.is_spaced
        if self._needs_trimming and (is_whole or self._line_end == "\r"):
            self.needs_repair = True
        self._quote_search: QuoteSearch | None = None
        if not is_whole and file.is_plain(options.encoding) and file.is_at_hand:
            self._inspect_end()
            if sample_rows > 1 and self.may_hide_stray_quotes and self._prefers_search(False):
                self._quote_search = self._started_quote_search()

    def _started_quote_search(self) -> QuoteSearch | None:
        """A search for any quote at all, if the file is large and may have none."""
        path = self.file.plain_path(self.options.encoding)
        is_of_use = not (self._has_quotes_in_sample or self.needs_repair) and os.path.getsize(path) > LARGE_BYTES
        return QuoteSearch(path) if is_of_use else None

    def _inspect_end(self) -> None:
        """Look at the last rows of a file that is longer than its sample."""
        path, dialect = self.file.plain_path(self.options.encoding), self.layout.dialect
        first = offset_of_line(path, self.layout.lines_above)
        end = table_end(path, first, self.options.skip_footer or 0, dialect.comment)
        last = list(self.splitter.records(iter(end.lines)))
        try:
            self._inspect_footer(last, end.footer)
        except Mistake:
            # The last lines of a long quoted cell can look like anything.
            if not is_quoted_at(path, first, end.start, self.splitter):
                raise
            self._inspect_footer(list(deque(self.records(), len(last) + 1)), end.footer)
        has_blanks = any(record.is_blank and record.text.strip("\r\n") for record in last)
        if has_blanks and self.width > 1 and not self.layout.has_null_rows:
            self._needs_trimming = True
            self._has_blank_rows |= any(row.is_blank and not row.is_comment for row in last)
        self._has_unseen_rows = False

    def _inspect_footer(self, last: list[CsvRecord], left_out: list[str]) -> None:
        options = self.options
        is_shared = bool(options.skip_footer) and "skip_footer" in options.shared
        if not (options.skip_footer is None or is_shared):
            return
        footer = Footer(self._first_records, last, self.width, self.records)
        keeps_misfits = bool(options.ragged) or options.on_error != "fail"
        if self.width > 1:
            footer.refuse(self.file.name, keeps_misfits, not options.is_sheet, options.skip_footer or 0)
        footer.refuse_data(self.file.name, list(self.splitter.records(iter(left_out))))

    def trim(self, has_failed: bool = False) -> bool:
        """Copy the table without what stands above and below it, comments and blank rows. True if it made a copy.

        After a scan that `has_failed`, a copy is made only for blank rows that the sample did not show.
        """
        if self._repaired_path or self.needs_repair or self._line_end == "\r" or self.layout.has_null_rows:
            return False
        if has_failed and (self._has_blank_rows or self.width == 1 or self._has_unseen_rows):
            return False
        path, dialect = self.file.plain_path(self.options.encoding), self.layout.dialect
        first = offset_of_line(path, self.layout.lines_above)
        rows = range(first, table_end(path, first, self.options.skip_footer or 0, dialect.comment).end)
        self._has_blank_rows |= has_failed
        if has_failed and not has_blank_rows(path, rows, self.splitter):
            return False
        self._trimmed_path = self.file.scratch_path()
        if self._has_blank_rows or dialect.comment or not 2 < rows.start < USUAL_LONGEST_LINE:
            with open(self._trimmed_path, "wb") as table:
                table.write(f"rows{self._line_end}".encode())
                self.blank_rows, self.comments = copy_table(path, table, rows, self.splitter, self._has_blank_rows)
        else:
            copy_whole_table(path, self._trimmed_path, rows, self._line_end)
        self._needs_trimming = False
        return True

    @property
    def _engine_path(self) -> str:
        return self._repaired_path or self._trimmed_path or self.file.plain_path(self.options.encoding)

    @property
    def _lines_to_skip(self) -> int:
        return 1 if self._repaired_path or self._trimmed_path else self.layout.lines_above

    def _prefers_search(self, is_partial: bool) -> bool:
        """Whether a search for stray quotes costs less than a scan that watches for them."""
        if self._has_line_breaks_in_cells:
            return True
        size = os.path.getsize(self.file.plain_path(self.options.encoding))
        return size <= _QUICKLY_SEARCHED_BYTES and not (self._has_quotes_in_sample or is_partial)

    def _search_for_stray_quotes(self) -> None:
        """A repair reads every row, and so names the lines that this search has found."""
        if not (self.needs_repair or self._repaired_path):
            search = self._quote_search or self._started_quote_search()
            if not (search and search.lacks_quotes()):
                has_trailing = self._has_trailing_separators
                self.needs_repair = may_swallow_lines(self._engine_path, self.splitter, self.width, has_trailing)
        self._quote_search = None
        self.may_hide_stray_quotes = False

    def _search_for_comments(self) -> None:
        path = self.file.plain_path(self.options.encoding)
        self.needs_repair |= has_comments(path, offset_of_line(path, self.layout.lines_above))
        self._may_hide_comments = False

    def records(self, is_skipped: Callable[[str], bool] | None = None) -> Iterator[CsvRecord]:
        """The records below the header, without the lines for which `is_skipped` holds."""
        with self.file.open_text(self.options.encoding) as stream:
            above = self.layout.lines_above
            yield from self.splitter.records(self._lines(stream, above), above + 1, is_skipped)

    def _lines(self, stream: IO[str], start: int) -> Iterator[str]:
        lines = lines_of(stream)
        if self.options.skip_footer:
            lines = above_footer(lines, self.options.skip_footer, self.options.comment or "", self._footer_lines)
        return itertools.islice(lines, start, None)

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
        notes = self.layout.notes(self.comments)
        if self.blank_rows:
            notes.append(f"skipped {counted(self.blank_rows, 'blank row')}")
        return [f"{self.file.name}: {note}" for note in notes]

    def engine_input(
        self, stops_at_line_breaks: bool = False, is_partial: bool = False, room: int = 0
    ) -> tuple[str, str]:
        """The path for the engine to read, and its settings.

        A scan that stops at a line break inside a cell saves the search for stray quotes. One that `is_partial` reads
        only the first rows, and so costs less than any search. Stored rows get a larger buffer, if there is `room`.
        """
        if self._has_unseen_rows:
            self._inspect_end()
        if self._may_hide_comments:
            self._search_for_comments()
        if self._needs_trimming:
            self.trim()
        if self.may_hide_stray_quotes and (self._prefers_search(is_partial) or not stops_at_line_breaks):
            self._search_for_stray_quotes()
        if self.needs_repair or self._needs_trimming:
            self.repair()
        dialect = self.layout.dialect
        longest = max(USUAL_LONGEST_LINE, self._longest_line * 4)
        path = self._engine_path
        buffer = max(buffer_bytes(path, self.sample, room), longest * 2)
        # No new_line here: given that and strict_mode, DuckDB 2.0 reads no rows from a CRLF file.
        settings = (
            f"delim={string(dialect.delimiter)}, quote={string(dialect.quote)}, escape={string(dialect.quote)}, "
            f"skip={self._lines_to_skip}, "
            f"max_line_size={longest}, buffer_size={buffer}"
        )
        if self.options.ragged and self.options.padding is None:
            settings += ", null_padding=true"
        is_usual = not self._has_line_breaks_in_cells and longest == USUAL_LONGEST_LINE
        return path, f"{settings}, parallel={is_usual and splits_cleanly(path, self.splitter, self.width, buffer)}"

    @property
    def lines(self) -> CsvLines | None:
        """How any engine can read the file line by line, if it needed no repair."""
        dialect = self.layout.dialect
        is_plain = not (self._repaired_path or self.options.ragged)
        return CsvLines(self._lines_to_skip, dialect.delimiter, dialect.quote) if is_plain else None

    def repair(self) -> bool:
        """Copy the rows without blank rows, rejects or mixed line ends, or name the first bad row."""
        if self._repaired_path:
            return False
        path = self.file.scratch_path()
        while not self._copy_rows(path):
            pass
        self._repaired_path, self.needs_repair = path, False
        return True

    def row_places(self) -> Iterator[RowPlace]:
        # A copy, so that blank rows and rejects are not counted twice.
        judge = copy.copy(self)
        judge.rejects = []
        file, above = self.file, self.layout.lines_above
        with file.open_text(self.options.encoding) as stream:
            for line, text in row_lines(
                self._lines(stream, above), above + 1, self.splitter, self.width, judge._is_row
            ):
                yield RowPlace(file.name, line, file.as_written(line, text).rstrip("\r\n"))

    def line_of(self, column: str, cell: str) -> int | None:
        if column not in self.names:
            return None
        index, wanted = self.names.index(column), cell.strip(" ")
        rows = (record for record in self.records() if fits(record, self.width))
        return next((row.line for row in rows if (row.cells[index] or "").strip(" ") == wanted), None)

    def _copy_rows(self, path: str) -> bool:
        """Write the repaired copy. False if a row showed that a column with no name has values after all."""
        self.rejects, self.blank_rows, self.comments = [], 0, 0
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
                if clean := is_clean(line) and line[0] != "#":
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
        if record.is_comment:
            self.comments += 1
            return False
        is_null_row = self.layout.has_null_rows and len(record.cells) == self.width
        if record.is_blank and self.width > 1 and not is_null_row:
            self.blank_rows += 1
            return False
        if fits(record, self.width) or (self.options.ragged and not record.fault):
            self._refuse_stray_quotes(record)
            self.refuse_comment(record)
            return True
        cause = record.fault or f"expected {counted(self.width, 'cell')}, found {len(record.cells)}"
        if cause == TOO_LONG:
            raise bad_data(self.file.name, record.line, cause, "check the format and the line ends", "too-large")
        text = self.file.as_written(record.line, record.text)
        cause, hint = self.file.explain(text, cause, self._hint_for(text))
        if self.options.on_error == "fail":
            raise bad_data(self.file.name, record.line, f"{cause}: {shown(text.strip())}", hint)
        self.rejects.append(Reject(self.file.name, record.line, cause, text.rstrip("\r\n")))
        return False

    def refuse_comment(self, record: CsvRecord) -> None:
        if self.may_have_comments:
            others = None if self.layout.comments else self._first_records[:JUDGED_ROWS]
            refuse_comment_among_rows(self.file.name, record, self.layout.header_line, others)

    def _hint_for(self, malformed: str) -> str:
        quote = self.options.quote
        if malformed.startswith("#"):
            return f"{COMMENT_HINT}; otherwise {SKIP_HINT}"
        if quote and f"\\{quote}" in malformed and not self.options.escapechar:
            return f"use escapechar: '\\' if a backslash escapes quotes in this file; otherwise {SKIP_HINT}"
        return f"{UNQUOTED_HINT}; otherwise {SKIP_HINT}" if quote and quote in malformed else SKIP_HINT

    def _refuse_stray_quotes(self, record: CsvRecord) -> None:
        if self.options.quotechar is not None or '"' not in record.text:
            return
        if count := swallowed_lines(record, self.layout.dialect):
            cause = (
                f"the {count} lines from here could be one row with a quoted cell, or {count} rows with stray quotes"
            )
            hint = f"{UNQUOTED_HINT}, or quotechar: '\"' if they enclose cells"
            raise bad_data(self.file.name, record.line, cause, hint, "ambiguous-layout")
