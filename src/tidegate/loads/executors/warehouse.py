"""Runs a load in the target's own database. Only tallies, single values and fingerprints come back."""

import contextlib
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

from tidegate.connectors.connector import Connector, Rows, Window
from tidegate.connectors.dialect import Dialect, StoredColumn
from tidegate.connectors.fitting import Fit
from tidegate.connectors.idioms import idioms_of, reason_in
from tidegate.connectors.inspection import LATEST
from tidegate.connectors.warehouse import Warehouse
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown
from tidegate.engine.session import Session
from tidegate.loads.cursors import fingerprints
from tidegate.loads.cursors.local_times import present
from tidegate.loads.cursors.positions import parse_position, position_of
from tidegate.loads.executors.fitting import fit, plain_value
from tidegate.loads.executors.local import SEEN_COLUMNS, Executor, NotPushed, WatermarkTally
from tidegate.loads.scope import NodeLowering, without_rows
from tidegate.plan import types
from tidegate.plan.loads import Code, Transform
from tidegate.plan.relation import Column, Relation
from tidegate.plan.sql import Slot, Sql, joined, sql
from tidegate.plan.stages import Scan, Select, Stage


class RemoteTable:
    """A table or a subquery in the warehouse, as the source of a relation."""

    def __init__(self, text: str, is_kept: bool, may_stop: bool = False) -> None:
        # What to put after FROM.
        self.text = text
        self.is_kept = is_kept
        # Whether it is a translated query, whose failure is a reason to run in the local engine.
        self.may_stop = may_stop

    def scan(self, slots: Collection[Slot], guessed: Collection[str]) -> str:
        return f"FROM {self.text} AS _tg_t"


class WarehouseExecutor(Executor):
    """Pushes a load down: it reads, transforms and examines the rows with SQL that the warehouse runs.

    Its relations are tables or subqueries, perhaps filtered. A stored column's `reading` is its description.
    """

    is_remote = True
    reads_in_place = True

    def __init__(self, session: Session, warehouse: Warehouse, dialect: Dialect) -> None:
        super().__init__(session)
        self.warehouse = warehouse
        self.dialect = dialect
        self.idioms = idioms_of(dialect.name)
        if self.reads_in_place and (obstacle := warehouse.obstacle()):
            raise NotPushed(obstacle)

    def snapshot(self) -> contextlib.AbstractContextManager[object]:
        return self.warehouse.snapshot()

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        with _giving_way():
            return self.warehouse.rows(query)

    def query(self, rows: Relation, outputs: Sequence[Sql]) -> str:
        return _select(rows.stage, joined(outputs).text)

    def _kept(self, query: str) -> str:
        with _giving_way():
            return self.warehouse.keep(query)

    def keep(self, rows: Relation) -> Relation:
        if _table_of(rows).is_kept:
            return rows
        return rows._replace(stage=Scan(RemoteTable(self._kept(_select(rows.stage, "*")), True), ()))

    def filtered(self, rows: Relation, condition: Sql) -> Relation:
        table = RemoteTable(f"({_select(rows.stage, '*')} WHERE {condition.text})", False, _table_of(rows).may_stop)
        return rows._replace(stage=Scan(table, ()))

    def relation(self, table: RemoteTable, columns: Sequence[StoredColumn]) -> Relation:
        pairs = zip(without_rows(list(columns)).columns, columns, strict=True)
        own = (c._replace(value=Sql(self.dialect.quoted(c.name)), reading=stored) for c, stored in pairs)
        return Relation(Scan(table, ()), tuple(own))

    def read(
        self,
        connector: Connector,
        name: str,
        columns: Sequence[StoredColumn],
        window: Window | None,
        is_read_once: bool,
    ) -> Relation:
        if window and window.column.type == types.TEXT:
            raise _text_watermark(window.column.name)
        rows = self.relation(RemoteTable(f"({self.warehouse.selection(name, columns, window)})", False), columns)
        # A user's SQL runs by itself, where it can be kept from writing.
        return rows if is_read_once and not connector.is_guarded(name) else self.keep(rows)

    def transformed(self, scope: NodeLowering, transform: Transform, inputs: dict[str, Relation]) -> Relation:
        from tidegate.loads.executors.spelling import for_warehouse

        assert transform.code
        if transform.code.dialect == self.dialect.name:
            return self._as_written(transform.code, inputs)
        self._refuse_odd(column for rows in inputs.values() for column in rows.columns)
        shapes = {name: [_shape(column) for column in rows.columns] for name, rows in inputs.items()}
        for column in (column for shape in shapes.values() for column in shape):
            if self.dialect.is_taken_as_text(column):
                raise NotPushed(f"an earlier load read {shown(column.name)} as text")
        # The engine says what the result's columns are, so that a new table is the same wherever the load runs.
        blanks = {name: without_rows(shapes[name])._replace(origin=rows.origin) for name, rows in inputs.items()}
        bound = scope.sql_rows(transform.code, blanks)
        tables = {name.lower(): (_table_of(rows).text, shapes[name]) for name, rows in inputs.items()}
        query = for_warehouse(transform.id, transform.code, self.dialect.name, tables, bound.names)
        columns = tuple(Column(c.name, c.type, Sql(self.dialect.quoted(c.name))) for c in bound.columns)
        return Relation(Scan(RemoteTable(f"({query})", False, True), ()), columns)

    def _as_written(self, code: Code, inputs: dict[str, Relation]) -> Relation:
        from tidegate.sql.translate import with_tables

        sure = {name: self.keep(rows) if _table_of(rows).may_stop else rows for name, rows in inputs.items()}
        tables = {name.lower(): (_table_of(rows).text, None) for name, rows in sure.items()}
        try:
            table = self.warehouse.keep(with_tables(code.original, self.dialect.name, tables))
        except Mistake as mistake:
            if mistake.rule != "database-error":
                raise
            hint = "this SQL runs there as it is written; the target is unchanged"
            raise Mistake("sql-error", mistake.message, hint, argument="query") from None
        # No value tells the digits of a decimal that has no limits. Any that a new column cannot hold is refused.
        roomy = types.decimal(types.MOST_DIGITS, 18)
        kept = self.warehouse.kept_columns(table)
        unlimited = {column.name for column in kept if column.type == types.ANY_DECIMAL}
        columns = [self.dialect.new_column(c.name, roomy) if c.name in unlimited else c for c in kept]
        rows = self.relation(RemoteTable(table, True), columns)
        return rows.with_columns(c._replace(reading=None) if c.name in unlimited else c for c in rows.columns)

    def _refuse_odd(self, columns: Iterable[Column]) -> None:
        for column in columns:
            if isinstance(column.reading, StoredColumn):
                self._refuse_odd_type(column.reading)

    def _refuse_odd_type(self, column: StoredColumn) -> None:
        if re.match(self.idioms.odd_types, re.sub("`[^`]*`", "", column.native)):
            raise NotPushed(f"{shown(column.name)} has the type {column.native}")

    def to_text(self, value: Sql) -> Sql:
        return sql("CAST({} AS {})", value, Sql(self.idioms.text_type))

    def text(self, column: Column) -> Sql:
        return self.to_text(plain_value(self.dialect, column))

    def fit(self, column: Column, held: StoredColumn) -> Fit:
        self._refuse_odd([column])
        if held.type != types.ANY_DECIMAL:
            self._refuse_odd_type(held)
        return fit(self.dialect, column, held)

    def grouping(self, column: StoredColumn) -> str:
        value = self.dialect.comparable(self.dialect.quoted(column.name), column)
        return self.idioms.partitions.get(_kind(column.type), "{0}").format(value)

    def null_keys(self, query: str, key: Sequence[StoredColumn]) -> tuple[list[int], bool]:
        [(total, distinct, *counts)] = self.rows(self._key_counts(query, key))
        return [total - count for count in counts], distinct < total

    def _key_counts(self, query: str, key: Sequence[StoredColumn]) -> str:
        """A query for the numbers of rows, of different keys, and of values in each of the key's columns."""
        keys, rows = [self.grouping(column) for column in key], f"({query}) AS _tg_t"
        different = f"COUNT(DISTINCT {keys[0]})"
        if len(key) > 1:
            different = f"(SELECT COUNT(*) FROM (SELECT 1 AS one FROM {rows} GROUP BY {', '.join(keys)}) AS _tg_keys)"
        present = ", ".join(f"COUNT({self.dialect.quoted(column.name)})" for column in key)
        return f"SELECT COUNT(*), {different}, {present} FROM {rows}"

    def latest_versions(self, query: str, columns: Sequence[StoredColumn], key: Sequence[StoredColumn]) -> str:
        listed = ", ".join(self.dialect.quoted(column.name) for column in columns)
        windows = (
            f"RANK() OVER (PARTITION BY {', '.join(map(self.grouping, key))} ORDER BY {LATEST} DESC NULLS LAST)",
            f"ROW_NUMBER() OVER (PARTITION BY {', '.join(map(self.grouping, columns))})",
        )
        for window in windows:
            ranked = f"SELECT {listed}, {window} AS _tg_rank FROM ({query}) AS _tg_t"
            query = f"SELECT {listed} FROM ({ranked}) AS _tg_t WHERE _tg_rank = 1"
        return f"SELECT {listed} FROM {self._kept(query)} AS _tg_t"

    def tally(self, rows: Relation, watermark: Column, zone: str) -> WatermarkTally:
        """Tries the greatest value first. It is nearly always finite and past, and testing each row is slow."""
        if _kind(watermark.type) in ("integer", "date", "timestamp", "instant"):
            [(nulls, highest, greatest, count)] = self.rows(self._plain_tally(rows, watermark))
            if highest is None or _is_past(highest, present(zone, watermark.type)):
                return WatermarkTally(nulls, None, highest, greatest, count)
        return super().tally(rows, watermark, zone)

    def _plain_tally(self, rows: Relation, watermark: Column) -> str:
        greatest = self.greatest(watermark)
        highest = self.position(watermark._replace(value=greatest))
        nulls = sql("COUNT(*) - COUNT({})", watermark.value)
        return self.query(rows, [nulls, self.to_text(highest), self.to_text(greatest), Sql("COUNT(*)")])

    def position(self, watermark: Column) -> Sql:
        # For what it refuses.
        position_of(watermark)
        if watermark.type == types.TEXT:
            raise _text_watermark(watermark.name)
        return sql(self.idioms.positions.get(_kind(watermark.type), "{0}"), watermark.value)

    def is_finite(self, watermark: Column) -> Sql:
        return sql(self.idioms.finite.get(_kind(watermark.type), "TRUE"), watermark.value)

    def greatest(self, watermark: Column) -> Sql:
        return sql("MAX({})", watermark.value)

    def fingerprint(self, columns: Mapping[str, Column], covered: Mapping[str, str]) -> Sql:
        cells = fingerprints.cells(columns, covered, self._printed, self.idioms.length)
        digest = sql(self.idioms.digest, joined((sql("COALESCE({}, '')", cell) for cell in cells), " || "))
        return sql("SUBSTR({}, 1, {})", digest, Sql(str(fingerprints.DIGITS)))

    def _printed(self, column: Column, old_type: str) -> Sql:
        template = self.idioms.printed.get(column.type) or self.idioms.printed.get(_kind(column.type))
        is_respelt = old_type not in (column.type, types.EMPTY) and {old_type, column.type} & {types.TEXT, types.JSON}
        if not template or is_respelt:
            what = f"has changed from {old_type} to {column.type}" if is_respelt else f"is {column.type}"
            raise NotPushed(f"rows are known by their fingerprints, and {shown(column.name)} {what}")
        self._refuse_odd([column])
        return sql(template, plain_value(self.dialect, column))

    def fetched(self, query: str, columns: Mapping[str, str]) -> str:
        with _giving_way():
            rows = self.warehouse.fetch(query, self._described(columns))
        return self.session.query(rows, [sql("{} AS {}", c.value, Sql(c.name)) for c in rows.columns])

    def _described(self, columns: Mapping[str, str]) -> tuple[StoredColumn, ...]:
        return tuple(self.dialect.new_column(name, type_name) for name, type_name in columns.items())

    def unseen(self, rows: Relation, covered: Mapping[str, str], seen: str) -> Relation:
        with _giving_way():
            known = self.warehouse.stage(Rows(f"FROM {seen}", self._described(SEEN_COLUMNS)))
        print_ = self.fingerprint({column.name: column for column in rows.columns}, covered)
        prints = self.query(rows, [Sql("*"), sql("{} AS _tg_print", print_)])
        ranked = f"SELECT *, ROW_NUMBER() OVER (PARTITION BY _tg_print) AS _tg_rank FROM ({prints}) AS _tg_t"
        listed = joined(sql("_tg_t.{}", column.value) for column in rows.columns).text
        both = f"({ranked}) AS _tg_t LEFT JOIN {known} AS _tg_seen ON _tg_seen.print = _tg_t._tg_print"
        table = self._kept(f"SELECT {listed} FROM {both} WHERE _tg_t._tg_rank > COALESCE(_tg_seen.n, 0)")
        return rows._replace(stage=Scan(RemoteTable(table, True), ()))


@contextlib.contextmanager
def _giving_way() -> Iterator[None]:
    """A database stops at values that the engine has an answer for, such as a division by zero."""
    try:
        yield
    except Mistake as mistake:
        if mistake.rule != "database-error":
            raise
        raise NotPushed(reason_in(mistake.message) or mistake.message) from None


def _select(stage: Stage, outputs: str) -> str:
    if isinstance(stage, Select):
        [parent] = stage.parents
        return f"WITH {parent.name} AS ({_select(parent, '*')}) SELECT {outputs} {stage.clauses.text}"
    assert isinstance(stage, Scan)
    return f"SELECT {outputs} {stage.source.scan((), ())}"


def _shape(column: Column) -> StoredColumn:
    stored = column.reading if isinstance(column.reading, StoredColumn) else StoredColumn("", "")
    return stored._replace(name=column.name, type=column.type)


def _table_of(rows: Relation) -> RemoteTable:
    assert isinstance(rows.stage, Scan)
    assert isinstance(rows.stage.source, RemoteTable)
    return rows.stage.source


def _kind(type_name: str) -> str:
    """Unlike the engine's kinds, this tells an instant from a timestamp, and a whole decimal from an integer."""
    if type_name.startswith("DECIMAL") and not types.is_nested(type_name):
        return "decimal"
    return {types.INSTANT: "instant", "UUID": "uuid"}.get(type_name, types.kind_of(type_name))


def _is_past(position: str, now: datetime) -> bool:
    try:
        found = parse_position(position)
    except ValueError:
        return False
    return not isinstance(found, datetime) or found <= now


def _text_watermark(name: str) -> NotPushed:
    return NotPushed(f"the watermark {shown(name)} is text")
