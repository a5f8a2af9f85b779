"""`load_mode: cdc` on a server with wal_level=logical: after each run, a target equals its table."""

import json
import random
import threading

import pytest
import servers
from capturing import SETTINGS, Captured
from conftest import EFFORT
from connectors.postgres.test_postgres_values import OWN_TYPES
from support import cli, said

import tidegate
from tidegate.connectors.postgres.cdc import capture, lookups, slots
from tidegate.connectors.postgres.cdc.positions import Visibility
from tidegate.connectors.postgres.connector import Postgres

TABLE = "CREATE TABLE {0} (id int PRIMARY KEY, v text); INSERT INTO {0} SELECT i, 'a' FROM generate_series(1, 5) AS i"
LONG_TEXT = "(SELECT string_agg(md5(i::text), '') FROM generate_series(1, {}) AS i)"


@pytest.fixture(scope="module")
def postgres_port():
    with servers.postgres(*SETTINGS, "max_prepared_transactions=1", "wal_writer_delay=10s") as port:
        yield port


@pytest.fixture
def cdc(postgres_port, new_store):
    captured = Captured(postgres_port, new_store("sqlite"))
    captured.sql(TABLE.format("t"))
    yield captured
    captured.close()


@pytest.fixture
def whole_reads(monkeypatch):
    """The tables that have been read in full."""
    names, read = [], Postgres.read
    monkeypatch.setattr(Postgres, "read", lambda self, name, *rest: names.append(name) or read(self, name, *rest))
    return names


def test_inserts_updates_deletes_and_changed_keys_arrive(cdc, store, whole_reads):
    cdc.store = store
    cdc.sql("UPDATE t SET v = 'v' || id")
    cdc.run()
    cdc.sql("INSERT INTO t VALUES (6, 'new'), (7, 'brief'); UPDATE t SET v = 'b' WHERE id = 1")
    cdc.sql("DELETE FROM t WHERE id IN (2, 4, 7); UPDATE t SET id = 30 WHERE id = 3; INSERT INTO t VALUES (4, 'back')")
    [loaded] = cdc.run().loads
    found = {int(key): value for key, value in cdc.rows()}
    assert found == {1: "b", 4: "back", 5: "v5", 6: "new", 30: "v3"}
    assert (loaded.rows, loaded.removed) == (4, 2)
    assert cdc.run().loads[0].rows == 0
    assert whole_reads.count("t") == 1


def test_a_target_on_the_sources_own_connection(cdc):
    target = {"type": "postgres", "connection_ref": "pg", "object": "mart.dst"}
    cdc.keys["dst"] = target
    cdc.run()
    cdc.sql("UPDATE t SET id = 9 WHERE id = 1")
    cdc.run()
    assert cdc.sql("TABLE mart.dst ORDER BY id") == cdc.sql("TABLE t ORDER BY id")


def test_scd2_ends_a_deleted_key_and_keep_leaves_it(cdc):
    cdc.tables = {"history": "t", "kept": "t"}
    cdc.keys = {"history": {"write_mode": "scd2"}, "kept": {"deletes": "keep"}}
    cdc.run()
    cdc.sql("DELETE FROM t WHERE id > 2; UPDATE t SET v = 'b' WHERE id = 1")
    cdc.run()
    versions = cdc.rows("history", "id, v, valid_to")
    assert [row[:2] for row in versions if row[2] is None] == [(1, "b"), (2, "a")]
    assert len(versions) == 6
    assert cdc.rows("kept") == [(1, "b"), (2, "a"), (3, "a"), (4, "a"), (5, "a")]


@pytest.mark.parametrize("identity", ["DEFAULT", "FULL"])
def test_unchanged_toast_values_survive_new_keys_and_transforms(cdc, identity, whole_reads):
    cdc.sql(f"ALTER TABLE t ADD n int, REPLICA IDENTITY {identity}; UPDATE t SET v = {LONG_TEXT.format(900)} || id")
    cdc.transforms["dst"] = "SELECT id, upper(v) || coalesce(n, 0)::varchar AS v FROM t"
    cdc.run()
    cdc.sql("UPDATE t SET n = 1 WHERE id = 1; UPDATE t SET id = 20 WHERE id = 2")
    cdc.run()
    assert cdc.rows() == cdc.sql("SELECT id, upper(v) || coalesce(n, 0) FROM t ORDER BY id")
    assert whole_reads == ["t"]


def test_keys_of_several_columns_with_any_text(cdc, whole_reads, monkeypatch):
    monkeypatch.setattr(lookups, "BATCH_BYTES", 7000)
    cdc.sql("CREATE TABLE u (v text, note text, id text, at timestamptz, PRIMARY KEY (at, id) INCLUDE (note))")
    cdc.sql("ALTER TABLE u ALTER id SET STORAGE EXTERNAL; INSERT INTO u VALUES ('a', 'n', 'first', now())")
    cdc.tables, cdc.keys = {"dst": "u"}, {"dst": {"primary_key": ["id", "at"]}}
    cdc.run()
    texts = ["", "NULL", 'a"b', "a\\b", "a,b\n{c}", "it's é ", "".join(map(str, range(800)))]
    for text in texts:
        cdc.connection.execute("INSERT INTO u VALUES (NULL, 'n', %s, '2026-01-05 10:00:00.5+02')", [text])
    for change in ("SET v = 'b'", "SET at = at + interval '1 day'", "SET id = id || '.'"):
        cdc.sync("id, v")
        cdc.sql(f"UPDATE u {change}")
    cdc.sync("id, v")
    assert whole_reads == ["u"]


def test_a_key_that_changes_only_its_letter_case(cdc):
    cdc.sql("CREATE EXTENSION citext; CREATE TABLE u (id citext PRIMARY KEY, v text); INSERT INTO u VALUES ('A', 'a')")
    cdc.tables = {"dst": "u"}
    cdc.run()
    cdc.sql("UPDATE u SET id = 'a'")
    cdc.sync()


@pytest.mark.parametrize("kind", ["numeric", "numeric(78, 0)"])
@pytest.mark.parametrize("source", [{}, {"load_mode": "incremental", "watermark_column": "at"}], ids=["cdc", "at"])
def test_a_deleted_key_that_is_too_long_for_the_engine(cdc, new_store, kind, source):
    cdc.store, cdc.keys = new_store("postgres"), {"t": source, "dst": {"deletes": "remove"}}
    cdc.sql(f"ALTER TABLE t ALTER id TYPE {kind}, ADD at timestamptz DEFAULT '2026-01-01'")
    cdc.sql("UPDATE t SET id = id * 1e40 WHERE id > 2; UPDATE t SET at = now() WHERE id = 1")
    cdc.sql("INSERT INTO t VALUES (2.50, 'stays')")
    cdc.sync()
    for change in ("UPDATE t SET id = 6e40, at = now() WHERE id = 3e40", "DELETE FROM t WHERE id IN (2, 4e40)"):
        cdc.sql(change)
        cdc.sync()
    cdc.sql("DELETE FROM t WHERE id > 3")
    cdc.sql("VACUUM FULL t")
    cdc.sync()


@pytest.mark.parametrize("identity", ["REPLICA IDENTITY FULL", "DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (twice)"])
def test_a_generated_identity_is_refused_where_the_server_would_stop_updates(cdc, identity, monkeypatch):
    cdc.sql(f"ALTER TABLE t ADD twice int GENERATED ALWAYS AS (id * 2) STORED; ALTER TABLE t {identity}")
    monkeypatch.setattr("tidegate.connectors.postgres.cdc.tables._NEEDS_WHOLE_IDENTITY_FROM", 0)
    assert "generated column 'twice'" in cdc.fail("no-replica-identity")
    assert cdc.published() == []
    cdc.sql("ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (id), REPLICA IDENTITY DEFAULT")
    cdc.sync()


def test_every_type_arrives_as_in_a_full_load(cdc, new_store):
    values = {
        "numeric": "1.50", "numeric(6, 2)": "-0.5", "real": "0.1", "float8": "1e-300", "money": "12.34", "bool": "t",
        "date": "0044-03-15 BC", "timestamp": "infinity", "timestamptz": "2026-01-31 10:00:00.123456+02",
        "interval": "1 mon -2 days 00:00:01.5", "time": "10:00:00.5", "bytea": "\\x00ff", "char(4)": "ab",
        "uuid": "f81d4fae-7dec-11d0-a765-00a0c91e6bf6", "jsonb": '{"a": 1.10}', "int[]": "{1,NULL}",
        "text[]": '{"a,b",""}', "inet": "10.0.0.1", "mood": "ok", "pair": "(a,1.24)", "price": "3",
        "int4range": "[1,5)",
    }  # fmt: skip
    columns = ", ".join(f"c{number} {kind}" for number, kind in enumerate(values))
    cdc.sql(
        f"{OWN_TYPES}; CREATE TABLE u (id int PRIMARY KEY, {columns}, twice int GENERATED ALWAYS AS (id * 2) STORED)"
    )
    cdc.store = new_store("postgres")
    cdc.tables, cdc.keys = {"dst": "u", "whole": "again"}, {"again": {"object": "u", "load_mode": "full"}}
    cells = ", ".join(f"'{text}'" for text in values.values())
    for key in (1, 2):
        cdc.sql(f"INSERT INTO u VALUES ({key}, {cells})")
        cdc.run()
    found = [cdc.store.sql(f"SELECT r::text FROM {table} AS r ORDER BY id") for table in ("dst", "whole")]
    assert found[0] == found[1]
    assert len(found[0]) == 2


@pytest.mark.parametrize(
    "change",
    [
        "TRUNCATE t; INSERT INTO t VALUES (2, 'b'), (9, 'c')",
        "ALTER TABLE t ALTER v TYPE text USING v || id",
        "UPDATE t SET v = 'b' WHERE id = 1; ALTER TABLE t ALTER id TYPE bigint; DELETE FROM t WHERE id = 2",
        "ALTER TABLE t DROP v; ALTER TABLE t ADD v text DEFAULT 'c'",
        "ALTER TABLE t RENAME id TO x; DELETE FROM t WHERE x = 1; ALTER TABLE t RENAME x TO id",
        "CREATE TABLE n (LIKE t INCLUDING ALL); INSERT INTO n VALUES (8, 'n'); DROP TABLE t; ALTER TABLE n RENAME TO t",
        "ALTER PUBLICATION {0} DROP TABLE t; DELETE FROM t WHERE id = 1; ALTER PUBLICATION {0} ADD TABLE t",
        "ALTER PUBLICATION {0} SET (publish = 'insert'); DELETE FROM t WHERE id = 1",
    ],
)
def test_changes_that_the_log_does_not_list_row_by_row(cdc, change, whole_reads):
    cdc.run()
    cdc.sql(change.format(*cdc.slots()))
    assert "'t' is read in full, because" in said(cdc.sync())
    cdc.sql("UPDATE t SET id = -id")
    cdc.sync()
    assert whole_reads == ["t", "t"]


def test_an_added_column_and_an_altered_type_reach_old_rows(cdc):
    cdc.run()
    cdc.sql("CREATE TYPE mood AS ENUM ('ok'); ALTER TABLE t ADD w mood DEFAULT 'ok'")
    cdc.sync("id, v, w")
    cdc.sql("ALTER TYPE mood RENAME VALUE 'ok' TO 'fine'")
    cdc.sync("id, v, w")
    cdc.sql("CREATE TYPE day AS (m mood); ALTER TABLE t DROP w, ADD d day DEFAULT '(fine)'")
    cdc.sync("id, d", full_refresh=True)
    for change in ("ALTER TYPE mood RENAME VALUE 'fine' TO 'good'", "ALTER TYPE day ADD ATTRIBUTE n int"):
        cdc.sql(change)
        cdc.sync("id, d")


def test_partitions(cdc, whole_reads):
    cdc.sql(
        "CREATE TABLE p (id int PRIMARY KEY, v text) PARTITION BY RANGE (id);"
        " CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (0) TO (10);"
        " CREATE TABLE p2 (v text, id int NOT NULL); ALTER TABLE p ATTACH PARTITION p2 FOR VALUES FROM (10) TO (20);"
        " INSERT INTO p SELECT i, 'a' FROM generate_series(1, 15) AS i"
    )
    cdc.tables = {"dst": "p", "part": "p2"}
    cdc.sync()
    cdc.sql("UPDATE p SET id = 19 WHERE id = 1; UPDATE p SET v = 'b' WHERE id = 11; DELETE FROM p2 WHERE id = 12")
    cdc.sync()
    cdc.sql(
        "CREATE TABLE p3 (LIKE p); INSERT INTO p3 VALUES (21, 'old'), (22, 'old');"
        " ALTER TABLE p ATTACH PARTITION p3 FOR VALUES FROM (20) TO (30); UPDATE p SET v = 'c' WHERE id IN (2, 22)"
    )
    cdc.sync()
    assert sorted(whole_reads) == ["p", "p2"]
    for change in (
        "ALTER TABLE p DETACH PARTITION p3; DELETE FROM p3 WHERE id = 21;"
        " ALTER TABLE p ATTACH PARTITION p3 FOR VALUES FROM (20) TO (30)",
        "TRUNCATE p1",
        "DROP TABLE p3",
    ):
        cdc.sql(change)
        cdc.sync()


def test_a_table_with_no_key_is_read_whole_when_it_has_changed(cdc, whole_reads):
    cdc.sql("ALTER TABLE t DROP CONSTRAINT t_pkey, REPLICA IDENTITY FULL")
    cdc.run()
    cdc.sync()
    assert whole_reads == ["t"]
    cdc.sql("DELETE FROM t WHERE id = 1; UPDATE t SET id = 9 WHERE id = 2")
    cdc.sync()


def test_a_target_whose_key_is_not_the_tables(cdc):
    cdc.sql("UPDATE t SET v = 'v' || id")
    cdc.keys["dst"] = {"primary_key": ["v"]}
    cdc.run()
    for change in ("UPDATE t SET v = 'other' WHERE id = 1", "DELETE FROM t WHERE id = 2"):
        cdc.sql(change)
        cdc.sync()


@pytest.mark.parametrize(
    "latest",
    [
        "SELECT * FROM {} QUALIFY row_number() OVER (PARTITION BY v ORDER BY id DESC) = 1",
        "SELECT DISTINCT ON (v) * FROM {} ORDER BY v, id DESC",
    ],
)
def test_a_pick_among_changed_rows_is_refused_and_works_on_their_target(cdc, latest):
    cdc.tables["latest"], cdc.transforms["latest"] = "t", latest.format("t")
    cdc.keys["latest"] = {"primary_key": ["v"]}
    assert "with overwrite or refresh" in cdc.fail("unsafe-incremental")
    cdc.transforms["latest"] = latest.format("dst")
    cdc.keys = {"latest_sql": {"inputs": ["dst"]}, "latest": {"write_mode": "refresh", "refresh_by": ["v"]}}
    for change, last in (("SELECT", 5), ("UPDATE t SET id = 0 WHERE id = 1", 5), ("DELETE FROM t WHERE id = 5", 4)):
        cdc.sql(change)
        cdc.run()
        assert cdc.rows("latest") == [(last, "a")]


def test_rows_that_stop_passing_a_filter_or_leave_a_list_are_removed(cdc):
    cdc.sql("UPDATE t SET v = 'a,b'")
    cdc.transforms["dst"] = "SELECT id, unnest(string_split(v, ',')) AS v FROM t WHERE v <> 'off'"
    cdc.keys["dst"] = {"primary_key": ["id", "v"]}
    cdc.run()
    cdc.sql("UPDATE t SET v = 'off' WHERE id = 1; UPDATE t SET v = 'b,c' WHERE id = 2; DELETE FROM t WHERE id > 3")
    cdc.run()
    assert cdc.rows() == [(2, "b"), (2, "c"), (3, "a"), (3, "b")]


@pytest.mark.parametrize(
    ("making", "rule", "remedy"),
    [
        ("CREATE TABLE u (id int, v text)", "no-replica-identity", True),
        ("CREATE TABLE u (id int PRIMARY KEY DEFERRABLE, v text)", "no-replica-identity", True),
        (f"{TABLE.format('u')}; ALTER TABLE u REPLICA IDENTITY NOTHING", "no-replica-identity", True),
        ("CREATE TABLE u (id int, v text) PARTITION BY RANGE (id)", "no-replica-identity", False),
        ("CREATE UNLOGGED TABLE u (id int PRIMARY KEY, v text)", "cannot-capture", True),
        ("CREATE VIEW u AS TABLE t", "cannot-capture", False),
        (f"{TABLE.format('u')}; CREATE TABLE child () INHERITS (u)", "cannot-capture", False),
    ],
)
def test_an_unfit_table_is_refused_before_anything_is_published(cdc, making, rule, remedy):
    cdc.sql(making)
    cdc.tables["other"] = "u"
    message = cdc.fail(rule)
    assert rule in [item.rule for item in tidegate.validate(cdc.file(), connect=True).diagnostics]
    assert (cdc.slots(), cdc.published()) == ({}, [])
    cdc.sql("UPDATE u SET v = 'b'")
    if remedy:
        cdc.sql(message.rpartition("run: ")[2])
        cdc.sync()


def test_a_quarantined_change_is_no_deletion(cdc):
    good = {"type": "pattern", "column": "v", "pattern": "[a-z]", "on_fail": "quarantine"}
    cdc.checks = [{"id": "good", "target": "dst", **good}]
    cdc.sql("DELETE FROM t; INSERT INTO t (id, v) VALUES (1, 'a'), (2, 'b')")
    cdc.run()
    cdc.sql("UPDATE t SET v = 'BAD' WHERE id = 1; DELETE FROM t WHERE id = 2; INSERT INTO t (id, v) VALUES (3, 'c')")
    cdc.run()
    assert (cdc.rows(), cdc.rows("dst_quarantine")) == ([(1, "a"), (3, "c")], [(1, "BAD")])
    assert tidegate.verify(cdc.file()).ok
    cdc.sql("UPDATE t SET v = 'z' WHERE id = 1")
    cdc.sync()


def test_a_server_that_logs_too_little_is_refused(new_store):
    with servers.postgres("fsync=off") as port:
        cdc = Captured(port, new_store("sqlite"))
        cdc.sql(TABLE.format("t"))
        assert "wal_level = logical" in cdc.fail("cannot-capture")
        cdc.run(sandbox="sandbox.duckdb")
        cdc.close()


def test_each_hint_for_a_missing_right_works(cdc):
    user = cdc.database
    cdc.sql(f"CREATE ROLE {user} LOGIN PASSWORD '{servers.PASSWORD}'; GRANT SELECT ON t TO {user}")
    cdc.config = {"url": cdc.url(user=user)}
    for rule in ("cannot-capture", "database-error", "missing-right"):
        message = cdc.fail(rule)
        assert not cdc.slots()
        cdc.sql(message.rpartition("run: ")[2])
    cdc.sync()
    cdc.sql("DELETE FROM t WHERE id = 1")
    cdc.sync()
    assert tidegate.release(cdc.file()).slots


def test_a_transaction_that_stays_open_arrives_when_it_commits(cdc):
    cdc.run()
    with cdc.connect() as slow:
        slow.execute("BEGIN; UPDATE t SET v = 'slow' WHERE id = 1; SAVEPOINT s; DELETE FROM t WHERE id = 2")
        cdc.sql("BEGIN; UPDATE t SET v = 'prepared' WHERE id = 4; PREPARE TRANSACTION 'p'")
        for value in "bc":
            cdc.sql(f"UPDATE t SET v = '{value}' WHERE id = 3")
            cdc.sync()
        slow.execute("COMMIT")
    cdc.sql("COMMIT PREPARED 'p'")
    cdc.sync()


def test_a_commit_between_the_snapshot_and_the_decoding_waits_for_the_next_run(cdc, monkeypatch):
    cdc.run()
    cdc.sql("UPDATE t SET v = 'before' WHERE id = 1")
    decode = capture.decode
    with monkeypatch.context() as patch:
        patch.setattr(capture, "decode", lambda *given: cdc.sql("DELETE FROM t WHERE id < 3") or decode(*given))
        cdc.run()
    assert cdc.rows()[:2] == [(1, "before"), (2, "a")]
    cdc.sync()


def test_a_commit_that_is_not_yet_on_disk_arrives(cdc):
    cdc.run()
    cdc.sql("SET synchronous_commit = off")
    for key in range(1, 4):
        cdc.sql(f"DELETE FROM t WHERE id = {key}")
        cdc.sync()


def test_a_table_is_added_later_once_its_open_writer_has_ended(cdc, monkeypatch):
    cdc.run()
    cdc.sql(TABLE.format("u"))
    cdc.tables["other"] = "u"
    with cdc.connect() as slow:
        slow.execute("BEGIN; UPDATE u SET v = 'slow' WHERE id = 1")
        with monkeypatch.context() as patch:
            patch.setattr(slots, "LOCK_WAIT_SECONDS", 0.1)
            cdc.fail("source-busy")
        ending = threading.Timer(0.5, slow.execute, ["COMMIT"])
        ending.start()
        cdc.sync()
        ending.join()
    cdc.sql("DELETE FROM u WHERE id = 2")
    cdc.sync()
    assert len(cdc.slots()) == 1
    del cdc.tables["dst"]
    cdc.sync()
    assert cdc.published() == ["u"]


def test_no_slot_is_left_where_an_open_transaction_keeps_it_from_being_made(cdc, monkeypatch):
    monkeypatch.setattr(slots, "SLOT_WAIT_SECONDS", 0.3)
    with cdc.connect() as slow:
        slow.execute("BEGIN; CREATE TABLE elsewhere ()")
        cdc.fail("source-busy")
    assert not cdc.slots()


def test_the_slot_waits_for_a_target_that_runs_apart_or_fails(cdc):
    cdc.tables = {"first": "t", "second": "t"}
    cdc.checks = [{"id": "c", "type": "not_null", "target": "second", "column": "v"}]
    cdc.sync(targets=("first",))
    start = cdc.slots()
    cdc.sql("DELETE FROM t WHERE id = 1")
    cdc.sync(targets=("first",))
    assert cdc.slots() == start
    cdc.sync(targets=("second",))
    cdc.sql("DELETE FROM t WHERE id = 2; UPDATE t SET v = NULL WHERE id = 3")
    cdc.fail("check-failed")
    held = cdc.slots()
    assert held != start
    cdc.fail("check-failed")
    assert cdc.slots() == held
    assert tidegate.status(cdc.file()).slots[0].held_by == ("second",)
    cdc.sql("UPDATE t SET v = 'b' WHERE id = 3")
    cdc.sync()
    assert cdc.slots() != held
    assert tidegate.status(cdc.file()).slots[0].held_by == ()


def test_several_targets_share_one_decoding_and_one_snapshot(cdc, monkeypatch):
    cdc.sql(f"{TABLE.format('u')}; {TABLE.format('w')}")
    cdc.tables = {"a": "t", "b": "t", "c": "u", "d": "w"}
    cdc.checks = [{"id": "r", "type": "relationship", "target": "c", "column": "id", "to": "t"}]
    calls, decode = [], capture.decode
    monkeypatch.setattr(capture, "decode", lambda *given: calls.append(1) or decode(*given))
    cdc.sync(jobs=4)
    cdc.sql("DELETE FROM t WHERE id = 1; DELETE FROM u WHERE id < 3; UPDATE w SET v = 'b'")
    cdc.sync(jobs=4)
    assert len(calls) == 2


def test_an_idle_table_holds_no_wal(cdc, monkeypatch):
    monkeypatch.setattr(slots, "SPARE_WAL_BYTES", 100_000)
    cdc.run()
    cdc.sql("CREATE TABLE busy AS SELECT generate_series(1, 50000) AS n")
    assert tidegate.status(cdc.file()).slots[0].wal_bytes > 2_000_000
    cdc.sql("CHECKPOINT")
    cdc.run()
    assert tidegate.status(cdc.file()).slots[0].wal_bytes < 200_000


@pytest.mark.parametrize(
    "loss",
    [
        "SELECT pg_drop_replication_slot('{0}')",
        "SELECT pg_drop_replication_slot('{0}'), pg_create_logical_replication_slot('{0}', 'pgoutput')",
        "SELECT pg_replication_slot_advance('{0}', pg_current_wal_lsn())",
        "DROP PUBLICATION {0}",
    ],
)
def test_a_lost_slot_stops_each_target_until_it_is_rebuilt(cdc, loss):
    cdc.tables = {"first": "t", "second": "t"}
    cdc.run()
    cdc.sql("DELETE FROM t WHERE id = 1")
    cdc.sql(loss.format(*cdc.slots()))
    left = cdc.slots()
    assert "--full-refresh" in cdc.fail("slot-lost")
    assert cdc.slots() == left
    assert not tidegate.status(cdc.file()).ok
    cdc.sync(full_refresh=True, targets=("first",))
    cdc.fail("slot-lost", targets=("second",))
    cdc.sync(full_refresh=True)
    cdc.sql("DELETE FROM t WHERE id = 2")
    cdc.sync()


def test_another_database_or_environment_is_not_taken_for_the_same(cdc, postgres_port):
    cdc.run()
    [name] = cdc.slots()
    cdc.header["environment"] = "prod"
    assert f"pg_drop_replication_slot('{name}')" in cdc.fail("slot-lost")
    assert [slot.state for slot in tidegate.status(cdc.file()).slots] == ["missing", "other"]
    cdc.header = {}
    other = Captured(postgres_port, cdc.store)
    other.sql(TABLE.format("t"))
    other.fail("slot-lost")
    other.sync(full_refresh=True)
    cdc.fail("slot-lost")
    other.close()


@pytest.mark.parametrize("edit", ["name", "load_mode"])
def test_a_run_warns_once_of_a_slot_that_its_target_has_left(cdc, edit):
    cdc.run()
    [name] = cdc.slots()
    cdc.header, cdc.keys = ({"name": "renamed"}, {}) if edit == "name" else ({}, {"t": {"load_mode": "full"}})
    [warning] = (item for item in cdc.sync().diagnostics if item.rule == "slot-left")
    cdc.sql(warning.hint.rpartition("run: ")[2])
    assert name not in cdc.slots()
    assert "slot-left" not in [item.rule for item in cdc.sync().diagnostics]


def test_through_a_pooler(cdc, postgres_port):
    cdc.sql(TABLE.format("u"))
    cdc.tables["other"] = "u"
    with servers.pgbouncer(postgres_port, 4) as port:
        cdc.config = {"url": cdc.url().replace(str(postgres_port), str(port))}
        cdc.sync()
        cdc.sql("DELETE FROM t WHERE id = 1; UPDATE u SET id = 9 WHERE id = 1")
        cdc.sync()


def test_a_slot_whose_wal_the_server_has_removed(cdc):
    cdc.run()
    try:
        cdc.sql("ALTER SYSTEM SET max_slot_wal_keep_size = 0")
        cdc.sql("SELECT pg_reload_conf()")
        while tidegate.status(cdc.file()).ok:
            cdc.sql("UPDATE t SET v = 'b'; SELECT pg_switch_wal()")
            cdc.sql("CHECKPOINT")
    finally:
        cdc.sql("ALTER SYSTEM RESET max_slot_wal_keep_size")
        cdc.sql("SELECT pg_reload_conf()")
    assert "max_slot_wal_keep_size" in cdc.fail("slot-lost")
    cdc.sync(full_refresh=True)


def test_two_tables_in_one_target(cdc):
    cdc.sql(f"{TABLE.format('u')}; UPDATE u SET id = id + 10")
    cdc.tables["other"], cdc.transforms["dst"] = "u", "SELECT * FROM t UNION ALL SELECT * FROM u"
    cdc.keys["dst_sql"] = {"inputs": ["t", "u"]}
    for change in (
        "SELECT",
        "DELETE FROM t WHERE id = 1; UPDATE u SET v = 'b' WHERE id = 11",
        "INSERT INTO u SELECT * FROM t WHERE id = 2; DELETE FROM t WHERE id = 2",
        "TRUNCATE t; INSERT INTO t VALUES (7, 'c'); DELETE FROM u WHERE id = 12",
    ):
        cdc.sql(change)
        cdc.run()
        assert cdc.rows() == cdc.sql("TABLE t UNION ALL TABLE u ORDER BY id")


def test_pages_lineage_and_the_dag_are_made_without_connecting(cdc):
    cdc.keys["t"] = {"columns": {"id": "integer", "v": "text"}}
    assert "cdc" in tidegate.doc(cdc.file())
    assert tidegate.lineage(cdc.file(), column="dst.v").column
    made = tidegate.generate(cdc.file())
    assert not [item for item in made.diagnostics if item.severity == "error"], said(made)
    assert "Spark" in said(tidegate.validate(cdc.file(), engine="spark"))
    assert (cdc.slots(), cdc.published()) == ({}, [])


def test_odd_names_in_a_database_that_is_not_utf8(cdc, postgres_port):
    other = Captured(postgres_port, cdc.store, "TEMPLATE template0 ENCODING 'LATIN1' LOCALE 'C'")
    other.sql('CREATE SCHEMA "Mañana"; CREATE TABLE "Mañana"."A b" (v text, "clé" text PRIMARY KEY)')
    other.keys = {"t": {"object": '"Mañana"."A b"'}, "dst": {"primary_key": ["clé"]}}
    other.sql("""INSERT INTO "Mañana"."A b" VALUES ('a', 'é'), ('a', 'ü')""")
    other.run()
    other.sql("""UPDATE "Mañana"."A b" SET "clé" = 'ñ' WHERE "clé" = 'é'""")
    other.run()
    assert other.rows(columns="clé") == [("ñ",), ("ü",)]
    other.close()


def test_truncate_meets_the_guard_against_mass_deletion(cdc):
    cdc.sql("INSERT INTO t SELECT generate_series(6, 200)")
    cdc.run()
    cdc.sql("TRUNCATE t")
    cdc.fail("too-many-deletes")
    cdc.sync(allow_deletes=True)
    cdc.sql("INSERT INTO t VALUES (1, 'b')")
    cdc.sync()


def test_marks_soft_deletes_and_a_dropped_column(cdc):
    cdc.sql("ALTER TABLE t ADD w int DEFAULT 1")
    cdc.tables = {"marked": "t", "soft": "t"}
    cdc.keys = {"marked": {"deletes": "mark"}, "soft": {"delete_when": "v = 'off'"}}
    cdc.run()
    cdc.sql("DELETE FROM t WHERE id = 1; UPDATE t SET v = 'off' WHERE id = 2")
    cdc.run()
    cdc.sql("ALTER TABLE t DROP w; DELETE FROM t WHERE id = 3")
    cdc.fail("vanished-column")
    cdc.keys["t"] = {"on_missing_column": "drop"}
    cdc.run()
    assert [key for key, time in cdc.rows("marked", "id, _deleted_at") if time] == [1, 3]
    assert cdc.rows("soft") == [(4, "a"), (5, "a")]
    assert cdc.store.columns("soft") == ["id", "v"]


def test_edited_sql_applies_to_later_changes_or_to_all(cdc):
    cdc.transforms["dst"] = "SELECT id, v FROM t"
    cdc.run()
    cdc.sql("UPDATE t SET v = 'b' WHERE id = 1; DELETE FROM t WHERE id > 2")
    cdc.transforms["dst"] = "SELECT id, upper(v) AS v FROM t"
    cdc.fail("logic-changed")
    cdc.fail("bad-backfill", start="1", forward_only=True)
    cdc.run(forward_only=True)
    assert cdc.rows() == [(1, "B"), (2, "a")]
    cdc.run(full_refresh=True)
    assert cdc.rows() == [(1, "B"), (2, "A")]


def test_a_table_that_the_same_run_writes_is_captured_afterwards(cdc):
    cdc.tables = {"middle": "t", "dst": "copy"}
    cdc.keys["middle"] = {"type": "postgres", "connection_ref": "pg", "object": "copy"}
    for change in ("SELECT", "UPDATE t SET id = 9 WHERE id = 1"):
        cdc.sql(change)
        cdc.run()
        assert cdc.rows() == cdc.sql("TABLE t ORDER BY id")


def test_a_key_goes_and_comes_back_with_the_row_that_it_is_joined_to(cdc):
    cdc.sql(TABLE.format("u"))
    cdc.tables, cdc.keys = {"first": "u", "dst": "t"}, {"u": {"load_mode": "full"}}
    cdc.transforms["dst"] = "SELECT t.id, t.v FROM t LEFT JOIN u ON u.id = t.id WHERE u.id IS NOT NULL"
    cdc.keys["dst_sql"] = {"inputs": ["u", "t"]}
    cdc.run()
    for change, ids in ("DELETE FROM u WHERE id > 3", [1, 2, 3]), ("INSERT INTO u VALUES (5)", [1, 2, 3, 5]):
        cdc.sql(change)
        cdc.run()
        assert [key for key, _ in cdc.rows()] == ids


def test_a_lookup_that_is_read_before_the_slot_exists(cdc):
    cdc.sql(TABLE.format("u"))
    cdc.tables, cdc.keys = {"first": "u", "dst": "t"}, {"u": {"load_mode": "full"}}
    cdc.transforms["dst"] = "SELECT t.id, t.v FROM t LEFT JOIN u ON u.id = t.id"
    cdc.keys["dst_sql"] = {"inputs": ["u", "t"]}
    cdc.sync(jobs=1)
    cdc.sql("DELETE FROM t WHERE id = 1")
    cdc.sync(jobs=1)


def test_a_sandbox_a_dry_run_and_validation_make_and_move_nothing(cdc, new_store):
    def look():
        before = cdc.slots(), cdc.published()
        assert "cdc source" in tidegate.dry_run(cdc.file())
        assert tidegate.validate(cdc.file(), connect=True).valid
        [loaded] = cdc.run(sandbox="sandbox.duckdb").loads
        assert (cdc.slots(), cdc.published()) == before
        return loaded.rows, loaded.removed

    assert look() == (5, 0)
    cdc.run()
    cdc.sql("DELETE FROM t WHERE id = 1")
    assert look() == (0, 1)
    cdc.sync()


def test_verify_excuses_what_the_log_lists_and_moves_nothing(cdc):
    def differences(**options):
        before = cdc.slots(), cdc.published()
        [found] = tidegate.verify(cdc.file(), **options).targets
        assert (cdc.slots(), cdc.published()) == before
        return found.status, found.missing, found.extra, found.different

    assert differences() == ("differs", 5, 0, 0)
    cdc.run()
    cdc.sql("DELETE FROM t WHERE id = 1; UPDATE t SET id = 9 WHERE id = 2; UPDATE t SET v = 'b' WHERE id = 3")
    assert differences()[1:] == (0, 0, 0)
    cdc.store.put("dst", {"id": "int", "v": "text"}, [(1, "a"), (2, "a"), (3, "a"), (4, "drifted"), (7, "stray")])
    assert differences() == ("differs", 1, 1, 1)
    assert differences(repair=True)[0] == "repaired"
    cdc.sync()


def test_status_and_release_on_the_command_line(cdc):
    cdc.run()
    [name] = cdc.slots()
    [found] = json.loads(cli("pipeline", "status", cdc.file(), "--format", "json").stdout)["slots"]
    assert (found["name"], found["state"], found["connection"]) == (name, "ready", "pg")
    cdc.keys["t"] = {"load_mode": "full"}
    assert "pipeline release" in cli("pipeline", "status", cdc.file()).stdout
    assert name in cli("pipeline", "release", cdc.file()).stderr
    assert (cdc.slots(), cdc.sql("TABLE pg_publication")) == ({}, [])
    assert tidegate.release(cdc.file()).slots == ()
    cdc.config = {"url": cdc.url("missing")}
    result = tidegate.status(cdc.file())
    assert not result.ok
    assert servers.PASSWORD not in said(result)


def test_a_transactions_id_is_widened_across_a_wraparound():
    snapshot = Visibility.parse(f"{2**32 - 5}:{2**32 + 10}:{2**32 - 5}")
    seen = [snapshot.sees(snapshot.widened(xid)) for xid in (2**32 - 6, 2**32 - 5, 9, 10)]
    assert seen == [True, False, True, False]


@pytest.mark.parametrize("seed", range(EFFORT))
def test_random_transactions_and_runs(cdc, seed):
    chance = random.Random(seed)
    cdc.tables = {"first": "t", "second": "t"}
    cdc.sync()
    writers = [cdc.connect() for _ in range(3)]
    for step in range(150):
        # Each writer has keys of its own, so none waits for another.
        number = chance.randrange(3)
        writer, (key, other) = writers[number], (chance.randrange(6) * 3 + number for _ in "ab")
        statements = [
            f"INSERT INTO t VALUES ({key}, '{step}') ON CONFLICT (id) DO UPDATE SET v = excluded.v",
            f"DELETE FROM t WHERE id = {key}",
            f"DELETE FROM t WHERE id = {other}; UPDATE t SET id = {other} WHERE id = {key}",
            *("BEGIN", "COMMIT", "ROLLBACK"),
        ]
        writer.execute(chance.choices(statements, [6, 1, 1, 2, 2, 1])[0])
        if step % 15 == 14:
            cdc.sync(targets=chance.choice([(), ("first",), ("second",)]), full_refresh=chance.random() < 0.1)
    for writer in writers:
        writer.close()
