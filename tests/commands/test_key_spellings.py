"""Keys that are spelt differently are never taken as one without being asked."""

import json
from pathlib import Path

import pytest
from spec_support import small_spec, target, transform
from support import PAST_THE_SAMPLE, column, failure, jsonl, read, records, rows, said, steps, succeed, write

import tidegate

BOTH = "code,n\n250.1,1\n250.10,2\n"
CONNECTIONS = [
    {"id": "files", "type": "file", "config": {"path": "."}},
    {"id": "db", "type": "duckdb", "config": {"path": "x.duckdb"}},
]
HINT = "use types: {code: text} if they are two keys, or {code: decimal} if they are one"


@pytest.mark.parametrize(
    ("command", "arguments", "as_codes", "as_numbers"),
    [
        ("dedup", {"keys": "code"}, 2, 1),
        ("uniq", {"fields": "code"}, 2, 1),
        ("frequency", {"fields": "code"}, 2, 1),
        ("join", {"file2": "other.csv", "on": "code"}, 1, 2),
        ("exclude", {"exclude_file": "other.csv", "on": "code"}, 1, 0),
    ],
)
def test_two_spellings_stop_until_they_are_declared(engine, command, arguments, as_codes, as_numbers):
    write("other.csv", "code,name\n250.1,a\n")
    assert HINT in failure(command, write("in.csv", BOTH), **arguments)
    assert len(rows(command, "in.csv", types="code:text", **arguments)) == as_codes
    assert len(rows(command, "in.csv", types="code:decimal", **arguments)) == as_numbers


@pytest.mark.parametrize("right", ["250.10\n", "250.10\nV45.1\n"])
def test_one_spelling_in_each_input(right):
    inputs = [write("a.csv", "code\n250.1\n"), write("b.csv", "code\n" + right)]
    assert HINT in failure("join", inputs, on="code")
    assert HINT in failure("diff", inputs, key="code", output="refused.json")
    assert rows("join", inputs, on="code", types="code:text") == []


def test_spellings_that_meet_past_the_sample_and_in_whole_rows():
    assert HINT in failure("dedup", write("in.csv", "code,n\n" + "250,1\n" * PAST_THE_SAMPLE + "250.0,1\n"))


def test_keys_with_one_meaning_need_no_setting():
    assert len(rows("dedup", write("in.csv", BOTH))) == 2
    assert len(rows("dedup", write("in.jsonl", '{"code":250.1}\n{"code":250.10}\n'))) == 1
    german = write("de.csv", "code;n\n1.250,10;1\n")
    assert len(rows("join", [german, write("en.csv", "code,m\n1250.10,2\n")], on="code")) == 1
    assert len(rows("join", [jsonl("t.jsonl", [{"code": "1"}]), write("n.csv", "code\n1\n")], on="code")) == 1


@pytest.mark.parametrize(
    ("query", "as_codes", "as_numbers"),
    [
        ("SELECT code FROM a GROUP BY code", 2, 1),
        ("SELECT c, count(*) AS n FROM (SELECT code AS c FROM a) GROUP BY ALL", 2, 1),
        ("SELECT DISTINCT code FROM a", 2, 1),
        ("SELECT DISTINCT 'x' || code AS c FROM a", 2, 1),
        ("SELECT DISTINCT ON (code) n FROM a ORDER BY code, n", 2, 1),
        ("SELECT count(DISTINCT code) AS n FROM a HAVING n = 2", 1, 0),
        ("FROM a QUALIFY row_number() OVER (PARTITION BY code ORDER BY n) = 1", 2, 1),
        ("SELECT b.n FROM 'b.csv' b JOIN 'c.csv' c USING (code)", 0, 1),
        ("SELECT b.n FROM 'b.csv' b, 'c.csv' c WHERE b.code = c.code", 0, 1),
        ("SELECT n FROM 'b.csv' WHERE code IN (SELECT code FROM 'c.csv')", 0, 1),
        ("SELECT code FROM 'b.csv' UNION SELECT code FROM 'c.csv'", 2, 1),
        ("SELECT code FROM 'b.csv' EXCEPT SELECT code FROM 'c.csv'", 1, 0),
    ],
)
def test_keys_in_sql(query, as_codes, as_numbers):
    write("b.csv", "code,n\n250.1,1\n")
    write("c.csv", "code,n\n250.10,2\n")
    source = [] if ".csv" in query else write("a.csv", BOTH)
    assert HINT in failure("sql", source, query=query)
    assert len(rows("sql", source, query=query, types="code:text")) == as_codes
    assert len(rows("sql", source, query=query, types="code:decimal")) == as_numbers


@pytest.mark.parametrize(
    ("query", "count"),
    [
        ("SELECT DISTINCT * FROM data", 2),
        ("SELECT n, sum(code) AS total FROM data GROUP BY n", 2),
        ("SELECT round(code) AS whole FROM data GROUP BY 1", 1),
        ("FROM data WHERE code = 250.1", 2),
    ],
)
def test_sql_in_which_the_spellings_do_not_meet(query, count):
    assert len(rows("sql", write("in.csv", BOTH), query=query)) == count


@pytest.mark.parametrize("output", [None, "b.csv"])
@pytest.mark.parametrize(
    ("command", "arguments", "as_codes"),
    [
        ("dedup", {"keys": "c"}, 2),
        ("join", {"file2": "other.csv", "on": "c"}, 1),
        ("sql", {"query": "SELECT DISTINCT c FROM data"}, 2),
    ],
)
def test_keys_after_sql(command, arguments, as_codes, output):
    def result(content, **declared):
        first = {"input": write("in.csv", content), "query": "SELECT code AS c, n FROM data", "output": output}
        return tidegate.run(steps(("sql", first | declared), (command, arguments | {"output": "o.jsonl"})))

    write("other.csv", "c,name\n250.1,a\nV45,b\n" if command == "join" else "")
    assert HINT in said(result(BOTH))
    assert result(BOTH, types={"code": "text"}).ok
    assert len(records("o.jsonl")) == as_codes
    assert result("code,n\n250.1,1\n250.25,2\n250.1,3\n").ok


def test_each_engine_looks_for_two_spellings_in_sql_and_after_it(engine):
    assert HINT in failure("sql", write("in.csv", BOTH), query="SELECT DISTINCT code FROM data")
    file = steps(("sql", {"input": "in.csv", "query": "SELECT code FROM data"}), ("dedup", {"output": "o.jsonl"}))
    assert HINT in said(tidegate.run(file))
    write("in.csv", "code,n\n250.1,1\n250.25,2\n250.1,3\n")
    assert tidegate.run(file).ok
    assert len(records("o.jsonl")) == 2


def test_an_upsert_after_sql():
    def result(content, **declared):
        load = {"db": "duckdb:///x.duckdb", "table": "t", "mode": "upsert", "upsert_key": "code", "create_table": True}
        return tidegate.run(
            steps(("sql", {"input": write("in.csv", content), "query": "FROM data"} | declared), ("db load", load))
        )

    assert result("code,n\n250.1,1\n250.25,3\n").ok
    assert "declare {code: text} if the keys are codes" in said(result("code,n\n250.10,2\n"))
    assert result("code,n\n250.10,2\n", types={"code": "decimal"}).ok
    assert stored("t") == [2, 3]


def test_a_transform_that_groups_by_two_spellings():
    def load(**declared):
        source = {"id": "days", "type": "file", "connection_ref": "files", "object": "in.csv", "load_mode": "full"}
        totals = transform("clean", "SELECT sum(n) AS n FROM days GROUP BY code", ["days"])
        sections = {"sources": [source | declared], "transforms": [totals], "targets": [target("totals")]}
        return tidegate.run(small_spec(connections=CONNECTIONS, **sections))

    write("in.csv", BOTH)
    assert HINT in said(load())
    assert load(types={"code": "text"}).ok
    assert stored("totals") == [1, 2]


def test_ids_that_were_all_written_as_floats_match_integers():
    inputs = [write("a.csv", "code,n\n1.0,1\n,2\n2.0,3\n"), write("b.csv", "code,m\n1,1\n2,2\n")]
    assert column(rows("join", inputs, on="code"), "n") == [1, 3]
    assert len(rows("sql", inputs, query="FROM a JOIN b USING (code)")) == 2
    write("a.csv", "code,n\n1.0,1\n1.1,2\n")
    assert HINT in failure("join", inputs, on="code")


def test_partitions():
    assert HINT in failure("convert", write("in.csv", BOTH), output="lake", partition_by="code")
    succeed("convert", input="in.csv", output="lake", partition_by="code", types="code:text")
    assert sorted(path.name for path in Path("lake").iterdir()) == ["code=250.1", "code=250.10"]


@pytest.mark.parametrize(
    ("cells", "test", "violations"),
    [(BOTH, {"unique": True}, 0), ("code\n250.10\n", {"references": {"file": "codes.csv", "field": "icd"}}, 1)],
)
def test_rules(cells, test, violations):
    write("codes.csv", "icd\n250.1\n")
    rules = write("rules.json", json.dumps({"rules": [{"field": "code", **test}]}))
    assert HINT in failure("validate", write("in.csv", cells), rules=rules, output="refused.json")
    tidegate.run_command("validate", input="in.csv", rules=rules, types="code:text", output="r.json")
    assert json.loads(read("r.json"))["checks"][0]["violations"] == violations


def upsert(content, table, **arguments):
    settings = {"db": "duckdb:///x.duckdb", "mode": "upsert", "upsert_key": "code", "create_table": True}
    return tidegate.run_command("db load", input=write("in.csv", content), table=table, **settings, **arguments)


def stored(table):
    succeed("db query", db="duckdb:///x.duckdb", query=f"SELECT n FROM {table} ORDER BY n", output="stored.jsonl")
    return column(records("stored.jsonl"), "n")


def test_an_upsert_of_spellings_that_come_on_different_days():
    first, second = "code,n\n250.1,1\n", "code,n\n250.10,2\n"
    assert upsert(first, "t").ok
    assert "declare {code: text} if the keys are codes, or {code: decimal}" in said(upsert(second, "t"))
    assert stored("t") == [1]
    assert not upsert(second, "other_order").ok
    for table, type_name, wanted in (("codes", "text", [1, 2]), ("numbers", "decimal", [2])):
        assert all(upsert(content, table, types={"code": type_name}).ok for content in (first, second))
        assert stored(table) == wanted


@pytest.mark.parametrize("query", [None, "SELECT code, n FROM days"])
@pytest.mark.parametrize(("mode", "setting"), [("merge", "columns"), ("scd2", "types")])
def test_a_spec_with_two_spellings_of_a_key(mode, setting, query):
    def load(**declared):
        source = {"id": "days", "type": "file", "connection_ref": "files", "object": "in.csv", "load_mode": "full"}
        sections = {"transforms": [transform("clean", query, ["days"])]} if query else {}
        targets = [target("codes", mode, primary_key=["code"])]
        return tidegate.run(
            small_spec(connections=CONNECTIONS, sources=[source | declared], targets=targets, **sections)
        )

    write("in.csv", "code,n\n250.10,2\n")
    assert "declare {code: text} if the keys are codes" in said(load())
    write("in.csv", BOTH)
    assert load(**{setting: {"code": "text"}}).ok
    assert stored("codes") == [1, 2]


@pytest.mark.parametrize(
    "query",
    [
        "SELECT DISTINCT c FROM (SELECT CAST(code AS VARCHAR) AS c FROM data)",
        "WITH t AS (SELECT 'ICD-' || code AS c FROM data) SELECT upper(c) AS u FROM t GROUP BY 1",
        "SELECT DISTINCT c FROM (SELECT CASE WHEN n > 0 THEN code::VARCHAR END AS c FROM data)",
    ],
)
def test_keys_that_a_subquery_makes_text_of(query):
    assert HINT in failure("sql", write("in.csv", BOTH), query=query)
    assert len(rows("sql", "in.csv", query=query, types="code:text")) == 2
    assert len(rows("sql", write("in.csv", "code,n\n250.1,1\n250.25,2\n250.1,3\n"), query=query)) == 2


def test_other_text_is_a_key_beside_text_that_was_made_of_numbers():
    query = "SELECT city, max(c) AS c FROM (SELECT city, code::VARCHAR AS c FROM data) GROUP BY city"
    assert len(rows("sql", write("in.csv", "code,city\n250.1,Oslo\n250.10,Oslo\n"), query=query)) == 1


AS_TEXT = {"query": "SELECT 'ICD-' || code AS c FROM data"}


@pytest.mark.parametrize(
    "earlier",
    [
        [("sql", AS_TEXT)],
        [("sql", AS_TEXT | {"output": "b.parquet"})],
        [("sql", AS_TEXT | {"output": "in.csv"})],
        [("sql", {"query": "SELECT code AS c FROM data", "output": "in.csv"})],
        [("select", {"add": "c = 'ICD-' || code"})],
        [("sql", AS_TEXT), ("sql", {"query": "SELECT lower(c) AS c FROM data"})],
        [("sql", AS_TEXT), ("replace", {"field": "c", "pattern": "ICD", "replacement": "X"})],
        [("sql", AS_TEXT), ("fill", {"fields": "c", "value": "none"})],
        [("sql", AS_TEXT), ("mask", {"fields": "c", "method": "hash", "salt": "pepper"})],
        [("sql", AS_TEXT), ("cat", {"input": ["$s1", "$s1"]})],
    ],
)
def test_keys_that_an_earlier_step_has_changed(earlier):
    def result(content, **declared):
        (command, arguments), *others = earlier
        first = (command, arguments | {"input": write("in.csv", content)} | declared)
        return tidegate.run(steps(first, *others, ("dedup", {"keys": "c", "output": "o.jsonl"})))

    assert HINT in said(result(BOTH))
    assert result(BOTH, types={"code": "text"}).ok
    assert len(records("o.jsonl")) == 2
    assert result("code,n\n250.1,1\n250.25,2\n250.1,3\n").ok
    assert len(records("o.jsonl")) == 2


def test_keys_from_a_step_that_a_resumed_run_skips():
    first = ("sql", {"input": write("in.csv", BOTH), "query": "SELECT code, n FROM data", "output": "b.parquet"})
    file = steps(first, ("dedup", {"keys": "code", "output": "o.jsonl"}))
    assert HINT in said(tidegate.run(file))
    assert "run without --resume" in said(tidegate.run(file, options=tidegate.RunOptions(resume=True)))
    assert tidegate.run(
        steps(first, ("dedup", {"keys": "n", "output": "o.jsonl"})), options=tidegate.RunOptions(resume=True)
    ).ok
    write("in.csv", "code,n\n250.1,1\n250.25,2\n250.1,3\n")
    assert tidegate.run(steps(first, ("dedup", {"keys": "code", "output": "o.jsonl"}))).ok
    assert len(records("o.jsonl")) == 2
