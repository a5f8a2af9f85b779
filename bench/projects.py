"""Times validating 1,000 models against 100 and against `dbt parse`, and a keystroke in a project of 200."""

import argparse
import asyncio
import json
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

import harness
from lsprotocol import types
from pygls.lsp.client import LanguageClient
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
_KEYSTROKES = 21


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


async def keystroke_seconds(folder: Path) -> float:
    """The median time from sending `tidegate lsp` a changed model, the first of its chain, to getting diagnostics."""
    client, answers = LanguageClient("bench", "1"), asyncio.Queue()
    client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(lambda params: answers.put_nowait(params))
    await client.start_io(sys.executable, "-m", "tidegate", "lsp", cwd=folder)
    await client.initialize_async(types.InitializeParams(types.ClientCapabilities(), root_uri=folder.as_uri()))
    model = folder / "models" / "m0.sql"
    uri, text, times = model.as_uri(), model.read_text(), []
    client.text_document_did_open(types.DidOpenTextDocumentParams(types.TextDocumentItem(uri, "sql", 0, text)))
    while (await answers.get()).uri != uri:
        pass
    for version in range(1, _KEYSTROKES + 1):
        change = types.TextDocumentContentChangeWholeDocument(f"{text} AND id <> {version}")
        document, started = types.VersionedTextDocumentIdentifier(version, uri), time.perf_counter()
        client.text_document_did_change(types.DidChangeTextDocumentParams(document, [change]))
        answer = await answers.get()
        times.append(time.perf_counter() - started)
        assert answer.version == version and not answer.diagnostics
    await client.shutdown_async(None)
    client.exit(None)
    await client.stop()
    return statistics.median(times)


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
            rows += [_row(f"{case} {peer}", times[LARGE], taken, 1) for peer, taken in parses.items()]
            keystroke = asyncio.run(keystroke_seconds(folders[EDITED]))
            case = f"{kind}: a keystroke in {EDITED} models against a cold validate"
            rows.append(_row(case, keystroke, times[EDITED], MOST_FOR_KEYSTROKE))
    print(harness.table(["Case", "Time", "Against", "Ratio", "Target"], rows))


if __name__ == "__main__":
    main()
