"""What the step runner and the spec runner share: opening files, reporting mistakes, and retrying wrong guesses."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Generic, Protocol, TypeVar

from tidegate.commands.scope import Unchecked
from tidegate.document.diagnostic import Diagnostic, Mistake, Severity
from tidegate.engine.failures import is_lack_of_room
from tidegate.engine.inputs import Inputs
from tidegate.engine.session import Session
from tidegate.formats.rejects import rows_of
from tidegate.formats.source import FileSource
from tidegate.plan.database import Database, QueryFailed, Result
from tidegate.plan.relation import Relation

# Longer chains are cut by storing their rows: the engine's planning time grows faster than the chain.
MAX_FUSED_STAGES = 60
# Mistakes that may come from a wrong guess about types, and so go away once the whole input is read.
_GUESSABLE = ("type-mismatch", "mixed-column")


class Reporter(Protocol):
    """A part of a pipeline's file, which can point a mistake at the key that it is about."""

    def report(self, mistake: Mistake, severity: Severity = "error") -> Diagnostic: ...


SiteKind = TypeVar("SiteKind", bound=Reporter)


class EngineScope(ABC, Generic[SiteKind]):
    """An engine, the files that it has opened, and the mistakes found so far."""

    # False while validating, when no rows are read in bulk.
    is_running: bool

    def __init__(self, session: Session, inputs: Inputs) -> None:
        self.session = session
        self.database: Database = session
        self.inputs = inputs
        self.diagnostics: list[Diagnostic] = []
        # The files opened since the last fresh start, each with the place that named it.
        self.sources: dict[FileSource, SiteKind] = {}

    @abstractmethod
    def site(self) -> SiteKind:
        """Says which part of the file is being worked on."""

    def report(self, mistake: Mistake, severity: Severity = "error") -> None:
        self.diagnostics.append(self.site().report(mistake, severity))

    def rows_in(self, source: FileSource) -> Relation:
        """Gives the rows of open files, under guesses that `on_guesses` will correct."""
        self.sources.setdefault(source, self.site())
        return rows_of(source)

    def scratch_path(self) -> str:
        return self.session.scratch_path()

    def keep(self, relation: Relation) -> Relation:
        raise Unchecked

    def on_guesses(
        self, attempt: Callable[[], Result | None], on_failure: Callable[[QueryFailed], None]
    ) -> Result | None:
        """Try on the guesses made from samples. If that fails, read the inputs in full and try again.

        An attempt that gives None has reported why.
        """
        before = self.diagnostics
        while True:
            self.diagnostics, self.sources = list(before), {}
            failure = None
            try:
                if (result := attempt()) is not None:
                    return result
            except QueryFailed as error:
                failure = error
            except Mistake as mistake:
                self.report(mistake)
            except Unchecked:
                pass
            self.undo_attempt()
            if failure and failure.lacks_memory and self.session.economize():
                continue
            if failure and not is_lack_of_room(failure) and self._leave_out_blank_rows():
                continue
            changed = (not is_lack_of_room(failure) if failure else self.may_be_wrong_guess()) and self.infer_types()
            if not changed:
                if failure and changed is not None:
                    on_failure(failure)
                return None

    def _leave_out_blank_rows(self) -> bool:
        found = [source.leave_out_blank_rows() for source in self.sources if not source.has_inferred_types]
        return any(found)

    def note_skipped_rows(self) -> None:
        for source, site in self.sources.items():
            for note in (*source.notes, *source.name_notes):
                self.diagnostics.append(site.report(Mistake("skipped-rows", note, argument="input"), "note"))

    def undo_attempt(self) -> None:
        """Free what a failed attempt holds."""

    def may_be_wrong_guess(self) -> bool:
        finds_more = any(source.finds_columns_late for source in self.sources)
        return any(
            error.rule in _GUESSABLE or (finds_more and error.rule in ("unknown-column", "no-columns"))
            for error in self.diagnostics
            if error.severity == "error"
        )

    def infer_types(self) -> bool | None:
        """Read the open files in full. True if that changed a guess, None if it found bad data."""
        changed = False
        for source, site in self.sources.items():
            try:
                changed |= source.infer_types()
            except Mistake as mistake:
                self.diagnostics.append(site.report(mistake))
                return None
        return changed
