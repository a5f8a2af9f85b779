"""Finds the line on which each row of a CSV file starts."""

from collections.abc import Callable, Iterator

from tidegate.formats.csv_records import CsvRecord, Splitter

_WAITING_LINES = 1000


def row_lines(
    lines: Iterator[str], first: int, splitter: Splitter, width: int, is_row: Callable[[CsvRecord], bool]
) -> Iterator[tuple[int, str]]:
    """Each row's line and text. `first` is the number of the first of the lines."""
    is_clean = splitter.clean_line_test(width)
    # Clean lines need no splitting. They wait here, until a record comes or there are enough of them.
    clean: list[str] = []

    def take_clean(line: str) -> bool:
        if is_taken := len(clean) < _WAITING_LINES and line[0] != "#" and is_clean(line):
            clean.append(line)
        return is_taken

    for record in splitter.records(lines, first, take_clean):
        yield from enumerate(clean, first)
        clean.clear()
        # Unlike text, bytes are split only at the line ends of CSV.
        first = record.line + len(record.text.encode().splitlines())
        if is_row(record):
            yield record.line, record.text
    yield from enumerate(clean, first)
