"""Stops a transform whose answer in its own database depends on a setting that the local engine does not share.

These are the locale, which decides a letter's case, and the places that MySQL adds to a quotient.
"""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, cast

from tidegate.connectors.dialect import StoredColumn
from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown
from tidegate.loads.scope import NodeLowering
from tidegate.plan import types
from tidegate.plan.loads import Source, Target, Transform
from tidegate.plan.relation import Relation
from tidegate.plan.sql import string

if TYPE_CHECKING:
    from sqlglot import exp

    from tidegate.connectors.sql_database import SqlDatabase
    from tidegate.sql.translate.uses import Uses

# What MySQL adds by default, and so what the translation adds.
_MYSQL_MORE_PLACES = 4
# For each collation: its database, and SQL for a null that has it.
_Collations = list[tuple["SqlDatabase", str]]
_CASE_FUNCTIONS = {"upper": "upper({})", "lower": "lower({})", "ilike": "lower({})"}
# A regular expression needs the other case of its own letters only, and those are in ASCII.
_IN_ANY_CASE = "regexp_replace({}, 'i', '', 'gi')"


def refuse_other_settings(scope: NodeLowering, transform: Transform, inputs: Mapping[str, Relation]) -> None:
    """For SQL that is about to run in the local engine. The database that its rows come from is asked."""
    assert transform.code
    dialect, text = transform.code.dialect, transform.code.original or transform.code.text
    if dialect not in ("postgres", "mysql") or not (tables := _tables_behind(scope, transform, dialect)):
        return
    from sqlglot import exp

    from tidegate.sql.translate.uses import Uses

    names = {c.name.lower() for rows in inputs.values() for c in rows.columns if c.type in (types.TEXT, types.JSON)}
    uses = Uses(text, dialect, names)
    if dialect == "mysql" and uses.query.find(exp.Div, exp.Avg):
        for table in tables:
            _refuse_other_places(_database_of(scope, table))
    _refuse_other_cases(scope, transform, inputs, tables, uses)


def _refuse_other_cases(
    scope: NodeLowering,
    transform: Transform,
    inputs: Mapping[str, Relation],
    tables: list[Source | Target],
    uses: "Uses",
) -> None:
    """An expression with no text column goes by the database's own locale."""
    from tidegate.sql.translate.uses import TEXT_IN, literals_behind

    assert transform.code
    columns: dict[int, set[str]] = {}
    for use in uses.found:
        columns.setdefault(id(use.node), set()).add(use.name.removesuffix(TEXT_IN))
    asked: dict[tuple[str, str], list[exp.Expr]] = {}
    for node in uses.query.walk():
        if function := _case_function(node):
            for name in columns.get(id(node)) or [""]:
                asked.setdefault((name, function), []).append(node)
    for (name, function), nodes in asked.items():
        letters: set[str] = set()
        if function != _IN_ANY_CASE:
            written = "".join(text for node in nodes for text in literals_behind(node))
            letters = {*_letters_in(scope, inputs, name), *(letter for letter in written if not letter.isascii())}
        collations = _collated_like(scope, tables, _stored_names(scope, transform, name))
        _refuse_other_case(scope, transform.code.dialect, collations, name, function, sorted(letters))


def _case_function(node: "exp.Expr") -> str | None:
    """The function whose answers decide that of an expression."""
    if node.key == "regexpilike" or (node.key == "regexpreplace" and "i" in node.text("modifiers")):
        return _IN_ANY_CASE
    return _CASE_FUNCTIONS.get(node.key)


def _stored_names(scope: NodeLowering, transform: Transform, name: str) -> set[str]:
    """The names that a column of a transform's input may have had, before earlier transforms renamed it."""
    from tidegate.sql.translate.uses import columns_behind

    found = {name}
    for node in (scope.loads.nodes[each] for each in transform.inputs):
        if isinstance(node, Transform) and node.type == "sql" and node.code:
            for earlier in columns_behind(node.code.original or node.code.text, node.code.dialect, name):
                found |= _stored_names(scope, node, earlier)
    return found


def described(scope: NodeLowering, node: Source | Target) -> list[StoredColumn]:
    """A table's columns, as its database describes them."""
    if isinstance(node, Source):
        return scope.connections.source_columns(node)
    return scope.connections.connector(node).columns(node.object)


def _tables_behind(scope: NodeLowering, transform: Transform, dialect: str) -> list[Source | Target]:
    """The tables in a database of the dialect that a transform reads, itself or through other transforms."""
    found: list[Source | Target] = []
    seen, pending = set(), list(transform.inputs)
    while pending:
        if (name := pending.pop()) not in seen:
            seen.add(name)
            if isinstance(node := scope.loads.nodes[name], Transform):
                pending += node.inputs
            elif scope.loads.connections[node.connection].type == dialect:
                found.append(node)
    return found


def _database_of(scope: NodeLowering, table: Source | Target) -> "SqlDatabase":
    return cast("SqlDatabase", scope.connections.connector(table))


def _refuse_other_places(database: "SqlDatabase") -> None:
    [(places,)] = database.rows("SELECT @@div_precision_increment")
    if int(places) != _MYSQL_MORE_PLACES:
        message = (
            f"the server's div_precision_increment is {places}, so outside mysql a quotient would have other places"
        )
        hint = "work it out in a view in mysql; or, to divide as floats, set `dialect: duckdb`"
        raise Mistake("untranslatable", message, hint, argument="query")


def _letters_in(scope: NodeLowering, inputs: Mapping[str, Relation], name: str) -> Iterator[str]:
    """The characters outside ASCII in the inputs' columns of this name."""
    for rows in inputs.values():
        for column in rows.columns:
            if column.name.lower() == name and column.type in (types.TEXT, types.JSON):
                values = scope.database.query(rows._replace(order=()), [column.value])
                letters = r"unnest(regexp_extract_all(v, '[^\x00-\x7f]'))"
                query = f"SELECT DISTINCT {letters} FROM ({values}) AS t(v) WHERE strlen(v) > length(v)"
                yield from (letter for (letter,) in scope.database.rows(query))


def _refuse_other_case(
    scope: NodeLowering, dialect: str, collations: _Collations, name: str, function: str, letters: list[str]
) -> None:
    from tidegate.sql.translate import to_duckdb

    # Turkish has its own case for i. Each letter ends a word, where a Greek sigma may take another form.
    sample = " ".join(f"a{letter}" for letter in ["i", "I", *letters])
    [(here,)] = scope.database.rows(to_duckdb(f"SELECT {function.format(string(sample))} AS v", dialect))
    for database, no_rows in collations:
        collated = f"COALESCE({no_rows}, {database.dialect.string(sample)})"
        [(there,)] = database.rows(f"SELECT {function.format(collated)}")
        for given, ours, theirs in zip(sample.split(" "), here.split(" "), there.split(" "), strict=True):
            if ours != theirs:
                subject = f"column {shown(name)}" if name else "the database"
                message = (
                    f"{subject} follows a locale of its own, so outside {dialect} it could get another"
                    f" answer: {function.format('x')} makes {shown(theirs[1:])} of {shown(given[1:])} there,"
                    f" and {shown(ours[1:])} here"
                )
                hint = f"work it out in a view in {dialect}; or, for the case that Unicode gives, set `dialect: duckdb`"
                raise Mistake("untranslatable", message, hint, argument="query", word=name)


def _collated_like(scope: NodeLowering, tables: list[Source | Target], names: set[str]) -> _Collations:
    """Those of the text columns of these names. With none, the database's own counts."""
    found = []
    for table in tables:
        database = _database_of(scope, table)
        for column in described(scope, table):
            if column.name.lower() in names and column.type == types.TEXT:
                value = database.dialect.quoted(column.name)
                # An enum, for one, is text only here. MySQL's cast would drop the collation.
                text = f"CAST({value} AS text)" if database.dialect.name == "postgres" else value
                found.append((database, f"(SELECT {text} FROM {database.from_item(table.object)} WHERE 1 = 0)"))
    return found or [(_database_of(scope, tables[0]), "NULL")]
