"""The SQL of a spec's transforms, writes and checks, from the functions that a run calls."""

import re
from collections.abc import Sequence
from datetime import datetime

from tidegate.artifacts.generation.copies import FolderContent
from tidegate.connectors import deleting, statements
from tidegate.connectors.cascades import cascade_guard
from tidegate.connectors.connector import Rows
from tidegate.connectors.dialect import Dialect, StoredColumn
from tidegate.connectors.loading import change_for, with_own_columns
from tidegate.connectors.registry import FILES, backend_of
from tidegate.connectors.selection import Selection, has_users_sql, is_query
from tidegate.document.diagnostic import Mistake
from tidegate.document.markup import plain_text
from tidegate.loads.checks.decimal_places import OfflineRewriter
from tidegate.loads.checks.local_columns import LocalColumns, has_local_clocks
from tidegate.loads.checks.queries import Table, check_queries, with_current_versions, with_time_column
from tidegate.loads.scope import NodeLowering
from tidegate.loads.views.queries import ViewQuery
from tidegate.plan import names, types
from tidegate.plan.binding import OTHERS, Binding
from tidegate.plan.loads import Code, Loads, Source, Target, TargetCheck, Transform, inputs_of
from tidegate.plan.write_mode import Delete
from tidegate.sql.translate import from_duckdb, with_tables
from tidegate.sql.translate.writers import writer

STAGE = "_tidegate_stage"

# Holds the place of a load's time, until that is replaced by the database's clock.
_SOME_TIME = datetime(1999, 9, 9, 9, 9, 9, 90909)
_FROM_ENVIRONMENT = "It holds variables that get their values in the run."


class Scripts:
    """Writes one script for each of a spec's transforms, targets and checks."""

    def __init__(self, loads: Loads, binding: Binding, rewriter: OfflineRewriter) -> None:
        self.loads, self.binding, self.rewriter = loads, binding, rewriter

    def add_to(self, files: FolderContent) -> None:
        dialects = self._dialects_by_node()
        for node in self.loads.nodes.values():
            if isinstance(node, Target):
                files.add("sql", node.id, ".sql", self._write(node))
            elif isinstance(node, Transform):
                wanted = dialects.get(node.id) or {Dialect.name: Dialect()}
                for name, dialect in sorted(wanted.items()):
                    suffix = f".{name}.sql" if len(wanted) > 1 else ".sql"
                    files.add("sql", node.id, suffix, self._transform(node, dialect, files))
        for check in self.loads.checks:
            files.add("checks", check.id, ".sql", self._check(check, files))

    def _dialects_by_node(self) -> dict[str, dict[str, Dialect]]:
        """Those of the targets that each node feeds."""
        found: dict[str, dict[str, Dialect]] = {}
        for node in reversed(list(self.loads.nodes.values())):
            own = found.get(node.id, {})
            if isinstance(node, Target):
                own = {(dialect := self._dialect(node)).name: dialect}
            for name in inputs_of(node):
                found.setdefault(name, {}).update(own)
        return found

    def _dialect(self, target: Target) -> Dialect:
        if target.connection not in self.loads.connections:
            return Dialect()
        return backend_of(self.loads.connections[target.connection].type).dialect()

    def _transform(self, transform: Transform, dialect: Dialect, files: FolderContent) -> bytes:
        reads = f"It reads {', '.join(transform.inputs)}, by id." if transform.inputs else "It has no inputs."
        notes = [f"The transform {transform.id}. {reads}"]
        if transform.type == "python":
            return _script([*notes, "It is Python, so it has no SQL. Its file is in code/."])
        if not (code := transform.code):
            return _as_written(notes, files, "transforms", transform.id)
        notes.append("A load gives it only the new rows of a source that is incremental.")
        if dialect.name == code.dialect != "duckdb":
            return _script([*notes, f"Dialect: {dialect.name}"], code.original)
        if dialect.name != "duckdb":
            try:
                tables = {name.lower(): self._by_id(name, dialect) for name in transform.inputs}
                return _script([*notes, f"Dialect: {dialect.name}"], from_duckdb(code.text, dialect.name, tables))
            except Mistake as mistake:
                notes.append(f"Not translated to {dialect.name}: {mistake.message}")
        tables = {name.lower(): self._by_id(name, Dialect()) for name in transform.inputs}
        try:
            exact, retyped = self._keeping_places(code, tables, notes)
            text = exact.text if retyped == tables else with_tables(exact.text, "duckdb", retyped)
        except Mistake as mistake:
            return _script([*notes, f"No query: {mistake.message}"])
        return _script([*notes, "Dialect: duckdb"], text)

    def _keeping_places(self, code: Code, tables: dict[str, Table], notes: list[str]) -> tuple[Code, dict[str, Table]]:
        """The query and the tables as a run rewrites them for DuckDB. What a reader should know is added to `notes`."""
        if unknown := [name for name, (_, columns) in tables.items() if columns is None]:
            notes.append(
                f"The columns of {', '.join(unknown)} are not known before the run, so this lacks the casts by which"
                " a run keeps decimal places. Declare the sources' columns to get them."
            )
            return code, tables
        exact, tables = self.rewriter.keeping_places(self.loads, code, tables)
        if exact is not code:
            notes.append("It has the casts by which a run keeps decimal places, for the columns that are known now.")
        return exact, tables

    def _write(self, target: Target) -> bytes:
        dialect = self._dialect(target).for_unknown_table()
        if target.mode.is_view:
            return self._view(target, dialect)
        notes = [f"The {target.write_mode} of {target.input} into {target.object}, the target {target.id}."]
        if target.primary_key:
            notes.append(f"Key: {', '.join(target.primary_key)}")
        if target.mode.follows_groups:
            notes.append(f"This replaces every row. A run replaces only the changed {', '.join(target.refresh_by)}.")
        if self.loads.refreshes_of(target):
            notes.append("This logs no changed groups: after it, each refresh that reads it recomputes everything.")
        if self.binding.columns.get(target.input) is None:
            notes.append(f"No statements: the columns of {target.input} are not known before the run.")
            return _script([*notes, "They are known where each source declares its columns and each transform is SQL."])
        try:
            table, columns = self._table(target, target)
        except Mistake as mistake:
            return _script([*notes, f"No statements: {mistake.message}"])
        assert columns is not None
        given = tuple(column for column in columns if column.name not in target.mode.own_columns)
        key = tuple(names.match(name, [column.name for column in given]) or name for name in target.primary_key)
        is_whole = not self.loads.incremental_sources(target)
        change = change_for(dialect, target.mode, Rows("", given), key, columns, is_whole=is_whole)
        change = change._replace(time=_SOME_TIME)
        removals = statements.removals(dialect, table, change)
        backend = backend_of(self.loads.connections[target.connection].type)
        moves = deleting.from_stages(dialect, table, STAGE, change)
        texts = [*removals, *(move.text for move in moves)]
        deletes_keys = isinstance(target.mode.when_missing, Delete)
        deletes = [*removals, *(move.text for move in moves if move.removes and deletes_keys)]
        if deletes and (guard := cascade_guard(backend, target.object)):
            texts = [f"{text} AND {guard}" if text in deletes else text for text in texts]
            notes.append("The DELETE fails if it could change another table. A load writes only the difference then.")
        texts.insert(0, statements.create(dialect, table, tuple(columns), "TABLE IF NOT EXISTS"))
        if target.mode.own_columns:
            time = statements.load_time(dialect, change)
            spelling = writer(dialect.name)
            now = spelling.results.get("instant", "{0}").format(spelling.call("now").sql)
            texts = [text.replace(time, now) for text in texts]
        notes.append(f"{STAGE} holds the rows to load{', one for each key' if key else ''}.")
        notes.append("A load also makes the schema, adds and widens columns, runs the checks and saves the watermark.")
        if target.delete_when:
            notes.append("A load also removes or marks the keys that 'delete_when' holds for.")
        if target.removes_keys and target.mode.when_missing is not None and not is_whole:
            notes.append("A load also removes or marks the keys that its source no longer has.")
        if sides := self.loads.side_objects(target):
            notes.append(f"A load keeps bad rows out of {STAGE}, and adds them to {' and '.join(sides)}.")
        if target.has_finishing:
            notes.append("It then applies the target's indexes, grants and after_sql, before the checks.")
        notes += self._stand_ins([target.id], target)
        if target.site.unresolved:
            notes.append(_FROM_ENVIRONMENT)
        return _script([*notes, f"Dialect: {dialect.name}"], *texts)

    def _view(self, target: Target, dialect: Dialect) -> bytes:
        notes = [f"The view {target.object} of {target.input}, the target {target.id}."]
        nodes = self.loads.feeding(target)
        if any(node.site.unresolved or (isinstance(node, Transform) and not node.code) for node in (*nodes, target)):
            return _script([*notes, f"No statement. {_FROM_ENVIRONMENT}"])
        try:
            query, _ = _OfflineView(self, target, dialect).written()
            name = dialect.qualified(dialect.name_parts(target.object))
        except Mistake as mistake:
            return _script([*notes, f"No statement: {mistake.message}"])
        notes.append("A run checks the query first, and then puts this in the place of the view that is there.")
        return _script([*notes, f"Dialect: {dialect.name}"], f"CREATE VIEW {name} AS {query}")

    def _check(self, check: TargetCheck, files: FolderContent) -> bytes:
        notes = [f"The {check.type} check {check.id} on {check.target}. Severity: {check.severity}."]
        target = self.loads.nodes.get(check.target)
        if check.quarantines:
            notes.append(
                "A load moves its batch's offending rows to the quarantine first, so this finds only older ones."
            )
        if check.type == "sql" and not check.code:
            return _as_written(notes, files, "checks", check.id)
        if not isinstance(target, Target):
            return _script([*notes, "No query: its target is not known before the run."])
        dialect, watermark = self._dialect(target), self.binding.watermarks.get(target.id)
        if check.type == "freshness" and not (check.columns or watermark or self.binding.columns.get(target.input)):
            watermark = next((source.watermark_column for source in self.loads.incremental_sources(target)), None)
            if not (watermark and self._may_have(target, watermark)):
                return _script([*notes, "No query: the column is not known before the run. Name it with 'column:'."])
            notes.append(f"The columns are not known before the run, so this takes {watermark} to keep its name.")
        read = dict.fromkeys([check.target, *check.inputs])
        notes += self._stand_ins(list(read), target)
        if check.site.unresolved:
            notes.append(_FROM_ENVIRONMENT)
        try:
            tables = {name.lower(): self._table(self.loads.nodes.get(name), target, name) for name in read}
            tables = with_current_versions(check, self.loads, dialect, tables)
            if check.code and dialect.name == "duckdb":
                code, tables = self._keeping_places(check.code, tables, notes)
                check = check._replace(code=code)
            check = with_time_column(check, tables, target, watermark)
            zones = self._zones(check, target)
            queries = check_queries(check, dialect, tables, target, watermark, zones, runs_later=True)
            for name, found in zones.items():
                if len(found) == 1 and "UTC" not in found:
                    notes.append(f"{name} holds times in {min(found)}, a zone that the database must know.")
        except Mistake as mistake:
            return _script([*notes, f"No query: {mistake.message}"])
        return _script([*notes, f"Rule: {queries.rule}", f"Dialect: {dialect.name}"], queries.count)

    def _zones(self, check: TargetCheck, target: Target) -> dict[str, set[str]]:
        """The zones that a `freshness` check's column may be in. Raises a Mistake if those are not known."""
        if check.timezone:
            return {name: {check.timezone} for name in check.columns}
        if check.type != "freshness" or not has_local_clocks(self.loads):
            return {}
        return _DeclaredColumns(self.rewriter.scope(self.loads), self.binding).zones(target, check.columns)

    def _may_have(self, target: Target, column: str) -> bool:
        """Whether the target may have this column. A query's names are known even where its types are not."""
        known = self.binding.derivations[target.id].columns
        return OTHERS in known or names.match(column, list(known)) is not None

    def _is_beside(self, node: object, target: Target) -> bool:
        """Whether it is a table in the target's database."""
        connection = self.loads.connections.get(target.connection)
        is_database = connection is not None and connection.type != FILES
        if not isinstance(node, Source | Target) or has_users_sql(node.object):
            return False
        return is_database and node.connection == target.connection

    def _stand_ins(self, read: list[str], target: Target) -> list[str]:
        away = (name for name in read if not self._is_beside(self.loads.nodes.get(name), target))
        return [f"{name} is no table of this database, so its id stands for its rows." for name in away]

    def _table(self, node: object, target: Target, name: str = "") -> Table:
        dialect = self._dialect(target)
        table, columns = self._by_id(name or target.id, dialect)
        if isinstance(node, Source | Target) and self._is_beside(node, target):
            table = dialect.qualified(dialect.name_parts(node.object))
        return table, columns

    def _by_id(self, name: str, dialect: Dialect) -> Table:
        node = self.loads.nodes.get(name)
        target = node if isinstance(node, Target) else None
        if (columns := self.binding.columns.get(target.input if target else name)) is None:
            return dialect.quoted(name), None
        if not target:
            return dialect.quoted(name), [dialect.new_column(column, kind) for column, kind in columns.items()]
        key = set(map(names.folded, target.primary_key))
        given = [dialect.new_column(column, kind, names.folded(column) in key) for column, kind in columns.items()]
        return dialect.quoted(name), with_own_columns(dialect, target.mode, given)


class _DeclaredColumns(LocalColumns):
    """Finds local times by what the spec says of its sources."""

    def __init__(self, scope: NodeLowering, binding: Binding) -> None:
        super().__init__(scope)
        self.binding = binding

    def column_names(self, reader: Target, node: Source | Target) -> Sequence[str] | None:
        return list(self.binding.columns.get(node.id) or ())

    def watermark_type(self, reader: Target, source: Source) -> str | None:
        columns = self.binding.columns.get(source.id) or {}
        if name := names.match(source.watermark_column or "", columns):
            return columns[name]
        # A run refuses that key for any other watermark.
        if "timezone" in source.site.keys:
            return types.TIMESTAMP
        message = f"declare the 'columns' of {source.id}, to say whether its watermark is a time in {source.timezone}"
        raise Mistake("missing-key", message)


class _OfflineView(ViewQuery):
    """A view's query, as far as the columns are known before the run."""

    def __init__(self, scripts: Scripts, target: Target, dialect: Dialect) -> None:
        super().__init__(scripts.loads, target, dialect)
        self.scripts = scripts

    def stored(self, node: Source | Target) -> Table:
        name = node.object
        table = "" if is_query(name) else self.dialect.qualified(self.dialect.name_parts(name))
        return name.subquery(table) if isinstance(name, Selection) else table, self._columns(node.id)

    def _columns(self, name: str) -> list[StoredColumn] | None:
        _, columns = self.scripts._by_id(name, self.dialect)
        return list(columns) if columns else None

    def computed(self, transform: Transform, inputs: dict[str, Table]) -> list[StoredColumn] | None:
        return self._columns(transform.id)

    def described(self, transform: Transform, query: str) -> list[StoredColumn] | None:
        return self._columns(transform.id)

    def keeping_places(self, code: Code, inputs: dict[str, Table]) -> tuple[Code, dict[str, Table]]:
        return self.scripts._keeping_places(code, inputs, [])


def _as_written(notes: list[str], files: FolderContent, section: str, name: str) -> bytes:
    text = files.code.get((section, name), b"").decode("utf-8-sig")
    return _script([*notes, f"{_FROM_ENVIRONMENT} So it is as it was written, and is not translated."], text)


def _script(notes: list[str], *texts: str) -> bytes:
    """Joins notes and statements into a script. No character of a note can end its comment."""
    lines = [f"-- {plain_text(note)}" for note in notes]
    for text in filter(None, map(str.strip, texts)):
        may_end_in_comment = re.search("--|#", text.rpartition("\n")[2])
        if text.endswith(";"):
            lines.append(text)
        else:
            lines.append(f"{text}\n;" if may_end_in_comment else f"{text};")
    return "\n".join(lines).encode() + b"\n"
