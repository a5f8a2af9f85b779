"""Walks JSON text of any size, and holds only the part that it is at."""

import itertools
import json
import math
import re
from collections.abc import Generator, Iterator
from typing import Any, NamedTuple, Protocol

from tidegate.document.diagnostic import Mistake
from tidegate.formats.files import bad_data
from tidegate.formats.json_record import DECODER, MAX_DEPTH, TOO_DEEP, JsonRecord, cause_of, checked_record
from tidegate.formats.source import MAX_RECORD_CHARACTERS

TOO_LONG = f"a record is longer than {MAX_RECORD_CHARACTERS:,} characters"
_CHUNK = 1 << 16
_WIDEST_WINDOW = 1 << 18
# The parser may stumble, or end a number, this far ahead of the place where its text was cut.
_LOOKAHEAD = 16
_SPACE = re.compile(r"[ \t\r\n]*")
# For values that are passed over, in which a repeated key does no harm.
_LENIENT_DECODER = json.JSONDecoder(parse_int=len)

_AS_SQUARE = bytes.maketrans(b"{}", b"[]")
_ALL_BUT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))


class TextReader(Protocol):
    """Gives some more text at each call, and none at the end."""

    def read(self, size: int, /) -> str: ...


class _Nesting(NamedTuple):
    """How many brackets are open at some place, and the quote and the backslash that are still in force there."""

    depth: int
    pending: bytes = b""


def _nesting_after(text: str, before: _Nesting, deepest: int) -> _Nesting | None:
    """The nesting at the end of a stretch of text, or None if the last open bracket is closed in it.

    It looks at no single character in Python, and so passes about a gigabyte in two seconds.
    """
    data = before.pending + text.encode(errors="replace")
    if b"\\" in data:
        data = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    parts = data.translate(_AS_SQUARE, _ALL_BUT_STRUCTURE).replace(b'""', b"").split(b'"')
    pending = b"" if len(parts) % 2 else b'"\\' if data.endswith(b"\\") else b'"'
    brackets = unmatched = b"".join(parts[::2])
    rounds = 0
    while b"[]" in unmatched and rounds <= deepest:
        unmatched = unmatched.replace(b"[]", b"")
        rounds += 1
    opened, closed = unmatched.count(b"["), unmatched.count(b"]")
    if rounds > deepest or before.depth + opened + rounds > deepest:
        for depth in itertools.accumulate((1 if mark == ord("[") else -1 for mark in brackets), initial=before.depth):
            if depth == 0:
                return None
            if depth > deepest:
                raise RecursionError
    elif closed >= before.depth:
        return None
    return _Nesting(before.depth + opened - closed, pending)


def stays_in_list(text: str) -> bool:
    """Whether text that starts between two items of a list ends before that list does."""
    try:
        return _nesting_after(text, _Nesting(1), MAX_DEPTH + 1) is not None
    except RecursionError:
        return False


class JsonStream:
    """A place in JSON text. Each method reads on from there, and names the line of what is not valid."""

    def __init__(self, file: str, stream: TextReader) -> None:
        self.file = file
        self.stream = stream
        self.text = stream.read(_CHUNK)
        self._line_end = "\r" if "\n" not in self.text and "\r" in self.text[:-1] else "\n"
        self.position = 0
        self.line = 1
        self.counts_lines = True

    def peek(self) -> str:
        """Pass any spaces, and give the next character. It is empty at the end."""
        while True:
            if space := _SPACE.match(self.text, self.position):
                self._advance(space.end())
            if self.position < len(self.text) or not self._more():
                return self.text[self.position : self.position + 1]

    def look_ahead(self) -> None:
        """Pass any spaces, and make `text` hold all of a short value that starts there."""
        if self.peek() and len(self.text) - self.position < _CHUNK:
            self._more()

    def first_in_list(self) -> str:
        """The first character inside the list that starts here, which stays unread."""
        while True:
            space = _SPACE.match(self.text, self.position + 1)
            assert space
            if space.end() < len(self.text) or space.end() > MAX_RECORD_CHARACTERS or not self._more():
                return self.text[space.end() : space.end() + 1]

    def is_at_line_end(self) -> bool:
        """Whether no more stands on this line. It passes the spaces up to the next value."""
        line = self.line
        return not self.peek() or self.line > line

    def items(self) -> Iterator[None]:
        """Stop before each item of the list that starts here. The caller has to read the item."""
        self._expect("[")
        if self.peek() == "]":
            self._expect("]")
            return
        yield
        while self._expect(",]") == ",":
            yield

    def keys(self) -> Iterator[str]:
        """Give each key of the object that starts here. The caller has to read its value."""
        self._expect("{")
        if self.peek() == "}":
            self._expect("}")
            return
        while True:
            if self.peek() != '"':
                raise self._unexpected("a key in double quotes")
            key = self.value()
            self._expect(":")
            yield key
            if self._expect(",}") == "}":
                return

    def record(self) -> JsonRecord:
        value, end = self._decoded()
        record = checked_record(self.line, self.text[self.position : end], value)
        self._advance(end)
        return record

    def value(self) -> Any:
        value, end = self._decoded()
        self._advance(end)
        return value

    def skip(self, depth: int) -> None:
        """Pass a value that is inside this many others. Of a long one, only the nesting is checked."""
        opener = self.peek()
        if opener not in ("[", "{"):
            self.value()
            return
        line, text = self.line, self._expect(opener)
        for piece in self._up_to_bracket(_Nesting(1), MAX_DEPTH - depth):
            if len(text) <= _CHUNK:
                text += piece
        text += self._expect("]" if opener == "[" else "}")
        if len(text) <= _CHUNK:
            try:
                _LENIENT_DECODER.decode(text)
            except json.JSONDecodeError as error:
                raise self.invalid(line + error.lineno - 1, cause_of(error)) from None

    def list_text(self, part_length: int) -> Iterator[str | None]:
        """The text between the brackets of the list of records that starts here, in pieces that are not parsed.

        None stands for a comma between two records, about every `part_length` characters.
        """
        self._expect("[")
        while self.peek() != "]":
            nesting = yield from self._up_to_bracket(_Nesting(1), MAX_DEPTH + 1, part_length)
            if not nesting:
                break
            yield from self._up_to_bracket(nesting._replace(depth=nesting.depth - 1), MAX_DEPTH)
            yield self._expect("}]")
            if self.peek() != "]":
                self._expect(",")
                yield None
        self._expect("]")

    def invalid(self, line: int, cause: str) -> Mistake:
        hint = "check that the file is whole; JSON allows no comments and no comma after the last item"
        return bad_data(self.file, line, cause, hint)

    def too_deep(self) -> Mistake:
        return bad_data(self.file, self.line, TOO_DEEP, "check that this is the right file", "too-large")

    def _up_to_bracket(
        self, nesting: _Nesting, deepest: int, enough: float = math.inf
    ) -> Generator[str, None, _Nesting | None]:
        """The text up to the bracket that closes the last open one, which stays unread.

        The window grows until that bracket is in it, and is then halved until it holds nothing else. After `enough`
        characters it stops inside the next item instead, and gives the nesting there.
        """
        window, is_near = 256, False
        while enough > 0 or nesting.depth == 1:
            if self.position == len(self.text) and not self._more(window):
                raise self._unexpected("")
            piece = self.text[self.position : self.position + window]
            try:
                after = _nesting_after(piece, nesting, deepest)
            except RecursionError:
                raise self.too_deep() from None
            if after is None:
                if len(piece) == 1:
                    return None
                window, is_near = len(piece) // 2, True
                continue
            self._advance(self.position + len(piece))
            yield piece
            nesting, enough = after, enough - len(piece)
            if not is_near:
                window = min(window * 4, _WIDEST_WINDOW)
        return nesting

    def _more(self, size: int = 0) -> bool:
        chunk = self.stream.read(max(_CHUNK, size, len(self.text) - self.position))
        if chunk:
            self.text, self.position = self.text[self.position :] + chunk, 0
        return bool(chunk)

    def _advance(self, end: int) -> None:
        if self.counts_lines:
            self.line += self.text.count(self._line_end, self.position, end)
        self.position = end

    def _expect(self, marks: str) -> str:
        mark = self.peek()
        if not mark or mark not in marks:
            raise self._unexpected(" or ".join(map(repr, marks)))
        self.position += 1
        return mark

    def _unexpected(self, wanted: str) -> Mistake:
        cause = f"expected {wanted}" if self.peek() else "the file ends before its last bracket"
        return self.invalid(self.line, f"invalid JSON ({cause})")

    def _decoded(self) -> tuple[Any, int]:
        """The value that starts here, and where it ends."""
        self.peek()
        while True:
            try:
                value, end = DECODER.raw_decode(self.text, self.position)
            except json.JSONDecodeError as error:
                line = self.line + self.text.count(self._line_end, self.position, error.pos)
                may_be_cut = len(self.text) - error.pos < _LOOKAHEAD or error.msg.startswith("Unterminated")
                if may_be_cut and len(self.text) - self.position > MAX_RECORD_CHARACTERS:
                    hint = "split it into records, or name the list that holds them with records"
                    raise bad_data(self.file, self.line, TOO_LONG, hint, "too-large") from None
                if not (may_be_cut and self._more()):
                    raise self.invalid(line, cause_of(error)) from None
            except (ValueError, RecursionError) as error:
                raise self.invalid(self.line, cause_of(error)) from None
            else:
                if len(self.text) - end >= _LOOKAHEAD or not self._more():
                    return value, end
