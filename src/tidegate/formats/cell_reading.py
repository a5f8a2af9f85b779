"""One way to understand a column's cells."""

import bisect
import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from tidegate.plan import types
from tidegate.plan.relation import Doubt, Spelling
from tidegate.plan.sql import string

# Stands for the cell in a formula.
CELL = "\0"


class Reading(NamedTuple):
    """A type, the patterns that every cell must match to have it, and the SQL that converts a cell.

    Python tries the patterns on a sample and the engine on every row, so they use only the syntax that
    `re` and RE2 share, and say everything: a cell that matches always converts, and exactly.
    """

    type: str
    patterns: tuple[str, ...] = ()
    before: str = ""
    after: str = ""
    spelling: Spelling = Spelling.CSV
    # The marks or the date format of a local spelling, under their Table Schema names.
    locale: tuple[tuple[str, str], ...] = ()
    doubt: Doubt | None = None
    # For a conversion that needs the cell several times. Then `before` and `after` only prepare the cell.
    formula: str = ""

    def fits(self, cells: Iterable[str]) -> bool:
        return all(all(map(compiled(pattern).fullmatch, cells)) for pattern in self.patterns)

    def accepts(self, cell: str) -> str:
        """SQL that is false for a cell that does not fit."""
        return " AND ".join(f"regexp_full_match({cell}, {string(pattern)})" for pattern in self.patterns)

    def convert(self, cell: str) -> str:
        wrapped = f"{self.before}{cell}{self.after}"
        return self.formula.replace(CELL, wrapped) if self.formula else wrapped


def compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.ASCII)


def first_unreadable(cells: Sequence[str], read: Callable[[Sequence[str]], Reading | None]) -> str | None:
    """The first cell that leaves those before it without a common reading."""
    index = bisect.bisect(range(1, len(cells) + 1), False, key=lambda count: not read(cells[:count]))
    return cells[index] if index < len(cells) else None


def by_cast(type_name: str, pattern: str, spelling: Spelling = Spelling.CSV) -> Reading:
    return Reading(type_name, (pattern,), "CAST(", f" AS {type_name})", spelling)


def undecided(readings: Iterable[Reading], doubt: Doubt) -> Reading:
    """Text, for as long as every cell has all of these readings."""
    return Reading(types.TEXT, tuple(p for reading in readings for p in reading.patterns), doubt=doubt)


TEXT = Reading(types.TEXT)
