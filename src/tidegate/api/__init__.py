"""The Python API. It returns typed results and prints nothing; the command line is a thin skin on it."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tidegate.api.artifacts import doc, generate, lineage, register, register_connection
    from tidegate.api.checking import load, schema, validate, validate_all
    from tidegate.api.comparing import preview, verify
    from tidegate.api.discovering import discover
    from tidegate.api.frames import read
    from tidegate.api.operating import release, status
    from tidegate.api.runs import dry_run, run, run_command
    from tidegate.api.scaffolding import init_template, templates
    from tidegate.api.testing import test
    from tidegate.compiling import PipelineError

__all__ = [
    "PipelineError",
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
# The modules that have them, those that most runs need first.
_HOMES = ("runs", "checking", "frames", "comparing", "operating", "testing", "discovering", "artifacts", "scaffolding")

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Imported on first use, so that a short run does not pay for the functions that it never calls."""
        if name in __all__:
            for home in _HOMES:
                if found := getattr(importlib.import_module(f"{__name__}.{home}"), name, None):
                    return found
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
