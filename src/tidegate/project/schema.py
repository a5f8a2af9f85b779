"""The JSON Schema of `tidegate.yml` and of a model's header, for editors: that of a spec, less what is inferred."""

from tidegate.project.checks import COLUMN_TYPES
from tidegate.project.models import IMPLIED_KEYS, TRANSFORM_KEYS
from tidegate.project.replicate.rules import NAMING_KEYS, default_keys
from tidegate.spec.schema import Schema, spec_schema

_RECORD = {"type": "object", "additionalProperties": False, "patternProperties": {"^x-": {}}}
_INFERRED = {
    "source": ("type", "load_mode"),
    "transform": ("type",),
    "target": ("type",),
    "check": ("id", "type", "target"),
}


def project_schema() -> Schema:
    """It also serves a file that is included, so no section is required. `$defs/model` is a model's header."""
    schema = spec_schema()
    schema |= {"title": "Tidegate project", "description": "A folder of models, and the tables that they read."}
    for keyword in ("required", "if", "then"):
        del schema[keyword]
    definitions = schema["$defs"]
    for name, keys in _INFERRED.items():
        definitions[name]["required"] = [key for key in definitions[name]["required"] if key not in keys]
    # Another file may give the rest.
    del definitions["pipeline"]["required"]
    _add_short_checks(definitions)
    _add_models(definitions)
    schema["properties"] |= {
        "include": {**_ref("texts"), "description": "Files with more of these sections, relative to this one."},
        "models": _one_or_more("models", "The folders of SQL files, each with defaults for its models."),
        "replicate": _one_or_more("replicate", "The tables to copy from one connection to another."),
    }
    _add_replicate(definitions)
    return schema


def _add_short_checks(definitions: Schema) -> None:
    definitions["check"]["properties"] |= {
        **{kind: {**_ref("texts"), "description": f"Short for type {kind} on this column."} for kind in COLUMN_TYPES},
        "condition": {"type": "string", "description": "An SQL condition that is false for no row."},
        "sql": {"type": "string", "description": "A query for the offending rows, or for one count named violations."},
    }
    definitions["short_check"] = {"if": {"type": "object"}, "then": _ref("check"), "else": {"type": "string"}}
    target = definitions["target"]["properties"]
    target["checks"] = _one_or_more("short_check", "Its checks. A plain text is a condition on each row.")
    target["columns"]["additionalProperties"]["properties"]["checks"] = _one_or_more(
        "short_check", "The column's checks. A plain text is a type, such as unique."
    )


def _add_models(definitions: Schema) -> None:
    keys = {key: part for key, part in definitions["target"]["properties"].items() if key not in IMPLIED_KEYS}
    keys |= {key: definitions["transform"]["properties"][key] for key in TRANSFORM_KEYS}
    keys["dialect"] = keys["dialect"] | {"description": "The dialect of the SQL. Default: that of its connection."}
    keys["schema"] = {**_ref("text"), "description": "The schema of its table, which has the model's name."}
    path = {**_ref("text"), "description": "A folder of SQL files, or one file. Default: models."}
    definitions["model"] = {"description": "A model's header.", **_RECORD, "properties": keys}
    definitions["models"] = {**_RECORD, "properties": {"path": path, **keys}}


def _add_replicate(definitions: Schema) -> None:
    of_nodes = definitions["source"]["properties"] | definitions["target"]["properties"]
    defaults = {key: of_nodes[key] for key in default_keys()}
    override = {**_RECORD, "properties": defaults | {key: of_nodes[key] for key in NAMING_KEYS}}
    own = {
        "from": {**_ref("text"), "description": "The id of the connection to read."},
        "to": {**_ref("text"), "description": "The id of the connection to write."},
        "tables": {**_ref("texts"), "description": "The tables to copy, such as public.*."},
        "except": {**_ref("texts"), "description": "The tables to leave out."},
        "schema": {**_ref("text"), "description": "The schema of the copies."},
        "overrides": {"description": "Other keys for some tables.", "type": "object", "additionalProperties": override},
    }
    definitions["replicate"] = {**_RECORD, "required": ["from", "to", "tables"], "properties": defaults | own}


def _ref(name: str) -> Schema:
    return {"$ref": f"#/$defs/{name}"}


def _one_or_more(name: str, description: str) -> Schema:
    return {"description": description, "if": {"type": "array"}, "then": {"items": _ref(name)}, "else": _ref(name)}
