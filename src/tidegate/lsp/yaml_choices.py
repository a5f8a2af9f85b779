"""The keys, values, ids and columns that can stand at a cursor in YAML."""

import functools
import os
import re

from lsprotocol.types import CompletionItemKind

from tidegate.commands.declaration import Kind
from tidegate.commands.registry import find_command
from tidegate.connectors.registry import find_backend
from tidegate.document.diagnostic import Span
from tidegate.lsp.pipelines import OpenPipeline
from tidegate.lsp.recognition import value_of
from tidegate.lsp.schema_walk import key_symbols, value_symbols
from tidegate.lsp.sql_choices import in_expression, in_step_sql
from tidegate.lsp.symbols import (
    Completions,
    Symbol,
    explain_table,
    node_symbol,
    span_of,
    spelled_in_yaml,
    table_columns,
)
from tidegate.lsp.yaml_cursor import YamlCursor, find_cursor
from tidegate.plan.binding import file_key
from tidegate.plan.graph import Step
from tidegate.plan.loads import SECRET_SUFFIX, Target, inputs_of
from tidegate.project.checks import COLUMN_TYPES
from tidegate.project.models import TRANSFORM_SUFFIX
from tidegate.project.schema import project_schema
from tidegate.spec.schema import Schema, spec_schema
from tidegate.steps.schema import step_file_schema

# What the values of a spec's keys name.
_CONNECTION_KEYS = ("connection_ref", "from")
_TARGET_KEYS = ("target", "outputs")
_NODE_KEYS = ("input", "inputs", "to", "transform")
_COLUMN_KEYS = (
    "column",
    "columns",
    "indexes",
    "primary_key",
    "refresh_by",
    "trigger_sets",
    "watermark_column",
    *COLUMN_TYPES,
)
_SQL_KEYS = ("checks", "condition", "delete_when", "sql", "where")
_FILE_KEYS = ("code_ref", "include")
# These arguments of steps are lists, but not of columns.
_OTHER_LISTS = ("indices", "null_values")
_TYPED = re.compile(r"[\w$.-]*\Z")


@functools.cache
def _schema(kind: str) -> Schema:
    if kind == "steps":
        return step_file_schema()
    if kind == "spec":
        return spec_schema()
    project = project_schema()
    definitions: Schema = {"$defs": project["$defs"]}
    if kind == "model":
        return definitions | {"$ref": "#/$defs/model"}
    if kind == "tests":
        return {**definitions, **project["properties"]["tests"]}
    return project


def in_yaml(pipeline: OpenPipeline, path: str, text: str, offset: int, model: str = "") -> Completions:
    """With `model`, the text is the header of the model of that name."""
    if not (cursor := find_cursor(text, offset)):
        return Completions([])
    line_before = text[:offset].rpartition("\n")[2]
    start = _TYPED.search(line_before[-200:])
    typed = len(start[0]) if start else 0
    # A word that stands alone on its line or in a list may be a mapping's first key.
    may_be_key = cursor.is_key or (typed == cursor.offset and not re.search(r":\s*[\"']?[\w$.-]*\Z", line_before))
    root = cursor.parents[0] if cursor.parents else None
    if pipeline.steps or value_of(root, "steps"):
        kind, found = "steps", _in_step_file(pipeline, cursor, may_be_key)
    else:
        kind = _kind_of(pipeline, cursor, model)
        found = _SpecCompletions(pipeline, path, cursor, model, kind == "tests").find(may_be_key)
    if not isinstance(found, Completions):
        found = Completions(found, typed, spelled_in_yaml if cursor.is_unquoted else str)
    elif not cursor.is_unquoted:
        found = _within_scalar(found, cursor, line_before)
    symbols = [*found.symbols]
    if not cursor.is_key:
        symbols += value_symbols(_schema(kind), cursor)
    if may_be_key:
        has_colon = not cursor.is_unquoted or re.match(r"[\w$.-]*\s*:", text[offset:])
        keys = key_symbols(_schema(kind), cursor)
        symbols += keys if has_colon else [symbol._replace(suffix=": ") for symbol in keys]
    return found._replace(symbols=symbols)


def _within_scalar(choices: Completions, cursor: YamlCursor, line_before: str) -> Completions:
    """Escapes the double quotes of SQL that itself stands in them."""
    if not line_before.endswith('"' + cursor.text[: cursor.offset].replace('"', '\\"')):
        return choices
    return choices._replace(spell=lambda name: choices.spell(name).replace('"', '\\"'))


def _kind_of(pipeline: OpenPipeline, cursor: YamlCursor, model: str) -> str:
    if model:
        return "model"
    if not pipeline.is_project:
        return "spec"
    # A file of tests may be only their list.
    return "tests" if cursor.path and isinstance(cursor.path[0], int) else "project"


def _in_step_file(pipeline: OpenPipeline, cursor: YamlCursor, may_be_key: bool) -> Completions | list[Symbol]:
    if len(cursor.keys) < 3 or cursor.keys[:2] != ["steps", "args"]:
        return []
    step = pipeline.steps.get(cursor.given("name") or "")
    command = find_command(step.command if step else cursor.given("command") or "")
    if not (command and (parameter := command.parameter(cursor.keys[2]))):
        return []
    if parameter.is_input:
        if cursor.is_key or cursor.keys[3:] not in ([], ["path"]):
            return []
        names = [*pipeline.steps]
        earlier = names[: names.index(step.name)] if step else names
        return [_step_symbol(pipeline, pipeline.steps[name]) for name in earlier]
    if not step:
        return []
    if parameter.arg.syntax != "text" and not cursor.is_key:
        return in_step_sql(pipeline, step, cursor.text, cursor.offset)
    is_list = parameter.kind is Kind.FIELDS and parameter.name not in _OTHER_LISTS
    if is_list or parameter.name == "field" or (parameter.kind is Kind.PAIRS and may_be_key):
        return table_columns(pipeline, (item.step or file_key(item.path or "") for item in step.inputs))
    return []


def _step_symbol(pipeline: OpenPipeline, step: Step) -> Symbol:
    explain = functools.partial(explain_table, pipeline, step.name, step.description)
    return Symbol(f"${step.name}", CompletionItemKind.Class, step.command, explain, step.place.span)


class _SpecCompletions:
    """The ids and columns at a cursor in a spec, a project's file or a model's header."""

    def __init__(self, pipeline: OpenPipeline, path: str, cursor: YamlCursor, model: str, is_tests: bool) -> None:
        self.pipeline, self.path, self.cursor, self.model = pipeline, path, cursor, model
        self.nodes = pipeline.nodes
        self.keys = ["tests", *cursor.keys] if is_tests else cursor.keys

    def find(self, may_be_key: bool) -> Completions | list[Symbol]:
        if not self.keys:
            return []
        section, key = self.keys[0], self.keys[-1]
        if section == "tests" and len(self.keys) > 1 and self.keys[1] in ("given", "expect"):
            return self._in_rows() if may_be_key else []
        if section == "connections" and key == "config":
            return self._settings() if may_be_key else []
        if section in ("connections", "pipeline", "variables"):
            return []
        if self.cursor.is_key:
            return table_columns(self.pipeline, self._subjects()) if key in ("columns", "types") else []
        return self._values(section, key)

    def _values(self, section: str, key: str) -> Completions | list[Symbol]:
        pipeline, cursor = self.pipeline, self.cursor
        if len(self.keys) > 1 and self.keys[-2] == "columns":
            # A type or a description, under a column's name.
            return []
        if key == "checks" and self.keys[-3:-2] == ["columns"]:
            return [Symbol(kind, CompletionItemKind.EnumMember) for kind in COLUMN_TYPES]
        if key in _CONNECTION_KEYS or (section, key) == ("replicate", "to"):
            return [
                Symbol(name, CompletionItemKind.Module, f"{connection.type} connection", str, span_of(connection.site))
                for name, connection in pipeline.connections.items()
            ]
        if key in _TARGET_KEYS:
            return [node_symbol(pipeline, node) for node in self.nodes.values() if isinstance(node, Target)]
        if key in _NODE_KEYS:
            return self._ids()
        if key in _COLUMN_KEYS:
            return table_columns(pipeline, self._subjects())
        if key == "to_column":
            return table_columns(pipeline, [cursor.given("to") or ""])
        if key in _SQL_KEYS and (subjects := self._subjects()):
            return in_expression(pipeline, {name: name for name in subjects}, cursor.text, cursor.offset)
        return self._file() if key in _FILE_KEYS else []

    def _ids(self) -> list[Symbol]:
        symbols = (node_symbol(self.pipeline, node) for node in self.nodes.values())
        return [symbol._replace(is_offered=not symbol.name.endswith(TRANSFORM_SUFFIX)) for symbol in symbols]

    def _subjects(self) -> list[str]:
        """The table that the record at the cursor is about, or else the one that feeds it."""
        names = [self.model, self.cursor.given("target"), self.cursor.given("id"), self.cursor.given("input")]
        if "overrides" in self.keys[:-1]:
            table = self.keys[self.keys.index("overrides") + 1]
            names = [name for name, node in self.nodes.items() if getattr(node, "object", "") == table]
        for name in filter(None, names):
            node = self.nodes.get(name)
            for table in [name, *inputs_of(node)] if isinstance(node, Target) else [name]:
                if self.pipeline.knowing(table):
                    return [table]
        return []

    def _in_rows(self) -> list[Symbol]:
        """In a unit test's `given` or `expect`."""
        if self.keys[1] == "expect":
            return table_columns(self.pipeline, [self.cursor.given("transform") or ""])
        if len(self.keys) == 2:
            return self._ids()
        table = self.keys[2]
        names = [name for name, node in self.nodes.items() if table in (name, getattr(node, "object", ""))]
        return table_columns(self.pipeline, names)

    def _settings(self) -> list[Symbol]:
        backend = find_backend(self.cursor.given("type") or "")
        keys = backend.keys if backend else ()
        return [Symbol(key + ending, CompletionItemKind.Property) for key in keys for ending in ("", SECRET_SUFFIX)]

    def _file(self) -> list[Symbol]:
        """The file that is named, for going to it. Code may also be in the folder above."""
        for up in ("", os.pardir):
            if os.path.isfile(path := os.path.join(os.path.dirname(self.path), up, self.cursor.text)):
                span = Span(path, 1, 1, 1, 1)
                return [Symbol(self.cursor.text, CompletionItemKind.File, "file", str, span, is_offered=False)]
        return []
