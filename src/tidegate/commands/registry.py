"""The list of commands. Each is imported when it is first used."""

import contextlib
import functools
import os
import pkgutil
from typing import cast

from tidegate.commands.declaration import Command
from tidegate.document.diagnostic import Mistake

_LOCATIONS = {
    "apply": "apply:apply",
    "cat": "cat:cat",
    "convert": "convert:convert",
    "count": "inspection:count",
    "db dump": "db:dump",
    "db load": "db:load",
    "db query": "db:query",
    "dedup": "frequency:dedup",
    "diff": "diff:diff",
    "doc": "profiling.reports:doc",
    "enum": "enum:enum",
    "exclude": "join:exclude",
    "explode": "reshaping:explode",
    "fill": "fill:fill",
    "fixlengths": "csv_tools:fixlengths",
    "flatten": "convert:flatten",
    "fmt": "csv_tools:fmt",
    "frequency": "frequency:frequency",
    "head": "positions:head",
    "headers": "inspection:headers",
    "join": "join:join",
    "mask": "mask:mask",
    "package add-resource": "package.create:add_resource",
    "package create": "package.create:create",
    "package validate": "package.validate:validate",
    "pivot": "pivoting:pivot",
    "plot": "profiling.plot:plot",
    "rename": "rename:rename",
    "replace": "replace:replace",
    "reverse": "positions:reverse",
    "sample": "positions:sample",
    "schema": "profiling.schema:schema",
    "search": "search:search",
    "select": "select:select",
    "slice": "positions:slice_rows",
    "sniff": "inspection:sniff",
    "sort": "sort:sort",
    "split": "split:split",
    "sql": "sql:sql_query",
    "stats": "profiling.reports:stats",
    "table": "inspection:table",
    "tail": "positions:tail",
    "transpose": "reshaping:transpose",
    "uniq": "frequency:uniq",
    "unpivot": "pivoting:unpivot",
    "validate": "validate:validate",
}

# What a command becomes with a certain argument. Users do not name these.
_VARIANTS = {"validate --quarantine": "validate:quarantining", "validate --mode": "checks.verdicts:listing"}

GROUPS = {"db": "Load into and read from databases.", "package": "Describe and check Frictionless data packages."}
DEFAULT_SUBCOMMANDS = {"package": "create"}


ALIASES = {"profile": "stats", "analyze": "stats", "document": "doc"}
ENTRY_POINT_GROUP = "tidegate.commands"
# What `summaries` gives. `make docs` writes it.
SUMMARIES_FILE = os.path.join(os.path.dirname(__file__), "summaries.json")


@functools.cache
def _plugins() -> dict[str, str]:
    """Commands from other packages. None can replace one of ours."""
    import importlib.metadata

    entries = importlib.metadata.entry_points(group=ENTRY_POINT_GROUP)
    return {entry.name: entry.value for entry in entries if entry.name not in (*_LOCATIONS, *ALIASES, *GROUPS)}


def command_names() -> list[str]:
    return [*_LOCATIONS, *_plugins()]


def subcommands(group: str) -> list[str]:
    return [name.partition(" ")[2] for name in _LOCATIONS if name.startswith(f"{group} ")]


def top_level_names() -> list[str]:
    return sorted({name.partition(" ")[0] for name in command_names()})


@functools.cache
def find_command(name: str) -> Command | None:
    """Import the command of this name, if there is one. Raises a Mistake for a plugin that cannot be loaded."""
    if location := _LOCATIONS.get(ALIASES.get(name, name)) or _VARIANTS.get(name):
        return cast(Command, pkgutil.resolve_name(f"tidegate.commands.{location}"))
    if not name or name not in _plugins():
        return None
    try:
        command = pkgutil.resolve_name(_plugins()[name])
    except Exception as error:
        raise _broken_plugin(name, f"{type(error).__name__}: {error}") from None
    if not isinstance(command, Command) or command.name != name:
        raise _broken_plugin(name, f"it is not a function declared with @command({name!r})")
    return command


def _broken_plugin(name: str, cause: str) -> Mistake:
    message = f"the command {name!r} cannot be loaded from {_plugins()[name]}: {cause}"
    return Mistake("broken-plugin", message, "upgrade or remove the package that provides it")


def summaries() -> dict[str, str]:
    """The first line of each of our own commands and groups."""
    ours = {name: find_command(name) for name in _LOCATIONS if " " not in name}
    return {name: command.summary for name, command in ours.items() if command} | GROUPS


def all_commands() -> list[Command]:
    commands = []
    for name in command_names():
        with contextlib.suppress(Mistake):
            commands.append(find_command(name))
    return list(filter(None, commands))
