"""A few lines of `replicate` keep an application's 25 PostgreSQL tables exact, day after day."""

import contextlib
import os
import socket

import capturing
import pytest
import servers
from application import MODES, TYPES, Application
from support import read, said, write

import tidegate
from tidegate.loads import retrying

pytestmark = [pytest.mark.server, pytest.mark.xdist_group("replicated-days")]

# TIDEGATE_EXAMPLES plays more seeds.
SEEDS = range(1, 1 + int(os.environ.get("TIDEGATE_EXAMPLES", "1")))
NO_KEY = {"audit", "clicks", "notes"}
READ_IN_FULL = {
    "watermark": NO_KEY | {"countries", "plans", "taxes", "stock", "settings"},
    "cdc": NO_KEY | {"imports"},
}


@pytest.fixture(scope="module")
def port():
    with servers.postgres(*capturing.SETTINGS) as port:
        yield port


@pytest.fixture
def start(port, monkeypatch):
    with contextlib.ExitStack() as stack:

        def started(seed=1):
            application = stack.enter_context(contextlib.closing(Application(port, seed)))
            for name, url in application.environment.items():
                monkeypatch.setenv(name, url)
            return application

        yield started


def run():
    result = tidegate.run(".")
    assert result.ok, said(result)
    return result


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("mode", MODES)
def test_25_tables_stay_exact(start, mode, seed):
    application = start(seed).fill()
    application.write_project(mode)
    assert len(run().loads) == 25
    assert application.differences() == {}
    assert tidegate.discover(".").ok

    for day in (1, 2, 3):
        application.live_a_day()
        if day == 2:
            application.create("refunds", "number", True, ["jsonb", "mood[]"])
            application.insert("refunds", 5)
        result = run()
        assert application.differences() == {}, f"on day {day}"
        assert "has gained 'day1'" in said(result)

    # The rows would be right too if every table were read in full.
    loads = tidegate.load(".").loads
    in_full = {target.id for target in loads.targets if not loads.incremental_sources(target)}
    assert in_full == READ_IN_FULL.get(mode, {target.id for target in loads.targets})
    verification = tidegate.verify(".")
    assert verification.ok, said(verification)


def test_a_source_that_does_not_answer_is_tried_again(start, monkeypatch):
    application = start()
    application.app.execute("CREATE SCHEMA billing; CREATE TABLE billing.a AS SELECT 1 AS n; CREATE TABLE b (n int)")
    write("tidegate.yml", read(application.write_project("full")).replace("name: shop", "name: shop, retries: 1"))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("APP_URL", f"postgresql://tide@127.0.0.1:{closed.getsockname()[1]}/app")
        monkeypatch.setattr(
            retrying, "_wait", lambda _: monkeypatch.setenv("APP_URL", application.environment["APP_URL"])
        )
        result = run()
    assert [item.rule for item in result.diagnostics] == ["retried"]
    assert application.warehouse.execute("TABLE raw.a").fetchall() == [(1,)]


@pytest.mark.parametrize("mode", ["watermark", "cdc"])
def test_tables_come_and_go_and_change_their_keys(start, mode):
    application = start()
    app = application.app
    app.execute(f"{TYPES} CREATE TABLE sessions (n int)")
    for name, key in (("billing.keyed", "number"), ("gains", "none"), ("loses", "number"), ("goes", "number")):
        application.create(name, key, True, ["text"])
        application.insert(name, 5)
    application.write_project(mode)
    run()

    app.execute("ALTER TABLE gains ADD id serial PRIMARY KEY; ALTER TABLE loses DROP CONSTRAINT loses_pkey")
    app.execute("INSERT INTO loses SELECT * FROM loses")
    for _ in range(2):
        run()
        assert application.differences() == {}
        # A table with no key that was still published would refuse this.
        app.execute("DELETE FROM loses WHERE id % 5 = 0; DELETE FROM gains WHERE id = 1")

    keyed = "SELECT conrelid::regclass::text FROM pg_constraint WHERE contype = 'p' AND conname !~ 'tidegate|^pg_'"
    assert sorted(application.warehouse.execute(keyed)) == [("raw.gains",), ("raw.goes",), ("raw.keyed",)]

    app.execute("DROP TABLE goes")
    app.execute("ALTER TABLE billing.keyed DROP CONSTRAINT keyed_pkey, ADD PRIMARY KEY (id, updated_at)")
    errors = [item.rule for item in tidegate.run(".").diagnostics if item.severity == "error"]
    assert sorted(errors) == ["logic-changed", "vanished-table"]
    application.warehouse.execute("DROP TABLE raw.goes")
    del application.keys["goes"]
    assert tidegate.run(".", options=tidegate.RunOptions(targets=("keyed",), full_refresh=True)).ok
    run()
    assert application.differences() == {}


def test_copies_of_copies_follow_the_log_in_a_run_and_in_its_preview(port):
    with contextlib.closing(capturing.Captured(port, None)) as app:
        app.sql("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2)")
        write(
            "tidegate.yml",
            f"""\
pipeline: {{name: chain, description: d, owner: a@example.com, environment: test, schedule: 0 6 * * *}}
connections: [{{id: pg, type: postgres, config: {{url: "{app.url()}"}}}}]
replicate:
  - {{from: pg, to: pg, schema: back, tables: [raw.*], load_mode: cdc}}
  - {{from: pg, to: pg, schema: raw, tables: [public.*], load_mode: cdc}}
""",
        )
        for number in (3, 4):
            result = tidegate.run(".")
            assert result.ok, said(result)
            assert app.sql("SELECT id FROM back.t ORDER BY id") == [(number - 2,), (number - 1,)]
            app.sql(f"DELETE FROM t WHERE id = {number - 2}; INSERT INTO t VALUES ({number})")
        preview = tidegate.preview(".")
        assert [(item.added, item.changed, item.removed) for item in preview.targets] == [(1, 0, 1)] * 2, said(preview)
        assert tidegate.run(".").ok
        assert app.sql("SELECT id FROM back.t ORDER BY id") == [(3,), (4,)]
