"""Reads and writes Parquet, and holds what it shares with other tables whose columns come with their types."""

import contextlib
import itertools
import os
from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence

from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown
from tidegate.formats.cells import as_text
from tidegate.formats.clean_names import clean_name
from tidegate.formats.files import DataFile, as_patterns, bad_data
from tidegate.formats.options import WriteOptions
from tidegate.formats.parquet_values import IS_INT96, IS_WIDE_DECIMAL, exact_scan, parquet_scan
from tidegate.formats.source import FILE_NUMBER, FileSource
from tidegate.formats.text_writers import require_columns
from tidegate.formats.typed_union import Schema, differing_types, united, without_empty_text
from tidegate.formats.typer import Typer, learn_from_all_rows
from tidegate.plan import types
from tidegate.plan.database import Database, QueryFailed
from tidegate.plan.names import folded, refuse_case_twins
from tidegate.plan.paths import fixed_start, is_glob, partition_values
from tidegate.plan.relation import Column, Relation
from tidegate.plan.sql import Guess, Slot, Sql, cast, literal, quoted, sql, string
from tidegate.plan.stages import Scan
from tidegate.plan.transfers import FileTable, ParquetFiles, ParquetOutput

# A column with no values is written as text, which every reader takes. This key lists such columns.
_UNTYPED_KEY = "tidegate_untyped"
_SPARKS_KEY = "org.apache.spark.sql.parquet.row.metadata"
_ENGINES_SIGNATURE = b"DuckDB version v"
_NO_COLUMNS = "Need at least one non-root column"


class TypedSource(FileSource):
    """The base of readers whose files hold the types of their columns, so that nothing is guessed."""

    # The lower-cased names of columns that are text only because some of the files have text there.
    mixed_text: Collection[str] = ()
    file_columns: Sequence[Sequence[str]] | None = None

    @abstractmethod
    def open_table(self) -> FileTable:
        """The rows of all the files. With the option `numbers_files`, they have a FILE_NUMBER column."""

    def columns_by_file(self) -> Sequence[Sequence[str]] | None:
        return self.file_columns

    @property
    def table(self) -> str:
        return self.database.table(self.opened)

    def is_declared(self, column: str) -> bool:
        key = clean_name if self.options.clean_names else folded
        return key(column) in map(key, self.options.types)

    def unite(self, selects: Sequence[str], schemas: Sequence[Schema]) -> str:
        """What to put after FROM for the rows of tables whose types may differ."""
        selects, schemas = without_empty_text(self.database, selects, schemas)
        differing = differing_types(schemas)
        self.mixed_text = {name for name, kinds in differing.items() if types.TEXT in kinds}
        return united(self.database, self.name, selects, schemas, set(filter(self.is_declared, differing)))

    def _sample(self) -> None:
        try:
            self.opened = self.open_table()
            self.types = dict(self.database.describe(f"FROM {self.opened.sql}"))
        except QueryFailed as error:
            raise self.unreadable(error) from None
        if self.options.numbers_files:
            del self.types[FILE_NUMBER]
        self.slots = {name: Slot() for name in self.types}
        self.empty: set[str] = set()
        self.declared = declared = self.declared_types(self.types) if self.options.types else {}
        nulls, skips = self.options.null_values, self.options.on_error == "skip"
        self.typers = {name: Typer(name, declared[name], nulls, skips_misfits=skips) for name in declared}
        if nulls:
            texts = [name for name, kind in self.types.items() if kind == types.TEXT and name not in declared]
            for name in texts:
                # Without its placeholders, a column of mixed text may have the other files' type again.
                self.typers[name] = Typer(name, None if name.lower() in self.mixed_text else "text", nulls)

    def relation(self) -> Relation:
        self.refuse_unknown_types(self.types)
        columns = []
        for name, slot in self.slots.items():
            if typer := self.typers.get(name):
                typer.refuse_if_undecided()
                columns.append(typer.column(slot.sql, Guess(self, name), self.name))
            else:
                kind = types.EMPTY if name in self.empty else self.types[name]
                columns.append(Column(name, kind, slot.sql, is_guessed_text=name.lower() in self.mixed_text))
        return Relation(Scan(self, [*self.slots.values(), self.file_number]), tuple(columns), origin=self.name)

    def scan(self, slots: Collection[Slot], guessed: Collection[str]) -> str:
        guessed = self.guesses_to_check(self.typers, guessed)
        misfits = [self.typers[name].misfits(self.slots[name].name) for name in guessed]
        # An engine that lacks a column's type can still read the others.
        needed = {*slots, *(self.slots[name] for name in guessed)}
        return self.guarded(self._clauses(needed), [slot.name for slot in slots], misfits)

    def _clauses(self, slots: Collection[Slot]) -> str:
        cells = []
        for name, slot in ((name, slot) for name, slot in self.slots.items() if slot in slots):
            cell = quoted(name)
            if typer := self.typers.get(name):
                cell = typer.without_nulls(as_text(Column(name, self.types[name], Sql(cell))).text)
            cells.append(f"{cell} AS {slot.name}")
        if self.file_number in slots:
            cells.append(f"{FILE_NUMBER} AS {self.file_number.name}")
        return f"FROM (SELECT {', '.join(cells) or 1} FROM {self.table})"

    def _learn(self) -> bool:
        # Hashing reads every value, so that damage is reported as this file's.
        tallies = ", ".join(f"[count({name}), max(hash({name}))]" for name in map(quoted, self.types))
        [counts] = self.database.rows(f"SELECT {tallies} FROM {self.table}")
        # A column with no values is written as text, which must not stop a filter on it the next day.
        self.empty = {
            name
            for (name, kind), (count, _) in zip(self.types.items(), counts, strict=True)
            if kind == types.TEXT and not count
        }
        typers = {self.slots[name].name: typer for name, typer in self.typers.items()}
        return learn_from_all_rows(self.database, self._clauses({*self.slots.values()}), typers) or bool(self.empty)


class ParquetSource(TypedSource):
    """Parquet files, read as one table."""

    def open_table(self) -> FileTable:
        try:
            return self._table_of(self.files)
        except QueryFailed as error:
            if _NO_COLUMNS not in error.message:
                raise
        # Tools write such a file for a day with no rows.
        files = list(filter(self._has_columns, self.files))
        if not files:
            hint = "it has no rows either; read it with files that have columns, or wait for those"
            raise bad_data(self.name, None, "it has no columns", hint, "empty-input")
        return self._table_of(files)

    def _has_columns(self, file: DataFile) -> bool:
        try:
            self.database.describe(f"FROM {parquet_scan([file.plain_path()])}")
        except QueryFailed as error:
            return _NO_COLUMNS not in error.message
        return True

    def _table_of(self, files: Sequence[DataFile]) -> FileTable:
        plain = [file.plain_path() for file in files]
        self.paths = as_patterns(plain)
        # Only the folders that a glob or a folder's name leaves open say something of the rows.
        given = len(fixed_start(self.name).rpartition("/")[0] if is_glob(self.name) else self.name)
        partitions = [partition_values(file.name[given:]) for file in files]
        keys = dict.fromkeys(key for partition in partitions for key in partition)
        layouts: dict[str, str] = {}
        at_risk: set[str] = set()
        # The engine writes no type that it would misread, which spares a query for each output that a step reads.
        if keys or len(plain) > 1 or _ENGINES_SIGNATURE not in _footer(plain[0]):
            layouts, at_risk = self._layouts()
        exact: dict[int, str] = {}
        for index, file in enumerate(files):
            if plain[index] in at_risk and (scan := exact_scan(self.database, file, self.is_declared)):
                exact[index] = scan
        schemas = self._schemas(plain, layouts) if keys or exact or len(plain) > 1 else []
        for index, scan in exact.items():
            schemas[index] = dict(self.database.describe(f"FROM {scan}"))
        stored = {name.lower() for schema in schemas for name in schema}
        self.from_folders = {key: [p.get(key) for p in partitions] for key in keys if key.lower() not in stored}
        # A file with no columns has no rows that could lack one.
        own = {file: [*schema, *self.from_folders] for file, schema in zip(files, schemas, strict=False)}
        self.file_columns = [own.get(file, []) for file in self.files] if schemas else None
        added_cells = dict(self.from_folders)
        if self.options.numbers_files:
            numbers = {file: str(number) for number, file in enumerate(self.files)}
            added_cells[FILE_NUMBER] = [numbers[file] for file in files]

        def select(indices: Sequence[int], by_name: bool) -> str:
            place = "file_index::INT + 1" if len(indices) > 1 else "1"
            added = "".join(
                f", [{', '.join('NULL::VARCHAR' if cells[n] is None else string(cells[n] or '') for n in indices)}]"
                f"[{place}] AS {quoted(key)}"
                for key, cells in added_cells.items()
            )
            scan = exact.get(indices[0]) or parquet_scan([plain[n] for n in indices], f"union_by_name={by_name}")
            return f"SELECT *{added} FROM {scan}"

        if not (exact or differing_types(schemas)):
            table = select(range(len(plain)), any(schema is not schemas[0] for schema in schemas))
            return FileTable(f"({table})", plain, ParquetFiles(added_cells))
        runs = [list(run) for _, run in itertools.groupby(range(len(plain)), lambda index: id(schemas[index]))]
        table = self.unite([select(run, False) for run in runs], [schemas[run[0]] for run in runs])
        return FileTable(f"(SELECT {_last(self.from_folders)} FROM {table})", plain)

    def _layouts(self) -> tuple[dict[str, str], set[str]]:
        """A digest of how each path is stored, and the paths whose values the engine may change."""
        layout = "md5(CAST(list((name, duckdb_type, num_children, repetition_type) ORDER BY column_id) AS VARCHAR))"
        facts = f"file_name, {layout}, bool_or({IS_INT96} OR {IS_WIDE_DECIMAL})"
        rows = self.database.rows(f"SELECT {facts} FROM parquet_schema({self.paths}) GROUP BY 1")
        return {path: digest for path, digest, _ in rows}, {path for path, _, is_at_risk in rows if is_at_risk}

    def _schemas(self, paths: Sequence[str], layouts: Mapping[str, str]) -> list[Schema]:
        """Each file's schema. Files that are stored alike share one."""
        examples = {layout: path for path, layout in layouts.items()}
        described = {
            layout: dict(self.database.describe(f"FROM {parquet_scan([path])}")) for layout, path in examples.items()
        }
        return [described[layouts[path]] for path in paths]

    def _sample(self) -> None:
        super()._sample()
        for key, cells in self.from_folders.items():
            self.typers[key] = Typer(key, self.declared.get(key), self.options.null_values)
            self.typers[key].learn(cells)
        self.empty = self._untyped_columns()

    def _untyped_columns(self) -> set[str]:
        """Columns that are text only for want of a value. Another tool may have filled one and kept the mark."""
        if not all(_UNTYPED_KEY.encode() in _footer(path) for path in self.opened.paths):
            return set()
        mark = (
            f"CASE decode(key) WHEN '{_UNTYPED_KEY}' THEN decode(value)"
            f" WHEN '{_SPARKS_KEY}' THEN decode(value) ->> '$.fields[0].metadata.{_UNTYPED_KEY}' END"
        )
        marks = f"SELECT {mark} AS mark FROM parquet_kv_metadata({self.paths}) WHERE mark IS NOT NULL"
        with contextlib.suppress(QueryFailed):
            lists = [set(mark.split("\0")) for (mark,) in self.database.rows(marks)]
            names = [name for name, kind in self.types.items() if kind == types.TEXT and any(name in x for x in lists)]
            if names and len(lists) == len(self.opened.paths):
                tallies = ", ".join(f"count({quoted(name)})" for name in names)
                [counts] = self.database.rows(f"SELECT {tallies} FROM {self.opened.sql}")
                return {name for name, count in zip(names, counts, strict=True) if not count}
        return set()


def _last(names: Collection[str]) -> str:
    listed = ", ".join(map(quoted, names))
    return f"* EXCLUDE ({listed}), {listed}" if names else "*"


def _footer(path: str) -> bytes:
    """A Parquet file's metadata, unparsed. Searching it costs a fiftieth of asking the engine."""
    with open(path, "rb") as file:
        end = file.seek(max(0, os.fstat(file.fileno()).st_size - 8))
        length = min(end, int.from_bytes(file.read(4), "little"))
        file.seek(end - length)
        return file.read(length)


def storable_type(type_name: str) -> str:
    """The type in which a column is written.

    Parquet has no 128-bit integer, and the engine would write one as a float.
    """
    type_name = types.replacing(type_name, "U?HUGEINT|BIGNUM", types.decimal(38, 0))
    return types.replacing(type_name, types.EMPTY, types.TEXT)


def storable(column: Column) -> Sql:
    type_name = storable_type(column.type)
    value = column.value if type_name == column.type else cast(column.value, type_name)
    return sql("{} AS {}", value, Sql(quoted(column.name)))


def storable_query(database: Database, relation: Relation, format_title: str) -> str:
    require_columns(relation)
    refuse_case_twins(relation.names, format_title, "output")
    if "" in relation.names:
        message = f"{format_title} needs a name for every column"
        raise Mistake("bad-name", message, "rename the column ''", argument="output")
    return database.query(relation, [storable(column) for column in relation.columns])


def _guarded(column: Column) -> Column:
    """Make a column stop the write at an interval that Parquet cannot hold.

    Parquet's interval has no sign and counts milliseconds, and the engine would cut the rest off.
    """
    if types.replacing(column.type, "INTERVAL", "") == column.type:
        return column
    message = f"column {shown(column.name)} has intervals that Parquet cannot hold exactly"
    remedy = "cast them to VARCHAR, or to seconds with epoch()"
    if column.type != "INTERVAL":
        raise Mistake("unsupported-type", message, remedy, argument="output")
    is_lost = sql("microsecond({0}) % 1000 <> 0 OR contains(CAST({0} AS VARCHAR), '-')", column.value)
    stop = literal(f"{message}: {remedy}")
    return column._replace(value=sql("CASE WHEN {} THEN error({}) ELSE {} END", is_lost, stop, column.value))


def write_parquet(database: Database, relation: Relation, path: str, options: WriteOptions) -> int:
    compression = "uncompressed" if options.compression == "none" else options.compression or "snappy"
    query = storable_query(database, relation._replace(columns=tuple(map(_guarded, relation.columns))), "Parquet")
    untyped = "\0".join(column.name for column in relation.columns if column.type == types.EMPTY)
    hints = {_UNTYPED_KEY: untyped} if untyped else {}
    return database.write(query, path, ParquetOutput(compression, database.spare_bytes(), hints))
