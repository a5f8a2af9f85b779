"""Opens the data frames that a caller in Python has given as inputs."""

from collections.abc import Mapping
from typing import IO

from tidegate.document.diagnostic import Mistake
from tidegate.engine.inputs import Inputs
from tidegate.engine.session import Session
from tidegate.formats.files import DataFile
from tidegate.formats.memory_table import MemoryTable
from tidegate.formats.options import ReadOptions
from tidegate.formats.source import FileSource


class FrameInputs(Inputs):
    """Inputs among which some names stand for frames."""

    def __init__(self, session: Session, stdin: IO[bytes] | None, will_run: bool, frames: Mapping[str, object]) -> None:
        super().__init__(session, stdin, will_run)
        # Converted at once, as a stream of batches can be read only once.
        self.tables = {name: MemoryTable(name, frame, session.scratch_path) for name, frame in frames.items()}

    def another(self, session: Session, will_run: bool) -> Inputs:
        other = FrameInputs(session, None, will_run, {})
        other.s3, other.tables = self.s3, self.tables
        return other

    def matching(self, path: str) -> list[str]:
        return [path] if path in self.tables else super().matching(path)

    def file(self, path: str) -> DataFile:
        return self.tables.get(path) or super().file(path)

    def open_some(self, path: str, paths: list[str], options: ReadOptions) -> FileSource:
        if path not in self.tables:
            return super().open_some(path, paths, options)
        if options.format_in not in (None, "arrow"):
            raise Mistake("unused-argument", f"{path} is no file", "leave format_in out", argument="format_in")
        return super().open_some(path, paths, options._replace(format_in="arrow"))
