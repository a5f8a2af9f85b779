"""Reads from a JSON Schema which keys and values can stand at a cursor."""

import functools
import json
from collections.abc import Iterator

import jsonschema_rs
from lsprotocol.types import CompletionItemKind

from tidegate.document.nodes import as_plain
from tidegate.lsp.symbols import Symbol
from tidegate.lsp.yaml_cursor import YamlCursor
from tidegate.spec.schema import Schema, part_for


def key_symbols(schema: Schema, cursor: YamlCursor) -> list[Symbol]:
    """The keys of the mapping that the cursor is in, or of one that could start there."""
    mapping = as_plain(cursor.parents[-1]) if cursor.is_key else {}
    assert isinstance(mapping, dict)
    found: dict[str, Symbol] = {}
    for part in _parts_at(schema, cursor, mapping):
        earlier = None
        for key, value in part.get("properties", {}).items():
            # An argument's other spellings follow its name, and share its schema.
            is_offered = value is not earlier and key not in mapping and key != "$schema"
            explain = functools.partial(_description, schema, value)
            found.setdefault(key, Symbol(key, CompletionItemKind.Property, "", explain, is_offered=is_offered))
            earlier = value
    return list(found.values())


def value_symbols(schema: Schema, cursor: YamlCursor) -> list[Symbol]:
    found = []
    for part in _parts_at(schema, cursor, cursor.text):
        values = [True, False] if part.get("type") == "boolean" else part.get("enum", [])
        for value in [part["const"]] if "const" in part else values:
            name = value if isinstance(value, str) else json.dumps(value)
            found.append(Symbol(name, CompletionItemKind.EnumMember, part.get("description", "")))
    return found


def _description(root: Schema, schema: Schema) -> str:
    return next((part["description"] for part in _applying(root, schema, None) if "description" in part), "")


def _parts_at(root: Schema, cursor: YamlCursor, value: object) -> list[Schema]:
    """The schemas that a value at the cursor's path has to meet."""
    parts = [root]
    for parent, step in zip(cursor.parents, cursor.path, strict=False):
        plain = as_plain(parent)
        applying = [each for part in parts for each in _applying(root, part, plain)]
        parts = [inner for part in applying if isinstance(inner := part_for(part, step), dict)]
    return [each for part in parts for each in _applying(root, part, value)]


def _applying(root: Schema, schema: Schema, value: object) -> Iterator[Schema]:
    """A schema, with its references, its alternatives, and the branches that a value takes."""
    yield schema
    inner = [*schema.get("allOf", ()), *schema.get("anyOf", ()), *schema.get("oneOf", ())]
    if "$ref" in schema:
        inner.append(root["$defs"][schema["$ref"].rpartition("/")[2]])
    if "if" in schema:
        inner.append(schema.get("then" if jsonschema_rs.is_valid(schema["if"], value) else "else", {}))
    for part in inner:
        yield from _applying(root, part, value)
