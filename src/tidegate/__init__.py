"""Check and run data pipelines written in YAML or JSON."""

from tidegate.api import (
    PipelineError,
    RunOptions,
    doc,
    dry_run,
    load,
    run,
    run_command,
    schema,
    validate,
    validate_all,
)
from tidegate.document.diagnostic import Diagnostic
from tidegate.plan.graph import Plan
from tidegate.plan.results import Progress, RunResult, Validation, Written

__all__ = [
    "Diagnostic",
    "PipelineError",
    "Plan",
    "Progress",
    "RunOptions",
    "RunResult",
    "Validation",
    "Written",
    "doc",
    "dry_run",
    "load",
    "run",
    "run_command",
    "schema",
    "validate",
    "validate_all",
]
