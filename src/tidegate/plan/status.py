"""What `pipeline status` and `pipeline release` give back."""

from typing import Literal, NamedTuple

from tidegate.document.diagnostic import Diagnostic, has_errors


class SourceStatus(NamedTuple):
    """How far a target has loaded one incremental source."""

    source: str
    watermark: str | None = None
    # For `cdc`: the place in the log.
    position: str | None = None
    # How many files it has loaded.
    files: int | None = None


class TargetStatus(NamedTuple):
    """One target, as its own state describes it."""

    target: str
    # `foreign` exists, but this pipeline has never loaded it. `unknown` could not be asked.
    state: Literal["loaded", "missing", "foreign", "unknown"]
    # How many it holds now. None for a view.
    rows: int | None = None
    logic_changed: bool = False
    # Its last successful load: the time in UTC, and what became of the rows. Earlier releases did not record it.
    loaded_at: str | None = None
    added: int | None = None
    changed: int | None = None
    removed: int | None = None
    sources: tuple[SourceStatus, ...] = ()


class SlotStatus(NamedTuple):
    """One replication slot."""

    connection: str
    name: str
    # `missing` is one that the next run makes, and `lost` one that needs --full-refresh. No source of the spec reads
    # an `unused` one any more. An `other` belongs to another pipeline, or to an earlier name of this one.
    state: Literal["ready", "missing", "lost", "unused", "other"]
    # How much WAL the server keeps for it.
    wal_bytes: int
    # The targets that are furthest behind, and so keep it from moving.
    held_by: tuple[str, ...] = ()


class Status(NamedTuple):
    """What a spec holds in its databases."""

    diagnostics: tuple[Diagnostic, ...]
    slots: tuple[SlotStatus, ...] = ()
    targets: tuple[TargetStatus, ...] = ()

    @property
    def ok(self) -> bool:
        return not has_errors(self.diagnostics) and all(slot.state != "lost" for slot in self.slots)


class Release(NamedTuple):
    """The slots that were dropped, by name."""

    diagnostics: tuple[Diagnostic, ...]
    slots: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        return not has_errors(self.diagnostics)
