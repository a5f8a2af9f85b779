"""Traces a query through DuckDB's parse tree. Each part of it is visited once, whatever the number of columns."""

import functools

from tidegate.plan.binding import Traced
from tidegate.plan.database import Database
from tidegate.sql import tree
from tidegate.sql.analysis.digests import combined, without_layout
from tidegate.sql.analysis.expressions import Definition, Expressions, Names, is_star, repeating_star
from tidegate.sql.analysis.rows import Clause, ClauseKind, OrderTerm, UnitedRows, selected
from tidegate.sql.analysis.shapes import Field, Gaps, Shape, united, unknown_columns
from tidegate.sql.analysis.stars import expanded, text_of
from tidegate.sql.analysis.tables import Tables, from_clause, untraceable
from tidegate.sql.tree import Tree

_LIMITS: tuple[ClauseKind, ...] = ("limit", "offset")


class Tracer:
    """Gives the shape of a query, and of each query within it."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self.gaps = Gaps()
        self.definitions: dict[str, Definition] = {}

    def query(self, node: Tree, tables: Tables, outer: Names | None) -> Shape:
        if entries := node.get("cte_map", {}).get("map"):
            tables = dict(tables)
            for entry in entries:
                shape = self.query(entry["value"]["query_node"], tables, outer)
                tables[entry["key"].lower()] = shape.renamed(entry["value"]["aliases"], self.gaps).aliased("")
        if node["type"] == "SELECT_NODE":
            return self._select(node, tables, outer)
        if node["type"] == "RECURSIVE_CTE_NODE":
            shape = self._recursive(node, tables, outer)
        elif node["type"] == "SET_OPERATION_NODE":
            shape = self._set_operation(node, tables, outer)
        else:
            return untraceable("it is a kind of query that cannot be traced", self.gaps)
        expressions = self.expressions(shape, {}, tables, outer)
        rows, endings = _modifiers(node, shape, expressions)
        return Shape(shape.fields, rows, selected(shape.plan, [*expressions.subqueries, *endings]))

    def names(self, shape: Shape, visible: Tables, outer: Names | None) -> Names:
        return Names(shape, visible, outer, self.gaps)

    def expressions(self, shape: Shape, visible: Tables, tables: Tables, outer: Names | None) -> Expressions:
        names = self.names(shape, visible, outer)
        subquery = functools.partial(self.query, tables=tables, outer=names)
        return Expressions(names, subquery, functools.partial(expanded, self.database), self.definitions)

    def _set_operation(self, node: Tree, tables: Tables, outer: Names | None) -> Shape:
        parts = [self.query(child, tables, outer) for child in node["children"]]
        is_union_all = node["setop_all"] and "UNION" in node["setop_type"]
        plan = UnitedRows([part.plan for part in parts], is_union_all, node["children"][-1])
        return united(parts, node["setop_type"], node["setop_all"], plan, self.gaps)

    def _recursive(self, node: Tree, tables: Tables, outer: Names | None) -> Shape:
        def origins(shape: Shape) -> list[object]:
            return [shape.rows.origins, *(field.traced.origins for field in shape.fields)]

        shape = first = self.query(node["left"], tables, outer).renamed(node["aliases"], self.gaps).aliased("")
        while True:
            again = self.query(
                node["right"], {**tables, node["cte_name"].lower(): Shape(shape.fields, shape.rows)}, outer
            )
            plan = UnitedRows([first.plan, again.plan], False, node["right"])
            before, shape = shape, united([first, again], "UNION", node["union_all"], plan, self.gaps)
            # Columns that are guessed may grow in number with every round.
            if self.gaps.guesses or origins(before) == origins(shape):
                return shape

    def _select(self, node: Tree, tables: Tables, outer: Names | None) -> Shape:
        source, visible = from_clause(self, node["from_table"], tables, outer)
        expressions = self.expressions(source, visible, tables, outer)
        groups_by_all = node["aggregate_handling"] == "FORCE_AGGREGATES"
        fields: list[Field] = []
        groups: list[Traced] = []
        for item in node["select_list"]:
            aggregates_before = len(expressions.aggregates)
            own = self._item(item, expressions)
            fields += own
            if item.get("alias") and len(own) == 1:
                expressions.names.aliases[item["alias"].lower()] = own[0].traced
            if groups_by_all and len(expressions.aggregates) == aggregates_before:
                groups += [field.traced for field in own]
        groups += [_by_place(item, fields) or expressions.trace(item) for item in node["group_expressions"]]
        where, filters = expressions.condition(node.get("where_clause"))
        having, _ = expressions.condition(node.get("having"))
        qualify, late_filters = expressions.condition(node.get("qualify"))
        deciding = [source.rows, *groups, where, having, qualify]
        rows = combined(deciding, node["group_sets"], without_layout(node.get("sample")))
        rows, endings = _modifiers(node, Shape(fields, rows), expressions)
        clauses = [*expressions.subqueries, *filters, *expressions.windows, *late_filters]
        if groups_by_all or groups or expressions.aggregates:
            # A key that some grouping set lacks does not keep its rows apart.
            has_sets = len(node["group_sets"]) > 1
            at = expressions.aggregates[:1] or node["group_expressions"]
            clauses.append(Clause("grouping", at, [] if has_sets else groups, has_sets=has_sets))
        if node.get("sample"):
            clauses.append(Clause("sample"))
        return Shape(fields, rows, selected(source.plan, [*clauses, *endings]))

    def _item(self, item: Tree, expressions: Expressions) -> list[Field]:
        alias = item.get("alias", "")
        if star := item if is_star(item) else repeating_star(item):
            fields = expanded(self.database, star, expressions, alias)
            return fields if is_star(item) else [f._replace(traced=expressions.trace(item, f.traced)) for f in fields]
        traced = expressions.trace(item)
        if item.get("function_name", "").lower() == "unnest" and (not alias or len(item["arguments"]) > 1):
            # Of a struct it makes a column for each field.
            return [unknown_columns(traced)]
        if item["class"] == "COLUMN_REF":
            return [Field(alias or item["column_names"][-1], traced)]
        return [Field(alias or text_of(self.database, item), traced)]


def _modifiers(query: Tree, result: Shape, expressions: Expressions) -> tuple[Traced, list[Clause]]:
    """Traces ORDER BY, DISTINCT and LIMIT, in which a name is first that of a result.

    Gives all that decides the rows, and the clauses that drop some.
    """
    if not query["modifiers"]:
        return result.rows, []
    everything = combined(field.traced for field in result.fields)

    def term(node: Tree) -> Traced:
        if node["class"] == "STAR" and not node.get("expr"):
            return everything
        if len(parts := node.get("column_names", ())) == 1 and (field := result.named.get(parts[0].lower())):
            return field.traced
        return _by_place(node, result.fields) or expressions.trace(node)

    parts, clauses = [result.rows], []
    order: list[OrderTerm] = []
    for modifier in query["modifiers"]:
        if modifier["type"] == "ORDER_MODIFIER":
            for item in modifier["orders"]:
                order.append(OrderTerm(term(item["expression"]), item["type"] == "DESCENDING"))
                parts.append(combined([order[-1].value], item["type"], item["null_order"]))
        elif modifier["type"] != "DISTINCT_MODIFIER":
            parts.append(expressions.trace(modifier))
            clauses += [Clause(kind, modifier[kind]) for kind in _LIMITS if modifier.get(kind)]
        elif targets := modifier["distinct_on_targets"]:
            keys = [term(node) for node in targets]
            parts += keys
            clauses.append(Clause("distinct on", targets, keys))
        else:
            parts.append(everything)
            clauses.append(Clause("distinct", query, [field.traced for field in result.fields]))
    return combined(parts), [clause._replace(order=order) for clause in clauses]


def _by_place(node: Tree, fields: list[Field]) -> Traced | None:
    if (place := tree.integer_in(node)) is None:
        return None
    if any(field.is_open for field in fields[:place]):
        return combined((field.traced for field in fields), place)
    return fields[place - 1].traced if 0 < place <= len(fields) else None
