"""Lowers a user's SELECT over named relations."""

from collections.abc import Mapping

from tidegate.document.diagnostic import Mistake
from tidegate.formats.strays import orderable
from tidegate.plan import names
from tidegate.plan.relation import Column, Relation
from tidegate.plan.sql import Slot, Sql, cast, joined, quoted, sql
from tidegate.plan.stages import Scan, Select, Stage, Stored
from tidegate.sql import tree
from tidegate.sql.analysis.usage import names_used
from tidegate.sql.binding import Bound, bind
from tidegate.sql.keys import CodeTracer, may_compare_rows
from tidegate.sql.scope import QueryScope
from tidegate.sql.stable_order import inner_query, with_ties_in_input_order


class UserQuery(Select):
    """For lineage: the query's tree, the stages of its tables, and the names of the slots that it defines."""

    root: tree.Tree
    tables: Mapping[str, Stage]
    names: list[str]


def query_rows(scope: QueryScope, query: str, root: tree.Tree, named: Mapping[str, Relation]) -> Relation:
    """`root` is the query's tree, and `named` has its tables by lower-cased name."""
    if split := inner_query(root):
        name, inner, outer = split
        rows = query_rows(scope, tree.unparse(scope.database, inner), inner, named)
        return query_rows(scope, tree.unparse(scope.database, outer), outer, {**named, name: rows})
    references = tree.of_type(root, "BASE_TABLE")
    tables = {name: rows for name, rows in named.items() if any(r["table_name"].lower() == name for r in references)}
    used = {name: used_columns(relation, root) for name, relation in tables.items()}
    bound = bind(scope, query, used, "query", tables.values())
    if scope.is_running:
        tracer = CodeTracer(scope, query, tables, used, bound)
        if may_compare_rows(root):
            tracer.refuse_merged_keys()
        bound = bound._replace(outputs=tracer.with_originals(bound.outputs))
    # The scan's checks must see every row, so a query that may stop early or read twice gets stored rows.
    reads_once_through = len(references) == 1 and not tree.of_class(root, "SUBQUERY") and not _stops_early(root)
    exact = root if bound.query == query else tree.parse(scope.database, query := bound.query, "query")
    stable = with_ties_in_input_order(scope, exact, used, bound)
    sorted_keys = _sorted_group_keys(scope, root, tables, used, bound) if reads_once_through else []
    stages: dict[str, Stage] = {}
    slots: list[Slot] = []
    for name, relation in tables.items():
        ordered = [column for column in bound.ordered if any(column is mine for mine in used[name])]
        relation = relation if sorted_keys else orderable(relation, ordered, "query")
        visible = {Slot(c.name): cast(c.value, bound.visible_type(c)) for c in used_columns(relation, root)}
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
    result = _result(query, root, stages, slots, bound)
    if not sorted_keys:
        return result
    result = scope.keep(result)
    keys = [result.columns[position]._replace(is_guessed_text=True) for position in sorted_keys]
    try:
        scope.database.query(orderable(result, keys, "query"), [])
    except Mistake:
        # A filter may have left only the few numbers of a column of text, so the whole input decides.
        [source] = tables.values()
        scope.database.query(orderable(source, bound.ordered, "query"), [])
    return result


def _sorted_group_keys(
    scope: QueryScope, root: tree.Tree, tables: Mapping[str, Relation], used: Mapping[str, list[Column]], bound: Bound
) -> list[int]:
    """The result's columns that hold all the text that a query orders, if it groups a file and only then sorts.

    A look at those tells whether the text could be numbers, and spares storing the input to find that out.
    """
    is_grouped = root.get("group_expressions") or root.get("aggregate_handling") == "FORCE_AGGREGATES"
    if not (bound.ordered and is_grouped and scope.is_running) or any(column.doubt for column in bound.ordered):
        return []
    if [modifier["type"] for modifier in root["modifiers"]] != ["ORDER_MODIFIER"] or tree.of_class(root, "STAR"):
        return []
    if (
        root["from_table"]["type"] != "BASE_TABLE"
        or root["from_table"]["column_name_alias"]
        or tree.defined_tables(root)
    ):
        return []
    if not all(isinstance(rows.stage, Scan) for rows in tables.values()):
        return []
    selected = [[name.lower() for name in item.get("column_names", ())] for item in root["select_list"]]
    wanted = [[column.name.lower()] for column in bound.ordered]
    if not all(name in selected for name in wanted):
        return []
    unsorted = tree.unparse(scope.database, root | {"modifiers": []})
    if bind(scope, unsorted, used, "query", tables.values()).ordered:
        return []
    return [selected.index(name) for name in wanted]


def used_columns(relation: Relation, root: tree.Tree) -> list[Column]:
    """The columns that a query can see. The others are not read, typed or checked."""
    written = names_used(root)
    used = [column for column in relation.columns if written is None or column.name.lower() in written]
    names.refuse_case_twins([column.name for column in used], "SQL", "query")
    return used


def _stops_early(root: tree.Tree) -> bool:
    is_constant = bool(root.get("where_clause")) and not tree.of_class(root["where_clause"], "COLUMN_REF")
    has_sample = any(node.get("sample") for node in tree.walk(root))
    limits = tree.of_type(root, "LIMIT_MODIFIER", "LIMIT_PERCENT_MODIFIER")
    if limits and not (limits == root.get("modifiers", [])[-1:] and _limits_groups(root)):
        return True
    return has_sample or is_constant or bool(tree.of_type(root, "JOIN", "SHOW_REF"))


def _limits_groups(root: tree.Tree) -> bool:
    """Whether a query's LIMIT leaves some groups, none of which is complete before every row has been read."""
    count = (root["modifiers"][-1].get("limit") or {}).get("literal", {}).get("text", "")
    return bool(root.get("group_expressions")) and count.isdigit() and int(count) > 0


def _result(query: str, root: tree.Tree, stages: dict[str, Stage], slots: list[Slot], bound: Bound) -> Relation:
    def view(name: str, stage: Stage) -> str:
        visible = ", ".join(slot.name for slot in stage.defines) or "1 AS _tg0"
        return f"{quoted(name)} AS NOT MATERIALIZED (SELECT {visible} FROM {stage.name})"

    outputs = [Slot() for _ in bound.outputs]
    views = ", ".join(view(name, stage) for name, stage in stages.items())
    aliases = ", ".join(slot.name for slot in outputs)
    start = f"WITH {views}" if views else ""
    clauses = Sql(f"FROM ({start} SELECT * FROM ({query}\n)) t({aliases})", frozenset(slots))
    stage = UserQuery(tuple(stages.values()), clauses, {slot: Sql(slot.name) for slot in outputs})
    stage.root, stage.tables, stage.names = root, stages, [column.name for column in bound.outputs]
    columns = (column._replace(value=slot.sql) for column, slot in zip(bound.outputs, outputs, strict=True))
    return Relation(stage, tuple(columns), origin="the query", is_whole=False)
