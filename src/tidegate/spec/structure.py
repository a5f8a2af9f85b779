"""The first pass: substitutes variables, and checks a spec against its JSON Schema."""

import re
from typing import Any, ClassVar

from tidegate.commands.values import FLAG_WORDS
from tidegate.connectors.backend import Backend
from tidegate.connectors.registry import all_backends, find_backend
from tidegate.document.checker import Entry
from tidegate.document.diagnostic import Mistake
from tidegate.document.nodes import Mapping, Scalar, Sequence, is_empty
from tidegate.document.substitution import Substitution
from tidegate.document.variables import Syntax, empty_value, is_optional, sql_syntax
from tidegate.plan.write_mode import all_modes
from tidegate.spec.fields import Fields
from tidegate.spec.schema import Schema, allows, expanded_schema, part_for, validator
from tidegate.spec.schema_errors import report_schema_error, report_shape

Path = tuple[str | int, ...]

_NOT_TEXT = re.compile("[\0\ud800-\udfff]")
_SYNONYMS = {
    "warn": "warning",
    **{word: str(value).lower() for word, value in FLAG_WORDS.items()},
}
# A connection's settings are looked up when it is opened, and prose may speak of dollars.
_AS_WRITTEN = ("config", "description", "$schema")
# In these, a variable's value cannot end the quotes that it stands in.
_SQL_KEYS = ("where", "query", "delete_when", "after_sql")
# Left out, these mean other rows, no key or a weaker check. So an empty one is not taken as left out.
_NEVER_EMPTY = (
    *_SQL_KEYS,
    "primary_key",
    "deletes",
    "table",
    "sheet",
    "range",
    "comment",
    "tagname",
    "records",
    "min",
    "max",
)


def read_structure(root: Entry, substitution: Substitution) -> Fields:
    reader = _SchemaWalker(substitution)
    fields: Fields = reader.read(root, expanded_schema(), (), expands=True)
    for error in validator().iter_errors(as_json(fields)):
        path = tuple(error.instance_path)
        reader.plain.pop(path[:2], None)
        if path not in reader.unresolved and not reader.is_allowed_by_backend(path, error):
            report_schema_error(substitution.checker, error, *reader.seen[path])
            if error.kind.name not in ("required", "additionalProperties"):
                _leave_out(fields, path)
    _SchemaWalker.last = {id(node): (node, item) for node, item in reader.plain.values()}
    return fields


def as_json(value: Any) -> Any:
    if isinstance(value, Fields):
        return {key: as_json(item) for key, item in value.values.items()}
    return [as_json(item) for item in value] if isinstance(value, list) else value


def _leave_out(holder: Any, path: Path) -> None:
    for step in path[:-1]:
        holder = holder.values.get(str(step)) if isinstance(holder, Fields) else holder and holder[step]
    if isinstance(holder, Fields):
        holder.values.pop(str(path[-1]), None)
    elif holder:
        holder[path[-1]] = None


class _SchemaWalker:
    """Follows the schema through the document. Every scalar stays text, so `1.10` and `NO` are as they were typed."""

    # The `plain` items of the last document, by their nodes' identities. An editor gives the same nodes again.
    last: ClassVar[dict[int, tuple[Mapping, Fields]]] = {}

    def __init__(self, substitution: Substitution) -> None:
        self.substitution = substitution
        self.checker = substitution.checker
        self.seen: dict[Path, tuple[Entry, Schema]] = {}
        self.unresolved: set[Path] = set()
        # A project's items that have no variable and no mistake, and so would read the same again.
        self.plain: dict[Path, tuple[Mapping, Fields]] = {}
        self._variables_met = 0
        # What each `type` and `dialect` names. The schema does not know those of other packages.
        self.backends: dict[Path, Backend] = {}
        self.synonyms = _SYNONYMS | {word: name for name, mode in all_modes().items() for word in mode.synonyms}

    def read(self, entry: Entry, schema: Schema, path: Path, expands: bool) -> Any:
        self.seen[path] = (entry, schema)
        if isinstance(entry.node, Mapping) and entry.node.home and len(path) == 2 and allows(schema, "object"):
            return self._item(entry.node, entry, schema, path)
        if isinstance(entry.node, Mapping):
            return self._mapping(entry, schema, path, expands) if allows(schema, "object") else {}
        if isinstance(entry.node, Sequence):
            items = self.checker.sequence(entry) if allows(schema, "array") else []
            return [self.read(item, part_for(schema, n), (*path, n), expands) for n, item in enumerate(items)]
        if entry.node.is_null:
            return None
        takes_text = allows(schema, "string") or "enum" in schema
        return self._scalar(entry.node, entry, schema, path, expands) if takes_text else entry.node.text

    def _item(self, node: Mapping, entry: Entry, schema: Schema, path: Path) -> Fields:
        if known := self.last.get(id(node)):
            self.plain[path] = known
            return known[1]
        before = (len(self.checker.diagnostics), self._variables_met)
        fields = self._mapping(entry, schema, path, expands=True)
        if before == (len(self.checker.diagnostics), self._variables_met):
            self.plain[path] = (node, fields)
        return fields

    def _mapping(self, entry: Entry, schema: Schema, path: Path, expands: bool) -> Fields:
        fields = Fields(entry.place)
        is_record = "properties" in schema
        is_described = path[:1] == ("targets",) and path[2:] == ("columns",)
        # SQL comes last, as its dialect depends on the `type`.
        for key, item in sorted(self.checker.mapping(entry).items(), key=lambda pair: pair[0] in _SQL_KEYS):
            if not (part := part_for(schema, key)) or (not path and key == "variables"):
                fields.values[key] = None
                continue
            if is_described and isinstance(item.node, Mapping):
                # Either form of a target's column comes down to its description.
                given = self.checker.record(item, (), part["properties"])
                item = given.get("description") or Entry(Scalar(""), item.place)
            # An empty quotechar turns quoting off.
            may_be_empty = key == "quotechar" and isinstance(item.node, Scalar) and not item.node.is_null
            if is_empty(item.node) and (is_record or not expands) and not may_be_empty:
                self._refuse_empty(key, item, path)
                continue
            # Not left to the validator, whose paths take a key such as 2024 for a list's index.
            if not is_record and (not isinstance(item.node, Scalar) or item.node.is_null):
                report_shape(self.checker, item, part)
                fields.places[key] = item.place
                continue
            is_prose = is_described or (is_record and key in _AS_WRITTEN)
            value = self.read(item, part, (*path, key), expands and not is_prose)
            if value == "" and is_record and not may_be_empty:
                self._refuse_empty(key, item, path)
                continue
            if isinstance(item.node, Scalar) and "$" in item.node.text:
                fields.variable.add(key)
                if key in _SQL_KEYS:
                    fields.templates[key] = item.node.text
            fields.values[key], fields.places[key] = value, item.place
            if isinstance(value, list):
                items = self.checker.sequence(item) if isinstance(item.node, Sequence) else [item] * len(value)
                fields.item_places[key] = [place for _, place in items]
            inner = range(len(value)) if isinstance(value, list) else ()
            if (*path, key) in self.unresolved or any((*path, key, n) in self.unresolved for n in inner):
                fields.unresolved.add(key)
        return fields

    def _refuse_empty(self, key: str, item: Entry, path: Path) -> None:
        is_allowed = isinstance(item.node, Scalar) and is_optional(item.node.text)
        if key in _NEVER_EMPTY and len(path) == 2 and not is_allowed:
            self.checker.report(item.place, empty_value(key))

    def _scalar(self, node: Scalar, entry: Entry, schema: Schema, path: Path, expands: bool) -> str | list[str]:
        if expands and "$" in node.text:
            self._variables_met += 1
        is_sql = len(path) >= 3 and path[2] in _SQL_KEYS
        syntax = self._sql_syntax(path) if is_sql else "text"
        text = self.substitution.known_text(node, entry.place, syntax) if expands else node.text
        if text is not None and _NOT_TEXT.search(text):
            mistake = Mistake("bad-value", "this holds a character that is not text", "check the locale's encoding")
            self.checker.report(entry.place, mistake)
            text = None
        if text is None:
            self.unresolved.add(path)
            return node.text
        if _names_backend(path):
            return self._backend_name(text, entry, schema, path)
        if "enum" in schema:
            word = text.strip().lower()
            usual = self.synonyms.get(word, word)
            return usual if usual in schema["enum"] else text
        if (
            text
            and not is_sql
            and allows(schema, "array")
            and allows(schema, "string")
            and not allows(schema, "object")
        ):
            return [word for part in text.split(",") if (word := part.strip())]
        return text

    def _sql_syntax(self, path: Path) -> Syntax:
        """All but `delete_when` is in the SQL of the node's own database."""
        backend = self.backends.get((*path[:2], "type"))
        return sql_syntax(backend.name if backend and path[2] != "delete_when" else None)

    def _backend_name(self, text: str, entry: Entry, schema: Schema, path: Path) -> str:
        try:
            backend = find_backend(text.strip().lower())
        except Mistake as mistake:
            self.checker.report(entry.place, mistake)
            self.unresolved.add(path)
            return text
        if backend and (path[-1] == "type" or backend.source_dialect or backend.name in schema["enum"]):
            self.backends[path] = backend
            return backend.name
        if path[-1] == "type":
            others = [known.name for known in all_backends() if known.name not in schema["enum"]]
            self.seen[path] = (entry, schema | {"enum": [*schema["enum"], *others]})
        return text

    def is_allowed_by_backend(self, path: Path, error: Any) -> bool:
        """Whether the schema's error is only that it does not know a backend."""
        if error.kind.name == "required" and error.kind.property == "watermark_column":
            backend = self.backends.get((*path, "type"))
            return backend.keeps_cursor if backend else (*path, "type") in self.unresolved
        return path in self.backends


def _names_backend(path: Path) -> bool:
    if len(path) != 3:
        return False
    return path[2] == "dialect" or (path[2] == "type" and path[0] in ("connections", "sources", "targets"))
