"""Tells from each target's own state how it stands. It writes nothing, and takes no lock."""

import contextlib
from collections.abc import Iterable, Iterator

from tidegate.document.diagnostic import Diagnostic, Mistake
from tidegate.engine.inputs import Inputs
from tidegate.engine.session import Session
from tidegate.loads.batch import Batches
from tidegate.loads.changes.edits import is_edited
from tidegate.loads.ledger.record import ledger_of
from tidegate.loads.state import Cursor, parse_state
from tidegate.plan.graph import Plan
from tidegate.plan.loads import Loads, Source, Target
from tidegate.plan.status import SourceStatus, TargetStatus


def statuses(plan: Plan) -> tuple[tuple[TargetStatus, ...], tuple[Diagnostic, ...]]:
    """Each target's status, and the mistakes of those that cannot be asked."""
    assert plan.loads
    with looking_at(plan.loads) as scope:
        return tuple(_each(plan, scope)), tuple(scope.diagnostics)


def changed_targets(plan: Plan) -> set[str]:
    """The ids of the targets that the pipeline has never loaded, or whose logic differs from their last load's.

    Raises a Mistake if a target cannot be asked.
    """
    assert plan.loads
    found = set()
    with looking_at(plan.loads, plan.loads.targets) as scope:
        for target in plan.loads.targets:
            scope.at(target)
            record = None
            if scope.connections.stored_columns(target) is not None:
                state = parse_state(scope.connections.connector(target).stored_state(target.object))
                record = state.pipelines.get(plan.name)
            # A state from before the logic was recorded cannot show that it is the same.
            if not (record and record.logic) or is_edited(plan.loads, target, record):
                found.add(target.id)
    return found


@contextlib.contextmanager
def looking_at(loads: Loads, kept_open: Iterable[Target] = ()) -> Iterator[Batches]:
    """Lends connections with which to look at targets outside a run. Those of `kept_open` are opened first."""
    with contextlib.closing(Session(None, None)) as session:
        scope = Batches(session, Inputs(session, None, will_run=False), loads)
        with contextlib.closing(scope.connections), contextlib.ExitStack() as stack:
            for target in {target.connection: target for target in kept_open}.values():
                stack.enter_context(scope.connections.connector(target).kept_open())
            yield scope


def _each(plan: Plan, scope: Batches) -> Iterator[TargetStatus]:
    # Each try at a server that is down may take many seconds.
    unreachable = set()
    for target in scope.loads.targets:
        scope.at(target)
        if (replica := scope.loads.replica(target.id)) and replica.refusal:
            # Its last load may look recent, though no run will follow it.
            scope.report(replica.refusal, "warning")
        status = TargetStatus(target.id, "unknown")
        try:
            if target.connection not in unreachable:
                status = _status(plan, scope, target)
        except Mistake as mistake:
            scope.report(mistake)
            if mistake.rule in ("connection-failed", "unset-variable"):
                unreachable.add(target.connection)
        yield status


def _status(plan: Plan, scope: Batches, target: Target) -> TargetStatus:
    if scope.connections.stored_columns(target) is None:
        return TargetStatus(target.id, "missing")
    connector = scope.connections.connector(target)
    state = parse_state(connector.stored_state(target.object))
    # Counting a view would run its query.
    rows = None if target.mode.is_view else connector.row_count(target.object)
    if not (record := state.pipelines.get(plan.name)):
        return TargetStatus(target.id, "foreign", rows)
    found = TargetStatus(
        target.id,
        "loaded",
        rows,
        logic_changed=is_edited(scope.loads, target, record),
        sources=tuple(_source(scope, name, cursor) for name, cursor in record.sources.items()),
    )
    return found._replace(**state.last_load) if state.last_load else found


def _source(scope: Batches, name: str, cursor: Cursor) -> SourceStatus:
    source, position = scope.loads.nodes.get(name), None
    # Another reader's token may be a credential.
    if cursor.token and isinstance(source, Source) and source.is_captured:
        from tidegate.connectors.postgres.cdc.positions import LogPosition

        position = LogPosition.parse(cursor.token).lsn
    files = len(ledger_of(cursor, "").files) if cursor.ledger else None
    return SourceStatus(name, cursor.watermark, position, files)
