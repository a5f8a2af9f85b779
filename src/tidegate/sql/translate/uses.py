"""Finds what a query does with some of its input's columns. It goes by names, so it may find too much."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from sqlglot import exp

from tidegate.sql.translate.parsing import parsed

Kind = Literal["equality", "order", "search", "function"]

_EQUALITIES = (exp.EQ, exp.NEQ, exp.NullSafeEQ, exp.NullSafeNEQ, exp.In, exp.Nullif)
_ORDERS = (exp.LT, exp.LTE, exp.GT, exp.GTE, exp.Between, exp.Min, exp.Max, exp.Greatest, exp.Least)
_SEARCHES = (
    *(exp.Like, exp.ILike, exp.RegexpLike, exp.StrPosition, exp.Replace, exp.Contains, exp.StartsWith),
    *(exp.RegexpReplace, exp.SplitPart, exp.Translate),
)
_JSON_PARTS = (exp.JSONExtract, exp.JSONBExtract)
_JSON_TEXTS = (exp.JSONExtractScalar, exp.JSONBExtractScalar)
# After a JSON column's name, this stands for the text that is taken out of it.
TEXT_IN = " ->>"
# Their result is their first operand.
_WRAPPERS = (exp.Paren, exp.Alias, exp.Window, exp.Filter, exp.Lag, exp.Lead, exp.FirstValue, exp.LastValue)
# Their result is no longer text.
_MEASURES = (exp.Length, exp.Sum, exp.Avg, exp.Predicate, exp.RegexpILike)


class ColumnUse(NamedTuple):
    # The input's column, in lower case.
    name: str
    kind: Kind
    node: exp.Expr
    # For an equality or an order: all that is compared.
    operands: tuple[exp.Expr, ...] = ()


class Uses:
    """Follows some of an input's columns through a query, to the places that compare or compute with them."""

    def __init__(self, text: str, dialect: str, names: Iterable[str]) -> None:
        self.query = parsed(text, dialect)
        # Each name that stands for one of the columns, or for text that is made from one, with that column.
        self.origins = {name: name for name in names}
        # An alias may be used before the walk comes to it.
        known = 0
        self.found: list[ColumnUse] = []
        while known < len(self.origins):
            known = len(self.origins)
            self.found = list(self._all())

    def _all(self) -> Iterator[ColumnUse]:
        for node in self.query.walk():
            if isinstance(node, exp.Star) and not isinstance(node.parent, exp.Count):
                item = node.parent if isinstance(node.parent, exp.Column) else node
                if isinstance(item.parent, exp.Select) and _drops_repeats(item.parent):
                    yield from self._equal_by_name(list(self.origins), node)
            elif isinstance(node, exp.Column) and node.name.lower() in self.origins:
                yield from self._above(self.origins[node.name.lower()], node)
            elif isinstance(node, exp.Join):
                shared = [name.name.lower() for name in node.args.get("using") or ()]
                yield from self._equal_by_name(list(self.origins) if node.method else shared, node)

    def _equal_by_name(self, names: list[str], node: exp.Expr) -> Iterator[ColumnUse]:
        return (ColumnUse(self.origins[n], "equality", node, (exp.column(n),)) for n in names if n in self.origins)

    def _above(self, name: str, node: exp.Expr) -> Iterator[ColumnUse]:
        """The uses of a value, by the expressions and the clause that it stands in."""
        parent = node.parent
        if isinstance(parent, exp.Select):
            yield from self._of_output(name, node, parent)
        elif isinstance(parent, exp.Ordered):
            if _order_matters(parent):
                yield ColumnUse(name, "order", parent, (node,))
        elif isinstance(parent, exp.Group | exp.Distinct | exp.Tuple) or node.arg_key == "partition_by":
            yield ColumnUse(name, "equality", node, (node,))
            if parent and isinstance(parent.parent, exp.GroupConcat | exp.ArrayAgg):
                # Its different values come out sorted.
                yield ColumnUse(name, "order", parent.parent, (node,))
        elif isinstance(parent, exp.Case) and node.arg_key == "this":
            yield ColumnUse(name, "equality", parent, (node, *(branch.this for branch in parent.args["ifs"])))
        elif isinstance(parent, exp.If) and node.arg_key == "this":
            if isinstance(parent.parent, exp.Case) and parent.parent.this:
                yield ColumnUse(name, "equality", parent, (node, parent.parent.this))
        elif parent and not isinstance(parent, exp.Is | exp.Count | exp.Where | exp.Having | exp.Query | exp.From):
            yield from self._of_operand(name, parent)

    def _of_operand(self, name: str, parent: exp.Expr) -> Iterator[ColumnUse]:
        if isinstance(parent, _JSON_TEXTS):
            yield from self._above(name.removesuffix(TEXT_IN) + TEXT_IN, parent)
            return
        if name.endswith(TEXT_IN) and isinstance(parent, exp.Cast) and not parent.to.is_type(*exp.DataType.TEXT_TYPES):
            return
        if isinstance(parent, exp.Cast) and parent.to.is_type("json", "jsonb"):
            yield from self._above(name, parent)
            return
        if isinstance(parent, _EQUALITIES):
            yield ColumnUse(name, "equality", parent, tuple(parent.iter_expressions()))
        elif isinstance(parent, _ORDERS):
            yield ColumnUse(name, "order", parent, tuple(parent.iter_expressions()))
        elif isinstance(parent, _SEARCHES):
            yield ColumnUse(name, "search", parent)
        elif not isinstance(parent, (*_WRAPPERS, *_JSON_PARTS, exp.Case, exp.If, exp.Coalesce)):
            yield ColumnUse(name, "function", parent)
        if not isinstance(parent, (*_MEASURES, exp.StrPosition, exp.StartsWith, exp.Contains, exp.RegexpLike)):
            yield from self._above(name, parent)

    def _of_output(self, name: str, item: exp.Expr, select: exp.Select) -> Iterator[ColumnUse]:
        whole, position = _whole_query(select), item.index or 0
        # In a UNION it is compared with the other branches' items, and takes the first one's name.
        items = [branch.expressions[position] for branch in branches(whole) if position < len(branch.expressions)]
        for each in (item, items[0]):
            if each.alias_or_name and not each.is_star:
                self.origins.setdefault(each.alias_or_name.lower(), name)
        group = select.args.get("group")
        keys = [*(group.expressions if group else ()), *_distinct_on(select)]
        if _drops_repeats(select) or (group and group.args.get("all")) or any(_is_at(key, position) for key in keys):
            yield ColumnUse(name, "equality", item, tuple(items))
        for order in filter(None, (select.args.get("order"), whole.args.get("order"))):
            if any(_is_at(key.this, position) and _order_matters(key) for key in order.expressions):
                yield ColumnUse(name, "order", item, tuple(items))
        if isinstance(whole.parent, exp.Subquery):
            yield from self._above(name, whole.parent)

    def alternatives(self, node: exp.Expr, seen: frozenset[str] = frozenset()) -> Iterator[exp.Expr]:
        """The expressions whose value an operand may have, through choices, subqueries and aliases."""
        parts: list[exp.Expr] = []
        if isinstance(node, (*_WRAPPERS, exp.Min, exp.Max, exp.Subquery, exp.Nullif)):
            parts = [node.this]
        elif isinstance(node, exp.Query):
            parts = [branch.expressions[0] for branch in branches(node)]
        elif isinstance(node, exp.Coalesce):
            parts = list(node.iter_expressions())
        elif isinstance(node, exp.Case | exp.If):
            choices = [*node.args.get("ifs", ()), *(node.args.get(key) for key in ("true", "false", "default"))]
            parts = [choice for choice in choices if choice]
        else:
            yield node
        if isinstance(node, exp.Column) and (name := node.name.lower()) not in seen:
            seen |= {name}
            parts = [alias.this for alias in self.query.find_all(exp.Alias) if alias.alias.lower() == name]
        for part in parts:
            yield from self.alternatives(part, seen)


def literals_behind(node: exp.Expr) -> list[str]:
    """The strings in an expression, and in those that its columns are made of."""
    return [part.name for part in _parts_behind([node], node.root()) if part.is_string]


def columns_behind(text: str, dialect: str, name: str) -> set[str]:
    """The lower-cased names of the columns that a query may make one of its own of, with that name itself."""
    parts = _parts_behind([exp.column(name)], parsed(text, dialect))
    return {part.name.lower() for part in parts if isinstance(part, exp.Column)}


def _parts_behind(pending: list[exp.Expr], query: exp.Expr) -> Iterator[exp.Expr]:
    seen: set[str] = set()
    while pending:
        for part in pending.pop().walk():
            yield part
            if isinstance(part, exp.Column) and (name := part.name.lower()) not in seen:
                seen.add(name)
                pending += _items_named(query, name)


def _items_named(query: exp.Expr, name: str) -> Iterator[exp.Expr]:
    """What a query's select lists and VALUES put in columns of this name. A * may shift any item there."""
    for node in query.find_all(exp.Select, exp.SetOperation, exp.Values):
        rows = node.expressions if isinstance(node, exp.Values) else branches(node)
        own = node.alias_column_names if isinstance(node, exp.Values) else []
        names = [each.lower() for each in own or (item.alias_or_name for item in rows[0].expressions)]
        for row in rows:
            is_shifted = row is not rows[0] and (row.is_star or rows[0].is_star)
            yield from (item for at, item in enumerate(row.expressions) if is_shifted or names[at : at + 1] == [name])


def _whole_query(select: exp.Select) -> exp.Expr:
    node: exp.Expr = select
    while isinstance(above := _outside_brackets(node).parent, exp.SetOperation):
        node = above
    return node


def _outside_brackets(node: exp.Expr) -> exp.Expr:
    return _outside_brackets(node.parent) if isinstance(node.parent, exp.Subquery) else node


def branches(query: exp.Expr) -> list[exp.Expr]:
    """The SELECTs that a query stacks, or the one that it is."""
    if isinstance(query, exp.SetOperation):
        return [*branches(query.this), *branches(query.expression)]
    return branches(query.this) if isinstance(query, exp.Subquery) else [query]


def _drops_repeats(select: exp.Select) -> bool:
    if select.args.get("distinct") and not _distinct_on(select):
        return True
    operations = _whole_query(select).find_all(exp.SetOperation)
    return any(operation.args.get("distinct") or not isinstance(operation, exp.Union) for operation in operations)


def _distinct_on(select: exp.Expr) -> list[exp.Expr]:
    on = select.args.get("distinct") and select.args["distinct"].args.get("on")
    return list(on.expressions) if on else []


def _is_at(key: exp.Expr, position: int) -> bool:
    return key.is_int and int(key.name) == position + 1


def _order_matters(key: exp.Expr) -> bool:
    """A table's rows have no order, so a query's own counts only where it decides which rows are given."""
    owner = key.parent and key.parent.parent
    if not isinstance(owner, exp.Query):
        return True
    return bool(owner.args.get("limit") or owner.args.get("offset") or _distinct_on(owner))
