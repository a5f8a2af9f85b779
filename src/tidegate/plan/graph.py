"""The plan: plain data that validation, the dry run, the diagram and the run all read."""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple

from tidegate.document.diagnostic import Diagnostic, Mistake, Severity
from tidegate.document.nodes import Place
from tidegate.document.secrets import Secrets

if TYPE_CHECKING:
    from tidegate.plan.loads import Loads
    from tidegate.plan.unit_tests import UnitTest

STANDARD_STREAM = "-"
# Where a generated pipeline file lists the copies of its code, each with its digest.
CODE_KEY = "x-code"
# The environment variable that says where a generated pipeline's relative paths start.
DATA_FOLDER = "TIDEGATE_DATA_DIR"


class Input(NamedTuple):
    """A file, or the rows of an earlier step. It has both where that step writes the file."""

    argument: str
    path: str | None
    step: str | None
    place: Place
    # The reading arguments that are for this input alone, and where each stands.
    settings: Mapping[str, Any] = MappingProxyType({})
    setting_places: Mapping[str, Place] = MappingProxyType({})


class Output(NamedTuple):
    """Where a step writes, and in which format."""

    path: str
    # None for a report, and for rows on standard output that keep their input's format.
    format: str | None
    is_folder: bool = False
    # The user named only a folder, so a cluster may write parts under the path instead of one file.
    may_be_parts: bool = False


class Step(NamedTuple):
    """One step of a step file: a command with its resolved arguments, inputs and output, and its place."""

    name: str
    command: str
    arguments: Mapping[str, Any]
    inputs: tuple[Input, ...]
    output: Output | None
    place: Place
    argument_places: Mapping[str, Place]
    # Arguments that hold a mistake or a variable with no value, as they were written.
    unresolved: Mapping[str, str]
    # Files that it reads besides its inputs, such as a descriptor, and inputs whose path is unresolved.
    other_files: tuple[str, ...] = ()
    description: str = ""

    @property
    def output_path(self) -> str | None:
        """The output's path, as it was written where it holds a variable with no value."""
        return self.output.path if self.output else self.unresolved.get("output")

    def values_of(self, name: str) -> list[Any]:
        """The values that the step, or one of its inputs, gives to a reading argument."""
        return [given[name] for given in (self.arguments, *(item.settings for item in self.inputs)) if name in given]

    def report(self, mistake: Mistake, severity: Severity = "error") -> Diagnostic:
        return self.argument_places.get(mistake.argument, self.place).report(mistake, severity)


class Webhook(NamedTuple):
    """One entry of `notify`."""

    # The environment variable that holds its URL.
    url_secret: str
    on: tuple[str, ...] = ("failure", "recovery")


class Header(NamedTuple):
    """The rest of the `pipeline:` block, which a step file may leave out."""

    owner: str = ""
    environment: str = ""
    schedule: str = ""
    timezone: str = "UTC"
    version: str = ""
    tags: tuple[str, ...] = ()
    # Whether a failed check's offending rows go to the catalog and OpenLineage, as well as their count.
    report_samples: bool = False
    # For a spec. The command and the DAG each have their own defaults.
    retries: int | None = None
    retry_delay_seconds: int | None = None
    notify: tuple[Webhook, ...] = ()


class ForEach(NamedTuple):
    """What a step file runs once for: the files of a path, or else listed values. With neither, they are unknown."""

    pattern: str
    values: tuple[str, ...]
    place: Place
    # Compiles the steps for one item, with the mistakes that only its values bring.
    plan_for: "Callable[[str], tuple[Plan, list[Diagnostic]]]"

    @property
    def description(self) -> str:
        if self.pattern:
            return f"The steps run once for each file of {self.pattern}. In a path, * stands for its stem."
        return f"The steps run once for each of: {', '.join(self.values) or 'the values of for_each'}."


class Plan(NamedTuple):
    """A compiled pipeline. A step file fills `steps`, and a spec fills `loads`."""

    name: str
    description: str
    steps: tuple[Step, ...]
    secrets: Secrets
    # The file that it was compiled from, if any.
    file: str | None = None
    header: Header | None = None
    loads: "Loads | None" = None
    tests: "tuple[UnitTest, ...]" = ()
    # The mistakes in how the tests are written. They are apart from the pipeline's own, as they stop no load.
    test_diagnostics: tuple[Diagnostic, ...] = ()
    # With this, `steps` only describe what each item does, and are never run.
    for_each: ForEach | None = None
    # The item that `steps` have been compiled for.
    item: str | None = None
