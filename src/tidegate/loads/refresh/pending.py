"""What the inputs of a refresh have changed since it last ran, by their logs."""

from typing import Any, NamedTuple

from tidegate.connectors.dialect import StoredColumn
from tidegate.document.diagnostic import Mistake
from tidegate.loads.refresh.change_log import ChangeLog
from tidegate.loads.refresh.groups import InDoubt
from tidegate.loads.scope import NodeLowering
from tidegate.loads.state import parse_state
from tidegate.plan.loads import Target


class Refreshed(NamedTuple):
    """What a refresh's rows were computed from. It is a part of the target's state."""

    # The digest of its SQL, or None if that holds a secret.
    logic: str | None
    # The version of each input by its id, or None if the input had no log.
    versions: dict[str, str | None]
    # The stamp that the load left on the refresh's own table.
    stamp: str | None = None

    def stored(self) -> dict[str, Any]:
        return self._asdict()


def input_logs(scope: NodeLowering, target: Target) -> dict[str, ChangeLog]:
    """The log of each target that a refresh reads, by its id.

    They must be read before the rows. A load that commits in between is then recomputed once more, and never missed.
    """
    inputs = (node for node in scope.loads.feeding(target) if isinstance(node, Target))
    return {node.id: _log_of(scope, node) for node in inputs}


def _log_of(scope: NodeLowering, target: Target) -> ChangeLog:
    text = scope.connections.connector(target).stored_state(target.object)
    try:
        return ChangeLog(parse_state(text).changes)
    except Mistake:
        # The input's own load reports a state that it cannot read.
        return ChangeLog(None)


def versions_in(logs: dict[str, ChangeLog]) -> dict[str, str | None]:
    return {name: log.latest.id if log.latest else None for name, log in logs.items()}


class InputVersions:
    """How far the inputs of a refresh have come, by their loads and by any other write. It is made before the read."""

    def __init__(self, scope: NodeLowering, target: Target) -> None:
        self.nodes = {node.id: node for node in scope.loads.feeding(target) if isinstance(node, Target)}
        self.columns: dict[str, list[StoredColumn]] = {}
        # They come before the logs, or a load in between could hide an edit.
        stamps: dict[str, str | None] = {}
        for name, node in self.nodes.items():
            connector = scope.connections.connector(node)
            self.columns[name] = connector.columns(node.object)
            stamps[name] = None if node.mode.is_view else connector.stamp(node.object, self.columns[name])
        self.logs = input_logs(scope, target)
        self.versions = versions_in(self.logs)
        # Why the logs of some do not tell all.
        self.doubts: dict[str, InDoubt] = {}
        for name, log in self.logs.items():
            if not log.is_whole(stamp := stamps[name]):
                self.doubts[name] = log.doubt_about(stamp)
                # No log has such a version, so only the very same rows count as seen.
                self.versions[name] = f"{log.latest.id}/{stamp}" if log.latest and stamp else None
