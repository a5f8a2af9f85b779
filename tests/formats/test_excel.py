import datetime
import json
import struct
import sys
import zipfile
from datetime import date, time, timedelta
from decimal import Decimal
from pathlib import Path

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
import python_calamine
import xlsxwriter
import xlwt
from hypothesis import given
from hypothesis import strategies as st
from support import (
    PAST_THE_SAMPLE,
    cli,
    column,
    failure,
    jsonl,
    read,
    records,
    rows,
    run,
    said,
    steps,
    succeed,
    text,
    write,
)

import tidegate
from tidegate.formats import xlsx_archive

TABLE = [["id", "city", "sum"], [1, "Oslo", 0.1], [2, "Rome", 3]]
CLEAN = "id,city,sum\n1,Oslo,0.1\n2,Rome,3\n"
NOON = datetime.datetime(2026, 1, 31, 12, 30, 15, 250_000)


def book(cells=None, name="in.xlsx", **sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for title, content in (sheets or {"data": cells}).items():
        sheet = workbook.create_sheet(title)
        for row in content:
            sheet.append(row)
    workbook.save(name)
    return name


def with_formulas(*results):
    with xlsxwriter.Workbook("in.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row(0, 0, ["n", "result"])
        for index, result in enumerate(results, 1):
            sheet.write(index, 0, index)
            sheet.write_formula(index, 1, "=A2*2", None, result)
    return "in.xlsx"


def notes(source, **arguments):
    return said(succeed("convert", input=source, output="out.csv", **arguments))


def written(source, command="convert", **arguments):
    succeed(command, input=source, output="out.xlsx", **arguments)
    return openpyxl.load_workbook("out.xlsx").active


def test_values_keep_their_types():
    source = book(
        [
            ["n", "x", "code", "ok", "day", "at", "clock", "span"],
            [3.0, 0.1, "007", True, date(1850, 5, 1), NOON, time(9, 30), timedelta(hours=36)],
            [-(10**15), 1e-7, "12", False, date(2026, 1, 31), NOON.date(), time(0, 0), timedelta(minutes=5)],
        ]
    )
    assert [list(row.values()) for row in rows("convert", source, to="parquet")] == [
        [3, Decimal("0.1"), "007", True, date(1850, 5, 1), NOON, "09:30:00", "36:00:00"],
        [
            -(10**15),
            Decimal("1e-7"),
            "12",
            False,
            date(2026, 1, 31),
            datetime.datetime(2026, 1, 31),
            "00:00:00",
            "00:05:00",
        ],
    ]


def test_an_odd_cell_in_the_last_row_loses_nothing():
    records = rows("convert", book([["a", "b"], *[[7, 7]] * PAST_THE_SAMPLE, [2.6, 2.6], ["0042", 1]]))
    assert records[-3:] == [{"a": "7", "b": 7}, {"a": "2.6", "b": Decimal("2.6")}, {"a": "0042", "b": 1}]


def test_a_number_is_not_read_in_the_style_of_a_text_cell():
    source = book([["a"], [1.234], ["2,5"]])
    assert "decimal comma" in failure("convert", source)
    assert column(rows("convert", source, types={"a": "text"}), "a") == ["1.234", "2,5"]


@pytest.mark.parametrize(
    ("cells", "note"),
    [
        ([["Sales in March"], [], *TABLE], "skipped 2 rows above the header"),
        ([TABLE[0], TABLE[1], [], TABLE[2]], "skipped 1 blank row"),
        ([*[[]] * 99, *([None, None, *row] for row in TABLE)], "blank rows above row 100"),
        ([["Sales in\nMarch"], [], *([None, None, *row] for row in TABLE)], "skipped 2 rows above the header"),
    ],
)
def test_untidy_sheets_read_like_the_clean_one(cells, note):
    assert note in notes(book(cells))
    assert read("out.csv") == CLEAN


def test_layout_arguments_count_rows_of_the_sheet():
    source = book([[], ["two\nlines", "b", "c"], *TABLE, [], ["Total", "x\ny", 3.1]])
    assert "skip_footer: 1" in failure("convert", source, skip_rows=2)
    assert text("convert", source, skip_rows=2, skip_footer=1) == CLEAN
    assert text("convert", source, skip_rows=4, skip_footer=1, header=False) == "column_1,column_2,column_3\n2,Rome,3\n"
    assert "no rows are left" in failure("convert", source, skip_rows=9)


def test_messages_name_the_sheet_and_its_row():
    source = book([[], ["a", "n"], ["two\nlines", 1], ["x", "N/A"]])
    assert "in.xlsx, sheet 'data', row 4: column 'n'" in failure("convert", source, types={"n": "integer"})
    assert column(rows("convert", source, null_values=["N/A"]), "n") == [1, None]
    assert column(rows("convert", source, infer=False), "n") == ["1", "N/A"]
    assert "sheet 'data', row 2: this row holds only numbers" in failure("convert", book([[], [5, 6], [1, 2]]))


def test_the_first_sheet_with_data_is_the_default():
    source = book(cover=[], orders=TABLE, returns=[["r"], [1]])
    assert "read the sheet 'orders'; table can choose 'returns'" in notes(source)
    assert read("out.csv") == CLEAN
    assert rows("convert", source, sheet="Returns") == [{"r": 1}]
    assert "did you mean 'returns'" in failure("convert", source, table="retruns")
    assert "the sheet is empty" in failure("convert", source, table="cover")


def test_formulas_give_their_values():
    assert column(rows("convert", with_formulas(2, 0.5)), "result") == [2, Decimal("0.5")]
    assert "the 0 in B3 may be a formula" in failure("convert", with_formulas(2, 0))


def test_a_formula_without_a_value_is_neither_null_nor_zero():
    assert "formula in B2 was saved without its value" in failure("convert", with_formulas(0, 0))
    source = book([*TABLE, [None, None, "=SUM(C2:C3)"]])
    assert "formula in C4 was saved without its value" in failure("convert", source)
    assert text("convert", source, skip_footer=1) == CLEAN
    assert column(rows("convert", source, null_values=["#UNCALCULATED"]), "sum")[-1] is None


def test_an_error_cell_is_text_until_it_is_declared_null():
    source = with_formulas(2, "#DIV/0!")
    assert "B3 holds the error '#DIV/0!'" in notes(source)
    assert column(rows("convert", source), "result") == ["2", "#DIV/0!"]
    assert column(rows("convert", source, null_values=["#DIV/0!"]), "result") == [2, None]


def old_book(name):
    workbook = xlwt.Workbook()
    workbook.add_sheet("empty")
    sheet = workbook.add_sheet("data")
    for position, (title, value) in enumerate({"id": 3, "sum": 0.1, "code": "007", "ok": True}.items()):
        sheet.write(0, position, title)
        sheet.write(1, position, value)
    sheet.write(0, 4, "day")
    sheet.write(1, 4, date(2026, 1, 31), xlwt.easyxf(num_format_str="dd/mm/yyyy"))
    workbook.save(name)
    return name


@pytest.mark.parametrize("name", ["in.xls", "misnamed.xlsx", "no_extension"])
def test_xls(name):
    expected = {"id": 3, "sum": Decimal("0.1"), "code": "007", "ok": True, "day": date(2026, 1, 31)}
    assert rows("convert", old_book(name), to="parquet") == [expected]


def test_what_xls_leaves_open_is_named():
    workbook = xlwt.Workbook()
    sheet = workbook.add_sheet("data")
    for index, cells in enumerate([("day", "twice"), (46_000, xlwt.Formula("A2*2")), (-300, None)]):
        for position, value in enumerate(cells):
            sheet.write(index, position, value, xlwt.easyxf(num_format_str="yyyy-mm-dd"))
    workbook.save("in.xls")
    assert "the formula in B2 was saved without its value" in failure("convert", "in.xls", skip_footer=1)
    as_null = {"null_values": ["#UNCALCULATED"]}
    assert column(rows("convert", "in.xls", skip_footer=1, **as_null), "twice") == [None]
    assert "A3 could be a time of day, or a date before 1900" in failure("convert", "in.xls", **as_null)


def test_an_xls_formula_that_a_spreadsheet_program_left_blank_is_null(monkeypatch):
    # Such a program adds a RecalcId record to those that xlwt writes.
    recalc_id = struct.pack("<HHHHI", 0x1C1, 8, 0x1C1, 0, 101_716)
    monkeypatch.setattr(xlwt.BIFFRecords.UseSelfsRecord, "get", lambda record: recalc_id)
    workbook = xlwt.Workbook()
    sheet = workbook.add_sheet("data")
    for index, cells in enumerate([("n", "late"), (1, xlwt.Formula('IF(A2>1,"yes","")'))]):
        for position, value in enumerate(cells):
            sheet.write(index, position, value)
    workbook.save("in.xls")
    assert rows("convert", "in.xls") == [{"n": 1, "late": None}]


@pytest.mark.parametrize(
    ("results", "program", "message"),
    [
        ([0, 0], 0, "the formula in B2 was saved without its value"),
        ([0, 4], 0, "B2"),
        ([0, 4], 101_716, None),
        ([2, 4], 0, None),
    ],
)
def test_an_xls_formula_that_was_saved_as_zero(monkeypatch, results, program, message):
    recalc_id = struct.pack("<HHHHI", 0x1C1, 8, 0x1C1, 0, program)
    monkeypatch.setattr(xlwt.BIFFRecords.UseSelfsRecord, "get", lambda record: recalc_id)
    workbook = xlwt.Workbook()
    sheet = workbook.add_sheet("data")
    for index, cells in enumerate([("n", "twice"), (0, xlwt.Formula("A2*2")), (2, xlwt.Formula("A3*2"))]):
        for position, value in enumerate(cells):
            sheet.write(index, position, value)
    workbook.save("in.xls")
    content = Path("in.xls").read_bytes()
    for result in results:
        content = content.replace(struct.pack("<Q", 0xFFFF000000000003), struct.pack("<d", result), 1)
    write("in.xls", content)
    if message:
        assert message in failure("convert", "in.xls")
    else:
        assert column(rows("convert", "in.xls"), "twice") == results


def test_a_glob_unites_by_name():
    book(TABLE, "1.xlsx")
    old_book("2.xls")
    assert text("select", "*.xls*", fields="id,city,code") == "id,city,code\n1,Oslo,\n2,Rome,\n3,,007\n"


def test_standard_input_is_known_by_its_first_bytes():
    assert cli("convert", "-", "-", "-O", "csv", stdin=Path(book(TABLE)).read_bytes()).stdout == CLEAN


@pytest.mark.parametrize(
    ("name", "arguments"), [("test", {}), ("sheets", {"table": "data"}), ("test_skip_lines", {"skip_rows": 3})]
)
def test_public_workbooks(public, name, arguments):
    def values(source, **arguments):
        return [list(row.values()) for row in rows("convert", str(public / "csvkit" / source), "parquet", **arguments)]

    assert values(f"{name}.xlsx", **arguments) == values("testxlsx_converted.csv")


def test_a_real_workbook(public):
    records = rows("convert", str(public / "csvkit/realdata/ne_1033_data.xlsx"))
    assert (len(records), len(records[0])) == (1036, 14)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda content: b"", "the file is empty"),
        (lambda content: b"a,b\n1,2\n", "it is not an xlsx or xls workbook"),
        (lambda content: content[:-200], "the workbook is damaged"),
        (lambda content: content.replace(b"sheet1.xml", b"sheet9.xml"), "the workbook is damaged"),
        (lambda content: content.replace(b"xl/workbook.xml", b"word/letter.xml"), "it is a zip archive"),
        (lambda content: Path(old_book("in.xls")).read_bytes()[:700], "the workbook is damaged"),
        (
            lambda content: (
                Path(old_book("in.xls"))
                .read_bytes()
                .replace("Workbook".encode("utf-16-le") + bytes(16), "EncryptedPackage".encode("utf-16-le"))
            ),
            "the workbook is encrypted",
        ),
        (lambda content: Path(book([])).read_bytes(), "every sheet is empty"),
    ],
)
def test_a_bad_file_is_named(damage, cause):
    assert f"bad.xlsx: {cause}" in failure("convert", write("bad.xlsx", damage(Path(book(TABLE)).read_bytes())))


def test_a_workbook_that_unpacks_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(xlsx_archive, "MAX_UNPACKED_BYTES", 10**6)
    with zipfile.ZipFile(book(TABLE), "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/padding.xml", bytes(10**6))
    assert "unpacks to more than" in failure("convert", "in.xlsx")


def test_a_far_cell_is_refused_only_if_it_has_a_value():
    workbook = openpyxl.load_workbook(book(TABLE))
    workbook.active["XFD1048576"].number_format = "0.00"
    workbook.save("in.xlsx")
    assert text("convert", "in.xlsx") == CLEAN
    workbook.active["XFD1048576"] = 1
    workbook.save("in.xlsx")
    assert "as far as XFD1048576" in failure("convert", "in.xlsx")


def test_a_missing_extra_is_reported(monkeypatch):
    file = steps(("convert", {"input": book(TABLE), "output": "out.csv"}))
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    assert "pip install 'tidegate[excel]'" in said(tidegate.validate(file))


def test_a_package_describes_and_checks_it():
    succeed("package create", input=book([["Sales in March"], [], *TABLE]))
    assert succeed("package validate", output="report.txt").ok


def test_written_text_stays_text():
    texts = ["=1+1", "https://example.com", "007", " <a> & b ", "two\r\nlines", "#N/A", "TRUE"]
    cells = [cell for [cell] in written(jsonl("in.jsonl", [{"=t": value} for value in texts])).iter_rows()]
    assert [cell.value for cell in cells] == ["=t", *texts]
    assert {(cell.data_type, cell.hyperlink) for cell in cells} == {("s", None)}


def test_written_values_have_their_cell_types_unless_that_would_change_them():
    table = {
        "n": [999_999_999_999_999, 1_234_567_890_123_456],
        "x": [Decimal("0.1"), Decimal("1.234567890123456")],
        "f": [0.1 + 0.2, float("inf")],
        "ok": [True, None],
        "day": [date(2026, 1, 31), date(1850, 5, 1)],
        "at": [NOON, NOON.replace(microsecond=1)],
        "clock": [time(9, 30), None],
        "other": [None, [1, 2]],
        "instant": [None, NOON.replace(tzinfo=datetime.UTC)],
    }
    pyarrow.parquet.write_table(pyarrow.table(table), "in.parquet")
    _, exact, as_text = written("in.parquet").values
    assert exact == (
        999_999_999_999_999,
        0.1,
        0.1 + 0.2,
        True,
        datetime.datetime(2026, 1, 31),
        NOON,
        time(9, 30),
        None,
        None,
    )
    assert as_text == (
        *("1234567890123456", "1.234567890123456", "inf", None, "1850-05-01"),
        *("2026-01-31 12:30:15.000001", None, "[1,2]", "2026-01-31 12:30:15.25+00:00"),
    )
    assert python_calamine.load_workbook("out.xlsx").sheet_names == ["Sheet1"]


def test_written_rows_are_in_order_and_typed_from_all_rows():
    source = write("in.csv", "n,code\n" + "".join(f"{n},7\n" for n in range(PAST_THE_SAMPLE)) + "-1,007\n")
    _, *values = written(source, "sort", by="n", desc=True).values
    assert values == [*((n, "7") for n in reversed(range(PAST_THE_SAMPLE))), (-1, "007")]


def test_a_later_step_reads_every_written_row():
    source = jsonl("in.jsonl", [{"t": "x", "n": 1}, {"t": None, "n": None}])
    run(steps(("convert", {"input": source, "output": "mid.xlsx"}), ("convert", {"output": "out.jsonl"})))
    assert records("out.jsonl") == records(source)


def test_no_rows_keep_their_header():
    assert list(written(write("in.csv", "a,b\n")).values) == [("a", "b")]


def test_what_a_sheet_cannot_hold_is_refused():
    assert written(jsonl("in.jsonl", [{"t": "é" * 32_767}]))["A2"].value == "é" * 32_767
    source = jsonl("in.jsonl", [{"t": "😀" * 16_384}])
    assert "column 't' has more than the 32,767 characters" in failure("convert", source, output="refused.xlsx")
    source = write("in.csv", "n\n" + "1\n" * 1_048_576)
    assert "more than the 1,048,575 rows" in failure("convert", source, output="refused.xlsx")


RECORDS = st.fixed_dictionaries(
    {
        "n": st.integers(-(2**63), 2**63 - 1),
        "x": st.none() | st.decimals(-(10**14), 10**14, places=4),
        "t": st.none() | st.text() | st.sampled_from(["_x0041_", "_x0041_x0042_", "_x0041\x01", "_x005F_"]),
        "ok": st.none() | st.booleans(),
        "day": st.none() | st.dates(),
        "at": st.none() | st.datetimes() | st.datetimes().map(lambda at: at.replace(microsecond=0)),
    }
)


@given(st.lists(RECORDS, min_size=1))
def test_round_trip(records):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), "in.parquet")
    succeed("convert", input="in.parquet", output="out.xlsx")
    assert rows("convert", "out.xlsx", "parquet", skip_rows=0, types={"t": "text", "at": "timestamp"}) == records


@pytest.mark.parametrize("names", ["a", "ab", "abc"])
def test_rows_of_nulls_and_of_empty_strings_read_back_exactly(names):
    nulls = dict.fromkeys(names)
    written = [nulls, dict.fromkeys(names, "x"), nulls, nulls | {"a": ""}, dict.fromkeys(names, "y"), nulls, nulls]
    succeed("convert", input=write("in.jsonl", "\n".join(map(json.dumps, written))), output="out.xlsx")
    assert rows("convert", "out.xlsx") == written
