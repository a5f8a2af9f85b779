"""Runs a spec with the real scheduler, against stand-ins of its targets, and tells what that did to each."""

import contextlib
import graphlib
import pkgutil
from collections.abc import Iterator, Mapping

from tidegate.connectors.connector import Connector
from tidegate.connectors.dialect import Dialect
from tidegate.connectors.duckdb.stand_ins import EngineStandIns
from tidegate.connectors.reader import Reader, Workspace
from tidegate.connectors.registry import backend_of
from tidegate.connectors.stand_ins import Caveat, FileCopies, NoStandIns, StandIns
from tidegate.connectors.storage.outputs import as_mistake
from tidegate.document.diagnostic import Diagnostic, Mistake, has_errors
from tidegate.document.wording import shown
from tidegate.engine.failures import failure_mistake
from tidegate.engine.inputs import Inputs
from tidegate.engine.session import Session
from tidegate.loads.batch import Batches
from tidegate.loads.connections import Connections, settings_of, used_for
from tidegate.loads.placement import unrunnable_code
from tidegate.loads.planner import RunPlan, plan_run
from tidegate.loads.preview.comparing import compared
from tidegate.loads.scheduler import Scheduler
from tidegate.loads.worker import Outcome
from tidegate.plan.database import QueryFailed
from tidegate.plan.graph import Plan
from tidegate.plan.loads import Connection, Source, Target, Transform
from tidegate.plan.modes.append import Append
from tidegate.plan.preview import CANNOT_PREVIEW, Preview, Previewed
from tidegate.plan.results import RunOptions
from tidegate.sql.analysis.functions import is_volatile


def preview(plan: Plan, options: RunOptions) -> Preview:
    """Previews a run of a valid spec. Raises a Mistake for options that do not fit it."""
    if not plan.loads:
        raise Mistake("bad-value", "preview is for specs, and a step file has no targets", "use run --dry-run")
    if options.has_sandbox or options.engine != "duckdb":
        raise Mistake("bad-value", "a preview takes no sandbox, and runs on the engine duckdb", "leave it out")
    with contextlib.ExitStack() as stack:
        session = stack.enter_context(contextlib.closing(Session(options.memory_limit, options.threads)))
        session.allow_spilling()
        # One session of a server has all its stand-ins, so the targets take turns.
        previewer = _Previewer(session, plan, options._replace(jobs=1, on_loaded=None), stack)
        result = previewer.run()
    unmasked = previewer.copies.unmasked
    return Preview(
        tuple(item._replace(message=unmasked(item.message)) for item in result.diagnostics),
        tuple(item._replace(message=unmasked(item.message)) for item in result.targets),
    )


class _StandInConnections(Connections):
    """A run's connections, of which some lead to stand-ins."""

    def __init__(self, plan: RunPlan, workspace: Workspace, stand_ins: Mapping[str, StandIns]) -> None:
        super().__init__(plan.loads, workspace)
        self.stand_ins = stand_ins
        self._written = plan.order.awaited_sources
        self.expect(plan)

    def bypasses_log(self, source: Source) -> bool:
        """No log has the changes of a stand-in."""
        return source.id in self._written and source.connection in self.stand_ins

    def dialect(self, node: Source | Target) -> Dialect:
        return own.dialect if (own := self.stand_ins.get(node.connection)) else super().dialect(node)

    def reader(self, node: Source | Target) -> Reader:
        if node.connection in self.stand_ins and node.connection not in self._open:
            self._open[node.connection] = self.stand_ins[node.connection].connector(self.workspace)
        return super().reader(node)

    def _first_connector(self, name: str) -> Reader:
        reader = super()._first_connector(name)
        if isinstance(reader, Connector):
            # A view that is read may call a function that writes.
            reader.forbid_writes()
        return reader


class _Previewer:
    """One preview, from making the stand-ins to comparing them."""

    def __init__(self, session: Session, plan: Plan, options: RunOptions, stack: contextlib.ExitStack) -> None:
        self.session = session
        self.plan = plan
        self.stack = stack
        self.real = plan_run(plan, options)
        self.loads = self.real.loads
        # The run's own session is emptied after each target.
        apart = stack.enter_context(contextlib.closing(session.another()))
        self.scope = Batches(apart, Inputs(apart, None, will_run=True), self.loads)
        self.copies = FileCopies(session.scratch_path)
        # By the ids of the connections that the run is given.
        self.stand_ins: dict[str, StandIns] = {}
        # By the id of each connection whose targets are copied into the engine: why they are.
        self.moved: dict[str, str] = {}
        self.caveats: dict[str, list[Caveat]] = {target.id: [] for target in self.real.targets}

    def run(self) -> Preview:
        if unset := self.scope.connections.unset_variables(used_for(self.loads, self.real.targets)):
            return Preview(tuple(unset))
        try:
            run_plan = self._with_stand_ins()
        except (Mistake, OSError) as error:
            self.scope.report(_as_ours(as_mistake(error) if isinstance(error, OSError) else error))
            return Preview(tuple(self.scope.diagnostics))
        if refused := unrunnable_code(run_plan.loads, run_plan.targets):
            return Preview(tuple(map(self._unrunnable_here, refused)))
        inputs = Inputs(self.session, None, will_run=True)
        with contextlib.closing(Scheduler(self.session, inputs, run_plan)) as scheduler:
            scope = scheduler.workers[0].scope
            scope.is_preview = True
            scheduler.connections = scope.connections = _StandInConnections(run_plan, scope, self.stand_ins)
            diagnostics = scheduler.validate()
            if has_errors(diagnostics):
                return Preview(tuple(diagnostics))
            self._note_stale_reads(scheduler.plan)
            outcomes = scheduler.run()
        for stand_ins in self.stand_ins.values():
            stand_ins.confirm()
        self.session.clear()
        result = self._outcome(scheduler.plan, outcomes)
        return result._replace(diagnostics=(*diagnostics, *result.diagnostics))

    def _with_stand_ins(self) -> RunPlan:
        """Makes the stand-ins, and plans the run that loads them."""
        # A check that waits for a later target opens its own target again, which need not be in the run.
        checked = {check.target for task in self.real.tasks for check in task.checks}
        written = [t for t in self.loads.targets if t.id in self.caveats or t.id in checked]
        for name in used_for(self.loads, self.real.targets):
            if first := next((target for target in written if target.connection == name), None):
                self.scope.at(first)
            # Another connection may lead to the same file.
            if first or "path" in backend_of(self.loads.connections[name].type).keys:
                self._open(self.loads.connections[name], has_targets=bool(first))
        copied = {target.id: self._redirected(target) for target in written}
        for target in written:
            self.scope.at(target)
            lacking = self.stand_ins[copied[target.id].connection].add(target.object, target.mode)
            for side in self.loads.side_objects(target):
                self.stand_ins[copied[target.id].connection].add(side, Append())
            self.caveats.get(target.id, []).extend([*self._left_out(target), *lacking])
        for node in self.real.stored_nodes():
            # Even reading a database file would keep a load out of it.
            if isinstance(node, Target) and self.scope.backend(node).has_one_writer and node not in written:
                self.stand_ins[node.connection].add(node.object, node.mode)
        for name, stand_ins in self.stand_ins.items():
            views = [
                target.object for target in self.loads.targets if target.connection == name and target.mode.is_view
            ]
            stand_ins.add_dependents(views)
        for target in self.real.targets:
            self.scope.at(target)
            self.stand_ins[copied[target.id].connection].remember(target.object)
            self.caveats[target.id] += self._doubts_of_sql(target)
        local = {_local_id(name): Connection(_local_id(name), "duckdb", {"path": name}) for name in self.moved}
        connections = {**self.loads.connections, **local}
        loads = self.loads._replace(connections=connections, nodes={**self.loads.nodes, **copied})
        options = self.real.options._replace(targets=tuple(self.caveats))
        return plan_run(self.plan._replace(loads=loads), options)

    def _open(self, connection: Connection, has_targets: bool) -> None:
        backend, name = backend_of(connection.type), connection.id
        if not (backend.stand_ins or has_targets):
            return
        backend.require_driver("type")
        arguments = (backend.connector_class(), name, settings_of(connection, self.loads), self.scope, self.copies)
        try:
            if not backend.stand_ins:
                raise NoStandIns(f"{backend.title or backend.name} cannot hold a private copy")
            stand_ins = pkgutil.resolve_name(backend.stand_ins)(*arguments)
        except NoStandIns as reason:
            self.moved[name] = str(reason)
            name, stand_ins = _local_id(name), EngineStandIns(*arguments)
        self.stand_ins[name] = self.stack.enter_context(contextlib.closing(stand_ins))

    def _redirected(self, target: Target) -> Target:
        """A target without what could reach beyond its stand-in."""
        target = target._replace(grants={}, after_sql=())
        if target.connection not in self.moved:
            return target
        mode = target.mode.as_table or target.write_mode
        return target._replace(connection=_local_id(target.connection), write_mode=mode, indexes=None)

    def _left_out(self, target: Target) -> Iterator[Caveat]:
        if target.after_sql:
            yield Caveat("its after_sql was not run")
        if target.grants:
            yield Caveat("its grants were not tried", may_mend_rows=False)
        if reason := self.moved.get(target.connection):
            text = f"it was loaded in DuckDB, without its own constraints, indexes and triggers, because {reason}"
            yield Caveat(text, may_mend_rows=False)

    def _doubts_of_sql(self, target: Target) -> Iterator[Caveat]:
        for node in self.loads.feeding(target):
            if not (isinstance(node, Transform) and node.type == "sql" and node.code):
                continue
            if is_volatile(node.code.original):
                text = f"{node.code.ref} uses the clock or chance, so the run may give other values"
                yield Caveat(text, may_mend_rows=False)
            if node.code.refusal and (stand_ins := self.stand_ins.get(target.connection)):
                yield from stand_ins.hidden_reads(node.code.original)

    def _unrunnable_here(self, refusal: Diagnostic) -> Diagnostic:
        reason = "; ".join(dict.fromkeys(self.moved.values()))
        hint = f"the preview runs in DuckDB, because {reason}; preview the other targets with --target"
        return refusal._replace(rule=CANNOT_PREVIEW, hint=hint)

    def _note_stale_reads(self, run_plan: RunPlan) -> None:
        """Notes each input that the run would change first, and that still gives the real database's rows."""
        for task in (*self.real.tasks, *run_plan.tasks):
            for wait in task.after:
                for name in wait.sources:
                    node = run_plan.loads.nodes[name]
                    assert isinstance(node, Source | Target)
                    self.caveats[task.target.id] += map(Caveat, self._misread(node, wait.target))

    def _misread(self, node: Source | Target, writer: str) -> Iterator[str]:
        stand_ins = self.stand_ins.get(node.connection)
        if not (stand_ins and stand_ins.shows_changes(node.object)):
            yield f"{shown(node.id)} was read as it is now, though {shown(writer)} would change it"
        elif isinstance(node, Source) and (node.filename_column or self.scope.keeps_ledger(node)):
            yield f"{shown(node.id)} was read from a copy of the file that {shown(writer)} writes, under another path"

    def _outcome(self, run_plan: RunPlan, outcomes: Mapping[str, Outcome]) -> Preview:
        """Compares the targets. Each inherits the caveats of those that it reads."""
        reads = {t.target.id: [wait.target for wait in t.after if wait.needs_rows] for t in run_plan.tasks}
        targets = {target.id: target for target in run_plan.targets}
        found: dict[str, Previewed] = {}
        reported: dict[str, list[Diagnostic]] = {}
        for name in graphlib.TopologicalSorter(reads).static_order():
            loaded, caveats = outcomes[name].loaded, self.caveats[name]
            for other in (other for other in reads[name] if self.caveats[other]):
                may_mend_rows = any(caveat.may_mend_rows for caveat in self.caveats[other])
                caveats.append(Caveat(f"it reads {shown(other)}, which has caveats", may_mend_rows))
            reported[name] = [_doubted(item, caveats) for item in outcomes[name].diagnostics]
            item = Previewed(name, loaded.status)
            if loaded.status == "loaded":
                item = self._compared(targets[name])
            elif any(each.rule == CANNOT_PREVIEW for each in reported[name]) or (
                loaded.status == "skipped" and any(found[other].status == "unknown" for other in reads[name])
            ):
                item = Previewed(name, "unknown", None, None, None)
            texts = tuple(dict.fromkeys([*(caveat.text for caveat in caveats), *item.caveats]))
            found[name] = item._replace(
                checks=loaded.checks, message=loaded.message, caveats=texts, set_aside=loaded.set_aside
            )
        diagnostics = (*(item for name in targets for item in reported[name]), *self.scope.diagnostics)
        return Preview(diagnostics, tuple(found[name] for name in targets))

    def _compared(self, target: Target) -> Previewed:
        stand_ins = self.stand_ins[target.connection]
        self.scope.at(target)
        try:
            before, after = stand_ins.images(target.object)
            assert after
            return compared(self.scope.session, stand_ins.dialect, target, before, after)
        except QueryFailed as failure:
            problem = failure_mistake(failure, f"comparing {shown(target.id)}", "the target is unchanged")
        except Mistake as mistake:
            problem = mistake
        problem.rule = CANNOT_PREVIEW
        self.scope.report(problem)
        return Previewed(target.id, "unknown", None, None, None)


def _local_id(connection: str) -> str:
    """No spec can give a connection this id."""
    return f"the copy of {connection}"


def _doubted(item: Diagnostic, caveats: list[Caveat]) -> Diagnostic:
    """Rows that a check or a constraint refuses may pass in the run, if a trigger or a statement mends them."""
    mending = next((caveat for caveat in caveats if caveat.may_mend_rows), None)
    if not (mending and item.severity == "error" and item.rule in ("check-failed", "database-error")):
        return item
    return item._replace(rule=CANNOT_PREVIEW, hint=f"the run may not fail here, because {mending.text}")


def _as_ours(mistake: Mistake) -> Mistake:
    """A database that refuses to copy a target may still let the run load it."""
    if mistake.rule in ("database-error", "io-error"):
        mistake.rule = CANNOT_PREVIEW
    return mistake
