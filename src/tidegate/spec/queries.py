"""A code file's SQL as DuckDB parses it, with the way back from each node to its place in the file."""

import contextlib
import functools
import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from tidegate.document.diagnostic import Diagnostic, Mistake, Severity, Span
from tidegate.document.nodes import Place
from tidegate.engine.session import Session
from tidegate.plan.loads import Code
from tidegate.sql import tree
from tidegate.sql.analysis.facts import QueryFacts, analyse
from tidegate.sql.analysis.shapes import Shape, Untraceable
from tidegate.sql.text import embeddable

_WORD = re.compile(r"""("[^"\n]*")+|('[^'\n]*')+|\d[\d.]*|\w+|\S""")
_NAMED = ("COLUMN_REF", "VALUE_CONSTANT", "STAR", "BASE_TABLE", "TABLE_FUNCTION")
_lock = threading.Lock()


@functools.cache
def _session() -> Session:
    return Session(threads=1)


@contextlib.contextmanager
def _parser() -> Iterator[Session]:
    """Lends the engine that only parses. A spec is compiled before its run has one, so the process keeps this one."""
    with _lock:
        yield _session()


def parsed(text: str) -> tree.Tree:
    """All that the parser says of a text: its `statements`, or an `error`."""
    return all_parsed([text])[0]


def all_parsed(texts: Sequence[str]) -> list[tree.Tree]:
    """The same for many texts, in a fraction of the time."""

    def document(text: str) -> tree.Tree:
        try:
            return tree.shared_document(parser, embeddable(text))
        except Mistake as mistake:
            return {"error": True, "error_type": "parser", "error_message": mistake.message}

    with _parser() as parser:
        return parser.analyses.batched(document, texts)


def facts_of(code: Code, inputs: Mapping[str, Shape]) -> QueryFacts | None:
    """None where the SQL is too deeply nested to analyse."""
    try:
        with _parser() as parser:
            return analyse(parser, embeddable(code.text), inputs)
    except Untraceable:
        return None


class Spot(NamedTuple):
    """A place in a code file."""

    code: Code
    # A part of the parse tree, an index in the text, or a pattern for a clause whose place the parser does not keep.
    at: Any

    def report(self, mistake: Mistake, severity: Severity = "error") -> Diagnostic:
        """Points at the first name or value there."""
        place, text = self.code.place, self.code.text
        start = self._start()
        if start is None or not place.span or not (found := _WORD.match(text, start)):
            return place.report(mistake, severity)
        word, line = found[0], text.count("\n", 0, start) + 1
        column = start - text.rfind("\n", 0, start)
        if line <= len(place.lines) and place.lines[line - 1].startswith(word, column - 1):
            span = Span(place.span.file, line, column, line, column + len(word))
            return Place(place.path, span, place.lines).report(mistake, severity)
        # Variables or another dialect have moved it.
        first_line = line if self.code.dialect == "duckdb" else 1
        return place.narrowed_to(word.strip('"'), first_line).report(
            Mistake(mistake.rule, mistake.message, mistake.hint), severity
        )

    def _start(self) -> int | None:
        if isinstance(self.at, int):
            return self.at
        if isinstance(self.at, re.Pattern):
            found = self.at.search(self.code.text)
            return found.end() if found else None
        offsets = [node["query_location"] for node in _outermost_words(self.at)]
        # The parser counts bytes.
        return len(self.code.text.encode()[: min(offsets)].decode(errors="ignore")) if offsets else None


def _outermost_words(root: Any) -> Iterator[tree.Tree]:
    """The names, values and calls in a tree. A call's own parts may stand before it, in a WINDOW clause."""
    pending = [root]
    while pending:
        node = pending.pop()
        if isinstance(node, list):
            pending += node
        elif isinstance(node, dict):
            is_call = "function_name" in node and not node.get("is_operator")
            if (is_call or node.get("type") in _NAMED) and tree.is_written(node):
                yield node
            else:
                pending += node.values()
