"""Adds the unit tests of a project's `tests` folder to its spec."""

import glob
import os

from tidegate.document.checker import Checker, Entry, key_place
from tidegate.document.diagnostic import Diagnostic
from tidegate.document.nodes import Document, Mapping, Sequence, is_empty
from tidegate.document.wording import shown
from tidegate.project.draft import Draft
from tidegate.project.files import YAML_ENDINGS
from tidegate.project.records import Record

TESTS_FOLDER = "tests"


def add_tests(draft: Draft) -> tuple[Diagnostic, ...]:
    """Reads each YAML file in and below that folder that no `include` has brought. Gives the mistakes in them."""
    checker = Checker()
    folder, tests = os.path.join(draft.folder, TESTS_FOLDER), draft.section("tests")
    seen = {os.path.realpath(path) for path in draft.files.yaml_texts}
    for name in sorted(glob.glob("**/*", root_dir=folder, recursive=True)):
        path = os.path.join(folder, name)
        if name.lower().endswith(YAML_ENDINGS) and (real := os.path.realpath(path)) not in seen:
            seen.add(real)
            for item in _tests_in(draft.files.yaml(path), checker):
                record = Record.read(item, checker)
                if isinstance(item.node, Mapping):
                    tests.append(record)
    return tuple(checker.diagnostics)


def _tests_in(document: Document, checker: Checker) -> list[Entry]:
    """A file holds `tests:` with a list, or only the list."""
    checker.diagnostics += [item for item in document.diagnostics if item.rule != "empty-file"]
    if not document.root:
        return []
    root = Entry(document.root, document.place)
    if isinstance(root.node, Sequence):
        return checker.sequence(root)
    entries = checker.mapping(root)
    for key in entries:
        if key not in ("tests", "$schema") and not key.startswith("x-"):
            hint = f"a YAML file in {TESTS_FOLDER}/ holds 'tests:' with a list of unit tests"
            checker.error(key_place(root, key), "unknown-key", f"unknown key {shown(key)}", hint)
    section = entries.get("tests")
    return checker.sequence(section) if section and not is_empty(section.node) else []
