"""Runs a target's checks where its rows are, before they are committed."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import TYPE_CHECKING

from tidegate.commands.scope import Unchecked
from tidegate.connectors.connector import Change, Destination
from tidegate.connectors.dialect import StoredColumn
from tidegate.connectors.sql_database import SqlDatabase
from tidegate.connectors.warehouse import Warehouse
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import counted, shortened, shown
from tidegate.loads.batch import Batches
from tidegate.loads.checks.decimal_places import keeping_places
from tidegate.loads.checks.local_columns import LoadedColumns, has_local_clocks
from tidegate.loads.checks.queries import Table, absence_columns, check_queries, with_current_versions
from tidegate.loads.executors.local import Executor
from tidegate.loads.resuming import Prepared
from tidegate.loads.scope import column_named
from tidegate.plan import types
from tidegate.plan.loads import Source, Target, TargetCheck
from tidegate.plan.placement import is_beside
from tidegate.plan.results import CheckResult, holds_rows_back

if TYPE_CHECKING:
    from tidegate.commands.checks.on_target import CheckQueries

_NOT_OF_THE_BATCH = (
    "only a batch's rows are quarantined, and these are the table's: mend or delete them, or run with --full-refresh"
)


class CheckRunner:
    """Some checks of one target. They query the written rows before the commit, and can keep them out."""

    def __init__(self, scope: Batches, target: Target, checks: Sequence[TargetCheck]) -> None:
        self.scope = scope
        self.target = target
        self.dialect = scope.connections.dialect(target)
        self.checks = checks
        self.results: list[CheckResult] = []
        # How many rows of the batch each check has kept out, by its id.
        self.quarantined: Mapping[str, int] = {}
        # The zones that each of the target's columns of times may be in.
        self._zones: Mapping[str, set[str]] = {}
        self._columns: list[StoredColumn] = []
        # What stands for the target, if not its table.
        self._preview = ""
        self._inputs: dict[str, dict[str, Table]] = {}

    def prepare(self, destination: Destination, executor: Executor, load: Prepared) -> None:
        """Before the write, since nothing can be read from the target's connection after it."""
        self._read_ahead(destination, executor, load.change)
        self._find_zones(load)

    def prepare_for_repair(self, destination: Destination, executor: Executor, change: Change) -> None:
        """For a change that mends a target, whose rows do not come by the way of a load."""
        self._read_ahead(destination, executor, change)
        self._find_zones(None)

    def _read_ahead(self, destination: Destination, executor: Executor, change: Change) -> None:
        self._read_inputs(destination, executor)
        old = destination.checked_columns(change) if self.checks else []
        columns = {column.name: column for column in (*old, *change.created, *change.added, *change.retyped)}
        self._columns = [column for name, column in columns.items() if name not in change.dropped]

    def prepare_as_committed(self, destination: Destination) -> None:
        """For checks of a target that nothing is being written to."""
        self._read_inputs(destination, Executor(self.scope.session))
        self._columns = self.scope.connections.connector(self.target).columns(self.target.object)
        self._find_zones(None)

    def prepare_for_query(self, destination: Destination, subquery: str, columns: list[StoredColumn]) -> None:
        """For the checks of a view, which is defined only once its query has passed them."""
        self._read_inputs(destination, Executor(self.scope.session))
        self._preview, self._columns = subquery, columns
        self._find_zones(None)

    def _find_zones(self, load: Prepared | None) -> None:
        if any(check.type == "freshness" for check in self.checks) and has_local_clocks(self.scope.loads):
            times = (column.name for column in self._columns if types.kind_of(column.type) in ("timestamp", "date"))
            self._zones = LoadedColumns(self.scope, self.target, load).zones(self.target, times)

    def _read_inputs(self, destination: Destination, executor: Executor) -> None:
        for check in self.checks:
            others = (name for name in check.inputs if name != self.target.id)
            self._inputs[check.id] = {name.lower(): self._input(destination, check, name, executor) for name in others}
        self.scope.at(self.target)

    def _is_table_beside(self, node: Source | Target) -> bool:
        """A source's own SQL is not run in the transaction that writes."""
        if node.connection != self.target.connection:
            return False
        return not self.scope.connections.connector(node).is_guarded(node.object)

    def _input(self, destination: Destination, check: TargetCheck, name: str, executor: Executor) -> Table:
        """Unless it is in the target's database, it is copied there."""
        node = self.scope.loads.nodes[name]
        self.scope.at(node)
        if isinstance(node, Source | Target) and self._is_table_beside(node):
            connector = self.scope.connections.connector(node)
            if executor.is_remote and isinstance(destination, Warehouse):
                held = connector.columns(node.object)
                return f"({destination.selection(node.object, held, None)})", held
            if isinstance(connector, SqlDatabase):
                return connector.table_named(node.object), connector.columns(node.object)
        if executor.is_remote and not is_beside(self.scope.loads, name, self.target):
            executor = Executor(self.scope.session)
        rows = self.scope.compute(name, {}, executor)[name]
        self.scope.at(check)
        columns = list(rows.columns)
        if check.to_column:
            key = column_named(rows, check.to_column, "to_column")
            columns = [c for c in columns if c is key or c.name.lower() in absence_columns(node)]
        stored = tuple(self.dialect.new_column(column.name, column.type) for column in columns)
        return destination.stage(executor.batch(executor.query(rows, executor.fitted(columns, stored)), stored)), stored

    def run(self, destination: Destination, watermark: str | None) -> None:
        """Reports each check that fails, and raises Unchecked if the rows must not be committed."""
        planned = [self._queries(check, destination, watermark) for check in self.checks]
        counts = [queries.count for queries in planned]
        answers = destination.answers(counts) if isinstance(destination, Warehouse) else map(destination.rows, counts)
        for check, queries in zip(self.checks, planned, strict=True):
            self.scope.at(check)
            [(count,)] = next(answers)
            result = _result(check, queries, int(count or 0), destination)
            result = result._replace(quarantined=self.quarantined.get(check.id, 0))
            self.results.append(result._replace(allowed=self._allowed(check, result.violations, destination)))
        is_blocked = any(map(_blocks_commit, self.checks, self.results))
        fate = self._fate(is_blocked)
        for check, result in zip(self.checks, self.results, strict=True):
            if result.has_failed:
                self.scope.at(check)
                failed = f"{shown(check.id)} failed on {shown(check.target)}"
                message, summary = f"{failed}: {result.message}", f"{failed}: {result.summary}"
                hint = f"{fate}; {_NOT_OF_THE_BATCH}" if check.quarantines else fate
                self.scope.report(Mistake("check-failed", message, hint, summary=summary), check.severity)
        if is_blocked:
            raise Unchecked

    def _allowed(self, check: TargetCheck, violations: int, destination: Destination) -> int:
        """How many violations the check lets pass. The rows are counted only if there are any."""
        if check.quarantines or not (check.max_percent and violations):
            return check.max_violations or 0
        table, _ = self._tables(check, destination)[self.target.id.lower()]
        [(rows,)] = destination.rows(f"SELECT COUNT(*) FROM {table} AS t")
        return int(Fraction(check.max_percent) * int(rows) / 100)

    def _tables(self, check: TargetCheck, destination: Destination) -> dict[str, Table]:
        own = self._preview or destination.table()
        tables = {self.target.id.lower(): (own, self._columns), **self._inputs[check.id]}
        return with_current_versions(check, self.scope.loads, self.dialect, tables)

    def _queries(self, check: TargetCheck, destination: Destination, watermark: str | None) -> "CheckQueries":
        self.scope.at(check)
        tables = self._tables(check, destination)
        if check.code and self.dialect.name == "duckdb":
            code, tables = keeping_places(self.scope, check.code, tables)
            check = check._replace(code=code)
        return check_queries(check, self.dialect, tables, self.target, watermark, self._zones)

    def _fate(self, is_blocked: bool) -> str:
        if not is_blocked:
            return "the rows were loaded"
        if self.scope.loads.incremental_sources(self.target):
            return "nothing was loaded, and the watermark has not moved"
        return "nothing was loaded"


def _result(check: TargetCheck, queries: "CheckQueries", violations: int, destination: Destination) -> CheckResult:
    message = summary = queries.rule
    if violations:
        message = summary = f"{queries.rule}: {counted(violations, 'violation')}"
        examples = destination.rows(queries.examples) if queries.examples else []
        if spelt := "; ".join(dict.fromkeys(_spelt(row, queries.labels) for row in examples)):
            message += f", such as {spelt}"
    return CheckResult(check.id, check.type, check.target, check.severity, violations, message, summary=summary)


def _spelt(row: tuple[object, ...], labels: tuple[str, ...]) -> str:
    cells = ["null" if cell is None else shortened(str(cell), 80) for cell in row]
    return ", ".join(map(" = ".join, zip(labels, cells, strict=True)) if labels else cells)


def _blocks_commit(check: TargetCheck, result: CheckResult) -> bool:
    return result.has_failed and not check.runs_after and holds_rows_back(result.severity, result.type)
