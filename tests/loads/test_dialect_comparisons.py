"""SQL in a database's dialect gets that database's answer in the local engine, or the load stops."""

import random
from decimal import Decimal

import pytest
from syncing import Sync

ENUM = "CREATE TYPE size AS ENUM ('small', 'medium', 'large');"
CITEXT = "CREATE EXTENSION IF NOT EXISTS citext SCHEMA pg_catalog;"
LOOSE = "CREATE COLLATION loose (provider = icu, locale = 'und-u-ks-level2', deterministic = false);"
SIZES = "('small'), ('large'), ('medium')"
CASES = "('a'), ('A'), ('B')"
PLAIN = "('paid'), ('open'), ('paid')"
CODES = "('SKU-10'), ('SKU-9'), ('SKU-9 b'), (NULL), ('Tea')"


def local_load(new_store, kind, setup, native, values, query):
    source = new_store(kind)
    for statement in (*setup.split(";")[:-1], f"CREATE TABLE src (v {native})", f"INSERT INTO src VALUES {values}"):
        source.sql(statement)
    sync = Sync(source, new_store("duckdb"), "overwrite", watermark=None, sql=query)
    sync.transform_keys = {"dialect": kind}
    return sync


def own_answer(sync):
    sync.source.sql(f"CREATE VIEW answer AS {sync.sql.replace('raw', 'src')}")
    return sorted(str(row["x"]) for row in sync.source.rows("answer"))


@pytest.mark.parametrize(
    ("kind", "setup", "native", "values", "query"),
    [
        ("postgres", ENUM, "size", SIZES, "SELECT max(v) AS x FROM raw"),
        ("postgres", ENUM, "size", SIZES, "SELECT v AS x FROM raw WHERE v > 'medium'"),
        ("postgres", ENUM, "size", SIZES, "WITH a AS (SELECT v AS w FROM raw) SELECT w AS x FROM a ORDER BY 1 LIMIT 1"),
        ("postgres", CITEXT, "citext", CASES, "SELECT count(DISTINCT v) AS x FROM raw"),
        ("postgres", CITEXT, "citext", CASES, "SELECT count(*) AS x FROM (SELECT DISTINCT * FROM raw) AS d"),
        ("postgres", CITEXT, "citext", CASES, "SELECT count(*) AS x FROM raw AS a JOIN raw AS b USING (v)"),
        ("postgres", CITEXT, "citext", CASES, "SELECT v AS x FROM raw WHERE v LIKE 'b%'"),
        ("postgres", LOOSE, "text COLLATE loose", CASES, "SELECT count(*) OVER (PARTITION BY v) AS x FROM raw"),
        ("postgres", "", 'text COLLATE "en-x-icu"', CASES, "SELECT max(v) AS x FROM raw"),
        ("postgres", "", 'text COLLATE "en-x-icu"', PLAIN, "SELECT count(*) AS x FROM raw WHERE v < 'Z'"),
        ("postgres", "", 'text COLLATE "cs-x-icu"', "('ch'), ('d')", "SELECT max(v) AS x FROM raw"),
        ("postgres", "", "char(3)", CASES, "SELECT count(*) AS x FROM raw WHERE v = 'a '"),
        ("postgres", "", "char(3)", CASES, "SELECT count(*) AS x FROM raw WHERE v LIKE 'a'"),
        ("postgres", "", "inet", "('9.0.0.1'), ('10.0.0.1')", "SELECT max(v) AS x FROM raw"),
        ("postgres", "", "inet", "('9.0.0.1')", "SELECT count(*) AS x FROM raw WHERE v = '9.0.0.1/32'"),
        ("postgres", "", "jsonb", "('1.0'), ('1')", "SELECT count(DISTINCT v) AS x FROM raw"),
        ("postgres", "", 'text COLLATE "en-x-icu"', CASES, "SELECT array_agg(DISTINCT v) AS x FROM raw"),
        ("postgres", "", 'text COLLATE "C"', "('a')", "SELECT upper(w) AS x FROM (SELECT v || 'é' AS w FROM raw) s"),
        ("postgres", "", 'text COLLATE "C"', "('É')", "SELECT lower(v) AS x FROM raw"),
        ("postgres", "", 'text COLLATE "C"', "('É')", "SELECT v ILIKE 'é' AS x FROM raw"),
        ("postgres", "", 'text COLLATE "tr-x-icu"', "('izmir')", "SELECT upper(trim(v)) AS x FROM raw"),
        ("postgres", "", 'text COLLATE "de-x-icu"', "('Straße')", "SELECT upper(v) AS x FROM raw"),
        ("postgres", "", 'text COLLATE "en-x-icu"', "('ΟΔΟΣ')", "SELECT lower(v) AS x FROM raw"),
        ("mysql", "", "varchar(9) COLLATE utf8mb4_turkish_ci", "('izmir')", "SELECT upper(v) AS x FROM raw"),
        ("mysql", "", "varchar(9)", CASES, "SELECT count(*) AS x FROM raw GROUP BY v"),
        ("mysql", "", "varchar(9)", PLAIN, "SELECT count(*) AS x FROM raw WHERE v IN ('PAID', 'x')"),
        ("mysql", "", "varchar(9)", PLAIN, "SELECT count(*) AS x FROM raw WHERE upper(v) = 'paid'"),
        ("mysql", "", "varchar(9)", PLAIN, "SELECT v AS x FROM raw UNION SELECT 'Paid'"),
        ("mysql", "", "varchar(9)", "('é'), ('e ')", "SELECT count(DISTINCT v) AS x FROM raw"),
        ("mysql", "", "enum('small', 'medium', 'large')", SIZES, "SELECT v AS x FROM raw ORDER BY v LIMIT 1"),
        ("sqlite", "", "TEXT COLLATE NOCASE", CASES, "SELECT count(DISTINCT v) AS x FROM raw"),
        ("sqlite", "", "TEXT COLLATE RTRIM", CASES, "SELECT count(*) AS x FROM raw WHERE v = 'a '"),
    ],
)
def test_a_comparison_that_would_differ_stops_and_its_hints_work(new_store, kind, setup, native, values, query):
    sync = local_load(new_store, kind, setup, native, values, query)
    message = sync.fail("untranslatable")
    assert "column 'v'" in message
    assert "`dialect: duckdb`" in message
    expected = own_answer(sync)
    sync.transform_keys = {"dialect": "duckdb"}
    sync.run()
    assert sorted(str(x) for (x,) in sync.rows("x")) != expected
    sync.table, sync.sql, sync.target_table = "answer", None, "from_view"
    sync.run()
    assert sorted(str(x) for (x,) in sync.rows("x")) == expected


@pytest.mark.parametrize(
    ("kind", "setup", "native", "values", "query"),
    [
        ("postgres", ENUM, "size", SIZES, "SELECT v AS x FROM raw WHERE v <> 'small' GROUP BY v ORDER BY v"),
        ("postgres", CITEXT, "citext", PLAIN, "SELECT count(DISTINCT v) AS x FROM raw"),
        ("postgres", CITEXT, "citext", CASES, "SELECT v AS x FROM raw WHERE v IS NOT NULL"),
        ("postgres", "", 'text COLLATE "en-x-icu"', CASES, "SELECT count(DISTINCT v) AS x FROM raw"),
        ("postgres", "", "char(3)", CASES, "SELECT count(*) AS x FROM raw WHERE v = 'a'"),
        ("postgres", "", "inet", "('9.0.0.1'), ('9.0.0.1/32')", "SELECT count(DISTINCT v) AS x FROM raw"),
        ("mysql", "", "varchar(9)", PLAIN, "SELECT count(*) AS x FROM raw WHERE v LIKE 'p%' GROUP BY v"),
        ("mysql", "", "varchar(9)", CASES, "SELECT count(*) AS x FROM raw WHERE v = 'B' OR lower(v) = 'a'"),
        ("mysql", "", "varchar(9)", PLAIN, "SELECT coalesce(v, 'none') AS x FROM raw GROUP BY 1"),
        ("postgres", "", 'text COLLATE "C"', CASES, "SELECT lower(v) AS x FROM raw"),
        ("postgres", "", 'text COLLATE "en-x-icu"', "('Zoë 😀'), ('Åsa')", "SELECT upper(v) || lower(v) AS x FROM raw"),
        ("postgres", "", 'text COLLATE "tr-x-icu"', "('I'), ('İ')", "SELECT v ~* 'i' AS x FROM raw"),
        ("postgres", ENUM, "size", SIZES, "SELECT upper(v::text) AS x FROM raw"),
        ("postgres", "", "jsonb", """('{"a": "x"}')""", "SELECT upper(v ->> 'a') AS x FROM raw"),
        ("postgres", "", "numeric", "(1.5), (2.25)", "SELECT 'a' || round(v, 2) || v::int AS x FROM raw"),
        ("mysql", "", "varchar(9) CHARSET latin1", "('Zoë')", "SELECT upper(v) AS x FROM raw"),
        ("mysql", "", "decimal(9, 2)", "(2.5)", "SELECT count(*) AS x FROM raw WHERE v > '2.499'"),
        ("mysql", "", "int", "(3)", "SELECT count(*) AS x FROM raw WHERE v > '2.6'"),
        ("sqlite", "", "TEXT", CASES, "SELECT max(v) AS x FROM raw"),
        ("postgres", "", 'text COLLATE "en-x-icu"', PLAIN, "SELECT max(v) AS x FROM raw WHERE v >= 'open'"),
        ("postgres", "", 'text COLLATE "en-x-icu"', CODES, "SELECT v AS x FROM raw ORDER BY 1 DESC LIMIT 2"),
        ("postgres", "", "char(3)", CASES, "SELECT v::text AS x FROM raw ORDER BY 1 LIMIT 1"),
        ("postgres", "", "jsonb", "('[1.5]'), ('[1.5]'), ('[10]')", "SELECT count(DISTINCT v) AS x FROM raw"),
        ("mysql", "", "varchar(9)", CODES, "SELECT rank() OVER (ORDER BY v) AS x FROM raw"),
        ("sqlite", "", "TEXT COLLATE NOCASE", PLAIN, "SELECT min(v) AS x FROM raw"),
    ],
)
def test_ordinary_values_get_the_databases_own_answer(new_store, kind, setup, native, values, query):
    sync = local_load(new_store, kind, setup, native, values, query)
    sync.run()
    assert sorted(str(x) for (x,) in sync.rows("x")) == own_answer(sync)


@pytest.mark.parametrize(("kind", "native"), [("postgres", 'text COLLATE "en-x-icu"'), ("mysql", "varchar(9)")])
def test_random_texts_get_the_databases_order_or_stop(new_store, kind, native):
    query = "SELECT v || '' AS x FROM raw ORDER BY v LIMIT 1" if kind == "postgres" else "SELECT min(v) AS x FROM raw"
    sync, chance, runs = local_load(new_store, kind, "", native, "('a')", query), random.Random(7), 0
    for _ in range(25):
        texts = ("".join(chance.choices("aAbZ19 _-é", k=chance.randint(1, 3))) for _ in range(2))
        sync.source.sql("DELETE FROM src")
        sync.source.sql("INSERT INTO src VALUES ('x{}'), ('x{}')".format(*texts))
        if sync.attempt().ok:
            runs += 1
            assert [x for (x,) in sync.rows("x")] == own_answer(sync)
            sync.source.sql("DROP VIEW answer")
    assert 0 < runs < 25


@pytest.mark.parametrize(("native", "values"), [("size", SIZES), ("citext", CASES), ("char(3)", CASES)])
def test_duckdbs_dialect_has_one_answer_in_both_places(new_store, native, values):
    pg = new_store("postgres")
    pg.sql(f"{ENUM} {CITEXT} CREATE TABLE src (v {native}); INSERT INTO src VALUES {values}")
    query = "SELECT max(v) AS most, count(DISTINCT v) AS n, min(v || '!') AS x, sum(length(v))::bigint AS l FROM raw"
    sync, answers = Sync(pg, pg, "overwrite", watermark=None, sql=query), []
    for pg.is_apart in (True, False):
        sync.run()
        answers.append(sync.rows("most", "n", "x", "l"))
    assert answers[0] == answers[1]


@pytest.mark.parametrize("item", ["v ~* 'i'", "regexp_replace(v, 'i', '', 'i')"])
def test_a_pattern_in_any_case_stops_under_the_systems_turkish_locale(new_store, item):
    import psycopg

    setup = "CREATE COLLATION turkish (locale = 'tr_TR.UTF-8');"
    try:
        sync = local_load(new_store, "postgres", setup, "text COLLATE turkish", "('I')", f"SELECT {item} AS x FROM raw")
    except psycopg.errors.InvalidParameterValue:
        pytest.skip("the system has no Turkish locale")
    assert "follows a locale of its own" in sync.fail("untranslatable")
    assert own_answer(sync) in (["False"], ["I"])


def test_numbers_that_were_read_as_text_are_not_computed_with(new_store):
    query = "SELECT count(DISTINCT v) AS x FROM raw"
    sync = local_load(new_store, "postgres", "", "numeric", "(1.0), (1), ('NaN')", query)
    sync.transform_keys = {}
    assert "nullif" in sync.fail("unsupported-type")
    sync.source.sql("CREATE VIEW numbers AS SELECT nullif(v, 'NaN') AS v FROM src")
    sync.table = "numbers"
    sync.run()
    assert sync.rows("x") == [(1,)]


@pytest.mark.parametrize(
    "query",
    [
        "SELECT md5(v::text) AS x FROM raw",
        "SELECT v::numeric::text AS x FROM raw",
        "SELECT 'a'::text || v AS x FROM raw",
        "SELECT w::text AS x FROM (SELECT 1.25 AS w UNION SELECT * FROM raw) s",
    ],
)
def test_the_text_of_a_numeric_with_no_size_is_refused(new_store, query):
    sync = local_load(new_store, "postgres", "", "numeric", "(1.5), (2.25)", query)
    assert "places are not fixed" in sync.fail("untranslatable")


def test_a_quotient_of_a_numeric_with_no_size_is_exact_or_stops(new_store):
    query = "SELECT v / 7 AS x FROM raw UNION ALL SELECT avg(v) FROM raw UNION ALL SELECT v / 100 / 3 FROM raw"
    sync = local_load(new_store, "postgres", "", "numeric", "(10.50), (2.125), (70001)", query)

    def agrees():
        sync.run()
        expected = sorted(map(Decimal, own_answer(sync)))
        sync.source.sql("DROP VIEW answer")
        return sorted(x for (x,) in sync.rows("x")) == expected

    assert agrees()
    # The zeros give this value's quotients 20 places.
    sync.source.sql("INSERT INTO src VALUES (10.00000000000000000000)")
    assert "give the operands a size" in sync.fail("run-failed")
    for sync.sql in ("SELECT v::numeric(38, 18) / 7 AS x FROM raw", "SELECT round(v / 7, 9) AS x FROM raw"):
        assert agrees()


@pytest.mark.parametrize("dialect", ["postgres", "duckdb"])
def test_a_union_of_stars_keeps_the_places_of_both_sides(new_store, dialect):
    sides = (f"SELECT * FROM (SELECT v::numeric({size}) AS x FROM raw) s" for size in ("38, 0", "38, 12", "9, 2"))
    sync = local_load(new_store, "postgres", "", "numeric(20, 12)", "(1.123456789012)", " UNION ".join(sides))
    sync.transform_keys = {"dialect": dialect}
    sync.run()
    assert sorted(x for (x,) in sync.rows("x")) == sorted(map(Decimal, own_answer(sync)))


def test_a_cast_to_numeric_keeps_every_place_or_stops(new_store):
    sync = local_load(new_store, "postgres", "", "numeric", "(0.1234567890123)", "SELECT v::numeric AS x FROM raw")
    sync.run()
    assert sync.rows("x") == [(Decimal("0.1234567890123"),)]
    sync.sql = "SELECT '0.1234567890123'::numeric AS x FROM raw"
    assert "numeric(38, 18)" in sync.fail("run-failed")
    sync.sql = "SELECT v::numeric(38, 18) AS x FROM raw"
    sync.run()
    assert sync.rows("x") == [(Decimal("0.1234567890123"),)]


@pytest.mark.parametrize("held", [None, "numeric", "numeric(60,30)"])
def test_sql_that_runs_in_postgresql_keeps_a_numerics_own_places(new_store, held):
    pg = new_store("postgres")
    pg.sql("CREATE TABLE src (v numeric); INSERT INTO src VALUES (1.50), (1::numeric / 30000000), (1e25)")
    if held:
        pg.sql(f"CREATE TABLE dst (x {held})")
    sync = Sync(pg, pg, "overwrite", watermark=None, sql="SELECT v + 0 AS x FROM raw")
    sync.transform_keys = {"dialect": "postgres"}
    sync.run()
    expected = f"SELECT CAST(v AS {held or 'numeric'})::text AS x FROM src ORDER BY 1"
    assert pg.sql("SELECT x::text FROM dst ORDER BY 1") == pg.sql(expected)


def test_a_quotient_beside_a_rounded_value_keeps_its_places(new_store):
    items = "CASE WHEN v > 2 THEN v / 7 ELSE round(v, 2) END", "greatest(round(v), v)", "lag(v, 1, 0.12345) OVER ()"
    sync = local_load(new_store, "postgres", "", "numeric(12, 3)", "(2.4)", "SELECT 1")
    for number, item in enumerate(items):
        sync.sql, sync.target_table = f"SELECT {item} AS x FROM raw", f"dst_{number}"
        sync.run()
        assert sync.rows("x") == [(Decimal(*own_answer(sync)),)]
        sync.source.sql("DROP VIEW answer")


def test_a_server_that_divides_to_other_places_stops_a_quotient(new_store):
    sync = local_load(new_store, "mysql", "", "int", "(10)", "SELECT v / 3 AS x FROM raw")
    sync.run()
    assert sync.rows("x") == [(Decimal("3.3333"),)]
    sync.source.sql("SET GLOBAL div_precision_increment = 6")
    try:
        assert "div_precision_increment is 6" in sync.fail("untranslatable")
        sync.transform_keys, sync.target_table = {"dialect": "duckdb"}, "floats"
        sync.run()
    finally:
        sync.source.sql("SET GLOBAL div_precision_increment = 4")
    assert sync.rows("x") == [(10 / 3,)]
