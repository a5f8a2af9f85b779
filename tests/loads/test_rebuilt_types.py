"""A column that a load made follows its input. One that a user made keeps its type."""

import json
from datetime import date
from decimal import Decimal

import pytest
from connectors.postgres.test_postgres_values import OWN_TYPES, texts, types_of
from support import jsonl, records, said, succeed, write
from syncing import Sync, at, connection, node, spec

import tidegate

RETYPED = 'SELECT id::varchar AS id, id > 5 AS flag, "at"::date AS day FROM raw'


def is_stopped(sync, **options):
    """MySQL and BigQuery cannot undo DDL, so they change a column with values only to a wider type."""
    if sync.target.type not in ("mysql", "bigquery") or sync.attempt(**options).ok:
        return False
    assert "drop" in sync.fail("unsupported-type", **options)
    return True


@pytest.mark.parametrize("mode", ["overwrite", "merge"])
def test_a_full_refresh_gives_a_table_the_querys_types(store, new_store, mode):
    sync = Sync(new_store("duckdb"), store, mode, watermark=None, sql='SELECT id, id AS flag, "at" AS day FROM raw')
    sync.put((7, "a", at(0)))
    sync.run()
    sync.sql = RETYPED
    if is_stopped(sync, full_refresh=True):
        store.drop("dst")
    sync.run(full_refresh=True)
    sync.target_table = "fresh"
    sync.run()
    assert repr(store.rows("dst")) == repr(store.rows("fresh"))
    if store.type in ("duckdb", "postgres"):
        assert repr(store.rows("dst")) == repr([{"id": "7", "flag": True, "day": date(2026, 1, 5)}])


@pytest.mark.parametrize("kind", ["duckdb", "sqlite", "postgres", "parquet"])
def test_a_full_refresh_needs_no_old_value_to_convert_and_is_undone_by_a_check(new_store, kind):
    sync = Sync(new_store("duckdb"), new_store(kind), "overwrite", watermark=None, sql="SELECT id, v FROM raw")
    sync.put((7, "abc", at(0)))
    sync.run()
    sync.sql, sync.checks = 'SELECT id, "at"::date AS v FROM raw', [{"type": "row_count", "min": 2}]
    sync.fail("check-failed", full_refresh=True)
    sync.checks = []
    sync.run(full_refresh=True)
    assert sync.rows("v") == [(date(2026, 1, 5),)]


@pytest.mark.parametrize("kind", ["duckdb", "postgres", "parquet"])
def test_an_overwrite_does_not_turn_text_or_booleans_into_numbers(new_store, kind):
    sync = Sync(new_store("duckdb"), new_store(kind), "overwrite", watermark=None, sql="SELECT id, id AS flag FROM raw")
    sync.put((7, "a", at(0)))
    sync.run()
    sync.sql = RETYPED
    sync.run()
    assert repr(sync.rows("id", "flag")) == repr([("7", True)])


@pytest.mark.parametrize("kind", ["mysql", "bigquery"])
def test_a_full_refresh_with_fewer_places_needs_no_new_table(new_store, kind):
    sync = Sync(new_store("postgres"), new_store(kind), "overwrite", watermark=None, columns={"id": "decimal"})
    for value in (Decimal("1.1234567891"), Decimal("2.5")):
        sync.put((value,))
        sync.run(full_refresh=True)
        assert sync.ids() == [value]


@pytest.mark.parametrize("kind", ["duckdb", "sqlite", "postgres", "mysql"])
def test_a_stray_cell_stops_an_overwrite_and_its_hint_works(new_store, kind):
    sync = Sync(new_store("csv"), new_store(kind), "overwrite", watermark=None, columns={"id": "text"})
    sync.put(("1",))
    sync.run()
    sync.put(("2",), ("N/A",))
    assert "--full-refresh" in sync.fail("value-does-not-fit")
    sync.run(full_refresh=True)
    assert sync.ids() == ["2", "N/A"]


@pytest.mark.parametrize("kind", ["duckdb", "sqlite", "postgres", "mysql"])
def test_a_stray_cell_never_turns_a_users_column_into_text(new_store, kind):
    store = new_store(kind)
    store.put("dst", {"id": "int"}, [(1,)])
    file = write("in.csv", "id\n2\nN/A\n")
    result = tidegate.run_command("db load", input=file, db=store.url, table="dst", mode="replace")
    assert "'N/A' does not fit" in said(result)
    sync = Sync(new_store("csv"), store, "overwrite", watermark=None, columns={"id": "text"})
    sync.put(("2",), ("N/A",))
    assert "--full-refresh" not in sync.fail("value-does-not-fit", full_refresh=True)
    assert sync.ids() == [1]


@pytest.mark.parametrize("kind", ["duckdb", "sqlite", "postgres", "mysql"])
@pytest.mark.parametrize("cell", ["5.255", "123456.25"])
def test_a_users_decimal_column_widens(new_store, kind, cell):
    store = new_store(kind)
    store.sql("CREATE TABLE dst (v DECIMAL(6,2))")
    store.sql("INSERT INTO dst VALUES (1.25)")
    succeed("db load", input=write("in.csv", f"v\n{cell}\n"), db=store.url, table="dst")
    assert sorted(Decimal(str(row["v"])) for row in store.rows("dst")) == [Decimal("1.25"), Decimal(cell)]


FIRST = {"id": 1, "items": [], "o": {"n": None, "deep": [{"k": None}]}, "tags": [None]}
SECOND = {"id": 2, "items": [{"sku": "A"}], "o": {"n": 5, "deep": [{"k": True}]}, "tags": [1, 2]}


def parsed(rows):
    cells = ({name: json.loads(v) if isinstance(v, str) else v for name, v in row.items()} for row in rows)
    return sorted(cells, key=lambda row: row["id"])


GIVEN = [FIRST, SECOND, FIRST | {"id": 3}]
HERE = {"id": "a", "type": "file", "config": {"path": "."}}


def merge_each(connections, target, given=GIVEN):
    source = {"id": "raw", "type": "file", "connection_ref": "a", "object": "in.jsonl", "load_mode": "full"}
    targets = [target | {"write_mode": "merge", "primary_key": ["id"]}]
    file = spec(connections=connections, sources=[source], targets=targets)
    for record in given:
        jsonl("in.jsonl", [record])
        result = tidegate.run(file)
        assert result.ok, said(result)


@pytest.mark.parametrize("kind", ["duckdb", "sqlite", "postgres", "mysql", "bigquery"])
def test_a_nested_part_with_no_value_yet_takes_the_type_of_its_first(new_store, kind):
    store = new_store(kind)
    merge_each([HERE, connection("b", store)], node("out", "b", store, "dst"))
    assert parsed(store.rows("dst")) == GIVEN


@pytest.mark.parametrize("name", ["out.parquet", "out.csv", "out.jsonl"])
def test_a_files_nested_part_takes_the_type_of_its_first_value(name):
    merge_each([HERE], {"id": "out", "type": "file", "connection_ref": "a", "object": name})
    assert parsed(records(name)) == GIVEN


@pytest.mark.parametrize("kind", ["duckdb", "postgres"])
def test_db_load_types_nested_parts_too_and_never_spells_an_object_as_text(new_store, kind):
    store = new_store(kind)
    given = [record | {"tags": ["a"]} for record in (FIRST, SECOND)]
    for record in given:
        succeed("db load", input=jsonl("in.jsonl", [record]), db=store.url, table="dst", create_table=True)
    file = jsonl("in.jsonl", [{"id": 3, "tags": [{"k": 1}]}])
    assert "does not fit the column 'tags'" in said(
        tidegate.run_command("db load", input=file, db=store.url, table="dst")
    )
    assert parsed(store.rows("dst")) == given


def test_a_stray_text_does_not_turn_a_fields_numbers_into_text(new_store):
    store = new_store("duckdb")
    succeed("db load", input=jsonl("in.jsonl", [{"o": {"n": 5}}]), db=store.url, table="dst", create_table=True)
    result = tidegate.run_command("db load", input=jsonl("in.jsonl", [{"o": {"n": "N/A"}}]), db=store.url, table="dst")
    assert "does not fit" in said(result)


@pytest.mark.parametrize("remedy", ["keep", "drop", "rebuild"])
def test_each_remedy_for_a_vanished_column_works_for_a_database(new_store, remedy):
    pg = new_store("postgres")
    sync = Sync(pg, pg, "merge")
    sync.put((1, "a", at(0)))
    sync.run()
    pg.sql(f"ALTER TABLE src DROP v; INSERT INTO src VALUES (2, '{at(99)}')")
    assert "'on_missing_column: keep'" in sync.fail("vanished-column")
    if remedy != "rebuild":
        sync.target_keys = {"on_missing_column": remedy}
    sync.run(full_refresh=remedy == "rebuild")
    assert sync.ids() == [1, 2]


DECLARED = {
    "inet": "'10.0.0.1'",
    "numeric(12,2)": "15",
    "numeric(60,30)": "12345678901234567890.5",
    "numeric": "'NaN'",
    "money": "1234.5",
    "money[]": "'{1.5}'",
    "time[][]": "'{{10:00,11:00},{12:00,13:00}}'",
    "integer[]": "'[0:1]={1,2}'",
    "inet[]": "'{10.0.0.1}'",
    "varchar(3)": "'abc'",
    "char(4)": "'ab'",
    "json": """'{"b": 1,  "a": 2}'""",
    "interval year": "'2 years'",
    "timetz(0)": "'10:00+02'",
    "bit(3)": "'101'",
    "point": "'(1,2.5)'",
    "mood": "'ok'",
    "mood[]": "'{ok}'",
    "count": "3",
    "price": "5.25",
    "pair": "'(a,1.5)'",
}


def declare(store):
    listed = ", ".join(f"c{number} {native}" for number, native in enumerate(DECLARED))
    store.sql(f"{OWN_TYPES}; CREATE TABLE src (id int, {listed})")
    store.sql(f"INSERT INTO src VALUES (1, {', '.join(DECLARED.values())})")


@pytest.mark.parametrize("kind", ["postgres", "postgres-apart"])
@pytest.mark.parametrize("dialect", [None, "duckdb", "postgres"])
def test_a_column_that_passes_through_keeps_its_declared_type_and_value(new_store, kind, dialect):
    pg = new_store(kind)
    declare(pg)
    sync = Sync(pg, pg, "merge", watermark=None, sql=dialect and "SELECT * FROM raw WHERE id > 0")
    sync.transform_keys = {"dialect": dialect}
    assert (sync.run(), sync.run()) == (1, 0)
    assert (types_of(pg, "dst"), texts(pg, "dst")) == (types_of(pg, "src"), texts(pg, "src"))


def test_an_enum_or_domain_that_the_target_lacks_becomes_its_base_type(new_store):
    source, target = new_store("postgres"), new_store("postgres")
    source.sql(f"CREATE DATABASE {source.name}")
    target.config = {"url": target.config["url"].removesuffix("postgres") + source.name}
    target.connection.close()
    target.connection = type(source.connection).connect(
        target.config["url"], autocommit=True, row_factory=source.connection.row_factory
    )
    target.object = lambda table: table
    declare(source)
    Sync(source, target, "overwrite", watermark=None).run()
    assert types_of(target, "dst")[-5:] == ["text", "text[]", "integer", "numeric(6,2)", "text"]
    assert texts(target, "dst") == texts(source, "src")


@pytest.mark.parametrize("kind", ["postgres", "postgres-apart"])
def test_a_declared_limit_gives_way_when_its_source_outgrows_it(new_store, kind):
    pg = new_store(kind)
    pg.sql("CREATE TABLE src (id int, v varchar(3), tags varchar(1)[], n numeric(4,2))")
    pg.sql("INSERT INTO src VALUES (1, 'abc', '{a}', 1.25)")
    sync = Sync(pg, pg, "merge", watermark=None)
    sync.run()
    pg.sql("ALTER TABLE src ALTER v TYPE varchar(9), ALTER tags TYPE varchar(5)[], ALTER n TYPE numeric(9,3)")
    pg.sql("INSERT INTO src VALUES (2, 'abcdef', '{abc}', 123.456)")
    sync.run()
    assert sync.rows("v", "tags", "n") == [("abc", ["a"], Decimal("1.25")), ("abcdef", ["abc"], Decimal("123.456"))]


def test_a_domain_that_takes_no_null_is_not_copied_to_the_outer_side_of_a_join(new_store):
    pg = new_store("postgres")
    pg.sql(f"{OWN_TYPES}; CREATE TABLE src (id int, p price); INSERT INTO src VALUES (1, 2.5)")
    query = "SELECT a.id, b.p FROM raw AS a LEFT JOIN raw AS b ON a.id = b.id + 1"
    sync = Sync(pg, pg, "overwrite", watermark=None, sql=query)
    sync.run()
    assert sync.rows("id", "p") == [(1, None)]


@pytest.mark.parametrize("kind", ["duckdb", "postgres", "parquet"])
def test_an_overwrite_and_what_reads_it_follow_an_edited_number_or_time(new_store, kind):
    store = new_store(kind)

    def load(columns):
        file = spec(
            connections=[connection("db", store)],
            sources=[node("raw", "db", store, "src", load_mode="full")],
            transforms=[
                {"id": "t", "type": "sql", "code_ref": write("t.sql", f"SELECT {columns} FROM raw"), "inputs": ["raw"]}
            ],
            targets=[
                node(name, "db", store, name, input=reads, write_mode="overwrite")
                for name, reads in [("first", "t"), ("second", "first")]
            ],
        )
        assert (result := tidegate.run(file)).ok, said(result)

    store.put("src", {"id": "int"}, [(1,)])
    load("id * 0.5::double AS price, id::decimal(9,2) AS n, TIMESTAMP '2026-01-05' AS day")
    load("(id * 0.5)::decimal(9,1) AS price, id AS n, DATE '2026-01-05' AS day")
    expected = [{"price": Decimal("0.5"), "n": 1, "day": date(2026, 1, 5)}]
    assert repr(store.rows("first")) == repr(store.rows("second")) == repr(expected)
