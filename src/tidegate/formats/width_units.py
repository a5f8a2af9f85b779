"""Finds what a fixed width counts: characters, the bytes of the file's encoding, or the columns of a terminal.

A character that takes several units is followed by fillers, so that a line can be cut by position in any unit.
"""

import itertools
import re
import unicodedata
from collections.abc import Callable, Sequence

CHARACTERS = "characters"
WIDTH_UNITS = (CHARACTERS, "bytes", "columns")
# Half of a character, which decoded text never holds.
FILLER = "\ud800"
# How much more evidence than any other a unit needs.
_CLEAR_LEAD = 2


class Spreader(dict[int, str]):
    """A table for `str.translate`, which gives each character as many places as it takes in one unit."""

    def __init__(self, unit: str, encoding: str) -> None:
        self.unit = unit
        self.encoding = encoding

    def __missing__(self, code: int) -> str:
        character, size = chr(code), 1
        if self.unit == "bytes":
            size = len(character.encode(self.encoding, "replace"))
        elif self.unit == "columns" and unicodedata.east_asian_width(character) in "WF":
            size = 2
        self[code] = character + FILLER * (size - 1)
        return self[code]


def likely_units(
    lines: Sequence[str], spreaders: Sequence[Spreader], widths: Sequence[int], record_length: int
) -> list[Spreader]:
    """The units that these lines leave open. `record_length` is that of the ASCII lines, if they have one."""
    edges = list(itertools.accumulate(widths))
    spread = {spreader.unit: [line.translate(spreader) for line in lines] for spreader in spreaders}
    tests: list[Callable[[str], int]] = [
        lambda line: len(line.rstrip(" ")) <= edges[-1] and not any(line[edge : edge + 1] == FILLER for edge in edges),
        lambda line: len(line) == record_length,
        lambda line: sum(_is_boundary(line, edge) for edge in edges[:-1]),
    ]
    for test in tests:
        scores = [list(map(test, spread[spreader.unit])) for spreader in spreaders]
        # Each line on which the units differ is a vote for the best of them.
        ballots = [row for row in zip(*scores, strict=True) if min(row) < max(row)]
        votes = [sum(row[index] == max(row) for row in ballots) for index in range(len(spreaders))]
        spreaders = [each for each, count in zip(spreaders, votes, strict=True) if count * _CLEAR_LEAD >= max(votes)]
    return list(spreaders)


def _is_boundary(line: str, edge: int) -> bool:
    """Whether a cut parts a word or a number from spaces, or from each other."""
    pair = line[edge - 1 : edge + 1].ljust(2).replace(FILLER, "x")
    return not re.fullmatch(r"  |[\d.,]{2}|[^\d ]{2}", pair)
