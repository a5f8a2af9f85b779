"""One target in MySQL, where DDL commits at once and so cannot be undone."""

import contextlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from tidegate.connectors.checksums import checksum
from tidegate.connectors.connector import Change, Rows
from tidegate.connectors.dialect import StoredColumn
from tidegate.connectors.errors import column_left_behind
from tidegate.connectors.fitting import wider
from tidegate.connectors.mysql import copy_out, triggers
from tidegate.connectors.mysql.columns import fits_index, index_on, where_table
from tidegate.connectors.mysql.references import references_to
from tidegate.connectors.mysql.refusals import GENERATED_HINT
from tidegate.connectors.references import ForeignKey
from tidegate.connectors.sql_destination import SqlDestination
from tidegate.document.diagnostic import Mistake
from tidegate.document.hints import upstream
from tidegate.document.wording import shown
from tidegate.plan import names, types
from tidegate.plan.relation import Relation
from tidegate.plan.sql import fresh_name

if TYPE_CHECKING:
    from tidegate.connectors.mysql.connector import MySql


class MySqlDestination(SqlDestination):
    """Refuses, before its first DDL, what the server would change or could not undo."""

    connector: "MySql"

    def write(self, change: Change) -> int:
        """Values and types are refused before the first DDL."""
        self._refuse_made_up_values(change)
        if change.clears and change.retyped:
            self._refuse_lossy_types(change.retyped)
        if change.dropped:
            # Columns are dropped after the commit, which is too late to learn that the user may not.
            self.connector.execute(f"ALTER TABLE {self.table()}")
        if change.deleted or change.replaced_groups or change.is_snapshot:
            # MariaDB would give a subquery's answer for 'a' also for 'A'. MySQL skips the comment.
            self.connector.execute("SET @tidegate = NULL /*M! , optimizer_switch = 'subquery_cache=off' */")
        if change.old_key:
            self._replace_key(change)
        count = super().write(change)
        if change.created and change.mode.updates_rows and change.keeps_state:
            self._try_merging(change)
        return count

    def _write_rows(self, change: Change) -> int:
        return triggers.checked_write(self, change, super()._write_rows)

    def left_stamp(self, columns: Sequence[StoredColumn], is_changed: bool) -> str | None:
        """The transaction also sees what others have committed meanwhile, which must not pass for its own change."""
        stamp = super().left_stamp(columns, is_changed)
        if not self.found_stamp or stamp == self.found_stamp:
            return stamp
        with contextlib.closing(self.connector.connect()) as link:
            committed = checksum(link.rows, self.dialect, self.table(), columns)
        return stamp if committed == self.found_stamp else self.found_stamp

    def _replace_key(self, change: Change) -> None:
        """Drops the old primary key. The new one follows the commit, since the old rows may not have fitted it."""
        listed = f"information_schema.statistics {where_table(self.name)} AND index_name = 'PRIMARY'"
        primary = {names.folded(name) for (name,) in self.rows(f"SELECT column_name FROM {listed}")}
        if primary == change.old_key:
            self.connector.execute(f"ALTER TABLE {self.table()} DROP PRIMARY KEY")
        key = [column for name in change.key for column in change.rows.columns if column.name == name]
        if key and primary in (change.old_key, set()):
            kind = "PRIMARY KEY" if fits_index(key) and change.clears else "KEY"
            self._after_commit.append(f"ALTER TABLE {self.table()} ADD {kind} {index_on(key)}")

    def _try_merging(self, change: Change) -> None:
        """A first merge only inserts, so a right that the later ones need would not be missed until then."""
        key = self.dialect.quoted(change.key[0])
        self.connector.execute(f"UPDATE {self.table()} SET {key} = {key} WHERE FALSE")
        self._new_stage(change.rows.columns, change.key)

    def checked_columns(self, change: Change) -> list[StoredColumn]:
        """MySQL's BOOLEAN is a tinyint(1), so checks take that for booleans unless the load gives it numbers."""
        given = zip(change.rows.columns, change.original.columns if change.original else (), strict=False)
        numbers = {held.name for held, column in given if types.is_number(column.type)}
        return [
            column._replace(type=types.BOOLEAN)
            if column.native == "tinyint(1)" and column.name not in numbers
            else column
            for column in self.columns() or ()
        ]

    def references(self) -> list[ForeignKey]:
        return references_to(self.connector, self.name)

    def _refuse_made_up_values(self, change: Change) -> None:
        """The server fills a generated column itself, and puts the time or the next number for some nulls."""
        is_generated = "coalesce(generation_expression, '') <> ''"
        fills_nulls = "is_nullable = 'NO' AND (data_type = 'timestamp' OR extra LIKE '%auto_increment%')"
        found = dict(
            self.rows(
                f"SELECT column_name, {is_generated} FROM information_schema.columns {where_table(self.name)}"
                f" AND ({is_generated} OR {fills_nulls})"
            )
        )
        for index, column in enumerate(change.rows.columns, 1):
            if column.name not in found:
                continue
            if found[column.name]:
                message = f"the target's column {shown(column.name)} is generated, so it takes no value"
                raise Mistake("database-error", message, GENERATED_HINT, argument="object", word=column.name)
            if self.connector.database.rows(f"FROM ({change.rows.query}) WHERE #{index} IS NULL LIMIT 1"):
                message = f"column {shown(column.name)} has a null, which the target's column does not take"
                hint = upstream("fill it or leave the column out", ", or let the target's column be null")
                raise Mistake("unsupported-value", message, hint, argument="object", word=column.name)

    def _refuse_lossy_types(self, retyped: tuple[StoredColumn, ...]) -> None:
        """The old rows take the new type before the checks run, and must be whole if one fails."""
        held = {column.name: column for column in self.columns() or ()}
        for new in retyped:
            old = held[new.name]
            has_values = f"SELECT 1 FROM {self.table()} WHERE {self.dialect.quoted(old.name)} IS NOT NULL LIMIT 1"
            if not self._keeps_values(old.type, new.type) and self.rows(has_values):
                message = (
                    f"MySQL cannot change the column {shown(old.name)} from {old.type} to {new.type}"
                    " and keep the old rows until the new ones are checked"
                )
                hint = upstream("cast it to its old type", ", or empty or drop the table first")
                raise Mistake("unsupported-type", message, hint, argument="object", word=old.name)

    def _keeps_values(self, old: str, new: str) -> bool:
        if new == types.TEXT:
            return old != types.BYTES
        if old == types.BOOLEAN:
            return types.is_number(new)
        return new in (old, wider(self.connector.database, old, new))

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        try:
            return super().rows(query)
        except Mistake as mistake:
            if "Can't reopen table" not in mistake.message:
                raise
        message = "MySQL cannot read an input from another connection twice in one check"
        hint = "name that input once in the query, or load it into this database and check against that target"
        raise Mistake("database-error", message, hint, argument="code_ref")

    def stage(self, rows: Rows, key: tuple[str, ...] = ()) -> str:
        stage = self._new_stage(rows.columns, key)
        self.connector.copy_in(stage, rows)
        return stage

    def _new_stage(self, columns: tuple[StoredColumn, ...], key: tuple[str, ...]) -> str:
        """The index is made with the table, because adding one later would commit."""
        connector = self.connector
        connector.make_home(self.name)
        # A DELETE that joins needs a current database.
        if connector.rows("SELECT DATABASE()") == [(None,)]:
            connector.execute(f"USE {self.dialect.quoted(self.name[0])}")
        nullable = [column._replace(native=f"{column.native} NULL") for column in columns]
        self._stages.append(stage := self.dialect.qualified((self.name[0], fresh_name())))
        connector.create("TEMPORARY TABLE", stage, nullable, key)
        return stage

    def fetch(self, query: str, columns: Sequence[StoredColumn]) -> Relation:
        """Only the load's own session sees its stages."""
        link, workspace = self.connector.link, self.connector.workspace
        return link.call(lambda: copy_out.table_rows(link, workspace, f"({query}) AS q", columns, ()))

    def commit(self, state: str | None) -> None:
        try:
            super().commit(state)
        except Mistake as mistake:
            if self._is_open:
                raise
            raise column_left_behind(mistake) from None
