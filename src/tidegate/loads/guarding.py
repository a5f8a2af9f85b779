"""Takes a load's batch through the guards, in their order, to the change and the state that it may commit."""

from dataclasses import replace
from typing import TYPE_CHECKING

from tidegate.connectors.connector import Change
from tidegate.loads.batch import Batch
from tidegate.loads.changes.gained_columns import GainedColumns
from tidegate.loads.changes.lost_columns import input_columns
from tidegate.loads.guards.reconciling import Reconciler
from tidegate.loads.guards.rewinding import Rewind
from tidegate.loads.guards.version_guard import VersionGuard
from tidegate.loads.preparing import Preparation
from tidegate.loads.resuming import Prepared
from tidegate.loads.state import PipelineState
from tidegate.plan.loads import Source, Transform

if TYPE_CHECKING:
    from tidegate.loads.deletes.finding import Deletes
    from tidegate.loads.quarantine.keeping import Keeper


def guarded(load: Preparation) -> Prepared:
    """Reads the batch and works out its change. Raises a Mistake where that would lose, double or undo rows."""
    start, executor = load.start, load.executor
    deletes, rewind, gained = _deletes(load), Rewind(load), GainedColumns(load)
    batch = gained.with_old_rows(rewind.read())
    sizes = load.sizes(batch)
    if deletes:
        batch = deletes.completed(batch)
    keeper = _keeper(load)
    if keeper and load.has_keys and not load.counts_rows:
        # Ahead of the guards, which keep a key's older version out.
        batch = keeper.with_released(batch)
    change = executor.written.change if executor.written else load.change(batch)
    makes_keys = _makes_keys(load, batch, change)
    if any(increment.files for increment in load.increments.values()):
        from tidegate.loads.guards.changed_files import FileGuard

        batch, change = FileGuard(load).settled(batch, change)
    is_partial = bool(start.state.unknown_rows) and (bool(start.backfill) or not executor.has_rows(batch.rows))
    batch, change, versions = _without_what_is_loaded(load, rewind, batch, change)
    if keeper and (load.counts_rows or not load.has_keys):
        # After the guards, which may read the batch anew, and know only the rows that the cursors have passed.
        batch, change = _with_released(keeper, batch, change)
    if deletes:
        batch, change = deletes.applied(batch, change)
    gained.refuse_old_values_in_files(batch)
    record = PipelineState(change.mode.name, [c.name for c in change.rows.columns], rewind.next_cursors(), sizes)
    record = gained.recorded(replace(record, lost_columns=[*change.nulled], input_columns=input_columns(load, batch)))
    record = replace(record, makes_keys=makes_keys)
    if deletes:
        record = replace(record, deletes=deletes.followed)
    if versions:
        record = replace(record, versions=versions[0], versions_from=versions[1])
    prepared = Prepared(batch, change, record, _is_append(load) and is_partial, rewind.notes())
    return keeper.kept(prepared) if keeper else prepared


def _keeper(load: Preparation) -> "Keeper | None":
    if not load.scope.loads.sets_rows_aside(load.target):
        return None
    from tidegate.loads.quarantine.keeping import Keeper

    return Keeper(load)


def _with_released(keeper: "Keeper", batch: Batch, change: Change) -> tuple[Batch, Change]:
    from tidegate.loads.guards.changed_files import FileGuard

    batch = keeper.with_released(batch, change)
    if not (keeper.release and keeper.release.rows):
        return batch, change
    FileGuard(keeper.load).count_added(batch._replace(rows=keeper.release.rows))
    replacing = {name: getattr(change, name) for name in ("clears", "replaces", "replaced_groups", "keeps_later")}
    return batch, keeper.load.change(batch)._replace(**replacing, present=change.present)


def _makes_keys(load: Preparation, batch: Batch, change: Change) -> bool:
    """Whether the target will hold keys that Python has made up, and that no row of its input has."""
    loads, target = load.scope.loads, load.target
    if load.record.makes_keys and load.start.has_rows and not load.start.rebuilds:
        return True
    transforms = [node for node in loads.feeding(target) if isinstance(node, Transform)]
    is_all_sql = all(node.type == "sql" and node.code and node.code.text for node in transforms)
    if is_all_sql or not loads.leaves_deletes_open(target):
        return False
    from tidegate.loads.deletes.dropped import DroppedKeys
    from tidegate.loads.deletes.held import HeldKeys

    return DroppedKeys(load, HeldKeys(load), batch).makes_keys(change)


def _deletes(load: Preparation) -> "Deletes | None":
    """Begins to look for the keys that go, unless none can."""
    loads, target = load.scope.loads, load.target
    given = loads.nodes[target.input]
    may_filter = isinstance(given, Transform) or (isinstance(given, Source) and given.where)
    may_drop_keys = load.start.has_rows and may_filter
    if not (target.removes_keys or (may_drop_keys and loads.leaves_deletes_open(target))):
        return None
    from tidegate.loads.deletes.finding import Deletes

    return Deletes(load)


def _is_append(load: Preparation) -> bool:
    return bool(load.sources) and load.target.mode.doubles_rows


def _without_what_is_loaded(
    load: Preparation, rewind: Rewind, batch: Batch, change: Change
) -> tuple[Batch, Change, tuple[str, str | None] | None]:
    """Leaves out the rows that the target has, or has in a later version. Also gives the versions to remember."""
    increments, versions = load.increments.values(), None
    if rewind.reasons and _is_append(load):
        batch, change = rewind.without_doubles(batch, change)
    elif any(increment.has_lost_columns for increment in increments):
        batch, change = Reconciler(load).without_recent(batch, change)
    elif any(increment.changed_rows for increment in increments):
        batch, change = Reconciler(load).with_changed_rows(batch, change)
    elif load.sources and load.target.mode.when_changed is not None:
        guard = VersionGuard(load)
        versions = guard.recent(batch, change)
        batch, change = guard.without_older(batch, change)
    elif _is_append(load) and load.start.has_rows and not change.clears:
        batch, change = Reconciler(load).without_doubles(batch, change)
    return batch, change, versions
