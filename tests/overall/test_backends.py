"""Another package adds a source with no SQL, or a database. The source is the one that docs/backends.md shows."""

import contextlib
import json
import re
import shutil
import sqlite3
import sys
from decimal import Decimal
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import duckdb
import pytest
import yaml
from listening import listener
from support import cli, write

import tidegate
from tidegate.connectors import registry

GUIDE = (Path(__file__).parents[2] / "docs" / "backends.md").read_text()
SPEC = yaml.safe_load(re.search(r"(?ms)^```yaml\n(.*?)^```", GUIDE)[1])
PAGE_ROWS = 2

# A reader that gives whatever a test tells it to.
SCRIPTED = """
from tidegate.connectors.backend import Backend
from tidegate.connectors.reader import Reader

BACKEND = Backend("scripted", reader="acme_scripted:Scripted", synonyms=("played",))
LACKING = Backend("lacking", reader="tidegate.connectors.reader:Reader", keys=("url",))

class Scripted(Reader):
    def extract(self, request, cursor):
        return answer(request)
"""


@pytest.fixture(autouse=True)
def installed(folder, monkeypatch):
    write("site/acme_feed.py", re.search(r"(?ms)^```python\n(.*?)^```", GUIDE)[1])
    write("site/acme_scripted.py", SCRIPTED)
    entries = [
        re.search(r"(?m)^feed = .*", GUIDE)[0].replace('"', ""),
        "scripted = acme_scripted:BACKEND",
        "lacking = acme_scripted:LACKING",
        "misnamed = acme_scripted:BACKEND",
        "broken = missing_module:BACKEND",
        "duckdb = missing_module:BACKEND",
        "pond = acme_pond.backend:BACKEND",
    ]
    write("site/acme-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: acme\nVersion: 1.0\n")
    write("site/acme-1.0.dist-info/entry_points.txt", "\n".join(["[tidegate.backends]", *entries]))
    monkeypatch.setenv("PYTHONPATH", str(folder / "site"), prepend=":")
    monkeypatch.syspath_prepend(folder / "site")
    forget_plugins()
    yield
    forget_plugins()


def forget_plugins():
    for cached in (registry._plugins, registry._plugin, tidegate.connectors.backend._reader_class):
        cached.cache_clear()
    for name in [name for name in sys.modules if name.startswith("acme_")]:
        del sys.modules[name]


class Service:
    """The guide's API."""

    def __init__(self):
        self.items, self.asked, self.acknowledged = [], [], []
        self.fails_after = None
        self.on_acknowledgement = lambda: 200

    def add(self, *amounts, **more):
        for amount in amounts:
            self.items.append({"id": len(self.items) + 1, "amount": amount, **more})

    def answer(self, request):
        url = urlsplit(request.path)
        query = dict(parse_qsl(url.query))
        if url.path == "/events/ack":
            self.acknowledged.append(query["until"])
            return self.on_acknowledgement(), {}
        start = int(query.get("after", "p0")[1:])
        self.asked.append(start)
        if start == self.fails_after:
            return 500, {}
        items = self.items[start : start + PAGE_ROWS]
        return 200, {"items": items, "next": f"p{start + len(items)}"}


@pytest.fixture
def service(monkeypatch):
    service = Service()
    with listener(service.answer) as server:
        monkeypatch.setenv("FEED_URL", server.url)
        yield service


@pytest.fixture(params=["duckdb", "sqlite"])
def kind(request):
    return request.param


def spec(kind="duckdb", source=(), target=(), **sections):
    """The guide's spec, with changes to its source and its target."""
    [events], [log] = SPEC["sources"], SPEC["targets"]
    events, log = events | dict(source), log | {"type": kind} | dict(target)
    api = SPEC["connections"][0] | {"type": events["type"]}
    if events["type"] in ("scripted", "played"):
        api["config"] = {}
    connections = [api, {"id": "wh", "type": kind, "config": {"path": f"wh.{kind}"}}]
    parts = {"connections": connections, "sources": [events], "targets": [log]}
    return write("spec.json", json.dumps(SPEC | parts | sections))


def held(kind="duckdb", columns="id, amount", table="log"):
    with contextlib.closing((duckdb if kind == "duckdb" else sqlite3).connect(f"wh.{kind}")) as database:
        return database.execute(f"SELECT {columns} FROM {table} ORDER BY id").fetchall()


def run(file, **options):
    """Gives the rules of the run's errors and warnings."""
    return [
        item.rule
        for item in tidegate.run(file, options=tidegate.RunOptions(**options)).diagnostics
        if item.severity != "note"
    ]


def problems(file):
    return [item for item in tidegate.validate(file).diagnostics if item.severity == "error"]


def script(answer):
    import acme_scripted

    acme_scripted.answer = answer


def test_the_guides_spec_is_validated_run_traced_and_generated(service, monkeypatch):
    file = write("feed.yaml", re.search(r"(?ms)^```yaml\n(.*?)^```", GUIDE)[1])
    service.add(5, 7, 9)
    cli("pipeline", "validate", file)
    assert "incremental" in cli("pipeline", "run", file, "--dry-run").stdout
    assert "events" in cli("pipeline", "lineage", file).stdout
    cli("pipeline", "generate", file)
    assert list(Path("generated").rglob("*.py"))
    assert service.asked == []

    with listener() as server:
        monkeypatch.setenv("OPENLINEAGE_URL", server.url)
        cli("pipeline", "run", file)
    read = {(item["namespace"], item["name"]) for request in server.requests for item in request.body["inputs"]}
    assert ("feed://acme", "events") in read
    assert held() == [(1, 5), (2, 7), (3, 9)]


def test_each_run_goes_on_from_the_cursor(service, kind):
    file = spec(kind)
    service.add(5, 7, 9)
    assert run(file) == []
    assert run(file) == []
    service.add(9, 4)
    assert run(file) == []
    assert held(kind) == [(1, 5), (2, 7), (3, 9), (4, 9), (5, 4)]
    assert service.asked == [0, 2, 3, 3, 3, 5]
    assert service.acknowledged == ["p3", "p3", "p5"]

    assert run(file, full_refresh=True) == []
    assert (len(held(kind)), service.asked[6]) == (5, 0)


def test_a_full_source_is_read_from_its_start_and_never_acknowledged(service, kind):
    file = spec(kind, {"load_mode": "full"}, {"write_mode": "overwrite"})
    service.add(5)
    assert run(file) == []
    service.add(7)
    assert run(file) == []
    assert (held(kind), service.acknowledged) == ([(1, 5), (2, 7)], [])


def test_a_failed_check_or_page_does_not_move_the_cursor(service, kind):
    file = spec(kind)
    service.add(5)
    assert run(file) == []
    service.add(7, -1, 9)
    assert run(file) == ["check-failed"]
    service.items[2]["amount"], service.fails_after = 1, 3
    assert run(file) == ["read-failed"]
    assert (held(kind), service.acknowledged) == ([(1, 5)], ["p1"])
    service.fails_after = None
    assert run(file) == []
    assert (held(kind), service.acknowledged) == ([(1, 5), (2, 7), (3, 1), (4, 9)], ["p1", "p4"])


def test_the_reader_is_told_only_after_the_commit(service):
    seen = []
    service.on_acknowledgement = lambda: seen.append(held("sqlite")) or 500
    service.add(5)
    assert run(spec("sqlite")) == ["not-acknowledged"]
    assert seen == [[(1, 5)]]


def test_the_reader_is_told_only_when_every_target_has_the_rows(service):
    [log] = SPEC["targets"]
    file = spec(targets=[log, log | {"id": "copy", "object": "copy"}])
    service.add(5, 7)
    assert run(file) == []
    assert (service.asked, service.acknowledged) == ([0, 2], ["p2"])
    service.add(-1)
    assert run(file) == ["check-failed"]
    assert run(file, targets=("copy",)) == []
    assert (len(held()), len(held(table="copy")), service.acknowledged) == (2, 3, ["p2"])
    service.items[2]["amount"] = 1
    assert run(file) == []
    assert (len(held()), len(held(table="copy")), service.acknowledged) == (3, 3, ["p2", "p3"])


def test_a_sandbox_acknowledges_nothing(service):
    service.add(5)
    assert run(spec(), sandbox="try.duckdb") == []
    assert service.acknowledged == []


def test_a_merge_takes_the_latest_version_through_sql(service, kind):
    sql = write("cents.sql", "SELECT id, amount * 100 AS amount, note FROM events")
    file = spec(
        kind,
        {"watermark_column": "version"},
        {"input": "cents", "write_mode": "merge", "primary_key": ["id"]},
        transforms=[{"id": "cents", "type": "sql", "code_ref": sql, "inputs": ["events"]}],
    )
    service.add(5, 7, version=8, note="first")
    assert run(file) == []
    assert run(file) == []
    # The cursor picks the rows, so a low version is not left out. These lack a column.
    service.items += [{"id": 3, "amount": 2, "version": 2}, {"id": 3, "amount": 1, "version": 1}]
    assert run(file) == []
    assert held(kind, "id, amount, note") == [(1, 500, "first"), (2, 700, "first"), (3, 200, None)]


def test_a_source_that_has_never_had_rows_declares_its_columns(service):
    [mistake] = tidegate.run(spec()).diagnostics
    assert (mistake.rule, mistake.hint) == ("no-columns", "declare them under 'columns:'")
    file = spec(source={"columns": {"id": "int", "amount": "int"}})
    assert run(file) == []
    service.add(5)
    assert run(file) == []
    assert held() == [(1, 5)]


def test_what_a_cursor_cannot_do_is_refused(service):
    service.add(5)
    assert run(spec(), start="1") == ["bad-backfill"]
    assert [item.rule for item in problems(spec(source={"lookback_minutes": 5}))] == ["unused-key"]
    assert [item.rule for item in problems(spec(target={"write_mode": "overwrite"}))] == ["incremental-overwrite"]
    [refusal] = problems(spec(target={"type": "feed", "connection_ref": "api"}, source={"columns": {"id": "int"}}))
    assert refusal.message == "feed is only a source, and cannot be a target"
    assert service.asked == []


def test_a_reader_with_no_cursor_is_given_the_watermarks_window(engine):
    from tidegate.connectors.reader import Extract

    assert [item.rule for item in problems(spec(source={"type": "scripted"}))] == ["missing-watermark"]
    file, items, starts = spec(source={"type": "played", "watermark_column": "id", "lookback_minutes": 0}), [], []
    script(lambda request: starts.append(request.window and request.window.start) or Extract(iter(items)))
    for number in (1, 2, 3):
        items.append({"id": number, "amount": Decimal("12345678901234567.01") + number})
        assert run(file) == []
    assert held() == [(item["id"], item["amount"]) for item in items]
    items.clear()
    assert run(file) == []
    assert (starts, len(held())) == ([None, 1, 2, 3], 3)


def test_arrow_batches_and_files_keep_their_types(engine):
    import pyarrow

    from tidegate.connectors.reader import DataFiles, Extract

    file = spec(source={"type": "scripted", "load_mode": "full"}, target={"write_mode": "overwrite"})
    batches = [pyarrow.record_batch({"id": [n], "amount": [Decimal("1.10")]}) for n in (1, 2)]
    in_file = DataFiles(write("in.csv", "id,amount\n1,1.10\n2,1.10\n"))
    for rows in (iter(batches), pyarrow.Table.from_batches(batches), in_file):
        script(lambda request, rows=rows: Extract(rows))
        assert run(file) == []
        assert held() == [(1, Decimal("1.10")), (2, Decimal("1.10"))]

    other = pyarrow.record_batch({"id": [3], "amount": [1.234]})
    for bad in (Extract([*batches, other]), Extract([1]), Extract([{"id": 1}, 2]), Extract(batches, 7), None):
        script(lambda request, bad=bad: bad)
        assert run(file) == ["read-failed"]
    assert len(held()) == 2


def test_rows_are_not_appended_if_the_cursor_stands_still(service, monkeypatch):
    import acme_feed

    from tidegate.connectors.reader import Extract

    monkeypatch.setattr(acme_feed.Feed, "extract", lambda *arguments: Extract([{"id": 1, "amount": 5}], "same"))
    assert run(spec()) == []
    assert run(spec()) == ["read-failed"]
    assert held() == [(1, 5)]


@pytest.mark.parametrize(
    ("name", "cause"),
    [("broken", "No module named 'missing_module'"), ("misnamed", "not a Backend"), ("lacking", "define extract")],
)
def test_a_broken_plugin_is_named(name, cause):
    file = spec(source={"type": name, "load_mode": "full"}, target={"write_mode": "overwrite"})
    found = problems(file)
    assert {item.rule for item in found} == {"broken-plugin"}
    assert cause in found[0].message


def test_plugins_are_in_the_schema_and_in_suggestions():
    import jsonschema

    jsonschema.validate(SPEC, json.loads(cli("pipeline", "schema").stdout))
    assert problems(spec(source={"type": "fede", "load_mode": "full"}))[0].hint == "did you mean 'feed'?"


def test_a_spec_of_built_in_types_reads_no_entry_point():
    write("data/in.csv", "id,amount\n1,5\n")
    files = {"id": "api", "type": "file", "config": {"path": "data"}}
    source = {"type": "file", "object": "in.csv", "load_mode": "full"}
    file = spec(source=source, target={"write_mode": "overwrite"}, connections=[files, SPEC["connections"][1]])
    assert run(file) == []
    assert registry._plugins.cache_info().currsize == 0


def test_a_database_needs_nothing_outside_its_folder(folder, monkeypatch):
    """SQLite's folder, moved to another package under another name."""
    copy = Path(shutil.copytree(Path(tidegate.__file__).parent / "connectors" / "sqlite", "site/acme_pond"))
    for path in copy.glob("*.py"):
        text = path.read_text().replace("tidegate.connectors.sqlite", "acme_pond")
        path.write_text(text.replace('"sqlite"', '"pond"') if path.name == "backend.py" else text)

    cli(
        "db", "load", write("in.csv", "id,amount\n1,5\n"), "--db", "pond:///wh.pond", "--table", "raw", "--create-table"
    )
    source = {"type": "pond", "connection_ref": "wh", "object": "raw", "watermark_column": "id"}
    file = spec("pond", source, connections=[{"id": "wh", "type": "pond", "config": {"path": "wh.pond"}}])
    with listener() as server:
        monkeypatch.setenv("OPENLINEAGE_URL", server.url)
        assert run(file) == []
    [written] = next(request.body["outputs"] for request in reversed(server.requests) if request.body["outputs"])
    assert (written["namespace"], written["name"]) == (f"pond://{folder}/wh.pond", "log")
    assert held("pond") == [(1, 5)]
    cli("pipeline", "generate", file)
    assert any("max_active_tasks=1" in path.read_text() for path in Path("generated").rglob("*.py"))
