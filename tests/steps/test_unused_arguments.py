"""An argument or a key works where it stands, or is refused."""

import json

import pytest
from support import cli, errors, failure, jsonl, pipeline, read, records, rows, run, said, steps, succeed, write

import tidegate

CONTENT = "id,city,amount\n1,Berlin,5\n2,Rome,7\n"


@pytest.fixture(autouse=True)
def inputs(folder):
    write("in.csv", CONTENT)
    write("in.xml", "<a><r><id>1</id></r><r><id>2</id></r></a>")
    jsonl("in.jsonl", [{"id": 1, "tags": ["a", "b"]}])
    for ending in ("parquet", "xlsx"):
        succeed("convert", input="in.csv", output=f"in.{ending}")


def refusals(*calls):
    found = errors(tidegate.validate(steps(*calls)))
    assert {item.rule for item in found} <= {"unused-argument"}, found
    return [item.message for item in found]


@pytest.mark.parametrize(
    ("ending", "arguments"),
    [
        ("parquet", {"delimiter": ";"}),
        ("parquet", {"encoding": "latin-1"}),
        ("parquet", {"infer": False}),
        ("parquet", {"on_error": "skip"}),
        ("parquet", {"header": False}),
        ("xml", {"records": "r"}),
        ("jsonl", {"skip_rows": 1}),
        ("jsonl", {"quotechar": "'"}),
        ("csv", {"table": "Sheet1"}),
        ("csv", {"tagname": "r"}),
        ("xlsx", {"delimiter": ";"}),
        ("xlsx", {"on_error": "skip"}),
        ("xml", {"skip_footer": 1}),
    ],
)
def test_a_reading_argument_for_another_format(ending, arguments):
    [name] = arguments
    assert f"{name} has no effect on {ending} input" in failure("convert", f"in.{ending}", **arguments)
    assert refusals(("convert", {"input": f"tomorrow.{ending}", **arguments}))


def test_a_reading_argument_may_be_for_one_of_the_inputs():
    assert len(rows("cat", ["in.csv", "in.parquet"], delimiter=",")) == 4
    query = "SELECT count(*) AS n FROM data, 'in.csv'"
    assert not refusals(("head", {"input": "in.parquet"}), ("sql", {"query": query, "delimiter": ","}))


@pytest.mark.parametrize(
    ("command", "arguments", "name"),
    [
        ("convert", {"output": "o.csv", "keep_partitions": True}, "keep_partitions"),
        ("convert", {"rejects": "bad.jsonl"}, "rejects"),
        ("convert", {"engine": "spark"}, "engine"),
        ("enum", {"type": "uuid", "start": 5}, "start"),
        ("rename", {"map": "id:key", "replacement": "x"}, "replacement"),
        ("sort", {"by": "id", "numeric": "city"}, "numeric"),
        ("split", {"fields": "city", "chunksize": 5}, "chunksize"),
        ("split", {"keep_partitions": True}, "keep_partitions"),
        ("plot", {"field": "amount", "type": "histogram", "top_n": 3}, "top_n"),
        ("validate", {"fail_on_warnings": True}, "fail_on_warnings"),
        ("count", {"json": True, "format": "text"}, "format"),
        ("fmt", {"output": "o.jsonl", "quote": "always"}, "quote"),
        ("fmt", {"quote": "none", "escape": "backslash"}, "escape"),
        ("fixlengths", {"input": "in.parquet", "value": "x"}, "value"),
        ("explode", {"input": "in.jsonl", "field": "tags", "separator": ";"}, "separator"),
        ("db load", {"db": "duckdb:///x.duckdb", "table": "t", "allow_empty": True}, "allow_empty"),
        ("db load", {"db": "duckdb:///x.duckdb", "table": "t", "source_table": "Sheet1"}, "table"),
        ("package create", {"subcommand": "validate"}, "subcommand"),
    ],
)
def test_an_argument_that_the_others_leave_idle(command, arguments, name):
    [message] = refusals((command, {"input": "in.csv", **arguments}))
    assert message.startswith(name)
    assert "has no effect" in message


@pytest.mark.parametrize(
    ("command", "arguments"),
    [("head", {"format_out": "csv"}), ("head", {"compression": "gzip"}), ("fmt", {"quote": "always"})],
)
def test_a_writing_argument_with_no_output(command, arguments):
    [message] = refusals((command, {"input": "in.csv", **arguments}), ("head", {}))
    assert "in a step that writes nothing" in message
    assert not refusals((command, {"input": "in.csv", "output": "out/", **arguments}), ("head", {}))


def test_an_input_that_the_query_does_not_read():
    query = 'SELECT count(*) AS n FROM "in"'
    assert "does not read its input other.csv" in failure("sql", ["in.csv", write("other.csv", CONTENT)], query=query)
    assert rows("sql", "in.csv", query=query) == [{"n": 2}]
    assert not refusals(("head", {"input": "in.csv"}), ("sql", {"query": "SELECT 1 AS n"}))


def test_a_timezone_needs_a_schedule():
    body = "steps: [{name: a, command: head, args: {input: in.csv}}]\npipeline: {timezone: Europe/Berlin%s}"
    assert "without a schedule" in said(tidegate.validate(pipeline(body % "")))
    assert not errors(tidegate.validate(pipeline(body % ", schedule: '0 6 * * *'")))


def test_an_output_that_a_later_step_replaces_unread():
    first, other = ("head", {"input": "in.csv", "output": "o.csv"}), ("tail", {"input": "in.csv", "output": "o.csv"})
    assert not tidegate.run(steps(first, other)).ok
    run(steps(first, ("count", {"output": "n.txt"}), other))
    assert read("n.txt") == "2\n"


def test_steps_in_the_style_of_undatum_run():
    run(
        steps(
            ("convert", {"input": "in.csv", "output": "data.jsonl", "format_out": "jsonl"}),
            ("dedup", {"input": "data.jsonl", "output": "unique.jsonl", "keys": "id", "keep": "first"}),
            (
                "select",
                {"input": "in.csv", "output": "subset.jsonl", "fields": "id,city", "filter": '`city` == "Berlin"'},
            ),
            (
                "sql",
                {"query": "SELECT * FROM data", "input": "subset.jsonl", "output": "b.parquet", "format": "parquet"},
            ),
            ("package", {"subcommand": "create", "input": "in.csv", "output": "datapackage.json"}),
        )
    )
    assert records("b.parquet") == [{"id": 1, "city": "Berlin"}]
    assert json.loads(read("datapackage.json"))["resources"][0]["path"] == "in.csv"


def test_a_description_is_on_the_page():
    file = pipeline("steps: [{name: a, command: head, description: A first look, args: {input: in.csv}}]")
    assert "A first look" in cli("pipeline", "doc", file).stdout
