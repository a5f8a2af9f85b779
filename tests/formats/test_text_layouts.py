"""Text that is not CSV: other separators, fixed widths, patterns and escapes."""

import csv
import gzip
import io
import re
import time
from decimal import Decimal

import hypothesis
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from spec_support import file_spec
from support import cli, column, failure, jsonl, read, records, rows, run, said, steps, succeed, text, write

import tidegate
from tidegate.formats import converted_file
from tidegate.formats.source import SAMPLE_ROWS

CLEAN = "id,name,amount\n1,Ann,1.50\n22,Zoë Li,-3.25\n"
PATTERN = r"(?P<id>\d+) (\[(?<name>[^]]*)\]) (?P<amount>\S+)"
NAMES = ["id", "name", "amount"]
# A header, a row that can be repeated, a last row, and the settings.
LAYOUTS = {
    "colons": ("id::name::amount\n", "1::Ann::1.50\n", '22::"Zoë Li"::-3.25\n', {"delimiter": "::"}),
    "spaces": ("id name\tamount\n", " 1  Ann  1.50 \n", '22  "Zoë Li"  -3.25\n', {"delimiter": "whitespace"}),
    "widths": ("id name   amount\n", " 1 Ann      1.50\n", "22 Zoë Li -3.25\n", {"widths": [3, 7, 6]}),
    "pattern": ("", "1 [Ann] 1.50\n", "22 [Zoë Li] -3.25\n", {"line_pattern": PATTERN}),
    "escapes": ("id;name;amount\n", '1;"Ann";1.50\n', "22;Zoë Li;-3.25\n", {"escapechar": "\\"}),
    "sign": ("", "1¦Ann¦1.50\n", "22¦Zoë Li¦-3.25\n", {"delimiter": "¦", "names": NAMES}),
    "tight": ("", " 1Ann    1.50\n", "22Zoë Li-3.25\n", {"widths": "2,6,5", "names": "id,name,amount"}),
}
each_layout = pytest.mark.parametrize(("header", "row", "last", "settings"), LAYOUTS.values(), ids=LAYOUTS)
BAD_LINE = "this line is no row of any of these tables"


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(converted_file, "_FIRST_BLOCK", 7)
    monkeypatch.setattr(converted_file.ConvertedFile, "largest_block", 7)


def first_setting(message):
    """What a message's hint says to use first, as arguments."""
    found = re.search(r"""use (\w+: (?:\[.*?\]|".*?"|'.*?'|\w+))""", message)
    assert found, message
    return yaml.safe_load(found[1])


@pytest.mark.sampled_on_spark(3)
@each_layout
def test_each_layout_gives_the_same_table(engine, header, row, last, settings):
    assert text("convert", write("in.txt", header + row + last), **settings) == CLEAN


@each_layout
def test_each_layout_as_people_save_it(header, row, last, settings):
    content = header + row + last
    saved = ["\ufeff" + content.replace("\n", "\r\n"), content.replace("\n", "\r"), content.rstrip("\n")]
    for spelling in (*saved, "\n" + header + row + "\n  \n" + last + "\n"):
        assert text("convert", write("in.dat", spelling), **settings) == CLEAN
    packed = write("in.log.gz", gzip.compress(content.encode("utf-16")))
    assert text("convert", packed, encoding="utf-16", **settings) == CLEAN
    framed = write("in.txt", f'A "title\n// "one\n{header}{row}// two\n{last}The end\n')
    assert text("convert", framed, skip_rows=1, skip_footer=1, comment="//", **settings) == CLEAN


@each_layout
@pytest.mark.parametrize("count", [2, SAMPLE_ROWS * 10])
def test_a_bad_line_is_named_or_set_aside_as_it_is_written(header, row, last, settings, count):
    source, line = write("in.log", f"{header}{row * count}\n{BAD_LINE}\n{last}"), count + 2 + bool(header)
    message = failure("convert", source, **settings)
    assert f"in.log, line {line}: " in message
    assert repr(BAD_LINE) in message
    assert len(rows("convert", source, on_error="skip", rejects="bad.jsonl", **settings)) == count + 1
    assert [(reject["line"], reject["text"]) for reject in records("bad.jsonl")] == [(line, BAD_LINE)]


@each_layout
def test_a_cell_of_another_type_is_named_by_its_line(header, row, last, settings):
    source = write("in.txt", header + row * 1500 + last.replace("22", "2x"))
    assert f"line {1501 + bool(header)}: " in failure("convert", source, types={"id": "integer"}, **settings)


@each_layout
def test_each_layout_in_a_folder_that_a_spec_loads(header, row, last, settings):
    write("drop/a.log", header + row)
    write("drop/b.txt", header + last)
    assert text("convert", "drop", **settings) == CLEAN
    run(file_spec("drop", "new_files", **settings))
    assert column(records("out.parquet"), "amount") == [Decimal("1.5"), Decimal("-3.25")]


def test_the_command_line_has_these_arguments():
    source = write("in.txt", " 1Ann\n")
    assert cli("convert", source, "-", "--widths", "2,3", "--names", "No.,First Name", "--clean-names").stdout == (
        "no,first_name\n1,Ann\n"
    )


@pytest.mark.parametrize("stray", ['"Blue moon', '"Blue" moon'])
def test_a_stray_quote_swallows_no_lines(stray):
    source = write("in.dat", f'id::title\n1::{stray}\n2::Single 12"\n')
    message = failure("convert", source, delimiter="::")
    assert "line 2" in message
    assert column(rows("convert", source, delimiter="::", **first_setting(message)), "title") == [stray, 'Single 12"']


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize(("delimiter", "gap"), [("::", "::"), ("whitespace", "  ")])
def test_a_quoted_cell_holds_separators_and_lines(delimiter, gap):
    cell = f'a{gap}b ""c""\n#d{gap}\r\n\ne'
    source = write("in.txt", f'id{gap}note\n1{gap}"{cell}"\n# "no\n2{gap}"{gap}"\n')
    found = rows("convert", source, delimiter=delimiter, quotechar='"', comment="#")
    assert column(found, "note") == [cell.replace('""', '"'), gap]


def test_a_quote_that_is_never_closed_costs_one_line():
    source = write("in.txt", 'id::note\n1::"a\n2::b\n')
    assert rows("convert", source, delimiter="::", quotechar='"', on_error="skip") == [{"id": 2, "note": "b"}]


def test_a_character_that_the_copy_needs_is_refused():
    assert "line 2: it holds the control" in failure("convert", write("in.txt", "a::b\n1\x1f2\n"), delimiter="::")


def test_a_log_that_starts_like_json_is_text():
    source = write("app.log", "[] up\n")
    assert rows("convert", source, line_pattern=r"\[(?P<a>\w*)\] (?P<b>.*)") == [{"a": None, "b": "up"}]


def test_a_pattern_drops_no_line_and_no_part_of_one():
    for content, line in (("Title\n1 a\n", 1), ("#Fields: n w\n1 a\n", 1), ("1 a\n2 b c\n", 2), ("1 a\nTotal\n", 2)):
        message = failure("convert", write("in.log", content), line_pattern=r"(?P<n>\d) (?P<w>\w)")
        assert f"line {line}: the line does not match line_pattern" in message


def test_a_pattern_that_would_backtrack_ends_at_once():
    start = time.process_time()
    assert "does not match" in failure("convert", write("in.log", "a" * 5000 + "!\n"), line_pattern="(?P<a>(a+)+)")
    assert time.process_time() - start < 5


def test_a_very_long_line_is_cut():
    source = write("in.log", f"1 {'x' * 3_000_000}\n2 y\n")
    assert column(rows("convert", source, line_pattern=r"(?P<n>\d) (?P<w>.*)"), "n") == [1, 2]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"line_pattern": r"(\d+)"}, "no named group"),
        ({"line_pattern": r"(?P<a>x(?=y))"}, "has '(?='"),
        ({"line_pattern": r"(?P<a>x)(?P<a>y)"}, "cannot name a group 'a'"),
        ({"line_pattern": r"(?P<a>x"}, "a lone ("),
        ({"line_pattern": r"(?P<a>x{2,1})"}, "invalid line_pattern"),
        ({"line_pattern": "(?P<a>x)", "delimiter": ";"}, "delimiter has no effect beside line_pattern"),
        ({"widths": [2, 0]}, "expected a width"),
        ({"widths": [2, 2], "names": ["a"]}, "1 name for 2 widths"),
        ({"names": ["a", "a"]}, "'a' is given twice"),
        ({"names": ["a", "b"], "header": True}, "names is for a file with no header"),
        ({"names": ["a", "b", "c"]}, "expected 3 cells, found 2"),
        ({"escapechar": '"'}, "is the quote"),
        ({"escapechar": "\\", "quotechar": "^", "delimiter": "^"}, "both the quote and the delimiter"),
        ({"delimiter": r"\s+"}, "write whitespace"),
    ],
)
def test_a_wrong_setting_shows_before_the_run(settings, expected):
    source = write("in.txt", "1,2\n")
    for file in (steps(("convert", {"input": source, **settings})), file_spec(source, **settings)):
        result = tidegate.validate(file)
        assert expected in said(result)


def test_names_do_not_turn_a_header_into_a_row():
    for header in ("ID,Name,Amount", "no,who,sum"):
        source = write("in.csv", CLEAN.replace("id,name,amount", header))
        message = failure("convert", source, names=NAMES)
        assert text("convert", source, names=NAMES, **first_setting(message)) == CLEAN


@pytest.mark.parametrize("top", ["Monthly sales\n", "# Source: Lab A\n"])
def test_widths_do_not_cut_a_title_into_a_header(top):
    header, row, last, settings = LAYOUTS["widths"]
    source = write("in.txt", top + header + row + last)
    assert text("convert", source, **settings, **first_setting(failure("convert", source, **settings))) == CLEAN


@pytest.mark.parametrize(
    ("under_header", "footer"), [("-- ------ ------\n", ""), ("", "\nSource: ONS\n"), ("", "Total      -1.75\n")]
)
def test_what_stands_around_fixed_width_rows_is_named(under_header, footer):
    header, row, last, settings = LAYOUTS["widths"]
    source = write("in.txt", header + under_header + row + last + footer)
    assert text("convert", source, **settings, **first_setting(failure("convert", source, **settings))) == CLEAN


def test_an_empty_file_with_known_columns_has_no_rows():
    for settings in ({"line_pattern": PATTERN}, {"names": NAMES}, {"names": NAMES, "widths": [1, 1, 1]}):
        for content in ("", "\n\n"):
            assert text("convert", write("in.log", content), **settings) == "id,name,amount\n"


def test_a_package_does_not_leave_a_layout_out():
    result = tidegate.run_command("package create", input=write("in.txt", "a::b\n1::2\n"), delimiter="::")
    assert "a package cannot record this delimiter setting" in said(result)


def test_a_file_that_is_padded_by_bytes_is_cut_by_bytes():
    lines = [name.encode().ljust(8) + b"123\n" for name in ("Ann", "Bo", "Zoë Lö")]
    found = rows("convert", write("in.txt", b"".join(lines)), widths=[8, 3], names=["name", "n"])
    assert found[-1] == {"name": "Zoë Lö", "n": 123}


def test_each_layout_keeps_the_line_of_a_row_that_does_not_fit_its_types():
    for header, row, last, settings in LAYOUTS.values():
        source = write("in.txt", header + row + (bad := last.replace("22", "2x")) + row)
        skipping = {"on_error": "skip", "rejects": "bad.jsonl", "types": {"id": "integer"}}
        assert len(rows("convert", source, **skipping, **settings)) == 2
        assert [(reject["line"], reject["text"] + "\n") for reject in records("bad.jsonl")] == [(2 + bool(header), bad)]


def test_names_for_a_later_step_and_for_other_formats():
    first = ("convert", {"input": write("in.csv", CLEAN), "output": "a.csv"})
    run(steps(first, ("convert", {"input": "a.csv", "names": "a,b,c", "skip_rows": 1, "output": "b.csv"})))
    assert read("b.csv") == CLEAN.replace("id,name,amount", "a,b,c")
    assert "widths has no effect on jsonl" in failure("convert", jsonl("in.jsonl", [{"a": 1}]), widths=[1])


UNSPLIT = [
    *(CLEAN.replace(",", sign) for sign in ("::", "||", "~|~", "~", "^", "\x01", "¦", ":")),
    "id  name    amount\n1   Ann       1.50\n22  Zoë Li   -3.25\n",
    'id name amount\n1 Ann 1.50\n22 "Zoë Li" -3.25\n',
]


@pytest.mark.parametrize("content", UNSPLIT)
def test_a_table_is_not_read_as_one_column(content):
    message = failure("convert", write("in.txt", content))
    assert text("convert", "in.txt", **first_setting(message)) == CLEAN
    if 'or delimiter: "," if each line is one cell' in message:
        whole = rows("convert", "in.txt", delimiter=",")
        assert column(whole, content.splitlines()[0]) == content.splitlines()[1:]


@pytest.mark.parametrize("gap", ["::", " ", "   "])
def test_a_title_or_a_bad_row_does_not_hide_the_separator(gap):
    table = "id,name,amount\n" + "1,Ann,1.50\n" * 4
    for content in (f"Sales\n\n{table}", f"{table}End of the file\n"):
        assert "use delimiter: " in failure("convert", write("in.txt", content.replace(",", gap)))


def test_commas_in_cells_do_not_hide_the_separator():
    source = write("movies.dat", "1::Toy Story (1995)::Comedy|Family\n2::President, The (1995)::Drama\n")
    assert first_setting(failure("convert", source)) == {"delimiter": "::"}


def test_a_log_is_not_read_under_its_first_line():
    source = write("app.log", "2026-01-31 10:00:01,123 INFO up\n2026-01-31 10:00:02,007 WARN slow disk\n")
    assert len(rows("convert", source, **first_setting(failure("convert", source)))) == 2


@pytest.mark.parametrize(
    "content",
    [
        "Full name\nAnn Lee\nBo Li\n",
        "Date of birth\n31 Jan 2026\n1 Feb 2026\n",
        "Full legal name\nAnn Mae Lee\nBo Wen Li\n",
        "address\n12 Main St\n3 High St\n",
        "phone\n030 123 456\n040 234 567\n",
        "symbol\nstd::vec\nstd::map\n",
        "Start time\n2026-01-31 10:00\n2026-01-31 11:00\n",
        "dc:title,n\nurn:a,1\nurn:b,2\n",
        "area m^2,n\nx^2,1\ny^2,2\n",
    ],
)
def test_an_ordinary_file_needs_no_setting(content):
    assert text("convert", write("in.csv", content)) == content


def test_the_messages_lead_through_a_published_file(public):
    source, settings = public / "published" / "noaa_co2.txt", {}
    settings |= first_setting(failure("convert", source))
    assert "otherwise header: false" in failure("convert", source, **settings)
    found = rows("convert", source, header=False, **settings)
    assert (len(found), len(found[0]), sum(column(found, "column_4"))) == (682, 7, Decimal("235891.84"))


def test_a_file_with_escapes_names_its_setting():
    message = failure("convert", write("in.csv", 'id,note\n1,"say \\"hi\\""\n'))
    assert rows("convert", "in.csv", **first_setting(message)) == [{"id": 1, "note": 'say "hi"'}]


def test_an_escape_before_an_ordinary_letter_stays():
    source = write("in.tsv", "a\tb\nC:\\temp\t\\N\n")
    assert rows("convert", source, escapechar="\\", null_values=["\\N"]) == [{"a": "C:\\temp", "b": None}]


@pytest.mark.parametrize("before", [0, 30_000])
def test_an_escaped_escape_makes_no_null(before):
    lines = [r"k,\\N", *["1,2"] * before, r"\N,\N", r"1,\\N", r'1,"\\N"', r"1,a \\N b"]
    found = rows("convert", write("in.csv", "\n".join(lines)), escapechar="\\", null_values=[r"\N"])
    assert [row[r"\N"] for row in found[before:]] == [None, r"\N", r"\N", r"a \N b"]


@pytest.mark.usefixtures("small_blocks")
def test_blocks_with_only_escaped_quotes_stand_among_others():
    cells = {
        r'"a \"b\""': 'a "b"',
        r'"\"""\""': '"""',
        r'"a\\"': "a\\",
        r"5\" nail": '5" nail',
        r'"C:\temp"': r"C:\temp",
        '"one\n""two"",\nthree\\""': 'one\n"two",\nthree"',
        "one\\\nsecond line": "one\nsecond line",
    }
    source = write("in.csv", "number,cell\n" + "".join(f"1000000,{cell}\n" for cell in cells))
    assert column(rows("convert", source, escapechar="\\", quotechar='"'), "cell") == list(cells.values())


CELLS = st.text(st.sampled_from([*'ab\\\\""\n\r,;\t #', "é", "\x1f"]), max_size=6)


@pytest.mark.usefixtures("small_blocks")
@hypothesis.settings(max_examples=hypothesis.settings().max_examples // 3)
@given(
    st.lists(st.tuples(CELLS | st.none(), CELLS | st.none()), min_size=1, max_size=5),
    st.sampled_from(["a\\", 'a"b', "a\\\\b", "a"]),
    st.sampled_from(["minimal", "always", "nonnumeric"]),
    st.sampled_from(",;\t"),
    st.sampled_from(["unix", "windows", "mac"]),
)
def test_what_fmt_writes_with_backslashes_reads_back(pairs, name, quote, delimiter, line_ending):
    written = [{name: first, "n": index, "z": second} for index, (first, second) in enumerate(pairs)]
    style = {"quote": quote, "delimiter": delimiter, "line_ending": line_ending}
    succeed("fmt", input=jsonl("in.jsonl", written), output="out.csv", escape="backslash", **style)
    settings = {"quotechar": '"', "skip_footer": 0, "types": {name: "text", "z": "text"}}
    assert rows("convert", "out.csv", escapechar="\\", **settings) == written


@pytest.mark.usefixtures("small_blocks")
@hypothesis.settings(max_examples=hypothesis.settings().max_examples // 3)
@given(st.lists(CELLS.filter(bool), min_size=1, max_size=5), st.sampled_from(['"', None]))
def test_escapes_outside_quotes_read_back(cells, quote):
    stream = io.StringIO()
    writer = csv.writer(stream, quoting=csv.QUOTE_NONE, escapechar="\\", quotechar=quote)
    writer.writerows([("n", "cell"), *enumerate(cells)])
    settings = {"escapechar": "\\", "quotechar": quote or "", "delimiter": ",", "types": {"cell": "text"}}
    assert column(rows("convert", write("in.csv", stream.getvalue()), skip_footer=0, **settings), "cell") == cells
