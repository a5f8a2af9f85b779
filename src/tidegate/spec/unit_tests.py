"""Reads a spec's `tests`. Their values take no variables, and their names are looked up only when they are run."""

import os
import re
from dataclasses import replace

from tidegate.document.checker import Checker, Entry, key_place, lacks_colon
from tidegate.document.diagnostic import Diagnostic, Mistake, Span
from tidegate.document.nodes import Document, Mapping, Place, Scalar, Sequence, is_empty
from tidegate.document.wording import shown
from tidegate.plan import names
from tidegate.plan.unit_tests import Fixture, FixtureRow, UnitTest
from tidegate.spec.column_types import engine_type

_ITEM = re.compile(r"tests\[\d")
_FORMS = "write a list such as [{id: 1}, {id: 2}], [] for no rows, or the path of a CSV file"


def read_tests(document: Document) -> tuple[tuple[UnitTest, ...], tuple[Diagnostic, ...]]:
    """The tests that have no mistake of form, and all the document's mistakes that lie in its tests."""
    checker = Checker()
    tests = _tests(_section(document), checker)
    return tests, (*_diagnostics_in_tests(document), *document.test_diagnostics, *checker.diagnostics)


def _section(document: Document) -> Entry | None:
    assert document.root
    return Checker().mapping(Entry(document.root, document.place)).get("tests")


def _diagnostics_in_tests(document: Document) -> list[Diagnostic]:
    spans = [item.place.span for item in Checker().sequence(_section(document)) if item.place.span]
    # What the YAML loader reports has no path.
    return [item for item in document.diagnostics if _ITEM.match(item.path) or _is_within(item.span, spans)]


def _is_within(span: Span | None, others: list[Span]) -> bool:
    return span is not None and any(
        span.file == other.file
        and (other.line, other.column) <= (span.line, span.column) < (other.end_line, other.end_column)
        for other in others
    )


def _tests(section: Entry | None, checker: Checker) -> tuple[UnitTest, ...]:
    if not section or is_empty(section.node):
        return ()
    tests: dict[tuple[str, str], UnitTest] = {}
    for item in checker.sequence(section):
        reported = len(checker.diagnostics)
        test = _test(item, checker)
        if not test or len(checker.diagnostics) > reported:
            continue
        first = tests.setdefault((test.transform.lower(), test.name), test)
        if first is not test and (span := first.place.span):
            message = f"{shown(test.transform)} has a test of this name already, on line {span.line} of {span.file}"
            checker.error(test.place, "duplicate-id", message, "give one of them another name")
    return tuple(tests.values())


def without_tests(document: Document) -> Document:
    """The rest of a spec, which is all that a run needs."""
    root = document.root
    if isinstance(root, Mapping) and "tests" in root.entries:
        root = replace(root, entries={key: entry for key, entry in root.entries.items() if key != "tests"})
    of_tests = _diagnostics_in_tests(document)
    others = [item for item in document.diagnostics if item not in of_tests]
    return document._replace(root=root, diagnostics=others, test_diagnostics=())


def _test(item: Entry, checker: Checker) -> UnitTest | None:
    if isinstance(item.node, Mapping) and "model" in item.node.entries:
        checker.error(key_place(item, "model"), "unknown-key", "unknown key 'model'", "write 'transform:' for it")
        return None
    keys = checker.record(item, ("name", "transform", "expect"), ("given", "description"))
    name, transform = checker.text(keys.get("name")), checker.text(keys.get("transform"))
    given = {}
    if "given" in keys and isinstance(keys["given"].node, Sequence):
        hint = "write each input as a key, as in 'given: {orders: [{id: 1}]}'"
        checker.error(keys["given"].place, "wrong-type", "expected a mapping, found a list", hint)
    else:
        for key, entry in checker.mapping(keys.get("given")).items():
            given[key] = _fixture(entry, key_place(keys["given"], key), checker, takes_types=True)
    if "expect" not in keys:
        return None
    expect = _fixture(keys["expect"], key_place(item, "expect"), checker, takes_types=False)
    if not (name and transform):
        return None
    return UnitTest(name, transform, given, expect, keys["name"].place, keys["transform"].place)


def _fixture(entry: Entry, key: Place, checker: Checker, takes_types: bool) -> Fixture:
    fixture = Fixture(key, entry.place)
    if isinstance(entry.node, Mapping) and "rows" in entry.node.entries:
        keys = checker.record(entry, ["rows"], ["types"] if takes_types else [])
        if "rows" not in keys:
            return fixture
        entry = keys["rows"]
        fixture = Fixture(key, entry.place, types=_types(keys.get("types"), checker))
    node, place = entry
    if isinstance(node, Sequence):
        return fixture._replace(rows=tuple(_row(row, checker) for row in checker.sequence(entry)))
    if isinstance(node, Scalar) and not is_empty(node) and "\n" not in node.text and "\0" not in node.text:
        folder = os.path.dirname(place.span.file) if place.span else ""
        return fixture._replace(path=os.path.join(folder, node.text))
    checker.error(place, "wrong-type", "expected rows", _FORMS)
    return fixture


def _row(entry: Entry, checker: Checker) -> FixtureRow:
    if is_empty(entry.node):
        checker.error(entry.place, "wrong-type", "expected a row, found nothing", "write {} for a row of nulls")
    cells, seen = checker.mapping(entry), set()
    for name in cells:
        if names.folded(name) in seen:
            message = f"the row has the column {shown(name)} twice"
            checker.error(key_place(entry, name), "repeated-key", message, "keep one of them")
        seen.add(names.folded(name))
        if is_empty(cells[name].node) and lacks_colon(place := key_place(entry, name)):
            hint = "write 'column: value' with a space, and quote a value that has a comma"
            checker.error(
                place, "bad-value", f"{shown(name)} is neither a column with its value, nor part of one", hint
            )
    return FixtureRow(cells, entry.place)


def _types(entry: Entry | None, checker: Checker) -> dict[str, str]:
    found = {}
    for name, item in checker.mapping(entry).items():
        try:
            found[name] = engine_type(checker.text(item) or "")
        except Mistake as mistake:
            checker.report(item.place, mistake)
    return found
