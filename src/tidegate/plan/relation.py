"""Rows as a command sees them: typed columns that keep their original text, in a defined order."""

from collections.abc import Callable, Iterable
from enum import Enum
from typing import NamedTuple

from tidegate.plan.sql import Slot, Sql, sql
from tidegate.plan.stages import Inspection, Select, Stage, Stored


class Spelling(Enum):
    """Where a column's original text may be written as it is."""

    CSV = "in CSV only"
    BARE = "in CSV, and in JSON as a number or boolean"
    STRING = "in CSV, and in JSON as a string"
    TOKEN = "in JSON; CSV takes it without a string's quotes"


class Doubt(NamedTuple):
    """Why a column that looks like numbers or dates is text, and what the user can do about it."""

    cause: str
    remedy: str


class Places(NamedTuple):
    """How many places a column's decimals have in PostgreSQL, which keeps that count with each value."""

    # None if no limit is known.
    most: int | None
    # Whether every value has that many.
    is_fixed: bool = False


# Those of a `numeric` with no size, until its values are read.
UNSIZED = Places(0)


class Column(NamedTuple):
    """A name and a type, with SQL for the typed value and, where there is one, for the original text."""

    name: str
    type: str
    value: Sql
    text: Sql | None = None
    spelling: Spelling = Spelling.CSV
    # How the reader understood the cells. Formats give it meaning.
    reading: object = None
    doubt: Doubt | None = None
    # Text that nobody declared as text, so the rest of the input may still cast doubt on it.
    is_guessed_text: bool = False
    # Numbers that nobody declared as numbers, so that 250.1 and 250.10 may be two codes.
    is_guessed_number: bool = False
    # A cell such as 1.234,50 tells any reader of the whole column what its points and commas mean.
    shows_mark: bool = False
    # Whole numbers so far, in a file where a later 2.500 would have two readings.
    awaits_mark: bool = False
    # Numbers such as 2.500 that go by the mark of other columns, which a later row may contradict.
    borrows_mark: bool = False
    # For the note_2 of a file whose header has note twice: that name.
    repeats: str = ""
    # For a number that SQL gave, or text that it made of one: finds the cells that it may be a copy of.
    originals: "Callable[[], list[Cells]] | None" = None
    # For decimals whose places vary in PostgreSQL, and so are not those of the type.
    places: Places | None = None


class Relation(NamedTuple):
    """What a command takes and gives: a graph of stages, the columns over it, and an order. Nothing is computed."""

    stage: Stage
    columns: tuple[Column, ...]
    # ORDER BY terms that leave no ties. With none, the rows already stand in order.
    order: tuple[Sql, ...] = ()
    # Each row as the JSON object that it was read from, for as long as no column has changed.
    record: Sql | None = None
    # Where the rows come from, for messages.
    origin: str = ""
    # Whether every row of the input is still there.
    is_whole: bool = True

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def with_columns(self, columns: Iterable[Column]) -> "Relation":
        """The same rows with other columns.

        The record goes even if the columns look the same: it may hold keys that no sample has shown.
        """
        return self._replace(columns=tuple(columns), record=None)

    def without_refusals(self) -> "Relation":
        """The same rows, in which cells with two readings count as the text that they are."""
        return self._replace(columns=tuple(c._replace(value=c.value.without_refusals()) for c in self.columns))

    def defining(self, defines: dict[Slot, Sql]) -> "Relation":
        return self._replace(stage=Select((self.stage,), sql("FROM {}", self.stage.table), defines))

    def where(self, condition: Sql) -> "Relation":
        stage = Select((self.stage,), sql("FROM {} WHERE {}", self.stage.table, condition))
        return self._replace(stage=stage, is_whole=False)

    def computed(self, renew: bool = False) -> "Relation":
        """Give each column's expressions a slot, so that they are computed once and do not grow step by step.

        `renew` replaces the slots that there are too, which lets a relation be joined with itself.
        """
        slots: dict[tuple[str, frozenset[Slot]], Slot] = {}
        defines: dict[Slot, Sql] = {}

        def slotted(expression: Sql) -> Sql:
            if not renew and [slot.name for slot in expression.slots] == [expression.text]:
                return expression
            slot = slots.setdefault((expression.text, expression.slots), Slot())
            # The guesses stay with each use: copying a cell's text needs none of them.
            defines[slot] = Sql(expression.text, expression.slots)
            return slot.sql.relying_on(expression.guesses)

        columns = tuple(
            column._replace(value=slotted(column.value), text=slotted(column.text) if column.text else None)
            for column in self.columns
        )
        record = slotted(self.record) if self.record else None
        return self.defining(defines)._replace(columns=columns, record=record) if defines else self

    def stored(self, inspection: Inspection | None = None, inspected: frozenset[Slot] = frozenset()) -> "Relation":
        """The same rows in a table, which can be read twice or in part."""
        if isinstance(self.stage, Stored) and not self.order and not inspection:
            return self
        computed = self.computed()
        return computed._replace(stage=Stored(computed.stage, self.order, None, inspection, inspected), order=())

    def numbered(self) -> "tuple[Relation, Sql]":
        """The rows in a table and ordered by their position, with that position, which counts from 0."""
        stored = self.stored()
        assert isinstance(stored.stage, Stored)
        position = stored.stage.position.sql
        return stored._replace(order=(position,)), position

    def ranked(self) -> "tuple[Relation, Sql]":
        """Like `numbered`, for work that only compares the numbers: they rise, but may skip."""
        stored = self.stored()
        assert isinstance(stored.stage, Stored)
        rank = stored.stage.rank.sql
        return stored._replace(order=(rank,)), rank

    def with_order_key(self) -> "Relation":
        """The same rows, with an order that survives a sort, a join or a window."""
        return self if self.order else self.ranked()[0]

    def expressions(self) -> list[Sql]:
        """All that a later step could ask for."""
        parts = [self.record, *(part for column in self.columns for part in (column.value, column.text))]
        return [part for part in parts if part]


class Cells(NamedTuple):
    """A column that has its text, with the rows that it belongs to."""

    rows: Relation
    column: Column
