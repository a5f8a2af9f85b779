"""Converts text whose columns each take a number of characters."""

import itertools
import operator
import re
from collections.abc import Callable, Iterator
from typing import AnyStr

from tidegate.formats.converted_file import COMMENT, SEPARATOR, ConvertedFile
from tidegate.formats.csv_footer import starts_as_footer
from tidegate.formats.files import bad_data
from tidegate.formats.options import ReadOptions
from tidegate.formats.width_units import CHARACTERS, FILLER, WIDTH_UNITS, Spreader, likely_units

# As `bytes.strip` does. That of `str` would also take a no-break space.
_strip = operator.methodcaller("strip", " \t\v\f")
_JUDGED_LINES = 200


class FixedWidthFile(ConvertedFile):
    """A file with a row on each line, and no quoting. Text past the last width gives a row one cell too many."""

    @property
    def csv_options(self) -> ReadOptions:
        return super().csv_options._replace(quotechar="")

    def convert(self, blocks: Iterator[bytes]) -> Iterator[bytes]:
        length, first_line = 0, self.verbatim_lines + 1
        units = self._possible_units()
        for block, following in itertools.pairwise(itertools.chain(blocks, [b""])):
            lines = self._without_comments(block).splitlines()
            footer = [] if following or self.options.skip_footer is not None else self._take_footer(lines)
            length = length or _record_length(lines)
            if block.isascii():
                yield self._cut(lines, bytes.strip, SEPARATOR.encode(), b"\n")
            else:
                texts = list(map(bytes.decode, lines))
                units = self._narrowed(units, texts, first_line, length)
                yield self._cut_in(units[0], texts).encode()
            yield b"".join(line + b"\n" for line in footer)
            first_line += len(lines)

    def _without_comments(self, block: bytes) -> bytes:
        """Leaves only the mark of each comment."""
        comment = (self.options.comment or "").encode()
        if not comment or comment not in block:
            return block
        return re.sub(rb"(?<![^\r\n])%s[^\r\n]*" % re.escape(comment), COMMENT.encode(), block)

    def _possible_units(self) -> list[Spreader]:
        encoding = self.options.encoding or "utf-8"
        if len("a".encode(encoding)) > 1:
            # A file in UTF-16, or with a byte-order mark, was padded before it was saved so.
            encoding = "utf-8"
        return [Spreader(unit, encoding) for unit in WIDTH_UNITS if self.options.width_unit in (None, unit)]

    def _narrowed(self, units: list[Spreader], lines: list[str], first_line: int, length: int) -> list[Spreader]:
        """The units that these lines leave open. They all cut them alike."""
        if len(units) == 1:
            return units
        # What stands in the last cell moves no cut.
        last = sum(self.options.column_widths[:-1])
        disputed = {number: line for number, line in enumerate(lines, first_line) if not line[:last].isascii()}
        while disputed := self._disputed(units, disputed):
            likely = likely_units(list(disputed.values())[:_JUDGED_LINES], units, self.options.column_widths, length)
            if len(likely) == len(units):
                cause = f"this line's cells depend on whether widths count {' or '.join(each.unit for each in units)}"
                hint = f"use {', or '.join(f'width_unit: {each.unit}' for each in units)}"
                raise bad_data(self.name, next(iter(disputed)), cause, hint, "ambiguous-layout")
            units = likely
        return units

    def _disputed(self, units: list[Spreader], lines: dict[int, str]) -> dict[int, str]:
        """Those of the numbered lines that the units cut differently."""
        letters = "".join(set().union(*lines.values()))
        unlike = {letters.translate(unit): unit for unit in units}.values()
        if len(unlike) < 2:
            return {}
        cuts = (self._cut_in(unit, list(lines.values())).split("\n") for unit in unlike)
        return {number: lines[number] for number, *rows in zip(lines, *cuts, strict=False) if len(set(rows)) > 1}

    def _cut_in(self, unit: Spreader, lines: list[str]) -> str:
        if unit.unit == CHARACTERS:
            return self._cut(lines, _strip, SEPARATOR, "\n")
        spread = [line if line.isascii() else line.translate(unit) for line in lines]
        text = self._cut(spread, _strip, SEPARATOR, "\n")
        # A character that is cut in two gives its row too many cells.
        return text.replace(SEPARATOR + FILLER, SEPARATOR * (len(self.options.widths) + 1) + "?").replace(FILLER, "")

    def _take_footer(self, lines: list[bytes]) -> list[bytes]:
        """Takes notes and totals off the end. Cut into `Sourc` and `e: ONS`, the CSV reader would not know them."""
        start = len(lines)
        for index in range(len(lines) - 1, 1, -1):
            text = lines[index].decode()
            if starts_as_footer(text) and is_cut_in_word(text, self.options.column_widths):
                start = index
            elif text.strip():
                break
        footer, lines[start:] = lines[start:], []
        return footer

    def _cut(self, lines: list[AnyStr], strip: Callable[[AnyStr], AnyStr], separator: AnyStr, end: AnyStr) -> AnyStr:
        edges = list(itertools.accumulate(self.options.column_widths, initial=0))
        spans = [slice(*pair) for pair in itertools.pairwise(edges)]
        if has_long_line := max(map(len, lines)) > edges[-1]:
            spans.append(slice(edges[-1], None))
        columns = (map(strip, map(operator.itemgetter(span), lines)) for span in spans)
        text = end.join(map(separator.join, zip(*columns, strict=True))) + end
        # What lies past the widths is a cell only where it is not blank.
        return text.replace(separator + end, end) if has_long_line else text

    def explain_row(self, text: str, cause: str, hint: str) -> tuple[str, str]:
        length, total = len(text.rstrip(" \r\n")), sum(self.options.column_widths)
        if length <= total and not (text.isascii() or starts_as_footer(text)):
            return (
                "widths do not fit the bytes or the columns of this line",
                f"check widths and width_unit; otherwise {hint}",
            )
        if length <= total:
            return "the line looks like a note or a total", "use skip_footer to leave it out, or skip_footer: 0"
        return f"the line has {length} characters, and widths cover {total}", f"check widths; otherwise {hint}"


def is_cut_in_word(line: str, widths: list[int]) -> bool:
    edges = (line[edge - 1 : edge + 1] for edge in itertools.accumulate(widths))
    return any(len(edge) == 2 and " " not in edge for edge in edges)


def _record_length(lines: list[bytes]) -> int:
    """The length that all the ASCII rows have, apart from a header and a footer. 0 if they differ."""
    lengths = [len(line) for line in lines if line.isascii() and line.strip(b" " + COMMENT.encode())]
    is_uniform = len(lengths) > 1 and len(set(lengths[1:-1] if len(lengths) > 4 else lengths)) == 1
    return lengths[1] if is_uniform else 0
