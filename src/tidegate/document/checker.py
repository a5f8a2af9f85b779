"""Collects the mistakes in a document's structure, so that one pass reports them all."""

from collections.abc import Collection
from typing import NamedTuple

from tidegate.document.diagnostic import Diagnostic, Mistake, Severity
from tidegate.document.nodes import Mapping, Node, Place, Scalar, Sequence, is_empty
from tidegate.document.wording import nearest, shown, suggestion


class Entry(NamedTuple):
    node: Node
    place: Place


class Checker:
    """Reads a document's mappings, lists and values, and collects a diagnostic for each that is wrong."""

    def __init__(self) -> None:
        self.diagnostics: list[Diagnostic] = []

    def report(self, place: Place, mistake: Mistake, severity: Severity = "error") -> None:
        self.diagnostics.append(place.report(mistake, severity))

    def error(self, place: Place, rule: str, message: str, hint: str) -> None:
        self.report(place, Mistake(rule, message, hint))

    def mapping(self, entry: Entry | None) -> dict[str, Entry]:
        if entry is None or is_empty(entry.node):
            return {}
        if not isinstance(entry.node, Mapping):
            self._wrong_shape(entry, "a mapping", "write 'key: value' lines, with a space after each colon")
            return {}
        return {
            name: Entry(value, entry.place.key(name, key if is_empty(value) else value))
            for name, (key, value) in entry.node.entries.items()
        }

    def sequence(self, entry: Entry | None) -> list[Entry]:
        if entry is None:
            return []
        if not isinstance(entry.node, Sequence):
            self._wrong_shape(entry, "a list", "start each item with '- '")
            return []
        return [Entry(item, entry.place.item(index, item)) for index, item in enumerate(entry.node.items)]

    def text(self, entry: Entry | None) -> str | None:
        if entry is None or is_empty(entry.node):
            return None
        if not isinstance(entry.node, Scalar):
            self._wrong_shape(entry, "a single value", "put it in quotes")
            return None
        return entry.node.text

    def record(self, entry: Entry, required: Collection[str], optional: Collection[str]) -> dict[str, Entry]:
        """The given values of a mapping with fixed keys."""
        entries = self.mapping(entry)
        if not isinstance(entry.node, Mapping) and not is_empty(entry.node):
            return {}
        known = [*required, *optional]
        misspelt = set()
        for name in entries:
            if name not in known:
                misspelt.add(nearest(name, known))
                message = f"unknown key {shown(name)}"
                self.error(key_place(entry, name), "unknown-key", message, unknown_key_hint(entry, name, known))
        given = {name: item for name, item in entries.items() if name in known and not is_empty(item.node)}
        for name in required:
            if name not in given and name not in misspelt:
                place = entries[name].place if name in entries else entry.place
                self.error(place, "missing-key", f"'{name}' is missing", f"add '{name}:' with a value")
        return given

    def _wrong_shape(self, entry: Entry, wanted: str, hint: str) -> None:
        node = entry.node
        found = "a list" if isinstance(node, Sequence) else "a mapping"
        found = shown(node.text) if isinstance(node, Scalar) else found
        self.error(entry.place, "wrong-type", f"expected {wanted}, found {found}", hint)


def lacks_colon(key: Place) -> bool:
    """To YAML, `{amount: 1,000}` has a second key, whose value is null."""
    span = key.span
    if not span or span.end_line > len(key.lines):
        return False
    return not key.lines[span.end_line - 1][span.end_column - 1 :].lstrip().startswith(":")


def unknown_key_hint(mapping: Entry, name: str, known: Collection[str]) -> str:
    if lacks_colon(key_place(mapping, name)) and not nearest(name, known):
        return "inside { }, put a value with a comma in quotes, and a space after each colon"
    return suggestion(name, known, "keys")


def key_place(mapping: Entry, name: str) -> Place:
    assert isinstance(mapping.node, Mapping)
    return mapping.place.key(name, mapping.node.entries[name][0])
