"""The list of commands. Each is imported when it is first used."""

import pkgutil
from typing import cast

from tidegate.commands.declaration import Command

_LOCATIONS = {
    "convert": "convert:convert",
    "count": "glance:count",
    "dedup": "dedup:dedup",
    "doc": "profiling.doc:doc",
    "fill": "fill:fill",
    "headers": "glance:headers",
    "package add-resource": "package.create:add_resource",
    "package create": "package.create:create",
    "package validate": "package.validate:validate",
    "plot": "profiling.plot:plot",
    "rename": "rename:rename",
    "schema": "profiling.schema:schema",
    "select": "select:select",
    "sniff": "glance:sniff",
    "sort": "sort:sort",
    "sql": "sql:sql_query",
    "stats": "profiling.stats:stats",
    "table": "glance:table",
}

GROUPS = {"package": "Describe and check Frictionless data packages."}
DEFAULT_SUBCOMMANDS = {"package": "create"}


def command_names() -> list[str]:
    return list(_LOCATIONS)


def subcommands(group: str) -> list[str]:
    return [name.partition(" ")[2] for name in command_names() if name.startswith(f"{group} ")]


def top_level_names() -> list[str]:
    return sorted({name.partition(" ")[0] for name in command_names()})


def find_command(name: str) -> Command | None:
    location = _LOCATIONS.get(name)
    return cast(Command, pkgutil.resolve_name(f"tidegate.commands.{location}")) if location else None


def all_commands() -> list[Command]:
    return list(filter(None, map(find_command, command_names())))
