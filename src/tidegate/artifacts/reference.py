"""The command reference, made from the declarations. `make docs` writes it to docs/commands.md."""

import sys
from collections.abc import Iterable

from tidegate.commands import shared_arguments
from tidegate.commands.declaration import Command, Kind, Parameter
from tidegate.commands.registry import all_commands
from tidegate.document.markup import markdown_text

_INTRODUCTION = """\
# Commands

Each command works alone, as a step, and through `tidegate.run_command`, with the same arguments. On the
command line, `null_values` is `--null-values`. A field list is `a,b` or a YAML list.

This page is generated from the commands' declarations by `make docs`.
"""


def reference() -> str:
    commands = [command for command in all_commands() if command.is_built_in]
    index = [f"| [{c.name}](#{c.name.replace(' ', '-')}) | {markdown_text(c.summary)} |" for c in commands]
    sections = [
        _INTRODUCTION,
        "\n".join(["| Command | |", "|---|---|", *index]) + "\n",
        "## Reading\n\nEvery command with an input takes these.\n",
        _table(shared_arguments.READER + shared_arguments.NESTING),
        "## Writing\n\nEvery command that gives rows takes these. A report takes only `output`.\n",
        _table([shared_arguments.output(positional=False), *shared_arguments.WRITER, *shared_arguments.PARTITIONING]),
        *map(_section, commands),
    ]
    return "\n".join(sections)


def _section(command: Command) -> str:
    own = [parameter for parameter in command.parameters.values() if parameter.keyword]
    example = f"```sh\ntidegate {command.name} {command.example}\n```\n"
    return "\n".join([f"## {command.name}\n", command.description + "\n", example, _table(own)])


def _table(parameters: Iterable[Parameter]) -> str:
    return "\n".join(["| Argument | Value | Default | |", "|---|---|---|---|", *map(_row, parameters)]) + "\n"


def _row(parameter: Parameter) -> str:
    names = ", ".join(f"`{name}`" for name in (parameter.name, *parameter.arg.aliases))
    value = ", ".join(f"`{choice}`" for choice in parameter.arg.choices) or parameter.kind.value
    if parameter.is_required:
        default = "latest rows" if parameter.is_input else "required"
    elif parameter.arg.unless:
        default = f"required without `{parameter.arg.unless}`"
    elif parameter.kind is Kind.FLAG:
        default = f"`{str(parameter.default).lower()}`"
    else:
        default = (
            f"`{parameter.default}`" if isinstance(parameter.default, str | int) and parameter.default != "" else ""
        )
    return f"| {names} | {value} | {default} | {markdown_text(parameter.arg.help)} |"


if __name__ == "__main__":
    sys.stdout.write(reference())
