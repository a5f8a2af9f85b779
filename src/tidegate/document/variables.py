"""`$name`, `${name}` and `${name:-default}`: substituted once, on the text as it was typed."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Literal, NamedTuple

from tidegate.document.diagnostic import Mistake

# "sql" is for the dialects in whose quotes a backslash is plain text.
Syntax = Literal["text", "sql", "mysql", "bigquery", "filter"]

MAX_DEPTH = 100
MAX_LENGTH = 10_000_000

_NAME = r"[^\W\d]\w*"
_TOKEN = re.compile(rf"\$\$|\$(?P<bare>{_NAME})|\$\{{(?P<braced>\w[\w. -]*?)(?P<end>\}}|:-)|(?P<bad>\$\{{)|\}}")
_QUOTE_OR_COMMENT = re.compile(r"(?<!\w)[eE]'|['\"`]|--|/\*")
_OWN_OPENERS = {
    "mysql": re.compile(r"['\"`#]|--(?=\s)|/\*"),
    "bigquery": re.compile(r"(?<!\w)[rR]['\"]|['\"`#]|--|/\*"),
}
_CLOSER = {"--": "\n", "#": "\n", "/*": "*/", "e'": "'", "r'": "'", 'r"': '"'}
# By syntax: the quotes in which a backslash escapes.
_WITH_ESCAPES = {"mysql": ("'", '"'), "bigquery": ("'", '"', "`")}


class Reference(NamedTuple):
    name: str
    written: str
    default: "list[str | Reference] | None" = None


class Expansion(NamedTuple):
    text: str
    missing: tuple[Reference, ...] = ()


def sql_syntax(dialect: str | None) -> Syntax:
    if dialect == "mysql":
        return "mysql"
    return "bigquery" if dialect == "bigquery" else "sql"


def parse(text: str) -> list[str | Reference]:
    parts: list[str | Reference] = []
    outer: list[tuple[re.Match[str], list[str | Reference]]] = []
    position = 0
    for token in _TOKEN.finditer(text):
        parts.append(text[position : token.start()])
        position = token.end()
        if token["bad"] or len(outer) > MAX_DEPTH:
            raise _malformed()
        if token["end"] == ":-":
            outer.append((token, parts))
            parts = []
        elif name := token["bare"] or token["braced"]:
            parts.append(Reference(name, token[0]))
        elif token[0] == "}" and outer:
            default = parts
            opening, parts = outer.pop()
            parts.append(Reference(opening["braced"], text[opening.start() : token.end()], default))
        else:
            parts.append(token[0][0])
    if outer:
        raise _malformed()
    return [part for part in [*parts, text[position:]] if part != ""]


def is_optional(text: str) -> bool:
    """Whether the text is only `${name:-}`, by which its author allows it to be empty."""
    return bool(re.fullmatch(r"\$\{[^{}]+:-\}", text.strip()))


def empty_value(name: str) -> Mistake:
    """For a setting that, if it were taken as left out, would widen what is read or weaken what is checked."""
    hint = f"give it a value, or leave {name} out; write a variable that may be empty as ${{name:-}}"
    return Mistake("bad-value", f"'{name}' is empty", hint)


def _malformed() -> Mistake:
    return Mistake(
        "bad-variable",
        "'${' starts no complete variable",
        "write ${name} or ${name:-default}, or $$ for a dollar sign",
        word="${",
    )


class Variables:
    """Looks a name up in the overrides, then the file's `variables:`, then the environment.

    Only the file's own values are expanded further: a `$` that comes from outside is data.
    A name that the environment maps to None is known, but its value is withheld.
    """

    def __init__(
        self,
        environment: Mapping[str, str | None],
        declared: Mapping[str, str],
        overrides: Mapping[str, str],
        literals: Collection[str] = (),
    ) -> None:
        """The values of `literals` never become code: outside quotes, they get their own."""
        self.literals = literals
        self.environment = dict(environment)
        self.declared = declared
        self.overrides = overrides
        self.used: dict[str, Expansion | None] = {}
        self._in_defaults: set[str] = set()
        self._resolving: list[str] = []

    @property
    def named(self) -> set[str]:
        """The variables that were used, and those in a default that was not needed."""
        return self.used.keys() | self._in_defaults

    def knows(self, name: str) -> bool:
        return name in self.overrides or name in self.declared or name in self.environment

    def expand(self, text: str, syntax: Syntax = "text") -> Expansion:
        return self._join(parse(text), syntax) if "$" in text else Expansion(text)

    def value(self, name: str) -> Expansion | None:
        if self._resolving[-1:] == [name]:
            return self._from_environment(name)
        if name in self._resolving:
            cycle = " -> ".join([*self._resolving[self._resolving.index(name) :], name])
            raise Mistake("variable-cycle", f"variables form a cycle: {cycle}", "give one a value of its own")
        if name not in self.used:
            self.used[name] = self._resolve(name)
        return self.used[name]

    def empty_references(self, text: str) -> list[Reference]:
        """The references with no default that give no text, also those within the file's own variables."""
        found, followed, pending = [], set(), parse(text)
        while pending:
            if isinstance(part := pending.pop(0), str):
                continue
            value = self.value(part.name)
            if part.default is not None and _is_blank(value):
                pending += part.default
                continue
            if value and not value.text:
                found.append(part)
            if part.name in self.declared and part.name not in self.overrides and part.name not in followed:
                followed.add(part.name)
                pending += parse(self.declared[part.name])
        return found

    def _from_environment(self, name: str) -> Expansion | None:
        value = self.environment.get(name)
        return None if value is None else Expansion(value)

    def _resolve(self, name: str) -> Expansion | None:
        if name in self.overrides:
            return Expansion(self.overrides[name])
        if name not in self.declared:
            return self._from_environment(name)
        if len(self._resolving) >= MAX_DEPTH:
            raise Mistake("too-deep", f"variables refer to variables over {MAX_DEPTH} deep", "flatten them")
        self._resolving.append(name)
        try:
            return self.expand(self.declared[name])
        finally:
            self._resolving.pop()

    def _join(self, parts: list[str | Reference], syntax: Syntax) -> Expansion:
        pieces: list[str] = []
        missing: dict[str, Reference] = {}
        length = 0
        opener = ""
        for part in parts:
            if isinstance(part, str):
                piece = part
            else:
                value = self.value(part.name)
                self._in_defaults.update(_names_in(part.default or []))
                if part.default is not None and _is_blank(value):
                    value = self._join(part.default, "text")
                value = value or Expansion(part.written, (part,))
                missing |= {reference.name: reference for reference in value.missing}
                piece = _kept_inside(opener, value.text, syntax)
                if syntax != "text" and not opener and part.name in self.literals:
                    # The space keeps a letter before it from starting an escape string.
                    piece = " '{}' ".format(_kept_inside("'", value.text, syntax))
                if syntax != "text" and not opener and piece.startswith("-") and "".join(pieces[-1:]).endswith("-"):
                    # Two minus signs would start a comment.
                    piece = f" {piece}"
            if syntax != "text" and (isinstance(part, str) or not opener):
                opener = _opener_after(piece, opener, syntax)
            pieces.append(piece)
            length += len(piece)
            if length > MAX_LENGTH:
                raise Mistake("too-large", "variables expand to more than 10 MB", "use fewer of them")
        return Expansion("".join(pieces), tuple(missing.values()))


def _names_in(parts: list[str | Reference]) -> Iterator[str]:
    for part in parts:
        if isinstance(part, Reference):
            yield part.name
            yield from _names_in(part.default or [])


def _is_blank(value: Expansion | None) -> bool:
    """Whether a default takes its place."""
    return value is None or bool(value.missing) or not value.text


def _opener_after(text: str, opener: str, syntax: Syntax) -> str:
    """The quote or comment that is open at the end of `text`, given the one open at its start."""
    position = 0
    while True:
        if opener:
            closer = re.escape(_CLOSER.get(opener, opener))
            body = r"(?:\\.|''|[^\\'])*+" if opener == "e'" else ".*?"
            if opener in _WITH_ESCAPES.get(syntax, ()):
                body = rf"(?:\\.|[^\\{opener}])*+"
            found = re.compile(body + closer, re.DOTALL).match(text, position)
        else:
            found = _OWN_OPENERS.get(syntax, _QUOTE_OR_COMMENT).search(text, position)
        if not found:
            return opener
        opener, position = "" if opener else found[0].lower(), found.end()


def _kept_inside(opener: str, value: str, syntax: Syntax) -> str:
    if opener in _WITH_ESCAPES.get(syntax, ()):
        return value.translate(str.maketrans({"\\": "\\\\", opener: f"\\{opener}", "\n": "\\n", "\r": "\\r"}))
    if opener in ("r'", 'r"'):
        if opener[1] in value or value.endswith("\\"):
            message = "a variable's value would end the raw string that it stands in"
            raise Mistake("bad-variable", message, "remove the r before the quotes")
        return value
    if opener == "e'":
        return value.replace("\\", "\\\\").replace("'", "''")
    if opener in ("--", "#", "/*"):
        return re.sub(r"[\r\n*]", " ", value)
    return value.replace(opener, opener * 2) if opener else value
