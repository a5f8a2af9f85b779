"""Parses one JSON record without changing a number, and says what is wrong with a bad one."""

import json
import re
from collections import Counter
from typing import Any, NamedTuple

from tidegate.document.wording import shown

MAX_DEPTH = 100
TOO_DEEP = f"values are nested more than {MAX_DEPTH} deep"


class Number(str):
    """A JSON number, as it was written."""


class JsonRecord(NamedTuple):
    """A record with its text and its first line. One that has a fault has no value."""

    line: int
    text: str
    value: Any
    fault: str = ""


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"an object has the key {shown(key)} twice")
    return members


DECODER = json.JSONDecoder(
    parse_int=Number, parse_float=Number, parse_constant=Number, object_pairs_hook=_without_repeats
)
_HALF_CHARACTER = re.compile(r"\\u[dD][89a-fA-F]")


def parse_record(text: str, line: int = 0) -> JsonRecord:
    try:
        return checked_record(line, text, DECODER.decode(text))
    except (ValueError, RecursionError) as error:
        return JsonRecord(line, text, None, cause_of(error))


def cause_of(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"invalid JSON ({error.msg.removesuffix(' at').removesuffix(' starting')})"
    return TOO_DEEP if isinstance(error, RecursionError) else str(error)


def checked_record(line: int, text: str, value: Any) -> JsonRecord:
    if not isinstance(value, dict):
        return JsonRecord(line, text, None, "a record must be a JSON object")
    if len(text) > 2 * MAX_DEPTH and text.count("{") + text.count("[") > MAX_DEPTH and depth_of(value) > MAX_DEPTH:
        return JsonRecord(line, text, None, TOO_DEEP)
    may_hold_half = "\\u" in text and _HALF_CHARACTER.search(text)
    if may_hold_half and re.search("[\ud800-\udfff]", json.dumps(value, ensure_ascii=False)):
        return JsonRecord(line, text, None, "a \\u escape holds half of a character")
    return JsonRecord(line, text, value)


def depth_of(value: Any) -> int:
    depth, level = 0, [value]
    while containers := [item for item in level if type(item) in (dict, list)]:
        depth += 1
        level = [child for item in containers for child in (item.values() if isinstance(item, dict) else item)]
    return depth
