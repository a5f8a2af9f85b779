"""A source that is not a whole table: the rows that pass a condition, or the result of a query."""

import contextlib
from collections.abc import Iterator, Sequence

from tidegate.document.diagnostic import Mistake

# What a cursor calls any query, so that it outlasts an edit and a new id.
ANY_QUERY = "a query"


class Selection(str):
    """The `object` of a source that has a `where` or a `query`.

    As text it is the table's name, or says whose query it is, for messages and the state. A connector that is given
    it reads only the chosen rows, so no code that passes a source's `object` on can forget the filter.
    """

    # These are in the database's own SQL.
    conditions: tuple[str, ...] = ()
    query: str | None = None
    # The tables that the query or the conditions name, as objects.
    tables: tuple[str, ...] = ()
    # Whether a user wrote any of the SQL, which must then be kept from writing.
    is_by_user: bool = False
    # How many of the rows are wanted at most.
    limit: int | None = None

    @property
    def table(self) -> str:
        """The name alone, which stands for all of the table's rows."""
        return str(self)

    @property
    def condition(self) -> str:
        """All the conditions as one. The line breaks end a comment."""
        return " AND ".join(f"({condition}\n)" for condition in self.conditions)

    def subquery(self, table: str, columns: str = "*") -> str:
        """The chosen rows, in brackets. `table` is the SQL for the table, and is not used for a query."""
        source = f"({self.query}\n) AS _tg_query" if self.query else table
        where = f" WHERE {self.condition}" if self.conditions else ""
        limit = f" LIMIT {self.limit}" if self.limit else ""
        return f"(SELECT {columns} FROM {source}{where}{limit})"


def selection_of(name: str, where: str | None, query: str | None, tables: Sequence[str]) -> Selection:
    """A source's object with the SQL that the spec gives it."""
    chosen = Selection(name)
    chosen.conditions, chosen.query = (where,) if where else (), query
    chosen.tables, chosen.is_by_user = tuple(tables), True
    return chosen


def narrowed(name: str, condition: str) -> Selection:
    """The rows of an object that also pass a condition of ours."""
    chosen = _copy_of(name)
    chosen.conditions += (condition,)
    return chosen


def left_out(name: str) -> Selection:
    """The rows of an object that do not pass its conditions."""
    chosen = _copy_of(name)
    chosen.conditions = (f"({chosen.condition}) IS NOT TRUE",)
    return chosen


def first_rows(name: str, count: int) -> Selection:
    """Any `count` rows of an object, or all if it has fewer."""
    chosen = _copy_of(name)
    chosen.limit = count
    return chosen


def moved(name: str, table: str) -> str:
    """The same choice of rows, from another table."""
    return _copy_of(name, table) if isinstance(name, Selection) else table


def names_tables(name: str) -> bool:
    """Whether an object is a query, or has a condition that reads tables."""
    return isinstance(name, Selection) and bool(name.query or name.tables)


def _copy_of(name: str, table: str | None = None) -> Selection:
    chosen = Selection(table or name)
    if isinstance(name, Selection):
        vars(chosen).update(vars(name))
    return chosen


def is_query(name: str) -> bool:
    return isinstance(name, Selection) and bool(name.query)


def has_users_sql(name: str) -> bool:
    return isinstance(name, Selection) and name.is_by_user


@contextlib.contextmanager
def blaming(key: str) -> Iterator[None]:
    """Has a database's refusal reported at the source's `where` or `query`."""
    try:
        yield
    except Mistake as mistake:
        if mistake.rule == "database-error":
            mistake.argument = key
            mistake.hint = mistake.hint or f"'{key}' runs there as it is written, in that database's own SQL"
        raise


def tables_read(name: str) -> list[str]:
    """The objects that reading this one reads."""
    if not isinstance(name, Selection):
        return [name]
    return list(name.tables if name.query else dict.fromkeys([name.table, *name.tables]))
