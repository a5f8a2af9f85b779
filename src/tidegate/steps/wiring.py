"""Builds each step of a plan from its command and arguments, and connects it to the steps before.

It also finds the arguments that have no effect beside a step's other arguments and its output.
"""

from collections.abc import Callable, Iterator
from typing import Any

from tidegate.commands.declaration import Command, Kind, Parameter
from tidegate.commands.files_read import has_unknown_paths, paths_read
from tidegate.commands.registry import find_command
from tidegate.commands.shared_arguments import IGNORED
from tidegate.commands.values import texts_of, value_of
from tidegate.document.checker import Checker, Entry, key_place
from tidegate.document.diagnostic import Mistake, Severity
from tidegate.document.nodes import Mapping, Node, Place, Scalar, Sequence, is_empty
from tidegate.document.substitution import Unresolved
from tidegate.document.variables import empty_value, is_optional
from tidegate.document.wording import listed, nearest, shown, suggestion
from tidegate.formats.text_arguments import conflicting_arguments, with_own_settings
from tidegate.plan.graph import Input, Step
from tidegate.plan.paths import covers, identity, is_stream, with_home
from tidegate.steps.input_settings import input_settings, inputs_read_twice
from tidegate.steps.outputs import with_output
from tidegate.steps.query_files import ReadCode, with_query
from tidegate.steps.substitution import StepSubstitution
from tidegate.steps.undatum import may_be_json

# As `Arg.needs`, for the arguments that commands share.
_SHARED_NEEDS = {"keep_partitions": ("partition_by",), "rejects": ("on_error", "skip")}
# Left out, these mean every row, every column, no check, another input or another method.
# So an empty one is not taken as left out.
_NEVER_EMPTY = frozenset(
    (
        *("filter", "where", "limit", "percent", "start", "end", "indices"),
        *("fields", "keys", "key", "on", "left_on", "right_on", "by", "add", "salt", "partition_by"),
        *("rules", "rule", "schema", "quarantine", "max_added_rows", "max_removed_rows", "max_changed_rows"),
        *("input", "file2", "table", "source_table", "tagname", "records", "query", "query_file"),
        *("range", "comment"),
        *("mode", "type", "keep", "method", "strategy", "fail_on_warnings"),
    )
)


class Wiring:
    """The steps built so far, which later steps may name or read from."""

    def __init__(self, checker: Checker, substitution: StepSubstitution | None, read_code: ReadCode) -> None:
        self.read_code = read_code
        self.checker = checker
        self.substitution = substitution
        self.steps: dict[str, Step] = {}
        self._writers: dict[str, str] = {}
        self._reports: set[str] = set()
        self._latest_rows: str | None = None

    def add_unknown(self, name: str, place: Place) -> None:
        """Add a step that cannot be understood, so that later steps may still name it."""
        self._record(Step(name, "", {}, (), None, place, {}, {}), gives_rows=True)

    def add(
        self, name: str, command: Command, args: Entry | None, place: Place, is_last: bool, description: str = ""
    ) -> None:
        given, misspelt = self._given(command, args)
        if cause := next((key for key in command.variants if key in given), None):
            command = find_command(command.variants[cause]) or command
            for key in given.keys() - command.parameters.keys():
                remedy = "use violation_report" if key == "json" else f"leave {cause} out"
                mistake = _unused(key, f"beside {cause}, with which this step gives rows", remedy)
                self.checker.report(given.pop(key).place, mistake)
        places = {key: entry.place for key, entry in given.items()}
        arguments: dict[str, Any] = {}
        unresolved = dict.fromkeys(misspelt, "")
        inputs: list[Input] = []
        for key, entry in given.items():
            parameter = command.parameters[key]
            try:
                if parameter.is_input and not is_empty(entry.node):
                    inputs += self._inputs(parameter, entry)
                elif (value := self._value(parameter, entry)) is not None:
                    arguments[key] = value
                continue
            except Mistake as mistake:
                self.checker.report(entry.place, mistake)
            except Unresolved:
                pass
            unresolved[key] = _paths_written(entry.node) if parameter.is_input else _as_written(entry.node)
        meant = command.output_stands_for
        if meant and meant not in given and may_be_json(arguments.get("output") or unresolved.get("output", "")):
            values: dict[str, Any] = arguments if "output" in arguments else unresolved
            values[meant], places[meant] = values.pop("output"), places.pop("output")
        files = [key for key in places if command.parameters[key].is_input or command.parameters[key].arg.is_read]
        other_files = tuple(filter(None, (arguments.get(key) or unresolved.get(key) for key in files)))
        step = Step(name, command.name, arguments, tuple(inputs), None, place, places, unresolved, other_files)
        step = with_query(step, self.checker, self.substitution, self.read_code)
        step = self._with_required(step._replace(description=description), command)
        self.checker.diagnostics += inputs_read_twice(step)
        if "changed_item" in arguments and not self.substitution:
            message = "changed_item has no effect outside a step file"
            self.checker.error(places["changed_item"], "unused-argument", message, "leave it out")
        try:
            if "output" not in unresolved and "format_out" not in unresolved:
                step = with_output(step, command, is_last)
            self.checker.diagnostics += map(step.report, unused_arguments(step, command))
        except Mistake as mistake:
            self.checker.diagnostics.append(step.report(mistake))
        self._record(step, command.gives_rows)

    def _record(self, step: Step, gives_rows: bool) -> None:
        self.steps.setdefault(step.name, step)
        path = _file_of(step)
        if path:
            self._check_overwriting(step, path)
            self._writers[identity(path)] = step.name
        if quarantine := step.arguments.get("quarantine"):
            self._check_overwriting(step, quarantine)
            self._writers[identity(quarantine)] = step.name
        if gives_rows:
            self._latest_rows = step.name
        else:
            self._reports.add(step.name)
        if self.substitution:
            self.substitution.earlier[step.name] = step.output.path if step.output and step.output.is_folder else path

    def _check_overwriting(self, step: Step, path: str) -> None:
        """Report a step that writes over an earlier output.

        An earlier output may be changed in place, or used again once it has been read. Else it would be lost.
        """
        if not (writer := self._writers.get(identity(path))):
            return

        def reads_it(reader: Step) -> bool:
            return any(covers(read, path) for read in (*paths_read(reader), *reader.other_files))

        if not reads_it(step):
            since = list(self.steps.values())[list(self.steps).index(writer) + 1 :]
            severity: Severity = "warning" if any(map(reads_it, since)) else "error"
            self.checker.diagnostics.append(step.report(_overwritten(path, writer, step.name), severity))

    def _given(self, command: Command, args: Entry | None) -> tuple[dict[str, Entry], set[str]]:
        """The arguments by their usual names, and those that an unknown name was probably meant for."""
        given: dict[str, Entry] = {}
        misspelt = set()
        for written, entry in self.checker.mapping(args).items():
            assert args
            parameter = command.parameter(written)
            if parameter is None:
                if (name := written.replace("-", "_")) in IGNORED:
                    self.checker.report(key_place(args, written), tuning_mistake(name), self._tuning_severity(entry))
                elif not (written == "subcommand" and " " in command.name):
                    spellings = {s: p.name for p in command.parameters.values() for s in (*p.arg.aliases, p.name)}
                    near = nearest(written, spellings)
                    misspelt |= {spellings[near]} if near else set()
                    hint = suggestion(written, spellings if near else command.parameters, "arguments")
                    message = f"{command.name} has no argument {shown(written)}"
                    self.checker.error(key_place(args, written), "unknown-argument", message, hint)
            elif parameter.name in given:
                message = f"{shown(written)} is another name for {shown(parameter.name)}, which is already given"
                self.checker.error(key_place(args, written), "repeated-key", message, "keep one of them")
            elif self._is_left_out(entry):
                continue
            elif not is_empty(entry.node) or parameter.name in _NEVER_EMPTY or _is_telling_empty(parameter, entry.node):
                given[parameter.name] = entry
        return given, misspelt - given.keys()

    def _tuning_severity(self, entry: Entry) -> Severity:
        """A file written for undatum runs. One that asks for Spark must not run elsewhere."""
        return "note" if self.substitution and _as_written(entry.node).lower() != "spark" else "error"

    def _expander(self, parameter: Parameter, place: Place) -> Callable[[Scalar], str]:
        if not (substitution := self.substitution):
            return lambda node: node.text
        is_data_path = parameter.is_input or (parameter.kind is Kind.PATH and not parameter.arg.is_read)
        return lambda node: substitution.expand(node, parameter.arg.syntax, place, is_data_path)

    def _value(self, parameter: Parameter, entry: Entry) -> Any:
        """An argument's value, or None if it is empty and may be left out."""
        value = None
        if not is_empty(entry.node) or _is_telling_empty(parameter, entry.node):
            value = value_of(parameter, entry.node, self._expander(parameter, entry.place))
        if value is None and not (self.substitution and self.substitution.may_be_empty(entry.node)):
            _refuse_empty(parameter, entry.node)
        return value

    def _setting(self, parameter: Parameter, entry: Entry) -> Any:
        return None if self._is_left_out(entry) else self._value(parameter, entry)

    def _is_left_out(self, entry: Entry) -> bool:
        """A single command has no file, and None is how Python leaves an argument out."""
        return not self.substitution and isinstance(entry.node, Scalar) and entry.node.is_null

    def _inputs(self, parameter: Parameter, entry: Entry) -> list[Input]:
        items = self.checker.sequence(entry) if isinstance(entry.node, Sequence) else [entry]
        if len(items) > 1 and parameter.kind is Kind.INPUT:
            hint = "use a glob for several files of one kind, or put them together with cat"
            raise Mistake("bad-value", "this command takes one input", hint)
        inputs = []
        for item in items:
            if not isinstance(item.node, Mapping):
                inputs += self._inputs_at(parameter, item)
                continue
            path, settings, places = input_settings(self.checker, item, self._setting)
            for found in self._inputs_at(parameter, path):
                if settings and found.path is None and "output" not in self.steps[found.step or ""].unresolved:
                    message = f"the rows of step {shown(found.step or '')} are in no file, so they take no settings"
                    hint = f"move {listed(settings)} to the step that reads the file"
                    self.checker.error(item.place, "unused-argument", message, hint)
                inputs.append(found._replace(settings=settings, setting_places=places))
        return inputs

    def _inputs_at(self, parameter: Parameter, entry: Entry) -> list[Input]:
        """The inputs that one value names: files, or the rows of a step."""
        node, place = entry
        step = self.substitution.step_named_by(node, place) if self.substitution and isinstance(node, Scalar) else None
        if step in self._reports and not _file_of(self.steps[step]):
            raise Mistake("unknown-step", f"step {shown(step)} gives a report, not rows", "name another step")
        if step:
            return [self._rows_of(step, parameter.name, place)]
        paths = texts_of(node, self._expander(parameter, place))
        if not all(paths):
            _refuse_empty(parameter, node)
        paths = [with_home(path) for path in paths if path]
        return [Input(parameter.name, path, self._writers.get(identity(path)), place) for path in paths]

    def _rows_of(self, name: str, argument: str, place: Place) -> Input:
        path = _file_of(self.steps[name])
        if path and (writer := self._writers[identity(path)]) != name:
            raise _overwritten(path, name, writer)
        return Input(argument, path, name, place)

    def _with_required(self, step: Step, command: Command) -> Step:
        """Take a missing input from the latest rows, and report what is still missing."""
        inputs = list(step.inputs)
        first_input = next((parameter for parameter in command.parameters.values() if parameter.is_input), None)
        for name, parameter in command.parameters.items():
            if name in step.arguments or name in step.unresolved or any(item.argument == name for item in inputs):
                continue
            if parameter is first_input and self._latest_rows:
                path = _file_of(self.steps[self._latest_rows])
                inputs.insert(0, Input(name, path, self._latest_rows, step.place))
            elif parameter.is_required or _lacks_both(step, parameter):
                hint = (
                    "name a file: no earlier step gives rows" if parameter.is_input else f"add it. {parameter.arg.help}"
                )
                self.checker.error(step.place, "missing-argument", f"{command.name} needs '{name}'", hint)
        step = step._replace(inputs=tuple(inputs))
        for_files = [name for name in step.arguments if name in command.reading_arguments]
        lacks_input = not inputs and first_input is not None and first_input.is_required
        if for_files and not (lacks_input or paths_read(step) or self._is_unsure(step, command)):
            message = f"this step reads no file, so {listed(for_files)} would have no effect"
            hint = "move it to the step that reads the file"
            self.checker.error(step.argument_places[for_files[0]], "unused-argument", message, hint)
        return step

    def _is_unsure(self, step: Step, command: Command) -> bool:
        """Whether the step may read a file after all."""
        if has_unknown_paths(step, command):
            return True
        feeders = [self.steps[item.step] for item in step.inputs if item.step]
        return any("output" in feeder.unresolved or not feeder.command for feeder in feeders)


def _lacks_both(step: Step, parameter: Parameter) -> bool:
    """Whether the argument that could stand in the place of a missing one is missing too."""
    other = parameter.arg.unless
    return bool(other) and other not in step.arguments and other not in step.unresolved


def _overwritten(path: str, first: str, second: str) -> Mistake:
    message = f"step {shown(second)} overwrites {path}, the output of step {shown(first)}"
    return Mistake("name-clash", message, "give the two steps different outputs", argument="output")


def _file_of(step: Step) -> str | None:
    """The one file that holds a step's result, from which later steps can read it."""
    return step.output.path if step.output and not (step.output.is_folder or is_stream(step.output.path)) else None


def _is_telling_empty(parameter: Parameter, node: Node) -> bool:
    """Whether it is an empty text, for an argument to which that is more than a value left out."""
    return (
        isinstance(node, Scalar) and not node.is_null and bool(parameter.arg.when_empty or parameter.arg.may_be_empty)
    )


def _refuse_empty(parameter: Parameter, node: Node) -> None:
    """Refuse an empty value that would widen what a step does, unless it is written as `${name:-}`."""
    # A bare `output:` is left out before this, but an empty variable there would leave yesterday's file in place.
    if parameter.name not in (*_NEVER_EMPTY, "output") or is_optional(_as_written(node)):
        return
    mistake = empty_value(parameter.name)
    if (parameter.is_required or parameter.arg.unless) and not parameter.is_input:
        mistake.hint = f"give it a value. {parameter.arg.help}"
    raise mistake


def _as_written(node: Node) -> str:
    if isinstance(node, Scalar):
        return node.text
    if isinstance(node, Sequence):
        return ", ".join(map(_as_written, node.items))
    return ", ".join(f"{key}: {_as_written(value)}" for key, (_, value) in node.entries.items())


def _paths_written(node: Node) -> str:
    """Inputs as they were written, without their settings."""
    if isinstance(node, Sequence):
        return ", ".join(map(_paths_written, node.items))
    if isinstance(node, Mapping) and "path" in node.entries:
        return _as_written(node.entries["path"][1])
    return _as_written(node)


def unused_arguments(step: Step, command: Command) -> Iterator[Mistake]:
    for name in step.arguments:
        needs = command.parameters[name].arg.needs or _SHARED_NEEDS.get(name)
        if needs and (mistake := _unmet(step, command, name, *needs)):
            yield mistake
    shared = {name: step.arguments[name] for name in command.reading_arguments if name in step.arguments}
    conflicts = (
        found for item in step.inputs for found in conflicting_arguments(with_own_settings(shared, item.settings))
    )
    yield from {conflict.message: conflict for conflict in conflicts}.values()
    if command.gives_rows and not step.unresolved.keys() & {"output", "format_out", "partition_by"}:
        yield from _unused_by_writer(step, command)


def _unmet(step: Step, command: Command, name: str, other: str, *values: str) -> Mistake | None:
    if other in step.unresolved or any(value in values for value in step.values_of(other)):
        return None
    if other in command.reading_arguments and has_unknown_paths(step, command):
        return None
    value = step.arguments.get(other, command.parameters[other].default)
    if not values:
        return None if value else _unused(name, f"without {other}", f"add {other}")
    return None if value in values else _unused(name, f"where {other} is {value}", f"use {other}: {values[0]}")


def _unused_by_writer(step: Step, command: Command) -> Iterator[Mistake]:
    own = [name for name in command.write_arguments if name in step.arguments]
    if not step.output:
        for name in ("format_out", "compression", *own):
            if name in step.arguments:
                yield _unused(name, "in a step that writes nothing", "add an output")
    elif step.output.format not in ("csv", "tsv"):
        for name in own:
            yield _unused(name, f"on {step.output.format} output", "write CSV or TSV")


def _unused(name: str, reason: str, remedy: str) -> Mistake:
    return Mistake("unused-argument", f"{name} has no effect {reason}", f"{remedy}, or leave {name} out", argument=name)


def tuning_mistake(name: str) -> Mistake:
    """For an argument that tunes undatum's engines."""
    flags = {"engine": "--engine", "threads": "--threads", "low_memory": "--memory-limit"}
    hint = f"leave it out, and give the run {flags[name]} if it needs one" if name in flags else "leave it out"
    return Mistake("unused-argument", f"{name} has no effect in a step", hint)
