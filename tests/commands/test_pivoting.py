"""pivot, unpivot, and PIVOT in SQL."""

import random
from collections import defaultdict
from decimal import Decimal
from pathlib import Path

import pytest
from support import column, failure, jsonl, read, records, rows, run, said, steps, succeed, text, write

import tidegate

SALES = "shop,year,amount\n007,2025,1.50\nb,999,2\n007,999,3.25\nc,2025,\n"
FERTILITY = Path(__file__).parents[3] / "shared/data/published/worldbank_fertility.csv"


@pytest.fixture(autouse=True)
def sales(folder):
    write("sales.csv", SALES)


@pytest.mark.usefixtures("engine")
def test_pivot_keeps_cells_and_orders_columns_by_value():
    assert text("pivot", "sales.csv", on="year", value="amount") == "shop,999,2025\n007,3.25,1.50\nb,2,\nc,,\n"


@pytest.mark.parametrize("width", [3, 30])
@pytest.mark.parametrize("aggregate", ["sum", "count", "min", "max", "first", "last"])
def test_aggregates_agree_with_plain_python(aggregate, width):
    draw = random.Random(f"{aggregate}{width}")
    given = [
        (draw.choice(["a", "B", "c", None]), draw.randrange(width), draw.choice([None, draw.randrange(-999, 999)]))
        for _ in range(width * 8)
    ]
    source = jsonl("in.jsonl", [{"k": k, "n": n, "v": v, "other": draw.random()} for k, n, v in given])
    cells = defaultdict(list)
    for k, n, v in given:
        cells[k, n] += [] if v is None else [v]
    reduce = {"sum": sum, "count": len, "min": min, "max": max, "first": lambda v: v[0], "last": lambda v: v[-1]}
    empty = 0 if aggregate == "count" else None
    headings = sorted({n for _, n, _ in given})
    expected = [
        [("k", k), *((str(n), reduce[aggregate](cells[k, n]) if cells[k, n] else empty) for n in headings)]
        for k in dict.fromkeys(k for k, _, _ in given)
    ]
    found = rows("pivot", source, on="n", value="v", by="k", aggregate=aggregate)
    assert [list(row.items()) for row in found] == expected


def test_sums_are_exact_and_rows_can_be_counted():
    write("in.csv", "k,v\n" + "a,0.1\n" * 3 + "b,7\n")
    assert rows("pivot", "in.csv", on="k", value="v", aggregate="sum") == [{"a": Decimal("0.3"), "b": 7}]
    assert rows("pivot", "in.csv", on="k", value="v", aggregate="mean")[0]["b"] == 7
    assert (
        text("pivot", "sales.csv", on="year", by="shop", aggregate="count") == "shop,999,2025\n007,1,1\nb,1,0\nc,0,1\n"
    )


@pytest.mark.parametrize(
    ("content", "arguments", "words"),
    [
        ("k,n,v\na,x,1\na,x,1\n", {}, "2 values for the one cell where k is 'a', n is 'x' | set aggregate"),
        ("k,n,v\na,x,1\nb,,2\n", {}, "'n' is empty in 1 of the rows"),
        ("k,n,v\na,,1\n", {}, "'n' is empty in 1 of the rows"),
        ("k,n,v\na,North,1\nb,north,2\n", {}, "'North' and 'north'"),
        ("k,n,v\na,K,1\n", {}, "two columns would be named 'K'"),
        ("k,n,v\na,250.1,1\nb,250.10,2\n", {}, "taken as one number"),
        ("k,n,v\n" + "".join(f"a,{n},1\n" for n in range(2001)), {}, "more than 2,000 columns"),
        ("k,n,v\na,x,1\nb,x,N/A\n", {"aggregate": "sum"}, "null_values"),
        ("k,n,v\na,x,9\na,x,10\nb,x,N/A\n", {"aggregate": "max"}, "null_values"),
        ("k,n,v\na,x,1\n", {"by": "n"}, "both on and by"),
    ],
    ids=range(10),
)
def test_pivot_loses_nothing_in_silence(content, arguments, words):
    assert words in failure("pivot", write("in.csv", content), on="n", value="v", **arguments)


def test_a_late_cell_retypes_the_values():
    write("in.csv", "k,n,v\n" + "a,x,1\n" * 1500 + "a,y,0.5\n")
    assert text("pivot", "in.csv", on="n", value="v", aggregate="sum") == "k,x,y\na,1500.0,0.5\n"


def test_headings_stay_text():
    names = ["a'b", 'c"d', "{e}", "f) FROM t --"]
    source = jsonl("in.jsonl", [{"k": 1, "n": name, "v": [name]} for name in names])
    expected = [{"k": 1} | {name: [name] for name in names}]
    assert rows("pivot", source, on="n", value="v") == expected
    assert rows("sql", source, query="PIVOT data ON n USING first(v)") == expected


def test_no_rows_give_no_new_columns():
    write("in.csv", "k,n,v\n")
    assert text("pivot", "in.csv", on="n", value="v") == "k\n"
    assert text("sql", "in.csv", query="PIVOT data ON n USING sum(v) GROUP BY k") == "k\n"
    assert text("unpivot", "in.csv", keep="k") == "k,name,value\n"


@pytest.mark.parametrize(
    "step", ["pivot, args: {on: year, value: amount", "sql, args: {query: PIVOT data ON year USING sum(amount)"]
)
def test_later_steps_use_the_new_columns(step):
    write(
        "p.yml",
        f"""steps:
  - {{name: wide, command: {step}, input: sales.csv}}}}
  - {{name: up, command: sql, args: {{query: 'SELECT shop, "2025" - "999" AS d FROM wide WHERE d < 0', output: o.csv}}}}
""",
    )
    assert tidegate.validate("p.yml").valid
    run("p.yml")
    assert read("o.csv") == "shop,d\n007,-1.75\n"


@pytest.mark.parametrize(
    "step",
    [
        ("pivot", {"on": "year", "value": "amont"}),
        ("sql", {"query": "PIVOT data ON year USING sum(amont) GROUP BY shop"}),
        ("unpivot", {"keep": "amont"}),
    ],
)
def test_validate_finds_a_misspelt_column(step):
    assert "did you mean 'amount'" in said(tidegate.validate(steps((step[0], {"input": "sales.csv", **step[1]}))))


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("PIVOT data ON year USING sum(amount) GROUP BY shop ORDER BY shop LIMIT 1;", "shop,999,2025\n007,3.25,1.50\n"),
        ("pivot 'sales.csv' on year + 1 using count(*) group by shop order by 1 limit 1", "shop,1000,2026\n007,1,1\n"),
        (
            "WITH a AS (FROM data WHERE shop < 'c'), b AS (PIVOT a ON shop USING max(amount))"
            " SELECT year, b FROM b ORDER BY 1",
            "year,b\n999,2.00\n2025,\n",
        ),
        (
            "PIVOT (FROM data WHERE shop = 'b') ON shop, CASE WHEN year IN (1, 2) THEN 'old' ELSE 'new' END,"
            " year IN (5, 999) USING sum(amount) AS s",
            "b_new_5_s,b_new_999_s\n,2.00\n",
        ),
        ("PIVOT (SELECT amount, DATE '2026-01-31' AS d FROM data) ON d USING sum(amount)", "2026-01-31\n6.75\n"),
        ("PIVOT (SELECT amount > 2 AS b FROM data WHERE amount > 0) ON b", "false,true\n2,1\n"),
        ("PIVOT (SELECT amount FROM data WHERE amount > 0) ON amount", "1.50,2.00,3.25\n1,1,1\n"),
        ("SELECT 'pivot x on y' AS pivot_on FROM data a JOIN data b ON true LIMIT 1", "pivot_on\npivot x on y\n"),
    ],
    ids=range(8),
)
def test_sql_finds_a_pivots_columns(query, expected):
    assert text("sql", "sales.csv", query=query) == expected


@pytest.mark.parametrize(
    ("on", "words"),
    [
        ("amount", "belong to no column"),
        ("if(year = 999, 'a', 'A')", "'A' and 'a'"),
        ("lower('SHOP') || left(year::text, 0)", "named 'shop'"),
    ],
)
def test_sql_drops_no_rows_from_a_pivot(on, words):
    assert words in failure("sql", "sales.csv", query=f"PIVOT data ON {on} USING count(*)")


@pytest.mark.usefixtures("engine")
def test_sql_names_a_column_apart_as_the_hint_says():
    write("in.csv", "k,n,v\na,k,1\n")
    assert text("sql", "in.csv", query="PIVOT data ON n USING sum(v) AS total") == "k,k_total\na,1\n"


def test_unpivot_keeps_order_and_spelling_and_counts_empty_rows():
    write("in.csv", "id,2024,2025,2026\n007,1.50,2,\nb,,,\nc,,3,\n")
    result = succeed("unpivot", input="in.csv", keep="id", name="year", value="n", output="out.csv")
    assert read("out.csv") == "id,year,n\n007,2024,1.50\n007,2025,2\nc,2025,3\n"
    assert "left out 1 row" in said(result)
    assert len(rows("unpivot", "in.csv", keep="id", keep_nulls=True)) == 9
    assert column(rows("unpivot", "in.csv", to="parquet", keep="id"), "value") == [Decimal("1.5"), 2, 3]


def test_unpivot_changes_no_cell_of_mixed_columns_and_names_them():
    result = succeed("unpivot", input=write("in.csv", 'a,b,c\n1.50,007,TRUE\n"",,""\n'), output="out.jsonl")
    assert column(records("out.jsonl"), "value") == ["1.50", "007", "TRUE"]
    assert "number in a; text in b; boolean in c" in said(result)
    source = jsonl("in.jsonl", [{"a": 1, "b": "1"}] * 1500 + [{"late": [1]}])
    assert column(rows("unpivot", source), "value")[-3:] == [1, "1", [1]]


@pytest.mark.parametrize(("keep_nulls", "ids"), [(False, [2, 2, 1]), (True, [2, 2, 1, 1])])
def test_sorted_rows_multiply_even_if_no_cell_is_used(keep_nulls, ids):
    first = ("sort", {"input": write("in.csv", "id,a,b\n1,x,\n2,y,z\n"), "by": "id", "desc": True})
    run(
        steps(
            first,
            ("unpivot", {"keep": "id", "keep_nulls": keep_nulls}),
            ("select", {"fields": "id", "output": "o.jsonl"}),
        )
    )
    assert column(records("o.jsonl"), "id") == ids


def test_a_late_cell_retypes_the_unpivoted_column():
    write("in.csv", "k,a,b\n" + "x,1,\n" * 1500 + "y,0.5,soon\n")
    assert text("unpivot", "in.csv", keep="k").endswith("x,a,1\ny,a,0.5\ny,b,soon\n")
    assert column(rows("unpivot", "in.csv", keep="k", to="parquet"), "value")[-3:] == ["1", "0.5", "soon"]


def test_long_decimals_stay_numbers():
    cells = ["106.2062000000001", "0.12345678901234", "7"]
    found = rows("unpivot", write("in.csv", f"a,b,c\n{','.join(cells)}\n"), to="parquet")
    assert column(found, "value") == list(map(Decimal, cells))


def test_unpivot_takes_no_name_twice():
    assert "set name" in failure("unpivot", write("in.csv", "Name,a\nx,1\n"), keep="name")
    assert "set value" in failure("unpivot", "in.csv", name="v", value="v")
    assert "no column" in failure("unpivot", "in.csv", keep="Name,a")


@pytest.mark.usefixtures("engine")
@pytest.mark.sampled_on_spark(2)
@pytest.mark.parametrize("width", [26, 4])
def test_pivot_undoes_unpivot(width):
    draw = random.Random(width)
    lines = [",".join(["id", *(f"c{n:02}" for n in range(width))])]
    lines += [
        ",".join([f"r{n}", *(draw.choice(["", "1.50", "-2", "30.1"]) for _ in range(width))])
        for n in draw.sample(range(99), 30)
    ]
    write("in.csv", "\n".join(lines) + "\n")
    back = ("pivot", {"on": "name", "value": "value", "output": "out.csv"})
    run(steps(("unpivot", {"input": "in.csv", "keep": "id", "keep_nulls": True}), back))
    assert read("out.csv") == read("in.csv")


@pytest.mark.skipif(not FERTILITY.exists(), reason="the public samples are absent")
def test_the_world_banks_years_unpivot():
    keep = "Country Name,Country Code,Indicator Name,Indicator Code"
    found = rows("unpivot", str(FERTILITY), to="parquet", keep=keep, name="year")
    assert len(found) == 12_031
    assert all(isinstance(row["value"], Decimal | float) for row in found)


def test_a_pivot_on_a_field_of_an_object_needs_by():
    source = write("in.jsonl", '{"k":1,"o":{"h":"a","v":1}}\n{"k":1,"o":{"h":"b","v":2}}\n')
    assert "set by" in failure("pivot", source, on="o.h", value="o.v")
    assert rows("pivot", source, on="o.h", value="o.v", by="k") == [{"k": 1, "a": 1, "b": 2}]


def test_a_key_of_minus_zero_keeps_its_spelling():
    source = write("in.csv", "k,h,v\n-0,a,1\n-7,a,2\n,a,3\n")
    assert text("pivot", source, on="h", value="v") == "k,a\n-0,1\n-7,2\n,3\n"
