"""Models, their headers and their checks, run on real databases."""

import json
import os
import random
import re
import shutil
from decimal import Decimal

import catalogs
import pytest
from listening import closed_port
from project_support import DECLARED, PIPELINE, WAREHOUSE, findings, project, query, with_orders
from support import cli, read, run, said, write

import tidegate

PAID = "SELECT id, amount FROM raw.orders WHERE status = 'paid'"


def test_models_read_tables_and_each_other_by_either_name():
    with_orders()
    write("macros.sql", "CREATE MACRO cents(x) AS x * 0.01")
    project(
        a_total="SELECT sum(cents(p.amount)) AS t, count(marts.paid.id) AS n FROM PAID p JOIN marts.paid USING (id);",
        paid=f"/* tidegate\nwrite_mode: view\ndescription: It's in $USD, from raw.other\n*/\n{PAID}",
    )
    assert [load.target for load in run(".").loads] == ["paid", "a_total"]
    assert query("FROM marts.a_total") == [(Decimal(5), 2)]
    assert query("SELECT view_name FROM duckdb_views() WHERE schema_name = 'marts'") == [("paid",)]


@pytest.mark.parametrize("kind", ["postgres", "mysql", "sqlite"])
def test_a_model_is_in_the_dialect_of_its_database(kind, new_store):
    store = new_store(kind)
    store.put("src", {"id": "int"}, [(7,)])
    schema = "main" if kind == "sqlite" else store.name
    connections = [{"id": "wh", "type": kind, "config": store.config}]
    models = {} if kind == "sqlite" else {"schema": schema}
    write("tidegate.yml", f"{PIPELINE}connections: {json.dumps(connections)}\nmodels: {json.dumps(models)}")
    write("models/half.sql", f"/* tidegate checks: [half < 4] */ SELECT id / 2 AS half FROM {schema}.src")
    write(
        "models/Copy.sql",
        f"WITH half AS (SELECT 0 AS half) SELECT half FROM {schema}.half UNION ALL SELECT * FROM half",
    )
    run(".")
    expected = 3.5 if kind == "mysql" else 3
    assert store.rows("half") == [{"half": expected}]
    assert sorted(row["half"] for row in store.rows("Copy")) == [0, expected]


def test_postgresql_tables_that_differ_in_letter_case_stay_apart(new_store):
    store = new_store("postgres")
    store.sql('CREATE TABLE "T" AS SELECT 1 AS n; CREATE TABLE t AS SELECT 2 AS n; CREATE TABLE m AS SELECT 3 AS n')
    connections = [{"id": "wh", "type": "postgres", "config": store.config}]
    write("tidegate.yml", f"{PIPELINE}connections: {json.dumps(connections)}\nmodels: {{schema: {store.name}}}")
    tables = ", ".join(f"(SELECT n FROM {store.name}.{name}) AS n{n}" for n, name in enumerate(['"T"', "T", "m"]))
    write("models/all.sql", f"SELECT {tables}")
    write("models/other.sql", f"/* tidegate object: {store.name}.M */ SELECT 4 AS n")
    run(".")
    assert store.rows("all") == [{"n0": 1, "n1": 2, "n2": store.rows("m")[0]["n"]}]


def test_a_table_that_another_database_gets_is_read_unless_there_are_two():
    write("more.yml", "connections: [{id: app, type: duckdb, config: {path: app.duckdb}}]")
    sent = "/* tidegate {connection_ref: app, object: raw.orders} */ SELECT 7 AS id"
    header = "/* tidegate connection_ref: wh */"
    run(project("include: more.yml", sent=sent, m=f"{header} SELECT max(id) FROM raw.orders"))
    assert query("FROM marts.m") == [(7,)]
    assert tidegate.generate().diagnostics[-1].rule == "ambiguous-table"
    assert tidegate.generate(project("include: more.yml", m=f"{header} SELECT max(id) FROM sent")).ok
    project("include: more.yml", m=f"{header} SELECT max(id) FROM raw.orders")
    with_orders()
    assert [item.rule for item in tidegate.run().diagnostics] == ["ambiguous-table"]
    run(project(f"include: more.yml\n{DECLARED}", m=f"{header} SELECT max(id) FROM (FROM src)"))
    assert query("FROM marts.m") == [(3,)]


def test_tables_of_one_name_in_two_schemas_stay_apart():
    with_orders()
    query('CREATE SCHEMA old; CREATE TABLE old.orders AS SELECT 1 AS id; CREATE TABLE raw."order" AS SELECT 5 AS id')
    text = "SELECT {} FROM raw.orders WHERE EXISTS (FROM old.orders{} WHERE {}.id = raw.orders.id)"
    assert findings(project(m=text.format("orders.id", "", "old.orders"))) == [
        ("ambiguous-table", "models/m.sql", 1, "raw.orders")
    ]
    models = {
        "m": text.format("id", "", "old.orders"),
        "hinted": text.format("orders.id", " o", "o"),
        "aliased": "SELECT id FROM raw.orders WHERE EXISTS (FROM (SELECT 1 k) orders WHERE orders.k = raw.orders.id)",
        "joined": "SELECT old.orders.id FROM (raw.orders JOIN old.orders ON raw.orders.id = old.orders.id)",
        "keyword": "SELECT raw.order.id - 4 FROM raw.order",
    }
    run(project(**models))
    assert [query(f"FROM marts.{name}") for name in models] == [[(1,)]] * 5


def test_a_condition_that_yaml_cuts_is_refused_until_it_is_quoted(new_store):
    store = new_store("postgres")
    connections = [{"id": "wh", "type": "postgres", "config": store.config}]
    write("tidegate.yml", f"{PIPELINE}connections: {json.dumps(connections)}\nmodels: {{schema: {store.name}}}")
    for check, rules in [("a = 4 # 1", ["cut-value"]), ("'a = 4 # 1'", ["check-failed"]), ("a = 4 # it must be", [])]:
        write("models/m.sql", f"/* tidegate\nchecks:\n  - {check}\n*/ SELECT 4 AS a")
        assert [item.rule for item in tidegate.run().diagnostics if item.severity == "error"] == rules


def test_the_checks_of_a_default_column_add_to_the_header_s():
    write("tidegate.yml", PIPELINE + WAREHOUSE + "models: {columns: {a: {checks: [unique]}, b: {checks: b > 0}}}")
    write("models/m.sql", "/* tidegate\ncolumns: {a: The key, c: {checks: not_null}}\n*/ SELECT 1 a, 2 b, 3 c")
    assert {check.id for check in run(".").loads[0].checks} == {"m_unique_a", "m_b_0", "m_not_null_c"}
    assert tidegate.load().loads.nodes["m"].column_descriptions["a"] == "The key"


def test_a_description_in_braces_may_hold_a_comma():
    header = "/* tidegate\ncolumns: {a: {description: Paid orders, %s, checks: unique}}\n*/ SELECT 1 AS a"
    assert [item[0] for item in findings(project(m=header % "not_null"))] == ["unknown-key"]
    loads = tidegate.load(project(m=header % "in euros")).loads
    assert (loads.nodes["m"].column_descriptions, len(loads.checks)) == ({"a": "Paid orders, in euros"}, 1)


def test_a_generated_folder_follows_a_schema_that_its_environment_gives(folder, monkeypatch):
    with_orders()
    project(orders="SELECT 9 AS id", m="SELECT max(id) FROM ${FROM_SCHEMA:-marts}.orders")
    assert tidegate.generate().ok
    monkeypatch.setenv("TIDEGATE_DATA_DIR", str(folder))
    for schema, expected in [("", 9), ("raw", 3)]:
        monkeypatch.setenv("FROM_SCHEMA", schema)
        run("generated/sync/metadata/pipeline.json")
        assert query("FROM marts.m") == [(expected,)]


def test_a_server_that_is_down_is_not_taken_to_lack_a_table():
    with closed_port() as server:
        url = server.url.replace("http://", "postgresql://u@") + "/db"
        write("more.yml", f"connections: [{{id: pg, type: postgres, config: {{url: '{url}'}}}}]")
        sent = "/* tidegate {connection_ref: wh, object: raw.orders} */ SELECT 7 AS id"
        project("include: more.yml", sent=sent, m="/* tidegate connection_ref: pg */\nSELECT id FROM raw.orders")
        [error] = tidegate.run().diagnostics
    assert (error.rule, error.span.file, error.span.line) == ("connection-failed", "models/m.sql", 2)


def test_a_bare_table_is_told_to_take_its_schema():
    with_orders()
    assert "as schema.orders" in said(tidegate.validate(project(m="FROM orders")))
    run(project(m="FROM raw.orders"))


def test_the_nearer_folder_and_then_the_header_count_more():
    entries = """
models:
  - {path: models/staging, write_mode: view, tags: [staging]}
  - {path: models, schema: marts, tags: all, write_mode: merge, primary_key: id, checks: [not_null: id]}
"""
    write("tidegate.yml", PIPELINE + WAREHOUSE + entries.replace("view,", "view, primary_key: ,"))
    write("models/staging/a.sql", "SELECT 1 AS id")
    write("models/staging/b.sql", "/* tidegate {write_mode: overwrite, schema: other, tags: own} */ FROM a")
    write("models/c.sql", "/* tidegate\nobject: marts.see\ncolumns: {id: The key, 2024: {description: $5}}\n*/ FROM b")
    write("models/.#c.sql", "an editor's lock")
    loads = tidegate.load().loads
    assert [(target.id, target.object, target.write_mode, target.tags) for target in loads.targets] == [
        ("a", "marts.a", "view", ("all", "staging")),
        ("b", "other.b", "overwrite", ("all", "staging", "own")),
        ("c", "marts.see", "merge", ("all",)),
    ]
    assert loads.nodes["c"].column_descriptions == {"id": "The key", "2024": "$5"}
    assert sorted(check.id for check in loads.checks) == ["a_not_null_id", "b_not_null_id", "c_not_null_id"]


def test_types_inputs_and_ids_are_inferred_beside_the_models():
    write("data/rates.csv", "id,rate\n1,2\n")
    write("code/double.py", "def transform(rates, unused=None):\n    return rates\n")
    write("code/priced.sql", "SELECT id, amount * rate AS price FROM marts.paid JOIN same USING (id)")
    write("code/cheap.sql", "SELECT * FROM prices WHERE price < (SELECT max(amount) FROM raw.orders)")
    write(
        "more/rates.yml",
        """
connections: [{id: files, type: file, config: {path: ../data}}]
sources: [{id: rates, connection_ref: files, object: rates.csv}]
transforms: [{id: same, code_ref: ../code/double.py}, {id: priced, code_ref: ../code/priced.sql}]
targets: [{id: prices, connection_ref: wh, object: prices, input: priced, write_mode: overwrite}]
checks: [{target: prices, code_ref: ../code/cheap.sql}, {target: prices, unique: id}]
""",
    )
    with_orders()
    project("include: more/*.yml", paid=f"/* tidegate connection_ref: wh */ {PAID}")
    checks = run(".").loads[-1].checks
    assert query("FROM prices") == [(1, 1000)]
    assert len(checks) == 2


@pytest.mark.parametrize(
    ("passing", "failing"),
    [
        ("checks: [amount > 0]", "checks: [amount > 500]"),
        ("checks: amount > 0 -- cents", "checks: {condition: id < 3 OR false}"),
        ("checks: [unique: id]", "checks: [unique: status]"),
        ("checks: [not_null: [id, status]]", "checks: [not_null: [id, amount]]"),
        ("checks: [{column: status, values: [paid, open]}]", "checks: [{column: status, values: [paid]}]"),
        ("checks: [{column: id, min: 1}, {min: 3}]", "checks: [{min: 4}]"),
        ("checks: [{column: id, to: keys}]", "checks: [{column: amount, to: keys, to_column: id}]"),
        ("checks: [sql: FROM m ANTI JOIN keys USING (id)]", "checks: [sql: FROM m JOIN raw.orders USING (id)]"),
        ("columns: {id: {checks: [unique, not_null]}}", "columns: {status: {checks: {pattern: p.*}}}"),
    ],
)
def test_a_short_check_keeps_bad_rows_out(passing, failing):
    with_orders()
    project(keys="SELECT id FROM raw.orders", m=f"/* tidegate\n{failing}\n*/ FROM raw.orders")
    [error] = [item for item in tidegate.run().diagnostics if item.severity == "error"]
    assert (error.rule, error.span.file, error.span.line) == ("check-failed", "models/m.sql", 2), error
    assert not query("FROM duckdb_tables() WHERE table_name = 'm'")
    project(m=f"/* tidegate\n{passing}\n*/ FROM raw.orders")
    assert run(".").loads[-1].checks


@pytest.mark.parametrize(
    ("text", "rule", "line", "word"),
    [
        ("/* tidegate\nwrite_mod: view\n*/ SELECT 1", "unknown-key", 2, "write_mod"),
        ("/* tidegate\n\nwrite_mode: veiw\n*/ SELECT 1", "bad-value", 3, "veiw"),
        ("/* tidegate\ntags: [a\nschema: b\n*/ SELECT 1", "syntax", 3, ":"),
        ("/* tidegate\nwrite_mode: merge\nprimary_key: key\n*/ FROM src", "unknown-column", 3, "key"),
        ("/* tidegate\ncolumns:\n  amuont: Cents\n*/ FROM src", "unknown-column", 3, "Cents"),
        ("/* tidegate\ncolumns:\n  2024: {descripton: a}\n*/ FROM raw.other", "unknown-key", 3, "descripton"),
        ("/* tidegate\nchecks:\n  - amuont > 0\n*/ FROM src", "unknown-column", 3, "amuont"),
        ("/* tidegate\nchecks:\n  - uniqe: id\n*/ FROM src", "unknown-key", 3, "uniqe"),
        ("/* tidegate\nchecks:\n  - unique: di\n*/ FROM src", "unknown-column", 3, "di"),
        ("/* tidegate\nchecks:\n  - unique\n*/ FROM src", "missing-key", 3, "unique"),
        ("/* tidegate\nchecks:\n  - sql: FROM m, nope\n*/ FROM src", "unknown-input", 3, "nope"),
        ("/* tidegate\ndescription: amuont\n*/\nSELECT id,\n  amuont FROM raw.orders", "unknown-column", 5, "amuont"),
        ("SELECT 1 AS a\nFROM raw.orders, scr", "unknown-input", 2, "scr"),
        ("SELECT 1 AS a\nFROM raw.orders WHERE WHERE", "sql-syntax", 2, "WHERE"),
        ("SELECT 1 AS a\nFROM {{ ref('a') }}", "bad-sql", 2, "{{"),
        ("SELECT\n  cents(1, 2)", "bad-macro", 2, "cents"),
        ("/* tidegate\nchecks:\n  - id > 5) AND (false\n*/ FROM src", "sql-syntax", 3, "id > 5) AND (false"),
        ("SELECT 1;\nSELECT 2", "not-one-select", 2, "2"),
        ("\nFROM marts.m", "cycle", 2, "marts.m"),
        ("/* tidgate\nwrite_mode: append\n*/ SELECT 1", "bad-header", 1, "/* tidgate"),
        ("/* tidegate config\nchecks: [a > 1]\n*/ SELECT 1 AS a", "bad-header", 1, "/* "),
        ("/**\n * tidegate\n * checks: [a > 1]\n */ SELECT 1 AS a", "bad-header", 1, "/**"),
        ("/*\nwrite_mode: append\n*/ SELECT 1 AS a", "bad-header", 1, "/*"),
        ("/* tidegate\nchecks: [not_null: id, amount]\n*/ FROM src", "bad-value", 2, "amount"),
        ("/* tidegate\nchecks:\n - id #>> '{a}' = 'b'\n*/ FROM src", "cut-value", 3, "id"),
        (
            """/* tidegate dialect: postgres */\nWITH "Src" AS (SELECT 1) SELECT * FROM src""",
            "ambiguous-table",
            2,
            "src",
        ),
        ("-- tidegate\n-- write_mode: append\nSELECT 1", "bad-header", 1, "-- tidegate"),
        ("/* tidegate tags: a */\n/* tidegate tags: b */ SELECT 1", "bad-header", 2, "/* tidegate"),
    ],
)
def test_a_mistake_shows_once_at_its_own_line(text, rule, line, word):
    write("macros.sql", "CREATE MACRO cents(x) AS x * 0.01")
    project(DECLARED, reader="SELECT * FROM m, src")
    write("models/m.sql", text)
    assert findings() == [(rule, "models/m.sql", line, word)]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff/* tidegate\r\nwrite_mode: view\r\n*/\r\nSELECT 1 AS a\r\n",
        "-- It's a view.\n/*tidegate\n    write_mode: view\n    description: public/* and more\n*/ SELECT 1 AS a",
        "/* a /* b */ it's */\n/* tidegate write_mode: view */ SELECT 'x' AS a",
        "/**\nTidegate:\n  write_mode: view */ SELECT 1 AS a",
        "/* Tidegate builds this */ SELECT '/* tidegate\nx: y */' AS a /* tidegate write_mode: view */",
    ],
)
def test_a_header_is_found_as_people_type_it(text):
    write("models/m.sql", text)
    assert tidegate.load(project()).loads.nodes["m"].write_mode == "view"


def test_models_that_are_bound_together_each_get_their_own_findings():
    selects = ["id", "nope, nor", "id,, id", "amount", "'é\\\\' AS a", "status + 1"] * 2
    models = {f"m{n:02}": f"SELECT {select}, {n} AS n FROM src" for n, select in enumerate(selects)}
    readers = {f"r{name}": f"SELECT n, {'lost' if name == 'm03' else 1} FROM {name}" for name in models}
    wrong = [("unknown-column", 1), ("unknown-column", 1), ("sql-syntax", 2), ("type-mismatch", 5)]
    expected = [(rule, f"models/m{n + more:02}.sql") for more in (0, 6) for rule, n in wrong]
    found = findings(project(DECLARED, **models, **readers))
    assert sorted(item[:2] for item in found) == sorted([*expected, ("unknown-column", "models/rm03.sql")])


def test_two_models_of_one_name_name_both_files():
    project(m="SELECT 1")
    write("models/old/M.sql", "SELECT 2")
    assert findings() == [("duplicate-id", "models/old/M.sql", 1, "")]
    assert "models/m.sql" in said(tidegate.validate())


def test_the_documented_project_runs(pytestconfig):
    page = (pytestconfig.rootpath / "docs" / "projects.md").read_text()
    for code, name in re.findall(r"(?s)```\w+\n((?:#|--) ([\w./]+)\n.*?)```", page):
        write(name, code)
    order = "SELECT '2026-01-05 10:00'::timestamp AS ordered_at, 5 AS amount, 'paid' AS status"
    query(f"CREATE SCHEMA raw; CREATE TABLE raw.orders AS {order}", "shop.duckdb")
    assert len(run(".").loads[0].checks) == 2
    assert query("SELECT revenue FROM analytics.daily", "shop.duckdb") == [(5,)]


def test_a_variable_may_give_a_schema():
    with_orders()
    project("variables: {from: nowhere}", m="SELECT count(*) AS n FROM ${from}.orders WHERE id > ${least}")
    run(".", **{"from": "raw", "least": 1})
    assert query("FROM marts.m") == [(2,)]


def test_a_generated_folder_runs_without_the_project(folder, monkeypatch):
    with_orders()
    write("macros.sql", "CREATE MACRO twice(x) AS x * 2")
    project(
        paid=f"/* tidegate\nchecks: [amount > 0]\n*/\n{PAID}", total="SELECT twice(sum(amount)) AS n FROM marts.paid"
    )
    assert tidegate.generate().ok
    assert sorted(os.listdir("generated/sync/sql")) == ["paid.select.sql", "paid.sql", "total.select.sql", "total.sql"]
    lineage = tidegate.lineage(column="total.n")
    assert "paid" in tidegate.doc() and "amount" in str(lineage)
    shutil.rmtree("models")
    for name in ("tidegate.yml", "macros.sql"):
        os.remove(name)
    monkeypatch.setenv("TIDEGATE_DATA_DIR", str(folder))
    assert run("generated/sync/metadata/pipeline.json").loads[0].checks
    assert query("FROM marts.total") == [(1000,)]
    assert "total" in read("generated/sync/dags/sync.py")


def test_the_status_of_a_broken_project_is_json_too():
    found = json.loads(cli("pipeline", "status", project(m="FROM nope"), "--format", "json", status=1).stdout)
    assert (found["ok"], [item["rule"] for item in found["diagnostics"]]) == (False, ["unknown-input"])


def test_a_verb_finds_the_project_above_it():
    assert "no tidegate.yml" in cli("pipeline", "run", status=2).stderr
    assert [item.rule for item in tidegate.validate().diagnostics] == ["no-project"]
    project(m="SELECT 1 AS a")
    cli("pipeline", "run", cwd="models")
    assert query("FROM marts.m") == [(1,)]


def test_unsaved_texts_stand_in_for_files():
    project(DECLARED, a="SELECT id, amount FROM raw.orders", b="SELECT amount FROM a")
    assert findings() == []
    assert findings(unsaved={"models/a.sql": "SELECT id FROM src"}) == [("unknown-column", "models/b.sql", 1, "amount")]
    assert findings(unsaved={os.path.abspath("models/new.sql"): "FROM c"}) == [
        ("unknown-input", "models/new.sql", 1, "c")
    ]
    edited = read("tidegate.yml").replace("amount: int", "total: int")
    assert findings(unsaved={"tidegate.yml": edited}) == [("unknown-column", "models/a.sql", 1, "amount")]
    assert findings() == []


def test_an_editor_is_told_what_a_fresh_validation_would_say():
    """Each edit may change what a name in another file stands for, or the columns that reach it."""
    texts = {
        "models/a.sql": [
            "SELECT id, amount FROM raw.orders",
            "SELECT id, status AS amount FROM src",
            "/* tidegate object: raw.other */ SELECT 1 AS id",
            "/* tidegate checks: [uniqe: id] */ FROM src",
            "FROM c",
            "SELECT FROM FROM",
        ],
        "models/b.sql": [
            "/* tidegate checks: [amount > 0, {column: amount, min: 1}] */ FROM marts.a",
            "/* tidegate\ncolumns: {amount: Cents}\nwrite_mode: merge\nprimary_key: amount */ FROM a",
            "/* tidegate write_mode: nope */ SELECT f(amount) AS id FROM a",
            "SELECT f(amount) AS id FROM raw.other",
        ],
        "models/c.sql": [
            "SELECT amount + 1 AS id FROM b",
            "FROM raw.other",
            "/* tidegate checks: [code_ref: ../k.sql] */ FROM b",
        ],
        "k.sql": ["FROM c WHERE id < 0", "FROM c WHERE nope < 0"],
        "macros.sql": ["CREATE MACRO f(x) AS x + 1", "CREATE MACRO f(x, y) AS x"],
    }
    start = read(project(DECLARED) + "/tidegate.yml")
    texts["tidegate.yml"] = [
        start,
        start.replace("marts}", "marts, checks: [id > 0]}"),
        start.replace("amount: int", "n: int"),
    ]
    for path, versions in texts.items():
        write(path, versions[0])
    chance, rules = random.Random(2), set()
    for _ in range(60):
        path = chance.choice([*texts, *list(texts)[:3] * 3])
        text = chance.choice(texts[path])
        remembered = tidegate.validate(unsaved={path: text}).diagnostics
        write(path, text)
        assert remembered == tidegate.validate().diagnostics
        rules |= {item.rule for item in remembered}
    assert len(rules) > 5


def test_an_editor_sees_a_data_file_change():
    write("more.yml", "connections: [{id: here, type: file, config: {path: .}}]")
    more = "include: more.yml\nsources: [{id: s, connection_ref: here, object: s.csv}]"
    project(more, m="/* tidegate connection_ref: wh */ SELECT b FROM s")
    for header, rules in (("a,b", []), ("a,c", ["unknown-column"]), ("a,b", [])):
        write("s.csv", f"{header}\n1,2\n")
        assert [rule for rule, *_ in findings(unsaved={})] == rules


def test_a_project_is_registered_with_a_connection_of_the_catalog(request, monkeypatch):
    with catalogs.serving(catalogs.new_database(request)) as catalog:
        for name, value in catalog.environment.items():
            monkeypatch.setenv(name, value)
        tidegate.register_connection("shared", "duckdb", {"path": "wh.duckdb"})
        write("tidegate.yml", PIPELINE + "models: {connection_ref: shared}")
        write("models/m.sql", "/* tidegate {checks: [a > 0], tags: t, columns: {a: One}} */ SELECT 1 AS a")
        assert [(item.name, item.created) for item in tidegate.register().pipelines] == [("sync", True)]
        run(".")
        assert query("FROM m") == [(1,)]
        assert not tidegate.register().pipelines[0].created
