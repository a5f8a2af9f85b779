"""`tidegate pipeline register` and `tidegate catalog connection add`"""

import click

from tidegate import api
from tidegate.cli.options import (
    assignments,
    catalog_option,
    exit_if_invalid,
    files_argument,
    variables_option,
)
from tidegate.document.render import as_text


@click.command()
@files_argument
@variables_option
@catalog_option
def register(files: tuple[str, ...], variables: dict[str, str], catalog: str | None) -> None:
    """Validate pipelines, then send them to the catalog."""
    result = api.register(files, variables, catalog)
    click.echo(as_text(result.diagnostics), err=True, nl=False)
    for item in result.pipelines:
        click.echo(f"{item.name}: {'registered as' if item.created else 'unchanged at'} version {item.version}")
    if not result.pipelines:
        click.echo("Nothing was registered.", err=True)
    raise click.exceptions.Exit(0 if result.ok else 1)


@click.group()
def connection() -> None:
    """Connections that specs share through the catalog."""


@connection.command(epilog="\b\nExample: tidegate catalog connection add shop postgres url_secret=SHOP_URL")
@click.argument("name", metavar="ID")
@click.argument("kind", metavar="TYPE")
@click.argument("config", nargs=-1, required=True, metavar="SETTING=VALUE...", callback=assignments)
@catalog_option
def add(name: str, kind: str, config: dict[str, str], catalog: str | None) -> None:
    """Register a connection, or replace the one with this id. Give secrets only by reference."""
    with exit_if_invalid():
        is_new = api.register_connection(name, kind, config, catalog)
    click.echo(f"{name}: {'registered' if is_new else 'replaced'}")
