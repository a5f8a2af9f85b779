"""Paths as users write them: files, folders, globs, S3 URLs and `-`."""

import os
import re

from tidegate.plan.graph import STANDARD_STREAM

_WILDCARD = re.compile(r"\*\*/?|[*?]|\[[^]/]+\]")


def is_remote(path: str) -> bool:
    return path.startswith("s3://")


def identity(path: str) -> str:
    """The same text for all paths that name one file."""
    return path.rstrip("/") if is_remote(path) or path == STANDARD_STREAM else os.path.realpath(path)


def is_stream(path: str) -> bool:
    """Standard input or output, a device or a pipe: these are read once, and never replaced."""
    if path in (STANDARD_STREAM, "/dev/stdout"):
        return True
    return os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))


def is_glob(path: str) -> bool:
    return bool(_WILDCARD.search(path)) and not os.path.exists(path)


def fixed_start(path: str) -> str:
    """What stands before a glob's first wildcard."""
    return _WILDCARD.split(path, maxsplit=1)[0]


def covers(path: str, file: str) -> bool:
    """Whether reading a path reads this file: it is the file, a folder above it, or a glob that matches."""
    wanted, found = identity(path), identity(file)
    if found == wanted or found.startswith(wanted + "/"):
        return True
    pattern = ""
    for text, wildcard in zip(_WILDCARD.split(wanted), [*_WILDCARD.findall(wanted), ""], strict=True):
        simple = {"*": "[^/]*", "?": "[^/]", "**": ".*", "**/": "(?:.*/)?"}
        pattern += re.escape(text) + simple.get(wildcard, wildcard.replace("[!", "[^").replace("\\", "\\\\"))
    try:
        return is_glob(path) and re.fullmatch(pattern, found) is not None
    except re.error:
        return False


def is_hidden(relative_path: str) -> bool:
    """Files such as _SUCCESS and .crc stand among a folder's data, and are not data."""
    return any(part.startswith((".", "_")) and "=" not in part for part in relative_path.split("/"))
