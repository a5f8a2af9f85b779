"""The arguments and options that the verbs of `tidegate pipeline` share."""

import contextlib
from collections.abc import Iterator
from typing import get_args

import click

from tidegate import api
from tidegate.document.diagnostic import Mistake
from tidegate.document.render import as_text
from tidegate.plan.results import Engine
from tidegate.project.finding import pipeline_file


def assignments(context: click.Context, parameter: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    if any("=" not in text[1:] for text in texts):
        raise click.BadParameter("write it as name=value")
    return {name: value for name, _, value in (text.partition("=") for text in texts)}


def _or_project(context: click.Context, parameter: click.Parameter, file: str | None) -> str:
    """With no argument, a verb works on the project around the working directory."""
    try:
        return pipeline_file(None) if file is None else file
    except Mistake as mistake:
        raise click.UsageError(f"{mistake.message}: {mistake.hint}") from None


def _all_or_project(context: click.Context, parameter: click.Parameter, files: tuple[str, ...]) -> tuple[str, ...]:
    return files or (_or_project(context, parameter, None),)


file_argument = click.argument("file", required=False, type=click.Path(readable=False), callback=_or_project)
files_argument = click.argument("files", nargs=-1, type=click.Path(readable=False), callback=_all_or_project)
format_option = click.option(
    "--format", "format_name", type=click.Choice(["text", "json"]), default="text", help="How to print it."
)
variables_option = click.option(
    "--var",
    "variables",
    multiple=True,
    metavar="NAME=VALUE",
    callback=assignments,
    help="Set a variable; repeatable.",
)
engine_option = click.option(
    "--engine", type=click.Choice(get_args(Engine)), default="duckdb", help="What runs the plan."
)
catalog_option = click.option("--catalog", metavar="URL", help="The catalog's address. Default: $TIDEGATE_CATALOG_URL.")


@contextlib.contextmanager
def exit_if_invalid(status: int = 1) -> Iterator[None]:
    try:
        yield
    except api.PipelineError as error:
        click.echo(as_text(error.diagnostics), err=True, nl=False)
        raise click.exceptions.Exit(status) from None
