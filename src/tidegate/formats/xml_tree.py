"""Parses XML piece by piece into a tree, from which the reader takes what is finished."""

import contextlib
import functools
from collections.abc import Iterator
from typing import NoReturn
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from tidegate.formats.files import DataFile, bad_data


class GrowingTree:
    """The elements that have been parsed. With an `encoding`, the pieces have been recoded from that to UTF-8."""

    def __init__(self, file: DataFile, encoding: str | None) -> None:
        self._file, self._encoding = file, encoding
        self._builder = builder = TreeBuilder()
        # It holds the root.
        self.document = builder.start("", {})
        self._parser = parser = expat.ParserCreate("utf-8" if encoding else None)
        parser.buffer_text = True
        parser.StartElementHandler = builder.start
        parser.EndElementHandler = builder.end
        parser.CharacterDataHandler = builder.data
        # Expat would leave these out without a word. It limits the growth of the other entities itself.
        parser.ExternalEntityRefHandler = parser.SkippedEntityHandler = self._refuse_entity
        parser.XmlDeclHandler = self._note_declaration
        parser.StartDoctypeDeclHandler = self._note_doctype
        parser.StartCdataSectionHandler = functools.partial(setattr, self, "_is_in_cdata", True)
        parser.EndCdataSectionHandler = functools.partial(setattr, self, "_is_in_cdata", False)
        self._is_in_cdata = False
        # Whether the bytes are UTF-8, and nothing at the top changes what an element means.
        self._is_plain = True
        self._bytes_fed = 0
        # What the parser has not seen: whole lines, and the characters on the line where it then stood.
        self._skipped_lines = 0
        self._skipped_columns = (0, 0)

    def feed(self, piece: bytes, is_last: bool = False) -> None:
        if not self._bytes_fed and (b"\0" in piece[:4] or piece.startswith((b"\xff\xfe", b"\xfe\xff"))):
            self._is_plain = False
        self._bytes_fed += len(piece)
        try:
            self._parser.Parse(piece, is_last)
        except expat.ExpatError as error:
            column = self._true_column(error.lineno, error.offset)
            cause = f"invalid XML at column {column + 1} ({expat.ErrorString(error.code)})"
            hint = "check that the file is whole, that & and < in text are escaped, and its encoding"
            if "amplification" in cause:
                cause, hint = "its entities expand to over 100 times its size", "write their text in their place"
            raise bad_data(self._file.name, error.lineno + self._skipped_lines, cause, hint) from None
        except (LookupError, ValueError):
            raise self._file.wrong_encoding(self._encoding, 1) from None

    @property
    def may_skip(self) -> bool:
        """Whether the next piece starts outside all markup, in a file where an element can be read by itself."""
        return self._is_plain and not self._is_in_cdata and self._parser.CurrentByteIndex == self._bytes_fed

    @contextlib.contextmanager
    def path_to_next(self, tag: str) -> Iterator[list[Element]]:
        """The elements from the root down to one with this tag, which stands for the block where the next one will."""
        self._builder.start(tag, {})
        placeholder = self._builder.end(tag)
        path = [self.document]
        while path[-1] is not placeholder:
            path.append(path[-1][-1])
        yield path[1:]
        del path[-2][-1]

    def skip(self, text: str) -> None:
        """Counts text that was read without the parser, so that a later fault is named at its own place."""
        line, column = self._parser.CurrentLineNumber, self._parser.CurrentColumnNumber
        _, line_break, last_line = text.rpartition("\n")
        start = 0 if line_break else self._true_column(line, column)
        self._skipped_lines += text.count("\n")
        self._skipped_columns = (line, start + len(last_line) - column)

    def _true_column(self, line: int, column: int) -> int:
        return column + self._skipped_columns[1] if line == self._skipped_columns[0] else column

    def _note_declaration(self, version: str, encoding: str | None, standalone: int) -> None:
        if encoding and encoding.lower() != "utf-8" and not self._encoding:
            self._is_plain = False

    def _note_doctype(self, name: str, system: str | None, public: str | None, has_declarations: bool) -> None:
        if has_declarations:
            self._is_plain = False

    def _refuse_entity(self, *_: object) -> NoReturn:
        cause = "it uses an entity from another file, which is never loaded"
        line = self._parser.CurrentLineNumber + self._skipped_lines
        raise bad_data(self._file.name, line, cause, "write the entity's text in its place")
