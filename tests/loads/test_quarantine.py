"""Checks with `on_fail: quarantine` and sources with `on_error: skip` set rows aside, in the load's transaction."""

import json
import random
from collections import Counter
from pathlib import Path

import pytest
from spec_support import rules, small_spec, source, target
from support import records, said, write
from syncing import Sync, at, connection, node, spec

import tidegate
from tidegate.connectors.files.locations import Disk
from tidegate.connectors.sql_destination import SqlDestination
from tidegate.document.diagnostic import Mistake
from tidegate.plan.summary import summary_as_json, summary_of

KINDS = ["postgres-apart", "s3"]
GOOD_V = {"type": "pattern", "column": "v", "pattern": "[a-z]", "on_fail": "quarantine"}


def syncing(store, mode, watermark="at", checks=(GOOD_V,), **more):
    sync = Sync(store, store, mode, watermark, checks=list(checks), **more)
    sync.may_give_way = True
    return sync


def quarantine(sync, *names):
    rows = sync.target.rows("dst_quarantine") or []
    return sorted((tuple(row.get(name) for name in names or ("id", "v")) for row in rows), key=repr)


def verified(sync, **options):
    result = tidegate.verify(sync.file(), **options)
    assert result.targets, said(result)
    return result.targets[0]


@pytest.mark.parametrize("kind", KINDS)
def test_a_key_keeps_its_last_good_version_until_it_is_corrected(new_store, kind):
    sync = syncing(new_store(kind), "merge")
    sync.target_keys = {"deletes": "remove"}
    sync.put((1, "a", at(0)), (2, "b", at(0)), (3, "BAD", at(0)))
    result = sync.attempt()
    assert "set 1 row aside in" in summary_of(result), said(result)
    assert json.loads(summary_as_json(result))["targets"][0]["set_aside"] == 1
    assert [check.quarantined for check in result.loads[0].checks] == [1]
    sync.put((1, "WORSE", at(1)), (3, "BAD", at(0)), (4, "d", at(1)))
    [previewed] = tidegate.preview(sync.file()).targets
    assert [(item.rows, item.again) for item in previewed.set_aside] == [(1, 1)]
    assert quarantine(sync) == [(3, "BAD")]
    sync.run()
    assert sync.run() == 0
    assert sync.rows("id", "v") == [(1, "a"), (4, "d")]
    assert quarantine(sync, "id", "v", "_check") == [(1, "WORSE", "c0"), (3, "BAD", "c0")]
    assert all(time for (time,) in quarantine(sync, "_quarantined_at"))
    found = verified(sync)
    assert (found.status, sum(count for _, count in found.kept)) == ("partly_compared", 1)
    sync.put((1, "x", at(2)), (3, "y", at(2)), (4, "d", at(1)))
    sync.run()
    assert sync.rows("id", "v") == [(1, "x"), (3, "y"), (4, "d")]
    assert len(quarantine(sync)) == 2


@pytest.mark.parametrize(("kind", "mode", "deletes"), [("parquet", "scd2", None), ("sqlite", "merge", "mark")])
def test_a_bad_row_of_a_snapshot_is_no_deletion(new_store, kind, mode, deletes):
    sync = syncing(new_store(kind), mode, None)
    sync.target_keys = {"deletes": deletes} if deletes else {}
    sync.put((1, "a", at(0)), (2, "b", at(0)), (3, "c", at(0)))
    sync.run()
    sync.put((1, "BAD", at(1)), (3, "c", at(0)))
    sync.run()
    current = [row[:2] for row in sync.rows("id", "v", "valid_to", "_deleted_at") if row[2:] == (None, None)]
    assert (current, sync.loaded.removed) == ([(1, "a"), (3, "c")], 1)
    assert not verified(sync).differences


@pytest.mark.parametrize("mode", ["append", "merge"])
def test_rows_that_are_read_again_are_not_added_again(new_store, mode):
    sync = syncing(new_store("sqlite"), mode, sql="SELECT *, now() AS loaded FROM raw")
    sync.put((1, "a", at(0)), (2, "BAD", at(30)), (2, "BAD", at(30)))
    sync.run()
    sync.run()
    sync.run(full_refresh=True)
    sync.run(start=str(at(0)), end=str(at(60)))
    assert (sync.ids(), quarantine(sync)) == ([1], [(2, "BAD"), (2, "BAD")])
    assert not verified(sync).differences
    sync.put((1, "a", at(0)))
    sync.run(full_refresh=True)
    assert len(quarantine(sync)) == 2


def test_a_null_key_and_a_soft_delete(new_store):
    checks = [{"type": "not_null", "column": ["id", "v"], "on_fail": "quarantine"}, GOOD_V]
    sync = syncing(new_store("duckdb"), "merge", checks=checks)
    sync.target_keys = {"delete_when": "v = 'GONE'"}
    sync.put((1, "a", at(0)), (2, "b", at(0)), (None, "BAD", at(0)))
    sync.run()
    sync.put((1, "GONE", at(1)), (2, "b", at(0)), (None, "BAD", at(0)))
    sync.run()
    assert (sync.ids(), quarantine(sync, "id", "_check")) == ([2], [(None, "c0, c1")])
    assert not verified(sync).differences


def test_too_many_bad_rows_stop_the_load_and_hold_the_cursor(new_store):
    sync = syncing(new_store("sqlite"), "append")
    sync.put((0, "BAD", at(0)))
    assert "its only row is bad" in sync.fail("too-many-bad-rows")
    sync.put(*((key, "BAD" if key < 21 else "a", at(key)) for key in range(200)))
    assert "21 of its 200 rows are bad, which is over 10%" in sync.fail("too-many-bad-rows")
    assert sync.target.rows("dst_quarantine") is None
    sync.checks = [GOOD_V | {"max_percent": 10.5}]
    assert (sync.run(), len(quarantine(sync))) == (179, 21)


@pytest.mark.parametrize("mode", ["merge", "append"])
def test_verify_finds_a_bad_row_that_the_quarantine_lacks(new_store, mode):
    sync = syncing(new_store("duckdb"), mode)
    sync.put((1, "a", at(0)), (2, "BAD", at(0)), (3, "c", at(99)))
    sync.run()
    sync.add((4, "LOST", at(1)), (5, "LATER", at(200)), (6, "f", at(200)))
    found = verified(sync)
    assert (found.status, found.missing, found.pending) == ("differs", 1, 2)
    assert verified(sync, repair=True).status == "repaired"
    assert (sync.ids(), quarantine(sync)) == ([1, 3], [(2, "BAD"), (4, "LOST")])
    assert not verified(sync).differences


def test_old_rows_that_break_a_new_check_stop_the_load_until_a_rebuild(new_store):
    sync = syncing(new_store("sqlite"), "append", checks=())
    sync.put((1, "BAD", at(0)), (2, "b", at(99)))
    sync.run()
    sync.checks = [GOOD_V]
    assert "--full-refresh" in sync.fail("check-failed")
    sync.run(full_refresh=True)
    assert (sync.ids(), quarantine(sync)) == ([2], [(1, "BAD")])
    sync.checks = [GOOD_V | {"pattern": ".*"}]
    sync.fail("logic-changed")
    sync.run(full_refresh=True)
    assert (sync.ids(), quarantine(sync)) == ([1, 2], [(1, "BAD")])


@pytest.mark.parametrize("kind", ["postgres", "mysql", "parquet"])
def test_the_quarantine_follows_the_columns(new_store, kind):
    sync = syncing(new_store(kind), "overwrite", None, sql="SELECT id, v, 1 AS n, 2 AS lost FROM raw")
    sync.put((1, "a", at(0)), (2, "BAD", at(0)))
    sync.run()
    sync.sql = "SELECT id, v, 'one' AS n, 1.5 AS gained FROM raw"
    sync.run(full_refresh=True)
    found = [(n, lost, gained and float(gained)) for n, lost, gained in quarantine(sync, "n", "lost", "gained")]
    assert found == [("1", 2, None), ("one", None, 1.5)]


@pytest.mark.parametrize("kind", ["duckdb", "postgres", "mysql"])
def test_a_load_that_does_not_commit_keeps_no_bad_rows(new_store, kind, monkeypatch):
    sync = syncing(new_store(kind), "append")
    sync.put((1, "a", at(0)), (2, "BAD", at(0)))
    sync.run()
    sync.add((3, "c", at(1)), (4, "BAD", at(1)))

    def lose(*_):
        raise Mistake("database-error", "the connection is lost")

    with monkeypatch.context() as patch:
        patch.setattr(SqlDestination, "commit", lose)
        sync.fail("database-error")
    assert quarantine(sync) == [(2, "BAD")]
    sync.run()
    assert (sync.ids(), quarantine(sync)) == ([1, 3], [(2, "BAD"), (4, "BAD")])


def test_a_kill_at_any_write_of_files_leaves_both_or_neither(new_store, monkeypatch):
    sync, replace, outcomes = syncing(new_store("parquet"), "append"), Disk.replace, set()
    sync.put((0, "a", at(0)), (1, "BAD", at(0)))
    sync.run()
    for writes in range(3, 8):
        sync.add((2 * writes, "a", at(writes)), (2 * writes + 1, "BAD", at(writes)))
        left = iter(range(writes - 1))

        def dying(*arguments, left=left):
            if next(left, None) is None:
                raise KeyboardInterrupt
            return replace(*arguments)

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Disk, "replace", dying)
            sync.attempt()
        assert writes not in (5, 6) or not verified(sync).differences
        # A run that fails opens the target, and adds nothing of its own.
        sync.checks.append({"type": "row_count", "max": 0})
        sync.fail("check-failed")
        sync.checks.pop()
        assert len(sync.ids()) == len(quarantine(sync))
        outcomes.add(2 * writes in sync.ids())
        sync.run()
        assert [key + 1 for key in sync.ids()] == sorted(key for key, _ in quarantine(sync))
    assert outcomes == {True, False}


def files_spec(store, mode="append", load_mode="new_files", checks=(), more_targets=(), **keys):
    folder = {"id": "in", "type": "file", "config": {"path": "drops"}}
    reading = {"on_error": "skip", "types": {"id": "integer", "n": "integer"}}
    raw = {"id": "raw", "type": "file", "connection_ref": "in", "object": "*.csv", "load_mode": load_mode, **reading}
    targets = [node(name, "b", store, name, write_mode=mode, input="raw", **keys) for name in ("dst", *more_targets)]
    checks = [{"id": f"c{number}", "target": "dst", **check} for number, check in enumerate(checks)]
    return spec(connections=[folder, connection("b", store)], sources=[raw], targets=targets, checks=checks)


def loaded(file, **options):
    result = tidegate.run(file, options=tidegate.RunOptions(**options))
    assert result.ok, said(result)
    return result


def test_each_target_keeps_the_rejects_of_its_files(new_store):
    store = new_store("parquet")
    file = files_spec(store, "overwrite", "full", more_targets=["other"])
    write("drops/a.csv", "id,n\n1,1\n2,two\n\n3,3,3\n4,4\n")
    assert [item.rows for item in loaded(file).set_aside] == [2, 2]
    assert [(item.rows, item.again) for item in loaded(file).set_aside] == [(0, 2), (0, 2)]
    write("drops/a.csv", "id,n\n1,1\n")
    loaded(file)
    for table in ("dst_rejects", "other_rejects"):
        found = sorted((row["_file"], row["_line"], row["_text"]) for row in store.rows(table))
        assert found == [("a.csv", 3, "2,two"), ("a.csv", 5, "3,3,3")]


@pytest.mark.parametrize("load_mode", ["full", "new_files"])
def test_a_reject_is_no_deletion(new_store, load_mode):
    store = new_store("duckdb")
    file = files_spec(store, "merge", load_mode, primary_key=["id"], deletes="remove")

    def keys_after(text, **options):
        write("drops/a.csv", f"id,n\n{text}")
        loaded(file, **options)
        return sorted(row["id"] for row in store.rows("dst"))

    assert keys_after("".join(f"{key},0\n" for key in range(1, 10))) == list(range(1, 10))
    rest = "6,0\n7,0\n8,0\n9,0\n"
    assert keys_after(f"1,0\n2,two\n3,0,0\n5,0\n{rest}") == [1, 2, 3, 5, 6, 7, 8, 9]
    assert tidegate.verify(file).ok
    write("drops/a.csv", f"id,n\n1,0\n2,two\n3,0,0\nfive,0\n{rest}")
    assert "line 5, whose key cannot be read" in said(tidegate.run(file))
    assert keys_after(f"1,0\n2,two\n3,0,0\nfive,0\n{rest}", allow_deletes=True) == [1, 2, 3, 6, 7, 8, 9]
    assert keys_after(f"2,two\n3,0,0\nfive,0\n{rest}") == [2, 3, 6, 7, 8, 9]


def test_rejects_behind_a_mask_go_to_a_file_of_their_own(new_store):
    store = new_store("duckdb")
    content = json.loads(Path(files_spec(store, "overwrite", "full", more_targets=["other"])).read_text())
    masking = write("mask.sql", "SELECT id, n, md5(card) AS card FROM raw")
    content["transforms"] = [{"id": "masked", "type": "sql", "code_ref": masking, "inputs": ["raw"]}]
    content["targets"][0]["input"] = "masked"
    write("drops/a.csv", "id,n,card\n1,1,x\n2,two,secret\n")
    assert "'rejects: raw.rejects'" in said(tidegate.validate(spec(**content)))
    content["sources"][0]["rejects"] = "drops/raw.csv"
    assert rules(spec(**content)) == ["bad-value"]
    content["sources"][0]["rejects"] = "raw.rejects"
    tidegate.preview(file := spec(**content))
    assert not Path("raw.rejects").exists()
    loaded(file)
    write("drops/b.csv", "id,n,card\n3,3,x\n4,four,y\n")
    loaded(file)
    found = [json.loads(line)["text"] for line in Path("raw.rejects").read_text().splitlines()]
    assert (found, store.rows("dst_rejects")) == (["2,two,secret", "4,four,y"], None)


def test_a_corrected_file_brings_the_rows_that_were_set_aside(new_store):
    store = new_store("sqlite")
    file = files_spec(store, checks=[{"type": "range", "column": "n", "min": 0, "on_fail": "quarantine"}])
    content = json.loads(Path(file).read_text())
    content["sources"][0]["filename_column"] = "file"
    write(file, json.dumps(content))
    for text in ("1,1\n2,two\n3,-3\n", "1,1\n2,2\n3,-3\n", "1,1\n2,2\n3,3\n"):
        write("drops/a.csv", f"id,n\n{text}")
        loaded(file)
    assert sorted(row["n"] for row in store.rows("dst")) == [1, 2, 3]
    assert (len(store.rows("dst_rejects")), len(store.rows("dst_quarantine"))) == (1, 1)


def test_a_day_is_checked_by_the_types_that_the_table_will_have(new_store):
    store = new_store("sqlite")
    checks = [
        {"type": "range", "column": "late", "min": 0},
        {"type": "accepted_values", "column": "code", "values": ["A", "1"]},
    ]
    write("drops/a.csv", "id,n,late,code\n1,1,,A\n")
    loaded(files_spec(store))
    file = files_spec(store, checks=[check | {"on_fail": "quarantine"} for check in checks])
    write("drops/b.csv", "id,n,late,code\n2,1,5,1\n3,1,-5,1\n4,1,5,2\n")
    loaded(file)
    write("drops/c.csv", "id,n,late,code\n5,1,,A\n")
    loaded(file)
    assert [sorted(row["id"] for row in store.rows(table)) for table in ("dst", "dst_quarantine")] == [
        [1, 2, 5],
        [3, 4],
    ]


def test_spark_refuses_by_name(new_store):
    file = files_spec(new_store("parquet"), "overwrite", "full")
    write("drops/a.csv", "id,n\n1,1\n")
    assert "'on_error: skip' does not run on Spark" in said(tidegate.validate(file, engine="spark"))


def test_each_row_ends_in_exactly_one_place(new_store):
    chance, store = random.Random(2), new_store("csv")
    file = files_spec(store, checks=[{"type": "range", "column": "n", "min": 0, "on_fail": "quarantine"}])
    expected = {"dst": Counter(), "dst_quarantine": Counter(), "dst_rejects": Counter()}
    cells = {"dst": ["1", "20", ""], "dst_quarantine": ["-1", "-7"], "dst_rejects": ["x", "1.5", "1,2"]}
    for day in range(4):
        lines = ["id,n"]
        for place in ["dst", "dst", *chance.choices(list(cells), [5, 1, 1], k=chance.randrange(30))]:
            # Few ids, so that rows repeat within a file and from day to day.
            lines.append(line := f"{chance.randrange(3)},{chance.choice(cells[place])}")
            expected[place][line] += 1
        write(f"drops/{day}.csv", "\n".join(lines) + "\n")
        for _ in range(chance.randrange(1, 3)):
            loaded(file, full_refresh=chance.random() < 0.2)
    for place, lines in expected.items():
        rows = store.rows(place) or []
        assert Counter(row.get("_text") or f"{row['id']},{row['n'] or ''}" for row in rows) == lines
    assert tidegate.verify(file).ok


def test_a_project_with_a_refresh_a_condition_a_relationship_and_a_sandbox(new_store):
    store = new_store("duckdb")
    sync = syncing(store, "merge", checks=())
    sync.put((1, "a", at(0)), (2, "b", at(0)), (3, "z", at(0)))
    store.put("letters", {"v": "text"}, [("a",), ("b",)])
    content = json.loads(Path(sync.file()).read_text())
    content["sources"].append(node("letters", "a", store, "letters", load_mode="full"))
    content["targets"][0]["input"] = "raw"
    sums = write("sums.sql", "SELECT v, sum(id) AS total FROM out GROUP BY v")
    content["transforms"] = [{"id": "summed", "type": "sql", "code_ref": sums, "inputs": ["out"]}]
    content["targets"].append(node("sums", "a", store, "sums", write_mode="refresh", refresh_by=["v"], input="summed"))
    content["targets"][0]["checks"] = [{"column": "v", "to": "letters", "on_fail": "quarantine"}]
    content["targets"][1]["checks"] = [{"condition": "total < 10", "on_fail": "quarantine"}]
    file = write("tidegate.yml", json.dumps(content))
    loaded(file, sandbox="trial.duckdb")
    assert store.rows("dst_quarantine") is None
    loaded(file)
    sync.add((20, "b", at(1)), (4, "a", at(1)))
    assert "2 groups" in loaded(file).loads[1].recomputed
    assert quarantine(sync) == [(3, "z")]
    assert [(row["v"], row["total"]) for row in store.rows("sums")] == [("a", 5)]
    assert [(row["v"], row["total"]) for row in store.rows("sums_quarantine")] == [("b", 22)]
    assert tidegate.verify(file).ok


@pytest.mark.parametrize(
    ("check", "rule"),
    [
        ({"type": "unique", "column": "id"}, "bad-quarantine"),
        ({"type": "row_count", "min": 1}, "bad-quarantine"),
        ({"type": "freshness"}, "bad-quarantine"),
        ({"type": "relationship", "column": "id", "to": "clean"}, "bad-quarantine"),
        ({"type": "sql", "code_ref": "SELECT id FROM clean GROUP BY id HAVING count(*) > 1"}, "bad-quarantine"),
        ({"type": "sql", "code_ref": "SELECT * FROM clean WHERE id > (SELECT avg(id) FROM clean)"}, "bad-quarantine"),
        ({"type": "not_null", "column": "id", "severity": "warning"}, "bad-value"),
        ({"type": "not_null", "column": "id", "max_violations": 1}, "unused-key"),
    ],
)
def test_checks_that_cannot_quarantine(check, rule):
    if "code_ref" in check:
        check = check | {"code_ref": write("check.sql", check["code_ref"])}
    assert rules(small_spec(checks=[{"id": "c", "target": "clean", "on_fail": "quarantine", **check}])) == [rule]


def test_targets_that_cannot_keep_a_quarantine():
    checks = [{"id": "c", "target": "clean", **GOOD_V}]
    assert rules(small_spec(targets=[target("clean", "view")], checks=checks)) == ["bad-quarantine"]
    clashing = [target("clean", input="orders"), target("clean_quarantine", input="orders")]
    assert rules(small_spec(targets=clashing, checks=checks)) == ["same-object"]
    for kind, config, name, rule in [
        ("bigquery", {"project": "p"}, "d.t", "bad-quarantine"),
        ("postgres", {"host": "127.0.0.1", "database": "d"}, "t" * 60, "bad-quarantine"),
        ("file", {"path": "out"}, "clean.xlsx", "bad-quarantine"),
    ]:
        file = small_spec(
            connections=[{"id": "db", "type": kind, "config": config}],
            sources=[source("orders", type=kind, object="d.csv")],
            targets=[target("clean", type=kind, object=name)],
            checks=checks,
        )
        assert rules(file) == [rule]


def test_a_glob_must_not_take_the_quarantine_for_data():
    file = small_spec(
        connections=[{"id": "db", "type": "file", "config": {"path": "."}}],
        sources=[source("orders", type="file", object="in.csv"), source("parts", type="file", object="out/*.csv")],
        targets=[
            target("clean", type="file", object="out/clean.csv", input="orders"),
            target("all", type="file", object="all.csv", input="parts"),
        ],
        checks=[{"id": "c", "target": "clean", **GOOD_V}],
    )
    assert rules(file) == ["same-object"]
    write("in.csv", "v\na\nBAD\n")
    loaded(write(file, Path(file).read_text().replace("out/*.csv", "out/clean.csv")))
    assert (records("all.csv"), len(records("out/clean_quarantine.csv"))) == ([{"v": "a"}], 1)
