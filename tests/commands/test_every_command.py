"""Inputs that other tools get wrong, through every command that they can reach."""

import pytest
from support import column, failure, jsonl, read, rows, said, write

import tidegate
from tidegate.commands.registry import all_commands

pytestmark = [pytest.mark.usefixtures("engine"), pytest.mark.sampled_on_spark(12)]

# Arguments under which a command passes on the rows whose k is "z", with their other columns.
KEEPS_ROWS = {
    "apply": {"script": "same.py"},
    "cat": {},
    "convert": {},
    "dedup": {},
    "enum": {},
    "exclude": {"exclude_file": "other.csv", "on": "k"},
    "explode": {"field": "k"},
    "fill": {"fields": "k", "value": "x"},
    "fixlengths": {},
    "flatten": {},
    "fmt": {},
    "head": {"limit": 9999},
    "join": {"file2": "other.csv", "on": "k", "type": "left"},
    "mask": {"fields": "m"},
    "rename": {"map": "m:renamed"},
    "replace": {"field": "m", "pattern": "x", "replacement": "y"},
    "reverse": {},
    "sample": {"percent": 100},
    "search": {"pattern": "z", "fields": "k"},
    "select": {"filter": 'k == "z"'},
    "slice": {"start": 1},
    "sort": {"by": "k"},
    "sql": {"query": "FROM data"},
    "tail": {},
}
OTHERS = {
    "count": {},
    "db load": {"db": "duckdb:///old.duckdb", "table": "t", "create_table": True},
    "diff": {"file2": "other.csv"},
    "doc": {},
    "frequency": {"fields": "k"},
    "package create": {},
    "pivot": {"on": "k", "value": "m", "aggregate": "first"},
    "plot": {"field": "k", "output": "old.svg"},
    "schema": {},
    "sniff": {},
    "split": {"output": "parts"},
    "stats": {},
    "table": {},
    "transpose": {},
    "uniq": {"fields": "k"},
    "unpivot": {},
    "validate": {},
}
PAST_OUR_SAMPLE = 1500


@pytest.fixture(autouse=True)
def side_files(folder):
    write("same.py", "def process(record):\n    return record\n")
    write("other.csv", "k\nq\n")


def marked(command, source, to="jsonl"):
    found = [row for row in rows(command, source, to=to, **KEEPS_ROWS[command]) if row["k"] == "z"]
    return found[::-1] if command == "reverse" else found


@pytest.mark.makes_no_run
def test_no_command_is_left_out():
    reads_no_rows = {"db dump", "db query", "headers", "package add-resource", "package validate"}
    assert {command.name for command in all_commands()} == {*KEEPS_ROWS, *OTHERS, *reads_no_rows}


@pytest.mark.parametrize("command", KEEPS_ROWS)
def test_late_values_and_long_ids_survive(command):
    last = "z,x,2.6,98765432109876543210\nz,x,0042,98765432109876543211\n"
    found = marked(command, write("in.csv", "k,m,v,id\n" + "a,x,7,1\n" * PAST_OUR_SAMPLE + last), "parquet")
    assert [(row["v"], row["id"]) for row in found] == [("2.6", 98765432109876543210), ("0042", 98765432109876543211)]


@pytest.mark.parametrize("command", KEEPS_ROWS)
def test_a_messy_file_keeps_its_cells(command):
    content = "Sales list\r\n\r\nk;m;zip;cc;d;n\r\na;x;1;DE;;1\r\n;;;;;\r\nz;x;02134;NA;03/04/2026;1,50\r\n"
    [row] = marked(command, write("old [1]/IN.CSV", content), "csv")
    number = "1.50" if command == "sql" else "1,50"  # SQL gets values, not their spelling.
    assert [row[name] for name in ("zip", "cc", "d", "n")] == ["02134", "NA", "03/04/2026", number]


@pytest.mark.parametrize("command", KEEPS_ROWS)
def test_late_keys_and_mixed_values_survive(command):
    instant = "2026-01-01T10:00:00+02:00"
    last = [{"k": "z", "m": "x", "a": a, "t": instant, "note": "late"} for a in (1, "x", 2.5)]
    found = marked(command, jsonl("in.jsonl", [{"k": "a", "m": "x"}] * PAST_OUR_SAMPLE + last))
    assert (column(found, "a"), column(found, "note")) == ([1, "x", 2.5], ["late"] * 3)
    assert column(found, "t") == ["2026-01-01T08:00:00+00:00" if command == "sql" else instant] * 3


@pytest.mark.parametrize("command", KEEPS_ROWS)
def test_a_header_alone_is_kept(command):
    assert rows(command, write("in.csv", "k,m\n"), to="csv", **KEEPS_ROWS[command]) == []
    assert read("result.csv").startswith("k,")


@pytest.mark.parametrize("command", [name for name in KEEPS_ROWS | OTHERS if name != "fixlengths"])
def test_a_bad_last_line_leaves_the_old_output(command):
    arguments = ({} if command == "db load" else {"output": "old.json"}) | (KEEPS_ROWS | OTHERS)[command]
    write("old.json", "old")
    result = tidegate.run_command(
        command, input=write("in.csv", "k,m\n" + "a,x\n" * PAST_OUR_SAMPLE + "z\n"), **arguments
    )
    assert f"in.csv, line {PAST_OUR_SAMPLE + 2}: expected 2 cells" in said(result)
    assert (result.outputs, read("old.json")) == ((), "old")


@pytest.mark.parametrize("command", KEEPS_ROWS)
def test_another_encoding_is_named(command):
    assert "encoding" in failure(command, write("in.csv", "k,m\nz,Müller\n".encode("latin-1")), **KEEPS_ROWS[command])
