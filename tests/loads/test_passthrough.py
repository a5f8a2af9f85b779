"""Between two PostgreSQL databases, rows pass through undecoded, and every load ends as it does in the local engine."""

import json
import random

import pytest
from conftest import EFFORT
from proxying import tcp_proxy
from support import said
from syncing import Sync, at

from tidegate.connectors.postgres.connector import Postgres
from tidegate.engine.session import Session
from tidegate.loads.planner import RunPlan
from tidegate.loads.task import Load

MODES = ["append", "overwrite", "merge", "scd2"]
OWN_TYPES = (
    "CREATE TYPE {0}.mood AS ENUM ('sad', 'ok'); CREATE DOMAIN {0}.small AS integer CHECK (VALUE < 100);"
    " CREATE TYPE {0}.pair AS (a integer, b text)"
)
# By type: values as SQL. {0} is the source's schema.
PORTABLE = {
    "boolean": ["true", "false"],
    "smallint": ["-32768", "7"],
    "integer": ["2147483647", "0", "3"],
    "bigint": ["-9223372036854775807", "3"],
    "real": ["'NaN'", "0.1", "'-0'"],
    "double precision": ["'Infinity'", "0.1", "5e-324"],
    "numeric(9,2)": ["1.50", "-0.01"],
    "numeric": ["1.5", "12345678901234567890.125"],
    "text": ["''", "'Größe 🙂'", "'it''s\\\n'", "'3'"],
    "varchar(5)": ["'a '", "'abcde'"],
    "char(3)": ["'a'", "'abc'"],
    "bytea": ["'\\x00ff'", "''"],
    "uuid": ["'F81D4FAE-7DEC-11D0-A765-00A0C91E6BF6'"],
    "date": ["'infinity'", "'0044-03-15 BC'", "'2026-01-31'"],
    "time": ["'24:00'", "'01:02:03.000004'"],
    "timestamp(3)": ["'-infinity'", "'1969-12-31 23:59:59.999'"],
    "timestamptz": ["'2026-03-29 02:30+05:45'"],
    "interval": ["'1 mon'", "'30 days'", "'-1 day 00:00:00.000001'"],
    "json": ['\'{{"b": 1,  "a": [1.50]}}\'', "'null'"],
    "jsonb": ["'{{\"a\": 1e2}}'", "'\"x\"'"],
    "integer[]": ["'{{1,NULL}}'", "'{{}}'"],
    "text[]": ['\'{{"a,b","NULL",NULL}}\''],
}
OTHERS = {
    "{0}.mood": ["'sad'", "'ok'"],
    "{0}.small": ["1", "99"],
    "{0}.pair": ["'(1,\"a b\")'"],
    "{0}.mood[]": ["'{{sad,ok}}'"],
    "{0}.small[]": ["'{{1,2}}'"],
    "regclass": ["'pg_class'"],
    "money": ["1234.5"],
    "inet": ["'10.0.0.1'", "'10.0.0.0/8'"],
    "int4range": ["'[1,5)'"],
    "bit(3)": ["'101'"],
    "point": ["'(1,2)'"],
    "numeric(9,3)": ["'NaN'", "1"],
    "bigint[]": ["'{{{{1,2}},{{3,4}}}}'", "'[0:1]={{1,2}}'"],
}
VALUES = PORTABLE | OTHERS
# The engine types these by their values, and an append's cursor names its types. Either way can go on from the other's.
TYPED_BY_VALUES = ("numeric", "numeric(9,3)")


@pytest.fixture
def engine_reads(monkeypatch):
    """The tables that the local engine has read."""
    found, read = [], Postgres.read
    monkeypatch.setattr(Postgres, "read", lambda self, name, *more: found.append(name) or read(self, name, *more))
    return found


class Twins:
    """Loads one source into two targets: one in the usual way, and one by way of the local engine."""

    def __init__(self, new_store, monkeypatch, mode, watermark):
        self.monkeypatch = monkeypatch
        self.source = new_store("postgres")
        self.source.sql(OWN_TYPES.format(self.source.name))
        self.sync = Sync(self.source, None, mode, watermark)
        self.targets = [new_store("postgres"), new_store("postgres")]

    def in_targets(self, statement):
        for target in self.targets:
            target.sql(statement)

    def run(self, **options):
        """Requires that both end alike, and gives the first one's result."""
        passed = self._outcome(self.targets[0], options)
        with self.monkeypatch.context() as patch:
            patch.setattr(RunPlan, "may_pass_through", lambda plan, task: False)
            local = self._outcome(self.targets[1], options)
        assert passed[1:] == local[1:]
        return passed[0]

    def _outcome(self, target, options):
        self.sync.target = target
        result = self.sync.attempt(**options)
        loads = [repr(loaded._replace(seconds=0)) for loaded in result.loads]
        told = "\n".join([said(result), *loads]).replace(target.name, "SCHEMA")
        exists = target.sql("SELECT 1 WHERE to_regclass('dst') IS NOT NULL")
        return result, told, [item.rule for item in result.diagnostics], *(contents(target) if exists else ())


def contents(store):
    """A target's definition, its rows as text, and its state."""
    columns = store.sql(
        "SELECT attname, format_type(atttypid, atttypmod) AS type, attnotnull FROM pg_attribute"
        " WHERE attrelid = 'dst'::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum"
    )
    table = store.sql(
        "SELECT reloptions, relreplident, ARRAY(SELECT indexrelid::regclass::text FROM pg_index WHERE indrelid = oid)"
        " FROM pg_class WHERE oid = 'dst'::regclass"
    )
    # The engine gives all of a batch's unlimited decimals as many places as the longest has.
    templates = {"numeric": 'trim_scale("{}")', "valid_from": "{} IS NULL", "valid_to": "{} IS NULL"}
    cells = (templates.get(c["attname"], templates.get(c["type"], '"{}"')).format(c["attname"]) for c in columns)
    rows = sorted(row["row"] for row in store.sql(f"SELECT ROW({', '.join(cells)})::text AS row FROM dst"))
    states = [json.loads(row["content"]) for row in store.rows("_tidegate_state") or ()]
    for state in states:
        del state["last_load"]["loaded_at"]
    for cursor in (cursor for state in states for cursor in state["pipelines"]["sync"]["sources"].values()):
        # A hold has the time of its own run.
        cursor["holds"] = [hold["floor"] for hold in cursor.get("holds", ()) if "read_at" in hold]
        if any(column["type"] in TYPED_BY_VALUES for column in columns):
            cursor["covered"] = cursor["seen"] = None
    return columns, table, rows, states


@pytest.fixture
def twins(new_store, monkeypatch):
    return lambda mode, watermark="at": Twins(new_store, monkeypatch, mode, watermark)


@pytest.mark.parametrize(
    "kinds", [PORTABLE, *({kind: values} for kind, values in OTHERS.items())], ids=lambda k: next(iter(k))
)
def test_every_type_arrives_as_it_does_through_the_engine(twins, engine_reads, kinds):
    both = twins("merge")
    definitions = ", ".join(f"c{number} {kind}" for number, kind in enumerate(kinds))
    statements = [f'CREATE TABLE src (id integer, "at" timestamp, {definitions})']
    for key in range(5):
        cells = (f"CAST({[*values, 'NULL'][key % (len(values) + 1)]} AS {kind})" for kind, values in kinds.items())
        statements.append(f"INSERT INTO src VALUES ({key}, '{at(key)}', {', '.join(cells)})")
    both.source.sql("; ".join(statements).format(both.source.name))
    assert both.run().loads[0].rows == 5
    both.source.sql("UPDATE src SET id = id + 1")
    assert both.run().ok
    needs_engine = next(iter(kinds)) in ("money", "{0}.mood[]")
    assert len(engine_reads) == (4 if needs_engine else 2)


class History:
    """Changes a source table at random, between loads."""

    def __init__(self, store, chance):
        self.store, self.chance = store, chance
        self.watermark_type = chance.choice(["timestamp", "timestamptz", "date", "bigint"])
        self.kinds = {f"c{number}": chance.choice([*VALUES]) for number in range(3)}
        self.clock = self.last_key = 0
        definitions = ", ".join(f"{name} {kind}" for name, kind in self.kinds.items())
        self.sql(f'CREATE TABLE src (id integer, "at" {self.watermark_type}, {definitions})')

    def sql(self, statement):
        self.store.sql(statement.format(self.store.name))

    def now(self):
        self.clock += self.chance.choice([0, 1, 2000])
        return self.clock if self.watermark_type == "bigint" else f"'{at(self.clock)}'"

    def value(self, kind):
        return f"CAST({self.chance.choice([*VALUES[kind], 'NULL'])} AS {kind})"

    def insert(self, key=None, watermark=None):
        self.last_key += 1
        cells = [key or self.last_key, watermark or self.now(), *map(self.value, self.kinds.values())]
        self.sql(f'INSERT INTO src (id, "at", {", ".join(self.kinds)}) VALUES ({", ".join(map(str, cells))})')

    def change(self):
        chance, name, kind = self.chance, self.chance.choice([*self.kinds]), self.chance.choice([*VALUES])
        for _ in range(chance.randint(0, 4)):
            self.insert()
        event = chance.choice(["update", "repeat", "copy", "no key", "unmarked", "future", "add", "drop", "retype", ""])
        if event == "update":
            self.sql(f'UPDATE src SET {name} = {self.value(self.kinds[name])}, "at" = {self.now()} WHERE id % 2 = 0')
        elif event == "repeat":
            self.insert(key=self.last_key)
        elif event == "copy":
            self.sql(f"INSERT INTO src SELECT * FROM src WHERE id = {self.last_key}")
        elif event == "no key":
            self.insert(key="NULL")
        elif event == "unmarked":
            self.insert(watermark="NULL")
        elif event == "future" and self.watermark_type != "bigint":
            self.insert(watermark=chance.choice(["'infinity'", "'2999-01-01'"]))
        elif event == "add":
            self.kinds[name := f"n{chance.randrange(10**6)}"] = kind
            self.sql(f"ALTER TABLE src ADD {name} {kind}")
        elif event == "drop" and len(self.kinds) > 1:
            del self.kinds[name]
            self.sql(f"ALTER TABLE src DROP {name}")
        elif event == "retype":
            self.kinds[name] = kind
            self.sql(f"ALTER TABLE src ALTER {name} TYPE {kind} USING {self.value(kind)}")


@pytest.mark.parametrize("seed", range(3 * EFFORT))
@pytest.mark.parametrize("mode", MODES)
def test_a_random_history_loads_as_it_does_through_the_engine(twins, mode, seed):
    chance = random.Random(f"{mode} {seed}")
    both = twins(mode, "at" if mode != "overwrite" and chance.random() < 0.7 else None)
    if chance.random() < 0.3:
        both.sync.target_keys = {"primary_key": ["id"]}
    history = History(both.source, chance)
    for _ in range(4):
        history.change()
        if not both.run(full_refresh=chance.random() < 0.2).ok:
            history.sql("DELETE FROM src WHERE id IS NULL OR id IN (SELECT id FROM src GROUP BY 1 HAVING count(*) > 1)")


@pytest.mark.parametrize("kind", TYPED_BY_VALUES)
def test_an_append_goes_on_from_a_cursor_of_the_other_way(new_store, monkeypatch, kind):
    sync = Sync(new_store("postgres"), new_store("postgres"), columns={"id": "int", "v": kind, "at": "timestamp"})
    for turn, value in enumerate(["1.50", "2.125", "NaN", "3"]):
        is_passed = turn % 2 == 0
        monkeypatch.setattr(RunPlan, "may_pass_through", lambda plan, task, is_passed=is_passed: is_passed)
        sync.add((turn, value, at(1)))
        assert sync.run() == 1


ROWS = [(1, "a", at(1)), (2, None, at(2)), (3, "c", at(30))]


@pytest.mark.parametrize(
    ("rows", "rule"),
    [
        ([(1, "newer", at(9))], None),
        ([(1, "a", at(1))], None),
        ([(1, "other", at(1))], "repeated-key"),
        ([(None, "a", at(1))], "null-key"),
    ],
)
def test_a_first_load_whose_key_cannot_be_built_ends_as_usual(twins, rows, rule):
    both = twins("merge")
    both.sync.put(*ROWS, *rows)
    errors = [item.rule for item in both.run().diagnostics if item.severity == "error"]
    assert errors == ([rule] if rule else [])


@pytest.mark.parametrize("mode", MODES)
def test_a_failed_check_keeps_the_rows_and_the_state_out(twins, engine_reads, mode):
    both = twins(mode, None if mode == "overwrite" else "at")
    both.sync.checks = [{"type": "not_null", "column": "v"}]
    for rows, is_loaded in ((ROWS, False), (ROWS[:1], True), (ROWS, False)):
        both.sync.put(*rows)
        assert both.run().ok == is_loaded
    assert len(both.targets[0].rows("dst")) == 1
    assert len(engine_reads) == 3


def test_an_empty_source_does_not_empty_its_target(twins):
    both = twins("overwrite", None)
    both.sync.put(*((number, "a", at(1)) for number in range(200)))
    both.run()
    both.sync.put()
    assert "had rows and now has none" in said(both.run())
    both.sync.source_keys = {"allow_empty": True}
    assert both.run().loads[0].removed == 200


@pytest.mark.parametrize("mode", MODES[:3])
@pytest.mark.parametrize(
    "table",
    [
        '(extra serial, "at" timestamp, v text, id bigint PRIMARY KEY)',
        '(id smallint, v varchar(1), "at" timestamptz)',
        '(id bigint, v text NOT NULL, "at" timestamp)',
        '(id bigint, v integer, "at" date)',
        '("ID" bigint, v text, "at" timestamp)',
        '(id bigint GENERATED ALWAYS AS IDENTITY, v text, "at" timestamp)',
        '(id bigint, v text, "at" timestamp) PARTITION BY LIST (id); CREATE TABLE rest PARTITION OF dst DEFAULT',
        '(id bigint PRIMARY KEY, v text, "at" timestamp); INSERT INTO dst VALUES (1);'
        " CREATE TABLE child AS SELECT 1 AS id; ALTER TABLE child ADD FOREIGN KEY (id) REFERENCES dst",
    ],
)
def test_a_table_that_a_user_made_is_loaded_as_usual(twins, mode, table):
    both = twins(mode, None)
    both.in_targets(f"CREATE TABLE dst {table}")
    both.sync.put(*ROWS)
    both.run()


@pytest.mark.parametrize("way", ["passthrough", "engine", "pushdown"])
def test_values_are_not_cast_to_the_type_that_a_column_had_when_the_run_began(new_store, monkeypatch, way):
    source = new_store("postgres")
    target = source if way == "pushdown" else new_store("postgres")
    sync = Sync(source, target, "merge", sql="FROM raw" if way == "engine" else None)
    sync.put(*ROWS)
    run = Load.run

    def altered_first(load):
        source.sql("ALTER TABLE src ALTER id TYPE numeric(9,1) USING id + 0.5")
        return run(load)

    with monkeypatch.context() as patch:
        patch.setattr(Load, "run", altered_first)
        assert "from bigint to numeric(9,1)" in sync.fail("source-changed")
    sync.run()
    assert sync.ids() == [1.5, 2.5, 3.5]


def test_a_small_integer_goes_into_money(twins):
    both = twins("merge", None)
    both.source.sql("CREATE TABLE src AS SELECT 1 AS id, 7::smallint AS v")
    both.in_targets("CREATE TABLE dst (id integer, v money)")
    assert both.run().loads[0].rows == 1


def test_a_null_item_stays_null_whatever_the_server_is_set_to(twins):
    both = twins("merge", None)
    both.source.sql("CREATE TABLE src AS SELECT 1 AS id, ARRAY['a', NULL] AS v")
    for target in both.targets:
        target.config = {"url": target.config["url"] + "?options=-carray_nulls%3Doff"}
    both.run()
    assert both.targets[1].rows("dst") == [{"id": 1, "v": ["a", None]}]


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        ("timestamp", ["0044-03-15 BC", "0001-12-31 BC", "2026-01-01"]),
        # As floats, these are equal.
        ("bigint", [2**60, 2**60 + 1, 2**60 + 1, 2**60 + 2]),
    ],
)
@pytest.mark.parametrize("sql", [None, "FROM raw"], ids=["passthrough", "engine"])
def test_an_append_follows_a_watermark_at_the_edge_of_its_type(new_store, sql, kind, values):
    sync = Sync(new_store("postgres"), new_store("postgres"), sql=sql, columns={"id": "int", "at": kind})
    for row in enumerate(values):
        sync.add(row)
        assert sync.run() == 1


def test_a_backfill_passes_through(twins, engine_reads):
    both = twins("append")
    both.sync.put(*ROWS[1:])
    both.run()
    both.sync.put(*ROWS)
    assert both.run(start=str(at(0)), end=str(at(5))).loads[0].rows == 1
    assert len(engine_reads) == 2


@pytest.mark.parametrize("mode", MODES[:3])
def test_rows_that_need_no_matching_are_written_once_and_need_no_engine(new_store, monkeypatch, mode):
    sync = Sync(new_store("postgres"), new_store("postgres"), mode, "at" if mode == "merge" else None)
    sync.put(*ROWS)
    monkeypatch.setattr(Session, "rows", None)
    with tcp_proxy(sync.target.port) as link:
        for store in (sync.source, sync.target):
            store.config = {"url": store.config["url"].replace(f":{store.port}/", f":{link.port}/")}
        assert sync.run() == 3
        assert b"FREEZE" in b"".join(link.sent)
        sync.run()
    assert (b"TEMP" in b"".join(link.sent).replace(b"'TEMPORARY'", b"")) == (mode == "merge")
    assert (sync.loaded.ran_in, sync.loaded.why_local) == (None, "")


@pytest.mark.parametrize("mode", ["append", "merge"])
def test_a_rebuilds_watermark_is_the_sources_whatever_becomes_of_the_rows(new_store, mode):
    sync = Sync(new_store("postgres"), new_store("postgres"), mode)
    sync.put(*ROWS)
    sync.run()
    sync.target.sql(
        "CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS"
        f" $$ BEGIN UPDATE {sync.target.name}.dst SET at = '{at(999)}' WHERE id = NEW.id; RETURN NULL; END $$;"
        " CREATE TRIGGER stamp AFTER INSERT ON dst FOR EACH ROW EXECUTE FUNCTION stamp()"
    )
    sync.target_keys = {"trigger_sets": ["at"]}
    sync.run(full_refresh=True)
    sync.add((4, "d", at(31)))
    sync.run()
    assert sync.ids() == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("kind", "mode", "deletes", "count"),
    [("postgres", "merge", "remove", 5000), ("postgres", "scd2", "remove", 9), ("mysql", "merge", "mark", 2500)],
)
def test_keys_pass_through_to_find_deletes(new_store, engine_reads, kind, mode, deletes, count):
    source, target = new_store(kind), new_store("postgres")
    sync = Sync(source, target, mode)
    sync.target_keys = {"deletes": deletes}
    source.put("src", {"id": "int", "at": "timestamp"}, [(n, at(20 * n)) for n in range(count) if n != 4])
    sync.run()
    # One of the new rows is below the watermark, so only its key shows it.
    source.sql("DELETE FROM src WHERE id IN (2, 7)")
    source.sql(f"INSERT INTO src VALUES (4, '{at(80)}'), ({count}, '{at(20 * count)}')")
    sync.run()
    present = [row["id"] for row in target.rows("dst") if not (row.get("valid_to") or row.get("_deleted_at"))]
    assert sorted(present) == [n for n in range(count + 1) if n not in (2, 7)]
    assert not engine_reads
