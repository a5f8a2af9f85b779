"""Finds where a query goes on to drop a quotient's last digits, so that they need not be known."""

from decimal import Decimal
from typing import NamedTuple

from sqlglot import exp

# Their result is one of their operands, but for its sign.
CHOICES = (exp.Paren, exp.Neg, exp.Coalesce, exp.Case, exp.If, exp.Window, exp.Filter)
_KEEP_ORDER = (exp.Abs, exp.Min, exp.Max, exp.Greatest, exp.Least)
_COMPARISONS = (exp.LT, exp.LTE, exp.GT, exp.GTE, exp.EQ, exp.NEQ, exp.Between)
_MOST_PLACES = 12
_MOST_FACTOR_DIGITS = 7


class Rounding(NamedTuple):
    """What a query keeps of a value: some places of a small multiple of it."""

    places: int
    # Whether the result changes half way between two such numbers, as in round(), or at each, as in a comparison.
    is_to_nearest: bool
    factor: Decimal = Decimal(1)
    # Whether nothing but that factor comes between the value and the rounding.
    is_direct: bool = True

    def may_change(self, low: str, width: str, places: str) -> str:
        """SQL for whether two numbers from `low` to `low + width` may get different results. Both count last digits."""
        shift = places_in(self.factor)
        factor, dropped = int(self.factor.scaleb(shift)), f"({places} + {shift} - {self.places})"
        unit = f"CAST('1' || REPEAT('0', {dropped}) AS HUGEINT)"
        half = f"{unit} // 2" if self.is_to_nearest else "0"
        past = f"(({low}) % {unit} * {factor} + {half}) % {unit}"
        changes = f"{past} + ({width}) * {factor} >= {unit}"
        if not (self.is_to_nearest and self.is_direct):
            # Only a plain rounding takes a number at the edge with those above it.
            changes += f" OR {past} = 0"
        return f"({dropped} <= 0 OR {changes})"


def places_in(number: Decimal) -> int:
    return max(-int(number.as_tuple().exponent), 0)


def is_rounded_later(node: exp.Expr) -> bool:
    """Whether the query rounds this value, or a small multiple of it, to far fewer places than are kept here."""
    return bool((found := rounding_of(node)) and found.is_to_nearest and found.is_direct)


def rounding_of(node: exp.Expr) -> Rounding | None:
    parent = node.parent
    if parent is None or node.arg_key == "partition_by" or _is_compared_in_case(node):
        return None
    numbers = [abs(Decimal(other.to_py())) for other in parent.iter_expressions() if other.is_number]
    has_only_numbers = len(numbers) == len(list(parent.iter_expressions())) - 1
    if isinstance(parent, exp.Round | exp.Trunc | exp.Floor | exp.Ceil):
        return Rounding(int(numbers[0]) if numbers else 0, isinstance(parent, exp.Round))
    if isinstance(parent, _COMPARISONS) and has_only_numbers:
        places = max(map(places_in, numbers))
        return Rounding(places, False) if places <= _MOST_PLACES else None
    if isinstance(parent, exp.Cast):
        return _by_cast(parent)
    if isinstance(parent, exp.Mul | exp.Add | exp.Sub) and has_only_numbers:
        return _after_arithmetic(parent, numbers[0])
    if isinstance(parent, _KEEP_ORDER) and (later := rounding_of(parent)):
        return later._replace(is_direct=False)
    return rounding_of(parent) if isinstance(parent, CHOICES) else None


def _is_compared_in_case(node: exp.Expr) -> bool:
    return isinstance(node.parent, exp.Case | exp.If) and node.arg_key == "this"


def _by_cast(cast: exp.Cast) -> Rounding | None:
    if not cast.to.is_type("decimal"):
        return Rounding(0, True) if cast.to.is_type("int", "bigint", "smallint") else None
    if not (sizes := cast.to.expressions):
        return rounding_of(cast)
    places = int(sizes[1].name) if sizes[1:] else 0
    return Rounding(places, True) if places <= _MOST_PLACES else None


def _after_arithmetic(operation: exp.Expr, number: Decimal) -> Rounding | None:
    if not (later := rounding_of(operation)):
        return None
    if isinstance(operation, exp.Mul):
        factor = later.factor * number
        is_small = len(format(factor, "f").replace(".", "")) <= _MOST_FACTOR_DIGITS
        return later._replace(factor=factor) if is_small else None
    # What is added must move the value by whole steps of the rounding.
    return later._replace(is_direct=False) if places_in((number * later.factor).normalize()) <= later.places else None
