"""Finds the targets that each target of a run must wait for.

A target waits for the targets that it reads, for those that write a table or a file which its sources name, and for
those that it refers to by a foreign key. Where these form a cycle, the spec's order decides. So it does where a
database hides what a table depends on, as far as those known reasons allow.
"""

import contextlib
import graphlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import unquote, urlsplit

from tidegate.connectors.addresses import AddressBook, ObjectAddress, Writers
from tidegate.connectors.links import TableLinks
from tidegate.connectors.registry import backend_of
from tidegate.connectors.selection import has_users_sql, is_query, tables_read
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown
from tidegate.loads.connections import settings_of
from tidegate.loads.graphs import grouped, strong_components
from tidegate.plan.loads import Connection, Loads, Source, Target, Transform

if TYPE_CHECKING:
    from tidegate.loads.connections import Connections


class Wait(NamedTuple):
    """Another target of the run, which must end first."""

    target: str
    # It reads on from "because".
    reason: str
    # Whether the waiting target is skipped if this one is not loaded.
    needs_rows: bool = True
    # The ids of the waiting target's sources that this one writes, and so may have yet to create.
    sources: tuple[str, ...] = ()
    # Whether a foreign key is the only reason.
    is_parent: bool = False


class Order(NamedTuple):
    """The order of one run's targets. It has no cycle."""

    # By the id of each target of the run.
    waits: Mapping[str, tuple[Wait, ...]]
    # The ids of the sources and targets whose rows the run's other targets may change. They are read only when needed.
    changing_nodes: frozenset[str] = frozenset()

    @property
    def awaited_sources(self) -> Mapping[str, Sequence[str]]:
        """The ids of the sources that need not exist before the run, each with the targets that write it."""
        return grouped((name, wait.target) for waits in self.waits.values() for wait in waits for name in wait.sources)


def implied_order(loads: Loads, targets: Sequence[Target]) -> Order:
    """The order that the spec alone tells."""
    return _OrderFinder(loads, targets).order({}, {})


def with_database_links(order: Order, loads: Loads, targets: Sequence[Target], connections: "Connections") -> Order:
    """Adds the order that only the databases can tell. One that does not answer keeps the spec's order."""
    if len(targets) < 2:
        return order
    return linked_order(loads, targets, connections, loads.connections)


def linked_order(
    loads: Loads,
    targets: Sequence[Target],
    connections: "Connections",
    asked: Collection[str],
    needed: Collection[str] | None = None,
) -> Order:
    """The order that the spec and the `asked` connections tell.

    Given the `needed` ones, it raises a Mistake if one of those does not answer, and does without any other.
    """
    finder = _OrderFinder(loads, targets)
    written_types = {loads.connections[target.connection].type for target in targets}
    settings: dict[str, Mapping[str, str]] = {}
    links: dict[str, TableLinks] = {}
    for name, nodes in grouped((node.connection, node) for node in finder.stored.values()).items():
        connection = loads.connections[name]
        # A server that no target can be in is spared the query.
        if name not in asked or not (connection.type in written_types or "path" in backend_of(connection.type).keys):
            continue
        try:
            settings[name] = settings_of(connection, loads)
            tables = list(dict.fromkeys(table for node in nodes for table in tables_read(node.object)))
            found = connections.reader(nodes[0]).table_links(tables) if tables else {}
            links |= {node.id: own for node in nodes if (own := _links_of(node, found, connection.type))}
        except (Mistake, OSError):
            if needed and name in needed:
                raise
            if needed is None:
                reason = "is in a database that did not show its catalog"
                links |= {node.id: TableLinks(connection.type, (node.id,), hidden_reads=reason) for node in nodes}
    return finder.order(settings, links)


def _links_of(node: Source | Target, found: Mapping[str, TableLinks], kind: str) -> TableLinks | None:
    """A source with SQL of its own is like a view of the tables that it names, which may also call a function."""
    if not has_users_sql(node.object):
        return found.get(node.object)
    named = [found[table] for table in tables_read(node.object) if table in found]
    if not named:
        return TableLinks(kind, (node.id,), hidden_reads="is a query that names no table", reads_elsewhere=True)
    hidden = next((own.hidden_reads for own in named if own.hidden_reads), "")
    return named[0]._replace(
        parts=frozenset(part for own in named for part in (own.name, *own.parts)) - {named[0].name},
        hidden_reads=hidden or ("is a query" if is_query(node.object) else ""),
        reads_elsewhere=any(own.reads_elsewhere for own in named),
    )


def with_children_first(order: Order, parent: str) -> Order | None:
    """The order in which to try a parent again whose load would have removed rows that its children refer to.

    Their own loads may drop those references. Gives None if no child can go first.
    """
    waits = dict(order.waits)
    for child, own in order.waits.items():
        others = tuple(wait for wait in own if not (wait.is_parent and wait.target == parent))
        if others == own:
            continue
        wait = Wait(child, f"it removes rows that {shown(child)} refers to", needs_rows=False)
        turned = waits | {child: others, parent: (*waits[parent], wait)}
        with contextlib.suppress(graphlib.CycleError):
            graphlib.TopologicalSorter({name: [w.target for w in each] for name, each in turned.items()}).prepare()
            waits = turned
    return None if waits == order.waits else order._replace(waits=waits)


class _Edge(NamedTuple):
    """One reason for a target to wait."""

    waiting: str
    wait: Wait
    # Why the other target waits instead, if the edge is on a cycle and goes against the spec's order.
    turned_reason: str = ""
    # Whether it only keeps the spec's order, in case that matters.
    is_precaution: bool = False


class _OrderFinder:
    """Collects the reasons to wait among some targets of a spec, and settles those that contradict each other."""

    def __init__(self, loads: Loads, targets: Sequence[Target]) -> None:
        self.loads = loads
        self.targets = targets
        self.positions = {target.id: position for position, target in enumerate(targets)}
        # By the id of each source and target that is read: the targets whose loads or checks read it.
        self.readers = _readers(loads, targets)
        self.stored = {
            name: node
            for name, node in loads.nodes.items()
            if not isinstance(node, Transform) and (name in self.readers or name in self.positions)
        }
        # Their tasks write no rows.
        self.views = {target.id for target in targets if target.mode.is_view}
        self.edges: list[_Edge] = []
        self.changing: set[str] = set()

    def order(self, settings: Mapping[str, Mapping[str, str]], links: Mapping[str, TableLinks]) -> Order:
        """`settings` are the final ones of some connections, and `links` are by the ids of some nodes."""
        links = self._with_planned_views(links)
        self._find_edges(settings, links)
        if any(edge.is_precaution for edge in self.edges) and any(map(self._is_backward, self.edges)):
            # A precaution must not close a cycle, and so turn a known reason round.
            self.positions = {name: position for position, name in enumerate(self._sequence())}
            self._find_edges(settings, links)
        return Order(self._waits(self.edges), frozenset(self.changing))

    def _with_planned_views(self, links: Mapping[str, TableLinks]) -> Mapping[str, TableLinks]:
        """Links each view to what the spec has it read, so that the order is the same before and after it exists."""
        found = dict(links)
        for name, node in self.stored.items():
            if name in self.views and name in found and isinstance(node, Target):
                read = [found[item.id] for item in self.loads.feeding(node) if item.id in found]
                found[name] = TableLinks(
                    found[name].database,
                    found[name].name,
                    parts=frozenset(table for own in read for table in (own.name, *own.parts)),
                    hidden_reads=next((own.hidden_reads for own in read if own.hidden_reads), ""),
                    reads_elsewhere=any(own.reads_elsewhere for own in read),
                )
        return found

    def _sequence(self) -> list[str]:
        """Lists the targets in an order that keeps the known reasons, and the precautions that go with them."""
        known = self._waits([edge for edge in self.edges if not edge.is_precaution])
        precautions = grouped((edge.waiting, edge.wait.target) for edge in self.edges if edge.is_precaution)
        waits = {name: {*precautions.get(name, ()), *(wait.target for wait in known[name])} for name in known}
        sequence = []
        while waits:
            name = next((name for name, own in waits.items() if waits.keys().isdisjoint(own)), None)
            if name is None:
                # What the first of the rest is known to wait for goes ahead of its precautions.
                name = next(iter(waits))
                while earlier := [wait.target for wait in known[name] if wait.target in waits]:
                    name = earlier[0]
            sequence.append(name)
            del waits[name]
        return sequence

    def _find_edges(self, settings: Mapping[str, Mapping[str, str]], links: Mapping[str, TableLinks]) -> None:
        self.edges, self.changing = [], set()
        for name in self.positions:
            self.edges += [_Edge(reader, Wait(name, "it reads it")) for reader in self.readers.get(name, ())]
        self._add_same_addresses(settings)
        self._add_linked_tables(links)
        self._add_hidden_reads(links)
        self._add_hidden_writes(links)

    def _add_same_addresses(self, settings: Mapping[str, Mapping[str, str]]) -> None:
        addresses: list[tuple[str, ObjectAddress]] = []
        for name, nodes in grouped((node.connection, node) for node in self.stored.values()).items():
            if connection := self.loads.connections.get(name):
                own = _by_parts(settings.get(name) or self._written_settings(connection))
                book = AddressBook(connection, own, self.loads.folder)
                addresses += [(node.id, book.of(table)) for node in nodes for table in tables_read(node.object)]
        by_node = dict(addresses)
        writers = Writers({name: by_node[name] for name in self.positions if name in by_node})
        for name, address in addresses:
            for writer in writers.of(address):
                self._add_overlap(name, writer, is_same=True)

    def _written_settings(self, connection: Connection) -> dict[str, str]:
        settings = dict(connection.config)
        for key, text in connection.config.items():
            with contextlib.suppress(Mistake):
                settings[key] = self.loads.variables.expand(text).text
        return settings

    def _add_linked_tables(self, links: Mapping[str, TableLinks]) -> None:
        written = {name: links[name] for name in self.positions if name in links}
        writers = grouped(
            ((own.database, table), name)
            for name, own in written.items()
            for table in ((own.name,) if name in self.views else (own.name, *own.parts))
        )

        def writers_of(database: str, tables: Iterable[tuple[str, ...]]) -> set[str]:
            return {writer for table in tables for writer in writers.get((database, table), ())}

        for name, own in links.items():
            for writer in writers_of(own.database, (own.name, *own.parts)):
                self._add_overlap(name, writer, is_same=links[writer].name == own.name)
        for name, own in written.items():
            for parent in writers_of(own.database, own.parents) - {name}:
                wait = Wait(parent, "it refers to it by a foreign key", needs_rows=False, is_parent=True)
                self.edges.append(_Edge(name, wait, "a foreign key refers to it, on a cycle in the spec's order"))

    def _add_overlap(self, name: str, writer: str, is_same: bool) -> None:
        """Orders the users of a node, some or all of whose rows a target writes."""
        if name == writer:
            return
        self.changing.add(name)
        if name in self.positions and (is_same or name not in self.views):
            self._keep_order(name, writer, "both write rows of one table")
        node = f"the {'source' if isinstance(self.stored[name], Source) else 'target'} {shown(name)}"
        wait = Wait(writer, f"{node} reads what it writes", sources=(name,))
        turned_reason = f"it writes what {node} must first read, by the spec's order"
        for reader in self.readers.get(name, ()):
            if reader == writer:
                continue
            if is_same or self.positions[writer] < self.positions[reader]:
                self.edges.append(_Edge(reader, wait, turned_reason))
            else:
                self._keep_order(reader, writer, turned_reason)

    def _add_hidden_reads(self, links: Mapping[str, TableLinks]) -> None:
        in_database = grouped((links[name].database, name) for name in self.positions if name in links)
        for name, own in links.items():
            if not (own.hidden_reads and name in self.readers):
                continue
            writers = self.positions if own.reads_elsewhere else in_database.get(own.database, [])
            for writer in writers:
                self.changing.add(name)
                for reader in self.readers[name]:
                    self._keep_order(reader, writer, _hidden(name, own.hidden_reads))

    def _add_hidden_writes(self, links: Mapping[str, TableLinks]) -> None:
        """A target whose load may touch any table runs alone among the users of its database."""
        for nodes in grouped((own.database, name) for name, own in links.items()).values():
            written = [name for name in nodes if name in self.positions]
            tables = [name for name in written if name not in self.views]
            causes = {
                name: cause for name in tables if (cause := links[name].hidden_writes or links[name].hidden_reads)
            }
            if not causes:
                continue
            first = min(map(self.positions.__getitem__, causes))
            users = set(written)
            for name in nodes:
                readers = self.readers.get(name, [])
                users.update(readers)
                if any(self.positions[reader] > first for reader in readers):
                    self.changing.add(name)
            last: str | None = None
            since_last: list[str] = []
            for user in sorted(users, key=self.positions.__getitem__):
                if last:
                    self._keep_order(last, user, _hidden(last, causes[last]))
                if user not in causes:
                    since_last.append(user)
                    continue
                for earlier in since_last:
                    self._keep_order(earlier, user, _hidden(user, causes[user]))
                last, since_last = user, []

    def _keep_order(self, one: str, other: str, reason: str) -> None:
        if one != other:
            earlier, later = sorted((one, other), key=self.positions.__getitem__)
            self.edges.append(_Edge(later, Wait(earlier, reason, needs_rows=False), is_precaution=True))

    def _is_backward(self, edge: _Edge) -> bool:
        return self.positions[edge.wait.target] > self.positions[edge.waiting]

    def _waits(self, edges: Sequence[_Edge]) -> dict[str, tuple[Wait, ...]]:
        cycles = {}
        if any(map(self._is_backward, edges)):
            cycles = strong_components([(edge.waiting, edge.wait.target) for edge in edges])
        found: dict[str, dict[str, list[Wait]]] = {name: {} for name in self.positions}
        for edge in edges:
            waiting, wait, turned_reason, _ = edge
            if self._is_backward(edge) and cycles[waiting] == cycles[wait.target]:
                waiting, wait = wait.target, Wait(waiting, turned_reason, needs_rows=False)
            found[waiting].setdefault(wait.target, []).append(wait)
        return {
            name: tuple(_joined(own[other]) for other in sorted(own, key=self.positions.__getitem__))
            for name, own in found.items()
        }


def _hidden(name: str, cause: str) -> str:
    return f"{shown(name)} {cause}, so the spec's order is kept"


def _joined(waits: list[Wait]) -> Wait:
    """One wait in place of several for the same target, with the strongest reason."""
    strongest = max(waits, key=lambda wait: (wait.needs_rows, not wait.is_parent))
    return strongest._replace(sources=tuple(dict.fromkeys(name for wait in waits for name in wait.sources)))


def _readers(loads: Loads, targets: Sequence[Target]) -> dict[str, list[str]]:
    behind: dict[str, set[str]] = {}
    for name, node in loads.nodes.items():
        if isinstance(node, Transform):
            behind[name] = {stored for item in node.inputs for stored in behind.get(item, ())}
        else:
            behind[name] = {name}
    checked = grouped((check.task, name) for check in loads.checks for name in check.reads)
    readers: dict[str, list[str]] = {}
    for target in targets:
        read = {stored for name in (target.input, *checked.get(target.id, ())) for stored in behind.get(name, ())}
        for name in read - {target.id}:
            readers.setdefault(name, []).append(target.id)
    return readers


def database_address(connection: Connection, loads: Loads) -> object:
    """Is equal for two connections whose settings lead to one database. It opens neither."""
    settings = dict(connection.config)
    with contextlib.suppress(Mistake):
        settings = settings_of(connection, loads)
    return AddressBook(connection, _by_parts(settings), loads.folder).of("").home


def _by_parts(settings: Mapping[str, str]) -> Mapping[str, str]:
    """Spells a server's URL as its host, port and database, so that it does not matter who connects, or how."""
    try:
        url = urlsplit(settings.get("url", ""))
        parts = {"host": url.hostname, "port": url.port, "database": unquote(url.path[1:])}
    except ValueError:
        return settings
    if not url.hostname:
        return settings
    given = {key: str(value) for key, value in parts.items() if value}
    return given | {key: value for key, value in settings.items() if key != "url"}
