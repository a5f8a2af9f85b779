"""A write mode takes one file, in a copy of the package, and no other file knows a mode by its name."""

import ast
import re
import shutil
from pathlib import Path

import pytest
from support import cli, write
from syncing import Sync, at

import tidegate
from tidegate.plan.write_mode import End, Update, WriteMode, all_modes

PACKAGE = Path(tidegate.__file__).parent
GUIDE = Path(__file__).parents[2] / "docs" / "write-modes.md"
# The actions in a combination that no built-in mode has.
TRACKED = """
from tidegate.plan.write_mode import End, Insert, Update, WriteMode

class Tracked(WriteMode):
    needs_key = True
    when_new = Insert(stamps=("added_at",))
    when_changed = Update(stamps=("changed_at",))
    when_missing = End("gone_at")
"""
STAMPED = """
from tidegate.plan.write_mode import Insert, WriteMode

class Stamped(WriteMode):
    replaces_rows = True
    when_new = Insert(stamps=("loaded_at",))
"""
# Where a mode's name may be written: `db load` has these words as its own, and names the modes that they stand for.
VOCABULARY = {"commands/db.py", "steps/appends.py"}


@pytest.fixture(scope="module")
def extended_package(tmp_path_factory):
    package = Path(shutil.copytree(PACKAGE, tmp_path_factory.mktemp("copy") / "tidegate"))
    [(name, code)] = re.findall(r"(?ms)^```python\n# (\S+\.py)\n(.*?)^```", GUIDE.read_text())
    write(package / name, code)
    write(package / "plan/modes/tracked.py", TRACKED)
    write(package / "plan/modes/stamped.py", STAMPED)
    return package


@pytest.fixture
def extended(extended_package, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(extended_package.parent))


def keyed(source, target, mode="insert_new", **more):
    sync = Sync(source, target, mode, **more)
    sync.target_keys = {"primary_key": "id"}
    return sync


def run(sync, *options, status=0):
    """Gives what the run says."""
    done = cli("pipeline", "run", sync.file(), *options, status=status)
    return done.stdout + done.stderr


def add_new_keys(sync):
    sync.checks = [
        {"type": "unique", "column": "id"},
        {"type": "accepted_values", "column": "v", "values": list("abc")},
    ]
    first = [(1, "a", at(1)), (2, "b", at(2))]
    sync.put((1, "older", at(0)), *first)
    run(sync)
    assert sync.rows() == first

    sync.put((1, "changed", at(30)), (3, "c", at(31)))
    said = run(sync)
    assert sync.rows() == [*first, (3, "c", at(31))]
    assert re.search(r"\b1 row\b", said), said
    return said


@pytest.mark.parametrize("kind", ["duckdb", "sqlite", "postgres-apart", "postgres", "mysql", "bigquery", "parquet"])
def test_the_guides_mode_loads(extended, new_store, kind):
    store = new_store(kind)
    sync = keyed(store, store)
    assert ("ran inside" in add_new_keys(sync)) == (kind in ("postgres", "bigquery"))
    before = sync.rows()

    sync.add((4, "fails its check", at(40)))
    run(sync, status=1)
    assert sync.rows() == before

    sync.put((1, "c", at(50)))
    run(sync, "--full-refresh")
    assert sync.rows() == [(1, "c", at(50))]


@pytest.mark.spark
def test_the_guides_mode_loads_on_spark(extended, new_store, spark_url):
    store = new_store("parquet")
    sync = keyed(store, store)
    for rows in ([(1, "a", at(1))], [(1, "changed", at(30)), (2, "b", at(31))]):
        sync.put(*rows)
        run(sync, "--engine", "spark", "--spark-url", spark_url)
    assert sync.rows() == [(1, "a", at(1)), (2, "b", at(31))]


def test_the_guides_mode_is_validated_and_described(extended, new_store):
    assert '"insert_new"' in cli("pipeline", "schema").stdout
    store = new_store("duckdb")
    sync = Sync(store, store, "insert_new")
    sync.put((1, "a", at(1)))
    assert "error[missing-primary-key]" in (said := run(sync, "--dry-run", status=1))
    assert "insert_new, merge" in said

    sync = keyed(store, store)
    cli("pipeline", "validate", sync.file())
    assert "insert_new target" in run(sync, "--dry-run")


def test_the_guides_mode_generates_sql_that_runs(extended, new_store):
    import duckdb

    store = new_store("duckdb")
    sync = keyed(store, store)
    sync.source_keys = {"columns": {"id": "integer", "v": "text", "at": "timestamp"}}
    cli("pipeline", "generate", sync.file())
    [script] = (path.read_text() for path in Path("generated").rglob("sql/out.sql"))
    with duckdb.connect() as database:
        for rows in ("(1, 'a')", "(1, 'changed'), (2, 'b')"):
            stage = f'SELECT *, NULL AS "at" FROM (VALUES {rows}) AS t(id, v)'
            database.execute(f"CREATE OR REPLACE TABLE _tidegate_stage AS {stage}; {script}")
        assert database.execute("SELECT id, v FROM dst ORDER BY id").fetchall() == [(1, "a"), (2, "b")]


def test_lineage_has_a_new_modes_own_columns(extended, new_store):
    store = new_store("duckdb")
    sync = keyed(store, store, "tracked")
    sync.source_keys = {"columns": {"id": "integer", "v": "text", "at": "timestamp"}}
    lineage = cli("pipeline", "lineage", sync.file(), "--format", "json").stdout
    assert all(f'"{name}"' in lineage for name in ("added_at", "changed_at", "gone_at"))


@pytest.mark.parametrize("kind", ["sqlite", "postgres", "mysql", "bigquery", "csv"])
def test_actions_combine(extended, new_store, kind):
    store = new_store(kind)
    sync = keyed(store, store, "tracked", watermark=None)
    for rows in ([(1, "a"), (2, "b"), (3, "c")], [(1, "a"), (2, "changed")], [(1, "a"), (2, "changed"), (3, "back")]):
        sync.put(*((*row, at(0)) for row in rows))
        # Checks see the current rows, as they are about to be.
        values = {"type": "accepted_values", "column": "v", "values": [v for _, v in rows]}
        sync.checks = [values, {"type": "row_count", "min": len(rows), "max": len(rows)}]
        run(sync)
    found = sync.rows("id", "v", "added_at", "changed_at", "gone_at")
    assert [(key, v, *map(bool, times)) for key, v, *times in found] == [
        (1, "a", True, False, False),
        (2, "changed", True, True, False),
        (3, "back", True, False, False),
        (3, "c", True, False, True),
    ]


@pytest.mark.parametrize("kind", ["postgres-apart", "parquet"])
def test_a_mode_with_no_key_fills_its_own_columns(extended, new_store, kind):
    store = new_store(kind)
    sync = Sync(store, store, "stamped", watermark=None)
    for key in (1, 2):
        sync.put((key, "a", at(0)))
        run(sync)
        assert [(found, bool(time)) for found, time in sync.rows("id", "loaded_at")] == [(key, True)]


@pytest.mark.parametrize(
    "attributes",
    [
        {"when_changed": Update()},
        {"when_new": None},
        {"needs_key": True, "replaces_rows": True, "when_missing": End("a")},
        {"needs_key": True, "when_changed": End("a"), "when_missing": End("b")},
    ],
)
def test_a_mode_that_contradicts_itself_is_refused(attributes):
    with pytest.raises(TypeError, match="Odd"):
        type("Odd", (WriteMode,), attributes)


def test_no_other_file_names_a_mode():
    words = {word for mode in all_modes().values() for word in (mode.name, *mode.own_columns)}
    # The databases' catalogs use this word too.
    words.remove("view")
    found = []
    for path in PACKAGE.rglob("*.py"):
        name, text = path.relative_to(PACKAGE).as_posix(), path.read_text()
        if name.startswith("plan/modes/") or name in VOCABULARY:
            continue
        if re.search(rf"""["']({"|".join(words)})["']""", text):
            constants = (node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Constant))
            found += [f"{name}:{node.lineno}: {node.value}" for node in constants if node.value in words]
    assert not found, "ask the mode for a trait instead"
