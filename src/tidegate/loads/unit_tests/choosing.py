"""Picks the unit tests that `--only` asks for."""

from collections.abc import Sequence

from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown, suggestion
from tidegate.loads.selectors import CHANGED, selected_ids
from tidegate.plan.graph import Plan
from tidegate.plan.loads import Target
from tidegate.plan.unit_tests import UnitTest


def chosen_tests(plan: Plan, only: Sequence[str]) -> list[UnitTest]:
    """Raises a Mistake rather than pass with nothing tested."""
    if not plan.tests:
        hint = "write them in a project's tests/*.yml, or under a spec's 'tests:'"
        raise Mistake("no-tests", "the pipeline has no unit tests", hint)
    picked = {id(test) for word in only for test in _picked(plan, word)}
    return [test for test in plan.tests if not only or id(test) in picked]


def _picked(plan: Plan, word: str) -> list[UnitTest]:
    assert plan.loads
    nodes = {name.lower(): node for name, node in plan.loads.nodes.items()}

    def tested(name: str) -> str:
        """A target stands for the transform that feeds it."""
        node = nodes.get(name.lower())
        return (node.input if isinstance(node, Target) else name).lower()

    named = [test for test in plan.tests if word.lower() in test.name.lower()]
    is_selector = word.startswith("+") or word.endswith("+") or word.lower().startswith("tag:")
    if not is_selector:
        found = [test for test in plan.tests if tested(test.transform) == tested(word)] or named
    elif word.strip("+").lower() == CHANGED:
        message = f"{shown(word)} needs the targets' state, and a test has no connection"
        raise Mistake("bad-value", message, "name the models, or run all the tests")
    else:
        try:
            targets = set(selected_ids(plan, [word], None))
        except Mistake:
            if not named:
                raise
            return named
        fed = (target for target in plan.loads.targets if target.id in targets)
        feeding = {node.id.lower() for target in fed for node in plan.loads.feeding(target)}
        found = [test for test in plan.tests if tested(test.transform) in feeding]
    if not found:
        hint = suggestion(word, dict.fromkeys(test.transform for test in plan.tests), "tested transforms")
        raise Mistake("no-tests", f"no test is of {shown(word)}, or has that in its name", hint)
    return found
