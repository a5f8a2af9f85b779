"""What a sandbox reads in PostgreSQL cannot write there."""

import pytest
from support import said
from syncing import Sync, at

# Only the local engine has this function.
LOCAL = "SELECT * FROM raw WHERE jaccard('ab', 'ab') = 1"


@pytest.mark.parametrize("watermark", [None, "at"])
@pytest.mark.parametrize("route", ["file", "passthrough", "engine", "same connection", "same connection and engine"])
def test_a_view_that_would_write_stops_the_run(new_store, route, watermark):
    store = new_store("postgres")
    sync = Sync(store, store, "merge", watermark, LOCAL if "engine" in route else None)
    sync.put((1, "a", at(1)), (2, "b", at(2)))
    store.sql("CREATE TABLE log (n int); CREATE FUNCTION noted() RETURNS int LANGUAGE sql AS 'SELECT 1'")
    store.sql("CREATE VIEW shown AS SELECT * FROM src WHERE noted() > 0")
    sync.table, store.is_apart, sync.may_give_way = "shown", "same" not in route, True
    sync.target_keys = {"deletes": "remove"}
    sandbox = {"sandbox": "try.duckdb"} if route == "file" else {"sandbox_schema": f"{store.name}_try"}
    assert sync.run(**sandbox) == 2
    body = f"INSERT INTO {store.name}.log VALUES (1) RETURNING n"
    store.sql(f"CREATE OR REPLACE FUNCTION noted() RETURNS int LANGUAGE sql AS '{body}'")
    result = sync.attempt(**sandbox)
    assert not store.rows("log")
    assert [item.rule for item in result.diagnostics if item.severity == "error"] == ["bad-sandbox"], said(result)


def test_a_transform_that_would_write_stops_the_run(new_store):
    store = new_store("postgres")
    store.sql("CREATE SEQUENCE numbers")
    sync = Sync(store, store, "overwrite", None, f"SELECT *, nextval('{store.name}.numbers') AS n FROM raw")
    sync.transform_keys = {"dialect": "postgres"}
    sync.put((1, "a", at(1)))
    sync.fail("bad-sandbox", sandbox_schema=f"{store.name}_try")
    sync.run()
    assert sync.rows("n") == [(1,)]
