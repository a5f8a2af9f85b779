"""What an expression's value comes from."""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from tidegate.document.wording import shown
from tidegate.plan.binding import Origin, Traced
from tidegate.sql import tree
from tidegate.sql.analysis.digests import combined, digest, meaningful
from tidegate.sql.analysis.functions import AGGREGATES, CLOCK, COLLECTING, VOLATILE
from tidegate.sql.analysis.rows import Clause, OrderTerm
from tidegate.sql.analysis.shapes import Field, Gaps, Shape
from tidegate.sql.tree import Tree

_PATTERN_MATCH = re.compile(r"!?~~[~*]?|regexp_full_match|(not_)?i?like_escape")
SCHEMAS = ("main", "system", "pg_catalog")
TIMESTAMP_TYPES = ("TIMESTAMP", "TIMESTAMPTZ", "TIMESTAMP WITH TIME ZONE", "DATETIME")
# A higher argument gives a higher result. The parser writes an INTERVAL as a call of to_hours() or the like.
_KEEPS_ORDER = re.compile(
    r"\+|greatest|ifnull|timezone|(try_)?strptime|epoch(_[mun]s)?|to_timestamp"
    r"|to_((milli|micro)?second|minute|hour|day|week|month|year)s"
)
# The arguments whose times a function gives, without moving them to another clock.
_KEEPS_CLOCK = {
    **dict.fromkeys(("min", "max", "any_value", "first", "last", "arg_min", "arg_max", "min_by", "max_by"), slice(1)),
    **dict.fromkeys(("lag", "lead", "first_value", "last_value", "nth_value", "nullif", "median", "mode"), slice(1)),
    **dict.fromkeys(("greatest", "least", "ifnull", "date"), slice(None)),
    **dict.fromkeys(("date_trunc", "time_bucket"), slice(1, 2)),
}
_BARE_FUNCTIONS = re.compile(r"current_(date|time|timestamp|user|schema|catalog|role)|localtime(stamp)?")


class Definition(NamedTuple):
    """The expression that computes a value."""

    node: Tree
    # Traces an expression within it.
    trace: Callable[[Tree], Traced]


class Names:
    """What the names in one SELECT refer to."""

    def __init__(self, shape: Shape, tables: Mapping[str, Shape], outer: "Names | None", gaps: Gaps) -> None:
        self.shape = shape
        self.tables = tables
        self.outer = outer
        self.gaps = gaps
        self.aliases: dict[str, Traced] = {}

    def resolve(self, parts: list[str]) -> Traced:
        """Parts after the column's name are fields of a struct."""
        first, *rest = parts
        scopes: list[Names] = [self]
        while outer := scopes[-1].outer:
            scopes.append(outer)
        for scope in scopes:
            if rest and (table := scope.tables.get(first.lower())) and (found := table.candidates(rest[0])):
                return _within(self._only(found), rest[1:])
        for scope in scopes:
            found, alias = scope.shape.candidates(first), scope.aliases.get(first.lower())
            is_column = first.lower() in scope.shape.named or (
                # An alias that is made from its namesake shows that there is such a column.
                alias and any(field.traced.origins <= alias.origins for field in found)
            )
            if alias and not is_column:
                return _within(alias, rest)
            if not is_column and not rest and (table := scope.tables.get(first.lower())) and not table.open:
                return combined(field.traced for field in table.fields)
            if found and (is_column or not _BARE_FUNCTIONS.fullmatch(first.lower())):
                return _within(self._only(found), rest)
        is_clock = bool(CLOCK.fullmatch(first.lower()))
        return Traced(digest=digest([part.lower() for part in parts]), is_volatile=is_clock)

    def _only(self, found: list[Field]) -> Traced:
        if len(found) == 1:
            return found[0].traced
        self.gaps.doubts.append(f"{shown(found[0].name)} could be in more than one input whose columns are not known")
        return Traced(digest=digest(found[0].name.lower()))


def _within(traced: Traced, path: list[str]) -> Traced:
    return combined([traced], [part.lower() for part in path]) if path else traced


def is_star(node: Tree) -> bool:
    """`*`, `COLUMNS(...)` or `* LIKE ...`."""
    if node.get("class") == "FUNCTION" and _PATTERN_MATCH.fullmatch(node["function_name"]):
        first = node["arguments"][0]["expression"]
        return first["class"] == "STAR" and not first["columns"]
    return node.get("class") == "STAR"


def repeating_star(node: Any) -> Tree | None:
    """The star that makes an expression stand for one for each of its columns."""
    if isinstance(node, dict):
        if node.get("class") in ("COLUMN_REF", "CONSTANT"):
            return None
        if is_star(node) and (node["class"] != "STAR" or node["columns"]):
            return node
        if node.get("type") == "OPERATOR_UNPACK":
            return None
        node = [value for key, value in node.items() if value and key != "subquery"]
    return next(filter(None, map(repeating_star, node)), None) if isinstance(node, list) else None


class Expressions:
    """Traces the expressions of one SELECT, and notes the subqueries, windows and aggregates among them."""

    def __init__(
        self,
        names: Names,
        subquery: Callable[[Tree], Shape],
        star: Callable[[Tree, "Expressions"], list[Field]],
        definitions: dict[str, Definition],
    ) -> None:
        """It adds each computed value to `definitions`, by its digest."""
        self.names = names
        self.definitions = definitions
        self.subquery = subquery
        self._star = star
        self.subqueries: list[Clause] = []
        self.windows: list[Clause] = []
        self.aggregates: list[Tree] = []

    def star(self, node: Tree) -> list[Field]:
        return self._star(node, self)

    def trace(self, expression: Any, instead_of_star: Traced | None = None) -> Traced:
        if isinstance(expression, dict) and expression.get("class") == "COLUMN_REF":
            return self.names.resolve(expression["column_names"])
        outline = _Outline(self, expression, instead_of_star)
        traced = outline.traced(expression)
        if isinstance(expression, dict) and not instead_of_star:
            self.definitions.setdefault(traced.digest, Definition(expression, outline.traced))
        return traced

    def condition(self, expression: Tree | None) -> tuple[Traced, list[Clause]]:
        """Traces a WHERE or a QUALIFY. Also gives a filter for each part of it that must hold."""
        if not expression:
            return NO_CONDITION, []
        outline = _Outline(self, expression, None)
        pending, filters = [expression], []
        while pending:
            if (part := pending.pop())["type"] == "CONJUNCTION_AND":
                pending += reversed(part["children"])
            else:
                filters.append(Clause("filter", part, value=outline.traced(part)))
        return outline.traced(expression), filters


NO_CONDITION = combined([], None)


class _Outline:
    """An expression without its layout, and with a hole for each value that it reads. It is walked once."""

    def __init__(self, expressions: Expressions, root: Any, instead_of_star: Traced | None) -> None:
        self.expressions = expressions
        self.root = root
        # What fills the holes, in their order.
        self.parts: list[Traced] = []
        # By the id() of each expression within: its outline, and the range of its parts.
        self.within: dict[int, tuple[Any, int, int]] = {}
        self.is_volatile = False
        self.is_unordered = False
        form = self._outline(root, frozenset(), instead_of_star)
        self.within[id(root)] = form, 0, len(self.parts)

    def _outline(self, node: Any, parameters: frozenset[str], star: Traced | None) -> Any:
        if isinstance(node, list):
            return [self._outline(item, parameters, star) for item in node]
        if not isinstance(node, dict):
            return node
        kind, start = node.get("class"), len(self.parts)
        form: Any = None
        if kind == "COLUMN_REF" and node["column_names"][0].lower() in parameters:
            form = node["column_names"]
        elif kind and (part := self._part(node, star)):
            self.parts.append(part)
        else:
            if kind == "SUBQUERY":
                self._note_subquery(node)
            elif kind == "FUNCTION":
                parameters |= _lambda_parameters(node)
                self._note_call(node, parameters)
            star = None if node.get("type") == "OPERATOR_UNPACK" else star
            # Inside an expression an alias names an argument or a struct's field.
            skipped = ("subquery", "alias") if node is self.root else ("subquery",)
            form = {key: self._outline(item, parameters, star) for key, item in meaningful(node) if key not in skipped}
        if kind:
            self.within[id(node)] = form, start, len(self.parts)
        if kind == "WINDOW":
            self._note_window(node, start)
        return form

    def _part(self, node: Tree, star: Traced | None) -> Traced | None:
        names = self.expressions.names
        if node["class"] == "COLUMN_REF":
            return names.resolve(node["column_names"])
        if node["class"] == "POSITIONAL_REFERENCE":
            fields = names.shape.renamed([""] * node["index"], names.gaps).fields
            return combined(field.traced for field in fields[node["index"] - 1 : node["index"]])
        if is_star(node):
            return star or combined(field.traced for field in self.expressions.star(node))
        return None

    def _note_subquery(self, node: Tree) -> None:
        shape = self.expressions.subquery(node["subquery"]["node"])
        fields = [] if "EXISTS" in node["subquery_type"] else shape.fields
        self.parts += map(_of_other_rows, [shape.rows, *(field.traced for field in fields)])
        self.expressions.subqueries.append(Clause("subquery", node["subquery"], subquery=shape.plan))

    def _note_call(self, call: Tree, parameters: frozenset[str]) -> None:
        name = call["function_name"].lower()
        self.is_volatile |= bool(VOLATILE.fullmatch(name))
        # The parser adds an aggregate of its own to ARRAY(SELECT ...).
        if name in AGGREGATES and tree.is_written(call):
            self.expressions.aggregates.append(call)
            self.is_unordered |= name in COLLECTING and not call["order_bys"]["orders"]
        # In `name.upper()` the column stands where a function's schema would.
        owner = call["qualified_name"]["path"][:-1]
        if owner and owner[0].lower() not in (*SCHEMAS, *parameters):
            self.parts.append(self.expressions.names.resolve(owner))

    def _note_window(self, node: Tree, start: int) -> None:
        keys = [self.traced(key) for key in node["partitions"]]
        order = [OrderTerm(self.traced(term["expression"]), term["type"] == "DESCENDING") for term in node["orders"]]
        self.parts[start:] = map(_of_other_rows, self.parts[start:])
        function = node["function_name"].lower()
        self.is_unordered |= function in COLLECTING and not (order or node.get("arg_orders"))
        self.expressions.windows.append(Clause("window", node, keys, order, self.traced(node), function))

    def traced(self, node: Any) -> Traced:
        """Traces the expression, or one within it."""
        form, start, end = self.within[id(node)]
        if form is None and end > start:
            return self.parts[start]
        traced = combined(self.parts[start:end], form)
        if self.is_volatile:
            traced = traced._replace(is_volatile=True)
        if self.is_unordered:
            traced = traced._replace(is_unordered=True)
        if not isinstance(form, dict):
            return traced
        traced = traced._replace(clock_origins=self._clock_origins(node))
        if node.get("class") == "CAST":
            return self._cast(node, traced)
        if number := _required_to_be_one(node):
            return traced._replace(requires_one=self.traced(number).identities)
        return traced._replace(grows_with=self._grows_with(node))

    def _cast(self, node: Tree, traced: Traced) -> Traced:
        if (name := type_name_of(node)) == "DATE":
            return traced
        given = self.traced(node["child"])
        keeps_times = given.keeps_times and name in TIMESTAMP_TYPES
        return traced._replace(keeps_times=keeps_times, grows_with=self._grows_with(node), aliases=given.identities)

    def _grows_with(self, node: Tree) -> frozenset[Origin]:
        form, start, _ = self.within[id(node)]
        if form is None:
            return self.parts[start].grows_with
        return frozenset(origin for operand in _ordering_operands(node) for origin in self._grows_with(operand))

    def _clock_origins(self, node: Tree) -> frozenset[Origin]:
        form, start, _ = self.within[id(node)]
        if form is None:
            return self.parts[start].clock_origins
        return frozenset(origin for operand in _clock_operands(node) for origin in self._clock_origins(operand))


def _of_other_rows(traced: Traced) -> Traced:
    return traced._replace(row_origins=frozenset())


def type_name_of(cast: Tree) -> str:
    name: str = cast["type_expr"].get("type_name", "")
    return name.upper()


def _ordering_operands(node: Tree) -> list[Tree]:
    """The operands for which a higher value gives a higher result."""
    kind = node.get("class")
    if kind == "CAST":
        return [] if type_name_of(node) in ("DATE", "TIME") else [node["child"]]
    if kind == "CASE":
        return [*(check["then_expr"] for check in node["case_checks"]), node["else_expr"]]
    if node.get("type") == "OPERATOR_COALESCE":
        return list(node["children"])
    if kind != "FUNCTION":
        return []
    name, operands = node["function_name"].lower(), [argument["expression"] for argument in node["arguments"]]
    if name == "-":
        return operands[:-1]
    if name == "if":
        return operands[1:]
    is_part_of_interval = name == "trunc" and not tree.is_written(node)
    is_from_epoch = name == "make_timestamp" and len(operands) == 1
    return operands if is_part_of_interval or is_from_epoch or _KEEPS_ORDER.fullmatch(name) else []


def _clock_operands(node: Tree) -> list[Tree]:
    """The operands whose times an expression may give, on their own clock."""
    if node.get("class") == "CAST":
        return [node["child"]] if type_name_of(node) in ("DATE", *TIMESTAMP_TYPES) else []
    if node.get("class") not in ("FUNCTION", "WINDOW"):
        # CASE and coalesce give one of their operands.
        return _ordering_operands(node)
    kept = _KEEPS_CLOCK.get(node["function_name"].lower(), slice(0))
    return [argument["expression"] for argument in node["arguments"][kept]]


def _required_to_be_one(node: Tree) -> Tree | None:
    """The `n` of `n = 1`, `1 = n`, `n <= 1` or `n < 2`."""
    kind = node.get("type")
    if kind not in ("COMPARE_EQUAL", "COMPARE_LESSTHANOREQUALTO", "COMPARE_LESSTHAN"):
        return None
    left: Tree = node["left"]
    right: Tree = node["right"]
    if tree.integer_in(right) == (2 if kind == "COMPARE_LESSTHAN" else 1):
        return left
    return right if kind == "COMPARE_EQUAL" and tree.integer_in(left) == 1 else None


def _lambda_parameters(call: Tree) -> set[str]:
    """Outside the functions on lists, an arrow reaches into JSON."""
    takes_arrows = re.fullmatch(r"((list|array)_)?(transform|apply|filter|reduce)", call["function_name"].lower())
    return {
        reference["column_names"][0].lower()
        for argument in call.get("arguments", ())
        if (node := argument["expression"])["class"] == "LAMBDA"
        and (takes_arrows or node["syntax_type"] == "LAMBDA_KEYWORD")
        for reference in tree.of_class(node["lhs"], "COLUMN_REF")
    }
