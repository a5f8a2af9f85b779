"""JSON as DuckDB reads it, in Java's regular expressions.

Spark's own parser forgives single quotes and text after the value, limits lengths, and rounds numbers. Every repeated
group here is possessive, so it takes no stack and never backtracks.
"""

from tidegate.engine.spark.translate.nested_values import let
from tidegate.engine.spark.translate.values import TEXT, failing, string
from tidegate.formats.json_record import MAX_DEPTH

# These two are for text that is known to be valid.
STRING = r'"[^"\\]*(?:\\.[^"\\]*)*+"'
# Java has no recursion, so Spark repeats the halves of a list or an object on either side of this mark.
_NESTING = "<nesting>"
VALUE = rf'{STRING}|[^\s,"\[\]{{}}]++|{_NESTING}'

_OPENING = rf'[\[{{](?:[^"\[\]{{}}]+|{STRING}|'
_SPACE = r"[ \t\r\n]*"
_PLAIN = r'[^"\\\x00-\x1f]*'
_UNIT = r"(?i:(?!d[89a-f])\p{XDigit}{4}|d[89ab]\p{XDigit}{2}(?-i:\\u)d[c-f]\p{XDigit}{2})"
_STRICT_STRING = rf'"{_PLAIN}(?:\\(?:["\\/bfnrt]|u{_UNIT}){_PLAIN})*+"'
_NUMBER = r"-?(?:(?:0|[1-9]\d*)(?:\.\d+)?+(?:[eE][+-]?\d+)?+|(?i:nan|infinity|inf))"
_SCALAR = f"{_STRICT_STRING}|{_NUMBER}|true|false|null"


def _container(group: int) -> str:
    """A list or an object whose own members are well-formed.

    The group holds an object's brace, or nothing. No JSON has two braces in a row, so it comes twice only if empty.
    """
    in_list, in_object = rf"(?=\{group}\{group})", rf"(?!\{group}\{group})"
    key = f"(?:{in_list}|{in_object}{_STRICT_STRING}{_SPACE}:{_SPACE})"
    member = rf"{key}(?:{_SCALAR}|{_NESTING}){_SPACE}(?:,{_SPACE}|(?=[\]}}]))"
    return rf"(?=(\{{?))[\[{{]{_SPACE}(?:{member})*+(?:{in_list}\]|{in_object}\}})"


_INNER_CONTAINERS = rf'(?:[^"\[{{]+|{STRING}|(?={_container(2)}).)*+'
_DOCUMENT = rf"\A{_SPACE}(?:(?:{_SCALAR}){_SPACE}|(?={_container(1)}{_SPACE}\z).{_INNER_CONTAINERS})\z"


def pattern(text: str) -> str:
    """SQL for a pattern that may hold VALUE."""
    nesting = _nested("(?!)", r")*+[\]}]")
    return f"concat({f', {nesting}, '.join(map(string, text.split(_NESTING)))})"


def _nested(innermost: str, closing: str) -> str:
    return f"repeat({string(_OPENING)}, {MAX_DEPTH}), {string(innermost)}, repeat({string(closing)}, {MAX_DEPTH})"


def is_shallow_json(text: str) -> str:
    """Whether it is JSON of at most MAX_DEPTH levels."""
    return f"({text} RLIKE {pattern(_DOCUMENT)})"


def validated(text: str, is_try: bool = False) -> str:
    past_the_last_level = _nested(r"([\[{])(?s:.*)", ")*+.?")

    def checked(name: str) -> str:
        too_deep = failing(string(f"JSON is nested more than {MAX_DEPTH} deep"), TEXT)
        malformed = "NULL" if is_try else failing(f"'Malformed JSON: ' || left({name}, 100)", TEXT)
        return (
            f"CASE WHEN {name} IS NULL OR {is_shallow_json(name)} THEN {name}"
            f" WHEN regexp_extract({name}, concat({past_the_last_level}), 1) <> '' THEN {too_deep} ELSE {malformed} END"
        )

    return let(text, checked)
