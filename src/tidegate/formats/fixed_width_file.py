"""Converts text whose columns each take a number of characters."""

import itertools
import operator
import re
from collections.abc import Callable, Iterator
from typing import AnyStr

from tidegate.formats.converted_file import COMMENT, SEPARATOR, ConvertedFile
from tidegate.formats.csv_footer import starts_as_footer
from tidegate.formats.files import is_utf8
from tidegate.formats.options import ReadOptions

# As `bytes.strip` does. That of `str` would also take a no-break space.
_strip = operator.methodcaller("strip", " \t\v\f")


class FixedWidthFile(ConvertedFile):
    """A file with a row on each line, and no quoting. Text past the last width gives a row one cell too many."""

    @property
    def csv_options(self) -> ReadOptions:
        return super().csv_options._replace(quotechar="")

    def convert(self, blocks: Iterator[bytes]) -> Iterator[bytes]:
        length = None
        for block, following in itertools.pairwise(itertools.chain(blocks, [b""])):
            if (comment := (self.options.comment or "").encode()) and comment in block:
                block = re.sub(rb"([\r\n])%s[^\r\n]*" % re.escape(comment), rb"\1" + COMMENT.encode(), b"\n" + block)[
                    1:
                ]
            lines = block.splitlines()
            footer = [] if following or self.options.skip_footer is not None else self._take_footer(lines)
            if length is None:
                length = _record_length(lines) if is_utf8(self.options.encoding) else 0
            if block.isascii():
                yield self._cut(lines, bytes.strip, SEPARATOR.encode(), b"\n")
            else:
                # Programs that pad by bytes leave a line with accents short of characters, so it is cut by bytes too.
                texts = [line.decode("ascii" if len(line) == length else "utf-8", "surrogateescape") for line in lines]
                yield self._cut(texts, _strip, SEPARATOR, "\n").encode(errors="surrogateescape")
            yield b"".join(line + b"\n" for line in footer)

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

    def explain(self, text: str, cause: str, hint: str) -> tuple[str, str]:
        length, total = len(text.rstrip(" \r\n")), sum(self.options.column_widths)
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
