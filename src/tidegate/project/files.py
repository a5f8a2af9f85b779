"""Reads a project's files, or an editor's unsaved texts in their place. What is parsed is kept by its content."""

import functools
import os
from collections.abc import Mapping

from tidegate.document.loader import load_text, parse_document, text_document
from tidegate.document.nodes import Document, Scalar
from tidegate.spec.settings import without_passwords

# As many files as a spec may have targets.
CACHED_FILES = 10_000
SQL_ENDINGS = (".sql",)
YAML_ENDINGS = (".yml", ".yaml")


class ProjectFiles:
    """The files that one compilation reads. Their documents are shared, and so must not be changed."""

    def __init__(self, unsaved: Mapping[str, str]) -> None:
        self._unsaved = {os.path.realpath(path): text for path, text in unsaved.items()}
        # The text of each YAML file that has been read.
        self.yaml_texts: dict[str, str] = {}
        # Each file that has been asked for, even if it is not there.
        self.paths: list[str] = []
        self._names = {os.path.basename(path) for path in self._unsaved}

    def exists(self, path: str) -> bool:
        return os.path.isfile(path) or self._unsaved_text(path) is not None

    def text(self, path: str) -> Document:
        """A whole file as one value."""
        self.paths.append(path)
        text = self._unsaved_text(path)
        return load_text(path) if text is None else text_document(path, text)

    def yaml(self, path: str) -> Document:
        file = self.text(path)
        if not isinstance(file.root, Scalar):
            return file
        self.yaml_texts[path] = file.root.text
        return _parsed(path, file.root.text)

    def files_in(self, folder: str, endings: tuple[str, ...]) -> list[str]:
        """The files with these endings in and below a folder, in order. Hidden ones are left out. Raises OSError."""
        found: set[str] = set()
        seen: set[str] = set()
        if os.path.isdir(folder):
            for home, folders, names in os.walk(folder, onerror=_fail, followlinks=True):
                # A link may lead back up.
                if (real := os.path.realpath(home)) in seen:
                    folders.clear()
                    continue
                seen.add(real)
                folders[:] = sorted(name for name in folders if not name.startswith("."))
                found.update(os.path.join(home, name) for name in names if _is_wanted(name, endings))
        start = os.path.join(os.path.realpath(folder), "")
        new = (path for path in self._unsaved if path.startswith(start) and not os.path.exists(path))
        found.update(
            os.path.join(folder, path.removeprefix(start))
            for path in new
            if _is_wanted(os.path.basename(path), endings)
        )
        return sorted(map(os.path.normpath, found))

    def _unsaved_text(self, path: str) -> str | None:
        # Resolving a path costs more than reading its file.
        if os.path.basename(path) in self._names or (self._names and os.path.islink(path)):
            return self._unsaved.get(os.path.realpath(path))
        return None


def path_beside(file: str, path: str) -> str:
    """A path that a file gives, which starts from that file's folder."""
    joined = os.path.join(os.path.dirname(file), os.path.expanduser(path))
    short = os.path.normpath(joined)
    # Past a symbolic link, a/../b is not b.
    return short if os.path.realpath(short) == os.path.realpath(joined) else os.path.realpath(joined)


@functools.lru_cache(maxsize=256)
def _parsed(path: str, text: str) -> Document:
    return without_passwords(parse_document(path, text))


def _is_wanted(name: str, endings: tuple[str, ...]) -> bool:
    return name.lower().endswith(endings) and not name.startswith(".")


def _fail(error: OSError) -> None:
    raise error
