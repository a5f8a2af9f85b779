"""Notices subtotals among the rows, which would double every sum."""

import re
from collections.abc import Iterable, Iterator

from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown
from tidegate.formats.csv_footer import is_sum_of
from tidegate.formats.csv_header import is_word
from tidegate.formats.csv_records import CsvRecord
from tidegate.formats.files import bad_data
from tidegate.formats.options import ReadOptions

# Python, the engine and Spark all read these patterns.
SUBTOTAL_WORDS = r"(?i)\b(?:sub[- ]?total|zwischensumme|sous-total)\b"
TOTAL_WORDS = r"(?i)\b(?:sub[- ]?total|zwischensumme|sous-total|total|summe)\b"
_TOTAL = re.compile(TOTAL_WORDS).search


def may_be_total(text: str) -> bool:
    """A quick test for the letters of a label, which few rows have."""
    text = text.lower()
    return "total" in text or "summe" in text


def refuse_subtotals(file: str, judged: Iterable[CsvRecord], rows: Iterator[CsvRecord], options: ReadOptions) -> None:
    """Stop at a row that is labelled as a total, is the sum of its group, and has data below it.

    `judged` needs only the rows that `may_be_total`. All `rows` are read no further than a sum needs, and none is kept.
    """
    if options.skip_footer == 0:
        return
    last_total = 0
    for row in judged:
        if not (label := _label(row)):
            continue
        if _is_subtotal(row, label, _between(rows, last_total, row.line)):
            if any(len(below.filled) > 1 and not _label(below) for below in rows):
                raise _refusal(file, row, label, options)
            return
        last_total = row.line


def _label(row: CsvRecord) -> str | None:
    return next(filter(_TOTAL, row.filled), None) if may_be_total(row.text) else None


def _between(rows: Iterator[CsvRecord], above: int, below: int) -> Iterator[CsvRecord]:
    for row in rows:
        if row.line >= below:
            return
        if row.line > above and not row.is_blank:
            yield row


def _is_subtotal(row: CsvRecord, label: str, group: Iterable[CsvRecord]) -> bool:
    """`Total` beside `Male` and `Female` is a category. A subtotal says that it is one, or leaves a label out."""
    if re.search(SUBTOTAL_WORDS, label):
        return is_sum_of(row, group)
    gaps = [index for index, cell in enumerate(row.cells) if not cell]
    has_words = False

    def while_labelled() -> Iterator[CsvRecord]:
        nonlocal gaps, has_words
        for other in group:
            if len(other.filled) > 1:
                gaps = [index for index in gaps if any(map(is_word, other.cells[index : index + 1]))]
                has_words = True
            if not gaps:
                return
            yield other

    return bool(gaps) and is_sum_of(row, while_labelled()) and bool(gaps) and has_words


def _refusal(file: str, row: CsvRecord, label: str, options: ReadOptions) -> Mistake:
    hint = "use skip_footer: 0 to keep such rows, and drop them with a filter"
    match = _TOTAL(label)
    start = re.match(rf"[,;]*{re.escape(label)}[,;|]", row.text)
    # A label such as `North Total` differs from group to group.
    if start and match and match[0] == label.strip(" :") and not (options.is_sheet or options.comment):
        hint = f"use comment: {shown(start[0])} to leave out the lines that start so, or skip_footer: 0 to keep them"
    cause = f"this line, with {shown(label)}, is the sum of the rows above it"
    return bad_data(file, row.line, cause, hint, "ambiguous-layout")
