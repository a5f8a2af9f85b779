"""`replicate` and `pipeline discover`, from an SQLite file into a DuckDB file."""

import contextlib
import json
import os
import sqlite3
from pathlib import Path

import duckdb
import pytest
from support import read, said, write

import tidegate

HEAD = """\
pipeline: {name: shop, description: d, owner: a@example.com, environment: test, schedule: 0 6 * * *}
connections:
  - {id: app, type: sqlite, config: {path: app.db}}
  - {id: wh, type: duckdb, config: {path: wh.duckdb}}
replicate:
  - from: app
    to: wh
"""
TABLES = """
CREATE TABLE orders (id integer PRIMARY KEY, amount integer, at integer);
CREATE TABLE plans (id integer PRIMARY KEY, name text);
CREATE TABLE clicks (page text, at integer);
INSERT INTO orders VALUES (1, 10, 1), (2, 20, 2);
INSERT INTO plans VALUES (1, 'free'), (2, 'paid');
INSERT INTO clicks VALUES ('a', 1), ('a', 1);
"""


def sql(script):
    with contextlib.closing(sqlite3.connect("app.db")) as connection:
        connection.executescript(script)


def query(text):
    with duckdb.connect("wh.duckdb") as connection:
        return sorted(connection.execute(text).fetchall(), key=repr)


def project(*lines, tables="'*'", more="", **models):
    """`lines` are more keys of the one item, and each other argument is a model."""
    keys = ["schema: raw", f"tables: [{tables}]", *lines]
    for name, text in models.items():
        write(f"models/{name}.sql", text)
    if os.path.isdir("models"):
        more += "models: {path: models, connection_ref: wh, schema: mart}\n"
    write("tidegate.yml", HEAD + "".join(f"    {key}\n" for key in keys) + more)


def run(**options):
    result = tidegate.run(".", options=tidegate.RunOptions(**options))
    assert result.ok, said(result)
    return result


def found(result, severity="error"):
    return [item.rule for item in result.diagnostics if item.severity == severity]


def unloaded(result):
    return {loaded.target: loaded.status for loaded in result.loads if loaded.status != "loaded"}


def modes():
    result = tidegate.discover(".")
    assert result.ok, said(result)
    loads = tidegate.load(".").loads
    return {t.id: f"{loads.nodes[t.input].load_mode} {t.write_mode} {t.deletes or ''}".strip() for t in loads.targets}


@pytest.fixture(autouse=True)
def tables(folder):
    sql(TABLES)


FULL, MERGED = "full overwrite", "incremental merge remove"


@pytest.mark.parametrize(
    ("lines", "orders", "plans", "clicks"),
    [
        ([], FULL, FULL, FULL),
        (["watermark_column: AT", "lookback_minutes: 0", "max_deleted_percent: 90"], MERGED, FULL, FULL),
        (["watermark_column: at", "write_mode: append"], "incremental append", FULL, "incremental append"),
        (
            ["watermark_column: at", "overrides: {orders: {load_mode: full}, plans: {watermark_column: id}}"],
            FULL,
            MERGED,
            FULL,
        ),
        (
            ["watermark_column: at", "overrides: {'*': {write_mode: overwrite}, ORDERS: {load_mode: incremental}}"],
            MERGED,
            FULL,
            FULL,
        ),
        (["watermark_column: at", "primary_key: page"], MERGED, FULL, MERGED),
        (
            ["watermark_column: at", "deletes: mark", "overrides: {clicks: {write_mode: overwrite}}"],
            "incremental merge mark",
            "full merge mark",
            FULL,
        ),
        (["write_mode: scd2", "overrides: {clicks: {primary_key: page}}"], *["full scd2 remove"] * 3),
    ],
)
def test_each_table_gets_the_mode_that_it_can_have(lines, orders, plans, clicks):
    project(*lines)
    assert modes() == {"orders": orders, "plans": plans, "clicks": clicks}
    assert not run().diagnostics
    assert query("SELECT id, amount FROM raw.orders") == [(1, 10), (2, 20)]


def test_a_copy_follows_its_table_through_changes_of_mode():
    for number, lines in enumerate([[], ["watermark_column: at"], [], ["write_mode: merge"]], start=3):
        project(*lines)
        sql(f"DELETE FROM orders WHERE id = {number - 2}; INSERT INTO orders VALUES ({number}, 0, {number})")
        run()
        assert query("SELECT id FROM raw.orders") == [(number - 1,), (number,)]
        assert query("FROM raw.clicks") == [("a", 1), ("a", 1)]


def test_a_table_that_cannot_keep_its_deleted_rows_stops_alone():
    project("deletes: keep")
    result = tidegate.run(".")
    assert (found(result), unloaded(result)) == (["missing-primary-key"], {"clicks": "failed"})
    project("deletes: keep", "overrides: {clicks: {primary_key: [page, at]}}")
    sql("DELETE FROM orders")
    run()
    assert (query("SELECT id FROM raw.orders"), query("FROM raw.clicks")) == ([(1,), (2,)], [("a", 1)])


def test_a_failure_stops_only_its_table_and_what_reads_it():
    sql("CREATE TABLE flags (id integer PRIMARY KEY, at boolean); INSERT INTO flags VALUES (1, true)")
    checks = "overrides: {plans: {checks: [{column: name, values: [free]}]}}"
    project("watermark_column: at", checks, flagged="FROM flags", total="SELECT sum(amount) AS n FROM raw.orders")
    result = tidegate.run(".")
    assert unloaded(result) == {"flags": "failed", "flagged": "skipped", "plans": "failed"}
    assert len(found(result)) == 2
    assert query("FROM mart.total") == [(30,)]


def test_tables_that_fail_alike_are_each_named():
    project()
    run()
    sql("ALTER TABLE orders DROP at; ALTER TABLE clicks DROP at")
    paths = [item.path for item in tidegate.run(".").diagnostics if item.rule == "vanished-column"]
    assert paths == ["replicate[0][main.clicks]", "replicate[0][main.orders]"]
    project("on_missing_column: drop")
    run()
    assert query("FROM raw.orders") == [(1, 10), (2, 20)]


def test_schemas_let_validate_and_generate_check_columns_with_no_connection():
    project(total="SELECT sum(amount) AS n\nFROM raw.orders")
    assert found(tidegate.validate("."), "warning") == found(tidegate.generate(".")) == ["not-discovered"]
    assert tidegate.validate(".", connect=True).valid
    assert tidegate.discover(".").tables == 3
    os.remove("app.db")
    assert not tidegate.validate(".").diagnostics
    assert tidegate.generate(".").ok
    write("models/total.sql", "SELECT 1 AS one,\n sum(amuont) AS n FROM orders")
    [error] = tidegate.validate(".").diagnostics
    assert (error.rule, error.span.line, "amount" in error.hint) == ("unknown-column", 2, True)
    assert not os.path.exists("app.db")


def test_sources_and_the_tables_that_models_read_are_discovered_too():
    query("CREATE SCHEMA ref; CREATE TABLE ref.rates AS SELECT 2 AS rate")
    source = "sources: [{id: paid, connection_ref: app, object: ORDERS, where: amount > 10}]\n"
    project(tables="plans", more=source, priced="SELECT amount * rate AS price FROM paid, ref.rates")
    assert tidegate.discover(".").tables == 3
    assert not tidegate.validate(".").diagnostics
    assert "clicks" not in read("schemas.yml")
    query("ALTER TABLE ref.rates ADD fee int DEFAULT 1")
    write("models/priced.sql", "SELECT amount * rate + fee AS price FROM paid, ref.rates")
    assert found(tidegate.validate(".")) == ["unknown-column"]
    assert "columns that schemas.yml lacks: fee" in said(run())
    assert query("FROM mart.priced") == [(41,)]


def test_a_run_goes_by_the_database_and_says_what_is_new():
    project()
    tidegate.discover(".")
    before = read("schemas.yml")
    sql("CREATE TABLE refunds (n integer); INSERT INTO refunds VALUES (7); ALTER TABLE plans ADD price int DEFAULT 5")
    assert "main.plans has gained 'price', main.refunds is new" in said(run())
    assert (query("FROM raw.refunds"), query("SELECT price FROM raw.plans")) == ([(7,)], [(5,), (5,)])
    assert read("schemas.yml") == before
    assert tidegate.discover(".").changes == ("app: main.plans has gained 'price'", "app: main.refunds is new")
    assert not run().diagnostics


@pytest.mark.parametrize("lines", [[], ["watermark_column: at"]])
@pytest.mark.parametrize("has_schemas", [True, False])
def test_the_copy_of_a_table_that_has_gone_does_not_pass_for_current(has_schemas, lines):
    project(*lines, total="SELECT count(*) AS n FROM raw.orders")
    run()
    if has_schemas:
        tidegate.discover(".")
    sql("ALTER TABLE orders RENAME TO sales; DELETE FROM plans WHERE id = 1")
    result = tidegate.run(".")
    assert found(result) == ["vanished-table"]
    assert unloaded(result) == {"orders": "failed", "total": "skipped"}
    assert found(tidegate.run(".", options=tidegate.RunOptions(targets=("+total",)))) == ["vanished-table"]
    assert found(tidegate.verify(".")) == found(tidegate.preview(".")) == ["vanished-table"]
    assert found(tidegate.status("."), "warning") == ["vanished-table"]
    run(targets=("plans",))
    assert [len(query(f"FROM raw.{name}")) for name in ("orders", "sales", "plans")] == [2, 2, 1]

    write("models/total.sql", "SELECT count(*) AS n FROM sales")
    assert tidegate.discover(".").ok
    assert found(tidegate.run(".")) == ["vanished-table"]
    query("ALTER TABLE raw.orders RENAME TO old_orders")
    run()


@pytest.mark.parametrize("has_schemas", [True, False])
def test_a_table_that_becomes_a_view_has_gone_though_a_model_has_its_name(has_schemas):
    project(orders="FROM raw.orders")
    run()
    if has_schemas:
        tidegate.discover(".")
    sql("ALTER TABLE orders RENAME TO sales; CREATE VIEW orders AS SELECT * FROM sales")
    assert found(tidegate.run(".")) == ["vanished-table"]
    project(tables="'*', orders")
    run()


def test_a_table_that_has_gone_fails_alone_though_an_override_and_a_model_name_it():
    project("overrides: {orders: {object: sales}}", total="SELECT count(*) AS n FROM sales")
    run()
    sql("DROP TABLE orders; DELETE FROM plans WHERE id = 1")
    result = tidegate.run(".")
    assert (found(result), unloaded(result)) == (["vanished-table"], {"sales": "failed", "total": "skipped"})
    assert query("FROM raw.plans") == [(2, "paid")]


@pytest.mark.parametrize("kind", ["duckdb", "file"])
def test_tables_with_odd_names_are_missed_too(kind):
    tables = {'"my app"': '"Order Items"', '"日本"': '"a.b"', '"x.y"': "t_2"}
    with duckdb.connect("erp.duckdb") as erp:
        erp.execute('CREATE TABLE stays AS SELECT 1; CREATE TABLE "left out" AS SELECT 1')
        for schema, table in tables.items():
            erp.execute(f"CREATE SCHEMA {schema}; CREATE TABLE {schema}.{table} AS SELECT 1")
    head = HEAD.replace("duckdb, config: {path: wh.duckdb", f"{kind}, config: {{path: wh.{kind}")
    head = head.replace("sqlite", "duckdb").replace("app.db", "erp.duckdb") + "    schema: raw\n"
    head += "    tables: ['*', 'my app.*', '日本.*', '\"x.y\".*']\n"
    write("tidegate.yml", head)
    run()
    write("tidegate.yml", head + "    except: [left out]\n")
    with duckdb.connect("erp.duckdb") as erp:
        for table in (*map(".".join, tables.items()), '"left out"'):
            erp.execute(f"DROP TABLE {table}")
    result = tidegate.run(".")
    assert found(result) == ["vanished-table"] * 3, said(result)
    assert [loaded.target for loaded in result.loads if loaded.status == "loaded"] == ["stays"]


def test_a_model_that_names_a_dropped_column_does_not_stop_the_copies():
    models = {"total": "SELECT sum(amount) AS n FROM orders", "twice": "SELECT n * 2 AS m FROM total"}
    project("on_missing_column: drop", names="SELECT name FROM plans", **models)
    run()
    sql("ALTER TABLE orders DROP amount; DELETE FROM plans WHERE id = 1")
    for _ in range(2):
        result = tidegate.run(".")
        assert (len(found(result)), unloaded(result)) == (1, {"total": "failed", "twice": "skipped"})
    assert (query("FROM mart.names"), query("FROM mart.twice")) == ([("paid",)], [(60,)])


def test_a_check_that_names_a_missing_column_stops_only_its_table():
    project("overrides: {orders: {checks: [{type: not_null, column: gone}]}}")
    result = tidegate.run(".")
    assert (found(result), unloaded(result)) == (["unknown-column"], {"orders": "failed"})


def test_verify_compares_the_other_tables_beside_one_that_is_refused():
    project(tables="orders, plans, absent")
    tidegate.run(".")
    query("DELETE FROM raw.plans WHERE id = 1")
    result = tidegate.verify(".")
    statuses = {item.target: item.status for item in result.targets}
    assert (found(result), statuses) == (["missing-table"], {"absent": "failed", "orders": "same", "plans": "differs"})


def test_a_wildcard_over_copies_and_models_gets_a_new_table_in_the_same_run():
    project(more="  - {from: wh, to: lake, tables: [raw.*, mart.*]}\n", total="SELECT sum(amount) AS n FROM raw.orders")
    lake = "connections:\n  - {id: lake, type: file, config: {path: lake}}\n"
    write("tidegate.yml", read("tidegate.yml").replace("connections:\n", lake))
    run()
    assert query("FROM 'lake/total.parquet'") == [(30,)]
    sql("CREATE TABLE refunds (n integer); INSERT INTO refunds VALUES (7); DELETE FROM orders WHERE id = 1")
    run()
    assert [query(f"FROM 'lake/{name}.parquet'") for name in ("refunds", "total")] == [[(7,)], [(20,)]]


def test_a_table_that_loses_its_watermark_does_not_lose_what_was_appended():
    project("watermark_column: at", "write_mode: append", "on_missing_column: keep")
    run()
    sql("DELETE FROM orders WHERE id = 1; ALTER TABLE orders RENAME at TO made_at")
    assert unloaded(tidegate.run(".")) == {"orders": "failed"}
    assert query("SELECT id FROM raw.orders") == [(1,), (2,)]
    run(targets=("orders",), full_refresh=True)
    assert query("SELECT id FROM raw.orders") == [(2,)]


def test_a_named_table_that_is_missing_fails_alone():
    project(tables="orders, absent")
    result = tidegate.run(".")
    assert (found(result), unloaded(result)) == (["missing-table"], {"absent": "failed"})


def test_a_table_that_is_left_out_later_keeps_its_copy():
    project()
    run()
    project("except: [pl*, clicks]")
    sql("DELETE FROM plans; DROP TABLE clicks")
    assert [loaded.target for loaded in run().loads] == ["orders"]
    assert len(query("FROM raw.plans")) == 2


def test_a_misspelt_exception_does_not_copy_the_table():
    project("except: [cliks]")
    result = tidegate.run(".")
    assert (found(result), unloaded(result)) == (["missing-table"], {"clicks": "failed"})
    assert query("SELECT table_name FROM duckdb_tables() WHERE table_name = 'clicks'") == []


def test_tables_of_one_name_do_not_share_a_copy():
    with duckdb.connect("erp.duckdb") as erp:
        erp.execute("CREATE SCHEMA eu; CREATE SCHEMA us; CREATE TABLE eu.t AS SELECT 1; CREATE TABLE us.T AS SELECT 2")
        erp.execute("CREATE TABLE us.other AS SELECT 3")
    head = HEAD.replace("sqlite", "duckdb").replace("app.db", "erp.duckdb") + "    tables: ['*.*']\n"
    write("tidegate.yml", head)
    result = tidegate.run(".")
    assert (found(result), unloaded(result)) == (["same-object"], {"t": "failed"})
    assert "eu.t of 'app', us.T of 'app'" in said(result)
    write("tidegate.yml", head + "    overrides: {us.t: {object: us_t}}\n")
    assert [loaded.target for loaded in run().loads] == ["t", "us_t", "other"]
    assert (query("FROM t"), query("FROM us_t")) == ([(1,)], [(2,)])


def test_a_model_keeps_its_name_beside_a_table_of_that_name():
    project(orders="SELECT id FROM raw.orders WHERE amount > 10", big="FROM orders")
    assert "raw.orders" in [loaded.target for loaded in run().loads]
    assert query("FROM mart.big") == [(2,)]


@pytest.mark.parametrize("origin", ["wh", "app"])
def test_a_wildcard_does_not_copy_its_own_copies(origin):
    query("CREATE TABLE t AS SELECT 1")
    head = HEAD.replace("from: app", f"from: {origin}").replace("sqlite", "duckdb").replace("app.db", "./wh.duckdb")
    write("tidegate.yml", head + "    schema: raw\n    tables: ['*.*']\n")
    for _ in range(2):
        assert [loaded.target for loaded in run().loads] == ["t"]


def test_a_secret_may_lead_to_the_database_of_the_copies(monkeypatch):
    query("CREATE TABLE t AS SELECT 1")
    head = HEAD.replace("sqlite", "duckdb").replace("path: app.db", "path_secret: APP")
    write("tidegate.yml", head + "    schema: raw\n    tables: ['*.*']\n")
    monkeypatch.setenv("APP", "wh.duckdb")
    for _ in range(2):
        assert [loaded.target for loaded in run().loads] == ["t"]
    assert tidegate.discover(".").tables == 1
    monkeypatch.delenv("APP")
    assert tidegate.validate(".").valid


def test_a_wildcard_does_not_replace_a_table_that_is_not_its_copy():
    query("CREATE SCHEMA raw; CREATE TABLE raw.plans AS SELECT 9 AS id, 'theirs' AS name")
    project()
    result = tidegate.run(".")
    assert (found(result), unloaded(result)) == (["not-a-copy"], {"plans": "failed"})
    assert query("FROM raw.plans") == [(9, "theirs")]
    run(targets=("plans",), full_refresh=True)
    run()
    assert query("FROM raw.plans") == [(1, "free"), (2, "paid")]


def test_odd_names_stay_names():
    names = [
        "a.b",
        'say "x"',
        "$HOME",
        "${x}",
        "日本",
        "中国",
        "a b",
        "a_b",
        "null",
        "x'; --",
        "-1",
        "[a]",
        "a: #b",
        "t" * 300,
    ]
    quoted = ['"' + name.replace('"', '""') + '"' for name in names]
    for number, name in enumerate(quoted):
        sql(f"CREATE TABLE {name} ({name} integer PRIMARY KEY, at integer); INSERT INTO {name} VALUES ({number}, 1)")
    project("watermark_column: at")
    assert list(modes().values()).count(MERGED) == len(names) + 1
    assert not tidegate.validate(".").diagnostics
    assert not run().diagnostics
    assert [query(f"SELECT {name} FROM raw.{name}") for name in quoted] == [[(n,)] for n in range(len(names))]


def test_every_type_comes_back_from_the_file():
    with duckdb.connect("erp.duckdb") as erp:
        erp.execute("CREATE TABLE t AS SELECT * EXCLUDE (large_enum, medium_enum) FROM test_all_types() LIMIT 0")
        erp.execute("""ALTER TABLE t ADD odd STRUCT("a ) ""b" ENUM('it''s', '('))[]""")
        kinds = {name: kind for name, kind, *_ in erp.execute("DESCRIBE t").fetchall()}
    write("tidegate.yml", HEAD.replace("sqlite", "duckdb").replace("app.db", "erp.duckdb") + "    tables: t\n")
    assert tidegate.discover(".").ok
    assert tidegate.load(".").loads.nodes["app.main.t"].discovered == kinds


def test_tables_are_copied_to_files():
    write(
        "tidegate.yml",
        HEAD.replace("duckdb, config: {path: wh.duckdb", "file, config: {path: lake")
        + "    tables: '*'\n    schema: raw\n    watermark_column: at\n",
    )
    run()
    sql("DELETE FROM orders WHERE id = 1")
    run()
    assert query("FROM 'lake/raw/orders.parquet'") == [(2, 20, 2)]
    assert sorted(path.name for path in Path("lake/raw").glob("*.parquet")) == [
        "clicks.parquet",
        "orders.parquet",
        "plans.parquet",
    ]


def test_a_table_is_missed_by_its_copy_in_s3(bucket):
    head = HEAD.replace("duckdb, config: {path: wh.duckdb", f"file, config: {{path: 's3://{bucket.name}/lake'")
    write("tidegate.yml", head + "    tables: '*'\n    schema: raw\n")
    run()
    sql("DROP TABLE orders")
    result = tidegate.run(".")
    assert (found(result), unloaded(result)) == (["vanished-table"], {"orders": "failed"})
    bucket.Object("lake/raw/orders.parquet").delete()
    run()


def test_a_table_does_not_take_the_place_of_a_selector():
    sql("CREATE TABLE changed (n integer)")
    project(total="SELECT 1 AS n")
    run()
    write("models/total.sql", "SELECT 2 AS n")
    assert [loaded.target for loaded in run(targets=("changed",)).loads] == ["total"]


def test_variables_choose_the_tables_and_the_modes():
    project("watermark_column: ${column}", tables="'${which}'", more="variables: {which: plans, column: id}\n")
    result = tidegate.run(".", {"which": "ord*", "column": "at"})
    assert (result.diagnostics, [loaded.target for loaded in result.loads]) == ((), ["orders"])
    assert found(tidegate.run(".", {"whihc": "ord*"})) == ["unused-variable"]


def test_a_generated_pipeline_notices_new_tables_and_other_keys():
    project("watermark_column: at")
    tidegate.discover(".")
    assert tidegate.generate(".").ok
    generated = "generated/shop/metadata/pipeline.json"
    assert [target["id"] for target in json.loads(read(generated))["targets"]] == ["clicks", "orders", "plans"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TIDEGATE_DATA_DIR", os.getcwd())
        assert not tidegate.run(generated).diagnostics
        sql("DROP TABLE orders; CREATE TABLE orders (id integer, amount integer, at integer, PRIMARY KEY (id, at))")
        sql("INSERT INTO orders VALUES (1, 10, 1), (2, 20, 2), (2, 30, 3); CREATE TABLE refunds (n integer)")
        result = tidegate.run(generated)
    assert (found(result), found(result, "warning")) == (["key-changed"], ["new-tables"])
    assert unloaded(result) == {"orders": "failed"}


@pytest.mark.parametrize(
    ("old", "new", "rule", "line", "words"),
    [
        ("from: app", "from: ap", "unknown-connection", 6, "'app'"),
        ("    to: wh\n", "", "missing-key", 6, "'to'"),
        ("schema: raw", "shema: raw", "unknown-key", 8, "'schema'"),
        ("schema: raw", "object: raw", "unknown-key", 8, "'object'"),
        ("['*']", "[]", "missing-key", 9, "no table"),
        ("['*']", "[oders]", "missing-table", 9, "'orders'"),
        ("['*']", "[public.*]", "missing-table", 9, "main.orders"),
        ("['*']", "[a.b.c]", "bad-object", 9, "schema.table"),
        ("['*']", "[{a: b}]", "wrong-type", 9, "a single value"),
        ("['*']", "['${which}']", "unset-variable", 9, "--var which"),
        ("schema: raw", "load_mode: cdcc", "bad-value", 8, "'cdc'"),
        ("schema: raw", "load_mode: cdc", "cannot-capture", 8, "PostgreSQL"),
        ("schema: raw", "load_mode: incremental", "missing-key", 8, "watermark_column"),
        ("schema: raw", "write_mode: upsert", "bad-value", 8, "merge"),
        ("schema: raw", "watermark_column: updated_at", "unused-key", 8, "no effect"),
        ("schema: raw", "overrides: {oders: {deletes: mark}}", "missing-table", 8, "'orders'"),
        ("schema: raw", "overrides: {orders: {watermark_column: ta}}", "unknown-column", 8, "'ta'"),
        ("schema: raw", "overrides: {orders: cdc}", "wrong-type", 8, "a mapping"),
        ("schema: raw", "overrides: {'o*': {id: x}}", "unknown-key", 8, "'id'"),
        ("from: app\n    to: wh", "from: wh\n    to: app", "unused-key", 8, "no schemas"),
    ],
)
def test_a_mistake_is_shown_once_at_its_line(old, new, rule, line, words):
    project()
    tidegate.discover(".")
    write("tidegate.yml", read("tidegate.yml").replace(old, new))
    result = tidegate.validate(".")
    assert [(item.rule, item.span.line) for item in result.diagnostics] == [(rule, line)], said(result)
    assert words in said(result)


@pytest.mark.parametrize(
    ("old", "new", "rule"),
    [
        ("format: 1", "format: 2", "bad-schemas"),
        ("format: 1", "<<<<<<< HEAD\nformat: 1", "syntax"),
        ("amount: BIGINT", "amount: BIGNIT", "bad-value"),
        ("amount: BIGINT", "amount: STRUCT(a INT)) FROM t, (SELECT CAST(1 AS STRUCT(a INT)", "bad-value"),
    ],
)
def test_discover_mends_a_damaged_file(old, new, rule):
    project()
    tidegate.discover(".")
    whole = read("schemas.yml")
    write("schemas.yml", whole.replace(old, new))
    error = tidegate.validate(".").diagnostics[0]
    assert (error.rule, os.path.basename(error.span.file)) == (rule, "schemas.yml")
    assert tidegate.discover(".").ok
    assert read("schemas.yml") == whole


def test_discover_keeps_the_file_if_a_database_does_not_answer():
    project()
    tidegate.discover(".")
    whole = read("schemas.yml")
    os.remove("app.db")
    assert found(tidegate.discover(".")) == ["connection-failed"]
    assert read("schemas.yml") == whole


@pytest.mark.parametrize(("origin", "kind"), [("mysql", "postgres"), ("postgres", "mysql"), ("bigquery", "sqlite")])
def test_other_databases_replicate_too(new_store, origin, kind):
    source, target = new_store(origin), new_store(kind)
    for name in ("kept", "goes"):
        source.put(name, {"id": "int", "at": "int"}, [(1, 1), (2, 2)])
    connections = [{"id": name, "type": s.type, "config": s.config} for name, s in (("app", source), ("wh", target))]
    item = {"from": "app", "to": "wh", "tables": f"{source.name}.*", "watermark_column": "at", "primary_key": "id"}
    item |= {} if kind == "sqlite" else {"schema": target.name}
    write(
        "tidegate.yml", f"{HEAD.splitlines()[0]}\nconnections: {json.dumps(connections)}\nreplicate: {json.dumps(item)}"
    )
    run()
    source.put("kept", {"id": "int", "at": "int"}, [(2, 2), (3, 3)])
    source.drop("goes")
    assert found(tidegate.run(".")) == ["vanished-table"]
    assert sorted(row["id"] for row in target.rows("kept")) == [2, 3]
