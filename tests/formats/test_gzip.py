"""Gzip is written on several threads, while the engine writes the rows."""

import gzip
import os
import random
import threading
import zlib
from pathlib import Path

import pytest
from support import failure, read, rows, succeed, write

from tidegate.engine.gzip_pipe import gzip_pipe
from tidegate.formats.gzip_writer import BLOCK_BYTES, open_gzip


def first_member(name):
    return zlib.decompress(Path(name).read_bytes(), wbits=31)


@pytest.mark.parametrize("seed", range(6))
def test_any_writes_give_one_member(seed):
    chance = random.Random(seed)
    sizes = [0, 1, 999, BLOCK_BYTES - 1, BLOCK_BYTES, 2 * BLOCK_BYTES + 1]
    pieces = [chance.choice([chance.randbytes, bytes])(chance.choice(sizes)) for _ in range(seed)]
    with open_gzip("out.gz", 1 + seed % 3) as file:
        assert [file.write(piece) for piece in pieces] == list(map(len, pieces))
    assert first_member("out.gz") == b"".join(pieces)


@pytest.mark.parametrize("count", [0, 150_000])
@pytest.mark.parametrize("to", ["csv", "json"])
def test_it_holds_what_the_plain_file_does(to, count):
    query = f"SELECT i, 'é' || i AS text FROM range({count}) t(i) ORDER BY i"
    for name in (f"out.{to}", f"out.{to}.gz"):
        succeed("sql", query=query, output=name)
    assert first_member(f"out.{to}.gz").decode() == read(f"out.{to}")


def test_a_query_that_fails_midway_leaves_nothing_behind():
    query = "SELECT CASE WHEN i < 400000 THEN i ELSE error('too far') END AS i FROM range(500000) t(i)"
    threads = threading.active_count()
    assert "too far" in failure("sql", None, query=query, output="refused.csv.gz")
    assert threading.active_count() <= threads + 1


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no device that is always full")
def test_a_full_disk_is_an_error_and_holds_nobody_up():
    content = random.Random(0).randbytes(12 * BLOCK_BYTES)
    with pytest.raises(OSError, match="No space"), gzip_pipe("/dev/full", 2) as pipe:
        Path(pipe).write_bytes(content)


def test_every_member_is_read_and_damage_is_named():
    packed = gzip.compress(b"a\n1\n") + gzip.compress(b"2\n")
    assert rows("convert", write("in.csv.gz", packed + b"\0\0")) == [{"a": 1}, {"a": 2}]
    for damaged in (packed[:-3], packed[:-8] + b"\1" * 8, packed + b"3\n", packed[:10] + b"\xff" * 20):
        assert "cannot decompress" in failure("convert", write("in.csv.gz", damaged))
