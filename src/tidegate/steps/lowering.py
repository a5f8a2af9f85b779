"""Lowers steps to relations. Checking and running both go through here, so they cannot disagree."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, NamedTuple

from tidegate.commands.declaration import Command, Kind
from tidegate.commands.files_read import paths_read
from tidegate.commands.registry import find_command
from tidegate.commands.scope import Report, Table, TableLoad, Unchecked
from tidegate.connectors.storage.outputs import as_mistake
from tidegate.document.diagnostic import Diagnostic, Mistake, Severity
from tidegate.document.wording import shown
from tidegate.engine.file_names import file_names, with_file_names
from tidegate.engine.inputs import Inputs
from tidegate.engine.scope import MAX_FUSED_STAGES, EngineScope
from tidegate.engine.session import Session
from tidegate.formats.options import ReadOptions
from tidegate.formats.registry import names_data, stem_of
from tidegate.formats.source import FileSource
from tidegate.formats.text_arguments import with_own_settings
from tidegate.plan import names
from tidegate.plan.graph import STANDARD_STREAM, Input, Step
from tidegate.plan.paths import covers, identity, is_glob
from tidegate.plan.relation import Relation

if TYPE_CHECKING:
    from tidegate.connectors.connector import Connector


def read_options(step: Step, item: Input | None = None) -> ReadOptions:
    """How a step reads its files, or this one of its inputs, whose own settings come first."""
    command = find_command(step.command)
    assert command
    for_reader = [name for name in command.reading_arguments if name in ReadOptions._fields]
    given = {name: step.arguments[name] for name in for_reader if name in step.arguments}
    own = dict(item.settings) if item else {}
    has_several = bool(given) and len(paths_read(step)) > 1
    shared = tuple(name for name in given if has_several and name not in own)
    shares_types = "types" in given and (has_several or len(step.inputs) > 1)
    if "types" in own and "types" in given:
        replaced = set(map(names.folded, own["types"]))
        kept = {name: kind for name, kind in given["types"].items() if names.folded(name) not in replaced}
        own["types"] = {**kept, **own["types"]}
    options = with_own_settings({**given, **command.read_options(step.arguments)}, own)
    return ReadOptions(**options, shared=shared, shares_types=shares_types, numbers_files="filename_column" in options)


def inputs_at(step: Step, path: str) -> list[Input | None]:
    """Those of a step's inputs that name this path. None stands for a path that only its query names."""
    return [item for item in step.inputs if item.path and identity(item.path) == identity(path)] or [None]


class StepSite(NamedTuple):
    """A step, and the one of its inputs that is being opened."""

    step: Step
    input: Input | None

    def report(self, mistake: Mistake, severity: Severity = "error") -> Diagnostic:
        if self.input and mistake.argument == "input":
            return self.input.place.report(mistake, severity)
        if self.input and mistake.argument in self.input.setting_places:
            return self.input.setting_places[mistake.argument].report(mistake, severity)
        return self.step.report(mistake, severity)


class StepLowering(EngineScope[StepSite]):
    """The scope that commands see. What takes a run is refused, unless a subclass offers it."""

    step: Step

    def __init__(self, session: Session, inputs: Inputs) -> None:
        super().__init__(session, inputs)
        # None for a step whose rows are not known.
        self.results: dict[str, Relation | None] = {}
        self._input: Input | None = None
        # The columns of the files that the current step has opened.
        self._names_read: list[str] = []

    @property
    def step_name(self) -> str:
        return self.step.name

    @property
    def output_path(self) -> str | None:
        return self.step.output.path if self.step.output else None

    def is_given(self, argument: str) -> bool:
        is_input = argument in self.step.argument_places and any(item.argument == argument for item in self.step.inputs)
        return is_input or argument in self.step.arguments

    def site(self) -> StepSite:
        return StepSite(self.step, self._input)

    def read(self, path: str, options: ReadOptions | None = None) -> Table:
        table = self._table_of(self.inputs.open(path, options or self.options_for(path)), path)
        return table._replace(rows=self._with_file_names(table))

    def _with_file_names(self, table: Table) -> Relation:
        """The rows of opened files, with the `filename_column` if there is one."""
        source = table.source
        if not (source and (column := source.options.filename_column)):
            return table.rows
        files = [self._folder_to_show(source.name) + name for name in file_names(source)]
        return with_file_names(table.rows, column, files, source.file_number.sql)

    def _folder_to_show(self, path: str) -> str:
        """What tells a file from another input of the same name: its folder, from the one that they share."""
        paths = {item.path for item in self.step.inputs if item.path}
        twins = [os.path.abspath(other) for other in paths if os.path.basename(other) == os.path.basename(path)]
        if len(set(twins)) < 2 or not names_data(path) or is_glob(path):
            return ""
        folder = os.path.relpath(os.path.dirname(os.path.abspath(path)), os.path.commonpath(twins))
        return "" if folder == "." else f"{folder}/"

    def options_for(self, path: str) -> ReadOptions:
        """How the current step reads a path. One that a query names has the settings of the input that it is."""
        if self._input:
            return read_options(self.step, self._input)
        items = [item for item in self.step.inputs if item.path and covers(item.path, path)]
        if any(item.settings != items[0].settings for item in items):
            message = f"{path} is among the inputs several times, with different settings"
            raise Mistake("sql-table", message, "name the table by its sheet, or read each in a step", argument="query")
        return read_options(self.step, items[0] if items else None)

    def _table_of(self, source: FileSource, path: str) -> Table:
        rows = self.rows_in(source)
        self._names_read += rows.names
        return Table(rows, () if path == STANDARD_STREAM else (stem_of(path),), path, source)

    def files_in(self, folder: str) -> list[str]:
        raise Unchecked

    def stage(self, path: str, replaces: Callable[[str], object] | None = None) -> str:
        raise Unchecked

    def note_set_aside(self, path: str, rows: int) -> None:
        """Only a run counts them."""

    def require_file(self, path: str, argument: str) -> str:
        raise Unchecked

    def connect(self, url: str) -> "AbstractContextManager[Connector]":
        raise Unchecked

    def load(self, load: TableLoad) -> None:
        raise Unchecked

    def lower(self, step: Step) -> tuple[Relation | Report | None, list[Table]]:
        """A step's result and inputs. Its mistakes are reported, and its rows are recorded for later steps."""
        self.step, self._names_read = step, []
        command = find_command(step.command)
        tables = [self._unfolded(self._table(item)) for item in step.inputs]
        known = [table for table in tables if table]
        result = None
        if command and len(known) == len(tables) and not any(item.argument in step.unresolved for item in step.inputs):
            result = self._call(command, step, known)
            if result is not None:
                self._check_shared_types(known)
            if result is None and command.keeps_columns and known:
                result = known[0].rows._replace(is_whole=False)
        if isinstance(result, Relation):
            result = result.stored() if result.stage.depth > MAX_FUSED_STAGES else result
            result = result._replace(origin=f"step {shown(step.name)}")
        self.results[step.name] = result if isinstance(result, Relation) else None
        return result, known

    def _unfolded(self, table: Table | None) -> Table | None:
        """An input as `flatten_nested` shows it to the command."""
        given = self.step.arguments
        if not (table and given.get("flatten_nested")):
            return table
        from tidegate.commands.convert import flattened

        try:
            keeps_objects = given.get("keep_nested_parents", True)
            rows = flattened(table.rows, keeps_objects, given.get("max_nested_depth"), opens_lists=True)
        except Mistake as mistake:
            self.report(mistake)
            return None
        return table._replace(rows=rows)

    def _check_shared_types(self, tables: list[Table]) -> None:
        """Each of several files may lack a column that `types` names, but one of them must have it."""
        if "types" not in self.step.arguments or not read_options(self.step).shares_types:
            return
        known = [*self._names_read, *(name for table in tables for name in table.rows.names)]
        for wanted in read_options(self.step).seen_types:
            if names.folded(wanted) not in map(names.folded, known):
                self.report(names.unknown_column(wanted, known, "the inputs", "types"))

    def _table(self, item: Input) -> Table | None:
        self._input = item
        try:
            if item.path is not None and not self.step.unresolved.keys() & ReadOptions._fields:
                table = self.read(item.path)
                # The file may lack a column of the step's `types`, but none of its own.
                own = read_options(self.step, item)._replace(types=item.settings.get("types", {}))
                for wanted in own.seen_types:
                    names.require(wanted, table.rows.names, item.path, "types")
                return table._replace(names=(*table.names, *filter(None, [item.step, item.settings.get("table")])))
            if item.path is None and item.step and (rows := self.results[item.step]):
                return Table(rows, (item.step,), None, None)
        except Mistake as mistake:
            self.report(mistake)
        except OSError as error:
            self.report(as_mistake(error))
        except Unchecked:
            pass
        finally:
            self._input = None
        return None

    def _call(self, command: Command, step: Step, tables: list[Table]) -> Relation | Report | None:
        arguments: dict[str, Any] = {}
        for parameter in command.parameters.values():
            if parameter.is_input:
                mine = [
                    table for table, item in zip(tables, step.inputs, strict=True) if item.argument == parameter.name
                ]
                values = mine if parameter.wants_table else [table.rows for table in mine]
                if values:
                    arguments[parameter.keyword] = values if parameter.kind is Kind.INPUTS else values[0]
            elif parameter.keyword and parameter.name in step.arguments:
                arguments[parameter.keyword] = step.arguments[parameter.name]
            is_missing = parameter.is_required and parameter.keyword not in arguments
            if parameter.keyword and (is_missing or parameter.name in step.unresolved):
                return None
        try:
            return command.function(self, **arguments)
        except Mistake as mistake:
            self.report(mistake)
        except Unchecked:
            pass
        return None
