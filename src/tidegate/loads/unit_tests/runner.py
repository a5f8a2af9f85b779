"""Runs unit tests, or only binds them. Their transforms go through the same executor as those of a load."""

import contextlib
import hashlib
import re
import time
from collections.abc import Mapping, Sequence

from tidegate.commands.scope import Unchecked
from tidegate.document.checker import Checker
from tidegate.document.diagnostic import Diagnostic, Mistake, has_errors
from tidegate.document.wording import listed, shown
from tidegate.engine.failures import failure_mistake
from tidegate.engine.inputs import Inputs
from tidegate.engine.session import Session
from tidegate.formats.extras import require_extra
from tidegate.loads.executors.local import Executor
from tidegate.loads.scope import NodeLowering, as_in_a_table, named, with_null_columns
from tidegate.loads.unit_tests.columns import columns_left_out, columns_read, known_columns
from tidegate.loads.unit_tests.comparing import differences
from tidegate.loads.unit_tests.fixtures import FixtureTable, given_rows, read_fixture, report_misspelt
from tidegate.loads.unit_tests.python_columns import names_in_python, report_unnamed, words_in_sql
from tidegate.loads.unit_tests.wiring import UnitTestWiring, WiredTest
from tidegate.loads.validation import SpecValidator
from tidegate.plan import names
from tidegate.plan.database import QueryFailed
from tidegate.plan.loads import Loads, Target, Transform, inputs_of
from tidegate.plan.placement import unrunnable
from tidegate.plan.relation import Column, Relation
from tidegate.plan.unit_tests import Fixture, UnitTest, UnitTestResult

# The keys of the tests that have bound with no mistake in this process.
_SOUND: set[bytes] = set()
_CHECK_ROWS = "check its rows against the code"


def run_tests(loads: Loads, tests: Sequence[UnitTest]) -> list[UnitTestResult]:
    with contextlib.closing(Session(None, None)) as session:
        session.allow_spilling()
        return _results(session, loads, tests)


def _results(session: Session, loads: Loads, tests: Sequence[UnitTest]) -> list[UnitTestResult]:
    inputs = Inputs(session, None, will_run=False)
    needed = {node.id: node for node in UnitTestWiring(loads).behind(tests)}
    # Only the columns count here. What is wrong with a source is no matter for a test, which does not read it.
    validator = SpecValidator(session, inputs, loads._replace(nodes=needed, checks=()), connects=False)
    with contextlib.closing(validator.connections):
        validator.check()
    tester = _UnitTester(validator, loads, tests, is_running=True)
    return [tester.result_of(test) for test in tests]


def mistakes_in_tests(validator: SpecValidator, tests: Sequence[UnitTest], remembers: bool = False) -> list[Diagnostic]:
    """Binds the tests to the columns that a validator has found, and runs no code.

    `remembers` is for an editor: a test that was sound is not bound again until it, its code or its columns change.
    """
    if not validator.loads.nodes:
        # The reason has been reported, such as tables that are not discovered.
        return []
    tester = _UnitTester(validator, validator.loads, tests, is_running=False)
    broken = {item.span.file for item in validator.diagnostics if item.span and item.severity == "error"}
    own = {test.place.span.file for test in tests if test.place.span}
    found: list[Diagnostic] = []
    for test in tests:
        key = tester.binding_key(test) if remembers else None
        if key not in _SOUND:
            found += (mistakes := tester.result_of(test).diagnostics)
            if key and not mistakes:
                _SOUND.add(key)
    # Such a test is sound, and so is the SQL. Only `pipeline test` cannot do its job.
    found = [item._replace(severity="warning") if item.rule == "untranslatable" else item for item in found]
    # A mistake in a transform's SQL is shown once, and not again for each of its tests.
    return [item for item in found if not (item.span and item.span.file in broken - own)]


class _UnitTester(NodeLowering):
    """Goes through one test after another."""

    def __init__(self, validator: SpecValidator, loads: Loads, tests: Sequence[UnitTest], is_running: bool) -> None:
        # With no table among its nodes, nothing has a reason to open a connection.
        nodes = {
            name: node if isinstance(node, Transform) else Transform(name, "sql", None, ())
            for name, node in loads.nodes.items()
        }
        super().__init__(validator.session, validator.inputs, loads._replace(nodes=nodes, connections={}))
        self.is_running = is_running
        self.wiring = UnitTestWiring(loads)
        self.known = known_columns(self.session, loads, self.wiring.behind(tests), validator.relations)

    def keep(self, relation: Relation) -> Relation:
        return self.session.keep(relation) if self.is_running else super().keep(relation)

    def binding_key(self, test: UnitTest) -> bytes | None:
        """A digest of all that a test's binding depends on. None if it reads a file, or names what is not there."""
        wired = self.wiring.wired(test, Checker())
        if not wired or any(fixture.path for fixture in (*test.given.values(), test.expect)):
            return None
        codes = (node.code for node in wired.computed if isinstance(node, Transform))
        texts = [code and (code.text, code.original, code.dialect, code.refusal) for code in codes]
        links = [(node.id, inputs_of(node)) for node in wired.computed]
        return hashlib.sha256(ascii((test, texts, links, [self.known[name] for name in wired.given])).encode()).digest()

    def result_of(self, test: UnitTest) -> UnitTestResult:
        started, checker = time.perf_counter(), Checker()
        self.diagnostics, self.current = checker.diagnostics, None
        wired, is_done = None, False
        try:
            if wired := self.wiring.wired(test, checker):
                self._try(wired, checker)
                is_done = True
        except Mistake as mistake:
            assert wired
            self.report(_of_test(test, mistake, [name for name in wired.given if self.known[name].is_open]))
        except QueryFailed as failure:
            subject = f"the test {shown(test.name)}"
            problem = failure_mistake(failure, subject, _CHECK_ROWS)
            if problem.rule == "run-failed":
                problem.hint = _CHECK_ROWS
            checker.report(test.place, problem)
        except Unchecked:
            if self.is_running and not has_errors(checker.diagnostics):
                checker.error(test.place, "unchecked", "the test's code is not known", "give each variable a value")
        finally:
            self.session.clear()
        found = tuple(item for item in checker.diagnostics if item.severity == "error")
        span, seconds = test.place.span, time.perf_counter() - started
        assert span
        result = UnitTestResult(test.name, test.transform, "error", span.file, span.line, seconds, found)
        return result._replace(status="failed" if found else "passed") if is_done else result

    def _try(self, wired: WiredTest, checker: Checker) -> None:
        """Reports the rows that differ. Raises Unchecked after any other mistake, or if it cannot go on."""
        test = wired.test
        given, tables = {}, {}
        for name, fixture in wired.given.items():
            tables[name] = self._read(fixture, checker)
            given[name] = given_rows(self.session, name, fixture, tables[name], self.known[name], checker)
        expected = self._read(test.expect, checker)
        self._stop_on_errors()
        left_out = columns_left_out(self.session, wired, self.known, given)
        given = {name: with_null_columns(rows, left_out.get(name, ())) for name, rows in given.items()}
        self._refuse_misspelt(wired, given, tables, expected.rows.names, checker)
        result = self._computed(wired, given)
        compared = self._compared_columns(test, result, expected, checker)
        if not self.is_running:
            return
        found = list(differences(self.session, result, expected, compared, test.expect.key_place))
        if found and left_out:
            nulls = listed(f"{name}.{column}" for name, columns in left_out.items() for column in columns)
            first = found[0][1]
            first.hint = "; ".join(filter(None, [first.hint, f"left out, and so null: {nulls}"]))
        for place, mistake in found:
            checker.report(place, mistake)

    def _refuse_misspelt(
        self,
        wired: WiredTest,
        given: Mapping[str, Relation],
        tables: Mapping[str, FixtureTable],
        compared: Sequence[str],
        checker: Checker,
    ) -> None:
        """Where an input's columns are not known, the code stands in for them."""
        if not (unknown := [name for name in given if self.known[name].is_open]):
            return
        read = columns_read(self.session, wired, given, compared)
        in_python = names_in_python(wired.computed)
        for name in unknown:
            known = [*self.known[name].types, *wired.given[name].types]
            report_misspelt(name, tables[name], known, read[name], checker)
            if in_python is not None and not has_errors(checker.diagnostics):
                report_unnamed(
                    name, tables[name], [*known, *compared, *words_in_sql(wired.computed)], in_python, checker
                )
        self._stop_on_errors()

    def _read(self, fixture: Fixture, checker: Checker) -> FixtureTable:
        try:
            return read_fixture(self.inputs, fixture)
        except Mistake as mistake:
            if mistake.rule == "bad-data":
                # A test has none of the settings that a reader's hints name.
                mistake.hint = "mend the file"
            checker.report(fixture.place, mistake)
            raise Unchecked from None

    def _computed(self, wired: WiredTest, given: Mapping[str, Relation]) -> Relation:
        rows = {name: self._held(relation) for name, relation in given.items()}
        for node in wired.computed:
            self.at(node)
            if isinstance(node, Target):
                rows[node.id] = as_in_a_table(rows[node.input])
            else:
                inputs = {name: rows[name] for name in node.inputs}
                rows[node.id] = named(self._held(self._transformed(node, inputs)), node)
        return rows[wired.computed[-1].id]

    def _held(self, rows: Relation) -> Relation:
        return self.keep(rows) if self.is_running and rows.columns else rows

    def _transformed(self, transform: Transform, inputs: dict[str, Relation]) -> Relation:
        code = transform.code
        if not code or (transform.type == "python" and not self.is_running):
            raise Unchecked
        if code.refusal:
            mistake = unrunnable(code, "a test has no connection")
            mistake.argument, mistake.hint = "query", "write it in a form that has a translation, or remove the test"
            raise mistake
        if transform.type == "python":
            require_extra("pyarrow", "arrow", "type")
        rows = Executor(self.session).transformed(self, transform, inputs)
        self._stop_on_errors()
        return rows

    def _compared_columns(
        self, test: UnitTest, result: Relation, expected: FixtureTable, checker: Checker
    ) -> dict[str, Column]:
        columns, found = {column.name: column for column in result.columns}, {}
        for name in expected.rows.names:
            try:
                found[name] = columns[names.require(name, columns, f"the result of {shown(test.transform)}", "")]
            except Mistake as mistake:
                checker.report(expected.place_of(name) or test.expect.place, mistake)
        self._stop_on_errors()
        return found

    def _stop_on_errors(self) -> None:
        if has_errors(self.diagnostics):
            raise Unchecked


def _of_test(test: UnitTest, mistake: Mistake, open_inputs: Sequence[str]) -> Mistake:
    """The same mistake for the code's line, with the test that has met it."""
    hint = mistake.hint
    if mistake.rule == "type-mismatch":
        hint += "; if the test's values have the wrong type, give them as {types: {COLUMN: TYPE}, rows: [...]}"
    elif open_inputs and re.search("(?i)column", mistake.message):
        hint = f"the columns of {listed(open_inputs)} are not known: give them all, in their order; or {hint}"
    message = f"in the test {shown(test.name)}: {mistake.message}"
    return Mistake(mistake.rule, message, hint, argument=mistake.argument, word=mistake.word, line=mistake.line)
