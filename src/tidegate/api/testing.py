"""Runs a pipeline's unit tests."""

import os
import time
from collections.abc import Iterable

from tidegate.compiling import File, Variables, catalog_at, compile_file, presentable
from tidegate.document.diagnostic import Mistake, has_errors
from tidegate.document.nodes import Place
from tidegate.plan.graph import Plan
from tidegate.plan.unit_tests import UnitTestResult, UnitTestRun


def test(
    file: File | None = None,
    variables: Variables = None,
    only: Iterable[str] = (),
    junit: File | None = None,
    catalog: str | None = None,
) -> UnitTestRun:
    """Run the unit tests of a spec or a project, with no connection. A failure is in the result, not an exception.

    `only` picks tests by their transform, by a selector such as `orders+`, or by a part of their name.
    `junit` is a file to write a report to.
    """
    from tidegate.loads.unit_tests.choosing import chosen_tests
    from tidegate.loads.unit_tests.runner import run_tests

    started = time.perf_counter()
    plan, diagnostics = compile_file(file, variables, os.environ, "warning", catalog_at(catalog))
    diagnostics += plan.test_diagnostics
    results: list[UnitTestResult] = []
    try:
        if junit is not None:
            _refuse_replacing(os.fspath(junit))
    except Mistake as mistake:
        return UnitTestRun((Place().report(mistake),))
    try:
        if not has_errors(diagnostics):
            chosen = chosen_tests(plan, [only] if isinstance(only, str) else list(only))
            assert plan.loads
            results = run_tests(plan.loads, chosen)
    except Mistake as mistake:
        diagnostics.append(Place().report(mistake))
    # A variable with no value matters only to the tests that it keeps from running.
    is_stuck = any(item.rule == "unchecked" for result in results for item in result.diagnostics)
    kept = [item for item in diagnostics if item.severity == "error" or (is_stuck and item.rule == "unset-variable")]
    tests = tuple(result._replace(diagnostics=presentable(plan, result.diagnostics)) for result in results)
    run = UnitTestRun(presentable(plan, kept), tests, time.perf_counter() - started)
    return run if junit is None else _reported(plan, run, os.fspath(junit))


def _refuse_replacing(path: str) -> None:
    """In `test --junit shop.yml` the report's name was forgotten, which must not cost the user that file."""
    if os.path.isfile(path) and os.path.splitext(path)[1].lower() not in ("", ".xml"):
        raise Mistake("bad-output", f"the report would replace {path}", "give --junit a name that ends in .xml")


def _reported(plan: Plan, run: UnitTestRun, path: str) -> UnitTestRun:
    from tidegate.artifacts.junit import junit_xml
    from tidegate.connectors.storage.outputs import write_text

    try:
        write_text(path, junit_xml(plan.secrets.hide(plan.name), run))
    except Mistake as mistake:
        return run._replace(diagnostics=(*run.diagnostics, Place().report(mistake)))
    return run
