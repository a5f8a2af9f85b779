"""A view is SQL over tables of its own database, which that database can run."""

import contextlib
from collections.abc import Iterator

from tidegate.connectors.registry import backend_of
from tidegate.document.diagnostic import Diagnostic, Mistake
from tidegate.document.wording import shown
from tidegate.plan.loads import Loads, Node, Source, Target, Transform
from tidegate.spec.outline import Spec

# A view stores nothing that these could act on.
_KEYS_OF_TABLES = ("indexes", "primary_key", "on_missing_column", "trigger_sets", "trigger_deletes")


def views(spec: Spec, loads: Loads) -> Iterator[Diagnostic]:
    for target in loads.targets:
        if not (target.mode.is_view and target.connection in loads.connections):
            continue
        item, kind = spec.nodes[target.id], loads.connections[target.connection].type
        # With a variable, the same spec makes a table in other runs.
        if "write_mode" not in item.variable:
            for key in filter(item.has, _KEYS_OF_TABLES):
                yield item.report(key, Mistake("unused-key", f"'{key}' has no effect on a view", "remove it"))
        obstacles = [_obstacle(node, target) for node in loads.feeding(target)]
        # Another rule reports a type that is not known.
        with contextlib.suppress(Mistake):
            if not backend_of(kind).definitions:
                obstacles = [(f"a {kind} connection has no views", "write to a database")]
        for reason, remedy in filter(None, obstacles):
            message = f"{shown(target.id)} cannot be a view, because {reason}"
            yield item.report("write_mode", Mistake("bad-view", message, f"{remedy}, or use 'write_mode: overwrite'"))


def _obstacle(node: Node, view: Target) -> tuple[str, str] | None:
    """Why a view cannot read a node, and what to do."""
    name = shown(node.id)
    if isinstance(node, Transform):
        return (f"{name} is Python", "write it in SQL") if node.type == "python" else None
    if node.connection != view.connection:
        return f"{name} is on another connection", "load it into a target beside the view and read that"
    if isinstance(node, Source) and node.is_incremental:
        return f"{name} is incremental, and a view shows all rows", "read it with 'load_mode: full'"
    if isinstance(node, Source) and node.null_values:
        return f"{name} has null_values", "use nullif() in a transform"
    return None
