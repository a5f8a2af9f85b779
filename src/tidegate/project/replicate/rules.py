"""Reads the items of `replicate`, and reports what is wrong with them before any table is known."""

import os
from typing import NamedTuple

from tidegate.connectors.dialect import Dialect
from tidegate.connectors.registry import FILES, backend_of
from tidegate.document.checker import Entry
from tidegate.document.diagnostic import Mistake
from tidegate.document.nodes import Mapping, Place, Scalar, Sequence, is_empty
from tidegate.document.wording import shown, suggestion
from tidegate.plan.loads import Connection, Loads
from tidegate.plan.replication import TableChoice, TablePattern
from tidegate.project.draft import Draft
from tidegate.project.records import Record
from tidegate.project.replicate.modes import Settings
from tidegate.spec.schema import expanded_schema

OWN_KEYS = ("from", "to", "tables", "schema", "except", "overrides")
# These are for one table, and so only for an override by its name.
NAMING_KEYS = ("id", "object")

_REQUIRED_KEYS = OWN_KEYS[:3]
_IMPLIED_KEYS = ("type", "connection_ref", "input", "query", "version")


class ReplicateItem(NamedTuple):
    """One item of `replicate`, with its connections looked up and its names read."""

    record: Record
    origin: Connection
    destination: Connection
    choice: TableChoice
    defaults: Settings
    overrides: list[tuple[TablePattern, Settings]]


def keys_of(section: str) -> list[str]:
    """The keys of a source or of a target."""
    return list(expanded_schema()["properties"][section]["items"]["properties"])


def default_keys() -> list[str]:
    keys = dict.fromkeys([*keys_of("sources"), *keys_of("targets"), "checks"])
    return [key for key in keys if key not in (*_IMPLIED_KEYS, *NAMING_KEYS)]


def words_of(draft: Draft, entry: Entry | None) -> list[str]:
    """The texts of a list, or of one value with commas, which must be known now."""
    if entry is None or is_empty(entry.node):
        return []
    if isinstance(entry.node, Sequence):
        return [text for item in draft.checker.sequence(entry) if (text := _known_text(draft, item))]
    return [word for part in _known_text(draft, entry).split(",") if (word := part.strip())]


def _known_text(draft: Draft, entry: Entry) -> str:
    try:
        text, missing = draft.variables.expand(draft.checker.text(entry) or "")
        for reference in missing:
            message = f"the variable {shown(reference.name)} has no value, and decides what is replicated"
            hint = f"give it a default, or set it with --var {reference.name}=..."
            raise Mistake("unset-variable", message, hint, word=reference.written)
    except Mistake as mistake:
        draft.checker.report(entry.place, mistake)
        return ""
    return text


def read_item(draft: Draft, record: Record) -> ReplicateItem | None:
    """None if it has a mistake that leaves its tables unknown."""
    reported = len(draft.checker.diagnostics)
    given = draft.checker.record(_without_extensions(record), _REQUIRED_KEYS, [*OWN_KEYS[3:], *default_keys()])
    origin, destination = (_connection(draft, given.get(key)) for key in ("from", "to"))
    wanted, excepted = (_patterns(draft, record, key) for key in ("tables", "except"))
    overrides = _overrides(draft, given.get("overrides"))
    schema = draft.checker.text(given.get("schema"))
    if "tables" in given and not wanted and len(draft.checker.diagnostics) == reported:
        draft.checker.error(
            record.place_of("tables"), "missing-key", "no table is named", "write [public.*] or [orders]"
        )
    if origin and (origin.type == FILES or not backend_of(origin.type).is_database()):
        message = f"{shown(origin.id)} is no database, so it has no tables to replicate"
        draft.checker.error(record.place_of("from"), "connection-type", message, "declare its data under 'sources:'")
    elif origin and origin.type != "postgres" and draft.expanded(record.text("load_mode")).lower() == "cdc":
        message = f"'load_mode: cdc' is for PostgreSQL, and {shown(origin.id)} is {origin.type}"
        draft.checker.error(record.place_of("load_mode"), "cannot-capture", message, "give a 'watermark_column:'")
    has_watermark = any("watermark_column" in settings for settings in (given, *(own for _, own in overrides)))
    if draft.expanded(record.text("load_mode")).lower() == "incremental" and not has_watermark:
        message = "'load_mode: incremental' needs a 'watermark_column'"
        draft.checker.error(record.place_of("load_mode"), "missing-key", message, "name the column that grows")
    if schema and destination and _has_no_schemas(destination):
        message = f"{shown(destination.id)} is {destination.type}, which has no schemas"
        draft.checker.error(record.place_of("schema"), "unused-key", message, "remove it")
    if not (origin and destination) or len(draft.checker.diagnostics) > reported:
        return None
    is_same = home_of(draft, origin) == home_of(draft, destination)
    choice = TableChoice(wanted, excepted, draft.expanded(schema) if is_same and schema else None)
    defaults = {key: entry for key, entry in given.items() if key not in OWN_KEYS}
    return ReplicateItem(record, origin, destination, choice, defaults, overrides)


def home_of(draft: Draft, connection: Connection) -> object:
    """Is equal for two connections whose settings show that they lead to one database."""
    from tidegate.loads.ordering import database_address

    return database_address(connection, Loads({}, {}, (), os.path.abspath(draft.folder), draft.variables))


def _without_extensions(record: Record) -> Entry:
    own = Record(record.place)
    own.update(record, [key for key in record.entries if not key.startswith("x-")])
    return own.entry()


def _has_no_schemas(connection: Connection) -> bool:
    backend = backend_of(connection.type)
    return connection.type != FILES and backend.is_database() and backend.dialect().name_forms == ("table",)


def _connection(draft: Draft, entry: Entry | None) -> Connection | None:
    if not (entry and (name := _known_text(draft, entry))):
        return None
    if not (connection := draft.connection(name)):
        ids = [draft.id_of(record) for record in draft.section("connections")]
        message, hint = f"there is no connection {shown(name)}", suggestion(name, ids, "connections")
        if name in ids:
            message, hint = f"the type of the connection {shown(name)} is not known", "check its 'type:'"
        draft.checker.error(entry.place, "unknown-connection", message, hint)
    return connection


def _patterns(draft: Draft, record: Record, key: str) -> list[TablePattern]:
    is_list = record.has(key) and isinstance(record.entries[key].node, Sequence)
    found = []
    for item in record.items(key) if is_list else filter(None, [record.entries.get(key)]):
        texts = [_known_text(draft, item)] if is_list else words_of(draft, item)
        found += [_pattern(draft, text, item.place) for text in texts if text]
    return [pattern for pattern in found if pattern]


def _pattern(draft: Draft, text: str, place: Place) -> TablePattern | None:
    try:
        parts = Dialect().name_parts(text)
    except Mistake as mistake:
        draft.checker.report(place, mistake)
        return None
    return TablePattern.of(parts, place)


def _overrides(draft: Draft, entry: Entry | None) -> list[tuple[TablePattern, Settings]]:
    if not entry:
        return []
    record, found = Record.read(entry, draft.checker), []
    for name, item in record.entries.items():
        place = record.key_place(name)
        text = _known_text(draft, Entry(Scalar(name), place))
        if not (text and (pattern := _pattern(draft, text, place))):
            continue
        known = default_keys() if pattern.is_wildcard else [*default_keys(), *NAMING_KEYS]
        own = _without_extensions(Record.read(item, draft.checker)) if isinstance(item.node, Mapping) else item
        found.append((pattern, draft.checker.record(own, (), known)))
    return list(found)
