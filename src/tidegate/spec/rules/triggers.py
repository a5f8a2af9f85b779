"""A target's `trigger_sets` and `trigger_deletes` are for a table that can have triggers, and spare its key."""

from collections.abc import Iterator

from tidegate.connectors.registry import BUILT_IN, find_backend
from tidegate.document.diagnostic import Diagnostic, Mistake
from tidegate.document.wording import listed, shown
from tidegate.plan.names import folded
from tidegate.spec.outline import Spec


def triggers(spec: Spec) -> Iterator[Diagnostic]:
    for item in spec.targets:
        keys = list(filter(item.has, ("trigger_sets", "trigger_deletes")))
        if not (keys and (kind := item.text("type")) and (backend := find_backend(kind))):
            continue
        if not backend.has_triggers:
            able = listed(other.name for other in BUILT_IN if other.has_triggers)
            for key in keys:
                message = f"'{key}' has no effect on a {kind} target"
                yield item.report(key, Mistake("unused-key", message, f"remove it: it is for {able}"))
            continue
        identifying = set(map(folded, (*item.texts("primary_key"), *item.texts("refresh_by"))))
        for name, place in item.placed("trigger_sets"):
            if folded(name) in identifying:
                message = f"later loads find rows by {shown(name)}, so no trigger may change it"
                yield place.report(Mistake("bad-value", message, "compute the trigger's value in a transform"))
