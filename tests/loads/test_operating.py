"""What a script, a scheduler and a chat channel learn of a run."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from listening import closed_port, listener
from spec_support import HEADER
from support import cli, said, write
from syncing import COLUMNS, Sync, at, connection, node, spec

from tidegate import RunOptions, api
from tidegate.loads import retrying
from tidegate.plan.summary import summary_of

NOTIFY = [{"url_secret": "CHAT_URL"}]


def orders_spec(**header):
    files = {"type": "files", "connection_ref": "here"}
    return spec(
        pipeline=HEADER | header,
        connections=[{"id": "here", "type": "files", "config": {"path": "."}}],
        sources=[{"id": "raw", "object": "in.csv", "load_mode": "full", **files}],
        targets=[
            {"id": "orders", "input": "raw", "object": "orders.parquet", "write_mode": "overwrite", **files},
            {"id": "other", "input": "raw", "object": "other.parquet", "write_mode": "overwrite", **files},
        ],
        checks=[{"id": "once", "type": "unique", "target": "orders", "column": "id", "severity": "error"}],
    )


def test_json_tells_each_targets_outcome():
    write("in.csv", "id\n1\n1\n")
    done = cli("pipeline", "run", orders_spec(), "--format", "json", status=1)
    result = json.loads(done.stdout)
    assert (result["ok"], done.stderr) == (False, "")
    assert [(item["target"], item["status"], item["added"]) for item in result["targets"]] == [
        ("orders", "failed", 0),
        ("other", "loaded", 2),
    ]
    assert result["targets"][0]["checks"][0]["passed"] is False
    assert "check-failed" in [item["rule"] for item in result["diagnostics"]]


def test_json_holds_what_a_step_prints():
    write("in.csv", "id\n1\n")
    file = write("steps.yml", "steps:\n  - {name: n, command: count, args: {input: in.csv}}\n")
    assert json.loads(cli("pipeline", "run", file, "--format", "json").stdout)["stdout"].strip() == "1"


def test_a_webhook_hears_of_a_failure_and_of_its_end_without_a_cell(monkeypatch):
    file = orders_spec(notify=NOTIFY, environment="<!channel>")
    with listener() as chat:
        monkeypatch.setenv("CHAT_URL", chat.url + "/hook")
        for rows, targets in [("a", ()), ("canary\ncanary", ()), ("a", ("other",)), ("a", ()), ("a", ())]:
            write("in.csv", f"id\n{rows}\n")
            api.run(file, options=RunOptions(targets=targets))
    failure, recovery = (request.body["text"] for request in chat.requests)
    assert failure.startswith("p (&lt;!channel&gt;) failed: orders\ncheck-failed")
    assert "canary" not in failure
    assert recovery.endswith("has recovered: orders")


def test_a_webhook_hears_of_a_spec_that_cannot_start_but_not_of_a_sandbox(monkeypatch):
    file = orders_spec(notify=NOTIFY)
    with listener() as chat:
        monkeypatch.setenv("CHAT_URL", chat.url)
        assert not api.run(file, options=RunOptions(sandbox="try.duckdb")).ok
        assert not chat.requests
        assert not api.run(file).ok
    assert "failed: orders, other" in chat.requests[0].body["text"]


@pytest.mark.parametrize(
    ("server", "problem"),
    [
        (lambda: listener(lambda request: (404, {})), "answered 404"),
        (lambda: listener(lambda request: (302, {}, ("Location", "/elsewhere"))), "answered 302"),
        (closed_port, "cannot be reached"),
    ],
)
def test_a_webhooks_own_failure_is_a_warning_without_its_url(monkeypatch, server, problem):
    write("in.csv", "id\n1\n")
    with server() as chat:
        monkeypatch.setenv("CHAT_URL", chat.url + "/canary")
        result = api.run(orders_spec(notify=[{"url_secret": "CHAT_URL", "on": "success"}]))
    assert result.ok and problem in said(result) and "canary" not in said(result)
    assert len(chat.requests) < 2


def test_an_unset_webhook_shows_before_it_is_needed():
    write("in.csv", "id\n1\n")
    assert "'CHAT_URL' does not hold" in said(api.run(orders_spec(notify=NOTIFY)))


def test_mistakes_in_notify_show_before_the_run():
    file = orders_spec(notify=[{"url_secret": "https://chat.example.com/canary", "on": ["failures"]}])
    found = api.validate(file).diagnostics
    assert "did you mean 'failure'?" in [item.hint for item in found]
    assert "canary" not in "".join(item.source_line for item in found if "variable's name" in item.message)


class Flaky:
    """Three PostgreSQL targets. A trigger on `first` does `action` at its first `times` loads."""

    def __init__(self, store, monkeypatch, action, times=1, at_commit=False, **header):
        self.store, self.waits = store, []
        monkeypatch.setattr(retrying, "time", type("Clock", (), {"sleep": self.waits.append}))
        name = store.object
        triggers = [f"CREATE TRIGGER t BEFORE INSERT ON {name('first')} FOR EACH ROW EXECUTE FUNCTION {name('f')}()"]
        if at_commit:
            # A load fires deferred triggers early, so one of those has to defer another until the commit itself.
            triggers = [
                f"CREATE TABLE {name('relay')} (id int)",
                f"CREATE CONSTRAINT TRIGGER late AFTER INSERT ON {name('relay')} INITIALLY DEFERRED"
                f" FOR EACH ROW EXECUTE FUNCTION {name('f')}()",
                f"CREATE FUNCTION {name('g')}() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN"
                f" SET CONSTRAINTS ALL DEFERRED; INSERT INTO {name('relay')} VALUES (1); RETURN NEW; END $$",
                f"CREATE CONSTRAINT TRIGGER t AFTER INSERT ON {name('first')} INITIALLY DEFERRED"
                f" FOR EACH ROW EXECUTE FUNCTION {name('g')}()",
            ]
        for statement in (
            f"CREATE TABLE {name('raw')} AS SELECT 1 AS id",
            f"CREATE TABLE {name('first')} (id int)",
            f"CREATE SEQUENCE {name('tries')}",
            f"CREATE FUNCTION {name('f')}() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN"
            f" IF nextval('{name('tries')}') <= {times} THEN {action}; END IF; RETURN NEW; END $$",
            *triggers,
        ):
            store.sql(statement)
        self.file = spec(
            pipeline=HEADER | {"retries": 2, "retry_delay_seconds": 7} | header,
            connections=[connection("db", store)],
            sources=[node("raw", "db", store, "raw", load_mode="full")],
            targets=[
                node(target, "db", store, target, input=reads, write_mode="append")
                for target, reads in [("first", "raw"), ("after", "first"), ("beside", "raw")]
            ],
        )

    def sizes(self):
        return [len(self.store.rows(table) or ()) for table in ("first", "after", "beside")]


LOSE = "PERFORM pg_terminate_backend(pg_backend_pid())"
DEADLOCK = "RAISE 'deadlock detected' USING ERRCODE = '40P01'"


@pytest.mark.parametrize("action", [LOSE, "RAISE 'could not serialize access' USING ERRCODE = '40001'"])
def test_a_retry_loads_what_failed_and_what_waited_and_nothing_twice(new_store, monkeypatch, action):
    flaky = Flaky(new_store("postgres"), monkeypatch, action, times=2)
    result = api.run(flaky.file)
    assert result.ok, said(result)
    assert (flaky.sizes(), flaky.waits) == ([1, 1, 1], [7, 7])
    assert [item.status for item in result.loads] == ["loaded"] * 3
    assert "try 2 of 3 failed" in said(result)


@pytest.mark.parametrize(("action", "waits"), [(DEADLOCK, [7, 7]), ("RAISE 'no such customer'", [])])
def test_retries_end_and_are_not_for_bad_rows(new_store, monkeypatch, action, waits):
    flaky = Flaky(new_store("postgres"), monkeypatch, action, times=99)
    result = api.run(flaky.file)
    assert [item.status for item in result.loads] == ["failed", "skipped", "loaded"]
    assert (result.ok, flaky.sizes(), flaky.waits) == (False, [0, 0, 1], waits)


def in_dag(run_id):
    return {"run_id": run_id, "origin": "airflow"}


@pytest.mark.parametrize("kind", ["duckdb", "postgres", "mysql", "parquet"])
def test_one_dag_run_appends_a_full_source_once(new_store, kind):
    sync = Sync(new_store("duckdb"), new_store(kind), "append", None)
    sync.put((1, "a", at(0)))
    assert [sync.run(**in_dag(name)) for name in ("monday", "monday", "tuesday", "monday")] == [1, 0, 1, 0]
    assert (sync.ids(), "already" in sync.loaded.notes[0]) == ([1, 1], True)
    assert [sync.run(run_id="monday"), sync.run(**in_dag("tuesday"))] == [1, 0]
    sync.target.empty("dst")
    assert [sync.run(**in_dag("tuesday")), sync.run(full_refresh=True, **in_dag("tuesday")), sync.ids()] == [1, 1, [1]]


def test_a_repeated_append_still_fails_for_rows_that_were_stale(new_store):
    stale = {"type": "freshness", "column": "at", "severity": "error"}
    sync = Sync(new_store("duckdb"), new_store("duckdb"), "append", None, checks=[stale])
    sync.put((1, "a", at(0)))
    assert not sync.attempt(**in_dag("monday")).ok
    assert ("c0" in sync.fail("check-failed", **in_dag("monday")), sync.ids()) == (True, [1])


@pytest.mark.parametrize("action", [LOSE, "RAISE 'terminating connection, as a pooler says'"])
def test_an_append_whose_commit_is_in_doubt_is_not_repeated(new_store, monkeypatch, action):
    flaky = Flaky(new_store("postgres"), monkeypatch, action, at_commit=True)
    result = api.run(flaky.file)
    assert ("commit-in-doubt" in [item.rule for item in result.diagnostics], flaky.waits) == (True, [])


def test_a_server_that_is_down_at_the_start_is_tried_again(monkeypatch):
    waits = []
    monkeypatch.setattr(retrying, "time", type("Clock", (), {"sleep": waits.append}))
    with closed_port() as server:
        url = server.url.replace("http://", "postgresql://u@") + "/db"
        place = {"type": "postgres", "connection_ref": "db"}
        file = spec(
            pipeline=HEADER | {"retries": 1},
            connections=[{"id": "db", "type": "postgres", "config": {"url": url}}],
            sources=[{"id": "raw", "object": "raw", "load_mode": "full", **place}],
            targets=[{"id": "out", "object": "out", "write_mode": "overwrite", **place}],
        )
        assert (api.run(file).ok, waits) == (False, [30])


def test_a_failed_check_is_not_tried_again():
    write("in.csv", "id\n1\n1\n")
    assert "retried" not in [item.rule for item in api.run(orders_spec(retries=3)).diagnostics]


@pytest.mark.parametrize("mode", ["merge", "scd2"])
def test_a_run_and_the_status_count_added_changed_and_removed_rows(new_store, store, mode):
    sync = Sync(new_store("sqlite"), store, mode, watermark=None)
    sync.target_keys = {"deletes": "remove"}
    sync.put(*((key, "a", at(key)) for key in range(5)))
    assert [item.state for item in api.status(sync.file()).targets] == ["missing"]
    [first] = sync.attempt().loads
    sync.put((0, "a", at(0)), (1, "b", at(1)), (2, "b", at(2)), (3, "a", at(3)), *((k, "a", at(k)) for k in (7, 8, 9)))
    result = sync.attempt()
    assert [(item.added, item.changed, item.removed) for item in (first, *result.loads)] == [(5, 0, 0), (3, 2, 1)]
    assert "(3 added, 2 changed), and removed 1 old row" in summary_of(result)
    [status] = api.status(sync.file()).targets
    assert (status.rows, status.added, status.changed, status.removed) == (len(sync.rows()), 3, 2, 1)
    assert abs(datetime.fromisoformat(status.loaded_at) - datetime.now(UTC)) < timedelta(minutes=5)


def test_status_shows_the_watermark_and_edited_logic(new_store):
    store = new_store("sqlite")
    store.put("a", COLUMNS, [(1, "a", at(5))])
    store.put("b", COLUMNS, [(1, "b", at(5))])

    def file(sql="SELECT * FROM raw", table="a"):
        return spec(
            connections=[connection("db", store)],
            sources=[
                node("raw", "db", store, table, load_mode="full"),
                node("log", "db", store, "a", load_mode="incremental", watermark_column="at"),
            ],
            transforms=[{"id": "t", "type": "sql", "code_ref": write("t.sql", sql), "inputs": ["raw"]}],
            targets=[
                node("shown", "db", store, "shown", input="t", write_mode="view"),
                node("copied", "db", store, "copied", input="t", write_mode="overwrite"),
                node("events", "db", store, "events", input="log", write_mode="append"),
            ],
        )

    def edited(file):
        return [item.target for item in api.status(file).targets if item.logic_changed]

    assert api.run(file()).ok
    assert edited(file("select *\nfrom raw -- all")) == []
    assert edited(file("SELECT id FROM raw")) == edited(file(table="b")) == ["shown", "copied"]
    events = json.loads(cli("pipeline", "status", file(), "--format", "json").stdout)["targets"][2]
    assert (events["rows"], events["sources"][0]["watermark"]) == (1, str(at(5)))
    assert "its logic has changed" in cli("pipeline", "status", file(table="b")).stdout
