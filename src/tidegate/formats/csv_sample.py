"""Takes the first lines and rows of a CSV file, and tells whether the engine can skip those above the data."""

import itertools
from collections.abc import Iterable, Iterator

from tidegate.formats.csv_layout import JUDGED_ROWS, MAX_TITLE_ROWS
from tidegate.formats.csv_records import CsvRecord
from tidegate.formats.options import ReadOptions
from tidegate.formats.source import SAMPLE_CHARACTERS

_MAX_LEADING_COMMENTS = 100_000


def line_ends(texts: Iterable[str]) -> set[str]:
    return {text[len(text.rstrip("\r\n")) :] for text in texts} - {""}


def first_lines(lines: Iterator[str], options: ReadOptions) -> list[str]:
    """Enough lines to find the header in, however many comments stand above it."""
    wanted = (options.skip_rows or 0) + (options.skip_units or 0) + MAX_TITLE_ROWS + JUDGED_ROWS
    head, size = [], 0
    for line in itertools.islice(lines, wanted + _MAX_LEADING_COMMENTS):
        head.append(line)
        size += len(line)
        wanted -= not line.startswith(options.comment or "#")
        if not wanted or size > SAMPLE_CHARACTERS * 16:
            break
    return head


def first_records(records: Iterator[CsvRecord], count: int) -> list[CsvRecord]:
    head, size = [], 0
    for record in itertools.islice(records, count):
        head.append(record)
        size += len(record.text)
        if size > SAMPLE_CHARACTERS:
            break
    return head


def is_hard_to_skip(above: list[str], row_ends: set[str], options: ReadOptions) -> bool:
    """Whether the lines above the data have anything odd in them, since the engine counts them in its own way."""
    unparsed = above[: options.skip_rows or 0] + above[len(above) - (options.skip_units or 0) :]
    unparsed += [line for line in above if line.startswith(options.comment or "#")]
    quote = options.quote
    has_odd_quote = bool(quote) and (quote in "".join(unparsed) or any(line.count(quote) % 2 for line in above))
    return has_odd_quote or len(row_ends | line_ends(above)) > 1
