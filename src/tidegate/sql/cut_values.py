"""Tells whether YAML has ended unquoted SQL at a ` #` that belongs to the SQL."""

import re

from tidegate.document.diagnostic import Mistake
from tidegate.document.nodes import Place

_JSON_OPERATOR = re.compile(r"#>|#- *'")


def cut_value(argument: str = "") -> Mistake:
    hint = "put the value in quotes, and leave only a comment outside them"
    return Mistake("cut-value", "YAML ends this value at ' #', but it seems to go on", hint, argument=argument)


def is_cut_sql(text: str, place: Place, dialect: str) -> bool:
    """Whether what YAML takes for a comment could be the rest of the SQL. Only PostgreSQL has operators with a #."""
    if _JSON_OPERATOR.match(comment := comment_after(place)):
        return True
    if not comment or dialect != "postgres":
        return False
    from sqlglot.errors import SqlglotError

    from tidegate.sql.translate.parsing import statements_in

    # In brackets, a comment's second word cannot pass for an alias.
    is_statement = re.match(r"(?i)\s*(select|with|insert|update|delete)\b", text)
    try:
        statements_in(f"{text} {comment}" if is_statement else f"SELECT 1 WHERE ({text} {comment}\n)", dialect)
    except (SqlglotError, RecursionError):
        return False
    return True


def comment_after(place: Place) -> str:
    """The comment that ends an unquoted value, from its # on."""
    span = place.span
    if not span or span.end_line > len(place.lines):
        return ""
    if place.lines[span.line - 1][span.column - 1 : span.column] in "'\"|>":
        return ""
    rest = place.lines[span.end_line - 1][span.end_column - 1 :].strip()
    # A model's header may end on that line.
    return rest.partition("*/")[0] if rest.startswith("#") else ""
