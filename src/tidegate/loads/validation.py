"""Binds a spec against its columns: those that it declares, those of local files, and on request the real ones."""

import contextlib
import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING

from tidegate.commands.scope import Unchecked
from tidegate.connectors.dialect import StoredColumn
from tidegate.connectors.loading import key_columns, refuse_unloadable
from tidegate.connectors.storage.outputs import as_mistake
from tidegate.document.diagnostic import Diagnostic, Mistake, has_errors
from tidegate.document.wording import listed, shown
from tidegate.engine.inputs import Inputs, missing_file
from tidegate.engine.rehearsal import rehearse
from tidegate.engine.session import Session
from tidegate.formats.extras import require_extra
from tidegate.loads.binding_order import levels, writers_first
from tidegate.loads.changes.lost_columns import may_lose_columns
from tidegate.loads.checks.binding import bind_check
from tidegate.loads.checks.queries import Table, check_queries
from tidegate.loads.connections import Connections
from tidegate.loads.cursors.positions import position_of
from tidegate.loads.ordering import implied_order
from tidegate.loads.scope import NodeLowering, column_named, named, without_rows
from tidegate.loads.tracing import watermark_in
from tidegate.plan import names, types
from tidegate.plan.loads import Loads, Node, Source, Target, TargetCheck, Transform, inputs_of
from tidegate.plan.paths import is_remote
from tidegate.plan.relation import Relation

if TYPE_CHECKING:
    from tidegate.loads.native_sql import NativeColumns
    from tidegate.loads.planner import RunPlan
    from tidegate.loads.rehearsal import Rehearsal


class SpecValidator(NodeLowering):
    """Binds each node and check to its columns, reads no rows, and reports every mistake."""

    is_running = False

    def __init__(
        self, session: Session, inputs: Inputs, loads: Loads, connects: bool, connections: Connections | None = None
    ) -> None:
        super().__init__(session, inputs, loads, connections)
        self.connects = connects
        # The run that is about to start, if there is one.
        self.plan: RunPlan | None = None
        self.relations: dict[str, Relation] = {}
        # The errors at each node, by its id. A check's are with the target whose task runs it.
        self.errors: dict[str, list[Diagnostic]] = {}
        # By the id of each source that the run writes first: the targets that do so.
        self._awaited: Mapping[str, Collection[str]] = {}
        # A project's replicas, by the ids of their sources.
        self._copied = {target.input: own for target in loads.targets if (own := loads.replica(target.id))}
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

    def _know(self, node: Node, rows: Relation) -> Relation:
        # Only the columns matter here, and a chain of stages would grow with every node.
        blank = without_rows(rows.columns)
        columns = (
            old._replace(value=new.value, text=None) for old, new in zip(rows.columns, blank.columns, strict=True)
        )
        self.relations[node.id] = named(blank.with_columns(columns), node)
        return self.relations[node.id]

    def _know_table(self, target: Target, columns: list[StoredColumn]) -> None:
        self.relations[target.id] = named(without_rows(columns), target)

    def _known(self, name: str) -> Relation:
        if name not in self.relations:
            raise Unchecked
        return self.relations[name]

    def _source(self, source: Source) -> None:
        if source.connection not in self.loads.connections:
            raise Unchecked
        if (replica := self._copied.get(source.id)) and replica.refusal:
            raise replica.refusal
        if source.keeps_cursor and not source.watermark_column and "timezone" in source.site.keys:
            raise Mistake(
                "unused-key", "'timezone' has no effect without a watermark", "remove it", argument="timezone"
            )
        if source.load_mode in ("new_files", "cdc") and self.session.is_translated:
            message = f"'load_mode: {source.load_mode}' does not run on Spark"
            raise Mistake("untranslatable", message, "run it with --engine duckdb", argument="load_mode")
        if source.keeps_cursor and source.lookback_minutes is not None:
            message = "'lookback_minutes' has no effect, as the reader's own cursor tells which rows are new"
            if source.load_mode == "new_files":
                message = "'lookback_minutes' has no effect, as every row of a new file is loaded"
            raise Mistake("unused-key", message, "remove it", argument="lookback_minutes")
        real = self._rows_so_far(source) if source.id in self._awaited else self._real_rows(source)
        # What a target is about to write may differ from what was discovered.
        expected = source.columns if source.id in self._awaited else source.discovered or source.columns
        if real is None and not expected:
            raise Unchecked
        rows = self._know(source, real or without_rows([StoredColumn(*item) for item in expected.items()]))
        if real and source.discovered and source.id not in self._copied:
            self._note_new_columns(source, real)
        for name in source.columns:
            if real and names.match(name, rows.names, "columns") is None and not self._may_lose_columns(source):
                self.report(names.unknown_column(name, rows.names, source.object, "columns"))
        if source.watermark_column:
            watermark = column_named(rows, source.watermark_column, "watermark_column")
            position_of(watermark)
            # A file's types are those of today's rows.
            has_zone = types.is_instant(watermark.type) and not self.backend(source).holds_deliveries
            if "timezone" in source.site.keys and (has_zone or types.is_number(watermark.type)):
                message = f"'timezone' has no effect, as the watermark {shown(watermark.name)} is no local time"
                self.report(Mistake("unused-key", message, "remove it", argument="timezone"))
        self._rehearse(lambda stage: stage.source(source, real or rows), real or rows)

    def _note_new_columns(self, source: Source, rows: Relation) -> None:
        if new := [name for name in rows.names if name not in source.discovered]:
            message = f"{shown(source.object)} has columns that schemas.yml lacks: {listed(new)}"
            hint = "the run goes by the database; run `tidegate pipeline discover`"
            self.report(Mistake("schemas-changed", message, hint, argument="object", summary=message), "note")

    def _may_lose_columns(self, source: Source) -> bool:
        fed = [target for target in self.loads.targets if source in self.loads.feeding(target)]
        return bool(fed) and all(may_lose_columns(source, target) for target in fed)

    def _rehearse(self, work: "Callable[[Rehearsal], object]", *inputs: Relation) -> None:
        if not self.session.is_translated:
            return

        def rehearsed() -> None:
            from tidegate.loads.rehearsal import Rehearsal

            stage = Rehearsal(self.session, self.inputs, self.loads, self.connections)
            stage.current = self.current
            work(stage)

        rehearse(self.session, rehearsed, inputs)

    def _rows_so_far(self, source: Source) -> Relation | None:
        """Looks at a source that a target writes first. Whatever is wrong with it now may be mended by then."""
        written = [self.relations.get(name) for name in self._awaited[source.id]]
        reported = len(self.diagnostics)
        with contextlib.suppress(Mistake):
            if all(written) and (rows := self._real_rows(source)):
                coming = {names.folded(c.name): c for each in written if each for c in each.columns}
                new = [column for column in coming.values() if names.match(column.name, rows.names) is None]
                return without_rows([*rows.columns, *new]) if new else rows
        del self.diagnostics[reported:]
        return None

    def _is_at_hand(self, source: Source) -> bool:
        return self.backend(source).is_local and not self.connections.unset_variables([source.connection])

    def _real_rows(self, source: Source) -> Relation | None:
        if not (self.connects or self._is_at_hand(source)):
            return None
        if source.is_captured and self.backend(source).name == "postgres" and not self.connections.bypasses_log(source):
            from tidegate.loads.cursors.capturing import check_source

            check_source(self.connections, source)
        if stored := self.connections.source_columns(source):
            return without_rows(stored)
        files = self.connections.reader(source).data_files(source.object)
        if not files or (is_remote(files.path) and not self.connects):
            return None
        if self.plan and self.keeps_ledger(source):
            from tidegate.loads.ledger.lookahead import rows_ahead

            return rows_ahead(self, self.plan, source)
        if self.inputs.matching(files.path):
            return self.file_rows(source, files)
        from tidegate.loads.ledger.listing import may_have_no_files

        if may_have_no_files(source, files.path):
            return None
        mistake = missing_file(files.path, "input", relative_to="the spec")
        # CI may not have the data.
        self.report(mistake, "error" if self.connects else "warning")
        return None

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
        if self.loads.side_objects(target):
            from tidegate.loads.quarantine.validating import refuse_unfit_side_tables

            refuse_unfit_side_tables(self, target, self.relations.get(target.input))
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
