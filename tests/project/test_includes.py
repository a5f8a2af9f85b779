"""`tidegate.yml`, the files that it includes, and its JSON Schema."""

import json

import jsonschema_rs
import pytest
import yaml
from project_support import MODELS, PIPELINE, WAREHOUSE, findings, project, query
from support import read, run, said, write

import tidegate


def test_paths_start_from_the_file_that_holds_them():
    write("shared/base.yml", f"{WAREHOUSE}{MODELS}variables: {{n: 1}}\npipeline: {{owner: them, timezone: UTC}}")
    write("shared/models/m.sql", "SELECT ${n} AS n")
    write("shared/again.yml", "include: base.yml")
    write("shop/tidegate.yml", f"{PIPELINE}include: [../shared/again.yml, ../shared/base.yml]\nvariables: {{n: 2}}")
    run("shop")
    assert query("FROM marts.m", "shared/wh.duckdb") == [(2,)]
    assert tidegate.load("shop/tidegate.yml").header.owner == "a@example.com"


@pytest.mark.parametrize(
    ("text", "rule", "line", "word"),
    [
        ("include:\n  - ../tidegate.yml", "include-loop", 2, "../tidegate.yml"),
        ("include: a.yml", "include-loop", 1, "a.yml"),
        ("\ninclude: nope.yml", "missing-include", 2, "nope.yml"),
        ("\nmodles: {}", "unknown-key", 2, "modles"),
        ("models:\n  path: nope", "missing-code", 2, "nope"),
        ("models:\n  path: ../more\n  x-b: 1\n  wat: 1", "unknown-key", 4, "wat"),
        ("models:\n  - path: .\n  - path: ../more", "repeated-key", 3, "../more"),
        ("checks:\n  - {target: n, unique: a}", "unknown-target", 2, "n"),
        ("checks:\n  - {target: m, code_ref: no.sql}", "missing-code", 2, "no.sql"),
        ("models: {path: ../models,\n  connection_ref: hw}", "unknown-connection", 2, "hw"),
        ("- a", "wrong-type", 1, "- a"),
    ],
)
def test_a_mistake_in_an_included_file_shows_there(text, rule, line, word):
    write("more/a.yml", text)
    project("include: [more/a.yml]", m="SELECT 1 AS a")
    if "hw" in text:
        write("tidegate.yml", read("tidegate.yml").replace(MODELS, ""))
    assert findings() == [(rule, "more/a.yml", line, word)]


def test_two_includes_may_not_give_one_variable():
    for name in "ab":
        write(f"{name}.yml", f"variables: {{n: {name}}}")
    project("include: [a.yml, b.yml]", m="SELECT '${n}' AS a")
    assert findings() == [("repeated-key", "b.yml", 1, "n")]


def test_includes_that_fan_out_are_each_read_once():
    for level in range(40):
        write(f"{level}.yml", f"include: [{level + 1}.yml, ./{level + 1}.yml]")
    write("40.yml", "checks: [{target: m, unique: a}]")
    assert len(tidegate.load(project("include: 0.yml", m="SELECT 1 AS a")).loads.checks) == 1


def test_an_included_password_is_neither_shown_nor_generated():
    write("pg.yml", "connections: [{id: pg, type: postgres, config: {host: h, password: canary-77, prot: 1}}]")
    project("include: pg.yml", m="/* tidegate connection_ref: pg */ SELECT 1 AS a")
    result = tidegate.validate()
    assert "prot" in said(result) and "canary" not in str(result)
    write("pg.yml", read("pg.yml").replace("prot", "port"))
    result = tidegate.generate(output=None)
    assert result.ok and "canary" not in str(result)


def test_a_plain_spec_infers_nothing():
    spec = PIPELINE + WAREHOUSE + MODELS + "targets: [{id: t, connection_ref: wh, object: t, write_mode: overwrite}]"
    said_of_spec = said(tidegate.validate(write("spec.yml", spec)))
    assert "unknown key 'models'" in said_of_spec and "'type' is missing" in said_of_spec


def test_the_schema_takes_what_the_compiler_does():
    schema = json.loads(json.dumps(tidegate.schema(project=True)))
    more = """
        include: []
        checks: [{target: m, unique: a}, {target: m, condition: a > 0}]
        sources: [{id: s, connection_ref: wh, object: raw.s}]
    """
    header = "{checks: [a > 0, not_null: a], columns: {a: {checks: [unique]}}, dialect: postgres, tags: [a]}"
    project(more, m=f"/* tidegate {header} */ SELECT a FROM s")
    assert findings() == []
    content, validator = yaml.safe_load(read("tidegate.yml")), jsonschema_rs.validator_for(schema)
    assert validator.is_valid(content)
    assert validator.is_valid(content | {"models": [yaml.safe_load(header)]})
    assert not validator.is_valid(content | {"models": {"write_mode": "veiw"}})
    assert not validator.is_valid(content | {"models": {"checks": [{"uniqe": "a"}]}})


def test_variables_choose_the_includes_and_the_models(monkeypatch):
    write("tidegate.yml", PIPELINE + "include: ${STAGE:-dev}.yml\nmodels:\n  path: ${shop}\nvariables: {shop: eu}")
    for number, (stage, shop) in enumerate([("dev", "eu"), ("prod", "us")]):
        write(f"{stage}.yml", f"connections: [{{id: wh, type: duckdb, config: {{path: {stage}.duckdb}}}}]")
        write(f"{shop}/m.sql", f"SELECT {number}")
    run(".")
    run(".", STAGE="prod", shop="us")
    assert [query("FROM m", f"{stage}.duckdb") for stage in ("dev", "prod")] == [[(0,)], [(1,)]]
    monkeypatch.setenv("STAGE", "prod")
    assert "--var STAGE=" in said(tidegate.generate())
    assert tidegate.generate(variables={"STAGE": "prod"}).ok
    assert "prod.duckdb" in read("generated/sync/metadata/pipeline.json")


def test_a_variable_of_an_include_cannot_come_from_an_included_file():
    write("more.yml", "variables: {name: other}")
    assert findings(project("include: ${name}.yml", m="SELECT 1"))[0][0] == "unset-variable"
    assert findings(project("include: ${name:-more}.yml")) == [("bad-variable", "tidegate.yml", 5, "${name:-more}.yml")]
