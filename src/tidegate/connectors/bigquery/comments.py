"""The descriptions of BigQuery's tables and columns."""

from collections.abc import Mapping

from tidegate.connectors.bigquery.destination import BigQueryDestination
from tidegate.connectors.comments import TABLE, Comments

_LONGEST_OF_TABLE, _LONGEST_OF_COLUMN = 16_384, 1024


class BigQueryComments(Comments):
    """Sets all of a table's descriptions in one request, as BigQuery limits how often a table may change."""

    destination: BigQueryDestination

    @classmethod
    def storable(cls, text: str, name: str) -> str:
        return super().storable(text, name)[: _LONGEST_OF_TABLE if name == TABLE else _LONGEST_OF_COLUMN]

    def read(self) -> dict[str, str]:
        self._table = table = self.destination.service.table(self.destination.name)
        if not table:
            return {}
        return {TABLE: table.description or ""} | {field.name: field.description or "" for field in table.schema}

    def write(self, comments: Mapping[str, str]) -> None:
        table = self._table
        assert table
        table.description = comments.get(TABLE, table.description)
        fields = (field.to_api_repr() for field in table.schema)
        table.schema = [
            field | {"description": comments[field["name"]]} if field["name"] in comments else field for field in fields
        ]
        self.destination.service.update(table, ["description", "schema"])
