"""Runs a pipeline's unit tests."""

import contextlib
import os
import time
from collections.abc import Iterable
from pathlib import Path

from tidegate.compiling import File, Variables, catalog_at, compile_file, presentable
from tidegate.document.diagnostic import Mistake, has_errors
from tidegate.document.nodes import Place
from tidegate.plan.graph import Plan
from tidegate.plan.unit_tests import UnitTestResult, UnitTestRun
from tidegate.project.finding import project_above


def test(
    file: File | None = None,
    variables: Variables = None,
    only: Iterable[str] = (),
    junit: File | None = None,
    catalog: str | None = None,
) -> UnitTestRun:
    """Run the unit tests of a spec or a project, with no connection. A failure is in the result, not an exception.

    `only` picks tests by their transform, by a selector such as `orders+`, or by a part of their name.
    `file` may also be a file or a folder in a project's `tests`. `junit` is a file to write a report to.
    """
    from tidegate.loads.unit_tests.choosing import chosen_tests
    from tidegate.loads.unit_tests.runner import run_tests

    started = time.perf_counter()
    project = _project_of_tests(file)
    plan, diagnostics = compile_file(
        project or file, variables, os.environ, "warning", catalog_at(catalog), only_checks=True
    )
    if project and file:
        own = (item for item in plan.tests if item.place.span and _is_in(item.place.span.file, file))
        plan = plan._replace(tests=tuple(own))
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


def _project_of_tests(file: File | None) -> str | None:
    """The project in whose folder of tests a path lies."""
    from tidegate.project.unit_tests import TESTS_FOLDER

    # Compiling reports a folder with two project files.
    with contextlib.suppress(Mistake):
        project = project_above(os.fspath(file)) if file and os.path.exists(file) else None
        if file and project and _is_in(file, os.path.join(os.path.dirname(project), TESTS_FOLDER)):
            return os.path.relpath(project)
    return None


def _is_in(path: File, other: File) -> bool:
    """Whether a path is the other one, or lies below it."""
    return Path(os.path.abspath(path)).is_relative_to(os.path.abspath(other))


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
