"""Describes one data file as a Frictionless resource."""

import hashlib
import os
import re
import unicodedata

from tidegate.commands.package.descriptor import Descriptor
from tidegate.commands.scope import Table
from tidegate.document.diagnostic import Mistake
from tidegate.formats.amounts import AMOUNT_TYPES
from tidegate.formats.cell_reading import Reading
from tidegate.formats.csv_source import CsvSource
from tidegate.formats.files import split_compression
from tidegate.formats.options import ReadOptions
from tidegate.formats.registry import stem_of
from tidegate.formats.serial_dates import counts_days
from tidegate.plan import types
from tidegate.plan.relation import Column

_FIELD_TYPES = {
    "text": "string",
    "integer": "integer",
    "decimal": "number",
    "float": "number",
    "boolean": "boolean",
    "date": "date",
    "timestamp": "datetime",
    "object": "object",
    "list": "array",
}


def slug(text: str) -> str:
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode().lower()
    return re.sub(r"[^a-z0-9._]+", "-", plain).strip("-") or "data"


def digest(path: str, algorithm: str) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


def describe(table: Table, path: str, content: str) -> Descriptor:
    source = table.source
    if source:
        _refuse_indescribable(source.options)
    resource: Descriptor = {
        "name": slug(stem_of(path)),
        "type": "table",
        "path": path,
        "format": source.format if source else "jsonl",
    }
    if compression := split_compression(path)[1]:
        resource["compression"] = compression[1:]
    # An XML file declares its own encoding.
    if resource["format"] in ("csv", "tsv", "json", "jsonl") or (source and source.options.encoding):
        resource["encoding"] = source.options.encoding if source and source.options.encoding else "utf-8"
    resource |= {"bytes": os.path.getsize(content), "hash": f"sha256:{digest(content, 'sha256')}"}
    if isinstance(source, CsvSource):
        resource["dialect"] = _dialect(source)
    elif source and (chosen := _chosen_part(source.options)):
        resource["dialect"] = chosen
    resource["schema"] = {"fields": [_field(column) for column in table.rows.columns]}
    if source and source.options.null_values:
        resource["schema"]["missingValues"] = ["", *source.options.null_values]
    return resource


def _refuse_indescribable(options: ReadOptions) -> None:
    """A descriptor that left these arguments out would tell others to read the file wrongly."""
    unknown = [name for name in ("widths", "line_pattern", "escapechar", "clean_names") if getattr(options, name)]
    if len((options.delimiter or "").encode()) > 1:
        unknown.append("delimiter")
    if any(kind.startswith(AMOUNT_TYPES) or counts_days(kind) for kind in options.types.values()):
        unknown.append("types")
    if unknown:
        hint = "convert the file with these arguments first, and package the result"
        raise Mistake("bad-value", f"a package cannot record this {unknown[0]} setting", hint, argument=unknown[0])


def _chosen_part(options: ReadOptions) -> Descriptor:
    """Which part of a workbook, or of an XML or JSON file, holds the rows."""
    is_given = options.skip_rows is not None or options.header_rows
    header_rows = _header_rows((options.skip_rows or 0) + 1, options) if is_given else None
    dialect = {"sheetName": options.table, "tagName": options.tagname, "headerRows": header_rows}
    dialect |= {"property": options.records, "range": options.range}
    return {key: value for key, value in dialect.items() if value} | ({} if options.header else {"header": False})


def _header_rows(first: int, options: ReadOptions) -> list[int]:
    return list(range(first, first + (options.header_rows or 1)))


def _dialect(source: CsvSource) -> Descriptor:
    layout = source.parts[0].layout
    dialect: Descriptor = {"delimiter": layout.dialect.delimiter, "doubleQuote": True}
    if layout.dialect.quote != '"':
        dialect["quoteChar"] = layout.dialect.quote
    if layout.dialect.is_spaced:
        dialect["skipInitialSpace"] = True
    if layout.dialect.comment:
        dialect["commentChar"] = layout.dialect.comment
    options = source.parts[0].options
    if not options.header:
        dialect["header"] = False
    elif layout.header_line > 1 or options.skip_rows is not None or options.header_rows:
        dialect["headerRows"] = _header_rows(layout.header_line, options)
    if options.header and (units := options.skip_units):
        below = layout.header_line + (options.header_rows or 1)
        dialect["commentRows"] = list(range(below, below + units))
    return dialect


def _field(column: Column) -> Descriptor:
    field: Descriptor = {"name": column.name, "type": _FIELD_TYPES.get(types.kind_of(column.type), "any")}
    locale = dict(column.reading.locale) if isinstance(column.reading, Reading) else {}
    if "mixed" in locale:
        # No one format describes its cells.
        return field | {"type": "string"}
    if field["type"] == "integer" and locale:
        # Only numbers have marks in version 1 of Table Schema.
        field["type"] = "number"
    if field["type"] == "datetime":
        # The default format allows only a T, and seconds.
        field["format"] = "any"
    return field | locale
