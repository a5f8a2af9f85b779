"""Reads `tidegate.yml` and the files that it includes into one draft."""

import glob
import os
import re

from tidegate.document.checker import Checker, Entry
from tidegate.document.diagnostic import Mistake
from tidegate.document.nodes import Document, Mapping, Place, Scalar, is_empty
from tidegate.document.wording import shown, suggestion
from tidegate.plan.paths import is_remote
from tidegate.project.draft import Draft
from tidegate.project.files import path_beside
from tidegate.project.records import Record
from tidegate.spec.schema import expanded_schema

MAX_DEPTH = 50

# The sections that only a project has. Each is one mapping or a list of them.
_OWN_SECTIONS = ("models", "replicate")
# These are joined key by key.
_MAPPINGS = ("pipeline", "variables")
_DEFAULT = re.compile(r"(\$\{\w+:-)([^{}]+)(\})")


def read_sections(draft: Draft, document: Document) -> bool:
    """Whether every file could be read. If not, much of what the others refer to would seem to be missing."""
    reader = _IncludeReader(draft)
    reader.read(draft.file, document)
    for name, record in reader.mappings.items():
        draft.root.entries[name] = record.entry()
    reader.refuse_late_variables()
    return reader.is_complete


class _IncludeReader:
    """Reads each file once, after those that it includes."""

    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self.checker = draft.checker
        self.mappings: dict[str, Record] = {}
        self.is_complete = True
        # The files that are being read, outermost first, by their real paths.
        self.open: dict[str, str] = {}
        # For each file that has been read, those that it includes at any depth.
        self.below: dict[str, set[str]] = {}
        # Those of tidegate.yml alone, as the other files cannot be found without them.
        self.variables = draft.variables_of(None)
        # Each include that has variables: as it is written, as it was read, and its place.
        self._expanded: list[tuple[str, str, Place]] = []
        self.known = {**expanded_schema()["properties"], "include": {}, **{name: {} for name in _OWN_SECTIONS}}

    def read(self, path: str, document: Document) -> None:
        self.checker.diagnostics += document.diagnostics
        real = os.path.realpath(path)
        self.below[real] = set()
        if not isinstance(document.root, Mapping):
            self.is_complete = False
            self.checker.mapping(Entry(document.root, document.place) if document.root else None)
            return
        file = Record.read(Entry(document.root, document.place), self.checker)
        if not self.open:
            self.variables = self.draft.variables_of(file.entries.get("variables"))
        self.open[real] = path
        for entry in file.items("include"):
            try:
                for included in self._paths(path, entry):
                    self._include(included)
                    other = os.path.realpath(included)
                    self.below[real] |= {other, *self.below[other]}
            except Mistake as mistake:
                self.checker.report(entry.place, mistake)
                self.is_complete = False
        del self.open[real]
        for key in file.entries:
            self._add(file, key)

    def refuse_late_variables(self) -> None:
        """An included file's variable must not mean one thing in an include, and another in the rest."""
        for written, path, place in self._expanded:
            if self.draft.expanded(written) != path:
                message = "an included file sets a variable of this path, which is needed before that file is read"
                self.checker.error(place, "bad-variable", message, f"set it in {os.path.basename(self.draft.file)}")

    def _paths(self, holder: str, entry: Entry) -> list[str]:
        if not (written := self.checker.text(entry)):
            return []
        pattern = self.draft.expanded_path(written, self.variables)
        if pattern != written:
            self._expanded.append((written, pattern, entry.place))
        if self.draft.files.exists(path := path_beside(holder, pattern)):
            return [path]
        matches = sorted(glob.glob(os.path.expanduser(pattern), root_dir=os.path.dirname(holder) or None))
        paths = [path for match in matches if os.path.isfile(path := path_beside(holder, match))]
        # A pattern such as *.yml also matches the file that holds it.
        if paths := [path for path in paths if os.path.realpath(path) != os.path.realpath(holder)]:
            return paths
        hint = "paths are relative to the file that holds them"
        raise Mistake("missing-include", f"there is no file {shown(pattern)}", hint)

    def _include(self, path: str) -> None:
        real = os.path.realpath(path)
        if real in self.open:
            loop = [*self.open.values(), path][list(self.open).index(real) :]
            raise Mistake("include-loop", f"the includes form a loop: {' -> '.join(loop)}", "remove one of them")
        if len(self.open) > MAX_DEPTH:
            raise Mistake("too-deep", f"includes are nested more than {MAX_DEPTH} deep", "list them in one file")
        if real not in self.below:
            self.read(path, self.draft.files.yaml(path))

    def _add(self, file: Record, key: str) -> None:
        entry = file.entries[key]
        if key not in self.known and not key.startswith("x-"):
            hint = suggestion(key, self.known, "keys")
            self.checker.error(file.key_place(key), "unknown-key", f"unknown key {shown(key)}", hint)
        if key == "models" and is_empty(entry.node):
            self.draft.section(key).append(Record(entry.place))
        if key not in self.known or key in ("include", "$schema") or is_empty(entry.node):
            return
        if key in _MAPPINGS:
            self._join(key, Record.read(entry, self.checker))
            return
        is_single = key in _OWN_SECTIONS and isinstance(entry.node, Mapping)
        if key in _OWN_SECTIONS and isinstance(entry.node, Scalar):
            self.checker.mapping(entry)
            self.is_complete = False
            return
        for item in [entry] if is_single else self.checker.sequence(entry):
            if key == "checks" and isinstance(item.node, Scalar):
                hint = "write it as {target: orders, condition: amount >= 0}"
                self.checker.error(item.place, "wrong-type", "a check here must name its target", hint)
                continue
            record = Record.read(item, self.checker)
            if key == "connections":
                self._rebase_path(record)
            if isinstance(item.node, Mapping):
                self.draft.section(key).append(record)

    def _join(self, name: str, own: Record) -> None:
        """A file's value replaces that of a file which it includes. Between any other two, neither counts more."""
        joined = self.mappings.setdefault(name, Record(own.place))
        joined.place = own.place
        for key in own.entries.keys() & joined.entries.keys():
            first = joined.key_place(key).span
            assert first
            if os.path.realpath(first.file) not in self.below[os.path.realpath(own.file)]:
                message = f"{shown(key)} is also given on line {first.line} of {first.file}"
                self.checker.error(own.key_place(key), "repeated-key", message, "keep one of them")
        joined.update(own)

    def _rebase_path(self, connection: Record) -> None:
        """Makes a connection's `path` start from the project's folder."""
        folder = self.draft.ref_of(os.path.dirname(connection.file) or os.curdir)
        if folder == os.curdir or not connection.has("config"):
            return
        config = Record.read(connection.entries["config"], Checker())
        if not (path := config.text("path")):
            return

        def rebased(text: str) -> str:
            if text.startswith(("$", "~", ":")) or is_remote(text):
                return text
            return os.path.join(folder.replace("$", "$$"), text)

        default = _DEFAULT.match(path)
        path = default[1] + rebased(default[2]) + path[default.end(2) :] if default else rebased(path)
        config.put("path", path, config.place_of("path"))
        connection.entries["config"] = config.entry()
