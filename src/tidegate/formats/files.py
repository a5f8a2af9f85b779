"""An input file, however it is compressed or encoded."""

import contextlib
import importlib
import io
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import IO

from tidegate.document.diagnostic import Mistake
from tidegate.plan.sql import string

_ZSTD = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
DECOMPRESSORS = {".gz": "isal.igzip", ".zst": _ZSTD, ".bz2": "bz2", ".xz": "lzma"}
COPY_BUFFER = 1 << 20


def split_compression(path: str) -> tuple[str, str]:
    """A path without its compression suffix, and that suffix."""
    suffix = next((suffix for suffix in DECOMPRESSORS if path.lower().endswith(suffix)), "")
    return path[: len(path) - len(suffix)], suffix


def compressing(path: str, compression: str | None) -> IO[bytes]:
    if compression == "gzip":
        from tidegate.formats.gzip_writer import open_gzip

        return open_gzip(path, os.cpu_count() or 1)
    opener = importlib.import_module(_ZSTD if compression == "zstd" else "io")
    stream: IO[bytes] = opener.open(path, "wb")
    return stream


def bad_data(file: str, line: int | None, cause: str, hint: str, rule: str = "bad-data") -> Mistake:
    where = f"{file}, line {line}" if line else file
    return Mistake(rule, f"{where}: {cause}", hint, argument="input", summary=where)


def as_pattern(path: str) -> str:
    """Escape a path for DuckDB, which takes every path for a glob: a folder may be named `[old]`."""
    return re.sub(r"[\[*?]", r"[\g<0>]", path)


def as_patterns(paths: Iterable[str]) -> str:
    return f"[{', '.join(string(as_pattern(path)) for path in paths)}]"


class DataFile:
    """One input file, which opens as bytes or as text and can be unpacked for the engine."""

    def __init__(self, name: str, path: str, scratch_path: Callable[[], str]) -> None:
        self.name = name
        # The name that its folder lists it by, which for a member is that of its archive.
        self.listed_name = name
        self._path = path
        self.scratch_path = scratch_path
        self.compression = split_compression(name)[1]
        self._plain_paths: dict[str | None, str] = {}

    @property
    def path(self) -> str:
        return self._path

    @property
    def is_at_hand(self) -> bool:
        """Whether its bytes can be reached without fetching them all."""
        return True

    def _open_raw(self) -> contextlib.AbstractContextManager[IO[bytes]]:
        return open(self.path, "rb")

    @contextlib.contextmanager
    def open_bytes(self) -> Iterator[IO[bytes]]:
        decompressor = importlib.import_module(DECOMPRESSORS[self.compression]) if self.compression else None
        with (
            self.explaining_damage(),
            self._open_raw() as raw,
            decompressor.open(raw) if decompressor else raw as stream,
        ):
            yield stream

    @contextlib.contextmanager
    def explaining_damage(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if _is_damage(error):
                raise bad_data(self.name, None, f"cannot decompress it: {error}", "fetch the file again") from None
            raise

    @contextlib.contextmanager
    def open_text(self, encoding: str | None) -> Iterator[IO[str]]:
        try:
            with self.open_bytes() as stream:
                yield io.TextIOWrapper(stream, "utf-8-sig" if is_utf8(encoding) else encoding, newline="")
        except UnicodeError:
            raise self.wrong_encoding(encoding, self._first_undecodable_line(encoding)) from None

    def wrong_encoding(self, encoding: str | None, line: int | None) -> Mistake:
        hint = "name the file's encoding, such as encoding: cp1252, latin-1 or utf-16"
        return bad_data(
            self.name, line, f"the bytes are not text in the encoding {encoding or 'UTF-8'}", hint, "encoding"
        )

    def _first_undecodable_line(self, encoding: str | None) -> int | None:
        with self.open_bytes() as stream, contextlib.suppress(UnicodeError):
            lines = io.TextIOWrapper(stream, encoding or "utf-8", "surrogateescape")
            return next((n for n, line in enumerate(lines, 1) if re.search("[\udc80-\udcff]", line)), None)
        return None

    def as_written(self, line: int, text: str) -> str:
        """The text of the row that starts at this line, as the user's file has it."""
        return text

    def explain(self, text: str, cause: str, hint: str) -> tuple[str, str]:
        """The cause and the hint for a malformed row, in the terms of the file's own layout."""
        return cause, hint

    def is_plain(self, encoding: str | None) -> bool:
        return is_utf8(encoding) and not self.compression

    def plain_path(self, encoding: str | None = None) -> str:
        """A path to the content as uncompressed UTF-8, which the engine can read in parallel."""
        if self.is_plain(encoding):
            return self.path
        if encoding not in self._plain_paths:
            path = self.scratch_path()
            if is_utf8(encoding):
                with self.open_bytes() as stream, open(path, "wb") as copy:
                    shutil.copyfileobj(stream, copy, COPY_BUFFER)
            else:
                with (
                    self.open_text(encoding) as text,
                    open(path, "w", encoding="utf-8", newline="") as recoded,
                ):
                    shutil.copyfileobj(text, recoded, COPY_BUFFER)
            self._plain_paths[encoding] = path
        return self._plain_paths[encoding]


def _is_damage(error: Exception) -> bool:
    """Each decompressor has an exception of its own, with no common base."""
    if isinstance(error, OSError):
        return error.errno is None
    return type(error).__name__ in ("EOFError", "IsalError", "error", "ZstdError", "LZMAError")


def is_utf8(encoding: str | None) -> bool:
    return encoding in (None, "utf-8", "utf-8-sig")
