"""Joins change capture to a run: which tables and targets a connection's slot serves, and when it may be touched."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, cast

from tidegate.connectors.postgres.cdc import slots, tables
from tidegate.connectors.postgres.cdc.capture import Capture
from tidegate.connectors.postgres.connector import Postgres
from tidegate.connectors.reader import Extract, Reader, ReadRequest, with_null_texts
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown
from tidegate.loads.connections import Connections
from tidegate.loads.planner import RunPlan
from tidegate.loads.state import Cursor
from tidegate.plan.loads import Loads, Source, Target
from tidegate.plan.relation import Relation

if TYPE_CHECKING:
    from tidegate.loads.extract import Extraction


def captured_sources(loads: Loads, targets: list[Target], connection: str) -> dict[str, list[Source]]:
    """The `cdc` sources on a connection that feed each of these targets, by the id of those that have any."""
    feeding = {
        target.id: [s for s in loads.incremental_sources(target) if s.is_captured and s.connection == connection]
        for target in targets
    }
    return {name: sources for name, sources in feeding.items() if sources}


def check_source(connections: Connections, source: Source) -> None:
    """Raises a Mistake if the server or the table cannot be captured. It changes nothing."""
    server = cast(Postgres, connections.reader(source))
    slots.check_server(server.driver)
    tables.describe(server, source.object)


class LogReader(Reader):
    """Reads one `cdc` source for one load: its changes since a cursor, or all of its rows."""

    def __init__(self, scope: "Extraction", source: Source) -> None:
        super().__init__(source.connection, {}, scope)
        self.scope = scope
        self.source = source

    def extract(self, request: ReadRequest, cursor: str | None) -> Extract:
        source, connections = self.source, self.scope.connections
        # No filter may be sent along: a changed row that fails it has to leave the target.
        request = request._replace(object=source.object)
        if connections.bypasses_log(source):
            with connections.reading(source) as reader:
                return reader.extract(request, None)._replace(is_whole=True)
        capture, own = _shared_capture(self.scope, source), cast(Postgres, connections.reader(source))
        columns = connections.source_columns(source)
        if self.scope.is_preview:
            unread = capture.unread_rows(own, source.object, columns, cursor)
            with connections.reading(source) as reader:
                extract = reader.extract(request._replace(object=unread or source.object), None)
            return extract._replace(is_whole=not unread)
        capture.set_up(own, source.object, cursor)
        with connections.reading(source) as lent:
            extract, why_whole = capture.extract(own, cast(Postgres, lent), request, columns, cursor)
        if why_whole:
            message = f"{shown(source.object)} is read in full, because {why_whole}"
            self.scope.report(Mistake("read-in-full", message, argument="object", summary=message), "note")
        return extract


def changed_rows(scope: "Extraction", source: Source, token: str) -> Relation | None:
    """A source's rows that have changed since a cursor, and the keys of those that have gone. None if any may have.

    It makes and moves nothing.
    """
    assert scope.plan
    own, capture = cast(Postgres, scope.connections.reader(source)), _new_capture(scope.plan, source.connection)
    rows = capture.changed_rows(own, source.object, scope.connections.source_columns(source), token)
    return rows and with_null_texts(rows, source.null_values)


def acknowledge(scope: "Extraction", target: Target, cursors: Mapping[str, Cursor]) -> None:
    """Tells each slot that feeds a target, which has just been committed, how far that has come."""
    loads = scope.loads
    for connection in sorted({cursor.connection for cursor in cursors.values()}):
        served = captured_sources(loads, loads.targets, connection)
        if not (sources := served.get(target.id)):
            continue
        tokens = [token for source in sources if (token := cursors[source.id].token)]
        try:
            own = cast(Postgres, scope.connections.reader(sources[0]))
            _shared_capture(scope, sources[0]).acknowledge(own, target.id, tokens, served)
        except Mistake as mistake:
            scope.at(sources[0])
            message = f"the rows are loaded, but the slot still holds their WAL: {mistake.message}"
            scope.report(Mistake("not-acknowledged", message, "the next run moves it"), "warning")


def _shared_capture(scope: "Extraction", source: Source) -> Capture:
    assert scope.plan
    captures = scope.shared.tokens.captures
    return captures.get(source.connection) or captures.setdefault(
        source.connection, _new_capture(scope.plan, source.connection)
    )


def _new_capture(plan: RunPlan, connection: str) -> Capture:
    def objects(targets: list[Target]) -> list[str]:
        feeding = captured_sources(plan.loads, targets, connection)
        return sorted({source.object for sources in feeding.values() for source in sources})

    return Capture(plan.pipeline, plan.environment, objects(plan.loads.targets), objects(plan.targets))
