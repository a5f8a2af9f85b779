"""What a plan knows of a project's `replicate`, beyond the sources and targets that it stands for."""

import fnmatch
import functools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from tidegate.document.diagnostic import Mistake
from tidegate.document.nodes import Place

# Where a generated pipeline file holds its replications.
REPLICATIONS_KEY = "x-replications"

# A schema and a table. SQLite's one schema is `main`.
QualifiedName = tuple[str, ...]

_LONGEST_ID_PART = 64


class TablePattern(NamedTuple):
    """A table's name as a user writes it, in any letter case. `*` stands for any text, and `?` for one character."""

    # Empty for the connection's default schema.
    schema: str
    table: str
    place: Place = Place()

    @classmethod
    def of(cls, parts: tuple[str, ...], place: Place = Place()) -> "TablePattern":  # noqa: B008
        """From a name of one part or two."""
        return cls(parts[0] if len(parts) == 2 else "", parts[-1], place)

    def __str__(self) -> str:
        return f"{self.schema}.{self.table}" if self.schema else self.table

    @property
    def is_wildcard(self) -> bool:
        return any(sign in str(self) for sign in "*?")

    def covers(self, schema: str, default_schema: str) -> bool:
        return bool(_matcher(self.schema)(schema.lower())) if self.schema else schema == default_schema

    def among(self, names: Iterable[QualifiedName], default_schema: str) -> list[QualifiedName]:
        """The names that it matches. With no wildcard, one that is spelt exactly so shuts out its twins."""
        exact = (self.schema or default_schema, self.table)
        fits = _matcher(self.table)
        found = [name for name in names if fits(name[-1].lower()) and self.covers(name[0], default_schema)]
        return [exact] if exact in found and not self.is_wildcard else found


@functools.lru_cache(maxsize=4096)
def _matcher(pattern: str) -> Callable[[str], object]:
    """Gives a test of names in lower case."""
    if "*" not in pattern and "?" not in pattern:
        return pattern.lower().__eq__
    return re.compile(fnmatch.translate(pattern.lower().replace("[", "[[]"))).match


class TableChoice(NamedTuple):
    """The `tables` and the `except` of one replication."""

    wanted: Sequence[TablePattern]
    excepted: Sequence[TablePattern] = ()
    # The schema of the copies, if they are in the source's own database. No wildcard reaches into it.
    own_schema: str | None = None

    def covers(self, schema: str, default_schema: str) -> bool:
        return any(pattern.covers(schema, default_schema) for pattern in self.wanted)

    def chosen(
        self, tables: Sequence[QualifiedName], views: Sequence[QualifiedName], default_schema: str
    ) -> dict[QualifiedName, TablePattern]:
        """The tables to copy, each with the pattern that asks for it. A view is copied only by its own name."""
        own = None if self.own_schema is None else (self.own_schema or default_schema).lower()
        others = [name for name in tables if name[0].lower() != own]
        found = {}
        for pattern in sorted(self.wanted, key=lambda pattern: not pattern.is_wildcard):
            for name in pattern.among(others if pattern.is_wildcard else [*tables, *views], default_schema):
                found[name] = pattern
        for pattern in self.excepted:
            for name in pattern.among([*tables, *views], default_schema):
                found.pop(name, None)
        return dict(sorted(found.items()))


class Replica(NamedTuple):
    """One table's copy. Its failure stops only what reads it."""

    table: QualifiedName
    # Whether a wildcard chose it, so that nobody has named the table that it writes.
    is_by_wildcard: bool = False
    # Whether its rows are matched by a key that the database told.
    relies_on_key: bool = False
    # Why it cannot be loaded.
    refusal: Mistake | None = None


class Replication(NamedTuple):
    """One item of `replicate`."""

    # The ids of the two connections.
    origin: str
    destination: str
    # Where the copies are. Empty for the default schema, and in a generated pipeline, which has no use for it.
    schema: str
    choice: TableChoice
    # By the target's id.
    replicas: Mapping[str, Replica]
    place: Place = Place()
    # Whether the tables and keys are those of the time when a DAG was generated.
    is_generated: bool = False

    def as_json(self) -> dict[str, Any]:
        choice = self.choice
        return {
            "from": self.origin,
            "to": self.destination,
            "tables": [pattern[:2] for pattern in choice.wanted],
            "except": [pattern[:2] for pattern in choice.excepted],
            "own_schema": choice.own_schema,
            "replicas": {name: replica[:3] for name, replica in self.replicas.items()},
        }

    @classmethod
    def from_json(cls, stored: Any, place: Place) -> "Replication":
        """Raises a Mistake if it is not what `as_json` gave."""
        try:
            wanted, excepted = ([TablePattern(*pair) for pair in stored[key]] for key in ("tables", "except"))
            replicas = {name: Replica(tuple(table), *flags) for name, (table, *flags) in stored["replicas"].items()}
            choice = TableChoice(wanted, excepted, stored["own_schema"])
            return cls(stored["from"], stored["to"], "", choice, replicas, place, is_generated=True)
        except (TypeError, KeyError, ValueError, AttributeError):
            raise Mistake("bad-value", f"'{REPLICATIONS_KEY}' is damaged", "generate the pipeline again") from None


def id_for(*names: str) -> str:
    """An id made of names, such as a schema's and a table's. A digest keeps apart those that an id cannot hold."""
    parts = []
    for name in names:
        part = re.sub(r"[^A-Za-z0-9_-]|^-", "_", name)[:_LONGEST_ID_PART]
        if part != name.replace(" ", "_"):
            import hashlib

            part = f"{part[: _LONGEST_ID_PART - 9]}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"
        parts.append(part)
    return ".".join(parts)
