"""Casts between numbers and text. Each gives a template over `{0}` that is null where DuckDB's cast fails."""

from tidegate.engine.spark.translate.arithmetic import INFINITY, IS_FINITE, NAN
from tidegate.engine.spark.translate.values import Type, stopping, string

_SPACE = r"[ \t-\r]*"
_DIGITS = r"\d++(?:_\d++)*+"
_PLAIN = rf"[+-]?(?:{_DIGITS}(?:\.(?:{_DIGITS})?)?|\.{_DIGITS})"
_NUMBER = rf"{_PLAIN}(?:[eE][+-]?{_DIGITS})?"
_EXACT = rf"{_PLAIN}(?:[eE][+-]?{_DIGITS}\.?)?"
# Spark's own cast is right, or null, for text that starts and ends as a number does. It trims more than DuckDB.
# Taking the last byte costs a fifth of taking the last character.
_IS_BARE = "{0} >= '+' AND {0} < ':' AND contains(binary('0123456789'), substr(binary({0}), -1))"
_WHOLE = "DECIMAL(38,0)"
_LENGTHS = {"float": (14, 15, 16), "single": (5, 6, 7, 8)}


def unknown(wanted: str) -> str:
    """Stops at a text that DuckDB may read in a way of its own."""
    return stopping(f"""concat('Spark cannot read "', {{0}}, '" as {wanted}: use --engine duckdb')""")


def is_like(pattern: str) -> str:
    return "{0} RLIKE " + string(rf"\A(?:{pattern})\z")


def _number(pattern: str) -> str:
    whole = string(rf"\A{_SPACE}({pattern}){_SPACE}\z")
    return f"CASE WHEN {{0}} RLIKE {whole} THEN regexp_replace({{0}}, '[^!-~]|_|[.](?![0-9])', '') END"


def _exact_number(wanted: Type) -> str:
    """Spark reads 0 where DuckDB fails at an exponent below -32768."""
    is_tiny = is_like(rf"{_SPACE}{_PLAIN}[eE]-[0_]*[1-9](?:_?\d){{4}}[\d_]*\.?{_SPACE}")
    return f"CASE WHEN {is_tiny} THEN {unknown(wanted.id)} ELSE {_number(_EXACT)} END"


def text_to_integer(wanted: Type) -> str:
    radix = string(rf"\A{_SPACE}0(?:[xX]([0-9a-fA-F]++(?:_[0-9a-fA-F]++)*+)|[bB]([01]++(?:_[01]++)*+))\z")
    digits = f"replace(regexp_replace({{0}}, {radix}, '$1$2'), '_', '')"
    other = f"try_cast(conv({digits}, if(contains(lower({{0}}), 'x'), 16, 2), 10) AS {_WHOLE})"
    slow = f"CASE WHEN {{0}} RLIKE {radix} THEN {other} ELSE try_cast({_exact_number(wanted)} AS {_WHOLE}) END"
    if wanted.id == "HUGEINT":
        # It has a 39th digit, more bits than conv(), and a limit of its own to a fraction's digits.
        is_long = is_like(
            rf"{_SPACE}(?:[+-]?0*1[0-7]\d{{37}}|[+-]?\d*\.\d{{38,}}|0[xX]\w{{17,32}}|0[bB][01_]{{65,}}){_SPACE}"
        )
        return f"CASE WHEN {is_long} THEN {unknown(wanted.id)} ELSE {slow} END"
    return f"coalesce(CASE WHEN {_IS_BARE} THEN try_cast({{0}} AS {wanted.sql}) END, try_cast({slow} AS {wanted.sql}))"


def text_to_decimal(wanted: Type) -> str:
    # Java reads the digits of every script.
    is_plain = "octet_length({0}) = length({0}) AND NOT contains({0}, 'e-') AND NOT contains({0}, 'E-')"
    quick = f"CASE WHEN {_IS_BARE} AND {is_plain} THEN try_cast({{0}} AS {wanted.sql}) END"
    return f"coalesce({quick}, try_cast({_exact_number(wanted)} AS {wanted.sql}))"


def text_to_float(wanted: Type) -> str:
    # Java reads 0x1p3.
    is_quick = f"{_IS_BARE} AND NOT contains({{0}}, 'x') AND NOT contains({{0}}, 'X')"
    number = _number(rf"(?:\+(?=-))?(?:{_NUMBER}|[+-]?(?i:inf|infinity|nan))")
    slow = f"try_cast(regexp_replace({number}, '(?i)^[+-]+(?=nan)|^[+](?=-)', '') AS {wanted.sql})"
    return f"coalesce(CASE WHEN {is_quick} THEN try_cast({{0}} AS {wanted.sql}) END, {slow})"


def text_to_boolean(_: Type) -> str:
    return (
        "CASE WHEN {0} = 'true' THEN true WHEN {0} = 'false' THEN false"
        f" WHEN {is_like('(?i)true|t|yes|y|1')} THEN true WHEN {is_like('(?i)false|f|no|n|0')} THEN false END"
    )


def _first_to_read_back(texts: list[str], given: Type) -> str:
    whens = (f"WHEN CAST({text} AS {given.sql}) = {{0}} THEN {text}" for text in texts[:-1])
    return f"CASE {' '.join(whens)} ELSE {texts[-1]} END"


def _printed(given: Type) -> str:
    texts = [f"format_string('%.{n}e', double({{0}}))" for n in (0, *_LENGTHS[given.kind])]
    return _first_to_read_back(texts, given)


def shortest_digits(given: Type) -> str:
    """The fewest digits that read back as the same float. Before version 19, Java sometimes prints more."""
    # Java rounds a large whole number's digits once already.
    power = "(length(abs(bigint({0}))) - 1)"
    digits = f"CAST(bigint({{0}}) || 'e-' || {power} AS DECIMAL(20,18))"
    whole = _first_to_read_back([f"bround({digits}, {n}) || 'e+' || {power}" for n in _LENGTHS[given.kind]], given)
    return f"CASE WHEN abs({{0}}) >= 1e16D AND abs({{0}}) < {2**63}D THEN {whole} ELSE {_printed(given)} END"


def float_to_text(given: Type) -> str:
    fixed = f"CAST(CAST({_printed(given)} AS DECIMAL(38,21)) AS STRING)"
    least = f"CAST(1e-4D AS {given.sql})"
    return (
        "CASE WHEN abs({0}) >= 1e-3D AND abs({0}) < 1e7D OR {0} = 0 THEN CAST({0} AS STRING)"
        f" WHEN abs({{0}}) >= {least} AND abs({{0}}) < 1e16D THEN regexp_replace({fixed}, '(?<=[0-9])0+$', '')"
        f" WHEN {IS_FINITE} THEN regexp_replace({shortest_digits(given)}, '[.]?0*e', 'e')"
        f" WHEN {{0}} = {NAN} THEN 'nan' WHEN {{0}} = {INFINITY} THEN 'inf' WHEN {{0}} < 0 THEN '-inf' END"
    )


def whole_float(sql: str) -> str:
    """A float with no fraction as a decimal. Spark's cast would keep only the digits that it prints."""
    high, middle = (
        f"CAST(CAST({part} AS BIGINT) AS DECIMAL(13,0))"
        for part in (f"{sql} / {2**84}D", f"{sql} % {2**84}D / {2**42}D")
    )
    large = f"({high} * {2**42}BD + {middle}) * {2**42}BD + CAST({sql} % {2**42}D AS BIGINT)"
    return f"CASE WHEN abs({sql}) < 9e18D THEN CAST({sql} AS BIGINT) WHEN abs({sql}) < 1e38D THEN {large} END"
