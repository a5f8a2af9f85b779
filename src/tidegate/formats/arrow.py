"""Reads and writes Arrow IPC, whose columns come with their types."""

from collections import Counter
from collections.abc import Callable, Iterator

import pyarrow
import pyarrow.ipc

from tidegate.document.wording import shown
from tidegate.formats.arrow_values import held_type
from tidegate.formats.files import DataFile, bad_data
from tidegate.formats.memory_table import MemoryTable
from tidegate.formats.options import WriteOptions
from tidegate.formats.parquet import TypedSource, storable_query
from tidegate.formats.source import FILE_NUMBER
from tidegate.plan import types
from tidegate.plan.database import Database
from tidegate.plan.names import refuse_case_twins
from tidegate.plan.relation import Relation
from tidegate.plan.transfers import FileTable


class ArrowSource(TypedSource):
    """Arrow IPC files, read as one table."""

    def open_table(self) -> FileTable:
        selects = [f"FROM {self.database.register_arrow(_read(file, self.is_declared))}" for file in self.files]
        schemas = [dict(self.database.describe(select)) for select in selects]
        self.file_columns = [list(schema) for schema in schemas]
        if self.options.numbers_files:
            selects = [f"SELECT *, {number} AS {FILE_NUMBER} {select}" for number, select in enumerate(selects)]
        return FileTable(self.unite(selects, schemas))


def _read(file: DataFile, is_declared: Callable[[str], bool]) -> pyarrow.Table:
    try:
        table = file.table if isinstance(file, MemoryTable) else _mapped(file)
        names = table.column_names
        for index, field in enumerate(table.schema):
            held = held_type(file.name, field, table[index].iterchunks, is_declared(field.name))
            if held != field.type:
                table = table.set_column(index, field.name, table[index].cast(held))
    except (pyarrow.ArrowException, OSError, UnicodeError) as error:
        hint = "check that the file is whole, and its format_in"
        raise bad_data(file.name, None, f"cannot read it as Arrow: {error}", hint) from None
    # The engine would rename such columns without a word.
    if "" in names:
        raise bad_data(file.name, None, f"its column {names.index('') + 1} has no name", "give it one")
    for name, count in Counter(names).items():
        if count > 1:
            raise bad_data(file.name, None, f"it has the column {shown(name)} {count} times", "rename one")
    refuse_case_twins(names, f"{file.name}: the Arrow reader", "input")
    return table


def _mapped(file: DataFile) -> pyarrow.Table:
    """Maps a file into memory, so that only compressed batches are copied."""
    path = file.plain_path()
    with open(path, "rb") as stream:
        start = stream.read(6)
    if not start:
        raise bad_data(file.name, None, "the file is empty", "it needs at least a schema", "empty-input")
    opener = pyarrow.ipc.open_file if start == b"ARROW1" else pyarrow.ipc.open_stream
    table = opener(pyarrow.memory_map(path)).read_all()
    # The engine follows offsets without checking them.
    table.validate(full=True)
    return table


def as_table(database: Database, relation: Relation) -> pyarrow.Table:
    """Computes rows into memory."""
    tables = []

    def gather(schema: pyarrow.Schema, batches: Iterator[pyarrow.RecordBatch]) -> int:
        tables.append(pyarrow.Table.from_batches(batches, schema))
        return len(tables[0])

    database.stream_arrow(storable_query(database, relation, "Arrow"), gather)
    return tables[0]


def write_arrow(database: Database, relation: Relation, path: str, options: WriteOptions) -> int:
    compression = None if options.compression == "none" else options.compression
    settings = pyarrow.ipc.IpcWriteOptions(compression=compression)

    def write(schema: pyarrow.Schema, batches: Iterator[pyarrow.RecordBatch]) -> int:
        # The engine hands JSON over as plain text, which would be read back as strings.
        schema = pyarrow.schema(
            field.with_type(pyarrow.json_(field.type)) if column.type == types.JSON else field
            for field, column in zip(schema, relation.columns, strict=True)
        )
        count = 0
        with open(path, "wb") as file, pyarrow.ipc.new_file(file, schema, options=settings) as writer:
            for batch in batches:
                writer.write_batch(batch.cast(schema))
                count += batch.num_rows
        return count

    return database.stream_arrow(storable_query(database, relation, "Arrow"), write)
