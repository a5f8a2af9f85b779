"""Loads another database's table into PostgreSQL without decoding its rows. The target's database examines them.

It takes only the loads for which that gives the local engine's result. Whatever is unusual raises NotPushed, and the
local engine then gives its own answer or its own message.
"""

import contextlib
import pkgutil
from collections.abc import Iterator, Sequence
from typing import Any

from tidegate.connectors.connector import Change, Connector, Destination, Window
from tidegate.connectors.dialect import StoredColumn
from tidegate.connectors.fitting import Fit
from tidegate.connectors.postgres.driver import sqlstate_of
from tidegate.connectors.postgres.passthrough import Copied, Pipe
from tidegate.connectors.postgres.warehouse import ANALYZED_FROM_ROWS, PostgresWarehouse
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown
from tidegate.loads.batch import Batch, Batches
from tidegate.loads.executors.local import EarlyWrite, NotPushed
from tidegate.loads.executors.warehouse import RemoteTable, WarehouseExecutor
from tidegate.loads.planner import LoadTask
from tidegate.loads.preparing import Preparation, Start
from tidegate.loads.scope import named
from tidegate.plan import names, types
from tidegate.plan.loads import Source
from tidegate.plan.relation import Column, Relation
from tidegate.plan.sql import Sql

# The server was told to stop, or has waited long enough. A second attempt would undo that.
_INTERRUPTED = ("57014", "55P03", "40P01", "40001")


class PassthroughExecutor(WarehouseExecutor):
    """Its one source is copied into the target's open transaction: into the target itself, or else into a stage."""

    reads_in_place = False

    def __init__(self, scope: Batches, task: LoadTask, destination: Destination, start: Start) -> None:
        assert isinstance(destination, PostgresWarehouse)
        super().__init__(scope.session, destination, destination.dialect)
        self.scope = scope
        self.task = task
        self.destination = destination
        self.start = start
        [self.source] = (node for node in task.nodes if node.id == task.target.input and isinstance(node, Source))
        self._pipe_class: type[Pipe] = pkgutil.resolve_name(scope.backend(self.source).pipe)
        # Whether the destination has been given a change, so that no other load can go on in its transaction.
        self.has_begun_writing = False
        # The answers that came with a copy, by their queries, and the number of rows that each copy made.
        self._answers: dict[str, list[tuple[Any, ...]]] = {}
        self._counts: dict[object, int] = {}
        # The stages in which these columns have no null and no repeat.
        self._sound_keys: dict[str, tuple[StoredColumn, ...]] = {}

    @contextlib.contextmanager
    def giving_way(self) -> Iterator[None]:
        """Stands around the preparing, and ends it quietly where the local engine is to take over."""
        try:
            yield
        except NotPushed:
            pass
        except Mistake as mistake:
            # These quote a value, which the local engine may choose or spell otherwise.
            if mistake.rule not in ("value-does-not-fit", "repeated-key"):
                raise

    def snapshot(self) -> contextlib.AbstractContextManager[object]:
        return contextlib.nullcontext()

    def read(
        self,
        connector: Connector,
        name: str,
        columns: Sequence[StoredColumn],
        window: Window | None,
        is_read_once: bool,
    ) -> Relation:
        if obstacle := self.destination.obstacle():
            raise NotPushed(obstacle)
        if self.has_begun_writing:
            raise NotPushed("the source must be read again")
        pipe = self._pipe_class(connector, name, columns, [self._sent(connector, c) for c in columns], window)
        rows = self.relation(RemoteTable(self.destination.table(), is_kept=True), pipe.sent)
        self._refuse_unlike_engine(rows)
        foresight = _Foresight(self.session, self.destination, self.dialect)
        change = None if window else self._early_change(pipe, rows, foresight)
        try:
            return self._write(pipe, rows, change, foresight.keys) if change else self._stage(pipe)
        except Mistake as mistake:
            if mistake.rule == "database-error" and sqlstate_of(mistake) not in _INTERRUPTED:
                raise NotPushed(mistake.message) from None
            if mistake is not pipe.source_failure:
                self.scope.at(self.task.target)
            raise

    def _sent(self, source: Connector, column: StoredColumn) -> StoredColumn:
        if sent := self._pipe_class.sent_as(column, source, self.destination.connector):
            return sent
        raise NotPushed(f"{shown(column.name)} has the type {column.native}")

    def _watermark(self, rows: Relation) -> Column | None:
        name = self.source.watermark_column and names.match(self.source.watermark_column, rows.names)
        return rows.columns[rows.names.index(name)] if name else None

    def _refuse_unlike_engine(self, rows: Relation) -> None:
        """Gives way before any row is copied, where the types show that it would have to later."""
        if watermark := self._watermark(rows):
            if types.kind_of(watermark.type) not in ("integer", "date", "timestamp") or "DECIMAL" in watermark.type:
                raise NotPushed(f"the watermark {shown(watermark.name)} is {watermark.type}")
            if self.task.target.mode.doubles_rows:
                self.fingerprint(
                    dict(zip(rows.names, rows.columns, strict=True)), {c.name: c.type for c in rows.columns}
                )
        held = {column.name: column for column in self.destination.columns() or ()}
        for column in rows.columns:
            if name := names.match(column.name, held):
                self.fit(column, held[name])

    def fit(self, column: Column, held: StoredColumn) -> Fit:
        return _like_engine(column, held, super().fit(column, held))

    def _early_change(self, pipe: Pipe, rows: Relation, foresight: "_Foresight") -> Change | None:
        """The load's change, if it is to add every row to the table as it is, whatever the rows turn out to be."""
        target, start, destination = self.task.target, self.start, self.destination
        mode, is_new = target.mode, destination.columns() is None
        starts_empty = is_new or mode.clears(start.rebuilds)
        is_plain_append = mode.doubles_rows and not target.primary_key
        if mode.own_columns or mode.when_new is None or not (starts_empty or is_plain_append):
            return None
        # The cursor must come from the source's rows. In a table that is in use, triggers and other writers have a say.
        if self.source.watermark_column and not is_new:
            return None
        # The log of a target that feeds a refresh comes from comparing the rows before they are written.
        if not is_new and self.scope.loads.refreshes_of(target):
            return None
        # A check's other tables are read before the write.
        if len(self.task.nodes) > 1:
            return None
        rows = named(rows, self.source)
        try:
            preparation = Preparation(self.scope, foresight, destination, target, start, is_bound=False)
            change = preparation.change(Batch(rows, {self.source.id: rows}, None, None))
            # Altering a table shuts out its readers, of which the source may be one.
            if (
                change.added
                or change.retyped
                or change.dropped
                or not pipe.fits_table(destination, change.rows.columns)
            ):
                return None
            return None if change.clears and destination.references() else change
        except (NotPushed, Mistake):
            return None

    def _write(self, pipe: Pipe, rows: Relation, change: Change, keys: list[tuple[StoredColumn, ...]]) -> Relation:
        """Writes the rows once, into the target. `keys` were taken to have no null and no repeat."""
        destination, server = self.destination, self.destination.connector
        if change.created and change.mode.has_unique_key:
            # Building the primary key tests it.
            keys = []
        tests = [self._key_counts(self.query(rows, [Sql("*")]), key) for key in keys]

        def copy() -> int:
            queries = [*self._tally_of(rows), *tests]
            return self._note(rows, queries, pipe.into(server, destination.table(), bool(change.created), queries))

        self.has_begun_writing, destination.pipe = True, copy
        count = destination.write(change)
        if change.created and change.key:
            server.driver.send()
        assert rows.stage in self._counts
        if not all(len(set(self._answers[test][0])) == 1 for test in tests):
            raise NotPushed("a key is null or repeated")
        if destination.removed and not count:
            raise NotPushed("the source is empty, and the target was not")
        self.written = EarlyWrite(change, count)
        return rows

    def _stage(self, pipe: Pipe) -> Relation:
        server = self.destination.connector
        stage = self.destination.empty_stage(pipe.sent)
        rows = self.relation(RemoteTable(stage, is_kept=True), pipe.sent)
        key = tuple(column for name in self.task.target.primary_key for column in pipe.sent if column.name == name)
        tests = [self._key_counts(self.query(rows, [Sql("*")]), key)] if key else []
        queries = [*self._tally_of(rows), *tests]
        if self._note(rows, queries, pipe.into(server, stage, then=queries)) >= ANALYZED_FROM_ROWS:
            server.after_staging(stage, tuple(column.name for column in key))
        if tests and len(set(self._answers[tests[0]][0])) == 1:
            self._sound_keys[stage] = key
        return rows

    def _tally_of(self, rows: Relation) -> list[str]:
        watermark = self._watermark(rows)
        return [self._plain_tally(rows, watermark)] if watermark else []

    def _note(self, rows: Relation, queries: list[str], copied: Copied) -> int:
        self._answers.update(zip(queries, copied.answers, strict=True))
        self._counts[rows.stage] = copied.touched
        return copied.touched

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        return self._answers.get(query) or super().rows(query)

    def count(self, rows: Relation, at_most: int) -> int:
        known = self._counts.get(rows.stage)
        return super().count(rows, at_most) if known is None else min(known, at_most)

    def has_rows(self, rows: Relation) -> bool:
        return self.count(rows, 1) > 0

    def null_keys(self, query: str, key: Sequence[StoredColumn]) -> tuple[list[int], bool]:
        given = [(column.name, column.native) for column in key]
        for stage, sound in self._sound_keys.items():
            if f"FROM {stage} " in query and given == [(column.name, column.native) for column in sound]:
                return [0] * len(key), False
        return super().null_keys(query, key)


class _Foresight(WarehouseExecutor):
    """Stands for rows that have not been read yet. It takes keys to be sound, and can answer nothing else."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.keys: list[tuple[StoredColumn, ...]] = []

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        raise NotPushed("the change depends on the rows")

    def null_keys(self, query: str, key: Sequence[StoredColumn]) -> tuple[list[int], bool]:
        self.keys.append(tuple(key))
        return [0] * len(key), False


def _like_engine(column: Column, held: StoredColumn, fit: Fit) -> Fit:
    """Refuses to convert a column that the engine may read as text, for a value such as NaN or a nested array."""
    assert isinstance(column.reading, StoredColumn)
    is_converted = column.reading.native not in (held.native, held.base)
    is_plain = not ("DECIMAL" in column.type or column.type.endswith("[]"))
    if is_converted and not is_plain and (column.reading.native.endswith("[]") or held.native != "numeric"):
        raise NotPushed(f"{shown(column.name)} is {column.reading.native}, and the target holds it as {held.native}")
    return fit
