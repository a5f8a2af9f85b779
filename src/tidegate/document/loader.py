"""Reads a YAML or JSON file into a tree of nodes."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

import yaml

from tidegate.document.diagnostic import Diagnostic, Mistake, Span
from tidegate.document.nodes import Document, Mapping, Node, Place, Scalar, Sequence
from tidegate.document.wording import shown

_USUAL_BYTES = 1 << 16
MAX_BYTES = 10_000_000
MAX_DEPTH = 100
MAX_NODES = 1_000_000

_LINE_BREAK = re.compile("\r\n|[\r\n\x85\u2028\u2029]")
_JSON_ESCAPE = re.compile(r"\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|\\.")


class _Refusal(Exception):
    """A mistake after which the rest of the file cannot be read."""

    def __init__(self, rule: str, message: str, hint: str, line: int = 1, column: int = 1) -> None:
        self.mistake = Mistake(rule, message, hint)
        self.line = line
        self.column = column


def load_document(file: str, local_path: str | None = None) -> Document:
    """`local_path` is where the bytes are, if not at the name that messages should give."""
    try:
        return parse_document(file, _read(local_path or file))
    except _Refusal as refusal:
        return _refused(refusal, file, ())


def parse_document(file: str, text: str) -> Document:
    lines = tuple(_LINE_BREAK.split(text))
    try:
        if file.lower().endswith(".json"):
            text = _json_as_yaml(text)
        builder = _TreeBuilder(file, lines)
        root = builder.build(text)
    except _Refusal as refusal:
        return _refused(refusal, file, lines)
    return Document(root, Place("", root.span, lines), builder.diagnostics)


def load_text(file: str) -> Document:
    """A file of code as one value, so that a mistake can point into it."""
    try:
        return text_document(file, _read(file))
    except _Refusal as refusal:
        return _refused(refusal, file, ())


def text_document(file: str, text: str) -> Document:
    """The same for a file's text that is at hand."""
    if not (text := re.sub("\r\n?", "\n", text.removeprefix("\ufeff"))).strip():
        return _refused(_empty(), file, ())
    lines = tuple(text.split("\n"))
    span = Span(file, 1, 1, len(lines), len(lines[-1]) + 1)
    return Document(Scalar(text, span), Place("", span, lines), [])


def _refused(refusal: _Refusal, file: str, lines: tuple[str, ...]) -> Document:
    place = Place("", Span(file, refusal.line, refusal.column, refusal.line, refusal.column + 1), lines)
    return Document(None, place, [place.report(refusal.mistake)])


def _read(file: str) -> str:
    try:
        with open(file, "rb") as stream:
            # A read sets aside room for all that it may get, which shows with a thousand small files.
            content = stream.read(_USUAL_BYTES)
            if len(content) == _USUAL_BYTES:
                content += stream.read(MAX_BYTES)
        if len(content) > MAX_BYTES:
            raise _Refusal("too-large", "the file is larger than 10 MB", "split it into several files")
        text = content.decode("utf-8-sig")
    except OSError as error:
        raise _Refusal("unreadable", f"cannot read the file: {error.strerror}", "check the path") from None
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise _Refusal("encoding", "the file is not UTF-8", "save it in the UTF-8 encoding", line) from None
    if not text.strip():
        raise _empty()
    return text


def _empty() -> _Refusal:
    return _Refusal("empty-file", "the file is empty", "restore it, or write its content")


def _json_as_yaml(text: str) -> str:
    """JSON is YAML, except that YAML has no surrogate pairs. The JSON parser words JSON's errors better."""
    try:
        json.loads(text, parse_int=str)
    except json.JSONDecodeError as error:
        hint = "JSON allows no comments, no single quotes and no comma after the last item"
        raise _Refusal("syntax", f"invalid JSON: {error.msg}", hint, error.lineno, error.colno) from None
    except RecursionError:
        raise _too_deep(1, 1) from None

    def as_yaml(escape: re.Match[str]) -> str:
        return escape[0] if len(escape[0]) == 2 else "\\U{:08x}".format(ord(json.loads(f'"{escape[0]}"')))

    return _JSON_ESCAPE.sub(as_yaml, text)


def _too_deep(line: int, column: int) -> _Refusal:
    return _Refusal("too-deep", f"values are nested more than {MAX_DEPTH} deep", "flatten them", line, column)


@dataclass
class _Open:
    """A list or mapping whose end has not been read yet."""

    start: Any
    children: list[Node] = field(default_factory=list)
    size: int = 1
    depth: int = 1


class _TreeBuilder:
    """Builds from parser events, so that limits apply before deep nesting or aliases cost anything."""

    def __init__(self, file: str, lines: tuple[str, ...]) -> None:
        self.file = file
        self.lines = lines
        self.diagnostics: list[Diagnostic] = []
        self.stack = [_Open(None)]
        self.anchors: dict[str, tuple[Node, int, int]] = {}
        self.size = 0

    def build(self, text: str) -> Node:
        try:
            for event in yaml.parse(text, Loader=yaml.CSafeLoader):
                self._take(event)
        except yaml.MarkedYAMLError as error:
            raise self._syntax_error(error) from None
        except yaml.reader.ReaderError as error:
            line = text.encode().count(b"\n", 0, error.position) + 1
            raise _Refusal("syntax", f"invalid YAML: {error.reason}", "remove the character", line) from None
        documents = [node for node in self.stack[0].children if not (isinstance(node, Scalar) and node.is_null)]
        if not documents:
            raise _Refusal("empty-file", "the file holds only comments", "write its content")
        if len(documents) > 1 and (span := documents[1].span):
            raise _Refusal("syntax", "a second YAML document starts here", "remove the '---'", span.line)
        return documents[0]

    def _take(self, event: Any) -> None:
        line, column = event.start_mark.line + 1, event.start_mark.column + 1
        if isinstance(event, yaml.ScalarEvent):
            is_null = not event.style and event.value in ("", "~", "null")
            self._add(Scalar(event.value, self._span(event, event), is_null, not event.style), 1, 0, event.anchor)
            self.size += 1
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                hint = "quote a value that starts with '*', or define the anchor above"
                raise _Refusal("syntax", f"no anchor named {shown(event.anchor or '')}", hint, line, column)
            node, size, depth = self.anchors[event.anchor]
            if len(self.stack) - 1 + depth > MAX_DEPTH:
                raise _too_deep(line, column)
            self._add(node, size, depth, None)
            self.size += size
        elif isinstance(event, yaml.CollectionStartEvent):
            if len(self.stack) > MAX_DEPTH:
                raise _too_deep(line, column)
            self.stack.append(_Open(event))
            self.size += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            done = self.stack.pop()
            span = self._span(done.start, event)
            is_list = isinstance(event, yaml.SequenceEndEvent)
            node = Sequence(done.children, span) if is_list else self._mapping(done.children, span)
            self._add(node, done.size, done.depth, done.start.anchor)
        if self.size > MAX_NODES:
            message = "the file holds more than a million values once aliases are expanded"
            raise _Refusal("too-large", message, "use fewer nested aliases", line, column)

    def _add(self, node: Node, size: int, depth: int, anchor: str | None) -> None:
        self.stack[-1].children.append(node)
        self.stack[-1].size += size
        self.stack[-1].depth = max(self.stack[-1].depth, depth + 1)
        if anchor:
            self.anchors[anchor] = (node, size, depth)

    def _span(self, first: Any, last: Any) -> Span:
        start, end = first.start_mark, last.end_mark
        return Span(self.file, start.line + 1, start.column + 1, end.line + 1, end.column + 1)

    def _mapping(self, children: list[Node], span: Span) -> Mapping:
        entries: dict[str, tuple[Scalar, Node]] = {}
        for key, value in zip(children[::2], children[1::2], strict=True):
            if not isinstance(key, Scalar):
                self._report(key, "syntax", "a key must be plain text", "quote a value that starts with '{'")
            elif key.text in entries and key.span and (first := entries[key.text][0].span):
                message = f"the key {shown(key.text)} is on line {first.line} and again on line {key.span.line}"
                self._report(key, "repeated-key", message, "keep one, or merge the two")
            else:
                entries[key.text] = (key, value)
        if "<<" in entries:
            _, bases = entries.pop("<<")
            for base in bases.items if isinstance(bases, Sequence) else [bases]:
                if isinstance(base, Mapping):
                    entries = base.entries | entries
                else:
                    self._report(base, "syntax", "'<<' merges mappings only", "write it as '<<: *anchor'")
        return Mapping(entries, span)

    def _report(self, node: Node, rule: str, message: str, hint: str) -> None:
        self.diagnostics.append(Place("", node.span, self.lines).report(Mistake(rule, message, hint)))

    def _syntax_error(self, error: yaml.MarkedYAMLError) -> _Refusal:
        mark = error.problem_mark
        number, column = (min(mark.line + 1, len(self.lines)), mark.column + 1) if mark else (1, 1)
        if "nesting depth" in (error.problem or ""):
            return _too_deep(number, column)
        line = self.lines[number - 1]
        if any("\xa0" in text for text in self.lines[max(number - 2, 0) : number]):
            hint = "replace the no-break space on or above this line with a plain space"
        elif "\t" in line[: len(line) - len(line.lstrip())]:
            hint = "indent with spaces, not tabs"
        elif self.lines[0].startswith("```"):
            hint = "remove the ``` code fence around the file"
        elif "${" in line.partition("[")[2] or "${" in line.partition("{")[2]:
            hint = 'quote a variable inside brackets: ["${name}"]'
        else:
            hint = "check the indentation, and quote a value that holds ': ' or starts with a symbol"
        message = " ".join(filter(None, ["invalid YAML:", error.problem, error.context]))
        return _Refusal("syntax", message, hint, number, column)
