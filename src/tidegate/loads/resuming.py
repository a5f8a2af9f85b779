"""Works out from a target's state where its load starts, and the state that the load leaves for the next one."""

from dataclasses import replace
from typing import NamedTuple

from tidegate.connectors.connector import Change, Destination
from tidegate.connectors.dialect import Dialect
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown
from tidegate.loads.batch import Batch
from tidegate.loads.planner import LoadTask, RunPlan
from tidegate.loads.preparing import Start
from tidegate.loads.state import PipelineState, State, cursors_for, fresh_cursors, own_columns, parse_state
from tidegate.plan import types
from tidegate.plan.loads import Target
from tidegate.plan.write_mode import all_modes


class Prepared(NamedTuple):
    """A load that is ready to be written."""

    batch: Batch
    change: Change
    # What the state will say of this pipeline.
    record: PipelineState
    # Whether the target's unknown rows may still be among those that a later run reads.
    leaves_unknown_rows: bool
    # For the summary, such as why a source was read again.
    notes: tuple[str, ...] = ()


def starting_point(
    plan: RunPlan, task: LoadTask, destination: Destination, dialect: Dialect, was_emptied: bool
) -> Start:
    """Finds where a load starts from. A target that was dropped or emptied starts afresh.

    `was_emptied` decides for a target with no rows whose state does not say whether a trigger routes them.
    """
    target, sources, options = task.target, list(task.incremental_sources), plan.options
    start = Start(State(), None, fresh_cursors(sources), options.full_refresh, task.backfill, options.old_rows)
    if (columns := destination.columns()) is None:
        return start
    state = _stored_state(destination, start.rebuilds)
    _refuse_view(state, destination, target)
    state = replace(state, made=own_columns(state, columns, dialect))
    record, has_rows = state.pipelines.get(plan.pipeline), destination.has_rows()
    start = start._replace(state=state, record=record, has_rows=has_rows, stored=state)
    if state.routes_rows is not None:
        was_emptied = not state.routes_rows
    is_emptied = was_emptied and not has_rows
    keeps_history = record is not None and record.has_history_foreign_to(target)
    if is_emptied or (start.rebuilds and not keeps_history):
        return _afresh(start, plan.pipeline)._replace(is_guessed=is_emptied and state.routes_rows is None)
    if has_rows and not state.pipelines:
        start = start._replace(state=replace(state, unknown_rows=state.unknown_rows or "found"))
    counts_rows = plan.loads.counts_rows(target)
    if counts_rows and sources and options.old_rows != "keep":
        destination.refuse_lost_state()
    return start._replace(cursors=cursors_for(state, plan.pipeline, target, sources, counts_rows))


def _refuse_view(state: State, destination: Destination, target: Target) -> None:
    """Stops at a view that a target once made. Rows that are written to it would go into the table that it reads."""
    modes = (all_modes().get(record.write_mode) for record in state.pipelines.values())
    if not any(mode and mode.is_view for mode in modes):
        return
    if destination.is_view():
        message = f"{shown(target.object)} is a view"
        raise Mistake("unsafe-target", message, "drop the view, or name a table", argument="object")


def _stored_state(destination: Destination, rebuilds: bool) -> State:
    """Reads the target's state. A rebuild does without one that is damaged."""
    try:
        return parse_state(destination.state())
    except Mistake as mistake:
        if rebuilds and mistake.rule == "bad-state":
            return State()
        raise


def _afresh(start: Start, pipeline: str) -> Start:
    """Forgets every cursor, and keeps what is known of the columns and of the sources' sizes."""
    state = replace(start.state, pipelines={}, unknown_rows=None, dag_runs=None)
    if not start.record:
        return start._replace(state=state)
    old = start.record
    record = PipelineState(old.write_mode, old.columns, {}, old.sizes, logic=old.logic)
    record = replace(record, lost_columns=old.lost_columns, input_columns=old.input_columns)
    return start._replace(state=replace(state, pipelines={pipeline: record}), record=record)


def next_state(pipeline: str, start: Start, prepared: Prepared, routes_rows: bool) -> State:
    """Gives the state that commits with a load's rows."""
    state, change = start.state, prepared.change
    new = {column.name for column in (*change.created, *change.added)}
    pairs = zip(prepared.batch.rows.columns, change.rows.columns, strict=True)
    given = {held.name: column.type for column, held in pairs}
    untyped = [
        name
        for name in dict.fromkeys([*state.untyped, *given])
        if given.get(name, types.EMPTY) == types.EMPTY and (name in new or name in state.untyped)
    ]
    made = {name: native for name, native in (state.made or {}).items() if name not in change.dropped}
    for column in (*change.created, *change.added, *change.retyped):
        if column.name in new or column.name in made:
            made[column.name] = column.native
    others = {} if change.clears else state.pipelines
    unknown_rows = state.unknown_rows if prepared.leaves_unknown_rows else None
    following = State({**others, pipeline: prepared.record}, untyped, made, routes_rows, unknown_rows)
    return replace(following, comments=start.stored.comments, dag_runs=state.dag_runs)
