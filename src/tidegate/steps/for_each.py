"""Reads `for_each` at the top of a step file, and gives one item's values to `${item}` and `${item_stem}`."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from tidegate.document.checker import Entry
from tidegate.document.nodes import Scalar, Sequence
from tidegate.document.substitution import Substitution
from tidegate.document.variables import Syntax, Variables
from tidegate.document.wording import shown
from tidegate.formats.registry import names_data, stem_of
from tidegate.plan.paths import with_home

ITEM_NAMES = ("item", "item_stem")
# These stand for an item while the other variables are expanded. No value from outside can hold a NUL.
MARKS = {name: f"\0{name}\0" for name in ITEM_NAMES}


class ItemValue(NamedTuple):
    """One file, or one value of the list."""

    value: str
    is_file: bool

    @property
    def variables(self) -> dict[str, str]:
        # A listed value such as 1.10 has no extension.
        has_stem = self.is_file or names_data(self.value)
        return {"item": self.value, "item_stem": stem_of(self.value) if has_stem else self.value}


def has_marks(text: str) -> bool:
    return any(mark in text for mark in MARKS.values())


def with_values(text: str, values: Mapping[str, str], syntax: Syntax, are_literals: bool = False) -> str:
    """Replaces the marks last of all, so that a value stays inside its quotes whichever variable has brought them."""
    text = text.replace("$", "$$")
    for name, mark in MARKS.items():
        text = text.replace(mark, f"${{{name}}}")
    return Variables({}, {}, values, ITEM_NAMES if are_literals else ()).expand(text, syntax).text


def pattern_and_values(substitution: Substitution, entry: Entry) -> tuple[str, tuple[str, ...]]:
    """The path whose files are the items, or else the listed values. Neither, if a reason has been reported."""
    checker = substitution.checker
    is_list = isinstance(entry.node, Sequence)
    texts = []
    for part in checker.sequence(entry) if is_list else [entry]:
        text = substitution.known_text(Scalar(checker.text(part) or "", part.node.span), part.place)
        if substitution.variables.used.keys() & ITEM_NAMES:
            checker.error(part.place, "variable-cycle", "for_each cannot use its own item", "use it in the steps")
        if text is None:
            return "", ()
        texts.append(text)
    if not is_list and _is_list_variable(substitution, entry):
        is_list, texts = True, [text.strip() for text in texts[0].split(",")]
    repeated = [text for text, count in Counter(texts).items() if count > 1]
    if not (texts and all(texts)):
        message = "for_each has an empty value" if texts else "for_each has no values"
        checker.error(entry.place, "bad-value", message, 'write a glob, such as "drops/*.csv", or a list of values')
    elif repeated:
        checker.error(entry.place, "bad-value", f"for_each has {shown(repeated[0])} twice", "keep one")
    else:
        return ("", tuple(texts)) if is_list else (with_home(texts[0]), ())
    return "", ()


def _is_list_variable(substitution: Substitution, entry: Entry) -> bool:
    """Whether it is only a variable that the file declares as a list, for which `--var` takes commas."""
    found = isinstance(entry.node, Scalar) and re.fullmatch(r"\$\{?(\w+)\}?", entry.node.text.strip())
    declared = substitution.entries.get(found[1]) if found else None
    return declared is not None and isinstance(declared.node, Sequence)
