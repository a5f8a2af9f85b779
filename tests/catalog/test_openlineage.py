"""Events as a loopback endpoint receives them, held to OpenLineage's schemas."""

import io
import json
import os
import sys
from unittest import mock

import pytest
import servers
from jsonschema import Draft202012Validator
from listening import closed_port, listener
from referencing import Registry, Resource
from shop import WAREHOUSE, interrupt, orders_spec, steps_file, table
from spec_support import HEADER
from support import run, steps, write
from syncing import Sync, at

import tidegate
from tidegate.catalog.client import deadline
from tidegate.connectors.registry import backend_of

FACETS = {"schema", "columnLineage", "sql", "outputStatistics", "dataQualityAssertions", "errorMessage"}


@pytest.fixture
def events(public, monkeypatch):
    """Gives the events so far, once it has validated them."""
    schemas = [json.loads(path.read_text()) for path in (public / "openlineage").rglob("[A-Z]*.json")]
    # It has no way to fetch what it lacks.
    registry = Registry().with_resources((item["$id"], Resource.from_contents(item)) for item in schemas)
    of_facets = {name: item["$id"] for item in schemas for name in item.get("properties", ())}
    assert of_facets.keys() == FACETS

    def check(content, reference):
        formats = Draft202012Validator.FORMAT_CHECKER
        Draft202012Validator({"$ref": reference}, registry=registry, format_checker=formats).validate(content)

    def received():
        found = [request.body for request in server.requests]
        for event in found:
            check(event, event["schemaURL"])
            for name, facet in facets_in(event):
                # The library adds the tags.
                if name != "tags":
                    check({name: facet}, of_facets[name])
        assert servers.PASSWORD not in json.dumps(found)
        assert {request.path for request in server.requests} == {"/api/v1/lineage"}
        assert {request.headers["Authorization"] for request in server.requests} == {"Bearer key-1"}
        return found

    with listener() as server:
        monkeypatch.setenv("OPENLINEAGE_URL", server.url)
        monkeypatch.setenv("OPENLINEAGE_API_KEY", "key-1")
        yield received


@pytest.fixture(autouse=True)
def own_environment():
    """The library writes variables of its own."""
    with mock.patch.dict(os.environ):
        yield


def facets_in(event):
    for holder in (event["run"], event["job"], *event["inputs"], *event["outputs"]):
        for key in ("facets", "inputFacets", "outputFacets"):
            yield from holder.get(key, {}).items()


def states(found):
    by_run = {}
    for event in found:
        by_run.setdefault((event["job"]["name"], event["run"]["runId"]), []).append(event["eventType"])
    return [(name, *kinds) for (name, _), kinds in by_run.items()]


def names(data_sets):
    return [(item["namespace"], item["name"]) for item in data_sets]


def origins(output):
    fields = output["facets"]["columnLineage"]["fields"]
    return {name: [(item["name"], item["field"]) for item in field["inputFields"]] for name, field in fields.items()}


def test_a_load_with_all_its_facets(events, new_store):
    source, target = new_store("postgres"), new_store("duckdb")
    checks = [{"type": "not_null", "column": "id"}, {"type": "range", "column": "id", "max": 1, "severity": "warn"}]
    sync = Sync(source, target, sql='SELECT id, v || id AS label, "at" FROM raw', checks=checks)
    sync.put((1, "a", at(0)), (2, "b", at(1)))
    assert sync.run() == 2
    start, end, _, checked = found = events()
    assert states(found) == [("sync.out", "START", "COMPLETE"), ("sync.out.checks", "START", "COMPLETE")]
    [(namespace, table_name)] = names(start["inputs"])
    assert namespace == f"postgres://127.0.0.1:{source.port}"
    assert table_name == f"postgres.{source.name}.src" and names(end["outputs"]) == names(start["outputs"])
    [output] = end["outputs"]
    assert [field["name"] for field in end["inputs"][0]["facets"]["schema"]["fields"]] == ["id", "v", "at"]
    assert [field["name"] for field in output["facets"]["schema"]["fields"]] == ["id", "label", "at"]
    assert origins(output)["label"] == [(table_name, "id"), (table_name, "v")]
    assert output["outputFacets"]["outputStatistics"]["rowCount"] == 2
    # The facet is defined as an InputDatasetFacet.
    assert "dataQualityAssertions" not in dict(facets_in(end))
    assert names(checked["inputs"]) == names([output]) and checked["outputs"] == []
    assertions = checked["inputs"][0]["inputFacets"]["dataQualityAssertions"]["assertions"]
    assert [(item["assertion"], item["column"], item["success"], item["severity"]) for item in assertions] == [
        ("not_null", "id", True, "error"),
        ("range", "id", False, "warn"),
    ]
    assert "v || id" in end["job"]["facets"]["sql"]["query"]


def test_every_connector_is_named_and_traced(events, store):
    sync = Sync(store, store)
    sync.put((1, "a", at(0)))
    assert not [item for item in run(sync.file()).diagnostics if item.rule == "openlineage-failed"]
    _, end = events()
    [(_, source)], [output] = names(end["inputs"]), end["outputs"]
    assert "src" in source and "dst" in output["name"] and origins(output)["v"] == [(source, "v")]


def test_standard_input_is_no_data_set(events):
    file = steps(("convert", {"input": "-", "output": "o.jsonl"}))
    assert not tidegate.run(file, options=tidegate.RunOptions(stdin=io.BytesIO(b"a\n1\n"))).diagnostics
    _, end = events()
    assert (end["eventType"], end["inputs"], len(end["outputs"])) == ("COMPLETE", [], 1)


def chained(**more):
    return orders_spec(WAREHOUSE, targets=[table("copy", write_mode="overwrite", input="clean")], **more)


def test_a_failed_check_fails_its_job_and_aborts_the_next(events):
    assert not tidegate.run(chained(checks=[{"id": "many", "type": "row_count", "target": "clean", "min": 9}])).ok
    found = events()
    assert states(found) == [
        ("orders.clean", "START", "FAIL"),
        ("orders.copy", "START", "ABORT"),
        ("orders.clean.checks", "START", "FAIL"),
    ]
    failure, _ = [dict(facets_in(event)) for event in found if event["eventType"] == "FAIL"]
    assert "'many' failed" in failure["errorMessage"]["message"] and "outputStatistics" not in failure


def test_one_target_reads_another(events, folder):
    run(chained())
    assert tidegate.run(chained(), options=tidegate.RunOptions(targets=("copy",))).ok
    ends = [event for event in events() if (event["job"]["name"], event["eventType"]) == ("orders.copy", "COMPLETE")]
    assert len(ends) == 2
    for event in ends:
        assert names(event["inputs"]) == [(f"duckdb://{folder}/wh.duckdb", "wh.shop.clean")]
        assert origins(event["outputs"][0])["twice"] == [("wh.shop.clean", "twice")]


def test_an_interrupted_run_keeps_what_it_loaded(events):
    with pytest.raises(KeyboardInterrupt):
        tidegate.run(chained(), options=tidegate.RunOptions(on_loaded=interrupt))
    assert states(events()) == [
        ("orders.clean", "START", "COMPLETE"),
        ("orders.clean.checks", "START", "COMPLETE"),
        ("orders.copy", "START", "ABORT"),
    ]


def test_a_run_that_cannot_start_fails(events):
    assert not tidegate.run(orders_spec(WAREHOUSE | {"config": {"path": "${NOWHERE}"}})).ok
    found = events()
    assert states(found) == [("orders.clean", "START", "FAIL")]
    assert "NOWHERE" in found[1]["run"]["facets"]["errorMessage"]["message"]


def test_a_step_file_is_one_job(events, folder):
    run(steps_file())
    found = events()
    assert states(found) == [("tidy", "START", "COMPLETE")]
    [output] = found[1]["outputs"]
    assert names([output]) == [("file", f"{folder}/big.csv")]
    assert origins(output) == {"n": [(f"{folder}/orders.csv", "amount")]}
    assert output["outputFacets"]["outputStatistics"]["rowCount"] == 1


def test_a_for_each_is_one_job_from_glob_to_glob(events, folder):
    for name in "ab":
        write(f"drops/{name}.csv", "n\n1\n")
    step = "{name: copy, command: convert, args: {input: '${item}', output: 'out/${item_stem}.csv'}}"
    run(write("drops.yml", f"for_each: drops/*.csv\nsteps: [{step}]"))
    [output] = events()[1]["outputs"]
    assert names([output]) == [("file", f"{folder}/out/*.csv")]
    assert origins(output) == {"n": [(f"{folder}/drops/*.csv", "n")]}
    assert output["outputFacets"]["outputStatistics"]["rowCount"] == 2


def test_a_steps_table_is_named_as_a_specs(events, folder):
    run(
        steps(
            (
                "db load",
                {"input": write("a.csv", "n\n1\n"), "db": "duckdb:///wh.duckdb", "table": "t", "create_table": True},
            )
        )
    )
    assert names(events()[1]["outputs"]) == [(f"duckdb://{folder}/wh.duckdb", "wh.main.t")]


@pytest.mark.parametrize(
    ("kind", "settings", "name", "expected"),
    [
        ("postgres", {"url": "postgresql://u:p@s/s@DB/shop"}, "t", ("postgres://db:5432", "shop.public.t")),
        ("postgres", {"url": "postgres://[::1]:7,b:8/x", "database": "y"}, "s.t", ("postgres://[::1]:7", "y.s.t")),
        ("postgres", {"host": "h", "port": "7", "user": "u", "password": "@"}, "t", ("postgres://h:7", "u.public.t")),
        ("mysql", {"url": "mysql://u:p@h/shop"}, "t", ("mysql://h:3306", "shop.t")),
        ("mysql", {"host": "h", "database": "shop"}, "other.t", ("mysql://h:3306", "other.t")),
        ("bigquery", {"project": "p"}, "d.t", ("bigquery", "p.d.t")),
        ("bigquery", {"project": "p"}, "q.d.t", ("bigquery", "q.d.t")),
        ("file", {"path": "s3://b/in/"}, "a.csv", ("s3://b", "in/a.csv")),
        ("sqlite", {"path": "/d/a.db"}, "t", ("sqlite:///d/a.db", "t")),
    ],
)
def test_names_follow_the_conventions(kind, settings, name, expected):
    assert backend_of(kind).dataset_name(settings, name) == expected


@pytest.mark.parametrize("answer", ["down", None, (500, b"")])
def test_a_dead_endpoint_is_one_warning(answer, monkeypatch):
    monkeypatch.setattr(deadline, "PATIENCE_SECONDS", 0.5)
    with closed_port() if answer == "down" else listener(lambda request: answer) as server:
        monkeypatch.setenv("OPENLINEAGE_URL", server.url.replace("//", "//me:canary-77@"))
        result = run(chained())
    assert [item.rule for item in result.diagnostics] == ["openlineage-failed"] and "canary" not in str(result)
    assert len(server.requests) <= 1 and [item.rows for item in result.loads] == [2, 2]


def test_a_missing_extra_is_a_warning(monkeypatch):
    monkeypatch.setitem(sys.modules, "openlineage", None)
    with closed_port() as server:
        monkeypatch.setenv("OPENLINEAGE_URL", server.url)
        [warning] = run(orders_spec(WAREHOUSE)).diagnostics
    assert warning.severity == "warning" and "[openlineage]'" in warning.hint


def test_jobs_that_ran_at_once_start_before_they_end(events):
    write("in.csv", "id\n1\n")
    place = {"type": "file", "connection_ref": "here"}
    spec = {
        "pipeline": HEADER,
        "connections": [{"id": "here", "type": "file", "config": {"path": "."}}],
        "sources": [{"id": "raw", **place, "object": "in.csv", "load_mode": "full"}],
        "targets": [
            {"id": n, **place, "object": f"{n}.csv", "input": "raw", "write_mode": "overwrite"} for n in "abcd"
        ],
    }
    run(write("spec.json", json.dumps(spec)))
    times = {(event["job"]["name"], event["eventType"]): event["eventTime"] for event in events()}
    assert len(times) == 8
    assert all(times[f"p.{name}", "START"] < times[f"p.{name}", "COMPLETE"] for name in "abcd")
