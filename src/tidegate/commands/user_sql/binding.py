"""Binds users' SQL against typed, empty tables, and refuses what would compare or order as text by accident."""

import itertools
import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import NamedTuple

from tidegate.commands.scope import Scope, Unchecked
from tidegate.commands.user_sql.tree import Tree, of_class, of_type, serialized, walk
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown
from tidegate.plan import names, types
from tidegate.plan.database import QueryFailed
from tidegate.plan.relation import Column
from tidegate.plan.sql import quoted, string

# The columns of each table, named as the SQL sees them.
Tables = Mapping[str, list[Column]]

# A collation follows a value through aliases, subqueries and functions, so it shows where a column ends up.
_MARKED_TEXT = 'CAST(NULL AS VARCHAR) COLLATE "C"'
_ORDERING_COMPARISON = re.compile("COMPARE_(LESSTHAN|GREATERTHAN|BETWEEN|NOT_BETWEEN)")
_ORDERING_FUNCTION = re.compile(r"min|max|greatest|least|median|quantile\w*|list_(reverse_)?sort")
_ORDERED_BY_SECOND = re.compile(r"arg_?(min|max)\w*|(min|max)_by")
# What a column with no values is taken for, if a function cannot choose without a type.
_STAND_INS = (types.TIMESTAMP, types.FLOAT, types.TEXT)
_MAX_STAND_INS = 50


class Bound(NamedTuple):
    outputs: list[tuple[str, str]]
    # The guessed text columns that the SQL orders.
    ordered: list[Column]
    # The types that columns with no values must be given, by name.
    stand_ins: Mapping[str, str]


def visible_type(column: Column, stand_ins: Mapping[str, str]) -> str:
    return stand_ins.get(column.name, column.type) if column.type == types.EMPTY else types.widest(column.type)


def bind(scope: Scope, query: str, tables: Tables, argument: str, origin: str) -> Bound:
    return _Binder(scope, query, tables, argument, origin).bind()


class _Binder:
    def __init__(self, scope: Scope, query: str, tables: Tables, argument: str, origin: str) -> None:
        self.scope = scope
        self.database = scope.database
        self.query = query
        self.tables = tables
        self.columns = list({id(column): column for columns in tables.values() for column in columns}.values())
        self.argument = argument
        self.origin = origin
        self.stand_ins: dict[str, str] = {}

    def bind(self) -> Bound:
        outputs = self._describe()
        self._refuse_silent_casts()
        texts = [column for column in self.columns if column.doubt or column.is_guessed_text]
        ordered = self._search(texts, self._orders_any)
        if not self.scope.is_running and self._has_empty_columns:
            outputs = [(name, types.EMPTY) for name, _ in outputs]
        return Bound(outputs, ordered, self.stand_ins)

    @property
    def _has_empty_columns(self) -> bool:
        return any(column.type == types.EMPTY for column in self.columns)

    def _probe(self, changed: list[Column] | None = None, into: str = "NULL") -> str:
        replaced = {id(column) for column in changed or ()}

        def cell(column: Column) -> str:
            # Stand-in types are padded to one width, so that an error's position tells it from another.
            value = into if id(column) in replaced else f"CAST(NULL AS {visible_type(column, self.stand_ins):9})"
            return f"{value} AS {quoted(column.name)}"

        tables = ", ".join(
            f"{quoted(name)} AS (SELECT {', '.join(map(cell, columns)) or '1 AS _tg0'})"
            for name, columns in self.tables.items()
        )
        return f"{'WITH ' * bool(tables)}{tables} SELECT * FROM ({self.query}\n)"

    def _describe(self) -> list[tuple[str, str]]:
        empty = [column.name for column in self.columns if column.type == types.EMPTY][:_MAX_STAND_INS]
        first = latest = self._outcome()
        for name, stand_in in itertools.product(empty, _STAND_INS):
            if not (isinstance(latest, QueryFailed) and _is_undecided(latest)):
                break
            if name not in self.stand_ins:
                self.stand_ins[name] = stand_in
                outcome = self._outcome()
                if isinstance(outcome, QueryFailed) and (
                    not _is_undecided(outcome) or outcome.details == latest.details
                ):
                    del self.stand_ins[name]
                else:
                    latest = outcome
        if not isinstance(latest, QueryFailed):
            return latest
        assert isinstance(first, QueryFailed)
        mistake = self._explain(first)
        if mistake.rule == "type-mismatch" and self._has_empty_columns and not self.scope.is_running:
            raise Unchecked
        raise mistake

    def _outcome(self, without_type: list[Column] | None = None) -> list[tuple[str, str]] | QueryFailed:
        try:
            return self.database.describe(self._probe(without_type))
        except QueryFailed as failure:
            return failure

    def _explain(self, failure: QueryFailed) -> Mistake:
        message, _, rest = failure.message.partition("\n")
        missing = re.search(
            r'(?:Referenced column|does not have a column named|Column) "(.*?)"(?:(?: was)? not found|$| in EXCL)',
            message,
        )
        if missing:
            known = dict.fromkeys(column.name for column in self.columns)
            return names.unknown_column(missing[1], known, self.origin, self.argument)
        if failure.details.get("exception_type") != "Binder" or not re.search("type|Could not", message):
            hint = rest.strip().partition("\n")[0] or "check the query against DuckDB's dialect of SQL"
            return Mistake("sql-error", message, hint, argument=self.argument, word=failure.details.get("name", ""))
        doubtful = [column for column in self.columns if column.doubt]
        for others in ([], doubtful):
            for column in doubtful:
                if not isinstance(self._outcome([column, *others]), QueryFailed):
                    return self._text_is_no_value(column, message)
        hint = "use CAST, or set the column's type with types"
        return Mistake(
            "type-mismatch",
            message.removesuffix(" You might need to add explicit type casts."),
            hint,
            argument=self.argument,
        )

    def _text_is_no_value(self, column: Column, problem: str) -> Mistake:
        if column.doubt:
            message = f"column {shown(column.name)} is text, because {column.doubt.cause}"
            return Mistake("mixed-column", message, column.doubt.remedy, argument=self.argument, word=column.name)
        message = f"column {shown(column.name)} is text, {problem}"
        hint = f"compare it with a quoted text, use CAST, or set its type with types: {{{column.name}: ...}}"
        return Mistake("type-mismatch", message, hint, argument=self.argument, word=column.name)

    def _plan(self, probe: str) -> Tree:
        return serialized(self.database, "json_serialize_plan", probe, self.argument)

    def _implicit_casts(self, probe: str) -> list[Tree]:
        """Casts from text to another type that the user did not write."""
        casts = [
            node
            for node in of_type(self._plan(probe), "OPERATOR_CAST")
            if _type_of(node["children"][0])["id"] == "VARCHAR"
            and _type_of(node)["id"] not in ("VARCHAR", "VARIANT", "ENUM", "BLOB")
        ]
        if not casts:
            return []
        parsed = serialized(self.database, "json_serialize_sql", probe, self.argument)
        written = {_location(node) for node in of_class(parsed, "CAST")}
        # A built-in macro's own casts carry the place of its call.
        calls = {_location(node) for node in of_class(parsed, "FUNCTION") if not node["is_operator"]}
        return [
            node
            for node in casts
            if _location(node) not in written
            and (_location(node) not in calls or _location(node) == _location(node["children"][0]))
        ]

    def _refuse_silent_casts(self) -> None:
        def computed(probe: str) -> list[Tree]:
            return [node for node in self._implicit_casts(probe) if node["children"][0]["type"] != "VALUE_CONSTANT"]

        casts = self._implicit_casts(self._probe())
        for node in casts:
            if node["children"][0]["type"] == "VALUE_CONSTANT":
                self._refuse_misread_literal(node["children"][0]["value"].get("value"), _type_of(node))
        if silent := [node for node in casts if node["children"][0]["type"] != "VALUE_CONSTANT"]:
            problem = f"and would be cast to {_type_of(silent[0])['id']} without a word"
            for column in self.columns:
                if column.type in (types.TEXT, types.JSON) and len(computed(self._probe([column]))) < len(silent):
                    raise self._text_is_no_value(column, problem)
            raise Mistake("type-mismatch", f"a value is text, {problem}", "use CAST", argument=self.argument)

    def _refuse_misread_literal(self, text: str | None, target: Tree) -> None:
        """`qty = '2.6'` would be rounded to 3, and `day > 'soon'` would fail only in the run."""
        name = target["id"]
        if name == "DECIMAL":
            name = types.decimal(target["type_info"]["width"], target["type_info"].get("scale", 0))
        kind = types.kind_of(name)
        if text is None or kind in ("other", "list", "object"):
            return
        [(read,)] = self.database.rows(f"SELECT CAST(TRY_CAST({string(text)} AS {name}) AS VARCHAR)")
        is_exact = kind not in ("integer", "decimal") or (
            read and re.fullmatch(r"\s*[-+]?[\d.]+([eE][-+]?\d{1,3})?\s*", text) and Decimal(text) == Decimal(read)
        )
        loses_time = kind == "date" and re.search(r"[ T][\d:.]*[1-9]", text)
        if read is None or not is_exact or loses_time:
            message = f"the text {shown(text)} is used as {'an' if kind == 'integer' else 'a'} {kind}, but is not one"
            hint = "write a number without quotes and a date as '2026-01-31', or read the column as text with types"
            raise Mistake("type-mismatch", message, hint, argument=self.argument, word=text)

    def _orders_any(self, columns: list[Column]) -> bool:
        plan = self._plan(self._probe(columns, _MARKED_TEXT))
        return any(_is_marked(operand) for node in walk(plan) for operand in _ordered_operands(node))

    def _search(self, columns: list[Column], test: Callable[[list[Column]], bool]) -> list[Column]:
        """The columns that pass a test for which a group passes if any member does."""
        if not columns or not test(columns):
            return []
        half = len(columns) // 2
        return columns if not half else self._search(columns[:half], test) + self._search(columns[half:], test)


def _is_undecided(failure: QueryFailed) -> bool:
    return failure.message.startswith("Could not choose")


def _location(node: Tree) -> tuple[object, object]:
    return node.get("query_location"), node.get("query_location_length")


def _type_of(expression: Tree) -> Tree:
    found: Tree = expression.get("return_type") or expression.get("value", {}).get("type") or {"id": ""}
    return found


def _is_marked(expression: Tree) -> bool:
    return any(node.get("collation") == "C" for node in walk(_type_of(expression)))


def _ordered_operands(node: Tree) -> list[Tree]:
    if "null_order" in node:
        return [node["expression"]]
    if _ORDERING_COMPARISON.match(str(node.get("comparison", ""))):
        return [side for side in (node.get("left"), node.get("right")) if side]
    children: list[Tree] = node.get("children") or []
    if "return_type" not in node:
        return []
    function = (node.get("qname") or {}).get("path", [""])[-1]
    if _ORDERING_COMPARISON.match(node.get("type", "")) or _ORDERING_FUNCTION.fullmatch(function):
        return children
    return children[1:2] if _ORDERED_BY_SECOND.fullmatch(function) else []
