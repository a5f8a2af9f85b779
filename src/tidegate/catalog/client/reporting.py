"""Tells the catalog and OpenLineage of a run. Neither can stop it."""

from collections.abc import Callable
from typing import Protocol

from tidegate.catalog.client.record import RunRecord
from tidegate.catalog.client.remote import BAD_KEY, UNAVAILABLE, Catalog
from tidegate.catalog.client.run_reports import RunReports
from tidegate.document.diagnostic import Diagnostic, Mistake
from tidegate.document.nodes import Place
from tidegate.formats.extras import require_extra
from tidegate.plan.graph import Plan
from tidegate.plan.loads import Transform
from tidegate.plan.results import Loaded, RunOptions, RunResult, stopped_by

Run = Callable[[list[Diagnostic], RunOptions], RunResult]


class Listener(Protocol):
    """A system that is told of a run."""

    def advance(self, record: RunRecord) -> None:
        """The run has begun, or a target has had its turn."""

    def finish(self, record: RunRecord) -> None: ...


def reported(
    run: Run, plan: Plan, diagnostics: list[Diagnostic], options: RunOptions, catalog: Catalog | None, lineage_url: str
) -> RunResult:
    record = RunRecord(plan, options, diagnostics)
    audience = _Audience(record)
    if catalog and plan.header:
        audience.listeners.append(RunReports(catalog))
    if lineage_url and (plan.loads or plan.steps):
        audience.add_openlineage(lineage_url)
    try:
        watched = options._replace(adapt=audience.on_plan, on_loaded=audience.on_loaded)
        record.result = run(_without_needless_lookups(diagnostics, record), watched)
    except BaseException as error:
        # Airflow stops a task with exceptions of its own, which are no Exception either.
        record.is_interrupted = not isinstance(error, Exception)
        record.result = stopped_by(error)
        raise
    finally:
        audience.finish()
    return record.result._replace(diagnostics=(*record.result.diagnostics, *audience.warnings()))


class _Audience:
    """Passes a run's progress on to its listeners, and drops one that fails."""

    def __init__(self, record: RunRecord) -> None:
        self.record = record
        self.listeners: list[Listener] = []
        self._failures: list[Mistake] = []

    def add_openlineage(self, url: str) -> None:
        try:
            require_extra("openlineage.client", "openlineage", "run's lineage report")
        except Mistake as mistake:
            self._failures.append(mistake)
        else:
            from tidegate.catalog.client.openlineage.sending import Events

            self.listeners.append(Events(url))

    def on_plan(self, plan: Plan) -> Plan:
        # A deployment brings addresses and secrets of its own.
        adapt = self.record.options.adapt
        self.record.plan = adapt(plan) if adapt else plan
        self._tell(lambda listener: listener.advance(self.record))
        return self.record.plan

    def on_loaded(self, loaded: Loaded) -> None:
        self.record.add(loaded)
        if self.record.options.on_loaded:
            self.record.options.on_loaded(loaded)
        self._tell(lambda listener: listener.advance(self.record))

    def finish(self) -> None:
        self._tell(lambda listener: listener.finish(self.record))

    def warnings(self) -> list[Diagnostic]:
        """None for a catalog whose failure is among the errors already."""
        said = {item.rule for item in self.record.errors}
        found = (Place().report(mistake, "warning") for mistake in self._failures if mistake.rule not in said)
        return self.record.plan.secrets.hide_in(found)

    def _tell(self, call: Callable[[Listener], None]) -> None:
        for listener in list(self.listeners):
            try:
                call(listener)
            except Mistake as mistake:
                self.listeners.remove(listener)
                self._failures.append(mistake)


def _without_needless_lookups(diagnostics: list[Diagnostic], record: RunRecord) -> list[Diagnostic]:
    """A connection that the catalog could not give does not stop targets that do without it."""
    if not (loads := record.plan.loads) or not (record.options.targets and record.targets):
        return diagnostics
    needed = map(loads.nodes.__getitem__, loads.needed_for(record.targets))
    if any(not isinstance(node, Transform) and node.connection not in loads.connections for node in needed):
        return diagnostics
    return [item for item in diagnostics if item.rule not in (UNAVAILABLE, BAD_KEY)]
