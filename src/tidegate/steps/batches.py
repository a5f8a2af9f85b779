"""Decides which steps fuse into one query, and which outputs must wait for a later step's check."""

from collections import defaultdict
from collections.abc import Sequence

from tidegate.commands.files_read import direct_feeders, may_refer_to, paths_read, rows_written_to
from tidegate.commands.registry import find_command
from tidegate.connectors.urls import parse_url
from tidegate.document.diagnostic import Diagnostic, Mistake
from tidegate.document.wording import shown
from tidegate.plan.graph import Step
from tidegate.plan.paths import identity, is_glob, overlap


def readers_of(steps: Sequence[Step]) -> dict[str, list[int]]:
    """For each step, the positions of the steps that take its rows without a file, once for each input."""
    readers = defaultdict(list)
    for position, step in enumerate(steps):
        for item in step.inputs:
            if item.step and item.path is None:
                readers[item.step].append(position)
    return readers


def file_readers_of(steps: Sequence[Step]) -> dict[str, list[int]]:
    """For each step, the positions of the steps that may read its output, also among other files."""
    readers = defaultdict(list)
    writers: dict[str, str] = {}
    for position, step in enumerate(steps):
        read = may_refer_to(step, writers.keys())
        for path in paths_read(step):
            if path in writers:
                read.add(path)
            elif is_glob(path):
                read.update(own for own in writers if overlap(path, own))
            else:
                read.update(own for own in writers if own.startswith(f"{path}/") or path.startswith(f"{own}/"))
        for own in read:
            readers[writers[own]].append(position)
        if written := rows_written_to(step):
            writers[identity(written)] = step.name
    return readers


def batches(steps: Sequence[Step]) -> list[list[Step]]:
    """Runs of steps in which only the last one does any work, and the others are views for it.

    A step is a view if one input reads it and nothing is written in between. That keeps two promises:
    a failed step stops every later output, and a step sees files as the steps before it left them.
    """
    readers = readers_of(steps)
    runs: list[list[Step]] = []
    end = len(steps)
    for position, step in reversed(list(enumerate(steps))):
        writes = step.output or "quarantine" in step.arguments
        if not writes and len(readers[step.name]) == 1 and readers[step.name][0] <= end:
            runs[-1].append(step)
        else:
            runs.append([step])
            end = position
    return [run[::-1] for run in reversed(runs)]


def last_checks(steps: Sequence[Step]) -> dict[str, int]:
    """For each step whose output must wait, the position of the last step that it waits for.

    A check is on an output's rows if they flow into it, or if it reads what the output was made from.
    """
    commands = [find_command(step.command) for step in steps]
    if not any(command and command.is_check for command in commands):
        return {}
    # For each step: the steps and the paths that its rows come from.
    feeders: dict[str, set[str]] = {}
    files: dict[str, set[str]] = {}
    writers: list[str] = []
    quarantining: set[str] = set()
    waits: dict[str, int] = {}
    all_direct = direct_feeders(steps)
    for position, (step, command) in enumerate(zip(steps, commands, strict=True)):
        paths, direct = paths_read(step), all_direct[step.name]
        feeders[step.name] = direct.union(*(feeders[name] for name in direct))
        files[step.name] = paths.union(*(files[name] for name in direct))
        if command and command.is_check:
            for name in writers:
                shares_file = any(overlap(path, file) for path in paths for file in files[name])
                if name in feeders[step.name] or direct & feeders[name] or shares_file:
                    waits[name] = position
        # A quarantine appears together with what is made of the good rows.
        waits |= dict.fromkeys(quarantining & feeders[step.name], position)
        if "quarantine" in step.arguments:
            quarantining.add(step.name)
        if rows_written_to(step) or (command and command.database_use == "writes"):
            writers.append(step.name)
    return waits


def early_reads(steps: Sequence[Step]) -> list[Diagnostic]:
    """The steps that would read a database while an earlier load still waits for a check."""
    uses = [command.database_use if (command := find_command(step.command)) else None for step in steps]
    waits = last_checks(steps) if "writes" in uses else {}
    found = []
    # The latest load into each sort of database, since two URLs may name the same one. Loads wait in step order.
    waiting: dict[object, tuple[Step, int]] = {}
    last_check = -1
    for position, (step, use) in enumerate(zip(steps, uses, strict=True)):
        last_check = max(last_check, waits.get(step.name, -1))
        if not use or "db" not in step.arguments:
            continue
        address = parse_url(step.arguments["db"])
        path = address.settings.get("path")
        database = (address.type, identity(path) if path else None)
        if use == "writes":
            waiting[database] = (step, last_check)
        elif database in waiting and (until := waiting[database][1]) > position:
            load, check = shown(waiting[database][0].name), shown(steps[until].name)
            message = f"this step would miss the rows of step {load}, which wait for the check in step {check}"
            found.append(step.report(Mistake("uncommitted-load", message, f"move {check} above this step")))
    return found
