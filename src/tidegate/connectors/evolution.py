"""Schema evolution: chooses the type that each of a batch's columns is stored in, or refuses a value that fits none."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tidegate.connectors.connector import Destination
from tidegate.connectors.dialect import Dialect, StoredColumn, Unheld, does_not_fit
from tidegate.connectors.fitting import wider
from tidegate.connectors.inspection import BatchInspector
from tidegate.document.hints import upstream
from tidegate.plan import names, types
from tidegate.plan.relation import Column, Relation
from tidegate.plan.sql import Sql, sql

_LARGEST_EXACT_FLOAT = 2**53


class ColumnHistory(NamedTuple):
    """What is known of where a target's columns come from. `prepare_change` explains each part."""

    loaded: Collection[str]
    untyped: Collection[str]
    own: Collection[str]
    declared: Mapping[str, StoredColumn]


@dataclass
class SchemaEvolution:
    """Chooses the stored columns for one batch.

    A column that a load made follows its input. One that a user made only widens, as a number or a time.
    """

    executor: BatchInspector
    dialect: Dialect
    destination: Destination
    rows: Relation
    key: Sequence[str]
    history: ColumnHistory
    rebuilds: bool
    # Whether the target's old rows go.
    clears: bool
    # Whether another type than the last load's is meant, and no guess from one day's values.
    means_types: bool = False

    def columns(self, held: Mapping[str, StoredColumn]) -> tuple[list[StoredColumn], list[StoredColumn]]:
        """A stored column for each of the batch's, and those of the table's columns whose type changes."""
        olds = [held.get(names.match(column.name, held) or "") for column in self.rows.columns]
        pairs = list(zip(self.rows.columns, olds, strict=True))
        stored = [self._for_values(column, self._chosen(column, old)) for column, old in pairs]
        misfits = self._misfits(self.rows, stored)
        for index, (column, old) in enumerate(pairs):
            if old and index in misfits:
                stored[index] = self._widened(column, stored[index], misfits[index])
            elif index in misfits:
                raise does_not_fit(stored[index], misfits[index], upstream("cast it", ", for example to VARCHAR"))
            elif old and self._follows_query(column, stored[index]):
                stored[index] = self._for_values(column, self._renewed(column, old))
                if cell := self._misfit(column, stored[index]):
                    raise does_not_fit(stored[index], cell, upstream("cast it", ", for example to VARCHAR"))
        return stored, [new for new, old in zip(stored, olds, strict=True) if old and new.native != old.native]

    def _chosen(self, column: Column, old: StoredColumn | None) -> StoredColumn:
        """The column before any value has been tried in it."""
        if not old:
            return self._first(column, column.name)
        if column.type == types.EMPTY:
            return old
        is_untyped = old.name in self.history.untyped or old.type == types.EMPTY
        if is_untyped and not self._has_value(old):
            return self._first(column, old.name)
        if old.name in self.history.own and self.rebuilds and self.clears and not self._is_roomier(old, column):
            return self._renewed(column, old)
        if self._has_left_its_source(column, old):
            return self.dialect.new_column(old.name, old.type, column.name in self.key)
        return self._with_first_types(column, old)

    def _is_roomier(self, old: StoredColumn, column: Column) -> bool:
        """Whether a column should stay as it is in a rebuild, as the digits and the parts of a batch vary."""
        if old.type == types.JSON and types.is_nested(column.type):
            return not self.dialect.can_narrow_columns
        if column.is_guessed_number:
            return types.is_number(old.type)
        are_decimals = all(each.startswith("DECIMAL") and not types.is_nested(each) for each in (old.type, column.type))
        return are_decimals and not self.dialect.can_narrow_columns

    def _first(self, column: Column, name: str) -> StoredColumn:
        """The column for the first values. A part with no type yet makes it JSON where it could not get one later."""
        new = self._new(column, name)
        is_final = types.is_nested(new.type) and not self.dialect.can_narrow_columns
        if is_final and column.name not in self.history.declared and self.executor.has_untyped_part(self.rows, column):
            return self.dialect.new_column(name, types.JSON)
        return new

    def _new(self, column: Column, name: str) -> StoredColumn:
        if declared := self._declared(column, name):
            return declared
        if isinstance(column.doubt, Unheld):
            raise column.doubt.mistake(column.name)
        return self.dialect.new_column(name, column.type, column.name in self.key)

    def _declared(self, column: Column, name: str) -> StoredColumn | None:
        """The type that the column has in its source, if the target can have it too."""
        if not (source := self.history.declared.get(column.name)):
            return None
        renamed, ask = source._replace(name=name), self.destination.rows
        return self.dialect.declared_column(renamed, column.name in self.key, lambda: self._may_be_null(column), ask)

    def _renewed(self, column: Column, old: StoredColumn) -> StoredColumn:
        new = self._new(column, old.name)
        return old if self.dialect.is_same_type(old, new) else new

    def _may_be_null(self, column: Column) -> bool:
        """Whether the batch has a null in a new column, or old rows will."""
        if not self.clears and self.destination.columns() is not None:
            return True
        nulls = sql("COUNT(*) - COUNT({})", column.value)
        return self.executor.rows(self.executor.query(self.rows._replace(order=()), [nulls])) != [(0,)]

    def _for_values(self, column: Column, stored: StoredColumn) -> StoredColumn:
        """Values that the engine could only read as a database's text go back into such a database as that text."""
        source = self.history.declared.get(column.name)
        is_unheld = isinstance(column.doubt, Unheld) or (source and source.type != types.TEXT == column.type)
        return (is_unheld and self.dialect.taking_text(stored)) or stored

    def _has_left_its_source(self, column: Column, old: StoredColumn) -> bool:
        """Whether a column has limits that it took from its source, which has since been given another type."""
        source = self.history.declared.get(column.name)
        if not source or source.native == old.native or old.name not in self.history.own:
            return False
        if self.clears or not self.dialect.is_restricted(old):
            return False
        return old.native != source.base and self._renewed(column, old) is not old

    def _with_first_types(self, column: Column, old: StoredColumn) -> StoredColumn:
        """Types the parts of a nested column that are text only because they have never had a value."""
        parts = list(types.text_parts(old.type, column.type))
        if not parts or self.dialect.is_restricted(old):
            return old
        if old.name not in self.history.own and old.name not in self.history.untyped:
            # A user may well have meant a list of text, or a table that is still empty, to be as it is.
            is_plain_list = not any(types.is_nested(t.removesuffix("[]")) for t in (old.type, column.type))
            if is_plain_list or not self._has_value(old):
                return old
        typed = old.type
        for path, given in parts:
            if not self._has_value(old, path):
                typed = types.with_part(typed, path, given)
        if typed == old.type:
            return old
        [(_, spelt)] = self.executor.database.describe(f"SELECT CAST(NULL AS {typed})")
        return self.dialect.new_column(old.name, spelt, column.name in self.key)

    def _follows_query(self, column: Column, stored: StoredColumn) -> bool:
        """Whether a column takes the batch's type, though the values would fit the type that it has."""
        if stored.name not in self.history.own or column.type == types.EMPTY or isinstance(column.doubt, Unheld):
            return False
        if not self.clears:
            # History stays, and only text is sure to hold all of it.
            return self.rebuilds and column.type == types.TEXT != stored.type
        if self.rebuilds:
            return False
        source = self.history.declared.get(column.name)
        if source and source.native != stored.native and self._declared(column, stored.name):
            return True
        if self.means_types and self.dialect.can_narrow_columns and not column.is_guessed_number:
            # A decimal that stayed in a float column would make every sum downstream inexact.
            kinds = {_scalar_kind(stored.type), _scalar_kind(self._renewed(column, stored).type)}
            if len(kinds) == 2 and None not in kinds:
                return True
        # Other types may be guessed from a file's cells, and be others tomorrow. These two would change a value.
        if column.type == types.TEXT:
            return stored.type not in (types.TEXT, types.JSON) and not (column.is_guessed_text or column.text)
        return column.type == types.BOOLEAN and types.is_number(stored.type)

    def _widened(self, column: Column, old: StoredColumn, cell: str) -> StoredColumn:
        is_own = old.name in self.history.own
        if isinstance(column.doubt, Unheld):
            raise column.doubt.mistake(column.name)
        if is_own or _is_plain_decimal(old) or not self.dialect.is_restricted(old):
            for type_name in self._wider_types(column, old):
                new = self.dialect.new_column(old.name, type_name, column.name in self.key)
                if self._misfit(column, new) is None:
                    return new
        if column.type == types.TEXT and (as_text := self.dialect.parsing_text(old)):
            return as_text
        hint = upstream("mend the value, cast it", ", or change the column's type")
        if is_own and not self.rebuilds:
            hint += "; --full-refresh gives the column the type of its input"
        raise does_not_fit(old, cell, hint + f"; {column.doubt.remedy}" if column.doubt else hint)

    def _wider_types(self, column: Column, old: StoredColumn) -> list[str]:
        """One stray cell must not turn a table's numbers into text, so that takes a rebuild."""
        candidates = []
        if self.dialect.is_restricted(old):
            candidates.append(old.type)
        # Earlier loads may have taken a small integer for a boolean.
        if old.type == types.BOOLEAN and types.kind_of(column.type) == "integer" and old.name in self.history.loaded:
            candidates.append(types.INTEGER)
        found = wider(self.executor.database, old.type, column.type)
        if found == types.FLOAT and types.kind_of(old.type) == "integer":
            bounds = f"NOT BETWEEN {-_LARGEST_EXACT_FLOAT} AND {_LARGEST_EXACT_FLOAT}"
            if self._has_row(f"{self.dialect.quoted(old.name)} {bounds}"):
                found = None
        if found and found != old.type:
            candidates.append(found)
        if old.name in self.history.own and self._may_take_any_type(column):
            candidates.append(column.type)
        return candidates

    def _may_take_any_type(self, column: Column) -> bool:
        """Text may come of a stray cell. A file's other types are guessed too, and a query's are meant."""
        if column.type == types.TEXT:
            return self.rebuilds
        return self.clears and not column.text

    def _has_value(self, column: StoredColumn, path: types.Path = ()) -> bool:
        value = f"{self.dialect.aliases[0]}.{self.dialect.quoted(column.name)}"
        return self._has_row(self.dialect.has_value(value, path))

    def _has_row(self, condition: str) -> bool:
        table = f"{self.destination.table()} AS {self.dialect.aliases[0]}"
        return bool(self.destination.rows(f"SELECT 1 FROM {table} WHERE {condition} LIMIT 1"))

    def _is_copy_of_like(self, column: Column, held: StoredColumn) -> bool:
        """Whether the values have never left the target's database, where a column of the same type held them."""
        source = self.history.declared.get(column.name)
        if not (source and self.executor.is_remote and types.is_number(column.type)):
            return False
        return (source.native, source.type) == (held.native, held.type) and held.type.startswith("DECIMAL(")

    def _misfit(self, column: Column, stored: StoredColumn) -> str | None:
        return self._misfits(self.rows.with_columns([column]), [stored]).get(0)

    def _misfits(self, rows: Relation, stored: Sequence[StoredColumn]) -> dict[int, str]:
        """One value that does not fit for each column that has any, by the column's position."""
        executor = self.executor
        examples: dict[int, Sql] = {
            index: sql("min(CASE WHEN {} THEN {} END)", test, executor.text(column))
            for index, (column, held) in enumerate(zip(rows.columns, stored, strict=True))
            if not self._is_copy_of_like(column, held) and (test := executor.fit(column, held).misfits)
        }
        if not examples:
            return {}
        [cells] = executor.rows(executor.query(rows._replace(order=()), list(examples.values())))
        return {index: cell for index, cell in zip(examples, cells, strict=True) if cell is not None}


def _scalar_kind(type_name: str) -> str | None:
    """The kind of a number or a time, whatever its digits. None for other types."""
    kind = "decimal" if type_name.startswith("DECIMAL") and not types.is_nested(type_name) else types.kind_of(type_name)
    return kind if kind in ("integer", "decimal", "float", "date", "timestamp") else None


def _is_plain_decimal(column: StoredColumn) -> bool:
    """Whether its digits are its only limit, as in `numeric(6,2)`, and not in a domain, `money` or an unsigned type."""
    return column.type.startswith("DECIMAL(") and not column.base and column.native.endswith((")", ")[]"))
