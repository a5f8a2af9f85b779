"""Chooses how one table is read and written, from a replication's defaults, its overrides and the table itself."""

from collections.abc import Callable, Mapping, Sequence

from tidegate.connectors.listing import TableOutline
from tidegate.document.checker import Entry
from tidegate.document.diagnostic import Mistake
from tidegate.document.nodes import Place, node_from
from tidegate.document.wording import shown
from tidegate.plan import names, types
from tidegate.plan.modes.merge import Merge
from tidegate.plan.modes.overwrite import Overwrite
from tidegate.plan.write_mode import WriteMode, all_modes

# Keys of a source or a target, as they were written.
Settings = Mapping[str, Entry]
# Gives the words of a value or of a list, with their variables substituted.
Words = Callable[[Entry | None], list[str]]

_WATERMARK_KEYS = ("watermark_column", "lookback_minutes", "timezone")
_DELETE_KEYS = ("deletes", "delete_when", "max_deleted_percent")
_OVERWRITE, _MERGE = Overwrite(), Merge()


class TableSettings:
    """The keys of one table's source and target. What a default asks and the table cannot do is left out."""

    def __init__(self, shared: Sequence[Settings], own: Settings, words: Words, place: Place) -> None:
        """`shared` are the defaults and the overrides by wildcard, and `own` is the override by the table's name."""
        self.entries: dict[str, Entry] = {}
        self.own = own
        self.words = words
        self.place = place
        # Whether the target's key is the one that the database told.
        self.has_table_key = False
        for layer in (*shared, own):
            self._apply(layer)

    def _word(self, key: str, settings: Settings | None = None) -> str:
        return ",".join(self.words((self.entries if settings is None else settings).get(key))).lower()

    def _put(self, key: str, value: object) -> None:
        place = self.entries[key].place if key in self.entries else self.place
        self.entries[key] = Entry(node_from(value, place), place)

    def _mode(self, settings: Settings | None = None) -> WriteMode | None:
        word = self._word("write_mode", settings)
        return next((mode for name, mode in all_modes().items() if word in (name, *mode.synonyms)), None)

    def _apply(self, layer: Settings) -> None:
        """An override need not undo each of the defaults that its own keys rule out."""
        earlier, mode = self._mode(), self._mode(layer)
        self.entries.update(layer)
        if "load_mode" in layer:
            if earlier and earlier.doubles_rows and not mode and self._word("load_mode") != "incremental":
                del self.entries["write_mode"]
        elif "watermark_column" in layer:
            self._put("load_mode", "incremental")
        elif (mode and mode.replaces_rows) or ("where" in layer and self._word("load_mode") == "cdc"):
            self._put("load_mode", "full")
        if earlier and earlier.replaces_rows and not mode and self._word("load_mode") in ("incremental", "cdc"):
            del self.entries["write_mode"]

    @property
    def matches_by_key(self) -> bool:
        """Whether a wrong key could lose rows. Where they are all replaced, it could only fail the load."""
        mode = self._mode()
        return bool(mode and not mode.replaces_rows)

    def in_full(self) -> None:
        """Makes it a plain copy, for a table of which nothing is known."""
        self._put("load_mode", "full")
        self._put("write_mode", _OVERWRITE.name)
        self._drop((*_WATERMARK_KEYS, *_DELETE_KEYS, "primary_key"), keeps_own=False)

    def fit(self, table: str, outline: TableOutline) -> None:
        """Fills in the modes and the key. Raises a Mistake if the table cannot be copied as it is asked to be."""
        key, columns = self._key(outline), [column.name for column in outline.columns]
        if "write_mode" in self.entries and not self._mode():
            # The spec's rules report it.
            return
        is_full = self._word("load_mode") in ("", "full")
        keeps_rows = self._word("deletes") in ("keep", "mark") or "delete_when" in self.entries
        mode = self._mode() or (_OVERWRITE if is_full and not keeps_rows else _MERGE)
        is_insisted = any(name in self.own for name in ("load_mode", "watermark_column", "write_mode"))
        if mode.needs_key and not key:
            if is_insisted or keeps_rows or mode.keeps_history:
                raise self._lacks_key(table, mode)
            is_full, mode = True, _OVERWRITE
        elif not (is_full or is_insisted or self._can_read_changes(outline, columns)):
            is_full = True
            if not (mode.needs_key and (keeps_rows or "write_mode" in self.entries)):
                mode = _OVERWRITE
        if is_full:
            self._put("load_mode", "full")
        self._put("write_mode", mode.name)
        if key:
            self._put("primary_key", [name.replace("$", "$$") for name in key])
        else:
            self.entries.pop("primary_key", None)
        if mode.needs_key and not self.entries.keys() & {"deletes", "delete_when"}:
            self._put("deletes", "remove")
        self._drop_idle_keys(mode, outline)

    def _key(self, outline: TableOutline) -> list[str]:
        """An override goes before the database, and the database before a default."""
        written = self.words(self.entries.get("primary_key"))
        if "primary_key" in self.own:
            return written
        if outline.key:
            self.has_table_key = True
            return list(outline.key)
        folded = {names.folded(column.name) for column in outline.columns}
        return written if all(names.folded(name) in folded for name in written) else []

    def _can_read_changes(self, outline: TableOutline, columns: list[str]) -> bool:
        if self._word("load_mode") == "cdc":
            return not outline.defies_capture
        if self._word("load_mode") != "incremental":
            # The spec's rules judge any other word.
            return True
        return names.folded(self._word("watermark_column")) in map(names.folded, columns)

    def _lacks_key(self, table: str, mode: WriteMode) -> Mistake:
        message = f"{shown(table)} has no primary key, which 'write_mode: {mode.name}' needs"
        hint = f"under 'overrides:', give it a 'primary_key:', or 'write_mode: {_OVERWRITE.name}' for a plain copy"
        return Mistake("missing-primary-key", message, hint, summary=message)

    def _drop_idle_keys(self, mode: WriteMode, outline: TableOutline) -> None:
        if self._word("load_mode") != "incremental":
            self._drop(_WATERMARK_KEYS)
        if not mode.needs_key:
            self._drop(_DELETE_KEYS)
        watermark = names.folded(self._word("watermark_column"))
        for column in outline.columns:
            if names.folded(column.name) == watermark and (
                types.is_instant(column.type) or types.is_number(column.type)
            ):
                self._drop(("timezone",))

    def _drop(self, keys: Sequence[str], keeps_own: bool = True) -> None:
        """The table's own keys stay for the spec's rules to judge."""
        for key in keys:
            if not (keeps_own and key in self.own):
                self.entries.pop(key, None)
