"""What administrators and other programs do to the tables of a refresh neither fails nor goes unnoticed."""

import glob
import subprocess
from pathlib import Path

import psycopg
import pytest
from servers import program
from support import read
from test_refresh import EDITED, NOTHING, changed, day, mart  # noqa: F401

import tidegate
from tidegate.loads.task import Load

ORDERS_EDITED = f"everything, because 'orders' {EDITED}"


@pytest.fixture
def shop(mart):  # noqa: F811
    found = mart("postgres")
    found.run()
    return found


def test_copy_truncate_and_generated_sql(shop):
    with shop.store.connection.cursor().copy("COPY orders (id, amount) FROM STDIN") as copy:
        copy.write_row((9, 90))
    assert shop.run() == ORDERS_EDITED
    shop.store.sql("CREATE TABLE _tidegate_stage AS SELECT * FROM orders WHERE id < 3; TRUNCATE orders")
    shop.store.sql("INSERT INTO orders TABLE _tidegate_stage; UPDATE _tidegate_stage SET amount = 5")
    assert shop.run("daily", "twin") == ORDERS_EDITED
    kinds = {"id": "integer", "placed": "timestamp", "city": "text", "amount": "integer", "at": "timestamp"}
    shop.source_keys = {"columns": kinds}
    assert tidegate.generate(shop.file()).ok
    shop.store.sql(read("generated/sync/sql/orders.sql"))
    assert shop.run("daily", "twin") == ORDERS_EDITED
    assert [row[2] for row in shop.rows("daily")] == [5, 5]


def test_a_writer_that_commits_after_a_whole_run(shop):
    with psycopg.connect(shop.store.url) as slow, psycopg.connect(shop.store.url) as quick:
        slow.execute("UPDATE orders SET amount = 11 WHERE id = 1")
        quick.execute("SET lock_timeout = 1000; UPDATE orders SET amount = 21 WHERE id = 2")
        quick.commit()
        shop.put((4, day(4), "Oslo", 40))
        shop.source_keys = {"where": "id > 3"}
        shop.order_keys = {"deletes": "keep"}
        assert shop.run(forward_only=True) == ORDERS_EDITED
    assert shop.run() == ORDERS_EDITED
    assert shop.run() == NOTHING


@pytest.mark.parametrize("kind", ["postgres", "mysql", "bigquery"])
def test_a_writer_that_commits_in_the_middle_of_a_load(mart, monkeypatch, kind):  # noqa: F811
    shop = mart(kind, "duckdb")
    shop.run()
    shop.put((4, day(4), "Oslo", 40))
    check = Load._check

    def edit_and_check(load, prepared):
        shop.store.sql(f"INSERT INTO {shop.store.object('orders')} (id, amount) VALUES (9, 90)")
        check(load, prepared)

    with monkeypatch.context() as patch:
        patch.setattr(Load, "_check", edit_and_check)
        shop.load("orders")
    assert shop.run("daily", "twin") == ORDERS_EDITED


def test_a_dump_restores_and_the_tables_can_be_dropped(shop):
    dump = program("pg_dump", *sorted(glob.glob("/usr/lib/postgresql/*/bin"), reverse=True))
    url, schema = shop.store.config["url"], shop.store.name
    shop.store.sql("UPDATE orders SET amount = 11 WHERE id = 1")
    subprocess.run([dump, "-n", schema, "-f", "dump.sql", url], check=True)
    shop.store.sql(f"DROP SCHEMA {schema} CASCADE")
    subprocess.run([Path(dump).with_name("psql"), "-Xq", "-v", "ON_ERROR_STOP=1", "-f", "dump.sql", url], check=True)
    assert shop.run().startswith("everything")
    shop.put((4, day(4), "Oslo", 40))
    assert shop.run() == changed(1)
    shop.store.sql("DROP TABLE orders")
    assert shop.run().startswith("everything")
    shop.store.sql("UPDATE orders SET amount = 12 WHERE id = 1")
    assert shop.run() == ORDERS_EDITED


def test_writers_go_on_when_the_loading_user_has_lost_its_rights(shop):
    retired = f"retired_{shop.store.name}"
    [function] = shop.store.sql(
        "SELECT tgfoid::regproc::text AS name FROM pg_trigger WHERE tgrelid = 'orders'::regclass"
    )
    shop.store.sql(f"CREATE ROLE {retired}; ALTER FUNCTION {function['name']} OWNER TO {retired}")
    shop.store.sql("UPDATE orders SET amount = 11 WHERE id = 1")
    assert shop.run() == ORDERS_EDITED


@pytest.mark.server
def test_a_renamed_label_of_an_enum(mart):  # noqa: F811
    shop = mart(
        "postgres", "duckdb", sql="SELECT city::TEXT AS city, count(*) AS n FROM orders GROUP BY 1", by=["city"]
    )
    shop.store.sql("CREATE TYPE town AS ENUM ('Oslo', 'Rome')")
    shop.store.sql("CREATE TABLE orders (id bigint, placed timestamp, city town, amount bigint, at timestamp)")
    shop.run()
    shop.store.sql("ALTER TYPE town RENAME VALUE 'Rome' TO 'Roma'")
    assert shop.run("daily", "twin") == ORDERS_EDITED
