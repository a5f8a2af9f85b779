"""The rows that `on_error: skip` sets aside, and where the other rows of a file stand in it."""

import itertools
import json
from collections.abc import Iterable, Iterator, Sequence

from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown
from tidegate.formats.cells import as_text
from tidegate.formats.source import FileSource, Reject, RowPlace
from tidegate.plan.relation import Column, Relation
from tidegate.plan.set_aside import excess, excess_hint
from tidegate.plan.sql import Sql, joined, sql
from tidegate.plan.stages import Scan, Select, Stage


class _FittingRows(Select):
    """The rows of a scan whose cells fit `types`."""

    def __init__(self, scan: Stage, condition: Sql, source: FileSource) -> None:
        super().__init__((scan,), sql("FROM {} WHERE {}", scan.table, condition))
        self.source = source


def rows_of(source: FileSource) -> Relation:
    """A source's rows, without those that have a cell which does not fit its declared type."""
    return source.with_final_names(_fitting_rows(source))


def _fitting_rows(source: FileSource) -> Relation:
    rows = source.relation()
    if source.options.on_error != "skip" or not source.options.types:
        return rows
    kinds = source.given_types(rows.names)
    declared = [column for column in rows.columns if kinds.get(column.name, "text") != "text"]
    if not declared:
        return rows
    # Which rows there are must not depend on which columns are used, so every scan checks all of these.
    guesses = joined(column.value for column in declared).without_refusals().guesses
    tests = [sql("{} IS NULL", cell) for cell in _misfits(rows).values()]
    stage = _FittingRows(rows.stage, joined([Sql("true"), *tests], " AND ").relying_on(guesses), source)
    return rows._replace(stage=stage)


def _misfits(rows: Relation) -> dict[str, Sql]:
    """For each of a reader's columns that has cells which do not fit: such a cell, and null for any other."""
    return {column.name: guess.misfit for column in rows.columns for guess in column.value.guesses if guess.misfit}


def rejects_of(source: FileSource) -> list[Reject]:
    """All that was set aside, once the rows have been read. Raises a Mistake if that is too much."""
    rows = source.relation()
    if not (source.rejects or _misfits(rows)):
        return []
    # Counted first, since too many rows might not fit in memory.
    misfit = sql("count(coalesce({}))", joined([*_misfits(rows).values(), Sql("NULL")]))
    [(parsed, count)] = source.database.rows(source.database.query(rows, [Sql("count(*)"), misfit]))
    bad, total = len(source.rejects) + count, len(source.rejects) + parsed
    if cause := excess(bad, total, source.options.max_percent):
        [first, *_] = source.rejects or _as_rejects(source, _found_misfits(source, "LIMIT 1"))
        message = f"{source.name}: {cause}; the first is in {first.file}, line {first.line}: {first.error}"
        hint = excess_hint(bad, total, "check the delimiter and types, or mend the file")
        raise Mistake("too-many-bad-rows", message, hint, argument="on_error", summary=f"{source.name}: {cause}")
    found = [*source.rejects, *_as_rejects(source, _misfit_rows(source))]
    files = {file.name: number for number, file in enumerate(source.files)}
    return sorted(found, key=lambda reject: (files.get(reject.file, 0), reject.line))


def misfit_cells(source: FileSource) -> dict[Reject, dict[str, str | None]]:
    """For each reject that could be parsed: the values of its cells, as text. One that does not fit is None."""
    rows = source.relation().without_refusals()
    if not (typed := _misfits(rows)):
        return {}
    values = [
        sql("CASE WHEN {} IS NULL THEN CAST({} AS VARCHAR) END", typed.get(column.name, Sql("NULL")), column.value)
        for column in rows.columns
    ]
    bad = rows.where(sql("coalesce({}) IS NOT NULL", joined(typed.values())))
    found, names = source.database.rows(source.database.query(bad, values)), source.with_final_names(rows).names
    rejects = _as_rejects(source, _misfit_rows(source))
    return {reject: dict(zip(names, cells, strict=True)) for reject, cells in zip(rejects, found, strict=True)}


def _as_rejects(source: FileSource, misfits: dict[int, tuple[str, str]]) -> Iterator[Reject]:
    for place, (error, cells) in zip(_at(source.row_places(), list(misfits)), misfits.values(), strict=True):
        yield Reject(place.file, place.line, error, cells if place.text is None else place.text)


def _misfit_rows(source: FileSource) -> dict[int, tuple[str, str]]:
    """By its position among the rows that were parsed: each row's fault, and its cells unless the file has its text."""
    if not source.misfit_rows:
        source.misfit_rows = _found_misfits(source)
    return source.misfit_rows


def _found_misfits(source: FileSource, limit: str = "") -> dict[int, tuple[str, str]]:
    rows = source.relation().without_refusals()
    if not (typed := _misfits(rows)):
        return {}
    # The cells that do not fit go through the numbering as columns of their own.
    whole = () if source.has_row_texts else rows.columns
    cells = [*typed.values(), *(sql("coalesce({}, {})", typed.get(c.name, Sql("NULL")), as_text(c)) for c in whole)]
    kinds = source.given_types(rows.names)
    rows, position = rows.with_columns(Column("", "VARCHAR", cell) for cell in cells).numbered()
    values = [column.value for column in rows.columns]
    is_bad = sql("coalesce({}) IS NOT NULL", joined(values[: len(typed)]))
    misfits = {}
    for number, *found in source.database.rows(
        f"{source.database.query(rows.where(is_bad), [position, *values])} {limit}"
    ):
        faults = (
            f"column {shown(name)} is declared as {kinds[name]}, but holds {shown(cell)}"
            for name, cell in zip(typed, found, strict=False)
            if cell is not None
        )
        record = dict(zip((column.name for column in whole), found[len(typed) :], strict=True))
        misfits[number] = "; ".join(faults), json.dumps(record, ensure_ascii=False)
    return misfits


def places_of(rows: Relation, positions: Sequence[int]) -> list[RowPlace] | None:
    """Where the rows at these rising positions stand in their files.

    Gives None unless the rows are still all of those files', in their order.
    """
    stage = rows.stage
    while (
        isinstance(stage, Select) and len(stage.parents) == 1 and stage.clauses.text == f"FROM {stage.parents[0].name}"
    ):
        [stage] = stage.parents
    if rows.order:
        return None
    if isinstance(stage, _FittingRows):
        skipped = _misfit_rows(stage.source)
        return list(_at((p for n, p in enumerate(stage.source.row_places()) if n not in skipped), positions))
    if isinstance(stage, Scan) and isinstance(stage.source, FileSource):
        return list(_at(stage.source.row_places(), positions))
    return None


def _at(places: Iterable[RowPlace], positions: Sequence[int]) -> Iterator[RowPlace]:
    pending, passed = iter(places), 0
    for position in positions:
        yield next(itertools.islice(pending, position - passed, None))
        passed = position + 1
