"""The selectors of --target."""

import json

import pytest
from listening import listener
from spec_support import small_spec, source, target, transform
from support import cli, read, said, write

import tidegate
from tidegate import RunOptions


@pytest.fixture
def file(new_store):
    """orders feeds daily, which feeds report through a source that names its table. other stands alone."""
    store = new_store("duckdb")
    store.sql("CREATE SCHEMA raw; CREATE TABLE raw.a AS SELECT 1 AS id; CREATE TABLE raw.b AS SELECT 1 AS id")
    return small_spec(
        connections=[{"id": "db", "type": "duckdb", "config": store.config}],
        sources=[source("a"), source("b"), source("again", object="daily")],
        transforms=[transform("summed", "SELECT sum(id) AS id FROM orders", ["orders"])],
        targets=[
            target("orders", input="a"),
            target("daily", input="summed", tags=["Finance"]),
            target("report", input="again"),
            target("other", input="b", tags=["ops"]),
        ],
        checks=[
            {"id": "c", "type": "relationship", "target": "other", "column": "id", "to": "orders", "to_column": "id"}
        ],
    )


def loaded(file, *selectors, **options):
    result = tidegate.run(file, options=RunOptions(targets=selectors, **options))
    assert result.ok, said(result)
    return " ".join(sorted(item.target for item in result.loads))


def test_each_selector_picks_its_targets(file):
    assert loaded(file, "changed") == "daily orders other report"
    expected = {
        ("DAILY",): "daily",
        ("orders+",): "daily orders report",
        ("+daily",): "daily orders",
        ("+report",): "daily orders report",
        ("+daily+",): "daily orders report",
        ("+other",): "other",
        ("summed+",): "daily report",
        ("tag:finance",): "daily",
        ("tag:finance+", "tag:ops", "daily"): "daily other report",
    }
    assert {selectors: loaded(file, *selectors) for selectors in expected} == expected


@pytest.mark.parametrize(
    ("selector", "hint"),
    [
        ("dialy+", "did you mean 'daily'?"),
        ("tag:finanse", "did you mean 'Finance'?"),
        ("tag:", "no target has the tag"),
        ("", "there is no target"),
        ("+", "there is no target"),
        ("summed", "write summed+"),
        ("daily,other", "once for each of daily, other"),
    ],
)
def test_a_selector_that_matches_nothing_is_a_mistake(file, selector, hint):
    options = RunOptions(targets=("orders", selector))
    result = tidegate.run(file, options=options)
    assert not result.ok and not result.loads and hint in said(result)
    assert not tidegate.preview(file, options=options).ok and not tidegate.verify(file, options=options).ok
    with pytest.raises(tidegate.PipelineError):
        tidegate.dry_run(file, options=options)


def test_changed_follows_edits_and_may_have_nothing_to_do(file):
    loaded(file)
    write("summed.sql", "-- Only the layout differs.\nSELECT  sum(id) AS id\nFROM orders")
    assert loaded(file, "changed+") == ""
    for command in (["run"], ["run", "--dry-run"], ["preview"], ["verify"]):
        done = cli("pipeline", *command, file, "--target", "changed+")
        assert "nothing to do" in done.stdout + done.stderr and "daily" not in done.stdout
    write("summed.sql", "SELECT sum(id) + 1 AS id FROM orders")
    options = RunOptions(targets=("changed+",))
    assert [item.target for item in tidegate.preview(file, options=options).targets] == ["daily", "report"]
    assert [item.status for item in tidegate.verify(file, options=options).targets] == ["differs", "same"]
    assert "other" not in tidegate.dry_run(file, options=options)
    # A sandbox run leaves production's state as it is.
    assert [loaded(file, "changed+", sandbox_schema="dev") for _ in range(2)] == ["daily report"] * 2
    assert [loaded(file, "changed+") for _ in range(2)] == ["daily report", ""]


def test_changed_stops_where_a_state_cannot_be_read(file):
    content = json.loads(read(file))
    content["connections"][0]["config"]["path"] = write("broken.duckdb", "not a database")
    result = tidegate.run(write(file, json.dumps(content)), options=RunOptions(targets=("changed+",)))
    assert not result.ok and not result.loads and "nothing to do" not in said(result)


def test_a_target_that_is_called_changed_is_no_selector(file):
    write(file, read(file).replace('"other"', '"changed"'))
    loaded(file, "orders")
    assert loaded(file, "changed") == "changed"
    assert "may mean" in said(tidegate.run(file, options=RunOptions(targets=("changed+",))))


def test_reports_name_the_selected_targets(file, monkeypatch):
    loaded(file)
    with listener() as server:
        monkeypatch.setenv("OPENLINEAGE_URL", server.url)
        loaded(file, "changed+")
        loaded(file, "tag:finance+", sandbox_schema="dev")
        assert not server.requests
        loaded(file, "tag:finance+")
    jobs = {request.body["job"]["name"].rpartition(".")[2] for request in server.requests}
    assert jobs - {"p"} == {"daily", "report"}
