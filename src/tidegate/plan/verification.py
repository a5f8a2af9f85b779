"""What comparing a spec's targets with their sources gives back."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from tidegate.document.diagnostic import Diagnostic, has_errors


class DifferingRow(NamedTuple):
    """One row of a difference, as an example."""

    kind: Literal["missing", "extra", "different"]
    # Such as `id = 7`. A row with no key is named by its first columns.
    key: str
    # For a row that is different: its columns that are, each with both values.
    detail: str = ""


class Verified(NamedTuple):
    """How one target compares with a full computation from its sources."""

    target: str
    # `partly_compared` has no difference, but has rows or columns that nothing could be compared with.
    # `not_compared` is a target that no computation can give again, and `failed` one whose comparison had an error.
    status: Literal["same", "partly_compared", "differs", "repaired", "not_compared", "failed"]
    # How many rows the sources give, and the three kinds of difference. All are None if it was not compared.
    rows: int | None = None
    missing: int | None = None
    extra: int | None = None
    different: int | None = None
    # The rows that are kept on purpose, by the reason.
    kept: tuple[tuple[str, int], ...] = ()
    # The rows that changed after the last run, which the next one loads.
    pending: int = 0
    # The columns that were not compared, each with the reason.
    left_out: tuple[tuple[str, str], ...] = ()
    examples: tuple[DifferingRow, ...] = ()
    # What limits the comparison or the repair.
    notes: tuple[str, ...] = ()
    # How many of the differences were mended.
    repaired: int = 0

    @property
    def differences(self) -> int:
        return (self.missing or 0) + (self.extra or 0) + (self.different or 0)

    def qualified(self) -> "Verified":
        """The result, which calls a target the same only if all of it was compared."""
        is_partial = self.status == "same" and bool(self.kept or self.pending or self.left_out)
        return self._replace(status="partly_compared") if is_partial else self

    def reworded(self, hide: Callable[[str], str]) -> "Verified":
        """The same, with each text that may quote a secret put through a function."""
        return self._replace(
            left_out=tuple((hide(name), reason) for name, reason in self.left_out),
            examples=tuple(DifferingRow(kind, hide(key), hide(detail)) for kind, key, detail in self.examples),
            notes=tuple(map(hide, self.notes)),
        )


class Verification(NamedTuple):
    """What verifying a spec found."""

    diagnostics: tuple[Diagnostic, ...]
    targets: tuple[Verified, ...] = ()
    seconds: float = 0.0

    @property
    def ok(self) -> bool:
        """Whether there was no error, and no difference is left."""
        return not has_errors(self.diagnostics) and all(item.status != "differs" for item in self.targets)
