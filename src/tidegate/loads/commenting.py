"""Makes a target's descriptions the comments of its table, and removes those whose description has gone."""

import hashlib
import pkgutil

from tidegate.connectors.comments import TABLE, Comments
from tidegate.connectors.connector import Destination
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown
from tidegate.loads.batch import Batches
from tidegate.loads.scope import NodeLowering
from tidegate.loads.state import State
from tidegate.plan import names
from tidegate.plan.loads import Target


def comments_class(scope: NodeLowering, target: Target) -> type[Comments] | None:
    """None if the target's database has no comments for it."""
    if not (location := scope.backend(target).comments):
        return None
    found: type[Comments] = pkgutil.resolve_name(location)
    return found if found.on_views or not target.mode.is_view else None


class Commenting:
    """One target's comments. The state has the digests of those that its last load set, which mark them as its own."""

    def __init__(self, scope: Batches, target: Target, pipeline: str, state: State) -> None:
        self.scope = scope
        self.target = target
        self.pipeline = pipeline
        self.of_other_pipelines = dict(state.comments or {})
        self.earlier = self.of_other_pipelines.pop(pipeline, {})
        is_needed = not scope.is_preview and (self.earlier or target.description or target.column_descriptions)
        self.kind = comments_class(scope, target) if is_needed else None
        described = {TABLE: target.description, **target.column_descriptions}
        self.wanted = {
            names.folded(name): self.kind.storable(text.strip(), name)
            for name, text in described.items()
            if self.kind and text.strip()
        }

    def recorded(self) -> dict[str, dict[str, str]] | None:
        """The next `State.comments`."""
        if not self.wanted:
            return self.of_other_pipelines or None
        return {**self.of_other_pipelines, self.pipeline: {name: _digest(text) for name, text in self.wanted.items()}}

    def apply(self, destination: Destination) -> None:
        """Is called after the commit, so a failure is only a warning. The next load tries again."""
        if not self.kind:
            return
        comments, changes = self.kind(destination, self.target.mode.is_view), {}
        try:
            for name, text in comments.read().items():
                is_ours = self.earlier.get(names.folded(name)) == _digest(text)
                if (wanted := self.wanted.get(names.folded(name), "" if is_ours else text)) != text:
                    changes[name] = wanted
            if changes:
                comments.write(changes)
        except Mistake as mistake:
            message = f"the rows are loaded, but the comments of {shown(self.target.id)} are not set: {mistake.message}"
            self.scope.report(Mistake("not-commented", message, argument="object"), "warning")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
