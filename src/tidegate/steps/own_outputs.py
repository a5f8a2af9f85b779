"""Reads the files that a run's earlier steps have written, alone or among others in a folder."""

import itertools

from tidegate.commands.cat import one_below_another
from tidegate.commands.scope import Table
from tidegate.engine.file_names import with_file_names
from tidegate.engine.inputs import Inputs
from tidegate.engine.session import Session
from tidegate.formats.file_settings import options_at
from tidegate.formats.options import ReadOptions
from tidegate.formats.registry import stem_of
from tidegate.plan.paths import identity
from tidegate.steps.lowering import StepLowering
from tidegate.steps.read_back import DELIMITERS, WrittenFile, no_rows


class OutputReader(StepLowering):
    """A scope in which an earlier step's output is read with the types that it was written with."""

    def __init__(self, session: Session, inputs: Inputs) -> None:
        super().__init__(session, inputs)
        # The files written so far, by identity.
        self.produced: dict[str, WrittenFile] = {}

    def read(self, path: str, options: ReadOptions | None = None) -> Table:
        options = options or self.options_for(path)
        if produced := self.produced.get(identity(path)):
            table = self._read_own(path, self.inputs.data_files(path, options), produced, options)
            return table._replace(rows=self._with_file_names(table))
        paths = self.inputs.matching(path) if self.produced else []
        if not any(identity(name) in self.produced for name in paths):
            return super().read(path, options)
        return self._read_among_others(path, options)

    def _read_among_others(self, path: str, options: ReadOptions) -> Table:
        """Reads a glob or a folder that has this run's own files. Each step's files keep their types."""
        paths = self.inputs.data_files(path, options)
        filled = [name for name in paths if not ((own := self.produced.get(identity(name))) and own.has_lost_columns)]
        # Opening them as one refuses what a glob may not hold, such as files of two formats.
        whole = self.inputs.open_some(path, filled, options) if filled else None
        # A column that `types` names may be in only some of the files.
        shared = options._replace(shares_types=True)
        tables = []
        for produced, alike in itertools.groupby(paths, lambda name: self.produced.get(identity(name))):
            if produced and (produced.held or options.file_settings):
                tables += [self._read_own(path, [name], produced, shared) for name in alike]
            elif produced:
                tables.append(self._read_own(path, list(alike), produced, shared))
            else:
                tables.append(self._table_of(self.inputs.open_some(path, list(alike), shared), path))
        parts = list(map(self._with_file_names, tables))
        is_csv = whole is not None and whole.format in (*DELIMITERS, "xlsx")
        rows = parts[0] if len(parts) == 1 else one_below_another(self, parts, is_csv)
        if whole:
            whole.refuse_unknown_types(whole.relation().names if options.clean_names else rows.names)
        return Table(rows._replace(origin=path), (stem_of(path),), path, whole, is_own_output=True)

    def _read_own(self, path: str, paths: list[str], produced: WrittenFile, options: ReadOptions) -> Table:
        options = options_at(paths[0], options)
        produced = produced.as_seen(options)
        if produced.has_lost_columns and produced.columns is not None:
            rows = no_rows(produced.columns, path)
            if options.filename_column:
                rows = with_file_names(rows, options.filename_column, paths[:1])
            return Table(rows, (stem_of(path),), path, None, is_own_output=True)
        source = self.inputs.open_some(path, paths, produced.reading(options))
        table = self._table_of(source, path)._replace(is_own_output=True)
        if produced.held and produced.has_same_rows(options):
            return table._replace(rows=produced.held._replace(origin=path))
        if produced.columns and not (source.has_inferred_types or options.clean_names):
            source.trust(table.rows.with_columns(produced.columns))
        return table._replace(rows=produced.restored(table.rows, options))
