"""Functions of text."""

import functools

from sqlglot import exp

from tidegate.sql.translate import patterns
from tidegate.sql.translate.casts import as_text
from tidegate.sql.translate.operands import constant, is_constant, rule, value_of, values_of, written
from tidegate.sql.translate.scopes import SelectScope, only
from tidegate.sql.translate.spelling import Refused, Value, whole

_LONGEST = 2**30


@rule(exp.DPipe, exp.Concat, reads="this expression expressions safe coalesce")
def _joined(node: exp.Expr, scope: SelectScope) -> Value:
    call = scope.spelling.call
    parts = _texts(node, scope)
    if node.args.get("coalesce"):
        parts = [Value(f"COALESCE({part.sql}, '')", "text") for part in parts]
    return functools.reduce(functools.partial(call, "join"), parts)._replace(text=None)


def _texts(node: exp.Expr, scope: SelectScope) -> list[Value]:
    spelling, texts = scope.spelling, []
    for part in node.iter_expressions():
        value = value_of(part, scope)
        text = as_text(spelling, part, value)
        if value.kind == "boolean" and spelling.reads_postgres and not isinstance(node, exp.DPipe):
            # Its concat() spells a boolean as t or f.
            text = spelling.call("substring", text, whole(1), whole(1))
        texts.append(text)
    return texts


@rule(exp.ConcatWs, reads="expressions safe coalesce", needs_postgres=True)
def _joined_with(node: exp.ConcatWs, scope: SelectScope) -> Value:
    return Value(f"CONCAT_WS({', '.join(text.sql for text in _texts(node, scope))})", "text")


@rule(exp.MD5, exp.Repeat, exp.Translate, reads="this times from_ to", needs_postgres=True)
def _alike_in_postgres(node: exp.Expr, scope: SelectScope) -> Value:
    return scope.spelling.call(node.key, *values_of(node, scope, "this", "times", "from_", "to"))


@rule(exp.SplitPart, reads="this delimiter part_index", needs_postgres=True)
def _split_part(node: exp.SplitPart, scope: SelectScope) -> Value:
    index = node.args["part_index"]
    if not (written(node.args["delimiter"], "a delimiter") and index.is_int and 0 < abs(index.to_py()) < _LONGEST):
        raise Refused("split_part() with an empty delimiter, or a part that is not a whole number other than 0")
    return scope.spelling.call("split_part", *values_of(node, scope, "this", "delimiter"), whole(index.to_py()))


@rule(exp.Pad, reads="this expression fill_pattern is_left", needs_postgres=True)
def _padded(node: exp.Pad, scope: SelectScope) -> Value:
    if not (fill := written(node.args.get("fill_pattern") or exp.Literal.string(" "), "a filling")):
        raise Refused("an empty filling")
    length = whole(constant(node.expression, "a length", 0, 10_000))
    name = "lpad" if node.args.get("is_left") else "rpad"
    return scope.spelling.call(name, value_of(node.this, scope), length, scope.spelling.string(fill))


@rule(exp.Upper, exp.Lower, exp.Length, exp.Replace, reads="this expression replacement binary null_terminated")
def _plain(node: exp.Expr, scope: SelectScope) -> Value:
    counts_bytes = node.args.get("binary") and scope.spelling.source == "mysql"
    values = values_of(node, scope, "this", "expression", "replacement")
    return scope.spelling.call("bytes" if counts_bytes else node.key, *values)


@rule(exp.Trim, reads="this position expression")
def _trim(node: exp.Trim, scope: SelectScope) -> Value:
    name = {"LEADING": "ltrim", "TRAILING": "rtrim"}.get(str(node.args.get("position")), "trim")
    return scope.spelling.call(f"{name}_of" if node.expression else name, *values_of(node, scope))


@rule(exp.Substring, exp.Left, reads="this start length expression negative_length_returns_empty")
def _substring(node: exp.Expr, scope: SelectScope) -> Value:
    start, length = node.args.get("start"), node.args.get("length") or node.expression
    spelling = scope.spelling
    if spelling.has_postgres and isinstance(node, exp.Left) and not is_constant(length):
        return spelling.call("left_by", *values_of(node, scope))
    if spelling.reads_postgres and start and start.is_string and not length:
        return patterns.first_match(spelling, value_of(node.this, scope), start.name)
    if spelling.reads_postgres and start and not (is_constant(start) and is_constant(length) and start.name != "0"):
        text, position = values_of(node, scope, "this", "start")
        if position.kind == "text":
            raise Refused("a regular expression that is not a string literal")
        return spelling.call("slice", text, position, value_of(length, scope) if length else whole(2**31))
    first = constant(start, "a start", 1, _LONGEST) if start else 1
    count = constant(length, "a length", 0, _LONGEST) if length else _LONGEST - 1
    return scope.spelling.call("substring", value_of(node.this, scope), whole(first), whole(count))


@rule(exp.Right, reads="this expression negative_length_returns_empty")
def _right(node: exp.Right, scope: SelectScope) -> Value:
    if scope.spelling.has_postgres and not is_constant(node.expression):
        return scope.spelling.call("right_by", *values_of(node, scope))
    return scope.spelling.call("right", value_of(node.this, scope), whole(constant(node.expression, "a length", 1)))


@rule(exp.StrPosition, exp.Contains, exp.StartsWith, reads="this substr expression")
def _position(node: exp.Expr, scope: SelectScope) -> Value:
    call = scope.spelling.call
    if isinstance(node, exp.Contains) and scope.spelling.is_reader:
        raise Refused("contains_substr()")
    position = call("position", *values_of(node, scope, "this", "substr", "expression"))
    if isinstance(node, exp.StrPosition):
        return position
    return call("eq" if isinstance(node, exp.StartsWith) else "gte", position, whole(1))


@rule(exp.EndsWith, reads="this expression")
def _ends_with(node: exp.EndsWith, scope: SelectScope) -> Value:
    call, length = scope.spelling.call, len(written(node.expression, "an ending"))
    value, ending = values_of(node, scope)
    return call("eq", call("right", value, whole(length)), ending) if length else call("eq", value, value)


@rule(exp.Like, exp.ILike, exp.Escape, reads="this expression negate")
def _like(node: exp.Expr, scope: SelectScope) -> Value:
    spelling = scope.spelling
    escape = "" if spelling.source in ("duckdb", "sqlite") else "\\"
    if isinstance(node, exp.Escape):
        node, escape = node.this, written(node.expression, "an escape")
        only(node, "this", "expression", "negate")
    if spelling.reads_postgres and escape == "\\" and isinstance(node.expression.unnest(), exp.DPipe | exp.Column):
        values = values_of(node, scope)
        if isinstance(node, exp.ILike):
            values = [spelling.call("lower", value) for value in values]
        result = spelling.call("like_any_pattern", *values)
        return spelling.call("not", result) if node.args.get("negate") else result
    value, pattern = value_of(node.this, scope), written(node.expression, "a LIKE pattern")
    if isinstance(node, exp.ILike):
        if escape.isalpha():
            raise Refused("a letter as an escape")
        value, pattern = spelling.call("lower", value), "".join(letter.lower()[0] for letter in pattern)
    result = patterns.like(spelling, value, pattern, escape)
    return spelling.call("not", result) if node.args.get("negate") else result


@rule(exp.RegexpLike, exp.RegexpFullMatch, reads="this expression")
def _regex(node: exp.Expr, scope: SelectScope) -> Value:
    pattern = written(node.expression, "a regular expression")
    return patterns.search(scope.spelling, value_of(node.this, scope), pattern, isinstance(node, exp.RegexpFullMatch))


@rule(exp.RegexpILike, reads="this expression", needs_postgres=True)
def _regex_in_any_case(node: exp.RegexpILike, scope: SelectScope) -> Value:
    pattern = written(node.expression, "a regular expression")
    return patterns.search(scope.spelling, value_of(node.this, scope), pattern, any_case=True)


@rule(exp.RegexpReplace, reads="this expression replacement modifiers single_replace", needs_postgres=True)
def _regex_replace(node: exp.RegexpReplace, scope: SelectScope) -> Value:
    pattern = written(node.expression, "a regular expression")
    replacement = written(node.args.get("replacement"), "a replacement")
    flags = written(node.args.get("modifiers") or exp.Literal.string(""), "a flag")
    return patterns.replaced(scope.spelling, value_of(node.this, scope), pattern, replacement, flags)
