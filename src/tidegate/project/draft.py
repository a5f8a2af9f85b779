"""The spec that a project's files are assembled into."""

import contextlib
import functools
import os
import re
from collections.abc import Mapping

from tidegate.connectors.registry import find_backend
from tidegate.document.checker import Checker, Entry
from tidegate.document.diagnostic import Mistake
from tidegate.document.nodes import Document, Place
from tidegate.document.substitution import Substitution
from tidegate.document.variables import Variables
from tidegate.document.wording import shown
from tidegate.plan.loads import Connection
from tidegate.project.files import ProjectFiles
from tidegate.project.records import Record
from tidegate.project.reuse import AssembledModel, LinkedSql
from tidegate.spec.outline import FindConnection


class Draft:
    """Holds a project's sections while they are filled in, and the mistakes that were found on the way."""

    def __init__(
        self,
        place: Place,
        files: ProjectFiles,
        overrides: Mapping[str, str],
        environment: Mapping[str, str | None],
        find_connection: FindConnection | None,
        connects: bool,
        is_for_generating: bool,
        only_checks: bool,
    ) -> None:
        # What is not a list of records: `pipeline`, `variables`, and keys that only the compiler knows.
        self.root = Record(place)
        self.file = self.root.file
        self.folder = os.path.dirname(self.file)
        self.files = files
        # Whether the databases may be asked, as they are for a run.
        self.connects = connects
        # Whether the spec is to be written out, and run where neither the project nor this environment is.
        self.is_for_generating = is_for_generating
        # Whether the spec is only validated or tested, and so may do with presumed tables.
        self.only_checks = only_checks
        self.checker = Checker()
        self.sections: dict[str, list[Record]] = {}
        # By `code_ref`: the SQL of models and short checks as it is written, and all code as it is to be compiled.
        self.written_code: dict[str, Document] = {}
        self.code: dict[str, Document] = {}
        # The models by their targets' records, and each record's SQL.
        self.models: dict[Record, AssembledModel] = {}
        self.links: dict[Record, LinkedSql] = {}
        self.yaml_among_models: list[str] = []
        # The variables that chose the files.
        self.path_variables: set[str] = set()
        self._overrides, self._environment = overrides, environment
        self._find_connection = find_connection
        self._connections: dict[str, Connection | None] = {}

    @property
    def settings(self) -> tuple[dict[str, str], dict[str, str | None]]:
        """A copy of the values that variables take from outside."""
        return dict(self._overrides), dict(self._environment)

    def section(self, name: str) -> list[Record]:
        """The items of a section, to read or to add to."""
        return self.sections.setdefault(name, [])

    @functools.cached_property
    def variables(self) -> Variables:
        """Known once the includes are read. The compiler reports their mistakes."""
        return self.variables_of(self.root.entries.get("variables"))

    def variables_of(self, block: Entry | None) -> Variables:
        return Substitution(Checker(), block, self._overrides, self._environment, "note").variables

    def expanded(self, text: str | None) -> str:
        """A text with the variables that are known."""
        if not text or "$" not in text:
            return text or ""
        try:
            return self.variables.expand(text).text
        except Mistake:
            return text

    def open_variables(self, text: str, variables: Variables | None = None) -> frozenset[str]:
        """The variables in a text that a generated folder takes from its own environment. A run has none."""
        if not (self.is_for_generating and "$" in text):
            return frozenset()
        variables = variables or self.variables
        words = re.findall(r"\w+", " ".join([text, *variables.declared.values()]))
        marked = Variables({word: f"\0{word}\0" for word in words}, variables.declared, variables.overrides)
        try:
            return frozenset(marked.expand(text).text.split("\0")[1::2])
        except Mistake:
            return frozenset()

    def expanded_path(self, written: str, variables: Variables) -> str:
        """The path of an include or of models. Raises a Mistake, as the project cannot be read without it."""
        path, missing = variables.expand(written)
        if missing:
            name = missing[0].name
            hint = f"set it with --var {name}=..., or under 'variables:' in {os.path.basename(self.file)}"
            raise Mistake("unset-variable", f"the variable {shown(name)} has no value", hint)
        if names := sorted(self.open_variables(written, variables)):
            message = f"these files are read now, so a generated DAG would not follow {shown(names[0])}"
            raise Mistake("unset-variable", message, f"choose them with --var {names[0]}=...")
        self.path_variables |= variables.named
        return path

    def id_of(self, record: Record) -> str:
        return self.expanded(record.text("id"))

    def connection(self, name: str | None) -> Connection | None:
        """A connection of the project or the catalog, with its settings as they are written."""
        name = self.expanded(name)
        if name not in self._connections:
            self._connections[name] = None
            # The compiler meets the same mistake, and reports it.
            with contextlib.suppress(Mistake):
                self._connections[name] = self._look_up(name)
        return self._connections[name]

    def written_type(self, name: str | None) -> str | None:
        """A connection's type, with its variable if it is written with one."""
        if record := self._inline.get(self.expanded(name)):
            return record.text("type")
        connection = self.connection(name)
        return connection.type if connection else None

    @functools.cached_property
    def _inline(self) -> dict[str, Record]:
        return {self.id_of(record): record for record in reversed(self.section("connections"))}

    def _look_up(self, name: str) -> Connection | None:
        if not (record := self._inline.get(name)):
            return self._find_connection(name) if name and self._find_connection else None
        if not (backend := find_backend(self.expanded(record.text("type")).strip().lower())):
            return None
        config = Record.read(record.entries["config"], Checker()) if record.has("config") else Record(record.place)
        return Connection(name, backend.name, {key: text for key in config.entries if (text := config.text(key))})

    def ref_of(self, path: str) -> str:
        """A file's path from the project's folder."""
        return os.path.relpath(path, self.folder or os.curdir)
