"""`where`, `filter` and `add`: one SQL expression over a relation's columns."""

import re
from collections.abc import Iterable
from typing import Annotated

from tidegate.commands import columns
from tidegate.commands.declaration import Arg, Texts
from tidegate.commands.scope import Scope
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown
from tidegate.formats.cells import as_text
from tidegate.formats.strays import orderable
from tidegate.plan import names, types
from tidegate.plan.relation import Column, Relation
from tidegate.plan.sql import Slot, Sql, cast, quoted, sql, string
from tidegate.plan.stages import Select
from tidegate.sql import tree
from tidegate.sql.binding import bind
from tidegate.sql.keys import CodeTracer

_ASSIGNMENT = re.compile(
    r"""\s*(?:"(?P<a>[^"]+)"|`(?P<b>[^`]+)`|(?P<c>[^=<>!'"()]+?))\s*=(?!=)(?P<sql>.*\S.*)""", re.DOTALL
)
_FILTER_TOKEN = re.compile(
    r"""`(?P<name>(?:[^`]|``)*)`|"(?P<text>(?:[^"]|"")*)"|'(?:[^']|'')*'|\d[\w.]*|&&|\|\||!(?![=~])"""
    r"""|(?P<null>(?:!=|<>|==?)\s*(?i:null|none)\b)|(?P<is>(?i:is\s+(?:not\s+)?))(?i:none)\b"""
    r"""|(?P<word>[^\W\d][\w.]*+)(?!\s*['(])"""
)
_FILTER_SYMBOLS = {"&&": " AND ", "||": " OR ", "!": " NOT "}
_FILTER_WORDS = ("and", "or", "not", "in", "like", "ilike", "is", "null", "true", "false", "between")


class UserExpression(Select):
    """For lineage: the tree of a SELECT of the one expression that it defines."""

    root: tree.Tree


def _assignment(text: str) -> str:
    if not _ASSIGNMENT.fullmatch(text):
        raise Mistake("bad-value", f"expected 'name = SQL', found {shown(text)}", "write it as 'total = price * qty'")
    return text


Where = Annotated[str | None, Arg("Keep the rows for which this SQL condition is true.", syntax="sql")]
Add = Annotated[
    Texts,
    Arg(
        "Compute a column, as 'name = SQL'; repeatable. It replaces a column of that name.",
        syntax="sql",
        check=_assignment,
    ),
]
Filter = Annotated[
    str | None,
    Arg(
        'Keep the rows that match, as in: city == "Berlin" and `unit price` > 5.',
        "filter",
        ("filter_expr",),
        syntax="filter",
    ),
]


def with_added(scope: Scope, relation: Relation, assignments: Iterable[str]) -> tuple[Relation, list[str]]:
    """The relation with each computed column, and their names."""
    added = []
    for assignment in assignments:
        parts = _ASSIGNMENT.fullmatch(assignment)
        assert parts
        wanted = parts["a"] or parts["b"] or parts["c"]
        name = names.match(wanted, relation.names, "add") or wanted
        try:
            relation, column = evaluated(scope, relation, parts["sql"], "add")
        except Mistake as mistake:
            scope.report(mistake)
            column = Column(name, types.EMPTY, Sql("NULL"))
        relation = columns.replacing(relation, [column._replace(name=name)])
        added.append(name)
    return relation, added


def matching(scope: Scope, relation: Relation, filter_text: str | None, where: str | None) -> Relation:
    for argument, condition in (("filter", filter_text), ("where", where)):
        if not condition:
            continue
        try:
            relation, holds = tested(scope, relation, condition, argument)
            relation = relation.where(holds)
        except Mistake as mistake:
            scope.report(mistake)
    return relation


def tested(scope: Scope, relation: Relation, condition: str, argument: str) -> tuple[Relation, Sql]:
    """The relation with a slot that says whether a condition holds, and that slot."""
    text = _filter_as_sql(condition, relation) if argument == "filter" else condition
    relation, column = evaluated(scope, relation, text, argument)
    if column.type not in (types.BOOLEAN, types.EMPTY):
        message = f"the condition gives {types.kind_of(column.type)} values, not true or false"
        raise Mistake("type-mismatch", message, "compare it with a value", argument=argument)
    return relation, column.value


def _filter_as_sql(text: str, relation: Relation) -> str:
    """A filter is SQL with other quotes. Its bare words are columns, even those that SQL reserves."""

    def respelled(token: re.Match[str]) -> str:
        if token["name"] is not None:
            return quoted(token["name"].replace("``", "`"))
        if token["text"] is not None:
            return string(token["text"].replace('""', '"'))
        if token["null"]:
            return " IS NULL" if token["null"].startswith("=") else " IS NOT NULL"
        if token["is"]:
            return f"{token['is']}NULL"
        if (word := token["word"]) and word.lower() not in _FILTER_WORDS:
            return quoted(word) if columns.lookup(relation, word, "filter") or "." in word else word
        return _FILTER_SYMBOLS.get(token[0], token[0])

    return _FILTER_TOKEN.sub(respelled, text)


def evaluated(scope: Scope, relation: Relation, text: str, argument: str) -> tuple[Relation, Column]:
    """The relation with a slot for an expression, and a column that reads it."""
    expression = f"({text}\n)"
    root = tree.parse(scope.database, f"SELECT {expression}", argument)
    if len(root.get("select_list", ())) != 1 or root["from_table"]["type"] != "EMPTY":
        raise Mistake("sql-syntax", "expected one SQL expression", "check the brackets", argument=argument)
    if any(node["table_name"].lower() not in tree.defined_tables(root) for node in tree.of_type(root, "BASE_TABLE")):
        raise Mistake("sql-table", "an expression cannot read a table", "use an sql step", argument=argument)
    if tree.of_class(root, "WINDOW", "SUBQUERY"):
        # A window reads rows in the order in which they stand, and may leave them in another.
        relation = relation.numbered()[0]
    visible = _visible_columns(relation, root, argument)
    query = f'SELECT _tg0, {expression} FROM "row", (SELECT 1 AS _tg0)'
    try:
        bound = bind(scope, query, {"row": visible or [Column("_tg", types.INTEGER, Sql(""))]}, argument, [relation])
    except Mistake as mistake:
        if "_tg0" not in mistake.message:
            raise
        raise Mistake("sql-error", "an expression cannot sum up rows", "use an sql step", argument=argument) from None
    if scope.is_running and argument == "add":
        tracer = CodeTracer(scope, query, {"row": relation}, {"row": visible}, bound)
        bound = bound._replace(outputs=tracer.with_originals(bound.outputs))
    if bound.query != query:
        _, exact = tree.parse(scope.database, bound.query, argument)["select_list"]
        alone = tree.unparse(scope.database, root | {"select_list": [exact | {"alias": ""}]})
        expression = f"({alone.removeprefix('SELECT ')})"
    if any(call["function_name"].lower() == "unnest" for call in tree.of_class(root, "FUNCTION")):
        relation = relation.stored()
    elif not visible and argument != "add":
        # The engine would skip the scan, and its checks, under a condition that is always false.
        relation = relation.stored()
    relation = orderable(relation, bound.ordered, argument)
    slots = {
        Slot(column.name): cast(column.value, bound.visible_type(column))
        for column in _visible_columns(relation, root, argument)
    }
    # A slot of its own, so that random() or uuid() has one value in each row.
    result = Slot()
    shown_to_it = relation.defining(slots).stage
    stage = UserExpression(
        (shown_to_it,), sql("FROM {}", shown_to_it.table), {result: Sql(expression, frozenset(slots))}
    )
    stage.root = root
    return relation._replace(stage=stage), bound.outputs[1]._replace(value=result.sql)


def _visible_columns(relation: Relation, root: tree.Tree, argument: str) -> list[Column]:
    """The columns that an expression names, each under the name that it uses."""
    if tree.of_class(root, "STAR"):
        visible = {column.name: column for column in relation.columns}
    else:
        written = dict.fromkeys(parts[0] for parts in tree.column_references(root))
        found = {name: columns.lookup(relation, name, argument) for name in written}
        distinct = {(name.lower(), column.name): (name, column) for name, column in found.items() if column}
        visible = {name: column._replace(name=name) for name, column in distinct.values()}
    names.refuse_case_twins(visible, "SQL", argument)
    if argument != "filter":
        return list(visible.values())
    return [c._replace(type=types.TEXT, value=as_text(c)) if c.type == types.JSON else c for c in visible.values()]
