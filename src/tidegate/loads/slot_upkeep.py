"""Shows and drops a spec's replication slots, for `pipeline status` and `pipeline release`."""

import contextlib
from collections.abc import Callable
from typing import TypeVar

from tidegate.connectors.postgres.cdc.positions import lsn_number
from tidegate.connectors.postgres.cdc.slots import ReplicationSlot, slot_name, wal_held
from tidegate.connectors.postgres.driver import Driver
from tidegate.connectors.registry import backend_of
from tidegate.document.diagnostic import Diagnostic, Mistake
from tidegate.loads.connections import settings_of
from tidegate.loads.cursors.capturing import captured_sources
from tidegate.plan.graph import Plan
from tidegate.plan.loads import Source
from tidegate.plan.status import Release, SlotStatus, Status

Found = TypeVar("Found")


def status(plan: Plan) -> Status:
    """Describes each slot of the spec, and those of other pipelines in the same databases."""
    found, diagnostics = _with_each_slot(plan, lambda slot: _described(plan, slot))
    own = {item.name for item in found if item.state != "other"}
    others = {item.name: item for item in found if item.name not in own}
    return Status(diagnostics, (*(item for item in found if item.state != "other"), *others.values()))


def release(plan: Plan) -> Release:
    """Drops each slot of the spec, with its publication."""
    dropped, diagnostics = _with_each_slot(plan, lambda slot: [slot.name] if slot.drop() else [])
    return Release(diagnostics, tuple(dropped))


def _with_each_slot(
    plan: Plan, work: Callable[[ReplicationSlot], list[Found]]
) -> tuple[list[Found], tuple[Diagnostic, ...]]:
    """Visits every PostgreSQL connection that has a source, since a slot outlasts a change of `load_mode`."""
    loads = plan.loads
    assert loads and plan.header
    read = {node.connection for node in loads.nodes.values() if isinstance(node, Source)}
    found, diagnostics = [], []
    for connection in loads.connections.values():
        if connection.type != "postgres" or connection.id not in read:
            continue
        try:
            backend_of(connection.type).require_driver("type")
            with contextlib.closing(Driver(connection.id, settings_of(connection, loads))) as driver:
                found += work(ReplicationSlot(driver, slot_name(driver, plan.name, plan.header.environment)))
        except Mistake as mistake:
            diagnostics.append(connection.site.report(mistake))
    return found, tuple(diagnostics)


def _described(plan: Plan, slot: ReplicationSlot) -> list[SlotStatus]:
    assert plan.loads
    connection, state, held = slot.driver.name, slot.state(), wal_held(slot.driver)
    targets = captured_sources(plan.loads, plan.loads.targets, connection)
    own = SlotStatus(connection, slot.name, "missing", held.pop(slot.name, 0))
    others = [SlotStatus(connection, name, "other", size) for name, size in held.items()]
    if not targets:
        return [own._replace(state="unused"), *others] if state.has_slot else others
    if not (state.is_usable and state.record):
        return [own._replace(state="lost") if state.has_slot or state.record else own, *others]
    # A target that has never committed is behind all others.
    places = {name: lsn_number(state.record.targets.get(name, "0/0")) for name in targets}
    first, last = min(places.values()), max(places.values())
    behind = tuple(name for name, place in places.items() if place == first and (first < last or not first))
    return [own._replace(state="ready", held_by=behind), *others]
