"""One JSON or JSON Lines file: its first records, and a way for the engine to read the rest."""

import contextlib
import itertools
import os
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown
from tidegate.formats.files import DataFile, bad_data
from tidegate.formats.json_cuts import cut_list
from tidegate.formats.json_documents import WHOLE_DOCUMENT, JsonDocuments, MissingRecords, Route, outline_of, undecided
from tidegate.formats.json_lines import records_by_line
from tidegate.formats.json_pages import has_identity, page_lists
from tidegate.formats.json_record import JsonRecord
from tidegate.formats.json_stream import JsonStream
from tidegate.formats.options import ReadOptions
from tidegate.formats.registry import format_named_by
from tidegate.formats.source import SAMPLE_CHARACTERS, SKIP_HINT, Reject

LINES = "newline_delimited"
PART_CHARACTERS = 12_000_000
_START = 1 << 16
_INSPECTED_LINES = 6


class EngineInput(NamedTuple):
    """The files in which the engine finds one file's records, and its settings for them."""

    paths: tuple[str, ...]
    settings: str


def _given_path(options: ReadOptions) -> str | None:
    if options.records and options.tagname and options.records != options.tagname:
        message = "records and tagname name different records"
        raise Mistake("bad-value", message, "leave out tagname: on JSON it means the same", argument="tagname")
    return options.records or options.tagname


def _are_broken_lines(start: str, is_named_lines: bool) -> bool:
    """Whether text that starts with no valid value has a record on each line, so that the others can be read."""
    later = [line.strip() for line in re.split(r"[\r\n]\s*", start.strip())[1:_INSPECTED_LINES]]
    # Of a broken document, the few lines that are whole objects must not pass for all its records.
    if any(line.startswith((",", "]", "}", '"')) or line.endswith("},") for line in later):
        return False
    return is_named_lines or any(line.startswith("{") and line.endswith("}") for line in later)


class JsonFile:
    """Finds one file's layout from its first records, and repairs a copy if the engine cannot read the file itself.

    `path` leads to the records in each document, and `layout` is how the engine gets them.
    """

    def __init__(self, file: DataFile, options: ReadOptions, sample_rows: int) -> None:
        self.file = file
        self.options = options
        self.rejects: list[Reject] = []
        self._repaired_path: str | None = None
        self._parts: tuple[str, ...] = ()
        self._longest = 0
        self._is_lone = False
        # Those of a lone object, which would stop the run if they held any objects.
        self._empty_lists: list[Route] = []
        self.path, self.layout = self._find_layout()
        self.sample: list[JsonRecord] = []
        size = 0
        for record in itertools.islice(self.records(), sample_rows):
            self.sample.append(record)
            size += len(record.text)
            if size > SAMPLE_CHARACTERS:
                break
        if self.path == WHOLE_DOCUMENT and not _given_path(options):
            self._refuse_pages([record.value for record in self.sample])

    def _refuse_pages(self, objects: list[dict[str, Any]]) -> None:
        routes = page_lists(objects, self._is_lone)
        if not routes and self._empty_lists and not any(map(has_identity, objects)):
            routes = self._empty_lists
        if routes:
            raise undecided(self.file.name, routes, self._is_lone)

    def _find_layout(self) -> tuple[str, str]:
        path = _given_path(self.options)
        with self.file.open_text(self.options.encoding) as text:
            start = text.read(_START)
        if "\0" in start[:4]:
            raise self.file.wrong_encoding(self.options.encoding, 1)
        with self.file.open_text(self.options.encoding) as text:
            stream = JsonStream(self.file.name, text)
            if not (opener := stream.peek()):
                hint = "it needs at least one record"
                raise bad_data(self.file.name, None, "the file is empty", hint, "empty-input")
            if opener == "[" or path not in (None, WHOLE_DOCUMENT):
                return path or WHOLE_DOCUMENT, "array"
            # The name says that a line is a record, whatever it holds.
            is_named_lines = (self.options.format_in or format_named_by(self.file.name)) == "jsonl"
            line = stream.line
            try:
                outline = outline_of(stream)
            except Mistake:
                if not _are_broken_lines(start, is_named_lines):
                    raise
                return WHOLE_DOCUMENT, LINES
            is_lines = stream.line == line
            may_wrap = path is None and not (is_lines and is_named_lines)
            if outline.is_geojson and may_wrap:
                return "features", "array"
            if is_lines and not stream.is_at_line_end():
                # More follows on the first line: another object, or the rest of a broken record.
                is_lines = outline.is_whole and stream.peek() != "{" and _are_broken_lines(start, is_named_lines)
            self._is_lone = not (outline.is_whole and stream.peek())
            if may_wrap and self._is_lone:
                if outline.lists:
                    raise undecided(self.file.name, outline.lists, is_lone=True)
                self._empty_lists = outline.empty_lists if outline.is_whole else []
        return WHOLE_DOCUMENT, LINES if is_lines else "unstructured"

    def records(self) -> Iterator[JsonRecord]:
        """The good records. A bad one is an error, or a reject if the user allows that."""
        self.rejects = []
        skips = self.options.on_error == "skip"
        with self.file.open_text(self.options.encoding) as text:
            if self.layout == LINES:
                records = records_by_line(self.file.name, text)
            else:
                records = JsonDocuments(self.file.name, text, self.path).records(skips)
            try:
                for record in records:
                    if not record.fault:
                        yield record
                    elif skips:
                        self.rejects.append(Reject(self.file.name, record.line, record.fault, record.text))
                    else:
                        raise bad_data(self.file.name, record.line, f"{record.fault}: {shown(record.text)}", SKIP_HINT)
            except MissingRecords:
                raise self._unknown_path() from None

    def _unknown_path(self) -> Mistake:
        with self.file.open_text(self.options.encoding) as text:
            outline = outline_of(JsonStream(self.file.name, text), enters_lists=True)
        return outline.unknown_path(self.file.name, self.path, "records" if self.options.records else "tagname")

    def engine_input(self, is_read_whole: bool = False) -> EngineInput:
        """What the engine is to read. A caller that will read all records gets a long array in parts."""
        if self.rejects or (self.layout == "array" and not self._prepare_array(is_read_whole)):
            self.repair()
        if self._repaired_path:
            settings = f"format='{LINES}', maximum_object_size={max(self._longest * 4, 1 << 24)}"
            return EngineInput((self._repaired_path,), settings)
        return EngineInput(self._parts or (self.file.plain_path(self.options.encoding),), f"format='{self.layout}'")

    def _prepare_array(self, is_read_whole: bool) -> bool:
        """False if the engine cannot be given the records as arrays."""
        if self._repaired_path or self._parts:
            return True
        if self.path != WHOLE_DOCUMENT:
            return self._copy_parts()
        path = self.file.plain_path(self.options.encoding)
        with open(path, "rb") as stream:
            size = os.fstat(stream.fileno()).st_size
            # The engine takes an array that was cut off after a comma for a whole one.
            stream.seek(max(0, size - 1024))
            is_closed = stream.read().rstrip().endswith(b"]")
        if not (is_read_whole and size > 4 * PART_CHARACTERS):
            return is_closed
        if is_closed and self.sample and self.sample[0].value:
            self._parts = cut_list(path, next(iter(self.sample[0].value)), PART_CHARACTERS, self.file.scratch_path)
        return bool(self._parts) or self._copy_parts()

    def _copy_parts(self) -> bool:
        """Copy the records into short arrays. The engine reads each on one core, and holds its rows until it ends."""
        paths: list[str] = []

        def write(pieces: Iterable[str | None]) -> None:
            paths.append(self.file.scratch_path())
            with open(paths[-1], "w", encoding="utf-8", newline="") as copy:
                copy.writelines(itertools.chain("[", filter(None, pieces), "]"))

        with contextlib.suppress(Mistake, MissingRecords), self.file.open_text(self.options.encoding) as text:
            found = JsonDocuments(self.file.name, text, self.path).array_text(PART_CHARACTERS)
            for is_cut, pieces in itertools.groupby(found, lambda piece: piece is None):
                if not is_cut:
                    write(pieces)
            if not paths:
                write(())
            self._parts = tuple(paths)
        return bool(self._parts)

    def repair(self) -> bool:
        """Copy the good records, one on each line, or name the first bad one."""
        if self._repaired_path:
            return False
        path = self.file.scratch_path()
        with open(path, "w", encoding="utf-8") as copy:
            for record in self.records():
                self._longest = max(self._longest, len(record.text))
                copy.write(re.sub(r"[\r\n]\s*", "", record.text) + "\n")
        self._repaired_path = path
        return True
