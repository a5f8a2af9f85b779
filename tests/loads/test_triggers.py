"""A table's triggers change or remove no loaded row in silence."""

import random

import pytest
from servers import PASSWORD
from support import cli, said, write
from syncing import Sync, at

import tidegate
from tidegate.connectors.mysql import triggers

KINDS = ["postgres", "mysql", "sqlite"]
MODES = ["append", "overwrite", "merge", "scd2"]
CASES = [*(("postgres", mode) for mode in MODES), *((kind, mode) for kind in KINDS[1:] for mode in ("append", "merge"))]
OLD, NEW = [(1, "a", at(0)), (2, "b", at(60))], [(3, "c", at(120)), (4, "d", at(180))]
LATER = "'2026-06-01 00:00:00'"


def loaded(source, target, mode, **keys):
    """The target has OLD and a column of its own, and its next load brings NEW."""
    sync = Sync(source, target, mode, None if mode == "overwrite" else "at")
    sync.target_keys = keys
    sync.put(*OLD)
    sync.run()
    target.sql("ALTER TABLE dst ADD own VARCHAR(9)")
    sync.add(*NEW)
    return sync


def function(pg, body):
    pg.sql(
        f"CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$ BEGIN {body}; END $$"
    )


def setting(db, column, value, event="INSERT"):
    """Makes a trigger that sets a column of each row, in the database's usual way."""
    if db.type == "postgres":
        function(db, f"NEW.{column} = {value}; RETURN NEW")
        db.sql(f"CREATE TRIGGER odd BEFORE {event} ON dst FOR EACH ROW EXECUTE FUNCTION f()")
    elif db.type == "mysql":
        db.sql(f"CREATE TRIGGER odd BEFORE {event} ON dst FOR EACH ROW SET NEW.{column} = {value}")
    else:
        body = f"UPDATE dst SET {column} = {value} WHERE rowid = new.rowid"
        db.sql(f"CREATE TRIGGER odd AFTER {event} ON dst BEGIN {body}; END")


def after_insert(db, statement, kind="TRIGGER"):
    if db.type == "sqlite":
        db.sql(f"CREATE TRIGGER odd AFTER INSERT ON dst BEGIN {statement}; END")
    elif kind == "RULE":
        db.sql(f"CREATE RULE odd AS ON INSERT TO dst DO ALSO {statement}")
    else:
        function(db, f"{statement}; RETURN NULL")
        timing = "INITIALLY DEFERRED" if "CONSTRAINT" in kind else ""
        db.sql(f"CREATE {kind} odd AFTER INSERT ON dst {timing} FOR EACH ROW EXECUTE FUNCTION f()")


@pytest.mark.parametrize(("kind", "mode"), CASES)
def test_a_changed_value_stops_the_load_until_it_is_meant(new_store, kind, mode):
    sync = loaded(new_store("duckdb"), new_store(kind), mode)
    setting(sync.target, "v", "upper(NEW.v)")
    message = sync.fail("values-changed")
    if mode == "scd2":
        assert "in a transform" in message
        sync.target_keys = {"trigger_sets": ["v"]}
        sync.fail("values-changed")
        sync.sql = "SELECT * REPLACE (upper(v) AS v) FROM raw"
        sync.run(forward_only=True)
    else:
        assert "trigger_sets: [v]" in message
        sync.target_keys = {"trigger_sets": ["V"]}
        sync.run()
        [found] = tidegate.verify(sync.file()).targets
        assert (found.differences, found.left_out) == (0, (("v", "are set by a trigger"),))
    assert sync.rows()[-2:] == [(3, "C", at(120)), (4, "D", at(180))]


@pytest.mark.parametrize(("kind", "mode"), CASES[2:])
def test_a_trigger_may_set_a_column_that_is_not_loaded(new_store, kind, mode):
    sync = loaded(new_store("duckdb"), new_store(kind), mode, **({"deletes": "mark"} if mode == "merge" else {}))
    setting(sync.target, "own", "'x'")
    sync.put((2, "e" if mode != "append" else "b", at(60)), *NEW, (5, None, None))
    sync.run()
    sync.run()
    assert {(3, "c", "x"), (4, "d", "x"), (5, None, "x")} <= set(sync.rows("id", "v", "own"))


@pytest.mark.parametrize(
    ("source", "mode"),
    [("postgres", "append"), ("postgres-apart", "overwrite"), ("postgres", "merge"), ("duckdb", "scd2")],
)
def test_an_audit_trigger_needs_no_setting(new_store, source, mode):
    pg = new_store("postgres")
    columns = {"id": "int", "v": "decimal", "at": "timestamp"}
    sync = Sync(pg if source == "postgres" else new_store(source), pg, mode, None, columns=columns)
    sync.put((1, "1.50", at(0)))
    sync.run()
    pg.sql("CREATE TABLE log (LIKE dst); ALTER TABLE dst ADD own text")
    after_insert(pg, "INSERT INTO log VALUES (NEW.id, NEW.v, NEW.at); UPDATE dst SET own = 'x', v = round(v, 4)")
    sync.add((2, "2.25", at(1)), (3, None, None))
    sync.run()
    assert {2, 3} <= {row["id"] for row in pg.rows("log")} & set(sync.ids())


@pytest.mark.parametrize(
    ("mode", "kind"),
    [
        ("append", "TRIGGER"),
        ("append", "CONSTRAINT TRIGGER"),
        ("append", "RULE"),
        ("overwrite", "TRIGGER"),
        ("merge", "CONSTRAINT TRIGGER"),
    ],
)
@pytest.mark.parametrize(
    ("statement", "rule"),
    [("DELETE FROM dst WHERE id = 3", "rows-diverted"), ("UPDATE dst SET v = 'z' WHERE id = 3", "values-changed")],
)
def test_what_follows_an_insert_is_checked_too(new_store, mode, kind, statement, rule):
    pg = new_store("postgres")
    sync = loaded(new_store("postgres") if mode == "overwrite" else pg, pg, mode)
    after_insert(pg, statement, kind)
    sync.fail(rule)
    pg.sql(f"DROP {kind.split()[-1]} odd ON dst")
    sync.run()
    assert sync.rows() == sync.content


@pytest.mark.parametrize(("kind", "mode"), [("postgres", "append"), ("postgres", "merge"), ("sqlite", "append")])
@pytest.mark.parametrize(
    ("statement", "rule", "keys", "first"),
    [
        ("DELETE FROM dst WHERE id = 1", "rows-diverted", {"trigger_deletes": True}, []),
        ("UPDATE dst SET v = 'z' WHERE id = 1", "values-changed", {"trigger_sets": ["v"]}, [(1, "z", at(0))]),
    ],
)
def test_rows_of_earlier_loads_are_guarded(new_store, kind, mode, statement, rule, keys, first):
    sync = loaded(new_store("duckdb"), new_store(kind), mode)
    after_insert(sync.target, statement)
    assert next(iter(keys)) in sync.fail(rule)
    sync.target_keys = keys
    sync.run()
    assert sync.rows() == [*first, *sync.content[1:]]


@pytest.mark.parametrize("kind", ["postgres", "sqlite"])
def test_a_trigger_that_may_delete_must_leave_the_new_rows(new_store, kind):
    sync = loaded(new_store("duckdb"), new_store(kind), "append", trigger_deletes=True)
    after_insert(sync.target, "DELETE FROM dst WHERE id IN (1, 3)")
    sync.fail("rows-diverted")


def test_an_old_twin_does_not_stand_for_a_new_row(new_store):
    pg = new_store("postgres")
    sync = Sync(pg, pg, "append", None)
    sync.put(*OLD)
    sync.run()
    after_insert(pg, "DELETE FROM dst WHERE id = NEW.id AND age(xmin) > 0")
    assert "trigger_deletes" in sync.fail("rows-diverted")
    sync.target_keys = {"trigger_deletes": True}
    sync.run()
    assert sync.rows() == OLD


@pytest.mark.parametrize("value", ["NEW.v", "upper(NEW.v)"])
def test_rows_that_move_to_another_table_must_arrive_as_they_are(new_store, value):
    pg = new_store("postgres")
    sync = loaded(pg, pg, "append")
    pg.sql("CREATE TABLE elsewhere (LIKE dst)")
    after_insert(pg, f"INSERT INTO elsewhere VALUES (NEW.id, {value}, NEW.at); DELETE FROM dst WHERE id = NEW.id")
    assert sync.attempt().ok == (value == "NEW.v")
    assert sorted(row["v"] for row in pg.rows("elsewhere")) == (["c", "d"] if value == "NEW.v" else [])


@pytest.mark.parametrize("table", ["whole", "shown"])
def test_a_trigger_under_a_partitioned_table_or_a_view_counts(new_store, table):
    pg = new_store("postgres")
    pg.sql("CREATE TABLE whole (id bigint, v text, at timestamp) PARTITION BY LIST (id)")
    pg.sql("CREATE TABLE dst PARTITION OF whole DEFAULT; CREATE VIEW shown AS SELECT * FROM dst")
    setting(pg, "v", "'z'")
    sync = Sync(pg, pg, "append")
    sync.target_table = table
    sync.put(*OLD)
    assert "trigger_sets: [v]" in sync.fail("values-changed")


def test_a_watermark_that_a_trigger_stamps_shuts_out_no_later_version(new_store):
    sync = Sync(new_store("csv"), new_store("postgres"), "merge")
    sync.put(*OLD)
    sync.run()
    setting(sync.target, "at", LATER, "UPDATE")
    sync.put(OLD[0], (2, "c", at(61)))
    assert "trigger_sets: [at]" in sync.fail("values-changed")
    sync.target_keys = {"trigger_sets": ["at"]}
    sync.run()
    sync.put(OLD[0], (2, "d", at(62)))
    sync.run()
    assert sync.rows("id", "v") == [(1, "a"), (2, "d")]


@pytest.mark.parametrize("kind", KINDS)
def test_a_row_that_gives_way_to_a_later_one_is_not_taken_for_changed(new_store, kind):
    sync = Sync(new_store("csv"), new_store(kind), "merge")
    sync.put(*OLD)
    sync.run()
    setting(sync.target, "v", "NEW.v")
    sync.put((2, "old", at(59)), *NEW)
    sync.run()
    assert sync.rows() == [*OLD, *NEW]


@pytest.mark.parametrize(
    ("kind", "mode", "deletes"),
    [
        ("postgres", "scd2", "keep"),
        ("postgres", "merge", "mark"),
        ("mysql", "scd2", "remove"),
        ("sqlite", "scd2", "keep"),
        ("on update", "merge", "mark"),
    ],
)
@pytest.mark.server
def test_ending_or_marking_a_row_changes_none_of_its_values(new_store, kind, mode, deletes):
    sync = Sync(new_store("duckdb"), new_store(kind.replace("on update", "mysql")), mode, None)
    sync.target_keys = {"deletes": deletes}
    sync.put(*OLD)
    sync.run()
    if kind == "on update":
        sync.target.sql("ALTER TABLE dst MODIFY at DATETIME(6) ON UPDATE CURRENT_TIMESTAMP(6)")
    else:
        setting(sync.target, "at", LATER, "UPDATE")
    sync.put(OLD[0], *([(2, "c", at(61))] if deletes == "keep" else []))
    assert "trigger_sets" in sync.fail("values-changed")
    sync.target_keys |= {"trigger_sets": ["at"]}
    sync.run()
    assert {(1, "a"), (2, "b")} <= set(sync.rows("id", "v"))


@pytest.mark.parametrize("is_hidden", [False, True])
def test_a_mysql_user_needs_no_right_to_triggers(new_store, monkeypatch, request, is_hidden):
    db = new_store("mysql")
    user = f"{db.name}@'127.0.0.1'"
    db.sql(f"CREATE USER {user} IDENTIFIED BY '{PASSWORD}'")
    request.addfinalizer(lambda: db.sql(f"DROP USER {user}"))
    db.sql(f"GRANT SELECT, INSERT, DELETE, CREATE ON {db.name}.* TO {user}")
    db.config = {"url": db.url.replace("tide:", f"{db.name}:")}
    sync = loaded(new_store("duckdb"), db, "append")
    if is_hidden:
        monkeypatch.setattr(triggers, "_SHOWN_SINCE", (999,))
        assert "CREATE TEMPORARY TABLES" in said(sync.attempt())
        db.sql(f"GRANT TRIGGER ON dst TO {user}")
        assert sync.run() == 2
        sync.add((5, "e", at(240)))
    setting(db, "v", "'z'")
    assert "CREATE TEMPORARY TABLES" in said(sync.attempt())
    db.sql(f"GRANT CREATE TEMPORARY TABLES ON {db.name}.* TO {user}")
    sync.fail("values-changed")


def test_db_load_has_the_settings_too(new_store):
    db = new_store("sqlite")
    db.put("dst", {"id": "int", "v": "text"}, [(1, "a")])
    after_insert(db, "UPDATE dst SET v = upper(v); DELETE FROM dst WHERE id < new.id")
    command = ("db", "load", write("in.csv", "id,v\n2,b\n"), "--db", db.url, "--table", "dst")
    assert "trigger" in cli(*command, "--trigger-deletes", status=1).stderr
    cli(*command, "--trigger-deletes", "--trigger-sets", "v")
    assert db.rows("dst") == [{"id": 2, "v": "B"}]


@pytest.mark.parametrize(
    ("kind", "columns", "rule"),
    [("duckdb", ["v"], "unused-key"), ("sqlite", ["id"], "bad-value"), ("sqlite", ["w"], "unknown-column")],
)
def test_a_setting_that_cannot_hold_is_refused(new_store, kind, columns, rule):
    sync = Sync(new_store("duckdb"), new_store(kind), "merge")
    sync.put(*OLD)
    sync.target_keys = {"trigger_sets": columns}
    sync.fail(rule)


VALUES = """SELECT id, v, "at", 1.50::DECIMAL(9, 2) * id AS price, id / 7 AS ratio, id > 2 AS flag, uuid() AS token,
    "at"::DATE AS day, "at"::TIMESTAMPTZ AS instant, [id, NULL] AS list, {'z': id, 'a': 'é'} AS object,
    now() AS loaded, encode(v) AS bytes, NULL AS nothing, 9223372036854775807 - id AS huge FROM raw"""


@pytest.mark.parametrize(("kind", "mode"), [*((kind, "append") for kind in KINDS[:2]), ("sqlite", "merge")])
def test_no_value_is_taken_for_changed_by_a_trigger_that_leaves_it(new_store, kind, mode):
    chance = random.Random(f"{kind} {mode}")
    sync = Sync(new_store("duckdb"), new_store(kind), mode, None, VALUES)
    for number in range(3):
        texts = [None, "", "a", "A", "a ", "é", "'\\,()"]
        times = [None, at(0), at(0, 1), at(-(10**6))]
        sync.put(*((key, chance.choice(texts), chance.choice(times)) for key in chance.sample(range(30), 20)))
        sync.run()
        assert set(sync.content) <= set(sync.rows())
        if not number:
            setting(sync.target, "v", "NEW.v")


@pytest.mark.parametrize("source", ["postgres", "postgres-apart"])
def test_nor_is_one_of_postgresqls_own_types(new_store, source):
    pg = new_store(source)
    pg.sql("CREATE TYPE mood AS ENUM ('ok'); CREATE DOMAIN whole AS numeric(6, 2)")
    pg.sql(
        "CREATE TABLE src AS SELECT 1 AS id, 'infinity'::timestamp AS at, '0044-03-15 BC'::date AS day,"
        " 'a'::char(3) AS v, 1.5::whole AS amount, '{1.50}'::numeric[] AS amounts, 'ok'::mood AS mood,"
        " '10.0.0.1'::inet AS host, '1 month'::interval AS span, '{\"b\": 1, \"a\": 1.10}'::json AS document,"
        " 0.1::real AS ratio, '(1,2)'::point AS place, 1.5::money AS price"
    )
    pg.sql("CREATE TABLE dst (LIKE src)")
    setting(pg, "id", "NEW.id")
    for mode in ("append", "append", "overwrite", "merge"):
        sync = Sync(pg, pg, mode, None)
        sync.may_give_way = True
        sync.run()
    assert pg.sql("SELECT id, v, amount::text FROM dst") == [{"id": 1, "v": "a  ", "amount": "1.50"}]


@pytest.mark.parametrize("mode", ["append", "merge", "scd2"])
def test_rows_beyond_the_tables_statistics_are_not_compared_in_pairs(new_store, request, mode):
    pg = new_store("postgres")
    sync = Sync(pg, pg, mode)
    rows = "SELECT n AS id, 'a' AS v, timestamp '2025-01-01' + n * interval '1 hour' AS at FROM generate_series"
    pg.sql(f"CREATE TABLE src AS {rows}(1, 1000) AS n")
    sync.run()
    pg.sql(f"ANALYZE dst; INSERT INTO src {rows}(1001, 9000) AS n")
    after_insert(pg, "IF NEW.id = 2000 THEN UPDATE dst SET v = v WHERE id = 1; END IF")
    pg.sql("ALTER ROLE tide SET statement_timeout = '10s'")
    request.addfinalizer(lambda: pg.sql("ALTER ROLE tide RESET statement_timeout"))
    assert sync.run() == 8000
