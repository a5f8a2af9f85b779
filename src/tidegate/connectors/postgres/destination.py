"""A target in PostgreSQL: its lock, its rights, its writes and its commit."""

import functools
import itertools
import os
import time
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Any

from tidegate.connectors import errors, state_rows, statements
from tidegate.connectors.connector import LOCK_WAIT_SECONDS, STATE_TABLE, Change
from tidegate.connectors.dialect import StoredColumn
from tidegate.connectors.postgres import catalog, column_types, edit_trigger, sequences, triggers, write_checks
from tidegate.connectors.postgres.dialect import without_scale
from tidegate.connectors.postgres.driver import is_lock_timeout, sqlstate_of
from tidegate.connectors.postgres.refusals import grant
from tidegate.connectors.postgres.survey import FoundTable
from tidegate.connectors.references import ForeignKey
from tidegate.connectors.sql_destination import SqlDestination
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import listed, shown
from tidegate.plan.relation import Relation
from tidegate.plan.sql import quoted, string
from tidegate.plan.write_mode import Delete

if TYPE_CHECKING:
    from tidegate.connectors.postgres.connector import Postgres

# New readers queue behind a waiting ALTER TABLE, so its waits are short. Autovacuum gives way only after a second.
_ALTER_WAITS_MS = (200, 200, 200, 200, 1200)
_ALTER_PAUSE_SECONDS = 0.5
# MERGE gives one number for its updates and inserts together. A setting counts the inserts without a second join.
_NEW_ROWS = "tidegate.new_rows"
_COUNTING = f" AND set_config('{_NEW_ROWS}', (current_setting('{_NEW_ROWS}')::int8 + 1)::text, true) <> ''"


class PostgresDestination(SqlDestination):
    """A target that is in a transaction from its lock to its commit, so a pooler keeps it on one server connection."""

    connector: "Postgres"
    _limits = statements.NO_LIMITS
    # Copies a change's rows straight into the table, in place of `add`'s own statement. Gives their number.
    pipe: Callable[[], int] | None = None
    # The columns that the write was given.
    _written: tuple[StoredColumn, ...] = ()

    def __init__(self, connector: "Postgres", found: FoundTable) -> None:
        super().__init__(connector, found.name)
        self.has_ordinary_stages = False
        # The rows of queries whose answers are known, by their text.
        self._known: dict[str, list[tuple[Any, ...]]] = {}
        try:
            self.facts = self._first_look(found)
            self._columns = column_types.columns_from(connector, self.facts.attributes)
        except BaseException:
            self.close()
            raise

    def _first_look(self, found: FoundTable) -> catalog.Facts:
        """Takes the lock, and asks in the same message all that a load begins with, as far as it is likely to work."""
        driver, asking = self.connector.driver, catalog.facts_query(self.connector, self.name)
        likely = []
        if found.exists and self.name[0] in self.connector.survey.schemas_with_state:
            likely.append(self._state_query())
            if found.has_triggers:
                likely.append(edit_trigger.edits_query(self.name))
        if found.exists and found.is_stored:
            likely.append(self._any_row_query())
        try:
            answer, *more = driver.send(asking, *likely)
            self._known = {query: each.rows for query, each in zip(likely, more, strict=True)}
        except Mistake as mistake:
            if is_lock_timeout(mistake) and not driver.has_recovered:
                raise errors.busy(".".join(self.name)) from None
            # A table has gone, or the user may not read it. The load will say so, if it matters.
            if sqlstate_of(mistake) not in ("42P01", "42501") or not (likely and driver.has_recovered):
                raise
            [answer] = driver.send(asking)
        return catalog.facts_from(answer.rows[0])

    def _state_query(self) -> str:
        return state_rows.select(self.dialect, self.state_table, self.state_key)

    def _any_row_query(self, only: str = "") -> str:
        return f"SELECT 1 FROM {only}{self.table()} LIMIT 1"

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        return self._known[query] if query in self._known else super().rows(query)

    def columns(self) -> list[StoredColumn] | None:
        return self._columns and list(self._columns)

    def is_view(self) -> bool:
        return self.facts.table.is_view

    def has_rows(self) -> bool:
        return bool(self.rows(self._any_row_query(self.limits().only)))

    @functools.cached_property
    def defaults(self) -> list[catalog.ColumnDefault]:
        return catalog.defaults_of(self.connector, self.name) if self.facts.table.has_defaults else []

    @functools.cached_property
    def _leaves_children_alone(self) -> bool:
        """An empty table that passes its rows on to those that inherit from it is partitioned, in the old way."""
        table = self.facts.table
        if table.has_children and (table.has_insert_trigger or table.has_rules):
            return bool(self.rows(self._any_row_query("ONLY ")))
        return table.has_children

    @functools.cached_property
    def has_triggers(self) -> bool:
        """Whether a user's trigger or rule may act on a write."""
        return self.facts.table.may_have_triggers and triggers.activity(self).has_triggers

    def limits(self) -> statements.WriteLimits:
        return self._limits._replace(only="ONLY ") if self._leaves_children_alone else self._limits

    def references(self) -> list[ForeignKey]:
        table = self.facts.table
        found = catalog.references_to(self.connector, self.name) if table.may_be_referred_to or table.is_view else []
        if found and table.is_view:
            message = f"{shown(self.name[-1])} is a view of a table that foreign keys refer to"
            raise Mistake("unsafe-target", message, "load into the table itself", argument="object")
        return found

    def _has_state_table(self) -> bool:
        return self.facts.lacking_state_rights is not None

    def state(self) -> str | None:
        # The mode is not known yet, so a user who may not even read the target is told every right that loads use.
        may_read = "SELECT" not in self.facts.table.lacking_rights
        self.require_rights(() if may_read else catalog.RIGHTS, keeps_state=True)
        if self._has_state_table():
            self._known[self._state_query()] = self.rows(self._state_query())
        return super().state()

    def require_rights(self, needed: Collection[str], keeps_state: bool) -> None:
        """Name all the grants that are lacking at once, and before any row is written."""
        lacking = {self.name: [right for right in self.facts.table.lacking_rights if right in needed]}
        if keeps_state:
            lacking[self.state_table] = [right for right in self.facts.lacking_state_rights or () if right != "UPDATE"]
        lacking = {name: rights for name, rights in lacking.items() if rights}
        if not lacking:
            return
        role = self.connector.driver.role
        message = f"the user {role} lacks rights to {listed(shown(name[-1]) for name in lacking)}"
        if self.state_table in lacking:
            message += f"; loads keep their state in {STATE_TABLE}"
        grants = (grant(", ".join(rights), self.dialect.qualified(name), role) for name, rights in lacking.items())
        hint = f"have the owner run: {'; '.join(grants)}"
        raise Mistake("missing-right", message, hint, argument="object", summary=message)

    def write(self, change: Change) -> int:
        needed = ["INSERT"]
        deletes_keys = (change.deleted or change.is_snapshot) and isinstance(change.mode.when_deleted, Delete)
        if change.clears or change.replaces or change.replaced_groups or deletes_keys:
            needed += ["SELECT", "DELETE"]
        if change.mode.needs_key:
            needed.append("SELECT")
        if change.mode.alters_rows:
            needed.append("UPDATE")
        self.require_rights(needed, change.keeps_state)
        self._written = change.rows.columns
        self._limits = statements.WriteLimits(
            counting_new_row=_COUNTING,
            computed=frozenset(column.name for column in self._written if column.is_generated),
            fixed=frozenset(column.name for column in self._written if column.is_identity),
        )
        had_partitions = self.facts.table.has_children and not self._leaves_children_alone and self.has_rows()
        self._make_home(bool(change.created), change.keeps_state)
        # Another user may have made the state table meanwhile.
        self.require_rights((), change.keeps_state)
        self._known.pop(self._any_row_query(), None)
        count = super().write(change)
        write_checks.check_table(self, change, had_partitions)
        table = self.facts.table
        may_lose_rows = table.may_be_referred_to or table.has_rules or table.has_row_security or table.is_view
        if count and not may_lose_rows:
            self._known[self._any_row_query()] = [(1,)]
        return count

    def _write_rows(self, change: Change) -> int:
        return triggers.checked_write(self, change, super()._write_rows)

    def hashable(self, value: str, column: StoredColumn) -> str:
        return without_scale(value, column)

    def begin_without_rows(self) -> None:
        self._make_home(needs_schema=True, needs_state=True)
        self.require_rights((), keeps_state=True)
        self._begin()

    def _make_home(self, needs_schema: bool, needs_state: bool) -> None:
        """Makes a missing schema and state table, and commits them at once, as other loads would wait for them.

        Each is made only where it is missing, as making one takes a right that using one does not.
        """
        if (self.facts.has_schema or not needs_schema) and (self._has_state_table() or not needs_state):
            return
        connector = self.connector
        # A commit would leave ordinary stages behind if the run were killed.
        may_commit = not (self.has_ordinary_stages or self._is_open)
        if may_commit:
            # A transaction that has read the catalog might not notice what it has waited for.
            connector.next_transaction(self.name)
        connector.lock_schema(self.name)
        now = catalog.facts_from(connector.rows(catalog.facts_query(connector, self.name))[0])
        if needs_schema and not now.has_schema:
            connector.execute(f"CREATE SCHEMA IF NOT EXISTS {quoted(self.name[0])}")
        lacking = now.lacking_state_rights
        if needs_state and lacking is None:
            self._make_state_table()
            lacking = ()
        if may_commit:
            connector.next_transaction(self.name)
            connector.driver.send()
        if lacking == ():
            connector.survey.schemas_with_state.add(self.name[0])
        self.facts = self.facts._replace(has_schema=True, lacking_state_rights=lacking)

    def empty_stage(self, columns: tuple[StoredColumn, ...]) -> str:
        """Makes a table for rows on their way in, which lasts until this is closed."""
        self._stages.append(stage := self.connector.make_stage(columns, None))
        return stage

    def ordinary_stage(self, columns: tuple[StoredColumn, ...]) -> str:
        """Makes a stage beside the target, for a user who may not make temporary tables. It is never committed."""
        role = self.connector.driver.role
        stage = self.dialect.qualified((self.name[0], f"_tidegate_stage_{os.urandom(8).hex()}"))
        try:
            # Only a load that keeps a state stages rows before its write.
            self._make_home(needs_schema=True, needs_state=not self._is_open)
            self.connector.execute(statements.create(self.dialect, stage, columns, "UNLOGGED TABLE"))
        except Mistake as mistake:
            if "permission denied" not in mistake.message:
                raise
            message = f"the load needs a temporary table, which the user {role} may not make"
            needed = grant("TEMPORARY", f"DATABASE {quoted(self.facts.database)}", role)
            hint = f"have the database's owner run: {needed}"
            raise Mistake("missing-right", message, hint, argument="object", summary=message) from None
        self.has_ordinary_stages = True
        return stage

    def _begin(self) -> None:
        """A new transaction frees the sources, and gives now() in defaults and triggers the time of the write."""
        if self._is_open:
            return
        table = self.facts.table
        may_tell_time = table.has_defaults or table.may_be_referred_to or table.has_rules or table.is_view
        # A commit would leave ordinary stages behind if the run were killed.
        if (self.connector.holds_sources or may_tell_time) and not self.has_ordinary_stages:
            self.connector.next_transaction(self.name, recovers=False)
        else:
            self.connector.driver.stop_recovering()
        self._is_open = True

    def _reshape(self, change: Change) -> None:
        if not (change.added or change.retyped or change.dropped):
            super()._reshape(change)
            return
        deadline = time.monotonic() + LOCK_WAIT_SECONDS
        for wait in itertools.cycle(_ALTER_WAITS_MS):
            self.connector.driver.defer("SAVEPOINT reshape", f"SET LOCAL lock_timeout = {wait}")
            try:
                super()._reshape(change)
                break
            except Mistake as mistake:
                if not is_lock_timeout(mistake):
                    raise
            self.connector.driver.send("ROLLBACK TO reshape", "RELEASE reshape")
            self.removed = 0
            if time.monotonic() > deadline:
                raise self._in_use()
            time.sleep(_ALTER_PAUSE_SECONDS)
        self.connector.driver.defer("RELEASE reshape", "SET LOCAL lock_timeout = DEFAULT")

    def _in_use(self) -> Mistake:
        found = self.rows(
            f"SELECT DISTINCT pid::text FROM pg_locks WHERE relation = to_regclass({string(self.table())}) AND granted"
            " AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
            " AND pid <> pg_backend_pid() ORDER BY 1"
        )
        message = f"the columns of {shown(self.name[-1])} must change, but an open transaction is using the table"
        if found:
            message += f" (server process {', '.join(pid for (pid,) in found)})"
        return Mistake("target-busy", message, "run it again when that has ended", argument="object", summary=message)

    def add(self, change: Change) -> int:
        """COPY is refused under row-level security, skips a table's rules, and takes no view or generated column."""
        if self.pipe:
            return self.pipe()
        table = self.facts.table
        if not (table.has_row_security or table.has_rules or table.is_view or self._limits.computed):
            return super().add(change)
        stage = self.stage(change.rows)
        write_checks.check_generated(self, stage, change)
        return self._add_staged(stage, change)

    def merge(self, stage: str, change: Change, fixed: Collection[str] = ()) -> int:
        if change.mode.alters_rows:
            # An overwrite needs this too, where it writes only the difference.
            self.require_rights(["UPDATE"], keeps_state=False)
        write_checks.check_generated(self, stage, change)
        write_checks.check_identities(self, stage, change)
        count = super().merge(stage, change, fixed)
        if not fixed:
            write_checks.check_merged(self, stage, change)
        return count

    def _upsert(self, merge: str) -> int:
        _, done, new = self.connector.driver.send(f"SET LOCAL {_NEW_ROWS} = 0", merge, f"SHOW {_NEW_ROWS}")
        # A trigger may have dropped a new row after it was counted.
        self.changed += max(done.touched - int(new.rows[0][0]), 0)
        return done.touched

    def confirm_gone(self, condition: str) -> None:
        write_checks.check_gone(self, condition)

    @functools.cached_property
    def _edits(self) -> edit_trigger.NotedWrites:
        """Those from before the write."""
        if not (self.facts.table.has_edit_trigger and self._has_state_table()):
            return edit_trigger.NotedWrites()
        return edit_trigger.edits_from(self.rows(edit_trigger.edits_query(self.name)))

    def stamp(self, columns: Sequence[StoredColumn]) -> str | None:
        return self._edits.stamp or super().stamp(columns)

    def _stamp_for_write(self) -> str | None:
        if not self._edits.stamp:
            self.connector.driver.defer(edit_trigger.locking_out_writers(self.name))
        return super()._stamp_for_write()

    def left_stamp(self, columns: Sequence[StoredColumn], is_changed: bool) -> str | None:
        driver, definition = self.connector.driver, self._edits.definition
        if not definition:
            driver.defer(edit_trigger.adding(self.name))
        driver.defer(edit_trigger.forgetting(self.name, self._edits))
        # A write that changes the columns finds no stamp.
        if not (definition and self.found_stamp):
            definition = edit_trigger.edits_from(driver.rows(edit_trigger.edits_query(self.name))).definition
        if definition:
            return definition
        return super().stamp(columns) if is_changed or not self.found_stamp else self.found_stamp

    def ensure_index(self, columns: Sequence[StoredColumn]) -> None:
        if columns and not any(column.name in self.facts.table.indexed for column in columns):
            from tidegate.connectors.postgres.group_index import index_statement

            self.connector.driver.defer(index_statement(self.table(), columns))

    def commit(self, state: str | None) -> None:
        """Sends the state with the commit."""
        if state is not None and self.facts.table.has_edit_trigger and not self.keeps_stamp:
            self.connector.driver.defer(edit_trigger.removing(self.name))
        if state is not None:
            self.connector.driver.defer(
                state_rows.delete(self.dialect, self.state_table, self.state_key),
                *state_rows.inserts(self.dialect, self.state_table, self.state_key, state),
            )
        super().commit(None)
        if self._columns is None and self._written:
            self.connector.survey.note_made(self.name)

    def _commit_transaction(self) -> None:
        # A deferred constraint must fail before COMMIT, while the stages can still be dropped on this connection.
        ending = ["SET CONSTRAINTS ALL IMMEDIATE", *self._dropping_stages()]
        for statement in sequences.moving_sequences(self, self._written):
            self.connector.driver.defer(statement)
        self.connector.driver.end(*ending, "COMMIT")
        self._stages.clear()

    def _dropping_stages(self) -> list[str]:
        return [f"DROP TABLE IF EXISTS {', '.join(self._stages)}"] if self._stages else []

    def close(self) -> None:
        # In one message, or a pooler would lend the connection out with the stages still in it.
        self.connector.driver.roll_back(*self._dropping_stages())
        self._held.close()

    def fetch(self, query: str, columns: Sequence[StoredColumn]) -> Relation:
        return self.connector.copy_out(f"({query}) AS q", columns, None)
