"""A refresh equals its query after every kind of write to its inputs, and recomputes no more than it must."""

import random
from collections import Counter
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import pytest
from conftest import EFFORT
from stores.store import in_utc
from support import cli, said, succeed, write
from syncing import at, connection, in_order, node, spec

import tidegate
from tidegate.loads.refresh import change_log, groups
from tidegate.plan.summary import summary_of

ORDERS = {"id": "int", "placed": "timestamp", "city": "text", "amount": "int", "at": "timestamp"}
BY_DAY = "SELECT placed::DATE AS day, count(*) AS n, sum(amount)::BIGINT AS total FROM orders GROUP BY 1"
NOTHING = "nothing, because no input has changed"


def day(number, hour=12):
    return datetime(2025, 3, 1, hour) + timedelta(days=number - 1)


def changed(count, name="orders"):
    return f"{count} group{'' if count == 1 else 's'} that '{name}' changed"


class Mart:
    """Loads `orders` from a source, and builds `daily` from it by refresh and `twin` by overwrite."""

    def __init__(self, source, store, sql=BY_DAY, by=("day",), mode="merge", is_incremental=True, **order_keys):
        self.source, self.store, self.mart_store = source, store, store
        self.sql, self.by, self.mode, self.is_incremental, self.order_keys = sql, by, mode, is_incremental, order_keys
        self.columns, self.orders, self.clock = ORDERS, {}, 0
        self.has_refresh, self.has_cities, self.query_keys, self.source_keys = True, False, {}, {}
        self.more = {"transforms": [], "targets": [], "checks": []}

    def put(self, *orders, without=()):
        """Adds or changes orders, each given as its id, time, city and amount."""
        self.clock += 60
        self.orders |= {order[0]: (*order, at(self.clock)) for order in orders}
        self.orders = {key: order for key, order in self.orders.items() if key not in without}
        self.source.put("src", self.columns, list(self.orders.values()))

    def put_cities(self, *rows):
        self.has_cities = True
        self.source.put("src_cities", {"name": "text", "region": "text"}, rows)

    def file(self):
        stores = {"a": self.source, "b": self.store, "c": self.mart_store}
        names = {id(store): name for name, store in reversed(stores.items())}

        def table(name, store, table_name=None, **keys):
            return node(name, names[id(store)], store, table_name or name, **keys)

        loading = {"load_mode": "incremental", "watermark_column": "at"} if self.is_incremental else {}
        key = {"primary_key": ["id"]} if self.mode in ("merge", "scd2") else {}
        sources = [table("raw", self.source, "src", **{"load_mode": "full"} | loading | self.source_keys)]
        targets = [table("orders", self.store, input="raw", write_mode=self.mode, **key, **self.order_keys)]
        if self.has_cities:
            sources.append(table("raw_cities", self.source, "src_cities", load_mode="full"))
            targets.append(table("cities", self.store, input="raw_cities", write_mode="overwrite"))
        query = {"id": "query", "type": "sql", "code_ref": write("query.sql", self.sql)}
        query |= self.query_keys
        query["inputs"] = [target["id"] for target in targets]
        targets.append(table("twin", self.mart_store, input="query", write_mode="overwrite"))
        if self.has_refresh:
            targets.append(table("daily", self.mart_store, input="query", write_mode="refresh", refresh_by=self.by))
        return spec(
            connections=[connection(name, stores[name]) for name in sorted(names.values())],
            sources=sources,
            transforms=[query, *self.more["transforms"]],
            targets=[*targets, *(table(store=self.mart_store, **keys) for keys in self.more["targets"])],
            checks=self.more["checks"],
        )

    def attempt(self, *targets, variables=None, **options):
        options = tidegate.RunOptions(targets=targets, **options)
        self.result = tidegate.run(self.file(), variables=variables or {}, options=options)
        self.loads = {item.target: item for item in self.result.loads}
        return self.result

    def load(self, *targets, **options):
        assert self.attempt(*targets, **options).ok, said(self.result)

    def run(self, *targets, **options):
        """Gives what the refresh says that it recomputed. It must then equal its twin."""
        self.load(*targets, **options)
        assert self.rows("daily") == self.rows("twin")
        return self.loads["daily"].recomputed

    def rows(self, table):
        return in_order(tuple(map(in_utc, row.values())) for row in self.mart_store.rows(table))


@pytest.fixture
def mart(new_store):
    """Three orders on three days, loaded once."""

    def make(kind="duckdb", source=None, **keys):
        store = new_store(kind)
        found = Mart(new_store(source) if source else store, store, **keys)
        found.put((1, day(1), "Oslo", 10), (2, day(2), "Rome", 20), (3, day(3), "Oslo", 30))
        return found

    return make


@pytest.mark.parametrize("kind", ["duckdb", "sqlite", "postgres", "mysql", "parquet", "csv", "bigquery"])
def test_an_order_that_moves_mends_both_days(mart, kind):
    shop = mart(kind)
    assert shop.run() == "everything, because this is its first load"
    shop.put((1, day(2), "Oslo", 11), (4, None, "Oslo", 40))
    assert shop.run() == changed(3)
    assert shop.rows("daily") == [(date(2025, 3, 2), 2, 31), (date(2025, 3, 3), 1, 30), (None, 1, 40)]
    daily = shop.loads["daily"]
    assert (daily.rows, daily.removed) == (2, 2)
    assert daily.ran_in == ("a" if kind in ("postgres", "bigquery") else None), daily.why_local
    assert "daily: recomputed 3 groups that 'orders' changed\n" in summary_of(shop.result)
    assert shop.run() == NOTHING
    assert (shop.loads["daily"].rows, shop.loads["daily"].removed) == (0, 0)


WRITES = {
    "scd2": {"mode": "scd2", "is_incremental": False},
    "overwrite": {"mode": "overwrite", "is_incremental": False},
    "remove": {"deletes": "remove"},
    "remove from a full source": {"deletes": "remove", "is_incremental": False},
    "mark": {"deletes": "mark"},
    "soft": {"delete_when": "amount = 0"},
}
PLACES = [("duckdb", None), ("sqlite", None), ("mysql", "duckdb"), ("parquet", None)]
PLACES += [("postgres", None), ("postgres", "postgres"), ("postgres", "duckdb")]


def current(write_name):
    where = {"scd2": "valid_to IS NULL", "mark": "_deleted_at IS NULL"}.get(write_name, "true")
    return BY_DAY.replace("GROUP", f"WHERE {where} GROUP")


@pytest.mark.parametrize(
    ("name", "kind", "source"),
    [
        (name, *place)
        for row, name in enumerate(WRITES)
        for column, place in enumerate(PLACES)
        if EFFORT > 1 or (row + column) % 3 == 0
    ],
)
def test_an_order_that_goes_and_comes_back(mart, name, kind, source):
    shop = mart(kind, source, sql=current(name), **WRITES[name])
    shop.run()
    if name == "soft":
        shop.put((1, day(1), "Oslo", 0))
    else:
        shop.put(without=[1])
    assert shop.run() == changed(1)
    assert [row[0].day for row in shop.rows("daily")] == [2, 3]
    shop.put((1, day(1), "Oslo", 10), (2, day(4), "Rome", 20))
    assert shop.run() == changed(3)
    assert shop.run() == NOTHING


@pytest.mark.parametrize(("kind", "source"), [("sqlite", None), ("postgres", None), ("postgres", "postgres")])
def test_appended_rows_and_a_replaced_range(mart, kind, source):
    shop = mart(kind, source, mode="append")
    shop.run()
    shop.put((4, day(4), "Oslo", 40))
    assert shop.run() == changed(1)
    shop.orders[4] = (4, day(5), "Oslo", 40, at(120))
    shop.put()
    assert shop.run(start=str(at(100)), old_rows="replace") == changed(2)
    assert [row[0].day for row in shop.rows("daily")] == [1, 2, 3, 5]


EDITED = "was changed by something other than its load"


def test_other_groups_are_left_alone(mart):
    shop = mart("postgres")
    shop.run()
    versions = f"SELECT xmin::text AS version FROM {shop.store.object('daily')} ORDER BY day"
    before = shop.store.sql(versions)
    shop.put((1, day(1, hour=0), "Oslo", 11))
    shop.run()
    assert [old == new for old, new in zip(before, shop.store.sql(versions), strict=True)] == [False, True, True]
    assert shop.run(full_refresh=True) == "everything, because of --full-refresh"


@pytest.mark.parametrize("kind", ["duckdb", "sqlite", "postgres", "mysql", "bigquery"])
def test_edits_by_hand(mart, kind):
    shop = mart(kind)
    orders, daily = map(shop.store.object, ("orders", "daily"))
    shop.run()
    shop.store.sql(f"UPDATE {orders} SET amount = 11 WHERE id = 1")
    shop.put((4, day(4), "Oslo", 40))
    assert shop.run() == f"everything, because 'orders' {EDITED}"
    shop.store.sql(f"DELETE FROM {orders} WHERE id = 2")
    assert shop.run("daily", "twin") == f"everything, because 'orders' {EDITED}"
    assert shop.run("daily") == NOTHING
    shop.store.sql(f"UPDATE {daily} SET total = -1 WHERE total = 30")
    assert shop.run() == f"everything, because it {EDITED}"
    shop.put((5, day(5), "Oslo", 50))
    assert shop.run() == changed(1)


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_a_target_on_a_second_connection_id(mart, kind):
    shop = mart(kind)
    shop.run()
    shop.store.put("fixes", ORDERS, [(2, day(1), "Rome", 21, at(60))])
    other = spec(
        "fixes.json",
        connections=[connection("again", shop.store)],
        sources=[node("fixes", "again", shop.store, "fixes", load_mode="full")],
        targets=[node("fixed", "again", shop.store, "orders", input="fixes", write_mode="merge", primary_key=["id"])],
    )
    assert tidegate.run(other).ok
    assert shop.run("daily", "twin").startswith("everything")
    assert [row[2] for row in shop.rows("daily")] == [31, 30]


def test_an_edited_file(mart):
    shop = mart("csv", "duckdb")
    shop.run()
    for name, old in (("orders", "Rome,20"), ("daily", ",1,10")):
        [path] = Path().rglob(f"{name}.csv")
        path.write_text(path.read_text().replace(old, f"{old}7"))
        assert shop.run("daily", "twin").startswith("everything")
    assert [row[2] for row in shop.rows("daily")] == [10, 207, 30]


def test_postgres_edits_that_fire_no_ordinary_trigger(mart):
    shop = mart("postgres")
    orders = shop.store.object("orders")
    editing, altering = f"UPDATE {orders} SET amount = amount + 1", f"ALTER TABLE {orders}"
    shop.run()
    for statement in (
        f"{altering} ALTER amount TYPE bigint USING amount + 1",
        f"DO $$ BEGIN SET LOCAL session_replication_role = replica; {editing}; END $$",
        f"DO $$ BEGIN {altering} DISABLE TRIGGER ALL; {editing}; {altering} ENABLE TRIGGER ALL; END $$",
        f"DO $$ BEGIN DROP TRIGGER _tidegate_edits ON {orders}; {editing}; END $$",
    ):
        shop.store.sql(statement)
        assert shop.run() == f"everything, because 'orders' {EDITED}"
    assert shop.run() == NOTHING


def test_the_trigger_hinders_no_writer_and_goes_with_the_refresh(mart):
    shop = mart("postgres")
    schema, orders = shop.store.name, shop.store.object("orders")
    shop.run()
    clerk = f"clerk_{schema}"
    rights = f"CREATE ROLE {clerk}; GRANT USAGE ON SCHEMA {schema} TO {clerk}; GRANT UPDATE ON {orders} TO {clerk}"
    editing = f"SET LOCAL ROLE {clerk}; UPDATE {orders} SET amount = 1; RESET ROLE"
    shop.store.sql(f"DO $$ BEGIN {rights}; {editing}; DROP OWNED BY {clerk}; DROP ROLE {clerk}; END $$")
    assert shop.run() == f"everything, because 'orders' {EDITED}"
    shop.has_refresh = False
    shop.load()
    assert not shop.store.sql(f"SELECT 1 FROM pg_trigger WHERE tgrelid = '{orders}'::regclass")
    shop.store.sql(f"DROP TABLE {schema}._tidegate_state")
    shop.store.sql(f"DELETE FROM {shop.store.object('daily')}")


@pytest.mark.parametrize(
    ("kind", "native"),
    [
        ("postgres", "CHAR(8)"),
        ("mysql", "VARCHAR(8) COLLATE utf8mb4_general_ci"),
        ("sqlite", "TEXT COLLATE RTRIM"),
    ],
)
def test_own_column_that_ignores_trailing_spaces(mart, kind, native):
    shop = mart(kind, "duckdb", sql="SELECT city, count(*) AS n FROM orders GROUP BY city", by=["city"])
    for name in ("daily", "twin"):
        shop.store.sql(f"CREATE TABLE {shop.store.object(name)} (city {native}, n BIGINT)")
    shop.put((4, day(1), "Rome ", 1))
    shop.run()
    for key, city in ((5, "Rome"), (6, "Rome ")):
        shop.put((key, day(1), city, 1))
        shop.run()
    assert [n for _, n in shop.rows("daily")] == [2, 2, 2]


@pytest.mark.parametrize(("mart_kind", "group"), [(None, "city"), ("duckdb", "city"), (None, "city || '!'")])
def test_an_input_column_that_pads_its_text(mart, new_store, mart_kind, group):
    sql = f"SELECT {group} AS city, count(*) AS n FROM orders GROUP BY 1"
    shop = mart("postgres", "duckdb", sql=sql, by=["city"])
    shop.mart_store = new_store(mart_kind) if mart_kind else shop.store
    columns = "id BIGINT, placed TIMESTAMP, city CHAR(8), amount BIGINT, at TIMESTAMP"
    shop.store.sql(f"CREATE TABLE {shop.store.object('orders')} ({columns})")
    shop.run()
    for key, city in ((4, "Rome"), (1, "Rome "), (5, "Bern")):
        shop.put((key, day(1), city, 1))
        shop.run()
    assert [n for _, n in shop.rows("daily")] == [1, 1, 3]


def test_loads_pile_up_until_each_refresh_has_run(mart):
    shop = mart()
    by_city = write("by_city.sql", "SELECT city, count(*) AS n FROM orders GROUP BY city")
    shop.more["transforms"] = [{"id": "by_city", "type": "sql", "code_ref": by_city, "inputs": ["orders"]}]
    shop.more["targets"] = [{"name": "towns", "input": "by_city", "write_mode": "refresh", "refresh_by": ["city"]}]
    shop.run()
    for order in ((1, day(7), "Oslo", 1), (1, day(8), "Bern", 1)):
        shop.put(order)
        shop.load("orders")
    assert shop.run("daily", "twin") == changed(3)
    assert shop.run() == NOTHING
    assert shop.loads["towns"].recomputed == changed(2)
    assert shop.rows("towns") == [("Bern", 1), ("Oslo", 1), ("Rome", 1)]


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_a_refresh_feeds_another(mart, kind):
    shop = mart(kind)
    sql = "SELECT date_trunc('month', day)::DATE AS month, sum(total)::BIGINT AS total FROM daily GROUP BY 1"
    shop.more["transforms"] = [{"id": "m", "type": "sql", "code_ref": write("m.sql", sql), "inputs": ["daily"]}]
    shop.more["targets"] = [{"name": "monthly", "input": "m", "write_mode": "refresh", "refresh_by": ["month"]}]
    shop.run()
    shop.put((1, day(40), "Oslo", 11))
    shop.run()
    assert shop.loads["monthly"].recomputed == changed(2, "daily")
    assert shop.rows("monthly") == [(date(2025, 3, 1), 50), (date(2025, 4, 1), 11)]
    shop.run()
    assert shop.loads["monthly"].recomputed == NOTHING


def test_a_failed_check_loses_no_group_and_checks_run_when_nothing_changed(mart):
    shop = mart()
    shop.run()
    shop.more["checks"] = [{"id": "small", "type": "range", "target": "daily", "column": "total", "max": 25}]
    assert not shop.attempt().ok
    shop.put((1, day(9), "Oslo", 1))
    assert not shop.attempt().ok
    shop.put((3, day(3), "Oslo", 3))
    assert shop.run() == changed(3)


@pytest.mark.parametrize("kind", ["duckdb", "postgres"])
def test_each_input_of_a_join(mart, kind):
    sql = "SELECT o.*, c.region FROM orders AS o LEFT JOIN cities AS c ON c.name = o.city"
    shop = mart(kind, sql=sql, by=["id"])
    shop.put_cities(("Oslo", "north"), ("Rome", "south"))
    shop.run()
    assert shop.run() == NOTHING
    shop.put((1, day(1), "Rome", 10))
    assert shop.run() == changed(1)
    shop.put_cities(("Oslo", "north"), ("Rome", "middle"))
    assert shop.run() == "everything, because 'cities' changed, and does not decide the groups"
    shop.sql = "SELECT placed::DATE AS day, region, count(*) AS n FROM orders JOIN cities ON name = city GROUP BY ALL"
    shop.by = ["day", "region"]
    assert shop.run() == "everything, because its SQL changed"
    shop.put_cities(("Oslo", "north"), ("Rome", "south"))
    assert shop.run() == changed(2, "cities")
    shop.put_cities(("Oslo", "south"), ("Rome", "south"))
    shop.put((2, day(3), "Rome", 10))
    assert shop.run() == "everything, because 'orders' changed, and so did 'cities'"


BOTH = "that 'orders' and 'cities' changed"
# Each query, its `refresh_by`, and whether `cities` decides a column through the join.
JOINS = [
    ("SELECT id, city, region FROM orders JOIN cities ON name = city", ["city", "id"], True),
    ("SELECT o.*, region FROM orders AS o LEFT JOIN cities AS c ON o.city = c.name AND amount > 1", ["city"], True),
    ("SELECT id, city, region FROM orders LEFT JOIN (FROM cities) AS c(city, region) USING (city)", ["city"], True),
    (
        "WITH c AS (SELECT name, count(*) AS n FROM cities GROUP BY name)"
        " SELECT city, sum(n)::BIGINT AS n FROM c RIGHT JOIN orders ON name = city GROUP BY city",
        ["city"],
        True,
    ),
    ("SELECT id, city FROM orders ANTI JOIN cities ON name = city", ["city"], True),
    ("SELECT id, city, region FROM orders JOIN cities ON name = city OR amount = 1", ["city"], False),
    ("SELECT id, city, region FROM orders JOIN cities ON lower(name) = city", ["city"], False),
    (
        "SELECT id, city, n FROM orders JOIN (SELECT name, count(*) OVER () n FROM cities) ON name = city",
        ["city"],
        False,
    ),
    ("SELECT id, city, (SELECT count(*) FROM cities) AS n FROM orders JOIN cities ON name = city", ["city"], False),
    (
        "SELECT id, city, b.name FROM orders JOIN cities a ON a.name = city JOIN cities b ON a.region = b.region",
        ["city"],
        False,
    ),
]


@pytest.mark.parametrize("number", range(len(JOINS) * EFFORT))
def test_inputs_that_are_joined_on_the_groups_change_at_once(new_store, number):
    chance, (sql, by, is_narrowed) = random.Random(number), JOINS[number % len(JOINS)]
    kinds = ["postgres", "duckdb", "sqlite", "mysql", "parquet", "duckdb", "duckdb"]
    shop = Mart(new_store("duckdb"), new_store(kinds[number % len(kinds)]), sql, by)
    names = [None, "oslo", "Oslo", "Rome", "Bern"]
    cities = [("Oslo", "north"), ("Rome", "south"), ("Graz", "north")]
    shop.put_cities(*cities)
    shop.put((8, day(1), "Graz", 1), (9, day(1), "Ulm", 1), *((key, day(1), names[key], key) for key in range(5)))
    shop.run()
    for region in ("north", "south"):
        shop.put((chance.randrange(6), day(2), chance.choice(names), chance.randrange(3)))
        cities[chance.randrange(2)] = chance.choice(names), region
        cities.append((chance.choice(names), region))
        shop.put_cities(*cities)
        outcome = shop.run()
        assert outcome.endswith(BOTH if is_narrowed else "'cities' changed, and does not decide the groups")


def test_a_join_that_ignores_case(mart):
    shop = mart(sql="SELECT id, city, region FROM orders JOIN cities ON name = city", by=["city"])
    shop.store.sql(f"CREATE TABLE {shop.store.object('cities')} (name TEXT COLLATE NOCASE, region TEXT)")
    shop.put_cities(("ROME", "north"))
    shop.run()
    shop.put_cities(("ROME", "south"))
    shop.run()
    shop.put((4, day(1), "Rome", 1))
    shop.run()
    assert shop.rows("daily") == [(2, "Rome", "south"), (4, "Rome", "south")]


@pytest.mark.parametrize("mode", ["append", "overwrite"])
def test_a_column_that_respells_its_texts(mart, mode):
    sql = "SELECT city, count(*) AS n FROM orders GROUP BY city"
    shop = mart("postgres", "duckdb", sql=sql, by=["city"], mode=mode, is_incremental=mode == "append")
    columns = "id BIGINT, placed TIMESTAMP, city CHAR(8), amount BIGINT, at TIMESTAMP"
    shop.store.sql(f"CREATE TABLE {shop.store.object('orders')} ({columns})")
    shop.run()
    shop.put((4, day(1), "Rome ", 1))
    assert shop.run() == changed(1)
    assert [n for _, n in shop.rows("daily")] == [2, 2]


@pytest.mark.parametrize("kind", ["duckdb", "sqlite", "postgres", "mysql", "parquet"])
def test_a_primary_key_holds_across_groups(mart, kind):
    shop = mart(kind, sql="SELECT amount, city FROM orders", by=["city"])
    keyed = {"name": "keyed", "input": "query", "write_mode": "refresh", "refresh_by": ["city"]}
    shop.more["targets"] = [keyed | {"primary_key": ["amount"]}]
    shop.run()
    shop.put((2, day(2), None, 20))
    shop.run()
    assert shop.loads["keyed"].recomputed == changed(2)
    shop.put((4, day(2), "Bern", 20))
    assert [item.rule for item in shop.attempt().diagnostics if item.severity == "error"] == ["repeated-key"]
    assert shop.rows("keyed") == [(10, "Oslo"), (20, None), (30, "Oslo")]
    shop.put((4, day(2), "Bern", 21))
    shop.run()
    assert (shop.loads["keyed"].recomputed, shop.rows("keyed")) == (changed(1), shop.rows("twin"))


@pytest.mark.parametrize("means", ["after_sql", "trigger"])
def test_another_target_that_changes_the_input(mart, means):
    shop = mart("sqlite")
    shop.more["targets"] = [other := {"name": "other", "input": "raw", "write_mode": "append"}]
    other["after_sql"] = ["DELETE FROM {{ this }} WHERE id = 0"]
    shop.run()
    assert shop.run() == NOTHING
    editing = "UPDATE orders SET amount = 0 WHERE id = 1"
    if means == "trigger":
        shop.store.sql(f"CREATE TRIGGER edits AFTER INSERT ON other BEGIN {editing}; END")
    else:
        other["after_sql"] = [editing]
    shop.put((4, day(4), "Oslo", 40))
    shop.load("orders")
    shop.load("other")
    assert EDITED in shop.run("daily", "twin")
    assert shop.rows("daily")[0][2] == 0


@pytest.mark.parametrize(("kind", "call"), [("FUNCTION", "SELECT"), ("PROCEDURE", "CALL")])
def test_another_target_that_changes_the_input_through_a_routine(mart, kind, call):
    shop = mart("postgres")
    shop.more["targets"] = [other := {"name": "other", "input": "raw", "write_mode": "append"}]
    shop.run()
    routine, result = shop.store.object("zeroes"), "RETURNS void" if kind == "FUNCTION" else ""
    editing = f"UPDATE {shop.store.object('orders')} SET amount = 0 WHERE id = 1"
    shop.store.sql(f"CREATE {kind} {routine}() {result} LANGUAGE sql AS $$ {editing} $$")
    other["after_sql"] = [f"{call} {routine}()"]
    shop.put((4, day(4), "Oslo", 40))
    shop.load("orders")
    shop.load("other")
    assert EDITED in shop.run("daily", "twin")
    assert shop.rows("daily")[0][2] == 0


def test_another_target_that_is_a_partition_of_the_input(mart):
    shop = mart("postgres", mode="append")
    orders, columns = shop.store.object("orders"), "id bigint, placed timestamp, city text, amount bigint, at timestamp"
    shop.store.sql(f"CREATE TABLE {orders} ({columns}) PARTITION BY LIST (city)")
    shop.store.sql(f"CREATE TABLE {shop.store.object('part')} PARTITION OF {orders} DEFAULT")
    shop.run()
    shop.more["targets"] = [{"name": "part", "input": "raw", "write_mode": "merge", "primary_key": ["id"]}]
    shop.put((1, day(9), "Oslo", 10))
    shop.load("part")
    assert shop.run("daily", "twin") == f"everything, because 'orders' {EDITED}"


def test_a_variable_is_a_change_and_a_comment_is_none(mart):
    shop = mart(sql=BY_DAY.replace("GROUP", "WHERE amount > ${LEAST} GROUP"))
    shop.run(variables={"LEAST": "0"})
    shop.sql = f"-- Each day\n{shop.sql.replace(' FROM', chr(10) + 'FROM')}"
    assert shop.run(variables={"LEAST": "0"}) == NOTHING
    assert shop.run(variables={"LEAST": "15"}) == "everything, because its SQL changed"
    assert len(shop.rows("daily")) == 2


def test_a_load_that_keeps_no_log_leaves_no_gap(mart):
    shop = mart()
    shop.run()
    shop.has_refresh = False
    shop.put((1, day(7), "Oslo", 1))
    shop.load()
    shop.has_refresh = True
    assert shop.run("daily") == "everything, because 'orders' has no record of its changes"
    shop.put((2, day(8), "Oslo", 1))
    assert shop.run().startswith("everything")
    shop.put((3, day(9), "Oslo", 1))
    assert shop.run() == changed(2)


@pytest.mark.parametrize(
    ("table", "content"),
    [("orders", "id,placed,amount\n9,2025-03-09 12:00:00,9\n"), ("daily", "day,n,total\n2025-03-09,1,9\n")],
)
def test_rows_that_db_load_adds(mart, table, content):
    shop = mart("sqlite")
    shop.run()
    loading = {"db": shop.store.url, "table": table, "mode": "append"}
    succeed("db load", input=write("more.csv", content), **loading)
    assert shop.run().startswith("everything")
    assert len(shop.rows("daily")) == (4 if table == "orders" else 3)


def test_tables_that_somebody_empties_drops_or_widens(mart):
    shop = mart(sql="SELECT * FROM orders", by=["id"])
    shop.run()
    shop.store.empty("daily")
    assert shop.run() == "everything, because it had no rows"
    shop.store.empty("orders")
    shop.put(without=[1])
    assert shop.run() == "everything, because 'orders' was emptied"
    shop.store.drop("orders")
    shop.put(without=[2])
    assert shop.run().startswith("everything")
    shop.columns = ORDERS | {"note": "text"}
    shop.source.put("src", shop.columns, [(*shop.orders[3], "new")])
    assert shop.run() == "everything, because 'orders' changed its columns"


def test_a_trigger_may_move_a_row(mart):
    shop = mart("sqlite")
    shop.run()
    moving = "UPDATE orders SET placed = '2025-03-20 00:00:00' WHERE id = new.id"
    shop.store.sql(f"CREATE TRIGGER moves AFTER INSERT ON orders BEGIN {moving}; END")
    shop.order_keys = {"trigger_sets": ["placed"]}
    shop.put((4, day(4), "Oslo", 40))
    assert shop.run() == "everything, because 'orders' has triggers"


@pytest.mark.parametrize("kind", ["duckdb", "sqlite"])
def test_a_column_that_ignores_case(mart, kind):
    shop = mart(kind, sql="SELECT city, count(*) AS n FROM orders GROUP BY city", by=["city"])
    columns = 'id BIGINT, placed TIMESTAMP, city TEXT COLLATE NOCASE, amount BIGINT, "at" TIMESTAMP'
    shop.store.sql(f"CREATE TABLE {shop.store.object('orders')} ({columns})")
    shop.load()
    shop.put((4, day(1), "OSLO", 1))
    shop.load()
    assert (
        shop.loads["daily"].recomputed == "everything, because 'orders' takes different texts for equal in its groups"
    )
    assert sum(n for _, n in shop.rows("daily")) == 4


@pytest.mark.parametrize(
    ("group", "outcome"),
    [
        ("date_trunc('day', placed)", changed(2)),
        ("placed::date", changed(2)),
        ("lower(city)", "everything, because 'orders' has groups that only the database's own SQL can compute"),
    ],
)
def test_sql_in_the_dialect_of_postgres(mart, group, outcome):
    shop = mart("postgres", sql=f"SELECT {group} AS day, count(*) AS n FROM orders GROUP BY 1")
    shop.query_keys = {"dialect": "postgres"}
    shop.run()
    shop.put((1, day(2), "\u0130ZM\u0130R", 1))
    assert shop.run() == outcome
    assert shop.loads["daily"].ran_in


@pytest.mark.parametrize("mode", ["append", "merge"])
def test_groups_from_json(mart, mode):
    shop = mart("postgres", sql="SELECT city ->> 'name' AS day, count(*) AS n FROM orders GROUP BY 1", mode=mode)
    source = shop.store.object("src")
    shop.store.sql(f"ALTER TABLE {source} ALTER city TYPE json USING json_build_object('name', city)")
    shop.run()
    shop.store.sql(f"""INSERT INTO {source} (id, city, at) VALUES (4, '{{"name": "Rome"}}', '2026-02-01')""")
    assert shop.run() == changed(1)


GROUP_TYPES = {
    "decimal": [Decimal("1.25"), Decimal("1.3"), Decimal("-7")],
    "instant": [datetime(2025, 3, day, 23, 30, 0, 5, UTC) for day in (1, 2, 3)],
    "date": [date(1, 1, 1), date(2025, 1, 1), date(9999, 12, 31)],
    "bool": [True, False, None],
    "float": [0.1, 0.2, 0.3],
}


@pytest.mark.parametrize(
    ("type_name", "kind"),
    [
        (type_name, kind)
        for row, type_name in enumerate(GROUP_TYPES)
        for column, kind in enumerate(["postgres", "sqlite", "mysql", "parquet", "duckdb"])
        if EFFORT > 1 or not column or row == column
    ],
)
def test_groups_of_each_type(new_store, type_name, kind):
    store, (first, second, third) = new_store(kind), GROUP_TYPES[type_name]
    shop = Mart(store, store, "SELECT placed, count(*) AS n FROM orders GROUP BY 1", ["placed"], "overwrite", False)
    shop.columns = ORDERS | {"placed": type_name}
    shop.put((1, first, "Oslo", 1), (2, second, "Oslo", 1))
    shop.run()
    shop.put((1, third, "Oslo", 1))
    assert shop.run().startswith("everything" if type_name == "float" else changed(2))
    assert shop.run() == NOTHING


@pytest.mark.parametrize("kind", ["duckdb", "postgres"])
def test_a_repair_is_logged(mart, kind):
    shop = mart(kind)
    shop.run()
    # The source breaks its trust: the row changes, and its watermark does not.
    shop.put((9, day(9), "Oslo", 1))
    shop.run()
    shop.orders[1] = (1, day(5), "Oslo", 10, at(0))
    shop.put()
    assert shop.run() == NOTHING
    cli("pipeline", "verify", shop.file(), "--repair", "--target", "orders")
    assert shop.run() == changed(2)


def test_a_copy_of_a_target_in_a_sandbox(mart):
    shop = mart("postgres")
    shop.more["targets"] = [{"name": "copy", "input": "orders", "write_mode": "refresh", "refresh_by": ["id"]}]
    for options in ({}, {"sandbox": "sandbox.duckdb"}):
        shop.load(**options)
        shop.put((1, day(1), "Oslo", shop.clock))
        shop.load(**options)
        assert (shop.loads["copy"].recomputed, shop.loads["copy"].rows) == (changed(1), 1)
    assert len(shop.rows("copy")) == 3


@pytest.mark.parametrize("kind", ["duckdb", "postgres"])
def test_a_file_that_is_delivered_again(new_store, kind):
    shop = Mart(new_store("csv"), new_store(kind), mode="append", is_incremental=False)
    shop.source_keys = {"load_mode": "new_files", "filename_column": "file"}
    shop.put((1, day(1), "Oslo", 10), (2, day(2), "Rome", 20))
    shop.run()
    shop.put((1, day(3), "Oslo", 10))
    assert shop.run() == changed(3)
    assert [row[0].day for row in shop.rows("daily")] == [2, 3]


def test_after_sql_meets_each_row_once(mart):
    shop = mart()
    doubled = {"name": "doubled", "input": "query", "write_mode": "refresh", "refresh_by": ["day"]}
    shop.more["targets"] = [doubled | {"after_sql": ["UPDATE {{ this }} SET total = total * 2"]}]
    shop.run()
    shop.put((1, day(1), "Oslo", 11))
    shop.run()
    assert [row[2] for row in shop.rows("doubled")] == [22, 40, 60]
    shop.more["targets"] = [doubled]
    shop.run()
    assert shop.rows("doubled") == shop.rows("daily")


def test_the_log_is_bounded(mart, monkeypatch):
    monkeypatch.setattr(change_log, "_MOST_VERSIONS", 2)
    monkeypatch.setattr(groups, "MOST_GROUPS", 2)
    shop = mart()
    shop.run()
    for amount in (1, 2):
        shop.put((1, day(1), "Oslo", amount))
        shop.load("orders")
    assert shop.run() == "everything, because 'orders' has no record of its changes since the last refresh"
    shop.put(*((key, day(key), "Oslo", 5) for key in (1, 2, 3)))
    assert shop.run() == "everything, because 'orders' changed more than 2 groups"


def test_a_row_whose_group_cannot_be_computed(mart):
    sql = "SELECT city::INTEGER AS code, count(*) AS n FROM orders WHERE amount > 99 GROUP BY 1"
    shop = mart(sql=sql, by=["code"])
    shop.put((4, day(1), "7", 100))
    shop.run()
    shop.put((1, day(1), "Oslo", 1), (4, day(1), "8", 100))
    assert shop.run() == "everything, because 'orders' has a row whose group cannot be computed"


@pytest.mark.parametrize("sql", [BY_DAY, "SELECT city AS day, count(*) AS n FROM orders GROUP BY 1"])
def test_postgres_reads_and_deletes_by_index(mart, sql):
    shop = mart("postgres", sql=sql)
    shop.load()
    rows = "SELECT i, '2020-01-01'::timestamp + i * interval '6 hours', 'c' || i / 4, 1, '2026-01-01'"
    shop.store.sql(f"INSERT INTO {shop.store.object('src')} {rows} FROM generate_series(10, 20000) AS i")
    shop.load("orders", "daily", full_refresh=True)
    shop.store.sql(f"UPDATE {shop.store.object('src')} SET amount = 2, at = '2026-02-01' WHERE id = 500")
    shop.store.sql("ANALYZE")

    def rows_scanned():
        # A server process reports its counts when it ends.
        others = "SELECT 1 FROM pg_stat_activity WHERE application_name LIKE 'tidegate%'"
        while shop.store.sql(others):
            pass
        own = f"schemaname = '{shop.store.name}' AND relname IN ('orders', 'daily')"
        [found] = shop.store.sql(f"SELECT sum(seq_tup_read + idx_tup_fetch) AS n FROM pg_stat_user_tables WHERE {own}")
        return found["n"]

    before = rows_scanned()
    shop.load("orders", "daily")
    assert shop.loads["daily"].recomputed == changed(1)
    assert 0 < rows_scanned() - before < 200


QUERIES = {
    "SELECT date_trunc('week', placed) AS k, sum(amount) AS v FROM orders GROUP BY ALL": ["k"],
    "SELECT strftime(placed, '%Y-%m') AS k, count(DISTINCT city) AS v FROM orders GROUP BY k": ["k"],
    "SELECT year(placed) AS k, city, max(amount) AS v FROM orders GROUP BY 1, 2 HAVING count(*) > 1": ["k", "city"],
    "SELECT upper(city) AS k, amount > 2 AS big, count(*) AS v FROM orders GROUP BY 1, 2": ["k", "big"],
    "SELECT amount * 0.35 AS k, count(*) AS v FROM orders GROUP BY 1": ["k"],
    "SELECT (placed AT TIME ZONE 'Asia/Tokyo')::DATE AS k, count(*) AS v FROM orders GROUP BY 1": ["k"],
    "SELECT DISTINCT city, amount % 2 AS odd FROM orders": ["city", "odd"],
    "SELECT id, city FROM orders QUALIFY row_number() OVER (PARTITION BY city ORDER BY amount, id) = 1": ["city"],
    "WITH hours AS (SELECT date_trunc('hour', placed) AS h, sum(amount) AS v FROM orders GROUP BY 1)"
    " SELECT h::DATE AS k, max(v) AS v FROM hours GROUP BY 1": ["k"],
}


@pytest.mark.parametrize("number", range(len(QUERIES) * EFFORT))
@pytest.mark.server
def test_random_changes(new_store, number):
    chance = random.Random(number)
    sql = list(QUERIES)[number % len(QUERIES)]
    shop = Mart(new_store("duckdb"), None, sql, QUERIES[sql], is_incremental=False, deletes="remove")
    kinds = ["postgres", "sqlite", "mysql", "duckdb", "parquet"]
    shop.store = shop.mart_store = new_store(kinds[number % len(kinds)])
    times = [None, *(datetime(2024, 12, 31, 23) + timedelta(hours=hours) for hours in (0, 1, 1.5, 24, 144, 744, 745))]
    cities = [None, "", "oslo", "Oslo", "Oslo ", "O'slo\\"]

    def order(key):
        return key, chance.choice(times), chance.choice(cities), chance.randrange(5)

    shop.put(*map(order, range(14)))
    shop.run()
    outcomes = Counter()
    for _ in range(3):
        shop.put(*map(order, chance.sample(range(16), 2)), without=chance.sample(range(16), 1))
        outcomes[shop.run().split()[-1]] += 1
    assert outcomes == {"changed": 3}
