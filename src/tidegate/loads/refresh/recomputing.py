"""The load of a refresh: it recomputes nothing, the groups that its inputs have changed, or everything."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from tidegate.connectors import fitting
from tidegate.connectors.connector import Change, Connector, Destination, Rows, Window
from tidegate.connectors.dialect import Dialect, StoredColumn
from tidegate.connectors.local_tables import relation_of
from tidegate.document.wording import counted, shown
from tidegate.loads.batch import Batch, Batches
from tidegate.loads.changes.logic import digest_with_values
from tidegate.loads.cursors.increments import Increment
from tidegate.loads.executors.local import Executor
from tidegate.loads.preparing import Preparation, Start
from tidegate.loads.refresh.change_log import EDITED
from tidegate.loads.refresh.groups import (
    Groups,
    InDoubt,
    are_alike,
    covering_test,
    exact_test,
    filtered_column,
    is_special_text,
    kind_of,
    literal,
)
from tidegate.loads.refresh.pending import InputVersions, Refreshed
from tidegate.loads.refresh.proving import Grouping, groupings_of
from tidegate.loads.refresh.recording import columns_after, edits_rows_afterwards, reshapes
from tidegate.loads.refresh.repeated_keys import repeats_key, unguarded_key
from tidegate.loads.scope import NodeLowering, column_named, without_rows
from tidegate.loads.state import State
from tidegate.plan import names, types
from tidegate.plan.loads import Target, Transform
from tidegate.plan.relation import Column, Relation
from tidegate.plan.sql import Sql, quoted, sql

_LOOSE = "takes different texts for equal in its groups"


class GroupRecomputation(Preparation):
    """Reads a refresh's batch, which holds the new rows of the groups that it replaces."""

    def __init__(
        self, scope: Batches, executor: Executor, destination: Destination, target: Target, start: Start, is_bound: bool
    ) -> None:
        super().__init__(scope, executor, destination, target, start, is_bound)
        found = InputVersions(scope, target)
        self.inputs, self.columns, self.logs, self._doubts = found.nodes, found.columns, found.logs, found.doubts
        self.now = Refreshed(digest_with_values(scope.loads, target), found.versions)
        known = {name: [column.name for column in columns] for name, columns in self.columns.items()}
        self.groupings = groupings_of(scope, target, known)
        # What it recomputed, for the run's summary.
        self.outcome = ""
        self._change: Change | None = None

    def read(self, increments: dict[str, Increment]) -> Batch:
        if not (reason := self._reason_for_everything()):
            seen = Refreshed(**self.start.state.refreshed or {}).versions
            changed = [name for name, version in self.now.versions.items() if not version or version != seen.get(name)]
            if not changed:
                return self._nothing()
            try:
                return self._changed_groups({name: seen.get(name) for name in changed})
            except InDoubt as doubt:
                reason = f"{shown(doubt.input or changed[0])} {doubt}"
        self.outcome = f"everything, because {reason}"
        batch = self._computed(_Unshared(self.executor))
        self._change = super().change(batch)
        return batch

    def change(self, batch: Batch) -> Change:
        assert self._change
        return self._change

    def _reason_for_everything(self) -> str:
        """Why the target's rows cannot be built on, whatever its inputs have done."""
        start, held = self.start, self.destination.columns()
        if held is None:
            return "this is its first load"
        if start.rebuilds:
            return "of --full-refresh"
        if not start.has_rows:
            return "it had no rows"
        if edits_rows_afterwards(self.target):
            return "its after_sql may change any row"
        if not (start.state.refreshed and start.record):
            return "it was last written by something other than this refresh"
        if self.now.logic is None:
            return "its SQL holds a secret, whose changes are not tracked"
        last = Refreshed(**start.state.refreshed)
        if last.logic != self.now.logic:
            return "its SQL changed"
        if not set(self.record.columns) <= {column.name for column in held}:
            return "it has lost a column"
        if self._has_released_rows(held):
            return "a row of its quarantine now passes the checks"
        if not last.stamp:
            return "it has no record of its changes"
        return "" if last.stamp == self.destination.stamp(held) else f"it {EDITED}"

    def _has_released_rows(self, stored: Sequence[StoredColumn]) -> bool:
        if not self.scope.loads.quarantining(self.target):
            return False
        from tidegate.loads.quarantine.held_rows import held_rows, may_become_good
        from tidegate.loads.quarantine.releasing import good_now

        held = held_rows(self.scope, self.target) if may_become_good(self.scope.loads, self.target) else None
        return bool(held and self.executor.has_rows(good_now(self.scope, self.target, held, stored, {})))

    def _nothing(self) -> Batch:
        """Reads no input. The load goes on, so that its checks run."""
        self.outcome = "nothing, because no input has changed"
        held = {column.name: column for column in self.destination.columns() or ()}
        columns = tuple(held[name] for name in self.record.columns)
        untyped, lost = self.start.state.untyped, tuple(self.record.lost_columns)
        rows = without_rows(c._replace(type=types.EMPTY) if c.name in untyped else c for c in columns)
        query = self.scope.database.query(rows, Executor(self.scope.session).fitted(rows.columns, columns))
        self._change = Change(self.target.mode, Rows(query, columns), keeps_state=True, nulled=lost)
        return Batch(rows, {}, None, None)

    def _changed_groups(self, seen: dict[str, str | None]) -> Batch:
        """Recomputes the groups that some inputs have changed since these versions. Raises InDoubt."""
        by = self._shared_columns(seen)
        groups = Groups.united([self._logged(name, version, by) for name, version in seen.items()])
        narrowed = _Narrowed(self.executor, self.target, by, groups)
        for name, grouping in self.groupings.items():
            places = [place for place, column in enumerate(by) if column in self._decided_by(name)]
            if name in seen or (places and self._is_exact(name)):
                node, formulas = self.inputs[name], [grouping.columns[by[place]] for place in places]
                dialect = self.scope.connections.dialect(node)
                test = covering_test(dialect, groups.only(places), formulas, self.columns[name])
                narrowed.narrow(node, test, [column for item in formulas for _, column in item.origins])
        batch = self._computed(narrowed)
        change = super().change(batch)
        if reshapes(change):
            raise InDoubt("gives rows for which the columns must change")
        change = change._replace(clears=False, replaced_groups=self._replaced(batch, change, by, groups))
        if repeats_key(self, batch, change, by):
            # The whole result tells whether the key's rows differ.
            raise InDoubt("gives a primary key that another group has")
        self._change = change
        self.outcome = f"{counted(len(groups.rows), 'group')} that {' and '.join(map(shown, seen))} changed"
        return batch

    def _shared_columns(self, seen: dict[str, str | None]) -> list[str]:
        """The `refresh_by` columns that each of the changed inputs decides. Raises InDoubt if there are none."""
        for name, version in seen.items():
            if name in self._doubts:
                raise InDoubt(str(self._doubts[name]), name)
            if not version:
                raise InDoubt("has no record of its changes", name)
            if not self._decided_by(name):
                raise InDoubt("changed, and does not decide the groups", name)
        shared = list(self.target.refresh_by)
        for name in seen:
            if not (shared := [column for column in shared if column in self._decided_by(name)]):
                raise InDoubt(f"changed, and so did {shown(name)}")
        return shared

    def _decided_by(self, name: str) -> list[str]:
        """The `refresh_by` columns that an input decides. A join counts only if it compares like with like."""
        if not (grouping := self.groupings.get(name)):
            return []
        return [column for column in grouping.columns if column not in grouping.joined or self._is_alike(column)]

    def _is_alike(self, column: str) -> bool:
        """Whether the inputs that are joined on a `refresh_by` column all compare it in the same way."""
        formulas = {name: item.columns[column] for name, item in self.groupings.items() if column in item.columns}
        first, *others = (filtered_column(formula, self.columns[name]) for name, formula in formulas.items())
        return all(are_alike(first, other) for other in others)

    def _logged(self, name: str, seen: str | None, by: list[str]) -> Groups:
        """The groups of some columns that an input has changed. Raises InDoubt."""
        grouping = self.groupings[name]
        try:
            self._refuse_other_groups(grouping, self.columns[name])
            groups = self.logs[name].since(seen, grouping.key)
        except InDoubt as doubt:
            raise InDoubt(str(doubt), name) from None
        return groups.only([list(grouping.columns).index(column) for column in by])

    def _is_exact(self, name: str) -> bool:
        """Whether a filter finds all the rows that the query puts in a group, of an input that has not changed."""
        try:
            self._refuse_other_groups(self.groupings[name], self.columns[name])
        except InDoubt:
            return False
        return True

    def _refuse_other_groups(self, grouping: Grouping, columns: list[StoredColumn]) -> None:
        """Raises InDoubt if the query may put a row in another group than the engine did for the log."""
        if any(column.has_loose_equality and column.name in grouping.input_columns for column in columns):
            raise InDoubt(_LOOSE)
        codes = (node.code for node in self.scope.loads.feeding(self.target) if isinstance(node, Transform))
        if self.executor.is_remote and any(code and code.dialect == self.dialect.name for code in codes):
            # That SQL runs as it is written, and `lower`, for one, follows the database's locale.
            for formula in grouping.columns.values():
                if formula.node["class"] != "COLUMN_REF" and not filtered_column(formula, columns):
                    raise InDoubt("has groups that only the database's own SQL can compute")

    def _computed(self, executor: Executor) -> Batch:
        batch = self.scope.batch(self.target.input, {}, executor)
        self.scope.at(self.target)
        return self.screened(batch)

    def _replaced(self, batch: Batch, change: Change, by: list[str], groups: Groups) -> Rows:
        """The groups as the target stores them. It has no rows of a group that its columns cannot hold."""
        given = [column_named(batch.rows, name, "refresh_by") for name in by]
        stored = tuple(change.rows.columns[batch.rows.names.index(column.name)] for column in given)
        if tuple(kind_of(column.type) for column in stored) != groups.kinds:
            raise InDoubt("has groups of another type than the target's columns")
        for name, column, held in zip(by, given, stored, strict=True):
            if _may_respell(column, held) and not self._is_copy_of_same_type(name, held):
                raise InDoubt("has groups that the target's columns may not tell apart")
        shapes = [StoredColumn(column.name, column.type) for column in given]
        cells = (", ".join(map(_cell, row, shapes)) for row in sorted(groups.rows, key=repr))
        rows = relation_of(self.scope.database, f"FROM (VALUES ({'), ('.join(cells)}))")
        fits = [fitting.fit(column, held) for column, held in zip(rows.columns, stored, strict=True)]
        for fit in fits:
            if fit.misfits:
                rows = rows.where(sql("({}) IS NOT TRUE", fit.misfits))
        outputs = [sql("{} AS {}", fit.value, Sql(quoted(held.name))) for fit, held in zip(fits, stored, strict=True)]
        return Rows(self.scope.database.query(rows, outputs), stored)

    def _is_copy_of_same_type(self, by: str, stored: StoredColumn) -> bool:
        """Whether the inputs have a `refresh_by` column in the target's own type, and so have respelt it already."""
        for name, grouping in self.groupings.items():
            if formula := grouping.columns.get(by):
                read = {column for _, column in formula.origins}
                natives = {column.native for column in self.columns[name] if column.name in read}
                if formula.node["class"] != "COLUMN_REF" or natives != {stored.native}:
                    return False
        return True

    def remembered_in(self, state: State, stamp: str | None) -> State:
        """Adds what the rows were computed from to the next state. The change has been written."""
        assert self._change
        held = {column.name: column for column in columns_after(self.destination, self._change)}
        for wanted in dict.fromkeys([*map(tuple, map(self._decided_by, self.groupings)), unguarded_key(self.target)]):
            found = (held.get(names.match(name, held) or "") for name in wanted)
            self.destination.ensure_index([column for column in found if column and kind_of(column.type)])
        # Rows that after_sql has changed are no base for a later spec that lacks it.
        if edits_rows_afterwards(self.target):
            return state
        # Nor are those that somebody has changed while the groups were computed.
        last = self.start.state.refreshed or {}
        if not (self._change.created or self._change.clears) and self.destination.found_stamp != last.get("stamp"):
            return state
        return replace(state, refreshed=self.now._replace(stamp=stamp).stored())


def _may_respell(given: Column, stored: StoredColumn) -> bool:
    """Whether a column may store two texts as one, as CHAR(8) does 'a' and 'a '."""
    is_exact_enum = stored.is_enum and not stored.has_loose_equality
    return given.type == types.TEXT and (stored.type != types.TEXT or (is_special_text(stored) and not is_exact_enum))


def _cell(value: str | None, column: StoredColumn) -> str:
    """A number keeps its own digits, since a batch's decimals may have fewer than a group that has gone."""
    if kind_of(column.type) == "number":
        return "CAST(NULL AS INTEGER)" if value is None else literal(Dialect(), value, column)
    return f"CAST({'NULL' if value is None else literal(Dialect(), value, column)} AS {column.type})"


class _Unshared(Executor):
    """Computes a batch through another executor, from rows that are read now: another task's may predate the logs."""

    shares_rows = False

    def __init__(self, inner: Executor) -> None:
        super().__init__(inner.session)
        self.inner = inner
        self.is_remote = inner.is_remote
        self.reads_in_place = inner.reads_in_place

    def snapshot(self) -> contextlib.AbstractContextManager[object]:
        return self.inner.snapshot()

    def read(
        self,
        connector: Connector,
        name: str,
        columns: Sequence[StoredColumn],
        window: Window | None,
        is_read_once: bool,
    ) -> Relation:
        return self.inner.read(connector, name, columns, window, is_read_once)

    def transformed(self, scope: NodeLowering, transform: Transform, inputs: dict[str, Relation]) -> Relation:
        return self.inner.transformed(scope, transform, inputs)

    def keep(self, rows: Relation) -> Relation:
        return self.inner.keep(rows)


class _NarrowedInput(NamedTuple):
    """An input that decides some of the groups' columns."""

    id: str
    # Picks the rows to read. It may be empty.
    test: str
    # Its own columns that decide them.
    columns: list[str]


class _Narrowed(_Unshared):
    """Reads at least the groups' rows of some inputs, and keeps exactly the groups' rows of the result.

    Rows of other groups may be read too. They make parts of their own groups, which are thrown away.
    """

    def __init__(self, inner: Executor, target: Target, names: list[str], groups: Groups) -> None:
        super().__init__(inner)
        self.last = target.input
        self.names = names
        self.groups = groups
        self._inputs: dict[tuple[str, str], _NarrowedInput] = {}

    def narrow(self, node: Target, test: str, columns: list[str]) -> None:
        self._inputs[node.connection, node.object] = _NarrowedInput(node.id, test, columns)

    def read(
        self,
        connector: Connector,
        name: str,
        columns: Sequence[StoredColumn],
        window: Window | None,
        is_read_once: bool,
    ) -> Relation:
        narrowed = self._inputs.get((connector.name, name), _NarrowedInput("", "", []))
        if narrowed.test:
            window = Window(StoredColumn("", types.BOOLEAN), None, condition=narrowed.test)
        rows = super().read(connector, name, columns, window, is_read_once)
        self._refuse_collations(rows, [c for c in rows.columns if c.name in narrowed.columns], narrowed.id)
        return self._of_groups(rows) if self.last == narrowed.id else rows

    def transformed(self, scope: NodeLowering, transform: Transform, inputs: dict[str, Relation]) -> Relation:
        rows = super().transformed(scope, transform, inputs)
        return self._of_groups(rows) if transform.id == self.last else rows

    def _of_groups(self, rows: Relation) -> Relation:
        columns = [column_named(rows, name, "refresh_by") for name in self.names]
        if tuple(kind_of(column.type) for column in columns) != self.groups.kinds:
            raise InDoubt("has groups of another type than the query's columns")
        self._refuse_collations(rows, columns)
        return self.inner.filtered(rows, exact_test(self.inner.dialect, self.groups, columns))

    def _refuse_collations(self, rows: Relation, columns: list[Column], name: str = "") -> None:
        if not self.is_remote and any(self._has_collation(rows, c) for c in columns if c.type == types.TEXT):
            raise InDoubt(_LOOSE, name)

    def _has_collation(self, rows: Relation, column: Column) -> bool:
        """The engine does not describe a DuckDB table's collation, but a union takes it from a part with no rows."""
        nothing = f"SELECT * FROM ({self.query(rows._replace(order=()), [column.value])}) WHERE false"
        samples = f"({nothing} UNION ALL FROM (VALUES ('e'), ('E'), ('\u00e9'), ('e\u0301'))) AS t(v)"
        return self.rows(f"SELECT count(*) FROM (SELECT v FROM {samples} GROUP BY v)") != [(4,)]
