"""Which outputs must wait for a later step's check of their rows."""

import re
from collections.abc import Sequence

from tidegate.commands.registry import find_command
from tidegate.formats.registry import format_named_by
from tidegate.plan.graph import Step
from tidegate.plan.paths import identity, is_stream, overlap


def last_gates(steps: Sequence[Step]) -> dict[str, int]:
    """For each step whose output must wait, the position of the last step that it waits for.

    A check is on an output's rows if they flow into it, or if it reads what the output was made from.
    """
    commands = [find_command(step.command) for step in steps]
    if not any(command and command.is_gate for command in commands):
        return {}
    # For each step: the steps and the paths that its rows come from.
    feeders: dict[str, set[str]] = {}
    files: dict[str, set[str]] = {}
    writers: dict[str, str] = {}
    waits = {}
    for position, (step, command) in enumerate(zip(steps, commands, strict=True)):
        paths = _paths_read(step)
        direct = {item.step for item in step.inputs if item.step}
        direct |= {name for name, written in writers.items() if any(overlap(path, written) for path in paths)}
        feeders[step.name] = direct.union(*(feeders[name] for name in direct))
        files[step.name] = paths.union(*(files[name] for name in direct))
        for name in writers if command and command.is_gate else ():
            reads_source = direct & feeders[name] or any(overlap(path, file) for path in paths for file in files[name])
            if name in feeders[step.name] or reads_source:
                waits[name] = position
        if command and command.parts_folder:
            writers[step.name] = command.parts_folder(step.arguments)
        elif command and command.gives_rows and step.output and not is_stream(step.output.path):
            writers[step.name] = step.output.path
    return waits


def _paths_read(step: Step) -> set[str]:
    in_sql = [
        text for _, text in re.findall(r"""(['"])(.+?)\1""", step.arguments.get("query", "")) if format_named_by(text)
    ]
    return {identity(path) for path in (*in_sql, *(item.path for item in step.inputs if item.path))}
