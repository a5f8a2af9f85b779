"""Views, indexes and grants in PostgreSQL."""

import contextlib
import json
from collections.abc import Iterator, Mapping, Sequence

from tidegate.connectors.definitions import SqlDefinitions, StoredIndex
from tidegate.connectors.postgres import grants
from tidegate.connectors.postgres.column_types import oid_of
from tidegate.connectors.postgres.connector import Postgres
from tidegate.connectors.postgres.views import Views
from tidegate.document.wording import shown

_INDEXES = """
SELECT relname::text, indisunique, (
  SELECT json_agg(attname ORDER BY place)::text FROM unnest(indkey) WITH ORDINALITY AS k (number, place)
  JOIN pg_attribute ON attrelid = indrelid AND attnum = number WHERE place <= indnkeyatts
)
FROM pg_index JOIN pg_class ON oid = indexrelid
WHERE indrelid = {table} AND indisvalid AND indpred IS NULL AND indexprs IS NULL
"""


class PostgresDefinitions(SqlDefinitions):
    """Defines views, indexes and grants in the target's transaction."""

    connector: Postgres

    def _views(self) -> Views:
        return self.connector.views({self.resolved(name) for name in self.own_views}, self.notes)

    def is_view(self) -> bool | None:
        return self.destination.is_view() if self.destination.columns() else None

    def define_view(self, query: str) -> None:
        self.destination.begin_without_rows()
        self._views().define(self.destination.name, query)

    def indexes(self) -> list[StoredIndex]:
        found = self.connector.rows(_INDEXES.format(table=oid_of(self.connector, self.destination.name)))
        return [StoredIndex(name, tuple(json.loads(columns)), is_unique) for name, is_unique, columns in found]

    def grant(self, wanted: Mapping[str, Sequence[str]]) -> None:
        for privilege, role in grants.apply(self.connector, self.destination.name, wanted):
            self.notes.append(f"revoked {privilege.lower()} from {shown(role)}, whom 'grants' does not list")

    @contextlib.contextmanager
    def without_own_views(self) -> Iterator[None]:
        with self._views().detached_from(self.destination.name):
            yield
