"""The JSON Schema of specs, which serves both validation and editors."""

import functools
import json
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tidegate.commands.shared_arguments import FILE_SETTINGS
from tidegate.connectors.backend import Backend
from tidegate.connectors.registry import BUILT_IN, all_backends
from tidegate.plan.write_mode import all_modes

if TYPE_CHECKING:
    from jsonschema_rs import Validator

Schema = dict[str, Any]


def spec_schema(backends: Iterable[Backend] | None = None) -> Schema:
    """The file beside this one, with the types of connectors and the write modes filled in."""
    schema: Schema = json.loads(Path(__file__).with_name("spec_schema.json").read_bytes())
    _add_backends(schema["$defs"], list(backends or all_backends()))
    _add_write_modes(schema["$defs"]["target"])
    _add_file_settings(schema["$defs"]["source"]["properties"])
    return schema


def _add_file_settings(source: Schema) -> None:
    """An entry of `file_settings` has those of the source's keys that can differ from file to file."""
    source["file_settings"]["items"]["properties"] |= {key: source[key] for key in FILE_SETTINGS if key in source}


def _add_backends(definitions: Schema, backends: list[Backend]) -> None:
    def spellings(chosen: list[Backend]) -> list[str]:
        return [*(backend.name for backend in chosen), *(word for backend in chosen for word in backend.synonyms)]

    definitions["connector"] = {"anyOf": [{"enum": spellings(backends)}, {"$ref": "#/$defs/variable"}]}
    dialects = ["duckdb", *spellings([backend for backend in backends if backend.source_dialect])]
    for name in ("transform", "check"):
        definitions[name]["properties"]["dialect"]["anyOf"] = [{"enum": dialects}, {"$ref": "#/$defs/variable"}]
    if with_cursors := spellings([backend for backend in backends if backend.keeps_cursor]):
        definitions["source"]["if"]["properties"]["type"] = {"not": {"enum": with_cursors}}


def _add_write_modes(target: Schema) -> None:
    modes = all_modes()
    synonyms = [word for mode in modes.values() for word in mode.synonyms]
    target["properties"]["write_mode"] = {
        "description": f"How rows are written: {_in_words(list(modes), 'or')}.",
        "anyOf": [{"enum": [*modes, *synonyms]}, {"$ref": "#/$defs/variable"}],
    }
    keyed = [mode for mode in modes.values() if mode.needs_key]
    target["properties"]["primary_key"]["description"] += f" Required for {keyed_modes()}."
    target["if"]["properties"]["write_mode"]["enum"] = [word for mode in keyed for word in (mode.name, *mode.synonyms)]


def keyed_modes() -> str:
    """The modes that need a primary key, in words."""
    return _in_words([name for name, mode in all_modes().items() if mode.needs_key], "and")


def _in_words(names: list[str], conjunction: str) -> str:
    return f"{', '.join(names[:-1])} {conjunction} {names[-1]}"


def spec_or(step_file: Schema) -> Schema:
    """One schema for both kinds of file."""
    spec = spec_schema()
    del spec["$schema"]
    return {
        "$schema": step_file.pop("$schema"),
        "title": "Tidegate pipeline",
        "$defs": spec.pop("$defs") | step_file.pop("$defs"),
        "if": {"required": ["steps"]},
        "then": step_file,
        "else": spec,
    }


@functools.cache
def expanded_schema() -> Schema:
    """The schema of a spec whose variables are substituted, with each `$ref` written out.

    It knows only our own backends, so that no entry point is read for a spec that names no other.
    """
    schema = spec_schema(BUILT_IN)
    definitions = schema.pop("$defs")

    def written_out(part: Any) -> Any:
        if not isinstance(part, dict):
            return part
        own = {key: written_out(value) for key, value in part.items() if key not in ("$ref", "anyOf")}
        if "$ref" in part:
            return written_out(definitions[part["$ref"].rpartition("/")[2]]) | own
        # The only use of anyOf is to allow a variable, as the second choice.
        return part["anyOf"][0] | own if "anyOf" in part else own

    expanded: Schema = written_out(schema)
    return expanded


@functools.cache
def validator() -> "Validator":
    import jsonschema_rs

    return jsonschema_rs.validator_for(expanded_schema())


def part_for(schema: Schema, step: str | int) -> Schema:
    """The schema of one key or item. It is empty where anything goes."""
    if isinstance(step, int):
        return schema.get("items") or {}
    return schema.get("properties", {}).get(step) or schema.get("additionalProperties") or {}


def allows(schema: Schema, json_type: str) -> bool:
    return json_type in schema.get("type", ())


if __name__ == "__main__":
    print(json.dumps(spec_schema(BUILT_IN), indent=2))
