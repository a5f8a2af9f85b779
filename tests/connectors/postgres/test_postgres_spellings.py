"""Trailing spaces in an unsized bpchar are part of its value. Trailing zeros in a numeric are not."""

from decimal import Decimal

import pytest
from driving import connected, read, texts
from support import said
from syncing import Sync, at

import tidegate


@pytest.fixture
def store(new_store):
    return new_store("postgres")


def syncing(source, target, kind, **settings):
    return Sync(source, target, "merge", None, columns={"id": "int", "v": kind, "at": "timestamp"}, **settings)


def test_only_padding_is_left_out_of_a_read(store):
    store.put(
        "t", {"v": "bpchar", "vs": "bpchar[]", "c": "char(3)", "n": "bpchar"}, [("a  ", '{"b ",NULL}', "c", None)]
    )
    table = store.object("t")
    with connected(store) as db:
        found = [read(db, table), texts(db, db.query(f"TABLE {table}"))]
        # As on a standby, where a query's columns are found in another way.
        db.execute("SET default_transaction_read_only = on")
        found.append(texts(db, db.query(f"TABLE {table}")))
    for columns in found:
        assert [cells for _, cells in columns.values()] == [["a  "], ["['b ', NULL]"], ["c"], [None]]


@pytest.mark.parametrize("route", ["passthrough", "engine", "pushdown"])
def test_a_merge_keeps_and_follows_trailing_spaces(store, new_store, route):
    target = store if route == "pushdown" else new_store("postgres")
    sync = syncing(store, target, "bpchar", sql=None if route == "passthrough" else "SELECT * FROM raw")
    for text in ("a ", "a  "):
        sync.put((1, text, at(0)))
        assert (sync.run(), sync.rows("v")) == (1, [(text,)])
    assert tidegate.verify(sync.file()).ok
    target.sql(f"UPDATE {target.object('dst')} SET v = 'a'")
    assert not tidegate.verify(sync.file()).ok


def test_sql_that_would_overlook_the_spaces_in_postgres_is_refused_elsewhere(store, new_store):
    sync = syncing(store, new_store("duckdb"), "bpchar", sql="SELECT id, length(v) AS v FROM raw")
    sync.transform_keys = {"dialect": "postgres"}
    sync.put((1, "a", at(0)))
    sync.run()
    sync.put((1, "a ", at(0)))
    assert "spaces" in sync.fail("untranslatable")


def test_a_numeric_is_the_same_number_by_either_route(store, new_store):
    sync = syncing(store, new_store("postgres"), "numeric")
    sync.put((1, Decimal("1.50"), at(0)), (2, Decimal("100"), at(0)))
    sync.run()
    sync.sql = "SELECT * FROM raw"
    assert sync.run() == 0
    sync.run(full_refresh=True)
    sync.sql = None
    assert (sync.run(), sync.rows("v")) == (0, [(Decimal("1.5"),), (100,)])
    result = tidegate.verify(sync.file())
    assert result.ok, said(result)
