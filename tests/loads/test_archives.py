"""A spec's sources that are zip archives, or have settings for some of their files."""

import pytest
from support import archive, said
from syncing import Sync, at

import tidegate


def table(*ids):
    return "id,v,at\n" + "".join(f"{key},x,{at(key)}\n" for key in ids)


@pytest.fixture(params=[None, "at"], ids=["new_files", "incremental"])
def inbox(request, new_store):
    sync = Sync(new_store("csv"), new_store("duckdb"), watermark=request.param)
    sync.source_keys = {"object": "in/", "filename_column": "file"}
    if not request.param:
        sync.source_keys["load_mode"] = "new_files"
    (sync.source.folder / "in").mkdir(parents=True)
    return sync


def loaded(inbox):
    inbox.run()
    found = tidegate.verify(inbox.file())
    assert found.ok, said(found)
    return sorted((row["id"], row["file"]) for row in inbox.target.rows("dst"))


def test_an_archive_is_loaded_once_however_it_is_packed(inbox):
    inbox.source.set("in/a.zip", archive({"a.csv": table(1)}))
    assert loaded(inbox) == [(1, "a.zip")]
    inbox.source.set("in/a.zip", archive({"export.csv": table(1)}, method=0))
    assert inbox.run() == 0
    inbox.source.set("in/a.zip", archive({"a.csv": table(1, 2)}))
    inbox.source.set("in/b.zip", archive({"a.csv": table(3)}))
    assert loaded(inbox) == [(1, "a.zip"), (2, "a.zip"), (3, "b.zip")]


def test_a_corrected_archive_replaces_the_rows_of_all_its_members(inbox):
    inbox.source_keys["member"] = "*.csv"
    inbox.source.set("in/a.zip", archive({"1.csv": table(1), "2.csv": table(2)}))
    inbox.source.set("in/b.zip", archive({"1.csv": table(4), "2.csv": table(5)}))
    others = [(4, "b.zip/1.csv"), (5, "b.zip/2.csv")]
    assert loaded(inbox) == [(1, "a.zip/1.csv"), (2, "a.zip/2.csv"), *others]
    inbox.source.set("in/a.zip", archive({"1.csv": table(1), "3.csv": table(2, 3).replace("2,x", "2,y")}))
    assert loaded(inbox) == [(1, "a.zip/1.csv"), (2, "a.zip/3.csv"), (3, "a.zip/3.csv"), *others]
    inbox.source.set("in/b.zip", archive({"1.csv": table(4), "renamed.csv": table(5), "z.csv": table(6)}))
    # Under a watermark, a row that comes again is the one that was loaded, whatever its file.
    second = "b.zip/2.csv" if inbox.watermark else "b.zip/renamed.csv"
    assert loaded(inbox)[3:] == [others[0], (5, second), (6, "b.zip/z.csv")]


def test_archives_on_s3_are_loaded_once(new_store):
    inbox = Sync(new_store("s3"), new_store("duckdb"), watermark=None)
    inbox.source_keys = {"object": "in/*.zip", "load_mode": "new_files", "member": "a.csv"}
    for key in (1, 2):
        inbox.source.set(f"in/{key}.zip", archive({"a.csv": table(key), "b.csv": table(9)}))
        assert inbox.run() == 1
    assert sorted(row["id"] for row in inbox.target.rows("dst")) == [1, 2]


def test_a_file_that_comes_alone_is_read_as_among_the_others(inbox):
    inbox.source_keys["encoding"] = "cp1252"
    inbox.source.set("in/a.csv", table(1).replace("x", "ö").encode("cp1252"))
    inbox.run()
    inbox.source.set("in/b.csv", (table(2).replace("x", "ö") + "Total,,\n").encode())
    assert "file_settings" in said(inbox.attempt())
    inbox.source_keys["file_settings"] = [{"path": "b.csv", "encoding": "utf-8", "skip_footer": 1}]
    assert loaded(inbox) == [(1, "a.csv"), (2, "b.csv")]
    assert {row["v"] for row in inbox.target.rows("dst")} == {"ö"}
    inbox.source_keys["file_settings"] = [{"path": "b.csv", "skip_foter": 1}]
    assert "did you mean 'skip_footer'" in said(tidegate.validate(inbox.file()))


@pytest.mark.parametrize("keeps_first", [False, True], ids=["renamed", "copied"])
def test_a_correction_of_rows_that_came_under_another_name_doubles_none(new_store, keeps_first):
    inbox = Sync(new_store("csv"), new_store("duckdb"))
    inbox.source_keys = {"object": "in/", "filename_column": "file"}
    (inbox.source.folder / "in").mkdir(parents=True)
    inbox.source.set("in/a.csv", table(1, 2).encode())
    inbox.run()
    inbox.source.set("in/b.csv", table(1, 2).encode())
    if not keeps_first:
        (inbox.source.folder / "in/a.csv").unlink()
    assert loaded(inbox) == [(1, "a.csv"), (2, "a.csv")]
    inbox.source.set("in/b.csv", table(1, 2, 3).replace("2,x", "2,y").encode())
    assert "changed after they were appended" in said(inbox.attempt())
    assert inbox.run(old_rows="keep") == 2
    inbox.source.set("in/b.csv", table(1, 2, 3, 4).replace("2,x", "2,y").encode())
    assert inbox.run() == 1
