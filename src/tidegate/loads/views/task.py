"""The task of a view: its checks run on its query, and only then is it defined."""

import contextlib
from dataclasses import replace

from tidegate.connectors.definitions import Definitions
from tidegate.connectors.dialect import StoredColumn
from tidegate.connectors.selection import tables_read
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown
from tidegate.loads.changes.edits import recorded_logic
from tidegate.loads.checks.decimal_places import keeping_places
from tidegate.loads.checks.deferred import run_deferred_checks
from tidegate.loads.checks.queries import Table
from tidegate.loads.commenting import comments_class
from tidegate.loads.finishing import Finishing, definitions_of
from tidegate.loads.scope import NodeLowering, named, without_rows
from tidegate.loads.state import PipelineState, State, parse_state
from tidegate.loads.task import Load
from tidegate.loads.views.queries import ViewQuery
from tidegate.plan.loads import Code, Source, Target, Transform


class ViewLoad(Load):
    """Defines one view. It copies no rows."""

    @property
    def ran_in(self) -> str | None:
        return self.target.connection

    def run(self) -> int:
        scope, target = self.scope, self.target
        scope.at(target)
        with contextlib.closing(scope.connections.destination(target)) as self.destination:
            definitions = definitions_of(scope, target, self.destination)
            if (is_view := definitions.is_view()) is False:
                self._refuse_losing_rows()
            comments = self._stored_comments() if is_view is not None and comments_class(scope, target) else None
            query, columns = _BoundQuery(scope, target, definitions).written()
            assert columns
            scope.at(target)
            definitions.columns_of(query)
            self.checks.prepare_for_query(self.destination, f"({query}\n)", list(columns))
            scope.connections.done_reading(target.id)
            with definitions.in_database():
                self.checks.run(self.destination, None)
            scope.at(target)
            definitions.define_view(query)
            Finishing(target, definitions).after_write(None)
            record = PipelineState(target.write_mode, [column.name for column in columns], {})
            record = replace(record, logic=recorded_logic(scope.loads, target))
            self._commit(State({self.plan.pipeline: record}, comments=comments))
        self.notes = tuple(definitions.notes)
        self.checks.results += run_deferred_checks(scope, self.plan, self.task)
        return 0

    def _stored_comments(self) -> dict[str, dict[str, str]] | None:
        """A view needs nothing else of its state, so it does without one that is damaged."""
        text = self.destination.state()
        with contextlib.suppress(Mistake):
            return parse_state(text).comments
        return None

    def _refuse_losing_rows(self) -> None:
        """A table makes way only in a rebuild, and not even then if no load could bring its rows back."""
        name = shown(self.target.object)
        records = parse_state(self.destination.state()).pipelines.values()
        if any(record.has_history_foreign_to(self.target) for record in records):
            message = f"{name} is a table with a history, which a view in its place would lose"
            raise Mistake("unsafe-target", message, "name another object, or drop the table", argument="object")
        if not self.plan.options.full_refresh:
            message = f"{name} is a table, whose rows a view in its place would remove"
            hint = "replace it with --full-refresh, or name another object"
            raise Mistake("unsafe-target", message, hint, argument="object", summary=message)


class _BoundQuery(ViewQuery):
    """A view's query over the tables as they are now."""

    def __init__(self, scope: NodeLowering, target: Target, definitions: Definitions) -> None:
        super().__init__(scope.loads, target, scope.connections.dialect(target))
        self.scope = scope
        self.definitions = definitions

    def stored(self, node: Source | Target) -> Table:
        scope, whole_table = self.scope, self.definitions.whole_table
        scope.at(self.target)
        if whole_table(self.target.object).lower() in (whole_table(name).lower() for name in tables_read(node.object)):
            message = f"a view cannot take the place of {shown(self.target.object)}, which it reads"
            raise Mistake("unsafe-target", message, "name another object", argument="object")
        scope.at(node)
        columns = scope.connections.connector(node).source_columns(node.object)
        return self.definitions.reference(node.object), columns

    def computed(self, transform: Transform, inputs: dict[str, Table]) -> list[StoredColumn]:
        assert transform.code
        self.scope.at(transform)
        nodes = (self.loads.nodes[name] for name in transform.inputs)
        blanks = {node.id: named(without_rows(inputs[node.id.lower()][1] or ()), node) for node in nodes}
        columns = self.scope.sql_rows(transform.code, blanks).columns
        self.scope.at(self.target)
        return [StoredColumn(column.name, column.type) for column in columns]

    def described(self, transform: Transform, query: str) -> list[StoredColumn]:
        self.scope.at(transform)
        return self.definitions.columns_of(query)

    def keeping_places(self, code: Code, inputs: dict[str, Table]) -> tuple[Code, dict[str, Table]]:
        return keeping_places(self.scope, code, inputs)
