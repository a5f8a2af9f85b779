"""`filename_column` and `file_settings`, which tell the files of one input apart."""

import pytest
from support import archive, cli, column, failure, records, rows, run, said, steps, succeed, write

import tidegate

NAMED = [{"id": 1, "f": "2025/a"}, {"id": 2, "f": "it's/b"}]


@pytest.mark.sampled_on_spark(4)
@pytest.mark.parametrize("kind", ["csv", "tsv", "json", "jsonl", "parquet", "arrow", "xlsx", "xml", "csv.gz"])
def test_each_row_gets_its_file(engine, kind):
    for row in NAMED:
        if kind == "xml":
            write(f"in/{row['f']}.xml", f"<d><r><id>{row['id']}</id></r></d>")
        else:
            succeed("convert", input=write("one.csv", f"id\n{row['id']}\n"), output=f"in/{row['f']}.{kind}")
    assert rows("convert", f"in/*/*.{kind}", filename_column="f") == [r | {"f": f"{r['f']}.{kind}"} for r in NAMED]


def test_names_start_at_each_input():
    write("in/x/a.csv", "id\n1\n"), write("in/y/a.csv", "id\n2\n"), write("in/y/b.csv", "id\n3\n")

    def names(inputs):
        return column(rows("cat", inputs, filename_column="f"), "f")

    assert names("in") == ["x/a.csv", "y/a.csv", "y/b.csv"]
    assert names(["in/y/*.csv", "in/y*/*.csv"]) == ["a.csv", "b.csv", "y/a.csv", "y/b.csv"]
    assert names(["in/x/a.csv", "in/y/b.csv"]) == ["a.csv", "b.csv"]
    assert names(["in/x/a.csv", "in/y/a.csv"]) == ["x/a.csv", "y/a.csv"]
    assert rows("select", "in", filename_column="f", filter="f = 'y/b.csv'", fields="id") == [{"id": 3}]
    assert "has a column 'ID' already" in failure("convert", "in", filename_column="ID")


def test_a_clash_is_found_in_the_last_record():
    write("in.jsonl", '{"id": 1}\n' * 3000 + '{"f": 2}\n')
    assert "has a column 'f' already" in failure("convert", "in.jsonl", filename_column="f")
    assert "has a column 'f' already" in failure("select", "in.jsonl", filename_column="f", fields="f")


@pytest.mark.parametrize("path", ["out/b.csv", "out/*.csv"])
def test_the_outputs_of_earlier_steps_have_names_too(path):
    write("out/a.csv", "id\n1\n")
    first = ("sql", {"query": "SELECT 2 AS id, '07' AS code", "output": "out/b.csv"})
    run(steps(first, ("sort", {"input": path, "filename_column": "f", "by": "f", "output": "o.jsonl"})))
    assert records("o.jsonl")[-1] == {"id": 2, "code": "07", "f": "b.csv"}


def test_one_file_of_a_folder_has_its_own_settings():
    files = {"a.csv": "id;city\n1;Köln\nTotal;1\n".encode("cp1252"), "x/b.csv": "id,city\n2,Évora\n".encode()}
    for name, content in files.items():
        write(f"in/{name}", content)
    write("in.zip", archive(files))
    expected = [{"id": 1, "city": "Köln"}, {"id": 2, "city": "Évora"}]
    own = {"path": "a.csv", "encoding": "cp1252", "skip_footer": 1}
    assert rows("convert", "in/", file_settings=[own]) == expected
    assert rows("convert", {"path": "in.zip", "member": "*", "file_settings": own}) == expected
    hinted = [{"path": "in/x/b.csv", "encoding": "utf-8"}, {"path": "a.*", "skip_footer": 1}]
    assert rows("convert", "in/", encoding="cp1252", file_settings=hinted) == expected
    assert "Köln" in cli("convert", "in", "--file-settings", "{path: a.csv, encoding: cp1252, skip_footer: 1}").stdout
    assert "{path: a.csv, encoding: cp1252" in tidegate.dry_run(steps(("head", {"input": "in", "file_settings": own})))


def test_workbooks_and_documents_take_them():
    for name, content in {"a": "id\n1\n9\n", "b": "id\n2\n"}.items():
        succeed("convert", input=write("one.csv", content), output=f"{name}.xlsx")
        write(f"{name}.json", f'{{"{name}": [{{"id": {content[3]}}}]}}')
        write(f"{name}.xml", f"<d><{name}><id>{content[3]}</id></{name}><o/><o/></d>")
    cases = {"xlsx": ({}, {"skip_footer": 1}), "json": ({"records": "b"}, {"records": "a"})}
    for kind, (shared, own) in (cases | {"xml": ({"tagname": "b"}, {"tagname": "a"})}).items():
        found = rows("convert", f"?.{kind}", file_settings={"path": f"a.{kind}", **own}, **shared)
        assert column(found, "id") == [1, 2]


def test_mistakes_in_file_settings():
    write("in/a.csv", "id\n1\n")
    for entry, words in [
        ({"skip_footer": 1}, "no 'path'"),
        ({"path": "a.csv", "skip_foter": 1}, "did you mean 'skip_footer'"),
        ({"path": "a.csv", "types": "id:text"}, "for all the files"),
        ({"path": "a.csv", "table": "x"}, "no effect on csv"),
    ]:
        assert words in failure("convert", "in", file_settings=[entry])
    result = succeed("convert", input="in", output="o.csv", file_settings=[{"path": "b.csv", "skip_footer": 1}])
    assert "no input file is 'b.csv'" in said(result)
