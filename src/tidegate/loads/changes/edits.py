"""Stops an incremental load whose logic was edited, since the target would mix rows of the old logic and the new."""

from dataclasses import replace

from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown
from tidegate.loads.changes.logic import digest_of_tables, key_of, logic_of
from tidegate.loads.planner import LoadTask, RunPlan
from tidegate.loads.preparing import Start
from tidegate.loads.replicas import start_of_replica
from tidegate.loads.state import PipelineState
from tidegate.plan import names
from tidegate.plan.loads import Loads, Target

# In the order in which they are tried: the digest of the code covers a source's rows too.
_PARTS = {
    "primary_key": "the primary_key of",
    "rows": "the 'where' or 'query' of a source of",
    "code": "the SQL or Python behind",
    "delete_when": "the delete_when of",
    "quarantine": "a check that quarantines rows of",
}


class Edits:
    """Compares a target's logic with that of its last load, and records it for the next."""

    def __init__(self, plan: RunPlan, task: LoadTask, record: PipelineState | None) -> None:
        """`record` is that of the last load, which has no cursors if this one starts afresh."""
        self.task = task
        self.record = record
        self.is_forward_only = plan.options.forward_only
        self.replica = plan.loads.replica(task.target.id)
        self.logic = recorded_logic(plan.loads, task.target)

    @property
    def edited_part(self) -> str | None:
        """The first part of the logic that differs from the last load's. States before format 3 do not tell."""
        if not (self.record and "code" in self.record.logic):
            return None
        old, new = self.record.logic, self.logic
        edited = [part for part in _PARTS if old.get(part) != new.get(part)]
        if "quarantine" in edited and set(old.get("quarantine", "").split(",")) <= {
            "",
            *new.get("quarantine", "").split(","),
        }:
            # One more check tests the old rows by itself. One less would leave out rows that now belong in the target.
            edited.remove("quarantine")
        # A key that comes or goes, as when an append is given one, has never decided which rows are kept.
        return next((part for part in edited if part != "primary_key" or (part in old and part in new)), None)

    @property
    def leaves_old_rows(self) -> bool:
        """Whether the load goes on from a cursor, below which the rows were computed by other logic."""
        return bool(self.edited_part and self.task.incremental_sources and self.record and self.record.sources)

    def refuse_mixed_logic(self) -> None:
        if self.leaves_old_rows and not self.is_forward_only:
            message = f"{_PARTS[self.edited_part or '']} {shown(self.task.target.id)} has changed since its last load"
            hint = "rebuild its rows with --full-refresh, or keep the old rows as they are with --forward-only"
            raise Mistake("logic-changed", message, hint, argument="object", summary=f"{message}: {hint}")

    def recorded(self, new: PipelineState) -> PipelineState:
        """Adds the logic to a load's record, and how far the rows of earlier logic reach."""
        old = self.record
        until = new.old_logic_until or (old.old_logic_until if old and new.sources else {})
        if old and self.leaves_old_rows:
            until = loaded_until(old)
        return replace(new, logic=self.logic, old_logic_until=until)

    def told(self, start: Start) -> Start:
        """Adds to a load's start what has been edited."""
        old_key = self.record.logic.get("primary_key", "") if self.record else ""
        is_rekeyed = old_key not in ("", self.logic.get("primary_key")) and self.task.target.mode.has_unique_key
        # A key of the table's owner stays.
        columns = frozenset(old_key.split(",")) if is_rekeyed else frozenset[str]()
        is_own = columns <= set(map(names.folded, start.state.made or ()))
        start = start._replace(
            is_edited=self.edited_part in ("rows", "code") or self.leaves_old_rows,
            is_forward_only=self.is_forward_only,
            old_key=columns if is_own else frozenset(),
        )
        return start_of_replica(start, self.task.target, self.replica) if self.replica else start


def recorded_logic(loads: Loads, target: Target) -> dict[str, str]:
    """What a target's state says of its logic."""
    logic = logic_of(loads, target) | {"tables": digest_of_tables(loads, target)}
    if target.primary_key:
        logic["primary_key"] = ",".join(key_of(target))
    return logic


def is_edited(loads: Loads, target: Target, record: PipelineState) -> bool:
    """Whether the spec now says anything else about a target's rows than at its last load, as far as that is known."""
    logic = recorded_logic(loads, target)
    # Formats 1 and 2 have no logic, and 3 has no tables.
    has_other_logic = bool(record.logic) and logic != {"tables": logic["tables"], **record.logic}
    return has_other_logic or record.write_mode != target.write_mode


def loaded_until(record: PipelineState) -> dict[str, str | None]:
    """The greatest watermark that each cursor's object has been loaded to."""
    return {cursor.object: cursor.watermark for cursor in record.sources.values()}
