"""Compares a transform's result with the rows that a test expects, in any order."""

import contextlib
import json
import re
from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple

from tidegate.connectors.dialect import StoredColumn
from tidegate.connectors.fitting import fit
from tidegate.document.diagnostic import Mistake
from tidegate.document.nodes import Place
from tidegate.document.wording import counted, listed, shortened
from tidegate.formats.cells import as_text
from tidegate.loads.unit_tests.fixtures import FixtureTable
from tidegate.plan import types
from tidegate.plan.database import Database
from tidegate.plan.relation import Column, Relation
from tidegate.plan.sql import Sql, cast, sql

# Of the expected rows that are not there, and again of the result's other rows.
MOST_SHOWN = 10
# A float has no more that are sure, so 0.1 + 0.2 is 0.3.
FLOAT_DIGITS = 15
_SHOWN_LENGTH = 200


class _ComparedCell(NamedTuple):
    """One value of a row."""

    # Equal for equal values of one column.
    key: object
    shown: str


_Row = Mapping[str, _ComparedCell]
# Some columns, and a row's keys in them.
_Pattern = tuple[tuple[str, ...], tuple[object, ...]]


def differences(
    database: Database, result: Relation, expected: FixtureTable, compared: Mapping[str, Column], place: Place
) -> Iterator[tuple[Place, Mistake]]:
    """`compared` has the result's column for each of the expected ones. `place` is that of `expect`."""
    columns = compared or {column.name: column for column in result.columns}
    actual = _rows(database, result, {name: _own_cells(column) for name, column in columns.items()}, columns)
    cells = {column.name: _cells_as(column, compared[column.name].type) for column in expected.rows.columns}
    rows = zip(_rows(database, expected.rows, cells, columns), expected.cell_places, strict=True)
    wanted = [{name: cell for name, cell in row.items() if name in places} for row, places in rows]
    owners = _matched(wanted, actual)
    missing = sorted(set(range(len(wanted))) - set(owners.values()))
    others = [row for index, row in enumerate(actual) if index not in owners]
    for index in missing[:MOST_SHOWN]:
        row = wanted[index]
        if (twin := _most_alike(row, others, is_only=len(missing) == len(others) == 1)) is None:
            yield expected.row_places[index], _failure(f"the result lacks the row {_spelt(row)}")
            continue
        found = others.pop(twin)
        changed = [name for name, cell in row.items() if cell.key != found[name].key]
        message = "; ".join(f"{name} is {found[name].shown}, not {row[name].shown}" for name in changed)
        yield expected.cell_places[index][changed[0]], _failure(message, f"the result has {_spelt(found)}")
    for spelt, count in Counter(map(_spelt, others[:MOST_SHOWN])).items():
        rows_like = f"{count} rows like" if count > 1 else "the row"
        yield place, _failure(f"the result also has {rows_like} {spelt}")
    if len(missing) > MOST_SHOWN or len(others) > MOST_SHOWN:
        message = f"more rows differ: {len(wanted):,} are expected, and {len(owners):,} of them are there"
        yield place, _failure(f"{message}, in a result of {counted(len(actual), 'row')}")


def _failure(message: str, hint: str = "") -> Mistake:
    return Mistake("test-failed", message, hint)


def _own_cells(column: Column) -> list[Sql]:
    """For each cell: its value as text, whether it has none in the result's type, and the text to show."""
    return [cast(column.value, types.TEXT), Sql("false"), as_text(column._replace(text=None))]


def _cells_as(column: Column, wanted: str) -> list[Sql]:
    """A value that the result's type cannot hold differs from all of the result's. It is never rounded to one."""
    text = as_text(column)
    if column.type == types.BOOLEAN and types.is_number(wanted):
        # The engine would take true for 1.
        column = Column(column.name, types.TEXT, text)
    if types.kind_of(wanted) == "float":
        value = sql("TRY_CAST({} AS {})", cast(column.value, types.TEXT), Sql(wanted))
        return [cast(value, types.TEXT), sql("{} IS NULL AND {} IS NOT NULL", value, text), text]
    value, misfits = fit(column, StoredColumn(column.name, types.TEXT if wanted == types.EMPTY else wanted))
    return [cast(value, types.TEXT), misfits or Sql("false"), text]


def _rows(
    database: Database, rows: Relation, cells: Mapping[str, list[Sql]], columns: Mapping[str, Column]
) -> list[_Row]:
    found = database.rows(database.query(rows, [*(part for parts in cells.values() for part in parts), Sql("1")]))
    kinds = {name: types.kind_of(columns[name].type) for name in cells}
    return [
        {name: _cell(kind, *row[3 * index : 3 * index + 3]) for index, (name, kind) in enumerate(kinds.items())}
        for row in found
    ]


def _cell(kind: types.Kind, value: str | None, is_misfit: bool | None, text: str | None) -> _ComparedCell:
    if text is None:
        return _ComparedCell(None, "null")
    if kind == "decimal":
        # A quotient has many places.
        text = re.sub(r"(\.\d{2,}?)0+$", r"\1", text)
    is_plain = kind != "text" and text.isprintable()
    spelt = shortened(text, _SHOWN_LENGTH) if is_plain else repr(shortened(text, _SHOWN_LENGTH))
    if is_misfit or value is None:
        return _ComparedCell(object(), spelt)
    if kind == "float":
        return _ComparedCell(f"{float(value) + 0.0:.{FLOAT_DIGITS}g}", spelt)
    if kind == "mixed":
        # The engine's JSON may hold nan, which is none. That is compared as text.
        with contextlib.suppress(ValueError):
            return _ComparedCell(_frozen(json.loads(value, parse_float=Decimal, parse_int=Decimal)), spelt)
    return _ComparedCell(value, spelt)


def _frozen(value: object) -> object:
    """A JSON value, whatever its spaces and the order of its keys."""
    if isinstance(value, dict):
        return frozenset((key, _frozen(item)) for key, item in value.items())
    if isinstance(value, list):
        return tuple(map(_frozen, value))
    # Python takes true for 1.
    return type(value), value


def _matched(wanted: Sequence[_Row], actual: Sequence[_Row]) -> dict[int, int]:
    """Pairs as many rows as can be. Gives each paired row of the result its expected row, both by their indexes."""
    patterns: list[_Pattern] = [(tuple(row), tuple(cell.key for cell in row.values())) for row in wanted]
    fitting: dict[_Pattern, list[int]] = {pattern: [] for pattern in patterns}
    for columns in {columns for columns, _ in patterns}:
        for index, row in enumerate(actual):
            if (pattern := (columns, tuple(row[name].key for name in columns))) in fitting:
                fitting[pattern].append(index)
    owners: dict[int, int] = {}
    free = {pattern: iter(indexes) for pattern, indexes in fitting.items()}
    hopeless: set[_Pattern] = set()
    for start in range(len(wanted)):
        # A row that leaves columns out fits several, and gives way to one that has no other choice.
        takers: dict[int, tuple[int, int]] = {}
        queue, seen = deque([start]), {patterns[start]}
        while queue and patterns[start] not in hopeless:
            mover = queue.popleft()
            if (index := next((n for n in free[patterns[mover]] if n not in owners), -1)) >= 0:
                owners[index] = mover
                while mover != start:
                    index, mover = takers[mover]
                    owners[index] = mover
                break
            for index in fitting[patterns[mover]]:
                if patterns[owner := owners[index]] not in seen:
                    seen.add(patterns[owner])
                    takers[owner] = index, mover
                    queue.append(owner)
        else:
            hopeless |= seen
    return owners


def _most_alike(row: _Row, others: Sequence[_Row], is_only: bool) -> int | None:
    """The index of the row that was probably meant."""
    shared = [sum(cell.key == other[name].key for name, cell in row.items()) for other in others]
    return shared.index(max(shared)) if any(shared) or is_only else None


def _spelt(row: _Row) -> str:
    return f"{{{listed(f'{name}: {cell.shown}' for name, cell in row.items())}}}"
