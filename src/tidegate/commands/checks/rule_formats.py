"""The `format` of a rule in a rule file, with the keys that stand beside it."""

from tidegate.commands.checks import check
from tidegate.commands.checks.check import Check, filled_text
from tidegate.commands.checks.table_schema import parser
from tidegate.commands.regexes import check_regex
from tidegate.commands.scope import Scope
from tidegate.document.checker import Checker, Entry
from tidegate.document.diagnostic import Mistake
from tidegate.document.nodes import Sequence
from tidegate.document.wording import listed, shown
from tidegate.plan.database import QueryFailed
from tidegate.plan.relation import Column
from tidegate.plan.sql import joined, sql, string

# Each key, with the formats that take it.
FORMAT_KEYS = {
    "formats": ("date", "datetime"),
    "date_formats": ("date",),
    "regex": ("pattern",),
    "region": ("phone",),
    "alpha": ("country",),
    "allow_region": ("language",),
}
_CODE_LISTS = ("country", "currency", "language")


def check_format_keys(checker: Checker, rule: dict[str, Entry]) -> dict[str, Entry]:
    """Reports the formats that are not built, and the keys that would have no effect. Gives the rule without those."""
    named = {key: (Checker().text(rule.get(key)) or "").lower() for key in ("format", "custom")}
    refused = [key for key, name in named.items() if name in _CODE_LISTS]
    for key in refused:
        message = f"the format {shown(named[key])} needs a list of codes, and Tidegate has none"
        hint = "list the codes in enum, or name a file of them in references: {file: codes.csv, field: code}"
        checker.error(rule[key].place, "bad-value", message, hint)
    for key in [key for key in rule if key in FORMAT_KEYS]:
        if not set(FORMAT_KEYS[key]) & set(named.values()):
            message = f"{key} has no effect without format: {' or '.join(FORMAT_KEYS[key])}"
            checker.error(rule[key].place, "unused-key", message, "leave it out, or set that format")
        elif key == "region":
            message = "region needs each country's numbering plan, and Tidegate has none"
            checker.error(rule[key].place, "bad-value", message, "check national numbers with a pattern")
    return {key: entry for key, entry in rule.items() if key not in refused}


def in_given_format(scope: Scope, checker: Checker, column: Column, name: str, rule: dict[str, Entry]) -> Check | None:
    """The check of a format that the rule's other keys spell out, if it is such a one."""
    if name == "pattern":
        if not (regex := checker.text(rule.get("regex") or rule.get("pattern"))):
            raise Mistake("missing-key", "the format pattern needs 'regex'", "add it, as regex: '[A-Z]{2}'")
        check_regex(scope, regex)
        return check.matches(column, regex)
    if name not in FORMAT_KEYS["formats"] or not (entry := rule.get("formats") or rule.get("date_formats")):
        return None
    entries = checker.sequence(entry) if isinstance(entry.node, Sequence) else [entry]
    if not (spellings := [_checked_spelling(scope, checker.text(item) or "") for item in entries]):
        raise Mistake("bad-value", "formats is empty", "list one, as ['%d.%m.%Y'], or leave it out")
    text = filled_text(column)
    misfits = (sql("{} IS NULL", parser({"type": name, "format": spelling})(text)) for spelling in spellings)
    offends = sql("{} IS NOT NULL AND {}", text, joined(misfits, " AND "))
    return Check(f"a {name} like {listed(spellings)}", (column,), offends)


def _checked_spelling(scope: Scope, spelling: str) -> str:
    mistake = Mistake("bad-value", f"{shown(spelling)} is no strptime format", "write it as '%d.%m.%Y'")
    if "%" not in spelling:
        raise mistake
    try:
        scope.database.rows(f"SELECT try_strptime('', {string(spelling)})")
    except QueryFailed:
        raise mistake from None
    return spelling
