"""What calamine does not tell about an xlsx file, found by searching the XML in its archive."""

import contextlib
import posixpath
import re
import zipfile
from collections.abc import Iterator
from typing import NamedTuple
from xml.etree import ElementTree

from tidegate.formats.files import COPY_BUFFER, bad_data
from tidegate.formats.sheet_range import column_index

MAX_UNPACKED_BYTES = 2_000_000_000
# Calamine holds every cell of the rectangle around a sheet's values, even the empty ones.
MAX_CELLS = 50_000_000

# The empty string that keeps a row of nulls in a sheet. Only its spelling tells it from any other.
NULL_ROW_CELL = ' t="inlineStr"><is><t xml:space="default"></t></is></c>'

_NULL_ROW = re.compile(rb'<c r="A(\d{1,7})"' + re.escape(NULL_ROW_CELL.encode()) + rb"</(?:row>|\Z)")
_TAG = rb"<(?:\w+:)?"
_CELL = _TAG + rb"c\b(?P<attributes>[^>]*+)(?<!/)>\s*"
_FORMULA = _TAG + rb"f\b[^>]*+(?:(?<=/)>|>[^<]*+</[^>]*+>)\s*"
_VALUE = _TAG + rb"v\b[^>]*+>(?P<value>[^<]*+)"
_FORMULA_CELL = re.compile(_CELL + _FORMULA + rb"(?:" + _VALUE + rb"|(?P<inline>" + _TAG + rb"is\b))?")
_FILLED_CELL = re.compile(_CELL + _TAG + rb"(?:v|f|is)\b")
_NEGATIVE_CELL = re.compile(_CELL + rb"(?:" + _FORMULA + rb")?" + _TAG + rb"v>(?P<value>-[\d.]+)<")
_NUMBER_CELL = re.compile(_CELL + rb"(?:" + _FORMULA + rb")?" + _TAG + rb"v>[-\d.]")
_NO_NUMBER = re.compile(rb"""\bt=["'][^n]""")
_STYLE = re.compile(rb"""\bs=["'](\d{1,9})""")
# The built-in 0% and 0.00%.
_PERCENT_FORMATS = ("9", "10")
_REFERENCE = re.compile(rb"""\br=["']([A-Z]{1,3})(\d{1,7})""")
_DIMENSION = re.compile(rb"""dimension ref=["'][A-Z\d]+:([A-Z]{1,3})(\d{1,7})""")
_TEXT_RESULT = re.compile(rb"""\bt=["']str""")


class CellAddress(NamedTuple):
    """A cell's row and column, which count from 0."""

    row: int
    column: int

    def __str__(self) -> str:
        return f"{column_letters(self.column)}{self.row + 1}"


class Formulas(NamedTuple):
    exist: bool = False
    uncalculated: tuple[CellAddress, ...] = ()
    # Zeros that may be results, or placeholders from a library that cannot calculate.
    doubtful: tuple[CellAddress, ...] = ()


def column_letters(index: int) -> str:
    before, last = divmod(index, 26)
    return (column_letters(before - 1) if before else "") + chr(ord("A") + last)


def _place(reference: re.Match[bytes] | None) -> CellAddress:
    """Parse a reference such as B7. A cell need not have one, and then the sheet's first cell stands for it."""
    if not reference:
        return CellAddress(0, 0)
    return CellAddress(int(reference[2]) - 1, column_index(reference[1].decode()))


def _place_of(cell: re.Match[bytes]) -> CellAddress:
    return _place(_REFERENCE.search(cell["attributes"]))


class XlsxArchive:
    """Searches the XML of a workbook's sheets without parsing it."""

    def __init__(self, name: str, archive: zipfile.ZipFile) -> None:
        self.archive = archive
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            cause = f"it unpacks to more than {MAX_UNPACKED_BYTES // 10**9} GB"
            raise bad_data(name, None, cause, "save the sheet as CSV", "too-large")
        self.members = {member.lower().replace("\\", "/"): member for member in archive.namelist()}
        if "xl/workbook.xml" not in self.members:
            raise bad_data(name, None, "it is a zip archive, but no xlsx workbook", "unpack it, or save it as xlsx")
        workbook = self._tree("xl/workbook.xml")
        targets = {link.get("Id"): link.get("Target", "") for link in self._tree("xl/_rels/workbook.xml.rels")}
        self.sheets = {
            sheet.get("name"): posixpath.normpath(posixpath.join("/xl", targets[link]))[1:].lower()
            for sheet in workbook.iterfind("{*}sheets/{*}sheet")
            for key, link in sheet.items()
            if key.endswith("}id") and link in targets
        }
        self.asks_for_calculation = _is_set(workbook, "calcPr", "fullCalcOnLoad")
        self.counts_from_1904 = _is_set(workbook, "workbookPr", "date1904")
        # Calamine stops before the end of a member, where its checksum is compared.
        for member in self.members.keys() & {"xl/sharedstrings.xml", "xl/styles.xml"}:
            with archive.open(self.members[member]) as stream:
                while stream.read(COPY_BUFFER):
                    pass

    def _tree(self, member: str) -> ElementTree.Element:
        return ElementTree.fromstring(self.archive.read(self.members[member]))

    def _pieces(self, sheet: str) -> Iterator[bytes]:
        """A sheet's XML, cut between rows."""
        rest = b""
        with self.archive.open(self.members[self.sheets[sheet]]) as stream:
            while chunk := stream.read(max(COPY_BUFFER, len(rest))):
                piece, _, rest = (rest + chunk).rpartition(b"row>")
                yield piece
        yield rest

    def has_data(self, sheet: str) -> bool:
        return any(map(_FILLED_CELL.search, self._pieces(sheet)))

    def far_corner(self, sheet: str) -> CellAddress | None:
        """The corner of the sheet's values, if they spread over too many cells."""

        def is_far(corner: CellAddress) -> bool:
            return (corner.row + 1) * (corner.column + 1) > MAX_CELLS

        # The stated size also counts cells that only have a style, so it can only acquit.
        if not is_far(_place(_DIMENSION.search(next(filter(None, self._pieces(sheet)), b"")))):
            return None
        corner = CellAddress(0, 0)
        for piece in self._pieces(sheet):
            rows, columns = zip(corner, *map(_place_of, _FILLED_CELL.finditer(piece)), strict=True)
            if is_far(corner := CellAddress(max(rows), max(columns))):
                return corner
        return None

    def formulas(self, sheet: str) -> Formulas:
        missing, zeros, has_results = [], [], False
        for piece in self._pieces(sheet):
            if b"<f" not in piece and b":f" not in piece:
                continue
            for cell in _FORMULA_CELL.finditer(piece):
                value = cell["value"].strip() if cell["value"] else cell["value"]
                if value == b"0" and self.asks_for_calculation:
                    zeros.append(_place_of(cell))
                elif value or cell["inline"] or (value is not None and _TEXT_RESULT.search(cell["attributes"])):
                    has_results = True
                else:
                    missing.append(_place_of(cell))
        if has_results:
            return Formulas(True, tuple(missing), tuple(zeros))
        return Formulas(bool(missing or zeros), tuple(sorted(missing + zeros)))

    def plain_number_columns(self, sheet: str) -> set[int] | None:
        """The columns with a number that is not formatted as a percentage. None if the file does not tell."""
        if "xl/styles.xml" not in self.members:
            return None
        styles = self._tree("xl/styles.xml")
        codes = {found.get("numFmtId"): found.get("formatCode", "") for found in styles.iterfind("{*}numFmts/*")}
        # A % in quotes or after a backslash is only a label, and does not multiply.
        formats = {*_PERCENT_FORMATS, *(id for id, code in codes.items() if "%" in re.sub(r'"[^"]*"|\\.', "", code))}
        cell_styles = enumerate(styles.iterfind("{*}cellXfs/*"))
        percent_styles = {number for number, style in cell_styles if style.get("numFmtId") in formats}
        columns = set()
        for piece in self._pieces(sheet):
            for cell in _NUMBER_CELL.finditer(piece):
                style = _STYLE.search(cell["attributes"])
                if _NO_NUMBER.search(cell["attributes"]) or int(style[1] if style else 0) in percent_styles:
                    continue
                if not _REFERENCE.search(cell["attributes"]):
                    return None
                columns.add(_place_of(cell).column)
        return columns

    def null_rows(self, sheet: str) -> frozenset[int]:
        """The rows of nulls that were written with `NULL_ROW_CELL` in their first column."""
        return frozenset(int(row) - 1 for piece in self._pieces(sheet) for row in _NULL_ROW.findall(piece))

    def negative_numbers(self, sheet: str) -> dict[CellAddress, float]:
        pieces = (piece for piece in self._pieces(sheet) if b"v>-" in piece)
        return {_place_of(cell): float(cell["value"]) for piece in pieces for cell in _NEGATIVE_CELL.finditer(piece)}


def _is_set(workbook: ElementTree.Element, element: str, attribute: str) -> bool:
    return any(found.get(attribute) in ("1", "true") for found in workbook.iterfind("{*}" + element))


def sheet_count(path: str) -> int:
    with contextlib.suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as workbook:
        return sum(posixpath.dirname(name) == "xl/worksheets" for name in workbook.namelist())
    return 0
