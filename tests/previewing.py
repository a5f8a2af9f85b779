"""Holds a preview to the run that follows it, by the rows that the stores themselves show."""

import collections
import glob
import hashlib
import subprocess
from pathlib import Path

import servers
from support import said

import tidegate

OWN_COLUMNS = {"valid_from", "valid_to", "_deleted_at"}


def dump(store):
    """All that a store holds: its rows, definitions, sequences, state, slots and files."""
    if store.type == "postgres":
        pg_dump = servers.program("pg_dump", *sorted(glob.glob("/usr/lib/postgresql/*/bin"), reverse=True))
        command = [pg_dump, "-n", store.name, store.config["url"]]
        lines = subprocess.run(command, capture_output=True, check=True, text=True).stdout.splitlines()
        slots = store.sql("SELECT slot_name, confirmed_flush_lsn::text FROM pg_replication_slots ORDER BY 1")
        published = store.sql(
            "SELECT pubname, obj_description(oid), ARRAY(SELECT prrelid FROM pg_publication_rel WHERE prpubid = p.oid)"
            " FROM pg_publication AS p ORDER BY 1"
        )
        return [line for line in lines if not line.startswith("\\")], slots, published
    if store.type == "mysql":
        tables = [name for (name,) in store.sql("SHOW TABLES")]
        return [(store.sql(f"SHOW CREATE TABLE `{name}`"), store.rows(name)) for name in tables]
    files = (path for path in sorted(Path().rglob("*")) if path.parts[0].startswith(store.name))
    return {path: path.is_file() and hashlib.sha256(path.read_bytes()).digest() for path in files}


def contents(store, table):
    """A target's columns, and its current rows. None if it does not exist."""
    rows = store.rows(table)
    if rows is None:
        return None
    return store.columns(table), [row for row in rows if not (row.get("valid_to") or row.get("_deleted_at"))]


def difference(before, after, key):
    """The rows added, changed and removed, worked out in plain Python."""
    old_columns, old = before or ([], [])
    columns = [name for name in after[0] if name not in OWN_COLUMNS]
    was, now = (collections.Counter(tuple(map(row.get, columns)) for row in rows) for rows in (old, after[1]))
    identity = [columns.index(name) for name in key or columns if name in old_columns]
    gone, come = (
        collections.Counter(tuple(row[index] for index in identity) for row in rows.elements())
        for rows in (was - now, now - was)
    )
    return (come - gone).total(), (come & gone).total(), (gone - come).total()


def previewed_and_run(file, store, keys, others=(), **options):
    """Previews and then runs. `keys` has each target's primary key, by its id, which is also its table's name."""
    options = tidegate.RunOptions(**options)
    dumps = [dump(each) for each in (store, *others)]
    shown = tidegate.preview(file, options=options)
    assert [dump(each) for each in (store, *others)] == dumps, "the preview has changed production"
    before = {name: contents(store, name) for name in keys}
    result = tidegate.run(file, options=options)
    assert rules(shown) == rules(result), f"the preview said:\n{said(shown)}\nand the run:\n{said(result)}"
    assert [(t.target, t.status) for t in shown.targets] == [(t.target, t.status) for t in result.loads]
    for item, loaded in zip(shown.targets, result.loads, strict=True):
        assert [(c.id, c.violations) for c in item.checks] == [(c.id, c.violations) for c in loaded.checks]
        if item.status != "loaded":
            continue
        old, new = before[item.target], contents(store, item.target)
        assert (item.added, item.changed, item.removed) == difference(old, new, keys[item.target]), item
        assert item.is_new == (old is None)
        had, has = set(old[0] if old else ()), set(new[0])
        assert {c.name for c in item.columns if c.before is None} == has - had, item
        assert {c.name for c in item.columns if c.after is None} == had - has, item
    return shown, result


def rules(result):
    return sorted(item.rule for item in result.diagnostics if item.severity == "error")
