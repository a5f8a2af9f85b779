"""Where a load or a step runs. loads/placement.py decides that for a load."""

from typing import NamedTuple

from tidegate.document.diagnostic import Mistake
from tidegate.plan.graph import Plan
from tidegate.plan.loads import Code, Loads, Node, Target, Transform
from tidegate.plan.results import Engine


class Placement(NamedTuple):
    """Where one load runs: in its target's database, unless there is an obstacle."""

    # The sources, transforms and targets that the load reads or computes, also for its checks.
    nodes: tuple[Node, ...] = ()
    # Why it runs in the local engine. Empty if it can run in the target's database.
    obstacle: str = ""
    # Whether the target and all its inputs are in one warehouse, so that a user may expect it to run there.
    is_expected: bool = False

    @property
    def codes(self) -> dict[str, Code]:
        return {node.id: node.code for node in self.nodes if isinstance(node, Transform) and node.code}


def engine_place(engine: Engine, is_python: bool = False) -> str:
    if engine != "spark":
        return "in the local engine"
    return "on this machine, with the rows from Spark" if is_python else "on Spark"


def places_of_steps(plan: Plan, engine: Engine) -> dict[str, str]:
    """By name. The default engine runs them all in one place, so there is nothing to say."""
    return {step.name: engine_place(engine, step.command == "apply") for step in plan.steps if engine == "spark"}


def is_beside(loads: Loads, name: str, target: Target) -> bool:
    """Whether all that a node is computed from is on the target's connection."""
    return not first_elsewhere(loads.behind(name), target)


def first_elsewhere(nodes: list[Node], target: Target) -> str | None:
    stored = (node for node in nodes if not isinstance(node, Transform))
    return next((node.id for node in stored if node.connection != target.connection), None)


def unrunnable(code: Code, reason: str) -> Mistake:
    message = f"{code.refusal}, and {code.ref} cannot run in {code.dialect} itself, because {reason}"
    hint = "change that, or write it in DuckDB's dialect"
    word, line = code.refused_at
    return Mistake("untranslatable", message, hint, argument="query", word=word, line=line)
