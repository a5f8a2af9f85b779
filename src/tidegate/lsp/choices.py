"""What can stand at a cursor in any of a pipeline's files, and what a diagnostic suggests in place of a word."""

import ast
import os
import re
from typing import NamedTuple

from tidegate.document.diagnostic import Diagnostic
from tidegate.document.wording import nearest
from tidegate.lsp.pipelines import OpenPipeline
from tidegate.lsp.sql_choices import in_sql_file
from tidegate.lsp.symbols import Completions
from tidegate.lsp.texts import is_sql, is_yaml
from tidegate.lsp.yaml_choices import in_yaml
from tidegate.project.headers import header_offsets
from tidegate.project.schemas import FILE_NAME as SCHEMAS_FILE

# A text as `shown` quotes it.
_SHOWN = r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_SUGGESTION = re.compile(rf"did you mean ({_SHOWN})\?")


class QuickFix(NamedTuple):
    """A suggested name, as it is to be written in place of a stretch of the text."""

    name: str
    start: int
    end: int
    text: str


def choices_at(pipeline: OpenPipeline, path: str, text: str, offset: int) -> Completions:
    if is_yaml(path) and os.path.basename(path) != SCHEMAS_FILE:
        return in_yaml(pipeline, path, text, offset)
    if not is_sql(path):
        return Completions([])
    if pipeline.is_project and (header := header_offsets(text)) and header[0] < offset <= header[1]:
        start, end = header
        model = os.path.splitext(os.path.basename(path))[0]
        # The spaces keep a key on the header's first line in its column.
        indent = " " * (start - text.rfind("\n", 0, start) - 1)
        return in_yaml(pipeline, path, indent + text[start:end], len(indent) + offset - start, model)
    return in_sql_file(pipeline, path, text, offset)


def quick_fix(pipeline: OpenPipeline, path: str, text: str, item: Diagnostic, start: int, end: int) -> QuickFix | None:
    """`start` and `end` are the diagnostic's. It may cover more than the wrong word, which is then looked for."""
    if not (suggested := _SUGGESTION.search(item.hint)):
        return None
    name = ast.literal_eval(suggested[1])
    if "***" in name or name.endswith("..."):
        # It is hidden or cut.
        return None
    places = {}
    for word in [*(quoted[1:-1] for quoted in re.findall(_SHOWN, item.message)), text[start:end].strip("\"'`")]:
        is_word = word and word != name and "\n" not in word
        if is_word and (found := re.compile(rf"(?<!\w){re.escape(word)}(?!\w)").search(text, start, end)):
            places[word] = found.span()
    if not (wrong := nearest(name, places)):
        return None
    first, last = places[wrong]
    if wrong.startswith("$") and not name.startswith("$"):
        return QuickFix(name, first, last, f"${{{name}}}" if wrong.startswith("${") else f"${name}")
    return QuickFix(name, first, last, choices_at(pipeline, path, text, last).spell(name))
