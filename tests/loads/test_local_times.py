"""A source's `timezone` holds for backfills, for the checks of later targets, and in generated SQL."""

from datetime import timedelta

import pytest
from support import read, said, write
from syncing import COLUMNS, HEADER, connection, node, spec

import tidegate
from tidegate.loads.cursors import local_times


def chain(store, zone, **source_keys):
    """Loads `orders`, and from that `later` and the view `shown`. Each has a check that fails and one that passes."""
    modes = {"orders": ("merge", "raw"), "later": ("overwrite", "renamed"), "shown": ("view", "latest")}
    queries = {
        "renamed": ("SELECT id, orders.at AS seen FROM orders", "orders"),
        "latest": ("SELECT seen AS newest FROM later", "later"),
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
