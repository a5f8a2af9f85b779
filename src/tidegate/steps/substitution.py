"""Variables in a step file, where a name may also stand for an earlier step."""

import re
from collections.abc import Collection, Mapping

from tidegate.document.checker import Checker, Entry, key_place
from tidegate.document.diagnostic import Mistake, Severity
from tidegate.document.nodes import Place, Scalar, Sequence
from tidegate.document.secrets import Secrets, is_secret_name
from tidegate.document.variables import Expansion, Syntax, Variables
from tidegate.document.wording import nearest, shown, suggestion


class Unresolved(Exception):
    """A value that cannot be known, for a reason that has been reported."""


class Substitution:
    def __init__(
        self,
        checker: Checker,
        block: Entry | None,
        overrides: Mapping[str, str],
        environment: Mapping[str, str | None],
        step_names: Collection[str],
        missing: Severity,
    ) -> None:
        self.checker = checker
        self.block = block
        self.step_names = step_names
        self.missing = missing
        # The steps so far, each with its output file if it has one.
        self.earlier: dict[str, str | None] = {}
        self.entries = checker.mapping(block)
        declared = {name: self._declared_text(entry) for name, entry in self.entries.items()}
        outside = {name: value for name, value in environment.items() if name not in step_names}
        self.variables = Variables(outside, declared, overrides)

    def _declared_text(self, entry: Entry) -> str:
        if isinstance(entry.node, Sequence):
            return ",".join(self.checker.text(item) or "" for item in self.checker.sequence(entry))
        return self.checker.text(entry) or ""

    def is_variable(self, name: str) -> bool:
        return name in self.variables.declared or name in self.variables.overrides

    def step_named_by(self, node: Scalar, place: Place) -> str | None:
        """The earlier step that an input names, if it is nothing but `$step`."""
        text = node.text.strip()
        name = _lone_name(text)
        if name and name not in self.step_names and self.is_variable(name):
            expansion = self.variables.expand(text)
            name = (
                _lone_name(expansion.text)
                if expansion.missing and expansion.missing[0].name in self.step_names
                else None
            )
        if name in self.earlier:
            return name
        is_near_step = name and nearest(name, self.step_names)
        is_unknown = name and name.isidentifier() and not self.variables.knows(name)
        if name and (name in self.step_names or (is_unknown and (is_near_step or "{" not in text))):
            message = f"{shown(text)} names no earlier step and no variable"
            hint = suggestion(name, [*self.earlier, *self.variables.declared], "earlier steps and variables")
            hint = "move that step above this one" if name in self.step_names else hint
            self.checker.error(place.at(node), "unknown-step", message, hint)
            raise Unresolved
        return None

    def expand(self, node: Scalar, syntax: Syntax, place: Place) -> str:
        expansion = self.variables.expand(node.text, syntax)
        if any(reference.name in self.earlier for reference in expansion.missing):
            expansion = self._with_step_outputs(node.text, syntax)
        for name, written, _ in expansion.missing:
            if name in self.step_names:
                problem = "has none" if name in self.earlier else "comes later"
                message = f"{shown(written)} stands for the output of a step that {problem}"
                mistake = Mistake(
                    "unknown-step",
                    message,
                    "give an earlier step an output, or use it as an input",
                    word=written,
                )
                self.checker.report(place.at(node), mistake)
                continue
            near = nearest(name, self.variables.declared.keys() - {name})
            hint = f"set it with --var {name}=..., or write $$ for a dollar sign"
            hint = f"did you mean {shown(near)}? Otherwise {hint}" if near and not self.is_variable(name) else hint
            mistake = Mistake("unset-variable", f"the variable {shown(name)} has no value", hint, word=written)
            self.checker.report(place.at(node), mistake, self.missing)
        if expansion.missing:
            raise Unresolved
        return expansion.text

    def _with_step_outputs(self, text: str, syntax: Syntax) -> Expansion:
        paths = {name: path for name, path in self.earlier.items() if path}
        known = self.variables
        return Variables(known.environment | paths, known.declared, known.overrides).expand(text, syntax)

    def report_unused(self, place: Place) -> None:
        """Check the variables that no step has used, and warn of an override that changes nothing."""
        for name, entry in self.entries.items():
            try:
                self.variables.value(name)
            except Mistake as mistake:
                self.checker.report(entry.place, mistake)
        for name in self.variables.overrides:
            if name not in self.variables.used:
                hint = suggestion(name, self.variables.used, "variables")
                unused = Mistake("unused-variable", f"nothing uses the variable {shown(name)}", hint)
                self.checker.report(place, unused, "warning")

    def report_clash(self, name: str, place: Place) -> None:
        if self.block and name in self.entries and (span := key_place(self.block, name).span):
            where = f"the variable on line {span.line}"
        else:
            where = "a variable"
        self.checker.error(place, "name-clash", f"the step {shown(name)} has the name of {where}", "rename one of them")

    def secrets(self, more: Collection[str]) -> Secrets:
        values = {name: value.text for name, value in self.variables.used.items() if value and not value.missing}
        return Secrets([*more, *(value for name, value in values.items() if is_secret_name(name))])


def _lone_name(text: str) -> str | None:
    found = re.fullmatch(r"\$([\w.-]+)|\$\{(\w[\w. -]*)\}", text)
    return (found[1] or found[2]) if found else None
