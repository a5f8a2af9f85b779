"""Variables in a step file, where a name may also stand for an earlier step."""

import re
from collections.abc import Collection, Mapping

from tidegate.document.checker import Checker, Entry, key_place
from tidegate.document.diagnostic import Mistake, Severity
from tidegate.document.nodes import Node, Place, Scalar
from tidegate.document.substitution import Substitution, Unresolved
from tidegate.document.variables import Expansion, Reference, Syntax, Variables, is_optional
from tidegate.document.wording import nearest, shown, suggestion
from tidegate.formats.registry import format_named_by
from tidegate.plan.paths import is_glob
from tidegate.steps.for_each import MARKS, ItemValue, has_marks, with_values


class StepSubstitution(Substitution):
    """A `Substitution` that also knows the names of the steps."""

    def __init__(
        self,
        checker: Checker,
        block: Entry | None,
        overrides: Mapping[str, str],
        environment: Mapping[str, str | None],
        step_names: Collection[str],
        missing: Severity,
        has_items: bool = False,
    ) -> None:
        outside = {name: value for name, value in environment.items() if name not in step_names}
        super().__init__(checker, block, {**overrides, **MARKS} if has_items else overrides, outside, missing)
        self.has_items = has_items
        # With a `for_each`: the item to compile for, or else the path of the items' files if they are files.
        self.item: ItemValue | None = None
        self.pattern = ""
        self.step_names = step_names
        # The steps so far, each with its output file if it has one.
        self.earlier: dict[str, str | None] = {}

    def expand(self, node: Scalar, syntax: Syntax, place: Place, is_data_path: bool = False) -> str:
        """With no item, SQL keeps its references, and the path of data becomes a glob. Other values are unknown."""
        text = super().expand(node, syntax, place)
        if not (self.has_items and has_marks(text)):
            return text
        if self.item:
            return with_values(text, self.item.variables, syntax, self.item.is_file)
        if syntax != "text":
            shown_as = {"item": self.pattern or "${item}", "item_stem": "${item_stem}"}
            return with_values(text, shown_as, syntax, bool(self.pattern))
        if is_data_path and is_glob(self.pattern) and format_named_by(self.pattern):
            return with_values(text, {"item": self.pattern, "item_stem": "*"}, syntax)
        raise Unresolved

    def may_be_empty(self, node: Node) -> bool:
        """Whether a value is only a variable that the file declares as `${name:-}`."""
        name = _lone_name(node.text.strip()) if isinstance(node, Scalar) else None
        return is_optional(self.variables.declared.get(name or "", ""))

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

    def expansion(self, text: str, syntax: Syntax) -> Expansion:
        known = self.variables
        expansion = known.expand(text, syntax)
        if not any(reference.name in self.earlier for reference in expansion.missing):
            return expansion
        paths = {name: path for name, path in self.earlier.items() if path}
        return Variables(known.environment | paths, known.declared, known.overrides).expand(text, syntax)

    def report_missing(self, reference: Reference, place: Place) -> None:
        if reference.name not in self.step_names:
            super().report_missing(reference, place)
            return
        problem = "has none" if reference.name in self.earlier else "comes later"
        message = f"{shown(reference.written)} stands for the output of a step that {problem}"
        hint = "give an earlier step an output, or use it as an input"
        self.checker.report(place, Mistake("unknown-step", message, hint, word=reference.written))

    def report_clash(self, name: str, place: Place) -> None:
        if self.block and name in self.entries and (span := key_place(self.block, name).span):
            where = f"the variable on line {span.line}"
        else:
            where = "a variable"
        self.checker.error(place, "name-clash", f"the step {shown(name)} has the name of {where}", "rename one of them")


def _lone_name(text: str) -> str | None:
    found = re.fullmatch(r"\$([\w.-]+)|\$\{(\w[\w. -]*)\}", text)
    return (found[1] or found[2]) if found else None
