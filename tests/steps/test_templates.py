import os
import re

import duckdb
import pytest
from support import cli, jsonl, read, records, run, said, write

import tidegate

INPUTS = {
    "in.csv": "field,Value,count,zip\na,1,,01067\na,1,,01067\nb,N/A,2,10115\n",
    "in.jsonl": '{"id":1,"user":{"city":"Rome"},"tags":["a"],"m":1}\n' * 2 + '{"id":2,"m":"x"}\n',
    "empty.csv": "a,b\n",
}
LOCAL = [template for template in tidegate.templates() if "input_file" in template.variables]


def started(name, **variables):
    tidegate.init_template(name, variables, "p.yml")
    return "p.yml"


def test_list():
    listed = re.findall(r"(?m)^\S+$", cli("pipeline", "templates", "list").stdout)
    assert listed == [
        "basic-cleaning",
        "data-quality",
        "incremental-sync",
        "jsonl-normalization",
        "profile-dataset",
        "s3-etl",
        "warehouse",
    ]


@pytest.mark.parametrize("template", LOCAL, ids=lambda template: template.name)
@pytest.mark.parametrize("source", INPUTS)
def test_a_template_runs_on_any_columns(template, source):
    given = {"input_file": write(source, INPUTS[source]), "output_file": "out.csv"}
    file = started(
        template.name, **{name: given[name] for name, default in template.variables.items() if default is None}
    )
    assert all(os.path.exists(item.path) for item in run(file).outputs)


@pytest.mark.parametrize(
    "template", [t for t in tidegate.templates() if t.variables], ids=lambda template: template.name
)
@pytest.mark.parametrize("optional", ["", "x"])
def test_a_template_uses_every_variable_that_it_declares(template, optional):
    text = tidegate.init_template(
        template.name, {name: optional for name, value in template.variables.items() if value == ""}
    )
    declared, _, steps = text.partition("variables:")[2].partition("steps:")
    assert set(re.findall(r"(?m)^  (\w+):", declared)) == set(re.findall(r"\$\{(\w+)(?::-)?\}", steps))
    assert not re.search(":-[^}]", text)
    assert tidegate.validate(write("p.yml", text.replace(': "x"', ': "${X}"'))).valid


def test_basic_cleaning_with_a_mask_and_an_awkward_value():
    source = write("in.csv", INPUTS["in.csv"])
    file = started(
        "basic-cleaning", input_file=source, mask_fields="zip", fields_to_fill="count", fill_value='$x: "#1"'
    )
    run(file, output_file="out.csv")
    assert [(row["count"], row["zip"]) for row in records("out.csv")] == [('$x: "#1"', "***"), ("2", "***")]


def test_jsonl_normalization():
    source = jsonl("in.jsonl", [{"id": 1, "user": {"city": None}}, {"id": 1, "user": {"city": "x"}}])
    run(started("jsonl-normalization", input_file=source, output_file="o.jsonl", dedup_keys="id", fill_value="?"))
    assert records("o.jsonl") == [{"id": 1, "user.city": "?"}]


def test_data_quality_leaves_its_reports_when_a_rule_fails():
    write("rules.yml", "rules: [{field: count, required: true}]")
    file = started("data-quality", input_file=write("in.csv", INPUTS["in.csv"]), rules_file="rules.yml")
    assert "count must be present" in said(tidegate.run(file))
    assert sorted(os.listdir("quality")) == ["report.html", "rule_violations.json", "statistics.json"]
    write("rules.yml", "rules: [{field: zip, required: true}]")
    run(file)
    assert len(records("quality/duplicates.jsonl")) == 2


def test_profile_dataset():
    run(started("profile-dataset", input_file=write("in.csv", INPUTS["in.csv"])))
    assert {"field": "zip", "value": "01067", "count": "2"} in records("analysis/frequencies.csv")


def test_init_does_not_replace_an_edited_file():
    command = ["pipeline", "templates", "init", "basic-cleaning", "--output", write("pipeline.yml", "mine")]
    assert "--force" in cli(*command, status=1).stderr
    assert read("pipeline.yml") == "mine"
    cli(*command, "--force")
    cli("pipeline", "validate", "pipeline.yml")
    assert "did you mean 'input_file'" in cli(*command, "--var", "input=x", status=1).stderr


def test_incremental_sync_runs_straight_after_init_and_then_takes_only_changes():
    assert "incremental-sync/pipeline.yml" in cli("pipeline", "templates", "init", "incremental-sync").stderr
    spec, data = "incremental-sync/pipeline.yml", "incremental-sync/data/orders.csv"
    assert tidegate.validate(spec).diagnostics == ()
    run(spec)
    write(data, read(data) + "3,linus@example.com,paid,7.25,2026-01-07T08:00:00Z\n")
    run(spec)
    write(data, read(data) + "4,ken@example.com,lost,1.00,2026-01-08T08:00:00Z\n")
    assert "status_is_known" in said(tidegate.run(spec))
    with duckdb.connect("incremental-sync/warehouse.duckdb") as warehouse:
        found = warehouse.execute("SELECT order_id, status FROM analytics.orders ORDER BY 1").fetchall()
    assert found == [(1, "shipped"), (2, "paid"), (3, "paid")]


def test_init_writes_nothing_if_a_file_beside_the_spec_would_change():
    write("data/orders.csv", "mine")
    with pytest.raises(tidegate.PipelineError, match=r"data/orders\.csv exists"):
        tidegate.init_template("incremental-sync", output="sync.yml")
    assert (os.listdir(), read("data/orders.csv")) == (["data"], "mine")
