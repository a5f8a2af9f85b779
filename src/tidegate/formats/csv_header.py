"""Makes column names from the rows of a header, and notices a first row that is not the whole header."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence

from tidegate.document.wording import shown
from tidegate.formats.csv_records import CsvRecord
from tidegate.formats.files import bad_data
from tidegate.formats.strays import is_placeholder, is_value_like

starts_as_number = re.compile(r" *[-+]?[.,]?\d[-\d.,:/ TZ+]*").fullmatch
is_year = re.compile(r"(?:19|20)\d\d").fullmatch
_DETAIL = re.compile(
    r"(?i) *(?:(?:report|data|file|export)(?: (?:name|title|date|source))|(?:exported|generated|created|printed|"
    r"prepared|downloaded|(?:last )?updated)(?: (?:on|at|by))?|report|title|author|owner|source|date|period|units?) *"
).fullmatch
_MOMENT = re.compile(r" *(?:\d{4}-\d\d-\d\d|\d\d?[./]\d\d?[./]\d{4}|[-\d ]{0,12}\d:\d\d:\d\d)").match
_MAX_DETAIL_ROWS = 20
# With this many numbers below them, a few different words at the top of a column are hardly its values.
_LONG_RUN = 10


def is_number(cell: str) -> bool:
    """Whether a cell is a number, an amount or a date, however it is spelt."""
    return bool(starts_as_number(cell)) or is_value_like(cell)


def is_word(cell: str | None) -> bool:
    return bool(cell and cell.strip() and not is_number(cell) and not is_placeholder(cell))


def number_columns(rows: Sequence[CsvRecord]) -> list[int]:
    """The columns that have numbers and no words."""
    columns = itertools.zip_longest(*(row.cells for row in rows))
    return [
        index
        for index, cells in enumerate(columns)
        if not any(map(is_word, cells)) and any(map(is_number, filter(None, cells)))
    ]


def stands_above_numbers(row: CsvRecord, below: Sequence[CsvRecord]) -> bool:
    """Whether a row has a word above a column of numbers."""
    return any(is_word(row.cells[index]) for index in number_columns(below) if index < len(row.cells))


def has_years(row: CsvRecord, below: Sequence[CsvRecord]) -> bool:
    """Whether a row's numbers are two or more years, above cells that are not."""
    years = [index for index, name in enumerate(names_in(row)) if is_year(name)]
    under = (other.cells[index] for other in below for index in years if index < len(other.cells))
    is_all = len(years) == sum(map(is_number, row.filled))
    return len(years) > 1 and is_all and bool(below) and not any(is_year(cell or "") for cell in under)


def names_in(row: CsvRecord) -> list[str]:
    return [(cell or "").strip().removeprefix("\ufeff") for cell in row.cells]


def joined_names(rows: Sequence[CsvRecord]) -> list[str]:
    """One name for each column. A blank upper cell carries on the one to its left, within the group above it."""
    names = []
    carried = [""] * (len(rows) - 1)
    for *upper, lowest in itertools.zip_longest(*map(names_in, rows), fillvalue=""):
        for level, cell in enumerate(upper):
            if cell and cell != carried[level]:
                carried[level:] = [cell] + [""] * (len(upper) - level - 1)
        parts = [*carried, lowest] if lowest or any(upper) else []
        names.append(" ".join(part for part, _ in itertools.groupby(filter(None, parts))))
    return names


def unique_names(names: Sequence[str]) -> list[str]:
    """The names, with `note_2` for a second `note`. A number that another name has taken is passed over."""
    taken, counts = set(names), Counter[str]()
    unique = []
    for name in names:
        counts[name] += 1
        if not name or counts[name] == 1:
            unique.append(name)
            continue
        while f"{name}_{counts[name]}" in taken:
            counts[name] += 1
        unique.append(f"{name}_{counts[name]}")
        taken.add(unique[-1])
    return unique


def header_below_details(rows: Sequence[CsvRecord]) -> int:
    """The index of a row that may be the header, with details of the file above it. 0 if there is none."""
    return 0 if len(rows[0].cells) < 2 else _below_labels(rows) or _above_numbers(rows)


def refuse_details(file: str, rows: Sequence[CsvRecord]) -> None:
    """Stop if the first of these rows may be details, such as `Unit:,Percent`, above a header of the same width."""
    if index := header_below_details(rows):
        cause = "this line could be the header, with details of the file above it, or a row of data"
        hint = f"use skip_rows: {rows[index].line - 1} if it is the header; otherwise skip_rows: {rows[0].line - 1}"
        raise bad_data(file, rows[index].line, cause, hint, "ambiguous-layout")


def _is_label(row: CsvRecord) -> bool:
    first, *others = names_in(row) or [""]
    return first.endswith(":") and not any(name.endswith(":") for name in others)


def _below_labels(rows: Sequence[CsvRecord]) -> int:
    """The index of the row under the last label, or under a blank row, if the first row is a detail."""
    if not (_is_label(rows[0]) or _is_keyed(rows[0])):
        return 0
    if index := _above_numbers(rows, has_details=True):
        return index
    top = rows[: _MAX_DETAIL_ROWS + 1]
    for index, (above, row) in enumerate(itertools.pairwise(top), 1):
        has_gap = row.line > above.line + above.line_count
        is_last_label = _is_label(above) and not any(map(_is_label, rows[index:]))
        is_detail = _is_label(above) or any(map(is_number, rows[0].filled))
        if (is_last_label or (has_gap and is_detail)) and all(map(is_word, row.filled)) and rows[index + 1 :]:
            return index
    # One such word may be a column's name, but hardly with another as its first value.
    keyed = len(list(itertools.takewhile(_is_keyed, top)))
    return keyed if 1 < keyed < len(rows) - 1 and all(map(is_word, rows[keyed].filled)) else 0


def _is_keyed(row: CsvRecord) -> bool:
    """Whether a row is such as `Author,Finance`."""
    return len(row.filled) == 2 and bool(_DETAIL(row.cells[0] or ""))


def _above_numbers(rows: Sequence[CsvRecord], has_details: bool = False) -> int:
    """The index of a row of different names under which columns of numbers start, if those above it are no data."""
    for index in range(min(len(rows) - 3, _MAX_DETAIL_ROWS), 0, -1):
        row, above, below = rows[index], rows[:index], rows[index + 1 :]
        names = row.filled
        if len(names) < 2 or len(set(names)) < len(names) or not all(is_word(n) or is_year(n) for n in names):
            continue
        numbered = [column for column in number_columns(below) if column < len(row.cells)]
        headed = [column for column in numbered if is_word(row.cells[column])]
        if not headed or any(len(detail.filled) > max(2, len(names) - 1) for detail in above):
            continue
        if any(map(_is_label, above)) or any(_is_dated(detail) for detail in above[:1]):
            return index
        # One word in a column of numbers may be a value, such as `absent`, and then the rows above it are data too.
        firsts = [[other.cells[column] for other in rows[1 : index + 1] if other.cells[column:]] for column in headed]
        are_words = all(len(set(cells)) == index > 1 and sum(map(is_word, cells)) * 2 > index for cells in firsts)
        if are_words and (has_details or len(headed) > 1 or len(below) >= max(_LONG_RUN, 3 * index)):
            return index
    return 0


def _is_dated(row: CsvRecord) -> bool:
    """Whether a row is such as `Exported,2026-01-31`."""
    return bool(_DETAIL(row.cells[0] or "")) and any(is_number(cell) and not is_year(cell) for cell in row.filled)


def starts_with_groups(rows: Sequence[CsvRecord]) -> bool:
    """Whether the first row may name groups of the columns that the second one names."""
    if len(rows) < 3 or rows[1].fault:
        return False
    upper, lower = names_in(rows[0]), names_in(rows[1])
    groups = set(filter(None, upper))
    pairs = list(zip(upper, lower, strict=False))
    first = next((index for index, name in enumerate(upper) if name), len(pairs))
    spanned = sum(bool(below) and not above for above, below in pairs[first:])
    if not spanned and len(groups) == len(rows[0].filled):
        return False
    if any(map(is_number, rows[1].filled)):
        return has_years(rows[1], rows[2:])
    has_groups = spanned > 1 and len(groups) > 1 and all(lower) and not upper[first + 1]
    # Surveys have `Response` under each question, which no answer repeats.
    values = {cell for row in rows[2:] for cell in row.cells}
    has_subheads = any(count > 1 and name not in values for name, count in Counter(rows[1].filled).items())
    is_telling = len(rows) > _LONG_RUN or spanned > 2
    return has_groups or (has_subheads and is_telling) or stands_above_numbers(rows[1], rows[2:])


def refuse_group_names(file: str, rows: Sequence[CsvRecord]) -> None:
    if starts_with_groups(rows):
        cause = "this line could be the header, with a title or group names above it, or a row of data"
        hint = (
            f"use header_rows: 2 to join the two rows, or skip_rows: {rows[1].line - 1} if this one is the header; "
            "otherwise header_rows: 1"
        )
        raise bad_data(file, rows[1].line, cause, hint, "ambiguous-layout")


def refuse_values_as_names(file: str, rows: Sequence[CsvRecord]) -> None:
    """Stop at a header such as `Ann,1,1`, or `2026-01-31,rain` above other days, which is more likely a row of data."""
    header, names = rows[0], names_in(rows[0])
    signs = [
        f"has {shown(name)} {count} times"
        for name, count in Counter(filter(None, names)).items()
        if count > 1 and is_number(name) and not is_year(name)
    ]
    if len(names) > 1 and len(rows) > 1 and all(row.cells and _MOMENT(row.cells[0] or "") for row in rows):
        signs.append(f"starts with {shown(names[0])}, much like the lines below")
    if signs:
        cause = f"this line {signs[0]}, so it could be the header or a row of data"
        hint = f"use skip_rows: {header.line - 1} if it is the header; otherwise header: false"
        raise bad_data(file, header.line, cause, hint, "ambiguous-layout")
