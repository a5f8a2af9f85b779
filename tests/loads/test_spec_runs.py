"""Specs with several nodes, the options of a run, and what a run remembers."""

import json
import sys
from pathlib import Path

import duckdb
import pytest
from support import cli, errors, read, said, write
from syncing import Sync, at, spec

import tidegate
from tidegate import RunOptions

CONNECTIONS = [
    {"id": "in", "type": "file", "config": {"path": "in"}},
    {"id": "wh", "type": "duckdb", "config": {"path": "wh.duckdb"}},
    {"id": "lake", "type": "file", "config": {"path": "lake"}},
]


def source(name, **more):
    return {"id": name, "type": "file", "connection_ref": "in", "object": f"{name}.csv", "load_mode": "full", **more}


def target(name, producer, mode="overwrite", **more):
    place = {"type": "duckdb", "connection_ref": "wh", "object": f"mart.{name}"}
    return {"id": name, **place, "write_mode": mode, "input": producer, **more}


def transform(name, code, *inputs, extension="sql", **more):
    kind = "sql" if extension == "sql" else "python"
    return {"id": name, "type": kind, "code_ref": write(f"{name}.{extension}", code), "inputs": inputs, **more}


def query(text, file="wh.duckdb"):
    with duckdb.connect(file) as connection:
        return connection.sql(text).fetchall()


@pytest.fixture
def shop():
    write("in/orders.csv", "id,customer,amount,at\n1,7,1.50,2026-01-05 10:00\n2,8,2.25,2026-01-05 10:01\n")
    write("in/people.csv", "id,name\n7,Ada\n8,Bo\n")
    lookup = (
        "SELECT o.id, o.customer, p.name, amount, o.at AS changed FROM orders o LEFT JOIN people p ON p.id = customer"
    )
    return spec(
        connections=CONNECTIONS,
        sources=[source("orders", load_mode="incremental", watermark_column="at"), source("people")],
        transforms=[
            transform("named", lookup, "orders", "people"),
            transform("sums", "SELECT name, sum(amount) AS total FROM facts GROUP BY name ORDER BY name", "facts"),
        ],
        targets=[
            target("totals", "sums", type="file", connection_ref="lake", object="totals.csv"),
            target("facts", "named", "merge", primary_key=["id"]),
            target("customers", "people"),
            target("copy", "people"),
        ],
        checks=[
            {
                "id": "known",
                "type": "relationship",
                "target": "facts",
                "column": "customer",
                "to": "customers",
                "to_column": "id",
            },
            {
                "id": "listed",
                "type": "relationship",
                "target": "totals",
                "column": "name",
                "to": "people",
                "to_column": "name",
            },
            {
                "id": "paid",
                "type": "sql",
                "target": "facts",
                "code_ref": write("paid.sql", "FROM facts WHERE amount < 0"),
            },
        ],
    )


def more_orders(lines):
    write("in/orders.csv", read("in/orders.csv") + lines)


def statuses(result):
    return {item.target: item.status for item in result.loads}


def test_a_later_target_reads_the_whole_of_an_earlier_one(shop):
    assert tidegate.validate(shop).diagnostics == ()
    cli("pipeline", "run", shop)
    more_orders("1,7,9,2026-01-05 12:00\n1,7,5,2026-01-05 11:00\n3,7,1,2026-01-05 12:00\n")
    done = cli("pipeline", "run", shop)
    assert "facts: wrote 2 rows to mart.facts" in done.stderr
    assert "3 of 3 checks passed" in done.stderr
    assert read("lake/totals.csv") == "name,total\nAda,10.00\nBo,2.25\n"


@pytest.mark.parametrize(
    ("line", "check"), [("3,9,1,2026-01-05 12:00\n", "known"), ("3,7,-1,2026-01-05 12:00\n", "paid")]
)
def test_a_failed_check_stops_only_what_reads_its_target(shop, line, check):
    more_orders(line)
    result = tidegate.run(shop)
    assert statuses(result) == {"customers": "loaded", "facts": "failed", "totals": "skipped", "copy": "loaded"}
    assert [item.id for load in result.loads for item in load.checks if item.violations] == [check]
    assert not Path("lake/totals.csv").exists()
    assert query("SELECT count(*) FROM duckdb_tables() WHERE table_name = 'facts'") == [(0,)]


def test_one_target_can_run_alone(shop):
    cli("pipeline", "run", shop, "--target", "copy")
    assert "no table 'mart.facts'" in said(tidegate.run(shop, options=RunOptions(targets=("totals",))))
    cli("pipeline", "run", shop, "--target", "customers", "--target", "FACTS")
    assert not Path("lake/totals.csv").exists()
    assert statuses(tidegate.run(shop, options=RunOptions(targets=("totals",)))) == {"totals": "loaded"}
    assert "did you mean 'facts'" in cli("pipeline", "run", shop, "--target", "fcts", status=1).stderr


def test_a_sandbox_takes_every_target_and_needs_none_of_their_secrets(shop):
    document = json.loads(read(shop))
    document["connections"][1] = {"id": "wh", "type": "postgres", "config": {"url": "${PRODUCTION_URL}"}}
    document["targets"][1:] = [item | {"type": "postgres"} for item in document["targets"][1:]]
    write(shop, json.dumps(document))
    assert "'PRODUCTION_URL' has no value" in cli("pipeline", "run", shop, status=1).stderr
    cli("pipeline", "run", shop, "--sandbox", "try.duckdb")
    assert query("SELECT name FROM totals JOIN mart.facts USING (name) ORDER BY 1", "try.duckdb") == [("Ada",), ("Bo",)]
    assert not Path("lake").exists()


def test_a_dry_run_and_a_page_touch_nothing(shop):
    before = set(Path().rglob("*"))
    printed = cli("pipeline", "run", shop, "--dry-run", "--target", "totals").stdout
    assert "totals: overwrite target" in printed
    assert "facts: target, only read" in printed
    assert "orders" not in printed
    assert "wh: mart.facts" in tidegate.doc(shop)
    assert set(Path().rglob("*")) == before
    tidegate.doc(shop, output="page.html")
    assert "relationship check" in read("page.html")


def test_column_mistakes_show_at_their_place_before_any_target_is_loaded(shop):
    write("sums.sql", "SELECT name,\n  sum(amont) AS total FROM facts GROUP BY name")
    write(shop, read(shop).replace('"column": "customer"', '"column": "custmer"'))
    for result in (tidegate.validate(shop), tidegate.run(shop)):
        found = {(Path(item.span.file).name, item.hint) for item in result.diagnostics}
        assert found == {("sums.sql", "did you mean 'amount'?"), ("spec.json", "did you mean 'customer'?")}
        assert (2, 7) in [(item.span.line, item.span.column) for item in result.diagnostics]
    assert not Path("wh.duckdb").exists()


def test_validate_takes_declared_columns_or_asks_the_database(new_store):
    sync = Sync(home := new_store("duckdb"), home, "merge", sql="SELECT id, vee, raw.at FROM raw")
    sync.put((1, "a", at(0)))
    assert [item.rule for item in tidegate.validate(sync.file()).diagnostics] == ["unchecked"]
    assert "no column 'vee'" in cli("pipeline", "validate", sync.file(), "--connect", status=1).stderr
    sync.source_keys, sync.key, sync.watermark = {"columns": {"id": "int", "vee": "text", "at": "date"}}, ["di"], "ta"
    paths = [item.path for item in tidegate.validate(sync.file()).diagnostics if item.rule == "unknown-column"]
    assert paths == ["sources[0].watermark_column", "targets[0].primary_key"]


def test_python_takes_and_gives_arrow_tables():
    write("in/orders.csv", "id,zip\n1,007\n2,010\n")
    code = "import pyarrow.compute as pc\ndef transform(orders):\n    return orders.filter(pc.field('id') > 1)\n"
    sections = {"connections": CONNECTIONS[:2], "sources": [source("orders")], "targets": [target("out", "py")]}
    file = spec(transforms=[transform("py", code, "orders", extension="py")], **sections)
    assert tidegate.run(file).ok
    assert query("FROM mart.out") == [(2, "010")]
    write("py.py", "def transform(orders):\n    return 1 / 0\n")
    assert "py.py:2: ZeroDivisionError" in said(tidegate.run(file))
    assert query("FROM mart.out") == [(2, "010")]


@pytest.fixture
def sync(new_store):
    return Sync(new_store("csv"), new_store("duckdb"))


def test_a_per_batch_transform_sees_each_row_once(sync):
    sync.mode, sync.transform_keys = "merge", {"per_batch": True}
    sync.sql = "SELECT 1 AS id, count(*) AS v FROM raw HAVING count(*) > 0"
    sync.put((1, "a", at(0)), (2, "a", at(30)), (3, "a", at(30)))
    assert (sync.run(), sync.run(), sync.rows("v")) == (1, 0, [(3,)])


def test_a_row_dated_in_the_future_hides_no_others(sync):
    sync.put((1, "a", at(0)), (2, "typo", at(0).replace(year=2926)))
    sync.run()
    sync.add((3, "b", at(60)))
    assert (sync.run(), sync.ids()) == (1, [1, 2, 3])


def test_a_row_that_is_missing_for_a_while_is_not_doubled(sync):
    for rows in ([1, 2], [1], [1, 2]):
        sync.put(*((key, "a", at(key)) for key in rows))
        sync.run()
    assert sync.ids() == [1, 2]


def test_a_file_that_is_typed_or_spelt_otherwise_doubles_no_row(sync):
    sync.sql = "SELECT id, CAST(v AS VARCHAR) AS v, raw.at FROM raw"
    sync.put()
    [path] = Path().rglob("src.csv")
    for text in ("1,2,2026-01-05\n", "1,2.0,2026-01-05T00:00:00\n2,0.5,2026-01-05T00:01:00\n"):
        write(path, f"id,v,at\n{text}")
        assert sync.run() == 1
    write(path, "id;v;at\n1;2;2026-01-05 00:00:00\n2;0.50;2026-01-05 00:01:00\n3;N/A;2026-01-05 00:02:00\n")
    assert (sync.run(), sync.ids()) == (1, [1, 2, 3])


def test_a_type_that_changes_past_the_sample_is_loaded_exactly(sync):
    sync.put(*((key, "7", at(key)) for key in range(3000)), (3000, "007", at(3000)))
    sync.run()
    assert sync.rows("v")[:2] == [("007",), ("7",)]


def test_a_longer_lookback_and_new_names_double_no_row(sync):
    sync.put((1, "a", at(0)), (2, "a", at(60)))
    sync.run()
    sync.source_keys = {"lookback_minutes": 600}
    assert sync.run() == 0
    write("spec.json", read(sync.file()).replace('"raw"', '"renamed"').replace('"out"', '"other"'))
    assert tidegate.run("spec.json").loads[0].rows == 0
    sync.header = {"name": "renamed"}
    assert "'sync' has already loaded" in sync.fail("source-changed")


def test_a_change_of_mode_that_would_double_rows_is_refused(sync):
    sync.mode = "merge"
    sync.put((1, "a", at(0)))
    sync.run()
    sync.mode = "append"
    sync.fail("source-changed")
    sync.run(full_refresh=True)
    sync.watermark = None
    sync.fail("source-changed")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"start": "soon"}, "cannot read --from"),
        ({"start": "2026-02-01", "end": "2026-01-01"}, "must come before"),
        ({"start": "5"}, "do not fit the watermark"),
        ({"start": "2026-01-01", "full_refresh": True}, "reads everything"),
    ],
)
def test_a_backfill_that_makes_no_sense_is_refused(sync, options, words):
    sync.put((1, "a", at(0)))
    assert words in said(sync.attempt(**options))
    assert sync.rows() == []


# Written by the first release. The fingerprint is md5("0:19:1767607200000000000" "1:1:1" "2:1:a").
FORMAT_1 = """{"format": 1, "pipelines": {"sync": {"write_mode": "append", "columns": ["id", "v", "at"],
"sources": {"raw": {"connection": "a", "object": "src.csv", "column": "at", "type": "TIMESTAMP",
"watermark": "2026-01-05 10:00:00", "floor": "2026-01-05 09:50:00",
"covered": {"id": "BIGINT", "v": "VARCHAR", "at": "TIMESTAMP"},
"seen": "2f19ca8e119c8fdc807f92db,1,2026-01-05 10:00:00"}}}}, "untyped": []}"""


FORMAT_2 = """{"format": 2, "pipelines": {"sync": {"write_mode": "append", "columns": ["id", "v", "at"],
"sources": {"raw": {"connection": "a", "object": "src.csv", "column": "at", "type": "TIMESTAMP",
"watermark": "2026-01-05 10:00:00", "floor": "2026-01-05 09:50:00",
"covered": {"id": "BIGINT", "v": "VARCHAR", "at": "TIMESTAMP"},
"seen": "2f19ca8e119c8fdc807f92db,1,2026-01-05 10:00:00"}}, "sizes": {},
"versions": "", "versions_from": null}}, "untyped": [], "made": {"id": "BIGINT", "v": "VARCHAR", "at": "TIMESTAMP"},
"routes_rows": false, "unknown_rows": null}"""


@pytest.mark.parametrize("stored", [FORMAT_1, FORMAT_2])
def test_state_of_each_format_is_read_and_the_latest_is_written(sync, stored):
    sync.put((0, "old", at(-12)), (2, "late", at(-11)), (1, "a", at(0)))
    sync.target.put("dst", sync.columns, [(0, "old", at(-12)), (1, "a", at(0))])
    sync.target.put("_tidegate_state", {"target": "text", "part": "int", "content": "text"}, [("dst", 0, stored)])
    assert (sync.run(), sync.run(), sync.ids()) == (1, 0, [0, 1, 2])
    assert json.loads(sync.target.rows("_tidegate_state")[0]["content"])["format"] == 4
    sync.target.sql("""UPDATE _tidegate_state SET content = '{"format": 99}'""")
    assert "upgrade" in sync.fail("bad-state")


def test_state_too_large_for_one_value_is_kept_whole(store, sync):
    sync.target = store
    sync.put(*((key, "a", at(0)) for key in range(12_000)))
    assert (sync.run(), sync.run()) == (12_000, 0)


def test_a_missing_driver_stops_only_a_run_that_needs_it(shop, monkeypatch):
    monkeypatch.setitem(sys.modules, "pymysql", None)
    document = json.loads(read(shop))
    document["connections"][2] = {"id": "lake", "type": "mysql", "config": {"host": "127.0.0.1"}}
    document["targets"][0] |= {"type": "mysql", "object": "totals"}
    write(shop, json.dumps(document))
    assert [(item.rule, item.severity) for item in tidegate.validate(shop).diagnostics] == [
        ("missing-extra", "warning")
    ]
    assert "pip install 'tidegate[mysql]'" in errors(tidegate.run(shop))[0].hint
    assert not Path("wh.duckdb").exists()
    assert tidegate.run(shop, options=RunOptions(sandbox="try.duckdb")).ok


def test_a_new_column_that_a_stray_cell_makes_text_is_noted_once(sync):
    sync.put((1, "5", at(0)), (2, "6", at(0)), (3, "N/A", at(0)))
    assert "'v' is written as text, because the cell 'N/A' is not a number" in said(sync.attempt())
    assert sync.attempt().diagnostics == ()


def test_an_older_version_from_another_source_undoes_no_later_one():
    write("in/east.csv", "id,v,at\n1,new,2026-01-05 12:00\n2,b,2026-01-05 15:00\n")
    write("in/west.csv", "id,v,at\n3,c,2026-01-05 09:00\n")
    file = spec(
        connections=CONNECTIONS[:2],
        sources=[source(name, load_mode="incremental", watermark_column="at") for name in ("east", "west")],
        transforms=[transform("united", "FROM east UNION ALL FROM west", "east", "west")],
        targets=[target("out", "united", "merge", primary_key=["id"])],
    )
    assert tidegate.run(file).ok
    write("in/west.csv", read("in/west.csv") + "1,old,2026-01-05 10:00\n4,d,2026-01-05 10:00\n")
    assert tidegate.run(file).loads[0].rows == 1
    assert query("SELECT v FROM mart.out ORDER BY id") == [("new",), ("b",), ("c",), ("d",)]
