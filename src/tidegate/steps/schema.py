"""The JSON Schema of step files, for editors. It is made from the commands' declarations."""

from typing import Any

from tidegate.commands.declaration import Command, Kind, Parameter
from tidegate.commands.registry import ALIASES, DEFAULT_SUBCOMMANDS, GROUPS, all_commands, subcommands
from tidegate.commands.shared_arguments import FILE_SETTINGS, IGNORED, INPUT_SETTINGS
from tidegate.steps.compiler import HEADER_KEYS
from tidegate.steps.undatum import INGEST

Schema = dict[str, Any]

# A scalar is taken as it was typed, whatever type YAML gives it.
_SCALAR: Schema = {"type": ["string", "number", "boolean", "null"]}
_LIST: Schema = {"type": "array", "items": _SCALAR}
_MAPPING: Schema = {"type": "object", "additionalProperties": _SCALAR}
_VARIABLE_OR_EMPTY: Schema = {"type": ["string", "null"], "pattern": r"\$|^$"}
_INPUT: Schema = {"$ref": "#/$defs/input"}
_FILE: Schema = {"$ref": "#/$defs/file"}
_INPUTS: Schema = {"type": "array", "items": {"anyOf": [_SCALAR, _INPUT]}}
# Taken, but not offered.
_TUNING: Schema = {"^({})$".format("|".join(IGNORED).replace("_", "[_-]")): {}}
_SHAPES: dict[Kind, list[Schema]] = {
    Kind.FLAG: [{"type": "boolean"}, _VARIABLE_OR_EMPTY],
    Kind.COUNT: [{"type": "integer"}, _VARIABLE_OR_EMPTY],
    Kind.NUMBER: [{"type": "number"}, _VARIABLE_OR_EMPTY],
    Kind.FIELDS: [_SCALAR, _LIST],
    Kind.TEXTS: [_SCALAR, _LIST, _MAPPING],
    Kind.PAIRS: [_SCALAR, _LIST, _MAPPING],
    Kind.FILE_SETTINGS: [_FILE, {"type": "array", "items": _FILE}, {"type": "null"}],
    Kind.INPUT: [_SCALAR, _INPUT, _INPUTS | {"maxItems": 1}],
    Kind.INPUTS: [_SCALAR, _INPUT, _INPUTS],
}


def step_file_schema() -> Schema:
    commands = all_commands()
    names = [{"const": command.name, "description": command.summary} for command in commands]
    groups = [{"const": name, "description": summary} for name, summary in GROUPS.items()]
    names += [{"const": alias, "description": f"Another name for {name}."} for alias, name in ALIASES.items()]
    names.append({"const": INGEST, "description": "undatum's old name for db load, with the URL in uri."})
    step = {
        "type": "object",
        "required": ["name", "command"],
        "additionalProperties": False,
        "properties": {
            "name": _SCALAR | {"description": "Unique in the file. Later steps take this one's rows as $name."},
            "command": {"oneOf": names + groups},
            "description": _SCALAR,
            "args": {"type": ["object", "null"]},
        },
        "allOf": [
            *map(_group_rule, GROUPS),
            *({"if": _runs(c.name), "then": _arguments(c)} for c in commands),
        ],
    }
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Tidegate step file",
        "type": "object",
        "required": ["steps"],
        "additionalProperties": False,
        "patternProperties": {"^x-": {}},
        "properties": {
            "$schema": {"type": "string"},
            "name": _SCALAR,
            "description": _SCALAR,
            "for_each": {
                "description": "A glob or a list of values. The steps run for each, with ${item} and ${item_stem}.",
                "anyOf": [{"type": "string"}, _LIST | {"minItems": 1}],
            },
            "pipeline": {
                "type": "object",
                "additionalProperties": False,
                "properties": {key: {} for key in HEADER_KEYS},
            },
            "variables": {"type": ["object", "null"], "additionalProperties": {"anyOf": [_SCALAR, _LIST]}},
            "steps": {"type": "array", "minItems": 1, "items": step},
        },
        "$defs": {"input": _path_with(INPUT_SETTINGS), "file": _path_with(FILE_SETTINGS)},
    }


def _path_with(settings: dict[str, Parameter]) -> Schema:
    properties: Schema = {"path": _SCALAR | {"description": "The file, folder or glob that these settings are for."}}
    for name, parameter in settings.items():
        if name == parameter.name:
            properties |= dict.fromkeys(_spellings(name, *parameter.arg.aliases), _value(parameter))
    return {"type": "object", "required": ["path"], "additionalProperties": False, "properties": properties}


def _has_command(name: str) -> Schema:
    spellings = [name, *(alias for alias in ALIASES if ALIASES[alias] == name)]
    return {"required": ["command"], "properties": {"command": {"enum": spellings}}}


def _runs(name: str) -> Schema:
    group, _, subcommand = name.partition(" ")
    if not subcommand:
        return _has_command(name)
    args: Schema = {"properties": {"subcommand": {"const": subcommand}}}
    is_default = DEFAULT_SUBCOMMANDS.get(group) == subcommand
    chosen = {"properties": {"args": args if is_default else args | {"required": ["subcommand"]}}}
    return {"anyOf": [_has_command(name), {"allOf": [_has_command(group), chosen, {"required": ["args"]}]}]}


def _group_rule(group: str) -> Schema:
    subcommand = {"anyOf": [{"enum": subcommands(group)}, _VARIABLE_OR_EMPTY]}
    return {
        "if": _has_command(group),
        "then": {"properties": {"args": {"properties": {"subcommand": subcommand}}}},
    }


def _spellings(*names: str) -> list[str]:
    return list(dict.fromkeys(spelling for name in names for spelling in (name, name.replace("_", "-"))))


def _arguments(command: Command) -> Schema:
    properties: Schema = {"subcommand": {}} if " " in command.name else {}
    required = []
    for parameter in command.parameters.values():
        names = [
            name for name in _spellings(parameter.name, *parameter.arg.aliases) if command.parameter(name) is parameter
        ]
        properties |= dict.fromkeys(names, _value(parameter))
        if other := parameter.arg.unless:
            required.append({"anyOf": [{"required": [name]} for name in (*names, *_spellings(other))]})
        elif parameter.is_required and not parameter.is_input:
            required.append({"anyOf": [{"required": [name]} for name in names]})
    if command.name == "package validate":
        properties["input"] = {"description": "The descriptor, if no other argument names it."}
    args: Schema = {"additionalProperties": False, "properties": properties, "patternProperties": _TUNING}
    args |= {"allOf": required} if required else {}
    return {"properties": {"args": args}} | ({"required": ["args"]} if required else {})


def _value(parameter: Parameter) -> Schema:
    choices = [*parameter.arg.choices, *dict(parameter.arg.synonyms)]
    shapes = [{"enum": choices}, _VARIABLE_OR_EMPTY] if choices else _SHAPES.get(parameter.kind, [_SCALAR])
    return {"description": parameter.arg.help, "anyOf": shapes}
