"""Rules of style that ruff does not have, held over the whole source."""

import ast
import collections
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[2] / "src"
_FLAG_WORDS = {"is", "are", "was", "has", "can", "may", "will", "must", "needs", "keeps"}
_PREDICATES = {"bool", "any", "all", "isinstance", "startswith", "endswith"}


@pytest.fixture(scope="module")
def nodes():
    return [
        (f"{path.relative_to(SOURCE)}:{node.lineno}", node)
        for path in sorted(SOURCE.rglob("*.py"))
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.expr | ast.stmt)
    ]


def name_of(node):
    if isinstance(node, ast.Call):
        return name_of(node.func)
    return getattr(node, "id", None) or getattr(node, "attr", "")


def flag_names(nodes):
    """The names that are declared as `bool`, and nowhere as `int`."""
    declared = collections.defaultdict(set)
    for _, node in nodes:
        if isinstance(node, ast.AnnAssign):
            declared[name_of(node.annotation)].add(name_of(node.target))
        elif isinstance(node, ast.FunctionDef):
            declared[name_of(node.returns)].add(node.name)
            for argument in [*node.args.args, *node.args.kwonlyargs]:
                declared[name_of(argument.annotation)].add(argument.arg)
    return declared["bool"] - declared["int"] - {""} | _PREDICATES


def is_condition(node, flags):
    if isinstance(node, ast.BoolOp):
        return all(is_condition(value, flags) for value in node.values)
    if isinstance(node, ast.UnaryOp):
        return isinstance(node.op, ast.Not)
    name = name_of(node)
    return isinstance(node, ast.Compare) or name in flags or name.lstrip("_").split("_")[0] in _FLAG_WORDS


def is_empty(node):
    return ast.unparse(node) in ("()", "[]", "{}", "''")


def multiplied_conditions(nodes):
    flags = flag_names(nodes)
    for place, node in nodes:
        is_product = isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult)
        if is_product and (is_condition(node.left, flags) or is_condition(node.right, flags)):
            yield f"{place}: {ast.unparse(node)}"


def conditional_loops(nodes):
    for place, node in nodes:
        for loop in getattr(node, "generators", [node]):
            over = getattr(loop, "iter", None)
            if isinstance(over, ast.IfExp) and (is_empty(over.body) or is_empty(over.orelse)):
                yield f"{place}: for ... in {ast.unparse(over)}"


def undocumented_classes(nodes):
    for place, node in nodes:
        if not isinstance(node, ast.ClassDef) or node.name.startswith("_") or ast.get_docstring(node):
            continue
        if any(isinstance(item, ast.FunctionDef | ast.AsyncFunctionDef) for item in node.body):
            yield f"{place}: class {node.name} has no docstring"


def classes_of_one_name(nodes):
    places = collections.defaultdict(list)
    for place, node in nodes:
        # The catalog's OpenAPI document fixes the names of its answers.
        if isinstance(node, ast.ClassDef) and not place.startswith("tidegate/catalog/server/answers.py"):
            places[node.name.lstrip("_")].append(place)
    for name, found in places.items():
        if len(found) > 1:
            yield from (f"{place}: class {name} is at {', '.join(found)}" for place in found)


@pytest.mark.parametrize("find", [multiplied_conditions, conditional_loops, undocumented_classes, classes_of_one_name])
def test_the_source_has_no(find, nodes):
    assert list(find(nodes)) == []


@pytest.mark.parametrize(
    ("find", "code"),
    [
        (multiplied_conditions, "['ROLLBACK'] * is_open"),
        (multiplied_conditions, "'s' * (count > 1)"),
        (multiplied_conditions, "def f(strict: bool): return '!' * strict"),
        (conditional_loops, "for x in y if z else (): pass"),
        (conditional_loops, "[x for x in ([] if z else y)]"),
        (undocumented_classes, "class Load:\n    def run(self): pass"),
        (classes_of_one_name, "class Place: pass\nclass _Place: pass"),
    ],
)
def test_a_rule_finds_its_fault(find, code):
    assert list(find([("example.py", node) for node in ast.walk(ast.parse(code))]))
