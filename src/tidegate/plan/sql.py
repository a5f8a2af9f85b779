"""Pieces of SQL that know what they need, so that an engine computes nothing else."""

import itertools
from collections.abc import Iterable
from typing import NamedTuple

_numbers = itertools.count(1)


def fresh_name() -> str:
    return f"_tg{next(_numbers)}"


class Slot:
    """A physical column. Its name is ours unless users' SQL has to see it."""

    __slots__ = ("name",)

    def __init__(self, visible_as: str | None = None) -> None:
        self.name = fresh_name() if visible_as is None else quoted(visible_as)

    @property
    def sql(self) -> "Sql":
        return Sql(self.name, frozenset([self]))


class Guess(NamedTuple):
    """Something taken from a sample of an input, which the scan of that input must check on every row."""

    source: object
    column: str


class Sql(NamedTuple):
    text: str
    slots: frozenset[Slot] = frozenset()
    guesses: frozenset[Guess] = frozenset()

    def relying_on(self, guesses: Iterable[Guess]) -> "Sql":
        return Sql(self.text, self.slots, self.guesses.union(guesses))


def _combined(text: str, parts: Iterable[Sql]) -> Sql:
    slots: set[Slot] = set()
    guesses: set[Guess] = set()
    for part in parts:
        slots |= part.slots
        guesses |= part.guesses
    return Sql(text, frozenset(slots), frozenset(guesses))


def sql(template: str, *parts: Sql) -> Sql:
    """Fill a template's `{}` places. Users' text belongs in the parts, never in the template."""
    return _combined(template.format(*[part.text for part in parts]), parts)


def joined(parts: Iterable[Sql], separator: str = ", ") -> Sql:
    pieces = list(parts)
    return _combined(separator.join(piece.text for piece in pieces), pieces)


def cast(value: Sql, type_name: str) -> Sql:
    return sql("CAST({} AS {})", value, Sql(type_name))


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def string(text: str) -> str:
    spelled = "'" + text.replace("'", "''") + "'"
    return "(" + spelled.replace("\0", "' || chr(0) || '") + ")" if "\0" in text else spelled


def literal(text: str) -> Sql:
    return Sql(string(text))
