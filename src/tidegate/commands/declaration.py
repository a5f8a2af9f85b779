"""A command is one annotated function. Its CLI, step arguments, editor schema and reference derive from it."""

import inspect
from collections.abc import Callable, Mapping
from enum import Enum
from types import MappingProxyType
from typing import Annotated, Any, Literal, NamedTuple, get_args, get_origin, get_type_hints

from tidegate.commands.scope import Report, Table
from tidegate.document.variables import Syntax
from tidegate.formats.options import ReadOptions
from tidegate.plan.relation import Relation


class Kind(Enum):
    """The kinds of value that an argument can take."""

    TEXT = "text"
    PATH = "path"
    FLAG = "true or false"
    COUNT = "whole number"
    NUMBER = "number"
    CHOICE = "choice"
    FIELDS = "field list"
    TEXTS = "list"
    PAIRS = "mapping"
    FILE_SETTINGS = "list of mappings"
    INPUT = "input"
    INPUTS = "inputs"


class Arg(NamedTuple):
    """Describes an argument, in the `Annotated` type of a command's parameter."""

    help: str
    # The name that users see, where it differs from the parameter's.
    name: str = ""
    aliases: tuple[str, ...] = ()
    short: str = ""
    positional: bool = False
    syntax: Syntax = "text"
    # Checks one given text, and returns it in its usual spelling.
    check: Callable[[str], str] | None = None
    choices: tuple[str, ...] = ()
    synonyms: tuple[tuple[str, str], ...] = ()
    # On the command line, the value that the option has when it is given alone.
    when_bare: str = ""
    minimum: int = 0
    # Whether it names a file that the command reads.
    is_read: bool = False
    # If set, an empty value is refused with this hint, and is not taken as "not given".
    when_empty: str = ""
    # Whether an empty text is a value.
    may_be_empty: bool = False
    # The argument without which it has no effect, and then the values that this one must have, if only some will do.
    needs: tuple[str, ...] = ()
    # It is required, unless this other argument stands in its place.
    unless: str = ""


Fields = Annotated[tuple[str, ...], Kind.FIELDS]
Texts = Annotated[tuple[str, ...], Kind.TEXTS]
Pairs = Annotated[Mapping[str, str], Kind.PAIRS]
Path = Annotated[str, Kind.PATH]

_INPUT_ALIASES = ("input_file", "fromfile", "input_files")
Rows = Annotated[Relation, Arg("The data file.", "input", _INPUT_ALIASES, positional=True)]
OneTable = Annotated[Table, Arg("The data file.", "input", _INPUT_ALIASES, positional=True)]
Tables = Annotated[list[Table], Arg("The data files.", "input", _INPUT_ALIASES, positional=True)]

REQUIRED: Any = inspect.Parameter.empty
_KINDS: dict[object, Kind] = {
    str: Kind.TEXT,
    bool: Kind.FLAG,
    int: Kind.COUNT,
    float: Kind.NUMBER,
    Relation: Kind.INPUT,
    Table: Kind.INPUT,
    list[Table]: Kind.INPUTS,
}


class Parameter(NamedTuple):
    """One argument of a command: its `Arg`, and what the function's signature says of it."""

    name: str
    kind: Kind
    default: Any
    arg: Arg
    # The function's name for it; empty for the reader's and writer's arguments, which the engine takes.
    keyword: str = ""
    wants_table: bool = False

    @property
    def is_input(self) -> bool:
        return self.kind in (Kind.INPUT, Kind.INPUTS)

    @property
    def is_required(self) -> bool:
        return self.default is REQUIRED


Function = Callable[..., Relation | Report]


Arguments = Mapping[str, Any]


class Command(NamedTuple):
    """A command's function, with its parameters and the traits that the planner goes by."""

    name: str
    function: Function
    parameters: dict[str, Parameter]
    gives_rows: bool
    example: str
    # Lets validation go on to later steps when this one has a mistake.
    keeps_columns: bool = False
    # Where the result goes if the user names no output.
    default_output: Callable[[Arguments], str | None] | None = None
    # The output's format where its name gives none. Otherwise standard output may follow the input's.
    default_format: str | None = None
    prints_input_format: bool = True
    # Its own arguments that are for the writer, and what it asks of the reader.
    write_arguments: tuple[str, ...] = ()
    own_reading_arguments: tuple[str, ...] = ()
    read_options: Callable[[Arguments], Arguments] = lambda arguments: {}
    # Whether outputs of the rows that it checks must wait for it.
    is_check: bool = False
    # For a command that takes a database as `db`. It is never skipped, since nothing proves a database unchanged.
    database_use: Literal["reads", "writes"] | None = None
    # For a command that gives a report but writes rows itself: the folder that they go to.
    parts_folder: Callable[[Arguments], str] | None = None
    # The extension of its report in a folder, where no format is given.
    report_extension: str = "txt"
    # The argument that a .json `output` stands for where that is not given, as in steps written for undatum.
    output_stands_for: str = ""
    # The arguments that turn it into another command, each with that command's name.
    variants: Mapping[str, str] = MappingProxyType({})
    # Whether the same files and arguments always give the same result.
    is_repeatable: Callable[[Arguments], bool] = lambda arguments: True

    @property
    def description(self) -> str:
        return inspect.getdoc(self.function) or ""

    @property
    def summary(self) -> str:
        return self.description.partition("\n")[0]

    @property
    def is_built_in(self) -> bool:
        return self.function.__module__.startswith("tidegate.")

    @property
    def reading_arguments(self) -> list[str]:
        """The arguments that only say how a file is read."""
        shared = [name for name in ReadOptions._fields if name in self.parameters and not self.parameters[name].keyword]
        return [*shared, *self.own_reading_arguments]

    def parameter(self, written: str) -> Parameter | None:
        name = written.replace("-", "_")
        by_alias = (parameter for parameter in self.parameters.values() if name in parameter.arg.aliases)
        return self.parameters.get(name) or next(by_alias, None)


def command(
    name: str, *, example: str, positional_output: bool = False, takes_output: bool = True, **traits: Any
) -> Callable[[Function], Command]:
    """Declare `function(scope, ...)`, which returns a Relation or a Report. `traits` are fields of Command."""

    def declare(function: Function) -> Command:
        from tidegate.commands import shared_arguments

        hints = get_type_hints(function, include_extras=True)
        own = [_parameter(p, hints[p.name]) for p in list(inspect.signature(function).parameters.values())[1:]]
        gives_rows = hints["return"] is Relation
        shared = [shared_arguments.output(positional_output)] if takes_output else []
        if gives_rows:
            shared += shared_arguments.WRITER + shared_arguments.PARTITIONING
        if any(parameter.is_input for parameter in own):
            shared += shared_arguments.READER + shared_arguments.NESTING
        parameters = {parameter.name: parameter for parameter in own}
        parameters |= {parameter.name: parameter for parameter in shared if parameter.name not in parameters}
        return Command(name, function, parameters, gives_rows, example, **traits)

    return declare


def _parameter(declared: inspect.Parameter, hint: Any) -> Parameter:
    base, *notes = get_args(hint)
    if type(None) in get_args(base):
        [base] = [choice for choice in get_args(base) if choice is not type(None)]
    if get_origin(base) is Annotated:
        base, *notes = (*get_args(base), *notes)
    arg = next(note for note in reversed(notes) if isinstance(note, Arg))
    if get_origin(base) is Literal:
        kind, arg = Kind.CHOICE, arg._replace(choices=get_args(base))
    else:
        kind = (
            Kind.CHOICE
            if arg.choices
            else next((note for note in notes if isinstance(note, Kind)), None) or _KINDS[base]
        )
    return Parameter(arg.name or declared.name, kind, declared.default, arg, declared.name, base is not Relation)
