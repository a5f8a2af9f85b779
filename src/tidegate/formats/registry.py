"""The formats, and how a path names one. A format's code is imported when it is first used."""

import os
import pkgutil
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, cast

from tidegate.formats.files import DataFile, split_compression
from tidegate.formats.options import WriteOptions
from tidegate.plan.database import Database
from tidegate.plan.relation import Relation

if TYPE_CHECKING:
    from tidegate.formats.source import Source

Writer = Callable[[Database, Relation, str, WriteOptions], int]

_TEXT_COMPRESSIONS = ("none", "gzip", "zstd")
COMPRESSION_BY_SUFFIX = {".gz": "gzip", ".zst": "zstd"}


class Format(NamedTuple):
    extensions: tuple[str, ...]
    reader: str
    writer: str | None
    compressions: tuple[str, ...] = _TEXT_COMPRESSIONS
    # Whether the file records its columns' types, so that reading it back guesses nothing.
    has_types: bool = False

    def source_class(self) -> "type[Source]":
        return cast("type[Source]", pkgutil.resolve_name(f"tidegate.formats.{self.reader}"))

    def write_function(self) -> Writer:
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
}
WRITABLE = tuple(name for name, entry in FORMATS.items() if entry.writer)
SYNONYMS = {"ndjson": "jsonl", "jsonlines": "jsonl"}


def format_named_by(path: str) -> str | None:
    extension = os.path.splitext(split_compression(path)[0])[1].lower()
    return next((name for name, entry in FORMATS.items() if extension in entry.extensions), None)


def extension(format_name: str, compression: str | None) -> str:
    entry = FORMATS[format_name]
    suffixes = {name: suffix for suffix, name in COMPRESSION_BY_SUFFIX.items() if not entry.has_types}
    return entry.extensions[0] + suffixes.get(compression or "", "")


def stem_of(path: str) -> str:
    return os.path.splitext(os.path.basename(split_compression(path)[0]))[0]


def format_of(file: DataFile) -> str:
    """By the extension, or else by the first bytes, as for standard input."""
    if named := format_named_by(file.name):
        return named
    with file.open_bytes() as stream:
        start = stream.read(1024)
    if start.startswith(b"PAR1"):
        return "parquet"
    return "json" if start.lstrip(b"\xef\xbb\xbf \t\r\n[").startswith((b"{", b"]")) else "csv"
