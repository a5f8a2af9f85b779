"""One odd record lies past the sample. Each way to read the file gives what Python's own parser finds, or stops."""

import datetime
import json
import random
from decimal import Decimal
from xml.etree import ElementTree

import pytest
from conftest import EFFORT
from support import read, records, said, write

import tidegate

USUAL = [
    *("1", "-12", "2.50", "0.00001", "1e-7", "0.30000000000000004", "12345678901234567890.5", "true", "null"),
    *('"x"', '"2024-01-31"', '"2024-01-31 23:59:59"', '"2024-01-31T23:59:59.5Z"', "[1,2]", "[]", '["a",1]'),
    *('{"p":1.5,"q":"x"}', '[{"p":1},{"q":[2.25]}]', '{"p":0.1234567890123456789}'),
]
ODD = [
    *USUAL,
    *("0", "-7.5", "1E5", "2.5e+3", "1e400", "9007199254740993", "9223372036854775808", "-9223372036854775809"),
    *("9999999999999.99", "99999999999999.99", "0.1000000000000000055", "1" + "0" * 40, "4.35", "0.000001"),
    *('[""]', '"7"', '"null"', r'"\"},{\\"', r'"\u00e9\ud83d\ude00\n\/"', r'"a\u0000b"'),
    *('"é\u2028"', r'"2024-01-3\u0031"'),
    *('"2023-02-29"', '"2024-02-29"', '"2024-04-31 00:00:00"', '"0000-00-00"', '"2024-01-31 23:59:60"', '"infinity"'),
    *('"2024-01-31 23:59:59.1234567"', '"2024-01-31T23:59:59+02:00"', "{}", "[null]", "[[1]]", "[1.5,2]"),
    *('{"q":"x","p":2}', '{"P":1}', '{"p":"1"}', '{"p":1,"new":2}', '[{"p":1.5}]', '{"p":1.00000000000000000001}'),
]
BROKEN = ["01", "1.", "+1", "tru", '"\t"', r'"\x"', r'"\ud800"', "[1,]", "[1 2]", "'x'", ""]
# Each makes a broken value of a key whose other values are such objects.
REPEATS = ['null,"a":1', '{"p":1,"p":2}', r'{"p":1,"\u0070":2}']
ARGUMENTS = [{}, {"on_error": "skip"}, {"null_values": "x,1"}, {"infer": False}, {"types": "b:text"}]
# The file's start, what stands between two records, its end, and `records`.
LAYOUTS = [
    ("", "\n", "\n", None),
    ("", "\r\n", "", None),
    ("", " ", "", None),
    ("[", ",", "]", None),
    ("[\n", ",\n", "\n]\n", None),
    ('{"n":[1],"d":{"l":[', ",", ']},"next":null}', "d.l"),
    ('{"l":[', ']}\n{"l":[]}\n{"l":[', "]}\n", "l"),
]


def parsed(text):
    return json.loads(text, parse_float=Decimal)


def is_same(found, given):
    """Whether a value that was read is the given one. A null stands for a missing key."""
    if isinstance(found, str) and found != given:
        # A column of several kinds holds JSON text.
        try:
            found = parsed(found)
        except ValueError:
            return False
    if hasattr(found, "nanosecond"):
        return found == type(found)(given)
    if isinstance(found, datetime.date):
        return found == type(found).fromisoformat(given)
    if isinstance(found, dict) and isinstance(given, dict):
        return all(is_same(found.get(key), given.get(key)) for key in {*found, *given})
    if isinstance(found, list) and isinstance(given, list):
        return len(found) == len(given) and all(map(is_same, found, given))
    if isinstance(found, float):
        return not isinstance(given, str | bool) and found == float(given)
    return found == given and isinstance(found, bool) == isinstance(given, bool)


def json_case(chance, is_typed):
    """A file's text, its `records`, and its rows, which are None if it is broken."""
    usual = {key: chance.choice(USUAL) for key in "abc"}
    is_broken = chance.random() < 0.2
    odd = list((usual | {chance.choice("bbccBz"): chance.choice(BROKEN if is_broken else ODD)}).items())
    # A record that is copied whole keeps a repeated key.
    if is_typed and chance.random() < 0.1:
        usual["c"], is_broken = '{"p":1.5,"q":"x"}', True
        odd = list((usual | {"c": chance.choice(REPEATS)}).items())
    if chance.random() < 0.2:
        chance.shuffle(odd)
    members = [usual.items()] * 12
    members.insert(chance.randrange(4, 13), odd)
    texts = ["{" + ",".join(f'"{key}":{value}' for key, value in each) + "}" for each in members]
    start, between, end, path = chance.choice(LAYOUTS)
    text = start + between.join(texts) + end
    if chance.random() < 0.1:
        return text.rstrip()[: -chance.randrange(1, 9)], path, None
    return text, path, None if is_broken else list(map(parsed, texts))


def converted(source, to, **arguments):
    result = tidegate.run_command("convert", input=source, output=f"out.{to}", **arguments)
    if not result.ok:
        return said(result)
    if to == "csv":
        return records("out.csv")
    return records("out.parquet") if to == "parquet" else [parsed(line) for line in read("out.jsonl").split("\n")[:-1]]


@pytest.mark.parametrize("seed", range(30 * EFFORT))
def test_json(monkeypatch, seed):
    chance = random.Random(seed)
    monkeypatch.setattr("tidegate.formats.json_source.SAMPLE_ROWS", 3)
    monkeypatch.setattr("tidegate.formats.json_precheck._BYTES_PER_PROCESS", 300)
    to, other = chance.choice(["parquet", "parquet", "jsonl"]), chance.choice(ARGUMENTS)
    text, path, expected = json_case(chance, is_typed=to == "parquet")
    source = write("in.json", text)
    slow, slow_csv = converted(source, to, records=path), converted(source, "csv", records=path, **other)
    monkeypatch.setattr("tidegate.formats.json_source.PRECHECKED_BYTES", 0)
    monkeypatch.setattr("tidegate.formats.json_file.PART_CHARACTERS", chance.choice([100, 100, 10_000]))
    monkeypatch.setattr("tidegate.formats.json_cuts._SEARCHED_BYTES", 100)
    assert converted(source, to, records=path) == slow, text
    assert converted(source, "csv", records=path, **other) == slow_csv, text
    if expected is None:
        assert isinstance(slow, str), text
        assert "in.json" in slow
    elif isinstance(slow, str):
        assert "declare its type" in slow or "Parquet cannot tell the columns" in slow, text
    else:
        assert is_same(slow, expected), text


XML_VALUES = [
    *("007", "1e5", "2023-02-29", "9" * 40, "a &amp; &#x42;&lt;", "<![CDATA[<r>&]]>", "a<![CDATA[]]]]>>", "a<!--b-->c"),
    *('\\"%s', "a\r\nb", "&#13;", "", "é😀", "&own;", "&nbsp;", "a & b", "<![CDATA[", "\x0b", "</b>"),
]


@pytest.mark.parametrize("value", XML_VALUES)
def test_xml(monkeypatch, value):
    chance = random.Random(value)
    monkeypatch.setattr("tidegate.formats.xml_file._CHUNK", 200)
    monkeypatch.setattr("tidegate.formats.xml_file._JUDGED_CHUNKS", 2)
    monkeypatch.setattr("tidegate.formats.xml_source.SAMPLE_ROWS", 3)
    elements = [f'<r id="x{n}"><a>y{n}</a></r>\n' for n in range(60)]
    elements.insert(chance.randrange(30, 61), f'<r id="odd"><a>{value}</a><new>{value}z</new></r>')
    text = ('<!DOCTYPE d [<!ENTITY own "mine">]>' if "own" in value else "") + f"<d>{''.join(elements)}</d>"
    found = converted(write("in.xml", text.encode()), "parquet", infer=False)
    try:
        root = ElementTree.fromstring(text)
    except ElementTree.ParseError as error:
        assert f"line {error.position[0]}: invalid XML" in found
    else:
        assert found == [{"@id": r.get("id"), "a": r.findtext("a") or None, "new": r.findtext("new")} for r in root]
    assert "invalid XML" in converted(write("in.xml", text[: -chance.randrange(1, 60)].encode()), "parquet")
