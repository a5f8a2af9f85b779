"""Notices what stands below a table and would pass for its rows: totals, which double every sum, and notes."""

import itertools
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from decimal import Decimal
from functools import cached_property

from tidegate.document.wording import shown
from tidegate.formats.csv_header import is_number
from tidegate.formats.csv_records import CsvRecord, fits
from tidegate.formats.files import bad_data
from tidegate.formats.numbers import LOCAL_STYLES, PLAIN, NumberStyle
from tidegate.formats.source import SAMPLE_ROWS
from tidegate.formats.strays import is_placeholder

Cells = Sequence[str | None]

MAX_FOOTER_ROWS = 100
_PROSE_WORDS = 6

_TOTALS = "totals?|totale|totaal|totaux|sum|summe|gesamt|insgesamt|итого|всего|合計|合计"
_TOTAL = re.compile(rf"(?i) *(?:grand |sub-?)?(?:{_TOTALS}):? *").fullmatch
_GRAND_TOTAL = re.compile(r"(?i) *grand totals?:? *").fullmatch
# These also start names and titles, so only a sum proves them.
_SUMMARY = re.compile(
    rf"(?i).*\b(?:sub)?(?:{_TOTALS})\b| *(?:all|overall)\b| *(?:average|mean|median|count):? *$"
).match
_TRAILER = re.compile(r"(?i)\W*(?:trailer|trl|footer|end|eof|records|rows|count|average|mean|median)\W*").fullmatch
_NOTE = re.compile(
    r"(?i) *(?:(?:data )?(?:sources?|notes?|footnotes?|quelle|fuente|n\.?b\.?)(?: \d+)? *:|(?:foot)?notes *$"
    r"|©|copyright\b|(?:\*+(?!(?-i:[A-Z]+)$)|[†‡¹²³]) ?\w|# |(?:\(\w\)|\[\w\]|\d\d?[/)]) +[^\W\d]"
    r"|\(?\d+ (?:rows?|records?)\b|end of (?:report|file|data)\b|(?:report )?"
    r"(?:generated|exported|printed|downloaded|extracted|(?:last )?updated(?! by \D*$))(?::| (?:on|at|by|from)\b| \d))"
).match
# Titles have colons too, as in `Alien: Covenant`, but hardly a date or an address after them.
_STAMP = re.compile(r" *[^\W\d][\w ]{2,40}: +(?:\d[-\d./:]{5}|https?://)").match
_RULE = re.compile(r" *[-_=*]{5,} *").fullmatch
_NUMBER = re.compile(r"-?\d{1,25}(?:\.\d+)?").fullmatch


def starts_as_footer(line: str) -> bool:
    """Whether a line that is not cut into cells starts as a note or a total does."""
    return bool(_NOTE(line) or _TOTAL(re.split(r"[\d-]|  ", line.strip())[0]))


class Footer:
    """Judges the last rows of a file by its first ones."""

    def __init__(
        self, first: Sequence[CsvRecord], last: Sequence[CsvRecord], width: int, read: Callable[[], Iterable[CsvRecord]]
    ) -> None:
        """`first` and `last` are the same in a small file. `read` gives all records, and is called only for a sum."""
        self.width = width
        self._read = read
        self._rows = [record for record in last if not record.is_blank]
        self._below_gap = [row.line for above, row in itertools.pairwise(last) if above.is_blank and not row.is_blank]
        self._is_whole = first is last
        self._first = first
        # The rows that need a closer look, from the bottom up. A clean file has none.
        self._odd = list(itertools.takewhile(self._is_odd, reversed(self._rows[1:][-MAX_FOOTER_ROWS:])))

    @cached_property
    def _columns(self) -> Sequence[Cells]:
        rows = self._rows[: len(self._rows) - len(self._odd)] if self._is_whole else self._first
        cells = (row.cells for row in rows if not row.is_blank and fits(row, self.width))
        return list(zip(*cells, strict=False))[: self.width] or [()] * self.width

    def refuse(self, file: str, keeps_misfits: bool, counts_lines: bool, skipped: int = 0) -> None:
        """Stop if the last rows look like a footer. With `keeps_misfits`, rows of another width are left alone."""
        rows = self._found()
        if not rows or (keeps_misfits and not any(fits(row, self.width) for row in rows)):
            return

        def setting(some: Sequence[CsvRecord]) -> int:
            return skipped + sum(filled_lines(row) if counts_lines else 1 for row in some)

        label = _label(rows[0])[1] or rows[0].text.strip()
        is_total = bool(_SUMMARY(label)) and not _NOTE(label)
        if len(rows) == 1:
            kind = "a totals row" if is_total or is_number(label) else "a note"
            cause = f"the last row, {shown(label)}, looks like {kind}"
        else:
            cause = f"the last {len(rows)} rows, from {shown(label)} on, look like totals or notes"
        hint = f"use skip_footer: {setting(rows)} to leave {'it' if len(rows) == 1 else 'them'} out, "
        if skipped:
            hint = _own_setting(file, setting(rows))
        elif is_total and len(rows) > 1:
            hint += f"{setting(rows[1:])} if {shown(label)} is data, or 0 to keep them"
        else:
            hint += f"or 0 to keep {'it' if len(rows) == 1 else 'them'}"
        raise bad_data(file, None, cause, hint, "ambiguous-layout")

    def refuse_data(self, file: str, left_out: Sequence[CsvRecord]) -> None:
        """Stop if a `skip_footer` that several files share has left out a row that looks like the others."""
        self._odd = []
        for row in left_out:
            if row.is_blank or not fits(row, self.width):
                continue
            is_named = any(self._is_new_label(row, kind) for kind in (_TOTAL, _NOTE, _TRAILER))
            if is_named or self._is_note(row) or self._has_word_among_numbers(row, slice(1)) or self._adds_up(row, 0):
                continue
            cause = f"skip_footer would leave out {shown(row.text.strip())}, which looks like a row of data"
            raise bad_data(file, None, cause, _own_setting(file, 0), "ambiguous-layout")

    def _found(self) -> list[CsvRecord]:
        count = 0
        for depth, row in enumerate(self._odd, 1):
            # A total may be rounded, or cover rows that are not shown. Above notes, its label is enough.
            is_above_note = 0 < count == depth - 1 and self._is_new_label(row, _TOTAL)
            if is_above_note or self._is_note(row) or self._is_total(row, depth):
                count = depth
            elif fits(row, self.width) and len(row.filled) > 1 and not _SUMMARY(_label(row)[1]):
                break
        return self._odd[:count][::-1]

    def _is_odd(self, row: CsvRecord) -> bool:
        index, label = _label(row)
        if not fits(row, self.width) or len(row.filled) < 2 or _NOTE(label) or _SUMMARY(label):
            return True
        if index:
            return _has_only_phrases(row) or (row is self._rows[-1] and all(map(is_number, row.filled)))
        return len(label.split()) >= _PROSE_WORDS and not any(map(is_number, row.filled))

    def _is_new_label(self, row: CsvRecord, matches: Callable[[str], object]) -> bool:
        """Whether a row starts with a label of a kind that the rows above it do not have."""
        index, label = _label(row)
        return index < self.width and bool(matches(label)) and not any(map(matches, filter(None, self._columns[index])))

    def _has_odd_gap(self, row: CsvRecord) -> bool:
        return any(not cell and all(column) for cell, column in zip(row.cells, self._columns, strict=False))

    def _has_word_among_numbers(self, row: CsvRecord, columns: slice = slice(None)) -> bool:
        for cell, column in list(zip(row.cells, self._columns, strict=False))[columns]:
            is_word = cell and cell.strip() and not (is_number(cell) or is_placeholder(cell))
            if is_word and any(column) and all(map(is_number, filter(None, column))):
                return True
        return False

    def _is_note(self, row: CsvRecord) -> bool:
        index, label = _label(row)
        is_lone = len(row.filled) < 2
        is_thin = not fits(row, self.width) or self._has_odd_gap(row)
        if index >= self.width or is_number(label) or not (is_lone or is_thin or self._has_word_among_numbers(row)):
            return False
        if self._is_new_label(row, _NOTE):
            return True
        if is_lone and is_thin and (self._is_new_label(row, _STAMP) or self._is_new_label(row, _RULE)):
            return True
        if index and all(self._columns[0]) and _has_only_phrases(row) and self._has_word_among_numbers(row):
            return True
        words = len(label.split())
        longest = max(map(len, filter(None, self._columns[index])), default=0)
        if is_thin and _is_sentence(label) and len(label) > 2 * longest and not any(map(is_number, row.filled)):
            return True
        if not (is_lone and words > 1):
            return False
        is_set_apart = is_thin and self._below_gap[:1] == [row.line] and not self._has_gaps_above()
        return is_set_apart or self._has_word_among_numbers(row)

    def _has_gaps_above(self) -> bool:
        return not self._is_whole and any(record.is_blank for record in self._first)

    def _is_total(self, row: CsvRecord, depth: int) -> bool:
        """A label alone proves nothing: Total may be a category."""
        index, label = _label(row)
        if not fits(row, self.width) or label in self._columns[index]:
            return False
        if _TOTAL(label):
            is_among_numbers = self._has_word_among_numbers(row, slice(index, index + 1))
            return (
                bool(_GRAND_TOTAL(label)) or is_among_numbers or self._has_odd_gap(row) or self._adds_up(row, depth, 2)
            )
        has_no_label = is_number(label) and index > 0 and all(cell and not is_number(cell) for cell in self._columns[0])
        return (has_no_label or bool(_SUMMARY(label))) and self._adds_up(row, depth)

    def _adds_up(self, row: CsvRecord, depth: int, fewest: int = 3) -> bool:
        """Whether a number in a row is the sum of those above it, in any one way to spell numbers.

        The row is number `depth` from the end of what `read` gives.
        """
        sums = _possible_sums(row.cells[: self.width])
        rows = (record for record in self._read() if not record.is_blank)
        for record in _without_last(rows, depth):
            sums = {way: total for way, total in sums.items() if total.add(record.cells[way[0] : way[0] + 1])}
            if not sums:
                return False
        reached = {index for (index, _), total in sums.items() if total.is_reached and total.count >= fewest}
        # With no word to go by, one sum among many numbers may be chance.
        return bool(reached) and (not is_number(_label(row)[1]) or len(reached) * 2 > len(row.filled))


class _Sum:
    """Adds up a column, to compare it with a number that may be its total."""

    def __init__(self, total: Decimal, style: NumberStyle) -> None:
        self.total = total
        self.style = style
        self.value = Decimal(0)
        self.count = 0
        self.has_negatives = False

    def add(self, cells: Cells) -> bool:
        """False once the total is out of reach, which spares reading a large file to its end."""
        for cell in filter(None, cells):
            if (number := _number(cell, self.style)) is not None:
                self.value += number
                self.count += bool(number)
                self.has_negatives |= number < 0
            elif not is_placeholder(cell):
                return False
        return self.has_negatives or self.count < SAMPLE_ROWS or self.value <= 2 * abs(self.total)

    @property
    def is_reached(self) -> bool:
        """Each cell may have been rounded to the places that the total has."""
        last_place = Decimal(1).scaleb(int(self.total.as_tuple().exponent))
        return abs(self.value - self.total) <= min(last_place * self.count / 2, abs(self.total) / 200)


def _is_sentence(text: str) -> bool:
    """Whether a text is long, and not a title with most of its words capitalised."""
    words = text.split()
    return len(words) >= _PROSE_WORDS and (text.endswith(".") or sum(map(str.istitle, words)) * 2 <= len(words))


def _has_only_phrases(row: CsvRecord) -> bool:
    return all(len(cell.split()) > 2 and not is_number(cell) for cell in row.filled)


def is_sum_of(row: CsvRecord, group: Iterable[CsvRecord]) -> bool:
    """Whether a number in a row is the sum of two or more in these rows."""
    sums = _possible_sums(row.cells)
    for other in group:
        sums = {way: total for way, total in sums.items() if total.add(other.cells[way[0] : way[0] + 1])}
        if not sums:
            return False
    return any(total.is_reached and total.count > 1 for total in sums.values())


def _possible_sums(cells: Cells) -> dict[tuple[int, NumberStyle], _Sum]:
    """A sum for each cell, and each way to read it as a number."""
    ways = itertools.product(range(len(cells)), (PLAIN, *LOCAL_STYLES))
    return {(i, style): _Sum(total, style) for i, style in ways if (total := _number(cells[i], style))}


def _own_setting(file: str, count: int) -> str:
    entry = f"{{path: {file}, skip_footer: {count}}}"
    return f"give this file its own setting: write {entry} as its input, or in file_settings for a file of a folder"


def _label(row: CsvRecord) -> tuple[int, str]:
    """A row's first filled cell, and its index."""
    return next(((index, cell) for index, cell in enumerate(row.cells) if cell and cell.strip()), (0, ""))


def _number(cell: str | None, style: NumberStyle) -> Decimal | None:
    plain = style.plain((cell or "").strip(" %$€£¥"))
    return Decimal(plain) if _NUMBER(plain) else None


def filled_lines(row: CsvRecord) -> int:
    return sum(map(is_filled, re.split(r"\r\n?|\n", row.text)))


def _without_last(rows: Iterable[CsvRecord], count: int) -> Iterator[CsvRecord]:
    held: deque[CsvRecord] = deque()
    for row in rows:
        held.append(row)
        if len(held) > count:
            yield held.popleft()


def is_filled(line: str, comment: str = "") -> bool:
    """Whether `skip_footer` counts a line."""
    return bool(line.strip(",;\t|\x1f \r\n")) and not (comment and line.startswith(comment))


def above_footer(lines: Iterable[str], count: int, comment: str, left_out: list[str]) -> Iterator[str]:
    """The lines above the last `count` filled ones. Once they are used up, `left_out` has the others."""
    held: deque[str] = deque()
    filled = 0
    for line in lines:
        held.append(line)
        filled += is_filled(line, comment)
        while held and (filled > count or not is_filled(held[0], comment)):
            filled -= is_filled(held[0], comment)
            yield held.popleft()
    left_out[:] = held
