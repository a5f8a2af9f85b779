"""What a run is given besides its plan, and what checking and running give back."""

from collections.abc import Callable
from typing import IO, NamedTuple

from tidegate.document.diagnostic import Diagnostic, has_errors


class Validation(NamedTuple):
    diagnostics: tuple[Diagnostic, ...]

    @property
    def valid(self) -> bool:
        return not has_errors(self.diagnostics)


class Written(NamedTuple):
    step: str
    # `-` is standard output.
    path: str
    # None for a report.
    rows: int | None


class RunResult(NamedTuple):
    diagnostics: tuple[Diagnostic, ...]
    outputs: tuple[Written, ...] = ()
    seconds: float = 0.0
    # What went to standard output, unless the caller gave a stream for it.
    stdout: bytes = b""
    # The steps that a resumed run found unchanged.
    skipped: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        return not has_errors(self.diagnostics)


class Progress(NamedTuple):
    # The steps that are running, fused into one query.
    steps: tuple[str, ...]
    steps_done: int
    steps_total: int
    # How much of the current query is done, from 0 to 1, where the engine can tell.
    fraction: float | None


class RunOptions(NamedTuple):
    # Such as "1GB". Beyond it the engine spills to TMPDIR.
    memory_limit: str | None = None
    threads: int | None = None
    # What `-` stands for. With no `stdout`, the result holds those bytes.
    stdin: IO[bytes] | None = None
    stdout: IO[bytes] | None = None
    # Called from another thread, about ten times a second.
    on_progress: Callable[[Progress], None] | None = None
    # Skip the steps that are unchanged since they last succeeded.
    resume: bool = False
