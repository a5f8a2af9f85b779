"""Finds what a cursor in SQL stands on, and which tables it can see. The SQL may be half typed."""

import bisect
import re
from typing import NamedTuple

from tidegate.sql.table_names import TableName, names_in, unquoted
from tidegate.sql.tokens import tokens_of

_QUERY_STARTS = ("select", "with", "from", "values")
_SET_OPERATORS = ("union", "intersect", "except")
_QUOTES = '"`'
_WORD_END = re.compile(r"\w*\Z")
_DOTTED_END = re.compile(r"[\w.]*\Z")
# Stands at the cursor, so that there is a word even before one is typed.
_FILLER = "_"


class TableUse(NamedTuple):
    """A table or a WITH query in a FROM clause."""

    name: TableName
    alias: str
    is_with_query: bool


class SqlCursor:
    """A place in one query."""

    def __init__(self, text: str, offset: int, dialect: str) -> None:
        self.dialect = dialect
        self._offset = offset
        self._text = text
        self._tokens = tokens_of(text, dialect)
        self._index = next((n for n, token in enumerate(self._tokens) if token.start() <= offset <= token.end()), -1)
        if self._word(self._index + 1) and self._tokens[self._index + 1].start() == offset and not self._is_on_name():
            self._index += 1
        # From here on, offsets after the cursor are those of the filled text.
        self._shift = 0 if self._is_on_name() else len(_FILLER)
        if self._shift:
            self._text = text[:offset] + _FILLER + text[offset:]
            self._tokens = tokens_of(self._text, dialect)
        self._starts = [token.start() for token in self._tokens]
        self._index = self._index_at(offset)
        self._names = names_in(self._text, dialect)
        self._blocks = self._find_blocks()

    @property
    def is_in_code(self) -> bool:
        """False in a comment or a text."""
        return self._is_on_name() and self._offset <= self._tokens[self._index].end()

    @property
    def is_on_table(self) -> bool:
        names = [*self._names.tables, *self._names.uses, *self._names.definitions]
        return any(name.start <= self._offset <= name.end for name in names)

    @property
    def is_on_alias(self) -> bool:
        return self._word(self._index - 1) == "as"

    @property
    def is_quoted(self) -> bool:
        word = self._word(self._index)
        return word[0] in _QUOTES or self._word(self._index - 1) in tuple(_QUOTES)

    @property
    def typed(self) -> int:
        """How many characters of the name stand before the cursor."""
        token = self._tokens[self._index]
        if token[0][0] in _QUOTES:
            return max(self._offset - token.start() - 1, 0)
        line = self._text[self._text.rfind("\n", 0, self._offset) + 1 : self._offset]
        found = (_DOTTED_END if self.is_on_table else _WORD_END).search(line[-200:])
        return len(found[0]) if found else 0

    @property
    def qualifier(self) -> str:
        """The lower-cased name before the dot, as in `o.amount`."""
        has_one = self._word(self._index - 1) == "." and self._index >= 2
        return unquoted(self._word(self._index - 2)) if has_one else ""

    @property
    def with_queries(self) -> dict[str, int]:
        """The names of the WITH queries, each with its offset in the text as it was given."""
        return {name.names[0]: self._unfilled(name.start) for name in self._names.definitions}

    def tables(self) -> list[TableUse]:
        """Those whose columns can stand here."""
        uses = [self._use(name, False) for name in self._names.tables]
        uses += [self._use(name, True) for name in self._names.uses]
        uses.sort(key=lambda use: use.name.start)
        own = self._blocks[self._index]
        blocks = {use: self._blocks[self._index_at(use.name.start)] for use in uses}
        beside = [use for use in uses if blocks[use] == own]
        within = [use for use in uses if blocks[use][: len(own)] == own]
        if not self.qualifier:
            # A subquery in FROM is taken to pass on the columns of its own tables.
            return beside or within
        around = [use for use in reversed(uses) if own[: len(blocks[use])] == blocks[use]]
        named = [use for use in (*beside, *around) if use.alias == self.qualifier]
        return named[:1] or [use for use in within if use not in beside]

    def query_of(self, use: TableUse) -> str | None:
        """The text up to the end of a WITH query, and then a SELECT of its columns. None for one in a subquery."""
        for name in self._names.definitions:
            index = self._index_at(name.start)
            if name.names[0].lower() == use.name.names[0].lower() and len(self._blocks[index]) == 1:
                body = next((n for n in range(index, len(self._blocks)) if len(self._blocks[n]) > 1), None)
                end = next((n for n in range(body or 0, len(self._blocks)) if len(self._blocks[n]) == 1), None)
                if body and end and self._tokens[end].end() <= self._offset:
                    return f"{self._text[: self._tokens[end].end()]} SELECT * FROM {name.parts[0]}"
        return None

    def _use(self, name: TableName, is_with_query: bool) -> TableUse:
        after = self._index_at(name.end - 1) + 1
        alias = self._word(after + 1 if self._word(after) == "as" else after) if name.has_alias else ""
        return TableUse(name, unquoted(alias or name.parts[-1]).lower(), is_with_query)

    def _find_blocks(self) -> list[tuple[int, ...]]:
        """For each token, the SELECTs that it is in, outermost first. Each is numbered by its first token."""
        blocks: list[tuple[int, ...]] = []
        stack: list[tuple[int, ...]] = [(0,)]
        for index in range(len(self._tokens)):
            word, after = self._word(index), self._word(index + 1)
            if word == ")" and len(stack) > 1:
                stack.pop()
            elif word in _SET_OPERATORS and self._word(index - 1) != "*":
                stack[-1] = (*stack[-1][:-1], index)
            blocks.append(stack[-1])
            if word == "(":
                stack.append((*stack[-1], index) if after in _QUERY_STARTS else stack[-1])
        return blocks

    def _is_on_name(self) -> bool:
        word = self._word(self._index)
        return bool(word) and (bool(self._tokens[self._index]["word"]) or (word[0] in _QUOTES and len(word) > 1))

    def _index_at(self, offset: int) -> int:
        """The token that has an offset. A name counts more than a sign that follows it."""
        index = bisect.bisect_right(self._starts, offset) - 1
        is_between = index > 0 and self._tokens[index - 1].end() == offset and not self._tokens[index]["word"]
        return index - 1 if is_between and offset == self._offset and self._word(index)[0] not in _QUOTES else index

    def _unfilled(self, offset: int) -> int:
        return offset - self._shift if offset > self._offset else offset

    def _word(self, index: int) -> str:
        return self._tokens[index][0].lower() if 0 <= index < len(self._tokens) else ""
