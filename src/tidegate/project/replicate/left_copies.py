"""Finds the tables that have gone from a database by the copies which they have left behind.

A wildcard does not miss a table that has been dropped or renamed, but its copy would pass for current.
"""

import contextlib
import posixpath
import re
from collections.abc import Collection, Iterator

from tidegate.connectors.connector import Connector
from tidegate.connectors.listing import QualifiedName, TableListing
from tidegate.connectors.registry import FILES
from tidegate.document.checker import Checker
from tidegate.document.diagnostic import Mistake
from tidegate.plan.header import name_from
from tidegate.plan.replication import id_for
from tidegate.project.discovery import opened
from tidegate.project.draft import Draft
from tidegate.project.records import Record
from tidegate.project.replicate.copies import copies_of, object_of
from tidegate.project.replicate.rules import ReplicateItem


def gone_tables(
    draft: Draft, item: ReplicateItem, listing: TableListing, written: Collection[str]
) -> set[QualifiedName]:
    """The tables that an item has copied and would copy again. `written` are the objects that its `to` still gets."""
    if not any(pattern.is_wildcard for pattern in item.choice.wanted):
        return set()
    pipeline, found = _pipeline_name(draft), set[QualifiedName]()
    # A connection that fails here fails its loads too. One that is a file may not exist yet.
    with (
        contextlib.suppress(Mistake),
        opened(item.destination, draft.folder, draft.variables) as connector,
        connector.kept_open(),
    ):
        copies = _CopyPlace(draft, item, connector)
        for copy in copies.other_than(written, pipeline):
            for source_id in _sources_of(connector, copy, pipeline):
                found.update(copies.table_behind(copy, source_id, listing))
    return found


def _pipeline_name(draft: Draft) -> str:
    header = draft.root.entries.get("pipeline")
    return draft.expanded(Record.read(header, Checker()).text("name") if header else None) or name_from(draft.file)


def _sources_of(connector: Connector, copy: str, pipeline: str) -> set[str]:
    """The ids of the sources that the pipeline last loaded an object from."""
    from tidegate.loads.state import parse_state

    try:
        record = parse_state(connector.stored_state(copy)).pipelines.get(pipeline)
    except Mistake:
        # It is another's, which this user may not read, or which a later release wrote.
        return set()
    return {*record.sizes, *record.sources} if record else set()


class _CopyPlace:
    """The tables or files in the place where one item puts its copies."""

    def __init__(self, draft: Draft, item: ReplicateItem, connector: Connector) -> None:
        self.draft = draft
        self.item = item
        self.connector = connector
        self.are_files = item.destination.type == FILES
        self.schema = draft.expanded(item.record.text("schema"))
        self.default_schema = ""

    def _identity(self, name: str) -> tuple[str, ...]:
        if self.are_files:
            return (posixpath.normpath(name),)
        return (self.default_schema.lower(), *self.connector.dialect.name_parts(name.lower()))[-2:]

    def other_than(self, written: Collection[str], pipeline: str) -> list[str]:
        """The objects there that no target writes, and that this pipeline may once have written."""
        from tidegate.connectors.files.connector import Files
        from tidegate.connectors.sql_database import SqlDatabase

        connector = self.connector
        if isinstance(connector, Files):
            names = [name for name in connector.files_in(self.schema) if self._may_be_copy(name)]
        else:
            own = connector.dialect.name_parts(self.schema)[-1] if self.schema else ""
            if not (listing := connector.list_tables(lambda name, default: name.lower() == (own or default).lower())):
                return []
            self.default_schema = listing.default_schema
            names = list(map(connector.object_for, listing.tables))
        taken = set(map(self._identity, written))
        names = [name for name in names if self._identity(name) not in taken]
        if names and isinstance(connector, SqlDatabase):
            # One query spares a schema of many tables one for each.
            loaded = connector.loaded_beside(names[0], pipeline)
            return [name for name in names if self._identity(name)[-1] in loaded]
        return names

    def _may_be_copy(self, file: str) -> bool:
        return file.endswith(".parquet") or any("object" in own for _, own in self.item.overrides)

    def table_behind(self, copy: str, source_id: str, listing: TableListing) -> list[QualifiedName]:
        """The table that has gone, if the source's id is one that `replicate` gives. A renamed copy has none."""
        origin = f"{id_for(self.item.origin.id)}."
        if not source_id.startswith(origin):
            return []
        schema_id, _, table_id = source_id.removeprefix(origin).partition(".")
        patterns = [*self.item.choice.wanted, *self.item.choice.excepted, *(own for own, _ in self.item.overrides)]
        known = [listing.default_schema, *(name[0] for name in listing.tables), *(each.schema for each in patterns)]
        schemas = _names_for(schema_id, known)
        own = [] if self.are_files else [self.connector.dialect.name_parts(copy)[-1]]
        tables = _names_for(table_id, own, is_numbered=True) if own else []
        if not set(tables) & set(own):
            tables = _names_for(table_id, [each.table for each in patterns])
        names = [(schema, table) for schema in schemas for table in tables]
        is_excepted = any(pattern.among(names, listing.default_schema) for pattern in self.item.choice.excepted)
        if is_excepted or set(names) & set(listing.tables):
            return []
        return list(self._copied_to(copy, TableListing(listing.default_schema, tuple(names), ())))[:1]

    def _copied_to(self, copy: str, listing: TableListing) -> Iterator[QualifiedName]:
        for each in copies_of(self.item, listing):
            if self._identity(self.draft.expanded(object_of(self.draft, each))) == self._identity(copy):
                yield each.table


def _names_for(part: str, known: Collection[str], is_numbered: bool = False) -> list[str]:
    """The names that a part of an id may stand for: those among the known ones, or else the part read as a name."""
    parts = {part, re.sub(r"_[0-9]+$", "", part)} if is_numbered else {part}
    found = [name for name in dict.fromkeys(known) if id_for(name) in parts]
    return found or list(dict.fromkeys([part, part.replace("_", " ")]))
