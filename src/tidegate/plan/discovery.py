"""What `pipeline discover` gives back."""

from typing import NamedTuple

from tidegate.document.diagnostic import Diagnostic, has_errors


class Discovery(NamedTuple):
    """What asking a project's sources for their tables gave."""

    diagnostics: tuple[Diagnostic, ...]
    # The file that was written. None if none was.
    path: str | None = None
    tables: int = 0
    # A line for each table that differs from what the file had.
    changes: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        return not has_errors(self.diagnostics)
