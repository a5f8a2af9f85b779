"""A live Airflow scheduler runs the DAG of 25 replicated tables. It takes minutes: `make live-airflow` runs it."""

import contextlib
import os
import signal
import socket
import sqlite3
import time

import capturing
import pytest
import servers
from application import Application
from support import read, write
from test_airflow import Airflow

import tidegate

pytestmark = [pytest.mark.server, pytest.mark.timeout(3000)]

# The log's keyed tables, one by its watermark, and the others in full.
OVERRIDE = "    overrides: {public.orders: {watermark_column: updated_at}}\n"


def stop(service):
    """Its workers are in its process group."""
    os.killpg(service.pid, signal.SIGKILL)


@contextlib.contextmanager
def live(airflow, version, environment):
    """Starts the scheduler, and in Airflow 3 also the API server and the DAG processor. Gives their settings."""
    port = servers.free_port()
    settings = environment | {
        "AIRFLOW_HOME": str(airflow.home),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
        "AIRFLOW__USAGE_DATA_COLLECTION__ENABLED": "False",
        "AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": "False",
        "AIRFLOW__CORE__PARALLELISM": "3",
        "AIRFLOW__API__BASE_URL": f"http://127.0.0.1:{port}",
        "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": f"http://127.0.0.1:{port}/execution/",
        "AIRFLOW__API_AUTH__JWT_SECRET": os.urandom(32).hex(),
        "PATH": f"{airflow.programs}{os.pathsep}{os.environ['PATH']}",
    }
    with contextlib.ExitStack() as stack:

        def start(*arguments, is_up=lambda: None):
            command = [airflow.programs / "airflow", *arguments]
            stack.enter_context(
                servers.serving(command, is_up, stop, env=os.environ | settings, start_new_session=True)
            )

        if version == "3":
            address = ("--host", "127.0.0.1", "--port", str(port), "--workers", "1")
            start("api-server", *address, is_up=lambda: socket.create_connection(("127.0.0.1", port)).close())
            start("dag-processor")
        start("scheduler", "--skip-serve-logs")
        yield settings


def await_run(airflow, number):
    """Waits for the end of a run, or for its first failed try. Gives its type and its tasks' states."""
    run = f"SELECT run_id, run_type, state FROM dag_run ORDER BY id LIMIT 1 OFFSET {number - 1}"
    while True:
        time.sleep(1)
        with contextlib.closing(sqlite3.connect(airflow.home / "airflow.db", timeout=60)) as database:
            for run_id, kind, state in database.execute(run).fetchall():
                tasks = dict(database.execute("SELECT task_id, state FROM task_instance WHERE run_id = ?", [run_id]))
                if state in ("success", "failed") or "up_for_retry" in tasks.values():
                    return kind, tasks


@pytest.mark.parametrize("version", ["3", "2"])
def test_the_dag_keeps_25_tables_exact(version, tmp_path):
    airflow = Airflow(version, tmp_path / "airflow")
    with servers.postgres(*capturing.SETTINGS) as port, contextlib.closing(Application(port)) as application:
        write("tidegate.yml", read(application.fill().write_project("cdc")) + OVERRIDE)
        assert tidegate.discover(".", application.environment).ok
        airflow.deploy("tidegate.yml")
        slot = "SELECT confirmed_flush_lsn - '0/0' FROM pg_replication_slots"
        with live(airflow, version, application.environment) as settings:
            for number in (1, 2, 3):
                started = time.monotonic()
                if number > 1:
                    application.live_a_day()
                    [(written,)] = application.app.execute("SELECT pg_current_wal_lsn() - '0/0'")
                    airflow.call("airflow", "dags", "trigger", "shop", **settings).check_returncode()
                kind, tasks = await_run(airflow, number)
                print(f"Airflow {version}: the {kind} run {number} took {time.monotonic() - started:.0f} s")
                assert kind == ("scheduled" if number == 1 else "manual")
                assert list(tasks.values()) == ["success"] * 25, f"{tasks}: see {airflow.home / 'logs'}"
                assert application.differences() == {}
                # The tasks are separate processes, and have moved the one slot together.
                [(position,)] = application.app.execute(slot)
                assert number == 1 or position >= written
