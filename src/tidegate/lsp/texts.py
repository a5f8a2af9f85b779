"""Converts between offsets in a text, our spans, and the protocol's positions."""

import bisect
import re

from lsprotocol import types
from pygls.workspace import PositionCodec

from tidegate.document.diagnostic import Span

_LINE_BREAK = re.compile("\r\n|[\r\n]")
# YAML's parser ends a line at more characters than an editor does.
_YAML_LINE_BREAK = re.compile("\r\n|[\r\n\x85\u2028\u2029]")


def is_yaml(path: str) -> bool:
    """JSON counts as YAML."""
    return path.lower().endswith((".yml", ".yaml", ".json"))


def is_sql(path: str) -> bool:
    return path.lower().endswith(".sql")


class EditorText:
    """One file's text. `codec` counts characters as the editor does: in UTF-16, unless it has asked otherwise."""

    def __init__(self, path: str, text: str, codec: PositionCodec) -> None:
        self.text = text
        self._codec = codec
        self._starts = _line_starts(text, _LINE_BREAK)
        self._span_starts = _line_starts(text, _YAML_LINE_BREAK if is_yaml(path) else _LINE_BREAK)
        if text.startswith("\ufeff"):
            self._span_starts[0] = 1

    def offset_at(self, position: types.Position) -> int:
        if position.line >= len(self._starts):
            return len(self.text)
        offset, units = self._starts[position.line], 0
        end = self._line_end(offset)
        while offset < end and units < position.character:
            units += self._codec.client_num_units(self.text[offset])
            offset += 1
        return offset

    def offsets_of(self, span: Span) -> tuple[int, int]:
        return self._offset(span.line, span.column), self._offset(span.end_line, span.end_column)

    def range_of(self, start: int, end: int) -> types.Range:
        return types.Range(self._position(start), self._position(end))

    def _offset(self, line: int, column: int) -> int:
        if line > len(self._span_starts):
            return len(self.text)
        start = self._span_starts[max(line - 1, 0)]
        return min(start + max(column - 1, 0), self._line_end(start))

    def _position(self, offset: int) -> types.Position:
        line = bisect.bisect_right(self._starts, offset) - 1
        return types.Position(line, self._codec.client_num_units(self.text[self._starts[line] : offset]))

    def _line_end(self, offset: int) -> int:
        found = _LINE_BREAK.search(self.text, offset)
        return found.start() if found else len(self.text)


def _line_starts(text: str, line_break: re.Pattern[str]) -> list[int]:
    return [0, *(found.end() for found in line_break.finditer(text))]
