"""The types `percent`, `money`, `date excel` and `timestamp excel`."""

import datetime
import re
from decimal import Decimal

import hypothesis
import pytest
import xlsxwriter
import yaml
from hypothesis import given
from hypothesis import strategies as st
from spec_support import file_spec
from support import PAST_THE_SAMPLE, column, failure, jsonl, records, rows, run, said, steps, text, write

import tidegate


def cells(*values, delimiter=";", others="1"):
    return write("in.csv", f"n{delimiter}v\n" + "".join(f'{others}{delimiter}"{value}"\n' for value in values))


def values(source, declared, **arguments):
    return column(rows("convert", source, to="parquet", types={"v": declared}, **arguments), "v")


def hinted(message):
    """The first `types` in a hint, with its `null_values`."""
    found = re.search(r"types: \{.*?\}( and null_values: \[.*?\])?", message)
    return yaml.safe_load(found[0].replace(" and null_values", "\nnull_values"))


AMOUNTS = [
    ("percent", {"26.18%": "0.2618", "-5 %": "-0.05", "(0.5%)": "-0.005", "+1,200%": "12", "0": "0", ".5%": "0.005"}),
    ("percent", {"26,18\xa0%": "0.2618", "%7": "0.07", "\u22121,5%": "-0.015"}),
    ("percent", {"33.333333333333333333%": "0.33333333333333333333"}),
    ("money", {"$1,204.50": "1204.50", "(1,204.50)": "-1204.50", "-$3": "-3", "$-3": "-3", "($4)": "-4", "7": "7"}),
    ("money", {" $ (5.25) ": "-5.25", " $ -   ": "0", "12.50-": "-12.5", "$0.125": "0.125"}),
    ("money", {"1.204,50 €": "1204.50", "-€3": "-3", "1.204 €": "1204", "1\u202f204,5\xa0€": "1204.5"}),
    ("money", {"$1,204": "1204", "$12": "12"}),
    ("money", {"CHF 1'204.50": "1204.5"}),
    ("money", {"kr. 1.204,50": "1204.5", "kr. 3": "3"}),
    ("money", {"1 234,567 zł": "1234.567"}),
    ("money", {"₹12,34,567.80": "1234567.8"}),
    ("money", {"R$ 123.456.789.012.345.678,91": "123456789012345678.91"}),
    ("money comma", {"$1,204": "1.204"}),
    ("money EUR point", {"1.204 EUR": "1.204"}),
]


@pytest.mark.sampled_on_spark(5)
@pytest.mark.parametrize(("declared", "expected"), AMOUNTS)
def test_amounts_are_exact(engine, declared, expected):
    assert values(cells(*expected, ""), declared) == [*map(Decimal, expected.values()), None]


@pytest.mark.parametrize(
    ("declared", "cell"),
    [
        *(("money", cell) for cell in ("--3", "(-3)", "(3", "$3$", "1.2 MIO", "5%", "1,2,3", "-", "$", "1e5", "5 CR")),
        *(("percent", cell) for cell in ("26", "0.26", "$5", "%", "5%%")),
        *(("date excel", cell) for cell in ("60", "0", "-1", "45000.5", "45,000", "45.000", "20260131", "2958466")),
        ("money €", "$3"),
    ],
)
def test_a_cell_that_is_no_such_value_is_named(declared, cell):
    assert f"in.csv, line 2: column 'v' is declared as {declared}" in failure(
        "convert", cells(cell), types={"v": declared}
    )


@pytest.mark.parametrize("count", [1, PAST_THE_SAMPLE])
def test_two_currencies_are_not_summed(count):
    source = cells(*["$1.50"] * count, "€2.50")
    message = failure("sql", source, query="SELECT sum(v) AS v FROM data", types={"v": "money"})
    assert f"line {count + 2}: column 'v' has two currencies, $ and €" in message
    assert rows("convert", source, **hinted(message))[-1]["v"] == "€2.50"


def test_no_hint_names_money_for_two_currencies():
    message = failure("sort", cells("$1", "€2"), by="v")
    assert "in both $ and €" in message
    assert hinted(message) == {"types": {"v": "text"}}


def test_two_files_do_not_bring_two_currencies_together():
    write("drop/a.csv", "v\n$1.50\n")
    file = file_spec("drop", "new_files", types={"v": "money"})
    run(file)
    write("drop/b.csv", "v\n2\n")
    run(file)
    assert text("cat", ["drop/a.csv", "drop/b.csv"], types={"v": "money"}) == "v\n1.50\n2.00\n"
    write("drop/c.csv", "v\n€3\n")
    assert "two currencies, $ and €" in failure("cat", ["drop/a.csv", "drop/c.csv"], types={"v": "money"})
    assert "two currencies, $ and €" in failure("convert", "drop", types={"v": "money"})
    message = said(tidegate.run(file))
    assert "is in €, but earlier files had $" in message
    run(file_spec("drop", "new_files", **hinted(message)))
    assert column(records("out.parquet"), "v") == [Decimal("1.5"), 2, 3]


def test_later_rows_widen_the_type_and_settle_the_mark():
    assert values(cells(*["3"] * PAST_THE_SAMPLE, "(1.204,125 €)"), "money")[-1] == Decimal("-1204.125")
    assert values(cells(*["1.204 €"] * PAST_THE_SAMPLE, "2,5 €"), "money")[0] == 1204
    assert "can mean" in failure("convert", cells(*["3"] * PAST_THE_SAMPLE, "1.204"), types={"v": "money"})


@pytest.mark.parametrize("delimiter", ",;")
def test_an_open_decimal_mark_stops_until_it_is_named_or_shown(delimiter):
    message = failure("convert", cells("€1.204", delimiter=delimiter), types={"v": "money"})
    assert "'€1.204' can mean 1.204 or 1204" in message
    assert "{v: money point} or {v: money comma}" in message
    assert values("in.csv", "money point") == [Decimal("1.204")]
    assert values("in.csv", "money comma") == [1204]
    assert values(cells("€1.204", delimiter=delimiter, others="1.5"), "money") == [Decimal("1.204")]
    assert values(cells("€1.204", others="1,5"), "money") == [1204]


@pytest.mark.parametrize(
    ("given_cells", "total"),
    [
        (("26.18%", "1%"), "0.2718"),
        (("26,5 %", "N/A", "-"), "0.265"),
        (("$1,204.50", "(4.50)"), "1200"),
        (("12.00", "(4.50)"), "7.5"),
        (("1.204,50 €", "-4,50 €"), "1200"),
        (("USD 5", "USD 6"), "11"),
        (("R$ 5,50", "R$ -6,00"), "-0.5"),
    ],
)
def test_the_hints_name_these_types(given_cells, total):
    source, query = cells(*given_cells), "SELECT sum(v) AS v FROM data"
    messages = [failure("sql", source, query=query), failure("sort", source, by="v")]
    if "N/A" not in given_cells:
        messages.append(failure("convert", source, types={"v": "decimal"}))
    for message in messages:
        assert rows("sql", source, query=query, **hinted(message)) == [{"v": Decimal(total)}]


def test_the_hints_name_the_serial_types():
    assert hinted(failure("convert", cells("45000"), types={"v": "date"})) == {"types": {"v": "date excel"}}
    for declared in ("date", "date excel", "timestamp"):
        message = failure("convert", cells("45000.5"), types={"v": declared})
        assert rows("convert", "in.csv", **hinted(message))[0]["v"] == "2023-03-15T12:00:00"


@pytest.mark.sampled_on_spark(3)
@pytest.mark.parametrize(
    ("declared", "expected"),
    [
        ("timestamp excel", {"45000.75": "2023-03-15T18:00:00", "45000,333333333336": "2023-03-15T08:00:00"}),
        ("date excel", {"1": "1900-01-01", "59": "1900-02-28", "61": "1900-03-01", "2958465": "9999-12-31"}),
        ("date excel", {" 45000.0 ": "2023-03-15", "2026-01-31": "2026-01-31", "": None}),
        ("date excel-1904", {"0": "1904-01-01", "60": "1904-03-01"}),
    ],
)
def test_serial_dates(engine, declared, expected):
    assert column(rows("convert", cells(*expected), types={"v": declared}), "v") == list(expected.values())


TYPES = {"p": "percent", "m": "money", "d": "date excel"}
RECORD = {"p": "26.18%", "m": "($1,204.50)", "d": 45000}
TYPED = "p,m,d\n0.2618,-1204.50,2023-03-15\n"


def workbook(*lines):
    with xlsxwriter.Workbook("in.xlsx") as book:
        sheet = book.add_worksheet()
        for index, line in enumerate(lines):
            sheet.write_row(index, 0, line)
    return "in.xlsx"


def test_every_format_has_these_types():
    elements = "".join(f"<{name}>{value}</{name}>" for name, value in RECORD.items())
    for source in (
        write("in.csv", 'p,m,d\n26.18%,"($1,204.50)",45000\n'),
        jsonl("in.jsonl", [RECORD]),
        workbook(RECORD, RECORD.values()),
    ):
        assert text("convert", source, types=TYPES) == TYPED
    assert text("convert", write("in.xml", f"<all><r>{elements}</r></all>"), types=TYPES, tagname="r") == TYPED


def test_a_number_cell_keeps_its_decimal_point():
    assert values(workbook(["v"], [1.234], ["$1,204"]), "money") == [Decimal("1.234"), 1204]
    assert "1.204,50 €" in failure("convert", workbook(["v"], [1.234], ["1.204,50 €"]), types={"v": "money"})
    source = jsonl("in.jsonl", [{"v": 1.234}, {"v": "1.204,50 €"}])
    assert "1.204,50 €" in failure("convert", source, types={"v": "money"})
    assert values(jsonl("in.jsonl", [{"v": 1.234}]), "money") == [Decimal("1.234")]


@pytest.mark.parametrize(("code", "is_percent"), [("0.00%", True), ("0.0 %", True), ('0.0"%"', False), ("0.0", False)])
def test_number_cells_are_percentages_only_by_their_format(code, is_percent):
    with xlsxwriter.Workbook("in.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 1, ["n", 1, 2])
        sheet.write_column(0, 2, ["v", 0.2618, 1], book.add_format({"num_format": code}))
    if is_percent:
        assert values("in.xlsx", "percent") == [Decimal("0.2618"), 1]
    else:
        assert "{v: decimal}" in failure("convert", "in.xlsx", types={"v": "percent"})


def test_a_later_step_gets_the_values():
    source = write("in.csv", 'p,m,d\n26.18%,"($1,204.50)",45000\n')
    run(
        steps(
            ("convert", {"input": source, "types": TYPES, "output": "a.csv"}),
            ("sql", {"query": "SELECT p * m AS x, d + 1 AS d FROM data", "output": "b.jsonl"}),
        )
    )
    assert records("b.jsonl") == [{"x": Decimal("-315.3381"), "d": "2023-03-16"}]


def test_a_source_of_a_spec_has_these_types():
    write("in.csv", 'p,m,d\n26.18%,"($1,204.50)",45000\n')
    run(file_spec("in.csv", types=TYPES))
    assert records("out.parquet") == [
        {"p": Decimal("0.2618"), "m": Decimal("-1204.5"), "d": datetime.date(2023, 3, 15)}
    ]


@pytest.mark.parametrize("declared", ["money XYZ", "money point comma", "percent €", "date lotus"])
def test_a_wrong_entry_shows_before_the_run(declared):
    result = tidegate.validate(steps(("convert", {"input": cells("1"), "types": {"v": declared}})))
    assert "cannot use" in said(result)


@hypothesis.settings(max_examples=hypothesis.settings().max_examples // 3)
@given(
    st.lists(st.integers(-(10**20), 10**20), min_size=1, max_size=8),
    st.sampled_from([",.", ".,", " ,", "'."]),
    st.sampled_from([("${}", "-${}"), ("{} €", "({} €)"), ("GBP {}", "GBP {}-"), ("{}%", "-{}%")]),
)
def test_printed_amounts_read_back(cents, marks, forms):
    amounts = [Decimal(number).scaleb(-2) for number in cents]
    printed = [forms[n < 0].format(f"{abs(n):,.2f}".translate(str.maketrans(",.", marks))) for n in amounts]
    if "%" in forms[0]:
        assert values(cells(*printed), "percent") == [amount.scaleb(-2) for amount in amounts]
    else:
        assert values(cells(*printed), "money") == amounts
