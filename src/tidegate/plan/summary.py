"""How a run went: in a few lines for a terminal or a log, and as JSON for a script."""

import json
from collections.abc import Iterator, Sequence

from tidegate.document.render import as_records
from tidegate.document.wording import counted, listed, shown
from tidegate.plan.graph import STANDARD_STREAM
from tidegate.plan.results import ItemResult, Loaded, RunResult, Written

# Beyond this many, the outputs of a `for_each` are counted for each step.
_LISTED_OUTPUTS = 20


def summary_of(result: RunResult) -> str:
    def line(item: Written) -> str:
        rows = "" if item.rows is None else f"{counted(item.rows, 'row')} to "
        path = "standard output" if item.path == STANDARD_STREAM else item.path
        return f"{item.step}: wrote {rows}{path}{_old_rows(loads.get(item.step))}\n"

    loads = {item.target: item for item in result.loads}
    verdict = "Done in" if result.ok else "Failed after"
    ending = f"{verdict} {result.seconds:.2f} s, {counted(len(result.outputs), 'output')}.\n"
    skipped = f"Unchanged, so skipped: {listed(result.skipped)}\n" if result.skipped else ""
    checks = [check for item in result.loads for check in item.checks]
    passes = sum(not check.has_failed for check in checks)
    passed = f"{passes} of {counted(len(checks), 'check')} passed.\n" if checks else ""
    held = [item.target for item in result.loads if item.status == "skipped"]
    why = "there is no file to load yet" if result.ok else "a target that they read failed"
    unloaded = f"Not run, because {why}: {listed(held)}\n" if held else ""
    places = "".join(map(_place, result.loads))
    places += "".join(f"{item.target}: recomputed {item.recomputed}\n" for item in result.loads if item.recomputed)
    places += "".join(f"{item.target}: {note}\n" for item in result.loads for note in item.notes)
    places += "".join(f"{item.by}: {item}\n" for item in result.set_aside)
    written = "".join(map(line, result.outputs))
    if result.items and len(result.outputs) > _LISTED_OUTPUTS:
        written = "".join(_outputs_by_step(result.outputs))
    return skipped + written + places + passed + unloaded + _items(result.items) + ending


def _outputs_by_step(outputs: Sequence[Written]) -> Iterator[str]:
    for step in dict.fromkeys(item.step for item in outputs):
        own = [item for item in outputs if item.step == step]
        counts = [item.rows for item in own if item.rows is not None]
        rows = f"{counted(sum(counts), 'row')} to " if counts else ""
        yield f"{step}: wrote {rows}{counted(len(own), 'output')}\n"


def _items(items: Sequence[ItemResult]) -> str:
    if not items:
        return ""
    failed = [item.item for item in items if item.status == "failed"]
    unchanged = sum(item.status == "skipped" for item in items)
    text = f"{len(items) - len(failed) - unchanged:,} of {counted(len(items), 'item')} done"
    if unchanged:
        text += f", {unchanged:,} unchanged"
    if failed:
        text += f", {len(failed):,} failed: {listed(failed)}"
    return text + "\n"


def summary_as_json(result: RunResult) -> str:
    targets = [
        {
            "target": item.target,
            "status": item.status,
            "added": item.added,
            "changed": item.changed,
            "removed": item.removed,
            "set_aside": sum(each.rows for each in item.set_aside),
            "seconds": round(item.seconds, 3),
            "checks": [{"id": c.id, "passed": not c.has_failed, "violations": c.violations} for c in item.checks],
        }
        for item in result.loads
    ]
    content = {
        "ok": result.ok,
        "seconds": round(result.seconds, 3),
        "targets": targets,
        "outputs": [item._asdict() for item in result.outputs],
        "set_aside": [item._asdict() for item in result.set_aside],
        "diagnostics": as_records(result.diagnostics),
    }
    if result.items:
        content["items"] = [
            item._asdict() | {"outputs": [output.path for output in item.outputs], "seconds": round(item.seconds, 3)}
            for item in result.items
        ]
    if result.stdout:
        content["stdout"] = result.stdout.decode(errors="replace")
    return json.dumps(content, indent=2) + "\n"


def _old_rows(item: Loaded | None) -> str:
    """What became of the rows that a target had."""
    text = ""
    if item and item.changed:
        text += f" ({item.added:,} added, {item.changed:,} changed)"
    if item and item.removed:
        text += f", and removed {counted(item.removed, 'old row')}"
    return text


def _place(item: Loaded) -> str:
    if item.ran_in:
        return f"{item.target}: ran inside {shown(item.ran_in)}\n"
    if item.why_local:
        return f"{item.target}: ran in the local engine, because {item.why_local}\n"
    return ""
