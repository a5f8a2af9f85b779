"""Makes a target's descriptions the comments of its table, and removes those whose description has gone."""

import hashlib
import pkgutil
from collections.abc import Mapping

from tidegate.connectors.comments import TABLE, Comments
from tidegate.connectors.connector import Destination
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown
from tidegate.loads.scope import NodeLowering
from tidegate.plan import names
from tidegate.plan.loads import Target


def comments_class(scope: NodeLowering, target: Target) -> type[Comments] | None:
    """None if the target's database has no comments for it."""
    if not (location := scope.backend(target).comments):
        return None
    found: type[Comments] = pkgutil.resolve_name(location)
    return found if found.on_views or not target.mode.is_view else None


class Commenting:
    """One target's comments. `earlier` are the `digests` of its last load, by which it knows a comment for its own."""

    def __init__(self, kind: type[Comments], target: Target, earlier: Mapping[str, str]) -> None:
        self.kind = kind
        self.target = target
        self.earlier = earlier
        described = {TABLE: target.description, **target.column_descriptions}
        self.wanted = {
            names.folded(name): kind.storable(text.strip(), name) for name, text in described.items() if text.strip()
        }

    @property
    def digests(self) -> dict[str, str]:
        return {name: _digest(text) for name, text in self.wanted.items()}

    def apply(self, scope: NodeLowering, destination: Destination) -> None:
        """Is called after the commit, so a failure is only a warning. The next load tries again."""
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
            scope.report(Mistake("not-commented", message, argument="object"), "warning")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
