"""Compares a spec's targets with what a full load would give, or with what the next run would leave."""

import functools
import os
import time
from collections.abc import Callable
from typing import TypeVar

from tidegate.api.selecting import settled
from tidegate.compiling import File, Variables, catalog_at, compile_file, presentable
from tidegate.document.diagnostic import Diagnostic, Mistake, has_errors
from tidegate.document.nodes import Place
from tidegate.plan.graph import Plan
from tidegate.plan.preview import Preview
from tidegate.plan.results import RunOptions
from tidegate.plan.verification import Verification

_DEFAULTS = RunOptions()

Result = TypeVar("Result", Preview, Verification)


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

    compare = functools.partial(runner.verify, repairs=repair)
    return _compared(compare, Verification(()), file, variables, options, catalog)


def preview(
    file: File | None = None, variables: Variables = None, options: RunOptions = _DEFAULTS, catalog: str | None = None
) -> Preview:
    """Tell what `run` would do to each target of a spec, given the same arguments. It changes nothing.

    A failure is in the result, not an exception.
    """
    from tidegate.loads.preview import runner

    return _compared(runner.preview, Preview(()), file, variables, options, catalog)


def _compared(
    compare: Callable[[Plan, RunOptions], Result],
    empty: Result,
    file: File | None,
    variables: Variables,
    options: RunOptions,
    catalog: str | None,
) -> Result:
    """Compiles the file, compares the selected targets if it is valid, and hides the secrets in the result."""
    started = time.perf_counter()
    result: Result = empty
    diagnostics: list[Diagnostic]
    plan, diagnostics = compile_file(file, variables, os.environ, "error", catalog_at(catalog))
    chosen = settled(plan, diagnostics, options)
    try:
        if chosen and not has_errors(diagnostics):
            result = compare(options.adapt(plan) if options.adapt else plan, chosen)
    except Mistake as mistake:
        diagnostics.append(Place().report(mistake))
    return result._replace(
        diagnostics=presentable(plan, [*diagnostics, *result.diagnostics]),
        targets=tuple(item.reworded(plan.secrets.hide_in_message) for item in result.targets),
        seconds=time.perf_counter() - started,
    )
