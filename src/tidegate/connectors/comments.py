"""The comments that a database keeps on a table and its columns."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

from tidegate.connectors.connector import Destination
from tidegate.plan.sql import quoted, string

# Stands for the table itself, among the names of its columns.
TABLE = ""


class Comments(ABC):
    """Reads and writes the comments of one target, which has just been committed and is still held."""

    # Whether a view can have them.
    on_views = True

    def __init__(self, destination: Destination, is_view: bool) -> None:
        self.destination = destination
        self.kind = "VIEW" if is_view else "TABLE"

    @classmethod
    def storable(cls, text: str, name: str) -> str:
        """As much of a text as the database keeps, for the table or for a column."""
        return text.replace("\0", "")

    @abstractmethod
    def read(self) -> dict[str, str]:
        """The comment of the table and of each column, by its name. One that has none has an empty one."""

    @abstractmethod
    def write(self, comments: Mapping[str, str]) -> None:
        """Sets these comments, and removes the empty ones."""

    def statements(self, comments: Mapping[str, str]) -> list[str]:
        """COMMENT ON, as PostgreSQL and DuckDB have it."""
        table, found = self.destination.table(), []
        for name, text in comments.items():
            subject = f"{self.kind} {table}" if name == TABLE else f"COLUMN {table}.{quoted(name)}"
            found.append(f"COMMENT ON {subject} IS {string(text) if text else 'NULL'}")
        return found
