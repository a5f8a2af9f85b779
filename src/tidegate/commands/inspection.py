"""Small reports, for a first look at a file."""

from typing import Annotated, Any, Literal

from tidegate.commands.columns import find_all
from tidegate.commands.declaration import Arg, Fields, OneTable, Rows, command
from tidegate.commands.reporting import (
    JsonFlag,
    as_records,
    brief,
    cells_query,
    chosen_format,
    first_rows,
    format_argument,
    grid_of,
    json_report,
    spelled,
    type_word,
)
from tidegate.commands.scope import Report, Scope
from tidegate.document.grid import Grid
from tidegate.document.markup import plain_text
from tidegate.document.wording import counted
from tidegate.formats.cells import as_json, as_text
from tidegate.formats.source import FileSource
from tidegate.plan import types
from tidegate.plan.sql import Sql
from tidegate.sql.expressions import Filter, Where, matching

Format = Annotated[Literal["text", "json"] | None, format_argument("text")]


@command("count", example="orders.csv --where 'amount > 100'")
def count(
    scope: Scope,
    rows: Rows,
    filter_text: Filter = None,
    where: Where = None,
    wants_json: JsonFlag = False,
    format_name: Format = None,
) -> Report:
    """Count the rows.

    The header and blank rows do not count, and a cell with line breaks is still one row.
    """
    rows = matching(scope, rows, filter_text, where)
    if not scope.is_running:
        return Report("")
    total = _count(scope, scope.database.query(rows._replace(order=()), [Sql("1")]))
    return Report(json_report({"rows": total}) if _is_json(scope, wants_json, format_name) else f"{total}\n")


@command("headers", example="customers.jsonl")
def headers(scope: Scope, data: OneTable, wants_json: JsonFlag = False, format_name: Format = None) -> Report:
    """List the column names, one to a line.

    JSON is read to its end, because any record may bring a new key. Of a CSV file whose header names every
    column, only the start is read.
    """
    if not scope.is_running:
        return Report("")
    rows = data.rows
    if not _header_names_all(data.source):
        # Any one column relies on there being no further ones.
        _count(scope, cells_query(scope, rows.with_columns(rows.columns[:1]), as_text))
    if _is_json(scope, wants_json, format_name):
        return Report(json_report({"fields": rows.names}))
    return Report("".join(plain_text(name) + "\n" for name in rows.names))


@command("sniff", example="orders.csv")
def sniff(scope: Scope, data: OneTable, wants_json: JsonFlag = False, format_name: Format = None) -> Report:
    """Show how a file is read: its format, separator, row count and column types.

    The types hold for every row, not for a sample. The encoding is the one given, never a guess.
    Of a glob, the layout shown is the first file's.
    """
    if not scope.is_running:
        return Report("")
    from tidegate.commands.profiling.profile import survey

    total, tallies = survey(scope, data.rows.without_refusals())
    facts = (_layout(data.source) if data.source else {}) | {"rows": total}
    columns = list(zip(data.rows.columns, tallies, strict=True))
    if _is_json(scope, wants_json, format_name):
        fields = [{"name": column.name, "type": type_word(column), "nulls": tally.nulls} for column, tally in columns]
        return Report(json_report(facts | {"fields": fields}))
    lines = [
        f"{name.replace('_', ' ') + ':':13}{plain_text(spelled(v))}\n" for name, v in facts.items() if v is not None
    ]
    cells = [[column.name, type_word(column), f"{tally.nulls:,}"] for column, tally in columns]
    return Report("".join(lines) + "\n" + Grid(["column", "type", "nulls"], cells, {2}).as_text())


@command("table", example="orders.csv --limit 5 --fields order_id,city,amount")
def table(
    scope: Scope,
    data: OneTable,
    limit: Annotated[int, Arg("How many rows to show.", aliases=("n",), short="n")] = 20,
    fields: Annotated[Fields, Arg("The columns to show; a.b reaches into an object. Default: all.", short="f")] = (),
    wants_json: JsonFlag = False,
    format_name: Format = None,
) -> Report:
    """Show the first rows as an aligned table.

    Long text is cut and control characters are escaped, except in JSON. The whole input is read, to count its
    rows and to find every column.
    """
    rows = data.rows.with_columns(find_all(scope, data.rows, fields, "fields")).without_refusals()
    if not scope.is_running:
        return Report("")
    # The query runs twice, and a condition such as random() < 0.5 would not choose the same rows again.
    rows = rows if rows.is_whole else scope.keep(rows)
    is_json = _is_json(scope, wants_json, format_name)
    query = cells_query(scope, rows, as_json if is_json else as_text)
    if data.source and _header_names_all(data.source) and not (is_json or data.source.options.types):
        # The cells are shown as they are spelt, so the types of later rows would change nothing.
        total = _count(scope, scope.database.query(rows._replace(order=()), [Sql("1")]))
    else:
        total = _count(scope, query)
    first = first_rows(scope, query, limit)
    if is_json:
        return Report(json_report({"rows": total, "fields": rows.names, "records": as_records(rows, first)}))
    cells = [
        [(cell or "") if types.is_number(c.type) else brief(cell) for c, cell in zip(rows.columns, row, strict=True)]
        for row in first
    ]
    part = f"{len(first):,} of " if len(first) < total else ""
    return Report(f"{grid_of(rows, cells).as_text()}({part}{counted(total, 'row')})\n")


def _is_json(scope: Scope, wants_json: bool, format_name: str | None) -> bool:
    return wants_json or chosen_format(scope, format_name, "text", ["json"]) == "json"


def _count(scope: Scope, query: str) -> int:
    return int(scope.database.rows(f"SELECT count(*) FROM ({query})")[0][0])


def _header_names_all(source: FileSource | None) -> bool:
    if not source or source.finds_columns_late:
        return False
    from tidegate.formats.csv_source import CsvSource

    if not (isinstance(source, CsvSource) and source.options.header and source.options.on_error == "fail"):
        return False
    return all(all(part.layout.header) for part in source.parts)


def _layout(source: FileSource) -> dict[str, Any]:
    from tidegate.formats.csv_source import CsvSource
    from tidegate.formats.json_source import JsonSource

    facts: dict[str, Any] = {"file": source.name, "format": source.format}
    facts |= {"files": len(source.files)} if len(source.files) > 1 else {}
    facts["compression"] = source.files[0].compression[1:] or None
    if isinstance(source, CsvSource | JsonSource):
        facts["encoding"] = source.options.encoding or "utf-8"
    if isinstance(source, CsvSource):
        layout = source.parts[0].layout
        options = source.options
        if options.widths or options.line_pattern:
            facts |= {"widths": options.column_widths} if options.widths else {"line_pattern": options.line_pattern}
        else:
            facts |= {"delimiter": options.delimiter or layout.dialect.delimiter, "quotechar": options.quote}
        facts["header_line"] = layout.header_line if source.parts[0].options.header else None
    return facts
