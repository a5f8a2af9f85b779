"""Writes small projects, and reads what they load."""

import json
import textwrap

import duckdb
from support import write
from syncing import HEADER

import tidegate

PIPELINE = f"pipeline: {json.dumps(HEADER)}\n"
WAREHOUSE = "connections:\n  - {id: wh, type: duckdb, config: {path: wh.duckdb}}\n"
MODELS = "models: {path: models, schema: marts}\n"
DECLARED = (
    "sources:\n  - {id: src, connection_ref: wh, object: raw.orders, columns: {id: int, status: text, amount: int}}\n"
)


def project(more="", **models):
    """A project on DuckDB in the working directory, with a file for each model."""
    write("tidegate.yml", PIPELINE + WAREHOUSE + MODELS + textwrap.dedent(more))
    for name, text in models.items():
        write(f"models/{name}.sql", textwrap.dedent(text).lstrip("\n"))
    return "."


def query(text, file="wh.duckdb"):
    with duckdb.connect(file) as connection:
        return connection.execute(text).fetchall()


def with_orders():
    query(
        "CREATE SCHEMA raw; CREATE TABLE raw.orders AS"
        " FROM (VALUES (1, 'paid', 500), (2, 'open', 900), (3, 'paid', NULL)) t(id, status, amount)"
    )


def findings(file=".", **options):
    """Each error and warning as (rule, file, line, the text that it points at)."""
    found = []
    for item in tidegate.validate(file, **options).diagnostics:
        if item.severity != "note":
            span = item.span
            end = span.end_column - 1 if span.end_line == span.line else None
            found.append((item.rule, span.file, span.line, item.source_line[span.column - 1 : end]))
    return found
