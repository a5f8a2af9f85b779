"""Computes a target's rows from its whole sources, and again from a part of them. It changes nothing at a source."""

from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from tidegate.connectors.dialect import StoredColumn
from tidegate.connectors.local_tables import copied
from tidegate.loads.batch import Batch, Batches, with_own_version, with_rows
from tidegate.loads.cursors.increments import Increment
from tidegate.loads.executors.local import Executor
from tidegate.loads.executors.warehouse import RemoteTable, WarehouseExecutor
from tidegate.loads.extract import Consumers
from tidegate.loads.guards.carrying import as_version, version_of
from tidegate.loads.scope import column_named, with_null_columns
from tidegate.loads.state import Cursor, fresh_cursors
from tidegate.loads.verify.deliveries import Deliveries
from tidegate.plan import names
from tidegate.plan.loads import Source, Target
from tidegate.plan.relation import Relation
from tidegate.plan.sql import Sql, joined, sql
from tidegate.plan.stages import Scan

if TYPE_CHECKING:
    from tidegate.loads.verify.quarantined import Quarantined


class NotComparable(Exception):
    """Why no computation can give a target's rows again. It reads on from "because"."""


class _InputChoice(NamedTuple):
    """How one computation gets its inputs. Each mapping is by node id."""

    # The rows that stand in for a reading.
    given: Mapping[str, Relation]
    # The objects to read in place of the spec's.
    objects: Mapping[str, str]
    # The columns to read, though no transform may use them.
    also_wanted: Mapping[str, Collection[str]]


class VerifyScope(Batches):
    """Reads each source once and whole, so that every computation for one target sees the same rows."""

    # Outside a recomputation it is None, and sources are read as in any load.
    reading: _InputChoice | None = None

    def extract(
        self, node: Source | Target, consumers: Consumers, increment: Increment | None, executor: Executor
    ) -> Relation:
        if not self.reading:
            return super().extract(node, consumers, increment, executor)
        if node.id in self.reading.given:
            return self.reading.given[node.id]
        if increment and increment.files:
            return super().extract(node, consumers, increment, executor)
        chosen = node._replace(object=self.reading.objects.get(node.id, node.object))
        rows = super().extract(chosen, consumers, None, executor)
        return executor.keep(rows) if executor.is_remote and increment else rows

    def _wanted(self, rows: Relation, consumers: Consumers) -> list[str]:
        more = self.reading.also_wanted.get(self.current.id, ()) if self.reading and self.current else ()
        wanted = {*super()._wanted(rows, consumers), *(names.match(name, rows.names) for name in more)}
        return [name for name in rows.names if name in wanted]


class Recomputation:
    """One target's input, computed in full. Its batches are in the local engine, wherever the SQL has run."""

    def __init__(
        self,
        scope: VerifyScope,
        target: Target,
        executor: Executor,
        cursors: Mapping[str, Cursor],
        objects: Mapping[str, str],
        loaded: Sequence[str] = (),
    ) -> None:
        """`objects` are those to read in place of the spec's, by node id. `loaded` are the last run's columns."""
        self.scope = scope
        self.target = target
        self.executor = executor
        self.sources = scope.loads.incremental_sources(target)
        cursors = {**fresh_cursors(self.sources), **cursors}
        self._wanted = {name: _columns_of(cursor) for name, cursor in cursors.items()}
        # Only files are read by them. They have the watermark traced and carried, as it is in a load.
        self._increments = {s.id: Increment(executor, s, cursors[s.id], False) for s in self.sources}
        self.deliveries: dict[str, Deliveries] = {}
        for source in filter(scope.keeps_ledger, self.sources):
            scope.at(source)
            self.deliveries[source.id] = Deliveries(scope, source, cursors[source.id], target.mode.doubles_rows)
            self._increments[source.id] = self.deliveries[source.id].whole
        self._objects = objects
        whole = self._computed({})
        # The rows of each source and target that was read, where the executor has them.
        stored = (node for node in scope.loads.feeding(target) if isinstance(node, Source | Target))
        self.inputs = {node.id: whole.relations[node.id] for node in stored}
        self.whole = self._local(whole)
        self.quarantined: Quarantined | None = None
        if scope.loads.quarantining(target):
            from tidegate.loads.verify import quarantined

            self.quarantined = quarantined.Quarantined(scope, target, self.whole, loaded)
            self.whole = self.quarantined.rest
        # The rows of the keys that `delete_when` has taken out of the whole.
        self.soft_deleted: Relation | None = None
        if target.delete_when:
            self.whole = self._without_soft_deletes(self.whole)

    def _without_soft_deletes(self, batch: Batch) -> Batch:
        """Leaves out each key whose latest row `delete_when` holds for."""
        from tidegate.loads.deletes.soft import SoftDeletes

        session = self.scope.session
        given = with_own_version(batch)
        rows, is_deleted = SoftDeletes(self.scope, self.target).flagged(Executor(session), given, given.names)
        rows, position = rows._replace(order=()).numbered()
        key = joined(column_named(rows, name, "primary_key").value for name in self.target.primary_key)
        version = version_of(rows)
        outputs = [sql("{} AS position", position), sql("row({}) AS key", key), sql("{} AS is_deleted", is_deleted)]
        outputs.append(sql("{} AS version", version.value if version else Sql("0")))
        ranked = "SELECT *, rank() OVER (PARTITION BY key ORDER BY version DESC NULLS LAST) AS rank"
        ranked += f" FROM ({session.query(rows._replace(order=()), outputs)})"
        gone = f"SELECT position FROM ({ranked}) QUALIFY bool_or(is_deleted AND rank = 1) OVER (PARTITION BY key)"
        is_gone = sql("{} IN (FROM {})", position, Sql(copied(session, gone)))
        self.soft_deleted = rows.where(is_gone)
        return with_rows(batch, session.keep(rows.where(sql("NOT {}", is_gone))))

    def of(self, parts: Mapping[str, Relation]) -> Relation:
        """The rows that the target's input gives if these sources have only these rows."""
        kept = {name: self._kept(rows) for name, rows in parts.items()}
        return self._local(self._computed(self.inputs | kept)).rows

    def unloaded_files(self, source: str) -> Relation:
        """A source's rows in the files that its ledger does not have as they are now."""
        rows = self.scope.compute(source, {source: self.deliveries[source].unloaded()}, self.executor)[source]
        # These files may lack a column that the others have.
        return with_null_columns(rows, self.inputs[source].names)

    def _kept(self, rows: Relation) -> Relation:
        executor = self.executor
        if executor.is_remote:
            # It keeps only a table or a subquery, and these rows may be filtered.
            rows = rows._replace(stage=Scan(RemoteTable(f"({executor.query(rows, [Sql('*')])})", is_kept=False), ()))
        return executor.keep(rows)

    def _computed(self, given: Mapping[str, Relation]) -> Batch:
        scope, target = self.scope, self.target
        carries = target.mode.needs_key and not (scope.loads.is_per_batch(target) or self.executor.is_remote)
        scope.reading = _InputChoice(given, self._objects, self._wanted)
        try:
            return scope.batch(target.input, self._increments, self.executor, carries)
        finally:
            scope.reading = None
            scope.at(target)

    def _local(self, batch: Batch) -> Batch:
        if self.executor.is_remote:
            batch = batch._replace(rows=self.fetched(batch.rows), version=None)
        if batch.watermark and not batch.version:
            # As in a load, what such code calls the watermark is taken at its word.
            return batch._replace(version=as_version(column_named(batch.rows, batch.watermark.name, "object")))
        return batch

    def fetched(self, rows: Relation) -> Relation:
        """Rows of the executor's, in the local engine."""
        executor = self.executor
        if not isinstance(executor, WarehouseExecutor):
            return rows
        dialect = executor.dialect
        outputs = [sql("{} AS {}", column.value, Sql(dialect.quoted(column.name))) for column in rows.columns]
        described = [
            column.reading if isinstance(column.reading, StoredColumn) else dialect.new_column(column.name, column.type)
            for column in rows.columns
        ]
        return executor.warehouse.fetch(executor.query(rows, outputs), described)._replace(origin=rows.origin)


def _columns_of(cursor: Cursor) -> list[str]:
    """The columns by which a cursor tells which rows were loaded."""
    return [name for name in (cursor.column, *(cursor.covered or ())) if name]
