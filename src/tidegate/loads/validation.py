"""Binds a spec against its columns: those that it declares, those of local files, and on request the real ones."""

import contextlib
import functools
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING

from tidegate.commands.scope import Unchecked
from tidegate.connectors.dialect import StoredColumn
from tidegate.connectors.loading import key_columns, refuse_unloadable
from tidegate.connectors.storage.outputs import as_mistake
from tidegate.document.diagnostic import Diagnostic, Mistake, has_errors
from tidegate.document.wording import listed, shown
from tidegate.engine.inputs import Inputs
from tidegate.engine.session import Session
from tidegate.formats.extras import require_extra
from tidegate.loads.binding_order import levels, writers_first
from tidegate.loads.checks.binding import bind_check
from tidegate.loads.checks.queries import Table, check_queries
from tidegate.loads.connections import Connections
from tidegate.loads.ordering import implied_order
from tidegate.loads.scope import column_named, named, without_rows
from tidegate.loads.source_validation import SourceValidator
from tidegate.loads.tracing import watermark_in
from tidegate.plan import names, types
from tidegate.plan.loads import Loads, Node, Source, Target, TargetCheck, Transform, inputs_of
from tidegate.plan.relation import Relation

if TYPE_CHECKING:
    from tidegate.loads.native_sql import NativeColumns


class SpecValidator(SourceValidator):
    """Binds each node and check to its columns, reads no rows, and reports every mistake."""

    def __init__(
        self, session: Session, inputs: Inputs, loads: Loads, connects: bool, connections: Connections | None = None
    ) -> None:
        super().__init__(session, inputs, loads, connects, connections)
        # The errors at each node, by its id. A check's are with the target whose task runs it.
        self.errors: dict[str, list[Diagnostic]] = {}
        # The transforms whose columns were read from their select lists, and so may lack their types.
        self._sketched: set[str] = set()
        # The nodes that a check or a transform reads.
        self._read = {name for check in loads.checks for name in (check.target, *check.inputs)}
        self._read |= {name for node in loads.nodes.values() if isinstance(node, Transform) for name in node.inputs}

    def check(
        self, targets: Collection[Target] | None = None, awaited: Mapping[str, Collection[str]] | None = None
    ) -> list[Diagnostic]:
        """Given targets, checks only what loading them takes. They may have yet to create the `awaited` sources."""
        if targets is None:
            awaited = implied_order(self.loads, self.loads.targets).awaited_sources
        self._awaited = awaited or {}
        wanted = self.loads.nodes.keys() if targets is None else self.loads.needed_for(targets)
        loaded = {target.id for target in (self.loads.targets if targets is None else targets)}
        nodes = [node for node in self.loads.nodes.values() if node.id in wanted]
        nodes = writers_first(nodes, self._awaited)
        checks = [check for check in self.loads.checks if check.task in loaded]
        while True:
            self.diagnostics, self.errors = [], {}
            self.relations.clear()
            unchecked = self._unchecked(nodes, checks, loaded)
            if not (self.may_be_wrong_guess() and self.infer_types()):
                break
        # Nothing may be generated from types that are not sure.
        for node in nodes:
            if self._sketched.intersection((node.id, *inputs_of(node), *self._awaited.get(node.id, ()))):
                self._sketched.add(node.id)
                self.relations.pop(node.id, None)
        if unchecked and targets is None and not has_errors(self.diagnostics):
            message = f"columns were not checked in: {listed(item.id for item in unchecked)}"
            hint = "declare a source's columns, or use --connect; they are checked at the latest in the run"
            self.diagnostics.append(unchecked[0].site.report(Mistake("unchecked", message, hint), "note"))
        return self.diagnostics

    def _unchecked(
        self, nodes: list[Node], checks: list[TargetCheck], loaded: Collection[str]
    ) -> list[Node | TargetCheck]:
        """Binds all of them, and gives those that could not be."""
        items: list[Node | TargetCheck] = [*nodes, *checks]
        if self.connects or self.session.is_translated:
            # To start over would be to ask a server again.
            return [item for item in items if not self._is_bound(item, loaded)]

        def attempt(item: Node | TargetCheck) -> tuple[bool, list[Diagnostic]]:
            # One that is broken off must leave no diagnostics.
            self.diagnostics = []
            return self._is_bound(item, loaded), self.diagnostics

        outcomes: dict[int, tuple[bool, list[Diagnostic]]] = {}
        groups: list[Sequence[Node | TargetCheck]] = [*levels(nodes, self._awaited), checks]
        for level in groups:
            # Only SQL may be broken off: a source opens files.
            outcomes |= {id(item): attempt(item) for item in level if isinstance(item, Source | Target)}
            with_sql = [item for item in level if id(item) not in outcomes]
            outcomes.update(zip(map(id, with_sql), self.session.analyses.batched(attempt, with_sql), strict=True))
        self.diagnostics = [found for item in items for found in outcomes[id(item)][1]]
        return [item for item in items if not outcomes[id(item)][0]]

    def _is_bound(self, item: Node | TargetCheck, loaded: Collection[str]) -> bool:
        self.at(item)
        reported = len(self.diagnostics)
        try:
            if item.site.unresolved:
                raise Unchecked
            if isinstance(item, TargetCheck):
                self._check(item)
            elif isinstance(item, Source):
                self._source(item)
            elif isinstance(item, Transform):
                self._transform(item)
            else:
                self._target(item, item.id in loaded)
        except Mistake as mistake:
            self.report(mistake)
        except OSError as error:
            self.report(as_mistake(error))
        except Unchecked:
            return False
        finally:
            errors = self.errors.setdefault(item.task if isinstance(item, TargetCheck) else item.id, [])
            errors += (found for found in self.diagnostics[reported:] if found.severity == "error")
        return True

    def _know_table(self, target: Target, columns: list[StoredColumn]) -> None:
        self.relations[target.id] = named(without_rows(columns), target)

    def _known(self, name: str) -> Relation:
        if name not in self.relations:
            raise Unchecked
        return self.relations[name]

    def _transform(self, transform: Transform) -> None:
        if transform.type == "python" and self.connects:
            require_extra("pyarrow", "arrow", "type")
        if transform.type != "sql" or not transform.code:
            raise Unchecked
        if transform.code.refusal:
            self._native_transform(transform)
            return
        # A mistake in the SQL itself is reported even if its inputs are not known.
        self.parsed(transform.code)
        try:
            rows = self.sql_rows(transform.code, {name: self._known(name) for name in transform.inputs})
        except Mistake as mistake:
            # The engine's limits are no fault in SQL that the engine will not run.
            is_limit = mistake.rule == "untranslatable" or "Needed scale" in mistake.message
            is_doubted = is_limit or (self.connects and mistake.rule in ("type-mismatch", "sql-error"))
            if not (is_doubted and transform.code.dialect != "duckdb" and self._native.runs_as_written(transform)):
                raise
            self._native_transform(transform)
        else:
            self._know(transform, rows)

    @functools.cached_property
    def _native(self) -> "NativeColumns":
        from tidegate.loads.native_sql import NativeColumns

        return NativeColumns(self, self.relations)

    def _native_transform(self, transform: Transform) -> None:
        """Learns the columns of SQL that the engine cannot bind, from its database or else from its select list."""
        if self.connects:
            try:
                self._know(transform, without_rows(self._native.described(transform)))
                return
            except Mistake:
                # The run has the real inputs, and so the last word.
                if self.plan:
                    raise Unchecked from None
                raise
            except Unchecked:
                if self.plan:
                    raise
        self._know(transform, without_rows(self._native.sketched(transform)))
        self._sketched.add(transform.id)
        # What reads it is checked, but only its database can check all of it.
        raise Unchecked

    def _has_destination(self, target: Target) -> bool:
        """If not, a rule has reported why."""
        with contextlib.suppress(Mistake):
            return target.connection in self.loads.connections and self.backend(target).is_database()
        return False

    def _target(self, target: Target, is_loaded: bool) -> None:
        if not self._has_destination(target):
            raise Unchecked
        if not is_loaded:
            self._know_table(target, self.connections.connector(target).columns(target.object))
            return
        if self.connects:
            self.connections.connector(target)
        if target.mode.is_view and self.session.is_translated:
            raise Mistake("bad-view", "a run on Spark makes no views", "leave --engine out", argument="write_mode")
        if self.loads.sets_rows_aside(target):
            from tidegate.loads.quarantine.validating import refuse_unfit_side_tables

            refuse_unfit_side_tables(self, target, self.relations)
        if target.mode.follows_groups:
            from tidegate.loads.refresh.proving import refuse_unproven

            refuse_unproven(self, target, {name: rows.names for name, rows in self.relations.items()})
        if target.removes_keys:
            from tidegate.loads.deletes.validating import refuse_unfit_deletes

            refuse_unfit_deletes(self, target, self.relations)
        rows = self._known(target.input)
        refuse_unloadable(rows, target.mode)
        self._know_table(target, self._columns_after_load(target, rows))
        key = key_columns(rows, target.primary_key)
        for name in target.trigger_sets:
            column_named(rows, name, "trigger_sets")
        # A table may have columns of its own, which only a connection shows.
        for name in (name for index in target.indexes or () for name in index.columns if self.connects):
            column_named(self.relations[target.id], name, "indexes")
        self._warn_of_described_columns(target)
        self._rehearse(lambda stage: stage.target(target, rows, key), rows)

    def _warn_of_described_columns(self, target: Target) -> None:
        """A description that has outlived its column is no reason to stop a load."""
        known = self.relations[target.id].names
        for name in target.column_descriptions:
            if names.match(name, known, "columns") is None:
                self.report(
                    names.unknown_column(name, known, f"target {shown(target.id)}", f"columns.{name}"), "warning"
                )

    def _columns_after_load(self, target: Target, rows: Relation) -> list[StoredColumn]:
        stored = self._existing_columns(target)
        held = {column.name for column in stored}
        given = [(column.name, column.type) for column in rows.columns]
        given += target.mode.own_columns.items()
        dialect = self.connections.dialect(target)
        stored += [dialect.new_column(name, kind) for name, kind in given if names.match(name, held) is None]
        incoming = {names.folded(name): type_name for name, type_name in given}
        return [_as_loaded(column, incoming) for column in stored]

    def _existing_columns(self, target: Target) -> list[StoredColumn]:
        """A table may have columns of its own, which checks and transforms can read."""
        is_read = target.id in self._read or target.indexes
        if self.connects and is_read and not (self.is_written_in_engine(target) or target.mode.is_view):
            with contextlib.suppress(Mistake):
                return list(self.connections.connector(target).columns(target.object))
        return []

    def _check(self, check: TargetCheck) -> None:
        target = self.loads.nodes.get(check.target)
        if not isinstance(target, Target) or not self._has_destination(target):
            raise Unchecked
        read = {name: self.relations.get(name) for name in (check.target, *check.inputs)}
        known = {name: rows for name, rows in read.items() if rows}
        is_bound = len(known) == len(read)
        if check.code and is_bound and check.code.text and not check.code.refusal:
            bind_check(self, check.code, target, known)
        tables: dict[str, Table] = {
            name.lower(): (f"_{index}", rows and [StoredColumn(c.name, c.type) for c in rows.columns])
            for index, (name, rows) in enumerate(read.items())
        }
        if check.code and check.code.refusal and check.code.dialect != self.connections.dialect(target).name:
            raise Unchecked
        if check.type != "sql" or check.code:
            watermark = watermark_in(self, target, self.relations) if check.type == "freshness" else None
            check_queries(check, self.connections.dialect(target), tables, target, watermark)
            if is_bound and self.is_written_in_engine(target):
                self._rehearse(lambda stage: stage.check(check, tables, target, watermark))
        if not is_bound:
            raise Unchecked


def _as_loaded(column: StoredColumn, incoming: dict[str, str]) -> StoredColumn:
    """A column is also text while it has no values, and then the rows decide what it is."""
    new = incoming.get(names.folded(column.name), column.type)
    if column.native == "tinyint(1)" and new == types.BOOLEAN:
        # This is MySQL's BOOLEAN, which is described as an integer.
        return column._replace(type=new)
    return column._replace(type=new) if column.type == types.TEXT and types.kind_of(new) != "other" else column
