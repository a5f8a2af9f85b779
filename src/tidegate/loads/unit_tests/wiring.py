"""Finds the nodes that a unit test names, and those that it computes."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from tidegate.document.checker import Checker
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import listed, shown, suggestion
from tidegate.plan.loads import Loads, Node, Source, Target, Transform, inputs_of
from tidegate.plan.unit_tests import Fixture, UnitTest


class WiredTest(NamedTuple):
    """A test whose names have been looked up."""

    test: UnitTest
    # By the node's id.
    given: Mapping[str, Fixture]
    # Each comes after its inputs, and the last is the one under test.
    computed: list[Transform | Target]


class UnitTestWiring:
    """Looks up the names in the tests of one spec."""

    def __init__(self, loads: Loads) -> None:
        self.nodes = loads.nodes
        self.by_id = {name.lower(): node for name, node in loads.nodes.items()}
        self.rank = {name: rank for rank, name in enumerate(loads.nodes)}

    def wired(self, test: UnitTest, checker: Checker) -> WiredTest | None:
        """None if it, or the spec, has a mistake that has been reported."""
        reported = len(checker.diagnostics)
        try:
            transform = self._under_test(test.transform)
        except Mistake as mistake:
            checker.report(test.transform_place, mistake)
            return None
        behind = self._upstream(transform.inputs)
        if any(name not in self.nodes for node in (*behind, transform) for name in inputs_of(node)):
            # The spec has an error there.
            return None
        given: dict[str, Fixture] = {}
        for name, fixture in test.given.items():
            try:
                if given.setdefault(found := self._input(name, transform, behind), fixture) is not fixture:
                    raise Mistake("repeated-key", f"{shown(found)} is given twice", "keep one of them")
            except Mistake as mistake:
                checker.report(fixture.key_place, mistake)
        if len(checker.diagnostics) > reported:
            return None
        computable = self._computable(behind, given)
        reached = self._upstream(transform.inputs, through=computable)
        for node in reached:
            if node.id not in given and node.id not in computable:
                checker.report(test.place, _not_given(node))
        if len(checker.diagnostics) > reported:
            return None
        for name in sorted(given.keys() - {node.id for node in reached}):
            message = f"these rows would not be read, as what {shown(name)} feeds is given too"
            checker.error(given[name].key_place, "unused-key", message, "remove one of the two")
        computed = [node for node in reached if node.id in computable and not isinstance(node, Source)]
        return None if len(checker.diagnostics) > reported else WiredTest(test, given, [*computed, transform])

    def behind(self, tests: Iterable[UnitTest]) -> list[Node]:
        """All the nodes whose columns may bear on these tests."""
        tested = (self.by_id.get(test.transform.lower()) for test in tests)
        return self._upstream([node.id for node in tested if node])

    def _upstream(self, names: Collection[str], through: Collection[str] | None = None) -> list[Node]:
        """These nodes and all that feed them, inputs first. The walk goes on only `through` some, if that is given."""
        found: set[str] = set()
        pending = list(names)
        while pending:
            if (name := pending.pop()) not in found and name in self.nodes:
                found.add(name)
                if through is None or name in through:
                    pending += inputs_of(self.nodes[name])
        return [self.nodes[name] for name in sorted(found, key=self.rank.__getitem__)]

    def _under_test(self, name: str) -> Transform:
        if not (node := self.by_id.get(name.lower())):
            known = [node.id for node in self.nodes.values() if not isinstance(node, Source)]
            raise Mistake("unknown-transform", f"no transform or model {shown(name)}", suggestion(name, known, "ids"))
        fed_by = self.nodes.get(node.input) if isinstance(node, Target) else node
        if not isinstance(fed_by, Transform):
            raise Mistake("bad-value", f"{shown(name)} has no code to test", "name a transform or a model")
        return fed_by

    def _input(self, name: str, transform: Transform, behind: list[Node]) -> str:
        """A name is an id, or else a table as SQL would name it. The transform's own inputs count first."""
        if (node := self.by_id.get(name.lower())) and any(node is other for other in behind):
            return node.id
        for nodes in ([node for node in behind if node.id in transform.inputs], behind):
            tables = (node for node in nodes if not isinstance(node, Transform))
            found = [node.id for node in tables if _is_same_table(name, node.object)]
            if len(found) > 1:
                raise Mistake("ambiguous-table", f"{shown(name)} could be any of {listed(found)}", "name it by its id")
            if found:
                return found[0]
        hint = suggestion(name, transform.inputs, "inputs")
        raise Mistake("unknown-input", f"{shown(transform.id)} does not read {shown(name)}", hint)

    def _computable(self, behind: list[Node], given: Collection[str]) -> set[str]:
        """The nodes that are computed if they are reached: transforms, and targets that a given node feeds."""
        fed, found = set(given), set()
        for node in behind:
            if node.id in given or isinstance(node, Source):
                continue
            is_fed = not fed.isdisjoint(inputs_of(node))
            if is_fed:
                fed.add(node.id)
            if isinstance(node, Transform) or (is_fed and _holds_its_input(node)):
                found.add(node.id)
        return found


def _holds_its_input(target: Target) -> bool:
    return target.mode.replaces_rows and not target.delete_when


def _not_given(node: Node) -> Mistake:
    hint = f"add '{node.id}:' under 'given:', with its rows or []"
    if isinstance(node, Target) and not _holds_its_input(node):
        hint += f"; those of this {node.write_mode} target depend on earlier loads"
    return Mistake("missing-key", f"the test gives no rows for {shown(node.id)}", hint)


def _is_same_table(one: str, other: str) -> bool:
    """Either may leave out the schema."""
    first, second = (re.sub('["`]', "", name).lower().split(".") for name in (one, other))
    shared = min(len(first), len(second))
    return first[-shared:] == second[-shared:]
