"""`tidegate pipeline status` and `release`"""

import json

import click

from tidegate import api
from tidegate.cli.options import catalog_option, exit_if_invalid, file_argument, format_option, variables_option
from tidegate.document.grid import Grid
from tidegate.document.render import as_records, as_text
from tidegate.document.wording import counted
from tidegate.plan.status import SlotStatus, SourceStatus, Status, TargetStatus

_TARGET_NOTES = {"missing": "not made yet", "foreign": "never loaded by this pipeline", "unknown": "cannot be asked"}
_SLOT_NOTES = {
    "missing": "the next run makes it",
    "lost": "run the pipeline with --full-refresh",
    "unused": "no source is cdc: drop it with pipeline release",
    "other": "of another pipeline, or of an earlier name of this one",
}


@click.command()
@file_argument
@variables_option
@format_option
@catalog_option
def status(file: str, variables: dict[str, str], format_name: str, catalog: str | None) -> None:
    """Show each target's last load, rows and watermark, and the WAL that each slot holds."""
    with exit_if_invalid():
        try:
            found = api.status(file, variables, catalog)
        except api.PipelineError as error:
            if format_name != "json":
                raise
            found = Status(error.diagnostics)
    click.echo(as_text(found.diagnostics), err=True, nl=False)
    click.echo(_as_json(found) if format_name == "json" else _as_text(found), nl=False)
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


def _as_json(found: Status) -> str:
    content = {
        "ok": found.ok,
        "targets": [item._asdict() | {"sources": [s._asdict() for s in item.sources]} for item in found.targets],
        "slots": [slot._asdict() for slot in found.slots],
        "diagnostics": as_records(found.diagnostics),
    }
    return json.dumps(content, indent=2) + "\n"


def _as_text(found: Status) -> str:
    titles = ["target", "rows", "last load", "added", "changed", "removed", "loaded up to", "note"]
    text = Grid(titles, list(map(_target_row, found.targets)), numeric=[1, 3, 4, 5]).as_text()
    if found.slots:
        titles = ["connection", "slot", "state", "WAL held", "note"]
        text += "\n" + Grid(titles, list(map(_slot_row, found.slots)), numeric=[3]).as_text()
    return text


def _target_row(item: TargetStatus) -> list[str]:
    rows, *counts = ("" if n is None else f"{n:,}" for n in (item.rows, item.added, item.changed, item.removed))
    reached = [
        _reach(source) if len(item.sources) == 1 else f"{source.source}: {_reach(source)}" for source in item.sources
    ]
    note = "its logic has changed" if item.logic_changed else _TARGET_NOTES.get(item.state, "")
    return [item.target, rows, item.loaded_at or "", *counts, ", ".join(reached), note]


def _reach(source: SourceStatus) -> str:
    return source.watermark or source.position or ("" if source.files is None else counted(source.files, "file"))


def _slot_row(slot: SlotStatus) -> list[str]:
    note = f"held by {', '.join(slot.held_by)}" if slot.held_by else _SLOT_NOTES.get(slot.state, "")
    return [slot.connection, slot.name, slot.state, f"{slot.wal_bytes / 1e6:,.1f} MB", note]
