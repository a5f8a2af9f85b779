"""Turns a test's rows into typed relations. No value is rounded or cut on the way."""

import json
import os
import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from tidegate.connectors.dialect import StoredColumn
from tidegate.connectors.fitting import fit, wider
from tidegate.connectors.local_tables import relation_of
from tidegate.document import nodes
from tidegate.document.checker import Checker
from tidegate.document.diagnostic import Mistake, Span
from tidegate.document.loader import load_text
from tidegate.document.nodes import Place
from tidegate.document.wording import listed, nearest, shown
from tidegate.engine.inputs import Inputs, missing_file
from tidegate.formats.cell_reading import TEXT, Reading
from tidegate.formats.cells import as_text
from tidegate.formats.numbers import DecimalMark
from tidegate.formats.options import ReadOptions
from tidegate.formats.typer import Typer
from tidegate.loads.unit_tests.columns import KnownColumns
from tidegate.plan import names, types
from tidegate.plan.database import Database
from tidegate.plan.relation import Column, Relation
from tidegate.plan.sql import Sql, cast, string
from tidegate.plan.unit_tests import Fixture

_JSON_LITERAL = re.compile(r"true|false|-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?")
# What a decimal of unknown size is bound as. A run sizes it by its values.
_UNSIZED_DECIMAL = types.decimal(types.MOST_DIGITS, 9)


class FixtureTable(NamedTuple):
    """A fixture's rows, typed by their own values, with the place of each."""

    rows: Relation
    row_places: Sequence[Place]
    # For each row: the columns that it has a cell for.
    cell_places: Sequence[Mapping[str, Place]]

    def place_of(self, column: str) -> Place | None:
        """Where a column is first named."""
        return next((places[column] for places in self.cell_places if column in places), None)


def read_fixture(inputs: Inputs, fixture: Fixture) -> FixtureTable:
    """Raises a Mistake for a file that cannot be read."""
    return _from_file(inputs, fixture.path, fixture.place) if fixture.path else _written_out(inputs.session, fixture)


def _written_out(database: Database, fixture: Fixture) -> FixtureTable:
    spellings: dict[str, str] = {}
    rows = [
        {spellings.setdefault(names.folded(name), name): cell for name, cell in row.cells.items()}
        for row in fixture.rows
    ]
    cells = {name: [row[name].node if name in row else None for row in rows] for name in spellings.values()}
    texts = [_texts(column) for column in cells.values()]
    # The row's number comes first, so that rows with no cells are still rows.
    values = (
        ", ".join([str(number), *(f"{'NULL' if text is None else string(text)}::VARCHAR" for text in row)])
        for number, *row in zip(range(len(rows)), *texts, strict=True)
    )
    table = relation_of(database, f"VALUES ({'), ('.join(values)})" if rows else "SELECT 0 WHERE false")
    columns = (_typed(name, slot.value, cells[name]) for name, slot in zip(cells, table.columns[1:], strict=True))
    cell_places = [{name: _with_key(name, cell.place) for name, cell in row.items()} for row in rows]
    return FixtureTable(table.with_columns(columns), [row.place for row in fixture.rows], cell_places)


def _with_key(name: str, value: Place) -> Place:
    """A cell's place from its key on, if both are on one line."""
    span = value.span
    if not span or span.line > len(value.lines):
        return value
    start = value.lines[span.line - 1].lower().rfind(name.lower(), 0, span.column - 1)
    return value if start < 0 else Place(value.path, span._replace(column=start + 1), value.lines)


def _is_null(cell: nodes.Node | None) -> bool:
    return cell is None or (isinstance(cell, nodes.Scalar) and cell.is_null)


def _texts(cells: list[nodes.Node | None]) -> list[str | None]:
    """The cells of a column that holds a list or a mapping are all JSON."""
    is_nested = any(isinstance(cell, nodes.Sequence | nodes.Mapping) for cell in cells)

    def text(cell: nodes.Node) -> str:
        return cell.text if isinstance(cell, nodes.Scalar) and not is_nested else _json(cell)

    return [text(cell) if cell and not _is_null(cell) else None for cell in cells]


def _json(node: nodes.Node) -> str:
    """Numbers keep their digits."""
    if isinstance(node, nodes.Mapping):
        pairs = (f"{json.dumps(key, ensure_ascii=False)}:{_json(value)}" for key, (_, value) in node.entries.items())
        return f"{{{','.join(pairs)}}}"
    if isinstance(node, nodes.Sequence):
        return f"[{','.join(map(_json, node.items))}]"
    if node.is_null:
        return "null"
    is_literal = node.is_unquoted and _JSON_LITERAL.fullmatch(node.text)
    return node.text if is_literal else json.dumps(node.text, ensure_ascii=False)


def _typed(name: str, text: Sql, cells: list[nodes.Node | None]) -> Column:
    given = [cell for cell in cells if cell and not _is_null(cell)]
    if scalars := _scalars(given):
        reading = _reading(name, scalars)
        return Column(name, reading.type, text._replace(text=reading.convert(text.text)), text)
    if not given:
        return Column(name, types.EMPTY, cast(Sql("NULL"), types.EMPTY))
    lists = [cell for cell in given if isinstance(cell, nodes.Sequence)]
    items = [item for cell in lists for item in cell.items if not _is_null(item)]
    document = cast(text, types.JSON)
    if len(lists) < len(given) or (items and not _scalars(items)):
        return Column(name, types.JSON, document, text)
    item_type = _reading(name, _scalars(items)).type if items else types.TEXT
    return Column(name, f"{item_type}[]", cast(cast(document, f"{types.TEXT}[]"), f"{item_type}[]"), text)


def _scalars(cells: list[nodes.Node]) -> list[nodes.Scalar]:
    """The cells, unless one of them is a list or a mapping."""
    scalars = [cell for cell in cells if isinstance(cell, nodes.Scalar)]
    return scalars if len(scalars) == len(cells) else []


def _reading(name: str, cells: list[nodes.Scalar]) -> Reading:
    """As in JSON, a value in quotes may be a date but is never a number."""
    texts = [cell.text for cell in cells]
    if any(not text or text != text.strip() for text in texts):
        return TEXT
    typer = Typer(name, None, dates_only=not all(cell.is_unquoted for cell in cells), mark=DecimalMark.POINT)
    typer.learn(texts)
    return TEXT if typer.reading.locale else typer.reading


def _from_file(inputs: Inputs, path: str, place: Place) -> FixtureTable:
    if not os.path.isfile(path):
        raise missing_file(path, "", relative_to="the file that holds the test")
    # Every row is meant: a result may well end in a totals row.
    rows = inputs.read_whole(path, ReadOptions(header_rows=1, skip_units=0, skip_footer=0))
    [(count,)] = inputs.session.rows(inputs.session.query(rows._replace(order=()), [Sql("count(*)")]))
    lines = load_text(path).place.lines if path.lower().endswith((".csv", ".tsv")) else ()
    spans = [Span(path, number, 1, number, len(line) + 1) for number, line in enumerate(lines, 1) if line.strip()]
    # Where a cell runs over several lines, the rows are shown at the file's name.
    places = [Place("", span, lines) for span in spans[1:]] if len(spans) == count + 1 else [place] * count
    return FixtureTable(rows, places, [dict.fromkeys(rows.names, place) for place in places])


def given_rows(
    database: Database, node: str, fixture: Fixture, table: FixtureTable, known: KnownColumns, checker: Checker
) -> Relation:
    """An input's rows, with all its known columns in their types. Reports each cell that does not fit."""
    declared = {names.match(name, known.types) or name: kind for name, kind in fixture.types.items()}
    given = {
        names.match(column.name, [*known.types, *declared]) or column.name: column for column in table.rows.columns
    }
    for name in [*given, *declared]:
        if name not in known.types and not known.is_open:
            place = table.place_of(given[name].name) if name in given else None
            checker.report(place or fixture.key_place, names.unknown_column(name, known.types, shown(node), ""))
    columns = []
    for name in dict.fromkeys([*known.types, *given, *declared]):
        wanted = declared.get(name) or known.types.get(name, types.EMPTY)
        if not (column := given.get(name)):
            columns.append(Column(name, wanted, cast(Sql("NULL"), wanted)))
            continue
        # It says why a file's column that looks like numbers is text.
        doubt = column.doubt if wanted == types.EMPTY else None
        wanted = _type_for(database, column, wanted, may_widen=known.is_inferred and name not in declared)
        value, misfits = fit(column, StoredColumn(name, wanted))
        if misfits:
            _report_misfits(database, table, column, misfits, wanted, checker)
        columns.append(Column(name, wanted, value, doubt=doubt))
    return table.rows.with_columns(columns)._replace(origin=f"the rows given for {shown(node)}")


def report_misspelt(
    node: str, table: FixtureTable, known: Collection[str], read: Collection[str], checker: Checker
) -> None:
    """Reports each column that is neither `known` nor `read`, in a row that leaves out one which is read.

    In a row that has all of those, it cannot have been meant for one of them.
    """
    unread = {name for name in table.rows.names if not (names.match(name, known) or names.match(name, read))}
    for cells in table.cell_places:
        lacking = sorted(name for name in read if not names.match(name, cells))
        if not lacking:
            continue
        for name in sorted(unread & cells.keys()):
            unread.remove(name)
            hint = f"remove it, or give the row {listed(lacking)} too, if only as null"
            if meant := nearest(name, lacking):
                hint = f"did you mean {shown(meant)}? If not, {hint}"
            message = f"the SQL has no use for a column {shown(name)} of {shown(node)}"
            checker.error(cells[name], "unknown-column", message, hint)


def _type_for(database: Database, column: Column, known: str, may_widen: bool) -> str:
    if known == types.EMPTY:
        return column.type
    own_kind, known_kind = types.kind_of(column.type), types.kind_of(known)
    if known == _UNSIZED_DECIMAL and own_kind in ("integer", "decimal"):
        return types.decimal(types.MOST_DIGITS, types.scale_of(column.type))
    has_more_places = types.is_number(known) and types.scale_of(column.type) > types.scale_of(known)
    if may_widen and (has_more_places or (known_kind, own_kind) == ("date", "timestamp")):
        return wider(database, known, column.type) or known
    return known


def _report_misfits(
    database: Database, table: FixtureTable, column: Column, misfits: Sql, wanted: str, checker: Checker
) -> None:
    found = database.rows(database.query(table.rows, [misfits, as_text(column)]))
    for places, (is_misfit, text) in zip(table.cell_places, found, strict=True):
        if is_misfit:
            message = f"the column {shown(column.name)} is {wanted}, which cannot hold {shown(text)}"
            checker.report(places[column.name], Mistake("type-mismatch", message, "write a value of that type"))
            return
