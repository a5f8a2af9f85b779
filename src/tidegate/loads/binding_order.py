"""The order in which a spec's nodes are bound. `awaited` has, for a source's id, the targets that write it first."""

import graphlib
from collections.abc import Collection, Mapping

from tidegate.plan.loads import Node, inputs_of


def writers_first(nodes: list[Node], awaited: Mapping[str, Collection[str]]) -> list[Node]:
    """Puts each awaited source after the targets that write it, which may give it new columns."""
    if not awaited:
        return nodes
    by_id = {node.id: node for node in nodes}
    graph = {node.id: [*inputs_of(node), *awaited.get(node.id, ())] for node in nodes}
    try:
        return [by_id[name] for name in graphlib.TopologicalSorter(graph).static_order() if name in by_id]
    except graphlib.CycleError:
        return nodes


def levels(nodes: list[Node], awaited: Mapping[str, Collection[str]]) -> list[list[Node]]:
    """Groups nodes that are in order, so that each reads only from earlier groups."""
    depths: dict[str, int] = {}
    groups: dict[int, list[Node]] = {}
    for node in nodes:
        read = (*inputs_of(node), *awaited.get(node.id, ()))
        depths[node.id] = max((depths.get(name, 0) for name in read), default=0) + 1
        groups.setdefault(depths[node.id], []).append(node)
    return list(groups.values())
