"""The tables, columns and macros that can stand at a cursor in SQL."""

import functools
import os
from collections.abc import Mapping

from lsprotocol.types import CompletionItemKind

from tidegate.connectors.registry import FILES
from tidegate.document.diagnostic import Span
from tidegate.formats.registry import stem_of
from tidegate.lsp.pipelines import OpenPipeline
from tidegate.lsp.sql_cursor import SqlCursor, TableUse
from tidegate.lsp.symbols import (
    Completions,
    Symbol,
    column_symbols,
    explain_table,
    node_symbol,
    spelled_in_sql,
    table_columns,
)
from tidegate.plan.binding import file_key
from tidegate.plan.graph import Step
from tidegate.plan.loads import Target, TargetCheck, Transform
from tidegate.project.models import TRANSFORM_SUFFIX


def in_sql_file(pipeline: OpenPipeline, path: str, text: str, offset: int) -> Completions:
    for step in pipeline.steps.values():
        if path in map(os.path.realpath, step.other_files):
            return in_step_sql(pipeline, step, text, offset)
    owner = pipeline.owner_of(path)
    cursor = SqlCursor(text, offset, owner.code.dialect if owner and owner.code else "duckdb")
    if not cursor.is_in_code:
        return Completions([])
    own = _own_tables(pipeline, owner)
    if cursor.is_on_table:
        return _choices(cursor, [*_with_queries(cursor, path, text), *_tables(pipeline, own)])
    found: list[Symbol] = []
    tables = _ids_by_name(pipeline)
    for use in cursor.tables():
        if use.is_with_query:
            found += _columns_of_query(pipeline, path, cursor, use)
        elif table := tables.get(".".join(use.name.names).lower()):
            found += table_columns(pipeline, [table])
    if not cursor.qualifier:
        results = [symbol._replace(is_offered=False) for symbol in table_columns(pipeline, own[:1])]
        found = results if cursor.is_on_alias else [*found, *_macros(pipeline), *results]
    return _choices(cursor, found)


def in_step_sql(pipeline: OpenPipeline, step: Step, text: str, offset: int) -> Completions:
    """In a step's query, filter or expression."""
    tables = {}
    for item in step.inputs:
        table = file_key(item.path) if item.path and not item.step else item.step or ""
        tables[item.step or stem_of(item.path or "")] = table
    if len(tables) == 1:
        tables["data"] = next(iter(tables.values()))
    return in_expression(pipeline, tables, text, offset)


def in_expression(pipeline: OpenPipeline, tables: Mapping[str, str], text: str, offset: int) -> Completions:
    """In SQL that stands in YAML. `tables` are those that it reads, by the names that it has for them."""
    cursor = SqlCursor(text, offset, "duckdb")
    if not cursor.is_in_code:
        return Completions([])
    known = {name.lower(): table for name, table in tables.items()}
    if cursor.is_on_table:
        nodes, steps = pipeline.nodes, pipeline.steps
        symbols = [node_symbol(pipeline, node) for node in nodes.values() if not _is_model_query(node.id)]
        for name, table in tables.items():
            explain = functools.partial(explain_table, pipeline, table, "")
            span = steps[table].place.span if table in steps else None
            symbols.append(Symbol(name, CompletionItemKind.Class, "input", explain, span))
        return _choices(cursor, symbols)
    known |= _ids_by_name(pipeline)
    read = [known[name] for use in cursor.tables() if (name := ".".join(use.name.names).lower()) in known]
    found = table_columns(pipeline, read or tables.values())
    return _choices(cursor, found if cursor.qualifier else [*found, *_macros(pipeline)])


def _choices(cursor: SqlCursor, symbols: list[Symbol]) -> Completions:
    def spell(name: str) -> str:
        if cursor.is_quoted:
            return name
        parts = name.split(".") if cursor.is_on_table else [name]
        return ".".join(spelled_in_sql(part, cursor.dialect) for part in parts)

    return Completions(symbols, cursor.typed, spell)


def _own_tables(pipeline: OpenPipeline, owner: Transform | TargetCheck | None) -> list[str]:
    """What a transform gives: first a model's table, which has the columns' descriptions."""
    if not isinstance(owner, Transform):
        return []
    model = owner.id.removesuffix(TRANSFORM_SUFFIX)
    return [model, owner.id] if pipeline.is_project and model in pipeline.nodes else [owner.id]


def _is_model_query(name: str) -> bool:
    """Whether an id is that of a model's transform, which users do not name."""
    return name.endswith(TRANSFORM_SUFFIX)


def _ids_by_name(pipeline: OpenPipeline) -> dict[str, str]:
    """Each lower-cased name that SQL can have for a node. In a project, `schema.table` is one too."""
    nodes = pipeline.nodes
    found = {name.lower(): name for name in nodes}
    if pipeline.is_project:
        folders = {name for name, connection in pipeline.connections.items() if connection.type == FILES}
        # A target that writes a table counts more than a source that reads it.
        for node in sorted(nodes.values(), key=lambda node: isinstance(node, Target)):
            if not isinstance(node, Transform) and "." in node.object and node.connection not in folders:
                found[node.object.replace('"', "").lower()] = node.id
    return found


def _tables(pipeline: OpenPipeline, own: list[str]) -> list[Symbol]:
    nodes, found = pipeline.nodes, []
    for name, table in _ids_by_name(pipeline).items():
        symbol = node_symbol(pipeline, nodes[table], table if name == table.lower() else name)
        found.append(symbol._replace(is_offered=table not in own and not _is_model_query(table)))
    return found


def _with_queries(cursor: SqlCursor, path: str, text: str) -> list[Symbol]:
    found = []
    for name, start in cursor.with_queries.items():
        line, column = text.count("\n", 0, start) + 1, start - text.rfind("\n", 0, start)
        span = Span(path, line, column, line, column + len(name))
        found.append(Symbol(name, CompletionItemKind.Class, "WITH query", definition=span))
    return found


def _columns_of_query(pipeline: OpenPipeline, path: str, cursor: SqlCursor, use: TableUse) -> list[Symbol]:
    """Binds a WITH query by itself, in the file's place, so that what is half typed below it does not matter."""
    if not ((query := cursor.query_of(use)) and (snapshot := pipeline.tried(path, query))):
        return []
    for node in snapshot.nodes.values():
        if isinstance(node, Transform) and node.code and os.path.realpath(node.code.path) == path:
            return column_symbols(snapshot, node.id, use.name.names[0])
    return []


def _macros(pipeline: OpenPipeline) -> list[Symbol]:
    spans = pipeline.macros.spans
    return [Symbol(name, CompletionItemKind.Function, "macro", definition=span) for name, span in spans.items()]
