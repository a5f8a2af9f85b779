"""What files that were written for undatum use."""

import json
import random
import sqlite3
from contextlib import closing
from pathlib import Path

import jsonschema
import pytest
from support import column, failure, jsonl, pipeline, read, records, rows, run, said, steps, succeed, text, write

import tidegate


@pytest.fixture(autouse=True)
def people(folder):
    write("people.csv", "id,mail,left\n1,ada@example.com,\n2,nobody,2026-01-31\n3,,\n")


def runs(file):
    """Runs a JSON step file, which an editor must take too."""
    jsonschema.Draft7Validator(tidegate.schema()).validate(json.loads(read(file)))
    return run(file)


def test_a_name_and_a_description_at_the_top():
    content = {"name": "nightly", "description": "Counts.", "steps": [{"name": "n", "command": "count"}]}
    content["steps"][0]["args"] = {"input": "people.csv"}
    runs(write("p.json", json.dumps(content)))
    assert tidegate.load("p.json")[:2] == ("nightly", "Counts.")
    write("p.json", json.dumps(content | {"pipeline": {"name": "other"}}))
    assert "also given under pipeline" in said(tidegate.validate("p.json"))


def test_tuning_arguments_are_named_and_change_nothing():
    tuning = {"engine": "duckdb", "low-memory": True, "duckdb_threads": 2}
    result = runs(steps(("convert", {"input": "people.csv", "output": "out.csv", **tuning})))
    assert [item.severity for item in result.diagnostics] == ["note"] * 3
    assert read("out.csv") == read("people.csv")


def test_a_variable_that_is_declared_optional_may_leave_an_argument_out():
    content = """
        variables: {rules: "${rules%s}"}
        steps: [{name: check, command: validate, args: {input: people.csv, rules: "${rules}"}}]
        """
    run(pipeline(content % ":-"))
    assert "'rules' is empty" in said(tidegate.run(pipeline(content % ""), {"rules": ""}))


def test_ingest_loads_a_table():
    target = {"uri": "sqlite:///shop.db", "db": "shop", "dbtype": "sqlite", "table": "t", "create_table": True}
    runs(steps(("ingest", {"input": "people.csv", "batch": 10, **target})))
    with closing(sqlite3.connect("shop.db")) as database:
        assert database.execute("SELECT id FROM t").fetchall() == [(1,), (2,), (3,)]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [({"dbtype": "mongodb"}, "leads to a postgres"), ({"db": "other"}, "does not end in"), ({"db": "shop"}, "")],
)
def test_ingest_names_one_database(arguments, words):
    uri = "postgresql://ada:hunter22@db.invalid/shop"
    file = steps(("ingest", {"input": "people.csv", "uri": uri, "table": "t", "dbtype": "postgresql", **arguments}))
    result = tidegate.validate(file)
    assert words in said(result)
    assert result.valid == (not words)
    if result.valid:
        write(file, json.dumps(json.loads(read(file)) | {"pipeline": {"name": "p"}}))
        assert tidegate.generate(file).ok
        made = [path.read_text() for path in Path("generated").rglob("*.*")]
        assert not any("hunter22" in content for content in [tidegate.dry_run(file), *made])


def test_split_takes_a_filter():
    succeed("split", input="people.csv", filter="id > 1", chunksize=1, dirname="parts")
    assert [records(path)[0]["id"] for path in sorted(Path("parts").iterdir())] == ["2", "3"]


@pytest.mark.parametrize("arguments", [{"input": "people.csv", "output": "pack.json"}, {"input": "$s1"}])
def test_a_package_check_takes_an_input(arguments):
    check = ("package", {"subcommand": "validate", **arguments})
    result = runs(steps(("package", {"input": "people.csv", "output": "pack.json"}), check))
    assert result.stdout == b"pack.json is valid: 1 resource\n"


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({}, {"id": 1, "a": {"b": {"c": 2}, "d": "x"}, "a.b": {"c": 2}, "a.d": "x", "a.b.c": 2}),
        ({"keep_nested_parents": False}, {"id": 1, "a.b.c": 2, "a.d": "x"}),
        ({"keep_nested_parents": False, "max_nested_depth": 1}, {"id": 1, "a.b": {"c": 2}, "a.d": "x"}),
    ],
)
def test_flatten_nested(arguments, expected):
    source = jsonl("in.jsonl", [{"id": 1, "a": {"b": {"c": 2}, "d": "x"}}])
    assert rows("head", source, flatten_nested=True, **arguments) == [expected]


def test_flatten_nested_sees_a_field_that_comes_late():
    source = jsonl("in.jsonl", [{"a": {"b": 1}}] * 1500 + [{"a": {"z": 2}}])
    assert rows("convert", source, flatten_nested=True)[-1]["a.z"] == 2


@pytest.mark.parametrize(
    ("condition", "ids"),
    [("left is None", [1, 3]), ("left IS NOT none", [2]), ('(mail is None) or mail == "is None"', [3])],
)
def test_is_none(condition, ids):
    assert column(rows("select", "people.csv", filter=condition), "id") == ids
    write("rules.json", json.dumps({"rules": [{"type": "cross-field", "condition": f"not ({condition})"}]}))
    assert f"in row {ids[0]}" in said(tidegate.run_command("validate", input="people.csv", rules="rules.json"))


def test_one_rule_stops_a_run_unless_a_mode_asks_for_a_list():
    rule = {"fields": "mail", "rule": "common.email"}
    result = tidegate.run(steps(("convert", {"input": "people.csv", "output": "out.csv"}), ("validate", rule)))
    assert "row 2 ('nobody')" in said(result)
    assert not Path("out.csv").exists()
    assert text("validate", "people.csv", mode="invalid", **rule) == "mail,mail_valid\nnobody,false\n"
    assert text("validate", "people.csv", mode="valid", **rule) == "mail,mail_valid\nada@example.com,true\n"
    assert len(rows("validate", "people.csv", mode="all", **rule)) == 2
    result = runs(steps(("validate", {"input": "people.csv", "mode": "stats", "output": "n.jsonl", **rule})))
    assert list(records("n.jsonl")[0].items())[:3] == [("total", 3), ("invalid", 1), ("novalue", 1)]
    assert "in 1 row" in said(result)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"fields": "mail"}, "without rule"),
        ({"rule": "email"}, "without fields"),
        ({"mode": "all"}, "without rule"),
        ({"rule": "email", "fields": "mail", "mode": "all", "rules": "r.yml"}, "rules has no effect beside mode"),
        ({"rule": "email", "fields": "mail", "mode": "all", "quarantine": "q.csv"}, "mode has no effect beside"),
    ],
)
def test_half_a_rule_is_refused(arguments, words):
    assert words in failure("validate", "people.csv", output=None, **arguments)


@pytest.mark.parametrize(
    ("rule", "good", "bad"),
    [
        ("ru.org.inn", ["7707083893", "500100732259"], ["7707083894", "500100732258", "77070838", "x"]),
        ("ru.org.ogrn", ["1027700132195", "304500116000157"], ["1027700132196", "304500116000158", "x" * 13]),
        ("integer", ["-7", "007"], ["1.5", "x"]),
        ("phone", ["+4930123456"], ["030 123456"]),
    ],
)
def test_named_rules(rule, good, bad):
    source = jsonl("in.jsonl", [{"v": cell} for cell in good + bad])
    assert column(rows("validate", source, fields="v", rule=rule, mode="invalid"), "v") == bad
    write("rules.yml", f"rules: [{{field: v, custom: {rule}}}]")
    assert f"{len(bad)} violation" in said(tidegate.run_command("validate", input=source, rules="rules.yml"))


def broken_rows(rule, cells):
    write("rules.json", json.dumps({"rules": [{"field": "v", **rule}]}))
    source = jsonl("in.jsonl", [{"v": cell} for cell in cells])
    result = tidegate.run_command("validate", input=source, rules="rules.json", quarantine="bad.jsonl")
    return column(records("bad.jsonl"), "v") if result.ok else said(result)


@pytest.mark.parametrize(
    ("rule", "good", "bad"),
    [
        ({"format": "pattern", "regex": "^[A-Z]{2}"}, ["AB", "", None], ["ABC", "ab"]),
        ({"format": "date", "formats": ["%d.%m.%Y", "%Y/%m/%d"]}, ["31.01.2026", "2026/1/31"], ["30.02.2026", "x"]),
        ({"format": "date", "date_formats": "%d.%m.%Y"}, ["31.01.2026", None], ["2026-01-31"]),
        ({"custom": "datetime", "formats": "%d.%m.%Y %H:%M"}, ["31.01.2026 23:59"], ["31.01.2026"]),
        (
            {"format": "iban"},
            ["DE89 3704 0044 0532 0130 00", "gb82west12345698765432"],
            ["DE88370400440532013000", "x"],
        ),
    ],
)
def test_formats_with_their_keys(rule, good, bad):
    assert broken_rows(rule, good + bad) == bad


def test_each_iban_has_one_pair_of_check_digits():
    draw = random.Random(7)
    accounts = ["".join(draw.choices("0123456789ABCXYZ", k=length)) for length in (11, 18, 25, 30)] + ["Z" * 30]
    cells = [f"MT{digits:02}{account}" for account in accounts for digits in range(2, 99)]
    valid = [cell for cell in cells if int("".join(str(int(sign, 36)) for sign in cell[4:] + cell[:4])) % 97 == 1]
    source = jsonl("in.jsonl", [{"v": cell} for cell in cells])
    assert (len(valid), column(rows("validate", source, fields="v", rule="iban", mode="valid"), "v")) == (5, valid)


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ({"format": "country", "alpha": 2}, "'country' needs a list of codes"),
        ({"custom": "currency"}, "'currency' needs a list of codes"),
        ({"format": "language"}, "'language' needs a list of codes"),
        ({"format": "phone", "region": "DE"}, "region needs"),
        ({"format": "email", "regex": "x"}, "regex has no effect without format: pattern"),
        ({"format": "pattern"}, "needs 'regex'"),
        ({"format": "date", "formats": ["%Q"]}, "no strptime format"),
        ({"format": "date", "formats": "dd.mm.yyyy"}, "no strptime format"),
    ],
)
def test_a_format_that_cannot_be_checked_is_refused(rule, words):
    assert words in broken_rows(rule, ["x"])


def test_flatten_nested_opens_lists_of_objects():
    first = '{"l":[{"p":12345678901234567890.12,"o":{"s":"a"},"m":[{"q":1.5},{"q":2}]},{"p":null},{"m":[{"q":3}]}]}'
    lines = first + '\n{"l":[]}\n{"l":null}\n'
    succeed("head", input=write("in.jsonl", lines), flatten_nested=True, keep_nested_parents=False, output="o.jsonl")
    assert read("o.jsonl").splitlines() == [
        '{"l.p":[12345678901234567890.12,null,null],"l.o.s":["a",null,null],"l.m.q":[1.5,2,3]}',
        '{"l.p":[],"l.o.s":[],"l.m.q":[]}',
        '{"l.p":null,"l.o.s":null,"l.m.q":null}',
    ]
    assert rows("sql", "in.jsonl", flatten_nested=True, query='SELECT len("l.m") AS n FROM data')[0] == {"n": 3}


@pytest.mark.parametrize("fields", ["u,l", "u.to,l.mail", "u.to.mail,l.mail"])
def test_mask_hides_the_copies_that_flatten_nested_makes(fields):
    source = jsonl("in.jsonl", [{"u": {"to": {"mail": "secret"}}, "l": [{"mail": "secret"}]}])
    [masked] = rows("mask", source, fields=fields, flatten_nested=True)
    assert ("secret" in str(masked), masked["u.to.mail"]) == (False, "***")
