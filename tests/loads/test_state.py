"""Stored states that must load on, and how a target's cursors are matched with a spec's sources.

The files in states/ were written by real runs, and stand for what users have. Add to them, and never make them anew.
Format 2's sample is in test_spec_runs.py.
"""

import dataclasses
import json
import os
from pathlib import Path

import pytest
from support import said, write
from syncing import COLUMNS, Sync, at, connection, node, spec

import tidegate
from tidegate.connectors.postgres.cdc.positions import LogPosition
from tidegate.loads.state import FORMAT_VERSION, Cursor, PipelineState, State, parse_state

STATES = Path(__file__).with_name("states")
MONDAY = f"id,v,at\n1,a,{at(0)}\n2,b,{at(60)}\n"


def sampled_spec(version):
    """The spec whose runs left the SQLite database of `format_N.sql`. They had read MONDAY and the table `src`."""
    table, files = ({"type": kind, "connection_ref": kind} for kind in ("sqlite", "file"))
    by_time, by_id = ({"load_mode": "incremental", "watermark_column": column} for column in ("at", "id"))
    sources = {
        "by_time": table | by_time | {"object": "src"},
        "by_id": table | by_id | {"object": "src"},
        "whole": table | {"object": "src", "load_mode": "full"},
        "exports": files | by_time | {"object": "*.csv"},
    }
    targets = {
        "appended": {"input": "by_time", "write_mode": "append"},
        "numbered": {"input": "by_id", "write_mode": "append"},
        "merged": {"input": "by_time", "write_mode": "merge", "primary_key": ["id"]},
        "history": {"input": "by_time", "write_mode": "scd2", "primary_key": ["id"]},
        "copied": {"input": "whole", "write_mode": "overwrite"},
        "exported": {"input": "exports", "write_mode": "append"},
    }
    queries = {}
    if version >= 3:
        sources["drops"] = files | {"object": "*.csv", "load_mode": "new_files"}
        queries = {
            "starred": ("SELECT * FROM by_time", "by_time"),
            "by_v": ("SELECT v, count(*) AS n FROM merged GROUP BY v", "merged"),
        }
        targets["merged"] |= {"input": "starred", "deletes": "remove"}
        targets["dropped"] = {"input": "drops", "write_mode": "append"}
        targets["totals"] = {"input": "by_v", "write_mode": "refresh", "refresh_by": ["v"]}
    return spec(
        connections=[
            {"id": "sqlite", "type": "sqlite", "config": {"path": "shop.sqlite"}},
            {"id": "file", "type": "file", "config": {"path": "in"}},
        ],
        sources=[{"id": name, **keys} for name, keys in sources.items()],
        transforms=[
            {"id": name, "type": "sql", "code_ref": write(f"{name}.sql", code), "inputs": [read]}
            for name, (code, read) in queries.items()
        ],
        targets=[{"id": name, **table, "object": name, **keys} for name, keys in targets.items()],
    )


@pytest.mark.parametrize("version", [1, 3, FORMAT_VERSION])
def test_a_stored_database_loads_on_with_no_row_lost_or_doubled(new_store, version):
    store = new_store("sqlite")
    store.path = os.path.abspath("shop.sqlite")
    with store.connected() as database:
        database.executescript((STATES / f"format_{version}.sql").read_text())
    write("in/monday.csv", MONDAY)
    write("in/tuesday.csv", f"id,v,at\n3,c,{at(-600)}\n")
    store.sql("INSERT INTO src VALUES (40, 'late', ?), (50, 'a', ?)", str(at(119)), str(at(200)))
    result = tidegate.run(sampled_spec(version))
    assert result.ok, said(result)
    expected = {key: [10, 20, 30, 40, 50] for key in ["appended", "numbered", "merged", "history", "copied"]}
    expected["exported"] = [1, 2, 3]
    if version >= 3:
        expected["dropped"] = [1, 2, 3]
        assert dict(store.sql("SELECT v, n FROM totals")) == {"a": 2, "b": 1, "c": 1, "late": 1}
        # Format 3 has no stamps, so every group is recomputed once.
        assert next(load.rows for load in result.loads if load.target == "totals") == (4 if version == 3 else 2)
    assert {table: sorted(row["id"] for row in store.rows(table)) for table in expected} == expected


def test_stored_states_of_postgres_keep_their_log_position_and_their_writers():
    stored = json.loads((STATES / "format_3_postgres.json").read_text())
    captured, held = (parse_state(json.dumps(stored[name])).pipelines["sync"].sources for name in ("cdc", "held"))
    assert (
        LogPosition.parse(captured["cap"].token).token()
        == stored["cdc"]["pipelines"]["sync"]["sources"]["cap"]["token"]
    )
    assert [bool(hold["writers"]) for hold in held["raw"].holds] == [True]
    assert held["raw"].floor < held["raw"].unheld


def test_a_stored_state_keeps_its_types_and_whether_python_makes_keys():
    record = parse_state((STATES / "format_4_typed.json").read_text()).pipelines["sync"]
    assert (record.makes_keys, record.sources["raw"].types["v"]) == (True, ["BIGINT", "BOOLEAN"])


def test_a_stored_state_knows_its_dag_run(new_store):
    sync = Sync(new_store("duckdb"), new_store("sqlite"), "append", None)
    sync.put((1, "a", at(0)))
    sync.run()
    sync.target.sql("UPDATE _tidegate_state SET content = ?", (STATES / "format_4_dag_runs.json").read_text())
    assert [sync.run(run_id=name, origin="airflow") for name in ("monday", "tuesday")] == [0, 1]


def test_each_key_of_the_state_is_in_a_stored_sample():
    samples = "".join(path.read_text() for path in STATES.iterdir())
    keys = {field.name for kind in (State, PipelineState, Cursor) for field in dataclasses.fields(kind)}
    assert {key for key in keys if f'"{key}":' not in samples} == set()


@pytest.mark.parametrize("mode", ["append", "merge"])
def test_other_ids_are_no_edit_and_no_row_is_loaded_again(new_store, mode):
    store = new_store("sqlite")
    store.put("web", COLUMNS, [(1, "web", at(100))])
    store.put("shop", COLUMNS, [(2, "shop", at(0))])
    incremental = {"load_mode": "incremental", "watermark_column": "at"}
    for web, shop, rows in (("a", "b", 2), ("b", "a", 0), ("z", "b", 0)):
        code = write("all.sql", f"SELECT * FROM {web} UNION ALL SELECT * FROM {shop}")
        file = spec(
            connections=[connection("db", store)],
            sources=[node(web, "db", store, "web", **incremental), node(shop, "db", store, "shop", **incremental)],
            transforms=[{"id": web + shop, "type": "sql", "code_ref": code, "inputs": [web, shop]}],
            targets=[node(f"{web}_out", "db", store, "dst", write_mode=mode, primary_key="id")],
        )
        result = tidegate.run(file)
        assert result.ok and result.loads[0].rows == rows, said(result)
    assert sorted(row["id"] for row in store.rows("dst")) == [1, 2]


def test_a_new_source_that_takes_a_renamed_ones_id_is_read_from_its_start(new_store):
    store = new_store("sqlite")
    store.put("web", COLUMNS, [(1, "web", at(100))])
    store.put("shop", COLUMNS, [(2, "shop", at(0))])
    incremental = {"load_mode": "incremental", "watermark_column": "at"}

    def load(is_edited=False, **tables):
        code = write("all.sql", " UNION ALL ".join(f"SELECT * FROM {name}" for name in tables))
        file = spec(
            connections=[connection("db", store)],
            sources=[node(name, "db", store, table, **incremental) for name, table in tables.items()],
            transforms=[{"id": "together", "type": "sql", "code_ref": code, "inputs": list(tables)}],
            targets=[node("out", "db", store, "dst", write_mode="merge", primary_key="id")],
        )
        result = tidegate.run(file, options=tidegate.RunOptions(forward_only=is_edited))
        assert result.ok, said(result)

    load(orders="web")
    # The new id is no edit, but the further branch of the union is.
    load(is_edited=True, web_orders="web", orders="shop")
    assert sorted(row["id"] for row in store.rows("dst")) == [1, 2]
