import os
import re
from typing import Annotated

from tidegate.commands import parts
from tidegate.commands.columns import find_all
from tidegate.commands.declaration import Arg, Fields, OneTable, Path, command
from tidegate.commands.scope import Report, Scope, Table
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import counted
from tidegate.formats.options import WriteOptions
from tidegate.formats.registry import FORMATS, WRITABLE, extension, format_named_by
from tidegate.plan.graph import Output
from tidegate.plan.paths import fixed_start, is_glob, name_safe
from tidegate.sql.expressions import Filter, matching


@command(
    "split",
    example="orders.csv --fields city --dirname by-city",
    takes_output=False,
    parts_folder=lambda arguments: arguments.get("dirname", "."),
)
def split(
    scope: Scope,
    table: OneTable,
    chunksize: Annotated[int, Arg("The rows in each file.", minimum=1)] = 10_000,
    fields: Annotated[Fields, Arg("Write one file for each value of these columns instead.", short="f")] = (),
    dirname: Annotated[Path, Arg("The folder to write into.", aliases=("output",), short="o")] = ".",
    hive: Annotated[bool, Arg("With fields: write field=value folders.")] = False,
    keep_partitions: Annotated[
        bool | None,
        Arg(
            "With fields, if old files' values get no rows: true keeps them, false removes them. Default: stop.",
            needs=("fields",),
        ),
    ] = None,
    format_out: Annotated[
        str | None,
        Arg(
            "The files' format. Default: the input's, or JSON Lines.", aliases=("format",), short="O", choices=WRITABLE
        ),
    ] = None,
    filter_text: Filter = None,
) -> Report:
    """Split the rows into several files.

    They are named `orders-part-00001.csv`, or `orders-city=Berlin.csv` with the value percent-encoded. Numbered
    parts are one whole, so they replace all those of an earlier split of the same input.
    """
    if hive and not fields:
        raise Mistake("missing-argument", "hive needs 'fields'", "name the columns to split by", argument="hive")
    if fields and scope.is_given("chunksize"):
        raise Mistake(
            "unused-argument", "chunksize has no effect beside fields", "keep one of them", argument="chunksize"
        )
    table = table._replace(rows=matching(scope, table.rows, filter_text, None))
    given = table.source.format if table.source else format_named_by(table.path or "")
    format_name = format_out or (given if given and given in WRITABLE else "jsonl")
    FORMATS[format_name].require_writer()
    stem, ending = name_safe(_name_of(table)), extension(format_name, None)
    if hive:
        output = Output(dirname, format_name, is_folder=True)
        arguments = {"fields": fields, "keep_partitions": keep_partitions}
        count = parts.write_partitions(scope, table.rows, arguments, output, WriteOptions(), "fields")
        return Report(f"{counted(count, 'row')} in {dirname}\n", parts=(format_name, table.rows))
    keys = [re.escape(name_safe(key.name)) for key in find_all(scope, table.rows, fields, "fields")]
    middle = ",".join(f"{key}=[^/,]*" for key in keys) if fields else r"part-\d{5}"
    is_part = re.compile(f"{re.escape(stem)}-{middle}{re.escape(ending)}").fullmatch
    folder = scope.stage(dirname, parts.no_file if fields and keep_partitions is not False else is_part)
    if not scope.is_running:
        return Report("")
    if fields:
        made = parts.by_values(scope, table.rows, fields, "fields", lambda pairs: f"{stem}-{','.join(pairs)}{ending}")
        if keep_partitions is None:
            parts.refuse_removing(dirname, set(filter(is_part, scope.files_in(dirname))) - {p.name for p in made.parts})
    else:
        made = parts.by_size(scope, table.rows, chunksize, lambda number: f"{stem}-part-{number:05}{ending}")
    parts.write_parts(scope, made, folder, format_name, WriteOptions())
    return Report("".join(f"{part.name}\t{part.size}\n" for part in made.parts), parts=(format_name, table.rows))


def _name_of(table: Table) -> str:
    """The name for a table's parts.

    For a glob, its last fixed name: jan/*.csv and feb/*.csv must not replace each other's parts.
    """
    if table.path and (is_glob(table.path) or table.path.endswith("/")):
        return os.path.basename(fixed_start(table.path).rstrip("/-_.")) or "data"
    return table.names[0] if table.names else "data"
