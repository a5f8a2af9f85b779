"""Starts a pipeline from a template."""

import os

from tidegate.compiling import (
    File,
    PipelineError,
    Variables,
    overrides_of,
)
from tidegate.document.diagnostic import Mistake
from tidegate.document.nodes import Place
from tidegate.steps.scaffold import scaffold, write_template
from tidegate.steps.scaffold import templates as templates


def init_template(name: str, variables: Variables = None, output: File | None = None, force: bool = False) -> str:
    """A pipeline made from a template. Raises PipelineError if it cannot be.

    With `output` it is also written there, and a spec's SQL and sample data beside it.
    """
    try:
        text = scaffold(name, overrides_of(variables))
        if output is not None:
            write_template(name, text, os.fspath(output), force)
    except Mistake as mistake:
        raise PipelineError((Place().report(mistake),)) from None
    return text
