"""Converts text whose separator is white space or several characters, or that has an `escapechar`.

It works on whole blocks of bytes. What must not be taken for a separator or a quote is hidden meanwhile behind a
byte that UTF-8 never uses.
"""

import itertools
import re
from collections.abc import Iterator

from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown
from tidegate.formats.converted_file import COMMENT, SEPARATOR, ConvertedFile
from tidegate.formats.csv_records import UNQUOTED_HINT
from tidegate.formats.escaped_nulls import NOT_NULL, nulls_with_escape
from tidegate.formats.files import DataFile
from tidegate.formats.options import WHITESPACE, ReadOptions
from tidegate.formats.source import MAX_RECORD_CHARACTERS, SKIP_HINT

_ESCAPE, _QUOTE, _DELIMITER, _NEWLINE, _RETURN, _GAP, _QUOTED_CELL = (bytes([byte]) for byte in range(0xF9, 0x100))
_LINE_ENDS = (b"\n", b"\r")
_NEED_QUOTES = (_QUOTE, _DELIMITER, _NEWLINE, _RETURN)
# The copy of a file that has no quotes needs some for the cells with an escaped separator.
_OWN_QUOTE = "\x1d"
_OTHER_ESCAPE = rb"%(escape)s[^%(quote)s]"
_WHOLE_CELLS = (
    rb"[^%(quote)s]*+(?:(?<![^%(edges)s])%(quote)s"
    rb"[^%(quote)s%(escape)s]*+(?:[%(quote)s%(escape)s]%(quote)s[^%(quote)s%(escape)s]*+)*+"
    rb"%(quote)s(?=[%(edges)s])[^%(quote)s]*+)*+"
)


def is_one_byte(delimiter: str) -> bool:
    return len(delimiter.encode()) == 1


class DelimitedFile(ConvertedFile):
    """A file with separators and quotes, which the copy spells as CSV does."""

    def __init__(self, original: DataFile, options: ReadOptions, delimiter: str) -> None:
        super().__init__(original, options)
        self._is_aligned = delimiter == WHITESPACE
        keeps_delimiter = is_one_byte(delimiter)
        self._separator = delimiter if keeps_delimiter else SEPARATOR
        self._copy_quote = options.quote or (_OWN_QUOTE if options.escapechar else "")
        if keeps_delimiter:
            self.reserved = self.reserved.replace(SEPARATOR, "")
        if self._copy_quote == _OWN_QUOTE:
            self.reserved += _OWN_QUOTE
        self._quote = options.quote.encode()
        self._delimiter = b" " if self._is_aligned else delimiter.encode()
        self._gap = b" \t" if self._is_aligned else self._delimiter if keeps_delimiter else _GAP
        if self._quote and self._quote in self._gap:
            message = f"{shown(options.quote)} is both the quote and the delimiter"
            raise Mistake("bad-value", message, 'use quotechar: "" if no cell is quoted', argument="quotechar")
        # The CSV reader tells a cell of several lines from stray quotes by the separators in it, which it must know.
        self._spans_lines = keeps_delimiter or options.quotechar is not None
        self._opening, self._quoted_cell = self._quote_patterns()
        # Those that a file can spell as they are. The others can only be meant as unescaped text.
        self._nulls = [word for word in map(str.encode, nulls_with_escape(options)) if self._hidden(word) == word]
        if self._nulls:
            self.reserved += NOT_NULL

    @property
    def csv_options(self) -> ReadOptions:
        quotechar = self.options.quotechar if self.options.quote else self._copy_quote
        return super().csv_options._replace(delimiter=self._separator, quotechar=quotechar)

    def explain_row(self, text: str, cause: str, hint: str) -> tuple[str, str]:
        if "quote" in cause and not self._spans_lines:
            return cause, f"{UNQUOTED_HINT}, or quotechar: '\"' if a cell may take several lines; otherwise {SKIP_HINT}"
        if self._is_aligned and hint == SKIP_HINT:
            return cause, f"use widths in place of delimiter if a cell may be empty or hold a space; otherwise {hint}"
        return cause, hint

    def _quote_patterns(self) -> tuple[bytes, bytes]:
        """Patterns for a quote that opens a cell, and for a whole quoted cell."""
        quote, edge = re.escape(self._quote), rb"[%s\r\n]" % re.escape(self._gap)
        space = b"" if b" " in self._gap else b" "
        opening = rb"%s(?:(?<=%s%s)|(?<=%s%s%s))" % (quote, edge, quote, edge, space, quote)
        inside = rb"(?:[^%s%s]++|%s%s)*+" % (quote, b"" if self._spans_lines else rb"\r\n", quote, quote)
        closing = rb"%s(?=%s(?:%s|\Z))" % (quote, b" *" if space else b"", edge)
        return opening, opening + inside + rb"(?:%s|\Z)" % closing

    def convert(self, blocks: Iterator[bytes]) -> Iterator[bytes]:
        # Each text starts with the line end above it, so that its first line is like any other.
        unfinished = b"\n"
        for block in itertools.chain(blocks, [b""]):
            if unfinished == b"\n" and (copy := self._in_one_replacement(block)):
                yield copy
                continue
            text, unfinished = unfinished + self._hidden(block), b"\n"
            has_more = bool(block) and len(text) <= MAX_RECORD_CHARACTERS
            if not (has_more or text.endswith(_LINE_ENDS)):
                text += b"\n"
            parts = self._split(text)
            # The text may end inside a quoted cell, or with an escaped line break.
            while not parts[-1].endswith(_LINE_ENDS):
                if has_more:
                    unfinished += _take_last_row(parts)
                else:
                    parts = self._split(b"".join([*parts[:-2], self._broken_quote, parts[-2][1:]]))
            yield self._shown(self._with_null_lookalikes_marked(self._joined(parts)))[1:]

    def _in_one_replacement(self, block: bytes) -> bytes | None:
        """The copy of a block that starts a row, if only its separators or only its escaped quotes need respelling."""
        escape, comment = (self.options.escapechar or "").encode(), (self.options.comment or "").encode()
        if self._is_aligned or not block.endswith(_LINE_ENDS) or (comment and comment in block):
            return None
        if self._gap == _GAP:
            has_marks = any(mark and mark in block for mark in (self._quote, escape))
            return None if has_marks else block.replace(self._delimiter, self._separator.encode())
        if self._escapes_only_quotes_in_cells(block, escape):
            return block.replace(escape, self._quote)
        return None

    def _escapes_only_quotes_in_cells(self, block: bytes, escape: bytes) -> bool:
        """Whether each escape stands before a quote, and each quote is part of a whole quoted cell."""
        edges = self._delimiter + b"\r\n"
        if len(escape) != 1 or len(self._quote) != 1 or escape in edges + self._quote:
            return False
        signs = {b"quote": re.escape(self._quote), b"escape": re.escape(escape), b"edges": re.escape(edges)}
        if escape in block and re.search(_OTHER_ESCAPE % signs, block):
            return False
        return self._quote not in block or bool(re.fullmatch(_WHOLE_CELLS % signs, block))

    @property
    def _broken_quote(self) -> bytes:
        """What the CSV reader refuses on its own line. A quote that stays open would take the lines below with it."""
        return self._quote * 2 + b"!"

    def _hidden(self, block: bytes) -> bytes:
        escape = (self.options.escapechar or "").encode()
        if escape and escape in block:
            escaped = (escape, self._quote, self._delimiter, b"\n", b"\r")
            for text, stand_in in zip(escaped, (_ESCAPE, *_NEED_QUOTES), strict=True):
                if text:
                    block = block.replace(escape + text, stand_in)
        return block.replace(self._delimiter, _GAP) if self._gap == _GAP else block

    def _split(self, text: bytes) -> list[bytes]:
        """What stands outside quotes and the quoted cells, in turn. Comments lose their text."""
        has_quotes = bool(self._quote) and self._quote in text
        if self.options.comment and (comment := self._hidden(self.options.comment.encode())) in text:
            line = rb"([\r\n])%s%s[^\r\n]*" % (rb"[ \t]*" if self._is_aligned else b"", re.escape(comment))
            pattern = rb"%s|%s" % (line, self._quoted_cell) if has_quotes else line
            text = re.sub(pattern, lambda found: found[1] + COMMENT.encode() if found[1] else found[0], text)
        return re.split(b"(%s)" % self._quoted_cell, text) if has_quotes else [text]

    def _joined(self, parts: list[bytes]) -> bytes:
        """The parts as one text again, with the copy's separators."""
        bare, separator = _QUOTED_CELL.join(parts[::2]), self._separator.encode()
        if self._quote and self._quote in bare:
            bare = re.sub(self._opening, lambda _: self._broken_quote, bare)
        if self._is_aligned:
            bare = b"\n".join(map(separator.join, map(bytes.split, bare.splitlines()))) + b"\n"
        else:
            bare = bare.replace(_GAP, separator)
        if any(stand_in in bare for stand_in in _NEED_QUOTES):
            other = rb"[^%s\r\n]" % re.escape(separator)
            bare = re.sub(rb"(?<!%s)%s*?[%s]%s*" % (other, other, b"".join(_NEED_QUOTES), other), self._quoted, bare)
        if len(parts) == 1:
            return bare
        parts[::2] = bare.split(_QUOTED_CELL)
        return b"".join(parts)

    def _quoted(self, cell: re.Match[bytes]) -> bytes:
        quote = self._copy_quote.encode()
        return cell[0] if cell[0].startswith(quote) else quote + cell[0].replace(quote, quote * 2) + quote

    def _with_null_lookalikes_marked(self, text: bytes) -> bytes:
        """Marks the cells that equal one of the `null_values` only once they are unescaped."""
        escape = (self.options.escapechar or "").encode()
        edges = re.escape(f"{self._separator}{self._copy_quote} \r\n".encode())
        for word in self._nulls:
            if (hidden := word.replace(escape, _ESCAPE)) in text:
                cell = rb"(?<=[%s])%s(?=[%s])" % (edges, re.escape(hidden), edges)
                text = re.sub(cell, rb"\g<0>" + NOT_NULL.encode(), text)
        return text

    def _shown(self, text: bytes) -> bytes:
        escape = (self.options.escapechar or "").encode()
        meanings = (escape, self._quote * 2, self._delimiter, b"\n", b"\r", self._delimiter)
        for stand_in, meaning in zip((_ESCAPE, *_NEED_QUOTES, _GAP), meanings, strict=True):
            if stand_in in text:
                text = text.replace(stand_in, meaning)
        return text


def _take_last_row(parts: list[bytes]) -> bytes:
    """Takes what follows the last line end outside quotes off the parts."""
    index = next(i for i in range(len(parts) - 1, -1, -2) if b"\n" in parts[i] or b"\r" in parts[i])
    start = max(parts[index].rfind(b"\n"), parts[index].rfind(b"\r")) + 1
    row = b"".join([parts[index][start:], *parts[index + 1 :]])
    parts[index:] = [parts[index][:start]]
    return row
