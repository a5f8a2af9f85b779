"""BigQuery as a source and a target. The modules that need its client are imported when a connection is made."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from tidegate.connectors import errors, statements
from tidegate.connectors.bigquery import links
from tidegate.connectors.bigquery.dialect import GOOGLE_SQL
from tidegate.connectors.bigquery.schema import column_of
from tidegate.connectors.checksums import checksum
from tidegate.connectors.connector import Connector, Destination, Window, Workspace
from tidegate.connectors.dialect import StoredColumn
from tidegate.connectors.links import TableLinks
from tidegate.connectors.listing import SchemaTest, TableListing, listing_of
from tidegate.connectors.selection import Selection, blaming, is_query
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown
from tidegate.plan import types
from tidegate.plan.relation import Relation
from tidegate.plan.write_mode import WriteMode

if TYPE_CHECKING:
    from google.cloud.bigquery import Table


class BigQuery(Connector):
    """Reads and loads the tables of a BigQuery project."""

    dialect = GOOGLE_SQL

    def __init__(self, name: str, settings: Mapping[str, str], workspace: Workspace) -> None:
        from tidegate.connectors.bigquery.service import Service

        super().__init__(name, settings, workspace)
        self.service = Service(name, settings)

    @classmethod
    def check_object(cls, name: str, write_mode: WriteMode | None) -> None:
        # These would change the address of a request, or name a partition or many tables.
        if sign := next((sign for sign in "/?#%$*@" if sign in "".join(cls.dialect.name_parts(name))), None):
            message = f"{shown(name)} is not a BigQuery table's name: it holds {sign!r}"
            raise Mistake("bad-object", message, "name one table or view, as dataset.table", argument="object")

    def resolve(self, name: str) -> tuple[str, ...]:
        self.check_object(name, None)
        return (self.settings["project"], *self.dialect.name_parts(name))[-3:]

    def _existing(self, name: str) -> "Table":
        if not (table := self.service.table(self.resolve(name))):
            raise errors.missing_table(self.name, name)
        return table

    def columns(self, name: str) -> list[StoredColumn]:
        if not is_query(name):
            return self.service.columns(self.resolve(name), self._existing(name))
        with blaming("query"):
            result = self.service.select(f"SELECT * FROM {self._every_row(name)} LIMIT 0")
        return [column_of(field) for field in result.schema]

    def _every_row(self, name: str) -> str:
        """A FROM and a WHERE clause for an object's rows. In brackets, a user's SQL can be nothing but a query."""
        from tidegate.connectors.bigquery.service import every_row

        if isinstance(name, Selection) and name.query:
            return f"{name.subquery('')} AS _tidegate WHERE TRUE"
        rows = every_row(self.resolve(name), self._existing(name))
        if not isinstance(name, Selection):
            return rows
        if name.conditions:
            rows += f" AND {name.condition}"
        return f"(SELECT * FROM {rows} LIMIT {name.limit}) AS _tidegate WHERE TRUE" if name.limit else rows

    def table_links(self, names: Sequence[str]) -> Mapping[str, TableLinks]:
        def type_of(name: tuple[str, ...]) -> str | None:
            table = self.service.table(name)
            return table.table_type if table else None

        return links.table_links({name: self.resolve(name) for name in names}, type_of)

    def list_tables(self, is_wanted: SchemaTest) -> TableListing:
        """BigQuery enforces no primary key, so none of its tables is taken to have one."""
        datasets = [name for name in self.service.datasets() if is_wanted(name, "")]
        found = [
            (dataset, name, kind != "TABLE") for dataset in datasets for name, kind in self.service.tables_in(dataset)
        ]
        return listing_of("", found, is_wanted)

    def read(self, name: str, columns: Sequence[StoredColumn], window: Window | None = None) -> Relation:
        from tidegate.connectors.bigquery.copy_out import copy_out

        return copy_out(
            self.service, self.workspace, self.service.select(self.selection(name, columns, window)), columns
        )

    def selection(self, name: str, columns: Sequence[StoredColumn], window: Window | None) -> str:
        listed = ", ".join(self.dialect.quoted(column.name) for column in columns)
        query = f"SELECT {listed} FROM {self._every_row(name)}"
        # Times that are written as text do not sort as times.
        if window and window.column.type != types.TEXT:
            query += f" AND {statements.inside(self.dialect, window)}"
        return query

    def query(self, text: str) -> Relation:
        from tidegate.connectors.bigquery.copy_out import copy_out

        if _is_script(text) or self.service.statement_type(text) != "SELECT":
            raise errors.not_a_query()
        result = self.service.select(text)
        return copy_out(self.service, self.workspace, result, [column_of(field) for field in result.schema])

    def destination(self, name: str) -> Destination:
        from tidegate.connectors.bigquery.destination import BigQueryDestination

        return BigQueryDestination(self, self.resolve(name))

    def stamp(self, name: str, columns: Sequence[StoredColumn]) -> str | None:
        return checksum(self.service.rows, self.dialect, self.dialect.qualified(self.resolve(name)), columns)

    def row_count(self, name: str) -> int:
        return int(self.service.rows(f"SELECT COUNT(*) FROM {self._every_row(name)}")[0][0])

    def stored_state(self, name: str) -> str | None:
        from tidegate.connectors.bigquery.commits import Commits

        return Commits(self.service, self.resolve(name)).state

    def close(self) -> None:
        self.service.close()


def _is_script(text: str) -> bool:
    """A dry run of a script is not sure to find all that it does, so a script is not even sent."""
    import sqlglot

    try:
        return any(token.token_type == sqlglot.TokenType.SEMICOLON for token in sqlglot.tokenize(text, "bigquery")[:-1])
    except sqlglot.errors.TokenError:
        return True
