"""The part of a plan that a spec declares: what should be where."""

from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

from tidegate.document.diagnostic import Diagnostic, Mistake, Severity
from tidegate.document.nodes import Place
from tidegate.document.variables import Variables
from tidegate.plan.replication import Replica, Replication
from tidegate.plan.set_aside import QUARANTINE, REJECTS, side_object
from tidegate.plan.write_mode import WriteMode, mode_named

CheckType = Literal[
    "freshness", "not_null", "unique", "accepted_values", "range", "pattern", "relationship", "row_count", "sql"
]

LoadMode = Literal["full", "incremental", "new_files", "cdc"]
Deletes = Literal["keep", "remove", "mark"]
OnMissingColumn = Literal["stop", "keep", "drop"]

# A setting with this ending names the environment variable that holds its value.
SECRET_SUFFIX = "_secret"
# Matches what stands for the target's table in `after_sql`.
THIS_TABLE = r"\{\{\s*this\s*\}\}"
DEFAULT_LOOKBACK_MINUTES = 10
DEFAULT_MAX_DELAY_MINUTES = 1440
DEFAULT_MAX_DELETED_PERCENT = 50
CHOOSE_DELETES = (
    "write 'deletes: remove' or 'deletes: mark' if such a key is to go, or 'deletes: keep' if it is to stay"
)

_NOTHING: Mapping[str, Any] = MappingProxyType({})


class Site(NamedTuple):
    """Where a node stands in its file, and where each of its keys does."""

    place: Place = Place()
    keys: Mapping[str, Place] = _NOTHING
    # The keys whose values hold a variable with no value, and so are as they were written.
    unresolved: frozenset[str] = frozenset()
    # The SQL of each key that is written with a variable, before that was substituted.
    templates: Mapping[str, str] = _NOTHING

    def report(self, mistake: Mistake, severity: Severity = "error") -> Diagnostic:
        return self.keys.get(mistake.argument, self.place).report(mistake, severity)


class Code(NamedTuple):
    """The file that a `code_ref` names."""

    ref: str
    path: str
    # SQL in DuckDB's dialect with its variables substituted, or Python as it is written.
    text: str
    # The whole file, so that a mistake can point into it.
    place: Place
    # The SQL's own `dialect:`, and its text in that dialect.
    dialect: str = "duckdb"
    original: str = ""
    # Why it cannot be translated to DuckDB's dialect. Then `text` is a likeness for the rules to read, and never runs.
    refusal: str = ""
    # The word that was refused, and its line.
    refused_at: tuple[str, int] = ("", 1)
    # The SQL before its variables were substituted.
    template: str = ""


class Connection(NamedTuple):
    """A database or a folder that sources and targets refer to."""

    id: str
    type: str
    # As written: variables and secrets are looked up only when the connection is opened.
    config: Mapping[str, str]
    # Its `keys` are those of the config.
    site: Site = Site()


class Source(NamedTuple):
    """A table or files to read, whole or from a watermark on."""

    id: str
    connection: str
    # With `where` or `query` it is a Selection, which makes a connector read only those rows.
    object: str
    # None for a full source, and optional for one that `keeps_cursor`.
    watermark_column: str | None = None
    # None where it is not given: then dates have no lookback.
    lookback_minutes: int | None = None
    # The declared columns, with the engine's type names.
    columns: Mapping[str, str] = _NOTHING
    # For a file: the arguments that a step's reader takes. A table takes only `null_values`.
    reading: Mapping[str, Any] = _NOTHING
    site: Site = Site()
    # Whether it may have no rows after it has had some, though that empties a target.
    allow_empty: bool = False
    # Whether it is incremental by its reader's own cursor. A watermark then only orders the versions of a key.
    keeps_cursor: bool = False
    load_mode: LoadMode = "full"
    # The zone of a watermark that has none.
    timezone: str = "UTC"
    min_age_seconds: int = 0
    filename_column: str | None = None
    # Both are in the SQL of the source's own database.
    where: str | None = None
    query: str | None = None
    on_missing_column: OnMissingColumn | None = None
    # The columns that a project's schemas.yml has for it. Unlike declared ones, they never bear on a run.
    discovered: Mapping[str, str] = _NOTHING
    # The path of the file for its rejects. With none, each target keeps them in a table.
    rejects: str | None = None

    @property
    def is_incremental(self) -> bool:
        return self.keeps_cursor or bool(self.watermark_column)

    @property
    def is_captured(self) -> bool:
        return self.load_mode == "cdc"

    @property
    def skips_rows(self) -> bool:
        return self.reading.get("on_error") == "skip"

    @property
    def null_values(self) -> tuple[str, ...]:
        return tuple(self.reading.get("null_values", ()))


class Transform(NamedTuple):
    """SQL or Python that computes rows from other nodes."""

    id: str
    type: Literal["sql", "python"]
    # None if it could not be read.
    code: Code | None
    inputs: tuple[str, ...]
    per_batch: bool = False
    site: Site = Site()


class Index(NamedTuple):
    """An index that a target's table is to have."""

    columns: tuple[str, ...]
    is_unique: bool = False


class Target(NamedTuple):
    """A table or a file to load, and how its rows are written."""

    id: str
    connection: str
    object: str
    # The name of its mode.
    write_mode: str
    # The id of its producer.
    input: str
    primary_key: tuple[str, ...] = ()
    site: Site = Site()
    # None where the spec does not say.
    deletes: Deletes | None = None
    delete_when: str | None = None
    max_deleted_percent: int = DEFAULT_MAX_DELETED_PERCENT
    refresh_by: tuple[str, ...] = ()
    on_missing_column: OnMissingColumn | None = None
    # None where the spec does not say, so that no index is looked at.
    indexes: tuple[Index, ...] | None = None
    # The roles that are to have each privilege.
    grants: Mapping[str, tuple[str, ...]] = _NOTHING
    after_sql: tuple[str, ...] = ()
    # What its table's triggers are meant to do: the loaded columns that they set, and whether they delete old rows.
    trigger_sets: tuple[str, ...] = ()
    trigger_deletes: bool = False
    description: str = ""
    tags: tuple[str, ...] = ()
    # By the columns' names as they are written. The site has each one's place under the key `columns.NAME`.
    column_descriptions: Mapping[str, str] = _NOTHING

    @property
    def has_finishing(self) -> bool:
        return self.indexes is not None or bool(self.grants or self.after_sql)

    @property
    def removes_keys(self) -> bool:
        """Whether the spec asks for keys to be deleted, ended or marked."""
        return self.mode.needs_key and (self.deletes in ("remove", "mark") or bool(self.delete_when))

    @property
    def mode(self) -> WriteMode:
        mode = mode_named(self.write_mode)
        deletes = self.deletes or ("remove" if self.delete_when else None)
        return mode.with_deletes(deletes) if deletes else mode


class TargetCheck(NamedTuple):
    """A test that a target's rows must pass before they are committed."""

    id: str
    type: CheckType
    target: str
    severity: Literal["error", "warning"] = "error"
    # Only `unique` and `not_null` take more than one.
    columns: tuple[str, ...] = ()
    # Values stay the text that was typed until the column's type is known.
    values: tuple[str, ...] = ()
    min: str | None = None
    max: str | None = None
    pattern: str | None = None
    max_delay_minutes: int = DEFAULT_MAX_DELAY_MINUTES
    # The other nodes that it reads: a relationship's `to`, or the `inputs` of an SQL check.
    inputs: tuple[str, ...] = ()
    to_column: str | None = None
    code: Code | None = None
    site: Site = Site()
    # How many rows may break it: as a number, and as a share of the target's.
    max_violations: int | None = None
    max_percent: str | None = None
    # A relationship's `to`, if that target waits for this one. The check then runs once both have committed.
    runs_after: str | None = None
    # For `freshness`: the zone of its column, if the check names one.
    timezone: str | None = None
    # Whether the rows that break it are set aside. `max_percent` is then the share of a batch that may be.
    quarantines: bool = False
    # The keys whose values are written with a variable.
    with_variables: frozenset[str] = frozenset()

    @property
    def task(self) -> str:
        """The id of the target whose task runs it."""
        return self.runs_after or self.target

    @property
    def reads(self) -> tuple[str, ...]:
        """The nodes that it reads besides that target."""
        return (self.target,) if self.runs_after else self.inputs


Node = Source | Transform | Target


class Loads(NamedTuple):
    """A spec's graph of sources, transforms and targets, with its connections and checks.

    If the spec has errors, this holds what could be understood, and an id may name nothing in it.
    """

    connections: Mapping[str, Connection]
    # Each node comes after its inputs, and a target after those that its checks read, if they do not wait for it.
    # Nodes on a cycle are left out.
    nodes: Mapping[str, Node]
    checks: tuple[TargetCheck, ...]
    # What relative paths start from.
    folder: str
    # For the connections' settings.
    variables: Variables
    replications: tuple[Replication, ...] = ()

    def replica(self, target: str) -> Replica | None:
        """What is known of a target that a project's `replicate` has made."""
        return next((each.replicas[target] for each in self.replications if target in each.replicas), None)

    @property
    def targets(self) -> list[Target]:
        return [node for node in self.nodes.values() if isinstance(node, Target)]

    def feeding(self, target: Target) -> list[Node]:
        """What one load reads and computes."""
        return self.behind(target.input)

    def behind(self, last: str) -> list[Node]:
        """A node and those that it is computed from, inputs first. A target is read whole, so the walk stops there."""
        found: dict[str, Node] = {}
        pending = [(last, False)]
        while pending:
            name, has_inputs = pending.pop()
            if name in found or not (node := self.nodes.get(name)):
                continue
            if isinstance(node, Transform) and not has_inputs:
                pending += [(name, True), *((item, False) for item in reversed(node.inputs))]
            else:
                found[name] = node
        return list(found.values())

    def needed_for(self, targets: Iterable[Target]) -> set[str]:
        """The ids of these targets, and of all that their loads and their checks read."""
        inputs = {target.id: target.input for target in targets}
        read = [*inputs.values(), *(name for check in self.checks if check.task in inputs for name in check.reads)]
        found = set(inputs)
        while read:
            if (name := read.pop()) not in found and (node := self.nodes.get(name)):
                found.add(name)
                if isinstance(node, Transform):
                    read += node.inputs
        return found

    def only(self, targets: list[Target]) -> "Loads":
        """What loading these targets takes. One that is only read has no input and no checks."""
        needed, loaded = self.needed_for(targets), {target.id for target in targets}
        nodes = {
            name: node._replace(input="") if isinstance(node, Target) and name not in loaded else node
            for name, node in self.nodes.items()
            if name in needed
        }
        return self._replace(nodes=nodes, checks=tuple(check for check in self.checks if check.task in loaded))

    def refreshes_of(self, target: Target) -> list[Target]:
        """The targets that follow this one's changes, for which its loads keep a log."""
        refreshes = (other for other in self.targets if other.refresh_by and other.mode.follows_groups)
        return [other for other in refreshes if any(node.id == target.id for node in self.feeding(other))]

    def views_beside(self, target: Target) -> list[Target]:
        """The views on a target's connection."""
        return [other for other in self.targets if other.connection == target.connection and other.mode.is_view]

    def quarantining(self, target: Target) -> list[TargetCheck]:
        return [check for check in self.checks if check.quarantines and check.target == target.id]

    def skipping_sources(self, target: Target) -> list[Source]:
        """The sources behind a target that have `on_error: skip`."""
        return [node for node in self.feeding(target) if isinstance(node, Source) and node.skips_rows]

    def sets_rows_aside(self, target: Target) -> bool:
        return bool(self.quarantining(target) or self.skipping_sources(target))

    def side_object(self, target: Target, suffix: str) -> str:
        return side_object(target.object, suffix, is_file=self.connections[target.connection].type == "file")

    def side_objects(self, target: Target) -> list[str]:
        """The tables or files in which a target's loads keep the rows that they set aside."""
        in_table = [source for source in self.skipping_sources(target) if not source.rejects]
        askers = {QUARANTINE: self.quarantining(target), REJECTS: in_table}
        return [self.side_object(target, suffix) for suffix, found in askers.items() if found]

    def is_per_batch(self, target: Target) -> bool:
        """Whether a transform on the way is meant to see each batch by itself."""
        return any(isinstance(node, Transform) and node.per_batch for node in self.feeding(target))

    def counts_rows(self, target: Target) -> bool:
        """Whether a row that is read twice would be there twice."""
        return target.mode.doubles_rows or self.is_per_batch(target)

    def leaves_deletes_open(self, target: Target) -> bool:
        """Whether neither the spec nor the mode says what becomes of a key that a row no longer gives."""
        if target.deletes or target.delete_when or target.mode.when_changed is None:
            return False
        return target.mode.when_missing is None or bool(self.incremental_sources(target))

    def driving_sources(self, target: Target) -> list[Source]:
        """The sources whose rows a load brings. Beside an incremental one, a full one is only a lookup."""
        return self.incremental_sources(target) or [node for node in self.feeding(target) if isinstance(node, Source)]

    def incremental_sources(self, target: Target) -> list[Source]:
        return [node for node in self.feeding(target) if isinstance(node, Source) and node.is_incremental]


def inputs_of(node: Node) -> tuple[str, ...]:
    if isinstance(node, Transform):
        return node.inputs
    return (node.input,) if isinstance(node, Target) else ()
