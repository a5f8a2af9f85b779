"""A file's rows are changed and checked in the engine, so its dialect is the engine's."""

from tidegate.connectors.dialect import Dialect, StoredColumn
from tidegate.formats.json_tokens import with_numbers_wrapped
from tidegate.plan import types

# Starts the name of a column that travels with the rows, but is no part of their content.
BOOKKEEPING = "_tidegate_file_"


class FileDialect(Dialect):
    """DuckDB's spelling, which compares only what a file keeps of a value."""

    def comparable(self, value: str, column: StoredColumn) -> str:
        if column.name.startswith(BOOKKEEPING):
            return "NULL"
        if column.type == types.JSON:
            # A file need not keep JSON's white space.
            text = f"json({with_numbers_wrapped(value)})::VARCHAR"
            return f"nullif({text}, 'null')" if column.merges_nulls else text
        return super().comparable(value, column)
