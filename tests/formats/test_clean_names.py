"""`clean_names`."""

from decimal import Decimal

import pyarrow
import pyarrow.parquet
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st
from spec_support import file_spec
from support import failure, jsonl, records, rows, run, said, steps, succeed, text, write

import tidegate
from tidegate.formats.clean_names import clean_name, cleaned_names

CLEANED = {
    "Unit Price (€)": "unit_price",
    " Größe / Breite ": "grosse_breite",
    "Łódź Café": "lodz_cafe",
    "orderID": "order_id",
    "HTTPStatus": "http_status",
    "kWh": "kwh",
    "Growth %": "growth_percent",
    "Order #": "order_number",
    "Driver's name": "drivers_name",
    "2024": "2024",
    "Цена, руб. (новый)": "цена_руб_новый",
    "価格（円）": "価格_円",
    "कुल कीमत": "कुल_कीमत",
    "?": "column",
}


def test_names():
    assert {name: clean_name(name) for name in CLEANED} == CLEANED


@given(st.lists(st.text("aA _2é€", max_size=4), unique=True))
def test_clean_names_differ_and_stay_as_they_are(names):
    cleaned = list(cleaned_names(names).values())
    assert len(set(cleaned)) == len(names)
    assert list(cleaned_names(cleaned).values()) == cleaned


@pytest.mark.parametrize("typed", ["unit_price", "UnitPrice"])
def test_every_format_with_either_name_in_types(typed):
    pyarrow.parquet.write_table(pyarrow.table({"UnitPrice": ["$1.50"]}), "in.parquet")
    with xlsxwriter.Workbook("in.xlsx") as book:
        book.add_worksheet().write_column(0, 0, ["UnitPrice", "$1.50"])
    write("in.csv", "UnitPrice\n$1.50\n")
    jsonl("in.jsonl", [{"UnitPrice": "$1.50"}])
    write("in.xml", "<all><r><UnitPrice>$1.50</UnitPrice></r><r><UnitPrice>$2</UnitPrice></r></all>")
    for extension in ("csv", "jsonl", "parquet", "xlsx", "xml"):
        found = rows("convert", f"in.{extension}", clean_names=True, types={typed: "money"})
        assert found[0] == {"unit_price": Decimal("1.5")}


def test_a_key_that_comes_late_is_cleaned(engine):
    source = jsonl("in.jsonl", [{"A b": 1}] * 1500 + [{"A b": 2, "Late Key": 3}])
    assert rows("convert", source, clean_names=True)[-1] == {"a_b": 2, "late_key": 3}


def test_names_that_collide_are_numbered_and_reported():
    source = write("in.csv", "Price ($),Price (€),price\n1,02,3\n")
    result = succeed("convert", input=source, output="out.jsonl", clean_names=True, types={"price_3": "integer"})
    assert records("out.jsonl") == [{"price_2": 1, "price_3": 2, "price": 3}]
    assert "'Price (€)' is read as 'price_3'" in said(result)


def test_files_are_united_by_their_clean_names():
    write("drop/a.csv", "Unit Price,ID\n1,1\n")
    write("drop/b.csv", "id,unit_price\n2,2\n")
    assert text("convert", "drop", clean_names=True) == "unit_price,id\n1,1\n2,2\n"
    jsonl("more/a.jsonl", [{"Unit Price": 1}])
    jsonl("more/b.jsonl", [{"unit_price": 2}])
    assert "cat" in failure("convert", "more", clean_names=True)
    assert text("cat", ["more/a.jsonl", "more/b.jsonl"], clean_names=True) == "unit_price\n1\n2\n"


def test_a_later_step_cleans_an_output_and_keeps_its_types():
    query = """SELECT '7' AS "Zip Code", [1] AS "All Items" FROM data"""
    for output in ("a.csv", "a.jsonl"):
        first = ("sql", {"input": write("in.csv", "a\n1\n"), "query": query, "output": output})
        run(steps(first, ("select", {"input": output, "clean_names": True, "fields": "zip_code", "output": "b.jsonl"})))
        assert records("b.jsonl") == [{"zip_code": "7"}]


def test_new_files_are_loaded_under_clean_names():
    file = file_spec("drop", "new_files", clean_names=True, types={"unit_price": "money"})
    write("drop/a.csv", "Unit Price (€)\n€1.50\n")
    run(file)
    write("drop/b.csv", "unit price\n€2\n")
    assert "missing" not in said(run(file))
    assert records("out.parquet") == [{"unit_price": Decimal("1.5")}, {"unit_price": 2}]


def test_new_files_cannot_trade_two_columns():
    write("drop/a.csv", "Price ($),Price (€)\n1,2\n")
    file = file_spec("drop", "new_files", clean_names=True)
    assert "would both be 'price'" in said(tidegate.run(file))
