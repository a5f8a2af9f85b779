"""Real Airflows run generated DAGs. `make airflow` installs them."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import catalogs
import pytest
import servers
from support import cli, read, records, write
from syncing import COLUMNS, HEADER, Sync, at, node, spec

pytestmark = pytest.mark.xdist_group("airflow")

ENVIRONMENTS = Path(os.environ.get("TIDEGATE_AIRFLOW") or Path(__file__).parents[2] / ".venv" / "airflow")
ODD_PASSWORD = "pa$HOME${x}$$ @/'canary"
ODD_TEXT = "\"\"\" ''' \\N {{ 1/0 }} {% raw %} {x}\n<b>*é😀*</b>\r\u2028 README.md"
ODD_PYTHON = "open('imported', 'w').close()  # airflow dag\n\ndef transform(first):\n    return first\n"
LIST_DAGS = """
import json, sys
try:
    from airflow.dag_processing.dagbag import DagBag
except ImportError:
    from airflow.models import DagBag
bag = DagBag(sys.argv[1])
dags = {
    name: {
        "description": dag.description, "doc": dag.doc_md, "tags": sorted(dag.tags), "zone": dag.timezone.name,
        "catchup": dag.catchup, "runs": dag.max_active_runs, "owners": [task.owner for task in dag.tasks],
        "after": {task.task_id: sorted(task.upstream_task_ids) for task in dag.tasks},
        "assets": [asset.uri for task in dag.tasks for asset in task.outlets],
    }
    for name, dag in bag.dags.items()
}
found = {"dags": dags, "errors": list(bag.import_errors.values()), "imported": "tidegate" in sys.modules}
with open("found.json", "w") as file:
    json.dump(found, file)
"""


class Airflow:
    def __init__(self, version, home):
        self.programs, self.home = ENVIRONMENTS / version / "bin", home
        if not (self.programs / "airflow").exists():
            servers.missing(f"Airflow {version}")
        done = self.call("airflow", "db", "migrate")
        assert done.returncode == 0, done.stdout

    def call(self, program, *arguments, **environment):
        settings = {
            "AIRFLOW_HOME": str(self.home),
            "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
            "AIRFLOW__USAGE_DATA_COLLECTION__ENABLED": "False",
        }
        return subprocess.run(
            [self.programs / program, *arguments],
            env=os.environ | settings | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            # Far less than the wait before a retry.
            timeout=250,
        )

    def deploy(self, file, *options):
        subprocess.run([sys.executable, "-m", "tidegate", "pipeline", "generate", file, *options], check=True)
        shutil.rmtree(self.home / "dags", ignore_errors=True)
        shutil.move("generated", self.home / "dags")
        os.remove(file)

    def run(self, *arguments, **environment):
        """Gives the state of each task, and the log."""
        log = self.call("airflow", "dags", "test", *arguments, **environment).stdout
        print(log)
        database = sqlite3.connect(self.home / "airflow.db")
        last = "SELECT run_id FROM dag_run ORDER BY id DESC LIMIT 1"
        states = dict(database.execute(f"SELECT task_id, state FROM task_instance WHERE run_id = ({last})"))
        database.close()
        return states, log


@pytest.fixture(scope="module", params=["3", "2"])
def airflow(request, tmp_path_factory):
    return Airflow(request.param, tmp_path_factory.mktemp("airflow"))


def chain(store, config, transform="first.sql", **header):
    """The target `second` is made from the target `first`."""
    kind, code = ("sql", "FROM first") if transform.endswith(".sql") else ("python", ODD_PYTHON)
    return spec(
        pipeline=HEADER | header,
        connections=[{"id": "shop", "type": store.type, "config": config}],
        sources=[node("raw", "shop", store, "src", load_mode="incremental", watermark_column="at")],
        transforms=[{"id": "copied", "type": kind, "code_ref": write(transform, code), "inputs": ["first"]}],
        targets=[
            node("first", "shop", store, "first", write_mode="append", input="raw"),
            node("second", "shop", store, "second", write_mode="overwrite", input="copied"),
        ],
        checks=[{"id": "filled", "type": "not_null", "target": "first", "column": "v"}],
    )


def ids(store, table):
    return sorted(row["id"] for row in store.rows(table))


def test_loads_only_new_rows_until_a_check_fails(airflow, new_store):
    store = new_store("postgres")
    store.put("src", COLUMNS, [(1, "a", at(0)), (2, "b", at(1))])
    airflow.deploy(chain(store, {"url": "${SHOP_URL}"}))
    os.remove("first.sql")
    states, log = airflow.run("sync", SHOP_URL=store.config["url"])
    assert states == {"first": "success", "second": "success"}
    assert "first: wrote 2 rows" in log and "1 of 1 check passed" in log and servers.PASSWORD not in log

    quoted = ODD_PASSWORD.replace("'", "''")
    store.sql(f"CREATE ROLE {store.name} LOGIN SUPERUSER PASSWORD '{quoted}'")
    stored = {"conn_type": "postgres", "host": "127.0.0.1", "port": store.port, "schema": "postgres"}
    stored = json.dumps(stored | {"login": store.name, "password": ODD_PASSWORD, "extra": {"sslmode": "disable"}})
    store.sql(f"INSERT INTO src VALUES (3, 'c', '{at(2)}')")
    states, log = airflow.run("sync", AIRFLOW_CONN_SHOP=stored)
    assert states == {"first": "success", "second": "success"}
    assert "first: wrote 1 row to" in log and "canary" not in log
    assert ids(store, "first") == ids(store, "second") == [1, 2, 3]

    # The row without a value is behind the watermark, so only the backfill meets it.
    store.sql(f"INSERT INTO src VALUES (4, NULL, '{at(-600)}')")
    states, log = airflow.run("sync", "--conf", '{"from": "2026-01-01"}', AIRFLOW_CONN_SHOP=stored)
    assert states == {"first": "failed", "second": "upstream_failed"}
    assert "check-failed" in log and "canary" not in log
    assert ids(store, "first") == ids(store, "second") == [1, 2, 3]


@pytest.mark.parametrize("airflow", ["3"], indirect=True)
def test_deletes_and_new_files_reach_a_refresh_and_a_view(airflow, new_store, folder):
    store = new_store("postgres")
    store.put("src", COLUMNS, [(1, "a", at(0)), (2, "a", at(60)), (3, "b", at(120)), (4, "c", at(180))])
    write("in/monday.csv", "id\n1\n")
    queries = {"by_v": "SELECT v, count(*) AS n FROM orders GROUP BY v", "only_b": "FROM orders WHERE v = 'b'"}
    file = spec(
        connections=[
            {"id": "shop", "type": store.type, "config": {"url": "${SHOP_URL}"}},
            {"id": "drop", "type": "file", "config": {"path": "in"}},
        ],
        sources=[
            node("raw", "shop", store, "src", load_mode="incremental", watermark_column="at"),
            {"id": "sent", "type": "file", "connection_ref": "drop", "object": "*.csv", "load_mode": "new_files"},
        ],
        transforms=[
            {"id": name, "type": "sql", "code_ref": write(f"{name}.sql", code), "inputs": ["orders"]}
            for name, code in queries.items()
        ],
        targets=[
            node(
                "orders", "shop", store, "orders", input="raw", write_mode="merge", primary_key="id", deletes="remove"
            ),
            node("totals", "shop", store, "totals", input="by_v", write_mode="refresh", refresh_by=["v"]),
            node("chosen", "shop", store, "chosen", input="only_b", write_mode="view"),
            node("sales", "shop", store, "sales", input="sent", write_mode="append"),
        ],
    )
    airflow.deploy(file)

    def run():
        states, log = airflow.run("sync", SHOP_URL=store.config["url"], TIDEGATE_DATA_DIR=str(folder))
        assert states == dict.fromkeys(["orders", "totals", "chosen", "sales"], "success")
        return log

    run()
    store.sql(f"DELETE FROM src WHERE id = 1; UPDATE src SET v = 'b', at = '{at(240)}' WHERE id = 2")
    write("in/tuesday.csv", "id\n2\n")
    assert "recomputed 2 groups" in run()
    assert {row["v"]: row["n"] for row in store.rows("totals")} == {"b": 2, "c": 1}
    assert [ids(store, table) for table in ("orders", "chosen", "sales")] == [[2, 3, 4], [2, 3], [1, 2]]


def test_a_task_refuses_to_run_without_an_edge_that_only_the_database_knows(airflow, new_store):
    store = new_store("postgres")
    store.sql("CREATE TABLE parent (id bigint PRIMARY KEY); CREATE TABLE child (id bigint REFERENCES parent)")
    store.put("src", {"id": "int"}, [(1,), (2,)])

    def deploy(*options):
        file = spec(
            connections=[{"id": "shop", "type": store.type, "config": {"url": "${SHOP_URL}"}}],
            sources=[node("raw", "shop", store, "src", load_mode="full")],
            targets=[node(name, "shop", store, name, write_mode="overwrite") for name in ("child", "parent")],
        )
        airflow.deploy(file, *options)

    deploy()
    states, log = airflow.run("sync", SHOP_URL=store.config["url"])
    assert (states, ids(store, "child")) == ({"child": "failed", "parent": "success"}, [])
    assert "missing-edge" in log and "--connect" in log

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SHOP_URL", store.config["url"])
        deploy("--connect")
    # The parent gains a row, and then loses those that the child refers to.
    for keys in ([1, 2, 3], [3]):
        store.put("src", {"id": "int"}, [(key,) for key in keys])
        states, log = airflow.run("sync", SHOP_URL=store.config["url"])
        assert states == {"child": "success", "parent": "success"}
        assert ids(store, "child") == ids(store, "parent") == keys
        assert servers.PASSWORD not in log


def test_odd_text_survives_and_only_the_dag_is_imported(airflow, new_store):
    header = {"description": ODD_TEXT, "owner": ODD_TEXT, "tags": [ODD_TEXT, "b"], "timezone": "Asia/Tokyo"}
    store = new_store("postgres")
    airflow.deploy(chain(store, store.config, "first.py", **header))
    dags = airflow.home / "dags"
    shutil.copy(dags / "sync" / "dags" / "sync.py", dags / "alone.py")
    done = airflow.call("python", "-c", LIST_DAGS, dags)
    assert done.returncode == 0, done.stdout
    found = records("found.json")
    assert found["dags"]["sync"] == {
        "description": ODD_TEXT,
        "doc": None,
        "tags": [ODD_TEXT, "b"],
        "zone": "Asia/Tokyo",
        "catchup": False,
        "runs": 1,
        "owners": [ODD_TEXT, ODD_TEXT],
        "after": {"first": [], "second": ["first"]},
        "assets": [f"x-tidegate://shop/{store.name}.%22{name}%22" for name in ("first", "second")],
    }
    [error] = found["errors"]
    assert "deploy the whole generated folder" in error
    assert not found["imported"] and not os.path.exists("imported")


def test_a_step_file_runs_in_the_data_folder(airflow, folder):
    write("data/in.csv", "n\n2\n1\n")
    steps = [{"name": "order", "command": "sort", "args": {"input": "in.csv", "by": "n", "output": "out.csv"}}]
    header = HEADER | {"name": "ordering", "description": ODD_TEXT, "owner": ODD_TEXT}
    airflow.deploy(write("steps.json", json.dumps({"pipeline": header, "steps": steps})))
    states, _ = airflow.run("ordering", TIDEGATE_DATA_DIR=str(folder / "data"))
    assert states == {"steps": "success"}
    assert records("data/out.csv") == [{"n": "1"}, {"n": "2"}]


# Airflow's own lookups and exceptions, without the seconds that each run of a DAG takes.
CALL_TASKS = """
import json, os, sys
from tidegate.airflow import run_task
outcomes = []
for target, params, environment in json.loads(sys.argv[1]):
    os.environ.update(environment)
    try:
        outcomes.append(run_task("deployed/spec.json", target, params))
    except Exception as error:
        outcomes.append(f"{type(error).__name__}: {error}")
with open("found.json", "w") as file:
    json.dump(outcomes, file)
"""


def test_paths_params_and_retries(airflow, folder):
    write("data/in/a.csv", "id,at\n1,1\n2,2\n")
    write("other/a.csv", "id,at\n3,3\n")
    source = {"type": "file", "connection_ref": "files", "object": "a.csv"}
    target = {"type": "file", "connection_ref": "files", "write_mode": "append"}
    spec(
        "deployed/spec.json",
        connections=[{"id": "files", "type": "file", "config": {"path": "in"}}],
        sources=[
            {"id": "new", **source, "load_mode": "incremental", "watermark_column": "at"},
            {"id": "whole", **source, "load_mode": "full"},
        ],
        targets=[
            {"id": "grown", **target, "object": "grown.csv", "input": "new"},
            {"id": "logged", **target, "object": "logged.csv", "input": "whole"},
            {"id": "copy", **target, "object": "copy.csv", "input": "whole", "write_mode": "overwrite"},
        ],
    )

    def stored(kind, path):
        return {"AIRFLOW_CONN_FILES": json.dumps({"conn_type": kind, "extra": {"path": str(folder / path)}})}

    calls = [
        ("grown", {}, {}),
        ("logged", {}, {"TIDEGATE_DATA_DIR": str(folder / "data")}),
        ("logged", {"full_refresh": True}, {}),
        *((name, {"from": "2"}, {}) for name in ("grown", "logged", "copy")),
        ("copy", {}, stored("fs", "other")),
        ("copy", {}, stored("mysql", "other")),
        ("copy", {}, stored("fs", "nowhere")),
    ]
    done = airflow.call("python", "-c", CALL_TASKS, json.dumps(calls))
    assert done.returncode == 0, done.stdout
    no_folder, *successes, wrong_type, no_file = records("found.json")
    assert no_folder.startswith("AirflowFailException") and "TIDEGATE_DATA_DIR is not set" in no_folder
    assert successes == [None] * 6
    assert wrong_type.startswith("AirflowFailException") and "'mysql' in Airflow" in wrong_type
    assert no_file.startswith("AirflowException")
    written = {"data/in/grown.csv": "2", "data/in/logged.csv": "12", "data/in/copy.csv": "12", "other/copy.csv": "3"}
    assert {path: "".join(row["id"] for row in records(path)) for path in written} == written
    assert os.listdir("deployed") == ["spec.json"]


def test_a_stored_password_wins_and_is_in_no_error(airflow, new_store):
    store = new_store("postgres")
    write("deployed/spec.json", read(chain(store, store.config)))
    # The server repeats the user's name in its refusal.
    stored = json.dumps({"conn_type": "postgres", "login": "canary$wrong", "password": "canary$wrong"})
    done = airflow.call("python", "-c", CALL_TASKS, json.dumps([("first", {}, {"AIRFLOW_CONN_SHOP": stored})]))
    [error] = records("found.json")
    assert error.startswith("AirflowException") and 'authentication failed for user "***"' in error
    assert "canary" not in done.stdout


FAILING_BACKEND = """
from airflow.secrets import BaseSecretsBackend

class Vault(BaseSecretsBackend):
    def get_conn_value(self, conn_id, team_name=None):
        raise TimeoutError("no answer")
"""
# Stands in for the channel by which an Airflow 3 worker asks the API server.
API_SERVER = """
import os
from airflow.sdk.exceptions import AirflowRuntimeError, ErrorType
from airflow.sdk.execution_time import task_runner
from airflow.sdk.execution_time.comms import ErrorResponse

class Channel:
    def send(self, msg):
        answer = ErrorResponse(error=ErrorType[os.environ["ANSWER"]])
        if os.environ["RAISES"]:
            raise AirflowRuntimeError(answer)
        return answer

task_runner.SUPERVISOR_COMMS = Channel()
"""


def copying_spec(folder):
    """Copies a.csv to copy.csv in the spec's own folder, `own`."""
    write("own/a.csv", "id\n1\n")
    place = {"type": "file", "connection_ref": "files"}
    spec(
        "deployed/spec.json",
        connections=[{"id": "files", "type": "file", "config": {"path": str(folder / "own")}}],
        sources=[{"id": "raw", **place, "object": "a.csv", "load_mode": "full"}],
        targets=[{"id": "copy", **place, "object": "copy.csv", "write_mode": "overwrite"}],
    )


def test_a_failed_secrets_backend_fails_the_task(airflow, folder):
    copying_spec(folder)
    write("vault.py", FAILING_BACKEND)
    calls = json.dumps([("copy", {}, {})])
    done = airflow.call("python", "-c", CALL_TASKS, calls, AIRFLOW__SECRETS__BACKEND="vault.Vault")
    assert done.returncode == 0, done.stdout
    [error] = records("found.json")
    assert error and error.startswith("AirflowException") and "Vault failed with TimeoutError" in error
    assert os.listdir("own") == ["a.csv"]


# Airflow 2 has no API server for its workers.
@pytest.mark.parametrize("airflow", ["3"], indirect=True)
def test_only_the_api_servers_not_found_means_no_connection(airflow, folder):
    copying_spec(folder)
    for answer, is_loaded in (("API_SERVER_ERROR", False), ("CONNECTION_NOT_FOUND", True)):
        calls = json.dumps([("copy", {}, {"ANSWER": answer, "RAISES": raises}) for raises in ("", "yes")])
        done = airflow.call("python", "-c", API_SERVER + CALL_TASKS, calls)
        assert done.returncode == 0, done.stdout
        assert [error is None for error in records("found.json")] == [is_loaded] * 2, done.stdout
        assert os.path.exists("own/copy.csv") == is_loaded


def test_an_extra_that_chooses_the_place_is_not_ignored(airflow, new_store):
    store = new_store("postgres")
    store.put("src", COLUMNS, [(1, "a", at(0))])
    write("deployed/spec.json", read(chain(store, store.config)))
    extras = [{"options": "-c search_path=other"}, {"url": store.config["url"], "cursor": "dictcursor"}]
    calls = [("first", {}, {"AIRFLOW_CONN_SHOP": json.dumps({"conn_type": "postgres", "extra": e})}) for e in extras]
    done = airflow.call("python", "-c", CALL_TASKS, json.dumps(calls))
    refused, with_url = records("found.json")
    assert refused and refused.startswith("AirflowFailException") and "cannot be applied: options" in refused
    assert with_url is None and ids(store, "first") == [1], done.stdout


def test_a_tasks_exception_quotes_no_cell(airflow, folder):
    copying_spec(folder)
    write("own/a.csv", "id,name\n1,a\n2,canary,x\n3,c\n")
    airflow.call("python", "-c", CALL_TASKS, json.dumps([("copy", {}, {})]))
    [error] = records("found.json")
    assert "bad-data at sources[0].object" in error and "canary" not in error


def test_a_dag_takes_a_connection_from_the_catalog_and_reports_to_it(airflow, new_store, request, monkeypatch):
    store = new_store("postgres")
    store.put("src", COLUMNS, [(1, "a", at(0)), (2, "b", at(1))])
    document = json.loads(read(chain(store, store.config)))
    del document["connections"]
    with catalogs.serving(catalogs.new_database(request)) as catalog:
        for name, value in catalog.environment.items():
            monkeypatch.setenv(name, value)
        cli("catalog", "connection", "add", "shop", "postgres", "url_secret=SHOP_URL")
        cli("pipeline", "register", write("spec.json", json.dumps(document)))
        airflow.deploy("spec.json")
        states, log = airflow.run("sync", SHOP_URL=store.config["url"])
        [run], [check] = (catalog.api.get(path).json()["items"] for path in ("/runs/", "/checks/results"))
    assert states == {"first": "success", "second": "success"} and ids(store, "second") == [1, 2]
    assert catalog.write_key not in log and servers.PASSWORD not in log
    assert (run["status"], run["origin"]) == ("success", "airflow") and run["run_id"].startswith("manual__")
    assert {item["target"]: item["rows"] for item in run["targets"]} == {"first": 2, "second": 2}
    assert (check["check_id"], check["status"], check["run_id"]) == ("filled", "passed", run["run_id"])


# Ends the process at the worst moment: after the commit, and before Airflow hears of it.
KILLED_TASK = """
import os, sys
from tidegate.airflow import run_task
from tidegate.loads.task import Load
commit = Load._commit
if sys.argv[2] == "killed":
    Load._commit = lambda *arguments: (commit(*arguments), os._exit(9))
run_task("spec.json", "out", {}, sys.argv[1])
"""


def test_a_task_that_is_killed_after_its_commit_does_not_append_again(airflow, new_store):
    store = new_store("postgres")
    sync = Sync(store, store, "append", None)
    sync.put((1, "a", at(0)))
    sync.file()
    for run_id, fate, status, expected in [("a", "killed", 9, [1]), ("a", "", 0, [1]), ("b", "", 0, [1, 1])]:
        done = airflow.call("python", "-c", KILLED_TASK, run_id, fate)
        assert (done.returncode, sync.ids()) == (status, expected), done.stdout
