"""Compiles a spec to a plan."""

import os
from collections.abc import Callable, Mapping

from tidegate.document.checker import Checker, Entry
from tidegate.document.diagnostic import Diagnostic, Severity
from tidegate.document.loader import load_text
from tidegate.document.nodes import Document, as_plain
from tidegate.document.substitution import Substitution
from tidegate.plan.graph import CODE_KEY, DATA_FOLDER, Plan
from tidegate.plan.header import name_from
from tidegate.plan.replication import REPLICATIONS_KEY, Replication
from tidegate.spec.building import build_header, build_loads, without_code
from tidegate.spec.code import link_code
from tidegate.spec.order import link_order, with_deferred_checks
from tidegate.spec.outline import FindConnection, Spec
from tidegate.spec.producers import link_producers
from tidegate.spec.rules.registry import check_code, check_document
from tidegate.spec.settings import look_up_settings, without_passwords
from tidegate.spec.structure import read_structure
from tidegate.spec.unit_tests import read_tests, without_tests

# The engine would report these a second time, in its own words.
_NOT_FOR_THE_ENGINE = ("not-one-select", "undeclared-table")


def compile_spec(
    file: str,
    document: Document,
    overrides: Mapping[str, str],
    environment: Mapping[str, str | None],
    missing: Severity,
    find_connection: FindConnection | None = None,
    reads_files: bool = True,
    read_code: Callable[[str], Document] = load_text,
) -> tuple[Plan, list[Diagnostic]]:
    """`missing` is the severity of a variable with no value. The plan is partial if there are errors.

    Without `reads_files`, only the document is checked: no code is read, and no driver need be installed.
    """
    document = without_passwords(document)
    checker = Checker()
    tests, of_tests = read_tests(document)
    document = without_tests(document)
    assert document.root
    root = Entry(document.root, document.place)
    block = checker.mapping(root).get("variables")
    substitution = Substitution(checker, block, overrides, environment, missing)
    data_folder = environment.get(DATA_FOLDER) if CODE_KEY in checker.mapping(root) else None
    folder = os.path.abspath(data_folder) if data_folder else os.path.dirname(os.path.abspath(file))
    spec = Spec(read_structure(root, substitution), substitution.variables, folder, find_connection)
    passwords = look_up_settings(spec, substitution)
    checker.diagnostics += [*link_producers(spec), *link_order(spec)]
    if reads_files:
        link_code(spec, file, substitution, document.code or {}, read_code)
        substitution.report_unused(block.place if block else document.place, document.path_variables)
    checker.diagnostics += check_document(spec)
    loads = with_deferred_checks(build_loads(spec, checker))
    if reads_files:
        checker.diagnostics += check_code(spec, loads)
    if CODE_KEY in checker.mapping(root):
        stored = checker.sequence(checker.mapping(root).get(REPLICATIONS_KEY))
        loads = loads._replace(replications=tuple(Replication.from_json(as_plain(n), place) for n, place in stored))
    refused = {item.span.file for item in checker.diagnostics if item.span and item.rule in _NOT_FOR_THE_ENGINE}
    loads = without_code(loads, refused)
    name, description = spec.header.written("name") or name_from(file), spec.header.written("description") or ""
    plan = Plan(name, description, (), substitution.secrets(passwords), file, build_header(spec.header), loads, tests)
    found = document.diagnostics + checker.diagnostics
    return plan._replace(test_diagnostics=of_tests), sorted(
        found, key=lambda item: bool(item.span and item.span.file != file)
    )
