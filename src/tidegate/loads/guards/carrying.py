"""Carries the watermark, unseen, through SQL that leaves it out, so that a key's versions can still be told apart.

It is one more column of each input. Every SELECT over such an input is made to pass it on, and no `*` shows it.
"""

import copy
from collections.abc import Iterator, Mapping
from typing import Any

from tidegate.document.diagnostic import Mistake
from tidegate.loads.cursors.positions import position_of
from tidegate.loads.scope import NodeLowering, column_named, typed_code
from tidegate.loads.tracing import Carrier, traced_columns
from tidegate.plan import types
from tidegate.plan.loads import Code
from tidegate.plan.relation import Column, Relation
from tidegate.sql import tree
from tidegate.sql.tree import Tree

VERSION = "_tg_version"


class _CannotCarry(Exception):
    """The query has a form that the column would change."""


def version_of(rows: Relation) -> Column | None:
    return next((column for column in rows.columns if column.name == VERSION), None)


def without_version(rows: Relation) -> Relation:
    return rows.with_columns(c for c in rows.columns if c.name != VERSION) if version_of(rows) else rows


def as_version(watermark: Column) -> Column:
    """A watermark as a column that sorts as the rows were written."""
    if watermark.type == types.TEXT and not watermark.doubt:
        return Column(VERSION, types.TIMESTAMP, position_of(watermark))
    return Column(VERSION, watermark.type, watermark.value, doubt=watermark.doubt)


def with_version(rows: Relation, carrier: Carrier | None) -> Relation:
    """The rows with their VERSION, if they have that or the watermark itself."""
    if version_of(rows) or not (carrier and carrier.is_exact):
        return rows
    return rows.with_columns([*rows.columns, as_version(column_named(rows, carrier.name, "object"))])


def carried(scope: NodeLowering, code: Code, inputs: Mapping[str, Relation], plain: Relation) -> Relation | None:
    """The rows of a transform with their VERSION, which some `inputs` have. `plain` are its rows without.

    Gives None unless each other column keeps its name, its type and its origins.
    """
    if not (carriers := {name.lower() for name, rows in inputs.items() if version_of(rows)}):
        return None
    versions = [column for rows in inputs.values() if (column := version_of(rows)) and column.type != types.EMPTY]
    if len({types.is_number(column.type) for column in versions}) > 1:
        # Numbers and times do not compare.
        return None
    code = typed_code(code, {name: without_version(rows).columns for name, rows in inputs.items()})
    changed = copy.deepcopy(dict(scope.parsed(code)[1]))
    try:
        if not _pass_on(changed, carriers):
            return None
        rewritten = code._replace(text=tree.unparse(scope.database, changed))
        rows = scope.sql_rows(rewritten, dict(inputs))
    except (_CannotCarry, Mistake):
        return None
    if [(c.name, c.type) for c in without_version(rows).columns] != [(c.name, c.type) for c in plain.columns]:
        return None
    before = traced_columns(scope, code, {name: without_version(item) for name, item in inputs.items()}, plain.names)
    after = traced_columns(scope, rewritten, inputs, rows.names)
    if before and after and all(traced.origins == after[name].origins for name, traced in before.items()):
        places = {column.name: column.places for column in plain.columns}
        return rows.with_columns(column._replace(places=places.get(column.name)) for column in rows.columns)
    return None


def _pass_on(query: Tree, carriers: set[str]) -> bool:
    """Makes a query give the column last, if it reads a table that has it. Says whether it does."""
    carriers = set(carriers)
    for entry in query.get("cte_map", {}).get("map", ()):
        if _pass_on(entry["value"]["query_node"], carriers):
            carriers.add(entry["key"].lower())
        else:
            carriers.discard(entry["key"].lower())
    if query["type"] == "SET_OPERATION_NODE":
        branches = {_pass_on(child, carriers) for child in query["children"]}
        if len(branches) > 1:
            raise _CannotCarry
        return branches.pop()
    if query["type"] != "SELECT_NODE" or (table := _carrying_table(query["from_table"], carriers)) is None:
        return False
    if query["group_expressions"] or query["aggregate_handling"] != "STANDARD_HANDLING":
        raise _CannotCarry
    conditions = [query["where_clause"], query["qualify"]]
    if any(star["expr"] for star in _stars(conditions)):
        # Its pattern might pick the column, and no output would show that.
        raise _CannotCarry
    _hide_from_stars([query["select_list"], conditions], table)
    reference = {"class": "COLUMN_REF", "type": "COLUMN_REF", "alias": "", "column_names": [VERSION]}
    query["select_list"].append(reference)
    return True


def _carrying_table(table: Tree, carriers: set[str]) -> str | None:
    """The name, which may be empty, of the table in a FROM clause that has the column."""
    if table["type"] == "JOIN":
        found = [_carrying_table(table[side], carriers) for side in ("left", "right")]
        if None not in found:
            raise _CannotCarry
        return next((name for name in found if name is not None), None)
    name: str = table["alias"].lower()
    if table["type"] == "BASE_TABLE" and table["table_name"].lower() in carriers:
        return name or table["table_name"].lower()
    if table["type"] == "SUBQUERY" and _pass_on(table["subquery"]["node"], carriers):
        return name
    if table["type"] == "PIVOT" and (source := _carrying_table(table["source"], carriers)) is not None:
        if not table["unpivot_names"]:
            raise _CannotCarry
        _hide_from_stars(table["pivots"], source)
        return name
    return None


def _hide_from_stars(clauses: Any, table: str) -> None:
    for star in list(_stars(clauses)):
        if not star["expr"] and star["relation_name"].lower() in ("", table):
            star["exclude_list"].append(VERSION)


def _stars(node: Any) -> Iterator[Tree]:
    """The stars of a clause, without those of its subqueries."""
    if isinstance(node, dict):
        if node.get("class") == "STAR":
            yield node
        node = [value for key, value in node.items() if key != "subquery"]
    if isinstance(node, list):
        for item in node:
            yield from _stars(item)
