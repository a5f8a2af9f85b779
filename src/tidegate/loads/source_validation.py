"""Binds a spec's sources against their columns, and reports the mistakes in how they are read."""

import contextlib
from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING

from tidegate.commands.scope import Unchecked
from tidegate.connectors.dialect import StoredColumn
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import listed, shown
from tidegate.engine.inputs import Inputs, missing_file
from tidegate.engine.rehearsal import rehearse
from tidegate.engine.session import Session
from tidegate.loads.changes.lost_columns import may_lose_columns
from tidegate.loads.connections import Connections
from tidegate.loads.cursors.positions import position_of
from tidegate.loads.scope import NodeLowering, column_named, named, without_rows
from tidegate.plan import names, types
from tidegate.plan.loads import Loads, Node, Source
from tidegate.plan.paths import is_remote
from tidegate.plan.relation import Relation

if TYPE_CHECKING:
    from tidegate.loads.planner import RunPlan
    from tidegate.loads.rehearsal import Rehearsal


class SourceValidator(NodeLowering):
    """Learns each source's columns, from the spec or from the source itself, and reads no rows."""

    is_running = False

    def __init__(
        self, session: Session, inputs: Inputs, loads: Loads, connects: bool, connections: Connections | None = None
    ) -> None:
        super().__init__(session, inputs, loads, connections)
        self.connects = connects
        # The run that is about to start, if there is one.
        self.plan: RunPlan | None = None
        self.relations: dict[str, Relation] = {}
        # By the id of each source that the run writes first: the targets that do so.
        self._awaited: Mapping[str, Collection[str]] = {}
        # A project's replicas, by the ids of their sources.
        self._copied = {target.input: own for target in loads.targets if (own := loads.replica(target.id))}

    def _know(self, node: Node, rows: Relation) -> Relation:
        # Only the columns matter here, and a chain of stages would grow with every node.
        blank = without_rows(rows.columns)
        columns = (
            old._replace(value=new.value, text=None) for old, new in zip(rows.columns, blank.columns, strict=True)
        )
        self.relations[node.id] = named(blank.with_columns(columns), node)
        return self.relations[node.id]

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
