"""Check and run data pipelines written in YAML or JSON."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tidegate.api import (
        PipelineError,
        discover,
        doc,
        dry_run,
        generate,
        init_template,
        lineage,
        load,
        preview,
        read,
        register,
        register_connection,
        release,
        run,
        run_command,
        schema,
        status,
        templates,
        test,
        validate,
        validate_all,
        verify,
    )
    from tidegate.artifacts.lineage.result import Lineage
    from tidegate.document.diagnostic import Diagnostic
    from tidegate.plan.discovery import Discovery
    from tidegate.plan.frames import Frame
    from tidegate.plan.graph import Plan
    from tidegate.plan.preview import Preview, Previewed
    from tidegate.plan.results import (
        CheckResult,
        Generated,
        Generation,
        ItemResult,
        Loaded,
        Progress,
        Registered,
        Registration,
        RunOptions,
        RunResult,
        SetAside,
        Validation,
        Written,
    )
    from tidegate.plan.status import Release, SlotStatus, SourceStatus, Status, TargetStatus
    from tidegate.plan.unit_tests import UnitTestResult, UnitTestRun
    from tidegate.plan.verification import Verification, Verified

__all__ = [
    "CheckResult",
    "Diagnostic",
    "Discovery",
    "Frame",
    "Generated",
    "Generation",
    "ItemResult",
    "Lineage",
    "Loaded",
    "PipelineError",
    "Plan",
    "Preview",
    "Previewed",
    "Progress",
    "Registered",
    "Registration",
    "Release",
    "RunOptions",
    "RunResult",
    "SetAside",
    "SlotStatus",
    "SourceStatus",
    "Status",
    "TargetStatus",
    "UnitTestResult",
    "UnitTestRun",
    "Validation",
    "Verification",
    "Verified",
    "Written",
    "discover",
    "doc",
    "dry_run",
    "generate",
    "init_template",
    "lineage",
    "load",
    "preview",
    "read",
    "register",
    "register_connection",
    "release",
    "run",
    "run_command",
    "schema",
    "status",
    "templates",
    "test",
    "validate",
    "validate_all",
    "verify",
]
_HOMES = (
    "api",
    "plan.results",
    "plan.frames",
    "plan.verification",
    "plan.discovery",
    "plan.preview",
    "plan.graph",
    "plan.status",
    "plan.unit_tests",
    "document.diagnostic",
    "artifacts.lineage.result",
)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Imported on first use, so that the command handles Ctrl-C before any slow import."""
        if name in __all__:
            for home in _HOMES:
                if found := getattr(importlib.import_module(f"tidegate.{home}"), name, None):
                    return found
        raise AttributeError(f"module 'tidegate' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
