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
    # Raised by a query that uses the column's values, if its cells have two readings.
    refusal: Exception | None = None
    # Under `on_error: skip`, where some cells are known to break it: such a cell, and null for any other.
    misfit: "Sql | None" = None


class Sql(NamedTuple):
    """An expression's text, with the slots that it uses and the guesses that it relies on."""

    text: str
    slots: frozenset[Slot] = frozenset()
    guesses: frozenset[Guess] = frozenset()

    def relying_on(self, guesses: Iterable[Guess]) -> "Sql":
        return Sql(self.text, self.slots, self.guesses.union(guesses))

    @property
    def refusals(self) -> list[Guess]:
        return [guess for guess in self.guesses if guess.refusal]

    def without_refusals(self) -> "Sql":
        """The same SQL, for work that holds or describes cells whichever of two readings they have."""
        if not self.refusals:
            return self
        return self._replace(guesses=frozenset(guess._replace(refusal=None) for guess in self.guesses))


def raise_refusal(guesses: Iterable[Guess]) -> None:
    if refusals := {guess.column: guess.refusal for guess in guesses if guess.refusal}:
        raise refusals[min(refusals)]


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
