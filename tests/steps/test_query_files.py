"""An `sql` step whose query is in a file."""

import pytest
from support import cli, errors, read, run, said, steps, write

import tidegate


@pytest.fixture(autouse=True)
def orders(folder):
    write("orders.csv", "city,amount\nBonn,2\nO'Fallon,3\n")


def from_file(**more):
    return steps(("sql", {"query_file": "q.sql", "output": "out.csv", **more}))


def test_the_file_takes_variables():
    write("q.sql", "-- One city's orders\nSELECT amount\nFROM data WHERE city = '${city}';\n")
    run(from_file(input="orders.csv"), city="O'Fallon")
    assert read("out.csv") == "amount\n3\n"


def test_a_mistake_is_shown_in_the_file():
    write("q.sql", "SELECT city,\n  amont\nFROM data")
    [error] = errors(tidegate.validate(from_file(input="orders.csv")))
    assert (error.span[:3], error.source_line) == (("q.sql", 2, 3), "  amont")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"query_file": "qq.sql"}, "did you mean 'q.sql'"),
        ({"query": "SELECT 1"}, "both 'query' and 'query_file'"),
        ({"query_file": None}, "'query_file' is empty"),
        ({"query_file": "empty.sql"}, "empty"),
    ],
)
def test_a_query_is_given_once(arguments, words):
    write("q.sql", "SELECT 1")
    write("empty.sql", "\n")
    assert words in said(tidegate.validate(from_file(**arguments)))


def test_resume_knows_the_query_and_the_files_that_it_names():
    write("q.sql", "SELECT sum(amount) AS n FROM 'orders.csv'")
    file = from_file()

    def resumed():
        return tidegate.run(file, options=tidegate.RunOptions(resume=True)).skipped, read("out.csv")

    assert [resumed(), resumed()] == [((), "n\n5\n"), (("s1",), "n\n5\n")]
    write("q.sql", "SELECT max(amount) AS n FROM 'orders.csv'")
    assert resumed() == ((), "n\n3\n")
    write("orders.csv", "city,amount\nBonn,7\n")
    assert resumed() == ((), "n\n7\n")


def test_the_command_line_and_the_diagram():
    write("q.sql", "SELECT count(*) AS n FROM data")
    assert cli("sql", "--query-file", "q.sql", "orders.csv").stdout == '{"n":2}\n'
    assert '[("q.sql")]' in cli("pipeline", "doc", from_file(input="orders.csv")).stdout


def test_a_generated_pipeline_runs_its_copy():
    write("q.sql", "SELECT count(*) AS n FROM 'orders.csv'")
    write("p.yml", "pipeline: {name: p}\nsteps: [{name: s, command: sql, args: {query_file: q.sql, output: out.csv}}]")
    assert tidegate.generate(["p.yml"], output="build").ok
    write("q.sql", "SELECT 0 AS n")
    run("build/p/metadata/pipeline.json")
    assert read("out.csv") == "n\n2\n"
