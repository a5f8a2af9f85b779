"""Finds the values that become a pivot's columns, and refuses those that would lose rows or names."""

from typing import NamedTuple

from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown
from tidegate.formats.cells import as_text
from tidegate.plan import names
from tidegate.plan.database import Database
from tidegate.plan.relation import Column, Relation

MAX_PIVOT_COLUMNS = 2000


class Heading(NamedTuple):
    """One value of a pivot's `on` column."""

    # As the input spells it.
    name: str
    # The typed value, cast to text.
    value: str


def headings_in(database: Database, rows: Relation, column: Column, argument: str, null_hint: str) -> list[Heading]:
    """The different values of a column of kept rows, in ascending order."""
    cells = database.query(rows._replace(order=()), [column.value, as_text(column)])
    found = database.rows(
        f"SELECT min(spelling), CAST(cell AS VARCHAR), count(*) FROM ({cells}) t(cell, spelling)"
        f" GROUP BY cell ORDER BY cell NULLS FIRST LIMIT {MAX_PIVOT_COLUMNS + 1}"
    )
    for _, value, count in found:
        if not value:
            message = f"{shown(column.name)} is empty in {count:,} of the rows, so they belong to no column"
            raise Mistake("null-key", message, null_hint, argument=argument, word=column.name)
    refuse_too_wide(len(found), argument)
    seen: dict[str, str] = {}
    for name, _, _ in found:
        if (twin := seen.setdefault(names.folded(name), name)) != name:
            message = f"{shown(twin)} and {shown(name)} in {shown(column.name)} would give two columns of one name"
            hint = "give them one spelling first, as lower(trim(...)) does, or replace one of them"
            raise Mistake("name-clash", message, hint, argument=argument, word=column.name)
    return [Heading(name, value) for name, value, _ in found]


def refuse_taken(new: list[str], kept: list[str], argument: str, hint: str) -> None:
    taken = set(map(names.folded, kept))
    for name in new:
        if names.folded(name) in taken:
            raise Mistake("name-clash", f"two columns would be named {shown(name)}", hint, argument=argument)


def refuse_too_wide(count: int, argument: str) -> None:
    if count > MAX_PIVOT_COLUMNS:
        message = f"the pivot would have more than {MAX_PIVOT_COLUMNS:,} columns"
        hint = "pivot on a column with fewer values, or filter the rows first"
        raise Mistake("too-large", message, hint, argument=argument)
