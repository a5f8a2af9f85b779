"""A point or a comma before three digits can mark decimals or thousands, and is never taken for one by chance."""

import json
from decimal import Decimal
from pathlib import Path

import duckdb
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from spec_support import small_spec, target
from support import PAST_THE_SAMPLE, column, failure, read, records, rows, run, said, steps, succeed, text, write

import tidegate

SUM = "SELECT sum(amount) AS total FROM data"
COMMA, POINT = {"amount": "decimal-comma"}, {"amount": "decimal"}


def table(*lines, name="in.csv", separator=";"):
    return write(name, "".join(line.replace(";", separator) + "\n" for line in lines))


def amounts(source, **arguments):
    return column(rows("convert", source, **arguments), "amount")


def workbook(*cells):
    book = openpyxl.Workbook()
    for row in cells:
        book.active.append(row)
    book.save("in.xlsx")
    return "in.xlsx"


@pytest.mark.parametrize("separator", ";\t|")
def test_points_that_could_all_mark_thousands_need_a_type(separator):
    source = table("id;amount", "1;2.500", "2;900", separator=separator)
    message = failure("convert", source)
    assert "in.csv: column 'amount' has two readings: '2.500' can mean 2.500 or 2500" in message
    assert "types: {amount: decimal} or {amount: decimal-comma}" in message
    assert amounts(source, types=COMMA) == [2500, 900]
    assert amounts(source, types=POINT) == [Decimal("2.5"), 900]


@pytest.mark.parametrize(
    ("command", "arguments"),
    [
        *(("convert", {"output": f"refused.{to}"}) for to in ("parquet", "json", "arrow", "xlsx")),
        ("sql", {"query": SUM}),
        ("sql", {"query": "SELECT CAST(amount AS DOUBLE) AS v FROM data", "output": "refused.csv"}),
        ("select", {"filter": "amount > 1000", "output": "refused.csv"}),
        ("sort", {"by": "amount", "output": "refused.csv"}),
        ("dedup", {"keys": "amount", "output": "refused.csv"}),
    ],
)
def test_every_use_of_the_values_stops(command, arguments):
    assert "decimal-comma" in failure(command, table("id;amount", "1;2.500", "2;900"), **arguments)


@pytest.mark.parametrize("content", ['id,amount\n1,"2,500"\n2,900\n', "id;amount\n1;2,500\n2;900\n"])
def test_commas_that_could_all_mark_thousands_stay_text(content):
    assert amounts(write("in.csv", content)) == ["2,500", "900"]
    assert "decimal-comma" in failure("sql", "in.csv", query=SUM)
    assert "decimal-comma" in failure("sort", "in.csv", by="amount")
    assert amounts("in.csv", types=POINT) == [2500, 900]


@pytest.mark.parametrize("command", ["stats", "schema"])
def test_a_profile_names_the_two_readings(command):
    [found] = json.loads(text(command, table("amount", "2.500", "900", name="in.tsv"), to="json"))["fields"]
    assert (found["min"], found["doubt"]["cause"]) == (None, "'2.500' can mean 2.500 or 2500")


@pytest.mark.parametrize("output", [None, "b.tsv"])
@pytest.mark.parametrize("is_late", [False, True])
def test_kept_rows_stop_only_the_step_that_uses_their_values(output, is_late):
    source = table("id;amount", *["2;900"] * (PAST_THE_SAMPLE if is_late else 1), "1;2.500")
    first = ("select", {"input": source, "filter": "id = 1", "output": output})
    copy = ("convert", {"input": "$s1", "output": "copy.tsv"})
    count = ("sql", {"input": "$s1", "query": "SELECT sum(id) AS n FROM data", "output": "n.jsonl"})
    run(steps(first, copy, count))
    assert (read("copy.tsv"), records("n.jsonl")) == ("id\tamount\n1\t2.500\n", [{"n": 1}])
    load = ("db load", {"input": "$s1", "db": "duckdb:///x.duckdb", "table": "t", "create_table": True})
    for use in (("convert", {"input": "$s1", "output": "typed.parquet"}), load):
        assert "column 'amount' has two readings" in said(tidegate.run(steps(first, count, use)))


def test_whole_rows_are_compared_as_they_are_spelt():
    source = table("id;amount", "a;1.725", "a;1.725", "b;1.803")
    assert text("dedup", source, to="tsv") == "id\tamount\na\t1.725\nb\t1.803\n"
    assert text("transpose", source, to="tsv").endswith("amount\t1.725\t1.725\t1.803\n")
    assert "two readings" in failure("transpose", source, output="refused.csv")
    new = table("id;amount", "a;1.725", "a;1.725", "b;1.804", name="new.csv")
    assert json.loads(text("diff", [source, new], to="json"))["summary"]["changed_count"] == 1
    assert "two readings" in failure(
        "diff", [source, table("id;amount", "a;1.5", name="new.csv")], output="refused.json"
    )


def test_days_are_not_united_as_text(engine):
    days = [table("id;amount", "1;1.234,50", name="day1.csv"), table("id;amount", "2;2.500", name="day2.csv")]
    assert "day2.csv: column 'amount' has two readings" in failure("cat", days)
    assert column(rows("cat", days, types=COMMA), "amount") == amounts("day?.csv") == [Decimal("1234.5"), 2500]


def test_days_are_not_united_in_two_spellings():
    days = [table("id;amount", "1;1.234,50", name="day1.csv"), table("id;amount", "2;2.500", name="day2.csv")]
    assert "two readings" in failure("cat", days, output="refused.csv")


def test_the_hint_works_where_only_one_input_has_the_column():
    inputs = [table("id;amount", "1;2.500"), write("cities.csv", "id,city\n1,Oslo\n")]
    assert "two readings" in failure("join", inputs, on="id")
    assert rows("join", inputs, on="id", types=COMMA) == [{"id": 1, "amount": 2500, "city": "Oslo"}]


def test_an_output_between_steps_does_not_settle_the_mark():
    copy = ("convert", {"input": table("id;amount", "1;2.500"), "output": "b.tsv"})
    result = tidegate.run(steps(copy, ("sql", {"input": "b.tsv", "query": SUM, "output": "sum.jsonl"})))
    assert not result.ok
    assert "decimal-comma" in said(result)


def test_cells_can_be_copied_and_other_columns_used():
    source = table("id;amount", "1;2.500", "2;900")
    assert text("select", source, to="tsv", filter="id = 1") == "id\tamount\n1\t2.500\n"
    assert rows("sql", source, query="SELECT sum(id) AS n FROM data") == [{"n": 3}]


@pytest.mark.parametrize("cells", [["1.5", "2.500"], ["0.125", "2.500"], ["1234.500"], ["1.2345"], ["900", "12"]])
def test_ordinary_numbers_need_no_setting(cells):
    source = table("id;amount", *(f"1;{cell}" for cell in cells), name="in.tsv", separator="\t")
    assert amounts(source) == list(map(Decimal, cells))


@pytest.mark.parametrize(
    ("other", "cell", "meant"),
    [("0.5", "2.500", "2.5"), ("0,5", "2.500", "2500"), ("1.234.567", "2.500", "2500"), ("0,5", "2,500", "2.5")],
)
@pytest.mark.parametrize("is_late", [False, True])
def test_another_column_shows_the_mark(other, cell, meant, is_late):
    count = PAST_THE_SAMPLE if is_late else 0
    source = table("rate;amount", *["1;0"] * count, f"1;{cell}", f"{other};0")
    assert rows("sql", source, query=SUM) == [{"total": Decimal(meant)}]


def test_a_late_cell_of_the_column_shows_the_mark():
    source = table("id;amount", *["1;2.500"] * PAST_THE_SAMPLE, "2;0.125")
    assert amounts(source)[-2:] == [Decimal("2.5"), Decimal("0.125")]


@pytest.mark.parametrize(
    ("usual", "last"), [("1;1;900", "1;1;2.500"), ("0.5;1;2.500", "0.5;0,5;900"), ("0,5;1;2.500", "0,5;0.5;900")]
)
def test_a_late_row_casts_doubt(usual, last):
    assert "decimal-comma" in failure("sql", table("a;b;amount", *[usual] * PAST_THE_SAMPLE, last), query=SUM)


def test_one_declared_column_decides_for_the_others():
    source = table("tax;amount", "1.250;2.500")
    assert rows("convert", source, types=COMMA) == [{"tax": 1250, "amount": 2500}]


def test_a_point_is_decimal_among_commas_unless_the_file_has_decimal_commas():
    assert amounts(write("in.csv", "id,amount\n1,2.500\n")) == [Decimal("2.5")]
    assert "two readings" in failure("convert", write("in.csv", 'rate,amount\n"0,5",2.500\n'))


@pytest.mark.parametrize("declared", ["decimal", "float"])
def test_a_declared_type_has_one_mark(declared):
    source = table("id;amount", "1;1.234,50", "2;2.500")
    assert "types: {amount: decimal-comma}" in failure("convert", source, types={"amount": declared})
    assert amounts(source, types=COMMA) == [Decimal("1234.5"), 2500]


def test_a_file_with_commas_does_not_show_the_mark_of_one_without():
    write("day1.csv", "id,amount\n1,1.5\n")
    table("id;amount", "2;2.500", name="day2.csv")
    assert "types: {amount: decimal}" in failure("convert", "day?.csv")
    assert amounts("day?.csv", types=POINT) == [Decimal("1.5"), Decimal("2.5")]
    table("id;amount", "2;0.125", name="day2.csv")
    assert amounts("day?.csv") == [Decimal("1.5"), Decimal("0.125")]


def test_a_load_stops_until_the_source_has_the_type():
    def load(**reading):
        source = {"id": "sales", "type": "file", "connection_ref": "drop", "object": "in.csv", "load_mode": "full"}
        connections = [
            {"id": "drop", "type": "file", "config": {"path": "."}},
            {"id": "db", "type": "duckdb", "config": {"path": "db.duckdb"}},
        ]
        return tidegate.run(small_spec(connections=connections, sources=[source | reading], targets=[target("clean")]))

    def loaded():
        with duckdb.connect("db.duckdb") as database:
            return [amount for (amount,) in database.sql("SELECT amount FROM clean ORDER BY id").fetchall()]

    table("id;amount", "1;1.234,50", "2;2.500")
    assert (result := load()).ok, said(result)
    table("id;amount", "1;2.500", "2;900")
    assert "two readings" in said(load())
    assert loaded() == [Decimal("1234.5"), 2500]
    table("id;amount", "1;2,500", "2;900")
    assert "decimal-comma" in said(load())
    assert loaded() == [Decimal("1234.5"), 2500]
    table("id;amount", "1;2.500", "2;900")
    assert load(types=COMMA).ok
    assert loaded() == [2500, 900]


def test_only_text_cells_of_a_workbook_are_in_doubt():
    assert amounts(workbook(["note", "amount"], ["0,5", 2.125], ["1,5", 900])) == [Decimal("2.125"), 900]
    assert amounts(workbook(["rate", "amount"], ["0,5", "2.500"], ["1", 900])) == [2500, 900]
    source = workbook(["rate", "amount"], [0.5, "2.500"], [1, 900])
    assert "two readings" in failure("convert", source)
    assert amounts(source, types=COMMA) == [2500, 900]
    source = workbook(["id", "amount"], [1, "2.500"], [2, 1.5])
    assert "types: {amount: decimal}" in failure("convert", source)
    assert amounts(source, types=POINT) == [Decimal("2.5"), Decimal("1.5")]


@pytest.mark.parametrize("is_nested", [False, True])
def test_xml_text_is_in_doubt_at_any_depth(is_nested):
    def read(rate, **arguments):
        unit = ' unit="EUR"' if is_nested else ""
        record = f"<r><rate>{rate}</rate><amount{unit}>2.500</amount></r>"
        found = amounts(write("in.xml", f"<all>{record}{record}</all>"), **arguments)[0]
        return found["#text"] if is_nested else found

    assert (read("0.5"), read("0,5")) == (Decimal("2.5"), 2500)
    assert (read("1", types=POINT), read("1", types=COMMA)) == (Decimal("2.5"), 2500)
    assert "types: {amount: decimal} or {amount: decimal-comma}" in failure("convert", "in.xml")


@given(
    values=st.lists(
        st.integers(-(10**10), 10**10) | st.integers(0, 9999).map(lambda n: n * 1000), min_size=1, max_size=4
    ),
    is_german=st.booleans(),
)
def test_a_number_is_read_as_it_was_meant_or_not_at_all(values, is_german):
    meant = [Decimal(value) / 1000 for value in values]
    marks = str.maketrans(",.", ".,") if is_german else {}
    cells = [f"{value:,f}".translate(marks) for value in meant]
    source = table("id;amount", *(f"1;{cell}" for cell in cells))
    result = tidegate.run_command("convert", input=source, output="out.jsonl")
    if result.ok:
        assert column(records("out.jsonl"), "amount") in (meant, cells)
    else:
        assert "two readings" in said(result)
    assert amounts(source, types=COMMA if is_german else POINT) == meant


@pytest.mark.parametrize("to", ["csv", "tsv"])
@pytest.mark.parametrize(
    ("cell", "declared", "meant"), [("2.500", COMMA, 2500), ("2,500", COMMA, 2.5), ("2,500", POINT, 2500)]
)
def test_a_copy_means_what_was_declared(cell, declared, meant, to):
    succeed("convert", input=table("id;amount", f"1;{cell}", "2;900"), types=declared, output=f"copy.{to}")
    assert amounts(f"copy.{to}") == [meant, 900]


@pytest.mark.parametrize(
    ("command", "arguments"),
    [
        ("select", {"filter": "id = 1"}),
        ("head", {"n": 1}),
        ("dedup", {"keys": "shop"}),
        ("cat", {"input": ["in.csv", "in.csv"], "types": COMMA}),
        ("fill", {"fields": "amount", "value": "0", "types": COMMA}),
        ("convert", {"partition_by": "id", "format_out": "csv", "output": "parts/"}),
        ("split", {"chunksize": 1, "output": None, "dirname": "parts"}),
    ],
)
def test_a_copy_without_the_cell_that_showed_the_mark(command, arguments):
    table("id;shop;amount", "1;a;2.500", "2;a;900" if "types" in arguments else "2;a;1.234,50")
    succeed(command, **{"input": "in.csv", "output": "parts/copy.csv"} | arguments)
    assert amounts(str(min(Path("parts").rglob("*.csv"))))[0] == 2500


def test_a_computed_number_beside_decimal_commas():
    succeed("select", input=table("id;rate", "1;0,5"), add="amount = 2.500", output="copy.tsv")
    assert amounts("copy.tsv") == [Decimal("2.5")]


@pytest.mark.parametrize("count", [0, 1500])
def test_a_copy_among_commas_does_not_settle_the_mark(engine, count):
    source = table("id;amount", *["1;900"] * count, "2;2.500")
    assert "decimal-comma" in failure("convert", source, output="refused.csv")
    succeed("convert", input=source, types=COMMA, output="copy.csv")
    assert amounts("copy.csv")[-1] == 2500


@pytest.mark.parametrize(("command", "arguments"), [("convert", {}), ("cat", {"input": ["in.csv", "in.csv"]})])
def test_a_late_decimal_comma_stops_a_copy_among_commas(command, arguments):
    lines = ["rate;amount;fee", *["0.5;2.500;1"] * 1500]
    succeed(command, **{"input": table(*lines), "output": "copy.csv"} | arguments)
    assert amounts("copy.csv")[0] == Decimal("2.5")
    table(*lines, "0.5;900;0,5")
    result = tidegate.run_command(command, **{"input": "in.csv", "output": "copy.csv"} | arguments)
    assert not result.ok and "two readings" in said(result)


def test_a_late_decimal_comma_casts_doubt_among_commas():
    source = write("in.csv", "rate,amount\n" + "1,2.500\n" * 1500 + '"0,5",900\n')
    assert "'2.500' can mean 2.500 or 2500" in failure("sql", source, query=SUM)


def test_a_script_changes_some_of_the_numbers():
    script = write("s.py", "def process(row):\n    return row if row['id'] == 1 else row | {'amount': 1.5}\n")
    succeed("apply", input=table("id;amount", "1;2.500", "2;1.234,50"), script=script, output="copy.csv")
    assert amounts("copy.csv") == [2500, Decimal("1.5")]
