"""Writes xlsx. The engine spells the sheet's rows as XML, and Python only packs them.

What a spreadsheet cannot hold exactly goes as text.
"""

import os
import shutil
import tempfile
import zipfile
from enum import IntEnum

from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown
from tidegate.formats.cells import as_text
from tidegate.formats.files import COPY_BUFFER
from tidegate.formats.numbers import FLOAT_SAFE_DIGITS
from tidegate.formats.options import WriteOptions
from tidegate.formats.text_writers import require_columns
from tidegate.formats.xlsx_archive import NULL_ROW_CELL, column_letters
from tidegate.plan import types
from tidegate.plan.database import Database, QueryFailed
from tidegate.plan.relation import Column, Relation
from tidegate.plan.sql import Sql, cast, literal, sql
from tidegate.plan.transfers import TextOutput

MAX_CELL_CHARACTERS = 32_767
TOO_LONG = f"more than the {MAX_CELL_CHARACTERS:,} characters that an xlsx cell holds"

# Spreadsheets disagree on the days before March 1900, for which Excel counts a leap day.
_FIRST_DAY, _LAST_DAY = "DATE '1900-03-01'", "DATE '9999-12-31'"
_UNIX_EPOCH_IN_DAYS = 25_569
_MICROSECONDS_IN_A_DAY = 86_400_000_000
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "\r": "&#13;"}
_NOT_IN_XML = r"\x00-\x08\x0b\x0c\x0e-\x1f\x{fffe}\x{ffff}"
MAX_ROWS = 1_048_575
MAX_COLUMNS = 16_384

_OTHER_FORMAT = "write CSV or Parquet instead"
_SCHEMAS = "http://schemas.openxmlformats.org"
_MAIN = f"{_SCHEMAS}/spreadsheetml/2006/main"
_LINKS = f"{_SCHEMAS}/officeDocument/2006/relationships"
_CONTENT = "application/vnd.openxmlformats-officedocument.spreadsheetml"
_DECLARATION = '<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\n'
# A date or a number that is wider than its column shows as ####.
_WIDTHS = {"timestamp": 20, "integer": 16, "text": 20}


class CellStyle(IntEnum):
    """Positions in the workbook's list of cell formats."""

    GENERAL = 0
    HEADER = 1
    TEXT = 2
    INTEGER = 3
    DATE = 4
    TIMESTAMP = 5
    TIME = 6


# Numbers below 164 are built in: 1 shows every digit, and 49 keeps text as text when it is edited.
_NUMBER_FORMATS = {
    CellStyle.HEADER: 49,
    CellStyle.TEXT: 49,
    CellStyle.INTEGER: 1,
    CellStyle.DATE: 164,
    CellStyle.TIMESTAMP: 165,
    CellStyle.TIME: 21,
}


def cell_xml(column: Column) -> Sql:
    """What follows a cell's reference in its tag, up to the cell's end. Null for a null."""
    kind, value = types.kind_of(column.type), column.value
    plain = as_text(column._replace(text=None))
    if kind == "boolean":
        return sql("""' t="b"><v>' || CAST({} AS INTEGER) || '</v></c>'""", value)
    if kind == "float":
        # A spreadsheet's numbers are floats, so it holds all 17 digits of one.
        is_exact, number, style = sql("isfinite({})", value), plain, CellStyle.GENERAL
    elif kind in ("integer", "decimal"):
        digits = sql("replace(rtrim({}, '0'), '.', '')", plain) if kind == "decimal" else plain
        is_exact = sql(f"strlen(ltrim({{}}, '-0')) <= {FLOAT_SAFE_DIGITS}", digits)
        number, style = plain, CellStyle.INTEGER if kind == "integer" else CellStyle.GENERAL
    elif kind in ("date", "timestamp") and not types.is_instant(column.type):
        in_range = sql(f"CAST({{}} AS DATE) BETWEEN {_FIRST_DAY} AND {_LAST_DAY}", value)
        is_exact = sql("{} AND {}", in_range, _has_whole_milliseconds(plain))
        number = sql(f"({_UNIX_EPOCH_IN_DAYS} + {{}})", _in_days(cast(value, types.TIMESTAMP)))
        style = CellStyle.DATE if kind == "date" else CellStyle.TIMESTAMP
    elif column.type == "TIME":
        is_exact = sql("hour({}) < 24 AND {}", value, _has_whole_milliseconds(plain))
        number, style = _in_days(value), CellStyle.TIME
    else:
        return text_xml(_within_limit(as_text(column).relying_on(value.guesses), column.name))
    as_number = sql(f"""' s="{style}"><v>' || {{}} || '</v></c>'""", number)
    return sql("CASE WHEN {} THEN {} ELSE {} END", is_exact, as_number, text_xml(plain))


def text_xml(text: Sql, style: CellStyle = CellStyle.TEXT) -> Sql:
    start = f' s="{style}" t="inlineStr"><is><t xml:space="preserve">'
    return sql("{} || {} || '</t></is></c>'", literal(start), _escaped(text))


def _in_days(value: Sql) -> Sql:
    return sql(f"(CAST(epoch_us({{}}) AS DOUBLE) / {_MICROSECONDS_IN_A_DAY})", value)


def _has_whole_milliseconds(text: Sql) -> Sql:
    return sql("strlen(split_part({}, '.', 2)) <= 3", text)


def _within_limit(text: Sql, name: str) -> Sql:
    """Stop at a text that is too long for a cell. A character beyond the basic plane counts twice."""
    units = sql("length(regexp_replace({}, {}, '..', 'g'))", text, literal(r"[\x{10000}-\x{10ffff}]"))
    is_long = sql(f"CASE WHEN strlen({{}}) > {MAX_CELL_CHARACTERS} THEN {{}} > {MAX_CELL_CHARACTERS} END", text, units)
    return sql("CASE WHEN {} THEN error({}) ELSE {} END", is_long, literal(f"{TOO_LONG}:{name}"), text)


def _escaped(text: Sql) -> Sql:
    """Escape text for a sheet's XML.

    A sheet writes `_x0001_` for a character that XML lacks, so text of that shape needs an escape too.
    """
    escaped = sql("regexp_replace({}, {}, {}, 'g')", text, literal("_(x[0-9A-Fa-f]{4})"), literal(r"_x005F_\1"))
    for character, entity in _ENTITIES.items():
        escaped = sql("replace({}, {}, {})", escaped, literal(character), literal(entity))
    has_controls = sql("regexp_matches({}, {})", text, literal(f"[{_NOT_IN_XML}]"))
    control = sql("regexp_matches(c, {})", literal(f"[{_NOT_IN_XML}]"))
    each = sql("lambda c: CASE WHEN {} THEN printf('_x%04X_', unicode(c)) ELSE c END", control)
    spelled_out = sql("array_to_string(list_transform(regexp_extract_all({}, '(?s).'), {}), '')", escaped, each)
    return sql("CASE WHEN {} THEN {} ELSE {} END", has_controls, spelled_out, escaped)


def _links(*targets: tuple[str, str]) -> str:
    links = "".join(
        f'<Relationship Id="rId{number}" Type="{_LINKS}/{kind}" Target="{target}"/>'
        for number, (kind, target) in enumerate(targets, 1)
    )
    return f'<Relationships xmlns="{_SCHEMAS}/package/2006/relationships">{links}</Relationships>'


_CELL_FORMATS = "".join(
    f'<xf numFmtId="{_NUMBER_FORMATS.get(style, 0)}" fontId="{int(style is CellStyle.HEADER)}" fillId="0" borderId="0" '
    'xfId="0" applyNumberFormat="1" applyFont="1"/>'
    for style in CellStyle
)
_FIXED_PARTS = {
    "[Content_Types].xml": (
        f'<Types xmlns="{_SCHEMAS}/package/2006/content-types">'
        '<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
        '<Default Extension="xml" ContentType="application/xml"/>'
        f'<Override PartName="/xl/workbook.xml" ContentType="{_CONTENT}.sheet.main+xml"/>'
        f'<Override PartName="/xl/worksheets/sheet1.xml" ContentType="{_CONTENT}.worksheet+xml"/>'
        f'<Override PartName="/xl/styles.xml" ContentType="{_CONTENT}.styles+xml"/></Types>'
    ),
    "_rels/.rels": _links(("officeDocument", "xl/workbook.xml")),
    "xl/workbook.xml": (
        f'<workbook xmlns="{_MAIN}" xmlns:r="{_LINKS}"><bookViews><workbookView/></bookViews>'
        '<sheets><sheet name="Sheet1" sheetId="1" r:id="rId1"/></sheets></workbook>'
    ),
    "xl/_rels/workbook.xml.rels": _links(("worksheet", "worksheets/sheet1.xml"), ("styles", "styles.xml")),
    "xl/styles.xml": (
        f'<styleSheet xmlns="{_MAIN}"><numFmts count="2"><numFmt numFmtId="164" formatCode="yyyy\\-mm\\-dd"/>'
        '<numFmt numFmtId="165" formatCode="yyyy\\-mm\\-dd\\ hh:mm:ss"/></numFmts>'
        '<fonts count="2"><font><sz val="11"/><name val="Calibri"/></font>'
        '<font><b/><sz val="11"/><name val="Calibri"/></font></fonts>'
        '<fills count="2"><fill><patternFill patternType="none"/></fill>'
        '<fill><patternFill patternType="gray125"/></fill></fills>'
        '<borders count="1"><border><left/><right/><top/><bottom/><diagonal/></border></borders>'
        '<cellStyleXfs count="1"><xf numFmtId="0" fontId="0" fillId="0" borderId="0"/></cellStyleXfs>'
        f'<cellXfs count="{len(CellStyle)}">{_CELL_FORMATS}</cellXfs>'
        '<cellStyles count="1"><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles></styleSheet>'
    ),
}


def write_xlsx(database: Database, relation: Relation, path: str, options: WriteOptions) -> int:
    require_columns(relation)
    if len(relation.columns) > MAX_COLUMNS:
        raise _too_large(f"{relation.origin} has more than the {MAX_COLUMNS:,} columns that an xlsx sheet holds")
    with tempfile.NamedTemporaryFile(dir=os.path.dirname(path)) as rows:
        count = _copy_rows(database, relation, rows.name)
        start = _DECLARATION + _sheet_start(database, relation, count)
        is_huge = os.path.getsize(rows.name) > zipfile.ZIP64_LIMIT // 2
        # The fastest level takes a third of the usual time, for a file that is a quarter larger.
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for name, content in _FIXED_PARTS.items():
                # Unlike writestr, this records no time, so the same rows give the same bytes.
                with archive.open(name, "w") as part:
                    part.write((_DECLARATION + content).encode())
            with archive.open("xl/worksheets/sheet1.xml", "w", force_zip64=is_huge) as sheet:
                sheet.write(start.encode())
                shutil.copyfileobj(rows, sheet, COPY_BUFFER)
                sheet.write(b"</sheetData></worksheet>")
    return count


def _copy_rows(database: Database, relation: Relation, path: str) -> int:
    names = [f"c{index}" for index in range(len(relation.columns))]
    cells = database.query(relation, [cell_xml(column) for column in relation.columns])
    numbered = f"SELECT CAST(row_number() OVER () + 1 AS VARCHAR) AS n, * FROM ({cells}) t({', '.join(names)})"
    # Readers skip a row with no cells. Outside a text column, an empty string is null too, and keeps the row.
    # If all columns are text, its spelling says that it stands for a null.
    kinds = [types.kind_of(column.type) for column in relation.columns]
    index = next((index for index, kind in enumerate(kinds) if kind not in ("text", "empty")), 0)
    filler = f"CASE WHEN coalesce({', '.join(names)}) IS NULL THEN {literal(NULL_ROW_CELL).text} END"
    names[index] = f"coalesce({names[index]}, {filler})"
    query = f"SELECT {_row_xml(names)} FROM ({numbered}) LIMIT {MAX_ROWS + 1}"
    try:
        count = database.write(query, path, TextOutput())
    except QueryFailed as error:
        if TOO_LONG not in error.message:
            raise
        name = error.message.partition(f"{TOO_LONG}:")[2]
        raise _too_large(f"a cell in column {shown(name)} has {TOO_LONG}") from None
    if count > MAX_ROWS:
        raise _too_large(f"{relation.origin} has more than the {MAX_ROWS:,} rows that fit below an xlsx header")
    return count


def _row_xml(cells: list[str]) -> str:
    """SQL for the row whose number is `n`. A null cell drops out whole."""
    tags = (f"""'<c r="{column_letters(index)}' || n || '"' || {cell}""" for index, cell in enumerate(cells))
    return f"""concat('<row r="', n, '">', {", ".join(tags)}, '</row>')"""


def _sheet_start(database: Database, relation: Relation, count: int) -> str:
    names = [text_xml(literal(name), CellStyle.HEADER).text for name in relation.names]
    [(header,)] = database.rows(f"SELECT {_row_xml(names)} FROM (SELECT '1' AS n)")
    widths = "".join(
        f'<col min="{number}" max="{number}" width="{_width(column)}" customWidth="1"/>'
        for number, column in enumerate(relation.columns, 1)
    )
    return (
        f'<worksheet xmlns="{_MAIN}"><dimension ref="A1:{column_letters(len(names) - 1)}{count + 1}"/>'
        '<sheetViews><sheetView workbookViewId="0">'
        '<pane ySplit="1" topLeftCell="A2" activePane="bottomLeft" state="frozen"/></sheetView></sheetViews>'
        f"<cols>{widths}</cols><sheetData>{header}"
    )


def _width(column: Column) -> int:
    return max(_WIDTHS.get(types.kind_of(column.type), 12), min(len(column.name) + 2, 50))


def _too_large(message: str) -> Mistake:
    return Mistake("too-large", message, _OTHER_FORMAT, argument="output")
