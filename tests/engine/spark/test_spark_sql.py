"""The same SQL on both engines: the same values of the same types, an error on both, or a refusal."""

import contextlib
import functools
import json
import random
import re

import duckdb
import pytest
import spark_cases
import spark_docs
from engine.spark import test_spark_nested as nested
from support import read, said, steps, write
from translation_cases import COMMON, WRITTEN, cases

import tidegate
from tidegate.engine.spark.session import SparkBacked
from tidegate.engine.spark.translate import casts
from tidegate.engine.spark.translate.aggregates import AGGREGATES
from tidegate.engine.spark.translate.calls import FUNCTIONS, AllowList
from tidegate.engine.spark.translate.rows import order_by
from tidegate.engine.spark.translate.windows import WINDOWS
from tidegate.plan.database import QueryFailed
from tidegate.plan.sql import string
from tidegate.plan.transfers import FileTable

ANSWERED = [query for group in (*spark_cases.ANSWERED, COMMON, WRITTEN) for query, _ in cases(group)]
# test_spark_nested.py compares these.
NESTED = [
    f"SELECT {', '.join(nested.OF_VALUES)} FROM {nested.VALUES}",
    f"SELECT json_normalize(j), {', '.join(nested.OF_DOCUMENTS)} FROM {nested.table_of(nested.DOCUMENTS)}",
]


def add_table(session, name):
    """As in a run, the session binds against an empty table. DuckDB would plan by what it knows of the rows."""
    stand_in = session.table(FileTable(f"real.{name}"))
    session.local(f"CREATE TEMP VIEW {name} AS FROM {stand_in}")


def on_duckdb(session):
    cursor = session.connection.cursor()
    return cursor.execute("USE real; SET TimeZone = 'UTC'")


@contextlib.contextmanager
def filled(url):
    with contextlib.closing(SparkBacked(None, 1, url, will_run=True)) as session:
        session.local("CREATE SCHEMA real")
        for name, (columns, rows) in spark_cases.TABLES.items():
            session.local(f"CREATE TABLE real.{name} ({columns})")
            session.connection.executemany(f"INSERT INTO real.{name} VALUES ({', '.join('?' * len(rows[0]))})", rows)
            add_table(session, name)
        yield session


@pytest.fixture(scope="module")
def session(spark_url):
    with filled(spark_url) as session:
        # Outside any one test's folder.
        session.scratch_path()
        yield session


def on_spark(session, query):
    text, rows = session.translation(query)
    columns = ", ".join(f"{column.sql} AS c{index}" for index, column in enumerate(rows.columns))
    frame = session.on_spark(
        lambda spark: spark.sql(text.text(f"SELECT {columns} FROM {rows.table}{order_by(rows.order)}"))
    )
    found = session.on_spark(lambda _: frame.toArrow())
    for column, field in zip(rows.columns, frame.schema, strict=True):
        wanted = column.type.sql.lower().replace("timestamp_ltz", "timestamp")
        assert column.kind == "null" or field.dataType.simpleString().lower().replace(" ", "") == re.sub(
            "[` ]", "", wanted
        ), field
    return found


def differences(session, query):
    """DuckDB prints both answers, since Python has no value for some of them."""

    def printed(relation):
        cells = (f"CAST(CAST(#{n} AS {kind}) AS VARCHAR)" for n, kind in enumerate(expected.types, 1))
        rows = [
            tuple(cell and cell.replace("-nan", "nan") for cell in row)
            for row in relation.select(", ".join(cells)).fetchall()
        ]
        return rows if re.search(r"ORDER BY [^()]*(\(SELECT 2\))?$", query) else sorted(rows, key=repr)

    found = on_spark(session, query)
    expected = on_duckdb(session).sql(query)
    ours, theirs = printed(expected), printed(session.connection.from_arrow(found))
    if len(ours) != len(theirs):
        return [(ours, theirs)]
    return [
        (name, row[0], cell, other)
        for row, other_row in zip(ours, theirs, strict=True)
        for name, cell, other in zip(expected.columns, row, other_row, strict=True)
        if cell != other
    ]


@pytest.mark.spark
@pytest.mark.parametrize("query", ANSWERED, ids=lambda query: query[7:50])
def test_both_engines_give_the_same_answer(session, query):
    assert differences(session, query) == []


@pytest.mark.spark
@pytest.mark.parametrize("query", [query for query, _ in cases(spark_cases.FAILING)])
def test_both_engines_stop(session, query):
    with pytest.raises(duckdb.Error):
        on_duckdb(session).sql(query).fetchall()
    with pytest.raises(QueryFailed, match=r"(?i)convert|overflow|zero|cannot be|more than one|parse|padding|date|^a$"):
        on_spark(session, query)


def test_every_form_that_is_allowed_has_a_case(monkeypatch):
    meant = dict(
        duckdb.sql("SELECT function_name, alias_of FROM duckdb_functions() WHERE alias_of NOT NULL").fetchall()
    )
    lists = (FUNCTIONS, AGGREGATES, WINDOWS)
    unused = {
        (id(each), meant.get(name, name), *kinds)
        for each in lists
        for name, forms in each.forms.items()
        for kinds, _ in forms
    }
    form = AllowList.form

    def noted(each, call):
        found = form(each, call)
        unused.discard((id(each), meant.get(call.name, call.name), *found[0]))
        return found

    monkeypatch.setattr(AllowList, "form", noted)
    for table in (casts.CASTS, casts.TRIED):
        for kinds, conversion in table.items():
            unused.add(key := (0, "cast", *kinds))
            monkeypatch.setitem(table, kinds, lambda *types, k=key, c=conversion: unused.discard(k) or c(*types))
    with filled(None) as session:
        for query in (*ANSWERED, *NESTED):
            session.rehearse(functools.partial(session.translation, query))
    assert len(unused) == 0, "; ".join(sorted(" ".join(words) for _, *words in unused))


def random_pattern(draw, depth=2):
    """No loop is over something that can be empty, which is refused."""
    atoms = [
        r"a",
        r"b",
        r"É",
        r"k",
        r".",
        r"\w",
        r"\W",
        r"\s",
        r"\d",
        r"[a-c]",
        r"[^a\n]",
        r"[[:^alpha:]]",
        r"😀",
        r"\x{e9}",
        r"\.",
    ]

    def piece():
        if draw.random() < 0.15:
            return draw.choice(["^", "$", r"\b", "(?i)", "(?s)", "(?m)"])
        atom = draw.choice(atoms)
        if depth and draw.random() < 0.3:
            atom = f"{draw.choice(['(', '(?:', '(?i:'])}{atom}{random_pattern(draw, depth - 1)}|{draw.choice(atoms)})"
        return atom + draw.choice(["", "", "*", "+", "?", "*?", "+?", "{2}", "{0,2}"])

    return "".join(piece() for _ in range(draw.randint(1, 3)))


@pytest.mark.spark
def test_random_patterns_match_alike(session, seed=1):
    draw = random.Random(seed)
    texts = ("".join(draw.choices("aabbABéÉK1 .\n\r😀", k=draw.randrange(8))) for _ in range(60))
    calls = ("regexp_replace(s, {}, '<\\0>', 'g')", "regexp_replace(s, {}, '<\\0>')", "regexp_full_match(s, {})")
    cells = (draw.choice(calls).format(string(random_pattern(draw))) for _ in range(120))
    rows = ", ".join(f"({string(text)})" for text in texts)
    assert differences(session, f"SELECT s, {', '.join(cells)} FROM (VALUES {rows}) v(s)") == []


@pytest.mark.spark
def test_text_that_only_duckdb_can_read_stops_the_run(session):
    with pytest.raises(QueryFailed, match='Spark cannot read "infinity" as DATE'):
        on_spark(session, "SELECT TRY_CAST(s AS DATE) FROM (VALUES ('infinity')) v(s)")


@pytest.mark.spark
@pytest.mark.parametrize(
    ("item", "text", "named"),
    [
        ("TRY_CAST(s AS DECIMAL(9, 2))", "1e-40000", "cannot read"),
        ("TRY_CAST(s AS INTEGER)", "1e-40000", "cannot read"),
        ("s::TIMESTAMPTZ AT TIME ZONE 'Europe/Oslo'", "1960-07-01", "before 1970"),
    ],
)
def test_a_value_that_the_engines_read_differently_stops_the_run(session, item, text, named):
    with pytest.raises(QueryFailed, match=named):
        on_spark(session, f"SELECT {item} FROM (VALUES ('{text}')) v(s)")


@pytest.mark.spark
def test_computing_with_an_infinite_date_stops_the_run(session):
    with pytest.raises(QueryFailed, match="infinite date"):
        on_spark(session, "SELECT year(dt) FROM endless")


@pytest.mark.spark
def test_months_from_a_day_that_some_lack_stop_the_run(session):
    with pytest.raises(QueryFailed, match="after the 28th"):
        on_spark(session, "FROM range(DATE '2024-01-31', DATE '2024-05-01', INTERVAL 1 MONTH)")


@pytest.mark.spark
def test_now_is_one_value_for_the_run(session):
    first, second = (on_spark(session, f"SELECT now() FROM t LIMIT {count}")["c0"][0] for count in (1, 2))
    assert first == second


@pytest.mark.spark
def test_a_seeded_sample_is_the_same_on_both_engines(spark_url):
    source = write("in.csv", "n\n" + "".join(f"{number}\n" for number in range(500)))
    file = steps(("sample", {"input": source, "where": "n % 3 > 0", "limit": 20, "seed": 7, "output": "${engine}.csv"}))
    for engine, url in (("duckdb", None), ("spark", spark_url)):
        result = tidegate.run(file, {"engine": engine}, tidegate.RunOptions(engine=engine, spark_url=url))
        assert result.ok, said(result)
    assert read("spark.csv") == read("duckdb.csv")


@pytest.mark.parametrize(("query", "named"), spark_cases.REFUSED.items())
def test_validate_refuses_the_rest_by_name(query, named):
    file = steps(("sql", {"input": write("t.csv", "i,s,dt\n1,a,2024-01-01\n"), "query": query, "output": "out.csv"}))
    assert not tidegate.validate(file).diagnostics
    [refusal] = tidegate.validate(file, engine="spark").diagnostics
    assert (refusal.rule, named in refusal.message) == ("untranslatable", True), refusal.message
    assert "--engine duckdb" in refusal.hint


def test_a_type_that_spark_lacks_is_refused_with_a_remedy():
    arguments = {"input": write("t.csv", "at\n2024-01-01 00:00:00.123456789\n"), "by": "at", "output": "out.parquet"}
    words = said(tidegate.validate(steps(("sort", arguments)), engine="spark"))
    assert "TIMESTAMP_NS" in words
    assert "types: {COLUMN: text}" in words
    assert not tidegate.validate(steps(("sort", arguments | {"types": {"at": "text"}})), engine="spark").diagnostics


def test_a_query_that_is_too_long_to_plan_is_refused_before_the_run():
    record = {f"p{number}": 1 for number in range(200)}
    write("in.jsonl", json.dumps(record) + "\n" + json.dumps({key: ["x"] for key in record}) + "\n")
    rule = {"type": ["integer", "string"], "minimum": 0, "maxLength": 3}
    write("schema.json", json.dumps({"properties": dict.fromkeys(record, rule)}))
    file = steps(("validate", {"input": "in.jsonl", "schema": "schema.json"}))
    assert "would pass 2,000,000 characters" in said(tidegate.validate(file, engine="spark"))


def test_the_docs_list_what_is_allowed():
    assert spark_docs.PAGE.read_text() == spark_docs.page(), "run make docs"
