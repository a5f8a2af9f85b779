"""Stand-ins in a DuckDB file, for the targets of a database that cannot hold any itself."""

from collections.abc import Mapping, Sequence
from contextlib import closing

from tidegate.connectors.connector import Change, Connector, Rows, Workspace
from tidegate.connectors.dialect import Dialect, StoredColumn
from tidegate.connectors.duckdb.connector import DuckDb, DuckDbDestination, is_named
from tidegate.connectors.sql_database import Name
from tidegate.connectors.sql_destination import SqlDestination
from tidegate.connectors.stand_ins import Caveat, FileCopies, StandIns, TableImage, image_of
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown
from tidegate.plan import types
from tidegate.plan.modes.append import Append
from tidegate.plan.preview import CANNOT_PREVIEW
from tidegate.plan.sql import fresh_name, quoted, string
from tidegate.plan.write_mode import WriteMode

_ROOMY_DECIMAL = types.decimal(types.MOST_DIGITS, 18)


class _BorrowedTypes(Dialect):
    """DuckDB's SQL with another database's names and types, so that columns are made and widened as they are there."""

    def __init__(self, real: Dialect) -> None:
        self.real = real
        self.name_forms = real.name_forms
        self.can_narrow_columns = real.can_narrow_columns

    def new_column(self, name: str, type_name: str, is_key: bool = False) -> StoredColumn:
        return self.real.new_column(name, type_name, is_key)

    def is_same_type(self, first: StoredColumn, second: StoredColumn) -> bool:
        return self.real.is_same_type(first, second)

    def canonical_type(self, native: str) -> str:
        return self.real.canonical_type(native)

    def is_restricted(self, column: StoredColumn) -> bool:
        return self.real.is_restricted(column)


class _Imitation(DuckDb):
    """A DuckDB file whose columns are described as another database's.

    It learns each description from the column that a load gives it, and keeps it in the column's comment.
    """

    def __init__(self, stand_ins: "EngineStandIns", workspace: Workspace) -> None:
        super().__init__(stand_ins.name, {"path": stand_ins.path}, workspace)
        self.stand_ins = stand_ins
        self.dialect = stand_ins.dialect  # type: ignore[misc]

    def another(self, workspace: Workspace) -> Connector:
        return _Imitation(self.stand_ins, workspace)

    def describe(self, name: Name) -> list[StoredColumn] | None:
        known = self.stand_ins.described
        if not (found := super().describe(name)):
            return None
        comments = dict(self.rows(f"SELECT column_name, comment FROM duckdb_columns() WHERE {is_named(name)}"))
        return [known.get(comments[column.name], column) for column in found]

    def make_stage(self, columns: tuple[StoredColumn, ...], like: Name | None) -> str:
        return super().make_stage(_in_engine(columns), like)

    def make_state_table(self, name: Name) -> None:
        DuckDb(self.name, self.settings, self.workspace).make_state_table(name)

    def destination(self, name: str) -> SqlDestination:
        with self._attached(to_write=True):
            table = _ImitatedTable(self, self.resolve(self.dialect.name_parts(name)))
        table.state_key = table.state_key.lower()
        return table


class _ImitatedTable(DuckDbDestination):
    """A table that is given another database's columns, and stores them under the engine's types."""

    connector: _Imitation

    def _reshape(self, change: Change) -> None:
        created, added, retyped = map(_in_engine, (change.created, change.added, change.retyped))
        super()._reshape(change._replace(created=created, added=added, retyped=retyped))
        for column in (*change.created, *change.added, *change.retyped):
            self.connector.stand_ins.described[label := fresh_name()] = column
            self.connector.execute(f"COMMENT ON COLUMN {self.table()}.{quoted(column.name)} IS {string(label)}")


def _in_engine(columns: Sequence[StoredColumn]) -> tuple[StoredColumn, ...]:
    """The columns under the engine's names for their types."""
    return tuple(column._replace(native=_engine_type(column.type)) for column in columns)


def _engine_type(type_name: str) -> str:
    if type_name.removesuffix("[]") == types.ANY_DECIMAL:
        return type_name.replace(types.ANY_DECIMAL, _ROOMY_DECIMAL)
    return types.replacing(type_name, types.EMPTY, types.TEXT)


class EngineStandIns(StandIns):
    """Copies each target's rows, column types and state into a private DuckDB file."""

    def __init__(
        self, kind: type[Connector], name: str, settings: Mapping[str, str], workspace: Workspace, copies: FileCopies
    ) -> None:
        super().__init__(kind, name, settings, workspace, copies)
        self.dialect = _BorrowedTypes(kind.dialect)
        self.path = f"{workspace.scratch_path()}.duckdb"
        # By a column's comment: how the real database describes it.
        self.described: dict[str, StoredColumn] = {}

    def add(self, name: str, mode: WriteMode) -> list[Caveat]:
        with closing(self.kind(self.name, self.settings, self.workspace)) as real:
            real.forbid_writes()
            # A load commits its rows with its state, so a state that has stayed the same belongs to the rows.
            state = _state_of(real, name)
            self._before[name] = image = image_of(real, name)
            is_steady = state == _state_of(real, name)
        if not is_steady:
            message = f"{shown(name)} was loaded while it was copied"
            raise Mistake(CANNOT_PREVIEW, message, "try again when that run has ended", argument="object")
        if image and not mode.is_view:
            self._fill(name, image, state)
        return []

    def _fill(self, name: str, image: TableImage, state: str | None) -> None:
        if not image.rows:
            raise Mistake(CANNOT_PREVIEW, f"{shown(name)} cannot be read", "let this user read it", argument="object")
        columns = tuple(image.columns)
        query = self.workspace.database.query(image.rows, [column.value for column in image.rows.columns])
        change = Change(Append(), Rows(query, columns), created=columns, keeps_state=True)
        with closing(self.connector(self.workspace)) as connector, closing(connector.destination(name)) as table:
            table.write(change)
            table.commit(state)

    def connector(self, workspace: Workspace) -> Connector:
        return _Imitation(self, workspace)

    def shows_changes(self, name: str) -> bool:
        return name in self._before

    def remember(self, name: str) -> None:
        """It has the rows that it copied."""


def _state_of(connector: Connector, name: str) -> str | None:
    try:
        return connector.stored_state(name)
    except Mistake as mistake:
        if mistake.rule != "missing-table":
            raise
    return None
