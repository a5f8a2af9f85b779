"""The arguments and options that the verbs of `tidegate pipeline` share."""

import contextlib
from collections.abc import Iterator
from typing import get_args

import click

from tidegate import api
from tidegate.document.render import as_text
from tidegate.plan.results import Engine


def assignments(context: click.Context, parameter: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    if any("=" not in text[1:] for text in texts):
        raise click.BadParameter("write it as name=value")
    return {name: value for name, _, value in (text.partition("=") for text in texts)}


file_argument = click.argument("file", type=click.Path(readable=False))
files_argument = click.argument("files", nargs=-1, required=True, type=click.Path(readable=False))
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
