"""Descriptions of targets and columns reach the database's comments, the pages and the catalog."""

import html
import json
from datetime import UTC
from pathlib import Path

import catalogs
import httpx
import pytest
from previewing import dump
from servers import BIGQUERY_PROJECT, PASSWORD
from support import cli, read, said
from syncing import Sync, at

import tidegate
from tidegate.catalog.pages import links

AWKWARD = "It's <b>\"50%\"</b> \\ | é;\n-- ${HOME} {{ x }} COMMENT 'a'"
DESCRIBED = {"description": AWKWARD, "columns": {"ID": "The key", "at": {"description": AWKWARD}}}


def comments(store):
    """Those of the table dst, under "", and of its columns."""
    if store.type == "bigquery":
        table = store.client.get_table(f"{BIGQUERY_PROJECT}.{store.name}.dst")
        found = [("", table.description), *((field.name, field.description) for field in table.schema)]
    elif store.type == "mysql":
        where = "WHERE table_schema = DATABASE() AND table_name = 'dst'"
        found = store.sql(f"SELECT '', table_comment FROM information_schema.tables {where}")
        found += store.sql(f"SELECT column_name, column_comment FROM information_schema.columns {where}")
    elif store.type == "postgres":
        rows = store.sql(
            "SELECT coalesce(attname, '') AS name, description FROM pg_description LEFT JOIN pg_attribute"
            " ON attrelid = objoid AND attnum = objsubid WHERE objoid = 'dst'::regclass"
        )
        found = [tuple(row.values()) for row in rows]
    else:
        rows = store.sql(
            "SELECT '' AS name, comment FROM duckdb_tables() WHERE table_name = 'dst'"
            " UNION ALL SELECT '', comment FROM duckdb_views() WHERE view_name = 'dst'"
            " UNION ALL SELECT column_name, comment FROM duckdb_columns() WHERE table_name = 'dst'"
        )
        found = [tuple(row.values()) for row in rows.to_pylist()]
    return {name: text for name, text in found if text}


def loaded(sync, **keys):
    sync.target_keys = keys
    result = sync.attempt()
    assert result.ok and "comments" not in said(result), said(result)
    return comments(sync.target)


@pytest.mark.parametrize(
    ("kind", "mode"),
    [
        *((kind, "merge") for kind in ("postgres", "duckdb", "mysql", "bigquery")),
        ("postgres", "view"),
        ("duckdb", "view"),
    ],
)
def test_comments_follow_the_descriptions(new_store, kind, mode):
    store = new_store(kind)
    sync = Sync(store, store, mode, None)
    sync.put((1, "a", at(1)))
    more = {"indexes": [["v"]]} if kind in ("postgres", "duckdb") and mode == "merge" else {}
    assert loaded(sync, **DESCRIBED, **more) == {"": AWKWARD, "id": "The key", "at": AWKWARD}
    assert loaded(sync, columns={"id": "Another"}, **more) == {"id": "Another"}
    assert loaded(sync, **more) == {}
    assert sync.ids() == [1]


def test_other_comments_stay_and_a_preview_sets_none(new_store):
    store = new_store("postgres")
    sync = Sync(store, store, "merge", None)
    sync.put((1, "a", at(1)))
    loaded(sync, **DESCRIBED)
    store.sql("COMMENT ON COLUMN dst.v IS 'By hand'; COMMENT ON COLUMN dst.id IS 'Edited'")
    before = dump(store)
    assert tidegate.preview(sync.file()).ok and dump(store) == before
    assert loaded(sync) == {"v": "By hand", "id": "Edited"}


def test_a_user_who_may_not_comment_still_loads(new_store):
    store = new_store("postgres")
    sync = Sync(store, store, "merge", None)
    sync.put((1, "a", at(1)))
    sync.run()
    role = f"{store.name}_loader"
    store.sql(f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}'; GRANT USAGE ON SCHEMA {store.name} TO {role}")
    store.sql(f"GRANT ALL ON ALL TABLES IN SCHEMA {store.name} TO {role}")
    store.config, sync.target_keys = {"url": store.config["url"].replace("tide:", f"{role}:")}, DESCRIBED
    store.sql("INSERT INTO src VALUES (2)")
    result = sync.attempt()
    assert result.ok and "must be owner" in said(result) and sync.ids() == [1, 2], said(result)


def test_mysql_keeps_a_columns_definition_and_its_mark(new_store):
    store = new_store("mysql")
    sync = Sync(new_store("duckdb"), store, "merge", None, columns={"id": "int", "v": "JSON", "at": "instant"})
    sync.put((1, "[1]", at(1).replace(tzinfo=UTC)))
    sync.run()
    store.sql("ALTER TABLE dst ADD own VARCHAR(20) NOT NULL DEFAULT ' COMMENT ''x''', ADD twice INT AS (id * 2)")
    before = store.sql("SHOW CREATE TABLE dst"), store.rows("dst")
    described = {"id": "x" * 2000, "at": "When \U0001f30a [tidegate: UUID]", "own": "Own", "twice": "Twice"}
    assert loaded(sync, columns=described | {"v": "JSON"}) == described | {
        "id": "x" * 1000,
        "at": "When ? (tidegate: UUID] [tidegate: UTC]",
    }
    loaded(sync)
    assert (store.sql("SHOW CREATE TABLE dst"), store.rows("dst")) == before


def test_descriptions_are_text_in_the_pages_and_the_catalog(new_store, request):
    sync = Sync(new_store("duckdb"), new_store("duckdb"), "merge", None)
    sync.target_keys = DESCRIBED
    file = sync.file()
    markdown = cli("pipeline", "doc", file).stdout
    assert "| ID | The key |" in markdown and markdown.count("It's &lt;b&gt;") == 2
    cli("pipeline", "doc", file, "--output", "page.html")
    pages = [read("page.html")]
    target = json.loads(cli("pipeline", "lineage", file, "--format", "json").stdout)["nodes"][-1]
    assert (target["description"], target["column_descriptions"]["at"]) == (AWKWARD, AWKWARD)
    with catalogs.serving(catalogs.new_database(request, "sqlite")) as catalog, pytest.MonkeyPatch.context() as patch:
        patch.setenv("TIDEGATE_API_KEY", catalog.write_key)
        assert not said(tidegate.register(file, catalog=catalog.url)).count("error")
        with httpx.Client(base_url=catalog.url, trust_env=False) as browser:
            browser.post("/sign-in", data={"key": catalog.read_key})
            pages += [browser.get(links.table("b/dst", column)).text for column in (None, "at")]
    for page in pages:
        assert '<b>"50' not in page and "The key" in page and html.unescape(page).count('It\'s <b>"50%"</b>') == 2


def test_a_stored_state_tells_which_comments_to_remove(new_store):
    store = new_store("duckdb")
    sync = Sync(store, store, "overwrite", None, columns={"id": "int", "v": "text"})
    sync.put((1, "a"))
    sync.run()
    state = (Path(__file__).with_name("states") / "format_4_described.json").read_text()
    store.sql(f"UPDATE _tidegate_state SET content = '{state}'")
    store.sql("COMMENT ON TABLE dst IS 'The rows'; COMMENT ON COLUMN dst.id IS 'By hand'")
    assert loaded(sync) == {"id": "By hand"}
