"""A document as a tree whose values keep their position and the text that was typed."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tidegate.document.diagnostic import Diagnostic, Mistake, Severity, Span


@dataclass(frozen=True)
class Scalar:
    text: str
    span: Span | None = None
    is_null: bool = False
    is_unquoted: bool = False
    # Its own place, if it has been put into a document that is made of several files.
    home: "Place | None" = field(default=None, repr=False, compare=False)


@dataclass(frozen=True)
class Sequence:
    items: "list[Node]" = field(default_factory=list)
    span: Span | None = None
    home: "Place | None" = field(default=None, repr=False, compare=False)


@dataclass(frozen=True)
class Mapping:
    entries: "dict[str, tuple[Scalar, Node]]" = field(default_factory=dict)
    span: Span | None = None
    home: "Place | None" = field(default=None, repr=False, compare=False)


Node = Scalar | Sequence | Mapping


def is_empty(node: Node) -> bool:
    return isinstance(node, Scalar) and (node.is_null or not node.text)


def as_plain(node: Node) -> object:
    """A document as JSON data, for formats in which 1 and "1" differ."""
    if isinstance(node, Mapping):
        return {key: as_plain(value) for key, (_, value) in node.entries.items()}
    if isinstance(node, Sequence):
        return [as_plain(item) for item in node.items]
    if node.is_unquoted and re.fullmatch(r"true|false|-?(0|[1-9][0-9]{0,400})(\.[0-9]+)?([eE][+-]?[0-9]+)?", node.text):
        return json.loads(node.text)
    return None if node.is_null else node.text


def node_from(value: object, place: "Place | None" = None) -> Node:
    """The tree for a value that no file spells, such as an argument from Python. All of it stands at `place`."""
    span = place.span if place else None
    if isinstance(value, dict):
        entries = {
            str(key): (Scalar(str(key), span, home=place), node_from(item, place)) for key, item in value.items()
        }
        return Mapping(entries, span, place)
    if isinstance(value, list | tuple):
        return Sequence([node_from(item, place) for item in value], span, place)
    if isinstance(value, bool):
        return Scalar(str(value).lower(), span, home=place)
    return Scalar("" if value is None else str(value), span, is_null=value is None, home=place)


class MacroCall(NamedTuple):
    """A call in SQL, with the text that has taken its place."""

    name: str
    line: int
    text: str


@dataclass(frozen=True)
class Place:
    """Where a value stands: its path, such as `steps[1].args.keys`, and its stretch of the file."""

    path: str = ""
    span: Span | None = None
    lines: tuple[str, ...] = field(default=(), repr=False, compare=False)
    # A word that only a macro has brought into SQL is shown at the call.
    macro_calls: tuple[MacroCall, ...] = field(default=(), repr=False, compare=False)

    def key(self, name: str, node: Node) -> "Place":
        return node.home or Place(f"{self.path}.{name}" if self.path else name, node.span, self.lines)

    def item(self, index: int, node: Node) -> "Place":
        return node.home or Place(f"{self.path}[{index}]", node.span, self.lines)

    def at(self, node: Node) -> "Place":
        return node.home or Place(self.path, node.span, self.lines)

    def narrowed_to(self, word: str, first_line: int = 1) -> "Place":
        """The first place in this one where a word stands, from a line on. All of it, if there is none."""
        return Place(self.path, self._span_of(word, first_line), self.lines)

    def report(self, mistake: Mistake, severity: Severity = "error") -> Diagnostic:
        span = self._span_of(mistake.word, mistake.line)
        line = self.lines[span.line - 1] if span and span.line <= len(self.lines) else ""
        return Diagnostic(severity, mistake.rule, mistake.message, mistake.hint, span, self.path, line, mistake.summary)

    def _span_of(self, word: str, first_line: int) -> Span | None:
        if not word:
            return self.span
        calls = (call for call in self.macro_calls if call.line >= first_line and _whole_word(word).search(call.text))
        at_calls = (self._find(call.name, call.line) for call in calls)
        return self._find(word, first_line) or next(at_calls, None) or self.span

    def _find(self, word: str, first_line: int) -> Span | None:
        if not (span := self.span):
            return None
        whole_word = _whole_word(word)
        for number in range(max(span.line, first_line), min(span.end_line, len(self.lines)) + 1):
            line = self.lines[number - 1]
            start = span.column - 1 if number == span.line else 0
            end = span.end_column - 1 if number == span.end_line else len(line)
            if found := whole_word.search(line, start, end):
                return Span(span.file, number, found.start() + 1, number, found.end() + 1)
        return None


def _whole_word(word: str) -> re.Pattern[str]:
    return re.compile(rf"(?<!\w){re.escape(word)}(?!\w)")


class Document(NamedTuple):
    root: Node | None
    place: Place
    diagnostics: list[Diagnostic]
    # A project brings its code with it, by `code_ref`. Each is one value, or has no root if it cannot be used.
    code: "dict[str, Document] | None" = None
    # A project's last step: from the compiled plan and its diagnostics to those with what a spec cannot say.
    finish: Callable[[Any, list[Diagnostic]], tuple[Any, list[Diagnostic]]] | None = None
    # The files that a project was assembled from.
    files: tuple[str, ...] = ()
    # What is wrong with the files of a project's unit tests.
    test_diagnostics: tuple[Diagnostic, ...] = ()
    # The variables that chose those files.
    path_variables: tuple[str, ...] = ()
