"""Settles which targets a call is about, and where a sandbox finds their inputs."""

import contextlib

from tidegate.document.diagnostic import Diagnostic, Mistake, has_errors
from tidegate.document.nodes import Place
from tidegate.plan.graph import Plan
from tidegate.plan.results import RunOptions


def settled(plan: Plan, diagnostics: list[Diagnostic], options: RunOptions) -> RunOptions | None:
    """Gives options whose `targets` are plain ids, or None if nothing is selected. Adds to the diagnostics."""
    if not (plan.loads and (options.targets or options.has_sandbox)):
        return options
    from tidegate.loads.selectors import selected_ids

    if has_errors(diagnostics):
        # The spec's own mistakes come first, as they may be why an id is unknown.
        with contextlib.suppress(Mistake):
            return options._replace(targets=selected_ids(plan, options.targets, None))
        return options
    try:
        return _for_valid_spec(plan, diagnostics, options)
    except Mistake as mistake:
        diagnostics.append(Place().report(mistake))
    return options


def _for_valid_spec(plan: Plan, diagnostics: list[Diagnostic], options: RunOptions) -> RunOptions | None:
    from tidegate.loads.selectors import selected_ids

    def deployed() -> Plan:
        return options.adapt(plan) if options.adapt else plan

    if options.targets:
        if not (ids := selected_ids(plan, options.targets, deployed)):
            note = Mistake("nothing-changed", "no target's logic has changed, so there is nothing to do")
            diagnostics.append(Place().report(note, "note"))
            return None
        options = options._replace(targets=ids)
    if options.has_sandbox:
        from tidegate.loads.sandbox.surveying import surveyed

        options, notes = surveyed(deployed(), options)
        diagnostics += notes
    return options
