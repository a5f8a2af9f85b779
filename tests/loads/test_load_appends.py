"""An append adds each row once and removes none: in backfills, when rows change, and behind a trigger."""

from datetime import date

import pytest
import stores
from hypothesis import given, settings
from hypothesis import strategies as st
from support import said
from syncing import Sync, at

import tidegate

DATABASES = ["duckdb", "sqlite", "postgres", "postgres-apart", "mysql"]
THE_DAY = {"start": str(at(-600)), "end": str(at(600))}


@pytest.fixture(params=stores.PLACES)
def store(request, new_store):
    return new_store(request.param)


@pytest.fixture
def sync(new_store):
    return Sync(new_store("duckdb"), new_store("duckdb"))


@pytest.mark.parametrize(("old_rows", "ids"), [("keep", [1, 2, 3, 4, 9]), ("replace", [3, 4, 9])])
def test_a_backfill_removes_no_row_until_it_is_told_to(store, old_rows, ids):
    sync = Sync(store, store)
    sync.put((1, "archived", at(0)), (2, "archived", at(1)), (9, "later", at(2000)))
    sync.run()
    sync.put((3, "late", at(0)), (4, "late", at(1)), (9, "later", at(2000)))
    assert f"--old-rows {old_rows}" in sync.fail("bad-backfill", **THE_DAY)
    assert sync.run(**THE_DAY, old_rows=old_rows) == 2
    assert (sync.ids(), sync.loaded.removed) == (ids, 5 - len(ids))


def test_a_backfill_adds_only_what_is_lacking(engine, sync):
    sync.sql = "SELECT *, now() AS loaded_at FROM raw"
    sync.put((1, "a", at(0)), (1, "a", at(0)), (2, None, at(1)), (9, "later", at(2000)))
    sync.run()
    first = sync.rows("id", "loaded_at")
    sync.add((1, "a", at(0)), (3, "late", at(1)))
    assert (sync.run(**THE_DAY), sync.run(**THE_DAY), sync.ids()) == (2, 0, [1, 1, 1, 2, 3, 9])
    assert set(first) < set(sync.rows("id", "loaded_at"))


def test_a_backfill_knows_json_that_the_target_has_respelt(new_store):
    sync = Sync(new_store("duckdb"), new_store("postgres"), sql='SELECT id, v::JSON AS v, "at" FROM raw')
    sync.put((1, '{"b":1,"a":2}', at(0)))
    sync.run()
    assert sync.run(**THE_DAY) == 0


@settings(max_examples=15)
@given(*[st.lists(st.tuples(st.integers(1, 2), st.sampled_from(["a", None]), st.just(at(0))), max_size=4)] * 2)
def test_a_backfill_that_keeps_old_rows_has_each_row_as_often_as_either_side(new_store, old, new):
    sync = Sync(new_store("sqlite"), new_store("sqlite"))
    sync.put(*old, (9, "later", at(2000)))
    sync.run()
    sync.put(*new)
    sync.run(**THE_DAY, old_rows="keep")
    assert all(sync.rows().count(row) == max(old.count(row), new.count(row)) for row in (*old, *new))


def edited_in_place(new_store, kind, **target_keys):
    sync = Sync(*[new_store(kind)] * 2)
    sync.target_keys = target_keys
    sync.put(*((key, "new", at(0)) for key in range(100)))
    sync.run()
    sync.put(*((key, "edited", at(0)) for key in range(100)), (100, "new", at(0)))
    return sync


@pytest.mark.parametrize("kind", DATABASES)
def test_key_and_watermark_identify_an_appended_row(new_store, kind):
    sync = edited_in_place(new_store, kind, primary_key="id")
    assert (sync.run(), sync.ids()) == (1, list(range(101)))
    sync.put((0, "next version", at(1)))
    assert sync.run() == 1


@pytest.mark.parametrize("kind", DATABASES)
@pytest.mark.parametrize("remedy", ["primary_key", "--old-rows replace", "--old-rows keep"])
def test_a_counted_row_that_has_changed_stops_an_append_with_no_key(new_store, kind, remedy):
    sync = edited_in_place(new_store, kind)
    assert remedy in sync.fail("row-changed")
    if remedy == "primary_key":
        sync.target_keys = {"primary_key": "id"}
        sync.run()
    else:
        sync.run(old_rows=remedy.split()[1])
    versions = [v for key, v in sync.rows("id", "v") if key == 0]
    assert versions == {"--old-rows replace": ["edited"], "--old-rows keep": ["edited", "new"]}.get(remedy, ["new"])
    assert len(sync.rows()) == 100 * len(versions) + 1
    sync.add((101, "tie", at(0)))
    assert sync.run() == 1


@pytest.mark.parametrize("key", [{}, {"primary_key": "n"}])
def test_json_that_becomes_jsonb_doubles_no_row(new_store, key):
    source = new_store("postgres")
    sync = Sync(source, new_store("duckdb"), sql='SELECT id AS n, v, "at" FROM raw')
    sync.target_keys = key
    source.sql(f"""CREATE TABLE src AS SELECT id, '{{"b":1,"a":2}}'::json AS v, '{at(0)}'::timestamp AS at
        FROM generate_series(1, 100) AS id""")
    sync.run()
    source.sql("ALTER TABLE src ALTER v TYPE jsonb")
    assert (sync.attempt().ok, len(sync.rows("n"))) == (bool(key), 100)


def test_a_deleted_row_and_a_new_one_are_no_change(sync):
    sync.put((1, "a", at(0)), (2, "b", at(1)))
    sync.run()
    sync.put((2, "b", at(1)), (3, "tie", at(1)), (4, "new", at(2)))
    assert sync.run() == 2


def test_the_next_file_of_a_day_is_no_change(new_store):
    sync = Sync(new_store("csv"), new_store("duckdb"), columns={"id": "int", "v": "text", "at": "date"})
    for key in (1, 2):
        sync.put((key, "a", date(2026, 1, 5)))
        sync.run()
    assert sync.ids() == [1, 2]


def test_a_changed_row_is_not_counted_twice_by_a_per_batch_transform(sync):
    sync.sql, sync.transform_keys = "SELECT count(v) AS id FROM raw", {"per_batch": True}
    sync.put((1, "a", at(0)))
    sync.run()
    sync.put((1, "edited", at(0)))
    assert "--old-rows keep, or rebuild the target with --full-refresh" in sync.fail("row-changed")
    sync.run(full_refresh=True)
    assert sync.ids() == [1]


@pytest.fixture(params=["postgres", "postgres-apart"])
def routed(request, new_store):
    store = new_store(request.param)
    for table in ("dst", "elsewhere"):
        store.sql(f"CREATE TABLE {table} (id bigint, v text, at timestamp)")
    body = f"BEGIN INSERT INTO {store.object('elsewhere')} VALUES (NEW.*); RETURN NULL; END"
    store.sql(f"CREATE FUNCTION route() RETURNS trigger LANGUAGE plpgsql AS $${body}$$")
    store.sql("CREATE TRIGGER route BEFORE INSERT ON dst FOR EACH ROW EXECUTE FUNCTION route()")
    sync = Sync(store, store)
    sync.put((1, "a", at(-60)), (2, "b", at(0)))
    return sync


def routed_ids(sync):
    return sorted(row["id"] for row in sync.target.rows("elsewhere"))


def test_rows_that_a_trigger_sends_elsewhere_are_appended_once(routed):
    routed.run()
    routed.run()
    routed.add((3, "c", at(1)))
    routed.run()
    assert routed_ids(routed) == [1, 2, 3]
    for options in ({"full_refresh": True}, THE_DAY):
        result = routed.attempt(**options)
        assert (result.ok, "trigger" in said(result)) == (False, True)
    assert routed_ids(routed) == [1, 2, 3]


def test_a_routing_target_with_state_of_format_1_goes_on(routed):
    routed.run()
    routed.target.sql("""UPDATE _tidegate_state SET content = replace(content, '"format": 4', '"format": 1')""")
    routed.add((3, "c", at(1)))
    routed.run()
    assert routed_ids(routed) == [1, 2, 3]


@pytest.mark.parametrize("kind", ["duckdb", "sqlite", "postgres", "mysql", "bigquery"])
@pytest.mark.parametrize("mode", ["append", "merge"])
def test_a_spec_starts_afresh_after_db_load_has_replaced_its_rows(new_store, kind, mode):
    sync = Sync(new_store("csv"), new_store(kind), mode)
    sync.put((1, "a", at(-60)), (2, "b", at(-30)), (3, "c", at(0)))
    sync.run()
    with open("part.csv", "w") as file:
        file.write(f"id,v,at\n2,b,{at(-30)}\n")
    table = sync.target.object("dst")
    result = tidegate.run_command("db load", input="part.csv", db=sync.target.url, table=table, mode="replace")
    assert result.ok, said(result)
    assert (sync.run(), sync.run(), sync.rows()) == (2, 0, sync.content)


def test_a_backfill_tells_rows_apart_by_a_constant(sync):
    sync.sql = (
        "SELECT id, 'eu' AS v, \"at\" FROM raw WHERE v = 'a' UNION ALL SELECT id, 'us', \"at\" FROM raw WHERE v = 'b'"
    )
    sync.put((1, "b", at(0)), (9, "b", at(2000)))
    sync.run()
    sync.add((1, "a", at(0)))
    sync.run(**THE_DAY)
    assert sync.rows("id", "v") == [(1, "eu"), (1, "us"), (9, "us")]


def test_rows_that_share_key_and_watermark_are_each_appended(sync):
    sync.target_keys = {"primary_key": "id"}
    sync.put((1, "b", at(0)))
    sync.run()
    sync.put((1, "a", at(0)), (1, "b", at(0)))
    assert (sync.run(), sync.run(**THE_DAY), sync.rows()) == (1, 0, sync.content)
    sync.put((1, "a", at(0)), (1, "edited", at(0)))
    assert "primary_key" not in sync.fail("row-changed")


def test_a_keyed_row_that_now_passes_the_filter_is_appended(sync):
    sync.sql, sync.target_keys = "FROM raw WHERE v = 'paid'", {"primary_key": "id"}
    for version in ("new", "paid"):
        sync.put((1, version, at(0)), (2, "paid", at(0)))
        sync.run()
    assert sync.rows() == sync.content


def test_key_and_a_text_watermark_identify_a_row_too(sync):
    sync.columns, sync.target_keys = sync.columns | {"at": "text"}, {"primary_key": "id"}
    for version in ("new", "edited"):
        sync.put((1, version, str(at(0))))
        sync.run()
    assert sync.rows("v") == [("new",)]


@pytest.mark.parametrize("first_run", ["backfill", "empty", "none"])
def test_a_target_with_no_state_is_watched_until_a_run_has_read_everything(sync, first_run):
    sync.target.put("dst", sync.columns, [(1, "as it was looked up then", at(-2000)), (2, "b", at(0))])
    rows = [(1, "a", at(-2000)), (2, "b", at(0))]
    sync.put(*rows if first_run == "backfill" else ())
    if first_run != "none":
        sync.run(**THE_DAY if first_run == "backfill" else {})
    sync.put(*rows, (3, "c", at(1)))
    sync.fail("source-changed")
    sync.target_keys = {"primary_key": "id"}
    assert (sync.run(old_rows="keep"), sync.run(), sync.ids()) == (1, 0, [1, 2, 3])
