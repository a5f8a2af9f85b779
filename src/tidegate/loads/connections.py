"""Opens a spec's connections when they are needed, and holds the snapshots that a run reads its sources from."""

import contextlib
import os
import pkgutil
import threading
from collections.abc import Iterable
from typing import TYPE_CHECKING, cast

from tidegate.connectors.connector import Connector, Destination, Snapshot, Workspace
from tidegate.connectors.dialect import Dialect, StoredColumn
from tidegate.connectors.reader import Reader
from tidegate.connectors.registry import backend_of
from tidegate.connectors.selection import has_users_sql, tables_read
from tidegate.document.diagnostic import Diagnostic, Mistake
from tidegate.document.wording import shown
from tidegate.plan import names, types
from tidegate.plan.loads import SECRET_SUFFIX, Connection, Loads, Source, Target
from tidegate.plan.paths import is_remote

if TYPE_CHECKING:
    from tidegate.loads.planner import RunPlan


class _Known:
    """What the workers of one run know together of its connections."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.plan: RunPlan | None = None
        # The first connector of each connection, from which the others are made.
        self.first: dict[str, Reader] = {}
        self.columns: dict[tuple[str, str], list[StoredColumn]] = {}
        # By connection: the tasks that read its sources, those that have yet to, and the snapshot that they read.
        self.all_readers: dict[str, frozenset[str]] = {}
        self.readers: dict[str, set[str]] = {}
        self.snapshots: dict[str, Snapshot | None] = {}
        self.ended: set[str] = set()


class Connections:
    """One worker's connectors."""

    def __init__(self, loads: Loads, workspace: Workspace) -> None:
        self.loads = loads
        self.workspace = workspace
        self._open: dict[str, Reader] = {}
        self._known = _Known()

    def for_worker(self, workspace: Workspace) -> "Connections":
        """Gives another worker of the same run connectors of its own."""
        other = Connections(self.loads, workspace)
        other._known = self._known
        return other

    def expect(self, plan: "RunPlan") -> None:
        """Says what the run will read, so that a connection from which it copies more than once gets a snapshot."""
        reads: dict[str, list[str]] = {}
        for node in plan.stored_nodes():
            if isinstance(node, Source) and node.id not in plan.changing_nodes:
                reads.setdefault(node.connection, []).extend(plan.readers[node.id])
        self._known.plan = plan
        self._known.all_readers = {name: frozenset(tasks) for name, tasks in reads.items() if len(tasks) > 1}
        self._known.readers = {name: set(tasks) for name, tasks in self._known.all_readers.items()}

    def bypasses_log(self, source: Source) -> bool:
        """Whether a `cdc` source is read in full. The slot belongs to the real targets, and not to a sandbox's."""
        return bool(self._known.plan and self._known.plan.options.has_sandbox)

    def dialect(self, node: Source | Target) -> Dialect:
        return backend_of(self.loads.connections[node.connection].type).dialect()

    def connector(self, node: Source | Target) -> Connector:
        """Gives the reader of a node that is known to be in a database, as every target is."""
        return cast(Connector, self.reader(node))

    def destination(self, target: Target) -> Destination:
        """Opens a target, and holds it against other runs."""
        if not target.mode.is_view:
            return self.connector(target).destination(target.object)
        definitions = pkgutil.resolve_name(backend_of(self.loads.connections[target.connection].type).definitions)
        return cast(Destination, definitions.view_destination(self.connector(target), target.object))

    def reader(self, node: Source | Target) -> Reader:
        """Gives this worker's reader for a node, and opens it if it is the first to ask."""
        name = node.connection
        if name not in self._open:
            first = self._known.first.get(name)
            self._open[name] = first.another(self.workspace) if first else self._first_connector(name)
        return self._open[name]

    def _first_connector(self, name: str) -> Reader:
        connection = self.loads.connections[name]
        backend_of(connection.type).require_driver("type")
        opener = backend_of(connection.type).reader_class()
        connector = opener(name, settings_of(connection, self.loads), self.workspace)
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(connector.close)
            if plan := self._known.plan:
                own = [node for node in plan.stored_nodes() if node.connection == name]
                sources = [table for node in own if isinstance(node, Source) for table in tables_read(node.object)]
                connector.prepare_run(sources, [node.object for node in own if isinstance(node, Target)])
                if plan.options.has_sandbox and isinstance(connector, Connector):
                    # A view that is read may call a function that writes to production.
                    connector.guard_reads()
                    if all(target.connection != name for target in plan.targets):
                        connector.forbid_writes()
            on_failure.pop_all()
        self._known.first.setdefault(name, connector)
        return connector

    def _first(self, node: Source | Target) -> Reader:
        return self._known.first.get(node.connection) or self.reader(node)

    def _is_changing(self, source: Source) -> bool:
        return self._known.plan is not None and source.id in self._known.plan.changing_nodes

    def reading(self, node: Source | Target) -> contextlib.AbstractContextManager[Reader]:
        """Lends the connector that copies a node's rows. For a source, it reads the run's snapshot if there is one."""
        known, snapshot = self._known, None
        if isinstance(node, Source) and not self._is_changing(node):
            first = self._first(node)
            with known.lock:
                if known.readers.get(node.connection) and node.connection not in known.snapshots:
                    known.snapshots[node.connection] = first.snapshot()
                snapshot = known.snapshots.get(node.connection)
        return snapshot.lend(self.workspace) if snapshot else contextlib.nullcontext(self.reader(node))

    def done_reading(self, task: str) -> None:
        """Ends each snapshot that no other task has yet to read."""
        known, unneeded = self._known, []
        with known.lock:
            for name, tasks in known.readers.items():
                tasks.discard(task)
                if not tasks and (snapshot := known.snapshots.pop(name, None)):
                    known.ended.add(name)
                    unneeded.append(snapshot)
        for snapshot in unneeded:
            snapshot.close()

    def read_again(self, task: str) -> bool:
        """Lets a task start over. Gives False if a snapshot that it would have to read has ended."""
        known = self._known
        with known.lock:
            needed = [name for name, tasks in known.all_readers.items() if task in tasks]
            if not known.ended.isdisjoint(needed):
                return False
            for name in needed:
                known.readers[name].add(task)
        return True

    def end_snapshots(self) -> None:
        for task in set().union(*self._known.readers.values()):
            self.done_reading(task)

    def may_exhaust_a_pool(self) -> bool:
        """Whether tasks that run at once could each hold one of a pooler's connections, and wait for another."""
        plan = self._known.plan
        assert plan
        pooled = {name for name, connector in self._open.items() if connector.is_pooled()}
        for task in plan.tasks:
            read = {node.connection for node in task.nodes if isinstance(node, Source | Target)}
            if task.target.connection in pooled and task.placement.obstacle and read & pooled:
                return True
        return False

    def source_columns(self, source: Source) -> list[StoredColumn]:
        """A table's columns as they are read. One that may hold stray values is text if the source declares it so."""
        key = (source.connection, source.id if has_users_sql(source.object) else source.object)
        known = self._known.columns
        if key not in known or self._is_changing(source):
            known[key] = self.reader(source).source_columns(source.object)
        texts = {names.folded(name) for name, type_name in source.columns.items() if type_name == types.TEXT}
        return [
            column._replace(type=types.TEXT)
            if names.folded(column.name) in texts and self.may_read_as_text(source, column)
            else column
            for column in known[key]
        ]

    def stored_columns(self, target: Target) -> list[StoredColumn] | None:
        """A target's columns, or None if it does not exist. It makes no database file, and takes no lock."""
        if self.is_unmade_file(target):
            return None
        try:
            return self.connector(target).columns(target.object)
        except Mistake as mistake:
            if mistake.rule != "missing-table":
                raise
        return None

    def is_unmade_file(self, target: Target) -> bool:
        """Whether a target's database is a file that no load has made yet."""
        backend = backend_of(self.loads.connections[target.connection].type)
        return backend.has_one_writer and not os.path.exists(self.connector(target).settings.get("path", "."))

    def types_by_values(self, node: Source | Target) -> bool:
        return self._first(node).types_by_values()

    def may_read_as_text(self, node: Source | Target, column: StoredColumn) -> bool:
        return self._first(node).may_read_as_text(column)

    def unset_variables(self, ids: Iterable[str]) -> list[Diagnostic]:
        found = []
        for connection in filter(None, map(self.loads.connections.get, dict.fromkeys(ids))):
            try:
                settings_of(connection, self.loads)
            except Mistake as mistake:
                found.append(connection.site.report(mistake))
        return found

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1].close()


def preconnected(plan: "RunPlan") -> contextlib.ExitStack:
    """Begins to open a run's connections while the rest is imported. The run meets any mistake again, in its place."""
    connections = plan.loads.connections
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(Mistake, OSError):
            settings = {name: settings_of(connections[name], plan.loads) for name in used_for(plan.loads, plan.targets)}
            for name, own in settings.items():
                kind = backend_of(connections[name].type)
                kind.require_driver("type")
                stack.enter_context(kind.reader_class().opening(name, own))
        return stack.pop_all()


def used_for(loads: Loads, targets: Iterable[Target]) -> list[str]:
    """The ids of the connections that loading these targets opens."""
    needed = (loads.nodes[name] for name in loads.needed_for(targets))
    return sorted({node.connection for node in needed if isinstance(node, Source | Target)})


def settings_of(connection: Connection, loads: Loads) -> dict[str, str]:
    settings = {}
    for key, written in connection.config.items():
        expansion = loads.variables.expand(written)
        for name, reference, _ in expansion.missing:
            raise _unset(name, f"set it in the environment, or with --var {name}=...", key, reference)
        value: str | None = expansion.text
        if key.endswith(SECRET_SUFFIX) and (value := os.environ.get(expansion.text)) is None:
            raise _unset(expansion.text, "set it in the environment", key, "")
        if value:
            settings[key.removesuffix(SECRET_SUFFIX)] = value
    if "path" in backend_of(connection.type).keys and not is_remote(path := settings.get("path", "")):
        settings["path"] = os.path.abspath(os.path.join(loads.folder, os.path.expanduser(path)))
    return settings


def _unset(name: str, hint: str, key: str, word: str) -> Mistake:
    message = f"the variable {shown(name)} has no value"
    return Mistake("unset-variable", message, hint, argument=key, word=word, summary=message)
