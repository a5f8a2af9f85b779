"""Loads rows into a database, and reads rows from one."""

from typing import Annotated, Literal

from tidegate.commands.columns import find
from tidegate.commands.declaration import Arg, Command, Fields, Path, Rows, command
from tidegate.commands.scope import Report, Scope, TableLoad
from tidegate.connectors.urls import checked_url
from tidegate.document.diagnostic import Mistake
from tidegate.formats.files import DataFile
from tidegate.plan.relation import Cells, Relation
from tidegate.plan.write_mode import mode_named

Url = Annotated[
    str,
    Arg(
        "The database: postgresql://user:password@host/name, mysql://..., sqlite:///file, duckdb:///file"
        " or bigquery://project.",
        check=checked_url,
    ),
]
NullValues = Annotated[Fields, Arg("Cells to read as null, such as N/A or MySQL's 0000-00-00.")]
_QUERY = "A SELECT, in the database's own SQL."
# `db load` has its own words for the modes that it offers.
_WRITE_MODES = {"append": "append", "replace": "overwrite", "upsert": "merge"}


@command(
    "db load",
    example="orders.csv --db duckdb:///shop.duckdb --table orders --create-table",
    takes_output=False,
    database_use="writes",
    own_reading_arguments=("source_table",),
    read_options=lambda arguments: {"table": arguments.get("source_table")},
)
def load(
    scope: Scope,
    rows: Rows,
    db: Url,
    table: Annotated[str, Arg("The table to load, as table or schema.table.")],
    mode: Annotated[Literal["append", "replace", "upsert"], Arg("What becomes of the table's rows.")] = "append",
    upsert_key: Annotated[Fields, Arg("For upsert: the columns that identify a row.", needs=("mode", "upsert"))] = (),
    create_table: Annotated[bool, Arg("Make the table if it does not exist.")] = False,
    allow_empty: Annotated[
        bool, Arg("For replace: empty the table if an input file has no rows.", needs=("mode", "replace"))
    ] = False,
    source_table: Annotated[
        str | None, Arg("The workbook's sheet. Default: the first with data.", aliases=("sheet",))
    ] = None,
    trigger_sets: Annotated[Fields, Arg("The loaded columns that the table's triggers are meant to set.")] = (),
    trigger_deletes: Annotated[bool, Arg("The table's triggers are meant to delete its earlier rows.")] = False,
    changed_item: Annotated[
        Literal["stop", "append", "skip"],
        Arg("For append in a step file: what --resume does if the step has appended rows that are different now."),
    ] = "stop",
) -> Report:
    """Load rows into a database's table, all of them or none.

    Columns are matched by name. New ones are added and types widen; a value that does not fit is an error.
    """
    if mode == "upsert" and not upsert_key:
        raise Mistake("missing-argument", "upsert needs 'upsert_key'", "name the key's columns", argument="mode")
    if mode != "append" and changed_item != "stop":
        message = f"changed_item has no effect with mode: {mode}"
        raise Mistake("unused-argument", message, "leave it out", argument="changed_item")
    key = tuple(find(scope, rows, name, "upsert_key", nested=False).name for name in upsert_key)
    for column in rows.columns:
        if column.name in key and column.originals:
            _refuse_dropped_zeros(scope, column.originals())
    meant = tuple(find(scope, rows, name, "trigger_sets", nested=False).name for name in trigger_sets)
    request = TableLoad(db, table, rows, mode_named(_WRITE_MODES[mode]), key, create_table, allow_empty)
    scope.load(request._replace(trigger_sets=meant, trigger_deletes=trigger_deletes))
    return Report("")


def _refuse_dropped_zeros(scope: Scope, originals: list[Cells]) -> None:
    """Looks for keys such as 250.10 ahead of the SQL that has lost their spelling."""
    from tidegate.connectors.inspection import BatchInspector
    from tidegate.connectors.keys import refuse_dropped_zeros

    for rows, column in originals:
        kept = scope.keep(rows.with_columns([column]))
        refuse_dropped_zeros(BatchInspector(scope.database), kept, kept.columns[0], "upsert_key")


def _with_format_aliases(declared: Command, *aliases: str) -> Command:
    """undatum's db commands have their own names for the output's format."""
    parameters = {}
    for name, parameter in declared.parameters.items():
        others = tuple(alias for alias in parameter.arg.aliases if alias not in aliases)
        own = aliases if name == "format_out" else ()
        parameters[name] = parameter._replace(arg=parameter.arg._replace(aliases=(*others, *own)))
    return declared._replace(parameters=parameters)


@command("db query", example='"SELECT count(*) AS n FROM orders" --db duckdb:///shop.duckdb', database_use="reads")
def _query(
    scope: Scope,
    db: Url,
    query: Annotated[str | None, Arg(_QUERY, positional=True, syntax="sql")] = None,
    query_file: Annotated[Path | None, Arg("A file that holds the query.", is_read=True)] = None,
    null_values: NullValues = (),
) -> Relation:
    """Read the result of a query from a database."""
    from tidegate.connectors.null_values import read_query

    _require_one(query=query, query_file=query_file)
    if query_file:
        file = DataFile(query_file, scope.require_file(query_file, "query_file"), scope.scratch_path)
        with file.open_text(None) as text:
            query = text.read()
    with scope.connect(db) as connector:
        return read_query(connector, query or "", null_values)


@command("db dump", example="--db duckdb:///shop.duckdb --table orders --output orders.parquet", database_use="reads")
def _dump(
    scope: Scope,
    db: Url,
    table: Annotated[str | None, Arg("The table to read, as table or schema.table.")] = None,
    query: Annotated[str | None, Arg(_QUERY, syntax="sql")] = None,
    null_values: NullValues = (),
) -> Relation:
    """Read a database's table, or the result of a query."""
    from tidegate.connectors.null_values import read_query, read_table

    _require_one(table=table, query=query)
    with scope.connect(db) as connector:
        if table:
            return read_table(connector, table, connector.columns(table), None, null_values)
        return read_query(connector, query or "", null_values)


query = _with_format_aliases(_query, "output_format")
dump = _with_format_aliases(_dump, "to", "to_format")


def _require_one(**arguments: str | None) -> None:
    first, second = arguments
    if all(arguments.values()):
        raise Mistake("bad-value", f"both '{first}' and '{second}' are given", "keep one of them", argument=second)
    if not any(arguments.values()):
        raise Mistake("missing-argument", f"this needs '{first}' or '{second}'", "add one of them")
