"""`tidegate pipeline preview`"""

from typing import Any

import click

from tidegate import api
from tidegate.artifacts.preview_report import REPORTS
from tidegate.cli.options import catalog_option, file_argument, variables_option
from tidegate.cli.printing import engine_options, stdout_reserved
from tidegate.cli.run import run
from tidegate.document.render import as_text
from tidegate.plan.results import RunOptions

_WOULD_FAIL, _CANNOT_TELL = 1, 2
# Those of the run's options that decide what it does to the targets.
_RUN_OPTIONS = ("targets", "full_refresh", "start", "end", "old_rows", "forward_only", "allow_deletes")


@click.command()
@file_argument
@variables_option
@click.option(
    "--format",
    "format_name",
    type=click.Choice(list(REPORTS)),
    default="text",
    help="How to print it. Markdown is for a pull request.",
)
@catalog_option
def preview(
    file: str, variables: dict[str, str], format_name: str, catalog: str | None, quiet: bool, **settings: Any
) -> None:
    """Show what a run would do to each target, and change nothing.

    It exits with 1 if the run would fail, and with 2 if it could not tell.
    """
    with stdout_reserved():
        result = api.preview(file, variables, RunOptions(**settings), catalog)
    click.echo(as_text([d for d in result.diagnostics if d.severity != "note" or not quiet]), err=True, nl=False)
    click.echo(REPORTS[format_name](result).encode(), nl=False)
    if not result.ok:
        raise click.exceptions.Exit(_WOULD_FAIL if result.would_fail else _CANNOT_TELL)


preview.params += [option for option in run.params if option.name in _RUN_OPTIONS] + engine_options()
