"""CSV files as people save them, and broken ones."""

import gzip
import json

import pytest
from support import PAST_THE_SAMPLE, column, failure, read, rows, said, succeed, text, write

import tidegate

pytestmark = [pytest.mark.usefixtures("engine"), pytest.mark.sampled_on_spark(4)]

CLEAN = "id,name,day\n1,Ann,2026-01-31\n2,Bo Li,2026-02-01\n"
SAVED_AS = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "byte-order mark": "\ufeff" + CLEAN,
    "mark and quotes": '\ufeff"id"' + CLEAN[2:],
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "doubled line ends": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.rstrip(),
    "blank rows": "\n\n" + CLEAN.replace("31\n", "31\n\n  \n,,\n") + ",,\n\n",
    "title": "Customer list\n" + CLEAN,
    "one-word title": "Customers\n" + CLEAN,
    "padded title": "Customers,,\n,,\n" + CLEAN,
    "title with a comma": "Customers, 2026\n\n" + CLEAN.replace(",", ";"),
    "export details": "Exported,2026-02-02\nBy,admin\n\n" + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator in rows": CLEAN.replace("1\n", "1,\n"),
    "spaces after separators": CLEAN.replace(",", ", "),
    "spaces but not before quotes": CLEAN.replace(",", ", ").replace(", Bo Li", ',"Bo Li"'),
    "spaces in the header": CLEAN.replace("id,name,day", "id , name,day "),
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
}


@pytest.mark.parametrize("content", SAVED_AS.values(), ids=SAVED_AS)
def test_a_file_as_people_save_it_reads_like_a_clean_one(content):
    assert text("convert", write("in.csv", content)) == CLEAN


@pytest.mark.parametrize(
    "name", ["IN.CSV", "old [1]/in.csv", "it's/a*b?.csv", "данные/in.txt", "year=2026/in.csv", "in"]
)
def test_odd_paths(name):
    assert text("convert", write(name, CLEAN)) == CLEAN


@pytest.mark.parametrize("odd", ["\n", "   \n", ",\n", ",,,\n"])
@pytest.mark.parametrize("fields", ["a", "a,b"])
def test_a_blank_row_after_the_sample_is_skipped(odd, fields):
    source = write("in.csv", "a,b\n" + "1,x\n" * PAST_THE_SAMPLE + odd + "2,y\n,z\n")
    assert column(rows("select", source, fields=fields), "a")[PAST_THE_SAMPLE - 1 :] == [1, 2, None]


def test_line_ends_that_change_after_the_sample():
    source = write("in.csv", "a,b\n" + "1,x\n" * PAST_THE_SAMPLE + "2,y\r\n3,z\r\n")
    assert column(rows("convert", source), "b")[-3:] == ["x", "y", "z"]


def test_skipped_rows_are_reported():
    result = succeed("convert", input=write("in.csv", "Customer list\n" + CLEAN + ",,\n\n"), output="out.csv")
    assert "skipped 1 row above the header: 'Customer list'" in said(result)
    assert "skipped 2 blank rows" in said(result)


def test_one_column_stays_one_column():
    assert rows("convert", write("in.csv", "tag\nred\nx;y\n")) == [{"tag": "red"}, {"tag": "x;y"}]


def test_an_empty_line_in_one_column_is_null():
    assert column(rows("convert", write("in.csv", "n\n1\n\n2\n")), "n") == [1, None, 2]
    assert text("convert", "in.csv") == "n\n1\n\n2\n"


@pytest.mark.parametrize(
    ("content", "remedy"), [("name\nSmith, John\nDoe, Jane\n", "skip_rows"), ("a;b,c\n1;2,5\n", "delimiter")]
)
def test_an_unclear_layout_is_named(content, remedy):
    assert remedy in failure("convert", write("in.csv", content))


@pytest.mark.parametrize("rows_before", [2, PAST_THE_SAMPLE])
@pytest.mark.parametrize("row", ["1,x,5", "Berlin,x,5"])
def test_a_totals_row_is_named_and_can_be_left_out(rows_before, row):
    source = write("in.csv", "k,t,n\n" + f"{row}\n" * rows_before + f"Total,,{5 * rows_before}\n,,\n")
    assert "skip_footer" in failure("convert", source)
    assert rows("sql", source, query="SELECT sum(n) AS n FROM data", skip_footer=1) == [{"n": 5 * rows_before}]
    assert len(rows("convert", source, skip_footer=0)) == rows_before + 1


@pytest.mark.parametrize(("units", "lines"), [(",,kg\n", 1), ('#,,"m/s, mean"\r\n', 1), ("\n,,€\n", 2)])
def test_a_row_of_units_is_named_and_can_be_left_out(units, lines):
    source = write("in.csv", f"Readings\n\nid,t,n\n{units}1,x,5\n2,y,10\n3,z,1.5\n")
    assert f"skip_units: {lines}" in failure("convert", source)
    assert text("sort", source, by="n", skip_units=lines) == "id,t,n\n3,z,1.5\n1,x,5\n2,y,10\n"
    assert len(rows("convert", source, skip_units=0)) == 4


@pytest.mark.parametrize("first", [",,N/A", "0,w,kg", ",,$5", ",w,"])
def test_an_odd_first_row_is_no_row_of_units(first):
    assert len(rows("convert", write("in.csv", f"id,t,n\n{first}\n1,x,5\n2,y,10\n3,z,1.5\n"))) == 4


def test_total_can_be_a_name():
    assert len(rows("convert", write("in.csv", "brand,n\nShell,1\nAral,2\nTotal,7\n"))) == 3


def test_group_names_above_the_header_are_named():
    source = write("in.csv", "Who,,What,\nid,name,n,day\n1,Ann,2,\n")
    assert "skip_rows: 1" in failure("convert", source)
    assert rows("convert", source, skip_rows=1) == [{"id": 1, "name": "Ann", "n": 2, "day": None}]


def test_a_declared_layout():
    source = write("in.csv", "a;b\nnot;data\n1;'x;y'\n")
    found = rows("convert", source, delimiter=";", quotechar="'", skip_rows=2, header=False)
    assert found == [{"column_1": 1, "column_2": "x;y"}]


@pytest.mark.parametrize("rows_before", [0, PAST_THE_SAMPLE])
def test_a_column_with_no_name_keeps_its_values(rows_before):
    source = write("in.csv", "a,b,\n" + "1,2,\n" * rows_before + "1,2,x\n")
    assert rows("convert", source)[-1] == {"a": 1, "b": 2, "column_3": "x"}


@pytest.mark.parametrize("rows_before", [0, PAST_THE_SAMPLE])
@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ("4,5\n6,7,8,9\n", "expected 3 cells, found 2"),
        ("6,7,8,9\n", "expected 3 cells, found 4"),
        ('4,"5,6\n7,8,9\n', "never closed"),
        ('4,"5"x,6\n', "not closed where its cell ends"),
    ],
)
def test_a_bad_row_is_an_error_at_its_line(rows_before, bad, cause):
    source = write("in.csv", 'a,b,c\n1,"two\nlines",3\n' + "1,2,3\n" * rows_before + bad)
    message = failure("select", source, fields="a")
    assert f"in.csv, line {rows_before + 4}: " in message
    assert cause in message


def test_a_short_header_is_not_taken_for_a_title():
    assert "line 2: expected 2 cells, found 3" in failure("convert", write("in.csv", "a,b\n1,2,3\n4,5,6\n"))


def test_names_that_differ_in_case_stay_apart():
    source = write("in.csv", "name,Name\n1,2\n")
    assert text("convert", source) == "name,Name\n1,2\n"
    assert rows("select", source, fields="Name") == [{"Name": 2}]
    assert "could be any of" in failure("select", source, fields="NAME")
    assert "cannot tell" in failure("convert", source, output="refused.parquet")


@pytest.mark.parametrize("rows_before", [0, PAST_THE_SAMPLE])
def test_skipped_rows_go_to_a_rejects_file(rows_before):
    source = write("in.csv", "a,b\n" + "0,x\n" * rows_before + '1\n2,"open\n3,ok\n')
    result = succeed("convert", input=source, output="out.csv", on_error="skip")
    assert read("out.csv").endswith("x\n3,ok\n" if rows_before else "b\n3,ok\n")
    rejects = [json.loads(line) for line in read("out.csv.rejects").splitlines()]
    assert [(reject["line"] - rows_before, reject["text"]) for reject in rejects] == [(2, "1"), (3, '2,"open')]
    assert "2 malformed rows" in said(result)
    succeed("convert", input=write("in.csv", "a,b\n1,2\n"), output="out.csv", on_error="skip")
    assert read("out.csv.rejects") == ""


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("rows_before", [0, PAST_THE_SAMPLE])
def test_another_encoding_is_named_and_then_read(encoding, rows_before):
    source = write("in.csv", ("id,name\n" + "1,a\n" * rows_before + "2,Müller\n3,z\n").encode(encoding))
    message = failure("convert", source)
    assert "in.csv" in message
    assert "encoding" in message
    assert column(rows("convert", source, encoding=encoding), "name")[rows_before:] == ["Müller", "z"]


def test_a_header_with_no_rows_is_kept():
    source = write("in.csv", "a,b\n")
    assert text("sort", source, by="a") == "a,b\n"
    assert text("convert", write("one.csv", "a\n")) == "a\n"
    assert rows("convert", source, to="json") == []
    succeed("convert", input=source, output="mid.parquet")
    assert text("convert", "mid.parquet") == "a,b\n"


@pytest.mark.parametrize("name", ["in.csv", "in.json", "in.jsonl", "in.parquet"])
def test_an_empty_file_is_an_error(name):
    assert name in failure("convert", write(name, ""))


def test_a_row_of_nulls_survives_our_own_csv():
    succeed("select", input=write("in.csv", "k,a,n\n1,,\n2,x,5\n"), fields="a,n", output="mid.csv")
    assert rows("convert", "mid.csv") == [{"a": None, "n": None}, {"a": "x", "n": 5}]


def test_a_very_long_cell():
    cell = "x" * 9_000_000
    assert column(rows("convert", write("in.csv", f"a,b\n1,{cell}\n2,y\n")), "b") == [cell, "y"]


def test_a_row_past_the_limit_is_refused():
    assert "longer than" in failure("convert", write("in.csv", "a,b\n1," + "x" * 33_000_000))


def test_files_under_a_glob_are_united_by_name():
    write("parts/1.csv", "a,b\n1,x\n")
    write("parts/2.csv", "C;A\ny;2.5\n")
    assert text("convert", "parts/*.csv") == "a,b,C\n1,x,\n2.5,,y\n"


def test_a_cut_off_gzip_file_is_an_error():
    packed = gzip.compress(("a,b\n" + "".join(f"{n},x\n" for n in range(PAST_THE_SAMPLE))).encode())
    assert len(rows("convert", write("in.csv.gz", packed))) == PAST_THE_SAMPLE
    assert "cannot decompress" in failure("convert", write("in.csv.gz", packed[:-200]))


@pytest.mark.parametrize("name", ["mid.csv.gz", "mid.csv.zst", "mid.jsonl.gz", "mid.json.zst"])
def test_compressed_output_reads_back(name):
    succeed("convert", input=write("in.csv", CLEAN), output=name)
    assert text("convert", name) == CLEAN


@pytest.mark.parametrize(
    "content", [",value\nname,Alice\nage,30\n", ",,score\nDE,Berlin,high\nFR,Paris,3\n", ",a\nx,\ny,N/A\nz,1\n"]
)
def test_a_header_with_an_unnamed_index_is_no_title(content):
    assert len(rows("convert", write("in.csv", content))) == content.count("\n") - 1


@pytest.mark.parametrize(
    "content",
    [
        "id,\nA1,foo\nA2,17\n",
        "full name\nSmith,John\nDoe,Jane\n",
        "name,city\n\nAnn,Rome,x\nBo,Oslo,y\n",
        "Sales\n\n2024,2025\n1,2\n",
    ],
)
def test_a_row_that_may_be_data_is_not_taken_for_the_header(content):
    assert "skip_rows" in failure("convert", write("in.csv", content))


def test_a_late_bad_row_in_one_column_of_text():
    source = write("in.csv", "a\n" + "x\n" * PAST_THE_SAMPLE + "a,b\n")
    assert f"line {PAST_THE_SAMPLE + 2}: expected 1 cell" in failure("convert", source, output="refused.csv")
    assert len(rows("convert", source, on_error="skip", to="csv")) == PAST_THE_SAMPLE


def test_a_files_name_must_show_its_compression():
    assert ".gz" in failure("convert", write("in.csv", CLEAN), output="refused.csv", compression="gzip")


@pytest.mark.parametrize("rows_before", [499_999, 500_000, 999_999, 1_000_000, 2_000_000, 4_000_000])
def test_no_row_is_lost_where_the_engines_threads_meet(rows_before):
    def count(odd):
        write("in.csv", "a,b\n" + "1,2\n" * rows_before + odd + "1,2\n" * 10)
        return tidegate.run_command("sql", query="SELECT count(a) AS n FROM data", input="in.csv")

    assert f"line {rows_before + 2}: expected 2 cells" in said(count("1,2,3\n"))
    assert json.loads(count("1,2\r\n").stdout) == {"n": rows_before + 11}


def test_a_cell_full_of_rows_where_the_engines_threads_meet():
    source = write("in.csv", "a,b\n" + "1,2\n" * 999_000 + '1,"' + "1,2\n" * 2000 + '"\n' + "1,2\n" * 10)
    assert rows("sql", source, query="SELECT count(a) AS n FROM data") == [{"n": 999_011}]
