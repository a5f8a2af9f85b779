"""Comments in PostgreSQL."""

from collections.abc import Mapping

from tidegate.connectors.comments import Comments
from tidegate.connectors.postgres.column_types import oid_of
from tidegate.connectors.postgres.destination import PostgresDestination


class PostgresComments(Comments):
    """Sets comments in a short transaction of their own. Only a table's owner may."""

    destination: PostgresDestination

    def read(self) -> dict[str, str]:
        server = self.destination.connector
        table = oid_of(server, self.destination.name)
        return dict(
            server.rows(
                f"SELECT '', coalesce(obj_description({table}, 'pg_class'), '') UNION ALL"
                " SELECT attname::text, coalesce(col_description(attrelid, attnum), '') FROM pg_attribute"
                f" WHERE attrelid = {table} AND attnum > 0 AND NOT attisdropped"
            )
        )

    def write(self, comments: Mapping[str, str]) -> None:
        driver = self.destination.connector.driver
        with driver.transaction():
            # A comment waits for VACUUM. Autovacuum gives way after a second.
            driver.defer("SET LOCAL lock_timeout = 2000", *self.statements(comments))
