"""Brings quarantined rows into an incremental load once they are good, as when their parent row has arrived."""

import contextlib
from collections.abc import Mapping, Sequence

from tidegate.connectors.dialect import StoredColumn
from tidegate.connectors.local_tables import copied
from tidegate.loads.batch import Batch, Batches, with_own_version, with_rows
from tidegate.loads.cursors.positions import Range, parse_position, position_of
from tidegate.loads.guards.carrying import VERSION, version_of, with_version
from tidegate.loads.quarantine.held_rows import among, as_loaded, cell, may_become_good, query, united
from tidegate.loads.quarantine.resolving import Resolution
from tidegate.loads.quarantine.screening import Screen
from tidegate.loads.quarantine.side_rows import ROW_ID
from tidegate.loads.scope import column_named, with_null_columns
from tidegate.plan import names, types
from tidegate.plan.loads import Target
from tidegate.plan.relation import Relation
from tidegate.plan.sql import Sql, cast, sql


def good_now(
    scope: Batches, target: Target, held: Relation, stored: Sequence[StoredColumn], untyped: Mapping[str, str]
) -> Relation:
    """The held rows that break no check now. `untyped` has a type for the target's columns that have none yet."""
    rows = as_loaded(held, stored, untyped)
    return scope.keep(Screen(scope, target, stored, untyped).applied(Batch(rows, {}, None, None)).rows)


class RowRelease:
    """Adds to one load's batch the held rows that a full load would now give.

    It takes the quarantine's own copies, as their files may be gone. It asks the sources for a key, which may have
    another version by now, and for a row that is bad by what it took from a lookup.
    """

    def __init__(self, resolution: Resolution) -> None:
        self.resolution = resolution
        self.load = load = resolution.load
        self.scope = load.scope
        self.target = load.target
        # Those that were added, and their number.
        self.rows: Relation | None = None
        self.count = 0

    def applied(self, batch: Batch) -> Batch:
        load, resolution = self.load, self.resolution
        if not (resolution.held and load.sources and resolution.goes_on) or load.start.backfill:
            return batch
        has_lookups = self._checks_lookups(batch)
        if not (has_lookups or may_become_good(self.scope.loads, self.target)):
            return batch
        held, stored = resolution.unresolved(), load.destination.columns() or []
        untyped = {c.name: c.type for c in batch.rows.columns if names.match(c.name, load.start.state.untyped)}
        copies = good_now(self.scope, self.target, held, stored, untyped)
        good = copied(self.scope.session, query(self.scope, copies, cell(copies, ROW_ID)))
        is_good = among(cell(held, ROW_ID), good)
        if load.has_keys and not load.is_per_batch:
            batch, copies = self._by_keys(batch, held if has_lookups else held.where(is_good), copies)
        elif has_lookups:
            batch = self._by_values(batch, held.where(sql("NOT {}", is_good)))
        resolution.resolve(copies)
        copies = resolution.not_in(batch, copies)
        return self._with(batch, with_version(copies, batch.watermark), are_copies=True)

    def _checks_lookups(self, batch: Batch) -> bool:
        lookups = () if self.load.is_per_batch else self.resolution.lookups(batch)
        checks = self.scope.loads.quarantining(self.target)
        return bool(lookups) and any(c.code or any(names.match(name, lookups) for name in c.columns) for c in checks)

    def _by_keys(self, batch: Batch, asked: Relation, copies: Relation) -> tuple[Batch, Relation]:
        """Gives the batch with the sources' rows for some keys, and the copies for those keys that they have lost."""
        resolution, session, key = self.resolution, self.scope.session, self.resolution.key_of
        is_in_doubt = self.target.removes_keys or resolution.has_unknown_order(batch)
        if not (self._reads_tables or is_in_doubt or self._checks_lookups(batch)) or not self._has_any(asked):
            return batch, copies
        whole = self._read_again(batch, asked)
        wanted = copied(session, query(self.scope, asked, key(asked)))
        rows = with_own_version(whole)
        rows = self.scope.keep(rows.where(among(key(rows), wanted)))
        given, present = (copied(session, query(self.scope, each, key(each))) for each in (rows, whole.all_rows))
        # Unless the target follows deletes, a key that the sources lack may only have been archived.
        is_settled = Sql("true") if self.target.removes_keys else among(key(asked), present)
        if whole.screened:
            bad = copied(session, query(self.scope, whole.screened.bad, key(whole.screened.bad)))
            is_settled = sql("{} AND NOT {}", is_settled, among(key(asked), bad))
        resolution.resolve(asked.where(is_settled))
        resolution.resolve(copies.where(among(key(copies), present)))
        if self._has_any(rows):
            others = batch._replace(rows=batch.rows.where(sql("NOT {}", among(key(batch.rows), given))))
            batch = self._with(others, rows)
            # A key's last good version is no news while its latest is still bad.
            self.count = self._number_of(asked.where(sql("{} AND {}", is_settled, among(key(asked), given))))
        is_lost = Sql("false") if is_in_doubt else sql("NOT {}", among(key(copies), present))
        return batch, copies.where(is_lost)

    def _by_values(self, batch: Batch, asked: Relation) -> Batch:
        """Finds rows with no key by their other values. It takes none that the target may have under those too."""
        if not self._has_any(asked):
            return batch
        resolution, whole = self.resolution, self._read_again(batch, asked)
        sides = {"asked": asked, "good": whole.rows, "given": whole.all_rows, "batch": batch.rows}
        prints = " UNION ALL ".join(
            f"SELECT p, '{name}' AS side FROM ({query(self.scope, rows, resolution.print_of(rows, batch))}) t(p)"
            for name, rows in sides.items()
        )
        held, good, given, loaded = (f"count(*) FILTER (side = '{name}')" for name in sides)
        found = f"SELECT p FROM ({prints}) GROUP BY p HAVING {held} = {good} AND {good} = {given}"
        table = copied(self.scope.session, f"{found} AND {loaded} = 0")
        resolution.resolve(asked.where(among(resolution.print_of(asked, batch), table)))
        return self._with(batch, whole.rows.where(among(resolution.print_of(whole.rows, batch), table)))

    @property
    def _reads_tables(self) -> bool:
        return not any(s.keeps_cursor or self.scope.backend(s).holds_deliveries for s in self.load.sources)

    def _read_again(self, batch: Batch, asked: Relation) -> Batch:
        """Reads the input from the first of these rows on, or else in full."""
        load, watermark = self.load, batch.watermark
        increments = load.loaded_increments()
        if self._reads_tables and len(increments) == 1 and watermark and watermark.is_exact:
            asked = with_null_columns(asked, [watermark.name])
            place = position_of(column_named(asked, watermark.name, "object"))
            outputs = cast(sql("min({})", place), types.TEXT), sql("count(*) = count({})", place)
            [(first, are_all_placed)] = self.scope.session.rows(query(self.scope, asked, *outputs))
            # An infinite one has no position.
            with contextlib.suppress(ValueError):
                if are_all_placed:
                    increments[load.sources[0].id].range = Range(parse_position(first), includes_nulls=True)
        whole = load.compute(increments)
        self.scope.at(self.target)
        return whole

    def _with(self, batch: Batch, more: Relation, are_copies: bool = False) -> Batch:
        if not (count := self._number_of(more)):
            return batch
        self.count += count
        rows = with_own_version(batch)
        if version_of(more):
            rows = with_null_columns(rows, [VERSION])
        if are_copies:
            # The quarantine has text for a column with no value yet.
            more = more.with_columns(c for c in more.columns if self._has_any(more.where(sql("{} NOTNULL", c.value))))
        self.rows = united(self.scope.session, self.rows or batch.rows.where(Sql("false")), more)
        return with_rows(batch, self.scope.keep(united(self.scope.session, rows, more)))

    def _has_any(self, rows: Relation) -> bool:
        return self.load.executor.has_rows(rows)

    def _number_of(self, rows: Relation) -> int:
        return int(self.scope.session.rows(query(self.scope, rows, Sql("count(*)")))[0][0])
