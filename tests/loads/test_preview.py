"""`pipeline preview`: what it tells, in each format, and what it leaves alone."""

import json
import random
import sys

import pytest
import servers
from conftest import EFFORT
from previewing import dump, previewed_and_run
from support import cli, said, write
from syncing import HEADER, Sync, at, connection, node, spec

import tidegate

SELECTS = ["id, v, n", "id, upper(v) AS v, n", "id, v, n, n * 2 AS twice", "id, n", "id, v, n * 1.5 AS n"]
MODES = [("overwrite", {}), ("merge", {"deletes": "remove"}), ("merge", {"deletes": "mark"}), ("scd2", {})]
VIEW_KINDS = ("duckdb", "sqlite", "postgres", "mysql")


def transform(name, text, *inputs, **keys):
    return {"id": name, "type": "sql", "code_ref": write(f"{name}.sql", text), "inputs": list(inputs), **keys}


class Shop:
    """A source, a target, a view or a table of that, totals of those, and a refresh. Each edit changes one of them."""

    def __init__(self, source, store, chance):
        self.source, self.store, self.chance = source, store, chance
        self.rows = {number: (number, f"v{number}", number % 3) for number in range(12)}
        self.select, self.least, self.limit = SELECTS[0], 0, 100
        self.mode, self.keys = chance.choice(MODES)

    def edit(self):
        chance = self.chance
        for number in chance.sample(range(15), 4):
            self.rows[number] = (number, chance.choice(["a", "A", "", None]), chance.randrange(4))
        del self.rows[chance.choice(list(self.rows))]
        self.select, self.least = chance.choice(SELECTS), chance.randrange(2)
        self.limit = chance.choice([100, 100, 100, 2])

    def file(self):
        self.source.put("src", {"id": "int", "v": "text", "n": "int"}, self.rows.values())
        store, home = self.store, "a" if self.source is self.store else "b"
        middle = "view" if store.type in VIEW_KINDS else "overwrite"
        first = {"write_mode": self.mode, "primary_key": ["id"], "on_missing_column": "drop", **self.keys}
        if self.mode == "overwrite":
            del first["on_missing_column"]
        return spec(
            connections=[connection(name, each) for name, each in {"a": self.source, home: store}.items()],
            sources=[node("raw", "a", self.source, "src", load_mode="full")],
            transforms=[
                transform("clean", f"SELECT {self.select} FROM raw", "raw"),
                transform("some", f"SELECT id, n FROM items WHERE id >= {self.least}", "items"),
                transform("sums", "SELECT id % 3 AS part, count(*) AS many FROM chosen GROUP BY 1", "chosen"),
                transform("counts", "SELECT id % 2 AS part, sum(id) AS ids FROM items GROUP BY 1", "items"),
            ],
            targets=[
                node("items", home, store, "items", input="clean", **first),
                node("chosen", home, store, "chosen", input="some", write_mode=middle),
                node("totals", home, store, "totals", input="sums", write_mode="overwrite"),
                node("halves", home, store, "halves", input="counts", write_mode="refresh", refresh_by=["part"]),
            ],
            checks=[{"id": "small", "type": "range", "target": "items", "column": "n", "max": self.limit}],
        )


@pytest.mark.parametrize("seed", range(EFFORT))
@pytest.mark.parametrize("kind", ["duckdb", "sqlite", "csv", "postgres", "mysql"])
def test_random_edits_of_rows_and_columns(new_store, kind, seed):
    store = new_store(kind)
    shop = Shop(store if kind == "postgres" else new_store("sqlite"), store, random.Random(f"{kind} {seed}"))
    for _ in range(2 if EFFORT == 1 else 6):
        keys = {"items": ["id"], "chosen": [], "totals": [], "halves": []}
        shown, _ = previewed_and_run(shop.file(), store, keys, full_refresh=shop.chance.random() < 0.25)
        assert shown.targets, said(shown)
        assert kind == "mysql" or not any(item.caveats for item in shown.targets)
        shop.edit()


def loaded(source, target, mode="merge", **settings):
    sync = Sync(source, target, mode, **{"watermark": None, **settings})
    sync.put((1, "a", at(1)), (2, "b", at(2)), (3, "c", at(3)))
    sync.run()
    return sync


def shown(sync, **options):
    result = tidegate.preview(sync.file(), options=tidegate.RunOptions(**options))
    assert result.ok, said(result)
    return result.targets[0]


def counts(item):
    return item.added, item.changed, item.removed


@pytest.mark.parametrize("kind", ["s3", "bigquery"])
def test_a_remote_target_keeps_its_rows_and_its_watermark(new_store, kind):
    sync = loaded(new_store("sqlite"), new_store(kind), watermark="at")
    sync.add((2, "B", at(20)), (4, "d", at(21)))
    before = sync.rows()
    assert counts(shown(sync)) == (1, 1, 0)
    assert (sync.rows(), sync.run()) == (before, 2)


def test_a_backfill_shows_only_its_range(new_store):
    sync = loaded(new_store("sqlite"), new_store("duckdb"), watermark="at")
    sync.put((1, "A", at(1)), (2, "B", at(2)), (3, "C", at(3)))
    [example] = shown(sync, start=str(at(2)), end=str(at(3))).examples
    assert example == ("changed", {"id": "2"}, {"v": "b"}, {"v": "B"})


def test_columns_and_examples_in_each_format(new_store):
    sync = loaded(new_store("sqlite"), new_store("duckdb"), "overwrite", sql="SELECT id, v, 1 AS n, 0 AS old FROM raw")
    sync.target_keys = {"primary_key": ["id"]}
    sync.checks = [{"type": "not_null", "column": "id"}]
    sync.sql = "SELECT id, v, CASE id WHEN 2 THEN 1.5 ELSE 1 END AS n, nullif(id, 1) AS new FROM raw"
    sync.put((1, "a", at(1)), (2, "b", at(2)), (4, "```\n@all <b>\x1b[2J", at(3)))
    command = ["pipeline", "preview", sync.file(), "--full-refresh"]
    details = [
        "~ column n INTEGER -> DECIMAL(11,1)",
        "+ column new BIGINT",
        "- column old INTEGER",
        r"+ id = 4: v = '```\n@all <b>\x1b[2J', n = 1, new = 4",
        "- id = 3: v = 'c', n = 1",
        "~ id = 2: n 1 -> 1.5, new null -> 2",
        "1 check would pass",
    ]
    assert cli(*command).stdout.splitlines()[:-1] == [
        "out: 1 added, 1 changed, 1 removed",
        *(f"  {line}" for line in details),
    ]
    page = cli(*command, "--format", "markdown").stdout.splitlines()
    assert "| out | 1 | 1 | 1 |  |" in page
    assert page[-len(details) - 2 :] == ["````diff", *details, "````"]
    [target] = json.loads(cli(*command, "--format", "json").stdout)["targets"]
    assert [target[name] for name in ("target", "added", "changed", "removed")] == ["out", 1, 1, 1]
    assert target["columns"][1] == {"name": "new", "before": None, "after": "BIGINT"}


def test_it_exits_with_1_if_a_check_would_fail(new_store):
    sync = loaded(new_store("sqlite"), new_store("parquet"), checks=[{"type": "not_null", "column": "v"}])
    sync.add((4, None, at(4)))
    lines = cli("pipeline", "preview", sync.file(), status=1).stdout.splitlines()
    assert lines[0] == "out: would fail"
    assert lines[1].startswith("  check c0 would fail: ")


def test_no_secret_is_shown(new_store, monkeypatch):
    monkeypatch.setenv("API_TOKEN", secret := "canary-" + "x7" * 50)
    sync = Sync(new_store("sqlite"), new_store("duckdb"), "overwrite", None, "SELECT '${API_TOKEN}' AS t FROM raw")
    sync.put((1, "a", at(1)))
    item = shown(sync)
    assert item.examples[0].after == {"t": "***"}
    assert secret[:10] not in repr(item)


def test_only_the_chosen_targets_are_loaded(new_store):
    shop = Shop(new_store("sqlite"), store := new_store("duckdb"), random.Random(0))
    tidegate.run(shop.file())
    shop.rows[20] = (20, "new", 1)
    result, _ = previewed_and_run(shop.file(), store, {"totals": []}, targets=("totals",))
    assert [(item.target, *counts(item)) for item in result.targets] == [("totals", 0, 0, 0)]


@pytest.mark.parametrize("kind", ["duckdb", "parquet", "postgres"])
def test_a_source_that_names_a_target_reads_its_stand_in(new_store, kind):
    sync = loaded(new_store("sqlite"), store := new_store(kind))
    sync.add((4, "d", at(4)))
    with open(sync.file()) as file:
        content = json.load(file)
    content["sources"].append(node("again", "b", store, "dst", load_mode="full"))
    content["targets"][0]["input"] = "raw"
    content["targets"].append(node("copy", "b", store, "copy", input="again", write_mode="overwrite"))
    item = tidegate.preview(spec(**content)).targets[1]
    assert (item.added, item.caveats) == (4, ())
    if kind == "postgres":
        store.sql("CREATE VIEW seen AS SELECT * FROM dst")
        content["sources"][1]["object"] = store.object("seen")
        assert tidegate.preview(spec(**content)).targets[1].caveats == (
            "'again' was read as it is now, though 'out' would change it",
        )


@pytest.mark.parametrize("kind", ["duckdb", "sqlite", "parquet", "postgres"])
def test_a_load_goes_through_in_the_middle_of_a_preview(new_store, kind):
    sync = loaded(source := new_store("sqlite"), store := new_store(kind))
    sync.add((4, "d", at(4)))
    sync.sql = "SELECT *, 1 AS more FROM raw"
    load = [sys.executable, "-m", "tidegate", "pipeline", "run", sync.file()]
    code = f"import subprocess\ndef transform(raw):\n    subprocess.check_call({load})\n    return raw\n"
    file = spec(
        "waiting.json",
        connections=[connection("a", source), connection("b", store)],
        sources=[node("raw", "a", source, "src", load_mode="full")],
        transforms=[{"id": "wait", "type": "python", "code_ref": write("wait.py", code), "inputs": ["raw"]}],
        targets=[node("out", "b", store, "dst", write_mode="merge", primary_key=["id"])],
    )
    result = tidegate.preview(file)
    assert result.ok, said(result)
    assert counts(result.targets[0]) == (1, 0, 0)
    assert "more" in store.columns("dst")


def made_by_hand(new_store, *statements):
    store = new_store("postgres")
    for statement in statements:
        store.sql(statement)
    sync = Sync(store, store, "merge", None)
    sync.put((1, "a", at(1)), (2, "b", at(2)))
    sync.run()
    return sync, store


def test_no_sequence_moves_and_no_statement_runs(new_store):
    table = "CREATE TABLE dst (id serial, v text, at timestamp, a serial, b int GENERATED ALWAYS AS IDENTITY)"
    sync, store = made_by_hand(new_store, table, "CREATE TABLE log (n int)")
    sync.target_keys = {"after_sql": [f"INSERT INTO {store.name}.log VALUES (1)"]}
    sync.add((70, "c", at(3)))
    before, item = dump(store), shown(sync)
    assert dump(store) == before
    assert (item.examples[0].after["a"], item.examples[0].after["b"]) == ("3", "3")
    assert item.caveats == ("its after_sql was not run",)


@pytest.mark.parametrize("place", ["default", "transform"])
def test_a_function_that_would_write_stops_the_preview(new_store, place):
    sync, store = made_by_hand(new_store, "CREATE SEQUENCE numbers")
    number = f"nextval('{store.name}.numbers') + 1"
    if place == "default":
        store.sql(f"ALTER TABLE dst ADD n bigint DEFAULT {number}")
    else:
        sync.sql, sync.transform_keys = f"SELECT *, {number} AS n FROM raw", {"dialect": "postgres"}
    sync.add((3, "c", at(3)))
    before = dump(store)
    assert cli("pipeline", "preview", sync.file(), status=2).stdout.startswith("out: could not be previewed\n")
    assert dump(store) == before


@pytest.mark.parametrize("route", ["passthrough", "engine", "same connection"])
def test_a_source_view_that_would_write_stops_the_preview(new_store, route):
    sync, store = made_by_hand(new_store, "CREATE SEQUENCE numbers")
    store.sql("CREATE VIEW counted AS SELECT * FROM src WHERE nextval('numbers') > 0")
    sync.table, store.is_apart = "counted", route != "same connection"
    if route != "passthrough":
        # Only the local engine has this function.
        sync.sql, sync.may_give_way = "SELECT * FROM raw WHERE jaccard('ab', 'ab') = 1", True
    before, result = dump(store), tidegate.preview(sync.file())
    assert dump(store) == before
    assert not result.ok and not result.would_fail, said(result)
    sync.run()


@pytest.mark.parametrize("holder", ["TYPE fresh AS ENUM ('a')", "MATERIALIZED VIEW fresh AS SELECT * FROM src"])
def test_a_name_that_is_taken_fails_as_in_the_run(new_store, holder):
    sync, store = made_by_hand(new_store)
    store.sql(f"CREATE {holder}")
    sync.target_table, sync.mode = "fresh", "overwrite"
    result = tidegate.preview(sync.file())
    assert result.would_fail, said(result)
    assert not sync.attempt().ok


def test_the_clock_a_function_and_a_missing_right_are_caveats(new_store):
    sync, store = made_by_hand(new_store)
    store.sql(f"CREATE FUNCTION most() RETURNS bigint LANGUAGE sql AS 'SELECT max(id) FROM {store.name}.dst'")
    sync.sql = f"SELECT *, now() AS seen, {store.name}.most() AS most FROM raw"
    sync.mode, sync.transform_keys = "overwrite", {"dialect": "postgres"}
    clock, function = shown(sync).caveats
    assert "the clock" in clock and "'most' may have read 'dst'" in function
    user = f"{store.name}_reader"
    store.sql(f"CREATE USER {user} PASSWORD '{servers.PASSWORD}' IN ROLE pg_read_all_data")
    store.config = {"url": store.config["url"].replace("//tide:", f"//{user}:")}
    sync.sql, sync.target_table = None, "fresh"
    [caveat] = shown(sync).caveats
    assert caveat.startswith("this user may not make it")
    assert not sync.attempt().ok


def test_a_database_file_that_cannot_be_copied_gives_status_2(new_store):
    sync = Sync(new_store("sqlite"), store := new_store("duckdb"), "overwrite", None)
    sync.put((1, "a", at(1)))
    store.config = {"path": write("plain", "x") + "/a.duckdb"}
    assert "Not a directory" in cli("pipeline", "preview", sync.file(), status=2).stderr


@pytest.mark.parametrize(
    "obstacle",
    [
        "ALTER TABLE dst ADD CHECK (v <> 'a') NOT VALID",
        "CREATE UNIQUE INDEX ON dst (upper(v))",
        "CREATE TABLE known AS SELECT id FROM dst; ALTER TABLE known ADD UNIQUE (id);"
        " ALTER TABLE dst ADD FOREIGN KEY (id) REFERENCES known (id)",
        "CREATE TABLE child (id bigint REFERENCES dst); INSERT INTO child VALUES (2)",
        "CREATE VIEW times AS SELECT at FROM dst",
    ],
)
def test_what_the_real_table_would_refuse_is_refused(new_store, obstacle):
    sync, store = made_by_hand(new_store)
    store.sql(obstacle)
    sync.put((1, "a", at(1)), (3, "a", at(3)))
    sync.sql, sync.target_keys = "SELECT id, v FROM raw", {"deletes": "remove", "on_missing_column": "drop"}
    result = tidegate.preview(sync.file())
    assert result.would_fail, said(result)
    sync.fail(next(item.rule for item in result.diagnostics if item.severity == "error"))


def test_behind_a_pooler_the_copy_is_local(new_store):
    sync, store = made_by_hand(new_store)
    sync.put((1, "A", at(1)), (3, "c", at(3)))
    with servers.pgbouncer(store.port, 2) as port:
        store.config = {"url": store.config["url"].replace(str(store.port), str(port))}
        item = shown(sync)
    assert counts(item) == (1, 1, 0)
    assert "a pooler" in item.caveats[0]


def test_a_project_with_a_replicated_table_and_a_model(new_store):
    app, store = new_store("sqlite"), new_store("duckdb")
    app.sql("CREATE TABLE items (id INTEGER PRIMARY KEY, n INTEGER)")
    app.sql("INSERT INTO items VALUES (1, 5), (2, 6)")
    project = {
        "pipeline": HEADER,
        "connections": [connection("app", app), connection("home", store)],
        "replicate": [{"from": "app", "to": "home", "schema": "main", "tables": ["*"]}],
        "models": {"path": "models", "connection_ref": "home", "schema": "main"},
    }
    write("tidegate.yml", json.dumps(project))
    write("models/total.sql", "SELECT sum(n) AS n FROM items")
    keys = {"items": ["id"], "total": []}
    previewed_and_run(None, store, keys)
    app.sql("UPDATE items SET n = 7 WHERE id = 2")
    result, _ = previewed_and_run(None, store, keys)
    assert list(map(counts, result.targets)) == [(0, 1, 0), (1, 0, 1)]


def test_rows_that_a_trigger_would_mend_are_no_sure_failure(new_store):
    sync, _ = made_by_hand(
        new_store,
        "CREATE TABLE dst (id bigint, v text NOT NULL, at timestamp)",
        "CREATE FUNCTION fill() RETURNS trigger LANGUAGE plpgsql"
        " AS $$ BEGIN NEW.v = coalesce(NEW.v, '-'); RETURN NEW; END $$",
        "CREATE TRIGGER fill BEFORE INSERT ON dst FOR EACH ROW EXECUTE FUNCTION fill()",
    )
    sync.mode, sync.content, sync.target_keys = "overwrite", [(3, None, at(3))], {"trigger_sets": ["v"]}
    sync.add()
    result = tidegate.preview(sync.file())
    assert (result.ok, result.would_fail) == (False, False)
    assert (result.targets[0].status, result.targets[0].caveats) == ("unknown", ("its triggers were not run",))
    assert sync.run() == 1
