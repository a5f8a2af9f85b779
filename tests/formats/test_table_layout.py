"""Where the table is in a CSV file or a sheet: below comments and details, under two header rows, above a footer."""

import csv
import gzip
import io
import re
import sys
import time
from decimal import Decimal

import duckdb
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from spec_support import small_spec, target
from support import cli, column, errors, failure, jsonl, read, records, rows, run, said, steps, succeed, text, write

import tidegate
from tidegate.formats.quote_search import QuoteSearch

fewer = settings(max_examples=settings.default.max_examples // 3)

CITIES = "name,city\nAnn,Rome\nBo,Oslo\n"
SALES = "region,n\nNorth,5\nSouth,7\nEast,4\n"
MANY = "".join(f"r{n},2\n" for n in range(1500))
BOTH = pytest.mark.parametrize("name", ["in.csv", "in.xlsx"])


def saved(name, content):
    """CSV text as a file, or as a sheet."""
    if not name.endswith(".xlsx"):
        return write(name, gzip.compress(content.encode()) if name.endswith(".gz") else content)
    book = openpyxl.Workbook()
    for row in csv.reader(io.StringIO(content)):
        book.active.append([int(cell) if cell.isdigit() else cell or None for cell in row])
    book.save(write(name, ""))
    return name


def followed(source, *names, **arguments):
    """The first value that the hints give for each of these settings, in turn."""
    for name in names:
        hint = failure("convert", source, **arguments).partition(" | ")[2]
        arguments[name] = int(re.search(rf"{name}: (\d+)", hint)[1])
    return arguments


@pytest.mark.parametrize("table", [CITIES, SALES, "n\n1\n2\n", SALES.replace(",", ";"), "region,n\n" + MANY], ids=len)
@pytest.mark.parametrize(
    "comments",
    ["# Source: Lab A, Dept B\n", "##format=2\n\n#\n", '# Note: 5" disks, "all\n', "# made, by us\n#\n" * 150],
    ids=len,
)
def test_leading_comments_are_skipped_and_reported(comments, table):
    result = succeed("convert", input=write("in.csv", comments + table), output="out.csv")
    assert read("out.csv") == table.replace(";", ",")
    assert f"skipped {comments.count(chr(10) + '#') + 1} comment line" in said(result)


@pytest.mark.parametrize(
    "content",
    [
        "#,name\n1,Ann\n2,Bo\n",
        "#id,name\na,Ann\nb,Bo\n",
        "# of kids,name\n1,Ann\n2,Bo\n",
        "# x,y\n1,2\n3,4\n",
        "#hex,name\n#ff0000,red\n#00ff00,green\n",
        "#tag\n#a\n#b\n",
        "#\n1\n2\n",
        "rank,name\n#1,Ann\n#2,Bo\n",
    ],
)
def test_a_name_or_a_cell_may_start_with_a_hash(content):
    assert rows("convert", write("in.csv", content), infer=False) == records("in.csv")
    assert rows("convert", write("below.csv", "## made: today\n" + content), infer=False) == records("in.csv")


def test_a_line_that_may_be_a_comment_or_the_header_is_named():
    source = write("in.csv", "# Lab A,Dept B\n" + CITIES)
    assert 'use comment: "#" if it is a comment; otherwise skip_rows: 0' in failure("convert", source)
    assert text("convert", source, comment="#") == CITIES
    assert len(rows("convert", source, skip_rows=0)) == 3


@pytest.mark.parametrize("rows_before", ["", MANY], ids=len)
@pytest.mark.parametrize(("top", "line"), [("", "# checked\n"), ("# Source: us\n", "# checked, twice\n")])
def test_a_comment_among_the_rows_is_named(top, line, rows_before):
    source = write("in.csv", f"{top}region,n\nNorth,1\n{rows_before}{line}{MANY}")
    assert 'comment: "#"' in failure("count", source, output="refused.json")
    assert sum(column(rows("convert", source, comment="#"), "n")) == 3001 + (3000 if rows_before else 0)


def test_comments_anywhere(engine):
    source = write("in.csv", f'// "top\nregion,n\n// a,1\n{MANY}//\na // b,3\n// end')
    result = succeed("convert", input=source, comment="//", output="out.csv")
    assert read("out.csv") == f"region,n\n{MANY}a // b,3\n"
    assert "skipped 4 comment lines" in said(result)


@BOTH
@pytest.mark.parametrize(
    ("details", "table"),
    [
        ("Series,Yield\nUnit:,Percent\nMultiplier:,1\n", SALES),
        ("Source:,ONS\nLicence:,Open\n", CITIES),
        ("Exported,2026-02-02\n", SALES),
        ("Report,Sales\nOwner,Finance\n", SALES),
        ("Exported,2026-02-02\nBy,admin\n,\n", CITIES),
        ("Station,Oslo\nKind,Rain\n", "day,mm\n2026-01-01,1\n2026-01-02,0\n"),
    ],
)
def test_details_as_wide_as_the_table_are_named(name, details, table):
    source = saved(name, details + table)
    assert text("convert", source, **followed(source, "skip_rows")) == table
    assert list(rows("convert", source, skip_rows=0, skip_units=0)[0]) == details.partition("\n")[0].split(",")


@BOTH
@pytest.mark.parametrize("top", ["Sales,,\nExported,2026-02-02,\n,,\n", "Sales\nBy:,admin\n\n"])
def test_a_title_above_details(name, top):
    assert text("convert", saved(name, top + "id,t,n\n1,x,5\n2,y,6\n")) == "id,t,n\n1,x,5\n2,y,6\n"


@pytest.mark.parametrize(
    ("name", "table"),
    [("in.csv", SALES), ("in.xlsx", SALES), ("in.csv.gz", "region,n\n" + MANY)],
    ids=["short", "sheet", "long"],
)
@pytest.mark.parametrize(
    "footer",
    [
        "Total,%\nSource: ONS,\n",
        "Total,99\n\nSource: ONS\n",
        "Grand Total,99\n",
        "Total for all regions,%\n",
        ",%\n",
        '"Note: people may be counted twice, and so",\n the rows do not add up.,\n',
        '"Notes:\n1. Rounded",\n',
        "* provisional,\n",
        "(3 rows)\n",
        ",\nSales office,\n",
        "All of these figures were rounded to the nearest unit,\n",
    ],
)
def test_a_footer_is_named_and_left_out(name, table, footer):
    total = sum(int(line.split(",")[1]) for line in table.splitlines()[1:])
    source = saved(name, table + footer.replace("%", str(total)))
    assert text("convert", source, **followed(source, "skip_footer")) == table


@BOTH
@pytest.mark.parametrize(
    "content",
    [
        SALES + "West,\n",
        SALES + "New South Wales,\n",
        SALES + "Total Recall,9\n",
        SALES + "Note: call Bob,2\n",
        SALES + ",3\n",
        "k,at\n5,0\n6,1\n7,2\n,3\n",
        "text,who\nhello,Ann\nNote: call,Bo\n",
        "item,n\n* one,1\n* two,\n",
        "name,score\nAnn,absent\nBo,absent\nCy,1\nDi,2\nEd,3\n",
        "key,value\nname,shop\nhost,db\nport,1\nretries,2\nwait,3\n",
        "Name:,City:\nAnn,Rome\nBo,Oslo\n",
        "title,author\nEmma,Austen\n1984,Orwell\nIt,King\n",
        "date,n\n2026-01-01,1\n2026-01-02,\n",
        "source,target\na,b\nc,d\n1,2\n",
    ],
)
def test_odd_rows_of_a_clean_table_need_no_setting(name, content):
    assert len(rows("convert", saved(name, content))) == content.count("\n") - 1


def test_the_end_of_a_long_cell_is_no_footer():
    cell = "line, one\n" * 5000 + "Source: ONS"
    assert rows("convert", write("in.csv", f'region,n\n{MANY}x,"{cell}"\n'))[-1] == {"region": "x", "n": cell}


@BOTH
@pytest.mark.parametrize("title", ["", "Sales by year\n", "Sales by year,,,,\n", "Sales,,,,\n,,,,\n"])
@pytest.mark.parametrize(
    ("header", "names"),
    [
        (",Sold,,Kept,\ncity,a,b,a,b\n", "city,Sold a,Sold b,Kept a,Kept b"),
        ("city,Sold,,Kept,\n,2025,2026,2025,2026\n", "city,Sold 2025,Sold 2026,Kept 2025,Kept 2026"),
        ("city,Sold,Sold,Kept,Kept\ncity,a,b,a,b\n", "city,Sold a,Sold b,Kept a,Kept b"),
        (",,Sold,,\ncity,n,a,b,c\n", "city,n,Sold a,Sold b,Sold c"),
    ],
)
def test_two_header_rows_are_named_and_joined(name, title, header, names):
    body = "Oslo,1,2,3,4\nRome,5,6,7,8\n"
    source = saved(name, title + header + body)
    assert "header_rows: 2" in failure("convert", source)
    assert text("convert", source, header_rows=2) == f"{names}\n{body}"


def test_a_group_ends_with_the_group_above_it():
    source = write("in.csv", ",A,,,B,\n,x,,y,,\nk,1st,2nd,1st,1st,\nr,1,2,3,4,\n")
    assert text("convert", source, header_rows=3) == "k,A x 1st,A x 2nd,A y 1st,B 1st\nr,1,2,3,4\n"
    assert "does not have 9 whole rows" in failure("convert", source, header_rows=9)


@pytest.mark.parametrize(
    ("name", "top", "arguments"), [("in.csv", "; x\n", {"comment": ";"}), ("in.xlsx", "x,y,z\n", {"range": "A2:C"})]
)
def test_a_package_describes_where_the_table_is(name, top, arguments):
    source = saved(name, f"{top}id,Sold,\n,a,b\n1,2,3\n")
    succeed("package create", input=source, header_rows=2, output="datapackage.json", **arguments)
    assert column(records("datapackage.json")["resources"][0]["schema"]["fields"], "name") == ["id", "Sold a", "Sold b"]
    succeed("package validate", package_file="datapackage.json")


def test_a_range_of_a_sheet():
    source = saved("in.xlsx", "x,x,x,x\nx,Sales,,x\nx,region,n,x\nx,North,5,x\n,South,7,\nx,Total,12,x\n")
    wanted = "region,n\nNorth,5\nSouth,7\n"
    result = succeed("convert", input=source, range="B3:C5", output="out.csv")
    assert read("out.csv") == wanted
    assert "row 6 has values, and lies below the range B3:C5" in said(result)
    assert text("convert", source, **followed(source, "skip_rows", "skip_footer", range="$b$2:c")) == wanted
    assert "no rows are left" in failure("convert", source, range="K9:L20")
    assert "range has no effect on csv" in failure("convert", write("in.csv", SALES), range="A1:B2")


@pytest.mark.parametrize(
    "arguments",
    [
        {"range": "K9:B4"},
        {"range": "Data!A1:B2"},
        {"header_rows": 0},
        {"range": None},
        {"header_rows": 2, "header": False},
    ],
)
def test_a_wrong_argument_shows_before_the_run(arguments):
    result = tidegate.validate(steps(("convert", {"input": saved("in.xlsx", SALES), "output": "o.csv", **arguments})))
    [error] = errors(result)
    assert next(iter(arguments)) in error.message + error.path


def test_the_arguments_work_on_the_command_line_and_in_a_spec():
    write("in.csv", "id,Sold,\n# a, b\n,a,b\n1,2,3\n")
    assert cli("convert", "in.csv", "--comment", "#", "--header-rows", "2").stdout.count("Sold b") == 1
    saved("in.xlsx", "x,id,Sold,\nx,,a,b\nx,1,2,3\n")
    connections = [
        {"id": "drop", "type": "file", "config": {"path": "."}},
        {"id": "db", "type": "duckdb", "config": {"path": "db.duckdb"}},
    ]
    source = {"id": "s", "type": "file", "connection_ref": "drop", "load_mode": "full", "header_rows": 2}
    for reading in ({"object": "in.csv", "comment": "#"}, {"object": "in.xlsx", "range": "B:D"}):
        run(small_spec(connections=connections, sources=[source | reading], targets=[target("clean")]))
        with duckdb.connect("db.duckdb") as database:
            assert database.sql('SELECT id, "Sold a", "Sold b" FROM clean').fetchall() == [(1, 2, 3)]


@pytest.mark.parametrize("extension", ["csv", "xlsx"])
@pytest.mark.parametrize(
    ("table", "last"), [(SALES, "West,\n"), (SALES, "All Saints,absent\n"), ("region,n\n" + MANY, "West,3\n")], ids=len
)
def test_a_shared_footer_drops_no_row_of_data(extension, last, table):
    first, second = saved(f"drop/a.{extension}", SALES + "Total,16\n"), saved(f"drop/b.{extension}", table + last)
    for source in ("drop", [first, second]):
        message = failure("cat", source, skip_footer=1)
        assert "looks like a row of data" in message
        assert f"{{path: {second}, skip_footer: 0}}" in message
    wanted = SALES + table.removeprefix("region,n\n") + last
    assert text("cat", [first, {"path": second, "skip_footer": 0}], skip_footer=1) == wanted
    assert text("cat", "drop", skip_footer=1, file_settings=[{"path": f"b.{extension}", "skip_footer": 0}]) == wanted


@pytest.mark.parametrize("footer", ["Total,99\n", "TRAILER,3\n", "Source: ONS,\n", "the end\n", "Europe,16\n"])
def test_a_footer_that_all_files_have(footer):
    write("drop/a.csv", SALES + footer)
    write("drop/b.csv", SALES + footer)
    assert column(rows("convert", "drop", skip_footer=1), "n") == [5, 7, 4] * 2
    write("drop/c.csv", SALES + "Total,16\n" + footer)
    assert "skip_footer: 2" in failure("convert", "drop", skip_footer=1)


@BOTH
def test_repeated_names_are_numbered_and_reported(name):
    content = "id,note,qty,note,note_2,note\n1,a,2,b,c,d\n"
    result = succeed("convert", input=saved(name, content), output="out.jsonl")
    assert records("out.jsonl") == [{"id": 1, "note": "a", "qty": 2, "note_3": "b", "note_2": "c", "note_4": "d"}]
    assert "the header repeats 'note', so that column is read as 'note_3'" in said(result)


def test_csv_keeps_a_repeated_name_where_it_reads_back_the_same():
    content = "id,note,qty,note\n1,a,2,b\n"
    source = write("in.csv", content)
    assert text("sort", source, by="note_2") == content
    assert text("select", source, fields="note_2,note") == "note_2,note\nb,a\n"
    assert text("rename", source, map="note_2:other") == "id,note,qty,other\n1,a,2,b\n"
    run(steps(("convert", {"input": source, "output": "mid.csv"}), ("select", {"fields": "note_2", "output": "o.csv"})))
    assert read("o.csv") == "note_2\nb\n"


def test_a_row_with_repeated_numbers_is_no_header():
    assert "header: false" in failure("convert", write("in.csv", "Ann,1,1\nBo,2,3\n"))


@pytest.mark.parametrize(
    ("name", "needed", "query", "answer"),
    [
        ("fed_h15", ["skip_rows"], 'SELECT count(*), sum("RIFLGFCY10_N.M") FROM data', [733, Decimal("4461.59")]),
        (
            "nfl_fandom",
            ["header_rows", "skip_footer"],
            'SELECT count(*), sum("Tot. Respondents") FROM data',
            [32, 6364],
        ),
        ("va_fy10", ["skip_footer"], 'SELECT count(*), count("State Abbreviate") FROM data', [53, 53]),
        (
            "worldbank_fertility",
            [],
            r"SELECT (SELECT count(*) FROM data), count(*) FROM (UNPIVOT data ON COLUMNS('^\d{4}$'))",
            [248, 12031],
        ),
    ],
)
def test_published_files(public, name, needed, query, answer):
    source = str(public / "published" / f"{name}.csv")
    assert list(rows("sql", source, query=query, **followed(source, *needed))[0].values()) == answer


CELLS = st.sampled_from(["a", "", "#", '5"', "x,y", "p\n\nq", "p\n# q", "\n,\n", '"\n#', '""'])


@fewer
@given(
    st.lists(st.tuples(CELLS, CELLS) | st.sampled_from(["", ",", " ", "# c", '# "c', "#,"]), max_size=12),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from([16, 1 << 18]),
    st.sampled_from([-1, 20]),
)
def test_a_quick_copy_leaves_out_only_lines_between_rows(lines, end, block, few):
    def spelt(cell):
        return '"' + cell.replace('"', '""') + '"' if re.search(r'^$|^["#]|[,\n]', cell) else cell

    body = [line if isinstance(line, str) else ",".join(map(spelt, line)) for line in lines]
    source = write("in.csv", end.join(["a,b", ",", *["x,y"] * 1000, *body, "z,z", "The end"]))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tidegate.formats.csv_trimming.BLOCK_BYTES", block)
        patch.setattr("tidegate.formats.csv_trimming._FEW_LINES", few)
        found = rows("convert", source, comment="#", skip_footer=1, quotechar='"')
    assert [tuple(row.values()) for row in found[1000:-1]] == [line for line in lines if not isinstance(line, str)]


@pytest.mark.parametrize("blank", [",\n", " \n"])
def test_a_late_blank_row_is_counted(blank):
    result = succeed("count", input=write("in.csv", f"region,n\n{MANY}{blank}{MANY * 4}"))
    assert result.stdout == b"7500\n"
    assert "skipped 1 blank row" in said(result)


@pytest.mark.parametrize(("late", "wanted"), [("", []), ("y,5\n", [None, 5]), ("y,z\n", ["", "z"])])
def test_a_column_of_empty_strings_has_no_type_yet(late, wanted):
    content = "k,v\n" + 'x,""\n' * 1500 + late
    source = write("in.csv", content)
    assert column(rows("convert", source), "v")[-2:] == (wanted or [None, None])
    run(steps(("convert", {"input": source, "output": "mid.csv"}), ("convert", {"output": "out.csv"})))
    if wanted != [None, 5]:
        assert read("out.csv") == content
    assert column(rows("cat", [write("a.csv", 'v\n""\n'), write("b.csv", "v\nz\n")]), "v") == ["", "z"]
    assert column(rows("cat", ["a.csv", write("b.csv", "v\n5\n")]), "v") == [None, 5]


def test_empty_strings_of_a_first_delivery_stay_when_text_arrives():
    connections = [
        {"id": "drop", "type": "file", "config": {"path": "drop"}},
        {"id": "db", "type": "duckdb", "config": {"path": "db.duckdb"}},
    ]
    source = {"id": "s", "type": "file", "connection_ref": "drop", "object": "*.csv", "load_mode": "new_files"}
    spec = small_spec(connections=connections, sources=[source], targets=[target("clean", write_mode="append")])
    for number, cell in enumerate(['""', "z", '""']):
        write(f"drop/{number}.csv", f"id,v\n{number},{cell}\n")
        run(spec)
    with duckdb.connect("db.duckdb") as database:
        assert database.sql("SELECT list(v ORDER BY id) FROM clean").fetchall() == [(["", "z", ""],)]


TEXTS = st.sampled_from([None, None, "", "x"])


@fewer
@given(
    st.lists(st.tuples(TEXTS, TEXTS, TEXTS), max_size=4),
    st.sampled_from([("a", "b", "c"), ("a b", "c d", "e,f"), ("id", "full name", "# x")]),
    st.sampled_from([1, 1100]),
    st.sampled_from(["mid.csv", "mid.tsv.gz"]),
)
def test_rows_of_text_and_nulls_read_back_exactly(cells, names, before, file):
    wanted = [dict(zip(names, row, strict=True)) for row in [("p", "q", "r")] * before + cells]
    succeed("convert", input=jsonl("in.jsonl", wanted), output=file)
    assert rows("convert", file) == wanted


def test_a_row_of_nulls_is_bare_separators_for_other_readers(engine):
    source = write("in.csv", "k,a,b\n1,x,y\n2,,\n")
    assert text("select", source, fields="a,b") == 'a,"b"\nx,y\n,\n'
    assert rows("convert", "result.csv") == [{"a": "x", "b": "y"}, {"a": None, "b": None}]
    succeed("fmt", input="result.csv", quote="always", output="quoted.csv")
    assert read("quoted.csv") == '"a",b\n"x","y"\n,\n'
    assert rows("convert", "quoted.csv") == [{"a": "x", "b": "y"}, {"a": None, "b": None}]


@pytest.mark.parametrize("before", [0, 1100])
@pytest.mark.parametrize(
    "lines",
    [
        ['1,"Hello, she said,7', "2,Rain,8", '3,Single 12",9'],
        ['1,"Hello,7', '2,Oh, no, 12",9'],
        ['1,"Hello,7', *["2,Rain,8"] * 3, "3,Short", '3,Single 12",9'],
        ['a,"Hello, she said,x', "b,Rain, again,y", 'c,Single 12",z'],
    ],
)
def test_quoted_prose_whose_lines_are_rows_is_named(before, lines):
    source = write("in.csv", "\n".join(["id,title,n", *["0,Help,1"] * before, *lines, ""]))
    assert f"line {before + 2}: the {len(lines)} lines from here" in failure("count", source, output="refused.json")
    assert len(rows("convert", source, quotechar='"')) == before + 1


@pytest.mark.parametrize("cell", ["Dear Bo, hi, all\nthanks, Ann, Cy", "Main St, 5\nOslo, Norway", "a,b\n1,2\n3,4"])
def test_prose_over_several_lines_is_one_cell(cell):
    source = write("in.csv", f'id,text,n\n1,"{cell}",7\n')
    assert rows("convert", source) == [{"id": 1, "text": cell, "n": 7}]


@pytest.mark.parametrize("program", [sys.executable, "/no/such/python"])
@pytest.mark.parametrize("place", [None, 0, 255, 256, 5000, 9999])
@pytest.mark.parametrize("head_start", [0, 0.05])
def test_the_search_for_quotes_covers_the_whole_file(monkeypatch, program, place, head_start):
    monkeypatch.setattr("tidegate.formats.quote_search.BLOCK_BYTES", 256)
    monkeypatch.setattr("sys.executable", program)
    search = QuoteSearch(write("in.csv", "".join('"' if index == place else "x" for index in range(10_000))))
    time.sleep(head_start)
    assert search.lacks_quotes() == (place is None)
