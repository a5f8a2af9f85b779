"""Rows in memory, as the Python API hands them to PyArrow, pandas and Polars."""

import contextlib
import datetime
from typing import Any, Literal

from tidegate.document.diagnostic import Diagnostic
from tidegate.document.wording import shown

# What a frame's name starts with, where it stands for a path.
IN_MEMORY = "memory://"

# What pandas gets for a decimal column with a value that no float gives back.
LongDecimals = Literal["fail", "float", "exact"]

# Every decimal of this many digits has a float that is printed as it was written.
_FLOAT_DIGITS = 15


class Frame:
    """Rows in memory. It is an Arrow-compatible table itself, so it can be the input of a command."""

    def __init__(self, table: Any, diagnostics: tuple[Diagnostic, ...] = ()) -> None:
        self._table = table
        # The warnings and notes of reading it, such as how many rows were set aside.
        self.diagnostics = diagnostics

    def __len__(self) -> int:
        return len(self._table)

    def __repr__(self) -> str:
        return f"<Frame of {len(self):,} rows: {', '.join(self._table.column_names)}>"

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._table.__arrow_c_stream__(requested_schema)

    def to_arrow(self) -> Any:
        """Gives a `pyarrow.Table`, with exact values."""
        return self._table

    def to_polars(self) -> Any:
        """Gives a `polars.DataFrame`, with exact values."""
        import polars
        import pyarrow

        columns = list(map(_with_durations, self._table.columns))
        for name, column in zip(self._table.column_names, columns, strict=True):
            if pyarrow.types.is_interval(column.type):
                raise ValueError(f"column {shown(name)} has intervals of months, which Polars lacks: cast it to text")
        return polars.from_arrow(pyarrow.table(columns, names=self._table.column_names))

    def to_pandas(self, long_decimals: LongDecimals = "fail") -> Any:
        """Gives a `pandas.DataFrame` whose number columns are integers and floats, as pandas computes with no others.

        A decimal that no float gives back raises ValueError, unless `long_decimals` is "float" or "exact".
        """
        import pandas

        if long_decimals not in ("fail", "float", "exact"):
            raise ValueError(f"long_decimals is 'fail', 'float' or 'exact', not {long_decimals!r}")
        named = zip(self._table.column_names, self._table.columns, strict=True)
        return pandas.DataFrame({name: _series(name, column, long_decimals) for name, column in named}, copy=False)


def _series(name: str, column: Any, long_decimals: LongDecimals) -> Any:
    import pandas
    import pyarrow

    if pyarrow.types.is_decimal(column.type):
        column = _as_numbers(name, column, long_decimals)
    column = _with_durations(column)
    kind = column.type
    if kind == pyarrow.time64("ns"):
        # Python's own times have no nanoseconds.
        return column.to_pandas(types_mapper=pandas.ArrowDtype)
    # Left to itself, PyArrow makes floats of integers with nulls among them, also inside a list, and so rounds ids.
    if pyarrow.types.is_nested(kind):
        return pandas.Series(column.to_pylist(), dtype=object)
    if column.null_count and (pyarrow.types.is_integer(kind) or pyarrow.types.is_boolean(kind)):
        nullable = pandas.array(pyarrow.array([], kind).to_numpy(zero_copy_only=False)).dtype
        return column.to_pandas(types_mapper={kind: nullable}.get)
    return column.to_pandas(date_as_object=False)


def _with_durations(column: Any) -> Any:
    """Turns the engine's intervals into durations, unless one has months, whose length varies."""
    import pyarrow

    if not pyarrow.types.is_interval(column.type):
        return column
    intervals = column.to_pylist()
    if any(item and item.months for item in intervals):
        return column
    spans = [item and datetime.timedelta(item.days, microseconds=item.nanoseconds // 1000) for item in intervals]
    return pyarrow.array(spans, pyarrow.duration("us"))


def _as_numbers(name: str, decimals: Any, long_decimals: LongDecimals) -> Any:
    """Casts a decimal column to integers or floats."""
    import pyarrow

    if not decimals.type.scale:
        with contextlib.suppress(pyarrow.ArrowInvalid):
            return decimals.cast(pyarrow.int64())
    # A direct cast does not always give the nearest float: 0.3 would not equal 0.3.
    floats = decimals.cast(pyarrow.string()).cast(pyarrow.float64())
    if long_decimals == "float" or _survive(decimals, floats):
        return floats
    if long_decimals == "exact":
        return decimals
    raise ValueError(
        f"column {shown(name)} has decimals with more digits than a float holds: use "
        "to_pandas(long_decimals='float') to round them, or long_decimals='exact' for Decimal objects"
    )


def _survive(decimals: Any, floats: Any) -> bool:
    """Whether each float is printed as its decimal."""
    import pyarrow
    import pyarrow.compute

    largest = pyarrow.compute.max(pyarrow.compute.abs(floats)).as_py()
    if not largest or largest < 10.0 ** (_FLOAT_DIGITS - decimals.type.scale):
        return True
    try:
        return bool(floats.cast(pyarrow.string()).cast(decimals.type).equals(decimals))
    except pyarrow.ArrowInvalid:
        return False
