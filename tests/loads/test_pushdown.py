"""A load inside the warehouse gives the rows and the state that the local engine gives, and no row comes out."""

import contextlib
import json
import random
import socket
import struct
import threading
from datetime import UTC, date, datetime
from decimal import Decimal

import googlesql
import pytest
from conftest import EFFORT
from databases import Database
from sql.test_translation import as_written, differences, written
from support import cli, said, write
from syncing import Sync, at, connection, node, spec

import tidegate
from tidegate.document.nodes import Place
from tidegate.loads.executors.local import NotPushed
from tidegate.loads.executors.spelling import for_warehouse
from tidegate.plan.loads import Code

WAREHOUSES = ["postgres", "bigquery"]


@pytest.fixture(params=WAREHOUSES)
def store(request, new_store):
    return new_store(request.param)


@pytest.fixture
def pg(new_store):
    return new_store("postgres")


def state_of(store, table):
    state_table = f"_tidegate_state_{table}" if store.type == "bigquery" else "_tidegate_state"
    rows = sorted((row["part"], row["content"]) for row in store.rows(state_table) if row["target"] == table)
    mark = json.loads("".join(content for _, content in rows))["pipelines"]["sync"]["sources"].get("raw", {})
    return mark.get("floor"), sorted(entry.split(",")[:2] for entry in mark.get("seen", "").split(";"))


def types_of(store, table):
    if store.type == "bigquery":
        return [(f.name, f.field_type) for f in store.sql(f"SELECT * FROM {store.quoted(table)}").schema]
    return [(c.name, c.type_display) for c in store.connection.execute(f"TABLE {table}").description]


def in_both_places(sync):
    """Loads a table in the local engine and `dst` in the warehouse, and requires that they and their states agree."""
    store, found = sync.target, []
    for store.is_apart, sync.target_table in ((True, "outside"), (False, "dst")):
        count = sync.run()
        rows = sorted(
            repr([cell.normalize() if isinstance(cell, Decimal) else cell for cell in row.values()])
            for row in store.rows(sync.target_table)
        )
        found.append((count, rows, types_of(store, sync.target_table), state_of(store, sync.target_table)))
    outside, inside = found
    assert set(inside[1]) ^ set(outside[1]) == set()
    assert inside == outside
    assert sync.may_give_way or sync.loaded.ran_in == "a"


TYPED = {"id": "int", "v": "text", "at": "instant", "d": "decimal", "b": "bool", "day": "date", "ts": "timestamp"}


def random_row(chance, number):
    cells = (
        chance.choice(["", "a", "A ", "it's", "b\\\n", "10:x"]),
        at(number // 3, chance.choice([0, 1, 500_000])).replace(tzinfo=UTC),
        Decimal(chance.choice(["0", "100", "-0.5", "1.250", "12345678901234.000000001"])),
        chance.random() < 0.5,
        chance.choice([date(1969, 12, 31), date(1970, 1, 1), date(2026, 3, 1)]),
        chance.choice([datetime(1969, 12, 31, 23, 59, 59, 999_999), at(0)]),
    )
    return (chance.randint(-2, 5), *(None if chance.random() < 0.15 and number else cell for cell in cells))


@pytest.mark.parametrize("seed", range(EFFORT))
@pytest.mark.parametrize(
    "sql",
    [
        None,
        "SELECT id % 3 AS m, upper(v) || '-' || id AS label, \"at\", d + 1 AS more, d * 1.5 AS times,"
        " round(d, 1) AS r, id / 4 AS q,"
        " ts + INTERVAL 1 DAY AS later, year(day) AS y, CASE WHEN b THEN day END AS c FROM raw WHERE id <> 0",
    ],
    ids=["plain", "transformed"],
)
def test_appends_agree_down_to_their_fingerprints(store, sql, seed):
    chance = random.Random(seed)
    sync = Sync(store, store, sql=sql, columns=TYPED)
    for start in (0, 20):
        sync.add(*(random_row(chance, number) for number in range(start, start + 20)))
        sync.add(sync.content[-1], *[(9, "Größe 🙂", *[None] * 5)] * (not sql))
        in_both_places(sync)


def test_every_type_with_a_fingerprint_has_the_same_one(pg):
    chance = random.Random(0)
    floats = [struct.unpack("d", chance.randbytes(8))[0] for _ in range(500)]
    floats += [chance.uniform(-1, 1) * 10 ** chance.randint(-20, 15) for _ in range(2000)]
    floats += [2.0**power for power in range(-70, 53)] + [0.0, -0.0, 0.1, 1e20, 1e-18, 5e-324, "nan", "inf", "-inf"]
    values = {
        "float8": [f"'{value}'" for value in floats if isinstance(value, str) or not 9e15 <= abs(value) < 1e20],
        "uuid": ["'F81D4FAE-7DEC-11D0-A765-00A0C91E6BF6'"],
        "bytea": ["''", r"'\x00ff5c'"],
        "time": ["'00:00'", "'23:59:59.120'"],
        "smallint": ["-3"],
        "numeric(7,3)": ["0", "10", "-1.5"],
        "numeric(20,0)": ["100"],
        "char(4)": ["'ab'"],
        "inet": ["'10.0.0.1'"],
        "date": ["'infinity'", "'0001-01-01'"],
        "timestamptz": ["'-infinity'", "'9999-12-31 23:59:59.999999Z'"],
        "jsonb": ["'null'", "'1.50'", r"""'"a\"\n\u00e9"'""", """'{"b": [1, null], "a": "é"}'""", """'""'"""],
        "json": ["E'{\"a\":\\r\\n\\t 1 }'", "' null'", """' "a"'""", "'[ ]'", "E'\\n\"a\"'"],
    }
    pg.sql(f"CREATE TABLE src (at timestamp, {', '.join(f'c{n} {kind}' for n, kind in enumerate(values))})")
    for number, cells in enumerate(values.values()):
        pg.sql(f"INSERT INTO src (c{number}) VALUES {', '.join(f'({cell})' for cell in cells)}")
    sync = Sync(pg, pg)
    counts = []
    for pg.is_apart in (False, True, False):
        counts.append(sync.run())
    assert counts == [sum(map(len, values.values())), 0, 0]


@pytest.mark.parametrize(
    ("given", "value", "held"),
    [
        ("bigint", "40000", "smallint"),
        ("bigint", "7", "smallint"),
        ("numeric", "1.5", "integer"),
        ("numeric", "0.0000000001", "numeric(38,9)"),
        ("numeric(9,2)", "100", "numeric(4,2)"),
        ("numeric(9,2)", "99.5", "numeric(4,2)"),
        ("integer", "7", "float8"),
        ("real", "0.1", "float8"),
        ("integer", "7", "varchar(2)"),
        ("timestamp", "'2026-01-05 10:00'", "date"),
        ("timestamp", "'2026-01-05'", "date"),
        ("date", "'2026-01-05'", "timestamptz"),
        ("timestamptz", "'2026-01-05 10:00+02'", "timestamp"),
    ],
)
def test_a_value_meets_a_narrower_column_alike(pg, given, value, held):
    pg.sql(f"CREATE TABLE src AS SELECT 1 AS id, CAST({value} AS {given}) AS v")
    pg.sql(f"CREATE TABLE dst (id int, v {held}); CREATE TABLE outside (LIKE dst)")
    in_both_places(Sync(pg, pg, "merge", watermark=None))


@pytest.mark.parametrize("dialect", WAREHOUSES)
def test_what_is_translated_for_a_load_gives_duckdbs_rows(request, dialect):
    with contextlib.ExitStack() as stack:
        duck, other = (stack.enter_context(contextlib.closing(Database(n, request))) for n in ("duckdb", dialect))
        texts = {}
        for query in written(dialect):
            with contextlib.suppress(NotPushed):
                texts[query] = for_warehouse("t", Code("", "", query, Place()), dialect, other.tables)
        # These stop at the table's letters outside ASCII.
        queries = [query for query in texts if "UPPER(" not in query]
        assert len(queries) > 55
        found = differences(queries, lambda query: as_written(duck, query), lambda query: other.rows(texts[query]))
        assert not (report := "\n".join(found)), report


@pytest.mark.parametrize(
    ("sql", "text", "why"),
    [
        ("SELECT id, sha1(v) AS v FROM raw", "a", "in 'clean', sha1() cannot be translated"),
        ("SELECT id, avg(id) AS v FROM raw GROUP BY id", "a", "avg on integer cannot be translated"),
        ("SELECT id, upper(v) AS v FROM raw", "ǆ", "outside ASCII"),
    ],
)
def test_what_might_differ_runs_in_the_local_engine(store, sql, text, why):
    sync = Sync(store, store, "overwrite", watermark=None, sql=sql)
    sync.may_give_way = True
    sync.put((1, text, at(0)))
    in_both_places(sync)
    assert sync.loaded.ran_in is None
    assert why in sync.loaded.why_local


@pytest.mark.parametrize(
    ("sql", "values"),
    [
        ("SELECT round(id / 200, 2) AS v FROM raw", [-1.11, 1.11, 1.11, 1.13]),
        ("SELECT DISTINCT round(id * 1e0 * f, 2) AS v FROM raw", [float("-inf"), float("inf")]),
        ("SELECT * FROM (SELECT id AS v FROM raw) GROUP BY ALL", [-223, 223, 225]),
        ("SELECT id AS v, count(*), max(id) + 1 FROM raw GROUP BY 1", [-223, 223, 225]),
        ("SELECT -id AS id, count(*) AS v FROM raw GROUP BY 1 HAVING id > 0", [1]),
    ],
)
def test_everyday_sql_stays_in_the_database_with_the_engines_answer(pg, sql, values):
    pg.sql("CREATE TABLE src AS SELECT id, 'inf'::float8 AS f FROM unnest('{223, 223, -223, 225}'::int[]) id")
    sync = Sync(pg, pg, "overwrite", watermark=None, sql=sql)
    in_both_places(sync)
    assert [value for (value,) in sync.rows("v")] == values


def test_a_value_that_stops_the_database_gets_the_engines_answer(pg):
    sync = Sync(pg, pg, "merge", sql="SELECT id, 1 / id AS v, raw.at FROM raw")
    sync.put((2, "a", at(0)))
    assert "out: ran inside 'a'" in cli("pipeline", "run", sync.file()).stderr
    sync.add((0, "b", at(1)))
    printed = cli("pipeline", "run", sync.file()).stderr
    assert "out: ran in the local engine, because 'a' answered: division by zero" in printed
    assert sync.rows("id", "v") == [(0, float("inf")), (2, 0.5)]


def test_text_sorts_alike_in_a_database_with_a_collation(pg, request):
    pg.sql(f"CREATE DATABASE {pg.name} TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en'")
    pg.config = {"url": pg.config["url"].removesuffix("postgres") + pg.name}
    pg.connection.close()
    pg.connection = type(pg.connection).connect(
        pg.config["url"], autocommit=True, row_factory=pg.connection.row_factory
    )
    pg.sql(f"CREATE SCHEMA {pg.name}; SET search_path = {pg.name}")
    sql = "SELECT min(v) AS v, min(CASE WHEN id > 0 THEN 'a' ELSE 'B' END) AS w, min(id || '_') AS id FROM raw"
    sync = Sync(pg, pg, "merge", watermark=None, sql=sql)
    sync.put((1, "a", at(0)), (-1, "B", at(0)))
    in_both_places(sync)
    assert sync.rows("v", "w", "id") == [("B", "B", "-1_")]


OWN = {
    "postgres": "SELECT id, initcap(v) AS v, at FROM raw -- as it is\n;",
    "bigquery": "SELECT id, INITCAP(v) AS v, `at` FROM raw",
}


def own_dialect(store, mode="append"):
    sync = Sync(store, store, mode, sql=OWN[store.type])
    sync.transform_keys = {"dialect": store.type}
    return sync


@pytest.mark.parametrize("mode", ["append", "merge"])
def test_sql_in_the_warehouses_dialect_goes_as_it_is(store, mode):
    sync = own_dialect(store, mode)
    sync.columns = {**sync.columns, "unread": "int"}
    sync.put((1, "one two", at(0), 0))
    assert tidegate.validate(sync.file()).valid
    sync.run()
    sync.put((1, "one two", at(0), 1), (2, "tie", at(0), 0))
    assert (sync.run(), sync.rows("id", "v")) == (1, [(1, "One Two"), (2, "Tie")])


def test_such_sql_says_why_it_cannot_run(pg):
    sync = own_dialect(pg)
    sync.columns = {**sync.columns, "at": "text"}
    sync.put((1, "a", "2026-01-05"))
    assert "cannot run in postgres itself, because the watermark 'at' is text" in sync.fail("untranslatable")
    assert "without --sandbox" in sync.fail("untranslatable", sandbox="box.duckdb")
    pg.is_apart = True
    assert "because 'raw' is on another connection than 'out'" in said(tidegate.validate(sync.file()))
    pg.is_apart, sync.watermark, sync.mode = False, None, "overwrite"
    sync.sql = "SELECT initcap(nowhere) AS v FROM raw"
    assert 'column "nowhere" does not exist' in sync.fail("sql-error")


def test_such_sql_is_held_to_the_rules_and_has_artifacts(pg):
    sync = own_dialect(pg, "merge")
    sync.checks = [{"type": "sql", "dialect": "postgres", "code_ref": write("c.sql", "SELECT initcap(v) FROM out")}]
    sync.put((1, "a", at(0)))
    assert "1 violation" in sync.fail("check-failed")
    assert tidegate.generate([sync.file()]).ok
    assert "initcap" in tidegate.doc(sync.file())
    sync.sql = "SELECT id, string_agg(initcap(v), ',') AS v FROM raw GROUP BY id"
    sync.fail("unsafe-incremental")
    sync.sql = "SELECT id, initcap(v) AS v FROM raw, pg_class"
    sync.fail("undeclared-table")


def test_a_dry_run_says_where_each_part_runs(pg):
    def places(sql, **options):
        text = tidegate.dry_run(Sync(pg, pg, "merge", sql=sql).file(), options=tidegate.RunOptions(**options))
        return [line.removeprefix("   runs: ") for line in text.splitlines() if line.startswith("   runs: ")]

    pg.config = {"url": "postgresql://nobody@127.0.0.1:1/closed"}
    transform, target = places("SELECT id, lower(v) AS v FROM raw")
    assert transform == "inside 'a', with out"
    assert target.startswith("inside 'a', if the real columns' types and values allow it")
    transform, target = places("SELECT id, sha1(v) AS v FROM raw")
    assert transform == "in the local engine, with out"
    assert target.startswith("in the local engine, because in 'clean', sha1() cannot be translated")
    assert places(None, sandbox="box.duckdb")[0].startswith("in the local engine")
    pg.is_apart = True
    assert places(None) == ["in the local engine, because 'raw' is on another connection than 'out'"]
    assert places(None, engine="spark") == ["on Spark, because 'raw' is on another connection than 'out'"]


def test_python_is_never_pushed(pg):
    sync = Sync(pg, pg, "overwrite", watermark=None, sql="unused")
    sync.transform_keys = {"type": "python", "code_ref": write("t.py", "def transform(raw):\n    return raw\n")}
    sync.may_give_way = True
    sync.put((1, "a", at(0)))
    assert (sync.run(), sync.loaded.ran_in, sync.loaded.why_local) == (1, None, "'clean' is Python")


@contextlib.contextmanager
def relay(port):
    """Gives a port that leads to the test's own server, and all that the server has answered through it."""
    answered = bytearray()

    def carry(source, sink, record):
        with contextlib.suppress(OSError), source:
            while data := source.recv(1 << 16):
                record += data
                sink.sendall(data)
            sink.shutdown(socket.SHUT_RDWR)

    def serve():
        with contextlib.suppress(OSError):
            while True:
                client, server = door.accept()[0], socket.create_connection(("127.0.0.1", port))
                for end in (client, server):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
                for ends in ((client, server, bytearray()), (server, client, answered)):
                    threading.Thread(target=carry, args=ends, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as door:
        threading.Thread(target=serve, daemon=True).start()
        yield door.getsockname()[1], answered
        door.shutdown(socket.SHUT_RDWR)


def shop(store, mode):
    """Two sources, a chain of transforms, and checks that read a source and a transform."""
    transforms = {
        "names": ("SELECT id, v AS name FROM people", ["people"]),
        "named": ("SELECT raw.*, name FROM raw LEFT JOIN names USING (id)", ["raw", "names"]),
    }
    target = node("out", "a", store, "dst", write_mode=mode, input="named")
    return spec(
        connections=[connection("a", store), *[connection("b", store)] * store.is_apart],
        sources=[
            node("raw", "b" if store.is_apart else "a", store, "src", load_mode="incremental", watermark_column="at"),
            node("people", "a", store, "people", load_mode="full"),
        ],
        transforms=[
            {"id": name, "type": "sql", "code_ref": write(f"{name}.sql", sql), "inputs": inputs}
            for name, (sql, inputs) in transforms.items()
        ],
        targets=[target | ({} if mode == "append" else {"primary_key": ["id"]})],
        checks=[
            {
                "id": f"in_{other}",
                "type": "relationship",
                "target": "out",
                "column": "name",
                "to": other,
                "to_column": to,
            }
            for other, to in (("names", "name"), ("people", "v"))
        ],
    )


def load_shop(store, mode):
    """A first load, a later one and a backfill."""
    store.put("people", {"id": "int", "v": "text"}, [(key, f"private person {key}") for key in range(5)])
    sync = Sync(store, store)
    for minute, options in ((0, {}), (1, {}), (2, {"start": str(at(0))})):
        sync.add(*((key, f"private order {key}", at(minute)) for key in range(5)))
        result = tidegate.run(shop(store, mode), options=tidegate.RunOptions(**options))
        assert result.ok, said(result)
        assert result.loads[0].ran_in == "a"
    assert len(store.rows("dst")) == (5 if mode == "merge" else 15)


@pytest.mark.parametrize("mode", ["append", "merge"])
def test_no_row_leaves_the_warehouse(store, mode):
    key = "url" if store.type == "postgres" else "api_endpoint"
    port = store.config[key].rpartition(":")[2].partition("/")[0]
    with relay(int(port)) as (door, answered):
        store.config = store.config | {key: store.config[key].replace(f":{port}", f":{door}")}
        load_shop(store, mode)
        assert answered
        assert b"private" not in answered
        # The same watch does see the rows of a load that runs outside.
        store.is_apart = True
        assert tidegate.run(shop(store, mode), options=tidegate.RunOptions(full_refresh=True)).ok
        assert b"private order" in answered
        assert b"private person" in answered


@pytest.mark.xdist_group("zetasql")
def test_bigquery_would_take_each_statement(new_store, monkeypatch):
    googlesql.check_each_statement(monkeypatch, holding="_tg_t")
    store = new_store("bigquery")
    sql = 'SELECT id, lower(v) AS v, "at", d * d AS square, b, day, ts, id / 3 AS third FROM raw'
    row = (1, "a", at(0).replace(tzinfo=UTC), Decimal("0.5"), True, date(2026, 1, 1), at(0))
    sync = Sync(store, store, sql=sql, columns=TYPED)
    for _ in range(2):
        sync.add(row)
        assert sync.run() == 1
    sync.mode, sync.key = "merge", ["id", "b"]
    assert sync.run() == 0


def test_the_sources_are_read_at_one_moment(pg):
    pg.sql("CREATE TABLE people AS SELECT 1 AS id, 'before' AS v")
    pg.sql(f"CREATE VIEW src AS SELECT 1 AS id, 'a' AS v, timestamp '{at(0)}' AS at FROM pg_advisory_xact_lock(7)")
    pg.sql("SELECT pg_advisory_lock(7)")
    results = []
    run = threading.Thread(target=lambda file: results.append(tidegate.run(file)), args=[shop(pg, "merge")])
    run.start()
    while run.is_alive() and not pg.sql("SELECT 1 FROM pg_locks WHERE objid = 7 AND NOT granted"):
        run.join(0.02)
    pg.sql("INSERT INTO people VALUES (1, 'after')")
    pg.sql("SELECT pg_advisory_unlock(7)")
    run.join()
    assert results[0].ok, said(results[0])
    assert [row["name"] for row in pg.rows("dst")] == ["before"]


def test_a_user_without_temporary_tables_still_loads(pg):
    pg.sql(f"CREATE DATABASE {pg.name}")
    pg.sql(f"CREATE ROLE {pg.name} LOGIN PASSWORD 'plain-77'; REVOKE TEMPORARY ON DATABASE {pg.name} FROM PUBLIC")
    with type(pg.connection).connect(pg.config["url"].removesuffix("postgres") + pg.name) as other:
        other.execute(f"CREATE SCHEMA {pg.name} AUTHORIZATION {pg.name} CREATE VIEW src AS SELECT 1 AS id")
    pg.config = {"url": f"postgresql://{pg.name}:plain-77@127.0.0.1:{pg.port}/{pg.name}"}
    sync = Sync(pg, pg, "overwrite", watermark=None)
    sync.may_give_way = True
    assert (sync.run(), sync.loaded.why_local) == (1, "the user may not make temporary tables")


def test_a_sandbox_is_no_connection_that_a_secret_names(new_store, monkeypatch):
    store = new_store("duckdb")
    monkeypatch.setenv("REAL_FILE", path := store.config["path"])
    store.config = {"path_secret": "REAL_FILE"}
    sync = Sync(store, store)
    sync.put((1, "a", at(0)))
    assert "is the connection 'a'" in sync.fail("bad-value", sandbox=path)
