"""What checking and running a plan give back."""

from typing import NamedTuple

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
