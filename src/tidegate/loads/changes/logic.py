"""Digests of the logic behind a target, by which a load knows that the spec has been edited since the last one."""

import hashlib
import json
from collections import Counter
from collections.abc import Mapping

from tidegate.connectors.registry import FILES
from tidegate.document.secrets import is_secret_name
from tidegate.document.variables import Reference, parse
from tidegate.loads.changes.plain_code import plain_python, plain_sql
from tidegate.plan import names
from tidegate.plan.loads import Loads, Node, Source, Target, TargetCheck, Transform


def logic_of(loads: Loads, target: Target) -> dict[str, str]:
    """A digest of each part of the logic that the target has: its `code`, a source's `rows`, its `delete_when`,
    and the checks that `quarantine` rows.

    Comments, layout, ids and the values of variables are no part of it, and so no secret is.
    """
    return _Digests(loads, has_values=False).parts(target)


def digest_with_values(loads: Loads, target: Target) -> str | None:
    """One digest of the logic, in which the values of variables, the key, and the tables that are read count too.

    Gives None where a secret is among those values, since a digest would let anybody test a guess at it.
    """
    digests = _Digests(loads, has_values=True)
    parts = digests.parts(target)
    return None if digests.uses_secret else _digest(parts, key_of(target))


def digest_of_delete_when(loads: Loads, target: Target) -> str:
    """In this one the values of variables count, unless a secret is among them."""
    digests = _Digests(loads, has_values=True)
    found = digests.of_delete_when(target)
    return _Digests(loads, has_values=False).of_delete_when(target) if digests.uses_secret else found


def digest_of_tables(loads: Loads, target: Target) -> str:
    """A digest of the tables that a target reads. Files are left out, as their names often hold the day."""
    stored = (node for node in loads.feeding(target) if isinstance(node, Source | Target))
    tables = (node for node in stored if loads.connections[node.connection].type != FILES)
    # A query counts as `rows`, and may hold a secret.
    return _digest(sorted(node.object for node in tables if not (isinstance(node, Source) and node.query)))


def key_of(target: Target) -> list[str]:
    """The primary key, in one spelling and order."""
    return sorted(set(map(names.folded, target.primary_key)))


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


class _Digests:
    """Gives each node behind a target a digest, which stands for its id in the code that reads it."""

    def __init__(self, loads: Loads, has_values: bool) -> None:
        self.loads = loads
        self.has_values = has_values
        self.uses_secret = False
        self._of_node: dict[str, str] = {}
        # By node: where the rows behind it come from.
        self._places: dict[str, list[tuple[str, str]]] = {}

    def parts(self, target: Target) -> dict[str, str]:
        nodes = self.loads.feeding(target)
        for node in nodes:
            self._add(node)
        found = {"code": self._of_node[target.input]}
        chosen = [node.id for node in nodes if isinstance(node, Source) and (node.where or node.query)]
        if chosen:
            found["rows"] = _digest(sorted(self._of_node[name] for name in chosen))
        if target.delete_when:
            found["delete_when"] = self.of_delete_when(target)
        if checks := self.loads.quarantining(target):
            found["quarantine"] = ",".join(sorted(map(self._of_check, checks)))
        return found

    def _of_check(self, check: TargetCheck) -> str:
        """What decides which rows a check keeps out."""
        settings = {"values": sorted(check.values), "min": check.min, "max": check.max, "pattern": check.pattern}
        # Nothing tells whether a variable there is a secret.
        self.uses_secret |= self.has_values and not check.with_variables.isdisjoint(settings)
        parts: list[object] = [{key: value for key, value in settings.items() if key not in check.with_variables}]
        if code := check.code:
            parts.append(plain_sql(self._text(code.original, code.template), code.dialect, {check.target: "<target>"}))
        return _digest(check.type, sorted(map(names.folded, check.columns)), check.to_column, *parts)

    def of_delete_when(self, target: Target) -> str:
        return _digest(self._setting(target, "delete_when", target.delete_when or "", "duckdb"))

    def _add(self, node: Node) -> None:
        if isinstance(node, Transform):
            self._places[node.id] = sorted({place for name in node.inputs for place in self._places[name]})
            self._of_node[node.id] = _digest(self._code(node))
            return
        self._places[node.id] = [(node.object, node.connection)]
        parts: list[object] = [self._places[node.id]] if self.has_values else []
        if isinstance(node, Source):
            kind = self.loads.connections[node.connection].type
            given = {"where": node.where, "query": node.query}
            parts += [[key, self._setting(node, key, text, kind)] for key, text in given.items() if text]
        self._of_node[node.id] = _digest(*parts)

    def _code(self, transform: Transform) -> list[object]:
        code, labels = transform.code, self._labels(transform)
        assert code
        if transform.type == "python":
            return ["python", plain_python(code.path, code.text, labels)]
        return [code.dialect, plain_sql(self._text(code.original, code.template), code.dialect, labels)]

    def _labels(self, transform: Transform) -> Mapping[str, str]:
        """Inputs with the same digest, such as two plain tables, are numbered in the order of their tables' names."""
        labels, taken = {}, Counter[str]()
        for name in sorted(transform.inputs, key=self._places.__getitem__):
            digest = self._of_node[name]
            taken[digest] += 1
            labels[name] = f"<{digest} {taken[digest]}>"
        return labels

    def _setting(self, node: Source | Target, key: str, text: str, dialect: str) -> list[str]:
        return plain_sql(self._text(text, node.site.templates.get(key, "")), dialect, {})

    def _text(self, text: str, template: str) -> str:
        """`template` is the text before its variables were substituted, if it has any."""
        if not template:
            return text
        parts = parse(template)
        if self.has_values:
            self.uses_secret |= self._names_secret(parts)
            return text
        return "".join(part if isinstance(part, str) else f"${{{part.name}}}" for part in parts)

    def _names_secret(self, parts: list[str | Reference]) -> bool:
        """Whether these refer to a secret, also by way of a default or of the spec's own variables."""
        pending, followed = list(parts), set()
        while pending:
            if isinstance(part := pending.pop(), str):
                continue
            if is_secret_name(part.name):
                return True
            pending += part.default or []
            if part.name not in followed:
                followed.add(part.name)
                pending += parse(self.loads.variables.declared.get(part.name, ""))
        return False
