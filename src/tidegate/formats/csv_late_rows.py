"""Notices a header, a subtotal or a comment below a CSV file's sample.

There are three sieves, each finer and dearer than the last: `guards` in every scan, `candidates` in one query once a
guard has tripped, and then the same Python that judges the sample.
"""

import itertools
import re
from collections import deque
from collections.abc import Collection, Iterator, Mapping

from tidegate.formats.csv_file import CsvFile
from tidegate.formats.csv_header import is_word, starts_as_number
from tidegate.formats.csv_records import CsvRecord, fits
from tidegate.formats.csv_second_table import may_have_second_header, refuse_second_header, repeats_header
from tidegate.formats.csv_subtotals import SUBTOTAL_WORDS, TOTAL_WORDS, may_be_total, refuse_subtotals
from tidegate.plan.sql import string

# Each column that a scan reads only for a guard costs a few percent of a count.
_MAX_LABEL_COLUMNS = 2
_LETTERS_OF_TOTALS = ("otal", "OTAL", "umme", "UMME")
_BARE_NUMBER = re.compile(r"[-.\d]\S*").fullmatch


class LateRows:
    """The tests for one file. `cells` has the SQL for each of its columns, in their order."""

    def __init__(self, part: CsvFile, cells: list[str]) -> None:
        self._part = part
        self._cells = cells
        # A column with no name may have shown up only below the sample.
        columns = itertools.chain(zip(*part.sample, strict=False), itertools.repeat(()))
        self._sampled: Mapping[str, tuple[str | None, ...]] = dict(zip(cells, columns, strict=False))

    def guards(self, checked: Collection[str] = ()) -> list[str]:
        """Cheap tests on the leading columns. The scan already stops at a word in the `checked` ones."""
        first, tests = self._cells[0], []
        is_bare = self._has_bare_numbers(first)
        if is_bare and first not in checked:
            # A word or a `#` sorts outside the digits.
            tests.append(f"{first} NOT BETWEEN '-' AND ':'")
            # The search for the space in `2025 Total` costs ten times as much as these, so short keys are spared it.
            shortest = len("10 Total" if self._is_key(first) else "1 Total")
            tests.append(f"(strlen({first}) >= {shortest} AND contains({first}, ' '))")
        if not is_bare or not is_word(next(iter(self._part.layout.headings), "")):
            tests.append(self._header())
        if not is_bare:
            tests.append(self._comment())
        if self._may_have_subtotals and any(map(self._has_numbers, self._cells)):
            tests += self._label_guards()
        return list(filter(None, tests))

    def candidates(self) -> list[str]:
        """Tests that hold for each row that Python could refuse, and for few others."""
        tests = [self._header(), self._comment()]
        if self._may_have_subtotals:
            tests += [self._subtotal(f"concat_ws(',', {', '.join(self._cells)})")]
        return list(filter(None, tests))

    @property
    def _may_have_subtotals(self) -> bool:
        return self._part.options.skip_footer != 0 and len(self._cells) > 1

    def _has_bare_numbers(self, cell: str) -> bool:
        filled = list(filter(None, self._sampled[cell]))
        return bool(filled) and all(map(_BARE_NUMBER, filled))

    def _is_key(self, cell: str) -> bool:
        sampled = self._sampled[cell]
        return all(sampled) and len(set(sampled)) == len(sampled) > 1

    def _has_numbers(self, cell: str) -> bool:
        return any(map(starts_as_number, filter(None, self._sampled[cell])))

    def _header(self) -> str:
        layout = self._part.layout
        named = [(cell, name) for cell, name in zip(self._cells, layout.headings, strict=False) if name]
        if not (named and may_have_second_header(layout, self._part.options)):
            return ""
        cell, name = named[0]
        # Each of the joined files may start with a byte order mark, which hides the quotes after it.
        spellings = (name, f"\ufeff{name}", f'\ufeff"{name}"', layout.first_name or name)
        is_spelt = " OR ".join(f"{cell} = {string(spelling)}" for spelling in dict.fromkeys(spellings))
        return f"({is_spelt})"

    def _comment(self) -> str:
        return f"starts_with({self._cells[0]}, '# ')" if self._part.may_have_comments else ""

    def _label_guards(self) -> list[str]:
        """A label stands among the columns that name the groups, up to the one that tells the rows apart."""
        tests, labels = [], 0
        for cell in self._cells:
            sampled = self._sampled[cell]
            if not self._has_bare_numbers(cell) and (cell == self._cells[0] or any(map(is_word, sampled))):
                tests.append(self._label(cell))
                labels += 1
            if self._is_key(cell):
                return [*tests, f"{cell} IS NULL"]
            if labels == _MAX_LABEL_COLUMNS:
                return [*tests, f"{cell} IS NULL"] if all(sampled) else tests
        return tests

    def _label(self, cell: str) -> str:
        has_letters = " OR ".join(f"contains({cell}, '{letters}')" for letters in _LETTERS_OF_TOTALS)
        # Where `Total` is a category, the word alone would trip every scan.
        is_usual = re.search(TOTAL_WORDS, " ".join(filter(None, self._sampled[cell])))
        test = self._subtotal(cell) if is_usual else _matches(cell, TOTAL_WORDS)
        return f"CASE WHEN {has_letters} THEN {test} ELSE false END"

    def _subtotal(self, text: str) -> str:
        worded = [cell for cell in self._cells if any(map(is_word, self._sampled[cell]))]
        has_gap = " OR ".join(f"coalesce({cell}, '') = ''" for cell in worded) or "false"
        return f"CASE WHEN {has_gap} THEN {_matches(text, TOTAL_WORDS)} ELSE {_matches(text, SUBTOTAL_WORDS)} END"


def refuse_late_rows(part: CsvFile) -> None:
    """Judge a whole file as its sample was. Only the lines that could be refused are split into cells."""
    name, layout, is_clean = part.file.name, part.layout, part.splitter.clean_line_test(part.width)
    heading = max(layout.headings, key=len, default="\0").partition('"')[0]

    def is_plain(line: str) -> bool:
        return line[0] != "#" and heading not in line and not may_be_total(line) and is_clean(line)

    def unusual() -> Iterator[CsvRecord]:
        has_header = False
        for record in part.records(is_plain):
            if not has_header and (has_header := repeats_header(record, layout.headings)):
                refuse_second_header(name, layout, part.options, part.records(), part.records)
            if record.text.startswith("#") and fits(record, part.width):
                part.refuse_comment(record)
            yield record

    rows = unusual()
    refuse_subtotals(name, rows, part.records(), part.options)
    # The search for subtotals may have ended early.
    deque(rows, 0)


def _matches(text: str, pattern: str) -> str:
    return f"regexp_matches({text}, {string(pattern)})"
