"""Takes a data frame, or any Arrow-compatible table, where the readers expect a file."""

import functools
import sys
from collections.abc import Callable
from typing import Any

import pyarrow
import pyarrow.ipc

from tidegate.document.wording import shown
from tidegate.formats.files import DataFile, bad_data


class MemoryTable(DataFile):
    """An input that the caller holds in memory. The engine reads it where it is."""

    def __init__(self, name: str, frame: object, scratch_path: Callable[[], str]) -> None:
        super().__init__(name, "", scratch_path)
        try:
            self.table = arrow_table(frame)
        except (pyarrow.ArrowException, ValueError, TypeError, OverflowError) as error:
            cause = f"cannot take it as a table: {'; '.join(map(str, error.args))}"
            hint = "give each column a name of its own and one type, as with astype(str) or cast(polars.String)"
            raise bad_data(name, None, cause, hint) from None
        if not self.table.num_columns:
            raise bad_data(name, None, "it has no columns", "give it at least one", "empty-input")

    @functools.cached_property
    def path(self) -> str:
        """An Arrow file of it, for a command that wants an input's bytes."""
        with pyarrow.ipc.new_stream(path := self.scratch_path(), self.table.schema) as writer:
            writer.write_table(self.table)
        return path


def arrow_table(frame: Any) -> pyarrow.Table:
    """Converts a frame, or a dict of columns."""
    pandas, polars = sys.modules.get("pandas"), sys.modules.get("polars")
    if isinstance(frame, dict):
        return pyarrow.table(frame)
    if pandas and isinstance(frame, pandas.DataFrame):
        from tidegate.formats.pandas_tables import table_of

        return table_of(frame)
    if polars and isinstance(frame, polars.DataFrame):
        for name, kind in frame.schema.items():
            # Arrow would get the addresses of Python's objects.
            if kind == polars.Object:
                raise ValueError(f"column {shown(name)} holds Python objects")
    return pyarrow.RecordBatchReader.from_stream(frame).read_all()
