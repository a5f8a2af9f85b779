"""A first project, as people type it: before anything is discovered, with dbt's habits, and with noisy Python."""

import contextlib
import json
from datetime import date
from pathlib import Path

import capturing
import pytest
import servers
from application import Application
from project_support import PIPELINE, WAREHOUSE, findings, project, query, with_orders
from support import cli, said, write

import tidegate

SHOP = """\
# tidegate.yml
pipeline: {name: shop, description: The shop's warehouse, owner: data@example.com, environment: production, \
schedule: 0 6 * * *}
include: [../connections.yml]        # any of these sections; paths are relative to the file that holds them
replicate:
  - from: app                        # connection ids
    to: warehouse
    schema: raw
    tables: [public.*]
    except: [public.sessions]
    load_mode: cdc                   # any key of a source or target is a default here
    overrides:
      public.events: {load_mode: incremental, watermark_column: id, write_mode: append}
models: {path: models, connection_ref: warehouse, schema: analytics}    # likewise; write_mode defaults to overwrite
"""
DAILY = """\
-- models/marts/daily.sql
/* tidegate
write_mode: refresh
refresh_by: [day]
description: Revenue for each day
columns: {revenue: {description: Paid orders, in euros}}
checks:
  - {type: unique, column: day}
*/
SELECT ordered_at::date AS day, sum(amount) AS revenue FROM raw.orders WHERE status = 'paid' GROUP BY 1
"""
TEST = """\
tests:
  - name: cancelled orders do not count
    transform: daily
    given: {raw.orders: [{ordered_at: 2026-01-05, amount: 5, status: paid}, \
{ordered_at: 2026-01-05, amount: 9, status: cancelled}]}
    expect: [{day: 2026-01-05, revenue: 5}]      # or a CSV file; columns that are left out are null, or not compared
"""
CONNECTIONS = """\
connections:
  - {id: app, type: postgres, config: {url_secret: APP_URL}}
  - {id: warehouse, type: postgres, config: {url_secret: WAREHOUSE_URL}}
"""


@pytest.fixture
def shop(monkeypatch):
    for name in ("APP_URL", "WAREHOUSE_URL"):
        monkeypatch.setenv(name, "unused")
    write("connections.yml", CONNECTIONS)
    for name, text in {"tidegate.yml": SHOP, "models/marts/daily.sql": DAILY, "tests/daily.yml": TEST}.items():
        write(f"shop/{name}", text)
    return "shop"


def run(file="."):
    result = tidegate.run(file)
    assert result.ok, said(result)


def outcomes(file):
    result = tidegate.test(file)
    assert not result.diagnostics, said(result)
    return [test.status for test in result.tests]


def rules(result):
    return [(item.severity, item.rule) for item in result.diagnostics if item.severity != "note"]


def test_a_project_is_tested_and_checked_before_it_is_discovered(shop, monkeypatch):
    with monkeypatch.context() as patch:
        patch.delenv("APP_URL")
        patch.delenv("WAREHOUSE_URL")
        assert outcomes(shop) == ["passed"]
    for unsaved in (None, {}, {}):
        result = tidegate.validate(shop, unsaved=unsaved)
        assert rules(result) == [("warning", "not-discovered")], said(result)
        assert "pipeline discover" in said(result) and "among them: orders" in said(result)
    assert rules(tidegate.generate(shop)) == [("error", "not-discovered")]
    with pytest.raises(tidegate.PipelineError, match="discover"):
        tidegate.load(shop)
    write("shop/models/marts/daily.sql", DAILY.replace("= 'paid'", "<> 'paid'"))
    assert outcomes(shop) == ["failed"]


def test_copies_are_presumed_by_any_name_that_a_wildcard_allows(shop):
    header = "/* tidegate\nchecks: [{column: id, to: customers}]\n*/ "
    write("shop/models/both.sql", header + "SELECT id FROM orders UNION SELECT id FROM events")
    assert rules(tidegate.validate(shop)) == [("warning", "not-discovered")]
    write("shop/models/both.sql", "SELECT id\nFROM sessions")
    assert [item[1:] for item in findings(shop) if item[0] != "not-discovered"] == [
        ("shop/models/both.sql", 2, "sessions")
    ]


def test_the_project_runs_on_postgresql(shop, monkeypatch):
    with servers.postgres(*capturing.SETTINGS) as port, contextlib.closing(Application(port)) as both:
        for name, url in both.environment.items():
            monkeypatch.setenv(name, url)
        both.app.execute(
            "CREATE TABLE orders (id int PRIMARY KEY, ordered_at timestamptz, amount numeric(12, 2), status text);"
            "CREATE TABLE events (id bigserial PRIMARY KEY, kind text); CREATE TABLE sessions (token text);"
            "INSERT INTO orders VALUES (1, '2026-01-05 12:00Z', 5, 'paid'), (2, '2026-01-06 12:00Z', 9, 'paid');"
            "INSERT INTO events (kind) VALUES ('a')"
        )
        run(shop)
        both.app.execute(
            "DELETE FROM orders WHERE id = 2; UPDATE orders SET amount = 7; INSERT INTO events (kind) VALUES ('b')"
        )
        run(shop)
        ask = both.warehouse.execute
        assert ask("TABLE analytics.daily").fetchall() == [(date(2026, 1, 5), 7)]
        assert ask("SELECT count(*), to_regclass('raw.sessions') FROM raw.events").fetchall() == [(2, None)]
        assert ask("SELECT col_description('analytics.daily'::regclass, 2)").fetchone() == ("Paid orders, in euros",)
        assert tidegate.discover(shop).ok
    assert outcomes(shop) == ["passed"]
    assert not tidegate.validate(shop).diagnostics
    assert tidegate.generate(shop).ok


def test_checks_in_dbts_places_stop_the_run_until_they_are_moved():
    project(m="SELECT 1 AS n")
    write("models/marts/schema.yml", "version: 2\nmodels: [{name: m, columns: [{name: n, tests: [unique]}]}]")
    write("tests/no_ones.sql", "SELECT * FROM m WHERE n = 1")
    result = tidegate.run(".")
    assert not result.loads and [(item.rule, item.span.file) for item in result.diagnostics] == [
        ("misplaced-file", "models/marts/schema.yml"),
        ("misplaced-file", "tests/no_ones.sql"),
    ]
    assert "{target: MODEL, code_ref: tests/no_ones.sql}" in said(result)
    write("models/marts/schema.yml", "checks: [{target: m, code_ref: ../../tests/no_ones.sql}]")
    project("include: models/marts/schema.yml")
    assert findings() == []
    assert rules(tidegate.run(".")) == [("error", "check-failed")]


@pytest.mark.parametrize(
    "sql",
    [
        "WITH rates AS (SELECT 100 AS n) SELECT top() * 1000 + rates.n AS n FROM rates",
        "WITH rates AS (SELECT n * 50 AS n FROM rates) SELECT wrapped() + (SELECT n FROM rates) AS n",
        "WITH mine AS (SELECT 2100 AS n) SELECT of_caller() AS n",
    ],
)
def test_a_macro_reads_its_own_table(sql):
    write(
        "macros.sql",
        "CREATE MACRO top() AS (SELECT max(rates.n) FROM rates);\n"
        "CREATE MACRO wrapped() AS (WITH rates AS (SELECT 1000 AS n) SELECT top() * n FROM rates);\n"
        "CREATE MACRO of_caller() AS (SELECT n FROM mine);",
    )
    run(project(rates="SELECT 2 AS n", m=sql))
    assert query("FROM marts.m") == [(2100,)]


@pytest.mark.parametrize("body", ["x * rte", "no_such(x)", "x + (SELECT 1 FROM nowhere)"])
def test_a_mistake_in_a_macro_shows_at_its_call(body):
    write("macros.sql", f"CREATE MACRO fine(x) AS x + 1; CREATE MACRO net(x) AS {body};")
    project(a="SELECT 1 AS n", m="SELECT\n  fine(n) AS a,\n  net(n) AS b\nFROM a")
    assert [item[1:] for item in findings()] == [("models/m.sql", 3, "net")]


def test_a_table_may_be_named_with_its_duckdb_database():
    with_orders()
    run(project(a="SELECT wh.raw.orders.id FROM wh.raw.orders", b="SELECT max(id) AS id FROM WH.marts.a"))
    assert query("FROM marts.b") == [(3,)]
    assert not tidegate.validate(project(b="SELECT id FROM other.marts.a")).valid


NOISY = """\
import os, subprocess, sys

def transform(a):
    print("one")
    sys.__stdout__.write("two")
    os.write(1, b"three")
    subprocess.run(["echo", "four"])
    return a
"""


def test_what_python_prints_stays_out_of_json():
    write("noisy.py", NOISY)
    write("tests/noisy.yml", "- {name: same, transform: noisy, given: {a: [{n: 1}]}, expect: [{n: 1}]}")
    more = "transforms: [{id: noisy, code_ref: noisy.py}]\n"
    more += "targets: [{id: out, connection_ref: wh, object: out, input: noisy, write_mode: overwrite}]"
    project(more, a="SELECT 1 AS n")
    for verb in ("run", "preview", "verify", "test"):
        done = cli("pipeline", verb, "--format", "json")
        assert json.loads(done.stdout)["ok"]
        assert all(word in done.stderr for word in ("one", "two", "three", "four"))


def test_preview_tells_jsons_null_from_a_missing_value():
    run(project(m="/* tidegate\nprimary_key: [id]\n*/ SELECT 1 AS id, NULL::JSON AS j UNION ALL SELECT 2, 'null'"))
    assert [item.changed for item in tidegate.preview(".").targets] == [0]
    project(m="/* tidegate\nprimary_key: [id]\n*/ SELECT 1 AS id, 'null'::JSON AS j UNION ALL SELECT 2, NULL")
    assert [item.changed for item in tidegate.preview(".").targets] == [2]


def test_a_quoted_with_query_does_not_pass_for_a_specs_input():
    write("t.sql", 'WITH "B" AS (SELECT 9 AS n)\nSELECT n FROM b')
    nodes = """\
sources: [{id: b, type: duckdb, connection_ref: wh, object: b, load_mode: full, columns: {n: int}}]
transforms: [{id: t, type: sql, dialect: postgres, code_ref: t.sql, inputs: [b]}]
targets: [{id: out, type: duckdb, connection_ref: wh, object: out, input: t, write_mode: overwrite}]
"""
    write("spec.yml", PIPELINE + WAREHOUSE + nodes)
    assert findings("spec.yml") == [("ambiguous-table", "t.sql", 2, "b")]
    write("t.sql", Path("t.sql").read_text().replace('"B"', '"C"'))
    assert findings("spec.yml") == []
