"""Turns a change, and the actions of its write mode, into SQL for any dialect."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tidegate.connectors.connector import Change, Window
from tidegate.connectors.dialect import Dialect, StoredColumn
from tidegate.plan import types
from tidegate.plan.write_mode import End, Insert, Update, WriteMode


class Statement(NamedTuple):
    text: str
    # Whether the rows that it touches are new or changed ones.
    is_counted: bool = True
    # Whether they leave the table, or the current versions of its history.
    removes: bool = False
    # Whether the table had their keys, with other values. None for a MERGE, which touches both kinds.
    changes: bool | None = False


class WriteLimits(NamedTuple):
    """What statements must leave alone in a table."""

    # What to put before its name, so that the rows of tables that inherit from it are left out.
    only: str = ""
    # Columns that are never written, as the database computes them.
    computed: frozenset[str] = frozenset()
    # Columns that are inserted but never updated.
    fixed: frozenset[str] = frozenset()
    # A further condition for MERGE's WHEN NOT MATCHED, which is always true and counts the row.
    counting_new_row: str = ""


NO_LIMITS = WriteLimits()


def inside(dialect: Dialect, window: Window, table: str = "") -> str:
    """A test for the window's rows. `table` qualifies the column."""
    if window.condition:
        return window.condition
    column = dialect.quoted(window.column.name)
    if table:
        column = f"{table}.{column}"
    bounds = ((">=", window.start), ("<", window.end))
    tests = [f"{column} {sign} {dialect.literal(value, window.column)}" for sign, value in bounds if value is not None]
    condition = " AND ".join(tests) or f"{column} IS NOT NULL"
    return f"({condition} OR {column} IS NULL)" if window.includes_nulls else condition


def create(dialect: Dialect, table: str, columns: tuple[StoredColumn, ...], kind: str = "TABLE") -> str:
    return f"CREATE {kind} {table} ({', '.join(f'{dialect.quoted(c.name)} {c.native}' for c in columns)})"


def removals(dialect: Dialect, table: str, change: Change) -> list[str]:
    """Delete the old rows that go. Unlike after TRUNCATE, readers see them until the commit."""
    return [f"DELETE FROM {table} WHERE {replaced(dialect, change)}"] if change.clears or change.replaces else []


def replaced(dialect: Dialect, change: Change, table: str = "") -> str:
    """A test for the old rows that go, in a change that clears or replaces. `table` qualifies its column."""
    return inside(dialect, change.replaces, table) if change.replaces and not change.clears else "TRUE"


def from_stage(
    dialect: Dialect, table: str, stage: str, change: Change, limits: WriteLimits = NO_LIMITS
) -> list[Statement]:
    """Move the staged rows into the table, as the change's mode says. None of this needs a unique index.

    The rows that go are left to `deleting`.
    """
    if not change.mode.needs_key:
        return [insert_all(dialect, table, stage, change, limits)]
    return _KeyedWrite(dialect, table, stage, change, limits).statements()


def insert_all(dialect: Dialect, table: str, stage: str, change: Change, limits: WriteLimits = NO_LIMITS) -> Statement:
    """Insert every staged row, without a look at the table's."""
    values = _staged_values(dialect, change, limits) | stamps(dialect, change, change.mode.when_new)
    return Statement(_insert(dialect, table, stage, values))


def is_current(dialect: Dialect, mode: WriteMode, table: str) -> str:
    """A test for the rows that are not history. `table` qualifies its column."""
    return f"{table}.{dialect.quoted(mode.end_column)} IS NULL" if mode.end_column else "TRUE"


def load_time(dialect: Dialect, change: Change) -> str:
    """The literal that a mode's own columns get."""
    assert change.time
    return dialect.literal(change.time, StoredColumn("", types.INSTANT))


def stamps(dialect: Dialect, change: Change, action: Insert | Update | None) -> dict[str, str]:
    """The values that an action puts in the mode's own columns."""
    if action is None:
        return {}
    return {name: load_time(dialect, change) for name in action.stamps}


def matching_current(dialect: Dialect, change: Change) -> str:
    """Like `matching`, for the table's current rows alone."""
    matches = matching(dialect, change)
    if not change.mode.keeps_history:
        return matches
    return f"{matches} AND {is_current(dialect, change.mode, dialect.aliases[0])}"


def matching(dialect: Dialect, change: Change, sides: tuple[str, str] | None = None) -> str:
    """A test for a table's row and a staged one that stands for it. `sides` are their names, if not the usual."""
    sides = sides or dialect.aliases
    tests = [same_key(dialect, change.key, sides), *_exactly_same_key(dialect, change, sides)]
    if change.replaces and not change.clears:
        tests.append(inside(dialect, change.replaces, sides[0]))
    return " AND ".join(tests)


def same_key(dialect: Dialect, key: tuple[str, ...], sides: tuple[str, str] | None = None) -> str:
    t, s = sides or dialect.aliases
    return " AND ".join(f"{t}.{name} = {s}.{name}" for name in map(dialect.quoted, key))


def _exactly_same_key(dialect: Dialect, change: Change, sides: tuple[str, str]) -> list[str]:
    """Further tests for the key's columns whose plain `=`, which the index serves, may take 'a' for 'A'."""
    key = [column for column in change.rows.columns if column.name in change.key]
    tests = (
        " = ".join(dialect.comparable(f"{side}.{dialect.quoted(column.name)}", column) for side in sides)
        for column in key
    )
    return [test for test, column in zip(tests, key, strict=True) if test != same_key(dialect, (column.name,), sides)]


def changed(dialect: Dialect, change: Change, columns: Sequence[StoredColumn] | None = None) -> str:
    """A test for a staged row that differs from the table's, in `columns` or in any. So a rerun writes nothing."""
    t, s = dialect.aliases
    tests = [
        dialect.differ(
            *(dialect.comparable(f"{side}.{dialect.quoted(column.name)}", column) for side in dialect.aliases)
        )
        for column in (change.rows.columns if columns is None else columns)
        if column.name not in change.key
    ]
    differs = f"({' OR '.join(f'({test})' for test in tests) or 'FALSE'})"
    if not change.keeps_later:
        return differs
    [column] = (column for column in change.rows.columns if column.name == change.keeps_later)
    mark = dialect.quoted(column.name)
    gives_way = f"{t}.{mark} IS NULL OR {t}.{mark} <= {s}.{mark}"
    if change.takes_unmarked:
        gives_way += f" OR {s}.{mark} IS NULL"
    if change.time and not types.is_number(column.type):
        # A mistyped year must not shut out its correction.
        gives_way += f" OR {t}.{mark} > {dialect.literal(change.present or change.time, column)}"
    return f"{differs} AND ({gives_way})"


class _KeyedWrite:
    """Writes the statements of a mode that matches rows by their key."""

    def __init__(self, dialect: Dialect, table: str, stage: str, change: Change, limits: WriteLimits) -> None:
        self.dialect = dialect
        self.table = table
        self.own_rows = limits.only + table
        self.stage = stage
        self.counting_new_row = limits.counting_new_row
        self.change = change
        self.values = _staged_values(dialect, change, limits)
        self.updatable = {
            name: value for name, value in self.values.items() if name not in {*change.key, *limits.fixed}
        }
        if self.updatable:
            self.updatable |= dict.fromkeys(change.nulled, "NULL")
        self.matches = matching_current(dialect, change)
        self.is_changed = changed(dialect, change, [c for c in change.rows.columns if c.name in self.values])

    def statements(self) -> list[Statement]:
        """All of them in order. New rows come last: an ended key is new by then, and inserting may use the stage up."""
        mode = self.change.mode
        if isinstance(mode.when_changed, Update) and mode.when_new is not None and self.dialect.has_merge:
            return [self._merge(mode.when_changed, mode.when_new)]
        found: list[Statement] = []
        if isinstance(mode.when_changed, Update):
            found += self._update(mode.when_changed)
        elif isinstance(mode.when_changed, End):
            found.append(self._end_changed(mode.when_changed))
        if mode.when_new is not None:
            found += self._insert_new(mode.when_new)
        return found

    def _update(self, action: Update) -> Iterator[Statement]:
        if self.updatable:
            yield from self._interval_offsets()
            yield Statement(self._set_changed(self.updatable | stamps(self.dialect, self.change, action)), changes=True)

    def _interval_offsets(self) -> Iterator[Statement]:
        """Makes equal intervals unequal, as DuckDB would skip an update from a month to 30 days."""
        dialect = self.dialect
        t, s = dialect.aliases
        for column in self.change.rows.columns:
            if dialect.name == "duckdb" and column.type == "INTERVAL" and column.name in self.updatable:
                name = dialect.quoted(column.name)
                is_skipped = f"{self.matches} AND {changed(dialect, self.change, [column])} AND {t}.{name} = {s}.{name}"
                offset = {column.name: f"{t}.{name} + INTERVAL 1 MICROSECOND"}
                yield Statement(dialect.update(self.own_rows, self.stage, offset, is_skipped), is_counted=False)

    def _end_changed(self, action: End) -> Statement:
        """Ends the rows that differ. A key that gets a next version is counted when that is inserted."""
        text = self._set_changed({action.column: load_time(self.dialect, self.change)})
        is_last = self.change.mode.when_new is None
        return Statement(text, is_counted=is_last, removes=is_last, changes=not is_last)

    def _set_changed(self, values: dict[str, str]) -> str:
        return self.dialect.update(self.own_rows, self.stage, values, f"{self.matches} AND {self.is_changed}")

    def _insert_new(self, action: Insert) -> list[Statement]:
        dialect = self.dialect
        t, _ = dialect.aliases
        insert = _insert(dialect, self.table, self.stage, self.values | stamps(dialect, self.change, action))
        if removal := dialect.unstage(self.own_rows, self.stage, self.matches):
            return [Statement(removal, is_counted=False), Statement(insert)]
        return [Statement(f"{insert} WHERE NOT EXISTS (SELECT 1 FROM {self.own_rows} AS {t} WHERE {self.matches})")]

    def _merge(self, update: Update, insert: Insert) -> Statement:
        dialect = self.dialect
        t, s = dialect.aliases
        text = f"MERGE INTO {self.own_rows} AS {t} USING {self.stage} AS {s} ON {self.matches}"
        if self.updatable:
            updated = self.updatable | stamps(dialect, self.change, update)
            assignments = ", ".join(f"{dialect.quoted(name)} = {value}" for name, value in updated.items())
            text += f" WHEN MATCHED AND {self.is_changed} THEN UPDATE SET {assignments}"
        values = self.values | stamps(dialect, self.change, insert)
        inserted = f"{_filled(dialect, values)} VALUES ({', '.join(values.values())})"
        return Statement(f"{text} WHEN NOT MATCHED{self.counting_new_row} THEN INSERT {inserted}", changes=None)


def _staged_values(dialect: Dialect, change: Change, limits: WriteLimits) -> dict[str, str]:
    """Each column that is written, with its value in the stage."""
    _, s = dialect.aliases
    return {c.name: f"{s}.{dialect.quoted(c.name)}" for c in change.rows.columns if c.name not in limits.computed}


def _insert(dialect: Dialect, table: str, stage: str, values: dict[str, str]) -> str:
    _, s = dialect.aliases
    rows = f"SELECT {', '.join(values.values())} FROM {stage} AS {s}"
    return f"INSERT{dialect.on_conflict} INTO {table} {_filled(dialect, values)} {rows}"


def _filled(dialect: Dialect, values: dict[str, str]) -> str:
    return f"({', '.join(map(dialect.quoted, values))}){dialect.overriding}"
