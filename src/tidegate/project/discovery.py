"""Asks a project's databases for their tables, columns and keys."""

import contextlib
import os
from collections.abc import Iterator, Sequence

from tidegate.connectors import errors
from tidegate.connectors.connector import Connector
from tidegate.connectors.listing import TableListing, TableOutline
from tidegate.connectors.registry import backend_of
from tidegate.document.diagnostic import Diagnostic, Mistake
from tidegate.document.variables import Variables
from tidegate.document.wording import shown
from tidegate.plan.loads import Connection, Loads, Source
from tidegate.plan.replication import TableChoice, TablePattern
from tidegate.project.schemas import KnownTables, Schemas, table_sources


@contextlib.contextmanager
def opened(connection: Connection, folder: str, variables: Variables) -> Iterator[Connector]:
    """Opens one database outside a run. Raises a Mistake."""
    from tidegate.engine.inputs import Inputs
    from tidegate.engine.session import Session
    from tidegate.loads.connections import settings_of
    from tidegate.loads.scope import NodeLowering

    backend, loads = backend_of(connection.type), Loads({}, {}, (), os.path.abspath(folder), variables)
    backend.require_driver("type")
    settings = settings_of(connection, loads)
    with contextlib.closing(Session(None, None)) as session:
        workspace = NodeLowering(session, Inputs(session, None, will_run=False), loads)
        with contextlib.closing(backend.connector_class()(connection.id, settings, workspace)) as connector:
            yield connector


def tables_in(connector: Connector, choices: Sequence[TableChoice], objects: Sequence[str] = ()) -> KnownTables:
    """Describes the tables that are replicated, and those that sources name."""
    written = [connector.dialect.name_parts(name) for name in objects]
    named = TableChoice([TablePattern.of(parts) for parts in written if len(parts) < 3])
    listing = connector.list_tables(lambda *schemas: any(choice.covers(*schemas) for choice in (*choices, named)))
    if listing is None and choices:
        message = f"{shown(connector.name)} cannot list its tables"
        raise Mistake("connection-type", message, "declare them under 'sources:'")
    listing = listing or TableListing("", (), ())
    wanted = [
        name for choice in choices for name in choice.chosen(listing.tables, listing.views, listing.default_schema)
    ]
    wanted += map(KnownTables(listing, {}).named, written)
    outlines = connector.outlines(list(dict.fromkeys(wanted)))
    return KnownTables(listing, outlines)


def _worth_keeping(known: KnownTables, choices: Sequence[TableChoice]) -> KnownTables:
    """Leaves out the names that nothing reads, unless a wildcard looks into their schema."""
    listing = known.listing
    # A command that lacks the connections' secrets cannot tell that a schema holds the copies.
    matched = {
        name
        for choice in choices
        for name in TableChoice(
            [pattern._replace(table="*") for pattern in choice.wanted if pattern.is_wildcard], (), choice.own_schema
        ).chosen(listing.tables, (), listing.default_schema)
    }
    tables = (name for name in listing.tables if name in known.outlines or name in matched)
    return known._replace(listing=listing._replace(tables=tuple(tables)))


def discover(loads: Loads) -> tuple[Schemas, list[Diagnostic]]:
    """Asks each database that a compiled project reads. It gives no tables if one does not answer."""
    replicas = {name: replica for each in loads.replications for name, replica in each.replicas.items()}
    found = [
        # The file is right to lack a table that has gone.
        loads.nodes[name].site.report(own.refusal, "warning" if own.refusal.rule == "vanished-table" else "error")
        for name, own in replicas.items()
        if own.refusal
    ]
    copied = {target.input for target in loads.targets if target.id in replicas}
    by_connection: dict[str, list[Source]] = {}
    for source in table_sources(loads):
        by_connection.setdefault(source.connection, []).append(source)
    schemas = {}
    for name, sources in by_connection.items():
        connection, own = loads.connections[name], [source for source in sources if source.id not in copied]
        choices = [each.choice for each in loads.replications if each.origin == name]
        try:
            with opened(connection, loads.folder, loads.variables) as connector:
                known = tables_in(connector, choices, [source.object for source in own])
        except Mistake as mistake:
            return {}, [connection.site.report(mistake)]
        for source in own:
            outline = known.outlines.get(known.named(connector.dialect.name_parts(source.object)))
            if not isinstance(outline, TableOutline):
                # A target of the project may have yet to make it.
                found.append(source.site.report(outline or errors.missing_table(name, source.object), "warning"))
        schemas[name] = _worth_keeping(known, choices)
    return schemas, found
