"""`tidegate pipeline status` and `release`"""

import click

from tidegate import api
from tidegate.cli.options import catalog_option, exit_if_invalid, file_argument, format_option, variables_option
from tidegate.document.render import as_text


@click.command()
@file_argument
@variables_option
@format_option
@catalog_option
def status(file: str, variables: dict[str, str], format_name: str, catalog: str | None) -> None:
    """Show a spec's replication slots, and the WAL that each holds."""
    from tidegate.cli import slots as printing

    with exit_if_invalid():
        found = api.status(file, variables, catalog)
    click.echo(as_text(found.diagnostics), err=True, nl=False)
    click.echo((printing.as_json if format_name == "json" else printing.as_text)(found), nl=False)
    raise click.exceptions.Exit(0 if found.ok else 1)


@click.command()
@file_argument
@variables_option
@catalog_option
def release(file: str, variables: dict[str, str], catalog: str | None) -> None:
    """Drop a spec's replication slots, so that they hold no more WAL."""
    with exit_if_invalid():
        found = api.release(file, variables, catalog)
    click.echo(as_text(found.diagnostics), err=True, nl=False)
    for name in found.slots:
        click.echo(f"Dropped the slot and the publication {name}. Its targets now need --full-refresh.", err=True)
    if found.ok and not found.slots:
        click.echo("The pipeline has no slot.", err=True)
    raise click.exceptions.Exit(0 if found.ok else 1)
