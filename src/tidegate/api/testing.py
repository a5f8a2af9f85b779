"""Runs a pipeline's unit tests."""

import os
import time
from collections.abc import Iterable

from tidegate.compiling import File, Variables, catalog_at, compile_file, presentable
from tidegate.document.diagnostic import Mistake, has_errors
from tidegate.document.nodes import Place
from tidegate.document.wording import shown, suggestion
from tidegate.plan.graph import Plan
from tidegate.plan.unit_tests import UnitTest, UnitTestResult, UnitTestRun


def test(
    file: File | None = None,
    variables: Variables = None,
    only: Iterable[str] = (),
    junit: File | None = None,
    catalog: str | None = None,
) -> UnitTestRun:
    """Run the unit tests of a spec or a project, with no connection. A failure is in the result, not an exception.

    `only` picks tests by their `transform`, or by a part of their name. `junit` is a file to write a report to.
    """
    from tidegate.loads.unit_tests.runner import run_tests

    started = time.perf_counter()
    plan, diagnostics = compile_file(file, variables, os.environ, "warning", catalog_at(catalog))
    results: list[UnitTestResult] = []
    try:
        if not has_errors(diagnostics):
            chosen = _chosen(plan, [only] if isinstance(only, str) else list(only))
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


def _chosen(plan: Plan, only: list[str]) -> list[UnitTest]:
    """Raises a Mistake rather than pass with nothing tested."""
    if not plan.tests:
        hint = "write them in a project's tests/*.yml, or under a spec's 'tests:'"
        raise Mistake("no-tests", "the pipeline has no unit tests", hint)
    transforms = dict.fromkeys(item.transform for item in plan.tests)
    folded = {name.lower() for name in transforms}

    def is_picked(item: UnitTest, word: str) -> bool:
        return word.lower() == item.transform.lower() if word.lower() in folded else word.lower() in item.name.lower()

    for word in only:
        if not any(is_picked(item, word) for item in plan.tests):
            hint = suggestion(word, transforms, "tested transforms")
            raise Mistake("no-tests", f"no test has {shown(word)} as its transform or in its name", hint)
    return [item for item in plan.tests if not only or any(is_picked(item, word) for word in only)]


def _reported(plan: Plan, run: UnitTestRun, path: str) -> UnitTestRun:
    from tidegate.artifacts.junit import junit_xml
    from tidegate.connectors.storage.outputs import write_text

    try:
        write_text(path, junit_xml(plan.secrets.hide(plan.name), run))
    except Mistake as mistake:
        return run._replace(diagnostics=(*run.diagnostics, Place().report(mistake)))
    return run
