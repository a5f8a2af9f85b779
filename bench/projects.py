"""Times validating 1,000 models against 100 and against `dbt parse`, and a keystroke in a project of 200."""

import argparse
import json
import shutil
import sys
import tempfile
from pathlib import Path

import harness
from workloads import peers

SMALL, LARGE, MOST_FOR_LARGE = 100, 1000, 12
EDITED, MOST_FOR_KEYSTROKE = 200, 0.1

_PROJECT = """\
pipeline: {{name: bench, description: A benchmark, owner: team@example.com, environment: test, schedule: 0 6 * * *}}
connections:
  - {{id: warehouse, type: {kind}, config: {config}}}
sources:
  - id: orders
    connection_ref: warehouse
    object: raw.orders
    columns: {{id: bigint, email: text, status: text, amount: "decimal(12,2)", updated_at: timestamptz}}
models: {{path: models, schema: analytics}}
"""
_CONFIGS = {"postgres": '{url: "${WAREHOUSE_URL:-postgresql://127.0.0.1/unused}"}', "duckdb": "{path: unused.duckdb}"}
_HEADER = "/* tidegate\ndescription: Model {n}\nchecks: [unique: id, not_null: id]\n*/\n"
_SQL = """\
SELECT id, lower(email) AS email, coalesce(status, 'new {n}') AS status, amount, updated_at
FROM {parent}
WHERE id > {n}
"""
_CHAIN = 10
# Prints the median seconds from a changed text to its diagnostics, in a process that has seen the project before.
_KEYSTROKES = """\
import gc, statistics, sys, time, tidegate
gc.set_threshold(100_000)  # As the command does.
path = sys.argv[1]
text, times = open(path).read(), []
assert tidegate.validate(".", unsaved={}).valid
for n in range(21):
    started = time.perf_counter()
    assert tidegate.validate(".", unsaved={path: f"{text} AND id <> {n}"}).valid
    times.append(time.perf_counter() - started)
print(statistics.median(times))
"""


def write_project(folder: Path, kind: str, count: int) -> Path:
    """Chains of ten models, each with SQL of its own and two checks. Every column is known, and so is checked."""
    (folder / "models").mkdir(parents=True)
    (folder / "tidegate.yml").write_text(_PROJECT.format(kind=kind, config=_CONFIGS[kind]))
    for n in range(count):
        parent = f"m{n - 1}" if n % _CHAIN else "raw.orders"
        (folder / "models" / f"m{n}.sql").write_text((_HEADER + _SQL).format(n=n, parent=parent))
    return folder


def write_dbt_project(folder: Path, count: int) -> Path:
    """The same models and tests. `dbt parse` opens no connection."""
    (folder / "models").mkdir(parents=True)
    output = {"type": "postgres", "host": "127.0.0.1", "port": 1, "user": "u", "password": "", "dbname": "d"}
    project = {"name": "b", "profile": "b", "flags": {"send_anonymous_usage_stats": False}}
    files = {
        "dbt_project.yml": project | {"models": {"b": {"+materialized": "table"}}},
        "profiles.yml": {"b": {"target": "b", "outputs": {"b": output | {"schema": "analytics"}}}},
        "models/sources.yml": {"sources": [{"name": "raw", "tables": [{"name": "orders"}]}]},
    }
    columns = [{"name": "id", "data_tests": ["unique", "not_null"]}]
    for n in range(count):
        parent = f"{{{{ ref('m{n - 1}') }}}}" if n % _CHAIN else "{{ source('raw', 'orders') }}"
        (folder / "models" / f"m{n}.sql").write_text(_SQL.format(n=n, parent=parent))
        files[f"models/m{n}.yml"] = {"models": [{"name": f"m{n}", "description": f"Model {n}", "columns": columns}]}
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    return folder


def _row(case: str, seconds: float, against: float, most: float) -> list[str]:
    verdict = f"{most}x, {'met' if seconds <= most * against else 'MISSED'}"
    return [case, f"{seconds:.3f} s", f"{against:.2f} s", f"{seconds / against:.2f}x", verdict]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--dbt", default=shutil.which("dbt"), help="the program, if it is not on PATH")
    arguments, rows = parser.parse_args(), []
    if arguments.dbt:
        peers.isolate_network()

    def seconds(command: list[str], folder: Path) -> float:
        return harness.median([harness.measure(command, folder) for _ in range(arguments.runs)]).seconds

    validate = [sys.executable, "-m", "tidegate", "pipeline", "validate"]
    with tempfile.TemporaryDirectory() as name:
        parses = {}
        if arguments.dbt:
            folder = write_dbt_project(Path(name, "dbt"), LARGE)
            parse = ["env", "DO_NOT_TRACK=1", f"HOME={name}", str(Path(arguments.dbt).absolute()), "parse"]
            parses["`dbt parse`"] = seconds([*parse, "--no-partial-parse"], folder)
            parses["`dbt parse` with its cache, and nothing changed"] = seconds(parse, folder)
        for kind in _CONFIGS:
            folders = {n: write_project(Path(name, f"{kind}_{n}"), kind, n) for n in (SMALL, EDITED, LARGE)}
            times = {count: seconds(validate, folder) for count, folder in folders.items()}
            case = f"{kind}: {LARGE:,} models against"
            rows.append(_row(f"{case} {SMALL}", times[LARGE], times[SMALL], MOST_FOR_LARGE))
            rows += [_row(f"{case} {peer}", times[LARGE], time, 1) for peer, time in parses.items()]
            harness.measure([sys.executable, "-c", _KEYSTROKES, "models/m0.sql"], folders[EDITED])
            keystroke = float((folders[EDITED] / "stdout").read_text())
            case = f"{kind}: a keystroke in {EDITED} models against a cold validate"
            rows.append(_row(case, keystroke, times[EDITED], MOST_FOR_KEYSTROKE))
    print(harness.table(["Case", "Time", "Against", "Ratio", "Target"], rows))


if __name__ == "__main__":
    main()
