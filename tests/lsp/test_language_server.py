"""`tidegate lsp` as an editor sees it."""

import gzip
import os
import random
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from editing import CURSOR, Editor, uri
from listening import listener
from lsprotocol import types
from support import write

import tidegate
from tidegate.cli.root import tidegate as command

pytestmark = pytest.mark.slow

HEADER = "pipeline: {name: shop, description: d, owner: a@example.com, environment: test, schedule: 0 6 * * *}\n"
CONNECTIONS = """\
connections:
  - {id: files, type: file, config: {path: data}}
  - {id: wh, type: duckdb, config: {path: wh.duckdb}}
"""
PROJECT = f"""\
{HEADER}include: [../connections.yml]
sources:
  - {{id: raw_orders, connection_ref: files, object: orders.csv}}
  - {{id: people, connection_ref: wh, object: raw.people, columns: {{person: int, Full Name: text, order: int}}}}
models: {{path: models, connection_ref: wh, schema: marts}}
"""
ORDERS = """\
/* tidegate
columns: {amount: In euros}
*/
SELECT id, city, euros(cents) AS amount FROM raw_orders
"""
TESTS = """\
tests:
  - name: adds up
    transform: daily
    given:
      orders: [{city: a, amount: 1}]
    expect: [{city: a, revenue: 1}]
"""
SPEC = f"""\
{HEADER}{CONNECTIONS}sources:
  - {{id: src, type: file, connection_ref: files, object: orders.csv, load_mode: full}}
transforms:
  - {{id: clean, type: sql, code_ref: sql/clean.sql, inputs: [src]}}
targets:
  - id: out
    type: duckdb
    connection_ref: wh
    object: out
    input: clean
    write_mode: merge
    primary_key: [id]
"""
STEPS = """\
steps:
  - name: first
    command: select
    args:
      input: data/orders.csv
      filter: cents > 0
  - name: second
    command: sort
    args:
      by: city
      output: out.csv
"""
SCHEMAS = """\
format: 1
connections:
  app:
    default_schema: public
    tables:
      public.users:
        primary_key: [id]
        columns: {id: BIGINT, email: VARCHAR, Plan: VARCHAR}
"""
CSV = "id,city,cents\n1,Cork,250\n"
DAILY, MODEL, YML = "shop/models/daily.sql", "shop/models/orders.sql", "shop/tidegate.yml"
PASSWORD = "hunter2_very_secret"


@pytest.fixture(scope="module")
def process(tmp_path_factory):
    """One server for all the tests. Its S3 and its catalog are a listener, which must stay silent."""
    scratch = tmp_path_factory.mktemp("server")
    with listener() as remote:
        keys = {"AWS_ENDPOINT_URL": remote.url, "AWS_ACCESS_KEY_ID": "a", "AWS_SECRET_ACCESS_KEY": "b"}
        editor = Editor(os.environ | keys | {"TMPDIR": str(scratch), "SHOP_PASSWORD": PASSWORD})
        editor.remote, editor.scratch = remote, scratch
        yield editor
        assert editor.quit() == 0


@pytest.fixture
def editor(process, folder):
    files = {YML: PROJECT, MODEL: ORDERS, DAILY: "SELECT city, sum(amount) AS revenue FROM orders GROUP BY 1\n"}
    files["shop/models/names.sql"] = "SELECT person FROM people"
    files |= {"shop/macros.sql": "\nCREATE MACRO euros(c) AS c * 0.01;\n", "shop/tests/daily.yml": TESTS}
    files |= {"connections.yml": CONNECTIONS, "data/orders.csv": CSV, "steps.yml": STEPS, "spec.yml": SPEC}
    for path, text in (files | {"sql/clean.sql": "SELECT id, city FROM src\n"}).items():
        write(path, text)
    with process.working_in(folder):
        yield process


def marked(text, old, new):
    assert old in text
    return text.replace(old, new, 1)


def test_every_kind_of_file_is_checked_unsaved_and_cleared(editor):
    for path, old, new, rule in [
        ("steps.yml", "city", "cty", "unknown-column"),
        ("spec.yml", "write_mode", "write_mod", "unknown-key"),
        ("sql/clean.sql", "city", "cty", "unknown-column"),
        (YML, "schema", "shema", "unknown-key"),
        ("connections.yml", "config", "confg", "unknown-key"),
        (MODEL, "columns", "colums", "unknown-key"),
        (DAILY, "amount", "amont", "unknown-column"),
        ("shop/tests/daily.yml", "revenue", "revenu", "unknown-column"),
        ("shop/macros.sql", "CREATE", "CREAT", "bad-macro"),
    ]:
        good = Path(path).read_text()
        assert editor.edit(path) == []
        assert any(rule == code and new in text for code, text in editor.edit(path, marked(good, old, new))), path
        assert editor.edit(path, good) == []
        editor.close(path)


def test_the_diagnostics_are_those_of_validate(editor):
    text = "/* tidegate\nwrite_mode: merg\n*/\nSELECT cty FROM orders"
    editor.edit(DAILY, text)
    shown = {(item.code, item.message) for items in editor.diagnostics.values() for item in items}
    write(DAILY, text)
    expected = {(item.rule, f"{item.message}\n{item.hint}".strip()) for item in tidegate.validate("shop").diagnostics}
    assert shown == expected and len(shown) >= 2


def test_a_mistake_shows_in_a_closed_file_until_the_edit_is_dropped(editor):
    editor.edit(MODEL, marked(ORDERS, "city", "city AS town"))
    assert editor.findings(DAILY) == [("unknown-column", "city")]
    editor.close(MODEL)
    assert editor.findings(DAILY) == []


def test_a_change_on_disk_is_noticed(editor):
    editor.edit(DAILY)
    write(MODEL, marked(ORDERS, "city", "city AS town"))
    event = types.FileEvent(uri(MODEL), types.FileChangeType.Changed)
    editor.tell(editor.client.workspace_did_change_watched_files, types.DidChangeWatchedFilesParams([event]))
    editor.settle()
    assert editor.findings(DAILY) == [("unknown-column", "city")]


def test_half_of_a_character_hides_no_mistake(editor):
    editor.send(DAILY, "SELECT '\ud83d' AS city, nope AS revenue FROM orders")
    editor.settle()
    assert [item.code for item in editor.diagnostics[uri(DAILY)]] == ["unknown-column"]


def test_a_deleted_model_has_no_definition(editor):
    editor.edit(DAILY)
    os.remove(MODEL)
    assert editor.definition(DAILY, "SELECT city FROM ord‸ers") is None


def test_the_editors_folder_may_be_renamed_under_it(editor, folder):
    editor.edit("spec.yml")
    sql, moved = str(folder / "sql/clean.sql"), folder.with_name(f"{folder.name} moved")
    editor.edit(sql)
    folder.rename(moved)
    try:
        editor.items(sql, "WITH a AS (SELECT id FROM src) SELECT ‸ FROM a")
        assert {"internal", "missing-input"} & {i.code for i in editor.diagnostics[uri(folder / "spec.yml")]} == {
            "missing-input"
        }
    finally:
        moved.rename(folder)
    assert editor.offers(sql, "WITH a AS (SELECT id FROM src) SELECT ‸ FROM a") == ["id"]


def test_a_new_model_and_a_project_that_is_broken_from_the_start(editor):
    write(YML, PROJECT + "  - [")
    editor.edit("shop/models/né w/new.sql", "SELECT cty FROM orders")
    assert [rule for rule, _ in editor.findings(YML)] == ["syntax"]
    assert editor.edit(YML, PROJECT) == []
    assert editor.findings("shop/models/né w/new.sql") == [("unknown-column", "cty")]


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_positions_count_utf_16(editor, line_end):
    sql = f"-- \u2028 \x0c{line_end}SELECT '😀é😀' AS a, cty FROM orders"
    assert ("unknown-column", "cty") in editor.edit(DAILY, sql)
    assert editor.fixed(DAILY, sql) == sql.replace("cty", "city")
    assert editor.hover(DAILY, sql.replace("cty", "‸city")).startswith("city: ")
    steps = "\ufeff# \u2028\n" + marked(
        STEPS, "args:\n      by: city\n      output: out.csv", "args: {output: 😀.csv, by: cty}"
    )
    assert editor.edit("steps.yml", steps.replace("\n", line_end)) == [("unknown-column", "cty")]


def test_a_burst_is_validated_once(editor):
    editor.edit(DAILY)
    editor.published.clear()
    editor.send(DAILY, *(f"SELECT city, {n} AS revenue FROM orders" for n in range(30)))
    editor.until_published()
    editor.settle()
    assert [params.version for params in editor.published] == [editor.version]


@pytest.mark.parametrize(
    ("path", "right", "wrong"),
    [
        ("steps.yml", "city", "cty"),
        ("steps.yml", "cents", "cent"),
        ("steps.yml", "sort", "sortt"),
        ("steps.yml", "filter", "filtr"),
        ("steps.yml", "data/orders.csv", "data/order.csv"),
        ("spec.yml", "merge", "merg"),
        ("spec.yml", "input: clean", "input: clen"),
        ("spec.yml", "[id]", "['idd']"),
        ("spec.yml", "sql/clean.sql", "sql/clen.sql"),
        (YML, "connection_ref: files", "connection_ref: file"),
        (DAILY, "orders", "ordrs"),
        (MODEL, "columns", "colums"),
    ],
)
def test_a_quick_fix_mends_a_typo(editor, path, right, wrong):
    good = Path(path).read_text()
    assert editor.fixed(path, marked(good, right, wrong)).replace("'", "") == good


def test_a_quick_fix_keeps_what_stands_around_the_name(editor):
    assert editor.fixed(DAILY, "SELECT p.fullname FROM people p") == 'SELECT p."Full Name" FROM people p'
    assert editor.fixed(DAILY, 'SELECT "ful name" FROM people') == 'SELECT "Full Name" FROM people'
    steps = "variables: {folder: data}\n" + marked(STEPS, "data/", "${folder}/")
    assert editor.fixed("steps.yml", marked(steps, "${folder}", "${foldr}")) == steps
    steps = marked(STEPS, "by: city", "by: city\n      input: $first")
    assert editor.fixed("steps.yml", marked(steps, "$first", "$frst")) == steps


COLUMNS, RAW = ["id", "city", "amount"], ["id", "city", "cents"]
WITH = "WITH a AS (SELECT id AS n, euros(cents) AS e FROM raw_orders), b AS (SELECT * FROM a)\n"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("SELECT ‸ FROM orders", [*COLUMNS, "euros"]),
        ("SELECT city FROM orders WHERE (am‸", [*COLUMNS, "euros"]),
        ("SELECT o.‸ FROM marts.orders AS o JOIN raw_orders r ON true", COLUMNS),
        ("SELECT 1 FROM orders o WHERE EXISTS (SELECT 1 FROM raw_orders r WHERE r.id = o.‸)", COLUMNS),
        ("SELECT id FROM orders UNION SELECT sum(‸) FROM raw_orders", [*RAW, "euros"]),
        ("SELECT people.‸ FROM raw.people", ["person", "Full Name", "order"]),
        (WITH + "SELECT b.‸ FROM b", ["n", "e"]),
        ("SELECT 1 FROM ‸", ["raw_orders", "people", "orders", "names", "raw.people", "marts.orders", "marts.names"]),
        ("SELECT 'a‸' FROM orders", []),
        ("SELECT id -- a‸\nFROM orders", []),
        ("/* tidegate\nprimary_key: [city, ‸\n*/ SELECT", ["city", "revenue"]),
        ("/* tidegate\nchecks:\n  - unique: ‸\n*/ SELECT", ["city", "revenue"]),
        ("/* tidegate\nchecks:\n  - {column: city, to: orders, to_column: ‸}\n*/ SELECT", COLUMNS),
        ("/* tidegate\ncolumns:\n  city:\n    checks: ‸\n*/ SELECT", ["unique", "not_null", "freshness"]),
        ("/* tidegate\ndeletes: ‸\n*/ SELECT", ["keep", "remove", "mark"]),
        ("/* tidegate\nconnection_ref: ‸", ["files", "wh"]),
    ],
)
def test_completion_in_a_model(editor, text, expected):
    editor.edit(DAILY)
    assert sorted(editor.offers(DAILY, text)) == sorted(expected)


@pytest.mark.parametrize(
    ("path", "old", "new", "expected"),
    [
        ("steps.yml", "by: city", "by: [id, ‸]", RAW),
        ("steps.yml", "cents > 0", "cents > 0 and c‸", RAW),
        ("steps.yml", "by: city", "input: $‸", ["$first"]),
        ("steps.yml", "by: city", "input: {path: $‸}", ["$first"]),
        ("steps.yml", "by: city", "input: [{path: a.csv, on_error: ‸}]", ["fail", "skip", "raise"]),
        ("spec.yml", "[id]", "‸", ["id", "city"]),
        ("spec.yml", "input: clean", "input: ‸", ["src", "clean", "out"]),
        ("spec.yml", "{path: data}", "{‸}", ["path", "path_secret"]),
        ("sql/clean.sql", "city", "‸", RAW),
        ("shop/tests/daily.yml", "amount: 1", "‸", COLUMNS),
        ("shop/tests/daily.yml", "revenue: 1", "re‸", ["city", "revenue"]),
        (YML, "object: orders.csv", "object: orders.csv, watermark_column: ‸", RAW),
    ],
)
def test_completion_of_names(editor, path, old, new, expected):
    editor.edit(path)
    assert editor.offers(path, marked(editor.texts[path], old, new)) == expected


@pytest.mark.parametrize(
    ("path", "old", "new", "label", "written"),
    [
        ("steps.yml", "by: city", "de‸", "desc", "desc: "),
        ("steps.yml", "by: city", "input: {path: a.csv, sk‸}", "skip_footer", "input: {path: a.csv, skip_footer: }"),
        ("steps.yml", "command: sort", "command: so‸", "sort", "command: sort"),
        ("spec.yml", "input: clean", "inp‸", "input", "input: "),
        ("spec.yml", "input: clean", "inp‸: clean", "input", "input: clean"),
        ("spec.yml", "merge", "‸", "scd2", "scd2"),
        (YML, "schema: marts", "wr‸", "write_mode", "write_mode: "),
        (YML, "sources:", "rep‸\nsources:", "replicate", "replicate: \nsources:"),
        (MODEL, "columns: {amount: In euros}", "checks:\n  - uni‸", "unique", "checks:\n  - unique: "),
        (DAILY, "FROM orders", "FROM marts.o‸", "marts.orders", "FROM marts.orders"),
        (DAILY, "FROM orders", ", Fu‸ FROM people", "Full Name", ', "Full Name" FROM people'),
        (DAILY, "FROM orders", ', "Full N‸" FROM people', "Full Name", ', "Full Name" FROM people'),
        (DAILY, "FROM orders", ", o‸ FROM people", "order", ', "order" FROM people'),
    ],
)
def test_a_completion_is_written_as_it_must_be(editor, path, old, new, label, written):
    editor.edit(path)
    good = editor.texts[path]
    assert editor.completed(path, marked(good, old, new), label) == marked(good, old, written)


def test_completion_in_sql_that_stands_in_yaml(editor):
    write("data/people.csv", "Full Name\nx\n")
    step = "  - name: third\n    command: sql\n    args:\n      input: [$first, data/people.csv]\n      query: "
    editor.edit("steps.yml", STEPS + step + "FROM first, people")
    assert editor.offers("steps.yml", STEPS + step + "|\n        SELECT f.‸\n        FROM first f, people") == RAW
    assert editor.offers("steps.yml", STEPS + step + "SELECT * FROM ‸") == ["first", "people"]
    completed = editor.completed("steps.yml", STEPS + step + '"SELECT F‸ FROM people"', "Full Name")
    assert completed.endswith('"SELECT \\"Full Name\\" FROM people"')


def test_discovered_columns_are_known_in_postgresqls_dialect(editor):
    write("shop/schemas.yml", SCHEMAS)
    servers = "".join(f"  - {{id: {name}, type: postgres, config: {{url: ${name}_url}}}}\n" for name in ("app", "pg"))
    copies = "replicate: {from: app, to: pg, schema: raw, tables: [public.users]}\n"
    write(YML, f"{HEADER}connections:\n{servers}{copies}models: {{path: own, connection_ref: pg}}\n")
    Path("shop/tests/daily.yml").unlink()
    model = "shop/own/mails.sql"
    assert editor.edit(model, "SELECT emal FROM raw.users") == [("unknown-column", "emal")]
    assert editor.offers(model, "SELECT u.‸ FROM raw.users u") == ["id", "email", "Plan"]
    assert editor.completed(model, "SELECT P‸ FROM users", "Plan") == 'SELECT "Plan" FROM users'
    assert editor.hover(model, "SELECT em‸ail FROM users").endswith("(public.users)")
    keyed = Path(YML).read_text().replace("schema: raw", "overrides: {public.users: {primary_key: ‸}}")
    assert editor.offers(YML, keyed) == ["id", "email", "Plan"]


def test_keys_are_those_of_the_command_and_not_given_yet(editor):
    offered = editor.offers("steps.yml", marked(STEPS, "by: city", "by: city\n      ‸"))
    assert "desc" in offered and not {"by", "output", "keys", "null-values"} & set(offered)
    text = '{"steps": [{"name": "a", "command": "sort", "args": {"input": "data/orders.csv", "by": "‸"}}]}'
    assert editor.offers("steps.json", text) == RAW


def test_the_last_good_plan_outlasts_a_broken_project(editor):
    editor.edit(DAILY)
    assert editor.edit(YML, "pipeline: [")[0][0] == "syntax"
    assert editor.offers(DAILY, "SELECT o.‸ FROM orders o") == COLUMNS
    assert "From cents of raw_orders" in editor.hover(DAILY, "SELECT am‸ount FROM orders")


def test_hover_gives_a_columns_type_and_origin(editor):
    sql = Path(DAILY).read_text()
    heading, *rest = editor.hover(DAILY, marked(sql, "amount", "am‸ount")).split("\n")
    assert heading.startswith("amount: DECIMAL")
    assert rest == ["In euros", "In orders", "From cents of raw_orders (orders.csv)"]
    assert editor.hover(DAILY, marked(sql, "revenue", "‸revenue")).endswith("From cents of raw_orders (orders.csv)")
    assert editor.hover(DAILY, WITH + "SELECT n‸ FROM b") == "n: BIGINT\nIn b\nFrom id of raw_orders (orders.csv)"
    assert "city: VARCHAR" in editor.hover(DAILY, marked(sql, "orders", "ord‸ers"))
    assert editor.hover(DAILY, marked(sql, "FROM", "FR‸OM")) is None
    hover = editor.hover("steps.yml", marked(STEPS, "city", "ci‸ty"))
    assert hover == "city: VARCHAR\nIn first\nFrom city of data/orders.csv"
    assert "How rows are written" in editor.hover("spec.yml", marked(SPEC, "write_mode", "write‸_mode"))


@pytest.mark.parametrize(
    ("path", "old", "new", "file", "start"),
    [
        (DAILY, "orders", "ord‸ers", MODEL, "/* tidegate"),
        (DAILY, "orders", "marts.ord‸ers", MODEL, "/* tidegate"),
        (DAILY, "SELECT", WITH.replace("FROM a", "FROM a‸") + "SELECT", DAILY, "a AS (SELECT"),
        (MODEL, "raw_orders", "raw_‸orders", YML, "raw_orders, connection_ref"),
        (MODEL, "euros(", "eu‸ros(", "shop/macros.sql", "CREATE MACRO euros"),
        (YML, "connection_ref: wh", "connection_ref: w‸h", "connections.yml", "{id: wh, type: duckdb"),
        (YML, "../connections", "../conn‸ections", "connections.yml", "connections:"),
        ("shop/tests/daily.yml", "daily", "dai‸ly", DAILY, "SELECT city"),
        ("spec.yml", "input: clean", "input: cle‸an", "spec.yml", "clean, type: sql"),
        ("spec.yml", "sql/clean", "sql/cl‸ean", "sql/clean.sql", "SELECT id"),
        ("sql/clean.sql", "src", "s‸rc", "spec.yml", "src, type: file"),
        ("steps.yml", "by: city", "by: city\n      input: $fi‸rst", "steps.yml", "first"),
    ],
)
def test_going_to_a_definition(editor, path, old, new, file, start):
    found = editor.definition(path, marked(Path(path).read_text(), old, new))
    assert found[0] == file and found[1].startswith(start)


@pytest.mark.parametrize(
    ("path", "text"),
    [
        (".github/workflows/ci.yml", "jobs:\n  a:\n    steps:\n      - run: make‸\n"),
        ("azure-pipelines.yml", "steps:\n  - script: make‸\n"),
        ("buildkite.yml", "steps:\n  - name: test\n    command: make test‸\n"),
        ("shop/dbt/sources.yml", "version: 2\nsources:\n  - name: raw‸\n"),
        ("shop/compose.yml", "services: [‸\n"),
        ("shop/scratch.sql", "SELECT nothing FROM ‸"),
        ("empty.yml", "‸"),
    ],
)
def test_other_files_are_left_alone(editor, path, text):
    assert editor.offers(path, text) == []
    assert editor.published == []


def test_it_runs_no_code_opens_no_connection_and_writes_nothing(editor, folder):
    write("code.py", "open('ran', 'w')\ndef process(record): return record\ndef transform(src): return src\n")
    Path("data/packed.csv.gz").write_bytes(gzip.compress(CSV.encode() + b"\n\n2,Bray,1\r\n"))
    os.mkfifo("data/pipe.csv")
    before = {path: path.stat().st_mtime_ns for path in folder.rglob("*")}
    steps = STEPS + "  - {name: own, command: apply, args: {input: $first, script: code.py, output: own.csv}}\n"
    for source in ("data/packed.csv.gz", "s3://bucket/orders.csv", "/dev/stdin"):
        assert editor.edit("steps.yml", marked(steps, "data/orders.csv", source)) == []
        editor.hover("steps.yml", marked(marked(steps, "data/orders.csv", source), "city", "ci‸ty"))
    python = marked(SPEC, "type: sql, code_ref: sql/clean.sql", "type: python, code_ref: code.py")
    for spec in (python, marked(SPEC, "path: data", "path: s3://bucket"), marked(SPEC, "orders.csv", "pipe.csv")):
        assert editor.edit("spec.yml", spec) == []
    assert editor.remote.requests == []
    assert {path: path.stat().st_mtime_ns for path in folder.rglob("*")} == before
    assert list(editor.scratch.iterdir()) == []


def test_a_secret_is_in_no_answer(editor):
    sql = 'SELECT city, 1 AS revenue, 2 AS "${SHOP_PASSWORD}" FROM orders'
    editor.edit(DAILY, sql)
    new = "shop/models/new.sql"
    answers = [editor.hover(new, "SELECT 1 FROM dai‸ly"), editor.items(new, "SELECT ‸ FROM daily")]
    answers.append(editor.fixed(new, "SELECT hunter_very_sekret FROM daily"))
    answers.append(editor.fixed(DAILY, sql + ' WHERE "x${SHOP_PASSWORD}" > 0'))
    assert "***" in str(editor.published) and "hunter2" not in str([answers, editor.published])


def test_any_cursor_in_any_half_typed_text_gets_an_answer(editor):
    chance = random.Random(1)
    for path in (MODEL, YML, "steps.yml", "spec.yml", "shop/tests/daily.yml"):
        good = Path(path).read_text()
        editor.edit(path)
        for _ in range(6 * int(os.environ.get("TIDEGATE_EXAMPLES", 1))):
            start = chance.randrange(len(good))
            end = start + chance.choice([0, 1, 5, len(good)])
            text = good[:start] + chance.choice(["", *"\"'([{.:$\n😀"]) + CURSOR + good[end:]
            editor.items(path, text)
            assert "internal" not in dict(editor.findings(path)), text
            editor.hover(path, text)
        assert editor.edit(path, good) == []


def test_a_client_may_count_bytes_watch_files_and_have_a_catalog(folder):
    write("spec.yml", marked(SPEC, "connection_ref: wh", "connection_ref: elsewhere"))
    abilities = types.ClientCapabilities(
        types.WorkspaceClientCapabilities(did_change_watched_files=types.DidChangeWatchedFilesClientCapabilities(True)),
        general=types.GeneralClientCapabilities(position_encodings=["utf-8"]),
    )
    with listener() as catalog:
        editor = Editor(os.environ | {"TIDEGATE_CATALOG_URL": catalog.url}, abilities)
        editor.send("spec.yml", Path("spec.yml").read_text())
        editor.send("steps.yml", "steps: [{name: é, command: sortt, args: {}}]")
        editor.settle()
        assert editor.quit() == 0 and catalog.requests == []
    assert [item.severity for item in editor.diagnostics[uri("spec.yml")] if item.code == "unknown-connection"] == [3]
    starts = {item.code: item.range.start.character for item in editor.diagnostics[uri("steps.yml")]}
    assert starts["unknown-command"] == len("steps: [{name: é, command: ".encode())
    assert [item.method for item in editor.registered] == [types.WORKSPACE_DID_CHANGE_WATCHED_FILES]


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pygls", None)
    result = CliRunner().invoke(command, ["lsp"])
    assert result.exit_code == 1 and "tidegate[lsp]" in result.stderr
