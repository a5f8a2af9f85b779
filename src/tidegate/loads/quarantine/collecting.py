"""Gathers the rejects of a source's files, for every target that the run loads from them."""

from collections import Counter
from typing import TYPE_CHECKING

from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import counted
from tidegate.engine.file_names import names_within
from tidegate.formats.rejects import misfit_cells, rejects_of
from tidegate.formats.source import FileSource, Reject
from tidegate.plan.loads import Source

if TYPE_CHECKING:
    from tidegate.loads.extract import Extraction


def collect(scope: "Extraction", source: Source, opened: FileSource) -> None:
    """Adds them to what the run's tasks share. Raises a Mistake if they are too many."""
    current = scope.current
    scope.at(source)
    rejects, copies = rejects_of(opened), Counter[Reject]()
    if rejects and scope.task and source not in scope.loads.skipping_sources(scope.task.target):
        # Only a check reads it, so no table keeps them.
        message = f"{opened.name}: a check goes without {counted(len(rejects), 'row')} that cannot be read"
        scope.report(Mistake("skipped-rows", message, argument="on_error"), "note")
    files = names_within(opened.name, (reject.file for reject in rejects))
    known = scope.shared.rejects.setdefault(source.id, {})
    fed = (target for target in scope.loads.targets if target.mode.needs_key and target.mode.when_missing is not None)
    cells = misfit_cells(opened) if rejects and any(source in scope.loads.feeding(target) for target in fed) else {}
    for reject, file in zip(rejects, files, strict=True):
        # Records that are alike may stand on one line.
        copies[reject] += 1
        known[reject._replace(file=file), copies[reject]] = None
        if reject in cells:
            scope.shared.misfit_cells[source.id, reject._replace(file=file)] = cells[reject]
    scope.current = current
