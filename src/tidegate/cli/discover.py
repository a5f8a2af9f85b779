"""`tidegate pipeline discover`"""

import click

from tidegate import api
from tidegate.cli.options import catalog_option, file_argument, variables_option
from tidegate.document.render import as_text
from tidegate.document.wording import counted


@click.command()
@file_argument
@variables_option
@catalog_option
def discover(file: str, variables: dict[str, str], catalog: str | None) -> None:
    """Write the tables, columns and keys of a project's sources to its schemas.yml."""
    found = api.discover(file, variables, catalog)
    click.echo(as_text(found.diagnostics), err=True, nl=False)
    for line in found.changes:
        click.echo(line, err=True)
    if found.path:
        click.echo(f"Wrote {counted(found.tables, 'table')} to {click.format_filename(found.path)}.", err=True)
    raise click.exceptions.Exit(0 if found.ok else 1)
