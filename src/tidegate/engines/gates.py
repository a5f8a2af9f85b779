"""Which outputs must wait for a later step's check of their rows."""

from collections.abc import Sequence

from tidegate.commands.registry import find_command
from tidegate.plan.graph import Step
from tidegate.plan.paths import covers, identity


def last_gates(steps: Sequence[Step]) -> dict[str, int]:
    """For each step whose output must wait, the position of the last step that it waits for.

    A check is on an output's rows if it reads the output, or rows or a file that the output was made from.
    """
    gates = [(n, step) for n, step in enumerate(steps) if (command := find_command(step.command)) and command.is_gate]
    origins: dict[str, set[str]] = {}
    waits = {}
    for position, step in enumerate(steps if gates else ()):
        origins[step.name] = {f"step {step.name}"}
        for item in step.inputs:
            origins[step.name] |= origins[item.step] if item.step else {identity(item.path or "")}
        command = find_command(step.command)
        if not (command and step.output and (command.gives_rows or command.writes_parts)):
            continue
        for gate_position, gate in gates:
            reads = [
                (f"step {item.step}" if item.step else identity(item.path or "")) in origins[step.name]
                or bool(item.path and step.output and covers(item.path, step.output.path))
                for item in gate.inputs
            ]
            if gate_position > position and any(reads):
                waits[step.name] = gate_position
    return waits
