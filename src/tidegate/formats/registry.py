"""The formats, and how a path names one. A format's code is imported when it is first used."""

import os
import pkgutil
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, cast

from tidegate.formats.extras import require_extra
from tidegate.formats.files import DataFile, split_compression
from tidegate.formats.options import ReadOptions, WriteOptions
from tidegate.plan.database import Database
from tidegate.plan.relation import Relation

if TYPE_CHECKING:
    from tidegate.formats.source import FileSource

Writer = Callable[[Database, Relation, str, WriteOptions], int]

_TEXT_COMPRESSIONS = ("none", "gzip", "zstd")
COMPRESSION_BY_SUFFIX = {".gz": "gzip", ".zst": "zstd"}

ZIP_START = b"PK\x03\x04"
OLE_START = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
_FORMAT_BY_START = {
    b"PAR1": "parquet",
    b"ARROW1": "arrow",
    b"\xff\xff\xff\xff": "arrow",
    ZIP_START: "xlsx",
    OLE_START: "xls",
}
# A tag alone is not enough: some CSV headers read <DATE>,<OPEN>.
_XML_START = re.compile(
    rb"(?:\xef\xbb\xbf)?\s*<(?:[?!]|[^<>\s]+\s[^<>]*=|[^<>]+>\s*<)|\xff\xfe<\0\?|\xfe\xff\0<\0\?"
).match
# What stands beside data and is known to hold no rows of it: notes, checksums, and the marks of other tools.
_COMPANION = re.compile(
    r"(?i)(?:readme|licen[cs]e)(?:\.\w+)?|thumbs\.db|desktop\.ini|.*(?:\.(?:md|rejects|crc|md5|sha\d+)|_\$folder\$)"
)


class Extra(NamedTuple):
    module: str
    name: str


_ARROW = Extra("pyarrow", "arrow")
_EXCEL = Extra("python_calamine", "excel")


class Format(NamedTuple):
    """One file format: its extensions, where its reader and writer are, and the extras that they need."""

    extensions: tuple[str, ...]
    reader: str
    writer: str | None
    compressions: tuple[str, ...] = _TEXT_COMPRESSIONS
    # Whether the file records its columns' types, so that reading it back guesses nothing.
    has_types: bool = False
    reader_extra: Extra | None = None
    writer_extra: Extra | None = None

    def require_writer(self) -> None:
        if self.writer_extra:
            require_extra(*self.writer_extra, "output")

    def source_class(self) -> "type[FileSource]":
        if self.reader_extra:
            require_extra(*self.reader_extra, "input")
        return cast("type[FileSource]", pkgutil.resolve_name(f"tidegate.formats.{self.reader}"))

    def write_function(self) -> Writer:
        self.require_writer()
        return cast(Writer, pkgutil.resolve_name(f"tidegate.formats.{self.writer}"))


FORMATS = {
    "csv": Format((".csv",), "csv_source:CsvSource", "text_writers:write_csv"),
    "tsv": Format((".tsv", ".tab"), "csv_source:TsvSource", "text_writers:write_tsv"),
    "json": Format((".json",), "json_source:JsonSource", "text_writers:write_json"),
    "jsonl": Format((".jsonl", ".ndjson"), "json_source:JsonSource", "text_writers:write_jsonl"),
    "parquet": Format(
        (".parquet", ".pq"),
        "parquet:ParquetSource",
        "parquet:write_parquet",
        ("none", "snappy", "gzip", "zstd", "brotli", "lz4"),
        has_types=True,
    ),
    "arrow": Format(
        (".arrow", ".feather"),
        "arrow:ArrowSource",
        "arrow:write_arrow",
        ("none", "zstd", "lz4"),
        has_types=True,
        reader_extra=_ARROW,
        writer_extra=_ARROW,
    ),
    "xlsx": Format((".xlsx",), "sheet_source:SheetSource", "xlsx_writer:write_xlsx", ("none",), reader_extra=_EXCEL),
    "xls": Format((".xls",), "sheet_source:SheetSource", None, (), reader_extra=_EXCEL),
    "xml": Format((".xml",), "xml_source:XmlSource", None, ()),
}
# Those whose files need no ending, so that many can be written in one pass.
DIVISIBLE = ("csv", "tsv", "jsonl", "parquet")
WRITABLE = tuple(name for name, entry in FORMATS.items() if entry.writer)
SYNONYMS = {"ndjson": "jsonl", "jsonlines": "jsonl", "feather": "arrow"}


def format_named_by(path: str) -> str | None:
    extension = os.path.splitext(split_compression(path)[0])[1].lower()
    return next((name for name, entry in FORMATS.items() if extension in entry.extensions), None)


def is_zip(path: str) -> bool:
    return path.lower().endswith(".zip")


def names_data(path: str) -> bool:
    """Whether a path's extension is that of a file which can be read."""
    return is_zip(path) or format_named_by(path) is not None


def is_companion(name: str) -> bool:
    return _COMPANION.fullmatch(name) is not None


def extension(format_name: str, compression: str | None) -> str:
    entry = FORMATS[format_name]
    suffixes = {name: suffix for suffix, name in COMPRESSION_BY_SUFFIX.items() if not entry.has_types}
    return entry.extensions[0] + suffixes.get(compression or "", "")


def stem_of(path: str) -> str:
    stem = os.path.splitext(os.path.basename(split_compression(path)[0]))[0]
    return stem_of(stem) if is_zip(path) and format_named_by(stem) else stem


def is_named_as_text(path: str) -> bool:
    """Whether it has an extension that says text, but not how that is laid out."""
    return split_compression(path)[0].lower().endswith((".txt", ".dat", ".log"))


def format_of(file: DataFile, options: ReadOptions) -> str:
    """A file's format: by the extension, or else by the first bytes, as for standard input."""
    if named := options.format_in or format_named_by(file.name):
        return named
    with file.open_bytes() as stream:
        start = stream.read(1024)
    if known := next((name for mark, name in _FORMAT_BY_START.items() if start.startswith(mark)), None):
        return known
    if options.describes_text:
        return "csv"
    if _XML_START(start):
        return "xml"
    return "json" if start.lstrip(b"\xef\xbb\xbf \t\r\n[").startswith((b"{", b"]")) else "csv"
