"""Zip archives: which members are read, and what is refused."""

import gzip
import io
import os
import random
import struct
import tracemalloc
import zipfile
from pathlib import Path

import pytest
from conftest import EFFORT
from support import archive, column, failure, records, rows, said, steps, succeed, write

import tidegate
from tidegate.document.diagnostic import Mistake
from tidegate.formats import zip_archive
from tidegate.formats.files import DataFile

A, B = "id\n1\n", "id\n2\n"
CLUTTER = {"docs/": "", "__MACOSX/._a.csv": "x", "x/.DS_Store": "x", "README.txt": "x", "LICENSE": "x", "_SUCCESS": ""}
METHODS = [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA]


def patched(content, offset, form, value):
    """An archive with another value in a field of its list's first entry."""
    changed = bytearray(content)
    struct.pack_into(form, changed, content.index(b"PK\x01\x02") + offset, value)
    return bytes(changed)


def test_one_member_needs_no_setting(engine):
    assert rows("convert", write("in.ZIP", archive({"x/a.csv": A, **CLUTTER}))) == [{"id": 1}]


@pytest.mark.parametrize("name", ["a.tsv", "a.json", "a.jsonl", "a.parquet", "a.arrow", "a.xlsx", "a.csv.gz"])
def test_the_member_gives_the_format(name):
    succeed("convert", input=write("a.csv", "id,v\n1,x\n"), output=name)
    write("orders.csv.zip", archive({name: Path(name).read_bytes()}))
    assert not tidegate.validate(steps(("head", {"input": "orders.csv.zip"}))).diagnostics
    for query in ("FROM orders", "FROM 'orders.csv.zip'"):
        assert rows("sql", "orders.csv.zip", query=query) == [{"id": 1, "v": "x"}]


@pytest.mark.parametrize("method", METHODS)
def test_each_method_gives_the_bytes_or_is_refused_when_damaged(method):
    content = "id,v\n" + "".join(f"{n},{'x' * 900}\n" for n in range(2500))
    assert column(rows("convert", write("in.zip", archive({"a.csv": content}, method))), "id") == list(range(2500))
    whole = archive({"a.csv": "id\n" + "".join(f"{n * n}\n" for n in range(50))}, method)
    for seed in range(25 * EFFORT):
        chance, damaged = random.Random(seed), bytearray(whole)
        damaged[chance.randrange(len(whole))] ^= 1 << chance.randrange(8)
        result = tidegate.run_command("convert", input=write("in.zip", bytes(damaged)), output="out.jsonl")
        if result.ok:
            assert column(records("out.jsonl"), "id") == [n * n for n in range(50)], seed
        else:
            assert "in.zip" in said(result), seed


def test_several_members_need_member():
    write("in.zip", archive({"y/b.csv": B, "x/a.csv": A, "_c.json": '{"id": 3}', "y/a.csv": B, **CLUTTER}))
    assert "member: '_c.json'" in failure("convert", "in.zip")
    for member, ids in {"_c.json": [3], "b.csv": [2], "x/a.csv": [1], "*.csv": [1, 2, 2], "y/*": [2, 2]}.items():
        assert column(rows("convert", "in.zip", member=member), "id") == ids
    assert "x/a.csv, y/a.csv" in failure("convert", "in.zip", member="a.csv")
    assert "did you mean 'y/b.csv'" in failure("convert", "in.zip", member="y/b.cvs")
    assert "give member a glob" in failure("convert", "in.zip", member="*")
    assert "not a zip" in failure("convert", write("a.csv", A), member="a.csv")
    sides = [{"path": "in.zip", "member": "x/a.csv"}, {"path": "in.zip", "member": "b.csv"}]
    assert column(rows("cat", sides), "id") == [1, 2]


def test_a_glob_or_a_folder_of_archives():
    write("in/1.zip", archive({"a.csv": A}))
    write("in/2.zip", archive({"a.csv": B}))
    for path in ("in/", "in/*.zip"):
        assert rows("convert", path, filename_column="f") == [{"id": 1, "f": "1.zip"}, {"id": 2, "f": "2.zip"}]
    assert column(rows("convert", "in/", filename_column="f", member="*"), "f") == ["1.zip/a.csv", "2.zip/a.csv"]
    write("in/a.csv", A)
    assert "1.zip" in failure("convert", "in/")


def test_on_s3(bucket):
    bucket.put_object(Key="in/1.zip", Body=archive({"a.csv": A}))
    bucket.put_object(Key="in/0.csv.gz", Body=gzip.compress(A.encode()))
    assert not tidegate.validate(steps(("head", {"input": f"s3://{bucket.name}/in/0.csv.gz"}))).diagnostics
    bucket.put_object(Key="in/2.zip", Body=archive({"b.csv": B}))
    file = steps(("convert", {"input": f"s3://{bucket.name}/in/*.zip", "filename_column": "f", "output": "o.jsonl"}))
    assert not tidegate.validate(file).diagnostics
    assert tidegate.run(file).ok
    assert records("o.jsonl") == [{"id": 1, "f": "1.zip"}, {"id": 2, "f": "2.zip"}]


def test_a_name_in_the_archive_is_never_a_path(folder):
    names = ["../a.csv", f"{folder}/b.csv", "x/../../c.csv"]
    write("in.zip", archive(dict.fromkeys(names, A)))
    assert len(rows("convert", "in.zip", member="*.csv", on_error="skip")) == 3
    succeed("package create", input="in.zip", member="*.csv", package_dir="package")
    assert {path.name for path in folder.parent.rglob("*.csv")} == set()
    assert sorted(os.listdir("package")) == ["datapackage.json", "in.jsonl"]


def test_no_output_is_named_like_an_archive():
    assert "end the name with .gz" in failure("convert", write("a.csv", A), output="refused.zip", format_out="csv")


def twice():
    with pytest.warns(UserWarning, match="Duplicate"), zipfile.ZipFile(content := io.BytesIO(), "w") as file:
        file.writestr("a.csv", A), file.writestr("a.csv", B)
    return content.getvalue()


REFUSED = {
    "not a whole zip": lambda: archive({"a.csv": A})[:-5],
    "no data file": lambda: archive(CLUTTER),
    "is encrypted": lambda: patched(archive({"a.csv": A}), 8, "<H", 1),
    "number 9": lambda: patched(archive({"a.csv": A}), 10, "<H", 9),
    "checksum": lambda: patched(archive({"a.csv": A}), 16, "<I", 1),
    "more than the 3 bytes": lambda: patched(archive({"a.csv": A}), 24, "<I", 3),
    "is a link": lambda: patched(archive({"a.csv": A}), 38, "<I", 0o120777 << 16),
    "archive itself": lambda: archive({"a.zip": archive({"a.csv": A})}),
    "twice": twice,
    "in.zip/a.csv, line 3": lambda: archive({"a.csv": "id,v\n1,2\n3,4,5\n"}),
}


@pytest.mark.parametrize("words", REFUSED)
def test_it_is_refused_by_name(words):
    assert words in failure("convert", write("in.zip", REFUSED[words]()))


def test_a_few_bytes_of_bzip2_are_unpacked_a_piece_at_a_time():
    write("in.zip", patched(archive({"a.csv": bytes(40_000_000)}, zipfile.ZIP_BZIP2), 24, "<I", 1000))
    [member] = zip_archive.ZipArchive(DataFile("in.zip", "in.zip", lambda: "unpacked")).members(None)
    tracemalloc.start()
    try:
        with pytest.raises(Mistake, match="more than the 1,000 bytes"):
            member.unpack()
        assert tracemalloc.get_traced_memory()[1] < 10_000_000
    finally:
        tracemalloc.stop()


def test_the_limit_is_for_all_members_and_for_what_is_packed_twice(monkeypatch):
    monkeypatch.setattr(zip_archive, "MIN_UNPACKED_BYTES", 1_000_000)
    content = "id\n" + "1\n" * 300_000
    write("in.zip", archive({"a.csv": content, "b.csv": content, "c.csv.gz": gzip.compress(content.encode() * 2)}))
    assert rows("head", "in.zip", member="a.csv", limit=1) == [{"id": 1}]
    for member in ("*.csv", "c.csv.gz"):
        assert "100 times its size" in failure("convert", "in.zip", member=member)
