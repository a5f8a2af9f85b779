"""Decides where a load runs, as far as the spec's wiring tells."""

from tidegate.connectors.registry import BUILT_IN, backend_of
from tidegate.document.diagnostic import Diagnostic
from tidegate.document.wording import shown
from tidegate.plan.loads import Loads, Node, Source, Target, Transform
from tidegate.plan.placement import Placement, first_elsewhere, is_beside, unrunnable

_NO_WAREHOUSE = f"only {' and '.join(backend.title for backend in BUILT_IN if backend.idioms)} run loads themselves"


def runs_loads(kind: str) -> bool:
    """Whether a type of connection, which is also its dialect's name, can run a load itself."""
    return bool(backend_of(kind).idioms)


def placement_of(loads: Loads, target: Target) -> Placement:
    nodes = loads.feeding(target)
    connection = loads.connections.get(target.connection)
    if target.mode.is_view:
        return Placement(tuple(nodes), "", True)
    if not connection or not runs_loads(connection.type):
        return Placement(tuple(nodes), _NO_WAREHOUSE)
    if elsewhere := first_elsewhere(nodes, target):
        return Placement(tuple(nodes), f"{shown(elsewhere)} is on another connection than {shown(target.id)}")
    if checks := loads.quarantining(target):
        return Placement(tuple(nodes), f"{shown(checks[0].id)} quarantines rows", True)
    for name in (
        name for check in loads.checks if check.target == target.id and not check.runs_after for name in check.inputs
    ):
        if is_beside(loads, name, target):
            nodes += loads.behind(name)
    return Placement(tuple(nodes), next(filter(None, map(_obstacle, nodes)), ""), True)


def _obstacle(node: Node) -> str:
    if isinstance(node, Transform) and node.type == "python":
        return f"{shown(node.id)} is Python"
    if isinstance(node, Source) and node.null_values:
        return f"{shown(node.id)} has null_values"
    if isinstance(node, Source) and node.keeps_cursor:
        return f"{shown(node.id)} goes by its reader's cursor"
    return ""


def unrunnable_code(loads: Loads, targets: list[Target]) -> list[Diagnostic]:
    """Reports the SQL that only its own database can run, where these loads would run it elsewhere."""
    codes = {node.id: node.code for node in loads.nodes.values() if isinstance(node, Transform)}
    if not any(code and code.refusal for code in (*codes.values(), *(check.code for check in loads.checks))):
        return []
    found: dict[str, Diagnostic] = {}
    for target in (target for target in targets if target.connection in loads.connections):
        kind, placement = loads.connections[target.connection].type, placement_of(loads, target)
        elsewhere = f"a check of {shown(target.id)} reads it from another connection"
        uses = [
            (codes.get(name), placement.obstacle if name in placement.codes else elsewhere)
            for name in sorted(loads.needed_for([target]))
        ]
        for code, reason in (*uses, *((check.code, "") for check in loads.checks if check.target == target.id)):
            if code and code.refusal and (reason or code.dialect != kind):
                reason = reason if code.dialect == kind else f"{shown(target.id)} is in {kind}"
                found.setdefault(code.path, code.place.report(unrunnable(code, reason)))
    return list(found.values())
