"""The Python API. It returns typed results and prints nothing; the command line is a thin skin on it."""

from tidegate.api.artifacts import doc, generate, lineage, register, register_connection
from tidegate.api.checking import load, schema, validate, validate_all
from tidegate.api.comparing import preview, verify
from tidegate.api.discovering import discover
from tidegate.api.frames import read
from tidegate.api.operating import release, status
from tidegate.api.runs import dry_run, run, run_command
from tidegate.api.scaffolding import init_template
from tidegate.api.testing import test
from tidegate.compiling import PipelineError
from tidegate.steps.scaffold import templates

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
