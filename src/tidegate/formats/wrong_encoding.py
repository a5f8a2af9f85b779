"""Keeps an `encoding` from garbling a file that is in UTF-8."""

import codecs

from tidegate.formats.file_settings import is_for
from tidegate.formats.files import COPY_BUFFER, DataFile, bad_data, is_utf8
from tidegate.formats.options import ReadOptions
from tidegate.plan.paths import has_wildcard

_ASCII = b"id,name\n"


def refuse_garbling(file: DataFile, options: ReadOptions, reads_all: bool) -> None:
    """Stops at a file that is plainly UTF-8. Without `reads_all`, only its start is looked at."""
    encoding = options.encoding
    if encoding is None or is_utf8(encoding) or _is_confirmed(file, options):
        return
    if not _would_garble(file, encoding, reads_all):
        return
    if "encoding" in options.shared:
        own = f"{{path: {file.name}, encoding: utf-8}}"
        hint = (
            f"give it its own encoding: write its input as {own}, or list that under file_settings if it is in a glob"
        )
    else:
        entry = f"{{path: {file.name}, encoding: {encoding}}}"
        hint = f"use encoding: utf-8; if it only looks like UTF-8, list {entry} under file_settings"
    raise bad_data(file.name, None, f"it is UTF-8 text, which the encoding {encoding} would garble", hint, "encoding")


def _is_confirmed(file: DataFile, options: ReadOptions) -> bool:
    """Whether the encoding comes from an entry of `file_settings` that has this file's very name."""
    entries = [entry for entry in options.file_settings if "encoding" in entry and is_for(entry, file)]
    return bool(entries) and not has_wildcard(entries[-1]["path"])


def _would_garble(file: DataFile, encoding: str, reads_all: bool) -> bool:
    """Judges by the first stretch that is not ASCII: text in another encoding is all but never valid UTF-8."""
    changes_ascii = _ASCII.decode(encoding, "replace") != _ASCII.decode()
    decoder = codecs.getincrementaldecoder("utf-8")()
    with file.open_bytes() as stream:
        while chunk := stream.read(COPY_BUFFER):
            try:
                text = decoder.decode(chunk)
            except UnicodeDecodeError:
                return False
            if changes_ascii:
                # In UTF-16 and UTF-32, every line break has a zero byte.
                return "\0" not in text
            if not text.isascii():
                return True
            if not reads_all:
                break
    return False
