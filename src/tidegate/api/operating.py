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
from tidegate.plan.slots import Release, Status


def status(file: File, variables: Variables = None, catalog: str | None = None) -> Status:
    """A spec's replication slots, and the WAL that each holds. Raises PipelineError if the file is invalid."""
    from tidegate.loads import slot_upkeep

    plan = _spec_to_connect(file, variables, catalog)
    found = slot_upkeep.status(plan)
    return found._replace(diagnostics=presentable(plan, found.diagnostics))


def release(file: File, variables: Variables = None, catalog: str | None = None) -> Release:
    """Drop a spec's replication slots and publications. Raises PipelineError if the file is invalid."""
    from tidegate.loads import slot_upkeep

    plan = _spec_to_connect(file, variables, catalog)
    found = slot_upkeep.release(plan)
    return found._replace(diagnostics=presentable(plan, found.diagnostics))


def _spec_to_connect(file: File, variables: Variables, catalog: str | None) -> Plan:
    plan = valid(*compile_file(file, variables, os.environ, "error", catalog_at(catalog)))
    if not plan.loads:
        raise PipelineError((Diagnostic("error", "bad-value", "a step file has no slots", "name a spec"),))
    return plan
