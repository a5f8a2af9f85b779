"""What a load costs in round trips, and that loads which run at once leave each other alone."""

import contextlib
import subprocess
import sys

import driving
import psycopg
import pytest
import servers
from proxying import tcp_proxy
from servers import PASSWORD
from support import said, write
from syncing import COLUMNS, at, node, spec

import tidegate
from tidegate.connectors.inspection import BatchInspector
from tidegate.connectors.loading import prepare_change
from tidegate.connectors.local_tables import relation_of
from tidegate.plan.write_mode import mode_named


@pytest.fixture
def pg(new_store):
    return new_store("postgres")


def url(port):
    return f"postgresql://tide:{PASSWORD}@127.0.0.1:{port}/postgres"


def tables_spec(pg, port, count, mode, to, sql=None, schema=None):
    """Loads s0 into t0 and so on, each with two checks, from the connection `a` to the connection `to`."""
    loading = {"load_mode": "incremental", "watermark_column": "at"} if mode != "overwrite" else {"load_mode": "full"}
    key = {"primary_key": ["id"]} if mode == "merge" else {}
    sections = {"sources": [], "transforms": [], "targets": [], "checks": []}
    for number in range(count):
        given = source = f"s{number}"
        target = f"t{number}"
        sections["sources"].append(node(source, "a", pg, source, **loading))
        if sql:
            given, code = f"q{number}", write(f"q{number}.sql", sql.format(source))
            sections["transforms"].append({"id": given, "type": "sql", "code_ref": code, "inputs": [source]})
        place = {"object": f"{schema or pg.name}.{target}"}
        sections["targets"].append(node(target, to, pg, target, write_mode=mode, input=given, **key) | place)
        for kind in ("unique", "not_null"):
            sections["checks"].append({"id": f"{target}_{kind}", "type": kind, "target": target, "column": "id"})
    connections = [{"id": name, "type": "postgres", "config": {"url": url(port)}} for name in sorted({"a", to})]
    return spec(connections=connections, **sections)


def fill(pg, count, *rows):
    for number in range(count):
        pg.put(f"s{number}", COLUMNS, rows)


def run(file, jobs=1):
    result = tidegate.run(file, options=tidegate.RunOptions(jobs=jobs))
    assert result.ok, said(result)
    return [load.rows for load in result.loads]


@pytest.mark.parametrize(
    ("mode", "to", "sql", "when_idle"),
    [
        # Six, and one for the checks.
        ("merge", "b", None, 7),
        ("append", "b", None, 15),
        ("overwrite", "b", None, 15),
        ("merge", "b", "SELECT * FROM {}", 15),
        ("merge", "a", None, 15),
        ("overwrite", "a", "SELECT id + 1 AS id FROM {}", 15),
    ],
)
def test_a_small_load_takes_few_round_trips(pg, mode, to, sql, when_idle):
    def trips_of_a_third_table(*rows):
        """A run's logins and its survey are the same for two tables as for three."""
        counts = []
        for count in (2, 3):
            fill(pg, count, *rows)
            before = len(link.sent)
            run(tables_spec(pg, link.port, count, mode, to, sql, f"{pg.name}_{count}"))
            # A farewell has no answer, and may come after the run has ended.
            counts.append(sum(not message.startswith(b"X") for message in link.sent[before:]))
        return counts[1] - counts[0]

    first, second = (1, "a", at(1)), (2, "b", at(2))
    with tcp_proxy(pg.port) as link:
        assert trips_of_a_third_table(first) <= 15
        assert trips_of_a_third_table(first, second) <= 15
        assert trips_of_a_third_table(first, second) <= when_idle
    assert len(pg.sql(f"SELECT * FROM {pg.name}_3.t2")) == 2


def test_a_load_between_servers_does_not_start_the_engine(pg):
    fill(pg, 2, (1, "a", at(1)))
    file = tables_spec(pg, pg.port, 2, "merge", "b")
    for _ in range(2):
        command = [sys.executable, "-X", "importtime", "-m", "tidegate", "pipeline", "run", file]
        imports = subprocess.run(command, check=True, capture_output=True, text=True).stderr
        assert not {"duckdb", "adbc_driver_postgresql"} & set(imports.split())


def test_an_open_first_load_does_not_hold_up_another_in_its_new_schema(pg, monkeypatch):
    monkeypatch.setattr("tidegate.connectors.postgres.connector.LOCK_WAIT_SECONDS", 1)
    schema, address = f"{pg.name}_new", f"{url(pg.port)}?options=-clock_timeout%3D1000"
    with (
        driving.connected(pg) as first,
        driving.connected(pg, url=address) as second,
        contextlib.closing(first.destination(f"{schema}.slow")) as slow,
    ):
        rows = relation_of(first.database, "SELECT 1 AS id")
        change = prepare_change(BatchInspector(first.database), first.dialect, slow, rows, mode_named("append"))
        slow.write(change._replace(keeps_state=True))
        assert driving.load(second, f"{schema}.quick", "SELECT 2 AS id", state="quick") == 1
        assert pg.sql(f"SELECT to_regclass('{schema}.slow') AS found") == [{"found": None}]
        slow.commit("slow")
    states = pg.sql(f"SELECT content FROM {schema}._tidegate_state ORDER BY 1")
    assert states == [{"content": "quick"}, {"content": "slow"}]


@pytest.mark.parametrize("to", ["a", "b"])
def test_first_loads_make_their_schema_at_once(pg, to, monkeypatch):
    monkeypatch.setattr("tidegate.loads.worker.Outcome.was_crowded", False)
    fill(pg, 8, (1, "a", at(1)))
    for turn in range(3):
        assert run(tables_spec(pg, pg.port, 8, "merge", to, schema=f"{pg.name}_{turn}"), jobs=8) == [1] * 8


def test_a_table_that_is_dropped_during_the_run_is_made_again(pg):
    with driving.connected(pg) as connector:
        table = pg.object("dst")
        driving.load(connector, table, "SELECT 1 AS id", state="old")
        connector.prepare_run([], [table])
        pg.sql("DROP TABLE dst, _tidegate_state")
        driving.load(connector, table, "SELECT 'a' AS v", state="old")
    assert (pg.rows("dst"), len(pg.rows("_tidegate_state"))) == ([{"v": "a"}], 1)


def test_a_check_that_the_server_refuses_is_named_among_others(pg):
    fill(pg, 1, (1, "a", at(1)))
    code = write("bad.sql", "SELECT * FROM t WHERE 1 / (id - 1) > 0")
    checks = [
        {"id": "good", "type": "unique", "target": "t", "column": "id"},
        {"id": "bad", "type": "sql", "target": "t", "code_ref": code, "dialect": "postgres"},
    ]
    file = spec(
        connections=[{"id": "a", "type": "postgres", "config": pg.config}],
        sources=[node("s", "a", pg, "s0", load_mode="full")],
        targets=[node("t", "a", pg, "t", write_mode="overwrite", input="s")],
        checks=checks,
    )
    result = tidegate.run(file)
    assert "division by zero" in said(result)
    assert ([check.type for check in result.loads[0].checks], pg.rows("t")) == (["unique"], None)


def test_a_pooler_is_noticed_and_one_connection_of_it_is_enough(pg):
    pg.sql("CREATE VIEW many AS SELECT generate_series(1, 3) AS id")
    with driving.connected(pg) as connector:
        assert not connector.is_pooled()
    with servers.pgbouncer(pg.port, 1) as port, driving.connected(pg, url=url(port)) as connector:
        assert connector.is_pooled()
        with contextlib.closing(connector.destination(pg.object("dst"))):
            assert driving.read(connector, pg.object("many")) == {"id": ("INTEGER", ["1", "2", "3"])}


def test_a_bulk_read_makes_do_with_one_connection(pg):
    pg.sql(f"CREATE ROLE {pg.name} LOGIN PASSWORD '{PASSWORD}' CONNECTION LIMIT 1")
    pg.sql("CREATE VIEW many AS SELECT generate_series(1, 3) AS id")
    pg.sql(f"GRANT USAGE ON SCHEMA {pg.name} TO {pg.name}; GRANT SELECT ON many TO {pg.name}")
    with driving.connected(pg, url=url(pg.port).replace("tide:", f"{pg.name}:")) as connector:
        assert driving.read(connector, pg.object("many")) == {"id": ("INTEGER", ["1", "2", "3"])}


TEXTS = [
    "",
    None,
    "\\.",
    "a\n\\.\nb",
    '"',
    '""',
    ",",
    "\r",
    "\r\n",
    "\ufeffa",
    " a ",
    "\\N",
    "NULL",
    "#",
    "\t\\t",
    "é" * 2_000_000,
]


@pytest.mark.parametrize("options", ["", "?options=-cstandard_conforming_strings%3Doff%20-cDateStyle%3DGerman"])
@pytest.mark.parametrize("more", ["", ", 1 AS other"])
def test_text_that_looks_like_csv_crosses_unchanged(pg, options, more):
    pg.put("src", {"v": "text"}, [(text,) for text in TEXTS])
    with driving.connected(pg, url=url(pg.port) + options) as connector:
        database = connector.database
        rows = connector.read(pg.object("src"), connector.columns(pg.object("src")))
        query = f"SELECT v{more} FROM ({database.query(rows, rows.expressions()[:1])}) AS t(v)"
        driving.load(connector, pg.object("a\\b"), query, state="\\'")
    assert [row["v"] for row in pg.rows("a\\b")] == TEXTS
    assert pg.rows("_tidegate_state") == [{"target": "a\\b", "part": 0, "content": "\\'"}]


def test_both_readers_give_the_same_values(pg):
    edges = {
        "bool": ["true", "false"],
        "int2": ["-32768"],
        "int8": ["-9223372036854775808"],
        "float4": ["0.1", "-0", "NaN", "-Infinity", "1e-45", "3.4028235e38", "7.038531e-26"],
        "float8": ["0.1", "-0", "NaN", "Infinity", "5e-324", "1.7976931348623157e308"],
        "bytea": ["", "\\x005c22"],
        "date": ["infinity", "-infinity", "0001-12-31 BC", "4713-01-01 BC", "12345-01-01", "5874897-12-31"],
        "timestamp": ["infinity", "-infinity", "0044-03-15 12:00:00.000001 BC", "200000-01-01"],
        "timestamptz": ["infinity", "0044-03-15 12:00+02 BC", "1800-01-01 00:00+00:09:21"],
        "numeric": ["1.50", "-0.001"],
        "interval": ["-1 year +2 days -00:00:01.5"],
        "text[]": ['{"a,b",NULL,""}', "{}"],
    }
    with driving.connected(pg) as connector:
        for kind, values in edges.items():
            pg.sql("DROP VIEW IF EXISTS bulk")
            pg.put("small", {"v": kind}, [(value,) for value in (*values, None)])
            pg.sql("CREATE VIEW bulk AS SELECT * FROM small")
            small = driving.read(connector, pg.object("small"))
            assert small == driving.read(connector, pg.object("bulk"))
            pg.sql("DROP TABLE IF EXISTS dst; CREATE TABLE dst (LIKE small)")
            rows = connector.read(pg.object("small"), connector.columns(pg.object("small")))
            query = f"FROM ({connector.database.query(rows, rows.expressions()[:1])}) AS t(v)"
            driving.load(connector, pg.object("dst"), query)
            spelt = "trim_scale(v)::text" if kind == "numeric" else "v::text"
            assert pg.sql(f"SELECT {spelt} FROM dst") == pg.sql(f"SELECT {spelt} FROM small")


def test_rows_that_the_engine_breaks_off_are_not_kept(pg):
    from tidegate.connectors.connector import Rows
    from tidegate.plan.database import QueryFailed

    pg.sql("CREATE TABLE dst (id bigint)")
    query = "SELECT CASE WHEN range < 400000 THEN range ELSE error('broken') END AS id FROM range(500000)"
    with driving.connected(pg) as connector:
        rows = Rows(query, tuple(connector.columns(pg.object("dst"))))
        with pytest.raises(QueryFailed, match="broken"):
            connector.copy_in(pg.object("dst"), rows)
        assert connector.rows(f"SELECT count(*) FROM {pg.object('dst')}") == [(0,)]


@pytest.mark.parametrize("count", [1, 1_000_000])
def test_ctrl_c_stops_a_copy_that_waits_for_the_server(pg, count):
    pg.sql("CREATE TABLE dst (id bigint CHECK (pg_sleep(100) IS NOT NULL))")
    with driving.connected(pg) as connector, driving.interrupted():
        driving.load(connector, pg.object("dst"), f"SELECT range * 1000000000 AS id FROM range({count})")
    with psycopg.connect(pg.url) as other:
        other.execute("SET lock_timeout = '10s'; LOCK TABLE dst")
