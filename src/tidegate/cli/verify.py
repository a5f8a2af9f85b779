"""`tidegate pipeline verify`"""

import json
from collections.abc import Iterator
from typing import Any, get_args

import click

from tidegate import api
from tidegate.cli.options import (
    catalog_option,
    file_argument,
    format_option,
    variables_option,
)
from tidegate.cli.printing import engine_options, stdout_reserved
from tidegate.document.diagnostic import has_errors
from tidegate.document.render import as_text
from tidegate.document.wording import counted, listed
from tidegate.plan.results import OldRows, RunOptions
from tidegate.plan.verification import Verification, Verified

# As with diff: 1 says that they were compared and differ.
_DIFFERS, _TROUBLE = 1, 2
_OUTCOMES = {
    "same": "the same",
    "partly_compared": "partly compared",
    "differs": "with differences",
    "repaired": "repaired",
}


@click.command()
@file_argument
@variables_option
@click.option("--target", "targets", multiple=True, metavar="SELECTOR", help="Verify only these targets; repeatable.")
@format_option
@click.option("--repair", is_flag=True, help="Write the differences, through the checks.")
@click.option("--allow-deletes", is_flag=True, help="Let a repair remove more than a target's max_deleted_percent.")
@click.option(
    "--old-rows",
    type=click.Choice(get_args(OldRows)),
    help="What a repair does with the rows of an append that the source now has others for.",
)
@click.option("--sandbox", type=click.Path(readable=False), help="Verify the targets in this DuckDB file instead.")
@click.option("--sandbox-schema", metavar="NAME", help="Verify the targets in this sandbox schema instead.")
@catalog_option
def verify(
    file: str,
    variables: dict[str, str],
    format_name: str,
    repair: bool,
    catalog: str | None,
    quiet: bool,
    **settings: Any,
) -> None:
    """Compare each target with a full computation from its sources.

    It writes nothing without --repair. It exits with 1 on a difference, and with 2 if it could not tell.
    """
    with stdout_reserved():
        result = api.verify(file, variables, RunOptions(**settings), catalog, repair=repair)
    click.echo(as_text([d for d in result.diagnostics if d.severity != "note" or not quiet]), err=True, nl=False)
    if format_name == "json":
        content = {"ok": result.ok, "targets": list(map(_as_json, result.targets))}
        click.echo(json.dumps(content, indent=2, ensure_ascii=False).encode())
    elif result.targets:
        shown = [item for item in result.targets if not quiet or item.status != "same"]
        lines = [line for item in shown for line in _lines(item)]
        if not quiet:
            lines.append(_summary(result))
        click.echo("".join(f"{line}\n" for line in lines).encode(), nl=False)
    raise click.exceptions.Exit(_status(result, named={text.casefold() for text in settings["targets"]}))


verify.params += engine_options()


def _status(result: Verification, named: set[str]) -> int:
    """A target that cannot be compared by its nature is trouble only if it was named, or if none could be."""
    statuses = [item.status for item in result.targets]
    if "differs" in statuses:
        return _DIFFERS
    is_unanswered = set(statuses) == {"not_compared"} or any(
        item.status == "not_compared" and item.target.casefold() in named for item in result.targets
    )
    return _TROUBLE if has_errors(result.diagnostics) or is_unanswered else 0


def _as_json(item: Verified) -> dict[str, object]:
    return item._asdict() | {
        "kept": sum(count for _, count in item.kept),
        "kept_by_reason": dict(item.kept),
        "left_out": dict(item.left_out),
        "examples": [example._asdict() for example in item.examples],
    }


def _lines(item: Verified) -> Iterator[str]:
    if item.status == "failed":
        yield f"{item.target}: not compared, because of an error"
        return
    notes = list(item.notes)
    if item.status == "not_compared":
        yield f"{item.target}: not compared, because {notes.pop(0)}"
    elif item.status == "same":
        yield f"{item.target}: no difference in {counted(item.rows or 0, 'row')}"
    elif item.status == "partly_compared":
        yield f"{item.target}: partly compared, with no difference found for {counted(item.rows or 0, 'row')}"
    else:
        counts = f"{item.missing:,} missing, {item.extra:,} extra, {item.different:,} different"
        repaired = f"; repaired {item.repaired:,}" if item.repaired else ""
        yield f"{item.target}: {counts}, of {counted(item.rows or 0, 'row')}{repaired}"
    for kind, key, detail in item.examples:
        yield f"  {kind}: {key}: {detail}" if detail else f"  {kind}: {key}"
    for reason, count in item.kept:
        yield f"  kept, and not checked: {counted(count, 'row')} {reason}"
    if item.pending:
        yield f"  left to the next run: {counted(item.pending, 'row')}"
    for reason in dict.fromkeys(reason for _, reason in item.left_out):
        yield f"  left out, as they {reason}: {listed(name for name, own in item.left_out if own == reason)}"
    yield from (f"  note: {note}" for note in notes)


def _summary(result: Verification) -> str:
    outcomes = [_OUTCOMES.get(item.status, "not compared") for item in result.targets]
    counts = ", ".join(f"{outcomes.count(outcome)} {outcome}" for outcome in dict.fromkeys(outcomes))
    return f"{counted(len(outcomes), 'target')} in {result.seconds:.2f} s: {counts}."
