"""Opens an xlsx or xls file, chooses a sheet, and gives its cells' values."""

import contextlib
import datetime
import itertools
import os
import re
import struct
import zipfile
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple
from xml.etree import ElementTree

import python_calamine as calamine

from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import listed, shown, suggestion
from tidegate.formats.files import DataFile, bad_data
from tidegate.formats.registry import OLE_START, ZIP_START
from tidegate.formats.xlsx_archive import MAX_CELLS, CellAddress, Formulas, XlsxArchive
from tidegate.plan.names import folded

# Stands for a formula that was saved without its value.
UNCALCULATED = "#UNCALCULATED"

# A sheet of up to this many labels and values may be a cover, if another has this many times its cells.
_COVER_ROWS = 15
_MUCH_LARGER = 5

# A list of a workbook's sheets or series is a table too, so only its name gives it away.
_COVER_NAME = re.compile(
    r"(?i)[\W\d_]*(?:(?:table of )?contents?|toc|index|cover(?: ?(?:sheet|page))?|read ?me|about|notes|metadata|"
    r"info(?:rmation)?|intro(?:duction)?|instructions|inhalt(?:sverzeichnis)?|sommaire|[ií]ndice)\W*"
).fullmatch

_DAMAGE = (
    *(calamine.CalamineError, zipfile.BadZipFile, zlib.error, ElementTree.ParseError),
    *(EOFError, LookupError, ValueError, OverflowError, RuntimeError, OSError),
)
# The RecalcId record names the program that calculated the workbook. Libraries write none, or name the program 0.
_RECALC_ID = re.compile(rb"\xc1\x01\x08\x00\xc1\x01\x00\x00(?!\x00{4})")
# A Formula record's type, and then its length, row, column, style, result, flags, a spare field and formula's length.
_FORMULA = re.compile(rb"\x06\x00(?=(.[\x00-\x20]...\x00.{18}))", re.DOTALL)
_FORMULA_HEAD_BYTES = 22


class Sheet(NamedTuple):
    """The cells of one sheet, and what is known of its formulas."""

    # The workbook's name and the sheet's, for messages.
    label: str
    # From the sheet's first row and column on.
    rows: list[list[Any]]
    formulas: Formulas
    is_xls: bool
    notes: list[str]
    # The columns with a number that is not formatted as a percentage. None unless it was asked for, and is known.
    plain_number_columns: set[int] | None = None
    # The rows whose one empty string stands for a null.
    null_rows: frozenset[int] = frozenset()


def read_sheet(file: DataFile, wanted: str | None, reads_formats: bool = False) -> Sheet:
    path = file.plain_path()
    with open(path, "rb") as stream:
        start = stream.read(len(OLE_START))
    is_xlsx = start.startswith(ZIP_START)
    if not start:
        raise bad_data(file.name, None, "the file is empty", "it needs at least a header row", "empty-input")
    if not is_xlsx and start != OLE_START:
        hint = "if it is text under a workbook's name, give its format_in, such as csv or xml"
        raise bad_data(file.name, None, "it is not an xlsx or xls workbook", hint)
    # Calamine goes by the extension, and people misname workbooks.
    link = file.scratch_path() + (".xlsx" if is_xlsx else ".xls")
    os.symlink(path, link)
    with _naming_damage(file.name, path), contextlib.ExitStack() as opened:
        archive = XlsxArchive(file.name, opened.enter_context(zipfile.ZipFile(path))) if is_xlsx else None
        book = _Workbook(file.name, path, opened.enter_context(calamine.load_workbook(link)), archive, reads_formats)
        return book.sheet(wanted)


@contextlib.contextmanager
def _naming_damage(name: str, path: str) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        # A panic in Rust arrives under a class that cannot be imported.
        if not isinstance(error, _DAMAGE) and type(error).__name__ != "PanicException":
            raise
        with open(path, "rb") as stream:
            is_encrypted = "EncryptedPackage".encode("utf-16-le") in stream.read()
        if is_encrypted or isinstance(error, calamine.PasswordError):
            raise bad_data(name, None, "the workbook is encrypted", "save a copy without a password") from None
        hint = "check that the file is whole, or save it again"
        raise bad_data(name, None, f"the workbook is damaged: {error}", hint) from None


class _Workbook:
    def __init__(
        self, name: str, path: str, book: calamine.CalamineWorkbook, archive: XlsxArchive | None, reads_formats: bool
    ) -> None:
        self.reads_formats = reads_formats
        self.name = name
        self.path = path
        self.book = book
        self.archive = archive
        self.notes: list[str] = []
        sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == calamine.SheetTypeEnum.WorkSheet]
        self.hidden = [sheet.name for sheet in sheets if sheet.visible != calamine.SheetVisibleEnum.Visible]
        self.names = [sheet.name for sheet in sheets if sheet.name not in self.hidden] + self.hidden

    def sheet(self, wanted: str | None) -> Sheet:
        if wanted is not None:
            name = self._named(wanted)
            return self._with_null_rows(name, self._read(name))
        first, *others = self._with_data()
        sheet = self._read(first)
        if others:
            self._refuse_cover(first, sheet.rows, others)
            choices = listed(map(shown, others))
            self.notes.append(f"{self.name}: read the sheet {shown(first)}; table can choose {choices} instead")
        return self._with_null_rows(first, sheet)

    def _with_null_rows(self, name: str, sheet: Sheet) -> Sheet:
        if self.archive and any(row and row[0] == "" for row in sheet.rows):
            return sheet._replace(null_rows=self.archive.null_rows(name))
        return sheet

    def _refuse_cover(self, first: str, rows: list[list[Any]], others: list[str]) -> None:
        """Refuse a first sheet that looks like a cover page.

        A few lines could also be a short list, or a table on a day with no rows, so no other sheet is taken.
        """
        is_table, is_named_cover = _is_table(rows), _COVER_NAME(first)
        if is_table and not is_named_cover and not _is_short_list_of_pairs(rows):
            return
        for name in others:
            if name in self.hidden:
                continue
            other = self._read(name).rows
            if is_table:
                factor = 1 if is_named_cover else _MUCH_LARGER
                is_cover = _is_table(other) and _cell_count(other) >= factor * _cell_count(rows)
            else:
                is_cover = _is_table(other) or _cell_count(other) > _cell_count(rows)
            if is_cover:
                cause = f"the first sheet, {shown(first)}, could be a cover for the sheet {shown(name)}"
                hint = f"say which to read with table: {shown(name)} or table: {shown(first)}"
                raise bad_data(self.name, None, cause, hint, "ambiguous-layout")

    def _read(self, name: str) -> Sheet:
        label = f"{self.name}, sheet {shown(name)}"
        if self.archive and (corner := self.archive.far_corner(name)):
            cause = f"its values reach as far as {corner}, which makes more than {MAX_CELLS:,} cells"
            raise bad_data(label, None, cause, "clear any stray cells, or save the sheet as CSV", "too-large")
        rows = self._load(name).to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)
        formulas = self.archive.formulas(name) if self.archive else xls_formulas(self.path, rows)
        sheet = Sheet(label, rows, formulas, not self.archive, self.notes)
        if self.reads_formats and self.archive:
            sheet = sheet._replace(plain_number_columns=self.archive.plain_number_columns(name))
        _mark_uncalculated(sheet)
        self._restore_early_dates(name, sheet)
        return sheet

    def _load(self, name: str) -> calamine.CalamineSheet:
        return self.book.get_sheet_by_name(name, load_merged_cells=False)

    def _named(self, wanted: str) -> str:
        alike = (name for name in self.names if folded(name) == folded(wanted))
        if name := wanted if wanted in self.names else next(alike, None):
            return name
        message = f"no sheet {shown(wanted)} in {self.name}"
        raise Mistake("unknown-sheet", message, suggestion(wanted, self.names, "sheets"), argument="table", word=wanted)

    def _with_data(self) -> list[str]:
        filled = [name for name in self.names if self._has_data(name)]
        if not filled:
            raise bad_data(self.name, None, "every sheet is empty", "it needs at least a header row", "empty-input")
        return filled

    def _has_data(self, name: str) -> bool:
        return self.archive.has_data(name) if self.archive else self._load(name).start is not None

    def _restore_early_dates(self, name: str, sheet: Sheet) -> None:
        """Restore dates before the workbook's epoch.

        Calamine gives only the time of day for a date whose number is negative.
        """
        if not self.archive or datetime.time not in map(type, itertools.chain.from_iterable(sheet.rows)):
            return
        epoch = datetime.datetime(1904, 1, 1) if self.archive.counts_from_1904 else datetime.datetime(1899, 12, 30)
        for (row, column), days in self.archive.negative_numbers(name).items():
            if isinstance(sheet.rows[row][column], datetime.time):
                span = datetime.timedelta(milliseconds=round(days * 86_400_000))
                moment = (epoch + span).date() if days.is_integer() else epoch + span
                sheet.rows[row][column] = span if days > -1 else moment


def _is_table(rows: list[list[Any]]) -> bool:
    """Whether a sheet is plainly more than titles and details such as `Author: Finance`."""
    widths = []
    for row in rows:
        cells = [cell for cell in row if cell is not None]
        if len(cells) > 1 and not str(cells[0]).rstrip().endswith(":"):
            widths.append(len(cells))
        if len(widths) > 2 or (len(widths) == 2 and min(widths) > 2):
            return True
    return False


def _is_short_list_of_pairs(rows: list[list[Any]]) -> bool:
    """Whether a sheet could be details such as `Author | Finance`, though it could also be a small table."""
    widths = (width for row in rows if (width := len(row) - row.count(None)))
    first = list(itertools.islice(widths, _COVER_ROWS + 1))
    return len(first) <= _COVER_ROWS and max(first) <= 2


def _cell_count(rows: list[list[Any]]) -> int:
    return sum(len(row) - row.count(None) for row in rows)


def _mark_uncalculated(sheet: Sheet) -> None:
    """Mark the formulas that have no saved value.

    Calamine takes such cells for empty ones, so they may lie outside its rows.
    """
    if not (places := sheet.formulas.uncalculated):
        return
    corner = CellAddress(*map(max, zip(*places, strict=True)))
    width = max(corner.column + 1, len(sheet.rows[0]) if sheet.rows else 0)
    sheet.rows.extend([] for _ in range(corner.row + 1 - len(sheet.rows)))
    for cells in sheet.rows:
        cells.extend([None] * (width - len(cells)))
    for row, column in places:
        sheet.rows[row][column] = UNCALCULATED


def xls_formulas(path: str, rows: list[list[Any]]) -> Formulas:
    """The formulas that a library, which cannot calculate, saved with a blank or a zero for their result."""
    with open(path, "rb") as stream:
        content = stream.read()
    if _RECALC_ID.search(content):
        return Formulas(exist=True)
    blanks, zeros, has_results = set(), set(), False
    for record in _FORMULA.finditer(content):
        length, row, column, result, formula_length = struct.unpack("<HHH2x8s6xH", record[1])
        if not 0 < formula_length <= length - _FORMULA_HEAD_BYTES or row >= len(rows) or column >= len(rows[row]):
            continue
        # The search finds the records of every sheet, so the cell has to agree.
        cell = rows[row][column]
        if result.startswith(b"\x03") and result.endswith(b"\xff\xff"):
            if cell == "":
                blanks.add(CellAddress(row, column))
        elif any(result):
            has_results = True
        elif cell in (0, datetime.time(), datetime.timedelta()):
            zeros.add(CellAddress(row, column))
    if has_results:
        return Formulas(True, tuple(sorted(blanks)), tuple(sorted(zeros)))
    return Formulas(True, tuple(sorted(blanks | zeros)))
