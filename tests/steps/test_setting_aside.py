"""`on_error: skip` and `validate` with `quarantine` pass on the good rows, and keep the others."""

import json
import random
from collections import Counter
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest
from support import (
    PAST_THE_SAMPLE,
    cli,
    column,
    errors,
    failure,
    jsonl,
    read,
    records,
    rows,
    run,
    said,
    steps,
    succeed,
    write,
)

import tidegate
from tidegate.connectors.storage.outputs import Outputs
from tidegate.plan.summary import summary_as_json, summary_of

RULES = "rules:\n  - {field: n, min: 0}\n  - {name: known, field: id, required: true}\n"
SKIP = {"on_error": "skip", "types": {"n": "integer"}}
# The ids 1 to 4, of which 2 does not fit its type and 3 breaks a rule.
UNTIDY = 'Report for May\n\nid,note,n\n1,"two\nlines",5\n\n2,b,many\n3,"c\nc",-1\n4,d,7\n'


def rejects(path="good.jsonl.rejects"):
    return [json.loads(line) for line in read(path).splitlines()] if Path(path).exists() else []


def parted(source, **arguments):
    rules = write("rules.yml", RULES)
    return succeed("validate", input=source, rules=rules, quarantine="bad.jsonl", output="good.jsonl", **arguments)


def workbook():
    import openpyxl

    book = openpyxl.Workbook()
    for row in [[], ["id", "note", "n"], [1, "two\nlines", 5], [], [2, "b", "many"], [3, "c", -1], [4, "d", 7]]:
        book.active.append(row)
    book.save("in.xlsx")
    return "in.xlsx"


def parquet():
    pyarrow.parquet.write_table(pyarrow.table({"id": [1, 2, 3, 4], "n": ["5", "many", "-1", "7"]}), "in.parquet")
    return "in.parquet"


OBJECTS = ['{"id": 1, "n": 5}', '{"id": 2,\n "n": "many"}', '{"id": 3, "n": -1}', '{"id": 4, "n": 7}']
ELEMENTS = "".join(f"<r>\n<id>{key}</id><n>{n}</n></r>\n" for key, n in enumerate([5, "many", -1, 7], 1))


@pytest.mark.parametrize(
    ("make", "lines"),
    [
        (lambda: write("in.csv", UNTIDY), (7, 8)),
        (workbook, (5, 6)),
        (lambda: write("in.jsonl", "\n\n".join(text.replace("\n", "") for text in OBJECTS)), (3, 5)),
        (lambda: write("in.json", "[\n" + ",\n".join(OBJECTS) + "]"), (3, 5)),
        (lambda: write("in.xml", f"<all>\n{ELEMENTS}</all>"), (4, 6)),
        (parquet, (2, 3)),
    ],
)
def test_bad_rows_are_kept_with_their_true_lines(make, lines):
    result = parted(source := make(), **SKIP)
    assert [(row["id"], row["n"]) for row in records("good.jsonl")] == [(1, 5), (4, 7)]
    [reject], [bad] = rejects(), records("bad.jsonl")
    assert (reject["file"], reject["line"], "many" in reject["text"]) == (source, lines[0], True)
    assert reject["error"] == "column 'n' is declared as integer, but holds 'many'"
    assert (bad["id"], bad["_file"], bad["_line"], bad["_errors"]) == (3, source, lines[1], "n must be at least 0")
    assert "set 1 row aside in bad.jsonl" in summary_of(result)
    assert [item["rows"] for item in json.loads(summary_as_json(result))["set_aside"]] == [1, 1]


def test_the_command_on_either_engine(engine):
    write("in.csv", "id,n,price\n1,1,1.50\n2,x,1\n,-3,2.50\n")
    write("rules.yml", RULES)
    arguments = "validate in.csv --rules rules.yml --quarantine bad.csv --on-error skip --types n:integer"
    assert cli(*arguments.split()).stdout == "id,n,price\n1,1,1.50\n"
    errors = "n must be at least 0; known: id must be present"
    assert read("bad.csv") == f"id,n,price,_file,_line,_errors\n,-3,2.50,in.csv,4,{errors}\n"


def test_a_misfit_past_the_sample_counts_though_its_column_is_not_used():
    lines = [f"{key},{key}" for key in range(PAST_THE_SAMPLE)]
    write("in.csv", "\n".join(["id,n", *lines, "-1,n/a", "-2,1.25", ""]))
    found = rows("select", "in.csv", fields="id", on_error="skip", types={"n": "decimal"})
    assert (len(found), found[-1]) == (PAST_THE_SAMPLE + 1, {"id": -2})
    assert [(item["line"], item["text"]) for item in rejects("result.jsonl.rejects")] == [
        (PAST_THE_SAMPLE + 2, "-1,n/a")
    ]


@pytest.mark.parametrize(
    ("kind", "cells", "bad"),
    [
        ("date", ["25/01/2024", "2024-01-05", "2024-01-06", "2024-02-30"], ["25/01/2024", "2024-02-30"]),
        ("date %d.%m.%Y", ["01.02.2024", "31.02.2024"], ["31.02.2024"]),
        ("boolean", ["yes", "maybe", "no"], ["maybe"]),
        ("money", ["$1.50", "€3.00", "$2.25", "free"], ["€3.00", "free"]),
    ],
)
def test_what_does_not_fit(kind, cells, bad):
    write("in.csv", "id,v\n" + "".join(f"1,{cell}\n" for cell in cells))
    assert len(rows("convert", "in.csv", on_error="skip", types={"v": kind})) == len(cells) - len(bad)
    assert column(rejects("result.jsonl.rejects"), "text") == [f"1,{cell}" for cell in bad]


def test_a_spelling_that_puts_other_cells_in_doubt_is_not_skipped():
    write("in.csv", "id,v\n1,13/02/2024\n2,14/02/2024\n3,01/02/2024\n4,02/13/2024\n")
    assert "declared as date" in failure("convert", "in.csv", on_error="skip", types={"v": "date"})


@pytest.mark.parametrize(("cell", "arguments"), [("x", SKIP), ("1,1", {"on_error": "skip"}), ("-1", {})])
def test_too_many_bad_rows_publish_nothing(cell, arguments):
    def attempt(bad, good, **more):
        write("in.csv", "id,n\n" + "1,1\n" * good + f"1,{cell}\n" * bad)
        settings = {"rules": write("rules.yml", RULES), "quarantine": "bad.csv", "output": "good.csv"}
        return tidegate.run_command("validate", input="in.csv", **settings, **arguments, **more)

    assert "21 of its 200 rows are bad, which is over 10%" in said(attempt(21, 179))
    assert not attempt(3, 0, max_percent=100).ok
    assert sorted(path.name for path in Path().iterdir()) == ["in.csv", "rules.yml"]
    assert attempt(21, 179, max_percent=10.5).ok
    assert attempt(20, 180).ok
    assert attempt(30, 70).ok


def test_the_file_appears_with_the_outputs_or_not_at_all():
    check = ("validate", {"input": write("in.csv", "id,n\n1,1\n2,-1\n"), "rules": write("rules.yml", RULES)})
    check[1]["quarantine"] = "bad.csv"
    copy = ("convert", {"output": "good.csv"})
    later = ("validate", {"rules": write("strict.yml", "rules: [{field: n, min: 5}]")})
    assert not tidegate.run(steps(check, copy, later)).ok
    assert not (Path("bad.csv").exists() or Path("good.csv").exists())
    file = steps(check, copy, ("count", {"input": "bad.csv", "output": "count.txt"}))
    run(file)
    assert (column(records("good.csv"), "id"), read("count.txt").strip()) == (["1"], "1")
    Path("bad.csv").unlink()
    assert tidegate.run(file, options=tidegate.RunOptions(resume=True)).ok
    assert column(records("bad.csv"), "id") == ["2"]
    write("in.csv", "id,n\n1,1\n")
    run(file)
    assert read("bad.csv") == "id,n,_file,_line,_errors\n"


@pytest.mark.parametrize(
    ("before", "origin"),
    [
        (("rename", {"map": {"note": "text"}}), ("in.csv", "4")),
        (("sort", {"by": "n"}), ("step 's1'", "")),
        (("select", {"filter": "id > 1"}), ("step 's1'", "")),
        (("sort", {"by": "n", "output": "sorted.csv"}), ("sorted.csv", "2")),
    ],
)
def test_the_origin_after_other_steps(before, origin):
    write("in.csv", "id,note,n\n1,a,1\n2,b,2\n3,c,-1\n")
    check = {"rules": write("rules.yml", RULES), "quarantine": "bad.csv", "output": "good.csv"}
    run(steps((before[0], {"input": "in.csv", **before[1]}), ("validate", check)))
    assert [(row["id"], row["_file"], row["_line"]) for row in records("bad.csv")] == [("3", *origin)]


def test_rules_that_compare_rows_schemas_and_warnings():
    jsonl("in.jsonl", [{"id": 1, "n": 1}, {"id": 1, "n": 2}, {"id": 9, "n": 3}, {"id": 2, "n": 50}, {"id": 3, "n": 5}])
    write("ids.csv", "id\n1\n2\n3\n")
    rules = [{"field": "id", "unique": True, "references": {"file": "ids.csv", "field": "id"}}]
    rules.append({"field": "n", "max": 4, "severity": "warning"})
    settings = {"rules": write("rules.json", json.dumps({"rules": rules})), "quarantine": "bad.parquet"}
    settings["schema"] = write("schema.json", json.dumps({"properties": {"n": {"maximum": 10}}}))
    assert column(rows("validate", "in.jsonl", **settings), "n") == [1, 5]
    assert column(records("bad.parquet"), "_line") == [2, 3, 4]
    assert column(rows("validate", "in.jsonl", fail_on_warnings=True, **settings), "n") == [1]


@pytest.mark.parametrize(
    ("arguments", "rule"),
    [
        ({"quarantine": "in.csv"}, "bad-output"),
        ({"quarantine": "bad.csv", "input": "*.csv"}, "bad-output"),
        ({"quarantine": "bad.txt"}, "bad-value"),
        ({"quarantine": "bad.csv", "output": "bad.csv"}, "name-clash"),
        ({"quarantine": "bad.csv", "json": True}, "unused-argument"),
        ({"quarantine": "bad.csv", "max_percent": 101}, "bad-value"),
        ({"quarantine": "bad.csv", "input": "other/own.csv"}, "ambiguous-column"),
        ({"max_percent": 5}, "unused-argument"),
        ({"format_out": "csv"}, "unused-argument"),
    ],
)
def test_mistakes_show_before_the_run(arguments, rule):
    write("other/own.csv", "id,_line\n1,1\n")
    file = steps(("validate", {"input": write("in.csv", "id\n1\n"), **arguments}))
    assert [item.rule for item in errors(tidegate.validate(file))] == [rule]


@pytest.mark.parametrize("seed", range(5))
def test_each_row_ends_in_exactly_one_place(seed):
    chance, expected, key = random.Random(seed), Counter(), 0
    cells = {"good": ["1", " 20", ""], "bad": ["-1", "-70"], "reject": ["x", "1.5", "1,2", '"1"2']}
    for name in ("drops/a.csv", "drops/b.csv"):
        end = chance.choice(["\n", "\r\n"])
        text = chance.choice(["", f"A title{end}{end}"]) + f"id,note,n{end}"
        for place in ["good"] * 5 + chance.choices(list(cells), [30, 1, 1], k=chance.choice([20, 1500])) + ["good"]:
            text += chance.choice([""] * 20 + [end])
            key, cell = key + 1, chance.choice(cells[place])
            expected[place, key, *(() if place == "good" else (name, text.count("\n") + 1))] += 1
            notes = ["a", '"b,c"'] if '"' in cell else ["a", '"b,c"', f'"d{end}e"']
            text += f"{key},{chance.choice(notes)},{cell}{end}"
        write(name, text)
    parted("drops", max_percent=50, **SKIP)
    found = [("good", row["id"]) for row in records("good.jsonl")]
    found += [("bad", row["id"], row["_file"], row["_line"]) for row in records("bad.jsonl")]
    found += [("reject", int(item["text"].split(",")[0]), item["file"], item["line"]) for item in rejects()]
    assert Counter(found) == expected


@pytest.mark.parametrize(
    ("command", "arguments"), [("convert", SKIP | {"rejects": "bad.jsonl"}), ("validate", {"quarantine": "bad.jsonl"})]
)
def test_a_kill_between_two_files_leaves_no_row_missing(command, arguments, monkeypatch):
    rules = {"rules": write("rules.yml", RULES)} if command == "validate" else {}
    step = {"name": "s", "command": command, "args": {"input": "in.csv", "output": "good.csv", **arguments, **rules}}
    file, bad, publish = write("p.json", json.dumps({"steps": [step]})), "-1" if rules else "x", Outputs.publish
    write("in.csv", f"id,n\nfirst,{bad}\nsecond,1\n")
    assert tidegate.run(file).ok
    write("in.csv", f"id,n\nfirst,1\nsecond,{bad}\n")

    def dying(*given):
        publish(*given)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Outputs, "publish", dying)
        tidegate.run(file)
    assert "second" in read("good.csv")
    assert "first" in read("bad.jsonl.previous")
    assert tidegate.run(file).ok
    assert ("first" in read("good.csv"), "second" in read("bad.jsonl")) == (True, True)
    assert not Path("bad.jsonl.previous").exists()
