"""Takes a `line_pattern` apart far enough to name its columns. The engine's RE2 runs it, in linear time."""

import re
from typing import NamedTuple

from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown

_EXAMPLE = r"(?P<level>\w+) (?P<message>.*)"
_TOKEN = re.compile(
    r"(?P<unsupported>\(\?(?:<?[=!]|P=|>)|\\[1-9k]|[*+?}]\+)"
    r"|\\Q.*?(?:\\E|\Z)|\\[pPx]\{[^}]*\}|\\."
    r"|\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]\\])*+\]"
    r"|\(\?P?<(?P<name>[^>]*)>|\(\?|(?P<unnamed>\()|.",
    re.DOTALL,
)


class LinePattern(NamedTuple):
    """A pattern whose only capturing groups are the columns, in the order of `names`."""

    regex: str
    names: tuple[str, ...]


def parse_line_pattern(pattern: str) -> LinePattern:
    pieces, names, depth = [], list[str](), 0
    for token in _TOKEN.finditer(pattern.rstrip("\r\n")):
        if token["unsupported"]:
            hint = "the syntax is RE2's, which has no lookaround, backreferences or possessive repeats"
            raise _bad_pattern(f"the pattern has {shown(token[0])}", hint)
        depth += token[0].startswith("(") - (token[0] == ")")
        if depth < 0 or token[0] in ("[", "\\"):
            raise _bad_pattern(f"the pattern has a lone {token[0]}", "escape a symbol with a backslash")
        if (name := token["name"]) is None:
            pieces.append("(?:" if token["unnamed"] else token[0])
            continue
        if not name.strip() or name in names:
            raise _bad_pattern(f"the pattern cannot name a group {shown(name)}", "give each group a name of its own")
        names.append(name)
        pieces.append("(")
    if depth:
        raise _bad_pattern("the pattern has a lone (", "escape a symbol with a backslash")
    if not names:
        raise _bad_pattern("the pattern has no named group", f"name one for each column, as in {_EXAMPLE}")
    return LinePattern("".join(pieces), tuple(names))


def checked_line_pattern(pattern: str) -> str:
    parse_line_pattern(pattern)
    return pattern


def _bad_pattern(message: str, hint: str) -> Mistake:
    return Mistake("bad-value", message, hint, argument="line_pattern")
