"""Divides exact numbers in DuckDB as another database does. DuckDB's own `/` and `avg` would give a float.

Each operand is taken apart into its digits and its scale, and the digits are divided as whole numbers.
"""

import re
from decimal import Decimal
from typing import NamedTuple

from sqlglot import exp

from tidegate.sql.translate.forms import GROUPS, SMALL
from tidegate.sql.translate.operands import may_be_group_key
from tidegate.sql.translate.places import places_of
from tidegate.sql.translate.roundings import CHOICES, Rounding, is_rounded_later, rounding_of
from tidegate.sql.translate.scopes import described
from tidegate.sql.translate.source_forms import let, stop
from tidegate.sql.translate.spelling import Refused, SqlWriter, Value

EXACT = GROUPS["exact"] | {SMALL}
# A column has one scale, where PostgreSQL has one for each value. This holds its quotients from 1e-8 to 1e14.
PLACES = 24
# For a value that the query goes on to round, which leaves room for larger ones.
PLACES_BEFORE_ROUNDING = 20
_BIGQUERY_PLACES = 9
# PostgreSQL keeps this many digits of any quotient.
_SURE_DIGITS = 16
_ROUND_IT = "round it, as in round(a / b, 2), or give its operands a size, as in a::numeric(16, 2)"

# PostgreSQL counts in groups of four digits, and keeps four groups from where it expects the quotient to start.
_GROUP = "CASE WHEN $X = '' THEN 0 ELSE CAST(FLOOR((LENGTH($X) - $Xs - 1) / 4) AS BIGINT) END"
_FIRST_GROUP = "CAST(LEFT($X || '000', ((LENGTH($X) - $Xs - 1) % 4 + 4) % 4 + 1) AS INTEGER)"
_POSTGRES_SCALE = (
    f"GREATEST($as, $bs, {_SURE_DIGITS} - 4 * ({_GROUP.replace('X', 'a')} - {_GROUP.replace('X', 'b')}"
    f" - CAST({_FIRST_GROUP.replace('$X', '$a')} <= {_FIRST_GROUP.replace('$X', '$b')} AS INTEGER)))"
)
# MySQL cuts a quotient after whole groups of nine places, and rounds it only for the result.
_MYSQL_SCALE = (
    f"CASE WHEN $as > 15 THEN {stop('a quotient of a decimal with over 15 places is not exact here')}"
    " ELSE 9 * GREATEST(($as + 8) // 9 + ($bs + 8) // 9, ($as + $bs + 12) // 9) END"
)


class _Precision(NamedTuple):
    """What decides whether a quotient is PostgreSQL's, where that may keep more places than are kept here."""

    # The most places that an operand has whose own count is not known. None is any number.
    most: int | None
    rounding: Rounding | None

    def checked(self, places: int, is_root: bool) -> str:
        """SQL for $digits, which stops the query if more places could change the result."""
        doubt, low, width = "$pair[2] <> 0", "$pair[1]", "1"
        if is_root:
            # The root of a small number magnifies its error.
            error = "(1 + CAST('1' || REPEAT('0', $kept) AS HUGEINT) // ($digits + 1))"
            doubt, low, width = f"({doubt} OR $digits % 10000 <> 0)", f"GREATEST($digits - {error}, 0)", f"2 * {error}"
        if self.rounding:
            doubt += f" AND {self.rounding.may_change(low, width, '$kept')}"
        remedy = "round it to fewer" if self.rounding else "round it, as in round(a / b, 9)"
        cases = f"WHEN $wanted > $kept AND {doubt} THEN {stop(f'a quotient needs more than {places} places: {remedy}')}"
        if self.most != 0:
            cases += f" WHEN {self._may_have_more} AND {doubt} THEN {self._stop}"
        return f"CASE {cases} ELSE $digits END"

    def spelt(self, text: str) -> str | None:
        if self.most is None:
            return None
        return f"CASE WHEN {self.most} > $wanted THEN {self._stop} ELSE {text} END" if self.most else text

    @property
    def _may_have_more(self) -> str:
        return "TRUE" if self.most is None else f"{self.most} > $kept"

    @property
    def _stop(self) -> str:
        cause = "a quotient depends on the places that PostgreSQL keeps with each of its operands' values"
        return stop(f"{cause}: give the operands a size, as in a::numeric(38, 18)")


def is_exact_division(spelling: SqlWriter, dividend: Value, divisor: Value) -> bool:
    """Whether the dialect that is read gives a decimal for these operands."""
    kinds = {dividend.kind, divisor.kind}
    return spelling.has_types and kinds <= EXACT and ("decimal" in kinds or spelling.source == "mysql")


def quotient(spelling: SqlWriter, node: exp.Expr, dividend: Value, divisor: Value, is_root: bool = False) -> Value:
    """The quotient that `node` stands for. With `is_root` it is the square root of that, as in a standard deviation."""
    if spelling.source == "mysql":
        return _as_in_mysql(node, dividend, divisor)
    if spelling.source == "bigquery":
        places = _BIGQUERY_PLACES
        scale = f"CASE WHEN GREATEST($as, $bs) > {places} THEN {stop('BIGNUMERIC cannot be divided here')} ELSE 9 END"
        return Value(_divided(dividend, divisor, scale, places).sql, "decimal")
    return _as_in_postgres(node, dividend, divisor, is_root)


def _as_in_postgres(node: exp.Expr, dividend: Value, divisor: Value, is_root: bool) -> Value:
    """PostgreSQL keeps at least its operands' places. Where those are not known, the result must not depend on them."""
    unknown = [places_of(operand) for operand in (dividend, divisor) if not operand.spelt]
    bounds = [places.most for places in unknown if places and not places.is_fixed]
    most = None if None in bounds else max(filter(None, bounds), default=0)
    rounding = None if may_be_group_key(node) else rounding_of(node)
    if most is None and not (rounding or _may_end_soon(node)):
        what = "a quotient" if isinstance(node, exp.Div) else described(node)
        raise Refused(f"{what} of a decimal whose places vary, as an earlier quotient's do,", _ROUND_IT).within(node)
    places = PLACES_BEFORE_ROUNDING if rounding and is_rounded_later(node) and not is_root else PLACES
    # A variance has twice the places of its values.
    scale = f"({_POSTGRES_SCALE} + 1) // 2 * 2" if is_root else _POSTGRES_SCALE
    result = _divided(dividend, divisor, scale, places, _Precision(most, rounding), is_root=is_root)
    return result._replace(sql=_with_moved_point(node, dividend, result.sql))


def _may_end_soon(node: exp.Expr) -> bool:
    """Whether it divides by a number such as 100 or 8, which adds only a few places."""
    divisor = node.right.unnest() if isinstance(node, exp.Div) else None
    if not (divisor and divisor.is_number):
        return False
    numerator = Decimal(divisor.to_py()).as_integer_ratio()[0]
    return numerator == 0 or 10**9 % numerator == 0


def _with_moved_point(node: exp.Expr, dividend: Value, divided: str) -> str:
    """`cents / 100.0` only moves the point, which is fast and needs few places."""
    if not (isinstance(node, exp.Div) and (power := re.fullmatch(r"1(0{1,9})(\.0*)?", node.right.unnest().sql()))):
        return divided
    moved = f"({dividend.sql} * CAST(0.{'0' * (len(power[1]) - 1)}1 AS DECIMAL(19, {len(power[1])})))"
    cast = node.left.unnest()
    sizes = cast.to.expressions if isinstance(cast, exp.Cast) else ()
    if dividend.kind == SMALL or (sizes and int(sizes[0].name) <= _SURE_DIGITS):
        return moved
    return divided


def _as_in_mysql(node: exp.Expr, dividend: Value, divisor: Value) -> Value:
    nonzero = Value(f"NULLIF({divisor.sql}, 0)", divisor.kind)
    sql = _divided(dividend, nonzero, _MYSQL_SCALE, PLACES_BEFORE_ROUNDING, rounds=False).sql
    if is_rounded_later(node):
        return Value(sql, "decimal")
    while isinstance(node.parent, CHOICES):
        node = node.parent
    if not isinstance(node.parent, exp.Alias | exp.Select | exp.Ordered):
        # MySQL and MariaDB go on with more places than they show, and differ in how many they compare.
        raise Refused("a quotient or an average of exact numbers that is used again without ROUND()")
    return Value(f"CAST_TO_TYPE(CAST({sql} AS VARCHAR), {dividend.sql} * CAST(0 AS DECIMAL(38, 4)))", "decimal")


def _divided(
    dividend: Value,
    divisor: Value,
    scale: str,
    places: int,
    precision: _Precision | None = None,
    rounds: bool = True,
    is_root: bool = False,
) -> Value:
    """A DECIMAL(38, `places`). `scale` is SQL for the places that the other database keeps.

    It may use each operand's digits, $a and $b, and their scales, $as and $bs.
    """
    operands = {"x": _spelt(dividend, precision), "y": _spelt(divisor, precision)}
    parts = {
        "a": "LTRIM(REPLACE($x, '.', ''), '-0')",
        "b": f"CASE WHEN LTRIM($y, '-0.') = '' AND $x IS NOT NULL THEN {stop('division by zero')}"
        " ELSE LTRIM(REPLACE($y, '.', ''), '-0') END",
        "as": "LENGTH(SPLIT_PART($x, '.', 2))",
        "bs": "LENGTH(SPLIT_PART($y, '.', 2))",
        "sign": "CASE WHEN STARTS_WITH($x, '-') = STARTS_WITH($y, '-') THEN 1 ELSE -1 END",
    }
    scales = {"wanted": scale}
    shifts = {"kept": f"LEAST($wanted, {places})", "shift": f"LEAST($wanted, {places}) + $bs - $as"}
    # Digits that would not fit a whole number are brought down one at a time, as in long division.
    wholes = {
        "n": "CAST('0' || $a || REPEAT('0', LEAST($shift, 38 - LENGTH($a))) AS HUGEINT)",
        "d": "CAST($b || REPEAT('0', -$shift) AS HUGEINT)",
        "steps": "$shift + LENGTH($a) - 38",
    }
    step = "LAMBDA _tg_s, _tg_i: [_tg_s[1] * 10 + _tg_s[2] * 10 // $d, _tg_s[2] * 10 % $d]"
    start = "[$n // $d, $n % $d]"
    division = {"pair": f"CASE WHEN $steps > 0 THEN LIST_REDUCE(RANGE($steps), {step}, {start}) ELSE {start} END"}
    digits = "$pair[1] + CAST($pair[2] >= $d - $pair[2] AS INTEGER)" if rounds else "$pair[1]"
    stages = [operands, parts, scales, shifts, wholes, division, {"digits": digits}]
    if is_root:
        # The root of the digits is a whole number and a small rest, and a float holds enough of that rest.
        rest = "COALESCE(($digits - $root * $root) / NULLIF($root + SQRT($digits), 0), 0) * POWER(10, $kept // 2)"
        whole = "CAST($root || REPEAT('0', $kept // 2) AS HUGEINT)"
        stages += [{"root": "CAST(SQRT($digits) AS HUGEINT)"}, {"digits": f"{whole} + CAST({rest} AS HUGEINT)"}]
    if precision:
        stages.append({"digits": precision.checked(places, is_root)})
    too_large = stop(f"a quotient has more than {38 - places} digits before its point: round it, or divide floats")
    padded = f"TRY_CAST(TRY_CAST($digits * $sign || REPEAT('0', {places} - $kept) AS HUGEINT) AS DECIMAL(38, 0))"
    fitted = f"CASE WHEN $digits IS NOT NULL THEN COALESCE({padded}, {too_large}) END"
    number = f"{fitted} * 0.{'0' * (places - 1)}1"
    text = "RPAD($text, CAST(STRPOS($text, '.') + $wanted AS INTEGER), '0')"
    spelt = precision and precision.spelt(text)
    spelt = spelt and let([*stages, {"text": f"CAST({number} AS VARCHAR)"}], spelt)
    return Value(let(stages, number), "decimal", spelt=spelt)


def _spelt(number: Value, precision: _Precision | None) -> str:
    """An exact number as text. One whose places vary in PostgreSQL gets the fewest that it can have there."""
    if number.spelt:
        return number.spelt
    text, places = f"CAST({number.sql} AS VARCHAR)", places_of(number)
    return rf"REGEXP_REPLACE({text}, '(\.\d*?)0+$', '\1')" if precision and places and not places.is_fixed else text
