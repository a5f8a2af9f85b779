"""What a run is given besides its plan, and what checking and running give back."""

from collections.abc import Callable, Mapping
from typing import IO, Any, Literal, NamedTuple

from tidegate.document.diagnostic import Diagnostic, has_errors
from tidegate.document.wording import counted
from tidegate.plan.frames import Frame, LongDecimals
from tidegate.plan.graph import Plan


class Validation(NamedTuple):
    """What validating pipeline files found."""

    diagnostics: tuple[Diagnostic, ...]

    @property
    def valid(self) -> bool:
        return not has_errors(self.diagnostics)


class Written(NamedTuple):
    step: str
    # `-` is standard output.
    path: str
    # None for a report.
    rows: int | None


class SetAside(NamedTuple):
    """The bad rows that one step or target has kept apart, in one file or table."""

    by: str
    place: str
    rows: int
    # Further bad rows, which were read again, and which that table had already.
    again: int = 0

    def __str__(self) -> str:
        earlier = f"{counted(self.again, 'row')} that {self.place} has already"
        if not self.rows:
            return f"left out {earlier}"
        return f"set {counted(self.rows, 'row')} aside in {self.place}" + (
            f", and left out {earlier}" if self.again else ""
        )


class CheckResult(NamedTuple):
    """How one check fared."""

    id: str
    type: str
    target: str
    severity: str
    violations: int
    # What must hold, and a few of the rows for which it does not.
    message: str
    # The message without the rows, for the catalog and OpenLineage.
    summary: str = ""
    # The violations that its `max_violations` or `max_percent` lets pass.
    allowed: int = 0
    # The rows of the batch that it has kept out, with `on_fail: quarantine`. They are no violations.
    quarantined: int = 0

    @property
    def has_failed(self) -> bool:
        return self.violations > self.allowed


def holds_rows_back(severity: str, check_type: str) -> bool:
    """Whether a check that fails keeps the new rows out. Doing so for being late would only make the target later."""
    return severity == "error" and check_type != "freshness"


class Loaded(NamedTuple):
    """How one target of a spec fared."""

    target: str
    # `skipped` is a target that did not run, because one that it reads failed.
    status: Literal["loaded", "failed", "skipped"]
    # The rows that are new or changed.
    rows: int = 0
    seconds: float = 0.0
    checks: tuple[CheckResult, ...] = ()
    # Its errors. One that is loaded has them too if it is stale.
    message: str = ""
    # The id of the connection in which it ran. None is the local engine.
    ran_in: str | None = None
    # Why it ran in the local engine, though the target and all its inputs are in one warehouse.
    why_local: str = ""
    # The old rows that it deleted, or in scd2 the keys that it ended.
    removed: int = 0
    # Its errors without their messages, which may quote cells: for the catalog and OpenLineage.
    summary: str = ""
    # For a refresh: nothing, some groups, or everything and why.
    recomputed: str = ""
    # What else the run's summary says of it, such as that an open transaction holds a source's floor.
    notes: tuple[str, ...] = ()
    # Of `rows`, those whose key the target had with other values.
    changed: int = 0
    # Of `rows`, the others, without the keys that scd2 ended.
    added: int = 0
    set_aside: tuple[SetAside, ...] = ()


class ItemResult(NamedTuple):
    """How one item of a `for_each` fared."""

    item: str
    # `skipped` is an item that a resumed run found unchanged.
    status: Literal["done", "failed", "skipped"]
    outputs: tuple[Written, ...] = ()
    seconds: float = 0.0
    # Its errors.
    message: str = ""


class RunResult(NamedTuple):
    """What a run reported, and what it wrote."""

    diagnostics: tuple[Diagnostic, ...]
    outputs: tuple[Written, ...] = ()
    seconds: float = 0.0
    # What went to standard output, unless the caller gave a stream for it.
    stdout: bytes = b""
    # The steps that a resumed run found unchanged.
    skipped: tuple[str, ...] = ()
    loads: tuple[Loaded, ...] = ()
    # The rejects and the quarantined rows of all steps or targets.
    set_aside: tuple[SetAside, ...] = ()
    items: tuple[ItemResult, ...] = ()
    # For `frame`: the printed rows that the run has kept, or why it could not; and what finds any step's rows.
    kept_rows: Frame | Diagnostic | None = None
    rows_of: Callable[[str | None], Frame] | None = None

    @property
    def ok(self) -> bool:
        return not has_errors(self.diagnostics)

    def frame(self, step: str | None = None) -> Frame:
        """The rows of the last step that gives any, or of this one. Raises PipelineError if the run has failed."""
        if not self.rows_of:
            raise ValueError("this result has no rows")
        return self.rows_of(step)

    def to_arrow(self, step: str | None = None) -> Any:
        return self.frame(step).to_arrow()

    def to_pandas(self, step: str | None = None, long_decimals: LongDecimals = "fail") -> Any:
        return self.frame(step).to_pandas(long_decimals)

    def to_polars(self, step: str | None = None) -> Any:
        return self.frame(step).to_polars()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.frame().__arrow_c_stream__(requested_schema)


def stopped_by(error: BaseException) -> RunResult:
    """The result of a run that was interrupted or has crashed. The exception's message may quote cells."""
    reason = type(error).__name__ if isinstance(error, Exception) else "the run was interrupted"
    return RunResult((Diagnostic("error", "stopped", reason, summary=reason),))


class Generated(NamedTuple):
    """One pipeline's artifacts. Paths are relative to its folder, and have forward slashes."""

    name: str
    files: dict[str, bytes]
    # None if they are only in memory.
    folder: str | None = None
    written: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()


class Generation(NamedTuple):
    """What generating pipelines' artifacts gave."""

    diagnostics: tuple[Diagnostic, ...]
    pipelines: tuple[Generated, ...] = ()

    @property
    def ok(self) -> bool:
        return not has_errors(self.diagnostics)


class Registered(NamedTuple):
    name: str
    version: int
    # False if the catalog had this content already.
    created: bool


class Registration(NamedTuple):
    """What registering pipelines in the catalog gave."""

    diagnostics: tuple[Diagnostic, ...]
    pipelines: tuple[Registered, ...] = ()

    @property
    def ok(self) -> bool:
        return not has_errors(self.diagnostics)


class Progress(NamedTuple):
    # The steps that are running, fused into one query, or the targets that are loading.
    steps: tuple[str, ...]
    steps_done: int
    steps_total: int
    # How much of the current query is done, from 0 to 1, where the engine can tell.
    fraction: float | None


Engine = Literal["duckdb", "spark"]
OldRows = Literal["keep", "replace"]
PrintedRows = Literal["print", "keep", "both"]


class RunOptions(NamedTuple):
    """How to run a pipeline. Most of these are flags of `pipeline run`."""

    # Such as "1GB". Beyond it the engine spills to TMPDIR. Default: half of a container's limit, or 80% of the machine.
    memory_limit: str | None = None
    # At most this many, and no more than one for each 200 MB of the limit.
    threads: int | None = None
    # What `-` stands for. With no `stdout`, the result holds those bytes.
    stdin: IO[bytes] | None = None
    stdout: IO[bytes] | None = None
    # Called from another thread, about ten times a second.
    on_progress: Callable[[Progress], None] | None = None
    # Skip the steps that are unchanged since they last succeeded.
    resume: bool = False
    # For a spec: selectors of the targets to load, if not all; whether to rebuild them; the watermarks to backfill,
    # from `start` up to but not including `end`; and a DuckDB file that takes the place of every target.
    targets: tuple[str, ...] = ()
    full_refresh: bool = False
    start: str | None = None
    end: str | None = None
    sandbox: str | None = None
    # Fits a valid plan to where it is deployed, before anything is opened.
    adapt: Callable[[Plan], Plan] | None = None
    # Called as each target of a spec ends, in the thread that started the run. Its messages may still hold secrets.
    on_loaded: Callable[[Loaded], None] | None = None
    # For the catalog, where runs with one `run_id` count as one.
    run_id: str | None = None
    origin: Literal["cli", "airflow"] = "cli"
    # For Spark, `spark_url` is a master or a Spark Connect server. With none it runs on this machine.
    engine: Engine = "duckdb"
    spark_url: str | None = None
    # For a spec: what becomes of a target's rows where the source now has others in their place. With None, it stops.
    old_rows: OldRows | None = None
    # How many targets of a spec, or items of a `for_each`, may run at once. Default: 4.
    jobs: int | None = None
    # For a spec: whether a load may remove more than a target's `max_deleted_percent`.
    allow_deletes: bool = False
    # For a spec: whether an incremental target whose logic has changed keeps its old rows as they are.
    forward_only: bool = False
    # For a spec: the schema of their own database, or the folder, that the targets are written into instead.
    sandbox_schema: str | None = None
    # The API sets this for a sandbox: the ids of the targets that it lacks, and that the run reads.
    from_production: tuple[str, ...] = ()
    # The API sets these too: the data frames among the inputs, by the names that stand for them; and whether the rows
    # of a last step with no output are printed, kept for the result, or both.
    frames: Mapping[str, object] | None = None
    printed_rows: PrintedRows = "print"

    @property
    def has_sandbox(self) -> bool:
        """An empty name counts, so that an unset shell variable cannot turn a trial into a real run."""
        return self.sandbox is not None or self.sandbox_schema is not None
