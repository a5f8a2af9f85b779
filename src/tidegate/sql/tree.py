"""Parse trees and bound plans, as DuckDB gives them in JSON."""

import functools
import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown
from tidegate.plan.database import Database
from tidegate.plan.sql import string
from tidegate.sql.memo import remembered

Tree = dict[str, Any]

MAX_LENGTH = 1_000_000
# These make rows from their arguments. The others read files or the engine's own state.
TABLE_FUNCTIONS = ("range", "generate_series", "unnest", "json_each", "json_tree", "repeat", "repeat_row")
_CONTAINERS = (dict, list)


class _Root(dict[str, Any]):
    """A parsed or bound query. It is searched some twenty times, and so is walked only once."""

    @functools.cached_property
    def nodes(self) -> list[Tree]:
        return list(_walk(self))


def walk(tree: Any) -> Iterable[Tree]:
    return tree.nodes if isinstance(tree, _Root) else _walk(tree)


def _walk(tree: Any) -> Iterator[Tree]:
    pending = [tree]
    while pending:
        node = pending.pop()
        if isinstance(node, dict):
            yield node
            node = node.values()
        elif not isinstance(node, list):
            continue
        for child in reversed(node):
            # Most values are texts, numbers or empty.
            if child and isinstance(child, _CONTAINERS):
                pending.append(child)


def of_class(tree: Any, *classes: str) -> list[Tree]:
    return [node for node in walk(tree) if node.get("class") in classes]


def of_type(tree: Any, *kinds: str) -> list[Tree]:
    return [node for node in walk(tree) if node.get("type") in kinds]


def type_of(expression: Tree) -> Tree:
    found: Tree = expression.get("return_type") or expression.get("value", {}).get("type") or {"id": ""}
    return found


def is_written(node: Tree) -> bool:
    """Whether a node has a place in the text. The parser adds some that have none."""
    return bool(node.get("query_location", MAX_LENGTH * 4) < MAX_LENGTH * 4)


def integer_in(node: Tree) -> int | None:
    """The value of an expression that is a whole number."""
    if node["class"] != "CONSTANT" or node["literal"]["kind"] != "INTEGER":
        return None
    digits: str = node["literal"]["text"].replace("_", "")
    return int(digits) if digits.isdecimal() and len(digits) < 40 else None


def column_references(tree: Any) -> list[list[str]]:
    """The dotted names that may be columns. In `name.upper()` the column stands where a function's schema would."""
    owners = (call["qualified_name"]["path"][:-1] for call in of_class(tree, "FUNCTION"))
    return [*(node["column_names"] for node in of_class(tree, "COLUMN_REF")), *filter(None, owners)]


def bound_plan(database: Database, query: str, argument: str) -> Tree:
    """It is shared, and so must not be changed."""
    return serialized(database, "json_serialize_plan", query, argument, _plan_from)


@functools.lru_cache(maxsize=4)
def _plan_from(text: str) -> Tree:
    """The decoder meets every node anyway, and much faster than a walk."""
    nodes: list[Tree] = []

    def noted(node: Tree) -> Tree:
        nodes.append(node)
        return node

    # DuckDB spells a constant NaN as no decoder does. Within a string, these quotes would be escaped.
    plan = _Root(json.loads(text.replace('"value":NAN', '"value":NaN'), object_hook=noted))
    plan.nodes = nodes
    return plan


def serialized(
    database: Database, function: str, query: str, argument: str, decode: Callable[[str], Tree] = json.loads
) -> Tree:
    if len(query) > MAX_LENGTH * 4:
        raise _too_large(argument)
    # DuckDB gives no text for a plan with a constant whose bytes are not UTF-8.
    if not (text := database.analysis(function, query)):
        message = "the SQL has a constant that cannot be checked, such as a number of over 38 digits"
        raise Mistake("sql-error", message, "write it as text, and CAST that", argument=argument)
    try:
        return decode(text)
    except RecursionError:
        raise _too_large(argument) from None


def _too_large(argument: str) -> Mistake:
    return Mistake("too-large", "the SQL is too long or too deeply nested", "split it into steps", argument=argument)


def parse(database: Database, query: str, argument: str) -> Tree:
    """The tree of one SELECT that reads nothing but tables. It is the caller's own, to change."""
    return _only_tables(_one_select(_document(database, query, argument), argument), argument)


def shared_root(database: Database, query: str) -> Tree:
    """The same as `parse`, but parsed once for all its readers, so none may change it."""
    return _only_tables(shared_select(database, query), "query")


def shared_select(database: Database, query: str) -> Tree:
    """The shared tree of one SELECT, whatever functions it reads from."""
    return _one_select(shared_document(database, query), "query")


def shared_document(database: Database, query: str) -> Tree:
    """All that the parser says of a text: its `statements`, or an `error`. None may change it."""
    return remembered((shared_document, query), len(query), lambda: _document(database, query, "query"))


def _document(database: Database, query: str, argument: str) -> Tree:
    if len(query) > MAX_LENGTH:
        raise _too_large(argument)
    document = serialized(database, "json_serialize_sql", query, argument)
    for statement in document.get("statements", ()):
        statement["node"] = _Root(statement["node"])
    return document


def _one_select(document: Tree, argument: str) -> Tree:
    if document.get("error_type") == "parser":
        near = re.search(r'near "(.*)"', document["error_message"])
        hint = "check the spelling, the quotes and the brackets"
        raise Mistake("sql-syntax", document["error_message"], hint, argument=argument, word=near[1] if near else "")
    roots: list[Tree] = [statement["node"] for statement in document.get("statements", ())]
    if len(roots) != 1 or not roots[0]["type"].endswith(_QUERIES):
        hint = "write one query; give a PIVOT its values with IN (...)"
        raise Mistake("sql-syntax", "the SQL must be a single SELECT", hint, argument=argument)
    return roots[0]


def _only_tables(root: Tree, argument: str) -> Tree:
    for call in of_type(root, "TABLE_FUNCTION"):
        if (name := call["function"]["function_name"]).lower() not in TABLE_FUNCTIONS:
            hint = "name the file as an input, or write FROM 'file', so that it is checked and typed"
            raise Mistake("sql-table", f"{shown(name)} cannot be used here", hint, argument=argument, word=name)
    return root


_QUERIES = ("SELECT_NODE", "SET_OPERATION_NODE", "CTE_NODE")


def unparse(database: Database, root: Tree) -> str:
    document = json.dumps({"error": False, "statements": [{"node": root, "named_param_map": []}]})
    [(query,)] = database.rows(f"SELECT json_deserialize_sql({string(document)})")
    return str(query)


def defined_tables(root: Tree) -> set[str]:
    """The lower-cased names of a query's own WITH tables."""
    return {entry["key"].lower() for node in walk(root) for entry in node.get("cte_map", {}).get("map", ())}


def outside_tables(root: Tree) -> list[Tree]:
    """The tables that a query names, without those that stand for a WITH query where they are written."""
    if not defined_tables(root):
        return of_type(root, "BASE_TABLE")
    found = []
    pending: list[tuple[Any, frozenset[str]]] = [(root, frozenset())]
    while pending:
        node, defined = pending.pop()
        if isinstance(node, dict):
            if node.get("type") == "BASE_TABLE" and ".".join(node["qualified_name"]["path"]).lower() not in defined:
                found.append(node)
            if node.get("type") == "RECURSIVE_CTE_NODE":
                defined |= {node["cte_name"].lower()}
            for entry in node.get("cte_map", {}).get("map", ()):
                pending.append((entry["value"], defined))
                defined |= {entry["key"].lower()}
            node = [value for key, value in node.items() if key != "cte_map"]
        if isinstance(node, list):
            pending += [(item, defined) for item in reversed(node)]
    return found
