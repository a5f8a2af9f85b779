import re
from typing import Annotated

from tidegate.commands.declaration import Arg, Tables, command
from tidegate.commands.scope import Scope, Table
from tidegate.commands.user_sql import tree
from tidegate.commands.user_sql.binding import Bound, bind, visible_type
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import listed, shown, suggestion
from tidegate.formats.registry import format_named_by
from tidegate.formats.strays import orderable
from tidegate.plan import names
from tidegate.plan.database import QueryFailed
from tidegate.plan.relation import Column, Relation
from tidegate.plan.sql import Slot, Sql, cast, joined, quoted, sql
from tidegate.plan.stages import Select, Stage, Stored

_ENDING = re.compile(r";(?:[\s;]|--[^\n']*+|/\*[^'*]*+\*/)*+\Z")


@command(
    "sql",
    example="'SELECT city, sum(amount) AS total FROM data GROUP BY city ORDER BY city' orders.csv",
    prints_input_format=False,
)
def sql_query(
    scope: Scope,
    query: Annotated[str, Arg("One SELECT, in DuckDB's dialect.", positional=True, syntax="sql")],
    inputs: Tables = [],  # noqa: B006
) -> Relation:
    """Run an SQL query.

    A single input is the table `data`. Each input is also a table named after its file's stem or its step,
    and `FROM 'file.csv'` reads one more. A query that groups or joins is ordered only by its ORDER BY.
    """
    query = _ENDING.sub("", query)
    root = tree.parse(scope.database, query, "query")
    references = tree.of_type(root, "BASE_TABLE")
    tables = _tables(scope, root, inputs)
    if any(reference.get("names_a_file") for reference in references):
        query = tree.unparse(scope.database, root)
    used = {name: _used_columns(relation, root) for name, relation in tables.items()}
    origin = " or ".join(dict.fromkeys(relation.origin for relation in tables.values())) or "the query"
    try:
        bound = bind(scope, query, used, "query", origin)
    except Mistake as mistake:
        if mistake.rule != "unknown-column":
            raise
        known = dict.fromkeys(name for relation in tables.values() for name in relation.names)
        raise names.unknown_column(mistake.word, known, origin, "query") from None
    # The scan's checks must see every row, so a query that may stop early or read twice gets stored rows.
    reads_once_through = len(references) == 1 and not tree.of_class(root, "SUBQUERY") and not _stops_early(root)
    stable = _with_ties_in_input_order(scope, root, used, bound)
    stages: dict[str, Stage] = {}
    slots: list[Slot] = []
    for name, relation in tables.items():
        ordered = [column for column in bound.ordered if any(column is mine for mine in used[name])]
        relation = orderable(relation, ordered, "query")
        visible = {Slot(c.name): cast(c.value, visible_type(c, bound.stand_ins)) for c in _used_columns(relation, root)}
        slots += visible
        if reads_once_through and not stable:
            order = sql(" ORDER BY {}", joined(relation.order)) if relation.order else Sql("")
            stages[name] = Select((relation.stage,), sql("FROM {}{}", relation.stage.table, order), visible)
        else:
            stages[name] = Stored(relation.stage, relation.order, visible)
    if stable:
        [(name, stage)] = stages.items()
        assert isinstance(stage, Stored)
        stable["from_table"] |= {"table_name": stage.storage, "qualified_name": {"path": [stage.storage]}}
        query = tree.unparse(scope.database, stable)
    return _result(query, stages, slots, bound)


def _tables(scope: Scope, root: tree.Tree, inputs: list[Table]) -> dict[str, Relation]:
    """The relations that the query reads, by lower-cased name."""
    candidates: dict[str, list[Table]] = {}
    for table in inputs:
        for name in {name.lower() for name in (*table.names, *["data"] * (len(inputs) == 1))}:
            candidates.setdefault(name, []).append(table)
    tables = {}
    own = tree.defined_tables(root)
    for reference in tree.of_type(root, "BASE_TABLE"):
        written = ".".join(reference["qualified_name"]["path"])
        name = written.lower()
        if len(candidates.get(name, ())) > 1:
            message = f"{shown(written)} could be any of {listed(table.rows.origin for table in candidates[name])}"
            raise Mistake("sql-table", message, "write FROM 'path' for each", argument="query", word=written)
        if name in candidates:
            tables[name] = candidates[name][0].rows
        elif name not in own and format_named_by(written):
            file_table = f"file{len(tables)}:{name}"
            tables[file_table] = scope.read(written).rows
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
    return tables


def _used_columns(relation: Relation, root: tree.Tree) -> list[Column]:
    """The columns that a query can see. The others are not read, typed or checked."""
    written = {part.lower() for node in tree.of_class(root, "COLUMN_REF") for part in node["column_names"]}
    references = tree.of_type(root, "BASE_TABLE")
    joins = tree.of_type(root, "JOIN")
    written |= {name.lower() for join in joins for name in join.get("using_columns", ())}
    whole_rows = {
        node["column_names"][0].lower() for node in tree.of_class(root, "COLUMN_REF") if len(node["column_names"]) == 1
    }
    sees_all = (
        tree.of_class(root, "STAR", "POSITIONAL_REFERENCE")
        or tree.of_type(root, "PIVOT", "SHOW_REF")
        or any(join["ref_type"] == "NATURAL" for join in joins)
        or any(r.get("column_name_alias") or (r["alias"] or r["table_name"]).lower() in whole_rows for r in references)
    )
    used = [column for column in relation.columns if sees_all or column.name.lower() in written]
    names.refuse_case_twins([column.name for column in used], "SQL", "query")
    return used


def _stops_early(root: tree.Tree) -> bool:
    has_sample = any(node.get("sample") for node in tree.walk(root))
    return has_sample or bool(tree.of_type(root, "LIMIT_MODIFIER", "LIMIT_PERCENT_MODIFIER", "JOIN"))


def _with_ties_in_input_order(
    scope: Scope, root: tree.Tree, used: dict[str, list[Column]], bound: Bound
) -> tree.Tree | None:
    """For a query that only picks rows of one table but may move them: the same, ordered last by position."""
    source = root.get("from_table", {})
    modifiers = root.get("modifiers", [])
    orders = [modifier for modifier in modifiers if modifier["type"] == "ORDER_MODIFIER"]
    if source.get("type") != "BASE_TABLE" or len(used) != 1 or tree.defined_tables(root):
        return None
    [columns] = used.values()
    is_grouped = root["group_expressions"] or root["aggregate_handling"] != "STANDARD_HANDLING"
    if is_grouped or tree.of_type(modifiers, "DISTINCT_MODIFIER") or tree.of_class(orders, "STAR"):
        return None
    if not (orders or tree.of_class(root, "WINDOW", "SUBQUERY")) or any(c.name.lower() == "rowid" for c in columns):
        return None
    [by_position] = tree.parse(scope.database, "SELECT 1 ORDER BY rowid", "query")["modifiers"]
    by_position["orders"] = [*(orders[0]["orders"] if orders else ()), *by_position["orders"]]
    stable = root | {
        "from_table": source | {"alias": source["alias"] or source["table_name"]},
        "modifiers": [by_position, *(modifier for modifier in modifiers if modifier not in orders)],
    }
    cells = "".join(f", NULL::{visible_type(column, bound.stand_ins)} AS {quoted(column.name)}" for column in columns)
    try:
        scope.database.describe(
            f"WITH {quoted(*used)} AS (SELECT 1 AS rowid{cells}) {tree.unparse(scope.database, stable)}"
        )
    except QueryFailed:
        # It sums up all rows, so there is no position to order by.
        return None
    return stable


def _result(query: str, stages: dict[str, Stage], slots: list[Slot], bound: Bound) -> Relation:
    def view(name: str, stage: Stage) -> str:
        visible = ", ".join(slot.name for slot in stage.defines) or "1 AS _tg0"
        return f"{quoted(name)} AS NOT MATERIALIZED (SELECT {visible} FROM {stage.name})"

    outputs = [Slot() for _ in bound.outputs]
    views = ", ".join(view(name, stage) for name, stage in stages.items())
    aliases = ", ".join(slot.name for slot in outputs)
    clauses = Sql(f"FROM ({'WITH ' * bool(views)}{views} SELECT * FROM ({query}\n)) t({aliases})", frozenset(slots))
    stage = Select(tuple(stages.values()), clauses, {slot: Sql(slot.name) for slot in outputs})
    columns = (
        Column(name, type_name, slot.sql) for (name, type_name), slot in zip(bound.outputs, outputs, strict=True)
    )
    return Relation(stage, tuple(columns), is_whole=False)
