"""Keeps secrets out of everything that we print."""

import functools
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from tidegate.document.diagnostic import Diagnostic

if TYPE_CHECKING:
    from tidegate.document.secret_fragments import Fragments

_SECRET_NAME = (
    r"passw(?:or)?d|secret|token|credential|(?:api|access|private)_?key|(?<![a-z])(?:pass|pwd?|salt)(?![a-z])"
)
_URL_PASSWORD = re.compile(r"(://[^\s/:@]*:)[^\s/]+(?=@)")
_SECRET_PARAMETER = r"password|pwd|[?&][\w-]*(?:token|secret|(?:api|access)[_-]?key|signature)|[?&]sig"
_IN_URL = re.compile(rf"://[^:@/]*:(.+)@|(?:{_SECRET_PARAMETER})=([^&;\s]+)", re.IGNORECASE)
_ESCAPED_NAME = re.compile(r"[?&]((?=[\w-]*%)[\w%-]++)(?==)")
_VALUE = r""""(?:[^"\\]|\\.)*"?|'(?:[^']|'')*'?|[^\s,}]+"""
_ASSIGNED_SECRET = re.compile(
    rf"""((?:{_SECRET_NAME})(?:["']:\s*|:\s+))(?!\s|["']?\$|\*\*\*)(?:{_VALUE})""", re.IGNORECASE
)
# Hiding a value such as "1" would garble every message and protect nothing.
_SHORTEST_SECRET = 4
# Their messages are in the words of a database, a store or a reader.
_FOREIGN_RULES = ("sql-error", "s3-error", "read-failed", "bad-database", "spark")


def is_secret_name(name: str) -> bool:
    # PWD is the shell's working directory.
    return name not in ("PWD", "OLDPWD") and bool(re.search(_SECRET_NAME, name, re.IGNORECASE))


def passwords_in_url(url: str) -> list[str]:
    return [url[start:end] for start, end in password_spans(url)]


def password_spans(url: str) -> list[tuple[int, int]]:
    # Drivers decode a parameter's name. The padding keeps each value where it is.
    plain = _ESCAPED_NAME.sub(lambda name: f"&{_decoded(name[1])}".rjust(len(name[0]), "&"), url)
    # No user's password follows a line's last @, and looking for one after each :// would take quadratic time.
    lines = (line.rpartition("@") for line in plain.split("\n"))
    plain = "\n".join(start + mark + rest.replace("://", "///") for start, mark, rest in lines)
    return [found.span(1 if found[1] else 2) for found in _IN_URL.finditer(plain)]


def _decoded(name: str) -> str:
    return re.sub(r"%([0-9a-fA-F]{2})", lambda escape: chr(int(escape[1], 16)), name)


def _spellings(value: str) -> set[str]:
    escaped = (value.replace("\\", "\\\\").replace(mark, f"\\{mark}") for mark in "'\"")
    return {value, *escaped, value.replace("'", "''"), value.replace('"', '""'), repr(value)[1:-1]}


class Secrets:
    """The secret values of one pipeline or command, and the ways to hide them."""

    def __init__(self, values: Iterable[str] = ()) -> None:
        self._values = {value for value in values if len(value) >= _SHORTEST_SECRET}
        spellings = {spelling for value in self._values for spelling in _spellings(value)}
        self._spellings = sorted(spellings, key=len, reverse=True)

    def including(self, values: Iterable[str]) -> "Secrets":
        return Secrets([*self._values, *values])

    def hide(self, text: str) -> str:
        """Hide whole secrets. This is for names, paths and code, which reach us uncut and must otherwise stay exact."""
        for spelling in self._spellings:
            text = text.replace(spelling, "***")
        return _URL_PASSWORD.sub(r"\1***", text)

    def hide_in_message(self, text: str, is_foreign: bool = False) -> str:
        """Also hide what is left of a secret that was cut, quoted, escaped or re-cased, by us or by a database."""
        if self._spellings:
            text = self._fragments.hide(text, is_foreign)
        return self.hide(text)

    @functools.cached_property
    def _fragments(self) -> "Fragments":
        from tidegate.document.secret_fragments import Fragments

        # A password that has no value yet stands here as its reference, and messages must be able to name that.
        return Fragments(value for value in self._values if not re.fullmatch(r"\$\{\w+\}", value))

    def hide_within(self, value: Any) -> Any:
        """Hide the secrets in every text of a JSON value."""
        if isinstance(value, dict):
            return {key: self.hide_within(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.hide_within(item) for item in value]
        return self.hide(value) if isinstance(value, str) else value

    def hide_in(self, diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
        return [
            diagnostic._replace(
                message=self.hide_in_message(diagnostic.message, diagnostic.rule in _FOREIGN_RULES),
                hint=self.hide_in_message(diagnostic.hint),
                summary=self.hide_in_message(diagnostic.summary),
                source_line=_ASSIGNED_SECRET.sub(r"\1***", self.hide(diagnostic.source_line)),
            )
            for diagnostic in diagnostics
        ]
