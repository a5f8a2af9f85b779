"""A folder or an S3 prefix. Its files are sources and targets."""

import contextlib
import os
from collections.abc import Mapping, Sequence

from tidegate.connectors import errors
from tidegate.connectors.connector import Connector, Destination, Window, Workspace
from tidegate.connectors.dialect import StoredColumn
from tidegate.connectors.files import side_files
from tidegate.connectors.files.backend import path_in
from tidegate.connectors.files.codecs import format_of_target
from tidegate.connectors.files.destination import FILE_STAMP, FileDestination, explained
from tidegate.connectors.files.dialect import FileDialect
from tidegate.connectors.files.locations import Bucket, Disk, Location
from tidegate.connectors.files.target_file import TargetFile
from tidegate.connectors.local_tables import copy_of
from tidegate.connectors.reader import DataFiles, Extract, ReadRequest
from tidegate.connectors.storage.outputs import file_version
from tidegate.connectors.storage.s3 import S3
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown
from tidegate.formats.extras import require_extra
from tidegate.formats.registry import FORMATS
from tidegate.plan.paths import fixed_start, is_remote
from tidegate.plan.relation import Relation
from tidegate.plan.set_aside import side_object
from tidegate.plan.sql import Sql
from tidegate.plan.write_mode import WriteMode


class Files(Connector):
    """Hands a source to the engine as files. `columns` and `read` give a target back, with the types it was given."""

    dialect = FileDialect()
    writes_in_engine = True

    def __init__(self, name: str, settings: Mapping[str, str], workspace: Workspace) -> None:
        super().__init__(name, settings, workspace)
        self.s3 = S3()

    @classmethod
    def check_object(cls, name: str, write_mode: WriteMode | None) -> None:
        if name.startswith("/") or "://" in name or "\0" in name or ".." in name.split("/"):
            message = f"{shown(name)} is not inside the connection's folder"
            hint = "put the folder in the connection's path, and name the file from there"
            raise Mistake("bad-object", message, hint, argument="object")
        if write_mode is None:
            return
        if fixed_start(name) != name or name.endswith("/"):
            message = f"a target is one file, but {shown(name)} is a glob or a folder"
            raise Mistake("bad-object", message, "name a file, such as orders.parquet", argument="object")
        format_name, _ = format_of_target(name)
        if format_name == "xlsx" and (write_mode.follows_groups or not write_mode.replaces_rows):
            message = f"a workbook cannot be the target of {write_mode.name}, because its cells do not keep their types"
            hint = "load a Parquet file, and overwrite the workbook from that target"
            raise Mistake("bad-object", message, hint, argument="object")
        if extra := FORMATS[format_name].reader_extra:
            require_extra(*extra, "object")

    def path_of(self, name: str) -> str:
        return path_in(self.settings, name)

    def files_in(self, folder: str) -> list[str]:
        """The objects directly in a folder, which may be missing, or empty for the connection's own."""
        inside = f"{folder.rstrip('/')}/" if folder else ""
        path = self.path_of(inside)
        with explained(self.name):
            if is_remote(path):
                names = [url.removeprefix(path) for url in self.s3.under(path)]
            elif os.path.isdir(path):
                names = [name for name in os.listdir(path) if os.path.isfile(path + name)]
            else:
                names = []
        return sorted(inside + name for name in names if name and "/" not in name)

    def source_columns(self, name: str) -> list[StoredColumn]:
        return []

    def data_files(self, name: str) -> DataFiles:
        return DataFiles(self.path_of(name).removeprefix(os.path.join(os.getcwd(), "")))

    def extract(self, request: ReadRequest, cursor: str | None) -> Extract:
        return Extract(self.data_files(request.object))

    def _located(self, name: str) -> tuple[str, Location]:
        """All the names of a file lead to one journal and one lock."""
        path, scratch_path = self.path_of(name), self.workspace.scratch_path
        if is_remote(path):
            return path, Bucket(scratch_path, self.s3)
        return os.path.realpath(path), Disk(scratch_path, self.s3)

    def _file(self, name: str) -> TargetFile:
        path, place = self._located(name)
        return TargetFile(path, name, place, self.workspace)

    def _open(self, name: str) -> tuple[TargetFile, Relation]:
        file = self._file(name)
        if not file.rows:
            message = f"{self.path_of(name)} does not exist, or is empty"
            raise Mistake("missing-table", message, "run the target that writes it first", argument="object")
        return file, file.rows

    def columns(self, name: str) -> list[StoredColumn]:
        with explained(self.name):
            file, rows = self._open(name)
            return [file.codec.described(self.dialect.new_column(column.name, column.type)) for column in rows.columns]

    def read(self, name: str, columns: Sequence[StoredColumn], window: Window | None = None) -> Relation:
        with explained(self.name):
            file, rows = self._open(name)
            by_name = {column.name: column for column in rows.columns}
            if any(column.name not in by_name for column in columns):
                raise errors.busy(name)
            copy = copy_of(self.database, rows.with_columns(by_name[column.name] for column in columns))
        # Under the types of one version, the cells of the next might be rounded.
        if file.data and not is_remote(file.path) and file_version(file.path) != file.data.version:
            raise errors.busy(name)
        return copy

    def waiting_beside(self, name: str, suffix: str) -> Relation | None:
        with explained(self.name):
            path, place = self._located(name)
            if not (waiting := place.fetch(side_files.waiting_path(path, suffix))):
                return None
            target, side = self._file(name), self._file(side_object(name, suffix, is_file=True))
            entry = side_files.committed(target, waiting, side)
            return entry and copy_of(self.database, side.read_back(waiting.path, entry))

    def stamp(self, name: str, columns: Sequence[StoredColumn]) -> str | None:
        return FILE_STAMP

    def row_count(self, name: str) -> int:
        with explained(self.name):
            file, rows = self._open(name)
            if file.entry:
                return file.entry.rows
            return int(self.database.rows(f"SELECT count(*) FROM ({self.database.query(rows, [Sql('1')])})")[0][0])

    def stored_state(self, name: str) -> str | None:
        with explained(self.name):
            entry = self._open(name)[0].entry
        return entry.state if entry else None

    def query(self, text: str) -> Relation:
        raise Mistake("bad-value", "files take no query", "use the sql command", argument="query")

    def destination(self, name: str) -> Destination:
        destination = self._destination(name)
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(destination.close)
            destination.watch_sides(lambda suffix: self._destination(side_object(name, suffix, is_file=True)))
            on_failure.pop_all()
        return destination

    def _destination(self, name: str) -> FileDestination:
        path, place = self._located(name)
        if os.path.isdir(path):
            raise Mistake("bad-object", f"{path} is a folder", "name a file", argument="object")
        return FileDestination(self.name, path, name, place, self.workspace)
