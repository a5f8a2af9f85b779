"""A text file that is not CSV, seen as CSV.

Each line of the copy stands for the line with the same number in the file. So the CSV reader's titles, footers,
comments and line numbers hold for these files too.
"""

import contextlib
import io
import itertools
import re
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator
from typing import IO, Any

from tidegate.formats.csv_records import TOO_LONG, lines_of
from tidegate.formats.files import DataFile, bad_data
from tidegate.formats.options import ReadOptions
from tidegate.formats.source import MAX_RECORD_CHARACTERS

# The copy's separator, and what starts a comment in it.
SEPARATOR = "\x1f"
COMMENT = "\x1e"

_FIRST_BLOCK = 1 << 17
_LIKE_COMMENT = re.compile(rf"(?m)^#[ {SEPARATOR}].*".encode())


class ConvertedFile(DataFile, ABC):
    """Converts a file block by block as it is read, so that a sample costs only its own lines."""

    largest_block = 1 << 18

    def __init__(self, original: DataFile, options: ReadOptions) -> None:
        super().__init__(original.name, "", original.scratch_path)
        self.listed_name = original.listed_name
        self.compression = ""
        self.original = original
        self.options = options
        # The characters to which the copy gives a meaning.
        self.reserved = SEPARATOR + (COMMENT if options.comment else "")
        # How many of the first lines are no rows, and are copied as they are.
        self.verbatim_lines = options.skip_rows or 0
        # Whether a line such as `# note` could pass for a row, and so is left uncut for the CSV reader to refuse.
        self.doubts_comments = False
        self._copy: str | None = None
        self._lines: Iterator[str] = iter(())
        self._lines_read: int | None = None

    @property
    def csv_options(self) -> ReadOptions:
        """How to read the copy."""
        comment = COMMENT if self.options.comment else self.options.comment
        return self.options._replace(delimiter=SEPARATOR, encoding=None, comment=comment)

    @abstractmethod
    def convert(self, blocks: Iterator[bytes]) -> Iterator[bytes]:
        """The copy of these blocks of whole lines, which are in UTF-8."""

    @property
    def path(self) -> str:
        return self.plain_path()

    def is_plain(self, encoding: str | None) -> bool:
        return False

    def plain_path(self, encoding: str | None = None) -> str:
        if self._copy is None:
            with open(path := self.scratch_path(), "wb") as copy:
                copy.writelines(self._converted())
            self._copy = path
        return self._copy

    @contextlib.contextmanager
    def open_bytes(self) -> Iterator[IO[bytes]]:
        with open(self._copy, "rb") if self._copy else io.BufferedReader(_BlockStream(self._converted())) as stream:
            yield stream

    def _converted(self) -> Generator[bytes, None, None]:
        with self.original.open_text(self.options.encoding) as stream:
            yield "".join(itertools.islice(lines_of(stream), self.verbatim_lines)).encode()
            for block in self.convert(self._blocks(stream)):
                if self.doubts_comments and b"#" in block:
                    yield _LIKE_COMMENT.sub(lambda line: line[0].replace(SEPARATOR.encode(), b" "), block)
                else:
                    yield block

    def explain(self, text: str, cause: str, hint: str) -> tuple[str, str]:
        if self.doubts_comments and re.match(r"\s*#\s", text):
            hint = 'use comment: "#" if such lines are comments; otherwise skip_rows: 0, or the number above the table'
            return "this line could be a comment or a row of data", hint
        return self.explain_row(text, cause, hint)

    def explain_row(self, text: str, cause: str, hint: str) -> tuple[str, str]:
        """Like `explain`, for a line that is no comment."""
        return cause, hint

    def _blocks(self, stream: IO[str]) -> Iterator[bytes]:
        size = _FIRST_BLOCK
        while text := stream.read(size):
            rest = stream.readline(MAX_RECORD_CHARACTERS + 1)
            if len(rest) > MAX_RECORD_CHARACTERS:
                raise bad_data(self.name, None, TOO_LONG, "check the format and the line ends", "too-large")
            text += rest
            if size == _FIRST_BLOCK and "\0" in text.partition("\n")[0]:
                raise self.original.wrong_encoding(self.options.encoding, 1)
            for character in self.reserved:
                if character in text:
                    line = next(n for n, line in enumerate(self._original_lines(), 1) if character in line)
                    cause = f"it holds the control character {ord(character):#04x}, which this layout cannot carry"
                    raise bad_data(self.name, line, cause, "take it out of the file")
            yield text.encode()
            size = min(size * 4, self.largest_block)

    def _original_lines(self) -> Iterator[str]:
        with self.original.open_text(self.options.encoding) as stream:
            yield from lines_of(stream)

    def as_written(self, line: int, text: str) -> str:
        # Rows are asked for from the top down, so one pass over the file serves them all.
        if self._lines_read is None or line <= self._lines_read:
            self._lines, self._lines_read = self._original_lines(), 0
        start = line - 1 - self._lines_read
        count = len(text.encode().splitlines()) or 1
        self._lines_read += start + count
        return "".join(itertools.islice(self._lines, start, start + count))


class _BlockStream(io.RawIOBase):
    """The bytes of a generator, as a file."""

    def __init__(self, blocks: Generator[bytes, None, None]) -> None:
        self._blocks = blocks
        self._left = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._left = self._left or memoryview(next(filter(None, self._blocks), b""))
        size = min(len(buffer), len(self._left))
        buffer[:size], self._left = self._left[:size], self._left[size:]
        return size

    def close(self) -> None:
        self._blocks.close()
        super().close()
