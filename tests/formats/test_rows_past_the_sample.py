"""A header, a subtotal or a comment among the rows is judged the same in the sample and below it."""

import re

import pytest
from support import failure, records, rows, said, write

import tidegate

PLACES = pytest.mark.parametrize("count", [30, 3000])
SALES = ("id,shop,n", "{},Oslo,1")
SHOPS = ("area,shop,n", "N,s{},1")
NAMES = ("name,city", "name{},Oslo")


def table(kind, count, line, below=2000):
    header, row = kind
    lines = [header, *map(row.format, range(count)), line.format(count), *map(row.format, range(count, count + below))]
    return write("in.csv", "\n".join(lines) + "\n")


def copied(source, **settings):
    return len(rows("convert", source, to="csv", **settings))


@PLACES
@pytest.mark.parametrize(
    ("kind", "line", "cause", "keeping"),
    [
        (SALES, "id,shop,n", "header of another", {"header_rows": 1}),
        (SALES, '\ufeff"id","shop","n"', "header of another", {"header_rows": 1}),
        (NAMES, "name,city", "header of another", {"header_rows": 1}),
        ((",shop,n", "{},Oslo,1"), ",shop,n", "header of another", {"header_rows": 1}),
        (SALES, "Total,,{}", "is the sum", {"skip_footer": 0}),
        (SALES, "2025 Total,,{}", "is the sum", {"skip_footer": 0}),
        (SALES, ",Subtotal,{}", "is the sum", {"skip_footer": 0}),
        (SHOPS, "N,SUBTOTAL,{}", "is the sum", {"skip_footer": 0}),
        (SALES, "# a, b, c", "could be a comment", {"skip_rows": 0}),
        (SHOPS, "# a, b, c", "could be a comment", {"skip_rows": 0}),
    ],
)
def test_a_line_that_may_be_no_row_stops_wherever_it_lies(count, kind, line, cause, keeping):
    source = table(kind, count, line)
    counted = tidegate.run_command("count", input=source)
    assert not counted.ok
    for message in (said(counted), failure("convert", source, output="refused.csv"), failure("convert", source)):
        assert cause in message
        assert str(count + 2) in message
        assert all(f"{name}: {value}" in message for name, value in keeping.items())
    assert copied(source, **keeping) == count + 2001


@PLACES
@pytest.mark.parametrize("line", ["Total,Paris,{}", "Total,,7", "#12,a,1", "# 12,a,1", "area,b,1", "Subtotal,a,7"])
def test_a_row_that_only_resembles_one_needs_no_setting(count, line):
    assert copied(table(SHOPS, count, line)) == count + 2001


def test_the_hints_leave_late_lines_out():
    source = table(SALES, 3000, "Total,,{}")
    assert copied(source, comment=re.search(r"comment: '(.*?)'", failure("convert", source))[1]) == 5000
    assert copied(table(SALES, 3000, "# a, b, c"), comment="#") == 5000
    assert copied(table(NAMES, 3000, "name,city"), comment="name,city", names=["name", "city"]) == 5000


@PLACES
def test_the_header_of_an_empty_export_at_the_end_stops(count):
    assert "header of another" in failure("convert", table(NAMES, count, "name,city", below=0))


@pytest.mark.usefixtures("engine")
def test_a_subtotal_is_found_where_total_is_also_a_category():
    groups = "".join(f"Male,y{n},1\nFemale,y{n},2\nTotal,y{n},3\n" for n in range(1000))
    assert copied(write("in.csv", f"sex,year,n\n{groups}")) == 3000
    source = write("in.csv", f"sex,year,n\n{groups}Male,z,1\nFemale,z,2\nTotal,,3\n{groups}")
    assert "is the sum" in failure("convert", source, output="refused.csv")


def test_each_file_of_a_glob_is_guarded():
    for number in range(5):
        write(f"in{number}.csv", "name,city\nAnn,Rome\nBo,Oslo\n" + ("name,city\nCy,Bern\n" if number == 4 else ""))
    assert "in4.csv" in failure("convert", "in*.csv")


def test_a_run_reads_back_its_own_row_that_equals_the_header():
    write("in.jsonl", '{"a": "x", "b": "y"}\n{"a": "a", "b": "b"}\n{"a": "z", "b": "y"}\n')
    steps = [("in.jsonl", "between.csv"), ("between.csv", "out.jsonl")]
    lines = (
        f"  - {{name: s{n}, command: convert, args: {{input: {a}, output: {b}}}}}\n" for n, (a, b) in enumerate(steps)
    )
    result = tidegate.run(write("pipeline.yml", "steps:\n" + "".join(lines)))
    assert result.ok, said(result)
    assert records("out.jsonl") == records("in.jsonl")
