"""How each step's columns come from its inputs, read off the stages that its command builds."""

import os

from tidegate.artifacts.lineage.slots import SlotTracer
from tidegate.commands.declaration import Command
from tidegate.commands.registry import find_command
from tidegate.commands.scope import Report, Table, TableLoad
from tidegate.document.diagnostic import Mistake
from tidegate.document.secrets import Secrets, is_secret_name
from tidegate.engine.inputs import Inputs
from tidegate.engine.session import Session
from tidegate.formats.options import ReadOptions
from tidegate.plan.binding import Binding, Columns, Derivation, columns_of, file_key
from tidegate.plan.graph import Input, Plan, Step
from tidegate.plan.relation import Relation
from tidegate.sql import tree
from tidegate.sql.analysis.digests import combined, digest, plain_script, without_layout
from tidegate.sql.analysis.shapes import Untraceable
from tidegate.sql.text import embeddable
from tidegate.steps.validation import StepValidator

_CODE = (".py", ".sql", ".yml", ".yaml", ".json")


class StepTracer(StepValidator):
    """Lowers each step over stand-ins for its inputs, so that its stages are its own."""

    def __init__(self, session: Session, inputs: Inputs, secrets: Secrets) -> None:
        super().__init__(session, inputs, before_run=False)
        self.secrets = secrets
        self._columns: dict[str, Columns | None] = {}
        self._files: dict[str, tuple[str, ...]] = {}
        self._derivations: dict[str, Derivation] = {}

    def bind(self, plan: Plan) -> Binding:
        diagnostics = tuple(self.check(plan))
        return Binding(diagnostics, self._columns, derivations=self._derivations, files=self._files)

    def lower(self, step: Step) -> tuple[Relation | Report | None, list[Table]]:
        self._slots = SlotTracer(self.database, self.secrets)
        self._loaded: Relation | None = None
        self._is_lowered = False
        self._files[step.name] = ()
        result, tables = super().lower(step)
        rows = self._loaded or self.results[step.name]
        self._columns[step.name] = columns_of(rows)
        self._derivations[step.name] = self._derivation(step, rows, len(tables) == len(step.inputs))
        return result, tables

    def read(self, path: str, options: ReadOptions | None = None) -> Table:
        self._files[self.step.name] += (path,)
        table = super().read(path, options)
        self._columns.setdefault(file_key(path), columns_of(table.rows))
        return table._replace(rows=self._slots.stand_in(file_key(path), table.rows))

    def _table(self, item: Input) -> Table | None:
        table = super()._table(item)
        if table and item.step and item.path is None:
            return table._replace(rows=self._slots.stand_in(item.step, table.rows))
        return table

    def _call(self, command: Command, step: Step, tables: list[Table]) -> Relation | Report | None:
        # Neither a database's address nor a secret has a say in the columns.
        left_open = {name: name for name in step.unresolved if _is_private(name)}
        unresolved = {name: text for name, text in step.unresolved.items() if name not in left_open}
        step = step._replace(arguments={**step.arguments, **left_open}, unresolved=unresolved)
        result = super()._call(command, step, tables)
        self._is_lowered = result is not None
        return result

    def load(self, load: TableLoad) -> None:
        self._loaded = load.rows

    def _derivation(self, step: Step, rows: Relation | None, has_inputs: bool) -> Derivation:
        command = find_command(step.command)
        how = digest(step.command, self._arguments(step, command), [_content(path) for path in step.other_files])
        if not (command and self._is_lowered):
            return Derivation(definition=how, unknown=_reason(step, command, has_inputs))
        if not rows:
            return Derivation(rows=combined([self._slots.everything()], how), definition=how)
        try:
            columns, deciding = self._slots.trace(rows)
        except Untraceable as reason:
            return Derivation(definition=how, unknown=str(reason))
        if not command.is_repeatable(step.arguments):
            # Its SQL may hold a number that was drawn at random.
            deciding = deciding._replace(digest=how)
        if self._loaded:
            keys = [name.lower() for name in step.arguments.get("upsert_key", ())]
            parts = [traced for name, traced in columns.items() if name.lower() in keys]
            deciding = combined([deciding, *parts], how)
        return Derivation(columns, deciding, how)

    def _arguments(self, step: Step, command: Command | None) -> dict[str, object]:
        found: dict[str, object] = {}
        for name, value in {**step.arguments, **step.unresolved}.items():
            parameter = command.parameters.get(name) if command else None
            if name == "output" or _is_private(name) or (parameter and parameter.is_input):
                continue
            if parameter and parameter.arg.syntax != "text":
                found[name] = [self._plain_sql(text) for text in (value if isinstance(value, tuple) else [value])]
            else:
                found[name] = self.secrets.hide(repr(value))
        for position, item in enumerate(step.inputs):
            if item.settings:
                found[f"input {position}"] = self.secrets.hide(repr(sorted(item.settings.items())))
        return found

    def _plain_sql(self, text: str) -> object:
        text = embeddable(self.secrets.hide(text))
        for query in (text, f"SELECT {text}"):
            try:
                return without_layout(tree.parse(self.database, query, "query"))
            except (Mistake, RecursionError):
                continue
        return text.split()


def _is_private(argument: str) -> bool:
    return argument == "db" or is_secret_name(argument)


def _reason(step: Step, command: Command | None, has_inputs: bool) -> str:
    if not has_inputs:
        return "the columns of an input are not known"
    if command and command.database_use == "reads":
        return "its columns are the database's"
    if step.unresolved.keys() - {"output"}:
        return "an argument holds a variable with no value"
    return f"what {step.command} gives is not known before it runs"


def _content(path: str) -> str:
    """A digest of a script or a file of rules."""
    if not (os.path.isfile(path) and os.access(path, os.R_OK) and path.endswith(_CODE)):
        return ""
    with open(path, encoding="utf-8", errors="replace") as file:
        text = file.read()
    return digest(plain_script(path, text) if path.endswith(".py") else text.split())
