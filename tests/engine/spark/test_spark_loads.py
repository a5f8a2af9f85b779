"""A spec gives the same target, counts, check results and state on Spark as on DuckDB."""

import contextlib
import json
import math
import os
import re
import shutil
import struct
import sys
from datetime import time
from pathlib import Path
from random import Random

import duckdb
import pyarrow as pa
import pyarrow.parquet
import pytest
from support import read, records, said, steps, write
from syncing import Sync, at, spec

import tidegate
from tidegate import RunOptions
from tidegate.document.diagnostic import Mistake
from tidegate.engine.spark import cluster
from tidegate.engine.spark.session import SparkBacked
from tidegate.loads.cursors.fingerprints import fingerprint
from tidegate.plan.relation import Column
from tidegate.plan.sql import Sql
from tidegate.plan.transfers import FileTable, ParquetFiles

pytestmark = pytest.mark.spark

HEAD = "id,v,price,ratio,ok,day,at"
FIRST = [
    "1,a,1.5,1e-7,true,2026-01-01,2026-01-05 09:00:00",
    '2,"two\nlines",2.25,2.5e30,false,2026-01-02,2026-01-05 10:00:00',
    '3,"é,""b""",,0.1,,,',
]
# A tie, a late row, a repeat, a new version of a key, a longer fraction and a new column.
SECOND = [
    *(f"{row}," for row in FIRST),
    "4,tie,3,1,true,2026-01-03,2026-01-05 10:00:00,7",
    "5,late,4.125,2,true,2026-01-03,2026-01-05 09:55:00,8",
    "5,late,4.125,2,true,2026-01-03,2026-01-05 09:55:00,8",
    "1,changed,1.50,3,true,2026-01-01,2026-01-05 10:01:00,9",
]


def file_spec(source, target, mode="overwrite", watermark=None, sql=None, checks=()):
    place = {"type": "file", "connection_ref": "here"}
    loading = {"load_mode": "incremental", "watermark_column": watermark} if watermark else {"load_mode": "full"}
    key = {"primary_key": ["id"]} if mode in ("merge", "scd2") else {}
    return spec(
        connections=[{"id": "here", "type": "file", "config": {"path": "."}}],
        sources=[{"id": "raw", **place, "object": source, **loading}],
        transforms=sql and [{"id": "clean", "type": "sql", "code_ref": write("clean.sql", sql), "inputs": ["raw"]}],
        targets=[{"id": "out", **place, "object": f"out/{target}", "write_mode": mode, **key}],
        checks=[{"id": f"c{number}", "target": "out", **check} for number, check in enumerate(checks)],
    )


@pytest.fixture
def on_spark(spark_url):
    return {"engine": "spark", "spark_url": spark_url}


def outcome(file, target, **options):
    result = tidegate.run(file, options=RunOptions(**options))
    assert result.ok, said(result)
    path = f"out/{target}"
    content = json.dumps(records(path), default=str) if target.endswith("parquet") else read(path)
    entry = json.loads(read(f"out/.tidegate/{target}.journal"))["entries"][-1]
    [load] = result.loads
    entry["state"] = re.sub(r'"loaded_at": "[^"]*"', "", entry["state"])
    # The times of scd2's versions are those of the runs.
    content = re.sub(r"[\d-]{10}[ T][\d:.]+(\+00(:00)?|Z)", "NOW", content)
    return load.status, load.rows, load.checks, said(result), content, entry["rows"], entry["columns"], entry["state"]


def on_both(file, target, on_spark, keep, **options):
    """Runs both engines from the same target, and leaves the one that `keep` has made for the next run."""
    found = {}
    Path("out").mkdir(exist_ok=True)
    shutil.copytree("out", "before")
    for engine in sorted(["duckdb", "spark"], key=keep.__eq__):
        shutil.rmtree("out")
        shutil.copytree("before", "out")
        found[engine] = outcome(file, target, **options, **on_spark if engine == "spark" else {})
    shutil.rmtree("before")
    assert found["spark"] == found["duckdb"]
    return found["spark"]


@pytest.mark.parametrize(
    ("mode", "target", "counts"),
    [
        ("append", "t.csv", [3, 4, 0]),
        ("merge", "t.jsonl", [3, 3, 0]),
        ("scd2", "t.parquet", [3, 3, 0]),
    ],
)
def test_the_engine_can_change_between_runs(mode, target, counts, on_spark):
    file = file_spec("in.csv", target, mode, "at")
    days = [[HEAD, *FIRST], *[[f"{HEAD},extra", *SECOND]] * 2]
    for lines, keep, count in zip(days, ["spark", "duckdb", "spark"], counts, strict=True):
        write("in.csv", "\n".join([*lines, ""]))
        assert on_both(file, target, on_spark, keep)[:2] == ("loaded", count)


def test_nested_records_are_merged_alike(on_spark):
    file = file_spec("in.jsonl", "t.parquet", "merge")
    for number, record in enumerate(['"o":{"a":1},"l":[1],"m":"x"', '"o":{"a":1,"b":"x"},"l":[1,2],"m":[]'], 1):
        write("in.jsonl", f'{{"id":1,"o":null,"l":[],"m":1}}\n{{"id":2,{record}}}\n')
        assert on_both(file, "t.parquet", on_spark, "duckdb")[:2] == ("loaded", 3 - number)


def test_rarer_types_are_kept_alike(on_spark):
    file = file_spec("in.parquet", "t.parquet", "append", "id")
    cells = "md5(id::TEXT)::UUID AS u, '\\xFF'::BLOB AS b, 200::UTINYINT AS t"
    for count, keep in ((1, "duckdb"), (2, "spark")):
        duckdb.sql(f"COPY (SELECT id, {cells} FROM range({count}) t(id)) TO 'in.parquet'")
        assert on_both(file, "t.parquet", on_spark, keep)[:2] == ("loaded", 1)


def test_a_transform_and_its_checks_give_the_same_results(on_spark):
    write("in.csv", "\n".join([f"{HEAD},extra", *SECOND, ""]))
    checks = [
        {"type": "sql", "code_ref": write("c.sql", "SELECT id, total FROM out WHERE total > 2 ORDER BY id")},
        {"type": "relationship", "column": "n", "to": "raw", "to_column": "extra"},
    ]
    query = "SELECT id, count(*) AS n, sum(price) AS total FROM raw GROUP BY id ORDER BY id DESC"
    file = file_spec("in.csv", "t.csv", sql=query, checks=[check | {"severity": "warn"} for check in checks])
    status, count, results, *_ = on_both(file, "t.csv", on_spark, "spark")
    assert (status, count, [result.violations for result in results]) == ("loaded", 5, [4, 5])


@pytest.mark.parametrize("kind", ["duckdb", "sqlite", "postgres", "mysql", "bigquery"])
def test_rows_pass_to_and_from_a_database(kind, new_store, on_spark):
    there = Sync(new_store("parquet"), new_store(kind), "merge", checks=[{"type": "unique", "column": "id"}])
    there.put((1, "a", at(0)), (2, None, at(1)))
    assert there.run(**on_spark) == 2
    there.put((1, "changed", at(2)), (2, None, at(1)), (3, "c", at(3)))
    assert there.run(**on_spark) == 2
    back = Sync(there.target, new_store("parquet"), "overwrite", None, sql="SELECT * FROM raw WHERE id > 0")
    back.table = "dst"
    assert back.run(**on_spark) == 3
    assert there.rows() == back.rows() == there.content


def test_a_sandbox_gets_the_rows_of_a_python_transform(new_store, on_spark):
    sync = Sync(new_store("parquet"), new_store("parquet"), "overwrite", None, sql="unused")
    code = write("clean.py", "def transform(raw):\n    return raw.slice(1)\n")
    sync.transform_keys = {"type": "python", "code_ref": code}
    sync.put((1, "a", at(0)), (2, "b", at(1)))
    sandbox = new_store("duckdb")
    assert sync.run(**on_spark, sandbox=sandbox.config["path"]) == 1
    assert sandbox.rows("dst") == [{"id": 2, "v": "b", "at": at(1)}]
    assert sync.rows() == []


def test_a_key_that_python_stops_giving_stops_the_load(new_store, on_spark):
    sync = Sync(new_store("parquet"), new_store("parquet"), "merge", None, sql="unused")
    code = write("clean.py", "def transform(raw):\n    return raw.drop_null()\n")
    sync.transform_keys = {"type": "python", "code_ref": code}
    sync.put((1, "a", at(0)), (2, "b", at(1)))
    sync.run(**on_spark)
    sync.put((1, "a", at(0)), (2, None, at(2)))
    assert "id = 2" in sync.fail("deletes-not-set", **on_spark)


def test_db_steps_and_a_script_get_the_rows(on_spark):
    script = write("s.py", "def process(record):\n    return record if record['id'] > 1 else None\n")
    file = steps(
        ("apply", {"input": write("in.csv", "id,p\n1,1.5\n2,2.50\n3,3\n"), "script": script}),
        ("db load", {"db": "duckdb:///a.duckdb", "table": "t", "create_table": True}),
        ("db query", {"db": "duckdb:///a.duckdb", "query": "FROM t"}),
        ("sort", {"by": "-id", "output": "out.csv"}),
    )
    result = tidegate.run(file, options=RunOptions(**on_spark))
    assert result.ok, said(result)
    assert read("out.csv") == "id,p\n3,3.00\n2,2.50\n"


@pytest.fixture
def session(spark_url):
    with contextlib.closing(SparkBacked(None, None, spark_url, will_run=True)) as opened:
        yield opened


def assert_same_answer(session, table, query):
    pyarrow.parquet.write_table(pa.table(table), path := os.path.abspath("t.parquet"))
    in_spark = session.table(FileTable(f"'{path}'", [path], ParquetFiles({})))
    assert session.rows(query.format(in_spark)) == session.rows(query.format(f"'{path}'"))


def test_floats_have_the_same_fingerprints(session):
    random = Random(7)
    floats = [*struct.unpack("300d", random.randbytes(2400)), *(random.random() / 1000 for _ in range(300))]
    floats = [number for number in floats if number == number] + [2.0**power for power in range(-1074, 1024, 7)]
    floats += [0.0, -0.0, 1e23, 1e-300, sys.float_info.max, 2.0**-26, 3 * 2.0**-26, math.inf, -math.inf, math.nan, None]
    mark = fingerprint({"x": Column("x", "DOUBLE", Sql("x"))}, {"x": "DOUBLE"}).text
    assert_same_answer(session, {"x": floats}, f"SELECT printf('%.17e', x), {mark} FROM {{}}")


def test_nested_values_have_the_same_order(session):
    lists = [None, [], [None], [1], [1, None], [1, 2], [2]]
    ranks = "rank() OVER (ORDER BY l), rank() OVER (ORDER BY o DESC), l > [1, 2], row(o.a) >= row(1)"
    objects = [{"a": None}, {"a": 1}, None, {"a": 0}, {"a": 2}, None, {"a": None}]
    assert_same_answer(session, {"n": range(7), "l": lists, "o": objects}, f"SELECT {ranks} FROM {{}} ORDER BY n")


def test_no_statement_reads_the_empty_table_that_stands_for_sparks(session):
    session.rows("CREATE TEMP TABLE _tg0_t AS SELECT 1 AS n")
    session.rows("CREATE OR REPLACE TEMP VIEW _tg0_v AS FROM _tg0_t")
    session.store("_tg0_s", "SELECT 2 AS n")
    assert session.rows("INSERT INTO _tg0_t FROM _tg0_s") == [(1,)]
    assert session.rows("FROM _tg0_v") == [(1,), (2,)]
    session.rows("CREATE TABLE other (n INT)")
    for statement in ("INSERT INTO other FROM _tg0_v", "COPY _tg0_s TO 'a.csv'", "CREATE TABLE t AS FROM _tg0_s"):
        with pytest.raises(Mistake, match="Spark"):
            session.rows(statement)


@pytest.fixture
def refusals(monkeypatch):
    """What validation for Spark says of a file that is valid for DuckDB. Neither that nor a run starts Spark."""
    monkeypatch.setattr(cluster, "connected", lambda *_: pytest.fail("Spark was started"))
    pyarrow.parquet.write_table(pa.table({"id": [1], "v": ["a"], "clock": [time(1)]}), "odd.parquet")
    write("in.csv", "id,v\n1,a\n")

    def found(file):
        assert tidegate.validate(file).valid
        validated = tidegate.validate(file, engine="spark")
        if not validated.valid:
            assert said(tidegate.run(file, options=RunOptions(engine="spark"))) == said(validated)
        return "\n".join(item.message for item in validated.diagnostics if item.rule == "untranslatable")

    return found


def test_a_spec_is_refused_before_the_run(refusals):
    odd_check = {"type": "sql", "code_ref": write("c.sql", "FROM out WHERE jaccard(v, 'b') > 0")}
    assert "jaccard()" in refusals(file_spec("in.csv", "t.csv", sql="SELECT jaccard(v, 'b') AS j FROM raw"))
    assert "hash()" in refusals(file_spec("in.csv", "t.csv", sql="SELECT hash(v) AS h FROM raw"))
    assert "jaccard()" in refusals(file_spec("in.csv", "t.csv", checks=[odd_check]))
    assert "column 'clock': the type TIME" in refusals(file_spec("odd.parquet", "t.csv"))
    assert not refusals(file_spec("odd.parquet", "t.csv", sql="SELECT id FROM raw"))


@pytest.mark.parametrize("command", ["stats", "schema", "doc", "table", "sniff"])
def test_a_report_is_refused_before_the_run(command, refusals):
    assert "the type TIME" in refusals(steps((command, {"input": "odd.parquet"})))
    assert not refusals(steps((command, {"input": "in.csv"})))


def test_a_rule_is_refused_before_the_run(refusals):
    def validating(rule):
        return steps(("validate", {"input": "odd.parquet", "rules": write("r.json", json.dumps({"rules": [rule]}))}))

    assert "column 'clock'" in refusals(validating({"field": "clock", "required": True}))
    assert not refusals(validating({"field": "v", "pattern": "a+"}))
