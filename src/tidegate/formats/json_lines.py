"""Reads JSON Lines in Python, where a broken line costs only itself."""

import itertools
from collections.abc import Iterator
from typing import IO

from tidegate.document.diagnostic import Mistake
from tidegate.formats.csv_records import lines_of
from tidegate.formats.files import bad_data
from tidegate.formats.json_record import JsonRecord, parse_record
from tidegate.formats.json_stream import TOO_LONG, JsonStream
from tidegate.formats.source import MAX_RECORD_CHARACTERS


class _LinesAhead:
    """Lines as a text stream. Each read gives twice as many as the last, since most callers need only a few."""

    def __init__(self, lines: Iterator[str]) -> None:
        self.lines = lines
        self.count = 0

    def read(self, size: int, /) -> str:
        some = [line.rstrip("\r\n") + "\n" for line in itertools.islice(self.lines, self.count + 1)]
        self.count += len(some)
        return "".join(some)


def records_by_line(file: str, text: IO[str]) -> Iterator[JsonRecord]:
    """A record for each line, but valid objects may also share a line or span several."""
    lines, number, next_try = lines_of(text), 0, 0
    while line := next(lines, ""):
        number += 1
        if len(line) > MAX_RECORD_CHARACTERS:
            raise bad_data(file, number, TOO_LONG, "write one record on each line", "too-large")
        if not (bare := line.strip()):
            continue
        record = parse_record(bare, number)
        if record.fault and bare.startswith("{") and number >= next_try:
            lines, later = itertools.tee(lines)
            ahead = _LinesAhead(itertools.chain([line], later))
            found, last = _up_to_line_end(JsonStream(file, ahead), number)
            # Lines that each open an object would otherwise take quadratic time.
            next_try = number + ahead.count // 4
            # Else it would keep every line from here on.
            del ahead, later
            if found:
                yield from found
                for _ in range(last - number):
                    next(lines)
                number = last
                continue
        yield record


def _up_to_line_end(stream: JsonStream, line: int) -> tuple[list[JsonRecord], int]:
    """The records up to one that ends a line, and that line. There are none unless all are good."""
    stream.line = line
    found = []
    try:
        while not (record := stream.record()).fault:
            found.append(record)
            line = stream.line
            if stream.is_at_line_end():
                return found, line
    except Mistake:
        pass
    return [], line
