"""Rows that are committed after later ones were loaded, and cursors that no longer fit their source."""

import contextlib
import json
import random
import threading
from datetime import UTC, datetime, timedelta

import psycopg
import pytest
import servers
from conftest import EFFORT
from servers import PASSWORD
from support import said
from syncing import Sync, at, connection, node, spec

import tidegate
from tidegate.loads.cursors import local_times
from tidegate.plan.summary import summary_of

both_modes = pytest.mark.parametrize("mode", ["append", "merge"])
TABLE = "CREATE TABLE src (id bigserial, v text, at timestamptz DEFAULT now())"


@pytest.fixture
def pg(new_store):
    store = new_store("postgres")
    store.sql(TABLE)
    return store


@pytest.fixture
def begin(pg):
    """Opens a transaction that runs a statement, and stays open."""
    with contextlib.ExitStack() as stack:

        def opened(statement="INSERT INTO src (v) VALUES ('late')"):
            writer = stack.enter_context(contextlib.closing(psycopg.connect(pg.url)))
            writer.execute(statement)
            return writer

        yield opened


@pytest.fixture
def clock(monkeypatch):
    """A list whose one item is the present."""
    time = [datetime(2026, 6, 1, tzinfo=UTC)]
    monkeypatch.setattr(local_times, "now", lambda: time[0])
    return time


def unprivileged(pg):
    """Has runs read the store as a user who may only select, and make tables of their own."""
    pg.sql(f"CREATE ROLE {pg.name} LOGIN PASSWORD '{PASSWORD}'; GRANT ALL ON SCHEMA {pg.name} TO {pg.name}")
    pg.sql(f"GRANT SELECT ON src TO {pg.name}")
    pg.config = {"url": pg.config["url"].replace("tide:", f"{pg.name}:")}


def sync_through(route, pg, new_store, mode, watermark):
    target = {"engine": "duckdb", "passthrough": "postgres"}.get(route)
    sql = "SELECT * FROM raw WHERE hash(id) IS NOT NULL" if route == "own connection" else None
    sync = Sync(pg, new_store(target) if target else pg, mode, watermark, sql)
    sync.source_keys, sync.may_give_way = {"lookback_minutes": 0}, bool(sql)
    return sync


def add(pg, count=1):
    pg.sql(f"INSERT INTO src (v) SELECT 'on time' FROM generate_series(1, {count})")


def source_ids(pg):
    return sorted(row["id"] for row in pg.rows("src"))


def cursor_of(sync):
    [state] = sync.target.rows("_tidegate_state")
    return json.loads(state["content"])["pipelines"]["sync"]["sources"]["raw"]


@pytest.mark.parametrize("route", ["engine", "passthrough", "pushdown", "own connection"])
@pytest.mark.parametrize(("mode", "watermark"), [("append", "id"), ("append", "at"), ("merge", "at")])
def test_a_writer_holds_the_floor_from_the_first_load_until_it_commits(pg, begin, new_store, route, mode, watermark):
    unprivileged(pg)
    sync = sync_through(route, pg, new_store, mode, watermark)
    first = begin()
    add(pg)
    assert f"(server process {first.info.backend_pid}) holds the floor of 'raw'" in summary_of(sync.attempt())
    # Its time and its number are fixed, and it has written nothing.
    second = begin("SELECT nextval('src_id_seq')")
    add(pg)
    assert sync.run() == 1
    first.commit()
    add(pg)
    assert sync.run() == 2
    second.execute("INSERT INTO src (id) VALUES (3)")
    second.commit()
    assert (sync.run(), sync.loaded.notes, sync.ids()) == (1, (), [1, 2, 3, 4, 5])
    assert sync.run() == 0
    cursor = cursor_of(sync)
    assert "holds" not in cursor
    assert cursor["seen"].count(";") == 0


@pytest.mark.parametrize("route", ["engine", "passthrough", "pushdown", "own connection"])
@pytest.mark.parametrize("key", ["where", "query"])
def test_a_writer_holds_the_floor_of_a_filtered_source(pg, begin, new_store, route, key):
    sync = sync_through(route, pg, new_store, "append", "id")
    sync.source_keys |= (
        {"where": "id > 0"} if key == "where" else {"query": f"SELECT * FROM {pg.name}.src", "object": None}
    )
    writer = begin()
    add(pg)
    assert sync.run() == 1
    writer.commit()
    assert (sync.run(), sync.run(), cursor_of(sync)["floor"]) == (1, 0, "2")


@pytest.mark.parametrize("kind", ["duckdb", "postgres"])
def test_the_runs_snapshot_knows_its_writers_and_jobs_hold_nothing(pg, begin, new_store, kind):
    target, names = new_store(kind), ["a", "b", "c"]
    loading = {"load_mode": "incremental", "watermark_column": "id", "lookback_minutes": 0}
    file = spec(
        connections=[connection("from", pg), connection("to", target)],
        sources=[node(name, "from", pg, "src", **loading) for name in names[:2]],
        # The last two share one reading.
        targets=[node(f"t{n}", "to", target, n, write_mode="append", input=min(n, "b")) for n in names],
    )

    def run():
        result = tidegate.run(file)
        assert result.ok, said(result)
        return [(load.rows, len(load.notes)) for load in result.loads]

    add(pg)
    assert run() == [(1, 0)] * 3
    writer = begin()
    add(pg)
    assert run() == [(1, 1)] * 3
    writer.commit()
    assert run() == [(1, 0)] * 3
    assert [sorted(row["id"] for row in target.rows(name)) for name in names] == [[1, 2, 3]] * 3


@pytest.mark.parametrize("route", ["engine", "passthrough", "pushdown"])
def test_a_long_sequence_is_remembered_by_its_runs(pg, begin, new_store, route, monkeypatch):
    monkeypatch.setattr("tidegate.loads.cursors.sequences.FINGERPRINTED_AT_MOST", 5)
    monkeypatch.setattr("tidegate.connectors.postgres.survey.BULK_ROWS", 0)
    monkeypatch.setattr("tidegate.connectors.postgres.writers.WAIT_SECONDS", 0)
    sync = sync_through(route, pg, new_store, "append", "id")
    add(pg, 20)
    writers = [begin(), begin("INSERT INTO src (v) VALUES ('a'), ('b')")]
    add(pg, 20)
    writers.append(begin())
    add(pg, 2)
    assert sync.run() == 42
    assert (cursor_of(sync)["runs"], cursor_of(sync)["seen"].count(";")) == ("1,20;24,43;45,45", 0)
    pg.sql("UPDATE src SET v = 'edited' WHERE id = 3")
    for writer in (writers[1], writers[2], writers[0]):
        writer.commit()
        add(pg)
        sync.run()
        assert sync.ids() == source_ids(pg)
    assert "runs" not in cursor_of(sync)


def test_writers_that_end_soon_hold_a_large_table_only_from_their_own_rows(pg, begin, new_store, monkeypatch):
    monkeypatch.setattr("tidegate.connectors.postgres.survey.BULK_ROWS", 0)
    from tidegate.connectors.postgres.writers import PostgresWriters

    sync, aftermath = sync_through("engine", pg, new_store, "append", "id"), PostgresWriters.aftermath
    add(pg, 50)
    writer = begin("SAVEPOINT inner_part; INSERT INTO src (v) VALUES ('late')")
    add(pg, 2)
    monkeypatch.setattr(PostgresWriters, "aftermath", lambda *given: writer.commit() or aftermath(*given))
    assert (sync.run(), cursor_of(sync)["floor"]) == (52, "51")
    assert (sync.run(), cursor_of(sync)["floor"], sync.ids()) == (1, "53", source_ids(pg))


def test_a_first_load_of_times_is_held_only_from_when_the_writer_began(pg, begin, new_store, monkeypatch):
    monkeypatch.setattr("tidegate.connectors.postgres.survey.BULK_ROWS", 0)
    monkeypatch.setattr("tidegate.connectors.postgres.writers.WAIT_SECONDS", 0)
    sync = sync_through("passthrough", pg, new_store, "append", "at")
    add(pg, 50)
    writer = begin()
    add(pg, 2)
    assert (sync.run(), cursor_of(sync)["seen"].count(";")) == (52, 1)
    writer.commit()
    assert (sync.run(), sync.ids()) == (1, source_ids(pg))


def test_too_many_held_rows_stop_an_append(pg, begin, new_store, monkeypatch):
    monkeypatch.setattr("tidegate.loads.cursors.increments.HELD_FINGERPRINTS_AT_MOST", 2)
    sync = Sync(pg, new_store("duckdb"), watermark="id")
    add(pg, 3)
    assert "lookback_minutes: 0" in sync.fail("floor-held")
    sync.source_keys, writer = {"lookback_minutes": 0}, begin()
    assert f"server process {writer.info.backend_pid}" in sync.fail("floor-held")
    writer.commit()
    assert sync.run() == 4


@pytest.mark.parametrize("route", ["engine", "passthrough", "pushdown"])
def test_no_row_of_busy_writers_is_lost(pg, new_store, route):
    sync, stop = sync_through(route, pg, new_store, "append", "id"), threading.Event()

    def write(seed):
        chance = random.Random(seed)
        with psycopg.connect(pg.url) as writer:
            while not stop.wait(chance.random() / 100):
                writer.execute(f"INSERT INTO src (v) VALUES ('a'); SELECT pg_sleep({chance.random() / 200})")
                writer.commit()

    threads = [threading.Thread(target=write, args=(seed,)) for seed in range(3)]
    for thread in threads:
        thread.start()
    try:
        for _ in range(6 * EFFORT):
            sync.run()
    finally:
        stop.set()
        for thread in threads:
            thread.join()
    sync.run()
    assert sync.ids() == source_ids(pg)


def test_prepared_transactions_and_those_behind_a_standby_hold_the_floor(postgres_port, new_store):
    settings = ["max_prepared_transactions=1", "fsync=off"]
    with servers.postgres(*settings) as port, servers.postgres(*settings, standby_of=port) as standby:
        urls = [f"postgresql://tide:{PASSWORD}@127.0.0.1:{each}/postgres" for each in (port, standby)]
        syncs = [Sync(new_store("postgres"), new_store("duckdb"), watermark="id") for _ in urls]
        with psycopg.connect(urls[0], autocommit=True) as db, psycopg.connect(urls[1], autocommit=True) as replica:

            def loaded_after(statement):
                db.execute(statement)
                [(place,)] = db.execute("SELECT pg_current_wal_lsn()::text")
                while not replica.execute(f"SELECT pg_last_wal_replay_lsn() >= '{place}'").fetchone()[0]:
                    threading.Event().wait(0.01)
                return [sync.run() for sync in syncs]

            for sync, url in zip(syncs, urls, strict=True):
                sync.source.config, sync.source.name, sync.source_keys = {"url": url}, "public", {"lookback_minutes": 0}
            insert = "INSERT INTO src (v) VALUES ('a')"
            assert loaded_after(f"{TABLE}; {insert}") == [1, 1]
            db.execute(f"BEGIN; {insert}; PREPARE TRANSACTION 'late'")
            assert [loaded_after(insert) for _ in range(2)] == [[1, 1]] * 2
            assert loaded_after("COMMIT PREPARED 'late'") == [1, 1]
            assert [cursor_of(sync)["floor"] for sync in syncs] == ["4", "4"]


@both_modes
@pytest.mark.parametrize("kind", ["duckdb", "mysql", "sqlite", "postgres"])
def test_a_number_has_a_lookback(new_store, clock, kind, mode):
    store = new_store(kind)
    sync = Sync(store, store, mode, watermark="id")
    for minutes, ids in [(0, [2]), (9, [1, 5]), (2, []), (7, [4]), (11, [])]:
        clock[0] += timedelta(minutes=minutes)
        sync.add(*((number, "a", at(0)) for number in ids))
        assert sync.run() == len(ids)
    assert (cursor_of(sync)["floor"], sync.ids()) == ("5", [1, 2, 4, 5])


def test_an_edited_row_that_is_only_read_for_the_lookback_stops_nothing(new_store):
    store = new_store("duckdb")
    sync = Sync(store, store, watermark="id")
    sync.put((1, "a", at(0)), (3, "a", at(0)))
    sync.run()
    sync.put((1, "edited", at(0)), (2, "late", at(0)), (3, "a", at(0)))
    assert (sync.run(), sync.run(), sync.ids()) == (1, 0, [1, 2, 3])


def test_a_sequence_with_no_gap_needs_no_hold_and_a_second_row_of_a_number_is_noticed(new_store, monkeypatch):
    monkeypatch.setattr("tidegate.loads.cursors.sequences.FINGERPRINTED_AT_MOST", 5)
    store = new_store("duckdb")
    sync = Sync(store, store, watermark="id")
    sync.put(*((number, "a", at(0)) for number in range(1, 10)))
    assert (sync.run(), cursor_of(sync)["floor"]) == (9, "9")
    sync.add(*((number, "a", at(0)) for number in range(11, 20)))
    assert (sync.run(), cursor_of(sync)["runs"]) == (9, "9,9;11,18")
    sync.add((12, "b", at(0)))
    assert "--old-rows keep" in sync.fail("source-changed")
    assert (sync.run(old_rows="keep"), sync.run(), sync.rows()) == (1, 0, sorted(sync.content))


@pytest.mark.parametrize(("kind", "column"), [("duckdb", "timestamp"), ("postgres", "timestamp"), ("sqlite", "text")])
@pytest.mark.parametrize(("zone", "day", "hour"), [("America/New_York", "11-02", 1), ("Europe/Berlin", "10-26", 2)])
def test_the_hour_that_comes_twice_loses_no_row(new_store, kind, column, zone, day, hour):
    store = new_store(kind)
    sync = Sync(store, store, columns={"id": "int", "v": "text", "at": column})
    sync.header = {"timezone": zone}
    for number, minutes in enumerate([-30, 55, 5, 58, 61, 75]):
        moment = datetime.fromisoformat(f"2025-{day}") + timedelta(hours=hour, minutes=minutes)
        sync.add((number, "a", str(moment) if column == "text" else moment))
        assert sync.run() == 1
    assert cursor_of(sync)["floor"] == f"2025-{day} 0{hour + 1}:05:00"


@pytest.mark.parametrize("kind", ["duckdb", "postgres"])
def test_a_zone_ahead_of_utc_is_not_the_future(new_store, kind):
    store, tokyo = new_store(kind), datetime.now(UTC).replace(tzinfo=None, microsecond=0) + timedelta(hours=9)
    sync = Sync(store, store, "merge")
    sync.source_keys = {"timezone": "Asia/Tokyo"}
    sync.put((1, "old", tokyo - timedelta(hours=2)), (1, "new", tokyo), (2, "mistyped", tokyo + timedelta(hours=2)))
    sync.run()
    assert cursor_of(sync)["floor"] == str(tokyo - timedelta(minutes=10))
    sync.run(end=str(tokyo - timedelta(hours=1)))
    assert sync.rows("v") == [("mistyped",), ("new",)]


@pytest.mark.parametrize(
    ("watermark", "zone", "rule"),
    [("at", "Asia/Tokio", "unknown-timezone"), ("id", "Asia/Tokyo", "unused-key"), (None, "Asia/Tokyo", "unused-key")],
)
def test_a_sources_zone_is_checked(new_store, watermark, zone, rule):
    store = new_store("duckdb")
    sync = Sync(store, store, "merge", watermark)
    sync.put((1, "a", at(0)))
    sync.source_keys = {"timezone": zone}
    assert "zone" in sync.fail(rule)


@both_modes
@pytest.mark.parametrize("kinds", ["duckdb sqlite", "postgres postgres", "postgres", "mysql parquet"])
def test_rows_below_a_stray_id_that_was_deleted_arrive(new_store, kinds, mode):
    places = [new_store(kind) for kind in kinds.split()]
    sync = Sync(places[0], places[-1], mode, watermark="id")
    sync.source_keys = {"lookback_minutes": 0}
    sync.put((1, "a", at(0)), (999999, "stray", at(0)))
    sync.run()
    sync.put()
    assert (sync.run(), sync.loaded.notes) == (0, ())
    sync.put((1, "a", at(0)), (2, "b", at(0)))
    assert sync.run() == 1
    assert "read 'raw' from its start" in sync.loaded.notes[0]
    sync.add((3, "c", at(0)))
    assert (sync.run(), sync.loaded.notes, sync.ids()) == (1, (), [1, 2, 3, 999999])


def test_rows_that_come_back_to_a_source_are_not_appended_again(new_store):
    store = new_store("duckdb")
    sync, rows = Sync(store, store), [(number, "a", at(number * 60)) for number in range(3)]
    for content, count in [(rows, 3), (rows[:1], 0), (rows, 0)]:
        sync.put(*content)
        assert sync.run() == count


@both_modes
def test_a_connection_that_leads_elsewhere_is_read_from_its_start(new_store, mode):
    sync = Sync(new_store("duckdb"), new_store("sqlite"), mode)
    sync.put((1, "a", at(0)), (2, "b", at(100)))
    sync.run()
    sync.source = new_store("duckdb")
    sync.add((3, "below the floor", at(50)), (4, "above", at(200)))
    assert (sync.run(), sync.rows()) == (2, sync.content)
    assert "leads to another database" in sync.loaded.notes[0]
    sync.source = new_store("duckdb")
    sync.put((1, "other", at(0)))
    if mode == "append":
        assert "--full-refresh" in sync.fail("source-changed")
    sync.run(full_refresh=mode == "append")
    assert sync.rows()[0] == (1, "other", at(0))


@both_modes
def test_files_below_a_stray_id_or_in_another_folder_arrive(new_store, mode):
    sync = Sync(new_store("csv"), new_store("duckdb"), mode, watermark="id")
    sync.put((1, "a", at(0)), (999999, "stray", at(0)))
    sync.run()
    sync.put((1, "a", at(0)), (2, "b", at(0)))
    assert sync.run() == 1
    sync.source = new_store("csv")
    sync.add((3, "c", at(0)))
    assert (sync.run(), sync.ids()) == (1, [1, 2, 3, 999999])


@pytest.mark.parametrize("mode", ["merge", "scd2"])
def test_a_late_row_is_not_taken_for_deleted_and_a_stray_one_is(pg, begin, mode):
    sync = Sync(pg, pg, mode, watermark="id")
    sync.source_keys, sync.target_keys = {"lookback_minutes": 0}, {"deletes": "remove"}
    add(pg)
    writer = begin()
    pg.sql("INSERT INTO src (id) VALUES (999999)")
    sync.run()
    writer.commit()
    sync.run()
    pg.sql("DELETE FROM src WHERE id = 999999")
    add(pg)
    sync.run()
    assert [key for key, ended in sync.rows("id", "valid_to") if not ended] == [1, 2, 3]


@pytest.mark.parametrize("route", ["engine", "pushdown", "own connection"])
def test_a_writer_is_seen_through_a_pool_of_one_connection(pg, begin, new_store, route, monkeypatch):
    monkeypatch.setattr("tidegate.connectors.postgres.survey.BULK_ROWS", 0)
    sync, writer = sync_through(route, pg, new_store, "append", "id"), begin()
    add(pg)
    with servers.pgbouncer(pg.port, 1) as port:
        pg.config = {"url": pg.config["url"].replace(str(pg.port), str(port))}
        assert sync.run() == 1
        writer.commit()
        assert (sync.run(), sync.ids()) == (1, [1, 2])


@pytest.mark.parametrize("kind", ["duckdb", "postgres"])
@pytest.mark.parametrize(("zone", "hours"), [("Asia/Tokyo", 9), ("Pacific/Honolulu", -10)])
def test_freshness_goes_by_the_sources_clock(new_store, kind, zone, hours):
    store = new_store(kind)
    checks = [
        {"type": "freshness", "severity": "warning", "max_delay_minutes": minutes} | column
        for column in ({}, {"column": "utc", "timezone": "UTC"})
        for minutes in (60, 180)
    ]
    sync = Sync(store, store, sql=f"SELECT *, raw.at - INTERVAL '{hours} hours' AS utc FROM raw", checks=checks)
    sync.source_keys, sync.may_give_way = {"timezone": zone}, True
    sync.put((1, "two hours old", local_times.present() + timedelta(hours=hours - 2)))
    for _ in range(2):
        sync.run()
        assert [check.violations for check in sync.loaded.checks] == [1, 0, 1, 0]


def test_a_cursor_with_no_holds_or_address_goes_on(new_store):
    sync = Sync(store := new_store("postgres"), store, watermark="id")
    sync.source_keys = {"lookback_minutes": 0}
    sync.put((1, "a", at(0)), (3, "a", at(0)))
    sync.run()
    store.sql(
        "UPDATE _tidegate_state SET content = CAST(content::jsonb #- '{pipelines,sync,sources,raw,address}' AS text)"
    )
    sync.source_keys = {}
    for number in (5, 4):
        sync.add((number, "a", at(0)))
        assert (sync.run(), sync.loaded.notes) == (1, ())
