"""What formats and commands may ask of an engine."""

from collections.abc import Mapping, Sequence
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
