"""A load changes no table but its own, whatever foreign keys or inheritance would pass on."""

import random

import pytest
from servers import PASSWORD
from support import cli, said, write
from syncing import Sync, at

import tidegate

KINDS = ["postgres", "postgres-apart", "mysql", "sqlite", "duckdb"]
ROWS = [(1, "a", at(1)), (2, "b", at(2)), (3, "c", at(3))]


@pytest.fixture(params=KINDS)
def db(request, new_store):
    return new_store(request.param)


def make(db, action="ON DELETE CASCADE", referred="id"):
    """`dst` has ROWS, and `orders` refers to the first two."""
    time = "datetime(6)" if db.type == "mysql" else "timestamp"
    kind, values = ("bigint", "(1), (2)") if referred == "id" else ("varchar(9)", "('a'), ('b')")
    unique = "UNIQUE" if referred == "v" else ""
    db.sql(f"CREATE TABLE dst (id bigint PRIMARY KEY, v varchar(9) {unique}, {named_at(db)} {time})")
    # DuckDB has no actions.
    action = "" if db.type == "duckdb" else action
    db.sql(f"CREATE TABLE orders (customer {kind}, FOREIGN KEY (customer) REFERENCES dst ({referred}) {action})")
    db.sql("INSERT INTO dst VALUES " + ", ".join(f"({key}, '{v}', '{when}')" for key, v, when in ROWS))
    db.sql(f"INSERT INTO orders VALUES {values}")


def named_at(db):
    return "at" if db.type == "mysql" else '"at"'


def orders(db):
    return sorted(row["customer"] for row in db.rows("orders"))


@pytest.mark.parametrize(
    "action", ["ON DELETE CASCADE", "ON DELETE SET NULL", "ON DELETE SET DEFAULT", "ON DELETE RESTRICT"]
)
def test_an_overwrite_writes_only_the_difference(db, action):
    make(db, action)
    sync = Sync(db, db, "overwrite", watermark=None)
    sync.put(*ROWS)
    assert (sync.run(), sync.rows(), orders(db)) == (0, ROWS, [1, 2])
    sync.put(ROWS[0], (2, "new", at(9)), (4, "d", at(4)))
    assert (sync.run(), sync.rows(), orders(db)) == (2, sync.content, [1, 2])
    sync.put(ROWS[0])
    assert "id = '2', which rows of 'orders' refer to" in sync.fail("row-is-referred-to")
    assert orders(db) == [1, 2]
    db.sql("DELETE FROM orders WHERE customer = 2")
    sync.run()
    assert (sync.rows(), orders(db)) == ([ROWS[0]], [1])


@pytest.mark.parametrize("mode", ["append", "merge"])
def test_a_full_refresh_leaves_the_referring_rows(db, mode):
    make(db)
    sync = Sync(db, db, mode)
    sync.put(*ROWS[:2])
    sync.run(full_refresh=True)
    assert (sync.rows(), orders(db)) == (ROWS[:2], [1, 2])


def test_a_backfill_leaves_the_referring_rows(db):
    make(db)
    sync = Sync(db, db)
    sync.put(*ROWS)
    sync.run(full_refresh=True)
    sync.put((1, "outside", at(1)), (2, "mended", at(2)), ROWS[2])
    cli("pipeline", "run", sync.file(), "--from", str(at(2)), "--to", str(at(9)), "--old-rows", "replace")
    assert (sync.rows(), orders(db)) == ([ROWS[0], (2, "mended", at(2)), ROWS[2]], [1, 2])


def test_db_load_leaves_the_referring_rows(db):
    make(db)
    cli("db", "load", write("c.csv", "id,v\n1,x\n2,y\n"), "--db", db.url, "--table", "dst", "--mode", "replace")
    assert (sorted(row["v"] for row in db.rows("dst")), orders(db)) == (["x", "y"], [1, 2])


def test_a_repeated_key_is_not_merged_away(db):
    make(db)
    sync = Sync(db, db, "overwrite", watermark=None)
    sync.put(*ROWS, (2, "again", at(2)))
    assert "id = '2' more than once" in sync.fail("repeated-key")


def test_rows_that_lack_the_referred_column_cannot_replace_referred_ones(db):
    make(db)
    sync = Sync(db, db, "overwrite", watermark=None, sql="SELECT v FROM raw")
    sync.put(*ROWS)
    assert "give the column 'id'" in sync.fail("row-is-referred-to")
    assert orders(db) == [1, 2]


def test_a_merge_does_not_change_a_value_that_is_referred_to(db):
    make(db, "ON UPDATE CASCADE", referred="v")
    sync = Sync(db, db, "merge", watermark=None)
    sync.put((1, "renamed", at(1)))
    assert "change v = 'a'" in sync.fail("row-is-referred-to")
    sync.put((1, "a", at(7)), (3, "renamed", at(3)))
    assert (sync.run(), orders(db)) == (2, ["a", "b"])
    assert sync.rows() == [(1, "a", at(7)), ROWS[1], (3, "renamed", at(3))]


@pytest.mark.parametrize("kind", KINDS[:4])
def test_a_table_that_also_refers_to_itself(new_store, kind):
    db = new_store(kind)
    cascade = "REFERENCES dst (id) ON DELETE CASCADE"
    db.sql(f"CREATE TABLE dst (id bigint PRIMARY KEY, boss bigint, FOREIGN KEY (boss) {cascade})")
    db.sql(f"CREATE TABLE orders (customer bigint, FOREIGN KEY (customer) {cascade})")
    db.sql("INSERT INTO dst VALUES (1, NULL), (2, 1)")
    db.sql("INSERT INTO orders VALUES (2)")
    sync = Sync(db, db, "overwrite", watermark=None, columns={"id": "int", "boss": "int"})
    sync.put((2, 1))
    assert "rows of 'dst' refer to" in sync.fail("row-is-referred-to")
    sync.put((2, 3), (3, None))
    assert (sync.run(), sync.rows("id", "boss"), orders(db)) == (2, sync.content, [2])


def test_any_overwrite_gives_the_new_rows_or_stops(db):
    make(db)
    sync, chance = Sync(db, db, "overwrite", watermark=None), random.Random(7)
    for _ in range(8):
        keys = [key for key in range(1, 6) if chance.random() < 0.75]
        sync.put(*((key, chance.choice(["a", "A", None]), at(chance.randrange(2))) for key in keys))
        if {1, 2} <= set(keys):
            sync.run()
            assert sync.rows() == sync.content
        else:
            sync.fail("row-is-referred-to")
        assert orders(db) == [1, 2]


def test_a_mysql_user_who_cannot_see_the_referring_table_leaves_it_alone(new_store):
    db = new_store("mysql")
    make(db)
    user = f"{db.name}@'127.0.0.1'"
    db.sql(f"CREATE USER {user} IDENTIFIED BY '{PASSWORD}'")
    db.sql(f"GRANT SELECT, INSERT, UPDATE, DELETE ON dst TO {user}")
    db.sql(f"GRANT CREATE TEMPORARY TABLES ON {db.name}.* TO {user}")
    url = db.url.replace("tide:", f"{db.name}:")
    replacing = ("--db", url, "--table", "dst", "--mode", "replace")
    cli("db", "load", write("c.csv", "id,v\n1,x\n2,y\n3,z\n"), *replacing)
    assert "REFERENCES" in cli("db", "load", write("c.csv", "id,v\n2,y\n"), *replacing, status=1).stderr
    assert (sorted(row["v"] for row in db.rows("dst")), orders(db)) == (["x", "y", "z"], [1, 2])


@pytest.fixture(params=KINDS[:2])
def pg(request, new_store):
    return new_store(request.param)


def test_a_key_to_a_partitioned_table_protects_its_partitions(pg):
    pg.sql(
        "CREATE TABLE whole (id bigint PRIMARY KEY, v text, at timestamp) PARTITION BY RANGE (id);"
        "CREATE TABLE dst PARTITION OF whole DEFAULT; INSERT INTO whole VALUES (1), (2);"
        "CREATE TABLE orders (customer bigint REFERENCES whole ON DELETE CASCADE); INSERT INTO orders VALUES (1), (2);"
        "CREATE VIEW shown AS SELECT * FROM whole"
    )
    sync = Sync(pg, pg, "overwrite", watermark=None)
    for sync.target_table in ("dst", "whole"):
        sync.put(*ROWS)
        sync.run()
        sync.put(ROWS[0])
        sync.fail("row-is-referred-to")
        assert (sync.rows(), orders(pg)) == (ROWS, [1, 2])
    sync.target_table = "shown"
    assert "load into the table itself" in sync.fail("unsafe-target")


@pytest.mark.parametrize("mode", ["overwrite", "merge"])
def test_a_table_that_inherits_keeps_its_rows(pg, mode):
    pg.sql("CREATE TABLE dst (id bigint, v text, at timestamp); CREATE TABLE vip () INHERITS (dst)")
    pg.sql(f"INSERT INTO dst VALUES (8, 'old'); INSERT INTO vip VALUES (9, 'vip', '{at(9)}')")
    sync = Sync(pg, pg, mode, watermark=None)
    sync.put(*ROWS)
    sync.run(full_refresh=True)
    assert sync.rows() == [*ROWS, (9, "vip", at(9))]
    sync.add((9, "vip", at(9)))
    assert "vip" in sync.fail("inherited-rows")


def route(pg, table):
    pg.sql(
        "CREATE FUNCTION route() RETURNS trigger LANGUAGE plpgsql AS"
        f" $$ BEGIN INSERT INTO {pg.name}.{table} VALUES (NEW.*); RETURN NULL; END $$;"
        "CREATE TRIGGER route BEFORE INSERT ON dst FOR EACH ROW EXECUTE FUNCTION route()"
    )


@pytest.mark.parametrize("mode", ["overwrite", "merge"])
def test_children_that_a_trigger_fills_are_the_tables_partitions(pg, mode):
    pg.sql("CREATE TABLE dst (id bigint, v text, at timestamp); CREATE TABLE part () INHERITS (dst)")
    route(pg, "part")
    sync = Sync(pg, pg, mode, watermark=None)
    for v in "xy":
        sync.put((1, v, at(0)))
        sync.run()
        assert sync.rows() == sync.content


def test_a_trigger_that_routes_nothing_does_not_give_away_the_children(pg):
    pg.sql(
        "CREATE TABLE dst (id bigint, v text, at timestamp); CREATE TABLE vip () INHERITS (dst);"
        "CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';"
        "CREATE TRIGGER pass BEFORE INSERT ON dst FOR EACH ROW EXECUTE FUNCTION pass(); INSERT INTO vip VALUES (9)"
    )
    sync = Sync(pg, pg, "overwrite", watermark=None)
    sync.put(*ROWS)
    assert "append" in sync.fail("inherited-rows")
    sync.mode = "append"
    sync.run()
    sync.mode = "overwrite"
    sync.run()
    assert sync.ids() == [1, 2, 3, 9]


@pytest.mark.parametrize("event", ["INSERT ON part", "DELETE ON part", "DELETE ON dst"])
def test_a_trigger_that_skips_rows_stops_an_overwrite(pg, event):
    pg.sql("CREATE TABLE dst (id bigint, v text, at timestamp) PARTITION BY LIST (id)")
    pg.sql("CREATE TABLE part PARTITION OF dst DEFAULT")
    sync = Sync(pg, pg, "overwrite", watermark=None)
    sync.put(*ROWS)
    sync.run()
    pg.sql("CREATE FUNCTION skip() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END'")
    pg.sql(f"CREATE TRIGGER skip BEFORE {event} FOR EACH ROW EXECUTE FUNCTION skip()")
    assert "trigger" in sync.fail("rows-diverted")


@pytest.mark.parametrize(
    ("kind", "definition"),
    [
        ("TRIGGER", "BEFORE INSERT ON dst FOR EACH ROW WHEN (NEW.id = 2) EXECUTE FUNCTION skip()"),
        ("RULE", "AS ON INSERT TO dst WHERE NEW.id = 2 DO INSTEAD NOTHING"),
    ],
)
def test_an_append_stops_if_rows_would_be_stored_nowhere(pg, kind, definition):
    pg.sql("CREATE TABLE dst (id bigint, v text, at timestamp)")
    pg.sql("CREATE FUNCTION skip() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END'")
    pg.sql(f"CREATE {kind} skip {definition}")
    sync = Sync(pg, pg, "append")
    sync.put(*ROWS)
    assert "1 row would be stored in no table" in sync.fail("rows-diverted")
    pg.sql(f"DROP {kind} skip ON dst")
    sync.run()
    assert sync.rows() == sync.content


@pytest.mark.parametrize(
    ("counts", "beside", "source"),
    [
        ("on", "INSERT INTO log VALUES (NEW.id)", None),
        ("on", "INSERT INTO copy SELECT NEW.* FROM generate_series(1, 2) WHERE NEW.id = 1", "duckdb"),
        ("on", "UPDATE dst SET v = v", "postgres-apart"),
        ("off", "NULL", "duckdb"),
    ],
)
def test_other_writes_do_not_hide_a_dropped_row(new_store, request, counts, beside, source):
    pg = new_store("postgres")
    pg.sql(f"ALTER ROLE tide SET track_counts = {counts}")
    request.addfinalizer(lambda: pg.sql("ALTER ROLE tide RESET track_counts"))
    pg.sql("CREATE TABLE dst (id bigint, v text, at timestamp); CREATE TABLE log (id bigint)")
    pg.sql("CREATE TABLE copy (LIKE dst); CREATE TABLE elsewhere (LIKE dst)")

    def define(for_row_2):
        pg.sql(
            "CREATE OR REPLACE FUNCTION f() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS"
            f" $$ BEGIN {beside}; IF NEW.id = 2 THEN {for_row_2}; RETURN NULL; END IF; RETURN NEW; END $$"
        )

    define("NULL")
    pg.sql("CREATE TRIGGER f BEFORE INSERT ON dst FOR EACH ROW EXECUTE FUNCTION f()")
    sync = Sync(new_store(source) if source else pg, pg, "append")
    sync.put((1, "a", at(0)), (2, "b", at(0)), (3, "c", at(0)))
    assert "1 row would be stored in no table" in sync.fail("rows-diverted")
    define("INSERT INTO elsewhere VALUES (NEW.*)")
    sync.run()
    assert (sync.ids(), [row["id"] for row in pg.rows("elsewhere")]) == ([1, 3], [2])


@pytest.mark.parametrize("mode", ["overwrite", "merge"])
def test_rows_that_a_trigger_sends_to_another_table_cannot_be_replaced(pg, mode):
    pg.sql("CREATE TABLE dst (id bigint, v text, at timestamp); CREATE TABLE elsewhere (LIKE dst)")
    route(pg, "elsewhere")
    sync = Sync(pg, pg, mode, watermark=None)
    sync.put(*ROWS)
    assert "trigger" in sync.fail("rows-diverted")
    assert pg.rows("elsewhere") == []


def test_a_referred_column_that_the_input_has_lost_is_not_nulled(new_store):
    db = new_store("postgres")
    make(db, "ON UPDATE CASCADE", "v")
    sync = Sync(new_store("duckdb"), db, "merge", watermark=None)
    sync.put(*ROWS)
    sync.run()
    sync.columns, sync.target_keys = {"id": "int", "at": "timestamp"}, {"on_missing_column": "keep"}
    sync.put((1, at(9)))
    sync.fail("row-is-referred-to")
    assert orders(db) == ["a", "b"]


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_a_merge_does_not_change_a_generated_value_that_is_referred_to(new_store, kind):
    store = new_store(kind)
    items, uses = store.object("items"), store.object("uses")
    generated = "label text GENERATED ALWAYS AS (upper(code)) STORED UNIQUE"
    store.sql(f"CREATE TABLE {items} (id bigint PRIMARY KEY, code text, {generated})")
    store.sql(f"CREATE TABLE {uses} (label text REFERENCES {items} (label) ON UPDATE CASCADE)")
    store.sql(f"INSERT INTO {items} (id, code) VALUES (1, 'a'), (2, 'b')")
    store.sql(f"INSERT INTO {uses} VALUES ('A')")

    def merge(row):
        source = write("in.csv", f"id,code\n{row}\n")
        return tidegate.run_command("db load", input=source, db=store.url, table=items, mode="upsert", upsert_key="id")

    assert "not generated" in said(merge("1,x"))
    assert merge("2,y").ok
    assert sorted(row["code"] for row in store.rows("items")) == ["a", "y"]
