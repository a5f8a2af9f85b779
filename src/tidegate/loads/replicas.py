"""Keeps a project's replicated tables safe in a run, as their databases gain and lose tables and keys."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence

from tidegate.connectors.connector import Connector
from tidegate.connectors.listing import TableOutline, spelt
from tidegate.connectors.sql_database import SqlDatabase
from tidegate.document.diagnostic import Diagnostic, Mistake
from tidegate.document.wording import listed, shown
from tidegate.loads.changes.logic import key_of
from tidegate.loads.connections import Connections
from tidegate.loads.planner import RunPlan
from tidegate.loads.preparing import Start
from tidegate.loads.state import parse_state
from tidegate.plan.loads import Source, Target
from tidegate.plan.replication import QualifiedName, Replica, Replication, id_for, vanished
from tidegate.plan.write_mode import all_modes

_GENERATE = "run `tidegate pipeline discover`, and generate the pipeline again"


def set_aside(
    plan: RunPlan, connections: Connections, errors: Mapping[str, Sequence[Diagnostic]]
) -> dict[str, list[Diagnostic]]:
    """Finds the replicas that cannot be loaded, each with the reasons. `errors` are validation's, by the node's id."""
    faults = _stale_keys(plan, connections)
    for target in plan.targets:
        own = [*errors.get(target.input, ()), *errors.get(target.id, ())]
        if own and plan.loads.replica(target.id):
            faults[target.id] = own
    return faults


def _stale_keys(plan: RunPlan, connections: Connections) -> dict[str, list[Diagnostic]]:
    """Finds the replicas of a generated pipeline that would be merged by a key which their table no longer has."""
    faults = {}
    for replication in (each for each in plan.loads.replications if each.is_generated):
        keyed = [(t, own.table) for t in plan.targets if (own := replication.replicas.get(t.id)) and own.relies_on_key]
        if not keyed:
            continue
        outlines = connections.connector(_source_of(plan, keyed[0][0])).outlines([table for _, table in keyed])
        for target, table in keyed:
            outline = outlines.get(table)
            if isinstance(outline, TableOutline) and outline.key != target.primary_key:
                message = f"the primary key of {shown(spelt(table))} is no longer {listed(target.primary_key)}"
                faults[target.id] = [target.site.report(Mistake("key-changed", message, _GENERATE, summary=message))]
    return faults


def start_of_replica(start: Start, target: Target, replica: Replica) -> Start:
    """Lets a copy follow its table from one mode to another. Raises a Mistake for a table that is no copy."""
    if not (record := start.record):
        if start.has_rows and replica.is_by_wildcard and not start.rebuilds:
            message = f"{shown(target.object)} has rows that this pipeline did not load"
            hint = f"to replace them, run once with --target {target.id} --full-refresh; or give the copy an 'object:'"
            raise Mistake("not-a-copy", message, hint, argument="object", summary=message)
        return start
    earlier = all_modes().get(record.write_mode)
    if earlier and earlier.doubles_rows and target.mode.replaces_rows and start.has_rows and not start.rebuilds:
        message = (
            f"{shown(target.object)} was appended to, and a plain copy would drop the rows that its table has lost"
        )
        hint = f"give it a 'watermark_column:' under 'overrides:', or run once with --target {target.id} --full-refresh"
        raise Mistake("source-changed", message, hint, argument="object", summary=message)
    old_key, key = frozenset(filter(None, record.logic.get("primary_key", "").split(","))), frozenset(key_of(target))
    if not start.state.made:
        # No load made the table, so its key is its owner's.
        return start
    if target.mode.replaces_rows:
        return start._replace(old_key=old_key) if old_key != key else start
    was_plain = earlier and earlier.replaces_rows
    if (
        was_plain
        and target.mode.has_unique_key
        and not start.backfill
        and (target.deletes == "remove" or old_key != key)
    ):
        # A plain copy has no index to merge by, and may repeat the key. It holds nothing that the table lacks.
        return start._replace(rebuilds=True, old_key=old_key or key)
    return start


def unreplicated_tables(plan: RunPlan, connections: Connections) -> Iterator[tuple[str, Diagnostic]]:
    """Reports the tables that a generated pipeline lacks, and the copies that a project's tables have left behind.

    Neither has a target, so each comes with the id of its replication's first.
    """
    targets = {target.id: target for target in plan.targets}
    for replication in plan.loads.replications:
        # Of a DAG's tasks, one is enough to ask.
        if not (first := targets.get(next(iter(replication.replicas), ""))):
            continue
        # A connection that fails here fails its loads too. One that is a file may not exist yet.
        with contextlib.suppress(Mistake):
            if replication.is_generated:
                yield from ((first.id, item) for item in _new_tables(plan, connections, replication, first))
            elif first.connection == replication.destination and replication.replicas.keys() <= targets.keys():
                yield from ((first.id, item) for item in _left_copies(plan, connections, replication, first))


def _source_of(plan: RunPlan, target: Target) -> Source:
    source = plan.loads.nodes[target.input]
    assert isinstance(source, Source)
    return source


def _new_tables(plan: RunPlan, connections: Connections, replication: Replication, one: Target) -> Iterator[Diagnostic]:
    choice, copied = replication.choice, {replica.table for replica in replication.replicas.values()}
    listing = connections.connector(_source_of(plan, one)).list_tables(choice.covers)
    if listing and (new := sorted(choice.chosen(listing.tables, (), listing.default_schema).keys() - copied)):
        message = f"{shown(replication.origin)} has new tables, which have no task: {listed(map(spelt, new))}"
        yield replication.place.report(Mistake("new-tables", message, _GENERATE, summary=message), "warning")


def _left_copies(
    plan: RunPlan, connections: Connections, replication: Replication, one: Target
) -> Iterator[Diagnostic]:
    """A wildcard does not miss a table that has been dropped or renamed, but its copy would pass for current."""
    if not any(pattern.is_wildcard for pattern in replication.choice.wanted):
        return
    connector, now = connections.connector(one), None
    for copy in _unwritten_tables(plan, connector, replication):
        for table in _copied_from(connector, copy, plan.pipeline, replication.origin):
            now = now or connections.connector(_source_of(plan, one)).list_tables(replication.choice.covers)
            if now and table not in now.tables and replication.choice.chosen([table], (), now.default_schema):
                yield replication.place.report(vanished(replication.origin, spelt(table), spelt(copy)))


def _unwritten_tables(plan: RunPlan, connector: Connector, replication: Replication) -> list[QualifiedName]:
    """The tables beside the copies that no target writes, and that this pipeline may once have written."""
    listing = connector.list_tables(lambda name, default: name.lower() == (replication.schema or default).lower())
    if not listing:
        return []
    objects = (target.object for target in plan.loads.targets if target.connection == replication.destination)
    written = {(listing.default_schema.lower(), *connector.dialect.name_parts(name.lower()))[-2:] for name in objects}
    found = [name for name in listing.tables if tuple(map(str.lower, name)) not in written]
    if found and isinstance(connector, SqlDatabase):
        # One query spares a schema of many tables one for each.
        loaded = connector.loaded_beside(connector.object_for(found[0]), plan.pipeline)
        return [name for name in found if name[-1].lower() in loaded]
    return found


def _copied_from(connector: Connector, copy: QualifiedName, pipeline: str, origin: str) -> set[QualifiedName]:
    """The table behind a copy, if the id of its last load's source is one that `replicate` gives."""
    try:
        record = parse_state(connector.stored_state(connector.object_for(copy))).pipelines.get(pipeline)
    except Mistake:
        # It is another's, which this user may not read, or which a later release wrote.
        return set()
    start, end = f"{id_for(origin)}.", f".{id_for(copy[-1])}"
    ids = [*record.sizes, *record.sources] if record else []
    return {(name[len(start) : -len(end)], copy[-1]) for name in ids if name.startswith(start) and name.endswith(end)}
