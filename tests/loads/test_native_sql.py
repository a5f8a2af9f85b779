"""SQL in a database's dialect keeps its answers elsewhere, and its columns are checked even with no translation."""

from decimal import Decimal

import pytest
from support import said, write
from syncing import Sync, at, connection, node, spec

import tidegate


@pytest.fixture
def pg(new_store):
    store = new_store("postgres")
    store.sql("CREATE TYPE size AS ENUM ('small', 'large'); CREATE TABLE src (id int, v text, s size, d numeric(9, 2))")
    store.sql("INSERT INTO src VALUES (1, 'ann lee', 'small', 10)")
    return store


def chain(pg, first, second="SELECT id, name FROM first", checks=(), **source):
    transforms = [
        {"id": "first", "type": "sql", "dialect": "postgres", "code_ref": write("first.sql", first), "inputs": ["raw"]},
        {"id": "second", "type": "sql", "code_ref": write("second.sql", second), "inputs": ["first"]},
    ]
    return spec(
        connections=[connection("a", pg)],
        sources=[node("raw", "a", pg, "src", load_mode="full", **source)],
        transforms=transforms,
        targets=[node("out", "a", pg, "dst", write_mode="overwrite", input="second")],
        checks=[{"id": "c", "target": "out", **check} for check in checks],
    )


def errors(file, connect=False):
    found = tidegate.validate(file, connect=connect).diagnostics
    return [(item.rule, item.span.file, item.span.line) for item in found if item.severity == "error"]


NATIVE = "SELECT id,\n  initcap(v) AS name\nFROM raw"
DECLARED = {"id": "integer", "v": "text"}


@pytest.mark.parametrize("connect", [False, True])
def test_what_reads_native_sql_is_checked(pg, connect):
    assert errors(chain(pg, NATIVE), connect) == []
    assert errors(chain(pg, NATIVE, "SELECT id,\n  nmae FROM first"), connect) == [("unknown-column", "second.sql", 2)]
    misspelt = chain(pg, NATIVE, checks=[{"type": "not_null", "column": "nmae"}])
    assert [rule for rule, *_ in errors(misspelt, connect)] == ["unknown-column"]


def test_a_column_of_unknown_type_fits_any_use(pg):
    checks = [{"type": "range", "column": "n", "min": 0}]
    file = chain(pg, "SELECT *, ascii(v) AS n FROM raw", "SELECT id, n + 1 AS n FROM first", checks, columns=DECLARED)
    assert errors(file) == []
    assert tidegate.generate([file]).ok
    assert tidegate.run(file).ok


def test_the_database_tells_the_types_and_its_own_mistakes(pg):
    first = "SELECT id, enum_first(s)::text AS name FROM raw"
    assert errors(chain(pg, first), True) == []
    assert errors(chain(pg, first, "SELECT name + 1 AS x FROM first"), True) == [("type-mismatch", "second.sql", 1)]
    assert errors(chain(pg, NATIVE.replace("initcap", "initkap")), True) == [("sql-error", "first.sql", 2)]


def test_without_a_connection_its_own_columns_are_checked_too(pg):
    file = chain(pg, NATIVE.replace("(v)", "(w)"), columns=DECLARED)
    assert errors(file) == [("unknown-column", "first.sql", 2)]


def test_a_limit_of_the_engine_does_not_stop_sql_that_runs_in_its_database(pg):
    file = chain(pg, "SELECT id,\n  sqrt(d) > 3 AS name FROM raw")
    assert errors(file, True) == []
    assert tidegate.run(file).ok
    result = tidegate.run(file, options=tidegate.RunOptions(sandbox="box.duckdb"))
    assert [item.span[:2] for item in result.diagnostics if item.rule == "untranslatable"] == [("first.sql", 2)]


@pytest.mark.parametrize("mode", ["merge", "overwrite"])
@pytest.mark.parametrize(
    ("kind", "third"), [("postgres", Decimal("3.3333333333333333")), ("mysql", Decimal("3.333333"))]
)
def test_a_quotient_in_the_local_engine_is_the_databases_own(new_store, kind, third, mode):
    query = "SELECT id, CAST(id AS DECIMAL(9, 2)) / 3 AS x FROM raw"
    sync = Sync(new_store(kind), new_store("duckdb"), mode, "at" if mode == "merge" else None, query)
    sync.transform_keys = {"dialect": kind}
    check = "SELECT id FROM out WHERE ROUND(CAST(id AS DECIMAL(9, 2)) / 3, 2) <> 3.33"
    sync.checks = [{"type": "sql", "dialect": kind, "code_ref": write("c.sql", check)}]
    sync.put((10, "a", at(0)), *[(10, "b", at(1))] if mode == "merge" else [])
    sync.run()
    assert sync.rows("id", "x") == [(10, third)]


def test_a_refresh_keeps_exact_averages(pg, new_store):
    duck = new_store("duckdb")
    query = write("mean.sql", "SELECT v, avg(d) AS x, max(('{\"n\": 1}'::json ->> 'n')::int) AS n FROM copy GROUP BY v")
    file = spec(
        connections=[connection("a", pg), connection("b", duck)],
        sources=[node("raw", "a", pg, "src", load_mode="full")],
        transforms=[{"id": "mean", "type": "sql", "dialect": "postgres", "code_ref": query, "inputs": ["copy"]}],
        targets=[
            node("copy", "b", duck, "copy", write_mode="merge", primary_key=["id"], input="raw"),
            node("out", "b", duck, "dst", write_mode="refresh", refresh_by=["v"], input="mean"),
        ],
    )
    for number in (2, 3):
        pg.sql(f"INSERT INTO src VALUES ({number}, 'ann lee', 'small', 5)")
        assert (result := tidegate.run(file)).ok, said(result)
    assert duck.rows("dst") == [{"v": "ann lee", "x": Decimal("6.6666666666666667"), "n": 1}]


def in_two_steps(source, target, first, second, **keys):
    """A load through two transforms in PostgreSQL's dialect."""
    queries = {"first": (first, "raw"), "second": (second, "first")}
    transforms = [
        {"id": name, "type": "sql", "dialect": "postgres", "code_ref": write(f"{name}.sql", query), "inputs": [read]}
        for name, (query, read) in queries.items()
    ]
    home = "a" if target is source else "b"
    return spec(
        connections=[connection("a", source), *([] if target is source else [connection("b", target)])],
        sources=[node("raw", "a", source, "src", load_mode="full")],
        transforms=transforms,
        targets=[node("out", home, target, "dst", **{"write_mode": "overwrite", "input": "second", **keys})],
    )


EUROS = "SELECT d::numeric(16, 2) / 100 AS euros, coalesce(d, 0) AS price FROM raw"


@pytest.mark.parametrize("item", ["euros / 7", "avg(euros) / 7", "price::text"])
def test_places_that_vary_are_known_to_the_next_transform(pg, new_store, item):
    file = in_two_steps(pg, new_store("duckdb"), EUROS, f"SELECT\n  {item} AS x FROM first")
    assert errors(file, connect=True) == [("untranslatable", "second.sql", 2)]


@pytest.mark.parametrize("write_mode", ["overwrite", "view"])
def test_places_that_vary_are_no_obstacle_inside_postgresql(pg, write_mode):
    result = tidegate.run(in_two_steps(pg, pg, EUROS, "SELECT euros / 7 AS x FROM first", write_mode=write_mode))
    assert result.ok, said(result)
    assert pg.rows("dst") == [{"x": Decimal("0.01428571428571428571")}]


def test_a_check_in_its_targets_dialect_may_divide_as_it_likes(pg):
    query = "SELECT * FROM (SELECT id / 7.0 AS share, id FROM out) s WHERE share / id > id"
    checks = [{"type": "sql", "dialect": "postgres", "code_ref": write("check.sql", query)}]
    result = tidegate.run(chain(pg, "SELECT id, v AS name FROM raw", checks=checks))
    assert result.ok, said(result)


def test_a_renamed_column_keeps_its_locale(pg, new_store):
    pg.sql("""ALTER TABLE src ALTER v TYPE text COLLATE "tr-x-icu"; UPDATE src SET v = 'izmir'""")
    file = in_two_steps(
        pg, new_store("duckdb"), "SELECT trim(v) AS city FROM raw", "SELECT upper(city) AS x FROM first"
    )
    assert "makes 'İ' of 'i' there" in said(tidegate.run(file))


@pytest.mark.parametrize(
    "query",
    [
        "SELECT upper('é') AS x FROM first",
        "SELECT 'É' ILIKE 'é' AS x FROM first",
        "SELECT lower(w) AS x FROM first, (VALUES ('a'), ('É')) AS t(w)",
    ],
)
def test_a_literal_goes_by_the_locale_of_the_database(pg, new_store, query):
    import psycopg

    target = new_store("duckdb")
    assert tidegate.run(in_two_steps(pg, target, "SELECT id FROM raw", query)).ok
    pg.sql(f"CREATE DATABASE {pg.name} TEMPLATE template0 LOCALE 'C'")
    pg.config = {"url": pg.config["url"].removesuffix("postgres") + pg.name}
    with psycopg.connect(pg.config["url"]) as plain_c:
        plain_c.execute(f"CREATE SCHEMA {pg.name}; CREATE TABLE {pg.name}.src AS SELECT 1 AS id")
    result = tidegate.run(in_two_steps(pg, target, "SELECT id FROM raw", query))
    assert "the database follows a locale of its own" in said(result)
