"""Paths as users write them: files, folders, globs, S3 URLs and `-`."""

import contextlib
import os
import re
from collections.abc import Iterator
from contextvars import ContextVar

from tidegate.plan.graph import STANDARD_STREAM

_WILDCARD = re.compile(r"\*\*/?|[*?]|\[[^]/]+\]")
# What Hive, Spark and Arrow call a partition whose value is null.
NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
# Where the state of file targets is kept, beside them.
JOURNAL_FOLDER = ".tidegate"
PART_NAME = r"part-\d{7}(?:\.\w+)+"

_are_here = ContextVar("are_here", default=True)


@contextlib.contextmanager
def of_another_machine() -> Iterator[None]:
    """Take paths as mere text within the block: no file, link or home folder is looked up."""
    token = _are_here.set(False)
    try:
        yield
    finally:
        _are_here.reset(token)


def with_home(path: str) -> str:
    return os.path.expanduser(path) if _are_here.get() else path


def _exists(path: str) -> bool:
    return _are_here.get() and os.path.exists(path)


def is_remote(path: str) -> bool:
    return path.startswith("s3://")


def identity(path: str) -> str:
    """The same text for all paths that name one file."""
    if is_remote(path) or path == STANDARD_STREAM:
        return path.rstrip("/")
    return os.path.realpath(path) if _are_here.get() else os.path.normpath(path)


def is_stream(path: str) -> bool:
    """Whether it is standard input or output, a device or a pipe. These are read once, and never replaced."""
    if path in (STANDARD_STREAM, "/dev/stdout"):
        return True
    return _exists(path) and not (os.path.isfile(path) or os.path.isdir(path))


def is_glob(path: str) -> bool:
    return has_wildcard(path) and not _exists(path)


def has_wildcard(pattern: str) -> bool:
    return bool(_WILDCARD.search(pattern))


def ends_like(path: str, pattern: str) -> bool:
    """Whether the last parts of a path are a name or match a glob: `a.csv` and `*.csv` both fit `2026/a.csv`."""
    pattern = pattern.removeprefix("./")
    return f"/{path}".endswith(f"/{pattern}") or _matches(f"**/{pattern}", path)


def existing_folder(pattern: str) -> str:
    """The last folder of a glob that exists. It is meant as it is written, brackets and all."""
    folder = os.path.dirname(pattern)
    while folder and not os.path.isdir(folder):
        folder = os.path.dirname(folder)
    return folder


def fixed_start(path: str) -> str:
    """What stands before a glob's first wildcard."""
    return _WILDCARD.split(path, maxsplit=1)[0]


def is_folder_of_parts(path: str) -> bool:
    """Whether it is what Spark makes of an output that is named as a folder."""
    return os.path.isdir(path) and bool(names := os.listdir(path)) and all(re.fullmatch(PART_NAME, n) for n in names)


def covers(path: str, file: str) -> bool:
    """Whether reading a path reads this file: it is the file, a folder above it, or a glob that matches."""
    wanted, found = identity(path), identity(file)
    if found == wanted or found.startswith(wanted + "/"):
        return True
    return is_glob(path) and _matches(wanted, found)


def _matches(glob: str, path: str) -> bool:
    pattern = ""
    for text, wildcard in zip(_WILDCARD.split(glob), [*_WILDCARD.findall(glob), ""], strict=True):
        simple = {"*": "[^/]*", "?": "[^/]", "**": ".*", "**/": "(?:.*/)?"}
        pattern += re.escape(text) + simple.get(wildcard, wildcard.replace("[!", "[^").replace("\\", "\\\\"))
    try:
        return re.fullmatch(pattern, path) is not None
    except re.error:
        return False


def overlap(first: str, second: str) -> bool:
    """Whether two paths may have a file in common."""
    pairs = ((first, second), (second, first))
    return any(covers(a, b) or (is_glob(b) and covers(a, os.path.dirname(fixed_start(b)) or ".")) for a, b in pairs)


def is_hidden(relative_path: str) -> bool:
    """Whether a file stands among a folder's data and is not data, like _SUCCESS and .crc."""
    return any(part.startswith((".", "_")) and "=" not in part for part in relative_path.split("/"))


def name_safe(text: str) -> str:
    """Percent-encodes all that a file system, a shell or a glob could take for more than text."""
    unsafe = re.compile(r"[^\w.-]|^\.")
    return unsafe.sub(lambda found: "".join(f"%{byte:02X}" for byte in found[0].encode()), text)


def partition_name(key: str, value: str | None) -> str:
    spelt = name_safe(value or "").replace(NULL_PARTITION, f"%5F{NULL_PARTITION[1:]}")
    return f"{name_safe(key)}={NULL_PARTITION if value is None else spelt}"


def partition_values(path: str) -> dict[str, str | None]:
    """What the `key=value` folders in a path say."""
    pairs = [folder.partition("=") for folder in path.split("/")[:-1] if "=" in folder[1:]]
    if not pairs:
        return {}
    from urllib.parse import unquote

    return {unquote(key): None if value == NULL_PARTITION else unquote(value) for key, _, value in pairs}


def state_folder() -> str:
    """Where this user's runs keep what can be lost without harm to a target."""
    return os.path.join(os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state"), "tidegate")
