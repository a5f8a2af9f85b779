"""Tells the comments at the top of a text file from a header or a row that starts with `#`."""

import itertools
import re
from collections.abc import Sequence

from tidegate.formats.converted_file import SEPARATOR
from tidegate.formats.csv_header import stands_above_numbers
from tidegate.formats.csv_records import CsvDialect, CsvRecord, Splitter
from tidegate.formats.files import bad_data
from tidegate.formats.options import ReadOptions
from tidegate.formats.strays import is_value_like

COMMENT_HINT = 'use comment: "#" if such lines are comments'
_JUDGED_ROWS = 20
# `#`, `#id` and `# of items` are names that people give to a column.
_NAME = re.compile(r"#(?:\w[^:=]*| of [^:=]*|)").fullmatch
_STATEMENT = re.compile(r"##|#.*(?:: |=|://)").match


def leading_comments(file: str, lines: Sequence[str], options: ReadOptions, delimiters: str) -> int:
    """How many of the first lines are comments that start with `#`, with the blank lines among them."""
    top = list(itertools.takewhile(lambda line: line.startswith("#") or not line.strip(), lines))
    marked = [index for index, line in enumerate(top) if line.strip()]
    if not marked:
        return 0
    # With only such lines, as in a list of colours, the last ones are all that there is to go by.
    splitter, below = _table_in(lines[len(top) :] or lines[-_JUDGED_ROWS:], delimiters, options.quote)
    width = len(below[0].cells)
    records = {index: next(splitter.records(iter([lines[index]]), index + 1)) for index in marked}
    remarks = [index for index in marked if _is_remark(records[index], below)]
    count = remarks[-1] + 1 if remarks else 0
    rest = [records[index] for index in marked if index >= count]
    if not rest:
        return count
    if not options.header:
        return count if all(_NAME(row.cells[0] or "") for row in rest) else rest[-1].line
    if len(top) == len(lines):
        return count
    is_name = bool(_NAME(rest[0].cells[0] or ""))
    if stands_above_numbers(below[0], below[1:]) and not any(map(is_value_like, below[0].filled)):
        # `#,name` above `x,kg` is a header above units, which has a setting of its own.
        return count if is_name and width > 1 and not count else rest[-1].line
    if is_name:
        return count
    last = rest[-1]
    if any(map(is_value_like, below[0].filled)) and not any(map(is_value_like, last.filled)):
        return last.line - 1
    cause = "this line could be a comment or the header"
    hint = f'use comment: "#" if it is a comment; otherwise skip_rows: {last.line - 1}'
    raise bad_data(file, last.line, cause, hint, "ambiguous-layout")


def refuse_comment_among_rows(file: str, row: CsvRecord, header_line: int, others: Sequence[CsvRecord] | None) -> None:
    """Stop at a row that may be a comment. With `others`, it must also have a word where they have numbers."""
    # Where text is cut at spaces, the mark is a cell of its own.
    is_cut_off = others is None and row.text.startswith(f"#{SEPARATOR}")
    if not is_cut_off and (not row.text.startswith("# ") or _NAME(row.cells[0] or "")):
        return
    if others is None or stands_above_numbers(row, [other for other in others if not other.text.startswith("#")]):
        hint = f"{COMMENT_HINT}; otherwise skip_rows: {header_line - 1}"
        raise bad_data(file, row.line, "this line could be a comment or a row of data", hint, "ambiguous-layout")


def _table_in(lines: Sequence[str], delimiters: str, quote: str) -> tuple[Splitter, list[CsvRecord]]:
    """The first rows, under the separator that gives the most cells."""
    tables = []
    for delimiter in delimiters:
        splitter = Splitter(CsvDialect(delimiter, quote))
        records = list(itertools.islice(splitter.records(iter(lines)), _JUDGED_ROWS))
        rows = [record for record in records if not record.is_blank] or records
        tables.append((splitter, rows))
    return max(tables, key=lambda table: sorted(len(row.cells) for row in table[1])[len(table[1]) // 2])


def _is_remark(record: CsvRecord, below: Sequence[CsvRecord]) -> bool:
    """Whether a line that starts with `#` is surely no part of the table below it."""
    if record.fault or _STATEMENT(record.cells[0] or ""):
        return True
    if len(below[0].cells) == 1:
        return record.text.strip() == "#" and not any(map(is_value_like, below[0].filled))
    if len(record.filled) == 1:
        return True
    if _NAME(record.cells[0] or "") and not any(name.startswith(" ") for name in record.filled):
        return False
    is_prose = record.filled[1].startswith(" ") and not any(name.startswith(" ") for name in below[0].filled)
    return is_prose or not len(below[0].filled) <= len(record.cells) <= len(below[0].cells) + 1
