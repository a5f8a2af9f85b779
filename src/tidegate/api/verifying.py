"""Compares a spec's targets with their sources."""

import os
import time

from tidegate.api.selecting import settled
from tidegate.compiling import (
    File,
    Variables,
    catalog_at,
    compile_file,
    presentable,
)
from tidegate.document.diagnostic import Mistake, has_errors
from tidegate.document.nodes import Place
from tidegate.plan.results import RunOptions
from tidegate.plan.verification import Verification

_DEFAULTS = RunOptions()


def verify(
    file: File | None = None,
    variables: Variables = None,
    options: RunOptions = _DEFAULTS,
    catalog: str | None = None,
    repair: bool = False,
) -> Verification:
    """Compare a spec's targets with a full computation from their sources. Only `repair` writes anything.

    A failure is in the result, not an exception.
    """
    from tidegate.loads.verify import runner

    started = time.perf_counter()
    plan, diagnostics = compile_file(file, variables, os.environ, "error", catalog_at(catalog))
    result = Verification(())
    chosen = settled(plan, diagnostics, options)
    try:
        if chosen and not has_errors(diagnostics):
            result = runner.verify(options.adapt(plan) if options.adapt else plan, chosen, repair)
    except Mistake as mistake:
        diagnostics.append(Place().report(mistake))
    return Verification(
        presentable(plan, [*diagnostics, *result.diagnostics]),
        tuple(item.reworded(plan.secrets.hide_in_message) for item in result.targets),
        time.perf_counter() - started,
    )
