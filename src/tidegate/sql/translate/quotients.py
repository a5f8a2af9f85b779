"""Divides exact numbers in DuckDB as another database does. DuckDB's own `/` and `avg` would give a float.

Each operand is taken apart into its digits and its scale, and the digits are divided as whole numbers.
"""

import re

from sqlglot import exp

from tidegate.sql.translate.forms import GROUPS, SMALL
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
_CHOICES = (exp.Paren, exp.Neg, exp.Coalesce, exp.Case, exp.If, exp.Window, exp.Filter)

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
    may_cut = is_rounded_later(node)
    places = PLACES_BEFORE_ROUNDING if may_cut and not is_root else PLACES
    result = _divided(dividend, divisor, _POSTGRES_SCALE, places, may_cut=may_cut, is_root=is_root)
    spelt = None if _may_be_group_key(node) else result.spelt
    return result._replace(sql=_with_moved_point(node, dividend, result.sql), spelt=spelt)


def _may_be_group_key(node: exp.Expr) -> bool:
    """DuckDB knows a key only by its very SQL, so no other spelling of it can be used."""
    if not ((select := node.parent_select) and (group := select.args.get("group"))) or node.find(exp.AggFunc):
        return False
    return any(key.unalias().unnest() == node for key in [*group.expressions, *select.expressions])


def is_rounded_later(node: exp.Expr) -> bool:
    """Whether the query rounds this value, or a small multiple of it, to far fewer places than are kept here."""
    parent = node.parent
    if isinstance(parent, exp.Mul):
        factor = parent.left if parent.right is node else parent.right
        return isinstance(factor, exp.Literal) and len(factor.name) <= 6 and is_rounded_later(parent)
    if isinstance(parent, exp.Cast):
        if parent.to.is_type("decimal"):
            sizes = parent.to.expressions
            return int(sizes[1].name) <= 12 if sizes[1:] else bool(sizes) or is_rounded_later(parent)
        return parent.to.is_type("int", "bigint", "smallint")
    return isinstance(parent, exp.Round) or (isinstance(parent, _CHOICES) and is_rounded_later(parent))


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
    sql = _divided(dividend, nonzero, _MYSQL_SCALE, PLACES_BEFORE_ROUNDING, may_cut=True, rounds=False).sql
    if is_rounded_later(node):
        return Value(sql, "decimal")
    while isinstance(node.parent, _CHOICES):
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
    may_cut: bool = False,
    rounds: bool = True,
    is_root: bool = False,
) -> Value:
    """A DECIMAL(38, `places`). `scale` is SQL for the places that the other database keeps.

    It may use each operand's digits, $a and $b, and their scales, $as and $bs.
    """
    operands = {"x": _spelt(dividend), "y": _spelt(divisor)}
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
    if not may_cut:
        too_small = stop(f"a quotient needs more than {places} places: round it, as in round(a / b, 9)")
        digits = f"CASE WHEN $wanted > $kept AND $pair[2] <> 0 THEN {too_small} ELSE {digits} END"
    stages = [operands, parts, scales, shifts, wholes, division, {"digits": digits}]
    if is_root:
        # The root of the digits is a whole number and a small rest, and a float holds enough of that rest.
        rest = "COALESCE(($digits - $root * $root) / NULLIF($root + SQRT($digits), 0), 0) * POWER(10, $kept // 2)"
        whole = "CAST($root || REPEAT('0', $kept // 2) AS HUGEINT)"
        stages += [{"root": "CAST(SQRT($digits) AS HUGEINT)"}, {"digits": f"{whole} + CAST({rest} AS HUGEINT)"}]
    too_large = stop(f"a quotient has more than {38 - places} digits before its point: round it, or divide floats")
    padded = f"TRY_CAST(TRY_CAST($digits * $sign || REPEAT('0', {places} - $kept) AS HUGEINT) AS DECIMAL(38, 0))"
    fitted = f"CASE WHEN $digits IS NOT NULL THEN COALESCE({padded}, {too_large}) END"
    number = f"{fitted} * 0.{'0' * (places - 1)}1"
    spelt = "RPAD($text, CAST(STRPOS($text, '.') + $wanted AS INTEGER), '0')"
    return Value(let(stages, number), "decimal", spelt=let([*stages, {"text": f"CAST({number} AS VARCHAR)"}], spelt))


def _spelt(number: Value) -> str:
    """An exact number as text. A column of quotients loses the zeros that only fill it, in groups of four."""
    if number.spelt:
        return number.spelt
    text = "CASE WHEN LENGTH(SPLIT_PART($t, '.', 2)) > 18 THEN REGEXP_REPLACE($t, '(0000)+$', '') ELSE $t END"
    return let([{"t": f"CAST({number.sql} AS VARCHAR)"}], text)
