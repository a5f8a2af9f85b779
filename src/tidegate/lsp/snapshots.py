"""A plan with what is known of its tables: their columns, and where those come from."""

import functools
from collections.abc import Mapping

from tidegate.plan.binding import Binding, Columns, Derivation, Origin, file_key
from tidegate.plan.graph import Plan
from tidegate.plan.loads import Node, Source, Target, inputs_of
from tidegate.running import bind_offline

_FILE_MARK = file_key("")


class PlanSnapshot:
    """One validation's result. A table is named by a node's id, a step's name or a `file_key`."""

    def __init__(self, plan: Plan, binding: Binding) -> None:
        self.plan = plan
        self.nodes: Mapping[str, Node] = plan.loads.nodes if plan.loads else {}
        self._binding = binding
        self._derivations: dict[str, Derivation] = {}

    def columns(self, table: str) -> Columns:
        """Empty if they are not known."""
        binding = self._traced_steps if table.startswith(_FILE_MARK) else self._binding
        return binding.columns.get(table) or {}

    def title(self, table: str) -> str:
        """What people call a table."""
        node = self.nodes.get(table)
        if isinstance(node, Source) and node.object and node.object != table:
            return f"{table} ({node.object})"
        return table.removeprefix(_FILE_MARK)

    def description(self, table: str, column: str) -> str:
        node = self.nodes.get(table)
        described = node.column_descriptions if isinstance(node, Target) else {}
        return next((text for name, text in described.items() if name.lower() == column.lower()), "")

    def origins(self, table: str, column: str) -> list[Origin]:
        """The columns that one is computed from, followed back as far as they can be: at best, to the sources."""
        if table not in self._derivations:
            self._derivations |= self._traced(table).derivations
        found, seen, pending = set(), {(table, column)}, [(table, column)]
        while pending:
            name, own = pending.pop()
            if traced := self._derivations.get(name, Derivation()).columns.get(own):
                pending += traced.origins - seen
                seen |= traced.origins
            else:
                found.add((name, own))
        return sorted(found - {(table, column)})

    @functools.cached_property
    def _traced_steps(self) -> Binding:
        return bind_offline(self.plan, traces=True)

    def _traced(self, table: str) -> Binding:
        """Traces only a node and those behind it, as tracing all would take as long as a cold validation."""
        if not (loads := self.plan.loads):
            return self._traced_steps
        behind, pending = set(), [table]
        while pending:
            if (name := pending.pop()) in self.nodes and name not in behind:
                behind.add(name)
                pending += inputs_of(self.nodes[name])
        nodes = {name: node for name, node in self.nodes.items() if name in behind}
        return bind_offline(self.plan._replace(loads=loads._replace(nodes=nodes, checks=())), traces=True)
