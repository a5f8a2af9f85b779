"""How each format holds values of known types, so that a file is read back with no guessing."""

from tidegate.connectors.connector import Workspace
from tidegate.connectors.dialect import StoredColumn
from tidegate.connectors.files.journal import JournalEntry
from tidegate.document.diagnostic import Mistake
from tidegate.formats import json_tokens
from tidegate.formats.cells import as_json, as_text
from tidegate.formats.files import as_pattern, split_compression
from tidegate.formats.options import ReadOptions, WriteOptions
from tidegate.formats.parquet import storable_type
from tidegate.formats.parquet_values import parquet_scan
from tidegate.formats.registry import COMPRESSION_BY_SUFFIX, FORMATS, format_named_by
from tidegate.formats.source import MAX_RECORD_CHARACTERS
from tidegate.plan import types
from tidegate.plan.relation import Column, Relation, Spelling
from tidegate.plan.sql import Sql, quoted, sql, string
from tidegate.plan.transfers import CsvLines, FileTable, JsonLines, ParquetFiles

_DELIMITERS = {"csv": ",", "tsv": "\t"}
_JSON_LAYOUTS = {"json": "array", "jsonl": "newline_delimited"}
# No format has more than one way to hold these, and every one but xlsx gives them back as they were.
_PLAIN_KINDS = ("text", "integer", "decimal", "float", "boolean", "date")


class Codec:
    """A format whose cells come with their types."""

    # What a cell's own text is, in a format that has any.
    spelling: Spelling | None = None

    def __init__(self, workspace: Workspace, format_name: str, compression: str | None) -> None:
        self.workspace = workspace
        self.format = format_name
        self.compression = compression

    def cells(self, path: str, entry: JournalEntry) -> str:
        """A query for the cells of a file that `write` made, in the order of its columns."""
        if self.format == "parquet":
            table = self.workspace.database.table(FileTable(parquet_scan([path]), [path], ParquetFiles({})))
            return f"SELECT {', '.join(map(quoted, entry.columns))} FROM {table}"
        rows = self.workspace.read_file(path, ReadOptions(self.format))
        return self.workspace.database.query(rows, [column.value for column in rows.columns])

    def value(self, cell: str, type_name: str) -> str:
        """Null for a cell that has no such value."""
        return f"TRY_CAST({cell} AS {type_name})"

    def cell(self, column: Column) -> Sql:
        return column.value

    def described(self, column: StoredColumn) -> StoredColumn:
        """A column with what the format does to its values."""
        merges_nulls = self.format in (*_JSON_LAYOUTS, "xlsx")
        return column._replace(merges_nulls=merges_nulls and column.type == types.JSON)

    def keeps_text(self, type_name: str) -> bool:
        """Whether a value can be written in several ways."""
        return self.spelling is not None and type_name not in (types.TEXT, types.JSON)

    def is_sure_of(self, type_name: str) -> bool:
        is_plain = types.kind_of(type_name) in _PLAIN_KINDS or type_name in (types.TIMESTAMP, types.INSTANT)
        return is_plain and storable_type(type_name) == type_name

    def write(self, rows: Relation, path: str) -> int:
        if FORMATS[self.format].has_types:
            # A number that is too long becomes null, which reading it back reports under its column's name.
            fitted = (sql("TRY_CAST({} AS {})", c.value, Sql(storable_type(c.type))) for c in rows.columns)
            rows = rows.with_columns(c._replace(value=value) for c, value in zip(rows.columns, fitted, strict=True))
        write = FORMATS[self.format].write_function()
        return write(self.workspace.database, rows, path, WriteOptions(self.compression))


class _Delimited(Codec):
    spelling: Spelling | None = Spelling.CSV

    def cells(self, path: str, entry: JournalEntry) -> str:
        listed = ", ".join(f"c{index}: 'VARCHAR'" for index in range(len(entry.columns)))
        scan = (
            f"read_csv({string(as_pattern(path))}, columns={{{listed}}}, header=true, auto_detect=false,"
            f" delim={string(_DELIMITERS[self.format])}, quote='\"', escape='\"', new_line='\\n',"
            f" allow_quoted_nulls=false, max_line_size={MAX_RECORD_CHARACTERS}, buffer_size={MAX_RECORD_CHARACTERS},"
            f" hive_partitioning=false, compression={string(self.compression or 'none')})"
        )
        lines = None if self.compression else CsvLines(1, _DELIMITERS[self.format], '"', entry.rows)
        return f"FROM {self.workspace.database.table(FileTable(scan, [path], lines))}"

    def value(self, cell: str, type_name: str) -> str:
        if type_name == types.TEXT:
            return cell
        return super().value(f"TRY_CAST({cell} AS JSON)" if types.is_nested(type_name) else cell, type_name)

    def cell(self, column: Column) -> Sql:
        # Without its quotes, the JSON string "1" would come back as a number.
        return as_json(column) if column.type == types.JSON else as_text(column)

    def write(self, rows: Relation, path: str) -> int:
        if len(rows.columns) > 1 and all(column.type == types.TEXT for column in rows.columns):
            database, values = self.workspace.database, [column.value for column in rows.columns]
            is_blank = " AND ".join(f"{value.text} IS NULL" for value in values)
            if database.rows(f"FROM ({database.query(rows, values)}) WHERE {is_blank} LIMIT 1"):
                message = f"a row has no value in {rows.names[0]!r} or any other column, which CSV cannot hold"
                raise Mistake("unsupported-type", message, "filter such rows out, or write Parquet", argument="object")
        return super().write(rows, path)


class _Json(Codec):
    spelling = Spelling.TOKEN

    def cells(self, path: str, entry: JournalEntry) -> str:
        columns = entry.columns
        scan = (
            f"read_json_objects({string(as_pattern(path))}, format='{_JSON_LAYOUTS[self.format]}',"
            f" maximum_object_size={MAX_RECORD_CHARACTERS}, hive_partitioning=false,"
            f" compression={string(self.compression or 'uncompressed')})"
        )
        lines = JsonLines() if self.format == "jsonl" and not self.compression else None
        records = self.workspace.database.table(FileTable(scan, [path], lines))
        pointers = ", ".join(string(json_tokens.pointer(name)) for name in columns)
        tokens = f"json_extract({json_tokens.with_numbers_wrapped('json')}, [{pointers}])"
        listed = ", ".join(json_tokens.with_numbers_unwrapped(f"tokens[{n + 1}]") for n in range(len(columns)))
        return f"SELECT {listed} FROM (SELECT {tokens} AS tokens FROM {records})"

    def value(self, cell: str, type_name: str) -> str:
        is_whole = type_name == types.JSON or types.is_nested(type_name)
        return super().value(f"CAST({cell} AS JSON)" if is_whole else json_tokens.unquoted(Sql(cell)).text, type_name)

    def cell(self, column: Column) -> Sql:
        return as_json(column)


class _WorkbookCodec(_Delimited):
    spelling = None

    def cells(self, path: str, entry: JournalEntry) -> str:
        rows = self.workspace.read_file(
            path, ReadOptions(self.format, skip_rows=0, skip_units=0, skip_footer=0, infer=False)
        )
        return self.workspace.database.query(rows, [column.value for column in rows.columns])

    def is_sure_of(self, type_name: str) -> bool:
        return False


def format_of_target(name: str) -> tuple[str, str | None]:
    """A target's format and compression."""
    format_name, suffix = format_named_by(name), split_compression(name)[1]
    entry = FORMATS.get(format_name or "")
    compression = COMPRESSION_BY_SUFFIX.get(suffix)
    if not (format_name and entry and entry.writer):
        extensions = ", ".join(entry.extensions[0] for entry in FORMATS.values() if entry.writer)
        message = f"cannot tell in which format to write {name}"
        raise Mistake("bad-object", message, f"name one file that ends in one of: {extensions}", argument="object")
    if suffix and (entry.has_types or compression not in entry.compressions):
        hint = "only CSV, TSV, JSON and JSON Lines can be compressed, as .gz or .zst"
        raise Mistake("bad-object", f"cannot write {name} with the compression {suffix}", hint, argument="object")
    return format_name, compression


def codec_for(workspace: Workspace, name: str) -> Codec:
    format_name, compression = format_of_target(name)
    codecs = dict.fromkeys(_DELIMITERS, _Delimited) | dict.fromkeys(_JSON_LAYOUTS, _Json) | {"xlsx": _WorkbookCodec}
    return codecs.get(format_name, Codec)(workspace, format_name, compression)
