"""SQL is one SELECT that reads its inputs, and nothing else."""

import re
from collections.abc import Iterator

from tidegate.document.diagnostic import Diagnostic, Mistake
from tidegate.document.wording import counted, listed, nearest, shown
from tidegate.plan.loads import Code, Loads
from tidegate.spec.fields import Fields
from tidegate.spec.outline import Spec
from tidegate.sql import tree
from tidegate.sql.text import statement_starts

# DuckDB takes a PIVOT that does not list its values for several statements, and gives no tree for it.
_PIVOT = re.compile(r"(?is)(?=select|from|with|pivot|\().*\bpivot(_wider)?\b")
_WRITES = ("INSERT_QUERY_NODE", "UPDATE_QUERY_NODE", "DELETE_QUERY_NODE", "MERGE_QUERY_NODE", "COPY_QUERY_NODE")


def one_select(spec: Spec, loads: Loads) -> Iterator[Diagnostic]:
    codes = {item: code for item, code in spec.code.items() if item.text("type") == "sql"}
    if not codes:
        return
    from tidegate.spec.queries import Spot, all_parsed

    for (item, code), document in zip(codes.items(), all_parsed([code.text for code in codes.values()]), strict=True):
        roots = [statement["node"] for statement in document.get("statements", ())]
        if len(roots) == 1 and _is_select(roots[0]):
            spec.queries[item] = roots[0]
            continue
        starts = statement_starts(code.text)
        count = len(starts) if document["error"] else len(roots)
        if _has_bad_syntax(document) or (document["error"] and count == 1 and _PIVOT.match(code.text, starts[0])):
            # The engine says what is wrong with it.
            spec.queries[item] = None
        elif count == 1:
            hint = "write only the SELECT: the target's write_mode does the writing"
            yield code.place.report(Mistake("not-one-select", "this statement is not a SELECT", hint))
        else:
            message = f"the file holds {counted(count, 'statement')}"
            mistake = Mistake("not-one-select", message, "write one SELECT; WITH gives it named parts")
            second = roots[1] if roots else next(iter(starts[1:]), None)
            yield Spot(code, second).report(mistake)


def _is_select(root: tree.Tree) -> bool:
    return not (tree.of_type(root, *_WRITES) or root.get("from_table", {}).get("type") == "SHOW_REF")


def _has_bad_syntax(document: tree.Tree) -> bool:
    """SELECT INTO is good syntax elsewhere, where it writes a table."""
    return document.get("error_type") == "parser" and not document["error_message"].lower().endswith('near "into"')


def reads_its_inputs(spec: Spec, loads: Loads) -> Iterator[Diagnostic]:
    for item, root in spec.queries.items():
        if root and not (item.is_unknown("inputs") or item.is_unknown("target")):
            inputs = [*item.texts("target"), *item.texts("inputs")]
            # An unknown input has been reported, and the SQL may have the right name.
            if (inputs or item in spec.transforms) and all(name in spec.nodes for name in inputs):
                yield from _tables(spec, item, spec.code[item], root, inputs)


def _tables(spec: Spec, item: Fields, code: Code, root: tree.Tree, inputs: list[str]) -> Iterator[Diagnostic]:
    from tidegate.spec.queries import Spot

    allowed = {name.lower() for name in inputs}
    tables = [(".".join(table["qualified_name"]["path"]), table) for table in tree.outside_tables(root)]
    for call in tree.of_type(root, "TABLE_FUNCTION"):
        if (function := call["function"]["function_name"].lower()) not in tree.TABLE_FUNCTIONS and not code.refusal:
            tables.append((f"{function}()", call))
    read = set()
    for name, table in tables:
        read.add(name.lower())
        if name.lower() not in allowed:
            message = f"{shown(name)} is not among the inputs of {shown(item.id)}"
            yield Spot(code, table).report(Mistake("undeclared-table", message, _remedy(spec, name, inputs)))
    if not read <= allowed:
        return
    for name, place in item.placed("inputs"):
        if name.lower() not in read:
            unused = Mistake("unused-input", f"{code.ref} does not read {shown(name)}", "remove it from the inputs")
            yield place.report(unused, "warning")


def _remedy(spec: Spec, name: str, inputs: list[str]) -> str:
    if name in spec.nodes:
        return "add it to 'inputs:'"
    for other in inputs:
        if (spec.nodes[other].written("object") or "").lower() == name.lower():
            return f"name it by its id, {shown(other)}"
        if other.startswith(f"{name}-"):
            return f'put the id in double quotes: "{other}"'
    if near := nearest(name, inputs):
        return f"did you mean {shown(near)}?"
    return f"declare it as a source, and name it by its id; the inputs are: {listed(inputs) or 'none'}"
