"""The ledger of files: `new_files`, changed files, late files, and the files that a run leaves unopened."""

import gzip
import hashlib
import json
import os
import random
import time
from collections import Counter
from datetime import date
from decimal import Decimal

import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
import pytest
from conftest import EFFORT
from support import said, write
from syncing import Sync, at, connection, node, spec

import tidegate
from tidegate.engine.inputs import Inputs
from tidegate.loads.ledger import known_rows

NAMED = {"filename_column": "file"}


class Inbox(Sync):
    """Loads a folder of files."""

    def __init__(self, new_store, target="duckdb", source="csv", watermark=None, **more):
        super().__init__(new_store(source), new_store(target), watermark=watermark, **more)
        self.source_keys = {"object": "in/"} | ({} if watermark else {"load_mode": "new_files"})
        if source != "s3":
            (self.source.folder / "in").mkdir(parents=True)

    def path(self, name):
        return self.source.folder / "in" / name

    def text(self, name, text):
        self.source.set(f"in/{name}", text.encode())

    def send(self, name, *rows, header="id,v,at"):
        """Each row is an id, a text and a minute."""
        self.text(name, "".join([f"{header}\n", *(f"{key},{v},{at(minute)}\n" for key, v, minute in rows)]))

    def said(self, **options):
        result = self.attempt(**options)
        assert result.ok, said(result)
        return said(result)

    def cursor(self):
        [row] = self.target.rows("_tidegate_state")
        return json.loads(row["content"])["pipelines"]["sync"]["sources"]["raw"]


@pytest.fixture
def opened(monkeypatch):
    """The names of the source's files that runs have opened or downloaded. Every reader gets its files here."""
    found, new_file = set(), Inputs._new_file

    def spy(self, path):
        if "/in/" in path:
            found.add(path.partition("/in/")[2])
        return new_file(self, path)

    monkeypatch.setattr(Inputs, "_new_file", spy)
    return found


@pytest.fixture(params=[20_000, 1], ids=["remembered", "forgotten"])
def memory(request, monkeypatch):
    """Both with rows that the ledger knows one by one, and with rows that only the target can tell."""
    monkeypatch.setattr(known_rows, "KNOWN_ROWS", request.param)
    return request.param


def test_each_file_is_loaded_once_and_a_rewritten_one_replaces_its_rows(new_store, store):
    inbox = Inbox(new_store)
    inbox.target = store
    inbox.source_keys |= NAMED
    inbox.send("a.csv", (1, "x", 0), (2, "x", 0))
    inbox.send("sub/b.csv", (1, "x", 0))
    assert inbox.run() == 3
    inbox.send("a.csv", (1, "y", 0))
    inbox.send("sub/b.csv", (1, "x", 0), (3, "x", 0))
    assert (inbox.run(), inbox.loaded.removed) == (2, 2)
    assert inbox.run() == 0
    assert inbox.rows("file", "id", "v") == [("a.csv", 1, "y"), ("sub/b.csv", 1, "x"), ("sub/b.csv", 3, "x")]


@pytest.mark.parametrize("source", ["csv", "s3"])
@pytest.mark.parametrize("watermark", [None, "at"])
@pytest.mark.parametrize("mode", ["append", "merge"])
def test_an_unchanged_file_is_not_opened(new_store, opened, source, watermark, mode):
    inbox = Inbox(new_store, source=source, watermark=watermark, mode=mode, sql='SELECT id, v, "at" FROM raw')
    inbox.send("a.csv", (1, "x", 100))
    inbox.run()
    opened.clear()
    assert (inbox.run(), opened) == (0, set())
    inbox.send("b.csv", (2, "x", 0))
    assert (inbox.run(), opened) == (1, {"b.csv"})
    inbox.send("a.csv", (1, "x", 100))
    assert inbox.run() == 0
    opened.clear()
    assert (inbox.run(), opened, inbox.ids()) == (0, set(), [1, 2])


def test_a_mistake_shows_before_the_run_though_no_file_is_new(new_store):
    inbox = Inbox(new_store)
    inbox.send("a.csv", (1, "x", 0))
    inbox.run()
    inbox.sql = "SELECT nope FROM raw"
    result = inbox.attempt()
    assert ([item.rule for item in result.diagnostics], result.loads) == (["unknown-column"], ())


def test_the_same_content_packed_again_is_no_change(new_store):
    inbox = Inbox(new_store, mode="merge")
    inbox.source.set("in/a.csv.gz", gzip.compress(b"id,v\n1,old\n", mtime=1))
    inbox.run()
    inbox.text("b.csv", "id,v\n1,new\n")
    inbox.run()
    inbox.source.set("in/a.csv.gz", gzip.compress(b"id,v\n1,old\n", mtime=2))
    assert (inbox.run(), inbox.rows("v")) == (0, [("new",)])


@pytest.mark.parametrize("source", ["csv", "s3"])
def test_an_empty_folder_is_a_successful_run_and_gone_files_are_forgotten(new_store, source):
    inbox = Inbox(new_store, source=source)
    assert "no file to load yet" in inbox.said()
    inbox.send("a.csv", (1, "x", 0))
    inbox.run()
    inbox.source.drop("in/a") if source == "csv" else inbox.source.bucket.objects.delete()
    assert (inbox.run(), inbox.cursor()["ledger"]["files"]) == (0, {})
    inbox.fail("missing-input", full_refresh=True)
    inbox.send("a.csv", (2, "x", 0))
    assert (inbox.run(), inbox.ids()) == (1, [1, 2])


def test_declared_columns_make_the_target_before_the_first_file(new_store):
    inbox = Inbox(new_store)
    inbox.source_keys["columns"] = {"id": "integer", "v": "text"}
    assert (inbox.run(), inbox.target.columns("dst")) == (0, ["id", "v"])
    inbox.text("a.csv", "id,v\n1,x\n")
    assert inbox.run() == 1


def test_a_folder_that_is_missing_stops_the_run(new_store):
    inbox = Inbox(new_store)
    for name in ("other/", "other", "other/*.csv"):
        inbox.source_keys["object"] = name
        inbox.fail("missing-input")


def test_a_young_file_waits(new_store):
    inbox = Inbox(new_store)
    inbox.source_keys["min_age_seconds"] = 60
    inbox.send("a.csv", (1, "x", 0))
    inbox.text("b.csv", 'id,v,at\n2,"half')
    os.utime(inbox.path("a.csv"), (time.time() - 61,) * 2)
    assert "b.csv" in inbox.said()
    inbox.send("a.csv", (1, "x", 0), (3, "x", 0))
    assert (inbox.run(), inbox.ids()) == (0, [1])
    inbox.send("b.csv", (2, "x", 0))
    for name in ("a.csv", "b.csv"):
        os.utime(inbox.path(name), (time.time() - 61,) * 2)
    assert (inbox.run(), inbox.ids()) == (2, [1, 2, 3])


def _save(path, ids):
    table = pa.table({"id": ids})
    texts = {
        ".csv": "id\n" + "\n".join(map(str, ids)),
        ".json": json.dumps(table.to_pylist()),
        ".jsonl": "\n".join(map(json.dumps, table.to_pylist())),
        ".xml": "<rows>" + "".join(f"<row><id>{key}</id></row>" for key in ids) + "</rows>",
    }
    if path.suffix in texts:
        path.write_text(texts[path.suffix])
    elif path.suffix == ".xlsx":
        import openpyxl

        book = openpyxl.Workbook()
        for key in ("id", *ids):
            book.active.append([key])
        book.save(path)
    else:
        (pyarrow.parquet.write_table if path.suffix == ".parquet" else pyarrow.feather.write_feather)(table, path)


@pytest.mark.parametrize("extension", ["csv", "json", "jsonl", "xml", "xlsx", "parquet", "arrow"])
def test_rows_added_at_the_end_are_loaded_in_every_format(new_store, extension):
    inbox = Inbox(new_store)
    inbox.source_keys |= NAMED | {"object": f"in/*.{extension}"}
    a, b = f"a.{extension}", f"b.{extension}"
    _save(inbox.path(a), [1, 2])
    _save(inbox.path(b), [3, 4])
    inbox.run()
    _save(inbox.path(a), [1, 2, 2])
    _save(inbox.path(b), [3, 4, 5])
    assert (inbox.run(), inbox.loaded.removed) == (2, 0)
    assert inbox.rows("file", "id") == [(a, 1), (a, 2), (a, 2), (b, 3), (b, 4), (b, 5)]


def test_a_full_source_names_its_files(new_store):
    inbox = Inbox(new_store, mode="overwrite", sql="SELECT id, file FROM raw WHERE file LIKE '%a.csv'")
    inbox.source_keys |= NAMED | {"load_mode": "full", "object": "in/20*/*.csv"}
    inbox.text("2025/a.csv", "id\n1\n")
    inbox.text("2026/a.csv", "v;id\nx;2\n")
    inbox.text("2026/b.csv", "id\n3\n")
    inbox.run()
    assert inbox.rows("id", "file") == [(1, "2025/a.csv"), (2, "2026/a.csv")]
    inbox.source_keys["filename_column"] = "ID"
    inbox.fail("ambiguous-column")


@pytest.mark.parametrize("text", ["id\n2\n1\n", "id\n1\n", "id\n1\n23\n", "id\n"])
def test_a_rewritten_file_stops_an_append_that_cannot_find_its_rows(new_store, text):
    inbox = Inbox(new_store, sql="SELECT id FROM raw")
    inbox.source_keys |= NAMED
    inbox.text("a.csv", "id\n1\n2")
    inbox.run()
    inbox.text("a.csv", text)
    assert "filename_column" in inbox.fail("file-changed")
    assert inbox.run(old_rows="keep") == text.count("\n") - 1
    assert inbox.run() == 0


def test_rows_from_before_the_filename_column_are_not_left_behind(new_store):
    inbox = Inbox(new_store)
    inbox.text("a.csv", "id\n1\n")
    inbox.run()
    inbox.source_keys |= NAMED
    inbox.text("b.csv", "id\n5\n")
    inbox.run()
    inbox.text("a.csv", "id\n2\n")
    inbox.fail("file-changed")
    inbox.run(full_refresh=True)
    inbox.text("a.csv", "id\n3\n")
    assert (inbox.run(), inbox.ids()) == (1, [3, 5])


@pytest.mark.parametrize("sql", [None, "SELECT id, upper(v) AS v FROM raw"])
def test_the_later_file_wins_a_merge(new_store, sql):
    inbox = Inbox(new_store, mode="merge", sql=sql)
    inbox.text("1.csv", "id,v\n1,A\n2,A\n")
    inbox.text("2.csv", "id,v\n1,B\n")
    inbox.run()
    assert inbox.rows("id", "v") == [(1, "B"), (2, "A")]
    inbox.text("1.csv", "id,v\n1,C\n2,C\n")
    os.utime(inbox.path("2.csv"), (1, 1))
    inbox.run()
    assert inbox.rows("id", "v") == [(1, "C"), (2, "C")]
    assert "watermark_column" in inbox.fail("repeated-key", full_refresh=True)
    inbox.path("2.csv").touch()
    inbox.run(full_refresh=True)
    assert inbox.rows("id", "v") == [(1, "B"), (2, "C")]


def test_a_watermark_orders_the_versions_in_new_files(new_store):
    inbox = Inbox(new_store, mode="merge")
    inbox.source_keys["watermark_column"] = "at"
    inbox.send("1.csv", (1, "new", 100))
    inbox.send("2.csv", (1, "old", 0))
    inbox.run()
    inbox.send("3.csv", (1, "older", -5), (2, "x", -5))
    assert (inbox.run(), inbox.rows("id", "v")) == (1, [(1, "new"), (2, "x")])


def test_a_rewrite_with_the_same_size_and_time_is_noticed(new_store):
    inbox = Inbox(new_store, mode="merge")
    for value in "ab":
        inbox.text("a.csv", f"id,v\n1,{value}\n")
        os.utime(inbox.path("a.csv"), (1000, 1000))
        assert (inbox.run(), inbox.rows("v")) == (1, [(value,)])


@pytest.mark.parametrize("source", ["csv", "s3"])
@pytest.mark.parametrize("writes", [1, 9])
def test_a_file_that_changes_while_it_is_read_loses_and_doubles_nothing(new_store, monkeypatch, source, writes):
    from tidegate.loads.extract import Extraction

    inbox, ids, keep = Inbox(new_store, source=source), [0], Extraction.keep

    def grow():
        inbox.text("a.csv", "id\n" + "".join(f"{key}\n" for key in ids))

    def keep_after_a_write(self, rows):
        if len(ids) <= writes:
            ids.append(len(ids))
            grow()
        return keep(self, rows)

    grow()
    with monkeypatch.context() as patch:
        patch.setattr(Extraction, "keep", keep_after_a_write)
        inbox.run() if writes == 1 else inbox.fail("file-changing")
    inbox.run()
    assert inbox.ids() == ids


@pytest.mark.parametrize(
    ("first", "second", "select", "values"),
    [
        ("007", "7", "upper(c)", ["007", "7"]),
        ("13/01/2026", "01/02/2026", "c + 1", [date(2026, 1, 14), date(2026, 2, 2)]),
        ("1.50", "2", "c::varchar", ["1.50", "2.00"]),
        ('"1,5"', '"2,500"', "c * 2", [Decimal(3), Decimal(5)]),
        ("x", "", "coalesce(c, 'y')", ["x", "y"]),
    ],
)
def test_a_file_is_typed_as_if_the_earlier_ones_were_read_too(new_store, first, second, select, values):
    inbox = Inbox(new_store, sql=f"SELECT {select} AS c FROM raw")
    for name, cell in (("a.csv", first), ("b.csv", second)):
        inbox.text(name, f"id,c\n1,{cell}\n")
        assert (inbox.run(), inbox.run()) == (1, 0)
    assert inbox.rows("c") == [(value,) for value in values]


def test_json_keeps_the_keys_and_fields_of_earlier_files(new_store):
    inbox = Inbox(new_store, sql="SELECT id, tag, o.b AS b FROM raw")
    inbox.text("a.jsonl", '{"id": 1, "tag": "t", "o": {"a": 1, "b": 2}}\n')
    inbox.run()
    inbox.text("b.jsonl", '{"id": 2, "o": {"a": 1}}\n')
    inbox.run()
    assert inbox.rows("id", "tag", "b") == [(1, "t", 2), (2, None, None)]


def test_a_column_that_one_file_lacks_is_reported(new_store):
    inbox = Inbox(new_store)
    inbox.text("a.csv", "id,v\n1,x\n")
    inbox.run()
    inbox.text("b.csv", "ID\n2\n")
    assert "'v' is missing from b.csv" in inbox.said()
    assert (inbox.said(), inbox.rows("id", "v")) == ("", [(1, "x"), (2, None)])
    inbox.path("a.csv").unlink()
    inbox.text("c.csv", "id\n3\n")
    inbox.fail("vanished-column")


@pytest.mark.parametrize("watermark", [None, "at"])
def test_targets_with_other_ledgers_share_a_source(new_store, watermark):
    inbox = Inbox(new_store, watermark=watermark)
    loading = {"load_mode": "incremental", "watermark_column": "at"} if watermark else {}
    target, third_mode = inbox.target, "append" if watermark else "merge"

    def run(*targets):
        path = spec(
            connections=[connection("a", inbox.source), connection("b", target)],
            sources=[node("raw", "a", inbox.source, "", **loading | inbox.source_keys)],
            transforms=[
                {
                    "id": "t",
                    "type": "sql",
                    "inputs": ["raw"],
                    "code_ref": write("t.sql", "SELECT *, uuid()::text u FROM raw"),
                }
            ],
            targets=[
                node("x", "b", target, "x", input="t", write_mode="append"),
                node("y", "b", target, "y", input="t", write_mode="append"),
                node("z", "b", target, "z", input="t", write_mode=third_mode, primary_key=["id"]),
            ],
        )
        result = tidegate.run(path, options=tidegate.RunOptions(targets=targets))
        assert result.ok, said(result)

    inbox.send("a.csv", (1, "x", 100))
    run()
    assert target.rows("x") == target.rows("y") == target.rows("z")
    inbox.send("b.csv", (2, "x", 0))
    run("x")
    inbox.send("b.csv", (2, "x", 0), (3, "x", 1))
    run()
    assert [sorted(row["id"] for row in target.rows(name)) for name in "xyz"] == [[1, 2, 3]] * 3


def test_a_late_file_arrives_and_a_rolling_export_doubles_nothing(new_store, store, monkeypatch):
    monkeypatch.setattr(known_rows, "KNOWN_ROWS", 1)
    inbox = Inbox(new_store, watermark="at")
    inbox.target = store
    inbox.send("export.csv", (1, "x", 0), (2, "x", 100), (3, "x", 200))
    inbox.run()
    inbox.send("export.csv", (2, "x", 100), (5, "x", 150), (3, "x", 200), (4, "x", 300))
    inbox.send("branch.csv", (6, "x", 100))
    assert (inbox.run(), inbox.ids()) == (3, [1, 2, 3, 4, 5, 6])


@pytest.mark.parametrize("sql", [None, 'SELECT id, "at", now() AS loaded FROM raw', "SELECT id FROM raw"])
@pytest.mark.parametrize("runs_between", [True, False])
def test_rolling_exports_under_new_names_double_nothing(new_store, memory, sql, runs_between):
    inbox = Inbox(new_store, watermark="at", sql=sql)
    inbox.source_keys |= NAMED
    for day in range(4):
        inbox.send(f"{day}.csv", *((key, "x", key * 100) for key in range(day, day + 3)))
        if runs_between or day in (0, 3):
            inbox.run()
    assert inbox.ids() == list(range(6))


@pytest.mark.parametrize("minute", [0, 200])
@pytest.mark.parametrize("keeps_first", [True, False])
def test_sales_that_differ_in_a_column_that_is_left_out_are_two_rows(new_store, memory, minute, keeps_first):
    inbox = Inbox(new_store, watermark="at", sql='SELECT v, "at" FROM raw')
    inbox.send("a.csv", (1, "tea", minute), (2, "bun", 200))
    inbox.run()
    if not keeps_first:
        inbox.path("a.csv").unlink()
    inbox.send("b.csv", (3, "tea", minute))
    if memory == 1 and not keeps_first and not minute:
        # Neither the ledger nor a file has the first sale.
        inbox.fail("file-changed")
        assert inbox.run(old_rows="replace") == 1
    else:
        assert inbox.run() == 1
    inbox.send("again.csv", (3, "tea", minute))
    assert (inbox.run(), inbox.rows("v")) == (0, [("bun",), ("tea",), ("tea",)])


@pytest.mark.parametrize("runs_between", [True, False])
@pytest.mark.parametrize(
    "second",
    [[(1, "tea", 0), (1, "jam", 0)], [(1, "tea", 0)], [(1, "tea", 0), (1, "pie", 9)], [(1, "tea", 0), (1, "jam", 1)]],
    ids=["one-shared", "one-row", "inside", "goes-on"],
)
def test_branches_that_share_a_row_stop_until_each_file_counts_by_itself(new_store, runs_between, second):
    inbox = Inbox(new_store, watermark="at")
    inbox.send("a.csv", (1, "tea", 0), (1, "bun", 0), (1, "pie", 9), (1, "tea", 500))
    if runs_between:
        inbox.run()
    inbox.send("b.csv", *second)
    assert "'b.csv' and 'a.csv'" in inbox.fail("repeated-rows")
    inbox.source_keys["load_mode"] = "new_files"
    if runs_between:
        assert "--old-rows keep" in inbox.fail("source-changed")
    inbox.run(old_rows="keep" if runs_between else None)
    assert (inbox.run(), len(inbox.ids())) == (0, 4 + len(second))
    assert tidegate.verify(inbox.file()).ok


@pytest.mark.parametrize("runs_between", [True, False])
@pytest.mark.parametrize("name", ["0.csv", "b.csv"])
@pytest.mark.parametrize("wrong", [0, 1, 3])
def test_a_correction_under_a_new_name_stops(new_store, memory, runs_between, name, wrong):
    inbox = Inbox(new_store, watermark="at")
    inbox.send("a.csv", *_sales(0, 1, 2, 3))
    if runs_between:
        inbox.run()
    inbox.send(name, *((key, "right" if key == wrong else v, minute) for key, v, minute in _sales(0, 1, 2, 3, 4)))
    assert "write_mode: merge" in inbox.fail("repeated-rows")
    inbox.run(old_rows="keep")
    assert inbox.ids() == sorted([*range(5), wrong])
    assert tidegate.verify(inbox.file()).ok


@pytest.mark.parametrize("runs_between", [True, False])
@pytest.mark.parametrize("answer", ["keep", "merge"])
def test_a_key_finds_a_correction_that_comes_alone(new_store, memory, runs_between, answer):
    inbox = Inbox(new_store, watermark="at")
    inbox.target_keys["primary_key"] = ["id"]
    inbox.send("a.csv", *_sales(0, 1, 2))
    if runs_between or answer == "merge":
        inbox.run()
    inbox.send("b.csv", (1, "right", 100))
    assert "the same id and at" in inbox.fail("file-changed").replace(", at", " and at")
    inbox.mode = "merge" if answer == "merge" else "append"
    inbox.run(old_rows="keep" if answer == "keep" else None)
    assert inbox.rows("v") == [("right",), *[("x",)] * (3 if answer == "keep" else 2)]


@pytest.mark.parametrize("seed", range(3 * EFFORT))
def test_files_give_the_rows_of_the_rule_in_any_order_and_runs(new_store, memory, seed):
    """Each row is there as often as the file that has it most often."""
    chance, expected = random.Random(seed), Counter()
    inbox = Inbox(new_store, watermark="at")
    for name in chance.sample("abcde", 5):
        rows = [(chance.randrange(2), "x", 100 * chance.randrange(4)) for _ in range(chance.randint(1, 5))]
        inbox.send(f"{name}.csv", *rows)
        expected |= Counter((key, v, at(minute)) for key, v, minute in rows)
        if chance.random() < 0.6 and not inbox.attempt().ok:
            inbox.run(old_rows="keep")
    inbox.run(old_rows="keep")
    assert Counter(inbox.rows()) == expected
    assert tidegate.verify(inbox.file()).ok
    inbox.run(full_refresh=True, old_rows="keep")
    assert Counter(inbox.rows()) == expected


@pytest.mark.parametrize("mode", ["merge", "scd2"])
@pytest.mark.parametrize("sql", [None, "SELECT id, v, upper(file) AS file, uuid()::text AS token FROM raw"])
def test_a_row_that_two_files_of_a_run_have_is_merged_with_the_last_name(new_store, mode, sql):
    inbox = Inbox(new_store, watermark="at", mode=mode, sql=sql)
    inbox.source_keys |= NAMED
    for day in range(4):
        inbox.send(f"{day}.csv", *_sales(day, day + 1))
        if day % 2:
            inbox.run()
    names = {row["id"]: row["file"].lower() for row in inbox.target.rows("dst") if not row.get("valid_to")}
    assert names == {0: "0.csv", 1: "1.csv", 2: "2.csv", 3: "3.csv", 4: "3.csv"}
    assert tidegate.verify(inbox.file()).ok
    inbox.send("4.csv", (9, "one", 900))
    inbox.send("5.csv", (9, "other", 900))
    inbox.fail("repeated-key")


def test_old_rows_at_the_end_of_a_file_are_loaded(new_store, memory):
    inbox = Inbox(new_store, watermark="at")
    rows = [(1, "x", 0), (2, "x", 100), (3, "x", 200)]
    inbox.send("a.csv", *rows)
    inbox.run()
    inbox.send("a.csv", *rows, rows[0], (4, "x", 50))
    assert (inbox.run(), inbox.ids()) == (2, [1, 1, 2, 3, 4])


@pytest.mark.parametrize("is_named", [True, False])
def test_a_corrected_row_is_not_appended_beside_the_old_one(new_store, memory, is_named):
    inbox = Inbox(new_store, watermark="at")
    inbox.source_keys |= NAMED if is_named else {}
    inbox.send("a.csv", (1, "x", 0), (2, "wrong", 100), (3, "x", 200))
    inbox.run()
    inbox.send("a.csv", (1, "x", 0), (2, "right", 100), (3, "x", 200))
    if is_named:
        inbox.run()
        assert inbox.rows("v") == [("right",), ("x",), ("x",)]
    else:
        inbox.fail("file-changed")
        assert inbox.run(old_rows="keep") == 1
    inbox.send("a.csv", (2, "right", 100), (3, "x", 200), (4, "x", 300))
    assert inbox.run() == 1


@pytest.mark.parametrize("header", ["id,v,at,more", "id,at"])
@pytest.mark.parametrize("name", ["a.csv", "{}.csv"])
def test_a_rolling_export_that_gains_or_loses_a_column_doubles_nothing(new_store, memory, header, name):
    sql = 'SELECT id, "at" FROM raw' if (header, name) == ("id,at", "a.csv") else None
    inbox = Inbox(new_store, watermark="at", sql=sql)
    inbox.send("a.csv", (1, "x", 0), (2, "x", 100))
    inbox.run()
    for last in (3, 4, 5):
        rows = ({"id": key, "v": "x", "at": at((key - 1) * 100), "more": key} for key in range(2, last + 1))
        lines = (",".join(str(row[name]) for name in header.split(",")) for row in rows)
        inbox.text(name.format(last), "\n".join([header, *lines]))
        assert inbox.run(forward_only=last == 3 and "more" in header) == 1


def test_a_stray_high_watermark_hides_no_later_file(new_store):
    inbox = Inbox(new_store, watermark="id")
    inbox.send("a.csv", (999999, "x", 0))
    inbox.run()
    inbox.send("a.csv", (1, "x", 0))
    assert inbox.run() == 1


def test_a_backfill_of_a_new_file_doubles_nothing_later(new_store, memory):
    inbox = Inbox(new_store, watermark="at")
    inbox.send("a.csv", (1, "x", 0), (2, "x", 100))
    inbox.run()
    inbox.send("b.csv", (3, "x", 50), (4, "x", 200), (5, "x", 300))
    assert inbox.run(start=str(at(0)), end=str(at(250))) == 2
    assert (inbox.run(), inbox.ids()) == (1, [1, 2, 3, 4, 5])


def test_sums_of_each_batch_stop_at_rows_that_nothing_knows(new_store, monkeypatch):
    monkeypatch.setattr(known_rows, "KNOWN_ROWS", 1)
    inbox = Inbox(new_store, watermark="at", sql="SELECT count(*) AS id FROM raw HAVING count(*) > 0")
    inbox.transform_keys["per_batch"] = True
    inbox.send("a.csv", (1, "x", 0), (2, "x", 100), (3, "x", 200))
    inbox.run()
    inbox.send("a.csv", (2, "x", 100), (3, "x", 200), (4, "x", 300))
    inbox.fail("file-changed")
    inbox.run(old_rows="keep")
    inbox.send("late.csv", (5, "x", 0), (6, "x", 0))
    inbox.run(old_rows="replace")
    assert inbox.ids() == [1, 2, 3]


@pytest.mark.parametrize("seed", range(2 * EFFORT))
def test_branches_that_export_late_and_again_end_with_each_sale_once(new_store, memory, seed):
    chance = random.Random(seed)
    inbox = Inbox(new_store, watermark="at", sql=chance.choice([None, 'SELECT id, "at" FROM raw']))
    sales, sent = {branch: [] for branch in "abc"}, set()
    for turn in range(10):
        own = sales[branch := chance.choice("abc")]
        for _ in range(chance.randint(1, 3)):
            last = own[-1][2] if own else 0
            own.append((sum(map(len, sales.values())), branch, last + chance.choice([0, 5, 60])))
        start = own[max(0, len(own) - chance.randint(3, 6))][2]
        export = [sale for sale in own if sale[2] >= start]
        inbox.send(f"{branch}.csv" if branch == "a" else f"{branch}{turn}.csv", *export)
        sent |= {key for key, _, _ in export}
        if branch == "a" or chance.random() < 0.6:
            inbox.run()
            assert inbox.ids() == sorted(sent)


def test_a_switch_of_load_mode_doubles_nothing(new_store):
    inbox = Inbox(new_store, watermark="at")
    inbox.send("a.csv", (1, "x", 0))
    inbox.run()
    inbox.source_keys["load_mode"] = "new_files"
    inbox.fail("source-changed")


@pytest.mark.parametrize("watermark", [None, "at"])
def test_a_correction_removes_no_rows_of_an_earlier_file_of_its_name(new_store, watermark):
    inbox = Inbox(new_store, watermark=watermark)
    inbox.source_keys |= NAMED
    inbox.send("a.csv", (1, "x", 0))
    inbox.send("other.csv")
    inbox.run()
    if not watermark:
        inbox.path("a.csv").unlink()
        inbox.run()
    inbox.send("a.csv", (2, "x", 100), (3, "wrong", 200))
    inbox.run()
    inbox.send("a.csv", (2, "x", 100), (3, "right", 200))
    inbox.fail("file-changed")


def test_a_file_is_replaced_again_and_again_through_sql_that_multiplies_rows(new_store):
    inbox = Inbox(new_store, sql="SELECT unnest([id, -id]) AS id, file AS origin FROM raw")
    inbox.source_keys |= NAMED
    for ids in ([1], [1, 2], [3], [], [4], [5, 4]):
        inbox.send("a.csv", *((key, "x", 0) for key in ids))
        inbox.run()
        assert inbox.ids() == sorted([*ids, *(-key for key in ids)])


def test_a_rolling_export_doubles_nothing_after_an_edit_that_keeps_the_old_rows(new_store, memory):
    inbox = Inbox(new_store, watermark="at", sql="SELECT * FROM raw")
    for day in range(3):
        inbox.send(f"{day}.csv", *((key, "x", key * 100) for key in range(day, day + 4)))
        inbox.run(forward_only=day == 1)
        inbox.sql = 'SELECT id, upper(v) AS v, "at" FROM raw'
    assert inbox.ids() == list(range(6))


@pytest.mark.parametrize(("name", "empty"), [("csv", "id\n"), ("json", "[]")])
@pytest.mark.parametrize("keeps_first", [True, False])
def test_a_file_with_no_rows_is_a_day_with_no_rows(new_store, name, empty, keeps_first):
    inbox = Inbox(new_store, sql="SELECT id + 1 AS id FROM raw")
    _save(inbox.path(f"a.{name}"), [1])
    inbox.run()
    if not keeps_first:
        inbox.path(f"a.{name}").unlink()
    inbox.text(f"b.{name}", empty)
    assert (inbox.run(), inbox.run()) == (0, 0)
    _save(inbox.path(f"c.{name}"), [2])
    assert (inbox.run(), inbox.ids()) == (1, [2, 3])


@pytest.mark.parametrize(
    ("kind", "keys", "rule"),
    [
        ("sqlite", {"load_mode": "new_files"}, "bad-value"),
        ("sqlite", {"filename_column": "f"}, "unused-key"),
        ("sqlite", {"min_age_seconds": 1}, "unused-key"),
        ("csv", {"min_age_seconds": 1}, "unused-key"),
        ("csv", {"load_mode": "new_files", "lookback_minutes": 1}, "unused-key"),
    ],
)
def test_keys_for_files_are_refused_where_they_do_nothing(new_store, kind, keys, rule):
    sync = Sync(new_store(kind), new_store("duckdb"), "merge", None)
    sync.source_keys = keys
    sync.put((1, "x", at(0)))
    result = sync.attempt()
    assert [item.rule for item in result.diagnostics if item.severity == "error"] == [rule]


def test_python_that_two_targets_share_gets_several_files(new_store):
    inbox = Inbox(new_store)
    inbox.send("a.csv", (1, "x", 0))
    inbox.send("b.csv", (2, "x", 0))
    code = write("same.py", "def transform(raw):\n    return raw\n")
    path = spec(
        connections=[connection("a", inbox.source), connection("b", inbox.target)],
        sources=[node("raw", "a", inbox.source, "", **inbox.source_keys)],
        transforms=[{"id": "t", "type": "python", "inputs": ["raw"], "code_ref": code, "per_batch": True}],
        targets=[node(name, "b", inbox.target, name, input="t", write_mode="append") for name in "xy"],
    )
    assert [load.rows for load in tidegate.run(path).loads] == [2, 2]


def _without_ledger(inbox):
    """Makes the state one of format 2, whose floor is above all rows but the last."""
    cursor = {key: inbox.cursor()[key] for key in ("connection", "object", "column", "type", "watermark", "floor")}
    cursor["covered"] = {"id": "BIGINT"} if inbox.mode == "append" else None
    cursor["seen"] = f"{hashlib.md5(b'0:1:3').hexdigest()[:24]},1,{at(200)}" if inbox.mode == "append" else ""
    record = {"write_mode": inbox.mode, "columns": inbox.target.columns("dst"), "sources": {"raw": cursor}}
    state = {"format": 2, "pipelines": {"sync": record}, "untyped": [], "made": {}, "routes_rows": False}
    inbox.target.sql(f"UPDATE _tidegate_state SET content = '{json.dumps(state | {'unknown_rows': None})}'")


@pytest.mark.parametrize("mode", ["append", "merge"])
@pytest.mark.parametrize("columns", ['id, {} AS v, "at"', "id, {} AS v"])
@pytest.mark.parametrize("since", ["nothing", "late file", "gone file", "edited SQL"])
def test_a_state_with_no_ledger_loads_on(new_store, mode, columns, since):
    inbox = Inbox(new_store, watermark="at", mode=mode, sql=f"SELECT {columns.format('v')} FROM raw")
    inbox.send("a.csv", (1, "x", 0), (2, "x", 100))
    inbox.send("b.csv", (3, "x", 200))
    inbox.run()
    _without_ledger(inbox)
    if since == "late file":
        inbox.send("late.csv", (0, "x", 100))
    elif since == "gone file":
        inbox.path("b.csv").unlink()
    elif since == "edited SQL" and (mode == "append" or "at" in columns):
        inbox.sql = f"SELECT {columns.format('upper(v)')} FROM raw"
    inbox.run()
    inbox.send("c.csv", (3, "x", 200), (4, "x", 201))
    inbox.run()
    assert inbox.ids() == ([0, 1, 2, 3, 4] if since == "late file" else [1, 2, 3, 4])


@pytest.mark.parametrize(("old_rows", "count"), [("keep", 2), ("replace", 3)])
def test_a_late_file_stops_at_a_row_that_only_a_gone_file_could_tell_apart(new_store, monkeypatch, old_rows, count):
    monkeypatch.setattr(known_rows, "KNOWN_ROWS", 1)
    inbox = Inbox(new_store, watermark="at", sql='SELECT v, "at" FROM raw')
    inbox.send("a.csv", (1, "tea", 0), (2, "bun", 200))
    inbox.run()
    inbox.path("a.csv").unlink()
    inbox.send("b.csv", (3, "tea", 0), (4, "jam", 1), (5, "pie", 2))
    inbox.fail("file-changed")
    assert (inbox.run(old_rows=old_rows), inbox.run()) == (count, 0)
    assert tidegate.verify(inbox.file()).ok


def _sales(*keys):
    return [(key, "x", key * 100) for key in keys]


@pytest.mark.parametrize("name", ["a.csv", "b.csv"])
def test_an_export_goes_on_after_a_purge_and_only_a_late_file_is_in_doubt(new_store, monkeypatch, name):
    monkeypatch.setattr(known_rows, "KNOWN_ROWS", 1)
    inbox = Inbox(new_store, watermark="at", sql='SELECT v, "at" FROM raw')
    inbox.send("a.csv", *_sales(0, 1, 2, 3))
    inbox.run()
    inbox.path("a.csv").unlink()
    inbox.send(name, *_sales(1, 2, 3, 4))
    inbox.send("late.csv", (8, "jam", 100))
    assert inbox.run() == 2
    inbox.path("late.csv").rename(inbox.path("renamed.csv"))
    assert inbox.run() == 0
    inbox.send(name, *_sales(2, 3, 4, 5))
    inbox.send("later.csv", (9, "x", 0))
    assert "later.csv" in inbox.fail("file-changed")
    assert inbox.run(old_rows="replace") == 2
    assert tidegate.verify(inbox.file()).ok


@pytest.mark.parametrize("runs_between", [True, False])
@pytest.mark.parametrize("answer", ["keep", "primary_key"])
def test_files_that_share_most_rows_but_differ_in_others_stop(new_store, runs_between, answer):
    inbox = Inbox(new_store, watermark="at")
    inbox.send("a.csv", (1, "x", 0), (2, "x", 1), (3, "x", 2))
    if runs_between:
        inbox.run()
    inbox.send("b.csv", (1, "x", 0), (4, "x", 1), (3, "x", 2))
    assert "new_files" in inbox.fail("repeated-rows")
    if answer == "primary_key":
        inbox.target_keys["primary_key"] = ["id"]
    inbox.run(old_rows=None if inbox.target_keys else answer)
    assert inbox.ids() == [1, 2, 3, 4]


@pytest.mark.parametrize("runs_between", [True, False])
@pytest.mark.parametrize("answer", [{"load_mode": "new_files"}, {"object": "in/b*"}])
def test_a_filter_on_the_names_of_files_that_share_rows_stops(new_store, runs_between, answer):
    inbox = Inbox(new_store, watermark="at", sql="WITH t AS (FROM raw WHERE file <> 'a.csv') FROM t")
    inbox.source_keys |= NAMED
    inbox.send("a.csv", *_sales(1, 2))
    if runs_between:
        inbox.run()
    inbox.send("b.csv", *_sales(1, 2, 3))
    assert "'b.csv' and 'a.csv' have 2 rows" in inbox.fail("repeated-rows", old_rows="keep")
    inbox.source_keys |= answer
    inbox.run(full_refresh=True)
    assert inbox.ids() == [1, 2, 3]


@pytest.mark.parametrize(("value", "stops"), [("upper(file)", True), ("file", False)])
def test_a_value_from_the_file_name_stops_only_at_shared_rows(new_store, memory, value, stops):
    inbox = Inbox(new_store, watermark="at", sql=f'SELECT id, v, "at", {value} AS branch FROM raw')
    inbox.source_keys |= NAMED
    inbox.send("a.csv", (1, "x", 0), (2, "x", 100))
    inbox.send("b.csv", (3, "x", 200))
    assert inbox.run() == 3
    inbox.send("b.csv", (3, "x", 200), (4, "x", 300))
    assert inbox.run() == 1
    inbox.send("c.csv", (1, "x", 0), (2, "x", 100))
    if stops:
        assert "uses 'file'" in inbox.fail("repeated-rows")
    else:
        assert inbox.run() == 0


def test_python_that_names_the_filename_column_stops_at_shared_rows(new_store):
    inbox = Inbox(new_store, watermark="at", sql="unused")
    code = write("t.py", "def transform(raw):\n    return raw.append_column('branch', raw['file'])\n")
    inbox.transform_keys = {"type": "python", "code_ref": code, "per_batch": True}
    inbox.source_keys |= NAMED
    inbox.send("a.csv", *_sales(1, 2))
    assert inbox.run() == 2
    inbox.send("b.csv", *_sales(1, 2, 3))
    assert "uses 'file'" in inbox.fail("repeated-rows")


def test_an_export_in_which_most_rows_have_moved_on_doubles_nothing(new_store):
    inbox = Inbox(new_store, watermark="at")
    inbox.send("a.csv", *_sales(0, 1, 2, 3, 4))
    inbox.send("b.csv", *_sales(0, 4), *((key, "paid", 900) for key in (1, 2, 3)))
    assert (inbox.said(), inbox.ids()) == ("", [0, 1, 1, 2, 2, 3, 3, 4])


def test_a_row_shared_with_a_larger_branch_does_not_double_an_export(new_store):
    inbox = Inbox(new_store, watermark="at")
    inbox.send("a.csv", *((key, "a", 1) for key in range(10, 19)), (0, "tea", 1))
    inbox.send("b1.csv", (1, "b", 0), (2, "b", 2))
    inbox.send("b2.csv", (1, "b", 0), (0, "tea", 1), (2, "b", 2), (3, "b", 1))
    inbox.fail("repeated-rows")
    assert inbox.run(old_rows="keep") == 13


def test_the_next_file_of_a_name_stops_at_a_row_that_another_branch_has_too(new_store):
    inbox = Inbox(new_store, watermark="at")
    inbox.send("a.csv", (1, "tea", 100), (1, "bun", 100), (1, "pie", 100))
    inbox.send("b.csv", (1, "tea", 0))
    inbox.run()
    inbox.send("b.csv", (1, "tea", 100), (1, "jam", 100))
    inbox.fail("repeated-rows")


def test_an_old_correction_stops_though_another_file_has_that_span(new_store, memory):
    inbox = Inbox(new_store, watermark="at")
    inbox.send("a.csv", (1, "x", 0), (2, "wrong", 100), (3, "x", 200))
    inbox.send("b.csv", (4, "x", 50), (5, "x", 100))
    inbox.run()
    inbox.send("a.csv", (1, "x", 0), (6, "late", 50), (2, "wrong", 100), (3, "x", 200))
    assert inbox.run() == 1
    inbox.send("a.csv", (1, "x", 0), (6, "late", 50), (2, "right", 100), (3, "x", 200))
    inbox.fail("file-changed")


@pytest.mark.parametrize("is_named", [True, False])
def test_a_line_that_was_loaded_half_written_does_not_stay_beside_the_whole_one(new_store, is_named):
    inbox = Inbox(new_store, watermark="id")
    inbox.source_keys |= NAMED if is_named else {}
    inbox.text("a.csv", "v,id\nx,100\ny,1")
    inbox.run()
    inbox.text("a.csv", "v,id\nx,100\ny,101\n")
    if is_named:
        assert (inbox.run(), inbox.ids()) == (2, [100, 101])
    else:
        inbox.fail("file-changed")


@pytest.mark.parametrize(("name", "pack"), [("a.csv", bytes), ("a.csv.gz", gzip.compress)])
def test_a_file_grows_when_packed_or_with_no_final_newline(new_store, monkeypatch, name, pack):
    monkeypatch.setattr(known_rows, "KNOWN_ROWS", 1)
    inbox = Inbox(new_store, watermark="at", sql="SELECT count(*) AS id FROM raw")
    inbox.transform_keys["per_batch"] = True
    for count in (3, 4):
        inbox.source.set(f"in/{name}", pack("\n".join(["at", *(str(at(n * 100)) for n in range(count))]).encode()))
        inbox.run()
    assert inbox.ids() == [1, 3]


def test_a_full_refresh_takes_the_answer_on_shared_rows(new_store):
    inbox = Inbox(new_store, watermark="at")
    inbox.send("a.csv", (1, "x", 0), (2, "x", 1), (3, "x", 2))
    inbox.send("b.csv", (1, "x", 0), (4, "x", 1), (3, "x", 2))
    assert inbox.run(full_refresh=True, old_rows="keep") == 4
    assert not inbox.attempt(full_refresh=True, old_rows="replace").ok


def test_exports_with_no_watermarks_overlap_too(new_store):
    inbox = Inbox(new_store, watermark="at")
    inbox.text("a.csv", "id,at\n1,\n2,\n")
    inbox.text("b.csv", "id,at\n1,\n2,\n3,\n")
    assert inbox.run() == 3


def test_a_partition_folder_is_typed_as_the_earlier_ones(new_store):
    inbox = Inbox(new_store, sql="SELECT upper(code) AS code, file FROM raw")
    inbox.source_keys |= NAMED
    for code in ("007", "7"):
        inbox.path(f"code={code}").mkdir()
        _save(inbox.path(f"code={code}/p.parquet"), [1])
        inbox.run()
    assert inbox.rows("code", "file") == [("007", "code=007/p.parquet"), ("7", "code=7/p.parquet")]


@pytest.mark.parametrize("mode", ["append", "merge"])
@pytest.mark.parametrize("watermark", [None, "at"])
def test_a_new_file_may_bring_a_column(new_store, mode, watermark):
    inbox = Inbox(new_store, mode=mode, watermark=watermark)
    inbox.send("a.csv", (1, "x", 100))
    inbox.run()
    inbox.text("b.csv", f"id,v,at,more\n2,x,{at(0)},5\n3,x,{at(200)},6\n")
    assert (inbox.run(), inbox.rows("id", "more")) == (2, [(1, None), (2, 5), (3, 6)])
