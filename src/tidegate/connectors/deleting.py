"""The SQL that takes old rows away by their values: keys that are deleted or missing, and groups that are replaced."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tidegate.connectors import statements
from tidegate.connectors.connector import Change, Rows
from tidegate.connectors.dialect import Dialect, StoredColumn
from tidegate.connectors.statements import Statement
from tidegate.plan import types
from tidegate.plan.write_mode import Delete, End, Mark

# What a subquery calls its stage, so that it hides neither of the dialect's aliases.
_STAGE = "_tg_d"


class RowMatch(NamedTuple):
    """Picks the rows of a table that equal one of a stage's, or those that equal none."""

    # None picks by `nulls` alone.
    stage: str | None
    equal: tuple[StoredColumn, ...]
    # Further columns, in which the rows have no value.
    nulls: tuple[StoredColumn, ...] = ()
    is_negated: bool = False

    def test(self, dialect: Dialect, table: str) -> str:
        """A test for those rows. `table` qualifies their columns."""
        tests = self._null_tests(dialect, table)
        if self.stage:
            same = " AND ".join(equalities(dialect, self.equal, (table, _STAGE)))
            tests.append(
                f"{'NOT ' if self.is_negated else ''}EXISTS (SELECT 1 FROM {self.stage} AS {_STAGE} WHERE {same})"
            )
        return " AND ".join(tests)

    def delete(self, dialect: Dialect, table: str) -> str:
        t, _ = dialect.aliases
        if self.is_negated or not self.stage:
            return dialect.delete(table, self.test(dialect, t))
        return dialect.delete_matching(table, self.stage, [c.name for c in self.equal], self._join(dialect))

    def update(self, dialect: Dialect, table: str, values: dict[str, str], condition: str) -> str:
        """Updates those of the rows that meet a condition."""
        if self.stage and not self.is_negated:
            return dialect.update(table, self.stage, values, f"{self._join(dialect)} AND {condition}")
        t, _ = dialect.aliases
        listed = ", ".join(f"{dialect.quoted(name)} = {value}" for name, value in values.items())
        return f"UPDATE{dialect.on_conflict} {table} AS {t} SET {listed} WHERE {condition} AND {self.test(dialect, t)}"

    def _join(self, dialect: Dialect) -> str:
        return " AND ".join(
            [*equalities(dialect, self.equal, dialect.aliases), *self._null_tests(dialect, dialect.aliases[0])]
        )

    def _null_tests(self, dialect: Dialect, table: str) -> list[str]:
        return [f"{table}.{dialect.quoted(column.name)} IS NULL" for column in self.nulls]


def equalities(dialect: Dialect, columns: Sequence[StoredColumn], sides: tuple[str, str]) -> list[str]:
    """Tests that two rows agree: a plain `=`, which an index serves, and an exact one where that takes 'a' for 'A'."""
    tests = []
    for column in columns:
        values = [f"{side}.{dialect.quoted(column.name)}" for side in sides]
        # Some databases have no `=` for these.
        if column.type != types.JSON and not types.is_nested(column.type):
            tests.append(" = ".join(values))
        tests.append(" = ".join(dialect.comparable(value, column) for value in values))
    return list(dict.fromkeys(tests))


def any_of(dialect: Dialect, matches: Sequence[RowMatch], table: str) -> str:
    """A test for the rows that one of the matches picks."""
    return f"({' OR '.join(f'({match.test(dialect, table)})' for match in matches) or 'FALSE'})"


def group_matches(
    dialect: Dialect, groups: Rows, ask: Callable[[str], list[tuple[Any, ...]]], stage: Callable[[Rows], str]
) -> list[RowMatch]:
    """Stages groups, and gives the matches that pick their rows. `ask` runs a query where the groups are.

    No index or hash join serves a comparison in which null equals null. So groups are sorted by which of their
    columns are null, and each sort is compared with a plain `=` in the others.
    """
    spelling = dialect if groups.is_remote else Dialect()
    names = [spelling.quoted(column.name) for column in groups.columns]
    rows = f"({groups.query}) AS _tg_t" + ("" if groups.is_remote else f"({', '.join(names)})")
    are_null = ", ".join(f"{name} IS NULL AS _tg_{index}" for index, name in enumerate(names))
    matches = []
    for pattern in ask(f"SELECT DISTINCT {are_null} FROM {rows}"):
        nulls = tuple(column for column, is_null in zip(groups.columns, pattern, strict=True) if is_null)
        equal = tuple(column for column in groups.columns if column not in nulls)
        staged = None
        if equal:
            fits = (f"{name} IS {'' if is_null else 'NOT '}NULL" for name, is_null in zip(names, pattern, strict=True))
            listed = ", ".join(spelling.quoted(column.name) for column in equal)
            staged = stage(Rows(f"SELECT {listed} FROM {rows} WHERE {' AND '.join(fits)}", equal, groups.is_remote))
        matches.append(RowMatch(staged, equal, nulls))
    return matches


class KeyRemoval:
    """Carries out a mode's `when_deleted` for the keys that a change deletes, and for those that its snapshot lacks."""

    def __init__(self, dialect: Dialect, change: Change, stage: str | None, deleted: str | None) -> None:
        """`stage` holds the change's rows, and `deleted` its deleted keys."""
        self.dialect = dialect
        self.change = change
        self.action = change.mode.when_deleted
        key = tuple(column for name in change.key for column in change.rows.columns if column.name == name)
        self.given = RowMatch(stage, key) if stage else None
        self.missing = RowMatch(stage, key, is_negated=True) if stage and change.is_snapshot else None
        self.deleted = RowMatch(deleted, key) if deleted else None

    @property
    def matches(self) -> list[RowMatch]:
        """What picks the rows that go."""
        return [match for match in (self.missing, self.deleted) if match]

    def is_present(self, table: str) -> str:
        """A test for the rows that have not gone yet."""
        is_current = statements.is_current(self.dialect, self.change.mode, table)
        if isinstance(self.action, Mark):
            return f"{is_current} AND {table}.{self.dialect.quoted(self.action.column)} IS NULL"
        return is_current

    def comes_back(self, table: str) -> str:
        """Of the rows whose key the change gives, a test for those that lose their mark."""
        assert isinstance(self.action, Mark)
        is_current = statements.is_current(self.dialect, self.change.mode, table)
        test = f"{is_current} AND {table}.{self.dialect.quoted(self.action.column)} IS NOT NULL"
        return f"{test} AND NOT {self.deleted.test(self.dialect, table)}" if self.deleted else test

    def before_merging(self, table: str) -> list[Statement]:
        """Rows go first, as a new one may take a value of theirs that has to be unique."""
        if not isinstance(self.action, Mark):
            return [self._statement(table, match) for match in self.matches]
        return [*self._unmarking(table), *([self._statement(table, self.missing)] if self.missing else [])]

    def after_merging(self, table: str) -> list[Statement]:
        """A row that is deleted softly is written, and then marked."""
        return [self._statement(table, self.deleted)] if self.deleted and isinstance(self.action, Mark) else []

    def _statement(self, table: str, match: RowMatch) -> Statement:
        dialect, action = self.dialect, self.action
        if isinstance(action, Delete):
            return Statement(match.delete(dialect, table), is_counted=False, removes=True)
        stamp = {action.column: statements.load_time(dialect, self.change)}
        text = match.update(dialect, table, stamp, self.is_present(dialect.aliases[0]))
        return Statement(text, is_counted=isinstance(action, End), removes=True)

    def _unmarking(self, table: str) -> list[Statement]:
        """A row that comes back with other values is counted when it gets them."""
        assert isinstance(self.action, Mark)
        if not self.given:
            return []
        dialect, cleared = self.dialect, {self.action.column: "NULL"}
        comes_back = self.comes_back(dialect.aliases[0])
        is_same = f"{comes_back} AND ({statements.changed(dialect, self.change)}) IS NOT TRUE"
        return [
            Statement(self.given.update(dialect, table, cleared, is_same), changes=True),
            Statement(self.given.update(dialect, table, cleared, comes_back), is_counted=False),
        ]


def from_stages(
    dialect: Dialect, table: str, stage: str, change: Change, deleted: str | None = None
) -> list[Statement]:
    """All the statements that write a change's staged rows and deleted keys, into a table that nothing refers to."""
    moves = statements.from_stage(dialect, table, stage, change)
    if not change.mode.needs_key:
        return moves
    removal = KeyRemoval(dialect, change, stage, deleted)
    return [*removal.before_merging(table), *moves, *removal.after_merging(table)]
