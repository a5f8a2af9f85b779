"""Substitutes the variables of a pipeline file, and reports those that are unset, unused or would leak.

A secret in the name of a query's column is found by the references to variables and not by their values, so that
also works where the secrets are not set.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import TYPE_CHECKING

from tidegate.document.checker import Checker, Entry
from tidegate.document.diagnostic import Mistake, Severity
from tidegate.document.nodes import Place, Scalar, Sequence
from tidegate.document.secrets import Secrets, is_secret_name
from tidegate.document.variables import Expansion, Reference, Syntax, Variables
from tidegate.document.wording import nearest, shown, suggestion

if TYPE_CHECKING:
    from sqlglot import exp
# The variable's number goes between the underscores. The result is valid as a name and inside a literal.
_MARK = "tidegate_secret_{}_"
_MARKED = re.compile(_MARK.format(r"(\d+)"), re.IGNORECASE)
# Variables are substituted before the dialect is known. The first that reads the query is taken.
_DIALECTS = ("duckdb", "mysql", "postgres", "bigquery", "sqlite")


class Unresolved(Exception):
    """A value that cannot be known, for a reason that has been reported."""


class Substitution:
    """Expands the variables in one file's values, and reports what goes wrong at its place."""

    def __init__(
        self,
        checker: Checker,
        block: Entry | None,
        overrides: Mapping[str, str],
        environment: Mapping[str, str | None],
        missing: Severity,
    ) -> None:
        """`missing` is the severity of a variable with no value."""
        self.checker = checker
        self.block = block
        self.missing = missing
        self.entries = checker.mapping(block)
        declared = {name: self._declared_text(entry) for name, entry in self.entries.items()}
        self.variables = Variables(environment, declared, overrides)

    def _declared_text(self, entry: Entry) -> str:
        if isinstance(entry.node, Sequence):
            return ",".join(self.checker.text(item) or "" for item in self.checker.sequence(entry))
        return self.checker.text(entry) or ""

    def is_variable(self, name: str) -> bool:
        return name in self.variables.declared or name in self.variables.overrides

    def expand(self, node: Scalar, syntax: Syntax, place: Place) -> str:
        expansion = self.expansion(node.text, syntax)
        for reference in expansion.missing:
            self.report_missing(reference, place.at(node))
        if syntax not in ("text", "filter") and "$" in node.text:
            self._check_secrets_in_sql(node, place.at(node))
        if expansion.missing:
            raise Unresolved
        return expansion.text

    def _check_secrets_in_sql(self, node: Scalar, place: Place) -> None:
        """A salt that is empty hides nothing, and nor does one that ends up in a column's name."""
        for reference in self.variables.empty_references(node.text):
            if is_secret_name(reference.name):
                hint = f"give it a value, or write ${{{reference.name}:-}} if it may be empty"
                message = f"the secret {shown(reference.name)} is empty"
                self.checker.report(place, Mistake("empty-secret", message, hint, word=reference.written), self.missing)
        for name in secrets_in_column_names(node.text, self.variables):
            message = f"a column with no AS is named after its SQL, so its name would hold the secret {shown(name)}"
            mistake = Mistake("secret-in-name", message, "name the column with AS", word=f"${{{name}}}")
            self.checker.report(place, mistake)

    def known_text(self, node: Scalar, place: Place, syntax: Syntax = "text") -> str | None:
        """A value with its variables expanded. None if it cannot be known, for a reason that has been reported."""
        try:
            return self.expand(node, syntax, place)
        except Mistake as mistake:
            self.checker.report(place, mistake)
        except Unresolved:
            pass
        return None

    def expansion(self, text: str, syntax: Syntax) -> Expansion:
        return self.variables.expand(text, syntax)

    def report_missing(self, reference: Reference, place: Place) -> None:
        name = reference.name
        near = nearest(name, self.variables.declared.keys() - {name})
        hint = f"set it with --var {name}=..., or write $$ for a dollar sign"
        hint = f"did you mean {shown(near)}? Otherwise {hint}" if near and not self.is_variable(name) else hint
        mistake = Mistake("unset-variable", f"the variable {shown(name)} has no value", hint, word=reference.written)
        self.checker.report(place, mistake, self.missing)

    def report_unused(self, place: Place, used_before: Collection[str] = ()) -> None:
        """Check the variables that nothing has used, and report an override that nothing names.

        That one is probably misspelt, so a run stops rather than go on with the default of the variable that was meant.
        """
        severity: Severity = "error" if self.missing == "error" else "warning"
        for name, entry in self.entries.items():
            try:
                self.variables.value(name)
            except Mistake as mistake:
                self.checker.report(entry.place, mistake)
        for name in self.variables.overrides:
            if name not in self.variables.named and name not in used_before:
                hint = suggestion(name, sorted(self.variables.named), "variables")
                unused = Mistake("unused-variable", f"nothing uses the variable {shown(name)}", hint)
                self.checker.report(place, unused, severity)

    def secrets(self, more: Collection[str]) -> Secrets:
        values = {name: value.text for name, value in self.variables.used.items() if value and not value.missing}
        return Secrets([*more, *(value for name, value in values.items() if is_secret_name(name))])


def secrets_in_column_names(query: str, variables: Variables) -> list[str]:
    """The secret variables that would end up in a column's name. `variables` must have expanded the query already."""
    secrets = [name for name in variables.used if is_secret_name(name)]
    if not secrets:
        return []
    marks = {name: _MARK.format(number) for number, name in enumerate(secrets)}
    marked = Variables(variables.environment, variables.declared, {**variables.overrides, **marks})
    expansion = marked.expand(query, "sql")
    if not _MARKED.search(expansion.text):
        return []
    text = expansion.text
    for reference in expansion.missing:
        text = text.replace(reference.written, "unset")
    numbers = (number for item in _unnamed_columns(text) for number in _marks_in(item))
    return list(dict.fromkeys(secrets[number] for number in numbers if number < len(secrets)))


def _marks_in(item: "exp.Expr") -> Iterator[int]:
    for node in item.walk():
        if isinstance(node.this, str):
            yield from map(int, _MARKED.findall(node.this))


def _unnamed_columns(text: str) -> Iterator["exp.Expr"]:
    """The expressions that an engine would name after their own text."""
    from sqlglot import exp

    if not (tree := _parsed(text)):
        return
    for node in tree.find_all(exp.Select, exp.Pivot):
        if isinstance(node, exp.Pivot):
            items = [] if node.args.get("unpivot") else node.args.get("using") or node.expressions
        else:
            items = node.expressions if _gives_names(node) else []
        for item in items:
            if not (isinstance(item, exp.Alias | exp.Column | exp.Star) or item.find(exp.Columns)):
                yield item


def _gives_names(select: "exp.Expr") -> bool:
    """Whether its names can reach the result, unlike those of a subquery in a condition or of a UNION's later part."""
    from sqlglot import exp

    node = select
    while parent := node.parent:
        if isinstance(parent, exp.SetOperation) and node is parent.expression and not parent.args.get("by_name"):
            return False
        if len(parent.alias_column_names) >= len(select.expressions):
            return False
        if not isinstance(parent, exp.SetOperation | exp.Subquery):
            return isinstance(parent, exp.CTE | exp.From | exp.Join | exp.Lateral | exp.Pivot)
        node = parent
    return True


def _parsed(text: str) -> "exp.Expr | None":
    import sqlglot

    for dialect in _DIALECTS:
        try:
            return sqlglot.parse_one(text, dialect=dialect)
        except Exception:  # Odd input also raises errors that are not sqlglot's own.
            continue
    return None
