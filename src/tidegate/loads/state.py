"""What a target remembers of its loads. It is stored as JSON, which docs/loads.md describes."""

import json
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, NotRequired, TypedDict

from tidegate.connectors.dialect import Dialect, StoredColumn
from tidegate.connectors.selection import ANY_QUERY
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown
from tidegate.plan.loads import Source, Target
from tidegate.plan.write_mode import all_modes

FORMAT_VERSION = 4
# How far a source's rows are counted, for its size.
SIZED_ROWS = 101
REFRESH = "rebuild the target with --full-refresh"
_OPTIONAL = ("changes", "refreshed", "last_load", "rows_written", "comments", "dag_runs")


class Hold(TypedDict):
    """Keeps a floor from passing rows that may yet be committed: see cursors/holds.py."""

    floor: str | None
    # The open transactions that it waits for. With none, it lasts for one run.
    writers: NotRequired[list[str]]
    # Or else the time of the read from which a number's lookback is counted.
    read_at: NotRequired[str]


class LastLoad(TypedDict):
    """When a target was last loaded, and what became of its rows."""

    loaded_at: str
    added: int
    changed: int
    removed: int


@dataclass(frozen=True)
class Cursor:
    """How far one source has been loaded."""

    connection: str
    object: str
    column: str
    # The column's type and its greatest value, in the engine's spelling.
    type: str | None = None
    watermark: str | None = None
    # The next load reads from here on. With none, it reads everything.
    floor: str | None = None
    # For loads that must not see a row twice: the columns that fingerprints cover, with their types,
    # and `fingerprint,count,position;...` for the rows from the floor on and those with no watermark.
    covered: dict[str, str] | None = None
    seen: str = ""
    # A reader's own cursor, such as a page token. Only that reader knows what it means.
    token: str | None = None
    # The columns that a reader of records has given so far, since a batch may lack some, or be empty.
    columns: list[str] | None = None
    # What keeps the floor low, and where it would be otherwise.
    holds: list[Hold] | None = None
    unheld_floor: str | None = None
    # `first,last;...` for the whole numbers from the floor on that were each loaded once, and have no fingerprint.
    runs: str | None = None
    # A digest of where the connection led.
    address: str | None = None
    # For files: those that were loaded, as `ledger/record.py` stores them.
    ledger: dict[str, Any] | None = None
    # For a table and a mode with a key: the floor that the last load read from, and how many rows it found.
    # By those `verify` tells a row that has committed late from one that the target has lost.
    read_from: str | None = None
    rows_read: int | None = None
    # For a source whose values decide its types: as `cursors/known_types.py` stores them.
    types: dict[str, list[str]] | None = None

    @property
    def unheld(self) -> str | None:
        """The floor if nothing held it."""
        return self.unheld_floor or self.floor

    @property
    def knows_single_rows(self) -> bool:
        """Whether a load from here on reads no row a second time, or can leave those out."""
        return self.covered is not None or self.token is not None


@dataclass(frozen=True)
class PipelineState:
    """One pipeline's loads into the target."""

    write_mode: str
    columns: list[str]
    sources: dict[str, Cursor]
    # How many rows each source had, by its id. They are counted up to 101.
    sizes: dict[str, int] = field(default_factory=dict)
    # For a target with keys and no watermark column: `fingerprint,position;...` for the key of each row that was
    # loaded with a watermark from `versions_from` on.
    versions: str = ""
    versions_from: str | None = None
    # The digests of the logic that computed the rows, and the primary key. Formats 1 and 2 lack them.
    logic: dict[str, str] = field(default_factory=dict)
    # After --forward-only, by each cursor's object: the watermark up to which rows may be those of earlier logic.
    old_logic_until: dict[str, str | None] = field(default_factory=dict)
    # The target's columns that its input no longer gives, and that stay. They are null in the rows written since.
    lost_columns: list[str] = field(default_factory=list)
    # Behind SQL with a `*`, or Python: the columns of each source and target that was read, by its id.
    input_columns: dict[str, list[str]] = field(default_factory=dict)
    # The rule by which the target has followed all of its sources' deletes, if it has. Formats 1 and 2 lack it.
    deletes: str | None = None
    # Whether Python has given keys beside those that it read. Formats 1 to 3 lack it.
    makes_keys: bool = False

    def has_history_foreign_to(self, target: Target) -> bool:
        """Whether these loads kept a history, and the target now has another mode, which would spoil that."""
        if self.write_mode == target.write_mode:
            return False
        earlier = all_modes().get(self.write_mode)
        return earlier is not None and earlier.keeps_history


@dataclass(frozen=True)
class State:
    """All that one target remembers: each pipeline's loads, and what loads have made of its columns."""

    pipelines: dict[str, PipelineState] = field(default_factory=dict)
    # Columns that are text only because they have never had a value.
    untyped: list[str] = field(default_factory=list)
    # The columns that a load made, each with the database's name for the type that it chose. Format 1 lacks this.
    made: dict[str, str] | None = field(default_factory=dict)
    # Whether the target stays empty, because a trigger sends its rows elsewhere. Format 1 lacks this.
    routes_rows: bool | None = False
    # Where the target has rows that no cursor accounts for: they were `found` there, or `db load` has `replaced` them.
    unknown_rows: Literal["found", "replaced"] | None = None
    # For a target that feeds a refresh: its log. For a refresh: what its rows were computed from. A write that does
    # not bring them up to date must drop them. See refresh/change_log.py and refresh/pending.py.
    changes: list[dict[str, Any]] | None = None
    refreshed: dict[str, Any] | None = None
    # For `pipeline status`. Formats 1 to 3 lack it.
    last_load: LastLoad | None = None
    # For a target that keeps dropped rows: how many current rows the loads have left in it, if they wrote them all.
    # By that `verify` finds rows that someone else has added. Formats 1 to 3 lack it.
    rows_written: int | None = None
    # By pipeline: a digest of each comment that its descriptions have given the table. Formats 1 to 3 lack it.
    comments: dict[str, dict[str, str]] | None = None
    # For an append of full sources: a digest of each recent DAG run that has committed, with the checks that failed.
    dag_runs: dict[str, list[str]] | None = None

    @property
    def is_format_1(self) -> bool:
        return self.routes_rows is None

    def text(self) -> str:
        stored = asdict(self)
        for key in _OPTIONAL:
            if stored[key] is None:
                del stored[key]
        for record in stored["pipelines"].values():
            if not record["makes_keys"]:
                del record["makes_keys"]
            for cursor in record["sources"].values():
                # Most cursors have none of these.
                for key in (
                    "token",
                    "columns",
                    "holds",
                    "unheld_floor",
                    "runs",
                    "address",
                    "ledger",
                    "read_from",
                    "rows_read",
                    "types",
                ):
                    if cursor[key] is None:
                        del cursor[key]
        return json.dumps({"format": FORMAT_VERSION, **stored})


def parse_state(text: str | None) -> State:
    """Reads a stored state of any format so far. Raises a Mistake for a later or a damaged one."""
    if text is None:
        return State()
    try:
        stored = json.loads(text)
        if stored["format"] > FORMAT_VERSION:
            raise Mistake(
                "bad-state", "a later release wrote this target's state", "upgrade Tidegate", argument="object"
            )
        pipelines = {name: _pipeline_state(record) for name, record in stored["pipelines"].items()}
        if stored["format"] == 1:
            return State(pipelines, stored["untyped"], made=None, routes_rows=None)
        state = State(pipelines, stored["untyped"], stored["made"], stored["routes_rows"], stored["unknown_rows"])
        return replace(state, **{key: stored.get(key) for key in _OPTIONAL})
    except (ValueError, KeyError, TypeError, AttributeError):
        raise Mistake("bad-state", "this target's state is damaged", REFRESH, argument="object") from None


def _pipeline_state(stored: dict[str, Any]) -> PipelineState:
    stored["sources"] = {name: Cursor(**cursor) for name, cursor in stored["sources"].items()}
    return PipelineState(**stored)


def own_columns(state: State, columns: list[StoredColumn], dialect: Dialect) -> dict[str, str]:
    """The target's columns that a load made and whose type nobody has changed, each with that type."""
    made = state.made
    if made is None:
        # Format 1 does not say, so this goes by the types.
        loaded = {name for record in state.pipelines.values() for name in record.columns}
        return {c.name: c.native for c in columns if c.name in loaded and _has_default_type(c, dialect)}
    canonical = dialect.canonical_type
    return {c.name: c.native for c in columns if c.name in made and canonical(made[c.name]) == canonical(c.native)}


def _has_default_type(column: StoredColumn, dialect: Dialect) -> bool:
    """Whether a load would have chosen this type for the column's values."""
    try:
        chosen = [dialect.new_column(column.name, column.type, is_key) for is_key in (False, True)]
    except Mistake:
        return False
    return dialect.canonical_type(column.native) in (dialect.canonical_type(item.native) for item in chosen)


def cursors_for(
    state: State, pipeline: str, target: Target, sources: list[Source], counts_rows: bool
) -> dict[str, Cursor]:
    """Each source's cursor in a target that has rows. Raises wherever going on could lose or double a row."""
    fresh = fresh_cursors(sources)
    record = state.pipelines.get(pipeline)
    if record is None:
        if counts_rows:
            _refuse_second_loader(state, fresh)
        return fresh
    if record.has_history_foreign_to(target):
        message = f"the target holds the history of an {record.write_mode} load"
        raise _changed(message, f"keep {record.write_mode}, or write to another object")
    resumed, orphans = _matched(record.sources, fresh)
    unknown = [cursor for name, cursor in fresh.items() if name not in resumed]
    if orphans and unknown:
        raise _changed(f"the target was loaded by {_described(orphans[0])}, not by {_described(unknown[0])}")
    if orphans and counts_rows and not sources:
        raise _changed(f"the target was loaded by {_described(orphans[0])}, and is now loaded in full")
    is_exact = bool(record.sources) and all(cursor.knows_single_rows for cursor in resumed.values())
    if counts_rows and sources and not is_exact:
        raise _changed(f"the target's last load ({record.write_mode}) kept no record of single rows")
    return fresh | resumed


def _refuse_second_loader(state: State, fresh: dict[str, Cursor]) -> None:
    """Stops a pipeline that is new to the target if another has loaded one of its sources there, as after a rename."""
    wanted = set(map(_identity, fresh.values()))
    for name, other in state.pipelines.items():
        if any(_identity(cursor) in wanted for cursor in other.sources.values()):
            hint = f"restore that name, or {REFRESH}; if both are meant to load it, give one connection another id"
            raise _changed(f"the pipeline {shown(name)} has already loaded this source into the target", hint)


def _matched(stored: dict[str, Cursor], fresh: dict[str, Cursor]) -> tuple[dict[str, Cursor], list[Cursor]]:
    """Gives the stored cursor of each source that has one, and those that no source has.

    They are matched by what they read, so that a source can be given another id.
    """
    orphans = {name: cursor for name, cursor in stored.items() if _identity(cursor) != _identity(fresh.get(name))}
    resumed = {name: cursor for name, cursor in stored.items() if name not in orphans}
    for name, new in fresh.items():
        old_name = next((old for old, cursor in orphans.items() if _identity(cursor) == _identity(new)), None)
        if old_name is not None and name not in resumed:
            resumed[name] = orphans.pop(old_name)
    return resumed, list(orphans.values())


def fresh_cursors(sources: list[Source]) -> dict[str, Cursor]:
    """Cursors that read each source from its start."""
    return {s.id: Cursor(s.connection, cursor_object(s), s.watermark_column or "") for s in sources}


def cursor_object(source: Source) -> str:
    """What the state calls a source's object."""
    return ANY_QUERY if source.query else str(source.object)


def _identity(cursor: Cursor | None) -> tuple[str, ...]:
    """What a cursor reads, whatever its source is called."""
    return (cursor.connection, cursor.object, cursor.column.casefold()) if cursor else ()


def _described(cursor: Cursor) -> str:
    return f"{shown(cursor.column) if cursor.column else 'the cursor'} of {cursor.object} in {shown(cursor.connection)}"


def _changed(message: str, hint: str = REFRESH) -> Mistake:
    return Mistake("source-changed", message, hint, argument="object")
