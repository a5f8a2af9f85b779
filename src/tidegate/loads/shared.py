"""Computes a source or a transform once for all the targets of a run that need the same rows."""

import threading
from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

from tidegate.commands.scope import Unchecked
from tidegate.connectors.local_tables import relation_of
from tidegate.connectors.writers import OpenWriters
from tidegate.document.diagnostic import Diagnostic, has_errors
from tidegate.engine.session import Session
from tidegate.formats.source import Reject
from tidegate.loads.cursors import local_times
from tidegate.loads.cursors.tokens import Tokens
from tidegate.loads.planner import RunPlan, may_vary
from tidegate.loads.scope import NodeLowering
from tidegate.plan.loads import Node, Transform
from tidegate.plan.relation import Cells, Relation


@dataclass
class _Result:
    # Held by the task that computes it.
    lock: threading.Lock = field(default_factory=threading.Lock)
    tables: list[str] = field(default_factory=list)
    rows: Relation | None = None
    # What was reported on the way. Each task reports it, so that no message depends on which one came first.
    notes: list[Diagnostic] = field(default_factory=list)


class SharedResults:
    """Holds the rows of the nodes that several tasks need, from the first of those tasks to the last."""

    def __init__(self, plan: RunPlan | None = None) -> None:
        self.tokens = Tokens()
        # No source of the run is read as it was before this.
        self.started = local_times.now()
        # The transactions that were open during each reading of a source with a watermark.
        self.writers: dict[Hashable, OpenWriters | None] = {}
        # What each shared reading of some of a source's files has found out about their columns.
        self.opened_files: dict[Hashable, Any] = {}
        # By the id of each source with `on_error: skip`: the rows that any reading of it has left out.
        self.rejects: dict[str, dict[tuple[Reject, int], None]] = {}
        # By a source's id and a reject that could be parsed: its cells, among which may be a target's key.
        self.misfit_cells: dict[tuple[str, Reject], dict[str, str | None]] = {}
        self._lock = threading.Lock()
        self._results: dict[str, dict[Hashable, _Result]] = {}
        self._released: list[str] = []
        # By worker and node: the key of the rows that it was last given.
        self._given: dict[tuple[NodeLowering, str], Hashable] = {}
        # By node: the tasks that need it and have not ended.
        self._readers = {name: set(plan.readers[name]) for name in _worth_storing(plan)} if plan else {}
        self._nodes_of: dict[str, list[str]] = {}
        for name, tasks in self._readers.items():
            for task in tasks:
                self._nodes_of.setdefault(task, []).append(name)

    def is_shared(self, node: Node) -> bool:
        return node.id in self._readers

    def rows(self, scope: NodeLowering, node: Node, key: Hashable, compute: Callable[[], Relation]) -> Relation:
        """Gives a shared node's rows. `key` stands for all that they depend on, such as the sources' cursors.

        A failure is not remembered, so each task meets and reports it by itself.
        """
        with self._lock:
            result = self._results.setdefault(node.id, {}).setdefault(key, _Result())
            self._given[scope, node.id] = key
        with result.lock:
            if result.rows:
                scope.diagnostics += result.notes
                return result.rows
            reported = len(scope.diagnostics)
            rows = compute()
            if has_errors(scope.diagnostics):
                raise Unchecked
            result.rows = _stored(scope.session, rows, result.tables)
            result.notes = scope.diagnostics[reported:]
            return result.rows

    def stored_with(self, session: Session, node: Node, key: Hashable, rows: Relation) -> Relation:
        """Keeps further rows for as long as the result that is being computed, where every worker can read them."""
        return _stored(session, rows, self._results[node.id][key].tables)

    def key_given(self, scope: NodeLowering, node: Node) -> Hashable:
        """Says which of a node's results a worker has read. Two readings of one source may differ."""
        return self._given[scope, node.id]

    def release(self, task: str) -> None:
        """Gives up the rows that only this task, which has ended, still needed."""
        with self._lock:
            for name in self._nodes_of.pop(task, ()):
                self._readers[name].remove(task)
                if not self._readers[name]:
                    self._released += [
                        table for result in self._results.pop(name, {}).values() for table in result.tables
                    ]

    def drop_released(self, session: Session) -> None:
        with self._lock:
            tables, self._released = self._released, []
        for table in tables:
            session.rows(f"DROP TABLE {table}")


def _worth_storing(plan: RunPlan) -> set[str]:
    """The nodes that several tasks need, but for SQL that those tasks only use as a part of one later query."""
    shared = {name for name, tasks in plan.readers.items() if len(tasks) > 1}
    ends = {task.target.input for task in plan.tasks}
    ends |= {name for task in plan.tasks for check in task.checks for name in check.inputs}
    transforms = [node for name in plan.readers if isinstance(node := plan.loads.nodes[name], Transform)]
    for node in transforms:
        ends |= {name for name in node.inputs if plan.readers.get(name) != plan.readers[node.id]}
    # Two later queries may be computed by different tasks, and one query twice if the tasks' cursors differ.
    uses = Counter(name for node in transforms for name in node.inputs)
    ends |= {node.id for node in transforms if uses[node.id] > 1 or may_vary(node)}
    return shared - {node.id for node in transforms if node.id not in ends}


def _stored(session: Session, rows: Relation, tables: list[str]) -> Relation:
    """Copies rows, with their cells' text, to where every worker can read them. Adds what it makes to `tables`."""
    parts = [part for column in rows.columns for part in (column.value, column.text) if part]
    tables.append(session.share(session.query(rows, parts)))
    copy = relation_of(session, f"FROM {tables[-1]}")
    slots = (column.value for column in copy.columns)
    columns = [column._replace(value=next(slots), text=column.text and next(slots)) for column in rows.columns]
    for index, column in enumerate(columns):
        if column.originals:
            # Only this worker can look for them.
            found = [_stored(session, cells.rows.with_columns([cells.column]), tables) for cells in column.originals()]
            columns[index] = column._replace(originals=[Cells(each, each.columns[0]) for each in found].copy)
    return copy.with_columns(columns)._replace(origin=rows.origin)
