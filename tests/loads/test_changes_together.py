"""A changed spec together with verify, deletes, files, a sandbox and a dry run."""

import random

import duckdb
import pytest
from conftest import EFFORT
from support import cli, said
from syncing import COLUMNS, Sync, at

import tidegate


def verified(sync, **more):
    result = tidegate.verify(sync.file(), **more)
    assert result.targets, said(result)
    return result.targets[0]


def choosing(sync, key, condition):
    query = f"SELECT * FROM {sync.source.object('src')} WHERE {condition}"
    sync.source_keys = {"where": condition} if key == "where" else {"object": None, "query": query}


@pytest.mark.parametrize("key", ["where", "query"])
@pytest.mark.parametrize("kind", ["duckdb", "sqlite", "postgres", "postgres-apart", "mysql"])
def test_deletes_and_verify_see_the_chosen_rows(new_store, kind, key):
    store = new_store(kind)
    sync = Sync(store, store, "merge")
    choosing(sync, key, "v <> 'no'")
    sync.target_keys = {"deletes": "remove"}
    sync.put((1, "a", at(0)), (2, "no", at(0)), (3, "c", at(0)), (4, "d", at(60)))
    sync.run()
    assert verified(sync).status == "same"
    sync.put((1, "no", at(61)), *sync.content[1:])
    sync.run()
    assert sync.ids() == [3, 4]
    store.sql(f"DELETE FROM {store.object('dst')} WHERE id = 3")
    assert verified(sync).missing == 1
    verified(sync, repair=True)
    assert sync.ids() == [3, 4]


@pytest.mark.parametrize("mode", ["append", "merge", "scd2"])
@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_verify_agrees_with_what_was_kept_on_purpose(new_store, kind, mode):
    store = new_store(kind)
    sync = Sync(store, store, mode)
    choosing(sync, "query", "id > 0")
    if mode != "append":
        sync.target_keys = {"deletes": "keep"}
    sync.put((1, "a", at(0)), (2, "b", at(60)))
    sync.run()
    sync.columns = {"id": "int", "at": "timestamp"}
    sync.target_keys["on_missing_column"] = "keep"
    sync.put((1, at(0)), (2, at(60)), (3, at(61)))
    sync.run()
    assert verified(sync).status == "partly_compared"
    choosing(sync, "query", "id > 1")
    sync.run(forward_only=True)
    assert verified(sync).status == "partly_compared"


def test_a_repair_does_not_use_up_the_filling_of_a_new_column(new_store):
    store = new_store("sqlite")
    sync = Sync(store, store, "merge")
    sync.put((1, "a", at(0)), (2, "b", at(1)), (3, "c", at(60)))
    sync.run()
    store.sql("DELETE FROM dst WHERE id = 1")
    store.sql("ALTER TABLE src ADD n INTEGER DEFAULT 5")
    verified(sync, repair=True)
    sync.run()
    assert sync.rows("id", "n") == [(1, 5), (2, 5), (3, 5)]


@pytest.mark.parametrize("mode", ["append", "merge"])
@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_rolling_export_that_gains_a_column_never_leaves_old_rows_null(new_store, kind, mode):
    sync = Sync(new_store(kind), new_store("duckdb"), mode)
    sync.put((1, "a", at(0)), (2, "b", at(60)))
    sync.run()
    sync.columns = COLUMNS | {"n": "int"}
    sync.put((1, "a", at(0), 5), (2, "b", at(60), 6), (3, "c", at(61), 7))
    if mode == "append":
        sync.fail("gained-column")
    sync.run(full_refresh=mode == "append")
    assert sync.rows("id", "n") == [(1, 5), (2, 6), (3, 7)]


def test_a_sandbox_and_a_dry_run_go_by_the_query(new_store):
    store = new_store("sqlite")
    sync = Sync(store, store, "merge")
    sync.target_keys = {"deletes": "keep"}
    choosing(sync, "query", "id = 2")
    sync.put((1, "a", at(0)), (2, "b", at(1)))
    assert "WHERE id = 2" in str(cli("pipeline", "run", sync.file(), "--dry-run").stdout)
    sync.run(sandbox="box.duckdb")
    with duckdb.connect("box.duckdb") as box:
        assert box.execute("SELECT id FROM dst").fetchall() == [(2,)]


@pytest.mark.parametrize("mode", ["append", "merge"])
@pytest.mark.parametrize("seed", range(3 * EFFORT))
def test_columns_come_and_go_and_the_target_equals_its_source(new_store, mode, seed):
    chance, store = random.Random(seed), new_store("sqlite")
    sync = Sync(store, new_store("duckdb"), mode)
    sync.source_keys = {"on_missing_column": "drop", "where": "id % 3 > 0"}
    sync.put((1, "a", at(0)))
    extra = []
    for step in range(2, 14):
        if extra and chance.random() < 0.3:
            store.sql(f"ALTER TABLE src DROP {extra.pop(chance.randrange(len(extra)))}")
        if chance.random() < 0.4:
            extra.append(f"c{step}")
            store.sql(f"ALTER TABLE src ADD c{step} INTEGER DEFAULT {chance.choice(['NULL', step])}")
        store.sql("INSERT INTO src (id, v, at) VALUES (?, 'a', ?)", step, str(at(step * 4 - chance.choice([0, 4]))))
        if not (result := sync.attempt()).ok:
            assert (mode, result.diagnostics[-1].rule) == ("append", "gained-column"), said(result)
            sync.run(full_refresh=True)
        wanted = [row for row in store.rows("src") if row["id"] % 3]
        assert sorted(sync.target.rows("dst"), key=lambda row: row["id"]) == wanted
