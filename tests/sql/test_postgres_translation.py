"""Compares everyday SQL with a real PostgreSQL, in both directions. Decimals must agree in every digit."""

import json
import random
import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import duckdb
import pytest
import servers
from postgres_cases import COLUMNS, FROM_POSTGRES, NATIVE, ROWS, TABLES, TO_POSTGRES

from tidegate.document.diagnostic import Mistake
from tidegate.plan.sql import fresh_name
from tidegate.sql.translate import from_duckdb, to_duckdb, with_tables
from tidegate.sql.translate.with_types import typed_to_duckdb

WHOLE = "SELECT n AS x FROM t"


def plain(value):
    if isinstance(value, float):
        return Decimal(f"{value:.14g}")
    if isinstance(value, datetime) and value.tzinfo:
        return value.astimezone(UTC)
    return value


def ordered(rows):
    def key(value):
        return float(value) + 0 if isinstance(value, int | Decimal) else value

    return sorted(([*map(plain, row)] for row in rows), key=lambda row: repr([*map(key, row)]))


class Pair:
    """The same table in PostgreSQL and in DuckDB."""

    def __init__(self, postgres):
        self.postgres, self.duck = postgres, duckdb.connect()
        self.duck.execute("SET TimeZone = 'UTC'")
        postgres.execute(f"CREATE TEMP TABLE everyday ({', '.join(map(' '.join, NATIVE.items()))})")
        self.duck.execute(f"CREATE TABLE everyday ({', '.join(f'{c.name} {c.type}' for c in COLUMNS)})")

    def fill(self, rows, names=tuple(NATIVE)):
        def literal(value):
            return "NULL" if value is None else "'" + str(value).replace("'", "''") + "'"

        listed = ", ".join(f"({', '.join(map(literal, row))})" for row in rows)
        for database in (self.postgres, self.duck):
            database.execute(f"DELETE FROM everyday; INSERT INTO everyday ({', '.join(names)}) VALUES {listed}")

    def in_duckdb(self, query):
        table = self.duck.sql(with_tables(query, "duckdb", TABLES)).to_arrow_table()
        return ordered(zip(*(column.to_pylist() for column in table), strict=True))

    def from_postgres(self, query):
        """PostgreSQL's rows, and those of the translation."""
        expected = ordered(self.postgres.execute(with_tables(query, "postgres", TABLES)).fetchall())
        return expected, self.in_duckdb(typed_to_duckdb(query, "postgres", {"t": COLUMNS}))

    def to_postgres(self, query):
        return self.in_duckdb(query), ordered(self.postgres.execute(from_duckdb(query, "postgres", TABLES)).fetchall())


@pytest.fixture
def pair(postgres_port):
    import psycopg

    settings = {"host": "127.0.0.1", "port": postgres_port, "user": "tide", "password": servers.PASSWORD}
    with psycopg.connect(**settings, dbname="postgres", autocommit=True, options="-c timezone=UTC") as connection:
        both = Pair(connection)
        both.fill(ROWS)
        yield both
        both.duck.close()


def assert_same(compare, queries):
    faults = []
    for query in queries:
        try:
            expected, found = compare(query)
        except Exception as error:
            faults.append(f"{query}\n  {error!r:.300}")
            continue
        if expected != found:
            rows = zip(expected, found, strict=False)
            cells = [(a[0], n, x, y) for a, b in rows for n, (x, y) in enumerate(zip(a, b, strict=True)) if x != y]
            faults.append(f"{query}\n  {len(expected)} and {len(found)} rows: {cells[:4]}")
    assert not (report := "\n".join(faults)), report


def test_postgres_sql_gives_the_same_rows_in_duckdb(pair):
    assert_same(pair.from_postgres, FROM_POSTGRES)


def test_duckdb_sql_gives_the_same_rows_in_postgres(pair):
    assert_same(pair.to_postgres, TO_POSTGRES)


def test_random_quotients_agree_in_every_digit(pair):
    chance = random.Random(1)

    def number(digits):
        return chance.choice((-1, 1)) * chance.randrange(1, 10 ** chance.randint(1, digits) + 1)

    rows = [(i, number(4), number(7), Decimal(number(8)) / 1000, number(9) / 1000) for i in range(1500)]
    pair.fill(rows, ("id", "n", "big", "d", "f"))
    queries = [
        "SELECT id, d / n, big / d, n::numeric / big, round(d / big, 4), n / 100.0, f::numeric(12, 2) FROM t",
        "SELECT id, d / 9999.9999 FROM t",
        "SELECT id, big / 100.0 / n, (d / 2) / 0.03, big / (n / 8.0), big / 4.0 / 5 / 3 FROM t",
        "SELECT id % 300, avg(d), avg(n), stddev(d), stddev_pop(big), variance(n) FROM t GROUP BY 1",
        "SELECT id, round(d / avg(abs(big)) OVER (PARTITION BY id % 7), 9) FROM t",
    ]
    assert_same(pair.from_postgres, queries)
    assert_same(pair.to_postgres, ["SELECT id, f::numeric(12, 2), (big / 200)::numeric(16, 2) FROM t"])


def test_decimals_keep_their_places(pair):
    twice = "SELECT d AS x FROM t UNION ALL SELECT NULL UNION ALL SELECT round(d / 7, 3) FROM t"
    queries = [
        "SELECT id, d = '2.5004', d > '2.4996', d IN ('2.5004', '1'), coalesce(d, '0.00049') FROM t",
        "SELECT id, trunc(d, 5)::text, sign(d)::text, extract(epoch FROM dt)::text FROM t",
        f"WITH a AS ({twice}), b AS (SELECT x FROM a UNION SELECT x FROM a) SELECT x::text FROM b",
        "SELECT d / 2, round(d / 2 / 3, 9), avg(n) / 3 FROM t GROUP BY 1",
        "SELECT d::text FROM (SELECT * FROM t UNION ALL SELECT * FROM t) s",
    ]
    assert_same(pair.from_postgres, queries)


EUROS = "WITH o AS (SELECT id, n, big::numeric(16, 2) / 100 AS euros, d / 7 AS share FROM t)"


def fill_with_numbers(pair, count):
    chance = random.Random(4)

    def number(digits):
        return chance.choice((-1, 1)) * chance.randrange(1, 10 ** chance.randint(1, digits) + 1)

    rows = [
        (i, number(3), number(8), Decimal(number(8)) / 1000, number(7) / 64, f"{number(6)}.5{'0' * (i % 22)}")
        for i in range(count)
    ]
    pair.fill(rows, ("id", "n", "big", "d", "f", "s"))


def test_random_quotients_of_quotients_agree_in_every_digit(pair):
    fill_with_numbers(pair, 400)
    queries = [
        "SELECT id % 9, avg(d / n), sum(big / 100.0) / count(*), avg(big / 3.0) FILTER (WHERE n > 0) FROM t GROUP BY 1",
        "SELECT id, (d / n + 9999) / 7, abs(big / 3.0) * 100 / n, avg(d / n) OVER (ORDER BY id ROWS 2 PRECEDING)"
        " FROM t",
        "SELECT id, s::numeric * 2 / 7, f::numeric / 7, coalesce(d, 1) / n, greatest(d, n) / 3 / 7 FROM t",
        f"{EUROS} SELECT id, euros / 1000, round(euros / n, 2), round(100 * (share / euros - 1), 1) FROM o",
        f"{EUROS} SELECT id, (share / n)::numeric(16, 2), floor(share / n), euros::numeric(16, 2) / n FROM o",
        f"{EUROS} SELECT id % 9, round(avg(euros), 2), round(stddev(euros), 2) FROM o WHERE euros / n > 0.5 GROUP BY 1",
    ]
    assert_same(pair.from_postgres, queries)


@pytest.mark.parametrize("item", ["share / n", "avg(euros)", "sum(euros) / sum(n)", "stddev(euros)"])
def test_a_quotient_of_unknown_places_is_refused_and_its_hints_work(pair, item):
    fill_with_numbers(pair, 20)
    with pytest.raises(Mistake, match="whose places vary") as raised:
        typed_to_duckdb(f"{EUROS}\nSELECT {item} FROM o", "postgres", {"t": COLUMNS})
    assert raised.value.line == 2 and "round(a / b, 2)" in raised.value.hint
    sized = re.sub("share|euros", r"\g<0>::numeric(16, 2)", item)
    assert_same(pair.from_postgres, [f"{EUROS} SELECT round({item}, 2), {sized} FROM o"])


def test_a_deep_formula_of_quotients_is_refused_before_it_grows():
    with pytest.raises(Mistake, match="whose places vary"):
        typed_to_duckdb(f"SELECT {'(' * 12}d{' / 3 + 1)' * 12} FROM t", "postgres", {"t": COLUMNS})


def test_a_rounding_that_the_unknown_places_decide_stops(pair):
    pair.fill([(1, 100)], ("id", "big"))
    query = f"{EUROS} SELECT round(euros / 7 * 3.5) FROM o"
    with pytest.raises(duckdb.Error, match="give the operands a size"):
        pair.from_postgres(query)
    assert_same(pair.from_postgres, [query.replace("euros / 7", "euros::numeric(38, 18) / 7")])


def test_a_time_is_rounded_to_microseconds(pair):
    chance = random.Random(5)
    fractions = ["9999995", "9999994", "0000005", "0000015", *(str(chance.randrange(10**8, 10**9)) for _ in range(30))]
    casts = ", ".join(f"'2024-12-31 23:59:59.{digits}'::timestamp" for digits in fractions)
    late = "'2024-01-31 23:59:59.9999986'"
    queries = [
        f"SELECT {casts}, TIMESTAMPTZ '2024-12-31 23:59:59.9999996+02', '2024-12-31 23:59:59.9999996'::date",
        f"SELECT id, ts = {late}, tz > {late}, ts IN ({late}), coalesce(ts, {late}), s = {late} FROM t",
    ]
    assert_same(pair.from_postgres, queries)


@pytest.mark.parametrize("dialect", ["mysql", "bigquery"])
def test_a_time_that_other_databases_round_or_cut_is_refused(dialect):
    with pytest.raises(Mistake, match="more than 6 digits"):
        typed_to_duckdb("SELECT id FROM t WHERE ts > '2024-01-31 23:59:59.9999986'", dialect, {"t": COLUMNS})


@pytest.mark.parametrize("column", ["ts", "tz"])
def test_a_zone_stops_at_a_time_before_1970_and_its_hint_works(pair, column):
    import psycopg

    # In some tables Oslo has the history of Berlin, which had no summer time then.
    pair.fill([(1, "1960-07-01"), (2, "1970-01-01"), (3, None)], ("id", column))
    moved = f"{column} AT TIME ZONE 'Europe/Oslo'"
    with pytest.raises(duckdb.Error, match="before 1970"):
        pair.from_postgres(f"SELECT {moved} FROM t")
    with pytest.raises(psycopg.Error, match="before 1970"):
        pair.to_postgres(f"SELECT {moved} FROM t")
    kept_out = [f"SELECT CASE WHEN {column} >= '1970-01-01' THEN {moved} END, {column} AT TIME ZONE 'UTC' FROM t"]
    assert_same(pair.from_postgres, kept_out)
    assert_same(pair.to_postgres, kept_out)


def test_a_union_with_an_uncast_string_is_refused():
    with pytest.raises(Mistake, match="UNION of a string that is not cast"):
        typed_to_duckdb("SELECT dt FROM t UNION ALL SELECT '2024-01-01'", "postgres", {"t": COLUMNS})


def test_random_times_agree(pair):
    chance, start = random.Random(2), datetime(2019, 12, 1)
    times = [start + timedelta(minutes=chance.randrange(2_500_000)) for _ in range(1001)]
    pair.fill([(i, times[i], times[i + 1]) for i in range(1000)], ("id", "ts", "tz"))
    ages = ", ".join(f"extract({unit} FROM age(ts, tz))" for unit in ("year", "month", "day", "hour", "epoch"))
    both = "SELECT id, extract(week FROM ts), extract(isoyear FROM ts), ts AT TIME ZONE 'Europe/Oslo' FROM t"
    assert_same(pair.from_postgres, [f"SELECT id, {ages}, to_char(ts, 'IYYY IW Q DDD') FROM t", both])
    assert_same(pair.to_postgres, [both])
    averages = ("avg(ts - tz)", "avg(age(ts, tz))", "avg(ts - tz) FILTER (WHERE id < 9)", "avg(max(ts - tz)) OVER ()")
    parts = ", ".join(f"extract({unit} FROM {each})" for each in averages for unit in ("epoch", "day", "hour"))
    assert_same(pair.from_postgres, [f"SELECT id % 150, {parts} FROM t GROUP BY 1"])


def test_random_patterns_replace_the_same_text(pair):
    chance = random.Random(3)
    pair.fill([(i, "".join(chance.choices("abé\n", k=i % 7))) for i in range(60)], ("id", "s"))

    def pattern():
        atoms = [
            chance.choice(["a", "b", ".", "[ab]", "[^a]"]) + chance.choice(["", "*", "+", "?", "{1,2}"]) for _ in "123"
        ]
        return f"{chance.choice(['', '^'])}{atoms[0]}({atoms[1]}){atoms[2]}{chance.choice(['', '$'])}"

    query = "SELECT id, " + ", ".join(rf"regexp_replace(s, '{pattern()}', '<\1>')" for _ in range(150)) + " FROM t"
    assert_same(pair.from_postgres, [query])
    assert_same(pair.to_postgres, [query])


def test_a_real_becomes_a_decimal_by_six_digits(pair):
    for database in (pair.postgres, pair.duck):
        database.execute("ALTER TABLE everyday ALTER f TYPE real")
    assert_same(pair.from_postgres, ["SELECT id, f::numeric, round(f::numeric, 2), f::numeric(12, 3) FROM t"])


def test_a_database_with_no_case_outside_ascii_stops_at_such_letters(pair, postgres_port):
    import psycopg

    pair.postgres.execute(f"CREATE DATABASE {(name := fresh_name())} TEMPLATE template0 LOCALE 'C'")
    with psycopg.connect(f"postgresql://tide:{servers.PASSWORD}@127.0.0.1:{postgres_port}/{name}") as plain_c:
        assert plain_c.execute(from_duckdb("SELECT upper('a')", "postgres", {})).fetchall() == [("A",)]
        with pytest.raises(psycopg.Error, match="outside ASCII"):
            plain_c.execute(from_duckdb("SELECT upper('é')", "postgres", {}))


def test_a_part_of_json_keeps_its_numbers(pair):
    pair.fill([(1, '{"o": {"n": [1.10, 12345678901234567890123, "1.0"]}}')], ("id", "j"))
    [[found]] = pair.in_duckdb(typed_to_duckdb("SELECT j -> 'o' FROM t", "postgres", {"t": COLUMNS}))
    assert json.loads(found, parse_float=str) == {"n": ["1.10", 12345678901234567890123, "1.0"]}


@pytest.mark.parametrize(
    ("expression", "named"),
    [
        ("d / 0", "division by zero"),
        ("1 / 30000000000.0", "round it"),
        ("big * 1000000 / 0.7", "before its point"),
        ("count(*) OVER (PARTITION BY j ->> 'o')", "an object or an array"),
        ("j ->> 'o'", "an object or an array"),
        ("""'{"a": 1, "a": 2}'::json ->> 'a'""", "a key twice"),
        ("('01-02-' || '03')::date", "plainly written date"),
        ("'[1e2]'::jsonb ->> 0", "spell a number"),
        ("'1.5'::text::int", "plainly written"),
        ("regexp_replace('a\u2003b', '\\s', '')", "outside ASCII"),
    ],
)
def test_a_value_with_another_answer_stops_the_query(pair, expression, named):
    with pytest.raises(duckdb.Error, match=named):
        pair.in_duckdb(typed_to_duckdb(f"SELECT {expression} FROM t", "postgres", {"t": COLUMNS}))


def test_rounding_as_the_hints_say_gives_the_rows(pair):
    assert_same(pair.from_postgres, ["SELECT id, round(1 / 3000000000.0, 9), round(big * 1000000 / 0.7, 2) FROM t"])


def test_without_types_an_exact_quotient_stops_and_is_no_float(pair):
    for query in ("SELECT d / 3 FROM t", "SELECT avg(n) FROM t", "SELECT stddev(n) FROM t"):
        with pytest.raises(duckdb.Error, match="needs the types"):
            pair.in_duckdb(to_duckdb(query, "postgres"))


@pytest.mark.parametrize(
    ("expression", "named"),
    [
        ("initcap(s)", "initcap()"),
        ("regexp_replace(s, 'a|ab', '')", "| in a regular expression"),
        ("regexp_replace(s, 'a?(ab)?', '')", ")? in a regular expression"),
        ("regexp_replace(s, 'a*', '', 'g')", "can match nothing"),
        ("split_part(s, '', 1)", "empty delimiter"),
        ("to_char(d, '999D99')", "to_char() of anything but"),
        ("to_char(ts, 'DDth')", "t in the format"),
        ("to_char(ts, 'SSSS')", "SSSS"),
        ("tz AT TIME ZONE 'CET'", "time zone"),
        ("ts + f * INTERVAL '1 day'", "anything but a whole number"),
        ("sqrt(d)", "sqrt() of a decimal"),
        ("coalesce(d, 0)::text", "places are not fixed"),
        ("(SELECT x::text FROM (SELECT greatest(d, 0) AS x FROM t) s)", "places are not fixed"),
        ("(SELECT max(x::text) FROM (SELECT n AS x FROM t UNION ALL SELECT d FROM t) s)", "places are not fixed"),
        ("(SELECT max(x::text) FROM (VALUES (1.5), (2.25)) AS v(x))", "places are not fixed"),
        (f"(SELECT max(x::text) FROM ({WHOLE} UNION SELECT * FROM (SELECT d FROM t) b) s)", "places are not fixed"),
        (f"(SELECT max(x::text) FROM (SELECT * FROM ({WHOLE}) a UNION SELECT d FROM t) s)", "places are not fixed"),
        ("(j ->> 'n')::numeric::text", "places are not fixed"),
        ("(ts - tz) * 1.5", "anything but a whole number"),
        ("s::jsonb = '[1, 2]'", "a cast to jsonb"),
        ("j #>> '{l,0}'", "a number in a JSON path"),
        ("j ? 'a'", "the operator ?"),
    ],
)
def test_what_could_differ_is_refused_by_name_at_its_line(expression, named):
    with pytest.raises(Mistake, match=re.escape(named)) as raised:
        typed_to_duckdb(f"SELECT id,\n  n,\n  {expression}\nFROM t", "postgres", {"t": COLUMNS})
    assert (raised.value.argument, raised.value.line) == ("query", 3)
