"""Keeps a project's replicated tables safe in a run, as their databases gain and lose tables and keys."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence

from tidegate.connectors.listing import TableOutline, spelt
from tidegate.document.diagnostic import Diagnostic, Mistake
from tidegate.document.wording import listed, shown
from tidegate.loads.changes.logic import key_of
from tidegate.loads.connections import Connections
from tidegate.loads.planner import RunPlan
from tidegate.loads.preparing import Start
from tidegate.plan.loads import Source, Target
from tidegate.plan.replication import Replica, Replication
from tidegate.plan.write_mode import all_modes

_GENERATE = "run `tidegate pipeline discover`, and generate the pipeline again"


def set_aside(
    plan: RunPlan, connections: Connections, errors: Mapping[str, Sequence[Diagnostic]], found: list[Diagnostic]
) -> tuple[dict[str, list[Diagnostic]], list[Diagnostic]]:
    """In a run with replicas, gives the targets that cannot be loaded, with the reasons, and the other diagnostics.

    `found` is what validation has reported, and `errors` are its errors by the node's id. The columns of replicas
    change with no edit, so a model that no longer fits them must not keep the other tables from loading.
    """
    if not any(plan.loads.replica(target.id) for target in plan.targets):
        return {}, found
    faults, loaded = _stale_keys(plan, connections), {target.id for target in plan.targets}
    for task in plan.tasks:
        names = [*(node.id for node in task.nodes if node.id not in loaded), task.target.id]
        if own := [item for name in names for item in errors.get(name, ())]:
            faults[task.target.id] = own
    placed = {id(item) for own in faults.values() for item in own}
    return faults, [item for item in found if id(item) not in placed]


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
    """Reports the tables that a generated pipeline lacks, each with the id of its replication's first target."""
    targets = {target.id: target for target in plan.targets}
    for replication in plan.loads.replications:
        # Of a DAG's tasks, one is enough to ask.
        if replication.is_generated and (first := targets.get(next(iter(replication.replicas), ""))):
            # A connection that fails here fails its loads too.
            with contextlib.suppress(Mistake):
                yield from ((first.id, item) for item in _new_tables(plan, connections, replication, first))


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
