"""Gives a later step the rows of an earlier step's output, with the types that they had when they were written.

Typing the file anew would go by the rows that are left in it: after a filter, 3.734 may no longer show that it is a
German number, nor 7 that it is text. So the cells are read as text and converted to the known types. Where that cannot
be done, as for a struct in CSV, the run holds the rows and the later step takes those.
"""

import functools
import json
from collections.abc import Iterable
from typing import Any, NamedTuple

from tidegate.commands.nested import has_one_spelling
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown
from tidegate.formats.cell_reading import Reading
from tidegate.formats.cells import as_json, as_text
from tidegate.formats.clean_names import cleaned_names, with_clean_names
from tidegate.formats.options import ReadOptions, WriteOptions
from tidegate.formats.registry import FORMATS
from tidegate.formats.typer import EMPTY_STRINGS
from tidegate.plan import names, types
from tidegate.plan.relation import Cells, Column, Doubt, Relation, Spelling
from tidegate.plan.sql import Sql, cast, joined, literal, sql
from tidegate.plan.stages import Select

DELIMITERS = {"csv": ",", "tsv": "\t"}
_JSON_FORMATS = ("json", "jsonl")
_NULL = Sql("NULL")
# A doubt quotes a cell, and the record of a run holds none.
_RECORDED_DOUBT = Doubt("its cells look like numbers or dates, or are of several kinds", "use null_values or types")


class WrittenFile(NamedTuple):
    """What the run knows of a file that one of its steps wrote."""

    format: str
    options: WriteOptions
    # The columns as they were written, whose SQL means nothing here. None if their types were not confirmed.
    columns: tuple[Column, ...] | None = None
    row_count: int | None = None
    # The rows themselves, where the file cannot give every column back.
    held: Relation | None = None

    @property
    def has_lost_columns(self) -> bool:
        return self.row_count == 0 and self.format in _JSON_FORMATS

    def reading(self, options: ReadOptions) -> ReadOptions:
        """A step's options, with what need not be guessed of this file."""
        if (options.format_in or self.format) in _JSON_FORMATS and not options.tagname:
            options = options._replace(records=options.records or ".")
        return options._replace(
            format_in=options.format_in or self.format,
            delimiter=options.delimiter or self.options.delimiter or DELIMITERS.get(self.format),
            quotechar='"' if options.quotechar is None else options.quotechar,
            header_rows=options.header_rows or (1 if options.header else None),
            skip_rows=options.skip_rows or 0,
            skip_units=options.skip_units or 0,
            skip_footer=options.skip_footer or 0,
        )

    def as_seen(self, options: ReadOptions) -> "WrittenFile":
        """The same record, under the names that these options give the columns."""
        if not options.clean_names or self.columns is None:
            return self
        cleaned = cleaned_names([column.name for column in self.columns])
        columns = tuple(column._replace(name=cleaned[column.name]) for column in self.columns)
        return self._replace(columns=columns, held=with_clean_names(self.held) if self.held else None)

    def has_same_columns(self, options: ReadOptions) -> bool:
        """Whether these options cut the file into the columns that were written."""
        given, own = self.reading(options), self.reading(ReadOptions())
        is_same_format = FORMATS[given.format_in or self.format].reader == FORMATS[self.format].reader
        is_same_dialect = (given.delimiter, given.quotechar) == (own.delimiter, own.quotechar)
        has_other_escape = options.escapechar != ("\\" if self.options.escape == "backslash" else None)
        if options.widths or options.line_pattern or options.names or (options.escapechar and has_other_escape):
            return False
        if (options.records or options.tagname or ".") != ".":
            return False
        is_same_header = options.header and not (options.skip_rows or options.range or (options.header_rows or 1) > 1)
        return is_same_format and is_same_dialect and is_same_header and not options.comment

    def has_same_rows(self, options: ReadOptions) -> bool:
        """Whether these options also leave every row and every type as it was written."""
        changes = options.types or options.null_values or options.skip_units or options.skip_footer
        return self.has_same_columns(options) and options.infer and not changes

    def keeps_type(self, column: Column, options: ReadOptions) -> bool:
        """Whether a column that is read from the file gets its old type back, or is left to the reader."""
        is_declared = any(names.folded(name) == names.folded(column.name) for name in options.seen_types)
        # Without its placeholders, text may turn out to be numbers.
        loses_cells = options.null_values and column.type in (types.TEXT, types.JSON)
        return options.infer and not (is_declared or loses_cells) and self._can_give_back(column)

    def needs_holding(self, rows: Relation) -> bool:
        return not all(map(self._can_give_back, rows.columns))

    def _can_give_back(self, column: Column) -> bool:
        if FORMATS[self.format].has_types:
            return True
        if self.format in DELIMITERS:
            is_plain_style = self.options.quote != "none" and self.options.escape != "backslash"
            if not (is_plain_style and column.name and column.name == column.name.strip()):
                return False
        elif self.format not in _JSON_FORMATS:
            return False
        if column.type == types.JSON or types.is_nested(column.type):
            return self.format in _JSON_FORMATS and _is_whole_in_json(column)
        if column.type in (types.TEXT, types.EMPTY):
            return True
        if self._is_spelt_by_reading(column):
            return isinstance(column.reading, Reading) and column.reading.type == column.type
        return types.kind_of(column.type) != "other"

    def _has_own_text(self, column: Column) -> bool:
        if not column.text or FORMATS[self.format].has_types:
            return False
        return self.format in DELIMITERS or column.spelling is not Spelling.CSV

    def _is_spelt_by_reading(self, column: Column) -> bool:
        """Whether the file has the cells in a spelling that a cast may not understand."""
        return self._has_own_text(column) and column.spelling in (Spelling.CSV, Spelling.STRING)

    def restored(self, read: Relation, options: ReadOptions) -> Relation:
        """The rows that a reader found in the file, with their old types."""
        if self.columns is None or not self.has_same_columns(options):
            return read
        found = {column.name: column for column in read.columns}
        # JSON may lack a key, which is a guess until every record has been read.
        absent = _NULL.relying_on(joined(c.text or c.value for c in read.columns).without_refusals().guesses)
        columns = []
        for written in self.columns:
            if self.keeps_type(written, options):
                columns.append(self._restored(written, found.get(written.name, Column("", types.EMPTY, absent))))
            elif written.name in found:
                columns.append(found[written.name])
            else:
                return read
        return read._replace(columns=tuple(columns))

    def _restored(self, written: Column, read: Column) -> Column:
        plain = written._replace(text=None, spelling=Spelling.CSV, reading=None)
        if written.reading == read.reading == EMPTY_STRINGS:
            return read._replace(repeats=written.repeats)
        if written.type == types.EMPTY:
            return plain._replace(value=read.value._replace(text="NULL"))
        # A partition's key is in its folder's name, where even Parquet has no type.
        is_key = written.type == types.TEXT and read.text
        if (FORMATS[self.format].has_types and not is_key) or (read.type == written.type and not read.text):
            return plain._replace(value=read.value if read.type == written.type else cast(read.value, written.type))
        if written.type == types.JSON or types.is_nested(written.type):
            return plain._replace(value=_json_value(read, written.type), text=as_json(read), spelling=Spelling.TOKEN)
        cell = as_text(read)
        if written.type == types.TEXT:
            refusals = written.value.refusals
            return written._replace(value=cell.relying_on(refusals), text=cell if refusals else None)
        # A CSV row of nothing but nulls is written with one "".
        filled = sql("nullif({}, '')", cell) if self.format in DELIMITERS else cell
        if self._is_spelt_by_reading(written):
            assert isinstance(written.reading, Reading)
            return written._replace(value=filled._replace(text=written.reading.convert(filled.text)), text=cell)
        if self._has_own_text(written) and (written.spelling is Spelling.BARE or types.is_number(written.type)):
            return written._replace(value=cast(filled, written.type), text=filled, spelling=Spelling.BARE)
        return plain._replace(value=cast(filled, written.type))

    def as_record(self) -> dict[str, Any] | None:
        """What a resumed run needs, as JSON data. None if the file is not enough."""
        if self.columns is None or self.held or any(column.value.refusals for column in self.columns):
            return None
        columns = [
            {
                "name": column.name,
                "type": column.type,
                "spelling": column.spelling.name if column.text else None,
                "reading": _reading_as_record(column.reading),
                "has_doubt": bool(column.doubt),
                "is_guessed": column.is_guessed_text or column.is_guessed_number,
                "has_originals": bool(column.originals),
            }
            for column in self.columns
        ]
        return {"format": self.format, "options": self.options._asdict(), "columns": columns}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "WrittenFile":
        return cls(record["format"], WriteOptions(**record["options"]), tuple(map(_column_from, record["columns"])))


def with_confirmed_types(rows: Relation) -> Relation:
    """The same rows, from a scan that checks every guessed type even if only the cells' text is copied."""
    guesses = joined(column.value for column in rows.columns).without_refusals().guesses
    if not guesses:
        return rows
    return rows._replace(stage=Select((rows.stage,), sql("FROM {}", rows.stage.table).relying_on(guesses)))


def no_rows(columns: Iterable[Column], origin: str) -> Relation:
    nulls = tuple(Column(column.name, column.type, cast(_NULL, column.type)) for column in columns)
    return Relation(Select((), Sql("WHERE false")), nulls, origin=origin).computed()


def _is_whole_in_json(column: Column) -> bool:
    """Whether a reader finds a type for these JSON values that can be cast to their own with no change."""
    if column.type == types.JSON:
        return True
    is_from_json = bool(column.text) and column.spelling is Spelling.TOKEN
    has_loose_parts = _contains(column.type, rf"{types.JSON}|{types.FLOAT}|DECIMAL\(38,\d+\)")
    return has_one_spelling(column.type) or (is_from_json and not has_loose_parts)


def _json_value(read: Column, type_name: str) -> Sql:
    if type_name == types.JSON:
        return cast(as_json(read), type_name)
    if _contains(read.type, types.JSON):
        # Objects that are all empty have no struct type, and a cast would miss their keys.
        return sql("json_transform({}, {})", as_json(read), literal(json.dumps(type_name)))
    return cast(read.value, type_name)


def _contains(type_name: str, pattern: str) -> bool:
    return types.replacing(type_name, pattern, "") != type_name


def _reading_as_record(reading: object) -> dict[str, Any] | None:
    if not isinstance(reading, Reading):
        return None
    return reading._asdict() | {"spelling": reading.spelling.name, "doubt": None}


def _column_from(record: dict[str, Any]) -> Column:
    reading = None
    if stored := record["reading"]:
        reading = Reading(**stored)._replace(
            patterns=tuple(stored["patterns"]),
            spelling=Spelling[stored["spelling"]],
            locale=tuple(map(tuple, stored["locale"])),
        )
    is_number = types.is_number(record["type"])
    return Column(
        record["name"],
        record["type"],
        _NULL,
        _NULL if record["spelling"] else None,
        Spelling[record["spelling"] or "CSV"],
        reading,
        _RECORDED_DOUBT if record["has_doubt"] else None,
        is_guessed_text=record["is_guessed"] and not is_number,
        is_guessed_number=record["is_guessed"] and is_number,
        originals=functools.partial(_refuse_lost_originals, record["name"]) if record["has_originals"] else None,
    )


def _refuse_lost_originals(name: str) -> list[Cells]:
    message = f"a skipped step made the key {shown(name)} of numbers, which may be codes such as 250.1 and 250.10"
    raise Mistake("cannot-resume", message, "run without --resume")
