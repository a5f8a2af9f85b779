"""MySQL and MariaDB, as a source and as a target."""

import contextlib
import functools
import hashlib
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from tidegate.connectors import errors, state_rows
from tidegate.connectors.connector import LOCK_WAIT_SECONDS, Change, Destination, Rows, Window
from tidegate.connectors.dialect import StoredColumn
from tidegate.connectors.links import TableLinks
from tidegate.connectors.listing import SchemaTest, TableListing, listing_of
from tidegate.connectors.mysql import address, copy_in, copy_out, links
from tidegate.connectors.mysql.columns import ROW_KEY, describe, fits_index, index_on, redefined, where_table
from tidegate.connectors.mysql.destination import MySqlDestination
from tidegate.connectors.mysql.dialect import MySqlDialect
from tidegate.connectors.null_values import LooselyTyped
from tidegate.connectors.selection import Selection
from tidegate.connectors.sql_database import Name
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown
from tidegate.plan import types
from tidegate.plan.relation import Relation

if TYPE_CHECKING:
    from tidegate.connectors.mysql.link import MySqlLink

_SYSTEM_SCHEMAS = ("information_schema", "mysql", "performance_schema", "sys")


class MySql(LooselyTyped):
    """Loads through one session on the server, and opens a read-only one for each table or query that it reads."""

    dialect = MySqlDialect()
    has_transactional_ddl = False

    def connect(self, is_reader: bool = False) -> "MySqlLink":
        from tidegate.connectors.mysql.link import MySqlLink

        return MySqlLink(self.name, self.settings, self.database, is_reader)

    @functools.cached_property
    def link(self) -> "MySqlLink":
        return self.connect()

    def execute(self, statement: str) -> int:
        if statement.startswith("ALTER TABLE"):
            return self.link.alter(statement)
        return self.link.execute(statement)

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        return self.link.rows(query)

    @functools.cached_property
    def _folds_case(self) -> bool:
        return self.rows("SELECT @@lower_case_table_names") != [(0,)]

    def resolve(self, parts: Name) -> Name:
        folds_case = self._folds_case
        name = (address.arguments(self.settings)["database"], *parts)[-2:]
        if not name[0]:
            hint = "write it as database.table, or give the connection a database"
            raise Mistake("bad-object", f"{shown(name[1])} is in no database", hint, argument="object")
        return tuple(part.lower() if folds_case else part for part in name)

    def describe(self, name: Name) -> list[StoredColumn] | None:
        return describe(self.link, name)

    def query_columns(self, subquery: str) -> list[StoredColumn]:
        with contextlib.closing(self.connect(is_reader=True)) as link:
            return link.call(lambda: copy_out.result_columns(link, subquery))

    def subquery_of(self, name: str) -> str:
        """A table's columns are listed, since `*` leaves out the invisible ones."""
        if not isinstance(name, Selection) or name.query:
            return super().subquery_of(name)
        listed = ", ".join(self.dialect.quoted(column.name) for column in self.columns(name.table))
        return name.subquery(self.whole_table(name.table), listed)

    def copy_out(
        self, table: str, columns: Sequence[StoredColumn], window: Window | None, null_values: Sequence[str] = ()
    ) -> Relation:
        with contextlib.closing(self.connect(is_reader=True)) as link:
            source = table + self.where(window)
            return link.call(lambda: copy_out.table_rows(link, self.workspace, source, columns, null_values))

    def where(self, window: Window | None) -> str:
        """A zero date lies before every window, so it is asked for too: it must fail rather than go missing."""
        clause = super().where(window)
        if clause and window and types.kind_of(window.column.type) in ("date", "timestamp"):
            return f"{clause} OR {self.dialect.quoted(window.column.name)} = '0000-00-00'"
        return clause

    def may_read_as_text(self, column: StoredColumn) -> bool:
        return copy_out.may_hold_strays(column) or column.type == types.ANY_DECIMAL

    def query(self, text: str, null_values: Sequence[str] = ()) -> Relation:
        with contextlib.closing(self.connect(is_reader=True)) as link:
            return link.call(lambda: copy_out.query_rows(link, self.workspace, text, null_values))

    def copy_in(self, table: str, rows: Rows) -> int:
        return self.link.call(lambda: copy_in.insert(self.link, self.workspace, table, rows))

    def table_links(self, names: Sequence[str]) -> Mapping[str, TableLinks]:
        return links.table_links(self.rows, self.dialect, names, address.arguments(self.settings)["database"])

    def list_tables(self, is_wanted: SchemaTest) -> TableListing:
        """The server shows only the tables on which the user has some right."""
        default = address.arguments(self.settings)["database"] or ""
        found = [
            (schema, name, kind == "VIEW")
            for (schema,) in self.rows("SHOW DATABASES")
            if schema not in _SYSTEM_SCHEMAS and is_wanted(schema, default)
            for name, kind in self.rows(f"SHOW FULL TABLES FROM {self.dialect.quoted(schema)}")
            if kind not in ("SEQUENCE", "TEMPORARY TABLE")
        ]
        return listing_of(default, found, is_wanted)

    def primary_key(self, name: str) -> tuple[str, ...]:
        table = where_table(self.resolve(self.dialect.name_parts(name)))
        found = self.rows(
            f"SELECT column_name FROM information_schema.statistics {table} AND index_name = 'PRIMARY'"
            f" AND column_name <> '{ROW_KEY}' ORDER BY seq_in_index"
        )
        return tuple(column for (column,) in found)

    def destination(self, name: str) -> Destination:
        parts = self.resolve(self.dialect.name_parts(name))
        safe = "SELECT engine FROM information_schema.engines WHERE transactions = 'YES'"
        for (engine,) in self.rows(f"SELECT engine FROM information_schema.tables {where_table(parts)}"):
            if (engine,) not in self.rows(safe):
                message = f"{shown(name)} is a {f'{engine} table' if engine else 'view'}, so a load could not be undone"
                hint = "load into an InnoDB table: ALTER TABLE ... ENGINE = InnoDB converts one"
                hint = hint if engine else "drop the view, or name a table"
                raise Mistake("unsafe-target", message, hint, argument="object")
        return MySqlDestination(self, parts)

    @contextlib.contextmanager
    def lock(self, name: Name) -> Iterator[None]:
        # A lock's name may have 64 characters.
        key = f"'tidegate:{hashlib.sha256(self.dialect.qualified(name).encode()).hexdigest()[:48]}'"
        if self.rows(f"SELECT GET_LOCK({key}, {LOCK_WAIT_SECONDS})") != [(1,)]:
            raise errors.busy(".".join(name))
        try:
            yield
        finally:
            self.rows(f"SELECT RELEASE_LOCK({key})")

    def make_home(self, name: Name) -> None:
        """It looks first, because even IF NOT EXISTS needs the right to create, and commits."""
        if not self.rows(
            f"SELECT 1 FROM information_schema.schemata WHERE schema_name = {self.dialect.string(name[0])}"
        ):
            self.execute(f"CREATE DATABASE IF NOT EXISTS {self.dialect.quoted(name[0])} CHARACTER SET utf8mb4")

    def retype(self, table: str, column: StoredColumn) -> None:
        self.execute(f"ALTER TABLE {table} MODIFY {redefined(self.link, table, column)}")

    def make_table(self, table: str, change: Change) -> None:
        self.create("TABLE", table, change.created, change.key, is_unique=change.mode.has_unique_key)

    def make_state_table(self, name: Name) -> None:
        table, columns = self.dialect.qualified(name), state_rows.columns(self.dialect)
        self.create("TABLE IF NOT EXISTS", table, columns, ("target", "part"), is_unique=True)

    def create(
        self, kind: str, table: str, columns: Sequence[StoredColumn], key: Sequence[str], is_unique: bool = False
    ) -> None:
        """Make a table with its keys in one statement, which needs no right to ALTER and leaves none half made."""
        parts = [f"{self.dialect.quoted(column.name)} {column.native}" for column in columns]
        indexed = [column for name in key for column in columns if column.name == name]
        is_primary = is_unique and fits_index(indexed)
        if indexed:
            parts.append(f"{'PRIMARY KEY' if is_primary else 'KEY'} {index_on(indexed)}")
        if not is_primary and self._wants_primary_keys:
            parts.append(f"{ROW_KEY} BIGINT UNSIGNED NOT NULL AUTO_INCREMENT INVISIBLE PRIMARY KEY")
        self.execute(f"CREATE {kind} {table} ({', '.join(parts)})")

    @functools.cached_property
    def _wants_primary_keys(self) -> bool:
        """Whether the server refuses a table without one, or adds its own `my_row_id`, as Azure's does."""
        names = "'innodb_force_primary_key', 'sql_require_primary_key', 'sql_generate_invisible_primary_key'"
        return any(value == "ON" for _, value in self.rows(f"SHOW VARIABLES WHERE variable_name IN ({names})"))

    def close(self) -> None:
        if "link" in vars(self):
            self.link.close()
