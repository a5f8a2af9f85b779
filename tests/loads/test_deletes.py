"""What becomes of a key that the input no longer gives."""

import os
import random
import uuid
from datetime import date, timedelta
from decimal import Decimal

import pytest
from conftest import EFFORT
from support import cli, said, write
from syncing import COLUMNS, Sync, at, connection, node, spec

import tidegate
from tidegate.loads.deletes.comparison import KeyComparison
from tidegate.loads.deletes.finding import Deletes

ROWS = [(1, "a", at(1)), (2, "b", at(2)), (3, "c", at(60))]
PAID = "SELECT * FROM raw WHERE v <> 'void'"
# A source and a target. One kind alone loads into itself, and so inside the database if that can.
PAIRS = ["duckdb", "sqlite", "postgres", "postgres-apart", "mysql", "csv", "parquet>postgres", "mysql>parquet"]


@pytest.fixture(params=[*PAIRS, "bigquery"])
def stores(request, new_store):
    made = [new_store(kind) for kind in request.param.split(">")]
    return made[0], made[-1]


def only(*kinds):
    return pytest.mark.parametrize("stores", kinds, indirect=True)


def syncing(stores, mode="merge", sql=None, watermark="at", **keys):
    sync = Sync(*stores, mode, watermark, sql)
    sync.target_keys = keys
    return sync


def present(sync, *names):
    """The rows that are neither ended nor marked."""
    rows = sync.rows(*(names or COLUMNS), "valid_to", "_deleted_at")
    return [row[:-2] for row in rows if row[-2:] == (None, None)]


def marks(sync):
    return {key: time for key, time, end in sync.rows("id", "_deleted_at", "valid_to") if time and not end}


def test_a_key_that_has_gone_is_removed_and_comes_back_with_its_old_watermark(stores):
    sync = syncing(stores, deletes="remove")
    sync.put(*ROWS)
    sync.run()
    sync.put(*ROWS[1:], (4, "d", at(61)))
    assert (sync.run(), sync.loaded.removed, sync.rows()) == (1, 1, sync.content)
    sync.put(*ROWS, (4, "d", at(61)))
    assert (sync.run(), sync.loaded.removed, sync.rows()) == (1, 0, sync.content)


@only("duckdb", "postgres", "postgres-apart", "csv")
@pytest.mark.parametrize("watermark", ["at", None])
@pytest.mark.parametrize("mode", ["merge", "scd2"])
def test_a_mark_stays_until_the_key_comes_back(stores, mode, watermark):
    sync = syncing(stores, mode, watermark=watermark, deletes="mark")
    sync.put(*ROWS)
    sync.run()
    sync.put(*ROWS[1:])
    sync.run()
    first = marks(sync)
    assert (list(first), sync.rows(), sync.loaded.removed) == ([1], ROWS, 1)
    assert (sync.run(), sync.loaded.removed, marks(sync)) == (0, 0, first)
    sync.put(*ROWS)
    assert (sync.run(), present(sync), len(sync.rows())) == (1, ROWS, 3)


@only("duckdb")
@pytest.mark.parametrize(
    ("mode", "watermark", "deletes", "stays"),
    [
        ("merge", "at", None, True),
        ("merge", None, None, True),
        ("merge", None, "remove", False),
        ("scd2", "at", None, True),
        ("scd2", "at", "remove", False),
        ("scd2", None, None, False),
        ("scd2", None, "keep", True),
    ],
)
def test_the_defaults(stores, mode, watermark, deletes, stays):
    sync = syncing(stores, mode, watermark=watermark, **{"deletes": deletes} if deletes else {})
    sync.put(*ROWS)
    sync.run()
    sync.put(*ROWS[1:])
    sync.run()
    assert present(sync) == (ROWS if stays else ROWS[1:])
    assert len(sync.rows()) == (3 if stays or mode == "scd2" else 2)


def test_delete_when_removes_a_key_by_its_latest_row(stores):
    sync = syncing(stores, delete_when="v = 'gone' -- soft")
    sync.put(*ROWS, (9, "gone", at(3)))
    assert (sync.run(), sync.rows()) == (3, ROWS)
    sync.put((1, "gone", at(61)), (2, None, at(61)), ROWS[2], (9, "gone", at(3)))
    assert (sync.run(), sync.loaded.removed, sync.rows()) == (1, 1, sync.content[1:3])
    sync.add((1, "back", at(62)), (3, "gone", at(62)))
    assert (sync.run(), sync.loaded.removed, sync.rows()) == (1, 1, [(1, "back", at(62)), (2, None, at(61))])


@only("sqlite", "postgres", "postgres-apart", "mysql", "parquet")
@pytest.mark.parametrize("watermark", ["at", None])
def test_delete_when_marks_a_row_and_gives_it_its_values(stores, watermark):
    sync = syncing(stores, watermark=watermark, delete_when="v = 'gone'", deletes="mark")
    sync.put(*ROWS, (9, "gone", at(60)))
    sync.run()
    sync.put((1, "gone", at(61)), *sync.content[1:])
    sync.run()
    first = marks(sync)
    assert (list(first), sync.rows()) == ([1, 9], sync.content)
    assert (sync.run(), marks(sync)) == (0, first)


def deliveries(target, source=None, **keys):
    return spec(
        connections=[{"id": "in", "type": "file", "config": {"path": "."}}, connection("b", target)],
        sources=[
            {"id": "raw", "type": "file", "connection_ref": "in", "object": "in/*.csv"}
            | {"load_mode": "incremental", "watermark_column": "at"}
            | (source or {})
        ],
        targets=[node("out", "b", target, "dst", write_mode="merge", primary_key=["id"], **keys)],
    )


def deliver(name, *rows):
    write(f"in/{name}.csv", "id,v,at\n" + "".join(f"{key},{v},{time}\n" for key, v, time in rows))


def loaded(file, target, **options):
    result = tidegate.run(file, options=tidegate.RunOptions(**options))
    assert result.ok, said(result)
    return sorted(row["id"] for row in target.rows("dst"))


@pytest.mark.parametrize("keys", [{}, {"deletes": "keep"}])
def test_an_old_version_does_not_bring_a_deleted_key_back(new_store, keys):
    target = new_store("duckdb")
    file = deliveries(target, delete_when="v = 'D'", **keys)
    deliver("1", *ROWS)
    deliver("2", (1, "D", at(100)))
    deliver("3", (4, "d", at(101)))
    assert loaded(file, target) == [2, 3, 4]
    deliver("within the lookback", (1, "old", at(99)))
    assert loaded(file, target) == [2, 3, 4]
    deliver("late", (1, "old", at(50)), (3, "D", at(50)))
    assert loaded(file, target) == [2, 3, 4]
    assert loaded(file, target, start=str(at(0)), end=str(at(55))) == [2, 3, 4]


def test_keep_with_delete_when_outlasts_files_that_are_archived(new_store, folder):
    target = new_store("duckdb")
    file = deliveries(target, delete_when="v = 'D'", deletes="keep")
    deliver("1", *ROWS)
    loaded(file, target)
    (folder / "in/1.csv").unlink()
    deliver("2", (1, "D", at(100)), (3, "D", at(55)))
    assert loaded(file, target) == [2, 3]


@pytest.mark.parametrize("load_mode", ["incremental", "new_files"])
def test_old_files_are_read_only_when_one_has_gone_or_changed(new_store, folder, monkeypatch, load_mode):
    target = new_store("duckdb")
    file = deliveries(target, {"load_mode": load_mode}, delete_when="v = 'D'")
    deliver("1", *ROWS)
    loaded(file, target)
    with monkeypatch.context() as patched:
        patched.delattr(Deletes, "_whole")
        assert loaded(file, target) == [1, 2, 3]
        deliver("2", (4, "d", at(100)), (2, "D", at(100)))
        assert loaded(file, target) == [1, 3, 4]
    deliver("1", *ROWS[:2])
    assert loaded(file, target) == [1, 4]
    (folder / "in/2.csv").unlink()
    assert loaded(file, target) == [1, 2]


def test_a_file_that_is_being_uploaded_again_removes_no_key(new_store):
    target = new_store("duckdb")
    file = deliveries(target, {"min_age_seconds": 600}, deletes="remove")
    for name, rows in ("1", ROWS), ("2", [(4, "d", at(70))]):
        deliver(name, *rows)
        os.utime(f"in/{name}.csv", (1, 1))
    loaded(file, target)
    os.remove("in/2.csv")
    deliver("1", ROWS[0])
    assert loaded(file, target) == [1, 2, 3, 4]
    deliver("1", *ROWS)
    os.utime("in/1.csv", (2, 2))
    assert loaded(file, target) == [1, 2, 3]


@pytest.mark.parametrize("deletes", ["keep", "remove"])
def test_a_row_that_stops_passing_a_filter_stops_the_load_until_deletes_is_written(stores, deletes):
    sync = syncing(stores, sql=PAID)
    sync.put(*ROWS, (8, "void", at(60)))
    sync.run()
    sync.put(*ROWS[1:], (9, "void", at(61)))
    sync.run()
    sync.put((2, "void", at(62)), ROWS[2])
    assert "such as id = 2" in sync.fail("deletes-not-set")
    sync.target_keys = {"deletes": deletes}
    sync.run()
    assert sync.rows() == (ROWS if deletes == "keep" else ROWS[2:])


@only("duckdb", "postgres")
@pytest.mark.parametrize(
    ("mode", "watermark", "sql"),
    [
        ("scd2", "at", PAID),
        ("merge", None, PAID),
        ("merge", "at", "WITH p AS (SELECT * FROM raw WHERE v <> 'void') SELECT id + 0 AS id, v, \"at\" FROM p"),
        ("merge", "at", "SELECT r.* FROM raw AS r JOIN (VALUES ('a'), ('b'), ('c')) AS ok(v) ON ok.v = r.v"),
    ],
)
def test_other_ways_to_drop_a_row(stores, mode, watermark, sql):
    sync = syncing(stores, mode, sql, watermark)
    sync.may_give_way = "VALUES" in sql
    sync.put(*ROWS)
    sync.run()
    sync.add((8, "void", at(61)))
    sync.run()
    sync.put(ROWS[0], (2, "void", at(62)), ROWS[2])
    sync.fail("deletes-not-set")
    sync.target_keys = {"deletes": "mark"}
    sync.run()
    assert present(sync) == [ROWS[0], ROWS[2]]


def test_a_later_files_row_takes_its_key_behind_a_filter(new_store):
    sync = syncing((new_store("csv"), new_store("duckdb")), sql=PAID)
    sync.table = "days/*"
    sync.source.put("days/1", COLUMNS, ROWS)
    sync.run()
    sync.source.put("days/2", COLUMNS, [(1, "void", at(99))])
    assert "pick each key's latest row" in sync.fail("deletes-not-set")
    sync.sql = PAID.replace("raw", '(SELECT DISTINCT ON (id) * FROM raw ORDER BY id, "at" DESC)')
    sync.target_keys = {"deletes": "remove"}
    sync.run(forward_only=True)
    assert sync.rows() == ROWS[1:]
    sync.source.put("days/3", COLUMNS, [(2, "void", at(100))])
    sync.run()
    assert sync.rows() == ROWS[2:]


@only("duckdb", "mysql", "csv")
@pytest.mark.parametrize(
    "sql",
    [
        "SELECT id, unnest(regexp_extract_all(v, '[a-z]')) AS item, \"at\" FROM raw",
        "SELECT id, upper(x) AS item, \"at\" FROM raw, unnest(regexp_extract_all(v, '[a-z]')) AS u(x)",
    ],
)
@pytest.mark.parametrize("later", ["x", "-"])
def test_an_item_that_leaves_an_unnest(stores, sql, later):
    sync = syncing(stores, sql=sql)
    sync.key = ["id", "item"]
    sync.put((1, "xy", at(1)), (2, "xy", at(60)))
    sync.run()
    sync.put((1, "xy", at(1)), (2, "xyz", at(61)))
    assert sync.run() == 3
    assert "an item that leaves this unnest" in said(tidegate.validate(sync.file()))
    sync.put((1, later, at(62)), (2, "xyz", at(61)))
    sync.fail("deletes-not-set")
    sync.target_keys = {"deletes": "remove"}
    sync.run()
    assert sync.ids() == [1] * (later == "x") + [2, 2, 2]


@only("duckdb", "postgres", "postgres-apart", "csv")
@pytest.mark.parametrize("watermark", ["at", None])
def test_an_item_whose_key_lacks_that_of_its_row(stores, watermark):
    sql = "SELECT unnest(regexp_extract_all(v, '[a-z]')) AS item, \"at\" FROM raw"
    sync = syncing(stores, sql=sql, watermark=watermark)
    sync.key, sync.may_give_way = ["item"], True
    sync.put((1, "ab", at(1)), (2, "c", at(60)))
    sync.run()
    sync.put((1, "ab", at(1)), (2, "cd", at(61)))
    sync.run()
    sync.put((1, "a", at(62)), (2, "cd", at(61)))
    assert "such as item = b" in sync.fail("deletes-not-set")
    sync.target_keys = {"deletes": "remove"}
    sync.run()
    assert sync.rows("item") == [("a",), ("c",), ("d",)]


def through_python(stores, watermark, key="id"):
    code = f"""
import pyarrow

def transform(raw):
    rows = [row for row in raw.to_pylist() if row["v"] != "void"]
    schema = pyarrow.schema([("{key}", pyarrow.int64()), *list(raw.schema)[1:]])
    return pyarrow.Table.from_pylist([row | {{"{key}": row["id"]}} for row in rows], schema)
"""
    sync = syncing(stores, sql="-", watermark=watermark)
    sync.transform_keys = {"type": "python", "code_ref": write("paid.py", code), "per_batch": bool(watermark)}
    sync.key, sync.may_give_way = [key], True
    sync.put(*ROWS)
    sync.run()
    return sync


@pytest.mark.parametrize(
    ("stores", "watermark", "key", "deletes"),
    [("duckdb", None, "id", "keep"), ("postgres", "at", "id", "remove"), ("sqlite", "at", "number", "remove")],
    indirect=["stores"],
)
def test_a_key_that_python_stops_giving(stores, watermark, key, deletes):
    sync = through_python(stores, watermark, key)
    sync.add((8, "void", at(61)))
    sync.run()
    sync.put(ROWS[0], (2, "void", at(62)), ROWS[2])
    assert f"such as {key} = 2" in sync.fail("deletes-not-set")
    sync.target_keys = {"deletes": deletes}
    sync.run()
    assert sync.rows(key) == ([(1,), (2,), (3,)] if deletes == "keep" else [(1,), (3,)])


@only("duckdb")
@pytest.mark.parametrize("watermark", ["at", None])
def test_a_key_that_python_once_made_of_a_row(stores, watermark):
    code = """
import pyarrow

def transform(raw):
    rows = raw.to_pylist()
    refunds = [row | {"id": -row["id"]} for row in rows if row["v"] == "refunded"]
    return pyarrow.Table.from_pylist(rows + refunds, raw.schema)
"""
    sync = syncing(stores, sql="-", watermark=watermark)
    sync.transform_keys = {"type": "python", "code_ref": write("refunds.py", code), "per_batch": bool(watermark)}
    sync.put((1, "refunded", at(0)), (2, "b", at(60)))
    sync.run()
    sync.add((3, "c", at(61)))
    sync.run()
    sync.put((1, "paid", at(62)), *sync.content[1:])
    assert "such as id = -1" in sync.fail("deletes-not-set")
    sync.target_keys = {"deletes": "remove"}
    sync.run()
    assert sync.ids() == [1, 2, 3]


@only("duckdb")
@pytest.mark.parametrize("watermark", ["at", None])
def test_a_source_may_purge_rows_that_python_passes_on(stores, watermark):
    sync = through_python(stores, watermark)
    sync.put(ROWS[2], (4, "d", at(61)))
    sync.run()
    assert sync.ids() == [1, 2, 3, 4]


@only("duckdb")
def test_a_key_that_is_partly_computed_is_not_taken_for_dropped(stores):
    sync = syncing(stores, sql='SELECT id, upper(v) AS v, "at" FROM raw WHERE "at" > DATE \'2000-01-01\'')
    sync.key = ["id", "v"]
    sync.put((1, "a", at(1)), (2, "a", at(60)))
    sync.run()
    sync.add((1, "b", at(61)))
    assert sync.run() == 1


def many(count, start=0):
    return [(key, "v", at(0)) for key in range(start, start + count)]


@only("duckdb", "postgres", "mysql", "parquet")
@pytest.mark.parametrize(("mode", "watermark"), [("merge", "at"), ("merge", None), ("scd2", None)])
def test_a_mass_deletion_stops_until_it_is_allowed(stores, mode, watermark):
    sync = syncing(stores, mode, watermark=watermark, **{"deletes": "remove"} if mode == "merge" else {})
    sync.put(*many(204))
    sync.run()
    sync.put(*many(102))
    assert (sync.run(), sync.loaded.removed)[1] == 102
    sync.put(*many(50), *many(500, 1000))
    assert "52 of the 102 rows" in sync.fail("too-many-deletes")
    cli("pipeline", "run", sync.file(), "--allow-deletes")
    assert present(sync) == sync.content


@only("duckdb")
def test_the_limit_can_be_moved_and_spares_small_tables(stores):
    sync = syncing(stores, deletes="mark", max_deleted_percent=0)
    sync.put(*many(101))
    sync.run()
    sync.put(*many(100))
    sync.fail("too-many-deletes")
    sync.target_keys["max_deleted_percent"] = 1
    sync.run()
    sync.put(*many(1))
    sync.run()
    assert present(sync) == sync.content


@only("csv")
@pytest.mark.parametrize("watermark", ["at", None])
def test_an_empty_delivery_removes_nothing_unless_it_may_be_empty(stores, watermark):
    sync = syncing(stores, watermark=watermark, deletes="remove")
    sync.put(*many(120))
    sync.run()
    sync.put()
    sync.fail("empty-source")
    sync.source_keys = {"allow_empty": True}
    sync.run()
    assert sync.rows() == []


@only("duckdb")
def test_another_pipelines_rows_are_not_removed(stores):
    other = syncing(stores)
    other.table, other.header = "other", {"name": "other"}
    other.put((7, "x", at(1)))
    other.run()
    sync = syncing(stores, deletes="remove")
    sync.put(*ROWS)
    assert "'other' loads too" in sync.fail("shared-target")
    sync.run(full_refresh=True)
    sync.put(*ROWS[1:])
    sync.run()
    assert sync.rows() == ROWS[1:]


@only("duckdb", "postgres")
def test_checks_pass_over_marked_rows_unless_they_name_the_mark(stores):
    sync = syncing(stores, deletes="mark")
    sync.put(*ROWS)
    sync.run()
    sync.put(*ROWS[1:])
    sync.checks = [{"type": "row_count", "max": 2}]
    sync.run()
    query = write("marked.sql", "SELECT count(*) AS violations FROM out WHERE _deleted_at IS NOT NULL")
    sync.checks = [{"type": "sql", "code_ref": query}]
    assert "1 violation" in sync.fail("check-failed")


@only("postgres", "postgres-apart", "sqlite")
def test_a_source_that_changes_between_its_keys_and_its_batch(stores, monkeypatch):
    sync = syncing(stores, deletes="remove")
    sync.put(*ROWS)
    sync.run()
    sync.put(*ROWS[1:])
    compare = KeyComparison.by_keys_alone

    def then_write(comparison):
        found = compare(comparison)
        sync.source.sql(f"INSERT INTO src VALUES (1, 'again', '{at(61)}'), (4, 'd', '{at(61)}')")
        sync.source.sql("DELETE FROM src WHERE id = 2")
        return found

    if sync.source.type == "sqlite":
        sync.target = type(sync.source)(None)
        sync.put(*ROWS)
        sync.run()
        sync.put(*ROWS[1:])
    with monkeypatch.context() as patched:
        patched.setattr(KeyComparison, "by_keys_alone", then_write)
        sync.run()
    assert sync.ids() == [1, 2, 3, 4]
    sync.run()
    assert sync.rows() == [(1, "again", at(61)), ROWS[2], (4, "d", at(61))]


@pytest.fixture
def fetched(monkeypatch):
    """How many keys of each side a comparison has brought into the engine."""
    counts, compare = [], KeyComparison._compared

    def counting(comparison, live, deleted, held):
        counts.extend(comparison.load.executor.rows(f"SELECT count(*) FROM ({q})")[0][0] for q in (live, held))
        return compare(comparison, live, deleted, held)

    monkeypatch.setattr(KeyComparison, "_compared", counting)
    return counts


@pytest.mark.parametrize(
    ("stores", "kind", "sql", "keys"),
    [
        ("postgres-apart", "int", None, {}),
        ("postgres-apart", "text", PAID, {"delete_when": "v = 'gone'"}),
        ("mysql>postgres", "text", None, {}),
        ("mysql>sqlite", "int", None, {}),
        ("sqlite>duckdb", "int", None, {}),
        ("postgres>parquet", "text", None, {}),
        ("parquet>mysql", "text", None, {}),
    ],
    indirect=["stores"],
)
def test_few_keys_cross_where_ranges_are_compared(stores, kind, sql, keys, fetched):
    chance = random.Random(1)
    numbers = [*range(-3000, 3000), 2**62, -(2**63)]
    rows = [(number if kind == "int" else f"é{number}", "v", at(0)) for number in numbers]
    if sql:
        rows += [(f"x{number}", v, at(0)) for number, v in enumerate(["void", "gone"] * 500)]
    sync = syncing(stores, sql=sql, deletes="remove", **keys)
    sync.columns = COLUMNS | {"id": kind}
    # Two keys take the place of two others with the same sum.
    newest, swapped = (rows[0][0], "v", at(60)), {3001, 3004, 3002, 3003}
    sync.put(newest, *(row for place, row in enumerate(rows) if place not in (0, 3002, 3003)))
    sync.run()
    gone = {0, 3001, 3004, len(numbers) - 1, *(set(chance.sample(range(6000), 5)) - swapped)}
    sync.put(newest, *(row for place, row in enumerate(rows) if place not in gone))
    assert (sync.run(), sync.loaded.removed) == (2, len(gone) - 1)
    assert sync.rows() == sorted(row for row in sync.content if row[1] == "v")
    assert 0 < max(fetched) < 600


@pytest.mark.parametrize(
    ("stores", "kinds", "is_by_ranges"),
    [
        ("sqlite>postgres", ("int", "int"), True),
        ("mysql>postgres", ("date", "text"), True),
        ("postgres>mysql", ("decimal", "int"), False),
        ("postgres>sqlite", ("text", "int"), False),
        ("postgres>mysql", ("timestamp", "int"), False),
        ("duckdb>bigquery", ("int", "int"), True),
    ],
    indirect=["stores"],
)
def test_keys_of_several_columns(stores, kinds, is_by_ranges, fetched):
    spell = {
        "int": int,
        "text": lambda n: ["a", "A", "a ", ""][n % 4] + "," * (n // 4),
        "date": lambda n: date(2020, 1, 1) + timedelta(n),
        "decimal": lambda n: Decimal(n) / 4,
        "timestamp": lambda n: at(n, 5),
    }
    sync = syncing(stores, sql='SELECT v AS b, id AS a, "at" FROM raw', deletes="remove")
    sync.key, sync.columns = ["B", "a"] if kinds[0] == "date" else ["a", "b"], COLUMNS | {"id": kinds[0], "v": kinds[1]}
    rows = [(spell[kinds[0]](n // 8), spell[kinds[1]](n % 8), at(0 if n else 60)) for n in range(2400)]
    sync.put(*rows)
    sync.run()
    sync.put(*rows[:1001], *rows[1003:])
    assert (sync.run(), sync.loaded.removed, sync.rows("a", "b", "at")) == (0, 2, sorted(sync.content))
    assert (max(fetched) < 100) == is_by_ranges


@only("postgres-apart", "postgres")
def test_uuid_keys_a_lookup_and_a_sources_where(stores, fetched):
    db, keys = stores[0], [str(uuid.UUID(int=number * 7919**7)) for number in range(2100)]
    db.sql('CREATE TABLE src (id uuid, n int, "at" timestamp); CREATE TABLE names (n int, name text)')
    db.sql("INSERT INTO src VALUES " + ", ".join(f"('{key}', 1, '{at(0 if n else 60)}')" for n, key in enumerate(keys)))
    db.sql("INSERT INTO names VALUES (1, 'one')")
    code = write("named.sql", "SELECT raw.*, name FROM raw LEFT JOIN names USING (n)")
    wh = "b" if db.is_apart else "a"
    for gone, chosen in (0, {}), (1, {}), (2, {"where": f"id <> '{keys[2]}'"}):
        db.sql(f"DELETE FROM src WHERE id = '{keys[1]}' AND {gone} = 1")
        file = spec(
            connections=[connection(name, db) for name in {"a", wh}],
            sources=[
                node("raw", "a", db, "src", load_mode="incremental", watermark_column="at", **chosen),
                node("names", "a", db, "names", load_mode="full"),
            ],
            transforms=[{"id": "named", "type": "sql", "code_ref": code, "inputs": ["raw", "names"]}],
            targets=[node("out", wh, db, "dst", write_mode="merge", primary_key=["id"], deletes="remove")],
        )
        found = loaded(file, db, forward_only=bool(chosen))
        assert sorted(map(str, found)) == sorted([keys[0], *keys[gone + 1 :]])
    assert not db.is_apart or max(fetched[:2]) < 100


@only("postgres-apart", "postgres", "sqlite")
def test_a_parent_loses_a_row_after_its_children(stores):
    db = stores[0]
    db.sql('CREATE TABLE parents (id bigint PRIMARY KEY, "at" timestamp)')
    db.sql('CREATE TABLE children (id bigint PRIMARY KEY REFERENCES parents ON DELETE CASCADE, "at" timestamp)')
    wh, keys = "b" if db.is_apart else "a", {"write_mode": "merge", "primary_key": ["id"], "deletes": "remove"}
    file = spec(
        connections=[connection(name, db) for name in {"a", wh}],
        sources=[node("raw", "a", db, "src", load_mode="incremental", watermark_column="at")],
        targets=[node(name, wh, db, name, input="raw", **keys) for name in ("parents", "children")],
    )
    for rows in [(1, at(0)), (2, at(60))], [(2, at(60))]:
        db.put("src", {"id": "int", "at": "timestamp"}, rows)
        result = tidegate.run(file)
        assert result.ok, said(result)
    assert [(item.removed, len(db.rows(item.target))) for item in result.loads] == [(1, 1), (1, 1)]


@only("sqlite")
def test_a_sandbox_and_python_follow_deletes(stores):
    sync = syncing(stores, sql="def transform(raw):\n    return raw\n", deletes="remove", delete_when="v = 'gone'")
    sync.transform_keys = {"type": "python", "per_batch": True, "code_ref": write("clean.py", sync.sql)}
    for rows, removed in (ROWS, 0), ([(2, "gone", at(61)), ROWS[2]], 2):
        sync.put(*rows)
        for options in {"sandbox": "sandbox.duckdb"}, {}:
            sync.run(**options)
            assert sync.loaded.removed == removed
    assert sync.rows() == ROWS[2:]


def test_keys_that_a_file_spells_its_own_way_are_not_taken_for_gone(new_store):
    target = new_store("sqlite")
    target.put("dst", COLUMNS | {"id": "text"}, [])
    file = deliveries(target, delete_when="v = 'D'")
    deliver("1", ("1.50", "a", at(1)), ("2.125", "b", at(2)), ("3.0", "c", at(60)))
    deliver("2", ("4.5", "d", at(3)))
    loaded(file, target)
    deliver("2", ("3.0", "D", at(61)))
    assert loaded(file, target) == ["1.50", "2.125"]


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ({"delete_when": "nope"}, "nope"),
        ({"delete_when": '"at"'}, "must be true or false"),
        ({"delete_when": "id IN (SELECT id FROM raw)"}, "the row's own columns"),
        ({"delete_when": "count(*) > 1"}, "aggregate"),
        ({"delete_when": "v = "}, "syntax"),
        ({"deletes": "remove", "max_deleted_percent": 101}, "over 100"),
        ({"max_deleted_percent": 10}, "keeps its keys"),
    ],
)
@only("csv")
def test_a_wrong_key_is_reported_at_its_line(stores, keys, problem):
    sync = syncing(stores, **keys)
    sync.put(*ROWS)
    [error] = [item for item in tidegate.validate(sync.file()).diagnostics if item.severity == "error"]
    assert problem in error.message
    with open(sync.file()) as file:
        assert list(keys)[-1] in file.readlines()[error.span.line - 1]


@only("duckdb")
def test_what_would_have_no_effect_or_no_meaning_is_refused(stores):
    sync = syncing(stores, "append", deletes="remove")
    sync.put(*ROWS)
    sync.fail("unused-key")
    assert "no target removes" in syncing(stores).fail("bad-value", allow_deletes=True)
    assert "another in each run" in syncing(stores, sql="SELECT uuid() AS id FROM raw", deletes="mark").fail(
        "bad-value"
    )


@only("duckdb", "postgres", "postgres>sqlite", "csv>mysql")
@pytest.mark.parametrize("seed", range(2 * EFFORT))
def test_a_target_holds_what_a_full_load_would_give(stores, seed):
    chance = random.Random(f"{seed} {stores[0].type}")
    mode, deletes = chance.choice(["merge", "scd2"]), chance.choice(["remove", "mark"])
    sync = syncing(stores, mode, PAID, deletes=deletes, delete_when="v = 'gone'")
    rows, lost = {0: (0, "stays", at(0))}, {}
    for day in range(6):
        for key in chance.sample(range(1, 9), 4):
            if key in rows and chance.random() < 0.4:
                lost[key] = rows.pop(key)
            elif key in lost and key not in rows and chance.random() < 0.5:
                rows[key] = lost.pop(key)
            else:
                rows[key] = (key, chance.choice(["a", "b", "void", "gone"]), at(day * 30))
        sync.put(*rows.values())
        sync.run()
        assert present(sync) == sorted(row for row in rows.values() if row[1] not in ("void", "gone"))


@only("duckdb")
def test_a_lookup_that_was_always_empty_does_not_lift_the_guard(stores):
    db = stores[0]
    db.put("banned", {"id": "int"}, [])
    code = write("allowed.sql", "FROM raw ANTI JOIN banned USING (id)")
    file = spec(
        connections=[connection("a", db)],
        sources=[
            node("raw", "a", db, "src", load_mode="full"),
            node("banned", "a", db, "banned", load_mode="full", allow_empty=True),
        ],
        transforms=[{"id": "allowed", "type": "sql", "code_ref": code, "inputs": ["raw", "banned"]}],
        targets=[node("out", "a", db, "dst", write_mode="merge", primary_key=["id"], deletes="remove")],
    )
    for count in (120, 3):
        db.put("src", COLUMNS, many(count))
        result = tidegate.run(file)
    assert (result.diagnostics[-1].rule, len(db.rows("dst"))) == ("too-many-deletes", 120)
