"""Compares one target with a full computation from its sources."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from tidegate.connectors.connector import Destination
from tidegate.connectors.dialect import StoredColumn
from tidegate.connectors.warehouse import Warehouse
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import counted, listed, shown
from tidegate.loads.changes.edits import Edits
from tidegate.loads.executors.local import Executor, NotPushed
from tidegate.loads.executors.warehouse import WarehouseExecutor
from tidegate.loads.planner import LoadTask, RunPlan
from tidegate.loads.scope import NothingToLoad, column_named, named, with_null_columns, without_rows
from tidegate.loads.state import Cursor, State, cursors_for
from tidegate.loads.verify.columns import (
    compared_columns,
    computed_columns,
    lookup_columns,
    traced_input,
    volatility,
)
from tidegate.loads.verify.differences import Differences, RowSet
from tidegate.loads.verify.examples import examples_of
from tidegate.loads.verify.last_run import LastRun
from tidegate.loads.verify.matching import matching_of
from tidegate.loads.verify.recomputing import NotComparable, Recomputation, VerifyScope
from tidegate.loads.verify.strays import Strays, strays_in
from tidegate.plan import names
from tidegate.plan.binding import Traced
from tidegate.plan.loads import Source, Transform
from tidegate.plan.placement import unrunnable
from tidegate.plan.relation import Relation
from tidegate.plan.sql import sql
from tidegate.plan.verification import Verified

if TYPE_CHECKING:
    from tidegate.loads.verify.checksums import Narrowing

# By verdict: why a row is kept.
_KEPT = {
    "dropped": "that the input no longer gives",
    "newer": "that may be a later version, from a file that has gone or another pipeline",
    "old_logic": "from before --forward-only",
}


class TargetComparison:
    """Reads a target and its sources, and finds how they differ. It writes to neither."""

    def __init__(self, scope: VerifyScope, plan: RunPlan, task: LoadTask, state: State, repairs: bool) -> None:
        """Where it `repairs`, a refresh is to catch up with its inputs, since one may just have been repaired."""
        self.scope = scope
        self.repairs = repairs
        self.narrowing: Narrowing | None = None
        self.plan = plan
        self.task = task
        self.target = task.target
        self.state = state
        self.record = state.pipelines.get(plan.pipeline)
        self.dialect = scope.connections.dialect(task.target)
        self.notes: list[str] = []
        # Each column that is not compared, with the reason.
        self.left_out: dict[str, str] = {}
        # The numbers of rows that are kept on purpose, by the reason.
        self.kept: dict[str, int] = {}
        self.strays = Strays()
        # The target's rows that are not compared, as their keys' later versions are in the quarantine.
        self.last_good = 0
        self.cursors = self._cursors()
        # Whether the input's columns are not those of the last run.
        self.has_other_columns = False

    def _cursors(self) -> dict[str, Cursor]:
        """Each incremental source's cursor. There are none if the state does not tell what was loaded."""
        sources = list(self.task.incremental_sources)
        if self.record and self.record.sources:
            with contextlib.suppress(Mistake):
                return cursors_for(self.state, self.plan.pipeline, self.target, sources, counts_rows=False)
        return {}

    def run(self, stored: Sequence[StoredColumn] | None, destination: Destination | None = None) -> Verified:
        """`stored` are the target's columns, if it exists. `destination` is the target, if it is open already."""
        self.stored = stored
        try:
            if self.state.routes_rows:
                raise NotComparable("a trigger sends its rows to other tables")
            with contextlib.ExitStack() as held:
                if stored and not destination:
                    self.narrowing = self._narrowing(stored)
                self.full = self._recomputed(destination, held)
                self._compare(stored)
        except (NotComparable, NothingToLoad) as reason:
            return Verified(self.target.id, "not_compared", notes=(str(reason),))
        return self._result()

    def _narrowing(self, stored: Sequence[StoredColumn]) -> "Narrowing | None":
        """Leaves out most of the rows that agree, if the target is a plain copy and both are in PostgreSQL."""
        scope, target, node = self.scope, self.target, self.scope.loads.nodes[self.target.input]
        if isinstance(node, Transform) or target.delete_when or (isinstance(node, Source) and node.null_values):
            return None
        # A source's own SQL runs only where it is kept from writing.
        if {scope.backend(node).name, scope.backend(target).name} != {"postgres"}:
            return None
        if scope.connections.connector(node).is_guarded(node.object):
            return None
        from tidegate.loads.verify.checksums import narrowing

        return narrowing(scope, target, stored, list(self._markers(stored)), self.cursors.get(node.id))

    def _recomputed(self, destination: Destination | None, held: contextlib.ExitStack) -> Recomputation:
        """Computes the input locally. SQL in the target's own dialect runs in its database, if it does in a load."""
        scope, target, placement = self.scope, self.target, self.task.placement
        codes = {n.id: n.code for n in scope.loads.feeding(target) if isinstance(n, Transform) and n.code}
        reason = placement.obstacle
        if target.mode.is_view and not scope.backend(target).idioms:
            if any(code.refusal for code in codes.values()):
                raise NotComparable("it is a view whose SQL only its own database runs")
            reason = "its database runs no loads"
        if not reason and any(code.dialect == self.dialect.name for code in codes.values()):
            if not destination:
                opened = scope.connections.destination(target)
                destination = held.enter_context(contextlib.closing(opened))
            assert isinstance(destination, Warehouse)
            try:
                executor = WarehouseExecutor(scope.session, destination, self.dialect)
                return Recomputation(scope, target, executor, self.cursors, {})
            except NotPushed as refusal:
                reason = str(refusal)
        for name, code in codes.items():
            if code.refusal:
                scope.at(scope.loads.nodes[name])
                raise unrunnable(code, reason)
        loaded = self.record.columns if self.record else ()
        objects = {target.input: self.narrowing.source} if self.narrowing else {}
        return Recomputation(scope, target, Executor(scope.session), self.cursors, objects, loaded)

    def _compare(self, stored: Sequence[StoredColumn] | None) -> None:
        full = self.full
        traced, picking = traced_input(full)
        self.volatility = volatility(full, traced, picking)
        if self.volatility.rows and self.volatility.uses_chance:
            raise NotComparable("chance decides which rows its input gives")
        self.left_out = {
            name: "use the time or randomness" for name in full.whole.rows.names if name in self.volatility.columns
        }
        by_triggers = (name for name in full.whole.rows.names if names.match(name, self.target.trigger_sets))
        self.left_out |= dict.fromkeys(by_triggers, "are set by a trigger")
        self._leave_out_unloaded()
        expected = full.whole.rows.with_columns(c for c in full.whole.rows.columns if c.name not in self.left_out)
        if not expected.columns:
            raise NotComparable("none of its columns can be computed again")
        actual, described = self._current_rows(expected, stored)
        if full.quarantined:
            actual, self.last_good = full.quarantined.without_last_good(actual, described)
            self.kept["of keys whose latest version is in the quarantine"] = self.last_good
            if count := full.quarantined.count:
                self.notes.append(f"the quarantine has {counted(count, 'row')} of the input")
        key_names = set(map(names.folded, self.target.primary_key))
        lookups = {name for name in lookup_columns(full, traced) if names.folded(name) not in key_names}
        computed = {name for name in computed_columns(full, traced) if names.folded(name) not in key_names}
        unordered = {name for name in computed if name in traced and traced[name].is_unordered}
        columns = compared_columns(expected, actual, described, lookups, computed, unordered, self.dialect)
        if loose := [column.name for column in columns.all if column.is_unordered]:
            self.notes.append(f"the order within {listed(loose)} was not compared, as the SQL has no ORDER BY for it")
        matching = matching_of(full, columns, is_shared=bool(self.state.pipelines.keys() - {self.plan.pipeline}))
        self.found = found = Differences(self.scope.session, full.whole, actual, columns, matching)
        self.kept[f"with {listed(sorted(lookups))} as looked up when they were loaded"] = found.stale_lookups
        self.last_run = LastRun(full, self.record, self.cursors)
        if not found.is_empty():
            self._judge(found, traced)

    def _judge(self, found: Differences, traced: Mapping[str, Traced]) -> None:
        """Tells the differences from the rows that have a reason to differ."""
        mode, matching, last_run = self.target.mode, found.matching, self.last_run
        excuses = last_run.excuses(matching.key, traced)
        if mode.follows_groups and not self.repairs:
            from tidegate.loads.verify.stale_groups import stale_groups

            excuses = excuses._replace(later=stale_groups(self.scope, self.target, self.state, found.columns))
        if self.full.soft_deleted and matching.key:
            excuses = excuses._replace(deleted=[RowSet(self.full.soft_deleted, matching.key)])
        found.mark(excuses)
        unread = self.narrowing.same_read if self.narrowing else 0
        may_have_arrived = mode.doubles_rows or last_run.may_have_arrived(found, unread)
        hides_changes = not matching.watermark or last_run.has_daily_watermark()
        has_lost_file = any(files.has_just_lost_rows for files in self.full.deliveries.values())
        # A key that is missing may be that of a row which could not be read.
        may_lack_keys = has_lost_file or (mode.needs_key and bool(self.scope.rejects_behind(self.target)))
        found.judge(
            may_have_arrived, may_have_arrived and hides_changes, may_lack_keys or last_run.may_have_dropped_keys
        )
        unread = self.last_good + (self.narrowing.same if self.narrowing else 0)
        self.strays = strays_in(found, self.state.rows_written, unread)
        self.notes += self.strays.notes

    def _leave_out_unloaded(self) -> None:
        """Leaves out the columns that the input has gained since the last run, and names those that it has lost."""
        if not (self.stored and self.record):
            return
        given, loaded = self.full.whole.rows.names, self.record.columns
        gained = [name for name in given if names.match(name, loaded) is None]
        lost = [name for name in loaded if names.match(name, given) is None]
        self.has_other_columns = bool(gained or lost)
        if not Edits(self.plan, self.task, self.record).edited_part:
            self.left_out |= dict.fromkeys(gained, "are new since the last run")
        lost += [name for name in self.record.lost_columns if names.match(name, given) is None]
        self.left_out |= dict.fromkeys(lost, "are no longer in the input")

    def _current_rows(
        self, expected: Relation, stored: Sequence[StoredColumn] | None
    ) -> tuple[Relation, list[StoredColumn]]:
        """The target's rows but for its history, under the expected names, and how it stores each of those columns."""
        held = {column.name: column for column in stored or ()}
        places = {name: names.match(name, held) for name in expected.names}
        described = [
            held[place] if (place := places[c.name]) else StoredColumn(c.name, c.type) for c in expected.columns
        ]
        if not stored:
            self.notes.append(f"{shown(self.target.object)} does not exist")
            return without_rows(expected.columns), described
        if lacking := [name for name, place in places.items() if not place]:
            self.notes.append(f"the target has no column for {listed(map(shown, lacking))}")
        markers = self._markers(stored)
        wanted = [column for column in stored if column.name in (*places.values(), *markers)] or [stored[0]]
        chosen = self.narrowing.target if self.narrowing else self.target.object
        rows = named(self.scope.connections.connector(self.target).read(chosen, wanted), self.target)
        for name, reason in markers.items():
            value = column_named(rows, name, "object").value
            [(count,)] = self.scope.session.rows(self.scope.session.query(rows, [sql("count({})", value)]))
            self.kept[reason] = count + (self.narrowing.marked[name] if self.narrowing else 0)
            rows = rows.where(sql("{} IS NULL", value))
        rows = with_null_columns(rows, expected.names)
        # A file's spelling of a cell is no part of its value.
        columns = (column_named(rows, name, "object")._replace(name=name, text=None) for name in expected.names)
        return rows.with_columns(columns), described

    def _markers(self, stored: Sequence[StoredColumn]) -> dict[str, str]:
        """The columns that are null in current rows, each with why the other rows are kept."""
        mode = self.target.mode
        reasons = {mode.end_column: "of history", mode.mark_column: "marked as deleted"}
        held = [column.name for column in stored]
        return {place: reason for name, reason in reasons.items() if (place := names.match(name or "", held))}

    def _result(self) -> Verified:
        target, tally = self.target, self.found.tally()
        kept = self.kept | {reason: tally.get(verdict, 0) for verdict, reason in _KEPT.items()}
        kept[_KEPT["dropped"]] -= self.strays.rows
        if kept[_KEPT["dropped"]] and self.full.sources:
            copies = max(self.found.count("verdict = 'dropped' AND is_given") - self.strays.rows, 0)
            kept[_KEPT["dropped"]] -= copies
            kept["that repeat another row, and may have been doubled"] = copies
        result = Verified(
            target.id,
            "same",
            self.found.expected_count() + (self.narrowing.same if self.narrowing else 0),
            missing=tally.get("missing", 0),
            extra=tally.get("extra", 0) + self.strays.rows,
            different=tally.get("different", 0),
            kept=tuple((reason, count) for reason, count in kept.items() if count),
            pending=tally.get("pending", 0),
            left_out=tuple(self.left_out.items()),
        )
        if not result.differences:
            return result._replace(notes=tuple(self.notes))
        if self.scope.loads.is_per_batch(target) and self.full.sources and result.differences > self.strays.rows:
            reason = "a per_batch transform gives other rows for all of its input than it gave batch by batch"
            counts = f"in one batch, {counted(result.differences, 'row')} would be missing, extra or different"
            return Verified(target.id, "not_compared", notes=(reason, counts))
        examples = examples_of(self.found, self.strays.are_known)
        return result._replace(status="differs", examples=examples, notes=(*self.notes, *self._doubts()))

    def _doubts(self) -> list[str]:
        """Says what, other than drift, may have caused the differences."""
        doubts = []
        if Edits(self.plan, self.task, self.record).edited_part:
            doubts.append("the spec's logic has changed since the last run")
        if not self.record:
            doubts.append("the target has no record of a run of this pipeline")
        elif not (self.full.sources or self.target.mode.follows_groups):
            read = listed(shown(name) for name in self.full.inputs)
            doubts += [f"no watermark tells whether {read} changed after the last run"] if read else []
        if self.target.trigger_deletes:
            doubts.append("its triggers may have deleted rows")
        if self.target.after_sql:
            doubts.append("its 'after_sql' may have changed rows")
        if self.volatility.rows:
            doubts.append("the time decides which rows its input gives")
        return doubts
