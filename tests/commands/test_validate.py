"""The data command `validate`, and how it holds outputs back."""

import json
import os

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import PAST_THE_SAMPLE, errors, jsonl, read, records, run, said, steps, write

import tidegate

on_both_engines = pytest.mark.usefixtures("engine")

PEOPLE = """\
id,age,email,zip,start,end,kind
1,30,a@example.com,01067,2026-01-01,2026-02-01,new
2,N/A,nobody,123,2026-03-01,2026-02-01,old
2,-1,,10115,,2026-02-01,Old
"""


def offending_rows(source, **arguments):
    result = tidegate.run_command("validate", input=source, json=True, **arguments)
    assert result.stdout, said(result)
    report = json.loads(result.stdout)
    assert report["valid"] == result.ok
    return sorted({example["row"] for check in report["checks"] for example in check["rows"]})


def rules(*listed):
    return write("rules.yml", "rules:\n" + "".join(f"  - {{{rule}}}\n" for rule in listed))


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("field: EMAIL, required: true", [3]),
        ("field: email, required: false", []),
        ("field: id, unique: true", [3]),
        ("field: age, type: integer", [2]),
        ("field: id, type: string", []),
        ("field: start, type: date", []),
        ("field: kind, format: date", [1, 2, 3]),
        ("field: age, min: 0", [2, 3]),
        ("field: id, max: 1.5", [2, 3]),
        ("field: start, max: 2026-01-31", [2]),
        ("field: zip, min_length: 5, max_length: 5", [2]),
        ("field: kind, enum: [new, old]", [3]),
        ("field: id, enum: [1.0]", [2, 3]),
        ("field: zip, pattern: '\\d{3}'", [1, 3]),
        ("field: zip, pattern: '^1'", [1]),
        ("field: email, format: email", [2]),
        ("field: id, references: {file: known.jsonl, field: key}", [1]),
        ("field: zip, references: {file: known.jsonl, field: key}", [1, 3]),
        ("type: cross-field, condition: start <= end, fields: [start, end]", [2]),
    ],
)
@on_both_engines
@pytest.mark.sampled_on_spark(3)
def test_a_rule_finds_its_rows(rule, expected):
    jsonl("known.jsonl", [{"key": 2}, {"key": None}, {"key": 123}, {"key": 1067}])
    assert offending_rows(write("in.csv", PEOPLE), rules=rules(rule)) == expected


@on_both_engines
def test_a_bad_cell_after_the_sample_is_counted():
    source = write("in.csv", "k,n\n" + "a,5\n" * PAST_THE_SAMPLE + "b,five\n")
    assert offending_rows(source, rules=rules("field: n, type: integer")) == [PAST_THE_SAMPLE + 1]


@pytest.mark.parametrize(
    ("severity", "fail_on_warnings", "passes"),
    [("error", False, False), ("warning", False, True), ("warning", True, False), ("info", True, True)],
)
@on_both_engines
@pytest.mark.sampled_on_spark(4)
def test_severity(severity, fail_on_warnings, passes):
    file = rules(f"name: ids, field: id, unique: true, severity: {severity}")
    result = tidegate.run_command(
        "validate", input=write("in.csv", PEOPLE), rules=file, fail_on_warnings=fail_on_warnings
    )
    assert result.ok is passes
    assert f"{severity}: ids: id must be unique: 1 violation, in row 3 ('2')" in result.stdout.decode()


def test_a_rule_files_mistakes_are_all_reported_at_their_lines():
    file = rules(
        "field: id, uniqe: true",
        "field: emial, required: true",
        "field: id, min: few",
        "field: id, pattern: '('",
        "field: id, unique: true, severity: fatal",
        "type: cross-field, condition: strat < end",
    )
    found = errors(tidegate.validate(steps(("validate", {"input": write("in.csv", PEOPLE), "rules": file}))))
    assert [(item.span.file, item.span.line) for item in found] == [("rules.yml", line) for line in range(2, 8)]


@on_both_engines
def test_a_table_schema():
    schema = {"fields": [{"name": "id", "type": "integer"}, {"name": "age", "type": "number"}], "primaryKey": "id"}
    assert offending_rows(write("in.csv", PEOPLE), schema=write("s.json", json.dumps(schema))) == [2, 3]


@on_both_engines
def test_a_json_schema_takes_a_csv_cell_for_what_it_asks():
    schema = "properties: {id: {type: string}, age: {type: integer, minimum: 0}, zip: {type: string}}\nrequired: [id]"
    assert offending_rows(write("in.csv", PEOPLE), schema=write("s.yml", schema)) == [2, 3]


@pytest.mark.parametrize(
    "schema", [{"properties": {"id": {"contains": 1}}}, {"properties": {"id": {"$ref": "#"}}}, {"properties": 1}, [1]]
)
def test_a_schema_that_cannot_be_checked_is_refused(schema):
    result = tidegate.run_command("validate", input=write("in.csv", PEOPLE), schema=write("s.json", json.dumps(schema)))
    assert [item.rule for item in errors(result)] == ["bad-schema"]


scalars = st.booleans() | st.sampled_from([0, 1, 2.5, -3, "", "a", "abc"])
values = st.recursive(
    scalars,
    lambda inner: (
        st.lists(inner | st.none(), max_size=2) | st.dictionaries(st.sampled_from("xy"), inner, min_size=1, max_size=2)
    ),
    max_leaves=3,
)
LEAVES = [
    *({"type": kind} for kind in ("string", "integer", "number", "boolean", "object", "array", ["null", "string"])),
    *({"minimum": 1}, {"exclusiveMaximum": 2.5}, {"multipleOf": 0.5}, {"minLength": 2}, {"pattern": "b"}),
    *({"enum": [1, "a", [0]]}, {"const": True}, {"maxItems": 1}, {"uniqueItems": True}, {"required": ["x"]}),
    {"$ref": "#/$defs/text"},
]
schemas = st.recursive(
    st.sampled_from(LEAVES),
    lambda inner: (
        st.builds(lambda key, part: {key: part}, st.sampled_from(["not", "items", "additionalProperties"]), inner)
        | st.builds(
            lambda key, parts: {key: parts},
            st.sampled_from(["anyOf", "oneOf", "allOf"]),
            st.lists(inner, min_size=1, max_size=2),
        )
        | st.builds(
            lambda part, closed: {"properties": {"x": part}, "additionalProperties": closed}, inner, st.booleans()
        )
        | st.builds(lambda test, then: {"if": test, "then": then}, inner, inner)
    ),
    max_leaves=3,
)


@given(st.lists(values, min_size=1, max_size=5), schemas)
def test_json_schema_agrees_with_the_reference_library(cells, part):
    schema = {"properties": {"v": part}, "$defs": {"text": {"type": "string"}}}
    is_valid = jsonschema.Draft202012Validator(schema).is_valid
    expected = [row for row, cell in enumerate(cells, 1) if not is_valid({"v": cell})]
    source = jsonl("in.jsonl", [{"v": cell} for cell in cells])
    assert offending_rows(source, records=".", schema=write("s.json", json.dumps(schema))) == expected


def gated(rule, checked=None):
    return steps(
        ("convert", {"input": write("other.csv", "a\n1\n"), "output": "early.csv"}),
        ("select", {"input": write("in.csv", PEOPLE)}),
        ("convert", {"output": "out/people.jsonl"}),
        ("select", {"input": "out/*.jsonl", "fields": "id", "output": "ids.csv"}),
        ("validate", {"input": checked, "rules": rules(rule), "violation_report": "report.json"}),
        ("dedup", {"output": "late.csv"}),
    )


@pytest.mark.parametrize(
    ("writer", "checker"),
    [
        (("convert", {"input": "f", "output": "o", "partition_by": "kind"}), {"input": "o/*/*.parquet"}),
        (("split", {"input": "f", "dirname": "o"}), {"input": "o/*.csv"}),
        (("sql", {"query": "FROM 'f/in.csv'", "output": "o/a.csv"}), {"input": "f/in.csv"}),
        (("convert", {"input": "f", "output": "o/a.csv"}), {"input": "f/*.csv"}),
    ],
)
@on_both_engines
@pytest.mark.sampled_on_spark(4)
def test_every_way_to_write_rows_waits_for_their_check(writer, checker):
    write("f/in.csv", PEOPLE)
    assert "must be unique" in said(
        tidegate.run(steps(writer, ("validate", checker | {"rules": rules("field: id, unique: true")})))
    )
    assert not os.path.exists("o")


def test_a_misspelt_property_stops_the_check():
    arguments = {"input": write("in.csv", PEOPLE), "schema": write("s.yml", "properties: {emial: {}}")}
    result = tidegate.run_command("validate", **arguments)
    assert not result.ok
    assert "list 'email' under properties too" in said(result)
    write("s.yml", "properties: {emial: {}, email: {}}")
    assert tidegate.run_command("validate", **arguments).ok


@pytest.mark.parametrize("checked", ["$s3", "$s2", "in.csv", "out/", "ids.csv"])
@on_both_engines
@pytest.mark.sampled_on_spark(5)
def test_a_failed_check_withholds_its_rows_but_not_its_report(checked):
    write("out/people.jsonl", '{"id":0}\n')
    result = tidegate.run(gated("field: id, unique: true", checked))
    assert "not published: out/people.jsonl, ids.csv" in said(result)
    assert read("out/people.jsonl") == '{"id":0}\n'
    assert [name for name in ("early.csv", "ids.csv", "late.csv") if os.path.exists(name)] == ["early.csv"]
    assert records("report.json")["checks"][0]["violations"] == 1


@on_both_engines
def test_after_a_passed_check_outputs_appear_in_order_and_rows_flow_on():
    result = run(gated("field: id, required: true", "$s3"))
    assert [item.path for item in result.outputs] == [
        "early.csv",
        "out/people.jsonl",
        "ids.csv",
        "report.json",
        "-",
        "late.csv",
    ]
    assert read("late.csv") == "id\n1\n2\n"
