"""A quarantined row that has become good is loaded by a later run, once, unless the input has replaced it."""

import json
import os
import random
from pathlib import Path

import pytest
from support import said, write
from syncing import Sync, at, connection, node, spec

import tidegate

LETTER = {"id": "known", "type": "relationship", "target": "out", "column": "v", "to": "letters"}


class Family(Sync):
    """A load whose rows refer, by `v`, to a table of letters."""

    def __init__(self, store, mode, **more):
        super().__init__(store, store, mode, **more)
        self.may_give_way, self.check = True, LETTER
        self.know("a")

    def know(self, letters):
        self.source.put("letters", {"v": "text", "name": "text"}, [(letter, letter.upper()) for letter in letters])

    def file(self):
        content = json.loads(Path(super().file()).read_text())
        content["sources"].append(node("letters", "a", self.source, "letters", load_mode="full"))
        content["targets"][0]["input"] = "clean" if self.sql else "raw"
        content["checks"] = [self.check | {"on_fail": "quarantine"}]
        return spec(**content)


def held(store, table="dst_quarantine"):
    return sorted((row["id"], row["v"]) for row in store.rows(table) or () if not row["_resolved_at"])


def loaded(file, **options):
    result = tidegate.run(file, options=tidegate.RunOptions(**options))
    assert result.ok, said(result)
    return result


@pytest.mark.parametrize(
    ("kind", "mode"),
    [("postgres", "append"), ("mysql", "append"), ("csv", "append"), ("duckdb", "scd2")],
)
def test_a_row_is_loaded_once_its_parent_has_arrived(new_store, kind, mode):
    sync = Family(new_store(kind), mode)
    sync.put((1, "b", at(0)), (2, "c", at(0)), (3, "a", at(500)))
    sync.run()
    sync.know("ab")
    sync.add((4, "a", at(900)), (5, "d", at(900)))
    assert sync.run() == 2
    assert "took 1 row that had been quarantined" in " ".join(sync.loaded.notes)
    assert (sync.rows()[0], held(sync.target)) == ((1, "b", at(0)), [(2, "c"), (5, "d")])
    sync.know("abcd")
    assert (sync.run(), sync.run(), sync.ids(), held(sync.target)) == (2, 0, [1, 2, 3, 4, 5], [])
    assert len(sync.target.rows("dst_quarantine")) == 3


def test_a_row_is_loaded_once_a_variable_lets_it_pass(new_store, monkeypatch):
    sync = Family(new_store("duckdb"), "append")
    sync.check = {"id": "small", "type": "range", "target": "out", "column": "id", "max": "${MOST}"}
    sync.put((9, "a", at(0)), (9, "a", at(0)), (1, "a", at(500)))
    for most, ids in (("5", [1]), ("9", [1, 9, 9]), ("9", [1, 9, 9])):
        monkeypatch.setenv("MOST", most)
        sync.run()
        assert sync.ids() == ids


@pytest.mark.parametrize("mode", ["append", "merge"])
def test_a_row_that_is_bad_by_its_lookup_is_computed_again(new_store, mode):
    sync = Family(new_store("duckdb"), mode, sql="SELECT raw.*, name FROM raw LEFT JOIN letters USING (v)")
    sync.transform_keys = {"inputs": ["raw", "letters"]}
    sync.check = {"id": "named", "type": "not_null", "target": "out", "column": "name"}
    sync.put((1, "b", at(0)), (2, "c", at(0)), (3, "a", at(500)))
    sync.run()
    sync.know("ab")
    assert (sync.run(), sync.run()) == (1, 0)
    assert (sync.rows("id", "name"), held(sync.target)) == ([(1, "B"), (3, "A")], [(2, "c")])


@pytest.mark.parametrize("other", [{"full_refresh": True}, {"start": str(at(0)), "end": str(at(9))}, None])
def test_a_row_that_came_another_way_is_not_loaded_again(new_store, other):
    sync = Family(new_store("sqlite"), "append")
    sync.put((1, "b", at(0)), (3, "a", at(500)))
    sync.run()
    sync.know("ab")
    if other:
        sync.run(**other)
    else:
        assert tidegate.verify(sync.file(), repair=True).targets[0].status == "repaired"
    assert (sync.run(), sync.ids(), held(sync.target)) == (0, [1, 3], [])


@pytest.mark.parametrize(
    ("seed", "keys", "sql"),
    [
        (2, {"deletes": "remove"}, None),
        (3, {}, "SELECT id, v FROM raw"),
    ],
)
def test_the_target_is_a_full_load_once_all_parents_are_there(new_store, seed, keys, sql):
    chance, sync = random.Random(seed), Family(new_store("sqlite"), "merge", sql=sql)
    sync.target_keys, rows, letters = keys, {}, "a"
    for day in range(6):
        if keys and day:
            del rows[chance.choice(list(rows))]
        for key in (10 + day, *chance.sample(range(6), 3)):
            rows[key] = (
                key,
                chance.choice("abcde" if key < 10 else "a"),
                at(day * 9),
            )
        sync.put(*rows.values())
        sync.know(letters := "abcde" if day == 5 else letters + chance.choice(["", "bcde"[day % 4]]))
        sync.run(allow_deletes=bool(keys))
        assert {row[:2] for row in rows.values() if row[1] in letters} <= set(sync.rows("id", "v"))
    assert (sync.rows("id", "v"), held(sync.target)) == (sorted(row[:2] for row in rows.values()), [])


def files_spec(store, mode, source=(), **keys):
    folder = {"id": "in", "type": "file", "config": {"path": "drops"}}
    raw = {"id": "raw", "type": "file", "connection_ref": "in", "object": "*.csv", "load_mode": "new_files"}
    return spec(
        connections=[folder, connection("b", store)],
        sources=[raw | dict(source), node("letters", "b", store, "letters", load_mode="full")],
        targets=[node("out", "b", store, "dst", write_mode=mode, input="raw", **keys)],
        checks=[LETTER | {"on_fail": "quarantine"}],
    )


def deliver(file, store, name, text, letters):
    store.put("letters", {"v": "text"}, [(letter,) for letter in letters])
    write(f"drops/{name}.csv", text)
    loaded(file)
    return sorted((row["id"], row["v"]) for row in store.rows("dst"))


@pytest.mark.parametrize("source", [{}, {"watermark_column": "n"}])
def test_only_the_latest_version_comes_from_files_that_are_gone(new_store, source):
    store = new_store("duckdb")
    file = files_spec(store, "merge", source, primary_key=["id"])
    for name, text in enumerate(["1,b,1,\n2,b,1,\n3,b,1,\n4,a,1,\n", "1,a,2,5\n2,c,2,6\n"]):
        deliver(file, store, name, f"id,v,n,late\n{text}", "a")
        os.remove(f"drops/{name}.csv")
    assert deliver(file, store, 2, "id,v,n,late\n5,a,3,\n", "ab") == [(1, "a"), (3, "b"), (4, "a"), (5, "a")]
    assert (2, "c") in deliver(file, store, 3, "id,v,n,late\n", "abc")
    assert sorted(row["late"] or 0 for row in store.rows("dst")) == [0, 0, 0, 5, 6]


def test_rows_beside_a_released_one_keep_their_spelling(new_store):
    store = new_store("duckdb")
    file = files_spec(store, "append")
    deliver(file, store, 0, "id,v,code\n1,a,X\n2,b,\n", "a")
    deliver(file, store, 1, "id,v,code\n3,a,1.50\n4,a,2.5\n", "ab")
    assert {row["id"]: row["code"] for row in store.rows("dst")} == {1: "X", 2: None, 3: "1.50", 4: "2.5"}


def test_a_late_file_does_not_replace_a_later_version_that_is_held(new_store):
    store = new_store("duckdb")
    file = files_spec(store, "merge", {"watermark_column": "n"}, primary_key=["id"])
    deliver(file, store, 0, "id,v,n\n1,b,5\n2,a,5\n", "a")
    assert deliver(file, store, 1, "id,v,n\n1,a,1\n2,b,1\n", "a") == [(1, "a"), (2, "a")]
    assert deliver(file, store, 2, "id,v,n\n", "ab") == [(1, "b"), (2, "a")]


def test_a_rewritten_file_takes_its_held_rows_with_it(new_store):
    store = new_store("duckdb")
    file = files_spec(store, "append", {"filename_column": "file"})
    deliver(file, store, 0, "id,v\n1,a\n2,b\n3,c\n", "a")
    deliver(file, store, 1, "id,v\n4,a\n2,b\n5,b\n", "a")
    assert deliver(file, store, 0, "id,v\n1,a\n3,c\n", "abc") == [(1, "a"), (2, "b"), (3, "c"), (4, "a"), (5, "b")]
    assert deliver(file, store, 1, "id,v\n6,a\n", "abc") == [(1, "a"), (3, "c"), (6, "a")]


def test_a_refresh_recomputes_for_a_row_that_has_become_good(new_store):
    sync = Family(new_store("duckdb"), "merge")
    sync.put((1, "a", at(0)), (2, "b", at(0)))
    content = json.loads(Path(sync.file()).read_text())
    sums = write("sums.sql", "SELECT v, sum(id) AS id FROM out GROUP BY v")
    content["transforms"] = [{"id": "summed", "type": "sql", "code_ref": sums, "inputs": ["out"]}]
    refresh = {"write_mode": "refresh", "refresh_by": ["v"], "input": "summed"}
    content["targets"].append(node("sums", "a", sync.target, "sums", **refresh))
    content["checks"][0]["target"] = "sums"
    loaded(file := spec(**content))
    sync.know("ab")
    loaded(file)
    assert (len(sync.target.rows("sums")), held(sync.target, "sums_quarantine")) == (2, [])
    assert "nothing" in loaded(file).loads[1].recomputed


@pytest.mark.parametrize("clock", ["datetime.now()", "datetime.now(UTC).isoformat()", "datetime.now().timestamp()"])
def test_a_time_that_python_adds_makes_no_row_new(new_store, clock):
    sync = Family(new_store("duckdb"), "overwrite", watermark=None, sql="unused")
    code = "from datetime import *\n\ndef transform(raw):\n"
    write("stamp.py", f"{code}    return raw.append_column('seen', [[{clock}] * len(raw)])\n")
    sync.transform_keys = {"type": "python", "code_ref": "stamp.py"}
    sync.put((1, "a", at(0)), (2, "b", at(0)))
    sync.run()
    sync.run()
    assert len(sync.target.rows("dst_quarantine")) == 1
    assert tidegate.verify(sync.file()).ok


def test_overlapping_exports_bring_a_released_row_once(new_store):
    store, text = new_store("duckdb"), "id,v,day\n1,b,2026-01-01\n"
    file = files_spec(store, "append", {"load_mode": "incremental", "watermark_column": "day"})
    for day, letters in ((2, "a"), (3, "ab"), (4, "ab")):
        text += f"{day},a,2026-01-0{day}\n"
        found = deliver(file, store, day, text, letters)
    assert found == [(1, "b"), (2, "a"), (3, "a"), (4, "a")]


def test_a_key_that_was_deleted_while_held_is_not_loaded(new_store):
    store = new_store("duckdb")
    file = files_spec(store, "merge", primary_key=["id"], delete_when="gone = 1")
    deliver(file, store, 0, "id,v,gone\n1,b,0\n2,a,0\n3,b,0\n", "a")
    assert deliver(file, store, 1, "id,v,gone\n1,b,1\n", "ab") == [(2, "a"), (3, "b")]
