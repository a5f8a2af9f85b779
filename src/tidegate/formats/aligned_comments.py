"""Finds the comments at the top of text that is cut at spaces or by widths, where they can pass for any row."""

import itertools
import json
import re

from tidegate.formats.csv_header import is_number
from tidegate.formats.csv_records import lines_of
from tidegate.formats.files import DataFile, bad_data
from tidegate.formats.options import ReadOptions

# As in #id, #1 and #ff0000.
_STARTS_AS_CELL = re.compile(r"#\w").match
_MAX_LINES = 100_000


def leading_comment_lines(file: DataFile, options: ReadOptions) -> int:
    """How many lines at the top are surely comments."""
    if options.comment or options.skip_rows is not None:
        return 0
    marked, rows = _top_of(file, options)
    if not marked:
        return 0
    last, text = marked[-1]
    width = len(rows[0] if rows else text.split())

    def may_be_row(line: tuple[int, str]) -> bool:
        return bool(_STARTS_AS_CELL(line[1])) and (bool(options.widths) or len(line[1].split()) == width)

    cells = list(itertools.takewhile(may_be_row, reversed(marked)))
    first = cells[-1][0] if cells else last
    if cells and not options.widths:
        # The CSV reader can judge these.
        return first - 1
    if options.widths or (rows and len(text.split()) == width):
        hint = f'use comment: "#" if it is a comment; otherwise skip_rows: {first - 1}'
        raise bad_data(file.name, first, "this line could be a comment or part of the table", hint, "ambiguous-layout")
    mark, *words = text.split()
    if mark == "#" and rows and len(set(words)) == len(words) == width and _may_lack_header(options, rows):
        hint = f'use names: {json.dumps(words, ensure_ascii=False)} if it names the columns; otherwise comment: "#"'
        raise bad_data(file.name, last, "this line could be a comment or the header", hint, "ambiguous-layout")
    return last


def _top_of(file: DataFile, options: ReadOptions) -> tuple[list[tuple[int, str]], list[list[str]]]:
    """The numbered lines at the top that start with `#`, and the words of the two lines below them."""
    marked: list[tuple[int, str]] = []
    with file.open_text(options.encoding) as stream:
        filled = ((number, line) for number, line in enumerate(lines_of(stream), 1) if line.strip())
        for number, line in itertools.islice(filled, _MAX_LINES):
            if not line.startswith("#"):
                return marked, [line.split(), *(below.split() for _, below in itertools.islice(filled, 1))]
            marked.append((number, line))
    return marked, []


def _may_lack_header(options: ReadOptions, rows: list[list[str]]) -> bool:
    """Whether a header is expected, and no word above a number shows that the first row is one."""
    is_header = any(is_number(below) and not is_number(word) for word, below in zip(rows[0], rows[-1], strict=False))
    return options.header and not (options.names or is_header)
