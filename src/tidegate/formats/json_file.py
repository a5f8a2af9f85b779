"""One JSON or JSON Lines file: its first records, and a way for the engine to read the rest."""

import contextlib
import itertools
import os
import re
from collections.abc import Iterator
from typing import IO

from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown
from tidegate.formats.csv_records import lines_of
from tidegate.formats.files import DataFile, bad_data
from tidegate.formats.json_documents import WHOLE_DOCUMENT, JsonDocuments, MissingRecords, outline_of
from tidegate.formats.json_record import JsonRecord, parse_record
from tidegate.formats.json_stream import TOO_LONG, JsonStream
from tidegate.formats.options import ReadOptions
from tidegate.formats.registry import format_named_by
from tidegate.formats.source import MAX_RECORD_CHARACTERS, SAMPLE_CHARACTERS, SKIP_HINT, Reject

LINES = "newline_delimited"
_START = 1 << 16


def _given_path(options: ReadOptions) -> str | None:
    if options.records and options.tagname and options.records != options.tagname:
        message = "records and tagname name different records"
        raise Mistake("bad-value", message, "leave out tagname: on JSON it means the same", argument="tagname")
    return options.records or options.tagname


def _are_broken_lines(start: str, is_named_lines: bool) -> bool:
    """Whether text that starts with no valid value has a record on each line, so that the others can be read."""
    first, *others = (line.strip() for line in re.split(r"[\r\n]\s*", start.strip(), maxsplit=3)[:3])
    if not others:
        return is_named_lines
    if not first.startswith("{") or first.endswith("}"):
        return True
    # The items of a list have commas between them, and an indented object has no bracket on its second line.
    return others[0].startswith("{") and not others[0].endswith(",") and not others[-1].startswith((",", "]"))


class JsonFile:
    """Finds one file's layout from its first records, and repairs a copy if the engine cannot read the file itself.

    `path` leads to the records in each document, and `layout` is how the engine gets them.
    """

    def __init__(self, file: DataFile, options: ReadOptions, sample_rows: int) -> None:
        self.file = file
        self.options = options
        self.rejects: list[Reject] = []
        self._repaired_path: str | None = None
        self._unwrapped_path: str | None = None
        self._longest = 0
        self.path, self.layout = self._find_layout()
        self.sample: list[JsonRecord] = []
        size = 0
        for record in itertools.islice(self.records(), sample_rows):
            self.sample.append(record)
            size += len(record.text)
            if size > SAMPLE_CHARACTERS:
                break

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
            is_lines = is_lines and stream.is_at_line_end()
            if outline.lists and may_wrap and not (outline.is_whole and stream.peek()):
                raise outline.undecided(self.file.name)
        return WHOLE_DOCUMENT, LINES if is_lines else "unstructured"

    def records(self) -> Iterator[JsonRecord]:
        """The good records. A bad one is an error, or a reject if the user allows that."""
        self.rejects = []
        skips = self.options.on_error == "skip"
        with self.file.open_text(self.options.encoding) as text:
            if self.layout == LINES:
                records = self._by_line(text)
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

    def _by_line(self, stream: IO[str]) -> Iterator[JsonRecord]:
        for number, line in enumerate(lines_of(stream), 1):
            if len(line) > MAX_RECORD_CHARACTERS:
                raise bad_data(self.file.name, number, TOO_LONG, "write one record on each line", "too-large")
            if text := line.strip():
                yield parse_record(text, number)

    def engine_input(self) -> tuple[str, str]:
        """The path for the engine to read, and its settings."""
        if self.rejects or (self.layout == "array" and not self._is_whole_array()):
            self.repair()
        if self._repaired_path:
            return (
                self._repaired_path,
                f"format='newline_delimited', maximum_object_size={max(self._longest * 4, 1 << 24)}",
            )
        return self._unwrapped_path or self.file.plain_path(self.options.encoding), f"format='{self.layout}'"

    def _is_whole_array(self) -> bool:
        """Whether the engine can be given an array. It takes one that was cut off after a comma for a whole one."""
        if self.path != WHOLE_DOCUMENT:
            return bool(self._repaired_path or self._unwrapped_path) or self._unwrap()
        with open(self.file.plain_path(self.options.encoding), "rb") as stream:
            stream.seek(max(0, os.fstat(stream.fileno()).st_size - 1024))
            return stream.read().rstrip().endswith(b"]")

    def _unwrap(self) -> bool:
        """Copy the records out of their documents, which the engine could only read whole."""
        path = self.file.scratch_path()
        with (
            contextlib.suppress(Mistake, MissingRecords),
            self.file.open_text(self.options.encoding) as text,
            open(path, "w", encoding="utf-8", newline="") as copy,
        ):
            if JsonDocuments(self.file.name, text, self.path).copy_as_array(copy):
                self._unwrapped_path = path
        return bool(self._unwrapped_path)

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
