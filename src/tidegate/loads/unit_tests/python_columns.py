"""Finds misspelt columns in the rows that a test gives to Python, whose use of them cannot be traced."""

import ast
import contextlib
import re
from collections.abc import Collection, Iterable

from tidegate.document.checker import Checker
from tidegate.document.wording import listed, nearest, shown
from tidegate.loads.unit_tests.fixtures import FixtureTable
from tidegate.plan import names
from tidegate.plan.loads import Node, Transform


def names_in_python(nodes: Iterable[Node]) -> set[str] | None:
    """What the nodes' Python may mean a column by: its strings and attributes. None if none of them is Python."""
    codes = [node.code for node in nodes if isinstance(node, Transform) and node.type == "python" and node.code]
    found: set[str] = set()
    for code in codes:
        # Another rule reports code that cannot be read.
        with contextlib.suppress(SyntaxError, ValueError):
            parts = list(ast.walk(ast.parse(code.text)))
            called = {id(part.func) for part in parts if isinstance(part, ast.Call)}
            found |= {part.attr for part in parts if isinstance(part, ast.Attribute) and id(part) not in called}
            found |= {part.value for part in parts if isinstance(part, ast.Constant) and isinstance(part.value, str)}
    return found if codes else None


def words_in_sql(nodes: Iterable[Node]) -> set[str]:
    texts = (node.code.text for node in nodes if isinstance(node, Transform) and node.type == "sql" and node.code)
    return {quoted or word for text in texts for quoted, word in re.findall(r'"([^"]+)"|(\w+)', text)}


def report_unnamed(
    node: str, table: FixtureTable, known: Collection[str], in_python: Collection[str], checker: Checker
) -> None:
    """Reports each column that is neither `known` nor named `in_python`, and that may stand for another.

    That is a column which only other rows have, or a name in the code that is spelt almost alike.
    """
    for name in table.rows.names:
        if name in in_python or names.match(name, known):
            continue
        beside = {other for cells in table.cell_places if name in cells for other in cells}
        others = [other for other in table.rows.names if other not in beside]
        meant = nearest(name, [*others, *sorted(set(in_python) - beside)])
        if (others or meant) and (place := table.place_of(name)):
            lacking = dict.fromkeys([*others, meant] if meant else others)
            hint = f"remove it, or give the row {listed(lacking)} too, if only as null"
            hint = f"did you mean {shown(meant)}? If not, {hint}" if meant else hint
            checker.error(place, "unknown-column", f"the code names no column {shown(name)} of {shown(node)}", hint)
