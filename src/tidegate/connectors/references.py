"""Loads into a table that foreign keys refer to.

Deleting its rows, or changing a value that is referred to, would change the tables that refer to them. So a load that
replaces rows writes only the difference, and any load stops before it takes away what another row refers to.
"""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from tidegate.connectors import statements
from tidegate.connectors.connector import Change
from tidegate.connectors.deleting import KeyRemoval, any_of
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown
from tidegate.plan.modes.merge import Merge
from tidegate.plan.write_mode import Delete, WriteMode

if TYPE_CHECKING:
    from tidegate.connectors.sql_destination import SqlDestination

# What statements call the table that refers, and the stages that are not under the dialect's own alias.
_REFERRING, _STAGE = "_tg_r", "_tg_s"


class ForeignKey(NamedTuple):
    """A foreign key to the target: `columns` of `table` refer to the target's `referred` columns."""

    # None if its rows cannot be looked at. The database is then left to enforce it, unless there is an `access_hint`.
    table: tuple[str, ...] | None
    columns: tuple[str, ...]
    referred: tuple[str, ...]
    # If this user cannot see all of its rows, so that any row may be referred to: what would let them.
    access_hint: str = ""
    # Whether a load must stop before it deletes a row that is referred to, and before it changes the referred value.
    stops_deletes: bool = True
    stops_updates: bool = True
    # Whether the referred columns can stand for a row.
    is_identifying: bool = True


def from_catalog(rows: Iterable[tuple[Any, ...]]) -> list[ForeignKey]:
    """Groups a catalog's rows into foreign keys.

    Each row is one column of a key: the key's id, the column, the referred one, and the table's name parts.
    """
    found: dict[tuple[Any, ...], ForeignKey] = {}
    for key_id, column, referred, *table in rows:
        known = found.get((key_id, *table), ForeignKey(tuple(table), (), ()))
        found[key_id, *table] = known._replace(columns=(*known.columns, column), referred=(*known.referred, referred))
    return list(found.values())


class ReferredTable:
    """One change to a target that is referred to."""

    def __init__(self, target: "SqlDestination", change: Change, references: Sequence[ForeignKey]) -> None:
        self.target = target
        self.dialect = target.dialect
        self.references = references
        self.stopping_deletes = [reference for reference in references if reference.stops_deletes]
        self.given = {column.name for column in change.rows.columns}
        self.change = change

    def replace(self) -> int:
        """Put the change's rows in the place of the old ones. Gives the number that are new or changed."""
        keys = (key.referred for key in self.references if key.is_identifying and self.given.issuperset(key.referred))
        key = next(keys, self.change.key)
        only_adds = not self.change.mode.needs_key
        self.change = self.change._replace(mode=_merging(self.change.mode), key=key, keeps_later=None)
        if not self.change.key:
            self._delete(None)
            return self.target.add(self.change)
        stage = self._stage()
        self._refuse_repeated_keys(stage)
        if self.change.replaced_groups and only_adds:
            self._refuse_keys_of_other_groups(stage)
        self.refuse_changes(stage)
        if not self.refers_to_itself() or self._has_null_key(stage):
            self._delete(stage)
            return self.target.merge(stage, self.change)
        # A row may now refer to a new one, and no longer to one that goes. Merging may use a stage up.
        count = self.target.merge(stage, self.change, fixed=self.given)
        count += self.target.merge(self._stage(), self.change)
        self._delete(self._stage())
        return count

    def refuse_changes(self, stage: str) -> None:
        """Stop if merging the stage would change a value that is referred to."""
        dialect, change = self.dialect, self.change
        t, s = dialect.aliases
        for reference in self.references:
            names = set(reference.referred) - set(change.key)
            columns = tuple(column for column in change.rows.columns if column.name in names)
            nulled = [f"{t}.{dialect.quoted(name)} IS NOT NULL" for name in change.nulled if name in names]
            if not reference.stops_updates or reference.table == self.target.name:
                continue
            is_updated = f"{statements.matching(dialect, change)} AND {statements.changed(dialect, change)}"
            if self._has_generated(names - self.given):
                may_change = f"EXISTS (SELECT 1 FROM {stage} AS {s} WHERE {is_updated})"
                if row := self._referred_row(reference, may_change):
                    remedy = "have the foreign key refer to columns that are not generated"
                    raise self._refusal(reference, f"update the row with {row}", remedy)
            if not (columns or nulled):
                continue
            differs = " OR ".join([statements.changed(dialect, change._replace(keeps_later=None), columns), *nulled])
            would_change = f"EXISTS (SELECT 1 FROM {stage} AS {s} WHERE {is_updated} AND ({differs}))"
            if row := self._referred_row(reference, would_change):
                raise self._refusal(reference, f"change {row}", "keep that value as it is")

    def _has_generated(self, names: set[str]) -> bool:
        """Whether the database computes one of these columns, so that any update of a row may change it."""
        if not names:
            return False
        # SQLite does not list such a column at all.
        stored = {column.name.lower() for column in self.target.columns() or () if not column.is_generated}
        return any(name.lower() not in stored for name in names)

    def refuse_removal(self, removal: KeyRemoval) -> None:
        """Stop if a row that is referred to would be deleted with its key."""
        if not (removal.matches and isinstance(removal.action, Delete)):
            return
        t, _ = self.dialect.aliases
        for reference in self.stopping_deletes:
            stays = "TRUE"
            if reference.table == self.target.name:
                # MySQL cannot read a temporary table twice in one query.
                stays = f"NOT {any_of(self.dialect, self.target.staged_removal(removal.change).matches, _REFERRING)}"
            for match in removal.matches:
                if row := self._referred_row(reference, match.test(self.dialect, t), stays):
                    raise self._refusal(reference, f"remove the row with {row}", "set deletes: mark, which keeps it")

    def _stage(self) -> str:
        return self.target.stage(self.change.rows, self.change.key)

    def refers_to_itself(self) -> bool:
        return any(reference.table == self.target.name for reference in self.references)

    def _has_null_key(self, stage: str) -> bool:
        is_null = " OR ".join(f"{self.dialect.quoted(name)} IS NULL" for name in self.change.key)
        return bool(self.target.rows(f"SELECT 1 FROM {stage} AS {_STAGE} WHERE {is_null} LIMIT 1"))

    def _refuse_repeated_keys(self, stage: str) -> None:
        """Stop if the stage or the table has a key twice.

        Merging would hide that from the table's unique index, and MySQL lets a foreign key do without one.
        """
        key = [self.dialect.quoted(name) for name in self.change.key]
        listed, has_key = ", ".join(key), " AND ".join(f"{name} IS NOT NULL" for name in key)
        for table, holder in ((stage, "the new rows have"), (self.target.own_rows(), "the table has")):
            query = f"SELECT {listed} FROM {table} AS {_STAGE} WHERE {has_key} GROUP BY {listed} HAVING COUNT(*) > 1"
            if found := self.target.rows(f"{query} LIMIT 1"):
                message = f"{holder} {_spelt(self.change.key, found[0])} more than once, and a foreign key refers to it"
                raise Mistake("repeated-key", message, "keep one row for each such value", argument="object")

    def _refuse_keys_of_other_groups(self, stage: str) -> None:
        """Stop if a new row has the key of one that stays. Merging would hide that, too."""
        dialect = self.dialect
        t, s = dialect.aliases
        listed = ", ".join(f"{t}.{dialect.quoted(name)}" for name in self.change.key)
        both = f"{self.target.own_rows()} AS {t} JOIN {stage} AS {s} ON {statements.matching(dialect, self.change)}"
        if found := self.target.rows(f"SELECT {listed} FROM {both} WHERE NOT {self._goes(t, None)} LIMIT 1"):
            spelt = _spelt(self.change.key, found[0])
            message = f"the table would have {spelt} more than once, and a foreign key refers to it"
            raise Mistake("repeated-key", message, "keep one row for each such value", argument="object")

    def _delete(self, stage: str | None) -> None:
        """Delete the old rows that the stage lacks, unless one is referred to."""
        t, _ = self.dialect.aliases
        for reference in self.stopping_deletes:
            condition = self._goes(t, stage)
            stays = "TRUE"
            if reference.table == self.target.name:
                # MySQL cannot read a temporary table twice in one query.
                stays = f"({self._goes(_REFERRING, self._stage() if stage else None)}) IS NOT TRUE"
            if row := self._referred_row(reference, condition, stays):
                remedy = "keep that row in the source, or merge (upsert) the rows, which removes none"
                if not stage:
                    missing = ", ".join(shown(name) for name in reference.referred if name not in self.given)
                    remedy = f"give the column {missing}, by which a row is known, or merge (upsert) the rows"
                raise self._refusal(reference, f"remove the row with {row}", remedy)
        # MariaDB takes no alias here.
        goes = self._goes(self.target.table(), stage)
        self.target.removed += self.target.connector.execute(f"DELETE FROM {self.target.own_rows()} WHERE {goes}")

    def _goes(self, table: str, stage: str | None) -> str:
        """A test for the old rows that are replaced, and that no new row stands for."""
        is_replaced = statements.replaced(self.dialect, self.change, table)
        if self.change.replaced_groups:
            in_groups = any_of(self.dialect, self.target.staged_groups(self.change), table)
            is_replaced = f"({is_replaced} OR {in_groups})" if self.change.replaces else in_groups
        if not stage:
            return is_replaced
        matches = statements.matching(self.dialect, self.change, (table, _STAGE))
        return f"{is_replaced} AND NOT EXISTS (SELECT 1 FROM {stage} AS {_STAGE} WHERE {matches})"

    def _referred_row(self, reference: ForeignKey, condition: str, referring_condition: str = "TRUE") -> str | None:
        """In words, one of the target's rows that meets the condition and is referred to."""
        if reference.table is None and not reference.access_hint:
            return None
        t, _ = self.dialect.aliases
        referred = [f"{t}.{self.dialect.quoted(name)}" for name in reference.referred]
        if reference.table and not reference.access_hint:
            pairs = zip(referred, map(self.dialect.quoted, reference.columns), strict=True)
            refers = " AND ".join(f"{value} = {_REFERRING}.{column}" for value, column in pairs)
            referring = f"{self.dialect.qualified(reference.table)} AS {_REFERRING}"
            condition += f" AND EXISTS (SELECT 1 FROM {referring} WHERE {refers} AND {referring_condition})"
        listed = ", ".join(referred)
        found = self.target.rows(f"SELECT {listed} FROM {self.target.own_rows()} AS {t} WHERE {condition} LIMIT 1")
        return _spelt(reference.referred, found[0]) if found else None

    def _refusal(self, reference: ForeignKey, action: str, remedy: str) -> Mistake:
        other = shown(reference.table[-1]) if reference.table else "another table"
        if reference.access_hint:
            message = f"the load would {action}, and this user cannot see whether rows of {other} refer to it"
            return Mistake("row-is-referred-to", message, reference.access_hint, argument="object")
        message = f"the load would {action}, which rows of {other} refer to"
        hint = f"{remedy}; or first change or delete those rows of {other}"
        return Mistake("row-is-referred-to", message, hint, argument="object")


def _merging(mode: WriteMode) -> WriteMode:
    """A merge that fills this mode's own columns in the rows that it writes."""
    merge: WriteMode = Merge()
    merge.when_new = mode.when_new
    if mode.updates_rows:
        merge.when_changed = mode.when_changed
    return merge


def _spelt(names: Sequence[str], values: Sequence[object]) -> str:
    return ", ".join(f"{name} = {shown(str(value))}" for name, value in zip(names, values, strict=True))
