"""Lowers a spec's nodes to relations. Checking and loading both go through here, so they cannot disagree."""

import functools
from collections.abc import Iterable, Mapping

from tidegate.connectors.backend import Backend
from tidegate.connectors.dialect import StoredColumn
from tidegate.connectors.reader import DataFiles
from tidegate.connectors.registry import FILES, backend_of
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown, suggestion
from tidegate.engine.file_names import file_names, with_file_names
from tidegate.engine.inputs import Inputs
from tidegate.engine.scope import MAX_FUSED_STAGES, EngineScope
from tidegate.engine.session import Session
from tidegate.formats.cells import as_text
from tidegate.formats.file_settings import names_of, unmatched_entries
from tidegate.formats.options import ReadOptions
from tidegate.formats.read_arguments import unused_options
from tidegate.formats.registry import is_zip
from tidegate.formats.source import FileSource
from tidegate.loads.connections import Connections
from tidegate.plan import names, types
from tidegate.plan.loads import Code, Loads, Node, Site, Source, Target, TargetCheck, Transform
from tidegate.plan.relation import UNSIZED, Column, Relation
from tidegate.plan.sql import Slot, Sql, cast
from tidegate.plan.stages import Select
from tidegate.sql import tree
from tidegate.sql.queries import query_rows
from tidegate.sql.text import embeddable

# What a decimal of unknown size is taken for until its values have been read.
_SOME_DECIMAL = types.decimal(38, 9)


class NothingToLoad(Exception):
    """A source has never had a file, so not even the target's columns are known. It is no failure."""


class NodeLowering(EngineScope[Site]):
    """The scope that a spec's SQL is lowered in, and the workspace of its connectors."""

    def __init__(self, session: Session, inputs: Inputs, loads: Loads, connections: Connections | None = None) -> None:
        super().__init__(session, inputs)
        self.loads = loads
        self.connections = connections or Connections(loads, self)
        # The node or the check that is being worked on.
        self.current: Node | TargetCheck | None = None

    def at(self, node: Node | TargetCheck) -> None:
        """Has what follows reported at this node."""
        self.current = node

    def site(self) -> Site:
        """Gives the current node's keys, also under the names that readers and SQL have for their arguments."""
        if (node := self.current) is None:
            return Site()
        places = dict(node.site.keys)
        places["input"] = places.get("object", node.site.place)
        places["script"] = places.get("code_ref", node.site.place)
        if isinstance(node, Transform | TargetCheck) and node.code:
            places["query"] = node.code.place
        return node.site._replace(keys=places)

    def backend(self, node: Source | Target) -> Backend:
        return backend_of(self.loads.connections[node.connection].type)

    def is_written_in_engine(self, target: Target) -> bool:
        return self.backend(target).connector_class().writes_in_engine

    def read_file(self, path: str, options: ReadOptions) -> Relation:
        return self.inputs.read_whole(path, options)

    def file_rows(self, source: Source, files: DataFiles) -> Relation:
        """Reads a source's files, with what it declares of their columns."""
        options = ReadOptions(**source.reading, numbers_files=bool(source.filename_column))
        return self.rows_of_files(source, self.inputs.open(files.path, options))

    def rows_of_files(self, source: Source, opened: FileSource, expected: Iterable[str] = ()) -> Relation:
        """`expected` are columns that earlier files had, and that a sample of these may miss."""
        rows = self.rows_in(opened)
        if unused := unused_options(opened.options, [opened.format]):
            raise unused[0]
        if opened.options.file_settings and not self.is_running:
            self._check_file_settings(opened)
        declared = [name for name in source.columns if name != source.filename_column]
        if opened.finds_columns_late and _absent([*declared, *expected], rows):
            opened.infer_types()
            rows = with_null_columns(self.rows_in(opened), declared)
        if source.filename_column:
            rows = with_file_names(rows, source.filename_column, file_names(opened), opened.file_number.sql)
        return with_declared_types(rows, source)

    def _check_file_settings(self, opened: FileSource) -> None:
        """Looks for each entry's file, also among those that a ledger spares from being opened."""
        files = names_of(opened.files)
        unopened = sorted(set(self.inputs.matching(opened.name)).difference(files))
        # An entry may be for a member of one of those.
        if not any(map(is_zip, unopened)):
            for mistake, severity in unmatched_entries(opened.options.file_settings, [*files, *unopened]):
                if (found := self.site().report(mistake, severity)) not in self.diagnostics:
                    self.diagnostics.append(found)

    def keeps_ledger(self, source: Source) -> bool:
        """Whether each target records the source's files, and reads only those that are new or have changed."""
        return source.is_incremental and self.loads.connections[source.connection].type == FILES

    def parsed(self, code: Code) -> tuple[str, tree.Tree]:
        query = embeddable(code.text)
        return query, tree.shared_root(self.database, query)

    def sql_rows(self, code: Code, inputs: dict[str, Relation]) -> Relation:
        try:
            typed = typed_code(code, {name: rows.columns for name, rows in inputs.items()})
        except Mistake as mistake:
            if mistake.rule != "untranslatable":
                # The engine has the better message for an unknown name.
                self._duckdb_rows(code, inputs)
            raise
        return with_own_places(self._duckdb_rows(typed, inputs), code, inputs)

    def _duckdb_rows(self, code: Code, inputs: dict[str, Relation]) -> Relation:
        query, root = self.parsed(code)
        tables = {name.lower(): rows for name, rows in inputs.items()}
        for reference in tree.of_type(root, "BASE_TABLE"):
            written = ".".join(reference["qualified_name"]["path"])
            if written.lower() not in tables and written.lower() not in tree.defined_tables(root):
                hint = suggestion(written, inputs, "inputs")
                raise Mistake("sql-table", f"{shown(written)} is not an input", hint, argument="query", word=written)
        rows = query_rows(self, query, root, tables)
        return rows.stored() if rows.stage.depth > MAX_FUSED_STAGES else rows


def typed_code(code: Code, tables: Mapping[str, Iterable[StoredColumn | Column]]) -> Code:
    """The SQL in DuckDB's dialect, as it must run on tables with these columns."""
    if code.dialect == "duckdb" or code.refusal:
        return code
    from tidegate.sql.translate.with_types import typed_to_duckdb

    return code._replace(text=typed_to_duckdb(code.original, code.dialect, tables), dialect="duckdb", original="")


def with_own_places(rows: Relation, code: Code, inputs: Mapping[str, Relation]) -> Relation:
    """Marks the decimals of some SQL's result whose places vary in PostgreSQL, for the SQL that reads them."""
    if code.dialect != "postgres" or code.refusal:
        return rows
    from tidegate.sql.translate.with_types import typed_translation

    found = typed_translation(code.original, code.dialect, {name: each.columns for name, each in inputs.items()})
    pairs = zip(found.columns or (), found.places, strict=False)
    varying = {name: places for (name, _), places in pairs if places and not places.is_fixed}
    return rows.with_columns(c._replace(places=varying.get(c.name)) for c in rows.columns) if varying else rows


def as_in_a_table(rows: Relation) -> Relation:
    """A table that the local engine fills gives each decimal the places of its column."""
    return rows.with_columns(column._replace(places=None) for column in rows.columns)


def with_null_columns(rows: Relation, wanted: Iterable[str]) -> Relation:
    """Adds those of the columns that the rows lack. Records need not have every key, so such a column is null."""
    blanks = [Column(name, types.EMPTY, cast(Sql("NULL"), types.EMPTY)) for name in _absent(wanted, rows)]
    return rows.with_columns([*rows.columns, *blanks]) if blanks else rows


def with_declared_types(rows: Relation, source: Source) -> Relation:
    declared = {names.folded(name): type_name for name, type_name in source.columns.items()}
    if declared.keys().isdisjoint(map(names.folded, rows.names)):
        return rows
    return rows.with_columns(_as_declared(c, declared.get(names.folded(c.name))) for c in rows.columns)


def _as_declared(column: Column, declared: str | None) -> Column:
    """A column whose cells only look like numbers is text if it is declared so, and else no longer in doubt."""
    if not (declared and column.is_guessed_number):
        return column
    if declared == types.TEXT:
        return Column(column.name, types.TEXT, as_text(column))
    return column._replace(is_guessed_number=False)


def _absent(wanted: Iterable[str], rows: Relation) -> list[str]:
    return [name for name in wanted if names.match(name, rows.names, "columns") is None]


def without_rows(columns: Iterable[StoredColumn | Column]) -> Relation:
    """Makes an empty relation with these names and types, to bind SQL against."""
    values, blanks = {}, []
    for column in columns:
        slot, (kind, null) = Slot(), _typed_null(column.type)
        values[slot] = null
        blanks.append(Column(column.name, kind, slot.sql, places=UNSIZED if column.type == types.ANY_DECIMAL else None))
    return Relation(Select((), Sql("WHERE false"), values), tuple(blanks))


@functools.lru_cache(maxsize=1000)
def _typed_null(kind: str) -> tuple[str, Sql]:
    kind = _SOME_DECIMAL if kind == types.ANY_DECIMAL else kind.replace(types.ANY_DECIMAL + "[", _SOME_DECIMAL + "[")
    return kind, cast(Sql("NULL"), kind)


def named(rows: Relation, node: Node) -> Relation:
    return rows._replace(origin=f"{type(node).__name__.lower()} {shown(node.id)}")


def column_named(rows: Relation, wanted: str, argument: str) -> Column:
    return rows.columns[rows.names.index(names.require(wanted, rows.names, rows.origin, argument))]
