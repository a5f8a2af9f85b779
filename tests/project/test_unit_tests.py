"""`pipeline test`: given rows go through a transform, and its result is compared with the expected ones."""

import itertools
import json
import random
import socket
import textwrap
from pathlib import Path
from xml.etree import ElementTree

import pytest
from project_support import DECLARED, MODELS, PIPELINE, findings, project, query
from support import cli, run, said, write

import tidegate
from tidegate.loads.unit_tests.comparing import _ComparedCell, _matched

DAILY = "SELECT ordered_at::date AS day, sum(amount) AS revenue FROM raw.orders WHERE status = 'paid' GROUP BY 1"
FILE = "tests/unit.yml"


def one_test(given, expect, transform="m"):
    """`given` is on line 4, and `expect` on line 5."""
    write(FILE, f"tests:\n  - name: it\n    transform: {transform}\n    given: {given}\n    expect: {expect}\n")


def outcome():
    done = tidegate.test()
    assert not done.diagnostics, said(done)
    [result] = done.tests
    assert done.ok == (result.status == "passed")
    return result


def passes():
    result = outcome()
    assert result.status == "passed", said(result)


def differences():
    result = outcome()
    assert result.status == "failed", said(result)
    return [item.message for item in result.diagnostics]


def test_the_warehouse_template_runs_and_its_tests_can_fail():
    cli("pipeline", "templates", "init", "warehouse")
    assert tidegate.validate("warehouse").diagnostics == ()
    assert [test.status for test in tidegate.test("warehouse").tests] == ["passed", "passed"]
    assert not Path("warehouse/warehouse.duckdb").exists()
    run("warehouse")
    revenue = query("SELECT revenue::text FROM analytics.daily_revenue ORDER BY day", "warehouse/warehouse.duckdb")
    assert revenue == [("62.49",), ("120.00",), ("30.00",)]
    model = Path("warehouse/models/marts/daily_revenue.sql")
    model.write_text(model.read_text().replace("= 'paid'", "<> 'open'"))
    assert [test.status for test in tidegate.test("warehouse").tests] == ["failed", "passed"]
    with pytest.raises(tidegate.PipelineError, match="is a project"):
        tidegate.init_template("warehouse", output="other.yml")


def test_a_postgres_project_is_tested_with_no_connection():
    with socket.create_server(("127.0.0.1", 0)) as server:
        config = {"host": "127.0.0.1", "port": server.getsockname()[1], "database": "d", "user": "u"}
        connections = [{"id": "wh", "type": "postgres", "config": config | {"password_secret": "NOT_SET"}}]
        write("tidegate.yml", f"{PIPELINE}connections: {json.dumps(connections)}\n{MODELS}")
        write("models/m.sql", DAILY.replace("sum(amount)", "sum(amount) + 7 / 2"))
        rows = "[{ordered_at: 2026-01-05, amount: 5, status: paid}, {ordered_at: 2026-01-05, amount: 9}]"
        one_test(f"{{raw.orders: {rows}}}", "[{day: 2026-01-05, revenue: 8}]")
        passes()
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_failure_shows_each_row_at_its_line_and_in_junit():
    project(m="SELECT id, name FROM raw.t")
    text = """\
    tests:
      - name: "<a> & \\x01"
        transform: m
        given: {raw.t: [{id: 1, name: Ann}, {id: 2, name: "</x>"}, {id: 9}]}
        expect:
          - {id: 1, name: Ann}
          - {id: 2, name: Bo}
          - {id: 3, name: Cy}
      - {name: fine, transform: m, given: {t: []}, expect: []}
      - {name: stuck, transform: m, expect: []}
    """
    write(FILE, textwrap.dedent(text))
    printed = cli("pipeline", "test", "--junit", "out/report.xml", status=1).stdout
    assert (
        f"{FILE}:5:5: error[test-failed] tests[0].expect: the result also has the row {{id: 9, name: null}}" in printed
    )
    assert f"{FILE}:7:17: error[test-failed] tests[0].expect[1].name: name is '</x>', not 'Bo'" in printed
    assert (
        f"{FILE}:8:9: error[test-failed] tests[0].expect[2]: the result lacks the row {{id: 3, name: 'Cy'}}" in printed
    )
    assert printed.endswith("1 passed, 1 failed, 1 could not run.\n")
    suite = ElementTree.parse("out/report.xml").find("testsuite")
    assert [suite.get(name) for name in ("tests", "failures", "errors")] == ["3", "1", "1"]
    assert [[child.tag for child in case] for case in suite] == [["failure"], [], ["error"]]
    assert suite[0].get("name").startswith("<a> & ") and "'</x>'" in suite[0][0].text
    assert [test.name for test in tidegate.test(only=["FINE"]).tests] == ["fine"]
    assert len(tidegate.test(only=["m"]).tests) == 3


def test_nothing_tested_is_no_success():
    project(m="SELECT 1 AS n")
    assert [item.rule for item in tidegate.test(junit="report.xml").diagnostics] == ["no-tests"]
    assert ElementTree.parse("report.xml").getroot().get("errors") == "1"
    one_test("{}", "[{n: 1}]")
    passes()
    assert not tidegate.test(only=["nothing"]).ok


@pytest.mark.parametrize(
    ("cells", "kind", "text"),
    [
        ("1.10", "DECIMAL", "1.10"),
        ("12345678901234567890.123", "DECIMAL", "12345678901234567890.123"),
        ("007", "VARCHAR", "007"),
        ("NO", "VARCHAR", "NO"),
        ('"5"', "VARCHAR", "5"),
        ('""', "VARCHAR", ""),
        ('"${HOME} it\'s"', "VARCHAR", "${HOME} it's"),
        ("true", "BOOLEAN", "true"),
        ('"2026-01-05T10:00:00"', "TIMESTAMP", "2026-01-05 10:00:00"),
        ("2026-01-05T10:00:00+02:00", "TIMESTAMP WITH TIME ZONE", "2026-01-05 08:00:00+00"),
        ("[1, null, 2]", "BIGINT[]", "[1, NULL, 2]"),
        ("{a: 1.10, b: [x]}", "JSON", '{"a":1.10,"b":["x"]}'),
    ],
)
def test_a_value_of_an_unknown_column_is_typed_by_its_spelling(cells, kind, text):
    project(m="SELECT v, split_part(typeof(v), '(', 1) AS kind, v::text AS text FROM raw.t")
    one_test(f"{{raw.t: [{{v: {cells}}}]}}", f"[{{v: {cells}, kind: {json.dumps(kind)}, text: {json.dumps(text)}}}]")
    passes()


def test_known_columns_give_their_types_also_through_a_model():
    project(DECLARED, first="SELECT * FROM src", m="SELECT status, typeof(amount) AS kind, id FROM first")
    one_test("{first: [{status: 1.10}]}", "[{status: '1.10', kind: INTEGER, id: null}]")
    passes()


def test_types_from_a_file_widen_as_they_would_in_a_run():
    write("data/t.csv", "amount\n1\n")
    write("files.yml", "connections: [{id: f, type: file, config: {path: data}}]")
    more = "include: files.yml\nsources: [{id: t, connection_ref: f, object: t.csv}]"
    project(more, m="/* tidegate\nconnection_ref: wh\n*/ SELECT sum(amount) AS total FROM t")
    one_test("{t: [{amount: 1.25}, {amount: 2}]}", "[{total: 3.25}]")
    passes()


def test_the_hint_for_a_value_of_the_wrong_type_works():
    project(m="SELECT substr(zip, 1, 2) AS area FROM raw.t")
    one_test("{raw.t: [{zip: 10115}]}", "[{area: 10}]")
    [mistake] = outcome().diagnostics
    assert "{types: {COLUMN: TYPE}, rows: [...]}" in mistake.hint
    one_test("{raw.t: {types: {zip: text}, rows: [{zip: 10115}]}}", "[{area: 10}]")
    passes()


@pytest.mark.parametrize(
    "sql",
    [
        "WITH x AS (SELECT * FROM raw.a), y AS (SELECT *, unused FROM raw.b) SELECT id, y.v FROM x JOIN y USING (id)",
        "SELECT a.id, coalesce(v, w) AS v FROM raw.a a LEFT JOIN raw.b b ON a.k = b.id",
        "SELECT id, date_trunc('day', seen) + INTERVAL 1 DAY AS v FROM raw.a WHERE id IN (SELECT id FROM raw.b)",
        "SELECT id, sum(amount * 2) AS v FROM raw.a LEFT JOIN raw.b USING (id, k) GROUP BY 1 ORDER BY min(z)",
    ],
)
def test_a_column_that_is_left_out_is_null_though_nothing_declares_it(sql):
    project(m=sql)
    one_test("{raw.a: [{id: 1}], raw.b: [{id: 1}]}", "[{id: 1, v: null}]")
    passes()


def test_the_hint_for_a_union_of_unknown_columns_works():
    project(m="SELECT id, x FROM raw.a UNION ALL SELECT * FROM raw.b")
    one_test("{a: [], b: [{id: 2}]}", "[{id: 2}]")
    assert "give them all, in their order" in outcome().diagnostics[0].hint
    one_test("{a: [], b: [{id: 2, x: null}]}", "[{id: 2}]")
    passes()


def test_a_column_that_was_taken_as_null_is_named_with_the_failure():
    project(m="SELECT sum(amount) AS total FROM raw.t")
    one_test("{raw.t: [{}]}", "[{total: 1}]")
    assert outcome().diagnostics[0].hint.endswith("left out, and so null: raw.t.amount")


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT id FROM raw.t WHERE status <> 'open'",
        "SELECT * FROM raw.t WHERE status <> 'open'",
        "WITH source AS (SELECT * FROM raw.t) SELECT id FROM source WHERE status <> 'open'",
    ],
)
def test_a_misspelt_column_of_an_unknown_table_cannot_make_a_test_pass(sql):
    project(m=sql)
    one_test("{raw.t: [{id: 1, status: paid}, {id: 2, stauts: cancelled}]}", "[{id: 1}]")
    assert findings() == [("unknown-column", FILE, 4, "stauts: cancelled")]
    assert outcome().diagnostics[0].hint.startswith("did you mean 'status'?")
    one_test("{raw.t: [{id: 1, status: paid}, {id: 2, stauts: cancelled, status: null}]}", "[{id: 1}]")
    passes()


@pytest.mark.parametrize(
    ("sql", "expect"),
    [
        ("SELECT * FROM raw.t WHERE gone IS NULL", "[{a: 1}, {a: 2}]"),
        ("SELECT count(*) AS n FROM (SELECT DISTINCT * FROM raw.t WHERE gone IS NULL)", "[{n: 2}]"),
        ("SELECT to_json(t) AS j FROM raw.t t", "[{j: {a: 1}}, {j: {a: 2}}]"),
    ],
)
def test_sql_can_use_a_column_that_it_does_not_name(sql, expect):
    project(m=sql)
    one_test("{raw.t: [{a: 1}, {a: 2}]}", expect)
    passes()


@pytest.mark.parametrize(
    ("file", "text"),
    [
        (FILE, "tests: [{name: it"),
        (FILE, "version: 2"),
        (FILE, "- {name: it, transform: m, expekt: []}"),
        (FILE, "- 5"),
        ("tidegate.yml", "tests: [{name: it, transform: m, expekt: []}, 5]"),
        ("tidegate.yml", "tests: [{name: it, transform: m, expect: [], expect: []}]"),
    ],
)
def test_a_malformed_test_stops_no_load(file, text):
    project(text if file == "tidegate.yml" else "", m="SELECT 1 AS n")
    if file == FILE:
        write(FILE, text)
    done = tidegate.run()
    assert done.ok, said(done)
    assert [(item.severity, item.span.file) for item in done.diagnostics] == [("warning", file)]
    assert query("FROM marts.m") == [(1,)]
    assert tidegate.generate(output=None).ok
    assert {found[1] for found in findings()} == {file}
    assert not tidegate.test().ok


def test_sql_with_no_translation_fails_its_test_but_not_validate():
    connections = [{"id": "wh", "type": "postgres", "config": {"url_secret": "NOT_SET"}}]
    write("tidegate.yml", f"{PIPELINE}connections: {json.dumps(connections)}\n{MODELS}")
    write("models/m.sql", "SELECT our_own(n) AS n FROM raw.t")
    one_test("{raw.t: []}", "[]")
    checked = tidegate.validate()
    assert checked.valid, said(checked)
    assert ("warning", "untranslatable") in [(item.severity, item.rule) for item in checked.diagnostics]
    assert outcome().status == "error"


def test_only_takes_selectors():
    project(a="SELECT 1 AS n", b="/* tidegate\ntags: [money]\n*/ SELECT n FROM a", c="SELECT n FROM b", d="FROM c")
    given = {"a": "", "b": "a: []", "c": "b: []"}
    write(FILE, "".join(f"- {{name: {n}1, transform: {n}, given: {{{g}}}, expect: []}}\n" for n, g in given.items()))
    for only, tested in {"b+": "bc", "+b": "ab", "tag:money": "b", "b.sql": "b", "d+": "", "changed+": ""}.items():
        done = tidegate.test(only=only)
        assert "".join(test.transform for test in done.tests) == tested
        assert bool(done.diagnostics) == (not tested)


def test_a_file_or_a_folder_of_tests_can_be_named():
    project(m="SELECT 1 AS n")
    one_test("{}", "[{n: 1}]")
    write("tests/deep/more.yml", "- {name: other, transform: m, expect: []}")
    for path, names in {FILE: ["it"], "tests/deep": ["other"], "tests": ["other", "it"]}.items():
        assert [test.name for test in tidegate.test(path).tests] == names


def test_tables_that_are_not_discovered_are_one_mistake():
    write("app.yml", "connections: [{id: app, type: sqlite, config: {path: app.db}}]")
    model = "/* tidegate\nconnection_ref: wh\n*/ SELECT n FROM raw.t"
    project("include: app.yml\nreplicate: {from: app, to: wh, schema: raw, tables: ['*']}", m=model)
    one_test("{raw.t: []}", "[]")
    assert [found[0] for found in findings()] == ["not-discovered"]


def test_a_comma_that_ends_a_description_is_named():
    header = "/* tidegate\ncolumns: {n: {description: Paid orders, net}}\n*/ SELECT 1 AS n"
    project(m=header)
    [found] = tidegate.validate().diagnostics
    assert "put a value with a comma in quotes" in found.hint
    project(m=header.replace("Paid orders, net", '"Paid orders, net"'))
    assert findings() == []


def test_a_report_replaces_only_a_report():
    project(m="SELECT 1 AS n")
    one_test("{}", "[{n: 1}]")
    before = Path("tidegate.yml").read_text()
    cli("pipeline", "test", "--junit", "tidegate.yml", status=1)
    assert Path("tidegate.yml").read_text() == before
    for name in ("report.xml", "report.xml", "report", "report"):
        assert tidegate.test(junit=name).ok


@pytest.mark.parametrize(
    ("value", "same", "others"),
    [
        ("2", ["2", "2.0", "'2'"], ["2.4", "1.5", "null", "two"]),
        ("1", ["1"], ["true"]),
        ("to_json('nan'::double)::text", ["NaN"], ["1"]),
        ("4.50", ["4.5", "4.500"], ["4.504", "4"]),
        ("0.1::double + 0.2::double", ["0.3"], ["0.30000001", "null", "x"]),
        ("DATE '2026-01-05'", ["2026-01-05", "2026-01-05 00:00:00"], ["2026-01-05 10:00:00", "5"]),
        ("TIMESTAMPTZ '2026-01-05 08:00:00+00'", ["2026-01-05T10:00:00+02:00"], ["2026-01-05T08:00:00+02:00"]),
        ("'1.10'", ["1.10"], ["1.1", "'1.10 '"]),
        ("NULL", ["null", "~"], ["''", "0", "'null'"]),
        ("""'{"b": 1.0, "a": [true]}'::json""", ["{a: [true], b: 1}"], ["{a: [1], b: 1}", "{b: 1}"]),
        ("{'a': 1, 'b': [2]}", ["{b: [2], a: 1}"], ["{a: 1.4, b: [2]}", "{a: 1}", "{a: 1, b: [2], c: 3}"]),
        ("[1, 2]", ["[1, 2]"], ["[2, 1]", "[1.4, 2]", "[]"]),
    ],
)
def test_an_expected_value_is_compared_exactly(value, same, others):
    project(m=f"SELECT {value} AS v")
    cells = [*same, *others]
    write(FILE, "".join(f"- {{name: t{n}, transform: m, expect: [{{v: {cell}}}]}}\n" for n, cell in enumerate(cells)))
    statuses = {cell: test.status for cell, test in zip(cells, tidegate.test().tests, strict=True)}
    assert statuses == dict.fromkeys(same, "passed") | dict.fromkeys(others, "failed")


def test_rows_count_in_any_order_and_each_names_its_own_columns():
    project(m="SELECT * FROM raw.t")
    given = "{raw.t: [{a: 1, b: 1}, {a: 1, b: 2}, {a: 1, b: 2}]}"
    one_test(given, "[{}, {A: 1}, {b: 1}]")
    passes()
    one_test(given, "[{b: 2}, {b: 1}]")
    assert differences() == ["the result also has the row {b: 2}"]
    one_test(given, "[]")
    assert differences()[1] == "the result also has 2 rows like {a: 1, b: 2}"


def test_as_many_rows_are_paired_as_can_be():
    chance = random.Random(1)

    def row(columns):
        return {name: _ComparedCell(chance.randrange(2), "") for name in columns}

    for _ in range(300):
        wanted = [row(chance.sample("abc", chance.randrange(4))) for _ in range(5)]
        actual = [row("abc") for _ in range(5)]
        fits = [[one.items() <= other.items() for other in actual] for one in wanted]
        most = max(sum(fits[n][m] for n, m in enumerate(order)) for order in itertools.permutations(range(5)))
        owners = _matched(wanted, actual)
        assert len(set(owners.values())) == len(owners) == most
        assert all(fits[n][m] for m, n in owners.items())


def test_many_differences_are_cut_short():
    project(m="SELECT range AS n FROM range(5000)")
    one_test("{}", "[{n: 3}]")
    found = differences()
    assert len(found) == 11 and found[-1].endswith("in a result of 5,000 rows")


def test_rows_come_from_csv_files():
    project(m=DAILY)
    write("tests/rows/in.csv", "\ufeffordered_at;amount;status\r\n2026-01-05;1,50;paid\r\n2026-01-06;;paid\r\n")
    write("tests/rows/out.csv", "day,revenue\n2026-01-05,1.5\n2026-01-06,\n")
    one_test("{raw.orders: rows/in.csv}", "rows/out.csv")
    passes()
    write("tests/rows/out.csv", "day,revenue\n2026-01-05,1.5\n\n2026-01-06,0\n")
    [found] = outcome().diagnostics
    assert (found.span.file, found.span.line, found.message) == ("tests/rows/out.csv", 4, "revenue is null, not 0")


def test_a_file_may_end_in_a_totals_row_and_a_stray_cell_is_named():
    project(m="SELECT coalesce(city, 'Total') AS city, sum(n) AS n FROM raw.t GROUP BY ROLLUP (t.city)")
    write("tests/in.csv", "city,n\nA,1\nB,2\nC,3\n")
    write("tests/out.csv", "city,n\nA,1\nB,2\nC,3\nTotal,6\n")
    one_test("{raw.t: in.csv}", "out.csv")
    passes()
    write("tests/in.csv", "city,n\n" + "A,1\n" * 20 + "B,N/A\n")
    assert "N/A" in outcome().diagnostics[0].message


def test_a_test_may_span_several_models_but_not_a_merge():
    project(first="SELECT id, amount * 2 AS twice, note FROM raw.t", m="SELECT sum(twice) AS total FROM first")
    one_test("{raw.t: [{amount: 1}, {amount: 2}]}", "[{total: 6}]")
    passes()
    write("models/first.sql", "/* tidegate\nwrite_mode: merge\nprimary_key: id\n*/ SELECT id, amount twice FROM raw.t")
    assert [item.message for item in outcome().diagnostics] == ["the test gives no rows for 'first'"]


def python_test(code, given):
    """A test of a transform that keeps the row with the id 1."""
    body = f"rows = src.to_pylist()\n    return {{'id': [row['id'] for row in rows if {code}]}}"
    write("kept.py", f"def transform(src):\n    {body}\n")
    spec = f"""\
    connections: [{{id: wh, type: postgres, config: {{url_secret: NO_SUCH_URL}}}}]
    sources: [{{id: src, type: postgres, connection_ref: wh, object: t, load_mode: full}}]
    transforms: [{{id: kept, type: python, code_ref: kept.py, inputs: [src]}}]
    targets: [{{id: out, type: postgres, connection_ref: wh, object: out, input: kept, write_mode: overwrite}}]
    tests: [{{name: it, transform: kept, given: {{src: {given}}}, expect: [{{id: 1}}]}}]
    """
    [result] = tidegate.test(write("spec.yml", PIPELINE + textwrap.dedent(spec))).tests
    return result


@pytest.mark.parametrize(
    ("code", "given", "hint"),
    [
        ("row['status']", "[{id: 1, status: paid}, {id: 2, stauts: open}]", "did you mean 'status'?"),
        ("row['status']", "[{id: 1, status: paid}, {id: 2, phase: open}]", "remove it, or give the row status too"),
        ("not row.get('status')", "[{id: 1, stauts: open}]", "did you mean 'status'?"),
        ("not row.get('status')", "[{id: 1, Status: open}]", "did you mean 'status'?"),
    ],
)
def test_a_misspelt_column_cannot_make_a_test_of_python_pass(code, given, hint):
    [found] = python_test(code, given).diagnostics
    assert found.rule == "unknown-column" and found.hint.startswith(hint)
    assert any(item.rule == "unknown-column" for item in tidegate.validate("spec.yml").diagnostics)


@pytest.mark.parametrize(
    ("code", "given"),
    [
        ("row['status']", "[{id: 1, status: paid}, {id: 2, stauts: open, status: null}]"),
        ("not row.get('status')", "[{id: 1, stauts: open, status: null}]"),
        ("row['status']", "[{id: 1, status: paid, note: a}, {id: 2}]"),
        ("row['paid'] and not row['refunded']", "[{id: 1, paid: 5}, {id: 2, refunded: 5}]"),
    ],
)
def test_rows_for_python_may_leave_columns_out(code, given):
    assert python_test(code, given).status == "passed"


def test_a_specs_python_and_sql_transforms_are_tested_and_its_artifacts_hold_no_tests():
    write("doubled.py", "def transform(src):\n    return {'n': [2 * (n or 0) for n in src['amount'].to_pylist()]}\n")
    write("total.sql", "SELECT sum(n) AS total FROM doubled")
    write("in.csv", "id,amount\n1,4\n2,\n")
    spec = """\
    connections: [{id: wh, type: duckdb, config: {path: wh.duckdb}}]
    sources:
      - {id: src, type: duckdb, connection_ref: wh, object: t, load_mode: full, columns: {id: int, amount: int}}
    transforms:
      - {id: doubled, type: python, code_ref: doubled.py, inputs: [src]}
      - {id: total, type: sql, code_ref: total.sql, inputs: [doubled]}
    targets: [{id: out, type: duckdb, connection_ref: wh, object: out, input: total, write_mode: overwrite}]
    tests:
      - {name: python, transform: doubled, given: {src: [{id: 1}]}, expect: [{n: 0}]}
      - {name: both, transform: out, given: {src: in.csv}, expect: [{total: 8}]}
      - {name: sql, transform: total, given: {doubled: [{n: 1}, {n: 2}]}, expect: [{total: 3}]}
    """
    write("spec.yml", PIPELINE + textwrap.dedent(spec))
    assert [test.status for test in tidegate.test("spec.yml").tests] == ["passed"] * 3
    assert tidegate.generate(["spec.yml"], output="generated").ok
    [generated] = Path("generated").rglob("pipeline.json")
    assert "in.csv" not in generated.read_text()
    write("doubled.py", "def transform(src):\n    raise KeyError('oops')\n")
    results = tidegate.test("spec.yml").tests
    assert [test.status for test in results] == ["error", "error", "passed"]
    assert "oops" in said(results[0])


@pytest.mark.parametrize(
    ("given", "expect", "transform", "found"),
    [
        ("{src: []}", "[]", "mm", ("unknown-transform", 3, "mm")),
        ("{src: []}", "[]", "src", ("bad-value", 3, "src")),
        ("{scr: []}", "[]", "m", ("unknown-input", 4, "scr")),
        ("{}", "[]", "m", ("missing-key", 2, "it")),
        ("{src: [], raw.orders: []}", "[]", "m", ("repeated-key", 4, "raw.orders")),
        ("{src: [{amont: 1}]}", "[]", "m", ("unknown-column", 4, "amont")),
        ("{src: [{amount: 1.5}]}", "[]", "m", ("type-mismatch", 4, "amount: 1.5")),
        ("{src: [{id: 1, ID: 2}]}", "[]", "m", ("repeated-key", 4, "ID")),
        ("{src: {id: 1}}", "[]", "m", ("wrong-type", 4, "{id: 1}")),
        ("{src: [{amount: 1,000}]}", "[]", "m", ("bad-value", 4, "000")),
        ("{src: [1]}", "[]", "m", ("wrong-type", 4, "1")),
        ("{src: gone.csv}", "[]", "m", ("missing-input", 4, "gone.csv")),
        ("{src: []}", "[{totl: 1}]", "m", ("unknown-column", 5, "totl")),
        ("{src: []}", "", "m", ("missing-key", 5, "expect")),
    ],
)
def test_validate_shows_a_mistake_at_its_place(given, expect, transform, found):
    project(DECLARED, m="SELECT sum(amount) AS total FROM src")
    one_test(given, expect, transform)
    assert findings() == [(found[0], FILE, *found[1:])]
    assert not tidegate.test().ok


def test_validate_knows_a_models_column_names_without_its_sources():
    project(first="SELECT id, amount FROM raw.t", m="SELECT * FROM first")
    one_test("{first: [{amont: 1}]}", "[]")
    assert findings() == [("unknown-column", FILE, 4, "amont")]


def test_a_mistake_in_sql_is_not_repeated_for_its_tests():
    project(DECLARED, m="SELECT amont FROM src")
    one_test("{src: []}", "[]")
    assert findings() == [("unknown-column", "models/m.sql", 1, "amont")]
    assert outcome().status == "error"


def test_a_model_that_reads_an_unknown_id_has_one_mistake():
    project(DECLARED, m="SELECT * FROM src, gone")
    one_test("{src: []}", "[]")
    assert [found[1] for found in findings()] == ["models/m.sql"]


def test_an_editor_sees_a_test_go_wrong_when_its_model_changes():
    project(DECLARED, m="SELECT id FROM src")
    one_test("{src: []}", "[{id: 1}]")
    assert findings(unsaved={"models/m.sql": "SELECT id FROM src"}) == []
    assert findings(unsaved={"models/m.sql": "SELECT id AS n FROM src"}) == [("unknown-column", FILE, 5, "id")]


def test_a_file_of_tests_with_a_misspelt_key_is_not_passed_over():
    project(m="SELECT 1 AS n")
    write("tests/deep/more.yaml", "test:\n  - {name: it, transform: m, expect: []}\n")
    assert findings() == [("unknown-key", "tests/deep/more.yaml", 1, "test")]


def test_a_variable_with_no_value_stops_only_the_tests_that_need_it():
    project(m="SELECT ${LIMIT_OF_TEST} AS n")
    one_test("{}", "[{n: 3}]")
    done = tidegate.test()
    assert ([item.rule for item in done.diagnostics], done.ok) == (["unset-variable"], False)
    assert tidegate.test(variables={"LIMIT_OF_TEST": 3}).ok
