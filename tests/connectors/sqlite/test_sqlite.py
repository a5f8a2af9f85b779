import contextlib
import os
import random
import sqlite3
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path

import pytest
from driving import connected, interrupted, load, read, refused
from stores.sqlite_store import SqliteStore
from syncing import Sync, at

import tidegate
from tidegate.connectors.connector import Window
from tidegate.connectors.sqlite import samples
from tidegate.plan.types import EMPTY, INSTANT


@pytest.fixture
def store(request):
    return SqliteStore(request)


@pytest.fixture
def db(store):
    with connected(store) as connector:
        yield connector


def test_reading_makes_no_file(db, store):
    with refused("does not exist"):
        db.columns("t")
    assert not os.path.exists(store.path)
    Path(store.path).write_text("id,name\n" * 50)
    with refused("not a database"):
        db.columns("t")


def test_the_stored_forms(db, store):
    query = """SELECT TIMESTAMP '2026-01-01 10:00' AS a, TIMESTAMPTZ '2026-01-01 12:00:00.5+05' AS b, true AS c,
        [1] AS d, 10.00 AS e, 1.50 AS f, 12345678901234567.89 AS g, '-inf'::DOUBLE AS h"""
    load(db, "t", query)
    times = ("2026-01-01 10:00:00", "2026-01-01 07:00:00.500000+00:00")
    assert repr(store.sql("SELECT * FROM t")) == repr([(*times, 1, "[1]", 10, 1.5, "12345678901234567.89", -1e999)])
    assert read(db, "t")["h"] == ("DOUBLE", ["-inf"])


@pytest.mark.parametrize(
    ("declared", "cells", "kind", "texts"),
    [
        (
            "DATETIME",
            ["2026-01-01T12:00+05:00", "2026-01-01 08:00Z", "2026-01-01 08:00:01.5 -0130", "2026-01-01 08:00"],
            INSTANT,
            ["2026-01-01 07:00:00+00", "2026-01-01 08:00:00+00", "2026-01-01 09:30:01.5+00", "2026-01-01 08:00:00+00"],
        ),
        ("DATE", ["2026-01-01", "2026-01-01T10:00"], "TIMESTAMP", ["2026-01-01 00:00:00", "2026-01-01 10:00:00"]),
        ("DATE", ["2026-02-30"], "VARCHAR", None),
        ("TIMESTAMP", ["2026-01-01 10:00:00.1234567"], "VARCHAR", None),
        ("TIMESTAMP", [1767225600], "BIGINT", None),
        ("INTEGER", [1, "n/a"], "VARCHAR", None),
        ("INTEGER", [1, 2.5], "DOUBLE", ["1.0", "2.5"]),
        ("INTEGER", [9007199254740993, 2.5], "VARCHAR", None),
        ("BOOLEAN", [1, 5], "BIGINT", None),
        ("DECIMAL(10,2)", [1.5], "DECIMAL(10,2)", ["1.50"]),
        ("DECIMAL(10,2)", [1.5, 1e-07], "DECIMAL(38,7)", ["1.5000000", "0.0000001"]),
        ("NUMERIC", [1e300], "DOUBLE", None),
        ("JSON", ["{"], "VARCHAR", None),
        ("TEXT", [b"a"], "BLOB", ["a"]),
        ("BLOB", ["abcd"], "VARCHAR", None),
        ("", ["007", 7], "VARCHAR", None),
        ("", [7], "BIGINT", None),
        ("", [None], EMPTY, [None]),
    ],
)
def test_typing_changes_no_value(db, store, declared, cells, kind, texts):
    store.put("t", {"v": declared}, [(cell,) for cell in cells])
    assert read(db, "t") == {"v": (kind, texts or [str(cell) for cell in cells])}


@pytest.mark.parametrize("value", ["x'00'", "CAST(x'ff' AS TEXT)"])
def test_bytes_among_text_fail_by_name(db, store, value):
    store.put("t", {"odd": "TEXT"}, [("a",)])
    store.sql(f"INSERT INTO t VALUES ({value})")
    with refused("'odd'"):
        read(db, "t")


@pytest.mark.parametrize(("declared", "value"), [("NUMERIC", "12345678901234567.89"), ("JSON", "'1.10'::JSON")])
def test_a_value_that_a_users_column_would_convert_fails_by_name(db, store, declared, value):
    store.put("t", {"odd": declared}, [])
    with refused("'odd'"):
        load(db, "t", f"SELECT {value} AS odd")


@pytest.mark.parametrize("declared", ["TIMESTAMP", "TEXT"])
def test_the_window_holds_every_spelling(db, store, declared):
    chance = random.Random(4)
    start, end = datetime(2026, 1, 1), datetime(2026, 1, 2, 23, 59)
    times = [start + timedelta(minutes=chance.randrange(-9000, 9000)) for _ in range(500)]
    zones = [timezone(timedelta(minutes=chance.randrange(-1439, 1440))) for _ in times]
    spelt = [
        t.replace(tzinfo=UTC).astimezone(z).isoformat(chance.choice("T ")) for t, z in zip(times, zones, strict=True)
    ]
    store.put("t", {"id": "int", "at": declared}, list(enumerate(spelt)))
    found = set(map(int, read(db, "t", Window(db.columns("t")[1], start, end))["id"][1]))
    assert {index for index, time in enumerate(times) if start <= time < end} <= found and len(found) < 250


def test_a_window_of_numbers_holds_those_kept_as_text(db):
    load(db, "t", "SELECT unnest([-5, 1.5, 1.50000000000000000001, 9]) AS n")
    window = Window(db.columns("t")[0], Decimal("1.5"), Decimal(2))
    assert [Decimal(n) for n in read(db, "t", window)["n"][1]] == [Decimal("1.5"), Decimal("1.50000000000000000001")]


def test_a_key_in_another_spelling_is_not_doubled(db, store):
    store.put("t", {"at": "TIMESTAMP"}, [("2026-01-01T10:00",)])
    with refused("'at'", "2026-01-01T10:00"):
        load(db, "t", "SELECT TIMESTAMP '2026-01-01 10:00' AS at", "merge", ["at"])


def test_a_file_is_read_while_it_is_held_as_a_target(db, store):
    store.put("source", {"id": "int"}, [(1,)])
    with connected(store) as other, contextlib.closing(db.destination("t")):
        assert read(db, "SOURCE") == read(other, "source") == {"id": ("BIGINT", ["1"])}


@pytest.mark.parametrize("commits", [True, False])
def test_a_widened_table_keeps_everything_else(db, store, commits):
    with store.connected() as connection:
        connection.executescript("""
            CREATE TABLE t (id INTEGER PRIMARY KEY AUTOINCREMENT, -- a, (b
                [n, m] BIG INT /* c */ NOT NULL DEFAULT (7), day DATE, twice AS (id * 2));
            CREATE TABLE log (id REFERENCES t);
            CREATE INDEX by_day ON t (day);
            CREATE VIEW v AS SELECT * FROM t;
            INSERT INTO t VALUES (1, 5, '2026-01-01'), (90, 5, NULL);
            DELETE FROM t WHERE id = 90;
            CREATE TRIGGER logged AFTER INSERT ON t BEGIN INSERT INTO log VALUES (new.id); END;
        """)
    before = sorted(store.sql("SELECT sql FROM sqlite_master"))
    load(db, "T", """SELECT 2 AS id, 1.5 AS "n, m", TIMESTAMP '2026-01-02 10:00' AS day""", commits=commits)
    if commits:
        before = [(text.replace("BIG INT", "DECIMAL_BLOB(38,1)").replace("DATE,", "TIMESTAMP,"),) for (text,) in before]
        assert store.sql("SELECT * FROM v") == [(1, 5, "2026-01-01 00:00:00", 2), (2, 1.5, "2026-01-02 10:00:00", 4)]
        assert store.sql("SELECT * FROM log") == [(2,)]
    assert sorted(store.sql("SELECT sql FROM sqlite_master")) == before
    assert store.sql("SELECT * FROM sqlite_sequence") == [("t", 90)]


def test_regexp_searches(db, store):
    store.put("t", {"id": "int"}, [])
    assert db.rows(r"SELECT regexp('\d$', 'a1'), 'a' REGEXP 'b', regexp('a', NULL)") == [(1, 0, None)]
    with refused("regular expression"):
        db.rows("SELECT regexp('(', 'a')")


def test_ctrl_c_ends_a_query_and_a_wait(db, store):
    store.put("t", {"id": "int"}, [])
    with interrupted():
        db.query("WITH RECURSIVE n AS (SELECT 1 UNION ALL SELECT 1 FROM n) SELECT count(*) FROM n")
    with connected(store) as other, contextlib.closing(other.destination("t")), interrupted():
        db.destination("t")


def test_a_target_whose_columns_have_no_types(db, store):
    store.sql("CREATE TABLE t (id PRIMARY KEY, name, spare)")
    for name in ("007", "x"):
        assert load(db, "t", f"SELECT 1 AS id, '{name}' AS name", "merge", ["id"]) == 1
        assert store.rows("t") == [{"id": 1, "name": name, "spare": None}]


SKIPS = "BEGIN SELECT RAISE(IGNORE); END"


@pytest.mark.parametrize(
    ("mode", "trigger"),
    [
        *((mode, f"BEFORE INSERT ON t WHEN new.id = 3 {SKIPS}") for mode in ("append", "overwrite", "merge")),
        ("merge", f"BEFORE UPDATE ON t {SKIPS}"),
        ("overwrite", f"BEFORE DELETE ON T WHEN old.id = 1 {SKIPS}"),
        ("overwrite", "AFTER DELETE ON t WHEN old.id = 1 BEGIN INSERT INTO t VALUES (0, old.v); END"),
        ("append", "AFTER INSERT ON t BEGIN DELETE FROM t WHERE id = new.id; END"),
        ("merge", "AFTER UPDATE ON t BEGIN DELETE FROM t WHERE id = 1; END"),
        ("append", "AFTER INSERT ON t BEGIN UPDATE OR REPLACE t SET rowid = 1 WHERE rowid = new.rowid; END"),
    ],
)
def test_a_trigger_that_drops_or_keeps_rows_stops_the_load(db, store, mode, trigger):
    store.put("t", {"id": "int", "v": "text"}, [(1, "a"), (2, "b")])
    store.sql(f"CREATE TRIGGER odd {trigger}")
    arguments = (db, "t", "SELECT unnest([2, 3]) AS id, 'new' AS v", mode, ["id"] if mode == "merge" else [])
    with refused("rows-diverted", "odd", "drop the trigger"):
        load(*arguments)
    assert store.sql("SELECT * FROM t") == [(1, "a"), (2, "b")]
    store.sql("DROP TRIGGER odd")
    assert load(*arguments) == 2


@pytest.mark.parametrize("mode", ["overwrite", "merge", "scd2"])
def test_triggers_that_log_or_stamp_rows_do_not_stop_a_load(store, new_store, mode):
    sync = Sync(new_store("duckdb"), store, mode, None)
    sync.target_keys = {"deletes": "remove"} if mode == "merge" else {}
    sync.put((1, "a", at(0)), (2, "b", at(0)))
    sync.run()
    with store.connected() as connection:
        connection.executescript("""
            CREATE TABLE log (id PRIMARY KEY); ALTER TABLE dst ADD stamp TEXT;
            CREATE TRIGGER a AFTER INSERT ON dst BEGIN UPDATE dst SET stamp = 'x' WHERE id = new.id; END;
            CREATE TRIGGER b BEFORE UPDATE ON dst BEGIN INSERT OR IGNORE INTO log VALUES (0); END;
        """)
    sync.put((2, "c", at(1)), (3, "d", at(1)))
    sync.run()
    assert {(2, "c"), (3, "d")} <= set(sync.rows("id", "v")) and store.sql("SELECT * FROM log") == [(0,)]


@pytest.mark.parametrize("clause", ["ON CONFLICT IGNORE", "on /* a */ conflict replace", "ON -- a\nCONFLICT IGNORE"])
@pytest.mark.parametrize("mode", ["append", "overwrite", "merge"])
def test_a_constraint_drops_no_row(db, store, clause, mode):
    store.sql(f"CREATE TABLE t (id INT, v TEXT UNIQUE {clause})")
    with refused("UNIQUE"):
        load(db, "t", "SELECT unnest([1, 2]) AS id, 'a' AS v", mode, ["id"])


def test_a_constraint_drops_no_row_when_a_column_widens(db, store):
    store.put("t", {"day": "DATE UNIQUE ON CONFLICT IGNORE"}, [("2026-01-01",), ("2026-01-01 00:00:00",)])
    with refused("UNIQUE"):
        load(db, "t", "SELECT TIMESTAMP '2026-01-02 10:00' AS day")


@pytest.mark.parametrize(
    ("declared", "old", "new"),
    [
        ("INTEGER", [1, "n/a"], 7),
        ("INTEGER", [1, 2.5, 3], 7),
        ("", ["a"], 7),
        ("", [0.5], 7),
        ("BOOLEAN", [0, 5], 1),
        ("DATE", ["2026-01-01", "2026-01-02 10:00", "2026-01-03"], "2026-01-04"),
        ("DATE", ["2026-01-01", "2026-02-30", "2026-03-01"], "2026-03-04"),
        ("DATETIME", ["2026-01-01 10:00", "2026-01-02 10:00+02:00", "2026-01-03 10:00"], "2026-01-04 10:00"),
        ("DECIMAL(10,2)", [1, 1.505, 2.5], 1.5),
        ("JSON", ["[1]", "[x", "{}"], "[2]"),
    ],
)
def test_a_window_has_the_types_of_the_whole_table(db, store, declared, old, new):
    store.put("t", {"id": "int", "v": declared}, [*enumerate(old), (10, new)])
    kind, cells = read(db, "t")["v"]
    assert read(db, "t", Window(db.columns("t")[0], Decimal(10), None)) == {
        "id": ("BIGINT", ["10"]),
        "v": (kind, cells[-1:]),
    }


def test_an_incremental_load_spells_a_value_as_a_full_one_does(store, new_store):
    sync = Sync(store, new_store("duckdb"), "merge", columns={"id": "int", "v": "BOOLEAN", "at": "timestamp"})
    sync.put((1, "maybe", at(-9000)), (2, 1, at(0)))
    sync.run()
    sync.add((3, 1, at(1)))
    sync.run()
    assert sync.rows("id", "v") == [(1, "maybe"), (2, "1"), (3, "1")]


@pytest.mark.parametrize(
    ("declared", "old", "new"),
    [
        ("DATETIME", ["2026-01-01 10:00", "2026-01-02 25:61", "2026-01-03 10:00"], "2026-01-04T10:00"),
        ("INTEGER", [1, 2.5, 3], 7),
        ("BOOLEAN", [0, 5], 1),
        ("DECIMAL(10,2)", [1, 1.505], 1.5),
    ],
)
def test_later_loads_keep_the_types_of_the_first_without_samples(store, new_store, monkeypatch, declared, old, new):
    sql = 'SELECT id, v::TEXT AS v, "at" FROM raw'
    columns = {"id": "int", "v": declared, "at": "timestamp"}
    sync, whole = (Sync(store, new_store("duckdb"), "merge", sql=sql, columns=columns) for _ in range(2))
    sync.put(*((key, cell, at(-9000)) for key, cell in enumerate(old)), (8, new, at(0)))
    sync.run()
    with monkeypatch.context() as patch:
        patch.delattr(samples, "_picks")
        for key in (9, 10):
            sync.add((key, new, at(key)))
            sync.run()
    whole.run()
    assert sync.rows() == whole.rows()


@pytest.mark.parametrize("mode", ["append", "merge"])
def test_generated_sql_lets_no_constraint_drop_a_row(store, mode):
    sync = Sync(store, store, mode, None)
    sync.source_keys = {"columns": {"id": "integer", "v": "text"}}
    assert tidegate.generate(sync.file()).ok
    store.sql("CREATE TABLE dst (id INT, v TEXT UNIQUE ON CONFLICT IGNORE)")
    store.put("_tidegate_stage", {"id": "int", "v": "text"}, [(1, "a"), (2, "a")])
    with store.connected() as connection, pytest.raises(sqlite3.IntegrityError):
        connection.executescript(Path("generated/sync/sql/out.sql").read_text())
