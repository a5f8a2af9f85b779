"""Opens the files that steps read, each once for as long as it stays unchanged."""

import glob
import os
import re
import shutil
from typing import IO

from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import nearest, shown
from tidegate.engines.session import Session
from tidegate.formats.files import COPY_BUFFER, DataFile
from tidegate.formats.options import ReadOptions
from tidegate.formats.registry import FORMATS, format_of
from tidegate.formats.source import Source
from tidegate.plan.graph import STANDARD_STREAM


def is_glob(path: str) -> bool:
    return bool(re.search(r"[*?\[]", path)) and not os.path.exists(path)


def is_stream(path: str) -> bool:
    return path == STANDARD_STREAM or (os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path)))


def matching_paths(path: str) -> list[str]:
    if not is_glob(path):
        return [path] if path == STANDARD_STREAM or os.path.exists(path) else []
    # A folder that exists is meant as it is written, brackets and all.
    folder = os.path.dirname(path)
    while folder and not os.path.isdir(folder):
        folder = os.path.dirname(folder)
    matches = glob.glob(glob.escape(folder) + path[len(folder) :], recursive=True)
    return sorted(match for match in matches if os.path.isfile(match))


def missing_file(path: str, argument: str) -> Mistake:
    folder, name = os.path.split(path)
    neighbour = (
        nearest(name, os.listdir(folder or ".")[:2000])
        if os.access(folder or ".", os.R_OK) and os.path.isdir(folder or ".")
        else None
    )
    hint = (
        f"did you mean {shown(os.path.join(folder, neighbour))}?"
        if neighbour
        else "paths are relative to the working directory"
    )
    message = f"no file matches {path}" if is_glob(path) else f"{path} does not exist"
    return Mistake("missing-input", message, hint, argument=argument)


class Inputs:
    def __init__(self, session: Session, stdin: IO[bytes] | None) -> None:
        self.session = session
        self.stdin = stdin
        self._sources: dict[tuple[tuple[str, ...], str], Source] = {}
        self._spooled: dict[str, str] = {}

    def open(self, path: str, options: ReadOptions) -> Source:
        paths = matching_paths(path)
        if not paths:
            raise missing_file(path, "input")
        if os.path.isdir(path):
            raise Mistake(
                "bad-input",
                f"{path} is a folder",
                f"name its files, as in {os.path.join(path, '*.csv')}",
                argument="input",
            )
        key = (tuple(map(os.path.realpath, paths)), repr(options))
        if key not in self._sources:
            self._sources[key] = self._new_source(path, [self._file(name) for name in paths], options)
        return self._sources[key]

    def forget(self, path: str) -> None:
        real = os.path.realpath(path)
        self._sources = {key: source for key, source in self._sources.items() if real not in key[0]}

    def _new_source(self, path: str, files: list[DataFile], options: ReadOptions) -> Source:
        formats = {options.format_in or format_of(file): file.name for file in files}
        if len({FORMATS[name].reader for name in formats}) > 1:
            message = f"{path} matches files of several formats: {', '.join(formats.values())}"
            raise Mistake("bad-input", message, "narrow the pattern to one extension", argument="input")
        format_name = next(iter(formats))
        name = files[0].name if len(files) == 1 else path
        return FORMATS[format_name].source_class()(name, format_name, files, options, self.session)

    def _file(self, path: str) -> DataFile:
        """A pipe can be read only once, so it is copied first."""
        if is_stream(path) and path not in self._spooled:
            self._spooled[path] = self.session.scratch_path()
            stdin = self.stdin if path == STANDARD_STREAM else None
            with open(self._spooled[path], "wb") as copy:
                if stdin:
                    shutil.copyfileobj(stdin, copy, COPY_BUFFER)
                elif path != STANDARD_STREAM:
                    with open(path, "rb") as stream:
                        shutil.copyfileobj(stream, copy, COPY_BUFFER)
        name = "standard input" if path == STANDARD_STREAM else path
        return DataFile(name, self._spooled.get(path) or os.path.abspath(path), self.session.scratch_path)
