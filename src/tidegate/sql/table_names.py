"""Finds the tables that a query names.

It reads tokens and builds no tree, so it serves every dialect, and SQL that has variables or is only half typed.
A table that it missed would be reported by the compiler, whose parser holds each query to its inputs.
"""

import functools
import re
from dataclasses import dataclass, field
from typing import NamedTuple

from tidegate.document.diagnostic import Mistake
from tidegate.document.wording import shown
from tidegate.sql.tokens import tokens_of

# As many as a spec may have targets.
_CACHED_QUERIES = 10_000
_VARIABLE = re.compile(r"\$\$|\$[^\W\d]\w*|\$\{(?:[^{}\n]|\{[^{}\n]*\})*\}")
_NAME = re.compile(r'[^\W\d][\w$]*|["`\[].+', re.DOTALL)
_DASHED_PROJECT = re.compile(r"(?<![\w.-])[a-z]\w*(?:-\w+)+(?=\.\w+\.)", re.IGNORECASE)
_SET_OPERATORS = frozenset({"union", "intersect", "except"})
# These end a FROM clause.
_CLAUSES = _SET_OPERATORS | {"select", "where", "group", "having", "order", "limit", "offset", "window", "qualify"}
_CLAUSES |= {"values", "fetch", "for", "returning"}
# After a table, these are not its alias.
_NO_ALIAS = _CLAUSES | {"join", "inner", "left", "right", "full", "cross", "natural", "on", "using", "tablesample"}
_NO_ALIAS |= {"asof", "positional", "semi", "anti", "straight_join", "pivot", "unpivot", "use", "force", "ignore"}
_NO_ALIAS |= {"indexed", "not", "partition", "at"}
# In the brackets of these, FROM parts the arguments.
_FUNCTIONS_WITH_FROM = frozenset({"extract", "substring", "substr", "trim", "overlay"})


class TableName(NamedTuple):
    """One mention of a table, or of a WITH query, by its offsets in the text."""

    # As they are written, with their quotes.
    parts: tuple[str, ...]
    start: int
    end: int
    has_alias: bool = False
    # The lower-cased names of the WITH queries that can be read where it stands.
    visible: frozenset[str] = frozenset()
    # Tells the SELECT that it stands in, after those around that one.
    scope: tuple[int, ...] = ()

    def reaches(self, other: "TableName") -> bool:
        """Whether the other stands in this one's SELECT, or in a query within that."""
        return other.scope[: len(self.scope)] == self.scope

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(map(unquoted, self.parts))


class QueryNames(NamedTuple):
    """The names in one query, in their order."""

    tables: list[TableName]
    # Where each WITH query is defined, and where one is read.
    definitions: list[TableName]
    uses: list[TableName]
    # What stands before the last dot of each name such as orders.amount or raw.orders.amount.
    qualifiers: list[TableName]
    # The {{ and {% of a template language.
    template_marks: list[TableName]
    # Those of tables and of subqueries.
    aliases: list[TableName]


def unquoted(part: str) -> str:
    return part[1:-1].replace(part[-1] * 2, part[-1]) if part[0] in '"`[' else part


def quoted_name(name: str, dialect: str) -> str:
    mark = "`" if dialect.lower() in ("mysql", "mariadb", "bigquery") else '"'
    return mark + name.replace(mark, mark * 2) + mark


def folded_names(name: TableName, dialect: str) -> tuple[str, ...]:
    """A name's parts as its database takes them. PostgreSQL lowers those that have no quotes."""
    return tuple(
        plain.lower() if written == plain and dialect == "postgres" and "$" not in plain else plain
        for written, plain in zip(name.parts, name.names, strict=True)
    )


def spelling_of(name: TableName, dialect: str) -> tuple[str, ...]:
    """The same for all mentions of one table."""
    return folded_names(name, dialect) if dialect == "postgres" else tuple(part.lower() for part in name.names)


def refuse_case_twins(text: str, names: QueryNames, dialect: str) -> None:
    """PostgreSQL tells the WITH query "Orders" from the input orders. The engine does not."""
    defined = {spelling_of(name, dialect) for name in names.definitions}
    for name in names.uses:
        if spelling_of(name, dialect) not in defined:
            message = f"{shown(name.names[0])} differs from a WITH query only in letter case"
            raise ambiguous_table(text, name, message, "spell them alike, or give the WITH query another name")


def ambiguous_table(text: str, name: TableName, message: str, hint: str) -> Mistake:
    line = text.count("\n", 0, name.start) + 1
    return Mistake("ambiguous-table", message, hint, word=text[name.start : name.end], line=line)


@functools.lru_cache(maxsize=_CACHED_QUERIES)
def names_in(text: str, dialect: str) -> QueryNames:
    """The result is shared, and so must not be changed."""
    return _NameScanner(text, dialect).scan()


@dataclass
class _Brackets:
    """What is known within one pair of brackets, or of the whole query."""

    visible: frozenset[str] = frozenset()
    takes_from: bool = True
    is_in_from: bool = False
    expects_table: bool = False
    # Whether a query may start at the next token.
    is_at_start: bool = True
    is_in_with: bool = False
    is_recursive: bool = False
    expects_definition: bool = False
    # The WITH query that is being defined. It can be read once its body has ended.
    defining: set[str] = field(default_factory=set)
    # The scope around the brackets, and that of the SELECT in them.
    outer: tuple[int, ...] = ()
    scope: tuple[int, ...] = (0,)


class _NameScanner:
    """Follows a query's brackets and clauses."""

    def __init__(self, text: str, dialect: str) -> None:
        self.text, self.dialect = text, dialect
        # A variable is part of the word that it stands in.
        masked = _VARIABLE.sub(lambda found: found[0] if found[0] == "$$" else "_" * len(found[0]), text)
        if dialect == "bigquery":
            masked = _DASHED_PROJECT.sub(lambda found: found[0].replace("-", "_"), masked)
        self.tokens = tokens_of(masked, dialect)
        # The ends spare each look ahead a test.
        self.words = [token[0].lower() for token in self.tokens] + ["", "", ""]
        self.stack = [_Brackets()]
        self.found = QueryNames([], [], [], [], [], [])
        self.aliases: set[str] = set()

    def scan(self) -> QueryNames:
        index = 0
        while index < len(self.tokens):
            index = self._step(index)
        return self.found

    def _step(self, index: int) -> int:
        """Takes one token or one dotted name, and returns the index after it."""
        word, here = self.words[index], self.stack[-1]
        is_at_start, expects_table = here.is_at_start, here.expects_table
        here.is_at_start = here.expects_table = False
        if word == "{" and (self.words[index + 1] == "%" or self._opens_template(index)):
            start = self.tokens[index].start()
            self.found.template_marks.append(TableName(("{",), start, start + 2))
        if word in ("(", "[", "{"):
            takes_from = self.words[index - 1] not in _FUNCTIONS_WITH_FROM
            is_query = self.words[index + 1] in ("select", "with", "from")
            scope = (*here.scope, index) if is_query else here.scope
            inner = _Brackets(here.visible, takes_from, expects_table, expects_table, outer=here.scope, scope=scope)
            self.stack.append(inner)
        elif word in (")", "]", "}"):
            if len(self.stack) > 1:
                self.stack.pop()
        elif word == ",":
            here.visible |= here.defining
            here.expects_table, here.expects_definition = here.is_in_from, here.is_in_with
        elif word == ";":
            self.stack = [_Brackets()]
        elif not _NAME.fullmatch(word):
            return index + 1
        elif here.expects_definition:
            self._define(index)
        elif self.words[index + 1] != "." and self._keyword(index, is_at_start, expects_table):
            return index + 1
        elif expects_table:
            return self._table(index)
        elif self.words[index + 1] == ".":
            return self._column(index)
        elif here.is_in_from and self.words[index - (2 if self.words[index - 1] == "as" else 1)] == ")":
            self.found.aliases.append(self._name(index, index + 1))
        if word == "(" and here.is_in_with and self.words[index - 1] == ")":
            # The main query, in brackets.
            self._end_with(here)
            self.stack[-1].visible = here.visible
        return index + 1

    def _keyword(self, index: int, is_at_start: bool, expects_table: bool) -> bool:
        """Whether the word is one that tells where tables stand."""
        word, before, here = self.words[index], self.words[index - 1], self.stack[-1]
        if before in ("as", "."):
            return False
        starts_query = is_at_start or (here.is_in_with and before == ")") or self._follows_set_operator(index)
        if word == "with" and starts_query:
            here.is_in_with = here.expects_definition = True
            here.is_in_from = False
        elif word in _CLAUSES or (word == "using" and self.words[index + 1] == "sample"):
            self._end_with(here)
            if word in _SET_OPERATORS and before != "*":
                here.scope = (*here.outer, index)
            # BigQuery's WITH OFFSET and FOR SYSTEM_TIME belong to a table.
            here.is_in_from = here.is_in_from and (before == "with" or self.words[index + 1] == "system_time")
        elif word == "from":
            is_comparison = before == "distinct" and self.words[index - 2] in ("is", "not")
            if here.takes_from and not is_comparison:
                self._end_with(here)
                here.is_in_from = here.expects_table = True
        elif word in ("join", "straight_join") and here.is_in_from:
            here.expects_table = True
        elif word in ("pivot", "unpivot", "pivot_wider", "pivot_longer", "table") and starts_query:
            self._end_with(here)
            here.is_in_from, here.expects_table = False, True
        elif word in ("lateral", "only") and expects_table:
            here.expects_table = True
        else:
            return False
        return True

    def _opens_template(self, index: int) -> bool:
        """In DuckDB, two braces may also open a map whose key is a struct."""
        return self.words[index + 1] == "{" and self.words[index + 3] != ":"

    def _follows_set_operator(self, index: int) -> bool:
        before = self.words[index - 1]
        return before in _SET_OPERATORS or (before in ("all", "distinct") and self.words[index - 2] in _SET_OPERATORS)

    @staticmethod
    def _end_with(here: _Brackets) -> None:
        if here.is_in_with:
            here.visible |= here.defining
            here.is_in_with = False

    def _define(self, index: int) -> None:
        here = self.stack[-1]
        if self.words[index] == "recursive" and self.words[index - 1] == "with":
            here.is_recursive = True
            return
        here.expects_definition = False
        name = self._name(index, index + 1)
        self.found.definitions.append(name)
        here.defining = {name.names[0].lower()}
        if here.is_recursive:
            here.visible |= here.defining

    def _table(self, index: int) -> int:
        end = self._end_of_name(index)
        after = self.words[end]
        if after == "(" or (self.words[index], after) == ("rows", "from"):
            return end
        if after == ":":
            # DuckDB's `FROM alias: table`.
            self.stack[-1].expects_table = True
            return end + 1
        if self.words[index - 1] == ":":
            after = "as"
        has_alias = bool(_NAME.fullmatch(after)) and after not in _NO_ALIAS
        name = self._name(index, end)._replace(has_alias=has_alias, visible=self.stack[-1].visible)
        first = name.names[0].lower()
        if len(name.parts) == 1 and first in name.visible:
            self.found.uses.append(name)
        # In BigQuery, `FROM orders o, o.items` reads an array.
        elif not (self.dialect == "bigquery" and len(name.parts) > 1 and first in self.aliases):
            self.found.tables.append(name)
        position = index - 2 if self.words[index - 1] == ":" else end + 1 if after == "as" else end
        if not has_alias:
            self.aliases.add(name.names[-1].lower())
        elif self.words[position]:
            self.found.aliases.append(self._name(position, position + 1))
            self.aliases.add(unquoted(self.words[position]))
        return end

    def _column(self, index: int) -> int:
        end = self._end_of_name(index)
        last = end if self.words[end : end + 2] == [".", "*"] else end - 2
        if last > index and self.words[end] != "(":
            self.found.qualifiers.append(self._name(index, last))
        return end

    def _end_of_name(self, index: int) -> int:
        while self.words[index + 1] == "." and _NAME.fullmatch(self.words[index + 2]):
            index += 2
        return index + 1

    def _name(self, first: int, end: int) -> TableName:
        parts = [self.text[token.start() : token.end()] for token in self.tokens[first:end:2]]
        if self.dialect == "bigquery":
            # One pair of backticks may hold a whole path.
            parts = [name for part in parts for name in unquoted(part).split(".") if name] or parts
        start, stop = self.tokens[first].start(), self.tokens[end - 1].end()
        return TableName(tuple(parts), start, stop, scope=self.stack[-1].scope)
