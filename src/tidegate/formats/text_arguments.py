"""Checks the arguments that say how text is cut into cells."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import counted, shown
from tidegate.formats.options import WHITESPACE

_MAX_WIDTH = 1_000_000
_NO_USE_BESIDE = {
    "line_pattern": ("delimiter", "quotechar", "escapechar", "widths", "names", "header_rows", "skip_units"),
    "widths": ("delimiter", "quotechar", "escapechar"),
    "names": ("header_rows", "skip_units"),
}


def checked_delimiter(text: str) -> str:
    """The separator, in which a tab or a control character may be written as `\\t` or `\\x01`."""
    if text.lower() in ("tab", WHITESPACE):
        return "\t" if text.lower() == "tab" else WHITESPACE
    delimiter = re.sub(r"\\t|\\x([01][\da-fA-F])", lambda found: chr(int(found[1] or "9", 16)), text)
    if re.search(r"[\r\n\0]", delimiter):
        raise Mistake("bad-value", f"{shown(text)} cannot separate cells", "for a tab, write 'tab'")
    if re.search(r"\\s|^(?i:spaces?)$", delimiter):
        hint = f"write {WHITESPACE} for any run of spaces and tabs, or ' ' for each single space"
        raise Mistake("bad-value", f"a delimiter is plain text, and {shown(text)} would be looked for as it is", hint)
    return delimiter


def checked_width(text: str) -> str:
    if not re.fullmatch(r"[0-9]{1,7}", text) or not 0 < int(text) <= _MAX_WIDTH:
        hint = f"give each column's number of characters, from 1 to {_MAX_WIDTH:,}, as in [2, 10, 8]"
        raise Mistake("bad-value", f"expected a width, found {shown(text)}", hint)
    return str(int(text))


def displaced_by(own: Mapping[str, Any]) -> set[str]:
    """The shared arguments that do not hold for a file, since its own settings give it another layout."""
    displaced = {other for name, others in _NO_USE_BESIDE.items() if name in own for other in others}
    if own.keys() & {"delimiter", "widths"}:
        displaced |= {"widths", "line_pattern"}
    if own.get("header") or "header_rows" in own:
        displaced.add("names")
    if own.keys() & {"names", "line_pattern"}:
        displaced.add("header")
    if "widths" in displaced and "widths" not in own:
        displaced.add("width_unit")
    return displaced - own.keys()


def with_own_settings(shared: Mapping[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    displaced = displaced_by(own)
    return {name: value for name, value in shared.items() if name not in displaced} | dict(own)


def conflicting_arguments(given: Mapping[str, Any]) -> Iterator[Mistake]:
    """A mistake for each of these reading arguments that does not go with the others."""
    for name, others in _NO_USE_BESIDE.items():
        for other in others:
            if name in given and other in given:
                message = f"{other} has no effect beside {name}"
                yield Mistake("unused-argument", message, "keep one of them", argument=other)
    names, widths = given.get("names", ()), given.get("widths", ())
    if "width_unit" in given and not (widths or "file_settings" in given or "path" in given):
        yield Mistake(
            "unused-argument", "width_unit has no effect without widths", "leave it out", argument="width_unit"
        )
    if given.get("header") and (names or "line_pattern" in given):
        message = f"{'names' if names else 'line_pattern'} is for a file with no header"
        yield Mistake("bad-value", message, "to leave a header out, use skip_rows: 1 in its place", argument="header")
    if len(set(names)) < len(names):
        repeated = next(name for index, name in enumerate(names) if name in names[:index])
        yield Mistake(
            "bad-value", f"{shown(repeated)} is given twice", "give each column its own name", argument="names"
        )
    if names and widths and len(names) != len(widths):
        message = f"there are {counted(len(names), 'name')} for {counted(len(widths), 'width')}"
        yield Mistake("bad-value", message, "give one name for each width", argument="names")
    if (escape := given.get("escapechar")) and escape in (given.get("quotechar", '"'), given.get("delimiter")):
        hint = "leave it out: a doubled quote needs no setting"
        yield Mistake("bad-value", f"{shown(escape)} is the quote or the delimiter", hint, argument="escapechar")
