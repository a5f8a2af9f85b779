"""A finding points where the fix goes, and offers only remedies that apply."""

import pytest
from support import errors, run, steps, write

import tidegate

SPEC = """
pipeline: {name: p, description: d, owner: o@example.com, environment: test, schedule: 0 6 * * *}
connections:
  - {id: files, type: file, config: {path: .}}
  - {id: db, type: sqlite, config: {path: db.sqlite}}
sources:
  - {id: raw, load_mode: full, SOURCE}
transforms:
  - {id: clean, type: sql, code_ref: clean.sql, inputs: [raw], dialect: DIALECT}
targets:
  - {id: t, type: sqlite, connection_ref: db, object: t, write_mode: overwrite}
checks:
  - {id: c, type: sql, target: t, code_ref: check.sql}
"""
TABLE = "type: sqlite, connection_ref: db, object: raw, columns: {n: int, code: text}"
FILE = "type: file, connection_ref: files, object: raw.csv"


def mistake(transform="SELECT * FROM raw", check="SELECT * FROM t", source=TABLE, dialect="duckdb"):
    write("raw.csv", "n,code\n1,x\n")
    write("clean.sql", transform)
    write("check.sql", check)
    [error] = errors(tidegate.validate(write("p.yml", SPEC.replace("SOURCE", source).replace("DIALECT", dialect))))
    return error


@pytest.mark.parametrize("query", ["SELECT * FROM raw WHERE code = 7", "SELECT len(n, n) AS n FROM raw"])
@pytest.mark.parametrize("source", [TABLE, FILE])
def test_types_is_offered_only_for_a_file(query, source):
    error = mistake(query, source=source)
    assert (error.rule, "types" in error.hint) == ("type-mismatch", source == FILE)


@pytest.mark.parametrize(
    "check",
    [
        "-- sha1 differs\nSELECT n FROM t\nWHERE sha1(code) = ''",
        "SELECT code\nFROM t\nWHERE upper(code) = code",
        "SELECT a.n\nFROM t a\nSEMI JOIN t b ON a.n = b.n",
    ],
)
def test_a_refused_check_is_shown_at_its_line(check):
    error = mistake(check=check)
    assert (error.rule, error.span.file, error.span.line) == ("untranslatable", "check.sql", 3)


@pytest.mark.parametrize("dialect", ["postgres", "mysql"])
def test_a_refused_transform_is_shown_at_its_line(dialect):
    error = mistake("-- sha1 differs\nSELECT n,\n  sha1(code) AS code\nFROM raw", dialect=dialect)
    assert (error.rule, error.span[:3]) == ("untranslatable", ("clean.sql", 3, 3))


def test_a_second_writer_of_a_file_is_warned_of():
    args = {"input": write("in.csv", "n\n1\n"), "output": "out.csv"}
    [warning] = run(steps(("convert", args), ("count", {}), ("reverse", args | {"output": "./out.csv"}))).diagnostics
    assert (warning.severity, warning.rule, warning.path) == ("warning", "name-clash", "steps[2].args.output")


def test_a_file_may_be_changed_in_place():
    first = ("convert", {"input": write("in.csv", "n\n1\n"), "output": "out.csv"})
    assert not run(steps(first, ("reverse", {"output": "out.csv"}))).diagnostics


def test_a_package_may_be_added_to():
    create = ("package", {"input": write("a.csv", "n\n1\n")})
    add = {"subcommand": "add-resource", "package_file": "datapackage.json", "input": write("b.csv", "n\n2\n")}
    assert not run(steps(create, ("package", add))).diagnostics
