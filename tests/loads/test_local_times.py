"""A source's `timezone` holds for backfills, for the checks of later targets, and in generated SQL."""

from datetime import UTC, datetime, timedelta

import pytest
from support import read, said, write
from syncing import COLUMNS, HEADER, Sync, at, connection, node, spec

import tidegate
from tidegate.loads.cursors import local_times

# From 10:00 to 11:00 in Tokyo, where `at(0)` is 10:00.
HOUR = {"start": "2026-01-05T01:00Z", "end": "2026-01-05T11:00+09:00"}


def in_tokyo(store, mode="append", **keys):
    sync = Sync(store, store, mode, **keys)
    sync.header, sync.may_give_way = {"timezone": "Asia/Tokyo"}, True
    return sync


@pytest.mark.parametrize(("kind", "mode"), [("postgres", "append"), ("sqlite", "merge"), ("duckdb", "append")])
def test_a_backfill_takes_offsets_to_the_sources_clock(new_store, kind, mode):
    sync = in_tokyo(new_store(kind), mode)
    sync.put((1, "a", at(30)), (2, "a", at(600)))
    sync.run()
    sync.add((3, "in UTC's range", at(-510)), (4, "before", at(-1)), (5, "late", at(0)), (6, "after", at(60)))
    assert (sync.run(**HOUR), sync.ids()) == (1, [1, 2, 5])
    assert (sync.run(start="2026-01-05T11:00", end="2026-01-05T12:00"), sync.ids()) == (1, [1, 2, 5, 6])
    assert "does not come before" in sync.fail("bad-backfill", start="2026-01-05T03:00Z", end="2026-01-05T06:00")


def test_a_backfill_of_files_takes_offsets_to_their_clock(new_store):
    sync = Sync(new_store("csv"), new_store("duckdb"))
    sync.source_keys = {"timezone": "Asia/Tokyo"}
    sync.put((1, "a", at(-510)), (2, "a", at(30)), (3, "a", at(600)))
    sync.run()
    sync.target.sql("DELETE FROM dst WHERE id < 3")
    assert (sync.run(**HOUR), sync.ids()) == (1, [2, 3])


def test_a_first_backfill_names_the_local_times(new_store):
    sync = in_tokyo(new_store("duckdb"))
    sync.put((1, "a", at(-510)), (2, "a", at(30)))
    assert "write --from 2026-01-05T10:00:00 --to 2026-01-05T11:00:00" in sync.fail("bad-backfill", **HOUR)
    assert (sync.run(start="2026-01-05T10:00:00", end="2026-01-05T11:00:00"), sync.ids()) == (1, [2])


def test_a_backfill_of_instants_needs_no_clock(new_store):
    sync = in_tokyo(new_store("postgres"), columns=COLUMNS | {"at": "instant"})
    sync.put((1, "a", at(-510).replace(tzinfo=UTC)), (2, "a", at(30).replace(tzinfo=UTC)))
    assert (sync.run(**HOUR), sync.ids()) == (1, [1])


def test_a_backfill_refuses_a_time_that_comes_twice(new_store):
    sync = in_tokyo(new_store("duckdb"))
    sync.header = {"timezone": "Europe/Berlin"}
    sync.put((1, "a", at(0)))
    sync.run()
    sync.add((2, "a", datetime(2025, 10, 26, 2, 45)))
    assert "with no offset" in sync.fail("bad-backfill", start="2025-10-26T01:30Z")
    assert sync.run(start="2025-10-26T02:30") == 1


def chain(store, zone, **source_keys):
    """Loads `orders`, and from that `later` and the view `shown`. Each has a check that fails and one that passes."""
    modes = {"orders": ("merge", "raw"), "later": ("overwrite", "renamed"), "shown": ("view", "latest")}
    queries = {
        "renamed": ("SELECT id, orders.at AS seen FROM orders", "orders"),
        "latest": ("SELECT max(date_trunc('minute', seen)) AS newest FROM later", "later"),
    }
    columns = {"orders": "at", "later": "seen", "shown": "newest"}
    return spec(
        pipeline=HEADER | {"timezone": zone},
        connections=[connection("db", store)],
        sources=[node("raw", "db", store, "src", load_mode="incremental", watermark_column="at", **source_keys)],
        transforms=[
            {"id": name, "type": "sql", "code_ref": write(f"{name}.sql", code), "inputs": [given]}
            for name, (code, given) in queries.items()
        ],
        targets=[
            node(
                name,
                "db",
                store,
                name,
                write_mode=mode,
                input=given,
                **{"primary_key": "id"} if mode == "merge" else {},
            )
            for name, (mode, given) in modes.items()
        ],
        checks=[
            {"id": f"{name}_{minutes}", "type": "freshness", "target": name, "column": column}
            | {"severity": "warning", "max_delay_minutes": minutes}
            for name, column in columns.items()
            for minutes in (60, 180)
        ],
    )


def generated_violations(store):
    paths = (
        f"generated/sync/checks/{name}_{minutes}.sql" for name in ("orders", "later", "shown") for minutes in (60, 180)
    )
    answers = (store.sql(read(path)) for path in paths)
    return [(rows.to_pylist() if hasattr(rows, "to_pylist") else rows)[0]["violations"] for rows in answers]


@pytest.mark.parametrize(
    ("kind", "zone", "hours"), [("duckdb", "Asia/Tokyo", 9), ("postgres", "Pacific/Honolulu", -10)]
)
def test_later_targets_and_generated_checks_go_by_the_sources_clock(new_store, kind, zone, hours):
    store = new_store(kind)
    store.put("src", COLUMNS, [(1, "two hours old", local_times.present() + timedelta(hours=hours - 2))])
    file = chain(store, "UTC", timezone=zone)
    for _ in range(2):
        result = tidegate.run(file)
        assert [check.violations for load in result.loads for check in load.checks] == [1, 0] * 3, said(result)
    assert tidegate.generate(file).ok
    assert generated_violations(store) == [1, 0] * 3


def newest_by(store, code, hours_ahead, **check_keys):
    """A row that is two hours old in Tokyo goes through some code. The checks allow one hour, and three."""
    limits = ({"max_delay_minutes": minutes} for minutes in (60, 180))
    checks = [{"type": "freshness", "column": "at", "severity": "warning", **limit, **check_keys} for limit in limits]
    sync = in_tokyo(store, sql=code, checks=checks)
    sync.transform_keys = {"per_batch": True}
    if code.startswith("def"):
        sync.transform_keys |= {"type": "python", "code_ref": write("code.py", code)}
    sync.put((1, "a", local_times.present() + timedelta(hours=hours_ahead - 2)))
    sync.run()
    return sync.loaded.checks


@pytest.mark.parametrize("value", ["max(raw.at) OVER ()", "lag(raw.at, 0) OVER (ORDER BY id)", "nullif(raw.at, NULL)"])
def test_a_window_keeps_the_sources_clock(new_store, value):
    checks = newest_by(new_store("duckdb"), f'SELECT id, {value} AS "at" FROM raw', 9)
    assert [check.violations for check in checks] == [1, 0] and "timezone" not in checks[0].message


@pytest.mark.parametrize(
    ("code", "zone"),
    [
        ("def transform(raw):\n    return raw\n", "Asia/Tokyo"),
        ('SELECT id, list_max([raw.at]) AS "at" FROM raw', "Asia/Tokyo"),
        ('SELECT id, raw.at - INTERVAL 9 HOUR AS "at" FROM raw', "UTC"),
    ],
)
def test_a_time_on_an_unknown_clock_must_be_fresh_on_each(new_store, code, zone):
    stale, _ = newest_by(new_store("duckdb"), code, 9)
    assert stale.violations and "'timezone:'" in stale.message
    assert [check.violations for check in newest_by(new_store("duckdb"), code, 9, timezone=zone)] == [1, 0]


def test_instants_stay_as_they_are_in_later_targets(new_store):
    store = new_store("postgres")
    store.put("src", COLUMNS | {"at": "instant"}, [(1, "a", local_times.now() - timedelta(hours=2))])
    result = tidegate.run(file := chain(store, "Asia/Tokyo"))
    assert [check.violations for load in result.loads for check in load.checks] == [1, 0] * 3, said(result)
    assert tidegate.generate(file).ok
    assert "No query: declare the 'columns' of raw" in read("generated/sync/checks/later_60.sql")
    assert tidegate.generate(chain(store, "Asia/Tokyo", columns={"id": "integer", "v": "text", "at": "timestamptz"})).ok
    assert generated_violations(store) == [1, 0] * 3


def test_sqlite_gets_no_check_that_would_take_local_times_for_utc(new_store):
    assert tidegate.generate(chain(new_store("sqlite"), "UTC", timezone="Asia/Tokyo")).ok
    assert "No query" in read("generated/sync/checks/orders_60.sql")
