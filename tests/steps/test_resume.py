import json
import os
from pathlib import Path

import duckdb
import pytest
from support import cli, read, said, steps, write

import tidegate
from tidegate.steps.resume import UNSTABLE_SQL, state_path


def ran(file, **variables):
    """The steps that a resumed run did not skip."""
    result = tidegate.run(file, variables, tidegate.RunOptions(resume=True))
    assert result.ok, said(result)
    return [step.name for step in tidegate.load(file, variables).steps if step.name not in result.skipped]


@pytest.fixture
def file():
    write("a.csv", "n\n1\n2\n")
    write("b/1.csv", "n\n3\n")
    file = steps(
        ("select", {"input": "a.csv", "where": "n > ${least:-0}"}),
        ("convert", {"output": "a.jsonl"}),
        ("convert", {"input": "b/*.csv", "output": "b.jsonl"}),
        ("cat", {"input": ["$s1", "$s3"], "output": "all.csv"}),
    )
    assert tidegate.run(file).ok
    return file


def test_nothing_runs_when_nothing_changed(file):
    assert "Unchanged, so skipped: s1, s2, s3, s4" in cli("pipeline", "run", file, "--resume").stderr
    assert len(tidegate.run(file).outputs) == 3


def test_a_changed_argument_runs_what_depends_on_it(file):
    assert ran(file, least=1) == ["s1", "s2", "s4"]
    assert read("all.csv") == "n\n2\n3\n"


def test_an_input_that_changed_under_its_old_time_and_size(file):
    before = os.stat("a.csv")
    write("a.csv", "n\n7\n8\n")
    os.utime("a.csv", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert ran(file) == ["s1", "s2", "s4"]
    assert ran(file) == []


def test_a_new_file_under_a_glob(file):
    write("b/2.csv", "n\n4\n")
    assert ran(file) == ["s1", "s3", "s4"]
    assert read("all.csv") == "n\n1\n2\n3\n4\n"


@pytest.mark.parametrize("damage", [os.remove, lambda name: write(name, "edited")])
def test_a_missing_or_edited_output(file, damage):
    damage("a.jsonl")
    assert ran(file) == ["s1", "s2"]


def test_a_failed_run_goes_on_from_its_failure():
    file = steps(
        ("convert", {"input": write("a.csv", "n\nx\n"), "output": "a.jsonl"}),
        ("select", {"add": "m = ${cast}(n AS INT)", "output": "b.csv"}),
    )
    assert not tidegate.run(file, {"cast": "CAST"}).ok
    assert ran(file, cast="TRY_CAST") == ["s2"]


def test_a_step_that_replaced_its_input_is_not_applied_twice():
    file = steps(("select", {"input": write("a.csv", "n\n1\n"), "add": "n = n + 1", "output": "a.csv"}))
    assert (ran(file), ran(file), read("a.csv")) == (["s1"], [], "n\n2\n")


def test_several_steps_on_one_file_are_not_applied_twice():
    in_place = {"input": write("a.csv", "n\n1\n"), "output": "a.csv"}
    file = steps(("select", in_place | {"add": "n = n + 1"}), ("select", in_place | {"add": "n = n * 10"}))
    assert (ran(file), ran(file), read("a.csv")) == (["s1", "s2"], [], "n\n20\n")


def test_a_changed_rule_file_checks_again():
    write("rules.yml", "rules: [{field: n, min: 0}]")
    file = steps(
        ("convert", {"input": write("a.csv", "n\n1\n"), "output": "o.csv"}), ("validate", {"rules": "rules.yml"})
    )
    assert (ran(file), ran(file)) == (["s1", "s2"], [])
    write("rules.yml", "rules: [{field: n, min: 5}]")
    assert not tidegate.run(file, None, tidegate.RunOptions(resume=True)).ok


@pytest.mark.parametrize(
    ("call", "is_skipped"),
    [
        (("select", {"add": "at = now()"}), False),
        (("sql", {"query": "FROM data WHERE current_date IS NOT NULL"}), False),
        (("sql", {"query": "FROM data USING SAMPLE 1"}), False),
        (("sample", {"limit": 1}), False),
        (("apply", {"script": "s.py"}), False),
        (("enum", {"type": "uuid"}), False),
        (("mask", {"fields": "age", "method": "randomize"}), False),
        (("sample", {"limit": 1, "seed": 0}), True),
        (("select", {"filter": "age > 0"}), True),
    ],
)
def test_what_cannot_be_proven_unchanged_runs_again(call, is_skipped):
    write("s.py", "def process(record):\n    return record\n")
    file = steps((call[0], call[1] | {"input": write("a.csv", "age\n1\n")}), ("convert", {"output": "o.csv"}))
    assert (ran(file), ran(file)) == (["s1", "s2"], [] if is_skipped else ["s1", "s2"])


def test_every_unstable_function_of_the_engine_is_known():
    # The rest depend only on the time zone, which is always UTC.
    changes = "stability = 'VOLATILE' OR (stability <> 'CONSISTENT' AND parameters = [])"
    unstable = {
        name for (name,) in duckdb.sql(f"SELECT function_name FROM duckdb_functions() WHERE {changes}").fetchall()
    }
    only_debugging = {"error", "sleep_ms", "stats", "vector_type", "write_log"}
    assert {name for name in unstable if not UNSTABLE_SQL.search(f"{name}()")} <= only_debugging


@pytest.mark.parametrize("content", ["{", json.dumps({"format": 0, "batches": {}})])
def test_a_record_that_cannot_be_read_only_makes_steps_run(file, content):
    Path(state_path(file)).write_text(content)
    assert len(ran(file)) == 4


def test_a_record_that_was_cut_off_loses_only_its_last_batch(file):
    record = Path(state_path(file))
    record.write_bytes(record.read_bytes()[:-5])
    # The last step takes the first one's rows without a file.
    assert ran(file) == ["s1", "s4"]
    assert ran(file) == []


@pytest.mark.parametrize(("second", "choice", "expected"), [(1, "stop", [1]), (2, "append", [1, 2]), (2, "skip", [1])])
def test_resuming_a_failed_run_appends_nothing_twice(second, choice, expected):
    def load(choice):
        arguments = {"input": "in.csv", "db": "duckdb:///a.duckdb", "table": "t", "create_table": True}
        query = "SELECT CAST(word AS INT) AS n FROM data"
        last = ("sql", {"input": "later.csv", "query": query, "output": "out.csv"})
        file = steps(("db load", arguments | {"changed_item": choice}), last)
        return tidegate.run(file, options=tidegate.RunOptions(resume=True))

    write("in.csv", "n\n1\n")
    write("later.csv", "word\nseven\n")
    assert [item.rows for item in load("stop").outputs] == [1]
    write("in.csv", f"n\n{second}\n")
    write("later.csv", "word\n7\n")
    if second != 1:
        assert "changed_item: append" in said(load("stop"))
    assert load(choice).ok
    with duckdb.connect("a.duckdb") as database:
        assert [n for (n,) in database.sql("FROM t ORDER BY n").fetchall()] == expected
