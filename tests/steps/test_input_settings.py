"""Each input of a step can have reading arguments of its own."""

import jsonschema_rs
import pytest
from support import cli, column, errors, failure, pipeline, records, rows, run, said, steps, text, write

import tidegate
from tidegate.steps.schema import step_file_schema

NORTH = {"path": "north.csv", "skip_footer": 1, "encoding": "cp1252"}
ALL = [{"id": 1, "city": "Köln"}, {"id": 2, "city": "Malmö"}, {"id": 2, "city": "Malmö"}, {"id": 3, "city": "Évora"}]


@pytest.fixture(autouse=True)
def files(folder):
    write("north.csv", "id;city\n1;Köln\n2;Malmö\nTotal;2\n".encode("cp1252"))
    write("south.csv", "id,city\n2,Malmö\n3,Évora\n")


def test_settings_are_for_their_own_input(engine):
    assert rows("cat", [NORTH, "south.csv"]) == ALL


def test_every_kind_of_input_takes_them():
    assert column(rows("convert", NORTH), "id") == column(rows("convert", [NORTH]), "id") == [1, 2]
    assert column(rows("join", "south.csv", file2=NORTH, on="city"), "id") == [2]
    assert column(rows("join", [NORTH, "south.csv"], on="city"), "id") == [2]
    assert column(rows("exclude", "south.csv", exclude_file=NORTH, on="city"), "id") == [3]
    assert "Köln" in text("diff", [NORTH, "south.csv"], to="json", key="id")
    for query in ("FROM north UNION ALL FROM south", "FROM 'north.csv' UNION ALL FROM south"):
        assert rows("sql", [NORTH, "south.csv"], query=query) == ALL


def test_the_command_line_takes_them():
    done = cli("cat", "{path: north.csv, skip_footer: 1, encoding: cp1252}", "south.csv")
    assert done.stdout == "id,city\n1,Köln\n2,Malmö\n2,Malmö\n3,Évora\n"
    assert "write it as" in cli("cat", "{path: *.csv}", status=2).stderr


def test_own_types_join_those_of_the_step():
    write("a.csv", "id,n,m\n1,2,3\n")
    found = rows("cat", [{"path": "a.csv", "types": {"N": "text", "m": "integer"}}], types={"id": "text", "m": "text"})
    assert found == [{"id": "1", "n": "2", "m": 3}]
    own = {"path": "south.csv", "types": {"n": "text"}}
    assert "'n'" in failure("cat", [own, "a.csv"], types={"id": "text"})


def test_two_sheets_of_one_workbook_are_two_tables():
    import xlsxwriter

    with xlsxwriter.Workbook("book.xlsx") as book:
        for number, name in enumerate(("old", "new")):
            book.add_worksheet(name).write_column(0, 0, ["id", number])
    sheets = [{"path": "book.xlsx", "sheet": "old"}, {"path": "book.xlsx", "sheet": "new"}]
    assert rows("sql", sheets, query="SELECT old.id AS a, new.id AS b FROM old, new") == [{"a": 0, "b": 1}]
    assert "several times" in failure("sql", sheets, query="FROM 'book.xlsx'")


@pytest.mark.parametrize(
    ("encoding", "content"),
    [
        ("cp1252", "id\nMalmö\n"),
        ("latin-1", "\ufeffid\nx\n"),
        ("utf-16-le", "id\nxy\n"),
        ("cp1252", "id\n" * 400_000 + "ö\n"),
    ],
    ids=["accents", "mark", "ascii", "late"],
)
def test_a_shared_encoding_garbles_no_utf8(encoding, content):
    write("in/a.csv", "id\nKöln\n".encode(encoding))
    write("in/b.csv", content)
    for inputs in (["in/a.csv", "in/b.csv"], "in/", "in/*.csv"):
        assert "{path: in/b.csv, encoding: utf-8}" in failure("cat", inputs, encoding=encoding)
    found = text("cat", ["in/a.csv", {"path": "in/b.csv", "encoding": "utf-8"}], encoding=encoding).split()
    assert {"Köln", content.split()[-1]} <= set(found)


def test_a_shared_encoding_reads_ascii_and_spares_no_output_of_the_run():
    write("a.csv", "id\nKöln\n".encode("cp1252"))
    write("b.csv", "id\nBonn\n")
    assert column(rows("cat", ["a.csv", "b.csv"], encoding="cp1252"), "id") == ["Köln", "Bonn"]
    first = ("convert", {"input": "south.csv", "output": "own.csv"})
    result = tidegate.run(steps(first, ("cat", {"input": ["$s1", "a.csv"], "encoding": "cp1252", "output": "x.csv"})))
    assert "would garble" in said(result)


@pytest.mark.parametrize(
    ("written", "rule", "word"),
    [
        ("{path: south.csv, skip_foter: 1}", "unknown-argument", "skip_foter"),
        ("{path: south.csv, skip_footer: x}", "bad-value", "x}"),
        ("{path: south.csv, tagname: x}", "unused-argument", "x}"),
        ("{path: south.csv, rejects: x}", "unknown-argument", "rejects"),
        ("{path: south.csv, table: a, sheet: b}", "repeated-key", "sheet"),
        ("{path: south.csv, types: {nope: text}}", "unknown-column", "nope"),
        ("{skip_footer: 1}", "missing-key", "{skip"),
        ("{path: $first, skip_footer: 1}", "unused-argument", "{path"),
        ("{path: south.csv, skip_footer: 1}, '*th.csv'", "bad-input", "south"),
    ],
)
def test_a_mistake_shows_at_its_place(written, rule, word):
    line = f"  - {{name: all, command: cat, args: {{input: [{written}]}}}}"
    file = write("p.yml", "steps:\n  - {name: first, command: head, args: {input: south.csv}}\n" + line)
    found = errors(tidegate.validate(file))[0]
    assert (found.rule, found.span.line, found.span.column) == (rule, 3, line.index(word) + 1)


def test_rejects_go_with_an_input_that_skips():
    write("bad.csv", "id,city\n4,Bonn\n5,a,b\n")
    found = rows("cat", [{"path": "bad.csv", "on_error": "skip"}, "south.csv"], rejects="aside.jsonl")
    assert (column(found, "id"), column(records("aside.jsonl"), "line")) == ([4, 2, 3], [3])


def test_resume_pages_and_the_schema_know_them():
    file = pipeline("""
        variables: {n: 0}
        steps:
          - {name: all, command: cat, args: {input: [{path: south.csv, skip_footer: $n}], output: out.jsonl}}
    """)
    write("south.csv", "id,n\na,2\nTotal,2\n")
    run(file)
    again = tidegate.RunOptions(resume=True)
    assert not tidegate.run(file, {}, again).outputs
    assert tidegate.run(file, {"n": "1"}, again).outputs
    assert records("out.jsonl") == [{"id": "a", "n": 2}]
    assert "south.csv (skip_footer: 0)" in tidegate.dry_run(file)
    for schema in (step_file_schema(), tidegate.schema()):
        for setting, is_valid in (("skip_footer", True), ("skip_foter", False)):
            document = records(steps(("cat", {"input": [{"path": "a.csv", setting: 1}, "b.csv"]})))
            assert jsonschema_rs.is_valid(schema, document) is is_valid
