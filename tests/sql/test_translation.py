"""Runs each query and its translation on the real databases, and compares the rows."""

import contextlib
import re

import googlesql
import postgres_cases
import pytest
from databases import COLUMNS, OTHERS, TYPES, Database
from postgres_cases import FROM_POSTGRES, TO_POSTGRES
from translation_cases import COMMON, DOCUMENTED, READ, WRITTEN, cases

from tidegate.document.diagnostic import Mistake
from tidegate.sql.translate import from_duckdb, operands, to_duckdb, with_tables, with_types
from tidegate.sql.translate.forms import FORMS, ODD_LETTERS
from tidegate.sql.translate.spelling import SqlWriter
from tidegate.sql.translate.with_types import typed_to_duckdb
from tidegate.sql.translate.writers import duckdb_writer, writer

TABLES = {"t": ("awkward", COLUMNS)}


def written(dialect):
    return [query for query, marks in cases(COMMON + WRITTEN.lstrip()) if dialect not in marks]


def read(dialect):
    return [query for query, marks in cases(COMMON + READ.lstrip()) if not marks or f"+{dialect}" in marks]


@pytest.fixture
def connect(request):
    with contextlib.ExitStack() as stack:
        yield lambda name, **how: stack.enter_context(contextlib.closing(Database(name, request, **how)))


def differences(queries, expected, found):
    for query in queries:
        try:
            rows = [side(query) for side in (expected, found)]
        except Exception as error:
            yield f"{query}\n  {error!r:.300}"
            continue
        if not re.search(r"ORDER BY [^()]*$", query):
            rows = [sorted(side, key=repr) for side in rows]
        if rows[0] != rows[1]:
            yield f"{query}\n  {next((pair for pair in zip(*rows, strict=False) if pair[0] != pair[1]), rows)}"


def as_written(database, query):
    return database.rows(with_tables(query, database.name, database.tables))


@pytest.mark.parametrize("dialect", OTHERS)
def test_duckdb_sql_gives_the_same_rows_elsewhere(connect, dialect):
    duck, other = connect("duckdb"), connect(dialect)
    found = differences(
        written(dialect),
        lambda query: as_written(duck, query),
        lambda query: other.rows(from_duckdb(query, dialect, other.tables)),
    )
    assert not (report := "\n".join(found)), report


@pytest.mark.parametrize("dialect", OTHERS)
def test_other_sql_gives_the_same_rows_in_duckdb(connect, dialect):
    duck, other = connect("duckdb"), connect(dialect, is_native=True)
    found = differences(
        read(dialect),
        lambda query: as_written(other, query),
        lambda query: as_written(duck, typed_to_duckdb(query, dialect, {"t": COLUMNS})),
    )
    assert not (report := "\n".join(found)), report


@pytest.mark.parametrize("dialect", ["postgres", "mysql"])
def test_each_letter_has_the_same_case_elsewhere_or_stops(connect, dialect):
    duck, other = connect("duckdb"), connect(dialect)
    cased = [letter for letter in map(chr, range(0x80, 0x20000)) if letter.lower() != letter.upper()]
    sure = " ".join(f"a{letter}" for letter in cased if not re.match(ODD_LETTERS, letter))
    query = f"SELECT upper('{sure}'), lower('{sure}')"
    [here], [there] = duck.rows(query), other.rows(from_duckdb(query, dialect, {}))
    assert [
        pair for pair in zip(" ".join(here).split(), " ".join(there).split(), strict=True) if len({*pair}) > 1
    ] == []
    with pytest.raises(Exception, match="met a letter whose case differs"):
        other.rows(from_duckdb("SELECT upper('ǆ ﬁ ⱥ')", dialect, {}))


def test_bigquery_sql_gives_the_documented_rows_in_duckdb(connect):
    duck = connect("duckdb")
    assert [duck.rows(to_duckdb(query, "bigquery"))[0] for query in DOCUMENTED] == list(DOCUMENTED.values())


@pytest.mark.xdist_group("zetasql")
def test_bigquery_sql_is_valid():
    columns = {name: kinds[-1] for name, kinds in TYPES.items()}
    faults = []
    for query in written("bigquery"):
        try:
            googlesql.check(from_duckdb(query, "bigquery", TABLES), {"awkward": columns})
        except Exception as error:
            faults.append(f"{query}\n  {error}")
    assert not (report := "\n".join(faults)), report


@pytest.fixture
def uncached():
    """A translation that another test has made would not be made again."""
    to_duckdb.cache_clear()
    with_types._translation.cache_clear()


@pytest.fixture
def used(monkeypatch, uncached):
    found, form = set(), SqlWriter.form
    monkeypatch.setattr(SqlWriter, "form", lambda *given: found.add(chosen := form(*given)) or chosen)
    return found


@pytest.mark.parametrize("dialect", OTHERS)
def test_every_form_that_is_written_has_a_case(used, dialect):
    for query in written(dialect):
        from_duckdb(query, dialect, TABLES)
    for query in TO_POSTGRES if dialect == "postgres" else ():
        from_duckdb(query, dialect, postgres_cases.TABLES)
    assert sorted(form for form in FORMS.keys() - used if writer(dialect).template(form)) == []


@pytest.mark.parametrize("dialect", OTHERS)
def test_every_operation_that_is_read_has_a_case(used, dialect):
    for query in [*read(dialect), *(DOCUMENTED if dialect == "bigquery" else ())]:
        to_duckdb(query, dialect)
    for query in FROM_POSTGRES if dialect == "postgres" else ():
        to_duckdb(query, dialect)
        typed_to_duckdb(query, dialect, {"t": postgres_cases.COLUMNS})
    allowed = {form.split()[0] for form in FORMS if duckdb_writer(dialect).template(form)}
    assert sorted(allowed - {form.split()[0] for form in used}) == []


def test_every_node_that_is_allowed_has_a_case(monkeypatch, uncached):
    to_duckdb("SELECT 1", "postgres")
    met, only = set(), operands.only
    monkeypatch.setattr(operands, "only", lambda node, *parts: met.add(type(node)) or only(node, *parts))
    for dialect in OTHERS:
        for query in [*read(dialect), *(DOCUMENTED if dialect == "bigquery" else ())]:
            to_duckdb(query, dialect)
    for query in written("postgres"):
        from_duckdb(query, "postgres", TABLES)
    for query in FROM_POSTGRES:
        to_duckdb(query, "postgres")
    for query in TO_POSTGRES:
        from_duckdb(query, "postgres", postgres_cases.TABLES)
    assert sorted(node.__name__ for node in operands.RULES.keys() - met) == []


@pytest.mark.parametrize("dialect", ["postgres", "mysql", "sqlite"])
def test_division_by_zero_stops_the_query(connect, dialect):
    other = connect(dialect)
    for sign in ("/", "//", "%"):
        with pytest.raises(Exception, match=r"division by zero|out of range|overflow"):
            other.rows(from_duckdb(f"SELECT id {sign} i FROM t", dialect, other.tables))


@pytest.mark.parametrize(("query", "dialect"), [(query, d) for query, marks in cases(WRITTEN) for d in marks])
def test_what_a_database_lacks_is_refused(query, dialect):
    with pytest.raises(Mistake, match="cannot be translated"):
        from_duckdb(query, dialect, TABLES)


@pytest.mark.parametrize(
    ("query", "named"),
    [
        ("SELECT sha1(s) FROM t", "sha1()"),
        ("SELECT s = 1 FROM t", "integer and text"),
        ("SELECT f::INT FROM t", "to integer on float"),
        ("SELECT TRY_CAST(s AS INT) FROM t", "try_cast"),
        ("SELECT substr(s, -1) FROM t", "a start"),
        ("SELECT s ~ '\\bx' FROM t", "\\b"),
        ("SELECT s ~ '(?i)x' FROM t", "(?i"),
        ("SELECT DISTINCT ON (s) id FROM t", "ON"),
        ("SELECT strftime(dt, '%U') FROM t", "%U"),
        ("SELECT * FROM t USING SAMPLE 3", "SAMPLE"),
        ("SELECT * FROM t SEMI JOIN t u USING (id)", "SEMI"),
        ("SELECT s FROM t GROUP BY ROLLUP (s)", "ROLLUP"),
        ("SELECT * FROM read_csv('x.csv')", "read_csv"),
        ("SELECT 1 FROM t, t a RIGHT JOIN t o ON a.i = o.id", "RIGHT JOIN after a comma"),
        ("SELECT i + 1 AS k FROM t WHERE EXISTS (SELECT 1 FROM t WHERE id = k)", "the outer table's name"),
        ("SELECT * EXCLUDE (o.i) FROM t JOIN t o USING (id)", "EXCLUDE"),
        (f"SELECT d * 0.{'1' * 39} FROM t", "more than 38 digits"),
        ("SELECT * FROM other", "no table 'other'"),
        ("SELECT idd FROM t", "no column 'idd'"),
        ("SELECT 1; SELECT 2", "one SELECT"),
        ("SELECT (1", "cannot be read"),
    ],
)
def test_the_rest_is_refused_by_name(query, named):
    with pytest.raises(Mistake, match=re.escape(named)) as raised:
        from_duckdb(query, "postgres", TABLES)
    assert raised.value.hint
    assert raised.value.argument in ("query", "code_ref")


def test_two_bars_do_not_join_text_in_mysql():
    with pytest.raises(Mistake, match="means OR"):
        to_duckdb("SELECT s || 'x' FROM t", "mysql")
