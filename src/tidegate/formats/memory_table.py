"""Takes a data frame, or any Arrow-compatible table, where the readers expect a file."""

import functools
import sys
from collections.abc import Callable
from typing import Any

import pyarrow
import pyarrow.ipc

from tidegate.formats.files import DataFile, bad_data


class MemoryTable(DataFile):
    """An input that the caller holds in memory. The engine reads it where it is."""

    def __init__(self, name: str, frame: object, scratch_path: Callable[[], str]) -> None:
        super().__init__(name, "", scratch_path)
        try:
            self.table = arrow_table(frame)
        except (pyarrow.ArrowException, ValueError, TypeError, OverflowError) as error:
            cause = f"cannot take it as a table: {'; '.join(map(str, error.args))}"
            raise bad_data(name, None, cause, "give each column one name and one type, as with astype(str)") from None
        if not self.table.num_columns:
            raise bad_data(name, None, "it has no columns", "give it at least one", "empty-input")

    @functools.cached_property
    def path(self) -> str:
        """An Arrow file of it, for a command that wants an input's bytes."""
        with pyarrow.ipc.new_stream(path := self.scratch_path(), self.table.schema) as writer:
            writer.write_table(self.table)
        return path


def arrow_table(frame: Any) -> pyarrow.Table:
    """Converts a frame. A pandas index becomes columns, unless it only numbers the rows."""
    pandas = sys.modules.get("pandas")
    if isinstance(frame, dict):
        return pyarrow.table(frame)
    if not (pandas and isinstance(frame, pandas.DataFrame)):
        return pyarrow.RecordBatchReader.from_stream(frame).read_all()
    is_numbering = frame.index.names == [None] and frame.index.dtype.kind in "iu"
    # An index that set_index(drop=False) made is among the columns already.
    is_repeated = all(name in frame.columns for name in frame.index.names if name is not None) and all(
        frame.index.names
    )
    columns = frame if is_numbering or is_repeated else frame.reset_index()
    return pyarrow.Table.from_pandas(columns, preserve_index=False).replace_schema_metadata()
