"""Unit tests as a plan holds them, and what running them gives."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Literal, NamedTuple

from tidegate.document.checker import Entry
from tidegate.document.diagnostic import Diagnostic, has_errors
from tidegate.document.nodes import Place


class FixtureRow(NamedTuple):
    """One row of a test. Its cells stay as they were typed until their columns' types are known."""

    cells: Mapping[str, Entry]
    place: Place


class Fixture(NamedTuple):
    """The rows that a test gives to an input, or expects: written out, or in a file."""

    # Where its key stands, and where its value does.
    key_place: Place
    place: Place
    rows: tuple[FixtureRow, ...] = ()
    path: str | None = None
    # The engine's type for each column that the test declares.
    types: Mapping[str, str] = MappingProxyType({})


class UnitTest(NamedTuple):
    """Rows for a transform's inputs, and the rows that it must make of them."""

    name: str
    # As it is written: the id of a transform, or of the target that it feeds.
    transform: str
    # By an input's id or table, as it is written.
    given: Mapping[str, Fixture]
    expect: Fixture
    place: Place
    transform_place: Place


class UnitTestResult(NamedTuple):
    """What became of one test. It has `failed` if the rows differ, and is an `error` if it could not be run."""

    name: str
    transform: str
    status: Literal["passed", "failed", "error"]
    file: str
    line: int
    seconds: float
    # One for each row that differs, or the reasons why it could not be run.
    diagnostics: tuple[Diagnostic, ...] = ()


class UnitTestRun(NamedTuple):
    """What running a pipeline's unit tests gave. With an error in its own `diagnostics`, none may have run."""

    diagnostics: tuple[Diagnostic, ...]
    tests: tuple[UnitTestResult, ...] = ()
    seconds: float = 0.0

    @property
    def ok(self) -> bool:
        return not has_errors(self.diagnostics) and all(test.status == "passed" for test in self.tests)
