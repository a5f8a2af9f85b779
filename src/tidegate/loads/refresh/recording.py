"""Logs, in the transaction of a target that feeds a refresh, which groups its changed rows left and entered."""

import contextlib
from dataclasses import replace
from datetime import datetime

from tidegate.connectors.connector import Change, Destination
from tidegate.connectors.dialect import StoredColumn
from tidegate.connectors.links import HAS_TRIGGERS
from tidegate.connectors.local_tables import relation_of
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown
from tidegate.loads.preparing import Start
from tidegate.loads.refresh.change_log import ChangeLog
from tidegate.loads.refresh.changed_rows import ChangedRows, is_plain
from tidegate.loads.refresh.groups import MOST_GROUPS, Groups, InDoubt, filtered_column, kind_of
from tidegate.loads.refresh.proving import Grouping, groupings_of, is_provable
from tidegate.loads.scope import NodeLowering
from tidegate.loads.state import State
from tidegate.plan import types
from tidegate.plan.database import QueryFailed
from tidegate.plan.loads import Target
from tidegate.plan.relation import Relation
from tidegate.plan.sql import cast
from tidegate.sql import tree
from tidegate.sql.analysis.stars import text_of
from tidegate.sql.queries import query_rows

# How the statements start that change no row.
_LEAVES_ROWS = ("analyze", "comment", "grant", "revoke")


class Recorder:
    """Looks at a change before it is written, and afterwards adds it to the target's log."""

    def __init__(
        self, scope: NodeLowering, target: Target, destination: Destination, start: Start, change: Change
    ) -> None:
        self.scope = scope
        self.target = target
        self.destination = destination
        self.change = change
        self.log = ChangeLog(start.state.changes)
        self.columns = columns_after(destination, change)
        self.groupings = self._groupings()
        latest = self.log.latest
        # Whether the rows differ from the latest version's even if the write touches none.
        self._is_surely_changed = not latest or reshapes(change) or not (start.has_rows or latest.is_empty)
        self._is_surely_same = False
        self._changed: dict[str, Groups | InDoubt] = {}
        try:
            if self._is_surely_changed:
                raise InDoubt("changed its columns" if reshapes(change) else "was emptied")
            self._refuse_hidden_changes()
            self._compare()
        except InDoubt as doubt:
            self._changed = dict.fromkeys(self.groupings, doubt)

    def _groupings(self) -> dict[str, Grouping]:
        """Those of the refreshes that follow this target's groups, by their keys."""
        found = {}
        known = {self.target.id: [column.name for column in self.columns]}
        for refresh in self.scope.loads.refreshes_of(self.target):
            if not is_provable(self.scope.loads, refresh):
                continue
            # The refresh reports its own mistakes.
            with contextlib.suppress(Mistake):
                # Most queries can be proved without asking for the other inputs' columns.
                groupings = groupings_of(self.scope, refresh, known)
                groupings = groupings or groupings_of(self.scope, refresh, self._columns_beside(refresh) | known)
                if grouping := groupings.get(self.target.id):
                    found[grouping.key] = grouping
        return found

    def _columns_beside(self, refresh: Target) -> dict[str, list[str]]:
        """The columns of a refresh's other inputs on this target's connection. Raises a Mistake if one is missing."""
        connector = self.scope.connections.connector(self.target)
        inputs = (node for node in self.scope.loads.feeding(refresh) if isinstance(node, Target))
        beside = (node for node in inputs if node.connection == self.target.connection and node.id != self.target.id)
        return {node.id: [column.name for column in connector.columns(node.object)] for node in beside}

    def _refuse_hidden_changes(self) -> None:
        """Raises InDoubt if the write will change more than a comparison with the batch shows."""
        change, name = self.change, self.target.object
        if edits_rows_afterwards(self.target):
            self._is_surely_changed = True
            raise InDoubt("has after_sql, which may change any row")
        links = self.scope.connections.connector(self.target).table_links([name]).get(name)
        if links and (hidden := links.hidden_writes or links.hidden_reads):
            # A row that is sent elsewhere is not counted. A load with a key stops at that.
            self._is_surely_changed = not change.mode.needs_key
            raise InDoubt(hidden)
        if change.trigger_sets or change.trigger_deletes:
            # The user may not be shown the triggers.
            raise InDoubt(HAS_TRIGGERS)
        if change.clears and len(self.columns) > len(change.rows.columns):
            raise InDoubt("was rewritten, and has columns that its load does not give")

    def _compare(self) -> None:
        if not (self.groupings or self.change.clears):
            return
        given = {column.name: column for column in self.change.rows.columns if not column.is_generated}
        wanted = {name for grouping in self.groupings.values() for name in grouping.input_columns}
        # Where only the fact of a change is wanted, any plain column will do.
        columns = [column for name, column in given.items() if name in wanted]
        columns = columns or list(filter(is_plain, given.values()))[:1]
        if not columns or (self.change.clears and not all(map(is_plain, columns))):
            raise InDoubt("has its groups in a column that cannot be compared")
        database, dialect = self.scope.database, self.scope.connections.dialect(self.target)
        try:
            rows = ChangedRows(database, dialect, self.destination, self.change, columns).table()
        except QueryFailed:
            # A stored value may have been read as text, where the batch has a type.
            raise InDoubt("has old rows that cannot be compared with the new ones") from None
        if not database.rows(f"FROM {rows} LIMIT 1"):
            self._is_surely_same = self.change.clears
            raise InDoubt("counted changes that a comparison did not show")
        for key, grouping in self.groupings.items():
            try:
                if absent := [name for name in grouping.input_columns if name not in given]:
                    raise InDoubt(f"has its groups in {shown(absent[0])}, which its load does not give")
                self._changed[key] = _groups_in(self.scope, relation_of(database, f"FROM {rows}"), grouping)
            except InDoubt as doubt:
                self._changed[key] = doubt

    def logged_in(self, state: State, count: int, stamp: str | None) -> State:
        """Adds the log to the next state. The change has been written, with `count` new or changed rows."""
        found = self.destination.found_stamp
        if not (self._is_surely_changed or self.log.is_whole(found)):
            self._is_surely_changed = True
            self._changed = dict.fromkeys(self.groupings, self.log.doubt_about(found))
        is_touched = bool(count or self.destination.removed) and not self._is_surely_same
        if is_touched or self._is_surely_changed:
            self.log.add(self._changed, is_empty=not self.destination.has_rows())
        self.log.set_stamp(stamp)
        for grouping in self.groupings.values():
            columns = (filtered_column(formula, self.columns) for formula in grouping.columns.values())
            self.destination.ensure_index([column for column in dict.fromkeys(columns) if column])
        return replace(state, changes=self.log.stored())


def left_stamp(target: Target, destination: Destination, change: Change, count: int) -> str | None:
    """The stamp that a written change, with `count` new or changed rows, leaves on a table that a refresh relies on."""
    is_changed = bool(count or destination.removed or change.clears or reshapes(change) or target.after_sql)
    return destination.left_stamp(columns_after(destination, change), is_changed)


def edits_rows_afterwards(target: Target) -> bool:
    """Whether the target's `after_sql` may change rows."""
    return any(not text.lstrip().lower().startswith(_LEAVES_ROWS) for text in target.after_sql)


def reshapes(change: Change) -> bool:
    return bool(change.created or change.added or change.retyped or change.dropped)


def columns_after(destination: Destination, change: Change) -> list[StoredColumn]:
    """The target's columns as a change leaves them."""
    columns = {c.name: c for c in (*(destination.columns() or ()), *change.created, *change.added, *change.retyped)}
    return [column for name, column in columns.items() if name not in change.dropped]


def _groups_in(scope: NodeLowering, changed: Relation, grouping: Grouping) -> Groups:
    """The groups of some rows. The formulas are bound as the refresh's SQL is, with exact decimals. Raises InDoubt."""
    database, formulas = scope.database, grouping.columns.values()
    values = ", ".join(f"{text_of(database, formula.node)} AS g{index}" for index, formula in enumerate(formulas))
    query = f"SELECT DISTINCT {values} FROM changed"
    try:
        groups = query_rows(scope, query, tree.shared_root(database, query), {"changed": changed})
        kinds, texts = [], []
        for column in groups.columns:
            if not (kind := kind_of(column.type)):
                raise InDoubt(f"has groups of type {column.type}")
            kinds.append(kind)
            texts.append(cast(cast(column.value, types.TIMESTAMP) if kind == "time" else column.value, types.TEXT))
        rows = database.rows(f"FROM ({database.query(groups, texts)}) LIMIT {MOST_GROUPS + 1}")
    except (Mistake, QueryFailed):
        # The query itself may filter such a row out first.
        raise InDoubt("has a row whose group cannot be computed") from None
    times = (value for row in rows for kind, value in zip(kinds, row, strict=True) if kind == "time" and value)
    if not all(map(_is_ordinary_time, times)):
        raise InDoubt("has a group at an infinite time, or outside the years 1 to 9999")
    return Groups.united([Groups(tuple(kinds), frozenset(rows))])


def _is_ordinary_time(text: str) -> bool:
    try:
        datetime.fromisoformat(text)
    except ValueError:
        return False
    return True
