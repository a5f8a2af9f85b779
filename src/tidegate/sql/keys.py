"""Follows numbers that may be codes, such as 250.1 and 250.10, into a query's keys and out through its result.

The query is bound with such a column in a type that nothing else has. That type follows the value through aliases,
subqueries and unions, so the plan shows where the column ends up.
"""

import functools
import itertools
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tidegate.commands.combining.keys import refuse_merged_keys
from tidegate.formats.key_spelling import cells_behind, may_be_code
from tidegate.plan import types
from tidegate.plan.relation import Cells, Column, Relation
from tidegate.sql import tree
from tidegate.sql.binding import Bound, Tables, over_empty_tables
from tidegate.sql.scope import QueryScope

_MARKED_SCALE = 7
_MARKED = types.decimal(20, _MARKED_SCALE)
# Narrow enough that a union with the marked type keeps its scale.
_UNMARKED = types.decimal(18, 1)
_IS_CODE_TEXT = "is_code_text"
_EQUALITIES = ("COMPARE_EQUAL", "COMPARE_NOT_DISTINCT_FROM")


class _TableColumn(NamedTuple):
    table: str
    column: Column


class _Key(NamedTuple):
    """Expressions that together identify a group, or the two sides of an equality."""

    parts: list[tree.Tree]
    is_equality: bool = False
    is_join: bool = False


class CodeTracer:
    """Finds the keys and results of one query that its possible codes reach."""

    def __init__(
        self, scope: QueryScope, query: str, tables: Mapping[str, Relation], used: Tables, bound: Bound
    ) -> None:
        self.scope = scope
        self.query = query
        self.tables = tables
        self.used = used
        self.bound = bound
        self.inputs = [_TableColumn(name, column) for name, columns in used.items() for column in columns]
        self.codes = [item for item in self.inputs if may_be_code(item.column)]

    def refuse_merged_keys(self) -> None:
        """Stop if the query groups or joins by a column that spells one number in two ways."""
        if not (self.codes and any(map(_is_at_risk, _keys(self._plan(self.codes))))):
            return
        # By their places in the plan, the inputs that reach each part of each key.
        reaching: dict[tuple[int, int], list[_TableColumn]] = {}
        keys: dict[int, _Key] = {}
        for item in self.inputs:
            if item.column.is_guessed_number or item in self.codes:
                for place, key in enumerate(_keys(self._plan([item]))):
                    for index in (index for index, part in enumerate(key.parts) if _is_marked(part)):
                        keys[place] = key
                        reaching.setdefault((place, index), []).append(item)
        checks: list[list[list[_TableColumn]]] = []
        for place, key in keys.items():
            parts = [reaching.get((place, index), []) for index in range(len(key.parts))]
            checks += self._compared(key, parts)
        for check in dict.fromkeys(tuple(map(tuple, sides)) for sides in checks):
            if any(item in self.codes for side in check for item in side):
                kept = [self.scope.keep(self.tables[s[0].table].with_columns(i.column for i in s)) for s in check]
                columns = [list(key) for key in zip(*(rows.columns for rows in kept), strict=True)]
                refuse_merged_keys(self.scope, kept, columns, "query")

    def _compared(self, key: _Key, parts: list[list[_TableColumn]]) -> list[list[list[_TableColumn]]]:
        """What a key compares: for each comparison, the columns on its one or two sides."""
        if key.is_equality:
            return [[[a], [b]] for a, b in itertools.product(*parts) if key.is_join or a.table != b.table]
        # A union feeds one part from several columns.
        found = [[[a], [b]] for part in parts for a, b in itertools.combinations(part, 2)]
        others = {part.get("alias", "").lower() for part, known in zip(key.parts, parts, strict=True) if not known}
        for table in dict.fromkeys(item.table for part in parts for item in part):
            reached = [item for part in parts for item in part if item.table == table]
            named = [item for item in self.inputs if item.table == table and item.column.name.lower() in others]
            found.append([reached + named])
        return found

    def with_originals(self, outputs: list[Column]) -> list[Column]:
        """The result's columns, of which the copies of codes can tell a later step where their cells are."""
        if not self.codes:
            return outputs
        marked = _marked_results(self._plan(self.codes))
        return [
            column._replace(originals=functools.partial(self._originals, position))
            if position in marked and types.kind_of(column.type) in ("decimal", "float", "text")
            else column
            for position, column in enumerate(outputs)
        ]

    def _originals(self, position: int) -> list[Cells]:
        return [
            cells
            for item, copies in self._copies
            if position in copies
            for cells in cells_behind(self.tables[item.table], item.column)
        ]

    @functools.cached_property
    def _copies(self) -> list[tuple[_TableColumn, set[int]]]:
        """Each code, with the positions at which the result has it."""
        return [(item, _marked_results(self._plan([item]))) for item in self.codes]

    def _plan(self, marked: list[_TableColumn]) -> tree.Tree:
        chosen = {id(item.column) for item in marked}

        def null_of(column: Column) -> str:
            if id(column) in chosen and column.type != types.TEXT:
                return f"CAST(NULL AS {_MARKED})"
            is_fraction = types.kind_of(column.type) in ("decimal", "float")
            return f"CAST(NULL AS {_UNMARKED if is_fraction else self.bound.visible_type(column)})"

        plan = tree.bound_plan(self.scope.database, over_empty_tables(self.query, self.used, null_of), "query")
        texts = {item.column.name.lower() for item in self.inputs if item.column.type == types.TEXT}
        if any(item.column.type == types.TEXT for item in marked) or _makes_marked_text(plan):
            _mark_texts(plan, texts - {item.column.name.lower() for item in marked})
        return plan


def _select_lists(plan: tree.Tree) -> list[tree.Tree]:
    return [value for node in tree.of_type(plan, "LOGICAL_PROJECTION") for value in node["expressions"]]


def _makes_marked_text(plan: tree.Tree) -> bool:
    return any(_is_text(value) and _is_marked(value) for value in _select_lists(plan))


def _mark_texts(plan: tree.Tree, input_texts: set[str]) -> None:
    """Mark the references to text that may have been made of a marked column.

    Text has no type to follow. So once a select list makes such text, only an input's own text is above suspicion,
    for as long as no other column takes its name.
    """
    selected = _select_lists(plan)
    references = [node for node in tree.of_type(plan, "BOUND_REF") if _is_text(node)]
    if tree.of_type(plan, "LOGICAL_UNION", "LOGICAL_RECURSIVE_CTE"):
        input_texts = set()
    while True:
        for node in references:
            node[_IS_CODE_TEXT] = node.get("alias", "").lower() not in input_texts
        taken = input_texts & {value.get("alias", "").lower() for value in selected if _is_marked(value)}
        if not taken:
            return
        input_texts = input_texts - taken


def _marked_results(plan: tree.Tree) -> set[int]:
    """The positions at which a query's result has a marked value."""
    positions = set()
    for node in plan.get("plans", ()):
        while node["type"] != "LOGICAL_PROJECTION":
            node = node["children"][-1]
        positions |= {index for index, value in enumerate(node["expressions"]) if _is_marked(value)}
    return positions


def _is_text(expression: tree.Tree) -> bool:
    return bool(tree.type_of(expression)["id"] == "VARCHAR")


def may_compare_rows(root: tree.Tree) -> bool:
    """Whether a parsed query does more than compute each row from one other, which saves most queries a bind."""
    if tree.of_type(root, "JOIN", "SET_OPERATION_NODE", "RECURSIVE_CTE_NODE", "PIVOT", "DISTINCT_MODIFIER"):
        return True
    if tree.of_class(root, "SUBQUERY", "WINDOW"):
        return True
    return any(
        node.get("distinct") or node.get("group_expressions") or node.get("aggregate_handling") == "FORCE_AGGREGATES"
        for node in tree.walk(root)
    )


def _keys(plan: tree.Tree) -> Iterator[_Key]:
    """Where a plan takes equal values as one."""
    for node in tree.walk(plan):
        for name in ("groups", "partitions"):
            if node.get(name):
                yield _Key(node[name])
        if node.get("distinct_targets"):
            yield _Key([_selected(node["children"][0], target) for target in node["distinct_targets"]])
        elif node.get("aggregate_type") == "DISTINCT" or node.get("distinct") is True:
            yield _Key(node["children"])
        elif node.get("comparison") in _EQUALITIES:
            yield _Key([node["left"], node["right"]], is_equality=True, is_join=True)
        elif node.get("type") in _EQUALITIES:
            yield _Key(node.get("children") or [node["left"], node["right"]], is_equality=True)
        elif node.get("type") in ("LOGICAL_EXCEPT", "LOGICAL_INTERSECT"):
            sides = [child.get("expressions", ()) for child in node["children"]]
            yield from (_Key(list(pair), is_equality=True, is_join=True) for pair in zip(*sides, strict=False))


def _selected(child: tree.Tree, reference: tree.Tree) -> tree.Tree:
    """What a reference stands for in the select list below it."""
    if child["type"] != "LOGICAL_PROJECTION" or reference["type"] != "BOUND_REF":
        return reference
    expression: tree.Tree = child["expressions"][reference["index"]]
    return expression


def _is_at_risk(key: _Key) -> bool:
    if key.is_equality and not all(tree.of_type(part, "BOUND_REF") for part in key.parts):
        return False
    return any(map(_is_marked, key.parts))


def _is_marked(expression: tree.Tree) -> bool:
    """Whether it is a marked column's value, perhaps cast or made into text."""
    if expression.get(_IS_CODE_TEXT):
        return True
    found = tree.type_of(expression)
    if found["id"] == "DECIMAL" and found["type_info"].get("scale") == _MARKED_SCALE:
        return expression["type"] != "OPERATOR_CAST" or _is_marked(expression["children"][0])
    is_converted = expression["type"] == "OPERATOR_CAST" or found["id"] == "VARCHAR"
    branches = [check["then_expr"] for check in expression.get("case_checks", ())]
    if branches:
        branches.append(expression["else_expr"])
    return is_converted and any(map(_is_marked, expression.get("children") or branches))
