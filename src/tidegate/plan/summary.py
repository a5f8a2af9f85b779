"""How a run went: in a few lines for a terminal or a log, and as JSON for a script."""

import json

from tidegate.document.render import as_records
from tidegate.document.wording import counted, listed, shown
from tidegate.plan.graph import STANDARD_STREAM
from tidegate.plan.results import Loaded, RunResult, Written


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
    return skipped + "".join(map(line, result.outputs)) + places + passed + unloaded + ending


def summary_as_json(result: RunResult) -> str:
    targets = [
        {
            "target": item.target,
            "status": item.status,
            "added": item.added,
            "changed": item.changed,
            "removed": item.removed,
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
        "diagnostics": as_records(result.diagnostics),
    }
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
