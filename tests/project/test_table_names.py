"""The tables that a query names are found, and naming them by their ids does not change its rows."""

import random

import duckdb
import pytest
from project_support import project

import tidegate
from tidegate.sql.table_names import names_in


@pytest.mark.parametrize(
    ("dialect", "text", "tables"),
    [
        ("duckdb", "SELECT extract(day FROM t.at), trim(BOTH 'a' FROM t.b), 1 IS DISTINCT FROM t.c FROM t", "t"),
        ("duckdb", "SELECT substring((SELECT x FROM a) FROM t.n) FROM t -- FROM c", "a t"),
        ("duckdb", "FROM a JOIN b ON a.x IN [1, c.y], c, range(3) r(n), LATERAL (FROM d) ORDER BY x, y", "a b c d"),
        (
            "duckdb",
            "SELECT * EXCLUDE (a, b), t.from, x AS from FROM (a CROSS JOIN (b JOIN s.c USING (x, y)))",
            "a b s.c",
        ),
        ("duckdb", "WITH a AS (FROM a), b(x) AS MATERIALIZED (FROM a, c) (FROM b) UNION FROM a", "a c"),
        ("duckdb", "WITH RECURSIVE a AS (SELECT 1 UNION FROM a) FROM a, (WITH b AS (FROM c) FROM b), b", "c b"),
        ("duckdb", "FROM unnest([1]) WITH ORDINALITY AS u(a, b), x: s.t, (VALUES (1), (2)) v(n), w", "s.t w"),
        ("duckdb", "PIVOT s.a ON x IN (1, 2) USING sum(y), max(y)", "s.a"),
        ("duckdb", "FROM a JOIN b ON a.offset = b.window, c WINDOW w AS (), v AS ()", "a b c"),
        ("duckdb", "FROM a JOIN b ON a.x::timestamp with time zone = b.x, c", "a b c"),
        ("postgres", 'SELECT 1 FROM ONLY "Raw"."a""b" UNION ALL TABLE c', 'Raw.a"b c'),
        ("postgres", "SELECT 1 FROM ${schema:-raw}.t_$n WHERE a = $$1", "${schema:-raw}.t_$n"),
        ("mysql", "SELECT STRAIGHT_JOIN x FROM `a b`.c USE INDEX (i, j), d # FROM e", "a b.c d"),
        ("bigquery", "SELECT * EXCEPT (x) FROM `p-1.d.t` o, o.items, UNNEST(x) WITH OFFSET n, d.u", "p-1.d.t d.u"),
        ("bigquery", "SELECT 1 FROM my-project-12.d.t", "my-project-12.d.t"),
    ],
)
def test_the_tables_of_a_query(dialect, text, tables):
    assert " ".join(".".join(name.names) for name in names_in(text, dialect).tables) == tables


def random_query(chance, depth):
    """Its WITH queries have the names of models, and each table has another number."""

    def table():
        if depth and chance.random() < 0.3:
            return f"({random_query(chance, depth - 1)})"
        return chance.choice(["a", "B", "marts.a", '"marts"."b"', "raw.a", "raw . c", "marts\n.a"])

    names = chance.sample(["a", "b", "c"], chance.randrange(3)) if depth else []
    start = "WITH " + ", ".join(f"{name} AS ({random_query(chance, depth - 1)})" for name in names) if names else ""
    body = chance.choice(
        [
            f"SELECT n * 3 AS n FROM {table()}",
            f"SELECT x.n * 7 + y.n AS n FROM {table()} x, {table()} AS y",
            f"SELECT n + (SELECT n * 5 FROM {table()}) AS n FROM {table()} WHERE true",
            f"SELECT marts.a.n * 2 + y.n AS n FROM marts.a JOIN {table()} y ON true",
            f"SELECT a.n * 11 + y.n AS n FROM a CROSS JOIN {table()} y",
        ]
    )
    return f"{start} {body}"


def test_a_query_gives_the_rows_that_a_console_does():
    chance = random.Random(1)
    queries = {f"q{n}": random_query(chance, 2) for n in range(80)}
    nodes = tidegate.load(project(a="SELECT 2 AS n", b="SELECT 13 AS n", **queries)).loads.nodes
    console, by_ids = duckdb.connect(), duckdb.connect()
    console.execute("CREATE SCHEMA marts; CREATE SCHEMA raw; USE marts")
    for name, node, number in (
        ("marts.a", "a", 2),
        ("marts.b", "b", 13),
        ("raw.a", "raw.a", 101),
        ("raw.c", "raw.c", 1009),
    ):
        console.execute(f"CREATE TABLE {name} AS SELECT {number}::BIGINT AS n")
        by_ids.execute(f'CREATE TABLE "{node}" AS SELECT {number}::BIGINT AS n')
    for name, text in queries.items():
        compiled = nodes[f"{name}.sql"].code.text
        assert by_ids.execute(compiled).fetchall() == console.execute(text).fetchall(), text
        assert compiled.count("\n") == text.count("\n")
