"""Large JSON inputs are checked ahead of the scan. That must change nothing but the time."""

import json
import os
from decimal import Decimal
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import column, read, records, rows, said, write

import tidegate
from tidegate.formats.json_precheck import Precheck

SAMPLE = 3
USUAL = {
    "n": "1",
    "d": "2.50",
    "s": '"a \\" \\\\"',
    "t": '"2024-01-31 23:59:59"',
    "o": '{"id":1,"l":[{"n":1},{"n":2}]}',
    "b": "true",
}


@pytest.fixture
def prechecks(monkeypatch):
    """Has even small files prechecked, by three processes, and lists whether each precheck passed."""
    passed, run = [], Precheck.run

    def noted(precheck, *arguments):
        run(precheck, *arguments)
        passed.append(precheck.has_passed)

    monkeypatch.setattr(Precheck, "run", noted)
    monkeypatch.setattr("tidegate.formats.json_source.SAMPLE_ROWS", SAMPLE)
    monkeypatch.setattr("tidegate.formats.json_source.PRECHECKED_BYTES", 0)
    monkeypatch.setattr("tidegate.formats.json_precheck._BYTES_PER_PROCESS", 300)
    monkeypatch.setattr("tidegate.engine.session.Session.thread_count", lambda _: 3)
    return passed


def record(**changes):
    return "{" + ",".join(f'"{key}":{value}' for key, value in (USUAL | changes).items() if value) + "}"


def outcome(to, **arguments):
    result = tidegate.run_command("convert", input="in.json", output=f"out.{to}", **arguments)
    if not result.ok:
        return said(result)
    return repr(records("out.parquet")) if to == "parquet" else read(f"out.{to}")


def assert_same_without(monkeypatch, to, **arguments):
    prechecked = outcome(to, **arguments)
    with monkeypatch.context() as patch:
        patch.setattr("tidegate.formats.json_source.PRECHECKED_BYTES", 1 << 60)
        assert prechecked == outcome(to, **arguments)


LATE = [
    *(record(n=n) for n in ("2.5", '"1"', "true", "9223372036854775808", "1e3")),
    *(record(d=d) for d in ("2.505", "2.500000000000000000001", "12345678901234.5", '"2.5"', "NaN")),
    *(record(t=f'"{t}"') for t in ("2023-02-29 00:00:00", "2024-01-01 24:00:00", "2024-01-01 00:00:00+01:00")),
    *(record(o=o) for o in ('{"id":1,"x":2}', '{"id":1,"id":2}', '{"l":[{"n":1},]}', '{"l":[{"n":"1"}]}')),
    record(s="5"),
    record(b="1"),
    record(late="1"),
    record()[:-1] + ',"n":2}',
    record()[:-1] + ",}",
    record(s='"\\\\","x":"\\\\"'),
    "[]",
    "null",
]


@pytest.mark.parametrize(
    ("late", "place"), [(late, 4 + number % 9) for number, late in enumerate(LATE)], ids=range(len(LATE))
)
def test_a_late_record_that_does_not_fit_is_caught(monkeypatch, prechecks, late, place):
    lines = [record()] * 12
    lines.insert(place, late)
    write("in.json", "\n".join(lines))
    assert_same_without(monkeypatch, "parquet")
    assert prechecks[0] is False


@pytest.mark.parametrize(
    "layout",
    [
        lambda given: "".join(json.dumps(item) + "\r\n" for item in given),
        lambda given: json.dumps(given, separators=(",", ":")),
        lambda given: json.dumps(given, indent=2),
        lambda given: json.dumps({"type": "FeatureCollection", "features": given}, indent="\t"),
    ],
)
def test_records_that_fit_pass_in_any_layout(monkeypatch, prechecks, layout):
    fitting = [record(n="-5", d="7", b=""), record(o="null", t='"2024-02-29T10:00"'), record(o='{"l":[]}'), "{}"]
    write("in.json", layout([json.loads(text) for text in [record()] * 4 + fitting + [record()] * 4]))
    for to, arguments in (("parquet", {}), ("csv", {}), ("jsonl", {"flatten_data": True})):
        assert_same_without(monkeypatch, to, **arguments)
    assert prechecks == [True] * 3


@pytest.mark.parametrize("arguments", [{"types": "d:text,n:decimal"}, {"null_values": "N/A,1"}, {"infer": False}])
def test_reading_arguments_count_alike(monkeypatch, prechecks, arguments):
    write("in.json", "\n".join([record(n="2")] * 6 + [record(n="2", s='"N/A"')]))
    assert_same_without(monkeypatch, "parquet", **arguments)
    assert prechecks[-1]


@pytest.mark.parametrize("bad", [record(n="01"), record() + "," + record()])
def test_invalid_json_that_fits_is_named_or_set_aside(prechecks, bad):
    write("in.json", "\n".join([record()] * 6 + [bad, record()]))
    assert "line 7: invalid JSON" in outcome("csv")
    assert len(rows("convert", "in.json", to="csv", on_error="skip")) == 7


def test_the_published_earthquakes_pass(monkeypatch, prechecks, public):
    monkeypatch.setattr("tidegate.formats.json_source.SAMPLE_ROWS", 1000)
    write("in.json", read(public / "published/usgs_earthquakes.json"))
    assert_same_without(monkeypatch, "parquet")
    assert prechecks == [True]


def test_decimals_of_fifteen_digits_are_exact(prechecks):
    cents = [999_999_999_999_999 - 7919 * n**3 for n in range(3000)]
    given = {scale: [Decimal(n).scaleb(-scale) for n in cents] for scale in (1, 2, 7, 14)}
    lines = (",".join(f'"{scale}":{values[n]}' for scale, values in given.items()) for n in range(len(cents)))
    found = rows("convert", write("in.json", "".join(f"{{{line}}}\n" for line in lines)), to="parquet")
    assert {scale: column(found, str(scale)) for scale in given} == given
    assert prechecks == [True]


def test_a_file_that_grows_after_its_precheck_is_checked_again(monkeypatch, prechecks):
    write("in.json", '{"n":1}\n' * 9)
    watch = tidegate.engine.session.Session.watch

    def growing(session, is_unchanged):
        if os.path.getsize("in.json") == 72:
            with Path("in.json").open("a") as file:
                file.write('{"n":2.5,"late":1}\n')
        return watch(session, is_unchanged)

    monkeypatch.setattr("tidegate.engine.session.Session.watch", growing)
    assert rows("convert", "in.json", to="parquet")[-1] == {"n": Decimal("2.5"), "late": 1}
    assert prechecks[0]


keys = st.sampled_from(["a", "b", "B", "é", '"', "file_index", ""])
scalars = st.sampled_from([None, True, 0, -7, 1.5, 1e-7, 1e30, 0.1 + 0.2, 2**63, "", "x\\", '",', "2024-01-31"])
values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(keys, inner, max_size=2), max_leaves=4
)
objects = st.dictionaries(keys, values, min_size=1, max_size=3)


@settings(max_examples=max(1, settings().max_examples // 6))
@given(objects, objects, st.sampled_from([0, 5]), st.sampled_from(["parquet", "csv", "jsonl"]))
def test_any_records_give_the_same_output(monkeypatch, prechecks, usual, changes, place, to):
    given = [usual] * 6
    given.insert(place, usual | changes)
    write("in.json", "".join(json.dumps(item) + "\n" for item in given))
    assert_same_without(monkeypatch, to, flatten_data=to == "jsonl")
