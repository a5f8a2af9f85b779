"""Each hint of a step that names a setting is followed, and gives the right rows."""

import os

import pytest
from support import column, failure, jsonl, read, records, rows, run, said, steps, succeed, write

import tidegate

CODES = "code,n\n007,1\n8,N/A\n"


@pytest.mark.parametrize(
    ("command", "wrong", "hint", "right", "name", "wanted"),
    [
        ("select", {"where": "code = 7"}, "types", {"where": "code = 7", "types": "code:integer"}, "code", [7]),
        (
            "select",
            {"add": "m = CAST(n AS INT)"},
            "null_values",
            {"add": "m = CAST(n AS INT)", "null_values": "N/A"},
            "m",
            [1, None],
        ),
        ("select", {"add": "m = CAST(n AS INT)"}, "TRY_CAST", {"add": "m = TRY_CAST(n AS INT)"}, "m", [1, None]),
        ("enum", {"value": "x"}, "type: constant", {"value": "x", "type": "constant"}, "row_id", ["x", "x"]),
        ("enum", {"type": "uuid", "start": 5}, "type: number", {"type": "number", "start": 5}, "row_id", [5, 6]),
        ("rename", {}, "map: old:new", {"map": "code:key"}, "key", ["007", "8"]),
        (
            "convert",
            {"rejects": "bad.jsonl"},
            "on_error: skip",
            {"rejects": "bad.jsonl", "on_error": "skip"},
            "code",
            ["007", "8"],
        ),
        (
            "sort",
            {"by": "n", "numeric": "code"},
            "add it to by",
            {"by": "-code", "numeric": "code"},
            "code",
            ["8", "007"],
        ),
    ],
)
def test_a_hint_about_arguments(command, wrong, hint, right, name, wanted):
    assert hint in failure(command, write("in.csv", CODES), **wrong).partition("|")[2]
    assert column(rows(command, "in.csv", **right), name) == wanted


def test_hints_about_an_output():
    source = write("in.csv", CODES)
    assert "format_out" in failure("convert", source, output="refused.dat")
    succeed("convert", input=source, output="o.dat", format_out="csv")
    os.mkdir("out")
    assert "end the path with /" in failure("convert", source, output="out", format_out="csv")
    succeed("convert", input=source, output="out/", format_out="csv")
    assert read("o.dat") == read("out/convert.csv") == CODES


def test_types_for_a_column_that_one_of_two_inputs_has():
    inputs = [write("a.csv", "id;amount\n1;2.500\n"), write("b.csv", "id,name\n1,x\n")]
    assert "amount: decimal-comma" in failure("join", inputs, on="id")
    assert column(rows("join", inputs, on="id", types="amount:decimal-comma"), "amount") == [2500]
    assert "no column 'amont'" in failure("join", inputs, on="id", types="amont:decimal-comma")


def test_types_for_inputs_whose_columns_differ():
    inputs = [jsonl("a.jsonl", [{"v": 2}]), jsonl("b.jsonl", [{"v": "1"}])]

    def file(**arguments):
        return steps(("cat", {"input": inputs, **arguments}), ("sort", {"by": "v", "output": "o.jsonl"}))

    assert "with types" in said(tidegate.run(file()))
    run(file(types="v:integer"))
    assert column(records("o.jsonl"), "v") == [1, 2]


def test_numbers_with_two_readings_are_shown_but_not_mixed_with_others():
    known, doubtful = write("a.csv", "id;amount\n1;1.234,50\n"), write("b.csv", "id;amount\n1;2.500\n")
    for command in ("table", "sniff"):
        succeed(command, input=doubtful, output=f"{command}.txt")
    assert "2.500" in read("table.txt")
    assert "two readings" in failure("cat", [known, doubtful], output="refused.csv")
    assert column(rows("cat", [known, doubtful], types="amount:decimal-comma"), "amount") == [1234.5, 2500]


def test_replace_keeps_a_columns_decimal_mark():
    write("in.csv", "id;amount\n1;1.234,50\n2;2.500\n")
    change = {"field": "amount", "pattern": "2", "replacement": "3", "output": "o.jsonl"}
    run(steps(("select", {"input": "in.csv", "filter": "id == 2"}), ("replace", change)))
    assert column(records("o.jsonl"), "amount") == [3500]


def test_a_replace_from_a_file_with_no_rows():
    load = {"db": "duckdb:///x.duckdb", "table": "t", "mode": "replace", "create_table": True}

    def count():
        succeed("db query", db=load["db"], query="SELECT count(*) AS n FROM t", output="n.jsonl")
        return records("n.jsonl")[0]["n"]

    def file(condition, **arguments):
        return steps(
            ("select", {"input": "in.csv", "where": condition, "output": "mid.csv"}), ("db load", load | arguments)
        )

    write("in.csv", CODES)
    run(file("code = 'none'"))
    run(file("true"))
    write("in.csv", "code,n\n")
    assert "allow_empty" in said(tidegate.run(file("true")))
    assert count() == 2
    run(file("true", allow_empty=True))
    assert count() == 0
    write("in.csv", CODES)
    run(file("true"))
    run(file("code = 'none'"))
    assert count() == 0


def test_the_columns_of_a_scatter_plot():
    source = write("in.csv", "day,amount\n1,5\n2,7\n")
    assert "as in field: day,amount" in failure("plot", source, type="scatter", field="day", output="refused.svg")
    succeed("plot", input=source, type="scatter", field="day,amount", output="o.svg")
    assert ">day<" in read("o.svg") and ">amount<" in read("o.svg")


def test_an_xml_record_that_is_too_long(monkeypatch):
    monkeypatch.setattr("tidegate.formats.xml_file.MAX_RECORD_CHARACTERS", 20_000)
    source = write("in.xml", "<all><day>" + "<sale><n>1</n></sale>" * 10_000 + "</day></all>")
    assert "choose a smaller element with tagname" in failure("convert", source, tagname="day")
    assert rows("convert", source, tagname="sale") == [{"n": 1}] * 10_000


def test_decimals_that_are_cast_to_one_type():
    source = write("in.csv", "a,b\n1.5,1.5001\n")
    query = "WITH x AS (SELECT {} AS v FROM data), y AS (SELECT {} AS v FROM data) FROM x FULL JOIN y USING (v)"
    sums = ("sum(a)", "sum(b)")
    assert "CAST both to one type, such as DECIMAL(38,4)" in failure("sql", source, query=query.format(*sums))
    found = rows("sql", source, query=query.format(*(f"CAST({total} AS DECIMAL(38,4))" for total in sums)))
    assert sorted(map(str, column(found, "v"))) == ["1.5000", "1.5001"]


def test_hints_about_a_package_dir():
    given = {"input": write("in.csv", CODES), "package_dir": "one"}
    message = failure("package create", "in.csv", package_dir="one", output="refused.json")
    assert "leave output out, or use one/datapackage.json" in message
    for output in ({}, {"output": "one/datapackage.json"}):
        succeed("package create", **given, **output)
        assert column(records("one/datapackage.json")["resources"], "path") == ["in.csv"]
        os.remove("one/datapackage.json")
    write("one/in.csv", "other\n1\n")
    assert "choose another package_dir" in said(tidegate.run_command("package create", **given))
    succeed("package create", **given | {"package_dir": "two"})
    assert (read("one/in.csv"), read("two/in.csv")) == ("other\n1\n", CODES)
