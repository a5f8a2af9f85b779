"""Reading arguments in combination, and files that could be misread under them."""

import random
from decimal import Decimal

import pytest
from spec_support import file_spec
from support import column, failure, jsonl, read, records, rows, run, said, steps, succeed, text, write

import tidegate
from tidegate.formats.source import SAMPLE_ROWS

PADDINGS = {
    "characters": lambda name: len(name),
    "bytes": lambda name: len(name.encode()),
    "columns": lambda name: len(name) + sum(letter in "山田太郎" for letter in name),
}


@pytest.mark.parametrize("unit", PADDINGS)
def test_widths_count_what_the_file_was_padded_by(unit):
    chance = random.Random(7)
    for _ in range(12):
        names = chance.choices(["Ann", "Zoë Lö", "Änn", "山田", "山田 太郎", "Bo Li"], k=chance.randint(1, 4))
        wanted = [{"a": name, "b": chance.randint(100, 999), "c": chance.choice(["Oslo", "Paris"])} for name in names]
        lines = (f"{row['a']}{' ' * (15 - PADDINGS[unit](row['a']))}{row['b']}{row['c']}\n" for row in wanted)
        assert rows("convert", write("in.txt", "".join(lines)), widths=[15, 3, 6], names="a,b,c") == wanted


def test_widths_count_the_bytes_of_the_files_own_encoding_also_below_the_sample():
    source = write("in.txt", ("Ann     12\n" * 20 * SAMPLE_ROWS + "山田ｱ   345\n").encode("shift_jis"))
    assert rows("convert", source, widths=[8, 3], names="a,b", encoding="shift_jis")[-1] == {"a": "山田ｱ", "b": 345}


def test_a_line_that_can_be_cut_in_two_ways_asks_for_the_unit():
    source, settings = write("in.txt", "ZoëLiab\n"), {"widths": [5, 4], "names": "a,b"}
    assert "use width_unit: characters, or width_unit: bytes" in failure("convert", source, **settings)
    assert rows("convert", source, width_unit="characters", **settings) == [{"a": "ZoëLi", "b": "ab"}]
    assert rows("convert", source, width_unit="bytes", **settings) == [{"a": "ZoëL", "b": "iab"}]
    run(file_spec(source, width_unit="bytes", **settings))
    assert records("out.parquet") == [{"a": "ZoëL", "b": "iab"}]
    assert "width_unit" in failure("convert", source, width_unit="bytes", widths=[3, 6], names="a,b")
    assert "without widths" in failure("convert", source, width_unit="bytes")


@pytest.mark.parametrize("layout", [{"widths": [3, 3], "names": "x,y"}, {"line_pattern": r"(?P<x>\d) +(?P<y>\d)"}])
def test_a_files_own_layout_takes_the_place_of_the_shared_one(layout):
    write("in/a.txt", "1  2\n")
    write("in/b.csv", "x,y\n3,4\n")
    own, both = {"delimiter": ",", "header": True}, "x,y\n1,2\n3,4\n"
    assert text("convert", "in/", file_settings=[{"path": "b.csv", **own}], **layout) == both
    assert text("cat", ["in/a.txt", {"path": "in/b.csv", **own}], **layout) == both
    assert text("convert", "in/", file_settings=[{"path": "*.txt", **layout}]) == both
    assert "no effect beside" in failure("convert", "in/", file_settings=[{"path": "*.txt", **layout, **own}])


@pytest.mark.parametrize("load_mode", ["full", "new_files"])
def test_a_spec_tells_of_settings_that_fit_no_file(load_mode):
    def with_entry(path):
        return tidegate.run(file_spec("in/", load_mode, file_settings=[{"path": path, "skip_footer": 1}]))

    write("in/north.csv", "id,v\n1,a\nend,b\n")
    for slip in ("North.csv", "north"):
        result = with_entry(slip)
        assert not result.ok
        assert "did you mean 'north.csv'" in said(result)
    assert not said(with_entry("north.csv"))
    write("in/web.csv", "id,v\n2,c\n")
    assert not said(with_entry("north.csv"))
    assert column(records("out.parquet"), "id") == [1, 2]
    write("in/west.csv", "id,v\n3,c\n")
    result = tidegate.validate(file_spec("in/", load_mode, file_settings=[{"path": "nort.csv", "skip_footer": 1}]))
    assert [found.severity for found in result.diagnostics] == ["warning"]
    assert "no input file is 'nort.csv' | did you mean 'north.csv'" in said(result)


@pytest.mark.parametrize("encoding", ["cp1252", "latin-1", "cp1251"])
def test_an_encoding_for_one_file_garbles_no_utf8(encoding):
    source = write("in.csv", "city\nMalmö\n")
    assert "use encoding: utf-8" in failure("convert", source, encoding=encoding)
    assert "would garble" in said(tidegate.run(file_spec(source, encoding=encoding)))
    confirmed = rows("convert", source, file_settings=[{"path": source, "encoding": encoding}])
    assert confirmed == [{"city": "Malmö".encode().decode(encoding)}]


@pytest.mark.parametrize("count", [1, SAMPLE_ROWS + 1])
def test_one_slip_does_not_make_thousands_of_dollars_decimals(count):
    source = write("in.csv", "k;v\n" + "1;$1,204\n" * count + "2;$1,20\n")
    assert "use types: {v: money comma}" in failure("convert", source, types={"v": "money"})
    assert rows("convert", source, types={"v": "money comma"})[0]["v"] == Decimal("1.204")
    assert rows("convert", source, types={"v": "money"}, on_error="skip") == [{"k": 1, "v": 1204}] * count


def test_aligned_rows_that_start_with_a_hash_are_rows():
    source, both = write("in.txt", "#ff0000 red\n#00ff00 green\n"), 'h,n\n"#ff0000",red\n"#00ff00",green\n'
    assert text("convert", source, delimiter="whitespace", names="h,n") == both
    assert "otherwise skip_rows: 0" in failure("convert", source, widths=[8, 6], names="h,n")
    assert text("convert", source, widths=[8, 6], names="h,n", skip_rows=0) == both
    ranks = write("in.txt", "#rank n\n#1 5\n#2 7\n")
    assert rows("convert", ranks, delimiter="whitespace") == [{"#rank": "#1", "n": 5}, {"#rank": "#2", "n": 7}]


def test_a_header_in_a_comment_costs_no_row():
    source = write("in.txt", "# name city\nAnn Oslo\nBo Rome\n")
    assert 'use names: ["name", "city"]' in failure("convert", source, delimiter="whitespace")
    assert column(rows("convert", source, delimiter="whitespace", names=["name", "city"]), "name") == ["Ann", "Bo"]
    source = write("in.txt", "# my data\nname age\nAnn 3\n")
    assert rows("convert", source, delimiter="whitespace") == [{"name": "Ann", "age": 3}]


def test_a_pattern_alone_says_what_a_line_holds():
    assert column(rows("convert", write("in.log", "sep=;\nb\n"), line_pattern="(?P<x>.*)"), "x") == ["sep=;", "b"]
    found = rows("convert", write("in.log", "a= x\nb= y\n"), line_pattern=r"(?P<k>\w)=(?P<v>.*)")
    assert column(found, "v") == [" x", " y"]


def test_one_file_shows_no_decimal_mark_of_money_in_a_file_with_another_separator():
    write("in/a.csv", "k,v\n1,€1.50\n")
    write("in/b.csv", "k;v\n2;€1.204\n")
    assert "can mean 1.204 or 1204" in failure("convert", "in/", types={"v": "money"})
    assert column(rows("convert", "in/", types={"v": "money point"}), "v") == [Decimal("1.5"), Decimal("1.204")]
    write("in/b.csv", "k;v\n2;€1204\n")
    assert column(rows("convert", "in/", types={"v": "money"}), "v") == [Decimal("1.5"), 1204]


@pytest.mark.parametrize(
    ("between", "settings", "wanted"),
    [
        ("m.csv", {"names": "p,q", "skip_rows": 1}, "p,q\n1,a\n2,b\n"),
        ("m.csv", {"skip_footer": 1}, "id,v\n1,a\n"),
        ("m.xlsx", {"range": "A1:A2"}, "id\n1\n"),
    ],
)
@pytest.mark.parametrize("glob", [False, True])
def test_file_settings_hold_for_an_earlier_steps_output(between, settings, wanted, glob):
    first = {"input": write("in.csv", "id,v\n1,a\n2,b\n"), "output": between}
    path = between.replace("m.", "m*.") if glob else between
    second = {"input": path, "file_settings": [{"path": between, **settings}], "output": "out.csv"}
    run(steps(("convert", first), ("convert", second)))
    assert read("out.csv") == wanted


def test_names_go_to_the_columns_of_a_range_also_where_those_are_empty():
    succeed("convert", input=write("in.csv", "x,y,z\n,1,2\n,3,4\n"), output="in.xlsx")
    found = rows("convert", "in.xlsx", range="A2:D3", names="a,b,c,d")
    assert found == [{"a": None, "b": 1, "c": 2, "d": None}, {"a": None, "b": 3, "c": 4, "d": None}]


@pytest.mark.parametrize("count", [0, SAMPLE_ROWS + 1])
def test_a_json_string_of_money_has_two_readings_and_a_number_has_one(count):
    def last(*values, kind="money"):
        source = jsonl("in.jsonl", [{"v": value} for value in ["5"] * count + list(values)])
        return column(rows("convert", source, types={"v": kind}), "v")[count:]

    source = jsonl("in.jsonl", [{"v": "5"}] * count + [{"v": "1.234"}])
    assert "can mean 1.234 or 1234" in failure("convert", source, types={"v": "money"})
    assert last("1.234", "-1.234", kind="money comma") == [1234, -1234]
    assert last("1.234", kind="money point") == last(1.234) == [Decimal("1.234")]
    assert last("1.234", "1.234,50") == [1234, Decimal("1234.5")]
    assert last("-1.234", "0.5") == [Decimal("-1.234"), Decimal("0.5")]


def test_json_money_is_the_same_on_each_engine(engine):
    source = jsonl("in.jsonl", [{"v": "-1.234"}, {"v": "2.500"}, {"v": "1.234,50"}, {"v": 7}])
    assert column(rows("convert", source, types={"v": "money"}), "v") == [-1234, 2500, Decimal("1234.5"), 7]


ALIGNED = [{"delimiter": "whitespace"}, {"widths": [8, 6]}]


@pytest.mark.parametrize("layout", ALIGNED)
@pytest.mark.parametrize("count", [1, SAMPLE_ROWS + 1])
def test_a_comment_that_would_pass_for_a_row_is_named(layout, count):
    source = write("in.txt", "a       b\n" + "x       y\n" * count + "#       note\nz       w\n")
    assert f"line {count + 2}: this line could be a comment" in failure("convert", source, **layout)
    assert column(rows("convert", source, comment="#", **layout), "a") == ["x"] * count + ["z"]
    assert column(rows("convert", source, skip_rows=0, **layout), "a")[-2:] == ["#", "z"]
