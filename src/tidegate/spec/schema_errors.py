"""Words the JSON Schema's errors as the mistakes of a step file are worded."""

from typing import Any

from tidegate.document.checker import Checker, Entry, key_place, lacks_colon, unknown_key_hint
from tidegate.document.diagnostic import Mistake
from tidegate.document.nodes import Mapping
from tidegate.document.wording import nearest, shown, suggestion
from tidegate.plan.header import unsafe_name
from tidegate.plan.write_mode import all_modes
from tidegate.spec.schema import Schema, allows, keyed_modes

# What other tools call a choice. Each write mode has such words of its own.
_OTHER_WORDS = {"regex": "pattern", "csv": "file"}


def report_schema_error(checker: Checker, error: Any, entry: Entry, schema: Schema) -> None:
    keyword = error.kind.name
    if keyword == "additionalProperties":
        for name in error.kind.unexpected:
            hint = unknown_key_hint(entry, name, schema["properties"])
            if "config" in schema["properties"] and not (
                nearest(name, schema["properties"]) or lacks_colon(key_place(entry, name))
            ):
                hint = "a connection's settings go under 'config:'"
            checker.error(key_place(entry, name), "unknown-key", f"unknown key {shown(name)}", hint)
    elif keyword == "required":
        _report_missing(checker, error.kind.property, entry, schema)
    elif isinstance(error.instance, dict | list) and keyword == "enum":
        checker.text(entry)
    elif keyword == "type":
        report_shape(checker, entry, schema)
    else:
        checker.report(entry.place, _bad_value(keyword, error.instance, schema))


def _report_missing(checker: Checker, name: str, entry: Entry, schema: Schema) -> None:
    assert isinstance(entry.node, Mapping)
    known = schema["properties"]
    if any(nearest(key, known) == name for key in entry.node.entries if key not in known):
        return
    place = key_place(entry, name) if name in entry.node.entries else entry.place.key(name, entry.node)
    checker.report(place, _missing(name, known[name]["description"]))


def _missing(name: str, description: str) -> Mistake:
    """A key that only some values of another key call for is reported with that reason."""
    if name == "watermark_column":
        hint = "add 'watermark_column:' with the column that grows, such as updated_at"
        return Mistake("missing-watermark", "an incremental source needs a watermark column", hint)
    if name == "primary_key":
        hint = "add 'primary_key:' with the columns that identify a row, such as [order_id]"
        return Mistake("missing-primary-key", f"{keyed_modes()} need a primary key", hint)
    return Mistake("missing-key", f"'{name}' is missing", f"add '{name}:'. {description}")


def report_shape(checker: Checker, entry: Entry, schema: Schema) -> None:
    """The checker's readers report a shape that they cannot read."""
    before = len(checker.diagnostics)
    if allows(schema, "string"):
        checker.text(entry)
    elif allows(schema, "array"):
        checker.sequence(entry)
    else:
        checker.mapping(entry)
    if len(checker.diagnostics) == before:
        checker.error(entry.place, "missing-key", "the value is missing", "write one, or remove the line")


def _bad_value(keyword: str, value: Any, schema: Schema) -> Mistake:
    if keyword == "enum":
        choices = [choice for choice in schema["enum"] if isinstance(choice, str)]
        modes = {word: name for name, mode in all_modes().items() for word in mode.known_elsewhere_as}
        meant = (_OTHER_WORDS | modes).get(str(value).lower())
        hint = suggestion(meant if meant in choices else value, choices, "choices")
        return Mistake("bad-value", f"{shown(value)} is not a choice", hint)
    if keyword == "minItems":
        return Mistake("missing-key", "the list is empty", f"add an item. {schema['description']}")
    if keyword == "maxItems":
        return Mistake("too-large", f"there are more than {schema['maxItems']:,} items", "split the file")
    if "minimum" in schema:
        return Mistake("bad-value", f"expected a whole number, found {shown(value)}", "write it as 90")
    return unsafe_name(value)
