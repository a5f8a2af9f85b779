"""Converts a pandas frame to Arrow, where PyArrow alone would change some values without a word."""

import datetime
import numbers
from collections import defaultdict
from typing import Any

import pandas
import pyarrow

from tidegate.document.wording import shown

# Columns of Python objects that pandas finds to be one of these are converted exactly, or refused by PyArrow.
_EXACT = ("string", "bytes", "integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty")
_KINDS = (
    (str, "texts"),
    (bytes | bytearray, "bytes"),
    (datetime.date, "dates"),
    (datetime.timedelta, "durations"),
    (numbers.Number, "numbers"),
    (dict, "objects"),
)


def table_of(frame: Any) -> pyarrow.Table:
    """Raises ValueError for what no table holds."""
    columns = [*_index_columns(frame), *((_name(label), column) for label, column in frame.items())]
    return pyarrow.table([_array(name, column) for name, column in columns], names=[name for name, _ in columns])


def _name(label: object) -> str:
    """`agg` gives labels of several levels, such as ("amount", "sum")."""
    return "_".join(str(part) for part in label if part != "") if isinstance(label, tuple) else str(label)


def _index_columns(frame: Any) -> list[tuple[str, Any]]:
    """An index becomes columns, unless it only numbers the rows or repeats a column."""
    index, columns = frame.index, []
    if index.names == [None] and (index.dtype.kind in "iu" or index.empty):
        return []
    for level, label in enumerate(index.names):
        unnamed = "index" if index.nlevels == 1 else f"level_{level}"
        name, values = unnamed if label is None else _name(label), index.get_level_values(level)
        twins = [column for other, column in frame.items() if _name(other) == name]
        if not twins:
            columns.append((name, pandas.Series(values)))
        elif not values.equals(pandas.Index(twins[0])):
            raise ValueError(f"its index and a column are both named {shown(name)}, and differ")
    return columns


def _array(name: str, column: Any) -> Any:
    if isinstance(column.dtype, pandas.SparseDtype):
        column = column.sparse.to_dense()
    if column.dtype == object and pandas.api.types.infer_dtype(column) not in _EXACT:
        # Timestamps keep their nanoseconds only in a column of their own type.
        if pandas.Timestamp in set(map(type, column)):
            column = column.infer_objects()
        if column.dtype == object:
            _refuse_mixtures(name, column.dropna().tolist())
    kind = column.dtype.categories.dtype if isinstance(column.dtype, pandas.CategoricalDtype) else column.dtype
    if isinstance(kind, pandas.PeriodDtype | pandas.IntervalDtype):
        # Arrow would get the month 2024-01 as 648, and an interval without which of its ends is closed.
        column = column.astype(str).where(column.notna(), None)
    try:
        return pyarrow.array(column, from_pandas=True)
    except (pyarrow.ArrowException, TypeError, OverflowError) as error:
        raise ValueError(f"column {shown(name)}: {error}") from None


def _refuse_mixtures(name: str, values: list[Any]) -> None:
    """PyArrow gives all values the first one's type: after a date, a timestamp loses its time and 5 becomes a date."""
    if set(map(type, values)) <= {datetime.date, str}:
        values = list({type(value): value for value in values}.values())
    kinds = {_kind(name, value) for value in values} - {None}
    if len(kinds) > 1:
        raise ValueError(f"column {shown(name)} mixes {' and '.join(sorted(map(str, kinds)))}")
    if kinds == {"lists"}:
        _refuse_mixtures(name, [item for value in values if _kind(name, value) for item in value])
    elif kinds == {"objects"}:
        fields = defaultdict(list)
        for key, item in (pair for value in values if isinstance(value, dict) for pair in value.items()):
            fields[key].append(item)
        for key, items in fields.items():
            _refuse_mixtures(f"{name}.{key}", items)


def _kind(name: str, value: Any) -> str | None:
    if value is None or value is pandas.NA or value is pandas.NaT or (isinstance(value, float) and value != value):
        return None
    if getattr(value, "nanosecond", 0) or getattr(value, "nanoseconds", 0):
        raise ValueError(f"column {shown(name)} has nanoseconds among Python objects, which would be cut")
    if isinstance(value, datetime.time) and value.tzinfo:
        raise ValueError(f"column {shown(name)} has times of day with a time zone, which would be lost")
    if isinstance(value, datetime.datetime):
        return "timestamps with a time zone" if value.tzinfo else "timestamps"
    if pandas.api.types.is_bool(value):
        return "booleans"
    known = next((word for kind, word in _KINDS if isinstance(value, kind)), None)
    return known or ("lists" if pandas.api.types.is_list_like(value) else f"{type(value).__name__} values")
