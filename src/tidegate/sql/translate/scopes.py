"""Finds the column that a name means."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sqlglot import exp

from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown
from tidegate.plan import names
from tidegate.plan.relation import Places
from tidegate.sql.translate.parsing import unknown_table
from tidegate.sql.translate.spelling import UNKNOWN, Refused, SqlWriter, Value

# Each column's name and kind. None where they are not known.
Columns = list[tuple[str, str]] | None


class TranslatedRows(NamedTuple):
    sql: str
    columns: Columns
    # Those of each column, where they matter.
    places: Sequence[Places | None] = ()


@dataclass
class SelectScope:
    """The tables, columns and aliases that one SELECT can name while it is translated."""

    spelling: SqlWriter
    # Translates a query that stands in this one.
    subquery: Callable[[exp.Expr, "SelectScope"], TranslatedRows]
    ctes: Mapping[str, TranslatedRows] = field(default_factory=dict)
    outer: "SelectScope | None" = None
    tables: dict[str, Columns] = field(default_factory=dict)
    places: dict[str, Sequence[Places | None]] = field(default_factory=dict)
    # What `*` gives, where a USING column stands once.
    visible: list[tuple[str, Value]] = field(default_factory=list)
    aliases: dict[str, Value] = field(default_factory=dict)
    windows: dict[str, exp.Expr] = field(default_factory=dict)
    # After grouping, a name that is no known column is more likely an alias than a column.
    is_grouped: bool = False
    # What the rows are grouped by, while HAVING is read.
    keys: list[Value] | None = None
    # While HAVING is read for a database that knows no grouped expression there: the aliases of aggregates.
    totals: frozenset[str] | None = None

    @property
    def is_known(self) -> bool:
        return None not in self.tables.values()

    def columns_of(self, table: str) -> list[tuple[str, Value]]:
        quoted = self.spelling.dialect.quoted
        places = dict(enumerate(self.places.get(table, ())))
        return [
            (name, Value(f"{quoted(table)}.{quoted(name)}", kind, places=places.get(position)))
            for position, (name, kind) in enumerate(self.tables[table] or ())
        ]

    def column(self, name: str, table: str = "") -> Value:
        quoted, table = self.spelling.dialect.quoted, table.lower()
        if table and table not in self.tables:
            if self.outer:
                return self.outer.column(name, table)
            if self.spelling.is_reader:
                raise Refused(f"the field {table}.{name}")
            raise unknown_table(table, self.tables)
        candidates = self.columns_of(table) if table else self.visible
        found = [value for known, value in candidates if known.lower() == name.lower()]
        if len(found) > 1:
            message = f"more than one table has a column {shown(name)}"
            raise Mistake("ambiguous-column", message, "put its table's name before it", argument="code_ref", word=name)
        if found:
            return found[0]
        is_known = self.tables[table] is not None if table else self.is_known
        takes_alias = is_known or (self.is_grouped and not self.spelling.is_reader)
        if not table and takes_alias and name.lower() in self.aliases:
            return self.aliases[name.lower()]
        if not is_known:
            return Value(f"{quoted(table)}.{quoted(name)}" if table else quoted(name), UNKNOWN)
        if self.outer and self.outer.tables and not table:
            value = self.outer.column(name)
            if any(f"{quoted(own)}." in value.sql for own in self.tables):
                raise Refused(f"{name} in a subquery whose table has the outer table's name")
            return value
        raise names.unknown_column(name, [known for known, _ in candidates], table or "the query's tables", "code_ref")


def only(node: exp.Expr, *keys: str) -> None:
    """Refuse any part of a node that its translation would drop."""
    for key, value in node.args.items():
        if value and key not in keys:
            raise Refused(f"{key.strip('_').replace('_', ' ').upper()} in {described(node)}").within(node)


_OPERATORS: dict[type[exp.Expr], str] = {
    exp.JSONExtract: "->",
    exp.JSONExtractScalar: "->>",
    exp.JSONBExtract: "#>",
    exp.JSONBExtractScalar: "#>>",
    exp.JSONBContainsTopKey: "the operator ?",
    exp.RegexpILike: "~*",
    exp.GroupConcat: "string_agg()",
    exp.WithinGroup: "WITHIN GROUP",
    exp.AtTimeZone: "AT TIME ZONE",
}


def described(node: exp.Expr) -> str:
    if type(node) in _OPERATORS and "written" not in node.meta:
        return _OPERATORS[type(node)]
    if isinstance(node, exp.Func):
        name = node.meta.get("written") or (node.name if isinstance(node, exp.Anonymous) else node.sql_name())
        return f"{name.lower()}()"
    return node.key.upper()
