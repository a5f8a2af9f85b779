"""Typing never changes a value, and nothing compares as text by accident."""

import datetime as dt
from decimal import Decimal

import pyarrow.parquet
import pytest
from support import PAST_THE_SAMPLE, cli, column, failure, records, rows, run, said, steps, succeed, text, write

import tidegate

pytestmark = [pytest.mark.usefixtures("engine"), pytest.mark.sampled_on_spark(4)]


def one_column(*cells):
    return write("in.csv", "n,v\n" + "".join(f'{n},"{cell}"\n' for n, cell in enumerate(cells)))


def utc(*parts):
    return dt.datetime(*parts, tzinfo=dt.UTC)


TYPED = [
    (["1", "-20"], [1, -20]),
    (["9223372036854775807"], [2**63 - 1]),
    (["9223372036854775808", "1"], [2**63, 1]),
    (["1.5", "2", "-0.25"], [Decimal("1.5"), 2, Decimal("-0.25")]),
    ([".097"], [Decimal("0.097")]),
    (["1.234"], [Decimal("1.234")]),
    (["12345678901234567.89", "0.00042"], [Decimal("12345678901234567.89"), Decimal("0.00042")]),
    (["1.2345E+03", "1e-05", "7"], [Decimal("1234.5"), Decimal("0.00001"), 7]),
    (["1.5e300", "2.5"], [1.5e300, 2.5]),
    ([" 12 ", "3", ""], [12, 3, None]),
    (["1.234,50", "7,25"], [Decimal("1234.5"), Decimal("7.25")]),
    (["1,234.50", "7"], [Decimal("1234.5"), 7]),
    (["1,234,567", "1,000"], [1234567, 1000]),
    (["1\xa0234,5"], [Decimal("1234.5")]),
    (["true", "FALSE"], [True, False]),
    (["2024-02-29"], [dt.date(2024, 2, 29)]),
    (["31.01.2026", "1.2.2026"], [dt.date(2026, 1, 31), dt.date(2026, 2, 1)]),
    (["02/01/2014", "31/12/2012"], [dt.date(2014, 1, 2), dt.date(2012, 12, 31)]),
    (["1/31/2024", "2/1/2024"], [dt.date(2024, 1, 31), dt.date(2024, 2, 1)]),
    (["2024/01/31"], [dt.date(2024, 1, 31)]),
    (["31 Jan 2024", "1 MAY 2024"], [dt.date(2024, 1, 31), dt.date(2024, 5, 1)]),
    (["March 5, 2024"], [dt.date(2024, 3, 5)]),
    (["5/19/2006 0:00:00", "5/1/2006 13:05"], [dt.datetime(2006, 5, 19), dt.datetime(2006, 5, 1, 13, 5)]),
    (["5/19/2006 1:05 PM"], [dt.datetime(2006, 5, 19, 13, 5)]),
    (
        ["2026-01-01T10:00:00.5", "2026-01-01 10:00"],
        [dt.datetime(2026, 1, 1, 10, 0, 0, 500000), dt.datetime(2026, 1, 1, 10)],
    ),
    (["2026-01-01T10:00:00+02:00", "2026-01-01 10:00:00Z"], [utc(2026, 1, 1, 8), utc(2026, 1, 1, 10)]),
]
TEXT = [
    ["007", "1"], ["0E8"], ["1E5"], ["0x1F"], ["NA"], ["f", "t"], ["+49301234"], ["1_000"], ["00.11"],
    ["NaN", "1"],
    ["1" * 39], ["１２"], ["03/04/2026"], ["2023-02-29"], ["2026-01-01", "2026-01-01 10:00:00"], ["1/2/26"], ["10:30"],
    ["2026-01-01T10:00:00", "2026-01-01T10:00:00Z"], ["123 456 789"], ["yes", "no"], ["2026-01-01 24:00:00"],
]  # fmt: skip


@pytest.mark.parametrize(("cells", "values"), TYPED)
def test_a_column_whose_cells_all_have_one_reading_is_typed(cells, values):
    found = column(rows("convert", one_column(*cells), to="parquet"), "v")
    assert found == values
    assert not any(isinstance(value, str) for value in found)


@pytest.mark.parametrize("cells", TEXT)
@pytest.mark.parametrize("to", ["jsonl", "parquet"])
def test_any_other_column_is_text(cells, to):
    assert column(rows("convert", one_column(*cells), to=to), "v") == cells


@pytest.mark.parametrize("cells", [cells for cells, _ in TYPED] + TEXT)
def test_cells_keep_their_text_from_csv_to_csv(cells):
    assert column(rows("convert", one_column(*cells), to="csv"), "v") == cells
    # A step that drops rows may drop the one that showed what the comma means.
    assert column(rows("dedup", one_column(*cells), to="csv"), "v") == ["1000" if c == "1,000" else c for c in cells]


@pytest.mark.parametrize("to", ["csv", "tsv", "json", "jsonl", "parquet"])
def test_values_after_the_sample_survive(to):
    source = write("in.csv", "v\n" + "7\n" * PAST_THE_SAMPLE + "2.6\n0042\n")
    assert column(rows("convert", source, to=to), "v")[-3:] == ["7", "2.6", "0042"]


@pytest.mark.parametrize(
    ("usual", "last", "values"),
    [
        ("7", "2.6", [7, Decimal("2.6")]),
        ("1.5", "0.00042", [Decimal("1.5"), Decimal("0.00042")]),
        ("7", "98765432109876543210", [7, 98765432109876543210]),
        ("", "5", [None, 5]),
        ("7", '""', [7, None]),
        ("03/04/2026", "31/12/2026", [dt.date(2026, 4, 3), dt.date(2026, 12, 31)]),
        ("1.234", '"1.234,5"', [1234, Decimal("1234.5")]),
        ("2026-01-01", "2026-02-30", ["2026-01-01", "2026-02-30"]),
    ],
)
def test_the_last_row_decides_the_type_as_much_as_the_first(usual, last, values):
    source = write("in.csv", "k,v\n" + f"a,{usual}\n" * PAST_THE_SAMPLE + f"b,{last}\n")
    assert column(rows("convert", source, to="parquet"), "v")[-2:] == values


@pytest.mark.parametrize(
    ("command", "arguments"),
    [
        ("select", {"filter": 'k == "a"'}),
        ("dedup", {"keys": "j"}),
        ("sql", {"query": "SELECT v FROM data WHERE k = 'a'"}),
        ("sql", {"query": "SELECT v FROM data LIMIT 1"}),
        ("sql", {"query": "SELECT v FROM data ORDER BY k LIMIT 1"}),
    ],
)
def test_a_row_that_is_dropped_still_counts_for_the_type(command, arguments):
    source = write("in.csv", "j,k,v\n" + "x,a,7\n" * PAST_THE_SAMPLE + "x,b,007\n")
    assert rows(command, source, **arguments)[0]["v"] == "7"


def test_long_ids_stay_apart():
    source = write("in.csv", "id\n98765432109876543210\n98765432109876543211\n")
    assert column(rows("dedup", source, keys="id"), "id") == [98765432109876543210, 98765432109876543211]


def test_a_sum_is_exact_in_parquet():
    source = write("in.csv", "n\n9007199254740993\n9007199254740993\n1\n")
    assert rows("sql", source, query="SELECT sum(n) AS total FROM data", to="parquet") == [{"total": 18014398509481987}]


def test_arithmetic_does_not_overflow_an_inferred_precision():
    source = write("in.csv", "a,b\n999999999999.50,99999999999.25\n")
    assert column(rows("select", source, add="c = a * b"), "c") == [Decimal("99999999999200000000000.375")]


@pytest.mark.parametrize(("command", "arguments"), [("select", {"fields": "zip,cc,n,d"}), ("sort", {"by": "zip"})])
def test_codes_and_dates_pass_through(command, arguments):
    content = "zip,cc,n,d\n02134,NA,0,03/04/2026\n"
    assert text(command, write("in.csv", content), **arguments) == content


def test_codes_are_strings_and_a_blank_is_null():
    source = write("in.csv", "code,ok\n0x1F,true\n0E8,\n")
    assert rows("convert", source, to="json") == [{"code": "0x1F", "ok": True}, {"code": "0E8", "ok": None}]


def test_a_quoted_blank_is_empty_text_but_no_number():
    content = 'name,n\nAnn,1\n"",""\n,2\n'
    assert rows("convert", write("in.csv", content))[1:] == [{"name": "", "n": None}, {"name": None, "n": 2}]
    assert text("convert", "in.csv") == content


def test_numbers_are_ordered_as_numbers():
    source = write("in.csv", "amt\n10\n9\n100\n")
    assert column(rows("sort", source, by="amt"), "amt") == [9, 10, 100]
    succeed("convert", input=source, output="mid.jsonl")
    assert rows("sql", "mid.jsonl", query="SELECT max(amt) AS top FROM data") == [{"top": 100}]


ORDERINGS = [
    ("sort", {"by": "amt"}),
    ("select", {"filter": "amt > 9"}),
    ("select", {"filter": 'amt > "9"'}),
    ("select", {"filter": "amt == 9"}),
    ("select", {"where": "amt BETWEEN '1' AND '9'"}),
    ("select", {"add": "twice = amt * 2"}),
    ("sql", {"query": "SELECT max(amt) FROM data"}),
    ("sql", {"query": "SELECT sum(amt) FROM data"}),
    ("sql", {"query": "SELECT arg_max(k, amt) FROM data"}),
    ("sql", {"query": "SELECT * FROM data ORDER BY 2"}),
    ("sql", {"query": "WITH t AS (SELECT trim(amt) AS x FROM data) SELECT rank() OVER (ORDER BY x) FROM t"}),
    ("sql", {"query": "SELECT a.k FROM data a JOIN data b ON a.amt < b.amt LIMIT 1"}),
]


@pytest.mark.parametrize(("command", "arguments"), ORDERINGS)
@pytest.mark.parametrize("rows_before", [0, PAST_THE_SAMPLE])
def test_a_stray_cell_is_named_instead_of_ordering_as_text(command, arguments, rows_before):
    source = write("in.csv", "k,amt\n" + "a,5\n" * rows_before + "a,10\nb,N/A\nc,9\n")
    message = failure(command, source, **arguments)
    assert "'N/A'" in message
    assert "null_values" in message


def test_the_remedies_for_a_stray_cell_work():
    source = write("in.csv", "amt\n10\nN/A\n9\n")
    assert rows("select", source, filter="amt > 9", null_values=["N/A"]) == [{"amt": 10}]
    assert column(rows("sort", source, by="amt", types={"amt": "text"}), "amt") == ["10", "9", "N/A"]
    assert rows("sql", source, query="SELECT max(TRY_CAST(amt AS INT)) AS top FROM data") == [{"top": 10}]


def test_numbers_below_a_long_run_of_words_are_not_ordered_as_text():
    source = write("in.csv", "amt\n" + "pending\n" * 3000 + "".join(f"{n}\n" for n in range(9000)))
    assert "'pending'" in failure("sort", source, by="amt")


def test_real_text_with_a_few_numbers_is_ordered():
    source = write("in.csv", "title\nUp\n1917\nJaws\nAlien\n")
    assert column(rows("sort", source, by="title"), "title") == ["1917", "Alien", "Jaws", "Up"]


@pytest.mark.parametrize(
    ("cells", "declared", "first"),
    [
        (["03/04/2026", "04/03/2026"], "date %d/%m/%Y", "04/03/2026"),
        (["1,234", "5"], "decimal", "5"),
        (["1,234", "5"], "decimal-comma", "1,2340"),
        (["12", "007"], "integer", "007"),
    ],
)
def test_an_unclear_spelling_is_ordered_only_once_declared(cells, declared, first):
    source = one_column(*cells)
    assert "types" in failure("sort", source, by="v")
    assert rows("sort", source, by="v", types={"v": declared}, to="csv")[0]["v"] == first


@pytest.mark.parametrize(
    "condition", ["code = 7", "code IN (7, 8)", "7 = code", "CASE code WHEN 7 THEN true END", "code = n"]
)
def test_text_is_never_cast_to_a_number_in_silence(condition):
    source = write("in.csv", "code,n\n007,7\n")
    assert "'code' is text" in failure("select", source, where=condition)
    assert len(rows("select", source, where="CAST(code AS INT) = 7 AND code::INT = n AND code = '007'")) == 1


@pytest.mark.parametrize("condition", ["qty = '2.6'", "qty > 'many'", "day > 'soon'", "day >= '2026-01-01 10:00'"])
def test_a_text_literal_is_not_bent_to_fit_a_column(condition):
    source = write("in.csv", "qty,day\n3,2026-01-01\n")
    assert "is not one" in failure("select", source, where=condition)
    assert len(rows("select", source, where="qty = '3' AND day < '2026-01-02'")) == 1


def test_infer_false_and_types():
    source = write("in.csv", "zip,n,ok\n10115,1,yes\n")
    assert rows("convert", source, infer=False) == [{"zip": "10115", "n": "1", "ok": "yes"}]
    assert rows("convert", source, types="ZIP:text,ok:bool") == [{"zip": "10115", "n": 1, "ok": True}]
    assert "did you mean 'zip'" in failure("convert", source, types="zipp:text")


@pytest.mark.parametrize(("declared", "good"), [("integer", "1"), ("date %d/%m/%y", "1/2/26")])
def test_a_cell_that_breaks_its_declared_type_is_named_with_its_line(declared, good):
    source = write("in.csv", "k,v\n" + f"a,{good}\n" * PAST_THE_SAMPLE + "b,2.5\n")
    message = failure("convert", source, types={"v": declared})
    assert f"in.csv, line {PAST_THE_SAMPLE + 2}" in message
    assert "'2.5'" in message


@pytest.mark.parametrize("zone", ["UTC", "America/New_York", "Asia/Kolkata"])
def test_an_instant_does_not_depend_on_the_machines_zone(zone, monkeypatch):
    monkeypatch.setenv("TZ", zone)
    write("in.csv", "t\n2026-07-01T23:30:00-02:00\n")
    cli("sql", "SELECT t, CAST(t AS DATE) AS day FROM data", "in.csv", "-o", "out.jsonl")
    assert records("out.jsonl") == [{"t": "2026-07-02T01:30:00+00:00", "day": "2026-07-02"}]


@pytest.mark.not_on_spark("it has no nanoseconds")
def test_nanoseconds_are_kept():
    succeed("convert", input=one_column("2026-01-01 00:00:00.123456789"), output="out.parquet")
    assert pyarrow.parquet.read_table("out.parquet")["v"][0].value % 10**9 == 123456789


def test_a_column_that_strays_made_text_is_pointed_out():
    result = succeed("convert", input=one_column("1", "2", "n/a"), output="out.parquet")
    assert "'v' is written as text" in said(result)


@pytest.mark.parametrize("between", ["csv", "jsonl", "parquet"])
def test_a_column_with_no_values_breaks_no_condition(between):
    succeed("convert", input=write("in.csv", "id,amount,ts\n1,,\n"), output=f"mid.{between}")
    assert rows("select", f"mid.{between}", where="amount > 5 OR year(ts) = 2026") == []
    assert rows("sql", f"mid.{between}", query="SELECT sum(amount) AS s FROM data") == [{"s": None}]


@pytest.mark.parametrize("first", [("sql", {"query": "SELECT * FROM data"}), ("select", {"add": "amt = trim(amt)"})])
@pytest.mark.parametrize("second", [("sql", {"query": "SELECT max(amt) FROM data"}), ("sort", {"by": "amt"})])
def test_doubt_follows_a_column_through_sql(first, second):
    source = write("in.csv", "k,amt\na,10\nb,N/A\nc,9\n")
    assert "'N/A'" in said(tidegate.run(steps((first[0], first[1] | {"input": source}), second)))


def test_an_offset_in_a_literal_is_not_ignored():
    assert "has an offset" in failure(
        "select", one_column("2026-01-01 23:00:00"), where="v = '2026-01-01 23:00:00+05:00'"
    )


def test_addresses_are_not_numbers():
    assert column(rows("sort", one_column("192.168.100.200", "172.217.169.110"), by="n"), "v")[0] == "192.168.100.200"


def test_one_files_decimal_comma_does_not_change_another_files_numbers():
    write("p1.csv", "id,v\n1,1.500\n")
    write("p2.csv", "id;v\n2;1,5\n")
    assert column(rows("convert", "p?.csv"), "v") == ["1.500", "1,5"]


def test_a_condition_that_is_always_false_still_types_by_every_row():
    succeed(
        "select", input=write("in.csv", "v\n" + "7\n" * PAST_THE_SAMPLE + "007\n"), where="1 = 0", output="out.parquet"
    )
    assert pyarrow.parquet.read_schema("out.parquet").types == [pyarrow.string()]


def test_a_column_with_no_values_has_no_type_after_parquet_either():
    succeed("convert", input=write("in.csv", "id,n,m\n1,,\n"), output="mid.parquet")
    assert rows("fill", "mid.parquet", value="5") == rows("fill", "in.csv", value="5") == [{"id": 1, "n": 5, "m": 5}]
    table = pyarrow.parquet.read_table("mid.parquet")
    pyarrow.parquet.write_table(table.set_column(1, "n", pyarrow.array(["x"])), "edited.parquet")
    assert rows("convert", "edited.parquet", to="parquet") == [{"id": 1, "n": "x", "m": None}]


@pytest.mark.parametrize(
    "value", ["INTERVAL '1.000001 seconds'", "INTERVAL '-3 days'", "[INTERVAL '1.000001 seconds']"]
)
@pytest.mark.not_on_spark("it holds no interval in a column")
def test_an_interval_that_parquet_would_change_is_refused_by_name(value):
    assert "'wait'" in failure("sql", None, query=f"SELECT {value} AS wait", output="refused.parquet")
    succeed("sql", query="SELECT INTERVAL '1 month 1.5 seconds' AS wait", output="kept.parquet")
    assert rows("convert", "kept.parquet") == [{"wait": "1 month 00:00:01.5"}]


def test_a_later_step_gets_a_row_of_null_texts_as_it_was():
    source = write("in.csv", 'id,a,b\n1,x,y\n2,,\n3,"",\n')
    file = steps(
        ("sql", {"input": source, "query": "SELECT a, b FROM data ORDER BY id", "output": "texts.csv"}),
        ("convert", {"input": "texts.csv", "output": "out.jsonl"}),
    )
    run(file)
    assert column(records("out.jsonl"), "a") == ["x", None, ""]
