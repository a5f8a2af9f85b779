"""`pipeline verify` and its repair, on real stores."""

import functools
import json
import os
import random
from collections import Counter
from decimal import Decimal
from pathlib import Path

import psycopg
import pytest
import stores
from conftest import EFFORT
from support import cli, read, said, write
from syncing import COLUMNS, Sync, at, in_order, node, spec

import tidegate
from tidegate.plan.summary import summary_of

# An hour apart, so that only the last is within the lookback.
ROWS = [(number, f"v{number}", at(60 * number)) for number in range(1, 6)]
PARTLY = "partly_compared"


@pytest.fixture
def sync(new_store):
    return Sync(new_store("duckdb"), new_store("duckdb"), "merge")


def verify(sync, repair=False, **options):
    result = tidegate.verify(sync.file(), options=tidegate.RunOptions(**options), repair=repair)
    assert not [item for item in result.diagnostics if item.severity == "error"], said(result)
    return result.targets[0]


def counts(sync, **options):
    found = verify(sync, **options)
    assert (found.status in ("same", "partly_compared")) == (not found.differences)
    return found.missing, found.extra, found.different


def loaded(sync, *rows):
    sync.put(*(rows or ROWS))
    sync.run()
    return sync


@pytest.mark.parametrize(
    ("kind", "mode"),
    [
        *((kind, "merge") for kind in stores.KINDS),
        *((kind, mode) for kind in ("postgres", "sqlite", "mysql", "parquet") for mode in ("scd2", "append")),
        *((kind, "overwrite") for kind in ("duckdb", "csv", "bigquery")),
    ],
)
def test_a_row_that_changed_without_its_watermark_is_found_and_repaired(new_store, kind, mode):
    sync = Sync(new_store("duckdb"), new_store(kind), mode, watermark=None if mode == "overwrite" else "at")
    sync.target_keys = {"primary_key": ["id"]}
    loaded(sync)
    assert counts(sync) == (0, 0, 0)
    sync.put((0, "late", at(0)), (1, "edited", at(60)), *ROWS[1:4], (5, None, at(300)))
    found = verify(sync)
    assert (found.status, found.rows, found.missing, found.extra, found.different) == ("differs", 6, 1, 0, 2)
    assert found.examples == (
        ("missing", "id = 0" + ", at = 2026-01-05 10:00:00" * (mode == "append"), ""),
        ("different", found.examples[1].key, "v is 'v1' and should be 'edited'"),
        ("different", found.examples[2].key, "v is 'v5' and should be null"),
    )
    repaired = verify(sync, repair=True)
    assert (repaired.status, repaired.repaired) == ("repaired", 3)
    history = [ROWS[0], ROWS[4]] if mode == "scd2" else []
    assert sync.rows() == in_order([*sync.content, *history])
    assert counts(sync) == (0, 0, 0)
    assert sync.run() == (6 if mode == "overwrite" else 0)
    assert sync.rows() == in_order([*sync.content, *history])


@pytest.mark.parametrize("mode", ["merge", "scd2", "append"])
def test_rows_that_changed_after_the_last_run_are_no_difference(sync, mode):
    sync.mode = mode
    loaded(sync)
    sync.put((1, "moved", at(301)), *ROWS[1:], (6, "new", at(400)), (7, "late", at(299)), (8, "unmarked", None))
    found = verify(sync)
    assert (found.status, found.pending) == (PARTLY, 4)
    assert sync.run() == 4
    found = verify(sync)
    assert (found.status, found.pending) == ("same" if mode == "merge" else PARTLY, 0)


def tampered(sync):
    """Loses the row 2, changes the row 3, and adds a row 9."""
    change = "UPDATE dst SET v = 'wrong' WHERE id = 3"
    for statement in ("DELETE FROM dst WHERE id = 2", change, "INSERT INTO dst (id, v) VALUES (9, 'junk')"):
        sync.target.sql(statement)


def in_one(new_store, kind, mode="merge", **keys):
    store = new_store(kind)
    return Sync(store, store, mode, **keys)


PLACES = ["duckdb", "postgres", "postgres-apart"]


@pytest.mark.parametrize("kind", [*PLACES, "sqlite"])
@pytest.mark.parametrize("watermark", ["at", "id"])
def test_a_row_lost_within_the_lookback_is_told_from_one_that_committed_late(new_store, kind, watermark):
    sync = in_one(new_store, kind, watermark=watermark)
    loaded(sync, *((number, "v", at(number)) for number in (1, 2, 3, 5)))
    sync.run()
    sync.add((4, "late", at(4)))
    found = verify(sync)
    assert (found.status, found.rows, found.pending) == (PARTLY, 5, 1)
    sync.run()
    sync.add((6, "new", at(6)))
    tampered(sync)
    found = verify(sync)
    assert (found.missing, found.extra, found.different, found.pending) == (1, 0, 1, 1)
    assert found.kept == (("that the input no longer gives", 1),)
    assert verify(sync, repair=True).repaired == 2
    assert sync.rows() == in_order([*sync.content[:-1], (9, "junk", None)])


@pytest.mark.parametrize("kind", ["duckdb", "postgres-apart"])
def test_history_is_counted_apart_and_a_key_that_has_gone_is_ended(new_store, kind):
    sync = loaded(in_one(new_store, kind, "scd2", watermark=None))
    loaded(sync, (1, "second", at(400)), *ROWS[1:])
    assert verify(sync)[1:7] == (PARTLY, 5, 0, 0, 0, (("of history", 1),))
    sync.put(*sync.content[:-1])
    found = verify(sync)
    assert (found.extra, found.notes) == (1, ("no watermark tells whether 'raw' changed after the last run",))
    verify(sync, repair=True)
    assert verify(sync)[1:7] == (PARTLY, 4, 0, 0, 0, (("of history", 2),))
    assert sync.ids() == [1, 1, 2, 3, 4, 5]


@pytest.mark.parametrize("kind", ["duckdb", "postgres", "sqlite", "mysql", "parquet"])
def test_rows_with_no_key_are_compared_as_a_multiset_and_only_differences_are_written(new_store, kind):
    sync = Sync(new_store("duckdb"), new_store(kind), "overwrite", watermark=None)
    twin, other, blank = (1, "twin", at(1)), (1, "TWIN ", at(1)), (None, None, None)
    loaded(sync, twin, twin, twin, other, blank, blank, ROWS[1])
    sync.put(twin, twin, other, other, blank, ROWS[1])
    assert counts(sync) == (1, 2, 0)
    assert verify(sync, repair=True).status == "repaired"
    assert sync.rows() == in_order(sync.content)


def test_a_repair_leaves_the_right_rows_untouched(new_store):
    sync = loaded(in_one(new_store, "postgres-apart", "overwrite", watermark=None))
    tampered(sync)
    versions = "SELECT id, xmin::text FROM dst WHERE id IN (1, 4, 5) ORDER BY id"
    before = sync.target.sql(versions)
    assert verify(sync, repair=True)[1:6] == ("repaired", 5, 2, 2, 0)
    assert (sync.rows(), sync.target.sql(versions)) == (ROWS, before)


@pytest.mark.parametrize("old_rows", ["keep", "replace"])
def test_an_append_adds_no_row_beside_its_other_form_until_it_is_told(sync, old_rows):
    sync.mode = "append"
    loaded(sync)
    sync.target.sql("DELETE FROM dst WHERE id = 2; INSERT INTO dst FROM dst WHERE id = 3")
    sync.put(*ROWS[1:4], (5, "edited", at(300)), (6, "late", at(299)))
    found = verify(sync, repair=True)
    assert (found.status, found.missing, found.extra, found.different, found.repaired) == ("differs", 1, 1, 1, 1)
    assert (found.pending, found.kept) == (1, (("that the input no longer gives", 1),))
    assert all("--old-rows replace" in note for note in found.notes)
    assert sync.rows() == in_order([*ROWS, ROWS[2]])
    found = verify(sync, repair=True, old_rows=old_rows)
    assert found.status == {"keep": "differs", "replace": "repaired"}[old_rows]
    # The state knows the rows that were written, so no run adds them again.
    assert sync.run() == 0
    assert sync.rows() == in_order([ROWS[0], *sync.content, *([ROWS[2], ROWS[4]] if old_rows == "keep" else [])])


def test_a_full_append_must_have_each_row_and_keeps_earlier_copies(sync):
    sync.mode, sync.watermark = "append", None
    loaded(sync).run()
    assert verify(sync)[1:7] == (PARTLY, 5, 0, 0, 0, (("that the input no longer gives", 5),))
    sync.target.sql("DELETE FROM dst WHERE id = 2")
    assert verify(sync, repair=True)[1:6] == ("repaired", 5, 1, 0, 0)
    assert sync.ids() == [1, 1, 2, 3, 3, 4, 4, 5, 5]


def test_a_repeated_key_is_extra(sync):
    loaded(sync).target.sql("INSERT INTO dst FROM dst WHERE id = 1; INSERT INTO dst (id, v) VALUES (2, 'junk')")
    assert verify(sync, repair=True)[1:6] == ("repaired", 5, 0, 2, 0)
    assert sync.rows() == ROWS


@pytest.mark.parametrize("kind", ["duckdb", "postgres"])
def test_the_latest_version_counts_though_the_transform_leaves_the_watermark_out(new_store, kind):
    sync = in_one(new_store, kind, sql="SELECT id, v FROM raw WHERE v <> 'hidden'")
    sync.may_give_way, sync.target_keys = True, {"deletes": "keep"}
    loaded(sync, (1, "second", at(90)), *ROWS)
    assert counts(sync) == (0, 0, 0)
    sync.put((1, "edited", at(90)), *ROWS, (2, "third", at(400)))
    assert verify(sync, repair=True)[1:8] == ("repaired", 5, 0, 0, 1, (), 1)
    assert sync.rows("id", "v")[:2] == [(1, "edited"), (2, "v2")]


@pytest.mark.parametrize("mode", ["merge", "append"])
def test_columns_of_the_time_or_of_chance_are_named_and_left_out(sync, mode):
    sync.mode, sync.sql = mode, "SELECT *, now() AS loaded, uuid()::TEXT AS token FROM raw"
    found = verify(loaded(sync))
    assert (found.status, [name for name, _ in found.left_out]) == (PARTLY, ["loaded", "token"])
    sync.target.sql("DELETE FROM dst WHERE id = 2")
    assert verify(sync, repair=True).repaired == 1
    assert all(all(row) for row in sync.rows("id", "loaded", "token"))
    assert sync.rows() == ROWS


def test_python_is_run_twice_to_find_its_random_columns(sync):
    sync.mode, sync.watermark, sync.sql = "overwrite", None, "unused"
    code = "import os, pyarrow\ndef transform(raw):\n"
    code += "    return raw.append_column('token', pyarrow.array([os.urandom(8).hex() for _ in range(len(raw))]))"
    sync.transform_keys = {"type": "python", "code_ref": write("clean.py", code)}
    found = verify(loaded(sync))
    assert (found.status, found.left_out) == (PARTLY, (("token", "use the time or randomness"),))
    tampered(sync)
    assert counts(sync) == (2, 2, 0)


@pytest.mark.parametrize(
    ("sql", "keys", "reason"),
    [
        ("SELECT count(*) AS id FROM raw", {"per_batch": True}, "per_batch"),
        ("SELECT * FROM raw WHERE random() < 2", {}, "chance"),
        ("SELECT uuid() AS id FROM raw", {}, "none of its columns"),
    ],
)
def test_what_cannot_be_computed_again_is_never_called_the_same(sync, sql, keys, reason):
    sync.mode, sync.sql, sync.transform_keys = "append", sql, keys
    loaded(sync).add((6, "new", at(400)))
    sync.run()
    before = sync.rows("id")
    found = verify(sync, repair=True)
    assert (found.status, found.missing, reason in found.notes[0]) == ("not_compared", None, True)
    assert sync.rows("id") == before


@pytest.mark.parametrize("mode", ["merge", "append"])
def test_a_lookup_stays_as_it_was_when_its_row_was_loaded(sync, mode):
    sync.mode, sync.target_keys = mode, {"primary_key": ["id"]}
    sync.sql = "SELECT raw.*, label FROM raw LEFT JOIN labels USING (id)"
    sync.transform_keys = {"inputs": ["raw", "labels"]}
    content = json.loads(read(sync.file()))
    content["sources"].append(node("labels", "a", sync.source, "labels", load_mode="full"))
    sync.file = lambda: spec(**content)
    sync.source.put("labels", {"id": "int", "label": "text"}, [(1, "old"), (3, "old")])
    loaded(sync).source.put("labels", {"id": "int", "label": "text"}, [(1, "new"), (3, "new")])
    assert verify(sync)[1:7] == (PARTLY, 5, 0, 0, 0, (("with label as looked up when they were loaded", 2),))
    sync.target.sql("UPDATE dst SET v = 'wrong' WHERE id = 3")
    assert verify(sync, repair=True)[1:6] == ("repaired", 5, 0, 0, 1)
    assert sync.rows("id", "v", "label")[:3] == [(1, "v1", "old"), (2, "v2", None), (3, "v3", "new")]


def test_another_pipelines_rows_are_kept(sync):
    sync.target_keys = {"deletes": "keep"}
    loaded(sync)
    sync.header, sync.table, sync.content = {"name": "other"}, "other", []
    loaded(sync, (7, "other", at(1)))
    assert verify(sync, repair=True)[1:7] == (PARTLY, 1, 0, 0, 0, (("that the input no longer gives", 5),))


def test_rows_of_earlier_logic_are_kept_after_forward_only(sync):
    sync.sql = "SELECT * FROM raw"
    loaded(sync).sql = 'SELECT id, upper(v) AS v, "at" FROM raw'
    found = verify(sync)
    assert (found.different, found.notes) == (5, ("the spec's logic has changed since the last run",))
    assert "--full-refresh" in said(tidegate.verify(sync.file(), repair=True))
    sync.add((6, "v6", at(400)), (7, "v7", at(500)))
    sync.run(forward_only=True)
    assert verify(sync)[1:7] == (PARTLY, 7, 0, 0, 0, (("from before --forward-only", 4),))
    sync.target.sql("UPDATE dst SET v = 'wrong' WHERE id = 6")
    assert counts(sync) == (0, 0, 1)


@pytest.mark.parametrize("kind", PLACES)
def test_a_sources_where_applies(new_store, kind):
    sync = in_one(new_store, kind)
    sync.source_keys = {"where": "id <> 4 -- the rest"}
    assert verify(loaded(sync))[1:6] == ("same", 4, 0, 0, 0)
    tampered(sync)
    assert verify(sync, repair=True)[1:6] == ("repaired", 4, 1, 0, 1)
    assert sync.ids() == [1, 2, 3, 5, 9]


@pytest.mark.parametrize("mode", ["merge", "append"])
def test_sql_that_only_postgres_can_run_is_computed_there(new_store, mode):
    sync = in_one(new_store, "postgres", mode, sql="SELECT id, quote_ident(v || ' x') AS v, at FROM raw")
    sync.transform_keys, sync.target_keys = {"dialect": "postgres"}, {"primary_key": ["id"]}
    assert counts(loaded(sync)) == (0, 0, 0)
    sync.put(*ROWS[:4], (5, "edited", at(300)), (6, "new", at(400)))
    tampered(sync)
    assert verify(sync)[1:6] == ("differs", 6, 1, 0, 2)
    assert verify(sync, repair=True).status == "repaired"
    assert sync.run() == 1
    assert sync.rows("v") == in_order([("junk",), *((f'"{v} x"',) for _, v, _ in sync.content)])


VALUES = """SELECT id, 1.50::DECIMAL(9, 2) * id AS price, 0.1::DOUBLE * id AS ratio, id > 2 AS flag, '' AS blank,
    "at"::DATE AS day, "at"::TIMESTAMPTZ AS instant, [id, NULL] AS list, {'z': id, 'a': 'é', 'm': 1.0} AS object,
    '{"b": 1e2,  "a": 12345678901234567890.5}'::JSON AS document, NULL AS nothing, 'a ' || id AS text FROM raw"""


@pytest.mark.parametrize("kind", ["duckdb", "postgres", "sqlite", "mysql", "parquet", "csv"])
def test_values_are_compared_as_the_target_holds_them(new_store, kind):
    sync = Sync(new_store("duckdb"), new_store(kind), "merge", None, VALUES)
    assert verify(loaded(sync)).examples == ()
    edits = {"1.50": "1.51", "0.1": "0.1000000000000001", "890.5": "890.6", "'a '": "'A '", "''": "NULL", "é": "e"}
    sync.sql = functools.reduce(lambda text, edit: text.replace(*edit), edits.items(), VALUES)
    found = verify(sync)
    assert (found.different, found.examples[0].detail.endswith("and 2 more")) == (5, True)


def test_a_value_that_the_target_cannot_hold_is_different(new_store):
    sync = Sync(new_store("duckdb"), new_store("postgres"), "merge", None, columns={"id": "int", "v": "decimal"})
    sync.target.sql("CREATE TABLE dst (id bigint, v numeric(5, 1))")
    loaded(sync, (1, "1.5")).put((1, "1.54"))
    assert verify(sync).examples == (("different", "id = 1", "the target's type does not hold v = 1.540000000"),)
    assert verify(sync, repair=True).status == "repaired"
    assert sync.rows("v") == [(Decimal("1.54"),)]


def test_a_column_that_the_source_has_just_gained_is_left_out(sync):
    loaded(sync).columns = COLUMNS | {"more": "int"}
    sync.put(*((*row, 1) for row in ROWS))
    found = verify(sync)
    assert (found.status, found.left_out) == (PARTLY, (("more", "are new since the last run"),))
    sync.target.sql("DELETE FROM dst WHERE id = 2")
    assert "run the pipeline" in said(tidegate.verify(sync.file(), repair=True))
    sync.run()
    assert (counts(sync), sync.rows("more")) == ((0, 0, 0), [(1,)] * 5)


def test_a_column_that_the_source_has_lost_is_left_out(sync):
    sync.source_keys = {"on_missing_column": "keep"}
    loaded(sync).columns = {"id": "int", "at": "timestamp"}
    loaded(sync, *((key, time) for key, _, time in ROWS))
    sync.target.sql("DELETE FROM dst WHERE id = 2")
    found = verify(sync, repair=True)
    assert (found.repaired, found.left_out) == (1, (("v", "are no longer in the input"),))
    assert sync.rows()[:2] == [ROWS[0], (2, None, at(120))]


def files_in(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize("kind", ["duckdb", "sqlite", "parquet"])
def test_it_writes_no_file(new_store, folder, kind):
    sync = Sync(new_store("duckdb"), new_store(kind), "merge")
    sync.put(*ROWS)
    sync.file()
    before = files_in(folder)
    found = verify(sync)
    assert (found.missing, "does not exist" in found.notes[0], files_in(folder)) == (5, True, before)
    assert verify(sync, repair=True).status == "repaired"
    assert (sync.rows(), sync.run()) == (ROWS, 0)
    sync.put((1, "edited", at(60)), *ROWS[1:])
    before = files_in(folder)
    assert (counts(sync), files_in(folder)) == ((0, 0, 1), before)


def test_it_needs_no_right_to_write_in_postgres(new_store):
    sync = loaded(in_one(new_store, "postgres-apart", sql="SELECT * FROM raw"))
    tampered(sync)
    sync.source.config = {"url": sync.source.config["url"] + "?options=-cdefault_transaction_read_only%3Don"}
    assert counts(sync) == (1, 0, 1)
    sync.sql = None
    assert counts(sync) == (1, 0, 1)


def test_a_repair_that_fails_a_check_writes_nothing(sync):
    sync.checks = [{"type": "not_null", "column": "v"}]
    loaded(sync).put((1, None, at(60)), (2, "edited", at(120)), *ROWS[2:])
    result = tidegate.verify(sync.file(), repair=True)
    assert [item.rule for item in result.diagnostics] == ["check-failed"]
    assert (result.ok, result.targets[0].status, result.targets[0].repaired) == (False, "differs", 0)
    assert sync.rows() == ROWS


def test_a_check_that_waits_for_a_target_downstream_follows_a_repair(sync):
    content = json.loads(read(sync.file()))
    content["transforms"] = [
        {"id": "few", "type": "sql", "code_ref": write("few.sql", "FROM out WHERE id > 0"), "inputs": ["out"]}
    ]
    content["targets"][0]["input"] = "raw"
    content["targets"].append(node("mart", "b", sync.target, "mart", input="few", write_mode="overwrite"))
    check = {"id": "c", "type": "relationship", "target": "out", "column": "id", "to": "mart", "to_column": "id"}
    sync.file = lambda: spec(**content, checks=[check])
    loaded(sync).add((0, "late", at(0)))
    result = tidegate.verify(sync.file(), repair=True)
    assert ([item.rule for item in result.diagnostics], result.ok) == (["check-failed"], False)


def test_a_repair_does_not_empty_a_target_for_an_empty_delivery(new_store):
    sync = loaded(Sync(new_store("parquet"), new_store("duckdb"), "overwrite", None))
    sync.put()
    assert [item.rule for item in tidegate.verify(sync.file(), repair=True).diagnostics] == ["empty-source"]
    assert sync.rows() == ROWS


def test_a_refresh_is_behind_only_in_the_groups_that_its_input_has_logged(sync):
    content = json.loads(read(sync.file()))
    code = write("by_v.sql", "SELECT v, count(*) AS n FROM out GROUP BY v")
    content["transforms"] = [{"id": "by_v", "type": "sql", "code_ref": code, "inputs": ["out"]}]
    content["targets"][0]["input"] = "raw"
    mart = node("mart", "b", sync.target, "mart", input="by_v", write_mode="refresh", refresh_by=["v"])
    sync.file = lambda: spec(**content | {"targets": [*content["targets"], mart]})
    loaded(sync).add((6, "v1", at(400)))
    sync.run(targets=("out",))
    sync.target.sql("UPDATE mart SET n = 7 WHERE v = 'v2'")
    assert verify(sync, targets=("mart",))[1:8] == ("differs", 5, 0, 0, 1, (), 1)
    sync.put(*ROWS[:2], (3, "v4", at(180)), *sync.content[3:])
    result = tidegate.verify(sync.file(), repair=True)
    assert [(item.status, item.repaired) for item in result.targets] == [("repaired", 1), ("repaired", 4)]
    assert {row["v"]: row["n"] for row in sync.target.rows("mart")} == {"v1": 2, "v2": 1, "v4": 2, "v5": 1}
    assert "nothing, because no input has changed" in summary_of(sync.attempt())


def test_the_command_prints_the_differences_and_hides_secrets(sync, monkeypatch):
    monkeypatch.setenv("API_TOKEN", "canary-1234")
    sync.sql = "SELECT id, v || '${API_TOKEN}' AS v, \"at\" FROM raw"
    tampered(loaded(sync))
    lines = cli("pipeline", "verify", sync.file(), status=1).stdout.splitlines()
    assert lines[:-1] == [
        "out: 1 missing, 0 extra, 1 different, of 5 rows",
        "  missing: id = 2",
        "  different: id = 3: v is 'wrong' and should be 'v3***'",
        "  kept, and not checked: 1 row that the input no longer gives",
    ]
    output = cli("pipeline", "verify", sync.file(), "--repair", "--format", "json").stdout
    [target] = json.loads(output)["targets"]
    assert [target[key] for key in ("target", "missing", "extra", "different", "repaired")] == ["out", 1, 0, 1, 2]
    assert "canary" not in output
    output = cli("pipeline", "verify", sync.file()).stdout
    assert output.startswith("out: partly compared, with no difference") and "1 partly compared." in output
    assert "no target 'nope'" in cli("pipeline", "verify", sync.file(), "--target", "nope", status=2).stderr


@pytest.mark.parametrize("options", [{"allow_deletes": True}, {"engine": "spark"}, {"full_refresh": True}])
def test_an_option_with_no_effect_is_refused(sync, options):
    result = tidegate.verify(sync.file(), options=tidegate.RunOptions(**options))
    assert ([item.rule for item in result.diagnostics], result.targets) == (["bad-value"], ())


class Folder(Sync):
    """Loads the CSV files of a folder."""

    def __init__(self, new_store, mode, watermark=None):
        super().__init__(new_store("csv"), new_store("duckdb"), mode, watermark)
        self.source_keys = {"object": "in/*.csv"} | ({} if watermark else {"load_mode": "new_files"})
        self.folder = Path(self.source.config["path"], "in")
        self.folder.mkdir(parents=True)
        self.clock = 1e9

    def deliver(self, name, *rows):
        self.clock += 60
        lines = "".join(f"{key},{value},{time}\n" for key, value, time in rows)
        (path := self.folder / f"{name}.csv").write_text(f"id,v,at\n{lines}")
        os.utime(path, (self.clock, self.clock))


@pytest.mark.parametrize("mode", ["merge", "append"])
@pytest.mark.parametrize("watermark", [None, "at"])
def test_files_that_are_new_are_pending_and_those_that_have_gone_are_kept(new_store, mode, watermark):
    sync = Folder(new_store, mode, watermark)
    sync.deliver("a", *ROWS[:3])
    sync.deliver("b", *ROWS[3:])
    sync.run()
    sync.deliver("late", (0, "late", at(0)))
    assert verify(sync)[1:8] == (PARTLY, 6, 0, 0, 0, (), 1)
    sync.target.sql("DELETE FROM dst WHERE id = 5")
    assert verify(sync, repair=True)[1:8] == ("repaired", 6, 1, 0, 0, (), 1)
    assert (sync.rows(), sync.run()) == (ROWS, 1)
    sync.target.sql("INSERT INTO dst FROM dst WHERE id = 5")
    assert verify(sync, repair=True, old_rows="replace")[1:6] == ("repaired", 6, 0, 1, 0)
    (sync.folder / "a.csv").unlink()
    assert verify(sync)[1:8] == (PARTLY, 3, 0, 0, 0, (("that the input no longer gives", 3),), 0)


def test_the_file_that_was_loaded_last_wins_even_once_it_has_gone(new_store):
    sync = Folder(new_store, "merge")
    for name, value in (("b", "first"), ("a", "second")):
        sync.deliver(name, (1, value, at(1)))
        sync.run()
    sync.deliver("b", (1, "first", at(1)))
    assert (counts(sync), sync.run(), counts(sync)) == ((0, 0, 0), 0, (0, 0, 0))
    sync.target.sql("UPDATE dst SET v = 'first'")
    assert verify(sync, repair=True).repaired == 1
    (sync.folder / "a.csv").unlink()
    sync.run()
    found = verify(sync, repair=True)
    assert (found.status, "a file that has gone" in found.kept[0][0]) == (PARTLY, True)
    assert sync.rows("v") == [("second",)]


def test_overlapping_exports_count_once_and_a_young_file_is_not_opened(new_store):
    sync = Folder(new_store, "append", "at")
    sync.source_keys["min_age_seconds"] = 600
    for name, rows in (("a", ROWS[:4]), ("b", ROWS[1:])):
        sync.deliver(name, *rows)
        sync.run()
    (sync.folder / "c.csv").write_text('id,v,at\n6,"half')
    assert verify(sync)[1:8] == ("same", 5, 0, 0, 0, (), 0)


def test_a_folder_that_has_had_no_file_is_not_compared(new_store):
    found = verify(Folder(new_store, "append"))
    assert (found.status, found.notes) == ("not_compared", ("'raw' has no file to load yet",))


@pytest.mark.server
@pytest.mark.parametrize("seed", range(8 * EFFORT))
def test_random_damage_is_counted_exactly_and_repaired(new_store, seed):
    chance = random.Random(seed)
    mode, has_key = [("overwrite", False), ("overwrite", True), ("append", False), ("append", True)][seed % 4]
    kind = ["duckdb", "postgres-apart", "sqlite"][seed % 3]
    sync = in_one(new_store, kind, mode, watermark="at" if mode == "append" else None)
    sync.target_keys = {"primary_key": ["id"]} if has_key else {}

    def row(key):
        return key if has_key else chance.choice([1, 2, None]), chance.choice(["a", "A", "", None]), at(key // 3 * 4)

    loaded(sync, *map(row, range(20)))
    source = [
        row(key) if chance.random() < 0.3 else old for key, old in enumerate(sync.content) if chance.random() < 0.9
    ]
    sync.put(*source)
    sync.target.sql("INSERT INTO dst SELECT * FROM dst WHERE v = 'a'")
    sync.target.sql(f"DELETE FROM dst WHERE \"at\" = '{at(4 * chance.randrange(7))}'")
    held = Counter(sync.rows())
    lacking, surplus = (Counter(source) - held).total(), (held - Counter(source)).total()
    found = verify(sync)
    kept = sum(count for _, count in found.kept)
    assert (found.missing + found.different + found.pending, found.extra + found.different + kept) == (lacking, surplus)
    verify(sync, repair=True, **({"old_rows": "replace"} if mode == "append" else {}))
    assert counts(sync) == (0, 0, 0)
    sync.run()
    after = Counter(sync.rows())
    assert not Counter(source) - after
    assert (after - Counter(source)).total() <= kept
    assert counts(sync) == (0, 0, 0)


@pytest.mark.parametrize("kind", ["duckdb", "postgres-apart"])
@pytest.mark.parametrize("mode", ["merge", "scd2"])
@pytest.mark.parametrize("deletes", ["remove", "mark"])
def test_an_extra_key_goes_as_deletes_says(new_store, kind, mode, deletes):
    sync = in_one(new_store, kind, mode)
    sync.target_keys = {"deletes": deletes}
    loaded(loaded(sync), *ROWS[1:])
    assert counts(sync) == (0, 0, 0)
    sync.put(ROWS[0], *ROWS[2:])
    assert verify(sync, repair=True)[1:6] == ("repaired", 4, 1, 1, 0)
    assert counts(sync) == (0, 0, 0)
    current = [key for key, *marks in sync.rows("id", "valid_to", "_deleted_at") if not any(marks)]
    assert (current, 2 in sync.ids()) == ([1, 3, 4, 5], (mode, deletes) != ("merge", "remove"))
    assert sync.run() == 0


@pytest.mark.parametrize("deletes", ["remove", "mark", "keep"])
def test_a_soft_delete_that_left_the_watermark_alone_is_extra(sync, deletes):
    sync.target_keys = {"delete_when": "v = 'gone'", "deletes": deletes}
    loaded(sync, *ROWS, (1, "gone", at(61)), (2, "gone", at(119)))
    assert verify(sync)[1:6] == (PARTLY if deletes == "mark" else "same", 4, 0, 0, 0)
    sync.put(*ROWS[1:3], (4, "gone", at(240)), (5, "gone", at(400)))
    found = verify(sync, repair=True)
    assert (found.status, found.extra, found.pending) == ("repaired", 1, 1)
    assert [key for key, mark in sync.rows("id", "_deleted_at") if not mark] == [2, 3, 5]


def test_a_row_that_has_stopped_passing_a_filter_since_the_last_run_is_no_difference(sync):
    sync.sql, sync.target_keys = "SELECT * FROM raw WHERE v <> 'hidden'", {"deletes": "remove"}
    loaded(sync).put((1, "hidden", at(60)), (2, "hidden", at(400)), *ROWS[2:])
    found = verify(sync)
    assert (found.examples, found.pending) == ((("extra", "id = 1", ""),), 1)
    sync.sql = "SELECT id + 10 AS id, v FROM raw WHERE v <> 'hidden'"
    sync.run(full_refresh=True)
    sync.put(*sync.content[:2], (3, "hidden", at(500)), *ROWS[3:])
    assert verify(sync)[1:8] == (PARTLY, 2, 0, 0, 0, (), 1)


@pytest.mark.parametrize("mode", ["merge", "overwrite"])
def test_a_repair_removes_most_of_a_table_only_when_it_is_allowed_to(new_store, mode):
    sync = in_one(new_store, "postgres-apart", mode, watermark=None)
    sync.target_keys = {"deletes": "remove"} if mode == "merge" else {}
    loaded(sync, *((key, "v", at(key)) for key in range(200))).put(*sync.content[:20])
    result = tidegate.verify(sync.file(), repair=True)
    assert (result.diagnostics[-1].rule, len(sync.ids())) == ("too-many-deletes", 200)
    assert "--allow-deletes" in said(result)
    assert (verify(sync, repair=True, allow_deletes=True).repaired, len(sync.ids())) == (180, 20)


def test_the_keys_of_a_file_that_has_gone_since_the_last_run_are_left_to_the_next(new_store):
    sync = Folder(new_store, "merge")
    sync.target_keys = {"deletes": "remove"}
    sync.deliver("a", *ROWS[:3])
    sync.deliver("b", *ROWS[3:])
    sync.run()
    (sync.folder / "b.csv").unlink()
    assert verify(sync)[1:8] == (PARTLY, 3, 0, 0, 0, (), 2)
    sync.run()
    sync.target.sql("INSERT INTO dst (id) VALUES (9)")
    assert counts(sync) == (0, 1, 0)


def test_a_repair_does_not_bring_back_a_key_that_an_archived_file_has_deleted(new_store):
    sync = Folder(new_store, "merge", "at")
    sync.target_keys = {"deletes": "keep", "delete_when": "v = 'gone'"}
    sync.deliver("a", *ROWS)
    sync.deliver("b", (1, "gone", at(400)))
    sync.run()
    (sync.folder / "b.csv").unlink()
    assert (verify(sync, repair=True).status, sync.ids()) == (PARTLY, [2, 3, 4, 5])


def test_a_large_table_that_is_mostly_wrong_is_written_anew(sync):
    sync.mode, sync.watermark, sync.sql = "overwrite", None, "SELECT range AS id, v FROM raw, range(12000)"
    loaded(sync, ROWS[0]).put(ROWS[1])
    assert verify(sync, repair=True)[1:6] == ("repaired", 12000, 12000, 12000, 0)
    assert sync.rows("id", "v") == [(key, "v2") for key in range(12000)]


def test_a_last_row_of_nulls_counts(sync):
    sync.mode, sync.watermark = "overwrite", None
    loaded(sync).add((None, None, None))
    assert counts(sync) == (1, 0, 0)


ODD_TYPES = {
    "id": "int",
    "at": "timestamp",
    **{f"c{n}": kind for n, kind in enumerate(["char(4)", "numeric", "inet", "int[]", "interval", "jsonb", "real"])},
}


@pytest.mark.parametrize("sql", [None, "SELECT * FROM raw"])
@pytest.mark.parametrize("mode", ["merge", "overwrite"])
def test_postgres_own_types_are_compared_and_repaired(new_store, sql, mode):
    sync = in_one(new_store, "postgres-apart", mode, watermark=None, sql=sql, columns=ODD_TYPES)
    first = (1, at(1), "a", "1.50", "10.0.0.1", "{1,NULL}", "1 month", '{"b": 1.10, "a": null}', "0.1")
    loaded(sync, first, (2, "infinity", None, "NaN", "::1", "{{1},{2}}", "-1 day", "[]", "NaN"))
    assert counts(sync) == (0, 0, 0)
    for column, value in (("c4", "30 days"), ("c1", "1.51"), ("c3", "{1}"), ("c5", '{"b": 1.1}')):
        sync.target.sql(f"UPDATE dst SET {column} = '{value}' WHERE id = 1")
        assert verify(sync, repair=True).status == "repaired"
        assert counts(sync) == (0, 0, 0)
    as_text = "SELECT id, c0, trim_scale(c1)::text AS c1, c2, c3::text, c4::text, c5 FROM {} ORDER BY id"
    assert sync.target.sql(as_text.format("dst")) == sync.source.sql(as_text.format("src"))


def test_a_row_of_a_transaction_that_was_open_during_the_run_is_no_difference(new_store):
    sync = loaded(in_one(new_store, "postgres-apart"))
    with psycopg.connect(sync.source.url) as writer:
        writer.execute("INSERT INTO src VALUES (6, 'slow', %s)", [at(310)])
        sync.source.sql(f"INSERT INTO src VALUES (7, 'quick', '{at(900)}')")
        sync.run()
    assert verify(sync)[1:8] == (PARTLY, 7, 0, 0, 0, (), 1)


def test_a_sandbox_is_verified_in_place_of_the_targets(sync):
    sync.put(*ROWS)
    sync.run(sandbox="box.duckdb")
    assert (counts(sync, sandbox="box.duckdb"), counts(sync)) == ((0, 0, 0), (5, 0, 0))


@pytest.mark.parametrize("key", [{}, {"primary_key": ["id"]}])
def test_the_order_of_a_sum_of_floats_is_no_difference(sync, key):
    sync.mode, sync.watermark, sync.columns = "overwrite", None, {"id": "int", "x": "float"}
    sync.sql, sync.target_keys = "SELECT id, sum(x) AS total, max(x) AS most FROM raw GROUP BY id", key
    loaded(sync, (1, 0.1), (1, 0.2), (1, 0.3), (2, 1e6), (3, 5.0))
    sync.put(*reversed(sync.content))
    assert counts(sync) == (0, 0, 0)
    sync.target.sql("UPDATE dst SET total = CASE id WHEN 2 THEN total + 0.01 ELSE 'inf' END WHERE id > 1")
    assert counts(sync) == ((0, 0, 2) if key else (2, 2, 0))
    assert verify(sync, repair=True).status == "repaired"
    assert sync.rows("id", "total") == [(1, 0.1 + 0.2 + 0.3), (2, 1e6), (3, 5.0)]


@pytest.mark.parametrize("kind", ["duckdb", "postgres"])
@pytest.mark.parametrize(
    ("items", "is_open"),
    [
        ("string_agg(v, ', ')", True),
        ("(SELECT string_agg(v, ' ') FROM raw)", True),
        ("list(v)", True),
        ("string_agg(v, ', ' ORDER BY \"at\")", False),
    ],
)
def test_an_order_that_the_sql_leaves_open_is_no_difference(new_store, kind, items, is_open):
    sql = f"WITH g AS (SELECT id, {items} AS v FROM raw GROUP BY id) SELECT * FROM g"
    sync = in_one(new_store, kind, "overwrite", watermark=None, sql=sql)
    sync.may_give_way = True
    loaded(sync, (1, "12", at(0)), (1, "3", at(1)))
    sync.put((1, "3", at(0)), (1, "12", at(1)))
    found = verify(sync)
    assert (found.status, "ORDER BY" in "".join(found.notes)) == ("same" if is_open else "differs", is_open)
    sync.put((1, "13", at(0)), (1, "2", at(1)))
    assert verify(sync, repair=True).status == "repaired"


@pytest.mark.parametrize("mode", ["append", "merge", "scd2"])
def test_a_row_of_overlapping_exports_may_bear_the_name_of_either(new_store, mode):
    sync = Sync(new_store("csv"), new_store("sqlite"), mode)
    sync.source_keys = {"object": "day*.csv", "filename_column": "file"}
    for day in range(3):
        if day == 2:
            sync.source.drop("day0")
        sync.source.put(f"day{day}", COLUMNS, ROWS[day : day + 3])
        sync.run()
        assert counts(sync) == (0, 0, 0)
    sync.target.sql("DELETE FROM dst WHERE id = 4")
    assert counts(sync) == (1, 0, 0)
    assert verify(sync, repair=True).status == "repaired"
    assert sync.ids().count(4) == 1


def test_a_later_file_that_corrects_a_key_under_the_same_watermark_is_no_difference(new_store):
    sync = Sync(new_store("csv"), new_store("sqlite"), "merge")
    sync.source_keys = {"object": "day*.csv"}
    for day, value in enumerate(["first", "second"]):
        sync.source.put(f"day{day}", COLUMNS, [(1, value, at(0))])
        sync.run()
    assert counts(sync) == (0, 0, 0)
    sync.target.sql("UPDATE dst SET v = 'neither'")
    assert counts(sync) == (0, 0, 1)


@pytest.mark.parametrize("key", [{}, {"primary_key": ["id"]}])
def test_a_doubled_row_of_a_rolling_export_is_extra(new_store, key):
    sync = Sync(new_store("csv"), new_store("sqlite"))
    sync.target_keys = key
    loaded(loaded(sync, *ROWS[:4]), *ROWS[1:])
    sync.target.sql("INSERT INTO dst SELECT * FROM dst WHERE id > 3")
    found = verify(sync)
    assert (found.status, found.extra, found.kept) == ("differs", 2, (("that the input no longer gives", 1),))


@pytest.mark.parametrize("kind", ["duckdb", "sqlite", "postgres-apart"])
@pytest.mark.parametrize(("mode", "watermark"), [("append", "at"), ("append", None), ("merge", "at"), ("scd2", "at")])
def test_a_row_that_was_added_by_hand_is_extra_until_it_is_accepted(new_store, kind, mode, watermark):
    sync = in_one(new_store, kind, mode, watermark=watermark)
    loaded(loaded(sync), (2, "new", at(400)), *ROWS[2:], (6, "v6", at(400)))
    assert counts(sync) == (0, 0, 0)
    own = ", valid_from" if mode == "scd2" else ""
    sync.target.sql(f'INSERT INTO dst (id, v, "at"{own}) SELECT 99, v, "at"{own} FROM dst WHERE id = 1')
    sync.add((7, "v7", at(500)))
    sync.run()
    assert counts(sync) == (0, 1, 0)
    found = verify(sync, repair=True)
    assert (found.status, "--repair --old-rows keep" in found.notes[-1]) == ("differs", True)
    assert verify(sync, repair=True, old_rows="keep").status == "repaired"
    assert (counts(sync), {1, 99} <= set(sync.ids())) == ((0, 0, 0), True)


@pytest.mark.parametrize("watermark", [None, "at"])
def test_a_doubled_append_with_no_key_and_no_watermark_column_is_extra(sync, watermark):
    sync.mode, sync.watermark, sync.sql = "append", watermark, "SELECT id, v FROM raw"
    loaded(sync).target.sql("INSERT INTO dst FROM dst")
    found = verify(sync)
    assert (found.extra, found.kept, found.examples[0].key) == (5, (), "id = 1, v = 'v1'")
    assert verify(sync, repair=True, old_rows="replace").status == "repaired"
    assert (sync.ids(), counts(sync)) == ([1, 2, 3, 4, 5], (0, 0, 0))


def test_kept_rows_that_were_deleted_by_hand_are_noted(sync):
    loaded(loaded(sync), *ROWS[2:]).target.sql("DELETE FROM dst WHERE id = 1")
    assert verify(sync).notes == ("the target has 1 row fewer than its loads wrote",)


def test_rows_that_the_first_load_found_are_not_called_stray(sync):
    sync.target.put("dst", COLUMNS, [(99, "found", at(0))])
    found = verify(loaded(sync))
    assert (found.status, "no count" in found.notes[0]) == (PARTLY, True)


@pytest.mark.parametrize("kind", ["duckdb", "sqlite", "parquet"])
def test_rows_that_a_backfill_has_replaced_are_no_difference(new_store, kind):
    sync = loaded(Sync(new_store("duckdb"), new_store(kind)))
    sync.put(ROWS[1], (3, "edited", at(180)), *ROWS[3:])
    sync.run(start=str(at(100)), end=str(at(400)), old_rows="replace")
    assert verify(sync)[1:10] == (PARTLY, 4, 0, 0, 0, (("that the input no longer gives", 1),), 0, (), ())


def test_a_repair_replaces_the_row_of_an_append_whose_key_is_its_watermark(sync):
    sync.mode, sync.watermark, sync.target_keys = "append", "id", {"primary_key": ["id"]}
    loaded(sync, *ROWS[:2], *ROWS[3:])
    sync.put((1, "edited", at(60)), *ROWS[1:], (6, "new", at(0)))
    assert verify(sync, repair=True).status == "repaired"
    sync.run()
    assert sync.rows() == sync.content


def test_a_row_that_was_appended_again_since_its_watermark_moved_is_no_difference(sync):
    sync.mode, sync.sql, sync.target_keys = "append", "SELECT id, v FROM raw", {"primary_key": ["id"]}
    loaded(loaded(sync), (1, "v1", at(900)), *ROWS[1:])
    assert (sync.ids().count(1), counts(sync)) == (2, (0, 0, 0))


@pytest.mark.parametrize("kind", ["duckdb", "postgres", "sqlite", "mysql", "parquet", "csv", "bigquery"])
def test_the_null_of_json_is_a_value(new_store, kind):
    sync = Sync(new_store("duckdb"), new_store(kind), "merge", None)
    values = "SELECT id, (CASE id WHEN 1 THEN '{{}}' WHEN {} THEN 'null' END)::JSON AS document FROM raw"
    sync.sql = values.format(2)
    assert verify(loaded(sync)).status == "same"
    sync.sql = values.format(3)
    assert counts(sync) == (0, 0, 2)
    assert (verify(sync, repair=True).status, verify(sync).status) == ("repaired", "same")


@pytest.mark.parametrize("mode", ["append", "merge"])
@pytest.mark.parametrize(
    "edit",
    ["UPDATE dst SET v = 'edited' WHERE id = 1", "DELETE FROM dst WHERE id = 1; INSERT INTO dst (id) VALUES (9)"],
)
def test_a_target_with_rows_that_no_source_has_is_never_the_same(sync, mode, edit):
    sync.mode = mode
    loaded(sync).put(*ROWS[1:])
    sync.target.sql(edit)
    [found] = json.loads(cli("pipeline", "verify", sync.file(), "--format", "json").stdout)["targets"]
    assert (found["status"], found["kept"]) == ("partly_compared", 1)
    assert "kept, and not checked: 1 row" in cli("pipeline", "verify", sync.file(), "--quiet").stdout


@pytest.mark.parametrize(("name", "changed"), [("out.jsonl", 0), ("out.parquet", 2), ("out.csv", 2)])
def test_a_merge_tells_the_nulls_apart_where_its_file_does(new_store, name, changed):
    sync = Sync(new_store("duckdb"), new_store("csv"), "merge", None)
    sync.target.object = lambda table: name
    values = "SELECT id, (CASE id WHEN 1 THEN '{{}}' WHEN {} THEN 'null' END)::JSON AS document FROM raw"
    sync.sql = values.format(2)
    loaded(sync).sql = values.format(3)
    assert (counts(sync), sync.run(), verify(sync).status) == ((0, 0, changed), changed, "same")
