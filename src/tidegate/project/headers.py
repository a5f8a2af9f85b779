"""Splits a model's file into its header, which is YAML in a comment, and its SQL."""

import functools
import re
from collections.abc import Iterator
from typing import NamedTuple

from tidegate.document.diagnostic import Diagnostic, Mistake, Span
from tidegate.document.loader import parse_document
from tidegate.document.nodes import Document, Place, Scalar
from tidegate.document.wording import nearest
from tidegate.project.files import CACHED_FILES

_QUOTE_OR_COMMENT = re.compile(
    # A header at a line's start counts even after a lone quote, as in a nested comment or after a backslash.
    r"""(['"])(?:(?!\1|\n/\* *tidegate\b).)*+\1|--[^\n]*|/\*.*?(?:\*/|\Z)""",
    re.DOTALL,
)
# A comment whose first word stands alone, or before a key. Prose such as "Tidegate builds this" is no header.
_OPENING = re.compile(r"(?:/\*+|--+)\s*(?P<word>[A-Za-z]+):?(?=[ \t]*(?:\n|\Z|\*/|\{|#|\w+:))")
# One that holds a header's keys all the same, as with a star before each line.
_LIKENESS = re.compile(
    r"/\*[\s*]*(?P<word>)(?=(?:tidegate\b|(?=write_mode:))(?s:.*?)"
    r"\b(?-i:write_mode|checks|primary_key|connection_ref|schema|object|columns) *[:=])",
    re.IGNORECASE,
)
_FORM = "write /* tidegate on the first line, then 'key: value' lines, then */"


class ModelFile(NamedTuple):
    """The two parts of a model's file. Each has its lines and columns in that file."""

    # Its root is None where there is no header, or one that cannot be read.
    header: Document
    sql: Document


def split_model(file: Document) -> ModelFile:
    if not isinstance(file.root, Scalar):
        return ModelFile(Document(None, file.place, []), file)
    return _split(file.root.text, file.place)


@functools.lru_cache(maxsize=CACHED_FILES)
def _split(text: str, place: Place) -> ModelFile:
    header, problems = Document(None, place, []), []
    sql, sql_place, is_first = text, place, True
    for comment, opening in _headers_in(text):
        start, end = comment.span()
        if mistake := _misspelling(comment[0], opening["word"], is_first):
            problems.append(span_at(place, text, start, opening.end()).report(mistake))
            continue
        is_first = False
        header = _parsed(_blank(text[: opening.end()]) + text[opening.end() : end - 2], place)
        # The header's words must not be taken for the SQL's, nor its dollar signs for variables.
        sql = text[:start] + _blank(comment[0]) + text[end:]
        if not text[:start].strip():
            sql_place = span_at(place, text, end, len(text))
    header = header._replace(diagnostics=[*problems, *header.diagnostics])
    return ModelFile(header, Document(Scalar(sql, sql_place.span), sql_place, []))


def header_offsets(text: str) -> tuple[int, int] | None:
    """Where the YAML of a model's header starts and ends. One that is not closed yet ends with the text."""
    for comment, opening in _headers_in(text):
        if comment[0].startswith("/*"):
            return opening.end(), comment.start() + len(comment[0].removesuffix("*/"))
    return None


def _headers_in(text: str) -> Iterator[tuple[re.Match[str], re.Match[str]]]:
    """The comments that are meant as headers, each with its opening."""
    for comment in _QUOTE_OR_COMMENT.finditer(text):
        if opening := _OPENING.match(text, *comment.span()):
            word = opening["word"].lower()
            has_keys = comment[0].startswith("/*") and ":" in text[opening.end() : comment.end()]
            if word == "tidegate" or (
                has_keys and word.startswith("ti") and nearest(word, ["tidegate"]) and "g" in word
            ):
                yield comment, opening
                continue
        if likeness := _LIKENESS.match(text, *comment.span()):
            yield comment, likeness


def _misspelling(comment: str, word: str, is_first: bool) -> Mistake | None:
    if comment.startswith("--") or word.lower() != "tidegate":
        return Mistake("bad-header", "this looks like a header, but would be taken for a plain comment", _FORM)
    if not comment.endswith("*/"):
        return Mistake("bad-header", "the header is never closed", "end it with */")
    return None if is_first else Mistake("bad-header", "the file has a second header", "join the two")


def _parsed(yaml: str, place: Place) -> Document:
    assert place.span
    document = parse_document(place.span.file, yaml)

    def with_line(item: Diagnostic) -> Diagnostic:
        return item._replace(source_line=place.lines[min(item.span.line, len(place.lines)) - 1]) if item.span else item

    problems = [with_line(item) for item in document.diagnostics if item.rule != "empty-file"]
    return Document(document.root, Place("", document.place.span, place.lines), problems)


def _blank(text: str) -> str:
    return "\n".join(" " * len(line) for line in text.split("\n"))


def span_at(place: Place, text: str, start: int, end: int) -> Place:
    """The place of a stretch of a whole file's text."""
    assert place.span
    line = text.count("\n", 0, start) + 1
    end_line = line + text.count("\n", start, end)
    column, end_column = (index - text.rfind("\n", 0, index) for index in (start, end))
    return Place(place.path, Span(place.span.file, line, column, end_line, end_column), place.lines)
