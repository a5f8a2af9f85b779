"""Looks into a sandbox before a run: which inputs it lacks, and whether all that is in it is a sandbox's."""

import contextlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from tidegate.connectors.addresses import Writers, address_of
from tidegate.connectors.registry import FILES
from tidegate.connectors.selection import has_users_sql
from tidegate.connectors.sql_database import SqlDatabase
from tidegate.document.diagnostic import Diagnostic, Mistake
from tidegate.document.nodes import Place
from tidegate.document.wording import listed, shown
from tidegate.loads.connections import settings_of, used_for
from tidegate.loads.ordering import database_address, linked_order
from tidegate.loads.planner import RunPlan, plan_run
from tidegate.loads.sandbox.redirecting import ANOTHER_SCHEMA, name_parts, stale_source, state_name, written_sources
from tidegate.loads.scope import NodeLowering
from tidegate.loads.state import parse_state
from tidegate.loads.status import looking_at
from tidegate.plan.graph import Plan
from tidegate.plan.loads import Loads, Source, Target
from tidegate.plan.results import RunOptions


def surveyed(plan: Plan, options: RunOptions) -> tuple[RunOptions, list[Diagnostic]]:
    """Adds to the options the inputs to read from production, and gives notes on how the run differs from a real one.

    It writes nothing. Raises a Mistake if the run could change production.
    """
    assert plan.loads
    written = written_sources(plan.loads)
    if options.targets:
        options = options._replace(targets=_with_views_between(plan.loads, written, options.targets))
    real, run_plan = plan.loads, plan_run(plan, options._replace(from_production=()))
    selected = _targets(real, [target.id for target in run_plan.targets])
    inputs = _inputs(real, written, selected)
    missing: list[str] = []
    opaque: list[str] = []
    # A file's run opens no database that it would not read anyway.
    asked = used_for(real, selected) if options.sandbox_schema else _read_databases(real, run_plan, selected)
    if inputs or asked:
        with looking_at(run_plan.loads, run_plan.targets if inputs or options.sandbox_schema else ()) as scope:
            survey = _Survey(scope, real, run_plan)
            if options.sandbox_schema:
                survey.refuse_production(selected)
            opaque = survey.opaque_sources(selected, asked)
            missing = [target.id for target in inputs if not survey.has(target)]
    kept = [target.id for target in inputs if target.id not in missing]
    found = [Place().report(Mistake("sandbox", text), "note") for text in _differences(real, selected, missing, kept)]
    if opaque:
        message = f"these sources read production's tables, even any that this run loads: {listed(opaque)}"
        found.append(Place().report(Mistake("sandbox", message, "read a target by its id"), "warning"))
    return options._replace(from_production=tuple(missing)), found


def _read_databases(real: Loads, plan: RunPlan, selected: Sequence[Target]) -> list[str]:
    """The connections of the sources that may be in one database with these targets, and of those targets."""
    sources = (node for node in plan.stored_nodes() if isinstance(node, Source))
    read = {node.connection for node in sources if node.connection in real.connections}
    homes = {_home(real, name) for name in read} if len(selected) > 1 else set()
    written = {target.connection for target in selected if _home(real, target.connection) in homes}
    shared = {_home(real, name) for name in written}
    return sorted(written | {name for name in read if _home(real, name) in shared})


def _home(loads: Loads, name: str) -> object:
    return database_address(loads.connections[name], loads)


def _with_views_between(loads: Loads, written: Mapping[str, Sequence[str]], ids: Sequence[str]) -> tuple[str, ...]:
    """Adds the views through which one of these targets reads another. In a real run they show the new rows."""
    views: list[Target] = []
    while new := [other for other in _inputs(loads, written, [*_targets(loads, ids), *views]) if other.mode.is_view]:
        views += new
    found = set(ids)
    reads = {view.id: {other.id for other in _inputs(loads, written, [view])} for view in views}
    while between := {name for name, own in reads.items() if own & found} - found:
        found |= between
    return tuple(target.id for target in _targets(loads, found))


def _targets(loads: Loads, ids: Iterable[str]) -> list[Target]:
    wanted = set(ids)
    return [target for target in loads.targets if target.id in wanted]


def _inputs(loads: Loads, written: Mapping[str, Sequence[str]], selected: Sequence[Target]) -> list[Target]:
    """The other targets that loading these reads, by their ids or through one of the `written` sources."""
    needed = loads.needed_for(selected)
    needed |= {writer for name, writers in written.items() if name in needed for writer in writers}
    return _targets(loads, needed - {target.id for target in selected})


def _differences(loads: Loads, selected: Sequence[Target], missing: list[str], kept: list[str]) -> Iterator[str]:
    if missing:
        yield f"not in the sandbox, so read from production: {listed(missing)}"
    if kept:
        yield f"read from the sandbox, as an earlier run left them: {listed(kept)}"
    if finished := [target.id for target in selected if target.after_sql]:
        yield f"a sandbox runs no after_sql, so it is left out of: {listed(finished)}"
    loaded = {target.id for target in selected}
    if unrun := [check.id for check in loads.checks if check.runs_after in loaded and check.target in missing]:
        yield f"not run, as their own targets are production's: {listed(unrun)}"


class _Survey:
    """Asks the databases about the places that a run's targets have in the sandbox."""

    def __init__(self, scope: NodeLowering, real: Loads, plan: RunPlan) -> None:
        self.scope = scope
        self.connections = scope.connections
        self.real = real
        self.plan = plan
        self.schema = plan.options.sandbox_schema or ""

    def has(self, target: Target) -> bool:
        """Whether a target has been loaded into the sandbox. Raises a Mistake if anything else is in its place."""
        copy = self.plan.loads.nodes[target.id]
        assert isinstance(copy, Target)
        if (copy.connection, copy.object) == (target.connection, target.object):
            return False
        self.scope.at(copy)
        if self.connections.stored_columns(copy) is None:
            return False
        if not self.schema:
            return True
        connector = self.connections.connector(copy)
        loaders = parse_state(connector.stored_state(copy.object)).pipelines
        if list(loaders) == [self.plan.pipeline]:
            return True
        # Where DDL cannot be undone, a first load that fails leaves an empty table.
        undoes_ddl = isinstance(connector, SqlDatabase) and connector.has_transactional_ddl
        if not (loaders or undoes_ddl or connector.writes_in_engine or connector.row_count(copy.object)):
            return False
        message = f"{copy.object} exists, and no sandbox run of this pipeline made it"
        raise Mistake("bad-sandbox", message, ANOTHER_SCHEMA)

    def refuse_production(self, selected: Sequence[Target]) -> None:
        """Raises a Mistake if production would notice the run."""
        for target in {target.connection: target for target in selected}.values():
            self.scope.at(target)
            if self.real.connections[target.connection].type != FILES and not self.connections.is_unmade_file(target):
                self._refuse_searched_schema(target)
                self._refuse_loaded_schema(target)
                self._refuse_replicated_schema(target)
        self._refuse_read_files()
        for target in selected:
            self.has(target)

    def _in_use(self, why: str) -> Mistake:
        return Mistake("bad-sandbox", f"production uses {shown(self.schema)}: {why}", ANOTHER_SCHEMA)

    def _refuse_searched_schema(self, target: Target) -> None:
        """A table there would be found in place of production's, by a name without a schema."""
        for node in self.real.nodes.values():
            if not isinstance(node, Source | Target) or node.connection != target.connection:
                continue
            if has_users_sql(node.object) or len(name_parts(self.real, node, node.object)) == 1:
                if self.schema.casefold() in map(str.casefold, self.connections.connector(target).searched_schemas()):
                    raise self._in_use(f"the table of {shown(node.id)} is looked for there")
                return

    def _refuse_loaded_schema(self, target: Target) -> None:
        """Finds the targets of other pipelines."""
        connector = self.connections.connector(target)
        listing = connector.list_tables(lambda name, _: name.casefold() == self.schema.casefold())
        own = {copy.object.casefold() for copy in self.plan.loads.targets}
        for name in map(connector.object_for, (*listing.tables, *listing.views) if listing else ()):
            if name.casefold() in own:
                continue
            for pipeline in parse_state(connector.stored_state(name)).pipelines:
                if not pipeline.endswith(state_name("", self.plan.options)):
                    raise self._in_use(f"the pipeline {shown(pipeline)} loads {name}")

    def _refuse_replicated_schema(self, target: Target) -> None:
        """A wildcard would take the sandbox's tables for new ones to copy."""
        for replication in self.real.replications:
            first = self.real.nodes.get(next(iter(replication.replicas), ""))
            if isinstance(first, Target) and replication.choice.covers(self.schema, ""):
                source = self.real.nodes[first.input]
                assert isinstance(source, Source)
                if self._database_of(source) == self._database_of(target):
                    raise self._in_use(f"'replicate' would copy its tables from {shown(replication.origin)}")

    def _database_of(self, node: Source | Target) -> str:
        links = self.connections.connector(node).table_links([node.object]).get(node.object)
        return links.database if links else node.connection

    def _refuse_read_files(self) -> None:
        """A source that is a folder or a glob would take the sandbox's files for new ones."""
        files = {name: own for name, own in self.real.connections.items() if own.type == FILES}
        copies = [copy for copy in self.plan.targets if copy.connection in files]
        if not copies:
            return
        settings = {name: dict(own.config) for name, own in files.items()}
        for name, own in files.items():
            # One that the run leaves closed may lack its variables.
            with contextlib.suppress(Mistake):
                settings[name] = settings_of(own, self.real)
        stored = [node for node in self.real.nodes.values() if isinstance(node, Source | Target)]
        addresses = [
            (node.id, address_of(files[node.connection], settings[node.connection], node.object, self.real.folder))
            for node in (*copies, *stored)
            if node.connection in files
        ]
        writers = Writers(dict(addresses[: len(copies)]))
        for name, address in addresses[len(copies) :]:
            if found := writers.of(address):
                raise self._in_use(f"{shown(name)} covers the sandbox's file of {shown(found[0])}")

    def opaque_sources(self, selected: Sequence[Target], asked: Collection[str]) -> list[str]:
        """The sources that may show a selected target's rows, as a view may. Raises a Mistake for one known to."""
        if self.connections.unset_variables(asked):
            return []
        order = self.plan.order
        if len(selected) > 1:
            order = linked_order(self.real, selected, self.connections, asked)
        nodes = (self.real.nodes[name] for name in sorted(order.changing_nodes))
        unmoved = [node.id for node in nodes if isinstance(node, Source) and self.plan.loads.nodes[node.id] is node]
        for name, writers in order.awaited_sources.items():
            if name in unmoved:
                raise stale_source(name, writers[0])
        return unmoved
