"""Looks after a spec that is in use."""

import os

from tidegate.compiling import (
    File,
    PipelineError,
    Variables,
    catalog_at,
    compile_file,
    presentable,
    valid,
)
from tidegate.document.diagnostic import Diagnostic
from tidegate.plan.graph import Plan
from tidegate.plan.status import Release, Status


def status(file: File | None = None, variables: Variables = None, catalog: str | None = None) -> Status:
    """How each target stands, and the WAL that each slot holds. Raises PipelineError if the file is invalid."""
    from tidegate.loads.status import statuses

    plan = _spec_to_connect(file, variables, catalog)
    targets, diagnostics = statuses(plan)
    found = Status(())
    if plan.loads and any(connection.type == "postgres" for connection in plan.loads.connections.values()):
        from tidegate.loads import slot_upkeep

        found = slot_upkeep.status(plan)
    return Status(presentable(plan, (*diagnostics, *found.diagnostics)), found.slots, targets)


def release(file: File | None = None, variables: Variables = None, catalog: str | None = None) -> Release:
    """Drop a spec's replication slots and publications. Raises PipelineError if the file is invalid."""
    from tidegate.loads import slot_upkeep

    plan = _spec_to_connect(file, variables, catalog)
    found = slot_upkeep.release(plan)
    return found._replace(diagnostics=presentable(plan, found.diagnostics))


def _spec_to_connect(file: File | None, variables: Variables, catalog: str | None) -> Plan:
    plan = valid(*compile_file(file, variables, os.environ, "error", catalog_at(catalog)))
    if not plan.loads:
        raise PipelineError(
            (Diagnostic("error", "bad-value", "a step file has no targets and no slots", "name a spec"),)
        )
    return plan
