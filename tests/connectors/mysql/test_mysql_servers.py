"""Loads into a MariaDB that is set up as managed servers are, and the messages for what it refuses."""

import contextlib
import threading
import time

import pymysql
import pytest
from driving import connected, load, read, refused, texts
from servers import PASSWORD
from syncing import Sync, at

from tidegate.connectors.mysql import address, cascades, link, references


@pytest.fixture
def store(new_store):
    return new_store("mysql")


@pytest.fixture
def db(store):
    with connected(store) as connector:
        yield connector


@pytest.fixture
def requiring_keys(store):
    store.sql("SET GLOBAL innodb_force_primary_key = ON")
    yield
    store.sql("SET GLOBAL innodb_force_primary_key = OFF")


@pytest.fixture
def grant(store, request):
    """Makes the store's connections those of a new user, and gives that user rights on its database."""
    user = f"{store.name}@'127.0.0.1'"
    store.sql(f"CREATE USER {user} IDENTIFIED BY '{PASSWORD}'")
    request.addfinalizer(lambda: store.sql(f"DROP USER {user}"))
    store.config = {"url": store.url.replace("tide:", f"{store.name}:")}
    return lambda rights: store.sql(f"GRANT {rights} ON {store.name}.* TO {user}")


def load_twice(sync):
    sync.put((1, "a", at(0)))
    sync.run()
    sync.add((2, "b", at(1)))
    sync.run()
    assert sync.rows("id", "v") == [(1, "a"), (2, "b")]


def indexes(store, table):
    return [(row[2], row[4]) for row in store.sql(f"SHOW INDEX FROM {table}")]


@pytest.mark.parametrize("mode", ["append", "overwrite", "merge", "scd2"])
def test_a_server_that_requires_primary_keys(store, new_store, requiring_keys, mode):
    check = {"type": "sql", "code_ref": "c.sql", "inputs": ["raw"]}
    with open("c.sql", "w") as file:
        file.write("SELECT * FROM raw WHERE id IS NULL")
    sync = Sync(new_store("duckdb"), store, mode, None if mode == "overwrite" else "at", checks=[check])
    load_twice(sync)
    assert ("PRIMARY", "id" if mode == "merge" else "_tidegate_row") in indexes(store, "dst")
    with connected(store) as db:
        assert list(read(db, "dst")) == ["id", "v", "at", *(["valid_from", "valid_to"] if mode == "scd2" else [])]


def test_a_key_too_long_to_be_primary_on_such_a_server(db, requiring_keys):
    query = "SELECT repeat('x', 500) || range AS a, 'b' AS b FROM range({})"
    assert [load(db, "t", query.format(count), "merge", ["a", "b"]) for count in (2, 3)] == [2, 1]


def test_a_table_with_the_invisible_key_that_azure_adds(store):
    store.sql("CREATE TABLE dst (my_row_id SERIAL INVISIBLE PRIMARY KEY, id BIGINT, v TEXT, at DATETIME(6))")
    store.put("src", {"id": "int", "v": "text", "at": "timestamp"}, [(1, "a", at(0))])
    sync = Sync(store, store, "merge")
    assert (sync.run(), sync.run(), store.sql("SELECT my_row_id, id FROM dst")) == (1, 0, [(1, 1)])


@pytest.mark.parametrize(("mode", "index"), [("merge", "PRIMARY"), ("scd2", "id")])
def test_a_user_who_may_not_alter_gets_a_table_with_its_key(store, new_store, grant, mode, index):
    grant("SELECT, INSERT, UPDATE, DELETE, CREATE, CREATE TEMPORARY TABLES")
    load_twice(Sync(new_store("duckdb"), store, mode))
    assert indexes(store, "dst") == [(index, "id")]


@pytest.mark.parametrize(
    ("right", "query"),
    [
        ("ALTER", "SELECT *, 1 AS n FROM raw"),
        ("ALTER", 'SELECT id, "at" FROM raw'),
        ("CREATE TEMPORARY TABLES", None),
        ("UPDATE", None),
    ],
)
def test_a_missing_right_is_named_and_granting_it_works(store, new_store, grant, right, query):
    sync = Sync(new_store("duckdb"), store, "merge")
    grant("SELECT, INSERT, UPDATE, DELETE, CREATE, CREATE TEMPORARY TABLES, ALTER")
    load_twice(sync)
    store.sql(f"REVOKE {right} ON {store.name}.* FROM {store.name}@'127.0.0.1'")
    sync.add((3, "c", at(2)))
    sync.sql = query
    assert f"grant this user {right}" in sync.fail("database-error", full_refresh=bool(query))
    grant(right)
    sync.run(full_refresh=bool(query))
    assert sync.ids() == [1, 2, 3]


@pytest.mark.parametrize("right", ["UPDATE", "CREATE TEMPORARY TABLES"])
def test_the_first_merge_names_a_right_that_the_second_needs(store, new_store, grant, right):
    grant(", ".join({"SELECT", "INSERT", "UPDATE", "DELETE", "CREATE", "CREATE TEMPORARY TABLES"} - {right}))
    sync = Sync(new_store("duckdb"), store, "merge")
    sync.put((1, "a", at(0)))
    assert f"grant this user {right}" in sync.fail("database-error")
    grant(right)
    load_twice(sync)


def test_a_table_without_transactions_loads_once_it_is_converted(db, store):
    store.sql("CREATE TABLE t (id INT) ENGINE = MyISAM")
    with refused("ENGINE = InnoDB"):
        load(db, "t", "SELECT 1 AS id")
    store.sql("ALTER TABLE t ENGINE = InnoDB")
    assert (load(db, "t", "SELECT 1 AS id"), store.rows("t")) == (1, [{"id": 1}])


def test_a_long_row_is_written_and_read_once_the_packet_is_raised(db, store):
    query = "SELECT repeat('x', 9000000)::BLOB AS v"
    with refused("raise the server's max_allowed_packet"):
        load(db, "t", query)
    store.sql(f"SET GLOBAL max_allowed_packet = {2**26}")
    try:
        with connected(store) as roomy:
            load(roomy, "t", query)
            assert read(roomy, "t")["v"][1] == ["x" * 9000000]
    finally:
        store.sql("SET GLOBAL max_allowed_packet = DEFAULT")
    with refused("raise the server's max_allowed_packet"):
        read(db, "t")


@contextlib.contextmanager
def open_reader(store, table):
    with pymysql.connect(**address.arguments(store.config)) as reader:
        reader.cursor().execute(f"SELECT * FROM {table}")
        yield


def test_readers_go_on_while_a_new_column_waits_for_an_open_transaction(db, store):
    load(db, "t", "SELECT 1 AS id")
    loading = threading.Thread(target=load, args=[db, "t", "SELECT 2 AS id, 'x' AS v"])
    with open_reader(store, "t"):
        loading.start()
        while "metadata lock" not in str(store.sql("SHOW PROCESSLIST")):
            time.sleep(0.02)
        store.sql("SET lock_wait_timeout = 5")
        assert store.sql("SELECT * FROM t") == [(1,)]
    loading.join()
    assert store.sql("SELECT * FROM t") == [(1, None), (2, "x")]


def test_the_wait_for_an_open_transaction_ends(db, store, monkeypatch):
    load(db, "t", "SELECT 1 AS id")
    monkeypatch.setattr(link, "LOCK_WAIT_SECONDS", 0)
    with open_reader(store, "t"), refused("open transaction"):
        load(db, "t", "SELECT 2 AS id, 'x' AS v")
    assert store.rows("t") == [{"id": 1}]


def test_too_many_text_columns_can_be_packed_into_one(db, store):
    names = [f"c{number}" for number in range(400)]
    wide = "SELECT " + ", ".join(f"repeat('x', 30) AS {name}" for name in names)
    with refused("Row size too large", "struct_pack"):
        load(db, "t", wide)
    assert load(db, "t", f"SELECT c0, struct_pack({', '.join(names[1:])}) AS rest FROM ({wide})") == 1
    assert store.sql("SELECT JSON_VALUE(rest, '$.c399') FROM t") == [("x" * 30,)]


def test_text_that_a_character_set_lacks_loads_once_the_table_is_converted(db, store):
    store.put("t", {"v": "TEXT CHARACTER SET utf8mb3"}, [])
    with refused("`v`", "CONVERT TO CHARACTER SET utf8mb4"):
        load(db, "t", "SELECT '😀' AS v")
    store.sql("ALTER TABLE t CONVERT TO CHARACTER SET utf8mb4")
    load(db, "t", "SELECT '😀' AS v")
    assert store.rows("t") == [{"v": "😀"}]


@pytest.mark.parametrize("mode", ["append", "merge"])
@pytest.mark.parametrize("value", ["5", "NULL::INT", "0.5"])
def test_a_generated_column_must_be_left_out(db, store, mode, value):
    store.sql("CREATE TABLE t (id INT, twice INT AS (id * 2))")
    with refused("'twice' is generated", "leave it out"):
        load(db, "t", f"SELECT 1 AS id, {value} AS twice", mode, ["id"])
    load(db, "t", "SELECT 1 AS id", mode, ["id"])
    assert store.rows("t") == [{"id": 1, "twice": 2}]


@pytest.mark.parametrize(("charset", "cell"), [("utf8mb4", "EDA080"), ("ascii", "FF"), ("cp1251", "98")])
def test_invalid_text_is_refused_and_can_be_read_as_bytes(db, store, charset, cell):
    store.put("t", {"v": f"TEXT CHARACTER SET {charset}"}, [])
    store.sql(f"INSERT INTO t VALUES (x'{cell}')")
    with refused("AS BINARY"):
        read(db, "t")
    with refused("AS BINARY"):
        db.query("SELECT CAST(v AS CHAR) FROM t")
    assert texts(db, db.query("SELECT CAST(v AS BINARY) AS v FROM t"))["v"][1][0].replace("\\x", "") == cell


@pytest.mark.parametrize(
    ("query", "setting"),
    [
        (
            "WITH RECURSIVE r AS (SELECT 1 n UNION ALL SELECT n + 1 FROM r WHERE n < 2000) SELECT max(n) n FROM r",
            "max_recursive_iterations",
        ),
        ("SELECT length(repeat('x', 20000000)) DIV 10000 AS n", "max_allowed_packet"),
    ],
)
def test_a_result_that_the_server_cuts_short_is_refused(db, store, query, setting):
    with refused(f"raise the server's {setting}"):
        db.query(query)
    store.sql(f"SET GLOBAL {setting} = {2**25}")
    try:
        assert texts(db, db.query(query))["n"][1] == ["2000"]
    finally:
        store.sql(f"SET GLOBAL {setting} = DEFAULT")


def test_a_long_group_concat_is_whole(db):
    query = "SELECT length(group_concat(repeat('x', 999))) AS n FROM seq_1_to_2000"
    assert texts(db, db.query(query))["n"][1] == ["1999999"]


def test_a_type_that_would_cut_the_old_rows_needs_an_empty_table(db, store):
    load(db, "t", "SELECT TIMESTAMP '2026-01-01 10:00:00' AS day")
    new = ("SELECT DATE '2026-01-02' AS day", "overwrite")
    retyped = (db.dialect.new_column("day", "DATE"),)
    with refused("'day'", "empty or drop the table"):
        load(db, "t", *new, retyped=retyped)
    assert read(db, "t") == {"day": ("TIMESTAMP", ["2026-01-01 10:00:00"])}
    store.empty("t")
    load(db, "t", *new, retyped=retyped)
    assert read(db, "t") == {"day": ("DATE", ["2026-01-02"])}


@pytest.mark.parametrize(("charset", "cell"), [("ascii", "FF"), ("cp1251", "98"), ("sjis", "81AD")])
@pytest.mark.parametrize("query", ["SELECT * FROM t;", "WITH w AS (SELECT v FROM t) SELECT CONCAT(v, '!') FROM w -- x"])
def test_a_query_gives_no_question_mark_for_invalid_text(db, store, charset, cell, query):
    store.put("t", {"v": f"TEXT CHARACTER SET {charset}"}, [("why?",)])
    [(_, [text])] = texts(db, db.query(query)).values()
    assert text.startswith("why?")
    store.sql(f"INSERT INTO t VALUES (x'{cell}')")
    with refused("AS BINARY"):
        db.query(query)


LOADING = "SELECT, INSERT, UPDATE, DELETE, CREATE, CREATE TEMPORARY TABLES"


@pytest.fixture
def family(store, new_store, grant):
    """Makes the table dst, and a table in another database that refers to it, which the loading user cannot see."""
    other = new_store("mysql")

    def make(column, action, index="UNIQUE"):
        grant(LOADING)
        store.sql(f"CREATE TABLE dst (id BIGINT PRIMARY KEY, v VARCHAR(9), at DATETIME(6), {index} (v))")
        store.sql("INSERT INTO dst VALUES (1, '1', NULL), (2, '2', NULL)")
        key = f"FOREIGN KEY (p) REFERENCES {store.name}.dst ({column}) {action}"
        other.sql(f"CREATE TABLE child (p {'BIGINT' if column == 'id' else 'VARCHAR(9)'}, {key})")
        other.sql("INSERT INTO child VALUES ('1')")
        return other

    return make


@pytest.mark.parametrize(
    ("mode", "column", "action", "index"),
    [
        ("overwrite", "id", "ON DELETE CASCADE", "UNIQUE"),
        ("overwrite", "v", "ON DELETE SET NULL", "KEY"),
        ("merge", "id", "ON DELETE CASCADE", "KEY"),
        ("merge", "v", "ON UPDATE CASCADE", "UNIQUE"),
        ("overwrite", "v", "ON UPDATE SET NULL", "KEY"),
    ],
)
def test_a_hidden_foreign_key_changes_no_other_table(store, new_store, family, mode, column, action, index):
    other = family(column, action, index)
    children = other.rows("child")
    sync = Sync(new_store("duckdb"), store, mode, None)
    sync.target_keys = {"deletes": "remove"} if mode == "merge" else {}
    sync.put((1, "1", at(0)), (2, "2", at(0)), (3, "3", at(0)))
    sync.run()
    sync.put((2, "2", at(0)), (1 if "UPDATE" in action else 3, "9", at(0)))
    assert "GRANT REFERENCES ON *.*" in sync.fail("row-is-referred-to")
    store.sql(f"GRANT REFERENCES ON *.* TO {store.name}@'127.0.0.1'")
    assert "grant this user SELECT" in sync.fail("row-is-referred-to")
    store.sql(f"GRANT SELECT ON {other.name}.child TO {store.name}@'127.0.0.1'")
    assert "rows of 'child' refer to" in sync.fail("row-is-referred-to")
    sync.put((1, "1", at(0)), (2, "9", at(0)))
    sync.run()
    assert (sync.rows("id", "v"), other.rows("child")) == ([(1, "1"), (2, "9")], children)


def test_keys_that_are_seen_or_only_restrict_need_no_further_right(store, new_store, family):
    family("id", "")
    store.sql("CREATE TABLE seen (p BIGINT, FOREIGN KEY (p) REFERENCES dst (id) ON DELETE CASCADE ON UPDATE CASCADE)")
    store.sql("ALTER TABLE dst ADD boss BIGINT, ADD FOREIGN KEY (boss) REFERENCES dst (id) ON DELETE SET NULL")
    sync = Sync(new_store("duckdb"), store, "overwrite", None)
    sync.put((1, "9", at(0)))
    sync.run()
    assert sync.rows("id", "v") == [(1, "9")]


def test_a_server_that_does_not_count_its_cascades_is_taken_to_have_one(store, new_store, family, monkeypatch):
    monkeypatch.setattr(references, "_COUNTS_SINCE", (999,))
    family("id", "")
    sync = Sync(new_store("duckdb"), store, "overwrite", None)
    sync.put((1, "1", at(0)))
    assert "GRANT REFERENCES ON *.*" in sync.fail("row-is-referred-to")
    store.sql(f"GRANT REFERENCES, SELECT ON *.* TO {store.name}@'127.0.0.1'")
    sync.run()
    assert sync.ids() == [1]


def test_such_a_server_is_taken_to_cascade_from_an_index_that_extends_a_key(store, new_store, family, monkeypatch):
    monkeypatch.setattr(references, "_COUNTS_SINCE", (999,))
    other = family("id", "", "KEY")
    sync = Sync(new_store("duckdb"), store, "merge", None)
    sync.put((1, "1", at(0)))
    sync.run()
    store.sql("DROP INDEX v ON dst")
    store.sql("CREATE INDEX pair ON dst (id, v)")
    key = f"FOREIGN KEY (id, v) REFERENCES {store.name}.dst (id, v) ON UPDATE SET NULL"
    other.sql(f"CREATE TABLE pairs (id BIGINT, v VARCHAR(9), {key})")
    other.sql("INSERT INTO pairs VALUES (1, '1')")
    sync.put((1, "b", at(0)))
    assert "GRANT REFERENCES ON *.*" in sync.fail("row-is-referred-to")
    assert other.rows("pairs") == [{"id": 1, "v": "1"}]


@pytest.mark.parametrize("action", ["ON UPDATE CASCADE", "ON UPDATE SET NULL"])
def test_such_a_server_is_taken_to_cascade_from_any_index(store, new_store, family, monkeypatch, action):
    monkeypatch.setattr(references, "_COUNTS_SINCE", (999,))
    other = family("v", action, "KEY")
    sync = Sync(new_store("duckdb"), store, "merge", None)
    sync.put((1, "9", at(0)))
    assert "GRANT REFERENCES ON *.*" in sync.fail("row-is-referred-to")
    assert other.rows("child") == [{"p": "1"}]
    other.drop("child")
    store.sql(f"GRANT REFERENCES ON *.* TO {store.name}@'127.0.0.1'")
    assert sync.run() == 1


@pytest.mark.parametrize("index", ["KEY (v(3))", "FULLTEXT (v)", "KEY (id, v(3), at)"])
def test_an_index_that_no_key_can_refer_to_needs_no_right(store, new_store, grant, monkeypatch, index):
    monkeypatch.setattr(references, "_COUNTS_SINCE", (999,))
    grant(LOADING)
    store.sql(f"CREATE TABLE dst (id BIGINT PRIMARY KEY, v VARCHAR(9), at DATETIME(6), {index})")
    sync = Sync(new_store("duckdb"), store, "merge", None)
    for minute, v in enumerate("ab"):
        sync.put((1, v, at(minute)))
        assert (sync.run(), sync.rows()) == (1, sync.content)


def test_a_generated_delete_fails_where_a_foreign_key_may_be_hidden(store, family):
    other = family("id", "ON DELETE CASCADE")
    with connected(store) as db, refused("more than 1 row"):
        db.execute(f"DELETE FROM dst WHERE {cascades.guard(db.dialect, ('dst',))}")
    assert other.rows("child") == [{"p": 1}]
    other.drop("child")
    store.sql(f"GRANT REFERENCES ON *.* TO {store.name}@'127.0.0.1'")
    with connected(store) as db:
        assert db.execute(f"DELETE FROM dst WHERE {cascades.guard(db.dialect, ('dst',))}") == 2
