"""Computes the rows of one load: its sources are extracted, and then its transforms run on them."""

import functools
from collections import Counter
from collections.abc import Hashable, Mapping
from typing import NamedTuple

from tidegate.commands.scope import Unchecked
from tidegate.document.diagnostic import has_errors
from tidegate.document.wording import shown
from tidegate.engine.failures import failure_mistake
from tidegate.loads.cursors.increments import Increment
from tidegate.loads.executors.local import Executor
from tidegate.loads.extract import Extraction
from tidegate.loads.guards.carrying import carried, version_of, with_version, without_version
from tidegate.loads.scope import named
from tidegate.loads.tracing import Carrier, carrier_of
from tidegate.plan.database import QueryFailed
from tidegate.plan.loads import Node, Transform
from tidegate.plan.relation import Column, Relation


class Screened(NamedTuple):
    """What the checks with `on_fail: quarantine` have taken out of a batch."""

    # All that were computed, good and bad.
    rows: Relation
    # With one more column, for the checks that each breaks.
    bad: Relation
    # As in a Batch, over all the rows.
    version: Column | None


class Batch(NamedTuple):
    """The rows that one load has read and computed."""

    # They can be read more than once.
    rows: Relation
    # The rows of each node that was read or computed on the way.
    relations: Mapping[str, Relation]
    # The column of the rows that the watermark has become.
    watermark: Carrier | None
    # An expression over the rows that tells which of a key's versions is the latest.
    version: Column | None
    # None if no row is bad.
    screened: Screened | None = None

    @property
    def all_rows(self) -> Relation:
        """Also the quarantined ones, whose keys the input still gives."""
        return self.screened.rows if self.screened else self.rows


def with_own_version(batch: Batch) -> Relation:
    """A batch's rows with their version as one more column, so that it survives their being stored."""
    return batch.rows.with_columns([*batch.rows.columns, batch.version]) if batch.version else batch.rows


def with_rows(batch: Batch, rows: Relation) -> Batch:
    """A batch with some of the rows that `with_own_version` gave."""
    return batch._replace(rows=without_version(rows), version=version_of(rows))


class Batches(Extraction):
    """Extracts and transforms rows for one worker, for one load after another."""

    def compute(self, name: str, increments: Mapping[str, Increment], executor: Executor) -> dict[str, Relation]:
        """The rows of a node, and of those that feed it."""
        return dict(self.batch(name, increments, executor).relations)

    def batch(self, name: str, increments: Mapping[str, Increment], executor: Executor, carries: bool = False) -> Batch:
        """Reads and computes a node. With `carries`, its rows have a version even if SQL leaves the watermark out.

        A source with no increment is read whole. Raises Unchecked once a mistake has been reported.
        """
        nodes = self.loads.behind(name)
        tables: dict[str, Relation] = {}

        def attempt() -> Batch | None:
            extracted = self._extract_all(nodes, increments, executor, tables)
            batch = self._transform_all(nodes, extracted, increments, executor, carries)
            return None if has_errors(self.diagnostics) else batch

        with self.in_snapshot(increments, executor):
            if (batch := self.on_guesses(attempt, self._report_failure)) is None:
                raise Unchecked
        self.note_skipped_rows()
        return batch

    def _report_failure(self, failure: QueryFailed) -> None:
        assert self.current
        self.report(failure_mistake(failure, shown(self.current.id), "the target is unchanged"))

    def _extract_all(
        self, nodes: list[Node], increments: Mapping[str, Increment], executor: Executor, tables: dict[str, Relation]
    ) -> dict[str, Relation]:
        """Reads the sources and targets among the nodes.

        `tables` keeps what other readers gave, as a wrong guess about a file is no reason to ask them again.
        """
        extracted = dict(tables)
        for node in nodes:
            if isinstance(node, Transform) or node.id in extracted:
                continue
            self.at(node)
            consumers = [item for item in nodes if isinstance(item, Transform) and node.id in item.inputs]
            extracted[node.id] = self.extract(node, consumers or None, increments.get(node.id), executor)
            self.collect_rejects()
            if node.id not in self.read_on_guesses:
                tables[node.id] = extracted[node.id]
        return extracted

    def _transform_all(
        self,
        nodes: list[Node],
        extracted: Mapping[str, Relation],
        increments: Mapping[str, Increment],
        executor: Executor,
        carries: bool,
    ) -> Batch:
        """Computes each transform among the nodes, of which the last is the batch."""
        last = nodes[-1].id
        readers = Counter(name for node in nodes if isinstance(node, Transform) for name in node.inputs)
        relations: dict[str, Relation] = {}
        carriers: dict[str, Carrier] = {}
        # The same rows, with their version where a transform has left the watermark out.
        versioned: dict[str, Relation] = {}
        # One result serves the targets that need the version and those that do not.
        shares = any(isinstance(node, Transform) and self.is_shared(node, executor) for node in nodes)
        adds_version = bool(increments) and (carries or shares)

        def note_watermark(node: Node, rows: Relation) -> None:
            relations[node.id] = rows
            if increments and (carrier := carrier_of(self, node, relations, carriers)):
                carriers[node.id] = carrier

        def transformed(node: Transform) -> Relation:
            rows = executor.transformed(self, node, {name: relations[name] for name in node.inputs})
            note_watermark(node, rows)
            is_exact = node.id in carriers and carriers[node.id].is_exact
            if adds_version and node.type == "sql" and node.code and not is_exact:
                inputs = {name: with_version(versioned[name], carriers.get(name)) for name in node.inputs}
                return carried(self, node.code, inputs, rows) or rows
            return rows

        for node in nodes:
            self.at(node)
            if not isinstance(node, Transform):
                rows = extracted[node.id]
                note_watermark(node, rows)
            elif self.is_shared(node, executor):
                key = self._inputs_of(node, increments)
                rows = self.shared.rows(self, node, key, functools.partial(transformed, node))
                note_watermark(node, without_version(rows))
            elif node.id == last or readers[node.id] > 1:
                rows = executor.keep(transformed(node))
            else:
                rows = transformed(node)
            versioned[node.id] = named(rows, node)
            relations[node.id] = without_version(versioned[node.id])
        watermark = carriers.get(last)
        version = version_of(with_version(versioned[last] if carries else relations[last], watermark))
        return Batch(relations[last], relations, watermark, version)

    def _inputs_of(self, transform: Transform, increments: Mapping[str, Increment]) -> Hashable:
        """Stands for the rows that a transform is given, so that tasks whose cursors agree share its result."""
        nodes = [node for node in self.loads.behind(transform.id) if not isinstance(node, Transform)]
        readings = tuple(self.shared.key_given(self, node) for node in nodes)
        return readings, tuple((node.id, increments[node.id].selection) for node in nodes if node.id in increments)
