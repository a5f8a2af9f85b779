"""Works out how many places a decimal has in PostgreSQL, where each value has its own and a column here has one.

They decide the value's text, and where a quotient of it is rounded.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tidegate.plan.relation import Places
from tidegate.sql.translate.forms import SMALL

if TYPE_CHECKING:
    from tidegate.sql.translate.spelling import Value

# As in a quotient, whose places depend on its size.
ANY_PLACES = Places(None)
# Counting a value's places repeats its SQL, which would double at each level of a deep formula.
_LONGEST_COUNTED = 20_000
_AS_THE_FIRST = ("negate", "abs", "nullif", "sum", "min", "max", "first_value", "last_value", "percentile_disc")


def fixed(count: int) -> Places:
    return Places(count, is_fixed=True)


def places_of(value: "Value") -> Places | None:
    """None for a null."""
    if value.kind == "decimal":
        return value.places or ANY_PLACES
    return fixed(0) if value.kind in ("integer", SMALL) else None


def any_of(choices: Sequence[Places | None]) -> Places | None:
    """The places of a value that may be any of several."""
    found = {places for places in choices if places}
    if len(found) < 2:
        return next(iter(found), None)
    bounds = [places.most for places in found if places.most is not None]
    return Places(max(bounds)) if len(bounds) == len(found) else ANY_PLACES


def chosen(values: Sequence["Value"]) -> Places | None:
    return any_of([places_of(value) for value in values])


def with_places(result: "Value", name: str, operands: Sequence["Value"], over: str = "") -> "Value":
    """The decimal that an operation gives, with its places."""
    if name in ("floor", "ceil"):
        return result._replace(places=fixed(0))
    if name in ("greatest", "least"):
        return result._replace(places=chosen(operands))
    if name in ("lag", "lead"):
        return result._replace(places=chosen([operands[0], *operands[2:]]))
    if name in ("add", "subtract", "modulo", "multiply"):
        return _combined(result, operands, is_product=name == "multiply")
    if name not in _AS_THE_FIRST:
        return result
    result = result._replace(places=places_of(operands[0]))
    if not (spelt := operands[0].spelt):
        return result
    if name == "sum":
        return with_count(result, f"MAX({_counted(spelt)}){over}")
    return with_count(result, _counted(spelt)) if name in ("negate", "abs", "nullif") else result


def _combined(result: "Value", operands: Sequence["Value"], is_product: bool) -> "Value":
    each = [places_of(operand) or fixed(0) for operand in operands]
    bounds = [places.most for places in each if places.most is not None]
    is_fixed = all(places.is_fixed for places in each)
    most = sum(bounds) if is_product else max(bounds, default=0)
    result = result._replace(places=Places(most, is_fixed) if len(bounds) == len(each) else ANY_PLACES)
    pairs = list(zip(operands, each, strict=True))
    if is_fixed or not all(operand.spelt or places.is_fixed for operand, places in pairs):
        return result
    first, second = (_counted(operand.spelt) if operand.spelt else places.most for operand, places in pairs)
    return with_count(result, f"({first} + {second})" if is_product else f"GREATEST({first}, {second})")


def _counted(spelt: str) -> str:
    return f"LENGTH(SPLIT_PART({spelt}, '.', 2))"


def with_count(value: "Value", count: str) -> "Value":
    """A decimal that has some places here, and as many in PostgreSQL as the SQL `count` gives."""
    from tidegate.sql.translate.source_forms import let

    if len(value.sql) + len(count) > _LONGEST_COUNTED:
        return value
    padded = "RPAD($text, CAST(STRPOS($text, '.') + $count AS INTEGER), '0')"
    return value._replace(spelt=let([{"text": f"CAST({value.sql} AS VARCHAR)", "count": count}], padded))
