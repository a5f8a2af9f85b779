"""The commands against a real catalog server."""

import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import catalogs
import pytest
from listening import closed_port
from shop import WAREHOUSE, interrupt, orders_spec, steps_file, table, totals_spec
from support import cli, errors, read, run, said, write
from syncing import spec

import tidegate


@pytest.fixture(scope="module")
def server(request):
    with catalogs.serving(catalogs.new_database(request)) as started:
        yield started


@pytest.fixture(autouse=True)
def configured(server, monkeypatch):
    for name, value in server.environment.items():
        monkeypatch.setenv(name, value)


def listed(server, path, name):
    return server.api.get(path, params={"pipeline_id": name}).raise_for_status().json()["items"]


def outcomes(report):
    return {item["target"]: (item["status"], item["rows"]) for item in report["targets"]}


def registered(file):
    result = tidegate.register(file)
    assert result.ok, said(result)
    return file


def test_the_whole_way(server):
    files = orders_spec(), totals_spec(most=50)
    assert "unknown connection 'wh'" in cli("pipeline", "register", *files, status=1).stderr
    assert cli("catalog", "connection", "add", "wh", "duckdb", "path=shared.duckdb").stdout == "wh: registered\n"
    done = cli("pipeline", "register", *files)
    assert done.stdout == "orders: registered as version 1\ntotals: registered as version 1\n"
    assert "warning" not in cli("pipeline", "run", files[0]).stderr
    assert "check-failed" in cli("pipeline", "run", files[1], status=1).stderr

    [first], [second] = (listed(server, "/runs/", name) for name in ("orders", "totals"))
    assert (first["status"], first["origin"], outcomes(first)) == ("success", "cli", {"clean": ("loaded", 2)})
    assert (second["status"], outcomes(second)) == ("failed", {"totals": ("failed", 0)})
    assert "'modest' failed" in second["message"] and first["started_at"] < first["finished_at"]
    [passed], [failed] = (listed(server, "/checks/results", name) for name in ("orders", "totals"))
    assert (passed["check_id"], passed["status"], passed["run_id"]) == ("has_id", "passed", first["run_id"])
    assert (failed["check_id"], failed["status"], failed["violations"]) == ("modest", "failed", 1)
    assert failed["message"] == "total must be at most 50: 1 violation"
    joined = server.api.get("/lineage/wh/shop.clean").json()
    assert "files/orders.csv" in json.dumps(joined["upstream"]) and "wh/shop.totals" in json.dumps(joined["downstream"])
    assert "amount" in server.api.get("/lineage/wh/shop.totals", params={"column": "total"}).text

    done = cli("pipeline", "register", files[0], totals_spec(most=100))
    assert done.stdout == "orders: unchanged at version 1\ntotals: registered as version 2\n"
    run(files[1])
    assert [item["status"] for item in listed(server, "/runs/", "totals")] == ["success", "failed"]


def test_lineage_leads_from_a_table_through_a_query_that_reads_it(server):
    store = {"id": "erp", "type": "sqlite", "config": {"path": "erp.db"}}
    place = {"type": "sqlite", "connection_ref": "erp"}
    file = spec(
        connections=[store],
        sources=[{"id": "raw", **place, "query": "SELECT * FROM lines JOIN heads USING (id)", "load_mode": "full"}],
        targets=[{"id": "out", **place, "object": "joined", "write_mode": "overwrite"}],
    )
    registered(file)
    downstream = server.api.get("/lineage/erp/heads").json()["downstream"]
    assert "erp/joined" in [item["dataset"] for item in downstream]


def test_it_sends_what_generate_writes(server):
    file = orders_spec(WAREHOUSE | {"config": {"path": "${where}"}}, name="same")
    assert tidegate.register(file, {"where": "a.duckdb"}).pipelines == (("same", 1, True),)
    assert tidegate.generate(file, {"where": "a.duckdb"}).ok
    generated = "generated/same/metadata/pipeline.json"
    assert server.api.get("/pipelines/same").json()["document"] == json.loads(read(generated))
    assert tidegate.register(generated) == ((), (("same", 1, False),))
    write("doubled.sql", "SELECT id FROM raw")
    assert tidegate.register(file, {"where": "a.duckdb"}).pipelines == (("same", 2, True),)


def test_every_command_finds_a_connection_and_inline_wins(server, monkeypatch):
    assert tidegate.register_connection("far", "duckdb", {"path": "far.duckdb"})
    assert not tidegate.register_connection("far", "duckdb", {"path": "far.duckdb"})
    targets = [table("copy", "far", write_mode="overwrite", input="raw")]
    file = orders_spec(WAREHOUSE, name="both", targets=targets)
    monkeypatch.delenv("TIDEGATE_CATALOG_URL")
    for command in (["validate"], ["run", "--dry-run"], ["doc"], ["lineage"], ["generate"], ["run"]):
        cli("pipeline", *command, file, "--catalog", server.url)
    assert Path("far.duckdb").exists()
    assert not [path for path in Path("generated").rglob("*.*") if "far.duckdb" in path.read_text()]
    near = {"id": "far", "type": "duckdb", "config": {"path": "near.duckdb"}}
    assert tidegate.run(orders_spec(WAREHOUSE, near, targets=targets, name="both"), catalog=server.url).ok
    assert Path("near.duckdb").exists()


def test_refusals_are_clear(server, monkeypatch):
    file = orders_spec(WAREHOUSE, name="refused")
    assert "TIDEGATE_CATALOG_URL" in cli("pipeline", "register", file, "--catalog", "", status=1).stderr
    done = cli("catalog", "connection", "add", "db", "postgres", "host=h", "password=canary-77", status=1)
    assert "password_secret" in done.stderr and "canary" not in done.stderr
    [warning] = run(file).diagnostics
    assert warning.severity == "warning" and warning.hint == "run: tidegate pipeline register refused.json"
    for key, words in ((server.read_key, "may not write"), (server.write_key[:-2], "does not accept")):
        monkeypatch.setenv("TIDEGATE_API_KEY", key)
        result = tidegate.register(file)
        assert not result.ok and words in said(result) and key not in said(result)
        assert words in said(run(file))
    assert server.api.get("/pipelines/refused").status_code == 404


def test_a_run_that_fails_before_any_target_is_reported_without_secrets(server, monkeypatch):
    with closed_port() as nowhere:
        config = {"host": "127.0.0.1", "port": nowhere.url.rpartition(":")[2], "password_secret": "SHOP_PASSWORD"}
        tidegate.register_connection("shop", "postgres", config)
        file = registered(write("early.json", json.dumps(catalogs.copying_pipeline("early", connection="shop"))))
        [unset] = errors(tidegate.run(file))
        assert unset.path == "sources[0].connection_ref"
        # The driver's message names the host.
        monkeypatch.setenv("SHOP_PASSWORD", "127.0.0.1")
        assert not tidegate.run(file).ok
    lost, first = listed(server, "/runs/", "early")
    assert first["status"] == lost["status"] == "failed" and "SHOP_PASSWORD" in first["message"]
    assert "***" in lost["message"] and "127.0.0.1" not in json.dumps(lost)


def test_an_interrupted_run_keeps_the_targets_that_it_loaded(server):
    file = orders_spec(WAREHOUSE, name="cut", targets=[table("copy", write_mode="overwrite", input="clean")])
    with pytest.raises(KeyboardInterrupt):
        tidegate.run(registered(file), options=tidegate.RunOptions(on_loaded=interrupt))
    [report] = listed(server, "/runs/", "cut")
    assert outcomes(report) == {"clean": ("loaded", 2), "copy": ("failed", 0)}
    assert [item["status"] for item in listed(server, "/checks/results", "cut")] == ["passed"]


def test_a_run_shows_as_running_until_it_is_stopped(server):
    document = json.loads(read(orders_spec(WAREHOUSE, name="slow")))
    code = write("slow.py", "import time\n\ndef transform(raw):\n    open('begun', 'w').close()\n    time.sleep(60)\n")
    document["transforms"][0] |= {"type": "python", "code_ref": code}
    file = registered(write("slow.json", json.dumps(document)))
    with subprocess.Popen([sys.executable, "-m", "tidegate", "pipeline", "run", file]) as process:
        while not Path("begun").exists() and process.poll() is None:
            time.sleep(0.02)
        before = listed(server, "/runs/", "slow")
        process.send_signal(signal.SIGTERM)
    assert [item["status"] for item in before] == ["running"] and process.returncode == 130
    [report] = listed(server, "/runs/", "slow")
    assert (report["status"], report["message"]) == ("failed", "stopped: the run was interrupted")


def test_a_stale_target_keeps_a_shared_run_failed(server):
    stale = {"id": "fresh", "type": "freshness", "target": "clean", "column": "at"}
    other = table("copy", write_mode="overwrite", input="raw")
    file = orders_spec(WAREHOUSE, name="stale", targets=[other], checks=[stale])
    write("doubled.sql", "SELECT id, TIMESTAMP '2020-01-01' AS \"at\" FROM raw")
    registered(file)
    for name in ("clean", "copy"):
        tidegate.run(file, options=tidegate.RunOptions(targets=(name,), run_id="one"))
    [report] = listed(server, "/runs/", "stale")
    assert (report["status"], outcomes(report)) == ("failed", {"clean": ("failed", 2), "copy": ("loaded", 2)})


def test_the_items_of_a_for_each_are_one_run(server):
    for name, content in (("a", "n\n1\n2\n"), ("b", "n\n3\n")):
        write(f"drops/{name}.csv", content)
    write("q.sql", "SELECT n, '${item_stem}' AS source FROM '${item}'")
    step = "{name: tag, command: sql, args: {query_file: q.sql, output: 'out/${item_stem}.csv'}}"
    file = write("drops.yml", f"pipeline: {{name: drops}}\nfor_each: drops/*.csv\nsteps: [{step}]")
    assert not run(registered(file)).diagnostics
    write("drops/c.csv", "secret cell\n4\n")
    assert not tidegate.run(file).ok
    failed, passed = listed(server, "/runs/", "drops")
    assert (passed["status"], outcomes(passed)) == ("success", {"tag": ("loaded", 3)})
    assert (failed["status"], outcomes(failed)) == ("failed", {"tag": ("loaded", 3)})
    assert "unknown-column" in failed["message"] and "secret" not in failed["message"]


def test_a_step_file_reports_its_outputs_and_checks(server):
    assert not run(registered(steps_file())).diagnostics
    assert not tidegate.run(steps_file("max: 20")).ok
    failed, passed = listed(server, "/runs/", "tidy")
    assert (passed["status"], outcomes(passed)) == ("success", {"big": ("loaded", 1)})
    assert failed["status"] == "failed" and "check-failed at steps[0] (tidy.yml:8): 1 rule broken" in failed["message"]
    checks = listed(server, "/checks/results", "tidy")
    assert [(item["check_id"], item["status"]) for item in checks] == [("gate", "failed"), ("gate", "passed")]
