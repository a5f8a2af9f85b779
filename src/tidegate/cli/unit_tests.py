"""`tidegate pipeline test`"""

import json

import click

from tidegate import api
from tidegate.cli.options import catalog_option, file_argument, format_option, variables_option
from tidegate.cli.printing import stdout_reserved
from tidegate.document.render import as_records, as_text
from tidegate.document.wording import counted
from tidegate.plan.unit_tests import UnitTestRun

_OUTCOMES = {"passed": "passed", "failed": "failed", "error": "could not run"}


@click.command("test")
@file_argument
@variables_option
@click.option(
    "--only",
    multiple=True,
    metavar="TEXT",
    help="Run the tests of this transform or selector (id+, +id, tag:NAME), or with this in their name.",
)
@click.option("--junit", type=click.Path(readable=False), help="Also write a JUnit XML report to this file.")
@format_option
@catalog_option
def unit_tests(
    file: str,
    variables: dict[str, str],
    only: tuple[str, ...],
    junit: str | None,
    format_name: str,
    catalog: str | None,
) -> None:
    """Run the unit tests of a spec or a project, with no connection."""
    with stdout_reserved():
        run = api.test(file, variables, only, junit, catalog)
    if format_name == "json":
        tests = [test._asdict() | {"diagnostics": as_records(test.diagnostics)} for test in run.tests]
        click.echo(json.dumps({"ok": run.ok, "tests": tests, "diagnostics": as_records(run.diagnostics)}, indent=2))
    else:
        click.echo(as_text(run.diagnostics), err=True, nl=False)
        click.echo(_report(run).encode(errors="replace"), nl=False)
    raise click.exceptions.Exit(0 if run.ok else 1)


def _report(run: UnitTestRun) -> str:
    if not run.tests:
        return ""
    parts = []
    for test in run.tests:
        where = "" if test.status == "passed" else f" ({test.file}:{test.line})"
        parts += [f"{_OUTCOMES[test.status]}: {test.transform}: {test.name}{where}\n", as_text(test.diagnostics)]
    statuses = [test.status for test in run.tests]
    counts = ", ".join(f"{statuses.count(status):,} {word}" for status, word in _OUTCOMES.items() if status in statuses)
    return f"{''.join(parts)}{counted(len(statuses), 'test')} in {run.seconds:.2f} s: {counts}.\n"
