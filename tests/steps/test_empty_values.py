"""An empty value is not taken as left out where that would pass more rows, or check less."""

import pytest
from spec_support import small_spec, target
from support import cli, failure, records, run, said, steps, write

import tidegate

ROWS = "id,city\n1,Oslo\n2,Oslo\n"


@pytest.mark.parametrize("empty", [None, "", "${given}"])
@pytest.mark.parametrize(
    ("command", "name", "others"),
    [
        ("select", "filter", {"fields": "id"}),
        ("select", "where", {"fields": "id"}),
        ("select", "fields", {"filter": "id > 0"}),
        ("dedup", "keys", {}),
        ("dedup", "keep", {}),
        ("convert", "partition_by", {}),
        ("join", "type", {"file2": "in.csv", "on": "id"}),
    ],
)
def test_an_empty_argument(command, name, others, empty):
    def file(**arguments):
        return steps((command, {"input": write("in.csv", ROWS), "output": "o.jsonl"} | others | arguments))

    message = said(tidegate.run(file(**{name: empty}), {"given": ""} if empty else {}))
    assert f"'{name}' is empty | give it a value, or leave {name} out" in message
    run(file(**{name: "${given:-}"}))
    assert len(records("o.jsonl")) == 2


def test_a_filter_of_spaces_and_one_on_the_command_line():
    assert "condition" in failure("select", write("in.csv", ROWS), fields="id", filter=" ")
    assert "'filter' is empty" in cli("select", "in.csv", "--fields", "id", "--filter", "", status=1).stderr


@pytest.mark.parametrize("name", ["input", "output"])
def test_a_path_from_an_empty_variable(name):
    second = {"input": "in.csv", "output": "o.csv"} | {name: "${given}"}
    file = steps(("convert", {"input": write("in.csv", ROWS), "output": "first.csv"}), ("convert", second))
    assert f"'{name}' is empty" in said(tidegate.run(file, {"given": ""}))


def test_an_empty_test_in_a_rule():
    rules = write("rules.yml", "rules:\n  - field: id\n    required: true\n    max:\n")
    assert "'max' is empty" in failure("validate", write("in.csv", ROWS), rules=rules, output="refused.json")


@pytest.mark.parametrize("empty", [None, "", "${given}"])
@pytest.mark.parametrize("name", ["where", "primary_key"])
def test_an_empty_key_in_a_spec(name, empty):
    def file(value):
        source = {"id": "s", "type": "file", "connection_ref": "drop", "object": "in.csv", "load_mode": "full"}
        clean = target("clean")
        (source if name == "where" else clean)[name] = value
        connections = [
            {"id": "drop", "type": "file", "config": {"path": "."}},
            {"id": "db", "type": "duckdb", "config": {"path": "db.duckdb"}},
        ]
        return small_spec(connections=connections, sources=[source], targets=[clean])

    write("in.csv", ROWS)
    assert f"'{name}' is empty" in said(tidegate.run(file(empty), {"given": ""} if empty else {}))
    run(file("${given:-}"))
