"""Tells from their arguments which data files steps read, and whose rows flow into each step."""

import re
from collections.abc import Collection, Sequence

from tidegate.commands.declaration import Command
from tidegate.commands.registry import find_command
from tidegate.formats.registry import names_data
from tidegate.plan.graph import Step
from tidegate.plan.paths import identity, is_stream, overlap


def paths_read(step: Step) -> set[str]:
    """The identities of a step's input paths, and of those that its query may name."""
    quoted = [text for _, text in re.findall(r"""(['"])(.+?)\1""", step.arguments.get("query", ""))]
    in_sql = filter(names_data, quoted)
    return {identity(path) for path in (*in_sql, *(item.path for item in step.inputs if item.path))}


def may_refer_to(step: Step, outputs: Collection[str]) -> set[str]:
    """Those of the outputs that the `references` in a step's rule file may name."""
    if not (outputs and "rules" in step.arguments):
        return set()
    try:
        with open(step.arguments["rules"], "rb") as file:
            has_references = b"references" in file.read()
    except OSError:
        # It is on S3, or is still to be written.
        has_references = True
    return set(outputs) if has_references else set()


def has_unknown_paths(step: Step, command: Command) -> bool:
    """Whether a variable with no value, or a mistake, may hide a file that the step reads."""
    return any(name == "query" or command.parameters[name].is_input for name in step.unresolved)


def rows_written_to(step: Step) -> str | None:
    """The file or folder that gets a step's rows."""
    command = find_command(step.command)
    if command and command.parts_folder:
        return command.parts_folder(step.arguments)
    if command and command.gives_rows and step.output and not is_stream(step.output.path):
        return step.output.path
    return None


def direct_feeders(steps: Sequence[Step]) -> dict[str, set[str]]:
    """For each step, the earlier steps whose rows it takes, with or without a file between them."""
    feeders = {}
    writers: dict[str, str] = {}
    for step in steps:
        paths = paths_read(step)
        feeders[step.name] = {item.step for item in step.inputs if item.step}
        feeders[step.name] |= {name for name, written in writers.items() if any(overlap(p, written) for p in paths)}
        if written := rows_written_to(step):
            writers[step.name] = written
    return feeders


def files_behind(steps: Sequence[Step], name: str) -> list[tuple[Step, str]]:
    """The paths from outside the pipeline that a step's rows come from, each with the step that reads it."""
    feeders, by_name = direct_feeders(steps), {step.name: step for step in steps}
    behind = {name}
    found = []
    for step in reversed(steps):
        if step.name in behind:
            behind |= feeders[step.name]
            written = list(filter(None, (rows_written_to(by_name[feeder]) for feeder in feeders[step.name])))
            found += [(step, path) for path in paths_read(step) if not any(overlap(path, own) for own in written)]
    return found
