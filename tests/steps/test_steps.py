"""Wiring, variables and outputs of step files."""

import os
import stat
from pathlib import Path

import pytest
from support import PAST_THE_SAMPLE, column, errors, pipeline, read, records, run, said, steps, succeed, write

import tidegate

EVENTS = (
    "id,user_id,city,ts\n1,7,Berlin,2026-01-01 10:00:00\n2,7,Rome,2026-01-02 10:00:00\n3,8,Berlin,2026-01-03 10:00:00\n"
)


@pytest.fixture(autouse=True)
def events(folder):
    return write("events.csv", EVENTS)


def test_a_step_with_no_input_takes_the_latest_rows_and_not_a_report():
    run(
        steps(
            ("convert", {"input": "events.csv", "output": "all.jsonl"}),
            ("package", {"subcommand": "create"}),
            ("dedup", {"keys": "user_id", "output": "out.csv"}),
        )
    )
    assert column(records("out.csv"), "id") == ["1", "3"]


def test_a_step_with_no_output_touches_no_disk_and_the_last_goes_to_standard_output():
    result = run(steps(("select", {"input": "events.csv", "fields": "id"}), ("sort", {"by": "id", "desc": True})))
    assert result.stdout == b'{"id":3}\n{"id":2}\n{"id":1}\n'
    assert sorted(os.listdir()) == ["events.csv", "pipeline.json"]


def test_steps_are_named_in_lists_and_are_tables_in_sql():
    query = "SELECT s1.id, s2.id AS other FROM s1 JOIN s2 USING (user_id) ORDER BY 1"
    run(
        steps(
            ("select", {"input": "events.csv", "filter": "id < 3"}),
            ("dedup", {"input": "${s1}", "keys": "user_id", "keep": "last"}),
            ("sql", {"input": ["$s1", "$s2"], "query": query, "output": "out.jsonl"}),
        )
    )
    assert records("out.jsonl") == [{"id": 1, "other": 2}, {"id": 2, "other": 2}]


def test_rows_that_two_steps_read_are_computed_once():
    run(
        steps(
            ("select", {"input": "events.csv", "add": "key = uuid()"}),
            ("convert", {"output": "a.csv"}),
            ("convert", {"input": "$s1", "output": "b.csv"}),
        )
    )
    assert read("a.csv") == read("b.csv")


def test_aliases_and_hyphens():
    first = {"fromfile": "events.csv", "to": "a.out", "format-out": "JSONL"}
    second = {"input_file": "a.out", "output_file": "b.out", "format": "csv", "key_fields": ["user_id"], "encoding": ""}
    run(steps(("convert", first), ("dedup", second)))
    assert read("b.out").count("\n") == 3


def test_an_output_that_ends_in_a_slash_is_a_folder():
    run(steps(("convert", {"input": "events.csv", "output": "a/b/"}), ("dedup", {"output": "a/", "format_out": "csv"})))
    assert len(records("a/b/s1.jsonl")) == len(records("a/s2.csv")) == 3


def test_sql_writes_the_format_of_its_extension():
    run(steps(("sql", {"query": "FROM data", "input": "events.csv", "output": "o.parquet"})))
    assert len(records("o.parquet")) == 3


def test_a_later_step_can_type_an_output_anew():
    write("in.csv", "amt\n10\nN/A\n9\n")
    file = steps(
        ("select", {"input": "in.csv", "filter": 'amt != "N/A"', "output": "clean.csv"}),
        ("sort", {"by": "amt", "output": "out.jsonl", "null_values": "N/A"}),
    )
    assert tidegate.validate(file).diagnostics == ()
    run(file)
    assert column(records("out.jsonl"), "amt") == [9, 10]


def test_a_day_with_no_rows_runs_through():
    run(
        steps(
            ("select", {"input": "events.csv", "filter": "id > 9", "output": "none.jsonl"}),
            ("sql", {"query": "SELECT id, city FROM data WHERE year(ts) > 2000", "output": "out.csv"}),
        )
    )
    assert read("out.csv") == "id,city\n"


@pytest.mark.parametrize("output", ["events.csv", "./events.csv"])
def test_the_output_may_be_the_input(output):
    run(steps(("dedup", {"input": "events.csv", "keys": "user_id", "output": output})))
    assert column(records("events.csv"), "id") == ["1", "3"]
    broken = EVENTS + "4,4,x,\n" * PAST_THE_SAMPLE + "5\n"
    write("events.csv", broken)
    assert not tidegate.run("pipeline.json").ok
    assert read("events.csv") == broken


def test_a_step_sees_a_file_as_it_was_at_its_turn():
    run(
        steps(
            ("select", {"input": "events.csv"}),
            ("select", {"input": "events.csv", "filter": "id == 1", "output": "events.csv"}),
            ("convert", {"input": "$s1", "output": "before.csv"}),
            ("convert", {"input": "events.csv", "output": "after.csv"}),
        )
    )
    assert (len(records("before.csv")), len(records("after.csv"))) == (3, 1)


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl", "out.json", "out.parquet", "new/out.csv"])
def test_a_bad_last_line_leaves_the_old_output(name):
    write("in.csv", "a,b\n" + "1,2\n" * PAST_THE_SAMPLE + "3\n")
    write(os.path.basename(name), "old")
    result = tidegate.run(steps(("convert", {"input": "in.csv", "output": name})))
    assert f"in.csv, line {PAST_THE_SAMPLE + 2}: expected 2 cells, found 1" in said(result)
    assert read(os.path.basename(name)) == "old"
    assert not Path("new").exists()


@pytest.mark.parametrize("reader", [{}, {"input": "events.csv"}])
def test_a_failed_step_is_blamed_and_stops_all_later_ones(reader):
    result = tidegate.run(
        steps(
            ("convert", {"input": "events.csv", "output": "first.csv"}),
            ("dedup", {}),
            ("select", {"add": "n = CAST(city AS INT)"}),
            ("sort", {"by": "id"} | reader),
            ("convert", {"output": "last.csv"}),
        )
    )
    [error] = errors(result)
    assert (error.path, error.rule) == ("steps[2]", "run-failed")
    assert [item.path for item in result.outputs] == ["first.csv"]
    assert not Path("last.csv").exists()


def test_a_mistake_in_the_last_step_stops_the_first():
    result = tidegate.run(
        steps(("convert", {"input": "events.csv", "output": "a.jsonl"}), ("dedup", {"keys": "usr_id"}))
    )
    assert "no column 'usr_id'" in said(result)
    assert not Path("a.jsonl").exists()


def test_an_output_keeps_its_permissions_and_its_link():
    os.chmod(write("real/out.csv", "old"), 0o600)
    os.symlink("real/out.csv", "link.csv")
    succeed("convert", input="events.csv", output="link.csv")
    assert Path("link.csv").is_symlink()
    assert read("real/out.csv") == EVENTS
    assert stat.S_IMODE(os.stat("real/out.csv").st_mode) == 0o600


def test_a_long_chain():
    calls = [
        ("select", {"add": "id = id + 1"}),
        ("sort", {"by": "id"}),
        ("fill", {"value": "x", "fields": "city"}),
    ] * 100
    run(steps(("convert", {"input": "events.csv"}), *calls, ("convert", {"output": "out.csv"})))
    assert column(records("out.csv"), "id") == ["101", "102", "103"]


def value_seen(variables, text, **overrides):
    """What a step gets for `text`."""
    block = f"variables:\n  {variables}\n" if variables else ""
    write(
        "p.yml",
        f"{block}steps:\n  - name: a\n    command: fill\n    args:\n      input: events.csv\n      value: {text}\n",
    )
    return tidegate.load("p.yml", overrides).steps[0].arguments.get("value")


@pytest.mark.parametrize(
    ("variables", "text", "expected"),
    [
        ("x: 01234", "$x", "01234"),
        ("x: NO", "${x}", "NO"),
        ("x: 1.10", "v$x!", "v1.10!"),
        ("on: yes", "$on", "yes"),
        ("", "1.10", "1.10"),
        ("x: ${y}-b\n  y: a", "$x", "a-b"),
        ("", "${x:-${y:-deep}}/z", "deep/z"),
        ("x: ''", "${x:-empty}", "empty"),
        ("x: ${x:-own}", "$x", "own"),
        ("x: ${x}", "${x:-outer}", "outer"),
        ("x: 1", "$$x costs $5 at $.a", "$x costs $5 at $.a"),
        ("x: [a, b]", "$x", "a,b"),
        ("x: ''", "$x", None),
    ],
)
def test_substitution(variables, text, expected):
    assert value_seen(variables, text) == expected


def test_the_last_source_of_a_variable_wins(monkeypatch):
    monkeypatch.setenv("x", "environment")
    assert value_seen("", "$x") == value_seen("x: ${x}", "$x") == "environment"
    assert value_seen("x: file", "$x") == "file"
    assert value_seen("x: file", "$x", x="flag") == "flag"


def test_a_value_from_outside_is_substituted_once(monkeypatch):
    monkeypatch.setenv("PW", "$ecret9")
    monkeypatch.setenv("ecret9", "wrong")
    query = """SELECT '${PW}' AS pw, '{"a":1}'->>'$.a' AS a"""
    run(steps(("sql", {"query": query, "output": "out.jsonl"})))
    assert records("out.jsonl") == [{"pw": "$ecret9", "a": "1"}]


def test_a_steps_name_beats_the_environment(monkeypatch):
    monkeypatch.setenv("s1", "missing.csv")
    run(
        steps(
            ("convert", {"input": "events.csv", "output": "a.csv"}),
            ("convert", {"input": "$s1", "output": "${s1}.jsonl"}),
        )
    )
    assert len(records("a.csv.jsonl")) == 3


def test_a_variable_with_no_value_warns_in_validate_and_stops_a_run():
    file = steps(("convert", {"input": "events.csv", "output": "a.csv"}), ("dedup", {"output": "${out}.csv"}))
    assert [(item.severity, item.rule) for item in tidegate.validate(file).diagnostics] == [
        ("warning", "unset-variable")
    ]
    assert [item.rule for item in errors(tidegate.run(file))] == ["unset-variable"]
    assert sorted(os.listdir()) == ["events.csv", "pipeline.json"]


def test_secrets_are_printed_nowhere(monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "canary-77")
    file = steps(
        ("sql", {"query": "SELECT CAST('${DB_PASSWORD}' || x AS INT) AS n FROM (SELECT '' x) -- pg://me:hunter22@host"})
    )
    printed = tidegate.dry_run(file) + tidegate.doc(file) + str(tidegate.run(file).diagnostics)
    assert "Could not convert" in printed
    assert "canary-77" not in printed
    assert "hunter22" not in printed


def test_merge_keys():
    run(
        pipeline("""
            steps:
              - name: a
                command: select
                args: &base {input: events.csv, fields: id, output: a.csv}
              - name: b
                command: select
                args:
                  <<: *base
                  output: b.csv
        """)
    )
    assert read("a.csv") == read("b.csv") == "id\n1\n2\n3\n"


def test_a_negative_variable_starts_no_comment():
    assert run(steps(("sql", {"query": "SELECT 3-${n} AS n"})), n=-1).stdout == b'{"n":4}\n'
