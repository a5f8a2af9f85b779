"""The Python API. It returns typed results and prints nothing; the command line is a thin skin on it."""

import io
import os
import time
from collections.abc import Callable, Iterable, Mapping
from typing import IO, Any, NamedTuple

from tidegate.document.diagnostic import Diagnostic, Mistake, Severity, has_errors, in_file_order
from tidegate.document.nodes import Place
from tidegate.document.render import as_text
from tidegate.plan.graph import Plan
from tidegate.plan.results import Progress, RunResult, Validation, Written
from tidegate.steps.compiler import compile_command, compile_file

File = str | os.PathLike[str]
Variables = Mapping[str, object] | None


class PipelineError(Exception):
    """An invalid pipeline, from a function whose result has no room for diagnostics."""

    def __init__(self, diagnostics: tuple[Diagnostic, ...]) -> None:
        super().__init__(as_text(diagnostics).rstrip())
        self.diagnostics = diagnostics


class RunOptions(NamedTuple):
    # Such as "1GB". Beyond it the engine spills to TMPDIR.
    memory_limit: str | None = None
    threads: int | None = None
    # What `-` stands for. With no `stdout`, the result holds those bytes.
    stdin: IO[bytes] | None = None
    stdout: IO[bytes] | None = None
    # Called from another thread, about ten times a second.
    on_progress: Callable[[Progress], None] | None = None


_DEFAULTS = RunOptions()


def load(file: File, variables: Variables = None) -> Plan:
    """Compile a pipeline file without opening its data. Raises PipelineError if it is invalid."""
    return _valid(*_compile(file, variables, os.environ, "warning"))


def validate(file: File, variables: Variables = None) -> Validation:
    """Find every mistake that can be found without running, down to the columns of the data."""
    return validate_all([file], variables)


def validate_all(files: Iterable[File], variables: Variables = None) -> Validation:
    from tidegate.engines import engine

    compiled = [_compile(file, variables, os.environ, "warning") for file in files]
    bound = engine.check([plan for plan, _ in compiled])
    found = (_presentable(plan, [*first, *second]) for (plan, first), second in zip(compiled, bound, strict=True))
    return Validation(tuple(diagnostic for diagnostics in found for diagnostic in diagnostics))


def run(file: File, variables: Variables = None, options: RunOptions = _DEFAULTS) -> RunResult:
    """Validate a pipeline, then run it. A failure is in the result, not an exception."""
    started = time.perf_counter()
    return _run(*_compile(file, variables, os.environ, "error"), options, started)


def run_command(command: str, /, options: RunOptions = _DEFAULTS, **arguments: object) -> RunResult:
    """Run one data command, with the arguments that it takes as a step."""
    started = time.perf_counter()
    return _run(*compile_command(command, arguments), options, started)


def dry_run(file: File, variables: Variables = None) -> str:
    """Each step as it would run. Raises PipelineError if the file is invalid."""
    from tidegate.artifacts import resolved

    return resolved.dry_run(load(file, variables))


def doc(file: File, variables: Variables = None, output: File | None = None) -> str:
    """The pipeline's page, also written to `output`. Raises PipelineError if the file is invalid.

    It is HTML if `output` ends in .html, or else Markdown.
    The page is for sharing, so values from the environment stay as references.
    """
    from tidegate.artifacts.html import as_html
    from tidegate.artifacts.markdown import as_markdown
    from tidegate.engines.outputs import write_text

    plan = _valid(*_compile(file, variables, dict.fromkeys(os.environ), "note"))
    is_html = os.fspath(output or "").lower().endswith((".html", ".htm"))
    page = as_html(plan) if is_html else as_markdown(plan)
    if output is not None:
        try:
            write_text(os.fspath(output), page)
        except Mistake as mistake:
            raise PipelineError((Place().report(mistake),)) from None
    return page


def schema() -> dict[str, Any]:
    """The JSON Schema of pipeline files."""
    from tidegate.steps.schema import step_file_schema

    return step_file_schema()


def _compile(
    file: File, variables: Variables, environment: Mapping[str, str | None], missing: Severity
) -> tuple[Plan, list[Diagnostic]]:
    overrides = {name: str(value) for name, value in (variables or {}).items()}
    return compile_file(os.fspath(file), overrides, environment, missing)


def _presentable(plan: Plan, diagnostics: Iterable[Diagnostic]) -> tuple[Diagnostic, ...]:
    return in_file_order(plan.secrets.hide_in(diagnostics))


def _valid(plan: Plan, diagnostics: list[Diagnostic]) -> Plan:
    if has_errors(diagnostics):
        raise PipelineError(_presentable(plan, diagnostics))
    return plan


def _run(plan: Plan, diagnostics: list[Diagnostic], options: RunOptions, started: float) -> RunResult:
    from tidegate.engines import engine

    captured = io.BytesIO()
    written: list[Written] = []
    try:
        found, written = engine.run(
            plan,
            not has_errors(diagnostics),
            options.memory_limit,
            options.threads,
            options.stdin,
            options.stdout or captured,
            options.on_progress,
        )
    except Mistake as mistake:
        found = [Place().report(mistake)]
    outputs = tuple(item._replace(path=plan.secrets.hide(item.path)) for item in written)
    seconds = time.perf_counter() - started
    return RunResult(_presentable(plan, [*diagnostics, *found]), outputs, seconds, captured.getvalue())
