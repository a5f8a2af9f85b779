"""Finds the key or value that a cursor in YAML stands on. The line may be half typed."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from tidegate.document.loader import parse_document
from tidegate.document.nodes import Mapping, Node, Scalar, Sequence

# Put in at the cursor, and looked for in what the parser gives.
_MARK = "tidegatecursor"
_CLOSERS = {"{": "}", "[": "]", '"': '"', "'": "'"}
_BRACKET_OR_QUOTE = re.compile(r"""[][{}]|(?<![\w"'])(?:"(?:[^"\\\n]|\\.)*"|'[^'\n]*'|["'])""")


class YamlCursor(NamedTuple):
    """A scalar, and the way to it from the root."""

    # The lists and mappings around it, outermost first.
    parents: tuple[Node, ...]
    # The key or index in each of those. For a key there is none in the last.
    path: tuple[str | int, ...]
    # The scalar's text, and the cursor's offset in it.
    text: str
    offset: int
    is_key: bool
    is_unquoted: bool

    @property
    def keys(self) -> list[str]:
        """The path without its indexes."""
        return [step for step in self.path if isinstance(step, str)]

    def given(self, key: str) -> str | None:
        """The text under a key, in the outermost mapping around the cursor that has it. Within, it may be a column."""
        for parent in self.parents:
            if isinstance(parent, Mapping) and key in parent.entries:
                value = parent.entries[key][1]
                return value.text.replace(_MARK, "") if isinstance(value, Scalar) else None
        return None


def find_cursor(text: str, offset: int) -> YamlCursor | None:
    """None in a comment, and where no repair makes YAML of the text."""
    for repaired in _repairs(text[:offset] + _MARK, text[offset:]):
        if root := parse_document("", repaired).root:
            return _search(root, (), ())
    return None


def _repairs(before: str, after: str) -> Iterator[str]:
    """The text as it is, with the cursor's line finished, and at last without the lines below."""
    yield before + after
    rest_of_line, line_break, below = after.partition("\n")
    word = re.split(r"\W", rest_of_line, maxsplit=1)[0]
    line = before.rpartition("\n")[2]
    for ending in (_closing(line) + line_break + below, ":" + line_break + below, _closing(before), ":"):
        yield before + word + ending


def _closing(text: str) -> str:
    """What closes the brackets and the quote that a text leaves open."""
    pending = []
    for sign in _BRACKET_OR_QUOTE.findall(text):
        if sign in _CLOSERS:
            pending.append(_CLOSERS[sign])
        elif sign in pending:
            while pending.pop() != sign:
                pass
    return "".join(reversed(pending))


def _search(node: Node, parents: tuple[Node, ...], path: tuple[str | int, ...]) -> YamlCursor | None:
    if isinstance(node, Scalar):
        return _at(node, parents, path, is_key=False)
    parents = (*parents, node)
    if isinstance(node, Sequence):
        return next(filter(None, (_search(item, parents, (*path, n)) for n, item in enumerate(node.items))), None)
    for name, (key, value) in node.entries.items():
        if found := _at(key, parents, path, is_key=True) or _search(value, parents, (*path, name)):
            return found
    return None


def _at(scalar: Scalar, parents: tuple[Node, ...], path: tuple[str | int, ...], is_key: bool) -> YamlCursor | None:
    before, mark, after = scalar.text.partition(_MARK)
    return YamlCursor(parents, path, before + after, len(before), is_key, scalar.is_unquoted) if mark else None
