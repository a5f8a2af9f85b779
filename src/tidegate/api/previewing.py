"""Shows what a run of a spec would do to its targets."""

import os
import time

from tidegate.api.selecting import settled
from tidegate.compiling import File, Variables, catalog_at, compile_file, presentable
from tidegate.document.diagnostic import Mistake, has_errors
from tidegate.document.nodes import Place
from tidegate.plan.preview import Preview
from tidegate.plan.results import RunOptions

_DEFAULTS = RunOptions()


def preview(
    file: File | None = None, variables: Variables = None, options: RunOptions = _DEFAULTS, catalog: str | None = None
) -> Preview:
    """Tell what `run` would do to each target of a spec, given the same arguments. It changes nothing.

    A failure is in the result, not an exception.
    """
    from tidegate.loads.preview import runner

    started = time.perf_counter()
    plan, diagnostics = compile_file(file, variables, os.environ, "error", catalog_at(catalog))
    result = Preview(())
    chosen = settled(plan, diagnostics, options)
    try:
        if chosen and not has_errors(diagnostics):
            result = runner.preview(options.adapt(plan) if options.adapt else plan, chosen)
    except Mistake as mistake:
        diagnostics.append(Place().report(mistake))
    return Preview(
        presentable(plan, [*diagnostics, *result.diagnostics]),
        tuple(item.reworded(plan.secrets.hide_in_message) for item in result.targets),
        time.perf_counter() - started,
    )
