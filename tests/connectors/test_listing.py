"""Each database lists its tables, and tells their columns and keys."""

import pytest

from tidegate.connectors.listing import TableOutline
from tidegate.connectors.postgres.cdc import tables
from tidegate.document.diagnostic import Mistake
from tidegate.document.variables import Variables
from tidegate.plan.loads import Connection
from tidegate.project.discovery import opened


def connector_of(store):
    return opened(Connection("db", store.type, store.config), ".", Variables({}, {}, {}))


@pytest.mark.parametrize("kind", ["postgres", "mysql", "sqlite", "duckdb", "bigquery"])
def test_tables_are_listed_with_their_columns_and_keys(new_store, kind):
    store = new_store(kind)
    schema = "main" if kind in ("sqlite", "duckdb") else store.name
    store.put("plain", {"n": "int", "word": "text"}, [(1, "a")])
    store.put("_tidegate_state", {"n": "int"}, [(1,)])
    if kind == "bigquery":
        keyed, views = {}, ()
    else:
        store.sql("CREATE TABLE keyed (a int, b int, c date, PRIMARY KEY (b, a))")
        store.sql("CREATE VIEW shown AS SELECT a FROM keyed")
        keyed, views = {(schema, "keyed"): (["a", "b", "c"], ("b", "a"))}, ((schema, "shown"),)
    with connector_of(store) as connector:
        listing = connector.list_tables(lambda name, default: name == schema)
        outlines = connector.outlines([*listing.tables, (schema, "absent")])
    assert (listing.tables, listing.views) == ((*keyed, (schema, "plain")), views)
    found = {name: ([column.name for column in each.columns], each.key) for name, each in outlines.items()}
    assert found == {**keyed, (schema, "plain"): (["n", "word"], ())}


def test_sqlites_search_index_is_not_listed_and_a_broken_view_stands_alone(new_store):
    store = new_store("sqlite")
    store.sql("CREATE TABLE t (id integer PRIMARY KEY AUTOINCREMENT)")
    store.sql("CREATE VIRTUAL TABLE words USING fts5(word)")
    store.sql("CREATE VIEW broken AS SELECT * FROM absent")
    with connector_of(store) as connector:
        listing = connector.list_tables(lambda name, default: True)
        outlines = connector.outlines([("main", "broken"), ("main", "t")])
    assert (listing.tables, listing.views) == ((("main", "t"),), (("main", "broken"), ("main", "words")))
    assert [type(each) for each in outlines.values()] == [Mistake, TableOutline]


def test_a_table_defies_capture_just_if_capturing_it_is_refused(new_store):
    store = new_store("postgres")
    store.sql("""
        CREATE TABLE keyed (id int PRIMARY KEY);
        CREATE TABLE keyless (id int);
        CREATE TABLE whole (id int); ALTER TABLE whole REPLICA IDENTITY FULL;
        CREATE TABLE nothing (id int PRIMARY KEY); ALTER TABLE nothing REPLICA IDENTITY NOTHING;
        CREATE TABLE indexed (id int NOT NULL UNIQUE); ALTER TABLE indexed REPLICA IDENTITY USING INDEX indexed_id_key;
        CREATE TABLE deferred (id int PRIMARY KEY DEFERRABLE);
        CREATE UNLOGGED TABLE unlogged (id int PRIMARY KEY);
        CREATE TABLE parent (id int PRIMARY KEY); CREATE TABLE heir (PRIMARY KEY (id)) INHERITS (parent);
        CREATE TABLE parted (id int PRIMARY KEY) PARTITION BY RANGE (id);
        CREATE TABLE part PARTITION OF parted DEFAULT;
        CREATE TABLE mixed (id int PRIMARY KEY) PARTITION BY RANGE (id);
        CREATE UNLOGGED TABLE loose PARTITION OF mixed DEFAULT;
        CREATE TABLE unkeyed (id int) PARTITION BY RANGE (id);
        CREATE VIEW shown AS TABLE keyed;
    """)

    def is_refused(connector, name):
        try:
            tables.describe(connector, ".".join(name))
        except Mistake:
            return True
        return False

    with connector_of(store) as connector:
        listing = connector.list_tables(lambda name, default: name == store.name)
        outlines = connector.outlines([*listing.tables, *listing.views])
        refused = {name[1] for name in outlines if is_refused(connector, name)}
    assert [name for _, name in listing.views] == ["loose", "part", "shown"]
    assert {name[1] for name, each in outlines.items() if each.defies_capture} == refused
    assert {name for _, name in outlines} - refused == {"keyed", "whole", "indexed", "heir", "parted", "part"}
    # The rows of its heirs may repeat its key.
    assert outlines[store.name, "parent"].key == ()
