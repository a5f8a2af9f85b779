"""Finds a CSV file's separator and header from its first lines, or says why it cannot."""

import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

from tidegate.document.wording import counted, shown
from tidegate.formats.csv_comments import leading_comments
from tidegate.formats.csv_deep_header import has_deep_header, refuse_deep_header
from tidegate.formats.csv_header import (
    has_years,
    is_year,
    joined_names,
    refuse_details,
    refuse_group_names,
    refuse_values_as_names,
    stands_above_numbers,
    starts_as_number,
    starts_with_groups,
    unique_names,
)
from tidegate.formats.csv_null_rows import has_mark
from tidegate.formats.csv_records import UNQUOTED_HINT, CsvDialect, CsvRecord, Splitter, fits
from tidegate.formats.files import bad_data
from tidegate.formats.options import ReadOptions
from tidegate.formats.strays import is_placeholder, is_value_like

SEPARATORS = ",;\t|"
MAX_TITLE_ROWS = 20
JUDGED_ROWS = 60
_ROWS_UNDER_UNITS = 3

_LONG_WORD = re.compile(r"[^\W\d]{4}[\w ]*").fullmatch
_PLAIN_NUMBER = re.compile(r"-?\d[\d.,]*").fullmatch


class CsvLayout(NamedTuple):
    """A file's dialect, and where its header stands."""

    dialect: CsvDialect
    # One for each header cell; an empty string where the cell has no name.
    header: list[str]
    header_line: int
    # The lines above the first row of data.
    lines_above: int
    titles: list[CsvRecord]
    # The header's names as the file has them, of which some may be the same.
    headings: Sequence[str] = ()
    # How many comments stand above the first row of data.
    comments: int = 0
    # Whether a row of bare separators is a row of nulls, and not a blank one.
    has_null_rows: bool = False
    # The header's first name, with any spaces that pad it.
    first_name: str = ""

    def notes(self, later_comments: int) -> list[str]:
        """What to tell of the lines that are skipped, and of the names that are changed."""
        notes = []
        if self.titles:
            text = next((" ".join(record.filled) for record in self.titles if record.filled), "")
            skipped = f"skipped {counted(len(self.titles), 'row')} above the header"
            notes.append(f"{skipped}: {shown(text)}" if text else f"{skipped}, blank")
        if comments := self.comments + later_comments:
            notes.append(f"skipped {counted(comments, 'comment line')}")
        for heading, name in zip(self.headings, self.header, strict=False):
            if heading != name:
                notes.append(f"the header repeats {shown(heading)}, so that column is read as {shown(name)}")
        return notes


class _Candidate(NamedTuple):
    """How the first lines look under one separator."""

    delimiter: str
    records: list[CsvRecord]
    start: int
    is_sure: bool = True

    @property
    def header(self) -> CsvRecord:
        return self.records[self.start]

    @property
    def score(self) -> tuple[bool, float, bool, int]:
        width = len(self.header.cells)
        body = [record for record in self.records[self.start + 1 :] if not record.is_blank]
        fitting = sum(fits(record, width) for record in body) / len(body) if body else 1.0
        return (
            width > 1 and not self.header.fault,
            fitting,
            not any(r.filled for r in self.records[: self.start]),
            width,
        )


def find_layout(file: str, lines: list[str], options: ReadOptions, usual: str) -> CsvLayout:
    skipped = options.skip_rows or 0
    delimiters = options.delimiter or usual + SEPARATORS.replace(usual, "")
    if (
        not options.line_pattern
        and lines[skipped:]
        and (named := re.fullmatch(r'"?sep=(.)"?\s*', lines[skipped], re.IGNORECASE))
    ):
        delimiters, skipped = options.delimiter or named[1], skipped + 1
    is_marked = options.comment is None and options.skip_rows is None and not options.is_sheet
    leading = leading_comments(file, lines[skipped:], options, delimiters) if is_marked else 0
    comments = sum(line.startswith("#") for line in lines[skipped : skipped + leading])
    skipped += leading
    tables: list[_Candidate] = []
    for delimiter in delimiters:
        # One that never occurs gives one column, and then the first is taken anyway.
        if tables and not any(delimiter in line for line in lines):
            continue
        splitter = Splitter(CsvDialect(delimiter, options.quote, comment=options.comment or ""))
        unread = splitter.records(iter(lines[skipped:]), skipped + 1)
        records = list(itertools.islice((record for record in unread if not record.is_comment), JUDGED_ROWS))
        first = next((index for index, record in enumerate(records) if not record.is_blank), None)
        if first is None and options.names:
            # The columns are known, as they are from a header with no rows.
            return CsvLayout(splitter.dialect, list(options.names), len(lines) + 1, len(lines), [])
        if first is None:
            cause = "nothing is left below skip_rows" if options.skip_rows and lines else "the file is empty"
            if (leading or options.comment) and any(map(str.strip, lines[options.skip_rows or 0 :])):
                cause = "it has only comments"
            raise bad_data(file, None, cause, "it needs at least a header row", "empty-input")
        table = _Candidate(delimiter, records, first)
        if options.header and options.skip_rows is None:
            rows = options.header_rows or 1
            table = (
                _below_titles(table) if rows == 1 else _below_titles_of_groups(table, rows, bool(options.skip_units))
            )
        tables.append(table)
    layout = _layout(file, _best(file, tables, usual), options)
    if options.comment:
        comments = sum(line.startswith(options.comment) for line in lines[skipped : layout.lines_above])
    return layout._replace(comments=comments)


def _best(file: str, tables: list[_Candidate], usual: str) -> _Candidate:
    if len(tables) == 1 and tables[0].is_sure:
        return tables[0]
    best, *others = sorted(tables, key=lambda table: table.score, reverse=True)
    if not best.score[0]:
        return tables[0]
    if others and others[0].score == best.score and usual != "\t":
        cause = f"the separator could be {shown(best.delimiter)} or {shown(others[0].delimiter)}"
        raise bad_data(file, best.header.line, cause, "say which with delimiter", "ambiguous-layout")
    if not best.is_sure:
        cause = "this line could be the header, with a title or group names above it, or a row of data"
        first = next(record for record in best.records if not record.is_blank)
        above = best.records[best.start - 1]
        kept = first.line - 1 if first is best.records[0] else 0
        hint = f"use skip_rows: {best.header.line - 1} if it is the header; otherwise skip_rows: {kept}"
        if len(above.cells) == 1:
            hint += ", and another delimiter if there is only one column"
        elif len(above.filled) > 1:
            hint += f", with header_rows: {best.start - best.records.index(first) + 1} to join the rows of a header"
        raise bad_data(file, best.header.line, cause, hint, "ambiguous-layout")
    return best


def _below_titles(table: _Candidate) -> _Candidate:
    """Move the start to a later header, if the rows above it are a title or export details."""
    records = table.records
    widest = len(table.header.filled)
    found = None
    for index in range(table.start + 1, min(len(records), table.start + MAX_TITLE_ROWS + 1)):
        record = records[index]
        if record.fault:
            break
        is_below_title = widest == 1 and any(table.header.cells[:1]) and record.filled != record.cells[:1]
        if is_below_title and record.filled and starts_with_groups(records[index:]):
            return table._replace(start=index)
        if len(record.cells) > widest and len(record.filled) > widest:
            # A title may stand above details, which are wider than it is and narrower than the table.
            if found and (widest > 2 or not stands_above_numbers(record, records[index + 1 :])):
                break
            found = _as_header(table, index, widest) or found
            widest = len(record.filled)
            if widest > 2:
                break
    return found or table


def _below_titles_of_groups(table: _Candidate, header_rows: int, has_units: bool) -> _Candidate:
    """Move the start below the titles of a header that has several rows, whose upper ones may have one name."""
    records = table.records
    start = table.start
    for index in range(table.start, min(len(records) - header_rows, table.start + MAX_TITLE_ROWS)):
        record, lowest = records[index], records[index + header_rows]
        if record.is_blank:
            start = index + 1
        elif len(record.filled) > 2 or record.fault:
            break
        elif len(record.filled) == 1 and record.cells[0] and index == start:
            is_short = len(record.cells) < len(records[index + 1].cells)
            below = records[index + header_rows + 1 :]
            if is_short or (not has_units and (stands_above_numbers(lowest, below) or has_years(lowest, below))):
                start = index + 1
    # Only a header's own words show that the blank row did not lie among the data.
    is_header = all(not starts_as_number(name) or is_year(name) for name in records[start].filled)
    return table._replace(start=start) if is_header and records[start].filled else table


def _as_header(table: _Candidate, index: int, widest_above: int) -> _Candidate | None:
    """The table from this row on, if that can be the header. A wrong choice loses rows, so doubt is an error."""
    header, title = table.records[index], table.header
    names, width = header.filled, len(header.cells)
    body = [record for record in table.records[index + 1 :] if not record.is_blank]
    has_gap = table.records[index - 1].is_blank
    is_as_wide = len(title.cells) == width
    # A first row that starts with an empty cell is a header whose index column has no name.
    if is_as_wide and not title.cells[0] and not has_gap:
        return None
    # Repeated names right below a row of their width may belong to its groups.
    if len(set(names)) < len(names) and ((is_as_wide and not has_gap) or not stands_above_numbers(header, body)):
        return None
    if sum(fits(record, width) for record in body) * 2 < len(body) or not (body or has_gap):
        return None
    sure, unsure = table._replace(start=index), table._replace(start=index, is_sure=False)
    if starts_as_number(names[0]):
        return unsure if has_gap and widest_above == 1 and not is_as_wide else None
    # Words above numbers are a header; words above words could be one more row.
    columns = [list(filter(None, column)) for column in zip(*(record.cells for record in body), strict=False)]
    is_above_numbers = any(
        column and all(map(starts_as_number, column)) and name and not starts_as_number(name)
        for name, column in zip(header.cells, columns, strict=False)
    )
    if widest_above > 1:
        has_group_names = is_as_wide and is_above_numbers and not any(map(starts_as_number, names))
        if has_gap:
            return sure if is_above_numbers or has_years(header, body) else unsure
        return unsure if has_group_names else None
    is_only_title = not any(record.filled for record in table.records[table.start + 1 : index])
    if is_as_wide and width == 2 and not has_gap:
        return unsure if is_above_numbers else None
    is_prose = " " in "".join(title.filled).strip() and not names[-1].startswith(" ")
    if is_above_numbers or (is_only_title and (has_gap or (is_prose and width > 2))):
        return sure
    return unsure if has_gap or (is_only_title and not is_as_wide) else None


def _layout(file: str, table: _Candidate, options: ReadOptions) -> CsvLayout:
    header = table.header
    if header.fault:
        raise bad_data(file, header.line, header.fault, f"{UNQUOTED_HINT}; otherwise mend the header row")
    rows = [record for record in table.records[table.start :] if not record.is_blank]
    is_spaced = not options.line_pattern and _is_spaced(rows, table.delimiter)
    dialect = CsvDialect(table.delimiter, options.quote, is_spaced, options.comment or "")
    titles = table.records[: table.start]
    if not options.header:
        numbered = list(options.names) or [f"column_{index + 1}" for index in range(len(header.cells))]
        return CsvLayout(dialect, numbered, header.line, header.line - 1, titles, has_null_rows=options.has_null_rows)
    count = options.header_rows or 1
    if len(rows) < count or any(row.fault for row in rows[:count]):
        raise bad_data(file, header.line, f"the header does not have {count} whole rows", "check header_rows")
    if options.skip_rows is None and options.header_rows is None:
        if options.skip_units is None:
            refuse_deep_header(file, rows)
        if options.skip_units is None or not has_deep_header(rows):
            refuse_details(file, rows)
        if options.skip_units is None:
            refuse_group_names(file, rows)
        refuse_values_as_names(file, rows)
    names = joined_names(rows[:count])
    rows = rows[count - 1 :]
    if options.skip_rows is None and _is_row_of_numbers(names) and not _are_years(names, rows[1:]):
        cause = "this line holds only numbers, so it could be the header or a row of data"
        hint = f"use skip_rows: {header.line - 1} if it is the header; otherwise header: false"
        raise bad_data(file, header.line, cause, hint, "ambiguous-layout")
    above = rows[0].line + rows[0].line_count - 1
    if options.skip_units is None and (unit := _unit_in(rows[1:], options.null_values)):
        cause = f"the row under the header, with {shown(unit)} above numbers, looks like a row of units"
        hint = f"use skip_units: {rows[1].line - above} to leave it out, or 0 to keep it"
        hint += f"; header_rows: {count + 1} joins it to the header"
        raise bad_data(file, rows[1].line, cause, hint, "ambiguous-layout")
    layout = CsvLayout(dialect, unique_names(names), header.line, above + (options.skip_units or 0), titles, names)
    layout = layout._replace(first_name=next(iter(header.filled), ""))
    is_marked = has_mark(header.text, [cell or "" for cell in header.cells], table.delimiter)
    return layout._replace(has_null_rows=is_marked or options.has_null_rows)


def _is_row_of_numbers(names: list[str]) -> bool:
    """Whether a header has only numbers, other than the 0, 1, 2 that pandas gives to columns with no names."""
    return all(map(_PLAIN_NUMBER, names)) and names != [str(index) for index in range(len(names))]


def _are_years(names: list[str], below: list[CsvRecord]) -> bool:
    """Whether a header has two or more years, above rows that do not look the same."""

    def is_years(cells: Sequence[str | None]) -> bool:
        return all(is_year(cell or "") for cell in cells)

    return len(names) > 1 and is_years(names) and bool(below) and not any(is_years(row.cells) for row in below)


def _unit_in(rows: list[CsvRecord], null_values: tuple[str, ...]) -> str | None:
    """A word of the first row, if it has only words and this one stands above numbers. A placeholder is no word."""
    if len(rows) <= _ROWS_UNDER_UNITS or len(rows[0].cells) < 2:
        return None
    columns = zip(*(row.cells for row in rows), strict=False)
    filled: list[tuple[str, list[str]]] = [
        (cell.strip(), list(filter(None, below))) for cell, *below in columns if cell and cell.strip()
    ]
    if any(starts_as_number(cell) for cell, _ in filled):
        return None
    above_numbers = [
        cell for cell, below in filled if len(below) >= _ROWS_UNDER_UNITS and all(map(starts_as_number, below))
    ]
    units = [cell for cell in above_numbers if not (cell in null_values or is_placeholder(cell) or is_value_like(cell))]
    # A row such as `Ann,absent` is data, with a word where it has no number.
    if len(above_numbers) < len(filled) and len(set(units)) == 1 and _LONG_WORD(units[0]):
        return None
    return next(iter(units), None)


def _is_spaced(rows: list[CsvRecord], delimiter: str) -> bool:
    """Whether a space follows every separator, in the header too."""
    if delimiter == " " or len(rows[0].cells) < 2 or f"{delimiter} " not in rows[0].text:
        return False
    unspaced = re.compile(rf"{re.escape(delimiter)}(?![ \r\n]|$|\")")
    outside_quotes = [re.sub(r'"[^"]*"', '"', record.text) for record in rows]
    return f"{delimiter} " in outside_quotes[0] and not any(map(unspaced.search, outside_quotes))
