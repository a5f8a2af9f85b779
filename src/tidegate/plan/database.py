"""What formats and commands may ask of an engine."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Protocol

from tidegate.plan.relation import Relation
from tidegate.plan.sql import Sql


class QueryFailed(Exception):
    """An engine's error. `details` has its kind (`exception_type`) and the names that it is about."""

    def __init__(self, message: str, details: Mapping[str, str]) -> None:
        super().__init__(message)
        self.message = message
        self.details = details


class Database(Protocol):
    def rows(self, query: str) -> list[tuple[Any, ...]]: ...

    def describe(self, query: str) -> list[tuple[str, str]]:
        """The names and types of a query's columns, without running it."""

    def query(self, relation: Relation, outputs: Sequence[Sql]) -> str:
        """A SELECT of these expressions over the relation's rows, in their order."""

    def register_arrow(self, table: Any) -> str:
        """A name under which queries can read an Arrow table."""

    def stream_arrow(self, query: str, consume: Callable[[Any, Iterator[Any]], int]) -> int:
        """Hand a query's Arrow schema and record batches to a function, and give its result."""
