"""Step files that run once for each file or value."""

import json
import os
import signal
import threading
import time
from pathlib import Path

import duckdb
import jsonschema
import pytest
from support import cli, errors, read, records, run, said, started, write

import tidegate
from tidegate import RunOptions
from tidegate.plan.database import QueryFailed
from tidegate.plan.summary import summary_as_json, summary_of
from tidegate.steps import appends, runner
from tidegate.steps.resume import Checkpoints

COPY = ("convert", {"input": "${item}", "output": "out/${item_stem}.csv"})


@pytest.fixture(autouse=True)
def drops(folder):
    for name, number in (("a", 1), ("b", 2), ("c", 3)):
        write(f"drops/{name}.csv", f"id,n\n{name},{number}\n")


def each(*calls, over="drops/*.csv", **top):
    listed = [{"name": f"s{n}", "command": command, "args": args} for n, (command, args) in enumerate(calls, 1)]
    return write("p.json", json.dumps({"for_each": over, **top, "steps": listed}, indent=1))


def statuses(result):
    return {os.path.basename(item.item): item.status for item in result.items}


@pytest.mark.usefixtures("engine")
def test_each_file_gets_its_own_output():
    tagged = ("select", {"input": "${item}", "add": "source = '${item_stem}'"})
    result = run(
        each(tagged, ("sql", {"query": "SELECT n * 2 AS m, source FROM s1", "output": "out/${item_stem}.csv"}))
    )
    assert [read(f"out/{name}.csv") for name in "abc"] == ["m,source\n2,a\n", "m,source\n4,b\n", "m,source\n6,c\n"]
    assert [(item.item, item.outputs[0].path) for item in result.items][-1] == ("drops/c.csv", "out/c.csv")
    jsonschema.Draft7Validator(tidegate.schema()).validate(json.loads(read("p.json")))


@pytest.mark.parametrize(
    ("over", "given"), [([1, "3"], {}), ("${ns}", {}), ("${ns}", {"ns": "1, 3"}), (["${one:-1}", 3], {})]
)
def test_a_list_of_values(over, given):
    picked = ("select", {"input": "drops/*.csv", "where": "n = ${item}", "output": "out/${item}.csv"})
    run(each(picked, over=over, variables={"ns": [2] if given else [1, 3]}), **given)
    assert {path.name: records(path)[0]["id"] for path in Path("out").iterdir()} == {"1.csv": "a", "3.csv": "c"}


@pytest.mark.parametrize("jobs", [1, 3])
def test_what_items_print_comes_in_their_order(jobs):
    write("drops/a.csv", "id,n\n" + "a,1\n" * 20_000)
    file = each(("sql", {"query": "SELECT count(*) AS n, max(id) AS id FROM ${item}"}))
    printed = tidegate.run(file, options=RunOptions(jobs=jobs)).stdout
    assert printed == b'{"n":20000,"id":"a"}\n{"n":1,"id":"b"}\n{"n":1,"id":"c"}\n'


def test_one_failure_stops_no_other_and_resume_takes_it_up():
    write("drops/b.csv", "id,n\nb,2\nb,2,2\n")
    file = each(COPY)
    failed = cli("pipeline", "run", file, status=1).stderr
    assert "2 of 3 items done, 1 failed: drops/b.csv" in failed
    assert sorted(os.listdir("out")) == ["a.csv", "c.csv"]
    write("drops/b.csv", "id,n\nb,2\n")
    write("drops/c.csv", "id,n\nc,30\n")
    write("drops/d.csv", "id,n\nd,4\n")
    result = tidegate.run(file, options=RunOptions(resume=True))
    assert statuses(result) == {"a.csv": "skipped", "b.csv": "done", "c.csv": "done", "d.csv": "done"}
    assert "3 of 4 items done, 1 unchanged" in summary_of(result)
    assert read("out/c.csv") == "id,n\nc,30\n"


def test_resume_loads_no_item_twice():
    write("drops/b.csv", "id,n\nb,2\nb,2,2\n")
    file = each(("db load", {"input": "${item}", "db": "duckdb:///d.duckdb", "table": "t", "create_table": True}))
    report = json.loads(summary_as_json(tidegate.run(file)))
    assert (report["ok"], [item["status"] for item in report["items"]]) == (False, ["done", "failed", "done"])
    assert "line 3" in report["items"][1]["message"]
    write("drops/b.csv", "id,n\nb,2\n")
    assert tidegate.run(file, options=RunOptions(resume=True)).ok
    with duckdb.connect("d.duckdb") as database:
        assert database.execute("SELECT id FROM t").fetchall() == [("a",), ("c",), ("b",)]


APPEND = {"db": "duckdb:///d.duckdb", "table": "t", "create_table": True}


def resumed(file):
    return tidegate.run(file, options=RunOptions(resume=True))


def loaded():
    with duckdb.connect("d.duckdb") as database:
        return [n for (n,) in database.execute("SELECT n FROM t ORDER BY n").fetchall()]


def test_resume_appends_no_rows_again_after_an_edit_an_upgrade_or_a_new_download(monkeypatch):
    run(each(COPY, ("db load", APPEND)))
    monkeypatch.setattr(Checkpoints, "_still_holds", lambda *_: False)
    assert resumed("p.json").ok
    write("drops/a.csv", read("drops/a.csv"))
    write("drops/d.csv", "id,n\nd,4\n")
    result = resumed(each(("db load", APPEND | {"input": "${item}"})))
    assert statuses(result) == {"a.csv": "skipped", "b.csv": "skipped", "c.csv": "skipped", "d.csv": "done"}
    assert loaded() == [1, 2, 3, 4]


@pytest.mark.usefixtures("engine")
@pytest.mark.sampled_on_spark(1)
@pytest.mark.parametrize(("choice", "expected"), [("append", [1, 2, 2, 3, 20]), ("skip", [1, 2, 3])])
def test_resume_stops_at_an_appended_item_that_has_changed(choice, expected):
    stamped = ("convert", {"input": "${item}", "add": "noise = random()"})
    run(each(stamped, ("db load", APPEND)))
    write("drops/b.csv", "id,n\nb,2\nb,20\n")
    result = resumed("p.json")
    assert statuses(result) == {"a.csv": "skipped", "b.csv": "failed", "c.csv": "skipped"}
    assert (f"changed_item: {choice}" in said(result), loaded()) == (True, [1, 2, 3])
    for _ in range(2):
        assert resumed(each(stamped, ("db load", APPEND | {"changed_item": choice}))).ok
        assert loaded() == expected


def test_resume_does_not_guess_whether_a_commit_went_through(monkeypatch):
    def cut_off(path, receipt):
        if receipt.rows:
            raise KeyboardInterrupt
        save(path, receipt)

    save, file = appends._save, each(("db load", APPEND | {"input": "${item}"}))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(appends, "_save", cut_off)
        tidegate.run(file)
    assert "its rows may be there" in said(resumed(file))
    assert loaded() == [1, 2, 3]


def test_resume_completes_the_latest_run():
    run(each(("db load", APPEND | {"input": "${item}"})))
    os.remove("d.duckdb")
    os.mkdir("d.duckdb")
    assert not tidegate.run("p.json").ok
    os.rmdir("d.duckdb")
    assert resumed("p.json").ok
    assert loaded() == [1, 2, 3]


def test_resume_appends_again_to_a_table_that_it_replaces():
    first = APPEND | {"input": write("first.csv", "id,n\nz,0\n"), "mode": "replace"}
    run(each(("db load", first), ("db load", APPEND | {"input": "${item}"}), over="drops/a*.csv"))
    write("first.csv", "id,n\nz,9\n")
    assert resumed("p.json").ok
    assert loaded() == [1, 9]


def test_only_a_resumed_append_needs_a_place_for_its_record(monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", os.path.abspath("drops/a.csv"))
    assert "set XDG_STATE_HOME" in said(run(each(("db load", APPEND | {"input": "${item}"}))))
    assert not resumed("p.json").ok
    assert loaded() == [1, 2, 3]


def test_the_rows_that_items_print_are_one_table():
    printed = run(each(("convert", {"input": "${item}"}))).stdout
    assert [json.loads(line)["n"] for line in printed.splitlines()] == [1, 2, 3]
    for name in ("csv", "parquet"):
        assert "no one table" in said(tidegate.validate(each(("convert", {"input": "${item}", "format_out": name}))))


def test_a_listed_value_loses_only_the_extension_of_a_data_file():
    run(each(("convert", {"input": "drops/a.csv", "output": "out/${item_stem}.csv"}), over=["v1.10", "in/b.csv"]))
    assert sorted(os.listdir("out")) == ["b.csv", "v1.10.csv"]


def test_changed_item_needs_a_step_file():
    result = tidegate.run_command("db load", input="drops/a.csv", changed_item="skip", **APPEND)
    assert "outside a step file" in said(result)


def test_the_later_file_wins_an_upsert_even_after_a_resume():
    write("drops/b.csv", "id,n\nc,2,2\n")
    load = {"input": "${item}", "db": "duckdb:///d.duckdb", "table": "t", "create_table": True}
    file = each(("db load", load | {"mode": "upsert", "upsert_key": "id"}))
    assert not tidegate.run(file).ok
    write("drops/b.csv", "id,n\nc,2\n")
    assert tidegate.run(file, options=RunOptions(resume=True)).ok
    with duckdb.connect("d.duckdb") as database:
        assert database.execute("FROM t ORDER BY id").fetchall() == [("a", 1), ("c", 3)]


def test_an_item_that_lacks_memory_beside_others_runs_again_alone(monkeypatch):
    write_rows = runner.write_rows

    def failing_in_a_worker(scope, step, rows, file):
        if step.output.path == "out/b.csv" and threading.current_thread() is not threading.main_thread():
            raise QueryFailed("could not allocate", {"exception_type": "Out of Memory"})
        return write_rows(scope, step, rows, file)

    monkeypatch.setattr(runner, "write_rows", failing_in_a_worker)
    file = each(("convert", {"input": "${item}", "add": "n = n + 1", "output": "${item}"}), COPY)
    result = tidegate.run(file, options=RunOptions(jobs=2))
    assert (result.ok, len(result.outputs), read("out/b.csv")) == (True, 6, "id,n\nb,3\n")


def test_a_failed_check_holds_back_only_its_own_item():
    write("rules.yml", "rules: [{field: n, max: 2}]")
    result = tidegate.run(each(COPY, ("validate", {"rules": "rules.yml"})))
    assert statuses(result) == {"a.csv": "done", "b.csv": "done", "c.csv": "failed"}
    assert sorted(os.listdir("out")) == ["a.csv", "b.csv"]


LOAD = {"input": "${item}", "db": "duckdb:///d.duckdb", "table": "t", "create_table": True, "mode": "replace"}


@pytest.mark.parametrize(
    ("calls", "over", "words"),
    [
        ([("convert", {"input": "${item}", "output": "out/all.csv"})], None, "would both write out/all.csv"),
        ([("convert", {"input": "${item}", "output": "out/"})], None, "would both write out/s1.jsonl"),
        ([COPY], ["drops/a.csv", "old/a.csv"], "put ${item} into"),
        ([("convert", {"input": "${item}", "output": "out", "partition_by": "id"})], None, "would both write out"),
        ([("head", {"input": "${item}"}), ("split", {"dirname": "out"})], None, "would both write out/data-part"),
        ([("convert", COPY[1] | {"on_error": "skip", "rejects": "out/bad"})], None, "would both write out/bad"),
        ([("db load", LOAD)], None, "would both replace the table t"),
        ([("convert", {"input": "${item}", "output": "drops/${item_stem}_2.csv"})], None, "take it for an item"),
        ([("split", {"input": "${item}", "dirname": "drops"})], None, "take it for an item"),
        ([("convert", {"input": "${item}", "output": "drops/out/${item_stem}.jsonl"})], "drops", "take it for an item"),
        ([COPY, ("count", {"input": "out/*.csv"})], None, "would read out/b.csv"),
        ([("cat", {"input": ["-", "${item}"], "output": "out/${item_stem}.csv"})], None, "standard input"),
        ([("convert", {"input": "drops/a.csv"})], None, "no step uses"),
        ([COPY], ["a", "a"], "'a' twice"),
        ([COPY], [], "no values"),
        ([COPY], "", "empty value"),
        ([COPY], "${item}/*", "its own item"),
    ],
    ids=range(17),
)
def test_what_items_would_do_to_each_other_shows_before_the_run(calls, over, words):
    file = each(*calls, over="drops/*.csv" if over is None else over)
    for result in (tidegate.validate(file), tidegate.run(file)):
        assert words in said(result)
        assert all(error.span for error in errors(result))
        assert errors(result)
    assert {*os.listdir(), *os.listdir("drops")} - {"state"} == {"drops", "p.json", "a.csv", "b.csv", "c.csv"}


def test_items_may_change_their_files_in_place_and_share_a_folder_of_parts():
    file = each(
        ("convert", {"input": "${item}", "add": "n = n + 1", "output": "${item}"}), ("split", {"dirname": "out"})
    )
    run(file)
    assert tidegate.run(file, options=RunOptions(resume=True)).ok
    assert [read(f"out/{name}-part-00001.csv") for name in "ac"] == ["id,n\na,2\n", "id,n\nc,4\n"]


def test_each_file_may_keep_its_format():
    write("drops/d.jsonl", '{"id":"d","n":4}\n')
    run(each(("convert", {"input": "${item}", "output": "out/${item}"}), over="drops/*"))
    assert (read("out/drops/a.csv"), read("out/drops/d.jsonl")) == (read("drops/a.csv"), read("drops/d.jsonl"))


def test_objects_in_s3(bucket):
    for name in "ab":
        bucket.upload_file(f"drops/{name}.csv", f"drops/{name}.csv")
    file = each(COPY, over=f"s3://{bucket.name}/drops/*.csv")
    run(file)
    assert read("out/b.csv") == "id,n\nb,2\n"
    assert statuses(tidegate.run(file, options=RunOptions(resume=True))) == {"a.csv": "skipped", "b.csv": "skipped"}


def test_no_match_stops_a_run_and_warns_in_validate():
    file = each(COPY, over="drop/*.csv")
    assert "no data file matches drop/*.csv" in said(tidegate.run(file))
    assert not tidegate.run(file).ok
    assert [item.severity for item in tidegate.validate(file).diagnostics] == ["warning"]


def test_a_variable_may_not_be_named_item():
    assert "rename your variable" in said(tidegate.run(each(COPY), {"item": "drops/a.csv"}))


def test_file_names_stay_text():
    names = ["o'brien", "x' OR '1'='1", "1+1", "$HOME ${x}", 'q"; --', "a[1]", "a1", "st*r", "é, ü\\"]
    for name in names:
        write(f"odd/{name}.csv", f"n\n{len(name)}\n")
    add = ["bare = ${item_stem}", "quoted = '${item_stem}'", "nested = ${label}"]
    first = ("convert", {"input": "${item}", "add": add, "output": "mid/${item_stem}.csv"})
    last = ("select", {"filter": 'quoted == "${item_stem}"', "output": "out/${item_stem}.csv"})
    run(each(first, last, over="odd/*.csv", variables={"label": "'<${item_stem}>'"}))
    for name in names:
        expected = {"n": str(len(name)), "bare": name, "quoted": name, "nested": f"<{name}>"}
        assert records(f"out/{name}.csv") == [expected]


@pytest.mark.parametrize("name", ["[a]", "~"])
def test_a_name_never_leads_to_other_files(name):
    write(f"odd/{name}.csv", "n\n1\n")
    write("odd/b.csv", "n\n1\n")
    result = tidegate.run(each(("count", {"input": "drops/${item_stem}.csv"}), over="odd/*.csv"))
    assert statuses(result) == {f"{name}.csv": "failed", "b.csv": "done"}
    assert "rename the file" in said(result)


def test_validate_checks_every_item_and_says_a_shared_mistake_once():
    write("drops/b.csv", "id,m\nb,2\n")
    file = each(("select", COPY[1] | {"fields": "n"}))
    assert [error.message for error in errors(tidegate.validate(file))] == ["no column 'n' in drops/b.csv"]
    for number in range(20):
        write(f"drops/z{number}.csv", "id,m\nb,2\n")
    assert "likewise for 18 more items" in errors(tidegate.validate(file))[-1].message
    assert len(errors(tidegate.validate(file))) == 4


def test_the_dry_run_the_page_and_lineage_show_the_items():
    file = each(("convert", COPY[1] | {"add": "m = n || '${item_stem}'"}), pipeline={"name": "drops"})
    plan = tidegate.dry_run(file)
    assert "drops/c.csv -> out/c.csv" in plan
    assert "add: m = n || 'a'" in plan
    assert "once for each file of drops/" in cli("pipeline", "doc", file).stdout
    lineage = cli("pipeline", "lineage", file, "--format", "json").stdout
    edges = {(edge["to"], edge["from"]) for edge in json.loads(lineage)["edges"]}
    assert edges == {("s1", "drops/*.csv"), ("out/*.csv", "s1")}
    assert tidegate.generate([file], output="build").ok
    assert not Path("out").exists()


def test_an_interrupt_stops_all_items_and_leaves_nothing_half_written():
    endless = "SELECT sum(hash(range, ${item})) AS h FROM range(1_000_000_000_000)"
    file = each(("sql", {"query": endless, "output": "out/${item}.csv"}), over=[1, 2, 3])
    with started("pipeline", "run", file, "--jobs", "2") as process:
        while len(list(Path().glob(".tidegate-tmp-*"))) < 2:
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)
        assert process.wait(20) == 130
    assert not [*Path().glob("out"), *Path().glob(".tidegate-tmp-*")]
