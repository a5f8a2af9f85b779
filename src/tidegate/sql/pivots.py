"""Finds the columns of a PIVOT that does not list them.

DuckDB would do that in statements of its own, for which it gives no tree, and would drop rows whose value is null.
So each open ON is given a mark that lets the query parse, and the marks are then replaced by lists of values.
"""

import copy
import math
from collections.abc import Iterator, Mapping
from typing import Any

from tidegate.commands.scope import Unchecked
from tidegate.plan.relation import Relation
from tidegate.plan.sql import string
from tidegate.sql import tree
from tidegate.sql.headings import headings_in, refuse_taken, refuse_too_wide
from tidegate.sql.queries import query_rows
from tidegate.sql.scope import QueryScope
from tidegate.sql.tokens import tokens_of

_OPEN = "_tg_open_pivot"
# The one column of a pivot of no rows, as a list of values cannot be empty.
_NO_VALUE = "_tg_no_value"
_AFTER_ON = ("using", "group", "order", "limit", "offset", "union", "except", "intersect", ";")
_DEPTH = {"(": 1, "[": 1, "{": 1, "case": 1, ")": -1, "]": -1, "}": -1, "end": -1}
_NULL_HINT = "name them with coalesce(...), leave them out with a WHERE ahead of the PIVOT, or list the values with IN"


def with_open_pivots_marked(query: str) -> str:
    """The query, in which each ON of a PIVOT that has no IN has one with a mark."""
    if "pivot" not in query.lower():
        return query
    tokens = tokens_of(query, "duckdb")
    words = [token[0].lower() for token in tokens]
    insertions = []
    for index, word in enumerate(words):
        starts_query = index == 0 or words[index - 1] in ("(", ")", "union", "all", "name", "except", "intersect")
        if word in ("pivot", "pivot_wider") and starts_query and not _is_standard_form(words, index):
            for first, last in _open_items(words, index + 1):
                insertions += [(tokens[first].start(), "("), (tokens[last].end(), f") IN {_OPEN} ")]
    for position, text in sorted(insertions, reverse=True):
        query = query[:position] + text + query[position:]
    return query


def _is_standard_form(words: list[str], index: int) -> bool:
    """Whether it is `PIVOT (... FOR ... IN ...)`, which always lists its values."""
    return words[index + 1 : index + 2] == ["("] and any(words[at] == "for" for at in _level(words, index + 2))


def _level(words: list[str], start: int) -> Iterator[int]:
    """The places of the words from here on that are in no further brackets, with those of the brackets themselves."""
    depth = 0
    for index in range(start, len(words)):
        change = 0 if words[index - 1] == "." else _DEPTH.get(words[index], 0)
        if depth + change < 0:
            return
        if not (depth and depth + change):
            yield index
        depth += change


def _open_items(words: list[str], start: int) -> Iterator[tuple[int, int]]:
    """The first and last word of each expression after a PIVOT's ON that lists no values."""
    places = list(_level(words, start))
    # The ON of a join in its source comes before its own.
    ons = [index for index in places if words[index] == "on"]
    ends = [index for index in places if words[index] in _AFTER_ON[-4:]]
    if not (ons := [index for index in ons if not ends or index < ends[0]]):
        return
    items: list[list[int]] = [[]]
    for index in (index for index in places if index > ons[-1]):
        if words[index] in _AFTER_ON:
            break
        if words[index] == ",":
            items.append([])
        else:
            items[-1].append(index)
    for item in items:
        if item and all(words[index] != "in" for index in item):
            yield item[0], item[-1]


def pivoted_rows(scope: QueryScope, root: tree.Tree, named: Mapping[str, Relation]) -> Relation:
    """Like `query_rows`, for the tree of a marked query. Before the run it checks only the first PIVOT."""
    tables = {name: _narrowed(rows, name, root) for name, rows in named.items()}
    if scope.is_running:
        tables = {name: scope.keep(rows) for name, rows in tables.items()}
    # A parsed tree remembers its nodes, and this one is about to change.
    root = dict(root)
    for pivot, outer in _open_pivots(root, []):
        columns = list(filter(_is_open, pivot["pivots"]))
        for column in columns:
            _fill(scope, column, [])
        keys = _rows(scope, _select(scope, outer, pivot), tables).names
        if not scope.is_running:
            raise Unchecked
        for column in columns:
            values = _values(scope, pivot, column, outer, tables)
            if _NO_VALUE in keys:
                # The values alone name the columns, and DuckDB would number those whose names are taken.
                refuse_taken(values, keys, "query", "name the aggregate with AS, which is added to each name")
            _fill(scope, column, values)
        width = math.prod(len(column["entries"]) for column in pivot["pivots"])
        refuse_too_wide(width * len(pivot["aggregates"]), "query")
    rows = _rows(scope, root, tables)
    return rows.with_columns(column for column in rows.columns if _NO_VALUE not in column.name)


def _fill(scope: QueryScope, column: tree.Tree, values: list[str]) -> None:
    entries = ", ".join(map(string, values)) or f"NULL AS {_NO_VALUE}"
    [filled] = tree.parse(scope.database, f"PIVOT t ON c IN ({entries})", "query")["from_table"]["pivots"]
    column |= {"entries": filled["entries"], "pivot_enum": ""}


def _is_open(column: tree.Tree) -> bool:
    return bool(column["pivot_enum"] == _OPEN)


def _narrowed(rows: Relation, name: str, root: tree.Tree) -> Relation:
    """A table with only the columns that the query can see, where none but PIVOTs with a GROUP BY read it."""
    references = [node for node in tree.of_type(root, "BASE_TABLE") if node["table_name"].lower() == name]
    pivots = [node for node in tree.of_type(root, "PIVOT") if any(node["source"] is item for item in references)]
    if len(pivots) < len(references) or tree.of_class(pivots, "STAR", "POSITIONAL_REFERENCE"):
        return rows
    if not all(pivot["groups"] and not pivot["source"]["column_name_alias"] for pivot in pivots):
        return rows
    written = [*tree.column_references(pivots), *(pivot["groups"] for pivot in pivots)]
    used = {part.lower() for parts in written for part in parts}
    if used & {name, *(pivot["source"]["alias"].lower() for pivot in pivots)}:
        return rows
    # A misspelt column is told from all that there are.
    if not used <= {column.lower() for column in rows.names}:
        return rows
    return rows.with_columns(column for column in rows.columns if column.name.lower() in used)


def _open_pivots(node: Any, outer: list[list[tree.Tree]]) -> Iterator[tuple[tree.Tree, list[list[tree.Tree]]]]:
    """Each marked PIVOT, after those that it reads, with the WITH queries that it can see, from the outermost in."""
    if isinstance(node, list):
        for item in node:
            yield from _open_pivots(item, outer)
    elif isinstance(node, dict):
        entries = node.get("cte_map", {}).get("map", [])
        for count, entry in enumerate(entries):
            yield from _open_pivots(entry["value"], [*outer, entries[:count]])
        outer = [*outer, entries]
        yield from _open_pivots([value for key, value in node.items() if key != "cte_map"], outer)
        if node.get("type") == "PIVOT" and any(map(_is_open, node["pivots"])):
            yield node, outer


def _select(
    scope: QueryScope, outer: list[list[tree.Tree]], source: tree.Tree, expression: tree.Tree | None = None
) -> tree.Tree:
    """A query for the different values of an expression over a source, or else for all of the source."""
    select = dict(tree.parse(scope.database, "SELECT DISTINCT 1 FROM t" if expression else "FROM t", "query"))
    select["from_table"] = source
    if expression:
        select["select_list"] = [expression]
    for entries in filter(None, reversed(outer)):
        inner, select = select, dict(tree.parse(scope.database, "FROM (FROM t)", "query"))
        select["from_table"]["subquery"]["node"] = inner
        select["cte_map"] = {"map": entries}
    return copy.deepcopy(select)


def _rows(scope: QueryScope, root: tree.Tree, tables: Mapping[str, Relation]) -> Relation:
    query = tree.unparse(scope.database, root)
    return query_rows(scope, query, tree.parse(scope.database, query, "query"), tables)


def _values(
    scope: QueryScope, pivot: tree.Tree, column: tree.Tree, outer: list[list[tree.Tree]], tables: Mapping[str, Relation]
) -> list[str]:
    rows = scope.keep(_rows(scope, _select(scope, outer, pivot["source"], column["pivot_expressions"][0]), tables))
    return [item.value for item in headings_in(scope.database, rows, rows.columns[0], "query", _NULL_HINT)]
