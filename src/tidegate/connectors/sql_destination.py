"""A target in a database that has transactions: reshaping it, writing a change, and committing it with its state."""

import contextlib
import copy
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Any

from tidegate.connectors import deleting, state_rows, statements
from tidegate.connectors.checksums import checksum
from tidegate.connectors.connector import STATE_TABLE, Change, Destination, Rows, SideMark
from tidegate.connectors.deleting import KeyRemoval, RowMatch
from tidegate.connectors.dialect import StoredColumn
from tidegate.connectors.references import ForeignKey, ReferredTable
from tidegate.document.diagnostic import Mistake
from tidegate.plan import types
from tidegate.plan.relation import Relation
from tidegate.plan.set_aside import side_object
from tidegate.plan.write_mode import Delete, Mark

if TYPE_CHECKING:
    from tidegate.connectors.sql_database import Name, SqlDatabase


class SqlDestination(Destination):
    """Writes a change in one transaction. Each database's subclass adds its own refusals and shortcuts."""

    def __init__(self, connector: "SqlDatabase", name: "Name") -> None:
        self.connector = connector
        self.dialect = connector.dialect
        self.name = name
        self.state_table = (*name[:-1], STATE_TABLE)
        self.state_key = name[-1]
        self._stages: list[str] = []
        self._sides: list[tuple[SqlDestination, Change]] = []
        self._marks: list[tuple[SqlDestination, SideMark]] = []
        self._is_open = False
        self._after_commit: list[str] = []
        # Is called before the transaction begins. Whatever it does there, it can have undone `after_rollback`.
        self.before_write: Callable[[Change], object] = lambda change: None
        self.after_rollback: list[str] = []
        # Stands around the change of the table's columns, before any row is written.
        self.around_reshaping: Callable[[Change], contextlib.AbstractContextManager[object]] = contextlib.nullcontext
        self._held = contextlib.ExitStack()
        self._held.enter_context(connector.lock(name))

    def columns(self) -> list[StoredColumn] | None:
        return self.connector.describe(self.name)

    def has_rows(self) -> bool:
        return bool(self.rows(f"SELECT 1 FROM {self.own_rows()} LIMIT 1"))

    def _has_state_table(self) -> bool:
        return self.connector.describe(self.state_table) is not None

    def state(self) -> str | None:
        if not self._has_state_table():
            return None
        return state_rows.joined(self.rows(state_rows.select(self.dialect, self.state_table, self.state_key)))

    def stage(self, rows: Rows, key: tuple[str, ...] = ()) -> str:
        if rows.is_remote:
            return f"({rows.query})"
        self._stages.append(stage := self.connector.make_stage(rows.columns, self.name if key else None))
        self.connector.copy_in(stage, rows)
        self.connector.after_staging(stage, key)
        return stage

    def add_beside(self, name: str, suffix: str, rows: Relation) -> None:
        from tidegate.connectors.side_tables import side_change

        connector, side = self.connector, self._side(name, suffix)
        self._sides.append(
            (side, side_change(connector.database, connector.dialect, connector.describe(side.name), rows))
        )

    def mark_beside(self, name: str, suffix: str, mark: SideMark) -> None:
        self._marks.append((self._side(name, suffix), mark))

    def _side(self, name: str, suffix: str) -> "SqlDestination":
        """It shares the target's lock and transaction, and changes columns in the same way."""
        side = copy.copy(self)
        side.name = self.connector.resolve(self.dialect.name_parts(side_object(name, suffix, is_file=False)))
        return side

    def mark(self, table: str, mark: SideMark) -> None:
        """Puts a time in some of a table's rows."""
        dialect = self.dialect
        stage = self.stage(Rows(mark.query, (dialect.new_column(mark.key, types.TEXT),)))
        key, time = dialect.quoted(mark.key), dialect.literal(mark.time, dialect.new_column(mark.column, types.INSTANT))
        is_marked = f"{key} IN (SELECT {key} FROM {stage})"
        self.connector.execute(f"UPDATE {table} SET {dialect.quoted(mark.column)} = {time} WHERE {is_marked}")

    def stage_copy(self, rows: Rows, key: tuple[str, ...]) -> str:
        """Like `stage`, but always gives a table, whose rows may be deleted."""
        if not rows.is_remote:
            return self.stage(rows, key)
        self._stages.append(stage := self.connector.make_stage(rows.columns, self.name if key else None))
        self.connector.execute(f"INSERT INTO {stage} SELECT * FROM ({rows.query}) AS q")
        self.connector.after_staging(stage, key)
        return stage

    def hashable(self, value: str, column: StoredColumn) -> str:
        """A column's value, spelt so that equal ones have one hash."""
        return value

    def write(self, change: Change) -> int:
        connector = self.connector
        self.before_write(change)
        if connector.has_transactional_ddl:
            self._begin()
        with self.around_reshaping(change):
            self._reshape(change)
        for side, addition in self._sides:
            side._reshape(addition)
        if change.keeps_state and not self._has_state_table():
            self._make_state_table()
        self._begin()
        if self.keeps_stamp and not (change.created or change.added or change.retyped or change.dropped):
            self.found_stamp = self._stamp_for_write()
        for side, mark in self._marks:
            self.mark(side.table(), mark)
        for side, addition in self._sides:
            connector.copy_in(side.table(), addition.rows)
        count = self._write_rows(change)
        is_keyed_anew = (change.created or change.old_key) and change.key
        if is_keyed_anew and connector.has_transactional_ddl:
            connector.add_key(self.name, change)
        return count

    def stamp(self, columns: Sequence[StoredColumn]) -> str | None:
        return checksum(self.rows, self.dialect, self.table(), columns)

    def _stamp_for_write(self) -> str | None:
        """It is taken in the write's transaction, so that only the write lies between it and the `left_stamp`."""
        return self.stamp(self.columns() or ())

    def begin_without_rows(self) -> None:
        """Takes the place of `write` for a view: it readies the schema, the state table and the transaction."""
        if self.connector.has_transactional_ddl:
            self._begin()
        self.connector.make_home(self.name)
        if not self._has_state_table():
            self._make_state_table()
        self._begin()

    def _write_rows(self, change: Change) -> int:
        if change.created or change.clears:
            change = _without_old_rows(change)
        replaces_rows = change.clears or change.replaces or change.replaced_groups
        references = self.references() if _may_break_references(change) else []
        referred = ReferredTable(self, change, references)
        if references and replaces_rows:
            return referred.replace() + self._remove_keys(change._replace(is_snapshot=False), referred)
        for statement in statements.removals(self.dialect, self.own_rows(), change):
            self.removed += self.connector.execute(statement)
        for group in self.staged_groups(change):
            with self.connector.joining(self.name, tuple(column.name for column in group.equal)):
                self.removed += self.connector.execute(group.delete(self.dialect, self.own_rows()))
                self.confirm_gone(group.test(self.dialect, self.dialect.aliases[0]))
        if _takes_every_row(change):
            return self.add(change) + self._remove_keys(change, referred)
        stage = self.stage(change.rows, change.key)
        referred.refuse_changes(stage)
        if referred.refers_to_itself() and isinstance(change.mode.when_deleted, Delete):
            # A row may only now stop referring to one that goes.
            return self.merge(stage, change) + self._remove_keys(change, referred)
        removal = self.staged_removal(change, stage)
        referred.refuse_removal(removal)
        count = self._remove(removal, removal.before_merging(self.own_rows()))
        if removal.missing:
            self._confirm_removal(removal, removal.missing)
        count += self.merge(stage, change)
        count += self._remove(removal, removal.after_merging(self.own_rows()))
        if removal.deleted:
            self._confirm_removal(removal, removal.deleted)
        return count

    def _remove_keys(self, change: Change, referred: ReferredTable) -> int:
        """Removes the keys that go, once the rows are in."""
        if not (change.deleted or change.is_snapshot):
            return 0
        removal = self.staged_removal(change)
        referred.refuse_removal(removal)
        table = self.own_rows()
        count = self._remove(removal, [*removal.before_merging(table), *removal.after_merging(table)])
        for match in removal.matches:
            self._confirm_removal(removal, match)
        return count

    def staged_removal(self, change: Change, stage: str | None = None) -> KeyRemoval:
        """Stages what tells which keys go. `stage` holds the change's rows, if they are staged already."""
        if change.is_snapshot and not stage:
            stage = self.stage(change.rows, change.key)
        return KeyRemoval(self.dialect, change, stage, change.deleted and self.stage(change.deleted, change.key))

    def staged_groups(self, change: Change) -> list[RowMatch]:
        """Stages the groups that a change replaces, and gives what picks their rows."""
        if not (groups := change.replaced_groups):
            return []
        ask = self.rows if groups.is_remote else self.connector.database.rows
        return deleting.group_matches(
            self.dialect, groups, ask, lambda rows: self.stage(rows, tuple(column.name for column in rows.columns))
        )

    def _remove(self, removal: KeyRemoval, moves: Sequence[statements.Statement]) -> int:
        if not moves:
            return 0
        if removal.missing:
            # Every row is looked at, which no index speeds up.
            return self._run(moves)
        with self.connector.joining(self.name, removal.change.key):
            return self._run(moves)

    def _confirm_removal(self, removal: KeyRemoval, match: RowMatch) -> None:
        t, _ = self.dialect.aliases
        self.confirm_gone(f"{removal.is_present(t)} AND {match.test(self.dialect, t)}")

    def confirm_gone(self, condition: str) -> None:
        """Raises a Mistake if the table has kept rows that meet the condition, where it can do so without an error."""

    def references(self) -> list[ForeignKey]:
        """The foreign keys that refer to the table. It exists."""
        return []

    def limits(self) -> statements.WriteLimits:
        return statements.NO_LIMITS

    def own_rows(self) -> str:
        """Like `table`, without the rows of tables that inherit from it."""
        return self.limits().only + self.table()

    def add(self, change: Change) -> int:
        """Insert all of the change's rows."""
        if change.rows.is_remote or change.mode.own_columns:
            return self._add_staged(self.stage(change.rows), change)
        return self.connector.copy_in(self.table(), change.rows)

    def _add_staged(self, stage: str, change: Change) -> int:
        return self._run([statements.insert_all(self.dialect, self.table(), stage, change, self.limits())])

    def merge(self, stage: str, change: Change, fixed: Collection[str] = ()) -> int:
        """Move staged rows in by their key. In the rows that the table has, the `fixed` columns stay as they are."""
        limits = self.limits()
        limits = limits._replace(fixed=limits.fixed.union(fixed))
        with self.connector.joining(self.name, change.key):
            return self._run(statements.from_stage(self.dialect, self.table(), stage, change, limits))

    def _run(self, moves: Sequence[statements.Statement]) -> int:
        """Gives the number of rows that are new or changed, and adds to `removed`."""
        count = 0
        for move in moves:
            touched = self._upsert(move.text) if move.changes is None else self.connector.execute(move.text)
            if move.changes:
                self.changed += touched
            if move.is_counted:
                count += touched
            if move.removes:
                self.removed += touched
        return count

    def _upsert(self, merge: str) -> int:
        """Runs a MERGE, where the dialect has one. Gives the number of rows that it touched, and adds to `changed`."""
        raise NotImplementedError

    def _begin(self) -> None:
        if not self._is_open:
            self.connector.begin()
            self._is_open = True

    def _reshape(self, change: Change) -> None:
        connector, table, quoted = self.connector, self.table(), self.dialect.quoted
        if change.created:
            connector.make_home(self.name)
            connector.make_table(table, change)
        if change.old_key:
            connector.drop_key(self.name, change.old_key)
        for column in change.added:
            connector.execute(f"ALTER TABLE {table} ADD COLUMN {quoted(column.name)} {column.native}")
        if change.retyped and change.clears and connector.has_transactional_ddl and not self.references():
            self._retype_discarding_rows(change.retyped)
        else:
            for column in change.retyped:
                connector.retype(table, column)
        for name in change.dropped:
            statement = f"ALTER TABLE {self.own_rows()} DROP COLUMN {quoted(name)}"
            if connector.has_transactional_ddl:
                connector.execute(statement)
            else:
                self._after_commit.append(statement)

    def _retype_discarding_rows(self, columns: Sequence[StoredColumn]) -> None:
        """Deletes the old rows and then changes the columns' types, so that the old values need not fit them."""
        self.removed += self.connector.execute(f"DELETE FROM {self.own_rows()}")
        for column in columns:
            self.connector.retype(self.table(), column)

    def _make_state_table(self) -> None:
        try:
            self.connector.make_state_table(self.state_table)
        except Mistake as mistake:
            if mistake.rule == "database-error":
                remedy = mistake.hint or "let this user create it"
                mistake.hint = f"loads keep their state in {STATE_TABLE} beside the target: {remedy}"
            raise

    def table(self) -> str:
        return self.dialect.qualified(self.name)

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        return self.connector.rows(query)

    def fetch(self, query: str, columns: Sequence[StoredColumn]) -> Relation:
        return self.connector.copy_out(f"({query})", columns, None)

    def commit(self, state: str | None) -> None:
        connector = self.connector
        if state is not None:
            connector.execute(state_rows.delete(self.dialect, self.state_table, self.state_key))
            rows = state_rows.split(connector.database, self.dialect, self.state_key, state)
            connector.copy_in(self.dialect.qualified(self.state_table), rows)
        self._commit_transaction()
        self._is_open = False
        for statement in self._after_commit:
            connector.execute(statement)

    def _commit_transaction(self) -> None:
        self.connector.execute("COMMIT")

    def close(self) -> None:
        undoing = [f"DROP TABLE IF EXISTS {name}" for name in self._stages]
        if self._is_open:
            undoing[:0] = ["ROLLBACK", *self.after_rollback]
        # A connection that is lost has done all of this itself.
        for statement in undoing:
            with contextlib.suppress(Mistake):
                self.connector.execute(statement)
        with contextlib.suppress(Mistake):
            self._held.close()


def _without_old_rows(change: Change) -> Change:
    """The change to a table that starts empty, so that only a row of the change's own can be marked."""
    marks = isinstance(change.mode.when_deleted, Mark)
    return change._replace(is_snapshot=False, replaced_groups=None, deleted=change.deleted if marks else None)


def _may_break_references(change: Change) -> bool:
    """Whether it may delete or update a row that the table has."""
    if change.created:
        return False
    deletes_keys = isinstance(change.mode.when_deleted, Delete) and (change.deleted or change.is_snapshot)
    return bool(change.clears or change.replaces or change.replaced_groups or change.mode.updates_rows or deletes_keys)


def _takes_every_row(change: Change) -> bool:
    """Whether the write comes to inserting all the rows, so that none has to be matched."""
    mode = change.mode
    if not mode.needs_key:
        return True
    starts_empty = bool(change.created) or change.clears
    return starts_empty and mode.has_unique_key and mode.when_new is not None
