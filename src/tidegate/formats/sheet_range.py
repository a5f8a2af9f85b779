"""The part of a sheet that `range` names."""

import re
from typing import Any, NamedTuple

from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown

_RANGE = re.compile(r"([A-Z]{1,3})([1-9]\d{0,6})?:([A-Z]{1,3})([1-9]\d{0,6})?", re.ASCII).fullmatch
_PAST_ALL_ROWS = 10**7


class SheetRange(NamedTuple):
    """Rows and columns, which count from 0."""

    rows: range
    columns: range

    def cut(self, rows: list[list[Any]]) -> list[list[Any]]:
        """The rows with no values outside the range. Each cell stays at its address."""
        start, stop = self.columns.start, self.columns.stop
        width = min(stop, len(rows[0])) if rows else 0
        margin = [None] * min(start, width)
        inside = [margin + row[start:stop] for row in rows[self.rows.start : self.rows.stop]]
        return [[None] * width] * min(self.rows.start, len(rows)) + inside

    def has_values_below(self, rows: list[list[Any]]) -> bool:
        below = rows[self.rows.stop : self.rows.stop + 1]
        return any(cell is not None for row in below for cell in row[self.columns.start : self.columns.stop])


def column_index(letters: str) -> int:
    return sum((ord(letter) - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters))) - 1


def parse_range(text: str) -> SheetRange:
    if found := _RANGE(text.replace("$", "").strip().upper()):
        left, top, right, bottom = found.groups()
        rows = range(int(top or 1) - 1, int(bottom or _PAST_ALL_ROWS))
        columns = range(column_index(left), column_index(right) + 1)
        if rows and columns:
            return SheetRange(rows, columns)
    hint = "write its top left and bottom right cells, as B4:K90, or B4:K to read down to the last row"
    if "!" in text:
        hint = "name the sheet with table, and give only the cells here, as B4:K90"
    raise Mistake("bad-value", f"{shown(text)} is not a range of cells", hint)


def checked_range(text: str) -> str:
    parse_range(text)
    return text
