"""A session whose rows are in Spark.

DuckDB still binds every query, against empty tables that stand for Spark's views, and Spark runs the translation
of the bound plan. A query that names none of those tables reads no rows in bulk, and runs here.
"""

import contextlib
import json
import os
import re
from collections.abc import Callable, Iterator
from typing import Any

from tidegate.connectors.storage.outputs import file_version
from tidegate.document.diagnostic import Mistake
from tidegate.engine.copying import copy
from tidegate.engine.queries import Fill
from tidegate.engine.session import Result, Session
from tidegate.engine.spark import cluster, statements, writing
from tidegate.engine.spark.file_views import can_be_cut, file_rows
from tidegate.engine.spark.queries import SparkProgram, ranked_table
from tidegate.engine.spark.results import fetchable, python_value
from tidegate.engine.spark.translate import values
from tidegate.engine.spark.translate.hashes import refuse_our_own
from tidegate.engine.spark.translate.operators import SparkTable, translated
from tidegate.engine.spark.translate.rows import PLACE, SparkQuery, SparkRows
from tidegate.formats.files import as_patterns
from tidegate.plan.database import QueryFailed
from tidegate.plan.sql import fresh_name, quoted
from tidegate.plan.transfers import FileTable, ManyFiles, ParquetFiles, ParquetOutput, TextOutput
from tidegate.sql.translate.spelling import Refused
from tidegate.sql.tree import walk

LONGEST_QUERY = 2_000_000
_OUR_NAMES = re.compile(r"_tg\d+\w*")


class SparkBacked(Session):
    """A session whose large tables are in Spark, and whose other queries run in DuckDB."""

    program = SparkProgram
    writes_many_files = True
    is_translated = True
    # Spark spreads each query over its own cores, and its views are known to this session alone.
    allows_workers = False

    def __init__(self, memory_limit: str | None, threads: int | None, url: str | None, will_run: bool) -> None:
        self.url = url or os.environ.get("SPARK_REMOTE")
        self.will_run = will_run
        self._spark: Any = None
        self._held = contextlib.ExitStack()
        self.tables: dict[str, SparkTable] = {}
        # The query of each of DuckDB's views.
        self.views: dict[str, str] = {}
        self._made: dict[str, Any] = {}
        self._files: dict[str, str] = {}
        self._constants: dict[str, Any] = {}
        # How to make the views that no query has needed yet.
        self._unmade: dict[str, Callable[[], str]] = {}
        super().__init__(memory_limit, threads)

    @property
    def spark(self) -> Any:
        if not self._spark:
            resources = self.resources
            connection = cluster.connected(self.url, resources.memory, resources.threads, self.scratch_path())
            self._spark = self._held.enter_context(connection)
        return self._spark

    def on_spark(self, work: Callable[[Any], Result]) -> Result:
        spark = self.spark
        with cluster.explained():
            return self.call(lambda: work(spark), spark.interruptAll)

    def rehearse(self, work: Callable[[], object]) -> None:
        self.is_rehearsing = True
        try:
            work()
        finally:
            self.is_rehearsing = False
            self.release(())

    def require_portable(self, query: str, argument: str) -> None:
        with _refusing(argument):
            refuse_our_own(walk(plan := self.plan(query)))
            translated(plan, self.table_named, self._evaluate)

    def table(self, files: FileTable) -> str:
        if not (self.will_run or self.is_rehearsing):
            return files.sql
        if (key := repr((files, [file_version(path) for path in files.paths]))) not in self._files:
            super().rows(f"CREATE TEMP TABLE {(name := fresh_name())} AS FROM {files.sql} LIMIT 0")
            self._announce(name, files, like=name)
            self._files[key] = name
        return self._files[key]

    def _announce(self, name: str, files: FileTable, like: str) -> None:
        scan = self.plan(f"FROM {like}")["children"][0]
        columns = list(zip(scan["names"], map(values.type_of, scan["returned_types"]), strict=True))

        def select() -> str:
            if can_be_cut(files, columns, self.local):
                return file_rows(self.spark, files, columns, self.scratch_path)
            # What one process has to read, this one reads, and hands on as Parquet.
            names = [f"c{index}" for index in range(len(columns))]
            cells = (f"{_handed_on(name, kind)} AS {name}" for name, (_, kind) in zip(names, columns, strict=True))
            query = f"SELECT {', '.join(cells)} FROM {files.sql} AS t({', '.join(names)})"
            copy(self.local, query, path := self.scratch_path(), ParquetOutput("snappy", self.spare_bytes()))
            renamed = [(name, kind) for name, (_, kind) in zip(names, columns, strict=True)]
            return file_rows(self.spark, FileTable("", [path], ParquetFiles({})), renamed, self.scratch_path)

        self.tables[name] = SparkTable(name, len(columns), is_arranged=len(files.paths) < 2 or files.layout is None)
        self._unmade[name] = select

    def table_named(self, name: str) -> SparkTable:
        if name not in self.tables:
            self._announce(view := fresh_name(), FileTable(quoted(name)), like=quoted(name))
            name = view
        table = self.tables[name]
        if not self.is_rehearsing and (select := self._unmade.get(table.view)):
            with cluster.explained():
                self.spark.sql(select()).createOrReplaceTempView(table.view)
            del self._unmade[table.view]
            self._made[table.view] = None
        return table

    def _evaluate(self, expression: str) -> Any:
        """Each expression has one value for the whole run, and so has now()."""
        if expression not in self._constants:
            self._constants[expression] = self.local(f"SELECT {expression}")[0][0]
        return self._constants[expression]

    def local(self, query: str) -> list[tuple[Any, ...]]:
        return super().rows(query)

    def plan(self, query: str) -> values.Node:
        found = json.loads(self.analyses.fresh_answer("json_serialize_plan", query))
        if found["error"]:
            # A query that does not bind fails in its own words.
            super().describe(query)
            raise Refused("a part of this query")
        plan: values.Node = found["plans"][0]
        return plan

    def translation(self, query: str | values.Node) -> tuple[SparkQuery, SparkRows]:
        with _refusing(""):
            plan = self.plan(query) if isinstance(query, str) else query
            text, rows = translated(plan, self.table_named, self._evaluate)
        if sum(map(len, text.selects)) > LONGEST_QUERY:
            message = f"the SQL for Spark would pass {LONGEST_QUERY:,} characters, which is too much for it to plan"
            raise Mistake("untranslatable", message, "take fewer columns or rules in one step, or use --engine duckdb")
        return text, rows

    def _is_in_spark(self, query: str) -> bool:
        names = set(_OUR_NAMES.findall(query))
        in_views = (self._is_in_spark(self.views[name]) for name in names & self.views.keys())
        return not self.tables.keys().isdisjoint(names) or any(in_views)

    def rows(self, query: str, cancel: Callable[[], None] | None = None) -> list[tuple[Any, ...]]:
        # A view is noted even while its tables are local, since a later statement may move them to Spark.
        if query.startswith("DESCRIBE ") or not (self._is_in_spark(query) or statements.is_view_definition(query)):
            return super().rows(query, cancel)
        if (answer := statements.executed(self, query)) is not None:
            return answer
        text, rows = self.translation(query)
        if self.is_rehearsing:
            return self.local(query)
        select = text.text(f"SELECT {', '.join(map(fetchable, rows.columns))} FROM {rows.in_order}")
        found = self.collected(select)
        return [tuple(map(python_value, row, (column.type for column in rows.columns))) for row in found]

    def collected(self, select: str) -> list[Any]:
        return self.on_spark(lambda spark: list(spark.sql(select).collect()))

    def fill(self, fill: Fill) -> None:
        stage, ranked = fill.stage, ranked_table(fill.stage.storage)
        self.store(stage.storage, fill.query.text, fill.is_held)
        self.local(
            f"CREATE OR REPLACE TEMP TABLE {ranked} AS SELECT *, rowid AS {stage.rank.name} FROM {stage.storage}"
        )
        self.tables[ranked] = self.tables[stage.storage]

    def store(self, name: str, query: str, is_held: bool = True) -> None:
        table = self.held(*self.translation(query), is_held)
        self.local(f"CREATE OR REPLACE TEMP TABLE {name} AS FROM ({query}) LIMIT 0")
        self.replace(name, table)

    def held(self, text: SparkQuery, rows: SparkRows, is_held: bool = True) -> SparkTable:
        place = rows.order[0].column if rows.is_placed else "monotonically_increasing_id()"
        source = rows.table if rows.is_placed else rows.in_order
        select = text.text(f"SELECT {_numbered(rows)}, {place} AS {PLACE} FROM {source}")
        view = self.view_of(select, is_held or not rows.is_placed)
        return SparkTable(view, len(rows.columns), rows.is_arranged or not rows.is_placed)

    def view_of(self, select: str, is_held: bool = True) -> str:
        def make(spark: Any) -> Any:
            # A checkpoint is never computed again, so random values and places stay as they are.
            frame = cluster.checkpointed(spark, select) if is_held else spark.sql(select)
            frame.createOrReplaceTempView(view)
            return frame

        view = fresh_name()
        if not self.is_rehearsing:
            # Spark Connect drops a checkpoint once nothing here refers to it.
            self._made[view] = self.on_spark(make)
        return view

    def replace(self, name: str, table: SparkTable) -> None:
        """From now on the local table of this name only stands for Spark's."""
        old, self.tables[name] = self.tables.get(name), table
        if old:
            self.free(old)

    def forget(self, name: str) -> None:
        if (ranked := ranked_table(name)) in self.tables:
            self.local(f"DROP TABLE IF EXISTS {ranked}")
            del self.tables[ranked]
        self._files = {key: known for key, known in self._files.items() if known != name}
        if table := self.tables.pop(name, None):
            self.free(table)

    def free(self, table: SparkTable) -> None:
        if table.view in self._made and table not in self.tables.values():
            del self._made[table.view]
            # After a failure of Spark itself there is nothing left to free.
            with contextlib.suppress(QueryFailed):
                self.on_spark(lambda spark: spark.catalog.dropTempView(table.view))

    def write(self, query: str, path: str, output: TextOutput | ParquetOutput) -> int:
        if not (self._is_in_spark(query) or self.is_rehearsing or isinstance(path, ManyFiles)):
            return super().write(query, path, output)
        count, rows = self._written(query, path, output)
        if self.is_rehearsing:
            return 0
        if not count and isinstance(path, ManyFiles) and not path.names:
            copy(self.local, f"FROM ({query}) LIMIT 0", path.numbered(0), output)
        elif isinstance(output, ParquetOutput) and any(column.type.passes_as_text for column in rows.columns):
            # Spark cannot mark text as JSON or a UUID, and a reader would then take it for other values.
            for part in writing.files_at(path):
                copy(self.local, self._read_back(query, part), typed := f"{part}{fresh_name()}", output)
                os.replace(typed, part)
        return count

    def _written(self, query: str, path: str, output: TextOutput | ParquetOutput) -> tuple[int, SparkRows]:
        names = [name for name, _ in self.describe(query)]
        text, rows = self.translation(
            writing.as_lines(query, names, output) if isinstance(output, TextOutput) else query
        )
        work = writing.Writing(text, rows, names, output)
        return 0 if self.is_rehearsing else self.on_spark(lambda spark: work.write(spark, path)), rows

    def _read_back(self, query: str, path: str) -> str:
        """The rows of a Parquet file that Spark wrote for a query, with the query's names and types."""
        columns = enumerate(self.describe(query), 1)
        cells = ", ".join(f"CAST(#{number} AS {kind}) AS {quoted(name)}" for number, (name, kind) in columns)
        return f"SELECT {cells} FROM read_parquet({as_patterns([path])}, hive_partitioning=false, can_have_nan=true)"

    def fetched(self, query: str) -> str:
        if not self._is_in_spark(query):
            return query
        names = ", ".join(fresh_name() for _ in self.describe(query))
        output = ParquetOutput("snappy", self.spare_bytes())
        self._written(f"FROM ({query}) t({names})", path := self.scratch_path(), output)
        return query if self.is_rehearsing else self._read_back(query, path)

    def stream_arrow(self, query: str, consume: Callable[[Any, Iterator[Any]], int]) -> int:
        return super().stream_arrow(self.fetched(query), consume)

    def economize(self) -> bool:
        return False

    def progress(self) -> float | None:
        return None

    def close(self) -> None:
        try:
            # The outputs do not depend on how Spark takes its leave.
            with contextlib.suppress(Exception):
                self._held.close()
        finally:
            super().close()


def _handed_on(cell: str, kind: values.Type) -> str:
    return f"CAST({cell} AS DECIMAL(38,0))" if kind.id == "HUGEINT" else cell


def _numbered(rows: SparkRows) -> str:
    return ", ".join(f"{column.sql} AS c{index}" for index, column in enumerate(rows.columns))


@contextlib.contextmanager
def _refusing(argument: str) -> Iterator[None]:
    try:
        yield
    except Refused as refusal:
        message = f"{refusal} is not known to give the same answer on Spark"
        remedy = "write it another way (the manual's page on Spark SQL lists what it takes)"
        if str(refusal).startswith("the type "):
            remedy = "read such a column as text, with types: {COLUMN: text}"
        hint = f"{remedy}, or use --engine duckdb"
        raise Mistake("untranslatable", message, hint, argument=argument) from None
