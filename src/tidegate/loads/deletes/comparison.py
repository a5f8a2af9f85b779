"""Compares the keys that a target holds with those that a full load would give, and reads no more than that takes."""

import contextlib
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

from tidegate.connectors.connector import Connector
from tidegate.connectors.dialect import Dialect, StoredColumn, Unheld
from tidegate.connectors.reader import ReadRequest
from tidegate.connectors.selection import narrowed
from tidegate.connectors.sql_database import SqlDatabase
from tidegate.connectors.warehouse import Warehouse
from tidegate.document.diagnostic import Mistake
from tidegate.loads.batch import Batches
from tidegate.loads.deletes.flow import KeyFlow
from tidegate.loads.deletes.held import HeldKeys, as_texts
from tidegate.loads.deletes.keys import KeySets
from tidegate.loads.deletes.left_out import with_blanks
from tidegate.loads.deletes.ranges import KeySide, Narrowing, differing_ranges
from tidegate.loads.deletes.soft import SoftDeletes
from tidegate.loads.executors.local import Executor, NotPushed
from tidegate.loads.preparing import Preparation
from tidegate.loads.scope import named
from tidegate.plan import names, types
from tidegate.plan.loads import Node, Source, Target, Transform
from tidegate.plan.relation import Relation
from tidegate.plan.sql import sql


class KeyDifference(NamedTuple):
    """Keys that only one side has, in the columns of the target's key."""

    # The target holds these, and the input gives no row for them that is not deleted.
    extra: Relation
    # The input gives these, and the target lacks them.
    lacking: Relation


def computed(
    scope: Batches, executor: Executor, nodes: Sequence[Node], read: Callable[[Source | Target], Relation]
) -> Relation:
    """The rows of the last of some nodes. They are not stored, so only the columns that are used are computed."""
    readers = Counter(name for node in nodes if isinstance(node, Transform) for name in node.inputs)
    relations: dict[str, Relation] = {}
    for node in nodes:
        scope.at(node)
        if isinstance(node, Transform):
            rows = executor.transformed(scope, node, {name: relations[name] for name in node.inputs})
        else:
            rows = read(node)
        relations[node.id] = named(
            executor.keep(rows) if readers[node.id] > 1 and not executor.is_remote else rows, node
        )
    return relations[nodes[-1].id]


class KeyComparison:
    """Compares one target's keys with its input's."""

    def __init__(self, load: Preparation, held: HeldKeys) -> None:
        self.load = load
        self.scope = load.scope
        self.target = load.target
        self.held = held
        self.keys = KeySets(load.executor, held.columns)
        self.soft = SoftDeletes(load.scope, load.target) if load.target.delete_when else None
        self.nodes = load.scope.loads.feeding(load.target)

    def by_keys_alone(self) -> KeyDifference | None:
        """None if the keys cannot be had without the rows: those of files, of an API or of Python code."""
        if self.load.executor.is_remote and self.load.executor.reads_in_place:
            return self._inside_database()
        scope, sources = self.scope, self.load.sources
        if not all(isinstance(scope.connections.reader(s), Connector) and self._is_table(s) for s in sources):
            return None
        if any(isinstance(node, Transform) and node.type != "sql" for node in self.nodes):
            return None
        stored = [node for node in self.nodes if not isinstance(node, Transform)]
        self._tables = {node.id: self._described(node) for node in stored if self._is_table(node)}
        self._others = {
            n.id: scope.compute(n.id, {}, self.load.executor)[n.id] for n in stored if not self._is_table(n)
        }
        columns = {name: [column.name for column in table] for name, table in self._tables.items()}
        self._flow = KeyFlow(scope, self.target, columns | {name: rows.names for name, rows in self._others.items()})
        if not self._flow.key:
            return None
        narrowing = self._ranges_in_source()
        if self.load.executor.is_remote:
            return self._passed_through(narrowing)
        if narrowing:
            return self._difference(self._input_rows(narrowing), self.held.fetch(self._in_target(narrowing)))
        return self.with_rows(self._input_rows(None))

    def with_rows(self, rows: Relation) -> KeyDifference:
        """Compares with all of the input's rows, which are in the engine."""
        if self.held.is_in_engine or self._read_as_text(rows):
            return self._difference(rows, self.held.fetch())
        live, deleted = self._live_and_deleted(self.keys, rows)
        live = self.keys.of(self.keys.kept(self.keys.minus(live)))
        source = KeySide(Dialect(), self.load.executor.rows, live, self.keys.columns)
        if not (narrowing := differing_ranges(source, self._target_side())):
            return self._difference(rows, self.held.fetch())
        condition = narrowing(Dialect(), [column.name for column in self.keys.columns])
        if self._read_as_text(held := self.held.fetch(self._in_target(narrowing))):
            return self._difference(rows, self.held.fetch())
        return self._compared(f"SELECT * FROM ({live}) WHERE {condition}", deleted, self.keys.of(held))

    def _inside_database(self) -> KeyDifference:
        """Both sides are there, so no key leaves it."""
        scope, executor = self.scope, self.load.executor
        transforms = [node for node in self.nodes if isinstance(node, Transform)]

        def read(node: Source | Target) -> Relation:
            if consumers := [item for item in transforms if node.id in item.inputs]:
                return scope.extract(node, consumers, None, executor)
            return executor.read(scope.connections.connector(node), node.object, self._described(node), None, True)

        rows = computed(scope, executor, self.nodes, read)
        return self._compared(*self._live_and_deleted(self.keys, rows), self.held.query())

    def _passed_through(self, narrowing: Narrowing | None) -> KeyDifference:
        """The source's keys are piped into the target's database, as its rows are, and compared there."""
        scope, [source], key = self.scope, self.load.sources, self._source_key
        if not key or any(types.kind_of(column.type) in ("decimal", "float") for column in key):
            raise NotPushed("the local engine compares such keys")
        name, condition = source.object, "TRUE"
        if narrowing:
            name = narrowed(name, narrowing(scope.connections.dialect(source), [column.name for column in key]))
            condition = self._in_target(narrowing)
        scope.at(source)
        with scope.connections.reading(source) as reader:
            rows = self.load.executor.read(cast(Connector, reader), name, key, None, True)
        scope.at(self.target)
        return self._compared(self.keys.of(rows), [], self.held.query(condition))

    def _read_as_text(self, *sides: Relation) -> list[str]:
        """The key's columns that have a number which the engine could read only as text."""
        doubted = [column.name for rows in sides for column in rows.columns if isinstance(column.doubt, Unheld)]
        return [
            c.name for c in self.held.columns if types.kind_of(c.type) == "decimal" and names.match(c.name, doubted)
        ]

    def _difference(self, rows: Relation, held: Relation) -> KeyDifference:
        columns = as_texts(self.load.dialect, self.held.columns, self._read_as_text(rows, held))
        self.keys = KeySets(self.load.executor, columns)
        return self._compared(*self._live_and_deleted(self.keys, rows), self.keys.of(held))

    def _compared(self, live: str, deleted: list[str], held: str) -> KeyDifference:
        """A key with both a deleted row and another is left to the batches, which know their order."""
        keys = self.keys
        return KeyDifference(keys.kept(keys.minus(held, live)), keys.kept(keys.minus(live, held, *deleted)))

    def _live_and_deleted(self, keys: KeySets, rows: Relation) -> tuple[str, list[str]]:
        """A query for the keys of the rows that are not deleted, and one for the others' if there can be any."""
        self.scope.at(self.target)
        if not self.soft:
            return keys.of(rows), []
        rows, is_deleted = self.soft.flagged(keys.executor, rows, self.target.primary_key)
        return keys.of(rows.where(sql("NOT ({})", is_deleted))), [keys.of(rows.where(is_deleted))]

    def _is_table(self, node: Source | Target) -> bool:
        return self.scope.backend(node).is_database() and not self.scope.backend(node).holds_deliveries

    def _described(self, node: Source | Target) -> list[StoredColumn]:
        self.scope.at(node)
        connections = self.scope.connections
        return (
            connections.source_columns(node)
            if isinstance(node, Source)
            else connections.connector(node).columns(node.object)
        )

    def _deciding(self, node: str) -> list[StoredColumn]:
        wanted = self._flow.deciding_columns(node, self.soft.columns() if self.soft else ())
        return [column for column in self._tables[node] if column.name in wanted]

    @property
    def _is_plain_copy(self) -> bool:
        """Whether the keys are those of the one source's rows, so that no transform need run."""
        return not (self._flow.may_drop_rows or self.soft) and bool(self._source_key)

    @property
    def _source_key(self) -> list[StoredColumn]:
        """The source's columns of which the key's are copies. None unless all are, and it is the only source."""
        [source, *others] = self.load.sources
        copies = self._flow.copies(source.id)
        if others or len(copies) < len(self._flow.key) or any(len(t.origins) > 1 for t in self._flow.key.values()):
            return []
        own = {column.name: column for column in self._tables[source.id]}
        return [own[copies[names.require(c.name, copies, "the key", "primary_key")]] for c in self.keys.columns]

    def _input_rows(self, narrowing: Narrowing | None) -> Relation:
        """The input's rows, in which only the key and what `delete_when` reads have their values."""
        if not self._is_plain_copy:
            return computed(self.scope, self.load.executor, self.nodes, lambda node: self._read(node, narrowing))
        rows = self._read(self.load.sources[0], narrowing)
        pairs = zip(self._source_key, self.keys.columns, strict=True)
        return rows.with_columns(
            rows.columns[rows.names.index(own.name)]._replace(name=held.name) for own, held in pairs
        )

    def _read(self, node: Source | Target, narrowing: Narrowing | None) -> Relation:
        """Copies the columns that decide on the keys. The others are null."""
        if node.id in self._others:
            return self._others[node.id]
        name, connections = node.object, self.scope.connections
        if narrowing and node in self.load.sources:
            name = narrowed(name, narrowing(connections.dialect(node), [column.name for column in self._source_key]))
        null_values = node.null_values if isinstance(node, Source) else ()
        self.scope.at(node)
        with connections.reading(node) as reader:
            rows = reader.extract(ReadRequest(name, tuple(self._deciding(node.id)), None, null_values), None).rows
        assert isinstance(rows, Relation)
        return with_blanks(rows, self._tables[node.id])

    def _target_side(self) -> KeySide:
        self.scope.at(self.target)
        return KeySide(self.load.dialect, self.load.destination.rows, self.held.query(), self.held.columns)

    def _in_target(self, narrowing: Narrowing) -> str:
        self.scope.at(self.target)
        return narrowing(self.load.dialect, [column.name for column in self.held.columns])

    def _ranges_in_source(self) -> Narrowing | None:
        """Compares by ranges, if the source's database can tell by itself which keys the input gives."""
        source, connections = self.load.sources[0], self.scope.connections
        reader = connections.reader(source)
        # The engine reads a DuckDB file faster than it would sum it. A user's SQL runs only where it cannot write.
        is_fit = isinstance(reader, SqlDatabase) and reader.dialect.name != Dialect.name
        if not (is_fit and self._source_key) or source.null_values:
            return None
        assert isinstance(reader, SqlDatabase)
        if reader.is_guarded(source.object) or not (found := self._source_query(reader)):
            return None

        def ask(query: str) -> list[tuple[Any, ...]]:
            self.scope.at(source)
            with connections.reading(source) as lent:
                return cast(SqlDatabase, lent).rows(query)

        try:
            return differing_ranges(KeySide(reader.dialect, ask, *found), self._target_side())
        except Mistake as mistake:
            # The database may stop at a value for which the engine has an answer.
            if mistake.rule != "database-error" or self._is_plain_copy:
                raise
        return None

    def _source_query(self, reader: SqlDatabase) -> tuple[str, list[StoredColumn]] | None:
        """The source's own query for the keys that the input gives, and their columns in it."""
        source = self.load.sources[0]
        if self._is_plain_copy:
            listed = ", ".join(reader.dialect.quoted(column.name) for column in self._source_key)
            return f"SELECT {listed} FROM {reader.table_named(source.object)} AS _tg_t", self._source_key
        if not self.scope.backend(source).idioms or self._others or len(self._tables) > 1:
            return None
        from tidegate.loads.executors.warehouse import RemoteTable, WarehouseExecutor

        class QueryWriter(WarehouseExecutor):
            """Writes the queries of a load in a warehouse, and runs none."""

            reads_in_place = False

        translator = QueryWriter(self.scope.session, cast(Warehouse, None), reader.dialect)
        table = translator.relation(RemoteTable(reader.table_named(source.object), False), self._tables[source.id])
        codes = [node.code for node in self.nodes if isinstance(node, Transform)]
        if any(code and code.dialect == reader.dialect.name for code in codes):
            return None
        pairs = zip(self._source_key, self.keys.columns, strict=True)
        keys = KeySets(translator, [own._replace(name=held.name) for own, held in pairs])
        with contextlib.suppress(NotPushed):
            rows = computed(self.scope, translator, self.nodes, lambda _: table)
            return self._live_and_deleted(keys, rows)[0], list(keys.columns)
        return None
