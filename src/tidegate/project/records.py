"""Mappings that are put together from several files, in which each value keeps its own place."""

import itertools
from collections.abc import Collection, Iterable

from tidegate.document.checker import Checker, Entry, key_place
from tidegate.document.nodes import Mapping, Node, Place, Scalar, Sequence, is_empty, node_from


class Record:
    """One mapping of the spec that is being assembled, such as a target."""

    def __init__(self, place: Place) -> None:
        self.place = place
        self.entries: dict[str, Entry] = {}
        self._key_places: dict[str, Place] = {}
        self._frozen: Entry | None = None

    @classmethod
    def read(cls, entry: Entry, checker: Checker) -> "Record":
        """A mapping as it is written. Anything else is reported, and gives an empty record."""
        record = cls(entry.place)
        record.entries = checker.mapping(entry)
        record._key_places = {key: key_place(entry, key) for key in record.entries}
        record._join_description()
        return record

    def _join_description(self) -> None:
        """In {description: Paid orders, in euros}, YAML makes a key of what follows the comma.

        A single word stays a key, and so a mistake, as it may be meant as a setting.
        """
        if not (text := self.text("description")):
            return
        keys = list(self.entries)
        later = keys[keys.index("description") + 1 :]
        rest = list(itertools.takewhile(lambda key: " " in key and not self.has(key), later))
        for key in rest:
            self.pop(key)
        if rest:
            self.put("description", ", ".join([text, *rest]), self.place_of("description"))

    @property
    def file(self) -> str:
        return file_of(self.place)

    def has(self, key: str) -> bool:
        return key in self.entries and not is_empty(self.entries[key].node)

    def text(self, key: str) -> str | None:
        """A single value as it is written. The compiler reports one of another shape."""
        node = self.entries[key].node if key in self.entries else None
        return node.text if isinstance(node, Scalar) and not is_empty(node) else None

    def items(self, key: str) -> list[Entry]:
        """The items of a list, which may also be written as one value or as `a, b`."""
        if not self.has(key):
            return []
        node, place = self.entries[key]
        if isinstance(node, Sequence):
            return [Entry(item, place.item(index, item)) for index, item in enumerate(node.items)]
        if isinstance(node, Scalar):
            return [Entry(Scalar(word), place) for part in node.text.split(",") if (word := part.strip())]
        return [self.entries[key]]

    def texts(self, key: str) -> list[str]:
        return [node.text for node, _ in self.items(key) if isinstance(node, Scalar) and not node.is_null]

    def place_of(self, key: str) -> Place:
        return self.entries[key].place if key in self.entries else self.place

    def key_place(self, key: str) -> Place:
        return self._key_places.get(key) or self.place_of(key)

    def put(self, key: str, value: object, place: Place | None = None) -> None:
        """Sets a value that no file spells. A mistake in it is shown at `place`, or else at the record."""
        place = place or self.place
        self.entries[key] = Entry(node_from(value, place), place)

    def put_items(self, key: str, items: Iterable[Entry]) -> None:
        place = self.place_of(key)
        self.entries[key] = Entry(Sequence([placed(item) for item in items], place.span), place)

    def update(self, other: "Record", keys: Collection[str] | None = None) -> None:
        """Takes another record's values, or those of some keys."""
        for key, entry in other.entries.items():
            if keys is None or key in keys:
                self.entries[key], self._key_places[key] = entry, other.key_place(key)

    def pop(self, key: str) -> Entry | None:
        """Takes a value out. None if there is none, or an empty one."""
        self._key_places.pop(key, None)
        entry = self.entries.pop(key, None)
        return entry if entry and not is_empty(entry.node) else None

    @property
    def is_frozen(self) -> bool:
        return self._frozen is not None

    def freeze(self) -> None:
        """Marks it as complete. From now on it gives the same node each time, and must not be changed."""
        self._frozen = self.entry()

    def entry(self) -> Entry:
        if self._frozen:
            return self._frozen
        entries = {}
        for key, entry in self.entries.items():
            place = self.key_place(key)
            entries[key] = (Scalar(key, place.span, home=place), placed(entry))
        return Entry(Mapping(entries, self.place.span, self.place), self.place)


def placed(entry: Entry) -> Node:
    """A node that keeps its place wherever it is put."""
    node, place = entry
    if node.home is place:
        return node
    if isinstance(node, Scalar):
        return Scalar(node.text, place.span, node.is_null, node.is_unquoted, place)
    if isinstance(node, Sequence):
        return Sequence(node.items, place.span, place)
    return Mapping(node.entries, place.span, place)


def file_of(place: Place) -> str:
    assert place.span
    return place.span.file
