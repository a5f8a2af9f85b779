"""Short names for computations, which tell a change from a new layout or comment."""

import ast
import hashlib
import json
from collections.abc import Iterable
from typing import Any

from tidegate.commands.script_imports import imported_files
from tidegate.plan.binding import Origin, Traced

# A qualified name repeats a table's or a function's, in the letter case that it was typed in.
_LAYOUT = ("query_location", "query_location_length", "is_implicit", "syntax_type", "qualified_name")
_CASELESS = ("table_name", "function_name", "relation_name")
_ENCODER = json.JSONEncoder(sort_keys=True, default=dict, check_circular=False)


def digest(*parts: object) -> str:
    return hashlib.sha256(_ENCODER.encode(parts).encode()).hexdigest()[:12]


def combined(parts: Iterable[Traced], *how: object) -> Traced:
    """A value that is computed from others."""
    origins: set[Origin] = set()
    row_origins: set[Origin] = set()
    digests, is_volatile, is_unordered = [], False, False
    for part in parts:
        origins |= part.origins
        row_origins |= part.row_origins
        digests.append(part.digest)
        is_volatile |= part.is_volatile
        is_unordered |= part.is_unordered
    return Traced(
        frozenset(origins),
        digest(how, digests),
        is_volatile=is_volatile,
        row_origins=frozenset(row_origins),
        is_unordered=is_unordered,
    )


def meaningful(node: dict[str, Any]) -> list[tuple[str, Any]]:
    """The fields of a parse tree's node that say anything about the result."""
    return [
        (key, value.lower() if key in _CASELESS else value)
        for key, value in node.items()
        if key not in _LAYOUT and value not in (None, "", [])
    ]


def without_layout(tree: Any) -> Any:
    if isinstance(tree, list):
        return [without_layout(item) for item in tree]
    if not isinstance(tree, dict):
        return tree
    if tree.get("class") == "COLUMN_REF":
        return [tree.get("alias"), *(name.lower() for name in tree["column_names"])]
    return {key: without_layout(value) for key, value in meaningful(tree)}


def plain_script(path: str, text: str) -> list[str]:
    """A script and the modules that it imports from its folder, without their layout and comments."""
    try:
        modules = [file.read_text("utf-8-sig", "replace") for _, file in sorted(set(imported_files([path])))]
    except OSError as error:
        modules = [str(error.strerror)]
    return [_plain_python(item) for item in (text, *modules)]


def _plain_python(text: str) -> str:
    try:
        return ast.unparse(ast.parse(text))
    except (SyntaxError, ValueError, RecursionError):
        return text
