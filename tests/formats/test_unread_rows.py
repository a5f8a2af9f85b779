"""Rows, files and sheets that a reader could leave out, or take in, without a word."""

import csv
import gzip
import io
import os

import duckdb
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from spec_support import small_spec, target
from support import PAST_THE_SAMPLE, cli, column, failure, records, rows, run, said, steps, succeed, write

import tidegate

TITLES = ["Help", '"Blue moon', "Rain", 'Single 12"', "Girl"]
TABLE = [["id", "city"], [1, "Oslo"], [2, "Rome"]]


def songs(titles, name="in.tsv", separator="\t"):
    lines = [["id", "title", "year"], *([str(n), title, "1965"] for n, title in enumerate(titles))]
    return write(name, "".join(separator.join(line) + "\n" for line in lines))


def titles(source, **arguments):
    return column(rows("convert", source, **arguments), "title")


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, cells in sheets.items():
        sheet = book.create_sheet(name)
        for row in cells:
            sheet.append(row)
    book.save("in.xlsx")
    return "in.xlsx"


@pytest.mark.parametrize("separator", "\t|,;")
def test_stray_quotes_swallow_no_rows(separator):
    source = songs(TITLES, "in.csv", separator)
    message = failure("convert", source)
    assert "line 3: the 3 lines from here could be one row with a quoted cell, or 3 rows with stray quotes" in message
    assert """use quotechar: "" if quotes are plain text in this file, or quotechar: '"' if""" in message
    assert titles(source, quotechar="") == TITLES
    assert len(titles(source, quotechar='"')) == 3


@pytest.mark.parametrize(("command", "separator"), [("convert", ","), ("count", ";"), ("count", "\t")])
def test_stray_quotes_are_found_below_the_sample(engine, command, separator):
    given = ["Yes"] * PAST_THE_SAMPLE + TITLES
    source = songs(given, "in.csv", separator)
    assert f"line {PAST_THE_SAMPLE + 3}: the 3 lines" in failure(command, source, output="refused.json")
    assert titles(source, quotechar="") == given


@pytest.mark.parametrize("arguments", [{}, {"fields": "a"}])
@pytest.mark.parametrize(
    ("first", "row"),
    [
        *(("", row) for row in ("1,%\r\n", "1,%\r", "1, %\n", "1;%;\n", "word,%\n")),
        ('1,"two\nlines"\n', "1,%\n"),
        ('1,"quoted"\n', "1,%\n"),
        ('1,"quoted"\r', "1,%\r"),
    ],
)
def test_late_stray_quotes_in_any_layout(first, row, arguments):
    header = row.replace("1", "a").replace("word", "a").replace("%", "b")
    source = write("in.csv", header + first + "".join(row.replace("%", cell) for cell in ["Yes"] * 1500 + TITLES))
    command = "select" if arguments else "convert"
    assert "3 rows with stray quotes" in failure(command, source, output="refused.csv", **arguments)


@pytest.mark.parametrize("cell", ['"Blue" moon', '"Blue moon'])
def test_a_quote_that_is_refused_names_the_setting(engine, cell):
    given = [cell, '""', '"a"', ' "b']
    assert 'quotechar: ""' in failure("convert", songs(given[:1]))
    assert titles(songs(given), quotechar="") == given


def test_quoting_is_turned_off_on_the_command_line_in_a_step_and_in_a_spec():
    songs(TITLES)
    assert cli("count", "in.tsv", "--quotechar", "").stdout == "5\n"
    run(steps(("convert", {"input": "in.tsv", "quotechar": "", "output": "out.jsonl"})))
    assert column(records("out.jsonl"), "title") == TITLES
    source = {"id": "s", "type": "file", "connection_ref": "drop", "object": "in.tsv", "load_mode": "full"}
    connections = [
        {"id": "drop", "type": "file", "config": {"path": "."}},
        {"id": "db", "type": "duckdb", "config": {"path": "db.duckdb"}},
    ]
    run(small_spec(connections=connections, sources=[source | {"quotechar": ""}], targets=[target("clean")]))
    with duckdb.connect("db.duckdb") as database:
        assert database.sql("SELECT list(title ORDER BY id) FROM clean").fetchall() == [(TITLES,)]


def test_a_package_describes_a_file_without_quoting():
    succeed("package create", input=songs(TITLES), quotechar="", output="datapackage.json")
    assert records("datapackage.json")["resources"][0]["dialect"]["quoteChar"] == ""
    succeed("package validate", package_file="datapackage.json")


@pytest.mark.parametrize("separator", "\t,")
@pytest.mark.parametrize("count", [0, 2000])
def test_cells_that_are_really_quoted_need_no_setting(separator, count):
    given = ["Yes"] * count + ["two\nlines", f"a{separator} b\nc{separator} d", 'Single 12"']
    content = io.StringIO()
    csv.writer(content, delimiter=separator).writerows([["id", "title"], *enumerate(given)])
    assert titles(write("in.csv", content.getvalue())) == given


@given(
    st.lists(st.text('"a', min_size=1, max_size=3), min_size=1, max_size=5),
    st.sampled_from([0, 1100]),
    st.sampled_from("\t,"),
)
def test_an_unquoted_file_loses_no_row(cells, count, separator):
    given = ["Yes"] * count + cells
    result = tidegate.run_command("convert", input=songs(given, "in.csv", separator), output="out.jsonl")
    assert len(records("out.jsonl")) == len(given) if result.ok else "quotechar" in said(result)
    assert titles("in.csv", quotechar="") == given


def test_a_folder_names_the_files_that_may_be_data():
    for number, name in enumerate(["000000_0", "a.csv", "b.txt", "c.csv.1"]):
        write(f"drop/{name}", f"n\n{number}\n")
    write("drop/_SUCCESS", "")
    message = failure("convert", "drop")
    assert "000000_0, b.txt, c.csv.1 | name a glob: drop/**/[!_.]* reads them all, and drop/**/*.csv leaves" in message
    assert column(rows("convert", "drop/**/[!_.]*"), "n") == [0, 1, 2, 3]
    assert column(rows("convert", "drop/**/*.csv"), "n") == [1]


def test_notes_and_checksums_in_a_folder_need_no_setting():
    write("drop/a.csv", "n\n1\n")
    for name in ("README.md", "LICENSE", "a.csv.sha256", "a.csv.rejects", ".a.csv.crc", "_SUCCESS"):
        write(f"drop/{name}", "words\n")
    assert rows("convert", "drop") == [{"n": 1}]


@pytest.mark.parametrize("path", ["drop", "drop/*.csv"])
def test_a_link_that_leads_nowhere_is_not_skipped(path):
    write("drop/a.csv", "n\n1\n")
    os.symlink("unmounted/b.csv", "drop/b.csv")
    assert "b.csv" in failure("convert", path)


@pytest.mark.parametrize("path", ["g5", "g5/"])
def test_an_empty_folder_is_called_that(path):
    os.mkdir("g5")
    message = failure("convert", path)
    assert f"the folder {path} has no data file" in message
    assert "did you mean" not in message


@pytest.mark.parametrize(
    "cover",
    [
        [["Sales report"]],
        [["Sales report"], ["Made by Finance"]],
        [["Report", "Sales"], ["Year", 2026]],
        [["Sales"], [], *([f"Detail {n}:", "text"] for n in range(6))],
    ],
)
def test_a_cover_is_not_read_as_the_data(cover):
    source = workbook(Cover=cover, Data=TABLE)
    assert "could be a cover for the sheet 'Data' | say which to read with table: 'Data'" in failure("convert", source)
    assert column(rows("convert", source, table="Data"), "city") == ["Oslo", "Rome"]


def test_labels_and_values_ahead_of_a_much_larger_table_could_be_a_cover():
    details = [["Report", "Sales"], ["Author", "Finance"], ["Year", 2026], ["Unit", "EUR"]]
    source = workbook(About=details, Data=[["id", "city"], *([n, "Oslo"] for n in range(40))])
    assert "say which to read with table: 'Data' or table: 'About'" in failure("convert", source)
    assert (len(rows("convert", source, table="Data")), len(rows("convert", source, table="About"))) == (40, 3)
    assert len(rows("convert", workbook(About=details, Data=TABLE))) == 3


def test_a_table_or_a_list_ahead_of_notes_needs_no_setting():
    notes = [["Made by Finance"], ["in March"]]
    assert len(rows("convert", workbook(Data=TABLE, Notes=notes * 9))) == 2
    assert len(rows("convert", workbook(Data=[["id"], [1], [2]], Notes=notes))) == 2


@pytest.mark.parametrize(
    ("name", "pack", "arguments"),
    [
        ("in.csv", str.encode, {}),
        ("in.csv.gz", lambda text: gzip.compress(text.encode()), {}),
        ("in.csv", lambda text: text.encode("utf-16"), {"encoding": "utf-16"}),
    ],
)
@pytest.mark.parametrize(("cell", "total"), [("2", "4000"), ("1,5", "3.000,0")])
def test_a_totals_row_is_found_in_any_large_file(name, pack, arguments, cell, total):
    source = write(name, pack("city;n\n" + f"Oslo;{cell}\n" * 2000 + f"Total;{total}\n"))
    assert "skip_footer: 1" in failure("convert", source, **arguments)
    assert len(rows("convert", source, skip_footer=1, **arguments)) == 2000
    assert len(rows("convert", source, skip_footer=0, **arguments)) == 2001


def test_total_may_be_a_name_in_a_large_file():
    assert len(rows("convert", write("in.csv", "firm,n\n" + "Shell,2\n" * 2000 + "Total,7\n"))) == 2001


def test_a_row_of_units_may_have_words_above_text():
    source = write("in.csv", "site,weight\nname,kg\nOslo,1\nRome,2\nBern,3\n")
    assert "skip_units: 1" in failure("convert", source)
    assert column(rows("convert", source, skip_units=1), "weight") == [1, 2, 3]
    assert len(rows("convert", source, skip_units=0)) == 4


def test_a_word_in_place_of_the_first_number_is_data():
    assert (
        column(rows("convert", write("in.csv", "name,score\nAnn,absent\nBo,1\nCy,2\nDi,3\n")), "score")[0] == "absent"
    )


def test_years_are_a_header_unless_the_rows_are_years_too():
    assert rows("convert", write("in.csv", "2019,2020\n5,2001\n")) == [{"2019": 5, "2020": 2001}]
    assert "header: false" in failure("convert", write("in.csv", "2019,2020\n1995,2001\n"))


def test_a_first_row_of_numbers_is_not_taken_for_the_header():
    source = write("in.csv", "1001,-2.5\n1002,3\n")
    assert "use skip_rows: 0 if it is the header; otherwise header: false" in failure("convert", source)
    assert column(rows("convert", source, header=False), "column_1") == [1001, 1002]
    assert rows("convert", source, skip_rows=0) == [{"1001": 1002, "-2.5": 3}]
    assert rows("convert", write("pandas.csv", "0,1\n7,8\n")) == [{"0": 7, "1": 8}]


@pytest.mark.parametrize("record", ['{"o":%}', '{"o.p":[[%]]}', '{"o":{"*\\"":%}}', '{"a":%,"b":%,"c":%,"d":%}'])
def test_a_late_repeated_key_loses_no_value_inside_an_object(engine, record):
    lines = [record.replace("%", item) + "\n" for item in ('{"x":1,"y":2}', '{"y":2,"x":1}', '{"x":1,"x":2}')]
    assert len(rows("convert", write("in.jsonl", "".join(lines[:2] * 1000)), to="parquet")) == 2000
    source = write("in.jsonl", "".join([*lines[:2] * 1000, lines[2]]))
    assert "line 2001: an object has the key 'x' twice" in failure("convert", source, output="refused.parquet")


@pytest.mark.parametrize("place", [1100, 4900])
@pytest.mark.parametrize(("command", "arguments"), [("count", {}), ("head", {"limit": 4950})])
def test_stray_quotes_are_found_in_each_half_of_a_large_file(monkeypatch, place, command, arguments):
    monkeypatch.setattr("tidegate.formats.csv_file.LARGE_BYTES", 0)
    monkeypatch.setattr("tidegate.formats.quote_search.BLOCK_BYTES", 256)
    lines = [f"{number},disc,3" for number in range(5000)]
    lines[place : place + 2] = ['1,"Heroes,3', '2,Single 12",3']
    result = tidegate.run_command(command, input=write("in.csv", "\n".join(["id,name,n", *lines, ""])), **arguments)
    assert not result.ok and "quote" in said(result)
