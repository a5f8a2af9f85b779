"""Makes the content of lineage.json from a plan and its binding."""

from typing import Any

from tidegate.artifacts.lineage.outline import OutlineEntry, outline
from tidegate.plan import names
from tidegate.plan.binding import OTHERS, Binding, Origin, Traced
from tidegate.plan.graph import Plan
from tidegate.plan.loads import Target
from tidegate.plan.types import EMPTY


def lineage_of(plan: Plan, binding: Binding) -> dict[str, Any]:
    entries = {entry.id: entry for entry in outline(plan, binding)}
    columns = {entry.id: _Columns(entry) for entry in entries.values()}
    nodes, links = [], []

    def references(entry: OutlineEntry, traced: Traced) -> list[str]:
        found: list[Origin] = sorted((entry.inputs.get(key, key), name) for key, name in traced.origins)
        return list(dict.fromkeys(f"{node}.{columns[node].named(name)}" for node, name in found if node in columns))

    # Last to first: what reads a node of unknown columns tells some of their names.
    for entry in reversed(entries.values()):
        filters = references(entry, entry.derivation.rows)
        own = columns[entry.id].traced
        links.append(
            [
                {"from": origin, "to": f"{entry.id}.{name}"}
                for name, traced in own.items()
                for origin in references(entry, traced)
            ]
        )
        nodes.append(_node(entry, columns[entry.id], filters))
    described = {target.id: _descriptions(target) for target in plan.loads.targets} if plan.loads else {}
    nodes = [node | described.get(node["id"], {}) for node in nodes]
    edges = [
        {"from": origin, "to": entry.id}
        for entry in entries.values()
        for origin in dict.fromkeys(entry.inputs.values())
    ]
    content = {"nodes": nodes[::-1], "edges": edges, "columns": [link for group in links[::-1] for link in group]}
    return {key: plan.secrets.hide_within(value) for key, value in content.items()}


def _descriptions(target: Target) -> dict[str, Any]:
    """They stand apart from the columns, which are not always known."""
    given = {"description": target.description, "column_descriptions": dict(target.column_descriptions)}
    return {key: item for key, item in given.items() if item}


class _Columns:
    """A node's columns, and those of its OTHERS that later nodes name."""

    def __init__(self, entry: OutlineEntry) -> None:
        self.derivation = entry.derivation
        self.traced = dict.fromkeys(entry.types or (), Traced()) | dict(entry.derivation.columns)
        if entry.types is None and entry.derivation.unknown and not self.traced:
            self.traced[OTHERS] = Traced()
        self.inferred: set[str] = set()
        self._spellings = {names.folded(name): name for name in self.traced}

    def named(self, wanted: str) -> str:
        name = wanted if wanted in self.traced else self._spellings.setdefault(names.folded(wanted), wanted)
        if name not in self.traced:
            others = self.traced.get(OTHERS, Traced())
            if self.derivation.passes_others:
                origins = frozenset((key, name if column == OTHERS else column) for key, column in others.origins)
                others = others._replace(origins=origins)
            self.traced[name] = others
            self.inferred.add(name)
        return name


def _node(entry: OutlineEntry, columns: _Columns, filters: list[str]) -> dict[str, Any]:
    types, derivation = entry.types or {}, entry.derivation
    listed = []
    for name, traced in columns.traced.items():
        optional: dict[str, Any] = {"digest": traced.digest, "inferred": name in columns.inferred}
        kind = None if types.get(name) == EMPTY else types.get(name)
        listed.append({"name": name, "type": kind} | {key: item for key, item in optional.items() if item})
    optional = {
        "columns": listed,
        "filters": filters,
        "unknown": derivation.unknown,
        "digest": derivation.definition,
        "rows_digest": derivation.rows.digest,
    }
    return {"id": entry.id, "kind": entry.kind, **entry.facts} | {key: item for key, item in optional.items() if item}
