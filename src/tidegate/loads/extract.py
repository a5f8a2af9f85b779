"""The first phase of a load: reads the columns and rows that it needs of a source, or of another target."""

import contextlib
import functools
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar, cast

from tidegate.commands.scope import Unchecked
from tidegate.connectors.connector import Connector
from tidegate.connectors.dialect import StoredColumn
from tidegate.connectors.reader import DataFiles, Reader, ReadRequest, Window
from tidegate.connectors.selection import first_rows, narrowed
from tidegate.connectors.writers import OpenWriters
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown
from tidegate.engine.inputs import Inputs
from tidegate.engine.session import Session
from tidegate.formats.source import FileSource, Reject
from tidegate.loads.connections import Connections
from tidegate.loads.cursors.increments import Increment
from tidegate.loads.cursors.known_types import known_types, with_types_of
from tidegate.loads.executors.local import Executor
from tidegate.loads.planner import LoadTask, RunPlan
from tidegate.loads.quarantine.collecting import collect
from tidegate.loads.scope import NodeLowering, column_named, named, with_declared_types, with_null_columns, without_rows
from tidegate.loads.shared import SharedResults
from tidegate.loads.state import SIZED_ROWS, Cursor
from tidegate.loads.streams import failures_of_reader, streamed_rows, unreadable
from tidegate.plan import names, types
from tidegate.plan.loads import Code, Loads, Node, Source, Target, Transform
from tidegate.plan.relation import Relation
from tidegate.sql.queries import used_columns

# The transforms that read a node. None where a target or a check reads it, and so needs all of its columns.
Consumers = Sequence[Transform] | None
Opened = TypeVar("Opened")


class _ReadKey(NamedTuple):
    """All that one reading of a node depends on. Tasks whose readings are equal share the rows."""

    request: ReadRequest
    # The reader's own cursor.
    token: str | None
    # Where the request names no columns: those that earlier loads have seen, and so must be there.
    earlier_columns: tuple[str, ...]
    covered: frozenset[str]
    moment: Hashable
    # Whether it goes through a replication slot. A check reads the same source as a plain table.
    is_captured: bool = False


class Extraction(NodeLowering):
    """Reads sources for one worker, for one load after another."""

    is_running = True
    # Whether it loads stand-ins of the targets, so that no source may be told of it.
    is_preview = False

    def __init__(self, session: Session, inputs: Inputs, loads: Loads, connections: Connections | None = None) -> None:
        super().__init__(session, inputs, loads, connections)
        # The columns of each table that has been read, by its node's id.
        self.described: dict[str, list[StoredColumn]] = {}
        # The ids of the sources that were last read from files, whose types may rest on guesses.
        self.read_on_guesses: set[str] = set()
        # The worker sets these. A rehearsal has no plan, and shares nothing.
        self.plan: RunPlan | None = None
        self.task: LoadTask | None = None
        self.shared = SharedResults()
        # By the id of each source that was last read through a transform's filter: the request without it.
        self._filtered: dict[str, ReadRequest] = {}
        # The files that were opened with `on_error: skip`, until their rejects are collected.
        self._skipping: dict[FileSource, Source] = {}
        # Those of the last source that this worker has read.
        self._writers: OpenWriters | None = None

    def keep(self, relation: Relation) -> Relation:
        return self.session.keep(relation)

    def rows_of_files(self, source: Source, opened: FileSource, expected: Iterable[str] = ()) -> Relation:
        if source.skips_rows:
            self._skipping[opened] = source
        return super().rows_of_files(source, opened, expected)

    def collect_rejects(self) -> None:
        """Notes what was set aside of the files that have just been read. Raises a Mistake if that is too much."""
        skipping, self._skipping = self._skipping, {}
        for opened in filter(self.sources.__contains__, skipping):
            collect(self, skipping[opened], opened)

    def rejects_behind(self, target: Target) -> list[tuple[str, Reject]]:
        """The rows that the run has left out of a target's sources, each with its source's id."""
        sources = (source.id for source in self.loads.skipping_sources(target))
        return [(name, reject) for name in sources for reject, _ in list(self.shared.rejects.get(name, ()))]

    def is_shared(self, node: Node, executor: Executor) -> bool:
        """Whether the node's rows are computed once for several targets, which only the local engine can do."""
        return self.shared.is_shared(node) and executor.shares_rows and not executor.is_remote

    def moment_of(self, node: Node) -> Hashable:
        return self.plan.moment_of(self.task, node) if self.plan and self.task else None

    def extract(
        self, node: Source | Target, consumers: Consumers, increment: Increment | None, executor: Executor
    ) -> Relation:
        """Reads a node's new rows, or all of them if it has no increment."""
        is_shared = self.is_shared(node, executor)
        # A shared reading has the columns that any of the tasks needs.
        served = self._consumers_in_run(node) if is_shared else consumers
        if increment and self.keeps_ledger(increment.source):
            from tidegate.loads.ledger.reading import FileReading

            files = FileReading(self, increment.source, increment, is_shared)
            return files.rows(lambda rows: self._wanted(rows, served), lambda rows: self._wanted(rows, consumers))
        reading = self._reading(node, served, increment)
        if isinstance(node, Source) and not (is_shared or executor.is_remote):
            reading = reading._replace(request=self._with_filter(node, consumers, reading.request))
        tokens = self.shared.tokens.after_reading

        def read() -> Relation:
            if isinstance(node, Target) or executor.is_remote:
                is_read_once = not increment and consumers is not None and len(consumers) == 1
                rows = self.read_table(node, reading.request, executor, is_read_once)
            else:
                rows, token = self._read_source(node, reading, served, increment, is_shared)
                tokens[self._reader_of(node, is_shared), reading] = token
            self.shared.writers[self._reader_of(node, is_shared), reading] = self._writers
            return rows

        rows = self.shared.rows(self, node, reading, read) if is_shared else read()
        if increment and not reading.request.columns and not self.backend(node).holds_deliveries:
            increment.remember_columns(rows.names)
        as_read = rows
        if is_shared or len(rows.columns) != len(reading.request.columns):
            rows = _only(rows, self._needed(rows, consumers, increment))
        if not increment:
            return rows
        if increment.source.keeps_cursor:
            increment.deleted, increment.is_whole = self.shared.tokens.reports[
                self._reader_of(node, is_shared), reading
            ]
            increment.move_to(tokens[self._reader_of(node, is_shared), reading], rows)
            return rows
        watermark = column_named(named(rows, node), increment.cursor.column, "watermark_column")
        wanted = {*self._wanted(rows, consumers), watermark.name}
        if not self.backend(node).holds_deliveries:
            increment.follow(self.shared.writers[self._reader_of(node, is_shared), reading], self.shared.started)
        rows = increment.new_rows(rows, watermark, [name for name in rows.names if name in wanted])
        if node.id in self.described and self.connections.types_by_values(node):
            stored, null_values = self.described[node.id], increment.source.null_values
            increment.next_cursor = with_types_of(as_read, increment.next_cursor, stored, null_values)
        return rows

    @contextlib.contextmanager
    def _watched(self, node: Source | Target, reader: Reader) -> Iterator[None]:
        """Stands around a read, and notes the writers that were open during it if the node has a watermark."""
        self._writers = None
        if isinstance(node, Target) or node.keeps_cursor or not node.watermark_column:
            yield
            return
        with reader.watching_writers(node.object):
            yield
            self._writers = reader.open_writers(node.object)

    @contextlib.contextmanager
    def in_snapshot(self, increments: Mapping[str, Increment], executor: Executor) -> Iterator[None]:
        """Stands around the reading of a batch. Inside a database, the open writers are listed before all else."""
        with executor.snapshot(), contextlib.ExitStack() as stack:
            if increments and executor.reads_in_place:
                source = next(iter(increments.values())).source
                stack.enter_context(self.connections.reader(source).watching_writers(source.object))
            yield

    def _with_filter(self, source: Source, consumers: Consumers, request: ReadRequest) -> ReadRequest:
        """Asks the database for only those rows that may pass the one transform which reads them."""
        self._filtered.pop(source.id, None)
        if not (self.task and consumers and len(consumers) == 1 and request.columns) or source.is_incremental:
            return request
        from tidegate.loads.changes.filters import filter_for

        if not (condition := filter_for(self, source, consumers[0], self.task.target, request.columns)):
            return request
        self._filtered[source.id] = request
        return request._replace(object=narrowed(request.object, condition))

    def before_filter(self, source: Source, rows: Relation, executor: Executor) -> Relation:
        """Gives rows that tell whether a source is small or empty. `rows` do not, if a filter has left few of them."""
        request = self._filtered.get(source.id)
        if not request or executor.is_remote or executor.count(rows, SIZED_ROWS) == SIZED_ROWS:
            return rows
        with self.connections.reading(source) as connector:
            sample = request._replace(object=first_rows(request.object, SIZED_ROWS), columns=request.columns[:1])
            return cast(Relation, connector.extract(sample, None).rows)

    def _reader_of(self, node: Node, is_shared: bool) -> Hashable:
        """Tells apart the readings of one node that do not share their rows."""
        return node.id if is_shared else (node.id, self)

    def acknowledge(self, target: Target, cursors: Mapping[str, Cursor]) -> None:
        """Tells the readers that keep a cursor how far their rows are safe. The target has just been committed."""
        if self.is_preview or (self.plan and self.plan.options.has_sandbox):
            # The real target does not have those rows.
            return
        if any(source.is_captured for source in self.loads.incremental_sources(target)):
            from tidegate.loads.cursors import capturing

            capturing.acknowledge(self, target, cursors)
        for name, cursor in cursors.items():
            source = self.loads.nodes[name]
            if cursor.token is None or not isinstance(source, Source):
                continue
            if not self.shared.tokens.commit(self.loads, target.id, source, cursor.token):
                continue
            try:
                self.connections.reader(source).committed(source.object, cursor.token)
            except Exception as error:
                message = f"the rows are loaded, but {shown(source.connection)} could not be told so: {error}"
                self.at(source)
                self.report(Mistake("not-acknowledged", message, "the next run tells it again"), "warning")

    def _reading(self, node: Source | Target, consumers: Consumers, increment: Increment | None) -> _ReadKey:
        """Works out what to ask for."""
        if isinstance(node, Source):
            stored, null_values = self.connections.source_columns(node), node.null_values
        else:
            stored, null_values = self.connections.connector(node).columns(node.object), ()
        cursor = increment.cursor if increment else Cursor("", "", "")
        if stored:
            self.described[node.id] = stored
            request = ReadRequest(node.object, *self._part_of(node, stored, consumers, increment), null_values)
            is_captured = bool(increment and increment.source.is_captured)
            return _ReadKey(request, cursor.token, (), frozenset(), self.moment_of(node), is_captured)
        window = None
        # A delivery is read whole, so that it serves tasks whose watermarks differ.
        if increment and not self.backend(node).holds_deliveries:
            window = increment.window()
        request = ReadRequest(node.object, (), window, null_values)
        covered = frozenset(map(names.folded, cursor.covered or ()))
        return _ReadKey(request, cursor.token, tuple(cursor.columns or ()), covered, self.moment_of(node))

    def _part_of(
        self, node: Source | Target, stored: list[StoredColumn], consumers: Consumers, increment: Increment | None
    ) -> tuple[tuple[StoredColumn, ...], Window | None]:
        """Picks the columns and the rows to read of an object that has been described."""
        if consumers is None and not increment:
            return tuple(stored), None
        whole = named(without_rows(stored), node)
        needed = self._needed(whole, consumers, increment)
        window: Window | None = None
        were_text: Collection[str] = ()
        known: dict[str, str] = {}
        if increment and not increment.source.keeps_cursor:
            watermark = column_named(whole, increment.cursor.column, "watermark_column")
            window = increment.window(stored[whole.names.index(watermark.name)])
            # Rows that were read as text are known by that text, even after its cause has left the window.
            were_text = {name for name, kind in increment.covered_among(whole.names).items() if kind == types.TEXT}
            if window and (known := known_types(increment.cursor, stored, increment.source.null_values)):
                window = window._replace(typed=frozenset(known.keys() & needed))
        columns = tuple(
            column._replace(type=types.TEXT)
            if column.name in were_text and self.connections.may_read_as_text(node, column)
            else column._replace(type=known.get(column.name, column.type))
            for column in stored
            if column.name in needed
        )
        return columns, window

    def read_table(
        self, node: Source | Target, request: ReadRequest, executor: Executor, is_read_once: bool
    ) -> Relation:
        """Reads a target back, or a source for an executor that keeps rows in databases."""
        name, columns, window, _ = request
        if executor.reads_in_place:
            with self._watched(node, self.connections.reader(node)):
                return executor.read(self.connections.connector(node), name, columns, window, is_read_once)
        with self.connections.reading(node) as connector, self._watched(node, connector):
            return executor.read(cast(Connector, connector), name, columns, window, False)

    def _read_source(
        self, source: Source, reading: _ReadKey, consumers: Consumers, increment: Increment | None, is_shared: bool
    ) -> tuple[Relation, str | None]:
        """Copies a source's rows into the engine, and gives its reader's cursor after them."""
        with (
            self._lent_reader(source, reading) as reader,
            failures_of_reader(source, reader),
            self._watched(source, reader),
        ):
            extract = reader.extract(reading.request, reading.token)
            if isinstance(extract.rows, Relation | DataFiles):
                given: Relation | DataFiles = extract.rows
            else:
                given = self._streamed(source, extract.rows, reading)
            token = extract.cursor() if callable(extract.cursor) else extract.cursor
        deleted = extract.deleted
        if deleted and is_shared:
            deleted = self.shared.stored_with(self.session, source, reading, deleted)
        self.shared.tokens.reports[self._reader_of(source, is_shared), reading] = deleted, extract.is_whole
        if not isinstance(token, str | None):
            raise unreadable(source, f"the reader's cursor is a {type(token).__name__}, and must be text")
        if isinstance(given, Relation):
            return given, token
        self.read_on_guesses.add(source.id)
        open_them = functools.partial(self.file_rows, source, given)

        def keep(rows: Relation) -> Relation:
            return self.keep(_only(named(rows, source), self._needed(named(rows, source), consumers, increment)))

        return self.settled_files(open_them, keep) if is_shared else keep(open_them()), token

    def _lent_reader(self, source: Source, reading: _ReadKey) -> contextlib.AbstractContextManager[Reader]:
        if not reading.is_captured:
            return self.connections.reading(source)
        from tidegate.loads.cursors.capturing import LogReader

        return contextlib.nullcontext(LogReader(self, source))

    def _streamed(self, source: Source, stream: Iterable[Any], reading: _ReadKey) -> Relation:
        expected = [*reading.earlier_columns, *(column.name for column in reading.request.columns), *source.columns]
        rows = streamed_rows(self.session, source, stream)
        if rows is None and not expected:
            message = f"{shown(source.id)} has no rows, so its columns are not known"
            raise Mistake("no-columns", message, "declare them under 'columns:'", argument="object", summary=message)
        if rows is None:
            # What is declared gives a new target its types, as no rows can.
            declared = {} if reading.earlier_columns else source.columns
            known = list(reading.request.columns) or [StoredColumn(*item) for item in declared.items()]
            rows = without_rows(known or [StoredColumn(expected[0], types.EMPTY)])
        rows = with_null_columns(rows, {names.folded(name): name for name in expected}.values())
        return self.keep(with_declared_types(rows, source))

    def settled_files(self, open_them: Callable[[], Opened], keep: Callable[[Opened], Relation]) -> Relation:
        """Reads files for several tasks. A later one could not correct a wrong guess, or learn what was skipped."""
        others, self.sources = self.sources, {}
        try:
            open_them()
            if any(opened.finds_columns_late for opened in self.sources) and self.infer_types() is None:
                raise Unchecked
            rows = keep(open_them())
            self.collect_rejects()
            self.note_skipped_rows()
            self.sources = {}
            return rows
        finally:
            self.sources = others | self.sources

    def tasks_reading(self, node: Source | Target) -> list[LoadTask]:
        assert self.plan
        return [task for task in self.plan.tasks if task.target.id in self.plan.readers[node.id]]

    def _consumers_in_run(self, node: Source | Target) -> Consumers:
        tasks = self.tasks_reading(node)
        for task in tasks:
            if node.id == task.target.input or any(node.id in check.inputs for check in task.checks):
                return None
        found = {item.id: item for task in tasks for item in task.nodes if isinstance(item, Transform)}
        return [item for item in found.values() if node.id in item.inputs]

    def _needed(self, rows: Relation, consumers: Consumers, increment: Increment | None) -> set[str]:
        """The columns to read: those that are wanted, the watermark, and those by which the cursor knows rows."""
        needed = set(self._wanted(rows, consumers))
        if increment and increment.cursor.column:
            needed.add(column_named(rows, increment.cursor.column, "watermark_column").name)
            needed |= increment.covered_among(rows.names).keys() & set(rows.names)
        return needed

    def _wanted(self, rows: Relation, consumers: Consumers) -> list[str]:
        """The columns that anything reads, and at least one."""
        if consumers is None or any(item.type != "sql" for item in consumers):
            return rows.names
        used = {name for item in consumers if item.code for name in self._used(rows, item.code)}
        return [name for name in rows.names if name in used] or rows.names[:1]

    def _used(self, rows: Relation, code: Code) -> list[str]:
        if not code.refusal:
            return [column.name for column in used_columns(rows, self.parsed(code)[1])]
        from tidegate.loads.executors.spelling import named_in

        return named_in(code, rows.names)


def _only(rows: Relation, needed: Collection[str]) -> Relation:
    if len(needed) == len(rows.columns):
        return rows
    return rows.with_columns(column for column in rows.columns if column.name in needed)
