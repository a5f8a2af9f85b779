"""Each file in spec_rules/ is named after a rule, and stands beside exactly what is said of it."""

import copy
import json
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path
from random import Random

import jsonschema
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from spec_support import CASES, HEADER, compiled, rules, small_spec, source, target, transform
from support import pipeline, write

import tidegate
from tidegate import api
from tidegate.commands.shared_arguments import READER
from tidegate.document.diagnostic import Mistake
from tidegate.document.render import as_text
from tidegate.formats.extras import require_extra
from tidegate.plan.graph import Header
from tidegate.plan.loads import Connection
from tidegate.spec.column_types import engine_type
from tidegate.spec.schema import spec_schema

ROOT = Path(__file__).parents[2]
FIXTURES = sorted(path.stem for path in CASES.glob("*.yml"))
# These come from the engine or the translator.
BOUND = sorted(path.stem for path in (CASES / "bound").glob("*.yml"))
SILENT = sorted((CASES / "silent").iterdir())
EVERYTHING = CASES / "silent" / "everything.yml"


def output_for(rule):
    file = f"{rule}.yml"
    return as_text(tidegate.validate(file).diagnostics if rule == "unknown-kind" else compiled(file)[1])


@pytest.mark.parametrize("rule", FIXTURES)
def test_exact_output(rule, monkeypatch):
    monkeypatch.chdir(CASES)
    assert output_for(rule) == Path(f"{rule}.txt").read_text()
    assert set(re.findall(r"(?:error|warning)\[(.*?)\]", output_for(rule))) == {rule}


@pytest.mark.parametrize("rule", BOUND)
def test_exact_output_with_columns(rule, monkeypatch):
    monkeypatch.chdir(CASES / "bound")
    found = tidegate.validate(f"{rule}.yml").diagnostics
    assert as_text(found) == Path(f"{rule}.txt").read_text()
    assert {item.rule for item in found} | {"unchecked"} == {rule, "unchecked"}


@pytest.mark.parametrize("rule", ["not-one-select", "undeclared-table"])
def test_the_engine_does_not_repeat_a_finding(rule):
    found = tidegate.validate(CASES / f"{rule}.yml").diagnostics
    assert {item.rule for item in found if item.severity == "error"} == {rule}


@pytest.mark.parametrize("file", SILENT, ids=lambda path: path.name)
def test_silent_specs_pass_here_and_in_an_editor(file):
    assert as_text(compiled(file)[1]) == ""
    jsonschema.validate(yaml.safe_load(file.read_text()), spec_schema())
    jsonschema.validate(yaml.safe_load(file.read_text()), api.schema())


def test_each_rule_has_a_fixture_and_an_entry():
    package = ROOT / "src" / "tidegate"
    files = [*(package / "spec").rglob("*.py"), package / "plan" / "header.py", package / "plan" / "schedule.py"]
    pattern = r'(?:Mistake\(|checker\.error\(.*?, )\s*"([a-z-]+)"(?!\))'
    found = {rule for file in files for rule in re.findall(pattern, file.read_text())}
    assert found - set(FIXTURES) == {"too-large"}
    page = (ROOT / "docs" / "rules.md").read_text()
    generating = ("artifacts/generation/*.py", "artifacts/dag*.py", "airflow.py")
    for part in (
        *generating,
        "loads/**/*.py",
        "connectors/**/*.py",
        "sql/translate/**/*.py",
        "engine/spark/translate/*.py",
        "commands/checks/on_target.py",
    ):
        found |= {rule for file in package.glob(part) for rule in re.findall(pattern, file.read_text())}
    assert [rule for rule in {*found, *FIXTURES, *BOUND} if f"| `{rule}` |" not in page] == []


def test_too_many_nodes_are_refused():
    assert rules(small_spec(checks=[{"id": "c", "type": "freshness", "target": "clean"}] * 10_001)) == ["too-large"]


def test_the_schema_is_one_and_follows_the_code():
    schema = spec_schema()
    assert json.loads((ROOT / "specs" / "spec_schema.json").read_text()) == schema, "run make docs"
    assert {item.name for item in READER} - set(schema["$defs"]["source"]["properties"]) == set()
    for rule in ("missing-key", "unknown-key", "wrong-type", "bad-value", "bad-name", "missing-watermark"):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(yaml.safe_load((CASES / f"{rule}.yml").read_text()), api.schema())


def test_the_plan_keeps_what_was_typed():
    plan, _ = compiled(EVERYTHING, {"most": "7"})
    nodes, checks = plan.loads.nodes, {check.id: check for check in plan.loads.checks}
    assert plan.header == Header(
        "team@example.com",
        "production",
        "0 6 * * MON-FRI",
        "Europe/Berlin",
        "1.10",
        ("ecommerce",),
        False,
    )
    assert list(nodes) == ["raw_orders", "customers", "orders_clean", "clean_orders", "copy"]
    assert plan.loads.connections["pg-raw"].config["port"] == "${port}"
    assert (nodes["raw_orders"].lookback_minutes, nodes["raw_orders"].columns["amount"]) == (0, "DECIMAL(12,2)")
    assert nodes["customers"].reading == {"delimiter": "\t", "types": {"zip": "text"}}
    assert (nodes["clean_orders"].input, nodes["copy"].write_mode) == ("orders_clean", "overwrite")
    assert (checks["known"].values, checks["listed"].values) == (("007", "NO", ""), ("007", "NO"))
    assert checks["fresh"].severity == "warning"
    assert "amount > 7 " in checks["large"].code.text
    assert plan.secrets.hide("canary-77") == "***"


@pytest.mark.parametrize("columns", ["$x", "\0", {"2024": ["int"]}])
def test_columns_of_the_wrong_shape(columns):
    assert rules(small_spec(sources=[source("orders", columns=columns)])) == ["wrong-type"]


def test_choices_take_any_letter_case():
    plan, found = compiled(small_spec(sources=[source("orders", type="DuckDB")], targets=[target("clean", "REPLACE")]))
    assert (found, plan.loads.nodes["clean"].write_mode) == ((), "overwrite")


def test_the_highest_version_wins_unless_the_target_names_one():
    assert compiled(CASES / "silent" / "versions.json")[0].loads.nodes["clean"].input == "new"
    both = [transform(f"v{n}", "FROM orders", ["orders"], outputs=["clean"], version=n) for n in (9, 10)]
    assert (
        compiled(small_spec(transforms=both, targets=[target("clean", version=9)]))[0].loads.nodes["clean"].input
        == "v9"
    )


@pytest.mark.parametrize(
    ("written", "name"),
    [
        ("INT", "INTEGER"),
        ("character varying(20)", "VARCHAR"),
        ("numeric", "DECIMAL(38,9)"),
        ("decimal(5)", "DECIMAL(5,0)"),
        ("timestamp(3) with time zone", "TIMESTAMP WITH TIME ZONE"),
        ("text[]", "VARCHAR[]"),
        ("jsonb", "JSON"),
    ],
)
def test_column_types(written, name):
    assert engine_type(written) == name


@pytest.mark.parametrize(
    "config",
    [
        "{host: h, port: x, password: zq7}",
        '{"host":"h","port":"x","password":"a b \\u0041zq7"}',
        "{url: 'postgres://me:a/zq7@h/db', port: x}",
        "{url: 'host=h password=zq7', port: x}",
        "{host: h, pasword: zq7}",
        "{host: h, password: a$zq7}",
        "{host: h, password: '${PW:-zq7}'}",
        "{host: h, password_secret: 'zq7!'}",
        "{host: h, password_secret: zq7}",
        "{host: h, password: zq7, password: zq7}",
        "{host: h, password: 'a zq7', [}",
    ],
)
def test_no_message_shows_a_password(config):
    file = write("p.yml", f"connections: [{{id: db, type: postgres, config: {config}}}]\n")
    with pytest.raises(tidegate.PipelineError) as caught:
        tidegate.load(file)
    assert "config" in str(caught.value)
    assert "zq7" not in str(caught.value)


def test_a_run_leaves_unset_settings_to_the_engine():
    file = small_spec(connections=[{"id": "db", "type": "duckdb", "config": {"path": "${where}"}}])
    assert rules(file) == ["unset-variable"]
    assert rules(file, missing="error") == rules(file, variables={"where": "a"}) == []
    assert rules(file, variables={"where": "a", "other": "b"}) == ["unused-variable"]


def test_a_document_alone_is_checked_against_a_catalog():
    file = small_spec(
        connections=[], transforms=[{"id": "t", "type": "sql", "code_ref": "gone.sql", "inputs": ["orders"]}]
    )
    known = {"db": Connection("db", "duckdb", {"path": "a"})}
    assert rules(file, reads_files=False) == ["unknown-connection"] * 2
    assert rules(file, reads_files=False, find_connection=known.get) == []


def test_a_missing_driver_names_its_extra():
    with pytest.raises(Mistake, match="'bigquery' extra"):
        require_extra("no_such_package.cloud.bigquery", "bigquery", "type")


def test_a_step_file_has_the_same_header():
    steps = "steps: [{name: a, command: convert, args: {input: a.csv}}]"
    plan = tidegate.load(pipeline(f"pipeline: {{schedule: '0 ${{hour:-6}} * * *', tags: [a]}}\n{steps}"))
    assert (plan.header.schedule, plan.header.tags) == ("0 6 * * *", ("a",))
    with pytest.raises(tidegate.PipelineError, match=r"invalid-cron\] pipeline.schedule"):
        tidegate.load(pipeline(f"pipeline: {{schedule: daily}}\n{steps}"))


@pytest.mark.parametrize("name", ["a.b-c_1", "a" * 200, "a" * 201, "../up", "a..b", "a b", "-a", "é", "a\n"])
def test_a_step_file_and_a_spec_take_the_same_names(name):
    step = {"name": "a", "command": "convert", "args": {"input": write("a.csv", "n\n1\n"), "output": "b.csv"}}
    found = tidegate.validate(write("steps.json", json.dumps({"pipeline": {"name": name}, "steps": [step]})))
    expected = [] if name in ("a.b-c_1", "a" * 200) else ["bad-name"]
    assert [item.rule for item in found.diagnostics] == rules(small_spec(pipeline=HEADER | {"name": name})) == expected


def test_another_tools_word_leads_to_ours():
    [found] = compiled(small_spec(targets=[target("clean", "upsert")]))[1]
    assert found.hint == "did you mean 'merge'?"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("30 2 * * *", ["cron-skipped-time"]),
        ("0 2 10 3 *", ["cron-skipped-time"]),
        ("30 2 * * 1-5", []),
        ("0 3 * * *", []),
        ("*/5 * * * *", []),
        ("0 0 6 * * *", ["invalid-cron"]),
        ("0 25 * * *", ["invalid-cron"]),
        ("0 0 31 4,6 *", ["cron-never-fires"]),
    ],
)
def test_schedules(line, expected):
    assert rules(small_spec(pipeline=HEADER | {"schedule": line, "timezone": "America/New_York"})) == expected


def test_the_descriptions_entry_point():
    done = subprocess.run([sys.executable, "-m", "generator.validate", CASES / "invalid-cron.yml"], capture_output=True)
    assert done.returncode == 1
    assert b"pipeline.schedule: 'daily' is not a valid cron line" in done.stderr


def test_a_spec_with_no_sql_imports_no_sql_parser():
    assert _parsers_imported_for(small_spec()) == []


def test_sql_in_the_engines_dialect_needs_no_other_parser():
    tidy = transform("tidy", "SELECT DISTINCT ON (id) * FROM orders ORDER BY seen DESC", ["orders"])
    file = small_spec(
        sources=[source("orders", "seen")], transforms=[tidy], targets=[target("clean", "merge", primary_key="id")]
    )
    assert _parsers_imported_for(file) == ["duckdb"]


def _parsers_imported_for(file):
    program = f"import sys, tidegate; tidegate.load({file!r}); print(*{{'duckdb', 'sqlglot'}} & set(sys.modules))"
    return subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()


def test_time_grows_with_the_number_of_nodes():
    def seconds(count):
        chain = [transform(f"t{n}", f"SELECT * FROM t{n - 1}", [f"t{n - 1}"]) for n in range(count, 0, -1)]
        file = small_spec(sources=[source("t0", "at")], transforms=chain, targets=[target("clean", "append")])
        times = []
        for _ in range(2):
            started = time.process_time()
            assert rules(file) == []
            times.append(time.process_time() - started)
        return min(times)

    # Quadratic time would give 100. The margin is for a busy machine.
    assert seconds(1000) < 25 * seconds(100)


def _slots(value):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(item, dict | list):
            yield from _slots(item)


_VALID = yaml.safe_load(EVERYTHING.read_text())
_ODD = [None, "", " ", ",", [], {}, [[]], [None], [{}], {"a": None}, {"a": []}, "$x", "${", "$$", "\0", "²", "~x", -1]


@settings(max_examples=settings.default.max_examples * 3)
@given(st.integers())
def test_a_mutated_spec_never_raises(seed):
    random = Random(seed)
    shutil.copytree(CASES / "transforms", "transforms", dirs_exist_ok=True)
    document = copy.deepcopy(_VALID)
    for _ in range(random.randint(1, 8)):
        slots = list(_slots(document))
        (holder, key), (other, other_key) = random.choice(slots), random.choice(slots)
        value = copy.deepcopy(random.choice([other[other_key], random.choice(_ODD)]))
        if random.random() < 0.2:
            del holder[key]
        else:
            holder[other_key if isinstance(holder, dict) and random.random() < 0.3 else key] = value
    _, found = compiled(write("mutant.json", json.dumps(document, indent=1)))
    assert all(item.span and item.hint for item in found)
