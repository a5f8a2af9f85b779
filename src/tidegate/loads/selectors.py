"""Turns the selectors of `--target` into the ids of targets, before anything else reads the options."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence

from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import listed, shown, suggestion
from tidegate.loads.graphs import depth_first, grouped
from tidegate.loads.ordering import implied_order
from tidegate.plan.graph import Plan
from tidegate.plan.loads import Target

CHANGED = "changed"
_TAG = "tag:"


def selected_ids(plan: Plan, selectors: Sequence[str], deployed: Callable[[], Plan] | None) -> tuple[str, ...]:
    """The targets that any of the selectors picks, in the spec's order. Only `changed` may pick none.

    That reads each target's state, through the connections of the `deployed` plan. Raises a Mistake if one cannot be
    read, and for an unknown id or tag.
    """
    selector = _Selector(plan, deployed)
    found = {name for text in selectors for name in selector.picked(text)}
    return tuple(target.id for target in selector.targets.values() if target.id in found)


class _Selector:
    """Looks targets up by their ids, tags, state and neighbours."""

    def __init__(self, plan: Plan, deployed: Callable[[], Plan] | None) -> None:
        assert plan.loads
        self.loads = plan.loads
        self.deployed = deployed
        self.targets = {target.id.casefold(): target for target in plan.loads.targets}

    def picked(self, text: str) -> set[str]:
        name, has_parents, has_children = text.removeprefix("+").removesuffix("+"), text[:1] == "+", text[-1:] == "+"
        if name.casefold() == CHANGED and CHANGED in self.targets and name != text:
            message = f"{shown(text)} may mean the target {shown(name)}, or those whose logic has changed"
            raise Mistake("bad-value", message, "give that target another id")
        first = self._named(name, takes_inputs=has_children and not has_parents)
        found = set(first)
        if has_parents:
            found |= _reached(first, grouped(self._edges))
        if has_children:
            found |= _reached(first, grouped((parent, child) for child, parent in self._edges))
        return found

    def _named(self, name: str, takes_inputs: bool) -> set[str]:
        """With `takes_inputs`, a source or a transform stands for the targets that it feeds."""
        if target := self.targets.get(name.casefold()):
            return {target.id}
        if name.casefold().startswith(_TAG):
            return self._tagged(name[len(_TAG) :].strip())
        if name.casefold() == CHANGED and self.deployed:
            return self._changed
        fed = {target.id for target in self.targets.values() if self._is_fed_by(target, name)}
        if fed and takes_inputs:
            return fed
        hint = suggestion(name, (target.id for target in self.targets.values()), "targets")
        if fed:
            hint = f"write {name}+ for the targets that it feeds"
        elif len(parts := name.replace(",", " ").split()) > 1:
            hint = f"give --target once for each of {listed(parts)}"
        raise Mistake("unknown-target", f"there is no target {shown(name)}", hint)

    def _is_fed_by(self, target: Target, name: str) -> bool:
        return any(node.id.casefold() == name.casefold() for node in self.loads.feeding(target))

    def _tagged(self, tag: str) -> set[str]:
        tags = [(own, target.id) for target in self.targets.values() for own in target.tags]
        if found := {name for own, name in tags if own.casefold() == tag.casefold()}:
            return found
        hint = suggestion(tag, sorted({own for own, _ in tags}), "tags on targets")
        raise Mistake("unknown-target", f"no target has the tag {shown(tag)}", hint)

    @functools.cached_property
    def _changed(self) -> set[str]:
        from tidegate.loads.status import changed_targets

        assert self.deployed
        return changed_targets(self.deployed())

    @functools.cached_property
    def _edges(self) -> list[tuple[str, str]]:
        """Each target with each one whose rows it is computed from, by its id or through a source. No check counts."""
        waits = implied_order(self.loads._replace(checks=()), self.loads.targets).waits
        return [(name, wait.target) for name, own in waits.items() for wait in own if wait.needs_rows]


def _reached(first: Iterable[str], neighbours: Mapping[str, Sequence[str]]) -> set[str]:
    seen: set[str] = set()
    return {name for start in first for name in depth_first(neighbours, start, seen)}
