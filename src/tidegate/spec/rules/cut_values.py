"""YAML ends an unquoted value at ` #`. What is left of SQL or a pattern may be valid, and test less than was meant."""

import re
from collections.abc import Iterator

from tidegate.document.diagnostic import Diagnostic
from tidegate.spec.fields import Fields
from tidegate.spec.outline import Spec
from tidegate.sql.cut_values import comment_after, cut_value, is_cut_sql

_SQL_KEYS = ("where", "query", "delete_when", "after_sql")


def cut_values(spec: Spec) -> Iterator[Diagnostic]:
    for item in [*spec.sources, *spec.targets]:
        for key in _SQL_KEYS:
            for text, place in item.placed(key):
                if is_cut_sql(text, place, _dialect(spec, item)):
                    yield place.report(cut_value())
    for check in spec.checks:
        for _, place in check.placed("pattern"):
            if re.match(r"#\S", comment_after(place)):
                yield place.report(cut_value())


def _dialect(spec: Spec, item: Fields) -> str:
    connection = spec.connection_of(item)
    return connection.type if connection else ""
