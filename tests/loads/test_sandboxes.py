"""A sandbox gets the rows of a real run, and production does not notice it."""

import contextlib
import glob
import json
import random
import subprocess
from pathlib import Path

import duckdb
import pytest
import servers
from capturing import SETTINGS, Captured
from conftest import EFFORT
from previewing import dump
from spec_support import small_spec, source, target, transform
from support import cli, said, write
from syncing import HEADER, Sync, at, connection, node, spec

import tidegate
from tidegate import RunOptions


@pytest.fixture(scope="module")
def postgres_port():
    with servers.postgres(*SETTINGS) as port:
        yield port


def run(file, *targets, **options):
    result = tidegate.run(file, options=RunOptions(targets=targets, **options))
    assert result.ok, said(result)
    return result


def refusal(file, *targets, **options):
    result = tidegate.run(file, options=RunOptions(targets=targets, **options))
    assert not result.ok and not result.loads
    return said(result)


# Each model's header and SQL. An edit gives {n} another value.
MODELS = {
    "paid": ({"write_mode": "view"}, "SELECT id, day, amount FROM raw.orders WHERE amount > {n}"),
    "daily": (
        {"write_mode": "refresh", "refresh_by": ["day"], "indexes": [["day"]]},
        "SELECT day, sum(amount) + {n} AS revenue FROM raw.orders GROUP BY day",
    ),
    "big": (
        {"after_sql": ["INSERT INTO public.audit VALUES (1)"]},
        "SELECT paid.id, revenue * {n} AS weight FROM paid JOIN daily USING (day)",
    ),
    "total": (
        {"write_mode": "refresh", "refresh_by": ["odd"]},
        "SELECT id % 2 AS odd, sum(weight) - {n} AS weight FROM big GROUP BY 1",
    ),
}


class Shop:
    """A project that captures a PostgreSQL table into that same database, or into DuckDB, and has models on it."""

    def __init__(self, app, kind, chance):
        self.app, self.kind, self.chance = app, kind, chance
        app.sql("CREATE TABLE orders (id int PRIMARY KEY, day int, amount int)")
        app.sql("INSERT INTO orders SELECT n, n % 4, n FROM generate_series(1, 30) AS n")
        self.sql("CREATE SCHEMA IF NOT EXISTS public; CREATE TABLE public.audit (n int)")
        config = app.config if kind == "postgres" else {"path": "wh.duckdb"}
        content = {
            "pipeline": HEADER,
            "connections": [
                {"id": "app", "type": "postgres", "config": app.config},
                {"id": "wh", "type": kind, "config": config},
            ],
            "replicate": [{"from": "app", "to": "wh", "schema": "raw", "tables": ["orders"], "load_mode": "cdc"}],
            "models": {"path": "models", "connection_ref": "wh", "schema": "marts"},
        }
        write("tidegate.yml", json.dumps(content))
        for name in MODELS:
            self.edit(name, 1)

    def edit(self, name, number):
        header, code = MODELS[name]
        grants = {"grants": {"select": ["pg_monitor"]}} if self.kind == "postgres" else {}
        write(f"models/{name}.sql", f"/* tidegate\n{json.dumps(header | grants)}\n*/\n{code.format(n=number)}")

    def trade(self):
        key = self.chance.randrange(40)
        self.app.sql(f"DELETE FROM orders WHERE id = {self.chance.randrange(40)}")
        self.app.sql(f"INSERT INTO orders VALUES ({key}, {key % 5}, 50) ON CONFLICT (id) DO UPDATE SET amount = 77")

    def sql(self, statement, file="wh.duckdb"):
        if self.kind == "postgres" and file == "wh.duckdb":
            return self.app.sql(statement)
        with duckdb.connect(file) as database:
            return database.execute(statement).fetchall()

    def production(self):
        """All but the sandbox: definitions, rows, state, grants, triggers, publications and slots."""
        pg_dump = servers.program("pg_dump", *sorted(glob.glob("/usr/lib/postgresql/*/bin"), reverse=True))
        done = subprocess.run([pg_dump, "-N", "dev", self.app.url()], capture_output=True, check=True, text=True)
        found = [[line for line in done.stdout.splitlines() if not line.startswith("\\")], self.app.slots()]
        if self.kind == "duckdb":
            for kind in ("tables", "views", "indexes"):
                found += self.sql(f"SELECT sql FROM duckdb_{kind}() WHERE schema_name <> 'dev' ORDER BY 1")
            tables = self.sql("SELECT schema_name || '.' || table_name FROM duckdb_tables() WHERE schema_name <> 'dev'")
            found += [self.sql(f"FROM {name} ORDER BY ALL") for (name,) in sorted(tables)]
        return found


@pytest.mark.parametrize("seed", range(EFFORT))
@pytest.mark.parametrize("kind", ["postgres", "duckdb"])
def test_a_sandbox_has_the_rows_of_the_real_run_and_changes_nothing_else(postgres_port, kind, seed):
    chance = random.Random(f"{kind} {seed}")
    with contextlib.closing(Captured(postgres_port, None)) as app:
        shop = Shop(app, kind, chance)
        run(".")
        for number, selector in enumerate(["changed+", "+changed+", "orders+"], 2):
            shop.trade()
            shop.edit(chance.choice(list(MODELS)), number)
            before = shop.production()
            Path("try.duckdb").unlink(missing_ok=True)
            names = [item.target for item in run(".", selector, sandbox_schema="dev").loads]
            run(".", selector, sandbox="try.duckdb")
            assert tidegate.verify(".", options=RunOptions(targets=(selector,), sandbox_schema="dev")).ok
            assert names and shop.production() == before
            # A sandbox also gets a view that stands between two of the targets.
            assert {item.target for item in run(".", selector).loads} | {"paid"} == {*names, "paid"}
            assert shop.production() != before
            for name in names:
                table = f"{'raw' if name == 'orders' else 'marts'}.{name}"
                real = sorted(shop.sql(f"SELECT * FROM {table}"))
                assert real and sorted(shop.sql(f"SELECT * FROM dev.{name}")) == real
                assert sorted(shop.sql(f"FROM {table}", "try.duckdb")) == real
            # The last round loads every target, on top of what is there.
            if selector == "changed+":
                shop.sql("DROP SCHEMA dev CASCADE")


@pytest.mark.parametrize("kind", ["postgres", "mysql", "bigquery", "duckdb", "parquet"])
def test_an_input_is_the_sandboxs_once_it_is_there(new_store, kind):
    store, schema = new_store(kind), f"dev_{kind}"
    store.put("src", {"id": "int"}, [(1,)])

    def table(name, **more):
        return node(name, "db", store, name, **more)

    file = spec(
        connections=[connection("db", store), {"id": "out", "type": "duckdb", "config": {"path": "out.duckdb"}}],
        sources=[table("src", load_mode="full"), table("mid", load_mode="full") | {"id": "by_name"}],
        targets=[
            table("mid", write_mode="overwrite", input="src"),
            target("by_id", input="mid", connection_ref="out"),
            target("by_source", input="by_name", connection_ref="out"),
        ],
    )

    def ids(*selectors):
        result = run(file, *selectors, sandbox_schema=schema)
        with duckdb.connect("out.duckdb") as out:
            return [out.sql(f"FROM {schema}.{name}").fetchall() for name in ("by_id", "by_source")], said(result)

    run(file)
    store.put("src", {"id": "int"}, [(2,)])
    rows, notes = ids("by_id", "by_source")
    assert rows == [[(1,)]] * 2 and "read from production: mid" in notes
    assert ids("mid+")[0] == [[(2,)]] * 2
    rows, notes = ids("by_id", "by_source")
    assert rows == [[(2,)]] * 2 and "as an earlier run left them: mid" in notes
    assert store.rows("mid") == [{"id": 1}]


@pytest.fixture
def db(new_store):
    store = new_store("duckdb")
    store.sql("CREATE SCHEMA raw; CREATE TABLE raw.orders AS SELECT 1 AS id")
    store.spec = lambda **sections: small_spec(connections=[connection("db", store)], **sections)
    return store


def test_a_schema_that_is_not_a_sandboxs_is_refused(db):
    db.sql("CREATE SCHEMA crm; CREATE TABLE crm.clean (id int)")
    run(db.spec(pipeline=HEADER, targets=[target("other", object="theirs.other")]))
    file, before = db.spec(), dump(db)
    reasons = {
        "": "cannot be the name",
        "a.b": "cannot be the name",
        "Main": "the database's own",
        "RAW": "production uses 'RAW', for 'orders'",
        "crm": "crm.clean exists, and no sandbox run",
        "theirs": "the pipeline 'sync' loads theirs.other",
    }
    for schema, reason in reasons.items():
        assert reason in refusal(file, sandbox_schema=schema)
    assert "names no file" in refusal(file, sandbox="")
    assert "choose one" in refusal(file, sandbox="a.duckdb", sandbox_schema="dev")
    assert not tidegate.preview(file, options=RunOptions(sandbox_schema="dev")).ok
    assert "dev.clean" in cli("pipeline", "run", file, "--dry-run", "--sandbox-schema", "dev").stdout
    assert dump(db) == before
    assert "wrote 1 row to dev.clean" in cli("pipeline", "run", file, "--sandbox-schema", "dev").stderr
    assert "no sandbox run of this pipeline" in refusal(db.spec(pipeline=HEADER), sandbox_schema="dev")


def test_tables_of_one_name_go_by_their_ids_or_are_refused(db):
    targets = [target("a", object="one.t", input="orders"), target("b", object="two.t", input="orders")]
    assert [item.path for item in run(db.spec(targets=targets), sandbox_schema="dev").outputs] == ["dev.a", "dev.b"]
    file = db.spec(targets=[*targets, target("c", object="one.a", input="orders")])
    assert "would both be the table dev.a" in refusal(file, sandbox_schema="dev")
    run(file, sandbox="try.duckdb")


def test_a_source_that_cannot_follow_its_target_into_the_sandbox_is_refused(db):
    run(db.spec())
    again = {key: value for key, value in source("again", query="SELECT * FROM clean").items() if key != "object"}
    targets = [target("clean", input="orders"), target("last", input="again")]
    file = db.spec(sources=[source("orders"), again], targets=targets)
    assert "would read production's rows of 'clean'" in refusal(file, sandbox_schema="dev")
    run(file, "last", sandbox_schema="dev")
    run(db.spec(targets=[targets[0], target("last", input="clean")]), sandbox_schema="dev")
    # DuckDB does not tell what a view reads.
    db.sql("CREATE VIEW shown AS FROM clean")
    file = db.spec(sources=[source("orders"), source("again", object="shown")], targets=targets)
    assert "even any that this run loads: again" in said(run(file, sandbox_schema="dev"))
    assert "even any that this run loads: again" in said(run(file, sandbox="try.duckdb"))


def test_a_check_of_a_production_target_is_left_out(db):
    check = {"id": "c", "type": "relationship", "target": "clean", "column": "id", "to": "last", "to_column": "id"}
    targets = [target("clean", input="orders"), target("last", input="same")]
    file = db.spec(transforms=[transform("same", "FROM clean", ["clean"])], targets=targets, checks=[check])
    run(file)
    before = dump(db)
    assert "their own targets are production's: c" in said(run(file, "last", sandbox="try.duckdb"))
    assert dump(db) == before
    assert [check.id for check in run(file, sandbox="try.duckdb").loads[1].checks] == ["c"]


def test_sqlite_has_no_schemas_and_a_folder_may_be_a_source(new_store):
    sync = Sync(new_store("parquet"), new_store("sqlite"), "overwrite", None)
    sync.put((1, "a", at(1)))
    assert "use --sandbox FILE" in sync.fail("bad-sandbox", sandbox_schema="dev")
    assert sync.run(sandbox="try.duckdb") == 1
    sync.target, sync.source_keys = sync.source, {"object": "*/*.parquet"}
    assert "covers the sandbox's file" in sync.fail("bad-sandbox", sandbox_schema="dev")
    assert not (sync.source.folder / "dev").exists()


def test_postgres_must_not_find_the_sandbox_by_itself(postgres_port, new_store):
    with contextlib.closing(Captured(postgres_port, new_store("duckdb"))) as app:
        app.sql("CREATE TABLE t (id int PRIMARY KEY)")
        connections = [{"id": name, "type": "postgres", "config": app.config} for name in ("app", "wh")]
        targets = [target("clean", type="postgres", connection_ref="wh")]
        sources = [source("t", type="postgres", connection_ref="app", object="t")]
        file = spec(connections=connections, sources=sources, targets=targets)
        # By default the user's own schema comes first in the search path.
        assert "is looked for there" in refusal(file, sandbox_schema="tide")
        run(file)
        app.sql("CREATE VIEW shown AS TABLE clean")
        sources.append(sources[0] | {"id": "again", "object": "shown"})
        targets = [targets[0] | {"input": "t"}, targets[0] | {"id": "last", "object": "last", "input": "again"}]
        file = spec(connections=connections, sources=sources, targets=targets)
        assert "would read production's rows of 'clean'" in refusal(file, sandbox_schema="dev")
        assert "would read production's rows of 'clean'" in refusal(file, sandbox="try.duckdb")
        replicate = [{"from": "app", "to": "wh", "schema": "raw", "tables": ["*.*"]}]
        write("tidegate.yml", json.dumps({"pipeline": HEADER, "connections": connections, "replicate": replicate}))
        assert "'replicate' would copy its tables" in refusal(".", sandbox_schema="dev")
