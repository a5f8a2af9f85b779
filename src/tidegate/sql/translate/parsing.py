"""Reads one SELECT, and binds its tables without touching the rest."""

import bisect
import functools
import re
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

import sqlglot
from sqlglot import exp
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.optimizer.scope import traverse_scope
from sqlglot.tokenizer_core import Token, TokenType

from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown, suggestion

_JSON_STEPS = [[TokenType.ARROW, step] for step in (TokenType.STRING, TokenType.NUMBER, TokenType.DASH)]


@functools.lru_cache(maxsize=1024)
def statements_in(text: str, dialect: str) -> tuple[exp.Expr, ...]:
    """Rules, checks and translations read the same text. They share its trees, so none may change them."""
    reader = sqlglot.Dialect.get_or_raise(dialect)
    trees = reader.parser().parse(list(_without_false_lambdas(reader.tokenize(text))), text)
    for plus in [plus for tree in trees if tree for plus in tree.find_all(exp.Pos)]:
        plus.replace(plus.this)
    return tuple(tree for tree in trees if tree and not isinstance(tree, exp.Semicolon))


def _without_false_lambdas(tokens: list[Token]) -> Iterator[Token]:
    """sqlglot takes `coalesce(doc -> 'a', ...)` for a lambda. It does not after a plus sign, which changes nothing."""
    kinds = [token.token_type for token in tokens]
    for index, token in enumerate(tokens):
        starts_argument = kinds[index - 1] in (TokenType.L_PAREN, TokenType.COMMA, TokenType.DISTINCT)
        if starts_argument and kinds[index + 1 : index + 3] in _JSON_STEPS:
            yield Token(TokenType.PLUS, "+", token.line, token.col, token.start, token.start)
        yield token


@functools.lru_cache(maxsize=1024)
def parsed(text: str, dialect: str) -> exp.Query:
    try:
        found = statements_in(text, dialect)
    except (SqlglotError, RecursionError) as error:
        first = error.errors[0] if isinstance(error, ParseError) and error.errors else {}
        place = f" at line {first['line']}, near {shown(first['highlight'])}" if first.get("line") else ""
        message = f"this cannot be read as {dialect} SQL{place}"
        raise Mistake("bad-sql", message, "check its syntax and its `dialect:`", argument="code_ref") from None
    if len(found) != 1 or not isinstance(query := found[0], exp.Query) or query.find(exp.DML, exp.Into):
        raise Mistake("bad-sql", "the SQL must be one SELECT", "remove any other statement", argument="code_ref")
    for call in query.find_all(exp.Func):
        # sqlglot has its own names for functions, which a message must not use.
        if "start" in call.meta and (word := text[call.meta["start"] : call.meta["end"] + 1]).isidentifier():
            call.meta["written"] = word
            if isinstance(call, exp.TimeToStr | exp.StrToDate | exp.StrToTime) and "format" not in call.meta:
                _note_format(call, text, dialect)
    return query


@functools.lru_cache(maxsize=8)
def _tokens(text: str, dialect: str) -> list[Token]:
    return sqlglot.tokenize(text, dialect)


def _note_format(call: exp.Func, text: str, dialect: str) -> None:
    """Keeps a time's format as it is written. sqlglot respells it, and loses what it has no code for."""
    if not ((given := call.args.get("format")) and given.is_string):
        return
    tokens, depth = _tokens(text, dialect), 0
    for index in range(bisect.bisect(tokens, call.meta["start"], key=lambda token: token.start), len(tokens)):
        depth += {TokenType.L_PAREN: 1, TokenType.R_PAREN: -1}.get(tokens[index].token_type, 0)
        if depth == 0:
            if (tokens[index - 2].token_type, tokens[index - 1].token_type) == (TokenType.COMMA, TokenType.STRING):
                call.meta["format"] = tokens[index - 1].text
            return


class Word(NamedTuple):
    text: str
    line: int
    last_column: int


def first_word(node: exp.Expr, text: str) -> Word | None:
    """A node's first name or value in the text that it was read from. sqlglot keeps no other positions."""
    marks = [part.meta for part in node.walk() if "start" in part.meta]
    mark = min(marks, key=lambda meta: meta["start"], default=None)
    return Word(text[mark["start"] : mark["end"] + 1], mark["line"], mark["col"]) if mark else None


def unknown_table(name: str, known: Collection[str]) -> Mistake:
    hint = suggestion(name, known, "tables")
    return Mistake("unknown-table", f"no table {shown(name)} among the inputs", hint, argument="code_ref", word=name)


def selects_only(text: str, dialect: str, name: str) -> bool:
    query = parsed(text, dialect)
    while len(query.selects) == 1 and query.is_star and (source := query.args.get("from_")):
        defined = {cte.alias.lower(): cte.this for cte in query.root().find_all(exp.CTE)}
        inner = source.this.this if isinstance(source.this, exp.Subquery) else defined.get(source.name.lower())
        if not isinstance(inner, exp.Query) or inner is query:
            break
        query = inner
    return [item.lower() for item in query.named_selects] == [name] and len(query.selects) == 1


def bound(text: str, dialect: str, tables: Mapping[str, str]) -> str:
    query = parsed(text, dialect)
    places = {}
    for scope in traverse_scope(query):
        defined = {name.lower() for name in scope.cte_sources}
        for table in scope.tables:
            name = table.name.lower()
            if not isinstance(table.this, exp.Identifier) or (name in defined and not table.db):
                continue
            if table.db or name not in tables:
                raise unknown_table(exp.table_name(table), tables)
            if hiding := [cte for cte in defined if re.fullmatch(rf'(?i)["`]?{re.escape(cte)}["`]?', tables[name])]:
                message = f"the WITH query {shown(hiding[0])} hides the table of {shown(name)}"
                raise Mistake("bad-sql", message, "give the WITH query another name", argument="code_ref")
            start, end = table.this.meta["start"], table.this.meta["end"] + 1
            places[start, end] = tables[name] + ("" if table.alias else f" AS {text[start:end]}")
    # A closing semicolon or comment would break the query that this one is put in.
    tokens = [token for token in sqlglot.tokenize(text, dialect) if token.token_type != TokenType.SEMICOLON]
    text = text[: tokens[-1].end + 1]
    for (start, end), table_sql in sorted(places.items(), reverse=True):
        text = text[:start] + table_sql + text[end:]
    return text
