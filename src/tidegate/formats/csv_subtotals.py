"""Notices subtotals among the rows, which would double every sum."""

import re
from collections.abc import Sequence

from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown
from tidegate.formats.csv_footer import is_sum_of
from tidegate.formats.csv_header import is_word
from tidegate.formats.csv_records import CsvRecord
from tidegate.formats.files import bad_data
from tidegate.formats.options import ReadOptions

_TOTAL = re.compile(r"(?i)\b(?:(?P<sub>sub[- ]?total|zwischensumme|sous-total)|total|summe)\b").search


def refuse_subtotals(file: str, records: Sequence[CsvRecord], options: ReadOptions) -> None:
    """Stop at a row that is labelled as a total, is the sum of its group, and has data below it."""
    if options.skip_footer == 0:
        return
    group: list[CsvRecord] = []
    found: tuple[CsvRecord, str] | None = None
    for row in records:
        if row.is_blank:
            continue
        # Few rows have the word, so the quicker test for its letters comes first.
        text = row.text.lower()
        if ("total" in text or "summe" in text) and (label := next(filter(_TOTAL, row.filled), None)):
            if not found and _is_subtotal(row, label, group):
                found = row, label
            group = []
        elif found and len(row.filled) > 1:
            raise _refusal(file, *found, options)
        else:
            group.append(row)


def _is_subtotal(row: CsvRecord, label: str, group: Sequence[CsvRecord]) -> bool:
    """`Total` beside `Male` and `Female` is a category. A subtotal says that it is one, or leaves a label out."""
    columns = zip(row.cells, *(other.cells for other in group if len(other.filled) > 1), strict=False)
    has_gap = any(not cell and above and all(map(is_word, above)) for cell, *above in columns)
    match = _TOTAL(label)
    return bool(has_gap or (match and match["sub"])) and is_sum_of(row, group)


def _refusal(file: str, row: CsvRecord, label: str, options: ReadOptions) -> Mistake:
    hint = "use skip_footer: 0 to keep such rows, and drop them with a filter"
    match = _TOTAL(label)
    start = re.match(rf"[,;]*{re.escape(label)}[,;|]", row.text)
    # A label such as `North Total` differs from group to group.
    if start and match and match[0] == label.strip(" :") and not (options.is_sheet or options.comment):
        hint = f"use comment: {shown(start[0])} to leave out the lines that start so, or skip_footer: 0 to keep them"
    cause = f"this line, with {shown(label)}, is the sum of the rows above it"
    return bad_data(file, row.line, cause, hint, "ambiguous-layout")
