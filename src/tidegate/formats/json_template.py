"""Patterns for Python's `re` that match only records of known shapes, and do so fast.

They take for granted that the text is valid JSON, which the engine checks, and that no quote in it is escaped.
"""

import graphlib
import itertools
import json
import re
import sys
from collections.abc import Collection, Mapping
from typing import NamedTuple

from tidegate.formats.json_key import JsonKey
from tidegate.formats.json_matcher import without_escaped_quotes
from tidegate.formats.json_shape import JsonShape
from tidegate.formats.numbers import FLOAT_SAFE_DIGITS, is_float_safe
from tidegate.plan import types
from tidegate.plan.relation import Spelling

_STRING = '"[^"]*+"'
_SPACE = r"[ \t\r\n]*+"
# Before this version, a possessive repeat of a group can match wrongly. A plain one is only slower.
_REPEAT = "*+" if sys.version_info >= (3, 11, 5) else "*"
_DAY = (
    "[12][0-9][0-9][0-9]-"
    "(?:(?:0[1-9]|1[0-2])-(?:[012][1-8]|[01]9|[12]0)|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31)"
)
_CLOCK = "(?:[01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]"
# The usual spellings of each type, as parts of its ISO reading that are quick to match.
_USUAL_DATES = {
    types.DATE: [_DAY],
    **{
        type_name: [f"{_DAY}{gap}{_CLOCK}{fraction}{zone}" for gap in "T " for fraction in ("", r"\.[0-9]{1,6}+")]
        for type_name, zone in ((types.TIMESTAMP, ""), (types.INSTANT, "Z"))
    },
}
# Objects whose keys have no one order get a choice for each order that was seen.
_MOST_ORDERS = 8
_INSPECTED_DATES = 20
_LONGEST_PATTERN = 100_000


class NoTemplate(Exception):
    """The records are too irregular for a pattern of this kind."""


class Spacing(NamedTuple):
    """Patterns for the spaces after a colon, after a comma, and inside an object's and a list's brackets."""

    colon: str
    comma: str
    braces: str
    brackets: str


def spacing_of(record: str) -> Spacing:
    """How the writer of this record puts spaces."""
    bare = re.sub(r'"[^"\\]*+(?:\\.[^"\\]*+)*"', '""', record)
    found = re.search(r"\s*:\s*", bare)
    colon = re.escape(found[0] if found else ":")
    if indent := re.match(r"\{(\r?\n)([ \t])", bare):
        line = f"{re.escape(indent[1])}{re.escape(indent[2])}*+"
        return Spacing(colon, f",{line}", line, _SPACE)
    inside = " " if bare.startswith("{ ") else ""
    return Spacing(colon, ", " if ", " in bare else ",", inside, _SPACE if inside else "")


def usual_date(key: JsonKey) -> str | None:
    """The pattern for a key's dates, if they are spelt in one usual way. Then the templates check them too."""
    reading = key.typer.reading
    if key.shape.kind != "string" or reading.spelling is not Spelling.STRING or not key.typer.cells:
        return None
    cells = list(itertools.islice(key.typer.cells, _INSPECTED_DATES))
    usual = _USUAL_DATES.get(reading.type, ())
    return next((pattern for pattern in usual if all(map(re.compile(pattern).fullmatch, cells))), None)


class RecordTemplate:
    """Writes the pattern for records whose values are all of the types in their shapes.

    With a `spacing` it matches only what was seen: those spaces, no key missing that never was, no null where none
    was. That is three times as fast as the pattern without one, which is for the records that are left.
    """

    def __init__(self, spacing: Spacing | None, depth: int) -> None:
        self.is_strict = spacing is not None
        self.spacing = spacing or Spacing(f"{_SPACE}:{_SPACE}", f"{_SPACE},{_SPACE}", _SPACE, _SPACE)
        self.depth = depth

    def record(self, keys: Collection[JsonKey], orders: Collection[tuple[str, ...]]) -> str:
        values = {}
        for key in keys:
            date = usual_date(key)
            if date and not self.is_strict:
                date = f"(?:{key.typer.reading.patterns[0]})"
            words = [self._literal(word) for word in key.null_values]
            values[key.name] = self._value(key.shape, f'"{date}"' if date else None, words)
        return self._object(values, orders)

    def _value(self, shape: JsonShape, pattern: str | None = None, others: Collection[str] = ()) -> str:
        choices = [pattern or self._of_kind(shape), *others]
        if len(choices[0]) > _LONGEST_PATTERN:
            raise NoTemplate
        if shape.has_null or not self.is_strict:
            choices.append("null")
        # Choices that overlap, if they could be taken back, would cost time that doubles with each key.
        group = "(?>{}(?![-+.0-9eE]))" if others or shape.kind == "mixed" else "{}"
        return group.format(f"(?:{'|'.join(choices)})") if len(choices) > 1 else choices[0]

    def _of_kind(self, shape: JsonShape) -> str:
        kind = shape.kind
        if kind == "object":
            return self._object({key: self._value(field) for key, field in shape.fields.items()}, shape.orders)
        if kind == "list" and shape.item:
            space, comma = self.spacing.brackets, self.spacing.comma
            item, between = self._value(shape.item), f"{space},{space}" if space else comma
            items = f"{item}(?:{between}{item}){_REPEAT}"
            if shape.has_empty_list or not self.is_strict:
                items = f"(?:{items}|)"
            return rf"\[{space}{items}{space}\]"
        if kind == "number":
            return self._number(shape)
        if kind == "mixed":
            return self._anything()
        return {"string": _STRING, "boolean": "(?:true|false)"}.get(kind, "(?!)")

    def _number(self, shape: JsonShape) -> str:
        reading = shape.reading
        assert reading
        has_exponents = any("e" in number or "E" in number for number in shape.numbers)
        is_long = reading.type == types.INTEGER and max(map(len, shape.numbers)) > 18
        if reading.type == types.FLOAT or has_exponents or is_long or not self.is_strict:
            return f"(?>(?:{reading.patterns[0]})(?![-+.0-9eE]))"
        digit = "-?+[0-9]" if any(number.startswith("-") for number in shape.numbers) else "[0-9]"
        if reading.type == types.INTEGER:
            return f"{digit}{{1,18}}+"
        scale = types.scale_of(reading.type)
        whole = f"{digit}{{1,{(FLOAT_SAFE_DIGITS if is_float_safe(reading) else types.MOST_DIGITS) - scale}}}+"
        fraction = rf"\.[0-9]{{1,{scale}}}+" if scale else ""
        return whole + (fraction if all("." in number for number in shape.numbers) else f"(?:{fraction}|)")

    def _anything(self) -> str:
        nested = ""
        for _ in range(self.depth):
            nested = rf'|[\[{{](?>(?:[^"\[\]{{}}]++|{_STRING}{nested})*)[\]}}]'
        return rf'(?>{_STRING}|[^"\[\]{{}},\s]++{nested})'

    def _object(self, values: Mapping[str, str], orders: Collection[tuple[str, ...]]) -> str:
        members = {key: self._literal(key) + self.spacing.colon + value for key, value in values.items()}
        if order := _common_order(values, orders):
            choices = [self._members(members, order, set(order).intersection(*orders) if self.is_strict else set())]
        elif values and len(orders) <= _MOST_ORDERS:
            choices = [self.spacing.comma.join(members[key] for key in each) for each in sorted(orders)]
        else:
            raise NoTemplate
        inside = choices[0] if len(choices) == 1 else f"(?>(?:{'|'.join(choices)})(?={_SPACE}}}))"
        return rf"\{{{self.spacing.braces}{inside}{self.spacing.braces}\}}"

    def _members(self, members: Mapping[str, str], order: list[str], required: Collection[str]) -> str:
        """The members in this order, each at most once."""
        comma = self.spacing.comma
        anchor = next((place for place, key in enumerate(order) if key in required), None)
        if anchor is None:
            return "".join(f'(?>{members[key]}(?:{comma}(?=")|(?={_SPACE}}}))|)' for key in order)
        before = (f"(?>{members[key]}{comma}|)" for key in order[:anchor])
        after = (comma + members[k] if k in required else f"(?>{comma}{members[k]}|)" for k in order[anchor + 1 :])
        return "".join([*before, members[order[anchor]], *after])

    @staticmethod
    def _literal(text: str) -> str:
        """A string as writers spell it: with its other characters as they are, or escaped."""
        spellings = dict.fromkeys(json.dumps(text, ensure_ascii=is_ascii) for is_ascii in (False, True))
        escaped = [re.escape(without_escaped_quotes(each.encode()).decode()) for each in spellings]
        return escaped[0] if len(escaped) == 1 else f"(?:{'|'.join(escaped)})"


def record_templates(
    keys: Collection[JsonKey], orders: Collection[tuple[str, ...]], example: str, depth: int
) -> tuple[str, str] | None:
    """The strict pattern for records that are spaced like the example, and the lenient one."""
    try:
        strict = RecordTemplate(spacing_of(example), depth).record(keys, orders)
        return strict, RecordTemplate(None, depth).record(keys, orders)
    except NoTemplate:
        return None


def run_of_records(strict: str, lenient: str) -> str:
    """A pattern for any number of records. The engine checks what stands between them."""
    between = r"[\n ,\r\t]*+"
    return f"{between}(?:(?:{strict}{between}){_REPEAT}(?:(?>{lenient}){between}|)){_REPEAT}"


def _common_order(keys: Collection[str], orders: Collection[tuple[str, ...]]) -> list[str] | None:
    """An order of all keys that each object keeps to, if there is one."""
    sorter: graphlib.TopologicalSorter[str] = graphlib.TopologicalSorter(dict.fromkeys(keys, ()))
    for order in sorted(orders):
        for earlier, later in itertools.pairwise(order):
            sorter.add(later, earlier)
    try:
        return list(sorter.static_order())
    except graphlib.CycleError:
        return None
