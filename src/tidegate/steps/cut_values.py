"""Finds the filters and queries of steps that YAML has ended at a ` #`."""

import re
from collections.abc import Iterator

from tidegate.document.diagnostic import Diagnostic
from tidegate.plan.graph import Step
from tidegate.sql.cut_values import comment_after, cut_value, is_cut_sql

_SQL_ARGUMENTS = ("filter", "where", "query")
_TEXTS = (r"""'[^']*'|"[^"]*["]""", r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*["]""")
_OTHER_QUOTED = r"`[^`]*`|\[[^]']*'[^]']*\]|\$(\w*)\$.*?\$\1\$|--.*|/\*.*?\*/"
# No remark starts like `#> '{a}'`, or like the mask in `# 4 = 0`.
_SURELY_SQL = re.compile(r"#(>>?|-) *('|array *\[)|# *\d+ *(<>|!=|[<>]?=|[<>]) *\d", re.IGNORECASE)


def cut_values(step: Step) -> Iterator[Diagnostic]:
    """What may be a remark, as in `n > 1 # recent`, is only warned of."""
    for name in _SQL_ARGUMENTS:
        text, place = step.arguments.get(name) or step.unresolved.get(name), step.argument_places.get(name)
        if not (isinstance(text, str) and place and (comment := comment_after(place))):
            continue
        is_postgres = "db" in step.unresolved or str(step.arguments.get("db")).lower().startswith("postgres")
        # The # may also stand within the SQL's own quotes, as in `note = 'order #1'`.
        if _has_open_quote(text):
            yield place.report(cut_value())
        elif is_postgres and is_cut_sql(text, place, "postgres"):
            yield place.report(cut_value(), "error" if _SURELY_SQL.match(comment) else "warning")


def _has_open_quote(text: str) -> bool:
    """Whether it has one in every dialect. They differ in whether a backslash escapes a quote."""
    rests = (re.sub(f"{quoted}|{_OTHER_QUOTED}", "", text) for quoted in _TEXTS)
    return all("'" in rest or '"' in rest for rest in rests)
