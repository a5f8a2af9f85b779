"""The parts of small specs, and a way to compile them without the engine's checks on columns."""

from pathlib import Path

import syncing
from support import write

from tidegate.document.diagnostic import in_file_order
from tidegate.document.loader import load_document
from tidegate.spec.compiler import compile_spec

CASES = Path(__file__).with_name("spec_rules")
ENVIRONMENT = {"PG_PASSWORD": "canary-77", "DB_PATH": "db.duckdb"}
HEADER = {"name": "p", "description": "d", "owner": "o", "environment": "e", "schedule": "0 6 * * *"}


def compiled(file, variables=None, missing="warning", **options):
    plan, found = compile_spec(str(file), load_document(str(file)), variables or {}, ENVIRONMENT, missing, **options)
    return plan, in_file_order(plan.secrets.hide_in(found))


def rules(file, **options):
    return [item.rule for item in compiled(file, **options)[1]]


def source(name, watermark=None, **more):
    mode = {"load_mode": "incremental", "watermark_column": watermark} if watermark else {"load_mode": "full"}
    return {"id": name, "type": "duckdb", "connection_ref": "db", "object": f"raw.{name}", **mode, **more}


def transform(name, text, inputs, kind="sql", **more):
    return {"id": name, "type": kind, "code_ref": write(f"{name}.{kind}", text), "inputs": inputs, **more}


def target(name, mode="overwrite", **more):
    return {"id": name, "type": "duckdb", "connection_ref": "db", "object": name, "write_mode": mode, **more}


def small_spec(**sections):
    """A valid spec of one source and one target, with these sections in place of its own."""
    usual = {
        "pipeline": HEADER,
        "connections": [{"id": "db", "type": "duckdb", "config": {"path": "db.duckdb"}}],
        "sources": [source("orders")],
        "targets": [target("clean")],
    }
    return syncing.spec(**usual | sections)


def file_spec(path, load_mode="full", **reading):
    """A spec that copies these files to out.parquet."""
    files = {"type": "file", "connection_ref": "here"}
    return small_spec(
        connections=[{"id": "here", "type": "file", "config": {"path": "."}}],
        sources=[{"id": "raw", **files, "object": path, "load_mode": load_mode, **reading}],
        targets=[target("out", "overwrite" if load_mode == "full" else "append", **files, object="out.parquet")],
    )
