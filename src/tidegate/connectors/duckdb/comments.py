"""Comments in a DuckDB file."""

from collections.abc import Mapping

from tidegate.connectors.comments import Comments
from tidegate.connectors.duckdb.connector import DuckDbDestination, is_named


class DuckDbComments(Comments):
    """Sets comments while the target still has its turn to write to the file."""

    destination: DuckDbDestination

    def read(self) -> dict[str, str]:
        name, kind = self.destination.name, self.kind.lower()
        return dict(
            self.destination.rows(
                f"SELECT '', coalesce(comment, '') FROM duckdb_{kind}s() WHERE {is_named(name, f'{kind}_name')}"
                f" UNION ALL SELECT column_name, coalesce(comment, '') FROM duckdb_columns() WHERE {is_named(name)}"
            )
        )

    def write(self, comments: Mapping[str, str]) -> None:
        self.destination.rows(";\n".join(self.statements(comments)))
