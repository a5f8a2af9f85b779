"""Turns a rule file into checks. Its mistakes are reported at their own lines."""

import os
import re
from collections.abc import Callable, Iterator

from tidegate.commands.checks import check
from tidegate.commands.checks.check import MOMENT, NUMBER, Check, filled_text
from tidegate.commands.checks.named_rules import RULE_NAMES, named_check
from tidegate.commands.checks.rule_formats import FORMAT_KEYS, check_format_keys, in_given_format
from tidegate.commands.checks.table_schema import parser
from tidegate.commands.columns import lookup, reachable_names
from tidegate.commands.combining.keys import with_distinct_keys
from tidegate.commands.regexes import check_regex
from tidegate.commands.scope import Scope
from tidegate.document.checker import Checker, Entry
from tidegate.document.diagnostic import Mistake, Severity, has_errors
from tidegate.document.nodes import Sequence, is_empty
from tidegate.document.wording import listed, shown, suggestion
from tidegate.formats.cells import as_text
from tidegate.formats.key_spelling import may_be_code
from tidegate.formats.options import ReadOptions
from tidegate.plan import names, types
from tidegate.plan.relation import Column, Relation
from tidegate.plan.sql import Sql, cast, fresh_name, literal, sql
from tidegate.sql.expressions import tested

_SEVERITIES: dict[str, Severity] = {"error": "error", "warning": "warning", "info": "note"}
_LABELS = ("name", "description", "severity")
_TESTS = (
    "required",
    "type",
    "unique",
    "min",
    "max",
    "min_length",
    "max_length",
    "enum",
    "pattern",
    "format",
    "custom",
    "references",
)
_TYPES = {
    **{name: name for name in ("string", "integer", "number", "boolean", "date", "datetime", "object", "array")},
    "text": "string",
    "int": "integer",
    "float": "number",
    "decimal": "number",
    "bool": "boolean",
    "timestamp": "datetime",
}
_KINDS = {
    "integer": ("integer",),
    "number": ("integer", "decimal", "float"),
    "boolean": ("boolean",),
    "date": ("date",),
    "datetime": ("timestamp",),
}
_FORMATS = [*RULE_NAMES, "number", "boolean", "date", "datetime", "pattern"]


class RuleFile:
    """A parsed rule file, which gives the checks for some rows."""

    def __init__(self, scope: Scope, path: str, root: Entry) -> None:
        self.scope = scope
        self.path = path
        self.checker = Checker()
        self.rules = []
        for entry in self.checker.sequence(self.checker.record(root, ["rules"], []).get("rules")):
            given = Checker().mapping(entry)
            if Checker().text(given.get("type")) == "cross-field":
                self.rules.append(self.checker.record(entry, ["type", "condition"], [*_LABELS, "fields"]))
            else:
                rule = self.checker.record(entry, ["field"], [*_LABELS, *_TESTS, *FORMAT_KEYS])
                self.rules.append(check_format_keys(self.checker, rule))
                for test in (*_TESTS, *FORMAT_KEYS):
                    if test in given and is_empty(given[test].node):
                        hint = f"give it a value, or leave {test} out"
                        self.checker.error(given[test].place, "bad-value", f"'{test}' is empty", hint)
                if given and given.keys() <= {"field", *_LABELS}:
                    self.checker.error(
                        entry.place, "missing-key", "this rule tests nothing", f"add one of {listed(_TESTS)}"
                    )
        # The hidden column that says whether a cross-field rule holds, by the rule's position.
        self._verdicts: dict[int, str] = {}

    def with_conditions(self, rows: Relation) -> Relation:
        """The rows with a hidden column for each cross-field condition."""
        for position, rule in enumerate(self.rules):
            if condition := self.checker.text(rule.get("condition")):
                try:
                    rows, holds = tested(self.scope, rows, condition, "filter")
                except Mistake as mistake:
                    self.checker.report(rule["condition"].place, mistake)
                    continue
                self._verdicts[position] = fresh_name()
                rows = rows._replace(columns=(*rows.columns, Column(self._verdicts[position], types.BOOLEAN, holds)))
        return rows

    def with_distinct_keys(self, rows: Relation) -> Relation:
        """The rows, unless a field that is compared as a key spells one number in two ways."""
        for rule in self.rules:
            if "references" in rule or Checker().text(rule.get("unique")) in ("true", "yes"):
                [rows] = with_distinct_keys(self.scope, [rows], [Checker().text(rule.get("field")) or ""], "rules")
        return rows

    def checks(self, rows: Relation) -> list[Check]:
        checks = []
        for position, rule in enumerate(self.rules):
            severity = self._choice(rule.get("severity"), list(_SEVERITIES)) or "error"
            name = self.checker.text(rule.get("name")) or ""
            found = self._cross_field(rows, rule, position) if "condition" in rule else self._of_field(rows, rule)
            checks += [item._replace(severity=_SEVERITIES[severity], name=name) for item in found]
        self.scope.diagnostics += self.checker.diagnostics
        return [] if has_errors(self.checker.diagnostics) else checks

    def _cross_field(self, rows: Relation, rule: dict[str, Entry], position: int) -> Iterator[Check]:
        fields = self.checker.sequence(rule.get("fields"))
        columns = tuple(filter(None, (self._column(rows, entry) for entry in fields)))
        if position in self._verdicts and (holds := lookup(rows, self._verdicts[position], "rules")):
            yield Check(f"such that {self.checker.text(rule['condition'])}", columns, sql("NOT {}", holds.value))

    def _of_field(self, rows: Relation, rule: dict[str, Entry]) -> Iterator[Check]:
        column = self._column(rows, rule["field"]) if "field" in rule else None
        if not column:
            return
        builders: dict[str, Callable[[Entry], Check | None]] = {
            "required": lambda entry: check.required(column) if self._flag(entry) else None,
            "unique": lambda entry: check.unique(rows, [column]) if self._flag(entry) else None,
            "type": lambda entry: _of_type(column, _TYPES.get(self._choice(entry, list(_TYPES)) or "", "string")),
            "min": lambda entry: _within(column, ">=", self.checker.text(entry) or "0", "at least"),
            "max": lambda entry: _within(column, "<=", self.checker.text(entry) or "0", "at most"),
            "min_length": lambda entry: _as_long(column, ">=", self.checker.text(entry) or "0", "at least"),
            "max_length": lambda entry: _as_long(column, "<=", self.checker.text(entry) or "0", "at most"),
            "enum": lambda entry: _among(
                column, [self.checker.text(item) or "" for item in self.checker.sequence(entry)]
            ),
            "pattern": lambda entry: check.matches(column, checked_pattern(self.scope, self.checker.text(entry) or "")),
            "format": lambda entry: self._in_format(column, entry, rule),
            "custom": lambda entry: self._in_format(column, entry, rule),
            "references": lambda entry: self._referring(rows, column, entry),
        }
        for key in [key for key in rule if key in builders]:
            try:
                yield from filter(None, [builders[key](rule[key])])
            except Mistake as mistake:
                self.checker.report(rule[key].place, mistake)

    def _in_format(self, column: Column, entry: Entry, rule: dict[str, Entry]) -> Check:
        name = self._choice(entry, _FORMATS) or "email"
        if name in RULE_NAMES:
            return named_check(column, name)
        return in_given_format(self.scope, self.checker, column, name, rule) or _of_type(column, name)

    def _column(self, rows: Relation, entry: Entry) -> Column | None:
        name = self.checker.text(entry)
        try:
            if name and not (column := lookup(rows, name, "rules")):
                known = [name for name in reachable_names(rows) if name not in self._verdicts.values()]
                raise names.unknown_column(name, known, rows.origin, "rules")
        except Mistake as mistake:
            self.checker.report(entry.place, mistake)
            return None
        return column if name else None

    def _choice(self, entry: Entry | None, choices: list[str]) -> str | None:
        word = (self.checker.text(entry) or "").lower()
        if entry and word and word not in choices:
            self.checker.error(
                entry.place, "bad-value", f"{shown(word)} is not a choice", suggestion(word, choices, "choices")
            )
        return word if word in choices else None

    def _flag(self, entry: Entry) -> bool:
        return self._choice(entry, ["true", "false", "yes", "no"]) in ("true", "yes")

    def _referring(self, rows: Relation, column: Column, entry: Entry) -> Check | None:
        if isinstance(entry.node, Sequence):
            raise Mistake("wrong-type", "expected a mapping, found a list", "write {file: ..., field: ...}")
        reference = self.checker.record(entry, ["file", "field"], [])
        file = self.checker.text(reference.get("file"))
        if not (file and "field" in reference):
            return None
        beside = os.path.join(os.path.dirname(self.path), file)
        other = self.scope.read(
            beside if os.path.exists(beside) and not os.path.exists(file) else file, ReadOptions()
        ).rows
        if not (key := self._column(other, reference["field"])):
            return None
        other = other.with_columns([key])
        if may_be_code(column) and types.is_number(key.type):
            both = [rows.with_columns([column]), other.with_columns([key._replace(name=column.name)])]
            other = with_distinct_keys(self.scope, both, [column.name], "rules")[1]
            other = other.with_columns([other.columns[0]._replace(name=key.name)])
        other = other.stored()
        [key] = other.columns
        if not (key.type == column.type or (types.is_number(key.type) and types.is_number(column.type))):
            column, key = (item._replace(value=as_text(item).relying_on(item.value.guesses)) for item in (column, key))
        return check.references([column], other, [key], f"among the {key.name} values in {file}")


def checked_pattern(scope: Scope, pattern: str) -> str:
    """Validate a rule's pattern, and give it in the form for a full match.

    A pattern must match the whole cell, unless it says with ^ or $ where it starts or ends.
    """
    check_regex(scope, pattern)
    return f"(?s:.*)(?:{pattern})(?s:.*)" if pattern.startswith("^") != pattern.endswith("$") else pattern


def _of_type(column: Column, wanted: str) -> Check:
    """A check of a column's type. A column of the type passes whole. In any other, each cell's text decides."""
    if types.kind_of(column.type) in _KINDS.get(wanted, ()):
        offends = Sql("false").relying_on(column.value.guesses)
    elif wanted == "string":
        offends = sql("{} IS NOT NULL", column.value) if types.is_nested(column.type) else Sql("false")
    else:
        offends = sql(
            "{} IS NOT NULL AND {} IS NULL", filled_text(column), parser({"type": wanted})(filled_text(column))
        )
    return Check(f"of type {wanted}", (column,), offends)


def _within(column: Column, operator: str, bound: str, words: str) -> Check:
    """A check of one bound. A cell that is no number, or no date, is not within a bound."""
    is_number = bool(NUMBER.fullmatch(bound))
    if not (is_number or MOMENT.fullmatch(bound)):
        raise Mistake("bad-value", f"{shown(bound)} is neither a number nor an ISO date", "write 5, or 2026-01-31")
    limit = Sql(f"({bound})") if is_number else cast(literal(bound), types.INSTANT)
    is_typed = types.is_number(column.type) if is_number else types.kind_of(column.type) in ("date", "timestamp")
    read = parser({"type": "number"} if is_number else {"type": "datetime", "format": "any"})
    measure = column.value if is_typed else read(filled_text(column))
    outside = check.bounded(column, measure, operator, limit, f"{words} {bound}")
    return (
        outside
        if is_typed
        else outside._replace(offends=sql("coalesce({}, {} IS NOT NULL)", outside.offends, filled_text(column)))
    )


def _as_long(column: Column, operator: str, bound: str, words: str) -> Check:
    if not re.fullmatch("[0-9]{1,9}", bound):
        raise Mistake("bad-value", f"expected a whole number, found {shown(bound)}", "write a length, such as 5")
    length = sql("length({})", column.value if types.kind_of(column.type) == "list" else filled_text(column))
    return check.bounded(column, length, operator, Sql(bound), f"{words} {bound} long")


def _among(column: Column, values: list[str]) -> Check:
    rule = f"one of {listed(values)}"
    if types.is_number(column.type) and all(map(NUMBER.fullmatch, values)):
        return check.one_of(column, map(Sql, values), rule)
    text = filled_text(column._replace(text=None) if column.type == types.BOOLEAN else column)
    return check.one_of(
        column._replace(value=text, text=text if not column.text else column.text), map(literal, values), rule
    )
