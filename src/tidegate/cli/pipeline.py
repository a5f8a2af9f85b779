"""`tidegate pipeline`, with the verbs that only read its files."""

import json
import pkgutil

import click

from tidegate import api
from tidegate.cli.options import (
    catalog_option,
    engine_option,
    exit_if_invalid,
    file_argument,
    files_argument,
    format_option,
    variables_option,
)
from tidegate.document.render import RENDERERS
from tidegate.document.wording import counted
from tidegate.plan.results import Engine

# The verbs in other files. Each is imported when it is asked for, so that no command waits for them all.
_VERBS = {
    "discover": "discover:discover",
    "generate": "generate:generate",
    "preview": "preview:preview",
    "register": "register:register",
    "release": "status:release",
    "run": "run:run",
    "status": "status:status",
    "templates": "templates:templates",
    "test": "unit_tests:unit_tests",
    "verify": "verify:verify",
}


class _Verbs(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted({*self.commands, *_VERBS})

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        # Click suggests the nearest of the commands that it has, so an unknown name loads them all.
        for name in [cmd_name] if cmd_name in self.list_commands(ctx) else _VERBS:
            if name not in self.commands:
                self.add_command(pkgutil.resolve_name(f"tidegate.cli.{_VERBS[name]}"))
        return self.commands.get(cmd_name)


@click.group(cls=_Verbs)
def pipeline() -> None:
    """Validate, run and document pipeline files."""


@pipeline.command()
@files_argument
@variables_option
@click.option(
    "--format",
    "format_name",
    type=click.Choice(list(RENDERERS)),
    default="text",
    help="How to print the findings.",
)
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@click.option("--connect", is_flag=True, help="Read the real columns of a spec's sources.")
@engine_option
@catalog_option
def validate(
    files: tuple[str, ...],
    variables: dict[str, str],
    format_name: str,
    strict: bool,
    connect: bool,
    engine: Engine,
    catalog: str | None,
) -> None:
    """Find every mistake without running anything."""
    result = api.validate_all(files, variables, connect, may_fork=True, catalog=catalog, engine=engine)
    errors, warnings = (sum(item.severity == level for item in result.diagnostics) for level in ("error", "warning"))
    is_valid = not (errors or (strict and warnings))
    click.echo(RENDERERS[format_name](result.diagnostics, is_valid), err=format_name == "text", nl=False)
    if format_name == "text":
        subject = click.format_filename(files[0]) if len(files) == 1 else counted(len(files), "file")
        counts = [counted(count, noun) for count, noun in ((errors, "error"), (warnings, "warning")) if count]
        if is_valid:
            counts.insert(0, "valid")
        click.echo(f"{subject}: {', '.join(counts)}", err=True)
    raise click.exceptions.Exit(0 if is_valid else 1)


@pipeline.command()
@file_argument
@variables_option
@click.option("--output", "-o", type=click.Path(readable=False), help="The file to write. Default: standard output.")
@catalog_option
def doc(file: str, variables: dict[str, str], output: str | None, catalog: str | None) -> None:
    """Describe a pipeline with a diagram, in Markdown or as HTML."""
    with exit_if_invalid():
        page = api.doc(file, variables, None if output == "-" else output, catalog)
    if output in (None, "-"):
        click.echo(page.encode(), nl=False)


@pipeline.command()
@file_argument
@variables_option
@click.option("--column", metavar="ID.COLUMN", help="Show what feeds this column, and what it feeds.")
@click.option("--diff", metavar="OLD.json", type=click.Path(readable=False), help="Compare, and exit 1 on a change.")
@format_option
@catalog_option
def lineage(
    file: str, variables: dict[str, str], column: str | None, diff: str | None, format_name: str, catalog: str | None
) -> None:
    """Show where tables and columns come from, or what a change affects."""
    from tidegate.cli import lineage as printing

    if column is not None and diff is not None:
        raise click.UsageError("give either --column or --diff")
    # With --diff, 1 says that the two were compared and differ.
    with exit_if_invalid(1 if diff is None else 2):
        found = api.lineage(file, variables, column, diff, catalog)
    click.echo((printing.as_json if format_name == "json" else printing.as_text)(found).encode(), nl=False)
    raise click.exceptions.Exit(1 if found.diff and found.diff.changes else 0)


@pipeline.command()
@click.option("--project", is_flag=True, help="Print that of a project's tidegate.yml.")
def schema(project: bool) -> None:
    """Print the JSON Schema of pipeline files, for editors."""
    click.echo(json.dumps(api.schema(project), indent=2))
