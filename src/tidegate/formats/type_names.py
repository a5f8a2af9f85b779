"""The type names that users write in `types`."""

import re

from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown, suggestion

TYPE_NAMES = ("text", "integer", "decimal", "decimal-comma", "float", "boolean", "date", "timestamp")
_SYNONYMS = {
    **dict.fromkeys(("string", "str", "varchar"), "text"),
    **dict.fromkeys(("int", "bigint"), "integer"),
    **dict.fromkeys(("number", "numeric"), "decimal"),
    "double": "float",
    "bool": "boolean",
    "datetime": "timestamp",
}


def declared_type(written: str) -> str:
    """The one spelling of an entry in `types`, such as `integer` or `date %d/%m/%Y`."""
    name, _, spelling = written.strip().partition(" ")
    name = _SYNONYMS.get(name.lower(), name.lower())
    if name not in TYPE_NAMES:
        raise Mistake("bad-value", f"unknown type {shown(written)}", suggestion(name, TYPE_NAMES, "types"), word=name)
    is_format = name in ("date", "timestamp") and re.fullmatch(r"(?:[^%]*%-?[aAbBdfgHIjmMnpSyYzZ%])+[^%]*", spelling)
    if spelling and not is_format:
        hint = "only date and timestamp take a format, such as 'date %d/%m/%Y'"
        raise Mistake("bad-value", f"cannot use the format in {shown(written)}", hint)
    return f"{name} {spelling.strip()}".strip()
