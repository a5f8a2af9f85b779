"""Copies a sheet to a scratch CSV file, so that its layout and its types are found as in any other."""

import bisect
import datetime
import functools
import itertools
import operator
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from python_calamine import CellError

from tidegate.document.wording import shown
from tidegate.formats.csv_footer import is_filled
from tidegate.formats.files import DataFile, bad_data
from tidegate.formats.numbers import depends_on_mark
from tidegate.formats.options import ReadOptions
from tidegate.formats.sheet_range import parse_range
from tidegate.formats.strays import is_value_like
from tidegate.formats.workbook import UNCALCULATED, Sheet, read_sheet
from tidegate.formats.xlsx_archive import CellAddress

_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:").match
_STARTS_WITH_DIGIT = re.compile(r" *-?\d").match
_LINE_END = re.compile(r"\r\n?|\n")


def _duration(span: datetime.timedelta) -> str:
    hours, rest = divmod(abs(span), datetime.timedelta(hours=1))
    return f"{'-' if span.days < 0 else ''}{hours:02}{str(rest)[1:]}"


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


_SPELLINGS: dict[type, Callable[[Any], str]] = {
    type(None): "".format,
    str: _quoted,
    int: str,
    # The shortest digits that give the same number, so 0.1 is 0.1.
    float: lambda number: repr(number).removesuffix(".0"),
    bool: {True: "true", False: "false"}.__getitem__,
    datetime.date: str,
    datetime.datetime: str,
    datetime.time: str,
    datetime.timedelta: _duration,
    CellError: operator.attrgetter("value"),
}


class SheetCsv:
    """A sheet's copy as CSV, which can trace its lines back to the sheet's rows."""

    def __init__(self, workbook: DataFile, options: ReadOptions) -> None:
        sheet = read_sheet(workbook, options.table, any(kind.startswith("percent") for kind in options.types.values()))
        self.file = DataFile(sheet.label, workbook.scratch_path(), workbook.scratch_path)
        self.workbook = workbook
        self.notes = sheet.notes
        self._null_values = options.null_values
        # The row from which `skip_rows` counts.
        self.first_row = 0
        if options.range:
            sheet = self._within(sheet, options.range)
        top, bottom = self._extent(sheet, options)
        self._account_for_formulas(sheet, range(top, bottom))
        columns = list(zip(*sheet.rows[top:bottom], strict=True))
        left = next(index for index, cells in enumerate(columns) if cells.count(None) < len(cells))
        if options.range and len(named := parse_range(options.range).columns) == len(options.names):
            # Each of the range's columns has a name, also one that is empty today.
            left = named.start
            columns += [(None,) * (bottom - top)] * (named.stop - len(columns))
        self.corner = CellAddress(top, left)
        # For each column, how many of its rows it takes to reach its last value.
        self.depths = [_depth(cells) for cells in columns[left:]]
        self.has_null_rows = bool(sheet.null_rows)
        if self.has_null_rows:
            columns[0] = tuple(None if row in sheet.null_rows else cell for row, cell in enumerate(columns[0], top))
        self.has_fractions: list[bool] = []
        # For each column, whether its text cells are numbers that leave their decimal mark open.
        self.needs_mark: list[bool] = []
        # For each column, whether all its numbers are formatted as percentages, and so are fractions already.
        self.has_percent_cells: list[bool] = []
        texts = [self._texts(cells, index, sheet) for index, cells in enumerate(columns[left:])]
        self._line_counts: list[int] = []
        with open(self.file.path, "w", encoding="utf-8", newline="") as copy:
            lines = map(",".join, zip(*texts, strict=True))
            while batch := list(itertools.islice(lines, 10_000)):
                text = "\n".join(batch) + "\n"
                copy.write(text)
                has_breaks = "\r" in text or text.count("\n") > len(batch)
                self._line_counts += map(len, map(_LINE_END.split, batch)) if has_breaks else [1] * len(batch)
            # The CSV reader judges the footer, and counts it in lines.
            for index in _filled(sheet, range(bottom, len(sheet.rows))):
                cells = ",".join(_SPELLINGS[type(cell)](cell) for cell in sheet.rows[index][left:])
                copy.write(_LINE_END.sub(" ", cells if is_filled(cells) else '""') + "\n")

    def _within(self, sheet: Sheet, written: str) -> Sheet:
        part = parse_range(written)
        self.first_row = part.rows.start
        if part.has_values_below(sheet.rows):
            self.notes.append(f"{sheet.label}: row {part.rows.stop + 1} has values, and lies below the range {written}")
        uncalculated, doubtful = (
            tuple(place for place in places if place.column in part.columns)
            for places in (sheet.formulas.uncalculated, sheet.formulas.doubtful)
        )
        formulas = sheet.formulas._replace(uncalculated=uncalculated, doubtful=doubtful)
        return sheet._replace(rows=part.cut(sheet.rows), formulas=formulas)

    def row_at(self, line: int) -> int:
        """The sheet's row for a line of the copy, in which a cell may take several."""
        return self.corner.row + 1 + bisect.bisect_left(self._last_lines, line)

    @functools.cached_property
    def _last_lines(self) -> list[int]:
        return list(itertools.accumulate(self._line_counts))

    def with_own_counts(self, hint: str) -> str:
        """A hint about the copy, with each `skip_rows` counted in the sheet."""

        def counted(found: re.Match[str]) -> str:
            return f"skip_rows: {self.row_at(int(found[1]) + 1) - 1 - self.first_row}"

        return re.sub(r"skip_rows: ([1-9]\d*|0(?= if))", counted, hint)

    def _extent(self, sheet: Sheet, options: ReadOptions) -> tuple[int, int]:
        """The rows that are left without the skipped ones, and without blank ones at either end."""
        candidates = range(self.first_row + (options.skip_rows or 0), len(sheet.rows))
        last = next(itertools.islice(_filled(sheet, candidates[::-1]), options.skip_footer or 0, None), None)
        if last is None:
            cause = "no rows are left to read" if sheet.rows else "the sheet is empty"
            raise bad_data(sheet.label, None, cause, "check table, range, skip_rows and skip_footer", "empty-input")
        first = next(_filled(sheet, candidates))
        if first > candidates.start:
            self.notes.append(f"{sheet.label}: skipped the blank rows above row {first + 1}")
        return first, last + 1

    def _account_for_formulas(self, sheet: Sheet, rows: range) -> None:
        remedy = "open the workbook in a spreadsheet program and save it"
        missing = next((place for place in sheet.formulas.uncalculated if place.row in rows), None)
        if missing and UNCALCULATED not in self._null_values:
            hint = f"{remedy}, or read such cells as null with null_values: [{UNCALCULATED!r}]"
            raise bad_data(sheet.label, None, f"the formula in {missing} was saved without its value", hint)
        if zero := next((place for place in sheet.formulas.doubtful if place.row in rows), None):
            raise bad_data(sheet.label, None, f"the 0 in {zero} may be a formula that was never calculated", remedy)

    def _texts(self, cells: Sequence[Any], index: int, sheet: Sheet) -> Iterator[str]:
        kinds = list(map(type, cells))
        present = set(kinds)

        def of_kind(kind: type) -> Iterator[Any]:
            return itertools.compress(cells, map(operator.is_, kinds, itertools.repeat(kind)))

        def place_of(cell: Any) -> CellAddress:
            return CellAddress(self.corner.row + cells.index(cell), self.corner.column + index)

        def note(cell: Any, remark: str) -> None:
            self.notes.append(f"{sheet.label}: {place_of(cell)} {remark}")

        spellings = dict(_SPELLINGS)
        # Calamine gives a timestamp at midnight as a date.
        if datetime.date in present and (datetime.datetime in present or any(map(_TIMESTAMP, of_kind(str)))):
            spellings[datetime.date] = "{} 00:00:00".format
        if sheet.formulas.exist:
            # An empty string is how a formula leaves its cell blank.
            spellings[str] = lambda text: _quoted(text) if text else text
        errors = of_kind(CellError) if CellError in present else ()
        if error := next((error for error in errors if error.value not in self._null_values), None):
            note(error, f"holds the error {shown(error.value)}, which is read as text unless it is in null_values")
        # Only an xlsx file is searched for the numbers behind such times.
        if sheet.is_xls and datetime.time in present and present & {datetime.date, datetime.datetime}:
            cause = f"{place_of(next(of_kind(datetime.time)))} could be a time of day, or a date before 1900"
            raise bad_data(sheet.label, None, cause, "save the workbook as xlsx, which tells them apart")
        self.has_fractions.append(float in present and not all(map(float.is_integer, of_kind(float))))
        written = dict.fromkeys(of_kind(str)) if str in present else {}
        self.needs_mark.append(depends_on_mark([text for text in written if _STARTS_WITH_DIGIT(text)]))
        plain = sheet.plain_number_columns
        is_formatted = plain is not None and self.corner.column + index not in plain and bool(present & {int, float})
        self.has_percent_cells.append(is_formatted and not any(map(is_value_like, written)))
        return map(operator.call, map(spellings.__getitem__, kinds), cells)


def _filled(sheet: Sheet, indexes: range) -> Iterator[int]:
    blanks = (None, "") if sheet.formulas.exist else (None,)
    return (index for index in indexes if sum(map(sheet.rows[index].count, blanks)) < len(sheet.rows[index]))


def _depth(cells: Sequence[Any]) -> int:
    blanks_below = itertools.takewhile(lambda cell: cell is None, reversed(cells))
    return len(cells) - len(list(blanks_below))
