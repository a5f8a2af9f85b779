"""One mapping of a spec, after the first pass: the values that can be relied on, and where each stands."""

from dataclasses import dataclass, field
from typing import Any

from tidegate.document.diagnostic import Diagnostic, Mistake, Severity
from tidegate.document.nodes import Place
from tidegate.plan.loads import Site


@dataclass(eq=False)
class Fields:
    """Gives the values of one mapping in a spec by key, and reports mistakes at their places."""

    place: Place
    # Texts, lists and Fields. A value that breaks the schema is left out.
    values: dict[str, Any] = field(default_factory=dict)
    # The place of each key that has a value, valid or not.
    places: dict[str, Place] = field(default_factory=dict)
    item_places: dict[str, list[Place]] = field(default_factory=dict)
    # The keys whose values hold a variable with no value, and so are as they were written.
    unresolved: set[str] = field(default_factory=set)
    # The keys whose values are written with a variable.
    variable: set[str] = field(default_factory=set)
    # Of those, the ones that hold SQL, as they were written.
    templates: dict[str, str] = field(default_factory=dict)

    @property
    def id(self) -> str:
        return self.values.get("id") or ""

    @property
    def site(self) -> Site:
        return Site(self.place, self.places, frozenset(self.unresolved), self.templates)

    def has(self, key: str) -> bool:
        return key in self.places

    def is_unknown(self, key: str) -> bool:
        """Whether it is given, but cannot be known for a reason that has been reported."""
        return self.has(key) and (key in self.unresolved or key not in self.values)

    def written(self, key: str) -> str | None:
        return self.values.get(key)

    def text(self, key: str) -> str | None:
        return None if key in self.unresolved else self.values.get(key)

    def texts(self, key: str) -> tuple[str, ...]:
        value = self.values.get(key)
        if not value:
            return ()
        return (value,) if isinstance(value, str) else tuple(text for text, _ in self._placed(key))

    def placed(self, key: str) -> list[tuple[str, Place]]:
        """Each known text of a list, or the one of a single value."""
        return self._placed(key) if key in self.values and key not in self.unresolved else []

    def _placed(self, key: str) -> list[tuple[str, Place]]:
        value = self.values.get(key) or []
        if isinstance(value, str):
            return [(value, self.places[key])]
        return [pair for pair in zip(value, self.item_places.get(key, []), strict=False) if pair[0] is not None]

    def mapping(self, key: str) -> "Fields":
        return self.values.get(key) or Fields(self.places.get(key, self.place))

    def records(self, key: str) -> "list[Fields]":
        return [item for item in self.values.get(key, []) if isinstance(item, Fields)]

    def report(self, key: str, mistake: Mistake, severity: Severity = "error") -> Diagnostic:
        return self.places.get(key, self.place).report(mistake, severity)

    def line(self) -> int:
        return self.place.span.line if self.place.span else 0

    def line_for(self, other: "Fields") -> str:
        """Where it stands, in words, for a message about another item."""
        span, others = self.place.span, other.place.span
        is_elsewhere = span and others and span.file != others.file
        return f"line {self.line()} of {span.file}" if span and is_elsewhere else f"line {self.line()}"
