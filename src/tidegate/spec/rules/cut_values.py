"""YAML ends an unquoted value at ` #`. What is left of SQL or a pattern may be valid, and test less than was meant."""

import re
from collections.abc import Iterator

from tidegate.document.diagnostic import Diagnostic, Mistake
from tidegate.document.nodes import Place
from tidegate.spec.fields import Fields
from tidegate.spec.outline import Spec

_SQL_KEYS = ("where", "query", "delete_when", "after_sql")
_JSON_OPERATOR = re.compile(r"#>|#- *'")


def cut_values(spec: Spec) -> Iterator[Diagnostic]:
    for item in [*spec.sources, *spec.targets]:
        for key in _SQL_KEYS:
            for text, place in item.placed(key):
                if is_cut_sql(text, place, _dialect(spec, item)):
                    yield place.report(cut_value())
    for check in spec.checks:
        for _, place in check.placed("pattern"):
            if re.match(r"#\S", _comment_after(place)):
                yield place.report(cut_value())


def cut_value(argument: str = "") -> Mistake:
    hint = "put the value in quotes, and leave only a comment outside them"
    return Mistake("cut-value", "YAML ends this value at ' #', but it seems to go on", hint, argument=argument)


def is_cut_sql(text: str, place: Place, dialect: str) -> bool:
    """Whether what YAML takes for a comment could be the rest of the SQL. Only PostgreSQL has operators with a #."""
    if _JSON_OPERATOR.match(comment := _comment_after(place)):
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


def _comment_after(place: Place) -> str:
    """The comment that ends an unquoted value, from its # on."""
    span = place.span
    if not span or span.end_line > len(place.lines):
        return ""
    if place.lines[span.line - 1][span.column - 1 : span.column] in "'\"|>":
        return ""
    rest = place.lines[span.end_line - 1][span.end_column - 1 :].strip()
    # A model's header may end on that line.
    return rest.partition("*/")[0] if rest.startswith("#") else ""


def _dialect(spec: Spec, item: Fields) -> str:
    connection = spec.connection_of(item)
    return connection.type if connection else ""
