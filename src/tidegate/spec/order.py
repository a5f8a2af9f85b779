"""Puts each node after those that it reads, and reports cycles."""

from collections.abc import Iterator, Mapping

from tidegate.document.diagnostic import Diagnostic, Mistake
from tidegate.plan.loads import Loads, TargetCheck
from tidegate.spec.outline import Spec, read_by


def link_order(spec: Spec) -> Iterator[Diagnostic]:
    needs = {name: list(spec.inputs_of(name)) for name in spec.nodes}
    references = []
    for check in spec.checks:
        if (target := check.written("target")) in spec.target_ids:
            if (other := check.written("to")) in spec.target_ids:
                references.append((target, other))
            else:
                needs[target] += [name for name in read_by(check) if name != target]
    for target, other in references:
        if not _leads_to(needs, other, target):
            needs[target].append(other)
    done: dict[str, None] = {}
    on_cycle: set[str] = set()
    # The nodes that are being visited, in order, each with the inputs that it has left.
    path: dict[str, Iterator[str]] = {}
    for start in needs:
        if start not in done:
            path[start] = iter(needs[start])
        while path:
            name = next(reversed(path))
            needed = next(path[name], None)
            if needed is None:
                done[path.popitem()[0]] = None
            elif needed in path and needed not in on_cycle:
                names = list(path)
                cycle = names[names.index(needed) :]
                on_cycle.update(cycle)
                yield _cycle(spec, cycle)
            elif needed in needs and needed not in done and needed not in path:
                path[needed] = iter(needs[needed])
    spec.order = [name for name in done if name not in on_cycle]


def with_deferred_checks(loads: Loads) -> Loads:
    """Marks the `relationship` checks whose `to` waits for their own target, through inputs or tables."""
    targets = {target.id for target in loads.targets}

    def is_reference(check: TargetCheck) -> bool:
        return check.type == "relationship" and len({check.target, *check.inputs} & targets) == 2

    if not any(map(is_reference, loads.checks)):
        return loads
    from tidegate.loads.ordering import implied_order

    others = tuple(check for check in loads.checks if not is_reference(check))
    order = implied_order(loads._replace(checks=others), loads.targets)
    needs = {name: [wait.target for wait in waits if wait.needs_rows] for name, waits in order.waits.items()}
    checks = []
    for check in loads.checks:
        if not is_reference(check):
            checks.append(check)
        elif _leads_to(needs, check.inputs[0], check.target):
            checks.append(check._replace(runs_after=check.inputs[0]))
        else:
            checks.append(check)
            needs[check.target].append(check.inputs[0])
    return loads._replace(checks=tuple(checks))


def _leads_to(needs: Mapping[str, list[str]], start: str, end: str) -> bool:
    """Whether `start` is `end`, or needs it through any number of others."""
    seen, pending = set(), [start]
    while pending:
        if (name := pending.pop()) not in seen:
            seen.add(name)
            pending += needs.get(name, ())
    return end in seen


def _cycle(spec: Spec, cycle: list[str]) -> Diagnostic:
    flow = [cycle[0], *reversed(cycle)]
    flow = flow if len(flow) <= 20 else [*flow[:10], "...", *flow[-10:]]
    hint = "remove one of these inputs; a target also waits for what its checks read"
    mistake = Mistake("cycle", f"these form a cycle: {' -> '.join(flow)}", hint)
    for name, needed in zip(cycle, [*cycle[1:], cycle[0]], strict=True):
        for text, place in spec.nodes[name].placed("inputs"):
            # An input that a project has inferred stands in the SQL.
            if text == needed and not place.path:
                return place.report(mistake)
    first = spec.nodes[cycle[0]]
    key = next((key for key in ("inputs", "input") if first.has(key)), "id")
    return first.report(key, mistake)
