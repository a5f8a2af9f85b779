"""Input past a limit that the docs state is refused soon, and in little memory."""

import gzip
import os
import resource
import struct
import zipfile
import zlib

import pytest
from interrupting import Command
from support import archive, cli, steps, write


def pipeline(text):
    return ["pipeline", "validate", write("p.yml", text)]


def data(name, content):
    return ["convert", write(name, content), "-o", "out.jsonl"]


def endless(name, start):
    """A gigabyte in one record, which a megabyte of gzip holds."""
    return data(name, gzip.compress(start) + gzip.compress(b"x" * 10_000_000) * 100)


def wrapped(start, opener, *arguments):
    """A document that goes on opening brackets for a gigabyte."""
    endless_nesting = gzip.compress(opener * (10_000_000 // len(opener))) * 100
    return [*data("in.json.gz", gzip.compress(start) + endless_nesting), *arguments]


def bomb(stated):
    """A gigabyte in one member, for which the archive states this size."""
    packer = zlib.compressobj(wbits=-15)
    packed = (packer.compress(b"1\n" * 5_000_000) + packer.flush(zlib.Z_FULL_FLUSH)) * 100 + packer.flush()
    content = bytearray(archive({"a.csv": packed}, zipfile.ZIP_STORED))
    entry = content.rindex(b"PK\x01\x02")
    struct.pack_into("<H", content, entry + 10, zipfile.ZIP_DEFLATED)
    struct.pack_into("<I", content, entry + 24, stated)
    return data("in.zip", bytes(content))


def numbered(pattern, count, between=""):
    return between.join(map(pattern.format, range(count)))


def many_parts(*arguments):
    return [*arguments, write("in.csv", "a\n" + numbered("{}\n", 100_000))]


CASES = {
    "file size": (lambda: pipeline("a: b\n" * 2_100_000), "10 MB"),
    "file nesting": (lambda: pipeline("[" * 5_000_000), "100 deep"),
    "aliases": (
        lambda: pipeline("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))),
        "million",
    ),
    "nesting by aliases": (
        lambda: pipeline(
            "pipeline: {name: a}\nx-0: &a0 x\n"
            + "".join(f"x-{n + 1}: &a{n + 1} {'[' * 90}*a{n}{']' * 90}\n" for n in range(30))
            + "sources: *a30"
        ),
        "100 deep",
    ),
    "steps": (lambda: pipeline("steps:\n" + numbered("- {{name: s{}, command: head}}\n", 10_001)), "10,000"),
    "sql": (lambda: ["pipeline", "run", steps(("sql", {"query": "SELECT " + "1+" * 500_000 + "1"}))], "too long"),
    "csv record": (lambda: endless("in.csv.gz", b"a\n"), "32"),
    "json record": (lambda: endless("in.jsonl.gz", b'{"a": "'), "32"),
    "json array record": (lambda: endless("in.json.gz", b'[{"a": "'), "32"),
    "xml record": (lambda: endless("in.xml.gz", b"<r><o><a>"), "32"),
    "zip": (lambda: bomb(1_000_000_000), "256 MB"),
    "json nesting": (lambda: data("in.jsonl", '{"a":' * 200_000 + "1" + "}" * 200_000), "100"),
    "json wrapper nesting": (lambda: wrapped(b'{"a":', b"["), "100"),
    "json path nesting": (lambda: wrapped(b'{"l":', b"[", "--records", "l.m"), "100"),
    "json nesting beside the records": (lambda: wrapped(b'{"l":[{"a":1}],"m":', b'{"a":', "--records", "l"), "100"),
    "json nesting in a late record": (
        lambda: wrapped(b'{"l":[' + b'{"a":1},' * 2000, b'{"a":', "--records", "l"),
        "100",
    ),
    "xml nesting": (lambda: data("in.xml", "<a>" * 200_000 + "</a>" * 200_000), "100"),
    "csv columns": (lambda: data("in.csv", numbered("c{}", 200_000, ",") + "\n" + "1," * 199_999 + "1\n"), "10,000"),
    "json columns": (lambda: data("in.jsonl", "{" + numbered('"c{}":1', 200_000, ",") + "}"), "10,000"),
    "partitions": (lambda: many_parts("convert", "--partition-by", "a", "--format-out", "csv", "-o", "out"), "10,000"),
    "split": (lambda: many_parts("split", "--fields", "a", "--dirname", "out"), "10,000"),
}


@pytest.mark.parametrize("case", CASES)
def test_it_is_refused_quickly(case):
    arguments, words = CASES[case]
    run = Command(*arguments()).end()
    assert (run.status, words in run.said) == (1, True), run.said[:500]
    assert len(run.said) < 5000
    assert run.processor_seconds < 5
    assert run.added_memory < 500_000_000
    assert not [name for name in os.listdir() if name.startswith("out")]


def cap():
    resource.setrlimit(resource.RLIMIT_DATA, (500_000_000, 500_000_000))


def test_an_archive_that_understates_its_size_is_refused_under_a_cap_on_memory():
    refused = cli(*bomb(255_000_000), "--threads", "1", status=1, preexec_fn=cap, timeout=30)
    assert "more than the 255,000,000 bytes" in refused.stderr


@pytest.mark.parametrize("case", ["json wrapper nesting", "json nesting in a late record"])
def test_deep_json_is_refused_under_a_cap_on_memory(case):
    refused = cli(*CASES[case][0](), "--threads", "1", status=1, preexec_fn=cap, timeout=30)
    assert "nested more than 100 deep" in refused.stderr
