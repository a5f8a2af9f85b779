"""Reads a project's `macros.sql`, and expands the calls of its macros in SQL of any dialect."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from tidegate.document.diagnostic import Diagnostic, Mistake, Span
from tidegate.document.nodes import MacroCall, Place
from tidegate.document.wording import counted, shown, suggestion
from tidegate.sql.table_names import names_in
from tidegate.sql.tokens import tokens_of

MAX_DEPTH = 50
# For what the macros add to one query, or to one macro.
MAX_TOKENS = 100_000

_FORM = "write it as CREATE MACRO cents(amount, places := 2) AS round(amount / 100, places);"
_NAME = re.compile(r'[^\W\d][\w$]*|"(?:[^"]|"")+"')
_LITERAL = re.compile(r"\d.*|'.*", re.DOTALL)
_BRACKETS = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}
# Words of an expression that are not columns.
_KEYWORDS = frozenset(
    {"and", "as", "between", "case", "else", "end", "false", "in", "is", "like", "not", "null", "or", "then", "true"}
    | {"when", "current_date", "current_timestamp"}
)


class SqlToken(NamedTuple):
    """A word, quoted text or sign of SQL."""

    text: str
    line: int
    # Its offset in the text that it was read from.
    start: int
    follows_space: bool
    # Whether it stands for a parameter of the macro that it is in.
    is_parameter: bool = False
    # Whether that macro reads a table by it.
    is_table: bool = False

    @property
    def word(self) -> str:
        return self.text.lower()

    @property
    def name(self) -> str:
        """What it names, or nothing if it is a literal or a sign."""
        return self.word.strip('"') if _NAME.fullmatch(self.text) else ""


Tokens = Sequence[SqlToken]


class Macro(NamedTuple):
    """One CREATE MACRO statement."""

    title: SqlToken
    # Each with its default, if it has one.
    parameters: dict[str, Tokens | None]
    body: Tokens


class ExpandedSql(NamedTuple):
    """SQL with each call replaced. The rest keeps its lines, so that later mistakes show in place."""

    text: str
    calls: tuple[MacroCall, ...] = ()
    # The offsets of the tables that the macros themselves name.
    tables: frozenset[int] = frozenset()


class Macros:
    """The macros of a project, by their names in lower case."""

    def __init__(self, defined: Mapping[str, Macro], file: str = "") -> None:
        self._defined = defined
        self._file = file
        self._expanded: dict[str, Macro] = {}

    @property
    def spans(self) -> dict[str, Span]:
        """The line on which each macro is defined."""
        lines = {name: macro.title.line for name, macro in self._defined.items()}
        return {name: Span(self._file, line, 1, line, 1) for name, line in lines.items()}

    def expand(self, text: str, dialect: str) -> ExpandedSql:
        folded = text.lower()
        if not any(name in folded for name in self._defined):
            return ExpandedSql(text)
        tokens = _tokens(text, dialect)
        result, position, added = "", 0, 0
        calls, tables = [], set[int]()
        for first, last in self._calls(tokens):
            expansion = self._call(tokens[first : last + 1], ())
            if len(expansion) == 1 and expansion[0].text.isdecimal() and _starts_sort_key(tokens, first):
                # A bare number there would be a column's position.
                expansion = _tokens(f"({expansion[0].text} + 0)", dialect)
            added += len(expansion)
            _refuse_size(added, tokens[first])
            line_ends = "\n" * (tokens[last].line - tokens[first].line)
            result += text[position : tokens[first].start]
            start = len(result)
            for index, token in enumerate(expansion):
                if index and token.follows_space:
                    result += " "
                if token.is_table:
                    tables.add(len(result))
                result += token.text
            calls.append(MacroCall(tokens[first].text, tokens[first].line, result[start:]))
            result += line_ends
            position = tokens[last].start + 1
        return ExpandedSql(result + text[position:], tuple(calls), frozenset(tables))

    def resolved(self, name: str, callers: tuple[str, ...] = ()) -> Macro:
        """A macro with the calls in it expanded. `callers` are the macros whose expansion led here."""
        if name not in self._expanded:
            macro = self._defined[name]
            if name in callers:
                path = " -> ".join(filter(None, [*callers[callers.index(name) :], name]))
                message = f"the macro {shown(name)} would expand without end: {path}"
                raise _mistake(macro.title, message, "a macro cannot call itself, or a function of its own name")
            path_here = (*callers, name)
            defaults = {key: value and self._within(value, path_here) for key, value in macro.parameters.items()}
            self._expanded[name] = Macro(macro.title, defaults, self._within(macro.body, path_here))
        return self._expanded[name]

    def _calls(self, tokens: Tokens) -> Iterator[tuple[int, int]]:
        """The first and last position of each call that is not inside another."""
        index = 0
        while index < len(tokens):
            is_called = tokens[index].name in self._defined and _word_at(tokens, index + 1) == "("
            if is_called and not _follows_qualifier(tokens, index):
                last = _closing(tokens, index + 1)
                yield index, last
                index = last
            index += 1

    def _within(self, tokens: Tokens, callers: tuple[str, ...]) -> Tokens:
        found: list[SqlToken] = []
        position = 0
        for first, last in self._calls(tokens):
            found += [*tokens[position:first], *self._call(tokens[first : last + 1], callers)]
            _refuse_size(len(found), tokens[first])
            position = last + 1
        return [*found, *tokens[position:]]

    def _call(self, call: Tokens, callers: tuple[str, ...]) -> Tokens:
        title = call[0]
        if len(callers) >= MAX_DEPTH:
            raise _mistake(title, f"macros are nested more than {MAX_DEPTH} deep", "compute a part in an earlier model")
        macro = self.resolved(title.name, callers)
        # An argument may call the same macro, so it adds to the depth but not to the path.
        given = [self._within(argument, (*callers, "")) for argument in _split(call[2:-1], ",")]
        arguments = _arguments(title, macro, given)
        _refuse_capture(title, macro, arguments)
        found: list[SqlToken] = []
        for token in macro.body:
            found += _as_operand(arguments[token.name], token) if token.is_parameter else [token]
            _refuse_size(len(found), title)
        return _as_operand(found, title)


def read_macros(path: str, text: str) -> tuple[Macros, list[Diagnostic]]:
    """The macros that can be expanded, and the mistakes of the others."""
    lines = tuple(text.split("\n"))
    defined: dict[str, Macro] = {}
    mistakes = []
    for statement in filter(None, _split(_tokens(text, "duckdb"), ";")):
        try:
            macro = _definition(statement, text)
            if earlier := defined.get(macro.title.name):
                message = f"the macro {shown(macro.title.name)} is also defined on line {earlier.title.line}"
                raise _mistake(macro.title, message, "give one of them another name")
            defined[macro.title.name] = macro
        except Mistake as mistake:
            mistakes.append(mistake)
    macros, sound = Macros(defined), {}
    for name in defined:
        try:
            macros.resolved(name)
            sound[name] = defined[name]
        except Mistake as mistake:
            mistakes.append(mistake)
    place = Place("", Span(path, 1, 1, len(lines), len(lines[-1]) + 1), lines)
    return Macros(sound, path), list(dict.fromkeys(map(place.report, mistakes)))


def _definition(statement: Tokens, text: str) -> Macro:
    words = [token.word for token in statement]
    opening = words.index("(") if "(" in words else 0
    prefix = " ".join(words[: max(opening - 1, 0)])
    if not re.fullmatch(r"create (or replace )?(temp |temporary )?(macro|function)", prefix):
        raise _mistake(statement[0], "this statement does not define a macro", _FORM)
    title, closing = statement[opening - 1], _closing(statement, opening)
    body = statement[closing + (3 if _word_at(statement, closing + 2) == "table" else 2) :]
    if not (title.name and _word_at(statement, closing + 1) == "as" and body):
        raise _mistake(title, f"the macro {shown(title.text)} needs AS and an expression", _FORM)
    depth = 0
    for token in body:
        if token.word == "create":
            raise _mistake(token, "the macro before this one has no end", "put ; after it")
        depth += _nesting(token)
        if depth < 0:
            break
    if depth:
        raise _mistake(title, f"the brackets of {shown(title.text)} do not match", "add or remove one")
    parameters: dict[str, Tokens | None] = {}
    for part in _split(statement[opening + 1 : closing], ","):
        name, default = _named(part)
        if not name and len(part) == 1:
            name, default = part[0].name, ()
        if not name or name in parameters:
            raise _mistake(title, f"each parameter of {shown(title.text)} needs a name of its own, and no type", _FORM)
        parameters[name] = default or None
    marked = [t._replace(is_parameter=t.name in parameters and _is_value(body, i)) for i, t in enumerate(body)]
    names = names_in(text[body[0].start : body[-1].start + len(body[-1].text)], "duckdb")
    tables = {body[0].start + name.start for name in names.tables}
    return Macro(title, parameters, [token._replace(is_table=token.start in tables) for token in marked])


def _arguments(title: SqlToken, macro: Macro, given: list[Tokens]) -> dict[str, Tokens]:
    """Matches a call's arguments to the macro's parameters, and fills in the defaults."""
    names = list(macro.parameters)
    usage = f"call it as {title.text}({', '.join(names)})"
    if len(given) > len(names):
        raise _mistake(title, f"{shown(title.text)} takes {counted(len(names), 'argument')}, not {len(given)}", usage)
    found: dict[str, Tokens] = {}
    for position, argument in enumerate(given):
        name, value = _named(argument)
        name = name or names[position]
        if name not in names:
            message = f"{shown(title.text)} has no parameter {shown(name)}"
            raise _mistake(title, message, suggestion(name, names, "parameters"))
        if name in found or not value:
            raise _mistake(title, f"{shown(title.text)} needs exactly one value for {shown(name)}", usage)
        found[name] = value
    for name, default in macro.parameters.items():
        if not found.setdefault(name, default or ()):
            raise _mistake(title, f"{shown(title.text)} needs a value for {shown(name)}", usage)
    return found


def _refuse_capture(title: SqlToken, macro: Macro, arguments: dict[str, Tokens]) -> None:
    """Stops a call whose argument would name a column, table or lambda variable of the macro's own."""
    words = [token.word for token in macro.body]
    has_lambda = "lambda" in words or "for" in words or ("-", ">") in itertools.pairwise(words)
    inner = macro.body[words.index("select") :] if "select" in words else ()
    if not (inner or has_lambda):
        return
    own = {token.name for token in macro.body if not token.is_parameter}
    in_subquery = {token.name for token in inner if token.is_parameter}
    for name, argument in arguments.items():
        for index, token in enumerate(argument):
            if token.is_parameter or not token.name or token.word in _KEYWORDS or not _is_value(argument, index):
                continue
            is_bare = _word_at(argument, index + 1) != "."
            if (is_bare and name in in_subquery) or (token.name in own and (has_lambda or name in in_subquery)):
                message = f"inside the macro {shown(title.text)}, {shown(token.text)} could mean something else"
                hint = "pass the column with a table's alias that the macro does not use, as in outer_rows.id"
                raise _mistake(title, message, hint)


def _is_value(tokens: Tokens, index: int) -> bool:
    """Whether a name is used for its value, and is not a function, type, alias, field, key or date part."""
    before, after = _word_at(tokens, index - 1), _word_at(tokens, index + 1)
    if _follows_qualifier(tokens, index) or _LITERAL.fullmatch(before) or after == "(" or after.startswith("'"):
        return False
    if _word_at(tokens, index - 2) == "extract" or _named(tokens[index : index + 4])[0]:
        return False
    is_key = before in ("{", ",") and after == ":" and _word_at(tokens, index + 2) != ":"
    is_variable = before == "$" or (before == "{" and _word_at(tokens, index - 2) == "$")
    return not (is_key or is_variable)


def _starts_sort_key(tokens: Tokens, index: int) -> bool:
    """Whether an item of ORDER BY or GROUP BY starts here."""
    if _word_at(tokens, index - 1) not in ("by", ","):
        return False
    depth = 0
    for position in reversed(range(index)):
        depth += _nesting(tokens[position])
        if depth > 0 or (not depth and tokens[position].word in ("by", "select", "limit")):
            return tokens[position].word == "by"
    return False


def _follows_qualifier(tokens: Tokens, index: int) -> bool:
    """Whether a name comes after a dot, AS or ::."""
    before = _word_at(tokens, index - 1)
    return before in (".", "as") or before == _word_at(tokens, index - 2) == ":"


def _as_operand(tokens: Tokens, replaced: SqlToken) -> Tokens:
    """Brackets an expression, so that no operator beside it can split it. A name or a lone call needs none."""
    is_name = all(token.name for token in tokens[::2]) and all(token.text == "." for token in tokens[1::2])
    is_call = tokens[0].name not in ("", "not", "select") and _word_at(tokens, 1) == "("
    if not (len(tokens) == 1 or is_name or (is_call and _closing(tokens, 1) == len(tokens) - 1)):
        sign = SqlToken("(", replaced.line, replaced.start, False)
        tokens = [sign, tokens[0]._replace(follows_space=False), *tokens[1:], sign._replace(text=")")]
    return [tokens[0]._replace(follows_space=replaced.follows_space), *tokens[1:]]


def _named(tokens: Tokens) -> tuple[str, Tokens]:
    """The two sides of `name := value` or `name => value`. Without a name, all of it is the value."""
    if len(tokens) > 3 and tokens[1].text + tokens[2].text in (":=", "=>"):
        return tokens[0].name, tokens[3:]
    return "", tokens


def _split(tokens: Tokens, separator: str) -> list[Tokens]:
    """Cuts at each `;`, or at each `,` outside brackets."""
    parts, start, depth = [], 0, 0
    for index, token in enumerate(tokens):
        depth += _nesting(token)
        if token.text == separator and (separator == ";" or not depth):
            parts.append(tokens[start:index])
            start = index + 1
    return [*parts, tokens[start:]] if tokens else []


def _closing(tokens: Tokens, opening: int) -> int:
    depth = 0
    for index in range(opening, len(tokens)):
        depth += _nesting(tokens[index])
        if not depth:
            return index
    raise _mistake(tokens[max(opening - 1, 0)], f"this {tokens[opening].text} is never closed", "add its bracket")


def _nesting(token: SqlToken) -> int:
    return _BRACKETS.get(token.text, 0)


def _tokens(text: str, dialect: str) -> list[SqlToken]:
    found, line, start, end = [], 1, 0, 0
    for match in tokens_of(text, dialect):
        line += text.count("\n", start, match.start())
        found.append(SqlToken(match[0], line, match.start(), match.start() > end))
        start, end = match.span()
    return found


def _word_at(tokens: Tokens, index: int) -> str:
    return tokens[index].word if 0 <= index < len(tokens) else ""


def _refuse_size(count: int, at: SqlToken) -> None:
    if count > MAX_TOKENS:
        message = f"{shown(at.text)} expands to more than {MAX_TOKENS:,} words and signs"
        raise _mistake(at, message, "compute a part in an earlier model, and pass its column")


def _mistake(at: SqlToken, message: str, hint: str) -> Mistake:
    return Mistake("bad-macro", message, hint, word=at.text, line=at.line)
