"""Says where each part of a planned run will run, as far as that can be told with no connection."""

from tidegate.connectors.dialect import StoredColumn
from tidegate.document.wording import shown
from tidegate.loads.executors.local import NotPushed
from tidegate.loads.planner import RunPlan
from tidegate.plan.loads import Loads, Node, Source, Target, Transform
from tidegate.plan.placement import Placement, engine_place


def places_of_run(plan: RunPlan) -> dict[str, str]:
    """Describes the places by the ids of the targets, and of the transforms that their loads and checks compute."""
    loads, engine = plan.loads, plan.options.engine
    found, outside = {}, engine_place(engine)
    uses: dict[str, dict[str, list[str]]] = {}
    for task in plan.tasks:
        target, placement = task.target, task.placement
        obstacle = "" if target.mode.is_view else placement.obstacle or _refusal(loads, target, placement)
        place = outside if obstacle else f"inside {shown(target.connection)}"
        is_bound = any(code.refusal for code in placement.codes.values())
        doubt = "if the real columns' types and values allow it, which only the run sees"
        otherwise = "the load fails" if is_bound else outside
        found[target.id] = f"{place}, because {obstacle}" if obstacle else f"{place}, {doubt}; otherwise {otherwise}"
        if target.mode.is_view:
            found[target.id] = f"{place}, as a view"
        inside = {} if obstacle else placement.codes
        for node in task.nodes:
            if isinstance(node, Transform):
                is_inside = node.id in inside
                where = place if is_inside else engine_place(engine, node.type == "python")
                uses.setdefault(node.id, {}).setdefault(where, []).append(target.id)
    for name, own in uses.items():
        found[name] = "; ".join(f"{place}, with {', '.join(ids)}" for place, ids in own.items())
    return found


def _refusal(loads: Loads, target: Target, placement: Placement) -> str:
    dialect = loads.connections[target.connection].type
    for node in placement.nodes:
        if isinstance(node, Transform) and node.code and node.code.dialect != dialect:
            from tidegate.loads.executors.spelling import for_warehouse

            tables = {name.lower(): ("t", _declared(loads.nodes[name])) for name in node.inputs}
            try:
                for_warehouse(node.id, node.code, dialect, tables)
            except NotPushed as refusal:
                return str(refusal)
    return ""


def _declared(node: Node) -> list[StoredColumn] | None:
    if isinstance(node, Source) and (columns := node.discovered or node.columns):
        return [StoredColumn(*item) for item in columns.items()]
    return None
