"""Finds the columns of a target that hold a source's local times, so that `freshness` goes by that clock."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence

from tidegate.loads.resuming import Prepared
from tidegate.loads.scope import NodeLowering
from tidegate.loads.state import PipelineState, parse_state
from tidegate.loads.tracing import shape_from
from tidegate.plan import names, types
from tidegate.plan.binding import OTHERS
from tidegate.plan.loads import Loads, Source, Target, Transform
from tidegate.sql.analysis.shapes import Shape, input_shape


def has_local_clocks(loads: Loads) -> bool:
    return any(isinstance(n, Source) and n.watermark_column and n.timezone != "UTC" for n in loads.nodes.values())


class LocalColumns(ABC):
    """Follows a target's columns back to the watermarks whose times they give, also through other targets.

    Code may have converted any other time of such a source, or not.
    A subclass says what is known of the tables on the way.
    """

    def __init__(self, scope: NodeLowering) -> None:
        self.scope = scope

    @abstractmethod
    def column_names(self, reader: Target, node: Source | Target) -> Sequence[str] | None:
        """Those of a node that a target's load reads, if they are known."""

    @abstractmethod
    def watermark_type(self, reader: Target, source: Source) -> str | None:
        """None if the source has given no value yet."""

    def zones(self, target: Target, columns: Iterable[str]) -> dict[str, set[str]]:
        """The zones that each of these columns may be in."""
        return {name: self._zones(target, name) or {"UTC"} for name in columns}

    def _zones(self, target: Target, column: str) -> set[str]:
        read = [node for node in self.scope.loads.feeding(target) if not isinstance(node, Transform)]
        shape = shape_from(self.scope, target, {node.id: self._shape(target, node) for node in read}, may_guess=True)
        if not shape:
            return {"UTC"}.union(*(self._zones_within(target, node) for node in read))
        zones: set[str] = set()
        for field in shape.candidates(column):
            if not field.traced.clock_origins:
                zones.add("UTC")
            for origin in field.traced.clock_origins or field.traced.origins:
                zones |= self._zones_of_input(target, *origin)
        return zones

    def _shape(self, reader: Target, node: Source | Target) -> Shape:
        if known := self.column_names(reader, node):
            return input_shape(node.id, known)
        if isinstance(node, Source) and node.watermark_column:
            return input_shape(node.id, [OTHERS, node.watermark_column], claim=1)
        return input_shape(node.id, [OTHERS])

    def _zones_of_input(self, reader: Target, name: str, column: str) -> set[str]:
        node = self.scope.loads.nodes[name]
        if isinstance(node, Target):
            return self._zones(node, column)
        assert isinstance(node, Source)
        zones = self._zones_within(reader, node)
        return zones if names.match(column, [node.watermark_column or ""]) else zones | {"UTC"}

    def _zones_within(self, reader: Target, node: Source | Target) -> set[str]:
        """That of a source's watermark, or those of the sources behind a target."""
        if isinstance(node, Target):
            read = (each for each in self.scope.loads.feeding(node) if not isinstance(each, Transform))
            return {zone for each in read for zone in self._zones_within(node, each)}
        if node.timezone == "UTC" or not node.watermark_column:
            return {"UTC"}
        type_name = self.watermark_type(reader, node)
        is_local = type_name and not (types.is_instant(type_name) or types.is_number(type_name))
        return {node.timezone if is_local else "UTC"}


class LoadedColumns(LocalColumns):
    """Goes by what the loads have read: the one that is under way, and those in the targets' states."""

    def __init__(self, scope: NodeLowering, target: Target, prepared: Prepared | None) -> None:
        super().__init__(scope)
        self.target = target
        self.prepared = prepared
        self._records: dict[str, list[PipelineState]] = {target.id: [prepared.record]} if prepared else {}

    def column_names(self, reader: Target, node: Source | Target) -> Sequence[str] | None:
        if self.prepared and reader.id == self.target.id:
            return self.prepared.batch.relations[node.id].names
        return next(filter(None, (record.input_columns.get(node.id) for record in self._records_of(reader))), None)

    def watermark_type(self, reader: Target, source: Source) -> str | None:
        cursors = (record.sources.get(source.id) for record in self._records_of(reader))
        return next((cursor.type for cursor in cursors if cursor), None)

    def _records_of(self, target: Target) -> list[PipelineState]:
        if target.id not in self._records:
            connector = self.scope.connections.connector(target)
            state = None if target.mode.is_view else connector.stored_state(target.object)
            self._records[target.id] = list(parse_state(state).pipelines.values())
        return self._records[target.id]
