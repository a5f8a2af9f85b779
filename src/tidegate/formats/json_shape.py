"""What has been seen at one place in JSON records, as a type and as a pattern for the records' text."""

import itertools
import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from types import NoneType
from typing import Any

from tidegate.formats.cell_reading import Reading
from tidegate.formats.json_record import Number
from tidegate.formats.json_tokens import FOR_GOOD, STRING, VALUE_END
from tidegate.formats.numbers import is_float_safe, read_plain_numbers
from tidegate.plan import types
from tidegate.plan.sql import quoted

# An object with more keys than this uses them as data, and stays JSON text.
MAX_FIELDS = 500
# A pattern for keys in one order cannot match a repeated key, but grows with the square of their number.
_MAX_ORDERED_KEYS = 64

_KINDS = {Number: "number", dict: "object", list: "list", str: "string", bool: "boolean"}
_UP_TO_NEXT = rf"{VALUE_END}\s*,?\s*"
_SHORT_ESCAPES = {"/": "/", '"': '"', "\\": "\\\\", "\b": "b", "\f": "f", "\n": "n", "\r": "r", "\t": "t"}


class JsonShape:
    """The kinds of value seen at one place, with a shape for each key and for the items of lists."""

    def __init__(self) -> None:
        self.examples: dict[str, Any] = {}
        self.numbers: dict[str, None] = {}
        self.fields: dict[str, JsonShape] = {}
        self.orders: set[tuple[str, ...]] = set()
        self.item: JsonShape | None = None
        self.has_null = self.has_empty_list = False

    def learn(self, values: Sequence[Any]) -> None:
        """Take in values a kind at a time, which is several times as fast as one by one."""
        classes = dict.fromkeys(map(type, values))
        for kind in classes:
            alike: Sequence[Any] = values if len(classes) == 1 else [each for each in values if type(each) is kind]
            if kind is NoneType:
                self.has_null = True
                continue
            self.examples.setdefault(_KINDS[kind], alike[0])
            if kind is Number:
                self.numbers |= dict.fromkeys(alike)
                self.__dict__.pop("reading", None)
            elif kind is dict:
                self.orders.update(map(tuple, alike))
                for key, members in values_by_key(alike).items():
                    if key in self.fields or len(self.fields) <= MAX_FIELDS:
                        self.fields.setdefault(key, JsonShape()).learn(members)
            elif kind is list:
                self.has_empty_list |= not all(alike)
                self.item = self.item or JsonShape()
                self.item.learn(list(itertools.chain.from_iterable(alike)))

    @cached_property
    def reading(self) -> Reading | None:
        return read_plain_numbers(self.numbers, in_json=True)

    @property
    def kind(self) -> str:
        """A JSON kind, `empty`, or `mixed` for values that no one type holds."""
        kind = "mixed" if len(self.examples) > 1 else next(iter(self.examples), "empty")
        if kind == "object":
            distinct = {key.lower() for key in self.fields if key and "\0" not in key}
            return kind if 0 < len(distinct) == len(self.fields) <= MAX_FIELDS else "mixed"
        return "mixed" if kind == "number" and not self.reading else kind

    @property
    def has_mixed_parts(self) -> bool:
        parts = [*self.fields.values(), *filter(None, [self.item])]
        return self.kind == "mixed" or any(part.has_mixed_parts for part in parts)

    @property
    def survives_floats(self) -> bool:
        """Whether the engine can print a value of this shape back, though it passes fractions through a float."""
        if self.kind == "number" and self.reading:
            return self.reading.type == types.INTEGER or is_float_safe(self.reading)
        parts = [*self.fields.values(), *filter(None, [self.item])]
        return self.kind != "mixed" and all(part.survives_floats for part in parts)

    @property
    def rules_out_repeated_keys(self) -> bool:
        parts = [*self.fields.values(), *filter(None, [self.item])]
        return is_one_order(self.fields, self.orders) and all(part.rules_out_repeated_keys for part in parts)

    def unordered_objects(self, path: str) -> Iterator[str]:
        """The JSON paths of the objects whose pattern lets a repeated key pass, though a struct holds it once."""
        if self.kind == "list" and self.item:
            yield from self.item.unordered_objects(f"{path}[*]")
        elif self.kind == "object":
            if not is_one_order(self.fields, self.orders):
                yield path
            for key, shape in self.fields.items():
                yield from shape.unordered_objects(member_path(path, key))

    @property
    def type(self) -> str:
        kind = self.kind
        if kind == "object":
            return f"STRUCT({', '.join(f'{quoted(key)} {shape.type}' for key, shape in self.fields.items())})"
        if kind == "list" and self.item:
            return f"{self.item.type}[]"
        if kind == "number" and self.reading:
            return self.reading.type
        return {"mixed": types.JSON, "boolean": types.BOOLEAN}.get(kind, types.TEXT)

    @property
    def structure(self) -> Any:
        """The type as `json_transform` takes it."""
        if self.kind == "object":
            return {key: shape.structure for key, shape in self.fields.items()}
        return [self.item.structure] if self.kind == "list" and self.item else self.type

    def pattern(self, anything: str, escapes: bool) -> str:
        kind = self.kind
        if kind == "object":
            members = {key: shape.pattern(anything, escapes) for key, shape in self.fields.items()}
            return f"null|{object_pattern(members, escapes, is_one_order(self.fields, self.orders))}"
        if kind == "list" and self.item:
            item = self.item.pattern(anything, escapes)
            if self.item.kind == "number":
                # Without the comma, two short numbers would match one long one.
                return rf"null|\[\s*(?:(?:{item})\s*(?:,\s*(?:{item}){VALUE_END}\s*)*{FOR_GOOD})?\]"
            return rf"null|\[\s*(?:(?:{item}){_UP_TO_NEXT})*{FOR_GOOD}\]"
        if kind == "number" and self.reading:
            return f"null|{self.reading.patterns[0]}"
        return {"mixed": anything, "boolean": "null|true|false", "string": f"null|{STRING}"}.get(kind, "null")


def values_by_key(objects: Iterable[Mapping[str, Any]]) -> dict[str, list[Any]]:
    values: dict[str, list[Any]] = defaultdict(list)
    for members in objects:
        for key, value in members.items():
            values[key].append(value)
    return values


def member_path(path: str, key: str) -> str:
    """The JSON path of a key. One that a path cannot spell plainly is reached through a wildcard."""
    return f'{path}."{key}"' if re.fullmatch(r'[^"\\*\0]+', key) else f"{path}.*"


def is_one_order(keys: Collection[str], orders: Iterable[tuple[str, ...]]) -> bool:
    """Whether each object has its keys in the order of these, and they are few."""
    if len(keys) > _MAX_ORDERED_KEYS:
        return False
    places = {key: place for place, key in enumerate(keys)}
    return all(list(order) == sorted(order, key=places.__getitem__) for order in orders)


def object_pattern(members: Mapping[str, str], escapes: bool, in_order: bool = False) -> str:
    """Matches an object with any of these keys. The engine's parser checks the commas."""
    if in_order:
        each = (
            rf'(?:"{_key_pattern(key, escapes)}"\s*:\s*(?:{value}){_UP_TO_NEXT})?{FOR_GOOD}'
            for key, value in members.items()
        )
        return rf"\{{\s*{''.join(each)}\}}"
    keys_by_value = defaultdict(list)
    for key, value in members.items():
        keys_by_value[value].append(_key_pattern(key, escapes))
    choices = "|".join(rf'"(?:{"|".join(keys)})"\s*:\s*(?:{value})' for value, keys in keys_by_value.items())
    return rf"\{{\s*(?:(?:{choices}){_UP_TO_NEXT})*{FOR_GOOD}\}}" if members else r"\{\s*\}"


def any_value_pattern(depth: int) -> str:
    inner = rf'{STRING}|[^"\[\]{{}}]'
    nested = ""
    for _ in range(depth):
        nested = rf"|[\[{{](?:{inner}{nested})*{FOR_GOOD}[\]}}]"
    return rf'{STRING}|[^"\[\]{{}},\s]+{nested}'


def _key_pattern(key: str, escapes: bool) -> str:
    """Every way to write a key. Letters and digits are escaped only by odd writers, so that is tried last."""

    def spellings(char: str) -> str:
        if not escapes and char.isascii() and (char.isalnum() or char == "_"):
            return char
        units = re.findall("....", char.encode("utf-16-be").hex())
        ways = ["".join(rf"\\u(?i:{unit})" for unit in units)]
        if char in _SHORT_ESCAPES:
            ways.append("\\\\" + _SHORT_ESCAPES[char])
        if json.dumps(char, ensure_ascii=False)[1:-1] == char:
            ways.append(rf"\x{ord(char):02x}" if char.isascii() else char)
        return f"(?:{'|'.join(ways)})"

    return "".join(map(spellings, key))
