"""How a database spells names, values and types. It needs no connection, so generated SQL is the run's own."""

import re
from collections.abc import Callable, Sequence
from datetime import date, datetime
from decimal import Decimal
from typing import Any, NamedTuple

from tidegate.document.diagnostic import Mistake
from tidegate.document.hints import upstream
from tidegate.document.wording import shown
from tidegate.plan import types
from tidegate.plan.relation import Doubt
from tidegate.plan.sql import quoted, string

_PART = re.compile(r'\s*(?:"((?:[^"]|"")+)"|`((?:[^`]|``)+)`|([^."`]*[^."`\s]))\s*(?:\.(?!$)|$)')

# Runs a small query in a database, and gives its rows.
Ask = Callable[[str], list[tuple[Any, ...]]]


class StoredColumn(NamedTuple):
    """A column as its database describes it."""

    name: str
    # The engine's type that holds the same values.
    type: str
    # The database's own name for the type.
    native: str = ""
    # Limits that the engine's type lacks: a text's characters, and a time's digits after the second.
    max_length: int | None = None
    second_digits: int | None = None
    # Where `native` names a domain, or an array of one: the type that it restricts.
    base: str = ""
    # Whether the type is a list of labels that sort in their own order, or an array of one.
    is_enum: bool = False
    # The collation of a text that does not sort by its code points, and whether it takes different texts for equal.
    collation: str = ""
    has_loose_equality: bool = False
    # Whether the database computes it from other columns, so that it takes no value.
    is_generated: bool = False
    # Whether it is GENERATED ALWAYS AS IDENTITY, which an INSERT can override and an UPDATE cannot.
    is_identity: bool = False
    # Whether it holds JSON's null and a missing value alike, as a JSON file does.
    merges_nulls: bool = False


class Unheld(Doubt):
    """Why a database's column is read as that database's own text: the engine's type for it would change a value."""

    def mistake(self, name: str) -> Mistake:
        message = f"column {shown(name)} can only be copied as it is, because {self.cause}"
        return Mistake("unsupported-type", message, self.remedy, argument="object", word=name)


class Dialect:
    """DuckDB's spelling, which the others change where they differ."""

    # As sqlglot calls it.
    name = "duckdb"
    # Whether one MERGE takes the place of an UPDATE and an INSERT.
    has_merge = False
    # Whether a column with values can take any other type in a load that may yet be rolled back.
    can_narrow_columns = True
    # What follows CREATE TABLE for a table whose rows will be updated.
    keyed_table_options = ""
    # What follows INSERT and UPDATE, and what follows the columns of an INSERT.
    on_conflict = ""
    overriding = ""
    # How many parts a table's name may have.
    name_forms: tuple[str, ...] = ("table", "schema.table")
    # What statements call the table and the stage.
    aliases = ("t", "s")

    def quoted(self, name: str) -> str:
        return quoted(name)

    def qualified(self, parts: tuple[str, ...]) -> str:
        return ".".join(map(self.quoted, parts))

    def string(self, text: str) -> str:
        return string(text)

    def literal(self, value: Decimal | date | datetime, column: StoredColumn) -> str:
        """A value to compare the column with, or to put in it. A datetime is in UTC."""
        if isinstance(value, Decimal):
            return format(value, "f")
        if not isinstance(value, datetime):
            return f"DATE '{value}'"
        return f"TIMESTAMPTZ '{value}+00'" if types.is_instant(column.type) else f"TIMESTAMP '{value}'"

    def new_column(self, name: str, type_name: str, is_key: bool = False) -> StoredColumn:
        """A column for values of an engine's type. Its own type may be another that takes them all, such as JSON.

        Raises a Mistake that names the column if the database cannot hold its name or its values.
        """
        stored = types.replacing(type_name, types.EMPTY, types.TEXT)
        return StoredColumn(name, stored, stored)

    def declared_column(
        self, source: StoredColumn, is_key: bool, may_be_null: Callable[[], bool], ask: Ask
    ) -> StoredColumn | None:
        """A column like one in another database of this kind. None leaves the choice to `new_column`."""
        return None

    def is_same_type(self, first: StoredColumn, second: StoredColumn) -> bool:
        """One of them may be spelt as in DDL, and the other as the database describes it."""
        return first.type == second.type

    def canonical_type(self, native: str) -> str:
        """One spelling for a type as DDL has it and as the database describes it."""
        return native.lower()

    def is_restricted(self, column: StoredColumn) -> bool:
        """Whether its type has a size or a constraint that `new_column` would not give it."""
        has_few_digits = column.second_digits is not None and column.second_digits < 6
        if column.base or column.max_length is not None or has_few_digits:
            return True
        return column.type.startswith("DECIMAL(") and self.new_column(column.name, column.type).type != column.type

    def taking_text(self, column: StoredColumn) -> StoredColumn | None:
        """The column as one that is sent its values in the database's own spelling, if that can be done."""
        return None

    def parsing_text(self, column: StoredColumn) -> StoredColumn | None:
        """Like `taking_text`, for a type that the database prints in a way that the engine cannot read."""
        return None

    def is_taken_as_text(self, column: StoredColumn) -> bool:
        """Whether it is sent or read in the database's own spelling, though the engine has a type for it."""
        return False

    def plain(self, value: str, column: StoredColumn) -> str:
        """A column's value as the engine reads it, for a type whose own operators and casts act otherwise."""
        return value

    def has_value(self, value: str, path: types.Path) -> str:
        """A test that a nested value holds something other than null at a path."""
        if not path:
            return f"{value} IS NOT NULL"
        if path[0] is not None:
            return self.has_value(f"{value}.{self.quoted(path[0])}", path[1:])
        item = f"_tg_item{len(path)}"
        return f"EXISTS (SELECT 1 FROM UNNEST({value}) AS {item} WHERE {self.has_value(item, path[1:])})"

    def for_unknown_table(self) -> "Dialect":
        """The dialect for writing to a table whose definition cannot be looked up."""
        return self

    def comparable(self, value: str, column: StoredColumn) -> str:
        """An expression over a column that is equal only where the values are the same."""
        # The engine takes a month for 30 days.
        return f"CAST({value} AS VARCHAR)" if "INTERVAL" in column.type else value

    def differ(self, first: str, second: str) -> str:
        return f"{first} IS DISTINCT FROM {second}"

    def update(self, table: str, stage: str, assignments: dict[str, str], condition: str) -> str:
        """Change the table's rows from the stage's, each under its alias."""
        t, s = self.aliases
        listed = ", ".join(f"{self.quoted(name)} = {value}" for name, value in assignments.items())
        return f"UPDATE{self.on_conflict} {table} AS {t} SET {listed} FROM {stage} AS {s} WHERE {condition}"

    def delete(self, table: str, condition: str) -> str:
        """Delete the table's rows that meet a condition, in which it has its alias."""
        return f"DELETE FROM {table} AS {self.aliases[0]} WHERE {condition}"

    def delete_matching(self, table: str, stage: str, columns: Sequence[str], condition: str) -> str:
        """Delete the table's rows that match the stage's, by an index on `columns` if it has one."""
        return self.delete(table, f"EXISTS (SELECT 1 FROM {stage} AS {self.aliases[1]} WHERE {condition})")

    def unstage(self, table: str, stage: str, condition: str) -> str | None:
        """Delete the stage's rows that match the table's, where NOT EXISTS would scan the table for each row."""
        return None

    def name_parts(self, name: str) -> tuple[str, ...]:
        """Split an `object` at its dots. A part that holds a dot or a quote stands in double quotes or backticks."""
        parts, position = [], 0
        while position < len(name) and (part := _PART.match(name, position)):
            parts.append(part[3] or (part[1] or "").replace('""', '"') or part[2].replace("``", "`"))
            position = part.end()
        if position < len(name) or len(parts) not in (form.count(".") + 1 for form in self.name_forms):
            hint = f"write it as {' or '.join(self.name_forms)}, with double quotes around a part that holds a dot"
            raise Mistake("bad-object", f"{shown(name)} is not a table's name", hint, argument="object")
        return tuple(parts)


def unsupported(name: str, type_name: str, database: str) -> Mistake:
    message = f"column {shown(name)} has the type {type_name}, which {database} cannot hold exactly"
    return Mistake("unsupported-type", message, upstream("cast it", ", for example to VARCHAR"), word=name)


def does_not_fit(column: StoredColumn, cell: str, hint: str) -> Mistake:
    message = f"the value {shown(cell)} does not fit the column {shown(column.name)}, of type {column.native}"
    return Mistake("value-does-not-fit", message, hint, argument="object")
