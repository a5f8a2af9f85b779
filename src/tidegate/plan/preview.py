"""What previewing a run of a spec gives back."""

from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

from tidegate.document.diagnostic import Diagnostic, has_errors
from tidegate.plan.results import CheckResult, SetAside

# The rule of an error that stops a preview, and would not stop the run.
CANNOT_PREVIEW = "cannot-preview"

# Values by the names of their columns, as text. None is null.
Cells = Mapping[str, str | None]


class ColumnChange(NamedTuple):
    """A column that a run would add, drop or give another type. Types are as the target's database names them."""

    name: str
    # None for a column that is gained.
    before: str | None
    # None for a column that is lost.
    after: str | None


class RowChange(NamedTuple):
    """One row that a run would add, change or remove, as an example."""

    kind: Literal["added", "changed", "removed"]
    # Empty if the target has no primary key.
    key: Cells
    # Of a row that is changed and has a key, these have only the columns that differ.
    before: Cells
    after: Cells


class Previewed(NamedTuple):
    """What a run would do to one target."""

    target: str
    # As in the run's result. `unknown` is a target that could not be previewed, or that reads such a one.
    status: Literal["loaded", "failed", "skipped", "unknown"]
    # None where they are not known. Under scd2 or `deletes: mark`, they count the current rows.
    added: int | None = 0
    changed: int | None = 0
    removed: int | None = 0
    # Whether the run would make the table, the file or the view.
    is_new: bool = False
    columns: tuple[ColumnChange, ...] = ()
    examples: tuple[RowChange, ...] = ()
    checks: tuple[CheckResult, ...] = ()
    # Why it would fail.
    message: str = ""
    # Each thing that the preview has left out, and by which the run may come out otherwise.
    caveats: tuple[str, ...] = ()
    set_aside: tuple[SetAside, ...] = ()

    def reworded(self, hide: Callable[[str], str]) -> "Previewed":
        """The same, with each text that may quote a secret put through a function."""

        def hidden(cells: Cells) -> Cells:
            return {hide(name): text and hide(text) for name, text in cells.items()}

        return self._replace(
            columns=tuple(column._replace(name=hide(column.name)) for column in self.columns),
            examples=tuple(RowChange(kind, *map(hidden, cells)) for kind, *cells in self.examples),
            checks=tuple(c._replace(message=hide(c.message), summary=hide(c.summary)) for c in self.checks),
            message=hide(self.message),
            caveats=tuple(map(hide, self.caveats)),
        )


class Preview(NamedTuple):
    """What a run of a spec would do."""

    diagnostics: tuple[Diagnostic, ...]
    targets: tuple[Previewed, ...] = ()
    seconds: float = 0.0

    @property
    def ok(self) -> bool:
        """Whether the run would succeed, and the preview could tell."""
        return not has_errors(self.diagnostics)

    @property
    def would_fail(self) -> bool:
        """Whether there is an error that the run would meet too."""
        return has_errors([item for item in self.diagnostics if item.rule != CANNOT_PREVIEW])
