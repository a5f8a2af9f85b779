"""Rewrites a query so that it names each `schema.table` by an id, and means what it did."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tidegate.document.wording import shown
from tidegate.sql.table_names import (
    QueryNames,
    TableName,
    ambiguous_table,
    folded_names,
    quoted_name,
    refuse_case_twins,
    spelling_of,
)


class _Rewrite(NamedTuple):
    """A text that takes the place of a stretch of SQL."""

    start: int
    end: int
    text: str


def with_ids(text: str, names: QueryNames, ids: Mapping[TableName, str], dialect: str) -> str:
    """Each line stays where it is. Raises a Mistake if a name could then stand for another table."""
    refuse_case_twins(text, names, dialect)
    qualified = {name: found for name, found in ids.items() if len(name.parts) > 1}
    unaliased = [name for name in qualified if not name.has_alias]
    # In quotes, as a table's name may be a keyword.
    aliases = {name: quoted_name(folded_names(name, dialect)[-1], dialect) for name in unaliased}
    owners = _owners(names, unaliased, dialect)
    for qualifier, table in owners.items():
        if _namesakes(table, qualifier, names):
            _refuse_short_qualifier(text, table, names)
            aliases[table] = quoted_name(_unused(f"table_{table.start}", text), dialect)
    edits = list(_renamed_queries(text, names, ids, dialect))
    edits += [_Rewrite(qualifier.start, qualifier.end, aliases[table]) for qualifier, table in owners.items()]
    for name, found in qualified.items():
        new = quoted_name(found, dialect)
        if aliases.get(name, new) != new:
            new = f"{new} AS {aliases[name]}"
        edits.append(_Rewrite(name.start, name.end, new))
    pieces, position = [], 0
    for start, end, new in sorted(edits):
        pieces += [text[position:start], new, "\n" * text.count("\n", start, end)]
        position = end
    return "".join([*pieces, text[position:]])


def _owners(names: QueryNames, tables: list[TableName], dialect: str) -> dict[TableName, TableName]:
    """The table that is meant by the raw.orders of each raw.orders.id. It is the nearest of that name."""
    owners = {}
    for qualifier in (name for name in names.qualifiers if len(name.parts) > 1):
        spelling = spelling_of(qualifier, dialect)
        if found := [table for table in tables if table.reaches(qualifier) and spelling_of(table, dialect) == spelling]:
            owners[qualifier] = max(found, key=lambda table: len(table.scope))
    return owners


def _namesakes(table: TableName, qualifier: TableName, names: QueryNames) -> list[TableName]:
    """The others that go by the table's last name, and are at least as near to the qualifier."""
    others = [name for name in (*names.tables, *names.uses, *names.aliases) if not name.has_alias and name != table]
    word = table.names[-1].lower()
    return [
        name for name in others if name.names[-1].lower() == word and table.reaches(name) and name.reaches(qualifier)
    ]


def _refuse_short_qualifier(text: str, table: TableName, names: QueryNames) -> None:
    """A table that gets another alias must not also be named as in orders.id."""
    word = table.names[-1].lower()
    for name in names.qualifiers:
        is_short = len(name.parts) == 1 and name.names[0].lower() == word and table.reaches(name)
        if is_short and all(other.scope == table.scope for other in _namesakes(table, name, names)):
            hint = f"give {'.'.join(table.names)} an alias, and use that for its columns"
            raise ambiguous_table(text, table, f"{shown(word)} stands for more than one table here", hint)


def _renamed_queries(text: str, names: QueryNames, ids: Mapping[TableName, str], dialect: str) -> Iterator[_Rewrite]:
    """A WITH query that has the name of an id would be read in the table's place, so it gets another."""
    for word in {found.lower() for name, found in ids.items() if found.lower() in name.visible}:
        other = quoted_name(_unused(f"{word}_query", text), dialect)
        for name in names.definitions:
            if name.names[0].lower() == word:
                yield _Rewrite(name.start, name.end, other)
        for name in names.uses:
            if name.names[0].lower() == word:
                yield _Rewrite(name.start, name.end, other if name.has_alias else f"{other} AS {name.parts[0]}")


def _unused(name: str, text: str) -> str:
    while name in text.lower():
        name += "_"
    return name
