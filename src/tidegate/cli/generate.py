"""`tidegate pipeline generate`"""

import click

from tidegate import api
from tidegate.cli.options import (
    catalog_option,
    files_argument,
    variables_option,
)
from tidegate.document.render import as_text
from tidegate.document.wording import counted


@click.command()
@files_argument
@variables_option
@click.option(
    "--output",
    "-o",
    type=click.Path(readable=False),
    default="generated",
    show_default=True,
    help="The folder that gets a folder for each pipeline.",
)
@click.option("--connect", is_flag=True, help="Also order the DAG's tasks by the databases' foreign keys and views.")
@catalog_option
def generate(
    files: tuple[str, ...], variables: dict[str, str], output: str, connect: bool, catalog: str | None
) -> None:
    """Validate pipelines, then write their Airflow DAGs, SQL, checks and metadata."""
    result = api.generate(files, variables, output, may_fork=True, catalog=catalog, connect=connect)
    click.echo(as_text(result.diagnostics), err=True, nl=False)
    for made in result.pipelines:
        changes = [
            f"{len(paths):,} {word}" for paths, word in ((made.written, "written"), (made.removed, "removed")) if paths
        ]
        summary = f"{counted(len(made.files), 'file')}, {', '.join(changes) or 'unchanged'}"
        click.echo(f"{click.format_filename(made.folder or '')}: {summary}", err=True)
    if not (result.ok or result.pipelines):
        click.echo("Nothing was generated.", err=True)
    raise click.exceptions.Exit(0 if result.ok else 1)
