"""Expanded macros give what DuckDB's own macros give."""

import random

import duckdb
import pytest

from tidegate.document.diagnostic import Mistake
from tidegate.project.macros import read_macros

DEFINITIONS = """
-- Amounts
CREATE MACRO cents(x) AS x * 0.01;
create or replace macro Twice(x) as x + x -- a comment; with a semicolon
;
CREATE MACRO minus(a, b := 1) AS a-b;
CREATE MACRO net(x, b) AS minus(twice(x), b := b) * 2;
CREATE MACRO label(x) AS 'x;(' || x::VARCHAR;
CREATE MACRO part(day, date) AS extract(day FROM date + INTERVAL 1 day) + day + year(date '2020-01-01');
CREATE MACRO pair(x) AS {x: x, y: -x};
CREATE MACRO one() AS 1;
CREATE MACRO total(x) AS sum(x);
CREATE MACRO rate(id) AS (SELECT max(r.b) FROM t AS r WHERE r.a = id);
CREATE MACRO above(n) AS TABLE SELECT a FROM t WHERE a > n;
CREATE MACRO shifted(n) AS list_transform([1, 2], lambda a: a + n);
"""


@pytest.fixture(scope="module")
def same_rows():
    plain, with_macros = duckdb.connect(), duckdb.connect()
    for database in (plain, with_macros):
        database.execute("CREATE TABLE t AS FROM (VALUES (1, 5), (-2, 7), (3, NULL)) AS v(a, b)")
    with_macros.execute(DEFINITIONS)
    macros, diagnostics = read_macros("macros.sql", DEFINITIONS)
    assert not diagnostics

    def compare(query):
        assert plain.sql(macros.expand(query, "duckdb").text).fetchall() == with_macros.sql(query).fetchall(), query

    return compare


@pytest.mark.parametrize(
    "query",
    [
        "SELECT cents(a + b), 1 / CENTS(a), -twice(-a), minus(a, -1) FROM t",
        "SELECT minus(a), minus(a, b := b), minus(b => 2, a => b), net(a, b) FROM t",
        "SELECT label(a + 1), 'cents(a)' /* cents( */, a AS cents FROM t",
        "SELECT part(a, DATE '2026-01-31'), pair(b), shifted(b) FROM t",
        "SELECT total(a) OVER (ORDER BY a) FROM t ORDER BY a",
        "SELECT rate(o.a), rate(1) FROM t AS o ORDER BY o.a",
        "SELECT * FROM above(0) AS x",
        "SELECT a, round(b, one()) FROM t ORDER BY one() DESC, a IS NULL, one() DESC, a",
    ],
)
def test_calls(same_rows, query):
    same_rows(query)


def test_random_expressions(same_rows):
    chance = random.Random(16)
    forms = ["cents({})", "twice({})", "minus({}, {})", "net({}, {})", "{} - {}", "{} * {}", "- {}", "coalesce({}, {})"]

    def expression(depth):
        if not depth:
            return chance.choice(["a", "t.b", "2", "-1"])
        return chance.choice(forms).format(expression(depth - 1), expression(chance.randrange(depth)))

    for _ in range(150):
        same_rows(f"SELECT {expression(3)} FROM t")


def test_the_lines_after_a_call_stay_in_place():
    macros, _ = read_macros("macros.sql", DEFINITIONS)
    assert (
        macros.expand("SELECT twice(\n  a -- one\n),\n  oops FROM t", "postgres").text.split("\n")[3] == "  oops FROM t"
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("cents()", "needs a value for 'x'"),
        ("cents(a, b)", "takes 1 argument, not 2"),
        ("minus(a, c := 1)", "has no parameter 'c'"),
        ("minus(a, a := 1)", "exactly one value"),
        ("cents(a", "never closed"),
        ("rate(a)", "'a' could mean something else"),
        ("rate(r.a)", "'r' could mean something else"),
        ("shifted(a)", "'a' could mean something else"),
        ("cents(" * 60 + "a" + ")" * 60, "nested more than 50 deep"),
        ("twice(" * 40 + "a" + ")" * 40, "more than 100,000"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_call_is_a_mistake_on_its_line(call, message):
    macros, _ = read_macros("macros.sql", DEFINITIONS)
    with pytest.raises(Mistake, match=message) as raised:
        macros.expand(f"SELECT 1,\n{call} FROM t", "duckdb")
    assert raised.value.line == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("CREATE MACRO f(x) AS g(x); CREATE MACRO g(x) AS f(x)", "without end: f -> g -> f"),
        ("CREATE MACRO round(x) AS ok(round(x))", "without end: round -> round"),
        ("CREATE MACRO OK(x) AS 2", "also defined on line 1"),
        ("CREATE MACRO f(x) AS x CREATE MACRO g(x) AS x", "has no end"),
        ("CREATE MACRO f(x INT) AS x", "no type"),
        ("CREATE MACRO f(x)", "needs AS"),
        ("CREATE MACRO f(x) AS x) + (1", "do not match"),
        ("DROP TABLE t", "does not define a macro"),
    ],
)
def test_a_bad_definition_is_an_error_on_its_line(text, message):
    macros, diagnostics = read_macros("macros.sql", f"CREATE MACRO ok(x) AS x;\n{text};\n")
    assert message in diagnostics[0].message
    assert diagnostics[0].span[:2] == ("macros.sql", 2)
    assert macros.expand("SELECT ok(1)", "duckdb").text == "SELECT 1"


def test_a_variable_is_no_parameter():
    macros, _ = read_macros("macros.sql", "CREATE MACRO scaled(x) AS x * $x * ${x}")
    assert macros.expand("scaled(a)", "duckdb").text == "(a * $x * ${x})"
