"""Makes a CLI command from each data command's declaration, when it is first needed."""

import json
import os
import re
from typing import Any

import click
from click.core import ParameterSource

from tidegate import api
from tidegate.cli.printing import engine_options, run_and_print
from tidegate.commands.declaration import Command, Kind, Parameter
from tidegate.commands.registry import GROUPS, SUMMARIES_FILE, find_command, subcommands, top_level_names
from tidegate.commands.values import value_of
from tidegate.document.diagnostic import Mistake
from tidegate.document.nodes import node_from
from tidegate.document.wording import nearest, shown

_METAVARS = {
    Kind.PATH: "PATH",
    Kind.INPUT: "PATH",
    Kind.COUNT: "N",
    Kind.NUMBER: "NUMBER",
    Kind.FIELDS: "A,B",
    Kind.PAIRS: "A:B",
}
_REPEATABLE = (Kind.FIELDS, Kind.TEXTS, Kind.PAIRS, Kind.FILE_SETTINGS)


class DataCommands(click.Group):
    """A group whose commands are made from the registry, each when it is first asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*self.commands, *top_level_names()]

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Lists the commands. Ours are listed from a file, as importing them all would double the wait."""
        with open(SUMMARIES_FILE, encoding="utf-8") as file:
            summaries = json.load(file)
        listed = {
            name: click.Command(name, short_help=summaries[name]) if name in summaries else self.get_command(ctx, name)
            for name in self.list_commands(ctx)
        }
        _InOrder(commands={name: command for name, command in listed.items() if command}).format_commands(
            ctx, formatter
        )

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in GROUPS:
            members = filter(None, (find_command(f"{cmd_name} {name}") for name in subcommands(cmd_name)))
            return click.Group(cmd_name, list(map(_cli_command, members)), help=GROUPS[cmd_name])
        if cmd_name in self.commands:
            return self.commands[cmd_name]
        try:
            if command := find_command(cmd_name):
                return _cli_command(command)
        except Mistake as mistake:
            return _broken(cmd_name, mistake)
        if not ctx.resilient_parsing and (near := nearest(cmd_name, self.list_commands(ctx))):
            ctx.fail(f"No such command {cmd_name!r}. Did you mean {near!r}?")
        return None


class _InOrder(click.Group):
    """Lists its commands as they were given, where click would sort them."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


def _broken(name: str, mistake: Mistake) -> click.Command:
    """A plugin that cannot be loaded must not take the other commands down with it."""

    def fail() -> None:
        raise click.ClickException(f"{mistake.message}; {mistake.hint}")

    settings = {"ignore_unknown_options": True, "allow_extra_args": True}
    return click.Command(name, settings, fail, short_help="(cannot be loaded)")


def _cli_command(command: Command) -> click.Command:
    @click.pass_context
    def run(context: click.Context, /, **settings: Any) -> None:
        arguments = {}
        for name, parameter in command.parameters.items():
            for key in (name, f"{name}_option"):
                if context.get_parameter_source(key) is ParameterSource.COMMANDLINE:
                    arguments[name] = _checked(parameter, settings[key])
        if command.name == "sql" and {"query", "query_file"} <= arguments.keys():
            # With the query in a file, the first word is an input too.
            arguments["input"] = [_with_settings(arguments.pop("query")), *arguments.get("input", ())]
        run_and_print(
            lambda options: api.run_command(command.name, options, **arguments), settings, always_sum_up=False
        )

    parameters = [made for parameter in command.parameters.values() for made in _cli_parameters(command, parameter)]
    return click.Command(
        command.name.rpartition(" ")[2],
        callback=run,
        params=parameters + engine_options(),
        help=command.description,
        short_help=command.summary,
        epilog=f"\b\nExample: tidegate {command.name} {command.example}",
    )


def _checked(parameter: Parameter, value: Any) -> Any:
    """A bad value on the command line is wrong usage, so it is refused here and not in the run."""
    if parameter.kind is Kind.FIELDS:
        value = ",".join(value)
    elif isinstance(value, tuple) and parameter.kind not in (*_REPEATABLE, Kind.INPUTS):
        if len(value) > 1:
            raise click.UsageError(f"{_flag(parameter.name)} can be given only once.")
        [value] = value
    try:
        if parameter.is_input:
            return [*map(_with_settings, value)] if isinstance(value, tuple) else _with_settings(value)
        if parameter.kind is Kind.FILE_SETTINGS:
            value = [*map(_with_settings, value)]
        value_of(parameter, node_from(value), lambda node: node.text)
    except Mistake as mistake:
        raise click.BadParameter(f"{mistake.message}; {mistake.hint}", param_hint=_flag(parameter.name)) from None
    return value


def _with_settings(text: str) -> object:
    """Reads a file that is written with its settings, as in a step: `{path: a.csv, skip_footer: 1}`."""
    if not re.match(r"\{.*path[\"']?:", text, re.DOTALL) or os.path.exists(text):
        return text
    import yaml

    try:
        # This loader leaves every value as the text that was typed.
        return yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError):
        hint = "write it as '{path: a.csv, skip_footer: 1}', with double quotes around a glob or a comma"
        raise Mistake("bad-value", f"cannot read {shown(text)}", hint) from None


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _cli_parameters(command: Command, parameter: Parameter) -> list[click.Parameter]:
    arg, kind = parameter.arg, parameter.kind
    paths = click.Path(readable=False) if parameter.is_input or kind is Kind.PATH else None
    made: list[click.Parameter] = []
    if arg.positional:
        count = -1 if kind is Kind.INPUTS else 1
        made.append(click.Argument([parameter.name], type=paths, nargs=count, required=parameter.is_required))
        if parameter.name != "output":
            return made
    aliases = [alias for alias in arg.aliases if command.parameter(alias) is parameter and parameter.name != "output"]
    flags = [*map(_flag, [parameter.name, *aliases]), *([f"-{arg.short}"] if arg.short else [])]
    is_plain_default = isinstance(parameter.default, str | int) and parameter.default not in ("", False)
    text = (
        f"{arg.help} Default: {str(parameter.default).lower() if kind is Kind.FLAG else parameter.default}."
        if is_plain_default
        else arg.help
    )
    if kind is Kind.FLAG:
        flags[0] += f"/--no-{flags[0][2:]}"
        return [click.Option([*flags, parameter.name], default=parameter.default, help=text)]
    bare: dict[str, Any] = {"is_flag": False, "flag_value": arg.when_bare} if arg.when_bare else {}
    option = click.Option(
        [*flags, f"{parameter.name}_option" if made else parameter.name],
        type=paths or (_Choices(arg.choices) if arg.choices else None),
        metavar=f"[{'|'.join(arg.choices)}]" if arg.choices else _METAVARS.get(kind, "TEXT"),
        # Otherwise the last use would win in silence.
        multiple=True,
        required=parameter.is_required,
        help=text,
        **bare,
    )
    return [*made, option]


class _Choices(click.Choice[str]):
    """Offers its choices to the shell, and leaves checking them to the code that steps use."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        return str(value)
