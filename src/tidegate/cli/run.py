"""`tidegate pipeline run`"""

from typing import Any, get_args

import click

from tidegate import api
from tidegate.cli.options import (
    catalog_option,
    engine_option,
    exit_if_invalid,
    file_argument,
    format_option,
    variables_option,
)
from tidegate.cli.printing import engine_options, run_and_print
from tidegate.document.render import as_text
from tidegate.plan.results import OldRows, RunOptions


@click.command()
@file_argument
@variables_option
@click.option("--dry-run", is_flag=True, help="Validate, print each resolved step, and touch nothing.")
@click.option("--resume", is_flag=True, help="Skip the steps that are unchanged since they last succeeded.")
@engine_option
@click.option(
    "--spark-url",
    metavar="URL",
    help="A Spark master, or sc://HOST for Spark Connect. Default: $SPARK_REMOTE, or local.",
)
@click.option(
    "--target",
    "targets",
    multiple=True,
    metavar="SELECTOR",
    help="Only these targets of a spec: ID, ID+, +ID, tag:NAME or changed+; repeatable.",
)
@click.option(
    "--jobs",
    "-j",
    type=click.IntRange(min=1),
    help="How many targets of a spec, or items of a for_each, may run at once. Default: 4.",
)
@click.option("--full-refresh", is_flag=True, help="Read the sources in full and rebuild the targets.")
@click.option("--from", "start", metavar="WATERMARK", help="Backfill from this watermark on.")
@click.option("--to", "end", metavar="WATERMARK", help="Backfill up to, but not including, this watermark.")
@click.option(
    "--old-rows",
    type=click.Choice(get_args(OldRows)),
    help="What becomes of a target's rows where the source now has others. Without it, such a run stops.",
)
@click.option("--forward-only", is_flag=True, help="Apply changed logic to new rows only, and keep the old ones.")
@click.option("--allow-deletes", is_flag=True, help="Remove more than a target's max_deleted_percent.")
@click.option("--sandbox", type=click.Path(readable=False), help="Write every target into this DuckDB file instead.")
@click.option("--sandbox-schema", metavar="NAME", help="Write every target into this schema of its database instead.")
@format_option
@catalog_option
def run(
    file: str, variables: dict[str, str], dry_run: bool, format_name: str, catalog: str | None, **settings: Any
) -> None:
    """Validate a pipeline, then run it."""
    own = {
        name: settings.pop(name)
        for name in (
            "resume",
            "targets",
            "jobs",
            "full_refresh",
            "start",
            "end",
            "old_rows",
            "forward_only",
            "allow_deletes",
            "sandbox",
            "sandbox_schema",
            "engine",
            "spark_url",
        )
    }
    if own["spark_url"] and own["engine"] != "spark":
        raise click.UsageError("--spark-url needs --engine spark")
    if not dry_run:
        return run_and_print(
            lambda options: api.run(file, variables, options._replace(**own), catalog),
            settings,
            always_sum_up=True,
            as_json=format_name == "json",
        )
    if format_name == "json":
        raise click.UsageError("--dry-run prints text only; pipeline preview has --format json")
    result = api.validate(file, variables, catalog=catalog, engine=own["engine"])
    click.echo(as_text(result.diagnostics), err=True, nl=False)
    if not result.valid:
        raise click.exceptions.Exit(1)
    with exit_if_invalid():
        return click.echo(api.dry_run(file, variables, RunOptions(**own), catalog), nl=False)


run.params += engine_options()
