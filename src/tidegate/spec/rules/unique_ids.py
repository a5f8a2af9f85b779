"""Ids are unique regardless of letter case, which SQL and some file systems ignore."""

from collections.abc import Iterator

from tidegate.document.diagnostic import Diagnostic, Mistake
from tidegate.document.wording import shown
from tidegate.spec.fields import Fields
from tidegate.spec.outline import Spec


def unique_ids(spec: Spec) -> Iterator[Diagnostic]:
    for items in ([*spec.sources, *spec.transforms, *spec.targets], spec.inline_connections, spec.checks):
        seen: dict[str, Fields] = {}
        for item in items:
            if item.id and (first := seen.setdefault(item.id.lower(), item)) is not item:
                message = (
                    f"{first.place.path or 'the model'} on {first.line_for(item)} already has the id {shown(first.id)}"
                )
                hint = "rename one of them"
                if first.id != item.id:
                    hint += "; letter case does not tell ids apart"
                yield item.report("id", Mistake("duplicate-id", message, hint))
