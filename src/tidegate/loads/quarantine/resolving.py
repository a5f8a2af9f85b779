"""Works out which of a quarantine's rows one load resolves: it loads them, or the input has replaced them."""

from tidegate.connectors.connector import Change
from tidegate.connectors.local_tables import copied
from tidegate.loads.batch import Batch
from tidegate.loads.cursors.local_times import present
from tidegate.loads.cursors.positions import position_of, spelt
from tidegate.loads.guards.version_guard import VersionGuard
from tidegate.loads.preparing import Preparation
from tidegate.loads.quarantine.held_rows import among, cell, held_rows, query
from tidegate.loads.quarantine.identity import identity_of, lookups_of
from tidegate.loads.quarantine.side_rows import FINGERPRINT, ROW_ID, fingerprint_of
from tidegate.loads.scope import column_named, with_null_columns
from tidegate.plan import names, types
from tidegate.plan.relation import Relation
from tidegate.plan.sql import Sql, joined, sql


class Resolution:
    """The rows that a target's quarantine holds when a load starts, and those of them that it is done with."""

    def __init__(self, load: Preparation) -> None:
        self.load = load
        self.scope = load.scope
        self.session = load.scope.session
        self.target = load.target
        self.scope.at(self.target)
        self.held = held_rows(self.scope, self.target)
        # A table of the ids of the resolved ones.
        self.ids = copied(self.session, "SELECT '' AS id WHERE false")
        self._identity: list[str] | None = None
        self._lookups: set[str] | None = None

    @property
    def goes_on(self) -> bool:
        """Whether the load builds on earlier ones."""
        start = self.load.start
        return bool(start.has_rows or start.state.routes_rows) and not start.rebuilds

    def identity(self, batch: Batch) -> list[str]:
        if self._identity is None:
            self._identity = identity_of(self.scope, self.target, batch)
        return self._identity

    def lookups(self, batch: Batch) -> set[str]:
        if self._lookups is None:
            self._lookups = lookups_of(self.scope, self.target, batch)
        return self._lookups

    def resolve(self, rows: Relation) -> None:
        self.session.rows(f"INSERT INTO {self.ids} {query(self.scope, rows, cell(rows, ROW_ID))}")

    def unresolved(self) -> Relation:
        assert self.held
        return self.scope.keep(self.held.where(sql("NOT {}", among(cell(self.held, ROW_ID), self.ids))))

    def key_of(self, rows: Relation) -> Sql:
        """A hash of each row's key, which is null if a part of that is."""
        key = [column_named(with_null_columns(rows, [name]), name, "primary_key") for name in self.target.primary_key]
        is_whole = joined((sql("{} IS NOT NULL", column.value) for column in key), " AND ")
        return sql("CASE WHEN {} THEN {} END", is_whole, fingerprint_of(rows, self.target.primary_key))

    def print_of(self, rows: Relation, batch: Batch) -> Sql:
        """A hash of what a row has from its own source, and not from a lookup."""
        return fingerprint_of(rows, set(self.identity(batch)) - self.lookups(batch))

    def not_in(self, batch: Batch, held: Relation) -> Relation:
        """The held rows that are not among the good ones of a batch which may have read them again."""
        if self.load.reads_only_new_rows:
            return held
        return held.where(sql("NOT {}", among(cell(held, ROW_ID), self._loaded_by(batch, held))))

    def _loaded_by(self, batch: Batch, held: Relation) -> str:
        good = query(self.scope, batch.rows, self.print_of(batch.rows, batch))
        return self._matching(held, self.print_of(held, batch), good)

    def _matching(self, held: Relation, own_print: Sql, prints: str) -> str:
        """Makes a table of the ids of as many held rows of each fingerprint as a query has."""
        own = f"({query(self.scope, held, cell(held, ROW_ID), own_print)}) AS h(id, print)"
        counts = f"(SELECT print, count(*) AS n FROM ({prints}) AS t(print) GROUP BY print)"
        nth = "row_number() OVER (PARTITION BY print ORDER BY id)"
        return copied(self.session, f"SELECT id FROM {own} JOIN {counts} USING (print) QUALIFY {nth} <= n")

    def outranked(self, batch: Batch) -> str:
        """Makes a table of the fingerprints of the batch's bad rows whose key has a later version in it."""
        screened = batch.screened
        if not (screened and screened.version and self.load.has_keys):
            return copied(self.session, "SELECT '' WHERE false")
        rows, bad, identity = screened.rows, screened.bad, self.identity(batch)
        rows = rows.where(among(self.key_of(rows), copied(self.session, query(self.scope, bad, self.key_of(bad)))))
        versions = query(self.scope, rows, self.key_of(rows), fingerprint_of(rows, identity), screened.version.value)
        ranks = "SELECT print, rank() OVER (PARTITION BY key ORDER BY version DESC NULLS LAST) AS rank"
        ranks += f" FROM ({versions}) AS t(key, print, version)"
        return copied(self.session, f"SELECT print FROM ({ranks}) GROUP BY print HAVING min(rank) > 1")

    def has_unknown_order(self, batch: Batch) -> bool:
        """Whether a held row may be a later version than the batch's, and has no watermark to tell."""
        return self._may_be_later and not (batch.watermark and batch.watermark.is_exact)

    @property
    def _may_be_later(self) -> bool:
        return any(source.watermark_column for source in self.load.sources) and VersionGuard(self.load).may_read_older

    def resolve_superseded(self, batch: Batch) -> None:
        """Resolves the held rows whose key has another version in a batch as it was read."""
        held, rows = self.unresolved(), batch.all_rows
        if not self.load.has_keys or self.has_unknown_order(batch):
            return
        rows = rows.where(among(self.key_of(rows), copied(self.session, query(self.scope, held, self.key_of(held)))))
        places = [self._position(each, batch) for each in (held, rows)]
        own = query(self.scope, held, cell(held, ROW_ID), self.key_of(held), cell(held, FINGERPRINT), places[0])
        read = query(self.scope, rows, self.key_of(rows), fingerprint_of(rows, self.identity(batch)), places[1])
        both = f"({own}) AS h(id, key, print, place) JOIN ({read}) AS r(key, print, place) USING (key)"
        is_replaced = "NOT bool_or(h.print = r.print) AND (max(h.place) > max(r.place)) IS NOT TRUE"
        is_outranked = f"any_value(h.print) IN (FROM {self.outranked(batch)})"
        found = f"SELECT id FROM {both} GROUP BY id HAVING {is_replaced} OR {is_outranked}"
        self.session.rows(f"INSERT INTO {self.ids} {found}")

    def _position(self, rows: Relation, batch: Batch) -> Sql:
        """Each row's watermark, where that decides between versions. A mistyped year is no later version."""
        if not (self._may_be_later and batch.watermark and names.match(batch.watermark.name, rows.names)):
            return Sql("NULL")
        watermark = column_named(rows, batch.watermark.name, "object")
        place = position_of(watermark)
        if types.is_number(watermark.type) or watermark.type == types.EMPTY:
            return place
        now = max(present(source.timezone, watermark.type) for source in self.load.sources)
        return sql("CASE WHEN {0} <= {1} THEN {0} END", place, spelt(now, self.load.executor.dialect))

    def resolve_loaded(self, batch: Batch) -> None:
        """Resolves the held rows that the batch has as good ones."""
        if not self.load.reads_only_new_rows:
            self.session.rows(f"INSERT INTO {self.ids} FROM {self._loaded_by(batch, self.unresolved())}")

    def replaced_by(self, batch: Batch, change: Change) -> Relation | None:
        """The held rows from the part of the input that a change replaces, if it replaces any."""
        held = self.unresolved()
        if change.created or change.clears or not self.goes_on:
            return held
        if change.replaces and names.match(change.replaces.column.name, held.names):
            span = next(iter(self.load.increments.values())).range
            place = position_of(column_named(held, change.replaces.column.name, "object"))
            return held.where(span.holds(place, self.load.executor.dialect))
        if (files := change.replaced_groups) and self.target.mode.doubles_rows:
            name = files.columns[0].name
            return held.where(among(cell(with_null_columns(held, [name]), name), f"({files.query})"))
        return None

    def resolve_missing(self, batch: Batch, replaced: Relation) -> None:
        """Resolves those of the held rows from a part of the input which are no longer among its bad rows."""
        if screened := batch.screened:
            bad = query(self.scope, screened.bad, fingerprint_of(screened.bad, self.identity(batch)))
            still_bad = self._matching(replaced, cell(replaced, FINGERPRINT), bad)
            replaced = replaced.where(sql("NOT {}", among(cell(replaced, ROW_ID), still_bad)))
        self.resolve(replaced)
