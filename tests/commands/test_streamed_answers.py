"""Commands that spare themselves storing or typing rows must give the answers of those that do."""

import json
from pathlib import Path

import pytest
from support import PAST_THE_SAMPLE, column, failure, read, rows, succeed, write

import tidegate

BY_CODE = "SELECT code, count(*) AS n FROM data {} GROUP BY code ORDER BY code"


def table(name, header, lines):
    return write(name, "\n".join([header, *lines]) + "\n")


def test_groups_of_numbers_among_placeholders_are_not_sorted_as_text():
    cells = ["unknown"] * PAST_THE_SAMPLE + ["9", "10", "100"]
    source = table("codes.csv", "id,code", (f"{n},{cell}" for n, cell in enumerate(cells)))
    assert "would be ordered as text" in failure("sql", source, query=BY_CODE.format(""))


def test_groups_of_text_are_sorted_though_a_filter_leaves_only_numbers():
    cells = ["ash", "elm", "fir", "oak"] * (PAST_THE_SAMPLE // 4) + ["9", "10"]
    source = table("codes.csv", "id,code", (f"{n},{cell}" for n, cell in enumerate(cells)))
    assert column(rows("sql", source, query=BY_CODE.format("")), "code") == ["10", "9", "ash", "elm", "fir", "oak"]
    assert column(rows("sql", source, query=BY_CODE.format(f"WHERE id >= {PAST_THE_SAMPLE}")), "code") == ["10", "9"]


def test_the_top_groups_see_a_type_that_changes_in_the_last_row():
    source = table("sales.csv", "city,amount", ["Oslo,1"] * PAST_THE_SAMPLE + ["Rome,2", "Oslo,0.5"])
    query = "SELECT city, sum(amount) AS total FROM data GROUP BY city ORDER BY total DESC LIMIT 1"
    assert rows("sql", source, query=query) == [{"city": "Oslo", "total": PAST_THE_SAMPLE + 0.5}]


def test_filling_forward_keeps_the_order_across_the_engines_blocks():
    count = 300_000
    source = table("gaps.csv", "id,mark", (f"{n},{n if n % 70_001 == 0 else ''}" for n in range(count)))
    succeed("fill", input=source, fields="mark", strategy="forward", output="out.csv")
    assert read("out.csv").split()[1:] == [f"{n},{n - n % 70_001}" for n in range(count)]


def test_each_rule_keeps_its_own_count_when_only_some_are_violated():
    source = table("items.csv", "id,code,qty", ["1,a,1", "2,,5", ",,-1", ",b,2", "2,c,3"])
    rules = [{"field": "code", "unique": True}, {"field": "id", "unique": True}, {"field": "qty", "max": 9, "min": 0}]
    write("rules.json", json.dumps({"rules": rules}))
    report = json.loads(tidegate.run_command("validate", input=source, rules="rules.json", json=True).stdout)
    found = [(check["field"], check["rule"], column(check["rows"], "row")) for check in report["checks"]]
    assert found == [
        ("code", "unique", []),
        ("id", "unique", [5]),
        ("qty", "at most 9", []),
        ("qty", "at least 0", [3]),
    ]


def test_diff_compares_by_value_where_the_spelling_differs():
    old = table("old.csv", "id,amount,day", ["1,1.50,2026-01-02", "2,2.25,", "3,,2026-01-04"])
    new = table("new.csv", "id,amount,day", ["1,1.5,2026-01-02", "2,2.26,", "3,,2026-01-04"])
    report = json.loads(succeed("diff", input=[old, new], key="id").stdout)
    assert [(change["key"], change["new"]["amount"]) for change in report["changed"]] == [([2], 2.26)]


@pytest.mark.slow
def test_a_large_file_is_stored_whole_and_a_bad_row_in_its_last_stretch_is_found():
    rows = b"1234567,some words that fill it up\n" * 1_500_000
    write("large.csv", b"id,text\n" + rows + b"1,last\n")
    succeed("reverse", input="large.csv", output="out.csv")
    assert Path("out.csv").read_bytes() == b"id,text\n1,last\n" + rows
    start = rows.index(b"\n", len(rows) // 6_000_000 * 6_000_000 - len("id,text\n") - 1) + 1
    write("large.csv", b"id,text\n" + rows[:start] + b"1,too,wide\n" + rows[start:])
    assert "expected 2 cells, found 3" in failure("reverse", "large.csv")


def test_table_tests_declared_types_in_every_row():
    source = table("late.csv", "id,qty", ["1,2"] * PAST_THE_SAMPLE + ["2,many"])
    assert "holds 'many'" in failure("table", source, types={"qty": "integer"}, output="refused.txt")


@pytest.mark.parametrize("keys", [["1", "1", "2"], ["1", "", "1"], ["2", "1", "2"]])
def test_diff_pairs_repeated_keys_in_order_however_they_are_sorted(keys):
    old = table("old.csv", "id,n", (f"{key},{n}" for n, key in enumerate(keys)))
    report = json.loads(succeed("diff", input=[old, old], key="id").stdout)
    assert (report["summary"]["file1_count"], report["changed"]) == (3, [])
