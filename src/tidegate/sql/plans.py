"""Reads a query's bound plan: the result's columns, and whether anything in it calls for a closer look."""

import re
from typing import NamedTuple

from tidegate.plan import types
from tidegate.plan.database import Database
from tidegate.sql.decimals.losses import places_lost
from tidegate.sql.memo import remembered
from tidegate.sql.tree import Tree, bound_plan, of_type, type_of, walk

# A collation follows a value through aliases, subqueries and functions, so it shows where a column ends up.
# This one compares as no collation does.
MARKED_TEXT = 'CAST(NULL AS VARCHAR) COLLATE "C"'
_ORDERING_COMPARISON = re.compile("COMPARE_(LESSTHAN|GREATERTHAN|BETWEEN|NOT_BETWEEN)")
_ORDERING_FUNCTION = re.compile(r"min|max|greatest|least|median|quantile\w*|list_(reverse_)?sort")
_ORDERED_BY_SECOND = re.compile(r"arg_?(min|max)\w*|(min|max)_by")
# The types that a plan names as DESCRIBE does.
_PLAIN_TYPE = re.compile(
    r"BOOLEAN|U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|VARCHAR|BLOB|UUID|DATE|INTERVAL"
    r"|TIME(STAMP)?( WITH TIME ZONE)?"
)


class PlanFacts(NamedTuple):
    """What one binding of a query shows. Most queries need no other."""

    is_bound: bool = False
    # The result's names and types. None unless the plan spells them all out.
    columns: tuple[tuple[str, str], ...] | None = None
    # For each of the result's columns, whether it is made from MARKED_TEXT.
    marks: tuple[bool, ...] = ()
    casts_text: bool = False
    loses_places: bool = False
    orders_values: bool = False


def survey(database: Database, query: str, argument: str) -> PlanFacts:
    """Binds a query that names no real table, once for the check and the run."""
    return remembered((survey, query), len(query) // 10, lambda: _surveyed(bound_plan(database, query, argument)))


def _surveyed(plan: Tree) -> PlanFacts:
    if not plan.get("plans"):
        return PlanFacts()
    result = plan["plans"][0]
    while result["type"] != "LOGICAL_PROJECTION":
        result = result["children"][-1]
    outputs = result["expressions"]
    columns = tuple((output.get("alias", ""), _type_name(type_of(output))) for output in outputs)
    return PlanFacts(
        True,
        columns if all(name and kind for name, kind in columns) else None,
        tuple(map(is_marked, outputs)),
        bool(casts_from_text(plan)),
        bool(places_lost(plan)),
        any(map(ordered_operands, walk(plan))),
    )


def _type_name(kind: Tree) -> str:
    """Empty for a type that is nested, or has a name of its own such as JSON."""
    details = kind.get("type_info") or {}
    if details.get("alias"):
        return ""
    if kind["id"] == "DECIMAL":
        return types.decimal(details["width"], details.get("scale", 0))
    is_plain = _PLAIN_TYPE.fullmatch(kind["id"]) and (not details or kind["id"] == types.TEXT)
    return kind["id"] if is_plain else ""


def casts_from_text(plan: Tree) -> list[Tree]:
    """The casts that read text as another type."""
    return [
        node
        for node in of_type(plan, "OPERATOR_CAST")
        if type_of(node["children"][0])["id"] == "VARCHAR"
        and type_of(node)["id"] not in ("VARCHAR", "VARIANT", "ENUM", "BLOB")
    ]


def is_marked(expression: Tree) -> bool:
    """Whether a value is made from MARKED_TEXT."""
    return any(node.get("collation") == "C" for node in walk(type_of(expression)))


def ordered_operands(node: Tree) -> list[Tree]:
    """The values that a node of a plan sorts, or compares by their order."""
    if "null_order" in node and "expression" in node:
        return [node["expression"]]
    if "comparison" in node and _ORDERING_COMPARISON.match(str(node["comparison"])):
        return [side for side in (node.get("left"), node.get("right")) if side]
    children: list[Tree] = node.get("children") or []
    if not children or "return_type" not in node:
        return []
    function = (node.get("qname") or {}).get("path", [""])[-1]
    if _ORDERING_COMPARISON.match(node.get("type", "")) or _ORDERING_FUNCTION.fullmatch(function):
        return children
    return children[1:2] if _ORDERED_BY_SECOND.fullmatch(function) else []
