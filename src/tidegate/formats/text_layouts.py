"""Opens a text file by its settings: as CSV, or through a copy that is CSV."""

import itertools
import re
from collections.abc import Iterator
from functools import partial

from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import listed, shown
from tidegate.formats.aligned_comments import leading_comment_lines
from tidegate.formats.converted_file import ConvertedFile
from tidegate.formats.csv_file import CsvFile
from tidegate.formats.csv_header import stands_above_numbers
from tidegate.formats.csv_layout import JUDGED_ROWS, MAX_TITLE_ROWS, SEPARATORS, find_layout
from tidegate.formats.csv_records import CsvRecord, lines_of
from tidegate.formats.files import DataFile, bad_data
from tidegate.formats.fixed_width_file import FixedWidthFile, is_cut_in_word
from tidegate.formats.options import WHITESPACE, ReadOptions
from tidegate.formats.other_separators import may_be_unsplit, refuse_other_separator
from tidegate.plan.database import Database
from tidegate.plan.names import folded

_JUDGED_LINES = MAX_TITLE_ROWS + JUDGED_ROWS


def open_text_table(
    file: DataFile, options: ReadOptions, usual_delimiter: str, sample_rows: int, database: Database
) -> CsvFile:
    options = options.for_file(file.name)
    readable, csv_options = _as_csv(file, options, usual_delimiter, database)
    if options.names:
        csv_options = csv_options._replace(header=False)
    try:
        part = CsvFile(readable, csv_options, usual_delimiter, sample_rows)
    except Mistake as mistake:
        if not csv_options.delimiter and mistake.rule in ("bad-data", "ambiguous-layout"):
            refuse_other_separator(file.name, partial(_first_rows, file, options), csv_options.header, SEPARATORS)
        raise
    layout = part.layout
    if not csv_options.delimiter and may_be_unsplit(layout.header if csv_options.header else [*part.sample, []][0]):
        read = partial(_first_rows, file, options._replace(skip_rows=layout.header_line - 1))
        refuse_other_separator(file.name, read, csv_options.header, layout.dialect.delimiter)
    if options.widths:
        _check_widths(file, options, part)
    if options.widths or options.delimiter == WHITESPACE:
        _refuse_underline(file, part)
    if options.names:
        _refuse_header(file, options, part)
    return part


def _as_csv(file: DataFile, options: ReadOptions, usual: str, database: Database) -> tuple[DataFile, ReadOptions]:
    if not (
        options.widths or options.line_pattern or options.escapechar or len((options.delimiter or "").encode()) > 1
    ):
        return file, options
    from tidegate.formats.delimited_file import DelimitedFile
    from tidegate.formats.pattern_file import PatternFile

    converted: ConvertedFile
    if options.line_pattern:
        converted = PatternFile(file, options, database)
    elif options.widths:
        converted = FixedWidthFile(file, options)
    else:
        converted = DelimitedFile(file, options, options.delimiter or _separator_among_escapes(file, options, usual))
    if options.widths or options.delimiter == WHITESPACE:
        converted.verbatim_lines += leading_comment_lines(file, options)
        converted.doubts_comments = options.comment is None and options.skip_rows is None
    return converted, converted.csv_options


def _separator_among_escapes(file: DataFile, options: ReadOptions, usual: str) -> str:
    # An escape before a letter stays, as in \N.
    escaped = re.compile(re.escape(options.escapechar or "") + r"[^\w\n]")
    with file.open_text(options.encoding) as stream:
        head = itertools.islice(lines_of(stream), (options.skip_rows or 0) + _JUDGED_LINES)
        lines = [escaped.sub(lambda found: f"u{ord(found[0][1])}", line) for line in head]
    has_header = options.header and not options.names
    return find_layout(file.name, lines, options._replace(header=has_header), usual).dialect.delimiter


def _first_rows(file: DataFile, options: ReadOptions, count: int = JUDGED_ROWS) -> dict[int, str]:
    """The first lines that are neither skipped, blank nor comments, by their numbers."""
    with file.open_text(options.encoding) as stream:
        lines = itertools.islice(enumerate(lines_of(stream), 1), options.skip_rows or 0, None)
        rows: Iterator[tuple[int, str]] = ((number, line.rstrip("\r\n")) for number, line in lines if line.strip())
        if options.comment:
            rows = (row for row in rows if not row[1].startswith(options.comment))
        elif options.skip_rows is None:
            rows = itertools.dropwhile(lambda row: row[1].startswith("#"), rows)
        return dict(itertools.islice(rows, count))


def _check_widths(file: DataFile, options: ReadOptions, part: CsvFile) -> None:
    line, total = part.layout.header_line, sum(options.column_widths)
    if part.width > len(options.widths):
        raise bad_data(file.name, line, f"the line goes on past the {total} characters of widths", "check widths")
    if options.skip_rows is not None or not part.options.header:
        return
    first, *below = _first_rows(file, options._replace(skip_rows=line - 1)).values()
    is_cut = [is_cut_in_word(text, options.column_widths) for text in (first, *below[:1])]
    if is_cut == [True, False] and len(first.split()) != part.width:
        cause = "widths cut a word of this line, so it could be a title or the header"
        hint = f"use skip_rows: {line} if it is a title; otherwise skip_rows: {line - 1}"
        raise bad_data(file.name, line, cause, hint, "ambiguous-layout")


def _refuse_underline(file: DataFile, part: CsvFile) -> None:
    """Refuses the row of dashes that database clients print under a header."""
    if not (part.options.header and part.options.skip_units is None and part.sample):
        return
    if re.fullmatch(r"[-=][-=+ ]+[-=]", " ".join(filter(None, part.sample[0]))):
        hint = "use skip_units: 1 to leave it out, or 0 to keep it"
        raise bad_data(file.name, part.layout.lines_above + 1, "this row has only dashes", hint, "ambiguous-layout")


def _refuse_header(file: DataFile, options: ReadOptions, part: CsvFile) -> None:
    """Refuses a first row that looks like a header."""
    line = part.layout.header_line
    if not part.sample:
        return
    first, *below = (CsvRecord(line, "", cells) for cells in part.sample[:JUDGED_ROWS])
    has_same_names = all(
        folded(cell or "") == folded(name) for cell, name in zip(first.cells, options.names, strict=False)
    )
    if options.skip_rows is None and (has_same_names or (options.header and stands_above_numbers(first, below))):
        cause = f"this line, with {listed(map(shown, first.filled[:3]))}, could be a header or a row of data"
        hint = f"use skip_rows: {line} to put names in its place, or skip_rows: {line - 1} to keep it"
        raise bad_data(file.name, line, cause, hint, "ambiguous-layout")
