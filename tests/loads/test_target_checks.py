"""A spec's checks find the same rows in every database."""

import contextlib
import os
import subprocess
import sys
from datetime import UTC, datetime

import googlesql
import pytest
from databases import COLUMNS, OTHERS, TYPES, Database

from tidegate.commands.checks.on_target import queries
from tidegate.connectors.dialect import StoredColumn
from tidegate.document.diagnostic import Mistake
from tidegate.document.nodes import Place
from tidegate.engine.spark.session import SparkBacked
from tidegate.plan.loads import Code, TargetCheck
from tidegate.plan.transfers import FileTable, ParquetFiles
from tidegate.sql.translate.writers import writer


def check(kind, *columns, **settings):
    return TargetCheck("c", kind, "T", columns=columns, **settings)


def sql(text, dialect="duckdb"):
    return check("sql", code=Code("c.sql", "c.sql", text, Place(), dialect, text))


def minutes_since(*time):
    return int((datetime.now(UTC) - datetime(*time, tzinfo=UTC)).total_seconds() // 60)


AGE = minutes_since(2024, 3, 31, 1, 2, 3)
# Longer than the tests take, and shorter than the offset of the servers' zone.
MARGIN = 180
# Each check with the ids of its offending rows, or with its count.
CASES = [
    (check("not_null", "I", "s"), [5, 10]),
    (check("unique", "s"), [10]),
    (check("unique", "f"), [10]),
    (check("unique", "tz"), [9]),
    (check("unique", "i", "b"), [6]),
    (check("accepted_values", "s", values=("a", "", "Éß ü😀", "it's ٣ b12")), [2, 3, 7, 8]),
    (check("accepted_values", "d", values=("2.50", "-2.5", "0.1", "0", "1")), [6, 7, 9]),
    (check("accepted_values", "b", values=("false",)), [1, 3, 6, 9]),
    (check("range", "i", min="-1", max="6.5"), [1, 2, 6, 7]),
    (check("range", "f", min="0.1"), [2, 4, 9]),
    (check("range", "dt", min="2024-01-01"), [3, 7, 8]),
    (check("range", "tz", max="2024-02-29T03:00:00+03:00"), [4]),
    (check("range", "ts", max="2024-01-31 23:59:59.999998"), [1, 2, 4, 9]),
    (check("pattern", "s", pattern=r"a ?|\D+\d*\W+|.*\d"), [2, 4, 7]),
    (check("pattern", "s", pattern="a|.{2,}"), [2, 4, 8]),
    (check("pattern", "i", pattern=r"\d"), [2, 7, 9]),
    (check("relationship", "i", inputs=("t",), to_column="id"), [2, 3, 7, 9]),
    (check("relationship", "s", inputs=("first",), to_column="s"), 7),
    (check("relationship", "dt", inputs=("t",), to_column="ts"), [1, 3, 4, 7, 8]),
    (check("row_count", min="10", max="10"), 0),
    (check("row_count", min="11"), 1),
    *((check("freshness", column, max_delay_minutes=AGE + MARGIN), 0) for column in ("ts", "tz")),
    *((check("freshness", column, max_delay_minutes=AGE - MARGIN), 1) for column in ("ts", "tz", "dt")),
    (check("freshness", "ts", max_delay_minutes=AGE + MARGIN)._replace(target="none"), 1),
    (sql("SELECT id, tz FROM t WHERE s = 'a'; -- exactly"), 2),
    (sql("SELECT count(*) AS violations FROM t WHERE i / 2 = 3.5"), 2),
    (sql("WITH c AS (SELECT count(*) AS violations FROM t) SELECT * FROM c"), 10),
    (sql("SELECT * FROM t a JOIN t b ON a.id = b.id + 8"), 2),
    (sql("SELECT 'too few' FROM t HAVING count(*) < 11"), 1),
    (sql("SELECT 'too few' FROM t HAVING count(*) < 10"), 0),
    (sql("SELECT id FROM t WHERE ends_with(s, 'ü😀') AND ends_with(s, '')"), 1),
]


def tables(table):
    subsets = {"t": table, "first": f"(SELECT * FROM {table} WHERE id = 1)", "none": f"(SELECT * FROM {table} LIMIT 0)"}
    return {name: (rows, COLUMNS) for name, rows in subsets.items()}


@pytest.mark.parametrize("dialect", ["duckdb", *OTHERS])
def test_checks_find_the_offending_rows(request, dialect):
    own = sql("SELECT x.id FROM t x JOIN T ON T.id = x.id WHERE sign(x.i) < 0;", dialect)
    with contextlib.closing(Database(dialect, request)) as database:
        for case, expected in [*CASES, (own, 2)]:
            found = queries(case, writer(dialect).dialect, tables(database.table), key=["id"])
            examples = database.rows(found.examples)
            if isinstance(expected, list):
                assert sorted(int(row[0]) for row in examples) == expected, found.rule
                expected = len(expected)
            assert database.rows(found.count) == [(expected,)], found.rule
            assert len(examples) <= 5


@pytest.mark.spark
def test_checks_find_the_same_rows_on_spark(request, spark_url):
    database, session = Database("duckdb", request), SparkBacked(None, None, spark_url, will_run=True)
    request.addfinalizer(database.close)
    request.addfinalizer(session.close)
    database.rows(f"COPY {database.table} TO 'awkward.parquet'")
    table = session.table(FileTable("'awkward.parquet'", [os.path.abspath("awkward.parquet")], ParquetFiles({})))
    counts, examples = [], []
    for number, (case, expected) in enumerate(CASES):
        found = queries(case, writer("duckdb").dialect, tables(table), key=["id"])
        counts.append(f"SELECT {number}, violations FROM ({found.count})")
        examples += [f"SELECT {number}, CAST(id AS BIGINT) FROM ({found.examples})"] * isinstance(expected, list)
    assert sorted(session.rows(" UNION ALL ".join(counts))) == [
        (number, len(expected) if isinstance(expected, list) else expected)
        for number, (_, expected) in enumerate(CASES)
    ]
    assert sorted(session.rows(" UNION ALL ".join(examples))) == [
        (number, key) for number, (_, expected) in enumerate(CASES) if isinstance(expected, list) for key in expected
    ]


@pytest.mark.parametrize("dialect", ["duckdb", "postgres"])
def test_a_narrow_float_is_within_its_own_value(request, dialect):
    narrow = {"t": ("(SELECT CAST(0.1 AS REAL) AS f)", [StoredColumn("f", "FLOAT")])}
    with contextlib.closing(Database(dialect, request)) as database:
        for case in (check("range", "f", min="0.1", max="0.1"), check("accepted_values", "f", values=("0.1",))):
            assert database.rows(queries(case, writer(dialect).dialect, narrow).count) == [(0,)]


@pytest.mark.xdist_group("zetasql")
def test_bigquery_checks_are_valid():
    for case, _ in CASES:
        found = queries(case, writer("bigquery").dialect, tables("awkward"), key=["id"])
        for query in (found.count, found.examples):
            assert googlesql.check(query, {"awkward": {name: kinds[-1] for name, kinds in TYPES.items()}})


@pytest.mark.parametrize("dialect", ["duckdb", *OTHERS])
def test_checks_need_no_columns(dialect):
    unknown = {name: (rows, None) for name, (rows, _) in tables("awkward").items()}
    assert all("violations" in queries(case, writer(dialect).dialect, unknown).count for case, _ in CASES)


@pytest.mark.parametrize(
    ("case", "rule", "argument"),
    [
        (check("unique", "idd"), "unknown-column", "column"),
        (check("accepted_values", "i", values=("1", "x")), "bad-value", "values"),
        (check("range", "dt", min="2024-13-01"), "bad-value", "min"),
        (check("range", "i", max="2024-01-01"), "bad-value", "max"),
        (check("range", "s", min="1"), "wrong-type", "column"),
        (check("freshness", "i"), "wrong-type", "column"),
        (check("pattern", "s", pattern="(a"), "bad-value", "pattern"),
        (check("pattern", "s", pattern="a(?=b)"), "bad-value", "pattern"),
        (check("pattern", "s", pattern=r"\pL+"), "untranslatable", "pattern"),
        (check("relationship", "s", inputs=("t",), to_column="id"), "wrong-type", "to_column"),
        (check("relationship", "s", inputs=("t",), to_column="x"), "unknown-column", "to_column"),
        (sql("SELECT sha1(s) FROM t"), "untranslatable", "query"),
    ],
)
def test_a_mistake_names_its_key(case, rule, argument):
    with pytest.raises(Mistake) as raised:
        queries(case, writer("postgres").dialect, tables("awkward"))
    assert (raised.value.rule, raised.value.argument) == (rule, argument)


def test_built_in_checks_do_not_import_sqlglot():
    script = """
import sys
from tidegate.commands.checks.on_target import Dialect, TargetCheck, queries
queries(TargetCheck("c", "pattern", "t", columns=("a",), pattern="x"), Dialect(), {"t": ("t", None)})
assert "sqlglot" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
