"""Finds the columns by which a row is known when it is read again."""

from collections.abc import Iterator
from datetime import timedelta

from tidegate.loads.batch import Batch, Batches
from tidegate.loads.cursors import local_times
from tidegate.loads.tracing import delivery_columns, lookup_columns_among, origins_in
from tidegate.plan import names, types
from tidegate.plan.loads import Target, Transform
from tidegate.plan.relation import Column
from tidegate.plan.sql import Sql, joined, sql

# Code may read the clock when it is imported, or round what it reads to the minute.
_SLACK = timedelta(minutes=1)


def identity_of(scope: Batches, target: Target, batch: Batch) -> list[str]:
    """The batch's columns that are the same whenever a row is read."""
    varying = delivery_columns(scope, target, batch.relations, batch.rows.names)
    varying.update(_clock_columns(scope, target, batch))
    return [name for name in batch.rows.names if name not in varying]


def lookups_of(scope: Batches, target: Target, batch: Batch) -> set[str]:
    """The columns of an incremental load that may change with an input which is read in full."""
    sources = scope.loads.incremental_sources(target)
    read = [node for node in scope.loads.feeding(target) if not isinstance(node, Transform)]
    if not sources or len(read) == len(sources):
        return set()
    if traced := origins_in(scope, target, batch.relations, batch.rows.names):
        return lookup_columns_among(traced, sources)
    own = {name for source in sources for name in batch.relations[source.id].names}
    return {name for name in batch.rows.names if not (names.match(name, own) or names.match(name, target.primary_key))}


def _clock_columns(scope: Batches, target: Target, batch: Batch) -> Iterator[str]:
    """Python cannot be traced. So a column that no source has, and whose times all lie in this run, is the clock's."""
    nodes = scope.loads.feeding(target)
    if not any(isinstance(node, Transform) and node.type == "python" for node in nodes):
        return
    stored = (node.id for node in nodes if not isinstance(node, Transform) and node.id in batch.relations)
    read = {name for node in stored for name in batch.relations[node].names}
    rows, start, end = batch.all_rows._replace(order=()), scope.shared.started - _SLACK, local_times.now()
    # A time with no zone may be in UTC, or this machine's.
    local = end.astimezone().utcoffset() or timedelta()
    spans = [Sql(f"{(start + shift).timestamp()} AND {(end + shift).timestamp()}") for shift in (timedelta(), local)]
    for column in rows.columns:
        if not names.match(column.name, read) and (seconds := _seconds(column)):
            is_now = joined((sql("{} BETWEEN {}", seconds, span) for span in spans), " OR ")
            test = sql("bool_and(({}) IS TRUE) FILTER ({} IS NOT NULL)", is_now, column.value)
            if scope.session.rows(scope.session.query(rows, [test]))[0][0]:
                yield column.name


def _seconds(column: Column) -> Sql | None:
    """The column's values as seconds since 1970, if they may be times."""
    if types.is_number(column.type):
        return column.value
    if types.kind_of(column.type) in ("timestamp", "text"):
        return sql("epoch(TRY_CAST({} AS TIMESTAMPTZ))", column.value)
    return None
