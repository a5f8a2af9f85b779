"""Diagnostics as text, JSON, SARIF and GitHub annotations."""

import json
import os
from collections.abc import Callable, Sequence
from typing import Any

from tidegate.document.diagnostic import Diagnostic

EXCERPT_WIDTH = 160


def as_text(diagnostics: Sequence[Diagnostic], valid: bool = False) -> str:
    return "".join(_text(diagnostic) for diagnostic in diagnostics)


def _headline(diagnostic: Diagnostic) -> str:
    return f"{diagnostic.path}: {diagnostic.message}" if diagnostic.path else diagnostic.message


def _with_hint(diagnostic: Diagnostic) -> str:
    return "\n".join(filter(None, [_headline(diagnostic), diagnostic.hint]))


def _text(diagnostic: Diagnostic) -> str:
    span, line = diagnostic.span, diagnostic.source_line
    where = f"{span.file}:{span.line}:{span.column}: " if span else ""
    text = f"{where}{diagnostic.severity}[{diagnostic.rule}] {_headline(diagnostic)}\n"
    if not (span and line.strip()):
        return text + (f"  hint: {diagnostic.hint}\n" if diagnostic.hint else "")
    # A minified JSON file is one long line: show the part around the mistake.
    start = max(0, span.column - EXCERPT_WIDTH // 2) if len(line) > EXCERPT_WIDTH else 0
    excerpt = "".join(char if char.isprintable() else " " for char in line[start : start + EXCERPT_WIDTH])
    indent = span.column - 1 - start
    end = span.end_column - 1 - start if span.end_line == span.line else len(excerpt)
    carets = "^" * max(1, min(end, len(excerpt)) - indent)
    return f"{text}{span.line:>5} | {excerpt}\n      | {' ' * indent}{carets} {diagnostic.hint}".rstrip() + "\n"


def as_records(diagnostics: Sequence[Diagnostic]) -> list[dict[str, object]]:
    """The diagnostics as JSON data."""
    return [
        {
            "file": item.span.file if item.span else None,
            "line": item.span.line if item.span else None,
            "column": item.span.column if item.span else None,
            "severity": item.severity,
            "rule": item.rule,
            "path": item.path,
            "message": item.message,
            "hint": item.hint,
        }
        for item in diagnostics
    ]


def as_json(diagnostics: Sequence[Diagnostic], valid: bool) -> str:
    return json.dumps({"valid": valid, "diagnostics": as_records(diagnostics)}, indent=2) + "\n"


def as_sarif(diagnostics: Sequence[Diagnostic], valid: bool) -> str:
    rules = sorted({diagnostic.rule for diagnostic in diagnostics})
    run = {
        "tool": {"driver": {"name": "tidegate", "rules": [{"id": rule} for rule in rules]}},
        "columnKind": "unicodeCodePoints",
        "results": [_sarif_result(diagnostic) for diagnostic in diagnostics],
    }
    return json.dumps({"version": "2.1.0", "runs": [run]}, indent=2) + "\n"


def _sarif_result(diagnostic: Diagnostic) -> dict[str, Any]:
    from urllib.parse import quote

    result: dict[str, Any] = {
        "ruleId": diagnostic.rule,
        "level": diagnostic.severity,
        "message": {"text": _with_hint(diagnostic)},
    }
    if span := diagnostic.span:
        uri = ("file://" if os.path.isabs(span.file) else "") + quote(os.fsencode(span.file))
        region = dict(zip(("startLine", "startColumn", "endLine", "endColumn"), span[1:], strict=True))
        result["locations"] = [{"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}}]
    return result


def as_github(diagnostics: Sequence[Diagnostic], valid: bool) -> str:
    return "".join(_annotation(diagnostic) for diagnostic in diagnostics)


def _annotation(diagnostic: Diagnostic) -> str:
    def escaped(text: str, special: str) -> str:
        return "".join(f"%{ord(char):02X}" if char in special else char for char in text)

    properties: dict[str, object] = {}
    if span := diagnostic.span:
        properties = {"file": span.file, "line": span.line, "col": span.column}
        if span.end_line == span.line:
            properties["endColumn"] = span.end_column
    properties["title"] = diagnostic.rule
    settings = ",".join(name + "=" + escaped(str(value), "%\r\n:,") for name, value in properties.items())
    level = "notice" if diagnostic.severity == "note" else diagnostic.severity
    return f"::{level} {settings}::" + escaped(_with_hint(diagnostic), "%\r\n") + "\n"


RENDERERS: dict[str, Callable[[Sequence[Diagnostic], bool], str]] = {
    "text": as_text,
    "json": as_json,
    "sarif": as_sarif,
    "github": as_github,
}
