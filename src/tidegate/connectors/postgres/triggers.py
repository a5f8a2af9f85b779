"""Checks a write to a table whose triggers or rules may change its rows, be they the loaded ones or any others."""

import contextlib
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from tidegate.connectors.connector import Change
from tidegate.connectors.postgres.edit_trigger import TRIGGER
from tidegate.connectors.postgres.routed_rows import RoutedRows
from tidegate.connectors.postgres.write_checks import diverted
from tidegate.connectors.trigger_checks import GivenRows, rows_diverted, values_changed
from tidegate.document.wording import shown
from tidegate.plan.sql import string
from tidegate.plan.write_mode import Delete, End

if TYPE_CHECKING:
    from tidegate.connectors.postgres.destination import PostgresDestination

# The table, those that inherit from it, and those under a view.
_FAMILY = """
WITH RECURSIVE part (id) AS (
  SELECT {table}::regclass::oid UNION
  SELECT unnest(
    ARRAY(SELECT inhrelid FROM pg_inherits WHERE inhparent = id) ||
    ARRAY(SELECT refobjid FROM pg_rewrite AS w JOIN pg_depend ON classid = 'pg_rewrite'::regclass AND objid = w.oid
      WHERE ev_class = id AND ev_type = '1' AND refclassid = 'pg_class'::regclass))
  FROM part
)
SELECT sum(pg_stat_get_xact_tuples_inserted(id))::bigint, sum(pg_stat_get_xact_tuples_updated(id))::bigint,
  sum(pg_stat_get_xact_tuples_deleted(id))::bigint, current_setting('track_counts')::boolean,
  bool_or(
    EXISTS (SELECT FROM pg_trigger WHERE tgrelid = id AND NOT tgisinternal AND tgenabled <> 'D' AND tgname <> {own})
    OR EXISTS (SELECT FROM pg_rewrite WHERE ev_class = id AND ev_type <> '1'))
FROM part
"""
_CURSOR = "_tidegate_other_rows"


class TableActivity(NamedTuple):
    """How many rows of a table the session has written."""

    inserted: int
    updated: int
    deleted: int
    # The numbers stand still if `track_counts` is off.
    is_counted: bool = True
    has_triggers: bool = True

    def since(self, earlier: "TableActivity") -> "TableActivity":
        return self._replace(
            inserted=self.inserted - earlier.inserted,
            updated=self.updated - earlier.updated,
            deleted=self.deleted - earlier.deleted,
        )


def checked_write(target: "PostgresDestination", change: Change, write: Callable[[Change], int]) -> int:
    """Writes the change's rows, and gives the number that are new or changed. It runs in the load's transaction."""
    if not target.facts.table.may_have_triggers or not (before := activity(target)).has_triggers:
        return write(change)
    target.require_rights(["SELECT"], keeps_state=False)
    driver, removed_before = target.connector.driver, target.removed
    only_adds = not (change.mode.needs_key or change.clears or change.replaces or change.replaced_groups)
    with contextlib.nullcontext() if change.mode.needs_key else _by_hash_joins(target):
        given = GivenRows(target, change, target.table() if only_adds else target.own_rows())
    routed = RoutedRows(target, given) if only_adds else None
    # A cursor sees the rows as they are now, and costs nothing unless it is read.
    with _by_hash_joins(target):
        driver.defer(f"DECLARE {_CURSOR} CURSOR FOR {_other_rows(given, given.stays())}")
    count = write(change)
    # Deferred triggers would otherwise fire at the commit, after every check.
    driver.defer("SET CONSTRAINTS ALL IMMEDIATE", "SET CONSTRAINTS ALL DEFERRED")
    done = activity(target).since(before)
    own = _own_writes(target, given, count, target.removed - removed_before)
    if given.is_keyed:
        given.confirm()
    else:
        with _by_hash_joins(target):
            if not given.are_held():
                _explain_lacking_rows(target, given, routed, done, own)
    is_explained = done.inserted <= own.inserted and done.updated <= own.updated
    if not change.trigger_deletes:
        is_explained = is_explained and done.is_counted and done.deleted <= own.deleted
    if not is_explained:
        with _by_hash_joins(target):
            _confirm_other_rows(target, given)
    driver.defer(f"CLOSE {_CURSOR}")
    return count


@contextlib.contextmanager
def _by_hash_joins(target: "PostgresDestination") -> Iterator[None]:
    """The statistics know nothing of the new rows, so the planner would compare each of them with each staged one."""
    target.connector.driver.defer("SET LOCAL enable_nestloop = off")
    yield
    target.connector.driver.defer("SET LOCAL enable_nestloop = DEFAULT")


def _own_writes(target: "PostgresDestination", given: GivenRows, count: int, removed: int) -> TableActivity:
    """What the load's own statements come to, at most."""
    mode = given.change.mode
    deleted = removed if given.change.clears or isinstance(mode.when_deleted, Delete) else 0
    inserted = count - target.changed if given.is_keyed else given.count - target.changed
    if isinstance(mode.when_changed, End):
        # A changed key is ended and inserted, and a key that ends is counted.
        inserted = count - (removed - deleted if isinstance(mode.when_deleted, End) else 0)
    return TableActivity(inserted, target.changed + removed - deleted, deleted)


def _explain_lacking_rows(
    target: "PostgresDestination", given: GivenRows, routed: RoutedRows | None, done: TableActivity, own: TableActivity
) -> None:
    """For a write with no key. Raises a Mistake, unless it is an append whose rows are in other tables."""
    gained, meant = done.inserted - done.deleted, own.inserted - own.deleted
    if target.facts.table.has_row_security:
        raise diverted(target, f"{shown(target.name[-1])} would not show its rows as they are given")
    if gained > meant and routed:
        raise rows_diverted(target, "repeat or add rows")
    if done.deleted > own.deleted and given.shows_each_row():
        raise rows_diverted(target, "remove rows", may_be_meant=not given.change.trigger_deletes)
    if gained == meant and done.is_counted and (routed or not given.shows_each_row()):
        raise given.refusal()
    if not routed:
        raise rows_diverted(target, "change, keep, drop or reroute rows")
    routed.confirm()


def activity(target: "PostgresDestination") -> TableActivity:
    return TableActivity(*target.rows(_FAMILY.format(table=string(target.table()), own=string(TRIGGER)))[0])


def _other_rows(given: GivenRows, condition: str = "TRUE") -> str:
    """A query for the sums of the rows that the load does not give."""
    t, _ = given.dialect.aliases
    rows = f"{given.table} AS {t} WHERE {condition} AND NOT {given.is_given()}"
    return f"SELECT count(*), sum({given.hashed(t)}) FROM {rows}"


def _confirm_other_rows(target: "PostgresDestination", given: GivenRows) -> None:
    """The table was written to more often than the load accounts for, which is harmless if only in other columns."""
    [before], [after] = target.rows(f"FETCH {_CURSOR}"), target.rows(_other_rows(given))
    if before == after:
        return
    if after[0] == before[0]:
        mistake = values_changed(target, (), "other rows")
    elif after[0] < before[0]:
        mistake = rows_diverted(target, "remove other rows", may_be_meant=not given.change.trigger_deletes)
    else:
        mistake = rows_diverted(target, "keep or add other rows")
    mistake.message += ", unless another program has done so meanwhile"
    raise mistake
