"""Records inside documents: `records`, GeoJSON, and valid JSON with any line breaks."""

import gzip
import io
import json
import re
from decimal import Decimal

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from support import (
    cli,
    errors,
    failure,
    parse_json,
    pipeline,
    read,
    records,
    rows,
    run,
    succeed,
    text,
    write,
)

import tidegate
from tidegate.formats.json_documents import JsonDocuments
from tidegate.formats.source import SAMPLE_ROWS

PAST_THE_SAMPLE = SAMPLE_ROWS + 100
TWO = [{"id": 1}, {"id": 2}]
ITEMS = json.dumps(TWO)


def hinted(message):
    """The paths that a message offers as settings."""
    return [yaml.safe_load(path) for path in re.findall(r"records: ('(?:[^']|'')*'|\S+)", message)]


@pytest.mark.parametrize(
    ("content", "path"),
    [
        ('{"features":[\n{"id":1},\n{"id":2}\n]}', "features"),
        ('{"a":"]}","data":{"x":[[],{"items":1}],"items":' + ITEMS + ',"n":2},"z":["\\\\","\\"["]}', "data.items"),
        ('{"data":{"items":' + ITEMS + "}}", ".data.items"),
        ('{"a.b":{"c":' + ITEMS + "}}", "a.b.c"),
        ('{"a.b":{"c":' + ITEMS + '},"a":{"b":{"c":[{"id":3}]}}}', '"a.b".c'),
        ('{"o":[{"l":[{"id":1}]},{"l":null},{},7,{"l":[]},{"l":[{"id":2}]}]}', "o.l"),
        ('{"l":[{"id":1}]}\n{"l":[]}\n{"l":[{"id":2}]}\n', "l"),
        ('[{"l":[{"id":1}]},{"l":{"id":2}}]', "l"),
        ('{"o":[{}]}\n{"o":[]}\n{"o":[{"l":' + ITEMS + "}]}", "o.l"),
        ('\ufeff{"\\u00e9":' + ITEMS + "}", "é"),
        (ITEMS, "."),
        ('{"type":"FeatureCollection","features":[\n{"id":1},\n{"id":2}\n],"bbox":[1,2]}', None),
        ('{"crs":[{"a":1}],"features":' + ITEMS + ',"type":"FeatureCollection"}', None),
        ('{"id":1}{"id":2}', None),
        ('{"id"\n:1}\n{"id":2}', None),
        ('{\r"id":1}\r{"id":2}', None),
        ('[{"id":1}]\n[]\n[{"id":2}]\n', None),
        ("\n" * 70_000 + ITEMS, None),
    ],
    ids=lambda value: str(value)[:30],
)
def test_the_records_are_found(content, path):
    assert rows("rename", write("in.json", content), map="id:n", records=path) == [{"n": 1}, {"n": 2}]


def test_tagname_means_the_same(engine):
    source = write("in.json", '{"persons":' + ITEMS + "}")
    assert rows("convert", source, tagname="persons") == TWO
    assert "different records" in failure("convert", source, tagname="persons", records="people")


def test_records_is_only_for_json():
    assert "records has no effect on csv" in failure("convert", write("in.csv", "a\n1\n"), records="a")


def test_a_path_that_cannot_be_read_shows_in_validate():
    write("in.json", ITEMS)
    file = pipeline("steps:\n- name: a\n  command: count\n  args:\n    input: in.json\n    records: a..b\n")
    [mistake] = errors(tidegate.validate(file))
    assert (mistake.span.line, mistake.message) == (6, "cannot read the path 'a..b'")


def test_the_published_earthquakes(public):
    source = str(public / "published/usgs_earthquakes.json")
    query = "SELECT count(*) AS n, max(properties.mag) AS greatest FROM data"
    assert rows("sql", source, query=query) == [{"n": 158, "greatest": Decimal("5.3")}]
    assert rows("convert", source) == parse_json(read(source))["features"]


@pytest.mark.parametrize("key", ["items", "a.b", "it's: #1", '"', "", "true"])
@pytest.mark.parametrize("indent", [None, 1])
def test_a_lone_object_with_a_list_stops_and_both_hints_work(key, indent):
    document = {"n": 2, "data": {key: TWO}, "tags": ["x"]}
    source = write("in.json", json.dumps(document, indent=indent))
    inner, whole = hinted(failure("convert", source, on_error="skip"))
    assert rows("convert", source, records=inner) == TWO
    assert rows("convert", source, records=whole) == [document]


def test_all_lists_of_a_lone_object_are_named():
    assert "at a, b.c" in failure("convert", write("in.json", json.dumps({"a": TWO, "b": {"c": TWO}})))


@pytest.mark.parametrize(("name", "count"), [("in.jsonl", 1), ("in.json", 2)])
def test_records_that_hold_lists_need_no_setting(name, count):
    order = {"id": 1, "lines": TWO}
    assert rows("convert", write(name, (json.dumps(order) + "\n") * count)) == [order] * count


def test_a_path_with_two_readings_stops_and_both_hints_work():
    source = write("in.json", '{"a.b":[{"id":1}],"a":{"b":[{"id":2}]}}')
    assert [rows("convert", source, records=p)[0] for p in hinted(failure("convert", source, records="a.b"))] == TWO


@pytest.mark.parametrize(
    ("content", "path", "words"),
    [
        ('{"data":{"items":' + ITEMS + "}}", "data.itms", "did you mean 'data.items'"),
        ('{"data":{"items":' + ITEMS + "}}", "items", "did you mean 'data.items'"),
        ('{"o":[{"lines":' + ITEMS + "}]}", "o.line", "did you mean 'o.lines'"),
        ('{"a":' + ITEMS + "}", "zzz", "are: a"),
        ('{"data":null,"error":"busy"}', "data", "no records at 'data'"),
        ('{"l":' + ITEMS + ',"l":[]}', "l", "the key 'l' twice"),
        ('{"o":[{"l":"x"}]}', "o.l", "holds 'x'"),
        ('{"l":[1]}', "l", "must be a JSON object"),
        ('{"a":[1,,2],\n"l":[]}', "l", "line 1: invalid JSON"),
        ('{"a":' + "[" * 101 + "]" * 101 + ',"l":[]}', "l", "nested more than 100"),
    ],
    ids=lambda value: value[:30],
)
def test_mistakes_are_named(content, path, words):
    assert words in failure("convert", write("in.json", content), records=path)


@pytest.mark.parametrize("ending", ["", ",", "]", '],"next":', '],"next":[1', "}}", "]}}", ',{"id":]}', ',{"id":"]}'])
def test_a_document_that_is_cut_off_or_broken_late_is_refused(ending):
    source = write("in.json", '{"l":[' + ",\n".join(['{"id":1}'] * PAST_THE_SAMPLE) + ending)
    assert f"line {PAST_THE_SAMPLE}: invalid JSON" in failure("convert", source, records="l", on_error="skip")


@pytest.mark.parametrize(
    "content", ['{"l":[\n{"id":1},\n{"id":2}\n', '// note\n[\n{"id":1}\n,{"id":2}\n]', f"```json\n{ITEMS}\n```"]
)
def test_a_broken_document_is_not_taken_for_lines(content):
    message = failure("convert", write("in.json", content), on_error="skip")
    assert "invalid JSON" in message
    assert "on_error" not in message


@pytest.mark.parametrize("first", ['{"id":', '{"l":[', "// note\n// more", '"id":0}', '{"id":0} x'])
def test_lines_after_a_broken_first_one_can_be_read(first):
    assert rows("convert", write("in.json", first + '\n{"id":1}\n{"id":2}\n'), on_error="skip") == TWO


def test_a_page_without_records_is_a_bad_record():
    bad = '{"error": "rate limited"}'
    source = write("in.jsonl", '{"l":[{"id":1}]}\n' * PAST_THE_SAMPLE + bad + '\n{"l":[{"id":2}]}\n')
    assert f"line {PAST_THE_SAMPLE + 1}: a document has no records at 'l'" in failure("convert", source, records="l")
    assert rows("convert", source, records="l", on_error="skip")[-2:] == TWO
    assert json.loads(read("result.jsonl.rejects"))["text"] == bad
    assert "no records at 'm'" in failure("convert", source, records="m", on_error="skip")


@pytest.mark.parametrize(
    ("content", "path"), [('{"l": [ ], "n": 0}', "l"), ('{"type":"FeatureCollection","features":[]}', None)]
)
def test_an_empty_list_has_no_rows(content, path):
    assert text("dedup", write("in.json", content), to="jsonl", records=path) == ""


def test_several_files_packed_or_not_and_standard_input():
    pages = [json.dumps({"l": items}) for items in (TWO[:1], [], TWO[1:])]
    for name, page in zip(("a.json", "b.json", "c.json.gz"), pages, strict=True):
        write(f"in/{name}", gzip.compress(page.encode()) if name.endswith("gz") else page)
    assert rows("convert", "in", records="l") == TWO
    assert "in/a.json: it is one object" in failure("convert", "in")
    assert cli("count", "-", "--records", "l", stdin="".join(pages).encode()).stdout.strip() == "2"


@pytest.mark.parametrize("path", [None, "l"])
def test_long_lists_are_read_in_parts_and_keep_their_order_and_files(monkeypatch, path):
    monkeypatch.setattr("tidegate.formats.json_file.PART_CHARACTERS", 300)
    expected = [{"id": n, "o": [{"s": '"]},'}], "file": f"{n // 200}.json"} for n in range(600)]
    for start in (0, 200, 400):
        items = [{"id": row["id"], "o": row["o"]} for row in expected[start : start + 200]]
        write(f"in/{start // 200}.json", json.dumps({path: items} if path else items))
    assert rows("convert", "in", to="parquet", records=path, filename_column="file") == expected


def test_a_package_remembers_the_path():
    succeed("package create", input=write("in.json", '{"l":' + ITEMS + "}"), records="l")
    assert records("datapackage.json")["resources"][0]["dialect"] == {"property": "l"}
    succeed("package validate", package_file="datapackage.json")


def test_a_source_of_a_spec_takes_records():
    write("in.json", '{"data":{"items":' + ITEMS + "}}")
    spec = """
        pipeline: {name: p, description: d, owner: a@example.com, environment: test, schedule: "0 6 * * *"}
        connections: [{id: files, type: file, config: {path: .}}]
        sources: [{id: s, type: file, connection_ref: files, object: in.json, records: data.items, load_mode: full}]
        targets: [{id: t, type: file, connection_ref: files, object: out.jsonl, input: s, write_mode: overwrite}]
    """
    run(pipeline(spec))
    assert records("out.jsonl") == TWO


awkward = st.text(alphabet='[]{}"\\,: aé', max_size=6)
values = st.recursive(
    awkward | st.integers() | st.none(), lambda inner: st.lists(inner, max_size=3) | st.dictionaries(awkward, inner)
)
pages = st.tuples(values, st.lists(st.dictionaries(awkward, values, max_size=3), max_size=4), values)


@given(st.lists(pages, min_size=1, max_size=3), st.sampled_from([None, 0, 2]), st.integers(1, 40))
def test_any_document_gives_its_records_wherever_its_text_is_cut(monkeypatch, given_pages, indent, chunk):
    monkeypatch.setattr("tidegate.formats.json_stream._CHUNK", chunk)
    content = "".join(json.dumps({"a": a, "d": {"l": items, "z": z}}, indent=indent) for a, items, z in given_pages)
    expected = [item for _, items, _ in given_pages for item in items]
    found = JsonDocuments("page", io.StringIO(content), "d.l").records()
    assert [json.loads(record.text) for record in found] == expected
    pieces = JsonDocuments("page", io.StringIO(content), "d.l").array_text(part_length=chunk)
    parts = "".join("\0" if piece is None else piece for piece in pieces).split("\0")
    assert [item for part in parts for item in json.loads(f"[{part}]")] == expected


@pytest.mark.parametrize("name", ["in.json", "in.jsonl"])
@pytest.mark.parametrize(
    ("pages", "expected"),
    [
        ([{"items": []}], []),
        ([{"persons": TWO}], TWO),
        ([{"page": 1, "users": TWO[:1]}, {"page": 2, "users": TWO[1:]}], TWO),
        ([{"errors": [], "data": {"items": []}}, {"errors": [], "data": {"items": TWO}}], TWO),
        ([{"query": "x", "found": [item], "nextPageToken": "t"} for item in TWO], TWO),
    ],
)
def test_pages_stop_and_both_hints_work(name, pages, expected):
    source = write(name, "".join(json.dumps(page) + "\n" for page in pages))
    inner, whole = hinted(failure("convert", source))
    assert rows("convert", source, records=inner) == expected
    assert rows("convert", source, records=whole) == pages


def test_an_empty_day_and_a_list_of_pages_stop():
    assert hinted(failure("convert", write("in.json", '{"day":"Monday","orders":[]}'))) == ["orders", "."]
    assert hinted(failure("convert", write("in.json", json.dumps([{"count": 2, "results": TWO}])))) == ["results", "."]


@pytest.mark.parametrize(
    ("name", "objects"),
    [
        ("in.json", [{"id": 1, "tags": []}]),
        ("in.jsonl", [{"customer": "a", "items": []}]),
        ("in.jsonl", [{"orderId": 1, "status": "new", "total": 2, "items": TWO}] * 2),
        ("in.jsonl", [{"page": "/cart", "user": "a", "items": TWO}] * 2),
        ("in.jsonl", [{"data": {"id": 1, "items": TWO}}] * 2),
        ("in.jsonl", [{"lines": TWO}] * 2),
    ],
)
def test_records_are_not_taken_for_pages(name, objects):
    assert rows("convert", write(name, "".join(json.dumps(each) + "\n" for each in objects))) == objects


def test_rows_that_the_run_wrote_are_not_taken_for_pages():
    write("in.jsonl", json.dumps({"id": 1, "items": TWO}))
    steps = """
        steps:
        - {name: a, command: select, args: {input: in.jsonl, fields: items, output: a.jsonl}}
        - {name: b, command: convert, args: {input: a.jsonl, output: b.parquet}}
    """
    run(pipeline(steps))
    assert records("b.parquet") == [{"items": TWO}]


@pytest.mark.parametrize("before", [1, PAST_THE_SAMPLE])
@pytest.mark.parametrize("to", ["jsonl", "parquet"])
def test_later_objects_may_span_lines_or_share_one(before, to):
    first = '{"id":0,"l":null}\n' * before
    later = '{"id":1,"l":[\n{"id":9}\n\n]}\n{"id":2,"l":[]}{"id":3,"l":[]}\n'
    expected = [{"id": 1, "l": [{"id": 9}]}, {"id": 2, "l": []}, {"id": 3, "l": []}]
    assert rows("convert", write("in.json", first + later), to=to)[before:] == expected
    source = write("in.json", first + '{"id":\n' + later + "x\n")
    assert rows("convert", source, to=to, on_error="skip")[before:] == expected
    assert [json.loads(line)["line"] - before for line in read(f"result.{to}.rejects").splitlines()] == [1, 7]


@pytest.mark.parametrize("inner", [0, 2, 40])
@pytest.mark.parametrize("indent", [None, 1])
def test_a_long_list_is_cut_unread_and_a_wrong_cut_does_no_harm(monkeypatch, inner, indent):
    monkeypatch.setattr("tidegate.formats.json_file.PART_CHARACTERS", 700)
    monkeypatch.setattr("tidegate.formats.json_cuts._SEARCHED_BYTES", 150)
    if not inner:
        monkeypatch.delattr("tidegate.formats.json_file.JsonFile._copy_parts")
        monkeypatch.delattr("tidegate.formats.json_file.JsonFile.repair")
    expected = [{"id": n, "s": 'é},{"id":', "l": [{"id": n}] * inner} for n in range(100)]
    source = write("in.json", json.dumps(expected, indent=indent, ensure_ascii=False))
    assert rows("convert", source, to="parquet") == expected
    assert rows("convert", source) == expected
