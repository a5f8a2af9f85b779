from typing import Annotated

from tidegate.commands.declaration import Arg, Path, Tables, command
from tidegate.commands.scope import Scope, Table, Unchecked
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import listed, shown, suggestion
from tidegate.formats.registry import names_data
from tidegate.plan.paths import covers
from tidegate.plan.relation import Relation
from tidegate.sql import tree
from tidegate.sql.pivots import pivoted_rows, with_open_pivots_marked
from tidegate.sql.queries import query_rows
from tidegate.sql.text import embeddable


@command(
    "sql",
    example="'SELECT city, sum(amount) AS total FROM data GROUP BY city ORDER BY city' orders.csv",
    prints_input_format=False,
)
def sql_query(
    scope: Scope,
    query: Annotated[
        str,
        Arg("One SELECT, in DuckDB's dialect.", aliases=("sql",), positional=True, syntax="sql", unless="query_file"),
    ] = "",
    inputs: Tables = [],  # noqa: B006
    query_file: Annotated[Path | None, Arg("A file that holds the query.", is_read=True)] = None,
) -> Relation:
    """Run an SQL query.

    A single input is the table `data`. Each input is also a table named after its file's stem or its step,
    and `FROM 'file.csv'` reads one more. A query that groups or joins is ordered only by its ORDER BY.
    A PIVOT with no IN finds its columns as `pivot` does.
    """
    # The compiler has put the text of `query_file` into `query`.
    if not query:
        raise Unchecked
    written = embeddable(query)
    query = with_open_pivots_marked(written)
    root = tree.parse(scope.database, query, "query")
    tables = _tables(scope, root, inputs)
    if query != written:
        return pivoted_rows(scope, root, tables)
    if any(reference.get("names_a_file") for reference in tree.of_type(root, "BASE_TABLE")):
        query = tree.unparse(scope.database, root)
    return query_rows(scope, query, root, tables)


def _tables(scope: Scope, root: tree.Tree, inputs: list[Table]) -> dict[str, Relation]:
    """The relations that the query reads, by lower-cased name."""
    candidates: dict[str, list[Table]] = {}
    for table in inputs:
        aliases = (*table.names, "data") if len(inputs) == 1 else table.names
        for name in {alias.lower() for alias in aliases}:
            candidates.setdefault(name, []).append(table)
    tables = {}
    own = tree.defined_tables(root)
    unread = list(inputs)
    for reference in tree.of_type(root, "BASE_TABLE"):
        written = ".".join(reference["qualified_name"]["path"])
        name = written.lower()
        if len(candidates.get(name, ())) > 1:
            message = f"{shown(written)} could be any of {listed(table.rows.origin for table in candidates[name])}"
            raise Mistake("sql-table", message, "write FROM 'path' for each", argument="query", word=written)
        if name in candidates:
            tables[name] = candidates[name][0].rows
            unread = [table for table in unread if table is not candidates[name][0]]
        elif name not in own and names_data(written):
            file_table = f"file{len(tables)}:{name}"
            tables[file_table] = scope.read(written).rows
            unread = [table for table in unread if not (table.path and covers(table.path, written))]
            stem = written.rpartition("/")[2].partition(".")[0]
            reference |= {
                "table_name": file_table,
                "schema_name": "",
                "qualified_name": {"path": [file_table]},
            }
            reference |= {"alias": reference.get("alias") or stem, "names_a_file": True}
        elif name not in own:
            hint = suggestion(written, candidates, "tables")
            raise Mistake("sql-table", f"no table {shown(written)}", hint, argument="query", word=written)
    if unread and scope.is_given("input"):
        message = f"the query does not read its input {unread[0].rows.origin}"
        raise Mistake("unused-argument", message, "name it after FROM, or take it out of input", argument="input")
    return tables
