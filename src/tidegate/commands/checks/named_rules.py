"""The rules that are known by a name, as `format` and `custom` in a rule file and as the `rule` of `validate`."""

import string
from collections.abc import Callable, Sequence
from typing import Annotated, Literal

from tidegate.commands.checks import check
from tidegate.commands.checks.check import Check, filled_text
from tidegate.commands.checks.table_schema import TEXT_FORMATS
from tidegate.commands.columns import find_all
from tidegate.commands.declaration import Arg, Fields
from tidegate.commands.scope import Scope
from tidegate.plan.relation import Column, Relation
from tidegate.plan.sql import Sql, joined, literal, sql

_PATTERNS = {
    "email": TEXT_FORMATS["email"],
    "url": r"(?i)(https?|ftp)://[^\s/?#]+\S*",
    "uuid": TEXT_FORMATS["uuid"],
    "phone": r"\+[1-9][0-9]{6,14}",
    "integer": "[-+]?[0-9]+",
}
# Each check digit of a Russian taxpayer number weighs the digits before it with the end of this row.
_INN_WEIGHTS = (3, 7, 2, 4, 10, 3, 5, 9, 4, 6, 8)


def _digits(text: Sql, start: int, count: int = 1) -> Sql:
    return sql("TRY_CAST(substr({}, {}, {}) AS BIGINT)", text, Sql(str(start)), Sql(str(count)))


def _has_digits(text: Sql, count: int) -> Sql:
    return sql("regexp_full_match({}, {})", text, Sql(f"'[0-9]{{{count}}}'"))


def _is_inn(text: Sql) -> Sql:
    def checks_out(place: int) -> Sql:
        weights = enumerate(_INN_WEIGHTS[1 - place :], 1)
        total = joined((sql("{} * {}", _digits(text, at), Sql(str(weight))) for at, weight in weights), " + ")
        return sql("({}) % 11 % 10 = {}", total, _digits(text, place))

    company = sql("{} AND {}", _has_digits(text, 10), checks_out(10))
    return sql("({}) OR ({} AND {} AND {})", company, _has_digits(text, 12), checks_out(11), checks_out(12))


def _is_ogrn(text: Sql) -> Sql:
    def checks_out(length: int) -> Sql:
        remainder = sql("{} % {} % 10", _digits(text, 1, length - 1), Sql(str(length - 2)))
        return sql("({} AND {} = {})", _has_digits(text, length), remainder, _digits(text, length))

    return sql("{} OR {}", checks_out(13), checks_out(15))


def _is_iban(text: Sql) -> Sql:
    """With its first four signs at the end, and 10 to 35 for its letters, it must leave 1 when divided by 97."""
    signs = sql("regexp_replace({}, {}, '', 'g')", text, literal(r"[\s\x{A0}]"))
    number = sql("upper(substr({0}, 5) || substr({0}, 1, 4))", signs)
    for value, letter in enumerate(string.ascii_uppercase, 10):
        number = sql("replace({}, {}, {})", number, literal(letter), literal(str(value)))
    # No integer type has that many digits, so it is divided in five parts of 14.
    number = sql("lpad({}, 70, '0')", number)
    parts = (sql("{} * {}", _digits(number, 57 - at, 14), Sql(str(pow(10, at, 97)))) for at in range(0, 70, 14))
    shape = literal("[A-Za-z]{2}[0-9]{2}[A-Za-z0-9]{11,30}")
    return sql("regexp_full_match({}, {}) AND ({}) % 97 = 1", signs, shape, joined(parts, " + "))


_CHECK_DIGITS: dict[str, Callable[[Sql], Sql]] = {"iban": _is_iban, "ru.org.inn": _is_inn, "ru.org.ogrn": _is_ogrn}
RULE_NAMES = (*_PATTERNS, "common.email", "common.url", *_CHECK_DIGITS)


def named_check(column: Column, name: str) -> Check:
    """An empty cell breaks none of these rules."""
    name = name.removeprefix("common.")
    if name in _PATTERNS:
        return check.matches(column, _PATTERNS[name], f"a valid {name}")
    text = filled_text(column)
    return Check(f"a valid {name}", (column,), sql("{} IS NOT NULL AND NOT ({})", text, _CHECK_DIGITS[name](text)))


def named_checks(scope: Scope, rows: Relation, fields: Sequence[str], name: str | None) -> list[Check]:
    if not (fields and name):
        return []
    return [named_check(column, name) for column in find_all(scope, rows, fields, "fields")]


Checked = Annotated[Fields, Arg("The columns that rule checks.", short="f", needs=("rule",))]
NamedRule = Annotated[str | None, Arg("One rule, in place of a rule file.", choices=RULE_NAMES, needs=("fields",))]
Mode = Annotated[
    Literal["invalid", "valid", "all", "stats"] | None,
    Arg("With rule: list these cells, or count them, and do not fail.", needs=("rule",)),
]
