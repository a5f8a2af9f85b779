"""Reports the files that dbt would read and a project does not. The checks in them would never run."""

import contextlib
import os
from collections.abc import Iterable

from tidegate.document.diagnostic import Mistake, Span
from tidegate.document.nodes import Place
from tidegate.project.draft import Draft
from tidegate.project.files import SQL_ENDINGS
from tidegate.project.unit_tests import TESTS_FOLDER

_FOR_YAML = (
    "put a model's checks and descriptions in its /* tidegate */ header, sources in tidegate.yml and unit tests in"
    f" {TESTS_FOLDER}/; then remove this file. One with sections of tidegate.yml goes under 'include:'"
)


def report_misplaced_files(draft: Draft) -> None:
    """To be called once the project has read all its files."""
    for file in _unread(draft, draft.yaml_among_models):
        _report(draft, file, "nothing reads this YAML file among the models, so no check in it would run", _FOR_YAML)
    queries = []
    # As for unit tests, a folder that cannot be listed has none.
    with contextlib.suppress(OSError):
        queries = draft.files.files_in(os.path.join(draft.folder, TESTS_FOLDER), SQL_ENDINGS)
    for file in _unread(draft, queries):
        hint = (
            f"under 'checks:' in tidegate.yml, add {{target: MODEL, code_ref: {draft.ref_of(file)}}};"
            " or put the query under 'checks:' in the model's header, as 'sql:'"
        )
        _report(draft, file, "no check names this query, so it would never run", hint)


def _unread(draft: Draft, files: Iterable[str]) -> list[str]:
    read = set(map(os.path.normpath, draft.files.paths))
    others = [file for file in dict.fromkeys(files) if file not in read]
    # Resolving every path is slow, and seldom needed.
    real = set(map(os.path.realpath, read)) if others else set()
    return [file for file in others if os.path.realpath(file) not in real]


def _report(draft: Draft, file: str, message: str, hint: str) -> None:
    draft.checker.report(Place("", Span(file, 1, 1, 1, 2)), Mistake("misplaced-file", message, hint))
