"""Plans a run of a spec, once and as data. The run, the dry run and the DAG all read that plan."""

from collections.abc import Collection, Hashable, Mapping
from typing import NamedTuple, get_args

from tidegate.connectors.registry import FILES, backend_of
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown, suggestion
from tidegate.loads.cursors.positions import Position, Range, has_offset, parse_position
from tidegate.loads.ordering import Order, Wait, implied_order
from tidegate.loads.placement import placement_of, unrunnable_code
from tidegate.loads.sandbox.redirecting import in_sandbox, state_name
from tidegate.plan.graph import Plan
from tidegate.plan.loads import Loads, Node, Source, Target, TargetCheck, Transform
from tidegate.plan.placement import Placement
from tidegate.plan.results import OldRows, RunOptions
from tidegate.sql.analysis.functions import is_volatile, uses_chance

DEFAULT_JOBS = 4


class LoadTask(NamedTuple):
    """One target's load, with all that can be decided about it before any connection is open."""

    target: Target
    # The other targets of the run that must end first.
    after: tuple[Wait, ...]
    # What its load and its checks read or compute, inputs first.
    nodes: tuple[Node, ...]
    # Among them those of targets upstream which run after this one.
    checks: tuple[TargetCheck, ...]
    placement: Placement
    incremental_sources: tuple[Source, ...]
    # None in an ordinary run, and for a target with no incremental source.
    backfill: Range | None

    @property
    def doubles_if_repeated(self) -> bool:
        """Whether it appends rows that no cursor would keep a second load from appending again."""
        return self.target.mode.doubles_rows and not self.incremental_sources


class RunPlan(NamedTuple):
    """What one run of a spec does."""

    # What the targets' state calls it.
    pipeline: str
    # With a sandbox in place of the targets, if the options name one.
    loads: Loads
    options: RunOptions
    # In the spec's order, which is also that of the run's messages.
    tasks: tuple[LoadTask, ...]
    # The tasks that read or compute each node, by the ids of both.
    readers: Mapping[str, frozenset[str]]
    # The sources that the run's own targets may change, and the targets that another one may.
    changing_nodes: frozenset[str]
    environment: str = ""

    @property
    def targets(self) -> list[Target]:
        return [task.target for task in self.tasks]

    @property
    def jobs(self) -> int:
        return min(self.options.jobs or DEFAULT_JOBS, len(self.tasks))

    @property
    def order(self) -> Order:
        return Order({task.target.id: task.after for task in self.tasks}, self.changing_nodes)

    def with_order(self, order: Order) -> "RunPlan":
        tasks = tuple(task._replace(after=order.waits[task.target.id]) for task in self.tasks)
        return self._replace(tasks=tasks, changing_nodes=order.changing_nodes)

    def only(self, targets: Collection[str]) -> "RunPlan":
        """The same run for some of its targets. The others count as ended."""
        tasks = tuple(
            task._replace(after=tuple(wait for wait in task.after if wait.target in targets))
            for task in self.tasks
            if task.target.id in targets
        )
        readers = {name: left for name, ids in self.readers.items() if (left := ids.intersection(targets))}
        return self._replace(tasks=tasks, readers=readers)

    def moment_of(self, task: LoadTask, node: Node) -> Hashable:
        """Tells apart the tasks that read a node before and after one of the run's own targets has changed it.

        Tasks that share a transform such as `uuid()` share one reading, since a second would give other values.
        """
        if node.id not in self.changing_nodes:
            return None
        groups = [
            tasks
            for name, tasks in self.readers.items()
            if len(tasks) > 1 and may_vary(self.loads.nodes[name]) and node in self.loads.behind(name)
        ]
        sharing = {task.target.id}
        while joined := [tasks for tasks in groups if tasks & sharing and tasks - sharing]:
            sharing = sharing.union(*joined)
        if len(sharing) > 1:
            return "with", frozenset(sharing)
        return "after", frozenset(wait.target for wait in task.after)

    def may_pass_through(self, task: LoadTask) -> bool:
        """Whether a task copies a table from another connection into PostgreSQL, so that no row need be decoded.

        The local engine reads a source that several targets need, since it does so only once.
        """
        source, target = self.loads.nodes[task.target.input], task.target
        if not isinstance(source, Source) or source.null_values or source.connection == target.connection:
            return False
        if source.is_captured or any(check.quarantines for check in task.checks):
            return False
        if self.options.engine == "spark" or any(isinstance(node, Transform) for node in task.nodes):
            return False
        reading, writing = (self.loads.connections[node.connection].type for node in (source, target))
        return writing == "postgres" and bool(backend_of(reading).pipe) and len(self.readers[source.id]) == 1

    def stored_nodes(self) -> list[Source | Target]:
        """The sources and targets that the run reads or writes."""
        used = {*self.readers, *(task.target.id for task in self.tasks)}
        return [node for node in self.loads.nodes.values() if node.id in used and isinstance(node, Source | Target)]


def may_vary(node: Node) -> bool:
    """Whether a node is a transform that may give other rows each time, from the same inputs."""
    if not isinstance(node, Transform) or not node.code:
        return False
    return node.type == "python" or is_volatile(node.code.original)


def plan_run(plan: Plan, options: RunOptions) -> RunPlan:
    """Plans a run of a valid spec. Raises a Mistake for options that do not fit it. It opens no connection."""
    assert plan.loads
    if options.resume:
        raise Mistake("bad-value", "--resume is for step files", "leave it out: a load goes on from its watermark")
    if options.jobs is not None and options.jobs < 1:
        raise Mistake("bad-value", f"invalid jobs: {options.jobs}", "write a number from 1 up")
    loads = in_sandbox(plan.loads, options, _targets(plan.loads, options)) if options.has_sandbox else plan.loads
    targets = _targets(loads, options)
    if options.has_sandbox and (problems := unrunnable_code(loads, targets)):
        hint = f"run it without --sandbox{'' if options.sandbox else '-schema'}, or write it in DuckDB's dialect"
        raise Mistake(problems[0].rule, problems[0].message, hint)
    _check_old_rows(loads, targets, options)
    _check_forward_only(loads, targets, options)
    _check_allow_deletes(targets, options)
    backfill = _backfill(options)
    checks: dict[str, list[TargetCheck]] = {}
    for check in loads.checks:
        checks.setdefault(check.task, []).append(check)
    tasks = tuple(_task(loads._replace(checks=tuple(checks.get(t.id, ()))), t, backfill) for t in targets)
    readers: dict[str, set[str]] = {}
    for task in tasks:
        for node in task.nodes:
            readers.setdefault(node.id, set()).add(task.target.id)
    frozen = {name: frozenset(ids) for name, ids in readers.items()}
    tasks = tuple(_sharing_chance(task, frozen) for task in tasks)
    environment = plan.header.environment if plan.header else ""
    unordered = RunPlan(state_name(plan.name, options), loads, options, tasks, frozen, frozenset(), environment)
    return unordered.with_order(implied_order(loads, targets))


def _task(loads: Loads, target: Target, backfill: Range | None) -> LoadTask:
    """`loads` has only this target's checks."""
    read = [target.input, *(name for check in loads.checks for name in check.reads)]
    nodes = {node.id: node for name in read for node in loads.behind(name) if node.id != target.id}
    sources = tuple(loads.incremental_sources(target))
    placement = placement_of(loads, target)
    return LoadTask(target, (), tuple(nodes.values()), loads.checks, placement, sources, backfill if sources else None)


def _sharing_chance(task: LoadTask, readers: Mapping[str, frozenset[str]]) -> LoadTask:
    """Keeps a load out of its database if it shares SQL such as `uuid()`, which runs there once for each target."""
    if task.placement.obstacle:
        return task
    for name, code in task.placement.codes.items():
        if len(readers[name]) > 1 and uses_chance(code.original):
            obstacle = f"several targets need the same random values of {shown(name)}"
            return task._replace(placement=task.placement._replace(obstacle=obstacle))
    return task


def _check_old_rows(loads: Loads, targets: list[Target], options: RunOptions) -> None:
    if options.old_rows is None:
        return
    if options.old_rows not in get_args(OldRows):
        raise Mistake("bad-value", f"--old-rows cannot be {shown(options.old_rows)}", "use keep or replace")
    # Files may share rows with each other, also when all of them are read.
    may_share_rows = any(
        source.load_mode == "incremental" and loads.connections[source.connection].type == FILES
        for target in filter(loads.counts_rows, targets)
        for source in loads.incremental_sources(target)
    )
    if (options.full_refresh and not may_share_rows) or not any(map(loads.incremental_sources, targets)):
        raise Mistake("bad-value", "--old-rows has no effect where every source is read in full", "leave it out")


def _check_forward_only(loads: Loads, targets: list[Target], options: RunOptions) -> None:
    if not options.forward_only:
        return
    if options.full_refresh:
        raise Mistake("bad-value", "--forward-only keeps the old rows, which --full-refresh rebuilds", "choose one")
    # A DAG gives its params to each of its tasks.
    if options.origin != "airflow" and not any(map(loads.incremental_sources, targets)):
        raise Mistake("bad-value", "--forward-only has no effect where every source is read in full", "leave it out")


def _check_allow_deletes(targets: list[Target], options: RunOptions) -> None:
    may_remove = any(target.removes_keys or target.mode.when_missing is not None for target in targets)
    # A DAG gives its params to each of its tasks.
    if options.allow_deletes and not may_remove and options.origin != "airflow":
        raise Mistake("bad-value", "--allow-deletes has no effect, as no target removes keys", "leave it out")


def _targets(loads: Loads, options: RunOptions) -> list[Target]:
    by_name = {target.id.casefold(): target for target in loads.targets}
    for name in options.targets:
        if name.casefold() not in by_name:
            hint = suggestion(name, (target.id for target in loads.targets), "targets")
            raise Mistake("unknown-target", f"there is no target {shown(name)}", hint)
    wanted = {name.casefold() for name in options.targets} or by_name.keys()
    targets = [target for name, target in by_name.items() if name in wanted]
    if options.start is None and options.end is None:
        return targets
    if not any(map(loads.incremental_sources, targets)):
        raise Mistake("bad-backfill", "there is no incremental source to backfill", "leave --from and --to out")
    # Appending a full source once more would double it.
    return [target for target in targets if not target.mode.doubles_rows or loads.incremental_sources(target)]


def _backfill(options: RunOptions) -> Range | None:
    if options.start is None and options.end is None:
        return None
    if options.full_refresh:
        raise Mistake("bad-backfill", "a full refresh reads everything", "leave it out, or --from and --to")
    start, end = _position("--from", options.start), _position("--to", options.end)
    if start is not None and end is not None and (type(start) is not type(end) or start >= end):  # type: ignore[operator]
        raise Mistake("bad-backfill", "--from must come before --to", "the rows at --to itself are left out")
    return Range(start, end, has_offsets=(has_offset(options.start), has_offset(options.end)))


def _position(flag: str, text: str | None) -> Position | None:
    try:
        return None if text is None else parse_position(text)
    except (ValueError, OverflowError):
        hint = "write a number, a date such as 2026-01-31, or a time such as 2026-01-31T06:00Z"
        raise Mistake("bad-value", f"cannot read {flag} {shown(text or '')}", hint) from None
